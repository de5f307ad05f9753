/* Which products are so small that they are one block, and need no config. */
#pragma once

#include "cpu/config/stage.h"

enum {
    CUBEMMI_SMALL_DEPTH = 256,
    CUBEMMI_SMALL_INPUT = 8192 /* elements */,
    CUBEMMI_SMALL_OUTPUT = 1 << 16,
    CUBEMMI_SMALL_LATE_BIAS = 1024, /* elements of out; for more, the general path, which stages the bias, is faster */
    CUBEMMI_SMALL_PANEL_BYTES = 16 * 1024
};

/* An rhs may be larger if a single row of tiles reads it. */
CUBEMMI_FOLDED bool cubemmi_has_small_sides(const cubemmi_problem *problem) {
    const int64_t m = problem->m, n = problem->n, k = problem->k;
    return k && (m | n | k) < CUBEMMI_SMALL_INPUT && m * k <= CUBEMMI_SMALL_INPUT &&
           n * k <= (m <= 4 ? 4 : 1) * CUBEMMI_SMALL_INPUT && m * n <= CUBEMMI_SMALL_OUTPUT;
}

/* Tiles take a bias only as rows of words. Any other is added after them, which rounds as they would. It cannot be out
 * itself, whose rows are contiguous. */
CUBEMMI_FOLDED bool cubemmi_has_late_bias(const cubemmi_problem *problem) {
    return problem->bias.type && problem->bias.col_stride != 1 && problem->n > 1;
}

/* Whether aux may be an input that is out itself, which sums must then leave alone until they are finished. */
CUBEMMI_FOLDED bool cubemmi_may_read_out_last(const cubemmi_problem *problem) {
    return cubemmi_reads_aux(problem->aux_role) && problem->aux.type == problem->out.type &&
           (problem->m == 1 || problem->aux.row_stride == problem->out.row_stride);
}

CUBEMMI_FOLDED bool cubemmi_is_small(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem) {
    const int64_t n = problem->n, k = problem->k, size = cubemmi_word_size(problem->lhs.type);
    if (cubemmi_k_group(problem->lhs.type) > 1 || !cubemmi_has_small_sides(problem) || problem->out.col_stride != 1 ||
        (cubemmi_has_late_bias(problem) && problem->m * n > CUBEMMI_SMALL_LATE_BIAS) ||
        cubemmi_may_read_out_last(problem))
        return false;
    if (kernel->kind == CUBEMMI_KIND_dot) return problem->lhs.col_stride == 1;
    if (k > CUBEMMI_SMALL_DEPTH) return false;
    if (kernel->kind == CUBEMMI_KIND_direct) return true;
    const int64_t width = cubemmi_panel_width(kernel, n);
    return kernel->kind == CUBEMMI_KIND_packed &&
           (n * size > width ? n * size + width : width) * k <= CUBEMMI_SMALL_PANEL_BYTES;
}

/* The same for any problem. */
static inline bool cubemmi_is_one_block(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem) {
    return !cubemmi_decodes_inputs(kernel) && !cubemmi_is_mma(kernel) && !problem->grouped &&
           cubemmi_is_small(kernel, problem);
}

/* Whether the square tile takes it. Many rows would rather have a register tile's, unless they fill its vectors. */
CUBEMMI_FOLDED bool cubemmi_is_square(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem) {
    const int64_t lanes = cubemmi_lanes_in(kernel->set->packing_bytes, problem->lhs.type);
    const bool is_full = problem->n == lanes && problem->k == lanes;
    return problem->n <= lanes && problem->k <= lanes && problem->m <= (is_full ? 8 * lanes : 8) &&
           cubemmi_is_float_word(problem->lhs.type) && kernel->kind != CUBEMMI_KIND_dot &&
           (problem->rhs.col_stride == 1 || problem->rhs.row_stride == 1);
}
