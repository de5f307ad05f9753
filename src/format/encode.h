/* Choosing codes and scales. Nothing here needs to be fast, since weights are quantised once. */
#pragma once

#include "format/matrix.h"
#include "format/range.h"
#include "format/table.h"
#include "format/types.h"

/* The one of larger magnitude, or a NaN if either is not finite. */
CUBEMMI_HOST float cubemmi_peak(float a, float b) {
    const float larger = (cubemmi_bits_of(b) & INT32_MAX) > (cubemmi_bits_of(a) & INT32_MAX) ? b : a;
    return cubemmi_is_finite(larger) ? larger : cubemmi_float_of(0x7FC00000);
}

CUBEMMI_OUTLINED float cubemmi_peak_of(const float *values, int count) {
    float peak = 0;
    for (int i = 0; i < count; i++) peak = cubemmi_peak(peak, values[i]);
    return peak;
}

/* The nearest integer to value / scale within a range that holds 0, with ties away from zero. */
CUBEMMI_OUTLINED int cubemmi_nearest_code(float value, float scale, int least, int most) {
    const double ratio = scale != 0 ? (double)(value / scale) : 0;
    if (ratio >= least && ratio <= most) return (int)(ratio + (ratio < 0 ? -0.5 : 0.5));
    return ratio > most ? most : ratio < least ? least : 0;
}

/* The code of an element of at most a byte: the nearest, of those whose value is a finite f32. Inlined,
 * -ffast-math would multiply by the scale's inverse, which may overflow. */
CUBEMMI_OUTLINED uint32_t cubemmi_choose_code(cubemm_type type, float value, float scale) {
    if (cubemmi_scaling_of(type) == CUBEMMI_SCALES_REQUIRED) {
        const int top = (int)cubemmi_top_of(type).code, code = cubemmi_nearest_code(value, scale, -top, top);
        const bool overflows = (double)cubemmi_abs64(code) * (double)scale > (double)FLT_MAX;
        return (uint32_t)(!overflows ? code : code < 0 ? code + 1 : code - 1);
    }
    const uint8_t code = (uint8_t)cubemmi_encode_minifloat(type, scale != 0 ? value / scale : 0);
    const bool overflows =
        scale > 1 &&
        (double)cubemmi_magnitude(cubemmi_decode_in_byte(type, 1, &code, 0)) * (double)scale > (double)FLT_MAX;
    return code - (uint32_t)overflows;
}

/* Writes one element of such a type, and leaves the others in its byte. */
static void cubemmi_encode_element(cubemm_type type, uint8_t *data, int64_t offset, float value, float scale) {
    const int values = cubemmi_block_values(type), width = 8 / values, position = (int)(offset & (values - 1));
    const uint32_t mask = ((1U << width) - 1) << position * width, code = cubemmi_choose_code(type, value, scale);
    uint8_t *const byte = data + (offset - position) / values;
    *byte = (uint8_t)((*byte & ~mask) | (code << position * width & mask));
}

static void cubemmi_encode_q8_0(uint8_t *block, const float *values) {
    const float scale = cubemmi_store_scale(CUBEMM_F16, block, cubemmi_magnitude(cubemmi_peak_of(values, 32)),
                                            cubemmi_integer_top(127));
    for (int i = 0; i < 32; i++) block[2 + i] = (uint8_t)cubemmi_nearest_code(values[i], scale, -127, 127);
}

/* The peak gets the one code that has no opposite. */
static void cubemmi_encode_q4_0(uint8_t *block, const float *values) {
    const float scale = cubemmi_store_scale(CUBEMM_F16, block, cubemmi_peak_of(values, 32), cubemmi_integer_top(-8));
    for (int i = 0; i < 16; i++)
        block[2 + i] = (uint8_t)(cubemmi_nearest_code(values[i], scale, -8, 7) + 8 +
                                 16 * (cubemmi_nearest_code(values[i + 16], scale, -8, 7) + 8));
}

/* The peak falls in the top binade of e2m1, from 4 up. */
static void cubemmi_encode_mxfp4(uint8_t *block, const float *values) {
    const int exponent = (int)(cubemmi_bits_of(cubemmi_peak_of(values, 32)) >> 23 & 255);
    block[0] = (uint8_t)(exponent == 255 ? 255 : cubemmi_max(exponent - 2, 0));
    const float scale = cubemmi_decode_scale(CUBEMM_UE8M0, block);
    for (int i = 0; i < 16; i++)
        block[1 + i] =
            (uint8_t)(exponent == 255 ? 0x77 /* the format has no NaN, but this is infinite */
                                      : cubemmi_encode_minifloat(CUBEMM_E2M1, values[i] / scale) |
                                            cubemmi_encode_minifloat(CUBEMM_E2M1, values[i + 16] / scale) << 4);
}

/* The codes of a group span its values, and 0 if they are all positive. */
static void cubemmi_encode_q4_k(uint8_t *block, const float *values) {
    float steps[8], depths[8];
    for (int group = 0; group < 8; group++) {
        const float *const own = values + 32 * group;
        const float peak = cubemmi_peak_of(own, 32);
        float least = 0, most = own[0];
        for (int i = 0; i < 32; i++) {
            least = own[i] < least ? own[i] : least;
            most = own[i] > most ? own[i] : most;
        }
        depths[group] = -least;
        steps[group] = cubemmi_is_finite(peak) ? (most - least) / 15 : peak;
    }
    const float step_unit = cubemmi_store_scale(CUBEMM_F16, block, cubemmi_peak_of(steps, 8), cubemmi_integer_top(63));
    const float depth_unit =
        cubemmi_store_scale(CUBEMM_F16, block + 2, cubemmi_peak_of(depths, 8), cubemmi_integer_top(63));
    memset(block + 4, 0, 140);
    for (int group = 0; group < 8; group++) {
        const int step = cubemmi_nearest_code(steps[group] + step_unit / 2, step_unit, 0, 63);
        const int depth = cubemmi_nearest_code(depths[group], depth_unit, 0, 63);
        block[4 + group % 4] |= (uint8_t)(group < 4 ? step : step >> 4 << 6);
        block[8 + group % 4] |= (uint8_t)(group < 4 ? depth : depth >> 4 << 6);
        if (group >= 4) block[8 + group] = (uint8_t)((step & 15) | (depth & 15) << 4);
        for (int i = 0; i < 32; i++) {
            const int code = cubemmi_nearest_code(values[32 * group + i] + depth_unit * (float)depth,
                                                  step_unit * (float)step, 0, 15);
            block[16 + group / 2 * 32 + i] |= (uint8_t)(code << group % 2 * 4);
        }
    }
}

static double cubemmi_q6_k_squared_error(const float *values, float scale) {
    double total = 0;
    for (int i = 0; i < 16; i++) {
        const double error = (double)values[i] - (double)scale * cubemmi_nearest_code(values[i], scale, -32, 31);
        total += error * error;
    }
    return total;
}

/* The scale of 16 values, in units. Once the unit is among f16's least numbers it cannot shrink with the values, and
 * the nearest multiple may fall far short of them. So a few larger ones are tried too. */
static int cubemmi_choose_q6_k_step(const float *values, float wanted, float unit) {
    const int nearest = cubemmi_nearest_code(wanted, unit, -128, 127), away = (wanted < 0) == (unit < 0) ? 1 : -1;
    int best = nearest;
    if (unit == 0 || !(cubemmi_magnitude(unit) <= 1.0F / (1 << 20))) return best;
    for (int step = nearest + away; step != nearest + 8 * away && step >= -128 && step <= 127; step += away)
        if (cubemmi_q6_k_squared_error(values, unit * (float)step) <
            cubemmi_q6_k_squared_error(values, unit * (float)best))
            best = step;
    return best;
}

static void cubemmi_encode_q6_k(uint8_t *block, const float *values) {
    float steps[16];
    for (int i = 0; i < 16; i++) steps[i] = cubemmi_peak_of(values + 16 * i, 16) / -32;
    const float unit =
        cubemmi_store_scale(CUBEMM_F16, block + 208, cubemmi_peak_of(steps, 16), cubemmi_integer_top(-128));
    memset(block, 0, 192);
    for (int i = 0; i < 16; i++) block[192 + i] = (uint8_t)cubemmi_choose_q6_k_step(values + 16 * i, steps[i], unit);
    for (int i = 0; i < 256; i++) {
        const int quarter = i % 128 / 32;
        const int code = cubemmi_nearest_code(values[i], unit * (float)(int8_t)block[192 + i / 16], -32, 31) + 32;
        block[i / 128 * 64 + i % 64] |= (uint8_t)((code & 15) << quarter / 2 * 4);
        block[128 + i / 128 * 32 + i % 32] |= (uint8_t)(code >> 4 << 2 * quarter);
    }
}

static void cubemmi_encode_block(cubemm_type type, uint8_t *block, const float *values) {
    switch (type) {
    case CUBEMM_Q8_0: cubemmi_encode_q8_0(block, values); break;
    case CUBEMM_Q4_0: cubemmi_encode_q4_0(block, values); break;
    case CUBEMM_Q4_K: cubemmi_encode_q4_k(block, values); break;
    case CUBEMM_Q6_K: cubemmi_encode_q6_k(block, values); break;
    default: cubemmi_encode_mxfp4(block, values); break;
    }
}
