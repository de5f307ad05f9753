/* The CUDA back end, for tests that are written in C. It may be compiled several times, once for each shard. */
#include "../custom_activation.h"
#define CUBEMM_CUDA_IMPLEMENTATION
#include "cubemm_cuda.h"
