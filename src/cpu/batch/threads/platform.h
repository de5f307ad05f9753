/* What the platform provides: threads, and a place for them to sleep. */
#pragma once

#include "cpu/batch/threads/signals.h"

typedef struct cubemmi_thread cubemmi_thread;
typedef void cubemmi_thread_body(void *argument);

/* A monitor is a lock, with a condition to sleep on while holding it. */
typedef enum cubemmi_monitor_action {
    CUBEMMI_MONITOR_OPEN,
    CUBEMMI_MONITOR_LOCK,
    CUBEMMI_MONITOR_SLEEP,
    CUBEMMI_MONITOR_UNLOCK,
    CUBEMMI_MONITOR_WAKE,
    CUBEMMI_MONITOR_WAKE_ONE,
    CUBEMMI_MONITOR_CLOSE
} cubemmi_monitor_action;

#if !CUBEMMI_HAS_THREADS
enum { CUBEMMI_MAX_THREADS = 1 };

struct cubemmi_thread {
    cubemmi_thread_body *body;
    void *argument;
};

static bool cubemmi_start_thread(cubemmi_thread *thread) {
    (void)thread;
    return false;
}

static void cubemmi_join_thread(cubemmi_thread *thread) {
    (void)thread;
}

typedef struct cubemmi_monitor {
    char unused;
} cubemmi_monitor;

static void cubemmi_use_monitor(cubemmi_monitor *monitor, cubemmi_monitor_action action) {
    (void)monitor;
    (void)action;
}

static void cubemmi_yield(void) {}

#elif defined(_WIN32)
#include <process.h>
#include <windows.h>

enum { CUBEMMI_MAX_THREADS = 1024 };

struct cubemmi_thread {
    cubemmi_thread_body *body;
    void *argument;
    HANDLE handle;
};

static unsigned __stdcall cubemmi_enter_thread(void *started) {
    const cubemmi_thread *const thread = (const cubemmi_thread *)started;
    thread->body(thread->argument);
    return 0;
}

static bool cubemmi_start_thread(cubemmi_thread *thread) {
    const uintptr_t handle = _beginthreadex(NULL, 0, cubemmi_enter_thread, thread, 0, NULL);
    thread->handle = (HANDLE)handle;
    return handle != 0;
}

static void cubemmi_join_thread(cubemmi_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

typedef struct cubemmi_monitor {
    SRWLOCK lock;
    CONDITION_VARIABLE changed;
} cubemmi_monitor;

static void cubemmi_use_monitor(cubemmi_monitor *monitor, cubemmi_monitor_action action) {
    switch (action) {
    case CUBEMMI_MONITOR_OPEN:
        InitializeSRWLock(&monitor->lock);
        InitializeConditionVariable(&monitor->changed);
        break;
    case CUBEMMI_MONITOR_LOCK: AcquireSRWLockExclusive(&monitor->lock); break;
    case CUBEMMI_MONITOR_SLEEP: SleepConditionVariableSRW(&monitor->changed, &monitor->lock, INFINITE, 0); break;
    case CUBEMMI_MONITOR_UNLOCK: ReleaseSRWLockExclusive(&monitor->lock); break;
    case CUBEMMI_MONITOR_WAKE_ONE: WakeConditionVariable(&monitor->changed); break;
    case CUBEMMI_MONITOR_WAKE: WakeAllConditionVariable(&monitor->changed); break;
    default: break;
    }
}

static void cubemmi_yield(void) {
    SwitchToThread();
}

#else
#include <pthread.h>
#include <sched.h>
#include <time.h>

enum { CUBEMMI_MAX_THREADS = 1024 };

struct cubemmi_thread {
    cubemmi_thread_body *body;
    void *argument;
    pthread_t handle;
};

static void *cubemmi_enter_thread(void *started) {
    const cubemmi_thread *const thread = (const cubemmi_thread *)started;
    thread->body(thread->argument);
    return NULL;
}

static bool cubemmi_start_thread(cubemmi_thread *thread) {
    cubemmi_signals before;
    cubemmi_block_signals(&before);
    const bool started = pthread_create(&thread->handle, NULL, cubemmi_enter_thread, thread) == 0;
    cubemmi_restore_signals(&before);
    return started;
}

static void cubemmi_join_thread(cubemmi_thread *thread) {
    (void)pthread_join(thread->handle, NULL);
}

typedef struct cubemmi_monitor {
    pthread_mutex_t lock;
    pthread_cond_t changed;
} cubemmi_monitor;

static void cubemmi_use_monitor(cubemmi_monitor *monitor, cubemmi_monitor_action action) {
    switch (action) {
    case CUBEMMI_MONITOR_OPEN:
        (void)pthread_mutex_init(&monitor->lock, NULL);
        (void)pthread_cond_init(&monitor->changed, NULL);
        break;
    case CUBEMMI_MONITOR_LOCK: (void)pthread_mutex_lock(&monitor->lock); break;
    case CUBEMMI_MONITOR_SLEEP: (void)pthread_cond_wait(&monitor->changed, &monitor->lock); break;
    case CUBEMMI_MONITOR_UNLOCK: (void)pthread_mutex_unlock(&monitor->lock); break;
    case CUBEMMI_MONITOR_WAKE_ONE: (void)pthread_cond_signal(&monitor->changed); break;
    case CUBEMMI_MONITOR_WAKE: (void)pthread_cond_broadcast(&monitor->changed); break;
    default:
        (void)pthread_cond_destroy(&monitor->changed);
        (void)pthread_mutex_destroy(&monitor->lock);
        break;
    }
}

static void cubemmi_yield(void) {
    (void)sched_yield();
}
#endif

/* Sleeps, but on POSIX for at most a second or two. False if that time ran out. */
static bool cubemmi_doze(cubemmi_monitor *monitor) {
#if CUBEMMI_GNU && CUBEMMI_HAS_THREADS && !defined(_WIN32)
    struct timespec deadline = CUBEMM_ZERO;
    deadline.tv_sec = time(NULL) + 2;
    return pthread_cond_timedwait(&monitor->changed, &monitor->lock, &deadline) == 0;
#else
    cubemmi_use_monitor(monitor, CUBEMMI_MONITOR_SLEEP);
    return true;
#endif
}
