#define _POSIX_C_SOURCE 200112L /* for posix_memalign */
#include "memory.h"
#include <stdlib.h>

enum { ALLOCATION_ALIGNMENT = 256, MAX_ALLOCATIONS = 256 };

emulated_allocation emulator_recent_allocation;

static emulated_allocation allocations[MAX_ALLOCATIONS];
static int allocation_count;

void *emulator_allocate(size_t bytes) {
    void *memory = NULL;
    emulator_lock();
    if (allocation_count < MAX_ALLOCATIONS && posix_memalign(&memory, ALLOCATION_ALIGNMENT, bytes ? bytes : 1) == 0)
        allocations[allocation_count++] = (emulated_allocation){(uintptr_t)memory, (uintptr_t)memory + bytes};
    emulator_unlock();
    return memory;
}

void emulator_release(void *memory) {
    emulator_lock();
    for (int i = 0; i < allocation_count; i++)
        if (allocations[i].start == (uintptr_t)memory) allocations[i] = allocations[--allocation_count];
    emulator_recent_allocation = (emulated_allocation){0, 0};
    emulator_unlock();
    free(memory);
}

static uintptr_t distance_to(emulated_allocation allocation, uintptr_t address) {
    return address < allocation.start ? allocation.start - address
           : address > allocation.end ? address - allocation.end
                                      : 0;
}

void emulator_check_global_slowly(const void *address, size_t bytes, int alignment, const char *verb) {
    const uintptr_t start = (uintptr_t)address;
    emulated_allocation nearest = {0, 0};
    if (!emulator.self->cube->follows_earlier_kernels)
        emulator_fault(emulator.self, "%s global memory before its cube has waited for earlier kernels", verb);
    if (start & (uintptr_t)(alignment - 1))
        emulator_fault(emulator.self, "%s global address %p, which is not aligned to %d bytes", verb, address,
                       alignment);
    if (bytes == 0) return;
    for (int i = 0; i < allocation_count; i++) {
        if (start < allocations[i].start || start + bytes > allocations[i].end) continue;
        emulator_recent_allocation = allocations[i];
        return;
    }
    for (int i = 0; i < allocation_count; i++)
        if (distance_to(allocations[i], start) < distance_to(nearest, start)) nearest = allocations[i];
    emulator_fault(emulator.self, "%s %zu bytes outside global memory, at offset %lld of an allocation of %zu", verb,
                   bytes, (long long)(start - nearest.start), (size_t)(nearest.end - nearest.start));
}

static int32_t offset_of(uint32_t address) {
    return (int32_t)(address % (1U << EMULATOR_RANK_SHIFT)) - EMULATOR_SHARED_START;
}

void emulator_shared_fault(const emulated_unit *unit, uint32_t address, int bytes, int alignment, const char *verb) {
    if (address & (uint32_t)(alignment - 1))
        emulator_fault(unit, "%s shared offset %d, which is not aligned to %d bytes", verb, offset_of(address),
                       alignment);
    emulator_fault(unit, "%s %d bytes outside shared memory, at offset %d of %u in rank %u", verb, bytes,
                   offset_of(address), unit->shared_bytes, address >> EMULATOR_RANK_SHIFT);
}

unsigned char *emulator_cluster_at(const emulated_unit *unit, uint32_t address, int bytes, int alignment,
                                   const char *verb) {
    const int rank = (int)(address >> EMULATOR_RANK_SHIFT);
    const int32_t offset = offset_of(address);
    if (rank >= emulator.launch.cluster_cubes || offset < 0 || offset + bytes > emulator.launch.shared_bytes ||
        address & (uint32_t)(alignment - 1))
        emulator_shared_fault(unit, address, bytes, alignment, verb);
    if (!emulator.cubes[rank].live_units)
        emulator_fault(unit, "%s shared offset %d in rank %d, which has exited", verb, offset, rank);
    return emulator.cubes[rank].shared + offset;
}

uint32_t emulator_in_cube(uint32_t address, int rank) {
    emulator_require_target(EMULATOR_SM90, "a cluster's shared memory");
    if (rank < 0 || rank >= emulator.launch.cluster_cubes)
        emulator_fault(emulator.self, "names rank %d in a cluster of %d", rank, emulator.launch.cluster_cubes);
    return (uint32_t)rank << EMULATOR_RANK_SHIFT | address % (1U << EMULATOR_RANK_SHIFT);
}
