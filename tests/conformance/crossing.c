/* What must hold however features are crossed. CROSSING_DRAWS and CROSSING_SEED in the environment set how many are
 * drawn, and the seed of the first; each follows from its own seed, the back end and the level alone. */
#include "crossing.h"
#include "contract.h"
#include "element.h"
#include "report.h"
#include "suite.h"
#include <stdlib.h>

enum { MOST_FAILURES = 5, KERNEL_TRIES = 40, ROWS_ALONE = 2, DRAWS_THAT_MEET_ALL = 1000 };

/* How often the rarer things happened. */
typedef struct census {
    int refused, forced, panels, rows_alone, threaded[THREADINGS];
} census;

static bool succeeds(crossing_job *work, call arguments, manner how) {
    const cubemm_status status = crossing_call(work, arguments, how);
    return expect(status == CUBEMM_OK, "%s: %s", cubemm_status_name(status), work->error.message);
}

static manner plainest_manner(const crossing *test) {
    return (manner){false, OWN_THREADS, 1, !backend.is_host && test->manner.has_workspace};
}

/* Leaves the choice automatic if no kernel that it tries can take the call. */
static bool force_some_kernel(crossing_job *work) {
    call *const c = &work->call;
    for (uint64_t i = 0; i < KERNEL_TRIES; i++) {
        c->options.kernel = backend.kernel((int)(mix(work->test.seed, i) % (uint64_t)backend.kernel_count()));
        const cubemm_status status = backend.plan(&work->plan, c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options);
        if (status == CUBEMM_OK) return true;
        if (!expect(status == CUBEMM_INVALID_CONFIG || status == CUBEMM_UNAVAILABLE, "%s: %s",
                    cubemm_status_name(status), work->error.message))
            return false;
    }
    c->options.kernel = NULL;
    return true;
}

static char *copy_of(const operand *matrix) {
    char *const copy = allocate_zeros(matrix->bytes, 1);
    return matrix->bytes ? memcpy(copy, matrix->image, matrix->bytes) : copy;
}

static bool has_the_same_row(const crossing_job *work, const char *bits, route way) {
    for (int64_t col = 0; col < work->test.n; col++) {
        const size_t byte = byte_of_element(&work->test, &work->out, way, col);
        if (memcmp(bits + byte, work->out.image + byte, cubemm_type_size(work->test.out_type)) != 0) return false;
    }
    return true;
}

/* A row cannot be taken out of an lhs that is packed down its columns, and a forced kernel may not take one. */
static bool rows_are_invariant(crossing_job *work, const char *bits, census *seen) {
    const crossing *const test = &work->test;
    const int64_t rows = count_routes(&work->routes);
    if (!rows || (values_in_block(test->lhs.type) > 1 && test->lhs.data.column_major)) return true;
    for (uint64_t i = 0; i < ROWS_ALONE; i++) {
        const route way = route_at(&work->routes, (int64_t)(mix(test->seed, i) % (uint64_t)rows));
        if (!way.taken) continue;
        const cubemm_status status = crossing_call(work, crossing_row_alone(work, way), plainest_manner(test));
        if (status == CUBEMM_INVALID_CONFIG && work->call.options.kernel) continue;
        if (!expect(status == CUBEMM_OK && has_the_same_row(work, bits, way),
                    "row %lld of batch %lld has other bits alone (%s%s)", (long long)way.row, (long long)way.batch,
                    work->error.message, work->plan.kernel ? work->plan.kernel->name : ""))
            return false;
        seen->rows_alone++;
    }
    return true;
}

static bool is_right_in_every_manner(crossing_job *work, census *seen) {
    const crossing *const test = &work->test;
    if (test->forced && !force_some_kernel(work)) return false;
    bool good = succeeds(work, work->call, plainest_manner(test)) && crossing_check(work);
    char *const out = copy_of(&work->out), *const aux = copy_of(&work->aux);
    good = good && succeeds(work, work->call, test->manner) &&
           expect(memcmp(out, work->out.image, work->out.bytes) == 0 &&
                      (!work->aux.bytes || memcmp(aux, work->aux.image, work->aux.bytes) == 0),
                  "the bits are not those of one call on one thread");
    const cubemm_plan plan = work->plan;
    char description[256];
    seen->forced += plan.forced;
    seen->panels += plan.packed.has_panels;
    seen->threaded[test->manner.threading] += plan.threads > 1;
    good = good && (!test->batch_invariant || rows_are_invariant(work, out, seen));
    free(out);
    free(aux);
    cubemm_plan_describe(&plan, description, sizeof description);
    return expect(good, "the plan was %s", description);
}

static bool is_refused(crossing_job *work, cubemm_status packing, census *seen) {
    const cubemm_status status = packing ? packing : crossing_call(work, work->call, work->test.manner);
    seen->refused++;
    return expect(status == CUBEMM_INVALID_ARGUMENT && work->error.message[0], "it gave %s: %s",
                  cubemm_status_name(status), work->error.message) &&
           expect(memcmp(work->old_out, work->out.image, work->out.bytes) == 0, "a refused call wrote to out");
}

static bool holds(const crossing *test, census *seen) {
    static crossing_job work;
    const cubemm_status packing = crossing_load(&work, test);
    const bool good = is_ruled_out(test) ? is_refused(&work, packing, seen)
                                         : expect(packing == CUBEMM_OK, "%s", work.error.message) &&
                                               is_right_in_every_manner(&work, seen);
    crossing_release(&work);
    return good;
}

static uint64_t setting(const char *name, int64_t otherwise) {
    const char *const text = getenv(name);
    return text ? strtoull(text, NULL, 10) : (uint64_t)otherwise;
}

static void expect_variety(const census *seen) {
    expect(seen->refused && seen->forced && seen->rows_alone, "%d were refused, %d forced, and %d rows taken alone",
           seen->refused, seen->forced, seen->rows_alone);
    expect(!backend.is_host || seen->panels, "no rhs was packed into panels");
    for (int way = 0; backend.is_host && way < THREADINGS; way++)
        expect(seen->threaded[way], "threading %d never had work for two", way);
}

void check_crossings(void) {
    const uint64_t first = setting("CROSSING_SEED", 0);
    const uint64_t draws = setting("CROSSING_DRAWS", by_level(backend.is_host ? 150 : 60, DRAWS_THAT_MEET_ALL));
    census seen = {0};
    int failures = 0;
    for (uint64_t i = 0; i < draws && failures < MOST_FAILURES; i++) {
        const crossing test = draw_crossing(first + i, backend.is_host || suite.level != LEVEL_SMALL);
        if (verbose) print_crossing(&test);
        if (holds(&test, &seen)) continue;
        print_crossing(&test);
        failures++;
    }
    if (!failures && draws >= DRAWS_THAT_MEET_ALL) expect_variety(&seen);
}
