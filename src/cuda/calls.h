/* The public functions. */
#pragma once

#include "api/cuda.h"
#include "api/cuda_blas.h"
#include "cuda/table.h"
#include "gpu/batch/kernels.h"
#include "gpu/host/calls.h"
#include "problem/blas.h"

/* The last entry is empty, so that a build with every type left out still has an array. */
static CUBEMMI_CONSTANT cubemmi_entry cubemmi_entries[] = {CUBEMMI_CUDA_ROWS(CUBEMMI_ROW_ENTRY) CUBEMM_ZERO};

CUBEMMI_HOST cubemmi_table cubemmi_gpu_table(void) {
    const cubemmi_table table = {CUBEMM_BACKEND_CUDA, cubemmi_entries, 0 CUBEMMI_CUDA_ROWS(CUBEMMI_ONE_MORE),
                                 0 CUBEMMI_CUDA_CATALOGUE(CUBEMMI_ONE_MORE), 0 CUBEMMI_CUDA_CODED(CUBEMMI_ONE_MORE)};
    return table;
}

#include "gpu/host/public.inc"
