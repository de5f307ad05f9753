/* Two elements share memory when a sum of index-times-stride terms falls in a small range. The search below takes the
 * largest stride first; in views of a dense array that leaves each index only a few candidates. */
#pragma once

#include "base/base.h"

enum { CUBEMMI_MAX_TERMS = 2 * CUBEMM_MAX_RANK, CUBEMMI_OVERLAP_BUDGET = 1 << 20 };

/* The sum of stride[i] * x[i], with 0 <= x[i] <= last[i]. Strides are positive, distinct and in falling order. */
typedef struct cubemmi_terms {
    int count;
    int64_t stride[CUBEMMI_MAX_TERMS], last[CUBEMMI_MAX_TERMS];
} cubemmi_terms;

CUBEMMI_HOST void cubemmi_add_term(cubemmi_terms *terms, int64_t stride, int64_t last) {
    int at = 0;
    if (stride == 0 || last == 0) return;
    while (at < terms->count && terms->stride[at] > stride) at++;
    if (at < terms->count && terms->stride[at] == stride) {
        terms->last[at] += last;
        return;
    }
    for (int i = terms->count++; i > at; i--) {
        terms->stride[i] = terms->stride[i - 1];
        terms->last[i] = terms->last[i - 1];
    }
    terms->stride[at] = stride;
    terms->last[at] = last;
}

/* Whether the terms from `first` on can sum to a value in [low, high]. A spent budget answers yes, the safe answer. */
static CUBEMMI_MAYBE_UNUSED bool cubemmi_can_sum_to(const cubemmi_terms *terms, int first, int64_t low, int64_t high,
                                                    int *budget) {
    int64_t reach = 0, divisor = 0;
    if (high < 0) return false;
    if (low <= 0) return true;
    if (first == terms->count) return false;
    const int64_t stride = terms->stride[first];
    for (int i = first + 1; i < terms->count; i++) {
        reach += terms->stride[i] * terms->last[i];
        divisor = cubemmi_gcd(terms->stride[i], divisor);
    }
    if (high - high % cubemmi_gcd(stride, divisor) < low) return false;
    const int64_t last = cubemmi_min64(terms->last[first], high / stride);
    for (int64_t x = low > reach ? cubemmi_ceil_div(low - reach, stride) : 0; x <= last; x++)
        if (--*budget < 0 || cubemmi_can_sum_to(terms, first + 1, low - x * stride, high - x * stride, budget))
            return true;
    return false;
}

/* Whether two different indices of a tensor, whose sizes have been checked, can name one element. */
CUBEMMI_HOST bool cubemmi_overlaps_itself(const cubemm_tensor *tensor) {
    int budget = CUBEMMI_OVERLAP_BUDGET;
    /* Take each axis as the one of largest stride on which the indices differ: by 1 or more there, by anything below.
     */
    for (int axis = 0; axis < tensor->rank; axis++) {
        cubemmi_terms terms;
        int64_t reach = 0;
        if (tensor->shape[axis] < 2) continue;
        const int64_t stride = cubemmi_abs64(tensor->strides[axis]);
        terms.count = 0;
        for (int other = 0; other < tensor->rank; other++) {
            if (other == axis || tensor->shape[other] < 2 || cubemmi_abs64(tensor->strides[other]) > stride) continue;
            reach += cubemmi_abs64(tensor->strides[other]) * (tensor->shape[other] - 1);
            cubemmi_add_term(&terms, cubemmi_abs64(tensor->strides[other]), 2 * (tensor->shape[other] - 1));
        }
        if (reach < stride) continue;
        cubemmi_add_term(&terms, stride, tensor->shape[axis] - 2);
        if (cubemmi_can_sum_to(&terms, 0, reach - stride, reach - stride, &budget)) return true;
    }
    return false;
}
