#define _POSIX_C_SOURCE 200809L
#include "peers.h"
#include "narrow_peers.h"
#include "xsmm.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { VARIANT_GEMM, VARIANT_GEMV };

#define CBLAS_GEMM(name, real) \
    void (*name)(int, int, int, int, int, int, real, const real *, int, const real *, int, real, real *, int)
#define CBLAS_GEMV(name, real) \
    void (*name)(int, int, int, int, real, const real *, int, const real *, int, real, real *, int)

typedef struct bench_library {
    bool is_xsmm;
    CBLAS_GEMM(sgemm, float);
    CBLAS_GEMM(dgemm, double);
    CBLAS_GEMV(sgemv, float);
    CBLAS_GEMV(dgemv, double);
    int (*dnnl_sgemm)(char, char, int64_t, int64_t, int64_t, float, const float *, int64_t, const float *, int64_t,
                      float, float *, int64_t);
} bench_library;

static const struct {
    const char *name, *path_variable, *files;
} known_peers[] = {
    {"openblas", "BENCH_OPENBLAS", "libopenblas.so.0,libopenblas.dylib"},
    {"blis", "BENCH_BLIS", "libblis.so.4,libblis.dylib"},
    {"onednn", "BENCH_ONEDNN", "libdnnl.so.3,libdnnl.so.2,libdnnl.dylib"},
    {"mkl", "BENCH_MKL", "libmkl_rt.so.3,libmkl_rt.so.2,libmkl_rt.so"},
    {"xsmm", "BENCH_XSMM", "libxsmm.so.2"},
};

static bench_library libraries[MAX_PEERS];

/* ISO C has no cast from an object pointer to a function pointer. */
void find_function(void *handle, const char *name, void *function) {
    void *const address = dlsym(handle, name);
    memcpy(function, &address, sizeof address);
}

/* Each library reads its own variable as it loads. Idle workers spin for a millisecond or two: long enough to be there
 * for the next call of a run, and short enough to wait out before another contender's. */
static void configure_threads(int threads) {
    static const char *const counts[] = {"OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS", "MKL_NUM_THREADS",
                                         "OMP_NUM_THREADS"};
    char count[WORD_SIZE];
    snprintf(count, sizeof count, "%d", threads);
    for (int i = 0; i < COUNT_OF(counts); i++) setenv(counts[i], count, true);
    setenv("OPENBLAS_THREAD_TIMEOUT", "22", true); /* the logarithm of a number of cycles */
    setenv("GOMP_SPINCOUNT", "30000", true);
    setenv("KMP_BLOCKTIME", "1", true);
}

void let_workers_sleep(void) {
    const struct timespec pause = {.tv_nsec = 4000000};
    nanosleep(&pause, NULL);
}

static void *open_library(const char *path_variable, const char *files, char *description, size_t size) {
    const char *path = getenv(path_variable);
    void *handle = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (path && !handle) die("%s: %s", path_variable, dlerror());
    char file[WORD_SIZE];
    while (!handle && take_word(&files, file)) handle = dlopen(path = file, RTLD_NOW | RTLD_LOCAL);
    if (handle) append(description, size, "\nPeer: %s", path);
    return handle;
}

/* OpenBLAS runs an old CPU's kernels if it is told to or does not know this one, so the report says which it took. */
static void describe_openblas(void *handle, char *description, size_t size) {
    const char *(*configuration)(void);
    find_function(handle, "openblas_get_config", &configuration);
    if (configuration)
        append(description, size, " (%s%s)", configuration(),
               getenv("OPENBLAS_CORETYPE") ? ", FORCED by OPENBLAS_CORETYPE" : "");
}

void load_peers(bench_machine *machine, const bench_settings *settings) {
    configure_threads(settings->threads);
    for (int i = 0; i < COUNT_OF(known_peers); i++) {
        if (settings->peers && !has_word(settings->peers, known_peers[i].name)) continue;
        void *const handle = open_library(known_peers[i].path_variable, known_peers[i].files, machine->description,
                                          sizeof machine->description);
        if (!handle) continue;
        bench_library *const library = &libraries[machine->peers];
        load_narrow_peer(machine->peers, handle);
        machine->peer_names[machine->peers++] = known_peers[i].name;
        library->is_xsmm = !strcmp(known_peers[i].name, "xsmm") && load_xsmm(handle);
        find_function(handle, "cblas_sgemm", &library->sgemm);
        find_function(handle, "cblas_dgemm", &library->dgemm);
        find_function(handle, "cblas_sgemv", &library->sgemv);
        find_function(handle, "cblas_dgemv", &library->dgemv);
        find_function(handle, "dnnl_sgemm", &library->dnnl_sgemm);
        describe_openblas(handle, machine->description, sizeof machine->description);
        /* MKL loads its kernels in its first call, which must not pass for the cost of a shape. */
        float product = 0;
        const float one = 1;
        if (library->sgemm)
            library->sgemm(CBLAS_ROW_MAJOR, CBLAS_PLAIN, CBLAS_PLAIN, 1, 1, 1, 1, &one, 1, &one, 1, 0, &product, 1);
    }
}

int count_peer_variants(int peer, const bench_work *work) {
    const bench_library *const library = &libraries[peer];
    const cubemm_type type = work->shape.type;
    const bool gemm =
        (type == CUBEMM_F32 && (library->sgemm || library->dnnl_sgemm)) || (type == CUBEMM_F64 && library->dgemm);
    if (work->bias.type || work->shape.traits & TRAIT_GELU) return 0;
    if (library->is_xsmm) return prepare_xsmm(work);
    if (!gemm) return cubemm_type_size(type) < 4 && prepare_narrow_peer(peer, work);
    return 1 + (work->shape.m == 1 && library->sgemv && library->dgemv ? VARIANT_GEMV : VARIANT_GEMM);
}

static void multiply(const bench_library *library, int variant, const bench_work *work, int m, const void *lhs,
                     const void *rhs, void *out) {
    const int n = (int)work->shape.n, k = (int)work->shape.k;
    const int lhs_pitch = (int)work->lhs.pitch, rhs_pitch = (int)work->rhs.pitch, out_pitch = (int)work->out.pitch;
    const bool lhs_transposed = work->lhs.transposed, rhs_transposed = work->rhs.transposed;
    const bool f64 = work->shape.type == CUBEMM_F64;
    const float beta = work->shape.traits & TRAIT_ACCUMULATE ? 1.0F : 0.0F;
#define GEMV_ARGUMENTS                                                                                       \
    CBLAS_ROW_MAJOR, cblas_order(!rhs_transposed), (int)work->rhs.lines, (int)work->rhs.line_length, 1, rhs, \
        rhs_pitch, lhs, lhs_transposed ? lhs_pitch : 1, beta, out, 1
#define GEMM_ARGUMENTS m, n, k, 1, lhs, lhs_pitch, rhs, rhs_pitch, beta, out, out_pitch
    if (variant == VARIANT_GEMV && f64)
        library->dgemv(GEMV_ARGUMENTS);
    else if (variant == VARIANT_GEMV)
        library->sgemv(GEMV_ARGUMENTS);
    else if (f64)
        library->dgemm(CBLAS_ROW_MAJOR, cblas_order(lhs_transposed), cblas_order(rhs_transposed), GEMM_ARGUMENTS);
    else if (library->dnnl_sgemm)
        library->dnnl_sgemm(lhs_transposed ? 'T' : 'N', rhs_transposed ? 'T' : 'N', GEMM_ARGUMENTS);
    else
        library->sgemm(CBLAS_ROW_MAJOR, cblas_order(lhs_transposed), cblas_order(rhs_transposed), GEMM_ARGUMENTS);
}

static void multiply_by_arrays(const bench_run *run, bench_pointers arrays) {
    const bench_work *const work = run->work;
    for (int64_t i = 0; i < work->shape.batch; i++)
        multiply(&libraries[run->contender->peer], run->contender->variant, work, work->counts[i],
                 ((void **)arrays.lhs)[i], ((void **)arrays.rhs)[i], ((void **)arrays.out)[i]);
}

void run_peer(const bench_run *run) {
    const bench_work *const work = run->work;
    const int64_t size = (int64_t)cubemm_type_size(work->shape.type);
    if (libraries[run->contender->peer].is_xsmm) {
        run_xsmm(run);
        return;
    }
    if (has_arrays(work)) {
        for (int64_t launch = 0; launch < run->launches; launch++) multiply_by_arrays(run, launch_arrays(work, launch));
        return;
    }
    for (int64_t launch = 0; launch < run->launches; launch++) {
        const bench_pointers data = launch_pointers(work, launch);
        if (size < 4) run_narrow_peer(run->contender->peer, work, data);
        for (int64_t batch = 0; size >= 4 && batch < work->shape.batch; batch++)
            multiply(&libraries[run->contender->peer], run->contender->variant, work, (int)work->shape.m,
                     (char *)data.lhs + batch * work->lhs.batch_stride * size,
                     (char *)data.rhs + batch * work->rhs.batch_stride * size,
                     (char *)data.out + batch * work->out.batch_stride * size);
    }
}
