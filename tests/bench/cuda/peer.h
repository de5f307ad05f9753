/* What the calls to cuBLASLt and to cuBLAS share. */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H
#include "device.h"
#include <cublasLt.h>

static inline cudaDataType_t data_type_of(cubemm_type type) {
    switch (type) {
    case CUBEMM_F64: return CUDA_R_64F;
    case CUBEMM_F16: return CUDA_R_16F;
    case CUBEMM_BF16: return CUDA_R_16BF;
    case CUBEMM_E4M3: return CUDA_R_8F_E4M3;
    case CUBEMM_I8: return CUDA_R_8I;
    case CUBEMM_I32: return CUDA_R_32I;
    default: return CUDA_R_32F;
    }
}

static inline cublasComputeType_t compute_type_of(const bench_shape *shape) {
    if (shape->type == CUBEMM_F64) return CUBLAS_COMPUTE_64F;
    if (shape->type == CUBEMM_I8) return CUBLAS_COMPUTE_32I;
    return shape->precision == CUBEMM_PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

static inline cublasOperation_t operation_on(const bench_matrix *matrix) {
    return matrix->transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/* For work with arrays. Preparing it includes a first launch. */
cublasStatus_t prepare_by_arrays(const bench_work *work);
cublasStatus_t launch_by_arrays(int64_t launch);
#endif
