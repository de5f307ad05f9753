/* A run is what one unit fetches and stores by itself: one element, or a vector's worth along a row or down a column.
 * Any strides and types will do. */
#pragma once

#include "gpu/global/write/epilogue.h"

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

CUBEMMI_DEVICE const char *cubemmi_matrix_for(cubemmi_target target, cubemmi_term term) {
    return term == CUBEMMI_TERM_AUX ? target.aux : term == CUBEMMI_TERM_BIAS ? target.bias : target.out;
}

typedef struct cubemmi_run {
    cubemmi_target target;
    cubemm_type type; /* of the sums; it and their count are constants */
    int count;
    int64_t row, col;
    int row_step, col_step;
    uint32_t kept;   /* a bit for each that lies inside the output, and its triangle */
    bool vectorized; /* all do, and they are aligned neighbours there */
} cubemmi_run;

CUBEMMI_DEVICE uint32_t cubemmi_first_bits(int count) {
    return (1U << count) - 1;
}

/* Of a run whose first `valid` elements lie inside the output. Each is `step` more columns than rows from the last. */
CUBEMMI_DEVICE uint32_t cubemmi_kept_in_run(const cubemmi_epilogue *epilogue, int64_t row, int64_t col, int step,
                                            int count, int valid) {
    uint32_t kept = cubemmi_first_bits(cubemmi_min(valid, count));
    if (epilogue->triangle) {
        const int sign = epilogue->triangle == CUBEMM_TRIANGLE_UPPER ? 1 : -1;
        const int beyond_diagonal = cubemmi_left_of(col, row) - cubemmi_left_of(row, col);
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) kept &= ~((uint32_t)(sign * (beyond_diagonal + i * step) < 0) << i);
    }
    return kept;
}

CUBEMMI_DEVICE int64_t cubemmi_run_start(const cubemmi_view *view, cubemmi_run run) {
    return run.row * view->row_stride + run.col * view->col_stride;
}

CUBEMMI_DEVICE int64_t cubemmi_run_step(const cubemmi_view *view, cubemmi_run run) {
    return run.row_step * view->row_stride + run.col_step * view->col_stride;
}

CUBEMMI_DEVICE bool cubemmi_is_narrowed(cubemm_type accumulator, cubemm_type type) {
    return accumulator == CUBEMM_F32 && type != CUBEMM_F32;
}

/* Elements of `type` that lie `step` bytes apart, as the accumulator's type; zeros for those that are not kept. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_read_elements(const char *from, int64_t step, int count, uint32_t kept,
                                                    cubemm_type type, cubemm_type accumulator) {
    cubemmi_vector elements = CUBEMM_ZERO;
    if (!cubemmi_is_narrowed(accumulator, type)) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++, from += step) {
            const cubemmi_vector element = cubemmi_load_global(from, cubemmi_size_of(accumulator), kept >> i & 1);
            cubemmi_pack(elements.words, i, accumulator, cubemmi_unpack(element.words, 0, accumulator));
        }
        return elements;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        const uint32_t half = cubemmi_load_global(from + i * step, 2, kept >> i & 1).words[0];
        elements.words[i] = cubemmi_word_of_f32(type == CUBEMM_F16 ? cubemmi_widen_half(half, 0, CUBEMM_F16)
                                                                   : cubemmi_widen_half(half, 0, CUBEMM_BF16));
    }
    return elements;
}

CUBEMMI_DEVICE void cubemmi_fetch_run(uint32_t *words, const cubemmi_epilogue *epilogue, cubemmi_term term,
                                      const void *place) {
    const cubemmi_run run = *(const cubemmi_run *)place;
    const cubemmi_view *const view = cubemmi_view_for(epilogue, term);
    const char *const matrix = cubemmi_matrix_for(run.target, term);
    const cubemmi_vector elements = cubemmi_read_elements(
        matrix + cubemmi_run_start(view, run), cubemmi_run_step(view, run), run.count, run.kept, view->type, run.type);
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_VECTOR_BYTES / 4; i++) words[i] = elements.words[i];
}

CUBEMMI_DEVICE void cubemmi_apply_to_run(int steps, const cubemmi_epilogue *epilogue, cubemmi_accumulator *sums,
                                         cubemmi_run run) {
    const cubemmi_piece piece = {run.type, 0, run.count, 1, 0, CUBEMM_NO_TYPE, &run};
    cubemmi_apply_epilogue(CUBEMMI_EPILOGUE_ANY, steps, epilogue, sums, piece, cubemmi_fetch_run);
}

CUBEMMI_DEVICE void cubemmi_store_elements(char *to, int64_t step, cubemmi_vector elements, int size, cubemmi_run run) {
    if (run.count == 1 || run.vectorized) {
        cubemmi_store_global(to, elements, run.count * size);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < run.count; i++) {
        const cubemmi_vector element = cubemmi_piece_of(elements, i * size, size);
        if (run.kept >> i & 1) cubemmi_store_global(to + i * step, element, size);
    }
}

CUBEMMI_DEVICE void cubemmi_store_run(const cubemmi_accumulator *sums, const cubemmi_view *view, char *matrix,
                                      cubemmi_run run) {
    char *const to = matrix + cubemmi_run_start(view, run);
    const int64_t step = cubemmi_run_step(view, run);
    cubemmi_vector pairs = CUBEMM_ZERO;
    if (!cubemmi_is_narrowed(run.type, view->type)) {
        cubemmi_store_elements(to, step, cubemmi_vector_of_sums(sums, run.type, run.count), cubemmi_size_of(run.type),
                               run);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < run.count; i += 2)
        pairs.words[i / 2] =
            cubemmi_narrow_pair(sums->f32[i], sums->f32[cubemmi_min(i + 1, run.count - 1)], view->type);
    cubemmi_store_elements(to, step, pairs, 2, run);
}

/* For the first sums. They `lack` their addends unless those went in before the loop over K. */
CUBEMMI_DEVICE void cubemmi_write_run(const cubemmi_epilogue *epilogue, cubemmi_accumulator *sums, cubemmi_run run,
                                      bool lack) {
    if (!run.kept) return;
    cubemmi_apply_to_run(CUBEMMI_STEP_SCALE | (lack ? CUBEMMI_STEP_ADD : 0), epilogue, sums, run);
    if ((run.type == CUBEMM_F32 || run.type == CUBEMM_F64) && epilogue->activates) {
        cubemmi_run in_aux = run;
        in_aux.vectorized = run.vectorized && epilogue->aux.vectorized;
        if (epilogue->aux_role == CUBEMM_AUX_SAVE) cubemmi_store_run(sums, &epilogue->aux, run.target.aux, in_aux);
        cubemmi_apply_to_run(CUBEMMI_STEP_ACTIVATE, epilogue, sums, run);
    }
    cubemmi_store_run(sums, &epilogue->out, run.target.out, run);
}

CUBEMMI_DEVICE cubemmi_run cubemmi_lone_element(cubemm_type type, const cubemmi_epilogue *epilogue,
                                                const cubemmi_work *work, int64_t place, int64_t col) {
    const int64_t row = cubemmi_row_at(&epilogue->out, place);
    const cubemmi_run run = {cubemmi_target_of(epilogue, work),
                             type,
                             1,
                             row,
                             col,
                             0,
                             0,
                             cubemmi_kept_in_run(epilogue, row, col, 0, 1, 1),
                             false};
    return run;
}

CUBEMMI_DEVICE void cubemmi_write_element(cubemmi_number value, cubemm_type type, const cubemmi_epilogue *epilogue,
                                          const cubemmi_work *work, int64_t place, int64_t col) {
    cubemmi_accumulator sums;
    cubemmi_set_sum(&sums, type, 0, value);
    cubemmi_write_run(epilogue, &sums, cubemmi_lone_element(type, epilogue, work, place, col), true);
}
