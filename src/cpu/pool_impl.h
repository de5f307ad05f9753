/* The public functions of a pool. */
#pragma once

#include "api/threads.h"
#include "cpu/batch/threads/cpu_count.h"
#include "cpu/batch/threads/pool.h"
#include "cpu/batch/threads/process.h"
#include "cpu/stage/memory.h"

/* A caller that finds the pool in use gets on with its own tasks. */
static void cubemmi_borrow_pool(void *context, cubemm_task *task, void *argument, int count) {
    cubemm_pool *const pool = (cubemm_pool *)context;
    const bool is_free = cubemmi_add_to_counter(&pool->callers, 1) == 0;
    if (is_free) cubemmi_run_on_pool(pool, task, argument, count, false);
    (void)cubemmi_add_to_counter(&pool->callers, -1);
    for (int index = 0; !is_free && index < count; index++) task(argument, index);
}

static void cubemmi_destroy_pool(cubemm_pool *pool) {
    const int cancellation = cubemmi_defer_cancellation();
    if (cubemmi_has_its_threads(pool)) cubemmi_close_pool(pool);
    cubemmi_release(pool, pool->allocator_context);
    cubemmi_restore_cancellation(cancellation);
}

CUBEMM_API cubemm_status cubemm_pool_create(cubemm_pool **pool, const cubemm_options *options) {
    options = cubemmi_begin_call(options);
    if (!pool) return CUBEMMI_REFUSE(options->error, "the place for the pool is NULL");
    *pool = NULL;
    if (options->threads < 0)
        return CUBEMMI_REFUSE(options->error, "options.threads is negative: %d", options->threads);
    const int threads = cubemmi_min(options->threads ? options->threads : cubemmi_usable_cpus(), CUBEMMI_MAX_THREADS);
    if (!cubemmi_begin_counting_forks())
        return CUBEMMI_FAIL(options->error, CUBEMM_OUT_OF_MEMORY, "cannot allocate a handler for forks");
    const cubemmi_pool_face face = {cubemmi_borrow_pool, cubemmi_destroy_pool, &cubemmi_forks, cubemmi_forks, threads};
    cubemm_pool *const made = (cubemm_pool *)cubemmi_allocate(sizeof *made, "a pool", options);
    if (!made) return CUBEMM_OUT_OF_MEMORY;
    made->face = face;
    made->allocator_context = options->allocator_context;
    cubemmi_open_pool(made, threads, NULL);
    if (threads > 1 && !made->started) {
        cubemm_pool_destroy(made);
        return CUBEMMI_FAIL(options->error, CUBEMM_UNAVAILABLE, "the system would not start a thread");
    }
    *pool = made;
    return CUBEMM_OK;
}

CUBEMM_API void cubemm_pool_destroy(cubemm_pool *pool) {
    if (pool) pool->face.destroy(pool);
}
