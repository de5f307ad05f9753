/* The numbers in the cost model. */
#pragma once

#include "gpu/config/device.h"

/* What a multiprocessor does in one clock: multiply-adds, from the vendors' data sheets, and the bytes that it can
 * count on from L2 while all the others read too, which are estimates. */
typedef struct cubemmi_rates {
    int architecture; /* the family's first */
    double f32, f64, mma_f16, mma_f64;
    double cache;
} cubemmi_rates;

CUBEMMI_HOST const cubemmi_rates *cubemmi_rates_of(const cubemmi_device *device) {
    static const cubemmi_rates families[] = {{0, 64, 2, 512, 2, 16},        /* Turing */
                                             {80, 64, 32, 1024, 64, 32},    /* A100 */
                                             {86, 128, 2, 512, 2, 14},      /* the other Amperes */
                                             {89, 128, 2, 512, 2, 13},      /* Ada */
                                             {90, 128, 64, 1400, 128, 32},  /* Hopper, without wgmma */
                                             {100, 128, 64, 1024, 64, 32},  /* B200 */
                                             {120, 128, 2, 512, 2, 15},     /* the other Blackwells */
                                             {900, 128, 2, 256, 2, 32},     /* AMD's, without matrix cores */
                                             {908, 64, 32, 512, 128, 32},   /* MI100 */
                                             {910, 64, 64, 512, 128, 32},   /* MI200 */
                                             {942, 128, 64, 1024, 128, 32}, /* MI300 */
                                             {1030, 128, 2, 256, 2, 32},    /* RDNA 2 */
                                             {1100, 128, 4, 512, 4, 32},    /* RDNA 3 */
                                             {1200, 128, 4, 1024, 4, 32}};  /* RDNA 4 */
    const cubemmi_rates *family = families + sizeof families / sizeof *families - 1;
    while (family->architecture > device->architecture) family--;
    return family;
}

/* X(name, value). These are set by hand for an H100, and stand for every device; docs/benchmark.md tells how to refit
 * them. Times are in clocks, and rates in bytes a clock. */
/* clang-format off */
#define CUBEMMI_COSTS(X) \
    X(contention, 0.25)            /* how much of the smaller of two overlapping times shows */ \
    X(memory_contention, 0.2)      /* the same, between a product and its streaming */ \
    X(cache_share, 1)              /* of the family's rate, that products reach */ \
    X(port_rate, 56)               /* into one multiprocessor */ \
    X(memory_share, 0.92)          /* of the peak, that streaming reaches */ \
    X(cache_latency, 900) \
    X(memory_latency, 1500) \
    X(fragment_rate, 128) \
    X(warpgroup_rate, 128)         /* of its reads from the stage */ \
    X(ring_step, 150)              /* a persistent step's least time */ \
    X(barrier, 150)                /* a multistage step's */ \
    X(lone_plane, 1.3)             /* the slowdown of a plane that has a scheduler to itself */ \
    X(vector_copy, 0.12)           /* for each 16 bytes staged, as are the next two */ \
    X(element_copy, 0.25) \
    X(gather, 1.2) \
    X(decoded_group, 4)            /* for each 32 values, as is the next */ \
    X(decoded_elements, 25) \
    X(gather_latency, 700) \
    X(widening, 2)                 /* of a direct kernel's element, in multiply-adds */ \
    X(decoded_weight, 14)          /* of a streaming kernel's, likewise */ \
    X(unpacking, 3.5)              /* of a weight under the quantized algorithm, in instructions, as is the next */ \
    X(byte_product, 0.8)           /* without tensor cores, with its share of the scaling */ \
    X(issue_rate, 96)              /* of such instructions, in lanes */ \
    X(tma_write, 0.03)             /* for each byte of out, as are the next two */ \
    X(strip_write, 0.07) \
    X(narrow_write, 0.3) \
    X(operation, 0.01)             /* of an epilogue, for each element, as are the next three */ \
    X(operand, 0.03)               /* the old output, the bias or aux */ \
    X(curve, 0.14)                 /* two special functions, at 16 a clock */ \
    X(rare_activation, 0.2) \
    X(strip_latency, 500) \
    X(hidden_write, 0.2)           /* the share that shows when another team multiplies meanwhile */ \
    X(persistent_block, 500)       /* to start and end one, as are the next two */ \
    X(multistage_block, 1500) \
    X(direct_block, 800) \
    X(coded_plane, 200)            /* the instructions of that under the quantized algorithm, for each plane */ \
    X(persistent_start, 700) \
    X(lone_start, 600) \
    X(cluster_start, 300)          /* for each other cube that shares the loads */ \
    X(split_start, 1500) \
    X(split_sum, 0.08)             /* for each byte of sums */ \
    X(lean, 0.97)                  /* what is left after dropping the bounds, or 64-bit offsets */ \
    X(pass_start, 3500) \
    X(finish_split, 80)            /* for each split */ \
    X(finish_rate, 8)              /* for each multiprocessor, as is the next */ \
    X(repack_rate, 3)
/* clang-format on */

#define CUBEMMI_COST_FIELD(name, value) double name;
#define CUBEMMI_COST_VALUE(name, value) value,
typedef struct cubemmi_costs {
    CUBEMMI_COSTS(CUBEMMI_COST_FIELD)
} cubemmi_costs;
static const cubemmi_costs cubemmi_usual_costs = {CUBEMMI_COSTS(CUBEMMI_COST_VALUE)};
