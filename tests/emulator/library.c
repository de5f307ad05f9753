/* A GPU back end on the emulator. The headers in vendor/ are links to the roots in src/, so each of their includes
 * comes from vendor/ if it is there, and else from src/. */
#include "../custom_activation.h"
#define CUBEMM_ALL_KERNELS
#define TEST_WITHOUT_RUNTIME
#if defined(TEST_HIP)
#define CUBEMM_HIP_IMPLEMENTATION
#include "vendor/cubemm_hip.h"
#else
#define CUBEMM_CUDA_IMPLEMENTATION
#include "vendor/cubemm_cuda.h"
#endif
