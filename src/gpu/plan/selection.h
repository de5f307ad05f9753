/* Chooses a GPU kernel and its schedule: the valid pair with the lowest estimate. The table has a register kernel for
 * every type, which takes any problem on any device, so there is always one. */
#pragma once

#include "gpu/plan/cost.h"
#include "gpu/plan/entry.h"
#include "gpu/plan/input.h"
#include "gpu/plan/job.h"
#include "gpu/plan/lookup.h"
#include "gpu/plan/ranking.h"
#include "gpu/plan/schedule.h"

#include <float.h>

typedef struct cubemmi_choice {
    const cubemmi_entry *entry;
    cubemm_schedule schedule;
    int64_t workspace_size;
    double cost;
} cubemmi_choice;

typedef struct cubemmi_selector {
    cubemmi_workload workload;
    cubemmi_model model;
    size_t workspace_size;
    cubemmi_choice best;
    int patience;            /* work left, once there is a choice; an estimate counts 1 */
    cubemmi_verdict refusal; /* the first */
    const cubemmi_entry *refused;
    /* For tuning: gets every valid choice, of a search that is wider and passes over nothing for its estimate. */
    void (*collect)(void *collection, const cubemmi_choice *choice);
    void *collection;
} cubemmi_selector;

/* For a problem with something to multiply. */
CUBEMMI_HOST void cubemmi_open_selector(cubemmi_selector *selector, const cubemmi_problem *problem,
                                        const cubemmi_device *device, size_t workspace_size) {
    const cubemmi_choice none = CUBEMM_ZERO;
    cubemmi_open_workload(&selector->workload, problem);
    cubemmi_make_model(&selector->model, problem, device);
    selector->workspace_size = workspace_size;
    selector->best = none;
    selector->patience = INT32_MAX;
    selector->refusal = cubemmi_passes();
    selector->refused = NULL;
    selector->collect = NULL;
    selector->collection = NULL;
}

CUBEMMI_HOST bool cubemmi_has_chance(const cubemmi_selector *selector, double least_cost) {
    return selector->collect || !selector->best.entry || (least_cost < selector->best.cost && selector->patience > 0);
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

/* A job whose schedules are being compared. */
typedef struct cubemmi_candidate {
    cubemmi_job job;
    cubemmi_demand demand;
} cubemmi_candidate;

/* Applies the schedule's repacking, and returns whether the kernel can then read its inputs. */
CUBEMMI_HOST bool cubemmi_prepare(cubemmi_selector *selector, cubemmi_candidate *candidate,
                                  const cubemm_schedule *schedule) {
    cubemmi_job *const job = &candidate->job;
    const int forms = selector->workload.forms;
    cubemmi_apply_repacking(job, &selector->workload, schedule);
    selector->patience -= (selector->workload.decoded ? 5 : 2) + selector->workload.forms - forms;
    if (cubemmi_note_verdict(selector, job->entry, cubemmi_validate_job(job, schedule))) return false;
    cubemmi_make_demand(&candidate->demand, &selector->model, job);
    return true;
}

/* Returns the estimate, or 0 if the schedule is invalid. */
CUBEMMI_HOST double cubemmi_consider(cubemmi_selector *selector, const cubemmi_candidate *candidate,
                                     const cubemm_schedule *schedule) {
    const cubemmi_job *const job = &candidate->job;
    const cubemmi_verdict verdict =
        cubemmi_validate_schedule(job, schedule, selector->workspace_size, selector->model.device);
    if (cubemmi_note_verdict(selector, job->entry, verdict)) return 0;
    const double cost = cubemmi_estimate(&selector->model, job, &candidate->demand, schedule) *
                        cubemmi_handicap(job->entry, job->problem);
    selector->patience--;
    if (!selector->collect && selector->best.entry && cost >= selector->best.cost) return cost;
    const cubemmi_choice choice = {job->entry, *schedule, cubemmi_lay_out_workspace(job, schedule).size, cost};
    if (selector->collect)
        selector->collect(selector->collection, &choice);
    else
        selector->best = choice;
    return cost;
}

/* Considers one of a series of schedules, and returns whether to go on: not once estimates have begun to rise. */
CUBEMMI_HOST bool cubemmi_improves(cubemmi_selector *selector, const cubemmi_candidate *candidate,
                                   const cubemm_schedule *schedule, double *last) {
    const double cost = cubemmi_consider(selector, candidate, schedule), before = *last;
    if (cost > 0) *last = cost;
    return selector->collect || cost < before;
}

/* Splitting is tried while it gives idle multiprocessors work, and only if the overhead leaves it a chance to win. */
CUBEMMI_HOST void cubemmi_consider_splits(cubemmi_selector *selector, const cubemmi_candidate *candidate,
                                          cubemm_schedule *schedule, double plain_cost) {
    const cubemmi_model *const model = &selector->model;
    const cubemmi_job *const job = &candidate->job;
    const int64_t places = (int64_t)model->device->multiprocessors * (selector->collect ? 2 : 1) *
                           candidate->demand.resident_cubes * candidate->demand.side_by_side;
    const int most =
        (int)cubemmi_min64(cubemmi_min64(places / job->blocks, job->steps / 2), CUBEMMI_MAX_WORKSPACE_SPLITS);
    if (most < 2 || job->problem->batch_invariant) return;
    double last = DBL_MAX;
    for (int splits = cubemmi_min(most < 4 ? most : most & ~1, CUBEMMI_MAX_CLUSTER);
         splits > 1 && cubemmi_splits_in_clusters(&job->entry->config.global, model->device);
         splits -= splits > 4 ? 2 : 1) {
        const double least = cubemmi_larger(plain_cost / splits, model->streaming) + model->costs->split_start;
        schedule->cluster_splits = splits;
        if (!cubemmi_has_chance(selector, least) || !cubemmi_improves(selector, candidate, schedule, &last)) break;
    }
    schedule->cluster_splits = 1;
    last = DBL_MAX;
    for (int splits = most; splits > 1 && selector->workspace_size && !job->problem->grouped; splits /= 2) {
        const double product = cubemmi_larger(plain_cost / splits, model->streaming);
        schedule->workspace_splits = splits;
        if (!cubemmi_has_chance(selector, product + model->costs->pass_start)) break;
        if (cubemmi_has_chance(selector, product + cubemmi_estimate_passes(model, job, schedule)) &&
            !cubemmi_improves(selector, candidate, schedule, &last))
            break;
    }
    schedule->workspace_splits = 1;
}

/* Fewer clusters of four fit than there are multiprocessors for, so they are only for a single wave. */
CUBEMMI_HOST void cubemmi_consider_clusters(cubemmi_selector *selector, const cubemmi_candidate *candidate,
                                            cubemm_schedule *schedule) {
    static const struct { int m, n; } clusters[] = {{2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}};
    const cubemmi_job *const job = &candidate->job;
    const bool one_wave = job->blocks <= 4 * (int64_t)selector->model.device->clusters[4];
    for (int i = 0; i < (one_wave || selector->collect ? 5 : 2) && cubemmi_has_chance(selector, 0); i++) {
        schedule->cluster_m = clusters[i].m;
        schedule->cluster_n = clusters[i].n;
        if (schedule->cluster_m <= job->block_rows && schedule->cluster_n <= job->block_cols)
            cubemmi_consider(selector, candidate, schedule);
    }
    schedule->cluster_m = schedule->cluster_n = 1;
}

/* The schedule comes with no clusters and no splits, and is left so. */
CUBEMMI_HOST void cubemmi_consider_schedules(cubemmi_selector *selector, cubemmi_candidate *candidate,
                                             cubemm_schedule *schedule) {
    if (!cubemmi_prepare(selector, candidate, schedule)) return;
    const double plain_cost = cubemmi_consider(selector, candidate, schedule);
    if (plain_cost == 0) return;
    cubemmi_consider_splits(selector, candidate, schedule, plain_cost);
    if (candidate->job.entry->config.global.persistent &&
        cubemmi_has_chance(
            selector, cubemmi_least_when_sharing(&selector->model, &candidate->job, &candidate->demand, plain_cost)))
        cubemmi_consider_clusters(selector, candidate, schedule);
}

CUBEMMI_HOST void cubemmi_consider_entry(cubemmi_selector *selector, const cubemmi_entry *entry) {
    cubemmi_candidate candidate;
    cubemm_schedule schedule = CUBEMM_ZERO;
    cubemmi_make_job(&candidate.job, entry, &selector->workload);
    schedule.cluster_m = schedule.cluster_n = schedule.cluster_splits = schedule.workspace_splits = 1;
    schedule.repack_lhs = cubemmi_quantizes(&entry->config.global);
    cubemmi_consider_schedules(selector, &candidate, &schedule);
    if (!selector->workspace_size || !cubemmi_has_chance(selector, selector->model.costs->pass_start)) return;
    const bool copies_lhs = !candidate.job.lhs->rows.tma && cubemmi_can_repack(candidate.job.lhs);
    schedule.repack_lhs |= copies_lhs;
    schedule.repack_rhs = !candidate.job.rhs->rows.tma && cubemmi_can_repack(candidate.job.rhs);
    if (copies_lhs || schedule.repack_rhs) cubemmi_consider_schedules(selector, &candidate, &schedule);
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
    cubemmi_candidate candidate;
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) *counts[i] += *counts[i] == 0;
    schedule.repack_lhs |= cubemmi_quantizes(&entry->config.global);
    if (cubemmi_note_verdict(selector, entry, cubemmi_validate_order(entry, &schedule))) return;
    cubemmi_make_job(&candidate.job, entry, &selector->workload);
    if (cubemmi_prepare(selector, &candidate, &schedule)) cubemmi_consider(selector, &candidate, &schedule);
}

/* With the caller's schedule, if there is one. */
CUBEMMI_HOST void cubemmi_try_entry(cubemmi_selector *selector, const cubemmi_entry *entry,
                                    const cubemm_schedule *schedule) {
    const cubemmi_verdict verdict = cubemmi_validate_entry(entry, selector->workload.problem, selector->model.device);
    if (cubemmi_note_verdict(selector, entry, verdict)) return;
    if (schedule)
        cubemmi_force_schedule(selector, entry, *schedule);
    else
        cubemmi_consider_entry(selector, entry);
}

/* Every row that follows the strategy, under every schedule. */
CUBEMMI_HOST void cubemmi_try_strategy(cubemmi_selector *selector, cubemmi_table table,
                                       const cubemmi_named_strategy *strategy, const cubemm_schedule *schedule) {
    for (int i = 0; i < table.count - (strategy->algorithm ? 0 : table.catalogued); i++)
        if (cubemmi_suits(&table.entries[i], &selector->workload, selector->model.device) &&
            cubemmi_follows_strategy(&table.entries[i].kernel.blueprint, strategy))
            cubemmi_try_entry(selector, &table.entries[i], schedule);
}

/* The most promising rows, for as long as the host's budget allows: about 20,000 instructions for a whole plan. */
CUBEMMI_HOST void cubemmi_try_likeliest(cubemmi_selector *selector, cubemmi_table table) {
    enum { PATIENCE = 30, LEAST_PATIENCE = 6 };
    cubemmi_ranking ranking;
    cubemmi_rank_rows(&ranking, table, &selector->model, &selector->workload, selector->workspace_size);
    selector->patience = PATIENCE - ranking.guessed * 3 / 4 - 2 * selector->workload.forms;
    for (int i = 0; i < ranking.count && cubemmi_has_chance(selector, 0); i++) {
        if (!selector->best.entry) selector->patience = cubemmi_max(selector->patience, LEAST_PATIENCE);
        cubemmi_try_entry(selector, ranking.entries[i], NULL);
    }
    selector->patience = INT32_MAX;
}

/* What the options insist on. */
typedef struct cubemmi_wishes {
    const cubemmi_entry *entry;
    const cubemmi_named_strategy *strategy; /* never NULL */
    const cubemm_schedule *schedule;
} cubemmi_wishes;

CUBEMMI_HOST cubemm_status cubemmi_read_wishes(cubemmi_wishes *wishes, cubemmi_table table,
                                               const cubemmi_device *device, const cubemm_options *options) {
    wishes->entry = NULL;
    wishes->schedule = options->schedule;
    CUBEMMI_TRY(cubemmi_find_strategy(&wishes->strategy, options->strategy, options->error));
    if (options->kernel) CUBEMMI_TRY(cubemmi_find_kernel(&wishes->entry, table, options->kernel, options->error));
    if (!options->blueprint) return CUBEMM_OK;
    return cubemmi_find_blueprint(&wishes->entry, table, *options->blueprint, device, options->error);
}

CUBEMMI_HOST bool cubemmi_forces(const cubemmi_wishes *wishes) {
    return wishes->entry || wishes->strategy->algorithm || wishes->schedule;
}

/* Leaves the choice in selector->best. */
CUBEMMI_HOST cubemm_status cubemmi_select(cubemmi_selector *selector, cubemmi_table table, const cubemmi_wishes *wishes,
                                          cubemm_error *error) {
    if (!cubemmi_forces(wishes)) cubemmi_try_likeliest(selector, table);
    if (wishes->entry)
        cubemmi_try_entry(selector, wishes->entry, wishes->schedule);
    else if (!selector->best.entry)
        cubemmi_try_strategy(selector, table, wishes->strategy, wishes->schedule);
    if (selector->best.entry) return CUBEMM_OK;
    if (selector->refused && cubemmi_forces(wishes))
        return cubemmi_enforce(selector->refusal, selector->refused->kernel.name, error);
    return cubemmi_report_no_row(table, wishes->strategy, selector->workload.problem, selector->model.device, error);
}

CUBEMMI_HOST void cubemmi_adopt_choice(cubemm_plan *plan, const cubemmi_choice *choice, const cubemmi_device *device,
                                       bool own_schedule) {
    cubemm_schedule *const schedule = &plan->schedule;
    plan->kernel = &choice->entry->kernel;
    plan->workspace_size = (size_t)choice->workspace_size;
    plan->estimate = choice->cost / cubemmi_handicap(choice->entry, &plan->problem) / device->megahertz;
    *schedule = choice->schedule;
    if (!schedule->band) schedule->band = cubemmi_choose_band(choice, device);
    if (!own_schedule || !choice->entry->config.global.takes_mapping) return;
    schedule->mapping.count_plan = CUBEMM_COUNT_FLATTENED;
    schedule->mapping.global_order = CUBEMM_ORDER_SWIZZLE_ROW;
    schedule->mapping.width = schedule->band;
}
