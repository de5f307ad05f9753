/* Packing converts the caller's elements into a stage, one square of words at a time. */

/* Where in the stage the square lies that starts at this line and word of the caller's. */
CUBEMMI_BODY char *CUBEMMI_ISA(locate)(cubemm_type type, const cubemmi_copy_args *args, int line, int word) {
    const int row = args->transposes ? word : line,
              vector = (args->transposes ? line : word) / CUBEMMI_ISA(lanes)(type);
    const int64_t within = vector & (args->panel_vectors - 1);
    return args->words + row * args->row_stride + (vector - within) * args->vector_stride +
           within * CUBEMMI_ISA(lanes)(type) * cubemmi_word_size(type);
}

/* A word is `height` lines by `width` elements; `line` and `word` say where a square starts, in words. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_whole_square)(cubemm_type type, cubemm_type staged, const cubemmi_copy_args *args,
                                                 const char *source, int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source = cubemmi_advance(source, height * args->line_stride))
        square[i] = height > 1 ? CUBEMMI_ISA(load_across)(type, staged, source, lanes, args->line_stride, height)
                               : CUBEMMI_ISA(load_along)(type, staged, source, lanes * width);
    if (args->transposes) CUBEMMI_ISA(transpose)(type, square);
    char *const target = CUBEMMI_ISA(locate)(type, args, line, word);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        CUBEMMI_ISA(store)(cubemmi_word_type(type), target + i * args->row_stride, square[i], lanes);
}

/* Loads any part of one vector: `count` elements, with any stride, from the first of the `lines` that are left. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(gather)(const cubemmi_copy_args *args, const char *source, int count,
                                                int lines) {
    const int size = cubemmi_element_size(args->type);
    CUBEMMI_VECTOR gathered;
    if (args->element_stride != size) {
        cubemmi_move_elements((char *)&gathered, size, source, args->element_stride, count, size);
        source = (const char *)&gathered;
    }
    return args->across_k ? CUBEMMI_ISA(load_across)(args->type, args->staged, source, count, args->line_stride, lines)
                          : CUBEMMI_ISA(load_along)(args->type, args->staged, source, count);
}

/* A square at an edge, or of strided lines, padded with zeros. All types with words of one size share a copy. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_any_square)(cubemm_type type, const cubemmi_copy_args *args, const char *source,
                                               int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int lines = cubemmi_min(args->lines - line * height, lanes * height);
    const int count = cubemmi_min(args->length - word * width, lanes * width);
    char *const target = CUBEMMI_ISA(locate)(type, args, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    int rows = 0;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = CUBEMMI_ISA(zero)();
    for (int i = 0; i < lines; i += height)
        square[rows++] = CUBEMMI_ISA(gather)(args, source + i * args->line_stride, count, lines - i);
    if (args->transposes) {
        CUBEMMI_ISA(transpose)(type, square);
        rows = (count + width - 1) / width;
    }
    for (int i = 0; i < rows; i++) CUBEMMI_ISA(store)(type, target + i * args->row_stride, square[i], lanes);
}

/* The same for contiguous words, which need no copy in memory. Lines that are missing repeat the last. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_words_at_edge)(cubemm_type type, const cubemmi_copy_args *args, const char *source,
                                                  int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type), lines = cubemmi_min(args->lines - line, lanes);
    const int count = cubemmi_min(args->length - word, lanes), rows = args->transposes ? count : lines;
    char *const target = CUBEMMI_ISA(locate)(type, args, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source += i < lines ? args->line_stride : 0)
        square[i] = CUBEMMI_ISA(load)(type, source, count);
    if (args->transposes) CUBEMMI_ISA(transpose)(type, square);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        if (i < rows) CUBEMMI_ISA(store)(type, target + i * args->row_stride, square[i], lanes);
}

CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack_edge)(const cubemmi_copy_args *args, const char *source,
                                                              int height, int width, int line, int word) {
    if (CUBEMMI_COPIES_I64 && args->type == CUBEMM_I64)
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I64, args, source, height, width, line, word);
    else if (CUBEMMI_COPIES_I32)
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I32, args, source, height, width, line, word);
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_squares)(cubemm_type type, cubemm_type staged, const cubemmi_copy_args *given,
                                            int height, int width) {
    const cubemmi_copy_args args = *given; /* which the stores cannot be taken to change */
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int64_t word_stride = args.element_stride * width;
    const bool contiguous = lanes * width == 1 || args.element_stride == cubemmi_element_size(type);
    for (int line = 0; line * height < args.lines; line += lanes) {
        const char *const source = args.elements + line * args.line_stride * height;
        int word = 0;
        if (contiguous && (line + lanes) * height <= args.lines)
            for (; (word + lanes) * width <= args.length; word += lanes)
                CUBEMMI_CALL(pack_whole_square, type, staged, &args, source + word * word_stride, height, width, line,
                             word);
        for (; lanes > 1 && contiguous && cubemmi_k_group(type) == 1 && word < args.length; word += lanes)
            CUBEMMI_ISA(pack_words_at_edge)(type, &args, source + word * word_stride, line, word);
        for (; lanes > 1 && word * width < args.length; word += lanes)
            CUBEMMI_ISA(pack_edge)(given, source + word * word_stride, height, width, line, word);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_type)(cubemm_type type, cubemm_type staged, const cubemmi_copy_args *args) {
    const int group = cubemmi_k_group(staged);
    if (group > 1 && args->across_k)
        CUBEMMI_ISA(pack_squares)(type, staged, args, group, 1);
    else
        CUBEMMI_ISA(pack_squares)(type, staged, args, 1, group);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack)(const cubemmi_copy_args *args) {
#define CUBEMMI_PACK_IF(TYPE, STAGED)                                                            \
    if (CUBEMMI_COPIES_##TYPE && args->type == CUBEMM_##TYPE && args->staged == CUBEMM_##STAGED) \
        CUBEMMI_ISA(pack_type)(CUBEMM_##TYPE, CUBEMM_##STAGED, args);
    CUBEMMI_PACK_IF(I32, I32)
    CUBEMMI_PACK_IF(I64, I64)
    CUBEMMI_CONVERSIONS(CUBEMMI_PACK_IF)
#undef CUBEMMI_PACK_IF
}
