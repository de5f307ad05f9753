/* The small kernel's register tiles, in every height and width. They read both inputs where they are, and each sum
 * takes its terms in the order of K. */

/* Part of a vector is stored in pieces, which are chosen here once for all the rows. */
CUBEMMI_BODY void CUBEMMI_ISA(store_tile)(cubemm_type word, const char *out, int64_t stride, const CUBEMMI_VECTOR *sums,
                                          cubemmi_tile_shape shape) {
#if !defined(CUBEMMI_MASKS_STORES)
    if (shape.vectors == 1 && shape.rows > 1) {
        CUBEMMI_CPU_UNROLL
        for (int live = CUBEMMI_ISA(lanes)(word); live; live--)
            if (shape.live_lanes == live)
                CUBEMMI_CALL(store_sums, word, out, stride, sums,
                             cubemmi_tile_shape_of(shape.rows, 1, shape.rows, live));
        return;
    }
#endif
    CUBEMMI_ISA(store_sums)(word, out, stride, sums, shape);
}

CUBEMMI_BODY void CUBEMMI_ISA(small_tile)(cubemm_type word, const cubemmi_small *product, const cubemmi_small_run *run,
                                          cubemmi_small_place at, int rows, int vectors) {
    const cubemmi_tile_shape shape = CUBEMMI_ISA(shape_for)(word, rows, vectors, run->cols);
    const int live = shape.live_lanes;
    const CUBEMMI_VECTOR start = CUBEMMI_ISA(idle_from)(word, CUBEMMI_ISA(zero)(), live);
    cubemmi_tile_cursor cursor = {NULL, NULL, product->lhs_step, product->rhs_stride, 0, {0}, shape.overlap};
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < rows; i++)
        cursor.row_offsets[i] = (intptr_t)cubemmi_opaque((uintptr_t)(cursor.row_offsets[i - 1] + product->lhs_stride));
    for (int64_t left = run->count;; at = cubemmi_next_product(at, run)) {
        CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows * vectors; i++) sums[i] = i % vectors + 1 < vectors ? CUBEMMI_ISA(zero)() : start;
        cursor.lhs = at.lhs;
        cursor.rhs = at.rhs;
        int steps = product->depth;
        do CUBEMMI_CALL(register_step, word, &cursor, sums, rows, vectors, live, false, 0);
        while (--steps);
        const cubemmi_tile_epilogue epilogue = {at.out, at.bias, product->out_stride, product->bias_stride,
                                                &product->coefficients};
        CUBEMMI_ISA(combine)(word, &epilogue, sums, shape, 0, 0);
        CUBEMMI_ISA(store_tile)(word, at.out, epilogue.out_stride, sums, shape);
        if (!--left) return;
    }
}

/* clang-format off */
#define CUBEMMI_DEFINE_SHAPE(count, vectors, body) CUBEMMI_DEFINE_SMALL(body##_##count##x##vectors, body, count, vectors)
#define CUBEMMI_NAME_SHAPE(count, vectors, body, T) CUBEMMI_ISA(body##_##count##x##vectors##_##T),
#define CUBEMMI_LIST_TILES(T, vectors, highest) \
    static const cubemmi_small_tiles CUBEMMI_ISA(tiles_##vectors##_##T) = { \
        highest, {CUBEMMI_UP_TO_##highest(CUBEMMI_NAME_SHAPE, vectors, small_tile, T)}, \
        {CUBEMMI_FLAT_DEPTHS_##vectors(CUBEMMI_NAME_SHAPE, vectors, flat, T)}};
#define CUBEMMI_DEFINE_WIDTH(vectors, highest) \
    CUBEMMI_UP_TO_##highest(CUBEMMI_DEFINE_SHAPE, vectors, small_tile) \
    CUBEMMI_FLAT_DEPTHS_##vectors(CUBEMMI_DEFINE_SHAPE, vectors, flat) \
    CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_LIST_TILES, vectors, highest)
/* clang-format on */
CUBEMMI_SMALL_TILES(CUBEMMI_DEFINE_WIDTH)

#undef CUBEMMI_DEFINE_WIDTH
#undef CUBEMMI_LIST_TILES
#undef CUBEMMI_NAME_SHAPE
#undef CUBEMMI_DEFINE_SHAPE
