/* What the parts of the CUDA back end share. */
#ifndef BENCH_DEVICE_H
#define BENCH_DEVICE_H
#include "../backend.h"
#include <cuda_runtime_api.h>

CUBEMMI_BEGIN_C

/* All work goes on one stream, and every contender gets the same workspace. */
extern cudaStream_t bench_stream;
extern void *bench_workspace;
size_t workspace_bytes(const bench_work *work);

#define REQUIRE_CUDA(call) require_cuda(call, #call)
void require_cuda(cudaError_t status, const char *call);

/* False if cuBLASLt cannot start. */
bool open_cublaslt(char *description, size_t size);
void launch_cublaslt(int variant, bench_pointers data, cubemm_error *error);

CUBEMMI_END_C
#endif
