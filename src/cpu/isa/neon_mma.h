/* Arm's matrix instructions for bytes and bf16: what mma.inc needs of a unit.
 *
 * Each multiplies two rows by two columns, over 8 bytes of K, and a vector holds either pair. 24 of them make a step of
 * 12 rows by 8 columns. */
#pragma once

#include "cpu/isa/neon.h"
#include "cpu/tile/mma.h"

#if CUBEMMI_HAS_NEON
enum { CUBEMMI_ROW_PAIRS = 6, CUBEMMI_COLUMN_PAIRS = 4, CUBEMMI_STEPS_PER_LOOK = 16 };

/* The lesser of each lane and the rank of a float, or with bf16 of each half. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_mma_least_ranks(cubemm_type type, uint32x4_t least, uint32x4_t floats) {
    const uint16x8_t halves = (uint16x8_t)floats;
    if (type == CUBEMM_F32) return vminq_u32(least, vsubq_u32(vaddq_u32(floats, floats), vdupq_n_u32(1)));
    return (uint32x4_t)vminq_u16((uint16x8_t)least, vsubq_u16(vaddq_u16(halves, halves), vdupq_n_u16(1)));
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_mma_greatest_doubled(uint32x4_t greatest, uint32x4_t floats) {
    return vmaxq_u32(greatest, vaddq_u32(floats, floats));
}

CUBEMMI_FOLDED bool cubemmi_neon_mma_rounds_to_nearest(void) {
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return (control >> 22 & 3) == 0;
}

/* Puts a panel's rows of words, which fill whole steps, in the instruction's order. */
CUBEMMI_FOLDED void cubemmi_neon_mma_arrange_steps(const cubemmi_unit_form *form, char *panel, int steps) {
    (void)form;
    for (uint32x4_t *words = (uint32x4_t *)(void *)panel; steps > 0; steps--, words += CUBEMMI_COLUMN_PAIRS) {
        const uint32x4_t a = words[0], b = words[1], c = words[2], d = words[3];
        words[0] = vzip1q_u32(a, c);
        words[1] = vzip2q_u32(a, c);
        words[2] = vzip1q_u32(b, d);
        words[3] = vzip2q_u32(b, d);
    }
}

/* The floats that an arranged panel was packed from, at `k` and from column `col` on. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_mma_restore(const cubemmi_unit_form *form, const char *panel, int steps, int k,
                                                   int col) {
    const uint32x4_t *const words = (const uint32x4_t *)(const void *)panel + k / 4 * CUBEMMI_COLUMN_PAIRS + col / 2;
    const uint32x4_t pairs = k & 2 ? vuzp2q_u32(words[0], words[1]) : vuzp1q_u32(words[0], words[1]);
    (void)form, (void)steps;
    return k & 1 ? vandq_u32(pairs, vdupq_n_u32(0xFFFF0000)) : vshlq_n_u32(pairs, 16);
}

/* Readies a strip whose rows are `bytes` long, for so many columns. Rows that are missing repeat the last. */
CUBEMMI_FOLDED void cubemmi_neon_mma_stage_strip(const cubemmi_unit_form *form, cubemmi_lhs_strip *strip, int bytes,
                                                 int cols, char *room) {
    (void)form, (void)cols;
    for (int pair = 0; pair < CUBEMMI_ROW_PAIRS; pair++) {
        const char *const upper = strip->data + cubemmi_min(2 * pair, strip->rows - 1) * strip->stride;
        const char *const lower = strip->data + cubemmi_min(2 * pair + 1, strip->rows - 1) * strip->stride;
        uint64x2_t *target = (uint64x2_t *)(void *)room + pair;
        for (int at = 0; at < bytes; at += 16, target += 2 * CUBEMMI_ROW_PAIRS) {
            const uint64x2_t a = (uint64x2_t)cubemmi_neon_load_bytes(upper + at, cubemmi_min(bytes - at, 16)),
                             b = (uint64x2_t)cubemmi_neon_load_bytes(lower + at, cubemmi_min(bytes - at, 16));
            target[0] = vzip1q_u64(a, b);
            target[CUBEMMI_ROW_PAIRS] = vzip2q_u64(a, b);
        }
    }
    strip->data = room;
}

/* Only unsigned bytes can multiply signed ones, so for the reverse the sums come out transposed. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_mma_accumulate(cubemm_type lhs, cubemm_type rhs, uint32x4_t a, uint32x4_t b,
                                                      uint32x4_t c) {
    if (lhs == CUBEMM_BF16)
        CUBEMMI_NEON_ACCUMULATE("0x6E40EC00", c, a, b); /* bfmmla */
    else if (lhs == rhs && lhs == CUBEMM_I8)
        CUBEMMI_NEON_ACCUMULATE("0x4E80A400", c, a, b); /* smmla */
    else if (lhs == rhs)
        CUBEMMI_NEON_ACCUMULATE("0x6E80A400", c, a, b); /* ummla */
    else
        CUBEMMI_NEON_ACCUMULATE("0x4E80AC00", c, lhs == CUBEMM_U8 ? a : b, lhs == CUBEMM_U8 ? b : a); /* usmmla */
    return c;
}

CUBEMMI_FOLDED void cubemmi_neon_mma_tile(cubemm_type lhs, cubemm_type rhs, int pairs, const cubemmi_lhs_strip *strip,
                                          const char *panel, int vectors, cubemmi_lookahead *ahead, char *target,
                                          int64_t stride) {
    const char *rows = strip->data;
    uint32x4_t sums[CUBEMMI_ROW_PAIRS][CUBEMMI_COLUMN_PAIRS], columns[CUBEMMI_COLUMN_PAIRS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < pairs * CUBEMMI_COLUMN_PAIRS; i++) sums[i / 4][i % 4] = cubemmi_neon_zero();
    for (int left = strip->steps; left > 0; left -= CUBEMMI_STEPS_PER_LOOK) {
        (void)cubemmi_look_ahead(&ahead[0]);
        (void)cubemmi_look_ahead(&ahead[1]);
        for (int run = cubemmi_min(left, CUBEMMI_STEPS_PER_LOOK); run > 0; run--) {
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < CUBEMMI_COLUMN_PAIRS; j++) columns[j] = cubemmi_neon_load_here(panel + 16 * j);
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < pairs; i++) {
                const uint32x4_t pair = cubemmi_neon_load_here(rows + 16 * i);
                CUBEMMI_CPU_UNROLL
                for (int j = 0; j < CUBEMMI_COLUMN_PAIRS; j++)
                    sums[i][j] = cubemmi_neon_mma_accumulate(lhs, rhs, pair, columns[j], sums[i][j]);
            }
            rows = cubemmi_advance(rows, 16 * CUBEMMI_ROW_PAIRS);
            panel = cubemmi_advance(panel, 16 * CUBEMMI_COLUMN_PAIRS);
        }
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4 * pairs; i++) {
        const int row = i / 2, vector = i % 2;
        const uint32x4_t a = sums[row / 2][2 * vector], b = sums[row / 2][2 * vector + 1];
        const uint64x2_t x = (uint64x2_t)a, y = (uint64x2_t)b;
        const uint32x4_t words = lhs == CUBEMM_I8 && rhs == CUBEMM_U8
                                     ? (row % 2 ? vuzp2q_u32(a, b) : vuzp1q_u32(a, b))
                                     : (uint32x4_t)(row % 2 ? vzip2q_u64(x, y) : vzip1q_u64(x, y));
        if (vector < vectors) cubemmi_neon_store(CUBEMM_I32, target + row * stride + 16 * vector, words, 4);
    }
}

/* Stores the sums of a strip by a panel, as rows of so many vectors, and meanwhile follows two lookaheads. */
static void cubemmi_neon_mma_multiply(const cubemmi_unit_form *form, const cubemmi_lhs_strip *strip, const char *panel,
                                      int vectors, cubemmi_lookahead *ahead, char *sums, int64_t stride) {
#define CUBEMMI_MULTIPLY_IF(L, R)                                                                                \
    if (CUBEMMI_BUILDS_##L && form->lhs == CUBEMM_##L && form->rhs == CUBEMM_##R) {                              \
        if (strip->rows > 8)                                                                                     \
            cubemmi_neon_mma_tile(CUBEMM_##L, CUBEMM_##R, CUBEMMI_ROW_PAIRS, strip, panel, vectors, ahead, sums, \
                                  stride);                                                                       \
        else                                                                                                     \
            cubemmi_neon_mma_tile(CUBEMM_##L, CUBEMM_##R, 4, strip, panel, vectors, ahead, sums, stride);        \
    }
    CUBEMMI_MULTIPLY_IF(BF16, BF16)
    CUBEMMI_MULTIPLY_IF(I8, I8)
    CUBEMMI_MULTIPLY_IF(U8, U8)
    CUBEMMI_MULTIPLY_IF(I8, U8)
    CUBEMMI_MULTIPLY_IF(U8, I8)
#undef CUBEMMI_MULTIPLY_IF
}

#define CUBEMMI_TARGET_NEON_I8MM
#define CUBEMMI_TARGET_NEON_BF16
#define CUBEMMI_ISA(name) cubemmi_neon_##name
#define CUBEMMI_UNIT(name) cubemmi_neon_mma_##name
#define CUBEMMI_WITH_ISA
#include "cpu/tile/mma.inc"
#define cubemmi_neon_i8mm_mma cubemmi_neon_mma_mma
#define cubemmi_neon_bf16_mma cubemmi_neon_mma_mma

static CUBEMMI_MAYBE_UNUSED const cubemmi_mma_unit cubemmi_neon_unit = {5, cubemmi_neon_mma_arrange, NULL};
#endif
