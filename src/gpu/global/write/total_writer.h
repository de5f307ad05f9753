/* The writer for at most one element from each lane. If a plane's lanes all hold parts of its few sums, it adds them up
 * first. */
#pragma once

#include "gpu/global/write/run.h"
#include "gpu/stage/partition.h"

CUBEMMI_DEVICE void cubemmi_write_totals(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                         const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_view *const out = &arguments->epilogue.out;
    const cubemm_type type = stage.tile.accumulator;
    const int lane = cubemmi_lane(), cols = stage.partition.n;
    const bool partial = stage.tile.partial, swapped = global.writer.transposes; /* only a coded tile is swapped */
    const cubemmi_position shared = {lane / cols, seat.plane * cols + lane % cols};
    const cubemmi_position coded = {seat.plane * stage.tile.size.m + lane / 4 + lane / 2 % 2 * (stage.tile.size.m / 2),
                                    lane % 2};
    const cubemmi_position at = swapped ? coded : partial ? shared : cubemmi_partition_origin(stage, seat.plane);
    const int64_t down = work->row + at.row, across = work->col + at.col;
    const int64_t row = swapped ? across : down, col = swapped ? down : across;
    const bool inside = global.bounds != CUBEMM_BOUNDS_CHECKED || (row < cubemmi_end_of(out, work) && col < out->cols);
    cubemmi_number mine = cubemmi_get_sum(sums, type, 0);
    CUBEMMI_UNROLL
    for (int i = 0; i < (partial ? stage.accumulators : 0); i++) {
        const cubemmi_number total = cubemmi_plane_vec_total(stage.tile, cubemmi_get_sum(sums, type, i));
        if (lane == i) mine = total;
    }
    /* A lone unit beyond the edge has left already. */
    if (swapped ? inside : !partial || (lane < stage.accumulators && inside))
        cubemmi_write_element(mine, type, &arguments->epilogue, work, row, col);
}
