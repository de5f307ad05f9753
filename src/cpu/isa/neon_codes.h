/* The operations of avx2_codes.h in NEON. Only its products of bytes need the dot-product extension, and only their
 * kernel reaches them. */
#pragma once

#include "cpu/isa/neon_activation.h"
#include "cpu/tile/codes.h"

#if CUBEMMI_HAS_NEON && CUBEMMI_HAS_QUANTIZED
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_constant(uint32_t word) {
    return vdupq_n_u32(word);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_shift_left(uint32x4_t a, int bits) {
    return a << bits;
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_shift_right(uint32x4_t a, int bits) {
    return a >> bits;
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_bit_and(uint32x4_t a, uint32x4_t b) {
    return vandq_u32(a, b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_bit_or(uint32x4_t a, uint32x4_t b) {
    return vorrq_u32(a, b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_bit_xor(uint32x4_t a, uint32x4_t b) {
    return veorq_u32(a, b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_multiply_words(uint32x4_t a, uint32x4_t b) {
    return vmulq_u32(a, b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_pick_bytes(uint32x4_t a, uint32_t pattern) {
    const uint32x4_t order = {pattern, pattern + 0x04040404, pattern + 0x08080808, pattern + 0x0C0C0C0C};
    return (uint32x4_t)vqtbl1q_u8((uint8x16_t)a, (uint8x16_t)order);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_look_up(const uint8_t *table, uint32x4_t indices) {
    return (uint32x4_t)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}

CUBEMMI_FOLDED uint32_t cubemmi_neon_signs(uint32x4_t a) {
    const int32x4_t places = {0, 1, 2, 3};
    return vaddvq_u32(vshlq_u32(vshrq_n_u32(a, 31), places));
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_to_floats(uint32x4_t integers) {
    return (uint32x4_t)vcvtq_f32_s32((int32x4_t)integers);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_from_f16(uint32x4_t words) {
    return (uint32x4_t)vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(words)));
}

CUBEMMI_FOLDED void cubemmi_neon_widen_fp8(cubemm_type type, uint32x4_t words, uint32x4_t *values) {
    const uint8x16_t order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const int8x16_t bytes = (int8x16_t)vqtbl1q_u8((uint8x16_t)words, order);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i += 2) {
        uint16x8_t halves = (uint16x8_t)vshll_n_s8(i ? vget_high_s8(bytes) : vget_low_s8(bytes), 7);
        if (type == CUBEMM_E4M3)
            halves = veorq_u16(halves, vandq_u16(vaddq_u16(halves, vdupq_n_u16(0x80)), vdupq_n_u16(0x4000)));
        else
            halves = vaddq_u16(halves, halves);
        values[i] = (uint32x4_t)vcvt_f32_f16(vreinterpret_f16_u16(vget_low_u16(halves)));
        values[i + 1] = (uint32x4_t)vcvt_high_f32_f16(vreinterpretq_f16_u16(halves));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++)
        if (type == CUBEMM_E4M3) values[i] = cubemmi_neon_multiply(values[i], cubemmi_neon_splat(256));
}

/* The instruction takes signed codes. Those above 7 bits lose 128, which is either their bias or else added back. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_dot_bytes(cubemmi_unpacking format, bool has_dot, const uint32x4_t *codes,
                                                 const int8_t *bytes, int steps, uint32x4_t sum) {
    const uint32x4_t flip = vdupq_n_u32(format.largest > 127 ? 0x80808080 : 0);
    uint32x4_t factors = flip, lost = vdupq_n_u32(0);
    (void)has_dot;
    if (format.bias == 128) sum = lost;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < steps; i++) {
        if (i % 4 == 0) factors = (uint32x4_t)vld1q_s8(bytes + 4 * i);
        sum = cubemmi_neon_dot_accumulate_lane(CUBEMM_I8, factors, i % 4, veorq_u32(codes[i], flip), sum);
        if (format.largest > 127 && format.bias != 128)
            lost = cubemmi_neon_dot_accumulate_lane(CUBEMM_I8, factors, i % 4, flip, lost);
    }
    return vsubq_u32(sum, lost);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_greater_words(uint32x4_t a, uint32x4_t b) {
    return vmaxq_u32(a, b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_greatest_word(uint32x4_t a) {
    return vdupq_n_u32(vmaxvq_u32(a));
}

CUBEMMI_FOLDED int16x8_t cubemmi_neon_round_to_shorts(const uint32x4_t *floats) {
    return vuzp1q_s16((int16x8_t)vcvtnq_s32_f32((float32x4_t)floats[0]),
                      (int16x8_t)vcvtnq_s32_f32((float32x4_t)floats[1]));
}

CUBEMMI_FOLDED void cubemmi_neon_store_codes(int8_t *codes, const uint32x4_t *floats) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2; i++)
        vst1q_s8(codes + 16 * i, vuzp1q_s8((int8x16_t)cubemmi_neon_round_to_shorts(floats + 4 * i),
                                           (int8x16_t)cubemmi_neon_round_to_shorts(floats + 4 * i + 2)));
}

CUBEMMI_FOLDED void cubemmi_neon_sum_halves(const int8_t *codes, int *sums) {
    sums[0] = vaddlvq_s8(vld1q_s8(codes));
    sums[1] = vaddlvq_s8(vld1q_s8(codes + CUBEMMI_HALF_GROUP));
}

#define CUBEMMI_ISA(name) cubemmi_neon_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_NEON
#define CUBEMMI_LOADS_BYTES
#include "cpu/tile/codes.inc"
#define cubemmi_neon_dot_codes cubemmi_neon_codes
#endif
