/* The public functions. */
#pragma once

#include "api/hip.h"
#include "api/hip_blas.h"
#include "gpu/batch/kernels.h"
#include "gpu/host/calls.h"
#include "hip/table.h"
#include "problem/blas.h"

/* The last entry is empty, so that a build with every type left out still has an array. */
static CUBEMMI_CONSTANT cubemmi_entry cubemmi_entries[] = {CUBEMMI_HIP_ROWS(CUBEMMI_ROW_ENTRY) CUBEMM_ZERO};

CUBEMMI_HOST cubemmi_table cubemmi_gpu_table(void) {
    const cubemmi_table table = {CUBEMM_BACKEND_HIP, cubemmi_entries, 0 CUBEMMI_HIP_ROWS(CUBEMMI_ONE_MORE),
                                 0 CUBEMMI_HIP_CATALOGUE(CUBEMMI_ONE_MORE), 0 CUBEMMI_HIP_CODED(CUBEMMI_ONE_MORE)};
    return table;
}

#include "gpu/host/public.inc"
