/* The small kernel's complex products. A run counts pairs here, and has no bias. */
#pragma once

#include "cpu/config/small_complex.h"
#include "cpu/global/small.h"
#include "cpu/stage/pairs.h"

CUBEMMI_FOLDED cubemm_type cubemmi_word_of_set(const cubemmi_small_set *set) {
    return set->size == 4 ? CUBEMM_F32 : CUBEMM_F64;
}

/* One block of K of some columns, whose panel is filled. An lhs that does not follow K is staged too. */
static void cubemmi_pass_complex_rows(const cubemmi_small *product, cubemmi_small *tiles, cubemmi_small_run part,
                                      cubemmi_small_place at) {
    char stack[(int)CUBEMMI_SMALL_SUM_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const stage = cubemmi_align_to_line(stack);
    const cubemmi_matrix lhs = {(char *)(uintptr_t)at.lhs, cubemmi_word_of_set(product->set), product->lhs_down,
                                product->lhs_along};
    const int rows = part.rows;
    if (!product->complex_form.stages_lhs) {
        cubemmi_call_small(cubemmi_pick_tiles(tiles, rows, part.cols), tiles, &part, at);
        return;
    }
    tiles->lhs_stride = cubemmi_staged_bytes(tiles->depth * product->set->size);
    const int most = (int)cubemmi_even_block(rows, CUBEMMI_SMALL_SUM_BYTES / (int)tiles->lhs_stride, 1);
    for (int row = 0; row < rows; row += most) {
        part.rows = cubemmi_min(rows - row, most);
        cubemmi_move_pairs(cubemmi_block_at(&lhs, row, 0), part.rows, tiles->depth / 2, stage, tiles->lhs_stride,
                           false);
        cubemmi_pick_tiles(tiles, part.rows, part.cols)(tiles, &part, stage, at.rhs, at.out + row * tiles->out_stride,
                                                        NULL);
    }
}

static void cubemmi_expand_and_multiply(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                        const char *rhs, char *out, const char *bias) {
    char stack[(int)CUBEMMI_SMALL_STAGE_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const panel = cubemmi_align_to_line(stack);
    const cubemmi_vector_product *const factors = &product->complex_form.product;
    const cubemmi_expansion expansion = {factors->alpha, factors->conjugates_matrix, factors->conjugates_x};
    const cubemm_type word = cubemmi_word_of_set(product->set);
    const int size = product->set->size, cols = 2 * run->cols;
    cubemmi_small_place at = {lhs, rhs, out, bias};
    cubemmi_small tiles;
    memcpy(&tiles, product, offsetof(cubemmi_small, lhs_down));
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        const cubemmi_matrix columns = {(char *)(uintptr_t)at.rhs, word, product->rhs_along, product->rhs_across};
        if (factors->beta.turns) cubemmi_turn_in_place(word, &factors->beta, at.out, tiles.out_stride, run->rows, cols);
        for (int col = 0; col < cols; col += product->staged_cols) {
            const cubemmi_small_run part = {run->rows, cubemmi_min(cols - col, product->staged_cols), 1, 0, 0, 0, 0};
            for (int k = 0; k < product->whole_depth; k += product->depth) {
                const cubemmi_small_place block = {at.lhs + k / 2 * product->lhs_along, panel, at.out + col * size,
                                                   NULL};
                tiles.depth = cubemmi_min(product->whole_depth - k, product->depth);
                tiles.coefficients = k ? product->final_coefficients : product->coefficients;
                cubemmi_expand_panel(&expansion, cubemmi_block_at(&columns, k / 2, col / 2), tiles.depth / 2,
                                     part.cols / 2, panel, tiles.rhs_stride);
                cubemmi_pass_complex_rows(product, &tiles, part, block);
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
    const cubemmi_vector_product *const form = &product->complex_form.product;
    const int size = product->set->size;
    const bool is_staged = form->y_step != 2 * size;
    if (is_staged && !beta->is_zero) cubemmi_move_vector(spare, 2 * size, y, form->y_step, count, size);
    product->set->pairs->finish(form, beta, sums, by_imag, is_staged ? spare : y, 2 * count);
    if (is_staged) cubemmi_move_vector(y, form->y_step, spare, 2 * size, count, size);
}

/* Lines that follow K are dot products. Others meet the real and the imaginary parts of x as two real rows. */
static void cubemmi_multiply_complex_vector(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                            const char *rhs, char *out, const char *bias) {
    enum { BYTES = CUBEMMI_COMPLEX_SUM_BYTES };
    char stack[3 * BYTES + CUBEMMI_CACHE_LINE_BYTES], *const sums = cubemmi_align_to_line(stack);
    char *const second = sums + BYTES, *const spare = second + BYTES;
    const cubemmi_vector_product *const form = &product->complex_form.product;
    const bool is_column = product->complex_form.is_column;
    const int size = product->set->size, length = is_column ? run->rows : run->cols,
              most = BYTES / 2 >> (size == 4 ? 2 : 3);
    cubemmi_small_place at = {lhs, rhs, out, bias};
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        const char *const x = is_column ? at.rhs : at.lhs;
        for (int first = 0; first < length; first += most) {
            const char *const lines = (is_column ? at.lhs : at.rhs) + first * form->line;
            const int count = cubemmi_min(length - first, most), depth = product->complex_form.depth;
            char *const y = at.out + first * form->y_step;
            if (product->complex_form.method == CUBEMMI_BY_TWO_ROWS) {
                const cubemmi_small_run part = {2, 2 * count, 1, 0, 0, 0, 0};
                cubemmi_pick_unswapped(product, 2, part.cols)(product, &part, x, lines, sums, NULL);
                cubemmi_finish_vector(product, &form->beta, sums, second, y, count, spare);
                continue;
            }
            const bool stages_x = form->x_step != 2 * size;
            for (int k = 0, deep; k < depth; k += deep) {
                const cubemmi_factor one = cubemmi_make_factor(cubemmi_word_of_set(product->set), 1, 0);
                deep = cubemmi_min(depth - k, stages_x ? most : (int)CUBEMMI_SMALL_DOT_DEPTH);
                if (stages_x) cubemmi_move_vector(second, 2 * size, x + k * form->x_step, form->x_step, deep, size);
                product->set->pairs->dot(form, lines + k * form->along, stages_x ? second : x + k * form->x_step,
                                         2 * deep, sums, 2 * count);
                cubemmi_finish_vector(product, k ? &one : &form->beta, sums, NULL, y, count, spare);
            }
        }
    }
}

CUBEMMI_FOLDED cubemmi_small_function *cubemmi_pick_complex(const cubemmi_small *product) {
    return product->complex_form.method == CUBEMMI_BY_EXPANDING ? cubemmi_expand_and_multiply
                                                                : cubemmi_multiply_complex_vector;
}
