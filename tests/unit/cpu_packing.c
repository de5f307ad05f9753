/* A worker does not pack again the block of rhs that it holds. That is easy to get wrong where blocks share an address.
 */
#include "views.h"

enum { BATCHES = 4, ROWS = 60, COLS = 200, DEPTH = 70, MOST_WORKERS = 40 };

Test(cpu_packing, a_narrow_block_does_not_pass_for_a_wider_one) {
    static float x[BATCHES * ROWS * DEPTH], columns[2 * DEPTH], actual[BATCHES * ROWS * COLS], sums[BATCHES * ROWS];
    static char workspace[1 << 23];
    /* Every column of a matrix is the same one, and neighbouring batches share it. */
    const cubemm_tensor rhs =
        cubemm_strided(columns, CUBEMM_F32, 4, EXTENTS(2, 2, DEPTH, COLS), EXTENTS(DEPTH, 0, 1, 0));
    const cubemm_tensor lhs =
        cubemm_strided(x, CUBEMM_F32, 4, EXTENTS(2, 2, ROWS, DEPTH), EXTENTS(ROWS * DEPTH, 2 * ROWS * DEPTH, DEPTH, 1));
    const cubemm_tensor out = cubemm_strided(actual, CUBEMM_F32, 4, EXTENTS(2, 2, ROWS, COLS),
                                             EXTENTS(ROWS * COLS, 2 * ROWS * COLS, COLS, 1));
    for (size_t i = 0; i < COUNT(columns); i++) columns[i] = (float)random_below(9) + 1;
    for (size_t i = 0; i < COUNT(x); i++) {
        x[i] = (float)random_below(9) + 1;
        sums[i / DEPTH] += x[i] * columns[i / DEPTH / ROWS % 2 * DEPTH + i % DEPTH];
    }
    for (int workers = 2; workers <= MOST_WORKERS; workers++) {
        const cubemm_options options = {.workers = workers, .workspace = workspace, .workspace_size = sizeof workspace};
        size_t wrong = 0;
        cubemm_plan plan;
        cr_assert_eq(cubemm_plan_gemm(&plan, 1, lhs, rhs, 0, out, &options), CUBEMM_OK);
        memset(actual, 0, sizeof actual);
        for (int64_t phase = 0; phase < plan.phases; phase++)
            for (int worker = 0; worker < workers; worker++)
                cr_assert_eq(cubemm_run_worker(&plan, phase, worker, workers, x, columns, actual, &options), CUBEMM_OK);
        for (size_t i = 0; i < COUNT(actual); i++) wrong += actual[i] != sums[i / COLS];
        cr_expect_eq(wrong, 0, "%zu wrong with %d workers", wrong, workers);
    }
}
