/* What netlib's testers do not ask of examples/blas.c. It ends with bad calls, whose complaints the script reads. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

void cblas_dgemm(int layout, int trans_a, int trans_b, int m, int n, int k, double alpha, const double *a, int lda,
                 const double *b, int ldb, double beta, double *c, int ldc);
void sgemm_(const char *trans_a, const char *trans_b, const int *m, const int *n, const int *k, const float *alpha,
            const float *a, const int *lda, const float *b, const int *ldb, const float *beta, float *c,
            const int *ldc);

enum {
    ROW_MAJOR = 101,
    COLUMN_MAJOR = 102,
    PLAIN = 111,
    TRANSPOSED = 112,
    CONJUGATED = 114,
    M = 150,
    N = 170,
    K = 190
};

static bool starved;
static int denials;

/* The library's calls come here too. */
void *malloc(size_t size) {
    denials += starved;
    return starved ? NULL : calloc(1, size);
}

static void require(bool condition, const char *what) {
    if (condition) return;
    printf("FAILED: %s\n", what);
    exit(EXIT_FAILURE);
}

static void multiply_without_memory(void) {
    static double a[M][K], b[N][K], c[M][N];
    static float a32[M][K], b32[N][K], c32[M][N];
    const int m = M, n = N, k = K;
    const float alpha = 2, beta = 0;
    for (int i = 0; i < M * K; i++) a[i / K][i % K] = a32[i / K][i % K] = (float)(i % 7 - 3);
    for (int i = 0; i < N * K; i++) b[i / K][i % K] = b32[i / K][i % K] = (float)(i % 11 - 5);
    for (int i = 0; i < M * N; i++) c[i / N][i % N] = i, c32[i / N][i % N] = NAN;
    starved = true;
    cblas_dgemm(ROW_MAJOR, PLAIN, TRANSPOSED, M, N, K, 2, a[0], K, b[0], K, 3, c[0], N);
    sgemm_("t", "n", &n, &m, &k, &alpha, b32[0], &k, a32[0], &k, &beta, c32[0], &n);
    starved = false;
    require(denials >= 2, "cubemm did not ask for memory");
    for (int i = 0; i < M * N; i++) {
        double sum = 0;
        for (int j = 0; j < K; j++) sum += a[i / N][j] * b[i % N][j];
        require(c[i / N][i % N] == 2 * sum + 3 * i && c32[i / N][i % N] == 2 * sum, "a product without memory");
    }
}

/* With memory and without, since the library then has loops of its own. */
static void conjugate_without_transposing(void) {
    static double a[M][K], b[K][N], c[M][N];
    static float a32[M][K], b32[K][N], c32[M][N];
    const int m = M, n = N, k = K;
    const float alpha = 1, beta = 0;
    for (int i = 0; i < M * K; i++) a[i / K][i % K] = a32[i / K][i % K] = (float)(i % 7 - 3);
    for (int i = 0; i < K * N; i++) b[i / N][i % N] = b32[i / N][i % N] = (float)(i % 11 - 5);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < M * N; i++) c[i / N][i % N] = c32[i / N][i % N] = NAN;
        starved = round;
        cblas_dgemm(ROW_MAJOR, CONJUGATED, CONJUGATED, M, N, K, 1, a[0], K, b[0], N, 0, c[0], N);
        sgemm_("R", "r", &n, &m, &k, &alpha, b32[0], &n, a32[0], &k, &beta, c32[0], &n);
        starved = false;
        for (int i = 0; i < M * N; i++) {
            double sum = 0;
            for (int j = 0; j < K; j++) sum += a[i / N][j] * b[j][i % N];
            require(c[i / N][i % N] == sum && c32[i / N][i % N] == sum, "a product of conjugates");
        }
    }
}

int main(void) {
    static const double read_only[4] = {1, 2, 3, 4};
    const int one = 1;
    const float zero = 0;
    double c[4] = {1, 2, 3, 4};
    multiply_without_memory();
    conjugate_without_transposing();
    cblas_dgemm(COLUMN_MAJOR, PLAIN, PLAIN, 2, 2, 2, 0, NULL, 2, NULL, 2, 1, (double *)read_only, 2);
    cblas_dgemm(COLUMN_MAJOR, PLAIN, PLAIN, 0, 2, 2, 1, NULL, 1, NULL, 2, 0, NULL, 1);
    cblas_dgemm(COLUMN_MAJOR, PLAIN, PLAIN, 2, 2, 0, NAN, NULL, 2, NULL, 1, 2, c, 2);

    sgemm_("n", "x", &one, &one, &one, &zero, NULL, &one, NULL, &one, &zero, NULL, &one);
    cblas_dgemm(0, PLAIN, PLAIN, 2, 2, 2, 1, read_only, 2, read_only, 2, 0, c, 2);
    for (int layout = ROW_MAJOR; layout <= COLUMN_MAJOR; layout++) {
        cblas_dgemm(layout, 0, PLAIN, 2, 2, 2, 1, read_only, 2, read_only, 2, 0, c, 2);
        cblas_dgemm(layout, PLAIN, PLAIN, 2, -1, 2, 1, read_only, 2, read_only, 2, 0, c, 2);
        cblas_dgemm(layout, PLAIN, PLAIN, 2, 2, 2, 1, read_only, 1, read_only, 2, 0, c, 2);
        cblas_dgemm(layout, PLAIN, PLAIN, 2, 2, 2, 1, read_only, 2, read_only, 2, 0, c, 1);
    }
    for (int i = 0; i < 4; i++) require(c[i] == 2 * read_only[i], "k = 0 only scales c, and a bad call leaves it");
    return EXIT_SUCCESS;
}
