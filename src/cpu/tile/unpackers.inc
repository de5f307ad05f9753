/* Each format's unpacker, which reads one group of 32 values from every line of a panel. It gives the codes as unsigned
 * bytes in the order of K, and the scale of each half. format/ explains the layouts. */

typedef struct CUBEMMI_ISA(block) {
    const char *words;
    int start; /* the block's first byte in each line; a constant, as is an unpacker's group */
    CUBEMMI_VECTOR unit, offset_unit;
} CUBEMMI_BLOCK;

/* value = (code - bias) * scale + offset. Scales start as the block's unit, and offsets likewise. */
typedef struct CUBEMMI_ISA(group) {
    CUBEMMI_VECTOR codes[CUBEMMI_GROUP_WORDS], scales[2], offsets[2];
} CUBEMMI_CODES;

#define CUBEMMI_UNPACKER(name) \
    CUBEMMI_BODY void CUBEMMI_ISA(unpack_##name)(CUBEMMI_CODES * codes, const CUBEMMI_BLOCK *block, int group)

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(masked)(CUBEMMI_VECTOR words, uint32_t mask) {
    return CUBEMMI_ISA(bit_and)(words, CUBEMMI_ISA(constant)(mask));
}

/* `low`, with `high` above it from bit `to`. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(beneath)(CUBEMMI_VECTOR low, CUBEMMI_VECTOR high, int to) {
    return CUBEMMI_ISA(bit_or)(low, CUBEMMI_ISA(shift_left)(high, to));
}

/* A field that lies within one word of each line, from bit `from` of byte `at`. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(field)(const CUBEMMI_BLOCK *block, int at, int from, int width) {
    const unsigned byte = (unsigned)(block->start + at);
    const CUBEMMI_VECTOR word = ((const CUBEMMI_VECTOR *)(const void *)block->words)[byte / 4];
    return CUBEMMI_ISA(masked)(CUBEMMI_ISA(shift_right)(word, (int)(byte % 4 * 8) + from), UINT32_MAX >> (32 - width));
}

/* Word `index` of the array at byte `at`. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(word)(const CUBEMMI_BLOCK *block, int at, int index) {
    const unsigned byte = (unsigned)(block->start + at);
    const CUBEMMI_VECTOR *const words = (const CUBEMMI_VECTOR *)(const void *)block->words + byte / 4 + index;
    const int shift = (int)(byte % 4 * 8);
    return shift ? CUBEMMI_ISA(beneath)(CUBEMMI_ISA(shift_right)(words[0], shift), words[1], 32 - shift) : words[0];
}

/* From each of 32 bytes, `width` bits become those of a code from bit `to` up. */
CUBEMMI_BODY void CUBEMMI_ISA(plane)(CUBEMMI_CODES *codes, const CUBEMMI_BLOCK *block, int at, int from, int width,
                                     int to) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP_WORDS; i++) {
        const CUBEMMI_VECTOR word = CUBEMMI_ISA(word)(block, at, i);
        const CUBEMMI_VECTOR moved =
            from < to ? CUBEMMI_ISA(shift_left)(word, to - from) : CUBEMMI_ISA(shift_right)(word, from - to);
        const CUBEMMI_VECTOR bits = CUBEMMI_ISA(masked)(moved, 0x01010101 * ((1U << width) - 1) << to);
        codes->codes[i] = to ? CUBEMMI_ISA(bit_or)(codes->codes[i], bits) : bits;
    }
}

/* In runs of `span` words, whose low nibbles all come before their high ones. */
CUBEMMI_BODY void CUBEMMI_ISA(nibbles)(CUBEMMI_CODES *codes, const CUBEMMI_BLOCK *block, int at, int span) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP_WORDS / 2; i++) {
        const CUBEMMI_VECTOR word = CUBEMMI_ISA(word)(block, at, i);
        codes->codes[i + i / span * span] = CUBEMMI_ISA(masked)(word, 0x0F0F0F0F);
        codes->codes[i + i / span * span + span] = CUBEMMI_ISA(masked)(CUBEMMI_ISA(shift_right)(word, 4), 0x0F0F0F0F);
    }
}

/* Bit i of a word is the fifth of code i. The product copies each of four bits into a byte of its own. */
CUBEMMI_BODY void CUBEMMI_ISA(fifth_bits)(CUBEMMI_CODES *codes, const CUBEMMI_BLOCK *block, int at) {
    const CUBEMMI_VECTOR word = CUBEMMI_ISA(word)(block, at, 0);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP_WORDS; i++) {
        const CUBEMMI_VECTOR four = CUBEMMI_ISA(masked)(CUBEMMI_ISA(shift_right)(word, 4 * i), 15);
        const CUBEMMI_VECTOR copies = CUBEMMI_ISA(multiply_words)(four, CUBEMMI_ISA(constant)(0x02040810));
        codes->codes[i] = CUBEMMI_ISA(bit_or)(codes->codes[i], CUBEMMI_ISA(masked)(copies, 0x10101010));
    }
}

/* Codes of `width` bits that follow one another, of which the bits in `flip` are flipped. */
CUBEMMI_BODY void CUBEMMI_ISA(in_order)(CUBEMMI_CODES *codes, const CUBEMMI_BLOCK *block, int width, uint32_t flip) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP_WORDS; i++) {
        const uint32_t byte = (uint32_t)(i * width / 2 % 4);
        CUBEMMI_VECTOR bits =
            CUBEMMI_ISA(bit_xor)(CUBEMMI_ISA(word)(block, 0, i * width / 8), CUBEMMI_ISA(constant)(flip));
        if (width < 8)
            bits = CUBEMMI_ISA(pick_bytes)(bits, width == 4 ? 0x80018000 + byte * 0x10001 : 0x80808000 + byte);
        if (width == 2) bits = CUBEMMI_ISA(beneath)(bits, bits, 12);
        if (width < 8)
            bits = CUBEMMI_ISA(masked)(CUBEMMI_ISA(beneath)(bits, bits, 8 - width), 0x01010101 * ((1U << width) - 1));
        codes->codes[i] = bits;
    }
}

/* Replaces nibbles by e2m1's values, doubled, or by IQ4's; each plus its bias. */
CUBEMMI_BODY void CUBEMMI_ISA(translate)(CUBEMMI_CODES *codes, bool is_e2m1) {
    static const uint8_t e2m1[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0},
                         iq4[16] = {1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241};
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP_WORDS; i++)
        codes->codes[i] = CUBEMMI_ISA(look_up)(is_e2m1 ? e2m1 : iq4, codes->codes[i]);
}

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(plus)(CUBEMMI_VECTOR words, int addend) {
    return CUBEMMI_ISA(add)(CUBEMM_I32, words, CUBEMMI_ISA(constant)((uint32_t)addend));
}

/* unit * (factor - bias) */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(in_units)(CUBEMMI_VECTOR unit, CUBEMMI_VECTOR factor, int bias) {
    return CUBEMMI_ISA(multiply)(unit, CUBEMMI_ISA(to_floats)(CUBEMMI_ISA(plus)(factor, -bias)));
}

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(negated)(CUBEMMI_VECTOR floats) {
    return CUBEMMI_ISA(bit_xor)(floats, CUBEMMI_ISA(constant)(0x80000000));
}

/* 2 to the power of `exponents - bias`, as a product of two normal numbers, since it may be subnormal. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(power_of_two)(CUBEMMI_VECTOR exponents, int bias) {
    const CUBEMMI_VECTOR lower = CUBEMMI_ISA(shift_right)(CUBEMMI_ISA(plus)(exponents, 254 - bias), 1),
                         upper = CUBEMMI_ISA(shift_right)(CUBEMMI_ISA(plus)(exponents, 255 - bias), 1);
    return CUBEMMI_ISA(multiply)(CUBEMMI_ISA(shift_left)(lower, 23), CUBEMMI_ISA(shift_left)(upper, 23));
}

/* 1 where all of `width` bits are set, and 0 elsewhere. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(is_all_ones)(CUBEMMI_VECTOR fields, int width) {
    return CUBEMMI_ISA(shift_right)(CUBEMMI_ISA(plus)(fields, 1), width);
}

/* The value of e4m3's 7 bits of magnitude, times `factor` / 256. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(from_e4m3)(CUBEMMI_VECTOR magnitudes, float factor) {
    return CUBEMMI_ISA(multiply)(CUBEMMI_ISA(from_f16)(CUBEMMI_ISA(shift_left)(magnitudes, 7)),
                                 CUBEMMI_ISA(splat)(factor));
}

/* For these, a "block" is a group. */
#define CUBEMMI_INTEGER_UNPACKER(name, width, flip)       \
    CUBEMMI_UNPACKER(name) {                              \
        (void)group;                                      \
        CUBEMMI_ISA(in_order)(codes, block, width, flip); \
    }
CUBEMMI_INTEGER_UNPACKER(i8, 8, 0x80808080)
CUBEMMI_INTEGER_UNPACKER(u8, 8, 0)
CUBEMMI_INTEGER_UNPACKER(i4, 4, 0x88888888)
CUBEMMI_INTEGER_UNPACKER(u4, 4, 0)
CUBEMMI_INTEGER_UNPACKER(i2, 2, 0xAAAAAAAA)
CUBEMMI_INTEGER_UNPACKER(u2, 2, 0)
#undef CUBEMMI_INTEGER_UNPACKER

CUBEMMI_UNPACKER(e2m1) {
    CUBEMMI_ISA(unpack_u4)(codes, block, group);
    CUBEMMI_ISA(translate)(codes, true);
    codes->scales[0] = CUBEMMI_ISA(multiply)(codes->scales[0], CUBEMMI_ISA(splat)(0.5F));
    codes->scales[1] = CUBEMMI_ISA(multiply)(codes->scales[1], CUBEMMI_ISA(splat)(0.5F));
}

CUBEMMI_UNPACKER(q8_0) {
    (void)group;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP_WORDS; i++)
        codes->codes[i] = CUBEMMI_ISA(bit_xor)(CUBEMMI_ISA(word)(block, 2, i), CUBEMMI_ISA(constant)(0x80808080));
}

CUBEMMI_UNPACKER(q4_0) {
    (void)group;
    CUBEMMI_ISA(nibbles)(codes, block, 2, 4);
}

CUBEMMI_UNPACKER(q4_1) {
    (void)group;
    CUBEMMI_ISA(nibbles)(codes, block, 4, 4);
}

CUBEMMI_UNPACKER(q5_0) {
    (void)group;
    CUBEMMI_ISA(nibbles)(codes, block, 6, 4);
    CUBEMMI_ISA(fifth_bits)(codes, block, 2);
}

CUBEMMI_UNPACKER(q5_1) {
    (void)group;
    CUBEMMI_ISA(nibbles)(codes, block, 8, 4);
    CUBEMMI_ISA(fifth_bits)(codes, block, 4);
}

CUBEMMI_UNPACKER(q2_k) {
    CUBEMMI_ISA(plane)(codes, block, 16 + (group & 4) * 8, (group & 3) * 2, 2, 0);
    CUBEMMI_CPU_UNROLL
    for (int half = 0; half < 2; half++) {
        codes->scales[half] = CUBEMMI_ISA(in_units)(block->unit, CUBEMMI_ISA(field)(block, 2 * group, 8 * half, 4), 0);
        codes->offsets[half] = CUBEMMI_CALL(in_units, CUBEMMI_ISA(negated)(block->offset_unit),
                                            CUBEMMI_ISA(field)(block, 2 * group, 8 * half + 4, 4), 0);
    }
}

CUBEMMI_UNPACKER(q3_k) {
    CUBEMMI_ISA(plane)(codes, block, 32 + (group & 4) * 8, (group & 3) * 2, 2, 0);
    CUBEMMI_ISA(plane)(codes, block, 0, group, 1, 2);
    CUBEMMI_CPU_UNROLL
    for (int half = 0; half < 2; half++) {
        const CUBEMMI_VECTOR low = CUBEMMI_ISA(field)(block, 96 + (group & 3) * 2, 8 * half + (group & 4), 4),
                             high = CUBEMMI_ISA(field)(block, 104 + (group & 1) * 2, 8 * half + (group & 6), 2);
        codes->scales[half] = CUBEMMI_ISA(in_units)(block->unit, CUBEMMI_ISA(beneath)(low, high, 4), 32);
    }
}

/* A scale of Q4_K or Q5_K, or with `at` = 8 a minimum. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(six_bits)(const CUBEMMI_BLOCK *block, int at, int group) {
    if (group < 4) return CUBEMMI_ISA(field)(block, at, 8 * group, 6);
    return CUBEMMI_CALL(beneath, CUBEMMI_ISA(field)(block, 12, 8 * (group - 4) + at - 4, 4),
                        CUBEMMI_ISA(field)(block, at, 8 * (group - 4) + 6, 2), 4);
}

CUBEMMI_BODY void CUBEMMI_ISA(k_nibbles)(CUBEMMI_CODES *codes, const CUBEMMI_BLOCK *block, int at, int group) {
    CUBEMMI_ISA(plane)(codes, block, at + (group & 6) * 16, (group & 1) * 4, 4, 0);
    codes->scales[0] = CUBEMMI_ISA(in_units)(block->unit, CUBEMMI_ISA(six_bits)(block, 4, group), 0);
    codes->offsets[0] =
        CUBEMMI_CALL(in_units, CUBEMMI_ISA(negated)(block->offset_unit), CUBEMMI_ISA(six_bits)(block, 8, group), 0);
}

CUBEMMI_UNPACKER(q4_k) {
    CUBEMMI_ISA(k_nibbles)(codes, block, 16, group);
}

CUBEMMI_UNPACKER(q5_k) {
    CUBEMMI_ISA(k_nibbles)(codes, block, 48, group);
    CUBEMMI_ISA(plane)(codes, block, 16, group, 1, 4);
}

CUBEMMI_UNPACKER(q6_k) {
    CUBEMMI_ISA(plane)(codes, block, (group & 4) * 16 + (group & 1) * 32, (group & 2) * 2, 4, 0);
    CUBEMMI_ISA(plane)(codes, block, 128 + (group & 4) * 8, (group & 3) * 2, 2, 4);
    CUBEMMI_CPU_UNROLL
    for (int half = 0; half < 2; half++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(field)(block, 192 + 2 * group, 8 * half, 8);
        codes->scales[half] =
            CUBEMMI_ISA(in_units)(block->unit, CUBEMMI_ISA(bit_xor)(factor, CUBEMMI_ISA(constant)(128)), 128);
    }
}

CUBEMMI_UNPACKER(iq4_nl) {
    (void)group;
    CUBEMMI_ISA(nibbles)(codes, block, 2, 4);
    CUBEMMI_ISA(translate)(codes, false);
}

CUBEMMI_UNPACKER(iq4_xs) {
    const CUBEMMI_VECTOR low = CUBEMMI_ISA(field)(block, 4, 4 * group, 4),
                         high = CUBEMMI_ISA(field)(block, 2, 2 * group, 2);
    CUBEMMI_ISA(nibbles)(codes, block, 8 + 16 * group, 4);
    CUBEMMI_ISA(translate)(codes, false);
    codes->scales[0] = CUBEMMI_ISA(in_units)(block->unit, CUBEMMI_ISA(beneath)(low, high, 4), 32);
}

CUBEMMI_UNPACKER(mxfp4) {
    (void)group;
    CUBEMMI_ISA(nibbles)(codes, block, 1, 4);
    CUBEMMI_ISA(translate)(codes, true);
    codes->scales[0] = CUBEMMI_ISA(power_of_two)(CUBEMMI_ISA(field)(block, 0, 0, 8), 128);
}

CUBEMMI_UNPACKER(nvfp4) {
    CUBEMMI_ISA(nibbles)(codes, block, 4 + 16 * group, 2);
    CUBEMMI_ISA(translate)(codes, true);
    CUBEMMI_CPU_UNROLL
    for (int half = 0; half < 2; half++) { /* as in ggml, what would be NaN is zero */
        const CUBEMMI_VECTOR byte = CUBEMMI_ISA(field)(block, 0, 16 * group + 8 * half, 8);
        const CUBEMMI_VECTOR is_zero =
            CUBEMMI_ISA(is_all_ones)(CUBEMMI_ISA(bit_xor)(byte, CUBEMMI_ISA(constant)(128)), 8);
        codes->scales[half] =
            CUBEMMI_ISA(from_e4m3)(CUBEMMI_ISA(masked)(CUBEMMI_ISA(add)(CUBEMM_I32, byte, is_zero), 127), 128);
    }
}

CUBEMMI_UNPACKER(tq2_0) {
    CUBEMMI_ISA(plane)(codes, block, (group & 4) * 8, (group & 3) * 2, 2, 0);
}

#undef CUBEMMI_UNPACKER
