/* What an x86-64 CPU offers. */
#pragma once

#include "config/blueprint.h"
#include "cpu/isa/system.h"

/* The cores that are planned for differently. Both take a vector of 64 bytes whole, where Zen 4 takes two halves. */
typedef enum cubemmi_core_family { CUBEMMI_OTHER_CORE, CUBEMMI_WIDE_INTEL, CUBEMMI_ZEN_5 } cubemmi_core_family;

#if CUBEMMI_HAS_AVX2
typedef struct cubemmi_cpuid_leaf {
    uint32_t eax, ebx, ecx, edx;
} cubemmi_cpuid_leaf;

static cubemmi_cpuid_leaf cubemmi_run_cpuid(uint32_t number, uint32_t index) {
    cubemmi_cpuid_leaf leaf;
#if CUBEMMI_MSVC
    int registers[4];
    __cpuidex(registers, (int)number, (int)index);
    memcpy(&leaf, registers, sizeof leaf);
#else
    __asm__("cpuid" : "=a"(leaf.eax), "=b"(leaf.ebx), "=c"(leaf.ecx), "=d"(leaf.edx) : "a"(number), "c"(index));
#endif
#if defined(CUBEMMI_PRETENDED_CPUID) /* a test's, which has twins of the instructions that it adds */
    CUBEMMI_PRETENDED_CPUID(number, index, &leaf);
#endif
    return leaf;
}

/* Zeros for a leaf that the CPU lacks. */
static cubemmi_cpuid_leaf cubemmi_cpuid(uint32_t number, uint32_t index) {
    const cubemmi_cpuid_leaf none = {0, 0, 0, 0};
    return number <= cubemmi_run_cpuid(number & 0x80000000, 0).eax ? cubemmi_run_cpuid(number, index) : none;
}

enum { CUBEMMI_AVX_STATE = 0x06, CUBEMMI_AVX512_STATE = 0xE0, CUBEMMI_AMX_STATE = 0x60000 };

/* The registers that the system saves. macOS adds AVX-512's when a thread first uses them, and until 12.2, whose
 * kernel is 21.3, lost its masks in signal handlers. */
static uint32_t cubemmi_saved_state(void) {
#if CUBEMMI_MSVC
    uint32_t saved = (uint32_t)_xgetbv(0);
#else
    uint32_t saved;
    __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
#endif
#if defined(__APPLE__)
    char release[32] = "", *minor;
    size_t size = sizeof release - 1;
    (void)sysctlbyname("kern.osrelease", release, &size, NULL, 0);
    const long major = strtol(release, &minor, 10);
    saved &= ~(uint32_t)CUBEMMI_AVX512_STATE;
    if (cubemmi_ask_system("hw.optional.avx512f") && (major > 21 || (major == 21 && strtol(minor + 1, NULL, 10) >= 3)))
        saved |= CUBEMMI_AVX512_STATE;
#endif
#if defined(CUBEMMI_PRETENDED_CPUID)
    saved |= CUBEMMI_AVX512_STATE | CUBEMMI_AMX_STATE;
#endif
    return saved;
}

static inline bool cubemmi_has_bits(uint32_t word, uint32_t bits) {
    return (word & bits) == bits;
}

static uint32_t cubemmi_detect_features(void) {
    const uint32_t fma_xsave_avx_f16c = 1U << 12 | 7U << 27, avx2 = 1U << 5, avx_vnni = 1U << 4;
    const uint32_t avx512_f_dq_bw_vl = 3U << 16 | 3U << 30, avx512_vnni = 1U << 11, avx512_bf16 = 1U << 5;
    const uint32_t amx_bf16_tile_int8 = 1U << 22 | 3U << 24;
    const cubemmi_cpuid_leaf none = {0, 0, 0, 0}, newer = cubemmi_cpuid(7, 0);
    const cubemmi_cpuid_leaf newest = newer.eax >= 1 ? cubemmi_cpuid(7, 1) : none;
    if (!cubemmi_has_bits(cubemmi_cpuid(1, 0).ecx, fma_xsave_avx_f16c) || !(newer.ebx & avx2)) return 0;
    const uint32_t saved = cubemmi_saved_state();
    if (!cubemmi_has_bits(saved, CUBEMMI_AVX_STATE)) return 0;
    uint32_t features = cubemmi_feature_of(CUBEMM_ISA_AVX2);
    if (newest.eax & avx_vnni) features |= cubemmi_feature_of(CUBEMM_ISA_AVX_VNNI);
    if (!CUBEMMI_HAS_AVX512 || !cubemmi_has_bits(saved, CUBEMMI_AVX512_STATE) ||
        !cubemmi_has_bits(newer.ebx, avx512_f_dq_bw_vl))
        return features;
    features |= cubemmi_feature_of(CUBEMM_ISA_AVX512);
    if (newer.ecx & avx512_vnni) features |= cubemmi_feature_of(CUBEMM_ISA_AVX512_VNNI);
    if (newest.eax & avx512_bf16) features |= cubemmi_feature_of(CUBEMM_ISA_AVX512_BF16);
    if (CUBEMMI_HAS_AMX && cubemmi_has_bits(saved, CUBEMMI_AMX_STATE) &&
        cubemmi_has_bits(newer.edx, amx_bf16_tile_int8))
        features |= cubemmi_feature_of(CUBEMM_ISA_AMX);
    return features;
}

static bool cubemmi_is_intel(void) {
    const cubemmi_cpuid_leaf vendor = cubemmi_cpuid(0, 0);
    return memcmp(&vendor.ebx, "Genu", 4) == 0;
}

/* Intel's cores widen bf16 and multiply it in half the time that their instruction for it takes. */
static uint32_t cubemmi_detect_slow_features(void) {
    return cubemmi_is_intel() ? cubemmi_feature_of(CUBEMM_ISA_AVX512_BF16) : 0;
}

static cubemmi_core_family cubemmi_detect_family(void) {
    const uint32_t signature = cubemmi_cpuid(1, 0).eax, family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
    if (!cubemmi_is_intel()) return family >= 0x1A ? CUBEMMI_ZEN_5 : CUBEMMI_OTHER_CORE;
    return cubemmi_detect_features() & cubemmi_feature_of(CUBEMM_ISA_AVX512) ? CUBEMMI_WIDE_INTEL : CUBEMMI_OTHER_CORE;
}

/* Intel and AMD list their caches in one format, under different leaves. */
static uint32_t cubemmi_detect_cache_kib(uint32_t level) {
    const uint32_t numbers[] = {4, 0x8000001D};
    for (int i = 0; i < 2; i++) {
        for (uint32_t index = 0; index < 8; index++) {
            const cubemmi_cpuid_leaf cache = cubemmi_cpuid(numbers[i], index);
            const uint32_t ways = (cache.ebx >> 22) + 1, parts = (cache.ebx >> 12 & 0x3FF) + 1;
            if (!(cache.eax & 31)) break;
            if ((cache.eax >> 5 & 7) == level) return ways * parts * ((cache.ebx & 0xFFF) + 1) * (cache.ecx + 1) / 1024;
        }
    }
    return 0;
}
#endif
