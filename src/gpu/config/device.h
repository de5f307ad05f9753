#pragma once

#include "base/base.h"

/* What a device offers and this build has code for. */
typedef enum cubemmi_feature {
    CUBEMMI_FEATURE_MMA_F16 = 1 << 1,          /* sm_75 */
    CUBEMMI_FEATURE_MMA = 1 << 2,              /* sm_80: bf16, tf32, 8-bit integers and f64 too */
    CUBEMMI_FEATURE_DEPENDENT_LAUNCH = 1 << 3, /* sm_90: a kernel may start while the one before it drains */
    CUBEMMI_FEATURE_WGMMA = 1 << 4,            /* sm_90a, with multicast in clusters */
    CUBEMMI_FEATURE_CMMA = 1 << 5,             /* opaque fragments; bf16 and tf32 need the MMA feature too */
    CUBEMMI_FEATURE_ASYNC_COPY = 1 << 6,       /* sm_80 */
    CUBEMMI_FEATURE_BARRIER = 1 << 7,          /* sm_80: barriers in shared memory */
    CUBEMMI_FEATURE_TMA = 1 << 8,              /* sm_90 */
    CUBEMMI_FEATURE_MFMA = 1 << 9,             /* gfx908: f16, bf16, f32 and i8 */
    CUBEMMI_FEATURE_MFMA_F64 = 1 << 10,        /* gfx90a */
    CUBEMMI_FEATURE_WMMA = 1 << 11,            /* gfx11 and gfx12: f16, bf16 and 8-bit integers */
    CUBEMMI_FEATURE_MMA_FP8 = 1 << 12,         /* sm_89 and sm_120 */
    CUBEMMI_FEATURE_MMA_SCALES = 1 << 13       /* sm_120a: fp8 and fp4 with scales for their blocks */
} cubemmi_feature;

/* Cubes along each axis of a grid, or one cube's place in it. */
typedef struct cubemmi_cubes {
    int64_t x, y, z;
} cubemmi_cubes;

enum { CUBEMMI_MAX_CLUSTER = 8 };

struct cubemmi_costs;

/* All that validation and selection know of a device, so that tests can describe any. */
typedef struct cubemmi_device {
    uint32_t features;
    int plane_size;
    int max_cube_units;
    int max_shared_bytes; /* for one cube */
    /* The rest feeds the cost model. */
    int architecture; /* such as 90 for sm_90, or 942 for gfx942; gfx90a is 910 */
    int multiprocessors;
    int multiprocessor_shared_bytes;
    int64_t cache_bytes;
    int memory_bytes_per_microsecond;
    int megahertz;
    cubemmi_cubes max_cubes;
    int clusters[CUBEMMI_MAX_CLUSTER + 1]; /* of each size from 2, that run at once with a cube on each */
    bool slow_float_sums;                  /* a GeForce's tensor cores sum in f32 at half their rate */
    bool capped;                           /* a launch may have only a cube for each of the multiprocessors above */
    const struct cubemmi_costs *costs;     /* NULL for the usual ones */
} cubemmi_device;

/* Refuses nothing that some device could run: what a blueprint fails here, it fails everywhere. */
CUBEMMI_PURE cubemmi_device cubemmi_unlimited_device(int plane_size) {
    cubemmi_device device = CUBEMM_ZERO;
    device.features = UINT32_MAX;
    device.plane_size = plane_size;
    device.max_cube_units = INT32_MAX;
    device.max_shared_bytes = INT32_MAX;
    return device;
}

CUBEMMI_HOST int cubemmi_clusters_of(const cubemmi_device *device, int cubes) {
    return cubes == 1 ? device->multiprocessors : device->clusters[cubes];
}

/* The part of a device that a call may use. Two kernels that overlap would take twice the cap. */
CUBEMMI_HOST void cubemmi_limit_device(cubemmi_device *device, int multiprocessors, bool no_dependent_launch) {
    device->capped = multiprocessors && multiprocessors < device->multiprocessors;
    if (device->capped || no_dependent_launch) device->features &= ~(uint32_t)CUBEMMI_FEATURE_DEPENDENT_LAUNCH;
    if (!device->capped) return;
    device->multiprocessors = multiprocessors;
    for (int cubes = 2; cubes <= CUBEMMI_MAX_CLUSTER; cubes++)
        device->clusters[cubes] = cubemmi_min(device->clusters[cubes], multiprocessors / cubes);
}
