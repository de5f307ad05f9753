/* Elements of any type as doubles, which hold all of them exactly. */
#ifndef CONFORMANCE_ELEMENT_H
#define CONFORMANCE_ELEMENT_H
#include "cubemm.h"

typedef union element {
    float f32;
    double f64;
    uint16_t half;
    int8_t i8;
    uint8_t u8;
    int32_t i32;
} element;

static inline bool is_integer_type(cubemm_type type) {
    return type == CUBEMM_I8 || type == CUBEMM_U8 || type == CUBEMM_I32;
}

static inline bool is_half_type(cubemm_type type) {
    return type == CUBEMM_F16 || type == CUBEMM_BF16;
}

static inline cubemm_type accumulator_type(cubemm_type input) {
    if (is_integer_type(input)) return CUBEMM_I32;
    return input == CUBEMM_F64 ? CUBEMM_F64 : CUBEMM_F32;
}

static inline double load_element(cubemm_type type, const void *from) {
    switch (type) {
    case CUBEMM_F32: return *(const float *)from;
    case CUBEMM_F64: return *(const double *)from;
    case CUBEMM_F16: return cubemm_f32_from_f16(*(const uint16_t *)from);
    case CUBEMM_BF16: return cubemm_f32_from_bf16(*(const uint16_t *)from);
    case CUBEMM_I8: return *(const int8_t *)from;
    case CUBEMM_U8: return *(const uint8_t *)from;
    default: return *(const int32_t *)from;
    }
}

/* Floats round to nearest, and integers wrap. */
static inline void store_element(cubemm_type type, void *to, double value) {
    switch (type) {
    case CUBEMM_F32: *(float *)to = (float)value; break;
    case CUBEMM_F64: *(double *)to = value; break;
    case CUBEMM_F16: *(uint16_t *)to = cubemm_f16_from_f32((float)value); break;
    case CUBEMM_BF16: *(uint16_t *)to = cubemm_bf16_from_f32((float)value); break;
    case CUBEMM_I8:
    case CUBEMM_U8: *(uint8_t *)to = (uint8_t)(int64_t)value; break;
    default: *(uint32_t *)to = (uint32_t)(int64_t)value; break;
    }
}

static inline double round_to_type(cubemm_type type, double value) {
    element stored = {0};
    store_element(type, &stored, value);
    return load_element(type, &stored);
}

/* Scrambles two numbers into one: all the suite's data is a pure function of position. */
static inline uint64_t mix(uint64_t seed, uint64_t position) {
    uint64_t bits = (seed ^ (seed >> 29)) * 0xD1342543DE82EF95U + (position + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 32)) * 0xD6E8FEB86659FD93U;
    return bits ^ (bits >> 32);
}
#endif
