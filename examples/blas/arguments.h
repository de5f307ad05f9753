/* A BLAS's arguments, and what it does about bad ones. */
#ifndef BLAS_ARGUMENTS_H
#define BLAS_ARGUMENTS_H
#include "product.h"
#include <stdio.h>
#include <string.h>

/* The program or its BLAS may have these handlers. Under the flag, netlib's cblas_xerbla would take a position for that
 * of a row-major call's column-major twin. */
extern void xerbla_(const char *name, const integer *position, size_t name_length) __attribute__((weak));
extern void cblas_xerbla(integer position, const char *name, const char *format, ...) __attribute__((weak));
extern int RowMajorStrg __attribute__((weak));

typedef struct caller {
    const char *routine;
    bool is_fortran;
    int layout;
} caller;

static inline caller in_fortran(const char *routine) {
    return (caller){routine, true, CUBEMM_COL_MAJOR};
}

static inline caller in_c(const char *routine, int layout) {
    return (caller){routine, false, layout};
}

/* R is OpenBLAS's letter for conjugating alone. */
static inline int operation_of(const char *letter) {
    switch (*letter | ('a' - 'A')) {
    case 'n': return CUBEMM_NO_TRANSPOSE;
    case 't': return CUBEMM_TRANSPOSE;
    case 'c': return CUBEMM_CONJUGATE_TRANSPOSE;
    case 'r': return CUBEMM_CONJUGATE;
    default: return 0;
    }
}

static inline int triangle_of(const char *letter) {
    const int small_letter = *letter | ('a' - 'A');
    return small_letter == 'u' ? CUBEMM_TRIANGLE_UPPER : small_letter == 'l' ? CUBEMM_TRIANGLE_LOWER : 0;
}

static inline bool is_operation(int constant) {
    return constant >= CUBEMM_NO_TRANSPOSE && constant <= CUBEMM_CONJUGATE;
}

static inline bool is_triangle(int constant) {
    return constant == CUBEMM_TRIANGLE_UPPER || constant == CUBEMM_TRIANGLE_LOWER;
}

/* Of a matrix that is rows x cols after its operation. */
static inline bool has_room(caller who, matrix x, int64_t rows, int64_t cols) {
    return x.leading >= 1 && x.leading >= (transposes(x.operation) == (who.layout == CUBEMM_ROW_MAJOR) ? rows : cols);
}

/* `position` counts from 1 in the Fortran routine's list. C's has the layout before it, which is then 0. */
static void complain(caller who, int position) {
    const integer number = position + !who.is_fortran;
    if (who.is_fortran && xerbla_) {
        xerbla_(who.routine, &number, strlen(who.routine));
    } else if (!who.is_fortran && cblas_xerbla) {
        if (&RowMajorStrg) RowMajorStrg = 0;
        cblas_xerbla(number, who.routine, "");
    } else {
        fprintf(stderr, " ** On entry to %s parameter number %2d had an illegal value\n", who.routine, (int)number);
    }
}

/* Complains unless the layout is good and `bad`, a position, is 0. */
static inline bool accepts(caller who, int bad) {
    const bool has_layout = who.layout == CUBEMM_ROW_MAJOR || who.layout == CUBEMM_COL_MAJOR;
    if (!has_layout || bad) complain(who, has_layout ? bad : 0);
    return has_layout && !bad;
}

/* A row-major product is the column-major one of the transposes. */
static inline product by_columns(caller who, product p) {
    if (who.layout == CUBEMM_COL_MAJOR) return p;
    const int mirrored = p.triangle ? CUBEMM_TRIANGLE_UPPER + CUBEMM_TRIANGLE_LOWER - p.triangle : 0;
    return (product){p.type, p.n, p.m, p.k, p.alpha, p.b, p.a, p.beta, p.c, mirrored};
}
#endif
