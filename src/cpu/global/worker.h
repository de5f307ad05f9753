/* What a worker has at hand: one batch, and the blocks that are loaded already. */
#pragma once

#include "cpu/config/global.h"
#include "cpu/stage/pairs.h"

/* A part of rhs that is packed ahead of its use: by all the workers together, or once for many calls. For each block of
 * K in turn, it holds the panels of all its columns. Its spans start at a tile and at a block. */
typedef struct cubemmi_shared_panels {
    char *panels;
    cubemmi_interval cols, depth;
} cubemmi_shared_panels;

/* Which block of an input a stage holds, so that tasks that share one load it once. */
typedef struct cubemmi_held_block {
    const char *data;
    int64_t line, k; /* of a decoded input, whose data does not move */
    int lines, depth;
} cubemmi_held_block;

typedef struct cubemmi_worker {
    const cubemmi_problem *problem;
    const cubemmi_cpu_global_config *global;
    char *scratch;
    cubemmi_matrices matrices;
    int64_t decoded_batch; /* which the sources are of */
    cubemmi_line_source lhs_source, rhs_source;
    cubemmi_shared_panels shared; /* the part of rhs at hand, with no panels unless it is packed already */
    char *shared_lhs;             /* all of it, if it is loaded already */
    int64_t shared_lhs_stride;
    char *split_sums; /* where its sums go in place of out, if K is split */
    cubemmi_held_block held_lhs, held_rhs;
    cubemmi_lookahead ahead;
} cubemmi_worker;

/* Copies a block of lhs, out or the bias into rows of words. */
static inline void cubemmi_stage_rows(const cubemmi_cpu_global_config *global, cubemmi_matrix block, cubemm_type staged,
                                      int rows, int cols, char *words, int64_t stride) {
    if (cubemmi_is_in_pairs(global) && !cubemmi_holds_words(block)) {
        block.col_stride *= 2;
        cubemmi_move_pairs(block, rows, cols / 2, words, stride, false);
    } else {
        cubemmi_pack_rows(global->kernel->set, block, staged, rows, cols, words, stride);
    }
}

static inline void cubemmi_forget_blocks(cubemmi_worker *worker) {
    const cubemmi_held_block none = {NULL, 0, 0, 0, 0};
    worker->held_lhs = worker->held_rhs = none;
}

/* `panels` has all of rhs, or is NULL. */
static inline void cubemmi_start_worker(cubemmi_worker *worker, const cubemmi_problem *problem,
                                        const cubemmi_cpu_global_config *global, char *scratch, char *panels) {
    const cubemmi_shared_panels whole = {panels, {0, global->n}, {0, global->k}};
    worker->problem = problem;
    worker->global = global;
    worker->scratch = scratch;
    worker->decoded_batch = -1;
    worker->shared = whole;
    worker->shared_lhs = worker->split_sums = NULL;
    worker->shared_lhs_stride = 0;
    worker->ahead.lines = 0;
    cubemmi_forget_blocks(worker);
}

CUBEMMI_OUTLINED void cubemmi_find_source(cubemmi_line_source *source, const cubemmi_problem *problem,
                                          const cubemmi_data *data, bool is_lhs, int64_t batch) {
    cubemmi_operand operand = is_lhs ? problem->lhs : cubemmi_transposed_operand(problem->rhs);
    const char *const scales = is_lhs ? data->lhs_scales : data->rhs_scales;
    const char *const zero_points = !scales ? NULL : is_lhs ? data->lhs_zero_points : data->rhs_zero_points;
    const char *const start = cubemmi_start_of_batch(problem, &operand, is_lhs ? data->lhs : data->rhs, batch);
    const int64_t first_scale =
        scales && batch ? cubemmi_offset_by_strides(problem, operand.scales.batch_strides, batch) : 0;
    source->lines = cubemmi_make_coded_matrix(&operand, start, scales, zero_points, first_scale);
    source->across.has_runs = false;
    source->gather = NULL;
    source->first = source->panel_bytes = 0;
    if (source->lines.has_runs) return;
    cubemmi_transpose_operand(&operand);
    source->across = cubemmi_make_coded_matrix(&operand, start, scales, zero_points, first_scale);
}

/* An operand that is not read may be NULL, so its matrix rests on out, with no strides. */
static inline void cubemmi_find_matrix(cubemmi_matrix *matrix, const cubemmi_problem *problem,
                                       const cubemmi_operand *operand, const char *data, char *out, int64_t batch) {
    matrix->data = data ? cubemmi_start_of_batch(problem, operand, data, batch) : out;
    if (!data) matrix->row_stride = matrix->col_stride = 0;
}

/* `code_lanes` are those of a packed rhs. */
static void cubemmi_enter_batch(cubemmi_worker *worker, const cubemmi_data *data, int code_lanes, int64_t batch) {
    const cubemmi_problem *const problem = worker->problem;
    const cubemmi_cpu_global_config *const global = worker->global;
    cubemmi_matrices *const matrices = &worker->matrices;
    const bool swapped = global->kernel->kernel.blueprint.swapped;
    *matrices = global->strides;
    cubemmi_find_matrix(swapped ? &matrices->rhs : &matrices->lhs, problem, &problem->lhs,
                        problem->k ? data->lhs : NULL, data->out, batch);
    cubemmi_find_matrix(swapped ? &matrices->lhs : &matrices->rhs, problem, &problem->rhs,
                        problem->k ? data->rhs : NULL, data->out, batch);
    cubemmi_find_matrix(&matrices->out, problem, &problem->out, data->out, data->out, batch);
    cubemmi_find_matrix(&matrices->bias, problem, &problem->bias, data->bias, data->out, batch);
    cubemmi_find_matrix(&matrices->aux, problem, &problem->aux, data->aux, data->out, batch);
    if (!cubemmi_decodes_inputs(global->kernel) || batch == worker->decoded_batch) return;
    worker->decoded_batch = batch;
    cubemmi_forget_blocks(worker); /* batches may share their codes, and not their scales */
    if (global->decodes_lhs) cubemmi_find_source(&worker->lhs_source, problem, data, !swapped, batch);
    if (global->decodes_rhs) cubemmi_find_source(&worker->rhs_source, problem, data, swapped, batch);
    if (code_lanes)
        worker->rhs_source.panel_bytes = cubemmi_code_panel_bytes(problem->rhs.type, problem->k, code_lanes);
}
