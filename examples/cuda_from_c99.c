/* The GPU from plain C99: nvcc hands this file to the C compiler, and compiles only cuda_from_c99_kernels.cu as CUDA.
 * From the repository's root:
 *
 *     nvcc -O2 -arch=native -I. examples/cuda_from_c99.c examples/cuda_from_c99_kernels.cu -o from_c && ./from_c
 */
#include "cubemm_cuda.h"
#include <cuda_runtime_api.h> /* for this program's memory; cubemm's declarations need no CUDA header */
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 1000, TURNS = 4 };

typedef struct scene {
    double points[POINTS][2], rotations[TURNS][2][2], rotated[TURNS][POINTS][2];
} scene;

/* One set of points, broadcast against a batch of rotations. */
static cubemm_status rotate(scene *on_device, cubemm_error *error) {
    const int64_t rotations[] = {TURNS, 2, 2}, rotated[] = {TURNS, POINTS, 2};
    const cubemm_options options = {.error = error};
    return cubemm_cuda_matmul(cubemm_row_major(on_device->points, CUBEMM_F64, POINTS, 2),
                              cubemm_strided(on_device->rotations, CUBEMM_F64, 3, rotations, NULL),
                              cubemm_strided(on_device->rotated, CUBEMM_F64, 3, rotated, NULL), &options);
}

int main(void) {
    static scene host = {.rotations = {{{1, 0}, {0, 1}}, {{0, 1}, {-1, 0}}, {{-1, 0}, {0, -1}}, {{0, -1}, {1, 0}}}};
    for (int i = 0; i < POINTS; i++) {
        host.points[i][0] = i;
        host.points[i][1] = 0.5 - i;
    }

    void *device = NULL;
    cubemm_error error = {"there is no CUDA device"};
    if (cudaMalloc(&device, sizeof host) != cudaSuccess ||
        cudaMemcpy(device, &host, sizeof host, cudaMemcpyHostToDevice) != cudaSuccess ||
        rotate(device, &error) != CUBEMM_OK) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }

    /* The call was on the default stream, so this copy waits for it. */
    bool right = cudaMemcpy(&host, device, sizeof host, cudaMemcpyDeviceToHost) == cudaSuccess;
    cudaFree(device);
    for (int i = 0; i < POINTS; i++) {
        const double *before = host.points[i];
        for (int turn = 1; turn <= TURNS; turn++) {
            const double *const after = host.rotated[turn % TURNS][i];
            right &= after[0] == -before[1] && after[1] == before[0];
            before = after;
        }
    }
    printf("%d points in %d quarter turns, and the result is %s\n", POINTS, TURNS, right ? "right" : "WRONG");
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
