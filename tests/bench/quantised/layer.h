/* output[m, n] = activations[m, k] * weights[n, k]' */
#ifndef BENCH_LAYER_H
#define BENCH_LAYER_H
#include "../common.h"

enum { MAX_COPIES = 128 };

typedef struct bench_layer {
    cubemm_type type;
    int64_t m, n, k;
    int copies; /* of the weights, which a turn goes through so that none stays in the cache */
    size_t weight_bytes;
    char *weights;
    float *activations, *output;
} bench_layer;
#endif
