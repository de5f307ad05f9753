/* AVX-512's dot product of pairs of bf16. It is two fused multiply-adds, but it takes subnormal inputs for zero,
 * flushes subnormal sums, and rounds to nearest whatever the mode. Where that could show, real multiply-adds do the
 * same work. Elsewhere both give the same bits, so it does not matter how a product is cut into blocks. */
#pragma once

#include "cpu/isa/avx2.h"
#include "cpu/isa/avx512.h"

#if CUBEMMI_HAS_AVX512
#define CUBEMMI_TARGET_AVX512_BF16 CUBEMMI_WITH_AVX512(",avx512bf16")

CUBEMMI_FOLDED CUBEMMI_TARGET_AVX512_BF16 __m512 cubemmi_avx512_bf16_accumulate(cubemm_type staged, __m512 a, __m512 b,
                                                                                __m512 c) {
    __m512bh x, y; /* MSVC casts no vectors */
    (void)staged;
    memcpy(&x, &a, sizeof x);
    memcpy(&y, &b, sizeof y);
    return cubemmi_avx512_pin(_mm512_dpbf16_ps(c, x, y));
}

#define CUBEMMI_ISA(name) cubemmi_avx512_##name
#define CUBEMMI_ISA_TILE(name) cubemmi_avx512_bf16_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX512_BF16
#include "cpu/tile/instance.inc"

CUBEMMI_AVX512 __m512 cubemmi_avx512_one_of_pairs(__m512 pairs, bool second) {
    const __m512i bits = _mm512_castps_si512(pairs);
    return _mm512_castsi512_ps(second ? _mm512_and_si512(bits, _mm512_set1_epi32(-65536))
                                      : _mm512_maskz_slli_epi32(0xFFFF, bits, 16));
}

/* In the instruction's order. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_unflushed_accumulate(cubemm_type staged, __m512 a, __m512 b, __m512 c) {
    (void)staged;
    c = cubemmi_avx512_accumulate(CUBEMM_F32, cubemmi_avx512_one_of_pairs(a, true),
                                  cubemmi_avx512_one_of_pairs(b, true), c);
    return cubemmi_avx512_accumulate(CUBEMM_F32, cubemmi_avx512_one_of_pairs(a, false),
                                     cubemmi_avx512_one_of_pairs(b, false), c);
}

#define CUBEMMI_ISA(name) cubemmi_avx512_##name
#define CUBEMMI_ISA_TILE(name) cubemmi_avx512_unflushed_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX512
#include "cpu/tile/instance.inc"

/* It is seldom needed, so it has only the tile that is one vector wide. */
static CUBEMMI_TARGET_AVX512 void cubemmi_avx512_multiply_unflushed(const cubemmi_tile_args *args) {
    const int lanes = cubemmi_avx512_lanes(CUBEMM_F32), panel_cols = CUBEMMI_MAX_TILE_VECTORS * lanes;
    for (int col = 0; col < args->cols; col += lanes) {
        const char *const rhs = args->rhs + col / panel_cols * args->rhs_tile_stride + col % panel_cols * 4;
        cubemmi_tile_run strip = {0, 0, 0, col, cubemmi_min(args->cols - col, lanes), rhs};
        while (cubemmi_next_run(&strip, args->rows, CUBEMMI_MAX_TILE_ROWS))
            cubemmi_avx512_unflushed_register_run(CUBEMM_BF16, args, &strip, CUBEMMI_MAX_TILE_ROWS, 1, true);
    }
}

/* Doubling drops each sign, and one less than that makes zeros the greatest. */
CUBEMMI_AVX512 __m512i cubemmi_avx512_load_ranks(const char *source, int count) {
    const __m512i bits = _mm512_castps_si512(cubemmi_avx512_load(CUBEMM_I32, source, count));
    return _mm512_add_epi16(_mm512_add_epi16(bits, bits), _mm512_set1_epi16(-1));
}

/* Of four vectors, so that the loop does not wait for each minimum in turn. */
CUBEMMI_AVX512 __m512i cubemmi_avx512_least_ranks(const char *source) {
    return _mm512_min_epu16(
        _mm512_min_epu16(cubemmi_avx512_load_ranks(source, 16), cubemmi_avx512_load_ranks(source + 64, 16)),
        _mm512_min_epu16(cubemmi_avx512_load_ranks(source + 128, 16), cubemmi_avx512_load_ranks(source + 192, 16)));
}

static CUBEMMI_TARGET_AVX512 int cubemmi_avx512_least_exponent(const char *words, int64_t stride, int rows, int count) {
    const int lanes = cubemmi_avx512_lanes(CUBEMM_I32), whole = count / (4 * lanes) * (4 * lanes);
    __m512i least = _mm512_set1_epi16(-1);
    for (int row = 0; whole && row < rows; row++)
        for (int i = 0; i < whole; i += 4 * lanes)
            least = _mm512_min_epu16(least, cubemmi_avx512_least_ranks(words + row * stride + 4 * i));
    for (int i = whole; i < count; i += lanes)
        for (int row = 0; row < rows; row++)
            least = _mm512_min_epu16(
                least, cubemmi_avx512_load_ranks(words + row * stride + 4 * i, cubemmi_min(count - i, lanes)));
    const __m512 all = _mm512_castsi512_ps(least);
    const __m256i half = _mm256_min_epu16(_mm256_castps_si256(_mm512_extractf32x8_ps(all, 0)),
                                          _mm256_castps_si256(_mm512_extractf32x8_ps(all, 1)));
    const __m128i quarter = _mm_min_epu16(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    return ((_mm_cvtsi128_si32(_mm_minpos_epu16(quarter)) & 0xFFFF) + 1) >> 8;
}

/* If every product is a multiple of the least normal number, so is every sum. */
static bool cubemmi_avx512_bf16_is_exact(int lhs_exponent, int rhs_exponent) {
    const int last_bit = 127 + 7, least_normal = -126;
    return lhs_exponent > 0 && rhs_exponent > 0 && lhs_exponent + rhs_exponent - 2 * last_bit >= least_normal &&
           _MM_GET_ROUNDING_MODE() == _MM_ROUND_NEAREST;
}

static const cubemmi_flush_guard cubemmi_avx512_bf16_guard = {
    cubemmi_avx512_least_exponent, cubemmi_avx512_bf16_is_exact, cubemmi_avx512_multiply_unflushed};
#endif
