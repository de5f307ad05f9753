/* Which kernel a problem gets. The choice ignores threads and alignment, so that neither can change a result.
 * Its thresholds were fitted to the times of every kind of kernel on some thousands of random shapes, on AVX2 and
 * AVX-512. */
#pragma once

#include "config/strategy.h"
#include "cpu/config/kernels.h"

/* A tile that reads rhs where it is needs its lines to be contiguous. */
CUBEMMI_FOLDED bool cubemmi_can_read_rhs(cubemmi_kernel_kind kind, const cubemmi_problem *problem) {
    if (CUBEMMI_PACKS(kind)) return true;
    if (kind == CUBEMMI_KIND_dot) return problem->rhs.row_stride == 1 || problem->k == 1;
    return problem->rhs.col_stride == 1 || problem->n == 1;
}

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
    if (m <= CUBEMMI_MAX_STREAM_ROWS && n >= 128 && k >= 24 && !stays && bytes > 1 << 16) return CUBEMMI_KIND_streamed;
    const bool is_narrow = problem->lhs.col_stride == 1 ? m <= 64 && row_bytes <= 512 : row_bytes <= 128;
    if (size >= 4 && ((stays && m <= 128) || bytes <= 1 << 15 || is_narrow)) return CUBEMMI_KIND_direct;
    const bool has_wide_tiles =
        size >= 4 && cubemmi_cpu_info(CUBEMMI_FACT_FEATURES) & cubemmi_feature_of(CUBEMM_ISA_AVX512);
    return m <= (has_wide_tiles && n > 64 ? 128 : 48) ? CUBEMMI_KIND_shallow : CUBEMMI_KIND_packed;
}

/* A few columns are better met as the few rows of the transposed product, if K is long enough to repay transposing out.
 */
CUBEMMI_FOLDED bool cubemmi_should_transpose(const cubemmi_problem *problem) {
    const int64_t m = problem->m, n = problem->n, k = problem->k, size = cubemmi_word_size(problem->lhs.type);
    if (n > 64 || m < n || k < 16 || cubemmi_is_tiny(problem)) return false;
    if (problem->batch_invariant || problem->grouped || CUBEMMI_DECODES(problem)) return false;
    const int64_t products = cubemmi_min64(m, 1 << 15) * n * cubemmi_min64(k, 1 << 15);
    const bool rhs_by_columns = problem->rhs.row_stride == 1;
    if (problem->lhs.col_stride == 1)
        return products >= 1 << 15 && m >= 4 * n && n <= 32 && k * size >= (rhs_by_columns ? 96 : 128) * n;
    return problem->lhs.row_stride == 1 && products >= 1 << 12 &&
           (rhs_by_columns ? n * size <= 256 && k >= 3 * n : n * size <= 128 && k >= 8 * n);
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
    return CUBEMMI_KIND_packed;
}

/* Whether AVX2 is faster than AVX-512, whose vectors would be half empty, or whose sums of lanes would not be repaid.
 * They cut K differently, so batch invariance leaves no choice. */
CUBEMMI_FOLDED bool cubemmi_is_narrow(cubemmi_kernel_kind kind, const cubemmi_problem *problem) {
    if (!cubemmi_is_float_word(problem->lhs.type) || problem->batch_invariant) return false;
    const int64_t lanes = problem->lhs.type == CUBEMM_F32 ? 8 : 4, k = problem->k;
    const int64_t cols = kind == CUBEMMI_KIND_swapped ? problem->m : problem->n;
    if (kind == CUBEMMI_KIND_dot) return problem->m > 2 && (k < 16 * lanes || (cols < 7 && cols != 4));
    return cols == lanes || (cols < lanes && k >= 8); /* AVX2 stores part of a vector in pieces */
}

CUBEMMI_FOLDED const cubemmi_cpu_kernel *cubemmi_best_kernel(cubemmi_kernel_kind kind, const cubemmi_problem *problem) {
    const cubemm_type lhs = cubemmi_kernel_type(problem->lhs.type), rhs = cubemmi_kernel_type(problem->rhs.type);
    const bool is_narrow = cubemmi_is_narrow(kind, problem);
    const uint32_t features = cubemmi_cpu_info(CUBEMMI_FACT_FEATURES);
    return cubemmi_newest_kernel(features & ~(is_narrow ? cubemmi_feature_of(CUBEMM_ISA_AVX512) : 0), kind, lhs, rhs);
}

CUBEMMI_FOLDED const cubemmi_cpu_kernel *cubemmi_select_kernel(const cubemmi_problem *problem) {
    return cubemmi_best_kernel(cubemmi_choose_kind(problem), problem);
}

static cubemmi_verdict cubemmi_validate_cpu_kernel(const cubemmi_cpu_kernel *row, const cubemmi_problem *problem) {
    const cubemm_blueprint *const blueprint = &row->kernel.blueprint;
    const uint32_t needed = cubemmi_feature_of(blueprint->instruction_set),
                   present = cubemmi_cpu_info(CUBEMMI_FACT_FEATURES);
    CUBEMMI_REQUIRE(!CUBEMMI_DECODES(problem) && blueprint->lhs == cubemmi_kernel_type(problem->lhs.type) &&
                        blueprint->rhs == cubemmi_kernel_type(problem->rhs.type),
                    PROBLEM_TYPES, problem->lhs.type, problem->rhs.type);
    CUBEMMI_REQUIRE(!problem->batch_invariant || CUBEMMI_PACKS(row->kind), PROBLEM_INVARIANCE, 0, 0);
    CUBEMMI_REQUIRE(cubemmi_can_read_rhs(row->kind, problem), PROBLEM_LAYOUT, problem->rhs.row_stride,
                    problem->rhs.col_stride);
    CUBEMMI_REQUIRE((present & needed) == needed, FEATURE, needed, present);
    return cubemmi_passes();
}

/* Checks options.kernel. With nothing to multiply, any of this back end's will do. */
static cubemm_status cubemmi_check_forced_kernel(const cubemmi_problem *problem, const cubemm_options *options) {
    const uintptr_t offset = (uintptr_t)options->kernel - (uintptr_t)cubemmi_cpu_kernels;
    if (offset >= sizeof cubemmi_cpu_kernels || offset % sizeof *cubemmi_cpu_kernels)
        return CUBEMMI_REFUSE(options->error, "options.kernel is not one that cubemm_cpu_kernel returned");
    if (problem->batches == 0 || problem->k == 0) return CUBEMM_OK;
    const cubemmi_cpu_kernel *const row = &cubemmi_cpu_kernels[offset / sizeof *cubemmi_cpu_kernels];
    return cubemmi_enforce(cubemmi_validate_cpu_kernel(row, problem), row->kernel.name, options->error);
}

/* Checks whichever options choose the kernel. */
static cubemm_status cubemmi_check_cpu_choice(const cubemmi_problem *problem, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const cubemmi_named_strategy *strategy = NULL;
    if (options->blueprint)
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "options.blueprint is for GPUs; on the CPU, use options.kernel");
    CUBEMMI_TRY(cubemmi_find_strategy(&strategy, options->strategy, error));
    if (strategy->algorithm)
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE,
                            "the CPU has no strategy \"%s\", only \"auto\"; to choose a kernel, use options.kernel",
                            options->strategy);
    if (options->schedule) return CUBEMMI_REFUSE(error, "options.schedule is for GPU kernels only");
    return options->kernel ? cubemmi_check_forced_kernel(problem, options) : CUBEMM_OK;
}
