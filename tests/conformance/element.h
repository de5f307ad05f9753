/* Elements of any type: as doubles, which hold all but 64-bit integers exactly, and integers also as 64 bits. */
#ifndef CONFORMANCE_ELEMENT_H
#define CONFORMANCE_ELEMENT_H
#include "cubemm.h"

typedef union element {
    float f32;
    double f64;
    uint8_t bits_8;
    uint16_t bits_16;
    uint32_t bits_32;
    uint64_t bits_64;
} element;

static inline bool is_half_type(cubemm_type type) {
    return type == CUBEMM_F16 || type == CUBEMM_BF16;
}

static inline bool is_integer_type(cubemm_type type) {
    return type != CUBEMM_F32 && type != CUBEMM_F64 && !is_half_type(type);
}

/* The widest type that products of these inputs can be written as. */
static inline cubemm_type accumulator_type(cubemm_type input) {
    if (cubemm_type_size(input) >= 4) return input;
    return is_half_type(input) ? CUBEMM_F32 : CUBEMM_I32;
}

/* The unsigned type that this one's kernels also serve, if there is one. */
static inline cubemm_type unsigned_twin(cubemm_type type) {
    return type == CUBEMM_I32 ? CUBEMM_U32 : type == CUBEMM_I64 ? CUBEMM_U64 : CUBEMM_NO_TYPE;
}

/* Modulo 2^64. */
static inline uint64_t load_integer(cubemm_type type, const void *from) {
    switch (type) {
    case CUBEMM_I8: return (uint64_t)(*(const int8_t *)from);
    case CUBEMM_U8: return *(const uint8_t *)from;
    case CUBEMM_I16: return (uint64_t)(*(const int16_t *)from);
    case CUBEMM_U16: return *(const uint16_t *)from;
    case CUBEMM_I32: return (uint64_t)(*(const int32_t *)from);
    case CUBEMM_U32: return *(const uint32_t *)from;
    default: return *(const uint64_t *)from;
    }
}

static inline void store_integer(cubemm_type type, void *to, uint64_t value) {
    switch (cubemm_type_size(type)) {
    case 1: *(uint8_t *)to = (uint8_t)value; break;
    case 2: *(uint16_t *)to = (uint16_t)value; break;
    case 4: *(uint32_t *)to = (uint32_t)value; break;
    default: *(uint64_t *)to = value; break;
    }
}

static inline uint64_t wrap_to_64_bits(double integer) {
    return integer < 0 ? (uint64_t)(int64_t)integer : (uint64_t)integer;
}

static inline double load_element(cubemm_type type, const void *from) {
    switch (type) {
    case CUBEMM_F32: return *(const float *)from;
    case CUBEMM_F64: return *(const double *)from;
    case CUBEMM_F16: return cubemm_f32_from_f16(*(const uint16_t *)from);
    case CUBEMM_BF16: return cubemm_f32_from_bf16(*(const uint16_t *)from);
    case CUBEMM_U64: return (double)load_integer(type, from);
    default: return (double)(int64_t)load_integer(type, from);
    }
}

/* Floats round to nearest, and integers wrap. */
static inline void store_element(cubemm_type type, void *to, double value) {
    switch (type) {
    case CUBEMM_F32: *(float *)to = (float)value; break;
    case CUBEMM_F64: *(double *)to = value; break;
    case CUBEMM_F16: *(uint16_t *)to = cubemm_f16_from_f32((float)value); break;
    case CUBEMM_BF16: *(uint16_t *)to = cubemm_bf16_from_f32((float)value); break;
    default: store_integer(type, to, wrap_to_64_bits(value)); break;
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
