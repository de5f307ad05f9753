/* A ring of stages, which some planes fill and others empty. It runs on from block to block, so the next block's loads
 * overlap this one's epilogue.
 *
 * Each slot has two barriers. `full` ends a phase when the slot's bytes have landed, and `empty` when every plane that
 * reads the slot, in every cube that shares the loads, has let go of it. */
#pragma once

#include "gpu/vendor.h"

typedef struct cubemmi_ring {
    cubemmi_shared memory, barriers;
    int slot, phase;
} cubemmi_ring;

CUBEMMI_DEVICE cubemmi_shared cubemmi_full_barrier(const cubemmi_ring *ring, int slot) {
    return ring->barriers + (uint32_t)(2 * slot * CUBEMMI_BARRIER_SIZE);
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_empty_barrier(const cubemmi_ring *ring, int slot) {
    return cubemmi_full_barrier(ring, slot) + CUBEMMI_BARRIER_SIZE;
}

CUBEMMI_DEVICE void cubemmi_next_slot(cubemmi_ring *ring, int stages) {
    const bool wraps = ring->slot == stages - 1;
    ring->slot = wraps ? 0 : ring->slot + 1;
    ring->phase ^= wraps;
}
