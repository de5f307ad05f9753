/* ggml's NVFP4. */
#pragma once

#include "format/mxfp4.h"

/* A ue4m3 scale for each 16, then the nibbles. As in ggml, the byte that would be NaN is 0. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_nvfp4(const uint8_t *block, uint32_t at, int alignment) {
    const uint32_t scale = block[at / 16];
    return cubemmi_make_byte_run(
        cubemmi_doubled_e2m1(cubemmi_read_fields(block + 4, cubemmi_in_layers(4, 8), at, alignment)), 128,
        cubemmi_value_of_f16(scale == 0x7F ? 0 : (scale & 0x7F) << 7) * 128, 0);
}

/* The peak falls between 7 and 3.5. */
CUBEMMI_HOST void cubemmi_encode_nvfp4(uint8_t *block, const float *values) {
    uint8_t nibbles[64];
    for (int i = 0; i < 4; i++) {
        const float peak = cubemmi_magnitude(cubemmi_peak_of(values + 16 * i, 16));
        block[i] = (uint8_t)cubemmi_encode_number(CUBEMM_UE4M3, peak / 7);
        cubemmi_fit_e2m1(values + 16 * i, 16, CUBEMM_UE4M3, block + i, cubemmi_min(0x7E - block[i], 8),
                         nibbles + 16 * i);
    }
    cubemmi_write_fields(block + 4, cubemmi_in_layers(4, 8), nibbles, 64, 0);
}
