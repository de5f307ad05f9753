/* A plan with its data, as its workers see it. */
#pragma once

#include "cpu/batch/threads/counter.h"
#include "cpu/config/slice.h"
#include "cpu/stage/small_tour.h"

/* out overlaps an input's span if its address, less the input's, plus the offset, is below the span. */
typedef struct cubemmi_distance {
    uint64_t offset, span;
} cubemmi_distance;

/* The small kernel's config, with all the batches on the first batch axis as a run. */
typedef struct cubemmi_small_config {
    cubemmi_small_function *multiply;
    bool flipped, has_late_bias;
    bool exchanges;         /* the inputs that a run is given */
    bool is_one_run;        /* no batch needs anything of its own */
    int splits;             /* of K; with more than one, the product is the one that adds up their sums */
    uintptr_t misalignment; /* the bits that no address may have */
    cubemmi_distance from_lhs, from_rhs;
    cubemmi_small_run run;
    cubemmi_toured toured;
} cubemmi_small_config;

/* What a plan keeps. A grouped one has no global config. */
typedef struct cubemmi_cpu_config {
    bool is_small;
    bool is_one_call; /* of the small kernel's function */
    double cycles;    /* that one thread is expected to take */
    union {
        cubemmi_small_config small_kernel;
        cubemmi_cpu_global_config global;
    } of;
    cubemmi_cpu_batch_config batch;
} cubemmi_cpu_config;

typedef char cubemmi_config_fits_a_plan[sizeof(cubemmi_cpu_config) <= sizeof(cubemmi_kept_config) ? 1 : -1];

CUBEMMI_FOLDED cubemmi_cpu_config *cubemmi_config_of(const cubemm_plan *plan) {
    return (cubemmi_cpu_config *)(uintptr_t)plan->config.bytes;
}

typedef struct cubemmi_call {
    const cubemm_plan *plan;
    const cubemmi_cpu_config *config;
    cubemmi_data data;
    char *workspace;
    char *panels; /* of all of rhs, if the caller has packed it */
    int64_t phase;
    cubemmi_counter *task_counter; /* deals out the tasks; if NULL, each worker takes a fixed share */
} cubemmi_call;

/* NULL if the worker is to use its stack. */
static inline char *cubemmi_scratch_of_worker(const cubemmi_call *call, int worker) {
    const cubemmi_cpu_batch_config *const batch_config = &call->config->batch;
    return batch_config->scratch_bytes
               ? call->workspace + batch_config->scratch_offset + worker * batch_config->scratch_bytes
               : NULL;
}
