/* The CUDA back end on the emulator. vendor/cubemm_cuda.h is a link to the root in src/, so each of its includes comes
 * from vendor/ if it is there, and else from src/. */
#define CUBEMM_ALL_KERNELS
#define CUBEMM_CUDA_IMPLEMENTATION
#include "vendor/cubemm_cuda.h"
