/* The small kernel's transpositions. They go a piece at a time, which needs no shuffle from one half of a vector to the
 * other. */

#if !defined(CUBEMMI_HAS_PIECES)
/* Takes the first `count` words of a piece from one line for each lane, and gives a vector for each word of a piece. */
CUBEMMI_BODY void CUBEMMI_ISA(load_pieces)(cubemm_type word, const char *source, const int64_t *lines, int count,
                                           CUBEMMI_VECTOR *rows) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_ISA(lanes)(word); i++) rows[i] = CUBEMMI_ISA(load)(word, source + lines[i], count);
    CUBEMMI_ISA(transpose)(word, rows);
}
#endif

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

/* One piece of each of the first `count` lines, which fill whole vectors. */
CUBEMMI_BODY void CUBEMMI_ISA(transpose_across)(cubemm_type word, const cubemmi_transposition *args, const char *source,
                                                char *target, int count, int words) {
    const int lanes = CUBEMMI_ISA(lanes)(word);
    int64_t lines[CUBEMMI_MAX_LANES];
    CUBEMMI_ISA(find_lines)(word, lines, args->line_stride, lanes);
    do {
        CUBEMMI_ISA(transpose_piece)(word, source, lines, words, target, args->row_stride);
        source = cubemmi_advance(source, lanes * args->line_stride);
        target += sizeof(CUBEMMI_VECTOR);
    } while (count -= lanes);
}

/* The inner loop follows the lines, unless they are many and too short to repay it. */
CUBEMMI_BODY void CUBEMMI_ISA(transpose_lines)(cubemm_type word, const cubemmi_transposition *given, const char *source,
                                               char *target) {
    const cubemmi_transposition args = *given; /* which the stores cannot be taken to change */
    const int size = cubemmi_word_size(word), piece = CUBEMMI_PIECE_BYTES / size, lanes = CUBEMMI_ISA(lanes)(word);
    const int whole = args.length & -piece, rest = piece == 2 ? 1 : args.length - whole;
    int line = 0;
    if (args.count == 1 && args.length <= 16 && args.lines >= 2 * lanes) {
        line = args.lines & -lanes;
        for (int at = 0; at < whole; at += piece)
            CUBEMMI_CALL(transpose_across, word, &args, source + at * size, target + at * args.row_stride, line, piece);
        if (whole < args.length)
            CUBEMMI_CALL(transpose_across, word, &args, source + whole * size, target + whole * args.row_stride, line,
                         rest);
    }
    for (; line < args.lines; line += lanes) {
        int64_t lines[CUBEMMI_MAX_LANES];
        CUBEMMI_ISA(find_lines)(word, lines, args.line_stride, args.lines - line);
        for (int64_t matrix = 0; matrix < args.count; matrix++) {
            const char *from = source + matrix * args.source_next + line * args.line_stride;
            char *to = target + matrix * args.target_next + line * size;
            for (int left = whole; left; left -= piece, to += piece * args.row_stride) {
                CUBEMMI_ISA(transpose_piece)(word, from, lines, piece, to, args.row_stride);
                from = cubemmi_advance(from, CUBEMMI_PIECE_BYTES);
            }
            if (whole < args.length) CUBEMMI_ISA(transpose_piece)(word, from, lines, rest, to, args.row_stride);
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

#define CUBEMMI_DEFINE_TRANSPOSITIONS(T, unused)                                                                   \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(transpose_##T)(const cubemmi_transposition *args, const char *source, \
                                                            char *target) {                                        \
        CUBEMMI_ISA(transpose_lines)(CUBEMM_##T, args, source, target);                                            \
    }
CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_DEFINE_TRANSPOSITIONS, 0)
#undef CUBEMMI_DEFINE_TRANSPOSITIONS
