/* A product with decoding, on the caller's own threads. */
#include "views.h"

enum { MOST_ROWS = 70, OUTPUTS = 1500, DEPTH = 512, WORKERS = 3 };

Test(quantised_threads, workers_in_any_order_give_the_bits_of_one_thread) {
    static float x[MOST_ROWS * DEPTH], weights[OUTPUTS * DEPTH], alone[MOST_ROWS * OUTPUTS],
        shared[MOST_ROWS * OUTPUTS];
    static uint16_t blocks[OUTPUTS * DEPTH / 32 * 9];
    static char workspace[1 << 22];
    const cubemm_tensor w = cubemm_row_major(blocks, CUBEMM_Q4_0, OUTPUTS, DEPTH);
    for (int i = 0; i < OUTPUTS * DEPTH; i++)
        weights[i] = x[i % (MOST_ROWS * DEPTH)] = (float)random_below(999) / 499 - 1;
    cr_assert_eq(cubemm_quantize(cubemm_row_major(weights, CUBEMM_F32, OUTPUTS, DEPTH), w, NULL), CUBEMM_OK);
    for (int i = 0; i < 6; i++) {
        const int rows = i / 2 == 0 ? 1 : i / 2 == 1 ? 6 : MOST_ROWS;
        const cubemm_tensor lhs = cubemm_row_major(x, CUBEMM_F32, rows, DEPTH),
                            out = cubemm_row_major(alone, CUBEMM_F32, rows, OUTPUTS);
        cubemm_options options = {.threads = 1, .precision = i % 2 ? CUBEMM_PRECISION_INT8 : CUBEMM_PRECISION_FULL};
        cubemm_plan plan;
        cr_assert_eq(cubemm_matmul(lhs, cubemm_transposed(w), out, &options), CUBEMM_OK);
        options = (cubemm_options){.workers = WORKERS,
                                   .precision = options.precision,
                                   .workspace = workspace,
                                   .workspace_size = sizeof workspace};
        cr_assert_eq(cubemm_plan_gemm(&plan, 1, lhs, cubemm_transposed(w), 0, out, &options), CUBEMM_OK);
        cr_expect_gt(plan.threads, 1);
        memset(workspace, 0xFF, plan.workspace_size);
        memset(shared, 0xFF, sizeof shared);
        for (int64_t phase = 0; phase < plan.phases; phase++)
            for (int worker = WORKERS - 1; worker >= 0; worker--)
                cr_assert_eq(cubemm_run_worker(&plan, phase, worker, WORKERS, x, blocks, shared, &options), CUBEMM_OK);
        cr_expect_arr_eq(shared, alone, (size_t)rows * OUTPUTS * sizeof(float), "%s", plan.kernel->name);
    }
}
