/* The specialized algorithm: one unit keeps a ring of stages full by TMA, and warpgroups empty it. The ring runs on
 * from block to block, so the next block's loads overlap this one's epilogue.
 *
 * Each slot has two barriers. `full` ends a phase when the slot's bytes have landed, and `empty` when every plane that
 * reads the slot, in every cube that shares the loads, has let go of it. */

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

/* Two teams take turns at the ring; these barriers follow the slots'. */
CUBEMMI_DEVICE cubemmi_shared cubemmi_turn_barrier(const cubemmi_ring *ring, int stages, int team) {
    return cubemmi_full_barrier(ring, stages) + (uint32_t)(team * CUBEMMI_BARRIER_SIZE);
}

CUBEMMI_DEVICE void cubemmi_next_slot(cubemmi_ring *ring, int stages) {
    const bool wraps = ring->slot == stages - 1;
    ring->slot = wraps ? 0 : ring->slot + 1;
    ring->phase ^= wraps;
}

CUBEMMI_DEVICE void cubemmi_skip_slots(cubemmi_ring *ring, int stages, int count) {
    const uint32_t position = (uint32_t)(ring->slot + count);
    ring->slot = (int)(position % (uint32_t)stages);
    ring->phase ^= (int)(position / (uint32_t)stages % 2);
}

CUBEMMI_DEVICE int cubemmi_sharing_cubes(const cubemmi_grid *grid) {
    return grid->cluster_m * grid->cluster_n;
}

CUBEMMI_DEVICE void cubemmi_init_ring(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                      const cubemmi_ring *ring) {
    const int unit = cubemmi_unit(), cubes = cubemmi_sharing_cubes(&arguments->grid);
    if (unit <= global.stages) {
        const bool turns = unit == global.stages;
        cubemmi_init_barrier(cubemmi_full_barrier(ring, unit), turns ? global.stage.planes : 1);
        cubemmi_init_barrier(cubemmi_empty_barrier(ring, unit), global.stage.planes * (turns ? 1 : cubes));
    }
    if (unit == global.stage.tile.plane_size) {
        cubemmi_prefetch_map(&arguments->lhs_map);
        cubemmi_prefetch_map(&arguments->rhs_map);
        if (arguments->epilogue.by_tma) cubemmi_prefetch_map(&arguments->out_map);
    }
    cubemmi_sync_cube();
    if (cubes > 1) cubemmi_meet_cluster();
}

/* Loads this cube's part of one input's stage, for all `cubes` that share it; or only brings it into cache.
 * A K-major stage is one box, and any other is a box for each panel. */
CUBEMMI_DEVICE void cubemmi_fetch_stage(cubemmi_stage_memory memory, const cubemmi_tensor_map *map,
                                        const cubemmi_view *input, cubemmi_batch_index batch, int first, int k,
                                        int cubes, cubemmi_shared stage, cubemmi_shared barrier, bool only_prefetch) {
    const bool k_major = !memory.follows_global || input->k_major;
    const int panel_cols = CUBEMMI_SWIZZLE_BYTES / cubemmi_size_of(memory.type),
              rows = k_major ? memory.extent : memory.depth;
    const int skipped = cubes > 1 ? cubemmi_rank_in_cluster() * (rows / 2) : 0;
    cubemmi_box box = cubemmi_box_of(map, input, batch, k_major ? k : first, (k_major ? first : k) + skipped);
    CUBEMMI_UNROLL
    for (int panel = 0; panel < (memory.follows_global ? memory.extent / panel_cols : 1); panel++) {
        if (!only_prefetch)
            cubemmi_load_box(stage + (uint32_t)((panel * memory.depth + skipped) * CUBEMMI_SWIZZLE_BYTES), box, barrier,
                             cubes);
        else
            cubemmi_prefetch_box(box);
        if (k_major) break;
        box.inner += panel_cols;
    }
}

CUBEMMI_DEVICE void cubemmi_fetch_stages(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                         const cubemmi_work *work, int step, cubemmi_shared slot,
                                         cubemmi_shared barrier, bool only_prefetch) {
    const int k = (int)work->first_k + step * stage.block.k;
    cubemmi_fetch_stage(stage.lhs, &arguments->lhs_map, &arguments->lhs, work->batch, (int)work->row, k,
                        arguments->grid.cluster_n, slot, barrier, only_prefetch);
    cubemmi_fetch_stage(stage.rhs, &arguments->rhs_map, &arguments->rhs, work->batch, (int)work->col, k,
                        arguments->grid.cluster_m, slot + (uint32_t)stage.lhs.bytes, barrier, only_prefetch);
}

CUBEMMI_DEVICE void cubemmi_prefetch_block(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                           const cubemmi_work *work) {
    CUBEMMI_ROLLED
    for (int step = 0; step < arguments->grid.prefetch_steps; step++)
        cubemmi_fetch_stages(stage, arguments, work, step, 0, 0, true);
}

CUBEMMI_DEVICE void cubemmi_produce_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                          const cubemmi_work *work, cubemmi_ring *ring) {
    CUBEMMI_ROLLED
    for (int step = 0; step < (int)arguments->grid.steps; step++) {
        const cubemmi_shared full = cubemmi_full_barrier(ring, ring->slot);
        cubemmi_await_phase(cubemmi_empty_barrier(ring, ring->slot), ring->phase ^ 1);
        cubemmi_arrive_expecting(full, global.stage_bytes);
        cubemmi_fetch_stages(global.stage, arguments, work, step,
                             ring->memory + (uint32_t)(ring->slot * global.stage_bytes), full, false);
        cubemmi_next_slot(ring, global.stages);
    }
}

/* A cube must outlive its neighbour's last arrivals on its barriers. */
CUBEMMI_DEVICE void cubemmi_await_empty_ring(cubemmi_ring *ring, int stages) {
    CUBEMMI_ROLLED
    for (int i = 0; i < stages; i++) {
        cubemmi_await_phase(cubemmi_empty_barrier(ring, ring->slot), ring->phase ^ 1);
        cubemmi_next_slot(ring, stages);
    }
}

/* One stage's products stay in flight while the next stage's are started, so the tensor cores never wait for us.
 * `next_turn` is the other team's barrier, if there is another team. */
CUBEMMI_DEVICE void cubemmi_specialized_sum(cubemmi_global_config global, const cubemmi_grid *grid, cubemmi_wgmma wgmma,
                                            cubemmi_accumulator *sums, cubemmi_ring *ring, int plane,
                                            cubemmi_shared next_turn) {
    const int row = cubemmi_plane_origin(global, plane & -CUBEMMI_WARPGROUP_PLANES).row;
    /* To release a slot, lane i arrives in cube i of those that share the loads. */
    const int cubes = cubemmi_sharing_cubes(grid);
    const bool releases = cubemmi_lane() < cubes;
    const cubemmi_shared first_empty =
        cubemmi_in_cube(cubemmi_empty_barrier(ring, 0), cubes > 1 ? cubemmi_lane() % 2 : cubemmi_rank_in_cluster());
    cubemmi_shared held = first_empty;
    int step = 0;
    CUBEMMI_ROLLED
    do {
        cubemmi_await_phase(cubemmi_full_barrier(ring, ring->slot), ring->phase);
        cubemmi_start_warpgroup_stage(sums, global.stage, wgmma,
                                      ring->memory + (uint32_t)(ring->slot * global.stage_bytes), row);
        cubemmi_await_earlier_wgmmas();
        cubemmi_arrive_if(held, releases && step > 0);
        held = first_empty + (uint32_t)(2 * ring->slot * CUBEMMI_BARRIER_SIZE);
        cubemmi_next_slot(ring, global.stages);
    } while (++step < (int)grid->steps);
    if (next_turn) cubemmi_arrive_if(cubemmi_in_cube(next_turn, cubemmi_rank_in_cluster()), cubemmi_lane() == 0);
    cubemmi_await_all_wgmmas();
    cubemmi_wgmma_pin(global.stage.tile, sums, 0, global.stage.accumulators);
    cubemmi_arrive_if(held, releases);
}

CUBEMMI_DEVICE void cubemmi_consume_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                          const cubemmi_work *work, cubemmi_wgmma wgmma, cubemmi_ring *ring, int plane,
                                          cubemmi_shared scratch, cubemmi_shared next_turn) {
    const int splits = arguments->grid.cluster_splits;
    const bool by_tma = global.writer.has_tma && arguments->epilogue.by_tma;
    cubemmi_accumulator sums;
    if (by_tma) cubemmi_prefetch_addends(global, &arguments->epilogue, work, plane);
    cubemmi_zero_sums(&sums, global.stage.tile.accumulator, global.stage.accumulators);
    cubemmi_wgmma_pin(global.stage.tile, &sums, 0, global.stage.accumulators);
    CUBEMMI_IN_LAYOUTS(arguments, cubemmi_specialized_sum, global, &arguments->grid, wgmma, &sums, ring, plane,
                       next_turn);
    if (by_tma) {
        cubemmi_write_by_tma(global, arguments, &sums, work, plane, scratch);
        return;
    }
    if (splits > 1) {
        /* A split has just one block for each cube, so the ring is free once the whole team is done with it. */
        cubemmi_sync_units(global.stage.units);
        scratch = ring->memory + (uint32_t)(plane * global.writer.strips * global.writer.strip_bytes);
    }
    cubemmi_write_strips(global, &arguments->epilogue, &sums, work, plane, scratch, splits);
}
