/* Most small calls are two ordinary matrices. The general checks take longer than such a product, so this recognises
 * calls that would pass them all, and writes down the very problem that they would. It refuses nothing. */

/* A side or a stride from which no sum or product below can overflow. */
static inline bool cubemmi_is_modest(int64_t count, int64_t least) {
    return (uint64_t)count - (uint64_t)least < (uint64_t)1 << 24;
}

/* C++ may assume that an enum is in range, and a caller's is not yet known to be. */
static inline int cubemmi_raw_type(const cubemm_type *type) {
    int raw;
    memcpy(&raw, type, sizeof raw);
    return raw;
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
}

/* One matrix of this type, with two or more rows and columns, either of them contiguous. */
CUBEMMI_FOLDED bool cubemmi_read_plain_matrix(cubemm_operand *operand, const cubemm_tensor *tensor, cubemm_type type) {
    const int64_t rows = tensor->shape[0], cols = tensor->shape[1], down = tensor->strides[0],
                  across = tensor->strides[1];
    if (tensor->rank != 2 || cubemmi_raw_type(&tensor->scales.type) || cubemmi_raw_type(&tensor->type) != (int)type ||
        !cubemmi_is_modest(rows, 2) || !cubemmi_is_modest(cols, 2) ||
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
    const int type = cubemmi_raw_type(&lhs->type), bias_type = cubemmi_raw_type(&options->bias.type);
    int precision;
    memcpy(&precision, &options->precision, sizeof precision);
    if ((type != CUBEMM_F32 && type != CUBEMM_F64) || bias_type || precision || options->threads < 0 ||
        options->kernel || options->schedule || options->blueprint || options->strategy)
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
    problem->transposed = false;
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
    data->bias = data->lhs_scales = data->rhs_scales = NULL;
    data->out = (char *)out;
    return lhs && rhs && out && !misalignment && !problem->bias.type && !problem->lhs.scales.type &&
           !problem->rhs.scales.type && (options->workspace || !options->workspace_size) &&
           cubemmi_lie_apart(out, &problem->out, data->lhs, &problem->lhs) &&
           cubemmi_lie_apart(out, &problem->out, data->rhs, &problem->rhs);
}
