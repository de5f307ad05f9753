/* The cases whose quantised inputs are near the ends of a type's range. */
#include "backend.h"
#include "decoding.h"

static bool has_f16_scales(cubemm_type type) {
    return !takes_scales(type) && type != CUBEMM_MXFP4;
}

/* Activations, or scales, near the ends of f32's range, whose products are well inside it. */
void visit_extremes(const visitor *to) {
    /* Of activations, of f16 scales and of other scales. */
    static const int exponents[][3] = {{-124, 12, 40}, {126, -12, -40}, {-60, -10, -50}, {-20, 0, -96}, {-100, 0, 122}};
    for (int i = 0; i < QUANTIZED_FORMATS * COUNT(exponents) * 2; i++) {
        const int *const own = exponents[i / 2 % COUNT(exponents)];
        const cubemm_type type = formats[i / 2 / COUNT(exponents)];
        test_case test = {.name = "f32-range",
                          .m = i % 2 ? 5 : 1,
                          .n = 9,
                          .k = 64,
                          .data = DATA_RANDOM,
                          .precision = CUBEMM_PRECISION_INT8};
        set_lhs(&test, coding_of(i % 3 ? CUBEMM_F32 : CUBEMM_BF16, CUBEMM_NO_TYPE, 0, 0));
        set_rhs(&test, coding_of(type, CUBEMM_F32, 1, 32));
        test.lhs_coding.exponent = own[0];
        test.rhs_coding.exponent = own[has_f16_scales(type) ? 1 : 2];
        test.transposed = i % 7 == 0;
        if (!backend.is_host) test.precision = CUBEMM_PRECISION_FULL;
        if (type == CUBEMM_NVFP4) continue; /* its scales cannot make up for the activations */
        if (own[2] < 100 || (type != CUBEMM_E4M3 && type != CUBEMM_E5M2)) emit(to, test);
    }
}

/* Weights beyond the range of 16-bit activations: all too large, all too small, and each after a start that is the
 * opposite. A large start meets zeros, so that it cannot hide the rest. */
void visit_ranges(const visitor *to) {
    /* Of f16 scales and then of other scales, each at the start and after it. */
    static const int exponents[][4] = {{0, 20, 0, 40}, {0, -12, 0, -40}, {20, -12, 30, -30}, {-12, 20, -30, 30}};
    static const cubemm_type wide_scales[] = {CUBEMM_F32, CUBEMM_BF16, CUBEMM_UE8M0, CUBEMM_F16};
    uint64_t state = 5;
    for (int i = 0; i < QUANTIZED_FORMATS * COUNT(exponents) * 2; i++) {
        const int variant = i / 2 % COUNT(exponents);
        const cubemm_type type = formats[i / 2 / COUNT(exponents)];
        test_case test = {
            .name = "f16-range", .m = 2 + pick(&state, 4), .n = 7, .k = variant < 2 ? 80 : 336, .data = DATA_RANDOM};
        set_lhs(&test, coding_of(CUBEMM_F16, CUBEMM_NO_TYPE, 0, 0));
        set_rhs(&test, coding_of(type, wide_scales[pick(&state, COUNT(wide_scales))], 1,
                                 variant < 2 && i % 2 ? 0 : 16 << pick(&state, 2)));
        const bool is_narrow = has_f16_scales(type) || test.rhs_coding.scale_type == CUBEMM_F16;
        test.rhs_coding.first_exponent = exponents[variant][is_narrow ? 0 : 2];
        test.rhs_coding.exponent = exponents[variant][is_narrow ? 1 : 3];
        test.lhs_coding.first_exponent = variant == 2 ? -200 : 0;
        test.transposed = pick(&state, 3) == 0;
        test.lhs.column_major = pick(&state, 4) == 0;
        test.rhs.column_major = values_in_block(type) > 32 || pick(&state, 4) != 0;
        if (!test.rhs.column_major) test.n = 40, test.rhs_coding.block_lines = 16;
        if (i % 2) pick_epilogue(&test, &state);
        test.out_type = CUBEMM_F32;
        if (variant == 1 || variant == 2) test.beta = 0, test.bias_type = CUBEMM_NO_TYPE;
        if (i % 10 == 4) test.schedule.workspace_splits = variant < 2 ? 0 : 2;
        if (i % 10 == 6 && !test.transposed && !test.lhs.column_major) pick_groups(&test, test.m, &state);
        emit(to, test);
    }
    for (int i = 0; i < 8; i++) { /* around the least f16, in whole groups and element by element */
        test_case edge = {
            .name = "f16-subnormal", .m = 3, .n = i % 2 ? 64 : 7, .k = i % 2 ? 3 : 32, .data = DATA_RANDOM};
        set_lhs(&edge, coding_of(CUBEMM_F16, CUBEMM_NO_TYPE, 0, 0));
        set_rhs(&edge, coding_of(CUBEMM_MXFP4, CUBEMM_NO_TYPE, 0, 0));
        edge.rhs_coding.exponent = -18 - i;
        edge.rhs.column_major = i % 2 == 0;
        edge.transposed = i % 4 == 3;
        edge.out_type = CUBEMM_F32;
        emit(to, edge);
    }
    test_case test = {.name = "bf16-range", .m = 3, .n = 7, .k = 64};
    set_lhs(&test, coding_of(CUBEMM_BF16, CUBEMM_NO_TYPE, 0, 0));
    set_rhs(&test, coding_of(CUBEMM_I4, CUBEMM_F32, 1, 32));
    test.lhs_coding.exponent = 100;
    test.rhs_coding.exponent = -138;
    emit(to, test);
}
