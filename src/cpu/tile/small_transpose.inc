/* The small kernel's copies into a stage and out of one. Transpositions go a piece at a time, which needs no shuffle
 * from one half of a vector to the other. */

#if !defined(CUBEMMI_HAS_PIECES)
/* Takes the first `count` words of a piece from one line for each lane, and gives a vector for each word of a piece. */
CUBEMMI_BODY void CUBEMMI_ISA(load_pieces)(cubemm_type word, const char *source, const int64_t *lines, int count,
                                           CUBEMMI_VECTOR *rows) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_ISA(lanes)(word); i++) rows[i] = CUBEMMI_ISA(load)(word, source + lines[i], count);
    CUBEMMI_ISA(transpose)(word, rows);
}

/* A whole vector of words that lie `step` words apart, which is 2 or -1. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_spaced)(cubemm_type word, const char *source, int step) {
    const int size = cubemmi_word_size(word), lanes = CUBEMMI_ISA(lanes)(word);
    char words[sizeof(CUBEMMI_VECTOR)];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) memcpy(words + i * size, source + i * step * size, (size_t)size);
    return CUBEMMI_ISA(load)(word, words, lanes);
}
#endif

/* Every other word and a mirror image are the usual views that have no contiguous axis. */
CUBEMMI_BODY void CUBEMMI_ISA(gather_line)(cubemm_type word, char *target, const char *source, int64_t step,
                                           int count) {
    const int64_t size = cubemmi_word_size(word);
    const int lanes = CUBEMMI_ISA(lanes)(word);
    int64_t done = 0;
    for (; step == 2 * size && done + lanes <= count; done += lanes)
        CUBEMMI_CALL(store, word, target + done * size, CUBEMMI_CALL(load_spaced, word, source + 2 * done * size, 2),
                     lanes);
    for (; step == -size && done + lanes <= count; done += lanes)
        CUBEMMI_CALL(store, word, target + done * size, CUBEMMI_CALL(load_spaced, word, source - done * size, -1),
                     lanes);
    for (; done + 4 <= count; done += 4) { /* compilers make one store of these */
        char words[4 * sizeof(cubemmi_word)];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 4; i++) memcpy(words + i * size, source + (done + i) * step, (size_t)size);
        memcpy(target + done * size, words, (size_t)(4 * size));
    }
    for (; done < count; done++) memcpy(target + done * size, source + done * step, (size_t)size);
}

/* Lanes beyond the live lines repeat the last. */
CUBEMMI_BODY void CUBEMMI_ISA(find_lines)(cubemm_type word, int64_t *lines, int64_t stride, int live) {
    lines[0] = 0;
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < CUBEMMI_ISA(lanes)(word); i++) lines[i] = lines[i - 1] + (i < live ? stride : 0);
}

CUBEMMI_BODY void CUBEMMI_ISA(transpose_piece)(cubemm_type word, const char *source, const int64_t *lines, int count,
                                               char *target, int64_t stride) {
    const int piece = CUBEMMI_PIECE_BYTES / cubemmi_word_size(word);
    CUBEMMI_VECTOR rows[4];
    CUBEMMI_ISA(load_pieces)(word, source, lines, count, rows);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < piece; i++) CUBEMMI_ISA(store)(word, target + i * stride, rows[i], CUBEMMI_ISA(lanes)(word));
}

CUBEMMI_BODY void CUBEMMI_ISA(transpose_lines)(cubemm_type word, const cubemmi_transposition *given, const char *source,
                                               char *target) {
    const cubemmi_transposition args = *given; /* which the stores cannot be taken to change */
    const int size = cubemmi_word_size(word), piece = CUBEMMI_PIECE_BYTES / size;
    for (int line = 0; line < args.lines; line += CUBEMMI_ISA(lanes)(word)) {
        int64_t lines[CUBEMMI_MAX_LANES];
        CUBEMMI_ISA(find_lines)(word, lines, args.line_stride, args.lines - line);
        for (int64_t matrix = 0; matrix < args.count; matrix++) {
            const char *from = source + matrix * args.source_next + line * args.line_stride;
            char *to = target + matrix * args.target_next + line * size;
            int left = args.length;
            for (; left >= piece; left -= piece, to += piece * args.row_stride) {
                CUBEMMI_ISA(transpose_piece)(word, from, lines, piece, to, args.row_stride);
                from = cubemmi_advance(from, CUBEMMI_PIECE_BYTES);
            }
            if (left) CUBEMMI_ISA(transpose_piece)(word, from, lines, piece == 2 ? 1 : left, to, args.row_stride);
        }
    }
}

/* A flat tile that transposes rhs on its way to the registers. */
CUBEMMI_BODY void CUBEMMI_ISA(transposing)(cubemm_type word, const cubemmi_small *product, const cubemmi_small_run *run,
                                           cubemmi_small_place at, int depth) {
    const int size = cubemmi_word_size(word), piece = CUBEMMI_PIECE_BYTES / size, cols = run->cols;
    int64_t lines[CUBEMMI_MAX_LANES];
    CUBEMMI_ISA(find_lines)(word, lines, product->rhs_across, cols);
    for (int64_t left = run->count;; at = cubemmi_next_product(at, run)) {
        CUBEMMI_VECTOR rhs[CUBEMMI_FLAT_DEPTH];
        CUBEMMI_CPU_UNROLL
        for (int k = 0; k < depth; k += piece)
            CUBEMMI_ISA(load_pieces)(word, at.rhs + k * size, lines, cubemmi_min(depth - k, piece), rhs + k);
        CUBEMMI_ISA(multiply_flat)(word, product, at, run->rows, rhs, depth, cubemmi_tile_shape_of(1, 1, 1, cols));
        if (!--left) return;
    }
}

#define CUBEMMI_DEFINE_FLAT(depth, unused) CUBEMMI_DEFINE_SMALL(transposing_##depth, transposing, depth)
#define CUBEMMI_NAME_FLAT(depth, T) CUBEMMI_ISA(transposing_##depth##_##T),
#define CUBEMMI_LIST_FLAT(T, unused) \
    static cubemmi_small_function *const CUBEMMI_ISA(transposing_##T)[] = {CUBEMMI_UP_TO_4(CUBEMMI_NAME_FLAT, T)};
CUBEMMI_UP_TO_4(CUBEMMI_DEFINE_FLAT, 0)
CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_LIST_FLAT, 0)
#undef CUBEMMI_LIST_FLAT
#undef CUBEMMI_NAME_FLAT
#undef CUBEMMI_DEFINE_FLAT

CUBEMMI_BODY void CUBEMMI_ISA(finish_pieces)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, const char *sums,
                                             const int64_t *lines, int row, int rows, int col, int live) {
    const int piece = CUBEMMI_PIECE_BYTES / cubemmi_word_size(word);
    CUBEMMI_VECTOR turned[4];
    CUBEMMI_ISA(load_pieces)(word, sums + row * cubemmi_word_size(word), lines, piece, turned);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < piece; i++)
        turned[i] = i < rows ? CUBEMMI_ISA(idle_from)(word, turned[i], live) : turned[i - (i > 0)];
    CUBEMMI_ISA(finish)(word, epilogue, turned, cubemmi_tile_shape_of(piece, 1, rows, live), row, col);
}

/* One column is gathered, finished as a row, and scattered. */
CUBEMMI_BODY void CUBEMMI_ISA(finish_column)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, int rows,
                                             const char *sums) {
    enum { ROWS = 64 };
    const int64_t size = cubemmi_word_size(word), stride = epilogue->out_stride;
    const bool has_steps = epilogue->coefficients->has_alpha || epilogue->coefficients->has_beta || epilogue->bias;
    for (int first = 0; first < rows; first += ROWS, sums += ROWS * size) {
        const int count = cubemmi_min(rows - first, ROWS);
        char *const out = epilogue->out + first * stride;
        cubemmi_word finished[ROWS], addends[ROWS];
        const cubemmi_tile_epilogue row = {(char *)finished, epilogue->bias ? (const char *)addends : NULL, 0, 0,
                                           epilogue->coefficients};
        for (int i = 0; row.coefficients->has_beta && i < count; i++)
            memcpy(row.out + i * size, out + i * stride, (size_t)size);
        for (int i = 0; row.bias && i < count; i++)
            memcpy((char *)addends + i * size, epilogue->bias + (first + i) * epilogue->bias_stride, (size_t)size);
        if (has_steps) CUBEMMI_CALL(finish_row, word, &row, sums, 0, count);
        const char *const from = has_steps ? row.out : sums;
        for (int i = 0; i < count; i++) memcpy(out + i * stride, from + i * size, (size_t)size);
    }
}

/* The rows of the sums are the columns of out. */
CUBEMMI_BODY void CUBEMMI_ISA(finish_columns)(cubemm_type word, const cubemmi_small *product, int rows, int cols,
                                              const char *sums, char *out, const char *bias) {
    const int lanes = CUBEMMI_ISA(lanes)(word), piece = CUBEMMI_PIECE_BYTES / cubemmi_word_size(word);
    const cubemmi_coefficients coefficients = product->final_coefficients;
    const cubemmi_tile_epilogue epilogue = {out, bias, product->final_out_stride, product->final_bias_stride,
                                            &coefficients};
    if (cols == 1) CUBEMMI_ISA(finish_column)(word, &epilogue, rows, sums);
    for (int col = 0; cols > 1 && col < cols; col += lanes) {
        const char *const first = sums + col * product->out_stride;
        const int live = cubemmi_min(cols - col, lanes);
        int64_t lines[CUBEMMI_MAX_LANES];
        int row = 0;
        CUBEMMI_ISA(find_lines)(word, lines, product->out_stride, live);
        for (; row + piece <= rows; row += piece)
            CUBEMMI_CALL(finish_pieces, word, &epilogue, first, lines, row, piece, col, live);
        if (row < rows) CUBEMMI_CALL(finish_pieces, word, &epilogue, first, lines, row, rows - row, col, live);
    }
}

#define CUBEMMI_DEFINE_TRANSPOSITIONS(T, unused)                                                                      \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(transpose_##T)(const cubemmi_transposition *args, const char *source,    \
                                                            char *target) {                                           \
        CUBEMMI_ISA(transpose_lines)(CUBEMM_##T, args, source, target);                                               \
    }                                                                                                                 \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(gather_##T)(char *target, const char *source, int64_t step, int count) { \
        CUBEMMI_ISA(gather_line)(CUBEMM_##T, target, source, step, count);                                            \
    }                                                                                                                 \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_swapped_##T)(const cubemmi_small *product, int rows, int cols,    \
                                                                 const char *sums, char *out, const char *bias) {     \
        CUBEMMI_ISA(finish_columns)(CUBEMM_##T, product, rows, cols, sums, out, bias);                                \
    }
CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_DEFINE_TRANSPOSITIONS, 0)
#undef CUBEMMI_DEFINE_TRANSPOSITIONS
