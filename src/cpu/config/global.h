/* The global config, which is how a kernel covers a problem: its blocks, and the scratch memory that they need. The
 * depth of a block depends on nothing but the kernel and the problem, which is why K is summed alike on any number of
 * threads, and with any caches.
 */
#pragma once

#include "cpu/config/small.h"
#include "cpu/config/split.h"
#include "cpu/config/triangle.h"
#include "cpu/config/validate.h"

enum {
    CUBEMMI_PAGE_BYTES = 4096,         /* hardware prefetches well along lines that are this long */
    CUBEMMI_REUSED_LHS_COLS = 512,     /* this many columns repay packing an lhs that could be read in place... */
    CUBEMMI_REUSED_LHS_TILES = 32,     /* ...if they are as many tiles */
    CUBEMMI_NOMINAL_LEVEL_2 = 1 << 19, /* the cache that the table's sizes suit */
    CUBEMMI_NOMINAL_LEVEL_3 = 1 << 23,
    CUBEMMI_LONG_ROW_COLS = 4096,
    CUBEMMI_MOST_REREAD_ROWS = 384,
    CUBEMMI_REREAD_LHS_BYTES = 3 << 20,
    CUBEMMI_PREFETCHED_ROWS = 8, /* of an rhs that is read in place */
    CUBEMMI_PARTIAL_SUM_BYTES = 1 << 21
};

typedef struct cubemmi_matrices {
    cubemmi_matrix lhs, rhs, out, bias, aux;
} cubemmi_matrices;

typedef struct cubemmi_cpu_global_config {
    const cubemmi_cpu_kernel *kernel;
    int64_t m, n, k;          /* as the kernel sees them, which a swapped one does transposed */
    cubemmi_matrices strides; /* without data; those of a quantised input are 0 */
    bool decodes_lhs, decodes_rhs, unpacks_rhs;
    bool in_pairs; /* the product is complex */
    cubemmi_triangle triangle;
    cubemm_size block;
    int splits, partition_tiles;
    int64_t panel_width;
    int64_t row_block;                       /* rows that pass one block of rhs */
    cubemmi_stage lhs, rhs, out, bias, tile; /* the last is for tiles and decoders to use as they like */
    int64_t scratch_bytes;
    int tail_cols;
    cubemmi_dot_prefetch dot_prefetch;
    bool prefetches_streams, prefetches_lhs, prefetches_rhs, prefetches_out;
    /* For the first block of K, for those that add to it, and for the first of a further split. */
    cubemmi_coefficients first, later, afresh;
} cubemmi_cpu_global_config;

CUBEMMI_FOLDED bool cubemmi_is_in_pairs(const cubemmi_cpu_global_config *global) {
    return CUBEMMI_HAS_COMPLEX && global->in_pairs;
}

/* A count that suits a cache of the nominal size, for the real one. It follows within limits, since a virtual machine
 * may claim anything. */
static inline int cubemmi_follow_cache(int count, int64_t cache, int64_t nominal, int most_growth) {
    if (!cache) return count;
    return (int)cubemmi_max64(count * cubemmi_min64(cubemmi_max64(cache, nominal / 2), most_growth * nominal) / nominal,
                              1);
}

/* Whether rhs has whole lines in even a narrow block, and lhs is cheap to read again for each: as it is, or because the
 * batch level will pack all of it once. */
static inline bool cubemmi_streams_columns(const cubemmi_cpu_global_config *global, const cubemmi_problem *problem) {
    const cubemmi_matrix *const rhs = &global->strides.rhs;
    if (global->m > cubemmi_min64(CUBEMMI_MOST_REREAD_ROWS, global->n) ||
        (rhs->row_stride != cubemmi_element_size(rhs->type) && !global->unpacks_rhs))
        return false;
    const bool is_packed_once =
        problem->batches == 1 && !problem->grouped && global->n >= CUBEMMI_REUSED_LHS_COLS &&
        global->k <= CUBEMMI_REREAD_LHS_BYTES / (global->m * cubemmi_element_size(global->kernel->staged));
    return is_packed_once || cubemmi_holds_words(global->strides.lhs);
}

/* A tile that unpacks codes passes all of a block's rows by each group, so a few rows can be as deep as many are in
 * all. Codes that cross K are interleaved in a stage first, and a few rows want long runs of them. */
static inline void cubemmi_shape_code_blocks(const cubemmi_cpu_global_config *global, const cubemmi_problem *problem,
                                             int *wide, int *depth) {
    const cubemm_tiling *const tiling = &global->kernel->kernel.blueprint.tiling;
    const int64_t rows = problem->batch_invariant ? INT32_MAX : cubemmi_round_up(global->m, tiling->tile.m);
    if (problem->rhs.row_stride == 1) {
        *depth *= (int)cubemmi_max64(tiling->tile.m * tiling->stage.m / rows, 1);
        return;
    }
    *depth = rows > tiling->tile.m ? CUBEMMI_PANEL_CHUNK : CUBEMMI_PANEL_CHUNK / 4;
    *wide = CUBEMMI_NOMINAL_LEVEL_2 / 2 / *depth / tiling->tile.n;
}

/* A partition's part of rhs fills half of the level-2 cache, a block of lhs most of the rest, and a whole block of rhs
 * a part of level 3. What one side of a partition does not use, the other gets. But with few rows, rhs comes from
 * memory as fast as it is used, so its blocks are those that the lookahead can cover. */
static inline void cubemmi_choose_blocks(cubemmi_cpu_global_config *global, const cubemmi_problem *problem,
                                         cubemmi_core core, bool has_panels) {
    const cubemm_blueprint *const blueprint = &global->kernel->kernel.blueprint;
    const cubemm_tiling *const tiling = &blueprint->tiling;
    int depth = tiling->tile.k * tiling->partition.k;
    int high = tiling->stage.m, wide = tiling->partition.n * tiling->stage.n, tiles = tiling->partition.n;
    if (global->kernel->kind == CUBEMMI_KIND_packed) {
        tiles = cubemmi_follow_cache(tiles, core.level_2, CUBEMMI_NOMINAL_LEVEL_2, 4);
        high = cubemmi_follow_cache(high, core.level_2, CUBEMMI_NOMINAL_LEVEL_2, 4);
        wide = cubemmi_follow_cache(wide, core.level_3, CUBEMMI_NOMINAL_LEVEL_3, 1);
        /* With a short K it is out that comes from memory, and that wants long rows. */
        if (global->k && cubemmi_holds_words(global->strides.out))
            wide = cubemmi_max(wide,
                               cubemmi_min(tiles * (int)(depth / global->k), CUBEMMI_LONG_ROW_COLS / tiling->tile.n));
        if (has_panels ? global->m <= (int64_t)tiling->tile.m * high : cubemmi_streams_columns(global, problem))
            wide = cubemmi_max(tiles / 2, 1);
    }
    const bool streams = global->kernel->kind == CUBEMMI_KIND_streamed; /* its tile takes any number of rows */
    if (streams && global->m < tiling->tile.m)
        wide *= tiling->tile.m / (int)global->m; /* the same room for sums, and longer runs */
    if (cubemmi_reads_codes(global->kernel)) cubemmi_shape_code_blocks(global, problem, &wide, &depth);
    if (global->m <= tiling->tile.m || cubemmi_reads_codes(global->kernel))
        tiles = wide; /* no tile comes back to rhs */
    const int width = tiling->tile.n * tiling->partition.n;
    global->block.m = (int)cubemmi_even_block(global->m, (int64_t)tiling->tile.m * high, streams ? 1 : tiling->tile.m);
    global->block.n = (int)cubemmi_even_block(global->n, (int64_t)tiling->tile.n * wide, tiling->tile.n);
    if (blueprint->swapped && !problem->batch_invariant)
        depth *= cubemmi_max(width / cubemmi_max(global->block.n, tiling->tile.n), 1);
    const int grain = global->decodes_lhs || global->decodes_rhs
                          ? (int)CUBEMMI_PANEL_CHUNK
                          : cubemmi_max(CUBEMMI_LOOKAHEAD_STEPS, cubemmi_is_mma(global->kernel) ? tiling->tile.k : 0);
    global->block.k = (int)cubemmi_even_block(global->k, depth, cubemmi_min(depth, grain));
    global->partition_tiles = tiles;
    if (global->block.n > tiles * tiling->tile.n && global->k) global->partition_tiles *= depth / global->block.k;
}

/* The stage that the loader of rhs fills. */
static inline cubemmi_stage cubemmi_stage_rhs(const cubemmi_cpu_global_config *global, const cubemmi_problem *problem) {
    const cubemmi_cpu_kernel *const kernel = global->kernel;
    const int tile_n = kernel->kernel.blueprint.tiling.tile.n;
    const int64_t panels = global->k ? cubemmi_ceil_div(global->block.n, tile_n) : 0,
                  line_bytes = cubemmi_lhs_bytes(kernel, global->block.k);
    if (cubemmi_is_mma(kernel)) {
        const cubemmi_unit_form form = cubemmi_unit_form_of(kernel);
        return cubemmi_stage_for(panels, cubemmi_place_of_grade(&form, global->block.k) + (int64_t)sizeof(int));
    }
    if (kernel->rhs_loader == CUBEMMI_LOAD_PANELS)
        return cubemmi_stage_for(panels, line_bytes / cubemmi_word_size(kernel->staged) * global->panel_width +
                                             cubemmi_note_bytes(kernel));
    if (cubemmi_reads_codes(kernel) && problem->rhs.row_stride != 1)
        return cubemmi_stage_for(panels, cubemmi_code_panel_bytes(problem->rhs.type, global->block.k, tile_n));
    return cubemmi_stage_for(kernel->rhs_loader == CUBEMMI_LOAD_ROWS ? panels * tile_n : 0, line_bytes);
}

/* One row that widens no floats has so little to do that the near prefetch is all it needs. On a Zen 5, wide tiles are
 * up to a quarter faster with one early prefetch than with two, and a row of integers gains by it too. */
static inline cubemmi_dot_prefetch cubemmi_choose_dot_prefetch(const cubemmi_cpu_global_config *global, cubemm_type rhs,
                                                               cubemmi_core core) {
    const int64_t level_2 = core.level_2 ? core.level_2 : (int64_t)CUBEMMI_NOMINAL_LEVEL_2;
    if (global->kernel->kind != CUBEMMI_KIND_dot ||
        (double)global->n * (double)global->k * cubemmi_element_size(rhs) <= (double)level_2)
        return CUBEMMI_PREFETCH_NEAR;
    const bool is_busy = global->m > 1 || cubemmi_is_half(rhs);
    const bool is_wide = global->kernel->kernel.blueprint.instruction_set == CUBEMM_ISA_AVX512;
    if (core.family == CUBEMMI_ZEN_5 && (is_busy ? is_wide : !cubemmi_is_float_word(rhs)))
        return CUBEMMI_PREFETCH_EARLY;
    return is_busy ? CUBEMMI_PREFETCH_TWICE : CUBEMMI_PREFETCH_NEAR;
}

static inline void cubemmi_stage_inputs(cubemmi_cpu_global_config *global, const cubemmi_problem *problem,
                                        cubemmi_core core) {
    const cubemmi_cpu_kernel *const kernel = global->kernel;
    const cubemmi_matrix lhs = global->strides.lhs;
    const cubemm_size block = global->block;
    const int tile_n = kernel->kernel.blueprint.tiling.tile.n, size = cubemmi_element_size(kernel->staged);
    const int64_t depth_bytes = cubemmi_lhs_bytes(kernel, block.k);
    const bool packs_rhs = global->k && kernel->rhs_loader == CUBEMMI_LOAD_PANELS;
    const bool reads_lhs =
        cubemmi_is_mma(kernel) ? lhs.type == kernel->staged && lhs.col_stride == size
        : kernel->kind == CUBEMMI_KIND_direct
            ? cubemmi_holds_words(lhs) || lhs.row_stride == size ||
                  global->m * global->k * size <= CUBEMMI_NOMINAL_LEVEL_2 / 16
            : cubemmi_holds_words(lhs) &&
                  !(packs_rhs && block.n >= cubemmi_max(CUBEMMI_REUSED_LHS_COLS, CUBEMMI_REUSED_LHS_TILES * tile_n));
    const int64_t lookahead_bytes = (core.level_2 ? core.level_2 : (int64_t)CUBEMMI_NOMINAL_LEVEL_2) / 2;
    global->panel_width = cubemmi_panel_width(kernel, global->n);
    global->rhs = cubemmi_stage_rhs(global, problem);
    global->lhs = cubemmi_stage_for(global->k && !reads_lhs ? block.m : 0, depth_bytes);
    global->dot_prefetch = cubemmi_choose_dot_prefetch(global, problem->rhs.type, core);
    /* On AMD's cores, prefetches only hinder one or two rows by an rhs that may well be cached. */
    global->prefetches_streams =
        core.family == CUBEMMI_WIDE_INTEL || block.m > 2 || (double)global->n * (double)global->k * size > 4 << 20;
    /* Only the larger operand is worth prefetching, and only a block that will still be in the cache at its turn. */
    global->prefetches_rhs = packs_rhs && global->m <= global->n && block.n * depth_bytes <= lookahead_bytes;
    global->prefetches_lhs = !global->prefetches_rhs && global->m * global->k * size > lookahead_bytes &&
                             (!reads_lhs || depth_bytes < CUBEMMI_PAGE_BYTES);
}

/* Partial sums that out cannot hold wait in a stage for the next block of K, and its size bounds the row block. */
static inline void cubemmi_stage_outputs(cubemmi_cpu_global_config *global, const cubemmi_problem *problem,
                                         cubemmi_core core) {
    const cubemmi_matrix out = global->strides.out, bias = global->strides.bias;
    const cubemm_size block = global->block;
    /* A triangle's rows are copied in whole vectors, from any column. Only register tiles of floats can keep to one. */
    const cubemmi_cpu_kernel *const kernel = global->kernel;
    const int64_t row_bytes =
        (int64_t)block.n * cubemmi_word_size(out.type) + (problem->triangle ? CUBEMMI_CACHE_LINE_BYTES : 0);
    const bool strays = problem->triangle && (kernel->kind > CUBEMMI_KIND_direct || cubemmi_is_mma(kernel) ||
                                              !cubemmi_is_float_word(kernel->staged));
    const bool packs_out =
        !cubemmi_holds_words(out) || cubemmi_may_read_out_last(problem) || global->splits > 1 || strays;
    const bool keeps_sums = packs_out && global->k > block.k;
    const bool packs_bias =
        bias.type && (!cubemmi_holds_words(bias) || (problem->triangle && packs_out) || problem->beta_imag != 0);
    /* With a short K, a tile that is several lines wide has too many to prefetch for its work, unless it runs at full
     * width and they come from memory. */
    const bool waits_for_out = core.family != CUBEMMI_OTHER_CORE && !packs_out &&
                               (double)global->m * (double)global->n * cubemmi_word_size(out.type) > 8 << 20;
    global->prefetches_out =
        block.k >= 64 || waits_for_out || cubemmi_panel_width(global->kernel, global->n) <= CUBEMMI_CACHE_LINE_BYTES;
    global->row_block = global->m;
    if (keeps_sums) {
        const int64_t fitting = CUBEMMI_PARTIAL_SUM_BYTES / cubemmi_round_up(row_bytes, CUBEMMI_CACHE_LINE_BYTES);
        global->row_block = cubemmi_min64(global->m, cubemmi_round_up(fitting, block.m));
    }
    global->out = cubemmi_stage_for(keeps_sums ? global->row_block : packs_out ? block.m : 0, row_bytes);
    global->bias = cubemmi_stage_for(!packs_bias ? 0 : bias.row_stride ? block.m : 1, row_bytes);
    global->tile = cubemmi_stage_for(global->kernel->kind == CUBEMMI_KIND_streamed ? block.m : 0, row_bytes);
    if (cubemmi_is_mma(global->kernel)) {
        const cubemmi_unit_form form = cubemmi_unit_form_of(global->kernel);
        global->tile = cubemmi_stage_for(1, cubemmi_mma_sum_bytes(&form) + cubemmi_strip_bytes(&form, block.k));
    }
    if (global->decodes_lhs || global->decodes_rhs)
        global->tile =
            cubemmi_stage_for(1, global->tile.rows * global->tile.stride +
                                     ((int)CUBEMMI_CODE_SCRATCH_VECTORS + block.m) * CUBEMMI_CACHE_LINE_BYTES);
}

/* The last step, once the batch level has taken away the stages that workers share. */
static inline void cubemmi_place_stages(cubemmi_cpu_global_config *global) {
    cubemmi_stage *const stages[] = {&global->rhs, &global->lhs, &global->out, &global->bias, &global->tile};
    global->scratch_bytes = 0;
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++) {
        stages[i]->offset = global->scratch_bytes;
        global->scratch_bytes += stages[i]->rows * stages[i]->stride;
    }
}

/* Which inputs reach their tiles by way of a source, where others need only their strides. */
static inline void cubemmi_find_decoded_inputs(cubemmi_cpu_global_config *global, const cubemmi_problem *problem) {
    const cubemmi_cpu_kernel *const kernel = global->kernel;
    const bool decodes = cubemmi_decodes_inputs(kernel) && problem->k, swapped = kernel->kernel.blueprint.swapped;
    global->decodes_lhs = decodes && (cubemmi_is_quantized(swapped ? &problem->rhs : &problem->lhs) ||
                                      kernel->lhs_loader == CUBEMMI_LOAD_BYTES);
    global->decodes_rhs = decodes && cubemmi_is_quantized(swapped ? &problem->lhs : &problem->rhs);
    global->unpacks_rhs = global->decodes_rhs && cubemmi_unpacks_to_panels(kernel, problem);
    if (global->decodes_lhs) global->strides.lhs.row_stride = global->strides.lhs.col_stride = 0;
    if (global->decodes_rhs) global->strides.rhs.row_stride = global->strides.rhs.col_stride = 0;
}

static void cubemmi_configure_global(cubemmi_cpu_global_config *global, const cubemmi_cpu_kernel *kernel,
                                     const cubemmi_problem *problem, cubemmi_core core, bool has_panels) {
    const bool swapped = kernel->kernel.blueprint.swapped;
    global->kernel = kernel;
    global->m = swapped ? problem->n : problem->m;
    global->n = swapped ? problem->m : problem->n;
    global->k = problem->k;
    global->in_pairs = problem->in_pairs;
    global->triangle.part = swapped ? cubemmi_transposed_triangle(problem->triangle) : problem->triangle;
    global->triangle.words = problem->in_pairs ? 2 : 1;
    global->strides.lhs = cubemmi_strides_of(swapped ? &problem->rhs : &problem->lhs, swapped);
    global->strides.rhs = cubemmi_strides_of(swapped ? &problem->lhs : &problem->rhs, swapped);
    global->strides.out = cubemmi_strides_of(&problem->out, swapped);
    global->strides.bias = cubemmi_strides_of(&problem->bias, swapped);
    global->strides.aux = cubemmi_strides_of(problem->aux_role ? &problem->aux : &problem->out, swapped);
    cubemmi_find_decoded_inputs(global, problem);
    cubemmi_set_coefficients(&global->first, kernel->staged, problem->alpha, problem->beta);
    cubemmi_set_coefficients(&global->later, kernel->staged, problem->alpha, 1);
    cubemmi_set_coefficients(&global->afresh, kernel->staged, problem->alpha, 0);
    cubemmi_choose_blocks(global, problem, core, has_panels);
    global->splits = cubemmi_count_splits(problem, global->block.k);
    global->tail_cols = problem->triangle ? 0 : cubemmi_count_tail_cols(kernel, problem, global->block.k);
    cubemmi_stage_inputs(global, problem, core);
    cubemmi_stage_outputs(global, problem, core);
    if (has_panels) global->rhs.rows = 0;
}

/* Between the rows of a split's sums. */
static inline int64_t cubemmi_split_stride(const cubemmi_cpu_global_config *global) {
    return cubemmi_round_up(global->n * cubemmi_word_size(global->strides.out.type), CUBEMMI_CACHE_LINE_BYTES);
}

static inline int64_t cubemmi_panels_across(const cubemmi_cpu_global_config *global, int64_t cols) {
    return cubemmi_ceil_div(cols, global->kernel->kernel.blueprint.tiling.tile.n);
}

static inline int64_t cubemmi_count_panels(const cubemmi_cpu_global_config *global, int64_t cols, int64_t depth) {
    return cubemmi_panels_across(global, cols) * cubemmi_ceil_div(depth, global->block.k);
}
