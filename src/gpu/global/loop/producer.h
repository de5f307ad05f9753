/* Fills the ring with one input's stages. A lone unit is slow at arithmetic, and a small stage lasts about a hundred
 * clocks, so all that can be is worked out before the loop over K. */
#pragma once

#include "gpu/global/loop/ring.h"
#include "gpu/global/order.h"

/* The cubes that need the same stage each load some of its rows, for all of them. A K-major stage is one panel. */
typedef struct cubemmi_producer {
    const cubemmi_tensor_map *map;
    const cubemmi_view *input;
    bool is_rhs, k_major;
    int cube_bits; /* their ranks, or 0 for this cube alone */
    int first_row, panels, bytes;
    uint32_t offset; /* of this cube's rows in a slot */
} cubemmi_producer;

CUBEMMI_DEVICE cubemmi_producer cubemmi_make_producer(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                                      bool is_rhs) {
    const cubemmi_grid *const grid = &arguments->grid;
    const cubemmi_position place = cubemmi_place_in_cluster(grid, cubemmi_rank_in_cluster());
    const int extent = is_rhs ? stage.block.n : stage.block.m, size = cubemmi_size_of(stage.lhs.type);
    const int cubes = is_rhs ? grid->cluster_m : grid->cluster_n;
    const int column_bits = ((1 << grid->cluster_m) - 1) << (place.col * grid->cluster_m);
    const int row_bits = (grid->cluster_m > 1 ? 1 | 1 << 2 : (1 << grid->cluster_n) - 1) << place.row;
    cubemmi_producer producer = CUBEMM_ZERO;
    producer.map = is_rhs ? &arguments->rhs_map : &arguments->lhs_map;
    producer.input = is_rhs ? &arguments->rhs : &arguments->lhs;
    producer.is_rhs = is_rhs;
    producer.k_major = !(stage.lhs.follows_global || stage.rhs.follows_global) || producer.input->k_major;
    producer.cube_bits = cubes == 1 ? 0 : is_rhs ? column_bits : row_bits;
    producer.first_row = (is_rhs ? place.row : place.col) * (producer.k_major ? extent : stage.block.k) >> (cubes / 2);
    producer.panels = producer.k_major ? 1 : extent * size / CUBEMMI_SWIZZLE_BYTES;
    producer.bytes = is_rhs ? stage.rhs.bytes : stage.lhs.bytes;
    producer.offset = (uint32_t)((is_rhs ? stage.lhs.bytes : 0) + producer.first_row * CUBEMMI_SWIZZLE_BYTES);
    return producer;
}

CUBEMMI_DEVICE cubemmi_box cubemmi_first_box(const cubemmi_producer *producer, const cubemmi_work *work) {
    const int first = (int)(producer->is_rhs ? work->col : work->row), k = (int)work->first_k;
    return cubemmi_box_of(producer->map, producer->input, work->batch, producer->k_major ? k : first,
                          (producer->k_major ? first : k) + producer->first_row);
}

/* Since a stage is one swizzled row deep, its depth is also the width of a panel. */
CUBEMMI_DEVICE void cubemmi_prefetch_stages(cubemmi_stage_config stage, const cubemmi_producer *producer,
                                            cubemmi_box box, int steps) {
    CUBEMMI_ROLLED
    for (int step = 0; step < steps; step++) {
        cubemmi_box panel = box;
        CUBEMMI_ROLLED
        for (int i = 0; i < producer->panels; i++, panel.inner += stage.block.k) cubemmi_prefetch_box(panel);
        box.inner += producer->k_major ? stage.block.k : 0;
        box.outer += producer->k_major ? 0 : stage.block.k;
    }
}

CUBEMMI_DEVICE void cubemmi_load_stages(cubemmi_global_config global, const cubemmi_producer *producer, cubemmi_box box,
                                        int steps, cubemmi_ring *ring, bool k_major, bool shared) {
    const int depth = global.stage.block.k;
    CUBEMMI_ROLLED
    for (int step = 0; step < steps; step++) {
        const cubemmi_shared full = cubemmi_full_barrier(ring, ring->slot);
        cubemmi_shared to = ring->memory + (uint32_t)(ring->slot * global.stage_bytes) + producer->offset;
        cubemmi_box panel = box;
        cubemmi_await_phase(cubemmi_empty_barrier(ring, ring->slot), ring->phase ^ 1);
        cubemmi_arrive_expecting(full, producer->bytes);
        CUBEMMI_ROLLED
        for (int i = 0; i < (k_major ? 1 : producer->panels); i++) {
            if (shared)
                cubemmi_multicast_box(to, panel, full, producer->cube_bits);
            else
                cubemmi_load_box(to, panel, full);
            to += (uint32_t)(depth * CUBEMMI_SWIZZLE_BYTES);
            panel.inner += depth;
        }
        *(k_major ? &box.inner : &box.outer) += depth;
        cubemmi_next_slot(ring, global.stages);
    }
}

/* Each kind of load has its own copy of the loop. */
CUBEMMI_DEVICE void cubemmi_produce_block(cubemmi_global_config global, const cubemmi_producer *producer,
                                          cubemmi_box box, int steps, cubemmi_ring *ring) {
    if (producer->k_major && producer->cube_bits)
        cubemmi_load_stages(global, producer, box, steps, ring, true, true);
    else if (producer->k_major)
        cubemmi_load_stages(global, producer, box, steps, ring, true, false);
    else if (producer->cube_bits)
        cubemmi_load_stages(global, producer, box, steps, ring, false, true);
    else
        cubemmi_load_stages(global, producer, box, steps, ring, false, false);
}
