/* What this CPU offers: instruction sets and caches. */
#pragma once

#include "cpu/isa/arm_features.h"
#include "cpu/isa/x86_features.h"

/* What blocks are sized for. */
typedef struct cubemmi_core {
    int64_t level_2, level_3; /* bytes of cache */
    cubemmi_core_family family;
} cubemmi_core;

typedef enum cubemmi_cpu_fact {
    CUBEMMI_FACT_FEATURES = 0,
    CUBEMMI_FACT_FAST_FEATURES = 1, /* those that selection may use */
    CUBEMMI_FACT_LEVEL_2 = 2,
    CUBEMMI_FACT_LEVEL_3 = 3,
    CUBEMMI_FACT_FAMILY = 4
} cubemmi_cpu_fact;

#if CUBEMMI_HAS_AVX2 || CUBEMMI_HAS_NEON
CUBEMMI_OUTLINED uint32_t cubemmi_detect(cubemmi_cpu_fact fact) {
    if (fact == CUBEMMI_FACT_LEVEL_2 || fact == CUBEMMI_FACT_LEVEL_3) return cubemmi_detect_cache_kib(fact);
#if CUBEMMI_HAS_AVX2
    if (fact == CUBEMMI_FACT_FAMILY) return (uint32_t)cubemmi_detect_family();
    if (fact == CUBEMMI_FACT_FAST_FEATURES) return cubemmi_detect_features() & ~cubemmi_detect_slow_features();
#endif
    return cubemmi_detect_features();
}

/* An answer plus 1, or 0 if there is none yet. Cores may differ, and the first one's stands. */
typedef volatile long cubemmi_kept_answer;

CUBEMMI_FOLDED uint32_t cubemmi_recall_answer(const cubemmi_kept_answer *kept) {
#if CUBEMMI_MSVC
    return (uint32_t)*kept;
#else
    return (uint32_t)__atomic_load_n(kept, __ATOMIC_RELAXED);
#endif
}

CUBEMMI_OUTLINED uint32_t cubemmi_keep_answer(cubemmi_kept_answer *kept, uint32_t answer) {
#if CUBEMMI_MSVC
    (void)_InterlockedCompareExchange(kept, (long)answer + 1, 0);
#else
    (void)__sync_val_compare_and_swap(kept, 0, (long)answer + 1);
#endif
    return cubemmi_recall_answer(kept);
}

/* Asking takes microseconds in a virtual machine, so answers are kept. */
CUBEMMI_FOLDED uint32_t cubemmi_cpu_info(cubemmi_cpu_fact fact) {
    static cubemmi_kept_answer kept[CUBEMMI_FACT_FAMILY + 1];
    const uint32_t answer = cubemmi_recall_answer(&kept[fact]);
    return (answer ? answer : cubemmi_keep_answer(&kept[fact], cubemmi_detect(fact))) - 1;
}
#else
CUBEMMI_FOLDED uint32_t cubemmi_cpu_info(cubemmi_cpu_fact fact) {
    return CUBEMMI_HAS_SIMD128 && fact < CUBEMMI_FACT_LEVEL_2 ? cubemmi_feature_of(CUBEMM_ISA_SIMD128) : 0;
}
#endif

CUBEMMI_FOLDED cubemmi_core_family cubemmi_cpu_family(void) {
    return CUBEMMI_HAS_AVX2 ? (cubemmi_core_family)cubemmi_cpu_info(CUBEMMI_FACT_FAMILY) : CUBEMMI_OTHER_CORE;
}

/* Whether it has AVX-512 that is twice as fast as AVX2, and so waits for its caches sooner. */
CUBEMMI_FOLDED bool cubemmi_has_full_width(void) {
    return CUBEMMI_HAS_AVX512 && cubemmi_cpu_family() != CUBEMMI_OTHER_CORE;
}

/* A size is 0 if the CPU does not say. */
static inline cubemmi_core cubemmi_cpu_core(void) {
#if defined(CUBEMMI_PRETENDED_CORE) /* a test's, so that it plans alike on every machine */
    const cubemmi_core core = {CUBEMMI_PRETENDED_CORE};
#else
    const cubemmi_core core = {(int64_t)cubemmi_cpu_info(CUBEMMI_FACT_LEVEL_2) * 1024,
                               (int64_t)cubemmi_cpu_info(CUBEMMI_FACT_LEVEL_3) * 1024, cubemmi_cpu_family()};
#endif
    return core;
}

#if CUBEMMI_HAS_AVX2
#define CUBEMMI_WHY_PORTABLE "this CPU or its system lacks AVX2, FMA or F16C"
#elif CUBEMMI_ON_X86 && CUBEMMI_GNU
#define CUBEMMI_WHY_PORTABLE "gcc cannot build the vector kernels for Windows without -O1 or above"
#elif CUBEMMI_ON_X86
#define CUBEMMI_WHY_PORTABLE "the vector kernels need gcc, clang or Visual Studio 2022"
#elif defined(__wasm__)
#define CUBEMMI_WHY_PORTABLE "the vector kernels need -msimd128"
#elif defined(__NVCC__) && defined(__aarch64__)
#define CUBEMMI_WHY_PORTABLE "nvcc cannot build NEON, so put CUBEMM_IMPLEMENTATION in a C file"
#elif defined(__aarch64__) || defined(_M_ARM64) || defined(_M_ARM64EC)
#define CUBEMMI_WHY_PORTABLE "the vector kernels need gcc or clang, and little-endian NEON"
#else
#define CUBEMMI_WHY_PORTABLE "the vector kernels are for x86-64, 64-bit Arm and WebAssembly"
#endif

/* NULL if there are vector kernels. */
static inline const char *cubemmi_portable_advice(void) {
    return cubemmi_cpu_info(CUBEMMI_FACT_FEATURES) ? NULL
                                                   : "this runs in portable C, which is slow: " CUBEMMI_WHY_PORTABLE;
}
