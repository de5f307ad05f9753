/* Every routine comes down to one column-major product, which must then be done whatever happens. */
#ifndef BLAS_PRODUCT_H
#define BLAS_PRODUCT_H
#include "cubemm.h"
#include <stdlib.h>

typedef struct matrix {
    const void *data;
    int operation;         /* CBLAS's constant, or anything else for a bad argument */
    int64_t leading, next; /* from column to column, which for a vector may be negative; and from batch to batch */
} matrix;

/* c = alpha * a * b + beta * c. The scalars have the matrices' type. */
typedef struct product {
    cubemm_type type;
    int64_t m, n, k;
    const void *alpha;
    matrix a, b;
    const void *beta;
    matrix c;
    int triangle; /* CBLAS's constant, or 0 for all of c */
} product;

static inline matrix output(void *data, int64_t leading, int64_t next) {
    return (matrix){data, CUBEMM_NO_TRANSPOSE, leading, next};
}

static inline bool is_complex(cubemm_type type) {
    return type == CUBEMM_C32 || type == CUBEMM_C64;
}

static inline bool transposes(int operation) {
    return operation == CUBEMM_TRANSPOSE || operation == CUBEMM_CONJUGATE_TRANSPOSE;
}

static inline bool conjugates(int operation) {
    return operation == CUBEMM_CONJUGATE || operation == CUBEMM_CONJUGATE_TRANSPOSE;
}

static inline double part_of(cubemm_type type, const void *number, int part) {
    if (part && !is_complex(type)) return 0;
    return type == CUBEMM_F32 || type == CUBEMM_C32 ? ((const float *)number)[part] : ((const double *)number)[part];
}

static inline bool equals(cubemm_type type, const void *number, double real) {
    return part_of(type, number, 0) == real && part_of(type, number, 1) == 0;
}

static void set_part(cubemm_type type, void *number, int part, double value) {
    if (type == CUBEMM_F32 || type == CUBEMM_C32)
        ((float *)number)[part] = (float)value;
    else
        ((double *)number)[part] = value;
}

static void *element_at(cubemm_type type, matrix x, int64_t row, int64_t col) {
    const int64_t index = transposes(x.operation) ? col + row * x.leading : row + col * x.leading;
    return (char *)(uintptr_t)x.data + index * (int64_t)cubemm_type_size(type);
}

/* Adds x * y to a sum. */
static void add_product(cubemm_type type, double *sum, const double *x, const double *y) {
    sum[0] += x[0] * y[0];
    if (!is_complex(type)) return;
    sum[0] -= x[1] * y[1];
    sum[1] += x[0] * y[1] + x[1] * y[0];
}

static const double *load(double *parts, cubemm_type type, const void *number, int operation) {
    parts[0] = part_of(type, number, 0);
    parts[1] = conjugates(operation) ? -part_of(type, number, 1) : part_of(type, number, 1);
    return parts;
}

static void multiply_by_loops(const product *p) {
    const cubemm_type type = p->type;
    const int64_t k = equals(type, p->alpha, 0) ? 0 : p->k;
    for (int64_t col = 0; col < p->n; col++) {
        const int64_t end = p->triangle == CUBEMM_TRIANGLE_UPPER ? col + 1 : p->m;
        for (int64_t row = p->triangle == CUBEMM_TRIANGLE_LOWER ? col : 0; row < end; row++) {
            void *const c = element_at(type, p->c, row, col);
            double x[2], y[2], sum[2] = {0, 0}, result[2] = {0, 0};
            for (int64_t i = 0; i < k; i++)
                add_product(type, sum, load(x, type, element_at(type, p->a, row, i), p->a.operation),
                            load(y, type, element_at(type, p->b, i, col), p->b.operation));
            if (k) add_product(type, result, load(x, type, p->alpha, 0), sum);
            if (!equals(type, p->beta, 0)) add_product(type, result, load(x, type, p->beta, 0), load(y, type, c, 0));
            for (int part = 0; part <= is_complex(type); part++) set_part(type, c, part, result[part]);
        }
    }
}

/* For all of c, its upper triangle and its lower one. Clearing options for each call would take as long as a small one.
 */
static cubemm_options options_for[3] = {[1].triangle = CUBEMM_TRIANGLE_UPPER, [2].triangle = CUBEMM_TRIANGLE_LOWER};

__attribute__((constructor)) static void read_environment(void) {
    const char *const text = getenv("OMP_NUM_THREADS");
    const long count = text ? strtol(text, NULL, 10) : 0;
    for (int i = 0; i < 3; i++) options_for[i].threads = count > 0 && count <= INT32_MAX ? (int)count : 0;
}

static cubemm_tensor tensor_of(cubemm_type type, matrix x, int64_t count, bool by_pointers, int64_t rows,
                               int64_t cols) {
    const bool by_rows = transposes(x.operation);
    const int64_t shape[] = {count, rows, cols}, strides[] = {x.next, by_rows ? x.leading : 1, by_rows ? 1 : x.leading};
    cubemm_tensor tensor = cubemm_strided(x.data, type, 3, shape, strides);
    tensor.pointee_alignment = by_pointers;
    tensor.conjugated = conjugates(x.operation);
    return tensor;
}

/* Tensors can say what a BLAS's gemm cannot: a batch, and negative strides. */
static cubemm_status multiply_tensors(const product *p, int64_t count, bool by_pointers) {
    cubemm_options options = options_for[0];
    options.alpha_imag = part_of(p->type, p->alpha, 1);
    options.beta_imag = part_of(p->type, p->beta, 1);
    return cubemm_gemm(part_of(p->type, p->alpha, 0), tensor_of(p->type, p->a, count, by_pointers, p->m, p->k),
                       tensor_of(p->type, p->b, count, by_pointers, p->k, p->n), part_of(p->type, p->beta, 0),
                       tensor_of(p->type, p->c, count, by_pointers, p->m, p->n), &options);
}

static inline cubemm_status multiply_as_blas(const product *p) {
    const cubemm_options *const options = &options_for[p->triangle ? 1 + (p->triangle == CUBEMM_TRIANGLE_LOWER) : 0];
#define ARGUMENTS(alpha, beta)                                                                                     \
    CUBEMM_COL_MAJOR, p->a.operation, p->b.operation, p->m, p->n, p->k, alpha, p->a.data, p->a.leading, p->b.data, \
        p->b.leading, beta, (void *)(uintptr_t)p->c.data, p->c.leading, options
    switch (p->type) {
    case CUBEMM_F32: return cubemm_sgemm(ARGUMENTS(*(const float *)p->alpha, *(const float *)p->beta));
    case CUBEMM_F64: return cubemm_dgemm(ARGUMENTS(*(const double *)p->alpha, *(const double *)p->beta));
    case CUBEMM_C32: return cubemm_cgemm(ARGUMENTS(p->alpha, p->beta));
    default: return cubemm_zgemm(ARGUMENTS(p->alpha, p->beta));
    }
}

/* A BLAS then does not even touch c. */
static inline bool changes_nothing(const product *p) {
    return equals(p->type, p->beta, 1) && (p->k == 0 || equals(p->type, p->alpha, 0));
}

static inline void multiply(const product *p) {
    if (changes_nothing(p)) return;
    const bool is_reversed = p->a.leading < 0 || p->c.leading < 0;
    /* The caller cannot be told that memory ran out, or that c overlaps an input. Slow is better than undone. */
    if ((is_reversed ? multiply_tensors(p, 1, false) : multiply_as_blas(p)) != CUBEMM_OK) multiply_by_loops(p);
}

/* A batch that cannot be done at once, as when its products add to the same c, is done in order. */
static void multiply_batch(const product *p, int64_t count, bool by_pointers) {
    if (changes_nothing(p) || multiply_tensors(p, count, by_pointers) == CUBEMM_OK) return;
    for (int64_t i = 0; i < count; i++) {
        product one = *p;
        matrix *const all[] = {&one.a, &one.b, &one.c};
        for (int j = 0; j < 3; j++)
            all[j]->data = by_pointers
                               ? ((const void *const *)all[j]->data)[i]
                               : (const char *)all[j]->data + i * all[j]->next * (int64_t)cubemm_type_size(p->type);
        multiply(&one);
    }
}
#endif
