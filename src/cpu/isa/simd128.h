/* WebAssembly's SIMD: the operations of portable.h on 16 bytes. It has no floating-point exceptions, and so needs no
 * idle lanes. Bytes are staged as pairs of 16 bits. */
#pragma once

#include "base/half.h"
#include "cpu/tile/built.h"
#include "cpu/tile/small.h"

#if CUBEMMI_HAS_SIMD128
#include <wasm_simd128.h>

/* Older compilers give these instructions the numbers of a draft. */
#if defined(__wasm_relaxed_simd__) && __clang_major__ >= 17
#define CUBEMMI_HAS_RELAXED_SIMD 1
#else
#define CUBEMMI_HAS_RELAXED_SIMD 0
#endif

typedef v128_t cubemmi_simd128_vector;

CUBEMMI_FOLDED int cubemmi_simd128_lanes(cubemm_type type) {
    return 16 / cubemmi_word_size(type);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_zero(void) {
    return wasm_i32x4_splat(0);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_load(cubemm_type type, const char *source, int count) {
    const int bytes = count * cubemmi_word_size(type);
    if (bytes == 16) return wasm_v128_load(source);
    if (bytes == 4) return wasm_v128_load32_zero(source);
    const v128_t pair = wasm_v128_load64_zero(source);
    return bytes == 8 ? pair : wasm_v128_load32_lane(source + 8, pair, 2);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_idle_from(cubemm_type type, v128_t vector, int count) {
    (void)type, (void)count;
    return vector;
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_load_bytes(const char *source, int bytes) {
    if (bytes % 4 == 0) return cubemmi_simd128_load(CUBEMM_I32, source, bytes / 4);
    const cubemmi_few_bytes few = cubemmi_load_few_bytes(source, bytes);
    return wasm_u64x2_make(few.low, few.high);
}

/* From words whose high halves are zero. A subnormal gets a leading 1, which is then taken off as a float. */
CUBEMMI_FOLDED v128_t cubemmi_simd128_from_f16(v128_t words) {
    const v128_t magnitude = wasm_v128_and(words, wasm_i32x4_splat(0x7FFF)), bias = wasm_i32x4_splat(112 << 23);
    const v128_t one = wasm_v128_and(wasm_i32x4_lt(magnitude, wasm_i32x4_splat(0x400)), wasm_i32x4_splat(113 << 23));
    const v128_t more = wasm_v128_and(wasm_i32x4_gt(magnitude, wasm_i32x4_splat(0x7BFF)), bias);
    const v128_t bits = wasm_i32x4_add(wasm_i32x4_add(wasm_i32x4_shl(magnitude, 13), more), wasm_i32x4_max(bias, one));
    return wasm_v128_or(wasm_f32x4_sub(bits, one), wasm_i32x4_shl(wasm_v128_xor(words, magnitude), 16));
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_widen(cubemm_type type, v128_t narrow) {
    switch (type) {
    case CUBEMM_F16: return cubemmi_simd128_from_f16(wasm_u32x4_extend_low_u16x8(narrow));
    case CUBEMM_BF16: return wasm_i32x4_shl(wasm_u32x4_extend_low_u16x8(narrow), 16);
    case CUBEMM_U16: return wasm_u32x4_extend_low_u16x8(narrow);
    case CUBEMM_I8: return wasm_i16x8_extend_low_i8x16(narrow);
    default: return wasm_u16x8_extend_low_u8x16(narrow);
    }
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_load_along(cubemm_type type, cubemm_type staged, const char *source, int count) {
    const v128_t bits = cubemmi_simd128_load_bytes(source, count * cubemmi_element_size(type));
    return type == staged ? bits : cubemmi_simd128_widen(type, bits);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_zip_bytes(v128_t a, v128_t b) {
    return wasm_i8x16_shuffle(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_load_across(cubemm_type type, cubemm_type staged, const char *source, int count,
                                                  int64_t stride, int lines) {
    v128_t line[4];
    if (cubemmi_k_group(staged) == 1) return cubemmi_simd128_load_along(type, staged, source, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++)
        line[i] = i < cubemmi_min(lines, cubemmi_k_group(staged))
                      ? cubemmi_simd128_load_bytes(source + i * stride, count * cubemmi_element_size(type))
                      : cubemmi_simd128_zero();
    if (type != staged) return cubemmi_simd128_widen(type, cubemmi_simd128_zip_bytes(line[0], line[1]));
    if (cubemmi_k_group(staged) == 2) return wasm_i16x8_shuffle(line[0], line[1], 0, 8, 1, 9, 2, 10, 3, 11);
    return cubemmi_simd128_zip_bytes(cubemmi_simd128_zip_bytes(line[0], line[2]),
                                     cubemmi_simd128_zip_bytes(line[1], line[3]));
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_broadcast(cubemm_type type, const void *word) {
    return cubemmi_word_size(type) == 8 ? wasm_v128_load64_splat(word) : wasm_v128_load32_splat(word);
}

CUBEMMI_FOLDED void cubemmi_simd128_store(cubemm_type type, char *target, v128_t vector, int count) {
    const int bytes = count * cubemmi_word_size(type);
    if (bytes == 16) wasm_v128_store(target, vector);
    if (bytes & 8) wasm_v128_store64_lane(target, vector, 0);
    if (bytes == 4) wasm_v128_store32_lane(target, vector, 0);
    if (bytes == 12) wasm_v128_store32_lane(target + 8, vector, 2);
}

CUBEMMI_FOLDED void cubemmi_simd128_store_halves(cubemm_type type, char *target, v128_t vector) {
    float floats[4];
    uint16_t halves[4];
    wasm_v128_store(floats, vector);
    for (int i = 0; i < 4; i++)
        halves[i] = type == CUBEMM_F16 ? cubemmi_round_to_f16(floats[i]) : cubemmi_round_to_bf16(floats[i]);
    memcpy(target, halves, sizeof halves);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_add(cubemm_type type, v128_t a, v128_t b) {
    return type == CUBEMM_F32 ? wasm_f32x4_add(a, b) : type == CUBEMM_F64 ? wasm_f64x2_add(a, b) : wasm_i32x4_add(a, b);
}

/* A relaxed one is fused if the engine's CPU can do that. */
CUBEMMI_FOLDED v128_t cubemmi_simd128_multiply_add(cubemm_type type, v128_t a, v128_t b, v128_t c) {
#if CUBEMMI_HAS_RELAXED_SIMD
    if (type == CUBEMM_F32) return wasm_f32x4_relaxed_madd(a, b, c);
    if (type == CUBEMM_F64) return wasm_f64x2_relaxed_madd(a, b, c);
#endif
    const v128_t products = type == CUBEMM_F32   ? wasm_f32x4_mul(a, b)
                            : type == CUBEMM_F64 ? wasm_f64x2_mul(a, b)
                            : type == CUBEMM_I16 ? wasm_i32x4_dot_i16x8(a, b)
                                                 : wasm_i32x4_mul(a, b);
    return cubemmi_simd128_add(type, c, products);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_accumulate(cubemm_type staged, v128_t a, v128_t b, v128_t c) {
    return cubemmi_simd128_multiply_add(staged, a, b, c);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_swap_parts(cubemm_type word, v128_t pairs) {
    return word == CUBEMM_F32 ? wasm_i32x4_shuffle(pairs, pairs, 1, 0, 3, 2) : wasm_i64x2_shuffle(pairs, pairs, 1, 0);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_flip(v128_t vector, v128_t bits) {
    return wasm_v128_xor(vector, bits);
}

CUBEMMI_FOLDED void cubemmi_simd128_transpose(cubemm_type type, v128_t *square) {
    v128_t next[4];
    if (cubemmi_word_size(type) == 8) {
        next[0] = wasm_i64x2_shuffle(square[0], square[1], 0, 2);
        square[1] = wasm_i64x2_shuffle(square[0], square[1], 1, 3);
        square[0] = next[0];
        return;
    }
    CUBEMMI_CPU_UNROLL
    for (int round = 0; round < 2; round++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 2; i++) {
            next[2 * i] = wasm_i32x4_shuffle(square[i], square[2 + i], 0, 4, 1, 5);
            next[2 * i + 1] = wasm_i32x4_shuffle(square[i], square[2 + i], 2, 6, 3, 7);
        }
        memcpy(square, next, sizeof next);
    }
}

#define CUBEMMI_TARGET_SIMD128
#define CUBEMMI_ISA(name) cubemmi_simd128_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_SIMD128
#define CUBEMMI_CONVERSIONS(X) X(F16, F32) X(BF16, F32) X(I8, I16) X(U8, I16) X(U16, I32) X(I16, I16)
#define CUBEMMI_FLOAT_VECTORS 2
#define CUBEMMI_SMALL_TILES(X) X(1, 8) X(2, 6) X(3, 4) X(4, 2)
#define CUBEMMI_SMALL_DOTS(X) X(3)
#define CUBEMMI_PLANE_VEC(name) cubemmi_simd128_##name
#include "cpu/tile/instance.inc"
#endif
