/* The batch level: the jobs of each phase, and the workers that take them. The jobs of one phase never wait, and none
 * reads what another writes, so they may run in any order, on any number of threads. */
#pragma once

#include "cpu/batch/config.h"
#include "cpu/global/global.h"
#include "cpu/global/small.h"

enum { CUBEMMI_PACKING_JOBS_PER_WORKER = 2 };

typedef struct cubemmi_call {
    const cubemmi_problem *problem;
    cubemmi_data data;
    cubemmi_cpu_global_config global;
    cubemmi_cpu_batch_config batch_config;
    char *workspace;
    char *panels; /* of all of rhs, if the caller has packed it */
    int64_t phase;
    cubemmi_counter *task_counter; /* deals out the jobs; if NULL, each worker takes a fixed share */
    cubemm_task *work;             /* one worker's part of the phase */
} cubemmi_call;

/* An operand that is not read may be NULL, so its matrix rests on out, with no strides. */
static inline void cubemmi_find_matrix(cubemmi_matrix *matrix, const cubemmi_call *call, const cubemmi_operand *operand,
                                       const char *data, int64_t batch) {
    matrix->data = data ? cubemmi_start_of_batch(call->problem, operand, data, batch) : call->data.out;
    if (!data) matrix->row_stride = matrix->col_stride = 0;
}

static void cubemmi_find_batch(cubemmi_matrices *matrices, const cubemmi_call *call, int64_t batch) {
    const cubemmi_problem *const problem = call->problem;
    const bool swapped = call->global.kernel->kernel.blueprint.swapped;
    const char *const lhs = problem->k ? call->data.lhs : NULL, *const rhs = problem->k ? call->data.rhs : NULL;
    *matrices = call->global.strides;
    cubemmi_find_matrix(swapped ? &matrices->rhs : &matrices->lhs, call, &problem->lhs, lhs, batch);
    cubemmi_find_matrix(swapped ? &matrices->lhs : &matrices->rhs, call, &problem->rhs, rhs, batch);
    cubemmi_find_matrix(&matrices->out, call, &problem->out, call->data.out, batch);
    cubemmi_find_matrix(&matrices->bias, call, &problem->bias, call->data.bias, batch);
    cubemmi_find_matrix(&matrices->aux, call, &problem->aux, call->data.aux, batch);
}

/* Returns the first batch that the shared panels are for. Where nothing is shared, all of rhs counts as one. */
static int64_t cubemmi_find_shared_panels(cubemmi_shared_panels *shared, const cubemmi_call *call, int64_t index) {
    const cubemmi_cpu_batch_config *const batch_config = &call->batch_config;
    const cubemmi_cpu_global_config *const global = &call->global;
    const cubemmi_shared_panels whole = {call->panels, {0, global->n}, {0, global->k}};
    *shared = whole;
    if (!batch_config->shared_count) return 0;
    const int64_t down = cubemmi_ceil_div(global->k, batch_config->shared_depth),
                  across = cubemmi_ceil_div(global->n, batch_config->shared_cols);
    shared->panels = call->workspace + batch_config->lhs_bytes + index % 2 * batch_config->shared_bytes;
    shared->depth.first = index % down * batch_config->shared_depth;
    shared->depth.end = cubemmi_min64(shared->depth.first + batch_config->shared_depth, global->k);
    shared->cols.first = index / down % across * batch_config->shared_cols;
    shared->cols.end = cubemmi_min64(shared->cols.first + batch_config->shared_cols, global->n);
    return index / down / across;
}

static void cubemmi_pack_shared(const cubemmi_call *call, int64_t job, int64_t jobs) {
    const cubemmi_cpu_batch_config *const batch_config = &call->batch_config;
    const cubemmi_cpu_global_config *const global = &call->global;
    cubemmi_matrices matrices;
    cubemmi_shared_panels shared;
    cubemmi_find_batch(&matrices, call, cubemmi_find_shared_panels(&shared, call, call->phase));
    if (batch_config->shared_count) {
        const int64_t panels =
            cubemmi_count_panels(global, shared.cols.end - shared.cols.first, shared.depth.end - shared.depth.first);
        cubemmi_fill_shared_panels(global, &shared, &matrices.rhs, cubemmi_share_of(panels, jobs, job));
    }
    const cubemmi_interval rows = cubemmi_share_of(global->m, jobs, job);
    if (batch_config->lhs_bytes && call->phase == 0 && rows.first < rows.end)
        cubemmi_pack_rows(global->kernel->packer, cubemmi_block_at(&matrices.lhs, rows.first, 0),
                          global->kernel->staged, (int)(rows.end - rows.first), (int)global->k,
                          call->workspace + rows.first * batch_config->lhs_stride, batch_config->lhs_stride);
}

/* Moves an operand's data on to a batch. An array of pointers stays one. */
static char *cubemmi_skip_batches(const cubemmi_problem *problem, const cubemmi_operand *operand, const char *data,
                                  int64_t batch) {
    if (!data) return NULL;
    const int64_t size = operand->indirect ? (int64_t)sizeof(void *) : cubemmi_element_size(operand->type);
    return (char *)(uintptr_t)data + cubemmi_batch_offset(problem, operand, batch) * size;
}

/* A worker's scratch memory is never smaller than its part of the stack, which holds their panels. */
static void cubemmi_multiply_small_batches(const cubemmi_call *call, cubemmi_interval batches, char *scratch) {
    const cubemmi_problem *const problem = call->problem;
    const int64_t neighbours = problem->batch_shape[0];
    for (int64_t batch = batches.first; batch < batches.end;) {
        const int64_t count = cubemmi_min64(neighbours - batch % neighbours, batches.end - batch);
        cubemmi_data first = call->data;
        first.lhs = cubemmi_skip_batches(problem, &problem->lhs, first.lhs, batch);
        first.rhs = cubemmi_skip_batches(problem, &problem->rhs, first.rhs, batch);
        first.out = cubemmi_skip_batches(problem, &problem->out, first.out, batch);
        first.bias = cubemmi_skip_batches(problem, &problem->bias, first.bias, batch);
        first.aux = cubemmi_skip_batches(problem, &problem->aux, first.aux, batch);
        cubemmi_multiply_small_in(scratch, call->global.kernel, problem, &first, count);
        batch += count;
    }
}

static void cubemmi_multiply_job(const cubemmi_call *call, cubemmi_worker *worker, int64_t job) {
    const cubemmi_cpu_batch_config *const batch_config = &call->batch_config;
    const cubemmi_job_grid *const grid = &batch_config->grid;
    const cubemm_type staged = call->global.kernel->staged;
    const int64_t first_batch = cubemmi_find_shared_panels(&worker->shared, call, call->phase - 1);
    cubemmi_interval batches = {0, grid->batches.extent}, rows = {0, grid->rows.extent}, cols = worker->shared.cols;
    if (batch_config->workers > 1) {
        cubemmi_cut across = grid->cols; /* the last part may be narrower than the others */
        across.extent = cols.end - cols.first;
        batches = cubemmi_interval_of(&grid->batches, job / grid->rows.spans / across.spans);
        rows = cubemmi_interval_of(&grid->rows, job % grid->rows.spans);
        cols = cubemmi_interval_of(&across, job / grid->rows.spans % across.spans);
        cols.first += worker->shared.cols.first;
        cols.end += worker->shared.cols.first;
    }
    if (grid->rows.spans * grid->cols.spans == 1 && !worker->shared.panels &&
        cubemmi_is_small(call->global.kernel, call->problem)) {
        cubemmi_multiply_small_batches(call, batches, worker->scratch);
        return;
    }
    for (int64_t batch = batches.first; batch < batches.end; batch++) {
        const cubemmi_matrix shared_lhs = {call->workspace, staged, batch_config->lhs_stride,
                                           cubemmi_element_size(staged)};
        cubemmi_matrices matrices;
        cubemmi_find_batch(&matrices, call, first_batch + batch);
        if (batch_config->lhs_bytes) matrices.lhs = shared_lhs;
        cubemmi_compute_span(worker, &matrices, rows, cols);
    }
}

/* One worker's part of the call's phase. The short jobs that pack come last, where they even out the finish. */
static void cubemmi_work_on_words(void *argument, int index) {
    const cubemmi_call *const call = (const cubemmi_call *)argument;
    const cubemmi_cpu_batch_config *const batch_config = &call->batch_config;
    const int64_t multiplying =
        call->phase > 0 || batch_config->phases == 1 ? cubemmi_count_jobs(&batch_config->grid) : 0;
    const int64_t packing =
        call->phase + 1 < batch_config->phases ? batch_config->workers * CUBEMMI_PACKING_JOBS_PER_WORKER : 0;
    char stack[(int)CUBEMMI_STACK_SCRATCH_BYTES + CUBEMMI_CACHE_LINE_BYTES];
    cubemmi_worker worker;
    cubemmi_start_worker(&worker, &call->global, cubemmi_align_to_line(stack));
    if (call->global.scratch_bytes > CUBEMMI_STACK_SCRATCH_BYTES)
        worker.scratch = call->workspace + batch_config->lhs_bytes +
                         cubemmi_min64(batch_config->shared_count, 2) * batch_config->shared_bytes +
                         index * call->global.scratch_bytes;
    if (!call->task_counter) {
        for (int64_t job = index; job < multiplying; job += batch_config->workers)
            cubemmi_multiply_job(call, &worker, job);
        for (int64_t job = index; job < packing; job += batch_config->workers) cubemmi_pack_shared(call, job, packing);
        return;
    }
    for (int64_t job; (job = cubemmi_add_to_counter(call->task_counter, 1)) < multiplying + packing;) {
        if (job < multiplying)
            cubemmi_multiply_job(call, &worker, job);
        else
            cubemmi_pack_shared(call, job - multiplying, packing);
    }
}
