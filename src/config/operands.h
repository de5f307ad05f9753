/* The data that one run of a problem works on, and the checks that need it. */

typedef struct cubemmi_data {
    const char *lhs, *rhs, *bias; /* in the problem's order, which may not be the caller's */
    char *out;
    const char *lhs_scales, *rhs_scales; /* likewise; NULL for none */
    char *aux;
    cubemm_groups groups;
} cubemmi_data;

CUBEMMI_HOST int64_t cubemmi_offset_by_strides(const cubemmi_problem *problem, const int64_t *strides, int64_t batch) {
    int64_t offset = 0;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        offset += batch % problem->batch_shape[axis] * strides[axis];
        batch /= problem->batch_shape[axis];
    }
    return offset;
}

/* Where a batch starts, in elements; or which pointer is its own. */
CUBEMMI_HOST int64_t cubemmi_batch_offset(const cubemmi_problem *problem, const cubemmi_operand *operand,
                                          int64_t batch) {
    return cubemmi_offset_by_strides(problem, operand->batch_strides, batch);
}

/* A packed operand counts as a matrix of whole blocks. */
CUBEMMI_HOST void cubemmi_add_operand_terms(cubemmi_terms *terms, const cubemmi_problem *problem,
                                            const cubemmi_operand *operand, int64_t rows, int64_t cols) {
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

/* Something that a run reads or writes. */
typedef struct cubemmi_region {
    const char *name;
    const cubemmi_operand *operand;
    const void *data;
    int64_t rows, cols;
} cubemmi_region;

/* Pointers in an array are trusted. */
CUBEMMI_HOST bool cubemmi_regions_overlap(const cubemmi_problem *problem, const cubemmi_region *written,
                                          const cubemmi_region *other) {
    const cubemmi_operand *const out = written->operand, *const input = other->operand;
    const uint64_t out_start = (uint64_t)(uintptr_t)written->data + (uint64_t)out->first_byte;
    const uint64_t input_end = (uint64_t)(uintptr_t)other->data + (uint64_t)input->end_byte;
    const int64_t spans = out->end_byte - out->first_byte + input->end_byte - input->first_byte;
    if (input_end - out_start >= (uint64_t)spans || input_end == out_start || out->indirect || input->indirect)
        return false;
    /* Walk up from out's first element and down from the input's last: together they must cover the distance. */
    const int64_t distance = (int64_t)(input_end - out_start);
    const int sizes = cubemmi_size_of(out->type) + cubemmi_block_bytes(input->type);
    cubemmi_terms terms = CUBEMM_ZERO;
    int budget = CUBEMMI_OVERLAP_BUDGET;
    cubemmi_add_operand_terms(&terms, problem, out, written->rows, written->cols);
    cubemmi_add_operand_terms(&terms, problem, input, other->rows, other->cols);
    return cubemmi_can_sum_to(&terms, 0, distance - sizes + 1, distance - 1, &budget);
}

/* Whether the bias or aux is out itself, element for element. */
CUBEMMI_HOST bool cubemmi_is_out(const cubemmi_problem *problem, const cubemmi_data *data,
                                 const cubemmi_operand *operand, const void *operand_data) {
    const cubemmi_operand *const out = &problem->out;
    return operand_data == data->out && operand->type == out->type &&
           (problem->m == 1 || operand->row_stride == out->row_stride) &&
           (problem->n == 1 || operand->col_stride == out->col_stride) &&
           memcmp(operand->batch_strides, out->batch_strides, sizeof out->batch_strides) == 0;
}

CUBEMMI_HOST cubemm_status cubemmi_check_pointer(const void *data, cubemm_type type, const char *name,
                                                 cubemm_error *error) {
    if (!data) return CUBEMMI_REFUSE(error, "%s has NULL data", name);
    if (cubemmi_alignment_of(data) < cubemmi_natural_alignment(type))
        return CUBEMMI_REFUSE(error, "%s is aligned to %d bytes, but %s needs %d", name, cubemmi_alignment_of(data),
                              cubemmi_name_of(type), cubemmi_natural_alignment(type));
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_check_start(const cubemmi_region *region, cubemm_error *error) {
    if (region->operand->indirect && (uintptr_t)region->data % sizeof(void *))
        return CUBEMMI_REFUSE(error, "%s is an array of pointers, but is aligned to only %d bytes", region->name,
                              cubemmi_alignment_of(region->data));
    return cubemmi_check_pointer(region->data, region->operand->indirect ? CUBEMM_U8 : region->operand->type,
                                 region->name, error);
}

/* What a run writes: out, and perhaps aux. */
typedef struct cubemmi_outputs {
    const cubemmi_problem *problem;
    cubemmi_region regions[2];
    int count;
    cubemm_error *error;
} cubemmi_outputs;

CUBEMMI_HOST cubemm_status cubemmi_check_apart(const cubemmi_outputs *outputs, const char *name,
                                               const cubemmi_operand *operand, const void *data, int64_t rows,
                                               int64_t cols) {
    const cubemmi_region input = {name, operand, data, rows, cols};
    CUBEMMI_TRY(cubemmi_check_start(&input, outputs->error));
    for (const cubemmi_region *written = outputs->regions; written < outputs->regions + outputs->count; written++)
        if (cubemmi_regions_overlap(outputs->problem, written, &input))
            return CUBEMMI_REFUSE(outputs->error, "%s overlaps %s, which starts %lld bytes after it", written->name,
                                  name, (long long)((uintptr_t)data - (uintptr_t)written->data));
    return CUBEMM_OK;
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

CUBEMMI_HOST cubemm_status cubemmi_check_factor(const cubemmi_outputs *outputs, const cubemmi_data *data, bool rhs) {
    const cubemmi_problem *const problem = outputs->problem;
    const cubemmi_operand *const operand = rhs ? &problem->rhs : &problem->lhs;
    const cubemmi_scale_layout *const scales = &operand->scales;
    const int64_t rows = rhs ? problem->k : cubemmi_lhs_rows(problem), cols = rhs ? problem->n : problem->k;
    const bool callers_rhs = rhs != problem->transposed;
    CUBEMMI_TRY(
        cubemmi_check_apart(outputs, callers_rhs ? "rhs" : "lhs", operand, rhs ? data->rhs : data->lhs, rows, cols));
    if (!scales->type) return CUBEMM_OK;
    const cubemmi_operand grid = cubemmi_scales_as_operand(scales);
    return cubemmi_check_apart(outputs, callers_rhs ? "rhs_scales" : "lhs_scales", &grid,
                               rhs ? data->rhs_scales : data->lhs_scales, cubemmi_ceil_div(rows, scales->block_rows),
                               cubemmi_ceil_div(cols, scales->block_cols));
}

CUBEMMI_HOST cubemm_status cubemmi_check_indices(const cubemmi_outputs *outputs, const char *name,
                                                 const int32_t *indices, int64_t count, bool planned) {
    cubemmi_operand list = CUBEMM_ZERO;
    if (!planned && indices) return CUBEMMI_REFUSE(outputs->error, "the plan was made without %s", name);
    if (!planned) return CUBEMM_OK;
    list.type = CUBEMM_I32;
    list.col_stride = 1;
    list.end_byte = count * (int64_t)sizeof *indices;
    return cubemmi_check_apart(outputs, name, &list, indices, 1, count);
}

CUBEMMI_HOST cubemm_status cubemmi_check_data(const cubemmi_problem *problem, const cubemmi_data *data,
                                              cubemm_error *error) {
    const int64_t m = problem->m, n = problem->n;
    const bool saves = problem->aux_role == CUBEMM_AUX_SAVE;
    cubemmi_outputs outputs = {
        problem, {{"out", &problem->out, data->out, m, n}, {"aux", &problem->aux, data->aux, m, n}}, 1, error};
    CUBEMMI_TRY(cubemmi_check_start(&outputs.regions[0], error));
    if (problem->aux.type && (saves || !cubemmi_is_out(problem, data, &problem->aux, data->aux)))
        CUBEMMI_TRY(cubemmi_check_apart(&outputs, "aux", &problem->aux, data->aux, m, n));
    outputs.count += saves;
    if (problem->k) CUBEMMI_TRY(cubemmi_check_factor(&outputs, data, false));
    if (problem->k) CUBEMMI_TRY(cubemmi_check_factor(&outputs, data, true));
    if (problem->bias.type && !cubemmi_is_out(problem, data, &problem->bias, data->bias))
        CUBEMMI_TRY(cubemmi_check_apart(&outputs, "bias", &problem->bias, data->bias, m, n));
    if (!problem->grouped && !data->groups.counts) return CUBEMM_OK;
    CUBEMMI_TRY(
        cubemmi_check_indices(&outputs, "groups.counts", data->groups.counts, problem->batches, problem->grouped));
    CUBEMMI_TRY(cubemmi_check_indices(&outputs, "groups.gather", data->groups.gather, m, problem->gathers));
    return cubemmi_check_indices(&outputs, "groups.scatter", data->groups.scatter, m, problem->scatters);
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
CUBEMMI_HOST cubemm_status cubemmi_bind(cubemmi_data *data, const cubemmi_problem *problem, const void *lhs,
                                        const void *rhs, void *out, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const bool transposed = problem->transposed;
    data->lhs = (const char *)(transposed ? rhs : lhs);
    data->rhs = (const char *)(transposed ? lhs : rhs);
    data->bias = problem->bias.type ? (const char *)options->bias.data : NULL;
    data->out = (char *)out;
    data->aux = problem->aux.type ? (char *)options->aux.data : NULL;
    data->groups = options->groups;
    data->lhs_scales =
        problem->lhs.scales.type ? (const char *)(transposed ? options->rhs_scales : options->lhs_scales) : NULL;
    data->rhs_scales =
        problem->rhs.scales.type ? (const char *)(transposed ? options->lhs_scales : options->rhs_scales) : NULL;
    if (problem->batches == 0) return CUBEMM_OK;
    if (options->workspace_size && !options->workspace)
        return CUBEMMI_REFUSE(error, "the workspace is NULL, but its size is %llu",
                              (unsigned long long)options->workspace_size);
    return cubemmi_check_data(problem, data, error);
}

/* The first step of running a plan on any back end. */
CUBEMMI_HOST cubemm_status cubemmi_check_plan(const cubemm_plan *plan, cubemm_backend backend, cubemm_error *error) {
    if (!plan) return CUBEMMI_REFUSE(error, "the plan is NULL");
    if (plan->backend != backend) return CUBEMMI_REFUSE(error, "the plan failed, or was made for another back end");
    return CUBEMM_OK;
}
