/* Arithmetic in any accumulator type. The type is a constant wherever these are used, so one member survives. */
#pragma once

#include "gpu/vendor.h"

typedef struct cubemmi_number {
    float f32;
    uint32_t i32; /* unsigned, so that it wraps */
    double f64;
    uint64_t i64;
} cubemmi_number;

CUBEMMI_DEVICE cubemmi_number cubemmi_one(void) {
    const cubemmi_number one = {1, 1, 1, 1};
    return one;
}

CUBEMMI_DEVICE cubemmi_number cubemmi_multiply(cubemm_type type, cubemmi_number a, cubemmi_number b) {
    if (type == CUBEMM_F32) a.f32 = cubemmi_mul_f32(a.f32, b.f32);
    if (type == CUBEMM_F64) a.f64 = cubemmi_mul_f64(a.f64, b.f64);
    if (type == CUBEMM_I32) a.i32 *= b.i32;
    if (type == CUBEMM_I64) a.i64 *= b.i64;
    return a;
}

CUBEMMI_DEVICE cubemmi_number cubemmi_multiply_add(cubemm_type type, cubemmi_number a, cubemmi_number b,
                                                   cubemmi_number sum) {
    if (type == CUBEMM_F32) sum.f32 = cubemmi_fma_f32(a.f32, b.f32, sum.f32);
    if (type == CUBEMM_F64) sum.f64 = cubemmi_fma_f64(a.f64, b.f64, sum.f64);
    if (type == CUBEMM_I32) sum.i32 += a.i32 * b.i32;
    if (type == CUBEMM_I64) sum.i64 += a.i64 * b.i64;
    return sum;
}

CUBEMMI_DEVICE cubemmi_number cubemmi_add(cubemm_type type, cubemmi_number a, cubemmi_number b) {
    if (type == CUBEMM_F32) a.f32 += b.f32;
    if (type == CUBEMM_F64) a.f64 += b.f64;
    if (type == CUBEMM_I32) a.i32 += b.i32;
    if (type == CUBEMM_I64) a.i64 += b.i64;
    return a;
}

/* Element `index` of an array of `type`, widened to its accumulator. */
CUBEMMI_DEVICE cubemmi_number cubemmi_unpack(const uint32_t *words, int index, cubemm_type type) {
    cubemmi_number number = CUBEMM_ZERO;
    if (type == CUBEMM_F32) number.f32 = cubemmi_f32_of_word(words[index]);
    if (type == CUBEMM_F64) number.f64 = cubemmi_f64_of_words(&words[2 * index]);
    if (type == CUBEMM_I32) number.i32 = words[index];
    if (type == CUBEMM_I64) number.i64 = words[2 * index] | (uint64_t)words[2 * index + 1] << 32;
    if (type == CUBEMM_I16) number.i32 = (uint32_t)(int32_t)(int16_t)(words[index / 2] >> (index % 2 * 16));
    if (type == CUBEMM_U16) number.i32 = (uint16_t)(words[index / 2] >> (index % 2 * 16));
    if (type == CUBEMM_I8) number.i32 = (uint32_t)(int32_t)(int8_t)(words[index / 4] >> (index % 4 * 8));
    if (type == CUBEMM_U8) number.i32 = (uint8_t)(words[index / 4] >> (index % 4 * 8));
    if (cubemmi_is_half(type)) number.f32 = cubemmi_widen_half(words[index / 2], index % 2, type);
    return number;
}

/* The reverse, for an accumulator type. */
CUBEMMI_DEVICE void cubemmi_pack(uint32_t *words, int index, cubemm_type type, cubemmi_number number) {
    if (type == CUBEMM_F32) words[index] = cubemmi_word_of_f32(number.f32);
    if (type == CUBEMM_I32) words[index] = number.i32;
    if (type != CUBEMM_F64 && type != CUBEMM_I64) return;
    words[2 * index] = type == CUBEMM_F64 ? cubemmi_word_of_f64(number.f64, 0) : (uint32_t)number.i64;
    words[2 * index + 1] = type == CUBEMM_F64 ? cubemmi_word_of_f64(number.f64, 1) : (uint32_t)(number.i64 >> 32);
}

/* `bytes` of a vector from byte `first`, which is a multiple of them. Any bits above them are left over. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_piece_of(cubemmi_vector vector, int first, int bytes) {
    cubemmi_vector slice = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_VECTOR_BYTES / 4; i++)
        if (4 * i < bytes) slice.words[i] = vector.words[first / 4 + i] >> (first % 4 * 8);
    return slice;
}

/* `bytes` of `type` from elements of `source_type` that lie `stride` bytes apart; zeros after the first `valid`. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_gather(const char *from, int64_t stride, int valid, cubemm_type source_type,
                                             cubemm_type type, int bytes) {
    const int size = cubemmi_size_of(type);
    cubemmi_vector vector = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < bytes / size; i++) {
        const cubemmi_vector element = cubemmi_load_global(from, cubemmi_size_of(source_type), i < valid);
        from += stride;
        if (size >= 4)
            cubemmi_pack(vector.words, i, type, cubemmi_unpack(element.words, 0, source_type));
        else
            vector.words[i * size / 4] |= element.words[0] << (i * size % 4 * 8);
    }
    return vector;
}
