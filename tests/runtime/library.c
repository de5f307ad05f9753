/* A GPU back end with its real calls to the runtime, for the mock to answer. Includes come from twins/, else from the
 * emulator's twins, which stand in for the device's code, and else from src/. */
#define TEST_REAL_RUNTIME
#if defined(TEST_HIP)
#include <hip/hip_runtime_api.h>
#define CUBEMM_HIP_IMPLEMENTATION
#include "twins/cubemm_hip.h"
#else
#include <cuda_runtime_api.h>
#define CUBEMM_CUDA_IMPLEMENTATION
#include "twins/cubemm_cuda.h"
#endif
