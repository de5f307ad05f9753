#pragma once

#include "api/matmul.h"
#include "cpu/dense.h"
#include "problem/blas.h"

/* Views a matrix that is rows x cols after its operation. False if that takes the general checks. */
CUBEMMI_FOLDED bool cubemmi_view_blas_matrix(cubemm_tensor *view, cubemm_type type, const cubemmi_blas_matrix *matrix,
                                             bool is_row_major, int64_t rows, int64_t cols) {
    const cubemm_tensor none = CUBEMM_ZERO;
    const bool by_rows = is_row_major == (matrix->operation == CUBEMM_NO_TRANSPOSE);
    *view = none;
    view->data = (void *)(uintptr_t)matrix->data;
    view->type = type;
    view->rank = 2;
    view->shape[0] = rows;
    view->shape[1] = cols;
    view->strides[0] = by_rows ? matrix->leading : 1;
    view->strides[1] = by_rows ? 1 : matrix->leading;
    return (matrix->operation == CUBEMM_NO_TRANSPOSE || matrix->operation == CUBEMM_TRANSPOSE) &&
           matrix->leading >= (by_rows ? cols : rows);
}

/* Does a small call as cubemm_gemm would. With every step inlined, its tensors are never built. */
CUBEMMI_FOLDED bool cubemmi_multiply_dense_as_blas(cubemm_type type, const cubemmi_blas_call *call,
                                                   const cubemm_options *options) {
    const bool is_row_major = call->layout == CUBEMM_ROW_MAJOR;
    const bool transposed = call->n == 1 || (!is_row_major && call->c.leading != 1);
    const cubemmi_blas_matrix first = transposed ? call->b : call->a, second = transposed ? call->a : call->b;
    const int64_t m = transposed ? call->n : call->m, n = transposed ? call->m : call->n;
    cubemm_tensor lhs, rhs, out;
    return (is_row_major || call->layout == CUBEMM_COL_MAJOR) && !cubemmi_wants_general_path(options) &&
           !options->bias.data &&
           cubemmi_view_blas_matrix(&lhs, type, &first, is_row_major != transposed, m, call->k) &&
           cubemmi_view_blas_matrix(&rhs, type, &second, is_row_major != transposed, call->k, n) &&
           cubemmi_view_blas_matrix(&out, type, &call->c, is_row_major != transposed, m, n) &&
           cubemmi_multiply_dense_of(type, false, false, call->alpha, &lhs, &rhs, call->beta, &out, options);
}

/* Out of line, so that their panels are not on the stack of a large call. */
CUBEMMI_OUTLINED bool cubemmi_multiply_small_sgemm(const cubemmi_blas_call *call, const cubemm_options *options) {
    return CUBEMMI_HAS_F32 && cubemmi_multiply_dense_as_blas(CUBEMM_F32, call, cubemmi_begin_call(options));
}

CUBEMMI_OUTLINED bool cubemmi_multiply_small_dgemm(const cubemmi_blas_call *call, const cubemm_options *options) {
    return CUBEMMI_HAS_F64 && cubemmi_multiply_dense_as_blas(CUBEMM_F64, call, cubemmi_begin_call(options));
}

CUBEMM_API cubemm_status cubemm_sgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      float alpha, const float *a, int64_t lda, const float *b, int64_t ldb, float beta,
                                      float *c, int64_t ldc, const cubemm_options *options) {
    const cubemmi_blas_matrix lhs = {trans_a, a, CUBEMM_F32, lda, 0}, rhs = {trans_b, b, CUBEMM_F32, ldb, 0};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, CUBEMM_F32, ldc, 0};
    const cubemmi_blas_call call = {layout, m, n, k, alpha, beta, lhs, rhs, out, 1, 0};
    if (cubemmi_multiply_small_sgemm(&call, options)) return CUBEMM_OK;
    return cubemmi_call_as_blas(cubemm_gemm, &call, options);
}

CUBEMM_API cubemm_status cubemm_dgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      double alpha, const double *a, int64_t lda, const double *b, int64_t ldb,
                                      double beta, double *c, int64_t ldc, const cubemm_options *options) {
    const cubemmi_blas_matrix lhs = {trans_a, a, CUBEMM_F64, lda, 0}, rhs = {trans_b, b, CUBEMM_F64, ldb, 0};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, CUBEMM_F64, ldc, 0};
    const cubemmi_blas_call call = {layout, m, n, k, alpha, beta, lhs, rhs, out, 1, 0};
    if (cubemmi_multiply_small_dgemm(&call, options)) return CUBEMM_OK;
    return cubemmi_call_as_blas(cubemm_gemm, &call, options);
}
