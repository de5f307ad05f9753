/* Most small calls are two ordinary matrices, and perhaps a bias. The general checks take longer than such a product,
 * so this recognises calls that would pass them all, and writes down the very problem that they would. It refuses
 * nothing. */
#pragma once

#include "cpu/config/batch.h"
#include "cpu/config/select.h"
#include "cpu/global/small.h"
#include "problem/operands.h"

/* From sides and strides that exceed their least by no more, no sum or product below can overflow. */
enum { CUBEMMI_MODEST_BITS = 24 };

/* It is huge if the count falls short. */
CUBEMMI_FOLDED uint64_t cubemmi_excess(int64_t count, int64_t least) {
    return (uint64_t)count - (uint64_t)least;
}

/* It leaves out the layout of the scales that there are not: clearing a whole operand takes longer than all else here.
 */
CUBEMMI_FOLDED void cubemmi_set_dense_operand(cubemmi_operand *operand, cubemm_type type, int64_t down,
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

/* Zero for one matrix of this type, with no scales. */
CUBEMMI_FOLDED uintptr_t cubemmi_flags_of(const cubemm_tensor *tensor, cubemm_type type) {
    const int numbers = (tensor->rank ^ 2) | tensor->pointee_alignment | cubemmi_enum_number(&tensor->scales.type) |
                        (cubemmi_enum_number(&tensor->type) ^ (int)type);
    return (unsigned)numbers | (uintptr_t)tensor->scales.data | cubemmi_zero_point_flags(tensor);
}

/* One matrix of this type, with two or more columns, and with those or its rows contiguous. */
CUBEMMI_FOLDED bool cubemmi_read_dense_matrix(cubemmi_operand *operand, const cubemm_tensor *tensor, cubemm_type type,
                                              bool transposed) {
    const int64_t rows = tensor->shape[transposed], cols = tensor->shape[!transposed];
    const int64_t pitch = tensor->strides[transposed], down = rows == 1 ? 0 : pitch,
                  across = tensor->strides[!transposed];
    const bool by_rows = across == 1;
    const uint64_t excess = cubemmi_excess(rows, 1) | cubemmi_excess(cols, 2) |
                            (by_rows ? cubemmi_excess(pitch, rows == 1 ? 0 : cols) : cubemmi_excess(across, rows));
    if (CUBEMMI_RARELY(cubemmi_flags_of(tensor, type) || excess >> CUBEMMI_MODEST_BITS || (!by_rows && down != 1)))
        return false;
    cubemmi_set_dense_operand(operand, type, down, across);
    operand->alignment = cubemmi_alignment_of(tensor->data);
    operand->end_byte = ((rows - 1) * down + (cols - 1) * across + 1) * cubemmi_word_size(type);
    return true;
}

/* One matrix of this type that broadcasts to out, with no negative stride. */
CUBEMMI_FOLDED bool cubemmi_read_dense_bias(cubemmi_problem *problem, const cubemm_tensor *bias, cubemm_type type,
                                            bool transposed) {
    const int64_t rows = bias->shape[transposed], cols = bias->shape[!transposed];
    const int64_t down = rows == 1 ? 0 : bias->strides[transposed], across = cols == 1 ? 0 : bias->strides[!transposed];
    if (CUBEMMI_RARELY(cubemmi_flags_of(bias, type) || (rows != 1 && rows != problem->m) ||
                       (cols != 1 && cols != problem->n) || (uint64_t)(down | across) >> CUBEMMI_MODEST_BITS))
        return false;
    cubemmi_set_dense_operand(&problem->bias, type, down, across);
    problem->bias.alignment = cubemmi_alignment_of(bias->data);
    problem->bias.end_byte = ((rows - 1) * down + (cols - 1) * across + 1) * cubemmi_word_size(type);
    return true;
}

/* Kernels want out to have rows that are contiguous, and longer than 1. */
CUBEMMI_FOLDED bool cubemmi_is_dense_transposed(const cubemm_tensor *out) {
    return out->strides[1] != 1 || out->shape[1] == 1;
}

/* `type` is f32 or f64. Unless the call is `biased`, options.bias must have no data. */
CUBEMMI_FOLDED bool cubemmi_make_dense_problem_of(cubemm_type type, bool transposed, bool biased,
                                                  cubemmi_problem *problem, double alpha, const cubemm_tensor *lhs,
                                                  const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                                  const cubemm_options *options) {
    const int extras = cubemmi_enum_number(&options->activation) | cubemmi_enum_number(&options->aux_role) |
                       cubemmi_enum_number(&options->aux.type);
    const uintptr_t pointers = cubemmi_further_data(options, biased) | (uintptr_t)options->kernel |
                               (uintptr_t)options->schedule | (uintptr_t)options->blueprint |
                               (uintptr_t)options->strategy;
    const int precision = cubemmi_enum_number(&options->precision);
    if (CUBEMMI_RARELY(extras || pointers || options->threads < 0 || !cubemmi_is_precision(precision))) return false;
    if (!cubemmi_read_dense_matrix(&problem->lhs, transposed ? rhs : lhs, type, transposed) ||
        !cubemmi_read_dense_matrix(&problem->rhs, transposed ? lhs : rhs, type, transposed) ||
        !cubemmi_read_dense_matrix(&problem->out, out, type, transposed))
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
    problem->precision = options->precision;
    problem->batch_invariant = options->batch_invariant;
    problem->transposed = transposed;
    problem->grouped = problem->gathers = problem->scatters = problem->stacked = false;
    problem->activation = CUBEMM_ACTIVATION_NONE;
    problem->aux_role = CUBEMM_AUX_NONE;
    problem->aux.type = CUBEMM_NO_TYPE;
    if (biased) return cubemmi_read_dense_bias(problem, &options->bias, type, transposed);
    cubemmi_set_dense_operand(&problem->bias, CUBEMM_NO_TYPE, 0, 0);
    return true;
}

CUBEMMI_FOLDED bool cubemmi_make_dense_problem(cubemmi_problem *problem, double alpha, const cubemm_tensor *lhs,
                                               const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                               const cubemm_options *options) {
    const int type = cubemmi_enum_number(&lhs->type);
    const bool biased = cubemmi_enum_number(&options->bias.type) != 0;
    const bool dense = (type == CUBEMM_F32 || type == CUBEMM_F64) &&
                       cubemmi_make_dense_problem_of(lhs->type, cubemmi_is_dense_transposed(out), biased, problem,
                                                     alpha, lhs, rhs, beta, out, options);
    if (dense && biased) problem->bias_view = cubemmi_view_of(&options->bias);
    return dense;
}

/* Whether a span shares no byte with the workspace, all of which counts as written. */
CUBEMMI_FOLDED bool cubemmi_avoids_workspace(const void *data, const cubemmi_operand *span,
                                             const cubemm_options *options) {
    const uint64_t first = (uint64_t)(uintptr_t)data + (uint64_t)span->first_byte,
                   end = (uint64_t)(uintptr_t)data + (uint64_t)span->end_byte;
    const uint64_t workspace = (uintptr_t)options->workspace;
    return end <= workspace || workspace + (uint64_t)cubemmi_workspace_extent(options) <= first;
}

CUBEMMI_FOLDED bool cubemmi_has_dense_workspace(const cubemmi_data *data, const cubemmi_problem *problem,
                                                const cubemm_options *options) {
    return options->workspace && cubemmi_avoids_workspace(data->out, &problem->out, options) &&
           cubemmi_avoids_workspace(data->lhs, &problem->lhs, options) &&
           cubemmi_avoids_workspace(data->rhs, &problem->rhs, options) &&
           (!problem->bias.type || cubemmi_avoids_workspace(data->bias, &problem->bias, options));
}

/* It lies apart from out, or is out itself. `low_bits` are those that no element's address has. */
CUBEMMI_FOLDED bool cubemmi_bind_dense_bias(cubemmi_data *data, const cubemmi_problem *problem, const void *start,
                                            uintptr_t low_bits) {
    const cubemmi_operand *const bias = &problem->bias, *const out = &problem->out;
    data->bias = (const char *)start;
    if (start != data->out)
        return start && !((uintptr_t)start & low_bits) && cubemmi_lie_apart(data->out, out, start, bias);
    return problem->batch_rank == 0 && bias->type == out->type && bias->row_stride == out->row_stride &&
           bias->col_stride == out->col_stride;
}

/* Likewise for cubemmi_bind. */
CUBEMMI_FOLDED bool cubemmi_bind_dense(cubemmi_data *data, const cubemmi_problem *problem, const void *lhs,
                                       const void *rhs, void *out, const cubemm_options *options) {
    const uintptr_t low_bits = (uintptr_t)(cubemmi_word_size(problem->out.type) - 1);
    const uintptr_t misalignment = ((uintptr_t)lhs | (uintptr_t)rhs | (uintptr_t)out) & low_bits;
    const int extras = (int)problem->aux.type | (int)problem->lhs.scales.type | (int)problem->rhs.scales.type;
    const int indirections = problem->grouped | problem->lhs.indirect | problem->rhs.indirect | problem->out.indirect;
    data->lhs = (const char *)(problem->transposed ? rhs : lhs);
    data->rhs = (const char *)(problem->transposed ? lhs : rhs);
    data->bias = data->lhs_scales = data->rhs_scales = data->aux = NULL;
    data->out = (char *)out;
    return lhs && rhs && out && !misalignment && !extras && !indirections &&
           !cubemmi_further_data(options, problem->bias.type != CUBEMM_NO_TYPE) &&
           cubemmi_lie_apart(out, &problem->out, data->lhs, &problem->lhs) &&
           cubemmi_lie_apart(out, &problem->out, data->rhs, &problem->rhs) &&
           (!problem->bias.type || cubemmi_bind_dense_bias(data, problem, options->bias.data, low_bits)) &&
           (!CUBEMMI_RARELY(options->workspace_size) || cubemmi_has_dense_workspace(data, problem, options));
}

CUBEMMI_FOLDED bool cubemmi_multiply_once(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                                          const cubemmi_data *data, char *panels) {
    cubemmi_small_args args;
    cubemmi_plan_small(&args, kernel, problem);
    args.tile.lhs = data->lhs;
    args.tile.rhs = data->rhs;
    args.tile.epilogue.out = data->out;
    cubemmi_run_small(&args, problem, data->bias, panels, false);
    return true;
}

/* Does a whole call if it is dense and small. All its steps are inlined, so that the problem never leaves the
 * registers. */
CUBEMMI_FOLDED bool cubemmi_multiply_dense_of(cubemm_type type, bool transposed, bool biased, double alpha,
                                              const cubemm_tensor *lhs, const cubemm_tensor *rhs, double beta,
                                              const cubemm_tensor *out, const cubemm_options *options) {
    cubemmi_problem problem;
    cubemmi_data data;
    char panels[(int)CUBEMMI_SMALL_PANEL_BYTES + CUBEMMI_CACHE_LINE_BYTES];
    if (!cubemmi_make_dense_problem_of(type, transposed, biased, &problem, alpha, lhs, rhs, beta, out, options) ||
        CUBEMMI_RARELY(!cubemmi_bind_dense(&data, &problem, lhs->data, rhs->data, out->data, options)))
        return false;
    /* Selection takes as long as these products, and any kernel that it might choose gives the same bits. */
    const cubemmi_cpu_kernel *kernel = cubemmi_direct_kernel(type, false);
    if (kernel && cubemmi_is_square(kernel, &problem)) return cubemmi_multiply_once(kernel, &problem, &data, panels);
    if (kernel && cubemmi_is_tiny(&problem))
        return cubemmi_multiply_once(cubemmi_direct_kernel(type, !cubemmi_is_narrow(CUBEMMI_KIND_direct, &problem)),
                                     &problem, &data, panels);
    if (CUBEMMI_RARELY(!cubemmi_has_small_sides(&problem) ||
                       (options->pool && problem.m * problem.n * problem.k > CUBEMMI_CYCLES_PER_TASK)))
        return false;
    kernel = cubemmi_select_dense(&problem);
    if (CUBEMMI_RARELY(!cubemmi_is_small(kernel, &problem) || cubemmi_should_transpose(&problem))) return false;
    return cubemmi_multiply_once(kernel, &problem, &data, panels);
}

#define CUBEMMI_IS_BUILT_AS(tensor, T) (CUBEMMI_HAS_##T && cubemmi_enum_number(&(tensor)->type) == CUBEMM_##T)

/* Constants save a third of the instructions, so the usual calls have copies of their own. */
CUBEMMI_OUTLINED bool cubemmi_multiply_bare(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                            double beta, const cubemm_tensor *out, const cubemm_options *options) {
    if (CUBEMMI_IS_BUILT_AS(lhs, F32) && !cubemmi_is_dense_transposed(out))
        return cubemmi_multiply_dense_of(CUBEMM_F32, false, false, alpha, lhs, rhs, beta, out, options);
    if (CUBEMMI_IS_BUILT_AS(lhs, F32))
        return cubemmi_multiply_dense_of(CUBEMM_F32, true, false, alpha, lhs, rhs, beta, out, options);
    if (CUBEMMI_IS_BUILT_AS(lhs, F64) && !cubemmi_is_dense_transposed(out))
        return cubemmi_multiply_dense_of(CUBEMM_F64, false, false, alpha, lhs, rhs, beta, out, options);
    return CUBEMMI_IS_BUILT_AS(lhs, F64) &&
           cubemmi_multiply_dense_of(CUBEMM_F64, true, false, alpha, lhs, rhs, beta, out, options);
}

CUBEMMI_OUTLINED bool cubemmi_multiply_biased(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                              double beta, const cubemm_tensor *out, const cubemm_options *options) {
    if (CUBEMMI_IS_BUILT_AS(lhs, F32))
        return cubemmi_multiply_dense_of(CUBEMM_F32, cubemmi_is_dense_transposed(out), true, alpha, lhs, rhs, beta, out,
                                         options);
    return CUBEMMI_IS_BUILT_AS(lhs, F64) && cubemmi_multiply_dense_of(CUBEMM_F64, cubemmi_is_dense_transposed(out),
                                                                      true, alpha, lhs, rhs, beta, out, options);
}

CUBEMMI_FOLDED bool cubemmi_wants_general_path(const cubemm_options *options) {
    return (uintptr_t)options->packed_rhs | (unsigned)options->workers | (uintptr_t)options->parallel_for;
}

/* To a call, as in cubemmi_begin_one_call, a bias with no data is none. */
CUBEMMI_FOLDED bool cubemmi_multiply_dense(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                           double beta, const cubemm_tensor *out, const cubemm_options *options) {
    if (cubemmi_wants_general_path(options)) return false;
    if (options->bias.data && cubemmi_enum_number(&options->bias.type))
        return cubemmi_multiply_biased(alpha, lhs, rhs, beta, out, options);
    return cubemmi_multiply_bare(alpha, lhs, rhs, beta, out, options);
}
