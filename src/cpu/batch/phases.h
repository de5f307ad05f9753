/* Running a call's phases, on whichever threads it has. */
#pragma once

#include "cpu/batch/batch.h"
#include "cpu/batch/threads/cpu_count.h"
#include "cpu/batch/threads/float_state.h"
#include "cpu/batch/threads/staff.h"

enum {
    CUBEMMI_CYCLES_PER_OWN_THREAD = CUBEMMI_HAS_DEFAULT_POOL ? CUBEMMI_CYCLES_PER_WAKING : CUBEMMI_CYCLES_PER_THREAD
};

/* As many workers as the work repays. A small call does not even ask how many CPUs there are. */
static inline int cubemmi_choose_workers(double cycles, const cubemm_options *options) {
    const int given = options->pool ? options->pool->face.threads : options->workers;
    if (options->threads == 1 || given == 1) return 1;
    const bool running = options->workers || (options->pool && cubemmi_has_its_threads(options->pool));
    const double repaid =
        cycles / (double)(running ? (int)CUBEMMI_CYCLES_PER_TASK : (int)CUBEMMI_CYCLES_PER_OWN_THREAD);
    if (repaid < 2) return 1;
    int workers =
        given ? given : cubemmi_min(options->threads ? options->threads : cubemmi_usable_cpus(), CUBEMMI_MAX_THREADS);
    if (options->threads) workers = cubemmi_min(workers, options->threads);
    return repaid < workers ? (int)repaid : workers;
}

/* Whether the caller's affinity has left a plan one thread, where it could use more. */
static inline bool cubemmi_lacks_cpus(const cubemm_plan *plan, const cubemm_options *options) {
    return plan->threads == 1 && !options->threads && !options->pool && !options->workers &&
           cubemmi_config_of(plan)->cycles >= 2.0 * (double)CUBEMMI_CYCLES_PER_THREAD && cubemmi_is_bound();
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
    for (; index < shared->call->config->batch.workers; index += shared->threads) cubemmi_do_tasks(shared->call, index);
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
    for (call->phase = 0; call->phase < call->config->batch.phases; call->phase++) {
        cubemmi_set_counter(&shared.task_counter, 0);
        parallel_for(context, cubemmi_work_for_caller, &shared, threads);
    }
    call->task_counter = NULL;
    const int32_t raised = cubemmi_read_counter(&shared.raised);
    if (raised) cubemmi_record_exceptions(raised);
}

static void cubemmi_run_call(cubemmi_call *call, const cubemm_options *options) {
    if (call->config->batch.workers == 1) {
        for (call->phase = 0; call->phase < call->config->batch.phases; call->phase++) cubemmi_do_tasks(call, 0);
        return;
    }
    /* A run may be allowed fewer threads than its plan was. */
    int threads = call->config->batch.workers;
    if (options->threads > 0) threads = cubemmi_min(threads, options->threads);
    if (options->workers) threads = cubemmi_min(threads, options->workers);
    const double repaid = call->config->cycles / (double)CUBEMMI_CYCLES_PER_THREAD;
    cubemmi_staff staff;
    cubemmi_hire(&staff, threads, repaid < threads ? (int)repaid : threads, call->config->batch.phases, options);
    cubemmi_run_phases(call, threads, staff.run, staff.context);
    cubemmi_release_staff(&staff);
}
