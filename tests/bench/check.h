/* Random operands, and whether a result is right for them. */
#ifndef BENCH_CHECK_H
#define BENCH_CHECK_H
#include "backend.h"

typedef struct bench_answer {
    const bench_work *work;
    bench_reference references[MAX_SAMPLES];
} bench_answer;

void pose_work(const bench_work *work, bench_answer *answer);

/* Puts out back as it was posed: random if it is to be read, and else poisoned. */
void reset_output(const bench_work *work);

/* Explains on stderr if it is not. */
bool is_output_right(const bench_answer *answer, const char *contender);
#endif
