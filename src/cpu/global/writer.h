/* The epilogue. A tile applies alpha, beta and the bias, in out or in a stage; the writer does the rest. A block's
 * corner is at `row` and `col`. */
#pragma once

#include "cpu/global/activation.h"
#include "cpu/global/worker.h"
#include "cpu/stage/triangle.h"

/* Some of a block: all of it, or where a triangle cuts it, what one row has. */
typedef struct cubemmi_writable {
    int row, rows, col, cols; /* from the block's corner */
} cubemmi_writable;

/* Moves on to the next, if there is one. The first call takes zeros. */
static inline bool cubemmi_next_writable(cubemmi_writable *part, cubemmi_diagonal diagonal, int rows) {
    const bool is_cut = cubemmi_cuts_block(diagonal.triangle, diagonal.row, rows, diagonal.col, diagonal.cols);
    for (part->row += part->rows; part->row < rows; part->row++) {
        const cubemmi_interval cols = cubemmi_kept_cols(&diagonal, part->row);
        part->rows = is_cut ? 1 : rows;
        part->col = (int)cols.first;
        part->cols = (int)(cols.end - cols.first);
        if (part->cols) return true;
    }
    return false;
}

CUBEMMI_FOLDED cubemmi_diagonal cubemmi_diagonal_at(const cubemmi_worker *worker, int64_t row, int64_t col, int cols) {
    const cubemmi_diagonal diagonal = {worker->global->triangle, row, col, cols};
    return diagonal;
}

/* Copies a block of out or of the bias into a stage, with zeros outside a triangle. */
static void cubemmi_stage_addends(const cubemmi_worker *worker, const cubemmi_matrix *matrix, cubemmi_diagonal diagonal,
                                  int rows, char *words, int64_t stride) {
    const cubemm_type word = cubemmi_word_type(worker->matrices.out.type);
    cubemmi_writable part = {0, 0, 0, 0};
    if (cubemmi_cuts_block(diagonal.triangle, diagonal.row, rows, diagonal.col, diagonal.cols))
        memset(words, 0, (size_t)(rows * stride));
    while (cubemmi_next_writable(&part, diagonal, rows))
        cubemmi_stage_rows(worker->global, cubemmi_block_at(matrix, diagonal.row + part.row, diagonal.col + part.col),
                           word, part.rows, part.cols, words + part.row * stride + part.col * cubemmi_word_size(word),
                           stride);
}

/* Tiles then add to it as if beta were 1. */
static void cubemmi_apply_complex_beta(const cubemmi_worker *worker, cubemmi_diagonal diagonal, int rows, char *words,
                                       int64_t stride) {
    const cubemm_type word = worker->matrices.out.type;
    cubemmi_factor beta;
    cubemmi_writable part = {0, 0, 0, 0};
    cubemmi_set_factor(&beta, word, worker->problem->beta, worker->problem->beta_imag);
    while (cubemmi_next_writable(&part, diagonal, rows))
        cubemmi_turn_in_place(word, &beta, words + part.row * stride + part.col * cubemmi_word_size(word), stride,
                              part.rows, part.cols);
}

/* Says where a tile's sums go, and what is added to them. Partial sums wait at row `place` of their stage. */
static inline void cubemmi_prepare_epilogue(const cubemmi_worker *worker, cubemmi_tile_args *args, int64_t row,
                                            int64_t col, int64_t place, const cubemmi_coefficients *coefficients) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const bool first = coefficients == &global->first;
    const cubemmi_matrix out = cubemmi_block_at(&worker->matrices.out, row, col);
    const cubemmi_diagonal diagonal = cubemmi_diagonal_at(worker, row, col, args->cols);
    const cubemmi_tile_epilogue in_place = {out.data, NULL, out.row_stride, 0, coefficients};
    cubemmi_tile_epilogue *const epilogue = &args->epilogue;
    *epilogue = in_place;
    /* The bias goes in first, while one that is out still holds its values. Rows that are all the same are packed once.
     */
    if (first && worker->matrices.bias.type) {
        const cubemmi_matrix bias = cubemmi_block_at(&worker->matrices.bias, row, col);
        char *const words = worker->scratch + global->bias.offset;
        if (global->bias.rows > 1)
            cubemmi_stage_addends(worker, &worker->matrices.bias, diagonal, args->rows, words, global->bias.stride);
        else if (global->bias.rows)
            cubemmi_stage_rows(global, bias, cubemmi_word_type(out.type), 1, args->cols, words, global->bias.stride);
        epilogue->bias = global->bias.rows ? words : bias.data;
        epilogue->bias_stride = global->bias.rows && bias.row_stride ? global->bias.stride : bias.row_stride;
    }
    if (global->out.rows) {
        epilogue->out =
            worker->scratch + global->out.offset + (global->k > global->block.k ? place * global->out.stride : 0);
        epilogue->out_stride = global->out.stride;
        if (first && global->first.has_beta)
            cubemmi_stage_addends(worker, &worker->matrices.out, diagonal, args->rows, epilogue->out,
                                  global->out.stride);
    }
    if (cubemmi_is_in_pairs(global) && first && worker->problem->beta_imag != 0)
        cubemmi_apply_complex_beta(worker, diagonal, args->rows, epilogue->out, epilogue->out_stride);
}

static void cubemmi_keep_split_sums(const cubemmi_worker *worker, int64_t row, int rows, int64_t col, int cols,
                                    const char *sums, int64_t stride) {
    const int64_t size = cubemmi_word_size(worker->matrices.out.type), kept = cubemmi_split_stride(worker->global);
    for (int i = 0; i < rows; i++)
        memcpy(worker->split_sums + (row + i) * kept + col * size, sums + i * stride, (size_t)(cols * size));
}

/* What follows the last block of K. */
static inline void cubemmi_write_block(const cubemmi_worker *worker, int64_t row, int rows, int64_t col, int cols,
                                       char *sums, int64_t stride) {
    const cubemmi_cpu_global_config *const global = worker->global;
    cubemmi_writable part = {0, 0, 0, 0};
    if (!global->out.rows && !cubemmi_activates(worker->problem)) return;
    while (cubemmi_next_writable(&part, cubemmi_diagonal_at(worker, row, col, cols), rows)) {
        const cubemmi_matrix aux = cubemmi_block_at(&worker->matrices.aux, row + part.row, col + part.col);
        cubemmi_matrix out = cubemmi_block_at(&worker->matrices.out, row + part.row, col + part.col);
        char *const words = sums + part.row * stride + part.col * cubemmi_word_size(out.type);
        if (cubemmi_activates(worker->problem))
            cubemmi_activate_block(worker->problem, global->kernel->set, words, stride, &aux, part.rows, part.cols);
        if (!global->out.rows) continue;
        if (cubemmi_is_in_pairs(global) && !cubemmi_holds_words(out)) {
            out.col_stride *= 2;
            cubemmi_move_pairs(out, part.rows, part.cols / 2, words, stride, true);
        } else {
            cubemmi_unpack_rows(global->kernel->set, out, part.rows, part.cols, words, stride);
        }
    }
}
