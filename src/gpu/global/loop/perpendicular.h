/* The perpendicular algorithm, for one row of lhs and a row-major rhs: each unit owns a vector of neighbouring outputs.
 * For a segment of K each lane loads one vector of lhs, and these are handed round the plane in turn. */
#pragma once

#include "gpu/global/window.h"
#include "gpu/global/write/epilogue.h"
#include "gpu/stage/partition.h"

CUBEMMI_DEVICE void cubemmi_perpendicular_segment(cubemmi_stage_config stage, cubemmi_window lhs, cubemmi_window rhs,
                                                  int col, cubemmi_accumulator *sums) {
    const int count = stage.tile.size.n, lanes = (int)cubemmi_ceil_div(cubemmi_min64(lhs.depth, stage.block.k), count);
    const cubemmi_coord own = {0, cubemmi_lane() * count};
    const cubemmi_vector mine =
        cubemmi_fetch(lhs, own, true, stage.lhs.type, count, cubemmi_count_inside(lhs, own, true, count));
    CUBEMMI_ROLLED
    for (int lane = 0; lane < lanes; lane++) {
        cubemmi_vector factors, pieces[CUBEMMI_VECTOR_BYTES];
        CUBEMMI_UNROLL
        for (int i = 0; i < CUBEMMI_VECTOR_BYTES / 4; i++) factors.words[i] = cubemmi_word_of_lane(mine.words[i], lane);
        CUBEMMI_UNROLL
        for (int k = 0; k < count; k++) {
            const cubemmi_coord coord = {col, lane * count + k};
            pieces[k] =
                cubemmi_fetch(rhs, coord, false, stage.rhs.type, count, cubemmi_count_inside(rhs, coord, false, count));
        }
        CUBEMMI_UNROLL
        for (int i = 0; i < count * count; i++)
            cubemmi_add_product(sums, stage.tile.accumulator, i % count,
                                cubemmi_unpack(factors.words, i / count, stage.lhs.type),
                                cubemmi_unpack(pieces[i / count].words, i % count, stage.rhs.type));
    }
}

/* Each plane starts at another segment, so that they do not all wait for the same line of lhs. */
CUBEMMI_DEVICE bool cubemmi_perpendicular_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                              const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_stage_config stage = global.stage;
    const int plane = seat.plane;
    const cubemmi_position origin = cubemmi_partition_origin(stage, plane);
    const cubemmi_window lhs = cubemmi_open_window(global, arguments, work, false),
                         rhs = cubemmi_open_window(global, arguments, work, true);
    const int64_t end = cubemmi_round_up(cubemmi_max64(lhs.depth, 0), stage.block.k);
    int64_t depth = (int64_t)plane * stage.block.k;
    if (global.bounds != CUBEMM_BOUNDS_NONE && plane * (stage.block.n / stage.planes) >= rhs.lines) return false;
    cubemmi_zero_sums(sums, stage.tile.accumulator, stage.accumulators);
    CUBEMMI_ROLLED
    for (int64_t done = 0; done < end; done += stage.block.k, depth += stage.block.k) {
        if (depth >= end) depth = 0;
        cubemmi_perpendicular_segment(stage, cubemmi_advanced(lhs, depth), cubemmi_advanced(rhs, depth), origin.col,
                                      sums);
    }
    return true;
}
