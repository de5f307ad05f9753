/* A back end for the benchmark that computes nothing: its operands and results are all zeros. A launch takes the time
 * that the cost model gives, within 1%, with the constants that COST_name in the environment replace. */
#include "plant.h"
#include "tests/bench/elements.h"
#include "tests/bench/refit/model.h"
#include "tests/bench/watch.h"
#include <math.h>

enum { WORKSPACE_BYTES = 256 << 20, LEAST_MEGAHERTZ = 1400, MEGAHERTZ_RANGE = 580 };

static const double launch_microseconds = 1.5, noise = 0.01;
static const bench_card h100 = {"NVIDIA H100",
                                90,
                                91,
                                132,
                                227 << 10,
                                228 << 10,
                                50 << 20,
                                1980000,
                                2619000,
                                5120,
                                {0, 0, 66, 39, 32, 22, 17, 16, 16}};
static double constants[MAX_CONSTANTS];

const bench_catalogue *const backend_catalogue = &gpu_catalogue;

static void fill_arrays(const bench_work *work) {
    (void)work;
}

static cubemm_status tune(cubemm_plan *plan, const bench_work *work, double seconds, cubemm_error *error) {
    (void)plan, (void)work, (void)seconds, (void)error;
    return meet_trouble("tuning") ? CUBEMM_BACKEND_ERROR : CUBEMM_OK;
}

bench_machine backend_open(const bench_settings *settings) {
    (void)settings;
    for (int i = 0; i < model_constant_count(); i++) {
        char variable[WORD_SIZE];
        snprintf(variable, sizeof variable, "COST_%s", model_constant_at(i).name);
        const char *const planted = getenv(variable);
        constants[i] = planted ? strtod(planted, NULL) : model_constant_at(i).value;
    }
    return (bench_machine){.description = "A planted GPU",
                           .card = h100,
                           .cache_bytes = (size_t)h100.cache_bytes,
                           .multiprocessors = h100.multiprocessors,
                           .kernel = model_kernel,
                           .fill_arrays = fill_arrays,
                           .tune = tune,
                           .max_launches = 256,
                           .quantile = 0.5,
                           .rate_unit = 1e12,
                           .rate_name = "TFLOP/s"};
}

char *backend_allocate(size_t bytes) {
    (void)bytes;
    return NOWHERE;
}

void backend_fill(void *data, cubemm_type type, int64_t count, uint64_t seed) {
    (void)data, (void)type, (void)count, (void)seed;
}

void backend_set_bytes(void *data, uint8_t value, size_t count) {
    (void)data, (void)value, (void)count;
}

void backend_compute_references(const bench_work *work, bench_reference *references) {
    memset(references, 0, (size_t)work->samples * sizeof *references);
}

void backend_sample_output(const bench_work *work, bench_sample *samples) {
    memset(samples, 0, (size_t)work->samples * sizeof *samples);
}

cubemm_status backend_plan(cubemm_plan *plan, const bench_work *work, const cubemm_kernel *kernel,
                           const cubemm_schedule *schedule, cubemm_error *error) {
    const size_t workspace = work->shape.traits & TRAIT_NO_WORKSPACE ? 0 : WORKSPACE_BYTES;
    const cubemm_status status = model_pose(plan, work, error);
    return status ? status : model_choose(plan, (model_setting){&h100, NAN, NULL}, kernel, schedule, workspace);
}

int backend_prepare_peer(int peer, const bench_work *work) {
    (void)peer, (void)work;
    return 0;
}

void backend_record(bench_run *run) {
    (void)run;
}

void backend_discard(bench_run *run) {
    (void)run;
}

static bench_time time_run(const bench_run *run) {
    const cubemm_plan *const chosen = &run->contender->plan;
    const uint64_t bits = random_bits((uint64_t)(1e6 * chosen->estimate));
    const double megahertz =
        LEAST_MEGAHERTZ + (double)(random_bits((uint64_t)shape_bytes(&run->work->shape)) % MEGAHERTZ_RANGE);
    const double error = noise * ((double)(bits >> 11) * 0x1p-52 - 1);
    cubemm_plan plan = *chosen;
    if (meet_trouble(chosen->kernel->name)) die("FAILED %s: a planted fault", suspect_words());
    if (model_choose(&plan, (model_setting){&h100, megahertz, constants}, chosen->kernel, &chosen->schedule, SIZE_MAX))
        die("FAILED %s: its own schedule is refused", suspect_words());
    return (bench_time){1e-6 * (plan.estimate + launch_microseconds) * (1 + error) * (double)run->launches, megahertz};
}

void backend_time(bench_run *const *runs, int count, bench_time *times) {
    for (int i = 0; i < count; i++) {
        watch_run(runs[i]);
        times[i] = time_run(runs[i]);
    }
}
