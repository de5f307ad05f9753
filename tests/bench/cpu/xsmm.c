#include "xsmm.h"
#include "peers.h"

enum { XSMM_F64, XSMM_F32 };
enum { XSMM_TRANSPOSE_A = 1, XSMM_TRANSPOSE_B = 2, XSMM_BETA_0 = 4, LONGEST_SIDE = 128 };

typedef struct xsmm_shape {
    int m, n, k, lda, ldb, ldc, types[4];
} xsmm_shape;

typedef struct xsmm_arguments {
    void *state[4], *a[6], *b[6], *c[6];
} xsmm_arguments;

typedef void xsmm_kernel(const xsmm_arguments *arguments);

static xsmm_kernel *(*dispatch)(xsmm_shape shape, unsigned flags, unsigned prefetches), *kernel;

bool load_xsmm(void *handle) {
    find_function(handle, "libxsmm_dispatch_gemm", &dispatch);
    return dispatch != NULL;
}

/* Its matrices are column-major, so it computes the transpose. */
bool prepare_xsmm(const bench_work *work) {
    const bench_shape *const shape = &work->shape;
    const int type = shape->type == CUBEMM_F64 ? XSMM_F64 : XSMM_F32;
    if (cubemm_type_size(shape->rhs_type) < 4 || has_arrays(work) ||
        (shape->batch == 1 && !(shape->traits & TRAIT_PLANNED)) || shape->m > LONGEST_SIDE || shape->n > LONGEST_SIDE ||
        shape->k > LONGEST_SIDE)
        return false;
    kernel =
        dispatch((xsmm_shape){(int)shape->n,
                              (int)shape->m,
                              (int)shape->k,
                              (int)work->rhs.pitch,
                              (int)work->lhs.pitch,
                              (int)work->out.pitch,
                              {type, type, type, type}},
                 (shape->rhs_transposed ? XSMM_TRANSPOSE_A : 0U) | (shape->lhs_transposed ? XSMM_TRANSPOSE_B : 0U) |
                     (shape->traits & TRAIT_ACCUMULATE ? 0U : XSMM_BETA_0),
                 0);
    return kernel != NULL;
}

void run_xsmm(const bench_run *run) {
    const bench_work *const work = run->work;
    const int64_t size = (int64_t)cubemm_type_size(work->shape.type);
    xsmm_arguments arguments = {0};
    for (int64_t launch = 0; launch < run->launches; launch++) {
        const bench_pointers data = launch_pointers(work, launch);
        for (int64_t batch = 0; batch < work->shape.batch; batch++) {
            arguments.a[0] = (char *)data.rhs + batch * work->rhs.batch_stride * size;
            arguments.b[0] = (char *)data.lhs + batch * work->lhs.batch_stride * size;
            arguments.c[0] = (char *)data.out + batch * work->out.batch_stride * size;
            kernel(&arguments);
        }
    }
}
