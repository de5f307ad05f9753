/* The cases whose inputs are quantised, or floats of two types. */
#ifndef CONFORMANCE_DECODING_H
#define CONFORMANCE_DECODING_H
#include "coded.h"

typedef struct decoding_case {
    const char *name;
    int64_t m, n, k;
    int64_t batch[CUBEMMI_MAX_BATCH_RANK];
    coding lhs, rhs; /* rhs is described as [n, k] */
    coded_data data;
    cubemm_type out_type, bias_type; /* 0 is f32, and no bias */
    placement out, bias;
    epilogue epilogue;
    grouping groups;
    bool scaled; /* alpha is as given here, and not 1 */
    double alpha, beta;
    bool transposed; /* the call is out' = rhs' * lhs' */
    bool planned, no_workspace, batch_invariant;
    cubemm_precision precision;
    int threads;
    int workspace_splits; /* only for a GPU's forced kernels */
} decoding_case;

typedef void decoding_visitor(const decoding_case *test, const void *context);
void visit_decoding_cases(level wanted, decoding_visitor *visit, const void *context);

/* Whether a kernel is only for these cases, so that the others pass it by. */
static inline bool only_decodes(const cubemm_kernel *kernel) {
    const cubemm_type lhs = kernel->blueprint.lhs;
    return lhs == CUBEMM_NO_TYPE || lhs == CUBEMM_E4M3 || lhs == CUBEMM_E5M2;
}

/* Runs them all on a kernel, or with NULL on automatic selection. */
void run_decoding_subject(const char *name, const cubemm_kernel *kernel);
/* The same bits for any thread count, and for a row whatever M is if that is asked for. */
void check_decoding_repeats(void);
#endif
