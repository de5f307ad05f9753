/* The ordinary floats, for products that decode. */
#pragma once

#include "format/run.h"

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_f32(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i += 2) {
        const uint64_t pair = cubemmi_read_64(line + (first + (uint64_t)i) * 4, alignment);
        codes[i] = cubemmi_float_of((uint32_t)pair);
        codes[i + 1] = cubemmi_float_of((uint32_t)(pair >> 32));
    }
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_f16(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        codes[i] =
            cubemmi_f16_value((uint32_t)(cubemmi_read_64(line + first * 2 + i / 4 * 8, alignment) >> i % 4 * 16));
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_bf16(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) {
        const uint64_t four = cubemmi_read_64(line + first * 2 + i / 4 * 8, alignment);
        codes[i] = cubemmi_float_of((uint32_t)(four >> i % 4 * 16) << 16);
    }
    return cubemmi_make_affine(1, 0);
}
