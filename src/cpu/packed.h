/* An rhs that is packed once for many calls, and what a call checks of it. */
#pragma once

#include "api/packed.h"
#include "cpu/config/select.h"
#include "problem/tensors.h"

/* It changes with anything that moves a packed element, and is no type's number. */
enum { CUBEMMI_PACKED_FORMAT = 0x50000002 };

/* Another copy of the library, built otherwise, may use one. Every format starts with the same two fields. */
struct cubemm_packed {
    int32_t format;
    void (*destroy)(cubemm_packed *packed); /* with the allocator of the copy that made it */
    cubemmi_packing packing;
    cubemm_instruction_set instruction_set; /* whose kernel the panels are for */
    char *data, *scales, *zero_points;      /* later in the same allocation */
    void *allocator_context;
};

/* An empty matrix stores nothing, and its other side may be any number. */
static inline int64_t cubemmi_stored_side(const cubemmi_packing *packing, int64_t side) {
    return packing->k && packing->n ? side : 0;
}

/* What a call takes for rhs. Tiles find panels by themselves, and those cover at least this much memory. The scales of
 * a column follow one another. */
static cubemm_tensor cubemmi_tensor_of_packed(const cubemm_packed *packed, const cubemm_tensor *rhs) {
    const cubemmi_packing *const packing = &packed->packing;
    const int rows = rhs->rank - 2, cols = rows + 1;
    int64_t strides[CUBEMM_MAX_RANK] = {0};
    const int64_t k = cubemmi_stored_side(packing, packing->k), n = cubemmi_stored_side(packing, packing->n);
    strides[packing->by_rows ? cols : rows] = 1;
    strides[packing->by_rows ? rows : cols] =
        cubemmi_round_up(packing->by_rows ? n : k, cubemmi_block_values(packing->rhs));
    cubemm_tensor tensor = cubemm_strided(packed->data, rhs->type, rhs->rank, rhs->shape, strides);
    if (!packing->scale_type) return tensor;
    const cubemm_scales scales = {packed->scales, packing->scale_type, packing->block_rows, packing->block_cols, {0}};
    tensor.scales = scales;
    tensor.scales.strides[rows] = 1;
    tensor.scales.strides[cols] = cubemmi_ceil_div(k, packing->block_rows);
    return cubemm_with_zero_points(tensor, packed->zero_points, packing->zero_point_type, 0);
}

/* The packed scales and zero points stand for any that a call has, as the data does. */
static inline const cubemm_options *cubemmi_take_packed_scales(const cubemm_options *options, cubemm_options *copy) {
    if (!options->packed_rhs->scales) return options;
    *copy = *options;
    copy->rhs_scales = options->packed_rhs->scales;
    copy->rhs_zero_points = options->packed_rhs->zero_points;
    return copy;
}

/* NULL if this build lacks it. */
static const cubemmi_cpu_kernel *cubemmi_kernel_of_panels(const cubemm_packed *packed) {
    const cubemmi_packing *const packing = &packed->packing;
    if (!cubemmi_has_set(cubemmi_cpu_info(CUBEMMI_FACT_FEATURES), packed->instruction_set)) return NULL;
    return cubemmi_find_cpu_kernel((int)packed->instruction_set, CUBEMMI_KIND_packed,
                                   packing->code_lanes ? CUBEMM_NO_TYPE : cubemmi_kernel_type(packing->lhs),
                                   packing->code_lanes ? CUBEMM_NO_TYPE : cubemmi_kernel_type(packing->rhs));
}

static bool cubemmi_suits_plan(const cubemm_packed *packed, const cubemm_plan *plan) {
    const cubemmi_packing *const a = &packed->packing, *const b = &plan->packed;
    return packed->format == CUBEMMI_PACKED_FORMAT && a->lhs == b->lhs && a->rhs == b->rhs && a->k == b->k &&
           a->n == b->n && a->scale_type == b->scale_type && a->zero_point_type == b->zero_point_type &&
           a->block_rows == b->block_rows && a->block_cols == b->block_cols && a->has_panels == b->has_panels &&
           a->code_lanes == b->code_lanes && a->by_rows == b->by_rows &&
           (!a->has_panels || !plan->kernel || plan->kernel->blueprint.instruction_set == packed->instruction_set);
}

/* Any batch axes must only repeat it, and its scales. */
static bool cubemmi_is_one_matrix(const cubemm_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank - 2; axis++)
        if (tensor->shape[axis] > 1 &&
            (tensor->strides[axis] || (cubemmi_has_scales(tensor) && tensor->scales.strides[axis])))
            return false;
    return true;
}

static cubemm_status cubemmi_check_panels(const cubemm_options *options) {
    const cubemmi_packing *const packing = &options->packed_rhs->packing;
    if (!packing->has_panels && !packing->code_lanes) return CUBEMM_OK;
    const cubemmi_cpu_kernel *const kernel = cubemmi_kernel_of_panels(options->packed_rhs);
    if (!kernel)
        return CUBEMMI_FAIL(options->error, CUBEMM_UNAVAILABLE,
                            "options.packed_rhs was packed by a copy of the library with a kernel that this one lacks");
    if (packing->has_panels && options->kernel && options->kernel != &kernel->kernel)
        return CUBEMMI_REFUSE(options->error, "options.packed_rhs was packed for %s, which options.kernel is not",
                              kernel->kernel.name);
    return CUBEMM_OK;
}

static cubemm_status cubemmi_check_packed(const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                          const cubemm_options *options) {
    const cubemmi_packing *const packing = &options->packed_rhs->packing;
    if (options->packed_rhs->format != CUBEMMI_PACKED_FORMAT)
        return CUBEMMI_REFUSE(options->error, "options.packed_rhs was not packed by this version of the library");
    if ((cubemmi_has_scales(rhs) && !packing->scale_type) ||
        (cubemmi_zero_point_flags(rhs) && !packing->zero_point_type))
        return CUBEMMI_REFUSE(options->error,
                              "rhs has scales or zero points, but options.packed_rhs was packed without them");
    if (rhs->rank < 2 || rhs->rank > CUBEMM_MAX_RANK || !cubemmi_is_one_matrix(rhs) ||
        cubemmi_rows_of(rhs) != packing->k || cubemmi_cols_of(rhs) != packing->n ||
        cubemmi_enum_number(&rhs->type) != (int)packing->rhs || cubemmi_enum_number(&lhs->type) != (int)packing->lhs)
        return CUBEMMI_REFUSE(
            options->error, "options.packed_rhs is for %s by one %lldx%lld matrix of %s, which this call is not",
            cubemmi_name_of(packing->lhs), (long long)packing->k, (long long)packing->n, cubemmi_name_of(packing->rhs));
    return CUBEMM_OK;
}
