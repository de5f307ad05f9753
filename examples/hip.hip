/* A linear layer with a bias on an AMD GPU, with the whole library in this one file. From the repository's root:
 *
 *     hipcc -O2 -std=c++17 -I. examples/hip.hip -o hip && ./hip
 *
 * That builds for the GPUs in this machine. For another, add its target, as in --offload-arch=gfx942.
 */
#define CUBEMM_IMPLEMENTATION
#define CUBEMM_NO_F32 /* types that the program does not use cost it no build time */
#define CUBEMM_NO_F64
#define CUBEMM_NO_BF16
#define CUBEMM_NO_I8
#define CUBEMM_NO_INT
#define CUBEMM_NO_QUANTIZED
#include "cubemm_hip.h"
#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 256, INPUTS = 768, OUTPUTS = 768 };

typedef struct layer {
    uint16_t x[TOKENS][INPUTS], weights[OUTPUTS][INPUTS]; /* the bits of f16 values */
    float bias[OUTPUTS], y[TOKENS][OUTPUTS];
} layer;

typedef cubemm_status (*matmul)(cubemm_tensor, cubemm_tensor, cubemm_tensor, const cubemm_options *);

static void require(bool condition, const char *why) {
    if (condition) return;
    fprintf(stderr, "%s\n", why);
    exit(EXIT_FAILURE);
}

static void require_hip(hipError_t result) {
    require(result == hipSuccess, hipGetErrorString(result));
}

/* Small integers, so that the result is exact. */
static void fill(layer *data) {
    for (int i = 0; i < INPUTS; i++) {
        for (int row = 0; row < TOKENS; row++) data->x[row][i] = cubemm_f16_from_f32((float)(rand() % 9 - 4));
        for (int col = 0; col < OUTPUTS; col++) data->weights[col][i] = cubemm_f16_from_f32((float)(rand() % 9 - 4));
    }
    for (int col = 0; col < OUTPUTS; col++) data->bias[col] = (float)col;
}

/* Every back end takes the same arguments, each in its own memory. */
static void apply(matmul multiply, layer *data) {
    const cubemm_tensor x = cubemm_row_major(data->x, CUBEMM_F16, TOKENS, INPUTS);
    const cubemm_tensor w = cubemm_transposed(cubemm_row_major(data->weights, CUBEMM_F16, OUTPUTS, INPUTS));
    const cubemm_tensor y = cubemm_row_major(data->y, CUBEMM_F32, TOKENS, OUTPUTS);
    cubemm_error error;
    cubemm_options options = CUBEMM_ZERO;
    options.bias = cubemm_row_major(data->bias, CUBEMM_F32, 1, OUTPUTS);
    options.error = &error;
    require(multiply(x, w, y, &options) == CUBEMM_OK, error.message);
}

int main(void) {
    static layer on_host, from_device;
    layer *on_device = NULL;
    int devices = 0;
    require(hipGetDeviceCount(&devices) == hipSuccess && devices > 0, "there is no HIP device");
    fill(&on_host);

    require_hip(hipMalloc(&on_device, sizeof *on_device));
    require_hip(hipMemcpy(on_device, &on_host, sizeof on_host, hipMemcpyHostToDevice));
    apply(cubemm_hip_matmul, on_device);
    apply(cubemm_matmul, &on_host); /* while the GPU works */
    require_hip(hipMemcpy(&from_device, on_device, sizeof from_device, hipMemcpyDeviceToHost));
    require_hip(hipFree(on_device));

    for (int row = 0; row < TOKENS; row++)
        for (int col = 0; col < OUTPUTS; col++)
            require(from_device.y[row][col] == on_host.y[row][col], "the result is WRONG");
    puts("the result is right");
    return EXIT_SUCCESS;
}
