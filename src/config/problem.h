/* From a caller's tensors to a cubemm_problem: check everything that needs no data, then simplify. */

/* Whether an operand must be decoded to f32: it is quantised, or the two are floats of different types. */
CUBEMMI_HOST bool cubemmi_is_decoded(const cubemm_problem *problem) {
    return problem->lhs.scales.type || problem->rhs.scales.type ||
           !cubemmi_can_multiply(problem->lhs.type, problem->rhs.type);
}

CUBEMMI_HOST cubemm_type cubemmi_accumulator_for(const cubemm_problem *problem) {
    return cubemmi_is_decoded(problem) ? CUBEMM_F32 : cubemmi_accumulator_of(problem->lhs.type);
}

CUBEMMI_HOST bool cubemmi_lacks_scales(const cubemm_operand *operand) {
    return cubemmi_scaling_of(operand->type) == CUBEMMI_SCALES_REQUIRED && !operand->scales.type;
}

CUBEMMI_HOST cubemm_status cubemmi_check_types(const cubemm_problem *problem, cubemm_error *error) {
    const cubemm_type lhs = problem->lhs.type, rhs = problem->rhs.type, out = problem->out.type,
                      bias = problem->bias.type;
    const bool decoded = cubemmi_is_decoded(problem);
    if (decoded ? !cubemmi_scaling_of(lhs) || !cubemmi_scaling_of(rhs) || !cubemmi_is_f32_or_half(out)
                : !cubemmi_can_output(lhs, out))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s into %s", cubemmi_name_of(lhs), cubemmi_name_of(rhs),
                              cubemmi_name_of(out));
    if (decoded && (cubemmi_lacks_scales(&problem->lhs) || cubemmi_lacks_scales(&problem->rhs)))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s, unless %s has scales", cubemmi_name_of(lhs),
                              cubemmi_name_of(rhs), cubemmi_lacks_scales(&problem->lhs) ? "lhs" : "rhs");
    if (bias && !(decoded ? cubemmi_is_f32_or_half(bias) : cubemmi_can_output(lhs, bias)))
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
    if (precision < CUBEMM_PRECISION_FULL || precision > CUBEMM_PRECISION_INT8)
        return CUBEMMI_REFUSE(error, "options.precision has the invalid value %d", precision);
    const int choices = !!options->kernel + !!options->blueprint + !!options->strategy;
    if (choices > 1) return CUBEMMI_REFUSE(error, "options.kernel, blueprint and strategy exclude each other");
    if (options->schedule && !choices)
        return CUBEMMI_REFUSE(error, "options.schedule needs options.kernel, blueprint or strategy");
    return CUBEMM_OK;
}

CUBEMMI_HOST void cubemmi_swap_counts(int64_t *a, int64_t *b) {
    const int64_t first = *a;
    *a = *b;
    *b = first;
}

CUBEMMI_HOST void cubemmi_transpose_operand(cubemm_operand *operand) {
    cubemmi_swap_counts(&operand->row_stride, &operand->col_stride);
    cubemmi_swap_counts(&operand->scales.row_stride, &operand->scales.col_stride);
    cubemmi_swap_counts(&operand->scales.block_rows, &operand->scales.block_cols);
}

CUBEMMI_HOST cubemm_operand cubemmi_transposed_operand(cubemm_operand operand) {
    cubemmi_transpose_operand(&operand);
    return operand;
}

/* out = lhs * rhs becomes out' = rhs' * lhs'. */
CUBEMMI_HOST void cubemmi_transpose_problem(cubemm_problem *problem) {
    const cubemm_operand lhs = problem->lhs;
    problem->lhs = problem->rhs;
    problem->rhs = lhs;
    cubemmi_swap_counts(&problem->m, &problem->n);
    cubemmi_transpose_operand(&problem->lhs);
    cubemmi_transpose_operand(&problem->rhs);
    cubemmi_transpose_operand(&problem->out);
    cubemmi_transpose_operand(&problem->bias);
    problem->transposed = !problem->transposed;
}

/* The batch strides of everything that a problem reads or writes. */
typedef struct cubemmi_batch_strides {
    int64_t *of[6];
} cubemmi_batch_strides;

CUBEMMI_HOST cubemmi_batch_strides cubemmi_list_batch_strides(cubemm_problem *problem) {
    const cubemmi_batch_strides strides = {{problem->lhs.batch_strides, problem->rhs.batch_strides,
                                            problem->out.batch_strides, problem->bias.batch_strides,
                                            problem->lhs.scales.batch_strides, problem->rhs.scales.batch_strides}};
    return strides;
}

CUBEMMI_HOST void cubemmi_remove_batch_axis(cubemm_problem *problem, int axis) {
    const cubemmi_batch_strides strides = cubemmi_list_batch_strides(problem);
    for (; axis < problem->batch_rank; axis++) {
        const bool last = axis + 1 == problem->batch_rank;
        problem->batch_shape[axis] = last ? 1 : problem->batch_shape[axis + 1];
        for (int i = 0; i < 6; i++) strides.of[i][axis] = last ? 0 : strides.of[i][axis + 1];
    }
    problem->batch_rank--;
}

/* Drops batch axes of extent 1, and joins each axis to the one below if every operand runs straight on. */
CUBEMMI_HOST void cubemmi_merge_batch_axes(cubemm_problem *problem) {
    const cubemmi_batch_strides strides = cubemmi_list_batch_strides(problem);
    for (int axis = 0; axis < problem->batch_rank;) {
        bool joins = axis > 0;
        for (int i = 0; joins && i < 6; i++)
            joins = strides.of[i][axis] == strides.of[i][axis - 1] * problem->batch_shape[axis - 1];
        if (joins) problem->batch_shape[axis - 1] *= problem->batch_shape[axis];
        if (joins || problem->batch_shape[axis] == 1)
            cubemmi_remove_batch_axis(problem, axis);
        else
            axis++;
    }
}

/* A quantised lhs must keep its packed axis, and its blocks of scales must run straight on as well. */
CUBEMMI_HOST bool cubemmi_can_fold_blocks(const cubemm_problem *problem, int axis) {
    const cubemm_scale_layout *const scales = &problem->lhs.scales;
    if (problem->m == 1 && cubemmi_is_packed(problem->lhs.type) && problem->lhs.col_stride != 1) return false;
    if (!scales->type || scales->block_rows == problem->m) return true;
    return problem->m % scales->block_rows == 0 &&
           scales->batch_strides[axis] == scales->row_stride * (problem->m / scales->block_rows);
}

/* Batches that share one rhs are just more rows, if the other operands' rows run straight on. */
CUBEMMI_HOST void cubemmi_fold_batches_into_rows(cubemm_problem *problem) {
    cubemm_operand *const operands[] = {&problem->lhs, &problem->out, &problem->bias};
    cubemm_scale_layout *const scales = &problem->lhs.scales;
    for (int axis = 0; axis < problem->batch_rank;) {
        bool folds = problem->rhs.batch_strides[axis] == 0 && problem->rhs.scales.batch_strides[axis] == 0 &&
                     cubemmi_can_fold_blocks(problem, axis);
        for (int i = 0; folds && problem->m > 1 && i < 3; i++)
            folds = operands[i]->batch_strides[axis] == operands[i]->row_stride * problem->m;
        if (!folds) {
            axis++;
            continue;
        }
        for (int i = 0; problem->m == 1 && i < 3; i++) operands[i]->row_stride = operands[i]->batch_strides[axis];
        if (scales->block_rows == problem->m) scales->row_stride = scales->batch_strides[axis];
        problem->m *= problem->batch_shape[axis];
        if (scales->type && !scales->row_stride) scales->block_rows = problem->m;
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
    const bool has_bias = cubemmi_type_number(&bias->type) != 0;
    CUBEMMI_TRY(cubemmi_measure(&problem->lhs, lhs, "lhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->rhs, rhs, "rhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->out, out, "out", error));
    if (has_bias) CUBEMMI_TRY(cubemmi_measure(&problem->bias, bias, "bias", error));
    if (cubemmi_has_scales(lhs)) CUBEMMI_TRY(cubemmi_measure_scales(&problem->lhs, lhs, "lhs", error));
    if (cubemmi_has_scales(rhs)) CUBEMMI_TRY(cubemmi_measure_scales(&problem->rhs, rhs, "rhs", error));
    if (cubemmi_has_scales(out) || (has_bias && cubemmi_has_scales(bias)))
        return CUBEMMI_REFUSE(error, "only lhs and rhs can have scales");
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
