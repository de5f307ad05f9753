/* From one of a caller's tensors to a cubemmi_operand. */
#pragma once

#include "api/plan.h"
#include "format/types.h"
#include "problem/overlap.h"

/* No tensor may count more elements or span more bytes, which keeps every later sum of offsets inside 64 bits. */
#define CUBEMMI_MAX_EXTENT ((int64_t)1 << 59)

/* Ends the refusal of an enum's value, which C lets another library's constant pass for. */
#define CUBEMMI_USE_OURS(example) "use cubemm's own constants, such as " example ", and not another library's"

CUBEMMI_HOST int64_t cubemmi_rows_of(const cubemm_tensor *tensor) {
    return tensor->shape[tensor->rank - 2];
}
CUBEMMI_HOST int64_t cubemmi_cols_of(const cubemm_tensor *tensor) {
    return tensor->shape[tensor->rank - 1];
}

CUBEMMI_HOST bool cubemmi_is_empty(const cubemm_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] == 0) return true;
    return false;
}

/* The product of two counts, or a value just above CUBEMMI_MAX_EXTENT if it is larger than that. */
CUBEMMI_HOST int64_t cubemmi_bounded_product(int64_t a, int64_t b) {
    if ((a | b) >> 29 == 0 || b == 0 || a <= CUBEMMI_MAX_EXTENT / b) return a * b;
    return CUBEMMI_MAX_EXTENT + 1;
}

CUBEMMI_FORCE_INLINE int cubemmi_alignment_of(const void *data) {
    const int low_bits = (int)((uintptr_t)data & 15) | 16;
    return low_bits & -low_bits;
}

/* C++ may assume that an enum is in range, and a caller's is not yet known to be. */
CUBEMMI_FORCE_INLINE int cubemmi_enum_number(const void *value) {
    int number;
    memcpy(&number, value, sizeof number);
    return number;
}

/* Of a tensor that has been measured. */
CUBEMMI_HOST int64_t cubemmi_count_elements(const cubemm_tensor *tensor) {
    int64_t count = !cubemmi_is_empty(tensor);
    for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
    return count;
}

/* A fingerprint of where each index leads, for a tensor of a valid rank. Axes that broadcast leave no trace. */
CUBEMMI_HOST uint64_t cubemmi_view_of(const cubemm_tensor *tensor) {
    const uint64_t odd = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t view = 0;
    for (int back = 0, axis = tensor->rank - 1; axis >= 0; back++, axis--) {
        if (tensor->shape[axis] == 1 || tensor->strides[axis] == 0) continue;
        view = (view + (uint64_t)tensor->shape[axis] * CUBEMM_MAX_RANK + (uint64_t)back) * odd;
        view = ((view ^ view >> 32) + (uint64_t)tensor->strides[axis]) * odd;
    }
    return view;
}

/* A batch of pointers is two tensors: its array, and the matrix that each pointer leads to. */
CUBEMMI_HOST cubemm_tensor cubemmi_part_of(const cubemm_tensor *tensor, bool matrix) {
    cubemm_tensor part = *tensor;
    for (int axis = 0; axis < part.rank; axis++)
        if (part.shape[axis] && (axis >= part.rank - 2) != matrix) part.shape[axis] = 1;
    part.pointee_alignment = 0;
    return part;
}

CUBEMMI_HOST bool cubemmi_repeats_elements(const cubemm_tensor *tensor) {
    if (!tensor->pointee_alignment) return cubemmi_overlaps_itself(tensor);
    const cubemm_tensor array = cubemmi_part_of(tensor, false), matrix = cubemmi_part_of(tensor, true);
    return cubemmi_overlaps_itself(&array) || cubemmi_overlaps_itself(&matrix);
}

/* Gives the operand its span, for elements of this size. */
CUBEMMI_HOST cubemm_status cubemmi_measure_span(cubemmi_operand *operand, const cubemm_tensor *tensor, int size,
                                                const char *name, cubemm_error *error) {
    const bool empty = cubemmi_is_empty(tensor);
    int64_t count = 1;
    operand->end_byte = size;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t extent = tensor->shape[axis], stride = tensor->strides[axis];
        if (extent < 0)
            return CUBEMMI_REFUSE(error, "%s has the negative extent %lld on axis %d", name, (long long)extent, axis);
        if (empty || extent == 1) continue;
        const int64_t step = cubemmi_bounded_product(cubemmi_abs64(cubemmi_max64(stride, -INT64_MAX)), size);
        const int64_t reach = cubemmi_bounded_product(step, extent - 1);
        operand->first_byte -= stride < 0 ? reach : 0;
        operand->end_byte += stride < 0 ? 0 : reach;
        count = cubemmi_bounded_product(count, extent);
        if (count > CUBEMMI_MAX_EXTENT || operand->end_byte - operand->first_byte > CUBEMMI_MAX_EXTENT)
            return CUBEMMI_REFUSE(error,
                                  "%s overflows 2^59 elements or bytes at axis %d, with extent %lld and stride %lld",
                                  name, axis, (long long)extent, (long long)stride);
    }
    return CUBEMM_OK;
}

/* Every line along the packed axis must start a block, and only a byte may be partly filled. */
CUBEMMI_HOST cubemm_status cubemmi_check_packing(const cubemm_tensor *tensor, const char *name, cubemm_error *error) {
    const int values = cubemmi_block_values(tensor->type), cols = tensor->rank - 1, rows = cols - 1;
    const char *const type = cubemmi_name_of(tensor->type);
    const bool down = tensor->strides[rows] == 1 && tensor->shape[rows] > 1,
               across = tensor->strides[cols] == 1 && tensor->shape[cols] > 1;
    const int packed = across ? cols : down || tensor->shape[cols] > 1 ? rows : cols;
    if (tensor->shape[packed] > 1 && tensor->strides[packed] != 1)
        return CUBEMMI_REFUSE(error,
                              "%s is %s, which is packed along an axis of stride 1, but has strides %lld and %lld",
                              name, type, (long long)tensor->strides[rows], (long long)tensor->strides[cols]);
    if (cubemmi_block_bytes(tensor->type) > 1 && tensor->shape[packed] % values)
        return CUBEMMI_REFUSE(error, "%s has extent %lld on axis %d, which does not fill its last %s block of %d", name,
                              (long long)tensor->shape[packed], packed, type, values);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (axis != packed && tensor->shape[axis] > 1 && tensor->strides[axis] % values)
            return CUBEMMI_REFUSE(error, "%s has stride %lld on axis %d, which splits a block of %d %s values", name,
                                  (long long)tensor->strides[axis], axis, values, type);
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_measure_packed(cubemmi_operand *operand, const cubemm_tensor *tensor,
                                                  const char *name, cubemm_error *error) {
    const int values = cubemmi_block_values(tensor->type), bytes = cubemmi_block_bytes(tensor->type);
    CUBEMMI_TRY(cubemmi_measure_span(operand, tensor, 1, name, error));
    operand->first_byte = operand->first_byte / values * bytes;
    operand->end_byte = cubemmi_ceil_div(operand->end_byte, values) * bytes;
    return cubemmi_is_empty(tensor) ? CUBEMM_OK : cubemmi_check_packing(tensor, name, error);
}

CUBEMMI_HOST cubemm_status cubemmi_measure_elements(cubemmi_operand *operand, const cubemm_tensor *tensor,
                                                    const char *name, cubemm_error *error) {
    if (cubemmi_is_packed(tensor->type)) return cubemmi_measure_packed(operand, tensor, name, error);
    return cubemmi_measure_span(operand, tensor, cubemmi_size_of(tensor->type), name, error);
}

CUBEMMI_HOST cubemm_status cubemmi_measure_pointer_batch(cubemmi_operand *operand, const cubemm_tensor *tensor,
                                                         const char *name, cubemm_error *error) {
    const int alignment = tensor->pointee_alignment;
    const cubemm_tensor matrix = cubemmi_part_of(tensor, true);
    cubemmi_operand bounds = CUBEMM_ZERO;
    if (alignment < 0 || alignment & (alignment - 1))
        return CUBEMMI_REFUSE(error, "%s has a pointee_alignment of %d, which is no power of two", name, alignment);
    if (tensor->rank == 2) return CUBEMMI_REFUSE(error, "%s is a batch of pointers, but has no batch axis", name);
    CUBEMMI_TRY(cubemmi_measure_span(&bounds, tensor, (int)sizeof(void *), name, error));
    operand->indirect = true;
    operand->alignment = cubemmi_max(cubemmi_min(alignment, 16), cubemmi_natural_alignment(tensor->type));
    return cubemmi_measure_elements(operand, &matrix, name, error);
}

/* Checks a tensor's data alone, and gives the operand its type, alignment and span. */
CUBEMMI_HOST cubemm_status cubemmi_measure(cubemmi_operand *operand, const cubemm_tensor *tensor, const char *name,
                                           cubemm_error *error) {
    const int type = cubemmi_enum_number(&tensor->type);
    if (type < CUBEMM_F32 || type >= (int)CUBEMM_F32 + CUBEMMI_TYPE_COUNT)
        return CUBEMMI_REFUSE(error, "%s has the invalid type %d; " CUBEMMI_USE_OURS("CUBEMM_F32"), name, type);
    if (tensor->rank < 2 || tensor->rank > CUBEMM_MAX_RANK)
        return CUBEMMI_REFUSE(error, "%s has rank %d, outside 2..%d", name, tensor->rank, CUBEMM_MAX_RANK);
    operand->type = tensor->type;
    operand->alignment = cubemmi_alignment_of(tensor->data);
    return tensor->pointee_alignment ? cubemmi_measure_pointer_batch(operand, tensor, name, error)
                                     : cubemmi_measure_elements(operand, tensor, name, error);
}

/* Gives the operand its strides, and checks that all but its last `own_axes` axes broadcast to out's. */
CUBEMMI_HOST cubemm_status cubemmi_broadcast(cubemmi_operand *operand, const cubemm_tensor *tensor, int own_axes,
                                             const cubemm_tensor *out, const char *name, cubemm_error *error) {
    const bool empty = cubemmi_is_empty(tensor);
    for (int back = 0; back < tensor->rank; back++) {
        const int axis = tensor->rank - 1 - back;
        const int64_t extent = tensor->shape[axis], wanted = back < out->rank ? out->shape[out->rank - 1 - back] : 1;
        const int64_t stride = empty || extent == 1 ? 0 : tensor->strides[axis];
        if (back >= own_axes && extent != 1 && extent != wanted)
            return CUBEMMI_REFUSE(error, "%s has extent %lld on axis %d, which does not broadcast to out's %lld", name,
                                  (long long)extent, axis, (long long)wanted);
        if (back == 0) operand->col_stride = stride;
        if (back == 1) operand->row_stride = stride;
        if (back >= 2) operand->batch_strides[back - 2] = stride;
    }
    return CUBEMM_OK;
}

/* Zero if the tensor says nothing of zero points. */
CUBEMMI_FORCE_INLINE uintptr_t cubemmi_zero_point_flags(const cubemm_tensor *tensor) {
    const cubemm_zero_points *const given = &tensor->zero_points;
    return (unsigned)(cubemmi_enum_number(&given->type) | given->line_length) | (uintptr_t)given->data;
}

/* Or zero points, which need them. */
CUBEMMI_FORCE_INLINE bool cubemmi_has_scales(const cubemm_tensor *tensor) {
    return cubemmi_enum_number(&tensor->scales.type) != 0 || tensor->scales.data || cubemmi_zero_point_flags(tensor);
}

/* The extent of a block of scales, of which 0 stands for the whole axis. */
CUBEMMI_HOST int64_t cubemmi_scale_block(int64_t block, int64_t extent) {
    return cubemmi_max64(block ? cubemmi_min64(block, extent) : extent, 1);
}

/* The scales as a tensor of their own. */
CUBEMMI_HOST cubemm_tensor cubemmi_scale_grid(const cubemm_tensor *tensor) {
    const cubemm_scales *const scales = &tensor->scales;
    cubemm_tensor grid = cubemm_strided(scales->data, scales->type, tensor->rank, tensor->shape, scales->strides);
    for (int axis = grid.rank - 2; axis < grid.rank; axis++) {
        const int64_t block = axis == grid.rank - 2 ? scales->block_rows : scales->block_cols;
        if (grid.shape[axis])
            grid.shape[axis] = (grid.shape[axis] - 1) / cubemmi_scale_block(block, grid.shape[axis]) + 1;
    }
    return grid;
}

/* Padding must leave the place of a zero point linear in its indices: an axis steps over whole lines, or else along
 * one. */
CUBEMMI_HOST bool cubemmi_keeps_to_lines(const cubemm_tensor *grid, int64_t line) {
    int64_t reach = 0;
    for (int axis = 0; axis < grid->rank; axis++) {
        const int64_t rest = grid->shape[axis] > 1 ? grid->strides[axis] % line : 0;
        if (rest < 0 || (rest && axis < grid->rank - 2)) return false;
        reach += rest * (grid->shape[axis] - 1);
    }
    return reach < line;
}

CUBEMMI_HOST cubemm_status cubemmi_measure_zero_points(cubemmi_scale_layout *layout, const cubemm_tensor *tensor,
                                                       const cubemm_tensor *grid, const char *name,
                                                       cubemm_error *error) {
    const int type = cubemmi_enum_number(&tensor->zero_points.type), line = tensor->zero_points.line_length;
    if (!cubemmi_takes_zero_points(tensor->type))
        return CUBEMMI_REFUSE(error, "%s is %s, but only u8, u4 and u2 take zero points", name,
                              cubemmi_name_of(tensor->type));
    if (type != CUBEMM_U8 && type != CUBEMM_U4 && type != CUBEMM_U2 && type != CUBEMM_F32 && type != CUBEMM_F16 &&
        type != CUBEMM_BF16)
        return CUBEMMI_REFUSE(error, "%s has zero points of type %d, not CUBEMM_U8, _U4, _U2, _F32, _F16 or _BF16",
                              name, type);
    if (line < 0) return CUBEMMI_REFUSE(error, "%s has zero points in lines of the negative length %d", name, line);
    if (layout->end_byte - layout->first_byte > CUBEMMI_MAX_EXTENT / 32)
        return CUBEMMI_REFUSE(error, "%s has zero points, so its scales may span at most 2^54 bytes", name);
    layout->zero_point_type = tensor->zero_points.type;
    layout->zero_point_line = line % cubemmi_block_values(layout->zero_point_type) ? line : 0;
    if (!layout->zero_point_line || cubemmi_is_empty(grid) || cubemmi_keeps_to_lines(grid, line)) return CUBEMM_OK;
    return CUBEMMI_REFUSE(error,
                          "%s has zero points in padded lines of %d, but the strides of its scales, which end with "
                          "%lld and %lld, neither step over whole lines nor stay within one",
                          name, line, (long long)grid->strides[grid->rank - 2],
                          (long long)grid->strides[grid->rank - 1]);
}

/* Checks the scales and zero points of a tensor that has been measured, and gives the operand their layout. */
CUBEMMI_HOST cubemm_status cubemmi_measure_scales(cubemmi_operand *operand, const cubemm_tensor *tensor,
                                                  const char *name, cubemm_error *error) {
    const cubemm_scales *const scales = &tensor->scales;
    const int type = cubemmi_enum_number(&scales->type);
    cubemmi_scale_layout *const layout = &operand->scales;
    cubemmi_operand measured = CUBEMM_ZERO;
    if (cubemmi_scaling_of(tensor->type) <= CUBEMMI_SCALES_NEVER)
        return CUBEMMI_REFUSE(error, "%s is %s, which takes no scales or zero points", name,
                              cubemmi_name_of(tensor->type));
    if (!type && !scales->data) return CUBEMMI_REFUSE(error, "%s has zero points, but no scales", name);
    if (type != CUBEMM_F32 && type != CUBEMM_F16 && type != CUBEMM_BF16 && type != CUBEMM_UE8M0 && type != CUBEMM_UE4M3)
        return CUBEMMI_REFUSE(error, "%s has scales of type %d, not CUBEMM_F32, _F16, _BF16, _UE8M0 or _UE4M3", name,
                              type);
    if (scales->block_rows < 0 || scales->block_cols < 0)
        return CUBEMMI_REFUSE(error, "%s has scales for blocks of the negative size %lldx%lld", name,
                              (long long)scales->block_rows, (long long)scales->block_cols);
    const cubemm_tensor grid = cubemmi_scale_grid(tensor);
    CUBEMMI_TRY(cubemmi_measure(&measured, &grid, "a grid of scales", error));
    CUBEMMI_TRY(cubemmi_broadcast(&measured, &grid, grid.rank, &grid, "a grid of scales", error));
    layout->type = scales->type;
    layout->row_stride = measured.row_stride;
    layout->col_stride = measured.col_stride;
    layout->block_rows = cubemmi_scale_block(layout->row_stride ? scales->block_rows : 0, cubemmi_rows_of(tensor));
    layout->block_cols = cubemmi_scale_block(layout->col_stride ? scales->block_cols : 0, cubemmi_cols_of(tensor));
    memcpy(layout->batch_strides, measured.batch_strides, sizeof layout->batch_strides);
    layout->first_byte = measured.first_byte;
    layout->end_byte = measured.end_byte;
    return cubemmi_zero_point_flags(tensor) ? cubemmi_measure_zero_points(layout, tensor, &grid, name, error)
                                            : CUBEMM_OK;
}
