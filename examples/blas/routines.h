/* Each routine checks its arguments as netlib's does, and becomes a product. */
#ifndef BLAS_ROUTINES_H
#define BLAS_ROUTINES_H
#include "arguments.h"

/* The position of the first bad one. Strides in the list put `gap` more places after each leading dimension. */
static inline int find_bad_in_gemm(caller who, const product *p, int gap) {
    if (!is_operation(p->a.operation)) return 1;
    if (!is_operation(p->b.operation)) return 2;
    if (p->m < 0) return 3;
    if (p->n < 0) return 4;
    if (p->k < 0) return 5;
    if (!has_room(who, p->a, p->m, p->k)) return 8;
    if (!has_room(who, p->b, p->k, p->n)) return 10 + gap;
    return has_room(who, p->c, p->m, p->n) ? 0 : 13 + 2 * gap;
}

static inline void gemm(caller who, product p) {
    if (!accepts(who, find_bad_in_gemm(who, &p, 0))) return;
    p = by_columns(who, p);
    multiply(&p);
}

/* Its list is gemm's, with the triangle first and no m. */
static void gemmt(caller who, product p) {
    const int bad = find_bad_in_gemm(who, &p, 0);
    if (!accepts(who, !is_triangle(p.triangle) ? 1 : bad + (bad >= 1 && bad <= 3))) return;
    p = by_columns(who, p);
    multiply(&p);
}

/* A vector as a matrix of one row. With a negative increment, it starts at the far end of its memory. */
static inline matrix row_of(cubemm_type type, const void *vector, int64_t length, int64_t increment) {
    const int64_t skipped = increment < 0 ? (1 - length) * increment * (int64_t)cubemm_type_size(type) : 0;
    return (matrix){skipped ? (const char *)vector + skipped : vector, CUBEMM_NO_TRANSPOSE, increment, 0};
}

static inline int with_transposition(int operation, bool transposed) {
    if (conjugates(operation)) return transposed ? CUBEMM_CONJUGATE_TRANSPOSE : CUBEMM_CONJUGATE;
    return transposed ? CUBEMM_TRANSPOSE : CUBEMM_NO_TRANSPOSE;
}

/* y = alpha * a * x + beta * y, as the product of a row and a's transpose. */
static inline void gemv(caller who, cubemm_type type, int64_t m, int64_t n, const void *alpha, matrix a, const void *x,
                        int64_t incx, const void *beta, void *y, int64_t incy) {
    const bool is_transposed = transposes(a.operation);
    const int64_t length = is_transposed ? n : m, depth = is_transposed ? m : n;
    const int bad = !is_operation(a.operation)         ? 1
                    : m < 0                            ? 2
                    : n < 0                            ? 3
                    : !has_room(who, a, length, depth) ? 6
                    : incx == 0                        ? 8
                    : incy == 0                        ? 11
                                                       : 0;
    if (!accepts(who, bad) || m == 0 || n == 0) return;
    a.operation = with_transposition(a.operation, is_transposed == (who.layout == CUBEMM_ROW_MAJOR));
    multiply(&(product){type, 1, length, depth, alpha, row_of(type, x, depth, incx), a, beta,
                        row_of(type, y, length, incy), 0});
}

/* Multiplies a by its own transpose, which is conjugate if `transposition` is. Returns whether c was changed. */
static bool update(caller who, product *p, int transposition) {
    const bool is_plain = p->a.operation == CUBEMM_NO_TRANSPOSE;
    const bool is_transposed = is_complex(p->type) ? p->a.operation == transposition : transposes(p->a.operation);
    const int bad = !is_triangle(p->triangle)          ? 1
                    : !is_plain && !is_transposed      ? 2
                    : p->n < 0                         ? 3
                    : p->k < 0                         ? 4
                    : !has_room(who, p->a, p->n, p->k) ? 7
                    : !has_room(who, p->c, p->n, p->n) ? 10
                                                       : 0;
    if (!accepts(who, bad)) return false;
    p->b = p->a;
    p->b.operation = is_plain ? transposition : CUBEMM_NO_TRANSPOSE;
    *p = by_columns(who, *p);
    multiply(p);
    return !changes_nothing(p);
}

static void syrk(caller who, product p) {
    (void)update(who, &p, CUBEMM_TRANSPOSE);
}

/* Its scalars are real, and so is c's diagonal, whatever was there and however the sums were rounded. */
static void herk(caller who, product p) {
    const double wide[2][2] = {{part_of(p.type, p.alpha, 0), 0}, {part_of(p.type, p.beta, 0), 0}};
    const float narrow[2][2] = {{(float)wide[0][0], 0}, {(float)wide[1][0], 0}};
    p.alpha = p.type == CUBEMM_C32 ? (const void *)narrow[0] : wide[0];
    p.beta = p.type == CUBEMM_C32 ? (const void *)narrow[1] : wide[1];
    if (!update(who, &p, CUBEMM_CONJUGATE_TRANSPOSE)) return;
    for (int64_t i = 0; i < p.n; i++) set_part(p.type, element_at(p.type, p.c, i, i), 1, 0);
}

static void gemm_batch_strided(caller who, int64_t count, product p) {
    const int bad = find_bad_in_gemm(who, &p, 1);
    if (!accepts(who, bad ? bad : count < 0 ? 17 : 0)) return;
    p = by_columns(who, p);
    multiply_batch(&p, count, false);
}

/* Each array has an entry for each group, but for those of matrices, which have one for each product. Fortran's
 * operations are letters, and C's are constants. */
typedef struct groups {
    cubemm_type type;
    const void *trans_a, *trans_b;
    const integer *m, *n, *k;
    const void *alpha;
    const void *const *a;
    const integer *lda;
    const void *const *b;
    const integer *ldb;
    const void *beta;
    void *const *c;
    const integer *ldc;
    integer count;
    const integer *sizes;
} groups;

static int operation_in(caller who, const void *operations, int64_t group) {
    return who.is_fortran ? operation_of((const char *)operations + group) : ((const int *)operations)[group];
}

static product product_of_group(caller who, const groups *all, int64_t group, int64_t first) {
    const size_t offset = (size_t)group * cubemm_type_size(all->type);
    return (product){all->type,
                     all->m[group],
                     all->n[group],
                     all->k[group],
                     (const char *)all->alpha + offset,
                     {all->a + first, operation_in(who, all->trans_a, group), all->lda[group], 1},
                     {all->b + first, operation_in(who, all->trans_b, group), all->ldb[group], 1},
                     (const char *)all->beta + offset,
                     {all->c + first, CUBEMM_NO_TRANSPOSE, all->ldc[group], 1},
                     0};
}

/* Nothing is multiplied unless every group is good. */
static void gemm_batch(caller who, const groups *all) {
    int bad = all->count < 0 ? 14 : 0;
    for (int64_t group = 0; !bad && group < all->count; group++) {
        const product p = product_of_group(who, all, group, 0);
        bad = all->sizes[group] < 0 ? 15 : find_bad_in_gemm(who, &p, 0);
    }
    if (!accepts(who, bad)) return;
    for (int64_t group = 0, first = 0; group < all->count; first += all->sizes[group++]) {
        const product p = by_columns(who, product_of_group(who, all, group, first));
        multiply_batch(&p, all->sizes[group], true);
    }
}
#endif
