/* The tasks of a grouped product. The slices of all the groups are laid end to end, each as long as it is costly, and
 * every task takes an equal range. A slice that two tasks share is cut between its columns, so neither loads a part of
 * rhs that the other does. */
#pragma once

#include "cpu/batch/call.h"
#include "cpu/global/global.h"

enum { CUBEMMI_ROWS_PER_LOAD = 10 }; /* loading rhs from memory takes as long as multiplying it by this many rows */

typedef struct cubemmi_slice {
    cubemmi_slice_config config;
    int64_t group, first_place, rows;
} cubemmi_slice;

/* Where an operand's rows are. */
typedef struct cubemmi_route {
    const cubemmi_operand *operand;
    const char *data;
    cubemmi_matrix *target;
    bool is_read, is_written;
} cubemmi_route;

/* A row of the slice, from this column on. `rows` gathers or scatters, or is NULL. */
static cubemmi_matrix cubemmi_find_row(const cubemmi_problem *problem, const cubemmi_slice *slice,
                                       const cubemmi_route *route, const int32_t *rows, int64_t row, int64_t col) {
    const int64_t place = slice->first_place + row;
    cubemmi_matrix matrix = cubemmi_strides_of(route->operand, false);
    matrix.data = cubemmi_start_of_batch(problem, route->operand, route->data,
                                         problem->stacked ? place / problem->m : slice->group);
    return cubemmi_block_at(&matrix, problem->stacked ? place % problem->m : rows ? rows[place] : place, col);
}

/* Into a stage, or back. */
static void cubemmi_copy_row(cubemmi_matrix row, int64_t count, char *stage, bool back) {
    const int size = cubemmi_element_size(row.type);
    if (row.col_stride == size)
        memcpy(back ? row.data : stage, back ? stage : row.data, (size_t)(count * size));
    else if (back)
        cubemmi_move_elements(row.data, row.col_stride, stage, size, count, size);
    else
        cubemmi_move_elements(stage, size, row.data, row.col_stride, count, size);
}

/* Points the worker at these columns of one operand's rows, and fills their stage if it has one; or with `back`,
 * empties that. */
static void cubemmi_route_operand(cubemmi_worker *worker, const cubemmi_call *call, const cubemmi_slice *slice,
                                  int index, cubemmi_interval cols, bool back) {
    const cubemmi_problem *const problem = worker->problem;
    cubemmi_matrices *const own = &worker->matrices;
    const bool swapped = slice->config.global.kernel->kernel.blueprint.swapped;
    const cubemmi_route routes[CUBEMMI_ROUTED_OPERANDS] =
        {{&problem->lhs, problem->k ? call->data.lhs : NULL, swapped ? &own->rhs : &own->lhs, true, false},
         {&problem->out, call->data.out, &own->out, problem->beta != 0, true},
         {&problem->bias, call->data.bias, &own->bias, true, false},
         {&problem->aux, call->data.aux, &own->aux, cubemmi_reads_aux(problem->aux_role),
          problem->aux_role == CUBEMM_AUX_SAVE}},
                        *const route = &routes[index];
    const int32_t *const rows = problem->stacked ? NULL : index ? call->data.groups.scatter : call->data.groups.gather;
    const cubemmi_stage *const stage = &slice->config.routed[index];
    char *const staged = worker->scratch + stage->offset;
    if (!route->data) return;
    if (!stage->rows) {
        route->target->data = cubemmi_find_row(problem, slice, route, rows, 0, 0).data;
        return;
    }
    for (int64_t i = 0; (back ? route->is_written : route->is_read) && i < slice->rows; i++)
        cubemmi_copy_row(cubemmi_find_row(problem, slice, route, rows, i, cols.first), cols.end - cols.first,
                         staged + i * stage->stride, back);
    /* Where column 0 would lie. */
    route->target->data =
        (char *)((uintptr_t)staged - (uintptr_t)(cols.first * cubemmi_element_size(route->operand->type)));
}

/* Computes these columns of a slice. */
static void cubemmi_multiply_slice(cubemmi_worker *worker, const cubemmi_call *call, const cubemmi_slice *slice,
                                   cubemmi_interval all) {
    const cubemmi_problem *const problem = worker->problem;
    const cubemmi_cpu_global_config *const global = &slice->config.global;
    const bool swapped = global->kernel->kernel.blueprint.swapped;
    const bool scatters = problem->scatters || problem->stacked,
               decodes = swapped ? global->decodes_rhs : global->decodes_lhs;
    const int64_t width = scatters ? (int64_t)CUBEMMI_SCATTERED_COLS : all.end - all.first;
    const cubemmi_interval rows = {0, slice->rows}, depth = {0, problem->k};
    cubemmi_line_source *const source = swapped ? &worker->rhs_source : &worker->lhs_source;
    cubemmi_start_worker(worker, problem, global, worker->scratch, call->panels);
    cubemmi_enter_batch(worker, &call->data, call->plan->packed.code_lanes, slice->group);
    source->gather = problem->stacked ? NULL : call->data.groups.gather;
    source->first = problem->stacked ? 0 : slice->first_place;
    if (!decodes || problem->stacked) cubemmi_route_operand(worker, call, slice, 0, depth, false);
    if (decodes && problem->stacked) {
        source->lines.data = (const uint8_t *)worker->scratch + slice->config.routed[0].offset;
        source->lines.line_stride = slice->config.routed[0].stride;
        source->lines.index_stride = cubemmi_element_size(problem->lhs.type);
        source->lines.has_runs = true;
    }
    for (int64_t col = all.first; col < all.end; col += width) {
        const cubemmi_interval cols = {col, cubemmi_min64(col + width, all.end)};
        for (int i = 1; i < CUBEMMI_ROUTED_OPERANDS; i++) cubemmi_route_operand(worker, call, slice, i, cols, false);
        cubemmi_compute_span(worker, swapped ? cols : rows, swapped ? rows : cols, depth);
        for (int i = 1; scatters && i < CUBEMMI_ROUTED_OPERANDS; i++)
            cubemmi_route_operand(worker, call, slice, i, cols, true);
    }
}

/* Of one stripe of these rows, in so many slices. */
static inline int64_t cubemmi_cost_of_rows(int64_t rows, int64_t slices) {
    return rows + slices * CUBEMMI_ROWS_PER_LOAD;
}

/* The first column of the stripe that starts nearest to this point of a slice. */
static inline int64_t cubemmi_column_at(const cubemmi_problem *problem, int64_t point, int64_t stripe_cost) {
    const int64_t stripe = cubemmi_max64(point + stripe_cost / 2, 0) / stripe_cost;
    return stripe <= problem->n / CUBEMMI_STRIPE_COLS ? stripe * CUBEMMI_STRIPE_COLS : problem->n;
}

typedef struct cubemmi_row_group {
    int64_t rows, next; /* the batch after its last */
} cubemmi_row_group;

/* The group that starts with this batch. */
static cubemmi_row_group cubemmi_row_group_at(const cubemmi_call *call, int64_t batch) {
    const cubemmi_problem *const problem = &call->plan->problem;
    cubemmi_row_group group = {0, batch + 1};
    if (!problem->stacked) {
        group.rows = call->data.groups.counts[batch];
        return group;
    }
    const char *const rhs = cubemmi_start_of_batch(problem, &problem->rhs, call->data.rhs, batch);
    if (!cubemmi_stacks_pointees(problem)) group.next = problem->batches;
    while (group.next < problem->batches &&
           cubemmi_start_of_batch(problem, &problem->rhs, call->data.rhs, group.next) == rhs)
        group.next++;
    group.rows = (group.next - batch) * problem->m;
    return group;
}

static void cubemmi_multiply_groups(const cubemmi_call *call, cubemmi_worker *worker, int64_t task, int64_t tasks) {
    const cubemmi_problem *const problem = worker->problem;
    const int64_t most_rows = cubemmi_most_slice_rows(problem),
                  stripes = cubemmi_ceil_div(problem->n, CUBEMMI_STRIPE_COLS);
    int64_t total = 0, passed = 0;
    cubemmi_row_group group = {0, 0};
    while (group.next < problem->batches) {
        group = cubemmi_row_group_at(call, group.next);
        total += cubemmi_cost_of_rows(group.rows, cubemmi_ceil_div(group.rows, most_rows));
    }
    const cubemmi_interval range = cubemmi_share_of(total * stripes, tasks, task);
    cubemmi_slice slice;
    slice.first_place = slice.config.height = 0;
    for (slice.group = 0; slice.group < problem->batches && passed < range.end; slice.group = group.next) {
        group = cubemmi_row_group_at(call, slice.group);
        const int64_t each = cubemmi_even_block(group.rows, most_rows, 1);
        for (int64_t left = group.rows; left > 0; left -= slice.rows, slice.first_place += slice.rows) {
            slice.rows = cubemmi_min64(left, each);
            const int64_t cost = cubemmi_cost_of_rows(slice.rows, 1), height = cubemmi_height_of(problem, slice.rows);
            const cubemmi_interval cols = {cubemmi_column_at(problem, range.first - passed, cost),
                                           cubemmi_column_at(problem, range.end - passed, cost)};
            passed += cost * stripes;
            if (cols.first == cols.end) continue;
            if (height != slice.config.height) cubemmi_configure_slice(&slice.config, call->plan, height);
            cubemmi_multiply_slice(worker, call, &slice, cols);
        }
    }
    worker->global = &call->config->of.global; /* the slice's is gone */
}
