/* The matrices behind a call's pointers. Each is compared with everything else that the call reads or writes. */
#pragma once

#include "cpu/stage/memory.h"
#include "cpu/starts.h"
#include "cpu/tile/matrix.h"
#include "problem/footprint.h"

enum { CUBEMMI_STACK_STARTS = 1024 };

/* The matrices behind one operand's pointers. It points into itself, so it must not be copied. */
typedef struct cubemmi_pointees {
    const cubemmi_problem *problem;
    const cubemmi_operand *whole;
    const char *array;
    const int32_t *counts; /* the pointer of a group with no rows is never followed, so it may be anything */
    cubemmi_operand layout;
    cubemmi_region matrix;
    int64_t lowest, highest;       /* of their addresses */
    int64_t least_step, most_step; /* from one address to the next */
} cubemmi_pointees;

static inline int64_t cubemmi_pointer_index(const cubemmi_pointees *all, int64_t batch) {
    return all->problem->batch_rank == 1 ? batch * all->whole->batch_strides[0]
                                         : cubemmi_batch_offset(all->problem, all->whole, batch);
}

static inline const char *cubemmi_pointee_of(const cubemmi_pointees *all, int64_t batch) {
    const char *matrix;
    memcpy(&matrix, all->array + cubemmi_pointer_index(all, batch) * (int64_t)sizeof matrix, sizeof matrix);
    return matrix;
}

static inline bool cubemmi_is_followed(const cubemmi_pointees *all, int64_t batch) {
    return !all->counts || all->counts[batch];
}

static void cubemmi_open_pointees(cubemmi_pointees *all, const cubemmi_problem *problem, const cubemmi_data *data,
                                  cubemmi_region whole) {
    all->problem = problem;
    all->whole = whole.operand;
    all->array = (const char *)whole.data;
    all->counts = data->groups.counts;
    all->layout = *whole.operand;
    all->layout.indirect = false;
    memset(all->layout.batch_strides, 0, sizeof all->layout.batch_strides);
    all->matrix = whole;
    all->matrix.operand = &all->layout;
}

/* Checks each pointer by itself, and notes how they lie. */
static cubemm_status cubemmi_survey_pointees(cubemmi_pointees *all, cubemm_error *error) {
    const uintptr_t low_bits = (uintptr_t)all->whole->alignment - 1;
    int64_t lowest = CUBEMMI_MAX_EXTENT, highest = 0, least_step = INT64_MAX, most_step = -INT64_MAX, last = -1;
    for (int64_t batch = 0; batch < all->problem->batches; batch++) {
        if (!cubemmi_is_followed(all, batch)) continue;
        const char *const matrix = cubemmi_pointee_of(all, batch);
        const int64_t address = cubemmi_host_address_of(matrix);
        if (!matrix)
            return CUBEMMI_REFUSE(error, "pointer %lld of %s is NULL", (long long)cubemmi_pointer_index(all, batch),
                                  all->matrix.name);
        if ((uintptr_t)matrix & low_bits)
            return CUBEMMI_REFUSE(error, "pointer %lld of %s is aligned to %d bytes, but needs %d",
                                  (long long)cubemmi_pointer_index(all, batch), all->matrix.name,
                                  cubemmi_alignment_of(matrix), all->whole->alignment);
        lowest = cubemmi_min64(lowest, address);
        highest = cubemmi_max64(highest, address);
        if (last >= 0) least_step = cubemmi_min64(least_step, address - last);
        if (last >= 0) most_step = cubemmi_max64(most_step, address - last);
        last = address;
    }
    all->lowest = lowest;
    all->highest = highest;
    all->least_step = least_step;
    all->most_step = most_step;
    return CUBEMM_OK;
}

/* Whether the span of them all meets that of matrices of this layout, from the one address to the other. */
static inline bool cubemmi_may_meet(const cubemmi_pointees *all, const cubemmi_operand *layout, int64_t lowest,
                                    int64_t highest) {
    return all->lowest + all->layout.first_byte < highest + layout->end_byte &&
           lowest + layout->first_byte < all->highest + all->layout.end_byte;
}

/* The bias or an aux that is read may be out itself, matrix for matrix. */
static bool cubemmi_is_all_outs(const cubemmi_pointees *outs, const cubemmi_region *region) {
    const cubemmi_problem *const problem = outs->problem;
    const cubemmi_operand *const operand = region->operand;
    bool same = (operand == &problem->bias || (operand == &problem->aux && cubemmi_reads_aux(problem->aux_role))) &&
                cubemmi_is_laid_out_as_out(problem, operand);
    for (int64_t batch = 0; same && batch < problem->batches; batch++)
        same = cubemmi_pointee_of(outs, batch) ==
               cubemmi_start_of_batch(problem, operand, (const char *)region->data, batch);
    return same;
}

/* Compares them with what is not behind pointers: outs with all of that, and inputs with what is written. */
static cubemm_status cubemmi_check_against_footprint(const cubemmi_pointees *all, const cubemmi_footprint *footprint,
                                                     cubemm_error *error) {
    const bool written = all->whole == &all->problem->out;
    for (int i = 0; i < (written ? footprint->count : footprint->written); i++) {
        const cubemmi_region *const region = &footprint->regions[i];
        const int64_t address = cubemmi_host_address_of(region->data);
        cubemmi_region matrix = all->matrix;
        if (!cubemmi_may_meet(all, region->operand, address, address) || (written && cubemmi_is_all_outs(all, region)))
            continue;
        for (int64_t batch = 0; batch < all->problem->batches; batch++) {
            matrix.data = cubemmi_pointee_of(all, batch);
            if (!cubemmi_is_followed(all, batch) || !cubemmi_regions_overlap(all->problem, &matrix, region)) continue;
            const cubemmi_region *const first = written ? &matrix : region, *const second = written ? region : &matrix;
            return CUBEMMI_REFUSE(error, "%s%s overlaps %s%s in batch %lld", first->name, cubemmi_suffix_of(first),
                                  second->name, cubemmi_suffix_of(second), (long long)batch);
        }
    }
    return CUBEMM_OK;
}

static int64_t cubemmi_batch_at(const cubemmi_pointees *all, int64_t batch, int64_t address) {
    while (cubemmi_host_address_of(cubemmi_pointee_of(all, batch)) != address) batch++;
    return batch;
}

/* Compares some of the outs with each other. */
static cubemm_status cubemmi_check_among_starts(const cubemmi_pointees *outs, const cubemmi_starts *starts,
                                                cubemm_error *error) {
    cubemmi_probe probe;
    cubemmi_make_probe(&probe, outs->problem, &outs->matrix, &outs->matrix);
    for (int64_t i = 0; i < starts->count; i++) {
        const int64_t address = cubemmi_start_at(starts, i),
                      found = cubemmi_find_overlap(&probe, starts, i + 1, address);
        if (found < 0) continue;
        const int64_t batch = cubemmi_batch_at(outs, 0, address), other = cubemmi_start_at(starts, found);
        return CUBEMMI_REFUSE(error, "out overlaps itself in batches %lld and %lld", (long long)batch,
                              (long long)cubemmi_batch_at(outs, other == address ? batch + 1 : 0, other));
    }
    return CUBEMM_OK;
}

/* Compares some of the outs with an operand's matrices, from a batch on. */
static cubemm_status cubemmi_check_against_starts(const cubemmi_pointees *outs, const cubemmi_starts *starts,
                                                  const cubemmi_pointees *others, int64_t batch, cubemm_error *error) {
    cubemmi_probe probe;
    if (batch == outs->problem->batches || !cubemmi_may_meet(others, &outs->layout, cubemmi_start_at(starts, 0),
                                                             cubemmi_start_at(starts, starts->count - 1)))
        return CUBEMM_OK;
    cubemmi_make_probe(&probe, outs->problem, &outs->matrix, &others->matrix);
    for (; batch < outs->problem->batches; batch++) {
        const int64_t found =
            cubemmi_find_overlap(&probe, starts, 0, cubemmi_host_address_of(cubemmi_pointee_of(others, batch)));
        if (found < 0) continue;
        const long long own = (long long)cubemmi_batch_at(outs, 0, cubemmi_start_at(starts, found));
        return others == outs
                   ? CUBEMMI_REFUSE(error, "out overlaps itself in batches %lld and %lld", own, (long long)batch)
                   : CUBEMMI_REFUSE(error, "out overlaps %s in batch %lld, by its own matrix of batch %lld",
                                    others->matrix.name, (long long)batch, own);
    }
    return CUBEMM_OK;
}

/* `all` has the outs, and then `count` - 1 inputs. The starts are those of the batches that come last before `end`. */
static cubemm_status cubemmi_check_starts(const cubemmi_pointees *all, int count, const cubemmi_starts *starts,
                                          int64_t end, cubemm_error *error) {
    const int64_t span = all->layout.end_byte - all->layout.first_byte;
    if (all->least_step < span && all->most_step > -span) {
        CUBEMMI_TRY(cubemmi_check_among_starts(all, starts, error));
        CUBEMMI_TRY(cubemmi_check_against_starts(all, starts, all, end, error));
    }
    for (int i = 1; i < count; i++) CUBEMMI_TRY(cubemmi_check_against_starts(all, starts, &all[i], 0, error));
    return CUBEMM_OK;
}

/* Sorts as many outs at a time as there is room for: all of them, unless they are many and it may not allocate. */
CUBEMMI_OUTLINED cubemm_status cubemmi_check_unordered_outs(const cubemmi_pointees *all, int count,
                                                            const cubemm_options *options, bool may_allocate) {
    const void *on_stack[2 * CUBEMMI_STACK_STARTS], **memory = on_stack;
    const int64_t batches = all->problem->batches;
    const int64_t room = may_allocate ? batches : cubemmi_min64(batches, CUBEMMI_STACK_STARTS);
    cubemm_status status = CUBEMM_OK;
    if (room > CUBEMMI_STACK_STARTS)
        memory = (const void **)cubemmi_allocate(2 * room * (int64_t)sizeof *memory, "sorting out's pointers", options);
    if (!memory) return CUBEMM_OUT_OF_MEMORY;
    for (int64_t first = 0; first < batches && status == CUBEMM_OK; first += room) {
        const int64_t taken = cubemmi_min64(batches - first, room);
        for (int64_t i = 0; i < taken; i++) memory[i] = cubemmi_pointee_of(all, first + i);
        const cubemmi_starts starts = cubemmi_sort_starts(memory, memory + room, taken);
        status = cubemmi_check_starts(all, count, &starts, first + taken, options->error);
    }
    if (memory != on_stack) cubemmi_release((void *)memory, options->allocator_context);
    return status;
}

static cubemm_status cubemmi_check_outs(const cubemmi_pointees *all, int count, const cubemm_options *options,
                                        bool may_allocate) {
    const int64_t batches = all->problem->batches, step = all->whole->batch_strides[0] * (int64_t)sizeof(void *);
    const bool rises = all->least_step >= 0;
    if (all->problem->batch_rank > 1 || (!rises && all->most_step > 0))
        return cubemmi_check_unordered_outs(all, count, options, may_allocate);
    const cubemmi_starts starts = {all->array + (rises ? 0 : (batches - 1) * step), rises ? step : -step, batches};
    return cubemmi_check_starts(all, count, &starts, batches, options->error);
}

CUBEMMI_OUTLINED cubemm_status cubemmi_check_pointees(const cubemmi_problem *problem, const cubemmi_data *data,
                                                      const cubemm_options *options, bool may_allocate) {
    const cubemmi_region operands[] = {
        {"out", &problem->out, data->out, problem->m, problem->n},
        {problem->transposed ? "rhs" : "lhs", &problem->lhs, data->lhs, cubemmi_lhs_rows(problem), problem->k},
        {problem->transposed ? "lhs" : "rhs", &problem->rhs, data->rhs, problem->k, problem->n}};
    cubemmi_pointees all[3];
    cubemmi_footprint footprint;
    int count = 0;
    cubemmi_list_footprint(&footprint, problem, data, options);
    for (int i = 0; i < (problem->k ? 3 : 1); i++) {
        if (!operands[i].operand->indirect) continue;
        cubemmi_pointees *const next = &all[count++];
        cubemmi_open_pointees(next, problem, data, operands[i]);
        CUBEMMI_TRY(cubemmi_survey_pointees(next, options->error));
        CUBEMMI_TRY(cubemmi_check_against_footprint(next, &footprint, options->error));
    }
    return problem->out.indirect ? cubemmi_check_outs(all, count, options, may_allocate) : CUBEMM_OK;
}
