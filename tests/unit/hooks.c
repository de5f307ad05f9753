/* A private copy of the library, with no threads and an allocator of its own. It links beside the ordinary copy. */
#include "ledger.h"
#include <stdlib.h>

static void *counted_malloc(size_t size, ledger *context) {
    context->allocations++;
    context->bytes += size;
    return context->refuses ? NULL : malloc(size);
}

static void counted_free(void *pointer, ledger *context) {
    context->frees++;
    free(pointer);
}

#define CUBEMM_IMPLEMENTATION
#define CUBEMM_STATIC
#define CUBEMM_NO_THREADS
#define CUBEMM_NO_AVX512
#define CUBEMM_MALLOC(size, context) counted_malloc(size, context)
#define CUBEMM_FREE(pointer, context) counted_free(pointer, context)
#include "unit.h"
#include "copies.h"

const library_copy private_copy = LIBRARY_COPY;

enum { SIZE = 200 }; /* too large for scratch memory on the stack */

static float ones[SIZE * SIZE], product[SIZE * SIZE];

static cubemm_status multiply(cubemm_options options, ledger *context, cubemm_plan *plan) {
    const cubemm_tensor input = cubemm_row_major(ones, CUBEMM_F32, SIZE, SIZE);
    const cubemm_tensor out = cubemm_row_major(product, CUBEMM_F32, SIZE, SIZE);
    options.allocator_context = context;
    for (size_t i = 0; i < COUNT(ones); i++) ones[i] = 1, product[i] = -1;
    cr_assert(cubemm_plan_gemm(plan, 1, input, input, 0, out, &options) == CUBEMM_OK && plan->workspace_size > 0);
    const cubemm_status status = cubemm_matmul(input, input, out, &options);
    for (size_t i = 0; i < COUNT(product); i++)
        if (product[i] != (float)(status == CUBEMM_OK ? SIZE : -1)) cr_assert_fail("element %zu is %g", i, product[i]);
    return status;
}

Test(hooks, the_allocator_gets_its_context_and_everything_back) {
    ledger context = {0};
    cubemm_plan plan;
    cr_expect(multiply((cubemm_options){0}, &context, &plan) == CUBEMM_OK);
    cr_expect(context.allocations == 1 && context.frees == 1 && context.bytes == plan.workspace_size);
}

Test(hooks, a_failed_allocation_leaves_out_untouched) {
    ledger context = {.refuses = true};
    cubemm_error error;
    cubemm_plan plan;
    cr_expect(multiply((cubemm_options){.error = &error}, &context, &plan) == CUBEMM_OUT_OF_MEMORY);
    cr_expect(context.frees == 0 && strstr(error.message, "cannot allocate"));
}

Test(hooks, enough_workspace_means_no_allocation) {
    static char workspace[1 << 20];
    ledger context = {.refuses = true};
    cubemm_plan plan;
    const cubemm_options options = {.workspace = workspace, .workspace_size = sizeof workspace};
    cr_expect(multiply(options, &context, &plan) == CUBEMM_OK && context.allocations == 0);
}

Test(hooks, no_threads_overrides_the_options_and_scratch_memory_is_bounded) {
    const cubemm_options options = {.threads = 8};
    const cubemm_tensor large = DENSE(F64, 100000, 100000), half = DENSE(BF16, 100000, 100000);
    cubemm_plan plan;
    for (int i = 0; i < 2; i++) {
        const cubemm_tensor each = i ? half : large;
        cr_assert(cubemm_plan_gemm(&plan, 1, each, each, 0, each, &options) == CUBEMM_OK);
        cr_expect(plan.threads == 1 && plan.workspace_size < 16 << 20);
    }
}
