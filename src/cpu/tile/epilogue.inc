/* The only arithmetic after the products, so that every path rounds alike. It finishes `rows` by `vectors` sums, whose
 * first is at `row` and `col` of the partition, and whose vectors have `count` live lanes. */
CUBEMMI_BODY void CUBEMMI_ISA(finish)(cubemm_type word, const cubemmi_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                      int rows, int vectors, int row, int col, int count) {
    const int64_t size = cubemmi_word_size(word), vector_bytes = CUBEMMI_ISA(lanes)(word) * size;
    const int64_t out_stride = epilogue->out_stride, bias_stride = epilogue->bias_stride;
    char *const out = epilogue->out + row * out_stride + col * size;
    if (epilogue->scales.has_alpha) {
        const CUBEMMI_VECTOR alpha = CUBEMMI_ISA(broadcast)(word, &epilogue->scales.alpha);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = CUBEMMI_ISA(multiply_add)(word, alpha, sums[i], CUBEMMI_ISA(zero)());
    }
    if (epilogue->scales.has_beta) {
        const CUBEMMI_VECTOR beta = CUBEMMI_ISA(broadcast)(word, &epilogue->scales.beta);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const char *const old = out + i / vectors * out_stride + i % vectors * vector_bytes;
            sums[i] = CUBEMMI_ISA(multiply_add)(word, beta, CUBEMMI_ISA(load)(word, old, count), sums[i]);
        }
    }
    if (epilogue->bias) {
        const char *const bias = epilogue->bias + row * bias_stride + col * size;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const char *const addend = bias + i / vectors * bias_stride + i % vectors * vector_bytes;
            sums[i] = CUBEMMI_ISA(add)(word, sums[i], CUBEMMI_ISA(load)(word, addend, count));
        }
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        CUBEMMI_ISA(store)(word, out + i / vectors * out_stride + i % vectors * vector_bytes, sums[i], count);
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_each)(cubemm_type word, cubemmi_epilogue epilogue, const CUBEMMI_VECTOR *sums,
                                           int rows, int col, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word);
    for (int row = 0; row < rows; row++) {
        for (int done = 0; done < cols; done += lanes) {
            CUBEMMI_VECTOR sum = *sums++;
            CUBEMMI_ISA(finish)(word, &epilogue, &sum, 1, 1, row, col + done, cubemmi_min(cols - done, lanes));
        }
    }
}

/* The same for sums in memory. Every tile but the hottest shares this copy, which keeps the build short. */
CUBEMMI_OUTLINED CUBEMMI_TARGET void CUBEMMI_ISA(finish_spilled)(cubemm_type word, const cubemmi_epilogue *epilogue,
                                                                 const CUBEMMI_VECTOR *sums, int rows, int col,
                                                                 int cols) {
    switch (word) {
    case CUBEMM_F32: CUBEMMI_ISA(finish_each)(CUBEMM_F32, *epilogue, sums, rows, col, cols); break;
    case CUBEMM_F64: CUBEMMI_ISA(finish_each)(CUBEMM_F64, *epilogue, sums, rows, col, cols); break;
    default: CUBEMMI_ISA(finish_each)(CUBEMM_I32, *epilogue, sums, rows, col, cols); break;
    }
}
