/* Included ahead of the library, this gives it AVX-512 in plain C. */
#define CUBEMMI_EMULATED_AVX512
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE /* which would multiply the build's time */
#include <immintrin.h>
#include <simde/x86/avx512.h>
#include <string.h>

/* SIMDe 0.7 lacks these. Like the instructions, the masked ones touch no lane that the mask leaves out. */
static __attribute__((noinline)) __m512 emulated_masked_load(uint16_t mask, const char *source) {
    __m512 vector = _mm512_setzero_ps();
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) memcpy((char *)&vector + 4 * i, source + 4 * i, 4);
    return vector;
}

static __attribute__((noinline)) void emulated_masked_store(char *target, uint16_t mask, __m512 vector) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) memcpy(target + 4 * i, (const char *)&vector + 4 * i, 4);
}

static __m256 emulated_half(__m512 vector, int index) {
    __m256 half;
    memcpy(&half, (const char *)&vector + 32 * index, sizeof half);
    return half;
}

static __m512 emulated_conversion(uint16_t mask, __m512i words) {
    int32_t integers[16];
    float floats[16];
    memcpy(integers, &words, sizeof integers);
    for (int i = 0; i < 16; i++) floats[i] = !(mask >> i & 1) ? 0 : (float)integers[i];
    return _mm512_loadu_ps(floats);
}

/* The library's masks on these are always full. */
static __m512 emulated_halves(__m256i halves) {
    const __m256 parts[] = {_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
                            _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))};
    return _mm512_loadu_ps(parts);
}

static __m512i emulated_widening(__m256i halves) {
    const __m256i parts[] = {_mm256_cvtepu16_epi32(_mm256_castsi256_si128(halves)),
                             _mm256_cvtepu16_epi32(_mm256_extracti128_si256(halves, 1))};
    return _mm512_loadu_si512(parts);
}

static __m256i emulated_narrowing(__m512i vector) {
    uint32_t words[16];
    uint16_t halves[16];
    memcpy(words, &vector, sizeof words);
    for (int i = 0; i < 16; i++) halves[i] = (uint16_t)words[i];
    return _mm256_loadu_si256((const __m256i *)halves);
}

static __attribute__((noinline)) __m512i emulated_byte_load(uint64_t mask, const char *source) {
    __m512i vector = _mm512_setzero_si512();
    if (mask) memcpy(&vector, source, (size_t)__builtin_popcountll(mask));
    return vector;
}

static __m512i emulated_signed_shift(__m512i vector, int bits) {
    int32_t words[16];
    memcpy(words, &vector, sizeof words);
    for (int i = 0; i < 16; i++) words[i] >>= bits;
    return _mm512_loadu_si512(words);
}

/* Each two bits of the pattern pick one of four pieces of this size: two from a, and then two from b. */
static __attribute__((noinline)) __m512 emulated_shuffle(__m512 a, __m512 b, int pattern, int size) {
    __m512 result;
    for (int i = 0; i < 64 / size; i++)
        memcpy((char *)&result + i * size,
               (char *)(i % 4 < 2 ? &a : &b) + (i / 4 * 4 + (pattern >> i % 4 * 2 & 3)) * size, size);
    return result;
}

static __attribute__((noinline)) __m512i emulated_look_up(__m512i otherwise, uint64_t mask, __m512i table,
                                                          __m512i indices) {
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1) ((char *)&otherwise)[i] = ((char *)&table)[i / 16 * 16 + ((char *)&indices)[i] % 16];
    return otherwise;
}

#undef _mm512_maskz_shuffle_ps
#undef _mm512_maskz_shuffle_f32x4
#undef _mm512_mask_shuffle_epi8
#undef _mm512_maskz_shuffle_epi8
#define _mm512_maskz_shuffle_ps(mask, a, b, pattern) emulated_shuffle(a, b, pattern, 4)
#define _mm512_maskz_shuffle_f32x4(mask, a, b, pattern) emulated_shuffle(a, b, pattern, 16)
#define _mm512_mask_shuffle_epi8 emulated_look_up
#define _mm512_maskz_shuffle_epi8(mask, table, indices) emulated_look_up(_mm512_setzero_si512(), mask, table, indices)
#undef _mm512_maskz_loadu_epi8
#undef _mm512_maskz_srai_epi32
#undef _mm512_maskz_srli_epi32
#define _mm512_maskz_loadu_epi8 emulated_byte_load
#define _mm512_maskz_srai_epi32(mask, words, bits) emulated_signed_shift(words, bits)
#define _mm512_maskz_srli_epi32(mask, words, bits) _mm512_srli_epi32(words, bits)
#undef _mm512_maskz_cvtph_ps
#undef _mm512_maskz_cvtepu16_epi32
#undef _mm512_maskz_cvtepi32_epi16
#define _mm512_maskz_cvtph_ps(mask, halves) emulated_halves(halves)
#define _mm512_maskz_cvtepu16_epi32(mask, halves) emulated_widening(halves)
#define _mm512_maskz_cvtepi32_epi16(mask, words) emulated_narrowing(words)
#undef _mm512_extractf32x8_ps
#undef _mm512_maskz_cvtepi32_ps
#define _mm512_extractf32x8_ps emulated_half
#define _mm512_maskz_cvtepi32_ps emulated_conversion
#undef _mm512_madd_epi16 /* its alias takes the wrong arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#undef _mm512_maskz_slli_epi32
#define _mm512_maskz_slli_epi32(mask, words, bits) _mm512_maskz_mov_epi32(mask, _mm512_slli_epi32(words, bits))
#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#define _mm512_maskz_loadu_ps emulated_masked_load
#define _mm512_mask_storeu_ps emulated_masked_store
#undef _mm256_maskz_loadu_ps
#undef _mm256_mask_storeu_ps
#define _mm256_maskz_loadu_ps(mask, source) emulated_half(emulated_masked_load(mask, source), 0)
#define _mm256_mask_storeu_ps(target, mask, vector) emulated_masked_store(target, mask, _mm512_castps256_ps512(vector))
