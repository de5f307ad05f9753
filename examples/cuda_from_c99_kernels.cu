/* The library for cuda_from_c99.c, which multiplies only f64. */
#define CUBEMM_IMPLEMENTATION
#define CUBEMM_CUDA_NO_F32
#define CUBEMM_CUDA_NO_F16
#define CUBEMM_CUDA_NO_BF16
#define CUBEMM_CUDA_NO_I8
#define CUBEMM_CUDA_NO_INT
#define CUBEMM_CUDA_NO_QUANTIZED
#include "cubemm_cuda.h"
