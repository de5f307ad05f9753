/* The data that one run of a problem works on, and the checks that need it. */

typedef struct cubemmi_data {
    const char *lhs, *rhs, *bias; /* in the problem's order, which may not be the caller's */
    char *out;
    const char *lhs_scales, *rhs_scales; /* likewise; NULL for none */
} cubemmi_data;

CUBEMMI_HOST int64_t cubemmi_offset_by_strides(const cubemm_problem *problem, const int64_t *strides, int64_t batch) {
    int64_t offset = 0;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        offset += batch % problem->batch_shape[axis] * strides[axis];
        batch /= problem->batch_shape[axis];
    }
    return offset;
}

/* Where a batch starts, in elements. */
CUBEMMI_HOST int64_t cubemmi_batch_offset(const cubemm_problem *problem, const cubemm_operand *operand, int64_t batch) {
    return cubemmi_offset_by_strides(problem, operand->batch_strides, batch);
}

/* A packed operand counts as a matrix of whole blocks. */
CUBEMMI_HOST void cubemmi_add_operand_terms(cubemmi_terms *terms, const cubemm_problem *problem,
                                            const cubemm_operand *operand, int64_t rows, int64_t cols) {
    const int values = cubemmi_block_values(operand->type), size = cubemmi_block_bytes(operand->type);
    const int64_t strides[] = {operand->row_stride, operand->col_stride}, extents[] = {rows, cols};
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

CUBEMMI_HOST bool cubemmi_overlaps_out(const cubemm_problem *problem, const void *out, const cubemm_operand *input,
                                       const void *data, int64_t rows, int64_t cols) {
    const uint64_t out_start = (uint64_t)(uintptr_t)out + (uint64_t)problem->out.first_byte;
    const uint64_t input_end = (uint64_t)(uintptr_t)data + (uint64_t)input->end_byte;
    const int64_t spans = problem->out.end_byte - problem->out.first_byte + input->end_byte - input->first_byte;
    if (input_end - out_start >= (uint64_t)spans || input_end == out_start) return false;
    /* Walk up from out's first element and down from the input's last: together they must cover the distance. */
    const int64_t distance = (int64_t)(input_end - out_start);
    const int sizes = cubemmi_size_of(problem->out.type) + cubemmi_block_bytes(input->type);
    cubemmi_terms terms = CUBEMM_ZERO;
    int budget = CUBEMMI_OVERLAP_BUDGET;
    cubemmi_add_operand_terms(&terms, problem, &problem->out, problem->m, problem->n);
    cubemmi_add_operand_terms(&terms, problem, input, rows, cols);
    return cubemmi_can_sum_to(&terms, 0, distance - sizes + 1, distance - 1, &budget);
}

CUBEMMI_HOST bool cubemmi_bias_is_out(const cubemm_problem *problem, const cubemmi_data *data) {
    const cubemm_operand *bias = &problem->bias, *out = &problem->out;
    return data->bias == data->out && bias->type == out->type &&
           (problem->m == 1 || bias->row_stride == out->row_stride) &&
           (problem->n == 1 || bias->col_stride == out->col_stride) &&
           memcmp(bias->batch_strides, out->batch_strides, sizeof out->batch_strides) == 0;
}

CUBEMMI_HOST cubemm_status cubemmi_check_pointer(const void *data, cubemm_type type, const char *name,
                                                 cubemm_error *error) {
    if (!data) return CUBEMMI_REFUSE(error, "%s has NULL data", name);
    if (cubemmi_alignment_of(data) < cubemmi_natural_alignment(type))
        return CUBEMMI_REFUSE(error, "%s is aligned to %d bytes, but %s needs %d", name, cubemmi_alignment_of(data),
                              cubemmi_name_of(type), cubemmi_natural_alignment(type));
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_check_input(const cubemm_problem *problem, const void *out,
                                               const cubemm_operand *input, const void *data, int64_t rows,
                                               int64_t cols, const char *name, cubemm_error *error) {
    CUBEMMI_TRY(cubemmi_check_pointer(data, input->type, name, error));
    if (cubemmi_overlaps_out(problem, out, input, data, rows, cols))
        return CUBEMMI_REFUSE(error, "out overlaps %s, which starts %lld bytes after it", name,
                              (long long)((uintptr_t)data - (uintptr_t)out));
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_check_scales(const cubemm_problem *problem, const void *out,
                                                const cubemm_scale_layout *scales, const void *data, int64_t rows,
                                                int64_t cols, bool of_lhs, cubemm_error *error) {
    cubemm_operand grid = CUBEMM_ZERO;
    grid.type = scales->type;
    grid.row_stride = scales->row_stride;
    grid.col_stride = scales->col_stride;
    memcpy(grid.batch_strides, scales->batch_strides, sizeof grid.batch_strides);
    grid.first_byte = scales->first_byte;
    grid.end_byte = scales->end_byte;
    return cubemmi_check_input(problem, out, &grid, data, cubemmi_ceil_div(rows, scales->block_rows),
                               cubemmi_ceil_div(cols, scales->block_cols), of_lhs ? "lhs_scales" : "rhs_scales", error);
}

/* A run takes scales from its options, so a call with tensors gives it a copy that has theirs. */
CUBEMMI_HOST const cubemm_options *cubemmi_options_with_scales(cubemm_options *copy, const cubemm_options *options,
                                                               const cubemm_tensor *lhs, const cubemm_tensor *rhs) {
    options = cubemmi_begin_call(options);
    if (lhs->scales.data == options->lhs_scales && rhs->scales.data == options->rhs_scales) return options;
    *copy = *options;
    copy->lhs_scales = lhs->scales.data;
    copy->rhs_scales = rhs->scales.data;
    return copy;
}

/* Checks the caller's pointers and puts them in the problem's order. An empty problem accepts any. */
CUBEMMI_HOST cubemm_status cubemmi_bind(cubemmi_data *data, const cubemm_problem *problem, const void *lhs,
                                        const void *rhs, void *out, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const bool transposed = problem->transposed;
    data->lhs = (const char *)(transposed ? rhs : lhs);
    data->rhs = (const char *)(transposed ? lhs : rhs);
    data->bias = problem->bias.type ? (const char *)options->bias.data : NULL;
    data->out = (char *)out;
    data->lhs_scales =
        problem->lhs.scales.type ? (const char *)(transposed ? options->rhs_scales : options->lhs_scales) : NULL;
    data->rhs_scales =
        problem->rhs.scales.type ? (const char *)(transposed ? options->lhs_scales : options->rhs_scales) : NULL;
    if (problem->batches == 0) return CUBEMM_OK;
    if (options->workspace_size && !options->workspace)
        return CUBEMMI_REFUSE(error, "the workspace is NULL, but its size is %llu",
                              (unsigned long long)options->workspace_size);
    CUBEMMI_TRY(cubemmi_check_pointer(out, problem->out.type, "out", error));
    if (problem->k) {
        CUBEMMI_TRY(cubemmi_check_input(problem, out, &problem->lhs, data->lhs, problem->m, problem->k,
                                        transposed ? "rhs" : "lhs", error));
        CUBEMMI_TRY(cubemmi_check_input(problem, out, &problem->rhs, data->rhs, problem->k, problem->n,
                                        transposed ? "lhs" : "rhs", error));
        if (problem->lhs.scales.type)
            CUBEMMI_TRY(cubemmi_check_scales(problem, out, &problem->lhs.scales, data->lhs_scales, problem->m,
                                             problem->k, !transposed, error));
        if (problem->rhs.scales.type)
            CUBEMMI_TRY(cubemmi_check_scales(problem, out, &problem->rhs.scales, data->rhs_scales, problem->k,
                                             problem->n, transposed, error));
    }
    if (!problem->bias.type || cubemmi_bias_is_out(problem, data)) return CUBEMM_OK;
    return cubemmi_check_input(problem, out, &problem->bias, data->bias, problem->m, problem->n, "bias", error);
}

/* The first step of running a plan on any back end. */
CUBEMMI_HOST cubemm_status cubemmi_check_plan(const cubemm_plan *plan, cubemm_backend backend, cubemm_error *error) {
    if (!plan) return CUBEMMI_REFUSE(error, "the plan is NULL");
    if (plan->backend != backend) return CUBEMMI_REFUSE(error, "the plan failed, or was made for another back end");
    return CUBEMM_OK;
}
