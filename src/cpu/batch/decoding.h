/* A product with decoding, as the jobs of a call: blocks of sums, and their epilogue. */
#pragma once

#include "cpu/batch/batch.h"
#include "cpu/batch/config.h"
#include "cpu/global/decoding_kernels.h"

#if CUBEMMI_HAS_AVX2
static void cubemmi_plan_row_blocks(cubemmi_decoding_config *global, const cubemmi_problem *problem, int tile_rows) {
    const cubemmi_operand *const activations = global->weights_are_lhs ? &problem->rhs : &problem->lhs;
    const int64_t row_bytes = cubemmi_byte_row_size(cubemmi_max64(global->k, 1)),
                  fitting = CUBEMMI_ROW_BLOCK_BYTES / row_bytes;
    const int64_t rows = cubemmi_even_block(global->activations, fitting - fitting % CUBEMMI_GROUP, CUBEMMI_GROUP);
    global->bytes_are_broadcast = cubemmi_is_broadcast(problem, activations) && !activations->scales.type;
    global->byte_rows = cubemmi_round_up(rows, tile_rows);
    global->byte_matrix_bytes = global->byte_rows * row_bytes;
    global->byte_matrices = global->bytes_are_broadcast || rows < global->activations
                                ? 1
                                : cubemmi_even_block(problem->batches, fitting / global->byte_rows, 1);
}
#endif

static void cubemmi_plan_decoding(cubemmi_decoding_config *global, const cubemmi_decoding_kernel *kernel,
                                  const cubemmi_problem *problem) {
    cubemmi_problem floats = CUBEMM_ZERO;
    int64_t panel_bytes = 0;
    floats.lhs.type = floats.rhs.type = CUBEMM_F32;
    global->decode = kernel->decode;
    global->kind = kernel->kind;
    global->weights_are_lhs = cubemmi_weights_are_lhs(problem);
    global->activations = global->weights_are_lhs ? problem->n : problem->m;
    global->weights = global->weights_are_lhs ? problem->m : problem->n;
    global->k = problem->k;
    floats.n = global->activations;
    floats.k = global->k;
    floats.batch_invariant = problem->batch_invariant;
    global->tile = cubemmi_best_kernel(
        kernel->kind == CUBEMMI_DECODING_KIND_lines ? CUBEMMI_KIND_dot : CUBEMMI_KIND_packed, &floats);
    global->panel_width = cubemmi_panel_width(global->tile, global->activations);
    global->byte_rows = global->byte_matrices = global->byte_matrix_bytes = 0;
    global->bytes_are_broadcast = false;
#if CUBEMMI_HAS_AVX2
    if (kernel->kind >= CUBEMMI_DECODING_KIND_byte_lines) {
        cubemmi_plan_row_blocks(global, problem, kernel->row.kernel.blueprint.tiling.tile.m);
        panel_bytes = sizeof(cubemmi_byte_panel);
    }
#endif
    cubemmi_choose_decoding_blocks(global, problem);
    cubemmi_plan_decoding_stages(global, problem, panel_bytes);
}

/* The part of out, the bias or aux that a job's sums are for, transposed as they are. */
static cubemmi_matrix cubemmi_block_for_sums(const cubemmi_decoding_args *args, const cubemmi_problem *problem,
                                             const cubemmi_operand *operand, const char *data, int64_t batch) {
    cubemmi_matrix block = cubemmi_strides_of(operand, args->global->weights_are_lhs);
    block.data = cubemmi_start_of_batch(problem, operand, data, batch);
    block = cubemmi_block_at(&block, args->first_activation, args->first_weight);
    if (cubemmi_uses_tiles(args->global->kind)) cubemmi_swap_counts(&block.row_stride, &block.col_stride);
    return block;
}

/* sums = alpha * sums + beta * addend, where the addend may be absent. */
static void cubemmi_combine_sums(const cubemmi_decoding_args *args, int rows, int cols, float alpha, float beta,
                                 const cubemmi_matrix *addend) {
    const cubemmi_decoding_config *const global = args->global;
    if (addend)
        cubemmi_pack_rows(global->tile->packer, *addend, CUBEMM_F32, rows, cols, args->scratch + global->addend.offset,
                          global->addend.stride);
    for (int row = 0; row < rows; row++) {
        float *const sums = cubemmi_stage_row(args, &global->sums, row);
        for (int col = 0; col < cols; col++)
            sums[col] = addend ? alpha * sums[col] + beta * cubemmi_stage_row(args, &global->addend, row)[col]
                               : alpha * sums[col];
    }
}

static void cubemmi_finish_sums(const cubemmi_decoding_args *args, const cubemmi_call *call, int64_t batch) {
    const cubemmi_problem *const problem = call->problem;
    const cubemmi_decoding_config *const global = args->global;
    const bool transposed = cubemmi_uses_tiles(global->kind);
    const int rows = transposed ? args->weight_count : args->activation_count,
              cols = transposed ? args->activation_count : args->weight_count;
    const cubemmi_matrix out = cubemmi_block_for_sums(args, problem, &problem->out, call->data.out, batch);
    if (problem->alpha != 1 || problem->beta != 0)
        cubemmi_combine_sums(args, rows, cols, (float)problem->alpha, (float)problem->beta,
                             problem->beta != 0 ? &out : NULL);
    if (problem->bias.type) {
        const cubemmi_matrix bias = cubemmi_block_for_sums(args, problem, &problem->bias, call->data.bias, batch);
        cubemmi_combine_sums(args, rows, cols, 1, 1, &bias);
    }
    char *const sums = args->scratch + global->sums.offset;
    if (cubemmi_activates(problem)) {
        const cubemmi_matrix aux =
            problem->aux_role ? cubemmi_block_for_sums(args, problem, &problem->aux, call->data.aux, batch) : out;
        cubemmi_activate_block(problem, global->tile->packer, sums, global->sums.stride, &aux, rows, cols);
    }
    cubemmi_unpack_rows(global->tile->packer, out, rows, cols, sums, global->sums.stride);
}

static void cubemmi_enter_batch(cubemmi_decoding_args *args, const cubemmi_call *call, int64_t batch) {
    const cubemmi_decoding_config *const global = args->global;
    if (global->k == 0) return;
    cubemmi_find_side(&args->activations, call->problem, &call->data, !global->weights_are_lhs, batch);
    cubemmi_find_side(&args->weights, call->problem, &call->data, global->weights_are_lhs, batch);
    if (global->byte_matrices)
        args->bytes = call->workspace + batch % global->byte_matrices * global->byte_matrix_bytes;
}

static void cubemmi_decode_span(cubemmi_decoding_args *args, const cubemmi_call *call, int64_t batch,
                                cubemmi_interval rows, cubemmi_interval cols) {
    const cubemmi_decoding_config *const global = args->global;
    cubemmi_enter_batch(args, call, batch);
    for (args->first_activation = rows.first; args->first_activation < rows.end;
         args->first_activation += global->block_activations) {
        for (args->first_weight = cols.first; args->first_weight < cols.end;
             args->first_weight += global->block_weights) {
            args->activation_count = (int)cubemmi_min64(rows.end - args->first_activation, global->block_activations);
            args->weight_count = (int)cubemmi_min64(cols.end - args->first_weight, global->block_weights);
            memset(args->scratch + global->sums.offset, 0, (size_t)(global->sums.rows * global->sums.stride));
            ((const cubemmi_decoding_kernel *)call->global.kernel)->sum(args);
            cubemmi_finish_sums(args, call, batch);
        }
    }
}

/* The part of out that one phase multiplies. Where activations are quantised, the phase before does that for it. */
typedef struct cubemmi_row_block {
    cubemmi_interval batches, rows;
} cubemmi_row_block;

/* The grid is that of the first band. */
static int64_t cubemmi_count_row_blocks(const cubemmi_call *call, const cubemmi_decoding_config *global) {
    const cubemmi_job_grid *const grid = &call->batch_config.grid;
    return cubemmi_ceil_div(call->problem->batches, grid->batches.extent) *
           cubemmi_ceil_div(global->activations, grid->rows.extent);
}

static cubemmi_row_block cubemmi_row_block_of_phase(const cubemmi_call *call, const cubemmi_decoding_config *global) {
    const int64_t batches = call->batch_config.grid.batches.extent, rows = call->batch_config.grid.rows.extent;
    cubemmi_row_block row_block = {{0, batches}, {0, rows}};
    if (call->phase < 2) return row_block;
    const int64_t down = cubemmi_ceil_div(global->activations, rows), index = call->phase / 2;
    row_block.batches.first = index / down * batches;
    row_block.batches.end = cubemmi_min64(row_block.batches.first + batches, call->problem->batches);
    row_block.rows.first = index % down * rows;
    row_block.rows.end = cubemmi_min64(row_block.rows.first + rows, global->activations);
    return row_block;
}

/* A span of a cut that is stretched over this interval. It may be empty. */
static cubemmi_interval cubemmi_span_within(cubemmi_cut cut, cubemmi_interval whole, int64_t index) {
    cut.extent = whole.end - whole.first;
    const cubemmi_interval own = cubemmi_interval_of(&cut, index),
                           span = {whole.first + own.first, whole.first + own.end};
    return span;
}

static void cubemmi_multiply_decoding(cubemmi_decoding_args *args, const cubemmi_call *call,
                                      const cubemmi_row_block *row_block, int64_t index) {
    const cubemmi_job_grid *const grid = &call->batch_config.grid;
    const cubemmi_interval batches =
        cubemmi_span_within(grid->batches, row_block->batches, index / grid->rows.spans / grid->cols.spans);
    const cubemmi_interval rows =
        cubemmi_span_within(grid->rows, row_block->rows, index / grid->cols.spans % grid->rows.spans);
    const cubemmi_interval cols = cubemmi_interval_of(&grid->cols, index % grid->cols.spans);
    for (int64_t batch = batches.first; batch < batches.end; batch++)
        cubemmi_decode_span(args, call, batch, rows, cols);
}

static void cubemmi_quantize_rows(const cubemmi_decoding_args *args, int64_t first, int64_t end) {
#if CUBEMMI_HAS_AVX2
    for (int64_t row = first; row < end; row++) cubemmi_quantize_row(args, row);
#else
    (void)args, (void)first, (void)end;
#endif
}

static void cubemmi_quantize_share(cubemmi_decoding_args *args, const cubemmi_call *call,
                                   const cubemmi_row_block *row_block, int64_t index, int64_t shares) {
    const int64_t rows = cubemmi_round_up(row_block->rows.end - row_block->rows.first,
                                          call->global.kernel->kernel.blueprint.tiling.tile.m);
    const int64_t matrices = args->global->bytes_are_broadcast ? 1 : row_block->batches.end - row_block->batches.first;
    const cubemmi_interval share = cubemmi_share_of(matrices * rows, shares, index);
    for (int64_t matrix = share.first / rows; matrix * rows < share.end; matrix++) {
        cubemmi_enter_batch(args, call, row_block->batches.first + matrix);
        cubemmi_quantize_rows(args, row_block->rows.first + cubemmi_max64(share.first - matrix * rows, 0),
                              row_block->rows.first + cubemmi_min64(share.end - matrix * rows, rows));
    }
}

/* One worker's part of the call's phase. */
static void cubemmi_work_on_codes(void *argument, int index) {
    const cubemmi_call *const call = (const cubemmi_call *)argument;
    const cubemmi_cpu_batch_config *const batch_config = &call->batch_config;
    const bool quantizes = batch_config->phases > 1 && call->phase % 2 == 0;
    const int64_t jobs =
        quantizes ? batch_config->workers * CUBEMMI_PACKING_JOBS_PER_WORKER : cubemmi_count_jobs(&batch_config->grid);
    cubemmi_decoding_config global;
    cubemmi_decoding_args args;
    cubemmi_plan_decoding(&global, (const cubemmi_decoding_kernel *)call->global.kernel, call->problem);
    const cubemmi_row_block row_block = cubemmi_row_block_of_phase(call, &global);
    args.global = &global;
    args.first_byte_row = row_block.rows.first;
    args.scratch = call->workspace + batch_config->lhs_bytes + index * global.scratch_bytes;
    for (int64_t next = index;; next += batch_config->workers) {
        if (call->task_counter) next = cubemmi_add_to_counter(call->task_counter, 1);
        if (next >= jobs) return;
        if (quantizes)
            cubemmi_quantize_share(&args, call, &row_block, next, jobs);
        else
            cubemmi_multiply_decoding(&args, call, &row_block, next);
    }
}

/* Cuts fall on whole groups, since a packed axis may run across the lines. */
static void cubemmi_prepare_decoding_call(cubemmi_call *call, const cubemmi_cpu_kernel *kernel, int workers) {
    const cubemmi_problem *const problem = call->problem;
    cubemmi_cpu_batch_config *const batch_config = &call->batch_config;
    cubemmi_decoding_config global;
    cubemmi_plan_decoding(&global, (const cubemmi_decoding_kernel *)kernel, problem);
    call->work = cubemmi_work_on_codes;
    call->global.kernel = kernel;
    memset(batch_config, 0, sizeof *batch_config);
    batch_config->workers = workers;
    const bool holds_every_batch = !global.byte_matrices || global.bytes_are_broadcast;
    const int64_t rows =
        global.byte_matrices ? cubemmi_min64(global.byte_rows, global.activations) : global.activations;
    batch_config->grid.batches = cubemmi_uncut(holds_every_batch ? problem->batches : global.byte_matrices, 1, 1);
    batch_config->grid.rows = cubemmi_uncut(rows, CUBEMMI_GROUP, CUBEMMI_MOST_ACTIVATIONS);
    batch_config->grid.cols = cubemmi_uncut(global.weights, CUBEMMI_GROUP,
                                            cubemmi_uses_tiles(global.kind) ? CUBEMMI_MOST_WEIGHTS : 4 * CUBEMMI_GROUP);
    const int64_t row_blocks = cubemmi_count_row_blocks(call, &global);
    const double jobs = cubemmi_estimate_cycles(kernel, problem) / (double)CUBEMMI_CYCLES_PER_JOB / (double)row_blocks;
    batch_config->phases = global.byte_matrices ? 2 * row_blocks : 1;
    cubemmi_cut_grid(&batch_config->grid, workers, jobs < INT32_MAX ? (int64_t)jobs : INT32_MAX);
    batch_config->lhs_bytes = global.byte_matrices * global.byte_matrix_bytes;
    batch_config->workspace_bytes = batch_config->lhs_bytes + workers * global.scratch_bytes + CUBEMMI_CACHE_LINE_BYTES;
}
