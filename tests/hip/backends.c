/* One program with all three back ends, whose implementations are in other files. This one is plain C99, and has no
 * vendor's headers. It must be run where no GPU is visible. */
#include "cubemm_cuda.h"
#include "cubemm_hip.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(bool condition, const char *claim) {
    if (condition) return;
    fprintf(stderr, "it is not so that %s\n", claim);
    exit(EXIT_FAILURE);
}

int main(void) {
    const float lhs[2] = {2, 3}, rhs[2] = {5, 7};
    float out = 0;
    const cubemm_tensor a = cubemm_row_major(lhs, CUBEMM_F32, 1, 2), b = cubemm_row_major(rhs, CUBEMM_F32, 2, 1),
                        c = cubemm_row_major(&out, CUBEMM_F32, 1, 1);
    cubemm_error error;
    const cubemm_options options = {.error = &error};
    require(cubemm_cuda_kernel_count() == 1 && strstr(cubemm_cuda_kernel(0)->name, "nvidia") &&
                cubemm_cuda_kernel(0)->blueprint.plane_size == 32,
            "CUDA has its own row");
    require(cubemm_hip_kernel_count() == 1 && strstr(cubemm_hip_kernel(0)->name, "amd") &&
                cubemm_hip_kernel(0)->blueprint.plane_size == 64,
            "HIP has its own row");
    require(cubemm_cuda_matmul(a, b, c, &options) == CUBEMM_UNAVAILABLE && strstr(error.message, "CUDA"),
            "CUDA says that it has no device");
    require(cubemm_hip_matmul(a, b, c, &options) == CUBEMM_UNAVAILABLE && strstr(error.message, "HIP"),
            "HIP says that it has no device");
    require(cubemm_matmul(a, b, c, &options) == CUBEMM_OK && out == 31, "the CPU multiplies");
    return EXIT_SUCCESS;
}
