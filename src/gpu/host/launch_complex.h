/* Queues a complex product: real ones that add to the parts of out in turn, and a pass before or after them. */
#pragma once

#include "gpu/batch/rescaling.h"
#include "gpu/host/launch.h"
#include "gpu/plan/complex.h"

CUBEMMI_HOST cubemm_status cubemmi_launch_rescaling(const cubemmi_problem *problem, const cubemmi_data *data,
                                                    double real, double imag, const cubemmi_gpu *gpu,
                                                    const cubemm_options *options) {
    const cubemmi_operand out = cubemmi_parts_of(problem->out), bias = cubemmi_parts_of(problem->bias);
    cubemmi_rescaling arguments = {cubemmi_make_view(data->out, &out, problem->m, problem->n),
                                   cubemmi_make_view(data->bias, &bias, problem->m, problem->n),
                                   cubemmi_make_number(real, out.type),
                                   cubemmi_make_number(imag, out.type),
                                   real != 0 || imag != 0,
                                   imag != 0,
                                   problem->triangle,
                                   problem->batches * problem->m * problem->n,
                                   cubemmi_make_divisor(problem->n),
                                   cubemmi_make_divisor(problem->m),
                                   cubemmi_make_batch_shape(problem->batch_rank, problem->batch_shape)};
    return cubemmi_launch_pass((cubemmi_function)cubemmi_rescale, &arguments, arguments.tasks, gpu, options);
}

/* Returns the bytes by which the operand's data must move. */
CUBEMMI_HOST int cubemmi_choose_part(cubemmi_operand *operand, int part) {
    const int offset = part * cubemmi_size_of(operand->type);
    operand->pointee_offset = operand->indirect ? offset : 0;
    return offset - operand->pointee_offset;
}

/* Adds one part of alpha times the product to `beta` times out. Each term is multiplied by i once for each imaginary
 * factor, which tells its part and its sign. Their order follows the caller's lhs, so that no shape changes it. */
CUBEMMI_HOST cubemm_status cubemmi_launch_terms(const cubemm_plan *plan, const cubemmi_data *data, int alpha_part,
                                                double alpha, double beta, const cubemmi_gpu *gpu,
                                                const cubemm_options *options) {
    const cubemmi_problem *const problem = &plan->problem;
    cubemmi_problem real = cubemmi_product_of_parts(problem);
    for (int term = 0; term < 4; term++) {
        const int lhs = problem->transposed ? term % 2 : term / 2, rhs = problem->transposed ? term / 2 : term % 2;
        const int power = alpha_part + lhs + rhs;
        const int negations = power / 2 + (lhs && problem->conjugates_lhs) + (rhs && problem->conjugates_rhs);
        cubemmi_data parts = *data;
        parts.lhs += cubemmi_choose_part(&real.lhs, lhs);
        parts.rhs += cubemmi_choose_part(&real.rhs, rhs);
        parts.out += cubemmi_choose_part(&real.out, power % 2);
        real.alpha = negations % 2 ? -alpha : alpha;
        real.beta = term < 2 ? beta : 1;
        CUBEMMI_TRY(cubemmi_launch_real(plan, &real, parts, gpu, options));
    }
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_launch_complex(const cubemm_plan *plan, const cubemmi_data *data,
                                                  const cubemmi_gpu *gpu, const cubemm_options *options) {
    const cubemmi_problem *const problem = &plan->problem;
    const double alpha[2] = {problem->alpha, problem->alpha_imag};
    double beta = problem->beta;
    if (!problem->batches) return CUBEMM_OK;
    if (cubemmi_defers_alpha(problem)) {
        CUBEMMI_TRY(cubemmi_launch_terms(plan, data, 0, 1, 0, gpu, options));
        return cubemmi_launch_rescaling(problem, data, alpha[0], alpha[1], gpu, options);
    }
    if (!plan->kernel || problem->beta_imag != 0 || problem->bias.type) {
        CUBEMMI_TRY(cubemmi_launch_rescaling(problem, data, beta, problem->beta_imag, gpu, options));
        beta = 1;
    }
    for (int part = 0; part < 2; part++) {
        if (alpha[part] == 0) continue;
        CUBEMMI_TRY(cubemmi_launch_terms(plan, data, part, alpha[part], beta, gpu, options));
        beta = 1;
    }
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_launch_plan(const cubemm_plan *plan, cubemmi_data data, const cubemmi_gpu *gpu,
                                               const cubemm_options *options) {
    return cubemmi_is_complex(plan->problem.lhs.type) ? cubemmi_launch_complex(plan, &data, gpu, options)
                                                      : cubemmi_launch_real(plan, &plan->problem, data, gpu, options);
}
