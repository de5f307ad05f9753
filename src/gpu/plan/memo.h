/* Each thread remembers its latest automatic choices, so that a program that plans on every call searches only once. */
#pragma once

#include "gpu/plan/entry.h"
#include "gpu/plan/selection.h"

#if defined(_MSC_VER)
#define CUBEMMI_PER_THREAD __declspec(thread)
#else
#define CUBEMMI_PER_THREAD __thread
#endif

enum { CUBEMMI_MEMO_SETS = 8, CUBEMMI_MEMO_WAYS = 16 };

/* Small, since each thread's stack pays for the memo. */
typedef struct cubemmi_note {
    uint64_t key; /* a hash of all that the choice depends on; 0 for none */
    int64_t workspace_size;
    double cost;
    const char *advice; /* on a tuning that was not used */
    int32_t band;
    uint16_t row, workspace_splits;
    uint8_t cluster_m, cluster_n, cluster_splits;
    bool repack_lhs, repack_rhs;
} cubemmi_note;

/* Its oldest note gives way. */
typedef struct cubemmi_memo_set {
    cubemmi_note notes[CUBEMMI_MEMO_WAYS];
    int next;
} cubemmi_memo_set;

CUBEMMI_HOST cubemmi_memo_set *cubemmi_set_for(uint64_t key) {
    static CUBEMMI_PER_THREAD cubemmi_memo_set sets[CUBEMMI_MEMO_SETS];
    return &sets[key % CUBEMMI_MEMO_SETS];
}

/* Each step is a bijection, so keys differ whenever just one fact does. */
CUBEMMI_HOST uint64_t cubemmi_stir(uint64_t key, int64_t fact) {
    key = (key ^ (uint64_t)fact) * UINT64_C(0x9E3779B97F4A7C15);
    return key ^ key >> 32;
}

CUBEMMI_HOST uint64_t cubemmi_stir_all(uint64_t key, const int64_t *facts, size_t count) {
    for (size_t i = 0; i < count; i++) key = cubemmi_stir(key, facts[i]);
    return key;
}

CUBEMMI_HOST uint64_t cubemmi_stir_operand(uint64_t key, const cubemmi_operand *operand, size_t batch_rank) {
    const cubemmi_scale_layout *const scales = &operand->scales;
    key = cubemmi_stir(key, ((int64_t)operand->type << 16 | scales->type) << 16 | operand->alignment << 1 |
                                operand->indirect);
    if (!operand->type) return key;
    key = cubemmi_stir(cubemmi_stir(key, operand->row_stride), operand->col_stride);
    key = cubemmi_stir_all(key, operand->batch_strides, batch_rank);
    if (!scales->type) return key;
    const int64_t facts[] = {scales->block_rows, scales->block_cols, scales->row_stride, scales->col_stride,
                             scales->zero_point_type};
    return cubemmi_stir_all(cubemmi_stir_all(key, facts, sizeof facts / sizeof *facts), scales->batch_strides,
                            batch_rank);
}

/* `tuning` may be NULL. */
CUBEMMI_HOST uint64_t cubemmi_memo_key(const cubemmi_problem *problem, const cubemmi_device *device,
                                       cubemmi_table table, size_t workspace_size, const char *tuning) {
    const cubemmi_operand *const operands[] = {&problem->lhs, &problem->rhs, &problem->out, &problem->bias,
                                               &problem->aux};
    const int64_t facts[] = {problem->m,
                             problem->n,
                             problem->k,
                             problem->source_rows,
                             (int64_t)problem->batch_rank << 48 | (int64_t)problem->precision << 32 |
                                 (int64_t)problem->activation << 16 | problem->aux_role,
                             (problem->alpha == 1) | (problem->beta == 0) << 1 | problem->batch_invariant << 2 |
                                 problem->grouped << 3 | problem->gathers << 4 | problem->scatters << 5 |
                                 device->slow_float_sums << 6 | device->capped << 7 | !tuning << 8 |
                                 (int)problem->triangle << 9,
                             (int64_t)workspace_size,
                             (int64_t)(uintptr_t)table.entries,
                             (int64_t)table.count << 32 | table.catalogued << 8 | (int)table.backend,
                             (int64_t)(uintptr_t)device->costs,
                             (int64_t)device->architecture << 32 | device->features,
                             (int64_t)device->multiprocessors << 32 | device->max_shared_bytes,
                             (int64_t)device->memory_bytes_per_microsecond << 32 | device->megahertz,
                             device->cache_bytes};
    uint64_t key = cubemmi_stir_all(0, facts, sizeof facts / sizeof *facts);
    for (int cubes = 2; cubes <= CUBEMMI_MAX_CLUSTER; cubes++) key = cubemmi_stir(key, device->clusters[cubes]);
    key = cubemmi_stir_all(key, problem->batch_shape, (size_t)problem->batch_rank);
    for (size_t i = 0; i < sizeof operands / sizeof *operands; i++)
        key = cubemmi_stir_operand(key, operands[i], (size_t)problem->batch_rank);
    for (; tuning && *tuning; tuning++) key = cubemmi_stir(key, *tuning);
    return key + !key;
}

CUBEMMI_HOST void cubemmi_remember(uint64_t key, const cubemmi_choice *choice, cubemmi_table table,
                                   const char *advice) {
    cubemmi_memo_set *const set = cubemmi_set_for(key);
    const cubemm_schedule *const schedule = &choice->schedule;
    const cubemmi_note note = {key,
                               choice->workspace_size,
                               choice->cost,
                               advice,
                               schedule->band,
                               (uint16_t)(choice->entry - table.entries),
                               (uint16_t)schedule->workspace_splits,
                               (uint8_t)schedule->cluster_m,
                               (uint8_t)schedule->cluster_n,
                               (uint8_t)schedule->cluster_splits,
                               schedule->repack_lhs,
                               schedule->repack_rhs};
    set->notes[set->next] = note;
    set->next = (set->next + 1) % CUBEMMI_MEMO_WAYS;
}

/* Returns whether there is a note. The choice starts as zeros. */
CUBEMMI_HOST bool cubemmi_recall(uint64_t key, cubemmi_choice *choice, cubemmi_table table, const char **advice) {
    const cubemmi_note *note = cubemmi_set_for(key)->notes, *const end = note + CUBEMMI_MEMO_WAYS;
    while (note < end && note->key != key) note++;
    if (note == end) return false;
    choice->entry = &table.entries[note->row];
    choice->schedule.cluster_m = note->cluster_m;
    choice->schedule.cluster_n = note->cluster_n;
    choice->schedule.cluster_splits = note->cluster_splits;
    choice->schedule.workspace_splits = note->workspace_splits;
    choice->schedule.band = note->band;
    choice->schedule.repack_lhs = note->repack_lhs;
    choice->schedule.repack_rhs = note->repack_rhs;
    choice->workspace_size = note->workspace_size;
    choice->cost = note->cost;
    *advice = note->advice;
    return true;
}
