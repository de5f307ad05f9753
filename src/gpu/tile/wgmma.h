/* The warpgroup tile: four planes multiply 64 rows by up to 256 columns, straight from the stage and asynchronously. */
#pragma once

#include "gpu/tile/accumulator.h"

/* Stands where the other flavors have a fragment: a stage's rows or columns from `first`, a multiple of 64. */
CUBEMMI_DEVICE uint64_t cubemmi_wgmma_window(cubemmi_stage_memory memory, cubemmi_shared stage, int first) {
    return cubemmi_wgmma_descriptor(stage + (uint32_t)(first * CUBEMMI_SWIZZLE_BYTES),
                                    memory.k_major ? 16 : memory.depth * CUBEMMI_SWIZZLE_BYTES);
}

/* No arithmetic on these sums moves across this. It goes after the last wait. */
CUBEMMI_DEVICE void cubemmi_wgmma_pin(cubemmi_tile_config tile, cubemmi_accumulator *sums, int count) {
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        if (tile.accumulator == CUBEMM_F32)
            cubemmi_pin_f32(&sums->f32[i]);
        else
            cubemmi_pin_i32(&sums->i32[i]);
    }
}
