/* What this CPU offers: instruction sets and caches. */
#pragma once

#include "config/blueprint.h"
#include "cpu/tile/compiler.h"

typedef struct cubemmi_caches {
    int64_t level_2, level_3; /* bytes */
} cubemmi_caches;

#if CUBEMMI_HAS_AVX2
#include <cpuid.h>

static uint32_t cubemmi_detect_features(void) {
    const uint32_t basics = bit_AVX | bit_FMA | bit_F16C | bit_OSXSAVE, avx2_state = 0x06;
    uint32_t eax, ebx, ecx, edx, saved; /* the registers that the system saves */
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & basics) != basics) return 0;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    if ((saved & avx2_state) != avx2_state || !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !(ebx & bit_AVX2))
        return 0;
    uint32_t features = cubemmi_feature_of(CUBEMM_ISA_AVX2);
#if defined(CUBEMMI_EMULATED_AVX512)
    features |= cubemmi_feature_of(CUBEMM_ISA_AVX512) | cubemmi_feature_of(CUBEMM_ISA_AVX512_VNNI) |
                cubemmi_feature_of(CUBEMM_ISA_AVX512_BF16);
#elif CUBEMMI_HAS_AVX512
    const uint32_t avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ, avx512_state = 0xE6;
    if ((saved & avx512_state) != avx512_state || (ebx & avx512) != avx512) return features;
    features |= cubemmi_feature_of(CUBEMM_ISA_AVX512);
    if (ecx & bit_AVX512VNNI) features |= cubemmi_feature_of(CUBEMM_ISA_AVX512_VNNI);
    if (eax >= 1 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVX512BF16))
        features |= cubemmi_feature_of(CUBEMM_ISA_AVX512_BF16);
#endif
    return features;
}

/* Intel and AMD list their caches in one format, under different leaves. */
static uint32_t cubemmi_detect_cache_kib(uint32_t level) {
    const uint32_t leaves[] = {4, 0x8000001D};
    uint32_t eax, ebx, ecx, edx;
    for (int i = 0; i < 2; i++)
        for (uint32_t index = 0; index < 8 && __get_cpuid_count(leaves[i], index, &eax, &ebx, &ecx, &edx) && eax & 31;
             index++)
            if ((eax >> 5 & 7) == level)
                return ((ebx >> 22) + 1) * ((ebx >> 12 & 0x3FF) + 1) * ((ebx & 0xFFF) + 1) * (ecx + 1) / 1024;
    return 0;
}

#elif CUBEMMI_HAS_NEON && defined(__linux__)
#include <stdlib.h>
#include <sys/auxv.h>

static uint32_t cubemmi_detect_features(void) {
    const bool has_dot = getauxval(AT_HWCAP) >> 20 & 1;
    return cubemmi_feature_of(CUBEMM_ISA_NEON) | (has_dot ? cubemmi_feature_of(CUBEMM_ISA_NEON_DOT) : 0);
}

/* Level 1 has two entries, so each of the others has the index of its level. */
static uint32_t cubemmi_detect_cache_kib(uint32_t level) {
    char text[64];
    (void)snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu0/cache/index%d/size", (int)level);
    FILE *const file = fopen(text, "rce");
    if (!file || !fgets(text, sizeof text, file)) text[0] = '\0';
    if (file) (void)fclose(file);
    return (uint32_t)strtoul(text, NULL, 10);
}

#else
static uint32_t cubemmi_detect_features(void) {
#if CUBEMMI_HAS_NEON && defined(__ARM_FEATURE_DOTPROD)
    return cubemmi_feature_of(CUBEMM_ISA_NEON) | cubemmi_feature_of(CUBEMM_ISA_NEON_DOT);
#else
    return CUBEMMI_HAS_NEON ? cubemmi_feature_of(CUBEMM_ISA_NEON) : 0;
#endif
}

static uint32_t cubemmi_detect_cache_kib(uint32_t level) {
    (void)level;
    return 0;
}
#endif

typedef enum cubemmi_cpu_fact {
    CUBEMMI_FACT_FEATURES = 0,
    CUBEMMI_FACT_LEVEL_2 = 2,
    CUBEMMI_FACT_LEVEL_3 = 3
} cubemmi_cpu_fact;

CUBEMMI_OUTLINED uint32_t cubemmi_detect(cubemmi_cpu_fact fact) {
    return fact == CUBEMMI_FACT_FEATURES ? cubemmi_detect_features() : cubemmi_detect_cache_kib(fact);
}

/* Asking takes microseconds in a virtual machine, so answers are kept. Cores may differ, and the first one's stands. */
CUBEMMI_FOLDED uint32_t cubemmi_cpu_info(cubemmi_cpu_fact fact) {
#if CUBEMMI_HAS_AVX2 || CUBEMMI_HAS_NEON
    static uint32_t kept[CUBEMMI_FACT_LEVEL_3 + 1]; /* the answer plus 1 */
    uint32_t answer = __atomic_load_n(&kept[fact], __ATOMIC_RELAXED);
    if (!answer) {
        const uint32_t own = cubemmi_detect(fact) + 1;
        if (__atomic_compare_exchange_n(&kept[fact], &answer, own, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            answer = own;
    }
    return answer - 1;
#else
    return cubemmi_detect(fact);
#endif
}

/* A size is 0 if the CPU does not say. */
static inline cubemmi_caches cubemmi_cpu_caches(void) {
#if defined(CUBEMMI_PRETENDED_CACHES) /* a test's, so that it plans alike on every machine */
    const cubemmi_caches caches = {CUBEMMI_PRETENDED_CACHES};
#else
    const cubemmi_caches caches = {(int64_t)cubemmi_cpu_info(CUBEMMI_FACT_LEVEL_2) * 1024,
                                   (int64_t)cubemmi_cpu_info(CUBEMMI_FACT_LEVEL_3) * 1024};
#endif
    return caches;
}
