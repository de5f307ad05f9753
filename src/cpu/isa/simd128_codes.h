/* The operations of avx2_codes.h in WebAssembly's SIMD. */
#pragma once

#include "cpu/isa/simd128_activation.h"
#include "cpu/tile/codes.h"

#if CUBEMMI_HAS_SIMD128 && CUBEMMI_HAS_QUANTIZED
CUBEMMI_FOLDED v128_t cubemmi_simd128_constant(uint32_t word) {
    return wasm_u32x4_splat(word);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_shift_left(v128_t a, int bits) {
    return wasm_i32x4_shl(a, (uint32_t)bits);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_shift_right(v128_t a, int bits) {
    return wasm_u32x4_shr(a, (uint32_t)bits);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_bit_and(v128_t a, v128_t b) {
    return wasm_v128_and(a, b);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_bit_or(v128_t a, v128_t b) {
    return wasm_v128_or(a, b);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_bit_xor(v128_t a, v128_t b) {
    return wasm_v128_xor(a, b);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_multiply_words(v128_t a, v128_t b) {
    return wasm_i32x4_mul(a, b);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_pick_bytes(v128_t a, uint32_t pattern) {
    return wasm_i8x16_swizzle(
        a, wasm_u32x4_make(pattern, pattern + 0x04040404, pattern + 0x08080808, pattern + 0x0C0C0C0C));
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_look_up(const uint8_t *table, v128_t indices) {
    return wasm_i8x16_swizzle(wasm_v128_load(table), indices);
}

CUBEMMI_FOLDED uint32_t cubemmi_simd128_signs(v128_t a) {
    return (uint32_t)wasm_i32x4_bitmask(a);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_to_floats(v128_t integers) {
    return wasm_f32x4_convert_i32x4(integers);
}

CUBEMMI_FOLDED void cubemmi_simd128_widen_fp8(cubemm_type type, v128_t words, v128_t *values) {
    CUBEMMI_CPU_UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        v128_t halves = cubemmi_simd128_pick_bytes(words, 0x80800080 + (i << 8));
        if (type == CUBEMM_E4M3) {
            halves = wasm_i16x8_shr(halves, 1);
            halves = wasm_v128_xor(
                halves, wasm_v128_and(wasm_i16x8_add(halves, wasm_i32x4_splat(0x80)), wasm_i32x4_splat(0x4000)));
        }
        values[i] = cubemmi_simd128_from_f16(halves);
        if (type == CUBEMM_E4M3) values[i] = wasm_f32x4_mul(values[i], wasm_f32x4_splat(256));
    }
}

/* The relaxed product is defined only for codes of 7 bits, and node 20 miscompiles its form that also adds. Otherwise
 * the even and the odd bytes are widened apart. */
CUBEMMI_FOLDED v128_t cubemmi_simd128_dot_bytes(cubemmi_unpacking format, bool has_dot, const v128_t *codes,
                                                const int8_t *bytes, int steps, v128_t sum) {
    (void)format, (void)has_dot;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < steps; i++) {
        const v128_t factors = wasm_v128_load32_splat(bytes + 4 * i);
#if CUBEMMI_HAS_RELAXED_SIMD
        if (format.largest <= 127) {
            sum = wasm_i32x4_add(
                sum, wasm_i32x4_extadd_pairwise_i16x8(wasm_i16x8_relaxed_dot_i8x16_i7x16(factors, codes[i])));
            continue;
        }
#endif
        const v128_t even = wasm_i32x4_dot_i16x8(wasm_v128_and(codes[i], wasm_i16x8_splat(255)),
                                                 wasm_i16x8_shr(wasm_i16x8_shl(factors, 8), 8));
        const v128_t odd = wasm_i32x4_dot_i16x8(wasm_u16x8_shr(codes[i], 8), wasm_i16x8_shr(factors, 8));
        sum = wasm_i32x4_add(sum, wasm_i32x4_add(even, odd));
    }
    return sum;
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_greater_words(v128_t a, v128_t b) {
    return wasm_i32x4_max(a, b);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_greatest_word(v128_t a) {
    a = wasm_i32x4_max(a, wasm_i32x4_shuffle(a, a, 2, 3, 0, 1));
    return wasm_i32x4_max(a, wasm_i32x4_shuffle(a, a, 1, 0, 3, 2));
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_round_to_shorts(const v128_t *floats) {
    return wasm_i16x8_narrow_i32x4(wasm_i32x4_trunc_sat_f32x4(wasm_f32x4_nearest(floats[0])),
                                   wasm_i32x4_trunc_sat_f32x4(wasm_f32x4_nearest(floats[1])));
}

CUBEMMI_FOLDED void cubemmi_simd128_store_codes(int8_t *codes, const v128_t *floats) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2; i++)
        wasm_v128_store(codes + 16 * i, wasm_i8x16_narrow_i16x8(cubemmi_simd128_round_to_shorts(floats + 4 * i),
                                                                cubemmi_simd128_round_to_shorts(floats + 4 * i + 2)));
}

CUBEMMI_FOLDED void cubemmi_simd128_sum_halves(const int8_t *codes, int *sums) {
    for (int i = 0; i < 2; i++) {
        int32_t fours[4];
        wasm_v128_store(
            fours, wasm_i32x4_extadd_pairwise_i16x8(wasm_i16x8_extadd_pairwise_i8x16(wasm_v128_load(codes + 16 * i))));
        sums[i] = fours[0] + fours[1] + fours[2] + fours[3];
    }
}

#define CUBEMMI_ISA(name) cubemmi_simd128_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_SIMD128
#define CUBEMMI_LOADS_BYTES
#include "cpu/tile/codes.inc"
#endif
