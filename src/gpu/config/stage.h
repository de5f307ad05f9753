/* The stage level: the product of two staged blocks, partitioned over units, planes or warpgroups. */
#pragma once

#include "config/rules.h"
#include "gpu/config/blueprint.h"
#include "gpu/config/device.h"
#include "gpu/config/memory.h"
#include "gpu/config/tile.h"

enum {
    CUBEMMI_LANE_ROWS = 4, /* a plane's pipelined register tiles form a grid with this many rows */
    CUBEMMI_MAX_ACCUMULATOR_REGISTERS = 192,
    CUBEMMI_MAX_PIPELINED_WORDS = 32, /* of one input's fragments, as is the next */
    CUBEMMI_MAX_FRAGMENT_WORDS = 64
};

typedef struct cubemmi_stage_config {
    cubemmi_tile_config tile;
    cubemm_size partition;  /* in tiles */
    cubemm_size partitions; /* in the stage */
    cubemm_size block;      /* in elements */
    int units, planes;
    int accumulators;  /* values in each unit */
    int rhs_fragments; /* that a unit holds at once */
    cubemmi_stage_memory lhs, rhs;
} cubemmi_stage_config;

CUBEMMI_PURE cubemmi_stage_config cubemmi_expand_stage(cubemm_blueprint blueprint) {
    const cubemm_tiling tiling = blueprint.tiling;
    cubemmi_stage_config stage = CUBEMM_ZERO;
    stage.tile = cubemmi_expand_tile(blueprint);
    stage.partition = tiling.partition;
    stage.partitions = tiling.stage;
    stage.block = cubemmi_block_of(tiling);
    stage.units = stage.tile.units * tiling.stage.m * tiling.stage.n;
    stage.planes = cubemmi_max(stage.units / blueprint.plane_size, 1);
    stage.accumulators = stage.tile.sums * tiling.partition.m * tiling.partition.n;
    stage.rhs_fragments = stage.tile.pipelined ? tiling.partition.n : blueprint.double_partition ? 2 : 1;
    stage.lhs = cubemmi_expand_memory(blueprint, stage.tile, false);
    stage.rhs = cubemmi_expand_memory(blueprint, stage.tile, true);
    return stage;
}

/* Products that are scaled on their way have a second set of sums. A warpgroup's is for one tile at a time. */
CUBEMMI_PURE int cubemmi_accumulator_registers(cubemmi_stage_config stage) {
    const cubemmi_tile_config tile = stage.tile;
    const bool scales = tile.weights ? !tile.core_scales : cubemmi_is_fp8(tile.lhs);
    return (stage.accumulators + (!scales          ? 0
                                  : tile.warpgroup ? tile.sums
                                                   : stage.accumulators)) *
           cubemmi_size_of(tile.accumulator) / 4;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_fragments(cubemmi_stage_config stage) {
    const int words = cubemmi_max(stage.partition.m * cubemmi_fragment_words(stage.tile, stage.tile.size.m),
                                  stage.rhs_fragments * cubemmi_fragment_words(stage.tile, stage.tile.size.n));
    const int most = stage.tile.pipelined ? (int)CUBEMMI_MAX_PIPELINED_WORDS : (int)CUBEMMI_MAX_FRAGMENT_WORDS;
    CUBEMMI_REQUIRE(words <= most || stage.tile.warpgroup, STAGE_FRAGMENTS, words, most);
    CUBEMMI_REQUIRE(stage.rhs_fragments <= stage.partition.n, STAGE_DOUBLE_PARTITION, 0, 0);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_bands(cubemmi_stage_config stage) {
    const cubemmi_tile_config tile = stage.tile;
    const int row_bytes = stage.block.k * cubemmi_size_of(stage.lhs.type);
    if (tile.flavor == CUBEMM_FLAVOR_REGISTER)
        CUBEMMI_REQUIRE(stage.partitions.m % CUBEMMI_LANE_ROWS == 0 &&
                            stage.partitions.n * CUBEMMI_LANE_ROWS % tile.plane_size == 0,
                        STAGE_LANES, stage.partitions.m, stage.partitions.n);
    if (stage.lhs.swizzle)
        CUBEMMI_REQUIRE(row_bytes == CUBEMMI_SWIZZLE_BYTES ||
                            (row_bytes == 64 && tile.flavor == CUBEMM_FLAVOR_MMA && tile.lhs != CUBEMM_F64),
                        STAGE_ROW_BYTES, row_bytes, 0);
    CUBEMMI_REQUIRE(!tile.warpgroup || stage.block.n == tile.size.n, STAGE_WARPGROUP_TILES, stage.block.n / tile.size.n,
                    0);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_stage(cubemmi_stage_config stage, cubemmi_loading loads,
                                                    cubemmi_device device) {
    const cubemmi_tile_config tile = stage.tile;
    CUBEMMI_VALIDATE(cubemmi_validate_tile(tile, device));
    CUBEMMI_REQUIRE(stage.partitions.k == 1, STAGE_DEPTH, stage.partitions.k, 0);
    CUBEMMI_REQUIRE(stage.units % tile.plane_size == 0, STAGE_LANES, stage.partitions.m, stage.partitions.n);
    if (tile.pipelined) CUBEMMI_VALIDATE(cubemmi_validate_bands(stage));
    CUBEMMI_REQUIRE(cubemmi_accumulator_registers(stage) <= CUBEMMI_MAX_ACCUMULATOR_REGISTERS, STAGE_ACCUMULATORS,
                    cubemmi_accumulator_registers(stage), CUBEMMI_MAX_ACCUMULATOR_REGISTERS);
    if (loads == CUBEMMI_LOADS_CHOSEN) {
        CUBEMMI_VALIDATE(cubemmi_validate_memory(stage.lhs, tile, tile.lhs_flavor));
        CUBEMMI_VALIDATE(cubemmi_validate_memory(stage.rhs, tile, tile.rhs_flavor));
    }
    return cubemmi_is_stageless(loads) || tile.weights ? cubemmi_passes() : cubemmi_validate_fragments(stage);
}
