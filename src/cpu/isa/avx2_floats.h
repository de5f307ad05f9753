/* Decoding to f32 in AVX2: into a stage, or in registers on the way into a dot product. */
#pragma once

#include "cpu/isa/avx2.h"
#include "cpu/isa/avx2_codes.h"

#if CUBEMMI_HAS_AVX2
/* As in cubemmi_e4m3_as_f16s. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_e4m3_values(const uint8_t *bytes) {
    const __m128i wide = _mm_slli_epi16(_mm_cvtepi8_epi16(cubemmi_avx2_read_8(bytes)), 7);
    const __m128i all_ones = _mm_set1_epi16(0x3F80), nans = _mm_cmpeq_epi16(_mm_and_si128(wide, all_ones), all_ones);
    const __m128i halves = _mm_or_si128(_mm_andnot_si128(_mm_set1_epi16(0x4000), wide), nans);
    return _mm256_mul_ps(_mm256_cvtph_ps(halves), _mm256_set1_ps(256));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_lane(const __m256 *vector, int lane) {
    return _mm256_broadcast_ss((const float *)(const void *)vector + lane);
}

/* One of the four runs of a group. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_run(cubemm_type type, const uint8_t *chunk, const cubemmi_avx2_factors *factors,
                                     int group, int run) {
    const int at = group * CUBEMMI_GROUP + run * CUBEMMI_RUN;
    __m256 codes;
    if (type == CUBEMM_F32) return _mm256_castsi256_ps(cubemmi_avx2_read_32(chunk + at * 4));
    if (type == CUBEMM_F16 || type == CUBEMM_BF16)
        return cubemmi_avx2_widen(type, cubemmi_avx2_read_16(chunk + at * 2));
    if (type == CUBEMM_E4M3) {
        codes = cubemmi_avx2_e4m3_values(chunk + at);
    } else if (type == CUBEMM_E5M2) {
        codes = _mm256_cvtph_ps(_mm_unpacklo_epi8(_mm_setzero_si128(), cubemmi_avx2_read_8(chunk + at)));
    } else if (type == CUBEMM_I8 || type == CUBEMM_Q8_0) {
        codes = _mm256_cvtepi32_ps(
            _mm256_cvtepi8_epi32(cubemmi_avx2_read_8(chunk + at + (type == CUBEMM_I8 ? 0 : 2 * group + 2))));
    } else {
        const __m256i bytes = cubemmi_avx2_signed_codes(type, chunk, group);
        const __m128i half = run < 2 ? _mm256_castsi256_si128(bytes) : _mm256_extracti128_si256(bytes, 1);
        codes = _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(run % 2 ? _mm_unpackhi_epi64(half, half) : half));
    }
    const __m256 scale = cubemmi_avx2_lane(
        cubemmi_values_under_scale(type) < CUBEMMI_GROUP && run >= 2 ? &factors->later_scales : &factors->scales,
        group);
    return cubemmi_has_offsets(type) ? _mm256_fmadd_ps(codes, scale, cubemmi_avx2_lane(&factors->offsets, group))
                                     : _mm256_mul_ps(codes, scale);
}

/* Walks whole groups of a line, and either stores their values or returns their dot product with `floats`. */
CUBEMMI_AVX2 float cubemmi_avx2_walk_line(cubemm_type type, bool stores, const cubemmi_line *line, int64_t first,
                                          int count, float *floats) {
    const int64_t end = (first + count) / CUBEMMI_GROUP;
    __m256 sums[4] = {_mm256_setzero_ps(), _mm256_setzero_ps(), _mm256_setzero_ps(), _mm256_setzero_ps()};
    int group = (int)(first % CUBEMMI_CHUNK) / CUBEMMI_GROUP;
    for (int64_t index = first / CUBEMMI_CHUNK; index * CUBEMMI_CHUNK_GROUPS < end; index++, group = 0) {
        const uint8_t *const chunk = line->data + index * cubemmi_chunk_bytes(type);
        const int groups = (int)cubemmi_min64(end - index * CUBEMMI_CHUNK_GROUPS, CUBEMMI_CHUNK_GROUPS);
        const cubemmi_avx2_factors factors = cubemmi_avx2_factors_of(type, line, index, groups);
        cubemmi_prefetch_chunk(type, chunk, line->ahead);
        for (; group < groups; group++, floats += CUBEMMI_GROUP) {
            __m256 values[4];
            CUBEMMI_CPU_UNROLL
            for (int run = 0; run < 4; run++) values[run] = cubemmi_avx2_run(type, chunk, &factors, group, run);
            CUBEMMI_CPU_UNROLL
            for (int run = 0; run < 4; run++) {
                if (stores)
                    _mm256_storeu_ps(floats + run * CUBEMMI_RUN, values[run]);
                else
                    sums[run] = _mm256_fmadd_ps(values[run], _mm256_loadu_ps(floats + run * CUBEMMI_RUN), sums[run]);
            }
        }
    }
    return cubemmi_avx2_total(_mm256_add_ps(_mm256_add_ps(sums[0], sums[1]), _mm256_add_ps(sums[2], sums[3])));
}

/* One copy of each format serves both uses, since its branch is always predicted. */
CUBEMMI_OUTLINED CUBEMMI_TARGET_AVX2 float cubemmi_avx2_walk_any_line(bool stores, const cubemmi_line *line,
                                                                      int64_t first, int count, float *floats) {
#define CUBEMMI_WALK_CASE(TYPE, bias, largest) \
    case CUBEMM_##TYPE: return cubemmi_avx2_walk_line(CUBEMM_##TYPE, stores, line, first, count, floats);
    switch (line->type) {
        CUBEMMI_INTEGER_FORMATS(CUBEMMI_WALK_CASE)
        CUBEMMI_FLOAT_FORMATS(CUBEMMI_WALK_CASE)
    default: return 0;
    }
#undef CUBEMMI_WALK_CASE
}

static void cubemmi_avx2_decode_line(const cubemmi_line *line, int64_t first, int count, float *values) {
    if (!cubemmi_avx2_unpacks(line->type)) {
        cubemmi_portable_decode_line(line, first, count, values);
        return;
    }
    const bool fused = cubemmi_scales_whole_groups(line->block_length, line->scale_stride);
    cubemmi_line bare = *line;
    bare.scale_type = CUBEMM_NO_TYPE;
    bare.scale_stride = 0;
    (void)cubemmi_avx2_walk_any_line(true, fused ? line : &bare, first, count, values);
    if (!fused) cubemmi_apply_scales(line, first, count, values);
}
#endif
