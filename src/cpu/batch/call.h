/* A plan with its data, as its workers see it. */
#pragma once

#include "cpu/batch/threads/counter.h"
#include "cpu/config/slice.h"

/* What a plan keeps. A small plan has only the first field, and a grouped one no global config. */
typedef struct cubemmi_cpu_config {
    bool is_small; /* one thread multiplies every batch as one block */
    cubemmi_cpu_batch_config batch;
    cubemmi_cpu_global_config global;
} cubemmi_cpu_config;

typedef char cubemmi_config_fits_a_plan[sizeof(cubemmi_cpu_config) <= sizeof(cubemmi_kept_config) ? 1 : -1];

typedef struct cubemmi_call {
    const cubemm_plan *plan;
    cubemmi_cpu_config config;
    cubemmi_data data;
    char *workspace;
    char *panels; /* of all of rhs, if the caller has packed it */
    int64_t phase;
    cubemmi_counter *task_counter; /* deals out the tasks; if NULL, each worker takes a fixed share */
} cubemmi_call;

/* NULL if the worker is to use its stack. */
static inline char *cubemmi_scratch_of_worker(const cubemmi_call *call, int worker) {
    const cubemmi_cpu_batch_config *const batch_config = &call->config.batch;
    return batch_config->scratch_bytes
               ? call->workspace + batch_config->scratch_offset + worker * batch_config->scratch_bytes
               : NULL;
}
