/* What the small kernel's functions are asked to do. It multiplies f32 or f64 where one or two sides are so short that
 * packing, or even making a config, would show. Each tile of it is a function with next to nothing to set up. */
#pragma once

#include "cpu/tile/lookahead.h"
#include "cpu/tile/pairs.h"

enum {
    CUBEMMI_SMALL_TILE_ROWS = 8,
    CUBEMMI_SMALL_WIDTHS = 8,
    CUBEMMI_ROW_TILE_VECTORS = 8, /* at most, in a tile of one row */
    CUBEMMI_STRIDED_SUMS = 4,
    CUBEMMI_FLAT_DEPTH = 4,
    CUBEMMI_LONE_FLAT_DEPTH = 8, /* of a flat tile that is one vector wide */
    CUBEMMI_FLAT_PREFETCH_BYTES = 512,
    CUBEMMI_STRIDED_PREFETCH_BYTES = 512,
    CUBEMMI_FAR_BYTES = 16 << 20,  /* of operands that come from memory; in level 3, prefetching costs a tenth */
    CUBEMMI_FAR_STEP_BYTES = 4096, /* of those that are prefetched at a time */
    CUBEMMI_PIECE_BYTES = 16       /* of each line, that a transposition takes at a time */
};

struct cubemmi_small_set;

typedef enum cubemmi_algebra_method {
    CUBEMMI_BY_PANELS,
    CUBEMMI_BY_COMPLEX_DOTS,
    CUBEMMI_BY_SWEEPS,
    CUBEMMI_BY_TWO_ROWS
} cubemmi_algebra_method;

/* Of a complex product or a triangle. In a column, and by panels, the matrix is lhs and x is rhs. */
typedef struct cubemmi_algebra {
    cubemmi_algebra_method method;
    cubemm_triangle triangle;
    int words; /* in an element */
    int depth, staged_rows;
    bool is_column, stages_lhs;
    cubemmi_vector_product product;
} cubemmi_algebra;

/* How the matrices lie, as tiles see them: that is transposed if the product `swaps`. */
typedef struct cubemmi_small {
    const struct cubemmi_small_set *set;
    int depth;
    bool swaps, stages, has_blocks, chains, has_tour, has_far_rows;
    const struct cubemmi_small_tiles *dots; /* NULL for register tiles */
    int64_t lhs_stride, lhs_step;           /* from row to row, and along K */
    int64_t rhs_stride; /* from line to line: a tile's lines cross K, and those of dot products follow it */
    int64_t out_stride, bias_stride;
    cubemmi_coefficients coefficients;

    /* Only for a product that has dots, or swaps, stages or has blocks. */
    int64_t lhs_down, lhs_along, rhs_along, rhs_across; /* in the caller's memory */
    bool streams;
    bool gathers;    /* dot products stage the columns of rhs, and not lhs */
    bool is_strided; /* tiles read an rhs in place that would otherwise be staged */
    int whole_depth, staged_cols, swapped_cols;
    int64_t final_out_stride, final_bias_stride; /* if it swaps, tiles only leave their sums in a stage */
    cubemmi_coefficients final_coefficients;

    cubemmi_algebra algebra; /* only for a complex product or a triangle */
} cubemmi_small;

/* Products that are all alike, and the bytes from each to the next. They may be batches, or parts of one matrix. */
typedef struct cubemmi_small_run {
    int rows, cols;
    int64_t count, lhs, rhs, out, bias;
} cubemmi_small_run;

/* `bias` is NULL for none, and its strides are then 0. */
typedef void cubemmi_small_function(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                    const char *rhs, char *out, const char *bias);

/* Tiles of one width. */
typedef struct cubemmi_small_tiles {
    int highest;
    cubemmi_small_function *of_height[CUBEMMI_SMALL_TILE_ROWS];
    cubemmi_small_function *flat[CUBEMMI_LONE_FLAT_DEPTH]; /* of any height, for each depth */
} cubemmi_small_tiles;

/* Of one row, by an rhs whose rows are strided, and by one whose columns are. */
typedef struct cubemmi_strided_tiles {
    cubemmi_small_function *row, *dots;
} cubemmi_strided_tiles;

/* Makes the columns of matrices the rows of stages, which must have room for whole vectors and pieces. */
typedef struct cubemmi_transposition {
    int lines, length;
    int64_t line_stride, row_stride;
    int64_t count, source_next, target_next;
} cubemmi_transposition;

/* The functions of one instruction set for one type. A width counts its narrowest vectors, less one. */
typedef struct cubemmi_small_set {
    cubemm_instruction_set instruction_set;
    int size, lane_bits, widths;
    int low_widths;  /* with those whose tiles have registers for only a few rows: four of its widest vectors */
    int wide_vector; /* in narrow ones */
    const cubemmi_small_tiles *of_width[CUBEMMI_SMALL_WIDTHS];
    const cubemmi_small_tiles *rows; /* of one row, for each number of its widest vectors beyond those of other tiles */
    const cubemmi_small_tiles *chains[2];       /* of one of its narrowest vectors, and of its widest */
    const cubemmi_small_tiles *dots[2];         /* of any width: in its narrowest vectors, and in its widest */
    cubemmi_small_function *const *transposing; /* flat tiles of the least width, for an rhs that lies by columns */
    const cubemmi_strided_tiles *strided;       /* for a stride of 2, and of -1 */
    void (*transpose)(const cubemmi_transposition *args, const char *source, char *target);
    void (*gather)(char *target, const char *source, int64_t step, int count); /* likewise, for one line */
    void (*finish_swapped)(const cubemmi_small *product, int rows, int cols, const char *sums, char *out,
                           const char *bias);
    const cubemmi_pair_functions *pairs; /* NULL if the build has no complex types */
} cubemmi_small_set;

/* Where a run is. */
typedef struct cubemmi_small_place {
    const char *lhs, *rhs;
    char *out;
    const char *bias;
} cubemmi_small_place;

/* A bias that is NULL stays so, and after the last step the others may point anywhere. */
CUBEMMI_FOLDED cubemmi_small_place cubemmi_moved_place(cubemmi_small_place at, int64_t lhs, int64_t rhs, int64_t out,
                                                       int64_t bias) {
    const cubemmi_small_place next = {
        (const char *)((uintptr_t)at.lhs + (uintptr_t)lhs), (const char *)((uintptr_t)at.rhs + (uintptr_t)rhs),
        (char *)((uintptr_t)at.out + (uintptr_t)out), (const char *)((uintptr_t)at.bias + (uintptr_t)bias)};
    return next;
}

CUBEMMI_FOLDED cubemmi_small_place cubemmi_next_product(cubemmi_small_place at, const cubemmi_small_run *run) {
    return cubemmi_moved_place(at, run->lhs, run->rhs, run->out, run->bias);
}

CUBEMMI_FOLDED cubemmi_small_place cubemmi_rows_on(const cubemmi_small *product, cubemmi_small_place at, int64_t rows) {
    return cubemmi_moved_place(at, rows * product->lhs_stride, 0, rows * product->out_stride,
                               rows * product->bias_stride);
}

/* For an rhs whose columns lie `across` apart. */
CUBEMMI_FOLDED cubemmi_small_place cubemmi_cols_on(const cubemmi_small *product, cubemmi_small_place at, int64_t cols,
                                                   int64_t across) {
    const int64_t bytes = cols * product->set->size;
    return cubemmi_moved_place(at, 0, cols * across, bytes, at.bias ? bytes : 0);
}

CUBEMMI_FOLDED void cubemmi_call_small(cubemmi_small_function *function, const cubemmi_small *product,
                                       const cubemmi_small_run *run, cubemmi_small_place at) {
    function(product, run, at.lhs, at.rhs, at.out, at.bias);
}

/* Defines a small function for each float that is built, and names it. */
#define CUBEMMI_DEFINE_SMALL_FOR(T, name, body, ...)                                                      \
    CUBEMMI_WHEN(                                                                                         \
        CUBEMMI_HAS_##T, CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(name##_##T)(                  \
                             const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs, \
                             const char *rhs, char *out, const char *bias) {                              \
            const cubemmi_small_place at = {lhs, rhs, out, bias};                                         \
            CUBEMMI_ISA(body)(CUBEMM_##T, product, run, at, __VA_ARGS__);                                 \
        })
#define CUBEMMI_DEFINE_SMALL(name, ...) \
    CUBEMMI_DEFINE_SMALL_FOR(F32, name, __VA_ARGS__) CUBEMMI_DEFINE_SMALL_FOR(F64, name, __VA_ARGS__)
#define CUBEMMI_FOR_SMALL_TYPES(X, ...) \
    CUBEMMI_WHEN(CUBEMMI_HAS_F32, X(F32, __VA_ARGS__)) CUBEMMI_WHEN(CUBEMMI_HAS_F64, X(F64, __VA_ARGS__))

/* X(count, ...) for each count up to so many. */
#define CUBEMMI_UP_TO_2(X, ...) X(1, __VA_ARGS__) X(2, __VA_ARGS__)
#define CUBEMMI_UP_TO_3(X, ...) CUBEMMI_UP_TO_2(X, __VA_ARGS__) X(3, __VA_ARGS__)
#define CUBEMMI_UP_TO_4(X, ...) CUBEMMI_UP_TO_3(X, __VA_ARGS__) X(4, __VA_ARGS__)
#define CUBEMMI_UP_TO_6(X, ...) CUBEMMI_UP_TO_4(X, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__)
#define CUBEMMI_UP_TO_8(X, ...) CUBEMMI_UP_TO_6(X, __VA_ARGS__) X(7, __VA_ARGS__) X(8, __VA_ARGS__)

/* Those of the flat tiles that are so many vectors wide. */
#define CUBEMMI_FLAT_DEPTHS_1 CUBEMMI_UP_TO_8
#define CUBEMMI_FLAT_DEPTHS_2 CUBEMMI_UP_TO_4
#define CUBEMMI_FLAT_DEPTHS_3 CUBEMMI_UP_TO_4
#define CUBEMMI_FLAT_DEPTHS_4 CUBEMMI_UP_TO_4
