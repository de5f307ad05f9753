/* The built-in activations in f32, as problem/activation.h defines them. It is compiled once for each instruction set,
 * whose file defines CUBEMMI_ISA and CUBEMMI_WITH_ISA as for instance.inc. Every element goes through the same
 * instructions, wherever it lies, so none of them may overflow or be invalid for a value that has no use for it. */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA
#define CUBEMMI_SPLAT CUBEMMI_ISA(splat)
#define CUBEMMI_FOR_VECTORS(i) \
    CUBEMMI_CPU_UNROLL         \
    for (int i = 0; i < CUBEMMI_CURVE_VECTORS; i++)

CUBEMMI_BODY void CUBEMMI_ISA(horner_step)(CUBEMMI_VECTOR *y, float term, const CUBEMMI_VECTOR *x) {
    CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(multiply_add)(CUBEMM_F32, y[i], x[i], CUBEMMI_SPLAT(term));
}

CUBEMMI_BODY void CUBEMMI_ISA(polynomial)(CUBEMMI_VECTOR *y, const float *terms, int count, const CUBEMMI_VECTOR *x) {
    CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_SPLAT(terms[count - 1]);
    for (int term = count - 2; term >= 0; term--) CUBEMMI_ISA(horner_step)(y, terms[term], x);
}

/* Multiplies y by the gate of x, and gives the curve's q. */
CUBEMMI_BODY void CUBEMMI_ISA(apply_gate)(CUBEMMI_VECTOR *y, CUBEMMI_VECTOR *q, const cubemmi_curve *curve,
                                          const CUBEMMI_VECTOR *x) {
    /* A minimax fit of 2^t from -1/2 to 1/2, within 1e-7 of it. */
    static const float terms[CUBEMMI_POWER_TERMS] = {
        1, 0.693146978F, 0.240222421F, 0.0555073377F, 0.00967151478F, 0.00132647256F};
    const CUBEMMI_VECTOR zero = CUBEMMI_SPLAT(0), largest = CUBEMMI_SPLAT(CUBEMMI_LARGEST_POWER);
    CUBEMMI_VECTOR bounded[CUBEMMI_CURVE_VECTORS], t[CUBEMMI_CURVE_VECTORS];
    CUBEMMI_VECTOR whole[CUBEMMI_CURVE_VECTORS], power[CUBEMMI_CURVE_VECTORS];
    CUBEMMI_FOR_VECTORS (i) {
        bounded[i] = CUBEMMI_ISA(within)(x[i], CUBEMMI_FLAT_GATE);
        q[i] = CUBEMMI_ISA(at_most)(CUBEMMI_ISA(multiply)(bounded[i], bounded[i]), CUBEMMI_SPLAT(CUBEMMI_CURVE_REACH));
    }
    CUBEMMI_ISA(polynomial)(t, curve->exponent, curve->terms, q);
    CUBEMMI_FOR_VECTORS (i) {
        t[i] = CUBEMMI_ISA(multiply)(t[i], bounded[i]);
        /* A NaN is not below zero, whichever bound it was given. */
        y[i] = CUBEMMI_ISA(if_above)(CUBEMMI_ISA(if_above)(zero, x[i], t[i], zero), largest, zero, y[i]);
        t[i] = CUBEMMI_ISA(at_least)(CUBEMMI_ISA(at_most)(t[i], largest), CUBEMMI_SPLAT(-CUBEMMI_LARGEST_POWER));
        whole[i] = CUBEMMI_ISA(nearest)(t[i]);
        t[i] = CUBEMMI_ISA(subtract)(t[i], whole[i]);
    }
    CUBEMMI_FOR_VECTORS (i) power[i] = CUBEMMI_SPLAT(terms[CUBEMMI_POWER_TERMS - 1]);
    CUBEMMI_CPU_UNROLL
    for (int term = CUBEMMI_POWER_TERMS - 2; term >= 0; term--) CUBEMMI_ISA(horner_step)(power, terms[term], t);
    CUBEMMI_FOR_VECTORS (i)
        y[i] = CUBEMMI_ISA(divide)(
            y[i], CUBEMMI_ISA(multiply_add)(CUBEMM_F32, power[i], CUBEMMI_ISA(two_to)(whole[i]), CUBEMMI_SPLAT(1)));
}

/* y = f(x), or f'(x). */
CUBEMMI_BODY void CUBEMMI_ISA(smooth)(CUBEMMI_VECTOR *y, const cubemmi_curve *curve, const CUBEMMI_VECTOR *x,
                                      bool derivative) {
    const CUBEMMI_VECTOR zero = CUBEMMI_SPLAT(0), one = CUBEMMI_SPLAT(1);
    CUBEMMI_VECTOR q[CUBEMMI_CURVE_VECTORS], steepness[CUBEMMI_CURVE_VECTORS];
    CUBEMMI_FOR_VECTORS (i) y[i] = derivative ? one : x[i];
    CUBEMMI_ISA(apply_gate)(y, q, curve, x);
    if (!derivative) return;
    CUBEMMI_ISA(polynomial)(steepness, curve->steepness, curve->terms, q);
    CUBEMMI_FOR_VECTORS (i) {
        /* So far out the gate is flat, and x may be infinite. */
        const CUBEMMI_VECTOR bounded =
            CUBEMMI_CALL(if_above, x[i], CUBEMMI_SPLAT(CUBEMMI_LARGEST_POWER), zero,
                         CUBEMMI_CALL(if_above, CUBEMMI_SPLAT(-CUBEMMI_LARGEST_POWER), x[i], zero, x[i]));
        const CUBEMMI_VECTOR bell = CUBEMMI_ISA(multiply)(y[i], CUBEMMI_ISA(subtract)(one, y[i]));
        y[i] = CUBEMMI_ISA(multiply_add)(CUBEMM_F32, CUBEMMI_ISA(multiply)(bounded, steepness[i]), bell, y[i]);
    }
}

/* The same for a step. A NaN is above nothing, and so comes through. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(step)(float slope, CUBEMMI_VECTOR x, bool derivative) {
    const CUBEMMI_VECTOR zero = CUBEMMI_SPLAT(0), one = CUBEMMI_SPLAT(1), below = CUBEMMI_SPLAT(slope);
    if (derivative) return CUBEMMI_ISA(if_above)(x, zero, one, CUBEMMI_ISA(if_above)(one, x, below, x));
    if (slope == 0) return CUBEMMI_ISA(if_above)(zero, x, zero, x);
    return CUBEMMI_ISA(multiply)(x, CUBEMMI_ISA(if_above)(zero, x, below, one));
}

/* Vector i of a row that has `left` words. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_part)(const char *row, int i, int left) {
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_F32), count = cubemmi_min(left - i * lanes, lanes);
    return count > 0 ? CUBEMMI_ISA(load)(CUBEMM_F32, row + i * lanes * 4, count) : CUBEMMI_SPLAT(0);
}

/* Either input may be out. */
CUBEMMI_BODY void CUBEMMI_ISA(activate_vectors)(const cubemmi_curve *curve, bool derivative, char *out,
                                                const char *argument, const char *factor, int left) {
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_F32);
    CUBEMMI_VECTOR x[CUBEMMI_CURVE_VECTORS], y[CUBEMMI_CURVE_VECTORS];
    /* Adding 0 clears the sign of a saved z that rounded to -0, as adding it as a bias does. */
    CUBEMMI_FOR_VECTORS (i)
        x[i] = CUBEMMI_ISA(add)(CUBEMM_F32, CUBEMMI_ISA(load_part)(argument, i, left), CUBEMMI_SPLAT(0));
    if (curve->terms)
        CUBEMMI_ISA(smooth)(y, curve, x, derivative);
    else
        CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(step)(curve->floor, x[i], derivative);
    if (factor)
        CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(multiply)(y[i], CUBEMMI_ISA(load_part)(factor, i, left));
    CUBEMMI_FOR_VECTORS (i) {
        const int count = cubemmi_min(left - i * lanes, lanes);
        if (count > 0) CUBEMMI_ISA(store)(CUBEMM_F32, out + i * lanes * 4, y[i], count);
    }
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_WITH_ISA void CUBEMMI_ISA(activate)(const cubemmi_activation_args *args) {
    const bool derivative = args->role == CUBEMM_AUX_DERIVATIVE, multiplies = cubemmi_reads_aux(args->role);
    const cubemmi_matrix *const arguments = derivative ? &args->aux : &args->z;
    const cubemmi_matrix *const factors = derivative || !multiplies ? &args->z : &args->aux;
    const int width = CUBEMMI_CURVE_VECTORS * CUBEMMI_ISA(lanes)(CUBEMM_F32), cols = args->cols;
    /* The commonest curves get a copy with nothing to decide. SiLU's second term is 0, so its bits are the same. */
    const bool is_common = width > CUBEMMI_CURVE_VECTORS && !multiplies && args->curve.terms && args->curve.terms <= 2;
    cubemmi_curve common = args->curve;
    common.terms = 2;
    for (int row = 0; row < args->rows; row++) {
        char *const out = cubemmi_block_at(&args->out, row, 0).data;
        const char *const argument = cubemmi_block_at(arguments, row, 0).data;
        const char *const factor = cubemmi_block_at(factors, row, 0).data;
        int col = 0;
        for (; is_common && col + width <= cols; col += width)
            CUBEMMI_CALL(activate_vectors, &common, false, out + col * 4, argument + col * 4, NULL, width);
        for (; col < cols; col += width) {
            const int at = col * 4;
            CUBEMMI_CALL(activate_vectors, &args->curve, derivative, out + at, argument + at,
                         multiplies ? factor + at : NULL, cols - col);
        }
    }
}

#undef CUBEMMI_FOR_VECTORS
#undef CUBEMMI_SPLAT
#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA
