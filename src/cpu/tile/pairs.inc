/* Complex numbers in vectors. Tiles multiply them as real numbers, so this only readies an input for that, and does the
 * products of a matrix and a vector, which could not repay it. */

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(pair_signs)(cubemm_type word, bool real, bool imag) {
    return CUBEMMI_ISA(load)(word, cubemmi_signs_of_pairs(word, real, imag), CUBEMMI_ISA(lanes)(word));
}

/* A factor, in registers. */
#define CUBEMMI_FACTOR CUBEMMI_ISA(factor)
typedef struct CUBEMMI_FACTOR {
    CUBEMMI_VECTOR real, imag; /* the second with the signs that swapped parts need */
    bool scales, turns, is_zero;
} CUBEMMI_FACTOR;

CUBEMMI_BODY void CUBEMMI_ISA(load_factor)(cubemm_type word, CUBEMMI_FACTOR *factor, const cubemmi_factor *given) {
    factor->real = CUBEMMI_ISA(broadcast)(word, &given->real);
    factor->imag =
        CUBEMMI_ISA(flip)(CUBEMMI_ISA(broadcast)(word, &given->imag), CUBEMMI_ISA(pair_signs)(word, true, false));
    factor->scales = given->scales;
    factor->turns = given->turns;
    factor->is_zero = given->is_zero;
}

/* factor * pairs + addend. A real factor mixes no parts, so one that is infinite leaves the other a number. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(add_turned)(cubemm_type word, const CUBEMMI_FACTOR *factor,
                                                    CUBEMMI_VECTOR pairs, CUBEMMI_VECTOR addend) {
    if (factor->turns)
        addend = CUBEMMI_ISA(multiply_add)(word, factor->imag, CUBEMMI_ISA(swap_parts)(word, pairs), addend);
    return CUBEMMI_ISA(multiply_add)(word, factor->real, pairs, addend);
}

CUBEMMI_BODY void CUBEMMI_ISA(turn_vector)(cubemm_type word, const CUBEMMI_FACTOR *factor, const CUBEMMI_VECTOR *signs,
                                           const char *source, char *target, int64_t twin, int count) {
    CUBEMMI_VECTOR pairs = CUBEMMI_ISA(flip)(CUBEMMI_ISA(load)(word, source, count), signs[0]);
    if (factor) pairs = CUBEMMI_ISA(add_turned)(word, factor, pairs, CUBEMMI_ISA(zero)());
    CUBEMMI_ISA(store)(word, target, pairs, count);
    if (!factor || twin)
        CUBEMMI_CALL(store, word, target + twin, CUBEMMI_ISA(flip)(CUBEMMI_ISA(swap_parts)(word, pairs), signs[1]),
                     count);
}

/* With no factor, there is a twin. */
CUBEMMI_BODY void CUBEMMI_ISA(turn_rows)(cubemm_type word, const cubemmi_turning *args, const CUBEMMI_FACTOR *factor) {
    const int lanes = CUBEMMI_ISA(lanes)(word), tail = args->cols & (lanes - 1);
    const int64_t end = (int64_t)(args->cols - tail) * cubemmi_word_size(word), twin = args->twin;
    const CUBEMMI_VECTOR signs[2] = {CUBEMMI_ISA(pair_signs)(word, false, args->conjugates),
                                     CUBEMMI_ISA(pair_signs)(word, !args->negates_twin, args->negates_twin)};
    const int64_t vector = (int64_t)sizeof *signs;
    const char *source = args->source;
    char *target = args->target;
    for (int left = args->rows; left; left--) {
        int64_t at = 0;
        for (; !factor && at + 4 * vector <= end; at += 4 * vector) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < 4; i++)
                CUBEMMI_CALL(turn_vector, word, factor, signs, source + at + i * vector, target + at + i * vector, twin,
                             lanes);
        }
        for (; at < end; at += vector)
            CUBEMMI_CALL(turn_vector, word, factor, signs, source + at, target + at, twin, lanes);
        if (tail) CUBEMMI_CALL(turn_vector, word, factor, signs, source + end, target + end, twin, tail);
        source = cubemmi_advance(source, args->source_stride);
        target = (char *)(uintptr_t)cubemmi_advance(target, args->target_stride);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(turn_pairs)(cubemm_type word, const cubemmi_turning *args) {
    CUBEMMI_FACTOR factor;
    if (!args->factor->turns) {
        CUBEMMI_ISA(turn_rows)(word, args, NULL);
        return;
    }
    CUBEMMI_ISA(load_factor)(word, &factor, args->factor);
    CUBEMMI_ISA(turn_rows)(word, args, &factor);
}

/* Each line has two sums: of its words by those of x, and by those of x with its parts swapped. */
CUBEMMI_BODY void CUBEMMI_ISA(pair_dot_step)(cubemm_type word, const char *const *lines, const char *x, int64_t offset,
                                             CUBEMMI_VECTOR *sums, int count) {
    const CUBEMMI_VECTOR straight = CUBEMMI_ISA(load)(word, x + offset, count);
    const CUBEMMI_VECTOR crossed = CUBEMMI_ISA(swap_parts)(word, straight);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        const CUBEMMI_VECTOR words = CUBEMMI_ISA(load)(word, lines[i] + offset, count);
        sums[2 * i] = CUBEMMI_ISA(accumulate)(word, words, straight, sums[2 * i]);
        sums[2 * i + 1] = CUBEMMI_ISA(accumulate)(word, words, crossed, sums[2 * i + 1]);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(pair_dots)(cubemm_type word, const cubemmi_vector_product *product, const char *line,
                                         const char *x, int depth, char *finished, int count) {
    const int lanes = CUBEMMI_ISA(lanes)(word), fold = cubemmi_min(lanes, 4), tail = depth & (lanes - 1);
    const int64_t size = cubemmi_word_size(word), end = (depth - tail) * size, stride = product->line;
    const CUBEMMI_VECTOR signs[2] = {
        CUBEMMI_ISA(pair_signs)(word, false, product->conjugates_matrix == product->conjugates_x),
        CUBEMMI_ISA(pair_signs)(word, product->conjugates_x, product->conjugates_matrix)};
    const int64_t vector = (int64_t)sizeof *signs;
    for (int done = 0; done < count; done += 8) {
        const char *lines[4];
        CUBEMMI_VECTOR sums[8];
        int64_t offset = 0;
        CUBEMMI_CPU_UNROLL /* a tile that overhangs repeats the last line */
        for (int i = 0; i < 4; i++, line = cubemmi_advance(line, done + 2 * i < count ? stride : 0)) lines[i] = line;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 8; i++) sums[i] = CUBEMMI_ISA(zero)();
        for (; offset + 2 * vector <= end; offset = (intptr_t)cubemmi_opaque((uintptr_t)(offset + 2 * vector))) {
            CUBEMMI_CPU_UNROLL /* they may have to come from memory */
            for (int i = 0; i < 4; i++) cubemmi_prefetch_line((uintptr_t)lines[i] + (uintptr_t)(offset + 512));
            CUBEMMI_ISA(pair_dot_step)(word, lines, x, offset, sums, lanes);
            CUBEMMI_ISA(pair_dot_step)(word, lines, x, offset + vector, sums, lanes);
        }
        if (offset < end) CUBEMMI_ISA(pair_dot_step)(word, lines, x, offset, sums, lanes);
        if (tail) CUBEMMI_ISA(pair_dot_step)(word, lines, x, end, sums, tail);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 8; i++) sums[i] = CUBEMMI_ISA(flip)(sums[i], signs[i % 2]);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 8; i += fold)
            CUBEMMI_ISA(store)(word, finished + (done + i) * size, CUBEMMI_ISA(fold)(word, sums + i), fold);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(pair_sweep_step)(cubemm_type word, int together, const char *line, int64_t stride,
                                               const CUBEMMI_VECTOR *parts, char *sums, int count) {
    CUBEMMI_VECTOR straight = CUBEMMI_ISA(load)(word, sums, count), crossed = CUBEMMI_ISA(zero)();
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < together; i++) {
        const CUBEMMI_VECTOR words = CUBEMMI_ISA(load)(word, line + i * stride, count);
        cubemmi_prefetch_line((uintptr_t)(line + i * stride) + 512);
        straight = CUBEMMI_ISA(accumulate)(word, words, parts[2 * i], straight);
        crossed = CUBEMMI_ISA(accumulate)(word, words, parts[2 * i + 1], crossed);
    }
    CUBEMMI_ISA(store)(word, sums, CUBEMMI_ISA(add)(word, straight, CUBEMMI_ISA(swap_parts)(word, crossed)), count);
}

/* Adds some steps of K, which are so many apart. */
CUBEMMI_BODY void CUBEMMI_ISA(pair_sweep)(cubemm_type word, int together, const cubemmi_vector_product *product,
                                          const char *line, const char *x, int apart, char *sums, int count) {
    const int lanes = CUBEMMI_ISA(lanes)(word), tail = count & (lanes - 1);
    const int64_t size = cubemmi_word_size(word), end = (count - tail) * size, stride = apart * product->along;
    const CUBEMMI_VECTOR signs[2] = {
        CUBEMMI_ISA(pair_signs)(word, false, product->conjugates_matrix),
        CUBEMMI_ISA(pair_signs)(word, product->conjugates_x, product->conjugates_matrix == product->conjugates_x)};
    CUBEMMI_VECTOR parts[2 * CUBEMMI_SWEPT_DEPTH];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2 * together; i++)
        parts[i] = CUBEMMI_ISA(flip)(CUBEMMI_ISA(broadcast)(word, x + i / 2 * apart * product->x_step + i % 2 * size),
                                     signs[i % 2]);
    for (int64_t at = 0; at < end; at += (int64_t)sizeof *signs)
        CUBEMMI_CALL(pair_sweep_step, word, together, line + at, stride, parts, sums + at, lanes);
    if (tail) CUBEMMI_CALL(pair_sweep_step, word, together, line + end, stride, parts, sums + end, tail);
}

/* Each of the steps that are taken together is from its own part of K, so that memory is read in a few long runs. */
CUBEMMI_BODY void CUBEMMI_ISA(pair_sweeps)(cubemm_type word, const cubemmi_vector_product *product, const char *lines,
                                           const char *x, int depth, char *sums, int count) {
    const int apart = depth / 2 / CUBEMMI_SWEPT_DEPTH;
    memset(sums, 0, (size_t)(count * cubemmi_word_size(word)));
    for (int k = 0; k < apart; k++)
        CUBEMMI_CALL(pair_sweep, word, CUBEMMI_SWEPT_DEPTH, product, lines + k * product->along,
                     x + k * product->x_step, apart, sums, count);
    for (int k = apart * CUBEMMI_SWEPT_DEPTH; k < depth / 2; k++)
        CUBEMMI_CALL(pair_sweep, word, 1, product, lines + k * product->along, x + k * product->x_step, 0, sums, count);
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_pair_vector)(cubemm_type word, const CUBEMMI_FACTOR *alpha,
                                                  const CUBEMMI_FACTOR *beta, const CUBEMMI_VECTOR *signs,
                                                  const char *sums, const char *by_imag, char *y, int64_t offset,
                                                  int count) {
    CUBEMMI_VECTOR pairs = CUBEMMI_ISA(load)(word, sums + offset, count);
    if (by_imag) {
        const CUBEMMI_VECTOR others = CUBEMMI_ISA(swap_parts)(word, CUBEMMI_ISA(load)(word, by_imag + offset, count));
        pairs = CUBEMMI_ISA(add)(word, CUBEMMI_ISA(flip)(pairs, signs[0]), CUBEMMI_ISA(flip)(others, signs[1]));
    }
    if (alpha->scales) pairs = CUBEMMI_ISA(add_turned)(word, alpha, pairs, CUBEMMI_ISA(zero)());
    if (!beta->is_zero) pairs = CUBEMMI_ISA(add_turned)(word, beta, CUBEMMI_ISA(load)(word, y + offset, count), pairs);
    CUBEMMI_ISA(store)(word, y + offset, pairs, count);
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_pairs)(cubemm_type word, const cubemmi_vector_product *product,
                                            const cubemmi_factor *given_beta, const char *sums, const char *by_imag,
                                            char *y, int count) {
    CUBEMMI_FACTOR alpha, beta;
    CUBEMMI_ISA(load_factor)(word, &alpha, &product->alpha);
    CUBEMMI_ISA(load_factor)(word, &beta, given_beta);
    const int lanes = CUBEMMI_ISA(lanes)(word), tail = count & (lanes - 1);
    const int64_t end = (int64_t)(count - tail) * cubemmi_word_size(word);
    const CUBEMMI_VECTOR signs[2] = {
        CUBEMMI_ISA(pair_signs)(word, false, product->conjugates_matrix),
        CUBEMMI_ISA(pair_signs)(word, product->conjugates_matrix == product->conjugates_x, product->conjugates_x)};
    for (int64_t offset = 0; offset < end; offset += (int64_t)sizeof *signs)
        CUBEMMI_CALL(finish_pair_vector, word, &alpha, &beta, signs, sums, by_imag, y, offset, lanes);
    if (tail) CUBEMMI_CALL(finish_pair_vector, word, &alpha, &beta, signs, sums, by_imag, y, end, tail);
}

/* clang-format off */
#define CUBEMMI_DEFINE_PAIR_FUNCTIONS(T, unused) \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(turn_##T)(const cubemmi_turning *args) { \
        CUBEMMI_ISA(turn_pairs)(CUBEMM_##T, args); \
    } \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(pair_dots_##T)(const cubemmi_vector_product *product, const char *lines, \
                                                            const char *x, int depth, char *sums, int count) { \
        CUBEMMI_ISA(pair_dots)(CUBEMM_##T, product, lines, x, depth, sums, count); \
    } \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(pair_sweeps_##T)(const cubemmi_vector_product *product, \
            const char *lines, const char *x, int depth, char *sums, int count) { \
        CUBEMMI_ISA(pair_sweeps)(CUBEMM_##T, product, lines, x, depth, sums, count); \
    } \
    static CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_pairs_##T)(const cubemmi_vector_product *product, \
            const cubemmi_factor *beta, const char *sums, const char *by_imag, char *y, int count) { \
        CUBEMMI_ISA(finish_pairs)(CUBEMM_##T, product, beta, sums, by_imag, y, count); \
    } \
    static const cubemmi_pair_functions CUBEMMI_ISA(pairs_##T) = { \
        CUBEMMI_ISA(turn_##T), CUBEMMI_ISA(pair_dots_##T), CUBEMMI_ISA(pair_sweeps_##T), CUBEMMI_ISA(finish_pairs_##T)};
/* clang-format on */
CUBEMMI_FOR_SMALL_TYPES(CUBEMMI_DEFINE_PAIR_FUNCTIONS, 0)
#undef CUBEMMI_DEFINE_PAIR_FUNCTIONS
#undef CUBEMMI_FACTOR
