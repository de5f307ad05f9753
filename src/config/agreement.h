/* A plan has settled what is computed, and by which kernel. A run's options may leave that out or repeat it, but
 * anything else would be ignored, and so is refused. */
#pragma once

#include "config/strategy.h"
#include "problem/problem.h"

/* The bias or aux. Data that the plan has no place for is refused with the rest of the data. */
CUBEMMI_HOST bool cubemmi_repeats_epilogue_operand(const cubemm_tensor *tensor, const cubemmi_operand *planned,
                                                   uint64_t view) {
    const int type = cubemmi_enum_number(&tensor->type);
    if (!planned->type || !type) return true;
    if (type != (int)planned->type || tensor->pointee_alignment || cubemmi_has_scales(tensor) ||
        (tensor->conjugated && cubemmi_is_complex(planned->type)))
        return false;
    return !tensor->rank || (tensor->rank >= 2 && tensor->rank <= CUBEMM_MAX_RANK && cubemmi_view_of(tensor) == view);
}

CUBEMMI_FORCE_INLINE bool cubemmi_repeats_constant(const void *given, int planned) {
    return !cubemmi_enum_number(given) || cubemmi_enum_number(given) == planned;
}

CUBEMMI_HOST bool cubemmi_repeats_scalar(double given, double planned, const cubemmi_problem *problem) {
    double rounded = 0;
    (void)cubemmi_round_scalar(&rounded, given, problem->out.type, "", NULL);
    return given == 0 || !(rounded < planned || rounded > planned);
}

CUBEMMI_HOST bool cubemmi_repeats_parameter(double given, const cubemmi_problem *problem) {
    return (problem->activation != CUBEMM_ACTIVATION_LEAKY_RELU && problem->activation != CUBEMM_ACTIVATION_CUSTOM) ||
           cubemmi_repeats_scalar(given, problem->activation_parameter, problem);
}

/* Zero if the options have no triangle and no imaginary part, not even a negative zero. */
CUBEMMI_FORCE_INLINE uint64_t cubemmi_algebra_flags(const cubemm_options *options) {
    uint64_t alpha, beta;
    memcpy(&alpha, &options->alpha_imag, sizeof alpha);
    memcpy(&beta, &options->beta_imag, sizeof beta);
    return alpha | beta | (unsigned)cubemmi_enum_number(&options->triangle);
}

/* These return the name of the first option that differs from the plan, or NULL. */
CUBEMMI_HOST const char *cubemmi_find_other_result(const cubemmi_problem *problem, const cubemm_options *options) {
    const cubemm_triangle triangle =
        problem->transposed ? cubemmi_transposed_triangle(problem->triangle) : problem->triangle;
    if (!cubemmi_repeats_epilogue_operand(&options->bias, &problem->bias, problem->bias_view)) return "bias";
    if (!cubemmi_repeats_epilogue_operand(&options->aux, &problem->aux, problem->aux_view)) return "aux";
    if (!cubemmi_repeats_constant(&options->activation, (int)problem->activation)) return "activation";
    if (!cubemmi_repeats_parameter(options->activation_parameter, problem)) return "activation_parameter";
    if (!cubemmi_repeats_constant(&options->aux_role, (int)problem->aux_role)) return "aux_role";
    if (!cubemmi_repeats_constant(&options->precision, (int)problem->precision)) return "precision";
    if (problem->k && !cubemmi_repeats_scalar(options->alpha_imag, problem->alpha_imag, problem)) return "alpha_imag";
    if (!cubemmi_repeats_scalar(options->beta_imag, problem->beta_imag, problem)) return "beta_imag";
    if (!cubemmi_repeats_constant(&options->triangle, (int)triangle)) return "triangle";
    return options->batch_invariant && !problem->batch_invariant ? "batch_invariant" : NULL;
}

CUBEMMI_HOST const char *cubemmi_find_other_choice(const cubemm_plan *plan, const cubemm_options *options) {
    const cubemmi_named_strategy *strategy = NULL;
    if (!plan->kernel) return NULL;
    if (options->kernel && options->kernel != plan->kernel) return "kernel";
    if (options->blueprint && !plan->forced) return "blueprint";
    if (options->strategy && (cubemmi_find_strategy(&strategy, options->strategy, NULL) != CUBEMM_OK ||
                              !cubemmi_follows_strategy(&plan->kernel->blueprint, strategy)))
        return "strategy";
    return options->schedule && !plan->forced ? "schedule" : NULL;
}

static CUBEMMI_MAYBE_UNUSED cubemm_status cubemmi_check_agreement(const cubemm_plan *plan,
                                                                  const cubemm_options *options) {
    const char *other = cubemmi_find_other_result(&plan->problem, options);
    if (!other) other = cubemmi_find_other_choice(plan, options);
    if (!other) return CUBEMM_OK;
    return CUBEMMI_REFUSE(options->error, "options.%s is not as the plan was made; leave it out, or plan with it",
                          other);
}

/* The first step of running a plan on any back end. */
CUBEMMI_HOST cubemm_status cubemmi_check_plan(const cubemm_plan *plan, cubemm_backend backend,
                                              const cubemm_options *options) {
    if (!plan) return CUBEMMI_REFUSE(options->error, "the plan is NULL");
    if (plan->backend != backend)
        return CUBEMMI_REFUSE(options->error, "the plan failed, or was made for another back end");
    const int constants = (int)plan->problem.bias.type | (int)plan->problem.aux.type | (int)plan->problem.activation |
                          cubemmi_enum_number(&options->activation) | cubemmi_enum_number(&options->aux_role) |
                          cubemmi_enum_number(&options->precision) | (int)options->batch_invariant;
    const uintptr_t choices = (uintptr_t)options->kernel | (uintptr_t)options->blueprint |
                              (uintptr_t)options->strategy | (uintptr_t)options->schedule;
    return constants || choices || cubemmi_algebra_flags(options) ? cubemmi_check_agreement(plan, options) : CUBEMM_OK;
}
