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
    CUBEMMI_CORES_WMMA    /* AMD's RDNA: 16x16, by 32 lanes that each hold a line, or half of one */
} cubemmi_cores;

typedef struct cubemmi_tile_config {
    cubemmi_cores cores;
    cubemm_flavor flavor, lhs_flavor, rhs_flavor, sums_flavor;
    cubemm_size size;
    cubemm_type lhs, rhs, accumulator; /* in registers */
    cubemm_type weights, activations;  /* as they lie, if it is coded: under the quantized algorithm */
    cubemm_type core_scales;
    bool takes_minifloats, multiplies_factors; /* two kinds of coded tile */
    cubemm_precision precision;
    bool tensor_cores;
    bool partial;   /* every lane holds a partial sum of every output */
    bool warpgroup; /* several planes share it, and it reads the stage itself, with no fragments */
    bool narrows;   /* it must, as its inputs are f32 */
    bool pipelined, inner_product;
    int plane_size;
    int vector;     /* elements of an input, as it lies in memory */
    int units;      /* that compute one tile together */
    int lane_depth; /* the part of K that one unit sees, if it multiplies on its own */
    int sums;       /* in each unit */
    uint32_t features;
} cubemmi_tile_config;

/* What a flavor makes of a tile. */
typedef struct cubemmi_tile_form {
    cubemm_size natural; /* for a row that does not say */
    bool has_types, has_shape;
    int depth; /* the k that it insists on, or else the tile's own */
    uint32_t features;
} cubemmi_tile_form;

CUBEMMI_PURE cubemmi_tile_form cubemmi_register_form(cubemmi_tile_config tile) {
    const cubemm_size size = tile.size;
    const cubemmi_tile_form any = {{4, 4, 4}, true, true, size.k, 0};
    const cubemmi_tile_form outer_product = {
        {4, cubemmi_min(tile.vector, 4), 1}, true, size.m == 4 && (size.n == 2 || size.n == 4), 1, 0};
    return tile.pipelined ? outer_product : any;
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_plane_vec_form(cubemmi_tile_config tile) {
    const cubemmi_tile_form form = {{1, 1, tile.plane_size * tile.vector}, true, tile.size.m == 1, tile.size.k, 0};
    return form;
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_interleaved_form(cubemmi_tile_config tile) {
    const cubemmi_tile_form form = {{4, 4, tile.plane_size}, true, true, tile.size.k, 0};
    return form;
}

/* Every kind of tensor core takes these. */
CUBEMMI_PURE bool cubemmi_is_core_type(cubemm_type type) {
    return cubemmi_is_half(type) || type == CUBEMM_F32 || cubemmi_is_byte(type);
}

CUBEMMI_PURE int cubemmi_core_depth(cubemm_type type) {
    return CUBEMMI_MMA_DEPTH_BYTES / cubemmi_size_of(type);
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_mma_form(cubemmi_tile_config tile) {
    const int depth = cubemmi_core_depth(tile.lhs);
    const bool types = cubemmi_is_core_type(tile.lhs) || tile.lhs == CUBEMM_F64, rows = tile.size.m == 16;
    const bool turing_shape = cubemmi_is_half(tile.lhs) && !tile.pipelined && tile.size.k == 8;
    const cubemm_size natural = {16, tile.plane_size == 64 ? 16 : 8, tile.plane_size == 64 ? 2 * depth : depth};
    const cubemmi_tile_form nvidia = {
        natural, types, rows && tile.size.n == 8 && tile.plane_size == 32, turing_shape ? 8 : depth,
        (uint32_t)(tile.lhs == CUBEMM_F16 ? CUBEMMI_FEATURE_MMA_F16 : CUBEMMI_FEATURE_MMA)};
    const cubemmi_tile_form mfma = {
        natural, types && tile.lhs != CUBEMM_U8 && tile.rhs != CUBEMM_U8, rows, 2 * depth,
        (uint32_t)(tile.lhs == CUBEMM_F64 ? CUBEMMI_FEATURE_MFMA_F64 : CUBEMMI_FEATURE_MFMA)};
    const cubemmi_tile_form wmma = {natural, cubemmi_is_half(tile.lhs) || cubemmi_is_byte(tile.lhs),
                                    rows && tile.plane_size == 32, 16, CUBEMMI_FEATURE_WMMA};
    return tile.cores == CUBEMMI_CORES_MFMA ? mfma : tile.cores == CUBEMMI_CORES_WMMA ? wmma : nvidia;
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_warpgroup_form(cubemmi_tile_config tile) {
    const int depth = cubemmi_core_depth(tile.lhs), n = tile.size.n;
    const bool has_cols = n <= 256 && (n % 32 == 0 || n == 16 || (n == 8 && !cubemmi_is_byte(tile.lhs)));
    const bool has_types = cubemmi_is_core_type(tile.lhs) || cubemmi_is_fp8(tile.lhs);
    const bool has_shape = tile.size.m == 64 && has_cols && tile.plane_size == 32;
    const cubemmi_tile_form form = {{64, 256, depth}, has_types, has_shape, depth, CUBEMMI_FEATURE_WGMMA};
    return form;
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_opaque_form(cubemmi_tile_config tile) {
    const int m = tile.size.m, depth = cubemmi_min(cubemmi_core_depth(tile.lhs), 16);
    const bool on_turing = tile.lhs == CUBEMM_F16 || cubemmi_is_byte(tile.lhs);
    const bool has_shape = m * tile.size.n == 256 && (m == 16 || (tile.lhs != CUBEMM_F32 && (m == 8 || m == 32)));
    const bool has_types = cubemmi_is_core_type(tile.lhs) && tile.lhs == tile.rhs;
    const uint32_t features = CUBEMMI_FEATURE_CMMA | (on_turing ? 0 : (uint32_t)CUBEMMI_FEATURE_MMA);
    const cubemmi_tile_form form = {{16, 16, depth}, has_types, has_shape, depth, features};
    return form;
}

CUBEMMI_PURE bool cubemmi_is_minifloat(cubemm_type type) {
    return cubemmi_is_fp8(type) || type == CUBEMM_E2M1;
}

CUBEMMI_PURE bool cubemmi_has_unpacker(cubemm_type weights) {
#define CUBEMMI_OR_UNPACKED(type, name) || weights == (type)
    return false CUBEMMI_CODED_WEIGHTS(CUBEMMI_OR_UNPACKED);
}

/* A coded tile's lhs is the weights. Its k is the values whose products are summed before a scale multiplies them. */
CUBEMMI_PURE cubemmi_tile_form cubemmi_unpacking_form(cubemmi_tile_config tile) {
    const bool bytes = tile.lhs == CUBEMM_I8;
    const int under = cubemmi_values_under_scale(tile.weights);
    const cubemm_size natural = {tile.warpgroup ? 64 : tile.plane_size / 2,
                                 tile.warpgroup      ? 128
                                 : tile.tensor_cores ? 8
                                                     : 2,
                                 under};
    const bool has_types =
        cubemmi_has_unpacker(tile.weights) && !tile.core_scales &&
        (bytes ? tile.activations == CUBEMM_F32 && !tile.warpgroup
               : cubemmi_is_half(tile.lhs) && tile.tensor_cores && (!tile.warpgroup || under == CUBEMMI_GROUP));
    const bool has_shape =
        tile.size.m == natural.m && tile.size.n == natural.n && (!tile.tensor_cores || tile.plane_size == 32);
    const bool may_be_long = !bytes && !cubemmi_has_blocks(tile.weights) && tile.size.k == 128;
    const cubemmi_feature cores = tile.warpgroup           ? CUBEMMI_FEATURE_WGMMA
                                  : tile.lhs == CUBEMM_F16 ? CUBEMMI_FEATURE_MMA_F16
                                                           : CUBEMMI_FEATURE_MMA;
    const cubemmi_tile_form form = {natural, has_types, has_shape, may_be_long ? 128 : under,
                                    tile.tensor_cores ? (uint32_t)cores : 0};
    return form;
}

/* Where tensor cores apply the scales, k is one instruction's. */
CUBEMMI_PURE cubemmi_tile_form cubemmi_minifloat_form(cubemmi_tile_config tile) {
    const bool native = tile.lhs != CUBEMM_F16, fp4 = tile.weights == CUBEMM_E2M1;
    const int least = !native ? 16 : fp4 ? 64 : 32, k = tile.size.k;
    const bool has_scales = tile.core_scales
                                ? native && tile.activations == tile.weights && tile.weights != CUBEMM_E5M2 &&
                                      (tile.core_scales == CUBEMM_UE8M0 || (fp4 && tile.core_scales == CUBEMM_UE4M3))
                                : !native || (tile.weights == CUBEMM_E4M3 && cubemmi_is_fp8(tile.activations));
    const bool has_depth = !tile.core_scales && k >= least && k <= 128 && !(k & (k - 1));
    const cubemmi_feature cores = tile.core_scales ? CUBEMMI_FEATURE_MMA_SCALES
                                  : native         ? CUBEMMI_FEATURE_MMA_FP8
                                                   : CUBEMMI_FEATURE_MMA_F16;
    const cubemmi_tile_form form = {{16, 8, least},
                                    cubemmi_is_minifloat(tile.weights) && has_scales &&
                                        tile.flavor == CUBEMM_FLAVOR_MMA,
                                    tile.size.m == 16 && tile.size.n == 8 && tile.plane_size == 32,
                                    has_depth ? k : least,
                                    (uint32_t)cores};
    return form;
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_form_of(cubemmi_tile_config tile) {
    const cubemmi_tile_form none = CUBEMM_ZERO;
    if (tile.weights) return tile.takes_minifloats ? cubemmi_minifloat_form(tile) : cubemmi_unpacking_form(tile);
#define CUBEMMI_FORM_IF(word, name, planes, sums, form, rate) tile.flavor == CUBEMM_FLAVOR_##name ? form(tile):
    return CUBEMMI_FLAVORS(CUBEMMI_FORM_IF) none;
}

/* Without tensor cores, four lanes share two lines, and each has a part of all their sums. */
CUBEMMI_PURE cubemmi_tile_config cubemmi_make_coded(cubemmi_tile_config tile, cubemm_blueprint blueprint) {
    const bool minifloats = cubemmi_is_minifloat(blueprint.lhs);
    tile.weights = blueprint.rhs;
    tile.activations = blueprint.lhs;
    tile.core_scales = blueprint.core_scales;
    tile.takes_minifloats = minifloats;
    tile.multiplies_factors = tile.warpgroup && cubemmi_has_offsets(blueprint.rhs);
    tile.accumulator = CUBEMM_F32;
    tile.narrows = blueprint.lhs == CUBEMM_F32;
    tile.lhs = blueprint.native ? blueprint.rhs : tile.narrows ? CUBEMM_I8 : minifloats ? CUBEMM_F16 : blueprint.lhs;
    tile.rhs = blueprint.native ? blueprint.lhs : tile.lhs;
    if (tile.partial) tile.sums = 4;
    tile.partial = false;
    return tile;
}

CUBEMMI_PURE cubemmi_tile_config cubemmi_expand_tile(cubemm_blueprint blueprint) {
    const cubemmi_flavor_row flavor = cubemmi_find_flavor(blueprint.flavor);
    const cubemmi_loading loads = cubemmi_find_algorithm(blueprint.algorithm).loads;
    const bool flexible = blueprint.precision == CUBEMM_PRECISION_FLEX32;
    cubemmi_tile_config tile = CUBEMM_ZERO;
    tile.flavor = blueprint.flavor;
    tile.lhs_flavor = blueprint.lhs_staging.flavor ? blueprint.lhs_staging.flavor : tile.flavor;
    tile.rhs_flavor = blueprint.rhs_staging.flavor ? blueprint.rhs_staging.flavor : tile.flavor;
    tile.sums_flavor = blueprint.sums_flavor ? blueprint.sums_flavor : tile.flavor;
    tile.size = blueprint.tiling.tile;
    tile.tensor_cores = flavor.sums == CUBEMMI_SUMS_SPREAD || flavor.sums == CUBEMMI_SUMS_OPAQUE;
    tile.partial = flavor.sums == CUBEMMI_SUMS_PARTIAL;
    tile.warpgroup = flavor.planes > 1;
    if (tile.flavor == CUBEMM_FLAVOR_MMA && tile.size.n == 16 && loads == CUBEMMI_LOADS_CHOSEN)
        tile.cores = blueprint.plane_size == 64 ? CUBEMMI_CORES_MFMA : CUBEMMI_CORES_WMMA;
    tile.accumulator = cubemmi_accumulator_of(blueprint.lhs);
    tile.lhs = !tile.tensor_cores ? tile.accumulator : flexible ? CUBEMM_F16 : blueprint.lhs;
    tile.rhs = !tile.tensor_cores ? tile.accumulator : flexible ? CUBEMM_F16 : blueprint.rhs;
    tile.narrows = tile.tensor_cores && blueprint.lhs == CUBEMM_F32 && (flexible || tile.cores != CUBEMMI_CORES_MFMA);
    tile.precision = blueprint.precision;
    tile.pipelined = cubemmi_is_pipelined(loads);
    tile.inner_product = blueprint.inner_product || tile.partial;
    tile.plane_size = blueprint.plane_size;
    tile.vector = CUBEMMI_VECTOR_BYTES / cubemmi_max(cubemmi_size_of(blueprint.lhs), 1);
    tile.units = cubemmi_max(flavor.planes * blueprint.plane_size, 1);
    tile.lane_depth = tile.partial ? cubemmi_max(tile.size.k / tile.plane_size, 1) : tile.size.k;
    tile.sums = tile.size.m * tile.size.n / (tile.partial ? 1 : tile.units);
    if (loads == CUBEMMI_LOADS_CODES) tile = cubemmi_make_coded(tile, blueprint);
    tile.features = cubemmi_form_of(tile).features;
    return tile;
}

/* Registers in a unit's fragment of `extent` rows of lhs or columns of rhs. */
CUBEMMI_PURE int cubemmi_fragment_words(cubemmi_tile_config tile, int extent) {
    if (tile.flavor == CUBEMM_FLAVOR_CMMA && tile.lhs == CUBEMM_F16) return 8; /* whatever the shape */
    if (tile.cores == CUBEMMI_CORES_WMMA) return tile.size.k * cubemmi_size_of(tile.lhs) / 4;
    return extent * tile.size.k * cubemmi_size_of(tile.lhs) / (4 * tile.units);
}

CUBEMMI_PURE bool cubemmi_can_stand_for(cubemm_flavor fragment, cubemm_flavor tile) {
    return fragment == tile || (fragment == CUBEMM_FLAVOR_BOUNCE && tile == CUBEMM_FLAVOR_CMMA);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_tile(cubemmi_tile_config tile, cubemmi_device device) {
    const cubemmi_tile_form form = cubemmi_form_of(tile);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.lhs_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.lhs_flavor);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.rhs_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.rhs_flavor);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.sums_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.sums_flavor);
    CUBEMMI_REQUIRE(form.has_types, TILE_TYPES, tile.lhs, tile.rhs);
    CUBEMMI_REQUIRE(tile.narrows == (tile.precision != CUBEMM_PRECISION_FULL) &&
                        !(tile.pipelined && tile.precision == CUBEMM_PRECISION_FLEX32),
                    TILE_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(form.has_shape, TILE_SHAPE, tile.size.m, tile.size.n);
    CUBEMMI_REQUIRE(tile.size.k == form.depth, TILE_DEPTH, tile.size.k, form.depth);
    CUBEMMI_REQUIRE(!tile.partial || tile.size.k % tile.plane_size == 0, TILE_LANES, tile.size.k, tile.plane_size);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_CMMA ||
                        (tile.plane_size == 32 && device.features & CUBEMMI_FEATURE_CMMA),
                    CMMA, 0, 0);
    CUBEMMI_REQUIRE((device.features & tile.features) == tile.features, FEATURE, tile.features, device.features);
    CUBEMMI_REQUIRE(tile.plane_size == device.plane_size, PLANE_SIZE, tile.plane_size, device.plane_size);
    return cubemmi_passes();
}
