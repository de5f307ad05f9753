/* The tile level: one small product in registers. */

enum {
    CUBEMMI_VECTOR_BYTES = 16,    /* the widest access that a unit makes */
    CUBEMMI_MMA_DEPTH_BYTES = 32, /* every tensor-core instruction takes this much of K */
    CUBEMMI_WARPGROUP_PLANES = 4,
    CUBEMMI_PLANE_ROWS = 16 /* under every staged flavor, a plane's accumulators form bands of this many rows */
};

typedef struct cubemmi_tile_config {
    cubemm_flavor flavor;
    cubemm_size size;
    cubemm_type lhs, rhs, accumulator; /* in registers */
    bool tf32;
    int plane_size;
    int units; /* that compute one tile together */
    uint32_t features;
} cubemmi_tile_config;

CUBEMMI_PURE bool cubemmi_uses_tensor_cores(cubemm_flavor flavor) {
    return flavor == CUBEMM_FLAVOR_MMA || flavor == CUBEMM_FLAVOR_WGMMA;
}

CUBEMMI_PURE cubemmi_tile_config cubemmi_expand_tile(cubemm_blueprint blueprint) {
    const bool native = cubemmi_uses_tensor_cores(blueprint.flavor);
    cubemmi_tile_config tile = CUBEMM_ZERO;
    tile.flavor = blueprint.flavor;
    tile.size = blueprint.tiling.tile;
    tile.accumulator = cubemmi_accumulator_of(blueprint.lhs);
    tile.lhs = native ? blueprint.lhs : tile.accumulator;
    tile.rhs = native ? blueprint.rhs : tile.accumulator;
    tile.tf32 = blueprint.precision == CUBEMM_PRECISION_TF32;
    tile.plane_size = blueprint.plane_size;
    tile.units = tile.flavor == CUBEMM_FLAVOR_REGISTER ? 1 : blueprint.plane_size;
    if (tile.flavor == CUBEMM_FLAVOR_WGMMA) {
        tile.units *= CUBEMMI_WARPGROUP_PLANES;
        tile.features = CUBEMMI_FEATURE_WGMMA;
    }
    if (tile.flavor == CUBEMM_FLAVOR_MMA)
        tile.features = tile.lhs == CUBEMM_F16 ? CUBEMMI_FEATURE_MMA_F16 : CUBEMMI_FEATURE_MMA;
    if (blueprint.algorithm == CUBEMM_ALGORITHM_SPECIALIZED) tile.features |= CUBEMMI_FEATURE_WGMMA; /* for its TMA */
    tile.features |= cubemmi_feature_of(blueprint.instruction_set);
    return tile;
}

CUBEMMI_PURE bool cubemmi_flavor_has_shape(cubemmi_tile_config tile) {
    const int m = tile.size.m, n = tile.size.n;
    if (tile.flavor == CUBEMM_FLAVOR_MMA) return m == 16 && n == 8;
    if (tile.flavor == CUBEMM_FLAVOR_WGMMA) return m == 64 && n <= 256 && n % (cubemmi_is_byte(tile.lhs) ? 16 : 8) == 0;
    if (tile.plane_size == 1) return true;
    return tile.flavor == CUBEMM_FLAVOR_REGISTER ? m == 4 && (n == 2 || n == 4) : m == 1 && n == 1;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_tile(cubemmi_tile_config tile, cubemmi_device device) {
    const bool tensor_cores = cubemmi_uses_tensor_cores(tile.flavor);
    CUBEMMI_REQUIRE(tile.flavor >= CUBEMM_FLAVOR_REGISTER && tile.flavor <= CUBEMM_FLAVOR_WGMMA, TILE_FLAVOR,
                    tile.flavor, 0);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_WGMMA || tile.lhs != CUBEMM_F64, TILE_TYPES, tile.lhs, tile.rhs);
    CUBEMMI_REQUIRE(tile.tf32 == (tensor_cores && tile.lhs == CUBEMM_F32), TILE_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(cubemmi_flavor_has_shape(tile), TILE_SHAPE, tile.size.m, tile.size.n);
    if (tensor_cores || (tile.flavor == CUBEMM_FLAVOR_REGISTER && tile.plane_size > 1)) {
        const int depth = tensor_cores ? CUBEMMI_MMA_DEPTH_BYTES / cubemmi_max(cubemmi_size_of(tile.lhs), 1) : 1;
        CUBEMMI_REQUIRE(tile.size.k == depth, TILE_DEPTH, tile.size.k, depth);
    }
    CUBEMMI_REQUIRE((device.features & tile.features) == tile.features, FEATURE, tile.features, device.features);
    CUBEMMI_REQUIRE(tile.plane_size == device.plane_size, PLANE_SIZE, tile.plane_size, device.plane_size);
    return cubemmi_passes();
}
