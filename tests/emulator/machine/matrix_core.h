/* AMD's matrix-core instructions of 16x16, with their real layouts of lanes. Each adds a * b to the lane's `sums`. */
#ifndef EMULATOR_MATRIX_CORE_H
#define EMULATOR_MATRIX_CORE_H
#include "cubemm.h"

typedef struct emulated_core_instruction {
    const char *name;
    int depth;
    cubemm_type lhs, rhs;
    int first_gfx, last_gfx; /* that have it */
} emulated_core_instruction;

void emulator_mfma(emulated_core_instruction instruction, const void *a, const void *b, void *sums);
void emulator_wmma(emulated_core_instruction instruction, const void *a, const void *b, void *sums);
void emulator_split_wmma(emulated_core_instruction instruction, const void *a, const void *b, void *sums);
#endif
