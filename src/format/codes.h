/* One function for each format. It reads the run of 8 neighbours that starts at value `first`, a multiple of 8, of a
 * line that is aligned to `alignment` bytes: at least the format's own, and best a constant. It gives their codes,
 * which are exact in f16 and bf16 unless the type is wider, and returns what a block makes of them. */
#pragma once

#include "base/bits.h"
#include "format/table.h"

enum { CUBEMMI_RUN = 8 };

/* value = code * scale + offset. It holds for the aligned 32 values around the run, or 16 of Q6_K. */
typedef struct cubemmi_affine {
    float scale, offset;
} cubemmi_affine;

CUBEMMI_SHARED cubemmi_affine cubemmi_make_affine(float scale, float offset) {
    const cubemmi_affine affine = {scale, offset};
    return affine;
}

/* A field at the bottom of each of 8 bytes. */
CUBEMMI_SHARED void cubemmi_codes_in_bytes(uint64_t bytes, int width, int bias, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        codes[i] = cubemmi_field_value((uint32_t)(bytes >> i / 4 * 32), i % 4 * 8, width, bias);
}

/* Two f16s, for codes that are `apart`. */
CUBEMMI_SHARED void cubemmi_codes_in_f16s(uint32_t pair, float factor, int apart, float *codes) {
    codes[0] = cubemmi_f16_value(pair) * factor;
    codes[apart] = cubemmi_f16_value(pair >> 16) * factor;
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_f32(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i += 2) {
        const uint64_t pair = cubemmi_read_64(line + (first + (uint64_t)i) * 4, alignment);
        codes[i] = cubemmi_float_of((uint32_t)pair);
        codes[i + 1] = cubemmi_float_of((uint32_t)(pair >> 32));
    }
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_f16(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        codes[i] =
            cubemmi_f16_value((uint32_t)(cubemmi_read_64(line + first * 2 + i / 4 * 8, alignment) >> i % 4 * 16));
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_bf16(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) {
        const uint64_t four = cubemmi_read_64(line + first * 2 + i / 4 * 8, alignment);
        codes[i] = cubemmi_float_of((uint32_t)(four >> i % 4 * 16) << 16);
    }
    return cubemmi_make_affine(1, 0);
}

/* Flipping the sign bit of a two's complement field turns it into a biased one. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_i8(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    cubemmi_codes_in_bytes(cubemmi_read_64(line + first, alignment) ^ UINT64_C(0x8080808080808080), 8, 128, codes);
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_i4(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint32_t biased = cubemmi_read_32(line + first / 2, alignment) ^ 0x88888888;
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) codes[i] = cubemmi_field_value(biased, 4 * i, 4, 8);
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_i2(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint32_t biased = cubemmi_read_16(line + first / 4, alignment) ^ 0xAAAA;
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) codes[i] = cubemmi_field_value(biased, 2 * i, 2, 2);
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_e4m3(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint64_t bytes = cubemmi_read_64(line + first, alignment);
    CUBEMMI_SHARED_UNROLL
    for (int pair = 0; pair < 4; pair++) {
        const int i = pair / 2 * 4 + pair % 2;
        cubemmi_codes_in_f16s(cubemmi_e4m3_as_f16s((uint32_t)(bytes >> 8 * i)), 256, 2, codes + i);
    }
    return cubemmi_make_affine(1, 0);
}

/* An e5m2 is the high byte of an f16. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_e5m2(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint64_t bytes = cubemmi_read_64(line + first, alignment);
    CUBEMMI_SHARED_UNROLL
    for (int pair = 0; pair < 4; pair++) {
        const int i = pair / 2 * 4 + pair % 2;
        cubemmi_codes_in_f16s((uint32_t)(bytes >> 8 * i) << 8 & 0xFF00FF00, 1, 2, codes + i);
    }
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_e2m1(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint32_t nibbles = cubemmi_read_32(line + first / 2, alignment);
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < 4; i++) cubemmi_codes_in_f16s(cubemmi_e2m1_as_f16s(nibbles >> 4 * i), 16384, 4, codes + i);
    return cubemmi_make_affine(1, 0);
}

/* An f16 scale, then 32 signed bytes. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q8_0(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 32 * 34;
    (void)alignment;
    (void)cubemmi_codes_of_i8(block + 2, first % 32, 2, codes);
    return cubemmi_make_affine(cubemmi_f16_value(cubemmi_read_16(block, 2)), 0);
}

/* An f16 scale, then 16 bytes, whose low nibbles hold the first 16 codes plus 8. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q4_0(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 32 * 18;
    (void)alignment;
    cubemmi_codes_in_bytes(cubemmi_read_64(block + 2 + first % 16, 2) >> first % 32 / 16 * 4, 4, 8, codes);
    return cubemmi_make_affine(cubemmi_f16_value(cubemmi_read_16(block, 2)), 0);
}

/* An exponent, then e2m1 values in the order of Q4_0. As in ggml, codes are doubled and no exponent is NaN. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_mxfp4(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 32 * 17;
    const uint64_t bytes = cubemmi_read_64(block + 1 + first % 16, 1) >> first % 32 / 16 * 4;
    const uint32_t exponent = *block;
    (void)alignment;
    CUBEMMI_SHARED_UNROLL
    for (int pair = 0; pair < 4; pair++) {
        const int i = pair / 2 * 4 + pair % 2;
        cubemmi_codes_in_f16s(cubemmi_e2m1_as_f16s((uint32_t)(bytes >> 8 * i)), 32768, 2, codes + i);
    }
    return cubemmi_make_affine(cubemmi_float_of(exponent < 2 ? 1U << (21 + exponent) : (exponent - 1) << 23), 0);
}

/* Q4_K gives each group of 32 a 6-bit scale and a 6-bit minimum. This gathers either kind, a group in each byte. */
CUBEMMI_SHARED uint64_t cubemmi_q4_k_factors(const uint8_t *block, int alignment, bool minima) {
    const uint32_t whole = cubemmi_read_32(block + (minima ? 8 : 4), alignment);
    const uint32_t nibbles = cubemmi_read_32(block + 12, alignment) >> (minima ? 4 : 0) & 0x0F0F0F0F;
    return (whole & 0x3F3F3F3F) | (uint64_t)(nibbles | (whole >> 2 & 0x30303030)) << 32;
}

/* An f16 unit for the scales and one for the minima, those factors, then 32 bytes of nibbles for each two groups. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q4_k(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 256 * 144;
    const uint32_t group = (uint32_t)first % 256 / 32, units = cubemmi_read_32(block, alignment);
    const uint32_t scale = (uint32_t)(cubemmi_q4_k_factors(block, alignment, false) >> 8 * group) & 63;
    const uint32_t minimum = (uint32_t)(cubemmi_q4_k_factors(block, alignment, true) >> 8 * group) & 63;
    cubemmi_codes_in_bytes(cubemmi_read_64(block + 16 + group / 2 * 32 + first % 32, alignment) >> group % 2 * 4, 4, 0,
                           codes);
    return cubemmi_make_affine(cubemmi_f16_value(units) * (float)scale,
                               -cubemmi_f16_value(units >> 16) * (float)minimum);
}

/* The codes plus 32, as 128 bytes of low nibbles and 64 of high bit pairs; a signed scale for each 16; an f16 unit. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q6_k(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 256 * 210;
    const uint32_t at = (uint32_t)first % 256, half = at / 128, quarter = at % 128 / 32;
    const uint64_t low = cubemmi_read_64(block + 64 * half + at % 64, 2) >> quarter / 2 * 4;
    const uint64_t high = cubemmi_read_64(block + 128 + 32 * half + at % 32, 2) >> 2 * quarter << 4;
    (void)alignment;
    cubemmi_codes_in_bytes((low & UINT64_C(0x0F0F0F0F0F0F0F0F)) | (high & UINT64_C(0x3030303030303030)), 6, 32, codes);
    return cubemmi_make_affine(cubemmi_f16_value(cubemmi_read_16(block + 208, 2)) * (float)(int8_t)block[192 + at / 16],
                               0);
}

/* The function for the type. With a constant type, nothing else remains. */
CUBEMMI_SHARED_CHOICE cubemmi_affine cubemmi_decode_codes(cubemm_type type, const uint8_t *line, int64_t first,
                                                          int alignment, float *codes) {
#define CUBEMMI_DECODE_IF(id, name, values, bytes, natural, scaling) \
    if (type == (id)) return cubemmi_codes_of_##name(line, (uint64_t)first, alignment, codes);
    CUBEMMI_DECODABLE_TYPES(CUBEMMI_DECODE_IF)
#undef CUBEMMI_DECODE_IF
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) codes[i] = 0;
    return cubemmi_make_affine(0, 0);
}

/* The values of a run, before any scales that lie outside the data. A code times its scale is exact. */
CUBEMMI_SHARED void cubemmi_decode_run(cubemm_type type, const uint8_t *line, int64_t first, int alignment,
                                       float *values) {
    const cubemmi_affine affine = cubemmi_decode_codes(type, line, first, alignment, values);
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        values[i] = type == CUBEMM_Q4_K ? values[i] * affine.scale + affine.offset : values[i] * affine.scale;
}
