/* What only the CPU does with groups and pointers: it checks their arrays, and cuts groups into slices and stripes. */
#include "views.h"

enum { GROUPS = 7, ROWS = 700, SOURCES = 90, COLS = 1100, DEPTH = 64, WORKERS = 5 };

static const int32_t counts[GROUPS] = {1, 0, 600, 3, 17, 0, 70};
static int32_t gather[ROWS], scatter[ROWS];
static float x[ROWS * DEPTH], weights[GROUPS * COLS * DEPTH], gates[ROWS * COLS];
static uint16_t blocks[GROUPS * COLS * DEPTH / 32 * 17];
static float expected[ROWS * COLS], actual[ROWS * COLS];

static void draw(float *values, size_t count) {
    for (size_t i = 0; i < count; i++) values[i] = (float)random_below(999) / 499 - 1;
}

static cubemm_tensor rows_of(const float *data, int64_t first, int64_t rows, int64_t cols) {
    return cubemm_row_major(data + first * cols, CUBEMM_F32, rows, cols);
}

static cubemm_tensor experts(bool quantised) {
    return cubemm_strided(quantised ? (void *)blocks : weights, quantised ? CUBEMM_Q8_0 : CUBEMM_F32, 3,
                          EXTENTS(GROUPS, COLS, DEPTH), NULL);
}

static void fill(void) {
    draw(x, COUNT(x));
    draw(weights, COUNT(weights));
    draw(gates, COUNT(gates));
    for (int i = 0; i < ROWS; i++) {
        gather[i] = (int32_t)random_below(SOURCES);
        scatter[i] = i * 3 % ROWS;
    }
    cr_assert_eq(cubemm_quantize(experts(false), experts(true), NULL), CUBEMM_OK);
}

/* out = silu(x w + out + gates) * gates, where `first` is the first row of out. */
static cubemm_options gated(int64_t first, int64_t rows, bool invariant) {
    const cubemm_tensor own = rows_of(gates, first, rows, COLS);
    return (cubemm_options){.precision = CUBEMM_PRECISION_INT8,
                            .batch_invariant = invariant,
                            .bias = own,
                            .activation = CUBEMM_ACTIVATION_SILU,
                            .aux_role = CUBEMM_AUX_GATE,
                            .aux = own};
}

static cubemm_status multiply_groups(float *out, bool quantised, cubemm_options options) {
    options.groups = (cubemm_groups){counts, gather, scatter};
    memcpy(out, gates, sizeof gates);
    return cubemm_gemm(1, rows_of(x, 0, SOURCES, DEPTH), cubemm_transposed(experts(quantised)), 1,
                       rows_of(out, 0, ROWS, COLS), &options);
}

Test(cpu_groups, long_groups_and_wide_rows_have_the_bits_of_single_rows, .init = fill) {
    for (int quantised = 0; quantised < 2; quantised++) {
        memcpy(expected, gates, sizeof gates);
        for (int group = 0, place = 0; group < GROUPS; group++) {
            const cubemm_tensor all = experts(quantised);
            const size_t bytes = (size_t)COLS * DEPTH / 32 * (quantised ? 34 : 128);
            const cubemm_tensor w = cubemm_row_major((char *)all.data + (size_t)group * bytes, all.type, COLS, DEPTH);
            for (int i = 0; i < counts[group]; i++, place++) {
                const cubemm_options options = gated(scatter[place], 1, true);
                cr_assert(!cubemm_gemm(1, rows_of(x, gather[place], 1, DEPTH), cubemm_transposed(w), 1,
                                       rows_of(expected, scatter[place], 1, COLS), &options));
            }
        }
        cr_assert(!multiply_groups(actual, quantised, gated(0, ROWS, true)));
        cr_expect_arr_eq(actual, expected, sizeof actual, "quantised: %d", quantised);
    }
}

/* A group's config is that of a height, whose last few rows may go to dot products although the group ends sooner. */
Test(cpu_groups, a_group_that_is_lower_than_its_height_keeps_to_its_own_rows) {
    enum { LONG = 512, WIDE = 200 };
    static const int32_t heights[][3] = {{4, 1, 3}, {68, 3, 65}, {20, 3, 17}, {66, 1, 65}};
    for (size_t i = 0; i < COUNT(weights); i++) weights[i] = (float)random_below(5);
    for (int i = 0; i < (int)COUNT(heights) * cubemm_cpu_kernel_count(); i++) {
        const int32_t *const own = heights[i % (int)COUNT(heights)], m = own[0];
        const float *const lhs = weights + 2 * WIDE * LONG;
        const cubemm_options options = {.groups.counts = own + 1, .kernel = cubemm_cpu_kernel(i / (int)COUNT(heights))};
        const cubemm_tensor w = cubemm_strided(weights, CUBEMM_F32, 3, EXTENTS(2, WIDE, LONG), NULL);
        if (cubemm_matmul(rows_of(lhs, 0, m, LONG), cubemm_transposed(w),
                          cubemm_transposed(rows_of(actual, 0, WIDE, m)), &options))
            continue;
        for (int at = 0; at < m * WIDE; at++) {
            const int row = at % m, line = (row >= own[1]) * WIDE + at / m;
            float sum = 0;
            for (int k = 0; k < LONG; k++) sum += lhs[row * LONG + k] * weights[line * LONG + k];
            if (actual[at] != sum) cr_assert_fail("row %d of %d is wrong with %s", row, m, options.kernel->name);
        }
    }
}

static void backwards(void *context, cubemm_task *task, void *argument, int count) {
    ++*(int *)context;
    while (count--) task(argument, count);
}

Test(cpu_groups, every_kind_of_threads_gives_the_bits_of_one, .init = fill) {
    for (int quantised = 0; quantised < 2; quantised++) {
        cubemm_options options = gated(0, ROWS, false);
        cubemm_plan plan;
        int starts = 0;
        options.threads = 1;
        cr_assert(!multiply_groups(expected, quantised, options));
        options.threads = WORKERS;
        cr_assert(!multiply_groups(actual, quantised, options));
        cr_expect_arr_eq(actual, expected, sizeof actual);

        cr_assert(!cubemm_pool_create(&options.pool, &options));
        cr_assert(!multiply_groups(actual, quantised, options));
        cr_expect_arr_eq(actual, expected, sizeof actual);
        cubemm_pool_destroy(options.pool);

        options.pool = NULL;
        options.workers = WORKERS;
        options.parallel_for = backwards;
        options.parallel_context = &starts;
        cr_assert(!multiply_groups(actual, quantised, options));
        cr_expect(starts == 1 && !memcmp((char *)actual, (char *)expected, sizeof actual));

        const cubemm_tensor w = cubemm_transposed(experts(quantised));
        options.groups = (cubemm_groups){counts, gather, scatter};
        cr_assert(!cubemm_plan_gemm(&plan, 1, rows_of(x, 0, SOURCES, DEPTH), w, 1, options.aux, &options));
        cr_assert(plan.threads == WORKERS && plan.phases == 1);
        options.workspace = malloc(options.workspace_size = plan.workspace_size);
        memset(options.workspace, 0xFF, plan.workspace_size);
        memcpy(actual, gates, sizeof gates);
        for (int i = WORKERS; i--;) cr_assert(!cubemm_run_worker(&plan, 0, i, WORKERS, x, w.data, actual, &options));
        cr_expect_arr_eq(actual, expected, sizeof actual);
        free(options.workspace);
    }
}

/* The call must fail with these words, and leave `actual` as zeros. */
static void expect_refusal(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out, cubemm_options options,
                           const char *words) {
    cubemm_error error;
    options.error = &error;
    cr_expect_eq(cubemm_matmul(lhs, rhs, out, &options), CUBEMM_INVALID_ARGUMENT, "%s", words);
    cr_expect(strstr(error.message, words), "\"%s\" lacks \"%s\"", error.message, words);
    cr_expect_arr_eq(actual, expected, sizeof actual, "%s", words);
}

#define INDICES(...) ((const int32_t[]){__VA_ARGS__})

Test(cpu_groups, bad_counts_and_rows_are_refused_before_any_write, .init = fill) {
    const struct {
        cubemm_groups groups;
        const char *words;
    } cases[] = {{{INDICES(1, -1), NULL, NULL}, "counts[1] is negative: -1"},
                 {{INDICES(2, 2), NULL, NULL}, "add up to 4, but out has only 3 rows"},
                 {{INDICES(INT32_MAX, INT32_MAX), NULL, NULL}, "add up to 4294967294"},
                 {{INDICES(1, 2), INDICES(0, 1, 3), NULL}, "gather[2] is 3, outside 0..2"},
                 {{INDICES(1, 2), INDICES(0, -1, 0), NULL}, "gather[1] is -1"},
                 {{INDICES(1, 2), NULL, INDICES(0, 1, 3)}, "scatter[2] is 3, outside 0..2"},
                 {{INDICES(1, 2), NULL, INDICES(2, 0, 2)}, "scatter[2] is 2, which an earlier place is too"}};
    const cubemm_tensor w = cubemm_strided(weights, CUBEMM_F32, 3, EXTENTS(2, 1, 1), NULL);
    for (size_t i = 0; i < COUNT(cases); i++)
        expect_refusal(rows_of(x, 0, 3, 1), w, rows_of(actual, 0, 3, 1), (cubemm_options){.groups = cases[i].groups},
                       cases[i].words);
    static int32_t far[300000] = {5, 5 + (1 << 17), 299999, 299999};
    expect_refusal(rows_of(weights, 0, COUNT(far), 1), w, rows_of(actual, 0, COUNT(far), 1),
                   (cubemm_options){.groups = {INDICES(2, 2), NULL, far}}, "scatter[3] is 299999");
}

/* Few of out's pages are ever touched. */
Test(cpu_groups, a_row_that_is_named_twice_is_refused_among_any_number) {
    static const int32_t extents[] = {(1 << 22) + 1, (1 << 27) + 9, 1 << 29};
    const uint16_t one = cubemm_f16_from_f32(1);
    for (size_t i = 0; i < COUNT(extents); i++) {
        const int32_t m = extents[i], last = m - 1;
        int32_t rows[] = {last, 0, last > 1 << 27 ? last % (1 << 27) : 2,
                          1}; /* the third shares the first's mark, in another pass */
        uint16_t *const y = calloc((size_t)m, sizeof *y);
        const cubemm_tensor lhs = cubemm_strided(&one, CUBEMM_F16, 2, EXTENTS(m, 1), EXTENTS(0, 0)),
                            rhs = cubemm_strided(&one, CUBEMM_F16, 3, EXTENTS(1, 1, 1), NULL),
                            out = cubemm_row_major(y, CUBEMM_F16, m, 1);
        cubemm_options options = {.groups = {INDICES(4), NULL, rows}, .workers = 2};
        cubemm_plan plan;
        cr_assert(y && !cubemm_plan_gemm(&plan, 1, lhs, rhs, 0, out, &options));
        cr_assert(plan.threads == 2 && plan.workspace_size <= 2 * (24 << 20));
        options.workspace = malloc(options.workspace_size = plan.workspace_size);
        memset(options.workspace, 0xFF, plan.workspace_size);
        for (int twice = 0; twice < 2; twice++) {
            rows[3] = rows[twice];
            for (int worker = 0; worker < 2; worker++)
                cr_expect_eq(cubemm_run_worker(&plan, 0, worker, 2, &one, &one, y, &options), CUBEMM_INVALID_ARGUMENT);
            expect_refusal(lhs, rhs, out, (cubemm_options){.groups = options.groups}, "scatter[3]");
            cr_expect(!y[0] && !y[last]);
        }
        rows[3] = 1;
        cr_expect(!cubemm_run(&plan, &one, &one, y, &options) && y[last] == one && y[rows[2]] == one);
        free(options.workspace);
        free(y);
    }
}

static cubemm_tensor pair_of(const void *const *pointers, int alignment) {
    return cubemm_pointer_batch(cubemm_row_major(pointers, CUBEMM_F32, 4, 4), 2, alignment);
}

#define PAIR(alignment, ...) pair_of((const void *const[]){__VA_ARGS__}, alignment)

Test(cpu_groups, bad_pointers_are_refused_before_any_write, .init = fill) {
    const float *const aligned = x + (0 - (uintptr_t)x) % 16 / sizeof *x;
    const cubemm_tensor in = PAIR(0, x, x + 16), out = PAIR(0, actual, actual + 16), one = rows_of(x, 0, 4, 4);
    cubemm_options options = CUBEMM_ZERO;
    expect_refusal(PAIR(0, x, NULL), in, out, options, "pointer 1 of lhs is NULL");
    expect_refusal(in, PAIR(0, x, NULL), cubemm_transposed(out), options, "pointer 1 of rhs is NULL");
    expect_refusal(in, in, PAIR(0, actual, NULL), options, "pointer 1 of out is NULL");
    expect_refusal(in, PAIR(0, x, (const char *)aligned + 2), out, options, "aligned to 2 bytes, but needs 4");
    expect_refusal(PAIR(16, aligned, aligned + 2), in, out, options, "aligned to 8 bytes, but needs 16");
    expect_refusal(in, PAIR(0, x, actual + 31), out, options, "out overlaps rhs in batch 1");
    expect_refusal(rows_of(actual, 5, 4, 4), in, out, options, "out overlaps lhs in batch 1");

    cubemm_packed *packed;
    cr_assert(!cubemm_pack_rhs(&packed, CUBEMM_F32, 4, one, NULL));
    options.packed_rhs = packed;
    expect_refusal(PAIR(0, x, NULL), one, out, options, "pointer 1 of lhs is NULL");
    options.groups.counts = INDICES(0, 4);
    expect_refusal(one, in, rows_of(actual, 0, 4, 4), options, "one 4x4 matrix");
    cubemm_packed_destroy(packed);

    const cubemm_tensor codes = cubemm_row_major(x, CUBEMM_I8, 4, 4),
                        twice = cubemm_strided(NULL, CUBEMM_I8, 3, EXTENTS(2, 4, 4), EXTENTS(0, 4, 1));
    cr_assert(!cubemm_pack_rhs(&packed, CUBEMM_F32, 4, cubemm_scaled(codes, x, CUBEMM_F32, 0, 1), NULL));
    options.packed_rhs = packed;
    expect_refusal(one, cubemm_scaled(twice, x, CUBEMM_F32, 0, 1), rows_of(actual, 0, 4, 4), options, "one 4x4 matrix");
    cubemm_packed_destroy(packed);

    options.packed_rhs = NULL;
    cr_expect(!cubemm_matmul(one, PAIR(0, NULL, x), rows_of(actual, 0, 4, 4), &options), "an empty group needs no rhs");
}
