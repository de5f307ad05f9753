/* The small kernel's stage level: covering a product with tiles. None of these choices changes a bit of the result. */
#pragma once

#include "cpu/stage/small_tour.h"

enum {
    CUBEMMI_REUSED_RHS_BYTES = 16 * 1024, /* stay in level 1 while the rows pass */
    CUBEMMI_INTERLEAVED_BYTES = 8 * 1024, /* of neighbouring batches, which each tile passes in turn */
    CUBEMMI_FEWEST_INTERLEAVED = 4,
    CUBEMMI_FEW_STRIPS = 4,      /* are covered sooner than a tour of them is found... */
    CUBEMMI_FEW_STRIP_ROWS = 64, /* ...unless they are higher than this */
    CUBEMMI_NEAR_PRODUCT_BYTES = 64 * 1024,
    CUBEMMI_NEAR_OUT_BYTES = 256 * 1024, /* a larger out comes from far... */
    CUBEMMI_SHORT_DEPTH = 16             /* ...and with a K this short, that takes most of the time */
};

CUBEMMI_FOLDED bool cubemmi_has_far_out(const cubemmi_small *product, int rows, int cols) {
    return (int64_t)rows * cols * product->set->size > CUBEMMI_NEAR_OUT_BYTES &&
           product->depth <= CUBEMMI_SHORT_DEPTH && !product->dots;
}

/* Whether one tour will do for all the columns. */
CUBEMMI_FOLDED bool cubemmi_is_one_block(const cubemmi_small *product, int rows, int cols) {
    return ((int64_t)cols * product->depth * product->set->size <= CUBEMMI_REUSED_RHS_BYTES ||
            (rows <= CUBEMMI_MAX_TILE_ROWS && !product->dots)) &&
           !cubemmi_has_far_out(product, rows, cols);
}

/* The rows of a far out that are met side by side, as measured. Flat tiles prefetch theirs, and so can have many,
 * unless those lie a large power of two apart and would evict each other. */
static inline int cubemmi_far_band(const cubemmi_small *product) {
    if (product->depth > CUBEMMI_FLAT_DEPTH) return product->set->wide_vector > 1 ? 4 : 6;
    return product->out_stride % 4096 == 0 ? 6 : product->out_stride % 2048 == 0 ? 12 : (int)CUBEMMI_FLAT_BAND;
}

/* A block of rhs stays in level 1 while the rows pass. With a short K that block is wide, so out is met in long rows,
 * and a few of them at a time. */
static void cubemmi_cover_by_blocks(const cubemmi_small *product, int rows, int cols,
                                    const cubemmi_small_place *first) {
    const cubemmi_small_set *const set = product->set;
    const bool is_far = cubemmi_has_far_out(product, rows, cols);
    const int strip = product->dots ? 8 : cubemmi_widest_strip(product, rows);
    const int reused = is_far ? CUBEMMI_NEAR_OUT_BYTES : CUBEMMI_REUSED_RHS_BYTES;
    const int most = cubemmi_max(reused / (strip * set->size * product->depth), 1) * strip;
    const cubemmi_tour_traits traits = {first->bias != NULL, false,
                                        is_far && cols * set->size >= 1024 ? cubemmi_far_band(product) : rows};
    const int64_t across = product->dots ? product->rhs_stride : set->size;
    for (int col = 0, wide; col < cols; col += wide) {
        const int left = cols - col;
        cubemmi_tour tour;
        wide = most == strip && !product->dots ? cubemmi_next_strip(product, rows, left)
               : left < most + strip           ? left
                                               : most;
        cubemmi_find_tour(&tour, product, rows, wide, &traits);
        cubemmi_follow_tour(product, &tour, NULL, cubemmi_cols_on(product, *first, col, across));
    }
}

CUBEMMI_FOLDED int64_t cubemmi_bytes_of_product(const cubemmi_small *product, int64_t rows, int64_t cols) {
    return (rows * cols + (rows + cols) * product->depth) * product->set->size;
}

CUBEMMI_FOLDED void cubemmi_find_whole_tour(cubemmi_tour *tour, const cubemmi_small *product,
                                            const cubemmi_small_run *run, bool is_biased) {
    const int64_t bytes = cubemmi_bytes_of_product(product, run->rows, run->cols);
    const cubemmi_tour_traits traits = {is_biased, run->count == 1 && bytes <= CUBEMMI_NEAR_PRODUCT_BYTES, run->rows};
    cubemmi_find_tour(tour, product, run->rows, run->cols, &traits);
}

/* Tiny matrices would each take longer to begin than to multiply, so several go together. */
static void cubemmi_tour_batches(const cubemmi_small *product, const cubemmi_tour *tour, const cubemmi_small_run *run,
                                 const cubemmi_small_place *first) {
    const int64_t together = CUBEMMI_INTERLEAVED_BYTES / cubemmi_bytes_of_product(product, run->rows, run->cols);
    cubemmi_small_place at = *first;
    cubemmi_small_run part = *run;
    for (int64_t left = run->count; left; left -= part.count) {
        part.count = together < CUBEMMI_FEWEST_INTERLEAVED ? 1 : cubemmi_min64(left, together);
        if (part.count == 1)
            cubemmi_follow_tour(product, tour, NULL, at);
        else
            cubemmi_follow_tour(product, tour, &part, at);
        at = cubemmi_moved_place(at, part.count * run->lhs, part.count * run->rhs, part.count * run->out,
                                 part.count * run->bias);
    }
}

CUBEMMI_FOLDED void cubemmi_tour_run(const cubemmi_small *product, const cubemmi_tour *tour,
                                     const cubemmi_small_run *run, cubemmi_small_place at) {
    if (run->count > 1) {
        const cubemmi_small_place first = at;
        cubemmi_tour_batches(product, tour, run, &first);
    } else {
        cubemmi_follow_tour(product, tour, NULL, at);
    }
}

static void cubemmi_cover_with_tiles(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                     const char *rhs, char *out, const char *bias) {
    cubemmi_small_place at = {lhs, rhs, out, bias};
    const int rows = run->rows, cols = run->cols;
    if (cubemmi_is_one_block(product, rows, cols)) {
        cubemmi_tour tour;
        cubemmi_find_whole_tour(&tour, product, run, bias != NULL);
        cubemmi_tour_run(product, &tour, run, at);
        return;
    }
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        const cubemmi_small_place first = at;
        cubemmi_cover_by_blocks(product, rows, cols, &first);
    }
}

static void cubemmi_cover_by_kept_tour(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                       const char *rhs, char *out, const char *bias) {
    const cubemmi_small_place at = {lhs, rhs, out, bias};
    cubemmi_tour_run(product, &((const cubemmi_toured *)(const void *)product)->tour, run, at);
}

CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_near_tiles(const cubemmi_small *product,
                                                               const cubemmi_small_run *run) {
    const int rows = run->rows, cols = run->cols, widest = product->dots ? cols : cubemmi_widest_strip(product, rows);
    cubemmi_small_function *const strip = cols <= widest ? cubemmi_pick_for_strip(product, rows, cols) : NULL;
    if (strip && strip != cubemmi_cover_strip) return strip;
    if (product->has_tour) return cubemmi_cover_by_kept_tour;
    if (run->count > 1 || (product->dots && !cubemmi_is_one_block(product, rows, cols)))
        return cubemmi_cover_with_tiles;
    if (strip) return cubemmi_is_one_strip(product, rows, cols) ? strip : cubemmi_cover_by_strips;
    return cols <= CUBEMMI_FEW_STRIPS * widest && rows <= CUBEMMI_FEW_STRIP_ROWS ? cubemmi_cover_by_strips
                                                                                 : cubemmi_cover_with_tiles;
}

/* A Zen 5 learns nothing from masked loads and stores, so a page or so is prefetched while the last is multiplied. */
static void cubemmi_cover_far_rows(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                   const char *rhs, char *out, const char *bias) {
    const int highest = cubemmi_min(cubemmi_highest_band(product, run->rows, run->cols), CUBEMMI_SMALL_TILE_ROWS);
    const int step =
        (int)cubemmi_round_up(CUBEMMI_FAR_STEP_BYTES / (product->lhs_stride + product->out_stride), highest);
    cubemmi_small_place matrix = {lhs, rhs, out, bias};
    cubemmi_small_run part = {0, run->cols, 1, 0, 0, 0, 0};
    for (int64_t left = run->count; left; left--, matrix = cubemmi_next_product(matrix, run)) {
        for (int row = 0; row < run->rows; row += step) {
            const cubemmi_small_place at = cubemmi_rows_on(product, matrix, row);
            part.rows = cubemmi_min(run->rows - row, step);
            cubemmi_prefetch_bytes(at.lhs, step * product->lhs_stride, step * product->lhs_stride);
            cubemmi_prefetch_bytes(at.out, step * product->out_stride, step * product->out_stride);
            cubemmi_call_small(cubemmi_pick_near_tiles(product, &part), product, &part, at);
        }
    }
}

/* The function for a run of products, whose inputs lie as tiles want them. */
CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_tiles(const cubemmi_small *product, const cubemmi_small_run *run) {
    return product->has_far_rows ? cubemmi_cover_far_rows : cubemmi_pick_near_tiles(product, run);
}

/* Only for a product whose tiles are always given this size. */
static inline void cubemmi_keep_tour(cubemmi_toured *toured, const cubemmi_small_run *run, bool is_biased) {
    cubemmi_small *const product = &toured->product;
    product->has_tour = !product->has_far_rows && cubemmi_is_one_block(product, run->rows, run->cols);
    if (product->has_tour) cubemmi_find_whole_tour(&toured->tour, product, run, is_biased);
}
