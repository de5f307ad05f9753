/* device.h on an NVIDIA GPU, in bf16. The kernels here do what lies between the products, with a block for each row. */
#if !defined(GPT2_CUDA)
#define GPT2_CUDA
#endif
#include "cubemm_cuda.h"
#include "device.h"
#include <cuda_bf16.h>
#include <math.h>

enum { WARP = 32, ROW_THREADS = 128, LOGIT_THREADS = 1024, WORKSPACE_SIZE = 16 << 20 };

static cudaStream_t stream;
static void *workspace;

static void check(cudaError_t outcome) {
    if (outcome != cudaSuccess) die("CUDA failed: %s", cudaGetErrorString(outcome));
}

void device_open(int threads) {
    if (threads) die("--threads is for the CPU, but this build is for CUDA");
    const cudaError_t outcome = cudaStreamCreate(&stream);
    if (outcome != cudaSuccess) die("there is no CUDA device to use: %s", cudaGetErrorString(outcome));
    workspace = device_allocate(WORKSPACE_SIZE, 1);
}

void device_close(void) {
    check(cudaFree(workspace));
    check(cudaStreamDestroy(stream));
}

/* ---- Memory ---- */

void *device_allocate(int64_t count, size_t size) {
    void *data = NULL;
    const cudaError_t outcome = cudaMalloc(&data, (size_t)count * size);
    if (outcome != cudaSuccess)
        die("the GPU has no memory for %lld items of %zu bytes: %s", (long long)count, size,
            cudaGetErrorString(outcome));
    return data;
}

static void copy(void *to, const void *from, size_t bytes, cudaMemcpyKind direction) {
    check(cudaMemcpyAsync(to, from, bytes, direction, stream));
    check(cudaStreamSynchronize(stream));
}

void device_read(void *host, const void *data, size_t bytes) {
    copy(host, data, bytes, cudaMemcpyDeviceToHost);
}

void *device_move(void *host, size_t bytes) {
    void *const data = device_allocate((int64_t)bytes, 1);
    copy(data, host, bytes, cudaMemcpyHostToDevice);
    free(host);
    return data;
}

static operand *move_transposed(float *host, int64_t rows, int64_t cols) {
    operand *const narrow = (operand *)allocate(rows * cols, sizeof(operand));
    for (int64_t col = 0; col < cols; col++)
        for (int64_t row = 0; row < rows; row++)
            narrow[col * rows + row] = cubemm_bf16_from_f32(host[row * cols + col]);
    free(host);
    return (operand *)device_move(narrow, (size_t)(rows * cols) * sizeof(operand));
}

operand *device_move_operands(float *host, int64_t count) {
    return move_transposed(host, count, 1);
}

/* The kernels for a few tokens want each output's weights side by side. */
linear device_move_weights(float *host, int64_t inputs, int64_t outputs) {
    linear map = CUBEMM_ZERO;
    map.weights = cubemm_transposed(cubemm_row_major(move_transposed(host, inputs, outputs), OPERAND, outputs, inputs));
    return map;
}

/* ---- Kernels ---- */

typedef enum reduction { SUM, LARGEST } reduction;

static __device__ float combine(reduction how, float a, float b) {
    return how == SUM ? a + b : fmaxf(a, b);
}

/* Every thread gives a value, and gets the same result. */
static __device__ float across_block(reduction how, float value) {
    __shared__ float of_warp[LOGIT_THREADS / WARP];
    for (int step = WARP / 2; step; step /= 2) value = combine(how, value, __shfl_xor_sync(~0U, value, step));
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++) value = combine(how, value, of_warp[warp]);
    __syncthreads(); /* before the next call writes */
    return value;
}

static __device__ operand narrowed(float value) {
    return __bfloat16_as_ushort(__float2bfloat16_rn(value));
}

static __global__ void embed(embeddings table, const int *ids, int64_t past, int64_t width, float *out) {
    const int64_t position = past + blockIdx.x;
    const operand *const of_token = table.of_tokens + ids[position] * width;
    out += blockIdx.x * width;
    for (int64_t i = threadIdx.x; i < width; i += ROW_THREADS)
        out[i] = __bfloat162float(__ushort_as_bfloat16(of_token[i])) + table.of_positions[position * width + i];
}

static __global__ void normalise(layer_norm by, const float *in, int64_t width, operand *out) {
    float sum = 0, squares = 0;
    in += blockIdx.x * width;
    out += blockIdx.x * width;
    for (int64_t i = threadIdx.x; i < width; i += ROW_THREADS) sum += in[i];
    const float mean = across_block(SUM, sum) / (float)width;
    for (int64_t i = threadIdx.x; i < width; i += ROW_THREADS) squares += (in[i] - mean) * (in[i] - mean);
    const float factor = rsqrtf(across_block(SUM, squares) / (float)width + by.epsilon);
    for (int64_t i = threadIdx.x; i < width; i += ROW_THREADS)
        out[i] = narrowed((in[i] - mean) * factor * by.scale[i] + by.shift[i]);
}

static __global__ void softmax(const float *scores, int64_t past, int64_t rows, int64_t pitch, operand *shares) {
    const int64_t visible = past + blockIdx.x % rows + 1;
    float largest = -INFINITY, sum = 0;
    scores += blockIdx.x * pitch;
    shares += blockIdx.x * pitch;
    for (int64_t i = threadIdx.x; i < visible; i += ROW_THREADS) largest = fmaxf(largest, scores[i]);
    largest = across_block(LARGEST, largest);
    for (int64_t i = threadIdx.x; i < visible; i += ROW_THREADS) sum += expf(scores[i] - largest);
    sum = across_block(SUM, sum);
    for (int64_t i = threadIdx.x; i < past + rows; i += ROW_THREADS)
        shares[i] = narrowed(i < visible ? expf(scores[i] - largest) / sum : 0);
}

static __global__ void pick(const float *logits, int64_t count, int *id) {
    float best = -INFINITY, index = 0; /* floats hold every index exactly */
    for (int64_t i = threadIdx.x; i < count; i += LOGIT_THREADS) {
        const float logit = isfinite(logits[i]) ? logits[i] : INFINITY;
        if (logit > best) best = logit, index = (float)i;
    }
    const float largest = across_block(LARGEST, best);
    const float first = -across_block(LARGEST, best == largest ? -index : -INFINITY);
    if (threadIdx.x == 0) *id = isfinite(largest) ? (int)first : -1;
}

/* ---- Launches ---- */

void device_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta, cubemm_tensor out,
                 cubemm_options options) {
    cubemm_error error;
    options.error = &error;
    options.stream = stream;
    options.workspace = workspace;
    options.workspace_size = WORKSPACE_SIZE;
    require(cubemm_cuda_gemm(alpha, lhs, rhs, beta, out, &options), &error);
}

void device_embed(embeddings table, const int *ids, int64_t past, int64_t rows, int64_t width, float *out) {
    embed<<<(unsigned)rows, ROW_THREADS, 0, stream>>>(table, ids, past, width, out);
    check(cudaGetLastError());
}

void device_normalise(layer_norm by, const float *in, int64_t rows, int64_t width, operand *out) {
    normalise<<<(unsigned)rows, ROW_THREADS, 0, stream>>>(by, in, width, out);
    check(cudaGetLastError());
}

void device_softmax(const float *scores, int64_t heads, int64_t past, int64_t rows, int64_t pitch, operand *shares) {
    softmax<<<(unsigned)(heads * rows), ROW_THREADS, 0, stream>>>(scores, past, rows, pitch, shares);
    check(cudaGetLastError());
}

void device_pick(const float *logits, int64_t count, int *id) {
    pick<<<1, LOGIT_THREADS, 0, stream>>>(logits, count, id);
    check(cudaGetLastError());
}
