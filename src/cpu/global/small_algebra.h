/* The small kernel's complex products and triangles. They have no bias, and a run counts elements here. */
#pragma once

#include "cpu/config/small_algebra.h"
#include "cpu/global/small.h"
#include "cpu/stage/pairs.h"
#include "cpu/stage/triangle.h"

CUBEMMI_FOLDED cubemm_type cubemmi_word_of_set(const cubemmi_small_set *set) {
    return set->size == 4 ? CUBEMM_F32 : CUBEMM_F64;
}

/* One block of K of one panel, as its tiles see it. */
typedef struct cubemmi_small_block {
    cubemmi_small *tiles;
    const char *lhs, *rhs;
} cubemmi_small_block;

static void cubemmi_multiply_small_part(const void *given, const cubemmi_tile_epilogue *epilogue, int row, int rows,
                                        int64_t col, int64_t end) {
    const cubemmi_small_block *const block = (const cubemmi_small_block *)given;
    cubemmi_small *const tiles = block->tiles;
    const cubemmi_small_run run = {rows, (int)(end - col), 1, 0, 0, 0, 0};
    const int64_t offset = col * tiles->set->size;
    tiles->out_stride = epilogue->out_stride;
    tiles->coefficients = *epilogue->coefficients;
    cubemmi_pick_tiles(tiles, &run)(
        tiles, &run, block->lhs + row * tiles->lhs_stride, block->rhs + offset,
        (char *)((uintptr_t)epilogue->out + (uintptr_t)(row * epilogue->out_stride + offset)), NULL);
}

/* Passes the rows by a panel that is filled. A complex lhs that does not follow K is staged too. */
CUBEMMI_FOLDED void cubemmi_pass_panel(const cubemmi_small *product, cubemmi_cut_block *cut, cubemmi_small_block *block,
                                       cubemmi_interval rows, const char *corner, char *out, char *stage) {
    const bool stages = CUBEMMI_HAS_COMPLEX && product->algebra.stages_lhs;
    const int most = stages ? product->algebra.staged_rows : INT32_MAX;
    for (int64_t row = rows.first; row < rows.end; row += cut->rows) {
        const cubemmi_matrix lhs = {(char *)(uintptr_t)corner + row * product->lhs_down, cut->word, product->lhs_down,
                                    product->lhs_along};
        cut->rows = (int)cubemmi_min64(rows.end - row, most);
        cut->diagonal.row = row;
        cut->epilogue.out = out + row * product->out_stride;
        block->lhs = stages ? stage : lhs.data;
        if (stages) cubemmi_move_pairs(lhs, cut->rows, block->tiles->depth / 2, stage, block->tiles->lhs_stride, false);
        if (cut->diagonal.triangle.part)
            cubemmi_multiply_cut_block(cut);
        else
            cubemmi_multiply_small_part(block, &cut->epilogue, 0, cut->rows, 0, cut->diagonal.cols);
    }
}

/* Tiles then add to it as if beta were 1. */
static void cubemmi_turn_small_out(const cubemmi_small *product, char *out, int rows, int cols) {
    const cubemmi_diagonal diagonal = {{product->algebra.triangle, 2}, 0, 0, cols};
    const int high = diagonal.triangle.part ? 1 : rows;
    for (int row = 0; row < rows; row += high) {
        const cubemmi_interval kept = cubemmi_kept_cols(&diagonal, row);
        cubemmi_turn_in_place(cubemmi_word_of_set(product->set), &product->algebra.product.beta,
                              out + row * product->out_stride + kept.first * product->set->size, product->out_stride,
                              high, (int)(kept.end - kept.first));
    }
}

/* `corner` is the first element of rhs that the panel has. */
CUBEMMI_FOLDED void cubemmi_fill_small_panel(const cubemmi_small *product, const char *corner, int depth, int cols,
                                             char *panel) {
    if (CUBEMMI_HAS_COMPLEX && product->algebra.words == 2) {
        const cubemmi_vector_product *const form = &product->algebra.product;
        const cubemmi_expansion expansion = {&form->alpha, form->conjugates_matrix, form->conjugates_x};
        const cubemmi_matrix block = {(char *)(uintptr_t)corner, cubemmi_word_of_set(product->set), product->rhs_along,
                                      product->rhs_across};
        cubemmi_expand_panel(&expansion, block, depth / 2, cols / 2, panel, product->rhs_stride);
    } else {
        const cubemmi_transposition args = {cols, depth, product->rhs_across, product->rhs_stride, 1, 0, 0};
        cubemmi_stage_matrices(product->set, args, product->rhs_along, corner, panel);
    }
}

static void cubemmi_multiply_by_panels(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                       const char *rhs, char *out, const char *bias) {
    char stack[(int)CUBEMMI_SMALL_STAGE_BYTES + CUBEMMI_SMALL_SUM_BYTES + CUBEMMI_CACHE_LINE_BYTES];
    char *const panel = cubemmi_align_to_line(stack), *const lhs_stage = panel + CUBEMMI_SMALL_STAGE_BYTES;
    const cubemmi_small_set *const set = product->set;
    const int words = product->algebra.words, halving = words / 2, cols = words * run->cols;
    const cubemmi_interval all_rows = {0, run->rows};
    cubemmi_small_place at = {lhs, rhs, out, bias};
    cubemmi_small tiles;
    cubemmi_small_block block = {&tiles, NULL, NULL};
    cubemmi_cut_block cut;
    tiles.set = set;
    tiles.dots = NULL;
    tiles.chains = tiles.has_tour = tiles.has_far_rows = false;
    tiles.lhs_stride = product->lhs_stride;
    tiles.lhs_step = product->lhs_step;
    tiles.rhs_stride = product->rhs_stride;
    tiles.bias_stride = cut.epilogue.bias_stride = 0;
    cut.diagonal.triangle.part = product->algebra.triangle;
    cut.diagonal.triangle.words = words;
    cut.epilogue.bias = NULL;
    cut.epilogue.out_stride = product->out_stride;
    cut.word = cubemmi_word_of_set(set);
    cut.lanes = cut.tile_cols = set->wide_vector << set->lane_bits;
    cut.set = cubemmi_best_set();
    cut.multiply = cubemmi_multiply_small_part;
    cut.tiles = &block;
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        if (CUBEMMI_HAS_COMPLEX && product->algebra.product.beta.turns)
            cubemmi_turn_small_out(product, at.out, run->rows, cols);
        for (int col = 0; col < cols; col += product->staged_cols) {
            const cubemmi_interval own = {col, cubemmi_min(cols, col + product->staged_cols)};
            const cubemmi_interval rows = cubemmi_rows_of_cols(cut.diagonal.triangle, all_rows, own);
            cut.diagonal.col = col;
            cut.diagonal.cols = (int)(own.end - col);
            for (int k = 0; rows.first < rows.end && k < product->whole_depth; k += product->depth) {
                const char *const corner =
                    at.rhs + (k >> halving) * product->rhs_along + (col >> halving) * product->rhs_across;
                block.rhs = product->stages ? panel : corner;
                tiles.depth = cubemmi_min(product->whole_depth - k, product->depth);
                cut.epilogue.coefficients = k ? &product->final_coefficients : &product->coefficients;
                if (product->stages) cubemmi_fill_small_panel(product, corner, tiles.depth, cut.diagonal.cols, panel);
                cubemmi_pass_panel(product, &cut, &block, rows, at.lhs + (k >> halving) * product->lhs_along,
                                   at.out + col * set->size, lhs_stage);
            }
        }
    }
}

/* A vector of pairs, into a stage or back. */
static void cubemmi_move_vector(char *target, int64_t target_step, const char *source, int64_t source_step, int count,
                                int size) {
    for (int part = 0; part < size; part += 4)
        cubemmi_move_elements(target + 2 * part, target_step, source + 2 * part, source_step, count, 8);
}

/* `spare` is as large as the sums. */
CUBEMMI_FOLDED void cubemmi_finish_vector(const cubemmi_small *product, const cubemmi_factor *beta, const char *sums,
                                          const char *by_imag, char *y, int count, char *spare) {
    const cubemmi_vector_product *const form = &product->algebra.product;
    const int size = product->set->size;
    const bool is_staged = form->y_step != 2 * size;
    if (is_staged && !beta->is_zero) cubemmi_move_vector(spare, 2 * size, y, form->y_step, count, size);
    product->set->pairs->finish(form, beta, sums, by_imag, is_staged ? spare : y, 2 * count);
    if (is_staged) cubemmi_move_vector(y, form->y_step, spare, 2 * size, count, size);
}

/* Lines that follow K are dot products. Others meet the real and the imaginary parts of x as two real rows, or if there
 * are many, are swept into the sums. */
static void cubemmi_multiply_complex_vector(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                            const char *rhs, char *out, const char *bias) {
    enum { BYTES = CUBEMMI_COMPLEX_SUM_BYTES };
    char stack[3 * BYTES + CUBEMMI_CACHE_LINE_BYTES], *const sums = cubemmi_align_to_line(stack);
    char *const second = sums + BYTES, *const spare = second + BYTES;
    const cubemmi_vector_product *const form = &product->algebra.product;
    const bool is_column = product->algebra.is_column;
    const int size = product->set->size, length = is_column ? run->rows : run->cols,
              most = BYTES / 2 >> (size == 4 ? 2 : 3);
    cubemmi_small_place at = {lhs, rhs, out, bias};
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        const char *const x = is_column ? at.rhs : at.lhs;
        for (int first = 0; first < length; first += most) {
            const char *const lines = (is_column ? at.lhs : at.rhs) + first * form->line;
            const int count = cubemmi_min(length - first, most), depth = product->algebra.depth;
            char *const y = at.out + first * form->y_step;
            if (product->algebra.method == CUBEMMI_BY_TWO_ROWS) {
                const cubemmi_small_run part = {2, 2 * count, 1, 0, 0, 0, 0};
                cubemmi_pick_unswapped(product, &part)(product, &part, x, lines, sums, NULL);
                cubemmi_finish_vector(product, &form->beta, sums, second, y, count, spare);
                continue;
            }
            const bool sweeps = product->algebra.method == CUBEMMI_BY_SWEEPS,
                       stages_x = !sweeps && form->x_step != 2 * size;
            for (int k = 0, deep; k < depth; k += deep) {
                cubemmi_factor one;
                if (k) cubemmi_set_factor(&one, cubemmi_word_of_set(product->set), 1, 0);
                deep = cubemmi_min(depth - k, stages_x ? most : (int)CUBEMMI_SMALL_DOT_DEPTH);
                if (stages_x) cubemmi_move_vector(second, 2 * size, x + k * form->x_step, form->x_step, deep, size);
                (sweeps ? product->set->pairs->sweep : product->set->pairs->dot)(
                    form, lines + k * form->along, stages_x ? second : x + k * form->x_step, 2 * deep, sums, 2 * count);
                cubemmi_finish_vector(product, k ? &one : &form->beta, sums, NULL, y, count, spare);
            }
        }
    }
}

CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_for_algebra(const cubemmi_small *product) {
    return CUBEMMI_HAS_COMPLEX && product->algebra.method != CUBEMMI_BY_PANELS ? cubemmi_multiply_complex_vector
                                                                               : cubemmi_multiply_by_panels;
}
