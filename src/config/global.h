/* The global level: one output block, from the loop over K to the epilogue. */

enum {
    CUBEMMI_STRIP_COLS = 32,
    CUBEMMI_STORE_BOX_BYTES = CUBEMMI_PLANE_ROWS * CUBEMMI_SWIZZLE_BYTES,
    CUBEMMI_BARRIER_BYTES = 512, /* set aside for a specialized ring's barriers */
    CUBEMMI_MAX_STAGES = 30,
    CUBEMMI_MAX_BOX_ROWS = 256,
    CUBEMMI_WGMMA_SHARED_BYTES = 228 * 1024, /* in a multiprocessor of every device that has the flavor */
    CUBEMMI_RESERVED_SHARED_BYTES = 1024     /* what the driver takes for each cube */
};

/* A plane writes its accumulators out through shared memory, a strip of CUBEMMI_PLANE_ROWS rows at a time. */
typedef struct cubemmi_writer_config {
    int plane_cols; /* the width of a plane's accumulators */
    int strip_cols, strip_bytes, strips;
    int plane_bytes; /* its scratch memory */
    bool transposes;
    bool sums_splits; /* of K, across a cluster */
    bool has_tma;     /* it can also store by TMA, from the same scratch */
} cubemmi_writer_config;

typedef struct cubemmi_global_config {
    cubemm_algorithm algorithm;
    cubemmi_stage_config stage;
    int stages, stage_bytes, ring_bytes;
    cubemmi_writer_config writer;
} cubemmi_global_config;

CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_writer(cubemm_blueprint blueprint, cubemmi_stage_config stage,
                                                         int ring_bytes) {
    const int lane_cols = blueprint.flavor == CUBEMM_FLAVOR_REGISTER ? blueprint.plane_size / CUBEMMI_LANE_ROWS : 1;
    cubemmi_writer_config writer = CUBEMM_ZERO;
    writer.plane_cols = stage.tile.size.n * stage.partition.n * cubemmi_max(lane_cols, 1);
    writer.strip_cols = cubemmi_min(writer.plane_cols, CUBEMMI_STRIP_COLS);
    writer.strip_bytes = CUBEMMI_PLANE_ROWS * writer.strip_cols * cubemmi_size_of(stage.tile.accumulator);
    writer.strips = stage.accumulators * blueprint.plane_size / (CUBEMMI_PLANE_ROWS * writer.strip_cols);
    writer.plane_bytes = writer.strip_bytes;
    writer.transposes = blueprint.swapped;
    /* The cubes of a split take one block each, and leave its sums where the ring was. A smaller block beats splitting
     * a large one. */
    writer.sums_splits = blueprint.algorithm == CUBEMM_ALGORITHM_SPECIALIZED && blueprint.teams == 1 &&
                         stage.accumulators <= 64 && stage.planes * writer.strips * writer.strip_bytes <= ring_bytes;
    if (blueprint.flavor == CUBEMM_FLAVOR_WGMMA && !blueprint.swapped) {
        /* TMA stores take what the ring leaves of the cube's share of a multiprocessor: more boxes, fewer waits. */
        const int planes = stage.planes * blueprint.teams,
                  fixed = ring_bytes + CUBEMMI_BARRIER_BYTES + CUBEMMI_RESERVED_SHARED_BYTES;
        const int cubes = fixed + planes * CUBEMMI_STORE_BOX_BYTES <= CUBEMMI_WGMMA_SHARED_BYTES / 2 ? 2 : 1;
        const int boxes = (CUBEMMI_WGMMA_SHARED_BYTES / cubes - fixed) / (planes * CUBEMMI_STORE_BOX_BYTES);
        writer.has_tma = writer.strip_cols == CUBEMMI_STRIP_COLS;
        writer.plane_bytes = cubemmi_max(cubemmi_min(boxes, 4), 1) * CUBEMMI_STORE_BOX_BYTES;
    }
    return writer;
}

/* The output type that the TMA writer is quickest at. */
CUBEMMI_PURE cubemm_type cubemmi_usual_out_of(cubemm_type input) {
    return cubemmi_is_half(input) ? input : cubemmi_accumulator_of(input);
}

/* The bytes in a row of a TMA store: the widest swizzle that divides the plane's columns. */
CUBEMMI_PURE int cubemmi_store_box_width(cubemmi_writer_config writer, cubemm_type out) {
    return writer.plane_cols * cubemmi_size_of(out) % CUBEMMI_SWIZZLE_BYTES ? CUBEMMI_SWIZZLE_BYTES / 2
                                                                            : CUBEMMI_SWIZZLE_BYTES;
}

CUBEMMI_PURE cubemmi_global_config cubemmi_expand_global(cubemm_blueprint blueprint) {
    cubemmi_global_config global = CUBEMM_ZERO;
    global.algorithm = blueprint.algorithm;
    global.stage = cubemmi_expand_stage(blueprint);
    global.stages = blueprint.stages;
    if (global.algorithm == CUBEMM_ALGORITHM_DIRECT) return global;
    global.stage_bytes = global.stage.lhs.bytes + global.stage.rhs.bytes;
    global.ring_bytes = global.stages * global.stage_bytes;
    if (global.algorithm != CUBEMM_ALGORITHM_PACKED)
        global.writer = cubemmi_expand_writer(blueprint, global.stage, global.ring_bytes);
    return global;
}

CUBEMMI_PURE bool cubemmi_can_feed(cubemm_algorithm algorithm, cubemmi_tile_config tile) {
    const bool gpu = tile.plane_size > 1;
    switch (algorithm) {
    case CUBEMM_ALGORITHM_DIRECT:
        return tile.flavor == CUBEMM_FLAVOR_PLANE_VEC || (!gpu && tile.flavor == CUBEMM_FLAVOR_REGISTER);
    case CUBEMM_ALGORITHM_PACKED: return !gpu && tile.flavor == CUBEMM_FLAVOR_REGISTER;
    case CUBEMM_ALGORITHM_MULTISTAGE:
        return gpu && (tile.flavor == CUBEMM_FLAVOR_REGISTER || tile.flavor == CUBEMM_FLAVOR_MMA);
    case CUBEMM_ALGORITHM_SPECIALIZED:
        return gpu &&
               (tile.flavor == CUBEMM_FLAVOR_WGMMA || (tile.flavor == CUBEMM_FLAVOR_MMA && tile.lhs == CUBEMM_F64));
    default: return false;
    }
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_loader(cubemm_algorithm algorithm, cubemmi_stage_memory memory,
                                                     int units) {
    const int vectors = memory.extent * memory.depth * cubemmi_size_of(memory.type) / CUBEMMI_VECTOR_BYTES;
    if (algorithm == CUBEMM_ALGORITHM_SPECIALIZED) {
        CUBEMMI_REQUIRE(memory.extent <= CUBEMMI_MAX_BOX_ROWS, GLOBAL_BOX, memory.extent, CUBEMMI_MAX_BOX_ROWS);
    } else {
        /* With powers of two, every unit's tasks lie at the same offsets from its first. */
        CUBEMMI_REQUIRE(vectors % units == 0 && (vectors & (vectors - 1)) == 0 && memory.depth >= 8, GLOBAL_LOAD_SHARE,
                        vectors, units);
    }
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_global(cubemmi_global_config global, cubemmi_device device) {
    const cubemmi_stage_config stage = global.stage;
    const bool ring =
        global.algorithm == CUBEMM_ALGORITHM_MULTISTAGE || global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED;
    const cubemmi_verdict below = cubemmi_validate_stage(stage, device);
    /* A fault of the blueprint comes before anything that this device lacks. */
    if (below.broken && below.broken != CUBEMMI_RULE_FEATURE && below.broken != CUBEMMI_RULE_PLANE_SIZE) return below;
    CUBEMMI_REQUIRE(cubemmi_can_feed(global.algorithm, stage.tile), GLOBAL_FLAVOR, global.algorithm, stage.tile.flavor);
    CUBEMMI_REQUIRE(ring ? global.stages >= 2 && global.stages <= CUBEMMI_MAX_STAGES : global.stages == 1,
                    GLOBAL_STAGES, global.stages, 0);
    if (global.algorithm == CUBEMM_ALGORITHM_DIRECT && stage.tile.plane_size > 1) {
        const int depth =
            stage.tile.plane_size * CUBEMMI_VECTOR_BYTES / cubemmi_max(cubemmi_size_of(stage.lhs.type), 1);
        CUBEMMI_REQUIRE(stage.tile.size.k == depth, TILE_DEPTH, stage.tile.size.k, depth);
        CUBEMMI_REQUIRE(stage.accumulators <= stage.tile.plane_size, STAGE_ACCUMULATORS, stage.accumulators,
                        stage.tile.plane_size);
    }
    if (ring) {
        const int strip = stage.tile.flavor == CUBEMM_FLAVOR_WGMMA ? 8 : 16, cols = global.writer.plane_cols;
        CUBEMMI_REQUIRE(stage.partition.k % 2 == 0, GLOBAL_FRAGMENTS, stage.partition.k, 0);
        CUBEMMI_REQUIRE(cols == strip || cols == 16 || cols % CUBEMMI_STRIP_COLS == 0, GLOBAL_STRIP, cols,
                        CUBEMMI_STRIP_COLS);
        CUBEMMI_VALIDATE(cubemmi_validate_loader(global.algorithm, stage.lhs, stage.units));
        CUBEMMI_VALIDATE(cubemmi_validate_loader(global.algorithm, stage.rhs, stage.units));
    }
    return below;
}
