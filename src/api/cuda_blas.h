#pragma once

#include "api/options.h"

/* cubemm_cuda_gemm with the arguments of cuBLAS's GemmEx and its batched forms, so matrices are column-major. The
 * options stand for the handle and the compute type, alpha and beta are values, and types are cubemm's. */
CUBEMM_API cubemm_status cubemm_cuda_gemm_ex(int trans_a, int trans_b, int64_t m, int64_t n, int64_t k, double alpha,
                                             const void *a, cubemm_type a_type, int64_t lda, const void *b,
                                             cubemm_type b_type, int64_t ldb, double beta, void *c, cubemm_type c_type,
                                             int64_t ldc, const cubemm_options *options);
CUBEMM_API cubemm_status cubemm_cuda_gemm_strided_batched_ex(
    int trans_a, int trans_b, int64_t m, int64_t n, int64_t k, double alpha, const void *a, cubemm_type a_type,
    int64_t lda, int64_t stride_a, const void *b, cubemm_type b_type, int64_t ldb, int64_t stride_b, double beta,
    void *c, cubemm_type c_type, int64_t ldc, int64_t stride_c, int64_t count, const cubemm_options *options);
/* The arrays lie in device memory. `alignment` is that of every pointer in them, as for cubemm_pointer_batch; but 64,
 * which may be a compute type of cuBLAS's, promises no more than 0. */
CUBEMM_API cubemm_status cubemm_cuda_gemm_batched_ex(int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                                     double alpha, const void *const *a, cubemm_type a_type,
                                                     int64_t lda, const void *const *b, cubemm_type b_type, int64_t ldb,
                                                     double beta, void *const *c, cubemm_type c_type, int64_t ldc,
                                                     int64_t count, int alignment, const cubemm_options *options);
