/* What the host tells a kernel. Strides count bytes, and lhs and rhs are already exchanged for a swapped kernel. */
#pragma once

#include "format/matrix.h"
#include "gpu/config/loader.h"
#include "gpu/config/mapping.h"
#include "gpu/config/writer.h"
#include "gpu/tile/number.h"
#include "problem/activation.h"

/* Divides any number below 2^63 by a multiplication. */
typedef struct cubemmi_divisor {
    int64_t value;
    uint64_t magic;
    int shift;
} cubemmi_divisor;

CUBEMMI_HOST cubemmi_divisor cubemmi_make_divisor(int64_t value) {
    cubemmi_divisor divisor = {value, 0, 0};
    while (((int64_t)1 << divisor.shift) < value) divisor.shift++;
    /* magic = 2^64 * (2^shift - value) / value + 1, by long division in the largest digits that fit. */
    uint64_t rest = ((uint64_t)1 << divisor.shift) - (uint64_t)value;
    const int digit = divisor.shift <= 32 ? 32 : 1;
    for (int bits = 0; rest && bits < 64; bits += digit) {
        divisor.magic |= (rest << digit) / (uint64_t)value << (64 - bits - digit);
        rest = (rest << digit) % (uint64_t)value;
    }
    divisor.magic++;
    return divisor;
}

/* `narrow` promises a count below 2^31, so that the compiler can drop the upper half of its arithmetic. */
CUBEMMI_DEVICE int64_t cubemmi_fit(int64_t count, bool narrow) {
    return narrow ? (int64_t)(uint32_t)count : count;
}

/* Returns index % divisor, and leaves the quotient in index. */
CUBEMMI_DEVICE int64_t cubemmi_divmod(int64_t *index, const cubemmi_divisor *divisor, bool narrow) {
    const uint64_t whole = (uint64_t)cubemmi_fit(*index, narrow);
    if (narrow)
        *index = (uint32_t)((whole * ((uint32_t)(divisor->magic >> 32) + 1) >> 32) + whole) >> divisor->shift;
    else
        *index = (int64_t)((cubemmi_mul_high(whole, divisor->magic) + whole) >> divisor->shift);
    return cubemmi_fit((int64_t)whole - *index * divisor->value, narrow);
}

typedef struct cubemmi_batch_shape {
    int rank;
    cubemmi_divisor extents[CUBEMMI_MAX_BATCH_RANK - 1]; /* the slowest axis needs none */
} cubemmi_batch_shape;

typedef struct cubemmi_batch_index {
    int64_t on[CUBEMMI_MAX_BATCH_RANK];
} cubemmi_batch_index;

CUBEMMI_DEVICE cubemmi_batch_index cubemmi_unflatten(int64_t batch, const cubemmi_batch_shape *shape, bool narrow) {
    cubemmi_batch_index index = {{batch}};
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK - 1; axis++) {
        if (axis + 1 >= shape->rank) break;
        index.on[axis] = cubemmi_divmod(&batch, &shape->extents[axis], narrow);
        index.on[axis + 1] = batch;
    }
    return index;
}

/* A tensor in global memory. An input's rows run along M or N, and its columns along K. */
typedef struct cubemmi_view {
    char *data;
    int64_t rows, cols;
    int64_t row_stride, col_stride;
    int64_t batch_strides[CUBEMMI_MAX_BATCH_RANK];
    cubemm_type type;
    int prefetch_steps; /* of an input: to bring into cache while the kernel ahead is still running */
    int vector_bytes; /* an input: the widest aligned access along its rows or columns, or 0 if it is not contiguous */
    bool k_major;     /* an input: read it along its rows, rather than down its columns */
    bool vectorized;  /* whole aligned vectors can be moved along the axis that the kernel reads or writes */
    bool indirect;    /* the data is pointers to matrices */
    int pointee_offset;   /* bytes from each of those to its matrix */
    int line_bytes;       /* an input of the quantized algorithm: of each row */
    int last_row;         /* that `order` may name */
    const int32_t *order; /* which row lies at each place of a grouped product, or NULL */
} cubemmi_view;

CUBEMMI_DEVICE char *cubemmi_batch_of(const cubemmi_view *view, cubemmi_batch_index batch) {
    char *start = view->data;
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++) start += batch.on[axis] * view->batch_strides[axis];
    return start;
}

/* The same, for a view that may be indirect. */
CUBEMMI_DEVICE char *cubemmi_matrix_of(const cubemmi_view *view, cubemmi_batch_index batch) {
    char *const start = cubemmi_batch_of(view, batch);
    if (!view->indirect) return start;
    return (char *)(uintptr_t)cubemmi_unpack(cubemmi_load_global(start, 8, true).words, 0, CUBEMM_I64).i64 +
           view->pointee_offset;
}

/* Entry `index` of a list if it is `valid`, and else 0. */
CUBEMMI_DEVICE uint32_t cubemmi_entry_of(const int32_t *list, int index, bool valid) {
    return cubemmi_load_global((const char *)list + (int64_t)index * 4, 4, valid).words[0];
}

/* The row at a place of a view that has an order. Entries past the last place can be anything, so it stays inside. */
CUBEMMI_DEVICE int cubemmi_ordered_row(const cubemmi_view *view, int place) {
    const uint32_t row = cubemmi_entry_of(view->order, place, place < (int)view->rows);
    return row < (uint32_t)view->last_row ? (int)row : view->last_row;
}

CUBEMMI_DEVICE int64_t cubemmi_row_at(const cubemmi_view *view, int64_t place) {
    return view->order ? cubemmi_ordered_row(view, (int)place) : place;
}

CUBEMMI_DEVICE cubemmi_box cubemmi_box_of(const cubemmi_tensor_map *map, const cubemmi_view *view,
                                          cubemmi_batch_index batch, int inner, int outer) {
    cubemmi_box box = {map, inner, outer, {0}};
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMMI_TMA_BATCH_RANK; axis++)
        box.batch[axis] = view->batch_strides[axis] ? (int)batch.on[axis] : 0;
    return box;
}

/* An input for a kernel that decodes it, or applies its scales. */
typedef struct cubemmi_coded_input {
    cubemmi_coded_matrix matrix;
    cubemmi_divisor block_lines, block_length;
    int eight_groups_bytes, scale_bytes;
    bool has_groups;
} cubemmi_coded_input;

/* out = activation(alpha * sums + beta * out + bias). It keeps the problem's orientation even in a swapped kernel. */
typedef struct cubemmi_epilogue {
    cubemmi_view out, bias, aux;
    cubemmi_number alpha, beta;
    int64_t split_stride; /* between the partial outputs of a split through the workspace */
    cubemmi_epilogue_kind kind;
    cubemm_triangle triangle; /* which makes the kind ANY */
    bool unscaled, reads_out, by_tma, activates, reads_aux;
    bool adds_columns;          /* a bias for each, in the usual output type, and nothing else */
    bool has_common_activation; /* ReLU, SiLU or tanh's GELU, and not its derivative */
    bool by_vectors; /* the kind is not ANY, and out, the bias and aux all have rows of whole, aligned vectors */
    cubemm_activation activation;
    cubemm_aux_role aux_role;
    cubemmi_number parameter;
    cubemmi_curve curve;
} cubemmi_epilogue;

/* Each group is cut into slices of as many places as an item has. They are numbered through all groups, and the grid
 * has items for as many as there could be. */
typedef struct cubemmi_grouping {
    const int32_t *counts; /* NULL for an ordinary product */
    int groups, places;
    cubemmi_divisor slice_places, slice_items;
} cubemmi_grouping;

/* How a grid leaves out blocks that lie outside a triangle, in the kernel's orientation. Most cubes just end.
 * Persistent ones cannot pass over an item, so each row of their items is a short row of the triangle and then a long
 * one. */
typedef struct cubemmi_folding {
    cubemm_triangle triangle;
    int rows, cols; /* of items, unfolded */
    int height;     /* of an item */
    cubemmi_divisor width;
} cubemmi_folding;

/* An item is one block for each cube of a cluster. Items run over a matrix in bands, then over splits, then batches. */
typedef struct cubemmi_grid {
    int64_t items;
    int64_t first_cube; /* of this launch, where cubes take turns */
    int64_t steps;      /* stages of K in every split */
    int64_t item_cols, last_band;
    cubemmi_divisor matrix_items, band_items, band_rows, last_band_rows, workspace_splits;
    int cluster_m, cluster_n, cluster_splits;
    cubemmi_batch_shape batch;
    cubemmi_mapper mapper; /* in place of items, if the algorithm takes a mapping */
    cubemmi_grouping grouping;
    cubemmi_folding folding;
    bool
        waits_first; /* for the kernel ahead: it may be writing counts, rows or pointers, or every cube may end early */
} cubemmi_grid;

typedef struct cubemmi_arguments {
    cubemmi_tensor_map lhs_map, rhs_map, out_map, aux_map;
    cubemmi_grid grid;
    cubemmi_view lhs, rhs;
    cubemmi_epilogue epilogue;
    cubemmi_coded_input coded_lhs, coded_rhs;
    cubemmi_view activations; /* of the quantized algorithm: before any quantising, as coded_rhs has them too */
} cubemmi_arguments;

/* One team's block of the output, and its share of K. */
typedef struct cubemmi_work {
    int64_t row, col, first_k;
    int64_t split; /* through the workspace */
    cubemmi_batch_index batch;
    int group_end; /* the place after its group's last; 0 if there are no groups */
} cubemmi_work;

/* Where the rows of lhs or out end, for this work. */
CUBEMMI_DEVICE int64_t cubemmi_end_of(const cubemmi_view *view, const cubemmi_work *work) {
    return work->group_end ? work->group_end : view->rows;
}

/* How much of an axis lies at or after `position`, limited so that it fits an int. */
CUBEMMI_DEVICE int cubemmi_left_of(int64_t extent, int64_t position) {
    return (int)cubemmi_max64(cubemmi_min64(extent - position, 1 << 20), 0);
}
