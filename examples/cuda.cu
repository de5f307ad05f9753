/* A linear layer with a bias on tensor cores, with the whole library in this one file. From the repository's root:
 *
 *     nvcc -O2 -arch=native -I. examples/cuda.cu -o cuda && ./cuda
 *
 * On an H100 or H200, replace -arch=native with -gencode arch=compute_90a,code=sm_90a.
 */
#define CUBEMM_IMPLEMENTATION
#define CUBEMM_NO_F32 /* types that the program does not use cost it no build time */
#define CUBEMM_NO_F64
#define CUBEMM_NO_BF16
#define CUBEMM_NO_I8
#define CUBEMM_NO_INT
#define CUBEMM_NO_QUANTIZED
#include "cubemm_cuda.h"
#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 256, INPUTS = 768, OUTPUTS = 768 };

typedef struct layer {
    uint16_t x[TOKENS][INPUTS], weights[OUTPUTS][INPUTS]; /* the bits of f16 values */
    float bias[OUTPUTS], y[TOKENS][OUTPUTS];
} layer;

static int fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    return EXIT_FAILURE;
}

/* Small integers, so that the result is exact. */
static void fill(layer *data) {
    for (int i = 0; i < INPUTS; i++) {
        for (int row = 0; row < TOKENS; row++) data->x[row][i] = cubemm_f16_from_f32((float)(rand() % 9 - 4));
        for (int col = 0; col < OUTPUTS; col++) data->weights[col][i] = cubemm_f16_from_f32((float)(rand() % 9 - 4));
    }
    for (int col = 0; col < OUTPUTS; col++) data->bias[col] = (float)col;
}

static bool is_right(const layer *data) {
    for (int col = 0; col < OUTPUTS; col++) {
        const int row = col % TOKENS;
        float sum = data->bias[col];
        for (int i = 0; i < INPUTS; i++)
            sum += cubemm_f32_from_f16(data->x[row][i]) * cubemm_f32_from_f16(data->weights[col][i]);
        if (data->y[row][col] != sum) return false;
    }
    return true;
}

int main(void) {
    layer *data = NULL;
    cudaStream_t stream = NULL;
    if (cudaStreamCreate(&stream) != cudaSuccess) return fail("there is no CUDA device");
    if (cudaMallocManaged(&data, sizeof *data) != cudaSuccess) return fail("the device is out of memory");
    fill(data);

    const cubemm_tensor x = cubemm_row_major(data->x, CUBEMM_F16, TOKENS, INPUTS);
    const cubemm_tensor w = cubemm_transposed(cubemm_row_major(data->weights, CUBEMM_F16, OUTPUTS, INPUTS));
    const cubemm_tensor y = cubemm_row_major(data->y, CUBEMM_F32, TOKENS, OUTPUTS);
    cubemm_error error;
    cubemm_options options = CUBEMM_ZERO;
    options.stream = stream;
    options.bias = cubemm_row_major(data->bias, CUBEMM_F32, 1, OUTPUTS);
    options.error = &error;

    /* cubemm_cuda_matmul(x, w, y, &options) does both steps. A plan can be described, and run again on other data. */
    cubemm_plan plan;
    if (cubemm_cuda_plan_gemm(&plan, 1, x, w, 0, y, &options) != CUBEMM_OK) return fail(error.message);
    if (cubemm_cuda_run(&plan, x.data, w.data, y.data, &options) != CUBEMM_OK) return fail(error.message);
    const cudaError_t outcome = cudaStreamSynchronize(stream);
    if (outcome != cudaSuccess) return fail(cudaGetErrorString(outcome));

    char description[512];
    cubemm_plan_describe(&plan, description, sizeof description);
    const bool right = is_right(data);
    printf("%s\nthe result is %s\n", description, right ? "right" : "WRONG");
    cudaFree(data);
    cudaStreamDestroy(stream);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
