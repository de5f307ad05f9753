/* The tile of a matrix instruction, which mma.h explains. The including file defines CUBEMMI_ISA and CUBEMMI_WITH_ISA
 * as for instance.inc, and CUBEMMI_UNIT(name) for the operations that neon_mma.h has. */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA
#define CUBEMMI_LANES ((int)sizeof(CUBEMMI_VECTOR) / 4)

/* The least and the greatest rank in each lane. */
typedef struct CUBEMMI_UNIT(ranks) {
    CUBEMMI_VECTOR least, greatest;
} CUBEMMI_UNIT(ranks);

CUBEMMI_BODY CUBEMMI_UNIT(ranks) CUBEMMI_UNIT(no_ranks)(void) {
    const uint32_t ones = UINT32_MAX;
    const CUBEMMI_UNIT(ranks) none = {CUBEMMI_ISA(broadcast)(CUBEMM_I32, &ones), CUBEMMI_ISA(zero)()};
    return none;
}

CUBEMMI_BODY void CUBEMMI_UNIT(add_ranks)(cubemm_type type, CUBEMMI_UNIT(ranks) * ranks, CUBEMMI_VECTOR floats) {
    ranks->least = CUBEMMI_UNIT(least_ranks)(type, ranks->least, floats);
    if (type == CUBEMM_F32) ranks->greatest = CUBEMMI_UNIT(greatest_doubled)(ranks->greatest, floats);
}

CUBEMMI_BODY void CUBEMMI_UNIT(rank_lines)(cubemm_type type, CUBEMMI_UNIT(ranks) * ranks, const char *line,
                                           int64_t stride, int lines, int bytes) {
    const int size = (int)sizeof(CUBEMMI_VECTOR);
    for (; lines > 0; lines--, line = cubemmi_advance(line, stride)) {
        int at = 0;
        for (; at + size <= bytes; at += size)
            CUBEMMI_UNIT(add_ranks)(type, ranks, CUBEMMI_ISA(load)(CUBEMM_I32, line + at, CUBEMMI_LANES));
        if (at < bytes) CUBEMMI_UNIT(add_ranks)(type, ranks, CUBEMMI_ISA(load_bytes)(line + at, bytes - at));
    }
}

/* Of lines of the staged type. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA int CUBEMMI_UNIT(grade)(const cubemmi_unit_form *form, const char *line,
                                                          int64_t stride, int lines, int bytes) {
    CUBEMMI_UNIT(ranks) ranks = CUBEMMI_UNIT(no_ranks)();
    uint32_t lanes[2][CUBEMMI_LANES], least = UINT32_MAX, greatest = 0;
    if (cubemmi_word_type(form->lhs) != CUBEMM_F32) return 256;
    if (!CUBEMMI_UNIT(rounds_to_nearest)()) return CUBEMMI_UNSAFE_GRADE;
    if (form->terms.lhs)
        CUBEMMI_UNIT(rank_lines)(CUBEMM_F32, &ranks, line, stride, lines, bytes);
    else
        CUBEMMI_UNIT(rank_lines)(CUBEMM_BF16, &ranks, line, stride, lines, bytes);
    memcpy(lanes, &ranks, sizeof lanes);
    for (int i = 0; i < CUBEMMI_LANES; i++) {
        const uint32_t low = lanes[0][i] << 16 | 0xFFFF, high = lanes[0][i] | 0xFFFF;
        const uint32_t own = form->terms.lhs ? lanes[0][i] : low < high ? low : high;
        least = own < least ? own : least;
        greatest = lanes[1][i] > greatest ? lanes[1][i] : greatest;
    }
    return cubemmi_grade_of(form, cubemmi_exponent_of_rank(least), (int)(greatest >> 24));
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_WITH_ISA void CUBEMMI_UNIT(arrange)(const cubemmi_unit_form *form, char *panel,
                                                                        int depth, int cols) {
    const int width = 4 * form->tile.n, steps = cubemmi_count_steps(form, depth);
    const int rows = (depth * cubemmi_element_size(form->rhs) + 3) / 4;
    const int grade = cols == form->tile.n ? CUBEMMI_UNIT(grade)(form, panel, 0, 1, rows * width)
                                           : CUBEMMI_UNIT(grade)(form, panel, width, rows, 4 * cols);
    memset(panel + rows * width, 0, (size_t)(steps * cubemmi_step_bytes(form) - rows * width));
    CUBEMMI_UNIT(arrange_steps)(form, panel, steps);
    memcpy(panel + cubemmi_place_of_grade(form, depth), &grade, sizeof grade);
}

/* Makes again those sums of `cols` columns of a panel, from `col` on, that are not safe. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_UNIT(mend)(const cubemmi_unit_form *form, const cubemmi_tile_args *args,
                                                          const char *lhs, int rows, const char *panel, int col,
                                                          int cols, CUBEMMI_VECTOR *sums, int spacing) {
    enum { TOGETHER = 8 };
    const int size = cubemmi_element_size(form->lhs), steps = cubemmi_count_steps(form, args->depth);
    CUBEMMI_UNIT(ranks) ranks = CUBEMMI_UNIT(no_ranks)();
    uint32_t lanes[2][CUBEMMI_LANES];
    for (int k = 0; k < args->depth; k++)
        CUBEMMI_UNIT(add_ranks)(CUBEMM_F32, &ranks, CUBEMMI_UNIT(restore)(form, panel, steps, k, col));
    memcpy(lanes, &ranks, sizeof lanes);
    for (int first = 0; first < rows; first += TOGETHER) {
        const char *line[TOGETHER];
        CUBEMMI_VECTOR mended[TOGETHER];
        uint32_t unsafe[TOGETHER], any = 0;
        for (int i = 0; i < TOGETHER; i++) {
            line[i] = lhs + cubemmi_min(first + i, rows - 1) * args->lhs_stride;
            mended[i] = CUBEMMI_ISA(idle_from)(CUBEMM_F32, CUBEMMI_ISA(zero)(), cols);
            const int grade = CUBEMMI_UNIT(grade)(form, line[i], 0, 1, args->depth * size);
            unsafe[i] = 0;
            for (int j = 0; j < cols; j++) {
                const int own = cubemmi_grade_of(form, cubemmi_exponent_of_rank(lanes[0][j]), (int)(lanes[1][j] >> 24));
                unsafe[i] |= (uint32_t)!cubemmi_are_safe(form, grade, own) << j;
            }
            any |= unsafe[i];
        }
        for (int k = 0; any && k < args->depth; k++) {
            const CUBEMMI_VECTOR weights =
                CUBEMMI_ISA(idle_from)(CUBEMM_F32, CUBEMMI_UNIT(restore)(form, panel, steps, k, col), cols);
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < TOGETHER; i++) {
                const uint8_t *const value = (const uint8_t *)line[i] + k * size;
                const uint32_t bits = size == 2 ? cubemmi_read_16(value, 2) << 16 : cubemmi_read_32(value, 4);
                mended[i] = CUBEMMI_CALL(multiply_add, CUBEMM_F32, CUBEMMI_ISA(broadcast)(CUBEMM_I32, &bits), weights,
                                         mended[i]);
            }
        }
        for (int i = 0; any && i < cubemmi_min(rows - first, TOGETHER); i++)
            for (int j = 0; j < cols; j++)
                if (unsafe[i] >> j & 1)
                    memcpy((char *)&sums[(first + i) * spacing] + 4 * j, (const char *)&mended[i] + 4 * j, 4);
    }
}

/* A tile's sums, which are two vectors wide unless its columns need only one. */
CUBEMMI_BODY void CUBEMMI_UNIT(finish)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                       int row, int rows, int col, int cols) {
    const int vectors = cols > CUBEMMI_LANES ? 2 : 1;
    int done = 0;
    for (; cols == 2 * CUBEMMI_LANES && done + 4 <= rows; done += 4) {
        CUBEMMI_VECTOR some[8];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 8; i++) some[i] = sums[2 * done + i];
        CUBEMMI_ISA(finish)(word, epilogue, some, cubemmi_tile_shape_of(4, 2, 4, CUBEMMI_LANES), row + done, col);
    }
    if (done == rows) return;
    for (int i = (done + 1) * vectors - 1; i < rows * vectors; i += vectors)
        sums[i] = CUBEMMI_ISA(idle_from)(word, sums[i], cols - (vectors - 1) * CUBEMMI_LANES);
    CUBEMMI_ISA(finish_spilled)(word, epilogue, sums + done * vectors, row + done, rows - done, col, cols);
}

CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_UNIT(multiply_strips)(const cubemmi_unit_form *form,
                                                                     const cubemmi_tile_args *args) {
    const cubemmi_tile_epilogue *const epilogue = &args->epilogue;
    const bool is_plain = !epilogue->coefficients->has_alpha && !epilogue->coefficients->has_beta && !epilogue->bias;
    const int bytes = args->depth * cubemmi_element_size(form->lhs);
    const int64_t place_of_grade = cubemmi_place_of_grade(form, args->depth);
    CUBEMMI_VECTOR *const sums = (CUBEMMI_VECTOR *)(void *)args->scratch;
    for (int row = 0; row < args->rows; row += form->tile.m) {
        const char *const lhs = args->lhs + row * args->lhs_stride;
        cubemmi_lhs_strip strip = {lhs, args->lhs_stride, 0, cubemmi_min(args->rows - row, form->tile.m),
                                   cubemmi_count_steps(form, args->depth)};
        CUBEMMI_UNIT(stage_strip)(form, &strip, bytes, args->cols, args->scratch + cubemmi_mma_sum_bytes(form));
        const int lhs_grade = CUBEMMI_UNIT(grade)(form, lhs, args->lhs_stride, strip.rows, bytes);
        const char *panel = args->rhs;
        for (int col = 0; col < args->cols;
             col += form->tile.n, panel = cubemmi_advance(panel, args->rhs_tile_stride)) {
            const int cols = cubemmi_min(args->cols - col, form->tile.n), vectors = cols > CUBEMMI_LANES ? 2 : 1;
            const cubemmi_matrix out = {epilogue->out + row * epilogue->out_stride + col * 4, CUBEMM_I32,
                                        epilogue->out_stride, 4};
            cubemmi_lookahead ahead[2] = {*args->ahead, *args->ahead};
            int rhs_grade;
            memcpy(&rhs_grade, panel + place_of_grade, sizeof rhs_grade);
            cubemmi_set_prefetch(&ahead[1], out, strip.rows, cols);
            const bool is_safe = cubemmi_are_safe(form, lhs_grade, rhs_grade);
            const bool is_direct = is_plain && is_safe && strip.rows == form->tile.m && cols == form->tile.n;
            CUBEMMI_UNIT(multiply)
            (form, &strip, panel, vectors, ahead, is_direct ? out.data : (char *)sums,
             is_direct ? out.row_stride : vectors * (int64_t)sizeof *sums);
            *args->ahead = ahead[0];
            for (int i = 0; !is_safe && i < vectors; i++) CUBEMMI_UNIT(mend)
            (form, args, lhs, strip.rows, panel, i * CUBEMMI_LANES,
             cubemmi_min(cols - i * CUBEMMI_LANES, CUBEMMI_LANES), sums + i, vectors);
            if (is_direct) continue;
            if (cubemmi_word_type(form->lhs) == CUBEMM_F32)
                CUBEMMI_UNIT(finish)(CUBEMM_F32, epilogue, sums, row, strip.rows, col, cols);
            else if (CUBEMMI_BUILDS_I8)
                CUBEMMI_UNIT(finish)(CUBEMM_I32, epilogue, sums, row, strip.rows, col, cols);
        }
    }
}

/* `type` is that of rhs, and `staged` that of lhs. */
CUBEMMI_BODY void CUBEMMI_UNIT(mma)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                    const cubemmi_tile_args *args) {
    const cubemmi_unit_form form = {staged, type, {0, 0}, tile};
    CUBEMMI_UNIT(multiply_strips)(&form, args);
}

#undef CUBEMMI_LANES
#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_UNIT
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA
