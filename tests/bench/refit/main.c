// Refits the constants of the GPU's cost model to the benchmark's tables, with no GPU. From the repository's root:
//
//     cc -O2 -I. tests/bench/refit/*.c tests/bench/{common,shape,work}.c tests/implementation.c -lm -o refit
#include "../field.h"
#include "fit.h"
#include "table.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] = "usage: refit CSV...\n"
                            "Fits the constants of src/gpu/plan/costs.h to tables from the benchmark's --sweep.\n";

static const double greatest_doubt = 0.25; /* in the logarithm of a constant that counts as determined */
static const double outlier_error = 0.2;   /* in the logarithm of a time; larger errors count less than their squares */
static const double launch_guess = 1;      /* microseconds */

/* The library's constants, and then one that no choice depends on: the time that every launch takes. */
typedef struct constant_set {
    double values[MAX_CONSTANTS], launch;
} constant_set;

typedef struct weighted_table {
    const sweep_table *table;
    double *weights; /* of each row's residual */
} weighted_table;

static constant_set constants_at(const double *unknowns) {
    const int count = model_constant_count();
    constant_set set = {.launch = launch_guess * exp(unknowns[count])};
    for (int i = 0; i < count; i++) set.values[i] = model_constant_at(i).value * exp(unknowns[i]);
    return set;
}

/* All that is sure of a dropped plan is that it is slow. */
static double error_of(const table_shape *shape, const table_row *row, double microseconds) {
    if (!row->is_dropped) return log(microseconds / row->microseconds);
    return fmin(0, log(microseconds / fmin(row->microseconds, DROP_FACTOR * shape->best_microseconds)));
}

/* Its square is the pseudo-Huber loss. */
static double soften(double error) {
    return error * sqrt(2 / (1 + hypot(1, error / outlier_error)));
}

static void find_residuals(const void *context, const double *unknowns, double *residuals) {
    const weighted_table *const data = context;
    const constant_set set = constants_at(unknowns);
    const double *weights = data->weights;
    for (int i = 0; i < data->table->count; i++) {
        const table_shape *const shape = &data->table->shapes[i];
        estimate_rows(shape, set.values, MEASURED_CLOCK, residuals);
        for (int j = 0; j < shape->count; j++, residuals++)
            *residuals = *weights++ * soften(error_of(shape, &shape->rows[j], *residuals + set.launch));
    }
}

/* A kernel's schedules on one shape err together, so they are one observation between them. Returns how many there are
 * with good times. */
static double weigh(const sweep_table *table, double *weights) {
    double observations = 0;
    for (int i = 0; i < table->count; i++) {
        const table_shape *const shape = &table->shapes[i];
        for (int j = 0; j < shape->count; j++) {
            int fellows = 0;
            for (int other = 0; other < shape->count; other++)
                fellows += shape->rows[other].kernel == shape->rows[j].kernel;
            *weights++ = 1 / sqrt(fellows);
            observations += shape->rows[j].is_dropped ? 0 : 1.0 / fellows;
        }
    }
    return observations;
}

static void print_constants(const fit_solution *solution) {
    const constant_set set = constants_at(solution->unknowns);
    printf("\n%-20s %9s %9s %7s\n", "constant", "old", "new", "doubt");
    for (int i = 0; i < model_constant_count(); i++) {
        const model_constant old = model_constant_at(i);
        printf("%-20s %9.4g %9.4g", old.name, old.value, set.values[i]);
        if (solution->is_held[i])
            printf("  not determined\n");
        else
            printf(" %6.1f%%\n", 100 * expm1(solution->doubts[i]));
    }
    printf("Every launch takes %.2f us more%s.\n", set.launch,
           solution->is_held[model_constant_count()] ? ", which is only assumed" : "");
}

typedef struct score {
    int shapes, rows;
    double squared_errors, log_regrets, worst_regret;
} score;

static void add_score(score *total, const table_shape *shape, const constant_set *set) {
    double *const estimates = resize_array(NULL, (size_t)shape->count, sizeof *estimates);
    int chosen = 0;
    estimate_rows(shape, set->values, MEASURED_CLOCK, estimates);
    for (int i = 0; i < shape->count; i++) {
        if (shape->rows[i].is_dropped) continue;
        total->rows++;
        total->squared_errors += pow(error_of(shape, &shape->rows[i], estimates[i] + set->launch), 2);
    }
    /* The library chooses without knowing the clock. */
    estimate_rows(shape, set->values, RATED_CLOCK, estimates);
    for (int i = 0; i < shape->count; i++)
        if (estimates[i] < estimates[chosen]) chosen = i;
    const double regret = shape->rows[chosen].microseconds / shape->best_microseconds;
    total->shapes++;
    total->log_regrets += log(regret);
    total->worst_regret = fmax(total->worst_regret, regret);
    free(estimates);
}

/* Of one type, or of all. */
static void print_scores(const sweep_table *table, const char *type, const constant_set sets[2]) {
    score scores[2] = {{0}};
    for (int i = 0; i < table->count; i++)
        for (int set = 0; set < 2; set++)
            if (!type || !strcmp(table->shapes[i].words.type, type))
                add_score(&scores[set], &table->shapes[i], &sets[set]);
    printf("%-10s %6d", type ? type : "all", scores[0].shapes);
    for (int set = 0; set < 2; set++) {
        const score *const own = &scores[set];
        printf("    %7.1f%% %7.1f%% %7.1f%%", 100 * expm1(sqrt(own->squared_errors / fmax(own->rows, 1))),
               100 * expm1(own->log_regrets / own->shapes), 100 * (own->worst_regret - 1));
    }
    putchar('\n');
}

static void print_comparison(const sweep_table *table, const fit_solution *before, const fit_solution *after) {
    const constant_set sets[] = {constants_at(before->unknowns), constants_at(after->unknowns)};
    printf("\n%17s    %-26s    %s\n%-10s %6s", "", "   with the old constants", "   with the new", "type", "shapes");
    for (int set = 0; set < 2; set++) printf("    %8s %8s %8s", "error", "regret", "worst");
    putchar('\n');
    for (int i = 0; i < table->count; i++) {
        int first = 0;
        while (strcmp(table->shapes[first].words.type, table->shapes[i].words.type)) first++;
        if (first == i) print_scores(table, table->shapes[i].words.type, sets);
    }
    print_scores(table, NULL, sets);
}

static void refit(const sweep_table *table) {
    const int count = model_constant_count();
    const weighted_table data = {table, resize_array(NULL, (size_t)table->rows, sizeof(double))};
    fit_problem problem = {.unknowns = count + 1,
                           .residuals = table->rows,
                           .observations = weigh(table, data.weights),
                           .evaluate = find_residuals,
                           .context = &data};
    fit_solution before = {.unknowns = {0}};
    problem.ceilings[count] = INFINITY;
    for (int i = 0; i < count; i++) {
        problem.ceilings[i] = log(model_constant_at(i).ceiling / model_constant_at(i).value);
        before.is_held[i] = true;
    }
    if (problem.observations <= problem.unknowns)
        die("%.0f pairs of a shape and a kernel are too few for %d constants", problem.observations, problem.unknowns);
    solve(&problem, &before);
    fit_solution after = before;
    memset(after.is_held, 0, sizeof after.is_held);
    solve_determined(&problem, &after, greatest_doubt);
    print_constants(&after);
    print_comparison(table, &before, &after);
    free(data.weights);
}

int main(int count, char **arguments) {
    sweep_table table = {0};
    if (count < 2 || !strcmp(arguments[1], "--help")) {
        fputs(usage, count < 2 ? stderr : stdout);
        return count < 2 ? EXIT_CANNOT_RUN : EXIT_SUCCESS;
    }
    for (int i = 1; i < count; i++) read_table(&table, arguments[i]);
    printf("%d plans for %d shapes. Left out: %d with no time on the GPU, and %d that the library no longer has.\n",
           table.rows, table.count, table.untimed, table.unknown);
    if (table.changed)
        printf("The model has changed since: %d of the recorded estimates are not its own.\n", table.changed);
    if (!table.rows) die("there is nothing to fit");
    refit(&table);
    free_table(&table);
    return EXIT_SUCCESS;
}
