/* Readies a factor of `count` live lanes for sums whose other lanes are idle. Zero times infinity plus a quiet NaN is
 * invalid on Arm alone, so the loops of x86 pay nothing. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(as_factor)(cubemm_type word, CUBEMMI_VECTOR vector, int count) {
    return CUBEMMI_HAS_NEON ? CUBEMMI_ISA(idle_from)(word, vector, count) : vector;
}

/* The address of the next of a tile's vectors, which come row by row. */
CUBEMMI_BODY char *CUBEMMI_ISA(next_vector)(cubemm_type word, const char **row, int64_t stride, int index,
                                            cubemmi_tile_shape shape) {
    if (index > 0 && index % shape.vectors == 0)
        *row = cubemmi_advance(*row, index / shape.vectors < shape.live_rows ? stride : 0);
    return (char *)(uintptr_t)*row +
           (int64_t)(index % shape.vectors) * CUBEMMI_ISA(lanes)(word) * cubemmi_word_size(word) -
           (index % shape.vectors + 1 < shape.vectors ? 0 : shape.overlap);
}

CUBEMMI_BODY int CUBEMMI_ISA(live_lanes)(cubemm_type word, int index, cubemmi_tile_shape shape) {
    return index % shape.vectors + 1 < shape.vectors ? CUBEMMI_ISA(lanes)(word) : shape.live_lanes;
}

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_next)(cubemm_type word, const char **row, int64_t stride, int index,
                                                   cubemmi_tile_shape shape) {
    const char *const source = CUBEMMI_ISA(next_vector)(word, row, stride, index, shape);
    const int count = CUBEMMI_ISA(live_lanes)(word, index, shape);
    return CUBEMMI_ISA(as_factor)(word, CUBEMMI_ISA(load)(word, source, count), count);
}

/* The only arithmetic after the products, so that every path rounds alike. Lanes that are not live must be idle. */
CUBEMMI_BODY void CUBEMMI_ISA(combine)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                       cubemmi_tile_shape shape, int row, int col) {
    const cubemmi_coefficients *const coefficients = epilogue->coefficients;
    const int64_t offset = (int64_t)col * cubemmi_word_size(word), stride = epilogue->out_stride;
    const int count = shape.rows * shape.vectors;
    if (coefficients->has_alpha) {
        const CUBEMMI_VECTOR alpha = CUBEMMI_ISA(broadcast)(word, &coefficients->alpha), zero = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) sums[i] = CUBEMMI_ISA(multiply_add)(word, alpha, sums[i], zero);
    }
    if (coefficients->has_beta) {
        const CUBEMMI_VECTOR beta = CUBEMMI_ISA(broadcast)(word, &coefficients->beta);
        const char *old = epilogue->out + row * stride + offset;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(multiply_add, word, beta, CUBEMMI_CALL(load_next, word, &old, stride, i, shape), sums[i]);
    }
    if (epilogue->bias) {
        const char *bias = epilogue->bias + row * epilogue->bias_stride + offset;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(add, word, sums[i], CUBEMMI_CALL(load_next, word, &bias, epilogue->bias_stride, i, shape));
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(store_sums)(cubemm_type word, const char *out, int64_t stride, const CUBEMMI_VECTOR *sums,
                                          cubemmi_tile_shape shape) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < shape.rows * shape.vectors; i++)
        CUBEMMI_CALL(store, word, CUBEMMI_CALL(next_vector, word, &out, stride, i, shape), sums[i],
                     CUBEMMI_CALL(live_lanes, word, i, shape));
}

/* Finishes a tile's sums, whose first is at `row` and `col` of the partition. All loads come before the stores, so a
 * row or a column that is repeated is stored alike. */
CUBEMMI_BODY void CUBEMMI_ISA(finish)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                      cubemmi_tile_shape shape, int row, int col) {
    const int64_t stride = epilogue->out_stride;
    const char *const out = epilogue->out + row * stride + (int64_t)col * cubemmi_word_size(word);
    CUBEMMI_ISA(combine)(word, epilogue, sums, shape, row, col);
    CUBEMMI_ISA(store_sums)(word, out, stride, sums, shape);
}

/* Finishes the columns from `first` up to `end` of the epilogue's first row, whose sums are a row of words. */
CUBEMMI_BODY void CUBEMMI_ISA(finish_row)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, const char *sums,
                                          int first, int end) {
    for (int col = first; col < end; col += CUBEMMI_ISA(lanes)(word)) {
        const int count = cubemmi_min(end - col, CUBEMMI_ISA(lanes)(word));
        const CUBEMMI_VECTOR loaded = CUBEMMI_ISA(load)(word, sums + col * cubemmi_word_size(word), count);
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(idle_from)(word, loaded, count);
        CUBEMMI_ISA(finish)(word, epilogue, &sum, cubemmi_tile_shape_of(1, 1, 1, count), 0, col);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_each)(cubemm_type word, const cubemmi_tile_epilogue *epilogue,
                                           const CUBEMMI_VECTOR *sums, int first, int rows, int col, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word), vectors = (cols + lanes - 1) / lanes;
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *epilogue->coefficients;
    cubemmi_tile_epilogue own = *epilogue;
    own.coefficients = &coefficients;
    for (int i = 0; i < vectors; i++) {
        const int count = cubemmi_min(cols - i * lanes, lanes);
        for (int row = 0; row < rows; row++) {
            CUBEMMI_VECTOR sum = sums[row * vectors + i];
            CUBEMMI_ISA(finish)(word, &own, &sum, cubemmi_tile_shape_of(1, 1, 1, count), first + row, col + i * lanes);
        }
    }
}

/* The same for sums in memory. Every tile but the hottest shares this copy, which keeps the build short. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_spilled)(cubemm_type word,
                                                                   const cubemmi_tile_epilogue *epilogue,
                                                                   const CUBEMMI_VECTOR *sums, int row, int rows,
                                                                   int col, int cols) {
    if (CUBEMMI_BUILDS_F32 && word == CUBEMM_F32)
        CUBEMMI_ISA(finish_each)(CUBEMM_F32, epilogue, sums, row, rows, col, cols);
    else if (CUBEMMI_BUILDS_F64 && word == CUBEMM_F64)
        CUBEMMI_ISA(finish_each)(CUBEMM_F64, epilogue, sums, row, rows, col, cols);
    else if (CUBEMMI_BUILDS_I64 && word == CUBEMM_I64)
        CUBEMMI_ISA(finish_each)(CUBEMM_I64, epilogue, sums, row, rows, col, cols);
    else if (CUBEMMI_BUILDS_I32 || CUBEMMI_BUILDS_I8)
        CUBEMMI_ISA(finish_each)(CUBEMM_I32, epilogue, sums, row, rows, col, cols);
}
