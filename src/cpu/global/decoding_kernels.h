/* The kernels that decode, and which one a problem gets. Each takes inputs of any types, so its blueprint names none.
 */
#pragma once

#include "cpu/config/select.h"
#include "cpu/global/decoding_bytes.h"
#include "cpu/global/decoding_floats.h"
#include "cpu/global/decoding_config.h"

typedef struct cubemmi_decoding_kernel {
    cubemmi_cpu_kernel row; /* first, and with no tile of its own */
    cubemmi_decoding_kind kind;
    cubemmi_line_decoder *decode;
    void (*sum)(const cubemmi_decoding_args *args);
} cubemmi_decoding_kernel;

/* X(instruction set, in capitals, kind, its function, precision, flavor, algorithm, the tile's m, n and k),
 * in order of preference. The last of each list takes everything. */
/* clang-format off */
#define CUBEMMI_PORTABLE_DECODING(X) \
    X(portable, PORTABLE, lines,       sum_by_tiles,     FULL, PLANE_VEC, PACKED, 1,  4,  1) \
    X(portable, PORTABLE, panels,      sum_by_tiles,     FULL, REGISTER,  PACKED, 4,  4,  1)

#if CUBEMMI_HAS_AVX512
#define CUBEMMI_VNNI_DECODING(X) \
    X(avx512_vnni, AVX512_VNNI, byte_panels, sum_vnni_panels, INT8, REGISTER, PACKED, 8, 16, 4)
#define cubemmi_avx512_vnni_decode_line cubemmi_avx2_decode_line
#else
#define CUBEMMI_VNNI_DECODING(X)
#endif

#define CUBEMMI_AVX2_DECODING(X) \
    X(avx2,     AVX2,     byte_lines,  sum_byte_lines,   INT8, PLANE_VEC, DIRECT, 1,  1, 32) \
    CUBEMMI_VNNI_DECODING(X) \
    X(avx2,     AVX2,     byte_panels, sum_byte_panels,  INT8, REGISTER,  PACKED, 4, 16,  4) \
    X(avx2,     AVX2,     registers,   sum_in_registers, FULL, PLANE_VEC, DIRECT, 1,  1, 32) \
    X(avx2,     AVX2,     lines,       sum_by_tiles,     FULL, PLANE_VEC, PACKED, 3,  4,  8) \
    X(avx2,     AVX2,     panels,      sum_by_tiles,     FULL, REGISTER,  PACKED, 16, 6,  1)

#define CUBEMMI_DECODING_ROW(isa, ISA, kind, sum, precision, flavor, algorithm, m, n, k) \
    {{{"decoded_" #isa "_" #kind, \
       {CUBEMM_NO_TYPE, CUBEMM_NO_TYPE, CUBEMM_PRECISION_##precision, CUBEMM_FLAVOR_##flavor, \
        CUBEMM_ALGORITHM_##algorithm, {{m, n, k}, {1, 1, 1}, {1, 1, 1}}, 1, 1, 1, false, CUBEMM_ISA_##ISA, \
        CUBEMMI_NO_SETTINGS}}, \
      CUBEMMI_KIND_packed, CUBEMM_F32, NULL, NULL}, \
     CUBEMMI_DECODING_KIND_##kind, cubemmi_##isa##_decode_line, cubemmi_##sum},

static const cubemmi_decoding_kernel cubemmi_decoding_kernels[] = {
#if CUBEMMI_HAS_AVX2
    CUBEMMI_AVX2_DECODING(CUBEMMI_DECODING_ROW)
#endif
    CUBEMMI_PORTABLE_DECODING(CUBEMMI_DECODING_ROW)
};
/* clang-format on */

enum { CUBEMMI_DECODING_KERNEL_COUNT = sizeof cubemmi_decoding_kernels / sizeof *cubemmi_decoding_kernels };

static inline bool cubemmi_is_decoding_kernel(const cubemm_kernel *kernel) {
    for (int i = 0; i < CUBEMMI_DECODING_KERNEL_COUNT; i++)
        if (kernel == &cubemmi_decoding_kernels[i].row.kernel) return true;
    return false;
}

CUBEMMI_OUTLINED cubemmi_verdict cubemmi_validate_decoding(const cubemmi_decoding_kernel *kernel,
                                                           const cubemmi_problem *problem) {
    const cubemm_blueprint *const blueprint = &kernel->row.kernel.blueprint;
    const uint32_t needed = cubemmi_feature_of(blueprint->instruction_set),
                   present = cubemmi_cpu_info(CUBEMMI_FACT_FEATURES);
    CUBEMMI_REQUIRE(cubemmi_is_decoded(problem), PROBLEM_TYPES, problem->lhs.type, problem->rhs.type);
    CUBEMMI_REQUIRE(blueprint->precision <= problem->precision, PROBLEM_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(!problem->batch_invariant || blueprint->flavor == CUBEMM_FLAVOR_REGISTER, PROBLEM_INVARIANCE, 0, 0);
#if CUBEMMI_HAS_AVX2
    const cubemmi_operand weights = cubemmi_lines_of(problem, cubemmi_weights_are_lhs(problem));
    const bool bytes = blueprint->precision == CUBEMM_PRECISION_INT8;
    CUBEMMI_REQUIRE(
        !bytes || (cubemmi_largest_code(weights.type) && (cubemmi_values_under_scale(weights.type) == CUBEMMI_GROUP ||
                                                          kernel->kind == CUBEMMI_DECODING_KIND_byte_lines)),
        PROBLEM_TYPES, problem->lhs.type, problem->rhs.type);
    CUBEMMI_REQUIRE(!bytes || problem->k % CUBEMMI_GROUP == 0, PROBLEM_BOUNDS, problem->k, CUBEMMI_GROUP);
    if (!cubemmi_uses_tiles(kernel->kind)) {
        CUBEMMI_REQUIRE(cubemmi_avx2_unpacks(weights.type), PROBLEM_TYPES, problem->lhs.type, problem->rhs.type);
        CUBEMMI_REQUIRE(weights.col_stride == 1, PROBLEM_LAYOUT, weights.row_stride, weights.col_stride);
        CUBEMMI_REQUIRE(cubemmi_scales_whole_groups(weights.scales.block_cols, weights.scales.col_stride),
                        PROBLEM_BOUNDS, weights.scales.block_cols, CUBEMMI_GROUP);
    }
#endif
    CUBEMMI_REQUIRE((present & needed) == needed, FEATURE, needed, present);
    return cubemmi_passes();
}

static cubemm_status cubemmi_check_decoding_kernel(const cubemmi_problem *problem, const cubemm_options *options) {
    if (problem->batches == 0 || problem->k == 0) return CUBEMM_OK;
    if (options->kernel->blueprint.precision == CUBEMM_PRECISION_INT8 && problem->k > CUBEMMI_DEEPEST_BYTES)
        return CUBEMMI_FAIL(options->error, CUBEMM_INVALID_CONFIG, "%s takes a k of at most %d, not %lld",
                            options->kernel->name, CUBEMMI_DEEPEST_BYTES, (long long)problem->k);
    return cubemmi_enforce(cubemmi_validate_decoding((const cubemmi_decoding_kernel *)options->kernel, problem),
                           options->kernel->name, options->error);
}

/* A group never quantises rhs, so under batch invariance no other call may. */
static inline bool cubemmi_may_choose_bytes(const cubemmi_problem *problem) {
    const bool quantizes_callers_rhs = cubemmi_weights_are_lhs(problem) != problem->transposed;
    return problem->k <= CUBEMMI_DEEPEST_BYTES && !(problem->batch_invariant && quantizes_callers_rhs);
}

static const cubemmi_cpu_kernel *cubemmi_select_decoding_kernel(const cubemmi_problem *problem) {
    /* For each kind, the most lines of activations that it is the fastest for. */
    const int64_t most_lines[CUBEMMI_DECODING_KIND_COUNT] = {INT64_MAX, 9, 1, 2, INT64_MAX};
    const int64_t lines = cubemmi_weights_are_lhs(problem) ? problem->n : problem->m;
    const cubemmi_decoding_kernel *kernel = cubemmi_decoding_kernels;
    if (problem->k == 0) return &kernel[CUBEMMI_DECODING_KERNEL_COUNT - 1].row;
    while (kernel->kind >= CUBEMMI_DECODING_KIND_byte_lines && !cubemmi_may_choose_bytes(problem)) kernel++;
    while (lines > most_lines[kernel->kind] || cubemmi_validate_decoding(kernel, problem).broken) kernel++;
    return &kernel->row;
}

static inline const cubemmi_cpu_kernel *cubemmi_select_any_kernel(const cubemmi_problem *problem) {
    return CUBEMMI_DECODES(problem) ? cubemmi_select_decoding_kernel(problem) : cubemmi_select_kernel(problem);
}
