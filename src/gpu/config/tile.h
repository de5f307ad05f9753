/* The tile level: one small product in registers. */
#pragma once

#include "config/rules.h"
#include "format/types.h"
#include "gpu/config/blueprint.h"
#include "gpu/config/device.h"

enum {
    CUBEMMI_VECTOR_BYTES = 16,    /* the widest access that a unit makes */
    CUBEMMI_MMA_DEPTH_BYTES = 32, /* a tensor-core instruction takes this much of K */
    CUBEMMI_WARPGROUP_PLANES = 4,
    CUBEMMI_PLANE_ROWS = 16 /* under a pipelined algorithm, a plane's sums form bands of this many rows */
};

/* Whose instructions an MMA tile is, as its shape and plane size tell. */
typedef enum cubemmi_cores {
    CUBEMMI_CORES_NVIDIA, /* 16x8 */
    CUBEMMI_CORES_MFMA,   /* AMD's CDNA: 16x16, by 64 lanes that each hold one vector of a line */
    CUBEMMI_CORES_WMMA    /* AMD's RDNA 3: 16x16, by 32 lanes that each hold a whole line */
} cubemmi_cores;

typedef struct cubemmi_tile_config {
    cubemmi_cores cores;
    cubemm_flavor flavor, lhs_flavor, rhs_flavor, sums_flavor;
    cubemm_size size;
    cubemm_type lhs, rhs, accumulator; /* in registers */
    cubemm_precision precision;
    bool narrows; /* it must, as its inputs are f32 */
    bool pipelined, inner_product;
    int plane_size;
    int units;      /* that compute one tile together */
    int lane_depth; /* the part of K that one unit sees, if it multiplies on its own */
    int sums;       /* in each unit */
    uint32_t features;
} cubemmi_tile_config;

CUBEMMI_PURE bool cubemmi_uses_tensor_cores(cubemm_flavor flavor) {
    return flavor == CUBEMM_FLAVOR_MMA || flavor == CUBEMM_FLAVOR_WGMMA || flavor == CUBEMM_FLAVOR_CMMA;
}

/* Every lane holds a partial sum of every output. */
CUBEMMI_PURE bool cubemmi_splits_k_over_lanes(cubemm_flavor flavor) {
    return flavor == CUBEMM_FLAVOR_PLANE_VEC || flavor == CUBEMM_FLAVOR_INTERLEAVED;
}

CUBEMMI_PURE uint32_t cubemmi_tile_features(cubemm_flavor flavor, cubemmi_cores cores, cubemm_type type) {
    const uint32_t turing = CUBEMMI_FEATURE_MMA_F16, ampere = CUBEMMI_FEATURE_MMA;
    if (cores == CUBEMMI_CORES_MFMA) return type == CUBEMM_F64 ? CUBEMMI_FEATURE_MFMA_F64 : CUBEMMI_FEATURE_MFMA;
    if (cores == CUBEMMI_CORES_WMMA) return CUBEMMI_FEATURE_WMMA;
    if (flavor == CUBEMM_FLAVOR_WGMMA) return CUBEMMI_FEATURE_WGMMA;
    if (flavor == CUBEMM_FLAVOR_MMA) return type == CUBEMM_F16 ? turing : ampere;
    if (flavor == CUBEMM_FLAVOR_CMMA)
        return CUBEMMI_FEATURE_CMMA | (type == CUBEMM_F16 || cubemmi_is_byte(type) ? 0 : ampere);
    return 0;
}

CUBEMMI_PURE cubemmi_tile_config cubemmi_expand_tile(cubemm_blueprint blueprint) {
    const bool native = cubemmi_uses_tensor_cores(blueprint.flavor),
               spread = cubemmi_splits_k_over_lanes(blueprint.flavor);
    const bool flexible = blueprint.precision == CUBEMM_PRECISION_FLEX32;
    cubemmi_tile_config tile = CUBEMM_ZERO;
    tile.flavor = blueprint.flavor;
    tile.lhs_flavor = blueprint.lhs_staging.flavor ? blueprint.lhs_staging.flavor : tile.flavor;
    tile.rhs_flavor = blueprint.rhs_staging.flavor ? blueprint.rhs_staging.flavor : tile.flavor;
    tile.sums_flavor = blueprint.sums_flavor ? blueprint.sums_flavor : tile.flavor;
    tile.size = blueprint.tiling.tile;
    if (tile.flavor == CUBEMM_FLAVOR_MMA && tile.size.n == 16 && cubemmi_is_staged(blueprint.algorithm))
        tile.cores = blueprint.plane_size == 64 ? CUBEMMI_CORES_MFMA : CUBEMMI_CORES_WMMA;
    tile.accumulator = cubemmi_accumulator_of(blueprint.lhs);
    tile.lhs = !native ? tile.accumulator : flexible ? CUBEMM_F16 : blueprint.lhs;
    tile.rhs = !native ? tile.accumulator : flexible ? CUBEMM_F16 : blueprint.rhs;
    tile.narrows = native && blueprint.lhs == CUBEMM_F32 && (flexible || tile.cores != CUBEMMI_CORES_MFMA);
    tile.precision = blueprint.precision;
    tile.pipelined = cubemmi_is_pipelined(blueprint.algorithm);
    tile.inner_product = blueprint.inner_product || spread;
    tile.plane_size = blueprint.plane_size;
    tile.units = tile.flavor == CUBEMM_FLAVOR_REGISTER ? 1 : blueprint.plane_size;
    if (tile.flavor == CUBEMM_FLAVOR_WGMMA) tile.units *= CUBEMMI_WARPGROUP_PLANES;
    tile.lane_depth = spread ? cubemmi_max(tile.size.k / tile.plane_size, 1) : tile.size.k;
    tile.sums = tile.size.m * tile.size.n / (spread ? 1 : tile.units);
    tile.features = cubemmi_tile_features(tile.flavor, tile.cores, tile.lhs);
    return tile;
}

/* Registers in a unit's fragment of `extent` rows of lhs or columns of rhs. */
CUBEMMI_PURE int cubemmi_fragment_words(cubemmi_tile_config tile, int extent) {
    if (tile.flavor == CUBEMM_FLAVOR_CMMA && tile.lhs == CUBEMM_F16) return 8; /* whatever the shape */
    if (tile.cores == CUBEMMI_CORES_WMMA) return tile.size.k * cubemmi_size_of(tile.lhs) / 4;
    return extent * tile.size.k * cubemmi_size_of(tile.lhs) / (4 * tile.units);
}

CUBEMMI_PURE bool cubemmi_flavor_has_types(cubemmi_tile_config tile) {
    const bool common = cubemmi_is_half(tile.lhs) || tile.lhs == CUBEMM_F32 || cubemmi_is_byte(tile.lhs);
    if (tile.cores == CUBEMMI_CORES_MFMA && (tile.lhs == CUBEMM_U8 || tile.rhs == CUBEMM_U8)) return false;
    if (tile.cores == CUBEMMI_CORES_WMMA) return common && tile.lhs != CUBEMM_F32;
    if (tile.flavor == CUBEMM_FLAVOR_MMA) return common || tile.lhs == CUBEMM_F64;
    if (tile.flavor == CUBEMM_FLAVOR_CMMA) return common && tile.lhs == tile.rhs;
    return common || cubemmi_is_fp8(tile.lhs) || tile.flavor != CUBEMM_FLAVOR_WGMMA;
}

CUBEMMI_PURE bool cubemmi_flavor_has_shape(cubemmi_tile_config tile) {
    const int m = tile.size.m, n = tile.size.n;
    switch (tile.flavor) {
    case CUBEMM_FLAVOR_MMA:
        return m == 16 && (tile.cores == CUBEMMI_CORES_MFMA || (tile.plane_size == 32 && (n == 8 || tile.cores)));
    case CUBEMM_FLAVOR_CMMA: return m * n == 256 && (m == 16 || (tile.lhs != CUBEMM_F32 && (m == 8 || m == 32)));
    case CUBEMM_FLAVOR_WGMMA:
        return m == 64 && n <= 256 && (n % 32 == 0 || n == 16 || (n == 8 && !cubemmi_is_byte(tile.lhs))) &&
               tile.plane_size == 32;
    case CUBEMM_FLAVOR_PLANE_VEC: return m == 1;
    default: return !tile.pipelined || (m == 4 && (n == 2 || n == 4));
    }
}

/* The k that the flavor insists on, or else the tile's own. */
CUBEMMI_PURE int cubemmi_flavor_depth(cubemmi_tile_config tile) {
    const bool turing_shape =
        tile.flavor == CUBEMM_FLAVOR_MMA && cubemmi_is_half(tile.lhs) && !tile.pipelined && tile.size.k == 8;
    if (tile.cores == CUBEMMI_CORES_MFMA) return 4 * CUBEMMI_VECTOR_BYTES / cubemmi_size_of(tile.lhs);
    if (tile.cores == CUBEMMI_CORES_WMMA || (tile.flavor == CUBEMM_FLAVOR_CMMA && tile.lhs != CUBEMM_F32)) return 16;
    if (cubemmi_uses_tensor_cores(tile.flavor) && !turing_shape)
        return CUBEMMI_MMA_DEPTH_BYTES / cubemmi_size_of(tile.lhs);
    return tile.pipelined ? 1 : tile.size.k;
}

CUBEMMI_PURE bool cubemmi_can_stand_for(cubemm_flavor fragment, cubemm_flavor tile) {
    return fragment == tile || (fragment == CUBEMM_FLAVOR_BOUNCE && tile == CUBEMM_FLAVOR_CMMA);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_tile(cubemmi_tile_config tile, cubemmi_device device) {
    CUBEMMI_REQUIRE(tile.flavor >= CUBEMM_FLAVOR_REGISTER && tile.flavor <= CUBEMM_FLAVOR_BOUNCE, TILE_FLAVOR,
                    tile.flavor, 0);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_BOUNCE && tile.rhs_flavor != CUBEMM_FLAVOR_BOUNCE, TILE_ROLE, 0, 0);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.lhs_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.lhs_flavor);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.rhs_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.rhs_flavor);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.sums_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.sums_flavor);
    CUBEMMI_REQUIRE(cubemmi_flavor_has_types(tile), TILE_TYPES, tile.lhs, tile.rhs);
    CUBEMMI_REQUIRE(tile.narrows == (tile.precision != CUBEMM_PRECISION_FULL) &&
                        !(tile.pipelined && tile.precision == CUBEMM_PRECISION_FLEX32),
                    TILE_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(cubemmi_flavor_has_shape(tile), TILE_SHAPE, tile.size.m, tile.size.n);
    CUBEMMI_REQUIRE(tile.size.k == cubemmi_flavor_depth(tile), TILE_DEPTH, tile.size.k, cubemmi_flavor_depth(tile));
    CUBEMMI_REQUIRE(!cubemmi_splits_k_over_lanes(tile.flavor) || tile.size.k % tile.plane_size == 0, TILE_LANES,
                    tile.size.k, tile.plane_size);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_CMMA ||
                        (tile.plane_size == 32 && device.features & CUBEMMI_FEATURE_CMMA),
                    CMMA, 0, 0);
    CUBEMMI_REQUIRE((device.features & tile.features) == tile.features, FEATURE, tile.features, device.features);
    CUBEMMI_REQUIRE(tile.plane_size == device.plane_size, PLANE_SIZE, tile.plane_size, device.plane_size);
    return cubemmi_passes();
}
