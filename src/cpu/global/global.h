/* The global level: one part of one output matrix, from the loop over K to the epilogue. Each block of rhs is loaded
 * once for a whole row block, whose rows pass it a block at a time. */
#pragma once

#include "cpu/global/loaders.h"
#include "cpu/global/writer.h"
#include "cpu/stage/tail_columns.h"

/* Adds one block of K to a row block. `loaded` has rhs, and `depth` is the worker's part of K. */
static inline void cubemmi_multiply_row_block(cubemmi_worker *worker, const cubemmi_tile_args *loaded,
                                              cubemmi_interval rows, int64_t col, int64_t k, cubemmi_interval depth) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const bool is_afresh = worker->split_sums && k == depth.first;
    const bool in_panels = global->decodes_rhs && (global->rhs.rows || worker->rhs_source.panel_bytes);
    for (int64_t row = rows.first; row < rows.end; row += global->block.m) {
        const cubemmi_coded_block coded = {&worker->lhs_source, &worker->rhs_source, row, col, k, in_panels};
        const int high = (int)cubemmi_min64(rows.end - row, global->block.m);
        cubemmi_tile_args args = *loaded;
        args.rows = high;
        args.coded = &coded;
        cubemmi_load_lhs(worker, &args, row, k);
        cubemmi_prepare_epilogue(worker, &args, row, col, row - rows.first,
                                 k == 0      ? &global->first
                                 : is_afresh ? &global->afresh
                                             : &global->later);
        char *const sums = args.epilogue.out;
        if (global->prefetches_lhs && row + high < rows.end)
            cubemmi_set_lhs_prefetch(worker, row + high, cubemmi_min64(rows.end - row - high, global->block.m), k,
                                     loaded->depth);
        const cubemmi_diagonal diagonal = cubemmi_diagonal_at(worker, row, col, args.cols);
        const cubemmi_loaded_block block = {global->kernel, &args, global->partition_tiles};
        if (!cubemmi_cuts_block(global->triangle, row, high, col, args.cols))
            cubemmi_multiply_loaded(global->kernel, &args, global->partition_tiles, global->tail_cols);
        else
            cubemmi_multiply_triangle(&block, &diagonal, global->out.rows != 0);
        if (worker->split_sums && k + loaded->depth == depth.end)
            cubemmi_keep_split_sums(worker, row, high, col, loaded->cols, sums, args.epilogue.out_stride);
        else if (k + loaded->depth == global->k)
            cubemmi_write_block(worker, row, high, col, loaded->cols, sums, args.epilogue.out_stride);
    }
}

/* Adds this part of K to these rows and columns of the worker's batch. */
static void cubemmi_compute_span(cubemmi_worker *worker, cubemmi_interval all_rows, cubemmi_interval all_cols,
                                 cubemmi_interval depth) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const cubemmi_isa *const set = global->kernel->set;
    cubemmi_tile_args args = CUBEMM_ZERO;
    args.rhs_flipped = cubemmi_flips_rhs(global->kernel);
    args.dot_prefetch = global->dot_prefetch;
    args.prefetches_out = global->prefetches_out;
    args.prefetches_streams = global->prefetches_streams;
    args.ahead = &worker->ahead;
    args.scratch = worker->scratch + global->tile.offset;
    const bool is_lower = global->triangle.part == CUBEMM_TRIANGLE_LOWER;
    cubemmi_interval cols =
        cubemmi_cols_of_row(global->triangle, is_lower ? all_rows.end - 1 : all_rows.first, all_cols);
    if (cols.first == cols.end) return;
    cols.first -= (cols.first - all_cols.first) % global->kernel->kernel.blueprint.tiling.tile.n;
    if (set->begin) set->begin();
    for (int64_t col = cols.first; col < cols.end; col += global->block.n) {
        args.cols = (int)cubemmi_min64(cols.end - col, global->block.n);
        const cubemmi_interval block_cols = {col, col + args.cols};
        const cubemmi_interval rows = cubemmi_rows_of_cols(global->triangle, all_rows, block_cols);
        for (int64_t row = rows.first; row < rows.end; row += global->row_block) {
            const cubemmi_interval row_block = {row, cubemmi_min64(row + global->row_block, rows.end)};
            int64_t k = depth.first;
            do { /* even with no K, for the epilogue */
                args.depth = (int)cubemmi_min64(depth.end - k, global->block.k);
                const int64_t next = k + args.depth;
                cubemmi_load_rhs(worker, &args, k, col);
                if (global->prefetches_rhs && next < depth.end)
                    cubemmi_set_rhs_prefetch(worker, next, col, cols.end);
                else if (global->prefetches_rhs && col + args.cols < cols.end)
                    cubemmi_set_rhs_prefetch(worker, depth.first, col + args.cols, cols.end);
                cubemmi_multiply_row_block(worker, &args, row_block, col, k, depth);
                k = next;
            } while (k < depth.end);
        }
    }
    if (set->end) set->end();
}
