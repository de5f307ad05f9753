/* The threads of one call, from whichever source its options give. */
#pragma once

#include "cpu/batch/threads/default_pool.h"

typedef struct cubemmi_staff {
    cubemm_parallel_for *run; /* one phase */
    void *context;
    cubemm_pool *taken, own; /* the default pool, or if that is NULL one for just this call */
    int64_t phases_left;
    int cancellation;
} cubemmi_staff;

static void cubemmi_run_on_our_threads(void *context, cubemm_task *task, void *argument, int count) {
    cubemmi_staff *const staff = (cubemmi_staff *)context;
    cubemmi_run_on_pool(staff->taken ? staff->taken : &staff->own, task, argument, count,
                        !staff->taken && --staff->phases_left == 0);
}

/* If another call has the default pool, this one starts as many threads as are `repaid`, counting the caller. */
static void cubemmi_hire(cubemmi_staff *staff, int threads, int repaid, int64_t phases, const cubemm_options *options) {
    staff->cancellation = cubemmi_defer_cancellation();
    if (options->parallel_for) {
        staff->run = options->parallel_for;
        staff->context = options->parallel_context;
    } else if (options->pool && cubemmi_has_its_threads(options->pool)) {
        staff->run = options->pool->face.run;
        staff->context = options->pool;
    } else {
        staff->run = cubemmi_run_on_our_threads;
        staff->context = staff;
        staff->phases_left = phases;
        staff->taken = threads > 1 ? cubemmi_take_default_pool(threads) : NULL;
        if (staff->taken) return;
        cubemmi_open_pool(&staff->own, cubemmi_max(cubemmi_min(threads, repaid), 1), NULL);
        if (staff->own.started) cubemmi_send_elsewhere(&staff->own.workers.thread);
    }
}

static void cubemmi_release_staff(cubemmi_staff *staff) {
    if (staff->context == staff && staff->taken) cubemmi_return_default_pool();
    if (staff->context == staff && !staff->taken) cubemmi_close_pool(&staff->own);
    cubemmi_restore_cancellation(staff->cancellation);
}
