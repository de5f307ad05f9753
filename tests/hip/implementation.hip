/* The HIP back end, beside the CPU's in implementation.c. */
#include "../custom_activation.h"
#define CUBEMM_HIP_IMPLEMENTATION
#include "cubemm_hip.h"
