/* What every back end does with a blueprint. */
#pragma once

#include "config/rules.h"

/* Ends the initialiser of a blueprint, after its instruction set. */
#define CUBEMMI_NO_STAGING \
    { CUBEMM_LOADER_CYCLIC, CUBEMM_ORIENTATION_AS_INPUT, CUBEMM_ORDER_ROW_MAJOR, 0, 0, 0, false, (cubemm_flavor)0 }
#define CUBEMMI_NO_SETTINGS                                                                                      \
    CUBEMMI_NO_STAGING, CUBEMMI_NO_STAGING, (cubemm_flavor)0, CUBEMM_BOUNDS_CHECKED, false, false, false, false, \
        false, false, CUBEMM_NO_TYPE

CUBEMMI_PURE cubemm_size cubemmi_block_of(cubemm_tiling tiling) {
    const cubemm_size block = {tiling.tile.m * tiling.partition.m * tiling.stage.m,
                               tiling.tile.n * tiling.partition.n * tiling.stage.n,
                               tiling.tile.k * tiling.partition.k * tiling.stage.k};
    return block;
}

/* Its bit among a CPU's features. The portable one needs none. */
CUBEMMI_PURE uint32_t cubemmi_feature_of(cubemm_instruction_set instruction_set) {
    return instruction_set ? (uint32_t)1 << (15 + instruction_set) : 0;
}
