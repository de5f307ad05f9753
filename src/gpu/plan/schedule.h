/* What a schedule does to a job, and its rules. */
#pragma once

#include "gpu/plan/entry.h"
#include "gpu/plan/input.h"
#include "gpu/plan/job.h"

enum { CUBEMMI_MAX_WORKSPACE_SPLITS = 1024, CUBEMMI_WORKSPACE_ALIGNMENT = 256 };

CUBEMMI_HOST int cubemmi_cluster_cubes(const cubemm_schedule *schedule) {
    return schedule->cluster_m * schedule->cluster_n * schedule->cluster_splits;
}

/* Whether a cube has only its own items, so that under a cap several launches must share them out. */
CUBEMMI_HOST bool cubemmi_takes_turns(const cubemmi_batch_config *config) {
    return !config->global.persistent && !config->global.takes_mapping;
}

CUBEMMI_HOST bool cubemmi_splits_in_clusters(const cubemmi_global_config *global, const cubemmi_device *device) {
    return global->writer.sums_splits && device->clusters[2];
}

/* The sums of a split cost as much as strips, and never go by TMA. */
CUBEMMI_HOST cubemmi_writer_kind cubemmi_writer_under(const cubemmi_job *job, const cubemm_schedule *schedule) {
    return schedule->cluster_splits * schedule->workspace_splits > 1 ? CUBEMMI_WRITER_strips : job->writer;
}

/* With those that only complete a cluster. */
CUBEMMI_HOST int64_t cubemmi_clustered_blocks(const cubemmi_job *job, const cubemm_schedule *schedule) {
    const int m = schedule->cluster_m, n = schedule->cluster_n;
    if (m * n == 1) return job->blocks;
    const int64_t blocks = cubemmi_volume_of(cubemmi_items_of(job->entry, job->problem, m, n, false)) * m * n;
    return job->problem->triangle ? cubemmi_blocks_in_triangle(job->entry, job->problem, blocks) : blocks;
}

/* Under a cap, a mapping that leaves the number of cubes open gets as many as are allowed. */
CUBEMMI_HOST cubemmi_mapper cubemmi_map_job(const cubemmi_job *job, const cubemm_schedule *schedule,
                                            const cubemmi_device *device) {
    cubemmi_cubes blocks = cubemmi_items_of(job->entry, job->problem, 1, 1, true);
    blocks.z = cubemmi_bounded_product(blocks.z, schedule->workspace_splits);
    cubemm_mapping mapping = schedule->mapping;
    const cubemm_counts sizes = mapping.partition, counts = mapping.cubes;
    if (device->capped && !(sizes.m | sizes.n | sizes.batch | counts.m | counts.n | counts.batch)) {
        mapping.cubes.batch = (int)cubemmi_min64(blocks.z, device->multiprocessors);
        mapping.cubes.n = (int)cubemmi_min64(blocks.y, device->multiprocessors / mapping.cubes.batch);
        mapping.cubes.m = (int)cubemmi_min64(blocks.x, device->multiprocessors / mapping.cubes.batch / mapping.cubes.n);
    }
    return cubemmi_make_mapper(mapping, blocks, device);
}

/* Of one split's sums. */
CUBEMMI_HOST int64_t cubemmi_partial_bytes(const cubemmi_job *job) {
    return cubemmi_out_matrices(job->problem) * job->problem->m * job->problem->n *
           cubemmi_size_of(job->entry->config.global.stage.tile.accumulator);
}

/* The workspace holds a repacked lhs at its first aligned byte, then a repacked rhs, then partial outputs. */
typedef struct cubemmi_workspace_layout {
    int64_t rhs, partials, size;
} cubemmi_workspace_layout;

CUBEMMI_HOST cubemmi_workspace_layout cubemmi_lay_out_workspace(const cubemmi_job *job,
                                                                const cubemm_schedule *schedule) {
    cubemmi_workspace_layout layout = CUBEMM_ZERO;
    layout.rhs = schedule->repack_lhs ? job->lhs->operand.end_byte : 0;
    layout.partials = layout.rhs + (schedule->repack_rhs ? job->rhs->operand.end_byte : 0);
    layout.size = layout.partials;
    if (schedule->workspace_splits > 1)
        layout.size += cubemmi_bounded_product(cubemmi_partial_bytes(job), schedule->workspace_splits);
    if (layout.size) layout.size += CUBEMMI_WORKSPACE_ALIGNMENT;
    return layout;
}

/* Each cube's part of a shared stage must be whole groups of 8 swizzled rows. */
CUBEMMI_HOST bool cubemmi_divides_among(const cubemmi_stage_memory *memory, int cubes) {
    return (cubes == 1 || cubes == 2 || cubes == 4) && memory->extent % (8 * cubes) == 0 &&
           memory->depth % (8 * cubes) == 0;
}

CUBEMMI_HOST bool cubemmi_can_share_loads(const cubemmi_batch_config *config, int cluster_m, int cluster_n) {
    const cubemmi_stage_config *const stage = &config->global.stage;
    if (cluster_m == 1 && cluster_n == 1) return true;
    return config->global.loads == CUBEMMI_LOADS_TMA && cubemmi_divides_among(&stage->lhs, cluster_n) &&
           cubemmi_divides_among(&stage->rhs, cluster_m) && cluster_m * cluster_n <= 4;
}

/* The rules that clusters and splits have no bearing on, for a job whose repacking has been applied. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_job(const cubemmi_job *job, const cubemm_schedule *schedule) {
    const cubemmi_global_config *const global = &job->entry->config.global;
    CUBEMMI_REQUIRE(!(schedule->repack_lhs && !cubemmi_can_repack(job->lhs)) &&
                        !(schedule->repack_rhs && !cubemmi_can_repack(job->rhs)),
                    SCHEDULE_REPACK, 0, 0);
    CUBEMMI_VALIDATE(cubemmi_validate_input(global, job->lhs, false));
    return cubemmi_validate_input(global, job->rhs, true);
}

/* What only a caller or a saved string can get wrong. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_order(const cubemmi_entry *entry, const cubemm_schedule *schedule) {
    CUBEMMI_REQUIRE(schedule->band >= 0, SCHEDULE_BAND, schedule->band, 0);
    return cubemmi_validate_mapping(&schedule->mapping, entry->config.global.algorithm);
}

/* The rest. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_schedule(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                       size_t workspace_size, const cubemmi_device *device) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const int in_cluster = schedule->cluster_splits, in_workspace = schedule->workspace_splits;
    CUBEMMI_REQUIRE(cubemmi_can_share_loads(config, schedule->cluster_m, schedule->cluster_n), SCHEDULE_CLUSTER,
                    schedule->cluster_m, schedule->cluster_n);
    CUBEMMI_REQUIRE(in_cluster >= 1 && in_cluster <= CUBEMMI_MAX_CLUSTER && in_workspace >= 1 &&
                        in_workspace <= CUBEMMI_MAX_WORKSPACE_SPLITS,
                    SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(in_cluster == 1 ||
                        (config->global.writer.sums_splits && schedule->cluster_m * schedule->cluster_n == 1),
                    SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(in_workspace == 1 || !job->problem->grouped, SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(in_workspace == 1 || !config->global.persistent ||
                        job->block_rows * job->block_cols * job->problem->batches * in_workspace <=
                            CUBEMMI_TMA_MAX_EXTENT,
                    SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(!job->problem->batch_invariant || in_cluster * in_workspace == 1, PROBLEM_INVARIANCE, 0, 0);
    const int64_t needed = cubemmi_lay_out_workspace(job, schedule).size;
    CUBEMMI_REQUIRE(needed <= CUBEMMI_MAX_EXTENT && (uint64_t)needed <= workspace_size, SCHEDULE_WORKSPACE, needed,
                    (int64_t)workspace_size);
    const int cubes = cubemmi_cluster_cubes(schedule), clusters = cubemmi_clusters_of(device, cubes);
    CUBEMMI_REQUIRE(clusters, CLUSTER_SIZE, cubes, 0);
    if (in_cluster > 1) { /* its grid has a cluster for every item, and cannot be folded */
        const int64_t items = cubemmi_count_blocks(job->entry, job->problem, true) * in_workspace;
        CUBEMMI_REQUIRE(items <= device->max_cubes.x, CUBE_COUNT, items, 0);
        CUBEMMI_REQUIRE(!device->capped || items <= clusters, CUBE_CAP, items * cubes, device->multiprocessors);
    }
    if (!config->global.takes_mapping) return cubemmi_passes();
    const cubemmi_mapper mapper = cubemmi_map_job(job, schedule, device);
    CUBEMMI_REQUIRE(mapper.grid.x, CUBE_COUNT, cubemmi_count_cubes(mapper.spans), 0);
    CUBEMMI_REQUIRE(!device->capped || cubemmi_count_cubes(mapper.grid) <= device->multiprocessors, CUBE_CAP,
                    cubemmi_count_cubes(mapper.grid), device->multiprocessors);
    return cubemmi_passes();
}

/* Cubes that one multiprocessor can hold at once. */
CUBEMMI_HOST int cubemmi_resident_cubes(const cubemmi_batch_config *config, const cubemmi_device *device) {
    if (device->capped) return 1;
    return cubemmi_max(cubemmi_min(config->residency, device->multiprocessor_shared_bytes /
                                                          (config->shared_bytes + CUBEMMI_RESERVED_SHARED_BYTES)),
                       1);
}
