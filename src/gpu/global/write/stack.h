/* The quick way out of shared memory, for the common epilogues on aligned rows. A unit works out its addresses once,
 * and then moves whole vectors. */
#pragma once

#include "gpu/global/write/run.h"

/* `runs` runs of `count` aligned neighbours, `step` bytes apart, as the accumulator's type; zeros after the first
 * `valid`. */
CUBEMMI_DEVICE void cubemmi_read_vectors(uint32_t *words, const char *from, int64_t step, int runs, int valid,
                                         int count, cubemm_type type, cubemm_type accumulator) {
    const int size = cubemmi_size_of(type);
    CUBEMMI_UNROLL
    for (int run = 0; run < runs; run++) {
        const cubemmi_vector vector = cubemmi_load_global(from + run * step, count * size, run < valid);
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            cubemmi_pack(words, run * count + i, accumulator, cubemmi_unpack(vector.words, i, type));
    }
}

/* Some runs of a vector's worth of sums, one below the other, under an epilogue that goes by vectors. */
typedef struct cubemmi_stack {
    cubemmi_target target;
    cubemm_type type; /* of the sums; it and the runs are constants */
    int runs, valid;
    int64_t row, col;
    int row_step;
} cubemmi_stack;

CUBEMMI_DEVICE void cubemmi_fetch_stack(uint32_t *words, const cubemmi_epilogue *epilogue, cubemmi_term term,
                                        const void *place) {
    const cubemmi_stack stack = *(const cubemmi_stack *)place;
    const cubemmi_view *const view = cubemmi_view_for(epilogue, term);
    const char *const from =
        cubemmi_matrix_for(stack.target, term) + stack.row * view->row_stride + stack.col * view->col_stride;
    const int64_t step = stack.row_step * view->row_stride;
    const int count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(stack.type);
    if (!cubemmi_is_narrowed(stack.type, view->type))
        cubemmi_read_vectors(words, from, step, stack.runs, stack.valid, count, stack.type, stack.type);
    else if (view->type == CUBEMM_BF16)
        cubemmi_read_vectors(words, from, step, stack.runs, stack.valid, count, CUBEMM_BF16, CUBEMM_F32);
    else
        cubemmi_read_vectors(words, from, step, stack.runs, stack.valid, count, CUBEMM_F16, CUBEMM_F32);
}

CUBEMMI_DEVICE void cubemmi_store_stack(const cubemmi_accumulator *sums, cubemmi_stack stack, const cubemmi_view *out,
                                        cubemm_type type) {
    const int count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(stack.type), size = cubemmi_size_of(type);
    char *to = stack.target.out + stack.row * out->row_stride + stack.col * size;
    CUBEMMI_UNROLL
    for (int run = 0; run < stack.runs; run++, to += stack.row_step * out->row_stride) {
        cubemmi_vector vector = CUBEMM_ZERO;
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            const int sum = run * count + i;
            if (size > 2) cubemmi_pack(vector.words, i, type, cubemmi_get_sum(sums, type, sum));
            if (size == 2 && i % 2) vector.words[i / 2] = cubemmi_narrow_pair(sums->f32[sum - 1], sums->f32[sum], type);
        }
        if (run < stack.valid) cubemmi_store_global(to, vector, count * size);
    }
}

/* Each step is straight-line code over the whole stack. */
CUBEMMI_DEVICE void cubemmi_write_stack(const cubemmi_epilogue *epilogue, cubemmi_accumulator *sums,
                                        cubemmi_stack stack) {
    const int count = stack.runs * CUBEMMI_VECTOR_BYTES / cubemmi_size_of(stack.type);
    const int steps = stack.type == CUBEMM_F32 ? (int)CUBEMMI_EVERY_STEP : CUBEMMI_STEP_SCALE | CUBEMMI_STEP_ADD;
    const cubemmi_piece piece = {stack.type, 0, count, 1, 0, CUBEMM_NO_TYPE, &stack};
    cubemmi_apply_epilogue(CUBEMMI_EPILOGUE_COMMON, steps, epilogue, sums, piece, cubemmi_fetch_stack);
    if (!cubemmi_is_narrowed(stack.type, epilogue->out.type))
        cubemmi_store_stack(sums, stack, &epilogue->out, stack.type);
    else if (epilogue->out.type == CUBEMM_BF16)
        cubemmi_store_stack(sums, stack, &epilogue->out, CUBEMM_BF16);
    else
        cubemmi_store_stack(sums, stack, &epilogue->out, CUBEMM_F16);
}
