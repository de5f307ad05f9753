/* The writer that takes any output. A plane stashes a strip of its sums in shared memory, then drains it with its lanes
 * along the output's rows. Draining is a rolled loop, and is also where the cubes of a split add up their sums. */
#pragma once

#include "gpu/global/write/stack.h"
#include "gpu/stage/bands.h"

/* Swizzled so that the stash and both widths of drain are all free of bank conflicts. */
CUBEMMI_DEVICE uint32_t cubemmi_strip_offset(int element, cubemm_type type) {
    const uint32_t byte = (uint32_t)(element * cubemmi_size_of(type)), line = byte / CUBEMMI_SWIZZLE_BYTES;
    return byte ^ (line % 4 * 2 | line % 2) * CUBEMMI_VECTOR_BYTES;
}

/* In the output's orientation. */
CUBEMMI_DEVICE int cubemmi_strip_width(cubemmi_writer_config writer) {
    return writer.transposes ? CUBEMMI_PLANE_ROWS : writer.strip_cols;
}

CUBEMMI_DEVICE void cubemmi_stash_strip(cubemmi_global_config global, const cubemmi_accumulator *sums, int strip,
                                        cubemmi_shared scratch) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int size = cubemmi_size_of(tile.accumulator), width = cubemmi_strip_width(global.writer);
    const int count = global.stage.accumulators / global.writer.strips;
    const int neighbours =
        tile.flavor == CUBEMM_FLAVOR_REGISTER ? cubemmi_min(tile.size.n, CUBEMMI_VECTOR_BYTES / size) : 2;
    const int run = global.writer.transposes ? 1 : neighbours;
    CUBEMMI_UNROLL
    for (int first = 0; first < count; first += run) {
        const cubemmi_position at = cubemmi_sum_position(tile, first);
        const int element = global.writer.transposes ? at.col * width + at.row : at.row * width + at.col;
        cubemmi_vector vector = CUBEMM_ZERO;
        CUBEMMI_UNROLL
        for (int i = 0; i < run; i++)
            cubemmi_pack(vector.words, i, tile.accumulator, cubemmi_take_sum(tile, sums, strip * count + first + i));
        cubemmi_store_shared(scratch + cubemmi_strip_offset(element, tile.accumulator), vector.words, run * size);
    }
}

/* A stashed strip, and its place in the output. */
typedef struct cubemmi_strip {
    cubemmi_shared scratch;
    int cubes; /* of the cluster, that each hold a partial sum there; 1 is this cube alone */
    int64_t row, col;
} cubemmi_strip;

/* A vector's worth of sums from `element` on: neighbours, or else one in every plane's width. */
CUBEMMI_DEVICE void cubemmi_read_strip(cubemmi_accumulator *values, cubemmi_tile_config tile, cubemmi_strip strip,
                                       int element, bool neighbours) {
    const cubemm_type type = tile.accumulator;
    const int size = cubemmi_size_of(type), count = CUBEMMI_VECTOR_BYTES / size;
    const cubemmi_shared address = strip.scratch + cubemmi_strip_offset(element, type);
    cubemmi_vector parts[CUBEMMI_MAX_CLUSTER] = CUBEMM_ZERO;
    if (strip.cubes > 1) {
        CUBEMMI_UNROLL
        for (int rank = 0; rank < CUBEMMI_MAX_CLUSTER; rank++)
            if (rank < strip.cubes) cubemmi_load_from_cube(parts[rank].words, address, rank);
    } else if (neighbours) {
        cubemmi_load_shared(parts[0].words, address, CUBEMMI_VECTOR_BYTES);
    } else {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            cubemmi_load_shared(&parts[0].words[i * size / 4],
                                strip.scratch + cubemmi_strip_offset(element + i * tile.plane_size, type), size);
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        cubemmi_number sum = cubemmi_unpack(parts[0].words, i, type);
        CUBEMMI_UNROLL
        for (int rank = 1; rank < (strip.cubes > 1 ? CUBEMMI_MAX_CLUSTER : 0); rank++)
            sum = cubemmi_add(type, sum, cubemmi_unpack(parts[rank].words, i, type));
        cubemmi_set_sum(values, type, i, sum);
    }
}

/* A lane takes neighbours if it can store them at once, or must. Otherwise its run goes down a column, so that each
 * store of the plane still covers neighbours. */
CUBEMMI_DEVICE void cubemmi_drain_strip(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                        cubemmi_target target, cubemmi_strip strip) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(tile.accumulator),
              width = cubemmi_strip_width(global.writer);
    const int rows =
        cubemmi_min(CUBEMMI_PLANE_ROWS * global.writer.strip_cols / width, cubemmi_left_of(target.rows, strip.row));
    const int cols = cubemmi_min(width, cubemmi_left_of(epilogue->out.cols, strip.col)), down = tile.plane_size / width;
    const bool vectorized = epilogue->out.vectorized && cols % count == 0,
               neighbours = vectorized || strip.cubes > 1 || epilogue->out.order;
    const int first = cubemmi_lane() * (neighbours ? count : 1), col = first % width;
    if (col >= cols) return;
    CUBEMMI_ROLLED
    for (int row = first / width; row < rows; row += count * down) {
        const uint32_t kept = cubemmi_kept_in_run(epilogue, strip.row + row, strip.col + col, neighbours ? 1 : -down,
                                                  count, neighbours ? cols - col : (rows - row + down - 1) / down);
        const cubemmi_run run = {target,
                                 tile.accumulator,
                                 count,
                                 cubemmi_row_at(&epilogue->out, strip.row + row),
                                 strip.col + col,
                                 neighbours ? 0 : down,
                                 neighbours,
                                 kept,
                                 vectorized && kept == cubemmi_first_bits(count)};
        cubemmi_accumulator values;
        cubemmi_read_strip(&values, tile, strip, row * width + col, neighbours);
        cubemmi_write_run(epilogue, &values, run, true);
    }
}

/* Adds a stack's share of one cube's strip. */
CUBEMMI_DEVICE void cubemmi_add_from_cube(cubemmi_accumulator *values, cubemmi_strip strip, int first, int together,
                                          int runs, int rank) {
    enum { COUNT = CUBEMMI_VECTOR_BYTES / 4 };
    CUBEMMI_UNROLL
    for (int run = 0; run < runs; run++) {
        cubemmi_vector vector = CUBEMM_ZERO;
        cubemmi_load_from_cube(vector.words, strip.scratch + cubemmi_strip_offset(first + run * together, CUBEMM_F32),
                               rank);
        CUBEMMI_UNROLL
        for (int i = 0; i < COUNT; i++) values->f32[run * COUNT + i] += cubemmi_f32_of_word(vector.words[i]);
    }
}

/* For rows that are whole vectors. The cubes of a split are read one after another, so it is only for large ones. */
CUBEMMI_DEVICE void cubemmi_drain_by_vectors(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                             cubemmi_target target, cubemmi_strip strip) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(tile.accumulator),
              width = cubemmi_strip_width(global.writer);
    const int together = tile.plane_size * count, runs = CUBEMMI_PLANE_ROWS * global.writer.strip_cols / together;
    const int first = cubemmi_lane() * count, down = together / width;
    const int64_t row = strip.row + first / width, col = strip.col + first % width;
    const int rows = col < epilogue->out.cols ? cubemmi_left_of(target.rows, row) : 0;
    const cubemmi_stack stack = {target, tile.accumulator, runs, (rows + down - 1) / down, row, col, down};
    const bool splits = tile.weights && strip.cubes > 1;
    cubemmi_accumulator values;
    cubemmi_zero_sums(&values, tile.accumulator, runs * count);
    CUBEMMI_ROLLED
    for (int rank = 0; rank < (splits ? strip.cubes : 0); rank++)
        cubemmi_add_from_cube(&values, strip, first, together, runs, rank);
    CUBEMMI_UNROLL
    for (int run = 0; run < runs; run++) {
        if (splits) continue;
        cubemmi_vector vector = CUBEMM_ZERO;
        cubemmi_load_shared(vector.words,
                            strip.scratch + cubemmi_strip_offset(first + run * together, tile.accumulator),
                            CUBEMMI_VECTOR_BYTES);
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            cubemmi_set_sum(&values, tile.accumulator, run * count + i,
                            cubemmi_unpack(vector.words, i, tile.accumulator));
    }
    cubemmi_write_stack(epilogue, &values, stack);
}

/* The strip numbered `index` of the plane whose sums start at `origin` in the block. */
CUBEMMI_DEVICE cubemmi_strip cubemmi_place_strip(cubemmi_global_config global, const cubemmi_work *work,
                                                 cubemmi_position origin, int index, cubemmi_shared scratch,
                                                 int cubes) {
    const cubemmi_writer_config writer = global.writer;
    const int across = writer.plane_cols / writer.strip_cols;
    const int64_t row = work->row + (origin.row + index / across * cubemmi_band_stride(global.stage.tile));
    const int64_t col = work->col + (origin.col + index % across * writer.strip_cols);
    const cubemmi_strip strip = {scratch, cubes, writer.transposes ? col : row, writer.transposes ? row : col};
    return strip;
}

/* The cubes of a split have just one block each, so the ring is free once the whole team is done with it. */
CUBEMMI_DEVICE cubemmi_shared cubemmi_take_over_ring(cubemmi_global_config global, int plane) {
    cubemmi_sync_units(global.stage.units);
    return cubemmi_shared_memory() + (uint32_t)(plane * global.writer.strips * global.writer.strip_bytes);
}

/* Alone, a plane needs scratch for one strip. Cubes that split K stash all of theirs, and each drains its share. */
CUBEMMI_DEVICE void cubemmi_write_strips(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                         const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_writer_config writer = global.writer;
    const cubemmi_epilogue *const epilogue = &arguments->epilogue;
    const bool has_clusters = cubemmi_features_of_target(CUBEMMI_TARGET) & CUBEMMI_FEATURE_TMA;
    const int cubes = writer.sums_splits && has_clusters ? arguments->grid.cluster_splits : 1, plane = seat.plane;
    const cubemmi_shared scratch = cubes > 1 ? cubemmi_take_over_ring(global, plane) : seat.memory;
    const cubemmi_target target = cubemmi_target_of(epilogue, work);
    int first = 0;
    if (cubes > 1) {
        CUBEMMI_UNROLL
        for (int strip = 0; strip < writer.strips; strip++)
            cubemmi_stash_strip(global, sums, strip, scratch + (uint32_t)(strip * writer.strip_bytes));
        first = (int)((uint32_t)(cubemmi_rank_in_cluster() + plane * writer.strips) % (uint32_t)cubes);
        cubemmi_sync_cluster();
    }
    CUBEMMI_ROLLED
    for (int strip = first; strip < writer.strips; strip += cubes) {
        /* Registers cannot be indexed at run time, so every strip has its own stash. */
        CUBEMMI_UNROLL
        for (int candidate = 0; candidate < writer.strips; candidate++)
            if (cubes == 1 && strip == candidate) cubemmi_stash_strip(global, sums, candidate, scratch);
        cubemmi_sync_plane();
        const cubemmi_strip place =
            cubemmi_place_strip(global, work, cubemmi_plane_origin(global, plane), strip,
                                scratch + (uint32_t)(cubes > 1 ? strip * writer.strip_bytes : 0), cubes);
        if (writer.stacks && epilogue->by_vectors && (cubes == 1 || global.stage.tile.weights))
            cubemmi_drain_by_vectors(global, epilogue, target, place);
        else
            cubemmi_drain_strip(global, epilogue, target, place);
        cubemmi_sync_plane();
    }
    if (cubes > 1) cubemmi_meet_cluster(); /* no cube may leave while another reads its memory */
}
