/* The streaming algorithm, for a few rows of lhs and quantised weights. Each lane decodes one group of each of those
 * rows, and then the same group of each of its plane's columns. All are one loop, so the decoders are compiled once. */
#pragma once

#include "gpu/global/load/decode.h"
#include "gpu/global/window.h"
#include "gpu/global/write/epilogue.h"

typedef struct cubemmi_held_rows {
    float values[4][CUBEMMI_GROUP];
} cubemmi_held_rows;

CUBEMMI_DEVICE void cubemmi_hold_row(cubemmi_held_rows *held, int rows, int row, const cubemmi_group *group) {
    CUBEMMI_UNROLL
    for (int i = 0; i < rows * CUBEMMI_GROUP; i++) {
        float *const value = &held->values[i / CUBEMMI_GROUP][i % CUBEMMI_GROUP];
        const float old = *value, fresh = cubemmi_value_in(group, i % CUBEMMI_GROUP);
        *value = rows == 1 || i / CUBEMMI_GROUP == row ? fresh : old;
    }
}

/* A scale multiplies its half's sum, not each value. */
CUBEMMI_DEVICE float cubemmi_dot_by_halves(const float *row, const cubemmi_group *group) {
    float halves[2] = {0, 0};
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP; i++)
        halves[i / CUBEMMI_HALF_GROUP] = cubemmi_fma_f32(row[i], group->codes[i], halves[i / CUBEMMI_HALF_GROUP]);
    return cubemmi_fma_f32(halves[0], group->scales[0], cubemmi_mul_f32(halves[1], group->scales[1]));
}

CUBEMMI_DEVICE float cubemmi_dot_by_values(const float *row, const cubemmi_group *group) {
    float dot = 0;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP; i++) dot = cubemmi_fma_f32(row[i], cubemmi_value_in(group, i), dot);
    return dot;
}

/* Products with codes may overflow before a small scale, or underflow before a large one. Both are rare. */
CUBEMMI_DEVICE void cubemmi_stream_column(cubemm_size partition, cubemmi_accumulator *sums,
                                          const cubemmi_held_rows *held, int col, const cubemmi_group *group) {
    const bool magnifies = cubemmi_magnitude(group->scales[0]) > 1 || cubemmi_magnitude(group->scales[1]) > 1;
    CUBEMMI_UNROLL
    for (int row = 0; row < partition.m; row++) {
        float dot = cubemmi_dot_by_halves(held->values[row], group);
        if (magnifies || !cubemmi_is_finite(dot)) dot = cubemmi_dot_by_values(held->values[row], group);
        CUBEMMI_UNROLL
        for (int n = 0; n < partition.n; n++) sums->f32[row * partition.n + n] += n == col ? dot : 0;
    }
}

/* The loop waits for each column in turn, so their bytes are asked for well before. */
CUBEMMI_DEVICE void cubemmi_prefetch_columns(cubemmi_coded rhs, int64_t first_col, int cols, int64_t group) {
    const cubemmi_coded_matrix *const matrix = &rhs.input->matrix;
    const uint8_t *const first = rhs.data + first_col * matrix->line_stride + group * rhs.input->eight_groups_bytes / 8;
    CUBEMMI_ROLLED
    for (int col = 0; col < cols; col++) cubemmi_prefetch_near((const char *)first + col * matrix->line_stride);
}

CUBEMMI_DEVICE bool cubemmi_streaming_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                          const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_coded lhs = cubemmi_coded_of(&arguments->coded_lhs, cubemmi_matrix_of(&arguments->lhs, work->batch),
                                               work->batch),
                        rhs = cubemmi_coded_of(&arguments->coded_rhs, cubemmi_matrix_of(&arguments->rhs, work->batch),
                                               work->batch);
    const int64_t first_col = work->col + seat.plane * stage.partition.n;
    const int64_t first = work->first_k / CUBEMMI_GROUP + cubemmi_lane(),
                  end = (work->first_k + cubemmi_depth_of(stage, arguments, work)) / CUBEMMI_GROUP;
    const int rows = cubemmi_min(cubemmi_left_of(cubemmi_end_of(&arguments->lhs, work), work->row), stage.partition.m);
    const int cols = cubemmi_min(cubemmi_left_of(arguments->rhs.rows, first_col), stage.partition.n);
    cubemmi_held_rows held = CUBEMM_ZERO;
    cubemmi_zero_sums(sums, CUBEMM_F32, stage.accumulators);
    if (first < end) cubemmi_prefetch_columns(rhs, first_col, cols, first);
    CUBEMMI_ROLLED
    for (int64_t number = first; cols && number < end; number += stage.tile.plane_size) {
        if (number + stage.tile.plane_size < end)
            cubemmi_prefetch_columns(rhs, first_col, cols, number + stage.tile.plane_size);
        CUBEMMI_ROLLED
        for (int turn = -rows; turn < cols; turn++) {
            cubemmi_group group = CUBEMM_ZERO;
            cubemmi_decode_group(&group, cubemmi_either(turn < 0, lhs, rhs),
                                 turn < 0 ? cubemmi_row_at(&arguments->lhs, work->row + rows + turn) : first_col + turn,
                                 number);
            if (turn < 0)
                cubemmi_hold_row(&held, stage.partition.m, rows + turn, &group);
            else
                cubemmi_stream_column(stage.partition, sums, &held, turn, &group);
        }
    }
    return true; /* even with no columns, or the compiler could not tell that the lanes meet again */
}
