/* Fills and samples the operands where they are, on the device. */
#include "../elements.h"
#include "device.h"

#if defined(TEST_HIP)
#define EXCHANGE(value, distance) __shfl_xor(value, distance)
#else
#define EXCHANGE(value, distance) __shfl_xor_sync(~0U, value, distance)
#endif

enum { BLOCK_THREADS = 256, WARP_THREADS = 32, FILL_BLOCKS = 4096 };

static __device__ bench_reference device_references[MAX_SAMPLES];
static __device__ bench_sample device_samples[MAX_SAMPLES];

static __device__ int thread_index(void) {
    return (int)(blockIdx.x * BLOCK_THREADS + threadIdx.x);
}

static __global__ void fill_kernel(void *data, cubemm_type type, int64_t count, uint64_t seed) {
    for (int64_t i = thread_index(); i < count; i += gridDim.x * BLOCK_THREADS) fill_element(data, type, seed, i);
}

static __global__ void reference_kernel(bench_work work) {
    const int sample = thread_index() / WARP_THREADS, lane = thread_index() % WARP_THREADS;
    if (sample >= work.samples) return;
    bench_reference reference = reference_part(&work, sample, lane, WARP_THREADS);
    for (int distance = WARP_THREADS / 2; distance; distance /= 2) {
        reference.product += EXCHANGE(reference.product, distance);
        reference.squares += EXCHANGE(reference.squares, distance);
    }
    if (lane == 0) device_references[sample] = reference;
}

static __global__ void sample_kernel(bench_work work) {
    if (thread_index() < work.samples) device_samples[thread_index()] = sample_output(&work, thread_index());
}

static unsigned blocks_for(int64_t threads) {
    return (unsigned)divide_up(threads, BLOCK_THREADS);
}

static void fetch(void *host, const void *symbol, size_t bytes) {
    REQUIRE_GPU(GPU(GetLastError)());
    REQUIRE_GPU(GPU(MemcpyFromSymbolAsync)(host, symbol, bytes, 0, GPU(MemcpyDeviceToHost), bench_stream));
    REQUIRE_GPU(GPU(StreamSynchronize)(bench_stream));
}

void backend_fill(void *data, cubemm_type type, int64_t count, uint64_t seed) {
    const unsigned blocks = blocks_for(smaller(count, FILL_BLOCKS * BLOCK_THREADS));
    fill_kernel<<<blocks, BLOCK_THREADS, 0, bench_stream>>>(data, type, count, seed);
    REQUIRE_GPU(GPU(GetLastError)());
}

void backend_set_bytes(void *data, uint8_t value, size_t count) {
    REQUIRE_GPU(GPU(MemsetAsync)(data, value, count, bench_stream));
}

void backend_compute_references(const bench_work *work, bench_reference *references) {
    reference_kernel<<<blocks_for(work->samples * WARP_THREADS), BLOCK_THREADS, 0, bench_stream>>>(*work);
    fetch(references, device_references, (size_t)work->samples * sizeof *references);
}

void backend_sample_output(const bench_work *work, bench_sample *samples) {
    sample_kernel<<<blocks_for(work->samples), BLOCK_THREADS, 0, bench_stream>>>(*work);
    fetch(samples, device_samples, (size_t)work->samples * sizeof *samples);
}
