#include "table.h"
#include "csv.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define READ_FACT(fact) card->fact = csv_count(reader, #fact, 1);

static void read_card(const csv_reader *reader, bench_card *card) {
    memset(card, 0, sizeof *card);
    append(card->name, sizeof card->name, "%s", csv_text(reader, "gpu"));
    BENCH_CARD_FACTS(READ_FACT)
    for (int cubes = LEAST_CLUSTER; cubes <= LARGEST_CLUSTER; cubes++) {
        char column[WORD_SIZE];
        snprintf(column, sizeof column, "clusters_of_%d", cubes);
        card->clusters[cubes] = csv_count(reader, column, 0);
    }
}

static bench_shape read_shape(const csv_reader *reader) {
    char size[WORD_SIZE];
    snprintf(size, sizeof size, "%dx%dx%dx%d", csv_count(reader, "batch", 1), csv_count(reader, "m", 1),
             csv_count(reader, "n", 1), csv_count(reader, "k", 1));
    return shape_from_words(size, csv_text(reader, "type"), csv_text(reader, "layout"), csv_text(reader, "traits"));
}

static table_row read_row(const csv_reader *reader) {
    const char *const name = csv_text(reader, "kernel");
    table_row row = {.schedule = {.cluster_m = csv_count(reader, "cluster_m", 0),
                                  .cluster_n = csv_count(reader, "cluster_n", 0),
                                  .cluster_splits = csv_count(reader, "cluster_splits", 0),
                                  .workspace_splits = csv_count(reader, "workspace_splits", 0),
                                  .band = csv_count(reader, "band", 0),
                                  .repack_lhs = csv_count(reader, "repack_lhs", 0),
                                  .repack_rhs = csv_count(reader, "repack_rhs", 0)},
                     .microseconds = csv_number(reader, "us"),
                     .megahertz = csv_number(reader, "megahertz"),
                     .is_dropped = !strcmp(csv_text(reader, "outcome"), "dropped")};
    for (int i = 0; model_kernel(i) && !row.kernel; i++)
        if (!strcmp(model_kernel(i)->name, name)) row.kernel = model_kernel(i);
    return row;
}

static table_shape *find_shape(sweep_table *table, const csv_reader *reader, const bench_shape *shape) {
    table_shape wanted = {.words = shape_words(shape), .best_microseconds = INFINITY};
    read_card(reader, &wanted.card);
    for (int i = table->count - 1; i >= 0; i--)
        if (!strcmp(table->shapes[i].words.whole, wanted.words.whole) &&
            !memcmp(&table->shapes[i].card, &wanted.card, sizeof wanted.card))
            return &table->shapes[i];
    bench_work work = size_work(shape, (size_t)wanted.card.cache_bytes, false);
    cubemm_error error;
    place_work(&work, NOWHERE);
    if (model_pose(&wanted.plan, &work, &error)) die("%s:%d: %s", reader->path, reader->line_number, error.message);
    table->shapes = resize_array(table->shapes, (size_t)table->count + 1, sizeof wanted);
    table->shapes[table->count] = wanted;
    return &table->shapes[table->count++];
}

/* NaN if the library refuses the plan. */
static double estimate_row(cubemm_plan *plan, model_setting setting, const table_row *row) {
    return row->kernel && !model_choose(plan, setting, row->kernel, &row->schedule, SIZE_MAX) ? plan->estimate : NAN;
}

static void add_row(sweep_table *table, const csv_reader *reader) {
    const double printing_error = 1e-3;
    const table_row row = read_row(reader);
    bench_shape posed = read_shape(reader);
    if (!strcmp(csv_text(reader, "choice"), "unconstrained")) posed.traits &= ~(uint32_t)TRAIT_INVARIANT;
    if (isnan(row.microseconds) || posed.traits & TRAIT_HOST_TIME) {
        table->untimed++;
        return;
    }
    table_shape *const shape = find_shape(table, reader, &posed);
    const double estimate = estimate_row(&shape->plan, (model_setting){&shape->card, NAN, NULL}, &row);
    if (isnan(estimate)) {
        table->unknown++;
        table->count -= shape->count == 0;
        return;
    }
    table->changed += fabs(csv_number(reader, "estimate_us") - estimate) > printing_error * (1 + estimate);
    table->rows++;
    shape->rows = resize_array(shape->rows, (size_t)shape->count + 1, sizeof row);
    shape->rows[shape->count++] = row;
    shape->best_microseconds = fmin(shape->best_microseconds, row.microseconds);
}

void read_table(sweep_table *table, const char *path) {
    static csv_reader reader;
    csv_open(&reader, path);
    while (csv_next(&reader)) add_row(table, &reader);
}

void free_table(sweep_table *table) {
    for (int i = 0; i < table->count; i++) free(table->shapes[i].rows);
    free(table->shapes);
}

void estimate_rows(const table_shape *shape, const double *constants, table_clock clock, double *microseconds) {
    cubemm_plan plan = shape->plan;
    for (int i = 0; i < shape->count; i++) {
        const table_row *const row = &shape->rows[i];
        const model_setting setting = {&shape->card, clock == MEASURED_CLOCK ? row->megahertz : NAN, constants};
        microseconds[i] = estimate_row(&plan, setting, row);
    }
}
