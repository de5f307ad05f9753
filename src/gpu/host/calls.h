/* What a GPU back end's public functions do, given its table. */
#pragma once

#include "config/agreement.h"
#include "gpu/host/launch_complex.h"
#include "gpu/host/autotune.h"
#include "gpu/host/timing_buffers.h"
#include "gpu/plan/planning.h"

CUBEMMI_HOST cubemm_status cubemmi_check_gpu_options(const cubemm_options *options) {
    if (options->multiprocessors < 0)
        return CUBEMMI_REFUSE(options->error, "options.multiprocessors is %d, below 0", options->multiprocessors);
    if (options->packed_rhs) return CUBEMMI_REFUSE(options->error, "options.packed_rhs is only for the CPU");
    return CUBEMM_OK;
}

/* Gives the plan the stricter of its own limits and the options', and finds the part of the current GPU within them. */
CUBEMMI_HOST cubemm_status cubemmi_allowed_gpu(cubemmi_gpu *gpu, cubemm_plan *plan, const cubemm_options *options) {
    CUBEMMI_TRY(cubemmi_check_gpu_options(options));
    CUBEMMI_TRY(cubemmi_current_gpu(gpu, options->error));
    if (options->multiprocessors && (!plan->multiprocessors || options->multiprocessors < plan->multiprocessors))
        plan->multiprocessors = options->multiprocessors;
    plan->no_dependent_launch = plan->no_dependent_launch || options->no_dependent_launch;
    cubemmi_limit_device(&gpu->device, plan->multiprocessors, plan->no_dependent_launch);
    return CUBEMM_OK;
}

/* All but its problem, which clears itself, and the CPU's config, which is large and never read. */
CUBEMMI_HOST void cubemmi_clear_gpu_plan(cubemm_plan *plan) {
    memset(plan, 0, offsetof(cubemm_plan, problem));
    memset(&plan->packed, 0, sizeof plan->packed);
}

/* A start for choosing again. */
CUBEMMI_HOST void cubemmi_inherit(cubemm_plan *heir, const cubemm_plan *plan) {
    heir->problem = plan->problem;
    heir->multiprocessors = plan->multiprocessors;
    heir->no_dependent_launch = plan->no_dependent_launch;
}

/* Completes a plan of which only the problem and the limits are set. */
CUBEMMI_HOST cubemm_status cubemmi_choose_for_reals(cubemmi_table table, cubemm_plan *plan, const cubemmi_gpu *gpu,
                                                    const cubemm_options *options) {
    CUBEMMI_TRY(cubemmi_complete_plan(plan, table, &gpu->device, options));
    if (!plan->advice) plan->advice = cubemmi_advice(&plan->problem, gpu);
    plan->device = gpu->ordinal;
    plan->backend = table.backend;
    return CUBEMM_OK;
}

/* Gives a plan for a product of parts the complex problem that it stands for. */
CUBEMMI_HOST void cubemmi_restore_complex(cubemm_plan *plan, const cubemmi_problem *problem) {
    plan->problem = *problem;
    plan->estimate *= cubemmi_count_real_products(problem);
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_choose(cubemmi_table table, cubemm_plan *plan, const cubemmi_gpu *gpu,
                                              const cubemm_options *options) {
    if (!cubemmi_is_complex(plan->problem.lhs.type)) return cubemmi_choose_for_reals(table, plan, gpu, options);
    const cubemmi_problem given = plan->problem;
    if (!CUBEMMI_HAS_COMPLEX) return cubemmi_check_family(&given, options->error);
    plan->problem = cubemmi_product_of_parts(&given);
    CUBEMMI_TRY(cubemmi_choose_for_reals(table, plan, gpu, options));
    cubemmi_restore_complex(plan, &given);
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_plan(cubemmi_table table, cubemm_plan *plan, double alpha, cubemm_tensor lhs,
                                            cubemm_tensor rhs, double beta, cubemm_tensor out,
                                            const cubemm_options *options) {
    cubemm_plan spare;
    cubemmi_gpu gpu;
    options = cubemmi_begin_call(options);
    if (!plan) return CUBEMMI_REFUSE(options->error, "the plan is NULL");
    cubemm_plan *const made = options->tuning || options->schedule ? &spare : plan; /* they may be the plan's own */
    cubemmi_clear_gpu_plan(made);
    cubemm_status status = cubemmi_make_problem(&made->problem, alpha, &lhs, &rhs, beta, &out, options);
    if (status == CUBEMM_OK) status = cubemmi_allowed_gpu(&gpu, made, options);
    if (status == CUBEMM_OK) status = cubemmi_gpu_choose(table, made, &gpu, options);
    if (status != CUBEMM_OK) memset(made, 0, sizeof *made);
    if (made != plan) *plan = spare;
    return status;
}

/* Lowers the operand's alignment to the data's, and returns whether that changed it. */
CUBEMMI_HOST bool cubemmi_realign(cubemmi_operand *operand, const void *data) {
    if (operand->indirect || cubemmi_alignment_of(data) >= operand->alignment) return false;
    operand->alignment = cubemmi_alignment_of(data);
    return true;
}

CUBEMMI_HOST bool cubemmi_realign_problem(cubemmi_problem *problem, const cubemmi_data *data) {
    bool changed = cubemmi_realign(&problem->lhs, data->lhs);
    changed |= cubemmi_realign(&problem->rhs, data->rhs);
    changed |= cubemmi_realign(&problem->out, data->out);
    changed |= cubemmi_realign(&problem->bias, data->bias);
    changed |= cubemmi_realign(&problem->aux, data->aux);
    return changed;
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_run(cubemmi_table table, const cubemm_plan *plan, const void *lhs,
                                           const void *rhs, void *out, const cubemm_options *options) {
    cubemm_plan again;
    cubemmi_data data;
    cubemmi_gpu gpu;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_check_plan(plan, table.backend, options));
    CUBEMMI_TRY(cubemmi_bind(&data, &plan->problem, lhs, rhs, out, options));
    cubemmi_clear_gpu_plan(&again);
    cubemmi_inherit(&again, plan);
    CUBEMMI_TRY(cubemmi_allowed_gpu(&gpu, &again, options));
    const bool stale = cubemmi_realign_problem(&again.problem, &data) || gpu.ordinal != plan->device ||
                       options->workspace_size < plan->workspace_size ||
                       (gpu.device.capped && again.multiprocessors != plan->multiprocessors);
    if (stale) {
        cubemm_options choosing = *options;
        choosing.kernel = plan->forced ? plan->kernel : NULL;
        choosing.strategy = choosing.tuning = NULL;
        choosing.blueprint = NULL;
        choosing.schedule = plan->forced ? &plan->schedule : NULL;
        CUBEMMI_TRY(cubemmi_gpu_choose(table, &again, &gpu, &choosing));
    }
    return cubemmi_launch_plan(stale ? &again : plan, data, &gpu, options);
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_gemm(cubemmi_table table, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                            double beta, cubemm_tensor out, const cubemm_options *options) {
    cubemm_plan plan;
    cubemm_options completed;
    CUBEMMI_TRY(cubemmi_begin_one_call(&options, &completed, &lhs, &rhs));
    CUBEMMI_TRY(cubemmi_gpu_plan(table, &plan, alpha, lhs, rhs, beta, out, options));
    return cubemmi_gpu_run(table, &plan, lhs.data, rhs.data, out.data, options);
}

/* Completes `tuned`, of which only the problem and the limits are set. */
CUBEMMI_HOST cubemm_status cubemmi_tune_in_buffers(cubemmi_table table, cubemm_plan *tuned,
                                                   cubemmi_timing_buffers *buffers, double seconds) {
    const cubemmi_device *const device = &buffers->gpu->device;
    cubemmi_shortlist list;
    cubemmi_autotune autotune = CUBEMM_ZERO;
    cubemmi_choice winner;
    autotune.buffers = buffers;
    autotune.seconds = seconds;
    cubemmi_realign_problem(&buffers->plan.problem, &buffers->data);
    cubemmi_realign_problem(&tuned->problem, &buffers->data);
    const cubemmi_problem given = tuned->problem;
    if (cubemmi_is_complex(given.lhs.type)) tuned->problem = cubemmi_product_of_parts(&given);
    CUBEMMI_TRY(cubemmi_make_shortlist(&list, table, &tuned->problem, device, &buffers->options));
    CUBEMMI_TRY(cubemmi_run_autotune(&autotune, &list, &winner));
    cubemmi_adopt_choice(tuned, &winner, device, true);
    cubemmi_save_tuning(tuned, table, device);
    tuned->advice = cubemmi_advice(&tuned->problem, buffers->gpu);
    if (!tuned->advice && autotune.hurried) tuned->advice = "with more time, tuning would try more candidates";
    if (cubemmi_is_complex(given.lhs.type)) cubemmi_restore_complex(tuned, &given);
    tuned->device = buffers->gpu->ordinal;
    tuned->backend = table.backend;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_tune(cubemmi_table table, cubemm_plan *plan, const void *lhs, const void *rhs,
                                            double seconds, const cubemm_options *options) {
    cubemm_plan tuned = CUBEMM_ZERO;
    cubemmi_timing_buffers buffers = CUBEMM_ZERO;
    cubemmi_gpu gpu;
    bool captured = false;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_check_plan(plan, table.backend, options));
    if (plan->forced) return CUBEMMI_REFUSE(options->error, "a plan with a forced kernel or schedule cannot be tuned");
    if (!(seconds > 0)) return CUBEMMI_REFUSE(options->error, "tuning needs more than %g seconds", seconds);
    cubemmi_inherit(&tuned, plan);
    CUBEMMI_TRY(cubemmi_allowed_gpu(&gpu, &tuned, options));
    CUBEMMI_TRY(cubemmi_is_captured(&captured, options));
    if (captured) return CUBEMMI_REFUSE(options->error, "tuning waits for the stream, which is being captured");
    if (!plan->kernel) return CUBEMM_OK;
    buffers.gpu = &gpu;
    buffers.options = *options;
    buffers.plan.problem = plan->problem;
    cubemm_status status = cubemmi_open_buffers(&buffers, lhs, rhs);
    if (status == CUBEMM_OK) status = cubemmi_tune_in_buffers(table, &tuned, &buffers, seconds);
    CUBEMMI_TRY(cubemmi_close_buffers(&buffers, status));
    *plan = tuned;
    return CUBEMM_OK;
}
