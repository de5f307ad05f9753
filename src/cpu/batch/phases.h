/* Running a call's phases, on whichever threads it has. */
#pragma once

#include "cpu/batch/batch.h"
#include "cpu/batch/threads/cpu_count.h"
#include "cpu/batch/threads/float_state.h"
#include "cpu/batch/threads/placement.h"
#include "cpu/batch/threads/pool.h"
#include "cpu/batch/threads/process.h"

/* As many workers as the work repays. A small call does not even ask how many CPUs there are. */
static inline int cubemmi_choose_workers(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                                         const cubemm_options *options) {
    const int given = options->pool ? options->pool->face.threads : options->workers;
    if (options->threads == 1 || given == 1) return 1;
    const bool running = options->workers || (options->pool && cubemmi_has_its_threads(options->pool));
    const double repaid = cubemmi_estimate_cycles(kernel, problem) /
                          (double)(running ? CUBEMMI_CYCLES_PER_TASK : CUBEMMI_CYCLES_PER_THREAD);
    if (repaid < 2) return 1;
    int workers =
        given ? given : cubemmi_min(options->threads ? options->threads : cubemmi_usable_cpus(), CUBEMMI_MAX_THREADS);
    if (options->threads) workers = cubemmi_min(workers, options->threads);
    return repaid < workers ? (int)repaid : workers;
}

/* Whether the caller's affinity has left a plan one thread, where it could use more. */
static inline bool cubemmi_lacks_cpus(const cubemm_plan *plan, const cubemm_options *options) {
    return plan->threads == 1 && !options->threads && !options->pool && !options->workers &&
           cubemmi_estimate_cycles((const cubemmi_cpu_kernel *)plan->kernel, &plan->problem) >=
               2.0 * (double)CUBEMMI_CYCLES_PER_THREAD &&
           cubemmi_is_bound();
}

/* What the threads of a call share. */
typedef struct cubemmi_shared_call {
    cubemmi_call *call;
    int threads;
    cubemmi_float_state floats; /* the caller's */
    int32_t raised_before;
    cubemmi_counter task_counter, raised;
} cubemmi_shared_call;

/* Any thread computes as the caller would have, and is then as it was. */
static void cubemmi_work_for_caller(void *argument, int index) {
    cubemmi_shared_call *const shared = (cubemmi_shared_call *)argument;
    cubemmi_float_state own;
    cubemmi_get_float_state(&own);
    cubemmi_set_float_state(&shared->floats);
    for (; index < shared->call->config.batch.workers; index += shared->threads) cubemmi_do_tasks(shared->call, index);
    const int32_t raised = cubemmi_raised_exceptions() & ~shared->raised_before;
    cubemmi_set_float_state(&own);
    if (raised) cubemmi_set_bits_of_counter(&shared->raised, raised);
}

static void cubemmi_run_phases(cubemmi_call *call, int threads, cubemm_parallel_for *parallel_for, void *context) {
    cubemmi_shared_call shared;
    shared.call = call;
    shared.threads = threads;
    cubemmi_get_float_state(&shared.floats);
    shared.raised_before = cubemmi_raised_exceptions();
    cubemmi_open_counter(&shared.task_counter);
    cubemmi_open_counter(&shared.raised);
    call->task_counter = CUBEMMI_COUNTERS_ARE_SHARED ? &shared.task_counter : NULL;
    for (call->phase = 0; call->phase < call->config.batch.phases; call->phase++) {
        cubemmi_set_counter(&shared.task_counter, 0);
        parallel_for(context, cubemmi_work_for_caller, &shared, threads);
    }
    call->task_counter = NULL;
    const int32_t raised = cubemmi_read_counter(&shared.raised);
    if (raised) cubemmi_record_exceptions(raised);
}

/* A pool for just one call. */
typedef struct cubemmi_own_threads {
    cubemm_pool pool;
    int64_t phases_left;
} cubemmi_own_threads;

static void cubemmi_run_on_own_threads(void *context, cubemm_task *task, void *argument, int count) {
    cubemmi_own_threads *const own = (cubemmi_own_threads *)context;
    cubemmi_run_on_pool(&own->pool, task, argument, count, --own->phases_left == 0);
}

static void cubemmi_start_threads_and_run(cubemmi_call *call, int threads) {
    cubemmi_own_threads own;
    own.phases_left = call->config.batch.phases;
    cubemmi_open_pool(&own.pool, threads);
    if (own.pool.started) cubemmi_send_elsewhere(&own.pool.workers.thread);
    cubemmi_run_phases(call, threads, cubemmi_run_on_own_threads, &own);
    cubemmi_close_pool(&own.pool);
}

static void cubemmi_run_call(cubemmi_call *call, const cubemm_options *options) {
    if (call->config.batch.workers == 1) {
        for (call->phase = 0; call->phase < call->config.batch.phases; call->phase++) cubemmi_do_tasks(call, 0);
        return;
    }
    /* A run may be allowed fewer threads than its plan was. */
    int threads = call->config.batch.workers;
    if (options->threads > 0) threads = cubemmi_min(threads, options->threads);
    if (options->workers) threads = cubemmi_min(threads, options->workers);
    const int cancellation = cubemmi_defer_cancellation();
    if (options->parallel_for)
        cubemmi_run_phases(call, threads, options->parallel_for, options->parallel_context);
    else if (options->pool && cubemmi_has_its_threads(options->pool))
        cubemmi_run_phases(call, threads, options->pool->face.run, options->pool);
    else
        cubemmi_start_threads_and_run(call, threads);
    cubemmi_restore_cancellation(cancellation);
}
