/* What is refused of quantised tensors, and what the message says. */
#include "unit.h"
#include <math.h>

static float memory[4096];

static cubemm_tensor at(int offset, cubemm_type type, int64_t rows, int64_t cols) {
    return cubemm_row_major(memory + offset, type, rows, cols);
}

static cubemm_tensor with_strides(cubemm_tensor tensor, int64_t row_stride, int64_t col_stride) {
    tensor.strides[0] = row_stride;
    tensor.strides[1] = col_stride;
    return tensor;
}

/* NULL words expect a success. */
static void expect_words(cubemm_status status, const cubemm_error *error, const char *words) {
    cr_expect(words ? status == CUBEMM_INVALID_ARGUMENT && strstr(error->message, words) : status == CUBEMM_OK,
              "wanted \"%s\", but got %s: %s", words ? words : "", cubemm_status_name(status), error->message);
}

/* One row by weights of [2, k], into two floats at the offset. */
static void expect_product(cubemm_tensor weights, int out, const char *words) {
    cubemm_error error;
    const cubemm_options options = {.error = &error};
    expect_words(cubemm_matmul(at(3000, CUBEMM_F32, 1, weights.shape[1]), cubemm_transposed(weights),
                               at(out, CUBEMM_F32, 1, 2), &options),
                 &error, words);
}

Test(quantised_arguments, blocks_must_be_whole) {
    expect_product(at(0, CUBEMM_Q4_0, 2, 40), 2000,
                   "rhs has extent 40 on axis 0, which does not fill its last q4_0 block of 32");
    expect_product(with_strides(at(0, CUBEMM_Q4_K, 2, 256), 384, 1), 2000,
                   "stride 384 on axis 1, which splits a block of 256");
    expect_product(at(0, CUBEMM_E2M1, 2, 7), 2000, "stride 7 on axis 1, which splits a block of 2 e2m1");
    expect_product(with_strides(at(0, CUBEMM_E2M1, 2, 7), 8, 1), 2000, NULL);
    expect_product(with_strides(at(0, CUBEMM_E2M1, 2, 8), 16, 2), 2000, "packed along an axis of stride 1");
    expect_product(with_strides(at(8, CUBEMM_E2M1, 2, 8), 8, -1), 2000, "packed along an axis of stride 1");
    expect_product(cubemm_row_major((char *)memory + 1, CUBEMM_Q8_0, 2, 32), 2000,
                   "aligned to 1 bytes, but q8_0 needs 2");
    expect_product(cubemm_row_major((char *)memory + 1, CUBEMM_MXFP4, 2, 32), 2000, NULL);
}

Test(quantised_arguments, scales) {
    const cubemm_tensor bytes = at(0, CUBEMM_I8, 2, 64);
    float *const scales = memory + 1000;
    expect_product(bytes, 2000, "f32 by i8, unless rhs has scales");
    expect_product(cubemm_scaled(bytes, NULL, CUBEMM_F32, 1, 0), 2000, "rhs_scales has NULL data");
    expect_product(cubemm_scaled(bytes, scales, CUBEMM_NO_TYPE, 1, 0), 2000, "scales of type 0");
    expect_product(cubemm_scaled(bytes, scales, CUBEMM_F64, 1, 0), 2000, "scales of type 2");
    expect_product(cubemm_scaled(bytes, scales, CUBEMM_F32, 1, -4), 2000, "negative size -4x1");
    expect_product(cubemm_scaled(bytes, (char *)scales + 2, CUBEMM_F32, 1, 0), 2000, "rhs_scales is aligned to 2");
    expect_product(cubemm_scaled(at(0, CUBEMM_Q4_0, 2, 64), scales, CUBEMM_F32, 1, 0), 2000,
                   "q4_0, which takes no scales");
    expect_product(at(0, CUBEMM_UE8M0, 2, 64), 2000, "unsupported types: f32 by ue8m0");
    expect_product(cubemm_scaled(bytes, scales, CUBEMM_F32, INT64_MAX, INT64_MAX), 2000, NULL);
}

Test(quantised_arguments, zero_points) {
    const cubemm_tensor codes = at(0, CUBEMM_U4, 2, 96),
                        scaled = cubemm_scaled(codes, memory + 1000, CUBEMM_F32, 1, 32);
    float *const points = memory + 1500;
    cubemm_tensor flipped = cubemm_with_zero_points(scaled, points, CUBEMM_U4, 3);
    expect_product(codes, 2000, "f32 by u4, unless rhs has scales");
    expect_product(scaled, 2000, NULL);
    expect_product(cubemm_with_zero_points(codes, points, CUBEMM_U4, 0), 2000, "zero points, but no scales");
    expect_product(cubemm_with_zero_points(at(0, CUBEMM_F32, 2, 8), points, CUBEMM_U8, 0), 2000,
                   "takes no scales or zero points");
    expect_product(cubemm_with_zero_points(cubemm_scaled(at(0, CUBEMM_I4, 2, 8), memory + 1000, CUBEMM_F32, 1, 0),
                                           points, CUBEMM_U4, 0),
                   2000, "i4, but only u8, u4 and u2");
    expect_product(cubemm_with_zero_points(scaled, NULL, CUBEMM_U4, 0), 2000, "rhs_zero_points has NULL data");
    expect_product(cubemm_with_zero_points(scaled, points, CUBEMM_NO_TYPE, 0), 2000, "zero points of type 0");
    expect_product(cubemm_with_zero_points(scaled, points, CUBEMM_I4, 0), 2000, "zero points of type 2064");
    expect_product(cubemm_with_zero_points(scaled, (char *)points + 2, CUBEMM_F32, 0), 2000,
                   "rhs_zero_points is aligned to 2");
    expect_product(cubemm_with_zero_points(scaled, points, CUBEMM_U4, -1), 2000, "negative length -1");
    expect_product(cubemm_with_zero_points(scaled, points, CUBEMM_U4, 5), 2000, "padded lines of 5");
    expect_product(flipped, 2000, NULL);
    flipped.scales.strides[1] = -1;
    expect_product(flipped, 2000, "padded lines of 3");
}

/* Six zero points take 3 bytes, or 4 in padded lines, or 24 as floats. Out has 8. */
Test(quantised_arguments, out_may_lie_next_to_zero_points_but_not_on_them) {
    const cubemm_tensor scaled = cubemm_scaled(at(0, CUBEMM_U4, 2, 96), memory + 1000, CUBEMM_F32, 1, 32);
    char *const points = (char *)(memory + 1500);
    expect_product(cubemm_with_zero_points(scaled, points + 1, CUBEMM_U4, 0), 1501, NULL);
    expect_product(cubemm_with_zero_points(scaled, points + 1, CUBEMM_U4, 3), 1501, "out overlaps rhs_zero_points");
    expect_product(cubemm_with_zero_points(scaled, points - 1, CUBEMM_U4, 3), 1498, "out overlaps rhs_zero_points");
    expect_product(cubemm_with_zero_points(scaled, points, CUBEMM_U4, 3), 1498, NULL);
    expect_product(cubemm_with_zero_points(scaled, points, CUBEMM_F32, 0), 1505, "out overlaps rhs_zero_points");
    expect_product(cubemm_with_zero_points(scaled, points, CUBEMM_F32, 0), 1506, NULL);
}

Test(quantised_arguments, a_plan_s_run_needs_its_zero_points_and_no_others) {
    cubemm_error error;
    cubemm_options options = {.error = &error, .lhs_scales = memory + 300};
    cubemm_plan plan;
    const cubemm_tensor weights =
        cubemm_with_zero_points(cubemm_scaled(DENSE(U8, 4, 8), NULL, CUBEMM_F16, 1, 0), NULL, CUBEMM_U8, 0);
    cr_assert_eq(cubemm_plan_gemm(&plan, 1, weights, DENSE(F32, 8, 1), 0, DENSE(F32, 4, 1), &options), CUBEMM_OK);
    expect_words(cubemm_run(&plan, memory, memory + 100, memory + 200, &options), &error,
                 "lhs_zero_points has NULL data");
    options.lhs_zero_points = memory + 400;
    expect_words(cubemm_run(&plan, memory, memory + 100, memory + 200, &options), &error, NULL);
    options.rhs_zero_points = memory + 500;
    expect_words(cubemm_run(&plan, memory, memory + 100, memory + 200, &options), &error,
                 "rhs_zero_points is given, but rhs has none");
    options = (cubemm_options){.error = &error, .rhs_zero_points = memory + 500};
    expect_words(cubemm_matmul(at(0, CUBEMM_F32, 2, 2), at(10, CUBEMM_F32, 2, 2), at(20, CUBEMM_F32, 2, 2), &options),
                 &error, "rhs has none");
}

Test(quantised_arguments, only_inputs_are_quantised) {
    const cubemm_tensor codes = at(0, CUBEMM_E4M3, 2, 2), out = at(2000, CUBEMM_F32, 2, 2);
    cubemm_error error;
    const cubemm_options options = {.error = &error};
    expect_words(cubemm_matmul(codes, codes, at(2000, CUBEMM_E4M3, 2, 2), &options), &error, "into e4m3");
    expect_words(cubemm_matmul(codes, codes, cubemm_scaled(out, memory, CUBEMM_F32, 0, 0), &options), &error,
                 "only lhs and rhs");
}

Test(quantised_arguments, out_may_lie_between_blocks_but_not_on_them) {
    /* The rows take bytes 0..35 and 72..107. */
    const cubemm_tensor blocks = with_strides(at(0, CUBEMM_Q4_0, 2, 64), 128, 1);
    const cubemm_tensor scaled = cubemm_scaled(at(0, CUBEMM_I4, 2, 64), memory + 1000, CUBEMM_F32, 1, 48);
    expect_product(blocks, 8, "out overlaps rhs");
    expect_product(blocks, 9, NULL);
    expect_product(blocks, 16, NULL);
    expect_product(blocks, 17, "out overlaps rhs");
    expect_product(blocks, 26, "out overlaps rhs");
    expect_product(blocks, 27, NULL);
    expect_product(scaled, 15, "out overlaps rhs,");
    expect_product(scaled, 16, NULL);
    expect_product(scaled, 1003, "out overlaps rhs_scales");
    expect_product(scaled, 1004, NULL);
}

Test(quantised_arguments, a_plan_s_run_needs_its_scales) {
    cubemm_error error;
    cubemm_options options = {.error = &error};
    cubemm_plan plan;
    const cubemm_tensor weights = cubemm_scaled(DENSE(I8, 4, 8), NULL, CUBEMM_F16, 1, 0);
    cr_assert_eq(cubemm_plan_gemm(&plan, 1, weights, DENSE(F32, 8, 1), 0, DENSE(F32, 4, 1), &options), CUBEMM_OK);
    expect_words(cubemm_run(&plan, memory, memory + 100, memory + 200, &options), &error, "lhs_scales has NULL data");
    options.lhs_scales = memory + 300;
    expect_words(cubemm_run(&plan, memory, memory + 100, memory + 200, &options), &error, NULL);
}

Test(quantised_arguments, conversions) {
    const cubemm_tensor floats = at(0, CUBEMM_F32, 2, 32), blocks = at(1000, CUBEMM_Q4_0, 2, 32);
    cubemm_error error;
    const cubemm_options options = {.error = &error};
    expect_words(cubemm_quantize(cubemm_pointer_batch(floats, 2, 0), cubemm_pointer_batch(blocks, 2, 0), &options),
                 &error, "batch of pointers");
    expect_words(cubemm_quantize(blocks, floats, &options), &error, "the source is q4_0, but must be f32");
    expect_words(cubemm_quantize(floats, at(1000, CUBEMM_F16, 2, 32), &options), &error, "not a quantised type");
    expect_words(cubemm_quantize(floats, at(1000, CUBEMM_I4, 2, 32), &options), &error, "i4, which needs scales");
    expect_words(cubemm_quantize(floats, at(1000, CUBEMM_Q4_0, 1, 64), &options), &error, "different shapes");
    expect_words(cubemm_quantize(floats, at(63, CUBEMM_Q4_0, 2, 32), &options), &error,
                 "the source and the target overlap");
    expect_words(cubemm_quantize(floats, with_strides(blocks, 0, 1), &options), &error, "the target overlaps itself");
    const cubemm_tensor scaled = cubemm_scaled(at(1000, CUBEMM_U4, 2, 32), memory + 1100, CUBEMM_F32, 1, 0);
    expect_words(cubemm_quantize(floats, cubemm_with_zero_points(scaled, memory + 1200, CUBEMM_U2, 0), &options),
                 &error, "do not fit in u2");
    expect_words(cubemm_quantize(floats, cubemm_with_zero_points(scaled, memory + 1007, CUBEMM_U4, 0), &options),
                 &error, "the target overlaps its zero points");
    expect_words(cubemm_quantize(floats, cubemm_with_zero_points(scaled, memory + 1101, CUBEMM_U4, 0), &options),
                 &error, "scales overlaps its zero points");
    expect_words(cubemm_quantize(floats, cubemm_with_zero_points(scaled, memory + 63, CUBEMM_U4, 0), &options), &error,
                 "the source and the target overlap");
    expect_words(cubemm_quantize(floats, blocks, &(cubemm_options){.error = &error, .threads = -1}), &error,
                 "threads is negative");
    expect_words(cubemm_dequantize(blocks, DENSE(F32, 2, 32), &options), &error, "the target has NULL data");
    expect_words(cubemm_dequantize(DENSE(Q4_0, 0, 32), DENSE(F32, 0, 32), &options), &error, NULL);
}

/* A block's scale and sum stay in f32, and a NaN is not rounded to some code. */
Test(quantised_arguments, quantised_activations_keep_their_range) {
    const cubemm_options options = {.precision = CUBEMM_PRECISION_INT8};
    uint16_t weights[2][9];
    float x[5][32], y[5][2];
    memset(weights, 0x99, sizeof weights);
    weights[0][0] = weights[1][0] = cubemm_f16_from_f32(1);
    for (int i = 0; i < 5 * 32; i++) x[i / 32][i % 32] = i == 40 ? NAN : 1e5F;
    for (int rows = 2; rows <= 5; rows += 3) {
        cr_assert_eq(cubemm_matmul(cubemm_row_major(x, CUBEMM_F32, rows, 32),
                                   cubemm_transposed(cubemm_row_major(weights, CUBEMM_Q4_0, 2, 32)),
                                   cubemm_row_major(y, CUBEMM_F32, rows, 2), &options),
                     CUBEMM_OK);
        cr_expect(fabsf(y[0][1] - 3.2e6F) < 8 && isnan(y[1][0]), "%g and %g", (double)y[0][1], (double)y[1][0]);
    }
}
