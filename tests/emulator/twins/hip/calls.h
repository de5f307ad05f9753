/* The emulator's twin of src/hip/calls.h. */

#include "../common/calls.h"
