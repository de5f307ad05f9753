/* The last few columns would leave most of a register tile's vector idle all along K. So where that costs more than
 * turning them, they are taken off the job and multiplied as the few rows of the transposed product, by dot products.
 */
#pragma once

#include "cpu/stage/memory.h"
#include "cpu/stage/stage.h"

enum {
    CUBEMMI_MOST_STRAY_BYTES = 16, /* side by side */
    CUBEMMI_LEAST_STRAY_DEPTH = 24,
    CUBEMMI_STRAY_STAGE_BYTES = 8192,
    CUBEMMI_STRAY_ROWS = 96 /* at a time */
};

static inline int64_t cubemmi_stray_stride(int depth, int size) {
    return cubemmi_round_up((int64_t)depth * size, CUBEMMI_CACHE_LINE_BYTES);
}

/* Compares the cycles that each way takes, for a block of rows. */
CUBEMMI_OUTLINED int cubemmi_weigh_strays(const cubemmi_cpu_kernel *kernel, int rows, int64_t cols, int depth) {
    const int size = cubemmi_word_size(kernel->staged), tile_n = kernel->kernel.blueprint.tiling.tile.n;
    const bool is_wide = kernel->kernel.blueprint.instruction_set == CUBEMM_ISA_AVX512;
    const int lanes = is_wide ? 64 / size : cubemmi_packed_lanes(kernel->packer, kernel->staged);
    const int edge = (int)(cols & (tile_n - 1)), strays = edge & (lanes - 1);
    if (strays * size > CUBEMMI_MOST_STRAY_BYTES ||
        strays * cubemmi_stray_stride(depth, size) > CUBEMMI_STRAY_STAGE_BYTES)
        return 0;
    /* A vector that is alone in its tile waits for its loads, or for the sums before. */
    const int by_vector =
        depth * (edge < lanes ? cubemmi_max(rows * (is_wide ? 4 : 3), 16) : rows * (is_wide ? 3 : 2)) / 4;
    const int by_dots = 300 + strays * (depth + rows * (5 + depth * size / 48));
    return by_dots < by_vector ? strays : 0;
}

/* Dot products sum in another order, so this must not depend on a worker's share, or on whether lhs happens to be
 * staged. And for batch invariance, a row of the caller's may be a column here. */
CUBEMMI_FOLDED int cubemmi_count_strays(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem, int depth) {
    if (depth < CUBEMMI_LEAST_STRAY_DEPTH) return 0;
    const bool swapped = kernel->kernel.blueprint.swapped;
    const int64_t rows = swapped ? problem->n : problem->m, cols = swapped ? problem->m : problem->n;
    if (cols % CUBEMMI_MAX_LANES == 0 || problem->batch_invariant || kernel->route > CUBEMMI_ROUTE_direct ||
        cubemmi_group_size(kernel->staged) > 1 || (swapped ? problem->rhs.row_stride : problem->lhs.col_stride) != 1)
        return 0;
    return cubemmi_weigh_strays(kernel, (int)cubemmi_min64(rows, CUBEMMI_STRAY_ROWS / 2), cols, depth);
}

/* Copies `count` neighbouring columns of words into rows, or back. */
static void cubemmi_turn_columns(char *rows, int64_t row_stride, const char *columns, int64_t stride, int count,
                                 int length, int size, bool back) {
    for (int i = 0; i < count; i++, rows += row_stride, columns += size) {
        if (back)
            cubemmi_move_elements((char *)(uintptr_t)columns, stride, rows, size, length, size);
        else
            cubemmi_move_elements(rows, size, columns, stride, length, size);
    }
}

CUBEMMI_OUTLINED void cubemmi_multiply_strays(const cubemmi_cpu_kernel *kernel, cubemmi_tile_job *job, int strays) {
    enum { WORDS = CUBEMMI_MOST_STRAY_BYTES / sizeof(cubemmi_word) };
    const cubemmi_cpu_kernel *const dot =
        cubemmi_newest_kernel(cubemmi_recall(CUBEMMI_FACT_FEATURES), CUBEMMI_ROUTE_dot, kernel->staged, kernel->staged);
    const int size = cubemmi_element_size(kernel->staged);
    const cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    const int64_t lhs_stride = cubemmi_stray_stride(job->depth, size), stride = (int64_t)CUBEMMI_STRAY_ROWS * size;
    char stage[(int)CUBEMMI_STRAY_STAGE_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const lhs = cubemmi_align_to_line(stage);
    cubemmi_word out[(int)WORDS * CUBEMMI_STRAY_ROWS], bias[(int)WORDS * CUBEMMI_STRAY_ROWS];
    job->cols -= strays;
    const int col = job->cols, tile_n = kernel->kernel.blueprint.tiling.tile.n;
    cubemmi_turn_columns(lhs, lhs_stride, job->rhs + col / tile_n * job->rhs_tile_stride + col % tile_n * size,
                         job->rhs_stride, strays, job->depth, size, false);
    for (int row = 0; row < job->rows; row += CUBEMMI_STRAY_ROWS) {
        const int count = cubemmi_min(job->rows - row, CUBEMMI_STRAY_ROWS);
        const char *const target = epilogue->out + row * epilogue->out_stride + col * size;
        const cubemmi_tile_epilogue turned = {(char *)out, epilogue->bias ? (const char *)bias : NULL, stride, stride,
                                              epilogue->coefficients};
        cubemmi_tile_job dots = *job;
        dots.rows = strays;
        dots.cols = count;
        dots.lhs = lhs;
        dots.lhs_stride = lhs_stride;
        dots.rhs = job->lhs + row * job->lhs_stride;
        dots.rhs_stride = job->lhs_stride;
        dots.epilogue = turned;
        if (turned.coefficients->has_beta)
            cubemmi_turn_columns(turned.out, stride, target, epilogue->out_stride, strays, count, size, false);
        if (turned.bias)
            cubemmi_turn_columns((char *)bias, stride, epilogue->bias + row * epilogue->bias_stride + col * size,
                                 epilogue->bias_stride, strays, count, size, false);
        dot->multiply(&dots);
        cubemmi_turn_columns(turned.out, stride, target, epilogue->out_stride, strays, count, size, true);
    }
}

/* Only the job that has the last column has the strays, since the others are whole tiles wide. */
CUBEMMI_FOLDED void cubemmi_multiply_loaded(const cubemmi_cpu_kernel *kernel, cubemmi_tile_job *job, int tiles,
                                            int strays) {
    if (strays && job->cols % kernel->kernel.blueprint.tiling.tile.n) cubemmi_multiply_strays(kernel, job, strays);
    cubemmi_multiply_blocks(kernel, job, tiles);
}
