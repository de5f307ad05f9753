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

CUBEMMI_DEVICE cubemmi_number cubemmi_unpack_half(const uint32_t *words, int index, cubemm_type type) {
    return type == CUBEMM_F16 ? cubemmi_unpack(words, index, CUBEMM_F16) : cubemmi_unpack(words, index, CUBEMM_BF16);
}

CUBEMMI_DEVICE void cubemmi_add_bias(cubemmi_number *values, int count, cubemm_type accumulator,
                                     const cubemmi_view *bias, const char *first) {
    if (cubemmi_is_narrowed(accumulator, bias->type)) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = cubemmi_add(
                accumulator, values[i],
                cubemmi_unpack_half(cubemmi_load_global(first + i * bias->col_stride, 2, true).words, 0, bias->type));
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        const cubemmi_vector element =
            cubemmi_load_global(first + i * bias->col_stride, cubemmi_size_of(accumulator), true);
        values[i] = cubemmi_add(accumulator, values[i], cubemmi_unpack(element.words, 0, accumulator));
    }
}

/* Finishes and stores one element, or the `count` that fill an aligned vector. `narrowed` says that out is 16-bit. */
CUBEMMI_DEVICE void cubemmi_write_run(cubemmi_number *values, int count, cubemm_type accumulator, bool narrowed,
                                      const cubemmi_epilogue *epilogue, cubemmi_target target, int64_t row,
                                      int64_t col) {
    const cubemm_type type = epilogue->out.type;
    const int bytes = count * (narrowed ? 2 : cubemmi_size_of(accumulator));
    char *const out = target.out + row * epilogue->out.row_stride + col * epilogue->out.col_stride;
    cubemmi_vector result = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) values[i] = cubemmi_multiply(accumulator, epilogue->alpha, values[i]);
    if (epilogue->reads_out) {
        const cubemmi_vector old = cubemmi_load_global(out, bytes, true);
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = cubemmi_multiply_add(accumulator, epilogue->beta,
                                             narrowed ? cubemmi_unpack_half(old.words, i, type)
                                                      : cubemmi_unpack(old.words, i, accumulator),
                                             values[i]);
    }
    if (epilogue->bias.type)
        cubemmi_add_bias(values, count, accumulator, &epilogue->bias,
                         target.bias + row * epilogue->bias.row_stride + col * epilogue->bias.col_stride);
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i += narrowed ? 2 : 1) {
        if (narrowed)
            result.words[i / 2] = cubemmi_narrow_pair(values[i].f32, values[cubemmi_min(i + 1, count - 1)].f32, type);
        else
            cubemmi_pack(result.words, i, accumulator, values[i]);
    }
    cubemmi_store_global(out, result, bytes);
}

CUBEMMI_DEVICE void cubemmi_write_element(cubemmi_number value, cubemm_type accumulator,
                                          const cubemmi_epilogue *epilogue, cubemmi_target target, int64_t row,
                                          int64_t col) {
    if (cubemmi_is_narrowed(accumulator, epilogue->out.type))
        cubemmi_write_run(&value, 1, accumulator, true, epilogue, target, row, col);
    else
        cubemmi_write_run(&value, 1, accumulator, false, epilogue, target, row, col);
}
