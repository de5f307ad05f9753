/* ggml's Q8_0. */
#pragma once

#include "format/block.h"
#include "format/rounding.h"

/* An f16 scale, then 32 signed bytes. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_q8_0(const uint8_t *block, uint32_t at, int alignment) {
    return cubemmi_make_byte_run(cubemmi_read_64(block + 2 + at, alignment) ^ CUBEMMI_EACH_BYTE(128), 128,
                                 cubemmi_read_f16(block), 0);
}

/* It does not search, since activations are quantised so as well. */
CUBEMMI_HOST void cubemmi_encode_q8_0(uint8_t *block, const float *values) {
    const float scale = cubemmi_store_scale(CUBEMM_F16, block, cubemmi_magnitude(cubemmi_peak_of(values, 32)),
                                            cubemmi_integer_top(127));
    for (int i = 0; i < 32; i++) block[2 + i] = (uint8_t)cubemmi_nearest_code(values[i], scale, -127, 127);
}
