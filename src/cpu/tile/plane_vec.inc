/* The plane-vec tile: dot products of rows of lhs and columns of rhs that both run along K. Each lane sums its own
 * share of K, and the lanes are added last. It needs no transposed copy of rhs, which a few rows could not repay. */

/* Adds `count` elements of K, from `k` on. */
CUBEMMI_BODY void CUBEMMI_ISA(plane_vec_step)(cubemm_type type, const cubemmi_tile_job *job, CUBEMMI_VECTOR *sums,
                                              int rows, int cols, const char *const *columns, int64_t k, int count) {
    const cubemm_type word = cubemmi_word_type(type);
    const int group = CUBEMMI_ISA(group)(type);
    const char *const lhs = job->lhs + k * (cubemmi_word_size(type) / group);
    CUBEMMI_VECTOR column[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++) column[j] = CUBEMMI_ISA(load)(type, columns[j] + k * cubemmi_size_of(type), count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs + i * job->lhs_stride, (count + group - 1) / group);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            sums[i * cols + j] = CUBEMMI_ISA(accumulate)(word, row, column[j], sums[i * cols + j]);
    }
}

/* One tile, whose first column is `col`. It leaves its sums in rows of words. */
CUBEMMI_BODY void CUBEMMI_ISA(plane_vec_tile)(cubemm_type type, cubemm_size tile, const cubemmi_tile_job *job, int rows,
                                              int col, char *totals, int64_t totals_stride) {
    const char *columns[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    int k = 0;
    /* A tile that overhangs repeats the last column. */
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < tile.n; j++) columns[j] = job->rhs + cubemmi_min(col + j, job->cols - 1) * job->rhs_stride;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * tile.n; i++) sums[i] = CUBEMMI_ISA(zero)();
    for (; k + tile.k <= job->depth; k += tile.k)
        CUBEMMI_ISA(plane_vec_step)(type, job, sums, rows, tile.n, columns, k, tile.k);
    if (tile.k > 1 && k < job->depth)
        CUBEMMI_ISA(plane_vec_step)(type, job, sums, rows, tile.n, columns, k, job->depth - k);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * tile.n; i++) {
        const int64_t offset = i / tile.n * totals_stride + (int64_t)(i % tile.n) * cubemmi_word_size(type);
        CUBEMMI_ISA(store_sum)(cubemmi_word_type(type), totals + offset, sums[i]);
    }
}

/* `type` is that of rhs. As many tiles as there are lanes fill whole vectors for the epilogue. */
CUBEMMI_BODY void CUBEMMI_ISA(plane_vec)(cubemm_type type, cubemm_size tile, const cubemmi_tile_job *job) {
    const cubemm_type word = cubemmi_word_type(type);
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int64_t size = cubemmi_word_size(type), stride = (int64_t)CUBEMMI_MAX_TILE_VECTORS * CUBEMMI_MAX_VECTOR_BYTES;
    char totals[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS * CUBEMMI_MAX_VECTOR_BYTES];
    for (int first = 0; first < job->cols; first += tile.n * lanes) {
        const int cols = cubemmi_min(job->cols - first, tile.n * lanes);
        cubemmi_epilogue epilogue = job->epilogue;
        for (int col = 0; col < cols; col += tile.n) {
            char *const at = totals + col * size;
            if (job->rows == tile.m)
                CUBEMMI_ISA(plane_vec_tile)(type, tile, job, tile.m, first + col, at, stride);
            else if (tile.m > 3 && job->rows == 3)
                CUBEMMI_ISA(plane_vec_tile)(type, tile, job, 3, first + col, at, stride);
            else if (tile.m > 2 && job->rows == 2)
                CUBEMMI_ISA(plane_vec_tile)(type, tile, job, 2, first + col, at, stride);
            else if (tile.m > 1)
                CUBEMMI_ISA(plane_vec_tile)(type, tile, job, 1, first + col, at, stride);
        }
        for (int row = 0; row < job->rows; row++) {
            epilogue.out = job->epilogue.out + row * epilogue.out_stride;
            if (epilogue.bias) epilogue.bias = job->epilogue.bias + row * epilogue.bias_stride;
            for (int col = 0; col < cols; col += lanes) {
                const int count = cubemmi_min(cols - col, lanes);
                CUBEMMI_VECTOR sums = CUBEMMI_ISA(load)(word, totals + row * stride + col * size, count);
                CUBEMMI_ISA(finish)(word, &epilogue, &sums, 1, 1, first + col, count);
            }
        }
    }
}
