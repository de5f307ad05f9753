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

/* The tile that starts at this column. One that overhangs repeats the last column. */
CUBEMMI_BODY void CUBEMMI_ISA(dot_tile)(cubemm_type word, const cubemmi_small *product, cubemmi_small_place at, int col,
                                        int live, int rows, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word), fold = cubemmi_min(lanes, 4), tail = product->depth & (lanes - 1);
    const int64_t end = (int64_t)(product->depth - tail) * cubemmi_word_size(word), stride = product->lhs_stride;
    const char *columns[8], *column = at.rhs + col * product->rhs_stride;
    CUBEMMI_VECTOR sums[16];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols;
         j++, column = cubemmi_advance(column, 2 * j <= cols || j < live ? product->rhs_stride : 0))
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
        const int count = cols <= 2 ? cols : cubemmi_min(live - first, fold);
        CUBEMMI_VECTOR folded[4], parts[4];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * fold; i++) {
            parts[i % fold] = sums[i / fold * cols + cubemmi_min(first + i % fold, cols - 1)];
            if (i % fold == fold - 1)
                folded[i / fold] = CUBEMMI_CALL(idle_from, word, CUBEMMI_ISA(fold)(word, parts), count);
        }
        CUBEMMI_CALL(finish, word, &epilogue, folded, cubemmi_tile_shape_of(rows, 1, rows, count), 0, col + first);
    }
}

/* For a whole product of one or two sums, which would each wait for their last multiply-add. */
CUBEMMI_BODY void CUBEMMI_ISA(chained_dot)(cubemm_type word, const cubemmi_small *product, cubemmi_small_place at,
                                           int col) {
    const int lanes = CUBEMMI_ISA(lanes)(word);
    const int64_t size = cubemmi_word_size(word);
    const char *const column = at.rhs + col * product->rhs_stride;
    const cubemmi_tile_epilogue epilogue = {at.out, at.bias, 0, 0, &product->coefficients};
    CUBEMMI_VECTOR sums[4];
    int k = 0;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) sums[i] = CUBEMMI_ISA(zero)();
    for (; k + 4 * lanes <= product->depth; k += 4 * lanes) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 4; i++) {
            const int64_t offset = (k + i * lanes) * size;
            CUBEMMI_CALL(dot_step, word, at.lhs, 0, &column, offset, sums + i, 1, 1, lanes);
        }
    }
    for (; k < product->depth; k += lanes)
        CUBEMMI_CALL(dot_step, word, at.lhs, 0, &column, k * size, sums, 1, 1, cubemmi_min(product->depth - k, lanes));
    sums[0] = sums[1] = sums[2] = sums[3] =
        CUBEMMI_CALL(add, word, CUBEMMI_ISA(add)(word, sums[0], sums[1]), CUBEMMI_ISA(add)(word, sums[2], sums[3]));
    sums[0] = CUBEMMI_CALL(idle_from, word, CUBEMMI_ISA(fold)(word, sums), 1);
    CUBEMMI_ISA(finish)(word, &epilogue, sums, cubemmi_tile_shape_of(1, 1, 1, 1), 0, col);
}

/* One row takes two folds of columns at a time, to have enough sums in flight. No tile is half empty. */
CUBEMMI_BODY void CUBEMMI_ISA(dots)(cubemm_type word, const cubemmi_small *product, const cubemmi_small_run *run,
                                    cubemmi_small_place at, int rows) {
    const int widest = cubemmi_min(CUBEMMI_ISA(lanes)(word), 4) * (rows == 1 ? 2 : 1);
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        int col = 0;
        for (; rows == 1 && product->chains && col < run->cols; col++) CUBEMMI_ISA(chained_dot)(word, product, at, col);
        for (; run->cols - col > widest / 2; col += widest)
            CUBEMMI_CALL(dot_tile, word, product, at, col, run->cols - col, rows, widest);
        const int live = run->cols - col;
        if (widest > 4 && live > 2)
            CUBEMMI_CALL(dot_tile, word, product, at, col, live, rows, 4);
        else if (widest > 2 && live == 2)
            CUBEMMI_CALL(dot_tile, word, product, at, col, live, rows, 2);
        else if (live == 1)
            CUBEMMI_CALL(dot_tile, word, product, at, col, live, rows, 1);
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
