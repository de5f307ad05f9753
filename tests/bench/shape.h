/* What to multiply, and its form in words. */
#ifndef BENCH_SHAPE_H
#define BENCH_SHAPE_H
#include "settings.h"

enum { BLOCK_VALUES = 32 };

typedef enum bench_trait {
    TRAIT_BIAS = 1 << 0,         /* one value for each column */
    TRAIT_ACCUMULATE = 1 << 1,   /* beta is 1 */
    TRAIT_F32_OUT = 1 << 2,      /* from 16-bit inputs */
    TRAIT_ODD_PITCH = 1 << 3,    /* every leading dimension is odd */
    TRAIT_SHIFTED = 1 << 4,      /* every pointer is one element past alignment */
    TRAIT_COLD = 1 << 5,         /* no operand is in cache */
    TRAIT_COLD_WEIGHTS = 1 << 6, /* rhs is not */
    TRAIT_NO_WORKSPACE = 1 << 7,
    TRAIT_HOST_TIME = 1 << 8, /* GPU: time the call, not the work that it queues */
    TRAIT_ONE_CALL = 1 << 9,  /* GPU: plan inside each call */
    TRAIT_PLANNED = 1 << 10,  /* CPU: do not */
    TRAIT_POOL = 1 << 11,     /* CPU: keep the threads between calls, as the peers do */
    TRAIT_PACKED = 1 << 12,   /* CPU: pack rhs ahead */
    TRAIT_GELU = 1 << 13,     /* by tanh */
    TRAIT_INVARIANT = 1 << 14,
    TRAIT_POINTERS = 1 << 15, /* the batch is given by arrays of pointers */
    TRAIT_GROUPED = 1 << 16,  /* the batch is uneven groups, and m the mean of their rows */
    TRAIT_PADDED = 1 << 17,   /* every leading dimension is a little longer than it need be */
    TRAIT_BLAS = 1 << 18      /* CPU: call cubemm_sgemm or cubemm_dgemm */
} bench_trait;

typedef struct bench_shape {
    const char *group;
    int64_t batch, m, n, k;
    cubemm_type type, rhs_type;
    cubemm_precision precision;
    bool lhs_transposed, rhs_transposed;
    uint32_t traits;
} bench_shape;

/* Lists in the words of the command line. A family stands for every combination of a size, rows, type and layout.
 *
 * But a size with ranges, such as 12*1-64x1-64x8, is drawn that many times, evenly in the logarithm. Each draw has one
 * of the types and one of the layouts, and half of them each trait that ends in a question mark. */
typedef struct bench_family {
    const char *group, *sizes, *rows, *types, *layouts, *traits;
} bench_family;

typedef struct bench_catalogue {
    const bench_family *families;
    int count;
    const char *optional_groups; /* run only when named */
    const char *sweep_groups;    /* a sweep's default ones, if they are others */
    const char *default_type;    /* of the user's own shapes */
    const char *default_timeout;
} bench_catalogue;

extern const bench_catalogue cpu_catalogue, gpu_catalogue;

typedef struct bench_shapes {
    bench_shape *items;
    int count;
} bench_shapes;

bench_shapes choose_shapes(const bench_catalogue *catalogue, const bench_settings *settings);

typedef struct bench_shape_words {
    char size[WORD_SIZE], type[WORD_SIZE / 4], layout[3], traits[2 * WORD_SIZE], whole[LINE_SIZE];
} bench_shape_words;

bench_shape_words shape_words(const bench_shape *shape);
bench_shape shape_from_words(const char *size, const char *type, const char *layout, const char *traits);

/* Of ggml's, with BLOCK_VALUES values to a scale. */
static inline bool has_blocks(cubemm_type type) {
    return type == CUBEMM_Q8_0 || type == CUBEMM_Q4_0;
}

cubemm_type output_type(const bench_shape *shape);
cubemm_type sums_type(const bench_shape *shape);
double shape_operations(const bench_shape *shape);
double shape_bytes(const bench_shape *shape); /* the fewest that must move */
#endif
