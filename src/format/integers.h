/* Integers of up to a byte, whose scales lie outside the data. */
#pragma once

#include "format/run.h"

/* Flipping the sign bit of a two's complement field turns it into a biased one. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_i8(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    cubemmi_codes_in_bytes(cubemmi_read_64(line + first, alignment) ^ UINT64_C(0x8080808080808080), 128, codes);
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_i4(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint32_t biased = cubemmi_read_32(line + first / 2, alignment) ^ 0x88888888;
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) codes[i] = cubemmi_field_value(biased, 4 * i, 4, 8);
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_i2(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint32_t biased = cubemmi_read_16(line + first / 4, alignment) ^ 0xAAAA;
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) codes[i] = cubemmi_field_value(biased, 2 * i, 2, 2);
    return cubemmi_make_affine(1, 0);
}
