/* Runs the cases on each kernel and on automatic selection, and then the scenarios. */
#ifndef CONFORMANCE_SUITE_H
#define CONFORMANCE_SUITE_H
#include "backend.h"
#include "case.h"

typedef struct suite_options {
    level level;
    bool brief; /* subjects take turns at more cases, and a CPU's portable kernels stay at the small level */
    const char *kernel_filter, *case_filter; /* substrings; NULL matches everything */
    int part, parts;                         /* this process takes every parts-th kernel, starting at 0 <= part */
    int first_step;                          /* each scenario and each kernel is a step, in whichever part */
} suite_options;

/* What the suite is running with, for the scenarios. */
extern suite_options suite;

/* Adds to report.h's totals. Returns false if there is no device. */
bool run_suite(suite_options options);
#endif
