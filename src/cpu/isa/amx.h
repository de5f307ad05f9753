/* AMX: the operations of neon_mma.h. Four tiles hold 32 by 32 sums, and two more each hold a step of lhs and of rhs.
 *
 * An f32 is the sum of three bf16, and an f16 of two. A product takes the pairs of terms that can reach its last bit.
 * A word then pairs an element with the one 16 further along K, in both inputs, so that splitting shuffles nothing. */
#pragma once

#include "cpu/isa/amx_instructions.h"
#include "cpu/isa/avx512.h"
#include "cpu/tile/mma.h"

#if CUBEMMI_HAS_AMX
enum {
    CUBEMMI_AMX_ROWS = 16,
    CUBEMMI_AMX_ROW_BYTES = 64,
    CUBEMMI_AMX_TERM_BYTES = 2 * CUBEMMI_AMX_ROWS * CUBEMMI_AMX_ROW_BYTES, /* in a step of either input */
    CUBEMMI_AMX_UNSTAGED_COLS = 128                                        /* do not repay a copy of lhs */
};

CUBEMMI_AVX512 __m512 cubemmi_avx512_load_bytes(const char *source, int bytes) {
    const uint64_t mask = bytes >= 64 ? UINT64_MAX : ((uint64_t)1 << cubemmi_max(bytes, 0)) - 1;
    return _mm512_castsi512_ps(_mm512_maskz_loadu_epi8(mask, source));
}

CUBEMMI_AVX512 __m512 cubemmi_amx_least_ranks(cubemm_type type, __m512 least, __m512 floats) {
    const __m512i bits = _mm512_castps_si512(floats), ones = _mm512_set1_epi32(-1), old = _mm512_castps_si512(least);
    return _mm512_castsi512_ps(
        type == CUBEMM_F32
            ? _mm512_maskz_min_epu32(UINT16_MAX, old, _mm512_add_epi32(_mm512_add_epi32(bits, bits), ones))
            : _mm512_min_epu16(old, _mm512_add_epi16(_mm512_add_epi16(bits, bits), ones)));
}

CUBEMMI_AVX512 __m512 cubemmi_amx_greatest_doubled(__m512 greatest, __m512 floats) {
    const __m512i bits = _mm512_castps_si512(floats);
    return _mm512_castsi512_ps(
        _mm512_maskz_max_epu32(UINT16_MAX, _mm512_castps_si512(greatest), _mm512_add_epi32(bits, bits)));
}

CUBEMMI_AVX512 bool cubemmi_amx_rounds_to_nearest(void) {
    return _MM_GET_ROUNDING_MODE() == _MM_ROUND_NEAREST;
}

CUBEMMI_AVX512 __m512i cubemmi_amx_high_halves(__m512i words) {
    return _mm512_and_si512(words, _mm512_set1_epi32(-65536));
}

CUBEMMI_AVX512 __m512i cubemmi_amx_nearest_term(__m512i floats) {
    return cubemmi_amx_high_halves(_mm512_add_epi32(floats, _mm512_set1_epi32(0x8000)));
}

/* The lanes whose first term shows that they can be split. */
CUBEMMI_AVX512 __mmask16 cubemmi_amx_can_split(__m512i first) {
    const __m512i above =
        _mm512_sub_epi32(_mm512_add_epi32(first, first), _mm512_set1_epi32(CUBEMMI_LEAST_SPLIT << 24));
    return _mm512_cmple_epu32_mask(
        above, _mm512_set1_epi32((int)((uint32_t)(CUBEMMI_MOST_SPLIT - CUBEMMI_LEAST_SPLIT) << 24)));
}

/* A value that is not split has, in place of a second term, what its first lacks of its bits. */
CUBEMMI_AVX512 void cubemmi_amx_split(__m512 floats, int count, __m512i *terms) {
    const __m512i bits = _mm512_castps_si512(floats), first = cubemmi_amx_nearest_term(bits);
    terms[0] = first;
    terms[1] = terms[2] = _mm512_maskz_slli_epi32(UINT16_MAX, bits, 16);
    if (count == 1) return;
    const __mmask16 splits = cubemmi_amx_can_split(first);
    const __m512 rest = _mm512_sub_ps(_mm512_castsi512_ps(_mm512_maskz_mov_epi32(splits, bits)),
                                      _mm512_castsi512_ps(_mm512_maskz_mov_epi32(splits, first)));
    const __m512i second = cubemmi_amx_nearest_term(_mm512_castps_si512(rest));
    terms[1] = _mm512_mask_mov_epi32(terms[1], splits, second);
    terms[2] = _mm512_castps_si512(_mm512_sub_ps(rest, _mm512_castsi512_ps(second)));
}

/* Stores `kept` terms of two vectors, as pairs. */
CUBEMMI_AVX512 void cubemmi_amx_store_terms(__m512 low, __m512 high, int count, int kept, char *first, char *third) {
    __m512i lows[3], highs[3];
    cubemmi_amx_split(low, count, lows);
    cubemmi_amx_split(high, count, highs);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 3; i++)
        if (i < kept)
            _mm512_storeu_si512(i == 2 ? third : first + i * CUBEMMI_AMX_TERM_BYTES,
                                _mm512_or_si512(_mm512_maskz_srli_epi32(UINT16_MAX, lows[i], 16), highs[i]));
}

CUBEMMI_FOLDED int64_t cubemmi_amx_place_of_term(const cubemmi_unit_form *form, int steps, int step, int term) {
    const int64_t step_bytes = cubemmi_step_bytes(form);
    return term == 2 ? steps * step_bytes + step * CUBEMMI_AMX_TERM_BYTES
                     : step * step_bytes + term * CUBEMMI_AMX_TERM_BYTES;
}

CUBEMMI_AVX512 void cubemmi_amx_arrange_steps(const cubemmi_unit_form *form, char *panel, int steps) {
    const int count = form->terms.rhs;
    for (int step = 0; count && step < steps; step++) {
        char *const first = panel + cubemmi_amx_place_of_term(form, steps, step, 0);
        char *const third = count == 3 ? panel + cubemmi_amx_place_of_term(form, steps, step, 2) : first;
        for (int at = 0; at < CUBEMMI_AMX_TERM_BYTES; at += CUBEMMI_AMX_ROW_BYTES)
            cubemmi_amx_store_terms(cubemmi_avx512_load(CUBEMM_F32, first + at, 16),
                                    cubemmi_avx512_load(CUBEMM_F32, first + at + CUBEMMI_AMX_TERM_BYTES, 16), count,
                                    cubemmi_max(count, 2), first + at, third + at);
    }
}

CUBEMMI_AVX512 __m512i cubemmi_amx_load_term(const cubemmi_unit_form *form, const char *panel, int steps, int k,
                                             int col, int term) {
    const int within = k % 32, word = form->terms.rhs ? within % 16 : within / 2;
    const __m512i pairs = _mm512_loadu_si512(panel + cubemmi_amx_place_of_term(form, steps, k / 32, term) +
                                             word * 2 * CUBEMMI_AMX_ROW_BYTES + col * 4);
    return (form->terms.rhs ? within / 16 : within % 2) ? cubemmi_amx_high_halves(pairs)
                                                        : _mm512_maskz_slli_epi32(UINT16_MAX, pairs, 16);
}

CUBEMMI_AVX512 __m512 cubemmi_amx_restore(const cubemmi_unit_form *form, const char *panel, int steps, int k, int col) {
    const __m512i first = cubemmi_amx_load_term(form, panel, steps, k, col, 0);
    if (!form->terms.rhs) return _mm512_castsi512_ps(first);
    const __m512i second = cubemmi_amx_load_term(form, panel, steps, k, col, 1);
    const __m512 unsplit =
        _mm512_castsi512_ps(_mm512_add_epi32(first, _mm512_maskz_srai_epi32(UINT16_MAX, second, 16)));
    if (form->terms.rhs == 1) return unsplit;
    const __mmask16 splits = cubemmi_amx_can_split(first);
    __m512 sum = _mm512_add_ps(_mm512_castsi512_ps(_mm512_maskz_mov_epi32(splits, first)),
                               _mm512_castsi512_ps(_mm512_maskz_mov_epi32(splits, second)));
    if (form->terms.rhs == 3)
        sum = _mm512_add_ps(sum, _mm512_castsi512_ps(cubemmi_amx_load_term(form, panel, steps, k, col, 2)));
    return _mm512_mask_mov_ps(unsplit, splits, sum);
}

CUBEMMI_AVX512 void cubemmi_amx_stage_strip(const cubemmi_unit_form *form, cubemmi_lhs_strip *strip, int bytes,
                                            int cols, char *room) {
    const int count = form->terms.lhs, each = (count ? 2 : 1) * CUBEMMI_AMX_ROW_BYTES;
    strip->step = CUBEMMI_AMX_ROW_BYTES;
    if (!count && cols <= CUBEMMI_AMX_UNSTAGED_COLS && strip->rows % CUBEMMI_AMX_ROWS == 0 && bytes % each == 0) return;
    const int64_t step = cubemmi_max(count, 1) * CUBEMMI_AMX_TERM_BYTES;
    for (int row = 0; row < strip->rows; row++) {
        const char *source = strip->data + row * strip->stride;
        char *target = room + row * CUBEMMI_AMX_ROW_BYTES;
        for (int left = bytes; left > 0; left -= each, source = cubemmi_advance(source, each), target += step) {
            const __m512 low = cubemmi_avx512_load_bytes(source, left);
            if (count)
                cubemmi_amx_store_terms(low, cubemmi_avx512_load_bytes(cubemmi_advance(source, 64), left - 64), count,
                                        count, target, target + (count - 1) * CUBEMMI_AMX_TERM_BYTES);
            else
                cubemmi_avx512_store(CUBEMM_I32, target, low, 16);
        }
    }
    strip->data = room;
    strip->stride = CUBEMMI_AMX_ROW_BYTES;
    strip->step = step;
}

/* One term of lhs by one of rhs, which it may have to load. It leaves out the tiles that an edge lacks. */
CUBEMMI_FOLDED void cubemmi_amx_step(cubemm_type lhs_type, cubemm_type rhs_type, const char *lhs, int64_t stride,
                                     const char *rhs, bool is_high, bool is_wide) {
    CUBEMMI_AMX_LOAD(4, lhs, stride);
    if (rhs) CUBEMMI_AMX_LOAD_ONCE(6, rhs, 2 * CUBEMMI_AMX_ROW_BYTES);
    CUBEMMI_AMX_MULTIPLY(lhs_type, rhs_type, 0, 4, 6);
    if (is_wide && rhs) CUBEMMI_AMX_LOAD_ONCE(7, rhs + CUBEMMI_AMX_ROW_BYTES, 2 * CUBEMMI_AMX_ROW_BYTES);
    if (is_wide) CUBEMMI_AMX_MULTIPLY(lhs_type, rhs_type, 1, 4, 7);
    if (!is_high) return;
    CUBEMMI_AMX_LOAD(5, lhs + CUBEMMI_AMX_ROWS * stride, stride);
    CUBEMMI_AMX_MULTIPLY(lhs_type, rhs_type, 2, 5, 6);
    if (is_wide) CUBEMMI_AMX_MULTIPLY(lhs_type, rhs_type, 3, 5, 7);
}

static void cubemmi_amx_multiply(const cubemmi_unit_form *given, const cubemmi_lhs_strip *staged, const char *panel,
                                 int vectors, cubemmi_lookahead *ahead, char *sums, int64_t stride) {
    const cubemmi_unit_form form = *given; /* which the instructions cannot be taken to change */
    const cubemmi_lhs_strip strip = *staged;
    const bool is_high = strip.rows > CUBEMMI_AMX_ROWS, is_wide = vectors > 1;
    CUBEMMI_AMX_ZERO(0);
    CUBEMMI_AMX_ZERO(1);
    CUBEMMI_AMX_ZERO(2);
    CUBEMMI_AMX_ZERO(3);
    for (int step = 0; step < strip.steps; step++) {
        for (int j = 0; j < cubemmi_max(form.terms.rhs, 1); j++) {
            const char *const rhs = panel + cubemmi_amx_place_of_term(&form, strip.steps, step, j);
            for (int i = 0; i < cubemmi_min(cubemmi_max(form.terms.lhs, 1), 3 - j); i++) {
                cubemmi_amx_step(form.lhs, form.rhs, strip.data + step * strip.step + i * CUBEMMI_AMX_TERM_BYTES,
                                 strip.stride, i ? NULL : rhs, is_high, is_wide);
                (void)cubemmi_look_ahead(&ahead[0]);
                (void)cubemmi_look_ahead(&ahead[1]);
            }
        }
    }
    CUBEMMI_AMX_STORE(0, sums, stride);
    if (is_wide) CUBEMMI_AMX_STORE(1, sums + CUBEMMI_AMX_ROW_BYTES, stride);
    if (is_high) CUBEMMI_AMX_STORE(2, sums + CUBEMMI_AMX_ROWS * stride, stride);
    if (is_high && is_wide) CUBEMMI_AMX_STORE(3, sums + CUBEMMI_AMX_ROWS * stride + CUBEMMI_AMX_ROW_BYTES, stride);
}

#define CUBEMMI_TARGET_AMX CUBEMMI_TARGET_AVX512
#define CUBEMMI_ISA(name) cubemmi_avx512_##name
#define CUBEMMI_UNIT(name) cubemmi_amx_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AMX
#include "cpu/tile/mma.inc"

#define CUBEMMI_DEFINE_SPLIT(lhs, rhs)                                                                      \
    CUBEMMI_AVX512 void cubemmi_amx_split##lhs##rhs(cubemm_type type, cubemm_type staged, cubemm_size tile, \
                                                    const cubemmi_tile_args *args) {                        \
        const cubemmi_unit_form form = {staged, type, {lhs, rhs}, tile};                                    \
        cubemmi_amx_multiply_strips(&form, args);                                                           \
    }
CUBEMMI_DEFINE_SPLIT(1, 1)
CUBEMMI_DEFINE_SPLIT(2, 2)
CUBEMMI_DEFINE_SPLIT(3, 1)
CUBEMMI_DEFINE_SPLIT(3, 2)
CUBEMMI_DEFINE_SPLIT(3, 3)
#undef CUBEMMI_DEFINE_SPLIT

static CUBEMMI_MAYBE_UNUSED const cubemmi_mma_unit cubemmi_amx_unit = {2, cubemmi_amx_arrange, cubemmi_amx_is_granted};
#endif
