/* How a call is divided among workers, and over phases with a barrier between them.
 *
 * Where several tasks would each pack the same input, the workers pack it together instead. rhs is then taken a part at
 * a time: each phase multiplies by one part's shared panels while it packs the next. lhs is shared only as a whole, and
 * packed first.
 */
#pragma once

#include "cpu/config/global.h"
#include "cpu/config/grid.h"

enum {
    CUBEMMI_STACK_SCRATCH_BYTES = 20 * 1024, /* a worker that needs no more takes it from its stack */
    CUBEMMI_CYCLES_PER_THREAD = 300000,      /* the least work that repays starting a thread... */
    CUBEMMI_CYCLES_PER_WAKING = 40000,       /* ...waking one that may be asleep... */
    CUBEMMI_CYCLES_PER_TASK = 10000,         /* ...and handing it to one that is running */
    CUBEMMI_MAX_WORKERS = 1 << 16,
    CUBEMMI_MIN_PACKED_ROWS = 256,
    CUBEMMI_UNSHARED_LHS_VALUES = 1 << 14,
    CUBEMMI_SHARED_PANEL_BYTES_PER_WORKER = 1 << 18,
    CUBEMMI_LEAST_SHARED_PANEL_BYTES = 1 << 22
};

typedef struct cubemmi_cpu_batch_config {
    int workers;
    int64_t phases;
    cubemmi_task_grid grid; /* of the output that one shared part of rhs reaches */
    /* The shared parts of rhs follow one another along K, then N, then the batches. There are none if each task packs
     * for itself. */
    int64_t shared_count, shared_cols, shared_depth, shared_bytes;
    int64_t lhs_stride, lhs_bytes;         /* of a shared lhs */
    int64_t split_bytes;                   /* the sums of a split K, with which no input is shared */
    int64_t scratch_offset, scratch_bytes; /* of each worker, unless its stack will do */
    int64_t workspace_bytes;               /* shared lhs, up to two shared parts of rhs, sums, and scratch memory */
} cubemmi_cpu_batch_config;

static inline double cubemmi_estimate_cycles(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem) {
    const double m = (double)problem->m, n = (double)problem->n, k = (double)problem->k;
    const double input = (double)(CUBEMMI_IS_COMPLEX(problem) ? cubemmi_size_of(problem->lhs.type)
                                                              : cubemmi_element_size(problem->lhs.type)),
                 weights = cubemmi_decodes_inputs(kernel)
                               ? (double)cubemmi_bytes_of_values(problem->rhs.type, 256) / 256
                               : input;
    const cubemmi_triangle triangle = {problem->triangle, problem->in_pairs ? 2 : 1};
    const cubemmi_interval cols = {0, problem->n};
    const double outputs = problem->triangle ? cubemmi_area_above(triangle, problem->m, cols) : m * n;
    const double work = (CUBEMMI_IS_COMPLEX(problem) ? 4 : 1) * outputs * k / kernel->rate +
                        ((m * k + m * n) * input + n * k * weights) / 16;
    const double further_groups = (double)cubemmi_min64(problem->batches, problem->m) - 1;
    if (problem->grouped) return work + further_groups * (n * k / 8 + 1000);
    if (problem->stacked) return work + (double)(problem->batches - 1) * m * n * k / kernel->rate;
    return (double)problem->batches * (work + (kernel->kind == CUBEMMI_KIND_small_sides ? 10 : 100));
}

static inline bool cubemmi_is_broadcast(const cubemmi_problem *problem, const cubemmi_operand *operand) {
    for (int axis = 0; axis < problem->batch_rank; axis++)
        if (operand->batch_strides[axis] || (operand->scales.type && operand->scales.batch_strides[axis])) return false;
    return true;
}

static inline int64_t cubemmi_follow_level_2(int count) {
    return cubemmi_follow_cache(count, cubemmi_cpu_core().level_2, CUBEMMI_NOMINAL_LEVEL_2, 4);
}

/* Every span of rows loads rhs again, and every span of columns lhs: dearly if that means packing, or reading a large
 * operand from memory for a few rows. */
static void cubemmi_plan_tasks(cubemmi_cpu_batch_config *batch_config, const cubemmi_cpu_global_config *global,
                               int64_t batches, int64_t cols, double cycles) {
    const cubemmi_kernel_kind kind = global->kernel->kind;
    const cubemm_tiling *const tiling = &global->kernel->kernel.blueprint.tiling;
    const bool streams = kind == CUBEMMI_KIND_shallow || kind == CUBEMMI_KIND_streamed;
    const bool is_packed = kind == CUBEMMI_KIND_packed;
    const int64_t partition_cols =
        is_packed ? cubemmi_follow_level_2(tiling->tile.n * tiling->partition.n) : tiling->tile.n * tiling->partition.n;
    /* A task's last block of rows may be nearly empty, and an rhs that is one partition stays cached for all of them.
     */
    const int64_t passing_rows =
        !is_packed ? global->block.m : 2 * cubemmi_max64(global->block.m, global->n <= partition_cols ? global->n : 0);
    const int64_t min_rows =
        streams ? INT32_MAX : cubemmi_max64(global->rhs.rows ? CUBEMMI_MIN_PACKED_ROWS : 0, passing_rows);
    const int64_t min_cols = cubemmi_max64(global->lhs.rows ? CUBEMMI_REUSED_LHS_COLS : 0, partition_cols);
    const double tasks = cycles / (double)CUBEMMI_CYCLES_PER_TASK;
    batch_config->grid.batches = cubemmi_uncut(batches, 1, 1);
    batch_config->grid.rows = cubemmi_uncut(global->m, streams ? global->block.m : tiling->tile.m, min_rows);
    batch_config->grid.cols = cubemmi_uncut(cols, tiling->tile.n, min_cols);
    cubemmi_cut_grid(&batch_config->grid, batch_config->workers, tasks < INT32_MAX ? (int64_t)tasks : INT32_MAX);
    /* Spans of rows can be made to have equal parts of a triangle. One with few rows is nearly a rectangle, or tiny. */
    cubemmi_task_grid *const grid = &batch_config->grid;
    if (!global->triangle.part || streams || global->n > 4 * global->triangle.words * global->m) return;
    grid->rows.spans =
        cubemmi_min64(grid->rows.spans * grid->cols.spans, cubemmi_ceil_div(global->m, grid->rows.grain));
    grid->cols.spans = 1;
}

/* Each worker's part is a partition at least, which fills half of its level-2 cache. */
static inline int64_t cubemmi_shared_capacity(int workers) {
    return cubemmi_max64(CUBEMMI_LEAST_SHARED_PANEL_BYTES,
                         workers * cubemmi_follow_level_2(CUBEMMI_SHARED_PANEL_BYTES_PER_WORKER));
}

/* Shared parts are as wide as they can be, so that lhs passes by seldom. But partial sums that out cannot hold do not
 * outlast a task, and a part must then hold all of K; it may be twice as large for that. */
static bool cubemmi_size_shared_panels(cubemmi_cpu_batch_config *batch_config,
                                       const cubemmi_cpu_global_config *global) {
    const int64_t tile_n = global->kernel->kernel.blueprint.tiling.tile.n,
                  blocks = cubemmi_ceil_div(global->k, global->block.k);
    const int64_t least_blocks = global->out.rows ? blocks : 1;
    const int64_t panels =
        (least_blocks > 1 ? 2 : 1) * cubemmi_shared_capacity(batch_config->workers) / global->rhs.stride;
    const int64_t widest = panels / least_blocks * tile_n;
    if (widest < cubemmi_min64(global->n, CUBEMMI_REUSED_LHS_COLS / 2)) return false;
    batch_config->shared_cols = cubemmi_even_block(global->n, widest, tile_n);
    batch_config->shared_depth =
        global->block.k *
        cubemmi_even_block(blocks, panels / cubemmi_panels_across(global, batch_config->shared_cols), 1);
    batch_config->shared_bytes =
        cubemmi_count_panels(global, batch_config->shared_cols, batch_config->shared_depth) * global->rhs.stride;
    batch_config->shared_count = cubemmi_ceil_div(global->n, batch_config->shared_cols) *
                                 cubemmi_ceil_div(global->k, batch_config->shared_depth);
    return true;
}

static void cubemmi_share_rhs(cubemmi_cpu_batch_config *batch_config, cubemmi_cpu_global_config *global,
                              const cubemmi_problem *problem, double cycles) {
    const bool broadcast =
        cubemmi_is_broadcast(problem, global->kernel->kernel.blueprint.swapped ? &problem->lhs : &problem->rhs);
    const int64_t matrices = broadcast ? 1 : problem->batches, batches = problem->batches / matrices;
    const bool is_one_block = global->n <= global->block.n && global->k <= global->block.k;
    /* A lone worker remembers one block, and a barrier for each of many matrices would cost more than it saves. */
    if (batch_config->workers == 1 ? batches == 1 || is_one_block : batch_config->grid.rows.spans * batches == 1)
        return;
    if (matrices > 1 && cycles < (double)matrices * batch_config->workers * (double)CUBEMMI_CYCLES_PER_THREAD) return;
    if (!cubemmi_size_shared_panels(batch_config, global)) return;
    batch_config->shared_count *= matrices;
    global->rhs.rows = 0;
    global->prefetches_rhs = false;
    cubemmi_plan_tasks(batch_config, global, batches, batch_config->shared_cols,
                       cycles / (double)batch_config->shared_count);
}

static void cubemmi_share_lhs(cubemmi_cpu_batch_config *batch_config, cubemmi_cpu_global_config *global,
                              const cubemmi_problem *problem) {
    const cubemmi_operand *const lhs = global->kernel->kernel.blueprint.swapped ? &problem->rhs : &problem->lhs;
    const int64_t stride = cubemmi_stage_for(global->m, cubemmi_lhs_bytes(global->kernel, global->k)).stride;
    const int64_t passes = cubemmi_max64(batch_config->grid.cols.spans, cubemmi_ceil_div(global->n, global->block.n));
    if (problem->batches * passes < 4 || !cubemmi_is_broadcast(problem, lhs) ||
        stride > cubemmi_shared_capacity(batch_config->workers) / global->m)
        return;
    /* Each worker remembers a block, and decoding a small one costs less than a barrier. */
    if (global->decodes_lhs && problem->batches == 1 && global->m <= global->block.m && global->k <= global->block.k &&
        (batch_config->workers == 1 || global->m * global->k <= CUBEMMI_UNSHARED_LHS_VALUES))
        return;
    batch_config->lhs_stride = stride;
    batch_config->lhs_bytes = global->m * stride;
    global->lhs.rows = 0;
}

static void cubemmi_place_scratch(cubemmi_cpu_batch_config *batch_config, int64_t bytes) {
    batch_config->scratch_offset = batch_config->split_bytes + batch_config->lhs_bytes +
                                   cubemmi_min64(batch_config->shared_count, 2) * batch_config->shared_bytes;
    batch_config->scratch_bytes = bytes;
    batch_config->workspace_bytes =
        batch_config->scratch_offset + cubemmi_bounded_product(batch_config->workers, bytes);
    if (batch_config->workspace_bytes) batch_config->workspace_bytes += CUBEMMI_CACHE_LINE_BYTES; /* to align it */
}

/* Completes the global config too. */
static void cubemmi_configure_batch(cubemmi_cpu_batch_config *batch_config, cubemmi_cpu_global_config *global,
                                    const cubemmi_problem *problem, int workers) {
    batch_config->workers = workers;
    batch_config->shared_count = batch_config->shared_bytes = batch_config->lhs_stride = batch_config->lhs_bytes = 0;
    const double cycles = cubemmi_estimate_cycles(global->kernel, problem);
    const bool splits = global->splits > 1;
    batch_config->split_bytes =
        splits ? problem->batches * global->splits * global->m * cubemmi_split_stride(global) : 0;
    cubemmi_plan_tasks(batch_config, global, problem->batches * global->splits, global->n, cycles);
    if (!splits && global->rhs.rows && global->kernel->rhs_loader == CUBEMMI_LOAD_PANELS)
        cubemmi_share_rhs(batch_config, global, problem, cycles);
    if (!splits && global->lhs.rows) cubemmi_share_lhs(batch_config, global, problem);
    /* Tasks may have come out too narrow to repay packing an lhs that they can read. */
    if (cubemmi_holds_words(global->strides.lhs) &&
        batch_config->grid.cols.extent < batch_config->grid.cols.spans * CUBEMMI_REUSED_LHS_COLS)
        global->lhs.rows = 0;
    batch_config->phases = batch_config->shared_count          ? batch_config->shared_count + 1
                           : batch_config->lhs_bytes || splits ? 2
                                                               : 1;
    cubemmi_place_stages(global);
    cubemmi_place_scratch(batch_config,
                          global->scratch_bytes > CUBEMMI_STACK_SCRATCH_BYTES ? global->scratch_bytes : 0);
}
