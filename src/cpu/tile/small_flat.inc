/* The small kernel's flat tiles. All of rhs is a few vectors, which stay in registers while the rows of lhs pass. An
 * rhs that lies by columns is transposed on its way there. Sums take their terms in the register tile's order. */

CUBEMMI_BODY void CUBEMMI_ISA(pass_flat)(cubemm_type word, const cubemmi_small *small, const cubemmi_small_run *run,
                                         cubemmi_small_place at, const CUBEMMI_VECTOR *rhs, int depth, bool is_bare) {
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients none = CUBEMM_ZERO, coefficients = is_bare ? none : small->coefficients;
    const int64_t stride = small->lhs_stride, step = small->lhs_step, out_stride = small->out_stride;
    const int cols = run->cols;
    const CUBEMMI_VECTOR start = CUBEMMI_ISA(idle_from)(word, CUBEMMI_ISA(zero)(), cols);
    int left = run->rows;
    do {
        const cubemmi_tile_epilogue epilogue = {at.out, is_bare ? NULL : at.bias, 0, 0, &coefficients};
        CUBEMMI_VECTOR sum = start;
        CUBEMMI_CPU_UNROLL
        for (int k = 0; k < depth; k++)
            sum = CUBEMMI_ISA(multiply_add)(word, CUBEMMI_ISA(broadcast)(word, at.lhs + k * step), rhs[k], sum);
        CUBEMMI_ISA(finish)(word, &epilogue, &sum, cubemmi_tile_shape_of(1, 1, 1, cols), 0, 0);
        at = cubemmi_moved(at, stride, 0, out_stride, is_bare ? 0 : small->bias_stride);
    } while (--left);
}

CUBEMMI_BODY void CUBEMMI_ISA(flat)(cubemm_type word, const cubemmi_small *small, const cubemmi_small_run *run,
                                    cubemmi_small_place at, int depth, bool by_columns) {
    const int size = cubemmi_word_size(word), piece = CUBEMMI_PIECE_BYTES / size, cols = run->cols;
    const bool is_bare = !(small->coefficients.has_alpha | small->coefficients.has_beta) && !at.bias;
    int64_t lines[CUBEMMI_MAX_LANES];
    if (by_columns) CUBEMMI_ISA(find_lines)(word, lines, small->rhs_across, cols);
    for (int64_t left = run->count;; at = cubemmi_next_product(at, run)) {
        CUBEMMI_VECTOR rhs[CUBEMMI_FLAT_DEPTH];
        CUBEMMI_CPU_UNROLL
        for (int k = 0; k < depth; k++) {
            if (!by_columns)
                rhs[k] = CUBEMMI_ISA(load)(word, at.rhs + k * small->rhs_stride, cols);
            else if (k % piece == 0)
                CUBEMMI_ISA(load_pieces)(word, at.rhs + k * size, lines, cubemmi_min(depth - k, piece), rhs + k);
            rhs[k] = CUBEMMI_ISA(as_factor)(word, rhs[k], cols);
        }
        if (is_bare)
            CUBEMMI_ISA(pass_flat)(word, small, run, at, rhs, depth, true);
        else
            CUBEMMI_ISA(pass_flat)(word, small, run, at, rhs, depth, false);
        if (!--left) return;
    }
}

#define CUBEMMI_DEFINE_FLAT(depth, by_columns) \
    CUBEMMI_DEFINE_SMALL(flat_##depth##_##by_columns, flat, depth, by_columns)
#define CUBEMMI_NAME_FLAT(depth, by_columns, T) CUBEMMI_ISA(flat_##depth##_##by_columns##_##T),
#define CUBEMMI_LIST_FLAT(T, unused)                                                       \
    static cubemmi_small_function *const CUBEMMI_ISA(flat_##T)[2 * CUBEMMI_FLAT_DEPTH] = { \
        CUBEMMI_HEIGHTS_4(CUBEMMI_NAME_FLAT, 0, T) CUBEMMI_HEIGHTS_4(CUBEMMI_NAME_FLAT, 1, T)};
CUBEMMI_HEIGHTS_4(CUBEMMI_DEFINE_FLAT, 0)
CUBEMMI_HEIGHTS_4(CUBEMMI_DEFINE_FLAT, 1)
CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_LIST_FLAT, 0)

#undef CUBEMMI_LIST_FLAT
#undef CUBEMMI_NAME_FLAT
#undef CUBEMMI_DEFINE_FLAT
