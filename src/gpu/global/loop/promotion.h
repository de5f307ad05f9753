/* Products of fp8. The tensor cores keep only about 13 bits of their sums, so each stage is summed on its own, and then
 * scaled and added in f32. While one warpgroup does that, the other has the tensor cores. */
#pragma once

#include "gpu/global/load/decode.h"
#include "gpu/global/loop/consumer.h"
#include "gpu/global/loop/ring.h"

/* Rows, columns and steps beyond the edges are zeros or never stored, so any scale will do for them. */
CUBEMMI_DEVICE float cubemmi_nearest_scale(cubemmi_coded coded, const cubemmi_view *input, int64_t line, int64_t k) {
    return cubemmi_scale_of(coded, cubemmi_min64(line, input->rows - 1), cubemmi_min64(k, input->cols - 1));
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

CUBEMMI_DEVICE void cubemmi_consume_fp8_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                              cubemmi_wgmma wgmma, cubemmi_consumer *consumer, int item) {
    enum { MOST_ROWS = 8 }; /* of a lane */
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_work work = cubemmi_locate(global, &arguments->grid, item);
    const cubemmi_coded lhs = cubemmi_coded_of(&arguments->coded_lhs, NULL, work.batch),
                        rhs = cubemmi_coded_of(&arguments->coded_rhs, NULL, work.batch);
    const int64_t row = work.row + (cubemmi_plane_origin(global, consumer->plane).row + cubemmi_mma_position(0).row);
    cubemmi_accumulator sums;
    cubemmi_zero_sums(&sums, CUBEMM_F32, stage.accumulators);
    CUBEMMI_ROLLED
    for (int step = 0; step < (int)arguments->grid.steps; step++) {
        const int64_t k = work.first_k + (int64_t)step * stage.block.k;
        cubemmi_accumulator stage_sums;
        float scales[MOST_ROWS];
        cubemmi_start_slot(global, wgmma, &stage_sums, consumer, true);
        const float block_scale =
            cubemmi_scales_columns(rhs) ? 1 : cubemmi_nearest_scale(rhs, &arguments->rhs, work.col, k);
        CUBEMMI_UNROLL
        for (int i = 0; i < 2 * stage.partition.m; i++)
            scales[i] =
                cubemmi_mul_f32(block_scale, cubemmi_nearest_scale(lhs, &arguments->lhs,
                                                                   row + (i / 2 * stage.tile.size.m + i % 2 * 8), k));
        cubemmi_await_all_wgmmas();
        cubemmi_wgmma_pin(stage.tile, &stage_sums, 0, stage.accumulators);
        cubemmi_release_slot(consumer, consumer->ring.slot);
        cubemmi_next_slot(&consumer->ring, global.stages);
        CUBEMMI_UNROLL
        for (int i = 0; i < stage.accumulators; i++)
            sums.f32[i] = cubemmi_fma_f32(stage_sums.f32[i], scales[i / stage.tile.sums * 2 + i / 2 % 2], sums.f32[i]);
    }
    cubemmi_pass_turn(consumer);
    if (cubemmi_scales_columns(rhs)) cubemmi_scale_columns(stage, &sums, rhs, work.col, arguments->rhs.rows);
    cubemmi_write_block(global, arguments, &sums, &work, consumer);
}
