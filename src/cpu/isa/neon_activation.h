/* The operations of portable.h in NEON. */
#pragma once

#include "cpu/isa/neon.h"
#include "cpu/tile/activation.h"

#if CUBEMMI_HAS_NEON
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_splat(float value) {
    return (uint32x4_t)vdupq_n_f32(value);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_subtract(uint32x4_t a, uint32x4_t b) {
    return (uint32x4_t)vsubq_f32((float32x4_t)a, (float32x4_t)b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_multiply(uint32x4_t a, uint32x4_t b) {
    return (uint32x4_t)vmulq_f32((float32x4_t)a, (float32x4_t)b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_divide(uint32x4_t a, uint32x4_t b) {
    return (uint32x4_t)vdivq_f32((float32x4_t)a, (float32x4_t)b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_at_most(uint32x4_t a, uint32x4_t bound) {
    return (uint32x4_t)vminnmq_f32((float32x4_t)a, (float32x4_t)bound);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_at_least(uint32x4_t a, uint32x4_t bound) {
    return (uint32x4_t)vmaxnmq_f32((float32x4_t)a, (float32x4_t)bound);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_within(uint32x4_t a, float bound) {
    return cubemmi_neon_at_least(cubemmi_neon_at_most(a, cubemmi_neon_splat(bound)), cubemmi_neon_splat(-bound));
}

/* A NaN would make the comparison invalid, so it first becomes the other operand. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_if_above(uint32x4_t a, uint32x4_t b, uint32x4_t then, uint32x4_t otherwise) {
    const uint32x4_t least = cubemmi_neon_at_most(a, b);
    return vbslq_u32(vcgtq_f32((float32x4_t)cubemmi_neon_at_least(a, least), (float32x4_t)least), then, otherwise);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_nearest(uint32x4_t a) {
    return (uint32x4_t)vrndnq_f32((float32x4_t)a);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_two_to(uint32x4_t whole) {
    return (uint32x4_t)vshlq_n_s32(vaddq_s32(vcvtq_s32_f32((float32x4_t)whole), vdupq_n_s32(127)), 23);
}

#define CUBEMMI_ISA(name) cubemmi_neon_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_NEON
#include "cpu/tile/curve.inc"
#endif
