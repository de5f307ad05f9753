/* The CUDA back end on the emulator. vendor/cubemm_cuda.h is a link to the root in src/, so each of its includes comes
 * from vendor/ if it is there, and else from src/. */
#define CUBEMM_ALL_KERNELS
#define CUBEMM_CUDA_IMPLEMENTATION
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Warray-bounds" /* cubemmi_fill_wide_box never gets f64, but gcc cannot tell */
#endif
#include "vendor/cubemm_cuda.h"
