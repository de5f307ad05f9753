/* The small kernel's transpositions, into a stage and out of one. They go a piece at a time, which needs no shuffle
 * from one half of a vector to the other. */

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
    CUBEMMI_VECTOR rows[4];
    CUBEMMI_ISA(load_pieces)(word, source, lines, count, rows);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_PIECE_BYTES / cubemmi_word_size(word); i++)
        CUBEMMI_ISA(store)(word, target + i * stride, rows[i], CUBEMMI_ISA(lanes)(word));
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

/* The rows of the sums are the columns of out. */
CUBEMMI_BODY void CUBEMMI_ISA(finish_columns)(cubemm_type word, const cubemmi_small *small, int rows, int cols,
                                              const char *sums, char *out, const char *bias) {
    const int lanes = CUBEMMI_ISA(lanes)(word), piece = CUBEMMI_PIECE_BYTES / cubemmi_word_size(word);
    const cubemmi_coefficients coefficients = small->final_coefficients;
    const cubemmi_tile_epilogue epilogue = {out, bias, small->final_out_stride, small->final_bias_stride,
                                            &coefficients};
    for (int col = 0; col < cols; col += lanes) {
        const char *const first = sums + col * small->out_stride;
        const int live = cubemmi_min(cols - col, lanes);
        int64_t lines[CUBEMMI_MAX_LANES];
        int row = 0;
        CUBEMMI_ISA(find_lines)(word, lines, small->out_stride, live);
        for (; row + piece <= rows; row += piece)
            CUBEMMI_CALL(finish_pieces, word, &epilogue, first, lines, row, piece, col, live);
        if (row < rows) CUBEMMI_CALL(finish_pieces, word, &epilogue, first, lines, row, rows - row, col, live);
    }
}

#define CUBEMMI_DEFINE_TRANSPOSITIONS(T, unused)                                                                   \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(transpose_##T)(const cubemmi_transposition *args, const char *source, \
                                                            char *target) {                                        \
        CUBEMMI_ISA(transpose_lines)(CUBEMM_##T, args, source, target);                                            \
    }                                                                                                              \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_swapped_##T)(const cubemmi_small *small, int rows, int cols,   \
                                                                 const char *sums, char *out, const char *bias) {  \
        CUBEMMI_ISA(finish_columns)(CUBEMM_##T, small, rows, cols, sums, out, bias);                               \
    }
CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_DEFINE_TRANSPOSITIONS, 0)
#undef CUBEMMI_DEFINE_TRANSPOSITIONS
