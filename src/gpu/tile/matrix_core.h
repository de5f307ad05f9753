/* The MMA tile on AMD's matrix cores: a plane multiplies 16x16. Lane l holds line l % 16 of either input. With MFMA it
 * has one of that line's four vectors, since any order of K will do if both inputs share it; with RDNA 4's WMMA one of
 * its halves, and with RDNA 3's all. */
#pragma once

#include "gpu/tile/accumulator.h"
#include "gpu/tile/memory.h"

/* Of a unit's sum in the tile. */
CUBEMMI_DEVICE cubemmi_position cubemmi_core_position(cubemmi_tile_config tile, int index) {
    const int group = cubemmi_lane() / 16, groups = tile.plane_size / 16;
    const bool in_runs = tile.cores == CUBEMMI_CORES_MFMA ? tile.accumulator != CUBEMM_F64 : cubemmi_splits_wmma();
    const cubemmi_position position = {in_runs ? tile.sums * group + index : groups * index + group,
                                       cubemmi_lane() % 16};
    return position;
}

/* No load transposes, so a stage that runs across K is read element by element. */
CUBEMMI_DEVICE void cubemmi_core_load_tile(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                           cubemmi_shared stage, cubemmi_coord corner) {
    const int sharers = tile.cores == CUBEMMI_CORES_MFMA ? 4 : cubemmi_splits_wmma() ? 2 : 1; /* of a line */
    const int count = tile.size.k / sharers, run = memory.k_major ? cubemmi_min(memory.vector, count) : 1;
    const int bytes = run * cubemmi_size_of(memory.type);
    const cubemmi_coord first = cubemmi_moved(corner, cubemmi_lane() % 16, cubemmi_lane() / 16 % sharers * count);
    CUBEMMI_UNROLL
    for (int i = 0; i < count / run; i++) {
        const cubemmi_shared address = cubemmi_address_at(memory, stage, cubemmi_moved(first, 0, i * run));
        uint32_t *const words = &fragment[i * bytes / 4], piece = 0;
        cubemmi_load_shared(i * bytes % 4 ? &piece : words, address, bytes);
        *words |= piece << (i * bytes % 4 * 8);
    }
}
