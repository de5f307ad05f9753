/* The writer for partitions of tiles, which can also preload their sums. A plane moves one tile at a time through its
 * scratch, and a unit that has tiles of its own needs none. */
#pragma once

#include "gpu/global/write/stack.h"
#include "gpu/stage/partition.h"

typedef struct cubemmi_output {
    const cubemmi_epilogue *epilogue;
    cubemmi_target target;
    int64_t row, col; /* of the partition */
    cubemmi_shared scratch;
} cubemmi_output;

CUBEMMI_DEVICE cubemmi_output cubemmi_open_output(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                                  const cubemmi_work *work, cubemmi_seat seat) {
    const cubemmi_position origin = cubemmi_partition_origin(global.stage, seat.plane);
    const cubemmi_output output = {epilogue, cubemmi_target_of(epilogue, work), work->row + origin.row,
                                   work->col + origin.col, seat.memory};
    return output;
}

/* Of an element of the partition, counted tile after tile. */
CUBEMMI_DEVICE cubemmi_position cubemmi_position_of(cubemmi_global_config global, int element) {
    const cubemm_size size = global.stage.tile.size;
    const cubemmi_coord inside =
        cubemmi_coord_in((uint32_t)element % (uint32_t)(size.m * size.n), size.m, size.n, true);
    const cubemmi_coord tile = cubemmi_coord_in((uint32_t)element / (uint32_t)(size.m * size.n),
                                                global.stage.partition.m, global.stage.partition.n, true);
    const cubemmi_position position = {tile.line * size.m + inside.line, tile.depth * size.n + inside.depth};
    return position;
}

/* Neighbours in a row, from a column that is a multiple of their count. */
CUBEMMI_DEVICE cubemmi_run cubemmi_run_from(cubemmi_global_config global, cubemmi_output output, int element) {
    const cubemmi_view *const out = &output.epilogue->out;
    const cubemmi_position at = cubemmi_position_of(global, element);
    const int64_t place = output.row + at.row, col = output.col + at.col;
    const int count = global.writer.run, inside = place < output.target.rows ? cubemmi_left_of(out->cols, col) : 0;
    const int valid = global.bounds == CUBEMM_BOUNDS_CHECKED ? inside : count;
    const uint32_t kept = cubemmi_kept_in_run(output.epilogue, place, col, 1, count, valid);
    const cubemmi_run run = {output.target,
                             global.stage.tile.accumulator,
                             count,
                             cubemmi_row_at(out, place),
                             col,
                             0,
                             1,
                             kept,
                             out->vectorized && kept == cubemmi_first_bits(count)};
    return run;
}

CUBEMMI_DEVICE bool cubemmi_preloads(cubemmi_writer_config writer, const cubemmi_epilogue *epilogue) {
    return writer.preloads && epilogue->unscaled && (epilogue->reads_out || epilogue->bias.type);
}

/* The sums move in parts: a plane's are tiles, and a unit's are runs. */
CUBEMMI_DEVICE int cubemmi_part_sums(cubemmi_global_config global) {
    return global.stage.tile.units == 1 ? global.writer.run : global.stage.tile.sums;
}

CUBEMMI_DEVICE void cubemmi_preload_run(cubemmi_global_config global, cubemmi_output output,
                                        cubemmi_accumulator *values, int element) {
    cubemmi_zero_sums(values, global.stage.tile.accumulator, global.writer.run);
    cubemmi_apply_to_run(CUBEMMI_STEP_ADD, output.epilogue, values, cubemmi_run_from(global, output, element));
}

CUBEMMI_DEVICE void cubemmi_preload_tile(cubemmi_global_config global, cubemmi_output output, cubemmi_accumulator *part,
                                         int index) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int run = global.writer.run, size = cubemmi_size_of(tile.accumulator), elements = tile.size.m * tile.size.n;
    cubemmi_sync_plane();
    CUBEMMI_ROLLED
    for (int element = cubemmi_lane() * run; element < elements; element += tile.plane_size * run) {
        cubemmi_accumulator values;
        cubemmi_preload_run(global, output, &values, index * elements + element);
        cubemmi_store_shared(output.scratch + (uint32_t)(element * size),
                             cubemmi_vector_of_sums(&values, tile.accumulator, run).words, run * size);
    }
    cubemmi_sync_plane();
    cubemmi_unstash_tile(tile, part, output.scratch);
}

CUBEMMI_DEVICE void cubemmi_preload_sums(cubemmi_global_config global, cubemmi_output output,
                                         cubemmi_accumulator *sums) {
    const int count = cubemmi_part_sums(global), parts = global.stage.accumulators / count;
    CUBEMMI_ROLLED
    for (int index = 0; index < parts; index++) {
        cubemmi_accumulator part;
        if (global.stage.tile.units == 1)
            cubemmi_preload_run(global, output, &part, index * count);
        else
            cubemmi_preload_tile(global, output, &part, index);
        cubemmi_place_sums(sums, &part, global.stage.tile.accumulator, count, parts, index);
    }
}

CUBEMMI_DEVICE void cubemmi_write_run_from(cubemmi_global_config global, cubemmi_output output,
                                           cubemmi_accumulator *values, int element) {
    const cubemmi_run run = cubemmi_run_from(global, output, element);
    const cubemmi_stack stack = {run.target, run.type, 1, 1, run.row, run.col, 0};
    if (!run.kept) return;
    if (global.writer.stacks && output.epilogue->by_vectors)
        cubemmi_write_stack(output.epilogue, values, stack);
    else
        cubemmi_write_run(output.epilogue, values, run,
                          !global.writer.blind && !cubemmi_preloads(global.writer, output.epilogue));
}

CUBEMMI_DEVICE void cubemmi_write_tile(cubemmi_global_config global, cubemmi_output output, cubemmi_accumulator *part,
                                       int index) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int run = global.writer.run, size = cubemmi_size_of(tile.accumulator), elements = tile.size.m * tile.size.n;
    cubemmi_sync_plane();
    cubemmi_stash_tile(tile, part, output.scratch);
    cubemmi_sync_plane();
    CUBEMMI_ROLLED
    for (int element = cubemmi_lane() * run; element < elements; element += tile.plane_size * run) {
        cubemmi_vector vector = CUBEMM_ZERO;
        cubemmi_accumulator values;
        cubemmi_load_shared(vector.words, output.scratch + (uint32_t)(element * size), run * size);
        CUBEMMI_UNROLL
        for (int i = 0; i < run; i++)
            cubemmi_set_sum(&values, tile.accumulator, i, cubemmi_unpack(vector.words, i, tile.accumulator));
        cubemmi_write_run_from(global, output, &values, index * elements + element);
    }
}

CUBEMMI_DEVICE void cubemmi_write_tiles(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                        const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_output output = cubemmi_open_output(global, &arguments->epilogue, work, seat);
    const int count = cubemmi_part_sums(global), parts = global.stage.accumulators / count;
    CUBEMMI_ROLLED
    for (int index = 0; index < parts; index++) {
        cubemmi_accumulator part;
        cubemmi_pick_sums(&part, sums, global.stage.tile.accumulator, count, parts, index);
        if (global.stage.tile.units == 1)
            cubemmi_write_run_from(global, output, &part, index * count);
        else
            cubemmi_write_tile(global, output, &part, index);
    }
}
