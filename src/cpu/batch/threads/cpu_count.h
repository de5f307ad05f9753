/* How many CPUs this process may use: those in its affinity mask, within its control group's quota. */
#pragma once

#include "base/base.h"
#include "cpu/batch/threads/platform.h"

#if defined(CUBEMM_NO_THREADS)
static int cubemmi_usable_cpus(void) {
    return 1;
}

#elif defined(_WIN32)
static int cubemmi_usable_cpus(void) {
    DWORD_PTR mask, system_mask;
    int count = 0;
    if (GetProcessAffinityMask(GetCurrentProcess(), &mask, &system_mask))
        for (; mask; mask &= mask - 1) count++;
    return cubemmi_max(count, 1);
}

#elif defined(__linux__)
#include <stdlib.h>

/* <sched.h> declares this only under _GNU_SOURCE, which is too late to define here. */
CUBEMMI_BEGIN_C
extern int cubemmi_get_affinity(int process, size_t size, void *mask) __asm__("sched_getaffinity");
CUBEMMI_END_C

enum { CUBEMMI_PATH_BYTES = 1024, CUBEMMI_MASK_BYTES = 1024 /* the kernel's limit is 8192 CPUs */ };

/* Reads the first two numbers of a control group's file. What is missing, or is "max", reads as 0. With "c"
 * in its mode, glibc does not cancel a thread that is reading a file. */
static void cubemmi_read_numbers(int64_t numbers[2], const char *mount, const char *group, const char *name) {
    char text[CUBEMMI_PATH_BYTES], *rest = text;
    const int length = snprintf(text, sizeof text, "%s%s/%s", mount, group, name);
    FILE *const file = length < CUBEMMI_PATH_BYTES ? fopen(text, "rce") : NULL;
    if (!file || !fgets(text, sizeof text, file)) text[0] = '\0';
    if (file) (void)fclose(file);
    for (int i = 0; i < 2; i++) numbers[i] = strtoll(rest, &rest, 10);
}

/* The tightest quota of a group and its ancestors, in whole CPUs. It walks up by cutting the group's path. */
static int64_t cubemmi_group_quota(char *group, bool version_2) {
    const char *const mount = version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    int64_t cpus = INT32_MAX;
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        int64_t quota[2], period[2];
        *end = '\0';
        cubemmi_read_numbers(quota, mount, group, version_2 ? "cpu.max" : "cpu.cfs_quota_us");
        period[0] = quota[1];
        if (!version_2) cubemmi_read_numbers(period, mount, group, "cpu.cfs_period_us");
        if (quota[0] > 0 && period[0] > 0) cpus = cubemmi_min64(cpus, cubemmi_ceil_div(quota[0], period[0]));
    }
    return cpus;
}

static int64_t cubemmi_quota_cpus = INT32_MAX; /* written once, by the next function */

static void cubemmi_find_quota(void) {
    char line[CUBEMMI_PATH_BYTES]; /* "id:controllers:group" */
    FILE *const file = fopen("/proc/self/cgroup", "rce");
    if (!file) return;
    while (fgets(line, sizeof line, file)) {
        char *const group = strchr(line, '/');
        const bool version_2 = strncmp(line, "0::", 3) == 0;
        if (group && (version_2 || strstr(line, ":cpu,") || strstr(line, ",cpu:") || strstr(line, ":cpu:")))
            cubemmi_quota_cpus = cubemmi_min64(cubemmi_quota_cpus, cubemmi_group_quota(group, version_2));
    }
    (void)fclose(file);
}

static int cubemmi_usable_cpus(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint64_t mask[CUBEMMI_MASK_BYTES / sizeof(uint64_t)] = {0};
    int count = 0;
    (void)pthread_once(&once, cubemmi_find_quota);
    (void)cubemmi_get_affinity(0, sizeof mask, mask);
    for (size_t i = 0; i < sizeof mask / sizeof *mask; i++)
        for (uint64_t bits = mask[i]; bits; bits &= bits - 1) count++;
    return (int)cubemmi_min64(cubemmi_max(count, 1), cubemmi_quota_cpus);
}

#else
#include <unistd.h>

static int cubemmi_usable_cpus(void) {
#if defined(_SC_NPROCESSORS_ONLN)
    return cubemmi_max((int)sysconf(_SC_NPROCESSORS_ONLN), 1);
#else
    return 1;
#endif
}
#endif
