/* Which block an item stands for. A band is walked column by column, and every other band backwards, so that the
 * blocks in flight at one time cover few rows and columns and the turn finds its columns still in cache. */
CUBEMMI_DEVICE cubemmi_work cubemmi_locate(cubemmi_stage_config stage, const cubemmi_grid *grid, int64_t item) {
    const int rank = stage.tile.flavor == CUBEMM_FLAVOR_WGMMA ? cubemmi_rank_in_cluster() : 0;
    cubemmi_work work = CUBEMM_ZERO;
    int64_t band = item;
    if (grid->items > grid->matrix_items.value) {
        band = cubemmi_peel(&item, &grid->matrix_items);
        if (grid->workspace_splits.value > 1) work.split = cubemmi_peel(&item, &grid->workspace_splits);
        work.batch = cubemmi_unflatten(item, &grid->batch);
    }
    if (grid->matrix_items.value > 1) {
        work.col = cubemmi_peel(&band, &grid->band_items);
        work.row = cubemmi_peel(&work.col, band == grid->last_band ? &grid->last_band_rows : &grid->band_rows);
        work.row += band * grid->band_rows.value;
        if (band & 1) work.col = grid->item_cols - 1 - work.col;
    }
    work.row = (work.row * grid->cluster_m + (grid->cluster_m > 1 ? rank : 0)) * stage.block.m;
    work.col = (work.col * grid->cluster_n + (grid->cluster_n > 1 ? rank : 0)) * stage.block.n;
    work.first_k =
        (work.split * grid->cluster_splits + (grid->cluster_splits > 1 ? rank : 0)) * grid->steps * stage.block.k;
    return work;
}
