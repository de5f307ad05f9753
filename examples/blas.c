/* A BLAS library that has only sgemm_, dgemm_, cblas_sgemm and cblas_dgemm. Preload it, or link it ahead of a BLAS:
 *
 *     cc -O2 -shared -fPIC -I. examples/blas.c -lm -o libcubemm_blas.so
 *     LD_PRELOAD=$PWD/libcubemm_blas.so python3 script.py
 *
 * OMP_NUM_THREADS limits its threads. Integers have 32 bits, unless it is built with -DBLAS_INT=int64_t.
 */
#define CUBEMM_STATIC
#define CUBEMM_IMPLEMENTATION
#include "cubemm.h"
#include <stdio.h>
#include <stdlib.h>

#if !defined(BLAS_INT)
#define BLAS_INT int
#endif

enum { CONJUGATE_TRANSPOSE = 113, CONJUGATE = 114 }; /* CblasConjTrans, and OpenBLAS's CblasConjNoTrans */

/* The program or its BLAS may have these handlers of bad arguments. The flag tells netlib's cblas_xerbla that the
 * position is that of a row-major call's column-major twin. */
extern void xerbla_(const char *name, const BLAS_INT *position, size_t name_length) __attribute__((weak));
extern void cblas_xerbla(BLAS_INT position, const char *name, const char *format, ...) __attribute__((weak));
extern int RowMajorStrg __attribute__((weak));

typedef struct matrix {
    const void *data;
    int operation; /* CUBEMM_NO_TRANSPOSE or CUBEMM_TRANSPOSE; 0 for a bad argument */
    int64_t leading;
} matrix;

/* c = alpha * a * b + beta * c, all column-major. */
typedef struct product {
    cubemm_type type;
    int64_t m, n, k;
    double alpha;
    matrix a, b;
    double beta;
    void *c;
    int64_t ldc;
} product;

/* The position in DGEMM's list of the first bad argument, or 0. */
static int find_bad_argument(const product *p) {
    const int64_t a_rows = p->a.operation == CUBEMM_NO_TRANSPOSE ? p->m : p->k;
    const int64_t b_rows = p->b.operation == CUBEMM_NO_TRANSPOSE ? p->k : p->n;
    if (!p->a.operation) return 1;
    if (!p->b.operation) return 2;
    if (p->m < 0) return 3;
    if (p->n < 0) return 4;
    if (p->k < 0) return 5;
    if (p->a.leading < 1 || p->a.leading < a_rows) return 8;
    if (p->b.leading < 1 || p->b.leading < b_rows) return 10;
    return p->ldc < 1 || p->ldc < p->m ? 13 : 0;
}

static double element(cubemm_type type, matrix x, int64_t row, int64_t col) {
    const int64_t index = x.operation == CUBEMM_NO_TRANSPOSE ? row + col * x.leading : col + row * x.leading;
    return type == CUBEMM_F32 ? ((const float *)x.data)[index] : ((const double *)x.data)[index];
}

static void multiply_by_loops(const product *p) {
    const matrix c = {p->c, CUBEMM_NO_TRANSPOSE, p->ldc};
    for (int64_t col = 0; col < p->n; col++) {
        for (int64_t row = 0; row < p->m; row++) {
            double sum = 0;
            for (int64_t i = 0; i < p->k && p->alpha != 0; i++)
                sum += element(p->type, p->a, row, i) * element(p->type, p->b, i, col);
            if (p->k) sum *= p->alpha;
            if (p->beta != 0) sum += p->beta * element(p->type, c, row, col);
            if (p->type == CUBEMM_F32)
                ((float *)p->c)[row + col * p->ldc] = (float)sum;
            else
                ((double *)p->c)[row + col * p->ldc] = sum;
        }
    }
}

static int most_threads; /* 0 is every CPU that the process may use */

__attribute__((constructor)) static void read_environment(void) {
    const char *const text = getenv("OMP_NUM_THREADS");
    const long count = text ? strtol(text, NULL, 10) : 0;
    most_threads = count > 0 && count <= INT32_MAX ? (int)count : 0;
}

static void multiply(const product *p) {
    const cubemm_options options = {.threads = most_threads};
    if ((p->alpha == 0 || p->k == 0) && p->beta == 1) return; /* a BLAS does not even touch c */
    const cubemm_status status =
        p->type == CUBEMM_F32
            ? cubemm_sgemm(CUBEMM_COL_MAJOR, p->a.operation, p->b.operation, p->m, p->n, p->k, (float)p->alpha,
                           p->a.data, p->a.leading, p->b.data, p->b.leading, (float)p->beta, p->c, p->ldc, &options)
            : cubemm_dgemm(CUBEMM_COL_MAJOR, p->a.operation, p->b.operation, p->m, p->n, p->k, p->alpha, p->a.data,
                           p->a.leading, p->b.data, p->b.leading, p->beta, p->c, p->ldc, &options);
    /* The caller cannot be told that memory ran out, or that c overlaps an input. Slow is better than undone. */
    if (status != CUBEMM_OK) multiply_by_loops(p);
}

static void complain(const char *name, int position) {
    fprintf(stderr, " ** On entry to %s parameter number %2d had an illegal value\n", name, position);
}

static void call_from_fortran(const char *name, product p) {
    const BLAS_INT position = find_bad_argument(&p);
    if (!position)
        multiply(&p);
    else if (xerbla_)
        xerbla_(name, &position, sizeof "DGEMM " - 1);
    else
        complain(name, (int)position);
}

static void call_from_c(const char *name, int layout, product p) {
    const bool row_major = layout == CUBEMM_ROW_MAJOR;
    const product transposed = {p.type, p.n, p.m, p.k, p.alpha, p.b, p.a, p.beta, p.c, p.ldc};
    const product *const by_columns = row_major ? &transposed : &p;
    int position = find_bad_argument(by_columns) + 1;
    if (!row_major && layout != CUBEMM_COL_MAJOR) {
        position = 1;
    } else if (position == 1) {
        multiply(by_columns);
        return;
    }
    /* Positions in a row-major call. Netlib's handler makes the last two exchanges itself. */
    const bool netlib = cblas_xerbla && &RowMajorStrg;
    if (row_major && position <= 3) position = 2 + 3 - position;
    if (row_major && !netlib && (position == 4 || position == 5)) position = 4 + 5 - position;
    if (row_major && !netlib && (position == 9 || position == 11)) position = 9 + 11 - position;
    if (netlib) RowMajorStrg = row_major;
    if (cblas_xerbla)
        cblas_xerbla(position, name, "");
    else
        complain(name, position);
}

/* Conjugating a real matrix changes nothing. */
static int operation_of_constant(int constant) {
    if (constant == CUBEMM_NO_TRANSPOSE || constant == CONJUGATE) return CUBEMM_NO_TRANSPOSE;
    return constant == CUBEMM_TRANSPOSE || constant == CONJUGATE_TRANSPOSE ? CUBEMM_TRANSPOSE : 0;
}

/* R is OpenBLAS's letter for conjugating alone. */
static int operation_of(const char *letter) {
    if (*letter == 'N' || *letter == 'n' || *letter == 'R' || *letter == 'r') return CUBEMM_NO_TRANSPOSE;
    return *letter == 'T' || *letter == 't' || *letter == 'C' || *letter == 'c' ? CUBEMM_TRANSPOSE : 0;
}

void sgemm_(const char *trans_a, const char *trans_b, const BLAS_INT *m, const BLAS_INT *n, const BLAS_INT *k,
            const float *alpha, const float *a, const BLAS_INT *lda, const float *b, const BLAS_INT *ldb,
            const float *beta, float *c, const BLAS_INT *ldc) {
    const matrix lhs = {a, operation_of(trans_a), *lda}, rhs = {b, operation_of(trans_b), *ldb};
    call_from_fortran("SGEMM ", (product){CUBEMM_F32, *m, *n, *k, *alpha, lhs, rhs, *beta, c, *ldc});
}

void dgemm_(const char *trans_a, const char *trans_b, const BLAS_INT *m, const BLAS_INT *n, const BLAS_INT *k,
            const double *alpha, const double *a, const BLAS_INT *lda, const double *b, const BLAS_INT *ldb,
            const double *beta, double *c, const BLAS_INT *ldc) {
    const matrix lhs = {a, operation_of(trans_a), *lda}, rhs = {b, operation_of(trans_b), *ldb};
    call_from_fortran("DGEMM ", (product){CUBEMM_F64, *m, *n, *k, *alpha, lhs, rhs, *beta, c, *ldc});
}

void cblas_sgemm(int layout, int trans_a, int trans_b, BLAS_INT m, BLAS_INT n, BLAS_INT k, float alpha, const float *a,
                 BLAS_INT lda, const float *b, BLAS_INT ldb, float beta, float *c, BLAS_INT ldc) {
    const matrix lhs = {a, operation_of_constant(trans_a), lda}, rhs = {b, operation_of_constant(trans_b), ldb};
    call_from_c("cblas_sgemm", layout, (product){CUBEMM_F32, m, n, k, alpha, lhs, rhs, beta, c, ldc});
}

void cblas_dgemm(int layout, int trans_a, int trans_b, BLAS_INT m, BLAS_INT n, BLAS_INT k, double alpha,
                 const double *a, BLAS_INT lda, const double *b, BLAS_INT ldb, double beta, double *c, BLAS_INT ldc) {
    const matrix lhs = {a, operation_of_constant(trans_a), lda}, rhs = {b, operation_of_constant(trans_b), ldb};
    call_from_c("cblas_dgemm", layout, (product){CUBEMM_F64, m, n, k, alpha, lhs, rhs, beta, c, ldc});
}
