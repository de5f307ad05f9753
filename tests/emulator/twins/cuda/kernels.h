/* The emulator's twin of src/cuda/kernels.h. */

#define CUBEMMI_SHARD 0
#include "gpu/batch/persistent.h"
#include "../common/kernels.h"
