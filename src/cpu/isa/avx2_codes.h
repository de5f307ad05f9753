/* What codes.inc needs beyond the operations of tiles and activations, in AVX2. Lanes are 32-bit words. */
#pragma once

#include "cpu/isa/avx2_activation.h"
#include "cpu/isa/avx_vnni.h"
#include "cpu/tile/codes.h"

#if CUBEMMI_HAS_AVX2 && CUBEMMI_HAS_QUANTIZED
#define CUBEMMI_AVX2_WORDS(operation, a, b) _mm256_castsi256_ps(_mm256_##operation(_mm256_castps_si256(a), b))

CUBEMMI_AVX2 __m256 cubemmi_avx2_constant(uint32_t word) {
    return _mm256_castsi256_ps(_mm256_set1_epi32((int)word));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_shift_left(__m256 a, int bits) {
    return CUBEMMI_AVX2_WORDS(slli_epi32, a, bits);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_shift_right(__m256 a, int bits) {
    return CUBEMMI_AVX2_WORDS(srli_epi32, a, bits);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_bit_and(__m256 a, __m256 b) {
    return CUBEMMI_AVX2_WORDS(and_si256, a, _mm256_castps_si256(b));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_bit_or(__m256 a, __m256 b) {
    return CUBEMMI_AVX2_WORDS(or_si256, a, _mm256_castps_si256(b));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_bit_xor(__m256 a, __m256 b) {
    return CUBEMMI_AVX2_WORDS(xor_si256, a, _mm256_castps_si256(b));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_multiply_words(__m256 a, __m256 b) {
    return CUBEMMI_AVX2_WORDS(mullo_epi32, a, _mm256_castps_si256(b));
}

/* Each byte of `pattern` names the byte of the same word that takes its place, or is 0x80 for a zero. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_pick_bytes(__m256 a, uint32_t pattern) {
    const long long low = (long long)(pattern * UINT64_C(0x100000001) + UINT64_C(0x0404040400000000)),
                    high = (long long)((uint64_t)low + UINT64_C(0x0808080808080808));
    return CUBEMMI_AVX2_WORDS(shuffle_epi8, a, _mm256_setr_epi64x(low, high, low, high));
}

/* Each byte is an index into 16. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_look_up(const uint8_t *table, __m256 indices) {
    const __m128i entries = cubemmi_avx2_load_bytes((const char *)table, 16);
    return CUBEMMI_AVX2_WORDS(shuffle_epi8, cubemmi_avx2_join(entries, entries), _mm256_castps_si256(indices));
}

/* The top bit of each lane. */
CUBEMMI_AVX2 uint32_t cubemmi_avx2_signs(__m256 a) {
    return (uint32_t)_mm256_movemask_ps(a);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_to_floats(__m256 integers) {
    return _mm256_cvtepi32_ps(_mm256_castps_si256(integers));
}

/* From words whose high halves are zero. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_from_f16(__m256 words) {
    const __m256i bits = _mm256_castps_si256(words);
    return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1)));
}

/* Gives a vector for each of the four bytes of a word. An e4m3 goes by way of an f16 of 1/256 its value: its sign
 * extends into the top bit of that exponent, and adding 1 to its magnitude carries there only for NaN. */
CUBEMMI_AVX2 void cubemmi_avx2_widen_fp8(cubemm_type type, __m256 words, __m256 *values) {
    const __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const __m256i bytes =
        _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(_mm256_castps_si256(words), _mm256_broadcastsi128_si256(order)),
                                    _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i += 2) {
        __m256i halves = _mm256_cvtepi8_epi16(i ? _mm256_extracti128_si256(bytes, 1) : _mm256_castsi256_si128(bytes));
        halves = _mm256_slli_epi16(halves, type == CUBEMM_E4M3 ? 7 : 8);
        if (type == CUBEMM_E4M3)
            halves = _mm256_xor_si256(
                halves, _mm256_and_si256(_mm256_add_epi16(halves, _mm256_set1_epi16(0x80)), _mm256_set1_epi16(0x4000)));
        values[i] = _mm256_cvtph_ps(_mm256_castsi256_si128(halves));
        values[i + 1] = _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++)
        if (type == CUBEMM_E4M3) values[i] = _mm256_mul_ps(values[i], _mm256_set1_ps(256));
}

/* Adds to `sum` the products of `steps` words of unsigned codes and the signed bytes that follow one another from
 * `bytes`. Without VNNI, the instruction saturates pairs of products at 16 bits, and sums that stay there are cheaper.
 * So they are widened as late as the largest code allows, and codes above 7 bits go in two layers of 4. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_dot_bytes(cubemmi_unpacking format, bool has_dot, const __m256 *codes,
                                           const int8_t *bytes, int steps, __m256 sum) {
    if (has_dot) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < steps; i++)
            sum = cubemmi_avx_vnni_accumulate(CUBEMM_U8, codes[i], cubemmi_avx2_broadcast(CUBEMM_I32, bytes + 4 * i),
                                              sum);
        return sum;
    }
    const int largest = format.largest;
    const int layers = largest > 127 ? 2 : 1, run = cubemmi_min(layers == 2 || largest < 16 ? 8
                                                                : largest < 32              ? 4
                                                                : largest < 64              ? 2
                                                                                            : 1,
                                                                steps);
    __m256i total = _mm256_castps_si256(sum), shorts[2] = {total, total};
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < steps * layers; i++) {
        const int step = i / layers, layer = i % layers;
        __m256i factors = _mm256_castps_si256(codes[step]);
        if (layers == 2) factors = _mm256_and_si256(_mm256_srli_epi32(factors, 4 * layer), _mm256_set1_epi8(15));
        const __m256i products =
            _mm256_maddubs_epi16(factors, _mm256_castps_si256(cubemmi_avx2_broadcast(CUBEMM_I32, bytes + 4 * step)));
        shorts[layer] = step % run ? _mm256_add_epi16(shorts[layer], products) : products;
#if CUBEMMI_GNU
        __asm__("" : "+x"(shorts[layer])); /* or compilers reorder the additions, and spill every product */
#endif
        if (step % run == run - 1)
            total = _mm256_add_epi32(total, _mm256_madd_epi16(shorts[layer], _mm256_set1_epi16(layer ? 16 : 1)));
    }
    return _mm256_castsi256_ps(total);
}

/* Only bytes.inc needs the rest. These two take words below 2^31. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_greater_words(__m256 a, __m256 b) {
    return CUBEMMI_AVX2_WORDS(max_epi32, a, _mm256_castps_si256(b));
}

/* In every lane. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_greatest_word(__m256 a) {
    a = cubemmi_avx2_greater_words(a, _mm256_permute2f128_ps(a, a, 1));
    a = cubemmi_avx2_greater_words(a, _mm256_shuffle_ps(a, a, 0x4E));
    return cubemmi_avx2_greater_words(a, _mm256_shuffle_ps(a, a, 0xB1));
}

/* Rounds a group of floats to bytes. */
CUBEMMI_AVX2 void cubemmi_avx2_store_codes(int8_t *codes, const __m256 *floats) {
    const __m256i mixed =
        _mm256_packs_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(floats[0]), _mm256_cvtps_epi32(floats[1])),
                           _mm256_packs_epi32(_mm256_cvtps_epi32(floats[2]), _mm256_cvtps_epi32(floats[3])));
    _mm256_storeu_si256((__m256i *)(void *)codes,
                        _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

/* Of the codes in each half of a group. */
CUBEMMI_AVX2 void cubemmi_avx2_sum_halves(const int8_t *codes, int *sums) {
    const __m256i bytes =
        _mm256_xor_si256(_mm256_loadu_si256((const __m256i *)(const void *)codes), _mm256_set1_epi8(-128));
    const __m256i eights = _mm256_sad_epu8(bytes, _mm256_setzero_si256());
    const __m256i halves = _mm256_add_epi32(eights, _mm256_shuffle_epi32(eights, 0x4E));
    sums[0] = _mm256_extract_epi32(halves, 0) - 128 * CUBEMMI_HALF_GROUP;
    sums[1] = _mm256_extract_epi32(halves, 4) - 128 * CUBEMMI_HALF_GROUP;
}
#undef CUBEMMI_AVX2_WORDS

#define CUBEMMI_ISA(name) cubemmi_avx2_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX2
#define CUBEMMI_LOADS_BYTES
#define CUBEMMI_OPTIONAL_DOT
#include "cpu/tile/codes.inc"

CUBEMMI_AVX2 void cubemmi_avx_vnni_codes(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                         const cubemmi_tile_args *args) {
    (void)type, (void)staged, (void)tile;
    cubemmi_avx2_multiply_panels(args, true, true);
}
#endif
