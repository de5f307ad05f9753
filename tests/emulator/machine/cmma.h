/* Matrix instructions on opaque fragments (wmma). Elements are scattered over the lanes as on no real device, and
 * differently for each layout, so code that assumes anything about their places gets wrong results. */
#ifndef EMULATOR_CMMA_H
#define EMULATOR_CMMA_H
#include "cubemm.h"

typedef struct emulated_cmma {
    cubemm_type type;
    int rows; /* of a tile of 256 sums */
    bool lhs_k_major, rhs_k_major;
} emulated_cmma;

/* `stride` counts elements. */
void emulator_cmma_load(uint32_t *words, emulated_cmma form, bool is_lhs, uint32_t from, int stride);
void emulator_cmma_multiply(uint32_t *sums, emulated_cmma form, const uint32_t *lhs, const uint32_t *rhs);
/* To or from a dense row-major tile. */
void emulator_cmma_move_sums(uint32_t *sums, emulated_cmma form, uint32_t tile, bool stores);
#endif
