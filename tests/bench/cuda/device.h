/* What the parts of a GPU back end share. */
#ifndef BENCH_DEVICE_H
#define BENCH_DEVICE_H
#include "../backend.h"
#include "tests/vendor.h"

BEGIN_C

/* All work goes on one stream, and every contender gets the same workspace. */
extern GPU(Stream_t) bench_stream;
extern void *bench_workspace;
size_t workspace_bytes(const bench_work *work);

#define REQUIRE_GPU(call) require_gpu(call, #call)
void require_gpu(GPU(Error_t) status, const char *call);

void describe_card(bench_card *card, const gpu_properties *properties);

/* Queues a brief measurement of the clock, and fetches those of turns from 0 on. */
void measure_clock(int turn);
void fetch_clocks(bench_time *times, int count);

/* The vendor's library: cublaslt.c or ../hip/hipblas.c. Opening it gives false if it cannot start. */
extern const char peer_name[];
bool open_peer(char *description, size_t size);
void launch_peer(int variant, int64_t launch, cubemm_error *error);

/* A peer's alpha or beta, in the type of the sums. */
typedef union bench_scalar {
    float f32;
    double f64;
    int32_t i32;
} bench_scalar;

bench_scalar alpha_of(const bench_shape *shape);
bench_scalar beta_of(const bench_shape *shape);

END_C
#endif
