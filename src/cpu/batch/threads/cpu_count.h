/* How many CPUs a call may use: those that its threads may run on, within its control group's quota. On Arm it
 * leaves out efficiency cores, which the others would wait for. */
#pragma once

#include "cpu/batch/threads/affinity.h"
#include "cpu/isa/system.h"

#if !CUBEMMI_HAS_THREADS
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

#elif defined(__APPLE__)
static int cubemmi_usable_cpus(void) {
    const int64_t fastest = cubemmi_ask_system("hw.perflevel0.logicalcpu");
    return (int)cubemmi_max64(fastest ? fastest : cubemmi_ask_system("hw.activecpu"), 1);
}

#elif defined(__linux__)
/* The tightest quota of a group and its ancestors, in whole CPUs. It walks up by cutting the group's path. */
static int64_t cubemmi_group_quota(char *group, bool version_2) {
    const char *const mount = version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    int64_t cpus = INT32_MAX;
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        int64_t quota[2], period[2];
        *end = '\0';
        cubemmi_read_numbers(quota, "%s%s/%s", mount, group, version_2 ? "cpu.max" : "cpu.cfs_quota_us");
        period[0] = quota[1];
        if (!version_2) cubemmi_read_numbers(period, "%s%s/cpu.cfs_period_us", mount, group);
        if (quota[0] > 0 && period[0] > 0) cpus = cubemmi_min64(cpus, cubemmi_ceil_div(quota[0], period[0]));
    }
    return cpus;
}

/* Each is written once, by the function that follows it. */
static int64_t cubemmi_quota_cpus = INT32_MAX;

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

static cubemmi_cpu_mask cubemmi_slow_cpus;

/* Efficiency cores are the slowest kind, if that has under 60% of the fastest one's capacity. */
static void cubemmi_find_slow_cpus(void) {
    int64_t least = INT32_MAX, most = 0, capacity;
    for (int cpu = 0; cpu < CUBEMMI_MASK_CPUS && (capacity = cubemmi_capacity_of(cpu)) > 0; cpu++) {
        if (capacity < least) memset(&cubemmi_slow_cpus, 0, sizeof cubemmi_slow_cpus);
        least = cubemmi_min64(least, capacity);
        most = cubemmi_max64(most, capacity);
        cubemmi_mark_cpu(&cubemmi_slow_cpus, cpu, capacity == least);
    }
    if (5 * least >= 3 * most) memset(&cubemmi_slow_cpus, 0, sizeof cubemmi_slow_cpus);
}

static void cubemmi_survey_cpus(void) {
    cubemmi_find_quota();
    if (CUBEMMI_HAS_NEON) cubemmi_find_slow_cpus();
}

static int cubemmi_usable_among(const cubemmi_cpu_mask *mask) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, cubemmi_survey_cpus);
    const int fast = cubemmi_count_cpus(mask, &cubemmi_slow_cpus);
    return (int)cubemmi_min64(cubemmi_max(fast ? fast : cubemmi_count_cpus(mask, NULL), 1), cubemmi_quota_cpus);
}

static int cubemmi_usable_cpus(void) {
    cubemmi_cpu_mask mask;
    (void)cubemmi_find_own_cpus(&mask);
    return cubemmi_usable_among(&mask);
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
