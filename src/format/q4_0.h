/* ggml's Q4_0. */
#pragma once

#include "format/run.h"
#include "format/rounding.h"

/* An f16 scale, then 16 bytes, whose low nibbles hold the first 16 codes plus 8. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q4_0(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 32 * 18;
    (void)alignment;
    cubemmi_codes_in_bytes(cubemmi_read_64(block + 2 + first % 16, 2) >> first % 32 / 16 * 4, 4, 8, codes);
    return cubemmi_make_affine(cubemmi_f16_value(cubemmi_read_16(block, 2)), 0);
}

/* The peak gets the one code that has no opposite. */
CUBEMMI_HOST void cubemmi_encode_q4_0(uint8_t *block, const float *values) {
    const float scale = cubemmi_store_scale(CUBEMM_F16, block, cubemmi_peak_of(values, 32), cubemmi_integer_top(-8));
    for (int i = 0; i < 16; i++)
        block[2 + i] = (uint8_t)(cubemmi_nearest_code(values[i], scale, -8, 7) + 8 +
                                 16 * (cubemmi_nearest_code(values[i + 16], scale, -8, 7) + 8));
}
