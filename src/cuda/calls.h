/* The public functions. */

#define CUBEMMI_ROW_ENTRY(...)                                            \
    {{CUBEMMI_ROW_NAME(__VA_ARGS__), CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__)}, \
     CUBEMMI_ROW_CONFIG(__VA_ARGS__),                                     \
     CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)},

/* The last entry is empty, so that a build with every type left out still has an array. */
static CUBEMMI_CONSTANT cubemmi_entry cubemmi_cuda_table[] = {CUBEMMI_CUDA_ROWS(CUBEMMI_ROW_ENTRY) CUBEMM_ZERO};

CUBEMM_API int cubemm_cuda_kernel_count(void) {
    return (int)(sizeof cubemmi_cuda_table / sizeof *cubemmi_cuda_table) - 1;
}

CUBEMM_API const cubemm_kernel *cubemm_cuda_kernel(int index) {
    return index >= 0 && index < cubemm_cuda_kernel_count() ? &cubemmi_cuda_table[index].kernel : NULL;
}

CUBEMMI_HOST const char *cubemmi_cuda_advice(const cubemm_problem *problem, const cubemmi_device *device) {
    const bool narrow = cubemmi_size_of(problem->lhs.type) < 4 ||
                        (problem->lhs.type == CUBEMM_F32 && problem->precision == CUBEMM_PRECISION_TF32);
    if (narrow && device->architecture == 90 && !(device->features & CUBEMMI_FEATURE_WGMMA))
        return "this GPU's fastest kernels need a build with -gencode arch=compute_90a,code=sm_90a";
    if (device->architecture >= 80 && !(device->features & CUBEMMI_FEATURE_MMA))
        return "this build is for an older GPU; -arch=native is faster";
    return NULL;
}

/* Completes a plan of which only the problem is set. */
CUBEMMI_HOST cubemm_status cubemmi_cuda_choose(cubemm_plan *plan, const cubemmi_gpu *gpu,
                                               const cubemm_options *options) {
    CUBEMMI_TRY(cubemmi_select(plan, cubemmi_cuda_table, cubemm_cuda_kernel_count(), &gpu->device, options));
    plan->advice = cubemmi_cuda_advice(&plan->problem, &gpu->device);
    plan->device = gpu->ordinal;
    plan->backend = CUBEMM_BACKEND_CUDA;
    return CUBEMM_OK;
}

CUBEMM_API cubemm_status cubemm_cuda_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                               double beta, cubemm_tensor out, const cubemm_options *options) {
    cubemm_plan made = CUBEMM_ZERO;
    cubemmi_gpu gpu;
    options = cubemmi_begin_call(options);
    if (!plan) return CUBEMMI_REFUSE(options->error, "the plan is NULL");
    *plan = made;
    CUBEMMI_TRY(cubemmi_make_problem(&made.problem, alpha, &lhs, &rhs, beta, &out, options));
    CUBEMMI_TRY(cubemmi_current_gpu(&gpu, options->error));
    CUBEMMI_TRY(cubemmi_cuda_choose(&made, &gpu, options));
    *plan = made;
    return CUBEMM_OK;
}

/* Lowers the operand's alignment to the data's, and returns whether that changed it. */
CUBEMMI_HOST bool cubemmi_realign(cubemm_operand *operand, const void *data) {
    if (cubemmi_alignment_of(data) >= operand->alignment) return false;
    operand->alignment = cubemmi_alignment_of(data);
    return true;
}

CUBEMM_API cubemm_status cubemm_cuda_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                         const cubemm_options *options) {
    cubemm_plan again = CUBEMM_ZERO;
    cubemmi_data data;
    cubemmi_gpu gpu;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_check_plan(plan, CUBEMM_BACKEND_CUDA, options->error));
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
        choosing.schedule = plan->forced ? &plan->schedule : NULL;
        CUBEMMI_TRY(cubemmi_cuda_choose(&again, &gpu, &choosing));
    }
    return cubemmi_launch_plan(stale ? &again : plan, data, &gpu, options);
}

CUBEMM_API cubemm_status cubemm_cuda_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                          cubemm_tensor out, const cubemm_options *options) {
    cubemm_plan plan;
    CUBEMMI_TRY(cubemm_cuda_plan_gemm(&plan, alpha, lhs, rhs, beta, out, options));
    return cubemm_cuda_run(&plan, lhs.data, rhs.data, out.data, options);
}

CUBEMM_API cubemm_status cubemm_cuda_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                            const cubemm_options *options) {
    return cubemm_cuda_gemm(1, lhs, rhs, 0, out, options);
}
