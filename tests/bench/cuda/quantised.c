/* Times quantised and fp8 layers on an NVIDIA GPU, beside cuBLASLt in bf16 or fp8: `tests/gpu-check quantised`.
 * Launches take turns over enough copies of the weights that none is in the cache, and the two libraries take turns
 * too. f32 activations may be quantised, as in ggml. With --tiny, the shapes suit a simulator. Each layer is a step, as
 * in the conformance suite, and --from resumes at one. */
#include "../common.h"
#include "cubemm_cuda.h"
#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(call) ((call) == 0 ? (void)0 : die("FAILED %s", #call))

enum { VARIANTS = 4, SAMPLES = 16, OURS = -1 };

/* An operand repeats after this many lines, since quantising them all would leave the GPU idle for half a minute. */
enum { DISTINCT_LINES = 5 * 128 };

typedef struct layer {
    const char *name;
    cubemm_type activations, weights;
    int64_t m;
    int64_t block_n, block_k; /* of the weights' scales; -1 for none. fp8 activations have the same along K. */
} layer;

static const layer layers[] = {{"i4, per channel", CUBEMM_BF16, CUBEMM_I4, 1, 1, 0},
                               {"i4, per channel", CUBEMM_BF16, CUBEMM_I4, 4, 1, 0},
                               {"i4, per channel", CUBEMM_BF16, CUBEMM_I4, 16, 1, 0},
                               {"i4, per channel", CUBEMM_BF16, CUBEMM_I4, 1024, 1, 0},
                               {"i8, per channel", CUBEMM_BF16, CUBEMM_I8, 1, 1, 0},
                               {"i8, per channel", CUBEMM_BF16, CUBEMM_I8, 4, 1, 0},
                               {"i8, per channel", CUBEMM_BF16, CUBEMM_I8, 16, 1, 0},
                               {"i8, per channel", CUBEMM_BF16, CUBEMM_I8, 1024, 1, 0},
                               {"q8_0", CUBEMM_F32, CUBEMM_Q8_0, 1, -1, -1},
                               {"q4_0", CUBEMM_F32, CUBEMM_Q4_0, 1, -1, -1},
                               {"q4_k", CUBEMM_F32, CUBEMM_Q4_K, 1, -1, -1},
                               {"q4_k", CUBEMM_F32, CUBEMM_Q4_K, 512, -1, -1},
                               {"q4_k, by bf16", CUBEMM_BF16, CUBEMM_Q4_K, 1024, -1, -1},
                               {"q6_k", CUBEMM_F32, CUBEMM_Q6_K, 1, -1, -1},
                               {"mxfp4", CUBEMM_F32, CUBEMM_MXFP4, 1, -1, -1},
                               {"e4m3, per tensor", CUBEMM_E4M3, CUBEMM_E4M3, 4096, 0, 0},
                               {"e4m3, 128 blocks", CUBEMM_E4M3, CUBEMM_E4M3, 4096, 128, 128}};

static struct {
    int64_t side; /* N and K */
    int rounds, launches;
    size_t arena_bytes, workspace_bytes;
    char *arena, *workspace; /* the arena holds the copies of the weights */
    cublasLtHandle_t peer;   /* NULL if it did not start */
} bench;

static void *on_device(size_t bytes) {
    void *memory = NULL;
    REQUIRE(cudaMalloc(&memory, bytes));
    return memory;
}

static void *repeated_on_device(const void *host, size_t period, size_t bytes) {
    char *const memory = on_device(bytes);
    for (size_t at = 0; at < bytes; at += period)
        REQUIRE(cudaMemcpy(memory + at, host, bytes - at < period ? bytes - at : period, cudaMemcpyHostToDevice));
    return memory;
}

static size_t scale_bytes(int64_t lines, int64_t block_lines, int64_t block_k) {
    return (size_t)((block_lines ? divide_up(lines, block_lines) : 1) * (block_k ? bench.side / block_k : 1)) *
           sizeof(float);
}

/* Random lines along K, on the device, and the values that they stand for. */
typedef struct operand {
    cubemm_tensor tensor;
    size_t bytes;
    float *values;
} operand;

static cubemm_tensor tensor_of(void *data, void *scales, cubemm_type type, int64_t lines, int64_t block_lines,
                               int64_t block_k) {
    const cubemm_tensor tensor = cubemm_row_major(data, type, lines, bench.side);
    return scales ? cubemm_scaled(tensor, scales, CUBEMM_F32, block_lines, block_k) : tensor;
}

static operand make_operand(cubemm_type type, int64_t lines, int64_t block_lines, int64_t block_k) {
    const int64_t distinct = smaller(lines, DISTINCT_LINES);
    const size_t count = (size_t)(distinct * bench.side), period = cubemm_storage_size(type, (int64_t)count);
    const size_t scales_period = block_lines < 0 ? 0 : scale_bytes(distinct, block_lines, block_k);
    operand self = {.bytes = cubemm_storage_size(type, lines * bench.side),
                    .values = resize_array(NULL, count, sizeof(float))};
    void *const data = resize_array(NULL, period, 1), *const scales =
                                                          scales_period ? resize_array(NULL, scales_period, 1) : NULL;
    const cubemm_tensor values = cubemm_row_major(self.values, CUBEMM_F32, distinct, bench.side);
    const cubemm_tensor codes = tensor_of(data, scales, type, distinct, block_lines, block_k);
    cubemm_error error;
    const cubemm_options options = {.error = &error};
    uint64_t state = (uint64_t)lines;
    for (size_t i = 0; i < count; i++)
        self.values[i] = (float)((state = state * 6364136223846793005U + 1) >> 40) * 0x1p-23F - 1;
    if (type == CUBEMM_F32) {
        memcpy(data, self.values, period);
    } else if (type == CUBEMM_BF16) {
        for (size_t i = 0; i < count; i++)
            self.values[i] = cubemm_f32_from_bf16(((uint16_t *)data)[i] = cubemm_bf16_from_f32(self.values[i]));
    } else if (cubemm_quantize(values, codes, &options) || cubemm_dequantize(codes, values, &options)) {
        die("FAILED %s", error.message);
    }
    void *const all_scales =
        scales ? repeated_on_device(scales, scales_period, scale_bytes(lines, block_lines, block_k)) : NULL;
    self.tensor =
        tensor_of(repeated_on_device(data, period, self.bytes), all_scales, type, lines, block_lines, block_k);
    free(data);
    free(scales);
    return self;
}

static void free_operand(operand *self) {
    REQUIRE(cudaFree(self->tensor.data));
    REQUIRE(cudaFree(self->tensor.scales.data));
    free(self->values);
}

typedef struct race {
    operand x, w;
    void *out;
    cubemm_plan plan;
    cubemm_options options;
    size_t peer_bytes; /* of its weights, which are whatever the arena holds */
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[3];
    cublasLtMatmulHeuristicResult_t offers[VARIANTS];
    int variants;
} race;

static void prepare_peer(race *self, int64_t m, bool fp8) {
    const cudaDataType_t type = fp8 ? CUDA_R_8F_E4M3 : CUDA_R_16BF;
    const uint64_t side = (uint64_t)bench.side, workspace_bytes = bench.workspace_bytes;
    const int32_t transposed = CUBLAS_OP_T;
    cublasLtMatrixLayout_t *const layouts = self->layouts;
    cublasLtMatmulPreference_t preference;
    self->peer_bytes = (size_t)(side * side) * (fp8 ? 1 : 2);
    REQUIRE(cublasLtMatmulDescCreate(&self->operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    REQUIRE(
        cublasLtMatmulDescSetAttribute(self->operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed));
    REQUIRE(cublasLtMatrixLayoutCreate(&layouts[0], type, side, side, bench.side));
    REQUIRE(cublasLtMatrixLayoutCreate(&layouts[1], type, side, (uint64_t)m, bench.side));
    REQUIRE(cublasLtMatrixLayoutCreate(&layouts[2], CUDA_R_16BF, side, (uint64_t)m, bench.side));
    REQUIRE(cublasLtMatmulPreferenceCreate(&preference));
    REQUIRE(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes,
                                                 sizeof workspace_bytes));
    if (cublasLtMatmulAlgoGetHeuristic(bench.peer, self->operation, layouts[0], layouts[1], layouts[2], layouts[2],
                                       preference, VARIANTS, self->offers, &self->variants))
        self->variants = 0;
    REQUIRE(cublasLtMatmulPreferenceDestroy(preference));
}

static void launch(const race *self, int variant, int turn) {
    const size_t bytes = variant == OURS ? self->w.bytes : self->peer_bytes;
    const char *const weights = bench.arena + (size_t)turn % (bench.arena_bytes / bytes) * bytes;
    const float one = 1, zero = 0;
    if (variant == OURS)
        REQUIRE(cubemm_cuda_run(&self->plan, self->x.tensor.data, weights, self->out, &self->options));
    else
        REQUIRE(cublasLtMatmul(bench.peer, self->operation, &one, weights, self->layouts[0], self->x.tensor.data,
                               self->layouts[1], &zero, self->out, self->layouts[2], self->out, self->layouts[2],
                               &self->offers[variant].algo, bench.workspace, bench.workspace_bytes, NULL));
}

static double seconds_for(const race *self, int variant) {
    REQUIRE(cudaDeviceSynchronize());
    const double start = clock_seconds();
    for (int turn = 0; turn < bench.launches; turn++) launch(self, variant, turn);
    REQUIRE(cudaDeviceSynchronize());
    return (clock_seconds() - start) / bench.launches;
}

/* Against the spread of a sum of random terms, which a wrong scale or a lost group exceeds and bf16's rounding does
 * not. */
static bool is_right(const race *self, int64_t m) {
    bool right = true;
    launch(self, OURS, 0);
    for (int64_t sample = 0; sample < SAMPLES; sample++) {
        const int64_t row = sample * 7919 % m, col = sample * 104729 % bench.side;
        double sum = 0, squares = 0;
        uint16_t bits = 0;
        for (int64_t k = 0; k < bench.side; k++) {
            const double term = (double)self->x.values[row % DISTINCT_LINES * bench.side + k] *
                                self->w.values[col % DISTINCT_LINES * bench.side + k];
            sum += term;
            squares += term * term;
        }
        REQUIRE(cudaMemcpy(&bits, (uint16_t *)self->out + row * bench.side + col, sizeof bits, cudaMemcpyDeviceToHost));
        right = right && fabs(cubemm_f32_from_bf16(bits) - sum) <= 0x1p-8 * fabs(sum) + 0x1p-6 * sqrt(squares);
    }
    return right;
}

static bool run_layer(const layer *shape, int64_t m) {
    const bool fp8 = shape->activations == CUBEMM_E4M3;
    cubemm_error error;
    race self = {.x = make_operand(shape->activations, m, fp8 ? shape->block_k > 0 : -1, shape->block_k),
                 .w = make_operand(shape->weights, bench.side, shape->block_n, shape->block_k),
                 .out = on_device((size_t)(m * bench.side) * 2)};
    double ours = INFINITY, theirs = INFINITY;
    self.options =
        (cubemm_options){.workspace = bench.workspace,
                         .workspace_size = bench.workspace_bytes,
                         .precision = shape->activations == CUBEMM_F32 ? CUBEMM_PRECISION_INT8 : CUBEMM_PRECISION_FULL,
                         .error = &error,
                         .lhs_scales = self.x.tensor.scales.data,
                         .rhs_scales = self.w.tensor.scales.data};
    for (size_t at = 0; at + self.w.bytes <= bench.arena_bytes; at += self.w.bytes)
        REQUIRE(cudaMemcpy(bench.arena + at, self.w.tensor.data, self.w.bytes, cudaMemcpyDeviceToDevice));
    if (cubemm_cuda_plan_gemm(&self.plan, 1, self.x.tensor, cubemm_transposed(self.w.tensor), 0,
                              cubemm_row_major(self.out, CUBEMM_BF16, m, bench.side), &self.options))
        die("FAILED %s", error.message);
    printf("check %s, M %lld, %s\n", shape->name, (long long)m, self.plan.kernel->name);
    const bool right = is_right(&self, m);
    if (bench.peer) prepare_peer(&self, m, fp8);
    for (int round = 0; round < bench.rounds; round++) {
        ours = fmin(ours, seconds_for(&self, OURS));
        for (int variant = 0; variant < self.variants; variant++) theirs = fmin(theirs, seconds_for(&self, variant));
    }
    printf("%s%-17s M %4lld %9.1f us %6.0f GB/s, ratio %5.2f, %s\n", right ? "" : "FAILED ", shape->name, (long long)m,
           ours * 1e6, (double)self.w.bytes / ours * 1e-9, self.variants ? theirs / ours : NAN, self.plan.kernel->name);
    free_operand(&self.x);
    free_operand(&self.w);
    REQUIRE(cudaFree(self.out));
    return right;
}

/* Bytes read and written in a second by a copy within the device. */
static double measure_bandwidth(void) {
    const size_t half = bench.arena_bytes / 2;
    double least = INFINITY;
    for (int round = 0; round < bench.rounds; round++) {
        REQUIRE(cudaDeviceSynchronize());
        const double start = clock_seconds();
        for (int turn = 0; turn < bench.launches; turn++)
            REQUIRE(cudaMemcpyAsync(bench.arena, bench.arena + half, half, cudaMemcpyDeviceToDevice, NULL));
        REQUIRE(cudaDeviceSynchronize());
        least = fmin(least, (clock_seconds() - start) / bench.launches);
    }
    return (double)bench.arena_bytes / least;
}

int main(int argc, char **argv) {
    bool tiny = false;
    int first = 0, passed = 0, wrong = 0;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--tiny"))
            tiny = true;
        else if (!strcmp(argv[i], "--from") && i + 1 < argc)
            first = (int)parse_count(argv[++i]);
        else
            die("the only options are --tiny and --from STEP");
    }
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    bench.side = tiny ? 256 : 8192;
    bench.rounds = tiny ? 1 : 5;
    bench.launches = tiny ? 1 : 64;
    bench.arena = on_device(bench.arena_bytes = (size_t)(bench.side * bench.side) * 8);
    bench.workspace = on_device(bench.workspace_bytes = bench.arena_bytes / 8);
    if (cublasLtCreate(&bench.peer)) bench.peer = NULL;
    printf("N = K = %lld. A copy moves %.0f GB/s. Ratios are cuBLASLt's time over ours.\n", (long long)bench.side,
           measure_bandwidth() * 1e-9);
    for (int step = first; step < COUNT_OF(layers); step++) {
        printf("step %d\n", step);
        ++*(run_layer(&layers[step], smaller(layers[step].m, bench.side)) ? &passed : &wrong);
    }
    printf("%d passed, %d failed\n", passed, wrong);
    return wrong ? EXIT_WRONG_RESULT : EXIT_SUCCESS;
}
