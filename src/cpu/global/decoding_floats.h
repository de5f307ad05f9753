/* The methods that keep activations as floats. Each adds a job's products to its sums. */
#pragma once

#include "cpu/global/decoding_walk.h"
#include "cpu/global/walk.h"
#include "cpu/isa/avx2_floats.h"

/* Gives some lines, over one block of K, in a form that packers can read. */
static cubemmi_matrix cubemmi_make_plain(const cubemmi_decoding_job *job, const cubemmi_side *side, int64_t first,
                                         int count, int64_t k, int depth) {
    const cubemmi_coded_matrix *const lines = &side->lines;
    const cubemmi_matrix in_place = {(char *)(uintptr_t)lines->data, lines->type, lines->line_stride,
                                     lines->index_stride};
    if (cubemmi_is_f32_or_half(lines->type)) return cubemmi_block_at(&in_place, first, k);
    float *const values = cubemmi_stage_row(job, &job->walk->decoded, 0);
    const bool across = !lines->has_runs && side->columns.has_runs;
    const cubemmi_matrix decoded = {(char *)values, CUBEMM_F32, across ? 4 : (int64_t)depth * 4,
                                    across ? (int64_t)count * 4 : 4};
    for (int i = 0; across && i < depth; i++)
        cubemmi_decode_line(job->walk->decode, &side->columns, k + i, CUBEMMI_RUN * side->columns.line_stride, first,
                            count, values + i * count);
    for (int i = 0; !across && i < count; i++)
        cubemmi_decode_line(job->walk->decode, lines, first + i, lines->line_stride, k, depth, values + i * depth);
    return decoded;
}

static void cubemmi_stage_lines(const cubemmi_decoding_job *job, const cubemmi_side *side, const cubemmi_stage *stage,
                                int64_t first, int count, int64_t k, int depth) {
    if (!side->lines.has_runs) {
        cubemmi_pack_rows(job->walk->tile->packer, cubemmi_make_plain(job, side, first, count, k, depth), CUBEMM_F32,
                          count, depth, job->scratch + stage->offset, stage->stride);
        return;
    }
    for (int i = 0; i < count; i++)
        cubemmi_decode_line(job->walk->decode, &side->lines, first + i, count * side->lines.line_stride, k, depth,
                            cubemmi_stage_row(job, stage, i));
}

static void cubemmi_stage_activations(const cubemmi_decoding_job *job, int64_t k, int depth) {
    const cubemmi_stage *const stage = &job->walk->staged_activations;
    if (job->walk->method != CUBEMMI_METHOD_panels) {
        cubemmi_stage_lines(job, &job->activations, stage, job->first_activation, job->activation_count, k, depth);
        return;
    }
    cubemmi_matrix block =
        cubemmi_make_plain(job, &job->activations, job->first_activation, job->activation_count, k, depth);
    cubemmi_swap_counts(&block.row_stride, &block.col_stride);
    cubemmi_pack_panels(job->walk->tile, block, depth, job->activation_count, job->scratch + stage->offset,
                        job->walk->panel_width, stage->stride);
}

/* The weights are the tiles' lhs, which runs along K as they do, so decoding them needs no transposing. */
static void cubemmi_sum_by_tiles(const cubemmi_decoding_job *job) {
    const cubemmi_decoding_walk *const walk = job->walk;
    const bool panels = walk->method == CUBEMMI_METHOD_panels;
    cubemmi_lookahead idle = CUBEMM_ZERO;
    cubemmi_coefficients adding;
    cubemmi_tile_job strip = CUBEMM_ZERO;
    cubemmi_set_coefficients(&adding, CUBEMM_F32, 1, 1);
    strip.lhs_stride = walk->staged_weights.stride;
    strip.lhs_step = sizeof(float);
    strip.rhs_stride = panels ? walk->panel_width : walk->staged_activations.stride;
    strip.rhs_tile_stride = walk->staged_activations.stride * (panels ? 1 : walk->tile->kernel.blueprint.tiling.tile.n);
    strip.rhs_prefetch = 8 * CUBEMMI_CACHE_LINE_BYTES;
    strip.epilogue.out_stride = walk->sums.stride;
    strip.epilogue.coefficients = &adding;
    strip.prefetches_out = true;
    strip.ahead = &idle;
    for (int64_t k = 0; k < walk->k; k += walk->depth) {
        strip.depth = (int)cubemmi_min64(walk->k - k, walk->depth);
        cubemmi_stage_activations(job, k, strip.depth);
        for (int line = 0; line < job->weight_count; line += walk->strip) {
            strip.rows = cubemmi_min(job->weight_count - line, walk->strip);
            strip.cols = job->activation_count;
            strip.lhs = job->scratch + walk->staged_weights.offset;
            strip.rhs = job->scratch + walk->staged_activations.offset;
            strip.epilogue.out = (char *)cubemmi_stage_row(job, &walk->sums, line);
            cubemmi_stage_lines(job, &job->weights, &walk->staged_weights, job->first_weight + line, strip.rows, k,
                                strip.depth);
            cubemmi_multiply_blocks(walk->tile, &strip, CUBEMMI_MOST_ACTIVATIONS);
        }
    }
}

#if CUBEMMI_HAS_AVX2
enum { CUBEMMI_STREAM_AHEAD = 2048 }; /* bytes */

static void cubemmi_sum_in_registers(const cubemmi_decoding_job *job) {
    const cubemmi_decoding_walk *const walk = job->walk;
    for (int64_t k = 0; k < walk->k; k += walk->depth) {
        const int depth = (int)cubemmi_min64(walk->k - k, walk->depth), whole = depth - depth % CUBEMMI_GROUP;
        cubemmi_stage_activations(job, k, depth);
        for (int col = 0; col < job->weight_count; col++) {
            const cubemmi_line line =
                cubemmi_line_of(&job->weights.lines, job->first_weight + col, CUBEMMI_STREAM_AHEAD);
            for (int row = 0; row < job->activation_count; row++) {
                float *const values = cubemmi_stage_row(job, &walk->staged_activations, row);
                float sum = cubemmi_avx2_walk_any_line(false, &line, k, whole, values);
                for (int i = whole; i < depth; i++)
                    sum += values[i] * cubemmi_decode_element(&job->weights.lines, job->first_weight + col, k + i);
                cubemmi_stage_row(job, &walk->sums, row)[col] += sum;
            }
        }
    }
}
#endif
