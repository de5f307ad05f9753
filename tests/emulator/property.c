/* Whatever validation and planning accept must give the right result, however odd the blueprint.
 *
 * usage: emulator-property [DRAWS [FIRST_SEED]]
 * Each draw follows from its own seed alone, so `emulator-property 1 SEED` repeats it. */
#define _DEFAULT_SOURCE /* for MAP_ANONYMOUS */
#define CUBEMMI_INTERNALS
#define TEST_WITHOUT_RUNTIME
#include "tests/vendor.h"
#include "draw.h"
#include "emulator.h"
#include "tests/conformance/job.h"
#include "tests/conformance/report.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    USUAL_DRAWS = 1000,
    LEAST_ACCEPTED = 5, /* of each trait, in that many draws */
    BLUEPRINT_TRIES = 1000,
    CASE_TRIES = 1000,
    SECONDS_PER_DRAW = 30, /* ends an endless loop */
};

/* X(name, condition on the blueprint `b`, the problem `p` and the planned schedule `s`) */
/* clang-format off */
#define FLAVOR(X, name) X(#name " tiles", b->flavor == CUBEMM_FLAVOR_##name)
#define ALGORITHM(X, name) X("the " #name " algorithm", b->algorithm == CUBEMM_ALGORITHM_##name)
#define LOADER(X, name) X("the " #name " loader", cubemmi_find_algorithm(b->algorithm).loads == CUBEMMI_LOADS_CHOSEN && \
    (b->lhs_staging.loader == CUBEMM_LOADER_##name || b->rhs_staging.loader == CUBEMM_LOADER_##name))
#define CORES(X, name, type) X(#name " of " #type, \
    cubemmi_expand_tile(*b).cores == CUBEMMI_CORES_##name && b->lhs == CUBEMM_##type)
#if defined(TEST_HIP)
#define VENDOR_TRAITS(X) \
    CORES(X, MFMA, F16) CORES(X, MFMA, BF16) CORES(X, MFMA, F32) CORES(X, MFMA, F64) CORES(X, MFMA, I8) \
    CORES(X, WMMA, F16) CORES(X, WMMA, BF16) CORES(X, WMMA, I8) CORES(X, WMMA, U8)
#else
#define VENDOR_TRAITS(X) \
    FLAVOR(X, WGMMA) FLAVOR(X, CMMA) ALGORITHM(X, PERSISTENT) ALGORITHM(X, SPECIALIZED) \
    LOADER(X, ASYNC_CYCLIC) LOADER(X, ASYNC_STRIDED) LOADER(X, TMA) \
    X("a bounced lhs", b->lhs_staging.flavor == CUBEMM_FLAVOR_BOUNCE) \
    X("bounced sums", b->sums_flavor == CUBEMM_FLAVOR_BOUNCE) \
    X("several teams", b->teams > 1) \
    X("a swap", b->swapped) \
    X("shared loads", s->cluster_m * s->cluster_n > 1) \
    X("groups in clusters", p->grouped && s->cluster_m * s->cluster_n * s->cluster_splits > 1) \
    X("cluster splits", s->cluster_splits > 1)
#endif
#define TRAITS(X) VENDOR_TRAITS(X) \
    FLAVOR(X, REGISTER) FLAVOR(X, PLANE_VEC) FLAVOR(X, MMA) FLAVOR(X, INTERLEAVED) \
    ALGORITHM(X, DIRECT) ALGORITHM(X, MULTISTAGE) ALGORITHM(X, SIMPLE) ALGORITHM(X, DOUBLE) \
    ALGORITHM(X, ORDERED) ALGORITHM(X, NAIVE) ALGORITHM(X, PERPENDICULAR) ALGORITHM(X, STREAMING) \
    ALGORITHM(X, QUANTIZED) X("quantised activations", b->precision == CUBEMM_PRECISION_INT8) \
    LOADER(X, CYCLIC) LOADER(X, STRIDED) LOADER(X, TILEWISE) LOADER(X, ORDERED) LOADER(X, DECODING) \
    X("a swizzle", b->lhs_staging.swizzle || b->rhs_staging.swizzle) \
    X("load-only planes", b->lhs_staging.load_only || b->rhs_staging.load_only) \
    X("no bounds", b->bounds == CUBEMM_BOUNDS_NONE) \
    X("terminating bounds", b->bounds == CUBEMM_BOUNDS_TERMINATE) \
    X("planes of 32", b->plane_size == 32) \
    X("planes of 64", b->plane_size == 64) \
    X("an activation", p->activation) \
    X("a saved aux", p->aux_role == CUBEMM_AUX_SAVE) \
    X("an aux that is read", p->aux_role > CUBEMM_AUX_SAVE) \
    X("pointers to inputs", p->lhs.indirect || p->rhs.indirect) \
    X("pointers to outputs", p->out.indirect) \
    X("groups", p->grouped) \
    X("a gather", p->gathers) \
    X("a scatter", p->scatters) \
    X("workspace splits", s->workspace_splits > 1) \
    X("repacking", s->repack_lhs || s->repack_rhs) \
    X("a mapping by partition", s->mapping.partition.m || s->mapping.partition.n || s->mapping.partition.batch) \
    X("a mapping by cubes", s->mapping.cubes.m || s->mapping.cubes.n || s->mapping.cubes.batch)
/* clang-format on */

#define TRAIT_NAME(name, condition) name,
#define TRAIT_CONDITION(name, condition) (condition),
static const char *const trait_names[] = {TRAITS(TRAIT_NAME)};
enum { TRAIT_COUNT = sizeof trait_names / sizeof *trait_names };

/* Draws run in a child process, so that a crash costs only its own draw. This is shared with it. */
static struct {
    uint64_t seed;
    int accepted[TRAIT_COUNT];
    tally totals;
} * progress;

static void count_traits(const cubemm_blueprint *b, const cubemmi_problem *p, const cubemm_schedule *s) {
    const bool has[] = {TRAITS(TRAIT_CONDITION)};
    for (int i = 0; i < TRAIT_COUNT; i++) progress->accepted[i] += has[i];
}

static emulator_device draw_device(uint64_t seed) {
    static const int targets[] = {EMULATOR_SM75, EMULATOR_SM80, EMULATOR_SM90, EMULATOR_SM120A};
    static const int amd_targets[] = {900, 908, 910, 910, 942, 1030, 1100, 1200};
    emulator_device device = emulator_get_device();
    device.plane_size = draw_below(4) ? 32 : 64;
    device.target = device.plane_size == 64 ? EMULATOR_PLAIN : draw_below(2) ? EMULATOR_SM90A : targets[draw_below(4)];
    device.multiprocessors = 1 + draw_below(6);
    /* The passes take it that 16 cubes for each multiprocessor fit along the first axis. */
    device.max_cubes[0] = draw_below(4) ? INT32_MAX : 16 * device.multiprocessors + draw_below(4);
    device.max_cubes[1] = draw_below(4) ? UINT16_MAX : 8 + draw_below(4);
    device.seed = seed;
    return GPU_BACKEND == CUBEMM_BACKEND_HIP ? emulator_as_amd(device, amd_targets[draw_below(8)]) : device;
}

static cubemm_blueprint find_valid_blueprint(emulator_device device) {
    cubemmi_device limits = cubemmi_unlimited_device(device.plane_size);
    limits.features = cubemmi_features_of_target(device.gfx ? device.gfx : device.target);
    limits.max_cube_units = 1024;
    limits.max_shared_bytes = (device.target >= EMULATOR_SM90 ? 227 : 64) * 1024;
    for (;;) {
        const outline given = draw_outline(device.plane_size, device.gfx);
        for (int i = 0; i < BLUEPRINT_TRIES; i++) {
            const cubemm_blueprint blueprint = draw_blueprint(&given);
            if (!cubemmi_validate(blueprint, limits).broken && is_affordable(&blueprint)) return blueprint;
        }
    }
}

static void run_draw(uint64_t seed) {
    static job work;
    cubemm_status status = CUBEMM_INVALID_CONFIG;
    alarm(SECONDS_PER_DRAW);
    seed_draws(seed);
    const emulator_device device = draw_device(seed);
    const cubemm_blueprint blueprint = find_valid_blueprint(device);
    emulator_set_device(device);
    emulator_use_blueprints(&blueprint, 1);
    report_begin("seed %llu, target %d, planes of %d: %s", (unsigned long long)seed,
                 device.gfx ? device.gfx : device.target, device.plane_size,
                 cubemmi_spell_row(&blueprint, CUBEMMI_PLANE_SIZE).text);
    const features wanted = draw_wanted_features(), none = {0};
    for (int i = 0; i < CASE_TRIES && (status == CUBEMM_INVALID_CONFIG || status == CUBEMM_UNAVAILABLE); i++) {
        const test_case test = draw_case(GPU_LIBRARY(kernel)(0), i < CASE_TRIES / 2 ? wanted : none);
        status = job_plan(&work, &test);
    }
    if (status == CUBEMM_OK) {
        count_traits(&blueprint, &work.plan.problem, &work.plan.schedule);
        job_load(&work, true);
        job_check(&work, job_call(&work));
        job_release(&work);
    } else if (expect(status == CUBEMM_INVALID_CONFIG || status == CUBEMM_UNAVAILABLE, "%s", work.error.message)) {
        report_refusal(work.error.message);
    }
    report_end();
}

/* Goes on until `end`, or until just after a draw that crashes. */
static void run_draws(uint64_t end) {
    int status = 0;
    fflush(stdout);
    const pid_t child = fork();
    for (; child == 0 && progress->seed < end; progress->seed++) {
        run_draw(progress->seed);
        progress->totals = totals;
        fflush(stdout);
    }
    if (child == 0) exit(EXIT_SUCCESS);
    if (child < 0 || waitpid(child, &status, 0) != child) report_fatal("a process cannot be started");
    totals = progress->totals;
    if (status == 0) return;
    report_begin("seed %llu", (unsigned long long)progress->seed++);
    expect(false, "it crashed, with status %#x", (unsigned)status);
    report_end();
    progress->totals = totals;
}

static void check_coverage(long draws) {
    report_begin("coverage");
    for (int i = 0; i < TRAIT_COUNT; i++) {
        printf("%6d %s\n", progress->accepted[i], trait_names[i]);
        expect(progress->accepted[i] >= LEAST_ACCEPTED * (draws / USUAL_DRAWS), "too few draws had %s", trait_names[i]);
    }
    report_end();
}

int main(int argc, char **argv) {
    const long draws = argc > 1 ? strtol(argv[1], NULL, 10) : USUAL_DRAWS;
    const uint64_t first_seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    if (argc > 3 || draws < 1) {
        fputs("usage: emulator-property [DRAWS [FIRST_SEED]]\n", stderr);
        return EXIT_FAILURE;
    }
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED) report_fatal("there is no memory");
    verbose = draws == 1;
    for (progress->seed = first_seed; progress->seed < first_seed + (uint64_t)draws;)
        run_draws(first_seed + (uint64_t)draws);
    if (draws >= USUAL_DRAWS) check_coverage(draws);
    report_totals();
    return totals.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
