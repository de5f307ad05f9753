/* The plane-vec tile: one dot product, with a vector of K in each lane. Lanes meet only once, at the end. */
#pragma once

#include "gpu/tile/accumulator.h"
#include "gpu/tile/number.h"

CUBEMMI_DEVICE void cubemmi_plane_vec_multiply(cubemmi_stage_config stage, cubemmi_accumulator *sums, int index,
                                               cubemmi_vector lhs, cubemmi_vector rhs) {
    CUBEMMI_UNROLL
    for (int i = 0; i < stage.tile.lane_depth; i++)
        cubemmi_add_product(sums, stage.tile.accumulator, index, cubemmi_unpack(lhs.words, i, stage.lhs.type),
                            cubemmi_unpack(rhs.words, i, stage.rhs.type));
}

/* Every lane gets the same total. */
CUBEMMI_DEVICE cubemmi_number cubemmi_plane_vec_total(cubemmi_tile_config tile, cubemmi_number sum) {
    CUBEMMI_UNROLL
    for (int distance = 1; distance < tile.plane_size; distance *= 2) {
        uint32_t words[2] = {0, 0};
        cubemmi_pack(words, 0, tile.accumulator, sum);
        words[0] = cubemmi_exchange(words[0], distance);
        if (cubemmi_size_of(tile.accumulator) == 8) words[1] = cubemmi_exchange(words[1], distance);
        sum = cubemmi_add(tile.accumulator, sum, cubemmi_unpack(words, 0, tile.accumulator));
    }
    return sum;
}
