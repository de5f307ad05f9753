/* Estimating every row under every schedule would take longer than a small product does. So each row first gets a
 * guess, from the largest terms of the cost model, and only the most promising are estimated. */
#pragma once

#include "gpu/plan/cost.h"
#include "gpu/plan/costs.h"
#include "gpu/plan/entry.h"
#include "gpu/plan/input.h"
#include "gpu/plan/job.h"
#include "gpu/plan/schedule.h"

enum { CUBEMMI_RANKED_ROWS = 5 };

typedef struct cubemmi_ranking {
    const cubemmi_entry *entries[CUBEMMI_RANKED_ROWS];
    double guesses[CUBEMMI_RANKED_ROWS]; /* from the lowest up */
    int count;
    int guessed; /* rows, ranked or not */
} cubemmi_ranking;

/* A full ranking loses its last, and a guess that is twice the best has no chance. */
CUBEMMI_HOST void cubemmi_rank(cubemmi_ranking *ranking, const cubemmi_entry *entry, double guess) {
    if (ranking->count && guess > 2 * ranking->guesses[0]) return;
    if (ranking->count == CUBEMMI_RANKED_ROWS && guess >= ranking->guesses[ranking->count - 1]) return;
    int place = ranking->count < CUBEMMI_RANKED_ROWS ? ranking->count++ : ranking->count - 1;
    for (; place > 0 && guess < ranking->guesses[place - 1]; place--) {
        ranking->entries[place] = ranking->entries[place - 1];
        ranking->guesses[place] = ranking->guesses[place - 1];
    }
    ranking->entries[place] = entry;
    ranking->guesses[place] = guess;
}

/* Whether the row is meant for such inputs and such planes. */
CUBEMMI_HOST bool cubemmi_suits(const cubemmi_entry *entry, const cubemmi_workload *workload,
                                const cubemmi_device *device) {
    const cubemm_blueprint *const blueprint = &entry->kernel.blueprint;
    return (entry->config.global.decodes || cubemmi_is_fp8(blueprint->lhs)) == workload->decoded &&
           blueprint->plane_size == device->plane_size && cubemmi_takes_types(entry, workload->problem);
}

/* Tensor cores sum in another order than units do, and nothing promises that a warpgroup's is a plane's. tf32 also
 * rounds a weight otherwise than 16-bit floats do. So for batch invariance the same kind must win at every size. */
CUBEMMI_HOST double cubemmi_handicap(const cubemmi_entry *entry, const cubemmi_problem *problem) {
    const cubemmi_tile_config *const tile = &entry->config.global.stage.tile;
    if (!problem->batch_invariant || tile->warpgroup) return 1;
    return !tile->tensor_cores ? 1e18 : tile->precision ? 1e12 : 1e6;
}

/* How a row would get at its inputs. Most rows orient them alike. */
typedef struct cubemmi_access {
    const cubemmi_input *lhs, *rhs;
    bool by_vectors, by_tma; /* as they lie */
    double repacking;        /* its time; 0 if it cannot be done */
} cubemmi_access;

CUBEMMI_HOST void cubemmi_update_access(cubemmi_access *access, const cubemmi_model *model, cubemmi_workload *workload,
                                        const cubemmi_entry *entry, size_t workspace_size) {
    if (access->lhs && access->lhs->k_major == cubemmi_reads_along_k(workload, entry, false) &&
        access->rhs->k_major == cubemmi_reads_along_k(workload, entry, true))
        return;
    const cubemmi_input *const lhs = cubemmi_find_input(workload, entry, false, CUBEMMI_AS_GIVEN);
    const cubemmi_input *const rhs = cubemmi_find_input(workload, entry, true, CUBEMMI_AS_GIVEN);
    const cubemmi_access fresh = {lhs, rhs, lhs->rows.vectorized && rhs->rows.vectorized,
                                  lhs->rows.tma && rhs->rows.tma, 0};
    double bytes = CUBEMMI_WORKSPACE_ALIGNMENT;
    *access = fresh;
    if (access->by_tma || !workspace_size) return;
    for (int is_rhs = 0; is_rhs < 2; is_rhs++) {
        if ((is_rhs ? rhs : lhs)->rows.tma) continue;
        if (!cubemmi_can_repack(is_rhs ? rhs : lhs)) return;
        bytes += (double)cubemmi_find_input(workload, entry, is_rhs, CUBEMMI_REPACKED)->operand.end_byte;
    }
    if (bytes <= (double)workspace_size) access->repacking = cubemmi_estimate_repacking(model, bytes);
}

/* A step's time, given what it would be with nothing to decode. */
CUBEMMI_HOST double cubemmi_guess_decoding(const cubemmi_model *model, const cubemmi_global_config *global,
                                           const cubemmi_access *access, double busy) {
    const cubemm_size block = global->stage.block;
    if (global->loads == CUBEMMI_LOADS_CODES) return cubemmi_coded_step(model, &global->stage);
    if (global->loads == CUBEMMI_LOADS_GROUPS)
        return busy + model->costs->decoded_weight * block.n * block.k / model->rates->f32;
    const int lines =
        (cubemmi_is_copied(global, access->lhs) ? 0 : block.m) + (cubemmi_is_copied(global, access->rhs) ? 0 : block.n);
    return busy + model->costs->decoded_group * lines * block.k / CUBEMMI_GROUP;
}

/* Gives 0 for a row that cannot read the inputs. */
CUBEMMI_HOST double cubemmi_guess(const cubemmi_model *model, const cubemmi_workload *workload,
                                  const cubemmi_entry *entry, const cubemmi_access *access, bool has_workspace) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_problem *const problem = workload->problem;
    const cubemmi_batch_config *const config = &entry->config;
    const cubemmi_global_config *const global = &config->global;
    const cubemm_size block = global->stage.block;
    const bool stageless = cubemmi_is_stageless(global->loads), persistent = global->persistent;
    if (global->loads == CUBEMMI_LOADS_VECTORS && problem->k * (int)model->lhs_size % CUBEMMI_VECTOR_BYTES) return 0;
    const double m = block.m, n = block.n;
    double bytes = (m * model->lhs_size + n * model->rhs_size) * block.k;
    double busy = block.k / cubemmi_peak_rate(model, &global->stage.tile), start = 0;
    busy *= stageless ? m * n + costs->widening * (m * global->stage.planes + n) : m * n;
    if (!stageless && !persistent) busy += bytes * (1 / costs->fragment_rate + costs->vector_copy / 16);
    if (global->decodes) {
        if (cubemmi_quantizes(global) && !has_workspace) return 0;
        if (cubemmi_quantizes(global)) start = costs->pass_start;
        if (global->writer.transposes) bytes = (n * model->lhs_size + m * model->rhs_size) * block.k;
        busy = cubemmi_guess_decoding(model, global, access, busy);
    }
    const int multiprocessors = model->device->multiprocessors,
              held = config->residency * (persistent ? 1 : config->teams);
    const int64_t blocks = cubemmi_count_blocks(entry, problem, false), steps = cubemmi_ceil_div(problem->k, block.k);
    const double share = (double)cubemmi_ceil_div(blocks, multiprocessors),
                 waves = (double)cubemmi_ceil_div(blocks, (int64_t)multiprocessors * held);
    if (!global->decodes && !(persistent ? access->by_tma : access->by_vectors)) {
        const double gathering = stageless || persistent ? 0 : bytes * costs->gather / 32;
        if (access->repacking > 0 && (gathering == 0 || access->repacking < gathering * (double)steps * share))
            start = access->repacking;
        else if (gathering > 0)
            busy += gathering;
        else
            return 0;
    }
    double alone = model->latency / cubemmi_max(global->stages - 1, 1);
    if (!stageless && !persistent)
        alone = cubemmi_larger(alone, busy * 4 / global->stage.planes * costs->lone_plane + costs->barrier);
    const double read = steps > 1 ? bytes : bytes * (double)problem->k / block.k;
    busy = cubemmi_at_once(model, busy, read / (blocks < multiprocessors ? costs->port_rate : model->cache_rate));
    double clocks = (double)steps * cubemmi_larger(busy * share, alone * waves);
    const bool in_clusters = cubemmi_splits_in_clusters(global, model->device);
    if (waves == 1 && !problem->batch_invariant && (has_workspace || in_clusters)) {
        const int64_t most = cubemmi_min64(has_workspace ? steps : (int64_t)CUBEMMI_MAX_CLUSTER, steps / 2 + 1);
        const double splits = (double)cubemmi_min64((int64_t)multiprocessors * held / blocks, most);
        const double split =
            (double)steps *
                cubemmi_larger(busy * cubemmi_larger((double)blocks / multiprocessors, 1 / splits), alone / splits) +
            (in_clusters ? costs->split_start : costs->pass_start) + m * n * 4 * costs->split_sum;
        if (split < clocks) clocks = split;
    }
    const cubemmi_writer_kind writer =
        cubemmi_writer_for(workload, persistent ? CUBEMMI_WRITER_boxes : global->writer.kind);
    clocks += share * m * n * model->out_size * cubemmi_write_cost(costs, writer, workload->writes_vectors);
    return clocks + start +
           (persistent ? costs->persistent_block + costs->persistent_start
                       : waves * (stageless ? costs->direct_block : costs->multistage_block));
}

CUBEMMI_HOST bool cubemmi_is_beyond_repair(const cubemmi_global_config *global, const cubemmi_input *input, bool rhs) {
    return (input->rows.tma || !cubemmi_can_repack(input)) && cubemmi_validate_input(global, input, rhs).broken;
}

/* Whether the row is for a format's other layouts or scales. Several such rows would crowd out those that can run. */
CUBEMMI_HOST bool cubemmi_is_misfit(const cubemmi_global_config *global, const cubemmi_access *access) {
    if (global->loads != CUBEMMI_LOADS_CODES && !global->promotes) return false;
    return cubemmi_is_beyond_repair(global, access->rhs, true) ||
           (!cubemmi_quantizes(global) && cubemmi_is_beyond_repair(global, access->lhs, false));
}

/* Once a warpgroup can read the inputs, planes have a chance only with tiny blocks, several to a cube. If it needs them
 * repacked, they also have one with small blocks, which suit products that do not repay a copy. */
CUBEMMI_HOST int cubemmi_tallest_rival(const cubemmi_access *access) {
    return access->by_tma ? 0 : access->repacking > 0 ? 64 : INT32_MAX;
}

CUBEMMI_HOST bool cubemmi_is_outclassed(const cubemmi_entry *entry, int tallest_rival) {
    return entry->config.global.stage.block.m > tallest_rival && entry->config.teams == 1 &&
           entry->config.global.loads == CUBEMMI_LOADS_COPIES;
}

CUBEMMI_HOST const cubemmi_entry *cubemmi_next_of_type(const cubemmi_entry *entry, const cubemmi_entry *end,
                                                       cubemm_type lhs) {
    while (entry < end && entry->kernel.blueprint.lhs != lhs) entry++;
    return entry;
}

CUBEMMI_HOST void cubemmi_rank_rows(cubemmi_ranking *ranking, cubemmi_table table, const cubemmi_model *model,
                                    cubemmi_workload *workload, size_t workspace_size) {
    const cubemmi_problem *const problem = workload->problem;
    const cubemm_type lhs = cubemmi_kernel_type(problem->lhs.type), rhs = cubemmi_kernel_type(problem->rhs.type);
    const bool decoded = workload->decoded;
    const cubemmi_entry *const end = table.entries + table.count - table.catalogued - (decoded ? 0 : table.coded);
    cubemmi_access access = CUBEMM_ZERO;
    int tallest_rival = INT32_MAX;
    ranking->count = ranking->guessed = 0;
    for (const cubemmi_entry *entry = table.entries; entry < end; entry++) {
        if (!decoded && (entry = cubemmi_next_of_type(entry, end, lhs)) == end) break;
        const cubemm_blueprint *const row = &entry->kernel.blueprint;
        if (decoded ? !cubemmi_suits(entry, workload, model->device) : row->rhs != rhs || entry->config.global.decodes)
            continue;
        if (cubemmi_is_outclassed(entry, tallest_rival) || row->precision > problem->precision ||
            !cubemmi_fits(&entry->config, model->device) || cubemmi_flushes_unasked(entry, problem, model->device) ||
            (problem->batch_invariant && !cubemmi_can_be_invariant(&entry->config.global)))
            continue;
        cubemmi_update_access(&access, model, workload, entry, workspace_size);
        if (decoded && cubemmi_is_misfit(&entry->config.global, &access)) continue;
        const double guess = cubemmi_guess(model, workload, entry, &access, workspace_size > 0);
        ranking->guessed++;
        if (guess > 0) cubemmi_rank(ranking, entry, guess * cubemmi_handicap(entry, problem));
        if (entry->config.global.stage.tile.warpgroup) tallest_rival = cubemmi_tallest_rival(&access);
    }
}
