/* Seeded calls of floats that cross the CPU's features, for scenarios that watch how a call behaves. */
#ifndef CONFORMANCE_CPU_SAMPLE_H
#define CONFORMANCE_CPU_SAMPLE_H
#include "../job.h"

/* Every element of an operand has one value. */
typedef struct sample_values {
    double alpha, lhs, rhs, beta, aux;
} sample_values;

typedef struct sample {
    call call;
    cubemm_packed *packed;
    char name[160];
} sample;

/* Samples share their memory. `wide` keeps f16 and the custom activation out of the results. Returns false if the
 * kernel that it drew cannot do the product. */
bool sample_draw(sample *self, uint64_t seed, sample_values values, bool wide);
cubemm_status sample_call(const sample *self);
void sample_release(sample *self);
#endif
