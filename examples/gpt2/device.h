/* What the model asks of the machine that it runs on: cpu.h, or cuda.cu. Pointers are to that device's memory, but for
 * those named host. Work may be queued, and only device_read waits for it. */
#pragma once
#include "common.h"
#include "cubemm.h"

/* What products take as input. The residual stream, the scores of attention and the logits are always f32. */
#if defined(GPT2_CUDA)
typedef uint16_t operand;
#define OPERAND CUBEMM_BF16
#else
typedef float operand;
#define OPERAND CUBEMM_F32
#endif

typedef struct linear {
    cubemm_tensor weights, bias; /* [inputs, outputs], and [1, outputs] */
    cubemm_packed *packed;       /* stands for the weights' data, unless NULL */
} linear;

typedef struct layer_norm {
    const float *scale, *shift;
    float epsilon;
} layer_norm;

typedef struct embeddings {
    const operand *of_tokens; /* [token][channel] */
    const float *of_positions;
} embeddings;

static inline void require(cubemm_status status, const cubemm_error *error) {
    if (status != CUBEMM_OK) die("%s: %s", cubemm_status_name(status), error->message);
}

#if defined(__cplusplus)
extern "C" {
#endif

void device_open(int threads); /* 0 if the user has not said */
void device_close(void);
void *device_allocate(int64_t count, size_t size);
void device_read(void *host, const void *data, size_t bytes);

/* These move data to the device, so the caller must not use or free the host's. */
void *device_move(void *host, size_t bytes);
operand *device_move_operands(float *host, int64_t count);
linear device_move_weights(float *host, int64_t inputs, int64_t outputs); /* into the layout that suits it */

/* cubemm_gemm, to whose options the device adds its own. */
void device_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta, cubemm_tensor out,
                 cubemm_options options);

/* Of the `rows` tokens that follow `past` others in `ids`. */
void device_embed(embeddings table, const int *ids, int64_t past, int64_t rows, int64_t width, float *out);
void device_normalise(layer_norm by, const float *in, int64_t rows, int64_t width, operand *out);

/* Over [head][row][pitch], for the `rows` tokens that follow `past` others. Each gives those after it a share of 0. */
void device_softmax(const float *scores, int64_t heads, int64_t past, int64_t rows, int64_t pitch, operand *shares);

/* The index of the first of the largest, or -1 if any is not finite. */
void device_pick(const float *logits, int64_t count, int *id);

#if defined(__cplusplus)
}
#endif
