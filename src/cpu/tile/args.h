/* What the code for one instruction set is asked to do. On the CPU, every stride counts bytes. */
#pragma once

#include "cpu/tile/lookahead.h"
#include "cpu/tile/word.h"

typedef struct cubemmi_coefficients {
    cubemmi_word alpha, beta;
    bool has_alpha, has_beta; /* alpha is not 1; beta is not 0 */
} cubemmi_coefficients;

static inline void cubemmi_set_word(cubemmi_word *word, cubemm_type input, double value) {
    switch (cubemmi_word_type(input)) {
    case CUBEMM_F32: word->f32 = (float)value; break;
    case CUBEMM_F64: word->f64 = value; break;
    case CUBEMM_I32: word->i32 = (int32_t)value; break;
    default: word->i64 = (int64_t)value; break;
    }
}

static inline void cubemmi_set_coefficients(cubemmi_coefficients *coefficients, cubemm_type input, double alpha,
                                            double beta) {
    cubemmi_set_word(&coefficients->alpha, input, alpha);
    cubemmi_set_word(&coefficients->beta, input, beta);
    coefficients->has_alpha = alpha != 1;
    coefficients->has_beta = beta != 0;
}

/* out = alpha * sums + beta * out + bias, where out and bias are rows of words. */
typedef struct cubemmi_tile_epilogue {
    char *out;
    const char *bias; /* NULL for none */
    int64_t out_stride, bias_stride;
    const cubemmi_coefficients *coefficients;
} cubemmi_tile_epilogue;

/* Rows that have only the columns before an edge, or only the others. It moves on by a step with each row. */
typedef struct cubemmi_stairs {
    int rows, cols;
    bool is_lower;
    int edge, step;
} cubemmi_stairs;

/* How a plane-vec tile prefetches rhs. Twice is into level 2 from far ahead, and then from near into level 1. */
typedef enum cubemmi_dot_prefetch {
    CUBEMMI_PREFETCH_NEAR,
    CUBEMMI_PREFETCH_EARLY,
    CUBEMMI_PREFETCH_TWICE
} cubemmi_dot_prefetch;

struct cubemmi_coded_block;

/* A partition: rows of tiles, over one block of K. */
typedef struct cubemmi_tile_args {
    int rows, cols, depth;        /* in elements */
    const char *lhs;              /* rows of words along K */
    int64_t lhs_stride, lhs_step; /* from row to row, and for a register tile from word to word */
    const char *rhs;         /* lines of the tile's own type: across K for a register tile, along it for plane-vec */
    int64_t rhs_stride;      /* from line to line */
    int64_t rhs_tile_stride; /* from one tile's columns to the next's */
    int64_t rhs_prefetch;    /* from what a register tile reads to what it will need soon */
    cubemmi_dot_prefetch dot_prefetch;
    bool rhs_flipped;                        /* its bytes were staged with their top bits flipped */
    bool prefetches_out, prefetches_streams; /* a narrow streaming tile always does */
    cubemmi_tile_epilogue epilogue;
    cubemmi_lookahead *ahead;
    char *scratch;                           /* as much as the kernel asks for */
    const struct cubemmi_coded_block *coded; /* for a tile that unpacks codes */
} cubemmi_tile_args;

typedef void cubemmi_tile_function(const cubemmi_tile_args *args);

enum { CUBEMMI_MAX_TILE_ROWS = 6, CUBEMMI_MAX_TILE_VECTORS = 4, CUBEMMI_MAX_LANES = 8 };

/* A tile of floats that has only half of its width may have this many rows, to have enough sums in flight. */
enum { CUBEMMI_NARROW_TILE_ROWS = 8 };

/* Rows beyond the live ones repeat the last, and only the last vector of a row may have lanes that are not live. */
typedef struct cubemmi_tile_shape {
    int rows, vectors, live_rows, live_lanes;
    int64_t overlap; /* bytes that the last vector shares with the one before it */
} cubemmi_tile_shape;

CUBEMMI_FOLDED cubemmi_tile_shape cubemmi_tile_shape_of(int rows, int vectors, int live_rows, int live_lanes) {
    const cubemmi_tile_shape shape = {rows, vectors, live_rows, live_lanes, 0};
    return shape;
}

/* A part of a block whose tiles all have `height` rows. */
typedef struct cubemmi_tile_run {
    int row, rows, height;
    int col, cols;
    const char *rhs; /* at its first column */
} cubemmi_tile_run;

/* Moves down to the next run, if any of `rows` are left. The last two tiles share their rows: a low one has too few
 * sums to hide the multiplier's latency. */
CUBEMMI_FOLDED bool cubemmi_next_run(cubemmi_tile_run *run, int rows, int highest) {
    run->row += run->rows;
    const int left = rows - run->row, over = (int)((unsigned)left % (unsigned)highest);
    if (left <= highest)
        run->rows = left;
    else if (left < 2 * highest)
        run->rows = cubemmi_min((left + 3) >> 2 << 1, highest);
    else
        run->rows = over ? left - over - highest : left;
    run->height = cubemmi_min(run->rows, highest);
    return left > 0;
}

enum {
    CUBEMMI_MAX_DOT_COLS = 6,
    CUBEMMI_MAX_DOT_SUMS = 16,
    CUBEMMI_PANEL_PREFETCH_BYTES = 2048,
    CUBEMMI_FAR_PREFETCH_BYTES = 2048
};

/* A plane-vec tile with few rows has registers to spare, and memory is faster in more runs at once. */
CUBEMMI_FOLDED int cubemmi_dot_cols(cubemm_size tile, int rows) {
    return tile.m == 1 || rows > 2 ? tile.n : rows == 2 ? 4 : CUBEMMI_MAX_DOT_COLS;
}

/* Where a register tile is on its way along K. */
typedef struct cubemmi_tile_cursor {
    const char *lhs, *rhs;
    int64_t lhs_step, rhs_stride, rhs_prefetch, row_offsets[CUBEMMI_NARROW_TILE_ROWS], overlap;
} cubemmi_tile_cursor;

enum {
    CUBEMMI_MAX_STREAMS = 6,
    CUBEMMI_MAX_STREAM_ROWS = 32,
    CUBEMMI_STREAM_PREFETCH_BYTES = 256,
    CUBEMMI_STREAM_VECTORS = 2
};

/* A word of several elements takes a line for each, and more than 8 lines may evict each other. */
CUBEMMI_FOLDED int cubemmi_count_streams(cubemm_type staged) {
    return cubemmi_k_group(staged) > 1 ? 4 : CUBEMMI_MAX_STREAMS;
}

/* The same for a streaming tile, which is in each of several parts of K. */
typedef struct cubemmi_stream_cursor {
    int rows;
    bool prefetches;
    int64_t rhs_stride, rhs_spacing; /* from line to line, and from part to part */
    int64_t prefetch;
    cubemmi_word (*factors)[CUBEMMI_MAX_STREAMS]; /* of each row; an array here would keep the rest out of registers */
} cubemmi_stream_cursor;

/* The size of the fewest equal blocks, none above the limit, that cover an extent. The limit is a multiple too. */
static inline int64_t cubemmi_even_block(int64_t extent, int64_t limit, int64_t multiple) {
    if (extent <= limit) return extent;
    return cubemmi_round_up(cubemmi_ceil_div(extent, cubemmi_ceil_div(extent, limit)), multiple);
}

/* A copy between lines of the caller's elements and rows of words in a stage. */
typedef struct cubemmi_copy_args {
    cubemm_type type, staged; /* bits that are only moved count as signed integers */
    char *elements;
    int lines, length;
    int64_t line_stride, element_stride;
    bool across_k;   /* K runs from line to line; the lines are then contiguous */
    bool transposes; /* a line is a column of the stage */
    char *words;     /* with room for whole vectors in every row */
    int64_t row_stride;
    int panel_vectors;     /* a row is cut into panels of this many vectors, a power of two... */
    int64_t vector_stride; /* ...and a panel starts at its first vector's index times this */
} cubemmi_copy_args;

typedef void cubemmi_copy_function(const cubemmi_copy_args *args);

/* For an instruction set that flushes subnormals. */
typedef struct cubemmi_flush_guard {
    /* The least exponent field in rows of `count` staged words, zeros aside. */
    int (*least_exponent)(const char *words, int64_t stride, int rows, int count);
    bool (*is_exact)(int lhs_exponent, int rhs_exponent);
    cubemmi_tile_function *multiply; /* for the blocks for which it is not */
} cubemmi_flush_guard;

/* Where a block of rhs is packed: a panel for each `cols` columns, whose rows are `width` bytes apart. */
typedef struct cubemmi_panels {
    char *words;
    int cols;
    int64_t width, stride;
} cubemmi_panels;
