/* Subnormals, and the caller's floating-point modes and exceptions. */
#include "../element.h"
#include "sample.h"
#include "scenarios.h"
#include <fenv.h>
#include <math.h>
#include <stdlib.h>

enum { SIDE = 150, DEPTH = 1101 };

static uint16_t x[SIDE * DEPTH], w[SIDE * DEPTH];
static float actual[SIDE * SIDE], wanted[SIDE * SIDE];

enum { ONE_THREAD, WORKERS, PACKED, WAYS };

/* The first rows of x by the first columns of w, which lie in memory as its rows do or else across them. */
static void multiply(int64_t m, int64_t n, int64_t k, bool by_columns, int way, float *out) {
    const int64_t lhs_shape[] = {m, k}, rhs_shape[] = {k, n}, along[] = {DEPTH, 1}, down[] = {1, DEPTH},
                  across[] = {SIDE, 1};
    const cubemm_tensor rhs = cubemm_strided(w, CUBEMM_BF16, 2, rhs_shape, by_columns ? down : across);
    cubemm_options options = {.threads = 1};
    cubemm_packed *packed = NULL;
    if (way == WORKERS) options = (cubemm_options){.workers = 7, .parallel_for = run_in_turn};
    if (way == PACKED && cubemm_pack_rhs(&packed, CUBEMM_BF16, SIDE, rhs, NULL)) report_fatal("packing failed");
    options.packed_rhs = packed;
    if (cubemm_matmul(cubemm_strided(x, CUBEMM_BF16, 2, lhs_shape, along), rhs, cubemm_row_major(out, CUBEMM_F32, m, n),
                      &options))
        report_fatal("a product was refused");
    cubemm_packed_destroy(packed);
}

static uint16_t power_of_two(int exponent) {
    return cubemm_bf16_from_f32(ldexpf(1, exponent));
}

/* Among zeros lies one pair of factors, so that a search for small elements has to find just that one. */
void subnormals_count(void) {
    static const int exponents[][2] = {{-127, 120}, {120, -133}, {-70, -70}, {-126, -1}};
    static const int64_t rows[] = {1, 8, 40, SIDE}, cols[] = {3, 17, 70, SIDE}, depths[] = {1, 64, 97, DEPTH};
    memset(x, 0, sizeof x);
    memset(w, 0, sizeof w);
    for (uint64_t i = 0; i < 200; i++) {
        const int *const pair = exponents[mix(i, 0) % 4];
        const int64_t m = rows[mix(i, 1) % 4], n = cols[mix(i, 2) % 4], k = depths[mix(i, 3) % 4];
        const int64_t row = (int64_t)(mix(i, 4) % (uint64_t)m),
                      col = i % 5 ? (int64_t)(mix(i, 5) % (uint64_t)n) : n - 1;
        const int64_t at = i % 7 ? (int64_t)(mix(i, 6) % (uint64_t)k) : k - 1;
        uint16_t *const a = &x[row * DEPTH + at], *const b = &w[i % 2 ? col * DEPTH + at : at * SIDE + col];
        *a = power_of_two(pair[0]) | 0x8000;
        *b = power_of_two(pair[1]);
        multiply(m, n, k, i % 2, (int)(i % WAYS), actual);
        expect(actual[row * n + col] == -ldexpf(1, pair[0] + pair[1]), "-2^%d by 2^%d is %g in %dx%dx%d, way %d",
               pair[0], pair[1], (double)actual[row * n + col], (int)m, (int)n, (int)k, (int)(i % WAYS));
        *a = *b = 0;
    }
    /* Each product is normal, but their sum is not. */
    x[0] = power_of_two(-60) + 1, x[1] = power_of_two(-60) | 0x8000;
    w[0] = w[SIDE] = power_of_two(-60);
    multiply(40, 70, 64, false, ONE_THREAD, actual);
    expect(actual[0] == ldexpf(1, -127), "a difference of 2^-127 is %g", (double)actual[0]);
}

static void fill_at_random(void) {
    for (uint64_t i = 0; i < SIDE * DEPTH; i++) {
        x[i] = cubemm_bf16_from_f32((float)(mix(1, i) % 9999) / 7001 - 0.7F);
        w[i] = cubemm_bf16_from_f32((float)(mix(2, i) % 9999) / 7001 - 0.7F);
    }
}

/* Which blocks hold a small element depends on how the work is divided. */
void small_elements_change_no_other_bits(void) {
    fill_at_random();
    for (int way = 0; way < WAYS; way++) {
        x[0] = 0;
        multiply(SIDE, SIDE, DEPTH, true, way, wanted);
        x[0] = 1;
        multiply(SIDE, SIDE, DEPTH, true, way, actual);
        expect(memcmp((const char *)(actual + SIDE), (const char *)(wanted + SIDE),
                      sizeof actual - SIDE * sizeof *actual) == 0,
               "other rows changed, way %d", way);
    }
}

/* WebAssembly has neither modes nor exceptions. */
#if HAS_THREADS
#include <pthread.h>

enum { ERRORS = FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO };

static void reset_mode(void) {
    fesetenv(FE_DFL_ENV);
#if defined(__MINGW64__) /* whose default leaves this register as it is */
    __builtin_ia32_ldmxcsr(0x1F80);
#endif
}

static void flush_to_zero(void) {
#if defined(__x86_64__) && defined(__GNUC__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__) && defined(__GNUC__)
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)1 << 24));
#endif
}

typedef struct foreign_task {
    cubemm_task *task;
    void *argument;
    int count;
    bool was_left_alone;
} foreign_task;

static void *run_in_default_mode(void *argument) {
    foreign_task *const own = argument;
    volatile float tiny = 1e-20F;
    reset_mode();
    run_in_turn(NULL, own->task, own->argument, own->count);
    own->was_left_alone = !fetestexcept(FE_ALL_EXCEPT) && fegetround() == FE_TONEAREST && tiny * tiny != 0;
    return NULL;
}

/* As a job system whose threads began before the caller chose its mode. */
static void on_a_foreign_thread(void *context, cubemm_task *task, void *argument, int count) {
    foreign_task given = {task, argument, count, false};
    pthread_t thread;
    (void)context;
    if (pthread_create(&thread, NULL, run_in_default_mode, &given) || pthread_join(thread, NULL))
        report_fatal("no more threads");
    expect(given.was_left_alone, "a task changed the state of the thread that ran it");
}

enum { WIDE = 384, SHALLOW = 16 };

/* Returns the errors that it raised. */
static int square_in_mode(int mode, cubemm_tensor input, float *out, const cubemm_options *options) {
    if (mode == 0) flush_to_zero();
    if (mode == 1) fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    const cubemm_status status =
        cubemm_matmul(input, cubemm_transposed(input), cubemm_row_major(out, CUBEMM_F32, WIDE, WIDE), options);
    const int raised = fetestexcept(ERRORS);
    reset_mode();
    if (status) report_fatal("a product was refused");
    return raised;
}

void threads_compute_as_the_caller(void) {
    static const float values[] = {1e-20F, 0.1F, 1e30F}; /* to flush, to round and to overflow */
    static float floats[WIDE * SHALLOW], alone[WIDE * WIDE], shared[WIDE * WIDE];
    const cubemm_tensor input = cubemm_row_major(floats, CUBEMM_F32, WIDE, SHALLOW);
    cubemm_options ways[] = {{.threads = 3}, {.threads = 3}, {.workers = 3, .parallel_for = on_a_foreign_thread}};
    if (cubemm_pool_create(&ways[0].pool, &ways[0])) report_fatal("there is no pool");
    for (int mode = 0; mode < COUNT_OF(values); mode++) {
        for (int i = 0; i < COUNT_OF(floats); i++) floats[i] = values[mode];
        const int raised = square_in_mode(mode, input, alone, &(cubemm_options){.threads = 1});
        expect(raised == (mode == 2 ? FE_OVERFLOW : 0), "one thread raised %#x in mode %d", raised, mode);
        for (int i = 0; i < 3 * COUNT_OF(ways); i++) {
            expect(square_in_mode(mode, input, shared, &ways[i / 3]) == raised, "way %d lost an exception", i / 3);
            expect(memcmp((const char *)alone, (const char *)shared, sizeof alone) == 0,
                   "way %d has other bits in mode %d", i / 3, mode);
        }
    }
    cubemm_pool_destroy(ways[0].pool);
    /* 1 + 2^-40, which only rounding up can tell from 1. */
    memset(x, 0, sizeof x);
    x[0] = w[0] = w[SIDE] = power_of_two(0), x[1] = power_of_two(-40);
    fesetround(FE_UPWARD);
    multiply(40, 70, 64, false, ONE_THREAD, actual);
    reset_mode();
    expect(actual[0] > 1, "bf16 ignored the rounding mode");
}

/* Leaves signalling NaNs where the next call will have its stack. */
static void spoil_stack(void) {
    volatile uint32_t words[12 * 1024];
    for (int i = 0; i < COUNT_OF(words); i++) words[i] = 0x7FA00000;
}

/* With these values no result overflows, and no infinity meets a zero or its opposite. */
void no_needless_exceptions(void) {
    /* clang-format off */
    const sample_values values[] = {
        {1, 0.125, 0.125, 1, 1}, {1, NAN, 1, 1, NAN},
        {2, INFINITY, 1, 1, INFINITY}, {1, -INFINITY, 1, 2, 1}, {1, 1, INFINITY, 1, 1},
        {INFINITY, 1, 1, 1, 1}, {1, 0.125, 1, INFINITY, 1}, {-1, 0.125, 1, 1, -INFINITY},
        {6e35, 1, 1, 1, 1}, {-6e35, 1, 1, 1, 1}, {-1, 1, 1, 1, 3e38}};
    /* clang-format on */
    const int first_large = 8;
    static uint32_t workspace[1 << 16];
    void (*volatile const spoil)(void) = spoil_stack;
    const int64_t samples = by_level(2500, 20000);
    int called = 0;
    for (uint64_t seed = 0; seed < (uint64_t)samples; seed++) {
        const int index = (int)(seed % (uint64_t)COUNT_OF(values));
        sample drawn;
        if (!sample_draw(&drawn, seed, values[index], index >= first_large)) continue;
        if (drawn.call.out.type == CUBEMM_F64 && index >= first_large) drawn.call.alpha *= 1e269;
        drawn.call.options.workspace = memset(workspace, 0x7E, sizeof workspace);
        drawn.call.options.workspace_size = sizeof workspace;
        spoil();
        feclearexcept(FE_ALL_EXCEPT);
        const cubemm_status status = sample_call(&drawn);
        const int raised = fetestexcept(ERRORS);
        called += expect(!status && !raised, "values %d raised %#x in %s", index, raised, drawn.name);
        sample_release(&drawn);
    }
    expect(called > samples / 2, "only %d calls were clean", called);
}
#endif
