/* The batch level's choices, which are made per call. Only GPU kernels read them. */
#pragma once

#include "api/kernel.h"

/* The shape of the grid. All but the first number their cubes, and find each one's place by the global order. */
typedef enum cubemm_count_plan {
    CUBEMM_COUNT_FROM_PROBLEM = 0, /* an axis each for rows, columns and batches */
    CUBEMM_COUNT_FLATTENED = 1,    /* one line */
    CUBEMM_COUNT_SM_FIRST = 2,     /* multiprocessors, by cubes for each */
    CUBEMM_COUNT_CUBES_FIRST = 3,  /* the same, the other way round */
    CUBEMM_COUNT_SPREAD = 4        /* the smallest that the device allows; any other that is too large becomes this */
} cubemm_count_plan;

/* How a grid from the problem lies over the output. */
typedef enum cubemm_dispatch {
    CUBEMM_DISPATCH_NATURAL = 0, /* its first axis runs down the rows */
    CUBEMM_DISPATCH_TRANSPOSED = 1,
    CUBEMM_DISPATCH_SWIZZLE_NATURAL = 2, /* in both of these, the direction turns every `width` columns */
    CUBEMM_DISPATCH_SWIZZLE_TRANSPOSED = 3
} cubemm_dispatch;

typedef struct cubemm_counts {
    int m, n, batch;
} cubemm_counts;

/* Which blocks each cube gets, under the algorithms from simple on. All zeros is one block for each cube. On each axis,
 * either `partition` or `cubes` may be given. */
typedef struct cubemm_mapping {
    cubemm_counts partition; /* blocks for each cube */
    cubemm_counts cubes;     /* any number of them, which take equal spans of the blocks */
    cubemm_order span_order; /* of one cube's blocks */
    cubemm_count_plan count_plan;
    cubemm_dispatch dispatch;
    cubemm_order global_order;
    int width; /* of every swizzle; 0 means 1 */
    int slack; /* surplus cubes that a plan by multiprocessors may launch, in percent of the multiprocessors */
} cubemm_mapping;

typedef struct cubemm_schedule {
    int cluster_m, cluster_n;    /* neighbouring blocks whose cubes share their loads: 1, 2 or 4 in all */
    int cluster_splits;          /* parts of K that a cluster of cubes sums in shared memory, 1..8 */
    int workspace_splits;        /* parts of K that a second kernel sums from the workspace */
    int band;                    /* rows of blocks that are finished together, to keep their operands in cache */
    bool repack_lhs, repack_rhs; /* first copy that operand to the workspace, aligned for the kernel */
    cubemm_mapping mapping;
} cubemm_schedule;
