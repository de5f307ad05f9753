/* Persistent: there may be any number of clusters, and each takes every so-manyth item. */
#pragma once

#include "gpu/config/batch.h"
#include "gpu/global/loop/promoted.h"

/* For a lone unit, whose arithmetic the compiler can then keep in the registers that TMA reads. */
CUBEMMI_DEVICE void cubemmi_run_producer(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                         cubemmi_ring ring, bool is_rhs) {
    const cubemmi_grid *const grid = &arguments->grid;
    const cubemmi_producer producer = cubemmi_make_producer(global.stage, arguments, is_rhs);
    CUBEMMI_ROLLED
    for (int item = cubemmi_cluster(); item < (int)grid->items; item += cubemmi_cluster_count()) {
        const cubemmi_work work = cubemmi_locate_in_bands(global, grid, item);
        const cubemmi_box box = cubemmi_first_box(&producer, &work);
        if (item == cubemmi_cluster()) {
            cubemmi_prefetch_stages(global.stage, &producer, box, producer.input->prefetch_steps);
            cubemmi_await_earlier_kernels();
            cubemmi_admit_next_kernel();
        }
        cubemmi_produce_block(global, &producer, box, (int)grid->steps, &ring);
    }
    if (cubemmi_sharing_cubes(grid) > 1) cubemmi_await_empty_ring(&ring, global.stages);
}

/* It takes the whole plane to find a group. */
CUBEMMI_DEVICE void cubemmi_run_group_producer(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                               cubemmi_ring ring, bool is_rhs) {
    const cubemmi_grid *const grid = &arguments->grid;
    const cubemmi_producer producer = cubemmi_make_producer(global.stage, arguments, is_rhs);
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    CUBEMMI_ROLLED
    for (int item = cubemmi_cluster();; item += cubemmi_cluster_count()) {
        const cubemmi_work work = cubemmi_locate_in_groups(global, grid, item);
        cubemmi_ring own = ring;
        if (!work.group_end) break;
        if (cubemmi_elect())
            cubemmi_produce_block(global, &producer, cubemmi_first_box(&producer, &work), (int)grid->steps, &own);
        cubemmi_skip_slots(&ring, global.stages, (int)grid->steps);
    }
    if (cubemmi_sharing_cubes(grid) > 1 && cubemmi_elect()) cubemmi_await_empty_ring(&ring, global.stages);
}

/* Two teams play ping-pong: they take the cube's items in turn, and one multiplies while the other writes. */
CUBEMMI_DEVICE void cubemmi_run_consumer(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                         cubemmi_consumer_loop sum, cubemmi_wgmma wgmma, cubemmi_writer writer,
                                         cubemmi_ring ring, int cube_plane) {
    const cubemmi_global_config global = batch.global;
    const cubemmi_grid *const grid = &arguments->grid;
    const bool alternates = batch.teams > 1;
    const int team = alternates ? cube_plane / global.stage.planes : 0;
    const cubemmi_seat seat = {cube_plane - team * global.stage.planes,
                               ring.memory + (uint32_t)(global.ring_bytes + cube_plane * global.writer.plane_bytes)};
    cubemmi_consumer consumer = {ring, seat.plane,
                                 alternates ? cubemmi_turn_barrier(&ring, global.stages, team ^ 1) : 0,
                                 cubemmi_first_empty_barrier(grid, &ring)};
    int turn = team ^ 1;
    if (team) cubemmi_skip_slots(&consumer.ring, global.stages, (int)grid->steps);
    cubemmi_await_earlier_kernels();
    const int items = cubemmi_count_items(grid, global.stage.tile.plane_size);
    CUBEMMI_ROLLED
    for (int item = cubemmi_cluster() + team * cubemmi_cluster_count(); item < items;
         item += batch.teams * cubemmi_cluster_count()) {
        if (alternates) cubemmi_await_phase(cubemmi_turn_barrier(&ring, global.stages, team), turn);
        cubemmi_accumulator sums;
        const cubemmi_work work = sum(global, arguments, wgmma, &sums, &consumer, item);
        writer(global, arguments, &work, &sums, seat);
        if (alternates) cubemmi_skip_slots(&consumer.ring, global.stages, (int)grid->steps);
        turn ^= 1;
    }
    cubemmi_await_stores(0);
}

/* Shared memory holds the ring, then each plane's scratch, then the barriers. */
CUBEMMI_DEVICE void cubemmi_run_persistent(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                           cubemmi_consumer_loop sum, cubemmi_wgmma wgmma, cubemmi_writer writer) {
    const cubemmi_ring ring = {cubemmi_shared_memory(),
                               cubemmi_shared_memory() + (uint32_t)(batch.shared_bytes - CUBEMMI_BARRIER_BYTES), 0, 0};
    const int plane = cubemmi_plane(), load_plane = plane - batch.teams * batch.global.stage.planes;
    const bool lends = batch.global.load_planes == CUBEMMI_WARPGROUP_PLANES;
    if (load_plane == 0 && cubemmi_elect()) {
        cubemmi_prefetch_map(&arguments->lhs_map);
        cubemmi_prefetch_map(&arguments->rhs_map);
        if (arguments->epilogue.by_tma) cubemmi_prefetch_map(&arguments->out_map);
    }
    cubemmi_init_ring(batch.global, &arguments->grid, &ring, plane);
    if (load_plane >= 0) {
        if (lends) cubemmi_lend_registers();
        if (load_plane >= CUBEMMI_PRODUCERS) return;
        if (arguments->grid.grouping.counts)
            cubemmi_run_group_producer(batch.global, arguments, ring, load_plane == 1);
        else if (cubemmi_elect())
            cubemmi_run_producer(batch.global, arguments, ring, load_plane == 1);
    } else {
        if (lends) cubemmi_borrow_registers();
        cubemmi_run_consumer(batch, arguments, sum, wgmma, writer, ring, plane);
    }
}
