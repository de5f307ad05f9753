/* How a kernel's blocks lie in its stages, and which of their columns its tiles leave to dot products. */
#pragma once

#include "cpu/config/kernels.h"

/* A part of a worker's scratch memory. */
typedef struct cubemmi_stage {
    int64_t rows; /* 0 if it is not used */
    int64_t stride, offset;
} cubemmi_stage;

/* `rows` of at least `bytes` each. An odd number of cache lines apart, rows do not evict each other. */
static inline cubemmi_stage cubemmi_stage_for(int64_t rows, int64_t bytes) {
    const cubemmi_stage stage = {rows, cubemmi_round_up(bytes, CUBEMMI_CACHE_LINE_BYTES) | CUBEMMI_CACHE_LINE_BYTES, 0};
    return stage;
}

/* Of a row of lhs, as a tile reads it. */
static inline int64_t cubemmi_lhs_bytes(const cubemmi_cpu_kernel *kernel, int64_t depth) {
    if (kernel->lhs_loader == CUBEMMI_LOAD_BYTES) return depth / CUBEMMI_GROUP * (int)sizeof(cubemmi_byte_group);
    return cubemmi_round_up(depth * cubemmi_element_size(kernel->staged), 4);
}

/* The bytes in one row of a panel, for an rhs of `cols` columns in all. Lines that it left idle would leave most of the
 * cache so. */
static inline int64_t cubemmi_panel_width(const cubemmi_cpu_kernel *kernel, int64_t cols) {
    const int64_t size = cubemmi_word_size(kernel->staged), tile_n = kernel->kernel.blueprint.tiling.tile.n;
    if (cubemmi_is_mma(kernel)) return tile_n * size;
    return cubemmi_min64(tile_n * size, cubemmi_round_up(cubemmi_min64(cols, tile_n) * size, CUBEMMI_CACHE_LINE_BYTES));
}

/* The lines in a panel of codes. */
static inline int cubemmi_code_lanes(const cubemmi_isa *set) {
    return set->code_loaders ? set->vector_bytes / 4 : 0;
}

static inline bool cubemmi_flips_rhs(const cubemmi_cpu_kernel *kernel) {
    const cubemm_blueprint *const blueprint = &kernel->kernel.blueprint;
    return cubemmi_k_group(kernel->staged) == 4 &&
           kernel->set->signs == (blueprint->lhs == blueprint->rhs ? CUBEMMI_OPPOSITE_SIGNS : CUBEMMI_SAME_SIGNS);
}

/* At the end of each panel, for stage/subnormals.h. */
static inline int64_t cubemmi_note_bytes(const cubemmi_cpu_kernel *kernel) {
    return kernel->set->flush_guard ? (int64_t)sizeof(int) : 0;
}

/* Of the types of bytes, only the size counts here. */
static inline cubemmi_unit_form cubemmi_unit_form_of(const cubemmi_cpu_kernel *kernel) {
    const cubemmi_unit_form form = {kernel->staged, kernel->staged, kernel->terms,
                                    kernel->kernel.blueprint.tiling.tile};
    return form;
}

enum {
    CUBEMMI_MOST_TAIL_BYTES = 16, /* side by side */
    CUBEMMI_LEAST_TAIL_DEPTH = 24,
    CUBEMMI_TAIL_STAGE_BYTES = 8192,
    CUBEMMI_TAIL_ROWS = 64 /* at a time */
};

static inline int64_t cubemmi_tail_stride(int depth, int size) {
    return cubemmi_round_up((int64_t)depth * size, CUBEMMI_CACHE_LINE_BYTES);
}

/* Compares the cycles that each way takes, for a block of rows. */
CUBEMMI_OUTLINED int cubemmi_weigh_tail_cols(const cubemmi_cpu_kernel *kernel, int rows, int64_t cols, int depth) {
    const int size = cubemmi_word_size(kernel->staged), tile_n = kernel->kernel.blueprint.tiling.tile.n;
    const bool is_wide = kernel->set->vector_bytes == 64;
    const int lanes = cubemmi_lanes_in(kernel->set->vector_bytes, kernel->staged);
    const int edge = (int)(cols & (tile_n - 1)), tail_cols = edge & (lanes - 1);
    if (tail_cols * size > CUBEMMI_MOST_TAIL_BYTES ||
        tail_cols * cubemmi_tail_stride(depth, size) > CUBEMMI_TAIL_STAGE_BYTES)
        return 0;
    /* A vector that is alone in its tile waits for its loads, or for the sums before. */
    const int by_vector =
        depth * (edge < lanes ? cubemmi_max(rows * (is_wide ? 4 : 3), 16) : rows * (is_wide ? 3 : 2)) / 4;
    const int by_dots = 300 + tail_cols * (depth + rows * (5 + depth * size / 48));
    return by_dots < by_vector ? tail_cols : 0;
}

/* Dot products sum in another order, so this must not depend on a worker's share, or on whether lhs happens to be
 * staged. And for batch invariance, a row of the caller's may be a column here. */
CUBEMMI_FOLDED int cubemmi_count_tail_cols(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                                           int depth) {
    if (depth < CUBEMMI_LEAST_TAIL_DEPTH) return 0;
    const bool swapped = kernel->kernel.blueprint.swapped;
    const int64_t rows = swapped ? problem->n : problem->m, cols = swapped ? problem->m : problem->n;
    if (cols % CUBEMMI_MAX_LANES == 0 || problem->batch_invariant || kernel->kind > CUBEMMI_KIND_direct ||
        cubemmi_k_group(kernel->staged) > 1 || cubemmi_is_mma(kernel) ||
        (swapped ? problem->rhs.row_stride : problem->lhs.col_stride) != 1)
        return 0;
    return cubemmi_weigh_tail_cols(kernel, (int)cubemmi_min64(rows, CUBEMMI_TAIL_ROWS / 2), cols, depth);
}
