#pragma once

#include "api/options.h"

/* For programs that call a BLAS. The values are CBLAS's, so its own constants serve too. So do cuBLAS's and hipBLAS's
 * operations, and with them 0 for no transposition, 1 for one, and 2 for the conjugate one. */
enum {
    CUBEMM_ROW_MAJOR = 101,
    CUBEMM_COL_MAJOR = 102,
    CUBEMM_NO_TRANSPOSE = 111,
    CUBEMM_TRANSPOSE = 112,
    CUBEMM_CONJUGATE_TRANSPOSE = 113,
    CUBEMM_CONJUGATE = 114
};

/* cubemm_gemm with the arguments of cblas_sgemm or cblas_dgemm, and then the options. A bias or aux broadcasts to c's
 * m x n, and messages call the matrices lhs, rhs and out. */
CUBEMM_API cubemm_status cubemm_sgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      float alpha, const float *a, int64_t lda, const float *b, int64_t ldb, float beta,
                                      float *c, int64_t ldc, const cubemm_options *options);
CUBEMM_API cubemm_status cubemm_dgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      double alpha, const double *a, int64_t lda, const double *b, int64_t ldb,
                                      double beta, double *c, int64_t ldc, const cubemm_options *options);

/* Likewise for cblas_cgemm and cblas_zgemm. alpha and beta point to complex numbers of the matrices' type. */
CUBEMM_API cubemm_status cubemm_cgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      const void *alpha, const void *a, int64_t lda, const void *b, int64_t ldb,
                                      const void *beta, void *c, int64_t ldc, const cubemm_options *options);
CUBEMM_API cubemm_status cubemm_zgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      const void *alpha, const void *a, int64_t lda, const void *b, int64_t ldb,
                                      const void *beta, void *c, int64_t ldc, const cubemm_options *options);
