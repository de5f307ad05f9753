/* Adds a kernel to the table, and asks for it by strategy and by blueprint. From the repository's root:
 *
 *     nvcc -O2 -arch=native -I. examples/own_kernel.cu -o own_kernel && ./own_kernel
 *
 * A row is X(inputs, flavor, algorithm, m, n, k, partitions down, across, stages, label, (settings)), and its settings
 * assign to the fields of a cubemm_blueprint. One that breaks a rule fails the build, with the rule's name.
 */
#define CUBEMM_CUDA_ROWS(X)                         \
    X(f16, mma, double, 128, 32, 32, 4, 1, 2, tall, \
      (row.lhs_staging.loader = CUBEMM_LOADER_TILEWISE, row.lhs_staging.swizzle = 32, row.double_partition = true))
#define CUBEMM_NO_DEFAULT_KERNELS /* so it builds in seconds, but can do nothing else */
#define CUBEMM_IMPLEMENTATION
#include "cubemm_cuda.h"
#include <stdio.h>
#include <stdlib.h>

enum { M = 300, N = 24, K = 100 };

typedef struct matrices {
    uint16_t lhs[M][K], rhs[K][N]; /* the bits of f16 values */
    float out[M][N];
} matrices;

static int fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    return EXIT_FAILURE;
}

static cubemm_status multiply(matrices *data, const cubemm_options *options) {
    return cubemm_cuda_matmul(cubemm_row_major(data->lhs, CUBEMM_F16, M, K),
                              cubemm_row_major(data->rhs, CUBEMM_F16, K, N),
                              cubemm_row_major(data->out, CUBEMM_F32, M, N), options);
}

int main(void) {
    matrices *data = NULL;
    if (cudaMallocManaged(&data, sizeof *data) != cudaSuccess) return fail("there is no CUDA device");
    for (int k = 0; k < K; k++) {
        for (int row = 0; row < M; row++) data->lhs[row][k] = cubemm_f16_from_f32((float)row);
        for (int col = 0; col < N; col++) data->rhs[k][col] = cubemm_f16_from_f32((float)col);
    }

    /* The row has tilewise lhs and cyclic rhs, which is this strategy. Two cubes share its three blocks. */
    cubemm_error error;
    cubemm_schedule schedule = CUBEMM_ZERO;
    cubemm_options options = CUBEMM_ZERO;
    schedule.mapping.cubes.m = 2;
    options.error = &error;
    options.strategy = "double_hybrid_mma";
    options.schedule = &schedule;
    if (multiply(data, &options) != CUBEMM_OK) return fail(error.message);
    if (cudaDeviceSynchronize() != cudaSuccess) return fail("the kernel failed");
    bool right = true;
    for (int row = 0; row < M; row++)
        for (int col = 0; col < N; col++) right = right && data->out[row][col] == (float)(row * col * K);

    /* A valid blueprint that is not in the table gets the row to add. */
    cubemm_blueprint deeper = cubemm_cuda_kernel(0)->blueprint;
    deeper.tiling.partition.k *= 2;
    options.strategy = NULL;
    options.blueprint = &deeper;
    right = right && multiply(data, &options) == CUBEMM_UNAVAILABLE;
    printf("%s\nthe result is %s\n", error.message, right ? "right" : "WRONG");
    cudaFree(data);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
