/* What tuning finds, and how long it takes, on a clock that says how fast each candidate is. */
#define TEST_WITHOUT_RUNTIME
#include "emulator.h"
#include "tests/conformance/contract.h"
#include "tests/conformance/report.h"
#include "tests/vendor.h"
#include <math.h>
#include <stdlib.h>

enum { MOST_CANDIDATES = 256, WORKSPACE_BYTES = 4 << 20, LAUNCHES_IN_A_HEAT = 2 + 33 };

static const double usual_pace = 10e-6, ample = 10;

static job work;
static emulator_sighting seen[MOST_CANDIDATES]; /* bands aside, in the order of their first launches */
static int launches[MOST_CANDIDATES], seen_count;
static emulator_sighting favourite;
static double scale, opening;

static bool is_same(const cubemm_kernel *kernel, const cubemm_schedule *a, const emulator_sighting *other) {
    const cubemm_schedule *const b = &other->schedule;
    return kernel == other->kernel && a->cluster_m == b->cluster_m && a->cluster_n == b->cluster_n &&
           a->cluster_splits == b->cluster_splits && a->workspace_splits == b->workspace_splits &&
           a->repack_lhs == b->repack_lhs && a->repack_rhs == b->repack_rhs;
}

static bool is_in_workspace(const void *data) {
    return (uintptr_t)data - (uintptr_t)work.call.options.workspace < work.call.options.workspace_size;
}

/* Counts the launch, and returns its candidate's index. */
static int note(const emulator_sighting *product) {
    emulator_sighting candidate = *product;
    int index = 0;
    candidate.schedule.repack_lhs = is_in_workspace(product->lhs);
    candidate.schedule.repack_rhs = is_in_workspace(product->rhs);
    while (index < seen_count && !is_same(candidate.kernel, &candidate.schedule, &seen[index])) index++;
    if (index == MOST_CANDIDATES) report_fatal("there are too many candidates");
    if (index == seen_count) seen[seen_count++] = candidate, launches[index] = 0;
    launches[index]++;
    return index;
}

static double all_alike(const emulator_sighting *product) {
    note(product);
    return usual_pace;
}

static double one_faster(const emulator_sighting *product) {
    const emulator_sighting *const candidate = &seen[note(product)];
    return is_same(candidate->kernel, &candidate->schedule, &favourite) ? 0.97 * usual_pace : usual_pace;
}

static void start(test_case test) {
    test.planned = true;
    if (job_plan(&work, &test) != CUBEMM_OK) report_fatal(work.error.message);
    work.plan.workspace_size = WORKSPACE_BYTES;
    job_load(&work, true);
}

static cubemm_plan plan_with(const char *tuning) {
    const call *const c = &work.call;
    cubemm_options options = c->options;
    cubemm_plan plan;
    options.tuning = tuning;
    if (backend.plan(&plan, c->alpha, c->lhs, c->rhs, c->beta, c->out, &options)) report_fatal(work.error.message);
    return plan;
}

static cubemm_plan tune(emulator_pace *pace, double seconds) {
    cubemm_plan plan = plan_with(NULL);
    seen_count = 0;
    opening = emulator_advance_clock(0);
    emulator_set_pace(pace);
    if (backend.tune(&plan, work.call.lhs.data, work.call.rhs.data, seconds, &work.call.options))
        report_fatal(work.error.message);
    emulator_set_pace(NULL);
    return plan;
}

/* Makes every candidate the fastest in turn, and returns how many there are. The plan is checked as restored. */
static int favour_each(void (*check)(int index)) {
    static emulator_sighting candidates[MOST_CANDIDATES];
    const cubemm_plan automatic = plan_with(NULL), tie = tune(all_alike, ample);
    const int count = seen_count;
    expect(is_same(automatic.kernel, &automatic.schedule, &seen[0]), "automatic selection's choice is not first");
    expect(is_same(tie.kernel, &tie.schedule, &seen[0]) && tie.schedule.band == automatic.schedule.band && !tie.advice,
           "a tie went to %s", tie.kernel->name);
    memcpy(candidates, seen, sizeof seen);
    for (int i = 0; i < count; i++) {
        favourite = candidates[i];
        const cubemm_plan tuned = tune(one_faster, ample);
        work.plan = plan_with(tuned.tuning);
        expect(is_same(tuned.kernel, &tuned.schedule, &favourite), "%s lost to %s", favourite.kernel->name,
               tuned.kernel->name);
        expect(is_same(work.plan.kernel, &work.plan.schedule, &favourite) && !work.plan.forced &&
                   work.plan.workspace_size == tuned.workspace_size && work.plan.schedule.band == tuned.schedule.band,
               "%s was not restored", tuned.tuning);
        expect(tuned.workspace_size <= work.call.options.workspace_size, "%s needs more workspace", tuned.tuning);
        check(i);
    }
    return count;
}

static void run_some(int index) {
    if (index % 5) return;
    job_fill(&work);
    job_check(&work, job_call(&work));
}

static void finds_the_fastest(void) {
    const bool has_clusters = emulator_get_device().target == EMULATOR_SM90A;
    test_case test = plain_case(CUBEMM_BF16, 72, 136, 520);
    int kernels = 0, clusters = 0, cluster_splits = 0, workspace_splits = 0, repackings = 0;
    test.lhs.pitch = PITCH_ODD;
    start(test);
    const int count = favour_each(run_some);
    for (int i = 0; i < count; i++) {
        kernels += seen[i].kernel != seen[0].kernel;
        clusters += seen[i].schedule.cluster_m * seen[i].schedule.cluster_n > 1;
        cluster_splits += seen[i].schedule.cluster_splits > 1;
        workspace_splits += seen[i].schedule.workspace_splits > 1;
        repackings += seen[i].schedule.repack_lhs;
    }
    expect(kernels && workspace_splits && repackings && (!has_clusters || (clusters && cluster_splits)),
           "of %d candidates, %d have other kernels, %d clusters, %d and %d splits, and %d repacking", count, kernels,
           clusters, cluster_splits, workspace_splits, repackings);
}

static double one_band_faster(const emulator_sighting *product) {
    return one_faster(product) * (product->schedule.band == favourite.schedule.band ? 0.98 : 1);
}

static void finds_the_best_order(void) {
    start(plain_case(CUBEMM_BF16, 2048, 512, 16));
    tune(all_alike, ample);
    favourite = seen[0];
    for (favourite.schedule.band = 1; favourite.schedule.band <= 4; favourite.schedule.band *= 2) {
        const int band = tune(one_band_faster, ample).schedule.band;
        expect(band == favourite.schedule.band, "a band of %d lost to %d", favourite.schedule.band, band);
    }
}

static double unevenly(const emulator_sighting *product) {
    return scale * (1 + 0.1 * ((note(product) * 7 + 3) % 5));
}

/* However short the time, automatic selection's choice is launched twice. */
static void keeps_to_the_time(void) {
    start(plain_case(CUBEMM_BF16, 256, 256, 256));
    for (int step = 0; step < 8 * 20; step++) {
        const int slowness = step / 20;
        const double seconds = 1e-5 * pow(2, step % 20);
        scale = 2e-6 * pow(3, slowness);
        const cubemm_plan plan = tune(unevenly, seconds);
        const double taken = emulator_advance_clock(0) - opening, least = 2 * (1.4 * scale + 20e-6);
        expect(taken <= fmax(seconds, least) && plan.tuning[0], "%g s of %g, at %g a launch", taken, seconds, scale);
        if (seen_count == 1)
            expect(plan.advice && strstr(plan.advice, "more time"), "there is no advice after %g s", seconds);
        if (!plan.advice) expect(seen_count > 3, "only %d candidates, and no advice", seen_count);
        if (seconds > 100 * least) expect(seen_count > 3, "only %d candidates in %g s", seen_count, seconds);
    }
}

/* The second candidate is lucky in its heat, and the third is truly the fastest but for a hiccup in the run-off. */
static double with_luck(const emulator_sighting *product) {
    const int index = note(product);
    if (index == 1) return (launches[1] <= LAUNCHES_IN_A_HEAT ? 0.8 : 1.05) * usual_pace;
    if (index == 2) return (launches[2] == LAUNCHES_IN_A_HEAT + 10 ? 100 : 0.9) * usual_pace;
    return usual_pace;
}

static double ever_faster(const emulator_sighting *product) {
    note(product);
    return usual_pace * (1 + exp((opening - emulator_advance_clock(0)) / 0.1));
}

static double slow_to_load(const emulator_sighting *product) {
    const int index = note(product);
    return launches[index] == 1 ? 5e-3 : index == 2 ? 0.9 * usual_pace : usual_pace;
}

static void is_not_fooled(void) {
    start(plain_case(CUBEMM_BF16, 16, 16, 256));
    cubemm_plan plan = tune(with_luck, ample);
    expect(is_same(plan.kernel, &plan.schedule, &seen[2]), "luck decided");
    plan = tune(ever_faster, ample);
    expect(is_same(plan.kernel, &plan.schedule, &seen[0]), "a rising clock rate decided");
    plan = tune(slow_to_load, ample);
    expect(is_same(plan.kernel, &plan.schedule, &seen[2]), "loading a kernel was timed");
}

static double watch_weights(const emulator_sighting *product) {
    static const void *recent[2];
    const bool cold = work.test.m == 1;
    if (is_in_workspace(product->rhs)) return usual_pace;
    expect(cold ? product->rhs != recent[0] && product->rhs != recent[1] : product->rhs == work.call.rhs.data,
           "with %lld rows, the weights are in the wrong place", (long long)work.test.m);
    recent[1] = recent[0];
    recent[0] = product->rhs;
    return usual_pace;
}

static void keeps_weights_cold(void) {
    start(plain_case(CUBEMM_BF16, 1, 512, 512));
    tune(watch_weights, ample);
    job_release(&work);
    start(plain_case(CUBEMM_BF16, 256, 512, 512));
    tune(watch_weights, ample);
}

static void expect_full_precision(int index) {
    expect(!work.plan.kernel->blueprint.precision, "candidate %d is %s", index, work.plan.kernel->name);
}

static void keeps_precision_and_workspace(void) {
    test_case test = plain_case(CUBEMM_F32, 32, 32, 1023);
    test.no_workspace = true;
    start(test);
    expect(favour_each(expect_full_precision) > 1, "there is no choice");
}

static void expect_automatic_bits(int index) {
    static char *bits;
    if (index) {
        expect_same_bits(&work, bits, work.plan.kernel->name);
    } else {
        free(bits);
        bits = job_snapshot(&work);
    }
}

static void keeps_batch_invariance(void) {
    static const cubemm_type types[] = {CUBEMM_F32, CUBEMM_F32, CUBEMM_BF16};
    int candidates = 0;
    for (int i = 0; i < 3; i++) {
        test_case test = plain_case(types[i], 3, 24, 320);
        test.data = DATA_RANDOM;
        test.batch_invariant = true;
        test.precision = i == 1 ? CUBEMM_PRECISION_TF32 : CUBEMM_PRECISION_FULL;
        if (i) job_release(&work);
        start(test);
        candidates += favour_each(expect_automatic_bits);
    }
    expect(candidates > 3, "there is no choice");
}

static void run_on_worse_data(int index) {
    static job worse;
    test_case test = work.test;
    (index % 2 ? &test.lhs : &test.rhs)->shift = index % 3 > 0;
    test.no_workspace = index % 3 == 0;
    job_start(&worse, &test);
    worse.plan = work.plan;
    job_check(&worse, job_call(&worse));
    job_release(&worse);
}

static void meets_worse_data(void) {
    start(plain_case(CUBEMM_BF16, 16, 24, 256));
    favour_each(run_on_worse_data);
}

int main(void) {
    static const scenario checks[] = {{"finds-the-fastest", finds_the_fastest},
                                      {"finds-the-best-order", finds_the_best_order},
                                      {"keeps-to-the-time", keeps_to_the_time},
                                      {"is-not-fooled", is_not_fooled},
                                      {"keeps-weights-cold", keeps_weights_cold},
                                      {"keeps-precision-and-workspace", keeps_precision_and_workspace},
                                      {"keeps-batch-invariance", keeps_batch_invariance},
                                      {"meets-worse-data", meets_worse_data}};
    emulator_device device = emulator_get_device();
    device.multiprocessors = 16;
    emulator_set_device(device);
    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
        report_begin("%s", checks[i].name);
        checks[i].run();
        job_release(&work);
        report_end();
    }
    report_totals();
    return totals.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
