/* AMD's peer, loaded at run time so that building needs none of it. hipBLAS is column-major, so it computes
 * out^T = rhs^T * lhs^T. It has one variant, and no bias, activation or arrays. */
#include "../cuda/device.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { HIPBLAS_PLAIN = 111, HIPBLAS_TRANSPOSED = 112, HIPBLAS_DEFAULT_ALGORITHM = 160 };

/* How hipBLAS numbers a type. ROCm 7 went over to hipDataType and hipblasComputeType_t, under the same symbol. */
typedef struct type_codes {
    cubemm_type type;
    int before_7, data, compute;
} type_codes;

static const type_codes codes[] = {{CUBEMM_F16, 150, 2, 0},   {CUBEMM_F32, 151, 0, 2}, {CUBEMM_F64, 152, 1, 7},
                                   {CUBEMM_BF16, 168, 14, 0}, {CUBEMM_I8, 160, 3, 0},  {CUBEMM_I32, 162, 10, 9}};

const char peer_name[] = "hipblas";

static void *handle;
static bench_work prepared;
static int (*gemm)(void *handle, int a_operation, int b_operation, int m, int n, int k, const void *alpha,
                   const void *a, int a_type, int a_pitch, int64_t a_batch_stride, const void *b, int b_type,
                   int b_pitch, int64_t b_batch_stride, const void *beta, void *c, int c_type, int c_pitch,
                   int64_t c_batch_stride, int batch, int compute_type, int algorithm);

/* ISO C has no cast from an object pointer to a function's. */
static bool find(void *function, void *library, const char *name) {
    void *const address = library ? dlsym(library, name) : NULL;
    memcpy(function, &address, sizeof address);
    return address;
}

bool open_peer(char *description, size_t size) {
    const char *const chosen = getenv("BENCH_HIPBLAS"), *const name = chosen ? chosen : "libhipblas.so";
    void *const library = dlopen(name, RTLD_NOW);
    int (*create)(void **handle) = NULL, (*set_stream)(void *handle, hipStream_t stream) = NULL;
    const bool started = find(&create, library, "hipblasCreate") && find(&set_stream, library, "hipblasSetStream") &&
                         find(&gemm, library, "hipblasGemmStridedBatchedEx") && create(&handle) == 0 &&
                         set_stream(handle, bench_stream) == 0;
    append(description, size, "\nPeer: %s%s", name, started ? "" : library ? " did not start" : " was not found");
    return started;
}

/* -1 if hipBLAS has no such type. */
static int code_of(cubemm_type type, bool to_compute) {
    for (int i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].type == type)
            return HIP_VERSION_MAJOR < 7 ? codes[i].before_7 : to_compute ? codes[i].compute : codes[i].data;
    return -1;
}

static int operation_on(const bench_matrix *matrix) {
    return matrix->transposed ? HIPBLAS_TRANSPOSED : HIPBLAS_PLAIN;
}

void launch_peer(int variant, int64_t launch, cubemm_error *error) {
    const bench_shape *const shape = &prepared.shape;
    const bench_matrix *const a = &prepared.rhs, *const b = &prepared.lhs, *const c = &prepared.out;
    const bench_pointers data = launch_pointers(&prepared, launch);
    const bench_scalar alpha = alpha_of(shape), beta = beta_of(shape);
    const int status =
        gemm(handle, operation_on(a), operation_on(b), (int)shape->n, (int)shape->m, (int)shape->k, &alpha, data.rhs,
             code_of(a->type, false), (int)a->pitch, a->batch_stride, data.lhs, code_of(b->type, false), (int)b->pitch,
             b->batch_stride, &beta, data.out, code_of(c->type, false), (int)c->pitch, c->batch_stride,
             (int)shape->batch, code_of(sums_type(shape), true), HIPBLAS_DEFAULT_ALGORITHM);
    (void)variant;
    if (status) append(error->message, sizeof error->message, "hipBLAS status %d", status);
}

/* A first launch loads the kernel and allocates, which cannot be done in a capture, and shows that it can run. */
int backend_prepare_peer(int peer, const bench_work *work) {
    cubemm_error error = {""};
    (void)peer;
    if (work->shape.traits & (TRAIT_BIAS | TRAIT_GELU) || has_arrays(work) || code_of(work->lhs.type, false) < 0 ||
        code_of(work->rhs.type, false) < 0)
        return 0;
    prepared = *work;
    launch_peer(0, 0, &error);
    REQUIRE_GPU(hipStreamSynchronize(bench_stream));
    return !error.message[0];
}
