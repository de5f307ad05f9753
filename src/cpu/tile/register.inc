/* The register tile. Each step along K adds the outer product of a column of lhs, broadcast word by word, and a row of
 * rhs. Every sum takes its terms in the order of K, wherever it lies in a tile. */

#if defined(CUBEMMI_BY_LANE)
#include "cpu/tile/lanes.inc"
#else
/* Adds one word of lhs times a row of rhs to a row of sums. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(add_row)(cubemm_type staged, const char *lhs, const CUBEMMI_VECTOR *row,
                                            CUBEMMI_VECTOR *sums, int vectors) {
#if defined(CUBEMMI_TAKES_WORDS)
    if (vectors == 1 && cubemmi_is_float_word(staged)) {
        sums[0] = CUBEMMI_ISA(accumulate_word)(staged, lhs, row[0], sums[0]);
        return;
    }
#endif
    const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(cubemmi_word_type(staged), lhs);
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) sums[j] = CUBEMMI_ISA_TILE(accumulate)(staged, factor, row[j], sums[j]);
}
#endif

/* One step, which then moves on. The last vector has `count` live lanes. It may prefetch the row of rhs at `ahead`. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                  int rows, int vectors, int count, bool prefetches, uintptr_t ahead) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(word), vector_bytes = lanes * cubemmi_word_size(word);
    CUBEMMI_VECTOR row[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) {
        const bool is_last = j + 1 == vectors;
        row[j] = CUBEMMI_CALL(load, word, at->rhs + (j * vector_bytes - (is_last ? at->overlap : 0)),
                              is_last ? count : lanes);
        if (is_last) row[j] = CUBEMMI_ISA(as_factor)(word, row[j], count);
        if (prefetches && j * vector_bytes % CUBEMMI_CACHE_LINE_BYTES == 0)
            cubemmi_prefetch_line(ahead + (uintptr_t)(j * vector_bytes));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++)
        CUBEMMI_ISA_TILE(add_row)(staged, at->lhs + at->row_offsets[i], row, sums + i * vectors, vectors);
    at->lhs = cubemmi_advance(at->lhs, at->lhs_step);
    at->rhs = cubemmi_advance(at->rhs, at->rhs_stride);
}

/* The same with any strides. Only a low tile prefetches: a higher one has no instruction to spare, and more time. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(strided_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                 cubemmi_tile_shape shape) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), row_bytes = shape.vectors * lanes * cubemmi_word_size(staged);
    uintptr_t ahead = (uintptr_t)at->rhs + (uintptr_t)at->rhs_prefetch;
    if (row_bytes > CUBEMMI_CACHE_LINE_BYTES) ahead = cubemmi_opaque(ahead); /* one sum serves all its lines */
    CUBEMMI_CALL_TILE(register_step, staged, at, sums, shape.rows, shape.vectors, shape.live_lanes,
                      lanes > 1 && shape.rows <= 4, ahead);
}

#if !defined(CUBEMMI_BY_LANE)
/* Four steps through a panel and a row of words. Their strides are constants, which frees an instruction to prefetch.
 */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(panel_steps)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                int rows, int vectors) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged), row_bytes = vectors * lanes * size;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        cubemmi_tile_cursor step = *at;
        step.rhs += i * row_bytes;
        CUBEMMI_CALL_TILE(register_step, staged, &step, sums, rows, vectors, lanes, true,
                          (uintptr_t)step.rhs + CUBEMMI_PANEL_PREFETCH_BYTES);
        at->lhs = cubemmi_advance(at->lhs, size);
    }
    at->rhs = cubemmi_advance(at->rhs, 4 * row_bytes);
}
#endif

/* All of a block's K, for one tile. A full one has the most sums that its registers hold. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_sums)(cubemm_type staged, const cubemmi_tile_args *args,
                                                  cubemmi_tile_cursor at, CUBEMMI_VECTOR *sums,
                                                  cubemmi_tile_shape shape, bool is_full) {
    const int rows = shape.rows, vectors = shape.vectors;
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    /* A narrow tile's step is so short that the loop's own instructions would show. Given four, gcc copies its sums. */
    const bool is_narrow = lanes > 1 && lanes * size < 64;
    const int unrolled = is_narrow && (is_full || (rows > 2 && cubemmi_is_float_word(staged))) ? 2 : 1;
    /* A wide tile uses rhs up faster, so it looks ahead more often. */
    const int prefetch_interval =
        (int)CUBEMMI_LOOKAHEAD_STEPS / (vectors * lanes * size > 2 * CUBEMMI_CACHE_LINE_BYTES ? 2 : 1);
    const bool in_panel = at.rhs_stride == vectors * lanes * size && at.lhs_step == size;
    for (int steps = (args->depth + cubemmi_k_group(staged) - 1) / cubemmi_k_group(staged); steps > 0;) {
        int run = lanes > 1 && cubemmi_look_ahead(args->ahead) ? cubemmi_min(steps, prefetch_interval) : steps;
        steps -= run;
        for (; is_full && in_panel && run >= 4; run -= 4)
            CUBEMMI_ISA_TILE(panel_steps)(staged, &at, sums, rows, vectors);
        for (; unrolled > 1 && run >= unrolled; run -= unrolled) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < unrolled; i++) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
        }
        for (; run > 0; run--) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
    }
}

/* One tile, from this row and column. Where much of the time may go, it has its own copy of the epilogue. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_tile)(cubemm_type staged, const cubemmi_tile_args *args,
                                                  cubemmi_tile_cursor at, const cubemmi_word *starts,
                                                  cubemmi_tile_shape shape, bool is_full, int row, int col) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    const int count = shape.rows * shape.vectors, row_bytes = shape.vectors * lanes * size;
    const cubemmi_tile_epilogue *const epilogue = &args->epilogue;
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = cubemmi_k_group(staged) == 4
                      ? CUBEMMI_ISA(broadcast)(word, &starts[i / shape.vectors])
                      : CUBEMMI_CALL(idle_from, word, CUBEMMI_ISA(zero)(), CUBEMMI_CALL(live_lanes, word, i, shape));
    if (is_full && args->prefetches_out) { /* each line that the next tile will write */
        const uintptr_t next =
            (uintptr_t)epilogue->out + (uintptr_t)(row * epilogue->out_stride + col * size + row_bytes);
        CUBEMMI_CPU_UNROLL
        for (int last = row_bytes - 1; last > 0; last -= CUBEMMI_CACHE_LINE_BYTES)
            cubemmi_prefetch_lines(next + (uintptr_t)last, (uintptr_t)epilogue->out_stride, shape.rows);
    }
    CUBEMMI_ISA_TILE(register_sums)(staged, args, at, sums, shape, is_full);
    if (lanes > 1 && (cubemmi_is_float_word(staged) || (shape.rows == CUBEMMI_MAX_TILE_ROWS && shape.vectors > 1))) {
        CUBEMMI_ISA(finish)(word, epilogue, sums, shape, row, col);
    } else {
        CUBEMMI_VECTOR spilled[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) spilled[i] = sums[i];
        CUBEMMI_CALL(finish_spilled, word, epilogue, spilled, row, shape.live_rows, col,
                     (shape.vectors - 1) * lanes + shape.live_lanes);
    }
}
