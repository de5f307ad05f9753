/* Between a partition's sums and the output, in either direction. A plane moves one tile at a time through its scratch,
 * and a unit that has tiles of its own needs none. */
#pragma once

#include "gpu/config/global.h"
#include "gpu/global/write/epilogue.h"
#include "gpu/tile/tile.h"

typedef struct cubemmi_output {
    const cubemmi_epilogue *epilogue;
    cubemmi_target target;
    int64_t row, col; /* of the partition */
    cubemmi_shared scratch;
} cubemmi_output;

CUBEMMI_DEVICE cubemmi_output cubemmi_open_output(const cubemmi_epilogue *epilogue, const cubemmi_work *work,
                                                  cubemmi_position origin, cubemmi_shared scratch) {
    const cubemmi_output output = {epilogue, cubemmi_target_of(epilogue, work), work->row + origin.row,
                                   work->col + origin.col, scratch};
    return output;
}

/* `count` neighbours in a row, from a column that is a multiple of them. */
CUBEMMI_DEVICE cubemmi_run cubemmi_run_along(const cubemmi_view *out, int64_t rows, int64_t place, int64_t col,
                                             int count, bool checked) {
    const int valid = !checked ? count : place < rows ? cubemmi_left_of(out->cols, col) : 0;
    const cubemmi_run run = {cubemmi_row_at(out, place), col, 0, 1, valid, out->vectorized && valid >= count};
    return run;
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

CUBEMMI_DEVICE cubemmi_run cubemmi_run_from(cubemmi_global_config global, cubemmi_output output, int element) {
    const cubemmi_position at = cubemmi_position_of(global, element);
    return cubemmi_run_along(&output.epilogue->out, output.target.rows, output.row + at.row, output.col + at.col,
                             global.writer.run, global.bounds == CUBEMM_BOUNDS_CHECKED);
}

CUBEMMI_DEVICE bool cubemmi_preloads(cubemmi_writer_config writer, const cubemmi_epilogue *epilogue) {
    return writer.preloads && epilogue->unscaled && (epilogue->reads_out || epilogue->bias.type);
}

CUBEMMI_DEVICE cubemmi_vector cubemmi_read_addends(cubemmi_global_config global, cubemmi_output output, int element) {
    const cubemm_type type = global.stage.tile.accumulator;
    cubemmi_number values[CUBEMMI_MAX_RUN] = CUBEMM_ZERO;
    cubemmi_vector vector = CUBEMM_ZERO;
    cubemmi_add_addends(values, global.writer.run, type, output.epilogue, output.target,
                        cubemmi_run_from(global, output, element));
    CUBEMMI_UNROLL
    for (int i = 0; i < global.writer.run; i++) cubemmi_pack(vector.words, i, type, values[i]);
    return vector;
}

CUBEMMI_DEVICE void cubemmi_write_vector(cubemmi_global_config global, cubemmi_output output, int element,
                                         cubemmi_vector vector) {
    const cubemm_type type = global.stage.tile.accumulator;
    const cubemmi_run run = cubemmi_run_from(global, output, element);
    cubemmi_number values[CUBEMMI_MAX_RUN] = CUBEMM_ZERO;
    if (run.valid == 0) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < global.writer.run; i++)
        values[i] = cubemmi_multiply(type, output.epilogue->alpha, cubemmi_unpack(vector.words, i, type));
    if (!global.writer.blind && !cubemmi_preloads(global.writer, output.epilogue))
        cubemmi_add_addends(values, global.writer.run, type, output.epilogue, output.target, run);
    cubemmi_finish_run(values, global.writer.run, type, output.epilogue, output.target, run);
}

/* The sums move in pieces: a plane's are tiles, and a unit's are runs. */
CUBEMMI_DEVICE int cubemmi_piece_sums(cubemmi_global_config global) {
    return global.stage.tile.units == 1 ? global.writer.run : global.stage.tile.sums;
}

CUBEMMI_DEVICE void cubemmi_preload_piece(cubemmi_global_config global, cubemmi_output output,
                                          cubemmi_accumulator *piece, int index) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int run = global.writer.run, size = cubemmi_size_of(tile.accumulator), elements = tile.size.m * tile.size.n;
    if (tile.units == 1) {
        const cubemmi_vector vector = cubemmi_read_addends(global, output, index * run);
        CUBEMMI_UNROLL
        for (int i = 0; i < run; i++)
            cubemmi_set_sum(piece, tile.accumulator, i, cubemmi_unpack(vector.words, i, tile.accumulator));
        return;
    }
    cubemmi_sync_plane();
    CUBEMMI_ROLLED
    for (int element = cubemmi_lane() * run; element < elements; element += tile.plane_size * run)
        cubemmi_store_shared(output.scratch + (uint32_t)(element * size),
                             cubemmi_read_addends(global, output, index * elements + element).words, run * size);
    cubemmi_sync_plane();
    cubemmi_unstash_tile(tile, piece, output.scratch);
}

CUBEMMI_DEVICE void cubemmi_write_piece(cubemmi_global_config global, cubemmi_output output, cubemmi_accumulator *piece,
                                        int index) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int run = global.writer.run, size = cubemmi_size_of(tile.accumulator), elements = tile.size.m * tile.size.n;
    cubemmi_vector vector = CUBEMM_ZERO;
    if (tile.units == 1) {
        CUBEMMI_UNROLL
        for (int i = 0; i < run; i++)
            cubemmi_pack(vector.words, i, tile.accumulator, cubemmi_get_sum(piece, tile.accumulator, i));
        cubemmi_write_vector(global, output, index * run, vector);
        return;
    }
    cubemmi_sync_plane();
    cubemmi_stash_tile(tile, piece, output.scratch);
    cubemmi_sync_plane();
    CUBEMMI_ROLLED
    for (int element = cubemmi_lane() * run; element < elements; element += tile.plane_size * run) {
        cubemmi_load_shared(vector.words, output.scratch + (uint32_t)(element * size), run * size);
        cubemmi_write_vector(global, output, index * elements + element, vector);
    }
}

CUBEMMI_DEVICE void cubemmi_preload_sums(cubemmi_global_config global, cubemmi_output output,
                                         cubemmi_accumulator *sums) {
    const int count = cubemmi_piece_sums(global), pieces = global.stage.accumulators / count;
    CUBEMMI_ROLLED
    for (int index = 0; index < pieces; index++) {
        cubemmi_accumulator piece;
        cubemmi_preload_piece(global, output, &piece, index);
        cubemmi_place_sums(sums, &piece, global.stage.tile.accumulator, count, pieces, index);
    }
}

CUBEMMI_DEVICE void cubemmi_write_tiles(cubemmi_global_config global, cubemmi_output output,
                                        const cubemmi_accumulator *sums) {
    const int count = cubemmi_piece_sums(global), pieces = global.stage.accumulators / count;
    CUBEMMI_ROLLED
    for (int index = 0; index < pieces; index++) {
        cubemmi_accumulator piece;
        cubemmi_pick_sums(&piece, sums, global.stage.tile.accumulator, count, pieces, index);
        cubemmi_write_piece(global, output, &piece, index);
    }
}
