/* Turns the rows into kernels. */

#define CUBEMMI_KERNEL_LINKAGE static
#include "../gpu/kernels.h"

CUBEMMI_HIP_ROWS(CUBEMMI_DEFINE_ROW)
