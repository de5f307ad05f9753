/* What the persistent algorithm adds to a ring: teams that take turns at it, and cubes that fill each other's. */
#pragma once

#include "gpu/config/global.h"
#include "gpu/global/arguments.h"
#include "gpu/global/loop/ring.h"

/* Two teams take turns at the ring; these barriers follow the slots'. */
CUBEMMI_DEVICE cubemmi_shared cubemmi_turn_barrier(const cubemmi_ring *ring, int stages, int team) {
    return cubemmi_full_barrier(ring, stages) + (uint32_t)(team * CUBEMMI_BARRIER_SIZE);
}

CUBEMMI_DEVICE void cubemmi_skip_slots(cubemmi_ring *ring, int stages, int count) {
    const uint32_t position = (uint32_t)(ring->slot + count);
    ring->slot = (int)(position % (uint32_t)stages);
    ring->phase ^= (int)(position / (uint32_t)stages % 2);
}

CUBEMMI_DEVICE int cubemmi_sharing_cubes(const cubemmi_grid *grid) {
    return grid->cluster_m * grid->cluster_n;
}

/* One unit starts every barrier, as the hardware would take a plane's lanes one by one. */
CUBEMMI_DEVICE void cubemmi_init_ring(cubemmi_global_config global, const cubemmi_grid *grid, const cubemmi_ring *ring,
                                      int plane) {
    const int cubes = cubemmi_sharing_cubes(grid);
    if (plane == 0 && cubemmi_elect()) {
        CUBEMMI_UNROLL
        for (int slot = 0; slot < global.stages; slot++) {
            cubemmi_init_barrier(cubemmi_full_barrier(ring, slot), CUBEMMI_PRODUCERS);
            cubemmi_init_barrier(cubemmi_empty_barrier(ring, slot), global.stage.planes * cubes);
        }
        cubemmi_init_barrier(cubemmi_turn_barrier(ring, global.stages, 0), global.stage.planes);
        cubemmi_init_barrier(cubemmi_turn_barrier(ring, global.stages, 1), global.stage.planes);
        cubemmi_publish_barriers();
    }
    cubemmi_sync_cube();
    if (cubes > 1) cubemmi_meet_cluster();
}

/* A cube must outlive its neighbours' last arrivals on its barriers. */
CUBEMMI_DEVICE void cubemmi_await_empty_ring(cubemmi_ring *ring, int stages) {
    CUBEMMI_ROLLED
    for (int i = 0; i < stages; i++) {
        cubemmi_await_phase(cubemmi_empty_barrier(ring, ring->slot), ring->phase ^ 1);
        cubemmi_next_slot(ring, stages);
    }
}
