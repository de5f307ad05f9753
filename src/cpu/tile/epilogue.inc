/* The address of the next of a tile's vectors, which come row by row. */
CUBEMMI_BODY char *CUBEMMI_ISA(next_vector)(cubemm_type word, const char **row, int64_t stride, int index,
                                            int vectors) {
    if (index > 0 && index % vectors == 0) *row = cubemmi_advance(*row, stride);
    return (char *)(uintptr_t)*row + (int64_t)(index % vectors) * CUBEMMI_ISA(lanes)(word) * cubemmi_word_size(word);
}

/* The only arithmetic after the products, so that every path rounds alike. It finishes `rows` by `vectors` sums, whose
 * first is at `row` and `col` of the partition, and whose vectors have `count` live lanes. */
CUBEMMI_BODY void CUBEMMI_ISA(finish)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                      int rows, int vectors, int row, int col, int count) {
    const cubemmi_coefficients *const coefficients = epilogue->coefficients;
    const int64_t offset = (int64_t)col * cubemmi_word_size(word), stride = epilogue->out_stride;
    const char *out = epilogue->out + row * stride + offset;
    if (coefficients->has_alpha) {
        const CUBEMMI_VECTOR alpha = CUBEMMI_ISA(broadcast)(word, &coefficients->alpha), zero = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++) sums[i] = CUBEMMI_ISA(multiply_add)(word, alpha, sums[i], zero);
    }
    if (coefficients->has_beta) {
        const CUBEMMI_VECTOR beta = CUBEMMI_ISA(broadcast)(word, &coefficients->beta);
        const char *old = out;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const char *const source = CUBEMMI_ISA(next_vector)(word, &old, stride, i, vectors);
            sums[i] = CUBEMMI_ISA(multiply_add)(word, beta, CUBEMMI_ISA(load)(word, source, count), sums[i]);
        }
    }
    if (epilogue->bias) {
        const char *bias = epilogue->bias + row * epilogue->bias_stride + offset;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const char *const source = CUBEMMI_ISA(next_vector)(word, &bias, epilogue->bias_stride, i, vectors);
            sums[i] = CUBEMMI_ISA(add)(word, sums[i], CUBEMMI_ISA(load)(word, source, count));
        }
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        CUBEMMI_ISA(store)(word, CUBEMMI_ISA(next_vector)(word, &out, stride, i, vectors), sums[i], count);
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_each)(cubemm_type word, const cubemmi_tile_epilogue *epilogue,
                                           const CUBEMMI_VECTOR *sums, int rows, int col, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word), vectors = (cols + lanes - 1) / lanes;
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *epilogue->coefficients;
    cubemmi_tile_epilogue own = *epilogue;
    own.coefficients = &coefficients;
    for (int i = 0; i < vectors; i++) {
        const int count = cubemmi_min(cols - i * lanes, lanes);
        for (int row = 0; row < rows; row++) {
            CUBEMMI_VECTOR sum = sums[row * vectors + i];
            CUBEMMI_ISA(finish)(word, &own, &sum, 1, 1, row, col + i * lanes, count);
        }
    }
}

/* The same for sums in memory. Every tile but the hottest shares this copy, which keeps the build short. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_spilled)(cubemm_type word,
                                                                   const cubemmi_tile_epilogue *epilogue,
                                                                   const CUBEMMI_VECTOR *sums, int rows, int col,
                                                                   int cols) {
    switch (word) {
    case CUBEMM_F32: CUBEMMI_ISA(finish_each)(CUBEMM_F32, epilogue, sums, rows, col, cols); break;
    case CUBEMM_F64: CUBEMMI_ISA(finish_each)(CUBEMM_F64, epilogue, sums, rows, col, cols); break;
    case CUBEMM_I64: CUBEMMI_ISA(finish_each)(CUBEMM_I64, epilogue, sums, rows, col, cols); break;
    default: CUBEMMI_ISA(finish_each)(CUBEMM_I32, epilogue, sums, rows, col, cols); break;
    }
}
