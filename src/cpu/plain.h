/* Most small calls are two ordinary matrices. The general checks take longer than such a product, so this recognises
 * calls that would pass them all, and writes down the very problem that they would. It refuses nothing. */
#pragma once

#include "cpu/batch/labor.h"
#include "cpu/config/select.h"
#include "cpu/global/small.h"

/* From sides and strides that exceed their least by no more, no sum or product below can overflow. */
enum { CUBEMMI_MODEST_BITS = 24 };

/* It is huge if the count falls short. */
CUBEMMI_FOLDED uint64_t cubemmi_excess(int64_t count, int64_t least) {
    return (uint64_t)count - (uint64_t)least;
}

/* It leaves out the layout of the scales that there are not: clearing a whole operand takes longer than all else here.
 */
CUBEMMI_FOLDED void cubemmi_set_plain_operand(cubemmi_operand *operand, cubemm_type type, int64_t down,
                                              int64_t across) {
    operand->type = type;
    operand->row_stride = down;
    operand->col_stride = across;
    CUBEMMI_CPU_UNROLL /* gcc would take this for cold code, and make a memset a string instruction */
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++) operand->batch_strides[axis] = 0;
    operand->alignment = 0;
    operand->first_byte = operand->end_byte = 0;
    operand->scales.type = CUBEMM_NO_TYPE;
    operand->indirect = false;
}

/* One matrix of this type, with two or more columns, and with those or its rows contiguous. */
CUBEMMI_FOLDED bool cubemmi_read_plain_matrix(cubemmi_operand *operand, const cubemm_tensor *tensor, cubemm_type type,
                                              bool transposed) {
    const int64_t rows = tensor->shape[transposed], cols = tensor->shape[!transposed];
    const int64_t pitch = tensor->strides[transposed], down = rows == 1 ? 0 : pitch,
                  across = tensor->strides[!transposed];
    const int oddities = (tensor->rank ^ 2) | tensor->pointee_alignment | cubemmi_enum_number(&tensor->scales.type) |
                         (cubemmi_enum_number(&tensor->type) ^ (int)type);
    const bool by_rows = across == 1;
    const uint64_t excess = cubemmi_excess(rows, 1) | cubemmi_excess(cols, 2) |
                            (by_rows ? cubemmi_excess(pitch, rows == 1 ? 0 : cols) : cubemmi_excess(across, rows));
    if (CUBEMMI_RARELY(oddities || tensor->scales.data || excess >> CUBEMMI_MODEST_BITS || (!by_rows && down != 1)))
        return false;
    cubemmi_set_plain_operand(operand, type, down, across);
    operand->alignment = cubemmi_alignment_of(tensor->data);
    operand->end_byte = ((rows - 1) * down + (cols - 1) * across + 1) * cubemmi_word_size(type);
    return true;
}

/* Kernels want out to have rows that are contiguous, and longer than 1. */
CUBEMMI_FOLDED bool cubemmi_is_plainly_transposed(const cubemm_tensor *out) {
    return out->strides[1] != 1 || out->shape[1] == 1;
}

/* `type` is f32 or f64. */
CUBEMMI_FOLDED bool cubemmi_make_plain_problem_of(cubemm_type type, bool transposed, cubemmi_problem *problem,
                                                  double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                                  double beta, const cubemm_tensor *out,
                                                  const cubemm_options *options) {
    const int extras = cubemmi_enum_number(&options->bias.type) | cubemmi_enum_number(&options->precision) |
                       cubemmi_enum_number(&options->activation) | cubemmi_enum_number(&options->aux_role) |
                       cubemmi_enum_number(&options->aux.type);
    const uintptr_t pointers = (uintptr_t)options->groups.counts | (uintptr_t)options->groups.gather |
                               (uintptr_t)options->groups.scatter | (uintptr_t)options->kernel |
                               (uintptr_t)options->schedule | (uintptr_t)options->blueprint |
                               (uintptr_t)options->strategy;
    if (CUBEMMI_RARELY(extras || pointers || options->threads < 0)) return false;
    if (!cubemmi_read_plain_matrix(&problem->lhs, transposed ? rhs : lhs, type, transposed) ||
        !cubemmi_read_plain_matrix(&problem->rhs, transposed ? lhs : rhs, type, transposed) ||
        !cubemmi_read_plain_matrix(&problem->out, out, type, transposed))
        return false;
    problem->m = out->shape[transposed];
    problem->n = out->shape[!transposed];
    problem->k = lhs->shape[1];
    problem->alpha = alpha;
    problem->beta = beta;
    if (type == CUBEMM_F32) { /* gcc 12 vectorises a pair of plain casts, and then drops their rounding */
        const volatile float narrow_alpha = (float)alpha, narrow_beta = (float)beta;
        problem->alpha = (double)narrow_alpha;
        problem->beta = (double)narrow_beta;
    }
    if (CUBEMMI_RARELY(rhs->shape[0] != problem->k || out->shape[0] != lhs->shape[0] ||
                       out->shape[1] != rhs->shape[1] || problem->alpha == 0))
        return false;
    problem->batches = 1;
    problem->batch_rank = 0;
    CUBEMMI_CPU_UNROLL
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++) problem->batch_shape[axis] = 1;
    cubemmi_set_plain_operand(&problem->bias, CUBEMM_NO_TYPE, 0, 0);
    problem->precision = CUBEMM_PRECISION_FULL;
    problem->batch_invariant = options->batch_invariant;
    problem->transposed = transposed;
    problem->grouped = problem->gathers = problem->scatters = false;
    problem->activation = CUBEMM_ACTIVATION_NONE;
    problem->aux_role = CUBEMM_AUX_NONE;
    problem->aux.type = CUBEMM_NO_TYPE;
    return true;
}

CUBEMMI_FOLDED bool cubemmi_make_plain_problem(cubemmi_problem *problem, double alpha, const cubemm_tensor *lhs,
                                               const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                               const cubemm_options *options) {
    const int type = cubemmi_enum_number(&lhs->type);
    return (type == CUBEMM_F32 || type == CUBEMM_F64) &&
           cubemmi_make_plain_problem_of(lhs->type, cubemmi_is_plainly_transposed(out), problem, alpha, lhs, rhs, beta,
                                         out, options);
}

/* Likewise for cubemmi_bind. */
CUBEMMI_FOLDED bool cubemmi_bind_plainly(cubemmi_data *data, const cubemmi_problem *problem, const void *lhs,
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

CUBEMMI_FOLDED bool cubemmi_multiply_once(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                                          const cubemmi_data *data, char *panels) {
    cubemmi_small_job job;
    cubemmi_plan_small(&job, kernel, problem);
    job.tile.lhs = data->lhs;
    job.tile.rhs = data->rhs;
    job.tile.epilogue.out = data->out;
    cubemmi_run_small(&job, panels, false);
    return true;
}

/* Does a whole call if it is plain and small. All its steps are inlined, so that the problem never leaves the
 * registers. */
CUBEMMI_FOLDED bool cubemmi_multiply_plain(cubemm_type type, bool transposed, double alpha, const cubemm_tensor *lhs,
                                           const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                           const cubemm_options *options) {
    cubemmi_problem problem;
    cubemmi_data data;
    char panels[(int)CUBEMMI_SMALL_PANEL_BYTES + CUBEMMI_CACHE_LINE_BYTES];
    if (!cubemmi_make_plain_problem_of(type, transposed, &problem, alpha, lhs, rhs, beta, out, options) ||
        CUBEMMI_RARELY(!cubemmi_bind_plainly(&data, &problem, lhs->data, rhs->data, out->data, options)))
        return false;
    /* Selection takes as long as these products, and any kernel that it might choose gives the same bits. */
    const cubemmi_cpu_kernel *kernel = cubemmi_direct_kernel(type, false);
    if (kernel && cubemmi_is_square(kernel, &problem)) return cubemmi_multiply_once(kernel, &problem, &data, panels);
    if (kernel && cubemmi_is_tiny(&problem))
        return cubemmi_multiply_once(cubemmi_direct_kernel(type, !cubemmi_is_narrow(CUBEMMI_ROUTE_direct, &problem)),
                                     &problem, &data, panels);
    if (CUBEMMI_RARELY(!cubemmi_has_small_sides(&problem) ||
                       (options->pool && problem.m * problem.n * problem.k > CUBEMMI_CYCLES_PER_JOB)))
        return false;
    kernel = cubemmi_select_kernel(&problem);
    if (CUBEMMI_RARELY(!cubemmi_is_small(kernel, &problem) || cubemmi_repays_turning(&problem))) return false;
    return cubemmi_multiply_once(kernel, &problem, &data, panels);
}

/* Constants save a third of the instructions, so the usual calls have copies of their own. */
CUBEMMI_OUTLINED bool cubemmi_multiply_plainly(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                               double beta, const cubemm_tensor *out, const cubemm_options *options) {
    const int type = cubemmi_enum_number(&lhs->type);
    const bool transposed = cubemmi_is_plainly_transposed(out);
    if (options->packed_rhs || options->workers || options->parallel_for) return false;
    if (CUBEMMI_HAS_F32 && type == CUBEMM_F32 && !transposed)
        return cubemmi_multiply_plain(CUBEMM_F32, false, alpha, lhs, rhs, beta, out, options);
    if (CUBEMMI_HAS_F32 && type == CUBEMM_F32)
        return cubemmi_multiply_plain(CUBEMM_F32, true, alpha, lhs, rhs, beta, out, options);
    if (CUBEMMI_HAS_F64 && type == CUBEMM_F64 && !transposed)
        return cubemmi_multiply_plain(CUBEMM_F64, false, alpha, lhs, rhs, beta, out, options);
    return CUBEMMI_HAS_F64 && type == CUBEMM_F64 &&
           cubemmi_multiply_plain(CUBEMM_F64, true, alpha, lhs, rhs, beta, out, options);
}
