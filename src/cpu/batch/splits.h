/* The two phases of a product whose K is split. The first leaves each split's sums in the workspace, with beta and the
 * bias in those of the first split. The second adds them up, and writes out. */
#pragma once

#include "cpu/batch/call.h"
#include "cpu/global/global.h"

/* `index` counts the splits of all the batches. */
static inline char *cubemmi_sums_of_split(const cubemmi_call *call, int64_t index) {
    return call->workspace + index * call->config->of.global.m * cubemmi_split_stride(&call->config->of.global);
}

static void cubemmi_multiply_split(const cubemmi_call *call, cubemmi_worker *worker, int64_t index,
                                   cubemmi_interval rows, cubemmi_interval cols) {
    const cubemmi_cpu_global_config *const global = &call->config->of.global;
    const cubemmi_cut cut = {global->k, global->block.k, global->splits, 0};
    cubemmi_enter_batch(worker, &call->data, call->plan->packed.code_lanes, index / global->splits);
    worker->split_sums = cubemmi_sums_of_split(call, index);
    cubemmi_compute_span(worker, rows, cols, cubemmi_interval_of(&cut, index % global->splits));
}

CUBEMMI_FOLDED void cubemmi_add_row_of(cubemm_type word, char *sums, const char *addends, int64_t count) {
    const int size = cubemmi_word_size(word);
    for (int64_t at = 0; at < count * size; at += size)
        cubemmi_portable_store(word, sums + at,
                               cubemmi_portable_add(word, cubemmi_portable_load(word, sums + at, 1),
                                                    cubemmi_portable_load(word, addends + at, 1)),
                               1);
}

static void cubemmi_add_splits(const cubemmi_call *call, cubemmi_worker *worker, int64_t task, int64_t tasks) {
    const cubemmi_cpu_global_config *const global = &call->config->of.global;
    const cubemm_type word = cubemmi_word_type(global->strides.out.type);
    const cubemmi_interval rows = cubemmi_share_of(worker->problem->batches * global->m, tasks, task);
    const int64_t stride = cubemmi_split_stride(global);
    for (int64_t at = rows.first; at < rows.end; at++) {
        const int64_t batch = at / global->m, row = at % global->m;
        char *const sums = cubemmi_sums_of_split(call, batch * global->splits) + row * stride;
        const cubemmi_interval all = {0, global->n}, cols = cubemmi_cols_of_row(global->triangle, row, all);
        for (int split = 1; split < global->splits; split++) {
            char *const kept = sums + cols.first * cubemmi_word_size(word);
            const char *const addends = kept + split * global->m * stride;
            if (word == CUBEMM_F32)
                cubemmi_add_row_of(CUBEMM_F32, kept, addends, cols.end - cols.first);
            else
                cubemmi_add_row_of(word, kept, addends, cols.end - cols.first);
        }
        if (at == rows.first || row == 0)
            cubemmi_enter_batch(worker, &call->data, call->plan->packed.code_lanes, batch);
        cubemmi_write_block(worker, row, 1, 0, (int)global->n, sums, stride);
    }
}
