/* The square tile, for a tiny product: all of rhs is at most one square of words, which stays in registers while the
 * rows of lhs pass it. Sums take their terms in the register tile's order. */

CUBEMMI_BODY void CUBEMMI_ISA(pass_square)(cubemm_type word, const cubemmi_tile_args *args,
                                           const CUBEMMI_VECTOR *square, int depth, int cols, int64_t step) {
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *args->epilogue.coefficients;
    cubemmi_tile_epilogue epilogue = args->epilogue;
    const char *lhs = args->lhs;
    const int64_t stride = args->lhs_stride;
    const int rows = args->rows;
    const CUBEMMI_VECTOR start = CUBEMMI_ISA(idle_from)(word, CUBEMMI_ISA(zero)(), cols);
    epilogue.coefficients = &coefficients;
    for (int row = 0; row < rows; row++, lhs = cubemmi_advance(lhs, stride)) {
        CUBEMMI_VECTOR sum = start;
        CUBEMMI_CPU_UNROLL
        for (int k = 0; k < CUBEMMI_ISA(lanes)(word); k++) {
            if (k < depth)
                sum = CUBEMMI_ISA(accumulate)(word, CUBEMMI_ISA(broadcast)(word, lhs + k * step), square[k], sum);
        }
        CUBEMMI_ISA(finish)(word, &epilogue, &sum, cubemmi_tile_shape_of(1, 1, 1, cols), row, 0);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(square_tile)(cubemm_type word, const cubemmi_tile_args *args, bool by_columns) {
    const int lanes = CUBEMMI_ISA(lanes)(word), size = cubemmi_word_size(word);
    const int lines = by_columns ? args->cols : args->depth, length = by_columns ? args->depth : args->cols;
    const char *rhs = args->rhs;
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    /* A square that overhangs repeats the last line. */
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, rhs += i < lines ? args->rhs_stride : 0)
        square[i] = CUBEMMI_ISA(as_factor)(word, CUBEMMI_ISA(load)(word, rhs, length), length);
    if (by_columns) CUBEMMI_ISA(transpose)(word, square);
    if (lines == lanes && length == lanes && args->lhs_step == size)
        CUBEMMI_ISA(pass_square)(word, args, square, lanes, lanes, size);
    else
        CUBEMMI_ISA(pass_square)(word, args, square, args->depth, args->cols, args->lhs_step);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(multiply_square)(cubemm_type word, const cubemmi_tile_args *args,
                                                          bool by_columns) {
    if (CUBEMMI_BUILDS_F32 && word == CUBEMM_F32)
        CUBEMMI_ISA(square_tile)(CUBEMM_F32, args, by_columns);
    else if (CUBEMMI_BUILDS_F64)
        CUBEMMI_ISA(square_tile)(CUBEMM_F64, args, by_columns);
}
