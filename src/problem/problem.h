/* From a caller's tensors to a cubemmi_problem: check everything that needs no data, then simplify. */
#pragma once

#include "problem/activation.h"
#include "problem/simplify.h"
#include "problem/tensors.h"

enum { CUBEMMI_MAX_GROUPED_ROWS = 1 << 29 }; /* so that kernels can count places and their blocks in an int */

/* Whether the epilogue does more than add. */
CUBEMMI_HOST bool cubemmi_activates(const cubemmi_problem *problem) {
    return problem->activation || problem->aux_role;
}

/* Whether an operand must be decoded to f32: it is quantised, or the two are floats of different types. */
CUBEMMI_FORCE_INLINE bool cubemmi_is_decoded(const cubemmi_problem *problem) {
    return problem->lhs.scales.type || problem->rhs.scales.type ||
           !cubemmi_can_multiply(problem->lhs.type, problem->rhs.type);
}

CUBEMMI_HOST cubemm_type cubemmi_accumulator_for(const cubemmi_problem *problem) {
    return cubemmi_is_decoded(problem) ? CUBEMM_F32 : cubemmi_accumulator_of(problem->lhs.type);
}

CUBEMMI_HOST bool cubemmi_lacks_scales(const cubemmi_operand *operand) {
    return cubemmi_scaling_of(operand->type) == CUBEMMI_SCALES_REQUIRED && !operand->scales.type;
}

CUBEMMI_HOST cubemm_status cubemmi_check_types(const cubemmi_problem *problem, cubemm_error *error) {
    const cubemm_type lhs = problem->lhs.type, rhs = problem->rhs.type, out = problem->out.type;
    const bool decoded = cubemmi_is_decoded(problem);
    if (decoded ? !cubemmi_scaling_of(lhs) || !cubemmi_scaling_of(rhs) || !cubemmi_is_f32_or_half(out)
                : !cubemmi_can_output(lhs, out))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s into %s", cubemmi_name_of(lhs), cubemmi_name_of(rhs),
                              cubemmi_name_of(out));
    if (decoded && (cubemmi_lacks_scales(&problem->lhs) || cubemmi_lacks_scales(&problem->rhs)))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s, unless %s has scales", cubemmi_name_of(lhs),
                              cubemmi_name_of(rhs), cubemmi_lacks_scales(&problem->lhs) ? "lhs" : "rhs");
    return CUBEMM_OK;
}

/* Gives alpha or beta as a value of the accumulator's type: for an unsigned out, the signed one with the same bits. */
CUBEMMI_HOST cubemm_status cubemmi_round_scalar(double *result, double value, cubemm_type out, const char *name,
                                                cubemm_error *error) {
    *result = cubemmi_real_type(out) == CUBEMM_F64 ? value : (double)(float)value;
    if (!cubemmi_is_integer(out)) return CUBEMM_OK;
    const double half = cubemmi_size_of(out) == 4 ? 2147483648.0 : 9223372036854775808.0;
    const double least = cubemmi_kernel_type(out) == out ? -half : 0;
    *result = value >= half ? value - 2 * half : value;
    if (value >= least && value < least + 2 * half && *result == (double)(int64_t)*result) return CUBEMM_OK;
    return CUBEMMI_REFUSE(error, "an output of type %s needs an integral %s within its range, not %.17g",
                          cubemmi_name_of(out), name, value);
}

CUBEMMI_FORCE_INLINE bool cubemmi_is_precision(int number) {
    return !number || (number >= CUBEMM_PRECISION_TF32 && number <= CUBEMM_PRECISION_INT8);
}

CUBEMMI_HOST cubemm_status cubemmi_check_options(const cubemm_options *options, cubemm_error *error) {
    const int precision = cubemmi_enum_number(&options->precision);
    if (options->threads < 0) return CUBEMMI_REFUSE(error, "options.threads is negative: %d", options->threads);
    if (!cubemmi_is_precision(precision))
        return CUBEMMI_REFUSE(
            error, "options.precision has the invalid value %d; " CUBEMMI_USE_OURS("CUBEMM_PRECISION_TF32"), precision);
    if (!options->groups.counts && (options->groups.gather || options->groups.scatter))
        return CUBEMMI_REFUSE(error, "options.groups has a gather or a scatter, but no counts");
    const int triangle = cubemmi_enum_number(&options->triangle);
    if (triangle && triangle != CUBEMM_TRIANGLE_UPPER && triangle != CUBEMM_TRIANGLE_LOWER)
        return CUBEMMI_REFUSE(
            error, "options.triangle has the invalid value %d; " CUBEMMI_USE_OURS("CUBEMM_TRIANGLE_UPPER"), triangle);
    if (triangle && options->groups.counts)
        return CUBEMMI_REFUSE(error, "options.triangle and options.groups exclude each other");
    const int choices = !!options->kernel + !!options->blueprint + !!options->strategy;
    if (choices > 1) return CUBEMMI_REFUSE(error, "options.kernel, blueprint and strategy exclude each other");
    if (options->schedule && !choices)
        return CUBEMMI_REFUSE(error, "options.schedule needs options.kernel, blueprint or strategy");
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_read_matrices(cubemmi_problem *problem, const cubemm_tensor *lhs,
                                                 const cubemm_tensor *rhs, const cubemm_tensor *out,
                                                 cubemm_error *error) {
    CUBEMMI_TRY(cubemmi_measure(&problem->lhs, lhs, "lhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->rhs, rhs, "rhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->out, out, "out", error));
    if (cubemmi_has_scales(lhs)) CUBEMMI_TRY(cubemmi_measure_scales(&problem->lhs, lhs, "lhs", error));
    if (cubemmi_has_scales(rhs)) CUBEMMI_TRY(cubemmi_measure_scales(&problem->rhs, rhs, "rhs", error));
    if (cubemmi_has_scales(out)) return CUBEMMI_REFUSE(error, "only lhs and rhs can have scales or zero points");
    CUBEMMI_TRY(cubemmi_check_types(problem, error));
    problem->m = cubemmi_rows_of(problem->gathers ? out : lhs);
    problem->n = cubemmi_cols_of(rhs);
    problem->k = cubemmi_cols_of(lhs);
    if (cubemmi_rows_of(rhs) != problem->k || cubemmi_rows_of(out) != problem->m || cubemmi_cols_of(out) != problem->n)
        return CUBEMMI_REFUSE(error, "shapes do not match: lhs is %lldx%lld, rhs %lldx%lld and out %lldx%lld",
                              (long long)cubemmi_rows_of(lhs), (long long)problem->k, (long long)cubemmi_rows_of(rhs),
                              (long long)problem->n, (long long)cubemmi_rows_of(out), (long long)cubemmi_cols_of(out));
    return CUBEMM_OK;
}

/* Gives the shape that a grouped product's tensors broadcast to: out's, under an axis for the groups. */
CUBEMMI_HOST cubemm_status cubemmi_read_groups(cubemmi_problem *problem, cubemm_tensor *whole, const cubemm_tensor *lhs,
                                               const cubemm_tensor *rhs, const cubemm_tensor *out,
                                               cubemm_error *error) {
    if (lhs->rank != 2 || rhs->rank != 3 || out->rank != 2)
        return CUBEMMI_REFUSE(error, "a grouped product needs lhs, rhs and out of ranks 2, 3 and 2, not %d, %d and %d",
                              lhs->rank, rhs->rank, out->rank);
    const int64_t shape[3] = {rhs->shape[0], problem->m, problem->n};
    const int64_t most = cubemmi_max64(cubemmi_max64(shape[0], shape[1]), lhs->shape[0]);
    if (most > CUBEMMI_MAX_GROUPED_ROWS)
        return CUBEMMI_REFUSE(error, "a grouped product has at most 2^29 groups and rows, not %lld", (long long)most);
    if (problem->gathers && lhs->shape[0] == 0 && problem->m && problem->k)
        return CUBEMMI_REFUSE(error, "lhs has no rows to gather");
    problem->source_rows = problem->gathers ? lhs->shape[0] : 0;
    *whole = cubemm_strided(NULL, out->type, 3, shape, NULL);
    return CUBEMM_OK;
}

/* The bias or aux, if there is one. */
CUBEMMI_HOST cubemm_status cubemmi_read_epilogue_operand(const cubemmi_problem *problem, cubemmi_operand *operand,
                                                         const cubemm_tensor *tensor, const cubemm_tensor *whole,
                                                         const char *name, cubemm_error *error) {
    if (!cubemmi_enum_number(&tensor->type))
        return tensor->data ? CUBEMMI_REFUSE(error, "%s has data but no type; " CUBEMMI_USE_OURS("CUBEMM_F32"), name)
                            : CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_measure(operand, tensor, name, error));
    if (cubemmi_has_scales(tensor)) return CUBEMMI_REFUSE(error, "only lhs and rhs can have scales or zero points");
    if (operand->indirect) return CUBEMMI_REFUSE(error, "only lhs, rhs and out can be batches of pointers");
    if (cubemmi_is_decoded(problem) ? !cubemmi_is_f32_or_half(tensor->type)
                                    : !cubemmi_can_output(problem->lhs.type, tensor->type))
        return CUBEMMI_REFUSE(error, "unsupported types: %s %s with %s inputs", cubemmi_name_of(tensor->type), name,
                              cubemmi_name_of(problem->lhs.type));
    return cubemmi_broadcast(operand, tensor, 0, whole, name, error);
}

CUBEMMI_HOST cubemm_status cubemmi_read_activation(cubemmi_problem *problem, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const int activation = cubemmi_enum_number(&options->activation), role = cubemmi_enum_number(&options->aux_role);
    const bool custom = activation == CUBEMM_ACTIVATION_CUSTOM;
    if (!activation && !role && !problem->aux.type) return CUBEMM_OK;
    if (activation && (activation < CUBEMM_ACTIVATION_RELU || activation > CUBEMM_ACTIVATION_CUSTOM))
        return CUBEMMI_REFUSE(
            error, "options.activation has the invalid value %d; " CUBEMMI_USE_OURS("CUBEMM_ACTIVATION_RELU"),
            activation);
    if (role && (role < CUBEMM_AUX_SAVE || role > CUBEMM_AUX_ARGUMENT))
        return CUBEMMI_REFUSE(error, "options.aux_role has the invalid value %d; " CUBEMMI_USE_OURS("CUBEMM_AUX_SAVE"),
                              role);
    if (!role != !problem->aux.type) return CUBEMMI_REFUSE(error, "options.aux and options.aux_role need each other");
    if (cubemmi_is_integer(problem->out.type) || cubemmi_is_complex(problem->out.type))
        return CUBEMMI_REFUSE(error, "an activation or aux needs an output of floats, not %s",
                              cubemmi_name_of(problem->out.type));
    if (role == CUBEMM_AUX_ARGUMENT && !custom)
        return CUBEMMI_REFUSE(error, "only a custom activation takes aux as its argument");
    if (role == CUBEMM_AUX_DERIVATIVE && (custom || !activation))
        return CUBEMMI_REFUSE(error, "only a built-in activation has a derivative");
    if (custom && !CUBEMMI_HAS_CUSTOM_ACTIVATION)
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "this back end was compiled without CUBEMM_CUSTOM_ACTIVATION");
    problem->activation = options->activation;
    problem->aux_role = options->aux_role;
    return cubemmi_round_scalar(&problem->activation_parameter, options->activation_parameter, problem->out.type,
                                "activation_parameter", error);
}

/* What only complex types have, and what they lack. */
CUBEMMI_HOST cubemm_status cubemmi_read_complex(cubemmi_problem *problem, const cubemm_tensor *lhs,
                                                const cubemm_tensor *rhs, const cubemm_tensor *out,
                                                const cubemm_options *options) {
    cubemm_error *const error = options->error;
    if (!cubemmi_is_complex(out->type))
        return options->alpha_imag == 0 && options->beta_imag == 0
                   ? CUBEMM_OK
                   : CUBEMMI_REFUSE(error, "options.alpha_imag and beta_imag are for complex types, but out is %s",
                                    cubemmi_name_of(out->type));
    if (out->conjugated || (problem->bias.type && options->bias.conjugated))
        return CUBEMMI_REFUSE(error, "only lhs and rhs can be conjugated");
    if (problem->grouped) return CUBEMMI_REFUSE(error, "a grouped product cannot be complex");
    problem->conjugates_lhs = lhs->conjugated;
    problem->conjugates_rhs = rhs->conjugated;
    CUBEMMI_TRY(cubemmi_round_scalar(&problem->alpha_imag, options->alpha_imag, out->type, "", error));
    return cubemmi_round_scalar(&problem->beta_imag, options->beta_imag, out->type, "", error);
}

/* A tensor that is written must have a place of its own for every element of out. */
CUBEMMI_HOST cubemm_status cubemmi_check_written(const cubemm_tensor *tensor, const cubemm_tensor *out,
                                                 const char *name, cubemm_error *error) {
    const int rows = tensor->rank - 2;
    if (cubemmi_count_elements(tensor) != cubemmi_count_elements(out))
        return CUBEMMI_REFUSE(error, "%s is written, so it needs out's %lld elements, not %lld", name,
                              (long long)cubemmi_count_elements(out), (long long)cubemmi_count_elements(tensor));
    if (!cubemmi_repeats_elements(tensor)) return CUBEMM_OK;
    return CUBEMMI_REFUSE(error, "%s overlaps itself: it is %lldx%lld with strides %lld and %lld, in %d axes", name,
                          (long long)tensor->shape[rows], (long long)tensor->shape[rows + 1],
                          (long long)tensor->strides[rows], (long long)tensor->strides[rows + 1], tensor->rank);
}

CUBEMMI_HOST cubemm_status cubemmi_make_problem(cubemmi_problem *problem, double alpha, const cubemm_tensor *lhs,
                                                const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                                const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const cubemm_tensor *whole = out;
    cubemm_tensor grouped;
    memset(problem, 0, sizeof *problem);
    problem->grouped = options->groups.counts != NULL;
    problem->gathers = options->groups.gather != NULL;
    problem->scatters = options->groups.scatter != NULL;
    CUBEMMI_TRY(cubemmi_check_options(options, error));
    CUBEMMI_TRY(cubemmi_read_matrices(problem, lhs, rhs, out, error));
    if (problem->grouped) {
        CUBEMMI_TRY(cubemmi_read_groups(problem, &grouped, lhs, rhs, out, error));
        whole = &grouped;
    }
    CUBEMMI_TRY(cubemmi_broadcast(&problem->lhs, lhs, 2, whole, "lhs", error));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->rhs, rhs, 2, whole, "rhs", error));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->out, out, 2, whole, "out", error));
    CUBEMMI_TRY(cubemmi_read_epilogue_operand(problem, &problem->bias, &options->bias, whole, "bias", error));
    CUBEMMI_TRY(cubemmi_read_epilogue_operand(problem, &problem->aux, &options->aux, out, "aux", error));
    if (problem->bias.type) problem->bias_view = cubemmi_view_of(&options->bias);
    if (problem->aux.type) problem->aux_view = cubemmi_view_of(&options->aux);
    CUBEMMI_TRY(cubemmi_read_activation(problem, options));
    CUBEMMI_TRY(cubemmi_round_scalar(&problem->alpha, alpha, out->type, "alpha", error));
    CUBEMMI_TRY(cubemmi_round_scalar(&problem->beta, beta, out->type, "beta", error));
    CUBEMMI_TRY(cubemmi_read_complex(problem, lhs, rhs, out, options));
    problem->triangle = options->triangle;
    problem->precision = options->precision;
    problem->batch_invariant = options->batch_invariant;
    if (cubemmi_is_empty(whole)) return CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_check_written(out, out, "out", error));
    if (problem->aux_role == CUBEMM_AUX_SAVE) CUBEMMI_TRY(cubemmi_check_written(&options->aux, out, "aux", error));
    if (problem->alpha == 0 && problem->alpha_imag == 0) problem->k = 0;
    if (problem->k == 0) problem->alpha = problem->alpha_imag = 0;
    problem->batch_rank = whole->rank - 2;
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++)
        problem->batch_shape[axis] = axis < problem->batch_rank ? whole->shape[whole->rank - 3 - axis] : 1;
    cubemmi_simplify(problem);
    return CUBEMM_OK;
}
