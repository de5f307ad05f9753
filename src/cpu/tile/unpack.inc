/* Unpacking narrows finished sums from a stage into an output that tiles could not write themselves. */

CUBEMMI_BODY void CUBEMMI_ISA(deliver)(cubemm_type type, const cubemmi_copy_args *args, char *target,
                                       CUBEMMI_VECTOR vector, int count) {
    const int lanes = CUBEMMI_ISA(lanes)(type), size = cubemmi_element_size(type);
    CUBEMMI_VECTOR narrowed;
    const bool whole = args->element_stride == size && (size > 2 || count == lanes);
    if (size == 2 && count < lanes)
        vector = CUBEMMI_ISA(idle_from)(CUBEMM_F32, vector, count); /* stale sums may overflow */
    if (size == 2)
        CUBEMMI_ISA(store_halves)(type, whole ? target : (char *)&narrowed, vector);
    else
        CUBEMMI_ISA(store)(type, whole ? target : (char *)&narrowed, vector, whole ? count : lanes);
    if (!whole) cubemmi_move_elements(target, args->element_stride, (const char *)&narrowed, size, count, size);
}

CUBEMMI_BODY void CUBEMMI_ISA(unpack_squares)(cubemm_type type, cubemmi_copy_args args) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    for (int line = 0; line < args.lines; line += lanes) {
        for (int word = 0; word < args.length; word += lanes) {
            const int lines = cubemmi_min(args.lines - line, lanes), count = cubemmi_min(args.length - word, lanes);
            const int rows = args.transposes ? count : lines;
            const char *const source = CUBEMMI_ISA(locate)(type, &args, line, word);
            char *const target = args.elements + line * args.line_stride + word * args.element_stride;
            CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < lanes; i++)
                square[i] = i < rows ? CUBEMMI_ISA(load)(cubemmi_word_type(type), source + i * args.row_stride, lanes)
                                     : CUBEMMI_ISA(zero)();
            if (args.transposes) CUBEMMI_ISA(transpose)(type, square);
            for (int i = 0; i < lines; i++)
                CUBEMMI_ISA(deliver)(type, &args, target + i * args.line_stride, square[i], count);
        }
    }
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(unpack)(const cubemmi_copy_args *args) {
    if (CUBEMMI_COPIES_I64 && args->type == CUBEMM_I64)
        CUBEMMI_ISA(unpack_squares)(CUBEMM_I64, *args);
    else if (CUBEMMI_COPIES_F16 && args->type == CUBEMM_F16)
        CUBEMMI_ISA(unpack_squares)(CUBEMM_F16, *args);
    else if (CUBEMMI_COPIES_BF16 && args->type == CUBEMM_BF16)
        CUBEMMI_ISA(unpack_squares)(CUBEMM_BF16, *args);
    else if (CUBEMMI_COPIES_I32)
        CUBEMMI_ISA(unpack_squares)(CUBEMM_I32, *args);
}
