/* The small kernel's batch level: whole runs of batches at once, or a worker's part of each matrix. */
#pragma once

#include "cpu/batch/call.h"
#include "cpu/global/activation.h"
#include "cpu/global/late_bias.h"
#include "cpu/global/small_algebra.h"

enum {
    CUBEMMI_SMALL_ROW_GRAIN = 24,
    CUBEMMI_SMALL_COL_GRAIN = 64
}; /* where a matrix may be cut, unless it is a triangle */

static inline cubemmi_distance cubemmi_distance_between(const cubemmi_operand *out, const cubemmi_operand *input) {
    const int64_t offset = out->end_byte - input->first_byte - 1;
    const cubemmi_distance distance = {(uint64_t)offset, (uint64_t)(offset + input->end_byte - out->first_byte)};
    return distance;
}

static inline cubemmi_small_function *
cubemmi_pick_for_part(const cubemmi_problem *problem, const cubemmi_small_config *kept, const cubemmi_small_run *run) {
    return cubemmi_has_algebra(problem) ? cubemmi_pick_for_algebra(&kept->product)
                                        : cubemmi_pick_small(&kept->product, run->rows, run->cols);
}

/* The kernel must have passed its validation. */
static void cubemmi_configure_small_plan(cubemmi_cpu_config *config, const cubemm_plan *plan) {
    const cubemmi_problem *const problem = &plan->problem;
    const cubemm_type type = cubemmi_real_type(problem->lhs.type);
    const cubemmi_small_set *const set =
        cubemmi_find_small_set(cubemmi_feature_of(plan->kernel->blueprint.instruction_set), type);
    const cubemmi_scalars scalars = {problem->alpha, problem->alpha_imag, problem->beta, problem->beta_imag};
    const int64_t size = cubemmi_size_of(problem->lhs.type);
    cubemmi_small_config *const kept = &config->of.small_kernel;
    cubemmi_small_shape shape;
    (void)cubemmi_find_small_shape(&shape, problem);
    if (cubemmi_has_algebra(problem))
        cubemmi_configure_algebra(&kept->product, set, problem->lhs.type, &shape, &scalars);
    else
        cubemmi_configure_small(&kept->product, set, type, &shape, problem->alpha, problem->beta);
    kept->flipped = shape.flipped;
    kept->has_late_bias = cubemmi_has_late_bias(&shape);
    const cubemmi_small_run run = {(int)shape.m,
                                   (int)shape.n,
                                   problem->batch_shape[0],
                                   (shape.flipped ? &problem->rhs : &problem->lhs)->batch_strides[0] * size,
                                   (shape.flipped ? &problem->lhs : &problem->rhs)->batch_strides[0] * size,
                                   problem->out.batch_strides[0] * size,
                                   kept->has_late_bias ? 0 : problem->bias.batch_strides[0] * size};
    kept->run = run;
    kept->from_lhs = cubemmi_distance_between(&problem->out, shape.flipped ? &problem->rhs : &problem->lhs);
    kept->from_rhs = cubemmi_distance_between(&problem->out, shape.flipped ? &problem->lhs : &problem->rhs);
    kept->multiply = cubemmi_pick_for_part(problem, kept, &run);
    kept->is_one_run = !cubemmi_has_pointers(problem) && !cubemmi_activates(problem) && !kept->has_late_bias;
    config->is_one_call = kept->is_one_run && plan->threads == 1 && problem->batch_rank <= 1 && !plan->packed.rhs;
    memset(&config->batch, 0, sizeof config->batch);
    config->batch.workers = plan->threads;
    config->batch.phases = 1;
    config->batch.grid.batches = cubemmi_uncut(problem->batches, 1, 1);
    config->batch.grid.rows =
        cubemmi_uncut(shape.m, shape.triangle ? shape.m : (int)CUBEMMI_SMALL_ROW_GRAIN, 16 * CUBEMMI_SMALL_ROW_GRAIN);
    config->batch.grid.cols =
        cubemmi_uncut(shape.n, shape.triangle ? shape.n : (int)CUBEMMI_SMALL_COL_GRAIN, 16 * CUBEMMI_SMALL_COL_GRAIN);
    const double tasks = config->cycles / (double)CUBEMMI_CYCLES_PER_TASK;
    cubemmi_cut_grid(&config->batch.grid, plan->threads, tasks < INT32_MAX ? (int64_t)tasks : INT32_MAX);
}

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

/* Multiplies a part of each of a run of batches, which are neighbours on the first batch axis. */
static void cubemmi_multiply_small_run(const cubemmi_call *call, const cubemmi_small_run *run, int64_t batch,
                                       int64_t row, int64_t col) {
    const cubemmi_problem *const problem = &call->plan->problem;
    const cubemmi_small_config *const kept = &call->config->of.small_kernel;
    const cubemmi_data *const data = &call->data;
    const bool flipped = kept->flipped;
    const cubemmi_matrix lhs = cubemmi_find_small_matrix(call, flipped ? &problem->rhs : &problem->lhs,
                                                         flipped ? data->rhs : data->lhs, batch, row, 0);
    const cubemmi_matrix rhs = cubemmi_find_small_matrix(call, flipped ? &problem->lhs : &problem->rhs,
                                                         flipped ? data->lhs : data->rhs, batch, 0, col);
    const cubemmi_matrix out = cubemmi_find_small_matrix(call, &problem->out, data->out, batch, row, col);
    const cubemmi_matrix bias = cubemmi_find_small_matrix(call, &problem->bias, data->bias, batch, row, col);
    cubemmi_pick_for_part(problem, kept, run)(&kept->product, run, lhs.data, rhs.data, out.data,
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
        kept->multiply(&kept->product, &one, kept->flipped ? rhs : lhs, kept->flipped ? lhs : rhs,
                       cubemmi_matrix_at(&problem->out, call->data.out, i * problem->out.batch_strides[0], size),
                       call->data.bias ? call->data.bias + i * kept->run.bias : NULL);
    }
}

static void cubemmi_do_small_task(const cubemmi_call *call, int64_t task) {
    const cubemmi_problem *const problem = &call->plan->problem;
    const cubemmi_task_grid *const grid = &call->config->batch.grid;
    const cubemmi_small_config *const kept = &call->config->of.small_kernel;
    const int64_t parts = grid->rows.spans * grid->cols.spans, neighbours = problem->batch_shape[0];
    cubemmi_interval batches = {0, problem->batches}, rows = {0, kept->run.rows}, cols = {0, kept->run.cols};
    if (call->config->batch.workers > 1) {
        batches = cubemmi_interval_of(&grid->batches, task / parts);
        rows = cubemmi_interval_of(&grid->rows, task % grid->rows.spans);
        cols = cubemmi_interval_of(&grid->cols, task / grid->rows.spans % grid->cols.spans);
    }
    if (parts == 1 && problem->batch_rank == 1 && cubemmi_has_pointers(problem) && !cubemmi_activates(problem) &&
        !kept->has_late_bias) {
        cubemmi_multiply_small_pointees(call, batches);
        return;
    }
    cubemmi_small_run run = kept->run;
    run.rows = (int)(rows.end - rows.first);
    run.cols = (int)(cols.end - cols.first);
    for (int64_t batch = batches.first; batch < batches.end; batch += run.count) {
        run.count = kept->is_one_run ? cubemmi_min64(neighbours - batch % neighbours, batches.end - batch) : 1;
        cubemmi_multiply_small_run(call, &run, batch, rows.first, cols.first);
    }
}

static void cubemmi_do_small_tasks(const cubemmi_call *call, int index) {
    const cubemmi_cpu_batch_config *const batch_config = &call->config->batch;
    for (int64_t task = index;; task += batch_config->workers) {
        if (call->task_counter) task = cubemmi_add_to_counter(call->task_counter, 1);
        if (task >= cubemmi_count_tasks(&batch_config->grid)) return;
        cubemmi_do_small_task(call, task);
    }
}
