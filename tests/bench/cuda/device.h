/* What the parts of a GPU back end share. */
#ifndef BENCH_DEVICE_H
#define BENCH_DEVICE_H
#include "../backend.h"
#include "tests/vendor.h"

CUBEMMI_BEGIN_C

/* All work goes on one stream, and every contender gets the same workspace. */
extern GPU(Stream_t) bench_stream;
extern void *bench_workspace;
size_t workspace_bytes(const bench_work *work);

#define REQUIRE_GPU(call) require_gpu(call, #call)
void require_gpu(GPU(Error_t) status, const char *call);

/* The vendor's library: cublaslt.c or ../hip/hipblas.c. Opening it gives false if it cannot start. */
extern const char peer_name[];
bool open_peer(char *description, size_t size);
void launch_peer(int variant, bench_pointers data, cubemm_error *error);

CUBEMMI_END_C
#endif
