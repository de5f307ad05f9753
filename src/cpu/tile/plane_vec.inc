/* The plane-vec tile: dot products of rows of lhs and columns of rhs that both run along K. Each lane sums its own
 * share of K, and the lanes are added last. It needs no transposed copy of rhs, which a few rows could not repay. */

/* One tile, whose columns start at `col` and lie `spacing` apart, over the whole vectors of K. It leaves a vector for
 * each sum, `slot` apart in rows that are `width` long. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tile)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, int rows, int cols, int col,
                                                   int spacing, CUBEMMI_VECTOR *shares, int slot, int width) {
    const cubemm_type word = cubemmi_word_type(type);
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int64_t lhs_stride = job->lhs_stride, step = (int64_t)tile.k * cubemmi_element_size(type);
    const int64_t end = job->depth / tile.k * step;
    const uintptr_t prefetch_distance = 512;
    const char *lhs = job->lhs, *columns[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS], column[CUBEMMI_MAX_DOT_COLS];
    /* A tile that overhangs repeats the last column. */
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++)
        columns[j] = job->rhs + cubemmi_min(col + j * spacing, job->cols - 1) * job->rhs_stride;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) sums[i] = CUBEMMI_ISA(zero)();
    for (int64_t offset = 0; offset < end; offset += step) {
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++) {
            column[j] = CUBEMMI_ISA(load_along)(type, staged, columns[j] + offset, tile.k);
            if (lanes > 1) cubemmi_prefetch_line((uintptr_t)(columns[j] + offset) + prefetch_distance);
        }
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows; i++) {
            const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs + i * lhs_stride, lanes);
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < cols; j++)
                sums[i * cols + j] = CUBEMMI_ISA_TILE(accumulate)(staged, row, column[j], sums[i * cols + j]);
        }
        lhs = cubemmi_advance(lhs, (int64_t)lanes * cubemmi_word_size(type));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) shares[i / cols * width + i % cols * slot] = sums[i];
}

/* Adds what is left of K after its whole vectors. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tail)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, int first, int cols,
                                                   CUBEMMI_VECTOR *shares, int width) {
    const cubemm_type word = cubemmi_word_type(type);
    const int group = cubemmi_group_size(staged), count = job->depth % tile.k;
    const int64_t k = job->depth - count;
    for (int j = 0; j < cols; j++) {
        const char *const rhs = job->rhs + (first + j) * job->rhs_stride + k * cubemmi_element_size(type);
        const CUBEMMI_VECTOR column = CUBEMMI_ISA(load_along)(type, staged, rhs, count);
        for (int i = 0; i < job->rows; i++) {
            const char *const lhs = job->lhs + i * job->lhs_stride + k / group * cubemmi_word_size(type);
            const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs, (count + group - 1) / group);
            shares[i * width + j] = CUBEMMI_ISA_TILE(accumulate)(staged, row, column, shares[i * width + j]);
        }
    }
}

/* One vector of the sums of the lanes of `count` vectors. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA_TILE(sum_lanes)(cubemm_type word, const CUBEMMI_VECTOR *shares, int count) {
    const int lanes = CUBEMMI_ISA(lanes)(word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = shares[i < count ? i : 0];
    CUBEMMI_ISA(transpose)(word, square);
    CUBEMMI_CPU_UNROLL
    for (int i = lanes - 1; i > 0; i--) square[i & (i - 1)] = CUBEMMI_ISA(add)(word, square[i & (i - 1)], square[i]);
    return square[0];
}

/* `type` is that of rhs. As many tiles as there are lanes fill whole vectors for the epilogue.
 *
 * Each column of a tile lies in its own part of the job and goes on with its neighbour, so that memory is read in a few
 * long runs. The columns that are left over, too few for whole vectors, are parted likewise among themselves. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                              const cubemmi_tile_job *job) {
    const cubemm_type word = cubemmi_word_type(type);
    const int lanes = CUBEMMI_ISA(lanes)(type), wide = cubemmi_dot_cols(tile, job->rows);
    const int width = wide * lanes, part = job->cols / width * lanes;
    CUBEMMI_VECTOR shares[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS * CUBEMMI_MAX_LANES];
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS];
    for (int done = 0; done * wide < job->cols; done += lanes) {
        const bool left_over = done == part;
        const int first = left_over ? part * wide : done;
        const int tiles = left_over ? (job->cols - first + wide - 1) / wide : lanes, spacing = left_over ? tiles : part;
        for (int i = 0; i < tiles; i++) {
            if (job->rows == 1)
                CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, job, 1, cubemmi_dot_cols(tile, 1), first + i,
                                  spacing, shares + i, tiles, width);
            else if (tile.m >= 2 && job->rows == 2)
                CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, job, 2, cubemmi_dot_cols(tile, 2), first + i,
                                  spacing, shares + i, tiles, width);
            else if (tile.m >= 3 && job->rows == 3)
                CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, job, 3, cubemmi_dot_cols(tile, 3), first + i,
                                  spacing, shares + i, tiles, width);
            else if (tile.m >= 4)
                CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, job, 4, cubemmi_dot_cols(tile, 4), first + i,
                                  spacing, shares + i, tiles, width);
        }
        for (int at = 0, col = first; at < width && col < job->cols; at += lanes, col += left_over ? lanes : part) {
            const int cols = cubemmi_min(job->cols - col, lanes);
            if (job->depth % tile.k)
                CUBEMMI_ISA_TILE(plane_vec_tail)(type, staged, tile, job, col, cols, shares + at, width);
            for (int row = 0; row < job->rows; row++)
                sums[row] = CUBEMMI_ISA_TILE(sum_lanes)(word, &shares[row * width + at], cols);
            CUBEMMI_ISA(finish_spilled)(word, &job->epilogue, sums, job->rows, col, cols);
        }
    }
}
