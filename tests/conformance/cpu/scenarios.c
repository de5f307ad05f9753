#include "scenarios.h"
#include <stdlib.h>
#include <string.h>

void expect_invalid(cubemm_status status, const cubemm_error *error, const char *words) {
    expect(status == CUBEMM_INVALID_ARGUMENT && strstr(error->message, words), "wanted \"%s\", but got %s: %s", words,
           cubemm_status_name(status), error->message);
}

test_case threaded_case(void) {
    test_case test = plain_case(CUBEMM_F32, 301, 290, 600);
    test.threads = 3;
    test.no_workspace = true;
    return test;
}

/* A library that tuned itself on the caller's data would add to out more than once. */
static void first_call_accumulates_once(void) {
    test_case test = threaded_case();
    job work;
    test.beta = 1;
    job_start(&work, &test);
    job_check(&work, job_call(&work));
    job_release(&work);
}

static void any_thread_count(void) {
    static const int64_t shapes[][4] = {{301, 290, 600, 0}, {1, 2100, 2100, 0}, {9, 1300, 1500, 0}, {33, 35, 300, 70}};
    static const int thread_counts[] = {0, 2, 3, 7};
    for (size_t i = 0; i < 4 * sizeof shapes / sizeof *shapes; i++) {
        const int64_t *const shape = shapes[i / 4];
        test_case test = plain_case(i % 2 ? CUBEMM_BF16 : CUBEMM_F32, shape[0], shape[1], shape[2]);
        job work;
        test.batch[0] = shape[3];
        test.rhs.column_major = i % 4 / 2;
        test.data = DATA_RANDOM;
        test.threads = 1;
        job_start(&work, &test);
        char *const bits = job_snapshot(&work);
        for (size_t t = 0; t < sizeof thread_counts / sizeof *thread_counts; t++) {
            work.call.options.threads = thread_counts[t];
            job_fill(&work);
            expect_same_bits(&work, bits, "the thread count");
        }
        job_check(&work, CUBEMM_OK);
        free(bits);
        job_release(&work);
    }
}

const scenario backend_scenarios[] = {
    {"first-call-accumulates-once", first_call_accumulates_once},
    {"any-thread-count", any_thread_count},
    {"every-way-to-run", every_way_to_run},
    {"pool-serves-many-callers", pool_serves_many_callers},
    {"bad-thread-options", bad_thread_options},
    {"packed-rhs-of-every-type", packed_rhs_of_every_type},
    {"quantised-rhs-in-place-and-packed", quantised_rhs_in_place_and_packed},
    {"packed-rhs-in-every-call", packed_rhs_in_every_call},
    {"packed-rhs-with-pointers", packed_rhs_with_pointers},
    {"packed-rhs-with-groups", packed_rhs_with_groups},
    {"packed-rhs-with-other-features", packed_rhs_with_other_features},
    {"bad-packed-rhs", bad_packed_rhs},
    {"shapes-long-k-is-split", long_k_is_split},
    {"shapes-batches-of-few-rows-are-stacked", batches_of_few_rows_are_stacked},
    {"shapes-inputs-with-no-contiguous-axis", inputs_with_no_contiguous_axis},
    {"shapes-vectors-by-strided-matrices", vectors_by_strided_matrices},
    {"shapes-short-sides", products_with_short_sides},
    {"floats-subnormals-count", subnormals_count},
    {"floats-small-elements-change-no-other-bits", small_elements_change_no_other_bits},
    {"floats-special-values-in-large-products", special_values_in_large_products},
    {"floats-identity-keeps-every-bit", identity_keeps_every_bit},
#if HAS_THREADS
    {"floats-threads-compute-as-the-caller", threads_compute_as_the_caller},
    {"floats-no-needless-exceptions", no_needless_exceptions},
#endif
#if HAS_PROCESSES
    {"after-fork", after_fork},
    {"threads-follow-affinity", threads_follow_affinity},
    {"threads-take-no-signals", threads_take_no_signals},
    {"cancellation-waits", cancellation_waits},
    {"pool-in-forked-child", pool_in_forked_child},
    {"default-pool-leaves-no-threads", default_pool_leaves_no_threads},
    {"calls-fit-a-small-stack", calls_fit_a_small_stack},
#endif
    {NULL, NULL}};
