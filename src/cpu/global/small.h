/* A product of whole words that is one block needs no global config: making one would take longer than multiplying. It
 * gets the same tiles in the same order. */
#pragma once

#include "cpu/config/global.h"
#include "cpu/global/activation.h"
#include "cpu/stage/tail_columns.h"

/* A small product's arguments, and how its rhs is met. */
typedef struct cubemmi_small_args {
    const cubemmi_cpu_kernel *kernel;
    cubemmi_tile_args tile;
    cubemmi_coefficients coefficients;
    cubemmi_lookahead ahead;
    int64_t rhs_row_stride, rhs_col_stride;
    int tail_cols;
    bool is_square;
} cubemmi_small_args;

/* All but the data. */
CUBEMMI_FOLDED void cubemmi_plan_small(cubemmi_small_args *args, const cubemmi_cpu_kernel *kernel,
                                       const cubemmi_problem *problem) {
    const cubemm_type word = problem->lhs.type;
    const int64_t size = cubemmi_word_size(word), across = problem->rhs.col_stride, down = problem->rhs.row_stride;
    cubemmi_tile_args *const tile = &args->tile;
    args->kernel = kernel;
    args->rhs_row_stride = down * size;
    args->rhs_col_stride = across * size;
    args->is_square = cubemmi_is_square(kernel, problem);
    args->tail_cols = cubemmi_count_tail_cols(kernel, problem, (int)problem->k);
    args->ahead.lines = 0;
    cubemmi_set_coefficients(&args->coefficients, word, problem->alpha, problem->beta);
    tile->rows = (int)problem->m;
    tile->cols = (int)problem->n;
    tile->depth = (int)problem->k;
    tile->lhs_stride = problem->lhs.row_stride * size;
    tile->lhs_step = problem->lhs.col_stride * size;
    tile->rhs_stride = (kernel->kind == CUBEMMI_KIND_dot || (args->is_square && across != 1) ? across : down) * size;
    tile->rhs_tile_stride = kernel->kernel.blueprint.tiling.tile.n * across * size;
    tile->rhs_prefetch = CUBEMMI_PREFETCHED_ROWS * tile->rhs_stride;
    tile->rhs_flipped = tile->rhs_is_far = tile->prefetches_out = false;
    tile->epilogue.out_stride = problem->out.row_stride * size;
    tile->epilogue.bias_stride = problem->bias.row_stride * size;
    tile->epilogue.coefficients = &args->coefficients;
    tile->ahead = &args->ahead;
}

/* Packs rhs into `panels`, unless they hold it already. */
static void cubemmi_multiply_small_packed(const cubemmi_small_args *args, char *panels, bool packed) {
    const cubemmi_cpu_kernel *const kernel = args->kernel;
    cubemmi_tile_args tile = args->tile;
    const cubemmi_matrix source = {(char *)(uintptr_t)tile.rhs, kernel->staged, args->rhs_row_stride,
                                   args->rhs_col_stride};
    tile.rhs = panels = cubemmi_align_to_line(panels);
    tile.rhs_stride = cubemmi_panel_width(kernel, tile.cols);
    tile.rhs_tile_stride = tile.rhs_stride * tile.depth;
    tile.rhs_prefetch = 0;
    if (!packed)
        cubemmi_pack_panels(kernel, source, tile.depth, tile.cols, panels, tile.rhs_stride, tile.rhs_tile_stride);
    cubemmi_multiply_loaded(kernel, &tile, CUBEMMI_SMALL_INPUT, args->tail_cols);
}

/* All the loads come before the stores, so that compilers can make one vector of up to four words. */
CUBEMMI_FOLDED void cubemmi_add_words(cubemm_type word, char *out, const char *bias, int64_t step, int count) {
    const int size = cubemmi_word_size(word);
    cubemmi_portable_vector sums[4];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = cubemmi_portable_add(word, cubemmi_portable_load(word, out + i * size, 1),
                                       cubemmi_portable_load(word, bias + i * step, 1));
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++) cubemmi_portable_store(word, out + i * size, sums[i], 1);
}

CUBEMMI_FOLDED void cubemmi_add_rows(cubemm_type word, const cubemmi_tile_args *tile, const char *bias, int64_t step) {
    const int64_t rows = tile->rows, cols = tile->cols, size = cubemmi_word_size(word);
    const cubemmi_tile_epilogue epilogue = tile->epilogue; /* which the stores cannot be taken to change */
    for (int64_t row = 0; row < rows; row++) {
        char *const out = epilogue.out + row * epilogue.out_stride;
        const char *const addends = bias + row * epilogue.bias_stride;
        int64_t col = 0;
        for (; step == 0 && col + 4 <= cols; col += 4) cubemmi_add_words(word, out + col * size, addends, 0, 4);
        for (; col < cols; col++) cubemmi_add_words(word, out + col * size, addends + col * step, 0, 1);
    }
}

CUBEMMI_OUTLINED void cubemmi_add_late_bias(cubemm_type word, const cubemmi_tile_args *tile, const char *bias,
                                            int64_t step) {
    if (CUBEMMI_HAS_F32 && word == CUBEMM_F32) cubemmi_add_rows(CUBEMM_F32, tile, bias, step);
    if (CUBEMMI_HAS_F64 && word == CUBEMM_F64) cubemmi_add_rows(CUBEMM_F64, tile, bias, step);
    if (CUBEMMI_HAS_INT && word == CUBEMM_I32) cubemmi_add_rows(CUBEMM_I32, tile, bias, step);
    if (CUBEMMI_HAS_INT && word == CUBEMM_I64) cubemmi_add_rows(CUBEMM_I64, tile, bias, step);
}

/* The arguments have their lhs, rhs and out. `bias` is NULL if the problem has none. */
CUBEMMI_FOLDED void cubemmi_run_small(cubemmi_small_args *args, const cubemmi_problem *problem, const char *bias,
                                      char *panels, bool packed) {
    const cubemmi_cpu_kernel *const kernel = args->kernel;
    const int cols = args->tile.cols;
    const bool is_late = bias && cubemmi_has_late_bias(problem);
    args->tile.epilogue.bias = is_late ? NULL : bias;
    if (args->is_square) {
        kernel->set->multiply_square(kernel->staged, &args->tile,
                                     args->rhs_col_stride != cubemmi_word_size(kernel->staged));
    } else if (kernel->kind == CUBEMMI_KIND_packed) {
        cubemmi_multiply_small_packed(args, panels, packed);
    } else {
        if (args->tail_cols) cubemmi_multiply_tail_cols(kernel, &args->tile, args->tail_cols);
        if (args->tile.cols) kernel->multiply(&args->tile);
        args->tile.cols = cols;
    }
    if (is_late)
        cubemmi_add_late_bias(kernel->staged, &args->tile, bias,
                              problem->bias.col_stride * cubemmi_word_size(kernel->staged));
}

CUBEMMI_OUTLINED void cubemmi_activate_small(const cubemmi_small_args *args, const cubemmi_problem *problem,
                                             const cubemmi_data *first, int64_t batch) {
    const cubemmi_tile_args *const tile = &args->tile;
    cubemmi_matrix aux = CUBEMM_ZERO;
    if (problem->aux_role) {
        aux = cubemmi_strides_of(&problem->aux, false);
        aux.data = first->aux + batch * problem->aux.batch_strides[0] * cubemmi_word_size(aux.type);
    }
    cubemmi_activate_block(problem, args->kernel->set, tile->epilogue.out, tile->epilogue.out_stride, &aux, tile->rows,
                           tile->cols);
}

/* Multiplies `count` batches that are neighbours on the first batch axis. */
static void cubemmi_multiply_small_in(char *panels, const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                                      const cubemmi_data *first, int64_t count) {
    const int64_t size = cubemmi_word_size(kernel->staged);
    const cubemmi_operand *const lhs = &problem->lhs, *const rhs = &problem->rhs, *const out = &problem->out;
    cubemmi_small_args args;
    cubemmi_tile_args *const tile = &args.tile;
    cubemmi_plan_small(&args, kernel, problem);
    if (!rhs->indirect && rhs->batch_strides[0]) tile->rhs_prefetch = rhs->batch_strides[0] * size;
    for (int64_t batch = 0; batch < count; batch++) {
        tile->lhs = cubemmi_matrix_at(lhs, first->lhs, batch * lhs->batch_strides[0], size);
        tile->rhs = cubemmi_matrix_at(rhs, first->rhs, batch * rhs->batch_strides[0], size);
        tile->epilogue.out = cubemmi_matrix_at(out, first->out, batch * out->batch_strides[0], size);
        const char *const bias = first->bias ? first->bias + batch * problem->bias.batch_strides[0] * size : NULL;
        cubemmi_run_small(&args, problem, bias, panels, batch && !rhs->batch_strides[0]);
        if (cubemmi_activates(problem)) cubemmi_activate_small(&args, problem, first, batch);
    }
}

/* Out of line, so that its panels are on the stack of no other call. */
CUBEMMI_OUTLINED void cubemmi_multiply_small(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                                             const cubemmi_data *data) {
    char panels[(int)CUBEMMI_SMALL_PANEL_BYTES + CUBEMMI_CACHE_LINE_BYTES];
    cubemmi_multiply_small_in(panels, kernel, problem, data, problem->batches);
}
