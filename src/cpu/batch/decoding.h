/* A product with decoding, as the jobs of a call: blocks of sums, and their epilogue. */
#pragma once

#include "cpu/batch/batch.h"
#include "cpu/batch/labor.h"
#include "cpu/global/decoding_kernels.h"

#if CUBEMMI_HAS_AVX2
static void cubemmi_plan_bands(cubemmi_decoding_walk *walk, const cubemmi_problem *problem, int tile_rows) {
    const cubemmi_operand *const activations = walk->weights_are_lhs ? &problem->rhs : &problem->lhs;
    const int64_t row_bytes = cubemmi_byte_row_size(cubemmi_max64(walk->k, 1)),
                  fitting = CUBEMMI_BAND_BYTES / row_bytes;
    const int64_t rows = cubemmi_even_block(walk->activations, fitting - fitting % CUBEMMI_GROUP, CUBEMMI_GROUP);
    walk->bytes_are_broadcast = cubemmi_is_broadcast(problem, activations) && !activations->scales.type;
    walk->byte_rows = cubemmi_round_up(rows, tile_rows);
    walk->byte_matrix_bytes = walk->byte_rows * row_bytes;
    walk->byte_matrices = walk->bytes_are_broadcast || rows < walk->activations
                              ? 1
                              : cubemmi_even_block(problem->batches, fitting / walk->byte_rows, 1);
}
#endif

static void cubemmi_plan_decoding(cubemmi_decoding_walk *walk, const cubemmi_decoding_kernel *kernel,
                                  const cubemmi_problem *problem) {
    cubemmi_problem floats = CUBEMM_ZERO;
    int64_t panel_bytes = 0;
    floats.lhs.type = floats.rhs.type = CUBEMM_F32;
    walk->decode = kernel->decode;
    walk->method = kernel->method;
    walk->weights_are_lhs = cubemmi_weights_are_lhs(problem);
    walk->activations = walk->weights_are_lhs ? problem->n : problem->m;
    walk->weights = walk->weights_are_lhs ? problem->m : problem->n;
    walk->k = problem->k;
    floats.n = walk->activations;
    floats.k = walk->k;
    floats.batch_invariant = problem->batch_invariant;
    walk->tile =
        cubemmi_best_kernel(kernel->method == CUBEMMI_METHOD_lines ? CUBEMMI_ROUTE_dot : CUBEMMI_ROUTE_packed, &floats);
    walk->panel_width = cubemmi_panel_width(walk->tile, walk->activations);
    walk->byte_rows = walk->byte_matrices = walk->byte_matrix_bytes = 0;
    walk->bytes_are_broadcast = false;
#if CUBEMMI_HAS_AVX2
    if (kernel->method >= CUBEMMI_METHOD_byte_lines) {
        cubemmi_plan_bands(walk, problem, kernel->row.kernel.blueprint.tiling.tile.m);
        panel_bytes = sizeof(cubemmi_byte_panel);
    }
#endif
    cubemmi_choose_decoding_blocks(walk, problem);
    cubemmi_plan_decoding_stages(walk, problem, panel_bytes);
}

/* The part of out, the bias or aux that a job's sums are for, turned as they are. */
static cubemmi_matrix cubemmi_block_for_sums(const cubemmi_decoding_job *job, const cubemmi_problem *problem,
                                             const cubemmi_operand *operand, const char *data, int64_t batch) {
    cubemmi_matrix block = cubemmi_strides_of(operand, job->walk->weights_are_lhs);
    block.data = cubemmi_start_of_batch(problem, operand, data, batch);
    block = cubemmi_block_at(&block, job->first_activation, job->first_weight);
    if (cubemmi_uses_tiles(job->walk->method)) cubemmi_swap_counts(&block.row_stride, &block.col_stride);
    return block;
}

/* sums = alpha * sums + beta * addend, where the addend may be absent. */
static void cubemmi_combine_sums(const cubemmi_decoding_job *job, int rows, int cols, float alpha, float beta,
                                 const cubemmi_matrix *addend) {
    const cubemmi_decoding_walk *const walk = job->walk;
    if (addend)
        cubemmi_pack_rows(walk->tile->packer, *addend, CUBEMM_F32, rows, cols, job->scratch + walk->addend.offset,
                          walk->addend.stride);
    for (int row = 0; row < rows; row++) {
        float *const sums = cubemmi_stage_row(job, &walk->sums, row);
        for (int col = 0; col < cols; col++)
            sums[col] =
                addend ? alpha * sums[col] + beta * cubemmi_stage_row(job, &walk->addend, row)[col] : alpha * sums[col];
    }
}

static void cubemmi_finish_sums(const cubemmi_decoding_job *job, const cubemmi_call *call, int64_t batch) {
    const cubemmi_problem *const problem = call->problem;
    const cubemmi_decoding_walk *const walk = job->walk;
    const bool turned = cubemmi_uses_tiles(walk->method);
    const int rows = turned ? job->weight_count : job->activation_count,
              cols = turned ? job->activation_count : job->weight_count;
    const cubemmi_matrix out = cubemmi_block_for_sums(job, problem, &problem->out, call->data.out, batch);
    if (problem->alpha != 1 || problem->beta != 0)
        cubemmi_combine_sums(job, rows, cols, (float)problem->alpha, (float)problem->beta,
                             problem->beta != 0 ? &out : NULL);
    if (problem->bias.type) {
        const cubemmi_matrix bias = cubemmi_block_for_sums(job, problem, &problem->bias, call->data.bias, batch);
        cubemmi_combine_sums(job, rows, cols, 1, 1, &bias);
    }
    char *const sums = job->scratch + walk->sums.offset;
    if (cubemmi_activates(problem)) {
        const cubemmi_matrix aux =
            problem->aux_role ? cubemmi_block_for_sums(job, problem, &problem->aux, call->data.aux, batch) : out;
        cubemmi_activate_block(problem, walk->tile->packer, sums, walk->sums.stride, &aux, rows, cols);
    }
    cubemmi_unpack_rows(walk->tile->packer, out, rows, cols, sums, walk->sums.stride);
}

static void cubemmi_enter_batch(cubemmi_decoding_job *job, const cubemmi_call *call, int64_t batch) {
    const cubemmi_decoding_walk *const walk = job->walk;
    if (walk->k == 0) return;
    cubemmi_find_side(&job->activations, call->problem, &call->data, !walk->weights_are_lhs, batch);
    cubemmi_find_side(&job->weights, call->problem, &call->data, walk->weights_are_lhs, batch);
    if (walk->byte_matrices) job->bytes = call->workspace + batch % walk->byte_matrices * walk->byte_matrix_bytes;
}

static void cubemmi_decode_span(cubemmi_decoding_job *job, const cubemmi_call *call, int64_t batch,
                                cubemmi_interval rows, cubemmi_interval cols) {
    const cubemmi_decoding_walk *const walk = job->walk;
    cubemmi_enter_batch(job, call, batch);
    for (job->first_activation = rows.first; job->first_activation < rows.end;
         job->first_activation += walk->block_activations) {
        for (job->first_weight = cols.first; job->first_weight < cols.end; job->first_weight += walk->block_weights) {
            job->activation_count = (int)cubemmi_min64(rows.end - job->first_activation, walk->block_activations);
            job->weight_count = (int)cubemmi_min64(cols.end - job->first_weight, walk->block_weights);
            memset(job->scratch + walk->sums.offset, 0, (size_t)(walk->sums.rows * walk->sums.stride));
            ((const cubemmi_decoding_kernel *)call->walk.kernel)->sum(job);
            cubemmi_finish_sums(job, call, batch);
        }
    }
}

/* The part of out that one phase multiplies. Where activations are quantised, the phase before does that for it. */
typedef struct cubemmi_band {
    cubemmi_interval batches, rows;
} cubemmi_band;

/* The grid is that of the first band. */
static int64_t cubemmi_count_bands(const cubemmi_call *call, const cubemmi_decoding_walk *walk) {
    const cubemmi_job_grid *const grid = &call->labor.grid;
    return cubemmi_ceil_div(call->problem->batches, grid->batches.extent) *
           cubemmi_ceil_div(walk->activations, grid->rows.extent);
}

static cubemmi_band cubemmi_band_of_phase(const cubemmi_call *call, const cubemmi_decoding_walk *walk) {
    const int64_t batches = call->labor.grid.batches.extent, rows = call->labor.grid.rows.extent;
    cubemmi_band band = {{0, batches}, {0, rows}};
    if (call->phase < 2) return band;
    const int64_t down = cubemmi_ceil_div(walk->activations, rows), index = call->phase / 2;
    band.batches.first = index / down * batches;
    band.batches.end = cubemmi_min64(band.batches.first + batches, call->problem->batches);
    band.rows.first = index % down * rows;
    band.rows.end = cubemmi_min64(band.rows.first + rows, walk->activations);
    return band;
}

/* A span of a cut that is stretched over this interval. It may be empty. */
static cubemmi_interval cubemmi_span_within(cubemmi_cut cut, cubemmi_interval whole, int64_t index) {
    cut.extent = whole.end - whole.first;
    const cubemmi_interval own = cubemmi_interval_of(&cut, index),
                           span = {whole.first + own.first, whole.first + own.end};
    return span;
}

static void cubemmi_multiply_decoding(cubemmi_decoding_job *job, const cubemmi_call *call, const cubemmi_band *band,
                                      int64_t index) {
    const cubemmi_job_grid *const grid = &call->labor.grid;
    const cubemmi_interval batches =
        cubemmi_span_within(grid->batches, band->batches, index / grid->rows.spans / grid->cols.spans);
    const cubemmi_interval rows =
        cubemmi_span_within(grid->rows, band->rows, index / grid->cols.spans % grid->rows.spans);
    const cubemmi_interval cols = cubemmi_interval_of(&grid->cols, index % grid->cols.spans);
    for (int64_t batch = batches.first; batch < batches.end; batch++) cubemmi_decode_span(job, call, batch, rows, cols);
}

static void cubemmi_quantize_rows(const cubemmi_decoding_job *job, int64_t first, int64_t end) {
#if CUBEMMI_HAS_AVX2
    for (int64_t row = first; row < end; row++) cubemmi_quantize_row(job, row);
#else
    (void)job, (void)first, (void)end;
#endif
}

static void cubemmi_quantize_share(cubemmi_decoding_job *job, const cubemmi_call *call, const cubemmi_band *band,
                                   int64_t index, int64_t shares) {
    const int64_t rows =
        cubemmi_round_up(band->rows.end - band->rows.first, call->walk.kernel->kernel.blueprint.tiling.tile.m);
    const int64_t matrices = job->walk->bytes_are_broadcast ? 1 : band->batches.end - band->batches.first;
    const cubemmi_interval share = cubemmi_share_of(matrices * rows, shares, index);
    for (int64_t matrix = share.first / rows; matrix * rows < share.end; matrix++) {
        cubemmi_enter_batch(job, call, band->batches.first + matrix);
        cubemmi_quantize_rows(job, band->rows.first + cubemmi_max64(share.first - matrix * rows, 0),
                              band->rows.first + cubemmi_min64(share.end - matrix * rows, rows));
    }
}

/* One worker's part of the call's phase. */
static void cubemmi_work_on_codes(void *argument, int index) {
    const cubemmi_call *const call = (const cubemmi_call *)argument;
    const cubemmi_labor *const labor = &call->labor;
    const bool quantizes = labor->phases > 1 && call->phase % 2 == 0;
    const int64_t jobs =
        quantizes ? labor->workers * CUBEMMI_PACKING_JOBS_PER_WORKER : cubemmi_count_jobs(&labor->grid);
    cubemmi_decoding_walk walk;
    cubemmi_decoding_job job;
    cubemmi_plan_decoding(&walk, (const cubemmi_decoding_kernel *)call->walk.kernel, call->problem);
    const cubemmi_band band = cubemmi_band_of_phase(call, &walk);
    job.walk = &walk;
    job.first_byte_row = band.rows.first;
    job.scratch = call->workspace + labor->lhs_bytes + index * walk.scratch_bytes;
    for (int64_t next = index;; next += labor->workers) {
        if (call->tickets) next = cubemmi_add_to_counter(call->tickets, 1);
        if (next >= jobs) return;
        if (quantizes)
            cubemmi_quantize_share(&job, call, &band, next, jobs);
        else
            cubemmi_multiply_decoding(&job, call, &band, next);
    }
}

/* Cuts fall on whole groups, since a packed axis may run across the lines. */
static void cubemmi_prepare_decoding_call(cubemmi_call *call, const cubemmi_cpu_kernel *kernel, int workers) {
    const cubemmi_problem *const problem = call->problem;
    cubemmi_labor *const labor = &call->labor;
    cubemmi_decoding_walk walk;
    cubemmi_plan_decoding(&walk, (const cubemmi_decoding_kernel *)kernel, problem);
    call->work = cubemmi_work_on_codes;
    call->walk.kernel = kernel;
    memset(labor, 0, sizeof *labor);
    labor->workers = workers;
    const bool holds_every_batch = !walk.byte_matrices || walk.bytes_are_broadcast;
    const int64_t rows = walk.byte_matrices ? cubemmi_min64(walk.byte_rows, walk.activations) : walk.activations;
    labor->grid.batches = cubemmi_uncut(holds_every_batch ? problem->batches : walk.byte_matrices, 1, 1);
    labor->grid.rows = cubemmi_uncut(rows, CUBEMMI_GROUP, CUBEMMI_MOST_ACTIVATIONS);
    labor->grid.cols = cubemmi_uncut(walk.weights, CUBEMMI_GROUP,
                                     cubemmi_uses_tiles(walk.method) ? CUBEMMI_MOST_WEIGHTS : 4 * CUBEMMI_GROUP);
    const int64_t bands = cubemmi_count_bands(call, &walk);
    const double jobs = cubemmi_estimate_cycles(kernel, problem) / (double)CUBEMMI_CYCLES_PER_JOB / (double)bands;
    labor->phases = walk.byte_matrices ? 2 * bands : 1;
    cubemmi_cut_grid(&labor->grid, workers, jobs < INT32_MAX ? (int64_t)jobs : INT32_MAX);
    labor->lhs_bytes = walk.byte_matrices * walk.byte_matrix_bytes;
    labor->workspace_bytes = labor->lhs_bytes + workers * walk.scratch_bytes + CUBEMMI_CACHE_LINE_BYTES;
}
