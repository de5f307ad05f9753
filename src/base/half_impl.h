#pragma once

#include "base/half.h"

CUBEMM_API uint16_t cubemm_f16_from_f32(float value) {
    return cubemmi_round_to_f16(value);
}

CUBEMM_API uint16_t cubemm_bf16_from_f32(float value) {
    return cubemmi_round_to_bf16(value);
}

CUBEMM_API float cubemm_f32_from_f16(uint16_t bits) {
    return cubemmi_f16_value(bits);
}

CUBEMM_API float cubemm_f32_from_bf16(uint16_t bits) {
    return cubemmi_float_of((uint32_t)bits << 16);
}
