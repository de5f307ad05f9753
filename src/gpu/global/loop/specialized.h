/* The specialized algorithm: load-only planes fill a ring and the others empty it, meeting only at its barriers. */
#pragma once

#include "gpu/global/loop/team.h"

CUBEMMI_DEVICE void cubemmi_announce_load(cubemmi_loader_config loader, cubemmi_shared full) {
    if (cubemmi_loads_async(loader.kind)) cubemmi_arrive_after_copies(full);
    if (cubemmi_loads_through_registers(loader.kind)) cubemmi_arrive(full);
}

CUBEMMI_DEVICE void cubemmi_specialized_sum(cubemmi_global_config global, cubemmi_sources sources, cubemmi_team *team,
                                            cubemmi_accumulator *sums, cubemmi_slot_loader fill) {
    cubemmi_ring *const ring = &team->ring;
    /* A unit that nobody waits for could fall two phases behind, and then wait for ever. */
    const bool idle =
        global.lhs.kind == CUBEMM_LOADER_TMA && global.rhs.kind == CUBEMM_LOADER_TMA && cubemmi_unit() != 0;
    CUBEMMI_ROLLED
    for (int64_t depth = 0; depth < sources.lhs.window.depth; depth += global.stage.block.k) {
        const cubemmi_shared full = cubemmi_full_barrier(ring, ring->slot),
                             empty = cubemmi_empty_barrier(ring, ring->slot);
        if (team->multiplies) {
            cubemmi_await_phase(full, ring->phase);
            cubemmi_multiply_partition(global.stage, cubemmi_current_partition(global, team), sums);
            cubemmi_leave_slot(global);
            cubemmi_sync_plane();
            if (cubemmi_lane() == 0) cubemmi_arrive(empty);
        } else if (!idle) {
            cubemmi_await_phase(empty, ring->phase ^ 1);
            fill(global, sources, team, depth);
            cubemmi_announce_load(global.lhs, full);
            cubemmi_announce_load(global.rhs, full);
        }
        cubemmi_next_slot(ring, global.stages);
    }
}
