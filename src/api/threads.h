/* Three ways to spare a CPU call the starting of threads: a pool, options.parallel_for, and cubemm_run_worker. */
#pragma once

#include "api/options.h"
#include "api/plan.h"

/* Starts options->threads threads for options.pool, counting the one that will call; 0 is as many as this process has
 * CPUs, by its affinity and its control group's quota. A call that finds the pool in use runs on its own thread alone.
 * A forked child may use a pool and destroy it, but its calls start threads of their own. */
CUBEMM_API cubemm_status cubemm_pool_create(cubemm_pool **pool, const cubemm_options *options);
/* Ends the threads, which no call may be using. NULL is fine. */
CUBEMM_API void cubemm_pool_destroy(cubemm_pool *pool);

/* One worker's part of one phase of cubemm_run. It starts no thread, allocates nothing and never waits. Plan with
 * options.workers; then, for each of the plan's phases in turn, call this once for every worker from 0 to workers - 1,
 * at once or in any order. All get the same data and the same workspace, of at least plan->workspace_size bytes.
 * Like any call, it computes in the floating-point mode of the thread that makes it. */
CUBEMM_API cubemm_status cubemm_run_worker(const cubemm_plan *plan, int64_t phase, int worker, int workers,
                                           const void *lhs, const void *rhs, void *out, const cubemm_options *options);
