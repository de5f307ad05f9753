/* The ordinary floats, for products that decode. */
#pragma once

#include "format/run.h"

CUBEMMI_SHARED float cubemmi_value_of_f32(uint32_t bits) {
    return cubemmi_float_of(bits);
}

CUBEMMI_SHARED void cubemmi_codes_of_f32(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i += 2) {
        const uint64_t pair = cubemmi_read_64(line + (first + (uint64_t)i) * 4, alignment);
        codes[i] = cubemmi_float_of((uint32_t)pair);
        codes[i + 1] = cubemmi_float_of((uint32_t)(pair >> 32));
    }
}

CUBEMMI_SHARED float cubemmi_value_of_f16(uint32_t bits) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    return cubemmi_f16_value(bits);
#else
    const int32_t magnitude = (int32_t)(bits & 0x7FFF), rebias = 112 << 23, is_normal = -(magnitude >= 0x400);
    const int32_t normal = (magnitude << 13) + rebias + (rebias & -(magnitude >= 0x7C00));
    const int32_t subnormal = (int32_t)cubemmi_bits_of((float)magnitude / 16777216.0F);
    return cubemmi_float_of((bits & 0x8000) << 16 | (uint32_t)((normal & is_normal) | (subnormal & ~is_normal)));
#endif
}

CUBEMMI_SHARED void cubemmi_codes_of_f16(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        codes[i] =
            cubemmi_f16_value((uint32_t)(cubemmi_read_64(line + first * 2 + i / 4 * 8, alignment) >> i % 4 * 16));
}

CUBEMMI_SHARED float cubemmi_value_of_bf16(uint32_t bits) {
    return cubemmi_float_of(bits << 16);
}

CUBEMMI_SHARED void cubemmi_codes_of_bf16(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) {
        const uint64_t four = cubemmi_read_64(line + first * 2 + i / 4 * 8, alignment);
        codes[i] = cubemmi_float_of((uint32_t)(four >> i % 4 * 16) << 16);
    }
}
