/* What the algorithms that take loaders have in common: a cube's roles, its ring, and its two loads. Load-only planes
 * come first. Shared memory holds the stages, then each multiplying plane's scratch, then any barriers. */
#pragma once

#include "gpu/config/batch.h"
#include "gpu/global/load/decoding_loader.h"
#include "gpu/global/loop/mending.h"
#include "gpu/global/loop/ring.h"
#include "gpu/stage/bands.h"
#include "gpu/stage/partition.h"

typedef struct cubemmi_team {
    cubemmi_ring ring;
    int plane; /* among those that multiply; negative for a load-only plane */
    bool multiplies;
} cubemmi_team;

/* On a slot's `full` barrier. Only the specialized algorithm has no cube-wide barrier to cover the other loaders. */
CUBEMMI_DEVICE int cubemmi_arrivals_of(cubemmi_global_config global, cubemmi_loader_config loader) {
    return loader.kind == CUBEMM_LOADER_TMA ? 1 : global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED ? loader.units : 0;
}

CUBEMMI_DEVICE cubemmi_team cubemmi_form_team(cubemmi_batch_config batch) {
    const cubemmi_global_config global = batch.global;
    const cubemmi_team team = {{cubemmi_shared_memory(),
                                cubemmi_shared_memory() + (uint32_t)(batch.shared_bytes - CUBEMMI_BARRIER_BYTES), 0, 0},
                               cubemmi_plane() - global.load_planes,
                               true};
    if (!(global.features & CUBEMMI_FEATURE_BARRIER)) return team;
    if (cubemmi_unit() == 0) {
        CUBEMMI_ROLLED
        for (int slot = 0; slot < global.stages; slot++) {
            cubemmi_init_barrier(cubemmi_full_barrier(&team.ring, slot),
                                 cubemmi_arrivals_of(global, global.lhs) + cubemmi_arrivals_of(global, global.rhs));
            cubemmi_init_barrier(cubemmi_empty_barrier(&team.ring, slot), global.stage.planes);
        }
        cubemmi_publish_barriers();
    }
    cubemmi_sync_cube();
    return team;
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_stage_in(cubemmi_ring ring, cubemmi_loader_config loader,
                                               cubemmi_stage_memory memory) {
    return ring.memory + (uint32_t)(loader.start + (loader.buffers > 1 ? ring.slot * memory.bytes : 0));
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_scratch_of(cubemmi_global_config global, const cubemmi_team *team) {
    return team->ring.memory + (uint32_t)(global.ring_bytes + team->plane * global.writer.plane_bytes);
}

/* Of the ring's current slot. */
CUBEMMI_DEVICE cubemmi_partition cubemmi_current_partition(cubemmi_global_config global, const cubemmi_team *team) {
    const cubemmi_partition partition = {
        cubemmi_partition_origin(global.stage, team->plane), cubemmi_stage_in(team->ring, global.lhs, global.stage.lhs),
        cubemmi_stage_in(team->ring, global.rhs, global.stage.rhs), cubemmi_scratch_of(global, team)};
    return partition;
}

/* Where a block's share of one input starts. */
typedef struct cubemmi_source {
    cubemmi_window window;
    cubemmi_box box;
    cubemmi_coded coded;
} cubemmi_source;

typedef struct cubemmi_sources {
    cubemmi_source lhs, rhs;
} cubemmi_sources;

CUBEMMI_DEVICE cubemmi_source cubemmi_open_source(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                  const cubemmi_work *work, bool is_rhs) {
    const cubemmi_window window = cubemmi_open_window(global, arguments, work, is_rhs);
    const bool k_major = is_rhs ? global.stage.rhs.k_major : global.stage.lhs.k_major;
    const int line = (int)(is_rhs ? work->col : work->row), k = (int)work->first_k;
    const cubemmi_source source = {
        window,
        cubemmi_box_of(is_rhs ? &arguments->rhs_map : &arguments->lhs_map, window.input, work->batch,
                       k_major ? k : line, k_major ? line : k),
        cubemmi_coded_of(is_rhs ? &arguments->coded_rhs : &arguments->coded_lhs, window.matrix, work->batch)};
    return source;
}

/* The job that brings one input's stage, from `depth` into the block's share of K, to the ring's current slot. */
CUBEMMI_DEVICE cubemmi_load cubemmi_load_of(cubemmi_global_config global, cubemmi_sources sources,
                                            const cubemmi_team *team, int64_t depth, bool is_rhs) {
    const cubemmi_loader_config loader = is_rhs ? global.rhs : global.lhs;
    const cubemmi_stage_memory memory = is_rhs ? global.stage.rhs : global.stage.lhs;
    const cubemmi_source source = is_rhs ? sources.rhs : sources.lhs;
    cubemmi_load load = {loader,
                         memory,
                         cubemmi_advanced(source.window, depth),
                         source.box,
                         cubemmi_unit() - (loader.load_only ? 0 : global.load_planes * global.stage.tile.plane_size),
                         cubemmi_stage_in(team->ring, loader, memory),
                         cubemmi_full_barrier(&team->ring, team->ring.slot)};
    load.box.inner += memory.k_major ? (int)depth : 0;
    load.box.outer += memory.k_major ? 0 : (int)depth;
    return load;
}

/* This unit's whole part in filling the ring's current slot. */
CUBEMMI_DEVICE void cubemmi_fill_slot(cubemmi_global_config global, cubemmi_sources sources, const cubemmi_team *team,
                                      int64_t depth) {
    const cubemmi_load lhs = cubemmi_load_of(global, sources, team, depth, false),
                       rhs = cubemmi_load_of(global, sources, team, depth, true);
    const bool loads_lhs = lhs.loader.load_only != team->multiplies,
               loads_rhs = rhs.loader.load_only != team->multiplies;
    if (loads_lhs) cubemmi_start_copies(lhs);
    if (loads_rhs) cubemmi_start_copies(rhs);
    if (loads_lhs) cubemmi_run_tasks(lhs, 0);
    if (loads_rhs) cubemmi_run_tasks(rhs, 0);
}

CUBEMMI_DEVICE void cubemmi_decode_slot(cubemmi_global_config global, cubemmi_sources sources, const cubemmi_team *team,
                                        int64_t depth) {
    if (global.load_planes && team->multiplies) return;
    cubemmi_decode_stages(global, cubemmi_load_of(global, sources, team, depth, false),
                          cubemmi_load_of(global, sources, team, depth, true), sources.lhs.coded, sources.rhs.coded);
}

/* One of those two. */
typedef void (*cubemmi_slot_loader)(cubemmi_global_config global, cubemmi_sources sources, const cubemmi_team *team,
                                    int64_t depth);

CUBEMMI_DEVICE void cubemmi_await_own_copies(cubemmi_global_config global) {
    if (!(global.features & CUBEMMI_FEATURE_ASYNC_COPY) && !global.decodes) return;
    cubemmi_commit_copies();
    cubemmi_await_copies(0);
}

/* Between a unit's last read of a slot and the barrier after which it is refilled. */
CUBEMMI_DEVICE void cubemmi_leave_slot(cubemmi_global_config global) {
    if (global.features & CUBEMMI_FEATURE_TMA) cubemmi_yield_to_tma();
}

/* The whole cube waits until the ring's current slot is full. */
CUBEMMI_DEVICE void cubemmi_await_slot(cubemmi_global_config global, const cubemmi_team *team) {
    cubemmi_await_own_copies(global);
    if (global.features & CUBEMMI_FEATURE_TMA)
        cubemmi_await_phase(cubemmi_full_barrier(&team->ring, team->ring.slot), team->ring.phase);
    cubemmi_sync_cube();
}

/* A loop over K. */
typedef void (*cubemmi_staged_loop)(cubemmi_global_config global, cubemmi_sources sources, cubemmi_team *team,
                                    cubemmi_accumulator *sums, cubemmi_slot_loader fill);

/* One of those, with its loader and any mender. */
#define CUBEMMI_STAGED(sum)                                                 \
    sum, (config.global.decodes ? cubemmi_decode_slot : cubemmi_fill_slot), \
        (config.global.decodes && config.global.stage.lhs.global_type != CUBEMM_F32 ? cubemmi_mend_sums : NULL)

CUBEMMI_DEVICE void cubemmi_staged_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                         const cubemmi_work *work, cubemmi_team *team, cubemmi_staged_loop sum,
                                         cubemmi_slot_loader fill, cubemmi_mender mend, cubemmi_writer writer) {
    const cubemmi_global_config oriented = cubemmi_with_layouts(global, arguments->lhs.k_major, arguments->rhs.k_major);
    const cubemmi_sources sources = {cubemmi_open_source(oriented, arguments, work, false),
                                     cubemmi_open_source(oriented, arguments, work, true)};
    cubemmi_accumulator sums;
    /* Each role has its own copy of the loop, so that no plane needs the registers of both. */
    if (global.load_planes && team->plane < 0) {
        team->multiplies = false;
        sum(oriented, sources, team, &sums, fill);
        return;
    }
    const cubemmi_seat seat = {team->plane, cubemmi_scratch_of(global, team)};
    team->multiplies = true;
    cubemmi_zero_sums(&sums, global.stage.tile.accumulator, global.stage.accumulators);
    if (cubemmi_preloads(global.writer, &arguments->epilogue))
        cubemmi_preload_sums(global, cubemmi_open_output(global, &arguments->epilogue, work, seat), &sums);
    sum(oriented, sources, team, &sums, fill);
    const cubemmi_summed summed = {arguments, work, cubemmi_partition_origin(global.stage, seat.plane), seat.memory};
    if (mend) mend(oriented, summed, &sums);
    writer(global, arguments, work, &sums, seat);
}
