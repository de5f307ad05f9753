/* The peer for batches of pointers and for groups, which cuBLASLt lacks. Operands are swapped as in cublaslt.c. */
#include "peer.h"
#include <cublas_v2.h>
#include <string.h>

enum { MAX_GROUPS = 1024 };

static cublasHandle_t handle;
static bench_work prepared;

/* On the host, with an entry for each group. */
static struct {
    cublasOperation_t a_operation[MAX_GROUPS], b_operation[MAX_GROUPS];
    int m[MAX_GROUPS], n[MAX_GROUPS], k[MAX_GROUPS], members[MAX_GROUPS];
    int a_pitch[MAX_GROUPS], b_pitch[MAX_GROUPS], c_pitch[MAX_GROUPS];
    char alphas[MAX_GROUPS * sizeof(bench_scalar)], betas[MAX_GROUPS * sizeof(bench_scalar)];
} groups;

/* A workspace of its own would be allocated inside a capture. Setting the stream resets it, so that comes first. */
static bool open_handle(void) {
    return (handle || cublasCreate(&handle) == CUBLAS_STATUS_SUCCESS) &&
           cublasSetStream(handle, bench_stream) == CUBLAS_STATUS_SUCCESS &&
           cublasSetWorkspace(handle, bench_workspace, workspace_bytes(&prepared)) == CUBLAS_STATUS_SUCCESS &&
           cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == CUBLAS_STATUS_SUCCESS;
}

static void describe_group(int group) {
    const bench_shape *const shape = &prepared.shape;
    const bench_scalar alpha = alpha_of(shape), beta = beta_of(shape);
    const size_t size = cubemm_type_size(sums_type(shape));
    groups.a_operation[group] = operation_on(&prepared.rhs);
    groups.b_operation[group] = operation_on(&prepared.lhs);
    groups.m[group] = (int)shape->n;
    groups.n[group] = (int)(first_row_of(shape, group + 1) - first_row_of(shape, group));
    groups.k[group] = (int)shape->k;
    groups.members[group] = 1;
    groups.a_pitch[group] = (int)prepared.rhs.pitch;
    groups.b_pitch[group] = (int)prepared.lhs.pitch;
    groups.c_pitch[group] = (int)prepared.out.pitch;
    memcpy(groups.alphas + (size_t)group * size, &alpha, size);
    memcpy(groups.betas + (size_t)group * size, &beta, size);
}

static cublasStatus_t launch_groups(bench_pointers arrays) {
#if CUBLAS_VERSION >= 120500
    return cublasGemmGroupedBatchedEx(handle, groups.a_operation, groups.b_operation, groups.m, groups.n, groups.k,
                                      groups.alphas, arrays.rhs, data_type_of(prepared.rhs.type), groups.a_pitch,
                                      arrays.lhs, data_type_of(prepared.lhs.type), groups.b_pitch, groups.betas,
                                      arrays.out, data_type_of(prepared.out.type), groups.c_pitch,
                                      (int)prepared.shape.batch, groups.members, compute_type_of(&prepared.shape));
#else
    (void)arrays;
    return CUBLAS_STATUS_NOT_SUPPORTED;
#endif
}

cublasStatus_t launch_by_arrays(int64_t launch) {
    const bench_shape *const shape = &prepared.shape;
    const bench_matrix *const a = &prepared.rhs, *const b = &prepared.lhs, *const c = &prepared.out;
    const bench_pointers arrays = launch_arrays(&prepared, launch);
    const bench_scalar alpha = alpha_of(shape), beta = beta_of(shape);
    if (shape->traits & TRAIT_GROUPED) return launch_groups(arrays);
    return cublasGemmBatchedEx(handle, operation_on(a), operation_on(b), (int)shape->n, (int)shape->m, (int)shape->k,
                               &alpha, arrays.rhs, data_type_of(a->type), (int)a->pitch, arrays.lhs,
                               data_type_of(b->type), (int)b->pitch, &beta, arrays.out, data_type_of(c->type),
                               (int)c->pitch, (int)shape->batch, compute_type_of(shape), CUBLAS_GEMM_DEFAULT);
}

cublasStatus_t prepare_by_arrays(const bench_work *work) {
    const bench_shape *const shape = &work->shape;
    const bool grouped = shape->traits & TRAIT_GROUPED;
    prepared = *work;
    if (shape->traits & (TRAIT_BIAS | TRAIT_GELU) || (grouped && shape->batch > MAX_GROUPS))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (!open_handle()) return CUBLAS_STATUS_NOT_INITIALIZED;
    for (int group = 0; grouped && group < shape->batch; group++) describe_group(group);
    return launch_by_arrays(0);
}
