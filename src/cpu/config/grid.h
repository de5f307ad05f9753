/* A grid cuts an output into tasks, each a span of batches, rows and columns. Tasks share nothing that they write. */
#pragma once

#include "base/base.h"

enum { CUBEMMI_TASKS_PER_WORKER = 16 }; /* at most; a worker that starts late or runs slowly then takes fewer */

/* An axis, cut at multiples of `grain` into `spans` nearly equal parts. */
typedef struct cubemmi_cut {
    int64_t extent, grain, spans;
    int64_t min_extent; /* the extent from which a task's own packing and loading hardly show */
} cubemmi_cut;

typedef struct cubemmi_task_grid {
    cubemmi_cut batches, rows, cols;
} cubemmi_task_grid;

static inline cubemmi_cut cubemmi_uncut(int64_t extent, int64_t grain, int64_t min_extent) {
    const cubemmi_cut cut = {extent, grain, 1, min_extent};
    return cut;
}

static inline int64_t cubemmi_count_tasks(const cubemmi_task_grid *grid) {
    return grid->batches.spans * grid->rows.spans * grid->cols.spans;
}

/* One of `parts` shares of a count, which differ by at most 1 and have the longer ones spread among them. */
static inline cubemmi_interval cubemmi_share_of(int64_t count, int64_t parts, int64_t index) {
    const int64_t each = count / parts, rest = count % parts;
    const cubemmi_interval share = {index * each + index * rest / parts,
                                    (index + 1) * each + (index + 1) * rest / parts};
    return share;
}

static inline cubemmi_interval cubemmi_interval_of(const cubemmi_cut *cut, int64_t index) {
    cubemmi_interval span = cubemmi_share_of(cubemmi_ceil_div(cut->extent, cut->grain), cut->spans, index);
    span.first *= cut->grain;
    span.end = cubemmi_min64(span.end * cut->grain, cut->extent);
    return span;
}

/* How many times its least extent each span has, and 0 if it has too few grains to be cut `factor` ways. */
static inline double cubemmi_slack_of(const cubemmi_cut *cut, int64_t factor) {
    if (cut->spans * factor > cubemmi_ceil_div(cut->extent, cut->grain)) return 0;
    return (double)cut->extent / (double)(cut->spans * cut->min_extent);
}

/* Cuts the axis with more slack, if that has more than the least. */
static inline bool cubemmi_cut_again(cubemmi_task_grid *grid, int64_t factor, double least_slack) {
    const double rows = cubemmi_slack_of(&grid->rows, factor), cols = cubemmi_slack_of(&grid->cols, factor);
    if (rows <= least_slack && cols <= least_slack) return false;
    (rows > cols ? &grid->rows : &grid->cols)->spans *= factor;
    return true;
}

/* Cuts each matrix into this many parts, one prime factor at a time from the largest, or else as finely as it can. */
static void cubemmi_cut_into(cubemmi_task_grid *grid, int64_t parts) {
    int64_t factor = parts;
    for (int64_t smaller = 2; smaller * smaller <= factor;) {
        if (factor % smaller)
            smaller++;
        else
            factor /= smaller;
    }
    if (factor == 1) return;
    if (!cubemmi_cut_again(grid, factor, 0) && factor > 2) cubemmi_cut_into(grid, factor + 1);
    cubemmi_cut_into(grid, parts / factor);
}

/* Batches are cut first, which repeats no work. Matrices are cut until every worker can have as many tasks as the
 * others, and then further while tasks keep their least extents and there are at most `most_tasks`. */
static void cubemmi_cut_grid(cubemmi_task_grid *grid, int workers, int64_t most_tasks) {
    const int64_t batches = grid->batches.extent, many = (int64_t)workers * CUBEMMI_TASKS_PER_WORKER;
    if (workers == 1) return;
    grid->batches.spans = batches < 8 * many ? batches : many; /* spans of just one or two would be too uneven */
    cubemmi_cut_into(grid, cubemmi_min64(workers / cubemmi_gcd(workers, batches), cubemmi_ceil_div(many / 2, batches)));
    while (2 * cubemmi_count_tasks(grid) <= cubemmi_min64(many, most_tasks))
        if (!cubemmi_cut_again(grid, 2, 15 / 8.0)) break;
}
