/* The CPUs that a call's threads may run on, under Linux. They are the calling thread's, unless it is OpenMP that has
 * bound that thread: OpenMP's places then have all the CPUs that the process was given. */
#pragma once

#include "cpu/batch/threads/platform.h"
#include "cpu/tile/compiler.h"

#if defined(__linux__) && CUBEMMI_HAS_THREADS
#include <stdlib.h>
#include <unistd.h>

enum { CUBEMMI_MASK_CPUS = 8192, CUBEMMI_MASK_WORD_BITS = 8 * sizeof(unsigned long) }; /* the kernel's limit */

typedef struct cubemmi_cpu_mask {
    unsigned long words[CUBEMMI_MASK_CPUS / CUBEMMI_MASK_WORD_BITS];
} cubemmi_cpu_mask;

/* <sched.h> declares this only under _GNU_SOURCE, which is too late to define here. */
CUBEMMI_BEGIN_C
extern int cubemmi_get_affinity(int process, size_t size, void *mask) __asm__("sched_getaffinity");
CUBEMMI_END_C

/* 0 is the calling thread. The mask is empty if the system does not tell. */
static void cubemmi_read_affinity(cubemmi_cpu_mask *mask, int process) {
    memset(mask, 0, sizeof *mask);
    (void)cubemmi_get_affinity(process, sizeof *mask, mask);
}

static inline void cubemmi_mark_cpu(cubemmi_cpu_mask *mask, int cpu, bool is_in) {
    if (cpu < 0 || cpu >= CUBEMMI_MASK_CPUS) return;
    unsigned long *const word = &mask->words[cpu / CUBEMMI_MASK_WORD_BITS];
    const unsigned long bit = 1UL << cpu % CUBEMMI_MASK_WORD_BITS;
    *word = is_in ? *word | bit : *word & ~bit;
}

/* Of those in the mask that are not in `except`, which may be NULL. */
static int cubemmi_count_cpus(const cubemmi_cpu_mask *mask, const cubemmi_cpu_mask *except) {
    int count = 0;
    for (size_t i = 0; i < sizeof mask->words / sizeof *mask->words; i++)
        for (unsigned long bits = mask->words[i] & ~(except ? except->words[i] : 0); bits; bits &= bits - 1) count++;
    return count;
}

static cubemmi_cpu_mask cubemmi_all_places;

#if CUBEMMI_GNU
static cubemmi_cpu_mask cubemmi_first_place; /* which is the main thread's; like the others, it is found once */

/* These are NULL in a program that has no OpenMP. */
static int cubemmi_omp_in_parallel(void) __attribute__((weakref("omp_in_parallel")));
static int cubemmi_omp_count_places(void) __attribute__((weakref("omp_get_num_places")));
static int cubemmi_omp_count_cpus(int place) __attribute__((weakref("omp_get_place_num_procs")));
static void cubemmi_omp_list_cpus(int place, int *cpus) __attribute__((weakref("omp_get_place_proc_ids")));

static void cubemmi_find_places(void) {
    static int cpus[CUBEMMI_MASK_CPUS];
    for (int place = 0; place < cubemmi_omp_count_places(); place++) {
        const int count = cubemmi_omp_count_cpus(place);
        if (count > CUBEMMI_MASK_CPUS) return;
        cubemmi_omp_list_cpus(place, cpus);
        for (int i = 0; i < count; i++) cubemmi_mark_cpu(&cubemmi_all_places, cpus[i], true);
        if (place == 0) cubemmi_first_place = cubemmi_all_places;
    }
}

static long cubemmi_bindable_cpus; /* all the machine's, if OpenMP is told to bind threads */

static void cubemmi_find_binding(void) {
    if (getenv("OMP_PROC_BIND") || getenv("OMP_PLACES")) cubemmi_bindable_cpus = sysconf(_SC_NPROCESSORS_CONF);
}

/* Asking may start OpenMP, so it is asked only if it may have bound this thread. In a parallel region, the other CPUs
 * have work of their own. */
static bool cubemmi_is_in_first_place(const cubemmi_cpu_mask *own) {
    static pthread_once_t binding = PTHREAD_ONCE_INIT, places = PTHREAD_ONCE_INIT;
    if (!cubemmi_omp_list_cpus) return false;
    (void)pthread_once(&binding, cubemmi_find_binding);
    if (cubemmi_count_cpus(own, NULL) >= cubemmi_bindable_cpus || cubemmi_omp_in_parallel()) return false;
    (void)pthread_once(&places, cubemmi_find_places);
    return memcmp(own, &cubemmi_first_place, sizeof *own) == 0;
}
#else
static bool cubemmi_is_in_first_place(const cubemmi_cpu_mask *own) {
    (void)own;
    return false;
}
#endif

/* Returns whether they are OpenMP's places, which a new thread would not inherit. */
static bool cubemmi_find_own_cpus(cubemmi_cpu_mask *mask) {
    cubemmi_read_affinity(mask, 0);
    const bool is_placed = cubemmi_is_in_first_place(mask);
    if (is_placed) *mask = cubemmi_all_places;
    return is_placed;
}
#endif
