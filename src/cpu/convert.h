/* The passes of a conversion. Each cuts the tensor into boxes that can be done in any order, so threads change no byte.
 * A chunk is a box of neighbours along the last axis. That is the packed one, so chunks share no byte. */
#pragma once

#include "cpu/batch/threads/share.h"
#include "cpu/stage/stage.h"
#include "cpu/tile/line.h"
#include "cpu/tile/word.h"
#include "format/encode.h"
#include "problem/footprint.h"

typedef struct cubemmi_index {
    int64_t on[CUBEMM_MAX_RANK];
} cubemmi_index;

/* Steps through the indices from `first` up to `end`, and returns false after the last. */
CUBEMMI_OUTLINED bool cubemmi_step_index(cubemmi_index *index, int rank, const int64_t *first, const int64_t *end,
                                         const int64_t *steps) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        index->on[axis] += steps[axis];
        if (index->on[axis] < end[axis]) return true;
        index->on[axis] = first[axis];
    }
    return false;
}

static int64_t cubemmi_offset_of_index(const cubemm_tensor *tensor, const cubemmi_index *index) {
    int64_t offset = 0;
    for (int axis = 0; axis < tensor->rank; axis++) offset += index->on[axis] * tensor->strides[axis];
    return offset;
}

/* The block that holds an element. */
CUBEMMI_OUTLINED uint8_t *cubemmi_block_of_index(const cubemm_tensor *tensor, const cubemmi_index *index) {
    return (uint8_t *)tensor->data + cubemmi_offset_of_index(tensor, index) / cubemmi_block_values(tensor->type) *
                                         cubemmi_block_bytes(tensor->type);
}

typedef struct cubemmi_conversion cubemmi_conversion;
typedef void cubemmi_box_pass(cubemmi_conversion *conversion, const cubemmi_index *corner);

struct cubemmi_conversion {
    cubemm_tensor coded, plain;
    bool transposed;             /* they are the transposes of the caller's */
    cubemmi_coded_matrix matrix; /* the first of `coded` */
    cubemmi_range range;
    cubemmi_top top;
    cubemmi_index chunk;
    cubemmi_counter refusals;

    /* Of the pass that is running. */
    cubemmi_box_pass *pass;
    cubemmi_index box;
};

static cubemmi_index cubemmi_corner_of_box(const cubemmi_conversion *conversion, int64_t number) {
    cubemmi_index corner = CUBEMM_ZERO;
    for (int axis = conversion->coded.rank - 1; axis >= 0; axis--) {
        const int64_t count = cubemmi_ceil_div(conversion->coded.shape[axis], conversion->box.on[axis]);
        corner.on[axis] = number % count * conversion->box.on[axis];
        number /= count;
    }
    return corner;
}

static void cubemmi_pass_over_box(void *argument, int64_t number) {
    cubemmi_conversion *const conversion = (cubemmi_conversion *)argument;
    const cubemmi_index corner = cubemmi_corner_of_box(conversion, number);
    conversion->pass(conversion, &corner);
}

/* A thread is worth having for each `grain` of elements. */
CUBEMMI_OUTLINED void cubemmi_run_pass(cubemmi_conversion *conversion, cubemmi_box_pass *pass, const cubemmi_index *box,
                                       int64_t grain, const cubemm_options *options) {
    int64_t boxes = 1;
    conversion->pass = pass;
    conversion->box = *box;
    for (int axis = 0; axis < conversion->coded.rank; axis++)
        boxes *= cubemmi_ceil_div(conversion->coded.shape[axis], box->on[axis]);
    cubemmi_share_pieces(cubemmi_pass_over_box, conversion, boxes, cubemmi_count_elements(&conversion->coded) / grain,
                         options);
}

CUBEMMI_OUTLINED cubemmi_coded_matrix cubemmi_matrix_with_index(const cubemmi_conversion *conversion,
                                                                const cubemmi_index *index) {
    cubemmi_coded_matrix matrix = conversion->matrix;
    int64_t scale_bytes = 0;
    for (int axis = 0, back = conversion->coded.rank - 3; back >= 0; axis++, back--) {
        matrix.data += index->on[axis] * matrix.batch_strides[back];
        scale_bytes += index->on[axis] * matrix.scale_batch_strides[back];
    }
    if (matrix.scale_type) matrix.scales += scale_bytes;
    matrix.zero_points.first = cubemmi_zero_points_beside(&matrix.zero_points, scale_bytes);
    return matrix;
}

/* Reads a chunk of the floats, or as much of it as lies before `end` on the last axis, and returns how much. */
CUBEMMI_OUTLINED int cubemmi_read_chunk(const cubemm_tensor *plain, const cubemmi_index *corner, const int64_t *end,
                                        float *values) {
    const int last = plain->rank - 1, count = (int)cubemmi_min64(end[last] - corner->on[last], CUBEMMI_CHUNK);
    const uint8_t *const first = cubemmi_block_of_index(plain, corner);
    const int64_t stride = count > 1 ? plain->strides[last] * cubemmi_size_of(plain->type) : 0;
    for (int i = 0; i < count; i++) values[i] = cubemmi_decode_scale(plain->type, first + i * stride);
    return count;
}

/* The place in a chunk of its first value that the format cannot hold, or -1. */
CUBEMMI_OUTLINED int cubemmi_find_misfit(const cubemmi_conversion *conversion, const cubemmi_index *corner) {
    const cubemmi_range range = conversion->range;
    float values[CUBEMMI_CHUNK];
    const int count = cubemmi_read_chunk(&conversion->plain, corner, conversion->plain.shape, values);
    for (int i = 0; i < count; i++)
        if (cubemmi_is_finite(values[i]) ? (double)values[i] < range.least || (double)values[i] > range.most
                                         : !range.has_nan)
            return i;
    return -1;
}

static void cubemmi_check_chunk(cubemmi_conversion *conversion, const cubemmi_index *corner) {
    if (cubemmi_find_misfit(conversion, corner) >= 0) cubemmi_set_counter(&conversion->refusals, 1);
}

static void cubemmi_encode_blocks(cubemmi_conversion *conversion, const cubemmi_index *corner) {
    const cubemm_type type = conversion->coded.type;
    float values[CUBEMMI_CHUNK] = {0};
    const int count = cubemmi_read_chunk(&conversion->plain, corner, conversion->plain.shape, values);
    uint8_t *block = cubemmi_block_of_index(&conversion->coded, corner);
    for (int i = 0; i < count; i += cubemmi_block_values(type), block += cubemmi_block_bytes(type))
        cubemmi_encode_block(type, block, values + i);
}

/* Of some values and zero. The peak is their largest magnitude, or a NaN if any is not finite. */
typedef struct cubemmi_extremes {
    float low, high, peak;
} cubemmi_extremes;

static cubemmi_extremes cubemmi_extremes_of_box(const cubemmi_conversion *conversion, const cubemmi_index *corner) {
    const cubemm_tensor *const plain = &conversion->plain;
    cubemmi_extremes extremes = CUBEMM_ZERO;
    cubemmi_index at = *corner, end = *corner;
    for (int axis = 0; axis < plain->rank; axis++)
        end.on[axis] = cubemmi_min64(corner->on[axis] + conversion->box.on[axis], plain->shape[axis]);
    do {
        float values[CUBEMMI_CHUNK];
        const int count = cubemmi_read_chunk(plain, &at, end.on, values);
        for (int i = 0; i < count; i++) {
            extremes.peak = cubemmi_peak(extremes.peak, cubemmi_magnitude(values[i]));
            if (!cubemmi_is_finite(extremes.peak)) return extremes;
            extremes.low = values[i] < extremes.low ? values[i] : extremes.low;
            extremes.high = values[i] > extremes.high ? values[i] : extremes.high;
        }
    } while (cubemmi_step_index(&at, plain->rank, corner->on, end.on, conversion->chunk.on));
    return extremes;
}

/* With a zero point, the scale is rounded up so that the codes span the box's values. The zero point is an integer in
 * any type, so that 0 stays exact. */
static void cubemmi_choose_scale(cubemmi_conversion *conversion, const cubemmi_index *corner) {
    const cubemmi_coded_matrix matrix = cubemmi_matrix_with_index(conversion, corner);
    const cubemmi_zero_points *const zero_points = &matrix.zero_points;
    const cubemmi_extremes extremes = cubemmi_extremes_of_box(conversion, corner);
    const int64_t line = corner->on[conversion->coded.rank - 2], index = corner->on[conversion->coded.rank - 1];
    const cubemmi_top spanning = {conversion->top.reach, conversion->top.reach};
    const bool spans = zero_points->type && cubemmi_is_finite(extremes.peak);
    const float scale = cubemmi_store_scale(
        matrix.scale_type, (uint8_t *)(uintptr_t)cubemmi_place_of_scale(&matrix, line, index),
        spans ? cubemmi_half_span(extremes.low, extremes.high) : extremes.peak, spans ? spanning : conversion->top);
    if (!zero_points->type) return;
    const int zero_point = cubemmi_nearest_code(-extremes.low, scale, 0, (1 << matrix.width) - 1);
    const int64_t bit = cubemmi_place_of_zero_point(&matrix, line, index);
    uint8_t *const data = (uint8_t *)(uintptr_t)zero_points->data;
    if (zero_points->width <= 8)
        cubemmi_store_field(data, bit, zero_points->width, (uint32_t)zero_point);
    else
        (void)cubemmi_store_bits(zero_points->type, data + bit / 8,
                                 cubemmi_encode_number(zero_points->type, (float)zero_point));
}

static void cubemmi_encode_elements(cubemmi_conversion *conversion, const cubemmi_index *corner) {
    const cubemmi_coded_matrix matrix = cubemmi_matrix_with_index(conversion, corner);
    const int last = conversion->coded.rank - 1;
    const int top = cubemmi_scaling_of(matrix.type) == CUBEMMI_SCALES_REQUIRED ? (int)conversion->top.code : 0;
    const int64_t line = corner->on[last - 1], first = corner->on[last];
    uint8_t *const start = (uint8_t *)(uintptr_t)matrix.data + line * matrix.line_stride;
    cubemmi_coding coding = {matrix.type, -top, top, 0, 1};
    float values[CUBEMMI_CHUNK];
    const int count = cubemmi_read_chunk(&conversion->plain, corner, conversion->plain.shape, values);
    for (int64_t index = first, next = first; index < first + count; index++) {
        if (matrix.scale_type && index == next) {
            next += matrix.block_length - index % matrix.block_length;
            coding.scale = cubemmi_scale_at(&matrix, line, index);
            coding.zero_point = (int)cubemmi_zero_point_at(&matrix, line, index);
            if (matrix.zero_points.type)
                coding.least = -coding.zero_point, coding.most = 2 * top + 1 - coding.zero_point;
        }
        cubemmi_store_field(start + index * matrix.index_stride, index * (matrix.width % 8), matrix.width,
                            cubemmi_choose_code(&coding, values[index - first]));
    }
}

enum { CUBEMMI_CROSSED_SIDE = 64 };

/* A chunk; or where the floats run across the lines, a square. */
static inline cubemmi_index cubemmi_box_to_decode(const cubemmi_conversion *conversion) {
    const int64_t *const strides = conversion->plain.strides + conversion->plain.rank - 2;
    cubemmi_index box = conversion->chunk;
    if (cubemmi_abs64(strides[0]) < cubemmi_abs64(strides[1]))
        box.on[conversion->plain.rank - 2] = box.on[conversion->plain.rank - 1] = CUBEMMI_CROSSED_SIDE;
    return box;
}

static void cubemmi_decode_box(cubemmi_conversion *conversion, const cubemmi_index *corner) {
    const cubemmi_coded_matrix matrix = cubemmi_matrix_with_index(conversion, corner);
    const cubemm_tensor *const plain = &conversion->plain;
    const int last = plain->rank - 1,
              count = (int)cubemmi_min64(plain->shape[last] - corner->on[last], conversion->box.on[last]);
    const int lines = (int)cubemmi_min64(plain->shape[last - 1] - corner->on[last - 1], conversion->box.on[last - 1]);
    const int size = cubemmi_size_of(plain->type);
    const int64_t stride = count > 1 ? plain->strides[last] * size : 0;
    char *const target = (char *)cubemmi_block_of_index(plain, corner);
    float values[CUBEMMI_CROSSED_SIDE * CUBEMMI_CROSSED_SIDE];
    for (int line = 0; line < lines; line++) {
        float *const decoded = values + line * CUBEMMI_CROSSED_SIDE;
        if (lines > 1) /* no hardware foresees the runs that a square is written in */
            cubemmi_prefetch_lines((uintptr_t)target + (uintptr_t)(line * stride), CUBEMMI_CACHE_LINE_BYTES, 5);
        cubemmi_decode_line(&matrix, corner->on[last - 1] + line, corner->on[last], count, decoded);
        for (int i = 0; size == 2 && i < count; i++) {
            const uint32_t bits = cubemmi_encode_number(plain->type, decoded[i]);
            memcpy(&decoded[i], &bits, sizeof bits);
        }
    }
    const cubemmi_matrix square = {target, CUBEMM_F32, plain->strides[last - 1] * size, stride};
    if (lines == 1)
        cubemmi_move_elements(target, stride, (const char *)values, sizeof *values, count, size);
    else if (size == 4)
        cubemmi_unpack_rows(cubemmi_best_set(), square, lines, count, (char *)values,
                            sizeof *values * CUBEMMI_CROSSED_SIDE);
    else
        for (int i = 0; i < count; i++)
            cubemmi_move_elements(target + i * stride, square.row_stride, (const char *)(values + i),
                                  sizeof *values * CUBEMMI_CROSSED_SIDE, lines, size);
}
