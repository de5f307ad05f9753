/* The naive algorithm: each unit takes one dot product, a vector at a time. */
#pragma once

#include "gpu/global/window.h"
#include "gpu/global/write/epilogue.h"
#include "gpu/stage/partition.h"

CUBEMMI_DEVICE void cubemmi_naive_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                        const cubemmi_work *work) {
    const cubemmi_stage_config stage = global.stage;
    const cubemm_type type = stage.tile.accumulator;
    const cubemmi_position at = cubemmi_partition_origin(stage, cubemmi_plane());
    const cubemmi_coord row = {at.row, 0}, col = {at.col, 0};
    const int count = stage.block.k;
    cubemmi_window lhs = cubemmi_open_window(global, arguments, work, false),
                   rhs = cubemmi_open_window(global, arguments, work, true);
    cubemmi_number sum = CUBEMM_ZERO;
    if (global.bounds != CUBEMM_BOUNDS_NONE && (at.row >= lhs.lines || at.col >= rhs.lines)) return;
    CUBEMMI_ROLLED
    for (; lhs.depth > 0; lhs = cubemmi_advanced(lhs, count), rhs = cubemmi_advanced(rhs, count)) {
        const int valid = cubemmi_count_inside(lhs, row, true, count);
        const cubemmi_vector a = cubemmi_fetch(lhs, row, true, stage.lhs.type, count, valid),
                             b = cubemmi_fetch(rhs, col, true, stage.rhs.type, count, valid);
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            sum = cubemmi_multiply_add(type, cubemmi_unpack(a.words, i, stage.lhs.type),
                                       cubemmi_unpack(b.words, i, stage.rhs.type), sum);
    }
    cubemmi_write_element(sum, type, &arguments->epilogue, work, work->row + at.row, work->col + at.col);
}
