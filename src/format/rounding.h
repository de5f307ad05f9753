/* What encoders share: the nearest code or number, and a scale that reaches a block's peak. */
#pragma once

#include "base/half.h"
#include "format/types.h"

#include <float.h>

/* A format of tiny floats, by its width, the bits of its fraction, its bias, and the codes of its largest number and of
 * what infinity and NaN become. */
typedef struct cubemmi_minifloat {
    uint32_t width, fraction, bias, largest, infinity, nan;
} cubemmi_minifloat;

CUBEMMI_OUTLINED uint32_t cubemmi_encode_minifloat(cubemm_type type, float value) {
    const cubemmi_minifloat e4m3 = {8, 3, 7, 0x7E, 0x7F, 0x7F}, e5m2 = {8, 2, 15, 0x7B, 0x7C, 0x7E},
                            e2m1 = {4, 1, 1, 7, 7, 0};
    const cubemmi_minifloat format = type == CUBEMM_E5M2 ? e5m2 : type == CUBEMM_E2M1 ? e2m1 : e4m3;
    const uint32_t magnitude = cubemmi_bits_of(value) & INT32_MAX, exponent = magnitude >> 23,
                   lowest = 128 - format.bias, sign = cubemmi_bits_of(value) >> 31 << (format.width - 1);
    uint32_t code = 0;
    if (exponent == 255) return magnitude > 0x7F800000 ? format.nan : format.infinity | sign;
    if (exponent >= lowest)
        code = cubemmi_shift_to_nearest_even(magnitude - ((lowest - 1) << 23), 23 - format.fraction);
    else if (lowest - exponent <= format.fraction + 1)
        code =
            cubemmi_shift_to_nearest_even((magnitude & 0x7FFFFF) | 0x800000, 23 - format.fraction + lowest - exponent);
    return (code < format.largest ? code : format.largest) | sign;
}

/* The bits of the nearest number of any type that scales can have. A ue8m0 is rounded down. */
CUBEMMI_HOST uint32_t cubemmi_encode_number(cubemm_type type, float value) {
    switch (type) {
    case CUBEMM_F16: return cubemmi_round_to_f16(value);
    case CUBEMM_BF16: return cubemmi_round_to_bf16(value);
    case CUBEMM_UE8M0: return cubemmi_bits_of(value) >> 23;
    case CUBEMM_UE4M3: return cubemmi_encode_minifloat(type, value);
    default: return cubemmi_bits_of(value);
    }
}

/* Returns the value of those bits. */
CUBEMMI_OUTLINED float cubemmi_store_bits(cubemm_type type, uint8_t *target, uint32_t bits) {
    memcpy(target, &bits, (size_t)cubemmi_size_of(type));
    return cubemmi_decode_scale(type, target);
}

CUBEMMI_HOST float cubemmi_largest_scale(cubemm_type type) {
    switch (type) {
    case CUBEMM_F16: return 65504;
    case CUBEMM_BF16: return cubemmi_float_of(0x7F7F0000);
    case CUBEMM_UE8M0: return cubemmi_float_of(0x7F000000);
    case CUBEMM_UE4M3: return 448;
    default: return FLT_MAX;
    }
}

/* The code that a block's peak is meant to get, and the largest magnitude that still rounds to it. */
typedef struct cubemmi_top {
    float code, reach;
} cubemmi_top;

CUBEMMI_HOST cubemmi_top cubemmi_integer_top(int code) {
    const cubemmi_top top = {(float)code, (float)cubemmi_abs64(code) + 0.5F};
    return top;
}

/* Stores and returns the scale that gives the peak the top code. That is the nearest, unless the peak would then be out
 * of reach, as it may be among subnormal scales. Types of one byte are so coarse that they always round up. */
CUBEMMI_OUTLINED float cubemmi_store_scale(cubemm_type type, uint8_t *target, float peak, cubemmi_top top) {
    if (!cubemmi_is_finite(peak)) return cubemmi_store_bits(type, target, cubemmi_encode_number(type, peak));
    const float wanted = peak / top.code, largest = cubemmi_largest_scale(type);
    const double reach = (double)(cubemmi_size_of(type) == 1 ? top.code : top.reach);
    const double least = (double)cubemmi_magnitude(peak) / reach;
    if (cubemmi_magnitude(wanted) >= largest)
        return cubemmi_store_bits(type, target, cubemmi_encode_number(type, wanted < 0 ? -largest : largest));
    const uint32_t nearest = cubemmi_encode_number(type, wanted);
    for (uint32_t bits = nearest; bits <= nearest + 1; bits++) {
        const float scale = cubemmi_store_bits(type, target, bits);
        if ((double)cubemmi_magnitude(scale) >= least) return scale;
    }
    return cubemmi_store_bits(type, target, cubemmi_encode_number(type, FLT_MIN)); /* subnormals are being flushed */
}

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

/* Half the distance between two values, which an f32 always holds. It is 0 only if they are equal. */
CUBEMMI_HOST float cubemmi_half_span(float low, float high) {
    const double half = ((double)high - (double)low) / 2;
    const float nearest = (float)half;
    return (double)nearest < half ? cubemmi_float_of(cubemmi_bits_of(nearest) + 1) : nearest;
}

/* The nearest integer to value / scale within a range that holds 0, with ties away from zero. */
CUBEMMI_OUTLINED int cubemmi_nearest_code(float value, float scale, int least, int most) {
    const double ratio = scale != 0 ? (double)(value / scale) : 0;
    if (ratio >= least && ratio <= most) return (int)(ratio + (ratio < 0 ? -0.5 : 0.5));
    return ratio > most ? most : ratio < least ? least : 0;
}
