/* ggml's CPU back end, loaded at run time. */
#ifndef BENCH_GGML_H
#define BENCH_GGML_H
#include "weights.h"

typedef struct ggml_weights {
    void *context, *buffer, *copies[MAX_COPIES];
} ggml_weights;

/* A node for each copy of the weights. */
typedef struct ggml_products {
    void *context, *buffers[2], *graph, *nodes[MAX_COPIES];
    int copies;
} ggml_products;

/* From the file that BENCH_GGML names, or else libggml-cpu. Returns false if there is none. */
bool ggml_open(int threads);
bool ggml_has_avx2(void);

/* With `repacked`, the weights go into the buffer in which ggml rearranges them, as llama.cpp's do by default. Returns
 * false, with nothing to close, if ggml cannot do that. */
bool ggml_weights_open(ggml_weights *self, const bench_weights *weights, bool repacked);
void ggml_weights_close(const ggml_weights *self);

void ggml_products_open(ggml_products *self, const ggml_weights *weights, const bench_product *product);
/* Multiplies by `count` copies, from `first` on around the ring, as one graph. Returns the seconds. */
double ggml_products_run(const ggml_products *self, int first, int count);
void ggml_products_close(const ggml_products *self);
#endif
