/* Seeded random tensors, and their elements one by one, for tests that compare with brute force. */
#ifndef UNIT_VIEWS_H
#define UNIT_VIEWS_H
#include "unit.h"
#include "tests/conformance/element.h"

static inline int64_t random_below(int64_t limit) {
    static uint64_t draws;
    return (int64_t)(mix(0, draws++) % (uint64_t)limit);
}

static inline int64_t element_count(const cubemm_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
    return count;
}

/* Elements are numbered as in a dense row-major tensor. */
static inline int64_t element_offset(const cubemm_tensor *tensor, int64_t number) {
    int64_t offset = 0;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        offset += number % tensor->shape[axis] * tensor->strides[axis];
        number /= tensor->shape[axis];
    }
    return offset;
}
#endif
