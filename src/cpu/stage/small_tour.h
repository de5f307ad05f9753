/* A tour is the calls of tiles that cover a matrix. Finding one takes as long as a tiny product, so it is done once
 * for all the batches, and a plan keeps it. It crosses one band of rows at a time, to meet lhs and out in order, unless
 * the matrix is near, and going down its strips takes fewer calls. */
#pragma once

#include "cpu/stage/small_strips.h"

enum {
    CUBEMMI_MOST_LEGS = 4, /* in a band: the whole strips, the two that share what is left, and an edge */
    CUBEMMI_FLAT_BAND = 24 /* rows */
};

/* One call, for a run of equal tiles. They lie side by side, or one below another. */
typedef struct cubemmi_leg {
    cubemmi_small_function *multiply;
    int32_t offset, bias_offset; /* bytes from the first column */
    cubemmi_small_run run;
} cubemmi_leg;

/* So many bands in a row, all crossed by the same legs. */
typedef struct cubemmi_bands {
    int count, rows, legs;
    cubemmi_leg leg[CUBEMMI_MOST_LEGS];
} cubemmi_bands;

typedef struct cubemmi_tour {
    cubemmi_bands of_height[2];
} cubemmi_tour;

typedef struct cubemmi_tour_traits {
    bool is_biased;
    bool is_near;  /* the operands fit the cache */
    int most_rows; /* in a band */
} cubemmi_tour_traits;

/* A product that `has_tour` is part of one of these. */
typedef struct cubemmi_toured {
    cubemmi_small product; /* first, so that a pointer to it is a pointer to this */
    cubemmi_tour tour;
} cubemmi_toured;

static void cubemmi_find_bands(cubemmi_bands *bands, const cubemmi_small *product, int count, int rows, int cols,
                               const cubemmi_tour_traits *traits) {
    const int size = product->set->size, bias_size = traits->is_biased ? size : 0;
    const bool goes_down =
        cubemmi_is_one_strip(product, rows, cols) ||
        (traits->is_near && count > 1 && cols <= (CUBEMMI_MOST_LEGS - 1) * cubemmi_widest_strip(product, rows));
    cubemmi_leg *leg = bands->leg;
    int col = 0;
    do {
        const int left = cols - col, wide = cubemmi_next_strip(product, rows, left);
        const int strips = goes_down || left < 2 * wide ? 1 : left / wide - (left % wide != 0);
        const cubemmi_small_run across = {rows, wide, strips, 0, wide * size, wide * size, wide * bias_size};
        leg->multiply = cubemmi_pick_for_strip(product, rows, wide);
        leg->offset = col * size;
        leg->bias_offset = col * bias_size;
        leg->run = goes_down ? cubemmi_run_down(product, rows, wide, count) : across;
        col += strips * wide;
        leg++;
    } while (col < cols);
    bands->legs = (int)(leg - bands->leg);
    bands->count = goes_down ? 1 : count;
    bands->rows = goes_down ? rows * count : rows;
}

/* Strips of two vectors would leave one of an odd number alone, where lower tiles of three can take it in. */
CUBEMMI_FOLDED int cubemmi_highest_band(const cubemmi_small *product, int rows, int cols) {
    const int widest = product->dots ? cols : cubemmi_min(cols, cubemmi_widest_strip(product, rows));
    const int vectors = ((cols - 1) >> product->set->lane_bits) + 1;
    if (cubemmi_suits_flat_tile(product, rows, widest)) return widest == cols ? rows : (int)CUBEMMI_FLAT_BAND;
    if (widest < cols && product->set->widths == 2 && rows > 5 && vectors & 1) return CUBEMMI_MIDDLE_ROWS;
    return cubemmi_tiles_for(product, widest)->highest;
}

static void cubemmi_find_tour(cubemmi_tour *tour, const cubemmi_small *product, int rows, int cols,
                              const cubemmi_tour_traits *traits) {
    const cubemmi_heights heights =
        cubemmi_even_heights(rows, cubemmi_min(cubemmi_highest_band(product, rows, cols), traits->most_rows));
    cubemmi_find_bands(&tour->of_height[0], product, heights.count - heights.taller, heights.rows, cols, traits);
    tour->of_height[1].count = 0;
    if (heights.taller)
        cubemmi_find_bands(&tour->of_height[1], product, heights.taller, heights.rows + 1, cols, traits);
}

CUBEMMI_FOLDED cubemmi_small_place cubemmi_start_of_leg(cubemmi_small_place band, const cubemmi_leg *leg) {
    return cubemmi_moved_place(band, 0, leg->offset, leg->offset, leg->bias_offset);
}

/* For one matrix, if `batches` is NULL. Otherwise each tile passes all of those in turn. */
CUBEMMI_FOLDED void cubemmi_follow_tour(const cubemmi_small *product, const cubemmi_tour *tour,
                                        cubemmi_small_run *batches, cubemmi_small_place band) {
    CUBEMMI_CPU_UNROLL
    for (int height = 0; height < 2; height++) {
        const cubemmi_bands *const bands = &tour->of_height[height];
        for (int left = bands->count; left; left--, band = cubemmi_rows_on(product, band, bands->rows)) {
            const cubemmi_leg *leg = bands->leg;
            do {
                cubemmi_small_place at = cubemmi_start_of_leg(band, leg);
                if (!batches) {
                    cubemmi_call_small(leg->multiply, product, &leg->run, at);
                    continue;
                }
                batches->rows = leg->run.rows;
                batches->cols = leg->run.cols;
                for (int64_t tile = 0; tile < leg->run.count; tile++, at = cubemmi_next_product(at, &leg->run))
                    cubemmi_call_small(leg->multiply, product, batches, at);
            } while (++leg < bands->leg + bands->legs);
        }
    }
}
