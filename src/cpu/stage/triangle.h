/* The product of two loaded blocks, where the edge of a triangle cuts it. */
#pragma once

#include "cpu/config/triangle.h"
#include "cpu/stage/memory.h"
#include "cpu/stage/stage.h"

enum {
    CUBEMMI_DIAGONAL_ROWS = CUBEMMI_NARROW_TILE_ROWS,
    CUBEMMI_DIAGONAL_BAND = 24,      /* rows, which tiles of any height fill */
    CUBEMMI_DIAGONAL_ROW_BYTES = 256 /* two vectors, and the words by which those few rows differ */
};

/* The triangle from a block's corner. */
typedef struct cubemmi_diagonal {
    cubemmi_triangle triangle;
    int64_t row, col;
    int cols;
} cubemmi_diagonal;

CUBEMMI_FOLDED cubemmi_interval cubemmi_kept_cols(const cubemmi_diagonal *diagonal, int row) {
    const cubemmi_interval all = {diagonal->col, diagonal->col + diagonal->cols};
    const cubemmi_interval kept = cubemmi_cols_of_row(diagonal->triangle, diagonal->row + row, all);
    const cubemmi_interval within = {kept.first - diagonal->col, kept.end - diagonal->col};
    return within;
}

/* The columns that all these rows have, or with `any`, that some have. They start at a multiple of the grain, which is
 * a power of two. */
CUBEMMI_FOLDED cubemmi_interval cubemmi_shared_cols(const cubemmi_diagonal *diagonal, int row, int rows, int64_t grain,
                                                    bool any) {
    const bool is_lower = diagonal->triangle.part == CUBEMM_TRIANGLE_LOWER;
    cubemmi_interval cols = cubemmi_kept_cols(diagonal, is_lower == any ? row + rows - 1 : row);
    if (any && cols.first < cols.end) cols.first &= -grain;
    if (!any && is_lower && cols.end < diagonal->cols) cols.end &= -grain;
    if (!any && !is_lower) cols.first = cubemmi_min64((cols.first + grain - 1) & -grain, cols.end);
    return cols;
}

/* Multiplies some rows and columns of a block. The epilogue is at the block's corner. */
typedef void cubemmi_part_function(const void *tiles, const cubemmi_tile_epilogue *epilogue, int row, int rows,
                                   int64_t col, int64_t end);

/* A block of floats whose register tiles write to out itself. */
typedef struct cubemmi_cut_block {
    cubemmi_diagonal diagonal;
    cubemmi_tile_epilogue epilogue;
    cubemm_type word;
    int rows, lanes, tile_cols;
    const cubemmi_isa *set;
    cubemmi_part_function *multiply;
    const void *tiles;
} cubemmi_cut_block;

/* What one interval of columns has beyond another that it holds, on the side of the diagonal. */
CUBEMMI_FOLDED cubemmi_interval cubemmi_cols_beyond(const cubemmi_cut_block *block, cubemmi_interval outer,
                                                    cubemmi_interval inner) {
    const cubemmi_interval after = {inner.end, outer.end}, before = {outer.first, inner.first};
    return block->diagonal.triangle.part == CUBEMM_TRIANGLE_LOWER ? after : before;
}

CUBEMMI_FOLDED void cubemmi_multiply_inside(const cubemmi_cut_block *block, int row, int rows, cubemmi_interval cols) {
    if (cols.first < cols.end) block->multiply(block->tiles, &block->epilogue, row, rows, cols.first, cols.end);
}

/* A few rows, of the columns that only some of them have. Their sums pass through the stack. */
CUBEMMI_FOLDED void cubemmi_multiply_on_diagonal(const cubemmi_cut_block *block, int row, int rows,
                                                 cubemmi_interval cols) {
    static const cubemmi_coefficients none = CUBEMM_ZERO;
    const int64_t stride = CUBEMMI_DIAGONAL_ROW_BYTES, offset = cols.first * cubemmi_word_size(block->word);
    char stack[(int)CUBEMMI_DIAGONAL_ROWS * CUBEMMI_DIAGONAL_ROW_BYTES + CUBEMMI_CACHE_LINE_BYTES];
    char *const sums = cubemmi_align_to_line(stack);
    const cubemmi_tile_epilogue *const own = &block->epilogue;
    const cubemmi_tile_epilogue bare = {(char *)((uintptr_t)sums - (uintptr_t)(row * stride + offset)), NULL, stride, 0,
                                        &none};
    const cubemmi_tile_epilogue final = {own->out + row * own->out_stride + offset,
                                         own->bias ? own->bias + row * own->bias_stride + offset : NULL,
                                         own->out_stride, own->bias_stride, own->coefficients};
    const cubemmi_diagonal *const diagonal = &block->diagonal;
    const bool is_lower = diagonal->triangle.part == CUBEMM_TRIANGLE_LOWER;
    const int words = diagonal->triangle.words;
    const cubemmi_stairs stairs = {rows, (int)(cols.end - cols.first), is_lower,
                                   (int)((diagonal->row + row + is_lower) * words - diagonal->col - cols.first), words};
    block->multiply(block->tiles, &bare, row, rows, cols.first, cols.end);
    block->set->finish_stairs(block->word, &final, sums, stride, &stairs);
}

/* It computes less than a vector of any row outside the triangle. */
static void cubemmi_multiply_cut_block(const cubemmi_cut_block *block) {
    const cubemmi_diagonal *const diagonal = &block->diagonal;
    const cubemmi_interval whole = cubemmi_shared_cols(diagonal, 0, block->rows, block->tile_cols, false);
    cubemmi_multiply_inside(block, 0, block->rows, whole);
    for (int row = 0; row < block->rows; row += CUBEMMI_DIAGONAL_BAND) {
        const int end = cubemmi_min(row + CUBEMMI_DIAGONAL_BAND, block->rows);
        const cubemmi_interval band = cubemmi_shared_cols(diagonal, row, end - row, block->lanes, false);
        cubemmi_multiply_inside(block, row, end - row, cubemmi_cols_beyond(block, band, whole));
        for (int first = row; first < end; first += CUBEMMI_DIAGONAL_ROWS) {
            const int rows = cubemmi_min(end - first, CUBEMMI_DIAGONAL_ROWS);
            const cubemmi_interval all = cubemmi_shared_cols(diagonal, first, rows, block->lanes, false);
            const cubemmi_interval some =
                cubemmi_cols_beyond(block, cubemmi_shared_cols(diagonal, first, rows, block->lanes, true), all);
            cubemmi_multiply_inside(block, first, rows, cubemmi_cols_beyond(block, all, band));
            if (some.first < some.end) cubemmi_multiply_on_diagonal(block, first, rows, some);
        }
    }
}

typedef struct cubemmi_loaded_block {
    const cubemmi_cpu_kernel *kernel;
    const cubemmi_tile_args *args;
    int partition_tiles;
} cubemmi_loaded_block;

/* Only a register tile may start inside a panel. */
static void cubemmi_multiply_part(const void *tiles, const cubemmi_tile_epilogue *epilogue, int row, int rows,
                                  int64_t col, int64_t last) {
    const cubemmi_loaded_block *const block = (const cubemmi_loaded_block *)tiles;
    const int tile_n = block->kernel->kernel.blueprint.tiling.tile.n, size = cubemmi_word_size(block->kernel->staged);
    while (col < last) {
        const int panel = (int)col / tile_n, inside = (int)col % tile_n;
        const int64_t end = inside ? cubemmi_min64(col - inside + tile_n, last) : last;
        cubemmi_tile_args args = *block->args;
        args.rows = rows;
        args.cols = (int)(end - col);
        args.lhs += row * args.lhs_stride;
        args.rhs += panel * args.rhs_tile_stride + inside * size;
        args.epilogue = *epilogue;
        args.epilogue.out = (char *)((uintptr_t)epilogue->out + (uintptr_t)(row * epilogue->out_stride + col * size));
        if (epilogue->bias) args.epilogue.bias += row * epilogue->bias_stride + col * size;
        cubemmi_multiply_blocks(block->kernel, &args, block->partition_tiles);
        col = end;
    }
}

/* Tiles that write to a stage take all the columns that any row has. Those of codes cannot skip any at the start. */
CUBEMMI_OUTLINED void cubemmi_multiply_triangle(const cubemmi_loaded_block *loaded, const cubemmi_diagonal *diagonal,
                                                bool is_staged) {
    const cubemmi_cpu_kernel *const kernel = loaded->kernel;
    const cubemmi_tile_args *const args = loaded->args;
    const int tile_n = kernel->kernel.blueprint.tiling.tile.n;
    const cubemmi_cut_block block = {*diagonal,
                                     args->epilogue,
                                     kernel->staged,
                                     args->rows,
                                     cubemmi_lanes_in(kernel->set->vector_bytes, kernel->staged),
                                     tile_n,
                                     kernel->set,
                                     cubemmi_multiply_part,
                                     loaded};
    if (!is_staged) {
        cubemmi_multiply_cut_block(&block);
        return;
    }
    cubemmi_interval cols = cubemmi_shared_cols(diagonal, 0, args->rows, 1, true);
    cols.first = cubemmi_reads_codes(kernel) ? 0 : cols.first - cols.first % tile_n;
    cubemmi_multiply_inside(&block, 0, args->rows, cols);
}
