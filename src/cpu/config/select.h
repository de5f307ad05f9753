/* Which kernel a problem gets. The choice ignores threads and alignment, so that neither can change a result.
 * Its thresholds were fitted to the times of every kind of kernel on some thousands of random shapes, on AVX2 and
 * AVX-512. */
#pragma once

#include "cpu/config/select_mma.h"

enum { CUBEMMI_MOST_UNPACKING_ROWS = 16 }; /* of floats; more repay decoding the weights to panels */

/* No other kind could repay its setting up. */
CUBEMMI_FOLDED bool cubemmi_is_tiny(const cubemmi_problem *problem) {
    return problem->m <= 32 && problem->n <= 32 && problem->k <= 32 && problem->rhs.col_stride == 1 &&
           cubemmi_is_float_word(problem->lhs.type);
}

/* Swapping transposes lhs and out, in place of rhs. */
CUBEMMI_FOLDED bool cubemmi_repays_swapping(const cubemmi_problem *problem) {
    return problem->m <= 128 && 2 * problem->m <= problem->n && 4 * problem->m <= problem->k;
}

/* For a column-major rhs, which packing would have to transpose. Dot products have a sum of lanes to repay. */
CUBEMMI_FOLDED cubemmi_kernel_kind cubemmi_choose_for_columns(const cubemmi_problem *problem) {
    const int64_t m = problem->m, n = problem->n, k = problem->k, size = cubemmi_word_size(problem->lhs.type);
    const int64_t vectors = k / (32 / size), most_dot_rows = 2 + 32 / size;
    const bool fills_no_tile = m <= most_dot_rows || (m <= 32 && n <= 32);
    if (m > 1 && problem->lhs.col_stride != 1 && n <= 2048 / k) return CUBEMMI_KIND_packed;
    if (m == 1 || (m <= 4 && vectors >= 3) || (n <= 4 && vectors >= 8) || (fills_no_tile && vectors >= 16))
        return CUBEMMI_KIND_dot;
    return vectors >= 12 && cubemmi_repays_swapping(problem) ? CUBEMMI_KIND_swapped : CUBEMMI_KIND_packed;
}

/* For a row-major rhs, which packing only moves and widens. Read in place, it has to stay in the cache from one row of
 * tiles to the next, and rows that lie a large power of two apart can use little of that. */
CUBEMMI_FOLDED cubemmi_kernel_kind cubemmi_choose_for_rows(const cubemmi_problem *problem) {
    const int64_t m = problem->m, n = problem->n, k = problem->k, size = cubemmi_element_size(problem->rhs.type);
    const int64_t row_bytes = cubemmi_max64(cubemmi_abs64(problem->rhs.row_stride), n) * size;
    const int64_t bytes = cubemmi_min64(k, 1 << 24) * cubemmi_min64(row_bytes, 1 << 24);
    const bool stays = size >= 4 && (k <= 32 || bytes <= (row_bytes % 2048 ? 1 << 20 : 1 << 16));
    if (size < 4 && m <= 4 && n >= 32) return CUBEMMI_KIND_streamed;
    if (m <= 2 && n * size >= 256 && k >= 64 && bytes > 1 << 18) return CUBEMMI_KIND_streamed;
    const bool has_wide_tiles = size >= 4 && cubemmi_cpu_info(CUBEMMI_FACT_FEATURES) & cubemmi_wide_features();
    /* A stream's sums wait in level 2, which keeps up with fewer rows if the vectors are at full width. */
    const bool streams_many = has_wide_tiles && cubemmi_is_float_word(problem->rhs.type) && !CUBEMMI_DECODES(problem);
    const int most_streamed = !streams_many ? 16 : k < 256 ? 32 : cubemmi_has_full_width() ? 48 : 64;
    if (m <= most_streamed && n >= 128 && k >= 24 && !stays && bytes > 1 << 16) return CUBEMMI_KIND_streamed;
    const bool is_narrow = problem->lhs.col_stride == 1 ? m <= 64 && row_bytes <= 512 : row_bytes <= 128;
    if (size >= 4 && ((stays && m <= (has_wide_tiles ? 128 : 64)) || bytes <= 1 << 15 || is_narrow))
        return CUBEMMI_KIND_direct;
    return m <= (has_wide_tiles && n > 64 ? 128 : 48) ? CUBEMMI_KIND_shallow : CUBEMMI_KIND_packed;
}

/* A few columns are better met as the few rows of the transposed product, if K is long enough to repay transposing out.
 */
CUBEMMI_FOLDED bool cubemmi_should_transpose(const cubemmi_problem *problem) {
    const int64_t m = problem->m, n = problem->n, k = problem->k, size = cubemmi_word_size(problem->lhs.type);
    if (n > 64 || m < n || k < 16 || cubemmi_is_tiny(problem)) return false;
    if (problem->batch_invariant || problem->grouped) return false;
    const int64_t products = cubemmi_min64(m, 1 << 15) * n * cubemmi_min64(k, 1 << 15);
    const bool rhs_by_columns = problem->rhs.row_stride == 1;
    if (problem->lhs.col_stride == 1)
        return products >= 1 << 15 && m >= 4 * n && n <= 32 && k * size >= (rhs_by_columns ? 96 : 128) * n;
    return problem->lhs.row_stride == 1 && products >= 1 << 12 &&
           (rhs_by_columns ? n * size <= 256 && k >= 3 * n : n * size <= 128 && k >= 8 * n);
}

/* An rhs with no contiguous axis has to be copied. For a few rows, it is better copied along K, as an lhs is. */
static inline bool cubemmi_should_copy_rhs_as_lhs(const cubemmi_problem *problem) {
    const cubemmi_operand *const rhs = &problem->rhs;
    return problem->m <= 4 && problem->n >= 16 && problem->k >= 64 && problem->lhs.col_stride == 1 &&
           rhs->row_stride != 1 && cubemmi_abs64(rhs->row_stride) < cubemmi_abs64(rhs->col_stride) &&
           rhs->col_stride != 1 && cubemmi_is_float_word(rhs->type) && rhs->type == problem->lhs.type &&
           !problem->batch_invariant && !problem->grouped;
}

/* These two kinds cut K alike, and take each block's terms in order. */
CUBEMMI_FOLDED cubemmi_kernel_kind cubemmi_choose_invariantly(const cubemmi_problem *problem) {
    const bool swaps = problem->rhs.row_stride == 1 && problem->k >= 16 && cubemmi_repays_swapping(problem);
    return swaps ? CUBEMMI_KIND_swapped : CUBEMMI_KIND_packed;
}

CUBEMMI_FOLDED cubemmi_kernel_kind cubemmi_choose_kind(const cubemmi_problem *problem) {
    if (problem->k == 0) return CUBEMMI_KIND_packed;
    if (problem->batch_invariant) return cubemmi_choose_invariantly(problem);
    if (cubemmi_is_tiny(problem)) return CUBEMMI_KIND_direct;
    const bool is_row_of_words =
        problem->m == 1 && problem->n > 16 && problem->k > 1 && cubemmi_k_group(problem->lhs.type) == 1;
    if (problem->rhs.row_stride == 1 && (problem->k >= 16 || is_row_of_words))
        return cubemmi_choose_for_columns(problem);
    if (cubemmi_can_read_rhs(CUBEMMI_KIND_direct, problem)) return cubemmi_choose_for_rows(problem);
    const bool has_strided_rows =
        problem->rhs.col_stride && cubemmi_abs64(problem->rhs.col_stride) < cubemmi_abs64(problem->rhs.row_stride);
    return has_strided_rows && problem->m <= 48 && problem->k > 48 ? CUBEMMI_KIND_shallow : CUBEMMI_KIND_packed;
}

/* Whether narrow vectors are faster than wide ones, which would be half empty, or whose sums of lanes would not be
 * repaid. They cut K differently, so batch invariance leaves no choice. */
CUBEMMI_FOLDED bool cubemmi_is_narrow(cubemmi_kernel_kind kind, const cubemmi_problem *problem) {
    if (!cubemmi_is_float_word(problem->lhs.type) || problem->batch_invariant) return false;
    const int64_t lanes = problem->lhs.type == CUBEMM_F32 ? 8 : 4, k = problem->k;
    const int64_t cols = kind == CUBEMMI_KIND_swapped ? problem->m : problem->n;
    if (kind == CUBEMMI_KIND_streamed) /* a few rows wait for memory, which likes the shorter steps */
        return problem->m > 1 && problem->m <= 4 && cols > (1 << 18) * lanes / k / cubemmi_max64(problem->batches, 1) &&
               !cubemmi_has_full_width();
    if (kind == CUBEMMI_KIND_dot) return problem->m > 2 && (k < 16 * lanes || (cols < 7 && cols != 4));
    return cols == lanes || (cols < lanes && k >= 8); /* part of a narrow one is stored in pieces */
}

CUBEMMI_FOLDED uint32_t cubemmi_usable_features(bool is_narrow) {
    return cubemmi_cpu_info(CUBEMMI_FACT_FAST_FEATURES) & ~(is_narrow ? cubemmi_wide_features() : 0);
}

/* For inputs that are not decoded. */
CUBEMMI_FOLDED const cubemmi_cpu_kernel *cubemmi_select_dense(const cubemmi_problem *problem) {
    const cubemmi_kernel_kind kind = cubemmi_choose_kind(problem);
    return cubemmi_newest_kernel(cubemmi_usable_features(cubemmi_is_narrow(kind, problem)), kind,
                                 cubemmi_kernel_type(problem->lhs.type), cubemmi_kernel_type(problem->rhs.type));
}

/* NULL if another kernel is faster. */
static const cubemmi_cpu_kernel *cubemmi_select_small(const cubemmi_problem *problem) {
    const cubemm_type type = cubemmi_real_type(problem->lhs.type);
    const cubemmi_small_set *const set = cubemmi_find_small_set(cubemmi_cpu_info(CUBEMMI_FACT_FEATURES), type);
    cubemmi_small_shape shape;
    if (!set || !problem->k || cubemmi_is_decoded(problem) || cubemmi_validate_small(problem, &shape).broken)
        return NULL;
    const cubemmi_cpu_kernel *const kernel =
        cubemmi_find_cpu_kernel((int)set->instruction_set, CUBEMMI_KIND_small_sides, type, type);
    if (cubemmi_has_algebra(problem))
        return cubemmi_suits_small_algebra(&shape, cubemmi_size_of(problem->lhs.type)) ? kernel : NULL;
    if (cubemmi_is_strided_gemv(&shape)) return kernel;
    if (cubemmi_is_long(problem->k))
        return cubemmi_suits_small_long_k(&shape, cubemmi_bounded_product(problem->k, problem->batches), set->size)
                   ? kernel
                   : NULL;
    const int64_t inputs = (shape.m + shape.n) * shape.k * set->size;
    if (inputs > 64 << 10 && shape.k > 32 && problem->batches > (4 << 20) / inputs)
        return NULL; /* they come from memory */
    if (cubemmi_activates(problem) && shape.m * shape.n > CUBEMMI_MOST_REVISITED_OUTPUTS) return NULL;
    return cubemmi_is_tiny_shape(&shape) || cubemmi_suits_small_kernel(&shape, set->size) ? kernel : NULL;
}

/* The weights are the quantised input, or of two the caller's rhs. They are made rhs, where every kernel expects them.
 */
static inline bool cubemmi_has_weights_as_lhs(const cubemmi_problem *problem) {
    return !problem->grouped && cubemmi_is_quantized(&problem->lhs) &&
           (problem->transposed || !cubemmi_is_quantized(&problem->rhs));
}

static const cubemmi_cpu_kernel *cubemmi_select_for_codes(const cubemmi_problem *problem,
                                                          const cubemmi_packing *packed) {
    const uint32_t features = cubemmi_usable_features(packed->code_lanes && packed->code_lanes < 16);
    const bool is_along_k = problem->rhs.row_stride == 1;
    const cubemmi_cpu_kernel *kernel =
        cubemmi_newest_kernel(features, CUBEMMI_KIND_bytes, CUBEMM_NO_TYPE, CUBEMM_NO_TYPE);
    /* A group never quantises the caller's rhs, so under batch invariance no other call may. */
    if (kernel->kind == CUBEMMI_KIND_bytes && !(problem->batch_invariant && problem->transposed) &&
        !cubemmi_validate_cpu_kernel(kernel, problem, packed).broken)
        return kernel;
    kernel = cubemmi_newest_kernel(features, CUBEMMI_KIND_floats, CUBEMM_NO_TYPE, CUBEMM_NO_TYPE);
    if (kernel->kind == CUBEMMI_KIND_floats && problem->m <= CUBEMMI_MOST_UNPACKING_ROWS &&
        !cubemmi_validate_cpu_kernel(kernel, problem, packed).broken)
        return kernel;
    kernel = cubemmi_newest_kernel(features, CUBEMMI_KIND_packed, CUBEMM_NO_TYPE, CUBEMM_NO_TYPE);
    if (!is_along_k || cubemmi_unpacks_to_panels(kernel, problem)) return kernel;
    const cubemmi_kernel_kind kind =
        problem->m <= 9 && !problem->batch_invariant ? CUBEMMI_KIND_lines : cubemmi_choose_invariantly(problem);
    return cubemmi_newest_kernel(features, kind, CUBEMM_NO_TYPE, CUBEMM_NO_TYPE);
}

static const cubemmi_cpu_kernel *cubemmi_select_kernel(const cubemmi_problem *problem, const cubemmi_packing *packed) {
    const cubemmi_cpu_kernel *const mma = cubemmi_select_mma(problem, packed, false);
    if (mma) return mma;
    if (!CUBEMMI_DECODES(problem)) return cubemmi_select_dense(problem);
    if (problem->k && cubemmi_is_quantized(&problem->rhs)) return cubemmi_select_for_codes(problem, packed);
    const cubemmi_kernel_kind kind = cubemmi_choose_kind(problem);
    return cubemmi_newest_kernel(cubemmi_usable_features(cubemmi_is_narrow(kind, problem)), kind, CUBEMM_NO_TYPE,
                                 CUBEMMI_PACKS(kind) ? CUBEMM_NO_TYPE : problem->rhs.type);
}
