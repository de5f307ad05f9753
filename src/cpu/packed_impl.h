/* An rhs that is packed once for many calls: as shared panels, or as a dense copy where panels would be slower. */
#pragma once

#include "api/packed.h"
#include "cpu/global/shared_panels.h"
#include "problem/footprint.h"

enum { CUBEMMI_FEWEST_ROWS_FOR_PANELS = 9, CUBEMMI_FEWEST_ROWS_FOR_WIDENING = 33 };

/* It changes with anything that moves a packed element, and is no type's number. */
enum { CUBEMMI_PACKED_FORMAT = 0x50000001 };

/* Another copy of the library, built otherwise, may use one. Every format starts with the same two fields. */
struct cubemm_packed {
    int32_t format;
    void (*destroy)(cubemm_packed *packed); /* with the allocator of the copy that made it */
    cubemmi_packing packing;
    cubemm_instruction_set instruction_set; /* whose kernel the panels are for */
    char *data;                             /* later in the same allocation */
    void *allocator_context;
};

/* What a call takes for rhs. Tiles find panels by themselves, and those cover at least this much memory. */
static cubemm_tensor cubemmi_tensor_of_packed(const cubemm_packed *packed, const cubemm_tensor *rhs) {
    int64_t strides[CUBEMM_MAX_RANK] = {0};
    strides[rhs->rank - 2] = 1;
    strides[rhs->rank - 1] = packed->packing.k;
    return cubemm_strided(packed->data, rhs->type, rhs->rank, rhs->shape, strides);
}

/* NULL if this build lacks it. */
static const cubemmi_cpu_kernel *cubemmi_kernel_of_panels(const cubemm_packed *packed) {
    const uint32_t needed = cubemmi_feature_of(packed->instruction_set);
    if ((cubemmi_cpu_info(CUBEMMI_FACT_FEATURES) & needed) != needed) return NULL;
    return cubemmi_find_cpu_kernel((int)packed->instruction_set, CUBEMMI_KIND_packed,
                                   cubemmi_kernel_type(packed->packing.lhs), cubemmi_kernel_type(packed->packing.rhs));
}

static bool cubemmi_suits_plan(const cubemm_packed *packed, const cubemm_plan *plan) {
    const cubemmi_packing *const a = &packed->packing, *const b = &plan->packed;
    return packed->format == CUBEMMI_PACKED_FORMAT && a->lhs == b->lhs && a->rhs == b->rhs && a->k == b->k &&
           a->n == b->n && a->has_panels == b->has_panels &&
           (!a->has_panels || !plan->kernel || plan->kernel->blueprint.instruction_set == packed->instruction_set);
}

/* Any batch axes must only repeat it. */
static bool cubemmi_is_one_matrix(const cubemm_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank - 2; axis++)
        if (tensor->shape[axis] > 1 && tensor->strides[axis]) return false;
    return true;
}

static cubemm_status cubemmi_check_panels(const cubemm_options *options) {
    const cubemmi_cpu_kernel *const kernel = cubemmi_kernel_of_panels(options->packed_rhs);
    if (!kernel)
        return CUBEMMI_FAIL(options->error, CUBEMM_UNAVAILABLE,
                            "options.packed_rhs was packed by a copy of the library with a kernel that this one lacks");
    if (options->kernel && options->kernel != &kernel->kernel)
        return CUBEMMI_REFUSE(options->error, "options.packed_rhs was packed for %s, which options.kernel is not",
                              kernel->kernel.name);
    return CUBEMM_OK;
}

static cubemm_status cubemmi_check_packed(const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                          const cubemm_options *options) {
    const cubemmi_packing *const packing = &options->packed_rhs->packing;
    if (options->packed_rhs->format != CUBEMMI_PACKED_FORMAT)
        return CUBEMMI_REFUSE(options->error, "options.packed_rhs was not packed by this version of the library");
    if (cubemmi_has_scales(rhs)) return CUBEMMI_REFUSE(options->error, "a packed rhs cannot have scales");
    if (rhs->rank < 2 || rhs->rank > CUBEMM_MAX_RANK || !cubemmi_is_one_matrix(rhs) ||
        cubemmi_rows_of(rhs) != packing->k || cubemmi_cols_of(rhs) != packing->n ||
        cubemmi_enum_number(&rhs->type) != (int)packing->rhs || cubemmi_enum_number(&lhs->type) != (int)packing->lhs)
        return CUBEMMI_REFUSE(
            options->error, "options.packed_rhs is for %s by one %lldx%lld matrix of %s, which this call is not",
            cubemmi_name_of(packing->lhs), (long long)packing->k, (long long)packing->n, cubemmi_name_of(packing->rhs));
    return CUBEMM_OK;
}

/* The kernel to pack panels for, or NULL for a dense copy. A few rows read rhs at the speed of memory in any case, so
 * panels would gain nothing, and lose if they are wider. Kernels that decode take no panels. */
static const cubemmi_cpu_kernel *cubemmi_kernel_for_panels(const cubemmi_problem *problem) {
    if (problem->k == 0 || problem->n < 2 || CUBEMMI_DECODES(problem)) return NULL;
    const cubemmi_cpu_kernel *const kernel =
        cubemmi_newest_kernel(cubemmi_cpu_info(CUBEMMI_FACT_FEATURES), CUBEMMI_KIND_packed,
                              cubemmi_kernel_type(problem->lhs.type), cubemmi_kernel_type(problem->rhs.type));
    const bool widens = cubemmi_element_size(kernel->staged) > cubemmi_element_size(problem->rhs.type);
    const int64_t fewest_rows = widens ? CUBEMMI_FEWEST_ROWS_FOR_WIDENING : CUBEMMI_FEWEST_ROWS_FOR_PANELS;
    return problem->batch_invariant || problem->m >= fewest_rows ? kernel : NULL;
}

/* Checks the arguments of cubemm_pack_rhs, and gives them as a problem that has no output. */
static cubemm_status cubemmi_make_packing_problem(cubemmi_problem *problem, cubemm_type lhs_type, int64_t rows,
                                                  const cubemm_tensor *rhs, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const cubemm_tensor lhs = cubemm_row_major(NULL, lhs_type, rows, 0);
    memset(problem, 0, sizeof *problem);
    CUBEMMI_TRY(cubemmi_measure(&problem->lhs, &lhs, "lhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->rhs, rhs, "rhs", error));
    if (rhs->rank != 2) return CUBEMMI_REFUSE(error, "only one matrix can be packed, but rhs has rank %d", rhs->rank);
    if (cubemmi_has_scales(rhs)) return CUBEMMI_REFUSE(error, "a packed rhs cannot have scales");
    if (!cubemmi_can_multiply(lhs_type, rhs->type) &&
        !(cubemmi_scaling_of(lhs_type) && cubemmi_is_f32_or_half(rhs->type)))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s", cubemmi_name_of(lhs_type),
                              cubemmi_name_of(rhs->type));
    CUBEMMI_TRY(cubemmi_check_family(problem, error));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->rhs, rhs, 2, rhs, "rhs", error));
    problem->m = cubemmi_max64(rows, 1);
    problem->n = rhs->shape[1];
    problem->k = cubemmi_is_empty(rhs) ? 0 : rhs->shape[0];
    problem->batch_invariant = options->batch_invariant;
    return problem->k ? cubemmi_check_pointer(rhs->data, rhs->type, "rhs", error) : CUBEMM_OK;
}

static void cubemmi_copy_columns(char *target, const cubemmi_matrix *rhs, int64_t k, int64_t n) {
    const int size = cubemmi_element_size(rhs->type);
    for (int64_t col = 0; k && col < n; col++)
        cubemmi_move_elements(target + col * k * size, size, rhs->data + col * rhs->col_stride, rhs->row_stride, k,
                              size);
}

static void cubemmi_destroy_packed(cubemm_packed *packed) {
    cubemmi_release(packed, packed->allocator_context);
}

CUBEMM_API cubemm_status cubemm_pack_rhs(cubemm_packed **packed, cubemm_type lhs_type, int64_t rows, cubemm_tensor rhs,
                                         const cubemm_options *options) {
    cubemmi_problem problem;
    cubemmi_cpu_global_config global;
    options = cubemmi_begin_call(options);
    if (!packed) return CUBEMMI_REFUSE(options->error, "the place for the packed rhs is NULL");
    *packed = NULL;
    CUBEMMI_TRY(cubemmi_make_packing_problem(&problem, lhs_type, rows, &rhs, options));
    const cubemmi_cpu_kernel *const kernel = cubemmi_kernel_for_panels(&problem);
    const cubemmi_packing packing = {lhs_type, rhs.type, rhs.shape[0], rhs.shape[1], kernel != NULL};
    cubemmi_matrix source = cubemmi_strides_of(&problem.rhs, false);
    cubemmi_interval panels = {0, 0};
    int64_t bytes = problem.k * problem.n * cubemmi_element_size(rhs.type);
    if (kernel) {
        problem.m = 1; /* panels do not depend on it, and it may be any number */
        problem.out.type = cubemmi_word_type(rhs.type);
        cubemmi_configure_global(&global, kernel, &problem, cubemmi_cpu_caches(), false);
        panels.end = cubemmi_count_panels(&global, global.n, global.k);
        bytes = cubemmi_bounded_product(panels.end, global.rhs.stride);
    }
    cubemm_packed *const made = (cubemm_packed *)cubemmi_allocate(
        bytes + (int64_t)sizeof *made + CUBEMMI_CACHE_LINE_BYTES, "a packed rhs", options);
    if (!made) return CUBEMM_OUT_OF_MEMORY;
    made->format = CUBEMMI_PACKED_FORMAT;
    made->destroy = cubemmi_destroy_packed;
    made->packing = packing;
    made->instruction_set = kernel ? kernel->kernel.blueprint.instruction_set : CUBEMM_ISA_PORTABLE;
    made->data = cubemmi_align_to_line(made + 1);
    made->allocator_context = options->allocator_context;
    source.data = (char *)rhs.data;
    const cubemmi_shared_panels whole = {made->data, {0, problem.n}, {0, problem.k}};
    if (kernel)
        cubemmi_fill_shared_panels(&global, &whole, &source, panels);
    else
        cubemmi_copy_columns(made->data, &source, problem.k, problem.n);
    *packed = made;
    return CUBEMM_OK;
}

CUBEMM_API void cubemm_packed_destroy(cubemm_packed *packed) {
    if (packed) packed->destroy(packed);
}
