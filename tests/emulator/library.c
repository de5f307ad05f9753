/* The CUDA back end on the emulator. vendor/cubemm_cuda.h is a link to the root in src/, so each of its includes comes
 * from vendor/ if it is there, and else from src/. */
#define CUBEMM_ALL_KERNELS
#define CUBEMM_CUDA_IMPLEMENTATION
#pragma GCC diagnostic ignored "-Wpedantic" /* src/gpu/launch.h passes kernels as void pointers */
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized" /* types that are constants under nvcc are not here */
#endif
#include "vendor/cubemm_cuda.h"
