/* Packing widens the caller's elements into a stage, one square of words at a time. */

/* Where a vector of the stage lies. */
CUBEMMI_BODY char *CUBEMMI_ISA(locate)(cubemm_type type, const cubemmi_copy_job *job, int row, int vector) {
    const int64_t within = vector & (job->panel_vectors - 1);
    return job->words + row * job->row_stride + (vector - within) * job->vector_stride +
           within * CUBEMMI_ISA(lanes)(type) * cubemmi_word_size(type);
}

/* Loads `count` elements from `lines` lines, which are no more than one vector takes. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(fetch)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                               int count, int lines, bool contiguous) {
    const int size = cubemmi_size_of(type);
    CUBEMMI_VECTOR gathered = CUBEMMI_ISA(zero)();
    if (job->across_k) return CUBEMMI_ISA(load_across)(type, source, count, job->line_stride, lines);
    if (contiguous) return CUBEMMI_ISA(load)(type, source, count);
    cubemmi_copy_elements((char *)&gathered, size, source, job->element_stride, count, size);
    return CUBEMMI_ISA(load)(type, (const char *)&gathered, CUBEMMI_ISA(lanes)(type) * CUBEMMI_ISA(group)(type));
}

/* A word is `height` lines by `width` elements; `line` and `word` say where the square starts, in words. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_whole_square)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                                 int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        square[i] = CUBEMMI_ISA(fetch)(type, job, source + i * job->line_stride * height, lanes * width, height, true);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    char *const target = job->transposes ? CUBEMMI_ISA(locate)(type, job, word, line / lanes)
                                         : CUBEMMI_ISA(locate)(type, job, line, word / lanes);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        CUBEMMI_ISA(store)(cubemmi_word_type(type), target + i * job->row_stride, square[i], lanes);
}

/* The same at an edge, or for strided lines. It pads with zeros. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_any_square)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                               int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int lines = cubemmi_min(job->lines - line * height, lanes * height);
    const int count = cubemmi_min(job->length - word * width, lanes * width);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    int rows = 0;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = CUBEMMI_ISA(zero)();
    for (int i = 0; i < lines; i += height)
        square[rows++] = CUBEMMI_ISA(fetch)(type, job, source + i * job->line_stride, count, lines - i,
                                            job->element_stride == cubemmi_size_of(type));
    char *target =
        CUBEMMI_ISA(locate)(type, job, job->transposes ? word : line, (job->transposes ? line : word) / lanes);
    if (job->transposes) {
        CUBEMMI_ISA(transpose)(type, square);
        rows = (count + width - 1) / width;
    }
    for (int i = 0; i < rows; i++)
        CUBEMMI_ISA(store)(cubemmi_word_type(type), target + i * job->row_stride, square[i], lanes);
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_squares)(cubemm_type type, cubemmi_copy_job job, bool across_k) {
    const int lanes = CUBEMMI_ISA(lanes)(type), group = CUBEMMI_ISA(group)(type);
    const int height = across_k ? group : 1, width = across_k ? 1 : group;
    job.across_k = across_k;
    for (int line = 0; line * height < job.lines; line += lanes) {
        const char *const source = job.elements + line * job.line_stride * height;
        const int64_t word_stride = job.element_stride * width;
        int word = 0;
        if ((line + lanes) * height <= job.lines && job.element_stride == cubemmi_size_of(type))
            for (; (word + lanes) * width <= job.length; word += lanes)
                CUBEMMI_ISA(pack_whole_square)(type, &job, source + word * word_stride, height, width, line, word);
        for (; word * width < job.length; word += lanes)
            CUBEMMI_ISA(pack_any_square)(type, &job, source + word * word_stride, height, width, line, word);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_type)(cubemm_type type, const cubemmi_copy_job *job) {
    if (CUBEMMI_ISA(group)(type) > 1 && job->across_k)
        CUBEMMI_ISA(pack_squares)(type, *job, true);
    else
        CUBEMMI_ISA(pack_squares)(type, *job, false);
}

static CUBEMMI_TARGET void CUBEMMI_ISA(pack)(const cubemmi_copy_job *job) {
    switch (job->type) {
    case CUBEMM_F64: CUBEMMI_ISA(pack_type)(CUBEMM_F64, job); break;
    case CUBEMM_F16: CUBEMMI_ISA(pack_type)(CUBEMM_F16, job); break;
    case CUBEMM_BF16: CUBEMMI_ISA(pack_type)(CUBEMM_BF16, job); break;
    case CUBEMM_I8: CUBEMMI_ISA(pack_type)(CUBEMM_I8, job); break;
    case CUBEMM_U8: CUBEMMI_ISA(pack_type)(CUBEMM_U8, job); break;
    default: CUBEMMI_ISA(pack_type)(CUBEMM_I32, job); break; /* f32 too: the bits are only moved */
    }
}
