/* The only arithmetic after the products, so that every path rounds alike. It finishes `rows` by `vectors` sums, whose
 * first is at column `col` and whose vectors have `count` live lanes. */
CUBEMMI_BODY void CUBEMMI_ISA(finish)(cubemm_type word, const cubemmi_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                      int rows, int vectors, int col, int count) {
    const int64_t size = cubemmi_word_size(word), vector_bytes = CUBEMMI_ISA(lanes)(word) * size;
    const int64_t out_stride = epilogue->out_stride;
    char *const out = epilogue->out + col * size;
    if (epilogue->scales) {
        const CUBEMMI_VECTOR alpha = CUBEMMI_ISA(broadcast)(word, &epilogue->alpha);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = CUBEMMI_ISA(multiply_add)(word, alpha, sums[i], CUBEMMI_ISA(zero)());
    }
    if (epilogue->reads_out) {
        const CUBEMMI_VECTOR beta = CUBEMMI_ISA(broadcast)(word, &epilogue->beta);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const char *const old = out + i / vectors * out_stride + i % vectors * vector_bytes;
            sums[i] = CUBEMMI_ISA(multiply_add)(word, beta, CUBEMMI_ISA(load)(word, old, count), sums[i]);
        }
    }
    if (epilogue->bias) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const int64_t offset = col * size + i / vectors * epilogue->bias_stride + i % vectors * vector_bytes;
            sums[i] = CUBEMMI_ISA(add)(word, sums[i], CUBEMMI_ISA(load)(word, epilogue->bias + offset, count));
        }
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        CUBEMMI_ISA(store)(word, out + i / vectors * out_stride + i % vectors * vector_bytes, sums[i], count);
}
