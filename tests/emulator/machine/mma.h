/* NVIDIA's plane-wide matrix instructions, with their real layouts of lanes. Another vendor's go in a file beside this
 * one, over the same product.h. */
#ifndef EMULATOR_MMA_H
#define EMULATOR_MMA_H
#include "cubemm.h"

/* 8x8 matrices of 16-bit values: a load moves 1, 2 or 4, and a store 4. */
void emulator_load_matrices(uint32_t *words, int count, uint32_t row_address, bool transpose);
void emulator_store_matrices(uint32_t row_address, const uint32_t *words);

/* m16n8, on four sums of 32 bits, or of f64. */
void emulator_mma(void *sums, const uint32_t *lhs, const uint32_t *rhs, cubemm_type lhs_type, cubemm_type rhs_type);
/* Of e4m3 or e2m1. The scales are the low bytes of two words, as the selectors {0, 0} have it. */
void emulator_scaled_mma(float *sums, const uint32_t *lhs, const uint32_t *rhs, cubemm_type type, uint32_t lhs_scales,
                         uint32_t rhs_scales, cubemm_type scale_type);
void emulator_mma_f64(double *sums, const uint32_t *lhs, const uint32_t *rhs);
#endif
