/* The library is a guest in a program, whose signals, cancellations, forks and small stacks it must live with. */
#define _GNU_SOURCE /* for MAP_ANONYMOUS and sched_setaffinity */
#include "sample.h"
#include "scenarios.h"

#if HAS_PROCESSES
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__SANITIZE_THREAD__)
enum { UNDER_TSAN = 1, UNDER_ASAN = 0 };
#elif defined(__SANITIZE_ADDRESS__)
enum { UNDER_TSAN = 0, UNDER_ASAN = 1 };
#else
enum { UNDER_TSAN = 0, UNDER_ASAN = 0 };
#endif

enum { SIZE = 320, SECONDS_TO_HANG = 100 };

/* Returns whether a product that takes several threads was right. */
static bool multiply(cubemm_options options) {
    static float ones[SIZE * SIZE], product[SIZE * SIZE];
    const cubemm_tensor input = cubemm_row_major(ones, CUBEMM_F32, SIZE, SIZE);
    int right = 0;
    for (int i = 0; i < SIZE * SIZE; i++) ones[i] = 1, product[i] = 0;
    if (cubemm_matmul(input, input, cubemm_row_major(product, CUBEMM_F32, SIZE, SIZE), &options)) return false;
    for (int i = 0; i < SIZE * SIZE; i++) right += product[i] == SIZE;
    return right == SIZE * SIZE;
}

static cubemm_pool *make_pool(void) {
    cubemm_pool *pool = NULL;
    if (cubemm_pool_create(&pool, &(cubemm_options){.threads = 4})) report_fatal("there is no pool");
    return pool;
}

static void expect_of_child(bool (*body)(cubemm_pool *), cubemm_pool *pool) {
    int status = 1;
    (void)fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        alarm(SECONDS_TO_HANG);
        _exit(body(pool) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    const bool ended = child > 0 && waitpid(child, &status, 0) == child;
    expect(ended && status == 0, "the child ended with %#x", status);
}

void after_fork(void) {
    const test_case test = threaded_case();
    job work;
    int status = 1;
    job_start(&work, &test);
    job_check(&work, job_call(&work));
    (void)fflush(stdout);
    const pid_t child = fork();
    if (child == 0) _exit(job_check(&work, job_call(&work)) ? EXIT_SUCCESS : EXIT_FAILURE);
    expect(child > 0 && waitpid(child, &status, 0) == child && status == 0, "the child ended with %#x", status);
    job_release(&work);
}

void threads_follow_affinity(void) {
#if defined(__linux__)
    const test_case test = plain_case(CUBEMM_F32, 2048, 2048, 2048);
    cpu_set_t allowed, one;
    job work;
    const bool had_threads = job_plan(&work, &test) == CUBEMM_OK && work.plan.threads > 1 && !work.plan.advice;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    if (sched_getaffinity(0, sizeof allowed, &allowed) || sched_setaffinity(0, sizeof one, &one)) {
        report_skip("this process may not choose its CPUs");
        return;
    }
    expect(job_plan(&work, &test) == CUBEMM_OK && work.plan.threads == 1, "%d threads on one CPU", work.plan.threads);
    cpu_set_t all;
    if (had_threads && !sched_getaffinity(1, sizeof all, &all) && CPU_COUNT(&all) > 1)
        expect(work.plan.advice && strstr(work.plan.advice, "bound to one CPU"), "the plan does not say why");
    expect(cubemm_pool_create(&work.call.options.pool, NULL) == CUBEMM_OK &&
               !cubemm_plan_gemm(&work.plan, 1, work.call.lhs, work.call.rhs, 0, work.call.out, &work.call.options) &&
               work.plan.threads == 1,
           "a pool of %d threads on one CPU", work.plan.threads);
    cubemm_pool_destroy(work.call.options.pool);
    expect(sched_setaffinity(0, sizeof allowed, &allowed) == 0, "cannot restore the affinity");
#else
    report_skip("only Linux has affinity masks");
#endif
}

/* Each of these ends the process, if any thread takes it. */
static bool wait_for_signals(cubemm_pool *pool) {
    const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGPIPE, SIGPROF};
    bool right = multiply((cubemm_options){.pool = pool = make_pool()}) && multiply((cubemm_options){.threads = 3});
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        sigset_t one, before;
        int taken = 0;
        sigemptyset(&one);
        sigaddset(&one, numbers[i]);
        right &= !pthread_sigmask(SIG_BLOCK, &one, &before) && !sigismember(&before, numbers[i]) &&
                 !kill(getpid(), numbers[i]) && !sigwait(&one, &taken) && taken == numbers[i];
    }
    cubemm_pool_destroy(pool);
    return right;
}

void threads_take_no_signals(void) {
    expect_of_child(wait_for_signals, NULL);
}

static void with_cancellation_points(void *context, cubemm_task *task, void *argument, int count) {
    (void)context;
    for (int i = 0; i < count; i++) {
        pthread_testcancel();
        task(argument, i);
    }
}

static void *call_once_cancelled(void *finished) {
    cubemm_pool *const pool = make_pool();
    pthread_cancel(pthread_self());
    const bool right = multiply((cubemm_options){.threads = 4}) && multiply((cubemm_options){.pool = pool}) &&
                       multiply((cubemm_options){.workers = 3, .parallel_for = with_cancellation_points});
    cubemm_pool_destroy(pool);
    *(bool *)finished = right;
    pthread_testcancel();
    return NULL;
}

static bool cancel_a_caller(cubemm_pool *unused) {
    pthread_t thread;
    bool finished = false;
    void *result = NULL;
    (void)unused;
    return !pthread_create(&thread, NULL, call_once_cancelled, &finished) && !pthread_join(thread, &result) &&
           finished && result == PTHREAD_CANCELED;
}

void cancellation_waits(void) {
    expect_of_child(cancel_a_caller, NULL);
}

static bool use_and_destroy(cubemm_pool *inherited) {
    const bool right = multiply((cubemm_options){.pool = inherited}) && multiply((cubemm_options){.pool = inherited});
    cubemm_pool_destroy(inherited);
    cubemm_pool *const own = make_pool();
    const bool own_is_right = multiply((cubemm_options){.pool = own});
    cubemm_pool_destroy(own);
    return right && own_is_right;
}

/* The helpers are spinning at the first fork, and asleep at the second. */
void pool_in_forked_child(void) {
    if (UNDER_TSAN) {
        report_skip("TSan cannot follow new threads in the child of a process that has threads");
        return;
    }
    cubemm_pool *const pool = make_pool();
    for (unsigned i = 0; i < 2; i++) {
        expect(multiply((cubemm_options){.pool = pool}), "the parent's product is wrong");
        usleep(i * 100000);
        expect_of_child(use_and_destroy, pool);
    }
    cubemm_pool_destroy(pool);
}

#if defined(__linux__) && defined(__GNUC__)
/* Those that may run on this CPU, or with -1 all of them. */
static int count_threads(int cpu) {
    DIR *const tasks = opendir("/proc/self/task");
    int count = 0;
    for (const struct dirent *task; tasks && (task = readdir(tasks));) {
        const pid_t id = (pid_t)strtol(task->d_name, NULL, 10);
        cpu_set_t allowed;
        count +=
            id && (cpu < 0 || (!sched_getaffinity(id, sizeof allowed, &allowed) && CPU_ISSET((size_t)cpu, &allowed)));
    }
    if (tasks) closedir(tasks);
    return count;
}

/* If that never comes, the alarm ends the child. */
static bool await_threads(int cpu, int count) {
    while (count_threads(cpu) != count) usleep(2000);
    return true;
}

static bool succeed(cubemm_pool *unused) {
    return !unused;
}

static bool watch_default_pool(cubemm_pool *unused) {
    const cubemm_options three = {.threads = 3}, four = {.threads = 4};
    bool right = multiply(four) && multiply(three);
    expect_of_child(succeed, unused);
    usleep(200000); /* a thread is listed for a moment after it is joined */
    const int alone = count_threads(-1), cpu = sched_getcpu();
    right = right && multiply(three) && await_threads(-1, alone + 2) && multiply(four) && await_threads(-1, alone + 3);
    cpu_set_t others;
    if (sched_getaffinity(0, sizeof others, &others)) return false;
    CPU_CLR((size_t)cpu, &others);
    if (!sched_setaffinity(0, sizeof others, &others)) right = right && multiply(four) && await_threads(cpu, alone - 1);
    right = right && await_threads(-1, alone) && multiply(four) && await_threads(-1, alone + 3);
    /* The child ends with no destructors, and TSan then reports any thread that waits to be joined. */
    return right && (!UNDER_TSAN || await_threads(-1, alone));
}

/* It ends for a fork, grows, follows its caller's affinity, ends when idle, and starts again. */
void default_pool_leaves_no_threads(void) {
    expect_of_child(watch_default_pool, NULL);
}
#else
void default_pool_leaves_no_threads(void) {
    report_skip("this platform has no default pool, or no list of threads");
}
#endif

enum { STACK_BYTES = 256 * 1024, MOST_STACK_BYTES = 48 * 1024, PAINT = 0xA5 };

typedef struct stack_survey {
    unsigned char *bottom;
    int64_t most;
    char deepest[sizeof((sample *)NULL)->name];
} stack_survey;

/* After each call, it looks for the lowest byte of its stack that is no longer paint. */
static void *survey_stack(void *argument) {
    stack_survey *const survey = argument;
    static sample drawn;
    static unsigned char paint[STACK_BYTES];
    const unsigned char *const top = (const unsigned char *)&argument;
    memset(paint, PAINT, sizeof paint);
    for (uint64_t seed = 0; seed < 3000; seed++) {
        if (!sample_draw(&drawn, seed, (sample_values){2, 1, 1, 1, 1}, false)) continue;
        if (sample_call(&drawn)) report_fatal("a sample failed");
        sample_release(&drawn);
        while (memcmp(survey->bottom, paint, (size_t)(top - survey->bottom - survey->most)) != 0) {
            survey->most += 256;
            memcpy(survey->deepest, drawn.name, sizeof drawn.name);
        }
    }
    return NULL;
}

void calls_fit_a_small_stack(void) {
    if (UNDER_TSAN || UNDER_ASAN) {
        report_skip("sanitizers enlarge the stack");
        return;
    }
    stack_survey survey = {.bottom =
                               mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    pthread_attr_t attributes;
    pthread_t thread;
    if (survey.bottom == MAP_FAILED) report_fatal("there is no room for a stack");
    memset(survey.bottom, PAINT, STACK_BYTES);
    if (pthread_attr_init(&attributes) || pthread_attr_setstack(&attributes, survey.bottom, STACK_BYTES) ||
        pthread_create(&thread, &attributes, survey_stack, &survey) || pthread_join(thread, NULL))
        report_fatal("no more threads");
    expect(survey.most > MOST_STACK_BYTES / 4 && survey.most <= MOST_STACK_BYTES, "%d bytes of stack for %s",
           (int)survey.most, survey.deepest);
    pthread_attr_destroy(&attributes);
    munmap(survey.bottom, STACK_BYTES);
}
#endif
