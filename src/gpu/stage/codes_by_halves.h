/* Weights by 16-bit activations. The codes become exact 16-bit floats in registers, the tensor cores sum the products
 * under one scale, and that scale multiplies the sum. */
#pragma once

#include "gpu/stage/codes.h"

/* Four tiles of each band, which cover a step. */
typedef struct cubemmi_step_fragments {
    uint32_t words[CUBEMMI_MAX_CODED_BANDS][CUBEMMI_STEP / 4];
} cubemmi_step_fragments;

/* Where a pair of one line's values goes. A line has 8 pairs in a step. */
CUBEMMI_DEVICE uint32_t *cubemmi_place_of_pair(cubemmi_step_fragments *fragments, int line, int pair) {
    return &fragments->words[line / 2][2 * pair + line % 2];
}

/* The products of `count` of a step's four tiles along K. */
CUBEMMI_DEVICE void cubemmi_multiply_halves(cubemmi_stage_config stage, cubemmi_code_stage place,
                                            cubemmi_accumulator *products, const cubemmi_step_fragments *fragments,
                                            int step, int first, int count, bool accumulates) {
    const cubemm_type type = stage.tile.lhs;
    const int panel = step * stage.rhs.extent * CUBEMMI_SWIZZLE_BYTES, together = cubemmi_min(count, 2);
    if (stage.tile.warpgroup) {
        cubemmi_wgmma_from_registers(products->f32, &fragments->words[0][4 * first], count, place.memory,
                                     panel + 32 * first, type, accumulates);
        return;
    }
    if (!accumulates) cubemmi_zero_sums(products, CUBEMM_F32, stage.accumulators);
    CUBEMMI_UNROLL
    for (int i = 0; i < count / together * stage.partition.n; i++) {
        const int k = first + i / stage.partition.n * together, n = i % stage.partition.n;
        const int byte = 32 * k + cubemmi_lane() / 8 % (2 * together) * CUBEMMI_VECTOR_BYTES;
        uint32_t activations[4];
        cubemmi_load_matrices(activations, 2 * together,
                              place.memory + (uint32_t)(panel + (place.origin.col + 8 * n) * CUBEMMI_SWIZZLE_BYTES) +
                                  cubemmi_swizzled(cubemmi_lane() % 8, byte, CUBEMMI_SWIZZLE_BYTES),
                              false);
        CUBEMMI_UNROLL
        for (int j = 0; j < together * stage.partition.m; j++) {
            const int m = j % stage.partition.m, half = j / stage.partition.m;
            cubemmi_mma_f32(&products->f32[(m * stage.partition.n + n) * 4], &fragments->words[m][4 * (k + half)],
                            &activations[2 * half], type);
        }
    }
}

CUBEMMI_DEVICE void cubemmi_add_scaled_line(cubemmi_stage_config stage, cubemmi_accumulator *sums,
                                            const cubemmi_accumulator *products, int line, float scale) {
    CUBEMMI_UNROLL
    for (int column = 0; column < cubemmi_lane_columns(stage); column++) {
        const int index = cubemmi_sum_index(stage, line, column);
        sums->f32[index] = cubemmi_fma_f32(products->f32[index], scale, sums->f32[index]);
    }
}

/* A tile that is deeper than a step carries its products on from the one before, unless this `starts` it. */
CUBEMMI_DEVICE void cubemmi_step_by_halves(cubemmi_stage_config stage, cubemmi_code_stage place,
                                           const cubemmi_step_codes *codes, int step, bool starts,
                                           cubemmi_accumulator *products, cubemmi_accumulator *sums) {
    const int tiles = cubemmi_min(stage.tile.size.k, CUBEMMI_STEP) / CUBEMMI_HALF_GROUP, count = 2 * stage.partition.m;
    cubemmi_step_fragments fragments;
    CUBEMMI_UNROLL
    for (int i = 0; i < 8 * count; i++) {
        const cubemmi_codes group = codes->of[i / 4 % 2][i / 8];
        *cubemmi_place_of_pair(&fragments, i / 8, i % 8) = cubemmi_pair_of_bytes(
            group.words[i / 2 % 2], i % 2 ? 0x4342 : 0x4140, group.bias, stage.lhs.type, stage.tile.lhs);
    }
    CUBEMMI_UNROLL
    for (int first = 0; first < 4; first += tiles) {
        const cubemmi_codes *const group = codes->of[first / 2];
        cubemmi_multiply_halves(stage, place, products, &fragments, step, first, tiles, !starts);
        CUBEMMI_UNROLL
        for (int line = 0; line < (starts && stage.tile.size.k > CUBEMMI_STEP ? 0 : count); line++)
            cubemmi_add_scaled_line(stage, sums, products, line,
                                    group[line].scale * (float)group[line].factors[first % 2]);
    }
}

/* Some bits of a group's factor, twice over. */
CUBEMMI_DEVICE uint32_t cubemmi_pair_of_factors(cubemmi_tile_config tile, cubemmi_code_line line, int group,
                                                bool of_depths, uint32_t bits) {
    return cubemmi_pair_of_bytes(cubemmi_factors_in_head(line, group >= 4, of_depths) & CUBEMMI_FOUR_TIMES(bits),
                                 0x4040 + 0x101 * (uint32_t)(group % 4), 0, tile.weights, tile.lhs);
}

/* The offsets are a second matrix of weights, the depths, with one scale for the whole stage. Multiplying by that costs
 * less than adding an offset to every sum for every group. */
CUBEMMI_DEVICE void cubemmi_subtract_depths(cubemmi_stage_config stage, cubemmi_code_stage place,
                                            const cubemmi_code_line *lines, cubemmi_accumulator *sums) {
    cubemmi_accumulator products = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int step = 0; step < stage.block.k / CUBEMMI_STEP; step++) {
        cubemmi_step_fragments fragments;
        CUBEMMI_UNROLL
        for (int i = 0; i < 4 * stage.partition.m; i++) {
            const uint32_t depths = cubemmi_pair_of_factors(stage.tile, lines[i / 2], 2 * step + i % 2, true, 63);
            CUBEMMI_UNROLL
            for (int j = 0; j < 4; j++) *cubemmi_place_of_pair(&fragments, i / 2, i % 2 * 4 + j) = depths;
        }
        cubemmi_multiply_halves(stage, place, &products, &fragments, step, 0, 4, step > 0);
    }
    CUBEMMI_UNROLL
    for (int line = 0; line < 2 * stage.partition.m; line++)
        cubemmi_add_scaled_line(stage, sums, &products, line, -lines[line].depth_unit);
}

CUBEMMI_DEVICE void cubemmi_multiply_by_halves(cubemmi_stage_config stage, cubemmi_code_stage place,
                                               cubemmi_unpacker unpack, cubemmi_accumulator *sums) {
    const int together = cubemmi_steps_together(stage), in_tile = cubemmi_max(stage.tile.size.k / CUBEMMI_STEP, 1);
    cubemmi_code_line lines[CUBEMMI_MAX_LANE_LINES];
    cubemmi_step_codes codes[2];
    cubemmi_accumulator products = CUBEMM_ZERO;
    cubemmi_open_lines(lines, stage, place, true);
    CUBEMMI_ROLLED
    for (int step = 0; step < stage.block.k / CUBEMMI_STEP; step += together) {
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++)
            cubemmi_step_by_halves(stage, place, cubemmi_unpack_step(codes, stage, lines, unpack, step, i), step + i,
                                   i % in_tile == 0, &products, sums);
    }
    if (cubemmi_has_offsets(stage.lhs.type)) cubemmi_subtract_depths(stage, place, lines, sums);
}

/* A warpgroup has too many sums to scale them for each group. So where a group's scale is a small factor times the
 * block's unit, the factor multiplies the codes, exactly: whole in f16, and three bits at a time in bf16. */
CUBEMMI_DEVICE void cubemmi_multiply_with_factors(cubemmi_stage_config stage, cubemmi_code_stage place,
                                                  cubemmi_unpacker unpack, cubemmi_accumulator *sums) {
    const cubemm_type type = stage.tile.lhs;
    cubemmi_code_line lines[2];
    cubemmi_step_codes codes[2];
    cubemmi_accumulator products = CUBEMM_ZERO;
    cubemmi_open_lines(lines, stage, place, true);
    CUBEMMI_UNROLL
    for (int step = 0; step < stage.block.k / CUBEMMI_STEP; step++) {
        const cubemmi_step_codes *const own = cubemmi_unpack_step(codes, stage, lines, unpack, 0, step);
        CUBEMMI_UNROLL
        for (int piece = 0; piece < (type == CUBEMM_F16 ? 1 : 2); piece++) {
            const uint32_t bits = type == CUBEMM_F16 ? 63 : 7U << 3 * piece;
            cubemmi_step_fragments fragments;
            CUBEMMI_UNROLL
            for (int i = 0; i < 4; i++) {
                const uint32_t factors =
                    cubemmi_pair_of_factors(stage.tile, lines[i / 2], 2 * step + i % 2, false, bits);
                const uint32_t bases = cubemmi_fma_pairs(factors, cubemmi_negated_bases(type), 0, type);
                CUBEMMI_UNROLL
                for (int j = 0; j < 4; j++)
                    *cubemmi_place_of_pair(&fragments, i / 2, i % 2 * 4 + j) =
                        cubemmi_fma_pairs(cubemmi_permute(own->of[i % 2][i / 2].words[j / 2], cubemmi_base_of(type),
                                                          j % 2 ? 0x4342 : 0x4140),
                                          factors, bases, type);
            }
            cubemmi_multiply_halves(stage, place, &products, &fragments, step, 0, 4, step + piece > 0);
        }
    }
    CUBEMMI_UNROLL
    for (int line = 0; line < 2; line++) cubemmi_add_scaled_line(stage, sums, &products, line, lines[line].unit);
    cubemmi_subtract_depths(stage, place, lines, sums);
}
