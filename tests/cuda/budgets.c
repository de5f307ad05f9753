/* The calls whose instructions tests/cuda/check-budgets counts. Before each it prints the budget, the number of weights
 * or outputs that share the count, and a name.
 *
 * usage: cuda-budgets [PART_OF_A_NAME] */
#include "cubemm_cuda.h"
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WEIGHTS_SIDE = 4096, OUT_SIDE = 2048, OUT_DEPTH = 256, BUFFER_BYTES = 32 << 20 };

static struct { void *lhs, *rhs, *out, *other, *workspace; } buffers;
static const char *filter;

/* Every byte is the same, which makes a modest number in every format. */
static void *filled_buffer(void) {
    void *buffer = NULL;
    if (cudaMalloc(&buffer, BUFFER_BYTES) || cudaMemset(buffer, 0x3C, BUFFER_BYTES)) exit(EXIT_FAILURE);
    return buffer;
}

static void call(const char *name, double budget, int64_t sharers, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                 cubemm_tensor out, cubemm_options options) {
    cubemm_error error;
    if (filter && !strstr(name, filter)) return;
    options.workspace = buffers.workspace;
    options.workspace_size = BUFFER_BYTES;
    options.precision = CUBEMM_PRECISION_INT8;
    options.error = &error;
    fprintf(stderr, "budget %g %lld %s\n", budget, (long long)sharers, name);
    if (cubemm_cuda_gemm(1, lhs, rhs, beta, out, &options) == CUBEMM_OK && !cudaDeviceSynchronize()) return;
    fprintf(stderr, "%s failed: %s\n", name, error.message);
    exit(EXIT_FAILURE);
}

static void call_with_weights(cubemm_type weights, cubemm_type floats, int rows, double budget) {
    const cubemm_options options = {0};
    char name[64];
    snprintf(name, sizeof name, "%s by %d rows of %s", cubemm_type_name(weights), rows, cubemm_type_name(floats));
    call(name, budget, WEIGHTS_SIDE * WEIGHTS_SIDE, cubemm_row_major(buffers.lhs, floats, rows, WEIGHTS_SIDE),
         cubemm_transposed(cubemm_row_major(buffers.rhs, weights, WEIGHTS_SIDE, WEIGHTS_SIDE)), 0,
         cubemm_row_major(buffers.out, CUBEMM_F32, rows, WEIGHTS_SIDE), options);
}

static void call_with_epilogue(const char *name, double budget, cubemm_type out, double beta, cubemm_options options) {
    call(name, budget, OUT_SIDE * OUT_SIDE, cubemm_row_major(buffers.lhs, CUBEMM_BF16, OUT_SIDE, OUT_DEPTH),
         cubemm_transposed(cubemm_row_major(buffers.rhs, CUBEMM_BF16, OUT_SIDE, OUT_DEPTH)), beta,
         cubemm_row_major(buffers.out, out, OUT_SIDE, OUT_SIDE), options);
}

static void call_weights(void) {
    static const struct {
        cubemm_type type;
        double budget;
    } formats[] = {{CUBEMM_Q8_0, 7}, {CUBEMM_MXFP4, 7}, {CUBEMM_Q4_K, 7}, {CUBEMM_Q5_K, 8}, {CUBEMM_Q6_K, 8.5}};
    static const cubemm_type floats[] = {CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16};
    call_with_weights(CUBEMM_Q4_0, CUBEMM_BF16, 1, 5.5);
    call_with_weights(CUBEMM_Q4_0, CUBEMM_BF16, 16, 6);
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        call_with_weights(formats[i].type, floats[i % 3], 1, formats[i].budget);
        for (int type = 0; type < 3; type++) call_with_weights(formats[i].type, floats[type], 16, formats[i].budget);
    }
    call_with_weights(CUBEMM_Q4_K, CUBEMM_BF16, 128, 10);
}

static void call_epilogues(void) {
    const cubemm_options plain = {0}, relu = {.activation = CUBEMM_ACTIVATION_RELU};
    const cubemm_options gelu = {.activation = CUBEMM_ACTIVATION_GELU_TANH,
                                 .bias = cubemm_row_major(buffers.other, CUBEMM_BF16, 1, OUT_SIDE)};
    const cubemm_options swiglu = {.activation = CUBEMM_ACTIVATION_SILU,
                                   .aux = cubemm_row_major(buffers.other, CUBEMM_BF16, OUT_SIDE, OUT_SIDE),
                                   .aux_role = CUBEMM_AUX_GATE};
    call_with_epilogue("epilogue: plain", 8.5, CUBEMM_BF16, 0, plain);
    call_with_epilogue("epilogue: ReLU", 11, CUBEMM_BF16, 0, relu);
    call_with_epilogue("epilogue: f32 out", 12, CUBEMM_F32, 0, plain);
    call_with_epilogue("epilogue: beta", 16, CUBEMM_BF16, 1, plain);
    call_with_epilogue("epilogue: bias and GELU", 27, CUBEMM_BF16, 0, gelu);
    call_with_epilogue("epilogue: SwiGLU", 29, CUBEMM_BF16, 0, swiglu);
}

int main(int argc, char **argv) {
    filter = argc > 1 ? argv[1] : NULL;
    buffers.lhs = filled_buffer();
    buffers.rhs = filled_buffer();
    buffers.out = filled_buffer();
    buffers.other = filled_buffer();
    buffers.workspace = filled_buffer();
    call_weights();
    call_epilogues();
    return EXIT_SUCCESS;
}
