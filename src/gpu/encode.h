/* Translates a job into a kernel's arguments. */

CUBEMMI_HOST cubemmi_view cubemmi_make_view(const char *data, const cubemm_operand *operand, int64_t rows,
                                            int64_t cols) {
    const int size = cubemmi_size_of(operand->type);
    cubemmi_view view = {(char *)(uintptr_t)data,
                         rows,
                         cols,
                         operand->row_stride * size,
                         operand->col_stride * size,
                         {0},
                         operand->type,
                         0,
                         0,
                         false,
                         false};
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK; axis++)
        view.batch_strides[axis] = operand->batch_strides[axis] * size;
    return view;
}

CUBEMMI_HOST cubemmi_view cubemmi_input_view(const cubemmi_global_config *global, const char *data,
                                             const cubemmi_input *input, int64_t k) {
    cubemmi_view view = cubemmi_make_view(data, &input->operand, input->extent, k);
    view.k_major = input->k_major;
    view.vectorized = cubemmi_is_copied(global, input);
    view.vector_bytes = input->rows.element_stride == 1 ? input->rows.alignment : 0;
    /* A copy's address must be aligned even if it reads nothing, and a lone row's stride can be anything. */
    if (input->rows.count == 1) *(input->k_major ? &view.row_stride : &view.col_stride) = 0;
    return view;
}

CUBEMMI_HOST cubemmi_coded_input cubemmi_make_coded_input(const cubemmi_input *input, const char *data,
                                                          const char *scales) {
    const cubemmi_coded_matrix matrix = cubemmi_coded_matrix_of(input, data, scales);
    const cubemmi_coded_input coded = {
        matrix, cubemmi_make_divisor(matrix.block_lines), cubemmi_make_divisor(matrix.block_length),
        8 * CUBEMMI_GROUP * cubemmi_block_bytes(matrix.type) / cubemmi_block_values(matrix.type),
        cubemmi_has_groups(input)};
    return coded;
}

CUBEMMI_HOST cubemmi_batch_shape cubemmi_make_batch_shape(int rank, const int64_t *extents) {
    cubemmi_batch_shape shape = CUBEMM_ZERO;
    shape.rank = rank;
    for (int axis = 0; axis + 1 < rank; axis++) shape.extents[axis] = cubemmi_make_divisor(extents[axis]);
    return shape;
}

CUBEMMI_HOST cubemmi_number cubemmi_make_number(double value, cubemm_type type) {
    const cubemmi_number number = {type == CUBEMM_F32 ? (float)value : 0,
                                   type == CUBEMM_I32 ? (uint32_t)(int32_t)value : 0, value,
                                   type == CUBEMM_I64 ? (uint64_t)(int64_t)value : 0};
    return number;
}

CUBEMMI_HOST cubemmi_epilogue cubemmi_make_epilogue(const cubemm_problem *problem, char *out, const char *bias) {
    const cubemm_type accumulator = cubemmi_accumulator_for(problem), usual = cubemmi_usual_out_of(problem->lhs.type);
    cubemmi_epilogue epilogue = CUBEMM_ZERO;
    epilogue.out = cubemmi_make_view(out, &problem->out, problem->m, problem->n);
    epilogue.out.vectorized = cubemmi_rows_in(problem, problem->out, problem->m, problem->n).vectorized;
    epilogue.bias = cubemmi_make_view(bias, &problem->bias, problem->m, problem->n);
    epilogue.alpha = cubemmi_make_number(problem->alpha, accumulator);
    epilogue.beta = cubemmi_make_number(problem->beta, accumulator);
    epilogue.unscaled = problem->alpha == 1;
    epilogue.usual =
        epilogue.unscaled && problem->beta == 0 && problem->out.type == usual &&
        (!bias || (problem->bias.type == usual && problem->bias.row_stride == 0 && problem->bias.col_stride == 1));
    epilogue.reads_out = problem->beta != 0;
    return epilogue;
}

/* Writes bare sums to the workspace, for cubemmi_finish. */
CUBEMMI_HOST cubemmi_epilogue cubemmi_make_partial_epilogue(const cubemm_problem *problem, char *partials) {
    const cubemm_operand
        dense = {cubemmi_accumulator_for(problem), CUBEMMI_VECTOR_BYTES, problem->n, 1, {0}, 0, 0, CUBEMM_ZERO, false},
        absent = CUBEMM_ZERO;
    cubemm_problem bare = *problem;
    int64_t elements = problem->m * problem->n;
    bare.out = dense;
    bare.bias = absent;
    bare.alpha = 1;
    bare.beta = 0;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        bare.out.batch_strides[axis] = elements;
        elements *= problem->batch_shape[axis];
    }
    cubemmi_epilogue epilogue = cubemmi_make_epilogue(&bare, partials, NULL);
    epilogue.split_stride = elements * cubemmi_size_of(dense.type);
    epilogue.out.vectorized = epilogue.out.vectorized && epilogue.split_stride % CUBEMMI_VECTOR_BYTES == 0;
    return epilogue;
}

CUBEMMI_HOST cubemmi_grid cubemmi_make_grid(const cubemmi_job *job, const cubemm_schedule *schedule,
                                            const cubemmi_device *device) {
    const int64_t rows = cubemmi_ceil_div(job->block_rows, schedule->cluster_m),
                  band = cubemmi_min64(schedule->band, rows);
    cubemmi_grid grid = CUBEMM_ZERO;
    grid.item_cols = cubemmi_ceil_div(job->block_cols, schedule->cluster_n);
    grid.items = rows * grid.item_cols * schedule->workspace_splits * job->problem->batches;
    grid.steps = cubemmi_ceil_div(job->steps, (int64_t)schedule->cluster_splits * schedule->workspace_splits);
    grid.last_band = (rows - 1) / band;
    grid.matrix_items = cubemmi_make_divisor(rows * grid.item_cols);
    grid.band_items = cubemmi_make_divisor(band * grid.item_cols);
    grid.band_rows = cubemmi_make_divisor(band);
    grid.last_band_rows = cubemmi_make_divisor(rows - grid.last_band * band);
    grid.workspace_splits = cubemmi_make_divisor(schedule->workspace_splits);
    grid.cluster_m = schedule->cluster_m;
    grid.cluster_n = schedule->cluster_n;
    grid.cluster_splits = schedule->cluster_splits;
    grid.batch = cubemmi_make_batch_shape(job->problem->batch_rank, job->problem->batch_shape);
    if (cubemmi_takes_mapping(job->entry->config.global.algorithm))
        grid.mapper = cubemmi_map_job(job, schedule, device);
    return grid;
}

/* Prefetching delays the loads behind it, so it is only for weights that are likely to be cold. */
CUBEMMI_HOST int cubemmi_prefetch_steps(const cubemmi_job *job) {
    enum { DIRECT_STEPS = 1, RINGS = 1 };
    const cubemmi_global_config *const global = &job->entry->config.global;
    if (!cubemmi_is_skinny(job->problem)) return 0;
    return global->algorithm == CUBEMM_ALGORITHM_DIRECT ? DIRECT_STEPS : RINGS * global->stages;
}

CUBEMMI_HOST cubemmi_repacking cubemmi_make_repacking(const cubemm_problem *problem, const cubemmi_input *input,
                                                      const char *from, char *to) {
    const cubemmi_input copy = cubemmi_repacked(problem, input);
    const cubemm_operand source = input->k_major ? input->operand : cubemmi_transposed_operand(input->operand);
    const cubemm_operand target = input->k_major ? copy.operand : cubemmi_transposed_operand(copy.operand);
    const int64_t vectors = target.row_stride * cubemmi_size_of(target.type) / CUBEMMI_VECTOR_BYTES;
    cubemmi_repacking repacking = CUBEMM_ZERO;
    int64_t extents[CUBEMM_MAX_BATCH_RANK];
    for (int axis = 0; axis < CUBEMM_MAX_BATCH_RANK; axis++)
        extents[axis] = source.batch_strides[axis] ? problem->batch_shape[axis] : 1;
    repacking.from = cubemmi_make_view(from, &source, input->rows.count, input->rows.length);
    repacking.to = cubemmi_make_view(to, &target, input->rows.count, input->rows.length);
    repacking.tasks = target.end_byte / CUBEMMI_VECTOR_BYTES;
    repacking.run = cubemmi_make_divisor(source.row_stride == 1 ? 2 : vectors);
    repacking.rows = cubemmi_make_divisor(input->rows.count);
    repacking.runs = cubemmi_make_divisor(vectors / repacking.run.value);
    repacking.batch = cubemmi_make_batch_shape(problem->batch_rank, extents);
    return repacking;
}
