/* Describes the GPU as the library sees it, by asking a private copy that has no kernels. */
#if !defined(TEST_HIP)
#define CUBEMM_STATIC
#define CUBEMM_NO_DEFAULT_KERNELS
#define CUBEMM_IMPLEMENTATION
#endif
#include "device.h"

#if defined(TEST_HIP)
/* The cost model is refitted only to NVIDIA's. */
void describe_card(bench_card *card, const gpu_properties *properties) {
    (void)card, (void)properties;
}
#else
static int target_of(uint32_t features) {
    if (features & CUBEMMI_FEATURE_WGMMA) return 91;
    if (features & CUBEMMI_FEATURE_DEPENDENT_LAUNCH) return 90;
    return features & CUBEMMI_FEATURE_MMA ? 80 : 75;
}

void describe_card(bench_card *card, const gpu_properties *properties) {
    cubemmi_gpu gpu;
    cubemm_error error;
    if (cubemmi_current_gpu(&gpu, &error) != CUBEMM_OK) die("FAILED start-up: %s", error.message);
    append(card->name, sizeof card->name, "%s", properties->name);
    card->architecture = gpu.device.architecture;
    card->target = target_of(gpu.device.features);
    card->multiprocessors = gpu.device.multiprocessors;
    card->max_shared_bytes = gpu.device.max_shared_bytes;
    card->multiprocessor_shared_bytes = gpu.device.multiprocessor_shared_bytes;
    card->cache_bytes = properties->l2CacheSize;
    card->bus_bits = properties->memoryBusWidth;
    REQUIRE_GPU(cudaDeviceGetAttribute(&card->kilohertz, cudaDevAttrClockRate, gpu.ordinal));
    REQUIRE_GPU(cudaDeviceGetAttribute(&card->memory_kilohertz, cudaDevAttrMemoryClockRate, gpu.ordinal));
    for (int cubes = LEAST_CLUSTER; cubes <= LARGEST_CLUSTER; cubes++)
        card->clusters[cubes] = gpu.device.clusters[cubes];
}
#endif
