/* The operations of avx2_codes.h in AVX-512. Only its products of bytes need VNNI, and only their kernel reaches them.
 */
#pragma once

#include "cpu/isa/avx512.h"
#include "cpu/tile/codes.h"

#if CUBEMMI_HAS_AVX512 && CUBEMMI_HAS_QUANTIZED
#define CUBEMMI_AVX512_WORDS(operation, a, b) \
    _mm512_castsi512_ps(_mm512_maskz_##operation(UINT16_MAX, _mm512_castps_si512(a), b))
#define CUBEMMI_AVX512_BITS(operation, a, b) \
    _mm512_castsi512_ps(_mm512_##operation(_mm512_castps_si512(a), _mm512_castps_si512(b)))

CUBEMMI_AVX512 __m512 cubemmi_avx512_splat(float value) {
    return _mm512_set1_ps(value);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_subtract(__m512 a, __m512 b) {
    return _mm512_sub_ps(a, b);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_multiply(__m512 a, __m512 b) {
    return _mm512_mul_ps(a, b);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_constant(uint32_t word) {
    return _mm512_castsi512_ps(_mm512_set1_epi32((int)word));
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_shift_left(__m512 a, int bits) {
    return CUBEMMI_AVX512_WORDS(sllv_epi32, a, _mm512_set1_epi32(bits));
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_shift_right(__m512 a, int bits) {
    if (CUBEMMI_IS_CONSTANT(bits) && bits == 0) return a;
    return CUBEMMI_AVX512_WORDS(srlv_epi32, a, _mm512_set1_epi32(bits));
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_bit_and(__m512 a, __m512 b) {
    return CUBEMMI_AVX512_BITS(and_si512, a, b);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_bit_or(__m512 a, __m512 b) {
    return CUBEMMI_AVX512_BITS(or_si512, a, b);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_bit_xor(__m512 a, __m512 b) {
    return CUBEMMI_AVX512_BITS(xor_si512, a, b);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_multiply_words(__m512 a, __m512 b) {
    return CUBEMMI_AVX512_BITS(mullo_epi32, a, b);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_repeat(uint32_t first, uint32_t step) {
    return _mm512_castsi512_ps(
        _mm512_set4_epi32((int)(first + 3 * step), (int)(first + 2 * step), (int)(first + step), (int)first));
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_pick_bytes(__m512 a, uint32_t pattern) {
    return CUBEMMI_AVX512_BITS(shuffle_epi8, a, cubemmi_avx512_repeat(pattern, 0x04040404));
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_look_up(const uint8_t *table, __m512 indices) {
    const __m512i entries = _mm512_maskz_broadcast_i32x4(UINT16_MAX, cubemmi_avx2_load_bytes((const char *)table, 16));
    return CUBEMMI_AVX512_BITS(shuffle_epi8, _mm512_castsi512_ps(entries), indices);
}

CUBEMMI_AVX512 uint32_t cubemmi_avx512_signs(__m512 a) {
    return _mm512_movepi32_mask(_mm512_castps_si512(a));
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_to_floats(__m512 integers) {
    return _mm512_maskz_cvtepi32_ps(UINT16_MAX, _mm512_castps_si512(integers));
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_from_f16(__m512 words) {
    return _mm512_maskz_cvtph_ps(UINT16_MAX, _mm512_maskz_cvtepi32_epi16(UINT16_MAX, _mm512_castps_si512(words)));
}

CUBEMMI_AVX512 __m256i cubemmi_avx512_half(__m512i a, bool upper) {
    __m256i lower;
    memcpy(&lower, &a, sizeof lower);
    return upper ? _mm256_castps_si256(_mm512_extractf32x8_ps(_mm512_castsi512_ps(a), 1)) : lower;
}

CUBEMMI_AVX512 void cubemmi_avx512_widen_fp8(cubemm_type type, __m512 words, __m512 *values) {
    const __m512 quarters = CUBEMMI_AVX512_BITS(shuffle_epi8, words, cubemmi_avx512_repeat(0x0C080400, 0x01010101));
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const __m512i bytes = _mm512_maskz_permutexvar_epi32(UINT16_MAX, order, _mm512_castps_si512(quarters));
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i += 2) {
        __m512i halves = _mm512_slli_epi16(_mm512_cvtepi8_epi16(cubemmi_avx512_half(bytes, i)), 7);
        if (type == CUBEMM_E4M3)
            halves = _mm512_xor_si512(
                halves, _mm512_and_si512(_mm512_add_epi16(halves, _mm512_set1_epi16(0x80)), _mm512_set1_epi16(0x4000)));
        else
            halves = _mm512_add_epi16(halves, halves);
        values[i] = _mm512_maskz_cvtph_ps(UINT16_MAX, cubemmi_avx512_half(halves, false));
        values[i + 1] = _mm512_maskz_cvtph_ps(UINT16_MAX, cubemmi_avx512_half(halves, true));
    }
}

/* Each round of interleaving the halves of the square moves one bit of the row's index into the column's. */
CUBEMMI_AVX512 void cubemmi_avx512_transpose(cubemm_type type, __m512 *square) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
                  high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    __m512 next[16];
    (void)type; /* its words have 32 bits */
    CUBEMMI_CPU_UNROLL
    for (int round = 0; round < 4; round++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 16; i++)
            next[i] = _mm512_permutex2var_ps(square[i / 2], i % 2 ? high : low, square[8 + i / 2]);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 16; i++) square[i] = next[i];
    }
}

/* As assembly, the instruction needs no target of its own, and takes its bytes straight from memory. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_dot_word(__m512 codes, const int8_t *bytes, __m512 sum) {
#if CUBEMMI_AVX512_ASSEMBLY
    typedef int32_t any_word __attribute__((may_alias));
    __asm__("vpdpbusd {%2%{1to16%}, %1, %0|%0, %1, %2%{1to16%}}"
            : "+v"(sum)
            : "v"(codes), "m"(*(const any_word *)(const void *)bytes));
    return sum;
#else
    return cubemmi_avx512_vnni_accumulate(CUBEMM_U8, codes, cubemmi_avx512_broadcast(CUBEMM_I32, bytes), sum);
#endif
}

/* Each product waits for the last, so a whole group goes in two chains. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_dot_bytes(cubemmi_unpacking format, bool has_dot, const __m512 *codes,
                                               const int8_t *bytes, int steps, __m512 sum) {
    __m512 sums[2] = {sum, cubemmi_avx512_zero()};
    (void)format, (void)has_dot;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < steps; i++) sums[i / 4] = cubemmi_avx512_dot_word(codes[i], bytes + 4 * i, sums[i / 4]);
    return steps > 4 ? cubemmi_avx512_add(CUBEMM_I32, sums[0], sums[1]) : sums[0];
}
#undef CUBEMMI_AVX512_BITS
#undef CUBEMMI_AVX512_WORDS

#define CUBEMMI_ISA(name) cubemmi_avx512_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX512
#include "cpu/tile/codes.inc"
#define cubemmi_avx512_vnni_codes cubemmi_avx512_codes
#endif
