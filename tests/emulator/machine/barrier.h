/* Barriers in shared memory (mbarriers), and the transfers in flight that report to them. */
#ifndef EMULATOR_BARRIER_H
#define EMULATOR_BARRIER_H
#include "tma.h"

typedef struct emulated_transfer {
    void (*land)(const struct emulated_transfer *transfer);
    const emulated_unit *issuer;
    uint32_t barrier;
    /* TMA's: a box and its shared address. A unit's own copies: how many of them it had started. */
    emulated_box box;
    uint32_t to;
    int copies;
} emulated_transfer;

void emulator_reset_barriers(void);
void emulator_init_barrier(uint32_t address, int arrivals);
/* By the running unit, in any cube, after adding to the bytes that the phase expects. */
void emulator_arrive(uint32_t address, int expected_bytes);
void emulator_await_phase(uint32_t address, int parity);

void emulator_start_transfer(const emulated_transfer *transfer);
/* For `land` to call. */
void emulator_credit_barrier(const emulated_transfer *transfer, int arrivals, int bytes);
/* One that some unit waits for, if there is any such. False if none is in flight. */
bool emulator_land_a_transfer(void);
#endif
