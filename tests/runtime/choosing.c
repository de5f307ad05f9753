/* Plans seeded problems twice each, for check-choosing to count the instructions of. */
#include "mock.h"
#include "tests/conformance/element.h"
#include <stdio.h>
#include <stdlib.h>

enum { PROBLEMS = 300 };

static uint64_t draws;

static int64_t draw_below(int64_t bound) {
    return (int64_t)(mix(1, draws++) % (uint64_t)bound);
}

static int64_t draw_extent(void) {
    const int64_t unit = draw_below(8) ? 32 : 1;
    return (draw_below((int64_t)16 << draw_below(11)) / unit + 1) * unit;
}

static cubemm_tensor matrix(cubemm_type type, int64_t rows, int64_t cols, bool column_major) {
    return column_major ? cubemm_transposed(cubemm_row_major(NULL, type, cols, rows))
                        : cubemm_row_major(NULL, type, rows, cols);
}

int main(void) {
    static const cubemm_type types[] = {CUBEMM_BF16, CUBEMM_BF16, CUBEMM_F16, CUBEMM_F32, CUBEMM_F64, CUBEMM_I8};
    for (int i = 0; i <= PROBLEMS; i++) {
        const cubemm_type type = types[draw_below(sizeof types / sizeof *types)];
        const int64_t m = draw_below(5) ? draw_extent() : 1 + draw_below(32), n = draw_extent(), k = draw_extent();
        const bool quantised = type == CUBEMM_BF16 && k % 32 == 0 && !draw_below(4);
        const cubemm_tensor lhs = matrix(type, m, k, !draw_below(6)),
                            rhs = matrix(quantised ? CUBEMM_Q4_0 : type, k, n, quantised || draw_below(3)),
                            out = matrix(type == CUBEMM_I8 ? CUBEMM_I32 : type, m, n, false);
        const cubemm_options options = {.precision = draw_below(2) ? CUBEMM_PRECISION_TF32 : CUBEMM_PRECISION_FULL,
                                        .workspace_size = (size_t)draw_below(2) << 25};
        cubemm_plan plan;
        for (int round = 0; round < 2; round++)
            if (cubemm_cuda_plan_gemm(&plan, 1, lhs, rhs, 0, out, &options) != CUBEMM_OK) return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
