/* The product of two loaded blocks, where the edge of a triangle cuts it. */
#pragma once

#include "cpu/config/triangle.h"
#include "cpu/stage/memory.h"
#include "cpu/stage/stage.h"

enum { CUBEMMI_DIAGONAL_ROW_BYTES = 256 }; /* two vectors, and the words by which a tile's rows differ */

/* Some rows and columns of a block. Only a register tile may start inside a panel. */
static void cubemmi_multiply_part(const cubemmi_cpu_kernel *kernel, const cubemmi_tile_args *block, int tiles, int row,
                                  int rows, cubemmi_interval cols) {
    const int64_t tile_n = kernel->kernel.blueprint.tiling.tile.n, size = cubemmi_word_size(kernel->staged);
    for (int64_t col = cols.first; col < cols.end;) {
        const int64_t inside = col % tile_n, end = inside ? cubemmi_min64(col - inside + tile_n, cols.end) : cols.end;
        cubemmi_tile_args args = *block;
        args.rows = rows;
        args.cols = (int)(end - col);
        args.lhs += row * args.lhs_stride;
        args.rhs += col / tile_n * args.rhs_tile_stride + inside * size;
        args.epilogue.out =
            (char *)((uintptr_t)args.epilogue.out + (uintptr_t)(row * args.epilogue.out_stride + col * size));
        if (args.epilogue.bias) args.epilogue.bias += row * args.epilogue.bias_stride + col * size;
        cubemmi_multiply_blocks(kernel, &args, tiles);
        col = end;
    }
}

/* The triangle from a block's corner. */
typedef struct cubemmi_diagonal {
    cubemmi_triangle triangle;
    int64_t row, col;
    int cols;
} cubemmi_diagonal;

CUBEMMI_FOLDED cubemmi_interval cubemmi_kept_cols(cubemmi_diagonal diagonal, int row) {
    const cubemmi_interval all = {diagonal.col, diagonal.col + diagonal.cols};
    const cubemmi_interval kept = cubemmi_cols_of_row(diagonal.triangle, diagonal.row + row, all);
    const cubemmi_interval within = {kept.first - diagonal.col, kept.end - diagonal.col};
    return within;
}

/* The columns that all these rows have, or with `any`, that some have. They start at a multiple of the grain, which is
 * a power of two if they are the first kind. */
CUBEMMI_FOLDED cubemmi_interval cubemmi_shared_cols(cubemmi_diagonal diagonal, int row, int rows, int64_t grain,
                                                    bool any) {
    const bool is_lower = diagonal.triangle.part == CUBEMM_TRIANGLE_LOWER;
    cubemmi_interval cols = cubemmi_kept_cols(diagonal, is_lower == any ? row + rows - 1 : row);
    if (any && cols.first < cols.end) cols.first -= cols.first % grain;
    if (!any && is_lower && cols.end < diagonal.cols) cols.end &= -grain;
    if (!any && !is_lower) cols.first = cubemmi_min64((cols.first + grain - 1) & -grain, cols.end);
    return cols;
}

/* One tile's rows, of the columns that only some of them have. Their sums pass through the stack. */
CUBEMMI_OUTLINED void cubemmi_multiply_on_diagonal(const cubemmi_cpu_kernel *kernel, const cubemmi_tile_args *block,
                                                   cubemmi_diagonal diagonal, int row, int rows,
                                                   cubemmi_interval cols) {
    const cubemmi_coefficients none = CUBEMM_ZERO;
    const int64_t size = cubemmi_word_size(kernel->staged), stride = CUBEMMI_DIAGONAL_ROW_BYTES;
    char stack[(int)CUBEMMI_NARROW_TILE_ROWS * CUBEMMI_DIAGONAL_ROW_BYTES + CUBEMMI_CACHE_LINE_BYTES];
    char *const sums = cubemmi_align_to_line(stack);
    const cubemmi_tile_epilogue bare = {(char *)((uintptr_t)sums - (uintptr_t)(row * stride + cols.first * size)), NULL,
                                        stride, 0, &none};
    cubemmi_tile_args args = *block;
    cubemmi_interval kept[CUBEMMI_NARROW_TILE_ROWS];
    args.epilogue = bare;
    cubemmi_multiply_part(kernel, &args, 1, row, rows, cols);
    for (int i = 0; i < rows; i++) {
        const cubemmi_interval own = cubemmi_kept_cols(diagonal, row + i);
        kept[i].first = cubemmi_max64(own.first, cols.first) - cols.first;
        kept[i].end = cubemmi_min64(own.end, cols.end) - cols.first;
    }
    args.epilogue = block->epilogue;
    args.epilogue.out += row * args.epilogue.out_stride + cols.first * size;
    if (args.epilogue.bias) args.epilogue.bias += row * args.epilogue.bias_stride + cols.first * size;
    kernel->set->finish_ragged(cubemmi_word_type(kernel->staged), &args.epilogue, sums, stride, kept, rows);
}

/* What one interval of columns has beyond another that it holds, on the side of the diagonal. */
CUBEMMI_FOLDED cubemmi_interval cubemmi_cols_beyond(cubemmi_diagonal diagonal, cubemmi_interval outer,
                                                    cubemmi_interval inner) {
    const cubemmi_interval after = {inner.end, outer.end}, before = {outer.first, inner.first};
    return diagonal.triangle.part == CUBEMM_TRIANGLE_LOWER ? after : before;
}

/* For register tiles that write to out itself. They compute less than a vector outside the triangle. */
static void cubemmi_multiply_in_place(const cubemmi_cpu_kernel *kernel, const cubemmi_tile_args *block, int tiles,
                                      cubemmi_diagonal diagonal) {
    const cubemm_size tile = kernel->kernel.blueprint.tiling.tile;
    const int lanes = cubemmi_lanes_in(kernel->set->vector_bytes, kernel->staged);
    const cubemmi_interval whole = cubemmi_shared_cols(diagonal, 0, block->rows, tile.n, false);
    cubemmi_multiply_part(kernel, block, tiles, 0, block->rows, whole);
    for (int row = 0; row < block->rows; row += CUBEMMI_NARROW_TILE_ROWS * 3) {
        const int end = cubemmi_min(row + CUBEMMI_NARROW_TILE_ROWS * 3, block->rows);
        const cubemmi_interval band = cubemmi_shared_cols(diagonal, row, end - row, lanes, false);
        cubemmi_multiply_part(kernel, block, tiles, row, end - row, cubemmi_cols_beyond(diagonal, band, whole));
        for (int first = row; first < end; first += CUBEMMI_NARROW_TILE_ROWS) {
            const int rows = cubemmi_min(end - first, CUBEMMI_NARROW_TILE_ROWS);
            const cubemmi_interval all = cubemmi_shared_cols(diagonal, first, rows, lanes, false);
            const cubemmi_interval some =
                cubemmi_cols_beyond(diagonal, cubemmi_shared_cols(diagonal, first, rows, lanes, true), all);
            cubemmi_multiply_part(kernel, block, tiles, first, rows, cubemmi_cols_beyond(diagonal, all, band));
            if (some.first < some.end) cubemmi_multiply_on_diagonal(kernel, block, diagonal, first, rows, some);
        }
    }
}

/* For any tiles that write to a stage. Those of codes cannot skip columns at the start. */
static void cubemmi_multiply_around(const cubemmi_cpu_kernel *kernel, const cubemmi_tile_args *block, int tiles,
                                    cubemmi_diagonal diagonal) {
    const int grain = cubemmi_reads_codes(kernel) ? block->cols : kernel->kernel.blueprint.tiling.tile.n;
    cubemmi_multiply_part(kernel, block, tiles, 0, block->rows,
                          cubemmi_shared_cols(diagonal, 0, block->rows, grain, true));
}
