/* From finished sums to the output. Its type, and the bias's, are run-time values: they cost a branch, not a kernel. */

/* One matrix of out and of the bias. */
typedef struct cubemmi_target {
    char *out;
    const char *bias;
} cubemmi_target;

CUBEMMI_DEVICE cubemmi_target cubemmi_target_of(const cubemmi_epilogue *epilogue, cubemmi_batch_index batch,
                                                int64_t split) {
    cubemmi_target target = {cubemmi_matrix_of(&epilogue->out, batch) + split * epilogue->split_stride, NULL};
    if (epilogue->bias.type) target.bias = cubemmi_matrix_of(&epilogue->bias, batch);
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
        const cubemmi_vector element = cubemmi_slice(elements, i * size, size);
        if (i < run.valid) cubemmi_store_global(to + i * step, element, size);
    }
}

/* The old output and the bias are addends alike, and share their code. */
CUBEMMI_DEVICE void cubemmi_add_addends(cubemmi_number *values, int count, cubemm_type accumulator,
                                        const cubemmi_epilogue *epilogue, cubemmi_target target, cubemmi_run run) {
    CUBEMMI_ROLLED
    for (int is_bias = !epilogue->reads_out; is_bias < (epilogue->bias.type ? 2 : 1); is_bias++) {
        const cubemmi_view *const view = is_bias ? &epilogue->bias : &epilogue->out;
        cubemmi_add_elements(
            values, count, run.valid, accumulator, is_bias ? cubemmi_one() : epilogue->beta, view->type,
            (is_bias ? target.bias : target.out) + run.row * view->row_stride + run.col * view->col_stride,
            run.row_step * view->row_stride + run.col_step * view->col_stride);
    }
}

CUBEMMI_DEVICE void cubemmi_store_sums(const cubemmi_number *values, int count, cubemm_type accumulator,
                                       const cubemmi_view *out, cubemmi_target target, cubemmi_run run) {
    char *const to = target.out + run.row * out->row_stride + run.col * out->col_stride;
    const int64_t step = run.row_step * out->row_stride + run.col_step * out->col_stride;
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

CUBEMMI_DEVICE void cubemmi_write_run(cubemmi_number *values, int count, cubemm_type accumulator,
                                      const cubemmi_epilogue *epilogue, cubemmi_target target, cubemmi_run run) {
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) values[i] = cubemmi_multiply(accumulator, epilogue->alpha, values[i]);
    cubemmi_add_addends(values, count, accumulator, epilogue, target, run);
    cubemmi_store_sums(values, count, accumulator, &epilogue->out, target, run);
}

CUBEMMI_DEVICE void cubemmi_write_element(cubemmi_number value, cubemm_type accumulator,
                                          const cubemmi_epilogue *epilogue, cubemmi_target target, int64_t row,
                                          int64_t col) {
    const cubemmi_run run = {row, col, 0, 0, 1, false};
    cubemmi_write_run(&value, 1, accumulator, epilogue, target, run);
}
