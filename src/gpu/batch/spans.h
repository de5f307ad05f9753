/* One to many: a cube walks the span of blocks that the schedule's mapping gives it, which may be one, or none. */

CUBEMMI_DEVICE cubemmi_work cubemmi_work_in_span(cubemm_size block, const cubemmi_grid *grid, cubemmi_span span,
                                                 int64_t index) {
    cubemmi_cubes at = cubemmi_block_in_span(&grid->mapper, span, index);
    cubemmi_work work = CUBEMM_ZERO;
    work.row = at.x * block.m;
    work.col = at.y * block.n;
    work.split = cubemmi_peel(&at.z, &grid->workspace_splits, false);
    work.first_k = work.split * grid->steps * block.k;
    work.batch = cubemmi_unflatten(at.z, &grid->batch, false);
    return work;
}

CUBEMMI_DEVICE void cubemmi_run_staged(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                       cubemmi_summer sum, cubemmi_filler fill) {
    const cubemmi_span span = cubemmi_span_of(&arguments->grid.mapper, cubemmi_place_in_grid());
    if (cubemmi_volume_of(span.extent) == 0) return;
    cubemmi_team team = cubemmi_form_team(batch);
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    CUBEMMI_ROLLED
    for (int64_t index = 0; index < cubemmi_volume_of(span.extent); index++) {
        const cubemmi_work work = cubemmi_work_in_span(batch.global.stage.block, &arguments->grid, span, index);
        cubemmi_staged_block(batch.global, arguments, &work, &team, sum, fill);
    }
    cubemmi_await_own_copies(batch.global);
}

typedef void (*cubemmi_block_function)(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                       const cubemmi_work *work);

CUBEMMI_DEVICE void cubemmi_run_stageless(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                          cubemmi_block_function block) {
    const cubemmi_span span = cubemmi_span_of(&arguments->grid.mapper, cubemmi_place_in_grid());
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    CUBEMMI_ROLLED
    for (int64_t index = 0; index < cubemmi_volume_of(span.extent); index++) {
        const cubemmi_work work = cubemmi_work_in_span(batch.global.stage.block, &arguments->grid, span, index);
        block(batch.global, arguments, &work);
    }
}
