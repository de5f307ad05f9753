/* The arithmetic of every tensor-core instruction, apart from any layout of lanes: 16 rows by some columns, over 32
 * bytes of K. Products are added in the order of K. */
#ifndef EMULATOR_PRODUCT_H
#define EMULATOR_PRODUCT_H
#include "cubemm.h"

enum { EMULATOR_TILE_ROWS = 16, EMULATOR_PANEL_COLS = 8, EMULATOR_DEPTH_WORDS = 8 };

typedef struct emulated_lhs {
    uint32_t words[EMULATOR_DEPTH_WORDS][EMULATOR_TILE_ROWS];
} emulated_lhs;

/* The rhs and the sums come in panels of 8 columns. */
typedef struct emulated_rhs {
    uint32_t words[EMULATOR_DEPTH_WORDS][EMULATOR_PANEL_COLS];
} emulated_rhs;

typedef union emulated_sums {
    float f32[EMULATOR_PANEL_COLS][EMULATOR_TILE_ROWS];
    uint32_t words[EMULATOR_PANEL_COLS][EMULATOR_TILE_ROWS];
} emulated_sums;

typedef struct emulated_f64_sums {
    double f64[EMULATOR_PANEL_COLS][EMULATOR_TILE_ROWS];
} emulated_f64_sums;

/* f32 inputs are truncated to tf32. */
void emulator_multiply(emulated_sums *sums, const emulated_lhs *lhs, const emulated_rhs *rhs, int panels,
                       cubemm_type lhs_type, cubemm_type rhs_type);
void emulator_multiply_f64(emulated_f64_sums *sums, const emulated_lhs *lhs, const emulated_rhs *rhs);

static inline uint32_t emulator_round_to_tf32(uint32_t word, bool ties_to_even) {
    if ((word & 0x7FFFFFFF) > 0x7F800000) return 0x7FFFE000;
    return (word + 0xFFF + (ties_to_even ? word >> 13 & 1 : 1)) & 0xFFFFE000;
}
#endif
