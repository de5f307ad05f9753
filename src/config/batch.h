/* The batch level: the cube, or thread, that output blocks are dealt to. */

enum {
    CUBEMMI_MULTIPROCESSOR_REGISTERS = 65536,
    CUBEMMI_PRODUCERS = 2 /* planes that fill a specialized ring: one for each input */
};

typedef struct cubemmi_batch_config {
    cubemmi_global_config global;
    int teams;
    int load_planes; /* load-only planes, which follow the teams */
    int units;
    int team_bytes; /* of shared memory; specialized teams share one ring, and own just their writers' scratch */
    int shared_bytes;
    int residency;   /* cubes whose registers fit in a multiprocessor */
    bool persistent; /* launch only the cubes that can be resident, and let each take many blocks */
} cubemmi_batch_config;

/* An allowance that the kernel meets without spilling. */
CUBEMMI_PURE int cubemmi_unit_registers(cubemmi_global_config global) {
    const int accumulators = cubemmi_accumulator_registers(global.stage);
    if (global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED) return accumulators > 32 ? 168 : 112;
    if (global.algorithm == CUBEMM_ALGORITHM_DIRECT) return accumulators > 4 ? 168 : 128;
    return accumulators > 32 ? 256 : 168;
}

CUBEMMI_PURE cubemmi_batch_config cubemmi_expand(cubemm_blueprint blueprint) {
    cubemmi_batch_config batch = CUBEMM_ZERO;
    batch.global = cubemmi_expand_global(blueprint);
    batch.teams = blueprint.teams;
    const cubemmi_stage_config stage = batch.global.stage;
    const int scratch_bytes = stage.planes * batch.global.writer.plane_bytes;
    if (blueprint.algorithm == CUBEMM_ALGORITHM_SPECIALIZED) {
        /* Registers change hands between whole warpgroups, so it takes one to give the teams more. */
        const bool lends =
            stage.planes * batch.teams > CUBEMMI_WARPGROUP_PLANES && cubemmi_accumulator_registers(stage) > 64;
        batch.load_planes = lends ? (int)CUBEMMI_WARPGROUP_PLANES : (int)CUBEMMI_PRODUCERS;
        batch.team_bytes = scratch_bytes;
        batch.shared_bytes = batch.global.ring_bytes + batch.teams * scratch_bytes + CUBEMMI_BARRIER_BYTES;
        batch.persistent = true;
    } else {
        batch.team_bytes = cubemmi_max(batch.global.ring_bytes, scratch_bytes);
        batch.shared_bytes = batch.teams * batch.team_bytes;
    }
    batch.units = batch.teams * stage.units + batch.load_planes * blueprint.plane_size;
    batch.residency =
        cubemmi_max(CUBEMMI_MULTIPROCESSOR_REGISTERS / (batch.units * cubemmi_unit_registers(batch.global)), 1);
    return batch;
}

CUBEMMI_PURE bool cubemmi_can_hold_teams(cubemmi_batch_config batch) {
    const int planes = batch.global.stage.planes;
    switch (batch.global.algorithm) {
    case CUBEMM_ALGORITHM_SPECIALIZED: return planes * batch.teams <= 2 * CUBEMMI_WARPGROUP_PLANES;
    case CUBEMM_ALGORITHM_MULTISTAGE: return batch.teams == 1 || planes == 1; /* a team has no barrier of its own */
    default: return batch.teams == 1;
    }
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_batch(cubemmi_batch_config batch, cubemmi_device device) {
    CUBEMMI_REQUIRE(cubemmi_can_hold_teams(batch), BATCH_TEAMS, batch.teams, batch.global.stage.units);
    CUBEMMI_VALIDATE(cubemmi_validate_global(batch.global, device));
    CUBEMMI_REQUIRE(batch.units <= device.max_cube_units, CUBE_UNITS, batch.units, device.max_cube_units);
    CUBEMMI_REQUIRE(batch.shared_bytes <= device.max_shared_bytes, SHARED_MEMORY, batch.shared_bytes,
                    device.max_shared_bytes);
    return cubemmi_passes();
}

/* The way in: first makes sure that the blueprint can be expanded at all. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate(cubemm_blueprint blueprint, cubemmi_device device) {
    const cubemm_size tile = blueprint.tiling.tile, partition = blueprint.tiling.partition,
                      stage = blueprint.tiling.stage;
    const int64_t limit = 8192;
    const int64_t sizes[] = {tile.m,  tile.n,  tile.k,  partition.m,          partition.n,      partition.k,
                             stage.m, stage.n, stage.k, blueprint.plane_size, blueprint.stages, blueprint.teams};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        CUBEMMI_REQUIRE(sizes[i] >= 1 && sizes[i] <= limit, SIZE_RANGE, sizes[i], limit);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t block = sizes[axis] * sizes[3 + axis] * sizes[6 + axis];
        CUBEMMI_REQUIRE(block <= limit, SIZE_RANGE, block, limit);
    }
    CUBEMMI_REQUIRE(cubemmi_can_multiply(blueprint.lhs, blueprint.rhs), TILE_TYPES, blueprint.lhs, blueprint.rhs);
    return cubemmi_validate_batch(cubemmi_expand(blueprint), device);
}

/* What every back end asks before it gives a problem to a kernel. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_match(const cubemm_blueprint *blueprint, const cubemm_problem *problem) {
    CUBEMMI_REQUIRE(blueprint->lhs == problem->lhs.type && blueprint->rhs == problem->rhs.type, PROBLEM_TYPES,
                    problem->lhs.type, problem->rhs.type);
    CUBEMMI_REQUIRE(blueprint->precision <= problem->precision, PROBLEM_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(!problem->batch_invariant || blueprint->algorithm != CUBEMM_ALGORITHM_DIRECT, PROBLEM_INVARIANCE, 0,
                    0);
    return cubemmi_passes();
}
