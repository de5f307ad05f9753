/* The small kernel's tiles for a whole product of one or two vectors. Each sum would wait for its last multiply-add, so
 * the steps of K are dealt among four chains, which are added at the end. */

CUBEMMI_BODY void CUBEMMI_ISA(chains)(cubemm_type word, const cubemmi_small *product, const cubemmi_small_run *run,
                                      cubemmi_small_place at, int rows) {
    enum { CHAINS = 4 };
    const int live = run->cols;
    for (int64_t left = run->count; left; left--, at = cubemmi_next_product(at, run)) {
        cubemmi_tile_cursor cursor = {
            at.lhs, at.rhs, product->lhs_step, product->rhs_stride, 0, {0, product->lhs_stride}, 0};
        CUBEMMI_VECTOR sums[CHAINS * 2];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < CHAINS * rows; i++) sums[i] = CUBEMMI_CALL(idle_from, word, CUBEMMI_ISA(zero)(), live);
        int steps = product->depth;
        for (; steps >= CHAINS; steps -= CHAINS) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < CHAINS; i++)
                CUBEMMI_CALL(register_step, word, &cursor, sums + i * rows, rows, 1, live, false, 0);
        }
        for (; steps; steps--) CUBEMMI_CALL(register_step, word, &cursor, sums, rows, 1, live, false, 0);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows; i++)
            sums[i] = CUBEMMI_CALL(add, word, CUBEMMI_ISA(add)(word, sums[i], sums[rows + i]),
                                   CUBEMMI_ISA(add)(word, sums[2 * rows + i], sums[3 * rows + i]));
        const cubemmi_tile_epilogue epilogue = {at.out, at.bias, product->out_stride, product->bias_stride,
                                                &product->coefficients};
        CUBEMMI_ISA(finish)(word, &epilogue, sums, cubemmi_tile_shape_of(rows, 1, rows, live), 0, 0);
    }
}

#define CUBEMMI_LIST_CHAINS(T, unused)                           \
    static const cubemmi_small_tiles CUBEMMI_ISA(chains_##T) = { \
        2, {CUBEMMI_ISA(chains_1_##T), CUBEMMI_ISA(chains_2_##T)}, {NULL}};
CUBEMMI_DEFINE_SMALL(chains_1, chains, 1)
CUBEMMI_DEFINE_SMALL(chains_2, chains, 2)
CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_LIST_CHAINS, 0)
#undef CUBEMMI_LIST_CHAINS
