/* Decoding one line of an operand to f32, in plain C. */
#pragma once

#include "format/matrix.h"

/* A group's codes fill a 32-byte vector, and so do the scales of a chunk's groups. */
enum { CUBEMMI_CHUNK_GROUPS = 8, CUBEMMI_CHUNK = CUBEMMI_GROUP * CUBEMMI_CHUNK_GROUPS };

typedef struct cubemmi_line {
    const uint8_t *data, *scales;
    cubemm_type type, scale_type;
    int64_t block_length, scale_stride;
    int64_t ahead; /* bytes from what is being read to what is worth prefetching */
} cubemmi_line;

/* Decodes whole groups of a line that has runs. */
typedef void cubemmi_line_decoder(const cubemmi_line *line, int64_t first, int count, float *values);

static inline cubemmi_line cubemmi_line_of(const cubemmi_coded_matrix *matrix, int64_t index, int64_t ahead) {
    cubemmi_line line = {matrix->data + index * matrix->line_stride,
                         matrix->scales,
                         matrix->type,
                         matrix->scale_type,
                         matrix->block_length,
                         matrix->scale_index_stride,
                         ahead};
    if (matrix->scale_line_stride) line.scales += index / matrix->block_lines * matrix->scale_line_stride;
    return line;
}

static void cubemmi_apply_scales(const cubemmi_line *line, int64_t first, int count, float *values) {
    const uint8_t *at = line->scales + first / line->block_length * line->scale_stride;
    int64_t left = line->block_length - first % line->block_length;
    for (int i = 0;; at += line->scale_stride, left = line->block_length) {
        const float scale = cubemmi_decode_scale(line->scale_type, at);
        const int end = i + (int)cubemmi_min64(left, count - i);
        for (; i + CUBEMMI_RUN <= end; i += CUBEMMI_RUN)
            for (int j = 0; j < CUBEMMI_RUN; j++) values[i + j] *= scale;
        for (; i < end; i++) values[i] *= scale;
        if (end == count) return;
    }
}

static void cubemmi_portable_decode_line(const cubemmi_line *line, int64_t first, int count, float *values) {
    const cubemm_type type = line->type;
    const int alignment = cubemmi_natural_alignment(type);
    for (int i = 0; i < count; i += CUBEMMI_RUN) cubemmi_decode_run(type, line->data, first + i, alignment, values + i);
    if (line->scale_type) cubemmi_apply_scales(line, first, count, values);
}

/* Any part of any line, from a group's start. */
CUBEMMI_OUTLINED void cubemmi_decode_line(cubemmi_line_decoder *decode, const cubemmi_coded_matrix *matrix,
                                          int64_t index, int64_t ahead, int64_t first, int count, float *values) {
    const cubemmi_line line = cubemmi_line_of(matrix, index, ahead);
    const int whole = matrix->has_runs ? count - count % CUBEMMI_GROUP : 0;
    if (whole) decode(&line, first, whole, values);
    for (int i = whole; i < count; i++) values[i] = cubemmi_decode_element(matrix, index, first + i);
}
