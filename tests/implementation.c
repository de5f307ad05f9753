#include "custom_activation.h"
#define CUBEMM_IMPLEMENTATION
#include "cubemm.h"
