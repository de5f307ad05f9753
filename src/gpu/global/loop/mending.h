/* What narrowing.h leaves to do between the loop over K and the writer: a partition's sums are taken out of their
 * lines' units, and those that are not finite are made again in f32. Each sum is judged alone, so no other row affects
 * it. */
#pragma once

#include "gpu/global/load/narrowing.h"
#include "gpu/global/write/tile_writer.h"

typedef struct cubemmi_summed {
    const cubemmi_arguments *arguments;
    const cubemmi_work *work;
    cubemmi_position origin; /* of the partition, in the block */
    cubemmi_shared scratch;
} cubemmi_summed;

typedef void (*cubemmi_mender)(cubemmi_global_config global, cubemmi_summed summed, cubemmi_accumulator *sums);

CUBEMMI_DEVICE cubemmi_coded cubemmi_coded_side(cubemmi_summed summed, bool is_rhs) {
    const cubemmi_arguments *const arguments = summed.arguments;
    return cubemmi_coded_of(is_rhs ? &arguments->coded_rhs : &arguments->coded_lhs,
                            cubemmi_matrix_of(is_rhs ? &arguments->rhs : &arguments->lhs, summed.work->batch),
                            summed.work->batch);
}

/* A unit's sums in an MMA tile lie row after row, in two columns or, on matrix cores, in one. */
CUBEMMI_DEVICE void cubemmi_apply_units(cubemmi_global_config global, cubemmi_summed summed, bool is_rhs,
                                        cubemmi_accumulator *sums) {
    const cubemmi_tile_config tile = global.stage.tile;
    const cubemm_size tiles = global.stage.partition;
    const cubemmi_narrowing narrowing = cubemmi_narrowing_of(global, is_rhs);
    const cubemmi_view *const input = is_rhs ? &summed.arguments->rhs : &summed.arguments->lhs;
    const int cols = tile.cores ? 1 : 2, lines = is_rhs ? cols : tile.sums / cols;
    if (!narrowing.has_units ||
        !(is_rhs ? &summed.arguments->coded_rhs : &summed.arguments->coded_lhs)->matrix.scale_type)
        return;
    const cubemmi_coded coded = cubemmi_coded_side(summed, is_rhs);
    CUBEMMI_UNROLL
    for (int line = 0; line < (is_rhs ? tiles.n : tiles.m) * lines; line++) {
        const int outer = line / lines, first = is_rhs ? line % lines : line % lines * cols;
        const cubemmi_position at = tile.cores ? cubemmi_core_position(tile, first) : cubemmi_mma_position(first);
        const int64_t place = is_rhs ? summed.work->col + (summed.origin.col + outer * tile.size.n + at.col)
                                     : summed.work->row + (summed.origin.row + outer * tile.size.m + at.row);
        const int64_t inside = cubemmi_min64(place, input->rows - 1);
        const float unit = cubemmi_unit_of(narrowing, coded, is_rhs ? inside : cubemmi_row_at(input, inside));
        CUBEMMI_UNROLL
        for (int i = 0; i < global.stage.accumulators / (is_rhs ? tiles.n : tiles.m) / lines; i++) {
            const int each = tile.sums / lines, inner = i / each;
            float *const sum = &sums->f32[(is_rhs ? inner * tiles.n + outer : outer * tiles.n + inner) * tile.sums +
                                          first + i % each * (is_rhs ? cols : 1)];
            *sum = cubemmi_mul_f32(*sum, unit);
        }
    }
}

/* Of all the units that share tiles. */
CUBEMMI_DEVICE bool cubemmi_are_finite(cubemmi_stage_config stage, const cubemmi_accumulator *sums) {
    uint32_t spoiled = 0;
    CUBEMMI_UNROLL
    for (int i = 0; i < stage.accumulators; i++) spoiled |= !cubemmi_is_finite(sums->f32[i]);
    CUBEMMI_UNROLL
    for (int step = 1; step < stage.tile.plane_size; step *= 2)
        if (stage.tile.units > 1) spoiled |= cubemmi_exchange(spoiled, step);
    return !spoiled;
}

/* An element of out, by its place and its column. */
typedef struct cubemmi_cell {
    int64_t place, col;
} cubemmi_cell;

CUBEMMI_DEVICE cubemmi_cell cubemmi_cell_of(cubemmi_global_config global, cubemmi_summed summed, int element) {
    const cubemmi_position at = cubemmi_position_of(global, (int)cubemmi_opaque_index(element));
    const cubemmi_cell cell = {summed.work->row + (summed.origin.row + at.row),
                               summed.work->col + (summed.origin.col + at.col)};
    return cell;
}

CUBEMMI_DEVICE int64_t cubemmi_line_of_element(cubemmi_global_config global, cubemmi_summed summed, int element,
                                               bool is_rhs) {
    const cubemmi_cell cell = cubemmi_cell_of(global, summed, element);
    return is_rhs ? cell.col : cubemmi_row_at(&summed.arguments->lhs, cell.place);
}

/* Adds a term to the sum. The other sums fill most registers meanwhile, so each input's code, zero point and scale take
 * a turn each, and work out all that they need afresh. */
CUBEMMI_DEVICE float cubemmi_with_term(cubemmi_global_config global, cubemmi_summed summed, int element, int64_t k,
                                       float sum) {
    float factor = 0, other = 0;
    CUBEMMI_ROLLED
    for (int turn = 0; turn < 6; turn++) {
        const bool is_rhs = turn >= 3, k_major = cubemmi_narrowing_of(global, is_rhs).k_major;
        const cubemmi_coded coded = cubemmi_coded_side(summed, is_rhs);
        const int64_t line = cubemmi_line_of_element(global, summed, element, is_rhs), outer = k_major ? line : k,
                      inner = k_major ? k : line;
        if (turn == 3) other = factor;
        factor = turn % 3 == 0   ? cubemmi_unscaled_of(coded, outer, inner)
                 : turn % 3 == 1 ? factor - cubemmi_zero_point_of(coded, outer, inner)
                                 : cubemmi_mul_f32(factor, cubemmi_scale_of(coded, outer, inner));
    }
    return cubemmi_fma_f32(other, factor, sum);
}

/* Of an element of the partition. */
CUBEMMI_DEVICE float cubemmi_mended(cubemmi_global_config global, cubemmi_summed summed, int element, float sum) {
    const cubemmi_epilogue *const epilogue = &summed.arguments->epilogue;
    const cubemmi_work *const work = summed.work;
    const cubemmi_cell cell = cubemmi_cell_of(global, summed, element);
    cubemmi_accumulator total;
    total.f32[0] = 0;
    if (cubemmi_is_finite(sum) || cell.place >= cubemmi_end_of(&epilogue->out, work) || cell.col >= epilogue->out.cols)
        return sum;
    if (cubemmi_preloads(global.writer, epilogue))
        cubemmi_apply_to_run(CUBEMMI_STEP_ADD, epilogue, &total,
                             cubemmi_lone_element(CUBEMM_F32, epilogue, work, cell.place, cell.col));
    CUBEMMI_ROLLED
    for (int64_t k = work->first_k + cubemmi_depth_of(global.stage, summed.arguments, work) - 1;
         k >= work->first_k && !cubemmi_is_nan(total.f32[0]); k--)
        total.f32[0] = cubemmi_with_term(global, summed, element, k, total.f32[0]);
    return total.f32[0];
}

/* A plane's tile goes through its scratch, where the places of its sums are known. */
CUBEMMI_DEVICE void cubemmi_mend_tile(cubemmi_global_config global, cubemmi_summed summed, cubemmi_accumulator *piece,
                                      int index) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int elements = tile.size.m * tile.size.n;
    cubemmi_sync_plane();
    cubemmi_stash_tile(tile, piece, summed.scratch);
    cubemmi_sync_plane();
    CUBEMMI_ROLLED
    for (int element = cubemmi_lane(); element < elements; element += tile.plane_size) {
        uint32_t word = 0;
        cubemmi_load_shared(&word, summed.scratch + (uint32_t)element * 4, 4);
        word =
            cubemmi_word_of_f32(cubemmi_mended(global, summed, index * elements + element, cubemmi_f32_of_word(word)));
        cubemmi_store_shared(summed.scratch + (uint32_t)element * 4, &word, 4);
    }
    cubemmi_sync_plane();
    cubemmi_unstash_tile(tile, piece, summed.scratch);
}

/* The pieces go round, each leaving the front and joining the back, so the one in hand frees its registers. */
CUBEMMI_DEVICE void cubemmi_mend_sums(cubemmi_global_config global, cubemmi_summed summed, cubemmi_accumulator *sums) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int count = tile.units == 1 ? 1 : tile.sums, pieces = global.stage.accumulators / count,
              last = (pieces - 1) * count;
    cubemmi_apply_units(global, summed, false, sums);
    cubemmi_apply_units(global, summed, true, sums);
    if (cubemmi_are_finite(global.stage, sums)) return;
    CUBEMMI_ROLLED
    for (int index = 0; index < pieces; index++) {
        cubemmi_accumulator piece;
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) piece.f32[i] = sums->f32[i];
        if (tile.units == 1)
            piece.f32[0] = cubemmi_mended(global, summed, index, piece.f32[0]);
        else
            cubemmi_mend_tile(global, summed, &piece, index);
        CUBEMMI_UNROLL
        for (int i = 0; i < pieces * count; i++) sums->f32[i] = i < last ? sums->f32[i + count] : piece.f32[i - last];
    }
}
