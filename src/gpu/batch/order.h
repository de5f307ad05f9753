/* Ranks run down a cluster's blocks and then across. Its sides are 1, 2 or 4, so half of one is its logarithm. */
CUBEMMI_DEVICE cubemmi_position cubemmi_place_in_cluster(const cubemmi_grid *grid, int rank) {
    const cubemmi_position place = {rank & (grid->cluster_m - 1),
                                    rank >> (grid->cluster_m / 2) & (grid->cluster_n - 1)};
    return place;
}

/* Which block an item stands for. A band is walked column by column, and every other band backwards, so that the
 * blocks in flight at one time cover few rows and columns and the turn finds its columns still in cache. */
CUBEMMI_DEVICE cubemmi_work cubemmi_locate(cubemmi_global_config global, const cubemmi_grid *grid, int64_t item) {
    const bool persistent = global.algorithm == CUBEMM_ALGORITHM_PERSISTENT; /* its counts all fit an int */
    const int rank = persistent ? cubemmi_rank_in_cluster() : 0;
    const cubemm_size block = global.stage.block;
    const cubemmi_position place = cubemmi_place_in_cluster(grid, rank);
    cubemmi_work work = CUBEMM_ZERO;
    int64_t band = item;
    if (grid->items > grid->matrix_items.value) {
        band = cubemmi_peel(&item, &grid->matrix_items, persistent);
        if (grid->workspace_splits.value > 1) work.split = cubemmi_peel(&item, &grid->workspace_splits, persistent);
        work.batch = cubemmi_unflatten(item, &grid->batch, persistent);
    }
    if (persistent || grid->matrix_items.value > 1) {
        work.col = cubemmi_peel(&band, &grid->band_items, persistent);
        work.row =
            cubemmi_peel(&work.col, band == grid->last_band ? &grid->last_band_rows : &grid->band_rows, persistent);
        work.row += band * grid->band_rows.value;
        if (band & 1) work.col = grid->item_cols - 1 - work.col;
    }
    work.row = cubemmi_fit((work.row * grid->cluster_m + place.row) * block.m, persistent);
    work.col = cubemmi_fit((work.col * grid->cluster_n + place.col) * block.n, persistent);
    work.first_k =
        cubemmi_fit((work.split * grid->cluster_splits + (grid->cluster_splits > 1 ? rank : 0)) * grid->steps * block.k,
                    persistent);
    return work;
}
