#define CUBEMM_IMPLEMENTATION
#include "cubemm.h"
