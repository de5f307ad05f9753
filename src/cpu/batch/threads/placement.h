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
    unsigned long mask[CUBEMMI_MASK_BYTES / sizeof(unsigned long)] = {0};
    const size_t cpu = (size_t)cubemmi_get_cpu(), bits = 8 * sizeof *mask;
    if (cpu >= 8 * sizeof mask || cubemmi_get_affinity(0, sizeof mask, mask) != 0) return;
    const unsigned long word = mask[cpu / bits];
    mask[cpu / bits] &= ~(1UL << cpu % bits);
    (void)cubemmi_set_affinity(thread->handle, sizeof mask, mask); /* which refuses an empty mask */
    mask[cpu / bits] = word;
    (void)cubemmi_set_affinity(thread->handle, sizeof mask, mask);
}

/* Of this thread, whose threads would inherit it. */
static inline CUBEMMI_MAYBE_UNUSED uint64_t cubemmi_fingerprint_of_affinity(void) {
    uint64_t mask[CUBEMMI_MASK_BYTES / sizeof(uint64_t)] = {0}, fingerprint = 0;
    (void)cubemmi_get_affinity(0, sizeof mask, mask);
    for (size_t i = 0; i < sizeof mask / sizeof *mask; i++)
        fingerprint += mask[i] * (i * UINT64_C(0x9E3779B97F4A7C16) + 1);
    return fingerprint;
}

/* Whether this thread may run on only one of several CPUs. The first process has all those of a system or container. */
static bool cubemmi_is_bound(void) {
    return cubemmi_usable_cpus() == 1 && cubemmi_cpus_of(1) > 1;
}
#else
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
