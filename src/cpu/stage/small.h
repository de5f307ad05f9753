/* The small kernel's stage level: covering a product with tiles. None of these choices changes a bit of the result. */
#pragma once

#include "cpu/stage/small_strips.h"

enum {
    CUBEMMI_REUSED_RHS_BYTES = 16 * 1024, /* stay in level 1 while the rows pass */
    CUBEMMI_INTERLEAVED_BYTES = 8 * 1024, /* of neighbouring batches, which each tile passes in turn */
    CUBEMMI_FEWEST_INTERLEAVED = 4,
    CUBEMMI_SMALL_BAND = 24,             /* rows, which tiles of any height fill */
    CUBEMMI_NEAR_OUT_BYTES = 256 * 1024, /* a larger out comes from far... */
    CUBEMMI_SHORT_DEPTH = 16             /* ...and with a K this short, that takes most of the time */
};

CUBEMMI_FOLDED cubemmi_small_place cubemmi_rows_on(const cubemmi_small *product, cubemmi_small_place at, int64_t rows) {
    return cubemmi_moved_place(at, rows * product->lhs_stride, 0, rows * product->out_stride,
                               rows * product->bias_stride);
}

/* For an rhs whose columns lie `across` apart. */
CUBEMMI_FOLDED cubemmi_small_place cubemmi_cols_on(const cubemmi_small *product, cubemmi_small_place at, int64_t cols,
                                                   int64_t across) {
    const int64_t bytes = cols * product->set->size;
    return cubemmi_moved_place(at, 0, cols * across, bytes, at.bias ? bytes : 0);
}

CUBEMMI_FOLDED void cubemmi_call_small(cubemmi_small_function *function, const cubemmi_small *product,
                                       const cubemmi_small_run *run, cubemmi_small_place at) {
    function(product, run, at.lhs, at.rhs, at.out, at.bias);
}

/* One strip of one matrix, in a run of tiles for each height. */
CUBEMMI_FOLDED void cubemmi_run_tiles_down(const cubemmi_small *product, const cubemmi_small_tiles *tiles, int rows,
                                           int cols, cubemmi_small_place at) {
    const cubemmi_heights heights = cubemmi_even_heights(rows, tiles->highest);
    CUBEMMI_CPU_UNROLL
    for (int more = 1; more >= 0; more--) {
        const int high = heights.rows + more, count = more ? heights.taller : heights.count - heights.taller;
        if (more && !count) continue;
        const cubemmi_small_run run = {
            high, cols, count, high * product->lhs_stride, 0, high * product->out_stride, high * product->bias_stride};
        cubemmi_call_small(tiles->of_height[high - 1], product, &run, at);
        at = cubemmi_rows_on(product, at, (int64_t)high * count);
    }
}

CUBEMMI_FOLDED void cubemmi_run_down(const cubemmi_small *product, const cubemmi_small_tiles *tiles, int rows, int cols,
                                     cubemmi_small_place at) {
    const cubemmi_small_run run = {rows, cols, 1, 0, 0, 0, 0};
    if (cubemmi_suits_flat_tile(product, rows, cols))
        cubemmi_call_small(tiles->flat[product->depth - 1], product, &run, at);
    else
        cubemmi_run_tiles_down(product, tiles, rows, cols, at);
}

/* One strip of each of a run's products, a tile of all of them at a time. */
static void cubemmi_run_each_tile(const cubemmi_small *product, const cubemmi_small_tiles *tiles,
                                  const cubemmi_small_run *run, const cubemmi_small_place *first) {
    cubemmi_small_place at = *first;
    if (run->rows > tiles->highest && cubemmi_suits_flat_tile(product, run->rows, run->cols)) {
        cubemmi_call_small(tiles->flat[product->depth - 1], product, run, at);
        return;
    }
    const cubemmi_heights heights = cubemmi_even_heights(run->rows, tiles->highest);
    for (int i = 0; i < heights.count; i++) {
        const int high = heights.rows + (i < heights.taller);
        cubemmi_call_small(tiles->of_height[high - 1], product, run, at);
        at = cubemmi_rows_on(product, at, high);
    }
}

/* Some rows, of `strips` whole strips and then of the columns that are left. */
CUBEMMI_FOLDED void cubemmi_cover_rows(const cubemmi_small *product, int rows, int strips, int widest, int left,
                                       cubemmi_small_place at) {
    const cubemmi_small_set *const set = product->set;
    const int bytes = widest * set->size;
    if (strips) {
        const cubemmi_small_run across = {rows, widest, strips, 0, bytes, bytes, at.bias ? bytes : 0};
        cubemmi_run_each_tile(product, cubemmi_tiles_for(product, widest), &across, &at);
        at = cubemmi_cols_on(product, at, (int64_t)strips * widest, set->size);
    }
    for (int wide; left; left -= wide, at = cubemmi_cols_on(product, at, wide, set->size)) {
        wide = cubemmi_next_strip(product, rows, left);
        cubemmi_run_down(product, cubemmi_tiles_for(product, wide), rows, wide, at);
    }
}

/* A block of rhs stays in level 1 while the rows pass. With a short K that block is wide, so out is met in long rows,
 * and a few of them at a time. */
static void cubemmi_cover_wide_matrix(const cubemmi_small *product, int rows, int cols,
                                      const cubemmi_small_place *first) {
    const cubemmi_small_set *const set = product->set;
    const int widest = cubemmi_widest_strip(product, rows), bytes = widest * set->size;
    if (cols <= 2 * widest && rows <= cubemmi_max(CUBEMMI_SMALL_BAND, product->depth <= 64 ? 64 : 0)) {
        cubemmi_cover_rows(product, rows, 0, widest, cols, *first);
        return;
    }
    const bool is_far =
        (int64_t)rows * cols * set->size > CUBEMMI_NEAR_OUT_BYTES && product->depth <= CUBEMMI_SHORT_DEPTH;
    const int reused = is_far ? CUBEMMI_NEAR_OUT_BYTES : CUBEMMI_REUSED_RHS_BYTES;
    const int most = rows <= CUBEMMI_MAX_TILE_ROWS ? cols : reused / bytes / product->depth * widest;
    const int far_band = set->wide_vector > 1 && product->depth > CUBEMMI_FLAT_DEPTH ? 8 : 12; /* the fastest tried */
    const int band = is_far && cols * set->size >= 1024 ? far_band
                     : most > widest                    ? CUBEMMI_SMALL_BAND
                                                        : 8 * CUBEMMI_SMALL_BAND;
    for (int col = 0, wide; col < cols; col += wide) {
        wide = cols - col < most + 2 * widest ? cols - col : cubemmi_max(most, widest);
        const int whole = (int)((unsigned)wide / (unsigned)widest), shared = whole - (wide > whole * widest);
        const int strips = shared > 1 ? shared : 0;
        for (int row = 0, high; row < rows; row += high) {
            high = rows - row < band + band / 2 ? rows - row : band;
            cubemmi_cover_rows(product, high, strips, widest, wide - strips * widest,
                               cubemmi_rows_on(product, cubemmi_cols_on(product, *first, col, set->size), row));
        }
    }
}

/* Likewise for dot products. */
static void cubemmi_cover_with_dots(const cubemmi_small *product, int rows, int cols,
                                    const cubemmi_small_place *first) {
    const int most = cubemmi_max(CUBEMMI_REUSED_RHS_BYTES / (product->depth * product->set->size) & -8, 8);
    for (int col = 0; col < cols; col += most)
        cubemmi_run_down(product, product->dots, rows, cubemmi_min(cols - col, most),
                         cubemmi_cols_on(product, *first, col, product->rhs_stride));
}

/* Tiny matrices would each take longer to begin than to multiply. */
static void cubemmi_cover_batches(const cubemmi_small *product, const cubemmi_small_run *run, int64_t together,
                                  const cubemmi_small_place *first) {
    cubemmi_small_run part = *run;
    for (int64_t done = 0; done < run->count; done += together) {
        cubemmi_small_place at =
            cubemmi_moved_place(*first, done * run->lhs, done * run->rhs, done * run->out, done * run->bias);
        part.count = cubemmi_min64(run->count - done, together);
        for (int left = run->cols; left; left -= part.cols) {
            part.cols = product->dots ? left : cubemmi_next_strip(product, run->rows, left);
            cubemmi_run_each_tile(product, cubemmi_tiles_for(product, part.cols), &part, &at);
            at = cubemmi_cols_on(product, at, part.cols, product->set->size);
        }
    }
}

static void cubemmi_cover_with_tiles(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                     const char *rhs, char *out, const char *bias) {
    cubemmi_small_place at = {lhs, rhs, out, bias};
    const int rows = run->rows, cols = run->cols;
    if (run->count > 1) {
        const int64_t words = (int64_t)rows * cols + ((int64_t)rows + cols) * product->depth;
        const int64_t together = CUBEMMI_INTERLEAVED_BYTES / (words * product->set->size);
        if (together >= CUBEMMI_FEWEST_INTERLEAVED) {
            cubemmi_cover_batches(product, run, together, &at);
            return;
        }
    }
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        if (cubemmi_is_one_strip(product, rows, cols))
            cubemmi_run_down(product, cubemmi_tiles_for(product, cols), rows, cols, at);
        else if (product->dots)
            cubemmi_cover_with_dots(product, rows, cols, &at);
        else
            cubemmi_cover_wide_matrix(product, rows, cols, &at);
    }
}

/* The usual case of that, which takes half the instructions. */
static void cubemmi_cover_one_strip(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                    const char *rhs, char *out, const char *bias) {
    const cubemmi_small_place at = {lhs, rhs, out, bias};
    if (run->count > 1)
        cubemmi_cover_with_tiles(product, run, lhs, rhs, out, bias);
    else
        cubemmi_run_tiles_down(product, cubemmi_tiles_for(product, run->cols), run->rows, run->cols, at);
}

/* Likewise for a few strips that are each one tile. */
static void cubemmi_cover_one_band(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                   const char *rhs, char *out, const char *bias) {
    cubemmi_small_place at = {lhs, rhs, out, bias};
    cubemmi_small_run part = {run->rows, 0, 1, 0, 0, 0, 0};
    if (run->count > 1) {
        cubemmi_cover_with_tiles(product, run, lhs, rhs, out, bias);
        return;
    }
    for (int left = run->cols; left; left -= part.cols) {
        part.cols = cubemmi_next_strip(product, part.rows, left);
        const cubemmi_small_tiles *const tiles = cubemmi_tiles_for(product, part.cols);
        const bool is_flat = cubemmi_suits_flat_tile(product, part.rows, part.cols);
        cubemmi_call_small(is_flat ? tiles->flat[product->depth - 1] : tiles->of_height[part.rows - 1], product, &part,
                           at);
        at = cubemmi_cols_on(product, at, part.cols, product->set->size);
    }
}

/* Whether a tile of any width that its strips may have can take all the rows. */
CUBEMMI_FOLDED bool cubemmi_is_one_band(const cubemmi_small *product, int rows) {
    if (product->depth > CUBEMMI_FLAT_DEPTH) return rows <= CUBEMMI_MAX_TILE_ROWS;
    return rows <= (product->coefficients.has_beta ? 2 : (int)CUBEMMI_SMALL_BAND);
}

/* The function for products of this size, whose inputs lie as tiles want them. */
CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_tiles(const cubemmi_small *product, int rows, int cols) {
    const int widest = cubemmi_widest_strip(product, rows);
    if (!product->dots && cols > widest)
        return cols <= 3 * widest && cubemmi_is_one_band(product, rows) ? cubemmi_cover_one_band
                                                                        : cubemmi_cover_with_tiles;
    const cubemmi_small_tiles *const tiles = cubemmi_tiles_for(product, cols);
    if (cubemmi_suits_flat_tile(product, rows, cols)) return tiles->flat[product->depth - 1];
    if (rows <= tiles->highest) return tiles->of_height[rows - 1];
    return cubemmi_is_one_strip(product, rows, cols) ? cubemmi_cover_one_strip : cubemmi_cover_with_tiles;
}
