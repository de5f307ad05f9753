/* The double and ordered algorithms: load one stage while multiplying the other, with one barrier between them. Ordered
 * has a single stage of lhs. A plane loads only the rows that it multiplies, so it can replace them as soon as its last
 * fragments of them are in registers. */
#pragma once

#include "gpu/global/loop/team.h"

/* The tasks that a multiplying unit puts down between its products. */
CUBEMMI_DEVICE int cubemmi_interleaved_tasks(cubemmi_loader_config loader) {
    return loader.load_only ? 0 : cubemmi_held_tasks(loader);
}

/* They follow the last products, one each and lhs's first, which gives them the longest to arrive. */
CUBEMMI_DEVICE void cubemmi_multiply_and_load(cubemmi_global_config global, cubemmi_partition partition,
                                              cubemmi_accumulator *sums, cubemmi_load lhs, cubemmi_load rhs,
                                              bool loads) {
    const cubemmi_stage_config stage = global.stage;
    const bool ordered = global.algorithm == CUBEMM_ALGORITHM_ORDERED;
    const int products = cubemmi_count_products(stage), lhs_tasks = cubemmi_interleaved_tasks(lhs.loader),
              tasks = lhs_tasks + cubemmi_interleaved_tasks(rhs.loader);
    const int first = products - cubemmi_min(tasks, ordered ? products / stage.partition.k : products);
    cubemmi_vector lhs_held[CUBEMMI_HELD_TASKS] = CUBEMM_ZERO, rhs_held[CUBEMMI_HELD_TASKS] = CUBEMM_ZERO;
    cubemmi_tile_fragments fragments = CUBEMM_ZERO;
    const bool loads_lhs = loads && !lhs.loader.load_only, loads_rhs = loads && !rhs.loader.load_only;
    const bool holds_lhs = loads_lhs && cubemmi_start_job(lhs, lhs_held),
               holds_rhs = loads_rhs && cubemmi_start_job(rhs, rhs_held);
    CUBEMMI_UNROLL
    for (int index = 0; index < first + cubemmi_max(tasks, products - first); index++) {
        const int task = index - first;
        if (index < products) cubemmi_do_product(stage, partition, &fragments, sums, index);
        if (ordered && task == 0) cubemmi_sync_plane();
        if (holds_lhs && task >= 0 && task < lhs_tasks) cubemmi_put_task(lhs, lhs_held[task], task);
        if (holds_rhs && task >= lhs_tasks) cubemmi_put_task(rhs, rhs_held[task - lhs_tasks], task - lhs_tasks);
    }
    if (loads_lhs) cubemmi_run_tasks(lhs, holds_lhs ? lhs_tasks : 0);
    if (loads_rhs) cubemmi_run_tasks(rhs, holds_rhs ? tasks - lhs_tasks : 0);
}

/* The first round only loads. Its slot was last read two rounds ago, so the next block needs no barrier to start. */
CUBEMMI_DEVICE void cubemmi_double_sum(cubemmi_global_config global, cubemmi_sources sources, cubemmi_team *team,
                                       cubemmi_accumulator *sums, cubemmi_slot_loader fill) {
    const int64_t end = sources.lhs.window.depth;
    if (global.algorithm == CUBEMM_ALGORITHM_ORDERED) cubemmi_sync_plane();
    CUBEMMI_ROLLED
    for (int64_t depth = 0; depth < end + (depth ? global.stage.block.k : 0); depth += global.stage.block.k) {
        const cubemmi_partition partition = cubemmi_current_partition(global, team);
        if (depth) {
            cubemmi_leave_slot(global);
            cubemmi_await_slot(global, team);
            cubemmi_next_slot(&team->ring, global.stages);
        }
        if (depth && team->multiplies)
            cubemmi_multiply_and_load(global, partition, sums, cubemmi_load_of(global, sources, team, depth, false),
                                      cubemmi_load_of(global, sources, team, depth, true), depth < end);
        else if (depth < end)
            fill(global, sources, team, depth);
    }
}
