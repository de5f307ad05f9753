/* The pool of the calls that bring no threads. Starting threads for each would cost tens of microseconds, and joining
 * one that a busy machine has not yet run, milliseconds.
 *
 * It is made when a call first wants it, and made again for a call with more threads or another affinity. Its threads
 * end by themselves when they have long been idle, and are ended before a fork, and before their code is unloaded. */
#pragma once

#include "cpu/batch/threads/placement.h"
#include "cpu/batch/threads/pool.h"
#include "cpu/batch/threads/process.h"

/* It needs a destructor that may wait for threads, as that of a Windows library may not. */
#if CUBEMMI_GNU && CUBEMMI_HAS_THREADS && !defined(_WIN32) && !defined(__wasm__)
#define CUBEMMI_HAS_DEFAULT_POOL 1

/* Whoever raises the count of its callers from 0 has all of this. */
static struct {
    cubemm_pool pool;
    cubemmi_counter callers;
    bool is_prepared, is_open;
    uint64_t affinity;
} cubemmi_default;

static bool cubemmi_lock_default_pool(void) {
    if (cubemmi_add_to_counter(&cubemmi_default.callers, 1) == 0) return true;
    (void)cubemmi_add_to_counter(&cubemmi_default.callers, -1);
    return false;
}

static void cubemmi_return_default_pool(void) {
    (void)cubemmi_add_to_counter(&cubemmi_default.callers, -1);
}

/* A helper that ends by itself is detached, since nobody may ever join it. Yet its code cannot be unloaded
 * until it has left. So it holds this lock, which the C library releases for it, as the destructor of this key. */
static pthread_mutex_t cubemmi_retiring = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t cubemmi_retiring_key;

/* Its first helper calls this, and later joins the rest. */
static void cubemmi_retire_default_pool(void) {
    bool retires = false;
    if (pthread_mutex_trylock(&cubemmi_retiring)) return;
    if (cubemmi_lock_default_pool()) {
        retires = pthread_setspecific(cubemmi_retiring_key, &cubemmi_retiring) == 0;
        if (retires) {
            (void)pthread_detach(pthread_self());
            cubemmi_default.pool.started = false;
            cubemmi_dismiss_helpers(&cubemmi_default.pool);
        }
        cubemmi_return_default_pool();
    }
    if (!retires) (void)pthread_mutex_unlock(&cubemmi_retiring);
}

/* It waits for helpers that are retiring, so only a call can have the pool if this fails. */
static bool cubemmi_lock_quiet_default_pool(void) {
    (void)pthread_mutex_lock(&cubemmi_retiring);
    const bool is_locked = cubemmi_lock_default_pool();
    (void)pthread_mutex_unlock(&cubemmi_retiring);
    return is_locked;
}

static void cubemmi_close_default_pool(void) {
    if (!cubemmi_default.is_open) return;
    (void)pthread_mutex_lock(&cubemmi_retiring);
    (void)pthread_mutex_unlock(&cubemmi_retiring);
    cubemmi_close_pool(&cubemmi_default.pool);
    cubemmi_default.is_open = false;
}

/* Before a fork, so that a program that has no threads of its own forks with none. */
static void cubemmi_pause_default_pool(void) {
    if (!cubemmi_lock_quiet_default_pool()) return;
    cubemmi_close_default_pool();
    cubemmi_return_default_pool();
}

/* Another thread may have had it meanwhile. The child has neither that thread nor the pool's. */
static void cubemmi_forget_default_pool(void) {
    cubemmi_default.is_open = false;
    cubemmi_open_counter(&cubemmi_default.callers);
    (void)pthread_mutex_init(&cubemmi_retiring, NULL);
}

static void cubemmi_prepare_default_pool(void) {
    void (*const unlock)(void *) = (void (*)(void *))(void (*)(void))pthread_mutex_unlock;
    cubemmi_default.is_prepared = pthread_atfork(cubemmi_pause_default_pool, NULL, cubemmi_forget_default_pool) == 0 &&
                                  pthread_key_create(&cubemmi_retiring_key, unlock) == 0;
}

/* It keeps the lock, so calls from later destructors start their own threads. If a program exits during a call, that
 * call keeps the pool. */
__attribute__((destructor)) static void cubemmi_end_default_pool(void) {
    if (!cubemmi_lock_quiet_default_pool()) return;
    cubemmi_close_default_pool();
    if (cubemmi_default.is_prepared) (void)pthread_key_delete(cubemmi_retiring_key);
}

/* NULL if another call has it. */
static cubemm_pool *cubemmi_take_default_pool(int threads) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    cubemm_pool *const pool = &cubemmi_default.pool;
    (void)pthread_once(&once, cubemmi_prepare_default_pool);
    if (!cubemmi_default.is_prepared || !cubemmi_lock_default_pool()) return NULL;
    const uint64_t affinity = cubemmi_fingerprint_of_affinity();
    if (cubemmi_default.is_open && pool->started && pool->workers.size >= threads - 1 &&
        affinity == cubemmi_default.affinity)
        return pool;
    cubemmi_close_default_pool();
    cubemmi_open_pool(pool, threads, cubemmi_retire_default_pool);
    if (pool->started) cubemmi_send_elsewhere(&pool->workers.thread);
    cubemmi_default.is_open = true;
    cubemmi_default.affinity = affinity;
    return pool;
}
#else
#define CUBEMMI_HAS_DEFAULT_POOL 0

static cubemm_pool *cubemmi_take_default_pool(int threads) {
    (void)threads;
    return NULL;
}

static void cubemmi_return_default_pool(void) {}
#endif
