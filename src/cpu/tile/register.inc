/* The register tile. Each step along K adds the outer product of a column of lhs, broadcast word by word, and a row of
 * rhs. Every sum takes its terms in the order of K, wherever it lies in a tile. */

/* One step, which takes `lines` lines of rhs, and moves on. */
CUBEMMI_BODY void CUBEMMI_ISA(register_step)(cubemm_type type, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums, int rows,
                                             int vectors, int count, int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int64_t vector_bytes = (int64_t)CUBEMMI_ISA(lanes)(type) * cubemmi_size_of(type);
    CUBEMMI_VECTOR row[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++)
        row[j] = CUBEMMI_ISA(load_across)(type, at->rhs + j * vector_bytes, count, at->rhs_stride, lines);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, at->lhs + at->row_offsets[i]);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i * vectors + j] = CUBEMMI_ISA(accumulate)(word, factor, row[j], sums[i * vectors + j]);
    }
    at->lhs = cubemmi_advance(at->lhs, cubemmi_word_size(type));
    at->rhs = cubemmi_advance(at->rhs, lines * at->rhs_stride);
}

/* One tile, whose first column is `col`, and is at `rhs`. */
CUBEMMI_BODY void CUBEMMI_ISA(register_tile)(cubemm_type type, cubemm_size tile, const cubemmi_tile_job *job, int rows,
                                             int vectors, int count, int col, const char *rhs) {
    const cubemm_type word = cubemmi_word_type(type);
    const int64_t size = cubemmi_word_size(type);
    const int group = CUBEMMI_ISA(group)(type); /* lines in a step: 1 if they were grouped when packed */
    const bool simd = CUBEMMI_ISA(lanes)(type) > 1;
    const bool hot = simd && vectors > 1 && rows > 3; /* where nearly all the time goes */
    cubemmi_tile_cursor at = {job->lhs, rhs, job->rhs_stride, {0}};
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    int steps = (job->depth + tile.k - group) / tile.k;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * vectors; i++) sums[i] = CUBEMMI_ISA(zero)();
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < rows; i++) at.row_offsets[i] = (intptr_t)cubemmi_opaque((uintptr_t)(i * job->lhs_stride));
    /* The last byte of the next tile's rows. */
    const uintptr_t next_out = (uintptr_t)job->epilogue.out + (uintptr_t)((col + 2 * tile.n) * size - 1);
    if (hot) cubemmi_prefetch_lines(next_out, (uintptr_t)job->epilogue.out_stride, rows);
    while (steps > 0) {
        const int run = simd && cubemmi_look_ahead(job->ahead) ? cubemmi_min(steps, CUBEMMI_LOOKAHEAD_STEPS) : steps;
        const char *const end = at.lhs + run * size;
        for (int left = run; hot && rows == tile.m && left >= 4; left -= 4) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < 4; i++) CUBEMMI_ISA(register_step)(type, &at, sums, rows, vectors, count, group);
        }
        while (at.lhs != end) CUBEMMI_ISA(register_step)(type, &at, sums, rows, vectors, count, group);
        steps -= run;
    }
    if (job->depth % group) CUBEMMI_ISA(register_step)(type, &at, sums, rows, vectors, count, job->depth % group);
    if (hot) {
        CUBEMMI_ISA(finish)(word, &job->epilogue, sums, rows, vectors, 0, col, count);
    } else {
        CUBEMMI_VECTOR spilled[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++) spilled[i] = sums[i];
        CUBEMMI_ISA(finish_spilled)(word, &job->epilogue, spilled, rows, col, vectors * count);
    }
}

/* Whole tiles, then what is left, one masked vector at a time. */
CUBEMMI_BODY void CUBEMMI_ISA(register_rows)(cubemm_type type, cubemm_size tile, const cubemmi_tile_job *job,
                                             int rows) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    int64_t offset = 0;
    int col = 0;
    for (; col + tile.n <= job->cols; col += tile.n, offset += job->rhs_tile_stride)
        CUBEMMI_ISA(register_tile)(type, tile, job, rows, tile.n / lanes, lanes, col, job->rhs + offset);
    for (; col < job->cols; col += lanes, offset += (int64_t)lanes * cubemmi_size_of(type)) CUBEMMI_ISA(register_tile)
    (type, tile, job, rows, 1, cubemmi_min(job->cols - col, lanes), col, job->rhs + offset);
}

/* `type` is that of rhs as the tile reads it. Each number of rows gets its own copy, with its sums in registers. */
CUBEMMI_BODY void CUBEMMI_ISA(register)(cubemm_type type, cubemm_size tile, const cubemmi_tile_job *job) {
    if (job->rows == 1)
        CUBEMMI_ISA(register_rows)(type, tile, job, 1);
    else if (tile.m >= 2 && job->rows == 2)
        CUBEMMI_ISA(register_rows)(type, tile, job, 2);
    else if (tile.m >= 3 && job->rows == 3)
        CUBEMMI_ISA(register_rows)(type, tile, job, 3);
    else if (tile.m >= 4 && job->rows == 4)
        CUBEMMI_ISA(register_rows)(type, tile, job, 4);
    else if (tile.m >= 5 && job->rows == 5)
        CUBEMMI_ISA(register_rows)(type, tile, job, 5);
    else if (tile.m >= 6)
        CUBEMMI_ISA(register_rows)(type, tile, job, 6);
}
