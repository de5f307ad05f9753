/* A GPU multiplies complex matrices as four real products of their parts, which are views with twice the strides. One
 * choice of kernel serves all four. */
#pragma once

#include "gpu/config/batch.h"
#include "problem/problem.h"

/* The real parts, or with an offset the imaginary ones. */
CUBEMMI_HOST cubemmi_operand cubemmi_parts_of(cubemmi_operand operand) {
    if (!operand.type) return operand;
    operand.type = cubemmi_real_type(operand.type);
    operand.alignment = cubemmi_size_of(operand.type);
    operand.row_stride *= 2;
    operand.col_stride *= 2;
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK && !operand.indirect; axis++) operand.batch_strides[axis] *= 2;
    return operand;
}

/* With the most that any of the four asks of its epilogue. A pass adds the bias. */
CUBEMMI_HOST cubemmi_problem cubemmi_product_of_parts(const cubemmi_problem *problem) {
    const cubemmi_operand absent = CUBEMM_ZERO;
    cubemmi_problem real = *problem;
    real.lhs = cubemmi_parts_of(problem->lhs);
    real.rhs = cubemmi_parts_of(problem->rhs);
    real.out = cubemmi_parts_of(problem->out);
    real.bias = absent;
    real.alpha = -1;
    real.beta = 1;
    return real;
}

/* An alpha with two parts can wait until the end if nothing else is added. */
CUBEMMI_HOST bool cubemmi_defers_alpha(const cubemmi_problem *problem) {
    return problem->alpha != 0 && problem->alpha_imag != 0 && problem->beta == 0 && problem->beta_imag == 0 &&
           !problem->bias.type;
}

/* Otherwise each of its parts takes four. */
CUBEMMI_HOST int cubemmi_count_real_products(const cubemmi_problem *problem) {
    return problem->alpha != 0 && problem->alpha_imag != 0 && !cubemmi_defers_alpha(problem) ? 8 : 4;
}
