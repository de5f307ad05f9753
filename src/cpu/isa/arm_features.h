/* What a 64-bit Arm CPU offers. Its cores may differ, and the caches that count are those of the fastest. */
#pragma once

#include "config/blueprint.h"
#include "cpu/isa/system.h"

#if CUBEMMI_HAS_NEON
static inline uint32_t cubemmi_arm_features(bool has_dot, bool has_i8mm, bool has_bf16) {
    return cubemmi_feature_of(CUBEMM_ISA_NEON) | (has_dot ? cubemmi_feature_of(CUBEMM_ISA_NEON_DOT) : 0) |
           (has_i8mm ? cubemmi_feature_of(CUBEMM_ISA_NEON_I8MM) : 0) |
           (has_bf16 ? cubemmi_feature_of(CUBEMM_ISA_NEON_BF16) : 0);
}

#if defined(__APPLE__)
static uint32_t cubemmi_detect_features(void) {
    return cubemmi_arm_features(cubemmi_ask_system("hw.optional.arm.FEAT_DotProd"),
                                cubemmi_ask_system("hw.optional.arm.FEAT_I8MM"),
                                cubemmi_ask_system("hw.optional.arm.FEAT_BF16"));
}

/* A cluster shares its level-2 cache, which is also its last. */
static uint32_t cubemmi_detect_cache_kib(uint32_t level) {
    const int64_t sharers = level == 2 ? cubemmi_ask_system("hw.perflevel0.cpusperl2") : 1;
    return (uint32_t)(cubemmi_ask_system("hw.perflevel0.l2cachesize") / cubemmi_max64(sharers, 1) / 1024);
}

#elif defined(__linux__) /* Android too */
#include <sys/auxv.h>

static uint32_t cubemmi_detect_features(void) {
    const unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
    return cubemmi_arm_features(first >> 20 & 1, second >> 13 & 1, second >> 14 & 1);
}

/* Level 1 has two entries, so each of the others has the index of its level. */
static uint32_t cubemmi_detect_cache_kib(uint32_t level) {
    int64_t most = 0, capacity, kibibytes[2];
    int fastest = 0;
    for (int cpu = 0; most < 1024 && (capacity = cubemmi_capacity_of(cpu)) > 0; cpu++) {
        if (capacity > most) fastest = cpu;
        most = cubemmi_max64(most, capacity);
    }
    cubemmi_read_numbers(kibibytes, "/sys/devices/system/cpu/cpu%d/cache/index%d/size", fastest, (int)level);
    return (uint32_t)kibibytes[0];
}

#else /* only what the build takes for granted */
static uint32_t cubemmi_detect_features(void) {
#if defined(__ARM_FEATURE_DOTPROD)
    return cubemmi_arm_features(true, false, false);
#else
    return cubemmi_arm_features(false, false, false);
#endif
}

static uint32_t cubemmi_detect_cache_kib(uint32_t level) {
    (void)level;
    return 0;
}
#endif
#endif
