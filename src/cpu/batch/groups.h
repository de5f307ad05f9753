/* A grouped product, as the jobs of one phase. The slices of all the groups are laid end to end, each as long as it is
 * costly, and every job takes an equal range. A slice that two jobs share is cut between its columns, so neither
 * loads a part of rhs that the other does. */
#pragma once

#include "cpu/batch/batch.h"
#include "cpu/batch/config.h"
#include "cpu/batch/scatter.h"
#include "cpu/batch/slice.h"

enum {
    CUBEMMI_STRIPE_COLS = 64,   /* a multiple of every tile's width */
    CUBEMMI_ROWS_PER_LOAD = 10, /* loading rhs from memory takes as long as multiplying it by this many rows */
    CUBEMMI_GROUPED_JOBS_PER_WORKER = 4
};

static inline int64_t cubemmi_count_stripes(const cubemmi_problem *problem) {
    return cubemmi_ceil_div(problem->n, CUBEMMI_STRIPE_COLS);
}

/* Of one stripe of these rows, in so many slices. */
static inline int64_t cubemmi_cost_of_rows(int64_t rows, int64_t slices) {
    return rows + slices * CUBEMMI_ROWS_PER_LOAD;
}

static int64_t cubemmi_cost_of_groups(const cubemmi_call *call) {
    const int64_t most_rows = cubemmi_most_slice_rows(call->problem);
    int64_t cost = 0;
    for (int64_t group = 0; group < call->problem->batches; group++) {
        const int64_t count = call->data.groups.counts[group];
        cost += cubemmi_cost_of_rows(count, cubemmi_ceil_div(count, most_rows));
    }
    return cost * cubemmi_count_stripes(call->problem);
}

/* The first column of the stripe that starts nearest to this point of a slice. */
static inline int64_t cubemmi_column_at(const cubemmi_problem *problem, int64_t point, int64_t stripe_cost) {
    const int64_t stripe =
        cubemmi_min64(cubemmi_max64(point + stripe_cost / 2, 0) / stripe_cost, cubemmi_count_stripes(problem));
    return cubemmi_min64(stripe * CUBEMMI_STRIPE_COLS, problem->n);
}

static void cubemmi_multiply_range(const cubemmi_call *call, cubemmi_interval range, char *scratch) {
    const cubemmi_problem *const problem = call->problem;
    const int64_t most_rows = cubemmi_most_slice_rows(problem), stripes = cubemmi_count_stripes(problem);
    int64_t passed = 0, planned_height = 0;
    cubemmi_slice slice;
    slice.first_place = 0;
    for (slice.group = 0; slice.group < problem->batches && passed < range.end; slice.group++) {
        const int64_t count = call->data.groups.counts[slice.group];
        const int64_t each = cubemmi_even_block(count, most_rows, 1);
        for (int64_t left = count; left > 0; left -= slice.rows, slice.first_place += slice.rows) {
            slice.rows = cubemmi_min64(left, each);
            const int64_t cost = cubemmi_cost_of_rows(slice.rows, 1);
            const cubemmi_interval cols = {cubemmi_column_at(problem, range.first - passed, cost),
                                           cubemmi_column_at(problem, range.end - passed, cost)};
            passed += cost * stripes;
            if (cols.first == cols.end) continue;
            const int64_t height = cubemmi_height_of(problem, slice.rows);
            if (height != planned_height)
                cubemmi_plan_slice(&slice, problem, call->global.kernel, call->panels != NULL, height);
            planned_height = height;
            cubemmi_multiply_slice(&slice, call, cols, scratch);
        }
    }
}

/* One worker's part of the call. */
static void cubemmi_work_on_groups(void *argument, int index) {
    const cubemmi_call *const call = (const cubemmi_call *)argument;
    const int64_t cost = cubemmi_cost_of_groups(call);
    const int64_t jobs = call->task_counter ? cubemmi_count_jobs(&call->batch_config.grid) : call->batch_config.workers;
    for (int64_t job = index;; job += jobs) {
        if (call->task_counter) job = cubemmi_add_to_counter(call->task_counter, 1);
        if (job >= jobs) return;
        cubemmi_multiply_range(call, cubemmi_share_of(cost, jobs, job),
                               call->workspace + index * call->global.scratch_bytes);
    }
}

/* Of the call's own global config, only the scratch memory and the kernel count. That is NULL unless it is forced, or
 * rhs is in panels. */
static void cubemmi_prepare_grouped_call(cubemmi_call *call, const cubemm_plan *plan) {
    const cubemmi_problem *const problem = call->problem;
    cubemmi_cpu_batch_config *const batch_config = &call->batch_config;
    const bool has_panels = plan->packed.has_panels && problem->k;
    cubemmi_slice slice;
    call->work = cubemmi_work_on_groups;
    call->global.kernel = plan->forced || has_panels ? (const cubemmi_cpu_kernel *)plan->kernel : NULL;
    call->global.scratch_bytes = cubemmi_bytes_of_marks(problem);
    for (int64_t rows = 1; rows < 2 * cubemmi_most_slice_rows(problem); rows *= 2) {
        cubemmi_plan_slice(&slice, problem, call->global.kernel, has_panels, cubemmi_height_of(problem, rows));
        call->global.scratch_bytes = cubemmi_max64(call->global.scratch_bytes, slice.scratch_bytes);
    }
    memset(batch_config, 0, sizeof *batch_config);
    batch_config->workers = plan->threads;
    batch_config->phases = 1;
    batch_config->grid.batches = batch_config->grid.rows = batch_config->grid.cols = cubemmi_uncut(1, 1, 1);
    batch_config->grid.batches.spans =
        cubemmi_min64(cubemmi_min64(problem->batches + problem->m / cubemmi_most_slice_rows(problem), problem->m) *
                          cubemmi_count_stripes(problem),
                      (int64_t)plan->threads * CUBEMMI_GROUPED_JOBS_PER_WORKER);
    batch_config->workspace_bytes =
        cubemmi_bounded_product(plan->threads, call->global.scratch_bytes) + CUBEMMI_CACHE_LINE_BYTES;
}
