/* The benchmark's measurements, as plans that the model can estimate again. */
#ifndef REFIT_TABLE_H
#define REFIT_TABLE_H
#include "model.h"

typedef struct table_row {
    const cubemm_kernel *kernel;
    cubemm_schedule schedule;
    double microseconds, megahertz;
    bool is_dropped; /* it was far behind the best, so its time is rough and may be too long */
} table_row;

/* The plans for one shape on one card. */
typedef struct table_shape {
    bench_shape_words words;
    bench_card card;
    cubemm_plan plan;
    table_row *rows;
    int count;
    double best_microseconds;
} table_shape;

typedef struct sweep_table {
    table_shape *shapes;
    int count, rows;
    int untimed; /* rows that were left out: wrong, failed, or timed on the host */
    int unknown; /* and those whose plan the library no longer has */
    int changed; /* rows that were kept, but whose recorded estimate the model no longer gives */
} sweep_table;

void read_table(sweep_table *table, const char *path); /* adds to it */
void free_table(sweep_table *table);

typedef enum table_clock { MEASURED_CLOCK, RATED_CLOCK } table_clock;

/* With no time for the launch. */
void estimate_rows(const table_shape *shape, const double *constants, table_clock clock, double *microseconds);
#endif
