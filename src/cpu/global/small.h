/* The small kernel's global level. A product may take any of three steps on its way to tiles, in this order: it swaps
 * its inputs, it cuts K into blocks, and it stages one input. Their scratch memory is on the stack. */
#pragma once

#include "cpu/config/small.h"
#include "cpu/stage/memory.h"
#include "cpu/stage/small.h"

/* Copies matrices, whose rows and columns lie `down` and `across` apart, to stages of contiguous rows. */
CUBEMMI_FOLDED void cubemmi_stage_matrices(const cubemmi_small_set *set, cubemmi_transposition args, int64_t down,
                                           const char *source, char *target) {
    if (down == set->size && args.length > 1) {
        set->transpose(&args, source, target);
        return;
    }
    for (int64_t matrix = 0; matrix < args.count; matrix++)
        for (int row = 0; row < args.length; row++)
            set->gather(target + matrix * args.target_next + row * args.row_stride,
                        source + matrix * args.source_next + row * down, args.line_stride, args.lines);
}

/* Tiles stage some columns of rhs at a time, and dot products all of lhs. Tiny batches are staged several at once. */
static void cubemmi_stage_and_multiply(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                       const char *rhs, char *out, const char *bias) {
    char stack[(int)CUBEMMI_SMALL_STAGE_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const stage = cubemmi_align_to_line(stack);
    const bool dots = product->dots != NULL;
    const int length = dots ? run->rows : product->depth;
    const int64_t stride = dots ? product->lhs_stride : product->rhs_stride, next = dots ? run->lhs : run->rhs;
    const int64_t bytes = cubemmi_round_to_pieces(length) * stride;
    const int64_t together =
        run->count == 1 || !next ? run->count : cubemmi_max64(CUBEMMI_SMALL_STAGE_BYTES / 4 / bytes, 1);
    cubemmi_small_run part = {
        run->rows, 0, 0, dots ? (next ? bytes : 0) : run->lhs, dots ? run->rhs : next ? bytes : 0, run->out, run->bias};
    for (int64_t done = 0; done < run->count; done += together) {
        const cubemmi_small_place first = {lhs, rhs, out, bias};
        cubemmi_small_place at =
            cubemmi_moved_place(first, done * run->lhs, done * run->rhs, done * run->out, done * run->bias);
        part.count = cubemmi_min64(run->count - done, together);
        for (int left = run->cols; left; left -= part.cols) {
            part.cols = cubemmi_min(left, product->staged_cols);
            const cubemmi_transposition args = {dots ? product->depth : part.cols,
                                                length,
                                                dots ? product->lhs_along : product->rhs_across,
                                                stride,
                                                next ? part.count : 1,
                                                next,
                                                bytes};
            cubemmi_stage_matrices(product->set, args, dots ? product->lhs_down : product->rhs_along,
                                   dots ? at.lhs : at.rhs, stage);
            cubemmi_pick_tiles(product, &part)(product, &part, dots ? stage : at.lhs, dots ? at.rhs : stage, at.out,
                                               at.bias);
            at = cubemmi_cols_on(product, at, part.cols, product->rhs_across);
        }
    }
}

/* The usual case of that, in a third of the instructions. */
static void cubemmi_stage_tiny_and_multiply(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                            const char *rhs, char *out, const char *bias) {
    char stack[(int)CUBEMMI_TINY_STAGE_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const stage = cubemmi_align_to_line(stack);
    const cubemmi_transposition args = {run->cols, product->depth, product->rhs_across, product->rhs_stride, 1, 0, 0};
    if (run->count > 1) {
        cubemmi_stage_and_multiply(product, run, lhs, rhs, out, bias);
        return;
    }
    cubemmi_stage_matrices(product->set, args, product->set->size, rhs, stage);
    cubemmi_pick_tiles(product, run)(product, run, lhs, stage, out, bias);
}

static void cubemmi_gather_and_multiply(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                        const char *rhs, char *out, const char *bias) {
    char stack[(int)CUBEMMI_SMALL_STAGE_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const stage = cubemmi_align_to_line(stack);
    cubemmi_small_place matrix = {lhs, rhs, out, bias};
    cubemmi_small_run part = {run->rows, 0, 1, 0, 0, 0, 0};
    for (int64_t left = run->count; left; left--, matrix = cubemmi_next_product(matrix, run)) {
        for (int col = 0; col < run->cols; col += part.cols) {
            const cubemmi_small_place at = cubemmi_cols_on(product, matrix, col, product->rhs_across);
            part.cols = cubemmi_min(run->cols - col, CUBEMMI_GATHERED_COLS);
            for (int i = 0; i < part.cols; i++)
                product->set->gather(stage + i * product->rhs_stride, at.rhs + i * product->rhs_across,
                                     product->rhs_along, product->depth);
            cubemmi_pick_tiles(product, &part)(product, &part, at.lhs, stage, at.out, at.bias);
        }
    }
}

/* One product that would not repay a stage. Flat tiles transpose a narrow vector of its columns at a time. */
static void cubemmi_transpose_in_tiles(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                       const char *rhs, char *out, const char *bias) {
    const cubemmi_small_set *const set = product->set;
    const int lanes = 1 << set->lane_bits, whole = run->cols & -lanes, bytes = lanes * set->size;
    const cubemmi_small_run across = {
        run->rows, lanes, whole >> set->lane_bits, 0, lanes * product->rhs_across, bytes, bias ? bytes : 0};
    const cubemmi_small_run edge = {run->rows, run->cols - whole, 1, 0, 0, 0, 0};
    const cubemmi_small_place at = {lhs, rhs, out, bias};
    cubemmi_small_function *const tile = set->transposing[product->depth - 1];
    cubemmi_call_small(tile, product, &across, at);
    if (edge.cols) cubemmi_call_small(tile, product, &edge, cubemmi_cols_on(product, at, whole, product->rhs_across));
}

CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_for_block(const cubemmi_small *product,
                                                              const cubemmi_small_run *run) {
    const int rows = run->rows, cols = run->cols, lanes = 1 << product->set->lane_bits;
    if (!product->stages) return cubemmi_pick_tiles(product, run);
    if (product->is_strided)
        return product->dots ? product->set->strided[product->rhs_along < 0].dots
                             : product->set->strided[product->rhs_across < 0].row;
    if (product->gathers) return cubemmi_gather_and_multiply;
    if (product->depth <= CUBEMMI_FLAT_DEPTH && !product->dots &&
        (product->rhs_along == product->set->size || product->depth == 1)) {
        if (cols <= lanes && cubemmi_suits_flat_tile(product, rows, cols))
            return product->set->transposing[product->depth - 1];
        if (cols > lanes && cols <= CUBEMMI_SMALL_WIDTHS * lanes && rows <= CUBEMMI_SMALL_TILE_ROWS &&
            run->count == 1 && !product->coefficients.has_beta)
            return cubemmi_transpose_in_tiles;
    }
    const bool is_tiny = !product->dots && product->rhs_along == product->set->size && cols <= product->staged_cols &&
                         cubemmi_round_to_pieces(product->depth) * product->rhs_stride <= CUBEMMI_TINY_STAGE_BYTES;
    return is_tiny ? cubemmi_stage_tiny_and_multiply : cubemmi_stage_and_multiply;
}

/* Each block of K adds to out, a few columns of which stay in the cache meanwhile. If rhs streams, a block has one row
 * from each of several parts of K, so that memory is read in that many long runs. An odd number of rows apart, they
 * seldom evict each other. */
static void cubemmi_multiply_by_blocks(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                       const char *rhs, char *out, const char *bias) {
    const int widest = cubemmi_widest_strip(product, run->rows), most = (product->whole_depth - 1) / product->depth;
    const int wide = cubemmi_max(CUBEMMI_SMALL_STAGE_BYTES / product->set->size / run->rows / widest, 1) * widest;
    const int blocks = product->streams ? (most - 1) | 1 : most, spacing = product->streams ? 1 : product->depth;
    const bool adds_first = bias == out; /* while it still holds its values; any other rounds as a late bias does */
    cubemmi_small first = *product, later = *product;
    cubemmi_small_place matrix = {lhs, rhs, out, bias};
    cubemmi_small_run part = {run->rows, 0, 1, 0, 0, 0, 0};
    first.depth = product->whole_depth - blocks * product->depth;
    if (!adds_first) first.bias_stride = 0;
    if (product->streams) later.lhs_step *= blocks, later.rhs_stride *= blocks;
    later.coefficients.has_beta = true;
    cubemmi_set_word(&later.coefficients.beta, product->set->size == 4 ? CUBEMM_F32 : CUBEMM_F64, 1);
    for (int64_t left = run->count; left; left--, matrix = cubemmi_next_product(matrix, run)) {
        for (int col = 0; col < run->cols; col += wide) {
            const cubemmi_small_place at = cubemmi_cols_on(product, matrix, col, product->rhs_across);
            part.cols = cubemmi_min(run->cols - col, wide);
            cubemmi_pick_for_block(&first, &part)(&first, &part, at.lhs, at.rhs, at.out, adds_first ? at.bias : NULL);
            cubemmi_small_function *const add = cubemmi_pick_for_block(&later, &part);
            for (int block = 0, k = first.depth; block < blocks; block++, k += spacing) {
                const bool adds = !adds_first && block + 1 == blocks;
                later.bias_stride = adds ? product->bias_stride : 0;
                add(&later, &part, at.lhs + k * product->lhs_along, at.rhs + k * product->rhs_along, at.out,
                    adds ? at.bias : NULL);
            }
        }
    }
}

CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_unswapped(const cubemmi_small *product,
                                                              const cubemmi_small_run *run) {
    return product->has_blocks ? cubemmi_multiply_by_blocks : cubemmi_pick_for_block(product, run);
}

/* A few columns are multiplied as the few rows of the transposed product, so that vectors run down out. */
static void cubemmi_swap_and_multiply(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                      const char *rhs, char *out, const char *bias) {
    char stack[(int)CUBEMMI_SMALL_SUM_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const sums = cubemmi_align_to_line(stack);
    cubemmi_small_place at = {lhs, rhs, out, bias};
    cubemmi_small_run part = {run->cols, 0, 1, 0, 0, 0, 0};
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        for (int row = 0; row < run->rows; row += part.cols) {
            const cubemmi_small_place from = cubemmi_moved_place(
                at, row * product->rhs_across, 0, row * product->final_out_stride, row * product->final_bias_stride);
            part.cols = cubemmi_min(run->rows - row, product->swapped_cols);
            cubemmi_pick_unswapped(product, &part)(product, &part, from.rhs, from.lhs, sums, NULL);
            product->set->finish_swapped(product, part.cols, part.rows, sums, from.out, from.bias);
        }
    }
}

/* The function for a whole product, or for a worker's part of one. */
CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_small(const cubemmi_small *product, const cubemmi_small_run *run) {
    return product->swaps ? cubemmi_swap_and_multiply : cubemmi_pick_unswapped(product, run);
}

/* Keeps the tour of a whole product, unless its steps give the tiles parts of several sizes. */
static void cubemmi_keep_small_tour(cubemmi_toured *toured, const cubemmi_small_run *whole, bool is_biased) {
    const cubemmi_small *const product = &toured->product;
    const cubemmi_small_run swapped = {whole->cols, whole->rows, 1, 0, 0, 0, 0};
    const cubemmi_small_run *const run = product->swaps ? &swapped : whole;
    if (product->has_blocks || (product->swaps && run->cols > product->swapped_cols) ||
        (product->stages && (product->gathers || product->is_strided || run->cols > product->staged_cols)))
        return;
    cubemmi_keep_tour(toured, run, is_biased && !product->swaps);
}
