/* The streaming tile: a few rows of lhs by a row-major rhs that is read once, from memory.
 *
 * Memory is fastest when it is read in several long runs at once. So K is cut into that many parts, and each pass takes
 * one whole line of every part. The sums wait in scratch memory, vector by vector: long runs gain more than it
 * costs if they outgrow the level-1 cache. */

/* Moves to a word of K in each of `parts` parts. In lhs they may lie so that they would evict each other. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_seek)(cubemm_type staged, cubemmi_stream_cursor *at, const cubemmi_tile_args *args,
                                           int word, int parts, int spacing) {
    for (int row = 0; row < at->rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++)
            memcpy(&at->factors[row][i], args->lhs + row * args->lhs_stride + (word + i * spacing) * args->lhs_step,
                   (size_t)cubemmi_word_size(staged));
    }
}

/* Adds those words' products to the sums of some vectors of columns. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_step)(cubemm_type type, cubemm_type staged, const cubemmi_stream_cursor *at,
                                           const char *rhs, CUBEMMI_VECTOR *sums, int parts, int vectors, int count,
                                           int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int vector_bytes = CUBEMMI_ISA(lanes)(type) * cubemmi_element_size(type), rows = at->rows;
    CUBEMMI_VECTOR block[CUBEMMI_MAX_STREAMS][CUBEMMI_STREAM_VECTORS], sum[CUBEMMI_STREAM_VECTORS];
    const char *line = rhs;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < parts * vectors; i++) {
        if (i && i % vectors == 0) line = cubemmi_advance(line, at->rhs_spacing);
        const char *const source = line + i % vectors * vector_bytes;
        const CUBEMMI_VECTOR words = CUBEMMI_ISA(load_across)(type, staged, source, count, at->rhs_stride, lines);
        block[i / vectors][i % vectors] = CUBEMMI_ISA(as_factor)(word, words, count);
    }
    if (sizeof *sums < CUBEMMI_CACHE_LINE_BYTES || at->prefetches) {
        line = cubemmi_advance(rhs, at->prefetch);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts * vectors; i++) {
            if (i && i % vectors == 0) line = cubemmi_advance(line, at->rhs_spacing);
            if (i % vectors * vector_bytes % CUBEMMI_CACHE_LINE_BYTES == 0)
                cubemmi_prefetch_lines((uintptr_t)line + (uintptr_t)(i % vectors * vector_bytes),
                                       (uintptr_t)at->rhs_stride, cubemmi_k_group(staged));
        }
    }
    for (int row = 0; row < rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sum[j] = sums[j * rows + row];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++) {
            const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, &at->factors[row][i]);
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < vectors; j++) sum[j] = CUBEMMI_ISA(accumulate)(staged, factor, block[i][j], sum[j]);
        }
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sums[j * rows + row] = sum[j];
    }
}

/* All of K. Every column takes its terms in the same order. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_columns)(cubemm_type type, cubemm_type staged, const cubemmi_tile_args *args,
                                              CUBEMMI_VECTOR *sums, int rows) {
    const int cols = args->cols, parts = cubemmi_count_streams(staged);
    const int lanes = CUBEMMI_ISA(lanes)(type), group = cubemmi_k_group(staged), width = CUBEMMI_STREAM_VECTORS * lanes;
    const int spacing = args->depth / group / parts, whole = cols / width * width;
    const int64_t size = cubemmi_element_size(type), rhs_step = group * args->rhs_stride;
    const char *const rhs = args->rhs;
    /* From this column, what lies ahead is in the next line. */
    const int ahead = cubemmi_min(CUBEMMI_STREAM_PREFETCH_BYTES / (int)size, whole), turn = whole - ahead;
    cubemmi_word factors[CUBEMMI_MAX_STREAM_ROWS][CUBEMMI_MAX_STREAMS];
    cubemmi_stream_cursor at = {rows, args->prefetches_streams, args->rhs_stride, spacing * rhs_step, 0, factors};
    for (int pass = 0; pass < spacing; pass++) {
        CUBEMMI_VECTOR *sum = sums;
        CUBEMMI_ISA(stream_seek)(staged, &at, args, pass, parts, spacing);
        at.prefetch = ahead * size;
        for (int col = 0; col < whole; col += width, sum += CUBEMMI_STREAM_VECTORS * rows) {
            if (col == turn) at.prefetch += rhs_step - whole * size;
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts,
                         CUBEMMI_STREAM_VECTORS, lanes, group);
        }
        for (int col = whole; col < cols; col += lanes, sum += rows)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts, 1,
                         cubemmi_min(cols - col, lanes), group);
    }
    for (int word = spacing * parts; word * group < args->depth; word++) {
        CUBEMMI_ISA(stream_seek)(staged, &at, args, word, 1, 0);
        for (int col = 0; col < cols; col += lanes)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + word * rhs_step + col * size, sums + col / lanes * rows,
                         1, 1, cubemmi_min(cols - col, lanes), args->depth - word * group);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(stream)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                      const cubemmi_tile_args *args) {
    CUBEMMI_VECTOR *const sums = (CUBEMMI_VECTOR *)(void *)args->scratch;
    const int lanes = CUBEMMI_ISA(lanes)(type), rows = args->rows, vectors = (args->cols + lanes - 1) / lanes;
    const cubemm_type word = cubemmi_word_type(type);
    (void)tile;
    memset(sums, 0, (size_t)(vectors * rows) * sizeof *sums);
    for (int i = (vectors - 1) * rows; i < vectors * rows; i++)
        sums[i] = CUBEMMI_ISA(idle_from)(word, sums[i], args->cols - (vectors - 1) * lanes);
    if (rows == 1 && cubemmi_is_float_word(type)) /* its factors then stay in registers */
        CUBEMMI_ISA(stream_columns)(type, staged, args, sums, 1);
    else
        CUBEMMI_ISA(stream_columns)(type, staged, args, sums, rows);
    const int together = rows == 1 ? vectors : 1; /* the sums of one row lie as that row does */
    for (int i = 0; i < vectors; i += together)
        CUBEMMI_CALL(finish_spilled, word, &args->epilogue, sums + i * rows, 0, rows, i * lanes,
                     cubemmi_min(args->cols - i * lanes, together * lanes));
}
