/* The register tile. Each step along K adds the outer product of a column of lhs, broadcast word by word, and a row of
 * rhs. Every sum takes its terms in the order of K, wherever it lies in a tile. */

/* One step, which then moves on. The last vector has `count` live lanes. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                  int rows, int vectors, int count, bool prefetches) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(word), vector_bytes = lanes * cubemmi_word_size(word);
    CUBEMMI_VECTOR row[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) {
        const char *const source = at->rhs + j * vector_bytes;
        row[j] = CUBEMMI_ISA(load)(word, source, j + 1 < vectors ? lanes : count);
        if (prefetches && j * vector_bytes % CUBEMMI_CACHE_LINE_BYTES == 0)
            cubemmi_prefetch_line((uintptr_t)source + (uintptr_t)at->rhs_prefetch);
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, at->lhs + at->row_offsets[i]);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i * vectors + j] = CUBEMMI_ISA_TILE(accumulate)(staged, factor, row[j], sums[i * vectors + j]);
    }
    at->lhs = cubemmi_advance(at->lhs, at->lhs_step);
    at->rhs = cubemmi_advance(at->rhs, at->rhs_stride);
}

/* Four steps through a panel and a row of words. Their strides are constants, which frees an instruction to prefetch.
 */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(panel_steps)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                int rows, int vectors) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged), row_bytes = vectors * lanes * size;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        cubemmi_tile_cursor step = *at;
        step.rhs += i * row_bytes;
        step.rhs_prefetch = CUBEMMI_PANEL_PREFETCH_BYTES;
        CUBEMMI_ISA_TILE(register_step)(staged, &step, sums, rows, vectors, lanes, true);
        at->lhs = cubemmi_advance(at->lhs, size);
    }
    at->rhs = cubemmi_advance(at->rhs, 4 * row_bytes);
}

/* One tile, whose first column is `col`, and is at `rhs`. A hot tile is one where much of the time may go: it has its
 * own copy of the epilogue. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_tile)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  const cubemmi_word *starts, cubemmi_tile_shape shape, bool hot,
                                                  bool at_edge, int col, const char *rhs) {
    const int rows = shape.rows, vectors = shape.vectors, count = shape.live_lanes;
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(staged), group = cubemmi_group_size(staged);
    const int row_bytes = vectors * lanes * cubemmi_word_size(staged);
    const bool is_fullest = hot && !at_edge && rows == CUBEMMI_MAX_TILE_ROWS;
    /* A narrow tile's step is so short that the loop's own instructions would show. */
    const int unrolled = !hot || vectors > 2 ? 1 : is_fullest ? 4 : 2;
    const bool prefetches = lanes > 1 && rows <= 4; /* a higher tile has no instruction to spare, and more time */
    const bool in_panel = job->rhs_stride == row_bytes && job->lhs_step == cubemmi_word_size(staged);
    cubemmi_tile_cursor at = {job->lhs, rhs, job->lhs_step, job->rhs_stride, job->rhs_prefetch, {0}};
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    int steps = (job->depth + group - 1) / group;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = group == 4 ? CUBEMMI_ISA(broadcast)(word, &starts[i / vectors]) : CUBEMMI_ISA(zero)();
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < rows; i++) {
        const int64_t offset = at.row_offsets[i - 1] + (i < shape.live_rows ? job->lhs_stride : 0);
        at.row_offsets[i] = (intptr_t)cubemmi_opaque((uintptr_t)offset);
    }
    /* Each line that the next tile will write. */
    const uintptr_t next_out = (uintptr_t)job->epilogue.out + (uintptr_t)(col * cubemmi_word_size(staged) + row_bytes);
    CUBEMMI_CPU_UNROLL
    for (int last = hot && !at_edge ? row_bytes - 1 : 0; last > 0; last -= CUBEMMI_CACHE_LINE_BYTES)
        cubemmi_prefetch_lines(next_out + (uintptr_t)last, (uintptr_t)job->epilogue.out_stride, rows);
    while (steps > 0) {
        int run = lanes > 1 && cubemmi_look_ahead(job->ahead) ? cubemmi_min(steps, CUBEMMI_LOOKAHEAD_STEPS) : steps;
        steps -= run;
        for (; is_fullest && in_panel && run >= 4; run -= 4)
            CUBEMMI_ISA_TILE(panel_steps)(staged, &at, sums, rows, vectors);
        for (; unrolled > 1 && run >= unrolled; run -= unrolled) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < unrolled; i++)
                CUBEMMI_CALL_TILE(register_step, staged, &at, sums, rows, vectors, count, prefetches);
        }
        for (; run > 0; run--) CUBEMMI_CALL_TILE(register_step, staged, &at, sums, rows, vectors, count, prefetches);
    }
    if (hot) {
        CUBEMMI_ISA(finish)(word, &job->epilogue, sums, shape, 0, col);
    } else {
        CUBEMMI_VECTOR spilled[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++) spilled[i] = sums[i];
        CUBEMMI_ISA(finish_spilled)(word, &job->epilogue, spilled, job->rows, col, (vectors - 1) * lanes + count);
    }
}

/* Flipping the top bits of rhs adds to each sum what a column of flipped zeros would give, so the sums of a row start
 * that far below zero. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(find_starts)(cubemm_type staged, const cubemmi_tile_job *job, cubemmi_word *starts) {
    const uint32_t flipped_zeros = 0x80808080;
    const CUBEMMI_VECTOR column = CUBEMMI_ISA(broadcast)(CUBEMM_I32, &flipped_zeros);
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_I32), words = (job->depth + 3) / 4;
    for (int row = 0; row < job->rows; row++) {
        const char *const lhs = job->lhs + row * job->lhs_stride;
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        uint32_t shares[sizeof sum / sizeof(uint32_t)], start = 0;
        for (int i = 0; i < words; i += lanes) {
            const CUBEMMI_VECTOR factors = CUBEMMI_ISA(load)(CUBEMM_I32, lhs + 4 * i, cubemmi_min(words - i, lanes));
            sum = CUBEMMI_ISA_TILE(accumulate)(staged, factors, column, sum);
        }
        CUBEMMI_ISA(store)(CUBEMM_I32, (char *)shares, sum, lanes);
        for (int i = 0; i < lanes; i++) start -= shares[i];
        memcpy(&starts[row], &start, sizeof start);
    }
}

/* Whole tiles, up to column `end`. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_row)(cubemm_type staged, cubemm_size tile, const cubemmi_tile_job *job,
                                                 const cubemmi_word *starts, int rows, bool hot, int end) {
    const int lanes = CUBEMMI_ISA(lanes)(staged);
    const char *rhs = job->rhs;
    for (int col = 0; col < end; col += tile.n, rhs = cubemmi_advance(rhs, job->rhs_tile_stride))
        CUBEMMI_CALL_TILE(register_tile, staged, job, starts,
                          cubemmi_shape_of(rows, tile.n / lanes, hot ? rows : job->rows, lanes), hot, false, col, rhs);
}

/* Each height that gets its own copy, with its sums in registers, adds to the build. So only the cheapest have them
 * all. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                             const cubemmi_tile_job *job) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), rows = job->rows, whole = job->cols / tile.n * tile.n;
    const int size = cubemmi_word_size(staged);
    const bool simd = lanes > 1, floats = simd && (staged == CUBEMM_F32 || staged == CUBEMM_F64);
    const bool narrow_floats = floats && tile.n == 2 * lanes;
    cubemmi_word starts[CUBEMMI_MAX_TILE_ROWS] = {{0}};
    (void)type; /* it is the staged one */
    if (cubemmi_group_size(staged) == 4 && job->rhs_flipped) CUBEMMI_ISA_TILE(find_starts)(staged, job, starts);
    if (floats && rows > tile.m) {
        CUBEMMI_CALL_TILE(register_tile, staged, job, starts,
                          cubemmi_shape_of(CUBEMMI_SLENDER_TILE_ROWS, 1, rows, job->cols), true, true, 0, job->rhs);
        return;
    }
    if (rows == tile.m || (!simd && rows > 1))
        CUBEMMI_ISA_TILE(register_row)(staged, tile, job, starts, tile.m, simd, whole);
    else if ((floats || !simd) && rows == 1)
        CUBEMMI_ISA_TILE(register_row)(staged, tile, job, starts, 1, false, whole);
    else if (simd && rows <= 2)
        CUBEMMI_ISA_TILE(register_row)(staged, tile, job, starts, 2, false, whole);
    else if (narrow_floats && rows == 3)
        CUBEMMI_ISA_TILE(register_row)(staged, tile, job, starts, 3, true, whole);
    else if (simd && rows <= 4)
        CUBEMMI_ISA_TILE(register_row)(staged, tile, job, starts, 4, narrow_floats, whole);
    else if (simd)
        CUBEMMI_ISA_TILE(register_row)(staged, tile, job, starts, 5, narrow_floats, whole);
    /* The columns that are left go two vectors at a time, with the last one masked. */
    for (int col = whole; col < job->cols;) {
        const char *const rhs = job->rhs + whole / tile.n * job->rhs_tile_stride + (col - whole) * size;
        const int left = cubemmi_min(job->cols - col, floats ? 2 * lanes : lanes);
        if (floats && left > lanes)
            CUBEMMI_CALL_TILE(register_tile, staged, job, starts, cubemmi_shape_of(tile.m, 2, rows, left - lanes), true,
                              true, col, rhs);
        else
            CUBEMMI_CALL_TILE(register_tile, staged, job, starts, cubemmi_shape_of(tile.m, 1, rows, left), floats, true,
                              col, rhs);
        col += left;
    }
}
