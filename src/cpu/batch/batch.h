/* The batch level: the tasks of each phase, and the workers that take them. The tasks of one phase never wait, and none
 * reads what another writes, so they may run in any order, on any number of threads. */
#pragma once

#include "cpu/batch/groups.h"
#include "cpu/batch/small.h"
#include "cpu/batch/splits.h"

enum { CUBEMMI_SHORT_TASKS_PER_WORKER = 2 }; /* that load shared inputs, or add up splits */

/* Returns the first batch that the shared panels are for. Where nothing is shared, all of rhs counts as one. */
static int64_t cubemmi_find_shared_panels(cubemmi_shared_panels *shared, const cubemmi_call *call, int64_t index) {
    const cubemmi_cpu_batch_config *const batch_config = &call->config->batch;
    const cubemmi_cpu_global_config *const global = &call->config->of.global;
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

static void cubemmi_load_shared_inputs(const cubemmi_call *call, cubemmi_worker *worker, int64_t task, int64_t tasks) {
    const cubemmi_cpu_batch_config *const batch_config = &call->config->batch;
    const cubemmi_cpu_global_config *const global = &call->config->of.global;
    const cubemmi_shared_panels *const shared = &worker->shared;
    cubemmi_enter_batch(worker, &call->data, call->plan->packed.code_lanes,
                        cubemmi_find_shared_panels(&worker->shared, call, call->phase));
    if (batch_config->shared_count) {
        const int64_t panels = cubemmi_count_panels(global, shared->cols.end - shared->cols.first,
                                                    shared->depth.end - shared->depth.first);
        cubemmi_fill_shared_panels(worker, cubemmi_share_of(panels, tasks, task));
    }
    const cubemmi_interval rows = cubemmi_share_of(global->m, tasks, task);
    if (batch_config->lhs_bytes && call->phase == 0 && rows.first < rows.end)
        cubemmi_fill_rows(worker, rows.first, (int)(rows.end - rows.first), 0, (int)global->k,
                          call->workspace + rows.first * batch_config->lhs_stride, batch_config->lhs_stride);
}

static void cubemmi_multiply_task(const cubemmi_call *call, cubemmi_worker *worker, int64_t task) {
    const cubemmi_cpu_batch_config *const batch_config = &call->config->batch;
    const cubemmi_task_grid *const grid = &batch_config->grid;
    const int64_t first_batch = cubemmi_find_shared_panels(&worker->shared, call, call->phase - 1);
    cubemmi_interval batches = {0, grid->batches.extent}, rows = {0, grid->rows.extent}, cols = worker->shared.cols;
    if (batch_config->workers > 1) {
        cubemmi_cut across = grid->cols; /* the last part may be narrower than the others */
        across.extent = cols.end - cols.first;
        batches = cubemmi_interval_of(&grid->batches, task / grid->rows.spans / across.spans);
        rows = cubemmi_interval_of(&grid->rows, task % grid->rows.spans);
        cols = cubemmi_interval_of(&across, task / grid->rows.spans % across.spans);
        cols.first += worker->shared.cols.first;
        cols.end += worker->shared.cols.first;
        const cubemmi_triangle triangle = call->config->of.global.triangle;
        if (triangle.part) {
            const cubemmi_cut down = grid->rows;
            rows.first =
                cubemmi_start_of_even_span(triangle, down.extent, down.grain, cols, down.spans, task % down.spans);
            rows.end =
                cubemmi_start_of_even_span(triangle, down.extent, down.grain, cols, down.spans, task % down.spans + 1);
        }
    }
    for (int64_t batch = batches.first; batch < batches.end; batch++) {
        if (batch_config->split_bytes) {
            cubemmi_multiply_split(call, worker, batch, rows, cols);
        } else {
            cubemmi_enter_batch(worker, &call->data, call->plan->packed.code_lanes, first_batch + batch);
            cubemmi_compute_span(worker, rows, cols, worker->shared.depth);
        }
    }
}

/* The short tasks that load come last, where they even out the finish. */
CUBEMMI_OUTLINED void cubemmi_do_global_tasks(const cubemmi_call *call, int index) {
    const cubemmi_cpu_batch_config *const batch_config = &call->config->batch;
    const bool has_slices = cubemmi_has_slices(&call->plan->problem), splits = batch_config->split_bytes != 0;
    const int64_t all =
        has_slices && !call->task_counter ? batch_config->workers : cubemmi_count_tasks(&batch_config->grid);
    const int64_t multiplying = (splits ? call->phase == 0 : call->phase > 0 || batch_config->phases == 1) ? all : 0;
    const int64_t others = (splits ? call->phase == 1 : call->phase + 1 < batch_config->phases)
                               ? batch_config->workers * CUBEMMI_SHORT_TASKS_PER_WORKER
                               : 0;
    char stack[(int)CUBEMMI_STACK_SCRATCH_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const scratch =
                                                                                 cubemmi_scratch_of_worker(call, index);
    cubemmi_worker worker;
    cubemmi_start_worker(&worker, &call->plan->problem, &call->config->of.global,
                         scratch ? scratch : cubemmi_align_to_line(stack), call->panels);
    worker.shared_lhs = batch_config->lhs_bytes ? call->workspace : NULL;
    worker.shared_lhs_stride = batch_config->lhs_stride;
    for (int64_t task = index;; task += batch_config->workers) {
        if (call->task_counter) task = cubemmi_add_to_counter(call->task_counter, 1);
        if (task >= multiplying + others) return;
        if (task >= multiplying && splits)
            cubemmi_add_splits(call, &worker, task, others);
        else if (task >= multiplying)
            cubemmi_load_shared_inputs(call, &worker, task - multiplying, others);
        else if (has_slices)
            cubemmi_multiply_groups(call, &worker, task, multiplying);
        else
            cubemmi_multiply_task(call, &worker, task);
    }
}

/* One worker's part of the call's phase. The two kinds are apart so that their scratch memory does not add up. */
static void cubemmi_do_tasks(const cubemmi_call *call, int index) {
    if (call->config->is_small)
        cubemmi_do_small_tasks(call, index);
    else
        cubemmi_do_global_tasks(call, index);
}
