#pragma once

#include "gpu/tile/wgmma.h"

/* Starts the products of a warpgroup's partition, from `row` of the stage at `offset` in the ring, as one group. A
 * block's first stage overwrites the sums, which spares zeroing them. */
CUBEMMI_DEVICE void cubemmi_start_warpgroup_stage(cubemmi_accumulator *sums, cubemmi_stage_config stage,
                                                  cubemmi_wgmma wgmma, cubemmi_shared ring, int offset, int row,
                                                  bool first) {
    const cubemm_size tile = stage.tile.size;
    const uint64_t lhs = cubemmi_advance_descriptor(cubemmi_wgmma_window(stage.lhs, ring, row), offset);
    const uint64_t rhs =
        cubemmi_advance_descriptor(cubemmi_wgmma_window(stage.rhs, ring + (uint32_t)stage.lhs.bytes, 0), offset);
    cubemmi_begin_wgmmas();
    CUBEMMI_UNROLL
    for (int m = 0; m < stage.partition.m; m++) {
        const cubemmi_wgmma_operands operands = {&sums->f32[m * tile.n / 2],
                                                 &sums->i32[m * tile.n / 2],
                                                 cubemmi_advance_descriptor(lhs, m * tile.m * CUBEMMI_SWIZZLE_BYTES),
                                                 rhs,
                                                 !first,
                                                 stage.lhs.k_major,
                                                 stage.rhs.k_major};
        wgmma(operands);
    }
    cubemmi_commit_wgmmas();
}
