#include "mma.h"
#include "memory.h"
#include "product.h"
#include <math.h>
#include <string.h>

enum { LANES = 32, MATRICES = 4, MATRIX_SIDE = 8, ROW_BYTES = 16 };

typedef struct plane_scratch {
    unsigned char *rows[LANES];
    uint16_t to_store[MATRICES][MATRIX_SIDE][MATRIX_SIDE], loaded[MATRICES][MATRIX_SIDE][MATRIX_SIDE];
    emulated_lhs lhs;
    emulated_rhs rhs;
    emulated_sums addends, sums;
    emulated_f64_sums f64_addends, f64_sums;
    uint32_t lhs_scales[EMULATOR_TILE_ROWS], rhs_scales[EMULATOR_PANEL_COLS];
} plane_scratch;

static plane_scratch scratches[EMULATOR_MAX_CLUSTER * EMULATOR_MAX_PLANES];

static inline plane_scratch *enter(int target, const char *instruction) {
    emulator_require_target(target, instruction);
    if (emulator.device.plane_size != LANES)
        emulator_fault(emulator.self, "uses %s, which is for planes of 32", instruction);
    return &scratches[emulator.self->plane->slot];
}

static void complete_load(emulated_plane *plane) {
    plane_scratch *const scratch = &scratches[plane->slot];
    for (int i = 0; i < MATRIX_SIDE * (int)(plane->form / 2); i++)
        memcpy(scratch->loaded[i / 8][i % 8], scratch->rows[i], ROW_BYTES);
}

void emulator_load_matrices(uint32_t *words, int count, uint32_t row_address, bool transpose) {
    static const emulated_operation operation = {"ldmatrix", complete_load, true};
    plane_scratch *const scratch = enter(EMULATOR_SM75, operation.name);
    const int lane = emulator.self->lane, group = lane >> 2, pair = 2 * (lane & 3);
    if (count != 1 && count != 2 && count != MATRICES) emulator_fault(emulator.self, "loads %d matrices", count);
    /* Turing wants a valid address even from a lane that names no row. */
    if (lane < MATRIX_SIDE * count || emulator.device.target < EMULATOR_SM80)
        scratch->rows[lane] = emulator_shared_at(row_address, ROW_BYTES, ROW_BYTES, "loads a matrix's row from");
    emulator_meet_plane(&operation, (uint64_t)count * 2 + transpose);
    for (int i = 0; i < count; i++) {
        if (transpose)
            words[i] = scratch->loaded[i][pair][group] | (uint32_t)scratch->loaded[i][pair + 1][group] << 16;
        else
            memcpy(&words[i], &scratch->loaded[i][group][pair], sizeof *words);
    }
}

static void complete_store(emulated_plane *plane) {
    const plane_scratch *const scratch = &scratches[plane->slot];
    for (int i = 0; i < LANES; i++) memcpy(scratch->rows[i], scratch->to_store[i / 8][i % 8], ROW_BYTES);
}

void emulator_store_matrices(uint32_t row_address, const uint32_t *words) {
    static const emulated_operation operation = {"stmatrix", complete_store, true};
    plane_scratch *const scratch = enter(EMULATOR_SM90, operation.name);
    const int lane = emulator.self->lane;
    scratch->rows[lane] = emulator_shared_at(row_address, ROW_BYTES, ROW_BYTES, "stores a matrix's row to");
    for (int i = 0; i < MATRICES; i++) memcpy(&scratch->to_store[i][lane >> 2][2 * (lane & 3)], &words[i], 4);
    emulator_meet_plane(&operation, 0);
}

static void complete_mma(emulated_plane *plane) {
    plane_scratch *const scratch = &scratches[plane->slot];
    scratch->sums = scratch->addends;
    emulator_multiply(&scratch->sums, &scratch->lhs, &scratch->rhs, 1, (cubemm_type)(plane->form >> 32),
                      (cubemm_type)(uint32_t)plane->form);
}

static void take_part(const emulated_operation *operation, plane_scratch *scratch, char *sums, const uint32_t *lhs,
                      const uint32_t *rhs, cubemm_type first_type, cubemm_type second_type) {
    const int group = emulator.self->lane >> 2, member = emulator.self->lane & 3;
    for (int i = 0; i < 4; i++) {
        scratch->lhs.words[member + i / 2 * 4][group + i % 2 * 8] = lhs[i];
        memcpy(&scratch->addends.words[2 * member + i % 2][group + i / 2 * 8], sums + 4 * i, 4);
    }
    for (int i = 0; i < 2; i++) scratch->rhs.words[member + 4 * i][group] = rhs[i];
    emulator_meet_plane(operation, (uint64_t)first_type << 32 | (uint32_t)second_type);
    for (int i = 0; i < 4; i++) memcpy(sums + 4 * i, &scratch->sums.words[2 * member + i % 2][group + i / 2 * 8], 4);
}

void emulator_mma(void *sums, const uint32_t *lhs, const uint32_t *rhs, cubemm_type lhs_type, cubemm_type rhs_type) {
    static const emulated_operation operation = {"mma", complete_mma, true};
    const int target = lhs_type == CUBEMM_F16    ? EMULATOR_SM75
                       : lhs_type == CUBEMM_E4M3 ? EMULATOR_SM120A
                                                 : EMULATOR_SM80;
    take_part(&operation, enter(target, operation.name), sums, lhs, rhs, lhs_type, rhs_type);
}

/* Of a float with no sign and no infinities. */
static double magnitude_of(uint32_t code, int fraction_bits, int bias) {
    const int exponent = (int)code >> fraction_bits, fraction = (int)code % (1 << fraction_bits);
    return ldexp(fraction + (exponent ? 1 << fraction_bits : 0), exponent + !exponent - bias - fraction_bits);
}

static double e4m3_value(uint32_t code) {
    return code % 128 == 127 ? NAN : magnitude_of(code % 128, 3, 7) * (code & 128 ? -1 : 1);
}

/* Element k of a line whose words lie `stride` apart. */
static double scaled_value(const uint32_t *line, int stride, uint32_t scales, int k, cubemm_type type,
                           cubemm_type scale_type) {
    const int width = type == CUBEMM_E2M1 ? 4 : 8;
    const uint32_t code = line[k * width / 32 * stride] >> k * width % 32 & ((1U << width) - 1);
    const uint32_t scale = scales >> k / (scale_type == CUBEMM_UE4M3 ? 16 : 32) * 8 & 255;
    return (width == 8 ? e4m3_value(code) : magnitude_of(code % 8, 1, 1) * (code & 8 ? -1 : 1)) *
           (scale_type == CUBEMM_UE4M3 ? (scale & 128 ? NAN : e4m3_value(scale))
            : scale == 255             ? NAN
                                       : ldexp(1, (int)scale - 127));
}

static void complete_scaled_mma(emulated_plane *plane) {
    plane_scratch *const scratch = &scratches[plane->slot];
    const cubemm_type type = (cubemm_type)(plane->form >> 32), scale_type = (cubemm_type)(uint32_t)plane->form;
    scratch->sums = scratch->addends;
    for (int k = 0; k < (type == CUBEMM_E2M1 ? 64 : 32); k++) {
        double left[EMULATOR_TILE_ROWS];
        for (int m = 0; m < EMULATOR_TILE_ROWS; m++)
            left[m] = scaled_value((const uint32_t *)&scratch->lhs + m, EMULATOR_TILE_ROWS, scratch->lhs_scales[m], k,
                                   type, scale_type);
        for (int n = 0; n < EMULATOR_PANEL_COLS; n++) {
            const double right = scaled_value((const uint32_t *)&scratch->rhs + n, EMULATOR_PANEL_COLS,
                                              scratch->rhs_scales[n], k, type, scale_type);
            for (int m = 0; m < EMULATOR_TILE_ROWS; m++) scratch->sums.f32[n][m] += (float)(left[m] * right);
        }
    }
}

void emulator_scaled_mma(float *sums, const uint32_t *lhs, const uint32_t *rhs, cubemm_type type, uint32_t lhs_scales,
                         uint32_t rhs_scales, cubemm_type scale_type) {
    static const emulated_operation operation = {"block-scaled mma", complete_scaled_mma, true};
    plane_scratch *const scratch = enter(EMULATOR_SM120A, operation.name);
    const int group = emulator.self->lane >> 2, member = emulator.self->lane & 3;
    if (member < 2) scratch->lhs_scales[group + 8 * member] = lhs_scales;
    if (member == 0) scratch->rhs_scales[group] = rhs_scales;
    take_part(&operation, scratch, (char *)sums, lhs, rhs, type, scale_type);
}

static void complete_mma_f64(emulated_plane *plane) {
    plane_scratch *const scratch = &scratches[plane->slot];
    scratch->f64_sums = scratch->f64_addends;
    emulator_multiply_f64(&scratch->f64_sums, &scratch->lhs, &scratch->rhs);
}

void emulator_mma_f64(double *sums, const uint32_t *lhs, const uint32_t *rhs) {
    static const emulated_operation operation = {"f64 mma", complete_mma_f64, true};
    plane_scratch *const scratch = enter(EMULATOR_SM80, operation.name);
    const int group = emulator.self->lane >> 2, member = emulator.self->lane & 3;
    for (int i = 0; i < 4; i++) {
        scratch->lhs.words[2 * member + i % 2][group + i / 2 * 8] = lhs[i];
        scratch->f64_addends.f64[2 * member + i % 2][group + i / 2 * 8] = sums[i];
    }
    for (int i = 0; i < 2; i++) scratch->rhs.words[2 * member + i][group] = rhs[i];
    emulator_meet_plane(&operation, 0);
    for (int i = 0; i < 4; i++) sums[i] = scratch->f64_sums.f64[2 * member + i % 2][group + i / 2 * 8];
}
