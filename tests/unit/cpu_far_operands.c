/* Small matrices and short rows that come from memory are multiplied in steps, between prefetches. */
#include "views.h"

enum { FAR_WORDS = 5 << 20 }; /* in all the operands of a call */

static float inputs[FAR_WORDS], actual[FAR_WORDS], expected[FAR_WORDS];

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

Test(cpu_far_operands, every_batch_has_the_bits_of_its_own_call) {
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
        memcpy(actual, inputs, sizeof inputs);
        memcpy(expected, inputs, sizeof inputs);
        bool refused = multiply(c, 0, count, actual) != CUBEMM_OK;
        for (int64_t i = 0; i < count; i++) refused |= multiply(c, i, 1, expected) != CUBEMM_OK;
        cr_assert(!refused);
        cr_expect(!memcmp((const char *)actual, (const char *)expected, sizeof expected), "case %d", (int)(c - cases));
    }
}

static bool are_equal(void) {
    for (size_t i = 0; i < COUNT(actual); i++)
        if (actual[i] != expected[i]) return false;
    return true;
}

/* The inputs are small integers, so every sum is exact. */
Test(cpu_far_operands, every_row_of_a_tall_product_is_right) {
    static const far_case cases[] = {
        {0, 31, 3, false, false, 1}, /* by flat tiles */
        {0, 16, 9, false, true, 1},  /* after staging rhs */
        {0, 2, 2, false, false, 1},  /* over a million rows */
        {0, 1, 3, false, false, 2},  /* the same, as one row */
        {0, 90, 2, false, false, 3}, /* by several strips, in tasks */
    };
    for (size_t i = 0; i < COUNT(inputs); i++) inputs[i] = (float)(random_below(9) - 4);
    for (const far_case *c = cases; c < cases + COUNT(cases); c++) {
        const int64_t m = FAR_WORDS / (c->n + c->k), n = c->n, k = c->k;
        const cubemm_options options = {.bias = matrices(inputs + 2, 0, 1, m, n, false), .threads = c->threads};
        memcpy(actual, inputs, sizeof inputs);
        memcpy(expected, inputs, sizeof inputs);
        cr_assert(!cubemm_gemm(1, matrices(inputs, 0, 1, m, k, false),
                               matrices(inputs + 1, 0, 1, k, n, c->transposes_rhs), 2,
                               matrices(actual, 0, 1, m, n, false), &options));
        for (int64_t at = 0; at < m * n; at++) {
            const float *const row = inputs + at / n * k, *const col =
                                                              inputs + 1 + at % n * (c->transposes_rhs ? k : 1);
            expected[at] = 2 * expected[at] + inputs[at + 2];
            for (int64_t i = 0; i < k; i++) expected[at] += row[i] * col[c->transposes_rhs ? i : i * n];
        }
        cr_expect(are_equal(), "case %d", (int)(c - cases));
    }
}
