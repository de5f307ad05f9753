/* Queues a plan's kernels: any repacking, the product, and the sum of its partial outputs. */
#pragma once

#include "gpu/host/encode.h"

CUBEMMI_HOST cubemm_status cubemmi_launch_pass(cubemmi_function function, void *arguments, int64_t tasks,
                                               const cubemmi_gpu *gpu, const cubemm_options *options) {
    const int64_t most =
        cubemmi_min64((gpu->device.capped ? 1 : 16) * (int64_t)gpu->device.multiprocessors, gpu->device.max_cubes.x);
    const cubemmi_launch_shape shape = {
        {cubemmi_min64(cubemmi_ceil_div(tasks, CUBEMMI_PASS_UNITS), most), 1, 1}, 1, CUBEMMI_PASS_UNITS, 0};
    return cubemmi_launch(function, arguments, shape, gpu, options);
}

/* Copies the inputs that the schedule names, and points the data at the copies. */
CUBEMMI_HOST cubemm_status cubemmi_launch_repack(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                 cubemmi_data *data, char *lhs_copy, char *rhs_copy,
                                                 const cubemmi_gpu *gpu, const cubemm_options *options) {
    cubemmi_repack_arguments arguments = CUBEMM_ZERO;
    if (cubemmi_quantizes(&job->entry->config.global)) {
        cubemmi_quantizing quantizing =
            cubemmi_make_quantizing(job->problem, job->lhs, data->lhs, data->groups.gather, lhs_copy);
        CUBEMMI_TRY(cubemmi_launch_pass((cubemmi_function)cubemmi_quantize_rows, &quantizing, quantizing.copy.tasks,
                                        gpu, options));
    } else if (schedule->repack_lhs) {
        arguments.lhs = cubemmi_make_repacking(job->problem, job->lhs, data->lhs, data->groups.gather, lhs_copy);
    }
    if (schedule->repack_lhs) data->lhs = lhs_copy;
    if (schedule->repack_rhs) {
        arguments.rhs = cubemmi_make_repacking(job->problem, job->rhs, data->rhs, NULL, rhs_copy);
        data->rhs = rhs_copy;
    }
    const int64_t tasks = arguments.lhs.tasks + arguments.rhs.tasks;
    return tasks ? cubemmi_launch_pass((cubemmi_function)cubemmi_repack, &arguments, tasks, gpu, options) : CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_launch_finish(const cubemmi_problem *problem, const cubemmi_data *data,
                                                 const char *partials, int splits, const cubemmi_gpu *gpu,
                                                 const cubemm_options *options) {
    cubemmi_finish_arguments arguments = {cubemmi_make_epilogue(problem, data),
                                          partials,
                                          cubemmi_out_matrices(problem) * problem->m * problem->n,
                                          splits,
                                          cubemmi_accumulator_for(problem),
                                          cubemmi_make_divisor(problem->n),
                                          cubemmi_make_divisor(problem->m),
                                          cubemmi_make_batch_shape(problem->batch_rank, problem->batch_shape),
                                          data->groups.counts,
                                          problem->grouped ? (int)problem->batches : 0};
    return cubemmi_launch_pass((cubemmi_function)cubemmi_finish, &arguments, arguments.tasks, gpu, options);
}

/* Without a mapping, a line of clusters, which is folded if it is too long for one axis. */
CUBEMMI_HOST cubemmi_launch_shape cubemmi_shape_of(const cubemmi_batch_config *config, const cubemmi_grid *grid,
                                                   const cubemmi_device *device) {
    const int cluster_cubes = grid->cluster_m * grid->cluster_n * grid->cluster_splits;
    int64_t clusters = config->global.persistent ? grid->items : cubemmi_ceil_div(grid->items, config->teams);
    if (config->global.persistent && grid->cluster_splits == 1)
        clusters = cubemmi_min64(clusters, (int64_t)cubemmi_clusters_of(device, cluster_cubes) *
                                               cubemmi_resident_cubes(config, device));
    const int64_t folds = cubemmi_ceil_div(clusters, device->max_cubes.x);
    const cubemmi_cubes line = {cubemmi_ceil_div(clusters, folds), cluster_cubes, folds};
    const cubemmi_launch_shape shape = {config->global.takes_mapping ? grid->mapper.grid : line, cluster_cubes,
                                        config->units, config->shared_bytes};
    return shape;
}

/* Under a cap, cubes that have only their own items come in several launches. */
CUBEMMI_HOST cubemm_status cubemmi_launch_in_turns(const cubemmi_entry *entry, cubemmi_arguments *arguments,
                                                   const cubemmi_gpu *gpu, const cubemm_options *options) {
    const int64_t cubes = cubemmi_ceil_div(arguments->grid.items, entry->config.teams);
    const int64_t most = cubemmi_min64(gpu->device.multiprocessors, gpu->device.max_cubes.x);
    cubemmi_launch_shape shape = {{0, 1, 1}, 1, entry->config.units, entry->config.shared_bytes};
    for (int64_t first = 0; first < cubes; first += most) {
        arguments->grid.first_cube = first;
        shape.cubes.x = cubemmi_min64(cubes - first, most);
        CUBEMMI_TRY(cubemmi_launch_entry(entry, arguments, shape, gpu, options));
    }
    return CUBEMM_OK;
}

/* lhs as a kernel decodes it, which is as it was before any quantising. */
typedef struct cubemmi_decoded_lhs {
    const cubemmi_input *input;
    const char *data;
} cubemmi_decoded_lhs;

CUBEMMI_HOST void cubemmi_describe_codes(cubemmi_arguments *arguments, const cubemmi_job *job, const cubemmi_data *data,
                                         cubemmi_decoded_lhs lhs) {
    const bool swapped = job->entry->kernel.blueprint.swapped;
    *(swapped ? &arguments->coded_rhs : &arguments->coded_lhs) =
        cubemmi_make_coded_input(lhs.input, lhs.data, data->lhs_scales, data->lhs_zero_points);
    *(swapped ? &arguments->coded_lhs : &arguments->coded_rhs) =
        cubemmi_make_coded_input(job->rhs, data->rhs, data->rhs_scales, data->rhs_zero_points);
    arguments->activations = cubemmi_make_view(lhs.data, &lhs.input->operand, lhs.input->extent, job->problem->k);
    if (lhs.input->gathered)
        cubemmi_order_rows(&arguments->activations, data->groups.gather, job->problem->source_rows);
}

CUBEMMI_HOST cubemm_status cubemmi_launch_product(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                  const cubemmi_data *data, cubemmi_decoded_lhs lhs, char *partials,
                                                  const cubemmi_gpu *gpu, const cubemm_options *options) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const cubemmi_problem *const problem = job->problem;
    const bool swapped = job->entry->kernel.blueprint.swapped;
    cubemmi_arguments arguments = CUBEMM_ZERO;
    arguments.grid = cubemmi_make_grid(job, schedule, data, &gpu->device);
    *(swapped ? &arguments.rhs : &arguments.lhs) = cubemmi_input_view(&config->global, data->lhs, job->lhs, problem->k);
    *(swapped ? &arguments.lhs : &arguments.rhs) = cubemmi_input_view(&config->global, data->rhs, job->rhs, problem->k);
    if (job->lhs->gathered) cubemmi_order_rows(&arguments.lhs, data->groups.gather, problem->source_rows);
    if (cubemmi_is_skinny(problem)) /* prefetching delays the loads behind it, so it is only for cold weights */
        (arguments.rhs.rows >= arguments.lhs.rows ? &arguments.rhs : &arguments.lhs)->prefetch_steps =
            (int)cubemmi_min64(arguments.grid.steps, config->global.stages);
    if (config->global.decodes || cubemmi_is_decoded(problem)) cubemmi_describe_codes(&arguments, job, data, lhs);
    arguments.epilogue = schedule->workspace_splits > 1 ? cubemmi_make_partial_epilogue(problem, partials)
                                                        : cubemmi_make_epilogue(problem, data);
    arguments.epilogue.by_tma = cubemmi_writer_under(job, schedule) == CUBEMMI_WRITER_boxes;
    CUBEMMI_TRY(cubemmi_encode_maps(&arguments, job, gpu, options->error));
    if (gpu->device.capped && cubemmi_takes_turns(config) && schedule->cluster_splits == 1)
        return cubemmi_launch_in_turns(job->entry, &arguments, gpu, options);
    return cubemmi_launch_entry(job->entry, &arguments, cubemmi_shape_of(config, &arguments.grid, &gpu->device), gpu,
                                options);
}

/* The problem is the plan's, or a product of its parts. */
CUBEMMI_HOST cubemm_status cubemmi_launch_real(const cubemm_plan *plan, const cubemmi_problem *problem,
                                               cubemmi_data data, const cubemmi_gpu *gpu,
                                               const cubemm_options *options) {
    const cubemm_schedule *const schedule = &plan->schedule;
    if (!plan->kernel)
        return problem->batches ? cubemmi_launch_finish(problem, &data, NULL, 0, gpu, options) : CUBEMM_OK;
    cubemmi_workload workload;
    cubemmi_job job;
    cubemmi_open_workload(&workload, problem);
    cubemmi_make_job(&job, (const cubemmi_entry *)plan->kernel, &workload);
    cubemmi_job repacked = job;
    cubemmi_apply_repacking(&repacked, &workload, schedule);
    const cubemmi_workspace_layout layout = cubemmi_lay_out_workspace(&repacked, schedule);
    char *const workspace =
        (char *)options->workspace + (layout.size ? -(uintptr_t)options->workspace % CUBEMMI_WORKSPACE_ALIGNMENT : 0);
    const cubemmi_decoded_lhs given = {job.lhs, data.lhs};
    if (schedule->repack_lhs || schedule->repack_rhs)
        CUBEMMI_TRY(cubemmi_launch_repack(&job, schedule, &data, workspace, workspace + layout.rhs, gpu, options));
    const cubemmi_decoded_lhs staged = {repacked.lhs, data.lhs},
                              lhs = cubemmi_quantizes(&job.entry->config.global) ? given : staged;
    CUBEMMI_TRY(cubemmi_launch_product(&repacked, schedule, &data, lhs, workspace + layout.partials, gpu, options));
    if (schedule->workspace_splits == 1) return CUBEMM_OK;
    return cubemmi_launch_finish(problem, &data, workspace + layout.partials, schedule->workspace_splits, gpu, options);
}
