/* A blueprint as a list of fields, and their ranges. */
#pragma once

#include "config/blueprint.h"
#include "gpu/config/tables.h"

/* X(field, kind, last value) for each setting that is 0 unless a row says otherwise. */
/* clang-format off */
#define CUBEMMI_STAGING_SETTINGS(X, staging) \
    X(staging.loader, LOADER, CUBEMM_LOADER_DECODING) \
    X(staging.orientation, ORIENTATION, CUBEMM_ORIENTATION_ACROSS_K) \
    X(staging.tile_order, ORDER, CUBEMM_ORDER_COL_MAJOR) \
    X(staging.swizzle, NUMBER, 128) \
    X(staging.global_vector, NUMBER, 1024) \
    X(staging.stage_vector, NUMBER, 1024) \
    X(staging.load_only, NUMBER, 1) \
    X(staging.flavor, FLAVOR, CUBEMM_FLAVOR_BOUNCE)
#define CUBEMMI_STAGED_SETTINGS(X) \
    CUBEMMI_STAGING_SETTINGS(X, lhs_staging) \
    CUBEMMI_STAGING_SETTINGS(X, rhs_staging) \
    X(sums_flavor, FLAVOR, CUBEMM_FLAVOR_BOUNCE) \
    X(inner_product, NUMBER, 1) \
    X(double_partition, NUMBER, 1) \
    X(strict, NUMBER, 1) \
    X(preloads, NUMBER, 1)
#define CUBEMMI_SETTINGS(X) \
    CUBEMMI_STAGED_SETTINGS(X) \
    X(bounds, BOUNDS, CUBEMM_BOUNDS_TERMINATE) \
    X(narrow_offsets, NUMBER, 1) \
    X(swapped, NUMBER, 1) \
    X(native, NUMBER, 1) \
    X(core_scales, TYPE, CUBEMM_UE4M3)
/* clang-format on */

/* Within these limits, expanding a blueprint cannot overflow. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_sizes(cubemm_blueprint blueprint) {
    const cubemm_size tile = blueprint.tiling.tile, partition = blueprint.tiling.partition,
                      stage = blueprint.tiling.stage;
    const int64_t side = 8192, few = 64, partitions = 4096, area = 1 << 20;
    const int64_t sizes[] = {tile.m,  tile.n,  tile.k,  partition.m,          partition.n,      partition.k,
                             stage.m, stage.n, stage.k, blueprint.plane_size, blueprint.stages, blueprint.teams};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        CUBEMMI_REQUIRE(sizes[i] >= 1 && sizes[i] <= (i < 9 ? side : few), SIZE_RANGE, sizes[i], i < 9 ? side : few);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t extent = sizes[axis] * sizes[3 + axis] * sizes[6 + axis];
        CUBEMMI_REQUIRE(extent <= side, SIZE_RANGE, extent, side);
    }
    const cubemm_size block = cubemmi_block_of(blueprint.tiling);
    const int largest = cubemmi_max(block.m * block.n, cubemmi_max(block.m, block.n) * block.k);
    CUBEMMI_REQUIRE(largest <= area, SIZE_RANGE, largest, area);
    CUBEMMI_REQUIRE(sizes[6] * sizes[7] <= partitions, SIZE_RANGE, sizes[6] * sizes[7], partitions);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_settings(cubemm_blueprint blueprint) {
#define CUBEMMI_RANGE(field, kind, last) {(int)blueprint.field, last},
#define CUBEMMI_OR(field, kind, last) | (int)blueprint.field
    const int ranges[][2] = {CUBEMMI_SETTINGS(CUBEMMI_RANGE){(int)blueprint.precision, CUBEMM_PRECISION_INT8},
                             {(int)blueprint.instruction_set, 0}};
    const int staged = 0 CUBEMMI_STAGED_SETTINGS(CUBEMMI_OR);
    const cubemmi_algorithm_row algorithm = cubemmi_find_algorithm(blueprint.algorithm);
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        CUBEMMI_REQUIRE(ranges[i][0] >= 0 && ranges[i][0] <= ranges[i][1], SETTING_RANGE, ranges[i][0], ranges[i][1]);
    const bool coded = algorithm.loads == CUBEMMI_LOADS_CODES;
    CUBEMMI_REQUIRE(!blueprint.precision || (blueprint.precision >= CUBEMM_PRECISION_TF32 &&
                                             coded == (blueprint.precision == CUBEMM_PRECISION_INT8)),
                    TILE_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(coded ? !blueprint.bounds : !blueprint.native && !blueprint.core_scales, SETTING_UNUSED,
                    blueprint.algorithm, 0);
    CUBEMMI_REQUIRE(algorithm.loads == CUBEMMI_LOADS_CHOSEN || !staged, SETTING_UNUSED, blueprint.algorithm, 0);
    CUBEMMI_REQUIRE(algorithm.cubes == CUBEMMI_MAPPED || !blueprint.narrow_offsets, SETTING_UNUSED, blueprint.algorithm,
                    0);
    CUBEMMI_REQUIRE(!cubemmi_is_pipelined(algorithm.loads) || !blueprint.bounds, SETTING_UNUSED, blueprint.algorithm,
                    0);
    return cubemmi_passes();
}

CUBEMMI_HOST bool cubemmi_same_blueprint(const cubemm_blueprint *a, const cubemm_blueprint *b) {
#define CUBEMMI_AND_SAME(field, kind, last) &&a->field == b->field
    return a->lhs == b->lhs && a->rhs == b->rhs && a->precision == b->precision && a->flavor == b->flavor &&
           a->algorithm == b->algorithm && memcmp(&a->tiling, &b->tiling, sizeof a->tiling) == 0 &&
           a->plane_size == b->plane_size && a->stages == b->stages && a->teams == b->teams &&
           a->instruction_set == b->instruction_set CUBEMMI_SETTINGS(CUBEMMI_AND_SAME);
}
