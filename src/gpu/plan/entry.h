/* A compiled GPU kernel, and the items that it cuts a problem into. */
#pragma once

#include "gpu/config/batch.h"
#include "gpu/config/mapping.h"
#include "problem/problem.h"

struct cubemmi_arguments;

/* A row of a GPU's kernel table. */
typedef struct cubemmi_entry {
    cubemm_kernel kernel;
    cubemmi_batch_config config;
    void (*function)(struct cubemmi_arguments);
} cubemmi_entry;

typedef struct cubemmi_table {
    cubemm_backend backend;
    const cubemmi_entry *entries;
    int count;
    int catalogued; /* the last entries, which automatic selection leaves alone */
    int coded;      /* those just before them, which it need not look at unless an input is quantised */
} cubemmi_table;

typedef void (*cubemmi_function)(void); /* any kernel */

typedef struct cubemmi_launch_shape {
    cubemmi_cubes cubes;
    int cluster_cubes; /* along y, which they then fill */
    int units, shared_bytes;
} cubemmi_launch_shape;

CUBEMMI_HOST int64_t cubemmi_out_matrices(const cubemmi_problem *problem) {
    return problem->grouped ? 1 : problem->batches;
}

/* That may have rows. */
CUBEMMI_HOST int64_t cubemmi_busy_groups(const cubemmi_problem *problem) {
    return problem->grouped ? cubemmi_min64(problem->batches, problem->m) : 1;
}

/* Of out, in an item: one block for each cube of a cluster. */
CUBEMMI_HOST int cubemmi_item_rows(const cubemmi_entry *entry, int cluster_m, int cluster_n) {
    const cubemm_size block = entry->config.global.stage.block;
    return entry->kernel.blueprint.swapped ? block.n * cluster_n : block.m * cluster_m;
}

/* Items down, across and by matrices, in the kernel's orientation. The host does not know a grouped product's counts,
 * so it gets either the `most` that there can be, or as many as are likely: half an item is wasted for each group. */
CUBEMMI_HOST cubemmi_cubes cubemmi_items_of(const cubemmi_entry *entry, const cubemmi_problem *problem, int cluster_m,
                                            int cluster_n, bool most) {
    const cubemm_size block = entry->config.global.stage.block;
    const bool swapped = entry->kernel.blueprint.swapped;
    const int64_t height = cubemmi_item_rows(entry, cluster_m, cluster_n), groups = cubemmi_busy_groups(problem);
    const int64_t waste = groups * (height - 1) / (most || groups == 1 ? 1 : 2);
    const int64_t down = cubemmi_max64((problem->m + waste) / height, groups);
    const int64_t across = cubemmi_ceil_div(problem->n, swapped ? block.m * cluster_m : block.n * cluster_n);
    return cubemmi_make_cubes(swapped ? across : down, swapped ? down : across, cubemmi_out_matrices(problem));
}

CUBEMMI_HOST int64_t cubemmi_count_blocks(const cubemmi_entry *entry, const cubemmi_problem *problem, bool most) {
    return cubemmi_volume_of(cubemmi_items_of(entry, problem, 1, 1, most));
}

/* About how many of so many blocks a triangle has. It leaves out a corner, less a block along its edge. */
CUBEMMI_HOST int64_t cubemmi_blocks_in_triangle(const cubemmi_entry *entry, const cubemmi_problem *problem,
                                                int64_t blocks) {
    const cubemm_size block = entry->config.global.stage.block;
    const bool is_lower = problem->triangle == CUBEMM_TRIANGLE_LOWER;
    const int64_t reach = cubemmi_max64((is_lower ? problem->n : problem->m) - (block.m + block.n) / 2, 0);
    const double lines = (double)cubemmi_min64(is_lower ? problem->m : problem->n, reach);
    const double corner = lines * ((double)reach - lines / 2) / (double)problem->m / (double)problem->n;
    return cubemmi_max64(blocks - (int64_t)(corner * (double)blocks), 1);
}
