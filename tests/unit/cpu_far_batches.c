/* Small matrices that come from memory are multiplied in steps, between prefetches. That may not change a bit. */
#include "views.h"

enum { FAR_WORDS = 5 << 20 }; /* in all the operands of a batch */

static float inputs[FAR_WORDS], batched[FAR_WORDS], alone[FAR_WORDS];

typedef struct far_case {
    int64_t m, n, k;
    bool transposes_lhs, transposes_rhs;
    int threads;
} far_case;

/* `count` dense matrices, from the one of this index. */
static cubemm_tensor matrices(float *data, int64_t first, int64_t count, int64_t rows, int64_t cols, bool transposed) {
    return cubemm_strided(data + first * rows * cols, CUBEMM_F32, 3, EXTENTS(count, rows, cols),
                          transposed ? EXTENTS(rows * cols, 1, rows) : NULL);
}

static cubemm_status multiply(const far_case *c, int64_t first, int64_t count, float *out) {
    const cubemm_options options = {.bias = matrices(inputs + 2, first, count, c->m, c->n, false),
                                    .threads = c->threads};
    return cubemm_gemm(0.3, matrices(inputs, first, count, c->m, c->k, c->transposes_lhs),
                       matrices(inputs + 1, first, count, c->k, c->n, c->transposes_rhs), 0.7,
                       matrices(out, first, count, c->m, c->n, false), &options);
}

Test(cpu_far_batches, every_matrix_has_the_bits_of_its_own_call) {
    static const far_case cases[] = {
        {7, 6, 5, false, false, 1},    /* several to a step */
        {9, 9, 9, true, false, 3},     /* the same, in tasks */
        {29, 31, 23, false, false, 1}, /* in bands of two heights */
        {41, 70, 20, true, false, 2},  /* in bands of several strips */
        {60, 60, 2, false, false, 1},  /* by flat tiles */
        {30, 2, 30, false, false, 1},  /* swapped */
        {1, 19, 40, false, true, 1},   /* by dot products */
    };
    for (size_t i = 0; i < COUNT(inputs); i++) inputs[i] = (float)random_below(9999) / 7001 - 0.7F;
    for (const far_case *c = cases; c < cases + COUNT(cases); c++) {
        const int64_t count = FAR_WORDS / (c->m * c->n + (c->m + c->n) * c->k);
        memcpy(batched, inputs, sizeof inputs);
        memcpy(alone, inputs, sizeof inputs);
        bool refused = multiply(c, 0, count, batched) != CUBEMM_OK;
        for (int64_t i = 0; i < count; i++) refused |= multiply(c, i, 1, alone) != CUBEMM_OK;
        cr_assert(!refused);
        cr_expect(!memcmp(batched, alone, sizeof alone), "case %d", (int)(c - cases));
    }
}
