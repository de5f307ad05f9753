/* The GPU peer. cuBLASLt is column-major, so it computes out^T = rhs^T * lhs^T: its A is our rhs, its B our lhs, and a
 * stored row of ours is one of its columns. Its variants are the first few algorithms that its heuristic offers. */
#include "device.h"
#include <cublasLt.h>
#include <stdio.h>

#define REQUIRE_CUBLAS(call) require_cublas(call, #call)
#define SET(setter, object, attribute, type, value) \
    REQUIRE_CUBLAS(setter(object, attribute, &(type){value}, sizeof(type)))

typedef union bench_scalar {
    float f32;
    double f64;
    int32_t i32;
} bench_scalar;

typedef struct bench_arithmetic {
    cublasComputeType_t compute;
    cudaDataType_t scale;
    bench_scalar one;
} bench_arithmetic;

const char peer_name[] = "cublaslt";

static cublasLtHandle_t handle;

static struct {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, d;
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

static cudaDataType_t data_type_of(cubemm_type type) {
    switch (type) {
    case CUBEMM_F64: return CUDA_R_64F;
    case CUBEMM_F16: return CUDA_R_16F;
    case CUBEMM_BF16: return CUDA_R_16BF;
    case CUBEMM_I8: return CUDA_R_8I;
    case CUBEMM_I32: return CUDA_R_32I;
    default: return CUDA_R_32F;
    }
}

static bench_arithmetic arithmetic_of(const bench_shape *shape) {
    if (shape->type == CUBEMM_F64) return (bench_arithmetic){CUBLAS_COMPUTE_64F, CUDA_R_64F, {.f64 = 1}};
    if (shape->type == CUBEMM_I8) return (bench_arithmetic){CUBLAS_COMPUTE_32I, CUDA_R_32I, {.i32 = 1}};
    const bool tf32 = shape->precision == CUBEMM_PRECISION_TF32;
    return (bench_arithmetic){tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F, {.f32 = 1}};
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

static void replace_operation(cublasLtMatmulDesc_t *operation, const bench_work *work, bench_arithmetic arithmetic) {
    if (*operation) REQUIRE_CUBLAS(cublasLtMatmulDescDestroy(*operation));
    REQUIRE_CUBLAS(cublasLtMatmulDescCreate(operation, arithmetic.compute, arithmetic.scale));
    SET(cublasLtMatmulDescSetAttribute, *operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
        work->rhs.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    SET(cublasLtMatmulDescSetAttribute, *operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
        work->lhs.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (!work->bias.type) return;
    /* Its bias has D's type unless told otherwise, and one value for each row of D. */
    SET(cublasLtMatmulDescSetAttribute, *operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS);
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

void launch_peer(int variant, bench_pointers data, cubemm_error *error) {
    const cublasStatus_t status =
        cublasLtMatmul(handle, prepared.operation, &prepared.alpha, data.rhs, prepared.a, data.lhs, prepared.b,
                       &prepared.beta, data.out, prepared.d, data.out, prepared.d, &prepared.algorithms[variant],
                       prepared.workspace_size ? bench_workspace : NULL, prepared.workspace_size, bench_stream);
    if (status != CUBLAS_STATUS_SUCCESS)
        append(error->message, sizeof error->message, "%s", cublasLtGetStatusName(status));
}

int backend_prepare_peer(int peer, const bench_work *work) {
    const bench_arithmetic arithmetic = arithmetic_of(&work->shape);
    const bench_scalar zero = {.f64 = 0};
    (void)peer;
    replace_operation(&prepared.operation, work, arithmetic);
    replace_layout(&prepared.a, &work->rhs, work->shape.batch);
    replace_layout(&prepared.b, &work->lhs, work->shape.batch);
    replace_layout(&prepared.d, &work->out, work->shape.batch);
    prepared.alpha = arithmetic.one;
    prepared.beta = work->shape.traits & TRAIT_ACCUMULATE ? arithmetic.one : zero;
    prepared.workspace_size = workspace_bytes(work);

    cublasLtMatmulHeuristicResult_t offers[MAX_VARIANTS];
    cublasLtMatmulPreference_t preference = create_preference(work);
    int offered = 0, variants = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, prepared.operation, prepared.a, prepared.b, prepared.d, prepared.d,
                                       preference, MAX_VARIANTS, offers, &offered);
    REQUIRE_CUBLAS(cublasLtMatmulPreferenceDestroy(preference));
    for (int i = 0; status == CUBLAS_STATUS_SUCCESS && i < offered; i++) {
        if (offers[i].state != CUBLAS_STATUS_SUCCESS) continue;
        /* A first launch loads the kernel, which is best done outside a capture, and shows that it can run. */
        cubemm_error error = {""};
        prepared.algorithms[variants] = offers[i].algo;
        launch_peer(variants, launch_pointers(work, 0), &error);
        variants += !error.message[0];
    }
    REQUIRE_GPU(cudaStreamSynchronize(bench_stream));
    if (!variants) {
        const bench_shape_words words = shape_words(&work->shape);
        fprintf(stderr, "cuBLASLt cannot do %s: %d offers, %s\n", words.whole, offered, cublasLtGetStatusName(status));
    }
    return variants;
}
