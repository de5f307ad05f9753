/* The register tile: a unit multiplies on its own, in the accumulator's type. The plane-vec and interleaved tiles are
 * the same in each lane, over that lane's part of K.
 *
 * Under a pipelined algorithm it is one outer product, and a plane's units form a grid of CUBEMMI_LANE_ROWS rows, so a
 * load of either input is a handful of neighbouring vectors, each shared by many lanes. */
#pragma once

#include "gpu/tile/accumulator.h"
#include "gpu/tile/memory.h"
#include "gpu/tile/number.h"

/* Of a unit's sum in its plane's band. */
CUBEMMI_DEVICE cubemmi_position cubemmi_register_position(cubemmi_tile_config tile, int index) {
    const int lane_cols = tile.plane_size / CUBEMMI_LANE_ROWS, m = tile.size.m, n = tile.size.n;
    const cubemmi_position position = {cubemmi_lane() / lane_cols * m + index / n % m,
                                       (index / (m * n) * lane_cols + cubemmi_lane() % lane_cols) * n + index % n};
    return position;
}

/* `count` neighbouring values of step k, from a stage whose rows run along M or N. */
CUBEMMI_DEVICE void cubemmi_register_load(uint32_t *fragment, cubemmi_stage_memory memory, cubemmi_shared stage,
                                          int first, int count, int k) {
    const int size = cubemmi_size_of(memory.type), bytes = cubemmi_min(count * size, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i += bytes / size)
        cubemmi_load_shared(&fragment[i * size / 4], stage + cubemmi_stage_offset(memory, k, first + i), bytes);
}

/* Snakes through the tile, and every other tile `upwards`, so each multiply-add can reuse an operand of the last. */
CUBEMMI_DEVICE void cubemmi_register_multiply(cubemmi_tile_config tile, cubemmi_accumulator *sums, int first,
                                              const uint32_t *lhs, const uint32_t *rhs, bool upwards) {
    const int m = tile.size.m, n = tile.size.n;
    CUBEMMI_UNROLL
    for (int i = 0; i < m * n; i++) {
        const int row = upwards ? m - 1 - i / n : i / n, col = i / n % 2 ? n - 1 - i % n : i % n;
        cubemmi_add_product(sums, tile.accumulator, first + row * n + col, cubemmi_unpack(lhs, row, tile.lhs),
                            cubemmi_unpack(rhs, col, tile.rhs));
    }
}

/* From a stage of either orientation, into a fragment that runs along K for inner products and across it for outer. */
CUBEMMI_DEVICE void cubemmi_register_load_tile(uint32_t *fragment, cubemmi_tile_config tile,
                                               cubemmi_stage_memory memory, cubemmi_shared stage,
                                               cubemmi_coord corner) {
    const int extent = memory.tile_extent, depth = tile.lane_depth, own = tile.units > 1 ? cubemmi_lane() * depth : 0;
    cubemmi_vector vector = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < extent * depth; i++) {
        const cubemmi_coord coord = cubemmi_coord_in((uint32_t)i, extent, depth, memory.k_major);
        if (i % memory.vector == 0)
            cubemmi_load_shared(vector.words,
                                cubemmi_address_at(memory, stage, cubemmi_moved(corner, coord.line, own + coord.depth)),
                                memory.vector * cubemmi_size_of(memory.type));
        cubemmi_pack(fragment,
                     tile.inner_product ? coord.line * depth + coord.depth : coord.depth * extent + coord.line,
                     tile.accumulator, cubemmi_unpack(vector.words, i % memory.vector, memory.type));
    }
}

CUBEMMI_DEVICE void cubemmi_register_multiply_tile(cubemmi_tile_config tile, cubemmi_accumulator *sums, int first,
                                                   const uint32_t *lhs, const uint32_t *rhs) {
    const int m = tile.size.m, n = tile.size.n, depth = tile.lane_depth, words = cubemmi_size_of(tile.accumulator) / 4;
    if (!tile.inner_product) {
        CUBEMMI_UNROLL
        for (int k = 0; k < depth; k++)
            cubemmi_register_multiply(tile, sums, first, &lhs[k * m * words], &rhs[k * n * words], k % 2);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < m * n * depth; i++)
        cubemmi_add_product(sums, tile.accumulator, first + i / depth,
                            cubemmi_unpack(lhs, i / (n * depth) * depth + i % depth, tile.accumulator),
                            cubemmi_unpack(rhs, i % (n * depth), tile.accumulator));
}
