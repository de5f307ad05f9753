/* The multistage algorithm's loader for an lhs whose rows are gathered. It looks them up for every stage, since no
 * registers are left to keep them. */
#pragma once

#include "gpu/global/load/multistage_loader.h"

CUBEMMI_DEVICE void cubemmi_copy_ordered_vectors(cubemmi_loader loader, cubemmi_stage_memory memory, int units,
                                                 const cubemmi_view *input, int place, cubemmi_shared stage,
                                                 int depth_left) {
    enum { MOST_ROWS = 4 }; /* in flight */
    const cubemmi_load_pattern pattern = cubemmi_run_pattern(memory, units, CUBEMMI_VECTOR_BYTES);
    const int size = cubemmi_size_of(memory.type), turns = memory.extent / pattern.outer,
              together = cubemmi_min(turns & -turns, MOST_ROWS);
    const int valid = cubemmi_min(cubemmi_max(depth_left - pattern.first_inner, 0) * size, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_ROLLED
    for (int line = pattern.first_outer; line < memory.extent; line += together * pattern.outer) {
        int rows[MOST_ROWS] = CUBEMM_ZERO;
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++) rows[i] = cubemmi_ordered_row(input, place + line + i * pattern.outer);
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++)
            cubemmi_copy_async(stage + cubemmi_stage_offset(memory, line + i * pattern.outer, pattern.first_inner),
                               loader.next + rows[i] * input->row_stride + pattern.first_inner * size,
                               CUBEMMI_VECTOR_BYTES, line + i * pattern.outer < loader.extent_left ? valid : 0);
    }
}

CUBEMMI_DEVICE void cubemmi_copy_ordered_elements(cubemmi_loader loader, cubemmi_stage_memory memory, int units,
                                                  const cubemmi_view *input, int place, cubemmi_shared stage,
                                                  int depth_left) {
    const int size = cubemmi_size_of(memory.type);
    CUBEMMI_ROLLED
    for (int index = cubemmi_unit() % units; index < memory.extent * memory.depth; index += units) {
        const int line = (int)((uint32_t)index / (uint32_t)memory.depth), k = index - line * memory.depth;
        const int valid = line < loader.extent_left && k < depth_left;
        const char *const from =
            loader.next + cubemmi_ordered_row(input, place + line) * input->row_stride + k * input->col_stride;
        const cubemmi_shared to =
            stage + cubemmi_stage_offset(memory, memory.k_major ? line : k, memory.k_major ? k : line);
        if (cubemmi_size_of(memory.global_type) >= 4)
            cubemmi_copy_async(to, from, size, valid * size);
        else
            cubemmi_store_shared(to, cubemmi_gather(from, 0, valid, memory.global_type, memory.type, size).words, size);
    }
}

CUBEMMI_DEVICE void cubemmi_load_ordered_stage(cubemmi_loader *loader, cubemmi_stage_memory memory, int units,
                                               const cubemmi_view *input, int place, cubemmi_shared stage,
                                               int depth_left) {
    if (memory.k_major && cubemmi_copies_vectors(memory, input))
        cubemmi_copy_ordered_vectors(*loader, memory, units, input, place, stage, depth_left);
    else
        cubemmi_copy_ordered_elements(*loader, memory, units, input, place, stage, depth_left);
    loader->next += memory.depth * input->col_stride;
}
