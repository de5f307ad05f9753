/* The streaming tile: a few rows of lhs by a row-major rhs that is read once, from memory.
 *
 * Memory is fastest when it is read in several long runs at once. So K is cut into that many parts, and each pass takes
 * one whole line of every part. The sums for so many columns wait in the level-1 cache, vector by vector. */

/* Moves to a word of K in each of `parts` parts. In lhs they may lie so that they would evict each other. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_seek)(cubemm_type staged, cubemmi_stream_cursor *at, const cubemmi_tile_job *job,
                                           int word, int parts, int spacing) {
    for (int row = 0; row < at->rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++)
            memcpy(&at->factors[row][i], job->lhs + row * job->lhs_stride + (word + i * spacing) * job->lhs_step,
                   (size_t)cubemmi_word_size(staged));
    }
}

/* Adds those words' products to the sums of some vectors of columns. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_step)(cubemm_type type, cubemm_type staged, const cubemmi_stream_cursor *at,
                                           const char *rhs, CUBEMMI_VECTOR *sums, int parts, int vectors, int count,
                                           int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int vector_bytes = CUBEMMI_ISA(lanes)(type) * cubemmi_element_size(type), rows = at->rows;
    CUBEMMI_VECTOR block[CUBEMMI_STREAMS][CUBEMMI_STREAM_VECTORS], sum[CUBEMMI_STREAM_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < parts * vectors; i++) {
        const char *const source = rhs + i / vectors * at->rhs_spacing + i % vectors * vector_bytes;
        block[i / vectors][i % vectors] = CUBEMMI_ISA(load_across)(type, staged, source, count, at->rhs_stride, lines);
        if (i % vectors == 0)
            cubemmi_prefetch_lines((uintptr_t)source + (uintptr_t)at->prefetch, (uintptr_t)at->rhs_stride,
                                   cubemmi_group_size(staged));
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

/* All of K, for as many columns as the sums have room for. Every column takes its terms in the same order. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_columns)(cubemm_type type, cubemm_type staged, const cubemmi_tile_job *job,
                                              CUBEMMI_VECTOR *sums, int first, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(type), group = cubemmi_group_size(staged),
              width = CUBEMMI_STREAM_VECTORS * lanes;
    const int spacing = job->depth / group / CUBEMMI_STREAMS, rows = job->rows, whole = cols / width * width;
    const int64_t size = cubemmi_element_size(type), rhs_step = group * job->rhs_stride;
    const char *const rhs = job->rhs + first * size;
    /* From this column, what lies ahead is in the next line. */
    const int turn = cubemmi_max(whole - CUBEMMI_STREAM_PREFETCH_BYTES / (int)size, 0);
    cubemmi_stream_cursor at;
    at.prefetch = 0;
    at.rows = rows;
    at.rhs_stride = job->rhs_stride;
    at.rhs_spacing = spacing * rhs_step;
    for (int pass = 0; pass < spacing; pass++) {
        CUBEMMI_VECTOR *sum = sums;
        CUBEMMI_ISA(stream_seek)(staged, &at, job, pass, CUBEMMI_STREAMS, spacing);
        at.prefetch = CUBEMMI_STREAM_PREFETCH_BYTES;
        for (int col = 0; col < whole; col += width, sum += CUBEMMI_STREAM_VECTORS * rows) {
            if (col == turn) at.prefetch += rhs_step - cols * size;
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, CUBEMMI_STREAMS,
                         CUBEMMI_STREAM_VECTORS, lanes, group);
        }
        for (int col = whole; col < cols; col += lanes, sum += rows)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, CUBEMMI_STREAMS, 1,
                         cubemmi_min(cols - col, lanes), group);
    }
    for (int word = spacing * CUBEMMI_STREAMS; word * group < job->depth; word++) {
        CUBEMMI_ISA(stream_seek)(staged, &at, job, word, 1, 0);
        for (int col = 0; col < cols; col += lanes)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + word * rhs_step + col * size, sums + col / lanes * rows,
                         1, 1, cubemmi_min(cols - col, lanes), job->depth - word * group);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(stream)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                      const cubemmi_tile_job *job) {
    CUBEMMI_VECTOR sums[CUBEMMI_STREAM_SUM_BYTES / sizeof(CUBEMMI_VECTOR)];
    const int lanes = CUBEMMI_ISA(lanes)(type), rows = job->rows;
    const int most = (int)(sizeof sums / sizeof *sums) * lanes / rows / tile.n * tile.n;
    const int width = (int)cubemmi_even_block(job->cols, most, tile.n);
    for (int first = 0; first < job->cols; first += width) {
        const int cols = cubemmi_min(job->cols - first, width), vectors = (cols + lanes - 1) / lanes;
        memset(sums, 0, (size_t)(vectors * rows) * sizeof *sums);
        CUBEMMI_ISA(stream_columns)(type, staged, job, sums, first, cols);
        for (int i = 0; i < vectors; i++)
            CUBEMMI_CALL(finish_spilled, cubemmi_word_type(type), &job->epilogue, sums + i * rows, rows,
                         first + i * lanes, cubemmi_min(cols - i * lanes, lanes));
    }
}
