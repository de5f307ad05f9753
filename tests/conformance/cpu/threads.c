/* The pool, the caller's parallel-for and the caller's workers all give the bits of one thread. */
#define _POSIX_C_SOURCE 200809L /* for nanosleep */
#include "scenarios.h"
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct crew {
    const job *work;
    int64_t phase;
    int workers;
} crew;

static void run_worker(void *argument, int index) {
    const crew *const own = argument;
    const call *const c = &own->work->call;
    cubemm_options options = c->options;
    options.error = NULL; /* which all would write */
    if (cubemm_run_worker(&own->work->plan, own->phase, index, own->workers, c->lhs.data, c->rhs.data, c->out.data,
                          &options))
        report_fatal("a worker was refused");
}

/* Loads the case with exactly the workspace that it wants under these options for threads. */
static void start_with(job *work, const test_case *test, cubemm_options threading) {
    call *const c = &work->call;
    job_lay_out(work, test);
    c->options.threads = threading.threads;
    c->options.pool = threading.pool;
    c->options.workers = threading.workers;
    c->options.parallel_for = threading.parallel_for;
    c->options.parallel_context = threading.parallel_context;
    if (cubemm_plan_gemm(&work->plan, c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options))
        report_fatal(work->error.message);
    job_load(work, true);
}

static void expect_from_call(const test_case *test, cubemm_options threading, const char *bits, const char *what) {
    int64_t phases = 0;
    job work;
    threading.parallel_context = &phases;
    start_with(&work, test, threading);
    expect_same_bits(&work, bits, what);
    expect(work.plan.threads > 1, "%s was planned for one thread", what);
    expect(!threading.parallel_for || phases == work.plan.phases, "%s ran %d phases", what, (int)phases);
    job_release(&work);
}

/* Returns the number of phases. */
static int64_t expect_from_workers(const test_case *test, int planned, int workers, cubemm_parallel_for *run_phase,
                                   const char *bits) {
    job work;
    crew all = {&work, 0, workers};
    start_with(&work, test, (cubemm_options){.workers = planned});
    while (all.phase < work.plan.phases) run_phase(&all.phase, run_worker, &all, workers);
    expect(memcmp(bits, work.data.out.image, work.data.out.bytes) == 0,
           "the bits changed with %d workers, planned for %d", workers, planned);
    job_release(&work);
    return all.phase;
}

/* One case for each thing that workers can share or divide, with the phases that it takes 64 of them at least. */
static test_case divided_case(int index, int64_t *phases) {
    static const struct {
        cubemm_type type;
        int64_t m, n, k, batches;
        bool rhs_is_row_major, lhs_is_broadcast, rhs_is_broadcast;
        int64_t phases;
    } rows[] = {
        {CUBEMM_F32, 301, 70, 600, 0, false, false, false, 2},   {CUBEMM_BF16, 130, 90, 530, 0, true, false, false, 2},
        {CUBEMM_F64, 67, 530, 1030, 2, true, false, true, 2},    {CUBEMM_I8, 49, 70, 300, 9, true, true, false, 2},
        {CUBEMM_F32, 16, 1100, 1000, 0, false, false, false, 2}, {CUBEMM_F16, 3, 700, 515, 0, true, false, false, 1},
        {CUBEMM_F32, 1, 700, 515, 0, false, false, false, 1},    {CUBEMM_F32, 9, 10, 11, 999, true, false, false, 1},
        {CUBEMM_F32, 116, 67, 70, 0, false, false, false, 1},    {CUBEMM_F32, 60, 19, 70, 16, false, true, false, 1},
        {CUBEMM_F32, 13, 7, 33001, 2, true, false, false, 2},    {CUBEMM_F64, 2, 200, 140, 19, false, false, true, 1},
        {CUBEMM_F32, 16, 700, 300, 0, false, false, false, 1},   {CUBEMM_F64, 900, 3, 130, 0, true, false, false, 1},
        {CUBEMM_F32, 35, 1100, 400, 0, true, false, false, 1},   {CUBEMM_F64, 50, 2, 16400, 0, false, false, false, 2}};
    if (index > COUNT_OF(rows)) return (test_case){0};
    if (index == COUNT_OF(rows)) { /* quantised weights, for which workers quantise lhs together */
        test_case test = plain_case(CUBEMM_F32, 29, 600, 1024);
        set_rhs(&test, (coding){.type = CUBEMM_Q4_K});
        test.lhs_coding.type = CUBEMM_F32;
        test.precision = CUBEMM_PRECISION_INT8;
        test.data = DATA_RANDOM;
        test.threads = 1;
        *phases = 1;
        return test;
    }
    test_case test = plain_case(rows[index].type, rows[index].m, rows[index].n, rows[index].k);
    test.batch[0] = rows[index].batches;
    test.rhs.column_major = !rows[index].rhs_is_row_major;
    /* A small product reads that in place, and others stage it. */
    test.lhs.column_major = rows[index].k == 70 || rows[index].type == CUBEMM_I8;
    test.lhs.broadcast = rows[index].lhs_is_broadcast ? BATCHES : 0;
    test.rhs.broadcast = rows[index].rhs_is_broadcast ? BATCHES : 0;
    test.out.pitch = PITCH_ODD_BATCH; /* so that batches do not fold into rows */
    test.out_type = test.lhs_type == CUBEMM_BF16 ? CUBEMM_BF16 : test.out_type;
    test.data = test.lhs_type == CUBEMM_I8 ? DATA_INTEGERS : DATA_RANDOM;
    test.bias_kind = BIAS_OWN;
    test.bias.broadcast = ROWS | BATCHES;
    test.beta = 2;
    test.planned = index % 2;
    test.threads = 1;
    *phases = rows[index].phases;
    return test;
}

void every_way_to_run(void) {
    cubemm_pool *pool = NULL;
    int64_t least_phases = 0, most_phases = 0;
    test_case test;
    if (cubemm_pool_create(&pool, &(cubemm_options){.threads = 3})) report_fatal("there is no pool");
    for (int i = 0; (test = divided_case(i, &least_phases)).m; i++) {
        job work;
        job_start(&work, &test);
        char *const bits = job_snapshot(&work);
        job_check(&work, CUBEMM_OK);
        job_release(&work);
        if (HAS_THREADS) expect_from_call(&test, (cubemm_options){.pool = pool}, bits, "a pool");
        expect_from_call(&test, (cubemm_options){.workers = 4, .parallel_for = run_at_once}, bits, "a parallel-for");
        expect_from_call(&test, (cubemm_options){.workers = 7, .parallel_for = run_in_turn}, bits, "a serial for");
        expect_from_workers(&test, 1, 2, run_in_turn, bits);
        const int64_t phases = expect_from_workers(&test, 3, 4, run_at_once, bits);
        most_phases = phases > most_phases ? phases : most_phases;
        expect(expect_from_workers(&test, 64, 5, run_in_turn, bits) >= least_phases, "case %d shares nothing", i);
        free(bits);
    }
    expect(most_phases >= 3, "no case packed one slab while it multiplied by another");
    cubemm_pool_destroy(pool);
}

static void call_repeatedly(void *jobs, int index) {
    const struct timespec long_enough_to_sleep = {.tv_nsec = 5000000};
    for (int i = 0; i < 40; i++) {
        if (job_call((job *)jobs + index)) report_fatal("a call on a pool failed");
        if (i % 10 == 0) nanosleep(&long_enough_to_sleep, NULL);
    }
}

static void call_from_many(cubemm_options threading, int64_t n) {
    static job jobs[3];
    for (int i = 0; i < COUNT_OF(jobs); i++) {
        const test_case test = plain_case(CUBEMM_F32, 200 + i, n, 100);
        start_with(&jobs[i], &test, threading);
        expect(jobs[i].plan.threads > 1, "the pool was not used");
    }
    run_at_once(NULL, call_repeatedly, jobs, COUNT_OF(jobs));
    for (int i = 0; i < COUNT_OF(jobs); i++) {
        job_check(&jobs[i], CUBEMM_OK);
        job_release(&jobs[i]);
    }
}

void pool_serves_many_callers(void) {
    cubemm_pool *pool = NULL;
    if (!HAS_THREADS) {
        report_skip("this platform has no threads");
        return;
    }
    if (cubemm_pool_create(&pool, &(cubemm_options){.threads = 5})) report_fatal("there is no pool");
    call_from_many((cubemm_options){.pool = pool}, 40);
    cubemm_pool_destroy(pool);
#if defined(__linux__) && defined(__GNUC__) /* the default pool */
    call_from_many((cubemm_options){.threads = 3}, 99);
#endif
}

void bad_thread_options(void) {
    const test_case test = plain_case(CUBEMM_F32, 301, 70, 600);
    cubemm_pool *pool = NULL;
    job work;
    start_with(&work, &test, (cubemm_options){.workers = 4});
    const call good = work.call;
    cubemm_options *const options = &work.call.options;
    options->workers = -1;
    expect_invalid(job_call(&work), &work.error, "options.workers is -1");
    options->workers = 0;
    options->parallel_for = run_in_turn;
    expect_invalid(job_call(&work), &work.error, "needs options.workers");
    options->threads = -1;
    expect_invalid(cubemm_pool_create(&pool, options), &work.error, "options.threads is negative");
    expect_invalid(cubemm_pool_create(NULL, options), &work.error, "NULL");
    expect(!pool && cubemm_pool_create(&options->pool, NULL) == CUBEMM_OK, "there is no default pool");
    expect_invalid(job_call(&work), &work.error, "options.pool excludes");
    cubemm_pool_destroy(options->pool);
    cubemm_pool_destroy(NULL);
    *options = good.options;
#define RUN_WORKER(phase, worker, lhs) \
    cubemm_run_worker(&work.plan, phase, worker, 4, lhs, good.rhs.data, good.out.data, options)
    expect_invalid(RUN_WORKER(0, 4, good.lhs.data), &work.error, "no worker 4 of 4");
    expect_invalid(RUN_WORKER(work.plan.phases, 0, good.lhs.data), &work.error, "no phase");
    expect_invalid(RUN_WORKER(0, 0, NULL), &work.error, "lhs has NULL data");
    options->workspace_size--;
    expect_invalid(RUN_WORKER(0, 0, good.lhs.data), &work.error, "need a workspace");
    expect(operand_find_damage(&work.data.out, 0) == work.data.out.bytes, "a refused call wrote to out");
    job_release(&work);
}
