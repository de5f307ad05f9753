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

static float floats[3 * AREA];
static double doubles[3 * AREA];

typedef struct product {
    cubemm_tensor lhs, rhs, out;
    cubemm_options options;
    double beta;
    size_t bytes; /* of out */
} product;

static void fill_inputs(void) {
    for (size_t i = 0; i < COUNT(floats); i++)
        floats[i] = (float)(doubles[i] = (double)random_below(9999) / 7001 - 0.7);
}

static void *input(cubemm_type type, int index) {
    return type == CUBEMM_F32 ? (void *)(floats + index * AREA) : doubles + index * AREA;
}

static product random_product(void *out, bool biased) {
    const int64_t m = random_side(), n = random_side(), k = random_side();
    const cubemm_type type = random_below(3) ? CUBEMM_F32 : CUBEMM_F64;
    product made = {.beta = 0.7 * (double)random_below(2), .bytes = (size_t)(m * n) * cubemm_type_size(type)};
    made.lhs = random_layout(input(type, 0), type, m, k);
    made.rhs = random_layout(input(type, 1), type, k, n);
    made.out = random_layout(out, type, m, n);
    made.options.batch_invariant = !random_below(8);
    made.options.precision = nth_precision(random_below(PRECISIONS));
    if (biased)
        made.options.bias = random_layout(input(type, 2), type, random_below(2) ? m : 1, random_below(2) ? n : 1);
    return made;
}

/* What beta does not read is NaN. */
static void reset(void *out, const product *p) {
    memcpy(out, input(p->out.type, 1), p->bytes);
    if (p->beta == 0) memset(out, 0xFF, p->bytes);
}

Test(cpu_shortcuts, a_call_and_its_plan_give_the_same_bits, .init = fill_inputs) {
    static double called[AREA], planned[AREA];
    for (int i = 0; i < 20000; i++) {
        const product p = random_product(called, i % 2);
        cubemm_plan plan;
        reset(called, &p);
        reset(planned, &p);
        cr_assert(!cubemm_gemm(0.3, p.lhs, p.rhs, p.beta, p.out, &p.options) &&
                  !cubemm_plan_gemm(&plan, 0.3, p.lhs, p.rhs, p.beta, p.out, &p.options) &&
                  !cubemm_run(&plan, p.lhs.data, p.rhs.data, planned, &p.options));
        cr_assert(!memcmp(called, planned, p.bytes), "call %d differs from its plan, by %s", i, plan.kernel->name);
    }
}

/* With leading dimensions that may be padded. The area holds sides of up to LONGEST - 2. */
static cubemm_tensor blas_matrix(void *data, cubemm_type type, bool by_rows, int64_t rows, int64_t cols,
                                 int64_t *leading) {
    *leading = (by_rows ? cols : rows) + random_below(3);
    return cubemm_strided(data, type, 2, EXTENTS(rows, cols), by_rows ? EXTENTS(*leading, 1) : EXTENTS(1, *leading));
}

Test(cpu_shortcuts, a_blas_call_gives_the_bits_of_its_tensors, .init = fill_inputs) {
    static double blas[AREA], tensors[AREA];
    for (int i = 0; i < 20000; i++) {
        const int64_t m = 1 + random_side() % 69, n = 1 + random_side() % 69, k = 1 + random_side() % 69;
        const int64_t sides[3] = {random_below(4) ? m : 1, random_below(4) ? n : 1, random_below(4) ? k : 1};
        const bool by_rows = i & 1, flips_a = i & 2, flips_b = i & 4;
        const cubemm_type type = i & 8 ? CUBEMM_F32 : CUBEMM_F64;
        const float beta = i & 16 ? 0.5F : 0;
        int64_t lda, ldb, ldc;
        const cubemm_tensor a = blas_matrix(input(type, 0), type, by_rows != flips_a, sides[0], sides[2], &lda);
        const cubemm_tensor b = blas_matrix(input(type, 1), type, by_rows != flips_b, sides[2], sides[1], &ldb);
        const cubemm_tensor c = blas_matrix(tensors, type, by_rows, sides[0], sides[1], &ldc);
        const size_t bytes = AREA * cubemm_type_size(type);
        memcpy(blas, input(type, 2), bytes);
        memcpy(tensors, blas, bytes);
#define ARGUMENTS                                                                                                    \
    by_rows ? CUBEMM_ROW_MAJOR : CUBEMM_COL_MAJOR, flips_a ? CUBEMM_TRANSPOSE : CUBEMM_NO_TRANSPOSE,                 \
        flips_b ? CUBEMM_TRANSPOSE : CUBEMM_NO_TRANSPOSE, sides[0], sides[1], sides[2], 3, a.data, lda, b.data, ldb, \
        beta, (void *)blas, ldc, NULL
        cr_assert(!(type == CUBEMM_F32 ? cubemm_sgemm(ARGUMENTS) : cubemm_dgemm(ARGUMENTS)) &&
                  !cubemm_gemm(3, a, b, beta, c, NULL));
        cr_assert(!memcmp(blas, tensors, bytes), "call %d differs", i);
    }
}

/* Tiles add one that lies as out does, and a later pass any other. */
Test(cpu_shortcuts, a_bias_gives_the_same_bits_in_any_layout, .init = fill_inputs) {
    static double given[AREA], spread[AREA], addends[AREA];
    for (int i = 0; i < 5000; i++) {
        product p = random_product(given, true);
        const cubemm_tensor bias = p.options.bias;
        const size_t size = cubemm_type_size(bias.type);
        for (int64_t j = 0; j < element_count(&p.out); j++) {
            const int64_t row = j / p.out.shape[1] % bias.shape[0], col = j % p.out.shape[1] % bias.shape[1];
            memcpy((char *)addends + (size_t)element_offset(&p.out, j) * size,
                   (const char *)bias.data + (size_t)(row * bias.strides[0] + col * bias.strides[1]) * size, size);
        }
        reset(given, &p);
        reset(spread, &p);
        cr_assert(!cubemm_gemm(0.3, p.lhs, p.rhs, p.beta, p.out, &p.options));
        p.out.data = spread;
        p.options.bias = p.out;
        p.options.bias.data = addends;
        cr_assert(!cubemm_gemm(0.3, p.lhs, p.rhs, p.beta, p.out, &p.options));
        cr_assert(!memcmp(given, spread, p.bytes), "call %d depends on the layout of its bias", i);
    }
}

static float x[64], y[65], row[9];

/* By a call, and by a plan that was made with only a sound bias. */
static void expect_refusal(const char *words, cubemm_options options) {
    const cubemm_tensor square = cubemm_row_major(x, CUBEMM_F32, 8, 8), out = cubemm_row_major(y, CUBEMM_F32, 8, 8);
    const cubemm_options planned = {.bias = cubemm_row_major(NULL, options.bias.type, 1, 8)};
    cubemm_error error;
    cubemm_plan plan;
    options.error = &error;
    y[0] = 1;
    cr_expect(cubemm_matmul(square, square, out, &options) == CUBEMM_INVALID_ARGUMENT && strstr(error.message, words),
              "a call for \"%s\" says \"%s\"", words, error.message);
    cr_assert(!cubemm_plan_gemm(&plan, 1, square, square, 0, out, &planned));
    cr_expect(cubemm_run(&plan, x, x, y, &options) == CUBEMM_INVALID_ARGUMENT && strstr(error.message, words),
              "a run for \"%s\" says \"%s\"", words, error.message);
    cr_expect(y[0] == 1);
}

Test(cpu_shortcuts, a_small_call_is_checked_as_a_large_one_is) {
    const cubemm_tensor bias = cubemm_row_major(row, CUBEMM_F32, 1, 8);
    const int32_t places[8] = {0};
    expect_refusal("out overlaps bias", (cubemm_options){.bias = cubemm_row_major(y, CUBEMM_F32, 1, 8)});
    expect_refusal("out overlaps bias", (cubemm_options){.bias = cubemm_row_major(y + 57, CUBEMM_F32, 1, 8)});
    expect_refusal("bias is aligned to", (cubemm_options){.bias = cubemm_row_major((char *)row + 2, CUBEMM_F32, 1, 8)});
    expect_refusal("out overlaps the workspace", (cubemm_options){.workspace = y + 63, .workspace_size = 8});
    expect_refusal("the workspace overlaps lhs", (cubemm_options){.workspace = x, .workspace_size = 1});
    expect_refusal("the workspace overlaps bias",
                   (cubemm_options){.bias = bias, .workspace = row, .workspace_size = 1});
    expect_refusal("gather", (cubemm_options){.groups.gather = places});
    expect_refusal("scatter", (cubemm_options){.bias = bias, .groups.scatter = places});
}
