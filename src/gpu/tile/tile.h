/* What every flavor but the warpgroup's offers the algorithms that take loaders. A fragment is just registers, so there
 * is nothing to allocate, and cubemmi_zero_sums serves them all. */
#pragma once

#include "gpu/tile/accumulator.h"
#include "gpu/tile/cmma.h"
#include "gpu/tile/matrix_core.h"
#include "gpu/tile/memory.h"
#include "gpu/tile/mma.h"
#include "gpu/tile/number.h"
#include "gpu/tile/plane_vec.h"
#include "gpu/tile/register.h"

/* With the stage's orientation a constant. */
CUBEMMI_DEVICE void cubemmi_load_oriented_tile(uint32_t *fragment, cubemmi_tile_config tile,
                                               cubemmi_stage_memory memory, cubemmi_shared stage, cubemmi_coord corner,
                                               bool is_lhs, cubemmi_shared scratch) {
    if (tile.cores) {
        cubemmi_core_load_tile(fragment, tile, memory, stage, corner);
    } else if (tile.flavor == CUBEMM_FLAVOR_MMA) {
        cubemmi_mma_load_tile(fragment, tile, memory, stage, corner);
    } else if (tile.flavor == CUBEMM_FLAVOR_CMMA) {
        const bool bounces = is_lhs && tile.lhs_flavor == CUBEMM_FLAVOR_BOUNCE;
        if (bounces) cubemmi_bounce_lhs(tile, memory, stage, corner, scratch);
        cubemmi_cmma_load_input(fragment, tile, memory, bounces ? scratch : cubemmi_address_at(memory, stage, corner),
                                bounces ? cubemmi_tile_inner_of(memory) : cubemmi_tile_stride(memory), is_lhs);
    } else {
        cubemmi_register_load_tile(fragment, tile, memory, stage, corner);
    }
}

CUBEMMI_DEVICE void cubemmi_load_tile(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                      cubemmi_shared stage, cubemmi_coord corner, bool is_lhs, cubemmi_shared scratch) {
    if (memory.k_major)
        cubemmi_load_oriented_tile(fragment, tile, cubemmi_in_layout(memory, true), stage, corner, is_lhs, scratch);
    else
        cubemmi_load_oriented_tile(fragment, tile, cubemmi_in_layout(memory, false), stage, corner, is_lhs, scratch);
}

/* Adds to the sums from `first`. */
CUBEMMI_DEVICE void cubemmi_multiply_tile(cubemmi_stage_config stage, cubemmi_accumulator *sums, int first,
                                          const uint32_t *lhs, const uint32_t *rhs) {
    const cubemmi_tile_config tile = stage.tile;
    if (tile.flavor == CUBEMM_FLAVOR_MMA)
        cubemmi_mma_multiply(tile, sums, first, lhs, rhs);
    else if (tile.flavor == CUBEMM_FLAVOR_CMMA)
        cubemmi_cmma_multiply_tile(tile, cubemmi_cmma_form_of(tile, stage.lhs.k_major, stage.rhs.k_major), sums, first,
                                   lhs, rhs);
    else
        cubemmi_register_multiply_tile(tile, sums, first, lhs, rhs);
}

/* Where a unit's sum lies in a row-major tile. */
CUBEMMI_DEVICE cubemmi_shared cubemmi_sum_address(cubemmi_tile_config tile, cubemmi_shared scratch, int index) {
    const cubemmi_position at = tile.cores ? cubemmi_core_position(tile, index) : cubemmi_mma_position(index);
    const int element = tile.flavor == CUBEMM_FLAVOR_MMA ? at.row * tile.size.n + at.col : index;
    return scratch + (uint32_t)(element * cubemmi_size_of(tile.accumulator));
}

/* A plane puts one tile's sums into its scratch, row-major. */
CUBEMMI_DEVICE void cubemmi_stash_tile(cubemmi_tile_config tile, cubemmi_accumulator *sums, cubemmi_shared scratch) {
    if (tile.flavor == CUBEMM_FLAVOR_CMMA) {
        cubemmi_cmma_move_tile(tile, sums, scratch, true);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < tile.sums; i++) {
        const cubemmi_number sum = cubemmi_get_sum(sums, tile.accumulator, i);
        uint32_t words[2] = {0, 0};
        cubemmi_pack(words, 0, tile.accumulator, tile.partial ? cubemmi_plane_vec_total(tile, sum) : sum);
        if (!tile.partial || cubemmi_lane() == 0)
            cubemmi_store_shared(cubemmi_sum_address(tile, scratch, i), words, cubemmi_size_of(tile.accumulator));
    }
}

/* The reverse. Where lanes hold partial sums, the first takes all. */
CUBEMMI_DEVICE void cubemmi_unstash_tile(cubemmi_tile_config tile, cubemmi_accumulator *sums, cubemmi_shared scratch) {
    if (tile.flavor == CUBEMM_FLAVOR_CMMA) {
        cubemmi_cmma_move_tile(tile, sums, scratch, false);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < tile.sums; i++) {
        uint32_t words[2] = {0, 0};
        if (!tile.partial || cubemmi_lane() == 0)
            cubemmi_load_shared(words, cubemmi_sum_address(tile, scratch, i), cubemmi_size_of(tile.accumulator));
        cubemmi_set_sum(sums, tile.accumulator, i, cubemmi_unpack(words, 0, tile.accumulator));
    }
}
