/* What curve.inc needs beyond a tile's operations. All are on f32. */
#pragma once

#include "cpu/isa/portable.h"
#include "cpu/tile/activation.h"

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_splat(float value) {
    const cubemmi_portable_vector vector = {value, 0, 0, 0};
    return vector;
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_subtract(cubemmi_portable_vector a, cubemmi_portable_vector b) {
    return cubemmi_portable_splat(a.f32 - b.f32);
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_multiply(cubemmi_portable_vector a, cubemmi_portable_vector b) {
    return cubemmi_portable_splat(a.f32 * b.f32);
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_divide(cubemmi_portable_vector a, cubemmi_portable_vector b) {
    return cubemmi_portable_splat(a.f32 / b.f32);
}

/* These two take no NaN. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_at_most(cubemmi_portable_vector a,
                                                                cubemmi_portable_vector bound) {
    return cubemmi_portable_splat(a.f32 < bound.f32 ? a.f32 : bound.f32);
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_at_least(cubemmi_portable_vector a,
                                                                 cubemmi_portable_vector bound) {
    return cubemmi_portable_splat(a.f32 > bound.f32 ? a.f32 : bound.f32);
}

/* The nearest value from -bound to bound, and either of those for a NaN. It compares bits, which raises nothing. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_within(cubemmi_portable_vector a, float bound) {
    const uint32_t bits = cubemmi_bits_of(a.f32), magnitude = bits & 0x7FFFFFFF, most = cubemmi_bits_of(bound);
    return cubemmi_portable_splat(cubemmi_float_of(magnitude > most ? bits - magnitude + most : bits));
}

/* An integer that sorts as the float does. Comparing floats is invalid for even a quiet NaN. */
CUBEMMI_FOLDED int32_t cubemmi_rank_of_float(float value) {
    const int32_t magnitude = (int32_t)(cubemmi_bits_of(value) & 0x7FFFFFFF);
    return cubemmi_bits_of(value) >> 31 ? -magnitude : magnitude;
}

/* A NaN is above nothing, and below nothing. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_if_above(cubemmi_portable_vector a, cubemmi_portable_vector b,
                                                                 cubemmi_portable_vector then,
                                                                 cubemmi_portable_vector otherwise) {
    const int32_t upper = cubemmi_rank_of_float(a.f32), lower = cubemmi_rank_of_float(b.f32), infinity = 0x7F800000;
    return cubemmi_portable_splat(upper > lower && upper <= infinity && lower >= -infinity ? then.f32 : otherwise.f32);
}

/* The nearest integer, for a magnitude of at most CUBEMMI_LARGEST_POWER. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_nearest(cubemmi_portable_vector a) {
    return cubemmi_portable_splat((float)((int)(a.f32 + 127.5F) - 127));
}

/* For such an integer. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_two_to(cubemmi_portable_vector whole) {
    const uint32_t bits = (uint32_t)((int)whole.f32 + 127) << 23;
    return cubemmi_portable_broadcast(CUBEMM_F32, &bits);
}

#define CUBEMMI_ISA(name) cubemmi_portable_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_PORTABLE
#include "cpu/tile/curve.inc"
