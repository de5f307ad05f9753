/* ggml's MXFP4. */
#pragma once

#include "format/run.h"
#include "format/rounding.h"

/* An exponent, then e2m1 values in the order of Q4_0. As in ggml, codes are doubled and no exponent is NaN. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_mxfp4(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 32 * 17;
    const uint64_t bytes = cubemmi_read_64(block + 1 + first % 16, 1) >> first % 32 / 16 * 4;
    const uint32_t exponent = *block;
    (void)alignment;
    CUBEMMI_SHARED_UNROLL
    for (int pair = 0; pair < 4; pair++) {
        const int i = pair / 2 * 4 + pair % 2;
        cubemmi_codes_in_f16s(cubemmi_e2m1_as_f16s((uint32_t)(bytes >> 8 * i)), 32768, 2, codes + i);
    }
    return cubemmi_make_affine(cubemmi_float_of(exponent < 2 ? 1U << (21 + exponent) : (exponent - 1) << 23), 0);
}

/* The peak falls in the top binade of e2m1, from 4 up. */
CUBEMMI_HOST void cubemmi_encode_mxfp4(uint8_t *block, const float *values) {
    const int exponent = (int)(cubemmi_bits_of(cubemmi_peak_of(values, 32)) >> 23 & 255);
    block[0] = (uint8_t)(exponent == 255 ? 255 : cubemmi_max(exponent - 2, 0));
    const float scale = cubemmi_decode_scale(CUBEMM_UE8M0, block);
    for (int i = 0; i < 16; i++)
        block[1 + i] =
            (uint8_t)(exponent == 255 ? 0x77 /* the format has no NaN, but this is infinite */
                                      : cubemmi_encode_minifloat(CUBEMM_E2M1, values[i] / scale) |
                                            cubemmi_encode_minifloat(CUBEMM_E2M1, values[i + 16] / scale) << 4);
}
