/* Two parts of register.inc, for a set that multiplies by one lane of a vector and so need not broadcast. */

CUBEMMI_BODY void CUBEMMI_ISA_TILE(add_row)(cubemm_type staged, const char *lhs, const CUBEMMI_VECTOR *row,
                                            CUBEMMI_VECTOR *sums, int vectors) {
    const CUBEMMI_VECTOR factor = CUBEMMI_ISA(load_lane)(staged, lhs);
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) sums[j] = CUBEMMI_ISA_TILE(accumulate_lane)(staged, factor, 0, row[j], sums[j]);
}

/* A vector of each row of lhs serves several steps. With 24 sums and two vectors of rhs, that fills 32 registers. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(panel_steps)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                int rows, int vectors) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = (int)sizeof *sums;
    CUBEMMI_VECTOR factors[CUBEMMI_MAX_TILE_ROWS], pair[2];
    CUBEMMI_CPU_UNROLL
    for (int index = 0; index < 4 * vectors; index++) {
        const int lane = index / vectors % lanes, j = index % vectors;
        if (lane == 0 && j == 0) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < rows; i++) factors[i] = CUBEMMI_ISA(load_here)(at->lhs + at->row_offsets[i]);
            at->lhs = cubemmi_advance(at->lhs, size);
        }
        if (j % 2 == 0) {
            pair[0] = CUBEMMI_ISA(load_here)(at->rhs + index * size);
            pair[1] = CUBEMMI_ISA(load_here)(at->rhs + (index + 1) * size);
        }
        if (j == 0)
            cubemmi_prefetch_line((uintptr_t)at->rhs + (uintptr_t)(index * size + CUBEMMI_PANEL_PREFETCH_BYTES));
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < rows; i++)
            sums[i * vectors + j] =
                CUBEMMI_ISA_TILE(accumulate_lane)(staged, factors[i], lane, pair[j % 2], sums[i * vectors + j]);
    }
    at->rhs = cubemmi_advance(at->rhs, 4 * vectors * size);
}
