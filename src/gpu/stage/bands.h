/* The stage level of the pipelined algorithms: each plane or warpgroup multiplies its own partition of a stage, tile by
 * tile. */
#pragma once

#include "gpu/config/global.h"
#include "gpu/tile/mma.h"
#include "gpu/tile/register.h"

/* A partition's inputs for one tile along K. */
typedef struct cubemmi_fragments {
    uint32_t lhs[CUBEMMI_MAX_PIPELINED_WORDS], rhs[CUBEMMI_MAX_PIPELINED_WORDS];
} cubemmi_fragments;

/* Rows from one of a plane's bands to its next: a warpgroup's four planes take turns. */
CUBEMMI_DEVICE int cubemmi_band_stride(cubemmi_tile_config tile) {
    return tile.warpgroup ? tile.size.m : CUBEMMI_PLANE_ROWS;
}

/* Where in the block the first band of the team's given plane starts. */
CUBEMMI_DEVICE cubemmi_position cubemmi_plane_origin(cubemmi_global_config global, int plane) {
    const uint32_t group = (uint32_t)cubemmi_band_stride(global.stage.tile) / CUBEMMI_PLANE_ROWS;
    const uint32_t across = (uint32_t)(global.stage.block.n / global.writer.plane_cols),
                   partition = (uint32_t)plane / group;
    const cubemmi_position origin = {
        (int)(partition / across * group * (uint32_t)global.stage.partition.m + (uint32_t)plane % group) *
            CUBEMMI_PLANE_ROWS,
        (int)(partition % across) * global.writer.plane_cols};
    return origin;
}

CUBEMMI_DEVICE cubemmi_position cubemmi_sum_position(cubemmi_tile_config tile, int index) {
    return tile.flavor == CUBEMM_FLAVOR_REGISTER ? cubemmi_register_position(tile, index) : cubemmi_mma_position(index);
}

/* A finished sum, for a vector store. That would tie a register tile's sums to the register banks of the vector-loaded
 * rhs, and most multiply-adds would stall; adding zero leaves the compiler free to place them. */
CUBEMMI_DEVICE cubemmi_number cubemmi_take_sum(cubemmi_tile_config tile, const cubemmi_accumulator *sums, int index) {
    const cubemmi_number zero = CUBEMM_ZERO;
    cubemmi_number sum = cubemmi_get_sum(sums, tile.accumulator, index);
    if (tile.tensor_cores && tile.accumulator == CUBEMM_F32) sum.f32 = cubemmi_copy_f32(sum.f32);
    return tile.flavor == CUBEMM_FLAVOR_REGISTER ? cubemmi_add(tile.accumulator, sum, zero) : sum;
}

CUBEMMI_DEVICE void cubemmi_load_fragments(cubemmi_fragments *fragments, cubemmi_stage_config stage, cubemmi_shared lhs,
                                           cubemmi_position origin, int k) {
    const cubemmi_tile_config tile = stage.tile;
    const cubemmi_shared rhs = lhs + (uint32_t)stage.lhs.bytes;
    CUBEMMI_UNROLL
    for (int m = 0; m < stage.partition.m; m++) {
        uint32_t *const fragment = &fragments->lhs[m * cubemmi_fragment_words(tile, tile.size.m)];
        const int row = origin.row + m * CUBEMMI_PLANE_ROWS;
        if (tile.flavor == CUBEMM_FLAVOR_REGISTER)
            cubemmi_register_load(fragment, stage.lhs, lhs, row + cubemmi_register_position(tile, 0).row, tile.size.m,
                                  k);
        else
            cubemmi_mma_load(fragment, tile, stage.lhs, lhs, row, k, true);
    }
    CUBEMMI_UNROLL
    for (int n = 0; n < stage.partition.n; n++) {
        uint32_t *const fragment = &fragments->rhs[n * cubemmi_fragment_words(tile, tile.size.n)];
        if (tile.flavor == CUBEMM_FLAVOR_REGISTER)
            cubemmi_register_load(fragment, stage.rhs, rhs,
                                  origin.col + cubemmi_register_position(tile, n * tile.size.m * tile.size.n).col,
                                  tile.size.n, k);
        else if (n % 2 == 0)
            cubemmi_mma_load(fragment, tile, stage.rhs, rhs, origin.col + n * tile.size.n, k, false);
    }
}

CUBEMMI_DEVICE void cubemmi_multiply_fragments(cubemmi_accumulator *sums, cubemmi_stage_config stage,
                                               const cubemmi_fragments *fragments) {
    const cubemmi_tile_config tile = stage.tile;
    CUBEMMI_UNROLL
    for (int m = 0; m < stage.partition.m; m++) {
        CUBEMMI_UNROLL
        for (int across = 0; across < stage.partition.n; across++) {
            /* Back and forth, so that each product shares a fragment with the one before. */
            const int n = m % 2 ? stage.partition.n - 1 - across : across;
            const int first = (m * stage.partition.n + n) * tile.sums;
            const uint32_t *const lhs = &fragments->lhs[m * cubemmi_fragment_words(tile, tile.size.m)];
            const uint32_t *const rhs = &fragments->rhs[n * cubemmi_fragment_words(tile, tile.size.n)];
            if (tile.flavor == CUBEMM_FLAVOR_REGISTER)
                cubemmi_register_multiply(tile, sums, first, lhs, rhs, across % 2);
            else
                cubemmi_mma_multiply(tile, sums, first, lhs, rhs);
        }
    }
}

/* A loop over K is compiled once for each pair of layouts that its stage can take, and chosen once per block. */
CUBEMMI_DEVICE cubemmi_global_config cubemmi_with_layouts(cubemmi_global_config global, bool lhs_k_major,
                                                          bool rhs_k_major) {
    global.stage.lhs = cubemmi_in_layout(global.stage.lhs, lhs_k_major);
    global.stage.rhs = cubemmi_in_layout(global.stage.rhs, rhs_k_major);
    return global;
}

/* Calls function(global, ...) in the copy that suits the inputs. */
#define CUBEMMI_IN_LAYOUTS(arguments, function, global, ...)                                        \
    do {                                                                                            \
        const bool lhs_transposed = (global).stage.lhs.follows_global && !(arguments)->lhs.k_major; \
        const bool rhs_transposed = (global).stage.rhs.follows_global && !(arguments)->rhs.k_major; \
        if (lhs_transposed && rhs_transposed)                                                       \
            function(cubemmi_with_layouts(global, false, false), __VA_ARGS__);                      \
        else if (lhs_transposed)                                                                    \
            function(cubemmi_with_layouts(global, false, true), __VA_ARGS__);                       \
        else if (rhs_transposed)                                                                    \
            function(cubemmi_with_layouts(global, true, false), __VA_ARGS__);                       \
        else                                                                                        \
            function(global, __VA_ARGS__);                                                          \
    } while (0)
