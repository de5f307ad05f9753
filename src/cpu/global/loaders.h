/* Loading a block of either input. Tiles read the caller's memory where they can; anything else goes through a stage.
 */
#pragma once

#include "cpu/global/worker.h"
#include "cpu/stage/decoding.h"

/* Whether the stage holds this block already. If not, the caller is to put it there. */
static inline bool cubemmi_holds_block(cubemmi_held_block *held, const char *data, bool is_decoded, int64_t line,
                                       int lines, int64_t k, int depth) {
    const cubemmi_held_block last = *held, next = {data, is_decoded ? line : 0, is_decoded ? k : 0, lines, depth};
    *held = next;
    return last.data == data && last.line == next.line && last.k == next.k && last.lines == lines &&
           last.depth == depth;
}

/* Fills rows of a stage with a block of lhs. */
static void cubemmi_fill_rows(const cubemmi_worker *worker, int64_t row, int rows, int64_t k, int depth, char *words,
                              int64_t stride) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemmi_cpu_kernel *const kernel = global->kernel;
    const cubemmi_panels to = {words, 0, 0, stride};
    if (!CUBEMMI_HAS_QUANTIZED || !global->decodes_lhs) {
        cubemmi_stage_rows(global, cubemmi_block_at(&worker->matrices.lhs, row, k), kernel->staged, rows, depth, words,
                           stride);
    } else if (kernel->lhs_loader == CUBEMMI_LOAD_BYTES) {
        const int bias = cubemmi_find_unpacker(worker->problem->rhs.type).bias;
        for (int i = 0; i < rows; i++)
            cubemmi_quantize_line(kernel->set->code_loaders, &worker->lhs_source, row + i, k, depth, bias,
                                  (cubemmi_byte_group *)(void *)(words + i * stride));
    } else {
        cubemmi_decode_block(kernel, &worker->lhs_source, row, rows, k, depth, &to,
                             worker->scratch + global->tile.offset);
    }
}

/* Gives a tile the block of lhs that has its rows and depth. Rows that are all the same are packed once. */
static inline void cubemmi_load_lhs(cubemmi_worker *worker, cubemmi_tile_args *args, int64_t row, int64_t k) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemmi_matrix block = cubemmi_block_at(&worker->matrices.lhs, row, k);
    args->lhs_step = cubemmi_word_size(global->kernel->staged);
    if (worker->shared_lhs) {
        args->lhs = worker->shared_lhs + row * worker->shared_lhs_stride + cubemmi_lhs_bytes(global->kernel, k);
        args->lhs_stride = worker->shared_lhs_stride;
    } else if (global->lhs.rows) {
        char *const words = worker->scratch + global->lhs.offset;
        const bool repeats = !block.row_stride && !global->decodes_lhs;
        if (!cubemmi_holds_block(&worker->held_lhs, block.data, global->decodes_lhs, row, args->rows, k, args->depth))
            cubemmi_fill_rows(worker, row, repeats ? 1 : args->rows, k, args->depth, words, global->lhs.stride);
        args->lhs = words;
        args->lhs_stride = repeats ? 0 : global->lhs.stride;
    } else {
        args->lhs = block.data;
        args->lhs_stride = block.row_stride;
        args->lhs_step = block.col_stride * cubemmi_k_group(global->kernel->staged);
    }
}

CUBEMMI_OUTLINED void cubemmi_decode_rhs(const cubemmi_worker *worker, int64_t k, int depth, int64_t col, int cols,
                                         cubemmi_panels to) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemmi_cpu_kernel *const kernel = global->kernel;
    const cubemmi_line_source *const source = &worker->rhs_source;
    const cubemmi_coded_block coded = {NULL, source, 0, col, k, source->panel_bytes != 0};
    cubemmi_tile_args args;
    args.cols = cols;
    args.depth = depth;
    args.scratch = worker->scratch + global->tile.offset;
    args.coded = &coded;
    if (cubemmi_reads_codes(kernel)) {
        to.width = 4 * to.cols;
        kernel->set->code_loaders->interleave_rows((const char *)source->lines.data + col +
                                                       k * source->lines.index_stride,
                                                   source->lines.index_stride, depth, cols, &to);
    } else if (global->unpacks_rhs) {
        cubemmi_find_codes(source, cubemmi_code_lanes(kernel->set), col, k, &args);
        kernel->set->code_loaders->decode_panels(&args, &to);
    } else {
        cubemmi_decode_block(kernel, source, col, cols, k, depth, &to, args.scratch);
    }
}

/* Fills a stage, or some shared panels, with a block of rhs. */
static void cubemmi_fill_rhs(const cubemmi_worker *worker, int64_t k, int depth, int64_t col, int cols, char *words) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemmi_cpu_kernel *const kernel = global->kernel;
    const bool in_rows = CUBEMMI_HAS_QUANTIZED && kernel->rhs_loader == CUBEMMI_LOAD_ROWS;
    const cubemmi_panels to = {words, in_rows ? 0 : kernel->kernel.blueprint.tiling.tile.n, global->panel_width,
                               global->rhs.stride};
    cubemmi_matrix block = cubemmi_block_at(&worker->matrices.rhs, k, col);
    if (CUBEMMI_HAS_QUANTIZED && global->decodes_rhs) {
        cubemmi_decode_rhs(worker, k, depth, col, cols, to);
    } else if (cubemmi_is_in_pairs(global)) {
        const cubemmi_problem *const problem = worker->problem;
        cubemmi_factor alpha;
        const cubemmi_expansion expansion = {&alpha, problem->conjugates_lhs, problem->conjugates_rhs};
        cubemmi_set_factor(&alpha, block.type, problem->alpha, problem->alpha_imag);
        block.row_stride *= 2;
        block.col_stride *= 2;
        cubemmi_expand_panels(&expansion, block, depth, cols, to);
    } else if (in_rows) {
        cubemmi_swap_counts(&block.row_stride, &block.col_stride);
        cubemmi_pack_rows(kernel->set, block, kernel->staged, cols, depth, words, to.stride);
    } else {
        cubemmi_pack_panels(kernel, block, depth, cols, words, to.width, to.stride);
    }
    for (; cubemmi_is_mma(kernel) && cols > 0; cols -= to.cols, words += to.stride) {
        const cubemmi_unit_form form = cubemmi_unit_form_of(kernel);
        kernel->set->unit->arrange(&form, words, depth, cubemmi_min(cols, to.cols));
    }
}

static inline char *cubemmi_find_panel(const cubemmi_worker *worker, int64_t k, int64_t col) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemmi_shared_panels *const shared = &worker->shared;
    const int64_t above = cubemmi_count_panels(global, shared->cols.end - shared->cols.first, k - shared->depth.first);
    return shared->panels + (above + cubemmi_panels_across(global, col - shared->cols.first)) * global->rhs.stride;
}

/* Gives a tile the block of rhs that has its columns and depth. */
static inline void cubemmi_load_rhs(cubemmi_worker *worker, cubemmi_tile_args *args, int64_t k, int64_t col) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemmi_cpu_kernel *const kernel = global->kernel;
    const int tile_n = kernel->kernel.blueprint.tiling.tile.n;
    const cubemmi_matrix block = cubemmi_block_at(&worker->matrices.rhs, k, col);
    const bool in_rows = CUBEMMI_HAS_QUANTIZED && kernel->rhs_loader == CUBEMMI_LOAD_ROWS;
    args->rhs_stride = in_rows ? global->rhs.stride : global->panel_width;
    args->rhs_tile_stride = (in_rows ? tile_n : 1) * global->rhs.stride;
    if (worker->shared.panels) {
        args->rhs = cubemmi_find_panel(worker, k, col);
    } else if (global->rhs.rows) {
        char *const words = worker->scratch + global->rhs.offset;
        if (!cubemmi_holds_block(&worker->held_rhs, block.data, global->decodes_rhs, col, args->cols, k, args->depth))
            cubemmi_fill_rhs(worker, k, args->depth, col, args->cols, words);
        args->rhs = words;
    } else if (cubemmi_reads_codes(kernel) && global->k) {
        cubemmi_find_codes(&worker->rhs_source, tile_n, col, k, args);
    } else {
        args->rhs = block.data;
        args->rhs_stride =
            kernel->kernel.blueprint.flavor == CUBEMM_FLAVOR_PLANE_VEC ? block.col_stride : block.row_stride;
        args->rhs_tile_stride = tile_n * block.col_stride;
    }
    args->rhs_prefetch = kernel->rhs_loader == CUBEMMI_LOAD_PANELS ? (int64_t)CUBEMMI_PANEL_PREFETCH_BYTES
                                                                   : CUBEMMI_PREFETCHED_ROWS * args->rhs_stride;
}

/* Has tiles prefetch a block of lhs. */
static inline void cubemmi_set_lhs_prefetch(cubemmi_worker *worker, int64_t row, int64_t rows, int64_t k, int depth) {
    const cubemm_type staged = worker->global->kernel->staged;
    const cubemmi_matrix shared = {worker->shared_lhs, staged, worker->shared_lhs_stride, cubemmi_element_size(staged)};
    if (!cubemmi_reads_codes(worker->global->kernel))
        cubemmi_set_prefetch(&worker->ahead, cubemmi_block_at(shared.data ? &shared : &worker->matrices.lhs, row, k),
                             rows, depth);
}

/* Has tiles prefetch the block of rhs that starts here, and ends by column `end`. */
static inline void cubemmi_set_rhs_prefetch(cubemmi_worker *worker, int64_t k, int64_t col, int64_t end) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const int64_t cols = cubemmi_min64(end - col, global->block.n);
    if (worker->shared.panels) {
        const int64_t part = cubemmi_panels_across(global, cols) * global->rhs.stride / CUBEMMI_LOOKAHEAD_LINES;
        const cubemmi_matrix bytes = {cubemmi_find_panel(worker, k, col), CUBEMM_I8, part, 1};
        cubemmi_set_prefetch(&worker->ahead, bytes, CUBEMMI_LOOKAHEAD_LINES, part);
    } else {
        cubemmi_set_prefetch(&worker->ahead, cubemmi_block_at(&worker->matrices.rhs, k, col),
                             cubemmi_min64(global->k - k, global->block.k), cols);
        if (cubemmi_is_in_pairs(global)) worker->ahead.lines /= 2, worker->ahead.stride *= 2;
    }
}

/* Fills some of the worker's shared panels, counted in the order in which they lie. */
static void cubemmi_fill_shared_panels(const cubemmi_worker *worker, cubemmi_interval panels) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemmi_shared_panels *const shared = &worker->shared;
    const int tile_n = global->kernel->kernel.blueprint.tiling.tile.n;
    const int64_t across = cubemmi_panels_across(global, shared->cols.end - shared->cols.first);
    for (int64_t panel = panels.first; panel < panels.end;) {
        const int64_t k = shared->depth.first + panel / across * global->block.k;
        const int64_t col = shared->cols.first + panel % across * tile_n;
        const int64_t cols =
            cubemmi_min64(cubemmi_min64((panels.end - panel) * tile_n, shared->cols.end - col), global->block.n);
        cubemmi_fill_rhs(worker, k, (int)cubemmi_min64(global->k - k, global->block.k), col, (int)cols,
                         shared->panels + panel * global->rhs.stride);
        panel += cubemmi_panels_across(global, cols);
    }
}
