/* How one input's part of a stage lies in shared memory. */
#pragma once

#include "config/rules.h"
#include "gpu/config/blueprint.h"
#include "gpu/config/tile.h"

enum {
    CUBEMMI_SWIZZLE_BYTES = 128, /* the widest swizzle, and one row of shared memory's banks */
    CUBEMMI_SWIZZLE_PERIOD = 8 * CUBEMMI_SWIZZLE_BYTES,
    CUBEMMI_STEP = 64, /* values of a line of codes that are decoded together: two groups */
    /* A step of quantised activations is its codes, and then for each group its scale and one more f32. */
    CUBEMMI_QUANTIZED_STEP_BYTES = CUBEMMI_STEP + CUBEMMI_VECTOR_BYTES
};

typedef enum cubemmi_layout {
    CUBEMMI_LAYOUT_STRIDED,    /* one matrix */
    CUBEMMI_LAYOUT_CONTIGUOUS, /* dense tiles, one after another */
    CUBEMMI_LAYOUT_PANELS      /* what TMA writes: every row's first bytes, then every row's next */
} cubemmi_layout;

/* `extent` rows of lhs or columns of rhs, by `depth` of K. */
/* With more than 16 fields, clang passes it to AMD's functions through memory, and some of that survives inlining. */
typedef struct cubemmi_stage_memory {
    cubemm_type global_type, type;
    int extent, depth;
    int tile_extent, tile_depth;
    int tile_group;      /* contiguous tiles run over this many along the extent, then along K */
    bool k_major;        /* K is the contiguous axis */
    bool follows_global; /* the tile reads either orientation, so k_major is set at run time to match the input */
    bool skewed;         /* a line of codes may start anywhere in its first vector */
    cubemmi_layout layout;
    int swizzle; /* 16-byte vectors are permuted within this many bytes, as TMA does it */
    int padding; /* bytes after each strided row */
    int vector;  /* elements in an access */
    int bytes;
    int parts; /* of a line of codes, that each have an entry in the table of outer scales after the lines */
} cubemmi_stage_memory;

/* A stage has `outer` rows of `inner` contiguous elements. */
CUBEMMI_PURE int cubemmi_inner_of(cubemmi_stage_memory memory) {
    return memory.k_major ? memory.depth : memory.extent;
}
CUBEMMI_PURE int cubemmi_outer_of(cubemmi_stage_memory memory) {
    return memory.k_major ? memory.extent : memory.depth;
}
CUBEMMI_PURE int cubemmi_tile_inner_of(cubemmi_stage_memory memory) {
    return memory.k_major ? memory.tile_depth : memory.tile_extent;
}

CUBEMMI_PURE int cubemmi_panel_bytes(cubemmi_stage_memory memory) {
    const int size = cubemmi_size_of(memory.type);
    return memory.swizzle ? cubemmi_min(cubemmi_inner_of(memory) * size, memory.swizzle)
                          : cubemmi_tile_inner_of(memory) * size;
}

/* Elements from one row of a tile to the next. */
CUBEMMI_PURE int cubemmi_tile_stride(cubemmi_stage_memory memory) {
    return memory.layout == CUBEMMI_LAYOUT_STRIDED ? cubemmi_inner_of(memory) : cubemmi_tile_inner_of(memory);
}

CUBEMMI_PURE cubemmi_stage_memory cubemmi_in_layout(cubemmi_stage_memory memory, bool k_major) {
    if (memory.follows_global) memory.k_major = k_major;
    return memory;
}

/* The most elements that divide a row in each orientation that the stage can have, given the rows' lengths. */
CUBEMMI_PURE int cubemmi_common_row(cubemmi_stage_memory memory, int along_k, int across_k) {
    return memory.follows_global ? (int)cubemmi_gcd(along_k, across_k) : memory.k_major ? along_k : across_k;
}

CUBEMMI_PURE int cubemmi_widest_vector(int row, cubemm_type type) {
    return (int)cubemmi_gcd(row, CUBEMMI_VECTOR_BYTES / cubemmi_size_of(type));
}

/* For the pipelined algorithms. */
CUBEMMI_PURE cubemmi_stage_memory cubemmi_prescribe_memory(cubemmi_stage_memory memory, cubemmi_tile_config tile,
                                                           cubemmi_loading loads) {
    if (tile.flavor == CUBEMM_FLAVOR_REGISTER) {
        memory.type = tile.accumulator;
        memory.k_major = false;
        memory.padding = CUBEMMI_VECTOR_BYTES; /* spreads a transposing load over the banks */
    }
    if (tile.tensor_cores) {
        memory.layout = CUBEMMI_LAYOUT_PANELS;
        memory.swizzle = CUBEMMI_SWIZZLE_BYTES;
        /* Tensor cores can transpose only 16-bit elements, and a warpgroup only whole panels of them. An f64 fragment
         * is loaded element by element, from either layout, which spares TMA a transposition that it cannot do. */
        if (cubemmi_is_half(memory.type))
            memory.follows_global = memory.extent % 64 == 0 || (!tile.warpgroup && memory.extent <= 32);
        if (memory.type == CUBEMM_F64) memory.follows_global = loads == CUBEMMI_LOADS_TMA && memory.extent % 16 == 0;
    }
    memory.bytes = (memory.extent * cubemmi_size_of(memory.type) + memory.padding) * memory.depth;
    return memory;
}

/* As the blueprint asks. The ordered loader's tile group is left to it. */
CUBEMMI_PURE cubemmi_stage_memory cubemmi_arrange_memory(cubemmi_stage_memory memory, cubemmi_tile_config tile,
                                                         cubemm_staging staging, bool is_rhs) {
    const bool strided = staging.loader == CUBEMM_LOADER_STRIDED || staging.loader == CUBEMM_LOADER_ASYNC_STRIDED;
    const bool panels = staging.loader == CUBEMM_LOADER_TMA || staging.loader == CUBEMM_LOADER_DECODING;
    const bool k_first = (staging.tile_order == CUBEMM_ORDER_ROW_MAJOR) != is_rhs;
    if (tile.precision == CUBEMM_PRECISION_FLEX32) memory.type = CUBEMM_F16;
    memory.tile_group = k_first ? 1 : memory.extent / memory.tile_extent;
    memory.k_major = staging.orientation != CUBEMM_ORIENTATION_ACROSS_K;
    memory.follows_global =
        staging.orientation == CUBEMM_ORIENTATION_AS_INPUT && tile.flavor != CUBEMM_FLAVOR_PLANE_VEC;
    memory.layout = panels ? CUBEMMI_LAYOUT_PANELS : strided ? CUBEMMI_LAYOUT_STRIDED : CUBEMMI_LAYOUT_CONTIGUOUS;
    memory.swizzle = staging.swizzle;
    memory.vector =
        staging.stage_vector
            ? staging.stage_vector
            : cubemmi_widest_vector(cubemmi_common_row(memory, tile.lane_depth, memory.tile_extent), memory.type);
    memory.bytes = (int)cubemmi_round_up((int64_t)memory.extent * memory.depth * cubemmi_size_of(memory.type),
                                         memory.swizzle ? (int)CUBEMMI_SWIZZLE_PERIOD : (int)CUBEMMI_SWIZZLE_BYTES);
    return memory;
}

/* That one entry of a table of scales covers. */
CUBEMMI_PURE int cubemmi_values_in_part(cubemmi_tile_config tile) {
    return !tile.core_scales                  ? tile.size.k
           : tile.core_scales == CUBEMM_UE4M3 ? (int)CUBEMMI_HALF_GROUP
                                              : (int)CUBEMMI_GROUP;
}

/* An entry is the scale's own byte, or an f32, which for integers is followed by the bias of their codes. */
CUBEMMI_PURE int cubemmi_entry_bytes(cubemmi_tile_config tile) {
    return tile.core_scales ? 1 : tile.takes_minifloats ? 4 : 8;
}

/* Of a line of codes, in one stage. */
CUBEMMI_PURE int cubemmi_line_bytes(cubemmi_stage_memory memory) {
    if (memory.type == CUBEMM_F32) return memory.depth / CUBEMMI_STEP * CUBEMMI_QUANTIZED_STEP_BYTES;
    return memory.depth / cubemmi_block_values(memory.type) * cubemmi_block_bytes(memory.type);
}

/* The vectors that cover a line. */
CUBEMMI_PURE int cubemmi_vectors_in_line(cubemmi_stage_memory memory) {
    return (cubemmi_line_bytes(memory) + (memory.skewed ? 2 : 1) * (CUBEMMI_VECTOR_BYTES - 1)) / CUBEMMI_VECTOR_BYTES;
}

/* Lines that are not swizzled are an odd number of vectors apart, which spreads them over the banks. */
CUBEMMI_PURE int cubemmi_line_pitch(cubemmi_stage_memory memory) {
    return memory.swizzle ? cubemmi_line_bytes(memory) : (cubemmi_vectors_in_line(memory) | 1) * CUBEMMI_VECTOR_BYTES;
}

/* Whether a team copies a power of two of whole lines at a time. */
CUBEMMI_PURE bool cubemmi_has_even_lines(cubemmi_stage_memory memory, int units) {
    const int across = cubemmi_vectors_in_line(memory), down = units / across;
    return !memory.skewed && units % across == 0 && !(down & (down - 1));
}

/* For the quantized algorithm. 16-bit activations lie in panels, as a warpgroup wants them. */
CUBEMMI_PURE cubemmi_stage_memory cubemmi_lay_out_codes(cubemmi_stage_memory memory, cubemmi_tile_config tile) {
    const cubemm_type type = memory.type;
    memory.skewed = cubemmi_has_blocks(type) && cubemmi_block_bytes(type) % CUBEMMI_VECTOR_BYTES;
    memory.swizzle = cubemmi_is_half(type) ? (int)CUBEMMI_SWIZZLE_BYTES : 0;
    if (cubemmi_scaling_of(type) >= CUBEMMI_SCALES_OPTIONAL) memory.parts = memory.depth / cubemmi_values_in_part(tile);
    memory.bytes = (int)cubemmi_round_up(
        (int64_t)memory.extent * (cubemmi_line_pitch(memory) + memory.parts * cubemmi_entry_bytes(tile)),
        cubemmi_is_half(tile.activations) ? (int)CUBEMMI_SWIZZLE_PERIOD : (int)CUBEMMI_VECTOR_BYTES);
    return memory;
}

CUBEMMI_PURE cubemmi_stage_memory cubemmi_expand_memory(cubemm_blueprint blueprint, cubemmi_tile_config tile,
                                                        bool is_rhs) {
    const cubemm_size block = cubemmi_block_of(blueprint.tiling);
    const cubemmi_loading loads = cubemmi_find_algorithm(blueprint.algorithm).loads;
    cubemmi_stage_memory memory = CUBEMM_ZERO;
    memory.type = memory.global_type = is_rhs != blueprint.swapped ? blueprint.rhs : blueprint.lhs;
    memory.extent = is_rhs ? block.n : block.m;
    memory.depth = block.k;
    memory.tile_extent = is_rhs ? tile.size.n : tile.size.m;
    memory.tile_depth = tile.size.k;
    memory.k_major = !is_rhs || blueprint.algorithm != CUBEMM_ALGORITHM_PERPENDICULAR;
    if (loads == CUBEMMI_LOADS_CODES) return cubemmi_lay_out_codes(memory, tile);
    if (loads == CUBEMMI_LOADS_CHOSEN)
        return cubemmi_arrange_memory(memory, tile, is_rhs ? blueprint.rhs_staging : blueprint.lhs_staging, is_rhs);
    return cubemmi_is_stageless(loads) ? memory : cubemmi_prescribe_memory(memory, tile, loads);
}

/* For memory that the blueprint arranged. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_memory(cubemmi_stage_memory memory, cubemmi_tile_config tile,
                                                     cubemm_flavor fragment) {
    const int row = cubemmi_common_row(memory, tile.lane_depth, memory.tile_extent), swizzle = memory.swizzle;
    const int row_bytes = row * cubemmi_size_of(memory.type);
    const int alignment = fragment == CUBEMM_FLAVOR_CMMA && memory.layout == CUBEMMI_LAYOUT_STRIDED ? 32 : 16;
    CUBEMMI_REQUIRE(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128, STAGE_SWIZZLE, swizzle, 0);
    CUBEMMI_REQUIRE(memory.k_major || fragment != CUBEMM_FLAVOR_PLANE_VEC, STAGE_ORIENTATION, 0, 0);
    CUBEMMI_REQUIRE(cubemmi_widest_vector(row, memory.type) % memory.vector == 0, STAGE_VECTOR, memory.vector, row);
    CUBEMMI_REQUIRE(!swizzle || fragment != CUBEMM_FLAVOR_CMMA, STAGE_CMMA_SWIZZLE, 0, 0);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_CMMA || row_bytes % alignment == 0, STAGE_CMMA_ALIGNMENT, row_bytes,
                    alignment);
    return cubemmi_passes();
}
