/* A layer's weights, and a product with them. */
#ifndef BENCH_WEIGHTS_H
#define BENCH_WEIGHTS_H
#include "../common.h"

enum { MAX_COPIES = 512 };

typedef struct bench_weights {
    cubemm_type type;
    int64_t n, k;
    int copies;   /* which turns go through in a ring, so that none stays in a cache */
    size_t bytes; /* of one copy */
    char *data;
} bench_weights;

/* output[m, n] = activations[m, k] * weights[n, k]' */
typedef struct bench_product {
    const bench_weights *weights;
    int64_t m;
    float *activations, *output;
} bench_product;

/* The caller frees the data, and what the two functions below return, which is aligned to a cache line. */
bench_weights random_weights(cubemm_type type, int64_t n, int64_t k);
float *random_floats(int64_t count);
void *allocate_lines(size_t bytes);

/* To nearest. The count is a multiple of 32. */
void round_to_bf16(uint16_t *restrict to, const float *restrict from, int64_t count);
void require(cubemm_status status, const cubemm_error *error);

static inline bool is_16_bit(cubemm_type type) {
    return type == CUBEMM_F16 || type == CUBEMM_BF16;
}
#endif
