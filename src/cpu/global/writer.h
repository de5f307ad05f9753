/* The epilogue. A tile applies alpha, beta and the bias, in out or in a stage; the writer does the rest. A block's
 * corner is at `row` and `col`. */
#pragma once

#include "cpu/global/activation.h"
#include "cpu/global/worker.h"

/* Says where a tile's sums go, and what is added to them. Partial sums wait at row `place` of their stage. */
static inline void cubemmi_prepare_epilogue(const cubemmi_worker *worker, cubemmi_tile_args *args, int64_t row,
                                            int64_t col, int64_t place, const cubemmi_coefficients *coefficients) {
    const cubemmi_cpu_global_config *const global = worker->global;
    const bool first = coefficients == &global->first;
    const cubemmi_isa *const set = global->kernel->set;
    const cubemmi_matrix out = cubemmi_block_at(&worker->matrices.out, row, col);
    const cubemm_type word = cubemmi_word_type(out.type);
    const cubemmi_tile_epilogue in_place = {out.data, NULL, out.row_stride, 0, coefficients};
    cubemmi_tile_epilogue *const epilogue = &args->epilogue;
    *epilogue = in_place;
    /* The bias goes in first, while one that is out still holds its values. Rows that are all the same are packed once.
     */
    if (first && worker->matrices.bias.type) {
        const cubemmi_matrix bias = cubemmi_block_at(&worker->matrices.bias, row, col);
        char *const words = worker->scratch + global->bias.offset;
        if (global->bias.rows)
            cubemmi_pack_rows(set, bias, word, bias.row_stride ? args->rows : 1, args->cols, words,
                              global->bias.stride);
        epilogue->bias = global->bias.rows ? words : bias.data;
        epilogue->bias_stride = global->bias.rows && bias.row_stride ? global->bias.stride : bias.row_stride;
    }
    if (!global->out.rows) return;
    epilogue->out =
        worker->scratch + global->out.offset + (global->k > global->block.k ? place * global->out.stride : 0);
    epilogue->out_stride = global->out.stride;
    if (first && global->first.has_beta)
        cubemmi_pack_rows(set, out, word, args->rows, args->cols, epilogue->out, global->out.stride);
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
    const cubemmi_isa *const set = worker->global->kernel->set;
    const cubemmi_matrix aux = cubemmi_block_at(&worker->matrices.aux, row, col);
    if (cubemmi_activates(worker->problem))
        cubemmi_activate_block(worker->problem, set, sums, stride, &aux, rows, cols);
    if (worker->global->out.rows)
        cubemmi_unpack_rows(set, cubemmi_block_at(&worker->matrices.out, row, col), rows, cols, sums, stride);
}
