/* Formats, a group at a time in AVX2. Any that is not listed here is left to its own decoder. */
#pragma once

#include "cpu/isa/avx2.h"
#include "cpu/tile/line.h"

#if CUBEMMI_HAS_AVX2
/* Formats whose codes are small integers: X(type, what is added to make a code unsigned, the largest such sum) */
/* clang-format off */
#define CUBEMMI_INTEGER_FORMATS(X) \
    X(I8, 128, 255) X(I4, 8, 15) X(I2, 2, 3) X(E2M1, 12, 24) \
    X(Q8_0, 128, 255) X(Q4_0, 8, 15) X(Q4_K, 0, 15) X(Q6_K, 32, 63) X(MXFP4, 12, 24)
#define CUBEMMI_FLOAT_FORMATS(X) X(F32, 0, 0) X(F16, 0, 0) X(BF16, 0, 0) X(E4M3, 0, 0) X(E5M2, 0, 0)
/* clang-format on */

#define CUBEMMI_BIAS_IF(TYPE, bias, largest) type == CUBEMM_##TYPE ? (bias):
#define CUBEMMI_LARGEST_IF(TYPE, bias, largest) type == CUBEMM_##TYPE ? (largest):
CUBEMMI_FOLDED int cubemmi_code_bias(cubemm_type type) {
    return CUBEMMI_INTEGER_FORMATS(CUBEMMI_BIAS_IF) 0;
}
/* 0 for a format of floats. */
CUBEMMI_FOLDED int cubemmi_largest_code(cubemm_type type) {
    return CUBEMMI_INTEGER_FORMATS(CUBEMMI_LARGEST_IF) 0;
}
#define CUBEMMI_OR_IS(TYPE, bias, largest) || type == CUBEMM_##TYPE
CUBEMMI_FOLDED bool cubemmi_avx2_unpacks(cubemm_type type) {
    return false CUBEMMI_INTEGER_FORMATS(CUBEMMI_OR_IS) CUBEMMI_FLOAT_FORMATS(CUBEMMI_OR_IS);
}
#undef CUBEMMI_OR_IS
#undef CUBEMMI_BIAS_IF
#undef CUBEMMI_LARGEST_IF

#define CUBEMMI_CHUNK_BYTES_IF(id, name, values, bytes, alignment, scaling, ...) \
    type == (id) ? CUBEMMI_CHUNK / (values) * (bytes):
CUBEMMI_FOLDED int cubemmi_chunk_bytes(cubemm_type type) {
    return CUBEMMI_DECODABLE_TYPES(CUBEMMI_CHUNK_BYTES_IF) 0;
}
#undef CUBEMMI_CHUNK_BYTES_IF

/* Whether no group of a line has two scales. */
static inline bool cubemmi_scales_whole_groups(int64_t block_length, int64_t scale_stride) {
    return !scale_stride || block_length % CUBEMMI_GROUP == 0;
}

CUBEMMI_FOLDED void cubemmi_prefetch_chunk(cubemm_type type, const uint8_t *chunk, int64_t ahead) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < cubemmi_chunk_bytes(type); i += CUBEMMI_CACHE_LINE_BYTES)
        cubemmi_prefetch_line((uintptr_t)chunk + (uintptr_t)(ahead + i));
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_read_32(const void *bytes) {
    return _mm256_loadu_si256((const __m256i *)bytes);
}
CUBEMMI_AVX2 __m128i cubemmi_avx2_read_16(const void *bytes) {
    return _mm_loadu_si128((const __m128i *)bytes);
}
CUBEMMI_AVX2 __m128i cubemmi_avx2_read_8(const void *bytes) {
    return _mm_loadl_epi64((const __m128i *)bytes);
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_low_bits(__m256i bytes, int bits) {
    return _mm256_and_si256(bytes, _mm256_set1_epi8((char)((1 << bits) - 1)));
}

/* The low nibbles of 16 bytes, then the high ones. */
CUBEMMI_AVX2 __m256i cubemmi_avx2_split_nibbles(const uint8_t *bytes) {
    const __m256i twice = _mm256_broadcastsi128_si256(cubemmi_avx2_read_16(bytes));
    return cubemmi_avx2_low_bits(_mm256_srlv_epi64(twice, _mm256_setr_epi64x(0, 0, 4, 4)), 4);
}

/* Both nibbles of each of 16 bytes in turn. */
CUBEMMI_AVX2 __m256i cubemmi_avx2_spread_nibbles(const uint8_t *bytes) {
    const __m256i wide = _mm256_cvtepu8_epi16(cubemmi_avx2_read_16(bytes));
    return cubemmi_avx2_low_bits(_mm256_or_si256(wide, _mm256_slli_epi16(wide, 4)), 4);
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_spread_pairs(const uint8_t *bytes) {
    const __m256i wide = _mm256_cvtepu8_epi32(cubemmi_avx2_read_8(bytes));
    const __m256i nibbles = _mm256_or_si256(wide, _mm256_slli_epi32(wide, 12));
    return cubemmi_avx2_low_bits(_mm256_or_si256(nibbles, _mm256_slli_epi32(nibbles, 6)), 2);
}

/* 12 plus twice the value. */
CUBEMMI_AVX2 __m256i cubemmi_avx2_e2m1_codes(__m256i nibbles) {
    const __m128i codes = _mm_setr_epi8(12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0);
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(codes), nibbles);
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_q6_k_codes(const uint8_t *block, int group) {
    const __m256i low =
        _mm256_srli_epi16(cubemmi_avx2_read_32(block + (group & 4) * 16 + (group & 1) * 32), (group & 2) * 2);
    const __m256i high = _mm256_srli_epi16(cubemmi_avx2_read_32(block + 128 + (group & 4) * 8), (group & 3) * 2);
    return _mm256_or_si256(cubemmi_avx2_low_bits(low, 4), _mm256_slli_epi16(cubemmi_avx2_low_bits(high, 2), 4));
}

/* The codes of one group of a chunk, as unsigned bytes. */
CUBEMMI_AVX2 __m256i cubemmi_avx2_biased_codes(cubemm_type type, const uint8_t *chunk, int group) {
    const __m256i sign = _mm256_set1_epi8((char)cubemmi_code_bias(type));
    switch (type) {
    case CUBEMM_I8: return _mm256_xor_si256(cubemmi_avx2_read_32(chunk + group * 32), sign);
    case CUBEMM_I4: return _mm256_xor_si256(cubemmi_avx2_spread_nibbles(chunk + group * 16), sign);
    case CUBEMM_I2: return _mm256_xor_si256(cubemmi_avx2_spread_pairs(chunk + group * 8), sign);
    case CUBEMM_E2M1: return cubemmi_avx2_e2m1_codes(cubemmi_avx2_spread_nibbles(chunk + group * 16));
    case CUBEMM_Q8_0: return _mm256_xor_si256(cubemmi_avx2_read_32(chunk + group * 34 + 2), sign);
    case CUBEMM_Q4_0: return cubemmi_avx2_split_nibbles(chunk + group * 18 + 2);
    case CUBEMM_MXFP4: return cubemmi_avx2_e2m1_codes(cubemmi_avx2_split_nibbles(chunk + group * 17 + 1));
    case CUBEMM_Q6_K: return cubemmi_avx2_q6_k_codes(chunk, group);
    case CUBEMM_Q4_K:
        return cubemmi_avx2_low_bits(
            _mm256_srli_epi16(cubemmi_avx2_read_32(chunk + 16 + (group & 6) * 16), (group & 1) * 4), 4);
    default: return _mm256_setzero_si256();
    }
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_signed_codes(cubemm_type type, const uint8_t *chunk, int group) {
    if (type == CUBEMM_I8) return cubemmi_avx2_read_32(chunk + group * 32);
    if (type == CUBEMM_Q8_0) return cubemmi_avx2_read_32(chunk + group * 34 + 2);
    return _mm256_sub_epi8(cubemmi_avx2_biased_codes(type, chunk, group),
                           _mm256_set1_epi8((char)cubemmi_code_bias(type)));
}

/* For each group of a chunk, value = signed code * scale + offset. */
typedef struct cubemmi_avx2_factors {
    __m256 scales, offsets;
    __m256 later_scales; /* of a group's second half, which differ only in Q6_K */
} cubemmi_avx2_factors;

/* The scales that lie outside the data. A short chunk repeats its last. */
CUBEMMI_OUTLINED CUBEMMI_TARGET_AVX2 void cubemmi_avx2_gather_scales(const cubemmi_line *line, int64_t chunk,
                                                                     int groups, float *scales) {
    const int64_t span = line->block_length / CUBEMMI_GROUP, first = chunk * CUBEMMI_CHUNK_GROUPS;
    const uint8_t *at = line->scales + first / span * line->scale_stride;
    int64_t left = span - first % span;
    for (int group = 0; group < CUBEMMI_CHUNK_GROUPS; group++) {
        scales[group] = cubemmi_decode_scale(line->scale_type, at);
        if (--left || group + 1 >= groups) continue;
        at += line->scale_stride;
        left = span;
    }
}

CUBEMMI_OUTLINED float cubemmi_scale_of_line(const cubemmi_line *line) {
    return line->scale_type ? cubemmi_decode_scale(line->scale_type, line->scales) : 1;
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_outer_scales(const cubemmi_line *line, int64_t chunk, int groups) {
    float scales[CUBEMMI_CHUNK_GROUPS];
    if (!line->scale_stride) return _mm256_set1_ps(cubemmi_scale_of_line(line));
    cubemmi_avx2_gather_scales(line, chunk, groups, scales);
    return _mm256_loadu_ps(scales);
}

/* The first two bytes of each group. A short chunk repeats its last. */
CUBEMMI_AVX2 __m128i cubemmi_avx2_headers(const uint8_t *chunk, int group_bytes, int groups) {
    int16_t headers[CUBEMMI_CHUNK_GROUPS];
    if (groups < CUBEMMI_CHUNK_GROUPS) {
        for (int i = 0; i < CUBEMMI_CHUNK_GROUPS; i++)
            memcpy(&headers[i], chunk + cubemmi_min(i, groups - 1) * group_bytes, 2);
        return cubemmi_avx2_read_16(headers);
    }
    /* Group i starts 2 * i bytes further into a vector that is loaded 2 * i bytes early. */
#define CUBEMMI_HEADER(i) cubemmi_avx2_read_16(chunk + (i) * (group_bytes - 2))
#define CUBEMMI_HEADERS(i) _mm_blend_epi16(CUBEMMI_HEADER(i), CUBEMMI_HEADER((i) + 1), 0xAA)
    return _mm_blend_epi32(_mm_blend_epi32(CUBEMMI_HEADERS(0), CUBEMMI_HEADERS(2), 2),
                           _mm_blend_epi32(CUBEMMI_HEADERS(4), CUBEMMI_HEADERS(6), 8), 12);
#undef CUBEMMI_HEADER
#undef CUBEMMI_HEADERS
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_mxfp4_scales(const uint8_t *chunk, int groups) {
    const __m256i one = _mm256_set1_epi32(1);
    const __m256i exponents =
        _mm256_and_si256(_mm256_cvtepu16_epi32(cubemmi_avx2_headers(chunk, 17, groups)), _mm256_set1_epi32(255));
    const __m256i subnormal = _mm256_sllv_epi32(_mm256_set1_epi32(1 << 21), _mm256_min_epi32(exponents, one));
    return _mm256_castsi256_ps(_mm256_max_epi32(_mm256_slli_epi32(_mm256_sub_epi32(exponents, one), 23), subnormal));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_broadcast_f16(const uint8_t *bytes) {
    return _mm256_cvtph_ps(_mm_set1_epi16((short)cubemmi_read_16(bytes, 2)));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_q4_k_factors(const uint8_t *block, bool minima) {
    const __m128i factors = _mm_cvtsi64_si128((long long)cubemmi_q4_k_factors(block, 4, minima));
    return _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(factors)),
                         cubemmi_avx2_broadcast_f16(block + 2 * minima));
}

CUBEMMI_AVX2 cubemmi_avx2_factors cubemmi_avx2_factors_of(cubemm_type type, const cubemmi_line *line, int64_t index,
                                                          int groups) {
    const uint8_t *const chunk = line->data + index * cubemmi_chunk_bytes(type);
    cubemmi_avx2_factors factors;
    factors.offsets = _mm256_setzero_ps();
    if (type == CUBEMM_Q6_K) {
        const __m256i pairs = _mm256_cvtepi16_epi32(cubemmi_avx2_read_16(chunk + 192));
        const __m256 unit = cubemmi_avx2_broadcast_f16(chunk + 208);
        factors.scales = _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_srai_epi32(_mm256_slli_epi32(pairs, 24), 24)), unit);
        factors.later_scales = _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_srai_epi32(pairs, 8)), unit);
        return factors;
    }
    if (type == CUBEMM_Q4_K) {
        factors.scales = cubemmi_avx2_q4_k_factors(chunk, false);
        factors.offsets = _mm256_sub_ps(factors.offsets, cubemmi_avx2_q4_k_factors(chunk, true));
    } else if (type == CUBEMM_Q8_0 || type == CUBEMM_Q4_0) {
        factors.scales = _mm256_cvtph_ps(cubemmi_avx2_headers(chunk, type == CUBEMM_Q8_0 ? 34 : 18, groups));
    } else if (type == CUBEMM_MXFP4) {
        factors.scales = cubemmi_avx2_mxfp4_scales(chunk, groups);
    } else if (type == CUBEMM_F32 || type == CUBEMM_F16 || type == CUBEMM_BF16) {
        factors.scales = _mm256_set1_ps(1);
    } else {
        factors.scales = _mm256_mul_ps(cubemmi_avx2_outer_scales(line, index, groups),
                                       _mm256_set1_ps(type == CUBEMM_E2M1 ? 0.5F : 1));
    }
    factors.later_scales = factors.scales;
    return factors;
}

CUBEMMI_AVX2 float cubemmi_avx2_total(__m256 lanes) {
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}
#endif
