/* The writer for aligned outputs on Hopper. A plane finishes its sums in registers and hands them to TMA a box at a
 * time, so the stores drain while it starts the next block. It rounds exactly as the strip writer does. */

/* Adds scale times two rows of `type` to the sums of one band. Pairs of elements are aligned, and in or out together.
 */
CUBEMMI_DEVICE void cubemmi_add_rows(cubemmi_global_config global, cubemmi_accumulator *sums, int first,
                                     cubemmi_number scale, const char *upper, const char *lower, int cols,
                                     cubemm_type type) {
    const int size = cubemmi_size_of(type), pairs = global.writer.plane_cols / 4;
    const int together = size == 2 && pairs % 16 == 0 ? 16 : 8; /* loads in flight */
    CUBEMMI_UNROLL
    for (int start = 0; start < pairs; start += together) {
        cubemmi_vector loaded[16];
        if (start * 4 >= cols) break; /* also keeps the compiler from starting every load at once, which spills */
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++) {
            const int col = (start + i) / 2 * 8;
            loaded[i] = cubemmi_load_global((i % 2 ? lower : upper) + col * size, 2 * size, col < cols);
        }
        CUBEMMI_UNROLL
        for (int i = 0; i < 2 * together; i++)
            cubemmi_add_product(sums, global.stage.tile.accumulator, first + 2 * start + i, scale,
                                cubemmi_unpack(loaded[i / 2].words, i % 2, type));
    }
}

CUBEMMI_DEVICE void cubemmi_add_view(cubemmi_global_config global, cubemmi_accumulator *sums, cubemmi_number scale,
                                     const cubemmi_view *view, const cubemmi_work *work, cubemmi_position origin) {
    const cubemm_type accumulator = global.stage.tile.accumulator, input = global.stage.lhs.type;
    const bool narrowed = cubemmi_is_half(input) && view->type == input;
    const cubemmi_position lane = cubemmi_mma_position(0);
    const int64_t col = work->col + (origin.col + lane.col);
    const int cols = cubemmi_left_of(view->cols, col), count = global.writer.plane_cols / 2;
    const char *const column = cubemmi_matrix_of(view, work->batch) + col * view->col_stride;
    CUBEMMI_UNROLL
    for (int band = 0; band < global.stage.partition.m; band++) {
        /* Rows below the output read its last row instead, and are never stored. */
        const int64_t row = work->row + (origin.row + band * cubemmi_band_stride(global.stage.tile) + lane.row);
        const char *const upper = column + cubemmi_min64(row, view->rows - 1) * view->row_stride;
        const char *const lower = column + cubemmi_min64(row + 8, view->rows - 1) * view->row_stride;
        if (view->col_stride == 0) {
            cubemmi_number by_row[2] = CUBEMM_ZERO;
            cubemmi_add_bias(&by_row[0], 1, accumulator, view, upper);
            cubemmi_add_bias(&by_row[1], 1, accumulator, view, lower);
            CUBEMMI_UNROLL
            for (int i = 0; i < count; i++)
                cubemmi_add_product(sums, accumulator, band * count + i, scale, by_row[i / 2 % 2]);
        } else if (narrowed) {
            cubemmi_add_rows(global, sums, band * count, scale, upper, lower, cols, input);
        } else {
            cubemmi_add_rows(global, sums, band * count, scale, upper, lower, cols, accumulator);
        }
    }
}

/* Before the loop over K: brings the plane's part of the bias and of the old output near, a row for each pair of lanes.
 */
CUBEMMI_DEVICE void cubemmi_prefetch_addends(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                             const cubemmi_work *work, int plane) {
    const cubemmi_position origin = cubemmi_plane_origin(global, plane);
    CUBEMMI_ROLLED
    for (int is_bias = !epilogue->reads_out; is_bias < (epilogue->bias.type ? 2 : 1); is_bias++) {
        const cubemmi_view *const view = is_bias ? &epilogue->bias : &epilogue->out;
        const int bytes =
            cubemmi_min(cubemmi_left_of(view->cols, work->col), global.writer.plane_cols) * (int)view->col_stride;
        const char *const column = cubemmi_matrix_of(view, work->batch) + work->col * view->col_stride;
        CUBEMMI_ROLLED
        for (int band = 0; band < global.stage.partition.m; band++) {
            const int64_t row =
                work->row + (origin.row + band * cubemmi_band_stride(global.stage.tile) + cubemmi_lane() / 2);
            CUBEMMI_ROLLED
            for (int byte = cubemmi_lane() % 2 * CUBEMMI_SWIZZLE_BYTES; byte < bytes && row < view->rows;
                 byte += 2 * CUBEMMI_SWIZZLE_BYTES)
                cubemmi_prefetch_near(column + row * view->row_stride + byte);
        }
    }
}

/* Fills a box of 16 rows by `width` bytes with the sums from `first`, narrowed to 16 bits. */
CUBEMMI_DEVICE void cubemmi_fill_narrow_box(cubemmi_shared box, int width, const cubemmi_accumulator *sums, int first,
                                            cubemm_type type) {
    CUBEMMI_UNROLL
    for (int square = 0; square < width / 32; square++) {
        uint32_t words[4];
        CUBEMMI_UNROLL
        for (int i = 0; i < 4; i++)
            words[i] = cubemmi_narrow_pair(sums->f32[first + 8 * square + 2 * i],
                                           sums->f32[first + 8 * square + 2 * i + 1], type);
        cubemmi_store_matrices(
            box + cubemmi_swizzled(cubemmi_lane() % 16, 32 * square + cubemmi_lane() / 16 * 16, width), words);
    }
}

CUBEMMI_DEVICE void cubemmi_fill_wide_box(cubemmi_shared box, const cubemmi_accumulator *sums, int first,
                                          cubemm_type type) {
    const cubemmi_position lane = cubemmi_mma_position(0);
    const bool odd = lane.row % 2; /* odd rows take the box's halves in the other order, to stay off even rows' banks */
    CUBEMMI_UNROLL
    for (int index = 0; index < 16; index += 2) {
        uint32_t words[2];
        CUBEMMI_UNROLL
        for (int i = 0; i < 2; i++) {
            uint32_t choices[2];
            cubemmi_pack(choices, 0, type, cubemmi_get_sum(sums, type, first + index + i));
            cubemmi_pack(choices, 1, type, cubemmi_get_sum(sums, type, first + (index ^ 8) + i));
            words[i] = odd ? choices[1] : choices[0];
        }
        const cubemmi_position at = cubemmi_mma_position(index);
        cubemmi_store_shared(box + cubemmi_swizzled(at.row, (at.col ^ (odd ? 16 : 0)) * 4, CUBEMMI_SWIZZLE_BYTES),
                             words, 8);
    }
}

CUBEMMI_DEVICE cubemmi_box cubemmi_box_of(const cubemmi_tensor_map *map, const cubemmi_view *view,
                                          cubemmi_batch_index batch, int inner, int outer) {
    cubemmi_box box = {map, inner, outer, {0}};
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMMI_TMA_BATCH_RANK; axis++)
        box.batch[axis] = view->batch_strides[axis] ? (int)batch.on[axis] : 0;
    return box;
}

CUBEMMI_DEVICE void cubemmi_store_boxes(cubemmi_global_config global, const cubemmi_accumulator *sums,
                                        cubemmi_box corner, cubemmi_shared scratch, cubemm_type type) {
    const int width = cubemmi_store_box_width(global.writer, type), cols = width / cubemmi_size_of(type);
    const int across = global.writer.plane_cols / cols,
              buffers = global.writer.plane_bytes / (CUBEMMI_PLANE_ROWS * width);
    CUBEMMI_UNROLL
    for (int index = 0; index < global.stage.partition.m * across; index++) {
        const cubemmi_shared buffer = scratch + (uint32_t)(index % buffers * CUBEMMI_PLANE_ROWS * width);
        cubemmi_box box = corner;
        box.inner += index % across * cols;
        box.outer += index / across * cubemmi_band_stride(global.stage.tile);
        if (index == 0 || index >= buffers) {
            cubemmi_await_stores(index == 0 ? 0 : buffers - 1);
            cubemmi_sync_plane();
        }
        if (cubemmi_is_half(type))
            cubemmi_fill_narrow_box(buffer, width, sums, index * cols / 2, type);
        else
            cubemmi_fill_wide_box(buffer, sums, index * cols / 2, type);
        cubemmi_yield_to_tma();
        cubemmi_sync_plane();
        if (cubemmi_elect()) cubemmi_store_box(box, buffer);
    }
}

CUBEMMI_DEVICE void cubemmi_write_by_tma(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                         cubemmi_accumulator *sums, const cubemmi_work *work, int plane,
                                         cubemmi_shared scratch) {
    const cubemmi_epilogue *const epilogue = &arguments->epilogue;
    const cubemm_type accumulator = global.stage.tile.accumulator, input = global.stage.lhs.type;
    const cubemmi_position origin = cubemmi_plane_origin(global, plane);
    const cubemmi_number one = {1, 1, 1};
    if (epilogue->scales) {
        CUBEMMI_UNROLL
        for (int i = 0; i < global.stage.accumulators; i++)
            cubemmi_set_sum(sums, accumulator, i,
                            cubemmi_multiply(accumulator, epilogue->alpha, cubemmi_get_sum(sums, accumulator, i)));
    }
    CUBEMMI_ROLLED
    for (int is_bias = !epilogue->reads_out; is_bias < (epilogue->bias.type ? 2 : 1); is_bias++)
        cubemmi_add_view(global, sums, is_bias ? one : epilogue->beta, is_bias ? &epilogue->bias : &epilogue->out, work,
                         origin);
    const cubemmi_box corner = cubemmi_box_of(&arguments->out_map, &epilogue->out, work->batch,
                                              (int)work->col + origin.col, (int)work->row + origin.row);
    if (cubemmi_is_half(input) && epilogue->out.type == input)
        cubemmi_store_boxes(global, sums, corner, scratch, input);
    else
        cubemmi_store_boxes(global, sums, corner, scratch, accumulator);
}
