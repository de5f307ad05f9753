/* Loading the inputs of the tiles in codes.h, in AVX2, which serves AVX-512 too. */
#pragma once

#include "cpu/isa/avx2_codes.h"

#if CUBEMMI_HAS_AVX2 && CUBEMMI_HAS_QUANTIZED
/* The bits of floats. Below the first, a group's scale would lose precision. */
enum { CUBEMMI_LEAST_PEAK = (127 - 100) << 23, CUBEMMI_LARGEST_PEAK = 0x7F7FFFFF };

/* The bits of the largest magnitude in a group, in every lane. As integers, a NaN wins. */
CUBEMMI_AVX2 __m256i cubemmi_avx2_find_peak(const float *group) {
    __m256i bits = _mm256_setzero_si256();
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP; i += 8)
        bits = _mm256_max_epi32(bits, _mm256_castps_si256(cubemmi_avx2_masked(_mm256_loadu_ps(group + i), INT32_MAX)));
    bits = _mm256_max_epi32(bits, _mm256_permute2x128_si256(bits, bits, 1));
    bits = _mm256_max_epi32(bits, _mm256_shuffle_epi32(bits, 0x4E));
    return _mm256_max_epi32(bits, _mm256_shuffle_epi32(bits, 0xB1));
}

/* Gives a group that has its codes the sums that weights with this bias need. */
CUBEMMI_AVX2 void cubemmi_avx2_sum_codes(cubemmi_byte_group *group, __m256i codes, uint32_t scale, int bias) {
    const __m256i eights = _mm256_sad_epu8(_mm256_xor_si256(codes, _mm256_set1_epi8(-128)), _mm256_setzero_si256());
    const __m256i halves = _mm256_add_epi32(eights, _mm256_shuffle_epi32(eights, 0x4E));
    const int first = _mm256_extract_epi32(halves, 0) - 128 * CUBEMMI_HALF_GROUP,
              second = _mm256_extract_epi32(halves, 4) - 128 * CUBEMMI_HALF_GROUP;
    const int sums[3] = {first + second, first, second};
    memcpy(group->codes, &codes, sizeof codes);
    memcpy(&group->scale, &scale, sizeof scale); /* -ffast-math could drop a float's NaN */
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 3; i++) group->sums[i] = bias ? (uint32_t)(-bias * sums[i]) : cubemmi_bits_of((float)sums[i]);
}

/* A group that is too small or not finite gets zeros, and a scale of NaN that marks every sum it is in. With no
 * `values`, the groups have their codes and scales already. */
static CUBEMMI_TARGET_AVX2 void cubemmi_avx2_quantize(const float *values, int count, int bias,
                                                      cubemmi_byte_group *groups) {
    for (int i = 0; !values && i < count; i++)
        cubemmi_avx2_sum_codes(&groups[i], _mm256_loadu_si256((const __m256i *)(const void *)groups[i].codes),
                               cubemmi_bits_of(groups[i].scale), bias);
    for (; values && count > 0; count--, groups++, values += CUBEMMI_GROUP) {
        const __m256i peaks = cubemmi_avx2_find_peak(values);
        const int peak = _mm256_extract_epi32(peaks, 0);
        if (peak < CUBEMMI_LEAST_PEAK || peak > CUBEMMI_LARGEST_PEAK) {
            cubemmi_avx2_sum_codes(groups, _mm256_setzero_si256(), peak ? 0x7FC00000 : 0, bias);
            continue;
        }
        const __m256 scale = cubemmi_avx2_divide(_mm256_castsi256_ps(peaks), _mm256_set1_ps(127));
        __m256i words[4];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 4; i++)
            words[i] = _mm256_cvtps_epi32(cubemmi_avx2_divide(_mm256_loadu_ps(values + 8 * i), scale));
        const __m256i mixed =
            _mm256_packs_epi16(_mm256_packs_epi32(words[0], words[1]), _mm256_packs_epi32(words[2], words[3]));
        cubemmi_avx2_sum_codes(groups, _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)),
                               cubemmi_bits_of(_mm256_cvtss_f32(scale)), bias);
    }
}

/* Makes panels of codes from rows of bytes that cross the lines, four whole rows at a time. */
static CUBEMMI_TARGET_AVX2 void cubemmi_avx2_interleave_rows(const char *row, int64_t stride, int depth, int cols,
                                                             const cubemmi_panels *panels) {
    const cubemmi_panels own = *panels; /* which the stores cannot be taken to change */
    for (int k = 0; k < depth; k += 4, row = cubemmi_advance(row, 4 * stride)) {
        char *panel = own.words + k / 4 * own.width;
        for (int col = 0; col < cols; col += own.cols, panel += own.stride) {
            cubemmi_prefetch_lines((uintptr_t)row + (uintptr_t)(8 * stride + col), (uintptr_t)stride, 4);
            for (int i = 0; i < own.cols; i += 8) {
                const int count = cubemmi_min(cols - col - i, 8);
                const __m256 words =
                    count == 8  ? cubemmi_avx2_load_across(CUBEMM_I8, CUBEMM_I8, row + col + i, 8, stride, 4)
                    : count > 0 ? cubemmi_avx2_load_across(CUBEMM_I8, CUBEMM_I8, row + col + i, count, stride, 4)
                                : _mm256_setzero_ps();
                cubemmi_avx2_store(CUBEMM_I32, panel + 4 * i, words, 8);
            }
        }
    }
}
#endif
