/* Integers of up to a byte, whose scales and zero points lie outside the data. Flipping the sign bit of a two's
 * complement field turns it into one with that bit's weight as a bias. An unsigned field has a `sign` of 0. */
#pragma once

#include "format/run.h"

CUBEMMI_SHARED float cubemmi_integer_value(uint32_t bits, int width, int sign) {
    return (float)(((int)(bits & ((1U << width) - 1)) ^ sign) - sign);
}

CUBEMMI_SHARED void cubemmi_integer_codes(const uint8_t *line, uint64_t first, int alignment, int width, int sign,
                                          float *codes) {
    const uint8_t *const bytes = line + first / (uint64_t)(8 / width);
    const uint64_t run = width == 8   ? cubemmi_read_64(bytes, alignment)
                         : width == 4 ? cubemmi_read_32(bytes, alignment)
                                      : cubemmi_read_16(bytes, alignment);
    const uint64_t biased = run ^ UINT64_MAX / ((1U << width) - 1) * (uint64_t)sign;
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        codes[i] = cubemmi_field_value((uint32_t)(biased >> i * width / 32 * 32), i * width % 32, width, sign);
}

CUBEMMI_SHARED float cubemmi_value_of_i8(uint32_t bits) {
    return cubemmi_integer_value(bits, 8, 128);
}

CUBEMMI_SHARED void cubemmi_codes_of_i8(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    cubemmi_integer_codes(line, first, alignment, 8, 128, codes);
}

CUBEMMI_SHARED float cubemmi_value_of_i4(uint32_t bits) {
    return cubemmi_integer_value(bits, 4, 8);
}

CUBEMMI_SHARED void cubemmi_codes_of_i4(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    cubemmi_integer_codes(line, first, alignment, 4, 8, codes);
}

CUBEMMI_SHARED float cubemmi_value_of_i2(uint32_t bits) {
    return cubemmi_integer_value(bits, 2, 2);
}

CUBEMMI_SHARED void cubemmi_codes_of_i2(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    cubemmi_integer_codes(line, first, alignment, 2, 2, codes);
}

CUBEMMI_SHARED float cubemmi_value_of_u8(uint32_t bits) {
    return cubemmi_integer_value(bits, 8, 0);
}

CUBEMMI_SHARED void cubemmi_codes_of_u8(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    cubemmi_integer_codes(line, first, alignment, 8, 0, codes);
}

CUBEMMI_SHARED float cubemmi_value_of_u4(uint32_t bits) {
    return cubemmi_integer_value(bits, 4, 0);
}

CUBEMMI_SHARED void cubemmi_codes_of_u4(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    cubemmi_integer_codes(line, first, alignment, 4, 0, codes);
}

CUBEMMI_SHARED float cubemmi_value_of_u2(uint32_t bits) {
    return cubemmi_integer_value(bits, 2, 0);
}

CUBEMMI_SHARED void cubemmi_codes_of_u2(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    cubemmi_integer_codes(line, first, alignment, 2, 0, codes);
}
