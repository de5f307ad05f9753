/* The emulator's twin of src/hip/kernels.h. */

#include "../common/kernels.h"
