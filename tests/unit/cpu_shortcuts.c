/* A small call skips planning, and a tiny one selection too. Neither may change a bit of the result. */
#include "views.h"

enum { LONGEST = 72, AREA = LONGEST * LONGEST };

static int64_t random_side(void) {
    return 1 + random_below(random_below(3) ? LONGEST / 4 : LONGEST);
}

static cubemm_tensor random_layout(void *data, cubemm_type type, int64_t rows, int64_t cols) {
    return random_below(2) ? cubemm_row_major(data, type, rows, cols)
                           : cubemm_transposed(cubemm_row_major(data, type, cols, rows));
}

Test(cpu_shortcuts, a_call_and_its_plan_give_the_same_bits) {
    static float floats[2 * AREA];
    static double doubles[2 * AREA], called[AREA], planned[AREA];
    for (size_t i = 0; i < COUNT(floats); i++)
        floats[i] = (float)(doubles[i] = (double)random_below(9999) / 7001 - 0.7);
    for (int i = 0; i < 20000; i++) {
        const int64_t m = random_side(), n = random_side(), k = random_side();
        const bool is_f32 = random_below(3);
        const cubemm_type type = is_f32 ? CUBEMM_F32 : CUBEMM_F64;
        const cubemm_tensor lhs = random_layout(is_f32 ? (void *)floats : doubles, type, m, k);
        const cubemm_tensor rhs = random_layout(is_f32 ? (void *)(floats + AREA) : doubles + AREA, type, k, n);
        const cubemm_tensor out = random_layout(called, type, m, n);
        const cubemm_options options = {.batch_invariant = !random_below(8)};
        const size_t bytes = (size_t)(m * n) * cubemm_type_size(type);
        cubemm_plan plan;
        memset(called, 0xFF, bytes);
        memset(planned, 0, bytes);
        cr_assert(!cubemm_gemm(0.3, lhs, rhs, 0, out, &options) &&
                  !cubemm_plan_gemm(&plan, 0.3, lhs, rhs, 0, out, &options) &&
                  !cubemm_run(&plan, lhs.data, rhs.data, planned, &options));
        cr_assert(!memcmp(called, planned, bytes), "%dx%dx%d differs from its plan, by %s", (int)m, (int)n, (int)k,
                  plan.kernel->name);
    }
}
