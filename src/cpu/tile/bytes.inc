/* Loading the inputs of the tiles in codes.h. */

/* The bits of the largest magnitude in a group, in every lane. As integers, a NaN wins. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(find_peak)(const CUBEMMI_VECTOR *group) {
    CUBEMMI_VECTOR bits = CUBEMMI_ISA(masked)(group[0], INT32_MAX);
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < CUBEMMI_GROUP / CUBEMMI_LANES; i++)
        bits = CUBEMMI_ISA(greater_words)(bits, CUBEMMI_ISA(masked)(group[i], INT32_MAX));
    return CUBEMMI_ISA(greatest_word)(bits);
}

/* Gives a group that has its codes the sums that weights with this bias need. */
CUBEMMI_BODY void CUBEMMI_ISA(sum_codes)(cubemmi_byte_group *group, uint32_t scale, int bias) {
    int sums[3];
    CUBEMMI_ISA(sum_halves)(group->codes, sums + 1);
    sums[0] = sums[1] + sums[2];
    memcpy(&group->scale, &scale, sizeof scale); /* -ffast-math could drop a float's NaN */
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 3; i++) group->sums[i] = bias ? (uint32_t)(-bias * sums[i]) : cubemmi_bits_of((float)sums[i]);
}

/* A group that is too small or not finite gets zeros, and a scale of NaN that marks every sum it is in. With no
 * `values`, the groups have their codes and scales already. */
static CUBEMMI_WITH_ISA void CUBEMMI_ISA(quantize)(const float *values, int count, int bias,
                                                   cubemmi_byte_group *groups) {
    for (int i = 0; !values && i < count; i++)
        CUBEMMI_ISA(sum_codes)(&groups[i], cubemmi_bits_of(groups[i].scale), bias);
    for (; values && count > 0; count--, groups++, values += CUBEMMI_GROUP) {
        CUBEMMI_VECTOR group[CUBEMMI_GROUP / CUBEMMI_LANES];
        uint32_t bits;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < CUBEMMI_GROUP / CUBEMMI_LANES; i++)
            group[i] = CUBEMMI_ISA(load)(CUBEMM_F32, (const char *)(values + i * CUBEMMI_LANES), CUBEMMI_LANES);
        const CUBEMMI_VECTOR peak = CUBEMMI_ISA(find_peak)(group);
        memcpy(&bits, &peak, sizeof bits);
        if (bits < CUBEMMI_LEAST_PEAK || bits > CUBEMMI_LARGEST_PEAK) {
            memset(groups->codes, 0, sizeof groups->codes);
            CUBEMMI_ISA(sum_codes)(groups, bits ? 0x7FC00000 : 0, bias);
            continue;
        }
        const CUBEMMI_VECTOR scale = CUBEMMI_ISA(divide)(peak, CUBEMMI_ISA(splat)(127));
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < CUBEMMI_GROUP / CUBEMMI_LANES; i++) group[i] = CUBEMMI_ISA(divide)(group[i], scale);
        CUBEMMI_ISA(store_codes)(groups->codes, group);
        memcpy(&bits, &scale, sizeof bits);
        CUBEMMI_ISA(sum_codes)(groups, bits, bias);
    }
}

/* Makes panels of codes from rows of bytes that cross the lines, four whole rows at a time. */
static CUBEMMI_WITH_ISA void CUBEMMI_ISA(interleave_rows)(const char *row, int64_t stride, int depth, int cols,
                                                          const cubemmi_panels *panels) {
    const cubemmi_panels own = *panels; /* which the stores cannot be taken to change */
    for (int k = 0; k < depth; k += 4, row = cubemmi_advance(row, 4 * stride)) {
        char *panel = own.words + k / 4 * own.width;
        for (int col = 0; col < cols; col += own.cols, panel += own.stride) {
            cubemmi_prefetch_lines((uintptr_t)row + (uintptr_t)(8 * stride + col), (uintptr_t)stride, 4);
            for (int i = 0; i < own.cols; i += CUBEMMI_LANES) {
                const int count = cubemmi_min(cols - col - i, CUBEMMI_LANES);
                const CUBEMMI_VECTOR words =
                    count == CUBEMMI_LANES
                        ? CUBEMMI_CALL(load_across, CUBEMM_I8, CUBEMM_I8, row + col + i, CUBEMMI_LANES, stride, 4)
                    : count > 0 ? CUBEMMI_CALL(load_across, CUBEMM_I8, CUBEMM_I8, row + col + i, count, stride, 4)
                                : CUBEMMI_ISA(constant)(0);
                CUBEMMI_ISA(store)(CUBEMM_I32, panel + 4 * i, words, CUBEMMI_LANES);
            }
        }
    }
}
