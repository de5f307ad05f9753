/* Brings a checked problem into the one form that kernels see. */
#pragma once

#include "api/plan.h"
#include "format/types.h"

CUBEMMI_HOST void cubemmi_swap_counts(int64_t *a, int64_t *b) {
    const int64_t first = *a;
    *a = *b;
    *b = first;
}

CUBEMMI_HOST void cubemmi_transpose_operand(cubemmi_operand *operand) {
    cubemmi_swap_counts(&operand->row_stride, &operand->col_stride);
    cubemmi_swap_counts(&operand->scales.row_stride, &operand->scales.col_stride);
    cubemmi_swap_counts(&operand->scales.block_rows, &operand->scales.block_cols);
}

CUBEMMI_HOST cubemmi_operand cubemmi_transposed_operand(cubemmi_operand operand) {
    cubemmi_transpose_operand(&operand);
    return operand;
}

CUBEMMI_PURE cubemm_triangle cubemmi_transposed_triangle(cubemm_triangle triangle) {
    return triangle == CUBEMM_TRIANGLE_UPPER   ? CUBEMM_TRIANGLE_LOWER
           : triangle == CUBEMM_TRIANGLE_LOWER ? CUBEMM_TRIANGLE_UPPER
                                               : triangle;
}

/* out = lhs * rhs becomes out' = rhs' * lhs'. */
CUBEMMI_HOST void cubemmi_transpose_problem(cubemmi_problem *problem) {
    const cubemmi_operand lhs = problem->lhs;
    const bool conjugates_lhs = problem->conjugates_lhs;
    problem->lhs = problem->rhs;
    problem->rhs = lhs;
    problem->conjugates_lhs = problem->conjugates_rhs;
    problem->conjugates_rhs = conjugates_lhs;
    problem->triangle = cubemmi_transposed_triangle(problem->triangle);
    cubemmi_swap_counts(&problem->m, &problem->n);
    cubemmi_transpose_operand(&problem->lhs);
    cubemmi_transpose_operand(&problem->rhs);
    cubemmi_transpose_operand(&problem->out);
    cubemmi_transpose_operand(&problem->bias);
    if (problem->aux.type) cubemmi_transpose_operand(&problem->aux);
    problem->transposed = !problem->transposed;
}

/* The batch strides of everything that a problem reads or writes. */
enum { CUBEMMI_BATCHED_ARRAYS = 7 };
typedef struct cubemmi_batch_strides {
    int64_t *of[CUBEMMI_BATCHED_ARRAYS];
} cubemmi_batch_strides;

CUBEMMI_HOST cubemmi_batch_strides cubemmi_list_batch_strides(cubemmi_problem *problem) {
    const cubemmi_batch_strides strides = {{problem->lhs.batch_strides, problem->rhs.batch_strides,
                                            problem->out.batch_strides, problem->bias.batch_strides,
                                            problem->aux.batch_strides, problem->lhs.scales.batch_strides,
                                            problem->rhs.scales.batch_strides}};
    return strides;
}

CUBEMMI_HOST void cubemmi_remove_batch_axis(cubemmi_problem *problem, int axis) {
    const cubemmi_batch_strides strides = cubemmi_list_batch_strides(problem);
    for (; axis < problem->batch_rank; axis++) {
        const bool last = axis + 1 == problem->batch_rank;
        problem->batch_shape[axis] = last ? 1 : problem->batch_shape[axis + 1];
        for (int i = 0; i < CUBEMMI_BATCHED_ARRAYS; i++) strides.of[i][axis] = last ? 0 : strides.of[i][axis + 1];
    }
    problem->batch_rank--;
}

/* Drops batch axes of extent 1, and joins each axis to the one below if every operand runs straight on. */
CUBEMMI_HOST void cubemmi_merge_batch_axes(cubemmi_problem *problem) {
    const cubemmi_batch_strides strides = cubemmi_list_batch_strides(problem);
    for (int axis = 0; axis < problem->batch_rank;) {
        bool joins = axis > 0;
        for (int i = 0; joins && i < CUBEMMI_BATCHED_ARRAYS; i++)
            joins = strides.of[i][axis] == strides.of[i][axis - 1] * problem->batch_shape[axis - 1];
        if (joins) problem->batch_shape[axis - 1] *= problem->batch_shape[axis];
        if (joins || problem->batch_shape[axis] == 1)
            cubemmi_remove_batch_axis(problem, axis);
        else
            axis++;
    }
}

/* A quantised lhs must keep its packed axis, and its blocks of scales must run straight on as well. */
CUBEMMI_HOST bool cubemmi_can_fold_blocks(const cubemmi_problem *problem, int axis) {
    const cubemmi_scale_layout *const scales = &problem->lhs.scales;
    if (problem->m == 1 && cubemmi_is_packed(problem->lhs.type) && problem->lhs.col_stride != 1) return false;
    if (!scales->type || scales->block_rows == problem->m) return true;
    if (scales->zero_point_line && scales->row_stride % scales->zero_point_line) return false;
    return problem->m % scales->block_rows == 0 &&
           scales->batch_strides[axis] == scales->row_stride * (problem->m / scales->block_rows);
}

/* Batches that share one rhs are just more rows, if the other operands' rows run straight on. */
CUBEMMI_HOST void cubemmi_fold_batches_into_rows(cubemmi_problem *problem) {
    cubemmi_operand *const operands[] = {&problem->lhs, &problem->out, &problem->bias, &problem->aux};
    cubemmi_scale_layout *const scales = &problem->lhs.scales;
    for (int axis = 0; axis < problem->batch_rank;) {
        bool folds = problem->rhs.batch_strides[axis] == 0 && problem->rhs.scales.batch_strides[axis] == 0 &&
                     cubemmi_can_fold_blocks(problem, axis);
        for (int i = 0; folds && problem->m > 1 && i < 4; i++)
            folds = operands[i]->batch_strides[axis] == operands[i]->row_stride * problem->m;
        if (!folds) {
            axis++;
            continue;
        }
        for (int i = 0; problem->m == 1 && i < 4; i++) operands[i]->row_stride = operands[i]->batch_strides[axis];
        if (scales->block_rows == problem->m) scales->row_stride = scales->batch_strides[axis];
        problem->m *= problem->batch_shape[axis];
        if (scales->type && !scales->row_stride) scales->block_rows = problem->m;
        cubemmi_remove_batch_axis(problem, axis);
    }
}

/* An axis of extent 1 can pass for the contiguous one. */
CUBEMMI_HOST void cubemmi_claim_unit_axis(cubemmi_operand *operand, int64_t rows, int64_t cols) {
    if (operand->row_stride == 1 || operand->col_stride == 1) return;
    if (cols == 1)
        operand->col_stride = 1;
    else if (rows == 1)
        operand->row_stride = 1;
}

CUBEMMI_FORCE_INLINE bool cubemmi_has_pointers(const cubemmi_problem *problem) {
    return problem->lhs.indirect || problem->rhs.indirect || problem->out.indirect;
}

CUBEMMI_HOST int64_t cubemmi_lhs_rows(const cubemmi_problem *problem) {
    return problem->gathers ? problem->source_rows : problem->m;
}

CUBEMMI_HOST void cubemmi_rearrange(cubemmi_problem *problem) {
    cubemmi_merge_batch_axes(problem);
    for (int side = 0; side < 2 && problem->batch_rank && !cubemmi_has_pointers(problem) && !problem->triangle;
         side++) {
        cubemmi_fold_batches_into_rows(problem);
        cubemmi_transpose_problem(problem);
    }
    const bool down_columns = cubemmi_abs64(problem->out.row_stride) < cubemmi_abs64(problem->out.col_stride);
    if (problem->m > 1 ? problem->n == 1 || down_columns : problem->n == 1 && problem->transposed)
        cubemmi_transpose_problem(problem);
}

CUBEMMI_HOST void cubemmi_simplify(cubemmi_problem *problem) {
    if (!problem->grouped) cubemmi_rearrange(problem);
    cubemmi_claim_unit_axis(&problem->lhs, cubemmi_lhs_rows(problem), problem->k);
    cubemmi_claim_unit_axis(&problem->rhs, problem->k, problem->n);
    cubemmi_claim_unit_axis(&problem->out, problem->m, problem->n);
    problem->batches = 1;
    for (int axis = 0; axis < problem->batch_rank; axis++) problem->batches *= problem->batch_shape[axis];
}
