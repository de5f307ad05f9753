/* Decoding one line of an operand to f32, in plain C. Each inner loop has a constant type and length, and reads an
 * array of its own, which is what compilers need to vectorise it at -O2. */
#pragma once

#include "cpu/tile/compiler.h"
#include "format/matrix.h"

/* A group's codes fill a 32-byte vector, and so do the scales of a chunk's groups. */
enum { CUBEMMI_CHUNK_GROUPS = 8, CUBEMMI_CHUNK = CUBEMMI_GROUP * CUBEMMI_CHUNK_GROUPS };

typedef struct cubemmi_line {
    const uint8_t *data, *scales;
    cubemm_type type, scale_type;
    int64_t block_length, scale_stride;
    const cubemmi_zero_points *zero_points;
    int64_t first_zero_point;
} cubemmi_line;

static inline cubemmi_line cubemmi_line_of(const cubemmi_coded_matrix *matrix, int64_t index) {
    cubemmi_line line = {matrix->data + index * matrix->line_stride,
                         matrix->scales,
                         matrix->type,
                         matrix->scale_type,
                         matrix->block_length,
                         matrix->scale_index_stride,
                         &matrix->zero_points,
                         cubemmi_place_of_zero_point(matrix, index, 0)};
    if (matrix->scale_line_stride) line.scales += index / matrix->block_lines * matrix->scale_line_stride;
    return line;
}

/* And zero points. */
static void cubemmi_apply_scales(const cubemmi_line *line, int64_t first, int count, float *values) {
    const cubemmi_zero_points *const zero_points = line->zero_points;
    const uint8_t *at = line->scales + first / line->block_length * line->scale_stride;
    int64_t bit = line->first_zero_point + first / line->block_length * zero_points->index_stride;
    int64_t left = line->block_length - first % line->block_length;
    for (float *const end = values + count;; at += line->scale_stride, bit += zero_points->index_stride) {
        const float scale = cubemmi_decode_scale(line->scale_type, at),
                    zero_point = cubemmi_decode_zero_point(zero_points, bit);
        float *const next = values + cubemmi_min64(left, end - values);
        for (; next - values >= CUBEMMI_HALF_GROUP; values += CUBEMMI_HALF_GROUP) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < CUBEMMI_HALF_GROUP; i++) values[i] = (values[i] - zero_point) * scale;
        }
        for (; values < next; values++) *values = (*values - zero_point) * scale;
        if (next == end) return;
        left = line->block_length;
    }
}

/* Up to a chunk of a block format, as bytes. */
typedef struct cubemmi_unpacked_chunk {
    uint8_t bytes[CUBEMMI_CHUNK];
    cubemmi_affine halves[(int)CUBEMMI_CHUNK / CUBEMMI_HALF_GROUP];
    int bias;
} cubemmi_unpacked_chunk;

/* All reads come before the writes, so that the runs share the work on their scales. */
CUBEMMI_FOLDED void cubemmi_keep_runs(cubemmi_unpacked_chunk *chunk, int at, cubemm_type type, cubemmi_byte_run a,
                                      cubemmi_byte_run b, cubemmi_byte_run c, cubemmi_byte_run d) {
    const uint64_t words[] = {a.bytes, b.bytes, c.bytes, d.bytes};
    if (!cubemmi_has_offsets(type)) a.affine.offset = c.affine.offset = -0.0F; /* which keeps the sign of a zero */
    memcpy(chunk->bytes + at, words, sizeof words);
    chunk->halves[at / CUBEMMI_HALF_GROUP] = a.affine;
    chunk->halves[at / CUBEMMI_HALF_GROUP + 1] = c.affine;
    chunk->bias = a.bias;
}

static void cubemmi_decode_blocks(cubemm_type type, const uint8_t *line, uint64_t group, int count, float *values) {
    cubemmi_unpacked_chunk chunk;
    chunk.bias = 0;
    switch (type) {
#define CUBEMMI_DECODE_CASE(id, name, each, bytes, ...)                                                                \
    case id:                                                                                                           \
        for (int at = 0; at < count; at += CUBEMMI_GROUP, group++) {                                                   \
            const uint8_t *const block = line + group / ((each) / CUBEMMI_GROUP) * (bytes);                            \
            const uint32_t first = (uint32_t)group % ((each) / CUBEMMI_GROUP) * CUBEMMI_GROUP;                         \
            cubemmi_keep_runs(&chunk, at, id, cubemmi_run_of_##name(block, first, 8),                                  \
                              cubemmi_run_of_##name(block, first + 8, 8), cubemmi_run_of_##name(block, first + 16, 8), \
                              cubemmi_run_of_##name(block, first + 24, 8));                                            \
        }                                                                                                              \
        break;
        CUBEMMI_BLOCK_FORMATS(CUBEMMI_DECODE_CASE)
#undef CUBEMMI_DECODE_CASE
    default: return;
    }
    for (int at = 0; at < count; at += CUBEMMI_HALF_GROUP) {
        const cubemmi_affine affine = chunk.halves[at / CUBEMMI_HALF_GROUP];
        for (int i = 0; i < CUBEMMI_HALF_GROUP; i++)
            values[at + i] = (float)(int16_t)(chunk.bytes[at + i] - chunk.bias) * affine.scale + affine.offset;
    }
}

/* A group of elements, with at least a byte for each. */
typedef union cubemmi_fields {
    uint8_t of_8[CUBEMMI_GROUP];
    uint16_t of_16[CUBEMMI_GROUP];
    uint32_t of_32[CUBEMMI_GROUP];
} cubemmi_fields;

/* Gives the two fields of this width, in each of 16 bytes, a byte each. */
CUBEMMI_FOLDED void cubemmi_split_fields(uint8_t *fields, const uint8_t *bytes, size_t size, int width) {
    uint8_t pairs[CUBEMMI_HALF_GROUP] = {0};
    uint16_t split[CUBEMMI_HALF_GROUP];
    memcpy(pairs, bytes, size);
    for (int i = 0; i < CUBEMMI_HALF_GROUP; i++)
        split[i] = (uint16_t)((pairs[i] | pairs[i] << (8 - width)) & ((1 << width) - 1) * 0x101);
    memcpy(fields, split, 2 * size);
}

CUBEMMI_FOLDED void cubemmi_read_group(cubemmi_fields *fields, const uint8_t *bytes, int width) {
    if (width >= 8) memcpy(fields, bytes, (size_t)width * CUBEMMI_GROUP / 8);
    if (width < 8) cubemmi_split_fields(fields->of_8, bytes, (size_t)width * CUBEMMI_GROUP / 8, 4);
    if (width < 4) cubemmi_split_fields(fields->of_8, fields->of_8, CUBEMMI_HALF_GROUP, 2);
}

static void cubemmi_decode_elements(cubemm_type type, const uint8_t *line, int64_t group, int count, float *values) {
    cubemmi_fields fields;
    switch (type) {
#define CUBEMMI_DECODE_CASE(id, name, each, bytes, ...)                                                           \
    case id:                                                                                                      \
        for (float *const end = values + count; values < end; values += CUBEMMI_GROUP, group++) {                 \
            cubemmi_read_group(&fields, line + group * (CUBEMMI_GROUP / (each) * (bytes)), 8 * (bytes) / (each)); \
            for (int i = 0; i < CUBEMMI_GROUP; i++)                                                               \
                values[i] = cubemmi_value_of_##name((bytes) == 1   ? fields.of_8[i]                               \
                                                    : (bytes) == 2 ? fields.of_16[i]                              \
                                                                   : fields.of_32[i]);                            \
        }                                                                                                         \
        break;
        CUBEMMI_ELEMENT_TYPES(CUBEMMI_DECODE_CASE)
#undef CUBEMMI_DECODE_CASE
    default: break;
    }
}

/* Whole groups of a line that has runs. */
static void cubemmi_decode_groups(const cubemmi_line *line, int64_t first, int count, float *values) {
    for (int at = 0; cubemmi_has_blocks(line->type) && at < count; at += CUBEMMI_CHUNK)
        cubemmi_decode_blocks(line->type, line->data, (uint64_t)(first + at) / CUBEMMI_GROUP,
                              cubemmi_min(count - at, CUBEMMI_CHUNK), values + at);
    cubemmi_decode_elements(line->type, line->data, first / CUBEMMI_GROUP, count, values);
    if (line->scale_type) cubemmi_apply_scales(line, first, count, values);
}

/* Any part of any line, from a group's start. */
CUBEMMI_OUTLINED void cubemmi_decode_line(const cubemmi_coded_matrix *matrix, int64_t index, int64_t first, int count,
                                          float *values) {
    const cubemmi_line line = cubemmi_line_of(matrix, index);
    const int whole = matrix->has_runs ? count - count % CUBEMMI_GROUP : 0;
    if (whole) cubemmi_decode_groups(&line, first, whole, values);
    for (int i = whole; i < count; i++) values[i] = cubemmi_decode_element(matrix, index, first + i);
}
