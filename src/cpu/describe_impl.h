#pragma once

#include "api/plan.h"
#include "format/types.h"

CUBEMM_API size_t cubemm_type_size(cubemm_type type) {
    return (size_t)cubemmi_size_of(type);
}

CUBEMM_API const char *cubemm_type_name(cubemm_type type) {
    return cubemmi_name_of(type);
}

CUBEMM_API const char *cubemm_status_name(cubemm_status status) {
    switch (status) {
    case CUBEMM_OK: return "ok";
    case CUBEMM_INVALID_ARGUMENT: return "invalid argument";
    case CUBEMM_INVALID_CONFIG: return "invalid config";
    case CUBEMM_UNAVAILABLE: return "unavailable";
    case CUBEMM_OUT_OF_MEMORY: return "out of memory";
    case CUBEMM_BACKEND_ERROR: return "back-end error";
    default: return "unknown status";
    }
}

static void cubemmi_describe_schedule(cubemmi_text *text, const cubemm_schedule *schedule) {
    if (schedule->cluster_m * schedule->cluster_n > 1)
        cubemmi_append(text, ", in %dx%d clusters", schedule->cluster_m, schedule->cluster_n);
    if (schedule->cluster_splits > 1) cubemmi_append(text, ", K split %d ways in a cluster", schedule->cluster_splits);
    if (schedule->workspace_splits > 1)
        cubemmi_append(text, ", K split %d ways through the workspace", schedule->workspace_splits);
    if (schedule->repack_lhs) cubemmi_append(text, ", lhs repacked");
    if (schedule->repack_rhs) cubemmi_append(text, ", rhs repacked");
}

static void cubemmi_describe_plan(cubemmi_text *text, const cubemm_plan *plan) {
    const cubemmi_problem *problem = &plan->problem;
    if (problem->batches > 1) cubemmi_append(text, "%lld of ", (long long)problem->batches);
    cubemmi_append(text, "%lldx%lldx%lld%s, %s by %s into %s: %s", (long long)problem->m, (long long)problem->n,
                   (long long)problem->k, problem->transposed ? " (transposed)" : "",
                   cubemmi_name_of(problem->lhs.type), cubemmi_name_of(problem->rhs.type),
                   cubemmi_name_of(problem->out.type), plan->kernel ? plan->kernel->name : "nothing to multiply");
    if (plan->backend == CUBEMM_BACKEND_CPU)
        cubemmi_append(text, " on %d thread%s", plan->threads, plan->threads == 1 ? "" : "s");
    else
        cubemmi_append(text, " on GPU %d", plan->device);
    cubemmi_describe_schedule(text, &plan->schedule);
    if (plan->workspace_size)
        cubemmi_append(text, ", %llu bytes of workspace", (unsigned long long)plan->workspace_size);
    if (plan->tuning[0]) cubemmi_append(text, ", as tuned");
    if (plan->advice) cubemmi_append(text, "; %s", plan->advice);
}

CUBEMM_API int cubemm_plan_describe(const cubemm_plan *plan, char *text, size_t size) {
    cubemmi_text result = {text, text ? size : 0, 0};
    if (plan && plan->backend)
        cubemmi_describe_plan(&result, plan);
    else
        cubemmi_append(&result, "no plan");
    return (int)result.length;
}
