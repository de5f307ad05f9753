#include "matrix_core.h"
#include "machine.h"
#include <math.h>
#include <string.h>

enum { SIDE = 16, LINE_BYTES = 32, MFMA_LANES = 64, WMMA_LANES = 32, MOST_SUMS = SIDE * SIDE / WMMA_LANES };

/* Rows of lhs, or columns of rhs, each along K. */
typedef unsigned char input_lines[SIDE][LINE_BYTES];

typedef union sum_matrix {
    float f32[SIDE][SIDE];
    double f64[SIDE][SIDE];
    uint32_t i32[SIDE][SIDE];
} sum_matrix;

typedef struct plane_scratch {
    emulated_core_instruction instruction;
    input_lines lhs, rhs, repeated_lhs, repeated_rhs;
    sum_matrix addends, sums;
} plane_scratch;

static plane_scratch scratches[EMULATOR_MAX_PLANES];

/* Transposes too, so that the products' loops run along a row of the sums. A double holds every input exactly. */
static void widen(double (*values)[SIDE], input_lines lines, cubemm_type type, int depth) {
    const size_t size = cubemm_type_size(type);
    for (int line = 0; line < SIDE; line++) {
        union {
            uint8_t u8[LINE_BYTES];
            int8_t i8[LINE_BYTES];
            uint16_t half[LINE_BYTES / 2];
            float f32[LINE_BYTES / 4];
            double f64[LINE_BYTES / 8];
        } held;
        memcpy(&held, lines[line], size * (size_t)depth);
        for (int k = 0; k < depth; k++)
            values[k][line] = type == CUBEMM_F16    ? cubemm_f32_from_f16(held.half[k])
                              : type == CUBEMM_BF16 ? cubemm_f32_from_bf16(held.half[k])
                              : type == CUBEMM_F32  ? held.f32[k]
                              : type == CUBEMM_F64  ? held.f64[k]
                              : type == CUBEMM_I8   ? (double)held.i8[k]
                                                    : (double)held.u8[k];
    }
}

static void add_to_row(sum_matrix *restrict sums, int m, double left, const double *restrict right, cubemm_type type) {
    if (type == CUBEMM_F64)
        for (int n = 0; n < SIDE; n++) sums->f64[m][n] = fma(left, right[n], sums->f64[m][n]);
    else if (type == CUBEMM_I8 || type == CUBEMM_U8)
        for (int n = 0; n < SIDE; n++) sums->i32[m][n] += (uint32_t)(int32_t)(left * right[n]);
    else
        for (int n = 0; n < SIDE; n++) sums->f32[m][n] = fmaf((float)left, (float)right[n], sums->f32[m][n]);
}

/* As an MI200 does to 16-bit inputs. */
static void flush(double *value, cubemm_type type) {
    if (fabs(*value) < (type == CUBEMM_F16 ? 0x1p-14 : 0x1p-126)) *value = 0;
}

static void multiply(emulated_plane *plane) {
    plane_scratch *const scratch = &scratches[plane->slot];
    const emulated_core_instruction instruction = scratch->instruction;
    double left[LINE_BYTES][SIDE], right[LINE_BYTES][SIDE];
    widen(left, scratch->lhs, instruction.lhs, instruction.depth);
    widen(right, scratch->rhs, instruction.rhs, instruction.depth);
    if (emulator.device.gfx == 910 && cubemm_type_size(instruction.lhs) == 2)
        for (int i = 0; i < instruction.depth * SIDE; i++) {
            flush(&left[i / SIDE][i % SIDE], instruction.lhs);
            flush(&right[i / SIDE][i % SIDE], instruction.lhs);
        }
    scratch->sums = scratch->addends;
    for (int k = 0; k < instruction.depth; k++)
        for (int m = 0; m < SIDE; m++) add_to_row(&scratch->sums, m, left[k][m], right[k], instruction.lhs);
}

static plane_scratch *enter(emulated_core_instruction instruction, int lanes) {
    const emulator_device *const device = &emulator.device;
    if (device->gfx < instruction.first_gfx || device->gfx > instruction.last_gfx || device->plane_size != lanes)
        emulator_fault(emulator.self, "uses %s, which this device lacks", instruction.name);
    scratches[emulator.self->plane->slot].instruction = instruction;
    return &scratches[emulator.self->plane->slot];
}

/* The lane's sums lie in its column, from `first_row` on, `row_step` apart. */
static void accumulate(const emulated_operation *operation, plane_scratch *scratch, char *sums, int count,
                       int first_row, int row_step) {
    const emulated_core_instruction instruction = scratch->instruction;
    const int col = emulator.self->lane % SIDE;
    const bool wide = instruction.lhs == CUBEMM_F64;
    for (int i = 0, row = first_row; i < count; i++, row += row_step)
        wide ? memcpy(&scratch->addends.f64[row][col], sums + 8 * i, 8)
             : memcpy(&scratch->addends.i32[row][col], sums + 4 * i, 4);
    emulator_meet_plane(operation,
                        (uint64_t)instruction.depth << 32 | (uint64_t)instruction.lhs << 16 | instruction.rhs);
    for (int i = 0, row = first_row; i < count; i++, row += row_step)
        wide ? memcpy(sums + 8 * i, &scratch->sums.f64[row][col], 8)
             : memcpy(sums + 4 * i, &scratch->sums.i32[row][col], 4);
}

/* Each group of 16 lanes holds a quarter of K. */
void emulator_mfma(emulated_core_instruction instruction, const void *a, const void *b, void *sums) {
    static const emulated_operation operation = {"mfma", multiply, true};
    plane_scratch *const scratch = enter(instruction, MFMA_LANES);
    const int line = emulator.self->lane % SIDE, group = emulator.self->lane / SIDE;
    const size_t bytes = (size_t)instruction.depth / 4 * cubemm_type_size(instruction.lhs);
    memcpy(&scratch->lhs[line][(size_t)group * bytes], a, bytes);
    memcpy(&scratch->rhs[line][(size_t)group * bytes], b, bytes);
    if (instruction.lhs == CUBEMM_F64)
        accumulate(&operation, scratch, sums, 4, group, 4);
    else
        accumulate(&operation, scratch, sums, 4, 4 * group, 1);
}

static void compare_halves_and_multiply(emulated_plane *plane) {
    const plane_scratch *const scratch = &scratches[plane->slot];
    const size_t bytes = SIDE * cubemm_type_size(scratch->instruction.lhs);
    for (int line = 0; line < SIDE; line++)
        if (memcmp(scratch->lhs[line], scratch->repeated_lhs[line], bytes) != 0 ||
            memcmp(scratch->rhs[line], scratch->repeated_rhs[line], bytes) != 0)
            emulator_fault(&plane->units[SIDE + line], "does not repeat the wmma inputs of lane %d", line);
    multiply(plane);
}

/* Each half of the plane holds all of K. */
void emulator_wmma(emulated_core_instruction instruction, const void *a, const void *b, void *sums) {
    static const emulated_operation operation = {"wmma", compare_halves_and_multiply, true};
    plane_scratch *const scratch = enter(instruction, WMMA_LANES);
    const int line = emulator.self->lane % SIDE, half = emulator.self->lane / SIDE;
    const size_t bytes = SIDE * cubemm_type_size(instruction.lhs);
    memcpy(half ? scratch->repeated_lhs[line] : scratch->lhs[line], a, bytes);
    memcpy(half ? scratch->repeated_rhs[line] : scratch->rhs[line], b, bytes);
    accumulate(&operation, scratch, sums, MOST_SUMS, half, 2);
}

/* RDNA 4's: each half of the plane holds half of K, and half of the rows of sums. */
void emulator_split_wmma(emulated_core_instruction instruction, const void *a, const void *b, void *sums) {
    static const emulated_operation operation = {"wmma", multiply, true};
    plane_scratch *const scratch = enter(instruction, WMMA_LANES);
    const int line = emulator.self->lane % SIDE, half = emulator.self->lane / SIDE;
    const size_t bytes = SIDE / 2 * cubemm_type_size(instruction.lhs);
    memcpy(&scratch->lhs[line][(size_t)half * bytes], a, bytes);
    memcpy(&scratch->rhs[line][(size_t)half * bytes], b, bytes);
    accumulate(&operation, scratch, sums, MOST_SUMS, half * MOST_SUMS, 1);
}
