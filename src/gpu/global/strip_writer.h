/* The writer that takes any output. A plane stashes a strip of its sums in shared memory, then drains it with its lanes
 * along the output's rows. Draining is a rolled loop, and is also where the cubes of a split add up their sums. */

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

CUBEMMI_DEVICE void cubemmi_read_strip(cubemmi_number *values, int count, cubemm_type type, cubemmi_strip strip,
                                       int element, bool from_cluster) {
    const int bytes = cubemmi_min(count * cubemmi_size_of(type), CUBEMMI_VECTOR_BYTES),
              run = bytes / cubemmi_size_of(type);
    CUBEMMI_UNROLL
    for (int first = 0; first < count; first += run) {
        const cubemmi_shared address = strip.scratch + cubemmi_strip_offset(element + first, type);
        cubemmi_vector parts[CUBEMMI_MAX_CLUSTER] = CUBEMM_ZERO;
        if (!from_cluster) cubemmi_load_shared(parts[0].words, address, bytes);
        CUBEMMI_UNROLL
        for (int rank = 0; rank < (from_cluster ? CUBEMMI_MAX_CLUSTER : 0); rank++)
            if (rank < strip.cubes) cubemmi_load_from_cube(parts[rank].words, address, rank, bytes);
        CUBEMMI_UNROLL
        for (int i = 0; i < run; i++) {
            values[first + i] = cubemmi_unpack(parts[0].words, i, type);
            CUBEMMI_UNROLL
            for (int rank = 1; rank < (from_cluster ? CUBEMMI_MAX_CLUSTER : 0); rank++)
                values[first + i] = cubemmi_add(type, values[first + i], cubemmi_unpack(parts[rank].words, i, type));
        }
    }
}

CUBEMMI_DEVICE void cubemmi_drain_runs(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                       cubemmi_target target, cubemmi_strip strip, int count, bool narrowed) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int width = cubemmi_strip_width(global.writer), col = cubemmi_lane() * count % width;
    const int rows = cubemmi_min(CUBEMMI_PLANE_ROWS * global.writer.strip_cols / width,
                                 cubemmi_left_of(epilogue->out.rows, strip.row));
    if (strip.col + col >= epilogue->out.cols) return;
    CUBEMMI_ROLLED
    for (int row = cubemmi_lane() * count / width; row < rows; row += tile.plane_size * count / width) {
        cubemmi_number values[CUBEMMI_VECTOR_BYTES / 2];
        if (strip.cubes > 1)
            cubemmi_read_strip(values, count, tile.accumulator, strip, row * width + col, true);
        else
            cubemmi_read_strip(values, count, tile.accumulator, strip, row * width + col, false);
        cubemmi_write_run(values, count, tile.accumulator, narrowed, epilogue, target, strip.row + row,
                          strip.col + col);
    }
}

/* Drains the strip numbered `index` of the plane whose sums start at `origin` in the block. */
CUBEMMI_DEVICE void cubemmi_drain_strip(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                        cubemmi_target target, const cubemmi_work *work, cubemmi_position origin,
                                        int index, cubemmi_shared scratch, int cubes) {
    const cubemmi_writer_config writer = global.writer;
    const int across = writer.plane_cols / writer.strip_cols;
    const int64_t row = work->row + (origin.row + index / across * cubemmi_band_stride(global.stage.tile));
    const int64_t col = work->col + (origin.col + index % across * writer.strip_cols);
    const cubemmi_strip strip = {scratch, cubes, writer.transposes ? col : row, writer.transposes ? row : col};
    const bool narrowed = cubemmi_is_half(global.stage.lhs.global_type) && epilogue->out.type != CUBEMM_F32;
    const int narrow_count = CUBEMMI_VECTOR_BYTES / 2,
              count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(global.stage.tile.accumulator);
    const int cols = cubemmi_min(cubemmi_strip_width(writer), cubemmi_left_of(epilogue->out.cols, strip.col));
    const bool vectorized = epilogue->out.vectorized && (narrowed ? cols % narrow_count : cols % count) == 0;
    if (narrowed && vectorized)
        cubemmi_drain_runs(global, epilogue, target, strip, narrow_count, true);
    else if (narrowed)
        cubemmi_drain_runs(global, epilogue, target, strip, 1, true);
    else if (vectorized)
        cubemmi_drain_runs(global, epilogue, target, strip, count, false);
    else
        cubemmi_drain_runs(global, epilogue, target, strip, 1, false);
}

/* Writes a plane's sums. Alone, it needs scratch for one strip. As one of several cubes that split K, it needs scratch
 * for all of them, and each cube drains its share. */
CUBEMMI_DEVICE void cubemmi_write_strips(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                         const cubemmi_accumulator *sums, const cubemmi_work *work, int plane,
                                         cubemmi_shared scratch, int cubes) {
    const cubemmi_writer_config writer = global.writer;
    const cubemmi_target target = cubemmi_target_of(epilogue, work->batch, work->split);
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
        cubemmi_drain_strip(global, epilogue, target, work, cubemmi_plane_origin(global, plane), strip,
                            scratch + (uint32_t)(cubes > 1 ? strip * writer.strip_bytes : 0), cubes);
        cubemmi_sync_plane();
    }
    if (cubes > 1) cubemmi_meet_cluster(); /* no cube may leave while another reads its memory */
}
