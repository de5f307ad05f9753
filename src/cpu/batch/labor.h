/* How a call is divided among workers, and over phases with a barrier between them.
 *
 * Where several jobs would each pack the same input, the workers pack it together instead. rhs is then taken a slab at
 * a time: each phase multiplies by one slab while it packs the next. lhs is shared only as a whole, and packed first.
 */
#pragma once

#include "cpu/batch/threads/cpu_count.h"
#include "cpu/batch/threads/pool.h"
#include "cpu/config/grid.h"
#include "cpu/global/slab.h"

enum {
    CUBEMMI_STACK_SCRATCH_BYTES = 20 * 1024, /* a worker that needs no more takes it from its stack */
    CUBEMMI_CYCLES_PER_THREAD = 300000,      /* the least work that repays starting a thread... */
    CUBEMMI_CYCLES_PER_JOB = 10000,          /* ...and handing it to one that is running */
    CUBEMMI_MAX_WORKERS = 1 << 16,
    CUBEMMI_AMPLE_PACKED_ROWS = 256,
    CUBEMMI_SLAB_BYTES_PER_WORKER = 1 << 18,
    CUBEMMI_LEAST_SLAB_BYTES = 1 << 22
};

typedef struct cubemmi_labor {
    int workers;
    int64_t phases;
    cubemmi_job_grid grid; /* of the output that one slab reaches */
    /* Slabs follow one another along K, then N, then the batches. There are none if each job packs for itself. */
    int64_t slabs, slab_cols, slab_depth, slab_bytes;
    int64_t lhs_stride, lhs_bytes; /* of a shared lhs */
    int64_t workspace_bytes;       /* shared lhs, up to two slabs, and the scratch memory that is not on stacks */
} cubemmi_labor;

static inline double cubemmi_estimate_cycles(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem) {
    const double m = (double)problem->m, n = (double)problem->n, k = (double)problem->k;
    const cubemm_size tile = kernel->kernel.blueprint.tiling.tile;
    const int lanes_per_cycle = tile.n > 16 ? tile.n * 3 / 8 : tile.n; /* AVX-512 has one or two multipliers */
    const int per_cycle = (kernel->route == CUBEMMI_ROUTE_dot ? 2 : lanes_per_cycle) * tile.k;
    const double traffic = ((m + n) * k + m * n) * cubemmi_element_size(problem->lhs.type) / 16;
    const double further_groups = (double)cubemmi_min64(problem->batches, problem->m) - 1;
    if (problem->grouped) return m * n * k / per_cycle + traffic + further_groups * (n * k / 8 + 1000);
    return (double)problem->batches * (m * n * k / per_cycle + traffic + 100);
}

/* As many workers as the work repays. A small call does not even ask how many CPUs there are. */
static inline int cubemmi_choose_workers(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                                         const cubemm_options *options) {
    const int given = options->pool ? options->pool->face.threads : options->workers;
    if (options->threads == 1 || given == 1) return 1;
    const bool running = options->workers || (options->pool && cubemmi_has_its_threads(options->pool));
    const double repaid = cubemmi_estimate_cycles(kernel, problem) /
                          (double)(running ? CUBEMMI_CYCLES_PER_JOB : CUBEMMI_CYCLES_PER_THREAD);
    if (repaid < 2) return 1;
    int workers =
        given ? given : cubemmi_min(options->threads ? options->threads : cubemmi_usable_cpus(), CUBEMMI_MAX_THREADS);
    if (options->threads) workers = cubemmi_min(workers, options->threads);
    return repaid < workers ? (int)repaid : workers;
}

static inline bool cubemmi_is_broadcast(const cubemmi_problem *problem, const cubemmi_operand *operand) {
    for (int axis = 0; axis < problem->batch_rank; axis++)
        if (operand->batch_strides[axis]) return false;
    return true;
}

static inline int64_t cubemmi_follow_level_2(int count) {
    return cubemmi_follow_cache(count, cubemmi_cpu_caches().level_2, CUBEMMI_NOMINAL_LEVEL_2, 4);
}

/* Every span of rows loads rhs again, and every span of columns lhs: dearly if that means packing, or reading a large
 * operand from memory for a few rows. */
static void cubemmi_plan_jobs(cubemmi_labor *labor, const cubemmi_walk *walk, int64_t batches, int64_t cols,
                              double cycles) {
    const cubemmi_route route = walk->kernel->route;
    const cubemm_tiling *const tiling = &walk->kernel->kernel.blueprint.tiling;
    const bool streams = route == CUBEMMI_ROUTE_shallow || route == CUBEMMI_ROUTE_streamed;
    const bool is_packed = route == CUBEMMI_ROUTE_packed;
    const int64_t partition_cols =
        is_packed ? cubemmi_follow_level_2(tiling->tile.n * tiling->partition.n) : tiling->tile.n * tiling->partition.n;
    /* A job's last block of rows may be nearly empty, and an rhs that is one partition stays cached for all of them. */
    const int64_t passing_rows =
        !is_packed ? walk->block.m : 2 * cubemmi_max64(walk->block.m, walk->n <= partition_cols ? walk->n : 0);
    const int64_t ample_rows =
        streams ? INT32_MAX : cubemmi_max64(walk->rhs.rows ? CUBEMMI_AMPLE_PACKED_ROWS : 0, passing_rows);
    const int64_t ample_cols = cubemmi_max64(walk->lhs.rows ? CUBEMMI_REUSED_LHS_COLS : 0, partition_cols);
    const double jobs = cycles / (double)CUBEMMI_CYCLES_PER_JOB;
    labor->grid.batches = cubemmi_uncut(batches, 1, 1);
    labor->grid.rows = cubemmi_uncut(walk->m, streams ? walk->block.m : tiling->tile.m, ample_rows);
    labor->grid.cols = cubemmi_uncut(cols, tiling->tile.n, ample_cols);
    cubemmi_cut_grid(&labor->grid, labor->workers, jobs < INT32_MAX ? (int64_t)jobs : INT32_MAX);
}

/* Each worker's part is a partition at least, which fills half of its level-2 cache. */
static inline int64_t cubemmi_slab_capacity(int workers) {
    return cubemmi_max64(CUBEMMI_LEAST_SLAB_BYTES, workers * cubemmi_follow_level_2(CUBEMMI_SLAB_BYTES_PER_WORKER));
}

/* Slabs are as wide as they can be, so that lhs passes by seldom. But partial sums that out cannot hold do not outlast
 * a job, and a slab must then hold all of K; it may be twice as large for that. */
static bool cubemmi_size_slabs(cubemmi_labor *labor, const cubemmi_walk *walk) {
    const int64_t tile_n = walk->kernel->kernel.blueprint.tiling.tile.n,
                  blocks = cubemmi_ceil_div(walk->k, walk->block.k);
    const int64_t least_blocks = walk->out.rows ? blocks : 1;
    const int64_t panels = (least_blocks > 1 ? 2 : 1) * cubemmi_slab_capacity(labor->workers) / walk->rhs.stride;
    const int64_t widest = panels / least_blocks * tile_n;
    if (widest < cubemmi_min64(walk->n, CUBEMMI_REUSED_LHS_COLS / 2)) return false;
    labor->slab_cols = cubemmi_even_block(walk->n, widest, tile_n);
    labor->slab_depth =
        walk->block.k * cubemmi_even_block(blocks, panels / cubemmi_panels_across(walk, labor->slab_cols), 1);
    labor->slab_bytes = cubemmi_count_panels(walk, labor->slab_cols, labor->slab_depth) * walk->rhs.stride;
    labor->slabs = cubemmi_ceil_div(walk->n, labor->slab_cols) * cubemmi_ceil_div(walk->k, labor->slab_depth);
    return true;
}

static void cubemmi_share_rhs(cubemmi_labor *labor, cubemmi_walk *walk, const cubemmi_problem *problem, double cycles) {
    const bool broadcast =
        cubemmi_is_broadcast(problem, walk->kernel->kernel.blueprint.swapped ? &problem->lhs : &problem->rhs);
    const int64_t matrices = broadcast ? 1 : problem->batches, batches = problem->batches / matrices;
    const bool is_one_block = walk->n <= walk->block.n && walk->k <= walk->block.k;
    /* A lone worker remembers one block, and a barrier for each of many matrices would cost more than it saves. */
    if (labor->workers == 1 ? batches == 1 || is_one_block : labor->grid.rows.spans * batches == 1) return;
    if (matrices > 1 && cycles < (double)matrices * labor->workers * (double)CUBEMMI_CYCLES_PER_THREAD) return;
    if (!cubemmi_size_slabs(labor, walk)) return;
    labor->slabs *= matrices;
    walk->rhs.rows = 0;
    walk->prefetches_rhs = false;
    cubemmi_plan_jobs(labor, walk, batches, labor->slab_cols, cycles / (double)labor->slabs);
}

static void cubemmi_share_lhs(cubemmi_labor *labor, cubemmi_walk *walk, const cubemmi_problem *problem) {
    const cubemmi_operand *const lhs = walk->kernel->kernel.blueprint.swapped ? &problem->rhs : &problem->lhs;
    const int64_t stride = cubemmi_stage_for(walk->m, walk->k * cubemmi_element_size(walk->kernel->staged)).stride;
    const int64_t passes = cubemmi_max64(labor->grid.cols.spans, cubemmi_ceil_div(walk->n, walk->block.n));
    if (problem->batches * passes < 4 || !cubemmi_is_broadcast(problem, lhs) ||
        stride > cubemmi_slab_capacity(labor->workers) / walk->m)
        return;
    labor->lhs_stride = stride;
    labor->lhs_bytes = walk->m * stride;
    walk->lhs.rows = 0;
}

/* Completes the walk too. */
static void cubemmi_divide_labor(cubemmi_labor *labor, cubemmi_walk *walk, const cubemm_plan *plan) {
    const cubemmi_problem *const problem = &plan->problem;
    labor->workers = plan->threads;
    labor->slabs = labor->slab_bytes = labor->lhs_stride = labor->lhs_bytes = 0;
    const double cycles = cubemmi_estimate_cycles(walk->kernel, problem);
    cubemmi_plan_jobs(labor, walk, problem->batches, walk->n, cycles);
    if (walk->rhs.rows) cubemmi_share_rhs(labor, walk, problem, cycles);
    if (walk->lhs.rows) cubemmi_share_lhs(labor, walk, problem);
    /* Jobs may have come out too narrow to repay packing an lhs that they can read. */
    if (cubemmi_holds_words(walk->strides.lhs) &&
        labor->grid.cols.extent < labor->grid.cols.spans * CUBEMMI_REUSED_LHS_COLS)
        walk->lhs.rows = 0;
    labor->phases = labor->slabs ? labor->slabs + 1 : labor->lhs_bytes ? 2 : 1;
    cubemmi_place_stages(walk);
    labor->workspace_bytes = labor->lhs_bytes + cubemmi_min64(labor->slabs, 2) * labor->slab_bytes;
    if (walk->scratch_bytes > CUBEMMI_STACK_SCRATCH_BYTES)
        labor->workspace_bytes += labor->workers * walk->scratch_bytes;
    if (labor->workspace_bytes) labor->workspace_bytes += CUBEMMI_CACHE_LINE_BYTES; /* to align it */
}
