/* An operand of any decodable type, as decoders see it: lines of values, each of which may have a scale and a zero
 * point. */
#pragma once

#include "format/zero_points.h"

/* Strides count bytes. That of a packed axis is 0, since the index along it goes to the decoder. */
typedef struct cubemmi_coded_matrix {
    const uint8_t *data, *scales;
    cubemm_type type, scale_type; /* scale_type is 0 for none */
    int64_t line_stride, index_stride;
    int64_t block_lines, block_length; /* that share a scale; never 0 */
    int64_t scale_line_stride, scale_index_stride;
    int64_t batch_strides[CUBEMMI_MAX_BATCH_RANK], scale_batch_strides[CUBEMMI_MAX_BATCH_RANK];
    cubemmi_zero_points zero_points; /* on the blocks of the scales */
    int width;                       /* the bits of an element, or 0 if the type has blocks */
    int block_shift, block_bytes;    /* the logarithm of the values in a block of the type, and its size */
    bool has_runs; /* neighbours in a line are neighbours in memory; otherwise a packed axis runs across the lines */
    int alignment; /* of every line that has runs, up to 16 */
} cubemmi_coded_matrix;

/* The operand's rows become the lines, so transpose rhs to have lines along K. `scales` and `zero_points` are the whole
 * operand's, and this matrix has those from `first_scale` on. */
CUBEMMI_HOST cubemmi_coded_matrix cubemmi_make_coded_matrix(const cubemmi_operand *operand, const void *data,
                                                            const void *scales, const void *zero_points,
                                                            int64_t first_scale) {
    const cubemmi_scale_layout *const layout = &operand->scales;
    const int values = cubemmi_block_values(operand->type), bytes = cubemmi_block_bytes(operand->type);
    const int scale_size = cubemmi_size_of(layout->type);
    cubemmi_coded_matrix matrix = CUBEMM_ZERO;
    matrix.data = (const uint8_t *)data;
    matrix.scales = layout->type && scales ? (const uint8_t *)scales + first_scale * scale_size : NULL;
    matrix.zero_points = cubemmi_find_zero_points(operand, zero_points, first_scale);
    matrix.width = cubemmi_has_blocks(operand->type) ? 0 : 8 * bytes / values;
    while (1 << matrix.block_shift < values) matrix.block_shift++;
    matrix.block_bytes = bytes;
    matrix.type = operand->type;
    matrix.scale_type = layout->type;
    matrix.line_stride = operand->row_stride / values * bytes;
    matrix.index_stride = operand->col_stride / values * bytes;
    matrix.block_lines = cubemmi_max64(layout->block_rows, 1);
    matrix.block_length = cubemmi_max64(layout->block_cols, 1);
    matrix.scale_line_stride = layout->row_stride * scale_size;
    matrix.scale_index_stride = layout->col_stride * scale_size;
    matrix.has_runs = operand->col_stride == 1;
    int64_t offsets = operand->alignment | matrix.line_stride;
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++) {
        matrix.batch_strides[axis] = operand->batch_strides[axis] / values * bytes;
        matrix.scale_batch_strides[axis] = layout->batch_strides[axis] * scale_size;
        offsets |= matrix.batch_strides[axis];
    }
    matrix.alignment = (int)(offsets & -offsets);
    return matrix;
}

CUBEMMI_SHARED const uint8_t *cubemmi_place_of_scale(const cubemmi_coded_matrix *matrix, int64_t line, int64_t index) {
    const uint8_t *scale = matrix->scales;
    if (matrix->scale_line_stride) scale += line / matrix->block_lines * matrix->scale_line_stride;
    if (matrix->scale_index_stride) scale += index / matrix->block_length * matrix->scale_index_stride;
    return scale;
}

/* The scale of one element, or 1 if there are none. */
CUBEMMI_SHARED float cubemmi_scale_at(const cubemmi_coded_matrix *matrix, int64_t line, int64_t index) {
    return matrix->scale_type ? cubemmi_decode_scale(matrix->scale_type, cubemmi_place_of_scale(matrix, line, index))
                              : 1;
}

/* In bits from the zero points' data. */
CUBEMMI_SHARED int64_t cubemmi_place_of_zero_point(const cubemmi_coded_matrix *matrix, int64_t line, int64_t index) {
    int64_t bit = matrix->zero_points.first;
    if (matrix->zero_points.line_stride) bit += line / matrix->block_lines * matrix->zero_points.line_stride;
    if (matrix->zero_points.index_stride) bit += index / matrix->block_length * matrix->zero_points.index_stride;
    return bit;
}

/* The zero point of one element, which is 0 for a type that takes none. */
CUBEMMI_SHARED float cubemmi_zero_point_at(const cubemmi_coded_matrix *matrix, int64_t line, int64_t index) {
    return cubemmi_decode_zero_point(&matrix->zero_points, cubemmi_place_of_zero_point(matrix, line, index));
}

/* The block that holds a value. */
CUBEMMI_SHARED const uint8_t *cubemmi_block_in_line(const cubemmi_coded_matrix *matrix, const uint8_t *line,
                                                    int64_t index) {
    return line + (index >> matrix->block_shift) * matrix->block_bytes;
}

/* One element, before its zero point and scale. Nothing outside the element's own block is read. */
CUBEMMI_SHARED_CHOICE float cubemmi_decode_unscaled(const cubemmi_coded_matrix *matrix, int64_t line, int64_t index) {
    const uint8_t *const start = matrix->data + line * matrix->line_stride + index * matrix->index_stride;
    const int64_t along = matrix->has_runs ? index : line;
    if (matrix->width)
        return cubemmi_decode_bits(matrix->type, cubemmi_bits_at(start, along * (matrix->width % 8), matrix->width));
    const cubemmi_byte_run run = cubemmi_decode_block_run(matrix->type, cubemmi_block_in_line(matrix, start, along),
                                                          (uint32_t)along / CUBEMMI_RUN * CUBEMMI_RUN);
    const float term = (float)((int)(run.bytes >> 8 * (along & (CUBEMMI_RUN - 1)) & 255) - run.bias) * run.affine.scale;
    return cubemmi_has_offsets(matrix->type) ? term + run.affine.offset : term;
}

CUBEMMI_SHARED float cubemmi_decode_element(const cubemmi_coded_matrix *matrix, int64_t line, int64_t index) {
    return (cubemmi_decode_unscaled(matrix, line, index) - cubemmi_zero_point_at(matrix, line, index)) *
           cubemmi_scale_at(matrix, line, index);
}
