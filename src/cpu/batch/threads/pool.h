/* A pool runs tasks on its helper threads and on the thread that brings them. That one waits only for tasks that a
 * helper has begun, so a helper that is late, asleep or could not be started costs nothing but its help. */
#pragma once

#include "cpu/batch/threads/counter.h"
#include "cpu/batch/threads/placement.h"

enum {
    CUBEMMI_SPINS_PER_YIELD = 64,
    CUBEMMI_YIELDS_BEFORE_SLEEP = 256, /* some hundreds of microseconds, which covers the gap between two calls */
    CUBEMMI_SPINS_BEFORE_CALLER_YIELDS = 8192 /* on a busy machine, a yield loses it the CPU for milliseconds */
};

/* The helpers of a pool that one of them starts, itself included. */
typedef struct cubemmi_workers {
    cubemm_pool *pool;
    int size;
    cubemmi_thread thread;
} cubemmi_workers;

/* All that a call uses of a pool that it is given. Another copy of the library, built otherwise, may have made that. */
typedef struct cubemmi_pool_face {
    cubemm_parallel_for *run; /* its context is the pool */
    void (*destroy)(cubemm_pool *pool);
    const uint32_t *forks;
    uint32_t forks_before;
    int threads;
} cubemmi_pool_face;

/* Where threads wait for one thing. */
typedef struct cubemmi_lobby {
    cubemmi_monitor monitor;
    cubemmi_counter sleepers;
} cubemmi_lobby;

struct cubemm_pool {
    cubemmi_pool_face face;
    cubemm_task *task;
    void *argument;
    cubemmi_counter unclaimed; /* below 0 if helpers raced for the last task */
    cubemmi_counter unfinished, closing, callers;
    cubemmi_lobby for_tasks, for_their_end;
    void (*retire)(void); /* unless NULL, the first helper calls it when it has long been idle */
    cubemmi_workers workers;
    bool started;   /* and must be joined */
    bool is_placed; /* OpenMP has bound the thread that opened it */
    void *allocator_context;
};

/* A forked child has only the memory of a pool, in whatever state the fork found it. */
static inline bool cubemmi_has_its_threads(const cubemm_pool *pool) {
    return *pool->face.forks == pool->face.forks_before;
}

typedef bool cubemmi_pool_condition(cubemm_pool *pool);

static bool cubemmi_has_news(cubemm_pool *pool) {
    return cubemmi_read_counter(&pool->unclaimed) > 0 || cubemmi_read_counter(&pool->closing);
}

static bool cubemmi_has_finished(cubemm_pool *pool) {
    return cubemmi_read_counter(&pool->unfinished) == 0;
}

/* Spins, and then sleeps. Yielding lets the awaited thread run if it has the same CPU. If it `dozes`, it may give up.
 */
static bool cubemmi_await(cubemm_pool *pool, cubemmi_lobby *lobby, cubemmi_pool_condition *is_met, bool dozes) {
    const int first_yield = lobby == &pool->for_tasks ? 0 : (int)CUBEMMI_SPINS_BEFORE_CALLER_YIELDS;
    bool is_patient = true;
    for (int spin = 1; spin <= CUBEMMI_SPINS_PER_YIELD * CUBEMMI_YIELDS_BEFORE_SLEEP; spin++) {
        if (is_met(pool)) return true;
        cubemmi_relax();
        if (spin > first_yield && spin % CUBEMMI_SPINS_PER_YIELD == 0) cubemmi_yield();
    }
    cubemmi_use_monitor(&lobby->monitor, CUBEMMI_MONITOR_LOCK);
    (void)cubemmi_add_to_counter(&lobby->sleepers, 1);
    while (is_patient && !is_met(pool)) {
        if (dozes)
            is_patient = cubemmi_doze(&lobby->monitor);
        else
            cubemmi_use_monitor(&lobby->monitor, CUBEMMI_MONITOR_SLEEP);
    }
    (void)cubemmi_add_to_counter(&lobby->sleepers, -1);
    cubemmi_use_monitor(&lobby->monitor, CUBEMMI_MONITOR_UNLOCK);
    return is_patient;
}

/* Follows a change, and wakes all but `spare` of the sleepers. A thread counts itself a sleeper before its last look,
 * so it either sees the change or is seen here. */
static void cubemmi_wake_sleepers(cubemmi_lobby *lobby, int spare) {
    const int32_t wanted = cubemmi_read_counter(&lobby->sleepers) - spare;
    if (wanted <= 0) return;
    cubemmi_use_monitor(&lobby->monitor, CUBEMMI_MONITOR_LOCK);
    cubemmi_use_monitor(&lobby->monitor, CUBEMMI_MONITOR_UNLOCK);
    for (int i = 0; i < (spare ? wanted : 1); i++)
        cubemmi_use_monitor(&lobby->monitor, spare ? CUBEMMI_MONITOR_WAKE_ONE : CUBEMMI_MONITOR_WAKE);
}

static void cubemmi_claim_tasks(cubemm_pool *pool) {
    while (cubemmi_read_counter(&pool->unclaimed) > 0) {
        const int32_t index = cubemmi_add_to_counter(&pool->unclaimed, -1) - 1;
        if (index < 0) return;
        pool->task(pool->argument, index);
        if (cubemmi_add_to_counter(&pool->unfinished, -1) == 1) cubemmi_wake_sleepers(&pool->for_their_end, 0);
    }
}

static void cubemmi_lead_workers(void *argument);

static bool cubemmi_start_workers(cubemmi_workers *workers, cubemm_pool *pool, int size) {
    workers->pool = pool;
    workers->size = size;
    workers->thread.body = cubemmi_lead_workers;
    workers->thread.argument = workers;
    return size > 0 && cubemmi_start_thread(&workers->thread);
}

/* Each helper starts two more, so that n start in log n steps. */
static void cubemmi_lead_workers(void *argument) {
    const cubemmi_workers *const own = (const cubemmi_workers *)argument;
    cubemmi_workers halves[2];
    bool started[2];
    const bool dozes = own == &own->pool->workers && own->pool->retire;
    if (own->pool->is_placed) cubemmi_leave_place();
    for (int i = 0; i < 2; i++) started[i] = cubemmi_start_workers(&halves[i], own->pool, (own->size - i) / 2);
    for (bool closing = false; !closing;) {
        if (!cubemmi_await(own->pool, &own->pool->for_tasks, cubemmi_has_news, dozes)) own->pool->retire();
        closing = cubemmi_read_counter(&own->pool->closing);
        cubemmi_claim_tasks(own->pool);
    }
    for (int i = 0; i < 2; i++)
        if (started[i]) cubemmi_join_thread(&halves[i].thread);
}

/* `threads` counts the caller. */
static void cubemmi_open_pool(cubemm_pool *pool, int threads, void (*retire)(void)) {
    cubemmi_counter *const counters[] = {
        &pool->unclaimed, &pool->unfinished, &pool->closing, &pool->for_tasks.sleepers, &pool->for_their_end.sleepers,
        &pool->callers};
    for (size_t i = 0; i < sizeof counters / sizeof *counters; i++) cubemmi_open_counter(counters[i]);
    cubemmi_use_monitor(&pool->for_tasks.monitor, CUBEMMI_MONITOR_OPEN);
    cubemmi_use_monitor(&pool->for_their_end.monitor, CUBEMMI_MONITOR_OPEN);
    pool->retire = retire;
    pool->is_placed = threads > 1 && cubemmi_is_placed();
    pool->started = cubemmi_start_workers(&pool->workers, pool, threads - 1);
}

/* Runs task(argument, 0..count-1), for one caller at a time. After the `last` tasks, helpers end without being told. */
static void cubemmi_run_on_pool(cubemm_pool *pool, cubemm_task *task, void *argument, int count, bool last) {
    pool->task = task;
    pool->argument = argument;
    cubemmi_set_counter(&pool->unfinished, count);
    cubemmi_set_counter(&pool->unclaimed, count);
    if (last) cubemmi_set_counter(&pool->closing, 1);
    cubemmi_wake_sleepers(&pool->for_tasks, last ? 0 : cubemmi_max(pool->workers.size + 1 - count, 0));
    cubemmi_claim_tasks(pool);
    (void)cubemmi_await(pool, &pool->for_their_end, cubemmi_has_finished, false);
}

static void cubemmi_dismiss_helpers(cubemm_pool *pool) {
    cubemmi_set_counter(&pool->closing, 1);
    cubemmi_wake_sleepers(&pool->for_tasks, 0);
}

static void cubemmi_close_pool(cubemm_pool *pool) {
    cubemmi_dismiss_helpers(pool);
    if (pool->started) cubemmi_join_thread(&pool->workers.thread);
    cubemmi_use_monitor(&pool->for_tasks.monitor, CUBEMMI_MONITOR_CLOSE);
    cubemmi_use_monitor(&pool->for_their_end.monitor, CUBEMMI_MONITOR_CLOSE);
}
