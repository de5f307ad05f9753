/* A row of a kernel table is X(inputs, flavor, algorithm, m, n, k, down, across, stages, label, (settings)):
 *
 *     m, n, k         the block
 *     down, across    its partitions: units, planes or warpgroups, as the flavor has them
 *     label           any word that makes the kernel's name unique
 *     settings        assignments to any other fields of the blueprint `row`, with commas between them
 *
 * The tile is the flavor's natural one unless a setting says otherwise, and the partition follows from it. */
#pragma once

#include "gpu/config/batch.h"

/* X(word, what it stands for) */
/* clang-format off */
#define CUBEMMI_ROW_INPUTS(X) \
    X(f32, F32, F32, FULL) X(tf32, F32, F32, TF32) X(flex32, F32, F32, FLEX32) X(f64, F64, F64, FULL) \
    X(f16, F16, F16, FULL) X(bf16, BF16, BF16, FULL) \
    X(i8, I8, I8, FULL) X(u8, U8, U8, FULL) X(i8u8, I8, U8, FULL) X(u8i8, U8, I8, FULL) \
    X(i16, I16, I16, FULL) X(u16, U16, U16, FULL) X(i32, I32, I32, FULL) X(i64, I64, I64, FULL) \
    X(e4m3, E4M3, E4M3, FULL) X(e5m2, E5M2, E5M2, FULL) X(e4m3e5m2, E4M3, E5M2, FULL) X(e5m2e4m3, E5M2, E4M3, FULL) \
    X(e2m1, E2M1, E2M1, FULL) X(int8, F32, F32, INT8)

#define CUBEMMI_INPUTS_WORD(word, lhs, rhs, precision) \
    CUBEMMI_LHS_##word = CUBEMM_##lhs, CUBEMMI_RHS_##word = CUBEMM_##rhs, \
    CUBEMMI_ALLOWED_##word = CUBEMM_PRECISION_##precision,
#define CUBEMMI_FLAVOR_WORD(word, flavor, ...) CUBEMMI_TILE_##word = CUBEMM_FLAVOR_##flavor,
#define CUBEMMI_ALGORITHM_WORD(word, algorithm, ...) CUBEMMI_ALGORITHM_##word = CUBEMM_ALGORITHM_##algorithm,
enum {
    CUBEMMI_ROW_INPUTS(CUBEMMI_INPUTS_WORD)
    CUBEMMI_FLAVORS(CUBEMMI_FLAVOR_WORD)
    CUBEMMI_ALGORITHMS(CUBEMMI_ALGORITHM_WORD)
    CUBEMMI_NO_WORD = 0
};
/* clang-format on */

/* For a blueprint whose partition is yet to be found. */
CUBEMMI_PURE cubemm_size cubemmi_natural_tile(cubemm_blueprint row, cubemm_size block) {
    const cubemmi_tile_config tile = cubemmi_expand_tile(row);
    cubemm_size natural = cubemmi_form_of(tile).natural;
    if (tile.pipelined || tile.warpgroup)
        natural.n = cubemmi_min(natural.n, block.n / cubemmi_max(row.tiling.stage.n, 1));
    if (cubemmi_is_stageless(cubemmi_find_algorithm(row.algorithm).loads) &&
        cubemmi_can_feed(row.algorithm, row.flavor))
        return cubemmi_stageless_tile(row.algorithm, tile);
    return natural;
}

CUBEMMI_PURE cubemm_blueprint cubemmi_start_row(int lhs, int rhs, int precision, int flavor, int algorithm, int down,
                                                int across, int stages, int plane_size) {
    cubemm_blueprint row = CUBEMM_ZERO;
    row.lhs = (cubemm_type)lhs;
    row.rhs = (cubemm_type)rhs;
    row.precision = (cubemm_precision)precision;
    row.flavor = (cubemm_flavor)flavor;
    row.algorithm = (cubemm_algorithm)algorithm;
    row.tiling.stage.m = down;
    row.tiling.stage.n = across;
    row.tiling.stage.k = 1;
    row.plane_size = plane_size;
    row.stages = stages;
    row.teams = 1;
    return row;
}

/* 0 if there is no whole number, which validation then refuses. */
CUBEMMI_PURE int cubemmi_count_tiles(int extent, int partitions, int tile) {
    return partitions > 0 && tile > 0 && extent % (partitions * tile) == 0 ? extent / (partitions * tile) : 0;
}

CUBEMMI_PURE cubemm_blueprint cubemmi_finish_row(cubemm_blueprint row, cubemm_size block) {
    const cubemm_size natural = cubemmi_natural_tile(row, block);
    if (!row.tiling.tile.m) row.tiling.tile.m = natural.m;
    if (!row.tiling.tile.n) row.tiling.tile.n = natural.n;
    if (!row.tiling.tile.k) row.tiling.tile.k = natural.k;
    row.tiling.partition.m = cubemmi_count_tiles(block.m, row.tiling.stage.m, row.tiling.tile.m);
    row.tiling.partition.n = cubemmi_count_tiles(block.n, row.tiling.stage.n, row.tiling.tile.n);
    row.tiling.partition.k = cubemmi_count_tiles(block.k, row.tiling.stage.k, row.tiling.tile.k);
    return row;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_anywhere(cubemm_blueprint row) {
    return cubemmi_validate(row, cubemmi_unlimited_device(row.plane_size));
}

/* Such as bf16_wgmma_persistent_128x256x64_s4_single; the symbol has cubemmi_ before it. */
#define CUBEMMI_ROW_NAME(inputs, flavor, algorithm, m, n, k, down, across, stages, label, settings) \
#inputs "_" #flavor "_" #algorithm "_" #m "x" #n "x" #k "_s" #stages "_" #label
#define CUBEMMI_ROW_SYMBOL(suffix, inputs, flavor, algorithm, m, n, k, down, across, stages, label, settings) \
    cubemmi_##inputs##_##flavor##_##algorithm##_##m##x##n##x##k##_s##stages##_##label##suffix
#define CUBEMMI_ROW_BLUEPRINT(...) CUBEMMI_ROW_SYMBOL(_blueprint, __VA_ARGS__)()

/* `0 ROWS(CUBEMMI_ONE_MORE)` counts rows. */
#define CUBEMMI_ONE_MORE(...) +1 /* NOLINT(bugprone-macro-parentheses) */

/* A table applies this to its rows before anything else. */
#define CUBEMMI_DEFINE_BLUEPRINT(...) \
    CUBEMMI_BLUEPRINT_FUNCTION(CUBEMMI_ROW_SYMBOL(_blueprint, __VA_ARGS__), __VA_ARGS__)
#define CUBEMMI_UNWRAP(...) __VA_ARGS__
#define CUBEMMI_BLUEPRINT_FUNCTION(name, inputs, flavor, algorithm, m, n, k, down, across, stages, label, settings)    \
    CUBEMMI_PURE cubemm_blueprint name(void) {                                                                         \
        const cubemm_size block = {m, n, k};                                                                           \
        cubemm_blueprint row = cubemmi_start_row(CUBEMMI_LHS_##inputs, CUBEMMI_RHS_##inputs, CUBEMMI_ALLOWED_##inputs, \
                                                 CUBEMMI_TILE_##flavor, CUBEMMI_ALGORITHM_##algorithm, down, across,   \
                                                 stages, CUBEMMI_PLANE_SIZE);                                          \
        CUBEMMI_UNWRAP settings;                                                                                       \
        return cubemmi_finish_row(row, block);                                                                         \
    }

/* Settings that the tables use often. */
/* clang-format off */
#define CUBEMMI_BOTH_INPUTS(field, value) row.lhs_staging.field = row.rhs_staging.field = (value)
#define CUBEMMI_BY(loader_name) CUBEMMI_BOTH_INPUTS(loader, CUBEMM_LOADER_##loader_name)
#define CUBEMMI_LHS_BY(loader_name) row.lhs_staging.loader = CUBEMM_LOADER_##loader_name
#define CUBEMMI_SWIZZLED(bytes) CUBEMMI_BOTH_INPUTS(swizzle, bytes)
#define CUBEMMI_BOUNCED row.sums_flavor = CUBEMM_FLAVOR_BOUNCE
#define CUBEMMI_BOUNCED_LHS row.lhs_staging.flavor = CUBEMM_FLAVOR_BOUNCE
#define CUBEMMI_TILE(rows, cols, depth) row.tiling.tile.m = (rows), row.tiling.tile.n = (cols), row.tiling.tile.k = (depth)
#define CUBEMMI_BOUNDS(mode) row.bounds = CUBEMM_BOUNDS_##mode
#define CUBEMMI_DECODING CUBEMMI_BY(DECODING), CUBEMMI_SWIZZLED(128)
#define CUBEMMI_DECODING_APART CUBEMMI_DECODING, CUBEMMI_BOTH_INPUTS(load_only, true)
#define CUBEMMI_LHS_ALONG_K row.lhs_staging.orientation = CUBEMM_ORIENTATION_ALONG_K
#define CUBEMMI_WEIGHTS(type) row.rhs = CUBEMM_##type, row.swapped = true
#define CUBEMMI_NATIVE(type) CUBEMMI_WEIGHTS(type), row.native = true
#define CUBEMMI_SCALED_EVERY(values) row.tiling.tile.k = (values)
#define CUBEMMI_PLANES_OF(units) row.plane_size = (units)
/* clang-format on */

#if defined(CUBEMM_ALL_KERNELS)
#define CUBEMMI_IF_ALL(...) __VA_ARGS__
#else
#define CUBEMMI_IF_ALL(...)
#endif
