/* What the tiles for quantised weights work on.
 *
 * A panel of codes has one line of weights for each lane of a vector. The lines' bytes are unchanged, but interleaved:
 * vector i holds bytes 4i to 4i + 3 of every line. What would unpack one line then unpacks them all, a vector of scales
 * serves a vector of sums, and no lanes are ever added up. A tile interleaves a chunk at a time, unless the weights are
 * in panels already. */
#pragma once

#include "cpu/tile/args.h"
#include "cpu/tile/line.h"

/* The formats of integers that unpackers.inc has: X(type, name, what is added to a code to make it unsigned, the
 * largest such sum, where a block has the f16 unit of its scales, and that of its offsets). Any other is left to its
 * decoder. */
/* clang-format off */
#define CUBEMMI_UNPACKED_FORMATS(X) \
    X(I8,     i8,     128, 255,  -1, -1) \
    X(U8,     u8,       0, 255,  -1, -1) \
    X(I4,     i4,       8,  15,  -1, -1) \
    X(U4,     u4,       0,  15,  -1, -1) \
    X(I2,     i2,       2,   3,  -1, -1) \
    X(U2,     u2,       0,   3,  -1, -1) \
    X(E2M1,   e2m1,    12,  24,  -1, -1) \
    X(Q8_0,   q8_0,   128, 255,   0, -1) \
    X(Q4_0,   q4_0,     8,  15,   0, -1) \
    X(Q4_1,   q4_1,     0,  15,   0,  2) \
    X(Q5_0,   q5_0,    16,  31,   0, -1) \
    X(Q5_1,   q5_1,     0,  31,   0,  2) \
    X(Q2_K,   q2_k,     0,   3,  80, 82) \
    X(Q3_K,   q3_k,     4,   7, 108, -1) \
    X(Q4_K,   q4_k,     0,  15,   0,  2) \
    X(Q5_K,   q5_k,     0,  31,   0,  2) \
    X(Q6_K,   q6_k,    32,  63, 208, -1) \
    X(IQ4_NL, iq4_nl, 128, 241,   0, -1) \
    X(IQ4_XS, iq4_xs, 128, 241,   0, -1) \
    X(MXFP4,  mxfp4,   12,  24,  -1, -1) \
    X(NVFP4,  nvfp4,   12,  24,  -1, -1) \
    X(TQ2_0,  tq2_0,    1,   3,  64, -1)
/* clang-format on */

/* A row of that list, with what the table of formats says. A format has a bias unless it has offsets or zero points. */
typedef struct cubemmi_unpacking {
    int bias, largest, unit, offset_unit;
    int groups, bytes; /* in a block, or in a group if that is larger */
    bool has_halves;   /* those of a group have a scale each */
    bool is_scaled_apart;
} cubemmi_unpacking;

CUBEMMI_FOLDED cubemmi_unpacking cubemmi_unpacking_of(cubemm_type type, int bias, int largest, int unit,
                                                      int offset_unit) {
    const int values = cubemmi_max(cubemmi_block_values(type), CUBEMMI_GROUP);
    const cubemmi_unpacking format = {bias,
                                      largest,
                                      unit,
                                      offset_unit,
                                      values / CUBEMMI_GROUP,
                                      values / cubemmi_block_values(type) * cubemmi_block_bytes(type),
                                      cubemmi_values_under_scale(type) < CUBEMMI_GROUP,
                                      cubemmi_scaling_of(type) != CUBEMMI_SCALES_NEVER};
    return format;
}

/* A type's place in the list and its bias, or -1 for both. */
typedef struct cubemmi_unpacked_format {
    int index, bias;
    bool has_unit;
} cubemmi_unpacked_format;

CUBEMMI_OUTLINED cubemmi_unpacked_format cubemmi_find_unpacker(cubemm_type type) {
#define CUBEMMI_LIST_BIAS(TYPE, name, bias, largest, unit, ...) {CUBEMM_##TYPE, bias, unit},
    static const int16_t rows[][3] = {CUBEMMI_UNPACKED_FORMATS(CUBEMMI_LIST_BIAS)};
#undef CUBEMMI_LIST_BIAS
    cubemmi_unpacked_format found = {(int)(sizeof rows / sizeof *rows) - 1, -1, false};
    while (found.index >= 0 && rows[found.index][0] != (int)type) found.index--;
    if (found.index < 0) return found;
    found.bias = rows[found.index][1];
    found.has_unit = rows[found.index][2] >= 0;
    return found;
}

enum {
    CUBEMMI_GROUP_WORDS = CUBEMMI_GROUP / 4,
    CUBEMMI_PANEL_CHUNK = 512, /* values of each line, which are whole words in every format */
    CUBEMMI_CHUNK_HALVES = CUBEMMI_PANEL_CHUNK / CUBEMMI_HALF_GROUP,
    CUBEMMI_CHUNK_WORDS = 9 * 16, /* room for those of Q8_0, in whole squares */
    CUBEMMI_BLOCK_WORDS = 64,
    CUBEMMI_CODE_SCRATCH_VECTORS = 2 * CUBEMMI_CHUNK_WORDS + CUBEMMI_BLOCK_WORDS + 4 * CUBEMMI_CHUNK_HALVES,
    CUBEMMI_CODE_TILE_ROWS = 8,
    CUBEMMI_CODE_PREFETCH_BYTES = 8192,  /* beyond a whole block, whose scale may come last */
    CUBEMMI_ORDERLY_PREFETCH_BYTES = 512 /* for one row by whole bytes, where the hardware keeps ahead by itself */
};

static inline int64_t cubemmi_bytes_of_values(cubemm_type type, int64_t count) {
    return cubemmi_ceil_div(count, cubemmi_block_values(type)) * cubemmi_block_bytes(type);
}

/* Of a panel that is `depth` deep. An unpacker may read one vector more than it needs. */
static inline int64_t cubemmi_code_panel_bytes(cubemm_type type, int64_t depth, int lanes) {
    return (cubemmi_ceil_div(cubemmi_bytes_of_values(type, depth), 4) + 1) * 4 * lanes;
}

/* 32 activations, quantised. A tile's codes are unsigned, and the sums make up for that. */
typedef struct cubemmi_byte_group {
    int8_t codes[CUBEMMI_GROUP];
    float scale;
    /* Of all the codes, and of each half: an i32 times minus the weights' bias, or a float if they have none. */
    uint32_t sums[3];
} cubemmi_byte_group;

/* The bits of floats. Below the first, a group's scale would lose precision. */
enum { CUBEMMI_LEAST_PEAK = (127 - 100) << 23, CUBEMMI_LARGEST_PEAK = 0x7F7FFFFF };

/* Whether an input's codes and scales can be taken for such groups as they are. */
static inline bool cubemmi_holds_byte_groups(cubemm_type type, int64_t scale_stride, int64_t block_length) {
    return type == CUBEMM_I8 && (!scale_stride || block_length % CUBEMMI_GROUP == 0);
}

/* One input of one batch, for loaders that decode it. Its lines run along K. */
typedef struct cubemmi_line_source {
    cubemmi_coded_matrix lines, across; /* the second is the transpose, if the first has no runs */
    const int32_t *gather;              /* which lines the product's are, or NULL */
    int64_t first;                      /* the place of the product's first, in `gather` or else among the lines */
    int64_t panel_bytes;                /* if not 0, the codes lie in panels that are this far apart */
} cubemmi_line_source;

static inline int64_t cubemmi_source_line(const cubemmi_line_source *source, int64_t index) {
    return source->gather ? source->gather[source->first + index] : source->first + index;
}

/* Any part of one of the product's lines, from a group's start. */
static inline void cubemmi_decode_source(const cubemmi_line_source *source, int64_t index, int64_t first, int count,
                                         float *values) {
    cubemmi_decode_line(&source->lines, cubemmi_source_line(source, index), first, count, values);
}

/* What such a tile needs beyond a block's codes: the scales that lie apart, and the activations as they were. */
typedef struct cubemmi_coded_block {
    const cubemmi_line_source *lhs, *rhs;
    int64_t row, col, k; /* of its corner */
    bool in_panels;      /* or else in lines */
} cubemmi_coded_block;

/* Scales or zero points, whose strides count bits. */
typedef struct cubemmi_field_grid {
    const uint8_t *data;
    cubemm_type type;
    int width;
    int64_t first_bit, line_bits, index_bits;
} cubemmi_field_grid;

/* How a word of codes becomes floats. */
typedef enum cubemmi_widening {
    CUBEMMI_WIDEN_SIGNED,
    CUBEMMI_WIDEN_UNSIGNED,
    CUBEMMI_WIDEN_E4M3,
    CUBEMMI_WIDEN_E5M2
} cubemmi_widening;

/* One pass over one chunk of a panel. */
typedef struct cubemmi_code_pass {
    cubemm_type type;
    cubemmi_unpacked_format format;
    int chunk_bytes, line_bytes; /* of one line, in a whole chunk and in the block */
    bool has_halves;             /* those of a group differ in the scales that lie apart */
    bool has_dot;                /* the set's extension for products of bytes may be used */
    const char *words;
    int lines, groups, rows;
    const char *lhs; /* floats or byte groups */
    int64_t lhs_stride;
    uintptr_t ahead;    /* as many bytes as the chunk has are prefetched from here... */
    uintptr_t distance; /* ...which in panels is this far on */
} cubemmi_code_pass;
