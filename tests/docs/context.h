/* The names that each page's snippets take for granted. */
#include "cubemm_cuda.h"
#include "cubemm_hip.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

extern int m, n, k;
extern float alpha, beta;
extern cubemm_options options;
extern cubemm_plan plan;

#if defined(PAGE_api) || defined(PAGE_tuning) || defined(PAGE_complex)
extern cubemm_tensor lhs, rhs, out;
extern FILE *file;
extern const char *saved;

#elif defined(PAGE_cpu)
extern cubemm_tensor x, w, y;
extern int rows;

#elif defined(PAGE_fusion)
extern cubemm_tensor x, y, up, gate;
extern void *weights, **pointers;
extern int32_t *counts, *tokens_by_expert;
extern int64_t count, experts_n_k[3];
#define USE_MACROS                                   \
    double use(double z) {                           \
        return CUBEMM_CUSTOM_ACTIVATION(z, 0, 30.0); \
    }

#elif defined(PAGE_levels)
#define USE_ROW(inputs, flavor, algorithm, m, n, k, down, across, stages, label, settings) settings;
#define USE_MACROS                   \
    void use(cubemm_blueprint row) { \
        CUBEMM_CUDA_ROWS(USE_ROW)    \
    }

#elif defined(PAGE_quantisation)
extern void *blocks, *bytes;
extern float *scales, *x, *y;

#elif defined(PAGE_switching)
extern int lda, ldb, ldc;
extern float *a, *b, *c, *biases;
extern void *stream, *workspace;
extern size_t workspace_size;
enum { CblasRowMajor = 101, CblasNoTrans = 111, CblasTrans = 112, CUBLAS_OP_N = 0, CUBLAS_OP_T = 1 };

enum ggml_type { GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_Q4_K };
struct ggml_tensor {
    enum ggml_type type;
    int64_t ne[4];
    size_t nb[4];
    struct ggml_tensor *src[3];
    void *data;
};
size_t ggml_type_size(enum ggml_type type);
int64_t ggml_blck_size(enum ggml_type type);

extern int GS;
typedef struct QuantizedTensor {
    int8_t *q;
    float *s;
} QuantizedTensor;

#elif defined(PAGE_threads)
#pragma GCC diagnostic ignored "-Wunknown-pragmas"
extern cubemm_tensor x, w, y;
extern int i;
int omp_get_max_threads(void);
void barrier(void);
#endif

/* What follows a page, so that the macros which it defines are compiled too. */
#if !defined(USE_MACROS)
#define USE_MACROS
#endif
