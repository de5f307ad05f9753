/* A GPU kernel meets a problem: how it would read each input, what a schedule does to the work, and the rules of both.
 */

enum {
    CUBEMMI_MAX_CLUSTER = 8,
    CUBEMMI_MAX_WORKSPACE_SPLITS = 1024,
    CUBEMMI_TMA_BATCH_RANK = 3,
    CUBEMMI_TMA_MAX_EXTENT = 1 << 30, /* coordinates are 32-bit, and may run past the end */
    CUBEMMI_WORKSPACE_ALIGNMENT = 256
};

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
} cubemmi_table;

typedef void (*cubemmi_function)(void); /* any kernel */

typedef struct cubemmi_launch_shape {
    cubemmi_cubes cubes;
    int cluster_cubes; /* along y, which they then fill */
    int units, shared_bytes;
} cubemmi_launch_shape;

/* An operand as rows of elements that are meant to be contiguous. */
typedef struct cubemmi_rows {
    int64_t count, length;
    int64_t stride, element_stride;
    int alignment; /* of every row's start, in bytes, up to 16 */
    bool vectorized;
    bool tma;
} cubemmi_rows;

CUBEMMI_HOST cubemmi_rows cubemmi_rows_in(const cubemmi_problem *problem, cubemmi_operand operand, int64_t rows,
                                          int64_t cols) {
    const int size = cubemmi_max(cubemmi_size_of(operand.type), 1); /* a packed type is only ever decoded */
    const int64_t tma_limit = ((int64_t)1 << 40) / size;
    cubemmi_rows result = {rows,  cols, rows > 1 ? operand.row_stride : 0, cols > 1 ? operand.col_stride : 1, 0,
                           false, false};
    int64_t low_bits = operand.alignment | result.stride * size;
    result.tma = (rows == 1 || result.stride >= cols) && result.stride < tma_limit && !operand.indirect;
    for (int axis = 0; axis < problem->batch_rank && !operand.indirect; axis++) {
        low_bits |= operand.batch_strides[axis] * size;
        result.tma = result.tma && operand.batch_strides[axis] >= 0 && operand.batch_strides[axis] < tma_limit;
    }
    result.alignment = (int)(low_bits & -low_bits);
    result.vectorized = result.element_stride == 1 && result.alignment == CUBEMMI_VECTOR_BYTES;
    result.tma = result.tma && result.vectorized;
    return result;
}

/* One of the problem's inputs, as a kernel would read it. */
typedef struct cubemmi_input {
    cubemmi_operand operand; /* turned so that its rows run along M or N, and its columns along K */
    int64_t extent;
    bool k_major;
    cubemmi_rows rows;
    bool grouped, gathered; /* its blocks start at any row; its rows are looked up */
} cubemmi_input;

CUBEMMI_HOST cubemmi_input cubemmi_orient_input(const cubemmi_problem *problem, cubemmi_operand operand, int64_t extent,
                                                bool k_major) {
    const cubemmi_input input = {
        operand,
        extent,
        k_major,
        k_major ? cubemmi_rows_in(problem, operand, extent, problem->k)
                : cubemmi_rows_in(problem, cubemmi_transposed_operand(operand), problem->k, extent),
        false,
        false};
    return input;
}

/* Vectors cannot run down the columns of a grouped lhs, and TMA cannot gather. */
CUBEMMI_HOST cubemmi_input cubemmi_grouped_input(const cubemmi_problem *problem, bool k_major) {
    const int64_t rows = cubemmi_max64(problem->m, problem->source_rows);
    cubemmi_input input = cubemmi_orient_input(problem, problem->lhs, k_major ? rows : problem->m, k_major);
    input.extent = problem->m;
    input.rows.count = k_major ? problem->m : problem->k;
    input.grouped = true;
    input.gathered = problem->gathers;
    input.rows.vectorized = input.rows.vectorized && k_major;
    input.rows.tma = input.rows.tma && k_major && !input.gathered;
    return input;
}

CUBEMMI_HOST cubemmi_input cubemmi_input_of(const cubemmi_entry *entry, const cubemmi_problem *problem, bool rhs) {
    const cubemmi_stage_config *const stage = &entry->config.global.stage;
    const cubemmi_stage_memory *const memory = rhs != entry->kernel.blueprint.swapped ? &stage->rhs : &stage->lhs;
    if (problem->grouped && !rhs) return cubemmi_grouped_input(problem, memory->follows_global || memory->k_major);
    const cubemmi_operand operand = rhs ? cubemmi_transposed_operand(problem->rhs) : problem->lhs;
    const bool down =
        operand.col_stride != 1 && operand.row_stride != 0 &&
        (operand.row_stride == 1 || cubemmi_abs64(operand.row_stride) < cubemmi_abs64(operand.col_stride));
    return cubemmi_orient_input(problem, operand, rhs ? problem->n : problem->m,
                                memory->follows_global ? !down : memory->k_major);
}

/* A copy keeps neither a packed type nor, when it gathers, the rows' scales. */
CUBEMMI_HOST bool cubemmi_can_repack(const cubemmi_input *input) {
    return !cubemmi_is_packed(input->operand.type) && (!input->grouped || input->k_major) &&
           !(input->gathered && input->operand.scales.type && input->operand.scales.row_stride);
}

/* The same input after a copy into rows that start on cache lines. Broadcast batch axes stay broadcast. */
CUBEMMI_HOST cubemmi_input cubemmi_repacked(const cubemmi_problem *problem, const cubemmi_input *input) {
    const int size = cubemmi_size_of(input->operand.type);
    const int64_t pitch = cubemmi_round_up(input->rows.length, CUBEMMI_SWIZZLE_BYTES / size);
    cubemmi_operand operand = input->operand;
    int64_t elements = cubemmi_bounded_product(input->rows.count, pitch);
    operand.alignment = CUBEMMI_VECTOR_BYTES;
    operand.indirect = false;
    operand.row_stride = input->k_major ? pitch : 1;
    operand.col_stride = input->k_major ? 1 : pitch;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        if (!operand.batch_strides[axis]) continue;
        operand.batch_strides[axis] = elements;
        elements = cubemmi_bounded_product(elements, problem->batch_shape[axis]);
    }
    operand.first_byte = 0;
    operand.end_byte = cubemmi_bounded_product(elements, size);
    return cubemmi_orient_input(problem, operand, input->extent, input->k_major);
}

/* Its lines run along the input's contiguous axis. */
CUBEMMI_HOST cubemmi_coded_matrix cubemmi_coded_matrix_of(const cubemmi_input *input, const void *data,
                                                          const void *scales) {
    cubemmi_operand lines = input->k_major ? input->operand : cubemmi_transposed_operand(input->operand);
    if (lines.indirect) memset(lines.batch_strides, 0, sizeof lines.batch_strides);
    return cubemmi_make_coded_matrix(&lines, data, scales);
}

/* Whether whole groups can be decoded by wide loads, with one scale for each half. ggml's odd blocks have no such
 * loads. */
CUBEMMI_HOST bool cubemmi_has_groups(const cubemmi_input *input) {
    const cubemmi_coded_matrix matrix = cubemmi_coded_matrix_of(input, NULL, NULL);
    const int bytes = cubemmi_block_bytes(matrix.type);
    return matrix.has_runs && (matrix.alignment >= 8 || (bytes > 8 && bytes % 8)) &&
           (!matrix.scale_index_stride || matrix.block_length % (CUBEMMI_GROUP / 2) == 0);
}

CUBEMMI_HOST bool cubemmi_is_copied(const cubemmi_global_config *global, const cubemmi_input *input) {
    return input->rows.vectorized && (!global->decodes || input->operand.type == global->stage.lhs.type);
}

/* fp8's scales hold for a whole stage. Those of rhs hold for the whole block too, or else are an f32 for each column.
 */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_scales(cubemm_size block, const cubemmi_scale_layout *scales, bool rhs) {
    const bool by_column = scales->type == CUBEMM_F32 && scales->block_rows == 1 && !scales->col_stride;
    CUBEMMI_REQUIRE((!scales->col_stride || scales->block_cols % block.k == 0) &&
                        (!rhs || !scales->row_stride || scales->block_rows % block.n == 0 || by_column),
                    PROBLEM_SCALES, scales->block_rows, scales->block_cols);
    return cubemmi_passes();
}

CUBEMMI_HOST bool cubemmi_loads_by_tma(const cubemmi_global_config *global, bool rhs) {
    return global->algorithm == CUBEMM_ALGORITHM_PERSISTENT ||
           (rhs ? global->rhs : global->lhs).kind == CUBEMM_LOADER_TMA;
}

/* Whatever goes through registers can be gathered from any strides, except in the direct algorithm. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_input(const cubemmi_global_config *global, const cubemmi_input *input,
                                                    bool rhs) {
    const cubemmi_rows *const rows = &input->rows;
    const bool direct = global->algorithm == CUBEMM_ALGORITHM_DIRECT, by_tma = cubemmi_loads_by_tma(global, rhs);
    const int64_t ends = rows->alignment | rows->length * cubemmi_size_of(input->operand.type);
    const int64_t span = input->operand.end_byte - input->operand.first_byte;
    CUBEMMI_REQUIRE(!global->narrow_offsets || span <= INT32_MAX, PROBLEM_OFFSETS, span, 0);
    if (global->algorithm == CUBEMM_ALGORITHM_STREAMING)
        CUBEMMI_REQUIRE(cubemmi_has_groups(input) && rows->length % CUBEMMI_GROUP == 0, PROBLEM_DECODING, 0, 0);
    if (global->promotes) CUBEMMI_VALIDATE(cubemmi_validate_scales(global->stage.block, &input->operand.scales, rhs));
    const bool copies = by_tma || cubemmi_loads_async((rhs ? global->rhs : global->lhs).kind);
    CUBEMMI_REQUIRE(!input->grouped || input->k_major || global->algorithm == CUBEMM_ALGORITHM_MULTISTAGE,
                    PROBLEM_GROUPED, 0, 0);
    CUBEMMI_REQUIRE(!(copies && input->gathered) && !(by_tma && input->operand.indirect), PROBLEM_LOOKUP, 0, 0);
    if (!direct && !copies) return cubemmi_passes();
    CUBEMMI_REQUIRE(rows->element_stride == 1, PROBLEM_LAYOUT, rows->stride, rows->element_stride);
    CUBEMMI_REQUIRE(rows->vectorized, PROBLEM_ALIGNMENT, rows->alignment, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_REQUIRE(!direct || ends % CUBEMMI_VECTOR_BYTES == 0, PROBLEM_ALIGNMENT, ends & -ends, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_REQUIRE(!by_tma || rows->tma, PROBLEM_LAYOUT, rows->stride, rows->element_stride);
    return cubemmi_passes();
}

CUBEMMI_HOST bool cubemmi_has_addends(const cubemmi_problem *problem) {
    return problem->beta != 0 || problem->bias.type;
}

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
