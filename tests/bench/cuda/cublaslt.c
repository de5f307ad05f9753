/* The GPU peer. cuBLASLt is column-major, so it computes out^T = rhs^T * lhs^T: its A is our rhs, its B our lhs, and a
 * stored row of ours is one of its columns. Its variants are the first few algorithms that its heuristic offers. */
#include "peer.h"
#include <stdio.h>

#define REQUIRE_CUBLAS(call) require_cublas(call, #call)
#define SET(setter, object, attribute, type, value) \
    REQUIRE_CUBLAS(setter(object, attribute, &(type){value}, sizeof(type)))

const char peer_name[] = "cublas";

static cublasLtHandle_t handle;

static struct {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, d;
    bench_work work;
    bench_scalar alpha, beta;
    size_t workspace_size;
    cublasLtMatmulAlgo_t algorithms[MAX_VARIANTS];
} prepared;

static void require_cublas(cublasStatus_t status, const char *call) {
    if (status != CUBLAS_STATUS_SUCCESS) die("%s, from %s", cublasLtGetStatusName(status), call);
}

bool open_peer(char *description, size_t size) {
    const size_t version = cublasLtGetVersion();
    const cublasStatus_t status = cublasLtCreate(&handle);
    append(description, size, "\nPeer: cuBLASLt %zu.%zu.%zu", version / 10000, version / 100 % 100, version % 100);
    if (status != CUBLAS_STATUS_SUCCESS) append(description, size, " did not start: %s", cublasLtGetStatusName(status));
    return status == CUBLAS_STATUS_SUCCESS;
}

static void replace_layout(cublasLtMatrixLayout_t *layout, const bench_matrix *matrix, int64_t batch) {
    if (*layout) REQUIRE_CUBLAS(cublasLtMatrixLayoutDestroy(*layout));
    REQUIRE_CUBLAS(cublasLtMatrixLayoutCreate(layout, data_type_of(matrix->type), (uint64_t)matrix->line_length,
                                              (uint64_t)matrix->lines, matrix->pitch));
    if (batch == 1) return;
    SET(cublasLtMatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, (int32_t)batch);
    SET(cublasLtMatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
        matrix->batch_stride);
}

static void replace_operation(cublasLtMatmulDesc_t *operation, const bench_work *work) {
    const uint32_t epilogue = (work->bias.type ? CUBLASLT_EPILOGUE_BIAS : 0U) |
                              (work->shape.traits & TRAIT_GELU ? CUBLASLT_EPILOGUE_GELU : 0U);
    if (*operation) REQUIRE_CUBLAS(cublasLtMatmulDescDestroy(*operation));
    REQUIRE_CUBLAS(
        cublasLtMatmulDescCreate(operation, compute_type_of(&work->shape), data_type_of(sums_type(&work->shape))));
    SET(cublasLtMatmulDescSetAttribute, *operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
        (int32_t)operation_on(&work->rhs));
    SET(cublasLtMatmulDescSetAttribute, *operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
        (int32_t)operation_on(&work->lhs));
    if (epilogue) SET(cublasLtMatmulDescSetAttribute, *operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, epilogue);
    /* Its bias has D's type unless told otherwise, and one value for each row of D. */
    if (work->bias.type)
        SET(cublasLtMatmulDescSetAttribute, *operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, void *, work->bias.data);
}

/* Of every copy's address. The layouts tell the heuristic about the pitches. */
static uint32_t alignment_of(const bench_matrix *matrix) {
    const uint32_t bits = (uint32_t)(uintptr_t)matrix->data | ARENA_ALIGNMENT;
    return bits & -bits;
}

static cublasLtMatmulPreference_t create_preference(const bench_work *work) {
    /* The other schemes pass partial sums through the output's type. Not splitting K is always allowed. */
    const uint32_t reductions =
        cubemm_type_size(work->out.type) == 2 ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE : CUBLASLT_REDUCTION_SCHEME_MASK;
    cublasLtMatmulPreference_t preference;
    REQUIRE_CUBLAS(cublasLtMatmulPreferenceCreate(&preference));
#define PREFER(attribute, type, value) SET(cublasLtMatmulPreferenceSetAttribute, preference, attribute, type, value)
    PREFER(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, workspace_bytes(work));
    PREFER(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t, reductions);
    PREFER(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t, alignment_of(&work->rhs));
    PREFER(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t, alignment_of(&work->lhs));
    PREFER(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t, alignment_of(&work->out));
    PREFER(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t, alignment_of(&work->out));
    return preference;
}

static cublasStatus_t launch_variant(int variant, int64_t launch) {
    const bench_pointers data = launch_pointers(&prepared.work, launch);
    return cublasLtMatmul(handle, prepared.operation, &prepared.alpha, data.rhs, prepared.a, data.lhs, prepared.b,
                          &prepared.beta, data.out, prepared.d, data.out, prepared.d, &prepared.algorithms[variant],
                          prepared.workspace_size ? bench_workspace : NULL, prepared.workspace_size, bench_stream);
}

void launch_peer(int variant, int64_t launch, cubemm_error *error) {
    const cublasStatus_t status =
        has_arrays(&prepared.work) ? launch_by_arrays(launch) : launch_variant(variant, launch);
    if (status != CUBLAS_STATUS_SUCCESS)
        append(error->message, sizeof error->message, "%s", cublasLtGetStatusName(status));
}

/* Returns the last status. */
static cublasStatus_t prepare_variants(const bench_work *work, int *variants) {
    replace_operation(&prepared.operation, work);
    replace_layout(&prepared.a, &work->rhs, work->shape.batch);
    replace_layout(&prepared.b, &work->lhs, work->shape.batch);
    replace_layout(&prepared.d, &work->out, work->shape.batch);
    prepared.alpha = alpha_of(&work->shape);
    prepared.beta = beta_of(&work->shape);
    prepared.workspace_size = workspace_bytes(work);

    cublasLtMatmulHeuristicResult_t offers[MAX_VARIANTS];
    cublasLtMatmulPreference_t preference = create_preference(work);
    int offered = 0;
    cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, prepared.operation, prepared.a, prepared.b, prepared.d, prepared.d,
                                       preference, MAX_VARIANTS, offers, &offered);
    REQUIRE_CUBLAS(cublasLtMatmulPreferenceDestroy(preference));
    if (status != CUBLAS_STATUS_SUCCESS) return status;
    for (int i = 0; i < offered; i++) {
        prepared.algorithms[*variants] = offers[i].algo;
        status = offers[i].state == CUBLAS_STATUS_SUCCESS ? launch_variant(*variants, 0) : offers[i].state;
        *variants += status == CUBLAS_STATUS_SUCCESS;
    }
    return offered ? status : CUBLAS_STATUS_NOT_SUPPORTED;
}

/* A first launch loads the kernel, which is best done outside a capture, and shows that it can run. */
int backend_prepare_peer(int peer, const bench_work *work) {
    const bench_shape_words words = shape_words(&work->shape);
    int variants = 0;
    (void)peer;
    prepared.work = *work;
    const cublasStatus_t status = has_arrays(work) ? prepare_by_arrays(work) : prepare_variants(work, &variants);
    if (has_arrays(work)) variants = status == CUBLAS_STATUS_SUCCESS;
    REQUIRE_GPU(cudaStreamSynchronize(bench_stream));
    if (!variants) fprintf(stderr, "cuBLAS cannot do %s: %s\n", words.whole, cublasLtGetStatusName(status));
    return variants;
}
