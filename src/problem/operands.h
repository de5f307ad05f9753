/* Binding a problem to the data of one run, with the checks that need it. */
#pragma once

#include "problem/data.h"
#include "problem/footprint.h"
#include "problem/tensors.h"

/* A one-call product's scales or zero points may be in the tensor, in the options or in both, if they are the same. */
CUBEMMI_HOST cubemm_status cubemmi_adopt(const void **option, const void *data, const char *name, const char *part,
                                         cubemm_error *error) {
    if (!*option) *option = data;
    if (!data || data == *option) return CUBEMM_OK;
    return CUBEMMI_REFUSE(error, "options.%s_%s points elsewhere than %s.%s.data; give only one", name, part, name,
                          part);
}

/* A plan takes NULL data for data to come, and a run takes scales and zero points from its options. So a call with
 * tensors plans and runs with a copy of its options that has the tensors' own, and no bias if that has no data. */
CUBEMMI_HOST cubemm_status cubemmi_begin_one_call(const cubemm_options **options, cubemm_options *copy,
                                                  const cubemm_tensor *lhs, const cubemm_tensor *rhs) {
    const cubemm_options *const given = *options = cubemmi_begin_call(*options);
    const bool lacks_bias = cubemmi_enum_number(&given->bias.type) && !given->bias.data;
    if (!lhs->scales.data && !rhs->scales.data && !lhs->zero_points.data && !rhs->zero_points.data && !lacks_bias)
        return CUBEMM_OK;
    *copy = *given;
    *options = copy;
    if (lacks_bias) copy->bias.type = CUBEMM_NO_TYPE;
    CUBEMMI_TRY(cubemmi_adopt(&copy->lhs_scales, lhs->scales.data, "lhs", "scales", copy->error));
    CUBEMMI_TRY(cubemmi_adopt(&copy->rhs_scales, rhs->scales.data, "rhs", "scales", copy->error));
    CUBEMMI_TRY(cubemmi_adopt(&copy->lhs_zero_points, lhs->zero_points.data, "lhs", "zero_points", copy->error));
    return cubemmi_adopt(&copy->rhs_zero_points, rhs->zero_points.data, "rhs", "zero_points", copy->error);
}

/* Zero if the options point to nothing that a product reads or writes, but the workspace and, if `biased`, a bias. */
CUBEMMI_FORCE_INLINE uintptr_t cubemmi_further_data(const cubemm_options *options, bool biased) {
    return (biased ? 0 : (uintptr_t)options->bias.data) | (uintptr_t)options->aux.data |
           (uintptr_t)options->lhs_scales | (uintptr_t)options->rhs_scales | (uintptr_t)options->lhs_zero_points |
           (uintptr_t)options->rhs_zero_points | (uintptr_t)options->groups.counts | (uintptr_t)options->groups.gather |
           (uintptr_t)options->groups.scatter;
}

CUBEMMI_HOST bool cubemmi_has_zero_points(const cubemmi_operand *operand) {
    return operand->scales.type && operand->scales.zero_point_type;
}

/* All such data must have a place in the problem. */
CUBEMMI_HOST cubemm_status cubemmi_check_all_is_used(const cubemmi_problem *problem, const cubemm_options *options) {
    const cubemm_groups *const groups = &options->groups;
    const char *const extra = options->bias.data && !problem->bias.type ? "bias"
                              : options->aux.data && !problem->aux.type ? "aux"
                              : groups->counts && !problem->grouped     ? "groups.counts"
                              : groups->gather && !problem->gathers     ? "groups.gather"
                              : groups->scatter && !problem->scatters   ? "groups.scatter"
                                                                        : NULL;
    const cubemmi_operand *const lhs = problem->transposed ? &problem->rhs : &problem->lhs;
    const cubemmi_operand *const rhs = problem->transposed ? &problem->lhs : &problem->rhs;
    const char *const unscaled = options->lhs_scales && !lhs->scales.type   ? "lhs"
                                 : options->rhs_scales && !rhs->scales.type ? "rhs"
                                                                            : NULL;
    const char *const unshifted = options->lhs_zero_points && !cubemmi_has_zero_points(lhs)   ? "lhs"
                                  : options->rhs_zero_points && !cubemmi_has_zero_points(rhs) ? "rhs"
                                                                                              : NULL;
    if (extra) return CUBEMMI_REFUSE(options->error, "the plan was made without %s, so a run cannot take any", extra);
    if (unshifted)
        return CUBEMMI_REFUSE(
            options->error,
            "options.%s_zero_points is given, but %s has none; describe them with cubemm_with_zero_points", unshifted,
            unshifted);
    if (!unscaled) return CUBEMM_OK;
    return CUBEMMI_REFUSE(options->error,
                          "options.%s_scales is given, but %s has no scales; describe them with cubemm_scaled",
                          unscaled, unscaled);
}

/* Checks the caller's pointers and puts them in the problem's order. An empty problem accepts any. */
CUBEMMI_HOST cubemm_status cubemmi_bind(cubemmi_data *data, const cubemmi_problem *problem, const void *lhs,
                                        const void *rhs, void *out, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const bool transposed = problem->transposed;
    cubemmi_footprint footprint;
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
    data->lhs_zero_points = (const char *)(transposed ? options->rhs_zero_points : options->lhs_zero_points);
    data->rhs_zero_points = (const char *)(transposed ? options->lhs_zero_points : options->rhs_zero_points);
    if (problem->batches == 0) return CUBEMM_OK;
    if (options->workspace_size && !options->workspace)
        return CUBEMMI_REFUSE(error, "the workspace is NULL, but its size is %llu",
                              (unsigned long long)options->workspace_size);
    cubemmi_list_footprint(&footprint, problem, data, options);
    CUBEMMI_TRY(cubemmi_check_footprint(&footprint, error));
    return cubemmi_further_data(options, problem->bias.type != CUBEMM_NO_TYPE)
               ? cubemmi_check_all_is_used(problem, options)
               : CUBEMM_OK;
}
