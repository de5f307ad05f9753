/* The kernels that keep activations as floats. Each adds a block's products to its sums. */
#pragma once

#include "cpu/global/decoding_config.h"
#include "cpu/global/config.h"
#include "cpu/isa/avx2_floats.h"

/* Gives some lines, over one block of K, in a form that packers can read. */
static cubemmi_matrix cubemmi_make_dense(const cubemmi_decoding_args *args, const cubemmi_side *side, int64_t first,
                                         int count, int64_t k, int depth) {
    const cubemmi_coded_matrix *const lines = &side->lines;
    const cubemmi_matrix in_place = {(char *)(uintptr_t)lines->data, lines->type, lines->line_stride,
                                     lines->index_stride};
    if (cubemmi_is_f32_or_half(lines->type)) return cubemmi_block_at(&in_place, first, k);
    float *const values = cubemmi_stage_row(args, &args->global->decoded, 0);
    const bool across = !lines->has_runs && side->columns.has_runs;
    const cubemmi_matrix decoded = {(char *)values, CUBEMM_F32, across ? 4 : (int64_t)depth * 4,
                                    across ? (int64_t)count * 4 : 4};
    for (int i = 0; across && i < depth; i++)
        cubemmi_decode_line(args->global->decode, &side->columns, k + i, CUBEMMI_RUN * side->columns.line_stride, first,
                            count, values + i * count);
    for (int i = 0; !across && i < count; i++)
        cubemmi_decode_line(args->global->decode, lines, first + i, lines->line_stride, k, depth, values + i * depth);
    return decoded;
}

static void cubemmi_stage_lines(const cubemmi_decoding_args *args, const cubemmi_side *side, const cubemmi_stage *stage,
                                int64_t first, int count, int64_t k, int depth) {
    if (!side->lines.has_runs) {
        cubemmi_pack_rows(args->global->tile->packer, cubemmi_make_dense(args, side, first, count, k, depth),
                          CUBEMM_F32, count, depth, args->scratch + stage->offset, stage->stride);
        return;
    }
    for (int i = 0; i < count; i++)
        cubemmi_decode_line(args->global->decode, &side->lines, first + i, count * side->lines.line_stride, k, depth,
                            cubemmi_stage_row(args, stage, i));
}

static void cubemmi_stage_activations(const cubemmi_decoding_args *args, int64_t k, int depth) {
    const cubemmi_stage *const stage = &args->global->staged_activations;
    if (args->global->kind != CUBEMMI_DECODING_KIND_panels) {
        cubemmi_stage_lines(args, &args->activations, stage, args->first_activation, args->activation_count, k, depth);
        return;
    }
    cubemmi_matrix block =
        cubemmi_make_dense(args, &args->activations, args->first_activation, args->activation_count, k, depth);
    cubemmi_swap_counts(&block.row_stride, &block.col_stride);
    cubemmi_pack_panels(args->global->tile, block, depth, args->activation_count, args->scratch + stage->offset,
                        args->global->panel_width, stage->stride);
}

/* The weights are the tiles' lhs, which runs along K as they do, so decoding them needs no transposing. */
static void cubemmi_sum_by_tiles(const cubemmi_decoding_args *args) {
    const cubemmi_decoding_config *const global = args->global;
    const bool panels = global->kind == CUBEMMI_DECODING_KIND_panels;
    cubemmi_lookahead idle = CUBEMM_ZERO;
    cubemmi_coefficients adding;
    cubemmi_tile_args strip = CUBEMM_ZERO;
    cubemmi_set_coefficients(&adding, CUBEMM_F32, 1, 1);
    strip.lhs_stride = global->staged_weights.stride;
    strip.lhs_step = sizeof(float);
    strip.rhs_stride = panels ? global->panel_width : global->staged_activations.stride;
    strip.rhs_tile_stride =
        global->staged_activations.stride * (panels ? 1 : global->tile->kernel.blueprint.tiling.tile.n);
    strip.rhs_prefetch = 8 * CUBEMMI_CACHE_LINE_BYTES;
    strip.epilogue.out_stride = global->sums.stride;
    strip.epilogue.coefficients = &adding;
    strip.prefetches_out = true;
    strip.ahead = &idle;
    for (int64_t k = 0; k < global->k; k += global->depth) {
        strip.depth = (int)cubemmi_min64(global->k - k, global->depth);
        cubemmi_stage_activations(args, k, strip.depth);
        for (int line = 0; line < args->weight_count; line += global->strip) {
            strip.rows = cubemmi_min(args->weight_count - line, global->strip);
            strip.cols = args->activation_count;
            strip.lhs = args->scratch + global->staged_weights.offset;
            strip.rhs = args->scratch + global->staged_activations.offset;
            strip.epilogue.out = (char *)cubemmi_stage_row(args, &global->sums, line);
            cubemmi_stage_lines(args, &args->weights, &global->staged_weights, args->first_weight + line, strip.rows, k,
                                strip.depth);
            cubemmi_multiply_blocks(global->tile, &strip, CUBEMMI_MOST_ACTIVATIONS);
        }
    }
}

#if CUBEMMI_HAS_AVX2
enum { CUBEMMI_STREAM_AHEAD = 2048 }; /* bytes */

static void cubemmi_sum_in_registers(const cubemmi_decoding_args *args) {
    const cubemmi_decoding_config *const global = args->global;
    for (int64_t k = 0; k < global->k; k += global->depth) {
        const int depth = (int)cubemmi_min64(global->k - k, global->depth), whole = depth - depth % CUBEMMI_GROUP;
        cubemmi_stage_activations(args, k, depth);
        for (int col = 0; col < args->weight_count; col++) {
            const cubemmi_line line =
                cubemmi_line_of(&args->weights.lines, args->first_weight + col, CUBEMMI_STREAM_AHEAD);
            for (int row = 0; row < args->activation_count; row++) {
                float *const values = cubemmi_stage_row(args, &global->staged_activations, row);
                float sum = cubemmi_avx2_walk_any_line(false, &line, k, whole, values);
                for (int i = whole; i < depth; i++)
                    sum += values[i] * cubemmi_decode_element(&args->weights.lines, args->first_weight + col, k + i);
                cubemmi_stage_row(args, &global->sums, row)[col] += sum;
            }
        }
    }
}
#endif
