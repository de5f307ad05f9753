/* AVX-512 on 32 bytes, for the small kernel: AVX2's operations, with masks that cost nothing and twice the registers.
 */
#pragma once

#include "cpu/isa/avx512.h"

#if CUBEMMI_HAS_AVX512
typedef __m256 cubemmi_avx512_narrow_vector;

/* If gcc knew where the vector came from, it would load it again for a second use. */
CUBEMMI_AVX512 __m256 cubemmi_avx512_narrow_load(cubemm_type type, const char *source, int count) {
    __m256 vector = _mm256_maskz_loadu_ps((uint8_t)cubemmi_avx512_mask(type, count), source);
#if CUBEMMI_AVX512_ASSEMBLY
    __asm__("" : "+v"(vector));
#endif
    return vector;
}

CUBEMMI_AVX512 __m256 cubemmi_avx512_narrow_idle_from(cubemm_type type, __m256 vector, int count) {
    return _mm256_mask_mov_ps(_mm256_castsi256_ps(_mm256_set1_epi32(-1)), (uint8_t)cubemmi_avx512_mask(type, count),
                              vector);
}

CUBEMMI_AVX512 void cubemmi_avx512_narrow_store(cubemm_type type, char *target, __m256 vector, int count) {
    if (CUBEMMI_IS_CONSTANT(count)) /* a mask does not keep a store from crossing a cache line */
        cubemmi_avx2_store(type, target, vector, count);
    else
        _mm256_mask_storeu_ps(target, (uint8_t)cubemmi_avx512_mask(type, count), vector);
}

CUBEMMI_AVX512 __m256 cubemmi_avx512_narrow_accumulate(cubemm_type word, __m256 a, __m256 b, __m256 c) {
#if CUBEMMI_AVX512_ASSEMBLY && !defined(__clang__)
    if (word == CUBEMM_F64) {
        __asm__("vfmadd231pd {%2, %1, %0|%0, %1, %2}" : "+v"(c) : "v"(a), "v"(b));
        return c;
    }
#endif
    return cubemmi_avx2_multiply_add(word, a, b, c);
}

CUBEMMI_AVX512 __m256 cubemmi_avx512_narrow_accumulate_word(cubemm_type word, const char *a, __m256 b, __m256 c) {
#if CUBEMMI_AVX512_ASSEMBLY && !defined(__clang__)
    if (word == CUBEMM_F64) {
        __asm__("vfmadd231pd {%1%{1to4%}, %2, %0|%0, %2, %1%{1to4%}}" : "+v"(c) : "m"(CUBEMMI_F64_AT(a)), "v"(b));
        return c;
    }
#endif
    return cubemmi_avx2_multiply_add(word, cubemmi_avx2_broadcast(word, a), b, c);
}

#define cubemmi_avx512_narrow_lanes cubemmi_avx2_lanes
#define cubemmi_avx512_narrow_zero _mm256_setzero_ps
#define cubemmi_avx512_narrow_broadcast cubemmi_avx2_broadcast
#define cubemmi_avx512_narrow_add cubemmi_avx2_add
#define cubemmi_avx512_narrow_multiply_add cubemmi_avx2_multiply_add
#define cubemmi_avx512_narrow_load_strided cubemmi_avx2_load_strided
#define cubemmi_avx512_narrow_swap_parts cubemmi_avx2_swap_parts
#define cubemmi_avx512_narrow_flip cubemmi_avx2_flip
#define cubemmi_avx512_narrow_fold cubemmi_avx2_fold
#define cubemmi_avx512_narrow_load_pieces cubemmi_avx2_load_pieces

#define CUBEMMI_ISA(name) cubemmi_avx512_narrow_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX512
#define CUBEMMI_SMALL_TILES(X) X(1, 8)
#define CUBEMMI_SMALL_DOTS(X) X(4)
#define CUBEMMI_HAS_PIECES
#define CUBEMMI_MASKS_STORES
#define CUBEMMI_TAKES_WORDS
#include "cpu/tile/instance.inc"
#endif
