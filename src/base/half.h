/* Rounding to 16-bit floats. It works on the bits, so that neither the rounding mode nor -ffast-math can change a
 * result. */
#pragma once

#include "base/bits.h"

CUBEMMI_HOST uint32_t cubemmi_shift_to_nearest_even(uint32_t bits, uint32_t shift) {
    return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

CUBEMMI_HOST uint16_t cubemmi_round_to_f16(float value) {
    const uint32_t sign = (cubemmi_bits_of(value) >> 16) & 0x8000, magnitude = cubemmi_bits_of(value) & 0x7FFFFFFF;
    const uint32_t exponent = magnitude >> 23;
    if (magnitude > 0x7F800000) return (uint16_t)(sign | 0x7E00 | ((magnitude >> 13) & 0x3FF));
    if (exponent > 127 + 15) return (uint16_t)(sign | 0x7C00);
    if (exponent >= 127 - 14) return (uint16_t)(sign | cubemmi_shift_to_nearest_even(magnitude - (112U << 23), 13));
    if (exponent < 127 - 25) return (uint16_t)sign;
    return (uint16_t)(sign | cubemmi_shift_to_nearest_even((magnitude & 0x7FFFFF) | 0x800000, 126 - exponent));
}

CUBEMMI_HOST uint16_t cubemmi_round_to_bf16(float value) {
    const uint32_t bits = cubemmi_bits_of(value);
    if ((bits & 0x7FFFFFFF) > 0x7F800000) return (uint16_t)((bits >> 16) | 0x40);
    return (uint16_t)cubemmi_shift_to_nearest_even(bits, 16);
}
