/* One sum of a case that decodes, and how far a kernel may be from it. */
#ifndef CONFORMANCE_DECODED_SUM_H
#define CONFORMANCE_DECODED_SUM_H
#include "activation.h"

/* A line of each input, counted through all of its batches. */
typedef struct decoded_lines {
    const coded_input *lhs, *rhs;
    int64_t row, col;
} decoded_lines;

/* alpha times their product, plus the two addends. */
estimate decoded_sum(const test_case *test, const cubemm_kernel *kernel, decoded_lines lines, double old, double bias);
#endif
