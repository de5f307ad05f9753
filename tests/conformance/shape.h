#ifndef CONFORMANCE_SHAPE_H
#define CONFORMANCE_SHAPE_H
#include "case.h"

/* Turns the extents that a case measures in blocks into numbers, for a device of `cores` cores or multiprocessors.
 * Where there is a choice, `turn` makes it. */
void resolve_shape(test_case *test, const cubemm_blueprint *blueprint, level size, int cores, int turn);
#endif
