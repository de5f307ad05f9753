/* The writer for aligned outputs on Hopper. A plane finishes its sums in registers and hands them to TMA a box at a
 * time, so the stores drain while it starts the next block. */
#pragma once

#include "gpu/global/write/strip_writer.h"

/* Some of a plane's sums: `bands` bands of `cols` columns, from `origin` in the block. */
typedef struct cubemmi_sums_fragment {
    int bands, cols;
    cubemmi_position origin;
    const cubemmi_work *work;
    cubemm_type accumulator, usual; /* the latter is the usual type of out */
} cubemmi_sums_fragment;

/* Where a lane's two rows of a band start in a view. Rows below the output read its last row, and are never stored. */
typedef struct cubemmi_lane_rows {
    const char *upper, *lower;
    const char *first; /* row 0, for a view whose rows are all the same */
    int cols_left;
} cubemmi_lane_rows;

CUBEMMI_DEVICE cubemmi_lane_rows cubemmi_lane_rows_of(const cubemmi_view *view, cubemmi_sums_fragment fragment) {
    const cubemmi_work *const work = fragment.work;
    const cubemmi_position lane = cubemmi_mma_position(0);
    const int row = (int)work->row + fragment.origin.row + lane.row,
              col = (int)work->col + fragment.origin.col + lane.col;
    const int last = (int)view->rows - 1; /* TMA's extents all fit an int */
    const char *const column = cubemmi_batch_of(view, work->batch) + col * view->col_stride;
    const cubemmi_lane_rows rows = {column + cubemmi_min(row, last) * view->row_stride,
                                    column + cubemmi_min(row + 8, last) * view->row_stride, column,
                                    (int)view->cols - col};
    return rows;
}

/* For a view whose pairs of elements are aligned, and in or out together. They stay `type`. Most fragments lie wholly
 * inside, and then 16-bit pairs need no tests. */
CUBEMMI_DEVICE void cubemmi_load_pairs(uint32_t *words, cubemmi_lane_rows rows, int cols, cubemm_type type,
                                       bool rows_repeat) {
    const int size = cubemmi_size_of(type);
    if (size == 2 && !rows_repeat && rows.cols_left > cols - 8) {
        CUBEMMI_UNROLL
        for (int i = 0; i < cols / 4; i++)
            words[i] = cubemmi_load_word((i % 2 ? rows.lower : rows.upper) + i / 2 * 8 * size);
        return;
    }
    cubemmi_vector pair = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < cols / 4; i++) {
        const char *const row = rows_repeat ? rows.first : i % 2 ? rows.lower : rows.upper;
        if (!rows_repeat || i % 2 == 0)
            pair = cubemmi_load_global(row + i / 2 * 8 * size, 2 * size, i / 2 * 8 < rows.cols_left);
        words[i * size / 2] = pair.words[0];
        if (size == 4) words[2 * i + 1] = pair.words[1];
    }
}

/* The same, as the accumulator's type. */
CUBEMMI_DEVICE void cubemmi_load_addends(uint32_t *words, cubemmi_lane_rows rows, int cols, cubemm_type type,
                                         bool rows_repeat) {
    uint32_t pairs[CUBEMMI_MAX_FETCHED_WORDS];
    cubemmi_load_pairs(pairs, rows, cols, type, rows_repeat);
    CUBEMMI_UNROLL
    for (int i = 0; i < cols / 2; i++)
        cubemmi_pack(words, i, cubemmi_accumulator_of(type), cubemmi_unpack(pairs, i, type));
}

CUBEMMI_DEVICE void cubemmi_fetch_band(uint32_t *words, const cubemmi_epilogue *epilogue, cubemmi_term term,
                                       const void *place) {
    const cubemmi_sums_fragment fragment = *(const cubemmi_sums_fragment *)place;
    const cubemmi_view *const view = cubemmi_view_for(epilogue, term);
    const cubemmi_lane_rows rows = cubemmi_lane_rows_of(view, fragment);
    if (term == CUBEMMI_TERM_AUX) {
        cubemmi_load_pairs(words, rows, fragment.cols, fragment.usual, false);
    } else if (view->col_stride == 0) {
        const cubemmi_vector by_row = cubemmi_read_elements(rows.upper, rows.lower - rows.upper, 2,
                                                            cubemmi_first_bits(2), view->type, fragment.accumulator);
        CUBEMMI_UNROLL
        for (int i = 0; i < fragment.cols / 2; i++) words[i] = by_row.words[i / 2 % 2];
    } else if (cubemmi_is_half(fragment.usual) && view->type != fragment.accumulator) {
        cubemmi_load_addends(words, rows, fragment.cols, fragment.usual, false);
    } else {
        cubemmi_load_addends(words, rows, fragment.cols, fragment.accumulator, false);
    }
}

/* Some columns of a bias whose rows are all the same. */
typedef struct cubemmi_bias_columns {
    cubemmi_lane_rows rows;
    int cols;
    cubemm_type type;
} cubemmi_bias_columns;

CUBEMMI_DEVICE void cubemmi_fetch_columns(uint32_t *words, const cubemmi_epilogue *epilogue, cubemmi_term term,
                                          const void *place) {
    const cubemmi_bias_columns columns = *(const cubemmi_bias_columns *)place;
    (void)epilogue, (void)term;
    cubemmi_load_addends(words, columns.rows, columns.cols, columns.type, true);
}

/* Before the loop over K: brings the plane's part of the bias and the old output near, a row for every two lanes. */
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
    cubemmi_shared own = box + cubemmi_swizzled(cubemmi_lane() % 16, cubemmi_lane() / 16 * 16, width);
    cubemmi_pin_i32(&own); /* or every address made from it would hold a register through the loop over K */
    CUBEMMI_UNROLL
    for (int square = 0; square < width / 32; square++) {
        uint32_t words[4];
        CUBEMMI_UNROLL
        for (int i = 0; i < 4; i++)
            words[i] = cubemmi_narrow_pair(sums->f32[first + 8 * square + 2 * i],
                                           sums->f32[first + 8 * square + 2 * i + 1], type);
        cubemmi_store_matrices(own ^ (uint32_t)(32 * square), words);
    }
}

CUBEMMI_DEVICE void cubemmi_fill_wide_box(cubemmi_shared box, const cubemmi_accumulator *sums, int first,
                                          cubemm_type type) {
    const cubemmi_position lane = cubemmi_mma_position(0);
    const bool odd = lane.row % 2; /* odd rows take the box's halves in the other order, to stay off even rows' banks */
    cubemmi_shared own = box + cubemmi_swizzled(lane.row, (lane.col ^ (odd ? 16 : 0)) * 4, CUBEMMI_SWIZZLE_BYTES);
    cubemmi_pin_i32(&own);
    CUBEMMI_UNROLL
    for (int index = 0; index < 16; index += 2) {
        uint32_t words[2];
        CUBEMMI_UNROLL
        for (int i = 0; i < 2; i++) {
            cubemmi_number sum = cubemmi_choose(odd, cubemmi_get_sum(sums, type, first + (index ^ 8) + i),
                                                cubemmi_get_sum(sums, type, first + index + i));
            if (type == CUBEMM_F32) sum.f32 = cubemmi_copy_f32(sum.f32);
            cubemmi_pack(words, i, type, sum);
        }
        cubemmi_store_shared((own ^ (uint32_t)(index / 4 * 32)) + (uint32_t)(index / 2 % 2 * 8 * CUBEMMI_SWIZZLE_BYTES),
                             words, 8);
    }
}

/* The boxes of a block take turns at the scratch's buffers; `earlier` of its columns, over all bands, have gone. */
CUBEMMI_DEVICE void cubemmi_store_boxes(cubemmi_global_config global, const cubemmi_accumulator *sums,
                                        cubemmi_sums_fragment fragment, int earlier, cubemmi_box corner,
                                        cubemmi_shared scratch, cubemm_type type) {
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
            cubemmi_fill_narrow_box(buffer, width, sums, index * cols / 2, type);
        else
            cubemmi_fill_wide_box(buffer, sums, index * cols / 2, type);
        cubemmi_yield_to_tma();
        cubemmi_sync_plane();
        if (cubemmi_elect()) cubemmi_store_box(box, buffer);
    }
}

/* As cubemmi_pick_sums, but by a branch: one move for each sum, however many groups there are. */
CUBEMMI_DEVICE void cubemmi_branch_to_sums(cubemmi_accumulator *to, const cubemmi_accumulator *from, cubemm_type type,
                                           int count, int groups, int index) {
    CUBEMMI_UNROLL
    for (int group = 0; group < groups; group++) {
        if (group != index) continue;
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            if (type == CUBEMM_F32) to->f32[i] = cubemmi_copy_f32(from->f32[group * count + i]);
            if (type == CUBEMM_I32) to->i32[i] = from->i32[group * count + i];
            if (type == CUBEMM_I32) cubemmi_pin_i32(&to->i32[i]);
        }
    }
}

/* The rest of any epilogue, a box's columns at a time. A rolled loop over copies of the sums keeps all its variants
 * small, and the common ones are straight-line code within it. An aux that is saved has out's type, and goes first. */
CUBEMMI_DEVICE void cubemmi_write_fragments(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                            const cubemmi_accumulator *all, cubemmi_sums_fragment whole,
                                            cubemmi_box corner, cubemmi_shared scratch) {
    const cubemmi_epilogue *const epilogue = &arguments->epilogue;
    const int cols = cubemmi_store_box_width(global.writer, whole.usual) / cubemmi_size_of(whole.usual),
              across = whole.cols / cols;
    const bool saves = whole.accumulator == CUBEMM_F32 && epilogue->aux_role == CUBEMM_AUX_SAVE;
    cubemmi_accumulator sums; /* zeroed, as registers that might be unset are kept through the whole kernel */
    cubemmi_zero_sums(&sums, whole.accumulator, cols / 2);
    CUBEMMI_ROLLED
    for (int index = 0, stored = 0; index < whole.bands * across; index++) {
        const cubemmi_position origin = {whole.origin.row + index / across * cubemmi_band_stride(global.stage.tile),
                                         whole.origin.col + index % across * cols};
        const cubemmi_sums_fragment fragment = {1, cols, origin, whole.work, whole.accumulator, whole.usual};
        const cubemmi_piece piece = {whole.accumulator, 0, cols / 2, 1, 0, whole.usual, &fragment};
        cubemmi_branch_to_sums(&sums, all, whole.accumulator, cols / 2, whole.bands * across, index);
        if (!epilogue->adds_columns)
            cubemmi_apply_epilogue(CUBEMMI_EPILOGUE_ANY, CUBEMMI_STEP_ADD, epilogue, &sums, piece, cubemmi_fetch_band);
        CUBEMMI_ROLLED
        for (int is_out = !saves; is_out < 2; is_out++, stored += cols) {
            if (is_out)
                cubemmi_apply_epilogue(CUBEMMI_EPILOGUE_ANY, CUBEMMI_STEP_ACTIVATE, epilogue, &sums, piece,
                                       cubemmi_fetch_band);
            corner.map = is_out ? &arguments->out_map : &arguments->aux_map;
            if (cubemmi_is_half(whole.usual) && epilogue->out.type == whole.usual)
                cubemmi_store_boxes(global, &sums, fragment, stored, corner, scratch, whole.usual);
            else
                cubemmi_store_boxes(global, &sums, fragment, stored, corner, scratch, whole.accumulator);
        }
    }
}

/* In place, with up to 16 words of the bias in flight. The parts are alike, so that inner loops unroll first. */
CUBEMMI_DEVICE void cubemmi_apply_bias(const cubemmi_epilogue *epilogue, cubemmi_accumulator *sums,
                                       cubemmi_sums_fragment whole) {
    const int words = whole.cols * cubemmi_size_of(whole.usual) / 16, parts = words <= 16 ? 1 : words <= 32 ? 2 : 4;
    const int cols = whole.cols / parts;
    cubemmi_bias_columns columns = {cubemmi_lane_rows_of(&epilogue->bias, whole), cols, whole.usual};
    cubemmi_piece piece = {whole.accumulator, 0, cols / 2, whole.bands, whole.cols / 2, whole.usual, &columns};
    CUBEMMI_UNROLL
    for (int part = 0; part < parts; part++) {
        if (columns.rows.cols_left <= 0)
            break; /* also keeps the compiler from starting every load at once, which spills */
        piece.first = part * cols / 2;
        cubemmi_apply_epilogue(CUBEMMI_EPILOGUE_LIGHT, CUBEMMI_STEP_ADD, epilogue, sums, piece, cubemmi_fetch_columns);
        columns.rows.first += cols * cubemmi_size_of(whole.usual);
        columns.rows.cols_left -= cols;
    }
}

/* TMA stops at the output's edge, but not at a group's. */
CUBEMMI_DEVICE bool cubemmi_stays_in_group(cubemmi_global_config global, const cubemmi_work *work, int plane) {
    const int last_band = (global.stage.partition.m - 1) * cubemmi_band_stride(global.stage.tile);
    return !work->group_end ||
           (int)work->row + cubemmi_plane_origin(global, plane).row + last_band + CUBEMMI_PLANE_ROWS <= work->group_end;
}

/* What takes an instruction or two for each sum is done in place. */
CUBEMMI_DEVICE void cubemmi_write_boxes(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                        const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_epilogue *const epilogue = &arguments->epilogue;
    if (!epilogue->by_tma || !cubemmi_stays_in_group(global, work, seat.plane)) {
        if (epilogue->by_tma) { /* the strips take over their scratch */
            cubemmi_await_stores(0);
            cubemmi_sync_plane();
        }
        cubemmi_write_strips(global, arguments, work, sums, seat);
        return;
    }
    const cubemm_type type = global.stage.tile.accumulator, usual = cubemmi_usual_out_of(global.stage.lhs.global_type);
    const cubemmi_position origin = cubemmi_plane_origin(global, seat.plane);
    const cubemmi_sums_fragment whole = {global.stage.partition.m, global.writer.plane_cols, origin, work, type, usual};
    const cubemmi_box corner =
        cubemmi_box_of(&arguments->out_map, &epilogue->out, work->batch, (int)work->col, (int)work->row);
    const cubemmi_piece all = {type, 0, global.stage.accumulators, 1, 0, usual, NULL};
    cubemmi_apply_epilogue(CUBEMMI_EPILOGUE_LIGHT, CUBEMMI_STEP_SCALE, epilogue, sums, all, NULL);
    if (epilogue->adds_columns) cubemmi_apply_bias(epilogue, sums, whole);
    if (epilogue->kind != CUBEMMI_EPILOGUE_LIGHT) {
        cubemmi_write_fragments(global, arguments, sums, whole, corner, seat.memory);
        return;
    }
    cubemmi_apply_epilogue(CUBEMMI_EPILOGUE_LIGHT, CUBEMMI_STEP_ACTIVATE, epilogue, sums, all, NULL);
    if (cubemmi_is_half(usual) && epilogue->out.type == usual)
        cubemmi_store_boxes(global, sums, whole, 0, corner, seat.memory, usual);
    else
        cubemmi_store_boxes(global, sums, whole, 0, corner, seat.memory, type);
}
