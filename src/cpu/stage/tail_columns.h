/* The last few columns would leave most of a register tile's vector idle all along K. So where that costs more than
 * transposing them, they are taken off the block and multiplied as the few rows of the transposed product, by dot
 * products.
 */
#pragma once

#include "cpu/stage/memory.h"
#include "cpu/stage/stage.h"

/* Copies `count` neighbouring columns of words into rows, or back. */
static void cubemmi_transpose_columns(char *rows, int64_t row_stride, const char *columns, int64_t stride, int count,
                                      int length, int size, bool back) {
    for (int i = 0; i < count; i++, rows += row_stride, columns += size) {
        if (back)
            cubemmi_move_elements((char *)(uintptr_t)columns, stride, rows, size, length, size);
        else
            cubemmi_move_elements(rows, size, columns, stride, length, size);
    }
}

CUBEMMI_OUTLINED void cubemmi_multiply_tail_cols(const cubemmi_cpu_kernel *kernel, cubemmi_tile_args *args,
                                                 int tail_cols) {
    enum { WORDS = CUBEMMI_MOST_TAIL_BYTES / sizeof(cubemmi_word) };
    const cubemmi_cpu_kernel *const dot = cubemmi_newest_kernel(cubemmi_cpu_info(CUBEMMI_FACT_FEATURES),
                                                                CUBEMMI_KIND_dot, kernel->staged, kernel->staged);
    const int size = cubemmi_element_size(kernel->staged);
    const cubemmi_tile_epilogue *const epilogue = &args->epilogue;
    const int64_t lhs_stride = cubemmi_tail_stride(args->depth, size), stride = (int64_t)CUBEMMI_TAIL_ROWS * size;
    char stage[(int)CUBEMMI_TAIL_STAGE_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const lhs = cubemmi_align_to_line(stage);
    cubemmi_word out[(int)WORDS * CUBEMMI_TAIL_ROWS], bias[(int)WORDS * CUBEMMI_TAIL_ROWS];
    args->cols -= tail_cols;
    const int col = args->cols, tile_n = kernel->kernel.blueprint.tiling.tile.n;
    cubemmi_transpose_columns(lhs, lhs_stride, args->rhs + col / tile_n * args->rhs_tile_stride + col % tile_n * size,
                              args->rhs_stride, tail_cols, args->depth, size, false);
    for (int row = 0; row < args->rows; row += CUBEMMI_TAIL_ROWS) {
        const int count = cubemmi_min(args->rows - row, CUBEMMI_TAIL_ROWS);
        const char *const target = epilogue->out + row * epilogue->out_stride + col * size;
        const cubemmi_tile_epilogue transposed = {(char *)out, epilogue->bias ? (const char *)bias : NULL, stride,
                                                  stride, epilogue->coefficients};
        cubemmi_tile_args dots = *args;
        dots.rows = tail_cols;
        dots.cols = count;
        dots.lhs = lhs;
        dots.lhs_stride = lhs_stride;
        dots.rhs = args->lhs + row * args->lhs_stride;
        dots.rhs_stride = args->lhs_stride;
        dots.epilogue = transposed;
        if (transposed.coefficients->has_beta)
            cubemmi_transpose_columns(transposed.out, stride, target, epilogue->out_stride, tail_cols, count, size,
                                      false);
        if (transposed.bias)
            cubemmi_transpose_columns((char *)bias, stride, epilogue->bias + row * epilogue->bias_stride + col * size,
                                      epilogue->bias_stride, tail_cols, count, size, false);
        dot->multiply(&dots);
        cubemmi_transpose_columns(transposed.out, stride, target, epilogue->out_stride, tail_cols, count, size, true);
    }
}

/* Only the block that has the last column has the tail columns, since the others are whole tiles wide. A slice of a
 * group may have fewer than its height has. */
CUBEMMI_FOLDED void cubemmi_multiply_loaded(const cubemmi_cpu_kernel *kernel, cubemmi_tile_args *args, int tiles,
                                            int tail_cols) {
    if (tail_cols) tail_cols = cubemmi_min(tail_cols, args->cols % kernel->kernel.blueprint.tiling.tile.n);
    if (tail_cols) cubemmi_multiply_tail_cols(kernel, args, tail_cols);
    cubemmi_multiply_blocks(kernel, args, tiles);
}
