#include "product.h"
#include <math.h>
#include <string.h>

/* Every loop here has a fixed length and no branch, so that compilers vectorise it. */
enum {
    ROWS = EMULATOR_TILE_ROWS,
    COLS = EMULATOR_PANEL_COLS,
    WORDS = EMULATOR_DEPTH_WORDS,
    MOST_IN_WORD = 4,
    COLS_AT_ONCE = 4
};

static inline float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float widen_f16(uint32_t half) {
    const float scaled = float_of((half & 0x7FFF) << 13) * 0x1p112F;
    uint32_t bits;
    memcpy(&bits, &scaled, sizeof bits);
    return float_of(bits | (half & 0x8000) << 16 | ((half & 0x7C00) == 0x7C00 ? 0x7F800000U : 0));
}

static inline float widen_fp8(uint32_t byte, cubemm_type type) {
    if (type == CUBEMM_E5M2) return widen_f16(byte << 8);
    return (byte & 0x7F) == 0x7F ? NAN : widen_f16((byte & 0x80) << 8 | (byte & 0x7F) << 7) * 256;
}

/* Element e of word i goes to values[e * count + i]. */
static inline void widen(float *restrict values, const uint32_t *restrict words, int count, cubemm_type type) {
    if (type == CUBEMM_F32) {
        for (int i = 0; i < count; i++) values[i] = float_of(words[i] & 0xFFFFE000);
    } else if (type == CUBEMM_BF16) {
        for (int i = 0; i < count; i++) values[i] = float_of(words[i] << 16);
        for (int i = 0; i < count; i++) values[count + i] = float_of(words[i] & 0xFFFF0000);
    } else if (type == CUBEMM_F16) {
        for (int i = 0; i < count; i++) values[i] = widen_f16(words[i]);
        for (int i = 0; i < count; i++) values[count + i] = widen_f16(words[i] >> 16);
    } else if (type == CUBEMM_E4M3 || type == CUBEMM_E5M2) {
        for (int e = 0; e < MOST_IN_WORD; e++)
            for (int i = 0; i < count; i++) values[e * count + i] = widen_fp8(words[i] >> 8 * e & 0xFF, type);
    } else {
        const int32_t sign = type == CUBEMM_I8 ? 0x80 : 0;
        for (int e = 0; e < MOST_IN_WORD; e++)
            for (int i = 0; i < count; i++)
                values[e * count + i] = (float)(((int32_t)(words[i] >> 8 * e & 0xFF) ^ sign) - sign);
    }
}

/* Each product is exact in f32, so fusing it or not gives the same bits. */
static inline void add_products(float (*restrict sums)[ROWS], const float *restrict lhs, const float *restrict rhs,
                                int in_word) {
    float held[COLS_AT_ONCE][ROWS];
    memcpy(held, sums, sizeof held);
    for (int word = 0; word < WORDS; word++) {
        for (int line = word; line < in_word * WORDS; line += WORDS) {
#pragma GCC unroll 4
            for (int n = 0; n < COLS_AT_ONCE; n++)
                for (int m = 0; m < ROWS; m++) held[n][m] += lhs[line * ROWS + m] * rhs[line * COLS + n];
        }
    }
    memcpy(sums, held, sizeof held);
}

void emulator_multiply(emulated_sums *sums, const emulated_lhs *lhs, const emulated_rhs *rhs, int panels,
                       cubemm_type lhs_type, cubemm_type rhs_type) {
    const bool integers = lhs_type == CUBEMM_I8 || lhs_type == CUBEMM_U8;
    const int in_word = MOST_IN_WORD / (int)cubemm_type_size(lhs_type);
    float left[MOST_IN_WORD * WORDS * ROWS], right[MOST_IN_WORD * WORDS * COLS];
    widen(left, (const uint32_t *)lhs, WORDS * ROWS, lhs_type);
    for (int panel = 0; panel < panels; panel++) {
        emulated_sums exact; /* 32 products of bytes stay below 2^24 */
        emulated_sums *const target = integers ? memset(&exact, 0, sizeof exact) : &sums[panel];
        widen(right, (const uint32_t *)&rhs[panel], WORDS * COLS, rhs_type);
        for (int n = 0; n < COLS; n += COLS_AT_ONCE) add_products(&target->f32[n], left, right + n, in_word);
        for (int n = 0; n < COLS && integers; n++)
            for (int m = 0; m < ROWS; m++) sums[panel].words[n][m] += (uint32_t)(int32_t)exact.f32[n][m];
    }
}

static inline double double_of(uint32_t low, uint32_t high) {
    const uint64_t bits = (uint64_t)high << 32 | low;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void emulator_multiply_f64(emulated_f64_sums *sums, const emulated_lhs *lhs, const emulated_rhs *rhs) {
    for (int word = 0; word < WORDS; word += 2) {
        double left[ROWS];
        for (int m = 0; m < ROWS; m++) left[m] = double_of(lhs->words[word][m], lhs->words[word + 1][m]);
        for (int n = 0; n < COLS; n++) {
            const double right = double_of(rhs->words[word][n], rhs->words[word + 1][n]);
            for (int m = 0; m < ROWS; m++) sums->f64[n][m] = fma(left[m], right, sums->f64[n][m]);
        }
    }
}
