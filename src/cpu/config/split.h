/* A long K under a small output is split, so that many threads have work. Each split sums its own blocks of K, and the
 * splits are then added in order. One thread does the same, so the bits follow the problem alone. */
#pragma once

#include "cpu/config/stage.h"

enum {
    CUBEMMI_MOST_SPLITS = 64, /* times the parts of out */
    CUBEMMI_FEWEST_SPLITS = 4,
    CUBEMMI_SIDE_OF_PART = 64, /* of out, that is worth a thread */
    CUBEMMI_LEAST_SPLIT_DEPTH = 4096,
    CUBEMMI_LEAST_SPLIT_WORK = 1 << 17 /* multiply-adds */
};

CUBEMMI_FOLDED bool cubemmi_is_long(int64_t k) {
    return k >= CUBEMMI_FEWEST_SPLITS * CUBEMMI_LEAST_SPLIT_DEPTH;
}

/* 1 if K is not split. `depth` is that of a block. */
static inline int cubemmi_count_splits(const cubemmi_problem *problem, int depth) {
    const int64_t m = problem->m, n = problem->n, k = problem->k;
    if (!cubemmi_is_long(k) || problem->batch_invariant || problem->grouped) return 1;
    int64_t splits = CUBEMMI_MOST_SPLITS / problem->batches / cubemmi_ceil_div(m, CUBEMMI_SIDE_OF_PART) /
                     cubemmi_ceil_div(n, CUBEMMI_SIDE_OF_PART);
    if (splits < CUBEMMI_FEWEST_SPLITS) return 1;
    const int64_t least_depth = cubemmi_max64(CUBEMMI_LEAST_SPLIT_DEPTH, CUBEMMI_LEAST_SPLIT_WORK / (m * n));
    splits = cubemmi_min64(splits, k / cubemmi_max64(least_depth, depth));
    return (int)cubemmi_max64(splits, 1);
}
