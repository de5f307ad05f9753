/* ggml's Q6_K. */
#pragma once

#include "format/run.h"
#include "format/rounding.h"

/* The codes plus 32, as 128 bytes of low nibbles and 64 of high bit pairs; a signed scale for each 16; an f16 unit. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q6_k(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 256 * 210;
    const uint32_t at = (uint32_t)first % 256, half = at / 128, quarter = at % 128 / 32;
    const uint64_t low = cubemmi_read_64(block + 64 * half + at % 64, 2) >> quarter / 2 * 4;
    const uint64_t high = cubemmi_read_64(block + 128 + 32 * half + at % 32, 2) >> 2 * quarter << 4;
    (void)alignment;
    cubemmi_codes_in_bytes((low & UINT64_C(0x0F0F0F0F0F0F0F0F)) | (high & UINT64_C(0x3030303030303030)), 6, 32, codes);
    return cubemmi_make_affine(cubemmi_f16_value(cubemmi_read_16(block + 208, 2)) * (float)(int8_t)block[192 + at / 16],
                               0);
}

CUBEMMI_HOST double cubemmi_q6_k_squared_error(const float *values, float scale) {
    double total = 0;
    for (int i = 0; i < 16; i++) {
        const double error = (double)values[i] - (double)scale * cubemmi_nearest_code(values[i], scale, -32, 31);
        total += error * error;
    }
    return total;
}

/* The scale of 16 values, in units. Once the unit is among f16's least numbers it cannot shrink with the values, and
 * the nearest multiple may fall far short of them. So a few larger ones are tried too. */
CUBEMMI_HOST int cubemmi_choose_q6_k_step(const float *values, float wanted, float unit) {
    const int nearest = cubemmi_nearest_code(wanted, unit, -128, 127), away = (wanted < 0) == (unit < 0) ? 1 : -1;
    int best = nearest;
    if (unit == 0 || !(cubemmi_magnitude(unit) <= 1.0F / (1 << 20))) return best;
    for (int step = nearest + away; step != nearest + 8 * away && step >= -128 && step <= 127; step += away)
        if (cubemmi_q6_k_squared_error(values, unit * (float)step) <
            cubemmi_q6_k_squared_error(values, unit * (float)best))
            best = step;
    return best;
}

CUBEMMI_HOST void cubemmi_encode_q6_k(uint8_t *block, const float *values) {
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
