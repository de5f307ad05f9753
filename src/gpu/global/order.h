#pragma once

#include "gpu/config/global.h"
#include "gpu/global/arguments.h"
#include "gpu/global/groups.h"
#include "gpu/tile/accumulator.h"

/* Ranks run down a cluster's blocks and then across. Its sides are 1, 2 or 4, so half of one is its logarithm. */
CUBEMMI_DEVICE cubemmi_position cubemmi_place_in_cluster(const cubemmi_grid *grid, int rank) {
    const cubemmi_position place = {rank & (grid->cluster_m - 1),
                                    rank >> (grid->cluster_m / 2) & (grid->cluster_n - 1)};
    return place;
}

/* Makes the row and column of an item those of this cube's block. A persistent kernel's counts all fit an int. */
CUBEMMI_DEVICE cubemmi_work cubemmi_place_block(cubemmi_global_config global, const cubemmi_grid *grid,
                                                cubemmi_work work) {
    const bool persistent = global.persistent;
    const int rank = persistent || global.writer.sums_splits ? cubemmi_rank_in_cluster() : 0;
    const cubemm_size block = global.stage.block;
    const cubemmi_position place = cubemmi_place_in_cluster(grid, rank);
    work.row = cubemmi_fit((work.row * grid->cluster_m + place.row) * block.m, persistent);
    work.col = cubemmi_fit((work.col * grid->cluster_n + place.col) * block.n, persistent);
    work.first_k =
        cubemmi_fit((work.split * grid->cluster_splits + (grid->cluster_splits > 1 ? rank : 0)) * grid->steps * block.k,
                    persistent);
    return work;
}

/* The items that one row of them has in the triangle. cubemmi_count_kept is this on the host. */
CUBEMMI_DEVICE int cubemmi_kept_items(const cubemmi_folding *folding, int row) {
    const bool is_lower = folding->triangle == CUBEMM_TRIANGLE_LOWER;
    int64_t edge = (row + is_lower) * folding->height + (is_lower ? (int)folding->width.value - 1 : 0);
    (void)cubemmi_divmod(&edge, &folding->width, true);
    return is_lower ? cubemmi_min((int)edge, folding->cols) : cubemmi_max(folding->cols - (int)edge, 0);
}

/* An item that neither of its two rows needs lies outside the triangle or below the matrix, and writes nothing. */
CUBEMMI_DEVICE cubemmi_work cubemmi_unfold(const cubemmi_folding *folding, cubemmi_work work) {
    int row = (int)work.row, col = (int)work.col;
    const int kept = cubemmi_kept_items(folding, row), twin = folding->rows - 1 - row;
    if (col >= kept) {
        const bool is_spare = twin == row || col - kept >= folding->cols;
        row = is_spare ? folding->rows : twin;
        col = is_spare ? 0 : col - kept;
    }
    work.row = row;
    work.col = folding->triangle == CUBEMM_TRIANGLE_LOWER ? col : folding->cols - 1 - col;
    return work;
}

/* A band is walked column by column, and every other band backwards, so that the blocks in flight at one time cover few
 * rows and columns and the turn finds its columns still in cache. */
CUBEMMI_DEVICE cubemmi_work cubemmi_locate_in_bands(cubemmi_global_config global, const cubemmi_grid *grid,
                                                    int64_t item) {
    const bool narrow = global.persistent;
    cubemmi_work work = CUBEMM_ZERO;
    int64_t band = item;
    if (grid->items > grid->matrix_items.value) {
        band = cubemmi_divmod(&item, &grid->matrix_items, narrow);
        if (grid->workspace_splits.value > 1) work.split = cubemmi_divmod(&item, &grid->workspace_splits, narrow);
        work.batch = cubemmi_unflatten(item, &grid->batch, narrow);
    }
    if (narrow || grid->matrix_items.value > 1) {
        work.col = cubemmi_divmod(&band, &grid->band_items, narrow);
        work.row =
            cubemmi_divmod(&work.col, band == grid->last_band ? &grid->last_band_rows : &grid->band_rows, narrow);
        work.row += band * grid->band_rows.value;
        if (band & 1) work.col = grid->item_cols - 1 - work.col;
    }
    if (global.persistent && grid->folding.triangle) work = cubemmi_unfold(&grid->folding, work);
    return cubemmi_place_block(global, grid, work);
}

/* Each group is one band. A whole plane must ask. */
CUBEMMI_DEVICE cubemmi_work cubemmi_locate_in_groups(cubemmi_global_config global, const cubemmi_grid *grid, int item) {
    const cubemmi_grouping *const grouping = &grid->grouping;
    const bool swapped = global.writer.transposes, narrow = global.persistent;
    int64_t slice = item;
    (void)cubemmi_divmod(&slice, &grouping->slice_items, true);
    const cubemmi_slice_group group = cubemmi_find_group(grouping, (int)slice, global.stage.tile.plane_size);
    const uint32_t index = (uint32_t)(item - group.first_slice * (int)grouping->slice_items.value);
    const uint32_t slices = (uint32_t)cubemmi_slices_in(grouping, cubemmi_max(group.end - group.first_place, 1));
    const uint32_t across = index / slices, down = index % slices;
    cubemmi_work work = {swapped ? across : down, swapped ? down : across, 0, 0, {{group.index}}, group.end};
    work = cubemmi_place_block(global, grid, work);
    work.row = cubemmi_fit(work.row + (swapped ? 0 : group.first_place), narrow);
    work.col = cubemmi_fit(work.col + (swapped ? group.first_place : 0), narrow);
    return work;
}

/* Which block an item stands for. */
CUBEMMI_DEVICE cubemmi_work cubemmi_locate(cubemmi_global_config global, const cubemmi_grid *grid, int64_t item) {
    if (grid->grouping.counts) return cubemmi_locate_in_groups(global, grid, (int)item);
    return cubemmi_locate_in_bands(global, grid, item);
}

/* Whether a block lies beyond the last group, or outside the triangle. */
CUBEMMI_DEVICE bool cubemmi_is_surplus(cubemm_size block, const cubemmi_grid *grid, const cubemmi_work *work) {
    if (!grid->folding.triangle) return grid->grouping.counts && !work->group_end;
    return grid->folding.triangle == CUBEMM_TRIANGLE_LOWER ? work->col >= work->row + block.m
                                                           : work->row >= work->col + block.n;
}
