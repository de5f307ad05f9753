/* The last few columns would leave most of a register tile's vector idle all along K. So where that costs more than
 * transposing them, they are taken off the block and multiplied as the few rows of the transposed product, by dot
 * products.
 */
#pragma once

#include "cpu/stage/memory.h"
#include "cpu/stage/stage.h"

enum {
    CUBEMMI_MOST_TAIL_BYTES = 16, /* side by side */
    CUBEMMI_LEAST_TAIL_DEPTH = 24,
    CUBEMMI_TAIL_STAGE_BYTES = 8192,
    CUBEMMI_TAIL_ROWS = 96 /* at a time */
};

static inline int64_t cubemmi_tail_stride(int depth, int size) {
    return cubemmi_round_up((int64_t)depth * size, CUBEMMI_CACHE_LINE_BYTES);
}

/* Compares the cycles that each way takes, for a block of rows. */
CUBEMMI_OUTLINED int cubemmi_weigh_tail_cols(const cubemmi_cpu_kernel *kernel, int rows, int64_t cols, int depth) {
    const int size = cubemmi_word_size(kernel->staged), tile_n = kernel->kernel.blueprint.tiling.tile.n;
    const bool is_wide = kernel->kernel.blueprint.instruction_set == CUBEMM_ISA_AVX512;
    const int lanes = is_wide ? 64 / size : cubemmi_packed_lanes(kernel->packer, kernel->staged);
    const int edge = (int)(cols & (tile_n - 1)), tail_cols = edge & (lanes - 1);
    if (tail_cols * size > CUBEMMI_MOST_TAIL_BYTES ||
        tail_cols * cubemmi_tail_stride(depth, size) > CUBEMMI_TAIL_STAGE_BYTES)
        return 0;
    /* A vector that is alone in its tile waits for its loads, or for the sums before. */
    const int by_vector =
        depth * (edge < lanes ? cubemmi_max(rows * (is_wide ? 4 : 3), 16) : rows * (is_wide ? 3 : 2)) / 4;
    const int by_dots = 300 + tail_cols * (depth + rows * (5 + depth * size / 48));
    return by_dots < by_vector ? tail_cols : 0;
}

/* Dot products sum in another order, so this must not depend on a worker's share, or on whether lhs happens to be
 * staged. And for batch invariance, a row of the caller's may be a column here. */
CUBEMMI_FOLDED int cubemmi_count_tail_cols(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                                           int depth) {
    if (depth < CUBEMMI_LEAST_TAIL_DEPTH) return 0;
    const bool swapped = kernel->kernel.blueprint.swapped;
    const int64_t rows = swapped ? problem->n : problem->m, cols = swapped ? problem->m : problem->n;
    if (cols % CUBEMMI_MAX_LANES == 0 || problem->batch_invariant || kernel->kind > CUBEMMI_KIND_direct ||
        cubemmi_k_group(kernel->staged) > 1 || (swapped ? problem->rhs.row_stride : problem->lhs.col_stride) != 1)
        return 0;
    return cubemmi_weigh_tail_cols(kernel, (int)cubemmi_min64(rows, CUBEMMI_TAIL_ROWS / 2), cols, depth);
}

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

/* Only the block that has the last column has the tail columns, since the others are whole tiles wide. */
CUBEMMI_FOLDED void cubemmi_multiply_loaded(const cubemmi_cpu_kernel *kernel, cubemmi_tile_args *args, int tiles,
                                            int tail_cols) {
    if (tail_cols && args->cols % kernel->kernel.blueprint.tiling.tile.n)
        cubemmi_multiply_tail_cols(kernel, args, tail_cols);
    cubemmi_multiply_blocks(kernel, args, tiles);
}
