/* The CPU's public functions. */

#if defined(CUBEMM_MALLOC) != defined(CUBEMM_FREE)
#error "define both CUBEMM_MALLOC and CUBEMM_FREE, or neither"
#elif !defined(CUBEMM_MALLOC)
#include <stdlib.h>
#define CUBEMM_MALLOC(size, context) malloc(size)
#define CUBEMM_FREE(pointer, context) free(pointer)
#endif

/* The row that runs a plan. With no K the plan names none, but a tile still applies the epilogue. */
static inline const cubemmi_cpu_kernel *cubemmi_row_of(const cubemm_plan *plan) {
    return plan->kernel ? (const cubemmi_cpu_kernel *)plan->kernel : cubemmi_select_kernel(&plan->problem);
}

/* Fills in the CPU's fields of a plan that has its problem, and the walk unless the output is empty. */
static inline cubemm_status cubemmi_plan_on_cpu(cubemm_plan *plan, cubemmi_walk *walk, const cubemm_options *options) {
    const cubemm_problem *const problem = &plan->problem;
    if (cubemmi_is_decoded(problem))
        return CUBEMMI_FAIL(options->error, CUBEMM_UNAVAILABLE, "no CPU kernel takes quantised or mixed inputs");
    if (options->kernel || options->blueprint || options->strategy)
        CUBEMMI_TRY(cubemmi_check_cpu_choice(problem, options));
    plan->backend = CUBEMM_BACKEND_CPU;
    plan->forced = options->kernel != NULL;
    plan->kernel = NULL;
    plan->threads = 1;
    plan->workspace_size = 0;
    if (problem->batches == 0) return CUBEMM_OK;
    if (problem->k) plan->kernel = plan->forced ? options->kernel : &cubemmi_select_kernel(problem)->kernel;
    cubemmi_plan_walk(walk, cubemmi_row_of(plan), problem);
    plan->threads = cubemmi_choose_threads(walk, problem->batches, options->threads);
    plan->workspace_size = cubemmi_workspace_size(walk, plan->threads);
    return CUBEMM_OK;
}

/* Runs a call that has its walk. Everything that can fail comes before the first write to out. */
static cubemm_status cubemmi_run_on_cpu(cubemmi_call *call, const cubemm_plan *plan, const void *lhs, const void *rhs,
                                        void *out, const cubemm_options *options) {
    const bool allocates = plan->workspace_size > options->workspace_size;
    CUBEMMI_TRY(cubemmi_bind(&call->data, &plan->problem, lhs, rhs, out, options));
    if (plan->problem.batches == 0) return CUBEMM_OK;
    call->problem = &plan->problem;
    call->workspace = plan->workspace_size ? (char *)options->workspace : NULL;
    if (allocates) {
        call->workspace = (char *)CUBEMM_MALLOC(plan->workspace_size, options->allocator_context);
        if (!call->workspace)
            return CUBEMMI_FAIL(options->error, CUBEMM_OUT_OF_MEMORY, "cannot allocate %llu bytes of scratch memory",
                                (unsigned long long)plan->workspace_size);
    }
    cubemmi_run_call(call, plan->threads);
    if (allocates) {
        CUBEMM_FREE(call->workspace, options->allocator_context);
    }
    return CUBEMM_OK;
}

static cubemm_status cubemmi_gemm_on_cpu(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs, double beta,
                                         const cubemm_tensor *out, const cubemm_options *options) {
    cubemm_plan plan;
    cubemmi_call call;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_make_problem(&plan.problem, alpha, lhs, rhs, beta, out, options));
    CUBEMMI_TRY(cubemmi_plan_on_cpu(&plan, &call.walk, options));
    return cubemmi_run_on_cpu(&call, &plan, lhs->data, rhs->data, out->data, options);
}

CUBEMM_API cubemm_status cubemm_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                       const cubemm_options *options) {
    return cubemmi_gemm_on_cpu(1, &lhs, &rhs, 0, &out, options);
}

CUBEMM_API cubemm_status cubemm_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta, cubemm_tensor out,
                                     const cubemm_options *options) {
    return cubemmi_gemm_on_cpu(alpha, &lhs, &rhs, beta, &out, options);
}

CUBEMM_API cubemm_status cubemm_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                          double beta, cubemm_tensor out, const cubemm_options *options) {
    cubemmi_walk walk;
    options = cubemmi_begin_call(options);
    if (!plan) return CUBEMMI_REFUSE(options->error, "the plan is NULL");
    memset(plan, 0, sizeof *plan);
    cubemm_status status = cubemmi_make_problem(&plan->problem, alpha, &lhs, &rhs, beta, &out, options);
    if (status == CUBEMM_OK) status = cubemmi_plan_on_cpu(plan, &walk, options);
    if (status != CUBEMM_OK) memset(plan, 0, sizeof *plan);
    return status;
}

CUBEMM_API cubemm_status cubemm_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                    const cubemm_options *options) {
    cubemmi_call call;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_check_plan(plan, CUBEMM_BACKEND_CPU, options->error));
    if (plan->problem.batches) cubemmi_plan_walk(&call.walk, cubemmi_row_of(plan), &plan->problem);
    return cubemmi_run_on_cpu(&call, plan, lhs, rhs, out, options);
}

CUBEMM_API int cubemm_cpu_kernel_count(void) {
    return CUBEMMI_CPU_KERNEL_COUNT;
}

CUBEMM_API const cubemm_kernel *cubemm_cpu_kernel(int index) {
    return index >= 0 && index < CUBEMMI_CPU_KERNEL_COUNT ? &cubemmi_cpu_kernels[index].kernel : NULL;
}
