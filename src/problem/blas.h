/* From a BLAS's arguments to tensors, for every back end. */
#pragma once

#include "api/blas.h"
#include "base/base.h"

typedef cubemm_status cubemmi_gemm_function(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                            cubemm_tensor out, const cubemm_options *options);

typedef struct cubemmi_blas_matrix {
    int operation;
    const void *data;
    cubemm_type type;
    int64_t leading, batch_stride;
} cubemmi_blas_matrix;

typedef struct cubemmi_blas_call {
    int layout;
    int64_t m, n, k;
    double alpha, beta;
    cubemmi_blas_matrix a, b, c;
    int64_t count;
    int pointee_alignment; /* as a tensor's */
} cubemmi_blas_call;

enum { CUBEMMI_CUBLAS_OP_N = 0, CUBEMMI_CUBLAS_OP_T = 1, CUBEMMI_CUBLAS_OP_C = 2 };

/* A batched call's alignment stands where cuBLAS has the compute type. One of those is a power of two that is above its
 * type's size, so it cannot be taken as a promise. */
CUBEMMI_HOST int cubemmi_promised_alignment(int alignment) {
    enum { CUBEMMI_CUBLAS_COMPUTE_16F = 64 };
    return alignment == 0 || alignment == CUBEMMI_CUBLAS_COMPUTE_16F ? 1 : alignment;
}

/* Views a matrix that is rows x cols after its operation. */
CUBEMMI_HOST cubemm_status cubemmi_blas_tensor(cubemm_tensor *tensor, const cubemmi_blas_call *call,
                                               const cubemmi_blas_matrix *matrix, char name, int64_t rows, int64_t cols,
                                               cubemm_error *error) {
    bool by_rows = call->layout == CUBEMM_ROW_MAJOR;
    switch (matrix->operation) {
    case CUBEMM_NO_TRANSPOSE:
    case CUBEMM_CONJUGATE:
    case CUBEMMI_CUBLAS_OP_N: break;
    case CUBEMM_TRANSPOSE:
    case CUBEMM_CONJUGATE_TRANSPOSE:
    case CUBEMMI_CUBLAS_OP_T:
    case CUBEMMI_CUBLAS_OP_C: by_rows = !by_rows; break;
    default:
        return CUBEMMI_REFUSE(error, "trans_%c has the invalid value %d; use CUBEMM_NO_TRANSPOSE or CUBEMM_TRANSPOSE",
                              name, matrix->operation);
    }
    const int64_t least = by_rows ? cols : rows;
    if (matrix->leading < least)
        return CUBEMMI_REFUSE(error, "ld%c is %lld, but must be at least %lld", name, (long long)matrix->leading,
                              (long long)least);
    const int64_t shape[3] = {call->count, rows, cols};
    const int64_t strides[3] = {matrix->batch_stride, by_rows ? matrix->leading : 1, by_rows ? 1 : matrix->leading};
    const int skipped = call->count == 1 && !call->pointee_alignment; /* small calls are quicker with no batch axis */
    *tensor = cubemm_strided(matrix->data, matrix->type, 3 - skipped, shape + skipped, strides + skipped);
    tensor->pointee_alignment = call->pointee_alignment;
    tensor->conjugated = matrix->operation == CUBEMM_CONJUGATE || matrix->operation == CUBEMM_CONJUGATE_TRANSPOSE ||
                         matrix->operation == CUBEMMI_CUBLAS_OP_C;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_call_as_blas(cubemmi_gemm_function *gemm, const cubemmi_blas_call *call,
                                                const cubemm_options *options) {
    cubemm_error *const error = options ? options->error : NULL;
    cubemm_tensor lhs, rhs, out;
    if (call->layout != CUBEMM_ROW_MAJOR && call->layout != CUBEMM_COL_MAJOR)
        return CUBEMMI_REFUSE(error, "the layout has the invalid value %d; use CUBEMM_ROW_MAJOR or CUBEMM_COL_MAJOR",
                              call->layout);
    if ((call->m | call->n | call->k | call->count) < 0)
        return CUBEMMI_REFUSE(error, "a size is negative: m is %lld, n %lld, k %lld and the count of products %lld",
                              (long long)call->m, (long long)call->n, (long long)call->k, (long long)call->count);
    CUBEMMI_TRY(cubemmi_blas_tensor(&lhs, call, &call->a, 'a', call->m, call->k, error));
    CUBEMMI_TRY(cubemmi_blas_tensor(&rhs, call, &call->b, 'b', call->k, call->n, error));
    CUBEMMI_TRY(cubemmi_blas_tensor(&out, call, &call->c, 'c', call->m, call->n, error));
    return gemm(call->alpha, lhs, rhs, call->beta, out, options);
}
