/* The operations of portable_activation.h in WebAssembly's SIMD. */
#pragma once

#include "cpu/isa/simd128.h"
#include "cpu/tile/activation.h"

#if CUBEMMI_HAS_SIMD128
CUBEMMI_FOLDED v128_t cubemmi_simd128_splat(float value) {
    return wasm_f32x4_splat(value);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_subtract(v128_t a, v128_t b) {
    return wasm_f32x4_sub(a, b);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_multiply(v128_t a, v128_t b) {
    return wasm_f32x4_mul(a, b);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_divide(v128_t a, v128_t b) {
    return wasm_f32x4_div(a, b);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_at_most(v128_t a, v128_t bound) {
    return wasm_f32x4_pmin(bound, a);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_at_least(v128_t a, v128_t bound) {
    return wasm_f32x4_pmax(bound, a);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_within(v128_t a, float bound) {
    return wasm_u32x4_min(wasm_i32x4_min(a, wasm_f32x4_splat(bound)), wasm_f32x4_splat(-bound));
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_if_above(v128_t a, v128_t b, v128_t then, v128_t otherwise) {
    return wasm_v128_bitselect(then, otherwise, wasm_f32x4_gt(a, b));
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_nearest(v128_t a) {
    return wasm_f32x4_nearest(a);
}

CUBEMMI_FOLDED v128_t cubemmi_simd128_two_to(v128_t whole) {
    return wasm_i32x4_shl(wasm_i32x4_add(wasm_i32x4_trunc_sat_f32x4(whole), wasm_i32x4_splat(127)), 23);
}

#define CUBEMMI_ISA(name) cubemmi_simd128_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_SIMD128
#include "cpu/tile/curve.inc"
#endif
