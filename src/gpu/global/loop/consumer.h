/* Multiplies the ring's stages, and writes the block. */
#pragma once

#include "gpu/global/loop/persistent_ring.h"
#include "gpu/global/loop/ring.h"
#include "gpu/global/order.h"
#include "gpu/global/write/strip_writer.h"
#include "gpu/global/write/tma_writer.h"
#include "gpu/stage/warpgroup.h"

typedef struct cubemmi_consumer {
    cubemmi_ring ring;
    int plane;                /* in its team */
    cubemmi_shared scratch;   /* the writer's */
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
    cubemmi_wgmma_pin(global.stage.tile, sums, 0, global.stage.accumulators);
    cubemmi_release_slot(consumer, consumer->ring.slot);
    cubemmi_next_slot(&consumer->ring, global.stages);
}

/* Planes do not wait for each other here, so while one waits for its fragments another multiplies. */
CUBEMMI_DEVICE void cubemmi_plane_sum(cubemmi_global_config global, cubemmi_accumulator *sums,
                                      cubemmi_consumer *consumer, int steps) {
    cubemmi_ring *const ring = &consumer->ring;
    cubemmi_zero_sums(sums, global.stage.tile.accumulator, global.stage.accumulators);
    CUBEMMI_ROLLED
    for (int step = 0; step < steps; step++) {
        cubemmi_await_phase(cubemmi_full_barrier(ring, ring->slot), ring->phase);
        cubemmi_multiply_stage(sums, global.stage, ring->memory + (uint32_t)(ring->slot * global.stage_bytes),
                               cubemmi_plane_origin(global, consumer->plane));
        cubemmi_yield_to_tma();
        cubemmi_sync_plane();
        cubemmi_release_slot(consumer, ring->slot);
        cubemmi_next_slot(ring, global.stages);
    }
    cubemmi_pass_turn(consumer);
}

CUBEMMI_DEVICE void cubemmi_write_block_in_strips(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                  cubemmi_accumulator *sums, const cubemmi_work *work,
                                                  const cubemmi_consumer *consumer) {
    const int splits = global.writer.sums_splits ? arguments->grid.cluster_splits : 1, plane = consumer->plane;
    cubemmi_shared scratch = consumer->scratch;
    if (splits > 1) {
        /* A split has just one block for each cube, so the ring is free once the whole team is done with it. */
        cubemmi_sync_units(global.stage.units);
        scratch = consumer->ring.memory + (uint32_t)(plane * global.writer.strips * global.writer.strip_bytes);
    }
    cubemmi_write_strips(global, &arguments->epilogue, sums, work, plane, scratch, splits);
}

CUBEMMI_DEVICE void cubemmi_write_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                        cubemmi_accumulator *sums, const cubemmi_work *work,
                                        const cubemmi_consumer *consumer) {
    if (global.writer.has_tma && arguments->epilogue.by_tma) {
        if (cubemmi_stays_in_group(global, work, consumer->plane)) {
            cubemmi_write_by_tma(global, arguments, sums, work, consumer->plane, consumer->scratch);
            return;
        }
        cubemmi_await_stores(0); /* the strips take over their scratch */
        cubemmi_sync_plane();
    }
    cubemmi_write_block_in_strips(global, arguments, sums, work, consumer);
}

/* A warpgroup finds out where its block lies while the first products run. */
CUBEMMI_DEVICE cubemmi_work cubemmi_warpgroup_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                  cubemmi_wgmma wgmma, cubemmi_accumulator *sums,
                                                  cubemmi_consumer *consumer, int item) {
    CUBEMMI_IN_LAYOUTS(arguments, cubemmi_start_slot, global, wgmma, sums, consumer, true);
    const cubemmi_work work = cubemmi_locate(global, &arguments->grid, item);
    if (global.writer.has_tma && arguments->epilogue.by_tma)
        cubemmi_prefetch_addends(global, &arguments->epilogue, &work, consumer->plane);
    CUBEMMI_IN_LAYOUTS(arguments, cubemmi_finish_warpgroup_sum, global, wgmma, sums, consumer,
                       (int)arguments->grid.steps);
    return work;
}

/* Each of these multiplies and writes one block. */

CUBEMMI_DEVICE void cubemmi_consume_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                          cubemmi_wgmma wgmma, cubemmi_consumer *consumer, int item) {
    cubemmi_accumulator sums;
    const cubemmi_work work = cubemmi_warpgroup_sum(global, arguments, wgmma, &sums, consumer, item);
    cubemmi_write_block(global, arguments, &sums, &work, consumer);
}

CUBEMMI_DEVICE void cubemmi_consume_block_in_strips(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                    cubemmi_wgmma wgmma, cubemmi_consumer *consumer, int item) {
    cubemmi_accumulator sums;
    const cubemmi_work work = cubemmi_warpgroup_sum(global, arguments, wgmma, &sums, consumer, item);
    cubemmi_write_block_in_strips(global, arguments, &sums, &work, consumer);
}

CUBEMMI_DEVICE void cubemmi_consume_block_by_planes(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                    cubemmi_wgmma wgmma, cubemmi_consumer *consumer, int item) {
    const cubemmi_work work = cubemmi_locate(global, &arguments->grid, item);
    cubemmi_accumulator sums;
    (void)wgmma;
    CUBEMMI_IN_LAYOUTS(arguments, cubemmi_plane_sum, global, &sums, consumer, (int)arguments->grid.steps);
    cubemmi_write_block_in_strips(global, arguments, &sums, &work, consumer);
}
