/* The small kernel's config: the one form of its products, and the steps that each takes to its tiles. A call and a
 * plan come here by different ways, and get the same bits. */
#pragma once

#include "cpu/config/select_small.h"

enum {
    CUBEMMI_SMALL_STAGE_BYTES = 16 * 1024,
    CUBEMMI_SMALL_SUM_BYTES = CUBEMMI_MOST_SWAPPED_COLS * 256,
    CUBEMMI_SMALL_DEPTH = 256, /* of a block; like any kernel's, it bounds the error of a long sum */
    CUBEMMI_SMALL_DOT_DEPTH = 4096,
    CUBEMMI_GATHERED_COLS = 8,
    CUBEMMI_STREAMED_DEPTH = 12 /* rows of rhs that are read side by side */
};

CUBEMMI_FOLDED int cubemmi_round_to_pieces(int words) {
    return (words + 3) & ~3;
}

/* Bytes for a row of a stage, which tiles read in whole vectors. */
CUBEMMI_FOLDED int cubemmi_staged_bytes(int bytes) {
    return bytes <= 32 ? 32 : (bytes + CUBEMMI_CACHE_LINE_BYTES - 1) & -CUBEMMI_CACHE_LINE_BYTES;
}

static inline void cubemmi_swap_small(cubemmi_small *small, int rows, int cols) {
    const int size = small->set->size;
    const cubemmi_coefficients none = CUBEMM_ZERO;
    cubemmi_swap_counts(&small->lhs_down, &small->rhs_across);
    cubemmi_swap_counts(&small->lhs_along, &small->rhs_along);
    small->final_out_stride = small->out_stride;
    small->final_bias_stride = small->bias_stride;
    small->final_coefficients = small->coefficients;
    small->coefficients = none;
    small->bias_stride = 0;
    small->out_stride =
        rows * size <= 256 ? cubemmi_staged_bytes(rows * size) : CUBEMMI_SMALL_SUM_BYTES / 256 / cols * 256;
    small->swapped_cols = (int)small->out_stride >> (size == 4 ? 2 : 3);
}

/* The most of K in a block. A few rows by a large rhs use each word of it once, and want it in long runs. */
static inline int cubemmi_most_small_depth(const cubemmi_small *small, int rows, int cols) {
    const int size = small->set->size, widest = small->set->widths << small->set->lane_bits;
    if (small->gathers) return CUBEMMI_SMALL_STAGE_BYTES / CUBEMMI_GATHERED_COLS / size;
    if (small->dots)
        return small->stages ? CUBEMMI_SMALL_STAGE_BYTES / size / cubemmi_round_to_pieces(rows) & -16
                             : (int)CUBEMMI_SMALL_DOT_DEPTH;
    if (small->stages)
        return cubemmi_min(CUBEMMI_SMALL_STAGE_BYTES / cubemmi_staged_bytes(cubemmi_min(cols, widest) * size) & -4,
                           CUBEMMI_SMALL_DEPTH);
    return small->streams ? CUBEMMI_STREAMED_DEPTH : CUBEMMI_SMALL_DEPTH;
}

/* Has a product take the steps that its method needs. */
static void cubemmi_add_small_steps(cubemmi_small *small, int rows, int cols, cubemmi_small_method method) {
    const int size = small->set->size, depth = small->whole_depth = small->depth;
    small->dots = method & CUBEMMI_BY_DOTS;
    small->swaps = method & CUBEMMI_BY_SWAPPING;
    if (small->swaps) {
        const int height = cols;
        cubemmi_swap_small(small, rows, cols);
        cols = rows;
        rows = height;
    }
    small->gathers = small->dots && small->rhs_along != size;
    small->stages = small->dots ? small->gathers || small->lhs_along != size : cols > 1 && small->rhs_across != size;
    small->streams = !small->dots && !small->stages && rows <= 3 && cols * size > 1024 &&
                     depth > 2 * CUBEMMI_STREAMED_DEPTH && (int64_t)cols * size * depth > 64 * 1024;
    const int most = depth <= CUBEMMI_MOST_INVARIANT_DEPTH ? depth : cubemmi_most_small_depth(small, rows, cols);
    small->has_blocks = depth > most;
    if (small->has_blocks)
        small->depth = small->streams ? most : (int)cubemmi_even_block(depth, most, small->dots ? 16 : 4);
    small->lhs_stride = small->lhs_down;
    small->lhs_step = small->lhs_along;
    small->rhs_stride = small->dots ? small->rhs_across : small->rhs_along;
    small->staged_cols = cols;
    if (small->gathers) {
        small->rhs_stride = cubemmi_staged_bytes(small->depth * size);
    } else if (small->stages && small->dots) {
        small->lhs_stride = cubemmi_staged_bytes(small->depth * size);
    } else if (small->stages) {
        const int high = cubemmi_round_to_pieces(small->depth);
        small->rhs_stride = cubemmi_staged_bytes(cols * size);
        if (small->rhs_stride * high <= CUBEMMI_SMALL_STAGE_BYTES) return;
        const int strip = (small->set->widths << small->set->lane_bits) * size;
        small->rhs_stride = cubemmi_max(CUBEMMI_SMALL_STAGE_BYTES / 2 / high & -cubemmi_staged_bytes(strip),
                                        cubemmi_staged_bytes(strip));
        small->staged_cols = (int)small->rhs_stride / size;
    }
}

/* `type` is the set's, and may be a constant. */
CUBEMMI_FOLDED void cubemmi_configure_small(cubemmi_small *small, const cubemmi_small_set *set, cubemm_type type,
                                            const cubemmi_small_shape *shape, double alpha, double beta) {
    const int size = cubemmi_word_size(type);
    small->set = set;
    small->depth = (int)shape->k;
    small->dots = small->swaps = small->stages = small->has_blocks = false;
    small->lhs_stride = shape->lhs.down * size;
    small->lhs_step = shape->lhs.across * size;
    small->rhs_stride = shape->rhs.down * size;
    small->out_stride = shape->out.down * size;
    small->bias_stride = !shape->is_biased || cubemmi_has_late_bias(shape) ? 0 : shape->bias.down * size;
    cubemmi_set_coefficients(&small->coefficients, type, alpha, beta);
    if (cubemmi_needs_only_tiles(shape)) return;
    small->lhs_down = small->lhs_stride;
    small->lhs_along = small->lhs_step;
    small->rhs_along = small->rhs_stride;
    small->rhs_across = shape->rhs.across * size;
    cubemmi_add_small_steps(small, (int)shape->m, (int)shape->n, cubemmi_choose_small_method(set, shape));
}
