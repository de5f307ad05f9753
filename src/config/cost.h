/* placeholder until measured */
CUBEMMI_HOST double cubemmi_larger(double a, double b) {
    return a > b ? a : b;
}

CUBEMMI_HOST double cubemmi_estimate(const cubemmi_job *job, const cubemm_schedule *schedule,
                                     const cubemmi_device *device) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const cubemmi_stage_config *const stage = &config->global.stage;
    const cubemm_problem *const problem = job->problem;
    const int splits = schedule->cluster_splits * schedule->workspace_splits, size = cubemmi_size_of(problem->lhs.type);
    const int64_t blocks = cubemmi_round_up(job->block_rows, schedule->cluster_m) *
                           cubemmi_round_up(job->block_cols, schedule->cluster_n) * problem->batches * splits;
    const double rounds = (double)cubemmi_ceil_div(blocks, schedule->cluster_splits > 2
                                                               ? device->multiprocessors * 10 / 11 + 1
                                                               : device->multiprocessors),
                 steps = (double)cubemmi_ceil_div(job->steps, splits);
    double rate = stage->tile.flavor == CUBEMM_FLAVOR_WGMMA ? 8192.0 / size
                  : stage->tile.flavor == CUBEMM_FLAVOR_MMA ? (size == 8 ? 128 : 4096.0 / size)
                  : size == 8                               ? 40
                                                            : 90;
    if (!job->lhs.rows.vectorized && size < 4) rate /= 3;
    if (!job->rhs.rows.vectorized && size < 4) rate /= 3;
    const double compute = (double)stage->block.m * stage->block.n * stage->block.k / rate;
    const double load = ((double)stage->block.m / schedule->cluster_n + (double)stage->block.n / schedule->cluster_m) *
                        stage->block.k * size / 40;
    const double bytes = (double)problem->batches * (double)problem->k * (double)(problem->m + problem->n) * size;
    double clocks = rounds * (steps * (cubemmi_larger(compute, load) + 0.2 * load) +
                              (double)stage->block.m * stage->block.n / (config->teams > 1 ? 40 : 20) + 100);
    clocks +=
        (schedule->cluster_splits > 1 ? 1500 : 0) +
        (schedule->workspace_splits > 1 ? 4000 + (double)(problem->m * problem->n * problem->batches) * splits / 200
                                        : 0);
    if (schedule->repack_lhs || schedule->repack_rhs) clocks += 6000 + bytes / 700;
    return clocks;
}
