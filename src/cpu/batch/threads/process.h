#pragma once

#include "cpu/batch/threads/platform.h"

/* What a program may do while our threads exist: cancel the thread that they work for, or fork without them. */
#if CUBEMMI_HAS_THREADS && defined(PTHREAD_CANCEL_DISABLE)
/* Helpers use their caller's stack, so a cancellation must wait. This returns what the next function takes. */
static int cubemmi_defer_cancellation(void) {
    int before = PTHREAD_CANCEL_ENABLE;
    (void)pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    return before;
}

static void cubemmi_restore_cancellation(int before) {
    (void)pthread_setcancelstate(before, &before);
}
#else
static int cubemmi_defer_cancellation(void) {
    return 0;
}

static void cubemmi_restore_cancellation(int before) {
    (void)before;
}
#endif

/* The forks that led to this process, since counting began. A process id could come round again. */
static uint32_t cubemmi_forks;

#if CUBEMMI_HAS_THREADS && !defined(_WIN32)
static bool cubemmi_counts_forks;

static void cubemmi_count_fork(void) {
    cubemmi_forks++;
}

static void cubemmi_watch_forks(void) {
    cubemmi_counts_forks = pthread_atfork(NULL, NULL, cubemmi_count_fork) == 0;
}

/* It fails only for want of memory. */
static bool cubemmi_begin_counting_forks(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, cubemmi_watch_forks);
    return cubemmi_counts_forks;
}
#else
static bool cubemmi_begin_counting_forks(void) {
    return true;
}
#endif
