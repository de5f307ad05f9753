/* The small kernel's flat tiles. All of rhs is a few vectors, which stay in registers while the rows of lhs pass. Sums
 * take their terms in the register tile's order. */

/* Without masks, it is quicker for the last of several vectors to be whole, and to make some sums twice. */
CUBEMMI_BODY cubemmi_tile_shape CUBEMMI_ISA(shape_for)(cubemm_type word, int rows, int vectors, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word);
    cubemmi_tile_shape shape = cubemmi_tile_shape_of(rows, vectors, rows, cols - (vectors - 1) * lanes);
#if !defined(CUBEMMI_MASKS_STORES)
    if (vectors > 1) {
        shape.overlap = (int64_t)(lanes - shape.live_lanes) * cubemmi_word_size(word);
        shape.live_lanes = lanes;
    }
#endif
    return shape;
}

/* One row of out. The words in its row of lhs lie `step` apart. */
CUBEMMI_BODY void CUBEMMI_ISA(flat_row)(cubemm_type word, const cubemmi_coefficients *coefficients,
                                        cubemmi_small_place at, int64_t step, const CUBEMMI_VECTOR *rhs, int depth,
                                        cubemmi_tile_shape shape) {
    const int vectors = shape.vectors;
    const CUBEMMI_VECTOR zero = CUBEMMI_ISA(zero)(), start = CUBEMMI_ISA(idle_from)(word, zero, shape.live_lanes);
    const cubemmi_tile_epilogue epilogue = {at.out, at.bias, 0, 0, coefficients};
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) sums[j] = j + 1 < vectors ? zero : start;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < depth * vectors; i++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, at.lhs + i / vectors * step);
        sums[i % vectors] = CUBEMMI_ISA(multiply_add)(word, factor, rhs[i], sums[i % vectors]);
    }
    if (vectors == CUBEMMI_MAX_TILE_VECTORS) /* the widest, which cross a far out in too many rows for the hardware */
        cubemmi_prefetch_lines((uintptr_t)at.out + CUBEMMI_FLAT_PREFETCH_BYTES, CUBEMMI_CACHE_LINE_BYTES,
                               vectors * (int)sizeof zero / CUBEMMI_CACHE_LINE_BYTES);
    CUBEMMI_ISA(finish)(word, &epilogue, sums, shape, 0, 0);
}

/* The shortest loops take two rows, since they would be half as fast wherever they crossed a line of code. */
CUBEMMI_BODY void CUBEMMI_ISA(pass_flat)(cubemm_type word, const cubemmi_small *product, cubemmi_small_place at,
                                         int rows, const CUBEMMI_VECTOR *rhs, int depth, cubemmi_tile_shape shape,
                                         bool is_bare) {
    static const cubemmi_coefficients none = CUBEMM_ZERO;
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients own = product->coefficients, *const coefficients = is_bare ? &none : &own;
    const int64_t stride = product->lhs_stride, step = product->lhs_step, out_stride = product->out_stride;
    const int64_t bias_stride = is_bare ? 0 : product->bias_stride;
    if (is_bare) at.bias = NULL;
    do {
        CUBEMMI_ISA(flat_row)(word, coefficients, at, step, rhs, depth, shape);
        at = cubemmi_moved_place(at, stride, 0, out_stride, bias_stride);
        if (!is_bare || shape.vectors * depth > 3) continue;
        if (!--rows) return;
        CUBEMMI_ISA(flat_row)(word, coefficients, at, step, rhs, depth, shape);
        at = cubemmi_moved_place(at, stride, 0, out_stride, bias_stride);
    } while (--rows);
}

CUBEMMI_BODY void CUBEMMI_ISA(multiply_flat)(cubemm_type word, const cubemmi_small *product, cubemmi_small_place at,
                                             int rows, const CUBEMMI_VECTOR *rhs, int depth, cubemmi_tile_shape shape) {
    const bool is_bare = !(product->coefficients.has_alpha | product->coefficients.has_beta) && !at.bias;
#if !defined(CUBEMMI_MASKS_STORES) /* choosing the pieces of each store would take as long as all the rest */
    if (is_bare && shape.vectors == 1) {
        CUBEMMI_CPU_UNROLL
        for (int live = CUBEMMI_ISA(lanes)(word); live; live--)
            if (shape.live_lanes == live)
                CUBEMMI_CALL(pass_flat, word, product, at, rows, rhs, depth, cubemmi_tile_shape_of(1, 1, 1, live),
                             true);
        return;
    }
#endif
    if (is_bare)
        CUBEMMI_ISA(pass_flat)(word, product, at, rows, rhs, depth, shape, true);
    else
        CUBEMMI_ISA(pass_flat)(word, product, at, rows, rhs, depth, shape, false);
}

CUBEMMI_BODY void CUBEMMI_ISA(flat)(cubemm_type word, const cubemmi_small *product, const cubemmi_small_run *run,
                                    cubemmi_small_place at, int depth, int vectors) {
    const cubemmi_tile_shape shape = CUBEMMI_ISA(shape_for)(word, 1, vectors, run->cols);
    for (int64_t left = run->count;; at = cubemmi_next_product(at, run)) {
        CUBEMMI_VECTOR rhs[(int)CUBEMMI_FLAT_DEPTH * CUBEMMI_MAX_TILE_VECTORS];
        const char *line = at.rhs;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < depth * vectors; i++)
            rhs[i] = CUBEMMI_CALL(load_next, word, &line, product->rhs_stride, i,
                                  CUBEMMI_CALL(shape_for, word, depth, vectors, run->cols));
        CUBEMMI_ISA(multiply_flat)(word, product, at, run->rows, rhs, depth, shape);
        if (!--left) return;
    }
}
