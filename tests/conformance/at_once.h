/* Running tasks at the same time, where the platform can. */
#ifndef CONFORMANCE_AT_ONCE_H
#define CONFORMANCE_AT_ONCE_H
#include "cubemm.h"

#if defined(__wasm__)
#define HAS_THREADS 0
#else
#define HAS_THREADS 1
#endif

/* Two parallel-fors, which count their calls in `phases` unless that is NULL. The first gives each of up to 64 tasks a
 * thread, and the second runs them backwards on this one. */
void run_at_once(void *phases, cubemm_task *task, void *argument, int count);
void run_in_turn(void *phases, cubemm_task *task, void *argument, int count);
#endif
