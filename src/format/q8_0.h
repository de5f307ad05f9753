/* ggml's Q8_0. */
#pragma once

#include "format/integers.h"
#include "format/rounding.h"

/* An f16 scale, then 32 signed bytes. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q8_0(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 32 * 34;
    (void)alignment;
    (void)cubemmi_codes_of_i8(block + 2, first % 32, 2, codes);
    return cubemmi_make_affine(cubemmi_f16_value(cubemmi_read_16(block, 2)), 0);
}

CUBEMMI_HOST void cubemmi_encode_q8_0(uint8_t *block, const float *values) {
    const float scale = cubemmi_store_scale(CUBEMM_F16, block, cubemmi_magnitude(cubemmi_peak_of(values, 32)),
                                            cubemmi_integer_top(127));
    for (int i = 0; i < 32; i++) block[2 + i] = (uint8_t)cubemmi_nearest_code(values[i], scale, -127, 127);
}
