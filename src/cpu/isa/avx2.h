/* AVX2 with FMA and F16C: the operations of portable.h on 32 bytes.
 *
 * Bytes are staged as pairs of 16 bits. Multiplying those is exact, where the instruction that multiplies bytes would
 * saturate. This file also packs for AVX-512, which is why it can stage more than it can multiply. */
#pragma once

#include "cpu/tile/built.h"
#include "cpu/tile/small.h"

#if CUBEMMI_HAS_AVX2
#define CUBEMMI_TARGET_AVX2 CUBEMMI_WITH_FEATURES("avx2,fma,f16c")
#define CUBEMMI_AVX2 CUBEMMI_FOLDED CUBEMMI_TARGET_AVX2

typedef __m256 cubemmi_avx2_vector; /* whatever its words are */

CUBEMMI_FOLDED int cubemmi_avx2_lanes(cubemm_type type) {
    return 32 / cubemmi_word_size(type);
}

/* Made afresh each time: a shared zero would occupy a register all through a tile. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_zero(void) {
#if CUBEMMI_GNU
    __m256 zero;
    __asm__ volatile("vxorps %x0, %x0, %x0" : "=x"(zero));
    return zero;
#else
    return _mm256_setzero_ps();
#endif
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_mask(int bytes) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(bytes), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_load(cubemm_type type, const char *source, int count) {
    const int bytes = count * cubemmi_word_size(type);
    const float *const words = (const float *)(const void *)source;
    const bool is_whole = CUBEMMI_IS_CONSTANT(bytes) && bytes == 32; /* a mask costs less than a branch */
    return is_whole ? _mm256_loadu_ps(words) : _mm256_maskload_ps(words, cubemmi_avx2_mask(bytes));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_idle_from(cubemm_type type, __m256 vector, int count) {
    const int bytes = count * cubemmi_word_size(type);
    if (!cubemmi_is_float_word(type) || (CUBEMMI_IS_CONSTANT(bytes) && bytes == 32)) return vector;
    const __m256i idle = _mm256_xor_si256(cubemmi_avx2_mask(bytes), _mm256_set1_epi32(-1));
    return _mm256_or_ps(vector, _mm256_castsi256_ps(idle));
}

CUBEMMI_AVX2 __m128i cubemmi_avx2_load_bytes(const char *source, int bytes) {
    if (bytes == 16) return _mm_loadu_si128((const __m128i *)(const void *)source);
    if (bytes == 8) return _mm_loadl_epi64((const __m128i *)(const void *)source);
    const cubemmi_few_bytes few = cubemmi_load_few_bytes(source, bytes); /* masks select nothing under 4 bytes */
    return _mm_set_epi64x((long long)few.high, (long long)few.low);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_join(__m128i low, __m128i high) {
    return _mm256_castsi256_ps(_mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_widen(cubemm_type type, __m128i narrow) {
    switch (type) {
    case CUBEMM_F16: return _mm256_cvtph_ps(narrow);
    case CUBEMM_BF16: return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(narrow), 16));
    case CUBEMM_U16: return _mm256_castsi256_ps(_mm256_cvtepu16_epi32(narrow));
    case CUBEMM_I8: return _mm256_castsi256_ps(_mm256_cvtepi8_epi16(narrow));
    default: return _mm256_castsi256_ps(_mm256_cvtepu8_epi16(narrow));
    }
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_load_along(cubemm_type type, cubemm_type staged, const char *source, int count) {
    const int bytes = count * cubemmi_element_size(type);
    if (type != staged) return cubemmi_avx2_widen(type, cubemmi_avx2_load_bytes(source, bytes));
    if (bytes % 4 == 0) return cubemmi_avx2_load(CUBEMM_I32, source, bytes / 4);
    if (bytes < 16) return cubemmi_avx2_join(cubemmi_avx2_load_bytes(source, bytes), _mm_setzero_si128());
    return cubemmi_avx2_join(cubemmi_avx2_load_bytes(source, 16), cubemmi_avx2_load_bytes(source + 16, bytes - 16));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_load_across(cubemm_type type, cubemm_type staged, const char *source, int count,
                                             int64_t stride, int lines) {
    if (cubemmi_k_group(staged) == 1) return cubemmi_avx2_load_along(type, staged, source, count);
    const int bytes = count * cubemmi_element_size(type);
    const __m128i none = _mm_setzero_si128();
    __m128i first = cubemmi_avx2_load_bytes(source, bytes);
    __m128i second = lines > 1 ? cubemmi_avx2_load_bytes(source + stride, bytes) : none;
    if (type != staged) return cubemmi_avx2_widen(type, _mm_unpacklo_epi8(first, second));
    if (cubemmi_k_group(staged) == 4) {
        first = _mm_unpacklo_epi8(first, second);
        second = _mm_unpacklo_epi8(lines > 2 ? cubemmi_avx2_load_bytes(source + 2 * stride, bytes) : none,
                                   lines > 3 ? cubemmi_avx2_load_bytes(source + 3 * stride, bytes) : none);
    }
    return cubemmi_avx2_join(_mm_unpacklo_epi16(first, second), _mm_unpackhi_epi16(first, second));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_broadcast(cubemm_type type, const void *word) {
    if (type == CUBEMM_F64) return _mm256_castpd_ps(_mm256_broadcast_sd((const double *)word));
    return _mm256_broadcast_ss((const float *)word);
}

/* As cubemm_bf16_from_f32. */
CUBEMMI_AVX2 __m128i cubemmi_avx2_narrow_to_bf16(__m256i bits) {
    const __m256i upper = _mm256_srli_epi32(bits, 16), odd = _mm256_and_si256(upper, _mm256_set1_epi32(1));
    const __m256i nudged = _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF)));
    const __m256i magnitude = _mm256_and_si256(bits, _mm256_set1_epi32(0x7FFFFFFF));
    const __m256i is_nan = _mm256_cmpgt_epi32(magnitude, _mm256_set1_epi32(0x7F800000));
    const __m256i quiet = _mm256_or_si256(upper, _mm256_set1_epi32(0x40));
    const __m256i result = _mm256_blendv_epi8(_mm256_srli_epi32(nudged, 16), quiet, is_nan);
    return _mm_packus_epi32(_mm256_castsi256_si128(result), _mm256_extracti128_si256(result, 1));
}

CUBEMMI_AVX2 void cubemmi_avx2_store_halves(cubemm_type type, char *target, __m256 vector) {
    _mm_storeu_si128((__m128i *)(void *)target, type == CUBEMM_F16
                                                    ? _mm256_cvtps_ph(vector, _MM_FROUND_TO_NEAREST_INT)
                                                    : cubemmi_avx2_narrow_to_bf16(_mm256_castps_si256(vector)));
}

/* Part of a vector goes in pieces, since AMD's masked store takes several times as long as all three. */
CUBEMMI_AVX2 void cubemmi_avx2_store(cubemm_type type, char *target, __m256 vector, int count) {
    const int bytes = count * cubemmi_word_size(type);
    __m128 rest = _mm256_castps256_ps128(vector);
    if (bytes == 32) {
        _mm256_storeu_ps((float *)(void *)target, vector);
        return;
    }
    if (bytes & 16) {
        _mm_storeu_ps((float *)(void *)target, rest);
        rest = _mm256_extractf128_ps(vector, 1);
    }
    if (bytes & 8) {
        memcpy(target + (bytes & 16), &rest, 8);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (bytes & 4) memcpy(target + (bytes & 24), &rest, 4);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_add(cubemm_type type, __m256 a, __m256 b) {
    if (type == CUBEMM_F32) return _mm256_add_ps(a, b);
    if (type == CUBEMM_F64) return _mm256_castpd_ps(_mm256_add_pd(_mm256_castps_pd(a), _mm256_castps_pd(b)));
    return _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b)));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_multiply_add(cubemm_type type, __m256 a, __m256 b, __m256 c) {
    if (type == CUBEMM_F32) return _mm256_fmadd_ps(a, b, c);
    if (type == CUBEMM_F64)
        return _mm256_castpd_ps(_mm256_fmadd_pd(_mm256_castps_pd(a), _mm256_castps_pd(b), _mm256_castps_pd(c)));
    const __m256i x = _mm256_castps_si256(a), y = _mm256_castps_si256(b);
    const __m256i products = type == CUBEMM_I16 ? _mm256_madd_epi16(x, y) : _mm256_mullo_epi32(x, y);
    return cubemmi_avx2_add(type, _mm256_castsi256_ps(products), c);
}

/* A tile leaves no register spare. Given intrinsics, compilers reorder it and move its sums about until they spill. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_accumulate(cubemm_type staged, __m256 a, __m256 b, __m256 c) {
#if CUBEMMI_GNU
    __m256 products;
    if (staged == CUBEMM_F32)
        __asm__ volatile("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+x"(c) : "x"(a), "x"(b));
    else if (staged == CUBEMM_F64)
        __asm__ volatile("vfmadd231pd {%2, %1, %0|%0, %1, %2}" : "+x"(c) : "x"(a), "x"(b));
    else if (staged == CUBEMM_I16)
        __asm__ volatile("vpmaddwd {%3, %2, %1|%1, %2, %3}; vpaddd {%1, %0, %0|%0, %0, %1}"
                         : "+x"(c), "=x"(products)
                         : "x"(a), "x"(b));
    else
        __asm__ volatile("vpmulld {%3, %2, %1|%1, %2, %3}; vpaddd {%1, %0, %0|%0, %0, %1}"
                         : "+x"(c), "=x"(products)
                         : "x"(a), "x"(b));
    return c;
#else
    return cubemmi_avx2_multiply_add(staged, a, b, c);
#endif
}

/* Transposes the four quarters of the square, each within one half of its vectors, then swaps two of them. */
CUBEMMI_AVX2 void cubemmi_avx2_transpose(cubemm_type type, __m256 *square) {
    const int half = cubemmi_avx2_lanes(type) / 2;
    __m256 pairs[8];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2 * half; i += 2) {
        const __m256 a = square[i], b = square[i + 1];
        pairs[i] = half == 2 ? _mm256_shuffle_ps(a, b, 0x44) : _mm256_unpacklo_ps(a, b);
        pairs[i + 1] = half == 2 ? _mm256_shuffle_ps(a, b, 0xEE) : _mm256_unpackhi_ps(a, b);
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2 * half; i++) {
        const int first = (i & 4) + (i >> 1 & 1);
        if (half == 2)
            square[i] = pairs[i];
        else
            square[i] = i & 1 ? _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xEE)
                              : _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < half; i++) {
        const __m256 a = square[i], b = square[half + i];
        square[i] = _mm256_permute2f128_ps(a, b, 0x20);
        square[half + i] = _mm256_permute2f128_ps(a, b, 0x31);
    }
}

/* Of each complex number. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_swap_parts(cubemm_type word, __m256 pairs) {
    return word == CUBEMM_F32 ? _mm256_shuffle_ps(pairs, pairs, 0xB1) : _mm256_shuffle_ps(pairs, pairs, 0x4E);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_flip(__m256 vector, __m256 bits) {
    return _mm256_xor_ps(vector, bits);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_add_pairs(cubemm_type word, __m256 a, __m256 b) {
    if (word == CUBEMM_F32) return _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
    return cubemmi_avx2_add(word, _mm256_shuffle_ps(a, b, 0x44), _mm256_shuffle_ps(a, b, 0xEE));
}

/* The sums of the lanes of four vectors, in the first four lanes. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_fold(cubemm_type word, const __m256 *sums) {
    const __m256 a = cubemmi_avx2_add_pairs(word, sums[0], sums[1]), b = cubemmi_avx2_add_pairs(word, sums[2], sums[3]);
    if (word == CUBEMM_F64)
        return cubemmi_avx2_add(word, _mm256_permute2f128_ps(a, b, 0x21), _mm256_blend_ps(a, b, 0xF0));
    const __m256 halves = _mm256_add_ps(_mm256_shuffle_ps(a, b, 0x44), _mm256_shuffle_ps(a, b, 0xEE));
    return _mm256_add_ps(halves, _mm256_permute2f128_ps(halves, halves, 1));
}

CUBEMMI_AVX2 __m128 cubemmi_avx2_load_piece(const char *source, int bytes) {
    const float *const words = (const float *)(const void *)source;
    if (CUBEMMI_IS_CONSTANT(bytes) && bytes == 16) return _mm_loadu_ps(words);
    if (CUBEMMI_IS_CONSTANT(bytes) && bytes == 8) return _mm_castsi128_ps(cubemmi_avx2_load_bytes(source, 8));
    return _mm_maskload_ps(words, _mm256_castsi256_si128(cubemmi_avx2_mask(bytes)));
}

/* As in small_transpose.inc. Each half of a vector takes half of the lines. */
CUBEMMI_AVX2 void cubemmi_avx2_load_pieces(cubemm_type word, const char *source, const int64_t *lines, int count,
                                           __m256 *rows) {
    const int half = cubemmi_avx2_lanes(word) / 2, bytes = count * cubemmi_word_size(word);
    __m256 pieces[4];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < half; i++)
        pieces[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(cubemmi_avx2_load_piece(source + lines[i], bytes)),
                                         cubemmi_avx2_load_piece(source + lines[half + i], bytes), 1);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < half; i += 2) {
        const __m256 a = half == 2 ? pieces[0]
                         : i       ? _mm256_unpackhi_ps(pieces[0], pieces[1])
                                   : _mm256_unpacklo_ps(pieces[0], pieces[1]);
        const __m256 b = half == 2 ? pieces[1]
                         : i       ? _mm256_unpackhi_ps(pieces[2], pieces[3])
                                   : _mm256_unpacklo_ps(pieces[2], pieces[3]);
        rows[i] = _mm256_shuffle_ps(a, b, 0x44);
        rows[i + 1] = _mm256_shuffle_ps(a, b, 0xEE);
    }
}

/* Masks keep it from reading what lies between the words, or beyond them. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_load_strided(cubemm_type word, const char *source, int step, int count) {
    const int bytes = count * cubemmi_word_size(word);
    const bool is_f32 = word == CUBEMM_F32, is_whole = CUBEMMI_IS_CONSTANT(bytes) && bytes == 32;
    if (step < 0) {
        const float *const least = (const float *)(const void *)cubemmi_advance(source, cubemmi_word_size(word) - 32);
        const __m256i order =
            is_f32 ? _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0) : _mm256_setr_epi32(6, 7, 4, 5, 2, 3, 0, 1);
        const __m256i live = _mm256_cmpgt_epi32(_mm256_set1_epi32(bytes / 4), order);
        return _mm256_permutevar8x32_ps(is_whole ? _mm256_loadu_ps(least) : _mm256_maskload_ps(least, live), order);
    }
    const __m256i even = is_f32 ? _mm256_set1_epi64x(UINT32_MAX) : _mm256_setr_epi64x(-1, 0, -1, 0);
    const __m256 low = _mm256_maskload_ps((const float *)(const void *)source,
                                          is_whole ? even : _mm256_and_si256(even, cubemmi_avx2_mask(2 * bytes)));
    const __m256 high = _mm256_maskload_ps((const float *)(const void *)cubemmi_advance(source, 32),
                                           is_whole ? even : _mm256_and_si256(even, cubemmi_avx2_mask(2 * bytes - 32)));
    const __m256 mixed = is_f32 ? _mm256_shuffle_ps(low, high, 0x88) : _mm256_shuffle_ps(low, high, 0x44);
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(mixed), 0xD8));
}

#define CUBEMMI_ISA(name) cubemmi_avx2_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX2
#define CUBEMMI_CONVERSIONS(X) X(F16, F32) X(BF16, F32) X(I8, I16) X(U8, I16) X(U16, I32) X(I16, I16) X(I8, I8)
#define CUBEMMI_FLOAT_VECTORS 2
#define CUBEMMI_SMALL_TILES(X) X(1, 8) X(2, 6) X(3, 4) X(4, 2)
#define CUBEMMI_SMALL_DOTS(X) X(3)
#define CUBEMMI_HAS_PIECES
#define CUBEMMI_PLANE_VEC(name) cubemmi_avx2_##name
#include "cpu/tile/instance.inc"
#endif
