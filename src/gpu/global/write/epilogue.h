/* From finished sums to the output. Its type, and the bias's, are run-time values: they cost a branch, not a kernel. */
#pragma once

#include "gpu/global/write/activation.h"

/* One matrix of out, of the bias and of aux. */
typedef struct cubemmi_target {
    char *out, *aux;
    const char *bias;
    int64_t rows;
} cubemmi_target;

CUBEMMI_DEVICE cubemmi_target cubemmi_target_of(const cubemmi_epilogue *epilogue, const cubemmi_work *work) {
    cubemmi_target target = {cubemmi_matrix_of(&epilogue->out, work->batch) + work->split * epilogue->split_stride,
                             NULL, NULL, cubemmi_end_of(&epilogue->out, work)};
    if (epilogue->bias.type) target.bias = cubemmi_batch_of(&epilogue->bias, work->batch);
    if (epilogue->aux.type) target.aux = cubemmi_batch_of(&epilogue->aux, work->batch);
    return target;
}

CUBEMMI_DEVICE bool cubemmi_is_narrowed(cubemm_type accumulator, cubemm_type type) {
    return accumulator == CUBEMM_F32 && type != CUBEMM_F32;
}

/* A unit finishes a run of sums at a time: one element, or a vector's worth along a row or down a column. */
typedef struct cubemmi_run {
    int64_t row, col;
    int row_step, col_step;
    int valid;       /* how many lie inside the output */
    bool vectorized; /* all do, and they are aligned neighbours there */
} cubemmi_run;

enum { CUBEMMI_MAX_RUN = CUBEMMI_VECTOR_BYTES / 4 };

CUBEMMI_DEVICE int64_t cubemmi_run_start(const cubemmi_view *view, cubemmi_run run) {
    return run.row * view->row_stride + run.col * view->col_stride;
}

CUBEMMI_DEVICE int64_t cubemmi_run_step(const cubemmi_view *view, cubemmi_run run) {
    return run.row_step * view->row_stride + run.col_step * view->col_stride;
}

/* Adds scale times the elements of a view that start at `from` and lie `step` bytes apart. */
CUBEMMI_DEVICE void cubemmi_add_elements(cubemmi_number *values, int count, int valid, cubemm_type accumulator,
                                         cubemmi_number scale, cubemm_type type, const char *from, int64_t step) {
    const int bytes = count * cubemmi_size_of(accumulator);
    cubemmi_vector addends = CUBEMM_ZERO;
    if (cubemmi_is_narrowed(accumulator, type)) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            const uint32_t half = cubemmi_load_global(from + i * step, 2, i < valid).words[0];
            addends.words[i] = cubemmi_word_of_f32(type == CUBEMM_F16 ? cubemmi_widen_half(half, 0, CUBEMM_F16)
                                                                      : cubemmi_widen_half(half, 0, CUBEMM_BF16));
        }
    } else {
        addends = cubemmi_gather(from, step, valid, accumulator, accumulator, bytes);
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++)
        values[i] = cubemmi_multiply_add(accumulator, scale, cubemmi_unpack(addends.words, i, accumulator), values[i]);
}

/* `count` elements of `size` bytes. */
CUBEMMI_DEVICE void cubemmi_store_run(char *to, int64_t step, cubemmi_vector elements, int count, int size,
                                      cubemmi_run run) {
    if (count == 1 || run.vectorized) {
        cubemmi_store_global(to, elements, count * size);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        const cubemmi_vector element = cubemmi_piece_of(elements, i * size, size);
        if (i < run.valid) cubemmi_store_global(to + i * step, element, size);
    }
}

/* The old output and the bias are addends alike, and share their code. */
CUBEMMI_DEVICE void cubemmi_add_addends(cubemmi_number *values, int count, cubemm_type accumulator,
                                        const cubemmi_epilogue *epilogue, cubemmi_target target, cubemmi_run run) {
    CUBEMMI_ROLLED
    for (int is_bias = !epilogue->reads_out; is_bias < (epilogue->bias.type ? 2 : 1); is_bias++) {
        const cubemmi_view *const view = is_bias ? &epilogue->bias : &epilogue->out;
        cubemmi_add_elements(values, count, run.valid, accumulator, is_bias ? cubemmi_one() : epilogue->beta,
                             view->type, (is_bias ? target.bias : target.out) + cubemmi_run_start(view, run),
                             cubemmi_run_step(view, run));
    }
}

CUBEMMI_DEVICE void cubemmi_store_sums(const cubemmi_number *values, int count, cubemm_type accumulator,
                                       const cubemmi_view *out, char *matrix, cubemmi_run run) {
    char *const to = matrix + cubemmi_run_start(out, run);
    const int64_t step = cubemmi_run_step(out, run);
    cubemmi_vector result = CUBEMM_ZERO;
    if (cubemmi_is_narrowed(accumulator, out->type)) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i += 2)
            result.words[i / 2] =
                cubemmi_narrow_pair(values[i].f32, values[cubemmi_min(i + 1, count - 1)].f32, out->type);
        cubemmi_store_run(to, step, result, count, 2, run);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) cubemmi_pack(result.words, i, accumulator, values[i]);
    cubemmi_store_run(to, step, result, count, cubemmi_size_of(accumulator), run);
}

CUBEMMI_DEVICE void cubemmi_activate_run(cubemmi_number *values, int count, cubemm_type accumulator,
                                         const cubemmi_epilogue *epilogue, char *matrix, cubemmi_run run) {
    const cubemmi_view *const view = &epilogue->aux;
    const bool saves = epilogue->aux_role == CUBEMM_AUX_SAVE;
    cubemmi_number aux[CUBEMMI_MAX_RUN] = CUBEMM_ZERO;
    float floats[CUBEMMI_MAX_RUN] = CUBEMM_ZERO, aux_floats[CUBEMMI_MAX_RUN] = CUBEMM_ZERO;
    run.vectorized = run.vectorized && view->vectorized;
    if (saves) cubemmi_store_sums(values, count, accumulator, view, matrix, run);
    if (epilogue->reads_aux)
        cubemmi_add_elements(aux, count, run.valid, accumulator, cubemmi_one(), view->type,
                             matrix + cubemmi_run_start(view, run), cubemmi_run_step(view, run));
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        if (accumulator == CUBEMM_F64) values[i].f64 = cubemmi_activated_f64(values[i].f64, aux[i].f64, epilogue);
        floats[i] = saves && view->type != CUBEMM_F32 ? cubemmi_as_stored(values[i].f32, view->type) : values[i].f32;
        aux_floats[i] = aux[i].f32;
    }
    if (accumulator != CUBEMM_F32) return;
    cubemmi_activate_f32(floats, aux_floats, count, epilogue);
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) values[i].f32 = floats[i];
}

/* For values that have their addends. */
CUBEMMI_DEVICE void cubemmi_finish_run(cubemmi_number *values, int count, cubemm_type accumulator,
                                       const cubemmi_epilogue *epilogue, cubemmi_target target, cubemmi_run run) {
    if ((accumulator == CUBEMM_F32 || accumulator == CUBEMM_F64) && epilogue->activates)
        cubemmi_activate_run(values, count, accumulator, epilogue, target.aux, run);
    cubemmi_store_sums(values, count, accumulator, &epilogue->out, target.out, run);
}

CUBEMMI_DEVICE void cubemmi_write_run(cubemmi_number *values, int count, cubemm_type accumulator,
                                      const cubemmi_epilogue *epilogue, cubemmi_target target, cubemmi_run run) {
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) values[i] = cubemmi_multiply(accumulator, epilogue->alpha, values[i]);
    cubemmi_add_addends(values, count, accumulator, epilogue, target, run);
    cubemmi_finish_run(values, count, accumulator, epilogue, target, run);
}

CUBEMMI_DEVICE void cubemmi_write_element(cubemmi_number value, cubemm_type accumulator,
                                          const cubemmi_epilogue *epilogue, const cubemmi_work *work, int64_t place,
                                          int64_t col) {
    const cubemmi_run run = {cubemmi_row_at(&epilogue->out, place), col, 0, 0, 1, false};
    cubemmi_write_run(&value, 1, accumulator, epilogue, cubemmi_target_of(epilogue, work), run);
}
