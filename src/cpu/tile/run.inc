/* Covering a block with register tiles: first the whole ones, then the strip of columns at the edge. */

/* Flipping the top bits of rhs adds to each sum what a column of flipped zeros would give, so the sums of a row start
 * that far below zero. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(find_starts)(cubemm_type staged, const cubemmi_tile_args *args, int first, int rows,
                                                cubemmi_word *starts) {
    const uint32_t flipped_zeros = 0x80808080;
    const CUBEMMI_VECTOR column = CUBEMMI_ISA(broadcast)(CUBEMM_I32, &flipped_zeros);
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_I32), words = (args->depth + 3) / 4;
    for (int row = 0; row < rows; row++) {
        const char *const lhs = args->lhs + (first + row) * args->lhs_stride;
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
    for (int row = rows; row < CUBEMMI_MAX_TILE_ROWS; row++) starts[row].i32 = starts[rows - 1].i32;
}

/* A run of tiles that are all alike, row by row. Only one at the edge has lanes that are not live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_run)(cubemm_type staged, const cubemmi_tile_args *args,
                                                 const cubemmi_tile_run *run, int rows, int vectors, bool at_edge) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), width = vectors * lanes;
    const bool is_full = lanes > 1 && !at_edge && rows == CUBEMMI_MAX_TILE_ROWS;
    const bool is_exact = is_full || (lanes > 1 && !at_edge && cubemmi_is_float_word(staged));
    args = (const cubemmi_tile_args *)cubemmi_unhoisted((uintptr_t)args);
    const cubemmi_tile_shape shape = cubemmi_tile_shape_of(rows, vectors, is_exact ? rows : run->height,
                                                           at_edge ? run->cols - width + lanes : lanes);
    cubemmi_tile_cursor at = {NULL, NULL, args->lhs_step, args->rhs_stride, args->rhs_prefetch, {0}, 0};
    cubemmi_word starts[CUBEMMI_MAX_TILE_ROWS] = {{0}};
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < rows; i++) {
        const int64_t offset = at.row_offsets[i - 1] + (i < shape.live_rows ? args->lhs_stride : 0);
        at.row_offsets[i] = (intptr_t)cubemmi_opaque((uintptr_t)offset);
    }
    for (int row = run->row; row < run->row + run->rows; row += shape.live_rows) {
        if (cubemmi_k_group(staged) == 4 && args->rhs_flipped)
            CUBEMMI_ISA_TILE(find_starts)(staged, args, row, shape.live_rows, starts);
        at.lhs = args->lhs + row * args->lhs_stride;
        at.rhs = run->rhs;
        int col = run->col;
        do {
            CUBEMMI_ISA_TILE(register_tile)(staged, args, at, starts, shape, is_full, row, col);
            at.rhs = cubemmi_advance(at.rhs, args->rhs_tile_stride);
        } while (!at_edge && (col += width) < run->cols);
    }
}

#if defined(CUBEMMI_FLOAT_VECTORS)
#include "cpu/tile/float_runs.inc"
#endif

/* Each shape that gets its own copy, with its sums in registers, adds to the build. So only floats have many. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                             const cubemmi_tile_args *args) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), vectors = tile.n / lanes;
    const int tiles = (int)((unsigned)args->cols / (unsigned)tile.n), whole = tiles * tile.n;
    const char *const edge = args->rhs + tiles * args->rhs_tile_stride;
    cubemmi_tile_run run = {0, 0, 0, 0, whole, args->rhs};
    (void)type; /* it is the staged one */
#if defined(CUBEMMI_FLOAT_VECTORS)
    if (cubemmi_is_float_word(staged)) {
        CUBEMMI_ISA(float_runs)(staged, args, &run, edge);
        return;
    }
#endif
    while (whole && cubemmi_next_run(&run, args->rows, tile.m)) {
        if (run.height > (lanes > 1 ? tile.m - 1 : 1))
            CUBEMMI_ISA_TILE(register_run)(staged, args, &run, tile.m, vectors, false);
        else if (lanes == 1)
            CUBEMMI_ISA_TILE(register_run)(staged, args, &run, 1, vectors, false);
        else if (run.height <= 2)
            CUBEMMI_ISA_TILE(register_run)(staged, args, &run, 2, vectors, false);
        else if (run.height <= 4)
            CUBEMMI_ISA_TILE(register_run)(staged, args, &run, 4, vectors, false);
        else
            CUBEMMI_ISA_TILE(register_run)(staged, args, &run, 5, vectors, false);
    }
    /* A narrow tile's edge goes a vector at a time. */
    const int width = lanes > 1 && vectors == 4 ? tile.n : lanes;
    for (int col = whole; col < args->cols; col += width) {
        cubemmi_tile_run strip = {
            0, 0, 0, col, cubemmi_min(args->cols - col, width), edge + (col - whole) * cubemmi_word_size(staged)};
        while (cubemmi_next_run(&strip, args->rows, tile.m)) {
            if (width == lanes || strip.cols <= lanes)
                CUBEMMI_ISA_TILE(register_run)(staged, args, &strip, tile.m, 1, true);
            else if (strip.cols <= 2 * lanes)
                CUBEMMI_ISA_TILE(register_run)(staged, args, &strip, tile.m, 2, true);
            else if (strip.cols <= 3 * lanes)
                CUBEMMI_ISA_TILE(register_run)(staged, args, &strip, tile.m, 3, true);
            else
                CUBEMMI_ISA_TILE(register_run)(staged, args, &strip, tile.m, 4, true);
        }
    }
}
