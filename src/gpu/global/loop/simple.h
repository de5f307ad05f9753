/* The simple algorithm: load a stage, then multiply it. Only other cubes can hide the wait. */
#pragma once

#include "gpu/global/loop/team.h"

CUBEMMI_DEVICE void cubemmi_simple_sum(cubemmi_global_config global, cubemmi_sources sources, cubemmi_team *team,
                                       cubemmi_accumulator *sums, cubemmi_slot_loader fill) {
    CUBEMMI_ROLLED
    for (int64_t depth = 0; depth < sources.lhs.window.depth; depth += global.stage.block.k) {
        cubemmi_leave_slot(global);
        cubemmi_sync_cube();
        fill(global, sources, team, depth);
        cubemmi_await_slot(global, team);
        cubemmi_multiply_partition(global.stage, cubemmi_current_partition(global, team), sums);
        cubemmi_next_slot(&team->ring, global.stages);
    }
}
