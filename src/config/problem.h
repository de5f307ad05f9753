/* From a caller's tensors to a cubemm_problem: check everything that needs no data, then simplify. */

/* No tensor may count more elements or span more bytes, which keeps every later sum of offsets inside 64 bits. */
#define CUBEMMI_MAX_EXTENT ((int64_t)1 << 59)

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

CUBEMMI_HOST int cubemmi_alignment_of(const void *data) {
    const int low_bits = (int)((uintptr_t)data & 15) | 16;
    return low_bits & -low_bits;
}

/* Checks a tensor alone, and gives the operand its type, alignment and span. */
CUBEMMI_HOST cubemm_status cubemmi_measure(cubemm_operand *operand, const cubemm_tensor *tensor, const char *name,
                                           cubemm_error *error) {
    int type; /* C++ may assume that an enum is in range, and this one is not yet known to be */
    memcpy(&type, &tensor->type, sizeof type);
    if (type < CUBEMM_F32 || type > CUBEMM_U64) return CUBEMMI_REFUSE(error, "%s has the invalid type %d", name, type);
    if (tensor->rank < 2 || tensor->rank > CUBEMM_MAX_RANK)
        return CUBEMMI_REFUSE(error, "%s has rank %d, outside 2..%d", name, tensor->rank, CUBEMM_MAX_RANK);
    const int size = cubemmi_size_of(tensor->type);
    const bool empty = cubemmi_is_empty(tensor);
    int64_t count = 1;
    operand->type = tensor->type;
    operand->alignment = cubemmi_alignment_of(tensor->data);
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

/* Gives the operand its strides, and checks that all but its last `own_axes` axes broadcast to out's. */
CUBEMMI_HOST cubemm_status cubemmi_broadcast(cubemm_operand *operand, const cubemm_tensor *tensor, int own_axes,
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

CUBEMMI_HOST cubemm_status cubemmi_check_types(const cubemm_problem *problem, cubemm_error *error) {
    const cubemm_type lhs = problem->lhs.type, rhs = problem->rhs.type, bias = problem->bias.type;
    if (!cubemmi_can_multiply(lhs, rhs) || !cubemmi_can_output(lhs, problem->out.type))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s into %s", cubemmi_name_of(lhs), cubemmi_name_of(rhs),
                              cubemmi_name_of(problem->out.type));
    if (bias && !cubemmi_can_output(lhs, bias))
        return CUBEMMI_REFUSE(error, "unsupported types: %s bias with %s inputs", cubemmi_name_of(bias),
                              cubemmi_name_of(lhs));
    return CUBEMM_OK;
}

/* Gives alpha or beta as a value of the accumulator's type: for an unsigned out, the signed one with the same bits. */
CUBEMMI_HOST cubemm_status cubemmi_round_scalar(double *result, double value, cubemm_type out, const char *name,
                                                cubemm_error *error) {
    *result = out == CUBEMM_F64 ? value : (double)(float)value;
    if (!cubemmi_is_integer(out)) return CUBEMM_OK;
    const double half = cubemmi_size_of(out) == 4 ? 2147483648.0 : 9223372036854775808.0;
    const double least = cubemmi_kernel_type(out) == out ? -half : 0;
    *result = value >= half ? value - 2 * half : value;
    if (value >= least && value < least + 2 * half && *result == (double)(int64_t)*result) return CUBEMM_OK;
    return CUBEMMI_REFUSE(error, "an output of type %s needs an integral %s within its range, not %.17g",
                          cubemmi_name_of(out), name, value);
}

CUBEMMI_HOST cubemm_status cubemmi_check_options(const cubemm_options *options, cubemm_error *error) {
    int precision;
    memcpy(&precision, &options->precision, sizeof precision);
    if (options->threads < 0) return CUBEMMI_REFUSE(error, "options.threads is negative: %d", options->threads);
    if (precision < CUBEMM_PRECISION_FULL || precision > CUBEMM_PRECISION_FLEX32)
        return CUBEMMI_REFUSE(error, "options.precision has the invalid value %d", precision);
    const int choices = !!options->kernel + !!options->blueprint + !!options->strategy;
    if (choices > 1) return CUBEMMI_REFUSE(error, "options.kernel, blueprint and strategy exclude each other");
    if (options->schedule && !choices)
        return CUBEMMI_REFUSE(error, "options.schedule needs options.kernel, blueprint or strategy");
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_operand cubemmi_transposed_operand(cubemm_operand operand) {
    const int64_t row_stride = operand.row_stride;
    operand.row_stride = operand.col_stride;
    operand.col_stride = row_stride;
    return operand;
}

/* out = lhs * rhs becomes out' = rhs' * lhs'. */
CUBEMMI_HOST void cubemmi_transpose_problem(cubemm_problem *problem) {
    const cubemm_operand lhs = problem->lhs;
    const int64_t m = problem->m;
    problem->m = problem->n;
    problem->n = m;
    problem->lhs = cubemmi_transposed_operand(problem->rhs);
    problem->rhs = cubemmi_transposed_operand(lhs);
    problem->out = cubemmi_transposed_operand(problem->out);
    problem->bias = cubemmi_transposed_operand(problem->bias);
    problem->transposed = !problem->transposed;
}

CUBEMMI_HOST void cubemmi_remove_batch_axis(cubemm_problem *problem, int axis) {
    cubemm_operand *const operands[] = {&problem->lhs, &problem->rhs, &problem->out, &problem->bias};
    for (; axis < problem->batch_rank; axis++) {
        const bool last = axis + 1 == problem->batch_rank;
        problem->batch_shape[axis] = last ? 1 : problem->batch_shape[axis + 1];
        for (int i = 0; i < 4; i++) operands[i]->batch_strides[axis] = last ? 0 : operands[i]->batch_strides[axis + 1];
    }
    problem->batch_rank--;
}

/* Drops batch axes of extent 1, and joins each axis to the one below if every operand runs straight on. */
CUBEMMI_HOST void cubemmi_merge_batch_axes(cubemm_problem *problem) {
    const cubemm_operand *const operands[] = {&problem->lhs, &problem->rhs, &problem->out, &problem->bias};
    for (int axis = 0; axis < problem->batch_rank;) {
        bool joins = axis > 0;
        for (int i = 0; joins && i < 4; i++)
            joins = operands[i]->batch_strides[axis] ==
                    operands[i]->batch_strides[axis - 1] * problem->batch_shape[axis - 1];
        if (joins) problem->batch_shape[axis - 1] *= problem->batch_shape[axis];
        if (joins || problem->batch_shape[axis] == 1)
            cubemmi_remove_batch_axis(problem, axis);
        else
            axis++;
    }
}

/* Batches that share one rhs are just more rows, if the other operands' rows run straight on. */
CUBEMMI_HOST void cubemmi_fold_batches_into_rows(cubemm_problem *problem) {
    cubemm_operand *const operands[] = {&problem->lhs, &problem->out, &problem->bias};
    for (int axis = 0; axis < problem->batch_rank;) {
        bool folds = problem->rhs.batch_strides[axis] == 0;
        for (int i = 0; folds && problem->m > 1 && i < 3; i++)
            folds = operands[i]->batch_strides[axis] == operands[i]->row_stride * problem->m;
        if (!folds) {
            axis++;
            continue;
        }
        for (int i = 0; problem->m == 1 && i < 3; i++) operands[i]->row_stride = operands[i]->batch_strides[axis];
        problem->m *= problem->batch_shape[axis];
        cubemmi_remove_batch_axis(problem, axis);
    }
}

/* An axis of extent 1 can pass for the contiguous one. */
CUBEMMI_HOST void cubemmi_claim_unit_axis(cubemm_operand *operand, int64_t rows, int64_t cols) {
    if (operand->row_stride == 1 || operand->col_stride == 1) return;
    if (cols == 1)
        operand->col_stride = 1;
    else if (rows == 1)
        operand->row_stride = 1;
}

CUBEMMI_HOST void cubemmi_simplify(cubemm_problem *problem) {
    cubemmi_merge_batch_axes(problem);
    for (int side = 0; side < 2 && problem->batch_rank; side++) {
        cubemmi_fold_batches_into_rows(problem);
        cubemmi_transpose_problem(problem);
    }
    const bool down_columns = cubemmi_abs64(problem->out.row_stride) < cubemmi_abs64(problem->out.col_stride);
    if (problem->m > 1 ? problem->n == 1 || down_columns : problem->n == 1 && problem->transposed)
        cubemmi_transpose_problem(problem);
    cubemmi_claim_unit_axis(&problem->lhs, problem->m, problem->k);
    cubemmi_claim_unit_axis(&problem->rhs, problem->k, problem->n);
    cubemmi_claim_unit_axis(&problem->out, problem->m, problem->n);
    problem->batches = 1;
    for (int axis = 0; axis < problem->batch_rank; axis++) problem->batches *= problem->batch_shape[axis];
}

CUBEMMI_HOST cubemm_status cubemmi_read_tensors(cubemm_problem *problem, const cubemm_tensor *lhs,
                                                const cubemm_tensor *rhs, const cubemm_tensor *out,
                                                const cubemm_tensor *bias, cubemm_error *error) {
    int has_bias;
    memcpy(&has_bias, &bias->type, sizeof has_bias);
    CUBEMMI_TRY(cubemmi_measure(&problem->lhs, lhs, "lhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->rhs, rhs, "rhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->out, out, "out", error));
    if (has_bias) CUBEMMI_TRY(cubemmi_measure(&problem->bias, bias, "bias", error));
    CUBEMMI_TRY(cubemmi_check_types(problem, error));
    problem->m = cubemmi_rows_of(lhs);
    problem->n = cubemmi_cols_of(rhs);
    problem->k = cubemmi_cols_of(lhs);
    if (cubemmi_rows_of(rhs) != problem->k || cubemmi_rows_of(out) != problem->m || cubemmi_cols_of(out) != problem->n)
        return CUBEMMI_REFUSE(error, "shapes do not match: lhs is %lldx%lld, rhs %lldx%lld and out %lldx%lld",
                              (long long)problem->m, (long long)problem->k, (long long)cubemmi_rows_of(rhs),
                              (long long)problem->n, (long long)cubemmi_rows_of(out), (long long)cubemmi_cols_of(out));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->lhs, lhs, 2, out, "lhs", error));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->rhs, rhs, 2, out, "rhs", error));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->out, out, 2, out, "out", error));
    return has_bias ? cubemmi_broadcast(&problem->bias, bias, 0, out, "bias", error) : CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_make_problem(cubemm_problem *problem, double alpha, const cubemm_tensor *lhs,
                                                const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                                const cubemm_options *options) {
    cubemm_error *const error = options->error;
    memset(problem, 0, sizeof *problem);
    CUBEMMI_TRY(cubemmi_check_options(options, error));
    CUBEMMI_TRY(cubemmi_read_tensors(problem, lhs, rhs, out, &options->bias, error));
    CUBEMMI_TRY(cubemmi_round_scalar(&problem->alpha, alpha, out->type, "alpha", error));
    CUBEMMI_TRY(cubemmi_round_scalar(&problem->beta, beta, out->type, "beta", error));
    problem->precision = options->precision;
    problem->batch_invariant = options->batch_invariant;
    if (cubemmi_is_empty(out)) return CUBEMM_OK;
    if (cubemmi_overlaps_itself(out))
        return CUBEMMI_REFUSE(error, "out overlaps itself: it is %lldx%lld with strides %lld and %lld, in %d axes",
                              (long long)problem->m, (long long)problem->n, (long long)out->strides[out->rank - 2],
                              (long long)out->strides[out->rank - 1], out->rank);
    if (problem->alpha == 0) problem->k = 0;
    if (problem->k == 0) problem->alpha = 0;
    problem->batch_rank = out->rank - 2;
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK; axis++)
        problem->batch_shape[axis] = axis < problem->batch_rank ? out->shape[out->rank - 3 - axis] : 1;
    cubemmi_simplify(problem);
    return CUBEMM_OK;
}
