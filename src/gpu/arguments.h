/* What the host tells a kernel. Here strides count bytes, and lhs and rhs are already exchanged for a swapped kernel.
 */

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
CUBEMMI_DEVICE int64_t cubemmi_peel(int64_t *index, const cubemmi_divisor *divisor, bool narrow) {
    const uint64_t whole = (uint64_t)cubemmi_fit(*index, narrow);
    if (narrow)
        *index = (uint32_t)((whole * ((uint32_t)(divisor->magic >> 32) + 1) >> 32) + whole) >> divisor->shift;
    else
        *index = (int64_t)((cubemmi_mul_high(whole, divisor->magic) + whole) >> divisor->shift);
    return cubemmi_fit((int64_t)whole - *index * divisor->value, narrow);
}

typedef struct cubemmi_batch_shape {
    int rank;
    cubemmi_divisor extents[CUBEMM_MAX_BATCH_RANK - 1]; /* the slowest axis needs none */
} cubemmi_batch_shape;

typedef struct cubemmi_batch_index {
    int64_t on[CUBEMM_MAX_BATCH_RANK];
} cubemmi_batch_index;

CUBEMMI_DEVICE cubemmi_batch_index cubemmi_unflatten(int64_t batch, const cubemmi_batch_shape *shape, bool narrow) {
    cubemmi_batch_index index = {{batch}};
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK - 1; axis++) {
        if (axis + 1 >= shape->rank) break;
        index.on[axis] = cubemmi_peel(&batch, &shape->extents[axis], narrow);
        index.on[axis + 1] = batch;
    }
    return index;
}

/* A tensor in global memory. An input's rows run along M or N, and its columns along K. */
typedef struct cubemmi_view {
    char *data;
    int64_t rows, cols;
    int64_t row_stride, col_stride;
    int64_t batch_strides[CUBEMM_MAX_BATCH_RANK];
    cubemm_type type;
    int prefetch_steps; /* of an input: to bring into cache while the kernel ahead is still running */
    int vector_bytes; /* an input: the widest aligned access along its rows or columns, or 0 if it is not contiguous */
    bool k_major;     /* an input: read it along its rows, rather than down its columns */
    bool vectorized;  /* whole aligned vectors can be moved along the axis that the kernel reads or writes */
} cubemmi_view;

CUBEMMI_DEVICE char *cubemmi_matrix_of(const cubemmi_view *view, cubemmi_batch_index batch) {
    char *matrix = view->data;
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK; axis++) matrix += batch.on[axis] * view->batch_strides[axis];
    return matrix;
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
    int eight_groups_bytes;
    bool has_groups;
} cubemmi_coded_input;

/* out = alpha * sums + beta * out + bias. It keeps the problem's orientation even in a swapped kernel. */
typedef struct cubemmi_epilogue {
    cubemmi_view out, bias;
    cubemmi_number alpha, beta;
    int64_t split_stride; /* between the partial outputs of a split through the workspace */
    bool unscaled, reads_out;
    bool usual; /* at most a bias for each column, and all in the usual output type */
    bool by_tma;
} cubemmi_epilogue;

/* An item is one block for each cube of a cluster. Items run over a matrix in bands, then over splits, then batches. */
typedef struct cubemmi_grid {
    int64_t items;
    int64_t steps; /* stages of K in every split */
    int64_t item_cols, last_band;
    cubemmi_divisor matrix_items, band_items, band_rows, last_band_rows, workspace_splits;
    int cluster_m, cluster_n, cluster_splits;
    cubemmi_batch_shape batch;
    cubemmi_mapper mapper; /* in place of items, if the algorithm takes a mapping */
} cubemmi_grid;

typedef struct cubemmi_arguments {
    cubemmi_tensor_map lhs_map, rhs_map, out_map;
    cubemmi_grid grid;
    cubemmi_view lhs, rhs;
    cubemmi_epilogue epilogue;
    cubemmi_coded_input coded_lhs, coded_rhs;
} cubemmi_arguments;

/* One team's block of the output, and its share of K. */
typedef struct cubemmi_work {
    int64_t row, col, first_k;
    int64_t split; /* through the workspace */
    cubemmi_batch_index batch;
} cubemmi_work;

/* How much of an axis lies at or after `position`, limited so that it fits an int. */
CUBEMMI_DEVICE int cubemmi_left_of(int64_t extent, int64_t position) {
    return (int)cubemmi_max64(cubemmi_min64(extent - position, 1 << 20), 0);
}
