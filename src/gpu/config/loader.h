/* How a cube's units share the filling of one input's stage, and which of them do it. */
#pragma once

#include "config/rules.h"
#include "gpu/config/device.h"
#include "gpu/config/memory.h"
#include "gpu/config/tile.h"

enum {
    CUBEMMI_MAX_BOX_ROWS = 256,
    CUBEMMI_TMA_BATCH_RANK = 3,
    CUBEMMI_TMA_MAX_EXTENT = 1 << 30 /* coordinates are 32-bit, and may run past the end */
};

typedef struct cubemmi_loader_config {
    cubemm_loader kind;
    bool load_only;
    bool strict;
    int vector;  /* elements in a task */
    int vectors; /* in the stage */
    int planes, units;
    int team_units;     /* that take turns over one span of the vectors: a plane, or all */
    int team_vectors;   /* in that span */
    int tasks;          /* for each unit */
    int buffers, start; /* the input's stages, and their place in shared memory */
} cubemmi_loader_config;

CUBEMMI_PURE bool cubemmi_loads_async(cubemm_loader kind) {
    return kind == CUBEMM_LOADER_ASYNC_CYCLIC || kind == CUBEMM_LOADER_ASYNC_STRIDED;
}

CUBEMMI_PURE bool cubemmi_loads_tilewise(cubemm_loader kind) {
    return kind == CUBEMM_LOADER_TILEWISE || kind == CUBEMM_LOADER_ORDERED;
}

CUBEMMI_PURE bool cubemmi_loads_through_registers(cubemm_loader kind) {
    return kind == CUBEMM_LOADER_CYCLIC || kind == CUBEMM_LOADER_STRIDED || cubemmi_loads_tilewise(kind);
}

/* What a task's vector must divide. */
CUBEMMI_PURE int cubemmi_loaded_row(cubemmi_stage_memory memory) {
    return memory.layout == CUBEMMI_LAYOUT_CONTIGUOUS
               ? cubemmi_common_row(memory, memory.tile_depth, memory.tile_extent)
               : cubemmi_common_row(memory, memory.depth, memory.extent);
}

CUBEMMI_PURE int cubemmi_tiles_in(cubemmi_stage_memory memory) {
    return memory.extent / memory.tile_extent * (memory.depth / memory.tile_depth);
}

/* All but who does the work. */
CUBEMMI_PURE cubemmi_loader_config cubemmi_expand_loader(cubemm_blueprint blueprint, cubemm_staging staging,
                                                         cubemmi_stage_memory memory) {
    cubemmi_loader_config loader = CUBEMM_ZERO;
    loader.kind = staging.loader;
    loader.load_only = staging.load_only || blueprint.algorithm == CUBEMM_ALGORITHM_SPECIALIZED;
    loader.strict = blueprint.strict;
    loader.vector = staging.global_vector ? staging.global_vector
                                          : cubemmi_widest_vector(cubemmi_loaded_row(memory), memory.global_type);
    loader.vectors = memory.extent * memory.depth / loader.vector;
    loader.buffers = blueprint.stages;
    return loader;
}

/* The most planes that could share the work evenly, as could any divisor of them. 0 if the input takes none. */
CUBEMMI_PURE int cubemmi_max_round_plane_count(cubemmi_loader_config loader, cubemmi_stage_memory memory,
                                               int plane_size) {
    if (!loader.load_only) return 0;
    if (loader.kind == CUBEMM_LOADER_TMA) return 4;
    return cubemmi_loads_tilewise(loader.kind) ? cubemmi_tiles_in(memory)
                                               : (int)cubemmi_ceil_div(cubemmi_max(loader.vectors, 1), plane_size);
}

/* Of the counts that suit both inputs, the nearest to the planes that multiply, and the larger of two as near. */
CUBEMMI_PURE int cubemmi_count_load_planes(int lhs_most, int rhs_most, int planes) {
    const int ideal = (int)cubemmi_gcd(lhs_most, rhs_most);
    int best = 0;
    for (int count = 1; count <= cubemmi_min(ideal, 2 * planes); count++)
        if (ideal % count == 0 && cubemmi_abs64(count - planes) <= cubemmi_abs64(best - planes)) best = count;
    return best;
}

CUBEMMI_PURE cubemmi_loader_config cubemmi_share_load(cubemmi_loader_config loader, int load_planes, int others,
                                                      int plane_size) {
    const int planes = cubemmi_max(loader.load_only ? load_planes : others, 1);
    const bool tilewise = cubemmi_loads_tilewise(loader.kind);
    loader.planes = planes;
    loader.units = planes * plane_size;
    loader.team_units = tilewise ? plane_size : loader.units;
    loader.team_vectors = tilewise ? loader.vectors / planes : loader.vectors;
    loader.tasks = (int)cubemmi_ceil_div(loader.team_vectors, loader.team_units);
    return loader;
}

CUBEMMI_PURE uint32_t cubemmi_loader_features(cubemm_loader kind) {
    return kind == CUBEMM_LOADER_TMA   ? (uint32_t)CUBEMMI_FEATURE_TMA
           : cubemmi_loads_async(kind) ? (uint32_t)CUBEMMI_FEATURE_ASYNC_COPY
                                       : 0;
}

/* A box is one panel. It must start on a swizzle's period, or on 128 bytes without one. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_boxes(cubemmi_stage_memory memory) {
    const int size = cubemmi_size_of(memory.type), rows = cubemmi_outer_of(memory),
              row_bytes = cubemmi_inner_of(memory) * size;
    const int width = memory.swizzle ? memory.swizzle : cubemmi_panel_bytes(memory);
    const int longest = cubemmi_max(rows, width / size);
    CUBEMMI_REQUIRE(longest <= CUBEMMI_MAX_BOX_ROWS, GLOBAL_BOX, longest, CUBEMMI_MAX_BOX_ROWS);
    CUBEMMI_REQUIRE(row_bytes % width == 0 && width % CUBEMMI_VECTOR_BYTES == 0 &&
                        (memory.swizzle ? rows % 8 : rows * width % CUBEMMI_SWIZZLE_BYTES) == 0,
                    LOADER_TMA_ROWS, row_bytes, width);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_groups(cubemmi_stage_memory memory) {
    const int size = cubemmi_size_of(memory.type), row_bytes = cubemmi_loaded_row(memory) * size;
    CUBEMMI_REQUIRE(memory.swizzle >= CUBEMMI_GROUP * size && row_bytes % memory.swizzle == 0, LOADER_GROUPS, row_bytes,
                    memory.swizzle);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_loader(cubemmi_loader_config loader, cubemmi_stage_memory memory) {
    const int row = cubemmi_loaded_row(memory);
    const int shares =
        loader.kind == CUBEMM_LOADER_ORDERED ? memory.extent / memory.tile_extent : cubemmi_tiles_in(memory);
    CUBEMMI_REQUIRE(cubemmi_widest_vector(row, memory.global_type) % loader.vector == 0, LOADER_VECTOR, loader.vector,
                    row);
    CUBEMMI_REQUIRE(
        cubemmi_loads_through_registers(loader.kind) ||
            (memory.type == memory.global_type && loader.vector * cubemmi_size_of(memory.type) == CUBEMMI_VECTOR_BYTES),
        LOADER_COPY, 0, 0);
    if (loader.kind == CUBEMM_LOADER_DECODING) CUBEMMI_VALIDATE(cubemmi_validate_groups(memory));
    if (loader.kind == CUBEMM_LOADER_TMA) {
        CUBEMMI_VALIDATE(cubemmi_validate_boxes(cubemmi_in_layout(memory, true)));
        return cubemmi_validate_boxes(cubemmi_in_layout(memory, false));
    }
    CUBEMMI_REQUIRE(!cubemmi_loads_tilewise(loader.kind) || shares % loader.planes == 0, LOADER_TILES, shares,
                    loader.planes);
    CUBEMMI_REQUIRE(!loader.strict || loader.team_vectors % loader.team_units == 0, GLOBAL_LOAD_SHARE,
                    loader.team_vectors, loader.team_units);
    return cubemmi_passes();
}

/* With powers of two, every unit's tasks lie at the same offsets from its first. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_copies(cubemmi_stage_memory memory, int units) {
    const int size = cubemmi_size_of(memory.type), vectors = memory.extent * memory.depth * size / CUBEMMI_VECTOR_BYTES;
    const int longest = memory.follows_global ? cubemmi_max(memory.extent, memory.depth) : cubemmi_inner_of(memory);
    const int across = longest * size / CUBEMMI_VECTOR_BYTES;
    CUBEMMI_REQUIRE(vectors % units == 0 && (vectors & (vectors - 1)) == 0 && memory.depth >= 8, GLOBAL_LOAD_SHARE,
                    vectors, units);
    CUBEMMI_REQUIRE(across <= units, GLOBAL_LOAD_ROW, across, units);
    return cubemmi_passes();
}
