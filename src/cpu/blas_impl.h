#pragma once

#include "api/matmul.h"
#include "cpu/dense.h"
#include "problem/blas.h"

/* Of a matrix that is rows x cols after its operation. False if that takes the general checks. */
CUBEMMI_FOLDED bool cubemmi_find_blas_strides(cubemmi_strides *strides, const cubemmi_blas_matrix *matrix, int64_t rows,
                                              int64_t cols) {
    const bool by_rows = matrix->operation == CUBEMM_NO_TRANSPOSE || matrix->operation == CUBEMM_CONJUGATE;
    strides->down = by_rows ? matrix->leading : 1;
    strides->across = by_rows ? 1 : matrix->leading;
    return (unsigned)matrix->operation - CUBEMM_NO_TRANSPOSE <= CUBEMM_CONJUGATE - CUBEMM_NO_TRANSPOSE &&
           matrix->leading >= (by_rows ? cols : rows);
}

/* Does a small call as cubemm_gemm would, and builds no tensors. A column-major call is the transposed row-major one.
 */
CUBEMMI_FOLDED bool cubemmi_multiply_as_blas(cubemm_type type, bool has_algebra, const cubemmi_blas_call *call,
                                             double alpha_imag, double beta_imag, const cubemm_options *options) {
    const bool is_row_major = call->layout == CUBEMM_ROW_MAJOR;
    const cubemmi_blas_matrix lhs = is_row_major ? call->a : call->b, rhs = is_row_major ? call->b : call->a;
    const cubemmi_small_place at = {(const char *)lhs.data, (const char *)rhs.data, (char *)(uintptr_t)call->c.data,
                                    NULL};
    cubemmi_small_shape shape = CUBEMM_ZERO;
    shape.m = is_row_major ? call->m : call->n;
    shape.n = is_row_major ? call->n : call->m;
    shape.k = call->k;
    shape.conjugates_lhs = lhs.operation >= CUBEMM_CONJUGATE_TRANSPOSE;
    shape.conjugates_rhs = rhs.operation >= CUBEMM_CONJUGATE_TRANSPOSE;
    const cubemmi_scalars scalars = {call->alpha, alpha_imag, call->beta, beta_imag};
    return (is_row_major || call->layout == CUBEMM_COL_MAJOR) && !options->bias.data &&
           cubemmi_find_blas_strides(&shape.lhs, &lhs, shape.m, shape.k) &&
           cubemmi_find_blas_strides(&shape.rhs, &rhs, shape.k, shape.n) &&
           cubemmi_find_blas_strides(&shape.out, &call->c, shape.m, shape.n) &&
           (has_algebra ? cubemmi_multiply_algebra_at_once(type, shape, !is_row_major, at, &scalars, options)
                        : cubemmi_multiply_at_once(type, shape, at, call->alpha, call->beta, options));
}

/* Takes the arguments as they came, so that a small call never stores them. */
CUBEMMI_OUTLINED cubemm_status cubemmi_plan_as_blas(int layout, int trans_a, int trans_b, int64_t m, int64_t n,
                                                    int64_t k, double alpha, const void *a, int64_t lda, const void *b,
                                                    int64_t ldb, double beta, void *c, int64_t ldc,
                                                    const cubemm_options *options, cubemm_type type) {
    const cubemmi_blas_matrix lhs = {trans_a, a, type, lda, 0}, rhs = {trans_b, b, type, ldb, 0};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, type, ldc, 0};
    const cubemmi_blas_call call = {layout, m, n, k, alpha, beta, lhs, rhs, out, 1, 0};
    if (options && cubemmi_enum_number(&options->triangle) && !cubemmi_is_complex(type) && options->alpha_imag == 0 &&
        options->beta_imag == 0 &&
        cubemmi_multiply_as_blas(type == CUBEMM_F32 ? CUBEMM_F32 : CUBEMM_F64, true, &call, 0, 0, options))
        return CUBEMM_OK;
    return cubemmi_call_as_blas(cubemm_gemm, &call, options);
}

CUBEMMI_FOLDED cubemm_status cubemmi_real_gemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                               double alpha, const void *a, int64_t lda, const void *b, int64_t ldb,
                                               double beta, void *c, int64_t ldc, const cubemm_options *options,
                                               cubemm_type type) {
    const cubemmi_blas_matrix lhs = {trans_a, a, type, lda, 0}, rhs = {trans_b, b, type, ldb, 0};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, type, ldc, 0};
    const cubemmi_blas_call call = {layout, m, n, k, alpha, beta, lhs, rhs, out, 1, 0};
    if (cubemmi_multiply_as_blas(type, false, &call, 0, 0, cubemmi_begin_call(options))) return CUBEMM_OK;
    return cubemmi_plan_as_blas(layout, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, options, type);
}

CUBEMM_API cubemm_status cubemm_sgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      float alpha, const float *a, int64_t lda, const float *b, int64_t ldb, float beta,
                                      float *c, int64_t ldc, const cubemm_options *options) {
    return cubemmi_real_gemm(layout, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, options,
                             CUBEMM_F32);
}

CUBEMM_API cubemm_status cubemm_dgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      double alpha, const double *a, int64_t lda, const double *b, int64_t ldb,
                                      double beta, double *c, int64_t ldc, const cubemm_options *options) {
    return cubemmi_real_gemm(layout, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, options,
                             CUBEMM_F64);
}

static inline double cubemmi_part_of_scalar(const void *scalar, cubemm_type type, int part) {
    return type == CUBEMM_C32 ? (double)((const float *)scalar)[part] : ((const double *)scalar)[part];
}

CUBEMMI_FOLDED cubemm_status cubemmi_complex_gemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                                  const void *alpha, const void *a, int64_t lda, const void *b,
                                                  int64_t ldb, const void *beta, void *c, int64_t ldc,
                                                  const cubemm_options *options, bool is_wide) {
    const cubemm_type type = is_wide ? CUBEMM_C64 : CUBEMM_C32;
    options = cubemmi_begin_call(options);
    if (!alpha || !beta) return CUBEMMI_REFUSE(options->error, "alpha or beta is NULL");
    if (options->alpha_imag != 0 || options->beta_imag != 0)
        return CUBEMMI_REFUSE(options->error, "alpha and beta have their imaginary parts, so the options must not");
    const double alpha_imag = cubemmi_part_of_scalar(alpha, type, 1), beta_imag = cubemmi_part_of_scalar(beta, type, 1);
    const cubemmi_blas_matrix lhs = {trans_a, a, type, lda, 0}, rhs = {trans_b, b, type, ldb, 0};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, type, ldc, 0};
    const cubemmi_blas_call call = {
        layout, m,   n, k, cubemmi_part_of_scalar(alpha, type, 0), cubemmi_part_of_scalar(beta, type, 0), lhs,
        rhs,    out, 1, 0};
    if (CUBEMMI_HAS_COMPLEX && cubemmi_multiply_as_blas(type, true, &call, alpha_imag, beta_imag, options))
        return CUBEMM_OK;
    cubemm_options completed = *options;
    completed.alpha_imag = alpha_imag;
    completed.beta_imag = beta_imag;
    return cubemmi_plan_as_blas(layout, trans_a, trans_b, m, n, k, call.alpha, a, lda, b, ldb, call.beta, c, ldc,
                                &completed, type);
}

CUBEMM_API cubemm_status cubemm_cgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      const void *alpha, const void *a, int64_t lda, const void *b, int64_t ldb,
                                      const void *beta, void *c, int64_t ldc, const cubemm_options *options) {
    return cubemmi_complex_gemm(layout, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, options, false);
}

CUBEMM_API cubemm_status cubemm_zgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      const void *alpha, const void *a, int64_t lda, const void *b, int64_t ldb,
                                      const void *beta, void *c, int64_t ldc, const cubemm_options *options) {
    return cubemmi_complex_gemm(layout, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, options, true);
}
