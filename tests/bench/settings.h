/* The command line. */
#ifndef BENCH_SETTINGS_H
#define BENCH_SETTINGS_H
#include "common.h"

typedef enum bench_mode { MODE_AUTOMATIC, MODE_KERNELS, MODE_SWEEP } bench_mode;

typedef struct bench_settings {
    bench_mode mode;
    const char *groups, *shapes, *rows, *types, *layouts, *traits; /* lists, or NULL */
    const char *only, *except, *bands, *peers;                     /* likewise */
    const char *csv;
    double seconds; /* for each contender on each shape */
    double tuning_seconds;
    int threads;
    uint64_t seed;              /* of the shapes that are drawn */
    unsigned timeout, deadline; /* seconds, or 0 for none */
    bool tiny, list;
} bench_settings;

bench_settings parse_settings(int count, char *const *arguments, const char *default_timeout);
#endif
