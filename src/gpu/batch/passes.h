/* The two passes over memory that may come before and after a product. Each unit takes every so-manyth task. */
#pragma once

#include "gpu/global/write/run.h"

enum { CUBEMMI_PASS_UNITS = 256 };

/* Copies an input into aligned rows. Both views have their rows along the destination's. */
typedef struct cubemmi_repacking {
    cubemmi_view from, to;
    int64_t tasks;
    /* Neighbouring tasks fill `run` vectors of a row and then move down: a whole row, or one sector if transposing. */
    cubemmi_divisor run, rows, runs;
    cubemmi_batch_shape batch;
} cubemmi_repacking;

/* One launch does both inputs' tasks, though either may have none. */
typedef struct cubemmi_repack_arguments {
    cubemmi_repacking lhs, rhs;
} cubemmi_repack_arguments;

/* Adds up the partial outputs of a split, of which there may be none, and applies the epilogue. */
typedef struct cubemmi_finish_arguments {
    cubemmi_epilogue epilogue;
    const char *partials; /* dense: splits, batches, rows, columns */
    int64_t tasks;
    int splits;
    cubemm_type accumulator;
    cubemmi_divisor cols, rows;
    cubemmi_batch_shape batch;
    const int32_t *counts; /* of a grouped product, which comes here only with nothing to multiply */
    int groups;
} cubemmi_finish_arguments;

CUBEMMI_DEVICE void cubemmi_repack_vector(const cubemmi_repacking *input, int64_t task, cubemm_type type) {
    const cubemmi_view *const from = &input->from, *const to = &input->to;
    const int64_t in_run = cubemmi_divmod(&task, &input->run, false), row = cubemmi_divmod(&task, &input->rows, false);
    const int64_t vector = cubemmi_divmod(&task, &input->runs, false) * input->run.value + in_run;
    const int64_t col = vector * (CUBEMMI_VECTOR_BYTES / cubemmi_size_of(type));
    const cubemmi_batch_index batch = cubemmi_unflatten(task, &input->batch, false);
    const char *const source =
        cubemmi_matrix_of(from, batch) + cubemmi_row_at(from, row) * from->row_stride + col * from->col_stride;
    cubemmi_store_global(
        cubemmi_batch_of(to, batch) + row * to->row_stride + vector * CUBEMMI_VECTOR_BYTES,
        cubemmi_gather(source, from->col_stride, cubemmi_left_of(from->cols, col), type, type, CUBEMMI_VECTOR_BYTES),
        CUBEMMI_VECTOR_BYTES);
}

CUBEMMI_DEVICE bool cubemmi_is_outside(cubemm_triangle triangle, int64_t row, int64_t col) {
    return triangle == CUBEMM_TRIANGLE_UPPER ? col < row : triangle == CUBEMM_TRIANGLE_LOWER && col > row;
}

CUBEMMI_DEVICE void cubemmi_finish_element(const cubemmi_finish_arguments *arguments, int64_t task, cubemm_type type) {
    enum { TOGETHER = 8 };
    const int size = cubemmi_size_of(type);
    const int64_t place = task;
    const int64_t col = cubemmi_divmod(&task, &arguments->cols, false),
                  row = cubemmi_divmod(&task, &arguments->rows, false);
    cubemmi_number sum = CUBEMM_ZERO;
    if (cubemmi_is_outside(arguments->epilogue.triangle, row, col)) return; /* its sums may not have been written */
    CUBEMMI_ROLLED
    for (int first = 0; first < arguments->splits; first += TOGETHER) {
        cubemmi_vector parts[TOGETHER];
        CUBEMMI_UNROLL
        for (int i = 0; i < TOGETHER; i++)
            parts[i] = cubemmi_load_global(arguments->partials + ((first + i) * arguments->tasks + place) * size, size,
                                           first + i < arguments->splits);
        CUBEMMI_UNROLL
        for (int i = 0; i < TOGETHER; i++) sum = cubemmi_add(type, sum, cubemmi_unpack(parts[i].words, 0, type));
    }
    int end = 0;
    CUBEMMI_ROLLED
    for (int group = 0; group < arguments->groups && end <= row; group++) {
        end += (int)cubemmi_entry_of(arguments->counts, group, true);
        task = group;
    }
    const cubemmi_work work = {row, col, 0, 0, cubemmi_unflatten(task, &arguments->batch, false), end};
    if (!arguments->groups || row < work.group_end)
        cubemmi_write_element(sum, type, &arguments->epilogue, &work, row, col);
}

CUBEMMI_DEVICE int64_t cubemmi_first_task(void) {
    return (int64_t)cubemmi_cluster() * CUBEMMI_PASS_UNITS + cubemmi_unit();
}
CUBEMMI_DEVICE int64_t cubemmi_task_stride(void) {
    return (int64_t)cubemmi_cluster_count() * CUBEMMI_PASS_UNITS;
}

CUBEMMI_DEVICE void cubemmi_finish_elements(const cubemmi_finish_arguments *arguments, cubemm_type type) {
    CUBEMMI_ROLLED
    for (int64_t task = cubemmi_first_task(); task < arguments->tasks; task += cubemmi_task_stride())
        cubemmi_finish_element(arguments, task, type);
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_KERNEL(CUBEMMI_PASS_UNITS, 4)
    cubemmi_repack(CUBEMMI_PARAMETER cubemmi_repack_arguments arguments) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    int64_t task = cubemmi_first_task();
    CUBEMMI_ROLLED
    for (int is_rhs = 0; is_rhs < 2; is_rhs++) {
        const cubemmi_repacking *const input = is_rhs ? &arguments.rhs : &arguments.lhs;
        const int size = cubemmi_size_of(input->from.type);
        for (; task < input->tasks; task += cubemmi_task_stride()) {
            if (size == 1) cubemmi_repack_vector(input, task, CUBEMM_U8);
            if (size == 2) cubemmi_repack_vector(input, task, CUBEMM_F16);
            if (size == 4) cubemmi_repack_vector(input, task, CUBEMM_I32);
            if (size == 8) cubemmi_repack_vector(input, task, CUBEMM_F64);
        }
        task -= input->tasks;
    }
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_KERNEL(CUBEMMI_PASS_UNITS, 4)
    cubemmi_finish(CUBEMMI_PARAMETER cubemmi_finish_arguments arguments) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    if (arguments.accumulator == CUBEMM_F32) cubemmi_finish_elements(CUBEMMI_ADDRESS_OF(arguments), CUBEMM_F32);
    if (arguments.accumulator == CUBEMM_F64) cubemmi_finish_elements(CUBEMMI_ADDRESS_OF(arguments), CUBEMM_F64);
    if (arguments.accumulator == CUBEMM_I32) cubemmi_finish_elements(CUBEMMI_ADDRESS_OF(arguments), CUBEMM_I32);
    if (arguments.accumulator == CUBEMM_I64) cubemmi_finish_elements(CUBEMMI_ADDRESS_OF(arguments), CUBEMM_I64);
}
