/* Which instruction sets this CPU runs. */

#if CUBEMMI_HAS_AVX2
#include <cpuid.h>

static bool cubemmi_detect_avx2(void) {
    const uint32_t needed = bit_AVX | bit_FMA | bit_F16C | bit_OSXSAVE, vector_state = 6;
    uint32_t eax, ebx, ecx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & needed) != needed) return false;
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    if ((eax & vector_state) != vector_state) return false; /* the system would not save the registers */
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_AVX2);
}

/* Asking takes microseconds in a virtual machine, so the answer is kept. Threads that race store the same one. */
static inline uint32_t cubemmi_cpu_features(void) {
    static uint32_t kept;
    const uint32_t known = 1U << 31;
    uint32_t features = __atomic_load_n(&kept, __ATOMIC_RELAXED);
    if (!features) {
        features = cubemmi_detect_avx2() ? known | CUBEMMI_FEATURE_AVX2 : known;
        __atomic_store_n(&kept, features, __ATOMIC_RELAXED);
    }
    return features & ~known;
}
#else
static inline uint32_t cubemmi_cpu_features(void) {
    return 0;
}
#endif

static inline cubemmi_device cubemmi_cpu_device(void) {
    cubemmi_device device = cubemmi_unlimited_device(1);
    device.features = cubemmi_cpu_features();
    device.max_shared_bytes = 8 << 20;
    return device;
}
