/* ggml's Q4_K. */
#pragma once

#include "format/run.h"
#include "format/rounding.h"

/* Q4_K gives each group of 32 a 6-bit scale and a 6-bit minimum. This gathers either kind, a group in each byte. */
CUBEMMI_SHARED uint64_t cubemmi_q4_k_factors(const uint8_t *block, int alignment, bool minima) {
    const uint32_t whole = cubemmi_read_32(block + (minima ? 8 : 4), alignment);
    const uint32_t nibbles = cubemmi_read_32(block + 12, alignment) >> (minima ? 4 : 0) & 0x0F0F0F0F;
    return (whole & 0x3F3F3F3F) | (uint64_t)(nibbles | (whole >> 2 & 0x30303030)) << 32;
}

/* An f16 unit for the scales and one for the minima, those factors, then 32 bytes of nibbles for each two groups. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q4_k(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 256 * 144;
    const uint32_t group = (uint32_t)first % 256 / 32, units = cubemmi_read_32(block, alignment);
    const uint32_t scale = (uint32_t)(cubemmi_q4_k_factors(block, alignment, false) >> 8 * group) & 63;
    const uint32_t minimum = (uint32_t)(cubemmi_q4_k_factors(block, alignment, true) >> 8 * group) & 63;
    cubemmi_codes_in_bytes(cubemmi_read_64(block + 16 + group / 2 * 32 + first % 32, alignment) >> group % 2 * 4, 4, 0,
                           codes);
    return cubemmi_make_affine(cubemmi_f16_value(units) * (float)scale,
                               -cubemmi_f16_value(units >> 16) * (float)minimum);
}

/* The codes of a group span its values, and 0 if they are all positive. */
CUBEMMI_HOST void cubemmi_encode_q4_k(uint8_t *block, const float *values) {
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
