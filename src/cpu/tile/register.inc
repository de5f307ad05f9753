/* The register tile. Each step along K adds the outer product of a column of lhs, broadcast word by word, and a row of
 * rhs. Every sum takes its terms in the order of K, wherever it lies in a tile. */

CUBEMMI_BODY void CUBEMMI_ISA(register_step)(cubemm_type type, const cubemmi_tile_job *job, CUBEMMI_VECTOR *sums,
                                             int rows, int vectors, int count, const char *lhs, const char *rhs,
                                             int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int64_t vector_bytes = (int64_t)CUBEMMI_ISA(lanes)(type) * cubemmi_size_of(type);
    CUBEMMI_VECTOR row[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++)
        row[j] = CUBEMMI_ISA(load_across)(type, rhs + j * vector_bytes, count, job->rhs_stride, lines);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, lhs + i * job->lhs_stride);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i * vectors + j] = CUBEMMI_ISA(accumulate)(word, factor, row[j], sums[i * vectors + j]);
    }
}

/* One tile, whose first column is `col`, and is at `rhs`. */
CUBEMMI_BODY void CUBEMMI_ISA(register_tile)(cubemm_type type, cubemm_size tile, const cubemmi_tile_job *job, int rows,
                                             int vectors, int count, int col, const char *rhs) {
    const cubemm_type word = cubemmi_word_type(type);
    const int64_t size = cubemmi_word_size(type);
    const int group = CUBEMMI_ISA(group)(type); /* lines in a step: 1 if they were grouped when packed */
    const int steps = (job->depth + tile.k - group) / tile.k;
    const int64_t rhs_step = group * job->rhs_stride;
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * vectors; i++) sums[i] = CUBEMMI_ISA(zero)();
    for (int64_t step = 0; step < steps; step++)
        CUBEMMI_ISA(register_step)
        (type, job, sums, rows, vectors, count, job->lhs + step * size, rhs + step * rhs_step, group);
    if (job->depth % group)
        CUBEMMI_ISA(register_step)
        (type, job, sums, rows, vectors, count, job->lhs + steps * size, rhs + steps * rhs_step, job->depth % group);
    CUBEMMI_ISA(finish)(word, &job->epilogue, sums, rows, vectors, col, count);
}

/* Whole tiles, then what is left, one masked vector at a time. */
CUBEMMI_BODY void CUBEMMI_ISA(register_rows)(cubemm_type type, cubemm_size tile, const cubemmi_tile_job *job,
                                             int rows) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    int64_t offset = 0;
    int col = 0;
    for (; col + tile.n <= job->cols; col += tile.n, offset += job->rhs_tile_stride)
        CUBEMMI_ISA(register_tile)(type, tile, job, rows, tile.n / lanes, lanes, col, job->rhs + offset);
    for (; col < job->cols; col += lanes, offset += (int64_t)lanes * cubemmi_size_of(type))
        CUBEMMI_ISA(register_tile)
        (type, tile, job, rows, 1, cubemmi_min(job->cols - col, lanes), col, job->rhs + offset);
}

/* `type` is that of rhs as the tile reads it. Each number of rows gets its own copy, with its sums in registers. */
CUBEMMI_BODY void CUBEMMI_ISA(register)(cubemm_type type, cubemm_size tile, const cubemmi_tile_job *job) {
    if (job->rows == tile.m)
        CUBEMMI_ISA(register_rows)(type, tile, job, tile.m);
    else if (tile.m > 5 && job->rows == 5)
        CUBEMMI_ISA(register_rows)(type, tile, job, 5);
    else if (tile.m > 4 && job->rows == 4)
        CUBEMMI_ISA(register_rows)(type, tile, job, 4);
    else if (tile.m > 3 && job->rows == 3)
        CUBEMMI_ISA(register_rows)(type, tile, job, 3);
    else if (tile.m > 2 && job->rows == 2)
        CUBEMMI_ISA(register_rows)(type, tile, job, 2);
    else if (tile.m > 1)
        CUBEMMI_ISA(register_rows)(type, tile, job, 1);
}
