#include "../backend.h"
#include "cubemm_cuda.h"
#include <cuda_runtime_api.h>

static int open_device(void) {
    /* The driver carves small allocations out of a block that it would unmap after every case, but for this one. */
    static void *anchor;
    int devices = 0, multiprocessors = 0;
    if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0 || cudaMalloc(&anchor, 1) != cudaSuccess) return 0;
    return cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0) ? 0 : multiprocessors;
}

static void *allocate(size_t bytes, bool at_end) {
    void *memory = NULL;
    (void)at_end;
    return cudaMalloc(&memory, bytes) == cudaSuccess ? memory : NULL;
}

static void release(void *memory, size_t bytes) {
    (void)bytes;
    (void)cudaFree(memory);
}

static const char *copy(void *to, const void *from, size_t bytes) {
    const cudaError_t error = cudaMemcpy(to, from, bytes, cudaMemcpyDefault);
    return error == cudaSuccess ? NULL : cudaGetErrorString(error);
}

const backend_interface backend = {.open = open_device,
                                   .allocate = allocate,
                                   .release = release,
                                   .copy = copy,
                                   .kernel_count = cubemm_cuda_kernel_count,
                                   .kernel = cubemm_cuda_kernel,
                                   .matmul = cubemm_cuda_matmul,
                                   .gemm = cubemm_cuda_gemm,
                                   .plan = cubemm_cuda_plan_gemm,
                                   .run = cubemm_cuda_run};
