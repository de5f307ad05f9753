/* What a GPU back end's public functions do, given its table. */

/* Completes a plan of which only the problem is set. */
CUBEMMI_HOST cubemm_status cubemmi_gpu_choose(cubemmi_table table, cubemm_plan *plan, const cubemmi_gpu *gpu,
                                              const cubemm_options *options) {
    CUBEMMI_TRY(cubemmi_select(plan, table, &gpu->device, options));
    plan->advice = cubemmi_advice(&plan->problem, &gpu->device);
    plan->device = gpu->ordinal;
    plan->backend = table.backend;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_plan(cubemmi_table table, cubemm_plan *plan, double alpha, cubemm_tensor lhs,
                                            cubemm_tensor rhs, double beta, cubemm_tensor out,
                                            const cubemm_options *options) {
    cubemm_plan made = CUBEMM_ZERO;
    cubemmi_gpu gpu;
    options = cubemmi_begin_call(options);
    if (!plan) return CUBEMMI_REFUSE(options->error, "the plan is NULL");
    *plan = made;
    CUBEMMI_TRY(cubemmi_make_problem(&made.problem, alpha, &lhs, &rhs, beta, &out, options));
    CUBEMMI_TRY(cubemmi_current_gpu(&gpu, options->error));
    CUBEMMI_TRY(cubemmi_gpu_choose(table, &made, &gpu, options));
    *plan = made;
    return CUBEMM_OK;
}

/* Lowers the operand's alignment to the data's, and returns whether that changed it. */
CUBEMMI_HOST bool cubemmi_realign(cubemm_operand *operand, const void *data) {
    if (cubemmi_alignment_of(data) >= operand->alignment) return false;
    operand->alignment = cubemmi_alignment_of(data);
    return true;
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_run(cubemmi_table table, const cubemm_plan *plan, const void *lhs,
                                           const void *rhs, void *out, const cubemm_options *options) {
    cubemm_plan again = CUBEMM_ZERO;
    cubemmi_data data;
    cubemmi_gpu gpu;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_check_plan(plan, table.backend, options->error));
    CUBEMMI_TRY(cubemmi_bind(&data, &plan->problem, lhs, rhs, out, options));
    CUBEMMI_TRY(cubemmi_current_gpu(&gpu, options->error));
    again.problem = plan->problem;
    bool stale = gpu.ordinal != plan->device || options->workspace_size < plan->workspace_size;
    stale |= cubemmi_realign(&again.problem.lhs, data.lhs);
    stale |= cubemmi_realign(&again.problem.rhs, data.rhs);
    stale |= cubemmi_realign(&again.problem.out, data.out);
    stale |= cubemmi_realign(&again.problem.bias, data.bias);
    if (stale) {
        cubemm_options choosing = *options;
        choosing.kernel = plan->forced ? plan->kernel : NULL;
        choosing.strategy = NULL;
        choosing.blueprint = NULL;
        choosing.schedule = plan->forced ? &plan->schedule : NULL;
        CUBEMMI_TRY(cubemmi_gpu_choose(table, &again, &gpu, &choosing));
    }
    return cubemmi_launch_plan(stale ? &again : plan, data, &gpu, options);
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_gemm(cubemmi_table table, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                            double beta, cubemm_tensor out, const cubemm_options *options) {
    cubemm_plan plan;
    cubemm_options scaled;
    options = cubemmi_options_with_scales(&scaled, options, &lhs, &rhs);
    CUBEMMI_TRY(cubemmi_gpu_plan(table, &plan, alpha, lhs, rhs, beta, out, options));
    return cubemmi_gpu_run(table, &plan, lhs.data, rhs.data, out.data, options);
}
