/* A BLAS library of the matrix products: gemm, gemv, syrk, herk and gemmt in s, d, c and z, and MKL's batched gemm, for
 * Fortran and for C. Preload it, or link it ahead of a BLAS:
 *
 *     cc -O2 -shared -fPIC -I. examples/blas.c -lm -o libcubemm_blas.so
 *     LD_PRELOAD=$PWD/libcubemm_blas.so python3 script.py
 *
 * It runs on cubemm's default pool, whose threads OMP_NUM_THREADS limits. Integers have 32 bits, unless it is built
 * with -DBLAS_INT=int64_t.
 */
#define CUBEMM_STATIC
#define CUBEMM_NO_F16
#define CUBEMM_NO_BF16
#define CUBEMM_NO_I8
#define CUBEMM_NO_INT
#define CUBEMM_NO_QUANTIZED
#define CUBEMM_IMPLEMENTATION
#include "cubemm.h"

#if !defined(BLAS_INT)
#define BLAS_INT int
#endif
typedef BLAS_INT integer;

#include "blas/routines.h"

/* Fortran passes everything by reference. C passes a real scalar by value, and a complex one by reference. */
#define BY_VALUE(scalar) &(scalar)
#define BY_REFERENCE(scalar) scalar

/* clang-format off */
#define GEMM(x, X, type, scalar, address) \
    void x##gemm_(const char *trans_a, const char *trans_b, const integer *m, const integer *n, const integer *k, \
                  const void *alpha, const void *a, const integer *lda, const void *b, const integer *ldb, \
                  const void *beta, void *c, const integer *ldc) { \
        gemm(in_fortran(#X "GEMM "), (product){type, *m, *n, *k, alpha, {a, operation_of(trans_a), *lda, 0}, \
                                               {b, operation_of(trans_b), *ldb, 0}, beta, output(c, *ldc, 0), 0}); \
    } \
    void cblas_##x##gemm(int layout, int trans_a, int trans_b, integer m, integer n, integer k, scalar alpha, \
                         const void *a, integer lda, const void *b, integer ldb, scalar beta, void *c, integer ldc) { \
        gemm(in_c(__func__, layout), (product){type, m, n, k, address(alpha), {a, trans_a, lda, 0}, \
                                               {b, trans_b, ldb, 0}, address(beta), output(c, ldc, 0), 0}); \
    }

/* Netlib has since adopted gemmt, as gemmtr. */
#define GEMMT(name, NAME, type, scalar, address) \
    void name##_(const char *uplo, const char *trans_a, const char *trans_b, const integer *n, const integer *k, \
                 const void *alpha, const void *a, const integer *lda, const void *b, const integer *ldb, \
                 const void *beta, void *c, const integer *ldc) { \
        gemmt(in_fortran(#NAME), \
              (product){type, *n, *n, *k, alpha, {a, operation_of(trans_a), *lda, 0}, \
                        {b, operation_of(trans_b), *ldb, 0}, beta, output(c, *ldc, 0), triangle_of(uplo)}); \
    } \
    void cblas_##name(int layout, int uplo, int trans_a, int trans_b, integer n, integer k, scalar alpha, \
                      const void *a, integer lda, const void *b, integer ldb, scalar beta, void *c, integer ldc) { \
        gemmt(in_c(__func__, layout), (product){type, n, n, k, address(alpha), {a, trans_a, lda, 0}, \
                                                {b, trans_b, ldb, 0}, address(beta), output(c, ldc, 0), uplo}); \
    }

#define GEMV(x, X, type, scalar, address) \
    void x##gemv_(const char *trans, const integer *m, const integer *n, const void *alpha, const void *a, \
                  const integer *lda, const void *u, const integer *incu, const void *beta, void *v, \
                  const integer *incv) { \
        gemv(in_fortran(#X "GEMV "), type, *m, *n, alpha, (matrix){a, operation_of(trans), *lda, 0}, u, *incu, beta, \
             v, *incv); \
    } \
    void cblas_##x##gemv(int layout, int trans, integer m, integer n, scalar alpha, const void *a, integer lda, \
                         const void *u, integer incu, scalar beta, void *v, integer incv) { \
        gemv(in_c(__func__, layout), type, m, n, address(alpha), (matrix){a, trans, lda, 0}, u, incu, address(beta), \
             v, incv); \
    }

/* syrk and herk. */
#define UPDATE(routine, name, NAME, type, scalar, address) \
    void name##_(const char *uplo, const char *trans, const integer *n, const integer *k, const void *alpha, \
                 const void *a, const integer *lda, const void *beta, void *c, const integer *ldc) { \
        routine(in_fortran(#NAME " "), (product){type, *n, *n, *k, alpha, {a, operation_of(trans), *lda, 0}, {0}, \
                                                 beta, output(c, *ldc, 0), triangle_of(uplo)}); \
    } \
    void cblas_##name(int layout, int uplo, int trans, integer n, integer k, scalar alpha, const void *a, integer lda, \
                      scalar beta, void *c, integer ldc) { \
        routine(in_c(__func__, layout), (product){type, n, n, k, address(alpha), {a, trans, lda, 0}, {0}, \
                                                  address(beta), output(c, ldc, 0), uplo}); \
    }

#define BATCHES(x, X, type, scalar, address) \
    void x##gemm_batch_(const char *trans_a, const char *trans_b, const integer *m, const integer *n, \
                        const integer *k, const void *alpha, const void *const *a, const integer *lda, \
                        const void *const *b, const integer *ldb, const void *beta, void *const *c, \
                        const integer *ldc, const integer *count, const integer *sizes) { \
        gemm_batch(in_fortran(#X "GEMM_BATCH"), \
                   &(groups){type, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, *count, sizes}); \
    } \
    void cblas_##x##gemm_batch(int layout, const int *trans_a, const int *trans_b, const integer *m, const integer *n, \
                               const integer *k, const void *alpha, const void *const *a, const integer *lda, \
                               const void *const *b, const integer *ldb, const void *beta, void *const *c, \
                               const integer *ldc, integer count, const integer *sizes) { \
        gemm_batch(in_c(__func__, layout), \
                   &(groups){type, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count, sizes}); \
    } \
    void x##gemm_batch_strided_(const char *trans_a, const char *trans_b, const integer *m, const integer *n, \
                                const integer *k, const void *alpha, const void *a, const integer *lda, \
                                const integer *stride_a, const void *b, const integer *ldb, const integer *stride_b, \
                                const void *beta, void *c, const integer *ldc, const integer *stride_c, \
                                const integer *count) { \
        gemm_batch_strided(in_fortran(#X "GEMM_BATCH_STRIDED"), *count, \
                           (product){type, *m, *n, *k, alpha, {a, operation_of(trans_a), *lda, *stride_a}, \
                                     {b, operation_of(trans_b), *ldb, *stride_b}, beta, output(c, *ldc, *stride_c), 0}); \
    } \
    void cblas_##x##gemm_batch_strided(int layout, int trans_a, int trans_b, integer m, integer n, integer k, \
                                       scalar alpha, const void *a, integer lda, integer stride_a, const void *b, \
                                       integer ldb, integer stride_b, scalar beta, void *c, integer ldc, \
                                       integer stride_c, integer count) { \
        gemm_batch_strided(in_c(__func__, layout), count, \
                           (product){type, m, n, k, address(alpha), {a, trans_a, lda, stride_a}, \
                                     {b, trans_b, ldb, stride_b}, address(beta), output(c, ldc, stride_c), 0}); \
    }

#define EXPORT(x, X, ...) \
    GEMM(x, X, __VA_ARGS__) \
    GEMMT(x##gemmt, X##GEMMT, __VA_ARGS__) \
    GEMMT(x##gemmtr, X##GEMMTR, __VA_ARGS__) \
    GEMV(x, X, __VA_ARGS__) \
    UPDATE(syrk, x##syrk, X##SYRK, __VA_ARGS__) \
    BATCHES(x, X, __VA_ARGS__)

EXPORT(s, S, CUBEMM_F32, float, BY_VALUE)
EXPORT(d, D, CUBEMM_F64, double, BY_VALUE)
EXPORT(c, C, CUBEMM_C32, const void *, BY_REFERENCE)
EXPORT(z, Z, CUBEMM_C64, const void *, BY_REFERENCE)
UPDATE(herk, cherk, CHERK, CUBEMM_C32, float, BY_VALUE)
UPDATE(herk, zherk, ZHERK, CUBEMM_C64, double, BY_VALUE)
/* clang-format on */
