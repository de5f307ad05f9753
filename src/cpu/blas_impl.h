#pragma once

#include "api/matmul.h"
#include "problem/blas.h"

CUBEMM_API cubemm_status cubemm_sgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      float alpha, const float *a, int64_t lda, const float *b, int64_t ldb, float beta,
                                      float *c, int64_t ldc, const cubemm_options *options) {
    const cubemmi_blas_matrix lhs = {trans_a, a, CUBEMM_F32, lda, 0}, rhs = {trans_b, b, CUBEMM_F32, ldb, 0};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, CUBEMM_F32, ldc, 0};
    const cubemmi_blas_call call = {layout, m, n, k, alpha, beta, lhs, rhs, out, 1, 0};
    return cubemmi_call_as_blas(cubemm_gemm, &call, options);
}

CUBEMM_API cubemm_status cubemm_dgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      double alpha, const double *a, int64_t lda, const double *b, int64_t ldb,
                                      double beta, double *c, int64_t ldc, const cubemm_options *options) {
    const cubemmi_blas_matrix lhs = {trans_a, a, CUBEMM_F64, lda, 0}, rhs = {trans_b, b, CUBEMM_F64, ldb, 0};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, CUBEMM_F64, ldc, 0};
    const cubemmi_blas_call call = {layout, m, n, k, alpha, beta, lhs, rhs, out, 1, 0};
    return cubemmi_call_as_blas(cubemm_gemm, &call, options);
}
