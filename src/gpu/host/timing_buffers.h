/* Where candidates are timed: on the caller's inputs and stream, but with outputs of their own. */
#pragma once

#include "gpu/host/launch_complex.h"
#include "gpu/plan/selection.h"
#include "problem/operands.h"

enum {
    CUBEMMI_COLD_CACHES = 3,           /* that copies of the weights fill, since caches do not evict in strict order */
    CUBEMMI_QUEUEING_MICROSECONDS = 20 /* more than the host takes to queue a plan's kernels */
};

/* Copies of an operand in the buffers' memory, laid out and aligned as the caller's is. */
typedef struct cubemmi_stand_in {
    int64_t first, stride, copies; /* the first two in bytes */
} cubemmi_stand_in;

typedef enum cubemmi_mark { CUBEMMI_OPENED, CUBEMMI_STARTED, CUBEMMI_STOPPED, CUBEMMI_MARKS } cubemmi_mark;

typedef struct cubemmi_timing_buffers {
    const cubemmi_gpu *gpu;
    cubemm_options options;
    cubemm_plan plan; /* the candidate's */
    cubemmi_data data;
    char *memory;
    int64_t bytes;
    cubemmi_stand_in weights;
    cubemmi_event marks[CUBEMMI_MARKS];
    int64_t launches;
    double elapsed; /* seconds from the opening to the end of the last turn */
} cubemmi_timing_buffers;

CUBEMMI_HOST cubemmi_stand_in cubemmi_reserve(cubemmi_timing_buffers *buffers, const cubemmi_operand *operand,
                                              int64_t copies) {
    const int64_t before =
        cubemmi_round_up(-operand->first_byte, CUBEMMI_WORKSPACE_ALIGNMENT) + operand->alignment % CUBEMMI_VECTOR_BYTES;
    const cubemmi_stand_in stand_in = {
        buffers->bytes + before, cubemmi_round_up(before + operand->end_byte, CUBEMMI_WORKSPACE_ALIGNMENT), copies};
    buffers->bytes += cubemmi_bounded_product(stand_in.stride, copies);
    return stand_in;
}

CUBEMMI_HOST char *cubemmi_copy_of(const cubemmi_timing_buffers *buffers, cubemmi_stand_in stand_in, int64_t index) {
    return buffers->memory + stand_in.first + index % stand_in.copies * stand_in.stride;
}

/* A model's other layers evict the weights of a few rows between two uses, so launches take turns over copies. These
 * hold zeros, which are as slow to fetch. */
CUBEMMI_HOST void cubemmi_reserve_weights(cubemmi_timing_buffers *buffers) {
    const cubemmi_problem *const problem = &buffers->plan.problem;
    const cubemmi_operand *const weights = problem->n >= problem->m ? &problem->rhs : &problem->lhs;
    const int64_t span = cubemmi_round_up(weights->end_byte - weights->first_byte, CUBEMMI_WORKSPACE_ALIGNMENT);
    const int64_t copies = cubemmi_ceil_div(CUBEMMI_COLD_CACHES * buffers->gpu->device.cache_bytes, span);
    if (cubemmi_is_skinny(problem) && !weights->indirect && copies > 1)
        buffers->weights = cubemmi_reserve(buffers, weights, copies);
}

/* Gives out an array at the start of the buffers' memory, with a pointer for each batch. */
CUBEMMI_HOST cubemm_status cubemmi_point_at_copies(cubemmi_timing_buffers *buffers, cubemmi_stand_in out) {
    enum { AT_ONCE = 512 };
    cubemmi_problem *const problem = &buffers->plan.problem;
    char *pointers[AT_ONCE];
    int64_t stride = 1;
    for (int axis = 0; axis < problem->batch_rank; stride *= problem->batch_shape[axis++])
        problem->out.batch_strides[axis] = stride;
    for (int64_t first = 0; first < out.copies; first += AT_ONCE) {
        const int64_t count = cubemmi_min64(out.copies - first, AT_ONCE);
        for (int64_t i = 0; i < count; i++) pointers[i] = cubemmi_copy_of(buffers, out, first + i);
        CUBEMMI_TRY(cubemmi_upload(buffers->memory + (size_t)first * sizeof *pointers, pointers,
                                   (size_t)count * sizeof *pointers, &buffers->options));
    }
    return CUBEMM_OK;
}

/* Whatever the result, buffers that start as zeros must be closed. Their gpu, options and problem are set. */
CUBEMMI_HOST cubemm_status cubemmi_open_buffers(cubemmi_timing_buffers *buffers, const void *lhs, const void *rhs) {
    cubemmi_problem *const problem = &buffers->plan.problem;
    cubemm_options *const options = &buffers->options;
    const bool saves = problem->aux_role == CUBEMM_AUX_SAVE, indirect = problem->out.indirect;
    if (indirect)
        buffers->bytes = cubemmi_round_up(problem->batches * (int64_t)sizeof(void *), CUBEMMI_WORKSPACE_ALIGNMENT);
    const cubemmi_stand_in out = cubemmi_reserve(buffers, &problem->out, indirect ? problem->batches : 1);
    const cubemmi_stand_in aux = cubemmi_reserve(buffers, &problem->aux, saves);
    cubemmi_reserve_weights(buffers);
    for (int mark = 0; mark < CUBEMMI_MARKS; mark++)
        CUBEMMI_TRY(cubemmi_create_event(&buffers->marks[mark], options->error));
    CUBEMMI_TRY(cubemmi_record_event(buffers->marks[CUBEMMI_OPENED], options));
    CUBEMMI_TRY(cubemmi_allocate_zeros(&buffers->memory, (size_t)buffers->bytes, options));
    if (indirect) CUBEMMI_TRY(cubemmi_point_at_copies(buffers, out));
    if (saves) options->aux.data = cubemmi_copy_of(buffers, aux, 0);
    return cubemmi_bind(&buffers->data, problem, lhs, rhs,
                        indirect ? buffers->memory : cubemmi_copy_of(buffers, out, 0), options);
}

/* Gives back all that it can, and returns the first failure, starting with the tuning's own. */
CUBEMMI_HOST cubemm_status cubemmi_close_buffers(cubemmi_timing_buffers *buffers, cubemm_status status) {
    cubemm_error *const error = buffers->options.error;
    cubemm_status next = cubemmi_synchronize(buffers->options.stream, status ? NULL : error);
    for (int mark = 0; mark < CUBEMMI_MARKS; mark++) {
        if (!status) status = next;
        if (buffers->marks[mark]) next = cubemmi_destroy_event(buffers->marks[mark], status ? NULL : error);
    }
    if (!status) status = next;
    if (buffers->memory) next = cubemmi_release_memory(buffers->memory, status ? NULL : error);
    return status ? status : next;
}

CUBEMMI_HOST cubemm_status cubemmi_launch_in_buffers(cubemmi_timing_buffers *buffers) {
    const cubemmi_problem *const problem = &buffers->plan.problem;
    if (buffers->weights.copies)
        *(problem->n >= problem->m ? &buffers->data.rhs : &buffers->data.lhs) =
            cubemmi_copy_of(buffers, buffers->weights, buffers->launches++);
    return cubemmi_launch_plan(&buffers->plan, buffers->data, buffers->gpu, &buffers->options);
}

/* How long a turn takes, if one launch takes `launch_seconds`. */
CUBEMMI_HOST double cubemmi_turn_seconds(int launches, double launch_seconds) {
    return (launches + 1) * (launch_seconds + CUBEMMI_QUEUEING_MICROSECONDS * 1e-6);
}

/* Finds the seconds that one launch takes, from several back to back. The device pauses until the host has queued them
 * all, or it would be the host that is timed. One launch before them loads the kernel, and leaves the cache as this
 * candidate does. */
CUBEMMI_HOST cubemm_status cubemmi_take_turn(cubemmi_timing_buffers *buffers, const cubemmi_choice *choice,
                                             int launches, double *launch_seconds) {
    const cubemm_options *const options = &buffers->options;
    const cubemmi_event *const marks = buffers->marks;
    cubemmi_adopt_choice(&buffers->plan, choice, &buffers->gpu->device, true);
    CUBEMMI_TRY(cubemmi_pause((launches + 1) * CUBEMMI_QUEUEING_MICROSECONDS, buffers->gpu, options));
    CUBEMMI_TRY(cubemmi_launch_in_buffers(buffers));
    CUBEMMI_TRY(cubemmi_record_event(marks[CUBEMMI_STARTED], options));
    for (int i = 0; i < launches; i++) CUBEMMI_TRY(cubemmi_launch_in_buffers(buffers));
    CUBEMMI_TRY(cubemmi_record_event(marks[CUBEMMI_STOPPED], options));
    CUBEMMI_TRY(cubemmi_synchronize(options->stream, options->error));
    CUBEMMI_TRY(
        cubemmi_seconds_between(launch_seconds, marks[CUBEMMI_STARTED], marks[CUBEMMI_STOPPED], options->error));
    *launch_seconds /= launches;
    return cubemmi_seconds_between(&buffers->elapsed, marks[CUBEMMI_OPENED], marks[CUBEMMI_STOPPED], options->error);
}
