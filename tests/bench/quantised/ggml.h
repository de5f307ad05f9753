/* ggml's CPU back end, loaded at run time. */
#ifndef BENCH_GGML_H
#define BENCH_GGML_H
#include "layer.h"

/* The same layer, once for each copy of the weights, as one graph. */
typedef struct ggml_layer {
    void *contexts[2], *buffers[2], *graph, *output;
} ggml_layer;

/* From the file that BENCH_GGML names, or else libggml-cpu. Returns false if there is none. */
bool ggml_open(int threads);
bool ggml_has_avx2(void);

/* With `repacked`, the weights go into the buffer in which ggml rearranges them, as llama.cpp's do by default. Returns
 * false, with nothing to close, if ggml cannot do that. */
bool ggml_layer_open(ggml_layer *self, const bench_layer *layer, bool repacked);
void ggml_layer_run(const ggml_layer *self);
void ggml_layer_read(const ggml_layer *self, float *output, size_t bytes);
void ggml_layer_close(const ggml_layer *self);
#endif
