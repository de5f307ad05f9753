/* The stage level of the algorithms that take loaders: each plane or unit multiplies its own partition. For each tile
 * along K it holds all its fragments of lhs, and takes those of rhs one by one. */
#pragma once

#include "gpu/tile/tile.h"

typedef struct cubemmi_partition {
    cubemmi_position origin; /* in the block */
    cubemmi_shared lhs, rhs; /* the stages */
    cubemmi_shared scratch;
} cubemmi_partition;

typedef struct cubemmi_tile_fragments {
    uint32_t lhs[CUBEMMI_MAX_FRAGMENT_WORDS], rhs[CUBEMMI_MAX_FRAGMENT_WORDS];
} cubemmi_tile_fragments;

/* Partitions are numbered along the rows, by the plane or by the unit. */
CUBEMMI_DEVICE cubemmi_position cubemmi_partition_origin(cubemmi_stage_config stage, int plane) {
    const uint32_t index = (uint32_t)(stage.tile.units == 1 ? plane * stage.tile.plane_size + cubemmi_lane() : plane);
    const cubemmi_position origin = {
        (int)(index / (uint32_t)stage.partitions.n * (uint32_t)(stage.partition.m * stage.tile.size.m)),
        (int)(index % (uint32_t)stage.partitions.n) * stage.partition.n * stage.tile.size.n};
    return origin;
}

CUBEMMI_DEVICE int cubemmi_count_products(cubemmi_stage_config stage) {
    return stage.partition.m * stage.partition.n * stage.partition.k;
}

/* Does one of them, after loading what it needs. The caller's loop over them can put its own work in between. */
CUBEMMI_DEVICE void cubemmi_do_product(cubemmi_stage_config stage, cubemmi_partition partition,
                                       cubemmi_tile_fragments *fragments, cubemmi_accumulator *sums, int index) {
    const cubemmi_tile_config tile = stage.tile;
    const int rows = stage.partition.m, cols = stage.partition.n, held = stage.rhs_fragments;
    const int m = index % rows, n = index / rows % cols, depth = index / (rows * cols) * tile.size.k;
    const int lhs_words = cubemmi_fragment_words(tile, tile.size.m),
              rhs_words = cubemmi_fragment_words(tile, tile.size.n);
    CUBEMMI_UNROLL
    for (int row = 0; row < rows; row++) {
        const cubemmi_coord corner = {partition.origin.row + row * tile.size.m, depth};
        if (m == 0 && n == 0)
            cubemmi_load_tile(&fragments->lhs[row * lhs_words], tile, stage.lhs, partition.lhs, corner, true,
                              partition.scratch);
    }
    CUBEMMI_UNROLL
    for (int ahead = 0; ahead < held; ahead++) {
        const cubemmi_coord corner = {partition.origin.col + (n + ahead) * tile.size.n, depth};
        if (m == 0 && n + ahead < cols && (n == 0 || ahead == held - 1))
            cubemmi_load_tile(&fragments->rhs[(n + ahead) % held * rhs_words], tile, stage.rhs, partition.rhs, corner,
                              false, partition.scratch);
    }
    cubemmi_multiply_tile(stage, sums, (m * cols + n) * tile.sums, &fragments->lhs[m * lhs_words],
                          &fragments->rhs[n % held * rhs_words]);
}

CUBEMMI_DEVICE void cubemmi_multiply_partition(cubemmi_stage_config stage, cubemmi_partition partition,
                                               cubemmi_accumulator *sums) {
    cubemmi_tile_fragments fragments = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int index = 0; index < cubemmi_count_products(stage); index++)
        cubemmi_do_product(stage, partition, &fragments, sums, index);
}
