/* The small kernel's tiles of one row, which needs more vectors than other tiles have, to keep enough sums in flight.
 */

CUBEMMI_BODY void CUBEMMI_ISA(row_tile)(cubemm_type word, const cubemmi_small *product, const cubemmi_small_run *run,
                                        cubemmi_small_place at, int vectors) {
    const cubemmi_tile_shape shape = CUBEMMI_ISA(shape_for)(word, 1, vectors, run->cols);
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        const char *lhs = at.lhs, *rhs = at.rhs;
        CUBEMMI_VECTOR sums[CUBEMMI_ROW_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++)
            sums[j] = CUBEMMI_CALL(idle_from, word, CUBEMMI_ISA(zero)(), CUBEMMI_CALL(live_lanes, word, j, shape));
        int steps = product->depth;
        do {
            const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, lhs);
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < vectors; j++)
                sums[j] =
                    CUBEMMI_CALL(accumulate, word, factor, CUBEMMI_CALL(load_next, word, &rhs, 0, j, shape), sums[j]);
            lhs = cubemmi_advance(lhs, product->lhs_step);
            rhs = cubemmi_advance(rhs, product->rhs_stride);
        } while (--steps);
        const cubemmi_tile_epilogue epilogue = {at.out, at.bias, 0, 0, &product->coefficients};
        CUBEMMI_ISA(finish)(word, &epilogue, sums, shape, 0, 0);
    }
}

#define CUBEMMI_ROW_WIDTHS(X, T) X(5, T) X(6, T) X(7, T) X(8, T)
#define CUBEMMI_DEFINE_ROW_TILE(vectors, unused) CUBEMMI_DEFINE_SMALL(row_tile_##vectors, row_tile, vectors)
#define CUBEMMI_NAME_ROW(vectors, T) {1, {CUBEMMI_ISA(row_tile_##vectors##_##T)}, {NULL}},
#define CUBEMMI_LIST_ROWS(T, unused) \
    static const cubemmi_small_tiles CUBEMMI_ISA(rows_##T)[] = {CUBEMMI_ROW_WIDTHS(CUBEMMI_NAME_ROW, T)};
CUBEMMI_ROW_WIDTHS(CUBEMMI_DEFINE_ROW_TILE, 0)
CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_LIST_ROWS, 0)
#undef CUBEMMI_LIST_ROWS
#undef CUBEMMI_NAME_ROW
#undef CUBEMMI_DEFINE_ROW_TILE
#undef CUBEMMI_ROW_WIDTHS
