/* The contenders for one shape. */
#ifndef BENCH_FIELD_H
#define BENCH_FIELD_H
#include "check.h"

enum { DROP_FACTOR = 3 }; /* times slower than our best so far */

/* First the automatic choice and any others that are not forced, then the best variant of each peer that can do the
 * work, then the forced kernels. */
typedef struct bench_field {
    bench_contender *contenders;
    int count, first_forced;
} bench_field;

/* Everything in the field has been probed. Free its contenders. */
bench_field gather_field(const bench_machine *machine, const bench_settings *settings, const bench_answer *answer);

cubemm_size block_of(const cubemm_kernel *kernel);
#endif
