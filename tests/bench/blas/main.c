/* Races BLAS libraries on one thread, at complex gemm, at syrk and herk, and at gemv. The first is examples/blas.c:
 *
 *     cc -O2 tests/bench/blas/main.c -lm -ldl -o bench-blas
 *     ./bench-blas gemm,syrk,gemv ./libcubemm_blas.so libopenblas.so.0 libblis.so.4 libmkl_rt.so.3
 *
 * Each ratio is the fastest other library's time over the first's. The libraries take turns, and the best round counts.
 */
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_LIBRARIES = 8, LONGEST = 2048, ALIGNMENT = 4096 };

/* Fortran's routines take only pointers, and ignore any that follow their own. */
typedef void routine(const void *, const void *, const void *, const void *, const void *, const void *, const void *,
                     const void *, const void *, const void *, const void *, const void *, const void *);

typedef struct form {
    const char *family, *name, *operations;
} form;

static const form forms[] = {
    {"gemm", "cgemm_", "NN"}, {"gemm", "cgemm_", "CN"}, {"gemm", "zgemm_", "NN"}, {"gemm", "zgemm_", "NC"},
    {"syrk", "ssyrk_", "LN"}, {"syrk", "ssyrk_", "UT"}, {"syrk", "dsyrk_", "UN"}, {"syrk", "dsyrk_", "LT"},
    {"syrk", "csyrk_", "UN"}, {"syrk", "cherk_", "LC"}, {"syrk", "zsyrk_", "UT"}, {"syrk", "zherk_", "LN"},
    {"gemv", "sgemv_", "N"},  {"gemv", "sgemv_", "T"},  {"gemv", "dgemv_", "N"},  {"gemv", "dgemv_", "T"},
    {"gemv", "cgemv_", "N"},  {"gemv", "cgemv_", "C"},  {"gemv", "zgemv_", "N"},  {"gemv", "zgemv_", "T"}};
static const int sides[] = {16, 27, 32, 64, 100, 128, 256, 300, 512, 1024, LONGEST};

static void *libraries[MOST_LIBRARIES], *matrices[3], *first_result;
static int library_count;

static void die(const char *what, const char *name) {
    fprintf(stderr, "bench-blas: %s %s\n", what, name);
    exit(EXIT_FAILURE);
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static bool is_narrow(const form *f) {
    return *f->name == 's' || *f->name == 'c';
}

static double word_at(const form *f, const void *words, size_t index) {
    return is_narrow(f) ? (double)((const float *)words)[index] : ((const double *)words)[index];
}

static void fill_inputs(const form *f) {
    uint64_t state = 1;
    for (size_t i = 0; i < (size_t)4 * LONGEST * LONGEST; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        const double value = ldexp((double)(state >> 40), -23) - 1;
        if (is_narrow(f))
            ((float *)matrices[i % 2])[i / 2] = (float)value;
        else
            ((double *)matrices[i % 2])[i / 2] = value;
    }
}

static double time_calls(void *library, const form *f, int n, int calls) {
    static const float narrow[] = {1, 0, 0, 0};
    static const double wide[] = {1, 0, 0, 0};
    const void *const one = is_narrow(f) ? (const void *)narrow : wide;
    const void *const zero = is_narrow(f) ? (const void *)(narrow + 2) : wide + 2;
    const void *const address = dlsym(library, f->name), *const a = matrices[0], *const b = matrices[1],
                      *const c = matrices[2];
    const char *const ops = f->operations;
    const int step = 1;
    routine *call;
    if (!address) die("a library lacks", f->name);
    memcpy(&call, &address, sizeof call);
    const double start = seconds_now();
    for (int i = 0; i < calls; i++) {
        if (f->family[3] == 'm')
            call(ops, ops + 1, &n, &n, &n, one, a, &n, b, &n, zero, c, &n);
        else if (f->family[3] == 'k')
            call(ops, ops + 1, &n, &n, one, a, &n, zero, c, &n, NULL, NULL, NULL);
        else
            call(ops, &n, &n, one, a, &n, b, &step, zero, c, &step, NULL, NULL);
    }
    return (seconds_now() - start) / calls;
}

/* Every library must give the first one's result, within what the order of summing explains. */
static void check_result(const form *f, int n, size_t words, int library) {
    const double bound = n * sqrt(n) * (is_narrow(f) ? 0x1p-21 : 0x1p-50);
    if (library == 0) memcpy(first_result, matrices[2], words * (is_narrow(f) ? 4 : 8));
    for (size_t i = 0; i < words; i++)
        if (!(fabs(word_at(f, matrices[2], i) - word_at(f, first_result, i)) <= bound))
            die("the libraries disagree on", f->name);
}

static double race(const form *f, int n) {
    const size_t words = (size_t)n * (size_t)(f->family[3] == 'v' ? 1 : n) * (strchr("cz", *f->name) ? 2 : 1);
    double best[MOST_LIBRARIES] = {0}, peer = INFINITY;
    for (int i = 0; i < library_count; i++) {
        memset(matrices[2], 0, words * (is_narrow(f) ? 4 : 8));
        best[i] = time_calls(libraries[i], f, n, 1);
        check_result(f, n, words, i);
    }
    for (int round = 0; round < (best[0] > 0.1 ? 1 : best[0] > 0.01 ? 3 : 10); round++)
        for (int i = 0; i < library_count; i++)
            if (best[i] < 1.5 * best[0] || best[0] < 0.01) /* a long race is not run again for a clear loser */
                best[i] = fmin(best[i], time_calls(libraries[i], f, n, 1 + (int)(3e-4 / best[i])));
    for (int i = 1; i < library_count; i++) peer = fmin(peer, best[i]);
    return peer / best[0];
}

static void race_family(const char *family, int longest) {
    double logarithms = 0, least = INFINITY;
    int count = 0;
    for (const form *f = forms; f < forms + sizeof forms / sizeof *forms; f++) {
        if (strcmp(f->family, family) != 0) continue;
        fill_inputs(f);
        printf("%.5s %-2s", f->name, f->operations);
        for (size_t i = 0; i < sizeof sides / sizeof *sides && sides[i] <= longest; i++, count++) {
            const double ratio = race(f, sides[i]);
            logarithms += log(ratio);
            least = fmin(least, ratio);
            printf(" %5.2f", ratio);
        }
        printf("\n");
    }
    if (!count) die("there is no family", family);
    printf("%s: mean %.2f, least %.2f\n", family, exp(logarithms / count), least);
}

int main(int count, char **arguments) {
    static const char *const threads[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS",
                                          "MKL_NUM_THREADS"};
    const char *const limit = getenv("BENCH_LONGEST");
    const int longest = limit ? (int)strtol(limit, NULL, 10) : LONGEST;
    const size_t bytes = (size_t)16 * LONGEST * LONGEST;
    if (count < 4 || count > 2 + MOST_LIBRARIES) die("wants", "families, our library, and some others");
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++) setenv(threads[i], "1", true);
    for (library_count = 0; library_count < count - 2; library_count++)
        if (!(libraries[library_count] = dlopen(arguments[2 + library_count], RTLD_NOW | RTLD_LOCAL)))
            die("cannot load", dlerror());
    for (int i = 0; i < 4; i++)
        if (posix_memalign(i < 3 ? &matrices[i] : &first_result, ALIGNMENT, bytes)) die("cannot allocate", "a matrix");
    printf("side    ");
    for (size_t i = 0; i < sizeof sides / sizeof *sides && sides[i] <= longest; i++) printf(" %5d", sides[i]);
    printf("\n");
    for (const char *family = strtok(arguments[1], ","); family; family = strtok(NULL, ","))
        race_family(family, longest);
    return EXIT_SUCCESS;
}
