/* The portable twin: a vector of one lane, in plain C. Every instruction set defines these same operations, and
 * instance.inc builds its kernels from them. A `type` is always a constant, and a `count` is in elements. */
#pragma once

#include "cpu/tile/built.h"
#include "cpu/tile/args.h"

/* Only the member for the type at hand is live. Integers are unsigned so that they wrap. */
typedef struct cubemmi_portable_vector {
    float f32;
    uint32_t i32;
    double f64;
    uint64_t i64;
} cubemmi_portable_vector;

CUBEMMI_FOLDED int cubemmi_portable_lanes(cubemm_type type) {
    (void)type;
    return 1;
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_zero(void) {
    const cubemmi_portable_vector zero = {0, 0, 0, 0};
    return zero;
}

/* Up to a vector's worth of words. It reads only `count` of them, and the other lanes are zero. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_load(cubemm_type type, const char *source, int count) {
    cubemmi_portable_vector vector = cubemmi_portable_zero();
    (void)count;
    if (type == CUBEMM_F32) memcpy(&vector.f32, source, sizeof vector.f32);
    if (type == CUBEMM_F64) memcpy(&vector.f64, source, sizeof vector.f64);
    if (type == CUBEMM_I32) memcpy(&vector.i32, source, sizeof vector.i32);
    if (type == CUBEMM_I64) memcpy(&vector.i64, source, sizeof vector.i64);
    return vector;
}

/* The same for elements that follow one another along K, which it converts to the staged type. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_load_along(cubemm_type type, cubemm_type staged,
                                                                   const char *source, int count) {
    cubemmi_portable_vector vector = cubemmi_portable_zero();
    uint16_t half = 0;
    if (type == staged) return cubemmi_portable_load(type, source, count);
    if (cubemmi_element_size(type) == 2) memcpy(&half, source, sizeof half);
    switch (type) {
    case CUBEMM_F16: vector.f32 = cubemm_f32_from_f16(half); break;
    case CUBEMM_BF16: vector.f32 = cubemm_f32_from_bf16(half); break;
    case CUBEMM_I16: vector.i32 = (uint32_t)(int32_t)(int16_t)half; break;
    case CUBEMM_U16: vector.i32 = half; break;
    case CUBEMM_I8: vector.i32 = (uint32_t)(int32_t)(*(const signed char *)source); break;
    default: vector.i32 = *(const unsigned char *)source; break;
    }
    return vector;
}

/* The same for lines that lie across K: each word takes its group from `lines` lines, `stride` apart. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_load_across(cubemm_type type, cubemm_type staged,
                                                                    const char *source, int count, int64_t stride,
                                                                    int lines) {
    (void)stride;
    (void)lines;
    return cubemmi_portable_load_along(type, staged, source, count);
}

/* One word, in every lane. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_broadcast(cubemm_type type, const void *word) {
    return cubemmi_portable_load(type, (const char *)word, 1);
}

/* Makes the lanes from `count` on idle. Those of floats become quiet NaNs, from which no arithmetic raises an
 * exception; a zero would, on meeting an infinity. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_idle_from(cubemm_type type, cubemmi_portable_vector vector,
                                                                  int count) {
    (void)type;
    (void)count;
    return vector;
}

/* The first `count` lanes. */
CUBEMMI_FOLDED void cubemmi_portable_store(cubemm_type type, char *target, cubemmi_portable_vector vector, int count) {
    (void)count;
    if (type == CUBEMM_F32) memcpy(target, &vector.f32, sizeof vector.f32);
    if (type == CUBEMM_F64) memcpy(target, &vector.f64, sizeof vector.f64);
    if (type == CUBEMM_I32) memcpy(target, &vector.i32, sizeof vector.i32);
    if (type == CUBEMM_I64) memcpy(target, &vector.i64, sizeof vector.i64);
}

/* Every lane, rounded from f32 to a 16-bit type. */
CUBEMMI_FOLDED void cubemmi_portable_store_halves(cubemm_type type, char *target, cubemmi_portable_vector vector) {
    const uint16_t half = type == CUBEMM_F16 ? cubemm_f16_from_f32(vector.f32) : cubemm_bf16_from_f32(vector.f32);
    memcpy(target, &half, sizeof half);
}

/* a * b + c. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_multiply_add(cubemm_type type, cubemmi_portable_vector a,
                                                                     cubemmi_portable_vector b,
                                                                     cubemmi_portable_vector c) {
    if (type == CUBEMM_F32) c.f32 += a.f32 * b.f32;
    if (type == CUBEMM_F64) c.f64 += a.f64 * b.f64;
    if (type == CUBEMM_I32) c.i32 += a.i32 * b.i32;
    if (type == CUBEMM_I64) c.i64 += a.i64 * b.i64;
    return c;
}

/* The same for words of lhs and rhs, which adds the products of a whole group. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_accumulate(cubemm_type staged, cubemmi_portable_vector a,
                                                                   cubemmi_portable_vector b,
                                                                   cubemmi_portable_vector c) {
    return cubemmi_portable_multiply_add(staged, a, b, c);
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_add(cubemm_type type, cubemmi_portable_vector a,
                                                            cubemmi_portable_vector b) {
    if (type == CUBEMM_F32) a.f32 += b.f32;
    if (type == CUBEMM_F64) a.f64 += b.f64;
    if (type == CUBEMM_I32) a.i32 += b.i32;
    if (type == CUBEMM_I64) a.i64 += b.i64;
    return a;
}

/* Transposes a square of words, with one vector for each lane. */
CUBEMMI_FOLDED void cubemmi_portable_transpose(cubemm_type type, cubemmi_portable_vector *square) {
    (void)type;
    (void)square;
}

#define CUBEMMI_ISA(name) cubemmi_portable_##name
#define CUBEMMI_TARGET_PORTABLE
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_PORTABLE
#define CUBEMMI_CONVERSIONS(X) X(F16, F32) X(BF16, F32) X(I8, I32) X(U8, I32) X(I16, I32) X(U16, I32)
#define CUBEMMI_PLANE_VEC(name) cubemmi_portable_##name
#include "cpu/tile/instance.inc"
