/* Which products repay a matrix instruction, and with which kernel. The thresholds are those of AMX on a Sapphire
 * Rapids. */
#pragma once

#include "cpu/config/validate.h"

/* The least sides that repay making terms: of a 16-bit or rounded rhs, and of an f32. */
enum { CUBEMMI_LEAST_SIDE_TO_SPLIT = 32, CUBEMMI_LEAST_SIDE_TO_SPLIT_F32 = 128 };

/* For the types that an instruction takes as they are. With batch invariance only K may decide whether it is used; its
 * packed and swapped kernels give the same bits. */
static inline const cubemmi_cpu_kernel *cubemmi_select_unsplit(const cubemmi_cpu_kernel *packed,
                                                               const cubemmi_problem *problem, bool must_pack) {
    const int64_t m = problem->m, n = problem->n, k = problem->k;
    const bool by_columns = problem->rhs.row_stride == 1;
    const bool repays = m >= (by_columns ? packed->set->unit->fewest_rows : 8) &&
                        cubemmi_min64(m, 4096) * cubemmi_min64(n, 4096) >= cubemmi_ceil_div(4096, k);
    if (k <= 16 / cubemmi_element_size(packed->staged) || !(repays || problem->batch_invariant)) return NULL;
    const bool swaps = by_columns && m <= 256 && 2 * m <= n && 2 * m <= k;
    const bool is_shallow = problem->rhs.col_stride == 1 && m <= 32 && !problem->batch_invariant;
    if (must_pack || !(swaps || is_shallow)) return packed;
    return cubemmi_find_mma_kernel(swaps ? CUBEMMI_KIND_swapped : CUBEMMI_KIND_shallow, packed->kernel.blueprint.lhs,
                                   packed->kernel.blueprint.rhs);
}

/* NULL if vectors are faster, or the system keeps the unit from us. Only a kernel that is otherwise fit asks for it. */
static const cubemmi_cpu_kernel *cubemmi_select_mma(const cubemmi_problem *problem, const cubemmi_packing *packed,
                                                    bool must_pack) {
    const bool decodes = CUBEMMI_DECODES(problem), has_codes = decodes && cubemmi_is_quantized(&problem->rhs);
    const bool rounds = has_codes && problem->precision == CUBEMM_PRECISION_INT8;
    if (!problem->k || (has_codes && cubemmi_has_exact_bytes(problem))) return NULL;
    const cubemmi_cpu_kernel *kernel = cubemmi_find_mma_kernel(
        rounds ? CUBEMMI_KIND_rounded : CUBEMMI_KIND_packed,
        decodes ? CUBEMM_NO_TYPE : cubemmi_kernel_type(problem->lhs.type),
        has_codes || (decodes && problem->rhs.type == CUBEMM_F32) ? CUBEMM_NO_TYPE
                                                                  : cubemmi_kernel_type(problem->rhs.type));
    if (!kernel) return NULL;
    const int64_t least_side = cubemmi_min64(cubemmi_min64(problem->m, problem->n), problem->k);
    if (!kernel->terms.rhs)
        kernel = cubemmi_select_unsplit(kernel, problem, must_pack);
    else if (least_side < (kernel->terms.rhs == 3 ? CUBEMMI_LEAST_SIDE_TO_SPLIT_F32 : CUBEMMI_LEAST_SIDE_TO_SPLIT))
        return NULL;
    return kernel && !cubemmi_validate_cpu_kernel(kernel, problem, packed).broken ? kernel : NULL;
}
