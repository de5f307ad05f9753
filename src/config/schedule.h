/* A GPU kernel meets a problem: what a schedule does to the work, and the rules of both. */

enum {
    CUBEMMI_MAX_CLUSTER = 8,
    CUBEMMI_MAX_WORKSPACE_SPLITS = 1024,
    CUBEMMI_TMA_BATCH_RANK = 3,
    CUBEMMI_TMA_MAX_EXTENT = 1 << 30, /* coordinates are 32-bit, and may run past the end */
    CUBEMMI_WORKSPACE_ALIGNMENT = 256
};

CUBEMMI_HOST bool cubemmi_has_addends(const cubemmi_problem *problem) {
    return problem->beta != 0 || problem->bias.type;
}

/* The rules that no schedule can get round. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_entry(const cubemmi_entry *entry, const cubemmi_problem *problem,
                                                    const cubemmi_device *device) {
    const cubemmi_global_config *const global = &entry->config.global;
    const cubemm_size granule = global->granule;
    CUBEMMI_VALIDATE(cubemmi_validate_match(&entry->kernel.blueprint, problem));
    CUBEMMI_VALIDATE(cubemmi_validate_batch(entry->config, *device));
    CUBEMMI_REQUIRE(!problem->grouped || granule.m == 1, PROBLEM_GROUPED, 0, 0);
    CUBEMMI_REQUIRE(problem->m % granule.m == 0, PROBLEM_BOUNDS, problem->m, granule.m);
    CUBEMMI_REQUIRE(problem->n % granule.n == 0, PROBLEM_BOUNDS, problem->n, granule.n);
    CUBEMMI_REQUIRE(problem->k % granule.k == 0, PROBLEM_BOUNDS, problem->k, granule.k);
    CUBEMMI_REQUIRE(!global->writer.blind || problem->alpha == 1 || !cubemmi_has_addends(problem), PROBLEM_EPILOGUE, 0,
                    0);
    const bool by_tma = cubemmi_loads_by_tma(global, false) || cubemmi_loads_by_tma(global, true);
    if (!by_tma && !problem->grouped) return cubemmi_passes();
    int64_t longest = by_tma ? cubemmi_max64(cubemmi_max64(problem->m, problem->n), problem->k) : 0;
    for (int axis = 0; axis < problem->batch_rank; axis++) longest = cubemmi_max64(longest, problem->batch_shape[axis]);
    longest = cubemmi_max64(longest, cubemmi_count_blocks(entry, problem, true));
    CUBEMMI_REQUIRE(longest <= CUBEMMI_TMA_MAX_EXTENT, PROBLEM_EXTENT, longest, CUBEMMI_TMA_MAX_EXTENT);
    CUBEMMI_REQUIRE(problem->batch_rank <= CUBEMMI_TMA_BATCH_RANK, PROBLEM_EXTENT, problem->batch_rank,
                    CUBEMMI_TMA_BATCH_RANK);
    return cubemmi_passes();
}

/* Whether the TMA writer can read a bias or an aux. */
CUBEMMI_HOST bool cubemmi_has_pairs(const cubemmi_problem *problem, const cubemmi_operand *operand) {
    if (!operand->type || operand->col_stride == 0) return true;
    const cubemmi_rows rows = cubemmi_rows_in(problem, *operand, problem->m, problem->n);
    return rows.element_stride == 1 && rows.alignment >= 2 * cubemmi_size_of(operand->type) &&
           (!cubemmi_is_half(operand->type) || operand->type == cubemmi_usual_out_of(problem->lhs.type));
}

/* Whether TMA can store the output, with the epilogue applied in registers. */
CUBEMMI_HOST bool cubemmi_suits_tma_writer(const cubemmi_problem *problem, const cubemmi_rows *out_rows) {
    const cubemm_type out = problem->out.type;
    /* TMA writes whole vectors, even past the end of a row. */
    if (!out_rows->tma || problem->n * cubemmi_size_of(out) % CUBEMMI_VECTOR_BYTES || problem->scatters) return false;
    if (cubemmi_is_half(out) && out != cubemmi_usual_out_of(problem->lhs.type)) return false;
    if (!cubemmi_has_pairs(problem, &problem->bias)) return false;
    if (!problem->aux_role) return true;
    if (problem->aux_role != CUBEMM_AUX_SAVE)
        return problem->aux.type == cubemmi_usual_out_of(problem->lhs.type) && problem->aux.col_stride == 1 &&
               cubemmi_has_pairs(problem, &problem->aux);
    return problem->aux.type == out && cubemmi_rows_in(problem, problem->aux, problem->m, problem->n).tma;
}

/* A kernel, a problem, and the inputs as the kernel will find them after any repacking. */
typedef struct cubemmi_job {
    const cubemmi_entry *entry;
    const cubemmi_problem *problem;
    cubemmi_input lhs, rhs;
    int64_t block_rows, block_cols, steps; /* in the kernel's orientation */
    bool writes_vectors, writes_by_tma;    /* unless K is split */
} cubemmi_job;

CUBEMMI_HOST cubemmi_job cubemmi_make_job(const cubemmi_entry *entry, const cubemmi_problem *problem) {
    const cubemm_size block = entry->config.global.stage.block;
    const cubemmi_cubes blocks = cubemmi_items_of(entry, problem, 1, 1, false);
    const cubemmi_rows out = cubemmi_rows_in(problem, problem->out, problem->m, problem->n);
    const cubemmi_job job = {entry,
                             problem,
                             cubemmi_input_of(entry, problem, false),
                             cubemmi_input_of(entry, problem, true),
                             blocks.x,
                             blocks.y,
                             cubemmi_ceil_div(problem->k, block.k),
                             out.vectorized,
                             entry->config.global.writer.has_tma && cubemmi_suits_tma_writer(problem, &out)};
    return job;
}

CUBEMMI_HOST void cubemmi_apply_repacking(cubemmi_job *job, const cubemm_schedule *schedule) {
    if (schedule->repack_lhs && cubemmi_can_repack(&job->lhs)) job->lhs = cubemmi_repacked(job->problem, &job->lhs);
    if (schedule->repack_rhs && cubemmi_can_repack(&job->rhs)) job->rhs = cubemmi_repacked(job->problem, &job->rhs);
}

/* With those that only complete a cluster. */
CUBEMMI_HOST int64_t cubemmi_clustered_blocks(const cubemmi_job *job, const cubemm_schedule *schedule) {
    const int m = schedule->cluster_m, n = schedule->cluster_n;
    if (m * n == 1) return job->block_rows * job->block_cols * cubemmi_out_matrices(job->problem);
    return cubemmi_volume_of(cubemmi_items_of(job->entry, job->problem, m, n, false)) * m * n;
}

CUBEMMI_HOST cubemmi_mapper cubemmi_map_job(const cubemmi_job *job, const cubemm_schedule *schedule,
                                            const cubemmi_device *device) {
    cubemmi_cubes blocks = cubemmi_items_of(job->entry, job->problem, 1, 1, true);
    blocks.z = cubemmi_bounded_product(blocks.z, schedule->workspace_splits);
    return cubemmi_make_mapper(schedule->mapping, blocks, device);
}

/* The workspace holds a repacked lhs at its first aligned byte, then a repacked rhs, then partial outputs. */
typedef struct cubemmi_workspace_layout {
    int64_t rhs, partials, size;
} cubemmi_workspace_layout;

CUBEMMI_HOST cubemmi_workspace_layout cubemmi_lay_out_workspace(const cubemmi_job *job,
                                                                const cubemm_schedule *schedule) {
    const cubemmi_problem *const problem = job->problem;
    const int64_t split_bytes = cubemmi_out_matrices(problem) * problem->m * problem->n *
                                cubemmi_size_of(job->entry->config.global.stage.tile.accumulator);
    cubemmi_workspace_layout layout = CUBEMM_ZERO;
    layout.rhs = schedule->repack_lhs ? job->lhs.operand.end_byte : 0;
    layout.partials = layout.rhs + (schedule->repack_rhs ? job->rhs.operand.end_byte : 0);
    layout.size =
        layout.partials +
        (schedule->workspace_splits > 1 ? cubemmi_bounded_product(split_bytes, schedule->workspace_splits) : 0);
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
    return config->global.algorithm == CUBEMM_ALGORITHM_PERSISTENT && cubemmi_divides_among(&stage->lhs, cluster_n) &&
           cubemmi_divides_among(&stage->rhs, cluster_m) && cluster_m * cluster_n <= 4;
}

/* For a job whose repacking has been applied. */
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
    CUBEMMI_REQUIRE(in_workspace == 1 || !config->persistent ||
                        job->block_rows * job->block_cols * job->problem->batches * in_workspace <=
                            CUBEMMI_TMA_MAX_EXTENT,
                    SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(!job->problem->batch_invariant || in_cluster * in_workspace == 1, PROBLEM_INVARIANCE, 0, 0);
    CUBEMMI_REQUIRE(schedule->band >= 0, SCHEDULE_BAND, schedule->band, 0);
    CUBEMMI_REQUIRE(!(schedule->repack_lhs && !cubemmi_can_repack(&job->lhs)) &&
                        !(schedule->repack_rhs && !cubemmi_can_repack(&job->rhs)),
                    SCHEDULE_REPACK, 0, 0);
    CUBEMMI_VALIDATE(cubemmi_validate_mapping(&schedule->mapping, config->global.algorithm));
    CUBEMMI_VALIDATE(cubemmi_validate_input(&config->global, &job->lhs, false));
    CUBEMMI_VALIDATE(cubemmi_validate_input(&config->global, &job->rhs, true));
    const int64_t needed = cubemmi_lay_out_workspace(job, schedule).size;
    CUBEMMI_REQUIRE(needed <= CUBEMMI_MAX_EXTENT && (uint64_t)needed <= workspace_size, SCHEDULE_WORKSPACE, needed,
                    (int64_t)workspace_size);
    if (in_cluster > 1) { /* its grid has a cluster for every item, and cannot be folded */
        const int64_t items = cubemmi_count_blocks(job->entry, job->problem, true) * in_workspace;
        CUBEMMI_REQUIRE(items <= device->max_cubes.x, CUBE_COUNT, items, 0);
    }
    if (!cubemmi_takes_mapping(config->global.algorithm)) return cubemmi_passes();
    const cubemmi_mapper mapper = cubemmi_map_job(job, schedule, device);
    CUBEMMI_REQUIRE(mapper.grid.x, CUBE_COUNT, cubemmi_count_cubes(mapper.spans), 0);
    return cubemmi_passes();
}

/* Cubes that one multiprocessor can hold at once. */
CUBEMMI_HOST int cubemmi_resident_cubes(const cubemmi_batch_config *config, const cubemmi_device *device) {
    return cubemmi_max(cubemmi_min(config->residency, device->multiprocessor_shared_bytes /
                                                          (config->shared_bytes + CUBEMMI_RESERVED_SHARED_BYTES)),
                       1);
}
