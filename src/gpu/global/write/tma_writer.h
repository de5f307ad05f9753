/* The writer for aligned outputs on Hopper. A plane finishes its sums in registers and hands them to TMA a box at a
 * time, so the stores drain while it starts the next block. It rounds exactly as the strip writer does. */
#pragma once

#include "gpu/global/write/activation.h"
#include "gpu/global/write/epilogue.h"
#include "gpu/stage/bands.h"

/* Some of a plane's sums: `bands` bands of `cols` columns, from `origin` in the block. */
typedef struct cubemmi_sums_fragment {
    cubemmi_accumulator *sums;
    int bands, cols;
    cubemmi_position origin;
} cubemmi_sums_fragment;

/* Adds scale times an addend of `type`, whose pairs of elements are aligned, and in or out together. Either the
 * fragment is one band, or the addend's rows are all the same. */
CUBEMMI_DEVICE void cubemmi_add_pairs(cubemmi_sums_fragment fragment, cubemmi_number scale, const char *upper,
                                      const char *lower, int cols_left, cubemm_type type, bool rows_repeat) {
    enum { MOST_LOADS = 16 }; /* in flight */
    const int size = cubemmi_size_of(type), rows = rows_repeat ? 1 : 2, loads = fragment.cols / 8 * rows;
    const int together = size == 2 ? MOST_LOADS : MOST_LOADS / 2;
    CUBEMMI_UNROLL
    for (int start = 0; start < loads; start += together) {
        const int count = cubemmi_min(together, loads - start);
        cubemmi_vector loaded[MOST_LOADS];
        if (start / rows * 8 >= cols_left)
            break; /* also keeps the compiler from starting every load at once, which spills */
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            const int col = (start + i) / rows * 8;
            loaded[i] = cubemmi_load_global((i % rows ? lower : upper) + col * size, 2 * size, col < cols_left);
        }
        CUBEMMI_UNROLL
        for (int band = 0; band < fragment.bands; band++) {
            CUBEMMI_UNROLL
            for (int i = 0; i < 4 * count / rows; i++)
                cubemmi_add_product(fragment.sums, cubemmi_accumulator_of(type),
                                    band * fragment.cols / 2 + 4 * start / rows + i, scale,
                                    cubemmi_unpack(loaded[i * rows / 4].words, i % 2, type));
        }
    }
}

CUBEMMI_DEVICE cubemm_type cubemmi_usual_out(cubemmi_global_config global) {
    return cubemmi_usual_out_of(global.stage.lhs.global_type);
}

/* Where a lane's two rows of a fragment start in a view. Rows below the output read its last row, and are never stored.
 */
typedef struct cubemmi_lane_rows {
    const char *upper, *lower;
    const char *first; /* row 0, for a view whose rows are all the same */
    int cols_left;
} cubemmi_lane_rows;

CUBEMMI_DEVICE cubemmi_lane_rows cubemmi_lane_rows_of(const cubemmi_view *view, cubemmi_sums_fragment fragment,
                                                      const cubemmi_work *work) {
    const cubemmi_position lane = cubemmi_mma_position(0);
    const int64_t row = work->row + (fragment.origin.row + lane.row),
                  col = work->col + (fragment.origin.col + lane.col);
    const char *const column = cubemmi_batch_of(view, work->batch) + col * view->col_stride;
    const cubemmi_lane_rows rows = {column + cubemmi_min64(row, view->rows - 1) * view->row_stride,
                                    column + cubemmi_min64(row + 8, view->rows - 1) * view->row_stride, column,
                                    cubemmi_left_of(view->cols, col)};
    return rows;
}

CUBEMMI_DEVICE void cubemmi_add_view(cubemmi_global_config global, cubemmi_sums_fragment fragment, cubemmi_number scale,
                                     const cubemmi_view *view, const cubemmi_work *work, bool usual) {
    const cubemm_type accumulator = global.stage.tile.accumulator;
    const cubemmi_lane_rows rows = cubemmi_lane_rows_of(view, fragment, work);
    if (usual) {
        cubemmi_add_pairs(fragment, scale, rows.first, rows.first, rows.cols_left, cubemmi_usual_out(global), true);
    } else if (view->col_stride == 0) {
        cubemmi_number by_row[2] = CUBEMM_ZERO;
        cubemmi_add_elements(by_row, 2, 2, accumulator, cubemmi_one(), view->type, rows.upper, rows.lower - rows.upper);
        CUBEMMI_UNROLL
        for (int i = 0; i < fragment.cols / 2; i++)
            cubemmi_add_product(fragment.sums, accumulator, i, scale, by_row[i / 2 % 2]);
    } else if (cubemmi_is_half(cubemmi_usual_out(global)) && view->type != accumulator) {
        cubemmi_add_pairs(fragment, scale, rows.upper, rows.lower, rows.cols_left, cubemmi_usual_out(global), false);
    } else {
        cubemmi_add_pairs(fragment, scale, rows.upper, rows.lower, rows.cols_left, accumulator, false);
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
        const char *const column = cubemmi_batch_of(view, work->batch) + work->col * view->col_stride;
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
            uint32_t choices[4] = CUBEMM_ZERO;
            cubemmi_pack(choices, 0, type, cubemmi_get_sum(sums, type, first + index + i));
            cubemmi_pack(choices, 1, type, cubemmi_get_sum(sums, type, first + (index ^ 8) + i));
            words[i] = odd ? choices[1] : choices[0];
        }
        const cubemmi_position at = cubemmi_mma_position(index);
        cubemmi_store_shared(box + cubemmi_swizzled(at.row, (at.col ^ (odd ? 16 : 0)) * 4, CUBEMMI_SWIZZLE_BYTES),
                             words, 8);
    }
}

/* The boxes of a block take turns at the scratch's buffers; `earlier` of its columns, over all bands, have gone. */
CUBEMMI_DEVICE void cubemmi_store_boxes(cubemmi_global_config global, cubemmi_sums_fragment fragment, int earlier,
                                        cubemmi_box corner, cubemmi_shared scratch, cubemm_type type) {
    const int width = cubemmi_store_box_width(global.writer, type), cols = width / cubemmi_size_of(type);
    const int across = fragment.cols / cols, buffers = global.writer.plane_bytes / (CUBEMMI_PLANE_ROWS * width);
    CUBEMMI_UNROLL
    for (int index = 0; index < fragment.bands * across; index++) {
        const int turn = (int)((uint32_t)earlier / (uint32_t)cols) + index;
        const cubemmi_shared buffer =
            scratch + (uint32_t)turn % (uint32_t)buffers * (uint32_t)(CUBEMMI_PLANE_ROWS * width);
        cubemmi_box box = corner;
        box.inner += fragment.origin.col + index % across * cols;
        box.outer += fragment.origin.row + index / across * cubemmi_band_stride(global.stage.tile);
        if (turn == 0) cubemmi_await_stores(0);
        if (turn >= buffers) cubemmi_await_stores(buffers - 1);
        if (turn == 0 || turn >= buffers) cubemmi_sync_plane();
        if (cubemmi_is_half(type))
            cubemmi_fill_narrow_box(buffer, width, fragment.sums, index * cols / 2, type);
        else
            cubemmi_fill_wide_box(buffer, fragment.sums, index * cols / 2, type);
        cubemmi_yield_to_tma();
        cubemmi_sync_plane();
        if (cubemmi_elect()) cubemmi_store_box(box, buffer);
    }
}

/* An aux that is read has the usual output type, and stays packed until its turn for want of registers. The loop is
 * rolled: it works on the first few sums, and then moves all of them round. */
CUBEMMI_DEVICE void cubemmi_activate_fragment(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                              cubemmi_sums_fragment fragment, const cubemmi_work *work, bool rounds) {
    enum { MOST_PAIRS = 16, TOGETHER = 8 };
    const cubemm_type type = cubemmi_usual_out(global);
    const int size = cubemmi_size_of(type), count = fragment.cols / 2;
    float *const sums = fragment.sums->f32;
    cubemmi_vector pairs[MOST_PAIRS] = CUBEMM_ZERO;
    if (epilogue->reads_aux) {
        const cubemmi_lane_rows rows = cubemmi_lane_rows_of(&epilogue->aux, fragment, work);
        CUBEMMI_UNROLL
        for (int i = 0; i < count / 2; i++)
            pairs[i] = cubemmi_load_global((i % 2 ? rows.lower : rows.upper) + i / 2 * 8 * size, 2 * size,
                                           i / 2 * 8 < rows.cols_left);
    }
    CUBEMMI_ROLLED
    for (int done = 0; done < count; done += TOGETHER) {
        float values[TOGETHER], aux[TOGETHER];
        CUBEMMI_UNROLL
        for (int i = 0; i < TOGETHER; i++) {
            values[i] = sums[i];
            aux[i] = cubemmi_unpack(pairs[i / 2].words, i % 2, type).f32;
        }
        CUBEMMI_UNROLL
        for (int i = 0; i < TOGETHER && rounds; i++) values[i] = cubemmi_as_stored(values[i], type);
        cubemmi_activate_f32(values, aux, TOGETHER, epilogue);
        CUBEMMI_UNROLL
        for (int i = 0; i < (count - TOGETHER) / 2 && epilogue->reads_aux; i++) pairs[i] = pairs[i + TOGETHER / 2];
        CUBEMMI_UNROLL
        for (int i = 0; i < count - TOGETHER; i++) sums[i] = sums[i + TOGETHER];
        CUBEMMI_UNROLL
        for (int i = 0; i < TOGETHER; i++) sums[count - TOGETHER + i] = values[i];
    }
}

/* Any epilogue, a box's columns at a time. A rolled loop over copies of the sums keeps all its variants small. An aux
 * that is saved has out's type, and goes first. */
CUBEMMI_DEVICE void cubemmi_write_fragments(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                            cubemmi_sums_fragment whole, const cubemmi_work *work, cubemmi_box corner,
                                            cubemmi_shared scratch) {
    const cubemmi_epilogue *const epilogue = &arguments->epilogue;
    const cubemm_type accumulator = global.stage.tile.accumulator, usual = cubemmi_usual_out(global);
    const int cols = cubemmi_store_box_width(global.writer, usual) / cubemmi_size_of(usual), across = whole.cols / cols;
    const bool narrows = cubemmi_is_half(usual) && epilogue->out.type == usual;
    const int saves = accumulator == CUBEMM_F32 && epilogue->aux_role == CUBEMM_AUX_SAVE;
    CUBEMMI_ROLLED
    for (int index = 0, stored = 0; index < whole.bands * across; index++) {
        cubemmi_accumulator sums;
        const cubemmi_sums_fragment fragment = {
            &sums,
            1,
            cols,
            {whole.origin.row + index / across * cubemmi_band_stride(global.stage.tile),
             whole.origin.col + index % across * cols}};
        cubemmi_pick_sums(&sums, whole.sums, accumulator, cols / 2, whole.bands * across, index);
        CUBEMMI_UNROLL
        for (int i = 0; i < cols / 2; i++)
            cubemmi_set_sum(&sums, accumulator, i,
                            cubemmi_multiply(accumulator, epilogue->alpha, cubemmi_get_sum(&sums, accumulator, i)));
        CUBEMMI_ROLLED
        for (int is_bias = !epilogue->reads_out; is_bias < (epilogue->bias.type ? 2 : 1); is_bias++)
            cubemmi_add_view(global, fragment, is_bias ? cubemmi_one() : epilogue->beta,
                             is_bias ? &epilogue->bias : &epilogue->out, work, false);
        CUBEMMI_ROLLED
        for (int is_out = !saves; is_out < 2; is_out++, stored += cols) {
            if (accumulator == CUBEMM_F32 && is_out && epilogue->activates)
                cubemmi_activate_fragment(global, epilogue, fragment, work, saves && narrows);
            corner.map = is_out ? &arguments->out_map : &arguments->aux_map;
            if (narrows)
                cubemmi_store_boxes(global, fragment, stored, corner, scratch, usual);
            else
                cubemmi_store_boxes(global, fragment, stored, corner, scratch, accumulator);
        }
    }
}

/* TMA stops at the output's edge, but not at a group's. */
CUBEMMI_DEVICE bool cubemmi_stays_in_group(cubemmi_global_config global, const cubemmi_work *work, int plane) {
    const int last_band = (global.stage.partition.m - 1) * cubemmi_band_stride(global.stage.tile);
    return !work->group_end ||
           (int)work->row + cubemmi_plane_origin(global, plane).row + last_band + CUBEMMI_PLANE_ROWS <= work->group_end;
}

CUBEMMI_DEVICE void cubemmi_write_by_tma(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                         cubemmi_accumulator *sums, const cubemmi_work *work, int plane,
                                         cubemmi_shared scratch) {
    const cubemmi_epilogue *const epilogue = &arguments->epilogue;
    const cubemmi_sums_fragment whole = {sums, global.stage.partition.m, global.writer.plane_cols,
                                         cubemmi_plane_origin(global, plane)};
    const cubemmi_box corner =
        cubemmi_box_of(&arguments->out_map, &epilogue->out, work->batch, (int)work->col, (int)work->row);
    if (!epilogue->usual) {
        cubemmi_write_fragments(global, arguments, whole, work, corner, scratch);
        return;
    }
    if (epilogue->bias.type) cubemmi_add_view(global, whole, cubemmi_one(), &epilogue->bias, work, true);
    cubemmi_store_boxes(global, whole, 0, corner, scratch, cubemmi_usual_out(global));
}
