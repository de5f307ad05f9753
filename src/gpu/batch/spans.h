/* One to many: a cube walks the span of blocks that the schedule's mapping gives it, which may be one, or none. */
#pragma once

#include "gpu/batch/one_to_one.h"
#include "gpu/global/loop/team.h"

/* Finds block `index` of the cube's span, or returns false after the last. The span is worked out again for each block,
 * which keeps it out of the registers meanwhile. */
CUBEMMI_DEVICE bool cubemmi_find_work(cubemmi_work *work, cubemm_size block, int plane_size, const cubemmi_grid *grid,
                                      int64_t index) {
    const cubemmi_cubes place = cubemmi_place_in_grid();
    const cubemmi_span span =
        cubemmi_span_of(&grid->mapper, cubemmi_make_cubes(cubemmi_opaque_index(place.x), cubemmi_opaque_index(place.y),
                                                          cubemmi_opaque_index(place.z)));
    if (index >= cubemmi_volume_of(span.extent)) return false;
    cubemmi_cubes at = cubemmi_block_in_span(&grid->mapper, span, index);
    work->row = at.x * block.m;
    work->col = at.y * block.n;
    work->split = (int)cubemmi_divmod(&at.z, &grid->workspace_splits, false); /* so that it holds one register */
    work->first_k = work->split * grid->steps * block.k;
    work->batch = cubemmi_unflatten(at.z, &grid->batch, false);
    if (!grid->grouping.counts) return true;
    const cubemmi_slice_group group = cubemmi_find_group(&grid->grouping, (int)at.x, plane_size);
    work->row = group.first_place + (at.x - group.first_slice) * block.m;
    work->batch.on[0] = group.index;
    work->group_end = group.end;
    return true;
}

/* Most spans are one block, and then nothing need be worked out to know that it was the last. */
CUBEMMI_DEVICE int64_t cubemmi_longest_span(const cubemmi_grid *grid) {
    return cubemmi_volume_of(grid->mapper.span);
}

/* For a cube whose ring runs on from block to block. */
CUBEMMI_DEVICE void cubemmi_run_ring_spans(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                           cubemmi_staged_loop sum, cubemmi_slot_loader fill, cubemmi_mender mend,
                                           cubemmi_writer writer) {
    const cubemmi_grid *const grid = &arguments->grid;
    cubemmi_team team = cubemmi_form_team(batch);
    cubemmi_work work = CUBEMM_ZERO;
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    CUBEMMI_ROLLED
    for (int64_t index = 0; index < cubemmi_longest_span(grid); index++) {
        if (!cubemmi_find_work(&work, batch.global.stage.block, batch.global.stage.tile.plane_size, grid, index)) break;
        if (!cubemmi_is_surplus(batch.global.stage.block, grid, &work))
            cubemmi_staged_block(batch.global, arguments, &work, &team, sum, fill, mend, writer);
    }
    cubemmi_await_own_copies(batch.global);
}

CUBEMMI_DEVICE void cubemmi_run_spans(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                      cubemmi_main_loop sum, cubemmi_writer writer) {
    const cubemmi_grid *const grid = &arguments->grid;
    cubemmi_work work = CUBEMM_ZERO;
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    CUBEMMI_ROLLED
    for (int64_t index = 0; index < cubemmi_longest_span(grid); index++) {
        if (!cubemmi_find_work(&work, batch.global.stage.block, batch.global.stage.tile.plane_size, grid, index)) break;
        const cubemmi_seat seat = {cubemmi_plane(), 0};
        if (!cubemmi_is_surplus(batch.global.stage.block, grid, &work))
            cubemmi_do_block(batch.global, arguments, &work, seat, sum, writer);
    }
}
