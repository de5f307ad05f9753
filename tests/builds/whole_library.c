/* A private copy of the library with every type, for families.c to compare with. */
#define CUBEMM_STATIC
#define CUBEMM_IMPLEMENTATION
#include "tests/unit/copies.h"

const library_copy whole_library = LIBRARY_COPY;
