/* The multistage algorithm's loader fills one input's stages with a team's own units, from any strides, with zeros
 * beyond the edges. It copies whole vectors if it can, else single elements of 4 bytes or more, which also transposes,
 * and else gathers through registers. */
#pragma once

#include "gpu/global/arguments.h"
#include "gpu/tile/memory.h"

typedef struct cubemmi_loader {
    const char *next; /* this unit's first element of the next stage; or, to gather rows, that stage's in row 0 */
    int extent_left;  /* rows of lhs or columns of rhs, from the block's first */
} cubemmi_loader;

/* A team's units cover `outer` rows by `inner` elements of a stage at a time, and this unit starts at first_outer and
 * first_inner. */
typedef struct cubemmi_load_pattern {
    int outer, inner, first_outer, first_inner;
} cubemmi_load_pattern;

/* Neighbouring units take neighbouring runs of `bytes` along a row. */
CUBEMMI_DEVICE cubemmi_load_pattern cubemmi_run_pattern(cubemmi_stage_memory memory, int units, int bytes) {
    const int width = bytes / cubemmi_size_of(memory.type), across = cubemmi_inner_of(memory) / width;
    const int unit = cubemmi_unit() % units;
    const cubemmi_load_pattern pattern = {units / across, across * width, unit / across, unit % across * width};
    return pattern;
}

/* Runs of 8 lanes go across the stage's rows: whole sectors of a transposed input, and no bank twice. */
CUBEMMI_DEVICE cubemmi_load_pattern cubemmi_element_pattern(cubemmi_stage_memory memory, int units) {
    const int inner = cubemmi_min(cubemmi_inner_of(memory), units / 8), unit = cubemmi_unit() % units;
    const cubemmi_load_pattern pattern = {units / inner, inner, unit % 8 + unit / (8 * inner) * 8, unit / 8 % inner};
    return pattern;
}

/* A 16-bit stage lies as its input does, so short runs let one load of a plane cover few cache lines. */
CUBEMMI_DEVICE int cubemmi_gathered_bytes(cubemmi_stage_memory memory, int units) {
    return cubemmi_size_of(memory.type) == 2 && cubemmi_inner_of(memory) <= 2 * units ? 4 : CUBEMMI_VECTOR_BYTES;
}

CUBEMMI_DEVICE bool cubemmi_copies_vectors(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return memory.type == memory.global_type && input->vectorized;
}

CUBEMMI_DEVICE bool cubemmi_copies_elements(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return cubemmi_size_of(memory.global_type) >= 4 && !input->vectorized;
}

CUBEMMI_DEVICE int64_t cubemmi_outer_stride(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return memory.k_major ? input->row_stride : input->col_stride;
}

CUBEMMI_DEVICE int64_t cubemmi_inner_stride(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return memory.k_major ? input->col_stride : input->row_stride;
}

CUBEMMI_DEVICE cubemmi_loader cubemmi_start_loader(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                                   const cubemmi_work *work, bool is_rhs) {
    const int64_t first = is_rhs ? work->col : work->row;
    const cubemmi_load_pattern pattern =
        cubemmi_copies_vectors(memory, input) ? cubemmi_run_pattern(memory, units, CUBEMMI_VECTOR_BYTES)
        : cubemmi_copies_elements(memory, input)
            ? cubemmi_element_pattern(memory, units)
            : cubemmi_run_pattern(memory, units, cubemmi_gathered_bytes(memory, units));
    cubemmi_loader loader = {cubemmi_matrix_of(input, work->batch) + work->first_k * input->col_stride,
                             cubemmi_left_of(is_rhs ? input->rows : cubemmi_end_of(input, work), first)};
    if (is_rhs || !input->order)
        loader.next += first * input->row_stride + pattern.first_outer * cubemmi_outer_stride(memory, input) +
                       pattern.first_inner * cubemmi_inner_stride(memory, input);
    return loader;
}

/* Each of the three ways takes the rows, and the elements of a row, that are in bounds from the stage's corner. */
CUBEMMI_DEVICE void cubemmi_copy_vectors(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                         const char *from, cubemmi_shared stage, int outer_left, int inner_left) {
    const cubemmi_load_pattern pattern = cubemmi_run_pattern(memory, units, CUBEMMI_VECTOR_BYTES);
    const int valid = cubemmi_min(cubemmi_max(inner_left - pattern.first_inner, 0) * cubemmi_size_of(memory.type),
                                  CUBEMMI_VECTOR_BYTES);
    CUBEMMI_UNROLL
    for (int outer = 0; outer < cubemmi_outer_of(memory); outer += pattern.outer) {
        cubemmi_copy_async(stage + cubemmi_stage_offset(memory, pattern.first_outer + outer, pattern.first_inner), from,
                           CUBEMMI_VECTOR_BYTES, outer < outer_left - pattern.first_outer ? valid : 0);
        from += pattern.outer * cubemmi_outer_stride(memory, input);
    }
}

CUBEMMI_DEVICE void cubemmi_copy_elements(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                          const char *from, cubemmi_shared stage, int outer_left, int inner_left) {
    const cubemmi_load_pattern pattern = cubemmi_element_pattern(memory, units);
    const int size = cubemmi_size_of(memory.type);
    CUBEMMI_UNROLL
    for (int outer = 0; outer < cubemmi_outer_of(memory); outer += pattern.outer) {
        const int valid = outer < outer_left - pattern.first_outer ? inner_left - pattern.first_inner : 0;
        const char *element = from;
        CUBEMMI_UNROLL
        for (int inner = 0; inner < cubemmi_inner_of(memory); inner += pattern.inner) {
            cubemmi_copy_async(
                stage + cubemmi_stage_offset(memory, pattern.first_outer + outer, pattern.first_inner + inner), element,
                size, inner < valid ? size : 0);
            element += pattern.inner * cubemmi_inner_stride(memory, input);
        }
        from += pattern.outer * cubemmi_outer_stride(memory, input);
    }
}

CUBEMMI_DEVICE void cubemmi_gather_runs(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                        const char *from, cubemmi_shared stage, int outer_left, int inner_left) {
    enum { MOST_RUNS = 8, MOST_LOADS = 16 }; /* in flight, which is all that the spare registers hold */
    const int bytes = cubemmi_gathered_bytes(memory, units), size = cubemmi_size_of(memory.type);
    const cubemmi_load_pattern pattern = cubemmi_run_pattern(memory, units, bytes);
    const int together =
        cubemmi_min(size >= 4 ? 2 : MOST_LOADS * size / bytes, cubemmi_outer_of(memory) / pattern.outer);
    CUBEMMI_ROLLED
    for (int outer = pattern.first_outer; outer < cubemmi_outer_of(memory); outer += together * pattern.outer) {
        cubemmi_vector runs[MOST_RUNS];
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++) {
            const int valid = outer + i * pattern.outer < outer_left ? inner_left - pattern.first_inner : 0;
            runs[i] = cubemmi_gather(from, cubemmi_inner_stride(memory, input), valid, memory.global_type, memory.type,
                                     bytes);
            from += pattern.outer * cubemmi_outer_stride(memory, input);
        }
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++)
            cubemmi_store_shared(stage + cubemmi_stage_offset(memory, outer + i * pattern.outer, pattern.first_inner),
                                 runs[i].words, bytes);
    }
}

CUBEMMI_DEVICE void cubemmi_load_stage(cubemmi_loader *loader, cubemmi_stage_memory memory, int units,
                                       const cubemmi_view *input, cubemmi_shared stage, int depth_left) {
    const int outer_left = memory.k_major ? loader->extent_left : depth_left,
              inner_left = memory.k_major ? depth_left : loader->extent_left;
    if (cubemmi_copies_vectors(memory, input))
        cubemmi_copy_vectors(memory, units, input, loader->next, stage, outer_left, inner_left);
    else if (cubemmi_copies_elements(memory, input))
        cubemmi_copy_elements(memory, units, input, loader->next, stage, outer_left, inner_left);
    else
        cubemmi_gather_runs(memory, units, input, loader->next, stage, outer_left, inner_left);
    loader->next += memory.depth * input->col_stride;
}
