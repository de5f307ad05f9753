/* Turns the rows into kernels. */
#pragma once

#include "gpu/batch/kernels.h"
#include "hip/table.h"

#define CUBEMMI_KERNEL_LINKAGE static

CUBEMMI_HIP_ROWS(CUBEMMI_DEFINE_ROW)
