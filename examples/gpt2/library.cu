/* cubemm for gpt2.c on CUDA, with only the kernels that it uses: those of bf16, and of quantised weights. */
#define CUBEMM_IMPLEMENTATION
#define CUBEMM_CUDA_NO_F32
#define CUBEMM_CUDA_NO_F64
#define CUBEMM_CUDA_NO_F16
#define CUBEMM_CUDA_NO_I8
#define CUBEMM_CUDA_NO_INT
#include "cubemm_cuda.h"
