/* The routines of examples/blas.c that netlib's testers do not know: gemmt and the batches. Each product is checked
 * against zgemm, which they do know. It ends with bad calls, whose complaints the script reads. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void cblas_zgemm(int layout, int trans_a, int trans_b, int m, int n, int k, const void *alpha, const void *a, int lda,
                 const void *b, int ldb, const void *beta, void *c, int ldc);
void cblas_zgemmt(int layout, int uplo, int trans_a, int trans_b, int n, int k, const void *alpha, const void *a,
                  int lda, const void *b, int ldb, const void *beta, void *c, int ldc);
void zgemmtr_(const char *uplo, const char *trans_a, const char *trans_b, const int *n, const int *k, const void *alpha,
              const void *a, const int *lda, const void *b, const int *ldb, const void *beta, void *c, const int *ldc);
void cblas_zgemm_batch(int layout, const int *trans_a, const int *trans_b, const int *m, const int *n, const int *k,
                       const void *alpha, const void *const *a, const int *lda, const void *const *b, const int *ldb,
                       const void *beta, void *const *c, const int *ldc, int count, const int *sizes);
void zgemm_batch_(const char *trans_a, const char *trans_b, const int *m, const int *n, const int *k, const void *alpha,
                  const void *const *a, const int *lda, const void *const *b, const int *ldb, const void *beta,
                  void *const *c, const int *ldc, const int *count, const int *sizes);
void cblas_zgemm_batch_strided(int layout, int trans_a, int trans_b, int m, int n, int k, const void *alpha,
                               const void *a, int lda, int stride_a, const void *b, int ldb, int stride_b,
                               const void *beta, void *c, int ldc, int stride_c, int count);
void zgemm_batch_strided_(const char *trans_a, const char *trans_b, const int *m, const int *n, const int *k,
                          const void *alpha, const void *a, const int *lda, const int *stride_a, const void *b,
                          const int *ldb, const int *stride_b, const void *beta, void *c, const int *ldc,
                          const int *stride_c, const int *count);

enum { ROW_MAJOR = 101, COLUMN_MAJOR, FORTRAN, PLAIN = 111, TRANSPOSED, ADJOINT, UPPER = 121, LOWER };
enum { SIDE = 100, ROOM = SIDE * SIDE, PRODUCTS = 3 };

typedef struct number {
    double real, imag;
} number;

static const number alphas[] = {{2, 1}, {0, -1}}, betas[] = {{1, -3}, {0, 0}};
static const int side = SIDE, room = ROOM;
static number a[PRODUCTS][ROOM], b[PRODUCTS][ROOM], c[PRODUCTS][ROOM], wanted[PRODUCTS][ROOM];
static bool starved;

/* The library's calls come here too. */
void *malloc(size_t size) {
    return starved ? NULL : calloc(1, size);
}

static void fill(void) {
    for (int i = 0; i < PRODUCTS * ROOM; i++) {
        a[i / ROOM][i % ROOM] = (number){i % 7 - 3, i % 3};
        b[i / ROOM][i % ROOM] = (number){i % 11 - 5, i % 13 - 6};
        c[i / ROOM][i % ROOM] = wanted[i / ROOM][i % ROOM] = (number){i % 17, -i % 19};
    }
}

static void compare(const char *what, int way) {
    for (int i = 0; i < PRODUCTS * ROOM; i++) {
        const number got = c[i / ROOM][i % ROOM], right = wanted[i / ROOM][i % ROOM];
        if (got.real == right.real && got.imag == right.imag) continue;
        printf("FAILED: %s, called in way %d: element %d\n", what, way, i);
        exit(EXIT_FAILURE);
    }
}

static int layout_of(int way) {
    return way == FORTRAN ? COLUMN_MAJOR : way;
}

static void check_triangle(int way, int uplo, int n, bool without_memory) {
    const int k = n - 3;
    fill();
    cblas_zgemm(layout_of(way), ADJOINT, TRANSPOSED, n, n, k, alphas, a, SIDE, b, SIDE, betas, wanted, SIDE);
    for (int line = 0; line < n; line++)
        for (int i = 0; i < n; i++)
            if ((uplo == UPPER) == (way == ROW_MAJOR) ? i < line : i > line)
                wanted[0][line * SIDE + i] = c[0][line * SIDE + i];
    starved = without_memory;
    if (way == FORTRAN)
        zgemmtr_(uplo == UPPER ? "u" : "L", "C", "t", &n, &k, alphas, a, &side, b, &side, betas, c, &side);
    else
        cblas_zgemmt(way, uplo, ADJOINT, TRANSPOSED, n, k, alphas, a, SIDE, b, SIDE, betas, c, SIDE);
    starved = false;
    compare("gemmt", way);
}

/* With a stride of 0, the products add to one c in order. */
static void check_strided(int way, int stride_c) {
    const int m = 9, n = 20, k = 5, shared = 0, count = PRODUCTS;
    fill();
    for (int i = 0; i < count; i++)
        cblas_zgemm(layout_of(way), PLAIN, ADJOINT, m, n, k, alphas, a[i], SIDE, b, SIDE, betas,
                    wanted[stride_c ? i : 0], SIDE);
    if (way == FORTRAN)
        zgemm_batch_strided_("N", "C", &m, &n, &k, alphas, a, &side, &room, b, &side, &shared, betas, c, &side,
                             &stride_c, &count);
    else
        cblas_zgemm_batch_strided(way, PLAIN, ADJOINT, m, n, k, alphas, a, SIDE, ROOM, b, SIDE, 0, betas, c, SIDE,
                                  stride_c, count);
    compare("a strided batch", way);
}

static const int group_count = 2, sizes[] = {1, 2}, sides[] = {SIDE, SIDE}, ms[] = {40, 3}, ns[] = {7, 11},
                 ks[] = {6, 30};
static const int lefts[] = {ADJOINT, PLAIN}, rights[] = {PLAIN, TRANSPOSED};
static const void *const all_a[] = {a[2], a[0], a[1]}, *const all_b[] = {b[0], b[1], b[1]};
static void *const all_c[] = {c[0], c[1], c[2]};

static void check_groups(int way) {
    fill();
    for (int i = 0; i < PRODUCTS; i++) {
        const int group = i > 0;
        cblas_zgemm(layout_of(way), lefts[group], rights[group], ms[group], ns[group], ks[group], alphas + group,
                    all_a[i], SIDE, all_b[i], SIDE, betas + group, wanted[i], SIDE);
    }
    if (way == FORTRAN)
        zgemm_batch_("CN", "NT", ms, ns, ks, alphas, all_a, sides, all_b, sides, betas, all_c, sides, &group_count,
                     sizes);
    else
        cblas_zgemm_batch(way, lefts, rights, ms, ns, ks, alphas, all_a, sides, all_b, sides, betas, all_c, sides,
                          group_count, sizes);
    compare("groups", way);
}

static void make_bad_calls(void) {
    static const int good[] = {UPPER, PLAIN, PLAIN, 2, 2, 2, 2, 2}, negative[] = {1, -1};
    fill();
    for (int i = 0; i < 8; i++) {
        int x[8];
        memcpy(x, good, sizeof x);
        x[i] = -1;
        cblas_zgemmt(ROW_MAJOR, x[0], x[1], x[2], x[3], x[4], alphas, a, x[5], b, x[6], betas, c, x[7]);
    }
    zgemmtr_("x", "N", "N", ms, ks, alphas, a, &side, b, &side, betas, c, &side);
    cblas_zgemm_batch(ROW_MAJOR, lefts, rights, ms, ns, ks, alphas, all_a, sides, all_b, sides, betas, all_c, sides, 2,
                      negative);
    cblas_zgemm_batch(ROW_MAJOR, lefts, rights, ms, ns, ks, alphas, all_a, sides, all_b, sides, betas, all_c, sides, -1,
                      sizes);
    cblas_zgemm_batch(ROW_MAJOR, lefts, rights, ms, ns, negative, alphas, all_a, sides, all_b, sides, betas, all_c,
                      sides, 2, sizes);
    cblas_zgemm_batch_strided(ROW_MAJOR, PLAIN, PLAIN, 2, 2, 2, alphas, a, 2, 4, b, 1, 4, betas, c, 2, 4, 1);
    cblas_zgemm_batch_strided(ROW_MAJOR, PLAIN, PLAIN, 2, 2, 2, alphas, a, 2, 4, b, 2, 4, betas, c, 2, 4, -1);
    compare("a bad call", ROW_MAJOR);
}

int main(void) {
    for (int way = ROW_MAJOR; way <= FORTRAN; way++) {
        for (int uplo = UPPER; uplo <= LOWER; uplo++) {
            check_triangle(way, uplo, 13, false);
            check_triangle(way, uplo, SIDE, false);
            check_triangle(way, uplo, SIDE, true);
        }
        check_strided(way, ROOM);
        check_strided(way, 0);
        check_groups(way);
    }
    make_bad_calls();
    return EXIT_SUCCESS;
}
