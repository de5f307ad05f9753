/* How the small kernel cuts a matrix into strips, and a strip into tiles. */
#pragma once

#include "cpu/isa/features.h"
#include "cpu/tile/small.h"

enum { CUBEMMI_MIDDLE_ROWS = 4 }; /* at most, in a tile between the usual width and the lowest tiles' */

/* The fewest tiles that cover some rows, as evenly as they can: `taller` of them have one row more. */
typedef struct cubemmi_heights {
    int count, rows, taller;
} cubemmi_heights;

CUBEMMI_FOLDED cubemmi_heights cubemmi_even_heights(int rows, int highest) {
    const cubemmi_heights one = {1, rows, 0}, two = {2, rows >> 1, rows & 1};
    if (rows <= 2 * highest) return rows <= highest ? one : two;
    const unsigned count = (unsigned)(rows + highest - 1) / (unsigned)highest;
    const cubemmi_heights many = {(int)count, (int)((unsigned)rows / count), (int)((unsigned)rows % count)};
    return many;
}

/* A load waits for any masked store whose vector overlaps its own, as each row's may the last's when out is read. A
 * register tile waits only once for all its rows, and tests its coefficients once. */
CUBEMMI_FOLDED bool cubemmi_suits_flat_tile(const cubemmi_small *product, int rows, int cols) {
    const cubemmi_small_set *const set = product->set;
    const bool is_deep = product->depth > CUBEMMI_FLAT_DEPTH; /* which only pays in place of several register tiles */
    if (is_deep && (product->depth > CUBEMMI_LONE_FLAT_DEPTH || rows <= CUBEMMI_SMALL_TILE_ROWS)) return false;
    if (product->dots || cols > (is_deep ? set->wide_vector : set->low_widths) << set->lane_bits) return false;
    const int vector = (cols > 1 << set->lane_bits ? set->wide_vector : 1) << set->lane_bits;
    return !product->coefficients.has_beta || rows <= 2 ||
           ((rows <= 4 || cols > vector) && product->out_stride >= ((cols + vector - 1) & -vector) * set->size);
}

CUBEMMI_FOLDED int cubemmi_widest_strip(const cubemmi_small *product, int rows) {
    const cubemmi_small_set *const set = product->set;
    if (rows == 1) return CUBEMMI_ROW_TILE_VECTORS * set->wide_vector << set->lane_bits;
    if (rows <= 2 || product->depth <= CUBEMMI_FLAT_DEPTH) return set->low_widths << set->lane_bits;
    return (rows <= CUBEMMI_MIDDLE_ROWS ? (set->low_widths + set->widths) >> 1 : set->widths) << set->lane_bits;
}

/* The last two strips share their columns, since a narrow one loads as much of lhs for fewer sums. But half a wide
 * vector at the edge is a strip of its own, if there is work enough and a whole one would take twice as long. */
CUBEMMI_FOLDED int cubemmi_next_strip(const cubemmi_small *product, int rows, int left) {
    const cubemmi_small_set *const set = product->set;
    const int widest = cubemmi_widest_strip(product, rows), vector = set->wide_vector << set->lane_bits;
    const int edge = left & (vector - 1);
    if (product->dots) return left;
    if (left > vector && 2 * edge <= vector && set->wide_vector > 1 && rows >= 6 && product->depth >= 8 &&
        !cubemmi_has_full_width())
        left -= edge;
    return left <= widest ? left : left >= 2 * widest ? widest : ((left + 1) / 2 + vector - 1) & -vector;
}

CUBEMMI_FOLDED bool cubemmi_is_one_strip(const cubemmi_small *product, int rows, int cols) {
    return cubemmi_next_strip(product, rows, cols) == cols;
}

CUBEMMI_FOLDED const cubemmi_small_tiles *cubemmi_tiles_for(const cubemmi_small *product, int cols) {
    const cubemmi_small_set *const set = product->set;
    const int width = (cols - 1) >> set->lane_bits;
    if (product->dots) return product->dots;
    if (product->chains) return set->chains[width > 0];
    return width < set->low_widths ? set->of_width[width]
                                   : &set->rows[(width - set->low_widths) >> (set->wide_vector - 1)];
}

CUBEMMI_FOLDED cubemmi_small_run cubemmi_run_down(const cubemmi_small *product, int rows, int cols, int count) {
    const cubemmi_small_run run = {
        rows, cols, count, rows * product->lhs_stride, 0, rows * product->out_stride, rows * product->bias_stride};
    return run;
}

/* One strip of each product, in a run of tiles for each height. */
static void cubemmi_cover_strip(const cubemmi_small *product, const cubemmi_small_run *strips, const char *lhs,
                                const char *rhs, char *out, const char *bias) {
    const cubemmi_small_tiles *const tiles = cubemmi_tiles_for(product, strips->cols);
    const cubemmi_heights heights = cubemmi_even_heights(strips->rows, tiles->highest);
    cubemmi_small_place strip = {lhs, rhs, out, bias};
    for (int64_t left = strips->count;; strip = cubemmi_next_product(strip, strips)) {
        cubemmi_small_place at = strip;
        CUBEMMI_CPU_UNROLL
        for (int more = 1; more >= 0; more--) {
            const int high = heights.rows + more, count = more ? heights.taller : heights.count - heights.taller;
            if (more && !count) continue;
            const cubemmi_small_run run = cubemmi_run_down(product, high, strips->cols, count);
            cubemmi_call_small(tiles->of_height[high - 1], product, &run, at);
            at = cubemmi_rows_on(product, at, (int64_t)high * count);
        }
        if (!--left) return;
    }
}

CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_for_strip(const cubemmi_small *product, int rows, int cols) {
    const cubemmi_small_tiles *const tiles = cubemmi_tiles_for(product, cols);
    if (cubemmi_suits_flat_tile(product, rows, cols)) return tiles->flat[product->depth - 1];
    return rows <= tiles->highest ? tiles->of_height[rows - 1] : cubemmi_cover_strip;
}

/* For a run of one product. */
static void cubemmi_cover_by_strips(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                    const char *rhs, char *out, const char *bias) {
    cubemmi_small_place at = {lhs, rhs, out, bias};
    cubemmi_small_run strip = {run->rows, 0, 1, 0, 0, 0, 0};
    for (int left = run->cols; left; left -= strip.cols) {
        strip.cols = cubemmi_next_strip(product, strip.rows, left);
        cubemmi_call_small(cubemmi_pick_for_strip(product, strip.rows, strip.cols), product, &strip, at);
        at = cubemmi_cols_on(product, at, strip.cols, product->set->size);
    }
}
