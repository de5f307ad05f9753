/* Simplifying a call into a problem. */
#include "views.h"

static cubemmi_problem simplified(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out, cubemm_tensor bias) {
    cubemm_error error;
    const cubemm_options options = {.bias = bias, .error = &error};
    cubemmi_problem problem;
    if (cubemmi_make_problem(&problem, 1, &lhs, &rhs, 0, &out, &options)) cr_assert_fail("%s", error.message);
    return problem;
}

static const cubemm_tensor no_bias;

#define EXPECT_FORM(problem, rows, cols, rank, count, is_transposed)                                         \
    do {                                                                                                     \
        const cubemmi_problem p = problem;                                                                   \
        cr_expect(p.m == (rows) && p.n == (cols) && p.batch_rank == (rank) && p.batches == (count) &&        \
                      p.transposed == (is_transposed),                                                       \
                  "it is %lld of %lldx%lld in %d axes, transposed %d", (long long)p.batches, (long long)p.m, \
                  (long long)p.n, p.batch_rank, p.transposed);                                               \
    } while (0)

Test(problem, batch_axes_merge_where_every_operand_runs_on) {
    const cubemm_tensor lhs = DENSE(F32, 2, 1, 3, 4, 5), out = DENSE(F32, 2, 1, 3, 4, 6);
    EXPECT_FORM(simplified(lhs, DENSE(F32, 2, 1, 3, 5, 6), out, no_bias), 4, 6, 1, 6, false);
    EXPECT_FORM(simplified(lhs, DENSE(F32, 3, 5, 6), out, no_bias), 4, 6, 2, 6, false);
    EXPECT_FORM(simplified(lhs, DENSE(F32, 2, 1, 3, 5, 6), out, DENSE(F32, 3, 1, 6)), 4, 6, 2, 6, false);
}

Test(problem, batches_that_share_an_operand_fold_into_the_matrix) {
    const cubemm_tensor lhs = DENSE(F32, 7, 4, 5), rhs = DENSE(F32, 5, 6), out = DENSE(F32, 7, 4, 6);
    EXPECT_FORM(simplified(lhs, rhs, out, DENSE(F32, 1, 6)), 28, 6, 0, 1, false);
    EXPECT_FORM(simplified(lhs, rhs, out, DENSE(F32, 4, 1)), 4, 6, 1, 7, false);
    EXPECT_FORM(simplified(DENSE(F32, 4, 5), VIEW(F32, EXTENTS(6, 42, 1), 7, 5, 6),
                           VIEW(F32, EXTENTS(6, 42, 1), 7, 4, 6), no_bias),
                4, 42, 0, 1, false);
}

Test(problem, a_column_major_or_one_column_out_is_transposed) {
    const cubemm_tensor lhs = DENSE(F32, 4, 5);
    EXPECT_FORM(simplified(lhs, DENSE(F32, 5, 6), cubemm_transposed(DENSE(F32, 6, 4)), no_bias), 6, 4, 0, 1, true);
    EXPECT_FORM(simplified(lhs, DENSE(F32, 5, 1), DENSE(F32, 4, 1), no_bias), 1, 4, 0, 1, true);
    EXPECT_FORM(simplified(DENSE(F32, 1, 5), DENSE(F32, 5, 1), DENSE(F32, 1, 1), no_bias), 1, 1, 0, 1, false);
}

Test(problem, scalars_are_rounded_to_the_accumulator) {
    const cubemm_tensor square = DENSE(F32, 2, 2);
    cubemm_plan plan;
    cr_assert(!cubemm_plan_gemm(&plan, 1e-60, square, square, 0.1, square, NULL));
    cr_expect(plan.problem.alpha == 0 && plan.problem.k == 0 && !plan.kernel && plan.problem.beta == (double)0.1F);
}

enum { MAX_BATCH_RANK = 3 };

/* Dense in a random order of axes, or nearly so, since that is when axes merge. */
static cubemm_tensor random_operand(const int64_t *batch, int64_t rows, int64_t cols, int broadcast_axes) {
    enum { RANK = MAX_BATCH_RANK + 2 };
    int64_t shape[RANK] = {batch[0], batch[1], batch[2], rows, cols}, strides[RANK], span = 1;
    int order[RANK] = {4, 3, 2, 1, 0};
    const int64_t first = random_below(RANK), second = random_below(2) ? first : random_below(RANK);
    const int moved = order[first];
    order[first] = order[second];
    order[second] = moved;
    for (int i = 0; i < RANK; i++) {
        const int axis = order[i];
        if (axis < broadcast_axes && random_below(2)) shape[axis] = 1;
        strides[axis] = random_below(12) ? span : -span;
        span = span * shape[axis] + (random_below(12) == 0);
    }
    return cubemm_strided(NULL, CUBEMM_F32, RANK, shape, strides);
}

static int64_t offset_at(const cubemm_tensor *tensor, const int64_t *batch, int64_t index, int64_t row, int64_t col) {
    const int64_t position[] = {index / batch[2] / batch[1], index / batch[2] % batch[1], index % batch[2], row, col};
    int64_t offset = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        offset += position[axis] % tensor->shape[axis] * tensor->strides[axis];
    return offset;
}

static int64_t problem_offset(const cubemmi_problem *problem, const cubemmi_operand *operand, int64_t batch,
                              int64_t row, int64_t col) {
    return cubemmi_batch_offset(problem, operand, batch) + row * operand->row_stride + col * operand->col_stride;
}

/* Summed over a product, this says which elements meet, in whatever order. */
static uint64_t term_hash(int64_t lhs, int64_t rhs, int64_t out, int64_t bias) {
    return mix(mix(mix(mix(0, (uint64_t)lhs), (uint64_t)rhs), (uint64_t)out), (uint64_t)bias);
}

static uint64_t problem_hash(const cubemmi_problem *p) {
    uint64_t hash = 0;
    for (int64_t term = 0; term < p->batches * p->m * p->n * p->k; term++) {
        const int64_t i = term % p->k, col = term / p->k % p->n, row = term / p->k / p->n % p->m;
        const int64_t batch = term / p->k / p->n / p->m;
        const int64_t lhs = problem_offset(p, &p->lhs, batch, row, i), rhs = problem_offset(p, &p->rhs, batch, i, col);
        hash += term_hash(p->transposed ? rhs : lhs, p->transposed ? lhs : rhs,
                          problem_offset(p, &p->out, batch, row, col), problem_offset(p, &p->bias, batch, row, col));
    }
    return hash;
}

Test(problem, simplifying_keeps_every_term) {
    enum { TRIALS = 20000 };
    int folded = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        const int64_t batch[] = {1 + random_below(2), 1 + random_below(2), 1 + random_below(3)};
        const int64_t m = 1 + random_below(3), n = 1 + random_below(3), k = 1 + random_below(2);
        const cubemm_tensor lhs = random_operand(batch, m, k, MAX_BATCH_RANK);
        const cubemm_tensor rhs = random_operand(batch, k, n, MAX_BATCH_RANK);
        const cubemm_tensor out = random_operand(batch, m, n, 0);
        const cubemm_tensor bias = trial % 2 ? random_operand(batch, m, n, MAX_BATCH_RANK + 2) : no_bias;
        const cubemmi_problem problem = simplified(lhs, rhs, out, bias);
        uint64_t hash = 0;
        for (int64_t term = 0; term < element_count(&out) * k; term++) {
            const int64_t i = term % k, col = term / k % n, row = term / k / n % m, index = term / k / n / m;
            hash += term_hash(offset_at(&lhs, batch, index, row, i), offset_at(&rhs, batch, index, i, col),
                              element_offset(&out, term / k), offset_at(&bias, batch, index, row, col));
        }
        if (problem_hash(&problem) != hash) cr_assert_fail("trial %d", trial);
        folded += problem.m * problem.n > m * n;
    }
    cr_expect(folded > TRIALS / 20, "only %d trials folded a batch axis", folded);
}
