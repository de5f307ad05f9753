/* Warpgroup products. From the start of one until a wait covers it, its sums are poison, and it may read shared memory
 * at any time; mostly it does so at the wait. Each plane does its own 16 rows, whatever the other three are doing. */
#ifndef EMULATOR_WGMMA_H
#define EMULATOR_WGMMA_H
#include "cubemm.h"

typedef struct emulated_wgmma {
    uint64_t lhs, rhs;        /* descriptors */
    const uint32_t *fragment; /* this lane's four words of lhs, in place of its descriptor; or NULL */
    cubemm_type lhs_type, rhs_type;
    int cols;
    bool accumulates, lhs_k_major, rhs_k_major;
} emulated_wgmma;

void emulator_reset_wgmmas(void);
void emulator_fence_wgmmas(void);
/* `sums` is this lane's cols / 2 values of 32 bits. */
void emulator_start_wgmma(void *sums, const emulated_wgmma *wgmma);
void emulator_commit_wgmmas(void);
void emulator_await_wgmmas(int pending_groups);
/* As a plane's last lane exits. */
void emulator_retire_wgmmas(void);
#endif
