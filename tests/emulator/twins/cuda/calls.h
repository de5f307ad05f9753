/* The emulator's twin of src/cuda/calls.h. */

#include "../common/calls.h"
