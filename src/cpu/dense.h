/* Most small calls are two ordinary matrices, and perhaps a bias. The general checks take longer than such a product,
 * so this recognises calls that would pass them all, and gives them to the small kernel. It refuses nothing. */
#pragma once

#include "config/agreement.h"
#include "cpu/batch/small.h"
#include "problem/operands.h"
#include "problem/simplify.h"

/* From strides that have no more bits, and small sides, no sum or product below can overflow. */
enum { CUBEMMI_MODEST_STRIDE_BITS = 32 };

/* Zero if the options ask for nothing but a product, a precision, a bias, a triangle and imaginary parts. */
CUBEMMI_FOLDED uint64_t cubemmi_further_options(const cubemm_options *options) {
    const int numbers = cubemmi_enum_number(&options->activation) | cubemmi_enum_number(&options->aux_role) |
                        cubemmi_enum_number(&options->aux.type) | options->workers | (options->threads < 0);
    return (unsigned)numbers | cubemmi_further_data(options, true) | (uintptr_t)options->kernel |
           (uintptr_t)options->schedule | (uintptr_t)options->blueprint | (uintptr_t)options->strategy |
           (uintptr_t)options->packed_rhs | (uintptr_t)options->parallel_for;
}

/* Addresses from the first up to the end. */
typedef struct cubemmi_addresses {
    uint64_t first, end;
} cubemmi_addresses;

CUBEMMI_FOLDED bool cubemmi_are_apart(cubemmi_addresses a, cubemmi_addresses b) {
    return a.end <= b.first || b.end <= a.first;
}

CUBEMMI_FOLDED cubemmi_addresses cubemmi_addresses_of_operand(const void *data, const cubemmi_operand *operand) {
    const cubemmi_addresses range = {(uintptr_t)data + (uint64_t)operand->first_byte,
                                     (uintptr_t)data + (uint64_t)operand->end_byte};
    return range;
}

CUBEMMI_FOLDED cubemmi_addresses cubemmi_addresses_of_matrix(const void *data, cubemmi_strides strides, int64_t rows,
                                                             int64_t cols, int size) {
    const cubemmi_addresses range = {
        (uintptr_t)data,
        (uintptr_t)data + (uint64_t)(((rows - 1) * strides.down + (cols - 1) * strides.across + 1) * size)};
    return range;
}

/* The memory of a call. With no bias, that is an empty range. */
typedef struct cubemmi_call_memory {
    cubemmi_addresses lhs, rhs, out, bias;
} cubemmi_call_memory;

/* All of a workspace counts as written. */
CUBEMMI_FOLDED bool cubemmi_writes_apart(const cubemmi_call_memory *ranges, const cubemm_options *options) {
    if (!cubemmi_are_apart(ranges->out, ranges->lhs) || !cubemmi_are_apart(ranges->out, ranges->rhs) ||
        !cubemmi_are_apart(ranges->out, ranges->bias))
        return false;
    if (!CUBEMMI_RARELY(options->workspace_size)) return true;
    const cubemmi_addresses workspace = {(uintptr_t)options->workspace,
                                         (uintptr_t)options->workspace + (uint64_t)cubemmi_workspace_extent(options)};
    return options->workspace && cubemmi_are_apart(workspace, ranges->out) &&
           cubemmi_are_apart(workspace, ranges->lhs) && cubemmi_are_apart(workspace, ranges->rhs) &&
           cubemmi_are_apart(workspace, ranges->bias);
}

CUBEMMI_FOLDED bool cubemmi_has_sound_pointers(const cubemmi_small_place *at, uintptr_t misalignment) {
    const uintptr_t all = (uintptr_t)at->lhs | (uintptr_t)at->rhs | (uintptr_t)at->out | (uintptr_t)at->bias;
    return !CUBEMMI_RARELY(!at->lhs) && !CUBEMMI_RARELY(!at->rhs) && at->out && !(all & misalignment);
}

/* Whether a call would run on one thread, as far as that is quick to tell. */
CUBEMMI_FOLDED bool cubemmi_is_for_one_thread(const cubemmi_small_shape *shape, int weight,
                                              const cubemm_options *options) {
    const int64_t m = shape->m, n = shape->n, k = shape->k;
    return m * n * k + 8 * (m * n + (m + n) * k) < (options->pool ? 1 << 18 : 1 << 20) / weight ||
           options->threads == 1;
}

/* Orients a call, and says whether the general checks would pass it. Its elements have so many `words` of this size. */
CUBEMMI_FOLDED bool cubemmi_is_sound(cubemmi_small_shape *shape, cubemmi_small_place *at, int word_size, int words,
                                     const cubemm_options *options) {
    const char *const lhs = at->lhs;
    const int size = words * word_size;
    shape->is_invariant = options->batch_invariant;
    if (CUBEMMI_RARELY(!cubemmi_orient(shape) || !cubemmi_has_small_sides(shape) || cubemmi_further_options(options) ||
                       !cubemmi_is_precision(cubemmi_enum_number(&options->precision))))
        return false;
    if (shape->flipped) at->lhs = at->rhs, at->rhs = lhs;
    const int64_t m = shape->m, n = shape->n, k = shape->k;
    const int64_t strides = shape->lhs.down | shape->lhs.across | shape->rhs.down | shape->rhs.across |
                            shape->out.down | shape->out.across | shape->bias.down | shape->bias.across;
    if (CUBEMMI_RARELY((uint64_t)strides >> CUBEMMI_MODEST_STRIDE_BITS || (shape->out.down < n && m > 1) ||
                       !cubemmi_has_sound_pointers(at, (uintptr_t)word_size - 1)))
        return false;
    const cubemmi_addresses none = {0, 0};
    const cubemmi_call_memory ranges = {
        cubemmi_addresses_of_matrix(at->lhs, shape->lhs, m, k, size),
        cubemmi_addresses_of_matrix(at->rhs, shape->rhs, k, n, size),
        cubemmi_addresses_of_matrix(at->out, shape->out, m, n, size),
        shape->is_biased ? cubemmi_addresses_of_matrix(at->bias, shape->bias, m, n, size) : none};
    return !CUBEMMI_RARELY(!cubemmi_writes_apart(&ranges, options));
}

/* Does a whole call that is complex or has a triangle, if it is sound and small. The scalars are rounded already. The
 * shape may be that of the call's transpose. */
CUBEMMI_FOLDED bool cubemmi_multiply_algebra_at_once(cubemm_type type, cubemmi_small_shape shape, bool is_transposed,
                                                     cubemmi_small_place at, const cubemmi_scalars *scalars,
                                                     const cubemm_options *options) {
    const cubemm_type word = cubemmi_real_type(type);
    const cubemmi_small_set *const set = cubemmi_find_small_set(cubemmi_cpu_info(CUBEMMI_FACT_FEATURES), word);
    const int words = 1 + cubemmi_is_complex(type), size = cubemmi_word_size(word);
    const int triangle = cubemmi_enum_number(&options->triangle);
    cubemmi_small product;
    if (!set || (scalars->alpha == 0 && scalars->alpha_imag == 0) ||
        (triangle != CUBEMM_TRIANGLE_UPPER && triangle != CUBEMM_TRIANGLE_LOWER && (triangle || words == 1)))
        return false;
    shape.triangle = is_transposed ? cubemmi_transposed_triangle(options->triangle) : options->triangle;
    if (!cubemmi_is_sound(&shape, &at, size, words, options) || !cubemmi_suits_small_algebra(&shape, words * size) ||
        !(triangle || cubemmi_is_for_one_thread(&shape, 4, options)))
        return false;
    const cubemmi_small_run run = {(int)shape.m, (int)shape.n, 1, 0, 0, 0, 0};
    cubemmi_configure_algebra(&product, set, type, &shape, scalars);
    cubemmi_pick_for_algebra (&product)(&product, &run, at.lhs, at.rhs, at.out, NULL);
    return true;
}

/* Likewise for all of an out of f32 or f64. All is inlined, so that the shape never leaves the registers. */
CUBEMMI_FOLDED bool cubemmi_multiply_at_once(cubemm_type type, cubemmi_small_shape shape, cubemmi_small_place at,
                                             double alpha, double beta, const cubemm_options *options) {
    const cubemmi_small_set *const set = cubemmi_find_small_set(cubemmi_cpu_info(CUBEMMI_FACT_FEATURES), type);
    const int size = cubemmi_word_size(type);
    if (CUBEMMI_RARELY(!set || alpha == 0 || cubemmi_algebra_flags(options)) ||
        !cubemmi_is_sound(&shape, &at, size, 1, options))
        return false;
    if (CUBEMMI_RARELY(!cubemmi_is_tiny_shape(&shape)) &&
        !(cubemmi_suits_small_kernel(&shape, size) && cubemmi_is_for_one_thread(&shape, 1, options)))
        return false;
    const cubemmi_small_run run = {(int)shape.m, (int)shape.n, 1, 0, 0, 0, 0};
    const bool has_late_bias = cubemmi_has_late_bias(&shape);
    cubemmi_small product;
    cubemmi_configure_small(&product, set, type, &shape, alpha, beta);
    cubemmi_pick_small(&product, &run)(&product, &run, at.lhs, at.rhs, at.out, has_late_bias ? NULL : at.bias);
    if (has_late_bias) {
        const cubemmi_matrix out = {at.out, type, shape.out.down * size, size};
        const cubemmi_matrix bias = {(char *)(uintptr_t)at.bias, type, shape.bias.down * size,
                                     shape.bias.across * size};
        cubemmi_add_late_bias(&out, &bias, run.rows, run.cols);
    }
    return true;
}

/* Zero for one matrix of this type, with no scales. */
CUBEMMI_FOLDED uintptr_t cubemmi_flags_of(const cubemm_tensor *tensor, cubemm_type type) {
    const int numbers = (tensor->rank ^ 2) | tensor->pointee_alignment | cubemmi_enum_number(&tensor->scales.type) |
                        (cubemmi_enum_number(&tensor->type) ^ (int)type);
    return (unsigned)numbers | (uintptr_t)tensor->scales.data | cubemmi_zero_point_flags(tensor);
}

CUBEMMI_FOLDED bool cubemmi_multiply_tensors_of(cubemm_type type, bool biased, double alpha, const cubemm_tensor *lhs,
                                                const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                                const cubemm_options *options) {
    const cubemm_tensor *const bias = &options->bias;
    const int64_t m = out->shape[0], n = out->shape[1], k = lhs->shape[1];
    if (CUBEMMI_RARELY(cubemmi_flags_of(lhs, type) | cubemmi_flags_of(rhs, type) | cubemmi_flags_of(out, type) ||
                       (lhs->shape[0] ^ m) | (rhs->shape[0] ^ k) | (rhs->shape[1] ^ n)))
        return false;
    if (biased && (cubemmi_flags_of(bias, type) || (bias->shape[0] != 1 && bias->shape[0] != m) ||
                   (bias->shape[1] != 1 && bias->shape[1] != n)))
        return false;
    const cubemmi_small_shape shape = {
        m,
        n,
        k,
        {lhs->strides[0], lhs->strides[1]},
        {rhs->strides[0], rhs->strides[1]},
        {out->strides[0], out->strides[1]},
        {biased && bias->shape[0] > 1 ? bias->strides[0] : 0, biased && bias->shape[1] > 1 ? bias->strides[1] : 0},
        CUBEMM_TRIANGLE_NONE,
        biased,
        false,
        lhs->conjugated,
        rhs->conjugated,
        false};
    const cubemmi_small_place at = {(const char *)lhs->data, (const char *)rhs->data, (char *)out->data,
                                    biased ? (const char *)bias->data : NULL};
    if (cubemmi_is_complex(type)) {
        const bool is_narrow = type == CUBEMM_C32;
        const volatile float narrow[4] = {(float)alpha, (float)options->alpha_imag, (float)beta,
                                          (float)options->beta_imag};
        const cubemmi_scalars scalars = {
            is_narrow ? (double)narrow[0] : alpha, is_narrow ? (double)narrow[1] : options->alpha_imag,
            is_narrow ? (double)narrow[2] : beta, is_narrow ? (double)narrow[3] : options->beta_imag};
        return !out->conjugated && cubemmi_multiply_algebra_at_once(type, shape, false, at, &scalars, options);
    }
    if (type == CUBEMM_F32) { /* gcc 12 vectorises a pair of plain casts, and then drops their rounding */
        const volatile float narrow_alpha = (float)alpha, narrow_beta = (float)beta;
        alpha = (double)narrow_alpha;
        beta = (double)narrow_beta;
    }
    return cubemmi_multiply_at_once(type, shape, at, alpha, beta, options);
}

#define CUBEMMI_IS_BUILT_AS(tensor, T) (CUBEMMI_HAS_##T && cubemmi_enum_number(&(tensor)->type) == CUBEMM_##T)

CUBEMMI_OUTLINED bool cubemmi_multiply_complex(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                               double beta, const cubemm_tensor *out, const cubemm_options *options) {
    const int type = cubemmi_enum_number(&lhs->type);
    return (type == CUBEMM_C32 &&
            cubemmi_multiply_tensors_of(CUBEMM_C32, false, alpha, lhs, rhs, beta, out, options)) ||
           (type == CUBEMM_C64 && cubemmi_multiply_tensors_of(CUBEMM_C64, false, alpha, lhs, rhs, beta, out, options));
}

/* Constants save a third of the instructions, so the usual calls have copies of their own. */
CUBEMMI_OUTLINED bool cubemmi_multiply_bare(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                            double beta, const cubemm_tensor *out, const cubemm_options *options) {
    if (CUBEMMI_IS_BUILT_AS(lhs, F32))
        return cubemmi_multiply_tensors_of(CUBEMM_F32, false, alpha, lhs, rhs, beta, out, options);
    if (CUBEMMI_IS_BUILT_AS(lhs, F64))
        return cubemmi_multiply_tensors_of(CUBEMM_F64, false, alpha, lhs, rhs, beta, out, options);
    return CUBEMMI_HAS_COMPLEX && cubemmi_multiply_complex(alpha, lhs, rhs, beta, out, options);
}

CUBEMMI_OUTLINED bool cubemmi_multiply_biased(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                              double beta, const cubemm_tensor *out, const cubemm_options *options) {
    return (CUBEMMI_IS_BUILT_AS(lhs, F32) || CUBEMMI_IS_BUILT_AS(lhs, F64)) &&
           cubemmi_multiply_tensors_of(lhs->type == CUBEMM_F32 ? CUBEMM_F32 : CUBEMM_F64, true, alpha, lhs, rhs, beta,
                                       out, options);
}

/* To a call, as in cubemmi_begin_one_call, a bias with no data is none. */
CUBEMMI_FOLDED bool cubemmi_multiply_dense(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                           double beta, const cubemm_tensor *out, const cubemm_options *options) {
    return options->bias.data ? cubemmi_multiply_biased(alpha, lhs, rhs, beta, out, options)
                              : cubemmi_multiply_bare(alpha, lhs, rhs, beta, out, options);
}

/* What few runs have: a bias, a workspace, or options that repeat the plan's. */
CUBEMMI_OUTLINED bool cubemmi_has_sound_extras(const cubemmi_problem *problem, const void *lhs, const void *rhs,
                                               void *out, const cubemm_options *options) {
    const void *const bias = options->bias.data;
    const cubemmi_call_memory ranges = {cubemmi_addresses_of_operand(problem->transposed ? rhs : lhs, &problem->lhs),
                                        cubemmi_addresses_of_operand(problem->transposed ? lhs : rhs, &problem->rhs),
                                        cubemmi_addresses_of_operand(out, &problem->out),
                                        cubemmi_addresses_of_operand(bias, &problem->bias)};
    return !bias == !problem->bias.type && !((uintptr_t)bias & (uintptr_t)(cubemmi_word_size(problem->out.type) - 1)) &&
           cubemmi_repeats_epilogue_operand(&options->bias, &problem->bias, problem->bias_view) &&
           cubemmi_repeats_constant(&options->precision, (int)problem->precision) &&
           options->batch_invariant <= problem->batch_invariant && cubemmi_writes_apart(&ranges, options);
}

CUBEMMI_FOLDED bool cubemmi_keeps_distance(const void *out, const void *input, cubemmi_distance distance) {
    return (uint64_t)(uintptr_t)out - (uintptr_t)input + distance.offset >= distance.span;
}

/* Likewise runs a plan that is one call of the small kernel. NULL options cost nothing to check. */
CUBEMMI_FOLDED bool cubemmi_run_at_once(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                        const cubemm_options *options) {
    const cubemmi_problem *const problem = &plan->problem;
    const cubemmi_cpu_config *const config = cubemmi_config_of(plan);
    const cubemmi_small_config *const kept = &config->of.small_kernel;
    uint64_t extras = (unsigned)problem->bias.type;
    if (CUBEMMI_RARELY(plan->backend != CUBEMM_BACKEND_CPU || !config->is_one_call ||
                       cubemmi_switch_against(problem->lhs.type, false)))
        return false;
    if (options) {
        if (CUBEMMI_RARELY(cubemmi_further_options(cubemmi_begin_call(options)) | cubemmi_algebra_flags(options)))
            return false;
        extras |= (unsigned)(cubemmi_enum_number(&options->precision) | options->batch_invariant) |
                  (uintptr_t)options->bias.data | options->workspace_size;
    }
    if (CUBEMMI_RARELY(extras) && !cubemmi_has_sound_extras(problem, lhs, rhs, out, cubemmi_begin_call(options)))
        return false;
    const cubemmi_small_place at = {(const char *)(kept->exchanges ? rhs : lhs),
                                    (const char *)(kept->exchanges ? lhs : rhs), (char *)out, NULL};
    if (CUBEMMI_RARELY(!cubemmi_has_sound_pointers(&at, kept->misalignment) ||
                       !cubemmi_keeps_distance(out, at.lhs, kept->from_lhs) ||
                       !cubemmi_keeps_distance(out, at.rhs, kept->from_rhs)))
        return false;
    kept->multiply(&kept->toured.product, &kept->run, at.lhs, at.rhs, at.out,
                   options ? (const char *)options->bias.data : NULL);
    return true;
}
