/* Prints what the library makes of a machine: the CPUs that it would use, its level-2 cache in KiB, and its instruction
 * sets. Built as for macOS, it takes the answers of sysctl from the environment. */
#define _POSIX_C_SOURCE 200809L
#include "cpu/batch/threads/cpu_count.h"
#include "cpu/isa/features.h"

#if defined(__APPLE__)
int sysctlbyname(const char *name, void *answer, size_t *size, void *replacement, size_t replacement_size) {
    const char *const text = getenv(name);
    if (!text || replacement || replacement_size) return -1;
    const int32_t number = (int32_t)strtol(text, NULL, 10);
    *size = strchr(text, '.') ? strlen(text) + 1 : sizeof number;
    memcpy(answer, strchr(text, '.') ? (const void *)text : (const void *)&number, *size);
    return 0;
}
#endif

int main(void) {
    static const char *const names[] = {"", "avx2", "avx512", "", "", "neon", "dot", "", "", "i8mm", "bf16"};
    printf("%d %d", cubemmi_usable_cpus(), (int)(cubemmi_cpu_core().level_2 >> 10));
    for (int set = 0; set < (int)(sizeof names / sizeof *names); set++)
        if (*names[set] && cubemmi_cpu_info(CUBEMMI_FACT_FEATURES) & cubemmi_feature_of((cubemm_instruction_set)set))
            printf(" %s", names[set]);
    printf("\n");
    return 0;
}
