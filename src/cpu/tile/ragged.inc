/* Finishes rows of sums in memory, each of which has columns of its own, as a triangle's have. */

CUBEMMI_BODY void CUBEMMI_ISA(finish_rows)(cubemm_type word, cubemmi_tile_epilogue epilogue, const char *sums,
                                           int64_t stride, const cubemmi_interval *cols, int rows) {
    const cubemmi_coefficients coefficients = *epilogue.coefficients; /* which the stores cannot be taken to change */
    epilogue.coefficients = &coefficients;
    for (int row = 0; row < rows; row++) {
        CUBEMMI_ISA(finish_row)(word, &epilogue, sums + row * stride, (int)cols[row].first, (int)cols[row].end);
        epilogue.out = (char *)(uintptr_t)cubemmi_advance(epilogue.out, epilogue.out_stride);
        if (epilogue.bias) epilogue.bias = cubemmi_advance(epilogue.bias, epilogue.bias_stride);
    }
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_ragged)(cubemm_type word, const cubemmi_tile_epilogue *epilogue,
                                                        const char *sums, int64_t stride, const cubemmi_interval *cols,
                                                        int rows) {
    if (CUBEMMI_BUILDS_F32 && word == CUBEMM_F32)
        CUBEMMI_ISA(finish_rows)(CUBEMM_F32, *epilogue, sums, stride, cols, rows);
    else if (CUBEMMI_BUILDS_F64)
        CUBEMMI_ISA(finish_rows)(CUBEMM_F64, *epilogue, sums, stride, cols, rows);
}
