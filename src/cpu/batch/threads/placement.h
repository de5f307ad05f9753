/* Linux often queues a new thread behind the one that started it, and takes milliseconds to move it to an idle CPU. A
 * call's own threads may not live that long, so they are sent off the caller's CPU. They are free to come back, since
 * the caller waits for them, and the other CPUs may be busy. */
#pragma once

#include "cpu/batch/threads/cpu_count.h"
#include "cpu/batch/threads/platform.h"

#if defined(__linux__) && !defined(__ANDROID__) && CUBEMMI_HAS_THREADS
CUBEMMI_BEGIN_C
extern int cubemmi_get_cpu(void) __asm__("sched_getcpu");
extern int cubemmi_set_affinity(pthread_t thread, size_t size, const void *mask) __asm__("pthread_setaffinity_np");
CUBEMMI_END_C

/* The thread must not have ended. */
static void cubemmi_send_elsewhere(const cubemmi_thread *thread) {
    cubemmi_cpu_mask all, others;
    (void)cubemmi_find_own_cpus(&all);
    others = all;
    cubemmi_mark_cpu(&others, cubemmi_get_cpu(), false);
    (void)cubemmi_set_affinity(thread->handle, sizeof others, &others); /* which refuses an empty mask */
    (void)cubemmi_set_affinity(thread->handle, sizeof all, &all);
}

/* Whether this thread's threads must call the next. */
static bool cubemmi_is_placed(void) {
    cubemmi_cpu_mask mask;
    return cubemmi_find_own_cpus(&mask);
}

static void cubemmi_leave_place(void) {
    (void)cubemmi_set_affinity(pthread_self(), sizeof cubemmi_all_places, &cubemmi_all_places);
}

/* Of the CPUs that this thread's threads would have. */
static inline CUBEMMI_MAYBE_UNUSED uint64_t cubemmi_fingerprint_of_affinity(void) {
    cubemmi_cpu_mask mask;
    uint64_t fingerprint = 0;
    (void)cubemmi_find_own_cpus(&mask);
    for (size_t i = 0; i < sizeof mask.words / sizeof *mask.words; i++)
        fingerprint += mask.words[i] * (i * UINT64_C(0x9E3779B97F4A7C16) + 1);
    return fingerprint;
}

/* Whether this thread may run on only one of several CPUs. The first process has all those of a system or container. */
static bool cubemmi_is_bound(void) {
    cubemmi_cpu_mask all;
    cubemmi_read_affinity(&all, 1);
    return cubemmi_usable_cpus() == 1 && cubemmi_usable_among(&all) > 1;
}
#else
static bool cubemmi_is_placed(void) {
    return false;
}

static void cubemmi_leave_place(void) {}

static inline CUBEMMI_MAYBE_UNUSED uint64_t cubemmi_fingerprint_of_affinity(void) {
    return 0;
}

static bool cubemmi_is_bound(void) {
    return false;
}

static void cubemmi_send_elsewhere(const cubemmi_thread *thread) {
    (void)thread;
}
#endif
