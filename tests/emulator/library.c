/* A GPU back end on the emulator. The headers in twins/ are links to the roots in src/, so each of their includes
 * comes from twins/ if it is there, and else from src/. */
#include "../custom_activation.h"
#define CUBEMM_ALL_KERNELS
#define TEST_WITHOUT_RUNTIME
#if defined(TEST_HIP)
#define CUBEMM_HIP_IMPLEMENTATION
#include "twins/cubemm_hip.h"
#else
#define CUBEMM_CUDA_IMPLEMENTATION
#include "twins/cubemm_cuda.h"
#endif
