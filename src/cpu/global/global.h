/* The global level: one part of one output matrix, from the loop over K to the epilogue.
 *
 * Each block of rhs is loaded once for a whole band of rows, which pass it a block at a time. Tiles read and write the
 * caller's memory where they can; any other operand goes through a stage. */
#pragma once

#include "cpu/global/activation.h"
#include "cpu/global/slab.h"
#include "cpu/global/walk.h"

/* One worker's state. It remembers which block of rhs is packed, so that jobs that share one pack it once. */
typedef struct cubemmi_worker {
    const cubemmi_walk *walk;
    char *scratch;
    cubemmi_slab slab; /* the part of rhs at hand, with no panels unless it is packed already */
    const char *packed_rhs;
    int packed_cols, packed_depth;
    cubemmi_lookahead ahead;
} cubemmi_worker;

static inline void cubemmi_start_worker(cubemmi_worker *worker, const cubemmi_walk *walk, char *scratch) {
    worker->walk = walk;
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
    const cubemmi_walk *const walk = worker->walk;
    const cubemm_blueprint *const blueprint = &walk->kernel->kernel.blueprint;
    const cubemmi_matrix block = cubemmi_block_at(rhs, loaded->k, col);
    loaded->stride = walk->panel_width;
    loaded->tile_stride = walk->rhs.stride;
    if (worker->slab.panels) {
        loaded->data = cubemmi_find_panel(walk, &worker->slab, loaded->k, col);
    } else if (walk->rhs.rows) {
        char *const words = worker->scratch + walk->rhs.offset;
        if (worker->packed_rhs != block.data || worker->packed_cols != loaded->cols ||
            worker->packed_depth != loaded->depth)
            cubemmi_pack_panels(walk->kernel, block, loaded->depth, loaded->cols, words, walk->panel_width,
                                walk->rhs.stride);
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
    cubemmi_pack_rows(worker->walk->kernel->packer, block, staged, block.row_stride ? rows : 1, cols, words.data,
                      stage->stride);
    return words;
}

/* Says where the sums of a block of rows go, and what is added to them. */
static inline void cubemmi_prepare_epilogue(const cubemmi_worker *worker, cubemmi_tile_job *job,
                                            const cubemmi_matrices *band, int64_t row, bool first) {
    const cubemmi_walk *const walk = worker->walk;
    const cubemm_type word = cubemmi_word_type(band->out.type);
    const cubemmi_matrix out = cubemmi_block_at(&band->out, row, 0);
    const cubemmi_tile_epilogue in_place = {out.data, NULL, out.row_stride, 0, first ? &walk->first : &walk->later};
    cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    *epilogue = in_place;
    /* The bias goes in first, while one that is out still holds its values. */
    if (first && band->bias.type) {
        const cubemmi_matrix bias =
            cubemmi_load_rows(worker, &walk->bias, word, cubemmi_block_at(&band->bias, row, 0), job->rows, job->cols);
        epilogue->bias = bias.data;
        epilogue->bias_stride = bias.row_stride;
    }
    if (!walk->out.rows) return;
    epilogue->out = worker->scratch + walk->out.offset + (walk->k > walk->block.k ? row * walk->out.stride : 0);
    epilogue->out_stride = walk->out.stride;
    if (first && walk->first.has_beta)
        cubemmi_pack_rows(walk->kernel->packer, out, word, job->rows, job->cols, epilogue->out, walk->out.stride);
}

/* What follows the last block of K. */
static inline void cubemmi_finish_rows(const cubemmi_walk *walk, const cubemmi_matrices *band, int64_t row, int rows,
                                       int cols, char *sums, int64_t stride) {
    const cubemmi_packer *const packer = walk->kernel->packer;
    const cubemmi_matrix aux = cubemmi_block_at(&band->aux, row, 0);
    if (cubemmi_activates(walk->problem)) cubemmi_activate_block(walk->problem, packer, sums, stride, &aux, rows, cols);
    if (walk->out.rows) cubemmi_unpack_rows(packer, cubemmi_block_at(&band->out, row, 0), rows, cols, sums, stride);
}

/* Adds one block of K to a band of rows. The matrices start at the band's corner. */
static inline void cubemmi_multiply_band(cubemmi_worker *worker, const cubemmi_loaded_rhs *rhs,
                                         const cubemmi_matrices *band, int64_t rows) {
    const cubemmi_walk *const walk = worker->walk;
    const cubemmi_cpu_kernel *const kernel = walk->kernel;
    cubemmi_tile_job job;
    job.depth = rhs->depth;
    job.rhs_stride = rhs->stride;
    job.rhs_tile_stride = rhs->tile_stride;
    job.rhs_prefetch =
        CUBEMMI_PACKS(kernel->route) ? (int64_t)CUBEMMI_PANEL_PREFETCH_BYTES : CUBEMMI_PREFETCHED_ROWS * rhs->stride;
    job.rhs_flipped = cubemmi_flips_rhs(kernel);
    job.prefetches_out = walk->prefetches_out;
    job.ahead = &worker->ahead;
    job.sums = worker->scratch + walk->streamed_sums.offset;
    for (int64_t row = 0; row < rows; row += walk->block.m) {
        const int high = (int)cubemmi_min64(rows - row, walk->block.m);
        const cubemmi_matrix lhs = cubemmi_load_rows(worker, &walk->lhs, kernel->staged,
                                                     cubemmi_block_at(&band->lhs, row, rhs->k), high, rhs->depth);
        job.rows = high;
        job.cols = rhs->cols;
        job.lhs = lhs.data;
        job.lhs_stride = lhs.row_stride;
        job.lhs_step = lhs.col_stride * cubemmi_group_size(kernel->staged);
        job.rhs = rhs->data;
        cubemmi_prepare_epilogue(worker, &job, band, row, rhs->k == 0);
        char *const sums = job.epilogue.out;
        if (walk->prefetches_lhs && row + high < rows)
            cubemmi_aim(job.ahead, cubemmi_block_at(&band->lhs, row + high, rhs->k),
                        cubemmi_min64(rows - row - high, walk->block.m), rhs->depth);
        cubemmi_multiply_loaded(kernel, &job, walk->partition_tiles, walk->strays);
        if (rhs->k + rhs->depth == walk->k)
            cubemmi_finish_rows(walk, band, row, high, rhs->cols, sums, job.epilogue.out_stride);
    }
}

static inline void cubemmi_aim_at_rhs(cubemmi_worker *worker, const cubemmi_matrix *rhs, int64_t k, int64_t col,
                                      int64_t end) {
    const cubemmi_walk *const walk = worker->walk;
    const int64_t cols = cubemmi_min64(end - col, walk->block.n);
    if (worker->slab.panels) {
        const int64_t part = cubemmi_panels_across(walk, cols) * walk->rhs.stride / CUBEMMI_LOOKAHEAD_LINES;
        const cubemmi_matrix bytes = {cubemmi_find_panel(walk, &worker->slab, k, col), CUBEMM_I8, part, 1};
        cubemmi_aim(&worker->ahead, bytes, CUBEMMI_LOOKAHEAD_LINES, part);
    } else {
        cubemmi_aim(&worker->ahead, cubemmi_block_at(rhs, k, col), cubemmi_min64(walk->k - k, walk->block.k), cols);
    }
}

/* Adds the slab's part of K to these rows and columns. */
static void cubemmi_compute_span(cubemmi_worker *worker, const cubemmi_matrices *matrices, cubemmi_interval rows,
                                 cubemmi_interval cols) {
    const cubemmi_walk *const walk = worker->walk;
    const cubemmi_interval depth = worker->slab.depth;
    for (int64_t col = cols.first; col < cols.end; col += walk->block.n) {
        for (int64_t row = rows.first; row < rows.end; row += walk->band) {
            cubemmi_matrices band;
            cubemmi_loaded_rhs rhs;
            band.lhs = cubemmi_block_at(&matrices->lhs, row, 0);
            band.out = cubemmi_block_at(&matrices->out, row, col);
            band.bias = cubemmi_block_at(&matrices->bias, row, col);
            band.aux = cubemmi_block_at(&matrices->aux, row, col);
            rhs.cols = (int)cubemmi_min64(cols.end - col, walk->block.n);
            rhs.k = depth.first;
            do { /* even with no K, for the epilogue */
                rhs.depth = (int)cubemmi_min64(depth.end - rhs.k, walk->block.k);
                const int64_t next = rhs.k + rhs.depth;
                cubemmi_load_rhs(worker, &rhs, &matrices->rhs, col);
                if (walk->prefetches_rhs && next < depth.end)
                    cubemmi_aim_at_rhs(worker, &matrices->rhs, next, col, cols.end);
                else if (walk->prefetches_rhs && col + rhs.cols < cols.end)
                    cubemmi_aim_at_rhs(worker, &matrices->rhs, depth.first, col + rhs.cols, cols.end);
                cubemmi_multiply_band(worker, &rhs, &band, cubemmi_min64(rows.end - row, walk->band));
                rhs.k = next;
            } while (rhs.k < depth.end);
        }
    }
}
