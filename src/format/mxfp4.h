/* ggml's MXFP4. */
#pragma once

#include "format/search.h"

/* Twice the values of e2m1, which makes them integers. */
CUBEMMI_SHARED uint64_t cubemmi_doubled_e2m1(uint64_t nibbles) {
    CUBEMMI_LEVELS levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    return cubemmi_look_up(levels, nibbles);
}

/* Scales of one byte are few enough to try in turn: the one that is stored, and this many more. The best is left there.
 */
CUBEMMI_OUTLINED void cubemmi_fit_e2m1(const float *values, int count, cubemm_type type, uint8_t *scale, int more,
                                       uint8_t *nibbles) {
    static const int8_t levels[] = {-12, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 12};
    const cubemmi_recipe recipe = {count, count, -12, 12, 1, 1, levels};
    const float first = cubemmi_decode_scale(type, scale), unit = first != 0 ? first : 1;
    float in_units[CUBEMMI_GROUP] = {0}; /* whose squares stay in range */
    for (int i = 0; i < count; i++) in_units[i] = (float)((double)values[i] / (double)unit);
    const cubemmi_scaled_part part = {&recipe, in_units, cubemmi_magnitude(cubemmi_peak_of(in_units, count)) / 4};
    cubemmi_attempt best = CUBEMM_ZERO;
    best.worst = FLT_MAX;
    for (uint8_t bits = *scale; more >= 0; bits++, more--) {
        const float ratio = (float)((double)cubemmi_decode_scale(type, &bits) / (double)unit);
        const cubemmi_attempt attempt = cubemmi_try_scale(&part, cubemmi_make_affine(ratio / 2, 0), NULL);
        if (cubemmi_is_better(&attempt, &best)) best = attempt, *scale = bits;
    }
    (void)cubemmi_try_scale(&part, best.affine, nibbles);
    for (int i = 0; i < count; i++) nibbles[i] = (uint8_t)(nibbles[i] < 7 ? 15 - nibbles[i] : nibbles[i] - 7);
}

/* An exponent, then the nibbles. As in ggml, no exponent is NaN. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_mxfp4(const uint8_t *block, uint32_t at, int alignment) {
    const uint32_t exponent = *block;
    return cubemmi_make_byte_run(
        cubemmi_doubled_e2m1(cubemmi_read_fields(block + 1, cubemmi_in_layers(4, 16), at, alignment)), 128,
        cubemmi_float_of(exponent < 2 ? 1U << (21 + exponent) : (exponent - 1) << 23), 0);
}

/* The peak falls in the top binade of e2m1, from 4 up, or in the one below. */
CUBEMMI_HOST void cubemmi_encode_mxfp4(uint8_t *block, const float *values) {
    const int exponent = (int)(cubemmi_bits_of(cubemmi_peak_of(values, 32)) >> 23 & 255);
    uint8_t nibbles[32];
    memset(nibbles, 7, sizeof nibbles); /* infinite under the last exponent, as the format has no NaN */
    block[0] = (uint8_t)(exponent == 255 ? 255 : cubemmi_max(exponent - 2, 0));
    if (exponent < 255) cubemmi_fit_e2m1(values, 32, CUBEMM_UE8M0, block, exponent < 254, nibbles);
    cubemmi_write_fields(block + 1, cubemmi_in_layers(4, 16), nibbles, 32, 0);
}
