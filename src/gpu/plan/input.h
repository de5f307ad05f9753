/* How a GPU kernel would read each input of a problem, and whether it can. */
#pragma once

#include "format/matrix.h"
#include "gpu/config/global.h"
#include "problem/simplify.h"
#include "problem/tensors.h"

/* An operand as rows of elements that are meant to be contiguous. */
typedef struct cubemmi_rows {
    int64_t count, length;
    int64_t stride, element_stride;
    int alignment; /* of every row's start, in bytes, up to 16 */
    bool vectorized;
    bool tma;
} cubemmi_rows;

CUBEMMI_HOST cubemmi_rows cubemmi_rows_in(const cubemmi_problem *problem, cubemmi_operand operand, int64_t rows,
                                          int64_t cols) {
    const int size = cubemmi_max(cubemmi_size_of(operand.type), 1); /* a packed type is only ever decoded */
    const int64_t tma_limit = ((int64_t)1 << 40) / size;
    cubemmi_rows result = {rows,  cols, rows > 1 ? operand.row_stride : 0, cols > 1 ? operand.col_stride : 1, 0,
                           false, false};
    int64_t low_bits = operand.alignment | result.stride * size;
    result.tma = (rows == 1 || result.stride >= cols) && result.stride < tma_limit && !operand.indirect;
    for (int axis = 0; axis < problem->batch_rank && !operand.indirect; axis++) {
        low_bits |= operand.batch_strides[axis] * size;
        result.tma = result.tma && operand.batch_strides[axis] >= 0 && operand.batch_strides[axis] < tma_limit;
    }
    result.alignment = (int)(low_bits & -low_bits);
    result.vectorized = result.element_stride == 1 && result.alignment == CUBEMMI_VECTOR_BYTES;
    result.tma = result.tma && result.vectorized;
    return result;
}

/* One of the problem's inputs, as a kernel would read it. */
typedef struct cubemmi_input {
    cubemmi_operand operand; /* transposed so that its rows run along M or N, and its columns along K */
    int64_t extent;
    bool k_major;
    cubemmi_rows rows;
    bool grouped, gathered; /* its blocks start at any row; its rows are looked up */
} cubemmi_input;

CUBEMMI_HOST cubemmi_input cubemmi_orient_input(const cubemmi_problem *problem, cubemmi_operand operand, int64_t extent,
                                                bool k_major) {
    const cubemmi_input input = {
        operand,
        extent,
        k_major,
        k_major ? cubemmi_rows_in(problem, operand, extent, problem->k)
                : cubemmi_rows_in(problem, cubemmi_transposed_operand(operand), problem->k, extent),
        false,
        false};
    return input;
}

/* Vectors cannot run down the columns of a grouped lhs, and TMA cannot gather. */
CUBEMMI_HOST cubemmi_input cubemmi_grouped_input(const cubemmi_problem *problem, bool k_major) {
    const int64_t rows = cubemmi_max64(problem->m, problem->source_rows);
    cubemmi_input input = cubemmi_orient_input(problem, problem->lhs, k_major ? rows : problem->m, k_major);
    input.extent = problem->m;
    input.rows.count = k_major ? problem->m : problem->k;
    input.grouped = true;
    input.gathered = problem->gathers;
    input.rows.vectorized = input.rows.vectorized && k_major;
    input.rows.tma = input.rows.tma && k_major && !input.gathered;
    return input;
}

/* Whether a stage that follows the operand's own layout would run along K. */
CUBEMMI_HOST bool cubemmi_lies_along_k(const cubemmi_problem *problem, bool rhs) {
    const int64_t along = rhs ? problem->rhs.row_stride : problem->lhs.col_stride,
                  across = rhs ? problem->rhs.col_stride : problem->lhs.row_stride;
    return (problem->grouped && !rhs) || along == 1 || across == 0 ||
           (across != 1 && cubemmi_abs64(across) >= cubemmi_abs64(along));
}

CUBEMMI_HOST cubemmi_input cubemmi_input_of(const cubemmi_problem *problem, bool rhs, bool k_major) {
    if (rhs) return cubemmi_orient_input(problem, cubemmi_transposed_operand(problem->rhs), problem->n, k_major);
    return problem->grouped ? cubemmi_grouped_input(problem, k_major)
                            : cubemmi_orient_input(problem, problem->lhs, problem->m, k_major);
}

/* A copy keeps neither a packed type nor, when it gathers, the rows' scales. */
CUBEMMI_HOST bool cubemmi_can_repack(const cubemmi_input *input) {
    return !cubemmi_is_packed(input->operand.type) && (!input->grouped || input->k_major) &&
           !(input->gathered && input->operand.scales.type && input->operand.scales.row_stride);
}

/* The input as a copy of this type, whose rows are `pitch` elements apart. Broadcast batch axes stay broadcast. */
CUBEMMI_HOST cubemmi_input cubemmi_copy_of_input(const cubemmi_problem *problem, const cubemmi_input *input,
                                                 cubemm_type type, int64_t pitch) {
    cubemmi_operand operand = input->operand;
    int64_t elements = cubemmi_bounded_product(input->rows.count, pitch);
    operand.type = type;
    operand.alignment = CUBEMMI_VECTOR_BYTES;
    operand.indirect = false;
    operand.row_stride = input->k_major ? pitch : 1;
    operand.col_stride = input->k_major ? 1 : pitch;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        if (!operand.batch_strides[axis]) continue;
        operand.batch_strides[axis] = elements;
        elements = cubemmi_bounded_product(elements, problem->batch_shape[axis]);
    }
    operand.first_byte = 0;
    operand.end_byte = cubemmi_bounded_product(elements, cubemmi_size_of(type));
    return cubemmi_orient_input(problem, operand, input->extent, input->k_major);
}

/* Its rows start on cache lines. */
CUBEMMI_HOST cubemmi_input cubemmi_repacked(const cubemmi_problem *problem, const cubemmi_input *input) {
    const cubemm_type type = input->operand.type;
    return cubemmi_copy_of_input(problem, input, type,
                                 cubemmi_round_up(input->rows.length, CUBEMMI_SWIZZLE_BYTES / cubemmi_size_of(type)));
}

/* Whether the kernel's activations are always repacked, and quantised on the way. */
CUBEMMI_HOST bool cubemmi_quantizes(const cubemmi_global_config *global) {
    return global->stage.tile.precision == CUBEMM_PRECISION_INT8;
}

CUBEMMI_HOST int64_t cubemmi_quantized_row_bytes(int64_t k) {
    return cubemmi_ceil_div(k, CUBEMMI_STEP) * CUBEMMI_QUANTIZED_STEP_BYTES;
}

CUBEMMI_HOST cubemmi_input cubemmi_quantized_input(const cubemmi_problem *problem, const cubemmi_input *input) {
    return cubemmi_copy_of_input(problem, input, CUBEMM_I8, cubemmi_quantized_row_bytes(problem->k));
}

/* Its lines run along the input's contiguous axis. */
CUBEMMI_HOST cubemmi_coded_matrix cubemmi_coded_matrix_of(const cubemmi_input *input, const void *data,
                                                          const void *scales, const void *zero_points) {
    cubemmi_operand lines = input->k_major ? input->operand : cubemmi_transposed_operand(input->operand);
    if (lines.indirect) memset(lines.batch_strides, 0, sizeof lines.batch_strides);
    return cubemmi_make_coded_matrix(&lines, data, scales, zero_points, 0);
}

/* Whether whole groups can be decoded by wide loads, with one scale for each half. ggml's odd blocks have no such
 * loads. */
CUBEMMI_HOST bool cubemmi_has_groups(const cubemmi_input *input) {
    const cubemmi_coded_matrix matrix = cubemmi_coded_matrix_of(input, NULL, NULL, NULL);
    const int bytes = cubemmi_block_bytes(matrix.type);
    return matrix.has_runs && (matrix.alignment >= 8 || (bytes > 8 && bytes % 8)) &&
           (!matrix.scale_index_stride || matrix.block_length % (CUBEMMI_GROUP / 2) == 0);
}

CUBEMMI_HOST bool cubemmi_is_copied(const cubemmi_global_config *global, const cubemmi_input *input) {
    return input->rows.vectorized && (!global->decodes || input->operand.type == global->stage.lhs.type);
}

/* On Hopper, fp8's scales are an f32 for each stage, rising within 2 GiB for a block, or else hold for all of K. Those
 * of a wide block's columns hold for the whole block too, or else are one f32 for each column. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_scales(const cubemmi_stage_config *stage,
                                                     const cubemmi_scale_layout *scales, bool of_columns) {
    const bool by_column = scales->type == CUBEMM_F32 && scales->block_rows == 1 && !scales->col_stride;
    const bool shares = of_columns && !cubemmi_has_few_columns(*stage) && scales->row_stride;
    const bool by_stage = scales->block_cols == stage->block.k && scales->type == CUBEMM_F32 &&
                          scales->row_stride >= 0 &&
                          scales->row_stride <= INT32_MAX / 4 / cubemmi_max(stage->block.m, stage->block.n);
    CUBEMMI_REQUIRE((!scales->col_stride || by_stage) &&
                        (!shares || scales->block_rows % stage->block.n == 0 || by_column),
                    PROBLEM_SCALES, scales->block_rows, scales->block_cols);
    return cubemmi_passes();
}

/* In bytes, for a multiple of the type's blocks. */
CUBEMMI_HOST int64_t cubemmi_bytes_in_blocks(cubemm_type type, int64_t values) {
    return values / cubemmi_block_values(type) * cubemmi_block_bytes(type);
}

/* The quantized algorithm copies aligned vectors. A line of a skewed format need not start on one, so long as the bytes
 * before it are another line's. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_coded_input(const cubemmi_stage_config *stage, const cubemmi_input *input,
                                                          bool is_weights) {
    const cubemmi_operand *const operand = &input->operand;
    const cubemmi_scale_layout *const scales = &operand->scales;
    const cubemm_type type = operand->type, core_scales = stage->tile.core_scales;
    const int64_t k = input->rows.length, stride = input->rows.stride;
    const bool is_dense = (is_weights ? stage->lhs.skewed : stage->rhs.skewed) && stride == k;
    const int values = cubemmi_block_values(type), bytes = cubemmi_block_bytes(type);
    int64_t low_bits = operand->alignment | (is_dense ? 0 : stride / values * bytes);
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK && !operand->indirect; axis++)
        if (operand->batch_strides[axis]) low_bits |= operand->batch_strides[axis] / values * bytes;
    CUBEMMI_REQUIRE(!input->gathered, PROBLEM_LOOKUP, 0, 0);
    CUBEMMI_REQUIRE(operand->col_stride == 1, PROBLEM_LAYOUT, stride, operand->col_stride);
    CUBEMMI_REQUIRE(low_bits % CUBEMMI_VECTOR_BYTES == 0, PROBLEM_ALIGNMENT, low_bits & -low_bits,
                    CUBEMMI_VECTOR_BYTES);
    CUBEMMI_REQUIRE(k % values == 0, PROBLEM_BOUNDS, k, values);
    if (!scales->type && core_scales != CUBEMM_UE4M3) return cubemmi_passes();
    CUBEMMI_REQUIRE((!core_scales || scales->type == core_scales) &&
                        (!scales->col_stride || scales->block_cols % cubemmi_values_in_part(stage->tile) == 0),
                    PROBLEM_SCALES, scales->block_rows, scales->block_cols);
    CUBEMMI_REQUIRE(cubemmi_bits_in(scales->zero_point_type) <= cubemmi_bits_in(type), PROBLEM_ZERO_POINTS,
                    cubemmi_bits_in(type), 0);
    return cubemmi_passes();
}

CUBEMMI_HOST bool cubemmi_loads_by_tma(const cubemmi_global_config *global, bool rhs) {
    return global->loads == CUBEMMI_LOADS_TMA || (rhs ? global->rhs : global->lhs).kind == CUBEMM_LOADER_TMA;
}

/* Whatever goes through registers can be gathered from any strides, except in the direct algorithm. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_input(const cubemmi_global_config *global, const cubemmi_input *input,
                                                    bool rhs) {
    if (global->loads == CUBEMMI_LOADS_CODES) return cubemmi_validate_coded_input(&global->stage, input, rhs);
    const cubemmi_rows *const rows = &input->rows;
    const bool direct = global->loads == CUBEMMI_LOADS_VECTORS, by_tma = cubemmi_loads_by_tma(global, rhs);
    const int64_t ends = rows->alignment | rows->length * cubemmi_size_of(input->operand.type);
    const int64_t span = input->operand.end_byte - input->operand.first_byte;
    CUBEMMI_REQUIRE(!global->narrow_offsets || span <= INT32_MAX, PROBLEM_OFFSETS, span, 0);
    if (global->loads == CUBEMMI_LOADS_GROUPS)
        CUBEMMI_REQUIRE(cubemmi_has_groups(input) && rows->length % CUBEMMI_GROUP == 0, PROBLEM_DECODING, 0, 0);
    if (global->promotes)
        CUBEMMI_VALIDATE(
            cubemmi_validate_scales(&global->stage, &input->operand.scales, rhs != global->writer.transposes));
    const bool copies = by_tma || cubemmi_loads_async((rhs ? global->rhs : global->lhs).kind);
    CUBEMMI_REQUIRE(!input->grouped || input->k_major || global->loads == CUBEMMI_LOADS_COPIES, PROBLEM_GROUPED, 0, 0);
    CUBEMMI_REQUIRE(!(copies && input->gathered) && !(by_tma && input->operand.indirect), PROBLEM_LOOKUP, 0, 0);
    if (!direct && !copies) return cubemmi_passes();
    CUBEMMI_REQUIRE(rows->element_stride == 1, PROBLEM_LAYOUT, rows->stride, rows->element_stride);
    CUBEMMI_REQUIRE(rows->vectorized, PROBLEM_ALIGNMENT, rows->alignment, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_REQUIRE(!direct || ends % CUBEMMI_VECTOR_BYTES == 0, PROBLEM_ALIGNMENT, ends & -ends, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_REQUIRE(!by_tma || rows->tma, PROBLEM_LAYOUT, rows->stride, rows->element_stride);
    return cubemmi_passes();
}
