/* libxsmm 2, which compiles a kernel for each shape. It is the peer of plans and of batches. */
#ifndef BENCH_XSMM_H
#define BENCH_XSMM_H
#include "../backend.h"

/* Whether the library is libxsmm. */
bool load_xsmm(void *handle);

/* Whether it can do this work. It compiles the kernel here, where that is not timed. */
bool prepare_xsmm(const bench_work *work);

void run_xsmm(const bench_run *run);
#endif
