/* The naive algorithm: each unit takes one dot product, a vector at a time. */
#pragma once

#include "gpu/global/window.h"
#include "gpu/global/write/epilogue.h"
#include "gpu/stage/partition.h"

CUBEMMI_DEVICE bool cubemmi_naive_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                      const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_stage_config stage = global.stage;
    const cubemm_type type = stage.tile.accumulator;
    const cubemmi_position at = cubemmi_partition_origin(stage, seat.plane);
    const cubemmi_coord row = {at.row, 0}, col = {at.col, 0};
    const int count = stage.block.k;
    cubemmi_window lhs = cubemmi_open_window(global, arguments, work, false),
                   rhs = cubemmi_open_window(global, arguments, work, true);
    if (global.bounds != CUBEMM_BOUNDS_NONE && (at.row >= lhs.lines || at.col >= rhs.lines)) return false;
    cubemmi_zero_sums(sums, type, 1);
    CUBEMMI_ROLLED
    for (; lhs.depth > 0; lhs = cubemmi_advanced(lhs, count), rhs = cubemmi_advanced(rhs, count)) {
        const int valid = cubemmi_count_inside(lhs, row, true, count);
        const cubemmi_vector a = cubemmi_fetch(lhs, row, true, stage.lhs.type, count, valid),
                             b = cubemmi_fetch(rhs, col, true, stage.rhs.type, count, valid);
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            cubemmi_add_product(sums, type, 0, cubemmi_unpack(a.words, i, stage.lhs.type),
                                cubemmi_unpack(b.words, i, stage.rhs.type));
    }
    return true;
}
