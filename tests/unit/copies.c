/* A program may hold several copies of the library, built differently, and hand what one made to another. */
#include "views.h"
#include "copies.h"
#include "ledger.h"

enum { M = 70, N = 100, K = 600 };

static const library_copy ordinary_copy = LIBRARY_COPY;
static const library_copy *const copies[] = {&ordinary_copy, &private_copy};
static uint64_t x[M * K], w[K * N], expected[M * N], actual[M * N];

typedef struct product {
    cubemm_tensor lhs, rhs, out;
} product;

/* Small integers, so that every kernel gives the same bits. */
static product prepare(cubemm_type type, cubemm_type sums) {
    const product made = {cubemm_row_major(x, type, M, K), cubemm_row_major(w, type, K, N),
                          cubemm_row_major(actual, sums, M, N)};
    const size_t size = cubemm_type_size(type);
    for (size_t i = 0; i < COUNT(x); i++) store_element(type, (char *)x + i * size, (double)random_below(4));
    for (size_t i = 0; i < COUNT(w); i++) store_element(type, (char *)w + i * size, (double)random_below(4));
    memset(expected, 0, sizeof expected);
    memset(actual, 0, sizeof actual);
    cr_assert(!cubemm_matmul(made.lhs, made.rhs, cubemm_row_major(expected, sums, M, N), NULL));
    return made;
}

static bool take_right_result(void) {
    const bool right = memcmp(actual, expected, sizeof actual) == 0;
    memset(actual, 0, sizeof actual);
    return right;
}

/* The ordinary copy has every kernel that the private one has. */
Test(copies, packed_weights_are_right_or_refused) {
    static const cubemm_type types[][2] = {
        {CUBEMM_F32, CUBEMM_F32}, {CUBEMM_F64, CUBEMM_F64}, {CUBEMM_F16, CUBEMM_F32}, {CUBEMM_BF16, CUBEMM_F32},
        {CUBEMM_I8, CUBEMM_I32},  {CUBEMM_I16, CUBEMM_I32}, {CUBEMM_I32, CUBEMM_I32}};
    for (size_t i = 0; i < 4 * COUNT(types); i++) {
        const library_copy *const maker = copies[i % 2], *const user = copies[!(i % 2)];
        const product p = prepare(types[i / 4][0], types[i / 4][1]);
        const int64_t rows = i / 2 % 2 ? M : 1;
        ledger context = {0};
        cubemm_error error;
        cubemm_options options = {.allocator_context = &context, .error = &error};
        cubemm_packed *foreign = NULL, *own = NULL;
        cubemm_plan plan;
        cr_assert(!maker->pack(&foreign, p.lhs.type, rows, p.rhs, &options) &&
                  !user->pack(&own, p.lhs.type, rows, p.rhs, &options));
        options.packed_rhs = own;
        cr_assert(!user->plan(&plan, 1, p.lhs, p.rhs, 0, p.out, &options));
        options.packed_rhs = foreign;
        if (user->matmul(p.lhs, p.rhs, p.out, &options) == CUBEMM_OK)
            cr_expect(take_right_result(), "call %zu is wrong", i);
        else
            cr_expect(user == &private_copy && rows > 1 && strstr(error.message, "a kernel that this one lacks"),
                      "call %zu: %s", i, error.message);
        if (user->run(&plan, x, NULL, actual, &options) == CUBEMM_OK)
            cr_expect(take_right_result(), "run %zu is wrong", i);
        else
            cr_expect(rows > 1 && strstr(error.message, "the plan needs"), "run %zu: %s", i, error.message);
        user->destroy_packed(own);
        user->destroy_packed(foreign);
        cr_expect(context.frees == context.allocations, "the other copy's allocator freed the weights");
    }
}

Test(copies, pools_and_plans_work_in_either) {
    const product p = prepare(CUBEMM_BF16, CUBEMM_F32);
    for (int i = 0; i < 2; i++) {
        const library_copy *const maker = copies[i], *const user = copies[!i];
        ledger context = {0};
        cubemm_options options = {.allocator_context = &context, .threads = 3};
        cubemm_plan plan;
        cr_assert(!maker->create_pool(&options.pool, &options) &&
                  !maker->plan(&plan, 1, p.lhs, p.rhs, 0, p.out, &options));
        cr_expect(!user->matmul(p.lhs, p.rhs, p.out, &options) && take_right_result());
        cr_expect(!user->run(&plan, x, w, actual, &options) && take_right_result());
        user->destroy_pool(options.pool);
        cr_expect(context.frees == context.allocations);
    }
}
