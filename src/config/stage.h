/* The stage level: the product of two staged blocks, partitioned over units, planes or warpgroups. */

enum {
    CUBEMMI_SWIZZLE_BYTES = 128, /* the widest swizzle, and one row of shared memory's banks */
    CUBEMMI_LANE_ROWS = 4        /* a plane's register tiles form a grid with this many rows */
};

/* One input's part of a stage: `extent` rows of lhs or columns of rhs, by `depth` of K. */
typedef struct cubemmi_stage_memory {
    cubemm_type global_type, type;
    int extent, depth;
    bool k_major;        /* K is the contiguous axis */
    bool follows_global; /* the tile reads either layout, so k_major is set at run time to match the input */
    bool swizzled;       /* in panels whose 16-byte vectors are permuted as TMA does it */
    int padding;         /* bytes after each row, if not swizzled */
    int bytes;
} cubemmi_stage_memory;

typedef struct cubemmi_stage_config {
    cubemmi_tile_config tile;
    cubemm_size partition;  /* in tiles */
    cubemm_size partitions; /* in the stage */
    cubemm_size block;      /* in elements */
    int units, planes;
    int accumulators; /* values in each unit */
    cubemmi_stage_memory lhs, rhs;
} cubemmi_stage_config;

/* A stage has `outer` rows of `inner` contiguous elements. */
CUBEMMI_PURE int cubemmi_inner_of(cubemmi_stage_memory memory) {
    return memory.k_major ? memory.depth : memory.extent;
}
CUBEMMI_PURE int cubemmi_outer_of(cubemmi_stage_memory memory) {
    return memory.k_major ? memory.extent : memory.depth;
}

/* The width of a swizzled stage's panels. */
CUBEMMI_PURE int cubemmi_panel_bytes(cubemmi_stage_memory memory) {
    return cubemmi_min(cubemmi_inner_of(memory) * cubemmi_size_of(memory.type), CUBEMMI_SWIZZLE_BYTES);
}

CUBEMMI_PURE cubemmi_stage_memory cubemmi_in_layout(cubemmi_stage_memory memory, bool k_major) {
    if (memory.follows_global) memory.k_major = k_major;
    return memory;
}

CUBEMMI_PURE cubemmi_stage_memory cubemmi_expand_memory(cubemmi_tile_config tile, cubemm_algorithm algorithm,
                                                        cubemm_type global_type, int extent, int depth) {
    cubemmi_stage_memory memory = CUBEMM_ZERO;
    memory.global_type = global_type;
    memory.type = tile.flavor == CUBEMM_FLAVOR_REGISTER ? tile.accumulator : global_type;
    memory.extent = extent;
    memory.depth = depth;
    memory.k_major = tile.flavor != CUBEMM_FLAVOR_REGISTER;
    memory.swizzled = cubemmi_uses_tensor_cores(tile.flavor);
    /* Tensor cores can transpose only 16-bit elements, and a warpgroup only whole panels of them. An f64 fragment is
     * loaded element by element, from either layout, which spares TMA a transposition that it cannot do. */
    if (memory.swizzled && cubemmi_is_half(global_type))
        memory.follows_global = extent % 64 == 0 || (tile.flavor == CUBEMM_FLAVOR_MMA && extent <= 32);
    if (memory.swizzled && global_type == CUBEMM_F64) memory.follows_global = algorithm == CUBEMM_ALGORITHM_SPECIALIZED;
    /* This spreads a transposing load over the banks. */
    memory.padding = !memory.k_major && tile.plane_size > 1 ? CUBEMMI_VECTOR_BYTES : 0;
    memory.bytes = (extent * cubemmi_size_of(memory.type) + memory.padding) * depth;
    return memory;
}

CUBEMMI_PURE cubemmi_stage_config cubemmi_expand_stage(cubemm_blueprint blueprint) {
    const cubemm_tiling tiling = blueprint.tiling;
    cubemmi_stage_config stage = CUBEMM_ZERO;
    stage.tile = cubemmi_expand_tile(blueprint);
    stage.partition = tiling.partition;
    stage.partitions = tiling.stage;
    stage.block.m = tiling.tile.m * tiling.partition.m * tiling.stage.m;
    stage.block.n = tiling.tile.n * tiling.partition.n * tiling.stage.n;
    stage.block.k = tiling.tile.k * tiling.partition.k * tiling.stage.k;
    stage.units = stage.tile.units * tiling.stage.m * tiling.stage.n;
    stage.planes = stage.units / blueprint.plane_size;
    /* Every lane of a plane-vec tile holds a partial sum of every output. */
    stage.accumulators = blueprint.flavor == CUBEMM_FLAVOR_PLANE_VEC ? tiling.partition.m * tiling.partition.n
                                                                     : stage.block.m * stage.block.n / stage.units;
    stage.lhs = cubemmi_expand_memory(stage.tile, blueprint.algorithm,
                                      blueprint.swapped ? blueprint.rhs : blueprint.lhs, stage.block.m, stage.block.k);
    stage.rhs = cubemmi_expand_memory(stage.tile, blueprint.algorithm,
                                      blueprint.swapped ? blueprint.lhs : blueprint.rhs, stage.block.n, stage.block.k);
    return stage;
}

CUBEMMI_PURE int cubemmi_accumulator_registers(cubemmi_stage_config stage) {
    return stage.accumulators * cubemmi_size_of(stage.tile.accumulator) / 4;
}

enum { CUBEMMI_MAX_ACCUMULATOR_REGISTERS = 192 };

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_stage(cubemmi_stage_config stage, cubemmi_device device) {
    const cubemmi_tile_config tile = stage.tile;
    const int row_bytes = stage.block.k * cubemmi_size_of(stage.lhs.type);
    CUBEMMI_REQUIRE(stage.partitions.k == 1, STAGE_DEPTH, stage.partitions.k, 0);
    if (tile.flavor == CUBEMM_FLAVOR_REGISTER && tile.plane_size > 1)
        CUBEMMI_REQUIRE(stage.partitions.m % CUBEMMI_LANE_ROWS == 0 &&
                            stage.partitions.n * CUBEMMI_LANE_ROWS % tile.plane_size == 0,
                        STAGE_LANES, stage.partitions.m, stage.partitions.n);
    if (stage.lhs.swizzled)
        CUBEMMI_REQUIRE(row_bytes == CUBEMMI_SWIZZLE_BYTES ||
                            (row_bytes == 64 && tile.flavor == CUBEMM_FLAVOR_MMA && tile.lhs != CUBEMM_F64),
                        STAGE_ROW_BYTES, row_bytes, 0);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_WGMMA || stage.block.n == tile.size.n, STAGE_WARPGROUP_TILES,
                    stage.block.n / tile.size.n, 0);
    CUBEMMI_REQUIRE(tile.plane_size == 1 || cubemmi_accumulator_registers(stage) <= CUBEMMI_MAX_ACCUMULATOR_REGISTERS,
                    STAGE_ACCUMULATORS, cubemmi_accumulator_registers(stage), CUBEMMI_MAX_ACCUMULATOR_REGISTERS);
    return cubemmi_validate_tile(tile, device);
}
