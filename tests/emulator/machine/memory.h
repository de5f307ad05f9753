/* Checks on every access to shared and global memory. `verb` says what the unit does there, as in "reads". */
#ifndef EMULATOR_MEMORY_H
#define EMULATOR_MEMORY_H
#include "machine.h"

typedef struct emulated_allocation {
    uintptr_t start, end;
} emulated_allocation;

extern emulated_allocation emulator_recent_allocation;

__attribute__((noreturn, cold)) void emulator_shared_fault(const emulated_unit *unit, uint32_t address, int bytes,
                                                           int alignment, const char *verb);
void emulator_check_global_slowly(const void *address, size_t bytes, int alignment, const char *verb);

/* In the unit's own cube. */
static inline unsigned char *emulator_shared_at(uint32_t address, int bytes, int alignment, const char *verb) {
    const emulated_unit *const self = emulator.self;
    const uint32_t offset = address - self->shared_start;
    if ((uint64_t)offset + (uint32_t)bytes > self->shared_bytes || address & (uint32_t)(alignment - 1))
        emulator_shared_fault(self, address, bytes, alignment, verb);
    return self->shared + offset;
}

/* In any cube of the cluster that has not exited. A fault is blamed on `unit`. */
unsigned char *emulator_cluster_at(const emulated_unit *unit, uint32_t address, int bytes, int alignment,
                                   const char *verb);
uint32_t emulator_in_cube(uint32_t address, int rank);

static inline void emulator_check_global(const void *address, size_t bytes, int alignment, const char *verb) {
    const uintptr_t start = (uintptr_t)address;
    if (start < emulator_recent_allocation.start || start + bytes > emulator_recent_allocation.end ||
        start & (uintptr_t)(alignment - 1) || !emulator.self->cube->follows_earlier_kernels)
        emulator_check_global_slowly(address, bytes, alignment, verb);
}

/* TMA and wgmma permute 16-byte vectors by their shared address. A width of 16 changes nothing. */
static inline uint32_t emulator_swizzle(uint32_t address, int width) {
    return address ^ (address >> 3 & (uint32_t)(width - 16));
}
#endif
