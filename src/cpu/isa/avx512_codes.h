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
    return CUBEMMI_AVX512_WORDS(slli_epi32, a, (uint8_t)bits);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_shift_right(__m512 a, int bits) {
    if (CUBEMMI_IS_CONSTANT(bits) && bits == 0) return a;
    return CUBEMMI_AVX512_WORDS(srli_epi32, a, (uint8_t)bits);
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

CUBEMMI_AVX512 __m512 cubemmi_avx512_pick_bytes(__m512 a, uint32_t pattern) {
    const __m512i order = _mm512_set4_epi32((int)(pattern + 0x0C0C0C0C), (int)(pattern + 0x08080808),
                                            (int)(pattern + 0x04040404), (int)pattern);
    return CUBEMMI_AVX512_BITS(shuffle_epi8, a, _mm512_castsi512_ps(order));
}

CUBEMMI_AVX512 __m512i cubemmi_avx512_table(const uint8_t *table) {
    return _mm512_maskz_broadcast_i32x4(UINT16_MAX, cubemmi_avx2_load_bytes((const char *)table, 16));
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_look_up(const uint8_t *table, __m512 indices) {
    return CUBEMMI_AVX512_BITS(shuffle_epi8, _mm512_castsi512_ps(cubemmi_avx512_table(table)), indices);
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

/* An e4m3 becomes the two bytes of a bf16, of which only those of subnormals and NaN need looking up. */
CUBEMMI_AVX512 void cubemmi_avx512_widen_e4m3(__m512 words, __m512 *values) {
    static const uint8_t highs[16] = {0x3C, 0x3D, 0x3E, 0x3F, 0x40, 0x41, 0x42, 0x43,
                                      0xBC, 0xBD, 0xBE, 0xBF, 0xC0, 0xC1, 0xC2, 0xC3},
                         odd_lows[16] = {0xC0, 0, 0, 0x80, 0xC0, 0, 0x20, 0x40, 0x60},
                         odd_flips[16] = {0x3C, 0x3C, 7, 7, 7};
    const __m512i order = _mm512_set4_epi32(0x0F0E0B0A, 0x07060302, 0x0D0C0908, 0x05040100);
    const __m512i bytes = _mm512_shuffle_epi8(_mm512_castps_si512(words), order);
    const __m512i next = _mm512_and_si512(_mm512_add_epi8(bytes, _mm512_set1_epi8(1)), _mm512_set1_epi8(127));
    const __mmask64 is_odd = _mm512_cmple_epu8_mask(next, _mm512_set1_epi8(8));
    const __m512i low = _mm512_mask_shuffle_epi8(_mm512_and_si512(_mm512_slli_epi16(bytes, 4), _mm512_set1_epi8(-16)),
                                                 is_odd, cubemmi_avx512_table(odd_lows), next);
    const __m512i high =
        _mm512_xor_si512(_mm512_shuffle_epi8(cubemmi_avx512_table(highs),
                                             _mm512_and_si512(_mm512_srli_epi16(bytes, 4), _mm512_set1_epi8(15))),
                         _mm512_maskz_shuffle_epi8(is_odd, cubemmi_avx512_table(odd_flips), next));
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i += 2) {
        const __m512 pairs = _mm512_castsi512_ps(i ? _mm512_unpackhi_epi8(low, high) : _mm512_unpacklo_epi8(low, high));
        values[i] = cubemmi_avx512_shift_left(pairs, 16);
        values[i + 1] = cubemmi_avx512_bit_and(pairs, cubemmi_avx512_constant(0xFFFF0000));
    }
}

/* An e5m2 is the top of an f16. */
CUBEMMI_AVX512 void cubemmi_avx512_widen_fp8(cubemm_type type, __m512 words, __m512 *values) {
    if (type == CUBEMM_E4M3) {
        cubemmi_avx512_widen_e4m3(words, values);
        return;
    }
    const __m512i order = _mm512_setr_epi32(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    CUBEMMI_CPU_UNROLL
    for (uint32_t i = 0; i < 4; i += 2) {
        const uint32_t first = 0x04800080 + i * 0x01000100;
        const __m512i picks = _mm512_set4_epi32((int)(first + 0x09000900), (int)(first + 0x01000100),
                                                (int)(first + 0x08000800), (int)first);
        const __m512 halves = _mm512_castsi512_ps(
            _mm512_maskz_permutexvar_epi32(UINT16_MAX, order, _mm512_shuffle_epi8(_mm512_castps_si512(words), picks)));
        __m256i lower;
        memcpy(&lower, &halves, sizeof lower);
        values[i] = _mm512_maskz_cvtph_ps(UINT16_MAX, lower);
        values[i + 1] = _mm512_maskz_cvtph_ps(UINT16_MAX, _mm256_castps_si256(_mm512_extractf32x8_ps(halves, 1)));
    }
}

/* Within each quarter of the vectors, and then of the quarters. */
CUBEMMI_AVX512 void cubemmi_avx512_transpose(cubemm_type type, __m512 *square) {
    __m512 next[16];
    (void)type; /* its words have 32 bits */
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 16; i += 2) {
        next[i] = _mm512_maskz_unpacklo_ps(UINT16_MAX, square[i], square[i + 1]);
        next[i + 1] = _mm512_maskz_unpackhi_ps(UINT16_MAX, square[i], square[i + 1]);
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 16; i += 2) {
        const int first = (i & 12) + (i >> 1 & 1);
        square[i] = _mm512_maskz_shuffle_ps(UINT16_MAX, next[first], next[first + 2], 0x44);
        square[i + 1] = _mm512_maskz_shuffle_ps(UINT16_MAX, next[first], next[first + 2], 0xEE);
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 8; i++) {
        const int first = (i & 4) * 2 + (i & 3);
        next[first] = _mm512_maskz_shuffle_f32x4(UINT16_MAX, square[first], square[first + 4], 0x88);
        next[first + 4] = _mm512_maskz_shuffle_f32x4(UINT16_MAX, square[first], square[first + 4], 0xDD);
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 8; i++) {
        square[i] = _mm512_maskz_shuffle_f32x4(UINT16_MAX, next[i], next[i + 8], 0x88);
        square[i + 8] = _mm512_maskz_shuffle_f32x4(UINT16_MAX, next[i], next[i + 8], 0xDD);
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
