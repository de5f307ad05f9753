/* The global level: one part of one output matrix, from the loop over K to the epilogue.
 *
 * Each block of rhs is loaded once for a whole band of rows, which pass it a block at a time. Tiles read and write the
 * caller's memory where they can; any other operand goes through a stage. */
#pragma once

#include "cpu/global/activation.h"
#include "cpu/global/shared_panels.h"
#include "cpu/global/config.h"

/* One worker's state. It remembers which block of rhs is packed, so that jobs that share one pack it once. */
typedef struct cubemmi_worker {
    const cubemmi_cpu_global_config *global;
    char *scratch;
    cubemmi_shared_panels shared; /* the part of rhs at hand, with no panels unless it is packed already */
    const char *packed_rhs;
    int packed_cols, packed_depth;
    cubemmi_lookahead ahead;
} cubemmi_worker;

static inline void cubemmi_start_worker(cubemmi_worker *worker, const cubemmi_cpu_global_config *global,
                                        char *scratch) {
    worker->global = global;
    worker->scratch = scratch;
    worker->packed_rhs = NULL;
    worker->packed_cols = worker->packed_depth = worker->ahead.lines = 0;
}

/* A block of rhs, as tiles will read it. */
typedef struct cubemmi_loaded_rhs {
    const char *data;
    int64_t stride, tile_stride;
    int64_t k;
    int cols, depth;
} cubemmi_loaded_rhs;

static inline void cubemmi_load_rhs(cubemmi_worker *worker, cubemmi_loaded_rhs *loaded, const cubemmi_matrix *rhs,
                                    int64_t col) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemm_blueprint *const blueprint = &global->kernel->kernel.blueprint;
    const cubemmi_matrix block = cubemmi_block_at(rhs, loaded->k, col);
    loaded->stride = global->panel_width;
    loaded->tile_stride = global->rhs.stride;
    if (worker->shared.panels) {
        loaded->data = cubemmi_find_panel(global, &worker->shared, loaded->k, col);
    } else if (global->rhs.rows) {
        char *const words = worker->scratch + global->rhs.offset;
        if (worker->packed_rhs != block.data || worker->packed_cols != loaded->cols ||
            worker->packed_depth != loaded->depth)
            cubemmi_pack_panels(global->kernel, block, loaded->depth, loaded->cols, words, global->panel_width,
                                global->rhs.stride);
        loaded->data = words;
        worker->packed_rhs = block.data;
        worker->packed_cols = loaded->cols;
        worker->packed_depth = loaded->depth;
    } else {
        loaded->data = block.data;
        loaded->stride = blueprint->flavor == CUBEMM_FLAVOR_PLANE_VEC ? block.col_stride : block.row_stride;
        loaded->tile_stride = blueprint->tiling.tile.n * block.col_stride;
    }
}

/* Gives a block of lhs or the bias as rows of words. Rows that are all the same are packed once. */
static inline cubemmi_matrix cubemmi_load_rows(const cubemmi_worker *worker, const cubemmi_stage *stage,
                                               cubemm_type staged, cubemmi_matrix block, int rows, int cols) {
    if (!stage->rows) return block;
    const cubemmi_matrix words = {worker->scratch + stage->offset, staged, block.row_stride ? stage->stride : 0,
                                  cubemmi_element_size(staged)};
    cubemmi_pack_rows(worker->global->kernel->packer, block, staged, block.row_stride ? rows : 1, cols, words.data,
                      stage->stride);
    return words;
}

/* Says where the sums of a block of rows go, and what is added to them. */
static inline void cubemmi_prepare_epilogue(const cubemmi_worker *worker, cubemmi_tile_args *args,
                                            const cubemmi_matrices *row_block, int64_t row, bool first) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemm_type word = cubemmi_word_type(row_block->out.type);
    const cubemmi_matrix out = cubemmi_block_at(&row_block->out, row, 0);
    const cubemmi_tile_epilogue in_place = {out.data, NULL, out.row_stride, 0, first ? &global->first : &global->later};
    cubemmi_tile_epilogue *const epilogue = &args->epilogue;
    *epilogue = in_place;
    /* The bias goes in first, while one that is out still holds its values. */
    if (first && row_block->bias.type) {
        const cubemmi_matrix bias = cubemmi_load_rows(
            worker, &global->bias, word, cubemmi_block_at(&row_block->bias, row, 0), args->rows, args->cols);
        epilogue->bias = bias.data;
        epilogue->bias_stride = bias.row_stride;
    }
    if (!global->out.rows) return;
    epilogue->out = worker->scratch + global->out.offset + (global->k > global->block.k ? row * global->out.stride : 0);
    epilogue->out_stride = global->out.stride;
    if (first && global->first.has_beta)
        cubemmi_pack_rows(global->kernel->packer, out, word, args->rows, args->cols, epilogue->out, global->out.stride);
}

/* What follows the last block of K. */
static inline void cubemmi_finish_rows(const cubemmi_cpu_global_config *global, const cubemmi_matrices *row_block,
                                       int64_t row, int rows, int cols, char *sums, int64_t stride) {
    const cubemmi_packer *const packer = global->kernel->packer;
    const cubemmi_matrix aux = cubemmi_block_at(&row_block->aux, row, 0);
    if (cubemmi_activates(global->problem))
        cubemmi_activate_block(global->problem, packer, sums, stride, &aux, rows, cols);
    if (global->out.rows)
        cubemmi_unpack_rows(packer, cubemmi_block_at(&row_block->out, row, 0), rows, cols, sums, stride);
}

/* Adds one block of K to a band of rows. The matrices start at the band's corner. */
static inline void cubemmi_multiply_row_block(cubemmi_worker *worker, const cubemmi_loaded_rhs *rhs,
                                              const cubemmi_matrices *row_block, int64_t rows) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemmi_cpu_kernel *const kernel = global->kernel;
    cubemmi_tile_args args;
    args.depth = rhs->depth;
    args.rhs_stride = rhs->stride;
    args.rhs_tile_stride = rhs->tile_stride;
    args.rhs_prefetch =
        CUBEMMI_PACKS(kernel->kind) ? (int64_t)CUBEMMI_PANEL_PREFETCH_BYTES : CUBEMMI_PREFETCHED_ROWS * rhs->stride;
    args.rhs_flipped = cubemmi_flips_rhs(kernel);
    args.prefetches_out = global->prefetches_out;
    args.ahead = &worker->ahead;
    args.sums = worker->scratch + global->streamed_sums.offset;
    for (int64_t row = 0; row < rows; row += global->block.m) {
        const int high = (int)cubemmi_min64(rows - row, global->block.m);
        const cubemmi_matrix lhs = cubemmi_load_rows(worker, &global->lhs, kernel->staged,
                                                     cubemmi_block_at(&row_block->lhs, row, rhs->k), high, rhs->depth);
        args.rows = high;
        args.cols = rhs->cols;
        args.lhs = lhs.data;
        args.lhs_stride = lhs.row_stride;
        args.lhs_step = lhs.col_stride * cubemmi_k_group(kernel->staged);
        args.rhs = rhs->data;
        cubemmi_prepare_epilogue(worker, &args, row_block, row, rhs->k == 0);
        char *const sums = args.epilogue.out;
        if (global->prefetches_lhs && row + high < rows)
            cubemmi_set_prefetch(args.ahead, cubemmi_block_at(&row_block->lhs, row + high, rhs->k),
                                 cubemmi_min64(rows - row - high, global->block.m), rhs->depth);
        cubemmi_multiply_loaded(kernel, &args, global->partition_tiles, global->tail_cols);
        if (rhs->k + rhs->depth == global->k)
            cubemmi_finish_rows(global, row_block, row, high, rhs->cols, sums, args.epilogue.out_stride);
    }
}

static inline void cubemmi_set_rhs_prefetch(cubemmi_worker *worker, const cubemmi_matrix *rhs, int64_t k, int64_t col,
                                            int64_t end) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const int64_t cols = cubemmi_min64(end - col, global->block.n);
    if (worker->shared.panels) {
        const int64_t part = cubemmi_panels_across(global, cols) * global->rhs.stride / CUBEMMI_LOOKAHEAD_LINES;
        const cubemmi_matrix bytes = {cubemmi_find_panel(global, &worker->shared, k, col), CUBEMM_I8, part, 1};
        cubemmi_set_prefetch(&worker->ahead, bytes, CUBEMMI_LOOKAHEAD_LINES, part);
    } else {
        cubemmi_set_prefetch(&worker->ahead, cubemmi_block_at(rhs, k, col),
                             cubemmi_min64(global->k - k, global->block.k), cols);
    }
}

/* Adds the shared panels' part of K to these rows and columns. */
static void cubemmi_compute_span(cubemmi_worker *worker, const cubemmi_matrices *matrices, cubemmi_interval rows,
                                 cubemmi_interval cols) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemmi_interval depth = worker->shared.depth;
    for (int64_t col = cols.first; col < cols.end; col += global->block.n) {
        for (int64_t row = rows.first; row < rows.end; row += global->row_block) {
            cubemmi_matrices row_block;
            cubemmi_loaded_rhs rhs;
            row_block.lhs = cubemmi_block_at(&matrices->lhs, row, 0);
            row_block.out = cubemmi_block_at(&matrices->out, row, col);
            row_block.bias = cubemmi_block_at(&matrices->bias, row, col);
            row_block.aux = cubemmi_block_at(&matrices->aux, row, col);
            rhs.cols = (int)cubemmi_min64(cols.end - col, global->block.n);
            rhs.k = depth.first;
            do { /* even with no K, for the epilogue */
                rhs.depth = (int)cubemmi_min64(depth.end - rhs.k, global->block.k);
                const int64_t next = rhs.k + rhs.depth;
                cubemmi_load_rhs(worker, &rhs, &matrices->rhs, col);
                if (global->prefetches_rhs && next < depth.end)
                    cubemmi_set_rhs_prefetch(worker, &matrices->rhs, next, col, cols.end);
                else if (global->prefetches_rhs && col + rhs.cols < cols.end)
                    cubemmi_set_rhs_prefetch(worker, &matrices->rhs, depth.first, col + rhs.cols, cols.end);
                cubemmi_multiply_row_block(worker, &rhs, &row_block, cubemmi_min64(rows.end - row, global->row_block));
                rhs.k = next;
            } while (rhs.k < depth.end);
        }
    }
}
