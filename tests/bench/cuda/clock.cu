/* Measures the multiprocessors' clock, which falls under load as far as the power limit demands. */
#include "device.h"
#include <math.h>

#if defined(TEST_HIP)
/* Older ROCm does not give the rate of any steady timer. */
void measure_clock(int turn) {
    (void)turn;
}

void fetch_clocks(bench_time *times, int count) {
    for (int turn = 0; turn < count; turn++) times[turn].megahertz = NAN;
}
#else
enum { SPIN_NANOSECONDS = 8000, MAX_TURNS = 1 << 16 };

static __device__ float device_megahertz[MAX_TURNS];

static __device__ uint64_t nanoseconds(void) {
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

/* On some GPUs the timer moves only once a microsecond, so only its edges are exact. */
static __device__ uint64_t next_tick(void) {
    const uint64_t last = nanoseconds();
    uint64_t next = last;
    while (next == last) next = nanoseconds();
    return next;
}

static __global__ void spin_kernel(int turn) {
    const uint64_t start = next_tick();
    const int64_t first_clock = clock64();
    uint64_t end = start;
    while (end - start < SPIN_NANOSECONDS) end = next_tick();
    device_megahertz[turn] = 1e3F * (float)(clock64() - first_clock) / (float)(end - start);
}

void measure_clock(int turn) {
    if (turn < MAX_TURNS) spin_kernel<<<1, 1, 0, bench_stream>>>(turn);
}

void fetch_clocks(bench_time *times, int count) {
    static float megahertz[MAX_TURNS];
    const size_t bytes = (size_t)smaller(count, MAX_TURNS) * sizeof *megahertz;
    REQUIRE_GPU(cudaMemcpyFromSymbolAsync(megahertz, device_megahertz, bytes, 0, cudaMemcpyDeviceToHost, bench_stream));
    REQUIRE_GPU(cudaStreamSynchronize(bench_stream));
    for (int turn = 0; turn < count; turn++) times[turn].megahertz = turn < MAX_TURNS ? megahertz[turn] : NAN;
}
#endif
