/* A complex product as its kernel sees it: a real one, with twice the N and K. stage/pairs.h says how. */
#pragma once

#include "cpu/config/select.h"

/* Along an axis that has doubled, a stride keeps its number, and so leads to the right place from any even index. */
static inline void cubemmi_see_as_real(cubemmi_operand *operand, bool doubles_rows, int64_t cols) {
    operand->type = cubemmi_real_type(operand->type);
    if (!doubles_rows) operand->row_stride *= 2;
    if (cols == 1) operand->col_stride = 1;
}

/* Factors that are not real are applied ahead of the tiles: alpha to rhs, and beta to out. */
static void cubemmi_make_real_problem(cubemmi_problem *real, const cubemmi_problem *problem) {
    *real = *problem;
    real->in_pairs = true;
    real->n *= 2;
    real->k *= 2;
    cubemmi_see_as_real(&real->lhs, false, problem->k);
    cubemmi_see_as_real(&real->rhs, true, problem->n);
    cubemmi_see_as_real(&real->out, false, problem->n);
    cubemmi_see_as_real(&real->bias, false, problem->n);
    if (problem->alpha_imag != 0) real->alpha = 1;
    if (problem->beta_imag != 0) real->beta = 1;
}

/* The smaller input should be the one that doubles. Which that is changes the order of a sum's terms. */
static inline bool cubemmi_should_transpose_complex(const cubemmi_problem *problem) {
    if (problem->batch_invariant) return problem->transposed;
    return problem->m <= 8 && problem->n >= 8 * problem->m && problem->k >= 64 && problem->rhs.row_stride == 1;
}

static const cubemmi_cpu_kernel *cubemmi_select_for_complex(const cubemmi_problem *problem) {
    const cubemm_type type = cubemmi_real_type(problem->lhs.type);
    const bool is_shallow =
        !problem->batch_invariant && problem->rhs.col_stride == 1 && problem->m <= 48 && problem->n > 32 && problem->k;
    const bool is_narrow = !problem->batch_invariant && problem->n * cubemmi_size_of(problem->lhs.type) <= 32;
    return cubemmi_newest_kernel(cubemmi_usable_features(is_narrow),
                                 is_shallow ? CUBEMMI_KIND_shallow : CUBEMMI_KIND_packed, type, type);
}
