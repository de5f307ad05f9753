/* Finishes sums in memory that lie on the edge of a triangle. */

CUBEMMI_BODY void CUBEMMI_ISA(finish_stair_rows)(cubemm_type word, const cubemmi_tile_epilogue *given, const char *sums,
                                                 int64_t stride, const cubemmi_stairs *stairs) {
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *given->coefficients;
    cubemmi_tile_epilogue epilogue = {given->out, given->bias, given->out_stride, given->bias_stride, &coefficients};
    const int rows = stairs->rows, cols = stairs->cols, step = stairs->step;
    const bool is_lower = stairs->is_lower;
    for (int row = 0, edge = stairs->edge; row < rows; row++, edge += step) {
        const int inside = cubemmi_max(cubemmi_min(edge, cols), 0);
        CUBEMMI_ISA(finish_row)(word, &epilogue, sums + row * stride, is_lower ? 0 : inside, is_lower ? inside : cols);
        epilogue.out = (char *)(uintptr_t)cubemmi_advance(epilogue.out, epilogue.out_stride);
        if (epilogue.bias) epilogue.bias = cubemmi_advance(epilogue.bias, epilogue.bias_stride);
    }
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_stairs)(cubemm_type word, const cubemmi_tile_epilogue *epilogue,
                                                        const char *sums, int64_t stride,
                                                        const cubemmi_stairs *stairs) {
    if (CUBEMMI_BUILDS_F32 && word == CUBEMM_F32)
        CUBEMMI_ISA(finish_stair_rows)(CUBEMM_F32, epilogue, sums, stride, stairs);
    else if (CUBEMMI_BUILDS_F64)
        CUBEMMI_ISA(finish_stair_rows)(CUBEMM_F64, epilogue, sums, stride, stairs);
}
