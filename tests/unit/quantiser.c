/* The quantiser at the ends of every format's range. */
#include "views.h"
#include <float.h>
#include <math.h>

enum { LENGTH = 256, PLACE = 77, UNSCALED = 15 + 3, ELEMENTS = 12, FORMATS = UNSCALED + ELEMENTS * 5 };

typedef struct format {
    cubemm_type type, scale_type;
    double error; /* at most, as a part of the block's peak... */
    double least; /* ...or half of this, the least value above zero */
    double largest;
    cubemm_type zero_point_type;
} format;

/* ggml's, the bare floats, and then every type of elements with every type of scales. */
static format format_at(int index) {
    static const format unscaled[UNSCALED] = {{CUBEMM_Q8_0, 0, 1.01 / 254, 0x1p-24, 127 * 65504.0, 0},
                                              {CUBEMM_Q4_0, 0, 1.5 / 8.5, 0x1p-24, 8 * 65504.0, 0},
                                              {CUBEMM_Q4_K, 0, 1.04 / 15, 0x1p-23, 63 * 65504.0, 0},
                                              {CUBEMM_Q6_K, 0, 1.13 / 32, 0x1p-24, 4096 * 65504.0, 0},
                                              {CUBEMM_MXFP4, 0, 1 / 4.0, 0x1p-128, FLT_MAX, 0},
                                              {CUBEMM_Q4_1, 0, 1.02 / 15, 0x1p-23, 65504, 0},
                                              {CUBEMM_Q5_0, 0, 1.5 / 16.5, 0x1p-24, 16 * 65504.0, 0},
                                              {CUBEMM_Q5_1, 0, 1.04 / 31, 0x1p-23, 65504, 0},
                                              {CUBEMM_Q2_K, 0, 1.04 / 3, 0x1p-23, 15 * 65504.0, 0},
                                              {CUBEMM_Q3_K, 0, 1.13 / 4, 0x1p-24, 128 * 65504.0, 0},
                                              {CUBEMM_Q5_K, 0, 1.04 / 31, 0x1p-23, 63 * 65504.0, 0},
                                              {CUBEMM_IQ4_NL, 0, 25.5 / 138.5, 23 * 0x1p-24, 127 * 65504.0, 0},
                                              {CUBEMM_IQ4_XS, 0, 18.0 / 127, 23 * 0x1p-24, 127 * 32 * 65504.0, 0},
                                              {CUBEMM_NVFP4, 0, 1 / 4.0, 0x1p-9, 6 * 448, 0},
                                              {CUBEMM_TQ2_0, 0, 1.01 / 2, 0x1p-24, 65504, 0},
                                              {CUBEMM_E4M3, 0, 1 / 16.0, 0x1p-9, 448, 0},
                                              {CUBEMM_E5M2, 0, 1 / 8.0, 0x1p-16, 57344, 0},
                                              {CUBEMM_E2M1, 0, 1 / 4.0, 0.5, 6, 0}};
    static const format elements[ELEMENTS] = {{CUBEMM_I8, 0, 1 / 254.0, 1, 127, 0},
                                              {CUBEMM_I4, 0, 1 / 14.0, 1, 7, 0},
                                              {CUBEMM_I2, 0, 1 / 2.0, 1, 1, 0},
                                              {CUBEMM_E4M3, 0, 1 / 28.0, 0x1p-9, 448, 0},
                                              {CUBEMM_E5M2, 0, 1 / 14.0, 0x1p-16, 57344, 0},
                                              {CUBEMM_E2M1, 0, 1 / 6.0, 0.5, 6, 0},
                                              {CUBEMM_U8, 0, 1 / 254.0, 1, 127, 0},
                                              {CUBEMM_U4, 0, 1 / 14.0, 1, 7, 0},
                                              {CUBEMM_U2, 0, 1 / 2.0, 1, 1, 0},
                                              {CUBEMM_U8, 0, 1 / 255.0, 1, 127, CUBEMM_BF16},
                                              {CUBEMM_U4, 0, 1 / 15.0, 1, 7, CUBEMM_U4},
                                              {CUBEMM_U2, 0, 1 / 3.0, 1, 1, CUBEMM_U8}};
    static const format scales[] = {{CUBEMM_F32, 0, 0, 0x1p-149, FLT_MAX, 0},
                                    {CUBEMM_F16, 0, 0, 0x1p-24, 65504, 0},
                                    {CUBEMM_BF16, 0, 0, 0x1p-133, 0x1.FEp127, 0},
                                    {CUBEMM_UE8M0, 0, 0, 0x1p-127, 0x1p127, 0},
                                    {CUBEMM_UE4M3, 0, 0, 0x1p-9, 448, 0}};
    if (index < UNSCALED) return unscaled[index];
    const format code = elements[(index - UNSCALED) % ELEMENTS], scale = scales[(index - UNSCALED) / ELEMENTS];
    /* A subnormal scale, or one of a byte, may be twice too large. */
    return (format){code.type,
                    scale.type,
                    2 * code.error,
                    fmax(code.least * scale.least, 0x1p-149),
                    fmin(code.largest * scale.largest, FLT_MAX),
                    code.zero_point_type};
}

typedef struct storage {
    float scales[2], zero_points[2];
    uint16_t data[LENGTH + 16];
} storage;

static float source[2][LENGTH], restored[2][LENGTH];
static cubemm_error error;

/* Gives `restored` its values, or else checks that nothing was written. */
static cubemm_status round_trip(format form) {
    const cubemm_options options = {.error = &error};
    storage target, before;
    memset(&target, 0x55, sizeof target);
    before = target;
    cubemm_tensor coded = cubemm_row_major(target.data, form.type, 2, LENGTH);
    if (form.scale_type) coded = cubemm_scaled(coded, target.scales, form.scale_type, 1, 0);
    if (form.zero_point_type) coded = cubemm_with_zero_points(coded, target.zero_points, form.zero_point_type, 0);
    const cubemm_status status = cubemm_quantize(cubemm_row_major(source, CUBEMM_F32, 2, LENGTH), coded, &options);
    if (status == CUBEMM_OK)
        cr_assert_eq(cubemm_dequantize(coded, cubemm_row_major(restored, CUBEMM_F32, 2, LENGTH), NULL), CUBEMM_OK);
    else
        cr_assert_arr_eq(&target, &before, sizeof target, "%s", error.message);
    return status;
}

static void expect_refusal_of_the_place(format form) {
    cr_assert_eq(round_trip(form), CUBEMM_INVALID_ARGUMENT, "%s took %g", cubemm_type_name(form.type),
                 (double)source[1][PLACE]);
    cr_assert(strstr(error.message, "[1][77]") && strstr(error.message, cubemm_type_name(form.type)), "%s",
              error.message);
}

static void expect_close_values(format form, double peak) {
    if (fabs(peak) * (1 + form.error) > FLT_MAX) form.error *= 2; /* the nearest code may stand for no f32 */
    for (int i = 0; i < LENGTH; i++) {
        source[0][i] = (float)peak;
        source[1][i] = (float)(peak * (double)(random_below(2001) - 1000) / 1000);
    }
    if (round_trip(form) != CUBEMM_OK) cr_assert_fail("%s", error.message);
    for (int i = 0; i < 2 * LENGTH; i++) {
        const double given = source[i / LENGTH][i % LENGTH], found = restored[i / LENGTH][i % LENGTH];
        if (!(fabs(found - given) <= form.error * fabs(peak) + form.least / 2))
            cr_assert_fail("%s with %s scales and a peak of %g turned %g into %g", cubemm_type_name(form.type),
                           cubemm_type_name(form.scale_type), peak, given, found);
    }
}

Test(quantiser, values_of_any_size_in_range_come_back_close) {
    for (int index = 0; index < FORMATS; index++) {
        const format form = format_at(index);
        const int steps = (int)(log(form.largest / form.least * 4) / log(1.7));
        for (int step = 0; step < steps; step++)
            expect_close_values(form, (step % 2 ? -1 : 1) * form.largest / pow(1.7, step));
    }
}

Test(quantiser, a_small_block_gets_the_nearest_that_q6_k_has) {
    for (int i = 0; i < 2 * LENGTH; i++) source[i / LENGTH][i % LENGTH] = 1e-4F;
    cr_assert_eq(round_trip((format){.type = CUBEMM_Q6_K}), CUBEMM_OK);
    cr_expect_eq(restored[1][PLACE], 30 * 56 * 0x1p-24F);
}

/* A format with offsets reaches further up than down, by its largest code. */
static int reach_above_zero(cubemm_type type) {
    return type == CUBEMM_Q2_K                          ? 3
           : type == CUBEMM_Q4_K || type == CUBEMM_Q4_1 ? 15
           : type == CUBEMM_Q5_K || type == CUBEMM_Q5_1 ? 31
                                                        : 1;
}

Test(quantiser, a_value_out_of_range_is_refused_by_its_place) {
    for (int i = 0; i < 2 * FORMATS; i++) {
        const format form = format_at(i / 2);
        const double beyond =
            form.largest * (form.type == CUBEMM_I2 || form.type == CUBEMM_U2 || form.type == CUBEMM_TQ2_0 ? 1.51 : 1.2);
        if (beyond > FLT_MAX) continue;
        source[0][0] = 1;
        source[1][PLACE] = (float)(i % 2 ? -beyond : beyond * reach_above_zero(form.type));
        expect_refusal_of_the_place(form);
    }
}

Test(quantiser, what_is_not_finite_stays_so) {
    const float values[] = {NAN, INFINITY, -INFINITY};
    for (int i = 0; i < 3 * FORMATS; i++) {
        const format form = format_at(i / 3);
        source[1][PLACE] = values[i % 3];
        if ((form.type == CUBEMM_E2M1 && !form.scale_type) || form.type == CUBEMM_NVFP4) {
            expect_refusal_of_the_place(form);
            continue;
        }
        cr_assert_eq(round_trip(form), CUBEMM_OK, "%s", error.message);
        cr_expect(!isfinite(restored[1][PLACE]) && restored[0][PLACE] == 0, "%s turned %g into %g",
                  cubemm_type_name(form.type), (double)values[i % 3], (double)restored[1][PLACE]);
    }
}

Test(quantiser, scales_may_lie_between_rows_of_codes_but_not_on_anything) {
    const cubemm_options options = {.error = &error};
    const cubemm_tensor from = cubemm_strided(source, CUBEMM_F32, 3, EXTENTS(2, 2, 8), NULL);
    float memory[2 * 2 * 3];
    cubemm_tensor to = cubemm_strided(memory, CUBEMM_I8, 3, from.shape, EXTENTS(24, 12, 1));
    to.scales = (cubemm_scales){memory + 2, CUBEMM_F32, 1, 0, {6, 3}};
    cr_expect_eq(cubemm_quantize(from, to, &options), CUBEMM_OK, "%s", error.message);
    to.scales.strides[0] = 5;
    cr_expect(cubemm_quantize(from, to, &options) && strstr(error.message, "overlaps its scales"));
    to.scales.strides[0] = 3;
    cr_expect(cubemm_quantize(from, to, &options) && strstr(error.message, "overlap each other"));
}

enum { ROWS_OF_WEIGHTS = 67, DEPTH = 2048, WEIGHTS = ROWS_OF_WEIGHTS * DEPTH };
static float weights[WEIGHTS], rounded[WEIGHTS];
static struct {
    float scales[WEIGHTS / 8];
    uint8_t zero_points[WEIGHTS / 8], data[WEIGHTS * 9 / 8];
} quantised[2];

/* Nearly normal, with a deviation of 1. */
static cubemm_tensor draw_weights(int64_t rows) {
    for (int64_t i = 0; i < rows * DEPTH; i++) {
        weights[i] = -6;
        for (int term = 0; term < 12; term++) weights[i] += (float)random_below(1 << 16) / 65535;
    }
    return cubemm_row_major(weights, CUBEMM_F32, rows, DEPTH);
}

/* The errors are those of ggml_quantize_chunk, with no importance matrix, on these weights. */
Test(quantiser, the_error_is_no_more_than_ggml_s) {
    static const double errors[] = {0.005247, 0.08455, 0.07079, 0.01765, 0.1153,  0.07759, 0.04229, 0.03759,
                                    0.2952,   0.1503,  0.03576, 0.07602, 0.07667, 0.09465, 0.7973};
    const cubemm_tensor from = draw_weights(8), to = cubemm_row_major(rounded, CUBEMM_F32, 8, DEPTH);
    for (size_t i = 0; i < COUNT(errors); i++) {
        const cubemm_tensor coded = cubemm_row_major(quantised[0].data, (cubemm_type)(CUBEMM_Q8_0 + i), 8, DEPTH);
        double total = 0;
        cr_assert(cubemm_quantize(from, coded, NULL) == CUBEMM_OK && cubemm_dequantize(coded, to, NULL) == CUBEMM_OK);
        for (int at = 0; at < 8 * DEPTH; at++) total += pow((double)rounded[at] - weights[at], 2);
        cr_expect_leq(sqrt(total / (8 * DEPTH)), errors[i] * 1.001, "%s has %g", cubemm_type_name(coded.type),
                      sqrt(total / (8 * DEPTH)));
    }
}

/* Models for TQ2_0 are ternary already. */
Test(quantiser, ternary_weights_are_kept) {
    for (int i = 0; i < 2 * LENGTH; i++) source[i / LENGTH][i % LENGTH] = 0.375F * (float)(random_below(3) - 1);
    cr_assert_eq(round_trip((format){.type = CUBEMM_TQ2_0}), CUBEMM_OK);
    for (int i = 0; i < 2 * LENGTH; i++) cr_assert_eq(restored[i / LENGTH][i % LENGTH], source[i / LENGTH][i % LENGTH]);
}

static void run_backwards(void *most_tasks, cubemm_task *task, void *argument, int count) {
    if (count > *(int *)most_tasks) *(int *)most_tasks = count;
    while (count--) task(argument, count);
}

/* The columns that share a scale here do not fill their bytes, and neither do the zero points. */
Test(quantiser, any_threads_write_the_same_bytes) {
    const cubemm_tensor from = draw_weights(ROWS_OF_WEIGHTS);
    int most_tasks = 0;
    cubemm_pool *pool = NULL;
    cr_assert_eq(cubemm_pool_create(&pool, &(cubemm_options){.threads = 3}), CUBEMM_OK);
    const cubemm_options one = {.threads = 1},
                         ways[] = {{.threads = 5},
                                   {.pool = pool},
                                   {.workers = 7, .parallel_for = run_backwards, .parallel_context = &most_tasks}};
    for (size_t i = 0; i < 2 * COUNT(ways); i++) {
        for (int copy = i % COUNT(ways) != 0; copy < 2; copy++) {
            cubemm_tensor to = cubemm_row_major(quantised[copy].data, i < COUNT(ways) ? CUBEMM_Q4_0 : CUBEMM_U2,
                                                ROWS_OF_WEIGHTS, DEPTH);
            if (to.type == CUBEMM_U2)
                to = cubemm_with_zero_points(cubemm_scaled(to, quantised[copy].scales, CUBEMM_F32, 5, 3),
                                             quantised[copy].zero_points, CUBEMM_U2, 0);
            memset(&quantised[copy], 0x55, sizeof quantised[copy]);
            cr_assert_eq(cubemm_quantize(from, to, copy ? &ways[i % COUNT(ways)] : &one), CUBEMM_OK);
        }
        cr_expect(memcmp((const char *)&quantised[0], (const char *)&quantised[1], sizeof *quantised) == 0, "way %d",
                  (int)i);
    }
    cr_expect_eq(most_tasks, 7);
    cubemm_pool_destroy(pool);
}

Test(quantiser, a_refusal_names_the_place_in_a_transposed_tensor) {
    const cubemm_options options = {.error = &error};
    weights[3 * DEPTH + 700] = 1e9F;
    cr_assert(cubemm_quantize(cubemm_transposed(cubemm_row_major(weights, CUBEMM_F32, 5, DEPTH)),
                              cubemm_transposed(cubemm_row_major(quantised[0].data, CUBEMM_Q5_0, 5, DEPTH)), &options));
    cr_expect(strstr(error.message, "[700][3] of the source is 1e+09"), "%s", error.message);
}

Test(quantiser, zero_points_make_the_codes_span_the_values) {
    const float values[2][6] = {{-1, 2, 0, 1, 3, 2}, {-6, -2, 0, 0, 0, 0}};
    const uint8_t expected_codes[] = {0x5C, 0x0B, 0x38, 0x00}, expected_zero_points[] = {0xF1, 0xF3};
    uint8_t codes[4] = {0}, zero_points[2] = {0xFF, 0xFF};
    float scales[4];
    cubemm_tensor to = cubemm_strided(codes, CUBEMM_U2, 2, EXTENTS(2, 6), EXTENTS(8, 1));
    to = cubemm_with_zero_points(cubemm_scaled(to, scales, CUBEMM_F32, 1, 3), zero_points, CUBEMM_U2, 2);
    cr_assert_eq(cubemm_quantize(cubemm_row_major(values, CUBEMM_F32, 2, 6), to, NULL), CUBEMM_OK);
    cr_expect(scales[0] == 1 && scales[1] == 1 && scales[2] == 2 && scales[3] == 0);
    cr_expect_arr_eq(zero_points, expected_zero_points, sizeof zero_points);
    cr_expect_arr_eq(codes, expected_codes, sizeof codes);
}
