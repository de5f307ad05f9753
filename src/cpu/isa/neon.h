/* NEON on 64-bit Arm: the operations of portable.h on 16 bytes. It has no masks, so edges move lane by lane. */
#pragma once

#include "cpu/tile/built.h"
#include "cpu/tile/small.h"

#if CUBEMMI_HAS_NEON
#include <arm_neon.h>

typedef uint32x4_t cubemmi_neon_vector; /* whatever its words are */

CUBEMMI_FOLDED int cubemmi_neon_lanes(cubemm_type type) {
    return 16 / cubemmi_word_size(type);
}

/* Made afresh each time: a shared zero would occupy a register all through a tile. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_zero(void) {
    uint32x4_t zero;
    __asm__ volatile("movi %0.2d, #0" : "=w"(zero));
    return zero;
}

CUBEMMI_FOLDED uint32_t cubemmi_neon_read_lane(const char *source) {
    uint32_t bits;
    memcpy(&bits, source, sizeof bits);
    return bits;
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load(cubemm_type type, const char *source, int count) {
    const int bytes = count * cubemmi_word_size(type);
    if (bytes == 16) return vreinterpretq_u32_u8(vld1q_u8((const uint8_t *)source));
    if (bytes == 4) return vsetq_lane_u32(cubemmi_neon_read_lane(source), vdupq_n_u32(0), 0);
    const uint32x4_t pair = vcombine_u32(vreinterpret_u32_u8(vld1_u8((const uint8_t *)source)), vdup_n_u32(0));
    return bytes == 8 ? pair : vsetq_lane_u32(cubemmi_neon_read_lane(source + 8), pair, 2);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_idle_from(cubemm_type type, uint32x4_t vector, int count) {
    const uint32_t offsets[] = {0, 4, 8, 12}, bytes = (uint32_t)(count * cubemmi_word_size(type));
    if (!cubemmi_is_float_word(type) || (CUBEMMI_IS_CONSTANT(bytes) && bytes == 16)) return vector;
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

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load_across(cubemm_type type, cubemm_type staged, const char *source, int count,
                                                   int64_t stride, int lines) {
    uint8x16_t line[4];
    if (cubemmi_k_group(staged) == 1) return cubemmi_neon_load_along(type, staged, source, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++)
        line[i] =
            vreinterpretq_u8_u32(i < cubemmi_min(lines, cubemmi_k_group(staged))
                                     ? cubemmi_neon_load_bytes(source + i * stride, count * cubemmi_element_size(type))
                                     : vdupq_n_u32(0));
    if (cubemmi_k_group(staged) == 2) return (uint32x4_t)vzip1q_u16((uint16x8_t)line[0], (uint16x8_t)line[1]);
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

/* What assembly may read, at any address and of any type. */
typedef uint32x4_t cubemmi_bytes_16 __attribute__((aligned(1), may_alias));
typedef uint64_t cubemmi_bytes_8 __attribute__((aligned(1), may_alias));
typedef uint32_t cubemmi_bytes_4 __attribute__((aligned(1), may_alias));

/* These two keep their place among the multiply-adds. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load_here(const char *source) {
    uint32x4_t vector;
    __asm__ volatile("ldr %q0, %1" : "=w"(vector) : "m"(*(const cubemmi_bytes_16 *)(const void *)source));
    return vector;
}

/* One word, in the first lane. A broadcast would take a turn from the multiply-adds. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load_lane(cubemm_type type, const char *source) {
    uint32x4_t vector;
    if (cubemmi_word_size(type) == 8)
        __asm__ volatile("ldr %d0, %1" : "=w"(vector) : "m"(*(const cubemmi_bytes_8 *)(const void *)source));
    else
        __asm__ volatile("ldr %s0, %1" : "=w"(vector) : "m"(*(const cubemmi_bytes_4 *)(const void *)source));
    return vector;
}

/* An instruction needs its lane as text. */
#define CUBEMMI_FOR_LANE(lane, DO, ...) \
    do {                                \
        if ((lane) == 0)                \
            DO(0, __VA_ARGS__);         \
        else if ((lane) == 1)           \
            DO(1, __VA_ARGS__);         \
        else if ((lane) == 2)           \
            DO(2, __VA_ARGS__);         \
        else                            \
            DO(3, __VA_ARGS__);         \
    } while (0)

/* As `accumulate`, with one lane of `a` for all. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_accumulate_lane(cubemm_type staged, uint32x4_t a, int lane, uint32x4_t b,
                                                       uint32x4_t c) {
#define CUBEMMI_BY_WORD(index, name) __asm__ volatile(name " %0.4s, %1.4s, %2.s[" #index "]" : "+w"(c) : "w"(b), "w"(a))
    if (staged == CUBEMM_F32)
        CUBEMMI_FOR_LANE(lane, CUBEMMI_BY_WORD, "fmla");
    else if (staged != CUBEMM_F64)
        CUBEMMI_FOR_LANE(lane, CUBEMMI_BY_WORD, "mla");
    else if (lane == 0)
        __asm__ volatile("fmla %0.2d, %1.2d, %2.d[0]" : "+w"(c) : "w"(b), "w"(a));
    else
        __asm__ volatile("fmla %0.2d, %1.2d, %2.d[1]" : "+w"(c) : "w"(b), "w"(a));
#undef CUBEMMI_BY_WORD
    return c;
}

/* Each round of interleaving the halves of the square moves one bit of the row's index into the column's. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_swap_parts(cubemm_type word, uint32x4_t pairs) {
    return word == CUBEMM_F32 ? vrev64q_u32(pairs) : vextq_u32(pairs, pairs, 2);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_flip(uint32x4_t vector, uint32x4_t bits) {
    return veorq_u32(vector, bits);
}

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
#define CUBEMMI_SMALL_TILES(X) X(1, 8) X(2, 8) X(3, 6) X(4, 6)
#define CUBEMMI_SMALL_DOTS(X) X(4)
#define CUBEMMI_CONVERSIONS(X) \
    X(F16, F32) X(BF16, F32) X(I8, I32) X(U8, I32) X(I16, I32) X(U16, I32) X(I16, I16) X(I8, I8)
#define CUBEMMI_PLANE_VEC(name) cubemmi_neon_##name
#define CUBEMMI_BY_LANE
#include "cpu/tile/instance.inc"

/* gcc cannot inline into a function for another architecture than the user chose, and its assembler knows extensions
 * only from Armv8.2 on. So their instructions are written as numbers, after naming each register's once. */
#define CUBEMMI_NEON_ACCUMULATE(opcode, c, a, b)                                                                      \
    __asm__ volatile(".ifndef .Lcubemmi_v0\n"                                                                         \
                     ".irp i,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" \
                     ".set .Lcubemmi_v\\i, \\i\n.endr\n.endif\n"                                                      \
                     ".inst " opcode " + .Lcubemmi_%0 + (.Lcubemmi_%1 << 5) + (.Lcubemmi_%2 << 16)"                   \
                     : "+w"(c)                                                                                        \
                     : "w"(a), "w"(b))

/* Groups of four bytes, by sdot and udot. `staged` is the type of both lhs and rhs. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_dot_accumulate(cubemm_type staged, uint32x4_t a, uint32x4_t b, uint32x4_t c) {
    if (staged == CUBEMM_I8)
        CUBEMMI_NEON_ACCUMULATE("0x4E809400", c, a, b);
    else
        CUBEMMI_NEON_ACCUMULATE("0x6E809400", c, a, b);
    return c;
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_dot_accumulate_lane(cubemm_type staged, uint32x4_t a, int lane, uint32x4_t b,
                                                           uint32x4_t c) {
#define CUBEMMI_BY_GROUP(index, opcode) \
    CUBEMMI_NEON_ACCUMULATE(opcode " + ((" #index " & 1) << 21) + ((" #index " & 2) << 10)", c, b, a)
    if (staged == CUBEMM_I8)
        CUBEMMI_FOR_LANE(lane, CUBEMMI_BY_GROUP, "0x4F80E000");
    else
        CUBEMMI_FOR_LANE(lane, CUBEMMI_BY_GROUP, "0x6F80E000");
#undef CUBEMMI_BY_GROUP
    return c;
}

#define CUBEMMI_TARGET_NEON_DOT
#define CUBEMMI_ISA(name) cubemmi_neon_##name
#define CUBEMMI_ISA_TILE(name) cubemmi_neon_dot_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_NEON_DOT
#define CUBEMMI_PLANE_VEC(name) cubemmi_neon_##name
#define CUBEMMI_BY_LANE
#include "cpu/tile/instance.inc"
#endif
