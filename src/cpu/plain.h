/* Most small calls are two ordinary matrices. The general checks take longer than such a product, so this recognises
 * calls that would pass them all, and writes down the very problem that they would. It refuses nothing. */

/* A side or a stride from which no sum or product below can overflow. */
static inline bool cubemmi_is_modest(int64_t count, int64_t least) {
    return (uint64_t)count - (uint64_t)least < (uint64_t)1 << 24;
}

/* It leaves out the layout of the scales that there are not: clearing a whole operand takes longer than all else here.
 */
static inline void cubemmi_set_plain_operand(cubemm_operand *operand, cubemm_type type, int64_t down, int64_t across) {
    operand->type = type;
    operand->row_stride = down;
    operand->col_stride = across;
    memset(operand->batch_strides, 0, sizeof operand->batch_strides);
    operand->alignment = 0;
    operand->first_byte = operand->end_byte = 0;
    operand->scales.type = CUBEMM_NO_TYPE;
    operand->indirect = false;
}

/* One matrix of this type, with two or more rows and columns, either of them contiguous. */
CUBEMMI_FOLDED bool cubemmi_read_plain_matrix(cubemm_operand *operand, const cubemm_tensor *tensor, cubemm_type type) {
    const int64_t rows = tensor->shape[0], cols = tensor->shape[1], down = tensor->strides[0],
                  across = tensor->strides[1];
    if (tensor->rank != 2 || tensor->pointee_alignment || cubemmi_enum_number(&tensor->scales.type) ||
        cubemmi_enum_number(&tensor->type) != (int)type || !cubemmi_is_modest(rows, 2) || !cubemmi_is_modest(cols, 2) ||
        !(across == 1 ? cubemmi_is_modest(down, cols) : down == 1 && cubemmi_is_modest(across, rows)))
        return false;
    cubemmi_set_plain_operand(operand, type, down, across);
    operand->alignment = cubemmi_alignment_of(tensor->data);
    operand->end_byte = ((rows - 1) * down + (cols - 1) * across + 1) * cubemmi_word_size(type);
    return true;
}

CUBEMMI_FOLDED bool cubemmi_make_plain_problem(cubemm_problem *problem, double alpha, const cubemm_tensor *lhs,
                                               const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                               const cubemm_options *options) {
    const int type = cubemmi_enum_number(&lhs->type), bias_type = cubemmi_enum_number(&options->bias.type);
    const int extras = bias_type | cubemmi_enum_number(&options->precision) |
                       cubemmi_enum_number(&options->activation) | cubemmi_enum_number(&options->aux_role) |
                       cubemmi_enum_number(&options->aux.type);
    if ((type != CUBEMM_F32 && type != CUBEMM_F64) || extras || options->groups.counts || options->groups.gather ||
        options->groups.scatter || options->threads < 0 || options->kernel || options->schedule || options->blueprint ||
        options->strategy)
        return false;
    if (!cubemmi_read_plain_matrix(&problem->lhs, lhs, lhs->type) ||
        !cubemmi_read_plain_matrix(&problem->rhs, rhs, lhs->type) ||
        !cubemmi_read_plain_matrix(&problem->out, out, lhs->type))
        return false;
    problem->m = lhs->shape[0];
    problem->n = rhs->shape[1];
    problem->k = lhs->shape[1];
    /* gcc 12 vectorises a pair of plain casts, and then drops their rounding. */
    const volatile float narrow_alpha = (float)alpha, narrow_beta = (float)beta;
    problem->alpha = type == CUBEMM_F32 ? (double)narrow_alpha : alpha;
    problem->beta = type == CUBEMM_F32 ? (double)narrow_beta : beta;
    if (rhs->shape[0] != problem->k || out->shape[0] != problem->m || out->shape[1] != problem->n ||
        problem->alpha == 0)
        return false;
    problem->batches = 1;
    problem->batch_rank = 0;
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK; axis++) problem->batch_shape[axis] = 1;
    cubemmi_set_plain_operand(&problem->bias, CUBEMM_NO_TYPE, 0, 0);
    problem->precision = CUBEMM_PRECISION_FULL;
    problem->batch_invariant = options->batch_invariant;
    problem->transposed = problem->grouped = problem->gathers = problem->scatters = false;
    problem->activation = CUBEMM_ACTIVATION_NONE;
    problem->aux_role = CUBEMM_AUX_NONE;
    problem->aux.type = CUBEMM_NO_TYPE;
    if (problem->out.col_stride != 1) cubemmi_transpose_problem(problem);
    return true;
}

static inline bool cubemmi_lie_apart(const void *a, const cubemm_operand *a_span, const void *b,
                                     const cubemm_operand *b_span) {
    return (uintptr_t)a + (uintptr_t)a_span->end_byte <= (uintptr_t)b + (uintptr_t)b_span->first_byte ||
           (uintptr_t)b + (uintptr_t)b_span->end_byte <= (uintptr_t)a + (uintptr_t)a_span->first_byte;
}

/* Likewise for cubemmi_bind. */
CUBEMMI_FOLDED bool cubemmi_bind_plainly(cubemmi_data *data, const cubemm_problem *problem, const void *lhs,
                                         const void *rhs, void *out, const cubemm_options *options) {
    const uintptr_t misalignment =
        ((uintptr_t)lhs | (uintptr_t)rhs | (uintptr_t)out) & (uintptr_t)(cubemmi_word_size(problem->out.type) - 1);
    data->lhs = (const char *)(problem->transposed ? rhs : lhs);
    data->rhs = (const char *)(problem->transposed ? lhs : rhs);
    data->bias = data->lhs_scales = data->rhs_scales = data->aux = NULL;
    data->out = (char *)out;
    return lhs && rhs && out && !misalignment && !problem->bias.type && !problem->aux.type && !problem->grouped &&
           !options->groups.counts && !cubemmi_has_pointers(problem) && !problem->lhs.scales.type &&
           !problem->rhs.scales.type && (options->workspace || !options->workspace_size) &&
           cubemmi_lie_apart(out, &problem->out, data->lhs, &problem->lhs) &&
           cubemmi_lie_apart(out, &problem->out, data->rhs, &problem->rhs);
}
