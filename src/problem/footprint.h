/* Everything that one run reads or writes, as far as its arguments tell without following a pointer.
 *
 * A batch of pointers is there as its array. That of out counts as written, since an input's array that shares a
 * pointer with it shares a matrix. */
#pragma once

#include "problem/activation.h"
#include "problem/data.h"
#include "problem/regions.h"
#include "problem/simplify.h"
#include "problem/tensors.h"

enum { CUBEMMI_MOST_REGIONS = 13 }; /* out, aux, the workspace, the bias, two inputs of three parts, three lists */

/* It points into itself, so it must not be copied. */
typedef struct cubemmi_footprint {
    const cubemmi_problem *problem;
    int written, count; /* out is the first region, and the others that are written follow it */
    cubemmi_region regions[CUBEMMI_MOST_REGIONS];
    cubemmi_operand layouts[CUBEMMI_MOST_REGIONS]; /* of those that are not operands of the problem */
} cubemmi_footprint;

CUBEMMI_HOST void cubemmi_add_region(cubemmi_footprint *footprint, const char *name, const cubemmi_operand *operand,
                                     const void *data, int64_t rows, int64_t cols) {
    const cubemmi_region region = {name, operand, data, rows, cols};
    footprint->regions[footprint->count++] = region;
}

CUBEMMI_HOST const cubemmi_operand *cubemmi_keep_layout(cubemmi_footprint *footprint, cubemmi_operand layout) {
    footprint->layouts[footprint->count] = layout;
    return &footprint->layouts[footprint->count];
}

CUBEMMI_HOST void cubemmi_add_list(cubemmi_footprint *footprint, const char *name, cubemm_type type, const void *data,
                                   int64_t count) {
    cubemmi_add_region(footprint, name, cubemmi_keep_layout(footprint, cubemmi_list_as_operand(type, count)), data, 1,
                       count);
}

CUBEMMI_FORCE_INLINE void cubemmi_add_matrices(cubemmi_footprint *footprint, const char *name,
                                               const cubemmi_operand *operand, const void *data, int64_t rows,
                                               int64_t cols) {
    if (operand->indirect) {
        operand = cubemmi_keep_layout(footprint, cubemmi_pointers_as_operand(footprint->problem, operand));
        rows = cols = 1;
    }
    cubemmi_add_region(footprint, name, operand, data, rows, cols);
}

/* And the zero points, if there are any. */
CUBEMMI_HOST void cubemmi_add_scales(cubemmi_footprint *footprint, const cubemmi_data *data, bool rhs, int64_t rows,
                                     int64_t cols) {
    const cubemmi_scale_layout *const scales = rhs ? &footprint->problem->rhs.scales : &footprint->problem->lhs.scales;
    const bool callers_rhs = rhs != footprint->problem->transposed;
    cubemmi_add_region(footprint, callers_rhs ? "rhs_scales" : "lhs_scales",
                       cubemmi_keep_layout(footprint, cubemmi_scales_as_operand(scales)),
                       rhs ? data->rhs_scales : data->lhs_scales, rows, cols);
    if (!scales->zero_point_type) return;
    const cubemmi_operand *const grid =
        cubemmi_keep_layout(footprint, cubemmi_zero_points_as_operand(scales, &rows, &cols));
    cubemmi_add_region(footprint, callers_rhs ? "rhs_zero_points" : "lhs_zero_points", grid,
                       rhs ? data->rhs_zero_points : data->lhs_zero_points, rows, cols);
}

CUBEMMI_FORCE_INLINE void cubemmi_add_factor(cubemmi_footprint *footprint, const cubemmi_data *data, bool rhs) {
    const cubemmi_problem *const problem = footprint->problem;
    const cubemmi_operand *const operand = rhs ? &problem->rhs : &problem->lhs;
    const cubemmi_scale_layout *const scales = &operand->scales;
    const int64_t rows = rhs ? problem->k : cubemmi_lhs_rows(problem), cols = rhs ? problem->n : problem->k;
    const bool callers_rhs = rhs != problem->transposed;
    cubemmi_add_matrices(footprint, callers_rhs ? "rhs" : "lhs", operand, rhs ? data->rhs : data->lhs, rows, cols);
    if (scales->type)
        cubemmi_add_scales(footprint, data, rhs, cubemmi_ceil_div(rows, scales->block_rows),
                           cubemmi_ceil_div(cols, scales->block_cols));
}

/* Whether the matrices of the bias or aux would be out's, element for element, if they started where those do. */
CUBEMMI_HOST bool cubemmi_is_laid_out_as_out(const cubemmi_problem *problem, const cubemmi_operand *operand) {
    const cubemmi_operand *const out = &problem->out;
    return operand->type == out->type && (problem->m == 1 || operand->row_stride == out->row_stride) &&
           (problem->n == 1 || operand->col_stride == out->col_stride);
}

/* The bias, or an aux that is read. Either may be out itself. */
CUBEMMI_HOST void cubemmi_add_epilogue_operand(cubemmi_footprint *footprint, const char *name,
                                               const cubemmi_operand *operand, const void *data) {
    const cubemmi_problem *const problem = footprint->problem;
    if (data != footprint->regions[0].data || problem->out.indirect || !cubemmi_is_laid_out_as_out(problem, operand) ||
        memcmp(operand->batch_strides, problem->out.batch_strides, sizeof operand->batch_strides) != 0)
        cubemmi_add_region(footprint, name, operand, data, problem->m, problem->n);
}

/* All of it counts, so that the answer does not depend on the shape or the machine. SIZE_MAX, which is for planning,
 * does not say where it ends. */
CUBEMMI_HOST int64_t cubemmi_workspace_extent(const cubemm_options *options) {
    const uint64_t size = options->workspace_size;
    return size == SIZE_MAX ? 1 : size < CUBEMMI_MAX_EXTENT ? (int64_t)size : CUBEMMI_MAX_EXTENT;
}

/* For a problem that is not empty. */
CUBEMMI_HOST void cubemmi_list_footprint(cubemmi_footprint *footprint, const cubemmi_problem *problem,
                                         const cubemmi_data *data, const cubemm_options *options) {
    const int64_t m = problem->m, n = problem->n;
    footprint->problem = problem;
    footprint->count = 0;
    cubemmi_add_matrices(footprint, "out", &problem->out, data->out, m, n);
    if (problem->aux_role == CUBEMM_AUX_SAVE) cubemmi_add_region(footprint, "aux", &problem->aux, data->aux, m, n);
    if (options->workspace_size)
        cubemmi_add_list(footprint, "the workspace", CUBEMM_U8, options->workspace, cubemmi_workspace_extent(options));
    footprint->written = footprint->count;
    if (problem->k) cubemmi_add_factor(footprint, data, false);
    if (problem->k) cubemmi_add_factor(footprint, data, true);
    if (problem->bias.type) cubemmi_add_epilogue_operand(footprint, "bias", &problem->bias, data->bias);
    if (cubemmi_reads_aux(problem->aux_role)) cubemmi_add_epilogue_operand(footprint, "aux", &problem->aux, data->aux);
    if (problem->grouped)
        cubemmi_add_list(footprint, "groups.counts", CUBEMM_I32, data->groups.counts, problem->batches);
    if (problem->gathers) cubemmi_add_list(footprint, "groups.gather", CUBEMM_I32, data->groups.gather, m);
    if (problem->scatters) cubemmi_add_list(footprint, "groups.scatter", CUBEMM_I32, data->groups.scatter, m);
}

CUBEMMI_HOST cubemm_status cubemmi_check_pointer(const void *data, cubemm_type type, const char *name,
                                                 cubemm_error *error) {
    if (!data) return CUBEMMI_REFUSE(error, "%s has NULL data", name);
    if (cubemmi_alignment_of(data) < cubemmi_natural_alignment(type))
        return CUBEMMI_REFUSE(error, "%s is aligned to %d bytes, but %s needs %d", name, cubemmi_alignment_of(data),
                              cubemmi_name_of(type), cubemmi_natural_alignment(type));
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_check_start(const cubemmi_region *region, cubemm_error *error) {
    if (region->data && (uintptr_t)region->data % sizeof(uint64_t) == 0) return CUBEMM_OK; /* no type needs more */
    if (region->operand->indirect && (uintptr_t)region->data % sizeof(void *))
        return CUBEMMI_REFUSE(error, "%s is an array of pointers, but is aligned to only %d bytes", region->name,
                              cubemmi_alignment_of(region->data));
    return cubemmi_check_pointer(region->data, region->operand->type, region->name, error);
}

/* What follows a region's name in a message. */
CUBEMMI_HOST const char *cubemmi_suffix_of(const cubemmi_region *region) {
    return region->operand->indirect ? "'s array of pointers" : "";
}

CUBEMMI_HOST cubemm_status cubemmi_check_footprint(const cubemmi_footprint *footprint, cubemm_error *error) {
    const cubemmi_region *const first = footprint->regions;
    for (const cubemmi_region *region = first; region < first + footprint->count; region++) {
        CUBEMMI_TRY(cubemmi_check_start(region, error));
        for (const cubemmi_region *written = first; written < region && written < first + footprint->written; written++)
            if (cubemmi_regions_overlap(footprint->problem, written, region))
                return CUBEMMI_REFUSE(error, "%s%s overlaps %s%s, which starts %lld bytes after it", written->name,
                                      cubemmi_suffix_of(written), region->name, cubemmi_suffix_of(region),
                                      (long long)((uintptr_t)region->data - (uintptr_t)written->data));
    }
    return CUBEMM_OK;
}
