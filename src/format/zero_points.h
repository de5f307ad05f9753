/* Where the zero points of an operand lie, which follows from where its scales do. */
#pragma once

#include "api/plan.h"
#include "format/codes.h"

/* The bits from the first zero point to that of the scale at this offset. It is linear in the strides of a checked
 * layout. */
CUBEMMI_HOST int64_t cubemmi_zero_point_bits(const cubemmi_scale_layout *layout, int64_t offset) {
    const int64_t width = cubemmi_bits_in(layout->zero_point_type), line = layout->zero_point_line;
    return line ? offset / line * cubemmi_round_up(line * width, 8) + offset % line * width : offset * width;
}

/* Those of a matrix whose rows are lines. Offsets and strides count bits. */
typedef struct cubemmi_zero_points {
    const uint8_t *data;
    cubemm_type type; /* 0 for none */
    int width;
    float fallback; /* stands for each if there are none: the middle of unsigned codes, and otherwise 0 */
    int64_t first, line_stride, index_stride;
    int batch_shift; /* these two are for cubemmi_zero_points_beside */
    uint64_t batch_factor;
} cubemmi_zero_points;

/* Of an odd number, modulo 2^64. Each step doubles the bits that are right. */
CUBEMMI_HOST uint64_t cubemmi_inverse_of(uint64_t odd) {
    uint64_t inverse = odd;
    while (inverse * odd != 1) inverse *= 2 - inverse * odd;
    return inverse;
}

CUBEMMI_HOST cubemmi_zero_points cubemmi_find_zero_points(const cubemmi_operand *operand, const void *data,
                                                          int64_t first_scale) {
    const cubemmi_scale_layout *const layout = &operand->scales;
    cubemmi_zero_points zero_points = CUBEMM_ZERO;
    if (!layout->type || !cubemmi_takes_zero_points(operand->type)) return zero_points;
    zero_points.fallback = (float)(1 << (cubemmi_bits_in(operand->type) - 1));
    if (!layout->zero_point_type) return zero_points;
    zero_points.data = (const uint8_t *)data;
    zero_points.type = layout->zero_point_type;
    zero_points.width = cubemmi_bits_in(layout->zero_point_type);
    zero_points.first = cubemmi_zero_point_bits(layout, first_scale);
    zero_points.line_stride = cubemmi_zero_point_bits(layout, layout->row_stride);
    zero_points.index_stride = cubemmi_zero_point_bits(layout, layout->col_stride);
    const int64_t line = cubemmi_max64(layout->zero_point_line, 1), bytes = line * cubemmi_size_of(layout->type);
    while (!(bytes >> zero_points.batch_shift & 1)) zero_points.batch_shift++;
    zero_points.batch_factor = cubemmi_inverse_of((uint64_t)bytes >> zero_points.batch_shift) *
                               (uint64_t)cubemmi_zero_point_bits(layout, line);
    return zero_points;
}

/* The bits to the zero points of the batch whose scales lie so many bytes on, so that a GPU needs no registers to keep
 * them in. Batches are whole lines apart, and an exact division is a multiplication by an inverse. */
CUBEMMI_SHARED int64_t cubemmi_zero_points_beside(const cubemmi_zero_points *zero_points, int64_t scale_bytes) {
    return (int64_t)((uint64_t)(scale_bytes >> zero_points->batch_shift) * zero_points->batch_factor);
}

/* The one that lies so many bits from the data. */
CUBEMMI_SHARED_CHOICE float cubemmi_decode_zero_point(const cubemmi_zero_points *zero_points, int64_t bit) {
    if (!zero_points->type) return zero_points->fallback;
    const uint32_t bits = cubemmi_bits_at(zero_points->data, bit, zero_points->width);
    if (zero_points->width <= 8) return cubemmi_integer_value(bits, zero_points->width, 0);
    return zero_points->type == CUBEMM_F16 ? cubemmi_f16_value(bits)
                                           : cubemmi_float_of(bits << (32 - zero_points->width));
}
