/* Weights by activations that were quantised to bytes. The products under one pair of scales are summed as integers, on
 * tensor cores or by a lane's own dot products. */
#pragma once

#include "gpu/stage/codes.h"

/* 1.5 * 2^23. An integer sum that starts from its bits is also a float, greater by that much, and needs no conversion.
 */
#define CUBEMMI_INTEGER_BASE 12582912.0F

/* Two columns' share of a step. */
typedef struct cubemmi_quantized_columns {
    uint32_t codes[2][4]; /* tensor cores have one fragment for both */
    float tails[2][4];    /* each group's scale; then its sum if the weights have offsets, or else -base * scale */
} cubemmi_quantized_columns;

CUBEMMI_DEVICE void cubemmi_load_columns(cubemmi_quantized_columns *columns, cubemmi_stage_config stage,
                                         cubemmi_code_stage place, int step, int n) {
    const cubemmi_shared start = place.memory + (uint32_t)(step * CUBEMMI_QUANTIZED_STEP_BYTES);
    const int lane = cubemmi_lane(), pitch = cubemmi_line_pitch(stage.rhs);
    if (stage.tile.tensor_cores)
        cubemmi_load_matrices(columns->codes[0], 4,
                              start + (uint32_t)((place.origin.col + 8 * n + lane % 8) * pitch + lane / 8 * 16), false);
    CUBEMMI_UNROLL
    for (int i = 0; i < 2; i++) {
        const cubemmi_shared own = start + (uint32_t)(cubemmi_own_column(stage.tile, place.origin, 2 * n + i) * pitch);
        cubemmi_load_floats(columns->tails[i], own + CUBEMMI_STEP);
        CUBEMMI_UNROLL
        for (int j = 0; j < (stage.tile.tensor_cores ? 0 : 4); j++)
            cubemmi_load_shared(&columns->codes[i][j], own + (uint32_t)(16 * j + lane % 4 * 4), 4);
    }
}

/* Of one group of two lines, or of only one half. */
CUBEMMI_DEVICE void cubemmi_multiply_bytes(cubemmi_tile_config tile, uint32_t *products, uint32_t start,
                                           const cubemmi_codes *lines, const cubemmi_quantized_columns *columns,
                                           int group, int halves) {
    uint32_t weights[4];
    CUBEMMI_UNROLL
    for (int i = 0; i < 4; i++) {
        weights[i] =
            halves >> i / 2 & 1 ? cubemmi_signed_bytes(lines[i % 2].words[i / 2], lines[i % 2].bias, tile.weights) : 0;
        products[i] = start;
    }
    if (tile.tensor_cores) cubemmi_mma_i32(products, weights, &columns->codes[0][2 * group], CUBEMM_I8, CUBEMM_I8);
    CUBEMMI_UNROLL
    for (int i = 0; i < (tile.tensor_cores ? 0 : 8); i++)
        if (halves >> i / 4 & 1)
            products[i % 4] =
                cubemmi_dot_bytes(weights[i / 2], columns->codes[i % 2][2 * group + i / 4], products[i % 4]);
}

/* For one tile and one group. A column's scale has so few bits that its product with the base is exact. Halves with
 * factors of their own have sums too large for the base. */
CUBEMMI_DEVICE void cubemmi_add_byte_products(cubemmi_tile_config tile, float *sums, const cubemmi_codes *lines,
                                              const float *offsets, const cubemmi_quantized_columns *columns,
                                              int group) {
    const bool by_halves = tile.size.k < CUBEMMI_GROUP, has_offsets = cubemmi_has_offsets(tile.weights);
    uint32_t products[2][4] = CUBEMM_ZERO;
    if (by_halves) cubemmi_multiply_bytes(tile, products[0], 0, lines, columns, group, 1);
    cubemmi_multiply_bytes(tile, products[1], by_halves ? 0 : cubemmi_word_of_f32(CUBEMMI_INTEGER_BASE), lines, columns,
                           group, by_halves ? 2 : 3);
    CUBEMMI_UNROLL
    for (int i = 0; i < 4; i++) {
        const cubemmi_codes *const line = &lines[i / 2];
        const float scale = columns->tails[i % 2][2 * group], other = columns->tails[i % 2][2 * group + 1];
        const float term =
            by_halves
                ? cubemmi_mul_f32(
                      (float)((int)products[0][i] * line->factors[0] + (int)products[1][i] * line->factors[1]), scale)
                : cubemmi_fma_word(products[1][i], scale,
                                   has_offsets ? cubemmi_mul_f32(scale, -CUBEMMI_INTEGER_BASE) : other);
        sums[i] = cubemmi_fma_f32(term, line->scale, sums[i]);
        if (has_offsets) sums[i] = cubemmi_fma_f32(other, offsets[i / 2], sums[i]);
    }
}

CUBEMMI_DEVICE void cubemmi_step_by_bytes(cubemmi_stage_config stage, cubemmi_code_stage place,
                                          const cubemmi_code_line *lines, const cubemmi_step_codes *codes, int step,
                                          cubemmi_accumulator *sums) {
    const float share = stage.tile.tensor_cores ? 1 : 0.25F; /* of the offsets, since four lanes' sums are added up */
    float offsets[2][CUBEMMI_MAX_LANE_LINES] = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < (cubemmi_has_offsets(stage.lhs.type) ? 4 * stage.partition.m : 0); i++)
        offsets[i % 2][i / 2] =
            -share * lines[i / 2].depth_unit * (float)cubemmi_factor_in_head(lines[i / 2], 2 * step + i % 2, true);
    CUBEMMI_UNROLL
    for (int n = 0; n < stage.partition.n; n++) {
        cubemmi_quantized_columns columns;
        cubemmi_load_columns(&columns, stage, place, step, n);
        CUBEMMI_UNROLL
        for (int i = 0; i < 2 * stage.partition.m; i++) {
            const int m = i % stage.partition.m, group = i / stage.partition.m;
            cubemmi_add_byte_products(stage.tile, &sums->f32[(m * stage.partition.n + n) * 4], &codes->of[group][2 * m],
                                      &offsets[group][2 * m], &columns, group);
        }
    }
}

CUBEMMI_DEVICE void cubemmi_multiply_by_bytes(cubemmi_stage_config stage, cubemmi_code_stage place,
                                              cubemmi_unpacker unpack, cubemmi_accumulator *sums) {
    const int together = cubemmi_steps_together(stage);
    cubemmi_code_line lines[CUBEMMI_MAX_LANE_LINES];
    cubemmi_step_codes codes[2];
    cubemmi_open_lines(lines, stage, place, false);
    CUBEMMI_ROLLED
    for (int step = 0; step < stage.block.k / CUBEMMI_STEP; step += together) {
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++)
            cubemmi_step_by_bytes(stage, place, lines, cubemmi_unpack_step(codes, stage, lines, unpack, step, i),
                                  step + i, sums);
    }
}
