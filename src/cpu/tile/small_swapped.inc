/* The small kernel's epilogue for a product that it has transposed, whose sums wait in a stage. */

/* Finishes the epilogue's first rows, which are the words of one piece of each line. */
CUBEMMI_BODY void CUBEMMI_ISA(finish_piece)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, const char *sums,
                                            const int64_t *lines, int rows, int live) {
    const int size = cubemmi_word_size(word), piece = CUBEMMI_PIECE_BYTES / size;
    const bool is_column = CUBEMMI_IS_CONSTANT(live) && live == 1;
    CUBEMMI_VECTOR turned[4];
    if (!is_column) CUBEMMI_ISA(load_pieces)(word, sums, lines, piece, turned);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < piece; i++) {
        if (is_column) turned[i] = CUBEMMI_ISA(broadcast)(word, sums + i * size);
        turned[i] = i < rows ? CUBEMMI_ISA(idle_from)(word, turned[i], live) : turned[i - (i > 0)];
    }
    CUBEMMI_ISA(finish)(word, epilogue, turned, cubemmi_tile_shape_of(piece, 1, rows, live), 0, 0);
}

/* Finishes as many whole pieces of rows, and moves on. */
CUBEMMI_BODY void CUBEMMI_ISA(finish_pieces)(cubemm_type word, cubemmi_tile_epilogue epilogue, const char *sums,
                                             int64_t stride, int rows, int live) {
    static const cubemmi_coefficients none = CUBEMM_ZERO;
    const int piece = CUBEMMI_PIECE_BYTES / cubemmi_word_size(word);
    const bool is_bare = !(epilogue.coefficients->has_alpha | epilogue.coefficients->has_beta) && !epilogue.bias;
    int64_t lines[CUBEMMI_MAX_LANES];
    CUBEMMI_ISA(find_lines)(word, lines, stride, live);
    for (; is_bare && rows; rows -= piece, sums += CUBEMMI_PIECE_BYTES) {
        const cubemmi_tile_epilogue bare = {epilogue.out, NULL, epilogue.out_stride, 0, &none};
        CUBEMMI_CALL(finish_piece, word, &bare, sums, lines, piece, live);
        epilogue.out = (char *)(uintptr_t)cubemmi_advance(epilogue.out, piece * epilogue.out_stride);
    }
    for (; rows; rows -= piece, sums += CUBEMMI_PIECE_BYTES) {
        CUBEMMI_CALL(finish_piece, word, &epilogue, sums, lines, piece, live);
        epilogue.out = (char *)(uintptr_t)cubemmi_advance(epilogue.out, piece * epilogue.out_stride);
        epilogue.bias = cubemmi_advance(epilogue.bias, piece * epilogue.bias_stride);
    }
}

/* The rows of the sums are the columns of out. A few columns have loops of their own, which store no more than their
 * words: a masked store would hold up the load of the next row. */
CUBEMMI_BODY void CUBEMMI_ISA(finish_columns)(cubemm_type word, const cubemmi_small *product, int rows, int cols,
                                              const char *sums, char *out, const char *bias) {
    const int size = cubemmi_word_size(word), lanes = CUBEMMI_ISA(lanes)(word);
    const int whole = rows & -(CUBEMMI_PIECE_BYTES / size);
    const int64_t stride = product->out_stride;
    const cubemmi_coefficients coefficients = product->final_coefficients;
    for (int col = 0; col < cols; col += lanes) {
        const char *const first = sums + col * stride;
        const int live = cubemmi_min(cols - col, lanes);
        cubemmi_tile_epilogue epilogue = {out + col * size, bias ? bias + col * size : NULL, product->final_out_stride,
                                          product->final_bias_stride, &coefficients};
        CUBEMMI_CPU_UNROLL
        for (int few = 1; few <= cubemmi_min(lanes, 4); few++)
            if (live == few) CUBEMMI_CALL(finish_pieces, word, epilogue, first, stride, whole, few);
        if (lanes > 4 && live > 4) CUBEMMI_CALL(finish_pieces, word, epilogue, first, stride, whole, live);
        if (whole == rows) continue;
        int64_t lines[CUBEMMI_MAX_LANES];
        CUBEMMI_ISA(find_lines)(word, lines, stride, live);
        epilogue.out += whole * epilogue.out_stride;
        epilogue.bias = cubemmi_advance(epilogue.bias, whole * epilogue.bias_stride);
        CUBEMMI_CALL(finish_piece, word, &epilogue, first + whole * size, lines, rows - whole, live);
    }
}

#define CUBEMMI_DEFINE_FINISH(T, unused)                                                                           \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_swapped_##T)(const cubemmi_small *product, int rows, int cols, \
                                                                 const char *sums, char *out, const char *bias) {  \
        CUBEMMI_ISA(finish_columns)(CUBEMM_##T, product, rows, cols, sums, out, bias);                             \
    }
CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_DEFINE_FINISH, 0)
#undef CUBEMMI_DEFINE_FINISH
