/* The operations of portable.h in AVX2, which serves AVX-512 too. */
#pragma once

#include "cpu/isa/avx2.h"
#include "cpu/tile/activation.h"

#if CUBEMMI_HAS_AVX2
CUBEMMI_AVX2 __m256 cubemmi_avx2_splat(float value) {
    return _mm256_set1_ps(value);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_subtract(__m256 a, __m256 b) {
    return _mm256_sub_ps(a, b);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_multiply(__m256 a, __m256 b) {
    return _mm256_mul_ps(a, b);
}

/* With -ffast-math the intrinsic becomes an estimate, by which a gate would never reach 1. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_divide(__m256 a, __m256 b) {
#if CUBEMMI_GNU
    __asm__("vdivps {%1, %0, %0|%0, %0, %1}" : "+x"(a) : "x"(b));
    return a;
#else
    return _mm256_div_ps(a, b);
#endif
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_at_most(__m256 a, __m256 bound) {
    return _mm256_min_ps(a, bound);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_at_least(__m256 a, __m256 bound) {
    return _mm256_max_ps(a, bound);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_within(__m256 a, float bound) {
    const __m256i at_most = _mm256_min_epi32(_mm256_castps_si256(a), _mm256_castps_si256(_mm256_set1_ps(bound)));
    return _mm256_castsi256_ps(_mm256_min_epu32(at_most, _mm256_castps_si256(_mm256_set1_ps(-bound))));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_if_above(__m256 a, __m256 b, __m256 then, __m256 otherwise) {
#if CUBEMMI_GNU
    __m256 above; /* given the intrinsic, clang compares in the way that is invalid for a quiet NaN */
    __asm__("vcmpgt_oqps {%2, %1, %0|%0, %1, %2}" : "=x"(above) : "x"(a), "x"(b));
#else
    const __m256 above = _mm256_cmp_ps(a, b, _CMP_GT_OQ);
#endif
    return _mm256_or_ps(_mm256_and_ps(above, then), _mm256_andnot_ps(above, otherwise));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_nearest(__m256 a) {
    return _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_two_to(__m256 whole) {
    const __m256i biased = _mm256_add_epi32(_mm256_cvttps_epi32(whole), _mm256_set1_epi32(127));
    return _mm256_castsi256_ps(_mm256_slli_epi32(biased, 23));
}

#define CUBEMMI_ISA(name) cubemmi_avx2_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX2
#include "cpu/tile/curve.inc"
#endif
