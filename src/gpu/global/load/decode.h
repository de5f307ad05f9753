/* Reading an input of any decodable type. The type is a run-time value, so each kernel holds every decoder once. */
#pragma once

#include "gpu/global/window.h"

/* One matrix of the input. */
typedef struct cubemmi_coded {
    const cubemmi_coded_input *input;
    const uint8_t *data, *scales;
} cubemmi_coded;

CUBEMMI_DEVICE cubemmi_coded cubemmi_coded_of(const cubemmi_coded_input *input, const char *data,
                                              cubemmi_batch_index batch) {
    int64_t scales = 0;
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++)
        scales += batch.on[axis] * input->matrix.scale_batch_strides[axis];
    const cubemmi_coded coded = {input, (const uint8_t *)data,
                                 input->matrix.scale_type ? input->matrix.scales + scales : NULL};
    return coded;
}

/* Member by member, which keeps both in registers. */
CUBEMMI_DEVICE cubemmi_coded cubemmi_either(bool first, cubemmi_coded a, cubemmi_coded b) {
    const cubemmi_coded chosen = {first ? a.input : b.input, first ? a.data : b.data, first ? a.scales : b.scales};
    return chosen;
}

/* As cubemmi_scale_at, but with no division. */
CUBEMMI_DEVICE float cubemmi_scale_of(cubemmi_coded coded, int64_t line, int64_t index) {
    const cubemmi_coded_matrix *const matrix = &coded.input->matrix;
    if (!coded.scales) return 1;
    (void)cubemmi_divmod(&line, &coded.input->block_lines, false);
    (void)cubemmi_divmod(&index, &coded.input->block_length, false);
    return cubemmi_decode_scale(matrix->scale_type,
                                coded.scales + line * matrix->scale_line_stride + index * matrix->scale_index_stride);
}

/* Likewise for cubemmi_zero_point_at. */
CUBEMMI_DEVICE float cubemmi_zero_point_of(cubemmi_coded coded, int64_t line, int64_t index) {
    const cubemmi_zero_points *const zero_points = &coded.input->matrix.zero_points;
    if (!zero_points->type) return zero_points->fallback;
    (void)cubemmi_divmod(&line, &coded.input->block_lines, false);
    (void)cubemmi_divmod(&index, &coded.input->block_length, false);
    return cubemmi_decode_zero_point(
        zero_points, cubemmi_zero_points_beside(zero_points, coded.scales - coded.input->matrix.scales) +
                         line * zero_points->line_stride + index * zero_points->index_stride);
}

/* One element, before its zero point and any scale that lies outside the data. */
CUBEMMI_DEVICE float cubemmi_unscaled_of(cubemmi_coded coded, int64_t line, int64_t index) {
    cubemmi_coded_matrix matrix = coded.input->matrix;
    matrix.data = coded.data;
    return cubemmi_decode_unscaled(&matrix, line, index);
}

/* A value is its code times the scale of its half. */
typedef struct cubemmi_group {
    float codes[CUBEMMI_GROUP], scales[2];
} cubemmi_group;

enum { CUBEMMI_GROUP_RUNS = CUBEMMI_GROUP / CUBEMMI_RUN, CUBEMMI_GROUP_ALIGNMENT = 8 };

/* A format with offsets gives finished values, as a sum of offsets could cancel the rest and leave only its error. */
CUBEMMI_DEVICE void cubemmi_decode_block_group(cubemmi_group *group, cubemm_type type, const uint8_t *block,
                                               uint32_t first) {
    cubemmi_byte_run runs[CUBEMMI_GROUP_RUNS] = {CUBEMM_ZERO};
    switch (type) {
#define CUBEMMI_DECODE_CASE(id, name, values, bytes, natural, ...)                                                    \
    case id:                                                                                                          \
        CUBEMMI_UNROLL                                                                                                \
        for (int i = 0; i < CUBEMMI_GROUP_RUNS; i++)                                                                  \
            runs[i] = cubemmi_run_of_##name(block, first % (values) | (uint32_t)i * CUBEMMI_RUN,                      \
                                            (bytes) % CUBEMMI_GROUP_ALIGNMENT ? (natural) : CUBEMMI_GROUP_ALIGNMENT); \
        break;
        CUBEMMI_BLOCK_FORMATS(CUBEMMI_DECODE_CASE)
#undef CUBEMMI_DECODE_CASE
    default: break;
    }
    const cubemmi_affine halves[2] = {runs[0].affine, runs[CUBEMMI_GROUP_RUNS / 2].affine};
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP_RUNS; i++)
        cubemmi_codes_in_bytes(runs[i].bytes, runs[0].bias, &group->codes[i * CUBEMMI_RUN]);
    group->scales[0] = halves[0].scale, group->scales[1] = halves[1].scale;
    if (!cubemmi_has_offsets(type)) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP; i++)
        group->codes[i] = cubemmi_fma_f32(group->codes[i], halves[i / CUBEMMI_HALF_GROUP].scale,
                                          halves[i / CUBEMMI_HALF_GROUP].offset);
    group->scales[0] = group->scales[1] = 1;
}

/* The scales and zero points come first, while the codes leave them registers. */
CUBEMMI_DEVICE void cubemmi_decode_element_group(cubemmi_group *group, cubemmi_coded coded, int64_t line,
                                                 uint64_t first) {
    const cubemmi_coded_matrix *const matrix = &coded.input->matrix;
    const int halves = !coded.scales ? 0 : matrix->block_length % CUBEMMI_GROUP && matrix->scale_index_stride ? 2 : 1;
    float zero_points[2] = {0, 0};
    group->scales[0] = group->scales[1] = 1;
    CUBEMMI_ROLLED
    for (int half = 0; half < halves; half++) {
        group->scales[1] = cubemmi_scale_of(coded, line, (int64_t)first + half * CUBEMMI_HALF_GROUP);
        zero_points[1] = cubemmi_zero_point_of(coded, line, (int64_t)first + half * CUBEMMI_HALF_GROUP);
        if (half == 0) group->scales[0] = group->scales[1], zero_points[0] = zero_points[1];
    }
    const uint8_t *const start = coded.data + line * matrix->line_stride;
    switch (matrix->type) {
#define CUBEMMI_DECODE_CASE(id, name, ...)                                                                  \
    case id:                                                                                                \
        CUBEMMI_UNROLL                                                                                      \
        for (int i = 0; i < CUBEMMI_GROUP; i += CUBEMMI_RUN)                                                \
            cubemmi_codes_of_##name(start, first | (uint64_t)i, CUBEMMI_GROUP_ALIGNMENT, &group->codes[i]); \
        break;
        CUBEMMI_ELEMENT_TYPES(CUBEMMI_DECODE_CASE)
#undef CUBEMMI_DECODE_CASE
    default: break;
    }
    if (!cubemmi_takes_zero_points(matrix->type)) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP; i++) group->codes[i] -= zero_points[i / CUBEMMI_HALF_GROUP];
}

/* Group `number` of a line, of an input that has groups. */
CUBEMMI_DEVICE void cubemmi_decode_group(cubemmi_group *group, cubemmi_coded coded, int64_t line, int64_t number) {
    const cubemmi_coded_matrix *const matrix = &coded.input->matrix;
    const uint64_t first = (uint64_t)cubemmi_opaque_index(number) * CUBEMMI_GROUP;
    if (matrix->width)
        cubemmi_decode_element_group(group, coded, line, first);
    else
        cubemmi_decode_block_group(
            group, matrix->type, cubemmi_block_in_line(matrix, coded.data + line * matrix->line_stride, (int64_t)first),
            (uint32_t)first);
}

CUBEMMI_DEVICE float cubemmi_value_in(const cubemmi_group *group, int index) {
    return cubemmi_mul_f32(group->codes[index], group->scales[index / CUBEMMI_HALF_GROUP]);
}
