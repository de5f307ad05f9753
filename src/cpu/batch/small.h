/* The small kernel's batch level: whole runs of batches at once, or a worker's part of each matrix. */
#pragma once

#include "cpu/batch/small_plan.h"
#include "cpu/global/activation.h"
#include "cpu/global/late_bias.h"

/* A batch's matrix from this row and column on, as the small kernel sees it. */
static cubemmi_matrix cubemmi_find_small_matrix(const cubemmi_call *call, const cubemmi_operand *operand,
                                                const char *data, int64_t batch, int64_t row, int64_t col) {
    const int64_t size = cubemmi_size_of(operand->type);
    cubemmi_matrix matrix = {NULL, operand->type, operand->row_stride * size, operand->col_stride * size};
    if (call->config->of.small_kernel.flipped) cubemmi_swap_counts(&matrix.row_stride, &matrix.col_stride);
    if (!data) return matrix;
    matrix.data = cubemmi_start_of_batch(&call->plan->problem, operand, data, batch);
    return cubemmi_block_at(&matrix, row, col);
}

/* Where the inputs of a part of a batch begin. */
static cubemmi_small_place cubemmi_find_small_inputs(const cubemmi_call *call, int64_t batch, int64_t row, int64_t col,
                                                     int64_t k) {
    const cubemmi_problem *const problem = &call->plan->problem;
    const cubemmi_data *const data = &call->data;
    const bool flipped = call->config->of.small_kernel.flipped;
    const cubemmi_matrix lhs = cubemmi_find_small_matrix(call, flipped ? &problem->rhs : &problem->lhs,
                                                         flipped ? data->rhs : data->lhs, batch, row, k);
    const cubemmi_matrix rhs = cubemmi_find_small_matrix(call, flipped ? &problem->lhs : &problem->rhs,
                                                         flipped ? data->lhs : data->rhs, batch, k, col);
    const cubemmi_small_place at = {lhs.data, rhs.data, NULL, NULL};
    return at;
}

/* Multiplies a part of each of a run of batches, which are neighbours on the first batch axis. */
static void cubemmi_multiply_small_run(const cubemmi_call *call, const cubemmi_small_run *run,
                                       cubemmi_small_place inputs, int64_t batch, int64_t row, int64_t col) {
    const cubemmi_problem *const problem = &call->plan->problem;
    const cubemmi_small_config *const kept = &call->config->of.small_kernel;
    const cubemmi_data *const data = &call->data;
    const cubemmi_matrix out = cubemmi_find_small_matrix(call, &problem->out, data->out, batch, row, col);
    const cubemmi_matrix bias = cubemmi_find_small_matrix(call, &problem->bias, data->bias, batch, row, col);
    cubemmi_pick_for_part(problem, kept, run)(&kept->toured.product, run, inputs.lhs, inputs.rhs, out.data,
                                              kept->has_late_bias ? NULL : bias.data);
    if (kept->has_late_bias) cubemmi_add_late_bias(&out, &bias, run->rows, run->cols);
    if (!cubemmi_activates(problem)) return;
    const cubemmi_matrix aux = cubemmi_find_small_matrix(call, &problem->aux, data->aux, batch, row, col);
    cubemmi_activate_block(problem, ((const cubemmi_cpu_kernel *)call->plan->kernel)->set, out.data, out.row_stride,
                           &aux, run->rows, run->cols);
}

/* Whole matrices behind pointers, with nothing to follow the tiles. */
static void cubemmi_multiply_small_pointees(const cubemmi_call *call, cubemmi_interval batches) {
    const cubemmi_problem *const problem = &call->plan->problem;
    const cubemmi_small_config *const kept = &call->config->of.small_kernel;
    const int64_t size = cubemmi_size_of(problem->lhs.type);
    cubemmi_small_run one = kept->run;
    one.count = 1;
    for (int64_t i = batches.first; i < batches.end; i++) {
        const char *const lhs =
            cubemmi_matrix_at(&problem->lhs, call->data.lhs, i * problem->lhs.batch_strides[0], size);
        const char *const rhs =
            cubemmi_matrix_at(&problem->rhs, call->data.rhs, i * problem->rhs.batch_strides[0], size);
        kept->multiply(&kept->toured.product, &one, kept->flipped ? rhs : lhs, kept->flipped ? lhs : rhs,
                       cubemmi_matrix_at(&problem->out, call->data.out, i * problem->out.batch_strides[0], size),
                       call->data.bias ? call->data.bias + i * kept->run.bias : NULL);
    }
}

/* Leaves a part of the plain sums of one split in the workspace. `index` counts the splits of all the batches. */
static void cubemmi_multiply_small_split(const cubemmi_call *call, const cubemmi_small_run *part, int64_t index,
                                         int64_t row, int64_t col) {
    const cubemmi_problem *const problem = &call->plan->problem;
    const cubemmi_small_config *const kept = &call->config->of.small_kernel;
    const cubemmi_small_set *const set = kept->toured.product.set;
    const cubemmi_cut cut = {problem->k, CUBEMMI_SMALL_DEPTH, kept->splits, 0};
    const cubemmi_interval depth = cubemmi_interval_of(&cut, index % kept->splits);
    cubemmi_small_place at = cubemmi_find_small_inputs(call, index / kept->splits, row, col, depth.first);
    cubemmi_small_shape shape;
    cubemmi_small product;
    (void)cubemmi_find_small_shape(&shape, problem);
    shape.k = depth.end - depth.first;
    shape.out.down = cubemmi_small_split_stride(shape.n, set->size);
    shape.is_biased = false;
    at.out = call->workspace + ((index * shape.m + row) * shape.out.down + col) * set->size;
    cubemmi_configure_small(&product, set, problem->out.type, &shape, 1, 0);
    cubemmi_call_small(cubemmi_pick_small(&product, part), &product, part, at);
}

/* The second phase, for a share of the rows of all the batches. */
static void cubemmi_add_small_splits(const cubemmi_call *call, int64_t task, int64_t tasks) {
    const cubemmi_problem *const problem = &call->plan->problem;
    const cubemmi_small_config *const kept = &call->config->of.small_kernel;
    const int64_t m = kept->run.rows, size = kept->toured.product.set->size;
    const int64_t stride = cubemmi_small_split_stride(kept->run.cols, size) * size;
    const cubemmi_interval rows = cubemmi_share_of(problem->batches * m, tasks, task);
    const cubemmi_small_run one_row = {1, kept->run.cols, 1, 0, 0, 0, 0};
    cubemmi_word one;
    cubemmi_set_word(&one, problem->out.type, 1);
    for (int64_t at = rows.first; at < rows.end; at++) {
        const int64_t batch = at / m, row = at % m;
        const cubemmi_small_place inputs = {(const char *)&one,
                                            call->workspace + (batch * kept->splits * m + row) * stride, NULL, NULL};
        cubemmi_multiply_small_run(call, &one_row, inputs, batch, row, 0);
    }
}

static void cubemmi_do_small_task(const cubemmi_call *call, int64_t task) {
    const cubemmi_problem *const problem = &call->plan->problem;
    const cubemmi_task_grid *const grid = &call->config->batch.grid;
    const cubemmi_small_config *const kept = &call->config->of.small_kernel;
    const int64_t parts = grid->rows.spans * grid->cols.spans, neighbours = problem->batch_shape[0];
    cubemmi_interval batches = {0, grid->batches.extent}, rows = {0, kept->run.rows}, cols = {0, kept->run.cols};
    if (call->config->batch.workers > 1) {
        batches = cubemmi_interval_of(&grid->batches, task / parts);
        rows = cubemmi_interval_of(&grid->rows, task % grid->rows.spans);
        cols = cubemmi_interval_of(&grid->cols, task / grid->rows.spans % grid->cols.spans);
    }
    const bool splits = kept->splits > 1;
    if (parts == 1 && !splits && problem->batch_rank == 1 && cubemmi_has_pointers(problem) &&
        !cubemmi_activates(problem) && !kept->has_late_bias) {
        cubemmi_multiply_small_pointees(call, batches);
        return;
    }
    cubemmi_small_run run = kept->run;
    run.rows = (int)(rows.end - rows.first);
    run.cols = (int)(cols.end - cols.first);
    for (int64_t batch = batches.first; batch < batches.end; batch += run.count) {
        run.count =
            kept->is_one_run && !splits ? cubemmi_min64(neighbours - batch % neighbours, batches.end - batch) : 1;
        if (splits)
            cubemmi_multiply_small_split(call, &run, batch, rows.first, cols.first);
        else
            cubemmi_multiply_small_run(call, &run, cubemmi_find_small_inputs(call, batch, rows.first, cols.first, 0),
                                       batch, rows.first, cols.first);
    }
}

static void cubemmi_do_small_tasks(const cubemmi_call *call, int index) {
    const cubemmi_cpu_batch_config *const batch_config = &call->config->batch;
    const bool adds = call->phase == 1;
    const int64_t tasks = adds ? batch_config->workers : cubemmi_count_tasks(&batch_config->grid);
    for (int64_t task = index;; task += batch_config->workers) {
        if (call->task_counter) task = cubemmi_add_to_counter(call->task_counter, 1);
        if (task >= tasks) return;
        if (adds)
            cubemmi_add_small_splits(call, task, tasks);
        else
            cubemmi_do_small_task(call, task);
    }
}
