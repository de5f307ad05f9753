/* NEON on 64-bit Arm: the operations of portable.h on 16 bytes. It has no masks, so edges move lane by lane. */
#pragma once

#include "cpu/tile/built.h"
#include "cpu/tile/args.h"

#if CUBEMMI_HAS_NEON
#include <arm_neon.h>

typedef uint32x4_t cubemmi_neon_vector; /* whatever its words are */

CUBEMMI_FOLDED int cubemmi_neon_lanes(cubemm_type type) {
    return 16 / cubemmi_word_size(type);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_zero(void) {
    return vdupq_n_u32(0);
}

CUBEMMI_FOLDED uint32_t cubemmi_neon_read_lane(const char *source) {
    uint32_t bits;
    memcpy(&bits, source, sizeof bits);
    return bits;
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load(cubemm_type type, const char *source, int count) {
    const int bytes = count * cubemmi_word_size(type);
    if (bytes == 16) return vreinterpretq_u32_u8(vld1q_u8((const uint8_t *)source));
    if (bytes == 4) return vsetq_lane_u32(cubemmi_neon_read_lane(source), cubemmi_neon_zero(), 0);
    const uint32x4_t pair = vcombine_u32(vreinterpret_u32_u8(vld1_u8((const uint8_t *)source)), vdup_n_u32(0));
    return bytes == 8 ? pair : vsetq_lane_u32(cubemmi_neon_read_lane(source + 8), pair, 2);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_idle_from(cubemm_type type, uint32x4_t vector, int count) {
    const uint32_t offsets[] = {0, 4, 8, 12}, bytes = (uint32_t)(count * cubemmi_word_size(type));
    if (!cubemmi_is_float_word(type) || (__builtin_constant_p(bytes) && bytes == 16)) return vector;
    return vorrq_u32(vector, vcgeq_u32(vld1q_u32(offsets), vdupq_n_u32(bytes)));
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load_bytes(const char *source, int bytes) {
    if (bytes % 4 == 0) return cubemmi_neon_load(CUBEMM_I32, source, bytes / 4);
    const cubemmi_few_bytes few = cubemmi_load_few_bytes(source, bytes);
    return vcombine_u32(vcreate_u32(few.low), vcreate_u32(few.high));
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load_along(cubemm_type type, cubemm_type staged, const char *source, int count) {
    const uint32x4_t bits = cubemmi_neon_load_bytes(source, count * cubemmi_element_size(type));
    const uint16x4_t low = vreinterpret_u16_u32(vget_low_u32(bits));
    if (type == staged) return bits;
    switch (type) {
    case CUBEMM_F16: return vreinterpretq_u32_f32(vcvt_f32_f16(vreinterpret_f16_u16(low)));
    case CUBEMM_BF16: return vshll_n_u16(low, 16);
    case CUBEMM_I16: return vreinterpretq_u32_s32(vmovl_s16(vreinterpret_s16_u16(low)));
    case CUBEMM_U16: return vmovl_u16(low);
    case CUBEMM_I8: return vreinterpretq_u32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u16(low)))));
    default: return vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u16(low))));
    }
}

/* Its only groups are of four bytes. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load_across(cubemm_type type, cubemm_type staged, const char *source, int count,
                                                   int64_t stride, int lines) {
    uint8x16_t line[4];
    if (cubemmi_k_group(staged) == 1) return cubemmi_neon_load_along(type, staged, source, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++)
        line[i] =
            vreinterpretq_u8_u32(i < lines ? cubemmi_neon_load_bytes(source + i * stride, count) : cubemmi_neon_zero());
    return vreinterpretq_u32_u8(vzip1q_u8(vzip1q_u8(line[0], line[2]), vzip1q_u8(line[1], line[3])));
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_broadcast(cubemm_type type, const void *word) {
    cubemmi_word bits;
    memcpy(&bits, word, (size_t)cubemmi_word_size(type));
    if (type == CUBEMM_F32) return vreinterpretq_u32_f32(vdupq_n_f32(bits.f32));
    return type == CUBEMM_F64 ? vreinterpretq_u32_f64(vdupq_n_f64(bits.f64)) : vdupq_n_u32((uint32_t)bits.i32);
}

CUBEMMI_FOLDED void cubemmi_neon_store(cubemm_type type, char *target, uint32x4_t vector, int count) {
    const int bytes = count * cubemmi_word_size(type);
    const uint32_t odd_lane = bytes == 4 ? vgetq_lane_u32(vector, 0) : vgetq_lane_u32(vector, 2);
    if (bytes == 16) vst1q_u8((uint8_t *)target, vreinterpretq_u8_u32(vector));
    if (bytes & 8) vst1_u8((uint8_t *)target, vreinterpret_u8_u32(vget_low_u32(vector)));
    if (bytes & 4) memcpy(target + bytes - 4, &odd_lane, sizeof odd_lane);
}

/* As cubemm_bf16_from_f32. */
CUBEMMI_FOLDED uint16x4_t cubemmi_neon_narrow_to_bf16(uint32x4_t bits) {
    const uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    const uint32x4_t nudged = vaddq_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7FFF)));
    const uint32x4_t is_nan = vcgtq_u32(vandq_u32(bits, vdupq_n_u32(0x7FFFFFFF)), vdupq_n_u32(0x7F800000));
    return vshrn_n_u32(vbslq_u32(is_nan, vorrq_u32(bits, vdupq_n_u32(0x400000)), nudged), 16);
}

CUBEMMI_FOLDED void cubemmi_neon_store_halves(cubemm_type type, char *target, uint32x4_t vector) {
    const uint16x4_t halves = type == CUBEMM_F16 ? vreinterpret_u16_f16(vcvt_f16_f32(vreinterpretq_f32_u32(vector)))
                                                 : cubemmi_neon_narrow_to_bf16(vector);
    vst1_u8((uint8_t *)target, vreinterpret_u8_u16(halves));
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_add(cubemm_type type, uint32x4_t a, uint32x4_t b) {
    if (type == CUBEMM_F32) return (uint32x4_t)vaddq_f32((float32x4_t)a, (float32x4_t)b);
    if (type == CUBEMM_F64) return (uint32x4_t)vaddq_f64((float64x2_t)a, (float64x2_t)b);
    return vaddq_u32(a, b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_multiply_add(cubemm_type type, uint32x4_t a, uint32x4_t b, uint32x4_t c) {
    if (type == CUBEMM_F32) return (uint32x4_t)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
    if (type == CUBEMM_F64) return (uint32x4_t)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
    return vmlaq_u32(c, a, b);
}

/* Given intrinsics, compilers load every row's factor first, and spill sums to make room. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_accumulate(cubemm_type staged, uint32x4_t a, uint32x4_t b, uint32x4_t c) {
    if (staged == CUBEMM_F32)
        __asm__ volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    else if (staged == CUBEMM_F64)
        __asm__ volatile("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
    else
        __asm__ volatile("mla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
}

/* Each round of interleaving the halves of the square moves one bit of the row's index into the column's. */
CUBEMMI_FOLDED void cubemmi_neon_transpose(cubemm_type type, uint32x4_t *square) {
    const uint32x4_t a = square[0], b = square[1];
    if (cubemmi_word_size(type) == 8) {
        square[0] = vcombine_u32(vget_low_u32(a), vget_low_u32(b));
        square[1] = vcombine_u32(vget_high_u32(a), vget_high_u32(b));
        return;
    }
    const uint32x4_t even_low = vzip1q_u32(a, square[2]), even_high = vzip2q_u32(a, square[2]);
    const uint32x4_t odd_low = vzip1q_u32(b, square[3]), odd_high = vzip2q_u32(b, square[3]);
    square[0] = vzip1q_u32(even_low, odd_low);
    square[1] = vzip2q_u32(even_low, odd_low);
    square[2] = vzip1q_u32(even_high, odd_high);
    square[3] = vzip2q_u32(even_high, odd_high);
}

#define CUBEMMI_TARGET_NEON
#define CUBEMMI_ISA(name) cubemmi_neon_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_NEON
#define CUBEMMI_FLOAT_VECTORS 4
#define CUBEMMI_CONVERSIONS(X) X(F16, F32) X(BF16, F32) X(I8, I32) X(U8, I32) X(I16, I32) X(U16, I32) X(I8, I8)
#define CUBEMMI_PLANE_VEC(name) cubemmi_neon_##name
#include "cpu/tile/instance.inc"

/* gcc cannot inline into a function for another architecture than the user chose, and its assembler knows the extension
 * only from Armv8.2 on. So there the instructions are written as numbers, after naming each register's. */
#if defined(__clang__) || defined(__ARM_FEATURE_DOTPROD)
#define CUBEMMI_DOT(name, opcode) name " %0.4s, %1.16b, %2.16b"
#else
#define CUBEMMI_DOT(name, opcode)                                                                    \
    ".irp i,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31; " \
    ".set .Lcubemmi_v\\i, \\i; .endr; .inst " opcode " | .Lcubemmi_%0 | (.Lcubemmi_%1 << 5) | (.Lcubemmi_%2 << 16)"
#endif
#if defined(__clang__) && !defined(__ARM_FEATURE_DOTPROD)
#define CUBEMMI_TARGET_NEON_DOT __attribute__((target("dotprod")))
#else
#define CUBEMMI_TARGET_NEON_DOT
#endif

/* Groups of four bytes. `staged` is the type of both lhs and rhs. */
CUBEMMI_FOLDED CUBEMMI_TARGET_NEON_DOT uint32x4_t cubemmi_neon_dot_accumulate(cubemm_type staged, uint32x4_t a,
                                                                              uint32x4_t b, uint32x4_t c) {
    if (staged == CUBEMM_I8)
        __asm__ volatile(CUBEMMI_DOT("sdot", "0x4E809400") : "+w"(c) : "w"(a), "w"(b));
    else
        __asm__ volatile(CUBEMMI_DOT("udot", "0x6E809400") : "+w"(c) : "w"(a), "w"(b));
    return c;
}

#define CUBEMMI_ISA(name) cubemmi_neon_##name
#define CUBEMMI_ISA_TILE(name) cubemmi_neon_dot_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_NEON_DOT
#define CUBEMMI_PLANE_VEC(name) cubemmi_neon_##name
#include "cpu/tile/instance.inc"
#endif
