#ifndef CONFORMANCE_SHAPE_H
#define CONFORMANCE_SHAPE_H
#include "case.h"

/* Turns the extents that a case measures in blocks into numbers, for a device of `cores` cores or multiprocessors. */
void resolve_shape(test_case *test, const cubemm_blueprint *blueprint, level size, int cores);
#endif
