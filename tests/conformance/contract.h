#ifndef CONFORMANCE_CONTRACT_H
#define CONFORMANCE_CONTRACT_H
#include "backend.h"
#include "draw.h"
#include "job.h"

/* What every back end promises beyond one right answer. */
extern const scenario contract_scenarios[];
/* What is left to check when there is no device. */
void check_no_device(void);

void check_strategies(void);
void check_blueprints(void);
void check_batch_invariance(void);
void check_decoding_repeats(void);
void check_hostile_descriptors(void);
void check_crossings(void);
void check_overlap(void);
void check_nothing_is_ignored(void);
void check_foreign_constants(void);
void check_blas(void);
void check_complex_products(void);
void check_complex_arguments(void);
void check_triangles(void);
void check_tuning(void); /* a GPU's */

/* A product with weights stored as [n, k], an out of the accumulator's type, and automatic selection. */
test_case plain_case(cubemm_type type, int64_t m, int64_t n, int64_t k);
/* Four uneven groups in 2 * size rows, which are gathered and scattered if `routed`. */
test_case grouped_case(cubemm_type type, int64_t size, bool routed);
/* Sizes for scenarios: the first at the small level, and else the second. */
int64_t by_level(int64_t small, int64_t full);
/* Expects the call to succeed and leave the same bytes in out as `bits`, a result of job_snapshot. */
void expect_same_bits(job *work, const char *bits, const char *what);
#endif
