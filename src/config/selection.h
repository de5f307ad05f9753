/* Chooses a GPU kernel and its schedule: every valid pair is estimated, and the quickest wins. The table has a
 * register kernel for every type, which takes any problem on any device, so there is always one. */

typedef struct cubemmi_choice {
    const cubemmi_entry *entry;
    cubemm_schedule schedule;
    int64_t workspace_size;
    double cost;
} cubemmi_choice;

typedef struct cubemmi_selector {
    const cubemmi_problem *problem;
    const cubemmi_device *device;
    size_t workspace_size;
    cubemmi_choice best;
    cubemmi_verdict refusal; /* the first */
    const cubemmi_entry *refused;
    /* For tuning: gets every valid choice, of a search that is wider and passes over nothing for its estimate. */
    void (*collect)(void *collection, const cubemmi_choice *choice);
    void *collection;
} cubemmi_selector;

CUBEMMI_HOST cubemmi_selector cubemmi_make_selector(const cubemmi_problem *problem, const cubemmi_device *device,
                                                    const cubemm_options *options) {
    cubemmi_selector selector = CUBEMM_ZERO;
    selector.problem = problem;
    selector.device = device;
    selector.workspace_size = options->workspace_size;
    return selector;
}

CUBEMMI_HOST bool cubemmi_has_chance(const cubemmi_selector *selector, double least_cost) {
    return selector->collect || !selector->best.entry || least_cost < selector->best.cost;
}

/* Returns whether the verdict is a refusal. */
CUBEMMI_HOST bool cubemmi_note_verdict(cubemmi_selector *selector, const cubemmi_entry *entry,
                                       cubemmi_verdict verdict) {
    if (verdict.broken && !selector->refused) {
        selector->refusal = verdict;
        selector->refused = entry;
    }
    return verdict.broken;
}

/* Tensor cores sum in another order than units do, and nothing promises that a warpgroup's is a plane's. So for batch
 * invariance the same kind must win at every size. */
CUBEMMI_HOST double cubemmi_handicap(const cubemmi_job *job) {
    const cubemm_flavor flavor = job->entry->kernel.blueprint.flavor;
    if (!job->problem->batch_invariant || flavor == CUBEMM_FLAVOR_WGMMA) return 1;
    return cubemmi_uses_tensor_cores(flavor) ? 1e6 : 1e12;
}

/* Returns the estimate, or 0 if the schedule is invalid. */
CUBEMMI_HOST double cubemmi_consider(cubemmi_selector *selector, const cubemmi_job *job,
                                     const cubemm_schedule *schedule) {
    const cubemmi_verdict verdict =
        cubemmi_validate_schedule(job, schedule, selector->workspace_size, selector->device);
    if (cubemmi_note_verdict(selector, job->entry, verdict)) return 0;
    const double cost = cubemmi_estimate(job, schedule, selector->device) * cubemmi_handicap(job);
    if (!cubemmi_has_chance(selector, cost)) return cost;
    const cubemmi_choice choice = {job->entry, *schedule, cubemmi_lay_out_workspace(job, schedule).size, cost};
    if (selector->collect)
        selector->collect(selector->collection, &choice);
    else
        selector->best = choice;
    return cost;
}

/* Splitting is tried while it gives idle multiprocessors work, and only if the overhead leaves it a chance to win. */
CUBEMMI_HOST void cubemmi_consider_splits(cubemmi_selector *selector, const cubemmi_job *job, cubemm_schedule plain,
                                          double plain_cost) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const int64_t blocks = cubemmi_clustered_blocks(job, &plain);
    const int64_t places = (int64_t)selector->device->multiprocessors * (selector->collect ? 2 : 1) *
                           cubemmi_resident_cubes(config, selector->device) * (config->persistent ? 1 : config->teams);
    const int most = (int)cubemmi_min64(cubemmi_min64(places / blocks, job->steps / 2), CUBEMMI_MAX_WORKSPACE_SPLITS);
    cubemm_schedule schedule = plain;
    for (int splits = 2; splits <= cubemmi_min(most, CUBEMMI_MAX_CLUSTER) && config->global.writer.sums_splits;
         splits += splits < 4 ? 1 : 2) {
        schedule.cluster_splits = splits;
        if (cubemmi_has_chance(selector, plain_cost / splits + cubemmi_cost_split_start))
            cubemmi_consider(selector, job, &schedule);
    }
    schedule = plain;
    for (int splits = most; splits > 1 && selector->workspace_size; splits /= 2) {
        schedule.workspace_splits = splits;
        if (cubemmi_has_chance(selector,
                               plain_cost / splits + cubemmi_estimate_passes(job, &schedule, selector->device)))
            cubemmi_consider(selector, job, &schedule);
    }
}

/* Fewer clusters of four fit than there are multiprocessors for, so they are only for a single wave. */
CUBEMMI_HOST void cubemmi_consider_clusters(cubemmi_selector *selector, const cubemmi_job *job,
                                            cubemm_schedule schedule) {
    static const struct { int m, n; } clusters[] = {{2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}};
    for (size_t i = 0; i < sizeof clusters / sizeof *clusters; i++) {
        const int m = schedule.cluster_m = clusters[i].m, n = schedule.cluster_n = clusters[i].n;
        if (m > job->block_rows || n > job->block_cols) continue;
        if (m * n == 2 || selector->collect ||
            cubemmi_clustered_blocks(job, &schedule) <= cubemmi_usable_multiprocessors(selector->device, m * n))
            cubemmi_consider(selector, job, &schedule);
    }
}

/* `plain` has no clusters and no splits. Sharing loads saves at most a third. */
CUBEMMI_HOST void cubemmi_consider_schedules(cubemmi_selector *selector, const cubemmi_job *job,
                                             cubemm_schedule plain) {
    const double plain_cost = cubemmi_consider(selector, job, &plain);
    if (plain_cost == 0) return;
    if (job->entry->config.persistent && cubemmi_has_chance(selector, plain_cost * 2 / 3))
        cubemmi_consider_clusters(selector, job, plain);
    cubemmi_consider_splits(selector, job, plain, plain_cost);
}

CUBEMMI_HOST void cubemmi_consider_entry(cubemmi_selector *selector, const cubemmi_entry *entry) {
    if (!cubemmi_has_chance(selector, cubemmi_least_cost(entry, selector->problem, selector->device))) return;
    cubemmi_job job = cubemmi_make_job(entry, selector->problem);
    cubemm_schedule schedule = CUBEMM_ZERO;
    schedule.cluster_m = schedule.cluster_n = schedule.cluster_splits = schedule.workspace_splits = 1;
    cubemmi_consider_schedules(selector, &job, schedule);
    schedule.repack_lhs = !job.lhs.rows.tma && cubemmi_can_repack(&job.lhs);
    schedule.repack_rhs = !job.rhs.rows.tma && cubemmi_can_repack(&job.rhs);
    if (!selector->workspace_size || !(schedule.repack_lhs || schedule.repack_rhs)) return;
    cubemmi_apply_repacking(&job, &schedule);
    cubemmi_consider_schedules(selector, &job, schedule);
}

/* The rows of items in a band: as many as make the blocks in flight roughly a square. */
CUBEMMI_HOST int cubemmi_choose_band(const cubemmi_choice *choice, const cubemmi_device *device) {
    const cubemmi_batch_config *const config = &choice->entry->config;
    const cubemm_size block = config->global.stage.block;
    const int64_t area = (int64_t)device->multiprocessors * cubemmi_resident_cubes(config, device) * block.m * block.n;
    const int64_t height = (int64_t)block.m * choice->schedule.cluster_m;
    int band = 1;
    while (2 * (band * height) * (band * height) <= area) band *= 2;
    return band;
}

CUBEMMI_HOST void cubemmi_force_schedule(cubemmi_selector *selector, const cubemmi_entry *entry,
                                         cubemm_schedule schedule) {
    int *const counts[] = {&schedule.cluster_m, &schedule.cluster_n, &schedule.cluster_splits,
                           &schedule.workspace_splits};
    cubemmi_job job = cubemmi_make_job(entry, selector->problem);
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) *counts[i] += *counts[i] == 0;
    cubemmi_apply_repacking(&job, &schedule);
    cubemmi_consider(selector, &job, &schedule);
}

/* With the caller's schedule, if there is one. */
CUBEMMI_HOST void cubemmi_try_entry(cubemmi_selector *selector, const cubemmi_entry *entry,
                                    const cubemm_schedule *schedule) {
    if (cubemmi_note_verdict(selector, entry, cubemmi_validate_entry(entry, selector->problem, selector->device)))
        return;
    if (schedule)
        cubemmi_force_schedule(selector, entry, *schedule);
    else
        cubemmi_consider_entry(selector, entry);
}

/* Whether the row is meant for such inputs and such planes. */
CUBEMMI_HOST bool cubemmi_suits(const cubemmi_entry *entry, const cubemmi_problem *problem,
                                const cubemmi_device *device) {
    const cubemm_blueprint *const blueprint = &entry->kernel.blueprint;
    return cubemmi_takes_types(blueprint, problem) && blueprint->plane_size == device->plane_size &&
           (!entry->config.global.decodes || cubemmi_is_decoded(problem));
}

CUBEMMI_HOST void cubemmi_try_strategy(cubemmi_selector *selector, cubemmi_table table,
                                       const cubemmi_named_strategy *strategy, const cubemm_schedule *schedule) {
    for (int i = 0; i < table.count - (strategy->algorithm ? 0 : table.catalogued); i++)
        if (cubemmi_suits(&table.entries[i], selector->problem, selector->device) &&
            cubemmi_follows_strategy(&table.entries[i].kernel.blueprint, strategy))
            cubemmi_try_entry(selector, &table.entries[i], schedule);
}

CUBEMMI_HOST void cubemmi_adopt_choice(cubemm_plan *plan, const cubemmi_choice *choice, const cubemmi_device *device,
                                       bool own_schedule) {
    cubemm_schedule *const schedule = &plan->schedule;
    plan->kernel = &choice->entry->kernel;
    plan->workspace_size = (size_t)choice->workspace_size;
    *schedule = choice->schedule;
    if (!schedule->band) schedule->band = cubemmi_choose_band(choice, device);
    if (!own_schedule || !cubemmi_takes_mapping(plan->kernel->blueprint.algorithm)) return;
    schedule->mapping.count_plan = CUBEMM_COUNT_FLATTENED;
    schedule->mapping.global_order = CUBEMM_ORDER_SWIZZLE_ROW;
    schedule->mapping.width = schedule->band;
}

/* Fills in the kernel, the schedule and the workspace size of a plan whose problem is set. */
CUBEMMI_HOST cubemm_status cubemmi_select(cubemm_plan *plan, cubemmi_table table, const cubemmi_device *device,
                                          const cubemm_options *options) {
    const cubemmi_problem *const problem = &plan->problem;
    const bool named = options->kernel || options->blueprint;
    const cubemmi_entry *forced = NULL;
    const cubemmi_named_strategy *strategy = NULL;
    cubemmi_selector selector = cubemmi_make_selector(problem, device, options);
    CUBEMMI_TRY(cubemmi_find_strategy(&strategy, options->strategy, options->error));
    if (options->kernel) CUBEMMI_TRY(cubemmi_find_kernel(&forced, table, options->kernel, options->error));
    if (options->blueprint)
        CUBEMMI_TRY(cubemmi_find_blueprint(&forced, table, *options->blueprint, device, options->error));
    plan->forced = named || strategy->algorithm || options->schedule;
    if (problem->batches == 0 || problem->k == 0) return CUBEMM_OK;
    if (named)
        cubemmi_try_entry(&selector, forced, options->schedule);
    else
        cubemmi_try_strategy(&selector, table, strategy, options->schedule);
    if (!selector.best.entry)
        return selector.refused && plan->forced
                   ? cubemmi_enforce(selector.refusal, selector.refused->kernel.name, options->error)
                   : cubemmi_report_no_row(table, strategy, problem, device, options->error);
    cubemmi_adopt_choice(plan, &selector.best, device, !options->schedule);
    return CUBEMM_OK;
}
