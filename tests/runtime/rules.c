#include "rules.h"
#include "mock.h"
#include "tests/conformance/report.h"
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct layer {
    cubemm_type type, weights;
    int64_t m, n, k;
} layer;

/* Between them they get every kind of launch: persistent, split, direct, multistage, mapped, and both passes. */
static const layer layers[] = {
    {CUBEMM_BF16, CUBEMM_BF16, 4096, 4096, 4096}, {CUBEMM_BF16, CUBEMM_BF16, 8, 768, 3072},
    {CUBEMM_BF16, CUBEMM_BF16, 128, 128, 65536},  {CUBEMM_BF16, CUBEMM_BF16, 1023, 1023, 1023},
    {CUBEMM_F32, CUBEMM_F32, 1, 14336, 4096},     {CUBEMM_F32, CUBEMM_F32, 2048, 2048, 512},
    {CUBEMM_F32, CUBEMM_F32, 64, 64, 65536},      {CUBEMM_BF16, CUBEMM_Q4_0, 1024, 4096, 4096},
    {CUBEMM_F32, CUBEMM_Q8_0, 1, 4096, 4096},     {CUBEMM_BF16, CUBEMM_BF16, 4096, 4096, 0}};

static cubemm_error error;
static cubemm_plan plan;

/* Nothing runs, so the operands need only be apart. */
static void *address(int index) {
    return (void *)((uintptr_t)index << 28);
}

static void complete(cubemm_options *options) {
    options->stream = mock.stream;
    options->workspace = address(4);
    options->workspace_size = 1 << 27;
    options->error = &error;
}

static cubemm_status plan_and_run(const layer *work, cubemm_options planning, cubemm_options running) {
    complete(&planning);
    complete(&running);
    mock.most_cubes = 0;
    mock.dependent_launches = mock.maps = 0;
    const cubemm_status status =
        cubemm_cuda_plan_gemm(&plan, 1, cubemm_row_major(address(1), work->type, work->m, work->k),
                              cubemm_transposed(cubemm_row_major(address(2), work->weights, work->n, work->k)), 0,
                              cubemm_row_major(address(3), work->type, work->m, work->n), &planning);
    return status ? status : cubemm_cuda_run(&plan, address(1), address(2), address(3), &running);
}

static const cubemm_options usual;

static void expect_success(const layer *work, cubemm_options planning, cubemm_options running) {
    expect(plan_and_run(work, planning, running) == CUBEMM_OK, "layer %d: %s", (int)(work - layers), error.message);
}

static void check_clusters(void) {
    const cubemm_schedule fours = {.cluster_m = 2, .cluster_n = 2};
    report_begin("clusters that fit");
    expect_success(layers, usual, usual);
    const cubemm_options forced = {.kernel = plan.kernel, .schedule = &fours};
    expect_success(layers, forced, usual);
    expect(mock.most_cubes == 32 * 4, "%u cubes were launched in clusters of 4", mock.most_cubes);
    for (mock.largest_cluster = 2; mock.largest_cluster; mock.largest_cluster--) {
        mock.device++;
        for (int i = 0; i < COUNT(layers); i++) expect_success(&layers[i], usual, usual);
        expect(plan_and_run(layers, forced, usual) == CUBEMM_UNAVAILABLE && strstr(error.message, "cluster of 4"),
               "forcing a cluster that does not fit gave: %s", error.message);
    }
    mock.device++;
    report_end();
}

static void check_old_driver(void) {
    report_begin("a driver with no tensor maps");
    mock.has_old_driver = true;
    mock.device++;
    for (int i = 0; i < COUNT(layers); i++) {
        expect_success(&layers[i], usual, usual);
        expect(!mock.maps && plan.advice && strstr(plan.advice, "driver"), "layer %d used TMA, or gave no advice", i);
    }
    expect(mock.pending == cudaSuccess, "the driver's refusal was left pending");
    mock.has_old_driver = false;
    mock.device++;
    report_end();
}

/* A limit holds whether the plan or the run was given it. */
static void check_limits(void) {
    static const int caps[] = {1, 3, 100, 131};
    const cubemm_options independent = {.no_dependent_launch = true};
    report_begin("the caller's limits");
    for (int i = 0; i < 2 * COUNT(layers); i++) {
        const layer *const work = &layers[i / 2];
        for (int cap = 0; cap < COUNT(caps); cap++) {
            const cubemm_options capped = {.multiprocessors = caps[cap]};
            expect_success(work, i % 2 ? capped : usual, i % 2 ? usual : capped);
            expect((int)mock.most_cubes <= caps[cap] && !mock.dependent_launches, "layer %d had %u cubes, not %d",
                   i / 2, mock.most_cubes, caps[cap]);
        }
        expect_success(work, i % 2 ? independent : usual, i % 2 ? usual : independent);
        expect(!mock.dependent_launches, "layer %d had a dependent launch", i / 2);
        expect_success(work, (cubemm_options){.multiprocessors = 132}, usual);
        expect(mock.dependent_launches, "layer %d had no dependent launch", i / 2);
    }
    expect(plan_and_run(layers, (cubemm_options){.multiprocessors = -1}, usual) == CUBEMM_INVALID_ARGUMENT &&
               strstr(error.message, "options.multiprocessors"),
           "a negative cap gave: %s", error.message);
    expect(plan_and_run(layers, usual, (cubemm_options){.packed_rhs = address(6)}) == CUBEMM_INVALID_ARGUMENT &&
               strstr(error.message, "options.packed_rhs"),
           "a packed rhs gave: %s", error.message);
    report_end();
}

void check_cuda_rules(void) {
    check_clusters();
    check_old_driver();
    check_limits();
}
