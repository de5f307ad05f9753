/* How long a launch takes. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H
#include "check.h"

/* Checks one launch's result, and sets the outcome and a rough time. Above `limit` seconds the contender is dropped. */
void probe(const bench_machine *machine, const bench_answer *answer, bench_contender *contender, double limit);

/* Times the contenders whose outcome is right, in turns, for about `seconds` each. */
void race(const bench_machine *machine, const bench_work *work, bench_contender *contenders, int count, double seconds);

/* NULL if none is right. */
const bench_contender *fastest_of(const bench_contender *contenders, int count);
#endif
