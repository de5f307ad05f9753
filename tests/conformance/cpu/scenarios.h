/* The CPU's scenarios that have files of their own. */
#ifndef CONFORMANCE_CPU_SCENARIOS_H
#define CONFORMANCE_CPU_SCENARIOS_H
#include "../at_once.h"
#include "../contract.h"
#include "../report.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* Expects CUBEMM_INVALID_ARGUMENT, and these words in the message. */
void expect_invalid(cubemm_status status, const cubemm_error *error, const char *words);

/* Enough work for several threads. */
test_case threaded_case(void);

#if defined(__wasm__) || defined(_WIN32)
#define HAS_PROCESSES 0
#else
#define HAS_PROCESSES 1
#endif

/* threads.c */
void every_way_to_run(void);
void pool_serves_many_callers(void);
void bad_thread_options(void);

/* packed.c */
void packed_rhs_of_every_type(void);
void quantised_rhs_in_place_and_packed(void);
void packed_rhs_in_every_call(void);
void packed_rhs_with_pointers(void);
void packed_rhs_with_groups(void);
void packed_rhs_with_other_features(void);
void bad_packed_rhs(void);

/* shapes.c */
void long_k_is_split(void);
void batches_of_few_rows_are_stacked(void);
void inputs_with_no_contiguous_axis(void);
void vectors_by_strided_matrices(void);
void products_with_short_sides(void);

/* floats.c */
void subnormals_count(void);
void small_elements_change_no_other_bits(void);
void threads_compute_as_the_caller(void);
void no_needless_exceptions(void);

/* special.c */
void special_values_in_large_products(void);
void identity_keeps_every_bit(void);

/* guests.c */
void after_fork(void);
void threads_follow_affinity(void);
void threads_take_no_signals(void);
void cancellation_waits(void);
void pool_in_forked_child(void);
void default_pool_leaves_no_threads(void);
void calls_fit_a_small_stack(void);
#endif
