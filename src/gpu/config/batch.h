/* The batch level: the cube that output blocks are dealt to. */
#pragma once

#include "config/rules.h"
#include "gpu/config/blueprint.h"
#include "gpu/config/device.h"
#include "gpu/config/global.h"
#include "gpu/config/stage.h"
#include "gpu/config/tile.h"
#include "gpu/config/writer.h"

enum { CUBEMMI_MULTIPROCESSOR_REGISTERS = 65536 };

typedef struct cubemmi_batch_config {
    cubemmi_global_config global;
    int teams;
    int units;
    int team_bytes; /* of shared memory, if each team has its own ring */
    int shared_bytes;
    int residency; /* cubes whose registers fit in a multiprocessor */
} cubemmi_batch_config;

/* An allowance that the kernel meets without spilling. */
CUBEMMI_PURE int cubemmi_unit_registers(cubemmi_global_config global) {
    const int accumulators = cubemmi_accumulator_registers(global.stage);
    if (global.persistent) return accumulators > 32 ? 168 : 112;
    if (global.loads == CUBEMMI_LOADS_CODES) return 256;
    if (global.loads == CUBEMMI_LOADS_VECTORS) return accumulators > 4 ? 168 : 128;
    if (cubemmi_is_stageless(global.loads)) return global.stage.partition.m > 1 ? 256 : global.decodes ? 168 : 128;
    if (global.decodes && accumulators <= 16) return 168;
    return accumulators > 32 || global.loads == CUBEMMI_LOADS_CHOSEN ? 256 : 168;
}

CUBEMMI_PURE cubemmi_batch_config cubemmi_expand(cubemm_blueprint blueprint) {
    cubemmi_batch_config batch = CUBEMM_ZERO;
    batch.global = cubemmi_expand_global(blueprint);
    batch.teams = blueprint.teams;
    const cubemmi_stage_config stage = batch.global.stage;
    const int scratch_bytes = stage.planes * batch.global.writer.plane_bytes;
    if (batch.global.loads == CUBEMMI_LOADS_COPIES || batch.global.loads == CUBEMMI_LOADS_CODES) {
        batch.team_bytes = cubemmi_max(batch.global.ring_bytes, scratch_bytes);
        batch.shared_bytes = (int)cubemmi_min64((int64_t)batch.teams * batch.team_bytes, INT32_MAX);
    } else {
        const bool has_barriers = batch.global.persistent || batch.global.features & CUBEMMI_FEATURE_BARRIER;
        batch.shared_bytes = batch.global.ring_bytes + cubemmi_min(batch.teams, 2) * scratch_bytes +
                             (has_barriers ? CUBEMMI_BARRIER_BYTES : 0);
    }
    batch.units = batch.teams * stage.units + batch.global.load_planes * blueprint.plane_size;
    batch.residency =
        cubemmi_max(CUBEMMI_MULTIPROCESSOR_REGISTERS / batch.units / cubemmi_unit_registers(batch.global), 1);
    return batch;
}

CUBEMMI_PURE bool cubemmi_can_hold_teams(cubemmi_batch_config batch) {
    const int planes = batch.global.stage.planes;
    if (batch.global.persistent) return batch.teams <= 2 && planes * batch.teams <= 2 * CUBEMMI_WARPGROUP_PLANES;
    /* A team has no barrier of its own. */
    return batch.teams == 1 || (batch.global.loads == CUBEMMI_LOADS_COPIES && planes == 1);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_batch(cubemmi_batch_config batch, cubemmi_device device) {
    CUBEMMI_REQUIRE(cubemmi_can_hold_teams(batch), BATCH_TEAMS, batch.teams, batch.global.stage.units);
    CUBEMMI_VALIDATE(cubemmi_validate_global(batch.global, device));
    CUBEMMI_REQUIRE(batch.units <= device.max_cube_units, CUBE_UNITS, batch.units, device.max_cube_units);
    CUBEMMI_REQUIRE(batch.shared_bytes <= device.max_shared_bytes, SHARED_MEMORY, batch.shared_bytes,
                    device.max_shared_bytes);
    return cubemmi_passes();
}

/* The rest is left to the tile's form. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_types(cubemm_blueprint blueprint) {
    const cubemm_type lhs = blueprint.lhs, rhs = blueprint.rhs;
    const bool warpgroup = cubemmi_find_flavor(blueprint.flavor).planes > 1;
    if (cubemmi_find_algorithm(blueprint.algorithm).loads == CUBEMMI_LOADS_CODES) {
        CUBEMMI_REQUIRE(cubemmi_is_minifloat(lhs)
                            ? cubemmi_is_minifloat(rhs)
                            : cubemmi_is_f32_or_half(lhs) && cubemmi_has_unpacker(rhs) && !blueprint.native,
                        TILE_TYPES, lhs, rhs);
        CUBEMMI_REQUIRE(blueprint.swapped, GLOBAL_SWAPPED, 0, 0);
        return cubemmi_passes();
    }
    const bool fp8 = cubemmi_is_fp8(lhs) && cubemmi_is_fp8(rhs) && warpgroup;
    CUBEMMI_REQUIRE(fp8 || (cubemmi_can_multiply(lhs, rhs) && cubemmi_kernel_type(lhs) == lhs), TILE_TYPES, lhs, rhs);
    CUBEMMI_REQUIRE(!blueprint.swapped || (warpgroup && lhs == rhs), GLOBAL_SWAPPED, 0, 0);
    return cubemmi_passes();
}

/* The way in. A fault of the blueprint comes before anything that this device lacks. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate(cubemm_blueprint blueprint, cubemmi_device device) {
    const cubemm_flavor flavor = blueprint.flavor;
    CUBEMMI_VALIDATE(cubemmi_validate_sizes(blueprint));
    CUBEMMI_VALIDATE(cubemmi_validate_settings(blueprint));
    CUBEMMI_VALIDATE(cubemmi_validate_types(blueprint));
    CUBEMMI_REQUIRE(cubemmi_find_flavor(flavor).exists, TILE_FLAVOR, flavor, 0);
    CUBEMMI_REQUIRE(flavor != CUBEMM_FLAVOR_BOUNCE && blueprint.rhs_staging.flavor != CUBEMM_FLAVOR_BOUNCE, TILE_ROLE,
                    0, 0);
    CUBEMMI_REQUIRE(cubemmi_can_feed(blueprint.algorithm, flavor), GLOBAL_FLAVOR, blueprint.algorithm, flavor);
    const cubemmi_batch_config batch = cubemmi_expand(blueprint);
    CUBEMMI_VALIDATE(cubemmi_validate_batch(batch, cubemmi_unlimited_device(blueprint.plane_size)));
    return cubemmi_validate_batch(batch, device);
}
