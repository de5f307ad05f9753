/* The quantiser at the ends of every format's range. */
#include "views.h"
#include <float.h>
#include <math.h>

enum { LENGTH = 256, PLACE = 77, UNSCALED = 15 + 3, FORMATS = UNSCALED + 6 * 5 };

typedef struct format {
    cubemm_type type, scale_type;
    double error; /* at most, as a part of the block's peak... */
    double least; /* ...or half of this, the least value above zero */
    double largest;
} format;

/* ggml's, the bare floats, and then every type of elements with every type of scales. */
static format format_at(int index) {
    static const format unscaled[UNSCALED] = {{CUBEMM_Q8_0, 0, 1.01 / 254, 0x1p-24, 127 * 65504.0},
                                              {CUBEMM_Q4_0, 0, 1.5 / 8.5, 0x1p-24, 8 * 65504.0},
                                              {CUBEMM_Q4_K, 0, 1.04 / 15, 0x1p-23, 63 * 65504.0},
                                              {CUBEMM_Q6_K, 0, 1.13 / 32, 0x1p-24, 4096 * 65504.0},
                                              {CUBEMM_MXFP4, 0, 1 / 4.0, 0x1p-128, FLT_MAX},
                                              {CUBEMM_Q4_1, 0, 1.02 / 15, 0x1p-23, 65504},
                                              {CUBEMM_Q5_0, 0, 1.5 / 16.5, 0x1p-24, 16 * 65504.0},
                                              {CUBEMM_Q5_1, 0, 1.04 / 31, 0x1p-23, 65504},
                                              {CUBEMM_Q2_K, 0, 1.04 / 3, 0x1p-23, 15 * 65504.0},
                                              {CUBEMM_Q3_K, 0, 1.13 / 4, 0x1p-24, 128 * 65504.0},
                                              {CUBEMM_Q5_K, 0, 1.04 / 31, 0x1p-23, 63 * 65504.0},
                                              {CUBEMM_IQ4_NL, 0, 25.5 / 138.5, 23 * 0x1p-24, 127 * 65504.0},
                                              {CUBEMM_IQ4_XS, 0, 18.0 / 127, 23 * 0x1p-24, 127 * 32 * 65504.0},
                                              {CUBEMM_NVFP4, 0, 1 / 4.0, 0x1p-9, 6 * 448},
                                              {CUBEMM_TQ2_0, 0, 1.01 / 2, 0x1p-24, 65504},
                                              {CUBEMM_E4M3, 0, 1 / 16.0, 0x1p-9, 448},
                                              {CUBEMM_E5M2, 0, 1 / 8.0, 0x1p-16, 57344},
                                              {CUBEMM_E2M1, 0, 1 / 4.0, 0.5, 6}};
    static const format elements[] = {{CUBEMM_I8, 0, 1 / 254.0, 1, 127},
                                      {CUBEMM_I4, 0, 1 / 14.0, 1, 7},
                                      {CUBEMM_I2, 0, 1 / 2.0, 1, 1},
                                      {CUBEMM_E4M3, 0, 1 / 28.0, 0x1p-9, 448},
                                      {CUBEMM_E5M2, 0, 1 / 14.0, 0x1p-16, 57344},
                                      {CUBEMM_E2M1, 0, 1 / 6.0, 0.5, 6}};
    static const format scales[] = {{CUBEMM_F32, 0, 0, 0x1p-149, FLT_MAX},
                                    {CUBEMM_F16, 0, 0, 0x1p-24, 65504},
                                    {CUBEMM_BF16, 0, 0, 0x1p-133, 0x1.FEp127},
                                    {CUBEMM_UE8M0, 0, 0, 0x1p-127, 0x1p127},
                                    {CUBEMM_UE4M3, 0, 0, 0x1p-9, 448}};
    if (index < UNSCALED) return unscaled[index];
    const format code = elements[(index - UNSCALED) % 6], scale = scales[(index - UNSCALED) / 6];
    /* A subnormal scale, or one of a byte, may be twice too large. */
    return (format){code.type, scale.type, 2 * code.error, fmax(code.least * scale.least, 0x1p-149),
                    fmin(code.largest * scale.largest, FLT_MAX)};
}

typedef struct storage {
    float scales[2];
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
        const double beyond = form.largest * (form.type == CUBEMM_I2 || form.type == CUBEMM_TQ2_0 ? 1.51 : 1.2);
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
