/* Weights, from a stage to registers. Four lanes share a line, and each takes four bytes' worth of codes from each half
 * of a group, in the order that tensor cores want. One unpacker for each format serves every kind of product. */
#pragma once

#include "format/codes.h"
#include "gpu/vendor.h"

typedef struct cubemmi_code_line {
    const uint8_t *bytes, *own; /* where the line starts, and this lane's first byte of it */
    bool in_pairs; /* a lane takes values 2t, 2t + 1, 2t + 8 and 2t + 9 of a half, and otherwise 4t to 4t + 3 */
    /* Of elements. */
    const uint8_t *entries; /* in the table of scales */
    int entry_stride, groups_in_part;
    uint32_t signs; /* all ones if the codes are two's complement */
    /* Of a format with offsets: its block's first bytes, and the two units that they start with. */
    uint32_t head[4];
    float unit, depth_unit;
} cubemmi_code_line;

/* A value is (byte - bias) * the factor of its half * scale, less any depth of its group times the line's unit for
 * those. */
typedef struct cubemmi_codes {
    uint32_t words[2], bias;
    int factors[2];
    float scale;
} cubemmi_codes;

typedef cubemmi_codes (*cubemmi_unpacker)(cubemmi_code_line line, int group);

#define CUBEMMI_FOUR_TIMES(byte) (0x01010101U * (byte))

/* This lane's four of the 16 bytes from `offset`. */
CUBEMMI_DEVICE uint32_t cubemmi_lane_bytes(cubemmi_code_line line, int offset, int alignment) {
    const uint8_t *const own = line.own + offset;
    if (!line.in_pairs && alignment >= 4) return cubemmi_read_32(own, 4);
    return cubemmi_permute(cubemmi_read_16(own, alignment), cubemmi_read_16(own + (line.in_pairs ? 8 : 2), alignment),
                           0x5410);
}

/* A field of each of those bytes. */
CUBEMMI_DEVICE uint32_t cubemmi_lane_fields(cubemmi_code_line line, int offset, int alignment, int shift, int width) {
    return cubemmi_lane_bytes(line, offset, alignment) >> shift & CUBEMMI_FOUR_TIMES((1U << width) - 1);
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_make_codes(uint32_t low, uint32_t high, uint32_t bias, float scale) {
    const cubemmi_codes codes = {{low, high}, bias, {1, 1}, scale};
    return codes;
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_under_entry(cubemmi_code_line line, int group, uint32_t low, uint32_t high) {
    const uint64_t entry = cubemmi_read_64(
        line.entries + (uint32_t)group / (uint32_t)line.groups_in_part * (uint32_t)line.entry_stride, 8);
    return cubemmi_make_codes(low, high, (uint32_t)(entry >> 32), cubemmi_f32_of_word((uint32_t)entry));
}

/* Neighbours share a byte, so a lane's bytes are every fourth, or else those of a lane in pairs. */
CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_i4(cubemmi_code_line line, int group) {
    uint32_t bytes = 0;
    if (line.in_pairs) {
        const uint64_t low = cubemmi_read_64(line.bytes + 16 * group, 8),
                       high = cubemmi_read_64(line.bytes + 16 * group + 8, 8);
        const uint32_t own = 0x40 + 0x11 * (uint32_t)(cubemmi_lane() % 4);
        bytes = cubemmi_permute(cubemmi_permute((uint32_t)low, (uint32_t)(low >> 32), own),
                                cubemmi_permute((uint32_t)high, (uint32_t)(high >> 32), own), 0x5410);
    } else {
        line.in_pairs = true;
        line.own -= cubemmi_lane() % 4 * 2;
        bytes = cubemmi_lane_bytes(line, 16 * group, 2);
    }
    bytes ^= line.signs & CUBEMMI_FOUR_TIMES(0x88);
    const uint32_t even = bytes & CUBEMMI_FOUR_TIMES(15), odd = bytes >> 4 & CUBEMMI_FOUR_TIMES(15);
    return cubemmi_under_entry(line, group, cubemmi_permute(even, odd, 0x5140), cubemmi_permute(even, odd, 0x7362));
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_i8(cubemmi_code_line line, int group) {
    const uint32_t signs = line.signs & CUBEMMI_FOUR_TIMES(128);
    return cubemmi_under_entry(line, group, cubemmi_lane_bytes(line, 32 * group, 4) ^ signs,
                               cubemmi_lane_bytes(line, 32 * group + 16, 4) ^ signs);
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_q4_0(cubemmi_code_line line, int group) {
    const int block = 18 * group;
    return cubemmi_make_codes(cubemmi_lane_fields(line, block + 2, 2, 0, 4),
                              cubemmi_lane_fields(line, block + 2, 2, 4, 4), 8, cubemmi_read_f16(line.bytes + block));
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_q8_0(cubemmi_code_line line, int group) {
    const int block = 34 * group;
    return cubemmi_make_codes(cubemmi_lane_bytes(line, block + 2, 2) ^ CUBEMMI_FOUR_TIMES(128),
                              cubemmi_lane_bytes(line, block + 18, 2) ^ CUBEMMI_FOUR_TIMES(128), 128,
                              cubemmi_read_f16(line.bytes + block));
}

/* The 6-bit factors of either kind, a byte each, of the first or the last four groups. */
CUBEMMI_DEVICE uint32_t cubemmi_factors_in_head(cubemmi_code_line line, bool last, bool of_depths) {
    const uint32_t whole = line.head[of_depths ? 2 : 1],
                   nibbles = line.head[3] >> (of_depths ? 4 : 0) & CUBEMMI_FOUR_TIMES(15);
    return last ? nibbles | (whole >> 2 & CUBEMMI_FOUR_TIMES(48)) : whole & CUBEMMI_FOUR_TIMES(63);
}

CUBEMMI_DEVICE uint32_t cubemmi_factor_in_head(cubemmi_code_line line, int group, bool of_depths) {
    return cubemmi_look_up_bytes(cubemmi_factors_in_head(line, false, of_depths),
                                 cubemmi_factors_in_head(line, true, of_depths), 0x8880 | (uint32_t)group);
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_nibbles_under_head(cubemmi_code_line line, int group, int start) {
    const int offset = start + (group >> 1) * 32, shift = (group & 1) * 4;
    return cubemmi_make_codes(cubemmi_lane_fields(line, offset, 4, shift, 4),
                              cubemmi_lane_fields(line, offset + 16, 4, shift, 4), 0,
                              line.unit * (float)cubemmi_factor_in_head(line, group, false));
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_q4_k(cubemmi_code_line line, int group) {
    return cubemmi_nibbles_under_head(line, group, 16);
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_q5_k(cubemmi_code_line line, int group) {
    cubemmi_codes codes = cubemmi_nibbles_under_head(line, group, 48);
    CUBEMMI_UNROLL
    for (int half = 0; half < 2; half++)
        codes.words[half] += 16 * cubemmi_lane_fields(line, 16 + 16 * half, 4, group, 1);
    return codes;
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_q6_k(cubemmi_code_line line, int group) {
    const int low = (group >> 2) * 64 + (group & 1) * 32, high = 128 + (group >> 2) * 32;
    cubemmi_codes codes = cubemmi_make_codes(0, 0, 32, cubemmi_read_f16(line.bytes + 208));
    CUBEMMI_UNROLL
    for (int half = 0; half < 2; half++) {
        const uint32_t nibbles = cubemmi_lane_bytes(line, low + 16 * half, 2) >> (group & 2) * 2;
        const uint32_t pairs = cubemmi_lane_bytes(line, high + 16 * half, 2) >> (group & 2) * 2
                                                                                    << (4 - (group & 1) * 2);
        codes.words[half] = cubemmi_merge_bits(CUBEMMI_FOUR_TIMES(15), nibbles, pairs) & CUBEMMI_FOUR_TIMES(63);
        codes.factors[half] =
            (int8_t)line.bytes[192 + 2 * group + half]; /* NOLINT(bugprone-signed-char-misuse,cert-str34-c) */
    }
    return codes;
}

/* Twice the e2m1 in each of the four lowest nibbles, plus 12. A nibble finds 0 in the table for the other sign. */
CUBEMMI_DEVICE uint32_t cubemmi_look_up_e2m1(uint32_t nibbles) {
    return cubemmi_look_up_bytes(0x0F0E0D0C, 0x18141210, nibbles) |
           cubemmi_look_up_bytes(0x090A0B0C, 0x00040608, nibbles ^ 0x8888);
}

/* The largest exponent comes out infinite, so its sums are made again. */
CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_mxfp4(cubemmi_code_line line, int group) {
    const uint8_t *const own = line.own + 17 * group + 1;
    const uint32_t first = cubemmi_look_up_e2m1(cubemmi_read_16(own, 1)),
                   second = cubemmi_look_up_e2m1(cubemmi_read_16(own + (line.in_pairs ? 8 : 2), 1));
    const int power = cubemmi_max(line.bytes[17 * group] << 23, 1 << 22);
    return cubemmi_make_codes(cubemmi_permute(first, second, 0x6420), cubemmi_permute(first, second, 0x7531), 12,
                              cubemmi_f32_of_word((uint32_t)power) * 0.5F);
}

/* Only 8-bit codes reach 128. */
CUBEMMI_DEVICE bool cubemmi_has_wide_codes(cubemm_type weights) {
    return weights == CUBEMM_I8 || weights == CUBEMM_Q8_0;
}

/* For a bias of at most 128, which wide codes always have here. */
CUBEMMI_DEVICE uint32_t cubemmi_signed_bytes(uint32_t bytes, uint32_t bias, cubemm_type weights) {
    if (cubemmi_has_offsets(weights)) return bytes;
    return (bytes + (cubemmi_has_wide_codes(weights) ? 0 : CUBEMMI_FOUR_TIMES(128 - bias))) ^ CUBEMMI_FOUR_TIMES(128);
}

/* A byte becomes the fraction of a 16-bit float under this high byte: of 1024 in f16, and of 128 in bf16. */
CUBEMMI_DEVICE uint32_t cubemmi_base_of(cubemm_type type) {
    return type == CUBEMM_F16 ? 0x64 : 0x43;
}

CUBEMMI_DEVICE uint32_t cubemmi_negated_bases(cubemm_type type) {
    return (0x80 | cubemmi_base_of(type)) * 0x01000100U;
}

CUBEMMI_DEVICE uint32_t cubemmi_add_pairs(uint32_t a, uint32_t b, cubemm_type type) {
    return cubemmi_fma_pairs(a, type == CUBEMM_F16 ? 0x3C003C00 : 0x3F803F80, b, type);
}

/* Two bytes, less the bias, as 16-bit floats, exactly. bf16 has no room for a byte's top bit, which instead doubles the
 * base that is taken off. */
CUBEMMI_DEVICE uint32_t cubemmi_pair_of_bytes(uint32_t bytes, uint32_t selectors, uint32_t bias, cubemm_type weights,
                                              cubemm_type type) {
    const uint32_t base = cubemmi_base_of(type), negated = cubemmi_negated_bases(type);
    if (type == CUBEMM_F16 || !cubemmi_has_wide_codes(weights))
        return cubemmi_add_pairs(cubemmi_permute(bytes, base, selectors), negated + bias * 0x10001, type);
    const uint32_t both = cubemmi_permute(bytes ^ CUBEMMI_FOUR_TIMES(128), base, selectors);
    const uint32_t centred = cubemmi_add_pairs(both & 0xFF7FFF7F, cubemmi_merge_bits(0x00800080, both, negated), type);
    if (cubemmi_has_blocks(weights)) return centred;
    return cubemmi_add_pairs(centred, (cubemmi_word_of_f32((float)(128 - (int)bias)) >> 16) * 0x10001, type);
}
