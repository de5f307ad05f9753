/* Which products the small kernel takes, and by which method. */
#pragma once

#include "cpu/config/small_shape.h"

enum {
    CUBEMMI_MOST_SWAPPED_COLS = 32,
    CUBEMMI_MOST_INVARIANT_DEPTH = 16,    /* is never cut into blocks, so it is summed as other kernels sum it */
    CUBEMMI_MOST_REVISITED_OUTPUTS = 8192 /* for a pass over out that follows the tiles */
};

typedef enum cubemmi_small_method {
    CUBEMMI_BY_TILES = 0,
    CUBEMMI_BY_SWAPPING = 1,
    CUBEMMI_BY_DOTS = 2,
    CUBEMMI_BY_SWAPPED_DOTS = 3
} cubemmi_small_method;

/* The usual case, which needs no weighing. */
CUBEMMI_FOLDED bool cubemmi_needs_only_tiles(const cubemmi_small_shape *shape) {
    return (shape->rhs.across == 1 || shape->n == 1) && shape->k <= (shape->n > 4 ? 48 : 12) &&
           (shape->m | shape->n) < 512 && (shape->n > 6 || shape->k <= 4 || shape->m * shape->k < 320);
}

/* So few sums would each wait for their last multiply-add. */
CUBEMMI_FOLDED bool cubemmi_suits_chains(const cubemmi_small_set *set, int64_t rows, int64_t cols, int64_t k) {
    return rows <= 2 && k >= 32 && cols <= set->wide_vector << set->lane_bits;
}

/* These costs are in eighths of a multiply-add of narrow vectors. They were fitted on a Zen 4, to the times of every
 * method on 24,000 random shapes; the choice that they make is then 0.8% slower than the best, on average. */
CUBEMMI_FOLDED int64_t cubemmi_cost_of_tiles(const cubemmi_small_set *set, int64_t rows, int64_t cols, int64_t k,
                                             bool stages) {
    const int64_t narrow = ((cols - 1) >> set->lane_bits) + 1;
    const int64_t sums = rows * (narrow == 1 ? 1 : (narrow + set->wide_vector - 1) & -set->wide_vector);
    const int64_t waits = cubemmi_suits_chains(set, rows, cols, k) ? 0 : cubemmi_max64(8 - sums, 0);
    const int64_t step = 8 * sums + (narrow == 1 ? 4 * rows : 0) + 4 * waits;
    return step * k + 28 * sums + (stages ? 1000 + 50 * narrow * ((k + 3) & -4) : 0);
}

CUBEMMI_FOLDED int64_t cubemmi_cost_of_dots(const cubemmi_small_set *set, int64_t rows, int64_t cols, int64_t k,
                                            bool stages) {
    const int64_t steps = ((k - 1) >> set->lane_bits) + 1;
    if (stages && rows > CUBEMMI_MOST_SWAPPED_COLS) return INT64_MAX / 2;
    const int64_t folds = (cols + 3) >> 2;
    return 300 + (rows + 1) * (8 * (cols <= 2 ? cols : 4 * folds) * steps + 108 * folds) +
           (stages ? 900 + 24 * steps * ((rows + 3) & -4) : 0);
}

/* Such an rhs has no contiguous axis, and is best gathered along K. */
CUBEMMI_FOLDED bool cubemmi_is_strided_along_k(cubemmi_strides rhs) {
    return rhs.down != 1 && rhs.across != 1 && cubemmi_abs64(rhs.down) < cubemmi_abs64(rhs.across);
}

/* The stride of an axis of extent 1 must not matter, nor for one sum which input is which. */
CUBEMMI_FOLDED cubemmi_small_method cubemmi_choose_small_method(const cubemmi_small_set *set,
                                                                const cubemmi_small_shape *shape) {
    const int64_t m = shape->m, n = shape->n, k = shape->k, never = INT64_MAX;
    const bool may_dot = k >= 4 && !shape->is_invariant;
    const bool lhs_follows_k = shape->lhs.across == 1, rhs_follows_k = shape->rhs.down == 1;
    if ((m | k) < 8) return CUBEMMI_BY_TILES;
    if (m == 1 && n == 1) return may_dot && lhs_follows_k && rhs_follows_k ? CUBEMMI_BY_DOTS : CUBEMMI_BY_TILES;
    if (may_dot && k >= 16 && lhs_follows_k && n > 1 && cubemmi_is_strided_along_k(shape->rhs)) return CUBEMMI_BY_DOTS;
    const int64_t tiles = cubemmi_cost_of_tiles(set, m, n, k, n > 1 && shape->rhs.across != 1);
    const int64_t dots = may_dot && rhs_follows_k ? cubemmi_cost_of_dots(set, m, n, k, !lhs_follows_k) : never;
    const cubemmi_small_method unswapped = dots < tiles ? CUBEMMI_BY_DOTS : CUBEMMI_BY_TILES;
    const int64_t to_beat = cubemmi_min64(tiles, dots) - 1500 - 44 * m * (((n - 1) >> set->lane_bits) + 1);
    if (to_beat <= 0 || m == 1 || n > CUBEMMI_MOST_SWAPPED_COLS) return unswapped;
    const int64_t swapped_tiles = cubemmi_cost_of_tiles(set, n, m, k, shape->lhs.down != 1);
    const int64_t swapped_dots = may_dot && lhs_follows_k ? cubemmi_cost_of_dots(set, n, m, k, !rhs_follows_k) : never;
    if (to_beat <= cubemmi_min64(swapped_tiles, swapped_dots)) return unswapped;
    return swapped_dots < swapped_tiles ? CUBEMMI_BY_SWAPPED_DOTS : CUBEMMI_BY_SWAPPING;
}

/* These suit it whatever else is true of them, and one thread. */
CUBEMMI_FOLDED bool cubemmi_is_tiny_shape(const cubemmi_small_shape *shape) {
    return (shape->m | shape->n | shape->k) < 64 && !shape->is_invariant;
}

/* Whether it can take inputs from memory. It prefetches short rows of lhs, and with a very short side it saves more
 * than other kernels' prefetching would. */
CUBEMMI_FOLDED bool cubemmi_suits_far_inputs(const cubemmi_small_shape *shape) {
    const int64_t shortest = cubemmi_min64(shape->m, shape->n);
    return shape->k <= 32 && (shortest <= (shape->k <= 8 ? 8 : 4) || (shape->n <= 32 && shape->lhs.across == 1));
}

/* Other kernels would pack all of such an rhs, for one use. */
CUBEMMI_FOLDED bool cubemmi_is_strided_gemv(const cubemmi_small_shape *shape) {
    const cubemmi_strides rhs = shape->rhs;
    return shape->m == 1 && shape->n > 1 && shape->k > 1 && rhs.down != 1 && rhs.across != 1 && !shape->is_invariant &&
           (shape->lhs.across == 1 || !cubemmi_is_strided_along_k(rhs));
}

/* Other kernels prefetch inputs that come from memory, split a long K among threads, and pack what many tiles read. In
 * place, rows of rhs that lie a large power of two apart evict each other. */
CUBEMMI_FOLDED bool cubemmi_suits_small_kernel(const cubemmi_small_shape *shape, int size) {
    const int64_t m = shape->m, n = shape->n, k = shape->k, inputs = (m + n) * k * size;
    const bool has_many_runs = k > 16 && m > 64 && shape->lhs.across != 1; /* too many for the hardware to prefetch */
    if ((inputs > (k <= 32 ? 8 << 20 : 3 << 19) && (m > 64 || n > 64) && !cubemmi_suits_far_inputs(shape)) ||
        (has_many_runs && inputs + m * n * size > 12 << 20) || cubemmi_is_long(k) ||
        (shape->is_invariant && k > CUBEMMI_MOST_INVARIANT_DEPTH) ||
        (cubemmi_has_late_bias(shape) && m * n > CUBEMMI_MOST_REVISITED_OUTPUTS))
        return false;
    if (m > 6 && n > 1 && k > 32 && shape->rhs.across == 1 && shape->rhs.down * size % 2048 == 0) return false;
    const bool has_short_k = k <= CUBEMMI_FLAT_DEPTH || (k < 8 && m * n * size <= 8 << 20);
    return m <= 64 || n <= 64 || has_short_k || (inputs < 128 << 10 && m * n * size <= 1 << 20);
}

/* Of a K that is long enough to be split; `k` counts that of all the batches. Long rows of lhs from memory need
 * other kernels' prefetching, if they make dot products, or are many and meet only a few columns. */
static inline bool cubemmi_suits_small_long_k(const cubemmi_small_shape *shape, int64_t k, int size) {
    const bool waits = shape->lhs.across == 1 && (shape->rhs.down == 1 || shape->n <= (shape->m >= 32 ? 20 : 4));
    return shape->m <= 64 && shape->n <= 64 && !(waits && k > (12 << 20) / size / (shape->m + shape->n));
}

/* Of a complex product or a triangle. No other kernel multiplies a complex matrix by a vector without doubling it. */
CUBEMMI_FOLDED bool cubemmi_suits_small_algebra(const cubemmi_small_shape *shape, int size) {
    const int64_t m = shape->m, n = shape->n, k = shape->k;
    return !shape->is_invariant &&
           (((m == 1 || n == 1) && !shape->triangle) || ((m + n) * k * size <= 160 << 10 && m * n * size <= 256 << 10));
}
