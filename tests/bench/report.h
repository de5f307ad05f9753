/* The table, its summary and the CSV file. Every ratio is the other's time over ours, so above 1 is a win. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H
#include "field.h"
#include "watch.h"
#include <stdio.h>

enum { MAX_SUMMARIES = 512 };

typedef enum bench_ratio {
    RATIO_FIRST_PEER,    /* of the automatic choice, to the first peer */
    RATIO_BEST_PEER,     /* and to the fastest */
    RATIO_LIMIT,         /* and to the hardware's limit */
    RATIO_TUNED,         /* and to the tuned choice */
    RATIO_UNCONSTRAINED, /* and to the one that need not be batch-invariant */
    RATIO_BEST_FORCED,   /* and to the fastest forced kernel */
    RATIO_REACHABLE,     /* of that kernel, to the fastest peer */
    RATIO_COUNT
} bench_ratio;

typedef struct bench_tally {
    int count;
    double log_sum, least;
} bench_tally;

typedef struct bench_summary {
    char name[WORD_SIZE];
    int shapes;
    bench_tally tallies[RATIO_COUNT];
} bench_summary;

typedef struct bench_report {
    bench_machine machine; /* with no description until a process has opened it */
    bench_mode mode;
    FILE *table, *csv; /* either may be NULL */
    bench_summary summaries[MAX_SUMMARIES];
    int summary_count;
    int checked, faults; /* of our results */
} bench_report;

/* The report is shared with child processes, each of which adds what it measures. */
bench_report *open_report(const bench_settings *settings);
void report_machine(bench_report *report, const bench_machine *machine);
void report_field(bench_report *report, const bench_shape *shape, const bench_field *field);
void close_report(bench_report *report, int shapes, const bench_course *course);
#endif
