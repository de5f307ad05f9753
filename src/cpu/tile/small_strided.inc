/* How the small kernel reads an input that has no contiguous axis. Every other word and a mirror image are the usual
 * such views. One row multiplies those where they are, since a stage would have it wait and compute in turns. */

#if !defined(CUBEMMI_HAS_PIECES)
/* So many words that lie `step` words apart, which is 2 or -1, and then zeros. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_strided)(cubemm_type word, const char *source, int step, int count) {
    const int size = cubemmi_word_size(word), lanes = CUBEMMI_ISA(lanes)(word);
    char words[sizeof(CUBEMMI_VECTOR)] = {0};
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        if (i < count) memcpy(words + i * size, source + i * step * size, (size_t)size);
    return CUBEMMI_ISA(load)(word, words, lanes);
}
#endif

CUBEMMI_BODY void CUBEMMI_ISA(gather_line)(cubemm_type word, char *target, const char *source, int64_t step,
                                           int count) {
    const int64_t size = cubemmi_word_size(word);
    const int lanes = CUBEMMI_ISA(lanes)(word);
    int64_t done = 0;
    for (; step == 2 * size && done + lanes <= count; done += lanes)
        CUBEMMI_CALL(store, word, target + done * size,
                     CUBEMMI_CALL(load_strided, word, source + 2 * done * size, 2, lanes), lanes);
    for (; step == -size && done + lanes <= count; done += lanes)
        CUBEMMI_CALL(store, word, target + done * size,
                     CUBEMMI_CALL(load_strided, word, source - done * size, -1, lanes), lanes);
    for (; done + 4 <= count; done += 4) { /* compilers make one store of these */
        char words[4 * sizeof(cubemmi_word)];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 4; i++) memcpy(words + i * size, source + (done + i) * step, (size_t)size);
        memcpy(target + done * size, words, (size_t)(4 * size));
    }
    for (; done < count; done++) memcpy(target + done * size, source + done * step, (size_t)size);
}

/* Without this, masked loads from memory take twice as long. */
CUBEMMI_BODY void CUBEMMI_ISA(prefetch_strided)(const char *source, int step, int vectors) {
    const int bytes = step * vectors * (int)sizeof(CUBEMMI_VECTOR);
    if (step > 0)
        cubemmi_prefetch_lines((uintptr_t)source + CUBEMMI_STRIDED_PREFETCH_BYTES, CUBEMMI_CACHE_LINE_BYTES,
                               cubemmi_max(bytes / CUBEMMI_CACHE_LINE_BYTES, 1));
}

/* The tile that starts at this column, of an rhs whose rows are strided. */
CUBEMMI_BODY void CUBEMMI_ISA(strided_row_tile)(cubemm_type word, const cubemmi_small *product, cubemmi_small_place at,
                                                int step, int col, int vectors, int live) {
    const int64_t across = step * cubemmi_word_size(word), lanes = CUBEMMI_ISA(lanes)(word);
    const cubemmi_tile_epilogue epilogue = {at.out, at.bias, 0, 0, &product->coefficients};
    CUBEMMI_VECTOR sums[CUBEMMI_STRIDED_SUMS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) sums[j] = CUBEMMI_CALL(idle_from, word, CUBEMMI_ISA(zero)(), live);
    for (int k = 0; k < product->depth; k++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, at.lhs + k * product->lhs_step);
        const char *const line = at.rhs + k * product->rhs_stride + col * across;
        CUBEMMI_ISA(prefetch_strided)(line, step, vectors);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) {
            const CUBEMMI_VECTOR words = CUBEMMI_ISA(load_strided)(word, line + j * lanes * across, step, live);
            sums[j] = CUBEMMI_CALL(accumulate, word, factor, CUBEMMI_ISA(as_factor)(word, words, live), sums[j]);
        }
    }
    CUBEMMI_CALL(finish, word, &epilogue, sums, cubemmi_tile_shape_of(1, vectors, 1, live), 0, col);
}

CUBEMMI_BODY void CUBEMMI_ISA(strided_row)(cubemm_type word, const cubemmi_small *product, const cubemmi_small_run *run,
                                           cubemmi_small_place at, int step) {
    const int lanes = CUBEMMI_ISA(lanes)(word), cols = run->cols;
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        int col = 0;
        for (; cols - col >= CUBEMMI_STRIDED_SUMS * lanes; col += CUBEMMI_STRIDED_SUMS * lanes)
            CUBEMMI_CALL(strided_row_tile, word, product, at, step, col, CUBEMMI_STRIDED_SUMS, lanes);
        for (; col < cols; col += lanes)
            CUBEMMI_CALL(strided_row_tile, word, product, at, step, col, 1, cubemmi_min(cols - col, lanes));
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(strided_dot_step)(cubemm_type word, const char *lhs, const char *const *columns, int step,
                                                int64_t offset, CUBEMMI_VECTOR *sums, int count) {
    const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs + offset, count);
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < CUBEMMI_STRIDED_SUMS; j++) {
        const char *const source = columns[j] + offset * step;
        CUBEMMI_ISA(prefetch_strided)(source, step, 1);
        sums[j] = CUBEMMI_CALL(accumulate, word, row, CUBEMMI_CALL(load_strided, word, source, step, count), sums[j]);
    }
}

/* For an rhs whose columns are strided. A tile that overhangs repeats the last column. */
CUBEMMI_BODY void CUBEMMI_ISA(strided_dots)(cubemm_type word, const cubemmi_small *product,
                                            const cubemmi_small_run *run, cubemmi_small_place at, int step) {
    const int lanes = CUBEMMI_ISA(lanes)(word), fold = cubemmi_min(lanes, 4), tail = product->depth & (lanes - 1);
    const int64_t end = (int64_t)(product->depth - tail) * cubemmi_word_size(word);
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        const cubemmi_tile_epilogue epilogue = {at.out, at.bias, 0, 0, &product->coefficients};
        for (int col = 0; col < run->cols; col += CUBEMMI_STRIDED_SUMS) {
            const char *columns[CUBEMMI_STRIDED_SUMS];
            CUBEMMI_VECTOR sums[CUBEMMI_STRIDED_SUMS];
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < CUBEMMI_STRIDED_SUMS; j++) {
                columns[j] = at.rhs + cubemmi_min(col + j, run->cols - 1) * product->rhs_stride;
                sums[j] = CUBEMMI_ISA(zero)();
            }
            for (int64_t offset = 0; offset < end; offset += (int64_t)sizeof *sums)
                CUBEMMI_CALL(strided_dot_step, word, at.lhs, columns, step, offset, sums, lanes);
            if (tail) CUBEMMI_CALL(strided_dot_step, word, at.lhs, columns, step, end, sums, tail);
            CUBEMMI_CPU_UNROLL
            for (int first = 0; first < CUBEMMI_STRIDED_SUMS; first += fold) {
                const int count = cubemmi_min(run->cols - col - first, fold);
                if (count <= 0) continue;
                CUBEMMI_VECTOR folded = CUBEMMI_CALL(idle_from, word, CUBEMMI_ISA(fold)(word, sums + first), count);
                CUBEMMI_CALL(finish, word, &epilogue, &folded, cubemmi_tile_shape_of(1, 1, 1, count), 0, col + first);
            }
        }
    }
}

CUBEMMI_DEFINE_SMALL(alternate_row, strided_row, 2)
CUBEMMI_DEFINE_SMALL(mirrored_row, strided_row, -1)
CUBEMMI_DEFINE_SMALL(alternate_dots, strided_dots, 2)
CUBEMMI_DEFINE_SMALL(mirrored_dots, strided_dots, -1)

#define CUBEMMI_LIST_STRIDED(T, unused)                                                                               \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(gather_##T)(char *target, const char *source, int64_t step, int count) { \
        CUBEMMI_ISA(gather_line)(CUBEMM_##T, target, source, step, count);                                            \
    }                                                                                                                 \
    static const cubemmi_strided_tiles CUBEMMI_ISA(strided_##T)[] = {                                                 \
        {CUBEMMI_ISA(alternate_row_##T), CUBEMMI_ISA(alternate_dots_##T)},                                            \
        {CUBEMMI_ISA(mirrored_row_##T), CUBEMMI_ISA(mirrored_dots_##T)}};
CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_LIST_STRIDED, 0)
#undef CUBEMMI_LIST_STRIDED
