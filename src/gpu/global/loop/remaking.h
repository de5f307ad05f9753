/* Products with codes may overflow before a small scale, an infinity may meet an offset's, and some activations cannot
 * be quantised. Each leaves a sum that is not finite, which the quantized algorithm makes again from the inputs, term
 * by term. */
#pragma once

#include "gpu/global/load/decode.h"
#include "gpu/stage/codes.h"

/* A format's cubemmi_run_of_<name>, or NULL for elements. */
typedef cubemmi_byte_run (*cubemmi_run_decoder)(const uint8_t *block, uint32_t at, int alignment);

/* As cubemmi_decode_element, but with only the one format's code. */
CUBEMMI_DEVICE float cubemmi_value_along(cubemmi_stage_memory memory, cubemmi_run_decoder decode, cubemmi_coded coded,
                                         int64_t line, int64_t k) {
    const cubemmi_coded_matrix *const matrix = &coded.input->matrix;
    const uint8_t *const start = coded.data + line * matrix->line_stride + k * matrix->index_stride;
    if (decode) {
        const uint32_t at = (uint32_t)k % (uint32_t)cubemmi_block_values(memory.type);
        const cubemmi_byte_run run = decode(cubemmi_block_in_line(matrix, coded.data + line * matrix->line_stride, k),
                                            at / CUBEMMI_RUN * CUBEMMI_RUN, 1);
        return cubemmi_fma_f32((float)((int)(run.bytes >> at % CUBEMMI_RUN * 8 & 255) - run.bias), run.affine.scale,
                               run.affine.offset);
    }
    if (!memory.parts) return cubemmi_decode_scale(memory.type == CUBEMM_F32 ? matrix->type : memory.type, start);
    const bool is_minifloat = cubemmi_is_minifloat(memory.type);
    const int width = cubemmi_bits_in(memory.type);
    const uint32_t bits = cubemmi_bits_at(start, k * (width % 8), width);
    const float code = is_minifloat
                           ? cubemmi_decode_bits(memory.type, bits)
                           : cubemmi_integer_value(bits, width, matrix->type == memory.type ? 1 << (width - 1) : 0) -
                                 cubemmi_zero_point_of(coded, line, k);
    return cubemmi_mul_f32(code, cubemmi_scale_of(coded, line, k));
}

/* Of a line of weights and a place of the activations, within the block. */
CUBEMMI_DEVICE float cubemmi_remade_sum(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                        const cubemmi_work *work, cubemmi_run_decoder decode, cubemmi_position at) {
    const cubemmi_view *const given = &arguments->activations;
    const int64_t line = work->row + at.row, place = work->col + at.col;
    if (line >= arguments->lhs.rows || place >= cubemmi_end_of(&arguments->rhs, work)) return 0;
    const cubemmi_coded weights = cubemmi_coded_of(&arguments->coded_lhs,
                                                   cubemmi_matrix_of(&arguments->lhs, work->batch), work->batch),
                        activations =
                            cubemmi_coded_of(&arguments->coded_rhs, cubemmi_matrix_of(given, work->batch), work->batch);
    const int64_t row = cubemmi_row_at(given, place), end = work->first_k + cubemmi_depth_of(stage, arguments, work);
    float sum = 0;
    CUBEMMI_ROLLED
    for (int64_t k = work->first_k; k < end && !cubemmi_is_nan(sum); k++)
        sum = cubemmi_fma_f32(cubemmi_value_along(stage.lhs, decode, weights, line, k),
                              cubemmi_value_along(stage.rhs, NULL, activations, row, k), sum);
    return sum;
}

/* Of the sums that a lane ends with. Without tensor cores it has one, of the four that its lines have. */
CUBEMMI_DEVICE cubemmi_position cubemmi_coded_position(cubemmi_stage_config stage, cubemmi_position origin, int index) {
    const uint32_t sum = (uint32_t)(stage.tile.tensor_cores ? index : cubemmi_lane() % 4),
                   in_band = 2 * (uint32_t)cubemmi_lane_columns(stage);
    const cubemmi_position position = {cubemmi_own_line(stage.tile, origin, (int)(sum / in_band * 2 + sum / 2 % 2)),
                                       cubemmi_own_column(stage.tile, origin, (int)(sum % in_band / 4 * 2 + sum % 2))};
    return position;
}

/* The sums go round, each leaving the front and joining the back. */
CUBEMMI_DEVICE void cubemmi_remake_sums(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                        const cubemmi_work *work, cubemmi_run_decoder decode, cubemmi_position origin,
                                        cubemmi_accumulator *sums) {
    const int count = stage.tile.tensor_cores ? stage.accumulators : 1;
    float total = 0;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) total += sums->f32[i];
    if (cubemmi_is_finite(total)) return;
    CUBEMMI_ROLLED
    for (int index = 0; index < count; index++) {
        float sum = cubemmi_copy_f32(sums->f32[0]);
        if (!cubemmi_is_finite(sum))
            sum = cubemmi_remade_sum(stage, arguments, work, decode, cubemmi_coded_position(stage, origin, index));
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) sums->f32[i] = cubemmi_copy_f32(i + 1 < count ? sums->f32[i + 1] : sum);
    }
}
