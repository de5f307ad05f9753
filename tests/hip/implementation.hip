/* The HIP back end, beside the CPU's in implementation.c. */
#define CUBEMM_HIP_IMPLEMENTATION
#include "cubemm_hip.h"
