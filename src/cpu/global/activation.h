/* The activation and aux, for a block of finished sums that is still in the cache. Every kernel shares this one copy,
 * so an element gets the same bits from all of them. */
#pragma once

#include "cpu/stage/stage.h"

enum { CUBEMMI_AUX_STAGE_ROWS = 16, CUBEMMI_AUX_STAGE_COLS = 64 };

static inline float cubemmi_custom_f32(const cubemmi_problem *problem, float z, float aux) {
    const float argument = problem->aux_role == CUBEMM_AUX_ARGUMENT ? aux : 0;
    const float parameter = (float)problem->activation_parameter;
    const float value = (float)CUBEMMI_CUSTOM_ACTIVATION(z, argument, parameter);
    return problem->aux_role == CUBEMM_AUX_GATE ? value * aux : value;
}

/* Comparing floats may be invalid for even a quiet NaN, as comparing these is not. */
static inline uint64_t cubemmi_bits_of_f64(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Far out, a smooth gate is flat, and the powers of x that it takes would overflow. */
static inline double cubemmi_bound_for_gate(double x) {
    const double flat = 1024;
    const uint64_t bits = cubemmi_bits_of_f64(x), infinity = (uint64_t)0x7FF << 52;
    const bool is_far = bits << 1 > cubemmi_bits_of_f64(flat) << 1 && bits << 1 <= infinity << 1;
    return !is_far ? x : bits >> 63 ? -flat : flat;
}

static inline double cubemmi_activate_f64(const cubemmi_problem *problem, double z, double aux) {
    const double argument = problem->aux_role == CUBEMM_AUX_ARGUMENT ? aux : 0;
    const double parameter = problem->activation_parameter;
    const bool derivative = problem->aux_role == CUBEMM_AUX_DERIVATIVE;
    double value =
        cubemmi_gate_f64(problem->activation, parameter, cubemmi_bound_for_gate(derivative ? aux : z), derivative);
    if (problem->activation == CUBEMM_ACTIVATION_CUSTOM)
        value = (double)CUBEMMI_CUSTOM_ACTIVATION(z, argument, parameter);
    else if (derivative || cubemmi_bits_of_f64(value) << 1)
        value *= z;
    return problem->aux_role == CUBEMM_AUX_GATE ? value * aux : value;
}

/* For f64, and for the user's expression. */
CUBEMMI_OUTLINED void cubemmi_activate_each(const cubemmi_problem *problem, const cubemmi_activation_args *args) {
    for (int row = 0; row < args->rows; row++) {
        void *const out = cubemmi_block_at(&args->out, row, 0).data;
        const void *const z = cubemmi_block_at(&args->z, row, 0).data;
        const void *const aux = cubemmi_reads_aux(args->role) ? cubemmi_block_at(&args->aux, row, 0).data : z;
        for (int col = 0; CUBEMMI_BUILDS_F64 && args->out.type == CUBEMM_F64 && col < args->cols; col++)
            ((double *)out)[col] = cubemmi_activate_f64(problem, ((const double *)z)[col], ((const double *)aux)[col]);
        for (int col = 0; args->out.type == CUBEMM_F32 && col < args->cols; col++)
            ((float *)out)[col] = cubemmi_custom_f32(problem, ((const float *)z)[col], ((const float *)aux)[col]);
    }
}

/* An aux that is not rows of words goes through the stage. Saving to it may round z, so z is then read back. */
static inline void cubemmi_exchange_with_aux(cubemmi_activation_args *args, const cubemmi_isa *set,
                                             const cubemmi_matrix *stage) {
    const cubemmi_matrix aux = args->aux;
    const bool saves = args->role == CUBEMM_AUX_SAVE;
    if (cubemmi_holds_words(aux)) {
        for (int row = 0; saves && row < args->rows; row++)
            memcpy(cubemmi_block_at(&aux, row, 0).data, cubemmi_block_at(&args->z, row, 0).data,
                   (size_t)(args->cols * aux.col_stride));
        return;
    }
    if (saves) {
        /* Unpacking reads whole vectors, which the caller's out may not have. */
        for (int row = 0; row < args->rows; row++)
            memcpy(cubemmi_block_at(stage, row, 0).data, cubemmi_block_at(&args->z, row, 0).data,
                   (size_t)(args->cols * stage->col_stride));
        cubemmi_unpack_rows(set, aux, args->rows, args->cols, stage->data, stage->row_stride);
    }
    cubemmi_pack_rows(set, aux, stage->type, args->rows, args->cols, stage->data, stage->row_stride);
    *(saves ? &args->z : &args->aux) = *stage;
}

/* Turns z, in rows of words, into out. `aux` is the same block of that, or anything if there is none. */
CUBEMMI_OUTLINED void cubemmi_activate_block(const cubemmi_problem *problem, const cubemmi_isa *set, char *sums,
                                             int64_t stride, const cubemmi_matrix *aux, int rows, int cols) {
    const cubemm_type word = cubemmi_word_type(problem->out.type);
    const int size = cubemmi_word_size(word);
    const bool staged = problem->aux_role && !cubemmi_holds_words(*aux);
    const int high = staged ? (int)CUBEMMI_AUX_STAGE_ROWS : problem->aux_role == CUBEMM_AUX_SAVE ? 1 : rows;
    const int wide = staged ? (int)CUBEMMI_AUX_STAGE_COLS : cols;
    cubemmi_word words[CUBEMMI_AUX_STAGE_ROWS * CUBEMMI_AUX_STAGE_COLS];
    const cubemmi_matrix block = {sums, word, stride, size};
    const cubemmi_matrix stage = {(char *)words, word, CUBEMMI_AUX_STAGE_COLS * size, size};
    cubemmi_activation_args args;
    if (word == CUBEMM_F32) args.curve = cubemmi_curve_of(problem->activation, problem->activation_parameter);
    args.role = problem->aux_role;
    for (int row = 0; row < rows; row += high) {
        for (int col = 0; col < cols; col += wide) {
            args.rows = cubemmi_min(rows - row, high);
            args.cols = cubemmi_min(cols - col, wide);
            args.out = args.z = cubemmi_block_at(&block, row, col);
            args.aux = args.role ? cubemmi_block_at(aux, row, col) : args.z;
            if (args.role) cubemmi_exchange_with_aux(&args, set, &stage);
            if (word == CUBEMM_F64 || problem->activation == CUBEMM_ACTIVATION_CUSTOM)
                cubemmi_activate_each(problem, &args);
            else if (CUBEMMI_BUILDS_F32)
                cubemmi_best_set()->activate(&args);
        }
    }
}
