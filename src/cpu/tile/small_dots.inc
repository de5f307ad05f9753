/* The small kernel's dot products, of a few rows and any columns that all run along K. Every sum adds up its lanes
 * alike, wherever it lies. */

#if !defined(CUBEMMI_HAS_PIECES)
/* The sums of the lanes of as many vectors as it has lanes. A wider set takes four. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(fold)(cubemm_type word, CUBEMMI_VECTOR *sums) {
    CUBEMMI_ISA(transpose)(word, sums);
    const CUBEMMI_VECTOR pair = CUBEMMI_ISA(add)(word, sums[0], sums[1]);
    return word == CUBEMM_F64 ? pair : CUBEMMI_ISA(add)(word, pair, CUBEMMI_ISA(add)(word, sums[2], sums[3]));
}
#endif

CUBEMMI_BODY void CUBEMMI_ISA(dot_step)(cubemm_type word, const char *lhs, int64_t stride, const char *const *columns,
                                        int64_t offset, CUBEMMI_VECTOR *sums, int rows, int cols, int count) {
    CUBEMMI_VECTOR row[4];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) row[i] = CUBEMMI_ISA(load)(word, lhs + i * stride + offset, count);
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++) {
        const CUBEMMI_VECTOR column = CUBEMMI_ISA(load)(word, columns[j] + offset, count);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows; i++)
            sums[i * cols + j] = CUBEMMI_ISA(accumulate)(word, row[i], column, sums[i * cols + j]);
    }
}

/* One row takes two folds of columns at a time, to have enough sums in flight. */
CUBEMMI_BODY void CUBEMMI_ISA(dots)(cubemm_type word, const cubemmi_small *product, const cubemmi_small_run *run,
                                    cubemmi_small_place at, int rows) {
    const int lanes = CUBEMMI_ISA(lanes)(word), fold = cubemmi_min(lanes, 4), cols = rows == 1 ? 2 * fold : fold;
    const int tail = product->depth & (lanes - 1);
    const int64_t end = (int64_t)(product->depth - tail) * cubemmi_word_size(word), stride = product->lhs_stride;
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        const char *column = at.rhs;
        for (int col = 0; col < run->cols; col += cols) {
            const int live = run->cols - col;
            const char *columns[8];
            CUBEMMI_VECTOR sums[16], folded[4];
            /* A tile that overhangs repeats the last column. */
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < cols; j++, column = cubemmi_advance(column, j < live ? product->rhs_stride : 0))
                columns[j] = column;
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < rows * cols; i++) sums[i] = CUBEMMI_ISA(zero)();
            for (int64_t offset = 0; offset < end; offset = (intptr_t)cubemmi_opaque((uintptr_t)offset + sizeof *sums))
                CUBEMMI_CALL(dot_step, word, at.lhs, stride, columns, offset, sums, rows, cols, lanes);
            if (tail) CUBEMMI_CALL(dot_step, word, at.lhs, stride, columns, end, sums, rows, cols, tail);
            const cubemmi_tile_epilogue epilogue = {at.out, at.bias, product->out_stride, product->bias_stride,
                                                    &product->coefficients};
            CUBEMMI_CPU_UNROLL
            for (int first = 0; first < cols; first += fold) {
                const int count = cubemmi_min(live - first, fold);
                if (first && count <= 0) break;
                CUBEMMI_CPU_UNROLL
                for (int i = 0; i < rows; i++)
                    folded[i] = CUBEMMI_CALL(idle_from, word, CUBEMMI_ISA(fold)(word, sums + i * cols + first), count);
                CUBEMMI_CALL(finish, word, &epilogue, folded, cubemmi_tile_shape_of(rows, 1, rows, count), 0,
                             col + first);
            }
        }
    }
}

#define CUBEMMI_DEFINE_DOTS(rows, unused) CUBEMMI_DEFINE_SMALL(dots_##rows, dots, rows)
#define CUBEMMI_NAME_DOTS(rows, T) CUBEMMI_ISA(dots_##rows##_##T),
#define CUBEMMI_LIST_DOTS(T, highest)                          \
    static const cubemmi_small_tiles CUBEMMI_ISA(dots_##T) = { \
        highest, {CUBEMMI_UP_TO_##highest(CUBEMMI_NAME_DOTS, T)}, {NULL}};
#define CUBEMMI_DEFINE_ALL_DOTS(highest) \
    CUBEMMI_UP_TO_##highest(CUBEMMI_DEFINE_DOTS, 0) CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_LIST_DOTS, highest)
CUBEMMI_SMALL_DOTS(CUBEMMI_DEFINE_ALL_DOTS)

#undef CUBEMMI_DEFINE_ALL_DOTS
#undef CUBEMMI_LIST_DOTS
#undef CUBEMMI_NAME_DOTS
#undef CUBEMMI_DEFINE_DOTS
