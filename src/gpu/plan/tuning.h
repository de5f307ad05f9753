/* A tuned choice as a string. Users keep these, so docs/tuning.md fixes the format: a change to it, or to a
 * fingerprint, needs a new version, beside the code that reads the older ones. */
#pragma once

#include "gpu/plan/entry.h"
#include "gpu/plan/ranking.h"
#include "gpu/plan/selection.h"
#include "gpu/plan/shortlist.h"

#define CUBEMMI_TUNING_PREFIX "cubemm"
#define CUBEMMI_EMPTY_HASH UINT32_C(2166136261)

/* In the string's order. A checksum follows them. */
typedef enum cubemmi_tuning_field {
    CUBEMMI_TUNING_VERSION,
    CUBEMMI_TUNING_DEVICE,
    CUBEMMI_TUNING_PROBLEM,
    CUBEMMI_TUNING_UNUSED,
    CUBEMMI_TUNING_KERNEL,
    CUBEMMI_TUNING_CLUSTER_M,
    CUBEMMI_TUNING_CLUSTER_N,
    CUBEMMI_TUNING_CLUSTER_SPLITS,
    CUBEMMI_TUNING_WORKSPACE_SPLITS,
    CUBEMMI_TUNING_BAND,
    CUBEMMI_TUNING_REPACKING,
    CUBEMMI_TUNING_FIELDS
} cubemmi_tuning_field;

enum { CUBEMMI_FIRST_TUNING_VERSION = 1, CUBEMMI_REPACKS_LHS = 1, CUBEMMI_REPACKS_RHS = 2 };
enum { CUBEMMI_TUNING_SIZE = sizeof((cubemm_plan *)NULL)->tuning };

/* FNV-1a. */
CUBEMMI_HOST uint32_t cubemmi_hash_byte(uint32_t hash, uint8_t byte) {
    return (hash ^ byte) * UINT32_C(16777619);
}

CUBEMMI_HOST uint32_t cubemmi_hash_text(const char *text, size_t length) {
    uint32_t hash = CUBEMMI_EMPTY_HASH;
    for (size_t i = 0; i < length; i++) hash = cubemmi_hash_byte(hash, (uint8_t)text[i]);
    return hash;
}

/* Zeros leave no trace, so a list can grow at its end and keep the fingerprints of what lacks the new fact. */
CUBEMMI_HOST uint32_t cubemmi_hash_facts(const int64_t *facts, size_t count) {
    uint32_t hash = CUBEMMI_EMPTY_HASH;
    for (size_t i = 0; i < count; i++) {
        if (!facts[i]) continue;
        hash = cubemmi_hash_byte(hash, (uint8_t)i);
        for (int shift = 0; shift < 64; shift += 8)
            hash = cubemmi_hash_byte(hash, (uint8_t)((uint64_t)facts[i] >> shift));
    }
    return hash;
}

CUBEMMI_HOST uint32_t cubemmi_fingerprint_device(cubemm_backend backend, const cubemmi_device *device) {
    const int64_t facts[] = {backend, device->architecture, device->multiprocessors, device->cache_bytes,
                             device->memory_bytes_per_microsecond};
    return cubemmi_hash_facts(facts, sizeof facts / sizeof *facts);
}

CUBEMMI_HOST uint32_t cubemmi_fingerprint_operand(const cubemmi_operand *operand) {
    const int64_t facts[] = {CUBEMMI_TYPE_NUMBER(operand->type),
                             operand->alignment,
                             operand->row_stride,
                             operand->col_stride,
                             cubemmi_hash_facts(operand->batch_strides, CUBEMMI_MAX_BATCH_RANK),
                             operand->indirect,
                             CUBEMMI_TYPE_NUMBER(operand->scales.type),
                             operand->scales.block_rows,
                             operand->scales.block_cols,
                             operand->scales.row_stride,
                             operand->scales.col_stride};
    return operand->type ? cubemmi_hash_facts(facts, sizeof facts / sizeof *facts) : 0;
}

/* Counts an option's constants from 1, as saved tunings do. */
CUBEMMI_HOST int64_t cubemmi_number_of(int64_t constant) {
    return constant % 256;
}

/* Of alpha and beta, only what changes the work. */
CUBEMMI_HOST uint32_t cubemmi_fingerprint_problem(const cubemmi_problem *problem) {
    const int64_t facts[] = {problem->m,
                             problem->n,
                             problem->k,
                             cubemmi_hash_facts(problem->batch_shape, (size_t)problem->batch_rank),
                             cubemmi_fingerprint_operand(&problem->lhs),
                             cubemmi_fingerprint_operand(&problem->rhs),
                             cubemmi_fingerprint_operand(&problem->out),
                             cubemmi_fingerprint_operand(&problem->bias),
                             cubemmi_fingerprint_operand(&problem->aux),
                             problem->alpha != 1,
                             problem->beta != 0,
                             cubemmi_number_of(problem->precision),
                             problem->batch_invariant,
                             cubemmi_number_of(problem->activation),
                             cubemmi_number_of(problem->aux_role),
                             problem->grouped,
                             problem->gathers,
                             problem->scatters,
                             problem->triangle};
    return cubemmi_hash_facts(facts, sizeof facts / sizeof *facts);
}

CUBEMMI_HOST uint32_t cubemmi_fingerprint_kernel(const cubemm_kernel *kernel) {
    return cubemmi_hash_text(kernel->name, strlen(kernel->name));
}

/* Sets plan->tuning from the rest of the plan. */
CUBEMMI_HOST void cubemmi_save_tuning(cubemm_plan *plan, cubemmi_table table, const cubemmi_device *device) {
    const cubemm_schedule *const schedule = &plan->schedule;
    const uint32_t fields[CUBEMMI_TUNING_FIELDS] = {
        CUBEMMI_FIRST_TUNING_VERSION,
        cubemmi_fingerprint_device(table.backend, device),
        cubemmi_fingerprint_problem(&plan->problem),
        0,
        cubemmi_fingerprint_kernel(plan->kernel),
        (uint32_t)schedule->cluster_m,
        (uint32_t)schedule->cluster_n,
        (uint32_t)schedule->cluster_splits,
        (uint32_t)schedule->workspace_splits,
        (uint32_t)schedule->band,
        (uint32_t)(schedule->repack_lhs * CUBEMMI_REPACKS_LHS + schedule->repack_rhs * CUBEMMI_REPACKS_RHS)};
    cubemmi_text text = {plan->tuning, sizeof plan->tuning, 0};
    for (int i = 0; i < CUBEMMI_TUNING_FIELDS; i++)
        cubemmi_append(&text, "%s%lx", i ? "-" : CUBEMMI_TUNING_PREFIX, (unsigned long)fields[i]);
    cubemmi_append(&text, "-%lx", (unsigned long)cubemmi_hash_text(text.start, text.length));
}

/* Reads one to eight hexadecimal digits, and gives what follows them, or NULL. */
CUBEMMI_HOST const char *cubemmi_read_tuning_field(uint32_t *field, const char *text) {
    const size_t length = strspn(text, "0123456789abcdef");
    *field = 0;
    for (size_t i = 0; i < length; i++) *field = *field << 4 | (uint32_t)(text[i] - (text[i] <= '9' ? '0' : 'a' - 10));
    return length >= 1 && length <= 8 ? text + length : NULL;
}

/* Copies the string out from among what editors, shells and fgets leave around it: white space, with Unicode's no-break
 * and zero-width spaces, quotes, straight or curly, and a byte-order mark. One that is too long comes out empty. */
CUBEMMI_HOST void cubemmi_trim_tuning(char trimmed[CUBEMMI_TUNING_SIZE], const char *text) {
    const char *const litter = " \t\r\n\"'`\xC2\xA0\xE2\x80\x8B\x98\x99\x9C\x9D\xEF\xBB\xBF";
    text += strspn(text, litter);
    size_t length = strlen(text);
    while (length && strchr(litter, text[length - 1])) length--;
    if (length >= CUBEMMI_TUNING_SIZE) length = 0;
    memcpy(trimmed, text, length);
    trimmed[length] = '\0';
}

/* Every version has the prefix, its number, and at its end the checksum. */
CUBEMMI_HOST bool cubemmi_is_intact_tuning(const char *text) {
    const char *const last_dash = strrchr(text, '-');
    uint32_t checksum = 0;
    const char *const end = last_dash ? cubemmi_read_tuning_field(&checksum, last_dash + 1) : NULL;
    return end && !*end && checksum == cubemmi_hash_text(text, (size_t)(last_dash - text)) &&
           strncmp(text, CUBEMMI_TUNING_PREFIX, strlen(CUBEMMI_TUNING_PREFIX)) == 0;
}

#define CUBEMMI_UNUSED_TUNING(why) "options.tuning " why ", so the choice is automatic"

/* Here and below, the result is NULL or else the plan's advice. */
CUBEMMI_HOST const char *cubemmi_read_tuning(uint32_t fields[CUBEMMI_TUNING_FIELDS], const char *text) {
    const char *const corrupt = CUBEMMI_UNUSED_TUNING("is corrupt");
    if (!cubemmi_is_intact_tuning(text)) return corrupt;
    text += strlen(CUBEMMI_TUNING_PREFIX);
    for (int i = 0; i < CUBEMMI_TUNING_FIELDS; i++) {
        text = cubemmi_read_tuning_field(&fields[i], text);
        if (!text || *text++ != '-' || (i > CUBEMMI_TUNING_KERNEL && fields[i] > INT32_MAX)) return corrupt;
        if (fields[CUBEMMI_TUNING_VERSION] != CUBEMMI_FIRST_TUNING_VERSION)
            return CUBEMMI_UNUSED_TUNING("is of an unknown version");
    }
    return strchr(text, '-') || fields[CUBEMMI_TUNING_REPACKING] > CUBEMMI_REPACKS_LHS + CUBEMMI_REPACKS_RHS ? corrupt
                                                                                                             : NULL;
}

CUBEMMI_HOST cubemm_schedule cubemmi_schedule_in(const uint32_t fields[CUBEMMI_TUNING_FIELDS]) {
    cubemm_schedule schedule = CUBEMM_ZERO;
    schedule.cluster_m = (int)fields[CUBEMMI_TUNING_CLUSTER_M];
    schedule.cluster_n = (int)fields[CUBEMMI_TUNING_CLUSTER_N];
    schedule.cluster_splits = (int)fields[CUBEMMI_TUNING_CLUSTER_SPLITS];
    schedule.workspace_splits = (int)fields[CUBEMMI_TUNING_WORKSPACE_SPLITS];
    schedule.band = (int)fields[CUBEMMI_TUNING_BAND];
    schedule.repack_lhs = fields[CUBEMMI_TUNING_REPACKING] & CUBEMMI_REPACKS_LHS;
    schedule.repack_rhs = fields[CUBEMMI_TUNING_REPACKING] & CUBEMMI_REPACKS_RHS;
    return schedule;
}

/* Puts a trimmed string's choice in place of automatic selection's. A checksum shows only accidents, so the choice is
 * validated like any other. */
CUBEMMI_HOST const char *cubemmi_restore_tuning(cubemmi_selector *selector, cubemmi_table table, const char *text) {
    const cubemmi_problem *const problem = selector->workload.problem;
    const cubemmi_choice automatic = selector->best;
    const cubemmi_entry *entry = table.entries;
    uint32_t fields[CUBEMMI_TUNING_FIELDS] = {0};
    const char *const unreadable = cubemmi_read_tuning(fields, text);
    if (unreadable) return unreadable;
    if (fields[CUBEMMI_TUNING_DEVICE] != cubemmi_fingerprint_device(table.backend, selector->model.device))
        return CUBEMMI_UNUSED_TUNING("is for another device");
    if (fields[CUBEMMI_TUNING_PROBLEM] != cubemmi_fingerprint_problem(problem))
        return CUBEMMI_UNUSED_TUNING("is for another problem");
    for (;; entry++) {
        if (entry == table.entries + table.count) return CUBEMMI_UNUSED_TUNING("is for a build with other kernels");
        if (cubemmi_suits(entry, &selector->workload, selector->model.device) &&
            cubemmi_fingerprint_kernel(&entry->kernel) == fields[CUBEMMI_TUNING_KERNEL])
            break;
    }
    const cubemm_schedule schedule = cubemmi_schedule_in(fields);
    selector->best.entry = selector->refused = NULL;
    selector->refusal = cubemmi_passes();
    if (cubemmi_may_replace(&automatic.entry->kernel, &entry->kernel, problem))
        cubemmi_try_entry(selector, entry, &schedule);
    if (selector->best.entry) return NULL;
    selector->best = automatic;
    switch (selector->refusal.broken) {
    case CUBEMMI_RULE_SCHEDULE_WORKSPACE: return CUBEMMI_UNUSED_TUNING("needs more workspace");
    case CUBEMMI_RULE_FEATURE: return CUBEMMI_UNUSED_TUNING("is for a build with other kernels");
    default: return CUBEMMI_UNUSED_TUNING("names a choice that cannot do this problem");
    }
}
