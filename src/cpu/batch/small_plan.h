/* What a plan keeps for the small kernel, and how its work is cut into tasks. */
#pragma once

#include "cpu/batch/call.h"
#include "cpu/global/small_algebra.h"
#include "cpu/global/small_batches.h"

enum {
    CUBEMMI_SMALL_ROW_GRAIN = 24,
    CUBEMMI_SMALL_COL_GRAIN = 64
}; /* where a matrix may be cut, unless it is a triangle */

static inline cubemmi_distance cubemmi_distance_between(const cubemmi_operand *out, const cubemmi_operand *input) {
    const int64_t offset = out->end_byte - input->first_byte - 1;
    const cubemmi_distance distance = {(uint64_t)offset, (uint64_t)(offset + input->end_byte - out->first_byte)};
    return distance;
}

static inline cubemmi_small_function *
cubemmi_pick_for_part(const cubemmi_problem *problem, const cubemmi_small_config *kept, const cubemmi_small_run *run) {
    const cubemmi_small *const product = &kept->toured.product;
    if (cubemmi_has_algebra(problem)) return cubemmi_pick_for_algebra(product);
    return cubemmi_has_far_batches(product, run, problem->batches) && !cubemmi_has_pointers(problem)
               ? cubemmi_prefetch_and_multiply
               : cubemmi_pick_small(product, run);
}

/* In words, between the rows of a split's sums. */
static inline int64_t cubemmi_small_split_stride(int64_t cols, int64_t size) {
    return cubemmi_round_up(cols, CUBEMMI_CACHE_LINE_BYTES / size);
}

/* A row of out is a row of ones times that row of every split's sums, so tiles add those up and finish them. */
static inline cubemmi_small_shape cubemmi_shape_of_adding(cubemmi_small_shape shape, int splits, int64_t size) {
    const cubemmi_strides ones = {0, 0}, sums = {shape.m * cubemmi_small_split_stride(shape.n, size), 1};
    shape.m = 1;
    shape.k = splits;
    shape.lhs = ones;
    shape.rhs = sums;
    return shape;
}

static void cubemmi_plan_small_tasks(cubemmi_cpu_config *config, const cubemm_plan *plan,
                                     const cubemmi_small_shape *shape) {
    cubemmi_cpu_batch_config *const batch_config = &config->batch;
    const int splits = config->of.small_kernel.splits;
    const int64_t m = shape->m, n = shape->n, size = config->of.small_kernel.toured.product.set->size;
    const int64_t products = plan->problem.batches * splits;
    const double tasks = config->cycles / (double)CUBEMMI_CYCLES_PER_TASK;
    memset(batch_config, 0, sizeof *batch_config);
    batch_config->workers = plan->threads;
    batch_config->phases = splits > 1 ? 2 : 1;
    batch_config->split_bytes = splits > 1 ? products * m * cubemmi_small_split_stride(n, size) * size : 0;
    batch_config->grid.batches = cubemmi_uncut(products, 1, 1);
    batch_config->grid.rows =
        cubemmi_uncut(m, shape->triangle ? m : (int)CUBEMMI_SMALL_ROW_GRAIN, 16 * CUBEMMI_SMALL_ROW_GRAIN);
    batch_config->grid.cols =
        cubemmi_uncut(n, shape->triangle ? n : (int)CUBEMMI_SMALL_COL_GRAIN, 16 * CUBEMMI_SMALL_COL_GRAIN);
    cubemmi_cut_grid(&batch_config->grid, plan->threads, tasks < INT32_MAX ? (int64_t)tasks : INT32_MAX);
    cubemmi_place_scratch(batch_config, 0);
}

/* The kernel must have passed its validation. */
static void cubemmi_configure_small_plan(cubemmi_cpu_config *config, const cubemm_plan *plan) {
    const cubemmi_problem *const problem = &plan->problem;
    const cubemm_type type = cubemmi_real_type(problem->lhs.type);
    const cubemmi_small_set *const set =
        cubemmi_find_small_set(cubemmi_feature_of(plan->kernel->blueprint.instruction_set), type);
    const cubemmi_scalars scalars = {problem->alpha, problem->alpha_imag, problem->beta, problem->beta_imag};
    const int64_t size = cubemmi_size_of(problem->lhs.type);
    cubemmi_small_config *const kept = &config->of.small_kernel;
    cubemmi_small_shape shape;
    (void)cubemmi_find_small_shape(&shape, problem);
    kept->splits = cubemmi_count_small_splits(problem);
    const cubemmi_small_shape last = kept->splits > 1 ? cubemmi_shape_of_adding(shape, kept->splits, size) : shape;
    if (cubemmi_has_algebra(problem))
        cubemmi_configure_algebra(&kept->toured.product, set, problem->lhs.type, &shape, &scalars);
    else
        cubemmi_configure_small(&kept->toured.product, set, type, &last, problem->alpha, problem->beta);
    kept->flipped = shape.flipped;
    kept->exchanges = problem->transposed != shape.flipped;
    kept->misalignment = (uintptr_t)set->size - 1;
    kept->has_late_bias = cubemmi_has_late_bias(&shape);
    const cubemmi_small_run run = {(int)shape.m,
                                   (int)shape.n,
                                   problem->batch_shape[0],
                                   (shape.flipped ? &problem->rhs : &problem->lhs)->batch_strides[0] * size,
                                   (shape.flipped ? &problem->lhs : &problem->rhs)->batch_strides[0] * size,
                                   problem->out.batch_strides[0] * size,
                                   kept->has_late_bias ? 0 : problem->bias.batch_strides[0] * size};
    kept->run = run;
    kept->from_lhs = cubemmi_distance_between(&problem->out, shape.flipped ? &problem->rhs : &problem->lhs);
    kept->from_rhs = cubemmi_distance_between(&problem->out, shape.flipped ? &problem->lhs : &problem->rhs);
    if (!cubemmi_has_algebra(problem) && kept->splits == 1 && plan->threads == 1)
        cubemmi_keep_small_tour(&kept->toured, &run, shape.is_biased && !kept->has_late_bias);
    kept->multiply = cubemmi_pick_for_part(problem, kept, &run);
    kept->is_one_run = !cubemmi_has_pointers(problem) && !cubemmi_activates(problem) && !kept->has_late_bias;
    config->is_one_call =
        kept->is_one_run && kept->splits == 1 && plan->threads == 1 && problem->batch_rank <= 1 && !plan->packed.rhs;
    cubemmi_plan_small_tasks(config, plan, &shape);
}
