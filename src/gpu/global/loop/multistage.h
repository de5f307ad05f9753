/* The multistage algorithm: a team keeps all but one stage of a ring in flight while it multiplies that one. Fragments
 * are loaded a tile ahead, across the end of a stage too, so the one barrier per stage has products to hide behind. */
#pragma once

#include "gpu/global/load/multistage_gather.h"
#include "gpu/global/window.h"
#include "gpu/global/write/epilogue.h"
#include "gpu/stage/bands.h"

CUBEMMI_DEVICE void cubemmi_sync_team(cubemmi_stage_config stage) {
    if (stage.planes == 1)
        cubemmi_sync_plane();
    else
        cubemmi_sync_cube();
}

typedef struct cubemmi_loaders {
    cubemmi_loader lhs, rhs;
    int64_t depth_left; /* of K, from the next stage; it goes on falling below zero */
    int first_place;
} cubemmi_loaders;

/* Commits a group even after the end of K, so that a wait always counts the same. */
CUBEMMI_DEVICE void cubemmi_load_next_stage(cubemmi_loaders *loaders, cubemmi_stage_config stage,
                                            const cubemmi_arguments *arguments, cubemmi_shared slot) {
    if (loaders->depth_left > 0) {
        const int depth = (int)cubemmi_min64(loaders->depth_left, stage.block.k);
        if ((stage.lhs.k_major || !stage.lhs.follows_global) && arguments->lhs.order)
            cubemmi_load_ordered_stage(&loaders->lhs, stage.lhs, stage.units, &arguments->lhs, loaders->first_place,
                                       slot, depth);
        else
            cubemmi_load_stage(&loaders->lhs, stage.lhs, stage.units, &arguments->lhs, slot, depth);
        cubemmi_load_stage(&loaders->rhs, stage.rhs, stage.units, &arguments->rhs, slot + (uint32_t)stage.lhs.bytes,
                           depth);
    }
    loaders->depth_left -= stage.block.k;
    cubemmi_commit_copies();
}

CUBEMMI_DEVICE bool cubemmi_multistage_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                           const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_position origin = cubemmi_plane_origin(global, seat.plane);
    const cubemmi_shared ring = seat.memory, last = ring + (uint32_t)(global.ring_bytes - global.stage_bytes);
    cubemmi_loaders loaders = {cubemmi_start_loader(stage.lhs, stage.units, &arguments->lhs, work, false),
                               cubemmi_start_loader(stage.rhs, stage.units, &arguments->rhs, work, true),
                               cubemmi_depth_of(stage, arguments, work), (int)work->row};
    cubemmi_fragments fragments[2] = CUBEMM_ZERO;
    cubemmi_shared current = ring, vacant = ring;
    int filling = global.stages - 1; /* the first rounds only load; sharing the loop halves the loaders' code */
    cubemmi_zero_sums(sums, stage.tile.accumulator, stage.accumulators);

    CUBEMMI_ROLLED
    while (filling || loaders.depth_left > (int64_t)(1 - global.stages) * stage.block.k) {
        cubemmi_load_next_stage(&loaders, stage, arguments, vacant);
        if (filling) {
            vacant += (uint32_t)global.stage_bytes;
            if (--filling) continue;
            cubemmi_await_copies(global.stages - 2);
            cubemmi_sync_team(stage);
            cubemmi_load_fragments(&fragments[0], stage, current, origin, 0);
            continue;
        }
        CUBEMMI_UNROLL
        for (int k = 0; k < stage.partition.k; k++) {
            if (k == stage.partition.k - 1) {
                cubemmi_await_copies(global.stages - 2);
                cubemmi_sync_team(stage);
                vacant = current;
                current = current == last ? ring : current + (uint32_t)global.stage_bytes;
            }
            cubemmi_load_fragments(&fragments[(k + 1) % 2], stage, current, origin, (k + 1) % stage.partition.k);
            cubemmi_multiply_fragments(sums, stage, &fragments[k % 2]);
        }
    }
    cubemmi_sync_team(stage); /* the writer takes over the ring's memory */
    return true;
}

CUBEMMI_DEVICE bool cubemmi_multistage_sum_in_layouts(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                      const cubemmi_work *work, cubemmi_accumulator *sums,
                                                      cubemmi_seat seat) {
    CUBEMMI_IN_LAYOUTS(arguments, cubemmi_multistage_sum, global, arguments, work, sums, seat);
    return true;
}

#define CUBEMMI_MULTISTAGE_LOOP                                                       \
    (config.global.stage.lhs.follows_global || config.global.stage.rhs.follows_global \
         ? cubemmi_multistage_sum_in_layouts                                          \
         : cubemmi_multistage_sum)
