/* The small kernel's config: the one form of its products, and the steps that each takes to its tiles. A call and a
 * plan come here by different ways, and get the same bits. */
#pragma once

#include "cpu/config/select_small.h"

enum {
    CUBEMMI_SMALL_STAGE_BYTES = 16 * 1024,
    CUBEMMI_TINY_STAGE_BYTES = 4 * 1024,
    CUBEMMI_SMALL_SUM_BYTES = CUBEMMI_MOST_SWAPPED_COLS * 256,
    CUBEMMI_SMALL_DOT_DEPTH = 4096,
    CUBEMMI_REREAD_DOT_BYTES = 4096, /* of each of several rows, which then stay in level 1 */
    CUBEMMI_REREAD_BLOCK_BYTES = 28 * 1024,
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

static inline void cubemmi_swap_small(cubemmi_small *product, int rows, int cols) {
    const int size = product->set->size;
    const cubemmi_coefficients none = CUBEMM_ZERO;
    cubemmi_swap_counts(&product->lhs_down, &product->rhs_across);
    cubemmi_swap_counts(&product->lhs_along, &product->rhs_along);
    product->final_out_stride = product->out_stride;
    product->final_bias_stride = product->bias_stride;
    product->final_coefficients = product->coefficients;
    product->coefficients = none;
    product->bias_stride = 0;
    product->out_stride =
        rows * size <= 256 ? cubemmi_staged_bytes(rows * size) : CUBEMMI_SMALL_SUM_BYTES / 256 / cols * 256;
    product->swapped_cols = (int)product->out_stride >> (size == 4 ? 2 : 3);
}

/* Narrow tiles come back to a block many times, so it should stay in level 1: all of it if K is long, and otherwise
 * what one tile reads, which for a transposed lhs is a cache line at every step. */
static inline int cubemmi_most_reread_depth(const cubemmi_small *product, int rows, int cols) {
    const int size = product->set->size;
    if (product->depth > 4 * CUBEMMI_SMALL_DEPTH && cols <= 64 && rows <= 64)
        return cubemmi_min(cubemmi_max(CUBEMMI_REREAD_BLOCK_BYTES / size / (rows + cols) & -4, 64),
                           CUBEMMI_SMALL_DEPTH);
    return CUBEMMI_SMALL_DEPTH >> (product->lhs_along != size && rows * size > CUBEMMI_CACHE_LINE_BYTES);
}

/* The most of K in a block. A few rows by a large rhs use each word of it once, and want it in long runs. */
static inline int cubemmi_most_small_depth(const cubemmi_small *product, int rows, int cols) {
    const int size = product->set->size, widest = product->set->widths << product->set->lane_bits;
    const bool is_long = rows <= 3 && cols * size > 1024;
    if (product->streams) return CUBEMMI_STREAMED_DEPTH;
    if (product->is_strided) return product->dots ? (int)CUBEMMI_SMALL_DOT_DEPTH : (int)CUBEMMI_SMALL_DEPTH;
    if (product->gathers) return CUBEMMI_SMALL_STAGE_BYTES / CUBEMMI_GATHERED_COLS / size;
    if (product->dots)
        return product->stages ? CUBEMMI_SMALL_STAGE_BYTES / size / cubemmi_round_to_pieces(rows) & -16
               : rows > 1      ? CUBEMMI_REREAD_DOT_BYTES / size
                               : (int)CUBEMMI_SMALL_DOT_DEPTH;
    if (product->stages && product->rhs_along != size && is_long) return CUBEMMI_FLAT_DEPTH;
    if (product->stages)
        return cubemmi_min(CUBEMMI_SMALL_STAGE_BYTES / cubemmi_staged_bytes(cubemmi_min(cols, widest) * size) & -4,
                           CUBEMMI_SMALL_DEPTH);
    return rows > 3 && product->set->wide_vector == 1 ? cubemmi_most_reread_depth(product, rows, cols)
                                                      : (int)CUBEMMI_SMALL_DEPTH;
}

/* Wide vectors cross more cache lines, and have more lanes to add up. They repay that at full width, and for a few long
 * sums, which wait for each multiply-add. */
static inline const cubemmi_small_tiles *cubemmi_choose_dots(const cubemmi_small *product, int64_t sums) {
    const int bytes = product->depth * product->set->size;
    return product->set->dots[sums <= 6 ? bytes >= 256 : bytes >= 1024 && cubemmi_has_full_width()];
}

/* Strips would read a little of each row of rhs at a time, which is slow from beyond level 2. Several rows, or wide
 * vectors, bear that better. */
static inline bool cubemmi_suits_streaming(const cubemmi_small *product, int rows, int cols) {
    const int bytes = cols * product->set->size, borne = rows == 1 && product->set->wide_vector == 1 ? 256 : 1024;
    if (rows > 3 || product->depth <= 2 * CUBEMMI_STREAMED_DEPTH) return false;
    if (product->stages) return product->is_strided && cols > CUBEMMI_STRIDED_SUMS << product->set->lane_bits;
    return bytes > borne && (int64_t)bytes * product->depth > 256 * 1024 && cubemmi_cpu_family() != CUBEMMI_ZEN_5;
}

static inline bool cubemmi_suits_strided_tiles(const cubemmi_small *product) {
    const int size = product->set->size;
    const int64_t step = product->dots ? product->rhs_along : product->rhs_across;
    return (step == 2 * size || step == -size) && (!product->dots || product->lhs_along == size);
}

/* Many short rows of lhs and out, which follow each other closely and come from memory. */
static inline bool cubemmi_has_far_rows(const cubemmi_small *product, int rows, int cols) {
    const uint64_t most = 2 * (uint64_t)(cols + product->depth) * (uint64_t)product->set->size;
    if (most > CUBEMMI_FAR_STEP_BYTES / 2 || (uint64_t)product->lhs_stride > most ||
        (uint64_t)product->out_stride > most)
        return false;
    return rows * (product->lhs_stride + product->out_stride) > CUBEMMI_FAR_BYTES;
}

/* Has a product take the steps that its method needs. */
static void cubemmi_add_small_steps(cubemmi_small *product, int rows, int cols, cubemmi_small_method method) {
    const int size = product->set->size, depth = product->whole_depth = product->depth;
    product->dots = method & CUBEMMI_BY_DOTS ? cubemmi_choose_dots(product, (int64_t)rows * cols) : NULL;
    product->swaps = method & CUBEMMI_BY_SWAPPING;
    if (product->swaps) {
        const int height = cols;
        cubemmi_swap_small(product, rows, cols);
        cols = rows;
        rows = height;
    }
    product->chains = product->dots ? rows == 1 && cols <= 2 && depth * size >= 512
                                    : cubemmi_suits_chains(product->set, rows, cols, depth);
    product->gathers = product->dots && product->rhs_along != size;
    product->stages =
        product->dots ? product->gathers || product->lhs_along != size : cols > 1 && product->rhs_across != size;
    product->is_strided = product->stages && rows == 1 && cubemmi_suits_strided_tiles(product);
    product->streams = !product->dots && cubemmi_suits_streaming(product, rows, cols);
    const int most = depth <= CUBEMMI_MOST_INVARIANT_DEPTH ? depth : cubemmi_most_small_depth(product, rows, cols);
    product->has_blocks = depth > most;
    if (product->has_blocks)
        product->depth = product->streams ? most : (int)cubemmi_even_block(depth, most, product->dots ? 16 : 4);
    product->lhs_stride = product->lhs_down;
    product->lhs_step = product->lhs_along;
    product->rhs_stride = product->dots ? product->rhs_across : product->rhs_along;
    product->staged_cols = cols;
    product->has_far_rows =
        method == CUBEMMI_BY_TILES && !product->has_blocks && cubemmi_has_far_rows(product, rows, cols);
    if (product->is_strided) return;
    if (product->gathers) {
        product->rhs_stride = cubemmi_staged_bytes(product->depth * size);
    } else if (product->stages && product->dots) {
        product->lhs_stride = cubemmi_staged_bytes(product->depth * size);
    } else if (product->stages) {
        const int high = cubemmi_round_to_pieces(product->depth);
        product->rhs_stride = cubemmi_staged_bytes(cols * size);
        if (product->rhs_stride * high <= CUBEMMI_SMALL_STAGE_BYTES) return;
        /* Half leaves room in level 1 for lhs, but a short K gains more by long rows of out. */
        const int room = CUBEMMI_SMALL_STAGE_BYTES / (high <= 8 ? 1 : 2);
        const int strip = (product->set->widths << product->set->lane_bits) * size;
        product->rhs_stride = cubemmi_max(room / high & -cubemmi_staged_bytes(strip), cubemmi_staged_bytes(strip));
        product->staged_cols = (int)product->rhs_stride / size;
    }
}

/* `type` is the set's, and may be a constant. */
CUBEMMI_FOLDED void cubemmi_configure_small(cubemmi_small *product, const cubemmi_small_set *set, cubemm_type type,
                                            const cubemmi_small_shape *shape, double alpha, double beta) {
    const int size = cubemmi_word_size(type);
    product->set = set;
    product->depth = (int)shape->k;
    product->dots = NULL;
    product->swaps = product->stages = product->has_blocks = product->chains = false;
    product->has_tour = product->has_far_rows = false;
    product->lhs_stride = shape->lhs.down * size;
    product->lhs_step = shape->lhs.across * size;
    product->rhs_stride = shape->rhs.down * size;
    product->out_stride = shape->out.down * size;
    product->bias_stride = !shape->is_biased || cubemmi_has_late_bias(shape) ? 0 : shape->bias.down * size;
    cubemmi_set_coefficients(&product->coefficients, type, alpha, beta);
    if (cubemmi_needs_only_tiles(shape)) return;
    product->lhs_down = product->lhs_stride;
    product->lhs_along = product->lhs_step;
    product->rhs_along = product->rhs_stride;
    product->rhs_across = shape->rhs.across * size;
    cubemmi_add_small_steps(product, (int)shape->m, (int)shape->n, cubemmi_choose_small_method(set, shape));
}
