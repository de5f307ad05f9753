/* The CPU's public functions that multiply. */
#pragma once

#include "api/matmul.h"
#include "api/threads.h"
#include "config/agreement.h"
#include "cpu/arrays.h"
#include "cpu/batch/phases.h"
#include "cpu/batch/scatter.h"
#include "cpu/config/complex.h"
#include "cpu/packed.h"
#include "cpu/dense.h"

static inline cubemm_status cubemmi_check_thread_options(const cubemm_options *options) {
    if (options->workers < 0 || options->workers > CUBEMMI_MAX_WORKERS)
        return CUBEMMI_REFUSE(options->error, "options.workers is %d, outside 0..%d", options->workers,
                              CUBEMMI_MAX_WORKERS);
    if (options->pool && (options->workers || options->parallel_for))
        return CUBEMMI_REFUSE(options->error, "options.pool excludes options.workers and options.parallel_for");
    if (options->parallel_for && !options->workers)
        return CUBEMMI_REFUSE(options->error, "options.parallel_for needs options.workers");
    return CUBEMM_OK;
}

/* Gives a plan its problem and its packing. */
static inline cubemm_status cubemmi_make_cpu_problem(cubemm_plan *plan, double alpha, const cubemm_tensor *lhs,
                                                     const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                                     const cubemm_options *options) {
    const cubemmi_packing unpacked = CUBEMM_ZERO;
    plan->packed = unpacked;
    cubemm_tensor packed;
    if (options->packed_rhs) {
        CUBEMMI_TRY(cubemmi_check_packed(lhs, rhs, options));
        plan->packed = options->packed_rhs->packing;
        packed = cubemmi_tensor_of_packed(options->packed_rhs, rhs);
        rhs = &packed;
    }
    CUBEMMI_TRY(cubemmi_make_problem(&plan->problem, alpha, lhs, rhs, beta, out, options));
    CUBEMMI_TRY(cubemmi_check_family(&plan->problem, options->error));
    return options->packed_rhs ? cubemmi_check_panels(options) : CUBEMM_OK;
}

/* Turns the problem the way that its kernel wants. The small kernel, which does that for itself, is returned if it is
 * the one to choose. */
static const cubemmi_cpu_kernel *cubemmi_arrange_problem(cubemm_plan *plan, const cubemm_options *options) {
    const cubemmi_problem *const problem = &plan->problem;
    const cubemmi_cpu_kernel *const small_kernel =
        options->kernel || plan->packed.has_panels || !problem->batches || cubemmi_should_stack(problem)
            ? NULL
            : cubemmi_select_small(problem);
    if (small_kernel) return small_kernel;
    if (CUBEMMI_IS_COMPLEX(problem)) {
        if (cubemmi_should_transpose_complex(problem)) cubemmi_transpose_problem(&plan->problem);
        return NULL;
    }
    const bool is_quantized =
        CUBEMMI_DECODES(problem) && (cubemmi_is_quantized(&problem->lhs) || cubemmi_is_quantized(&problem->rhs));
    if (plan->packed.has_panels ? problem->transposed
        : is_quantized
            ? cubemmi_has_weights_as_lhs(problem)
            : !options->kernel && (cubemmi_should_transpose(problem) || cubemmi_should_copy_rhs_as_lhs(problem)))
        cubemmi_transpose_problem(&plan->problem);
    plan->problem.stacked = cubemmi_should_stack(problem);
    return NULL;
}

/* With no K there is nothing to force, but a tile still applies the epilogue. */
static const cubemmi_cpu_kernel *cubemmi_select_for_plan(const cubemm_plan *plan, const cubemm_options *options) {
    const cubemmi_problem *const problem = &plan->problem;
    if (problem->k && options->kernel) return (const cubemmi_cpu_kernel *)options->kernel;
    if (CUBEMMI_IS_COMPLEX(problem)) return cubemmi_select_for_complex(problem);
    if (problem->k && options->packed_rhs && plan->packed.has_panels)
        return cubemmi_kernel_of_panels(options->packed_rhs);
    return cubemmi_has_slices(problem) ? cubemmi_select_for_mean_group(plan)
                                       : cubemmi_select_kernel(problem, &plan->packed);
}

/* Expands a kernel into the configs of the levels, for the plan's threads or fewer. */
static void cubemmi_configure(cubemm_plan *plan, const cubemmi_cpu_kernel *kernel) {
    cubemmi_cpu_config *const config = cubemmi_config_of(plan);
    const cubemmi_problem *problem = &plan->problem;
    cubemmi_problem real;
    if (CUBEMMI_IS_COMPLEX(problem) && kernel->kind != CUBEMMI_KIND_small_sides) {
        cubemmi_make_real_problem(&real, problem);
        problem = &real;
    }
    config->is_small = kernel->kind == CUBEMMI_KIND_small_sides;
    for (;;) {
        if (config->is_small) {
            cubemmi_configure_small_plan(config, plan);
        } else if (cubemmi_has_slices(problem)) {
            memset(&config->of.global, 0, sizeof config->of.global);
            cubemmi_configure_groups(&config->batch, plan);
        } else {
            cubemmi_configure_global(&config->of.global, kernel, problem, cubemmi_cpu_core(), plan->packed.has_panels);
            cubemmi_configure_batch(&config->batch, &config->of.global, problem, plan->threads);
        }
        /* An output with few tiles cannot occupy them all, and 32-bit addresses may not reach their memory. */
        const bool fits = (uint64_t)config->batch.workspace_bytes <= SIZE_MAX / 2 || plan->threads == 1;
        const int64_t most = fits ? cubemmi_count_tasks(&config->batch.grid) : plan->threads / 2;
        if (most >= plan->threads) break;
        plan->threads = (int)most;
    }
    plan->phases = config->batch.phases;
    plan->workspace_size = (size_t)config->batch.workspace_bytes;
}

/* Fills in the CPU's fields of a plan. */
static cubemm_status cubemmi_plan_on_cpu(cubemm_plan *plan, double alpha, const cubemm_tensor *lhs,
                                         const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                         const cubemm_options *options) {
    const cubemmi_problem *const problem = &plan->problem;
    CUBEMMI_TRY(cubemmi_check_thread_options(options));
    CUBEMMI_TRY(cubemmi_make_cpu_problem(plan, alpha, lhs, rhs, beta, out, options));
    const cubemmi_cpu_kernel *const small_kernel = cubemmi_arrange_problem(plan, options);
    if (options->kernel || options->blueprint || options->strategy)
        CUBEMMI_TRY(cubemmi_check_cpu_choice(problem, &plan->packed, options));
    plan->backend = CUBEMM_BACKEND_CPU;
    plan->forced = options->kernel != NULL;
    plan->kernel = NULL;
    plan->threads = 1;
    plan->phases = 1;
    plan->workspace_size = 0;
    cubemmi_config_of(plan)->is_one_call = false;
    if (problem->batches == 0) return CUBEMM_OK;
    const cubemmi_cpu_kernel *const kernel = small_kernel ? small_kernel : cubemmi_select_for_plan(plan, options);
    if (kernel->kind == CUBEMMI_KIND_small_sides) plan->problem.stacked = false;
    if (problem->k) plan->kernel = &kernel->kernel;
    cubemmi_config_of(plan)->cycles = cubemmi_estimate_cycles(kernel, problem);
    if (cubemmi_should_stack_pointees(problem, kernel)) plan->problem.stacked = true;
    plan->threads = cubemmi_choose_workers(cubemmi_config_of(plan)->cycles, options);
    cubemmi_configure(plan, kernel);
    return CUBEMM_OK;
}

static inline cubemm_status cubemmi_bind_on_cpu(cubemmi_call *call, const cubemm_plan *plan, const void *lhs,
                                                const void *rhs, void *out, const cubemm_options *options,
                                                bool may_allocate) {
    cubemm_options completed;
    call->plan = plan;
    call->config = cubemmi_config_of(plan);
    call->panels = NULL;
    call->task_counter = NULL;
    if (plan->packed.rhs) {
        const cubemm_packed *const packed = options->packed_rhs;
        if (!packed || !cubemmi_suits_plan(packed, plan))
            return CUBEMMI_REFUSE(options->error,
                                  "the plan needs an options.packed_rhs like the one that it was made with");
        rhs = packed->data;
        if (plan->packed.has_panels && plan->problem.k) call->panels = packed->data;
        options = cubemmi_take_packed_scales(options, &completed);
    } else if (options->packed_rhs) {
        return CUBEMMI_REFUSE(options->error, "the plan was made without options.packed_rhs");
    }
    CUBEMMI_TRY(cubemmi_bind(&call->data, &plan->problem, lhs, rhs, out, options));
    return cubemmi_check_arrays(&plan->problem, &call->data, options, may_allocate);
}

/* Everything that can fail comes before the first write to out. */
static cubemm_status cubemmi_run_on_cpu(cubemmi_call *call, const cubemm_plan *plan, const void *lhs, const void *rhs,
                                        void *out, const cubemm_options *options) {
    void *allocated = NULL;
    CUBEMMI_TRY(cubemmi_bind_on_cpu(call, plan, lhs, rhs, out, options, true));
    if (plan->problem.batches == 0) return CUBEMM_OK;
    const int64_t bytes = call->config->batch.workspace_bytes;
    if ((uint64_t)bytes > options->workspace_size) {
        allocated = cubemmi_allocate(bytes, "scratch memory", options);
        if (!allocated) return CUBEMM_OUT_OF_MEMORY;
    }
    call->workspace = bytes ? cubemmi_align_to_line(allocated ? allocated : options->workspace) : NULL;
    const cubemm_status status = cubemmi_check_scattered_once(call, 0, options->error);
    if (status == CUBEMM_OK) cubemmi_run_call(call, options);
    if (allocated) cubemmi_release(allocated, options->allocator_context);
    return status;
}

CUBEMMI_OUTLINED cubemm_status cubemmi_plan_and_run(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                                    double beta, const cubemm_tensor *out,
                                                    const cubemm_options *options) {
    cubemm_plan plan;
    cubemmi_call call;
    cubemm_options completed;
    CUBEMMI_TRY(cubemmi_begin_one_call(&options, &completed, lhs, rhs));
    CUBEMMI_TRY(cubemmi_plan_on_cpu(&plan, alpha, lhs, rhs, beta, out, options));
    return cubemmi_run_on_cpu(&call, &plan, lhs->data, rhs->data, out->data, options);
}

static inline cubemm_status cubemmi_gemm_on_cpu(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                                double beta, const cubemm_tensor *out, const cubemm_options *options) {
    if (cubemmi_multiply_dense(alpha, lhs, rhs, beta, out, cubemmi_begin_call(options))) return CUBEMM_OK;
    return cubemmi_plan_and_run(alpha, lhs, rhs, beta, out, options);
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
    options = cubemmi_begin_call(options);
    if (!plan) return CUBEMMI_REFUSE(options->error, "the plan is NULL");
    memset(plan, 0, sizeof *plan);
    const cubemm_status status = cubemmi_plan_on_cpu(plan, alpha, &lhs, &rhs, beta, &out, options);
    if (plan->kernel) plan->advice = cubemmi_portable_advice();
    if (plan->kernel && !plan->advice && cubemmi_lacks_cpus(plan, options))
        plan->advice = "the calling thread is bound to one CPU, as by taskset or in a parallel region, and so would "
                       "its threads be; "
                       "give options.parallel_for, or a pool that was made before the binding";
    if (options->tuning && *options->tuning) plan->advice = "options.tuning is for a GPU, so it was not used";
    if (status != CUBEMM_OK) memset(plan, 0, sizeof *plan);
    return status;
}

/* Another copy of the library, with more types, may have made it. */
static inline cubemm_status cubemmi_check_cpu_plan(const cubemm_plan *plan, const cubemm_options *options) {
    CUBEMMI_TRY(cubemmi_check_plan(plan, CUBEMM_BACKEND_CPU, options));
    return cubemmi_check_family(&plan->problem, options->error);
}

CUBEMMI_OUTLINED cubemm_status cubemmi_check_and_run(const cubemm_plan *plan, const void *lhs, const void *rhs,
                                                     void *out, const cubemm_options *options) {
    cubemmi_call call;
    CUBEMMI_TRY(cubemmi_check_cpu_plan(plan, options));
    CUBEMMI_TRY(cubemmi_check_thread_options(options));
    return cubemmi_run_on_cpu(&call, plan, lhs, rhs, out, options);
}

CUBEMM_API cubemm_status cubemm_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                    const cubemm_options *options) {
    if (plan && cubemmi_run_at_once(plan, lhs, rhs, out, options)) return CUBEMM_OK;
    return cubemmi_check_and_run(plan, lhs, rhs, out, cubemmi_begin_call(options));
}

CUBEMM_API cubemm_status cubemm_run_worker(const cubemm_plan *plan, int64_t phase, int worker, int workers,
                                           const void *lhs, const void *rhs, void *out, const cubemm_options *options) {
    cubemmi_call call;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_check_cpu_plan(plan, options));
    if (worker < 0 || worker >= workers)
        return CUBEMMI_REFUSE(options->error, "there is no worker %d of %d", worker, workers);
    if (phase < 0 || phase >= plan->phases)
        return CUBEMMI_REFUSE(options->error, "the plan has no phase %lld, only 0..%lld", (long long)phase,
                              (long long)plan->phases - 1);
    if (plan->workspace_size > options->workspace_size)
        return CUBEMMI_REFUSE(options->error, "the workers need a workspace of %llu bytes, but it has %llu",
                              (unsigned long long)plan->workspace_size, (unsigned long long)options->workspace_size);
    CUBEMMI_TRY(cubemmi_bind_on_cpu(&call, plan, lhs, rhs, out, options, false));
    if (plan->problem.batches == 0 || worker >= plan->threads) return CUBEMM_OK;
    call.workspace = plan->workspace_size ? cubemmi_align_to_line(options->workspace) : NULL;
    CUBEMMI_TRY(cubemmi_check_scattered_once(&call, worker, options->error));
    call.phase = phase;
    for (int64_t index = worker; index < plan->threads; index += workers) cubemmi_do_tasks(&call, (int)index);
    return CUBEMM_OK;
}

/* Rows that are built only for another family's kernels to use are not offered. */
static inline bool cubemmi_offers_row(int row) {
    return !cubemmi_switch_against(cubemmi_cpu_kernels[row].kernel.blueprint.lhs,
                                   cubemmi_decodes_inputs(&cubemmi_cpu_kernels[row]));
}

CUBEMM_API int cubemm_cpu_kernel_count(void) {
    int count = 0;
    for (int row = 0; row < CUBEMMI_CPU_KERNEL_COUNT; row++) count += cubemmi_offers_row(row);
    return count;
}

CUBEMM_API const cubemm_kernel *cubemm_cpu_kernel(int index) {
    for (int row = 0; index >= 0 && row < CUBEMMI_CPU_KERNEL_COUNT; row++)
        if (cubemmi_offers_row(row) && index-- == 0) return &cubemmi_cpu_kernels[row].kernel;
    return NULL;
}
