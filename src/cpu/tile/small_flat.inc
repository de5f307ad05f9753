/* The small kernel's flat tiles. All of rhs is a few vectors, which stay in registers while the rows of lhs pass. Sums
 * take their terms in the register tile's order. */

CUBEMMI_BODY void CUBEMMI_ISA(pass_flat)(cubemm_type word, const cubemmi_small *product, cubemmi_small_place at,
                                         int rows, const CUBEMMI_VECTOR *rhs, int depth, cubemmi_tile_shape shape,
                                         bool is_bare) {
    static const cubemmi_coefficients none = CUBEMM_ZERO;
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = product->coefficients;
    const int64_t stride = product->lhs_stride, step = product->lhs_step, out_stride = product->out_stride;
    const int vectors = shape.vectors;
    const CUBEMMI_VECTOR zero = CUBEMMI_ISA(zero)(), start = CUBEMMI_ISA(idle_from)(word, zero, shape.live_lanes);
    do {
        const cubemmi_tile_epilogue epilogue = {at.out, is_bare ? NULL : at.bias, 0, 0,
                                                is_bare ? &none : &coefficients};
        CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < depth * vectors; i++) {
            const int k = i / vectors, j = i % vectors;
            sums[j] = CUBEMMI_CALL(multiply_add, word, CUBEMMI_ISA(broadcast)(word, at.lhs + k * step), rhs[i],
                                   k                 ? sums[j]
                                   : j + 1 < vectors ? zero
                                                     : start);
        }
        CUBEMMI_ISA(finish)(word, &epilogue, sums, shape, 0, 0);
        at = cubemmi_moved_place(at, stride, 0, out_stride, is_bare ? 0 : product->bias_stride);
    } while (--rows);
}

CUBEMMI_BODY void CUBEMMI_ISA(multiply_flat)(cubemm_type word, const cubemmi_small *product, cubemmi_small_place at,
                                             int rows, const CUBEMMI_VECTOR *rhs, int depth, cubemmi_tile_shape shape) {
    const bool is_bare = !(product->coefficients.has_alpha | product->coefficients.has_beta) && !at.bias;
#if !defined(CUBEMMI_MASKS_STORES) /* storing part of a vector would take as long as all the rest */
    CUBEMMI_CPU_UNROLL
    for (int halvings = 0; halvings < 3; halvings++) {
        const int live = CUBEMMI_ISA(lanes)(word) >> halvings;
        if (!live || !is_bare || shape.live_lanes != live) continue;
        CUBEMMI_CALL(pass_flat, word, product, at, rows, rhs, depth, cubemmi_tile_shape_of(1, shape.vectors, 1, live),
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
    const cubemmi_tile_shape shape = {1, vectors, 1, run->cols - (vectors - 1) * CUBEMMI_ISA(lanes)(word)};
    for (int64_t left = run->count;; at = cubemmi_next_product(at, run)) {
        CUBEMMI_VECTOR rhs[(int)CUBEMMI_FLAT_DEPTH * CUBEMMI_MAX_TILE_VECTORS];
        const char *line = at.rhs;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < depth * vectors; i++)
            rhs[i] = CUBEMMI_CALL(load_next, word, &line, product->rhs_stride, i,
                                  cubemmi_tile_shape_of(depth, vectors, depth, shape.live_lanes));
        CUBEMMI_ISA(multiply_flat)(word, product, at, run->rows, rhs, depth, shape);
        if (!--left) return;
    }
}
