/* Binding a problem to the data of one run, with the checks that need it. */
#pragma once

#include "problem/data.h"
#include "problem/footprint.h"
#include "problem/tensors.h"

/* A plan takes NULL data for data to come, and a run takes scales from its options. So a call with tensors plans and
 * runs with a copy of its options that has the tensors' scales, and no bias if that has no data. */
CUBEMMI_HOST const cubemm_options *cubemmi_options_with_scales(cubemm_options *copy, const cubemm_options *options,
                                                               const cubemm_tensor *lhs, const cubemm_tensor *rhs) {
    options = cubemmi_begin_call(options);
    const bool lacks_bias = cubemmi_enum_number(&options->bias.type) && !options->bias.data;
    if (!lhs->scales.data && !rhs->scales.data && !lacks_bias) return options;
    *copy = *options;
    if (lhs->scales.data) copy->lhs_scales = lhs->scales.data;
    if (rhs->scales.data) copy->rhs_scales = rhs->scales.data;
    if (lacks_bias) copy->bias.type = CUBEMM_NO_TYPE;
    return copy;
}

CUBEMMI_HOST cubemm_status cubemmi_check_lists_are_planned(const cubemmi_problem *problem, const cubemm_groups *groups,
                                                           cubemm_error *error) {
    const char *const extra = groups->counts && !problem->grouped     ? "counts"
                              : groups->gather && !problem->gathers   ? "gather"
                              : groups->scatter && !problem->scatters ? "scatter"
                                                                      : NULL;
    return extra ? CUBEMMI_REFUSE(error, "the plan was made without groups.%s", extra) : CUBEMM_OK;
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
    data->options = options;
    data->lhs_scales =
        problem->lhs.scales.type ? (const char *)(transposed ? options->rhs_scales : options->lhs_scales) : NULL;
    data->rhs_scales =
        problem->rhs.scales.type ? (const char *)(transposed ? options->lhs_scales : options->rhs_scales) : NULL;
    if (problem->batches == 0) return CUBEMM_OK;
    if (options->workspace_size && !options->workspace)
        return CUBEMMI_REFUSE(error, "the workspace is NULL, but its size is %llu",
                              (unsigned long long)options->workspace_size);
    cubemmi_list_footprint(&footprint, problem, data, options);
    CUBEMMI_TRY(cubemmi_check_footprint(&footprint, error));
    return cubemmi_check_lists_are_planned(problem, &options->groups, error);
}

/* The first step of running a plan on any back end. */
CUBEMMI_HOST cubemm_status cubemmi_check_plan(const cubemm_plan *plan, cubemm_backend backend, cubemm_error *error) {
    if (!plan) return CUBEMMI_REFUSE(error, "the plan is NULL");
    if (plan->backend != backend) return CUBEMMI_REFUSE(error, "the plan failed, or was made for another back end");
    return CUBEMM_OK;
}
