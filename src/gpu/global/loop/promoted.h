/* The persistent algorithm's loop for fp8. The tensor cores keep only about 13 bits of their sums, so each stage is
 * summed on its own, and then scaled and added in f32. While one warpgroup does that, the other has the tensor cores.
 */
#pragma once

#include "gpu/global/load/decode.h"
#include "gpu/global/loop/persistent.h"

/* The scales of a lane's lines of one input, for the coming stage. Those that change do so with every stage, and are
 * f32. */
typedef struct cubemmi_line_scales {
    const char *base; /* the place of the block's first */
    uint32_t offsets[CUBEMMI_MAX_PROMOTED_LINES];
    float values[CUBEMMI_MAX_PROMOTED_LINES];
} cubemmi_line_scales;

/* Lines and stages beyond the edges are zeros or never stored, so any scale will do for them. */
CUBEMMI_DEVICE const char *cubemmi_scale_address(cubemmi_coded coded, const cubemmi_view *input, int64_t line,
                                                 int64_t k) {
    line = cubemmi_min((int)line, (int)input->rows - 1);
    k = cubemmi_min((int)k, (int)input->cols - 1);
    (void)cubemmi_divmod(&line, &coded.input->block_lines, true);
    (void)cubemmi_divmod(&k, &coded.input->block_length, true);
    return (const char *)coded.scales + line * coded.input->matrix.scale_line_stride +
           k * coded.input->matrix.scale_index_stride;
}

CUBEMMI_DEVICE void cubemmi_find_scale(cubemmi_line_scales *scales, int index, cubemmi_coded coded,
                                       const cubemmi_view *input, int64_t line, int64_t k) {
    const char *const place = cubemmi_scale_address(coded, input, line, k);
    scales->offsets[index] = (uint32_t)(place - scales->base);
    scales->values[index] =
        coded.scales ? cubemmi_decode_scale(coded.input->matrix.scale_type, (const uint8_t *)place) : 1;
}

/* A stage ahead of their use. */
CUBEMMI_DEVICE void cubemmi_reload_scales(cubemmi_line_scales *scales, int first, int count) {
    CUBEMMI_UNROLL
    for (int i = first; i < first + count; i++)
        scales->values[i] = cubemmi_f32_of_word(cubemmi_load_word(scales->base + scales->offsets[i]));
}

CUBEMMI_DEVICE bool cubemmi_scales_columns(cubemmi_coded rhs) {
    return rhs.input->matrix.scale_line_stride && rhs.input->matrix.block_lines == 1;
}

CUBEMMI_DEVICE void cubemmi_scale_columns(cubemmi_stage_config stage, cubemmi_accumulator *sums, cubemmi_coded rhs,
                                          int64_t first, int64_t cols) {
    const int64_t stride = rhs.input->matrix.scale_line_stride;
    const int left = cubemmi_left_of(cols, first + cubemmi_mma_position(0).col);
    const char *const own = (const char *)rhs.scales + (first + cubemmi_mma_position(0).col) * stride;
    CUBEMMI_UNROLL
    for (int i = 0; i < stage.tile.sums / 2; i++) {
        const int col = i / 2 * 8 + i % 2;
        const float scale = cubemmi_f32_of_word(cubemmi_load_global(own + col * stride, 4, col < left).words[0]);
        CUBEMMI_UNROLL
        for (int row = 0; row < 2 * stage.partition.m; row++) {
            float *const sum = &sums->f32[row / 2 * stage.tile.sums + i / 2 * 4 + row % 2 * 2 + i % 2];
            *sum = cubemmi_mul_f32(*sum, scale);
        }
    }
}

/* A lane has a scale for each of its rows. Its columns have one each if they are few, and otherwise share the block's,
 * unless theirs can wait for the end. */
CUBEMMI_DEVICE cubemmi_work cubemmi_promoted_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                 cubemmi_wgmma wgmma, cubemmi_accumulator *sums,
                                                 cubemmi_consumer *consumer, int item) {
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_work work = cubemmi_locate(global, &arguments->grid, item);
    const cubemmi_coded lhs = cubemmi_coded_of(&arguments->coded_lhs, NULL, work.batch),
                        rhs = cubemmi_coded_of(&arguments->coded_rhs, NULL, work.batch);
    const cubemmi_position lane = cubemmi_mma_position(0);
    const bool narrow = cubemmi_has_few_columns(stage), deferred = !narrow && cubemmi_scales_columns(rhs);
    const int rows = 2 * stage.partition.m, cols = narrow ? stage.tile.sums / 2 : 1;
    const int64_t row = work.row + (cubemmi_plane_origin(global, consumer->plane).row + lane.row);
    const int group_row = cubemmi_plane_origin(global, consumer->plane & -CUBEMMI_WARPGROUP_PLANES).row;
    cubemmi_stage_config one_tile = stage;
    cubemmi_line_scales of_rows, of_cols;
    one_tile.partition.m = 1;
    of_rows.base = cubemmi_scale_address(lhs, &arguments->lhs, work.row, work.first_k);
    of_cols.base = cubemmi_scale_address(rhs, &arguments->rhs, work.col, work.first_k);
    CUBEMMI_UNROLL
    for (int i = 0; i < rows; i++)
        cubemmi_find_scale(&of_rows, i, lhs, &arguments->lhs, row + (i / 2 * stage.tile.size.m + i % 2 * 8),
                           work.first_k);
    CUBEMMI_UNROLL
    for (int i = 0; i < cols; i++)
        cubemmi_find_scale(&of_cols, i, rhs, &arguments->rhs, work.col + (narrow ? lane.col + i / 2 * 8 + i % 2 : 0),
                           work.first_k);
    if (deferred) of_cols.values[0] = 1;
    cubemmi_zero_sums(sums, CUBEMM_F32, stage.accumulators);
    const int64_t row_step = lhs.input->matrix.scale_index_stride, col_step = rhs.input->matrix.scale_index_stride;
    const int end = (int)work.first_k + (int)arguments->grid.steps * stage.block.k;
    CUBEMMI_ROLLED
    for (int next_k = (int)work.first_k + stage.block.k; next_k <= end; next_k += stage.block.k) {
        cubemmi_ring *const ring = &consumer->ring;
        const bool more = next_k < (int)arguments->lhs.cols;
        of_rows.base += row_step;
        of_cols.base += col_step;
        cubemmi_await_phase(cubemmi_full_barrier(ring, ring->slot), ring->phase);
        CUBEMMI_UNROLL
        for (int m = 0; m < stage.partition.m; m++) {
            cubemmi_accumulator products;
            cubemmi_start_warpgroup_stage(&products, one_tile, wgmma, ring->memory, ring->slot * global.stage_bytes,
                                          group_row + m * stage.tile.size.m, true);
            cubemmi_await_all_wgmmas();
            cubemmi_wgmma_pin(stage.tile, &products, stage.tile.sums);
            if (m == stage.partition.m - 1) cubemmi_release_slot(consumer, ring->slot);
            float scales[2][CUBEMMI_MAX_PROMOTED_LINES];
            CUBEMMI_UNROLL
            for (int i = 0; i < 2 * cols; i++)
                scales[i / cols][i % cols] =
                    cubemmi_mul_f32(of_rows.values[2 * m + i / cols], of_cols.values[i % cols]);
            if (more && row_step) cubemmi_reload_scales(&of_rows, 2 * m, 2);
            if (more && col_step && m == stage.partition.m - 1) cubemmi_reload_scales(&of_cols, 0, cols);
            CUBEMMI_UNROLL
            for (int i = 0; i < stage.tile.sums; i++) {
                float *const sum = &sums->f32[m * stage.tile.sums + i];
                *sum = cubemmi_fma_f32(products.f32[i], scales[i / 2 % 2][narrow ? i / 4 * 2 + i % 2 : 0], *sum);
            }
        }
        cubemmi_next_slot(ring, global.stages);
    }
    cubemmi_pass_turn(consumer);
    if (deferred) cubemmi_scale_columns(stage, sums, rhs, work.col, arguments->rhs.rows);
    return work;
}

/* One of the three loops, and the row's instruction. */
#define CUBEMMI_PERSISTENT_LOOP                                   \
    (config.global.promotes               ? cubemmi_promoted_sum  \
     : config.global.stage.tile.warpgroup ? cubemmi_warpgroup_sum \
                                          : cubemmi_plane_sum),   \
        wgmma
