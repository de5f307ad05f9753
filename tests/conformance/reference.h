/* The data of a case, and what its result must be.
 *
 * Each row of lhs, and each column of rhs, is one of a few vectors, picked by a hash of its position and batch. So the
 * whole product follows from a few dot products, and a case costs the host one step per element, not k. Inputs that
 * decode have no such patterns, and are multiplied in full. */
#ifndef CONFORMANCE_REFERENCE_H
#define CONFORMANCE_REFERENCE_H
#include "routes.h"

enum { PATTERNS = 19, PADDED_PATTERNS = 20 /* whole vectors */ };

typedef struct reference {
    double sums[PATTERNS][PADDED_PATTERNS];
    double magnitudes[PATTERNS][PADDED_PATTERNS]; /* of random data: the sums of the products' absolute values */
    uint64_t wrapped[PATTERNS][PATTERNS];         /* of integers: the sums, exact modulo 2^64 */
    const cubemm_kernel *kernel;                  /* that was planned, if any */
} reference;

typedef struct operands {
    operand lhs, rhs, out, bias, aux;
    coded_input coded_lhs, coded_rhs; /* in place of lhs and rhs, if the case decodes */
    routes routes;
} operands;

/* Writes the elements of lhs, rhs and the bias. */
void reference_fill_inputs(reference *self, const test_case *test, const operands *data);
/* Writes those of out and aux, if the call may read them. */
void reference_fill_outputs(const test_case *test, const operands *data);

/* Checks the images of out and a saved aux, and reports the first bad element. It poisons the elements, so that only
 * damage remains. */
bool reference_check(const reference *self, const test_case *test, const operands *data);
#endif
