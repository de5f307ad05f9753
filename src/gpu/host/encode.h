/* Translates a job into a kernel's arguments. */
#pragma once

#include "gpu/batch/quantizing.h"
#include "gpu/plan/cost.h"
#include "problem/data.h"

CUBEMMI_HOST cubemmi_view cubemmi_make_view(const char *data, const cubemmi_operand *operand, int64_t rows,
                                            int64_t cols) {
    const int size = cubemmi_size_of(operand->type);
    cubemmi_view view = CUBEMM_ZERO;
    view.data = (char *)(uintptr_t)data;
    view.rows = rows;
    view.cols = cols;
    view.row_stride = operand->row_stride * size;
    view.col_stride = operand->col_stride * size;
    view.type = operand->type;
    view.indirect = operand->indirect;
    view.pointee_offset = operand->pointee_offset;
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++) {
        const int64_t stride = operand->batch_strides[axis];
        view.batch_strides[axis] =
            operand->indirect ? stride * (int64_t)sizeof(void *)
            : size || !stride ? stride * size
                              : stride / cubemmi_block_values(operand->type) * cubemmi_block_bytes(operand->type);
    }
    return view;
}

CUBEMMI_HOST void cubemmi_order_rows(cubemmi_view *view, const int32_t *order, int64_t rows) {
    view->order = order;
    view->last_row = order ? (int)rows - 1 : 0;
}

CUBEMMI_HOST cubemmi_view cubemmi_input_view(const cubemmi_global_config *global, const char *data,
                                             const cubemmi_input *input, int64_t k) {
    cubemmi_view view = cubemmi_make_view(data, &input->operand, input->extent, k);
    view.k_major = input->k_major;
    view.vectorized = cubemmi_is_copied(global, input);
    view.vector_bytes = input->rows.element_stride == 1 ? input->rows.alignment : 0;
    if (global->loads == CUBEMMI_LOADS_CODES) {
        const bool is_quantized =
            cubemmi_quantizes(global) && input->operand.type == CUBEMM_I8 && !input->operand.scales.type;
        view.row_stride = cubemmi_bytes_in_blocks(view.type, input->operand.row_stride);
        view.line_bytes = (int)(is_quantized ? cubemmi_quantized_row_bytes(k) : cubemmi_bytes_in_blocks(view.type, k));
    }
    /* A copy's address must be aligned even if it reads nothing, and a lone row's stride can be anything. */
    if (input->rows.count == 1 && !input->gathered) *(input->k_major ? &view.row_stride : &view.col_stride) = 0;
    return view;
}

CUBEMMI_HOST cubemmi_coded_input cubemmi_make_coded_input(const cubemmi_input *input, const char *data,
                                                          const char *scales, const char *zero_points) {
    const cubemmi_coded_matrix matrix = cubemmi_coded_matrix_of(input, data, scales, zero_points);
    const cubemmi_coded_input coded = {matrix,
                                       cubemmi_make_divisor(matrix.block_lines),
                                       cubemmi_make_divisor(matrix.block_length),
                                       8 * CUBEMMI_GROUP * cubemmi_block_bytes(matrix.type) /
                                           cubemmi_block_values(matrix.type),
                                       cubemmi_size_of(matrix.scale_type),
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

CUBEMMI_HOST cubemmi_view cubemmi_output_view(const char *data, const cubemmi_operand *operand,
                                              const cubemmi_problem *problem) {
    cubemmi_view view = cubemmi_make_view(data, operand, problem->m, problem->n);
    view.vectorized = operand->type && cubemmi_rows_in(problem, *operand, problem->m, problem->n).vectorized;
    return view;
}

CUBEMMI_HOST cubemmi_epilogue cubemmi_make_epilogue(const cubemmi_problem *problem, const cubemmi_data *data) {
    const cubemm_type accumulator = cubemmi_accumulator_for(problem);
    cubemmi_epilogue epilogue = CUBEMM_ZERO;
    epilogue.out = cubemmi_output_view(data->out, &problem->out, problem);
    cubemmi_order_rows(&epilogue.out, data->groups.scatter, problem->m);
    epilogue.bias = cubemmi_output_view(data->bias, &problem->bias, problem);
    epilogue.alpha = cubemmi_make_number(problem->alpha, accumulator);
    epilogue.beta = cubemmi_make_number(problem->beta, accumulator);
    epilogue.kind = cubemmi_kind_of_epilogue(problem);
    epilogue.triangle = problem->triangle;
    epilogue.unscaled = problem->alpha == 1;
    epilogue.reads_out = problem->beta != 0;
    epilogue.adds_columns = cubemmi_adds_columns(problem);
    epilogue.by_vectors = epilogue.kind != CUBEMMI_EPILOGUE_ANY && epilogue.out.vectorized && !epilogue.out.order &&
                          problem->n * cubemmi_size_of(accumulator) % CUBEMMI_VECTOR_BYTES == 0 &&
                          (!problem->bias.type || epilogue.bias.vectorized);
    if (!cubemmi_activates(problem)) return epilogue;
    epilogue.activates = true;
    epilogue.aux = cubemmi_output_view(data->aux, &problem->aux, problem);
    epilogue.reads_aux = cubemmi_reads_aux(problem->aux_role);
    epilogue.has_common_activation = cubemmi_has_common_activation(problem);
    epilogue.by_vectors = epilogue.by_vectors && (!epilogue.reads_aux || epilogue.aux.vectorized);
    epilogue.activation = problem->activation;
    epilogue.aux_role = problem->aux_role;
    epilogue.parameter = cubemmi_make_number(problem->activation_parameter, accumulator);
    epilogue.curve = cubemmi_curve_of(problem->activation, problem->activation_parameter);
    return epilogue;
}

/* Writes bare sums to the workspace, for cubemmi_finish. */
CUBEMMI_HOST cubemmi_epilogue cubemmi_make_partial_epilogue(const cubemmi_problem *problem, char *partials) {
    const cubemmi_operand dense = {cubemmi_accumulator_for(problem),
                                   CUBEMMI_VECTOR_BYTES,
                                   problem->n,
                                   1,
                                   {0},
                                   0,
                                   0,
                                   CUBEMM_ZERO,
                                   false,
                                   0},
                          absent = CUBEMM_ZERO;
    cubemmi_problem bare = *problem;
    int64_t elements = problem->m * problem->n;
    bare.out = dense;
    bare.bias = absent;
    bare.alpha = 1;
    bare.beta = 0;
    bare.activation = CUBEMM_ACTIVATION_NONE;
    bare.aux_role = CUBEMM_AUX_NONE;
    bare.triangle = CUBEMM_TRIANGLE_NONE;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        bare.out.batch_strides[axis] = elements;
        elements *= problem->batch_shape[axis];
    }
    cubemmi_data data = CUBEMM_ZERO;
    data.out = partials;
    cubemmi_epilogue epilogue = cubemmi_make_epilogue(&bare, &data);
    epilogue.split_stride = elements * cubemmi_size_of(dense.type);
    epilogue.out.vectorized = epilogue.out.vectorized && epilogue.split_stride % CUBEMMI_VECTOR_BYTES == 0;
    epilogue.by_vectors = epilogue.out.vectorized;
    return epilogue;
}

CUBEMMI_HOST cubemmi_grouping cubemmi_make_grouping(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                    cubemmi_cubes items, const int32_t *counts) {
    const cubemmi_grouping grouping = {
        counts, (int)job->problem->batches, (int)job->problem->m,
        cubemmi_make_divisor(cubemmi_item_rows(job->entry, schedule->cluster_m, schedule->cluster_n)),
        cubemmi_make_divisor(job->entry->kernel.blueprint.swapped ? items.x : items.y)};
    return grouping;
}

CUBEMMI_HOST cubemmi_folding cubemmi_make_folding(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                  cubemmi_cubes items) {
    const cubemm_size block = job->entry->config.global.stage.block;
    const cubemm_triangle triangle = job->problem->triangle;
    const cubemmi_folding folding = {
        job->entry->kernel.blueprint.swapped ? cubemmi_transposed_triangle(triangle) : triangle, (int)items.x,
        (int)items.y, block.m * schedule->cluster_m, cubemmi_make_divisor((int64_t)block.n * schedule->cluster_n)};
    return folding;
}

CUBEMMI_HOST int64_t cubemmi_count_kept(const cubemmi_folding *folding, int64_t row) {
    if (folding->triangle == CUBEMM_TRIANGLE_UPPER)
        return cubemmi_max64(folding->cols - row * folding->height / folding->width.value, 0);
    return cubemmi_min64(cubemmi_ceil_div((row + 1) * folding->height, folding->width.value), folding->cols);
}

CUBEMMI_HOST cubemmi_cubes cubemmi_fold_items(const cubemmi_folding *folding, int64_t matrices) {
    int64_t longest = 0;
    for (int64_t row = 0, twin = folding->rows - 1; row <= twin; row++, twin--)
        longest = cubemmi_max64(longest, cubemmi_count_kept(folding, row) +
                                             (row < twin ? cubemmi_count_kept(folding, twin) : 0));
    return cubemmi_make_cubes((folding->rows + 1) / 2, longest, matrices);
}

CUBEMMI_HOST cubemmi_grid cubemmi_make_grid(const cubemmi_job *job, const cubemm_schedule *schedule,
                                            const cubemmi_data *data, const cubemmi_device *device) {
    cubemmi_cubes items = cubemmi_items_of(job->entry, job->problem, schedule->cluster_m, schedule->cluster_n, true);
    cubemmi_grid grid = CUBEMM_ZERO;
    if (job->problem->triangle) grid.folding = cubemmi_make_folding(job, schedule, items);
    if (job->problem->triangle && job->entry->config.global.persistent)
        items = cubemmi_fold_items(&grid.folding, items.z);
    const int64_t rows = items.x, band = cubemmi_min64(schedule->band, rows);
    if (job->problem->grouped) grid.grouping = cubemmi_make_grouping(job, schedule, items, data->groups.counts);
    grid.waits_first = job->problem->grouped || job->problem->triangle || cubemmi_has_pointers(job->problem);
    grid.item_cols = items.y;
    grid.items = cubemmi_volume_of(items) * schedule->workspace_splits;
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
    if (job->entry->config.global.takes_mapping) grid.mapper = cubemmi_map_job(job, schedule, device);
    return grid;
}

/* The views and batches of a copy, but not its tasks. */
CUBEMMI_HOST cubemmi_repacking cubemmi_start_repacking(const cubemmi_problem *problem, const cubemmi_input *input,
                                                       const cubemmi_input *copy, const char *from,
                                                       const int32_t *gather, char *to) {
    const cubemmi_operand source = input->k_major ? input->operand : cubemmi_transposed_operand(input->operand);
    const cubemmi_operand target = input->k_major ? copy->operand : cubemmi_transposed_operand(copy->operand);
    cubemmi_repacking repacking = CUBEMM_ZERO;
    int64_t extents[CUBEMMI_MAX_BATCH_RANK];
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++)
        extents[axis] = source.batch_strides[axis] ? problem->batch_shape[axis] : 1;
    repacking.from = cubemmi_make_view(from, &source, input->rows.count, input->rows.length);
    if (input->gathered) cubemmi_order_rows(&repacking.from, gather, problem->source_rows);
    repacking.to = cubemmi_make_view(to, &target, input->rows.count, input->rows.length);
    repacking.rows = cubemmi_make_divisor(input->rows.count);
    repacking.batch = cubemmi_make_batch_shape(problem->batch_rank, extents);
    return repacking;
}

CUBEMMI_HOST cubemmi_repacking cubemmi_make_repacking(const cubemmi_problem *problem, const cubemmi_input *input,
                                                      const char *from, const int32_t *gather, char *to) {
    const cubemmi_input copy = cubemmi_repacked(problem, input);
    cubemmi_repacking repacking = cubemmi_start_repacking(problem, input, &copy, from, gather, to);
    const int64_t vectors = repacking.to.row_stride / CUBEMMI_VECTOR_BYTES;
    repacking.tasks = copy.operand.end_byte / CUBEMMI_VECTOR_BYTES;
    repacking.run =
        cubemmi_make_divisor(repacking.from.row_stride == cubemmi_size_of(repacking.from.type) ? 2 : vectors);
    repacking.runs = cubemmi_make_divisor(vectors / repacking.run.value);
    return repacking;
}

CUBEMMI_HOST cubemmi_quantizing cubemmi_make_quantizing(const cubemmi_problem *problem, const cubemmi_input *input,
                                                        const char *from, const int32_t *gather, char *to) {
    const int in_step = CUBEMMI_STEP / CUBEMMI_QUANTIZED_RUN;
    const cubemmi_input copy = cubemmi_quantized_input(problem, input);
    cubemmi_repacking repacking = cubemmi_start_repacking(problem, input, &copy, from, gather, to);
    repacking.tasks = copy.operand.end_byte / CUBEMMI_QUANTIZED_STEP_BYTES * in_step;
    repacking.run = cubemmi_make_divisor(cubemmi_ceil_div(problem->k, CUBEMMI_STEP) * in_step);
    const cubemmi_quantizing quantizing = {repacking, cubemmi_has_offsets(problem->rhs.type)};
    return quantizing;
}
