/* The streaming tile: a few rows of lhs by a row-major rhs that is read once, from memory.
 *
 * Memory is fastest when it is read in several long runs at once. So K is cut into that many parts, and each pass takes
 * one whole line of every part. The sums for so many columns wait in the level-1 cache, vector by vector. */

/* Adds `parts` words of K, which lie `spacing` words apart, to the sums of some vectors of columns. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_step)(cubemm_type type, cubemm_type staged, const cubemmi_stream_cursor *at,
                                           CUBEMMI_VECTOR *sums, int parts, int vectors, int count, int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int vector_bytes = CUBEMMI_ISA(lanes)(type) * cubemmi_element_size(type), rows = at->rows;
    CUBEMMI_VECTOR block[CUBEMMI_STREAMS][CUBEMMI_STREAM_VECTORS], sum[CUBEMMI_STREAM_VECTORS];
    const char *lhs = at->lhs;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < parts * vectors; i++) {
        const char *const source = at->rhs + i / vectors * at->rhs_spacing + i % vectors * vector_bytes;
        block[i / vectors][i % vectors] = CUBEMMI_ISA(load_across)(type, staged, source, count, at->rhs_stride, lines);
        if (i % vectors == 0)
            cubemmi_prefetch_lines((uintptr_t)source + at->prefetch, (uintptr_t)at->rhs_stride,
                                   cubemmi_group_size(staged));
    }
    for (int row = 0; row < rows; row++, lhs = cubemmi_advance(lhs, at->lhs_stride)) {
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sum[j] = sums[j * rows + row];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++) {
            const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, lhs + i * at->lhs_spacing);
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
    const int spacing = job->depth / group / CUBEMMI_STREAMS, rows = job->rows;
    const int64_t size = cubemmi_element_size(type), lhs_step = job->lhs_step, rhs_step = group * job->rhs_stride;
    const char *const lhs = job->lhs, *const rhs = job->rhs + first * size;
    cubemmi_stream_cursor at = {lhs,
                                rhs,
                                rows,
                                job->lhs_stride,
                                job->rhs_stride,
                                spacing * lhs_step,
                                spacing * rhs_step,
                                (uintptr_t)job->rhs_prefetch};
    for (int pass = 0; pass < spacing; pass++) {
        CUBEMMI_VECTOR *sum = sums;
        at.lhs = lhs + pass * lhs_step;
        at.rhs = rhs + pass * rhs_step;
        for (int col = width; col <= cols; col += width, sum += CUBEMMI_STREAM_VECTORS * rows, at.rhs += width * size)
            CUBEMMI_ISA(stream_step)(type, staged, &at, sum, CUBEMMI_STREAMS, CUBEMMI_STREAM_VECTORS, lanes, group);
    }
    /* The columns that do not fill a step, and then the lines that do not fill a pass. */
    const int passed = spacing * CUBEMMI_STREAMS, whole = cols / width * width;
    for (int i = whole < cols ? 0 : passed; i * group < job->depth; i++) {
        const int k = i < passed ? i / CUBEMMI_STREAMS + i % CUBEMMI_STREAMS * spacing : i;
        for (int col = i < passed ? whole : 0; col < cols; col += lanes) {
            at.lhs = lhs + k * lhs_step;
            at.rhs = rhs + k * rhs_step + col * size;
            CUBEMMI_ISA(stream_step)
            (type, staged, &at, sums + col / lanes * rows, 1, 1, cubemmi_min(cols - col, lanes),
             job->depth - k * group);
        }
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
            CUBEMMI_ISA(finish_spilled)
            (cubemmi_word_type(type), &job->epilogue, sums + i * rows, rows, first + i * lanes,
             cubemmi_min(cols - i * lanes, lanes));
    }
}
