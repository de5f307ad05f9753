/* Floats of up to a byte, whose scales, if any, lie outside the data. */
#pragma once

#include "format/floats.h"

CUBEMMI_SHARED float cubemmi_value_of_e4m3(uint32_t bits) {
    return cubemmi_value_of_f16(cubemmi_e4m3_as_f16s(bits)) * 256;
}

CUBEMMI_SHARED void cubemmi_codes_of_e4m3(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint64_t bytes = cubemmi_read_64(line + first, alignment);
    CUBEMMI_SHARED_UNROLL
    for (int pair = 0; pair < 4; pair++) {
        const int i = pair / 2 * 4 + pair % 2;
        cubemmi_codes_in_f16s(cubemmi_e4m3_as_f16s((uint32_t)(bytes >> 8 * i)), 256, 2, codes + i);
    }
}

/* An e5m2 is the high byte of an f16. */
CUBEMMI_SHARED float cubemmi_value_of_e5m2(uint32_t bits) {
    return cubemmi_value_of_f16(bits << 8);
}

CUBEMMI_SHARED void cubemmi_codes_of_e5m2(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint64_t bytes = cubemmi_read_64(line + first, alignment);
    CUBEMMI_SHARED_UNROLL
    for (int pair = 0; pair < 4; pair++) {
        const int i = pair / 2 * 4 + pair % 2;
        cubemmi_codes_in_f16s((uint32_t)(bytes >> 8 * i) << 8 & 0xFF00FF00, 1, 2, codes + i);
    }
}

CUBEMMI_SHARED float cubemmi_value_of_e2m1(uint32_t bits) {
    return cubemmi_value_of_f16(cubemmi_e2m1_as_f16s(bits)) * 16384;
}

CUBEMMI_SHARED void cubemmi_codes_of_e2m1(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint32_t nibbles = cubemmi_read_32(line + first / 2, alignment);
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < 4; i++) cubemmi_codes_in_f16s(cubemmi_e2m1_as_f16s(nibbles >> 4 * i), 16384, 4, codes + i);
}
