/* The persistent algorithm. Two producers, one for each input, keep a ring full by TMA. The consumers are one or two
 * teams, which multiply its stages. The cubes of a cluster may fill each other's rings. */
#pragma once

#include "gpu/global/loop/ring.h"
#include "gpu/global/order.h"
#include "gpu/global/write/tma_writer.h"
#include "gpu/stage/warpgroup.h"

/* ---- The ring ---- */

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

/* ---- The producer ----
 * A lone unit is slow at arithmetic, and a small stage lasts about a hundred clocks, so all that can be is worked out
 * before the loop over K. */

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
        if (!global.stage.tile.warpgroup) cubemmi_yield_to_tma(); /* for the planes that read the slot */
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

/* ---- The consumer ----
 * It has a loop for warpgroups and one for planes; promoted.h has that for fp8. Each sums the block of an item, and
 * returns it. */

typedef struct cubemmi_consumer {
    cubemmi_ring ring;
    int plane;                /* in its team */
    cubemmi_shared next_turn; /* the other team's barrier, if there is another team */
    /* To let go of a slot, lane i arrives in cube i of those that share the loads. Other lanes have no address. */
    cubemmi_shared first_empty;
} cubemmi_consumer;

CUBEMMI_DEVICE cubemmi_shared cubemmi_first_empty_barrier(const cubemmi_grid *grid, const cubemmi_ring *ring) {
    const int cubes = cubemmi_sharing_cubes(grid);
    const int rank = cubes > 1 ? cubemmi_lane() & (cubes - 1) : cubemmi_rank_in_cluster();
    cubemmi_shared barrier = cubemmi_lane() < cubes ? cubemmi_in_cube(cubemmi_empty_barrier(ring, 0), rank) : 0;
    cubemmi_pin_i32(&barrier); /* or it would be worked out again for every stage */
    return barrier;
}

CUBEMMI_DEVICE void cubemmi_release_slot(const cubemmi_consumer *consumer, int slot) {
    cubemmi_arrive_if(consumer->first_empty + (uint32_t)(2 * slot * CUBEMMI_BARRIER_SIZE), consumer->first_empty != 0);
}

CUBEMMI_DEVICE void cubemmi_pass_turn(const cubemmi_consumer *consumer) {
    if (consumer->next_turn)
        cubemmi_arrive_if(cubemmi_in_cube(consumer->next_turn, cubemmi_rank_in_cluster()), cubemmi_lane() == 0);
}

CUBEMMI_DEVICE void cubemmi_start_slot(cubemmi_global_config global, cubemmi_wgmma wgmma, cubemmi_accumulator *sums,
                                       const cubemmi_consumer *consumer, bool first) {
    const cubemmi_ring *const ring = &consumer->ring;
    const int row = cubemmi_plane_origin(global, consumer->plane & -CUBEMMI_WARPGROUP_PLANES).row;
    cubemmi_await_phase(cubemmi_full_barrier(ring, ring->slot), ring->phase);
    cubemmi_start_warpgroup_stage(sums, global.stage, wgmma, ring->memory, ring->slot * global.stage_bytes, row, first);
}

/* With the first stage started. One stage's products stay in flight while the next stage's are started, so the tensor
 * cores never wait for us. */
CUBEMMI_DEVICE void cubemmi_finish_warpgroup_sum(cubemmi_global_config global, cubemmi_wgmma wgmma,
                                                 cubemmi_accumulator *sums, cubemmi_consumer *consumer, int steps) {
    CUBEMMI_ROLLED
    for (int left = steps - 1; left > 0; left--) {
        const int held = consumer->ring.slot;
        cubemmi_next_slot(&consumer->ring, global.stages);
        cubemmi_start_slot(global, wgmma, sums, consumer, false);
        cubemmi_await_earlier_wgmmas();
        cubemmi_release_slot(consumer, held);
    }
    cubemmi_pass_turn(consumer);
    cubemmi_await_all_wgmmas();
    cubemmi_wgmma_pin(global.stage.tile, sums, global.stage.accumulators);
    cubemmi_release_slot(consumer, consumer->ring.slot);
    cubemmi_next_slot(&consumer->ring, global.stages);
}

/* A warpgroup finds out where its block lies while the first products run. */
CUBEMMI_DEVICE cubemmi_work cubemmi_warpgroup_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                  cubemmi_wgmma wgmma, cubemmi_accumulator *sums,
                                                  cubemmi_consumer *consumer, int item) {
    CUBEMMI_IN_LAYOUTS(arguments, cubemmi_start_slot, global, wgmma, sums, consumer, true);
    const cubemmi_work work = cubemmi_locate(global, &arguments->grid, item);
    if (global.writer.kind == CUBEMMI_WRITER_boxes && arguments->epilogue.by_tma)
        cubemmi_prefetch_addends(global, &arguments->epilogue, &work, consumer->plane);
    CUBEMMI_IN_LAYOUTS(arguments, cubemmi_finish_warpgroup_sum, global, wgmma, sums, consumer,
                       (int)arguments->grid.steps);
    return work;
}

/* Planes do not wait for each other here. Fragments are loaded a tile ahead, across the end of a stage too. The last
 * ones are not used, and so can come from the slot in hand. */
CUBEMMI_DEVICE void cubemmi_multiply_by_planes(cubemmi_global_config global, cubemmi_accumulator *sums,
                                               cubemmi_consumer *consumer, int steps) {
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_position origin = cubemmi_plane_origin(global, consumer->plane);
    cubemmi_ring *const ring = &consumer->ring;
    cubemmi_shared memory = ring->memory + (uint32_t)(ring->slot * global.stage_bytes);
    cubemmi_fragments fragments[2] = CUBEMM_ZERO;
    cubemmi_zero_sums(sums, stage.tile.accumulator, stage.accumulators);
    cubemmi_await_phase(cubemmi_full_barrier(ring, ring->slot), ring->phase);
    cubemmi_load_fragments(&fragments[0], stage, memory, origin, 0);
    CUBEMMI_ROLLED
    for (int left = steps; left > 0; left--) {
        const int held = ring->slot;
        cubemmi_next_slot(ring, global.stages);
        CUBEMMI_UNROLL
        for (int k = 0; k < stage.partition.k; k++) {
            if (k == stage.partition.k - 1 && left > 1) {
                cubemmi_await_phase(cubemmi_full_barrier(ring, ring->slot), ring->phase);
                memory = ring->memory + (uint32_t)(ring->slot * global.stage_bytes);
            }
            cubemmi_load_fragments(&fragments[(k + 1) % 2], stage, memory, origin, (k + 1) % stage.partition.k);
            cubemmi_multiply_fragments(sums, stage, &fragments[k % 2]);
        }
        cubemmi_sync_plane();
        cubemmi_release_slot(consumer, held);
    }
    cubemmi_pass_turn(consumer);
}

CUBEMMI_DEVICE cubemmi_work cubemmi_plane_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                              cubemmi_wgmma wgmma, cubemmi_accumulator *sums,
                                              cubemmi_consumer *consumer, int item) {
    const cubemmi_work work = cubemmi_locate(global, &arguments->grid, item);
    (void)wgmma;
    CUBEMMI_IN_LAYOUTS(arguments, cubemmi_multiply_by_planes, global, sums, consumer, (int)arguments->grid.steps);
    return work;
}

typedef cubemmi_work (*cubemmi_consumer_loop)(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                              cubemmi_wgmma wgmma, cubemmi_accumulator *sums,
                                              cubemmi_consumer *consumer, int item);
