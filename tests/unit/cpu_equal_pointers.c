/* Batches of a few rows whose pointers to rhs are equal are multiplied together, with the bits that copies would give.
 */
#include "cubemm.h"
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

enum { BATCHES = 41, MATRICES = 3, MOST_ROWS = 3, N = 1100, K = 400 };

static float x[BATCHES][MOST_ROWS * K], weights[BATCHES][N * K], y[2][BATCHES][MOST_ROWS * N];

/* Runs of 1, 5 and 34, and the first again. */
static int matrix_of(int batch) {
    return batch == 0 || batch == BATCHES - 1 ? 0 : batch < 6 ? 1 : 2;
}

static float noise(int index, int seed) {
    return (float)((uint32_t)(index + 1) * (2654435761U + 2 * (uint32_t)seed) >> 8) / (1 << 23) - 1;
}

static void multiply(int rows, bool by_columns, bool shares, int threads) {
    const float *pointers[BATCHES];
    const int first_with[MATRICES] = {0, 1, 6};
    for (int i = 0; i < BATCHES; i++) pointers[i] = weights[shares ? first_with[matrix_of(i)] : i];
    const cubemm_tensor one = by_columns ? cubemm_transposed(cubemm_row_major(NULL, CUBEMM_F32, N, K))
                                         : cubemm_row_major(NULL, CUBEMM_F32, K, N);
    const cubemm_tensor lhs =
        cubemm_strided(x, CUBEMM_F32, 3, (int64_t[]){BATCHES, rows, K}, (int64_t[]){MOST_ROWS * K, K, 1});
    const cubemm_tensor out =
        cubemm_strided(y[shares], CUBEMM_F32, 3, (int64_t[]){BATCHES, rows, N}, (int64_t[]){MOST_ROWS * N, N, 1});
    const cubemm_options options = {.threads = threads};
    cubemm_plan plan;
    memset(y[shares], 0, sizeof y[shares]);
    cr_assert_eq(cubemm_plan_gemm(&plan, 1, lhs, cubemm_pointer_batch(one, BATCHES, 4), 0, out, &options), CUBEMM_OK);
    cr_assert_eq(cubemm_run(&plan, x, pointers, y[shares], &options), CUBEMM_OK);
    cr_expect(plan.problem.stacked || plan.advice, "%d rows by %s are not stacked", rows, plan.kernel->name);
}

static void expect_last_row(int batch, int rows, bool by_columns) {
    for (int col = 0; col < N; col += 7) {
        double sum = 0;
        for (int k = 0; k < K; k++)
            sum += (double)x[batch][(rows - 1) * K + k] * weights[batch][by_columns ? col * K + k : k * N + col];
        cr_assert(fabs(y[1][batch][(rows - 1) * N + col] - sum) < 1e-3, "column %d of batch %d is wrong", col, batch);
    }
}

Test(cpu_equal_pointers, give_the_bits_of_copies) {
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = 0; i < MOST_ROWS * K; i++) x[batch][i] = noise(i, 1000 * batch + 77);
        for (int i = 0; i < N * K; i++) weights[batch][i] = noise(i, 12345 * matrix_of(batch));
    }
    for (int form = 0; form < 4; form++) {
        const int rows = form & 1 ? MOST_ROWS : 1;
        multiply(rows, form & 2, false, 1);
        multiply(rows, form & 2, true, 1 + form);
        cr_expect(memcmp((const char *)y[0], (const char *)y[1], sizeof y[0]) == 0, "form %d has other bits", form);
        for (int batch = 0; batch < BATCHES; batch++) expect_last_row(batch, rows, form & 2);
    }
}
