/* What one core can do at best, timed in turn with the contenders as if it were one. */
#ifndef BENCH_LIMIT_H
#define BENCH_LIMIT_H
#include "../backend.h"

bool has_limit(const bench_work *work);

/* For one row by cold weights, only reads them. Otherwise does as many multiply-adds, on nothing but registers. */
void run_limit(const bench_run *run);
#endif
