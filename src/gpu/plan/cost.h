/* Estimates a GPU kernel's time, in clocks, from the work of the busiest multiprocessor and the traffic to memory. */
#pragma once

#include "gpu/plan/costs.h"
#include "gpu/plan/entry.h"
#include "gpu/plan/input.h"
#include "gpu/plan/job.h"
#include "gpu/plan/schedule.h"

/* That meet one matrix of rhs. */
CUBEMMI_HOST int64_t cubemmi_likely_rows(const cubemmi_problem *problem) {
    return problem->grouped ? cubemmi_ceil_div(problem->m, problem->batches) : problem->m;
}

/* A few rows against a large matrix, as in decoding, whose weights are taken to be in no cache. */
CUBEMMI_HOST bool cubemmi_is_skinny(const cubemmi_problem *problem) {
    const int64_t m = cubemmi_likely_rows(problem);
    return cubemmi_min64(m, problem->n) <= 128 && cubemmi_max64(m, problem->n) >= 512 && problem->k >= 512;
}

CUBEMMI_HOST double cubemmi_bytes_per_value(cubemm_type type) {
    return cubemmi_is_ordinary(type) ? cubemmi_size_of(type)
                                     : (double)cubemmi_block_bytes(type) / cubemmi_block_values(type);
}

CUBEMMI_HOST double cubemmi_values_of(const cubemmi_problem *problem, const cubemmi_operand *operand, int64_t rows,
                                      int64_t cols) {
    double values = (double)rows * (double)cols;
    for (int axis = 0; axis < problem->batch_rank; axis++)
        if (operand->batch_strides[axis])
            values *= (double)(problem->grouped ? cubemmi_busy_groups(problem) : problem->batch_shape[axis]);
    return values;
}

/* How a problem meets a device, whatever the kernel. */
typedef struct cubemmi_model {
    const cubemmi_device *device;
    const cubemmi_costs *costs;
    const cubemmi_rates *rates;
    int64_t rows;                        /* that are likely */
    double lhs_size, rhs_size, out_size; /* bytes for each value */
    double cache_rate, latency;
    double epilogue;  /* its time for each element, apart from storing it */
    double streaming; /* the time to move all three operands; 0 if they are in L2 */
} cubemmi_model;

CUBEMMI_HOST double cubemmi_epilogue_cost(const cubemmi_costs *costs, const cubemmi_problem *problem) {
    const cubemmi_epilogue_kind kind = cubemmi_kind_of_epilogue(problem);
    const int operations = (problem->alpha != 1) + (problem->activation != 0) + (kind != CUBEMMI_EPILOGUE_LIGHT),
              operands = (problem->beta != 0) + (problem->bias.type != 0) + (problem->aux_role != 0);
    return operations * costs->operation + operands * costs->operand +
           (cubemmi_is_smooth(problem->activation) ? costs->curve : 0) +
           (problem->activation && !cubemmi_has_common_activation(problem) ? costs->rare_activation : 0);
}

CUBEMMI_HOST void cubemmi_make_model(cubemmi_model *model, const cubemmi_problem *problem,
                                     const cubemmi_device *device) {
    const cubemmi_costs *const costs = model->costs = device->costs ? device->costs : &cubemmi_usual_costs;
    model->device = device;
    model->rates = cubemmi_rates_of(device);
    model->rows = cubemmi_likely_rows(problem);
    model->lhs_size = cubemmi_bytes_per_value(problem->lhs.type);
    model->rhs_size = cubemmi_bytes_per_value(problem->rhs.type);
    model->out_size = cubemmi_size_of(problem->out.type);
    const double bytes = cubemmi_values_of(problem, &problem->lhs, problem->m, problem->k) * model->lhs_size +
                         cubemmi_values_of(problem, &problem->rhs, problem->k, problem->n) * model->rhs_size +
                         cubemmi_values_of(problem, &problem->out, problem->m, problem->n) * model->out_size;
    const bool streams = bytes > (double)device->cache_bytes || cubemmi_is_skinny(problem);
    model->epilogue = cubemmi_epilogue_cost(costs, problem);
    model->cache_rate = costs->cache_share * model->rates->cache;
    model->latency = streams ? costs->memory_latency : costs->cache_latency;
    model->streaming =
        streams ? bytes * device->megahertz / (costs->memory_share * device->memory_bytes_per_microsecond) : 0;
}

CUBEMMI_HOST double cubemmi_larger(double a, double b) {
    return a > b ? a : b;
}

/* Two kinds of work that go on at once, but not quite independently. */
CUBEMMI_HOST double cubemmi_contending(double a, double b, double contention) {
    const double larger = cubemmi_larger(a, b), smaller = a < b ? a : b;
    return larger + contention * smaller * smaller / (larger + 1);
}

CUBEMMI_HOST double cubemmi_at_once(const cubemmi_model *model, double a, double b) {
    return cubemmi_contending(a, b, model->costs->contention);
}

/* A piece of one block's work: how long it keeps the multiprocessor busy, and how long it takes even alone. */
typedef struct cubemmi_effort {
    double busy, alone;
} cubemmi_effort;

CUBEMMI_HOST double cubemmi_together(const cubemmi_model *model, cubemmi_effort effort, int64_t blocks) {
    return cubemmi_at_once(model, effort.busy * (double)blocks, effort.alone);
}

/* Multiply-adds in a clock, for each kind of flavor. */
CUBEMMI_HOST double cubemmi_unit_rate(const cubemmi_model *model, const cubemmi_tile_config *tile) {
    if (tile->accumulator == CUBEMM_F32) return model->rates->f32;
    return tile->accumulator == CUBEMM_F64 ? model->rates->f64 : tile->accumulator == CUBEMM_I64 ? 16 : 64;
}

CUBEMMI_HOST double cubemmi_core_rate(const cubemmi_model *model, const cubemmi_tile_config *tile) {
    const cubemmi_rates *const rates = model->rates;
    if (tile->core_scales) return rates->mma_f16 * (tile->lhs == CUBEMM_E2M1 ? 4 : 2);
    const int size = cubemmi_size_of(tile->lhs);
    if (tile->cores) return size >= 4 ? rates->mma_f64 : rates->mma_f16; /* AMD's f32 and f64 run at one rate */
    const bool slow = tile->accumulator == CUBEMM_F32 && tile->lhs != CUBEMM_I8 && model->device->slow_float_sums;
    return size == 8 ? rates->mma_f64 : rates->mma_f16 * (slow ? 1 : 2) / size;
}

CUBEMMI_HOST double cubemmi_warpgroup_rate(const cubemmi_model *model, const cubemmi_tile_config *tile) {
    (void)model;
    return 256.0 * tile->vector;
}

CUBEMMI_HOST double cubemmi_peak_rate(const cubemmi_model *model, const cubemmi_tile_config *tile) {
#define CUBEMMI_RATE_IF(word, name, planes, sums, form, rate) tile->flavor == CUBEMM_FLAVOR_##name ? rate(model, tile):
    return CUBEMMI_FLAVORS(CUBEMMI_RATE_IF) 0;
}

/* For each byte of out. */
CUBEMMI_HOST double cubemmi_write_cost(const cubemmi_costs *costs, cubemmi_writer_kind writer, bool writes_vectors) {
#define CUBEMMI_COST_IF(word, expand, suits, cost) writer == CUBEMMI_WRITER_##word ? costs->cost:
    return !writes_vectors ? costs->narrow_write : CUBEMMI_WRITERS(CUBEMMI_COST_IF) 0;
}

/* What a team spends on filling one input's stage itself. */
CUBEMMI_HOST cubemmi_effort cubemmi_staging(const cubemmi_costs *costs, const cubemmi_global_config *global,
                                            const cubemmi_stage_memory *memory, const cubemmi_input *input) {
    const int units = global->stage.units, size = cubemmi_size_of(memory->type);
    const int vectors = memory->extent * memory->depth * size / CUBEMMI_VECTOR_BYTES;
    cubemmi_effort effort = {vectors * costs->vector_copy, 0};
    if (memory->type == memory->global_type && cubemmi_is_copied(global, input)) return effort;
    if (global->decodes) {
        const double groups = (double)memory->extent * memory->depth / CUBEMMI_GROUP;
        effort.busy = groups * (cubemmi_has_groups(input) ? costs->decoded_group : costs->decoded_elements);
        effort.alone = costs->gather_latency * groups / units;
    } else if (cubemmi_size_of(memory->global_type) >= 4) {
        effort.busy = vectors * costs->element_copy;
    } else {
        effort.busy = vectors * costs->gather * 2 / size;
        effort.alone = costs->gather_latency * vectors / (units * cubemmi_min(size, 2));
    }
    return effort;
}

/* A step of the quantized algorithm: its tensor cores, and the instructions that decode, copy and scale. */
CUBEMMI_HOST double cubemmi_coded_step(const cubemmi_model *model, const cubemmi_stage_config *stage) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_tile_config *const tile = &stage->tile;
    const bool minifloats = tile->takes_minifloats, offsets = cubemmi_has_offsets(tile->weights);
    const double m = stage->block.m, n = stage->block.n, products = m * n * stage->block.k;
    const double decoded = minifloats && tile->lhs != CUBEMM_F16
                               ? 0
                               : m * stage->partitions.n + (minifloats ? n * stage->partitions.m : 0);
    const int for_each_sum = tile->core_scales || tile->multiplies_factors ? 0
                             : minifloats                                  ? 2
                             : tile->narrows                               ? 2 + offsets
                                                                           : 1;
    const int passes = 1 + (offsets && !tile->narrows) + (tile->multiplies_factors && tile->lhs == CUBEMM_BF16);
    const double instructions =
        decoded * stage->block.k * costs->unpacking +
        products * (tile->tensor_cores ? (double)for_each_sum / tile->size.k : costs->byte_product);
    const double issuing = instructions / costs->issue_rate +
                           (stage->lhs.bytes + stage->rhs.bytes) * costs->vector_copy / CUBEMMI_VECTOR_BYTES;
    if (!tile->tensor_cores) return issuing;
    return cubemmi_at_once(model, issuing, products * passes / cubemmi_peak_rate(model, tile));
}

/* One step along K, apart from waiting for its inputs. */
CUBEMMI_HOST cubemmi_effort cubemmi_multiplying(const cubemmi_model *model, const cubemmi_job *job) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_global_config *const global = &job->entry->config.global;
    const cubemmi_stage_config *const stage = &global->stage;
    const double m = stage->block.m, n = stage->block.n,
                 per_output = stage->block.k / cubemmi_peak_rate(model, &stage->tile);
    cubemmi_effort effort = {0, costs->ring_step};
    if (cubemmi_is_stageless(global->loads)) {
        const double per_weight = global->decodes ? costs->decoded_weight : costs->widening;
        effort.alone = effort.busy = (m * n + costs->widening * m * stage->planes + per_weight * n) * per_output;
        return effort;
    }
    if (global->loads == CUBEMMI_LOADS_CODES) {
        effort.busy = cubemmi_coded_step(model, stage);
        effort.alone = effort.busy * 4 / stage->planes * costs->lone_plane + costs->barrier;
        return effort;
    }
    /* Each plane or warpgroup reads its own rows and columns of the stage. */
    const bool by_warpgroups = stage->tile.warpgroup;
    const double cols = stage->tile.pipelined ? global->writer.plane_cols : n / stage->partitions.n,
                 rows = by_warpgroups           ? stage->tile.size.m
                        : stage->tile.pipelined ? m * n / cols / stage->planes
                                                : m / stage->partitions.m;
    const double fragment_bytes =
        m * n / (rows * cols) * (rows + cols) * stage->block.k * cubemmi_size_of(stage->lhs.type);
    effort.busy = cubemmi_at_once(model, m * n * per_output,
                                  fragment_bytes / (by_warpgroups ? costs->warpgroup_rate : costs->fragment_rate));
    if (global->loads == CUBEMMI_LOADS_TMA) return effort;
    const cubemmi_effort lhs = cubemmi_staging(costs, global, &stage->lhs, job->lhs);
    const cubemmi_effort rhs = cubemmi_staging(costs, global, &stage->rhs, job->rhs);
    effort.busy += lhs.busy + rhs.busy;
    effort.alone = effort.busy * 4 / stage->planes * costs->lone_plane + costs->barrier + lhs.alone + rhs.alone;
    return effort;
}

/* What each block of a job asks of a multiprocessor, whatever the schedule. */
typedef struct cubemmi_demand {
    cubemmi_effort step;
    double lhs_bytes, rhs_bytes; /* that a step reads, in the kernel's orientation */
    double arrival;              /* their time to come in */
    double outputs;              /* that are inside the matrix */
    double start;                /* and end */
    int resident_cubes;
    int side_by_side; /* blocks in a cube */
} cubemmi_demand;

CUBEMMI_HOST void cubemmi_make_demand(cubemmi_demand *demand, const cubemmi_model *model, const cubemmi_job *job) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_batch_config *const config = &job->entry->config;
    const cubemm_size block = config->global.stage.block;
    const bool swapped = job->entry->kernel.blueprint.swapped;
    const double lhs_size =
        cubemmi_quantizes(&config->global) ? (double)CUBEMMI_QUANTIZED_STEP_BYTES / CUBEMMI_STEP : model->lhs_size;
    const double rows = (double)cubemmi_min64(swapped ? job->problem->n : model->rows, block.m),
                 cols = (double)cubemmi_min64(swapped ? model->rows : job->problem->n, block.n),
                 depth = (double)cubemmi_min64(job->problem->k, block.k);
    demand->step = cubemmi_multiplying(model, job);
    demand->step.alone =
        cubemmi_at_once(model, demand->step.alone, model->latency / cubemmi_max(config->global.stages - 1, 1));
    demand->lhs_bytes = rows * depth * (swapped ? model->rhs_size : lhs_size);
    demand->rhs_bytes = cols * depth * (swapped ? lhs_size : model->rhs_size);
    /* TMA takes as long to fill in zeros beyond the edges. */
    demand->arrival = (config->global.persistent ? config->global.stage_bytes : demand->lhs_bytes + demand->rhs_bytes) /
                      costs->port_rate;
    demand->outputs = rows * cols;
    demand->start = config->global.persistent                    ? costs->persistent_block
                    : cubemmi_is_stageless(config->global.loads) ? costs->direct_block
                                                                 : costs->multistage_block;
    demand->resident_cubes = cubemmi_resident_cubes(config, model->device);
    demand->side_by_side = config->global.persistent ? 1 : config->teams;
}

/* A whole step, while `active` multiprocessors read. */
CUBEMMI_HOST cubemmi_effort cubemmi_stepping(const cubemmi_model *model, const cubemmi_demand *demand, int cluster_m,
                                             int cluster_n, int64_t active) {
    const double from_cache = (demand->lhs_bytes / cluster_n + demand->rhs_bytes / cluster_m) * (double)active /
                              (model->device->multiprocessors * model->cache_rate);
    const cubemmi_effort effort = {
        cubemmi_at_once(model, demand->step.busy, cubemmi_at_once(model, from_cache, demand->arrival)),
        demand->step.alone};
    return effort;
}

/* Starting a block and writing it. */
CUBEMMI_HOST cubemmi_effort cubemmi_finishing(const cubemmi_model *model, const cubemmi_job *job,
                                              const cubemmi_demand *demand, const cubemm_schedule *schedule) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_global_config *const global = &job->entry->config.global;
    const bool partial = schedule->workspace_splits > 1, summed = schedule->cluster_splits > 1;
    const cubemmi_writer_kind writer = cubemmi_writer_under(job, schedule);
    const double sum_size = partial || summed ? cubemmi_size_of(global->stage.tile.accumulator) : 0;
    double per_output = (partial ? sum_size : model->out_size) * cubemmi_write_cost(costs, writer, job->writes_vectors);
    if (!partial) per_output += model->epilogue;
    if (summed) per_output = per_output / schedule->cluster_splits + sum_size * costs->split_sum;
    cubemmi_effort effort = {demand->outputs * per_output, demand->outputs * per_output + demand->start};
    if (global->loads == CUBEMMI_LOADS_CODES) effort.busy += costs->coded_plane * global->stage.planes;
    if (writer == CUBEMMI_WRITER_strips)
        effort.alone += costs->strip_latency * global->writer.strips / schedule->cluster_splits;
    return effort;
}

/* The busiest multiprocessor does its share of all the blocks in waves of as many as it holds. */
CUBEMMI_HOST double cubemmi_estimate_waves(const cubemmi_model *model, const cubemmi_job *job,
                                           const cubemmi_demand *demand, const cubemm_schedule *schedule, int64_t all) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const int cubes = cubemmi_cluster_cubes(schedule), side_by_side = demand->side_by_side;
    const int64_t usable = (int64_t)cubemmi_clusters_of(model->device, cubes) * cubes;
    const int64_t blocks = cubemmi_min64(cubemmi_ceil_div(all, usable * side_by_side) * side_by_side, all);
    const int64_t held = (int64_t)demand->resident_cubes * side_by_side, waves = (blocks - 1) / held;
    const double steps =
        (double)cubemmi_ceil_div(job->steps, (int64_t)schedule->cluster_splits * schedule->workspace_splits);
    const cubemmi_effort step = cubemmi_stepping(model, demand, schedule->cluster_m, schedule->cluster_n,
                                                 cubemmi_min64(all, usable)),
                         end = cubemmi_finishing(model, job, demand, schedule);
    const double last = steps * cubemmi_together(model, step, blocks - waves * held) +
                        cubemmi_together(model, end, blocks - waves * held);
    if (!waves) return last;
    const double sum = steps * cubemmi_together(model, step, held), write = cubemmi_together(model, end, held);
    double wave = sum + write;
    if (config->global.persistent && config->teams * held > 1)
        wave = cubemmi_at_once(model, sum, write / config->teams) + model->costs->hidden_write * write;
    if (model->device->capped && cubemmi_takes_turns(config)) wave += model->costs->pass_start;
    return (double)waves * wave + last;
}

CUBEMMI_HOST double cubemmi_estimate_repacking(const cubemmi_model *model, double bytes) {
    return model->costs->pass_start + bytes / (model->costs->repack_rate * model->device->multiprocessors);
}

/* The kernels before and after the product. */
CUBEMMI_HOST double cubemmi_estimate_passes(const cubemmi_model *model, const cubemmi_job *job,
                                            const cubemm_schedule *schedule) {
    const cubemmi_costs *const costs = model->costs;
    const int splits = schedule->workspace_splits;
    double clocks = 0;
    if (schedule->repack_lhs || schedule->repack_rhs)
        clocks +=
            cubemmi_estimate_repacking(model, (double)(schedule->repack_lhs ? job->lhs->operand.end_byte : 0) +
                                                  (double)(schedule->repack_rhs ? job->rhs->operand.end_byte : 0));
    if (splits > 1)
        clocks +=
            costs->pass_start + splits * costs->finish_split +
            (splits + 2) * (double)cubemmi_partial_bytes(job) / (costs->finish_rate * model->device->multiprocessors);
    return clocks;
}

/* For a valid schedule. */
CUBEMMI_HOST double cubemmi_estimate(const cubemmi_model *model, const cubemmi_job *job, const cubemmi_demand *demand,
                                     const cubemm_schedule *schedule) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_batch_config *const config = &job->entry->config;
    const int64_t blocks =
        cubemmi_clustered_blocks(job, schedule) * schedule->cluster_splits * schedule->workspace_splits;
    double clocks = cubemmi_contending(cubemmi_estimate_waves(model, job, demand, schedule, blocks), model->streaming,
                                       costs->memory_contention);
    if (config->global.bounds != CUBEMM_BOUNDS_CHECKED) clocks *= costs->lean;
    if (config->global.narrow_offsets) clocks *= costs->lean;
    if (config->global.persistent) clocks += costs->persistent_start;
    /* Where there is no room beside a persistent kernel, the next kernel cannot set up early. */
    if (config->global.persistent && blocks * 2 > (int64_t)demand->resident_cubes * model->device->multiprocessors)
        clocks += costs->lone_start;
    clocks += (schedule->cluster_m * schedule->cluster_n - 1) * costs->cluster_start;
    if (schedule->cluster_splits > 1) clocks += costs->split_start;
    return clocks + cubemmi_estimate_passes(model, job, schedule);
}

/* About the least that a job can take once clusters share its loads, given its estimate without. */
CUBEMMI_HOST double cubemmi_least_when_sharing(const cubemmi_model *model, const cubemmi_job *job,
                                               const cubemmi_demand *demand, double estimate) {
    const int64_t active = cubemmi_min64(job->blocks, model->device->multiprocessors);
    const double alone = cubemmi_stepping(model, demand, 1, 1, active).busy,
                 sharing = cubemmi_stepping(model, demand, 2, 2, active).busy;
    const double saved =
        (alone - sharing) * (double)job->steps * (double)cubemmi_ceil_div(job->blocks, model->device->multiprocessors);
    return estimate - saved + model->costs->cluster_start;
}
