/* The data that one run of a problem works on. */
#pragma once

#include "api/plan.h"
#include "base/base.h"

typedef struct cubemmi_data {
    const char *lhs, *rhs, *bias; /* in the problem's order, which may not be the caller's */
    char *out;
    const char *lhs_scales, *rhs_scales; /* likewise; NULL for none */
    const char *lhs_zero_points, *rhs_zero_points;
    char *aux;
    cubemm_groups groups;
} cubemmi_data;

CUBEMMI_HOST int64_t cubemmi_offset_by_strides(const cubemmi_problem *problem, const int64_t *strides, int64_t batch) {
    int64_t offset = 0;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        offset += batch % problem->batch_shape[axis] * strides[axis];
        batch /= problem->batch_shape[axis];
    }
    return offset;
}

/* Where a batch starts, in elements; or which pointer is its own. */
CUBEMMI_HOST int64_t cubemmi_batch_offset(const cubemmi_problem *problem, const cubemmi_operand *operand,
                                          int64_t batch) {
    return cubemmi_offset_by_strides(problem, operand->batch_strides, batch);
}
