/* The global level: one output block, from the loop over K to the epilogue. */
#pragma once

#include "config/rules.h"
#include "gpu/config/blueprint.h"
#include "gpu/config/device.h"
#include "gpu/config/loader.h"
#include "gpu/config/memory.h"
#include "gpu/config/stage.h"
#include "gpu/config/tile.h"
#include "gpu/config/writer.h"

enum {
    CUBEMMI_MAX_STAGES = 30,
    CUBEMMI_MAX_DIRECT_VECTORS = 32,
    CUBEMMI_PRODUCERS = 2 /* planes that fill a persistent ring: one for each input */
};

typedef struct cubemmi_global_config {
    cubemm_algorithm algorithm;
    cubemmi_stage_config stage;
    int stages, stage_bytes, ring_bytes;
    cubemmi_loader_config lhs, rhs; /* if the algorithm takes loaders */
    int load_planes;                /* that only load */
    cubemmi_writer_config writer;
    cubemm_bounds bounds;
    cubemm_size granule; /* what the problem must be a multiple of, for those bounds */
    bool narrow_offsets;
    bool decodes;
    bool promotes;     /* each stage's sums of fp8, to f32 */
    uint32_t features; /* beyond the tile's */
} cubemmi_global_config;

/* Shared memory holds every stage of lhs, and then every stage of rhs. */
CUBEMMI_PURE cubemmi_global_config cubemmi_add_loaders(cubemmi_global_config global, cubemm_blueprint blueprint) {
    const cubemmi_stage_config stage = global.stage;
    const int plane_size = blueprint.plane_size;
    global.lhs = cubemmi_expand_loader(blueprint, blueprint.lhs_staging, stage.lhs);
    global.rhs = cubemmi_expand_loader(blueprint, blueprint.rhs_staging, stage.rhs);
    global.load_planes =
        cubemmi_count_load_planes(cubemmi_max_round_plane_count(global.lhs, stage.lhs, plane_size),
                                  cubemmi_max_round_plane_count(global.rhs, stage.rhs, plane_size), stage.planes);
    global.lhs = cubemmi_share_load(global.lhs, global.lhs.load_only ? global.load_planes : stage.planes, plane_size);
    global.rhs = cubemmi_share_load(global.rhs, global.rhs.load_only ? global.load_planes : stage.planes, plane_size);
    if (global.lhs.kind == CUBEMM_LOADER_ORDERED)
        global.stage.lhs.tile_group = cubemmi_max(stage.partition.m * stage.partitions.m / global.lhs.planes, 1);
    if (global.algorithm == CUBEMM_ALGORITHM_ORDERED) global.lhs.buffers = 1;
    global.rhs.start = (int)cubemmi_round_up((int64_t)global.lhs.buffers * stage.lhs.bytes,
                                             stage.rhs.swizzle ? CUBEMMI_SWIZZLE_PERIOD : 1);
    global.ring_bytes = global.rhs.start + global.rhs.buffers * stage.rhs.bytes;
    global.features = cubemmi_loader_features(global.lhs.kind) | cubemmi_loader_features(global.rhs.kind);
    if (global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED || global.features & CUBEMMI_FEATURE_TMA)
        global.features |= CUBEMMI_FEATURE_BARRIER;
    global.writer = cubemmi_expand_tile_writer(blueprint, stage.tile);
    return global;
}

/* A plane that stays must have all its outputs inside the problem. A naive unit needs no neighbour, and leaves alone.
 */
CUBEMMI_PURE cubemm_size cubemmi_granule_of(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    const cubemm_size any = {1, 1, 1}, unit = {1, 1, stage.block.k},
                      plane = {stage.block.m, stage.block.n / stage.planes, stage.block.k};
    if (blueprint.bounds == CUBEMM_BOUNDS_CHECKED) return any;
    if (blueprint.bounds == CUBEMM_BOUNDS_NONE) return stage.block;
    return blueprint.algorithm == CUBEMM_ALGORITHM_NAIVE ? unit : plane;
}

CUBEMMI_PURE cubemmi_global_config cubemmi_expand_global(cubemm_blueprint blueprint) {
    cubemmi_global_config global = CUBEMM_ZERO;
    global.algorithm = blueprint.algorithm;
    global.stage = cubemmi_expand_stage(blueprint);
    global.stages = blueprint.stages;
    global.bounds = blueprint.bounds;
    global.granule = cubemmi_granule_of(blueprint, global.stage);
    global.narrow_offsets = blueprint.narrow_offsets;
    global.decodes = cubemmi_decodes(blueprint.algorithm, blueprint.lhs_staging.loader);
    global.promotes = cubemmi_is_fp8(blueprint.lhs);
    global.stage_bytes = global.stage.lhs.bytes + global.stage.rhs.bytes;
    global.ring_bytes = global.stages * global.stage_bytes;
    if (cubemmi_is_staged(global.algorithm)) return cubemmi_add_loaders(global, blueprint);
    if (global.algorithm == CUBEMM_ALGORITHM_PERPENDICULAR)
        global.writer = cubemmi_expand_tile_writer(blueprint, global.stage.tile);
    if (cubemmi_is_pipelined(global.algorithm))
        global.writer = cubemmi_expand_strip_writer(blueprint, global.stage, global.ring_bytes);
    if (global.algorithm == CUBEMM_ALGORITHM_PERSISTENT) {
        /* Registers change hands between whole warpgroups, so it takes one to give the teams more. */
        const bool lends = global.stage.planes * blueprint.teams == 2 * CUBEMMI_WARPGROUP_PLANES &&
                           cubemmi_accumulator_registers(global.stage) > 64;
        global.load_planes = lends ? (int)CUBEMMI_WARPGROUP_PLANES : (int)CUBEMMI_PRODUCERS;
        global.features = CUBEMMI_FEATURE_WGMMA; /* for its multicast */
    }
    return global;
}

CUBEMMI_PURE bool cubemmi_can_feed(cubemm_algorithm algorithm, cubemmi_tile_config tile) {
    const bool registers = tile.flavor == CUBEMM_FLAVOR_REGISTER;
    switch (algorithm) {
    case CUBEMM_ALGORITHM_DIRECT: return tile.flavor == CUBEMM_FLAVOR_PLANE_VEC;
    case CUBEMM_ALGORITHM_PACKED: return false;
    case CUBEMM_ALGORITHM_MULTISTAGE: return registers || tile.flavor == CUBEMM_FLAVOR_MMA;
    case CUBEMM_ALGORITHM_PERSISTENT:
        return tile.flavor == CUBEMM_FLAVOR_WGMMA || (tile.flavor == CUBEMM_FLAVOR_MMA && tile.lhs == CUBEMM_F64);
    case CUBEMM_ALGORITHM_STREAMING: return tile.flavor == CUBEMM_FLAVOR_PLANE_VEC;
    case CUBEMM_ALGORITHM_NAIVE:
    case CUBEMM_ALGORITHM_PERPENDICULAR: return registers;
    default: return cubemmi_is_staged(algorithm) && tile.flavor != CUBEMM_FLAVOR_WGMMA;
    }
}

CUBEMMI_PURE bool cubemmi_can_have_stages(cubemm_algorithm algorithm, int stages) {
    if (algorithm == CUBEMM_ALGORITHM_DOUBLE || algorithm == CUBEMM_ALGORITHM_ORDERED) return stages == 2;
    if (algorithm == CUBEMM_ALGORITHM_SPECIALIZED || cubemmi_is_pipelined(algorithm))
        return stages >= 2 && stages <= CUBEMMI_MAX_STAGES;
    return stages == 1;
}

/* With no stage, every load is one whole vector. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_stageless(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    const cubemm_size tile = stage.tile.size, partition = stage.partition;
    const int vector = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(stage.lhs.type), lanes = stage.tile.plane_size;
    const bool direct = global.algorithm == CUBEMM_ALGORITHM_DIRECT, naive = global.algorithm == CUBEMM_ALGORITHM_NAIVE;
    const int depth = direct ? lanes * vector : naive ? vector : 1;
    CUBEMMI_REQUIRE(tile.m == 1 && tile.n == (direct || naive ? 1 : vector), TILE_SHAPE, tile.m, tile.n);
    CUBEMMI_REQUIRE(tile.k == depth, TILE_DEPTH, tile.k, depth);
    CUBEMMI_REQUIRE(stage.accumulators <= lanes, STAGE_ACCUMULATORS, stage.accumulators, lanes);
    CUBEMMI_REQUIRE(direct ? partition.k * partition.n <= CUBEMMI_MAX_DIRECT_VECTORS &&
                                 partition.m <= CUBEMMI_MAX_DIRECT_VECTORS
                           : partition.m * partition.n == 1 && partition.k == (naive ? 1 : lanes * vector),
                    GLOBAL_PARTITION, 0, 0);
    CUBEMMI_REQUIRE(naive || stage.partitions.m == 1, GLOBAL_PARTITION, 0, 0);
    return cubemmi_passes();
}

/* A unit holds a group of each of its rows of lhs. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_streaming(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    const int lanes = stage.tile.plane_size, words = stage.partition.m * CUBEMMI_GROUP, most = 4 * CUBEMMI_GROUP;
    CUBEMMI_REQUIRE(stage.lhs.type == CUBEMM_F32, TILE_TYPES, stage.lhs.type, stage.rhs.type);
    CUBEMMI_REQUIRE(global.bounds == CUBEMM_BOUNDS_CHECKED && !global.narrow_offsets, SETTING_UNUSED, global.algorithm,
                    0);
    CUBEMMI_REQUIRE(stage.tile.size.n == 1, TILE_SHAPE, stage.tile.size.m, stage.tile.size.n);
    CUBEMMI_REQUIRE(stage.tile.size.k == lanes * CUBEMMI_GROUP, TILE_DEPTH, stage.tile.size.k,
                    (int64_t)lanes * CUBEMMI_GROUP);
    CUBEMMI_REQUIRE(stage.accumulators <= lanes, STAGE_ACCUMULATORS, stage.accumulators, lanes);
    CUBEMMI_REQUIRE(words <= most, STAGE_FRAGMENTS, words, most);
    CUBEMMI_REQUIRE(stage.partition.k == 1 && stage.partitions.m == 1, GLOBAL_PARTITION, 0, 0);
    return cubemmi_passes();
}

CUBEMMI_PURE bool cubemmi_can_decode(cubemmi_global_config global) {
    const cubemmi_stage_memory lhs = global.stage.lhs, rhs = global.stage.rhs;
    return global.lhs.kind == global.rhs.kind && lhs.swizzle == rhs.swizzle && cubemmi_is_f32_or_half(lhs.type) &&
           (global.algorithm == CUBEMM_ALGORITHM_SIMPLE ||
            (global.algorithm == CUBEMM_ALGORITHM_DOUBLE && global.lhs.load_only && global.rhs.load_only));
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_pipelined(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    CUBEMMI_REQUIRE(stage.partition.k % 2 == 0, GLOBAL_FRAGMENTS, stage.partition.k, 0);
    CUBEMMI_VALIDATE(cubemmi_validate_strips(global.writer, stage.tile.flavor));
    CUBEMMI_VALIDATE(cubemmi_validate_pipelined_loader(global.algorithm, stage.lhs, stage.units));
    return cubemmi_validate_pipelined_loader(global.algorithm, stage.rhs, stage.units);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_loaders(cubemmi_global_config global) {
    const bool ordered = global.algorithm == CUBEMM_ALGORITHM_ORDERED;
    CUBEMMI_REQUIRE(global.bounds != CUBEMM_BOUNDS_TERMINATE, GLOBAL_BOUNDS, 0, 0);
    CUBEMMI_REQUIRE(global.algorithm != CUBEMM_ALGORITHM_SIMPLE || !global.load_planes, GLOBAL_LOAD_ONLY, 0, 0);
    CUBEMMI_REQUIRE(!ordered || !global.lhs.load_only, GLOBAL_LOAD_ONLY, 0, 0);
    CUBEMMI_REQUIRE(!ordered || (global.lhs.kind == CUBEMM_LOADER_ORDERED && global.stage.partitions.n == 1),
                    GLOBAL_ORDERED, global.stage.partitions.n, 0);
    CUBEMMI_REQUIRE(global.rhs.kind != CUBEMM_LOADER_ORDERED, LOADER_ORDERED, 0, 0);
    CUBEMMI_REQUIRE((!global.decodes && global.rhs.kind != CUBEMM_LOADER_DECODING) || cubemmi_can_decode(global),
                    LOADER_DECODING, 0, 0);
    CUBEMMI_VALIDATE(cubemmi_validate_loader(global.lhs, global.stage.lhs));
    return cubemmi_validate_loader(global.rhs, global.stage.rhs);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_features(uint32_t features, cubemmi_device device) {
    const uint32_t lacking = features & ~device.features;
    CUBEMMI_REQUIRE(!(lacking & CUBEMMI_FEATURE_TMA), TMA, 0, 0);
    CUBEMMI_REQUIRE(!(lacking & CUBEMMI_FEATURE_ASYNC_COPY), ASYNC_COPY, 0, 0);
    CUBEMMI_REQUIRE(!(lacking & CUBEMMI_FEATURE_BARRIER), BARRIER, 0, 0);
    CUBEMMI_REQUIRE(!lacking, FEATURE, features, device.features);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_global(cubemmi_global_config global, cubemmi_device device) {
    const cubemmi_tile_config tile = global.stage.tile;
    CUBEMMI_REQUIRE(cubemmi_can_feed(global.algorithm, tile) || tile.flavor < CUBEMM_FLAVOR_REGISTER ||
                        tile.flavor > CUBEMM_FLAVOR_INTERLEAVED,
                    GLOBAL_FLAVOR, global.algorithm, tile.flavor);
    CUBEMMI_VALIDATE(cubemmi_validate_stage(global.stage, global.algorithm, device));
    CUBEMMI_REQUIRE(cubemmi_can_have_stages(global.algorithm, global.stages), GLOBAL_STAGES, global.stages, 0);
    if (cubemmi_is_stageless(global.algorithm))
        CUBEMMI_VALIDATE(global.decodes ? cubemmi_validate_streaming(global) : cubemmi_validate_stageless(global));
    if (cubemmi_is_pipelined(global.algorithm)) CUBEMMI_VALIDATE(cubemmi_validate_pipelined(global));
    if (cubemmi_is_staged(global.algorithm)) CUBEMMI_VALIDATE(cubemmi_validate_loaders(global));
    return cubemmi_validate_features(global.features, device);
}
