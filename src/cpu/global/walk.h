/* How a kernel walks a problem: its blocks, and the scratch memory that they need. The depth of a block depends on
 * nothing but the kernel and the problem, which is why K is summed alike on any number of threads, and with any caches.
 */
#pragma once

#include "cpu/global/activation.h"
#include "cpu/stage/strays.h"

enum {
    CUBEMMI_PAGE_BYTES = 4096,         /* hardware prefetches well along lines that are this long */
    CUBEMMI_REUSED_LHS_COLS = 512,     /* this many columns repay packing an lhs that could be read in place... */
    CUBEMMI_REUSED_LHS_TILES = 32,     /* ...if they are as many tiles */
    CUBEMMI_NOMINAL_LEVEL_2 = 1 << 19, /* the cache that the table's sizes suit */
    CUBEMMI_NOMINAL_LEVEL_3 = 1 << 23,
    CUBEMMI_MOST_REREAD_ROWS = 384,
    CUBEMMI_REREAD_LHS_BYTES = 3 << 20,
    CUBEMMI_PREFETCHED_ROWS = 8, /* of an rhs that is read in place */
    CUBEMMI_PARTIAL_SUM_BYTES = 1 << 21
};

typedef struct cubemmi_matrices {
    cubemmi_matrix lhs, rhs, out, bias, aux;
} cubemmi_matrices;

/* A part of a worker's scratch memory. */
typedef struct cubemmi_stage {
    int64_t rows; /* 0 if it is not used */
    int64_t stride, offset;
} cubemmi_stage;

typedef struct cubemmi_walk {
    const cubemmi_cpu_kernel *kernel;
    const cubemmi_problem *problem;
    int64_t m, n, k;          /* as the kernel sees them, which a swapped one does transposed */
    cubemmi_matrices strides; /* without data */
    cubemm_size block;
    int partition_tiles;
    int64_t panel_width;
    int64_t band; /* rows that pass one block of rhs */
    cubemmi_stage lhs, rhs, out, bias, streamed_sums;
    int64_t scratch_bytes;
    int strays;
    bool prefetches_lhs, prefetches_rhs, prefetches_out;
    cubemmi_coefficients first, later; /* for the first block of K, and for those that add to it */
} cubemmi_walk;

/* A count that suits a cache of the nominal size, for the real one. It follows within limits, since a virtual machine
 * may claim anything. */
static inline int cubemmi_follow_cache(int count, int64_t cache, int64_t nominal, int most_growth) {
    if (!cache) return count;
    return (int)cubemmi_max64(count * cubemmi_min64(cubemmi_max64(cache, nominal / 2), most_growth * nominal) / nominal,
                              1);
}

/* Whether rhs has whole lines in even a narrow block, and lhs is cheap to read again for each: as it is, or because the
 * batch level will pack all of it once. */
static inline bool cubemmi_streams_columns(const cubemmi_walk *walk) {
    const cubemmi_matrix *const rhs = &walk->strides.rhs;
    if (walk->m > cubemmi_min64(CUBEMMI_MOST_REREAD_ROWS, walk->n) ||
        rhs->row_stride != cubemmi_element_size(rhs->type))
        return false;
    const bool is_packed_once =
        walk->problem->batches == 1 && !walk->problem->grouped && walk->n >= CUBEMMI_REUSED_LHS_COLS &&
        walk->k <= CUBEMMI_REREAD_LHS_BYTES / (walk->m * cubemmi_element_size(walk->kernel->staged));
    return is_packed_once || cubemmi_holds_words(walk->strides.lhs);
}

/* A partition's part of rhs fills half of the level-2 cache, a block of lhs most of the rest, and a whole block of rhs
 * a part of level 3. What one side of a partition does not use, the other gets. But with few rows, rhs comes from
 * memory as fast as it is used, so its blocks are those that the lookahead can cover. */
static inline void cubemmi_choose_blocks(cubemmi_walk *walk, cubemmi_caches caches, bool has_panels) {
    const cubemm_blueprint *const blueprint = &walk->kernel->kernel.blueprint;
    const cubemm_tiling *const tiling = &blueprint->tiling;
    int depth = tiling->tile.k * tiling->partition.k;
    int high = tiling->stage.m, wide = tiling->partition.n * tiling->stage.n, tiles = tiling->partition.n;
    if (walk->kernel->route == CUBEMMI_ROUTE_packed) {
        tiles = cubemmi_follow_cache(tiles, caches.level_2, CUBEMMI_NOMINAL_LEVEL_2, 4);
        high = cubemmi_follow_cache(high, caches.level_2, CUBEMMI_NOMINAL_LEVEL_2, 4);
        wide = cubemmi_follow_cache(wide, caches.level_3, CUBEMMI_NOMINAL_LEVEL_3, 1);
        if (has_panels ? walk->m <= (int64_t)tiling->tile.m * high : cubemmi_streams_columns(walk))
            wide = cubemmi_max(tiles / 2, 1);
    }
    if (walk->kernel->route == CUBEMMI_ROUTE_streamed && walk->m < tiling->tile.m)
        wide *= tiling->tile.m / (int)walk->m;   /* the same room for sums, and longer runs */
    if (walk->m <= tiling->tile.m) tiles = wide; /* one row of tiles comes back to nothing */
    const int width = tiling->tile.n * tiling->partition.n;
    walk->block.m = (int)cubemmi_even_block(walk->m, (int64_t)tiling->tile.m * high, tiling->tile.m);
    walk->block.n = (int)cubemmi_even_block(walk->n, (int64_t)tiling->tile.n * wide, tiling->tile.n);
    if (blueprint->swapped && !walk->problem->batch_invariant)
        depth *= cubemmi_max(width / cubemmi_max(walk->block.n, tiling->tile.n), 1);
    walk->block.k = (int)cubemmi_even_block(walk->k, depth, cubemmi_min(depth, CUBEMMI_LOOKAHEAD_STEPS));
    walk->partition_tiles = tiles;
    if (walk->block.n > tiles * tiling->tile.n && walk->k) walk->partition_tiles *= depth / walk->block.k;
}

/* `rows` of at least `bytes` each. An odd number of cache lines apart, rows do not evict each other. */
static inline cubemmi_stage cubemmi_stage_for(int64_t rows, int64_t bytes) {
    const cubemmi_stage stage = {rows, cubemmi_round_up(bytes, CUBEMMI_CACHE_LINE_BYTES) | CUBEMMI_CACHE_LINE_BYTES, 0};
    return stage;
}

static inline void cubemmi_stage_inputs(cubemmi_walk *walk, cubemmi_caches caches) {
    const cubemmi_cpu_kernel *const kernel = walk->kernel;
    const cubemm_blueprint *const blueprint = &kernel->kernel.blueprint;
    const cubemmi_matrix lhs = walk->strides.lhs;
    const cubemm_size block = walk->block;
    const int tile_n = blueprint->tiling.tile.n, size = cubemmi_element_size(kernel->staged);
    const int64_t depth_bytes = cubemmi_round_up((int64_t)block.k * size, 4);
    const bool packs_rhs = walk->k && CUBEMMI_PACKS(kernel->route);
    const bool reads_lhs =
        kernel->route == CUBEMMI_ROUTE_direct
            ? cubemmi_holds_words(lhs) || lhs.row_stride == size ||
                  walk->m * walk->k * size <= CUBEMMI_NOMINAL_LEVEL_2 / 16
            : cubemmi_holds_words(lhs) &&
                  !(packs_rhs && block.n >= cubemmi_max(CUBEMMI_REUSED_LHS_COLS, CUBEMMI_REUSED_LHS_TILES * tile_n));
    const int64_t lookahead_bytes = (caches.level_2 ? caches.level_2 : (int64_t)CUBEMMI_NOMINAL_LEVEL_2) / 2;
    walk->panel_width = cubemmi_panel_width(kernel, walk->n);
    walk->rhs = cubemmi_stage_for(packs_rhs ? cubemmi_ceil_div(block.n, tile_n) : 0,
                                  depth_bytes / cubemmi_word_size(kernel->staged) * walk->panel_width +
                                      cubemmi_note_bytes(kernel));
    walk->lhs = cubemmi_stage_for(walk->k && !reads_lhs ? block.m : 0, depth_bytes);
    /* Only the larger operand is worth prefetching, and only a block that will still be in the cache at its turn. */
    walk->prefetches_rhs = packs_rhs && walk->m <= walk->n && block.n * depth_bytes <= lookahead_bytes;
    walk->prefetches_lhs = !walk->prefetches_rhs && walk->m * walk->k * size > lookahead_bytes &&
                           (!reads_lhs || depth_bytes < CUBEMMI_PAGE_BYTES);
}

/* Partial sums that out cannot hold wait in a stage for the next block of K, and its size bounds the band. */
static inline void cubemmi_stage_outputs(cubemmi_walk *walk) {
    const cubemmi_matrix out = walk->strides.out, bias = walk->strides.bias;
    const cubemm_size block = walk->block;
    const int64_t row_bytes = (int64_t)block.n * cubemmi_word_size(out.type);
    const bool packs_out = !cubemmi_holds_words(out) || cubemmi_may_read_out_last(walk->problem);
    const bool keeps_sums = packs_out && walk->k > block.k;
    const bool packs_bias = bias.type && !cubemmi_holds_words(bias);
    /* With a short K, a tile that is several lines wide has too many to prefetch for its work. */
    walk->prefetches_out = block.k >= 64 || cubemmi_panel_width(walk->kernel, walk->n) <= CUBEMMI_CACHE_LINE_BYTES;
    walk->band = walk->m;
    if (keeps_sums) {
        const int64_t fitting = CUBEMMI_PARTIAL_SUM_BYTES / cubemmi_round_up(row_bytes, CUBEMMI_CACHE_LINE_BYTES);
        walk->band = cubemmi_min64(walk->m, cubemmi_round_up(fitting, block.m));
    }
    walk->out = cubemmi_stage_for(keeps_sums ? walk->band : packs_out ? block.m : 0, row_bytes);
    walk->bias = cubemmi_stage_for(!packs_bias ? 0 : bias.row_stride ? block.m : 1, row_bytes);
    walk->streamed_sums = cubemmi_stage_for(walk->kernel->route == CUBEMMI_ROUTE_streamed ? block.m : 0, row_bytes);
}

/* Gives the stages their offsets, and returns the bytes of all. */
static inline int64_t cubemmi_line_up(cubemmi_stage *const *stages, size_t count) {
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        stages[i]->offset = bytes;
        bytes += stages[i]->rows * stages[i]->stride;
    }
    return bytes;
}

/* The last step, once the batch level has taken away the stages that workers share. */
static inline void cubemmi_place_stages(cubemmi_walk *walk) {
    cubemmi_stage *const stages[] = {&walk->rhs, &walk->lhs, &walk->out, &walk->bias, &walk->streamed_sums};
    walk->scratch_bytes = cubemmi_line_up(stages, sizeof stages / sizeof *stages);
}

static void cubemmi_plan_walk(cubemmi_walk *walk, const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                              cubemmi_caches caches, bool has_panels) {
    const bool swapped = kernel->kernel.blueprint.swapped;
    walk->kernel = kernel;
    walk->problem = problem;
    walk->m = swapped ? problem->n : problem->m;
    walk->n = swapped ? problem->m : problem->n;
    walk->k = problem->k;
    walk->strides.lhs = cubemmi_strides_of(swapped ? &problem->rhs : &problem->lhs, swapped);
    walk->strides.rhs = cubemmi_strides_of(swapped ? &problem->lhs : &problem->rhs, swapped);
    walk->strides.out = cubemmi_strides_of(&problem->out, swapped);
    walk->strides.bias = cubemmi_strides_of(&problem->bias, swapped);
    walk->strides.aux = cubemmi_strides_of(problem->aux_role ? &problem->aux : &problem->out, swapped);
    cubemmi_set_coefficients(&walk->first, problem->lhs.type, problem->alpha, problem->beta);
    cubemmi_set_coefficients(&walk->later, problem->lhs.type, problem->alpha, 1);
    cubemmi_choose_blocks(walk, caches, has_panels);
    walk->strays = cubemmi_count_strays(kernel, problem, walk->block.k);
    cubemmi_stage_inputs(walk, caches);
    cubemmi_stage_outputs(walk);
    if (has_panels) walk->rhs.rows = 0;
}
