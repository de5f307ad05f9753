/* The pieces of memory that a run reads or writes, and whether two of them share a byte. */
#pragma once

#include "format/zero_points.h"
#include "problem/overlap.h"

typedef struct cubemmi_region {
    const char *name;
    const cubemmi_operand *operand;
    const void *data;
    int64_t rows, cols;
} cubemmi_region;

/* A packed operand counts as a matrix of whole blocks. */
CUBEMMI_HOST void cubemmi_add_region_terms(cubemmi_terms *terms, const cubemmi_problem *problem,
                                           const cubemmi_region *region) {
    const cubemmi_operand *const operand = region->operand;
    const int values = cubemmi_block_values(operand->type), size = cubemmi_block_bytes(operand->type);
    const int64_t strides[] = {operand->row_stride, operand->col_stride}, extents[] = {region->rows, region->cols};
    for (int i = 0; i < 2; i++) {
        if (strides[i] == 1)
            cubemmi_add_term(terms, size, (extents[i] - 1) / values);
        else
            cubemmi_add_term(terms, cubemmi_abs64(strides[i]) / values * size, extents[i] - 1);
    }
    for (int axis = 0; axis < problem->batch_rank; axis++)
        cubemmi_add_term(terms, cubemmi_abs64(operand->batch_strides[axis]) / values * size,
                         problem->batch_shape[axis] - 1);
}

/* Walks up from a's first element and down from b's last: together they must cover the distance. */
static CUBEMMI_MAYBE_UNUSED bool cubemmi_can_cover(const cubemmi_problem *problem, const cubemmi_region *a,
                                                   const cubemmi_region *b, int64_t distance) {
    const int sizes = cubemmi_block_bytes(a->operand->type) + cubemmi_block_bytes(b->operand->type);
    cubemmi_terms terms = CUBEMM_ZERO;
    int budget = CUBEMMI_OVERLAP_BUDGET;
    cubemmi_add_region_terms(&terms, problem, a);
    cubemmi_add_region_terms(&terms, problem, b);
    return cubemmi_can_sum_to(&terms, 0, distance - sizes + 1, distance - 1, &budget);
}

CUBEMMI_HOST bool cubemmi_regions_overlap(const cubemmi_problem *problem, const cubemmi_region *a,
                                          const cubemmi_region *b) {
    const uint64_t a_start = (uint64_t)(uintptr_t)a->data + (uint64_t)a->operand->first_byte;
    const uint64_t b_end = (uint64_t)(uintptr_t)b->data + (uint64_t)b->operand->end_byte;
    const int64_t spans = a->operand->end_byte - a->operand->first_byte + b->operand->end_byte - b->operand->first_byte;
    return b_end - a_start - 1 < (uint64_t)spans - 1 && cubemmi_can_cover(problem, a, b, (int64_t)(b_end - a_start));
}

/* Neighbouring elements, which every batch shares. */
CUBEMMI_HOST cubemmi_operand cubemmi_list_as_operand(cubemm_type type, int64_t count) {
    cubemmi_operand list = CUBEMM_ZERO;
    list.type = type;
    list.col_stride = 1;
    list.end_byte = count * cubemmi_size_of(type);
    return list;
}

CUBEMMI_HOST cubemmi_operand cubemmi_scales_as_operand(const cubemmi_scale_layout *scales) {
    cubemmi_operand grid = CUBEMM_ZERO;
    grid.type = scales->type;
    grid.row_stride = scales->row_stride;
    grid.col_stride = scales->col_stride;
    memcpy(grid.batch_strides, scales->batch_strides, sizeof grid.batch_strides);
    grid.first_byte = scales->first_byte;
    grid.end_byte = scales->end_byte;
    return grid;
}

/* They have the scales' rows and columns, unless they are packed: then they are one row, of all the bytes that they
 * span. */
CUBEMMI_HOST cubemmi_operand cubemmi_zero_points_as_operand(const cubemmi_scale_layout *scales, int64_t *rows,
                                                            int64_t *cols) {
    const int size = cubemmi_size_of(scales->type), width = cubemmi_bits_in(scales->zero_point_type);
    const int64_t first = cubemmi_zero_point_bits(scales, scales->first_byte / size),
                  last = cubemmi_zero_point_bits(scales, scales->end_byte / size - 1);
    cubemmi_operand grid = width < 8 ? cubemmi_list_as_operand(CUBEMM_U8, 0) : cubemmi_scales_as_operand(scales);
    grid.first_byte = -cubemmi_ceil_div(-first, 8);
    grid.end_byte = cubemmi_ceil_div(last + width, 8);
    if (width < 8)
        *rows = 1, *cols = grid.end_byte - grid.first_byte;
    else
        grid.type = scales->zero_point_type;
    return grid;
}

/* The array of a batch of pointers, with one element for each matrix. */
CUBEMMI_HOST cubemmi_operand cubemmi_pointers_as_operand(const cubemmi_problem *problem, const cubemmi_operand *batch) {
    cubemmi_operand array = cubemmi_list_as_operand(sizeof(void *) == 8 ? CUBEMM_U64 : CUBEMM_U32, 1);
    array.indirect = true;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        const int64_t reach = batch->batch_strides[axis] * (problem->batch_shape[axis] - 1) * (int64_t)sizeof(void *);
        array.batch_strides[axis] = batch->batch_strides[axis];
        *(reach < 0 ? &array.first_byte : &array.end_byte) += reach;
    }
    return array;
}
