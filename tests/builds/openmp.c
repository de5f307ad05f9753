/* usage: openmp CPUS
 * In a program whose main thread OpenMP has bound, calls still use the CPUs that the process was given. */
#define _GNU_SOURCE /* for affinity */
#include "cubemm.h"
#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 300 };

static float ones[SIDE * SIDE], out[SIDE * SIDE];

static void require(bool holds, const char *complaint) {
    if (holds) return;
    fprintf(stderr, "%s\n", complaint);
    exit(1);
}

static int cpus_of(pid_t thread) {
    cpu_set_t mask;
    require(sched_getaffinity(thread, sizeof mask, &mask) == 0, "a thread has no affinity");
    return CPU_COUNT(&mask);
}

static int count_threads_with(int cpus) {
    DIR *const threads = opendir("/proc/self/task");
    int count = 0;
    require(threads, "the threads cannot be listed");
    for (const struct dirent *entry; (entry = readdir(threads));)
        count += entry->d_name[0] != '.' && cpus_of((pid_t)strtol(entry->d_name, NULL, 10)) == cpus;
    closedir(threads);
    return count;
}

static cubemm_plan plan_large(void) {
    const cubemm_tensor square = cubemm_row_major(NULL, CUBEMM_F32, 4096, 4096);
    cubemm_plan plan;
    require(cubemm_plan_gemm(&plan, 1, square, square, 0, square, NULL) == CUBEMM_OK, "the plan was refused");
    return plan;
}

int main(int count, char **arguments) {
    require(count == 2, "wants the number of CPUs");
    const int cpus = (int)strtol(arguments[1], NULL, 10);
    const cubemm_tensor x = cubemm_row_major(ones, CUBEMM_F32, SIDE, SIDE);
    const cubemm_options two = {.threads = 2};
    require(cpus_of(0) == 1, "OpenMP did not bind the main thread");
    require(plan_large().threads > 1 && !plan_large().advice, "the main thread's plan has one thread, or advice");

    for (int i = 0; i < SIDE * SIDE; i++) ones[i] = 1;
    require(cubemm_matmul(x, x, cubemm_row_major(out, CUBEMM_F32, SIDE, SIDE), &two) == CUBEMM_OK, "the call failed");
    for (int i = 0; i < SIDE * SIDE; i++) require(out[i] == SIDE, "the product is wrong");
    require(count_threads_with(cpus) == 1, "the helper does not have the process's CPUs");
    require(cpus_of(0) == 1, "the main thread was unbound");

#pragma omp parallel num_threads(2)
    require(plan_large().threads == 1, "a thread of a parallel region took the others' CPUs");
    return 0;
}
