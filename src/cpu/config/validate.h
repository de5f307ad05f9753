/* Whether a kernel can do a problem. */
#pragma once

#include "config/strategy.h"
#include "cpu/config/small.h"
#include "cpu/config/stage.h"

/* Of an input to a product with decoding. */
static inline bool cubemmi_is_quantized(const cubemmi_operand *operand) {
    return !cubemmi_is_f32_or_half(operand->type);
}

/* A tile that reads rhs where it is needs its lines to be contiguous. */
CUBEMMI_FOLDED bool cubemmi_can_read_rhs(cubemmi_kernel_kind kind, const cubemmi_problem *problem) {
    if (kind == CUBEMMI_KIND_dot) return problem->rhs.row_stride == 1 || problem->k == 1;
    return (kind != CUBEMMI_KIND_direct && kind != CUBEMMI_KIND_streamed) || problem->rhs.col_stride == 1 ||
           problem->n == 1;
}

/* Whether rhs can be seen as panels of codes: whole groups of a known format, whose halves have one scale each. */
CUBEMMI_OUTLINED cubemmi_verdict cubemmi_validate_codes(const cubemmi_problem *problem) {
    const cubemmi_operand *const rhs = &problem->rhs;
    CUBEMMI_REQUIRE(cubemmi_find_unpacker(rhs->type).index >= 0 || cubemmi_is_fp8(rhs->type), PROBLEM_TYPES,
                    problem->lhs.type, rhs->type);
    CUBEMMI_REQUIRE(problem->k % CUBEMMI_GROUP == 0, PROBLEM_BOUNDS, problem->k, CUBEMMI_GROUP);
    CUBEMMI_REQUIRE(rhs->row_stride == 1 || (rhs->col_stride == 1 && !cubemmi_is_packed(rhs->type)), PROBLEM_LAYOUT,
                    rhs->row_stride, rhs->col_stride);
    CUBEMMI_REQUIRE(!rhs->scales.row_stride || rhs->scales.block_rows % CUBEMMI_HALF_GROUP == 0, PROBLEM_BOUNDS,
                    rhs->scales.block_rows, CUBEMMI_HALF_GROUP);
    return cubemmi_passes();
}

/* Whether the kernel fills its panels of f32 with an unpacker, and not with the format's own decoder. */
static inline bool cubemmi_unpacks_to_panels(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem) {
    return kernel->kind == CUBEMMI_KIND_packed && kernel->set->code_loaders && problem->rhs.row_stride == 1 &&
           !cubemmi_validate_codes(problem).broken;
}

/* Whether lhs has byte groups already, and integer sums by the codes of rhs round nothing. */
static inline bool cubemmi_has_exact_bytes(const cubemmi_problem *problem) {
    const cubemmi_scale_layout *const scales = &problem->lhs.scales;
    return cubemmi_holds_byte_groups(problem->lhs.type, scales->col_stride, scales->block_cols) &&
           cubemmi_find_unpacker(problem->rhs.type).bias > 0;
}

/* It finishes sums in out, by rows. */
static cubemmi_verdict cubemmi_validate_small(const cubemmi_problem *problem, cubemmi_small_shape *shape) {
    const int64_t longest = cubemmi_max64(cubemmi_max64(problem->m, problem->n), cubemmi_most_split_depth(problem));
    const bool is_thin =
        cubemmi_min64(problem->m, problem->n) <= 1024 && problem->k <= 1024 && !cubemmi_has_algebra(problem);
    const int most = 1 << (is_thin ? CUBEMMI_LONG_SIDE_BITS : CUBEMMI_SMALL_SIDE_BITS);
    CUBEMMI_REQUIRE(longest <= most, PROBLEM_EXTENT, longest, most);
    CUBEMMI_REQUIRE(cubemmi_find_small_shape(shape, problem) && !problem->grouped &&
                        !(cubemmi_has_algebra(problem) && (problem->bias.type || cubemmi_activates(problem))) &&
                        !cubemmi_may_read_out_last(problem),
                    PROBLEM_OUTPUT, 0, 0);
    CUBEMMI_REQUIRE(!problem->batch_invariant ||
                        (problem->k <= CUBEMMI_MOST_INVARIANT_DEPTH && !cubemmi_has_algebra(problem)),
                    PROBLEM_INVARIANCE, 0, 0);
    return cubemmi_passes();
}

CUBEMMI_OUTLINED cubemmi_verdict cubemmi_validate_cpu_kernel(const cubemmi_cpu_kernel *row,
                                                             const cubemmi_problem *problem,
                                                             const cubemmi_packing *packed) {
    const cubemm_blueprint *const blueprint = &row->kernel.blueprint;
    const cubemm_type lhs =
        CUBEMMI_DECODES(problem) ? CUBEMM_NO_TYPE : cubemmi_kernel_type(cubemmi_real_type(problem->lhs.type));
    const bool unpacks = cubemmi_reads_codes(row), in_bytes = unpacks && row->lhs_loader == CUBEMMI_LOAD_BYTES;
    const uint32_t needed = cubemmi_feature_of(blueprint->instruction_set),
                   present = cubemmi_cpu_info(CUBEMMI_FACT_FEATURES);
    CUBEMMI_REQUIRE(
        blueprint->lhs == lhs &&
            (!blueprint->rhs || blueprint->rhs == cubemmi_kernel_type(cubemmi_real_type(problem->rhs.type))) &&
            (!CUBEMMI_IS_COMPLEX(problem) || row->kind == CUBEMMI_KIND_small_sides ||
             (row->kind <= CUBEMMI_KIND_shallow && !cubemmi_is_mma(row))) &&
            !(in_bytes && cubemmi_is_fp8(problem->rhs.type)),
        PROBLEM_TYPES, problem->lhs.type, problem->rhs.type);
    const bool is_small = row->kind == CUBEMMI_KIND_small_sides;
    cubemmi_small_shape shape;
    if (unpacks) CUBEMMI_VALIDATE(cubemmi_validate_codes(problem));
    if (is_small) CUBEMMI_VALIDATE(cubemmi_validate_small(problem, &shape));
    CUBEMMI_REQUIRE(!blueprint->precision ||
                        (problem->precision == CUBEMM_PRECISION_INT8 && cubemmi_is_quantized(&problem->rhs)) ||
                        (in_bytes && cubemmi_has_exact_bytes(problem)),
                    PROBLEM_PRECISION, 0, 0);
    /* Terms are summed in another order when the inputs change places. */
    CUBEMMI_REQUIRE(!problem->batch_invariant || (CUBEMMI_PACKS(row->kind) && !row->terms.lhs) || in_bytes || is_small,
                    PROBLEM_INVARIANCE, 0, 0);
    CUBEMMI_REQUIRE(cubemmi_can_read_rhs(row->kind, problem), PROBLEM_LAYOUT, problem->rhs.row_stride,
                    problem->rhs.col_stride);
    CUBEMMI_REQUIRE(!packed->code_lanes || (packed->code_lanes == cubemmi_code_lanes(row->set) &&
                                            (unpacks || row->kind == CUBEMMI_KIND_packed)),
                    PROBLEM_PACKED, packed->code_lanes, 0);
    CUBEMMI_REQUIRE((present & needed) == needed, FEATURE, needed, present);
    CUBEMMI_REQUIRE(!cubemmi_is_mma(row) || !row->set->unit->is_granted || row->set->unit->is_granted(), FEATURE,
                    needed, present & ~needed);
    return cubemmi_passes();
}

/* Checks options.kernel. With nothing to multiply, any of this back end's will do. */
static cubemm_status cubemmi_check_forced_kernel(const cubemmi_problem *problem, const cubemmi_packing *packed,
                                                 const cubemm_options *options) {
    const uintptr_t offset = (uintptr_t)options->kernel - (uintptr_t)cubemmi_cpu_kernels;
    if (offset >= sizeof cubemmi_cpu_kernels || offset % sizeof *cubemmi_cpu_kernels)
        return CUBEMMI_REFUSE(options->error, "options.kernel is not one that cubemm_cpu_kernel returned");
    if (problem->batches == 0 || problem->k == 0) return CUBEMM_OK;
    const cubemmi_cpu_kernel *const row = &cubemmi_cpu_kernels[offset / sizeof *cubemmi_cpu_kernels];
    return cubemmi_enforce(cubemmi_validate_cpu_kernel(row, problem, packed), row->kernel.name, options->error);
}

/* Checks whichever options choose the kernel. */
static cubemm_status cubemmi_check_cpu_choice(const cubemmi_problem *problem, const cubemmi_packing *packed,
                                              const cubemm_options *options) {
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
    return options->kernel ? cubemmi_check_forced_kernel(problem, packed, options) : CUBEMM_OK;
}
