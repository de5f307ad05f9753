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
    CUBEMMI_MAX_DIRECT_VECTORS = 32,
    CUBEMMI_MAX_STAGED_SCALES = 8,  /* of one input, that a unit brings to a stage */
    CUBEMMI_MAX_UNEVEN_ROUNDS = 12, /* in which a team copies lines of codes */
    CUBEMMI_MAX_PROMOTED_LINES = 8, /* of either input, that a lane holds scales of fp8 for */
    CUBEMMI_MAX_CODED_BANDS = 4,
    CUBEMMI_MAX_CODED_DEPTH = 1 << 28, /* so that the bytes of a line fit an int */
    CUBEMMI_PRODUCERS = 2              /* planes that fill a persistent ring: one for each input */
};

typedef struct cubemmi_global_config {
    cubemm_algorithm algorithm;
    cubemmi_loading loads;
    bool takes_mapping;
    bool persistent; /* launch only the cubes that can be resident, and let each take many blocks */
    cubemmi_stage_config stage;
    int stages, stage_bytes, ring_bytes;
    cubemmi_loader_config lhs, rhs; /* if they are chosen */
    int load_planes;                /* that only load */
    cubemmi_writer_config writer;
    cubemm_bounds bounds;
    cubemm_size granule; /* what the problem must be a multiple of, for those bounds */
    bool narrow_offsets;
    bool decodes;      /* it takes inputs of any decodable type, and multiplies in the blueprint's */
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
    global.lhs = cubemmi_share_load(global.lhs, global.load_planes, stage.planes, plane_size);
    global.rhs = cubemmi_share_load(global.rhs, global.load_planes, stage.planes, plane_size);
    if (global.lhs.kind == CUBEMM_LOADER_ORDERED)
        global.stage.lhs.tile_group = cubemmi_max(stage.partition.m * stage.partitions.m / global.lhs.planes, 1);
    if (global.algorithm == CUBEMM_ALGORITHM_ORDERED) global.lhs.buffers = 1;
    global.rhs.start = (int)cubemmi_round_up((int64_t)global.lhs.buffers * stage.lhs.bytes,
                                             stage.rhs.swizzle ? CUBEMMI_SWIZZLE_PERIOD : 1);
    global.ring_bytes = global.rhs.start + global.rhs.buffers * stage.rhs.bytes;
    global.features = cubemmi_loader_features(global.lhs.kind) | cubemmi_loader_features(global.rhs.kind);
    if (global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED || global.features & CUBEMMI_FEATURE_TMA)
        global.features |= CUBEMMI_FEATURE_BARRIER;
    return global;
}

/* A plane that stays must have all its outputs inside the problem. A naive unit can leave alone. */
CUBEMMI_PURE cubemm_size cubemmi_granule_of(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    const cubemm_size any = {1, 1, 1}, unit = {1, 1, stage.block.k},
                      plane = {stage.block.m, stage.block.n / stage.planes, stage.block.k};
    if (blueprint.bounds == CUBEMM_BOUNDS_CHECKED) return any;
    if (blueprint.bounds == CUBEMM_BOUNDS_NONE) return stage.block;
    return blueprint.algorithm == CUBEMM_ALGORITHM_NAIVE ? unit : plane;
}

CUBEMMI_PURE cubemmi_global_config cubemmi_expand_global(cubemm_blueprint blueprint) {
    const cubemmi_algorithm_row algorithm = cubemmi_find_algorithm(blueprint.algorithm);
    cubemmi_global_config global = CUBEMM_ZERO;
    global.algorithm = blueprint.algorithm;
    global.loads = algorithm.loads;
    global.takes_mapping = algorithm.cubes == CUBEMMI_MAPPED;
    global.persistent = algorithm.cubes == CUBEMMI_STAYING;
    global.stage = cubemmi_expand_stage(blueprint);
    global.stages = blueprint.stages;
    global.bounds = blueprint.bounds;
    global.granule = cubemmi_granule_of(blueprint, global.stage);
    global.narrow_offsets = blueprint.narrow_offsets;
    global.decodes = global.loads == CUBEMMI_LOADS_GROUPS || global.loads == CUBEMMI_LOADS_CODES ||
                     blueprint.lhs_staging.loader == CUBEMM_LOADER_DECODING;
    global.promotes = cubemmi_is_fp8(blueprint.lhs) && !global.decodes;
    global.stage_bytes = global.stage.lhs.bytes + global.stage.rhs.bytes;
    global.ring_bytes = global.stages * global.stage_bytes;
#define CUBEMMI_EXPAND_IF(word, expand, ...) \
    if (algorithm.writer == CUBEMMI_WRITER_##word) global.writer = expand(blueprint, global.stage);
    CUBEMMI_WRITERS(CUBEMMI_EXPAND_IF)
    if (global.loads == CUBEMMI_LOADS_CHOSEN) return cubemmi_add_loaders(global, blueprint);
    if (global.loads == CUBEMMI_LOADS_TMA) {
        /* Registers change hands between whole warpgroups, so it takes one to give the teams more. */
        const bool lends = global.stage.planes * blueprint.teams == 2 * CUBEMMI_WARPGROUP_PLANES &&
                           cubemmi_accumulator_registers(global.stage) > 64;
        global.load_planes = lends ? (int)CUBEMMI_WARPGROUP_PLANES : (int)CUBEMMI_PRODUCERS;
        global.features = CUBEMMI_FEATURE_WGMMA; /* for its multicast */
    }
    return global;
}

/* Whether a decoding loader can leave each line's unit to its sums. Those must start from zero, and their places in a
 * tile be known. */
CUBEMMI_PURE bool cubemmi_has_line_units(cubemmi_global_config global) {
    return global.stage.lhs.global_type == CUBEMM_F16 && global.stage.tile.flavor == CUBEMM_FLAVOR_MMA &&
           !global.writer.preloads;
}

/* With no stage, every load is one whole vector or group, and that decides the tile. */
CUBEMMI_PURE cubemm_size cubemmi_stageless_tile(cubemm_algorithm algorithm, cubemmi_tile_config tile) {
    const int each = cubemmi_find_algorithm(algorithm).loads == CUBEMMI_LOADS_GROUPS ? (int)CUBEMMI_GROUP : tile.vector;
    const cubemm_size dot = {1, 1, tile.units * each}, line = {1, each, 1};
    return algorithm == CUBEMM_ALGORITHM_PERPENDICULAR ? line : dot;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_stageless(cubemmi_global_config global, bool has_partition) {
    const cubemmi_stage_config stage = global.stage;
    const cubemm_size tile = stage.tile.size, wanted = cubemmi_stageless_tile(global.algorithm, stage.tile);
    const int lanes = stage.tile.plane_size;
    CUBEMMI_REQUIRE(tile.m == wanted.m && tile.n == wanted.n, TILE_SHAPE, tile.m, tile.n);
    CUBEMMI_REQUIRE(tile.k == wanted.k, TILE_DEPTH, tile.k, wanted.k);
    CUBEMMI_REQUIRE(stage.accumulators <= lanes, STAGE_ACCUMULATORS, stage.accumulators, lanes);
    CUBEMMI_REQUIRE(has_partition, GLOBAL_PARTITION, 0, 0);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_direct(cubemmi_global_config global) {
    const cubemm_size partition = global.stage.partition;
    const int vectors = cubemmi_max(partition.m, partition.k * partition.n);
    return cubemmi_validate_stageless(global, vectors <= CUBEMMI_MAX_DIRECT_VECTORS && global.stage.partitions.m == 1);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_naive(cubemmi_global_config global) {
    const cubemm_size partition = global.stage.partition;
    return cubemmi_validate_stageless(global, partition.m * partition.n * partition.k == 1);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_perpendicular(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    return cubemmi_validate_stageless(global, stage.partition.m * stage.partition.n * stage.partitions.m == 1 &&
                                                  stage.partition.k == stage.tile.plane_size * stage.tile.vector);
}

/* A unit holds a group of each of its rows of lhs. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_streaming(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    const int words = stage.partition.m * CUBEMMI_GROUP, most = 4 * CUBEMMI_GROUP;
    CUBEMMI_REQUIRE(stage.lhs.type == CUBEMM_F32, TILE_TYPES, stage.lhs.type, stage.rhs.type);
    CUBEMMI_REQUIRE(!global.bounds && !global.narrow_offsets, SETTING_UNUSED, global.algorithm, 0);
    CUBEMMI_REQUIRE(words <= most, STAGE_FRAGMENTS, words, most);
    return cubemmi_validate_stageless(global, stage.partition.k == 1 && stage.partitions.m == 1);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_pipelined(cubemmi_global_config global) {
    const int cols = global.writer.plane_cols;
    CUBEMMI_REQUIRE(global.stage.partition.k % 2 == 0, GLOBAL_FRAGMENTS, global.stage.partition.k, 0);
    CUBEMMI_REQUIRE((cols == 8 && global.stage.tile.warpgroup) || cols == 16 || cols % CUBEMMI_STRIP_COLS == 0,
                    GLOBAL_STRIP, cols, CUBEMMI_STRIP_COLS);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_multistage(cubemmi_global_config global) {
    CUBEMMI_VALIDATE(cubemmi_validate_pipelined(global));
    CUBEMMI_VALIDATE(cubemmi_validate_copies(global.stage.lhs, global.stage.units));
    return cubemmi_validate_copies(global.stage.rhs, global.stage.units);
}

CUBEMMI_PURE bool cubemmi_has_few_columns(cubemmi_stage_config stage) {
    return stage.tile.sums / 2 <= CUBEMMI_MAX_PROMOTED_LINES;
}

/* Planes get only the type that no warpgroup multiplies. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_persistent(cubemmi_global_config global) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int rows = cubemmi_max(global.stage.block.m, global.stage.block.n);
    CUBEMMI_REQUIRE(tile.warpgroup || tile.lhs == CUBEMM_F64, GLOBAL_FLAVOR, global.algorithm, tile.flavor);
    CUBEMMI_REQUIRE(rows <= CUBEMMI_MAX_BOX_ROWS, GLOBAL_BOX, rows, CUBEMMI_MAX_BOX_ROWS);
    return cubemmi_validate_pipelined(global);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_staged(cubemmi_global_config global, bool can_decode) {
    const cubemmi_stage_memory lhs = global.stage.lhs, rhs = global.stage.rhs;
    const bool alike = global.lhs.kind == global.rhs.kind && lhs.swizzle == rhs.swizzle;
    CUBEMMI_REQUIRE(global.bounds != CUBEMM_BOUNDS_TERMINATE, GLOBAL_BOUNDS, 0, 0);
    CUBEMMI_REQUIRE(global.rhs.kind != CUBEMM_LOADER_ORDERED, LOADER_ORDERED, 0, 0);
    if (global.decodes || global.rhs.kind == CUBEMM_LOADER_DECODING)
        CUBEMMI_REQUIRE(can_decode && alike && cubemmi_is_f32_or_half(lhs.type), LOADER_DECODING, 0, 0);
    CUBEMMI_VALIDATE(cubemmi_validate_loader(global.lhs, lhs));
    return cubemmi_validate_loader(global.rhs, rhs);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_simple(cubemmi_global_config global) {
    CUBEMMI_REQUIRE(!global.load_planes, GLOBAL_LOAD_ONLY, 0, 0);
    return cubemmi_validate_staged(global, true);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_double(cubemmi_global_config global) {
    return cubemmi_validate_staged(global, global.lhs.load_only && global.rhs.load_only);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_ordered(cubemmi_global_config global) {
    const int across = global.stage.partitions.n;
    CUBEMMI_REQUIRE(!global.lhs.load_only, GLOBAL_LOAD_ONLY, 0, 0);
    CUBEMMI_REQUIRE(global.lhs.kind == CUBEMM_LOADER_ORDERED && across == 1, GLOBAL_ORDERED, across, 0);
    return cubemmi_validate_staged(global, false);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_specialized(cubemmi_global_config global) {
    return cubemmi_validate_staged(global, false);
}

/* Each unit brings scales of one line. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_code_stage(cubemmi_stage_memory memory, int units) {
    const int values = cubemmi_block_values(memory.type), scales = memory.extent * memory.parts;
    const bool has_depth = memory.depth % CUBEMMI_STEP == 0 && (values <= CUBEMMI_STEP || memory.depth == values);
    CUBEMMI_REQUIRE(has_depth, LOADER_CODES, memory.extent, memory.depth);
    const bool has_rounds =
        cubemmi_has_even_lines(memory, units) ||
        (!memory.swizzle && memory.extent * cubemmi_vectors_in_line(memory) <= CUBEMMI_MAX_UNEVEN_ROUNDS * units);
    CUBEMMI_REQUIRE(has_rounds &&
                        (!scales || (units % memory.extent == 0 && scales <= CUBEMMI_MAX_STAGED_SCALES * units)),
                    LOADER_CODES, memory.extent, memory.depth);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_quantized(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    const int cols = global.writer.plane_cols;
    if (stage.tile.tensor_cores && !stage.tile.warpgroup) {
        CUBEMMI_REQUIRE(stage.partition.m <= CUBEMMI_MAX_CODED_BANDS, GLOBAL_PARTITION, 0, 0);
        CUBEMMI_REQUIRE(cols == 8 || cols == 16 || cols % CUBEMMI_STRIP_COLS == 0, GLOBAL_STRIP, cols,
                        CUBEMMI_STRIP_COLS);
    } else {
        CUBEMMI_REQUIRE(stage.partition.m * stage.partition.n * stage.partitions.n == 1, GLOBAL_PARTITION, 0, 0);
    }
    CUBEMMI_VALIDATE(cubemmi_validate_code_stage(stage.lhs, stage.units));
    return cubemmi_validate_code_stage(stage.rhs, stage.units);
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
    const cubemmi_algorithm_row row = cubemmi_find_algorithm(global.algorithm);
    CUBEMMI_VALIDATE(cubemmi_validate_stage(global.stage, global.loads, device));
    CUBEMMI_REQUIRE(global.stages >= row.fewest_stages && global.stages <= row.most_stages, GLOBAL_STAGES,
                    global.stages, 0);
#define CUBEMMI_VALIDATE_IF(word, name, scheduler, loop, loads, writer, fewest, most, flavors, validator) \
    if (global.algorithm == CUBEMM_ALGORITHM_##name) CUBEMMI_VALIDATE(validator(global));
    CUBEMMI_ALGORITHMS(CUBEMMI_VALIDATE_IF)
    return cubemmi_validate_features(global.features, device);
}
