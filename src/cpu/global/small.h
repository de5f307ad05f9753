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
static void cubemmi_stage_and_multiply(const cubemmi_small *small, const cubemmi_small_run *run, const char *lhs,
                                       const char *rhs, char *out, const char *bias) {
    char stack[(int)CUBEMMI_SMALL_STAGE_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const stage = cubemmi_align_to_line(stack);
    const bool dots = small->dots;
    const int length = dots ? run->rows : small->depth;
    const int64_t stride = dots ? small->lhs_stride : small->rhs_stride, next = dots ? run->lhs : run->rhs;
    const int64_t bytes = cubemmi_round_to_pieces(length) * stride;
    const int64_t together =
        run->count == 1 || !next ? run->count : cubemmi_max64(CUBEMMI_SMALL_STAGE_BYTES / 4 / bytes, 1);
    cubemmi_small_run part = {
        run->rows, 0, 0, dots ? (next ? bytes : 0) : run->lhs, dots ? run->rhs : next ? bytes : 0, run->out, run->bias};
    for (int64_t done = 0; done < run->count; done += together) {
        const cubemmi_small_place first = {lhs, rhs, out, bias};
        cubemmi_small_place at =
            cubemmi_moved(first, done * run->lhs, done * run->rhs, done * run->out, done * run->bias);
        part.count = cubemmi_min64(run->count - done, together);
        for (int left = run->cols; left; left -= part.cols) {
            part.cols = cubemmi_min(left, small->staged_cols);
            const cubemmi_transposition args = {dots ? small->depth : part.cols,
                                                length,
                                                dots ? small->lhs_along : small->rhs_across,
                                                stride,
                                                next ? part.count : 1,
                                                next,
                                                bytes};
            cubemmi_stage_matrices(small->set, args, dots ? small->lhs_down : small->rhs_along, dots ? at.lhs : at.rhs,
                                   stage);
            cubemmi_pick_tiles(small, part.rows, part.cols)(small, &part, dots ? stage : at.lhs, dots ? at.rhs : stage,
                                                            at.out, at.bias);
            at = cubemmi_cols_on(small, at, part.cols, small->rhs_across);
        }
    }
}

static void cubemmi_gather_and_multiply(const cubemmi_small *small, const cubemmi_small_run *run, const char *lhs,
                                        const char *rhs, char *out, const char *bias) {
    char stack[(int)CUBEMMI_SMALL_STAGE_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const stage = cubemmi_align_to_line(stack);
    cubemmi_small_place matrix = {lhs, rhs, out, bias};
    cubemmi_small_run part = {run->rows, 0, 1, 0, 0, 0, 0};
    for (int64_t left = run->count; left; left--, matrix = cubemmi_next_product(matrix, run)) {
        for (int col = 0; col < run->cols; col += part.cols) {
            const cubemmi_small_place at = cubemmi_cols_on(small, matrix, col, small->rhs_across);
            part.cols = cubemmi_min(run->cols - col, CUBEMMI_GATHERED_COLS);
            for (int i = 0; i < part.cols; i++)
                small->set->gather(stage + i * small->rhs_stride, at.rhs + i * small->rhs_across, small->rhs_along,
                                   small->depth);
            cubemmi_pick_tiles(small, part.rows, part.cols)(small, &part, at.lhs, stage, at.out, at.bias);
        }
    }
}

CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_for_block(const cubemmi_small *small, int rows, int cols) {
    if (!small->stages) return cubemmi_pick_tiles(small, rows, cols);
    if (small->gathers) return cubemmi_gather_and_multiply;
    const bool is_flat = cols <= 1 << small->set->lane_bits && cubemmi_suits_flat_tile(small, rows, cols) &&
                         (small->rhs_along == small->set->size || small->depth == 1);
    return is_flat ? small->set->transposing[small->depth - 1] : cubemmi_stage_and_multiply;
}

/* Each block of K adds to out, a few columns of which stay in the cache meanwhile. If rhs streams, a block has one row
 * from each of several parts of K, so that memory is read in that many long runs. An odd number of rows apart, they
 * seldom evict each other. */
static void cubemmi_multiply_by_blocks(const cubemmi_small *small, const cubemmi_small_run *run, const char *lhs,
                                       const char *rhs, char *out, const char *bias) {
    const int widest = cubemmi_widest_strip(small, run->rows), most = (small->whole_depth - 1) / small->depth;
    const int wide = cubemmi_max(CUBEMMI_SMALL_STAGE_BYTES / small->set->size / run->rows / widest, 1) * widest;
    const int blocks = small->streams ? (most - 1) | 1 : most, spacing = small->streams ? 1 : small->depth;
    const bool adds_first = bias == out; /* while it still holds its values; any other rounds as a late bias does */
    cubemmi_small first = *small, later = *small;
    cubemmi_small_place matrix = {lhs, rhs, out, bias};
    cubemmi_small_run part = {run->rows, 0, 1, 0, 0, 0, 0};
    first.depth = small->whole_depth - blocks * small->depth;
    if (!adds_first) first.bias_stride = 0;
    if (small->streams) later.lhs_step *= blocks, later.rhs_stride *= blocks;
    later.coefficients.has_beta = true;
    cubemmi_set_word(&later.coefficients.beta, small->set->size == 4 ? CUBEMM_F32 : CUBEMM_F64, 1);
    for (int64_t left = run->count; left; left--, matrix = cubemmi_next_product(matrix, run)) {
        for (int col = 0; col < run->cols; col += wide) {
            const cubemmi_small_place at = cubemmi_cols_on(small, matrix, col, small->rhs_across);
            part.cols = cubemmi_min(run->cols - col, wide);
            cubemmi_pick_for_block(&first, part.rows, part.cols)(&first, &part, at.lhs, at.rhs, at.out,
                                                                 adds_first ? at.bias : NULL);
            cubemmi_small_function *const add = cubemmi_pick_for_block(&later, part.rows, part.cols);
            for (int block = 0, k = first.depth; block < blocks; block++, k += spacing) {
                const bool adds = !adds_first && block + 1 == blocks;
                later.bias_stride = adds ? small->bias_stride : 0;
                add(&later, &part, at.lhs + k * small->lhs_along, at.rhs + k * small->rhs_along, at.out,
                    adds ? at.bias : NULL);
            }
        }
    }
}

CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_unswapped(const cubemmi_small *small, int rows, int cols) {
    return small->has_blocks ? cubemmi_multiply_by_blocks : cubemmi_pick_for_block(small, rows, cols);
}

/* A few columns are multiplied as the few rows of the transposed product, so that vectors run down out. */
static void cubemmi_swap_and_multiply(const cubemmi_small *small, const cubemmi_small_run *run, const char *lhs,
                                      const char *rhs, char *out, const char *bias) {
    char stack[(int)CUBEMMI_SMALL_SUM_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const sums = cubemmi_align_to_line(stack);
    cubemmi_small_place at = {lhs, rhs, out, bias};
    cubemmi_small_run part = {run->cols, 0, 1, 0, 0, 0, 0};
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        for (int row = 0; row < run->rows; row += part.cols) {
            const cubemmi_small_place from = cubemmi_moved(
                at, row * small->rhs_across, 0, row * small->final_out_stride, row * small->final_bias_stride);
            part.cols = cubemmi_min(run->rows - row, small->swapped_cols);
            cubemmi_pick_unswapped(small, part.rows, part.cols)(small, &part, from.rhs, from.lhs, sums, NULL);
            small->set->finish_swapped(small, part.cols, part.rows, sums, from.out, from.bias);
        }
    }
}

/* The function for a whole product, or for a worker's part of one. */
CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_small(const cubemmi_small *small, int rows, int cols) {
    return small->swaps ? cubemmi_swap_and_multiply : cubemmi_pick_unswapped(small, rows, cols);
}
