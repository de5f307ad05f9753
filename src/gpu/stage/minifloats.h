/* fp8 or fp4 on both sides. Tensor cores take the codes as they are, or decoded to f16, which holds them exactly. Both
 * inputs' scales multiply the sums of each tile, unless the tensor cores apply them. */
#pragma once

#include "gpu/stage/codes.h"

/* What a decoded code must be multiplied by. The table of scales makes up for it. */
CUBEMMI_DEVICE float cubemmi_decoded_unit(cubemmi_tile_config tile, cubemm_type type) {
    return tile.lhs != CUBEMM_F16 ? 1.0F : type == CUBEMM_E4M3 ? 256.0F : type == CUBEMM_E2M1 ? 16384.0F : 1.0F;
}

/* The fragment of `count` runs of 8 lines, from `first`, for instruction `k` of the stage. Decoded values are not in
 * the instruction's order, which does no harm as both inputs share theirs. */
CUBEMMI_DEVICE void cubemmi_load_minifloats(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                            cubemmi_shared lines, int first, int count, int k) {
    const int lane = cubemmi_lane();
    if (tile.lhs != CUBEMM_F16) {
        cubemmi_load_matrices(fragment, 2 * count,
                              lines + (uint32_t)((first + lane % (8 * count)) * cubemmi_line_pitch(memory) + 32 * k +
                                                 lane / (8 * count) % 2 * 16),
                              false);
        return;
    }
    CUBEMMI_UNROLL
    for (int run = 0; run < count; run++) {
        const int bytes = memory.type == CUBEMM_E2M1 ? 2 : 4;
        uint32_t word = 0;
        cubemmi_load_shared(
            &word,
            lines + (uint32_t)((first + 8 * run + lane / 4) * cubemmi_line_pitch(memory) + (4 * k + lane % 4) * bytes),
            bytes);
        CUBEMMI_UNROLL
        for (int i = 0; i < 2; i++)
            fragment[i * count + run] =
                memory.type == CUBEMM_E2M1   ? cubemmi_e2m1_as_f16s(cubemmi_permute(word, 0, 0x4140) >> 4 * i)
                : memory.type == CUBEMM_E4M3 ? cubemmi_e4m3_as_f16s(cubemmi_permute(word, 0, i ? 0x4341 : 0x4240))
                                             : cubemmi_permute(word, 0, i ? 0x3414 : 0x2404);
    }
}

/* A line's scales for tile `k` of the stage. */
CUBEMMI_DEVICE uint32_t cubemmi_load_entries(cubemmi_stage_config stage, cubemmi_shared memory, bool is_weights,
                                             int line, int k) {
    const int together = stage.tile.size.k / cubemmi_values_in_part(stage.tile);
    uint32_t word = 0;
    cubemmi_load_shared(&word,
                        cubemmi_lines_in(stage, memory, is_weights) +
                            cubemmi_entry_offset(stage.tile, is_weights ? stage.lhs : stage.rhs, line, k * together),
                        together * cubemmi_entry_bytes(stage.tile));
    return word;
}

/* Instruction `k` of the stage, for every tile. The first two lanes of four give a band's scales, and the first a
 * column's. */
CUBEMMI_DEVICE void cubemmi_multiply_minifloat_tiles(cubemmi_stage_config stage, cubemmi_code_stage place, int k,
                                                     cubemmi_accumulator *sums) {
    const cubemmi_tile_config tile = stage.tile;
    const int lane = cubemmi_lane();
    uint32_t weights[CUBEMMI_MAX_CODED_BANDS][4], scales[CUBEMMI_MAX_CODED_BANDS] = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int m = 0; m < stage.partition.m; m++) {
        const int band = place.origin.row + m * CUBEMMI_PLANE_ROWS;
        cubemmi_load_minifloats(weights[m], tile, stage.lhs, cubemmi_lines_in(stage, place.memory, true), band, 2, k);
        if (tile.core_scales)
            scales[m] = cubemmi_load_entries(stage, place.memory, true, band + lane / 4 + lane % 2 * 8, k);
    }
    CUBEMMI_UNROLL
    for (int n = 0; n < stage.partition.n; n++) {
        const int first = place.origin.col + 8 * n;
        const uint32_t scale =
            tile.core_scales ? cubemmi_load_entries(stage, place.memory, false, first + lane / 4, k) : 0;
        uint32_t activations[2];
        cubemmi_load_minifloats(activations, tile, stage.rhs, place.memory, first, 1, k);
        CUBEMMI_UNROLL
        for (int m = 0; m < stage.partition.m; m++) {
            float *const own = &sums->f32[(m * stage.partition.n + n) * 4];
            if (tile.core_scales)
                cubemmi_mma_scaled(own, weights[m], activations, tile.lhs, scales[m], scale, tile.core_scales);
            else if (tile.lhs == CUBEMM_F16)
                cubemmi_mma_f32(own, weights[m], activations, CUBEMM_F16);
            else
                cubemmi_mma_fp8(own, weights[m], activations, tile.rhs);
        }
    }
}

CUBEMMI_DEVICE void cubemmi_multiply_block_scaled(cubemmi_stage_config stage, cubemmi_code_stage place,
                                                  cubemmi_unpacker unpack, cubemmi_accumulator *sums) {
    (void)unpack;
    CUBEMMI_UNROLL
    for (int k = 0; k < stage.partition.k; k++) cubemmi_multiply_minifloat_tiles(stage, place, k, sums);
}

/* Like Hopper's, Ada's tensor cores keep only about 13 bits of a sum of fp8, so a tile is at most 128 deep. */
CUBEMMI_DEVICE void cubemmi_multiply_minifloats(cubemmi_stage_config stage, cubemmi_code_stage place,
                                                cubemmi_unpacker unpack, cubemmi_accumulator *sums) {
    const int instructions = stage.tile.size.k / (stage.tile.lhs == CUBEMM_F16 ? 16 : 32);
    (void)unpack;
    CUBEMMI_ROLLED
    for (int k = 0; k < stage.partition.k; k++) {
        cubemmi_accumulator products;
        float scales[CUBEMMI_MAX_LANE_LINES];
        cubemmi_zero_sums(&products, CUBEMM_F32, stage.accumulators);
        CUBEMMI_UNROLL
        for (int i = 0; i < instructions; i++)
            cubemmi_multiply_minifloat_tiles(stage, place, k * instructions + i, &products);
        CUBEMMI_UNROLL
        for (int line = 0; line < 2 * stage.partition.m; line++)
            scales[line] = cubemmi_f32_of_word(
                cubemmi_load_entries(stage, place.memory, true, cubemmi_own_line(stage.tile, place.origin, line), k));
        CUBEMMI_UNROLL
        for (int column = 0; column < cubemmi_lane_columns(stage); column++) {
            const float scale = cubemmi_f32_of_word(cubemmi_load_entries(
                stage, place.memory, false, cubemmi_own_column(stage.tile, place.origin, column), k));
            CUBEMMI_UNROLL
            for (int line = 0; line < 2 * stage.partition.m; line++) {
                const int index = cubemmi_sum_index(stage, line, column);
                sums->f32[index] =
                    cubemmi_fma_f32(products.f32[index], cubemmi_mul_f32(scales[line], scale), sums->f32[index]);
            }
        }
    }
}
