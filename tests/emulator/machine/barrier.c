#include "barrier.h"
#include "memory.h"
#include <stdio.h>
#include <string.h>

enum { BARRIER_BYTES = 8, BARRIER_MARK = 0x7FFA7FFB, MAX_COUNT = (1 << 20) - 1, MAX_BARRIERS = 1024 };

typedef struct barrier {
    uint32_t address;
    int arrivals, pending, bytes, phase;
    emulated_waiters waiters;
    char name[48];
} barrier;

/* What a barrier's bytes hold, so that a write over them is noticed. */
typedef struct barrier_handle {
    uint32_t mark, index;
} barrier_handle;

typedef struct flight {
    emulated_transfer transfer;
    const barrier *target;
} flight;

static barrier barriers[MAX_BARRIERS];
static uint32_t barrier_count;
static flight *flights;
static int flight_count, flight_capacity;

void emulator_reset_barriers(void) {
    barrier_count = 0;
    flight_count = 0;
}

void emulator_init_barrier(uint32_t address, int arrivals) {
    const barrier_handle handle = {BARRIER_MARK, barrier_count};
    emulator_require_target(EMULATOR_SM80, "an mbarrier");
    if (arrivals < 1 || arrivals > MAX_COUNT || barrier_count == MAX_BARRIERS)
        emulator_fault(emulator.self, "cannot start mbarrier number %u with %d arrivals", barrier_count, arrivals);
    memcpy(emulator_shared_at(address, BARRIER_BYTES, BARRIER_BYTES, "starts an mbarrier at"), &handle, sizeof handle);
    barrier *const made = &barriers[barrier_count++];
    *made = (barrier){.address = address, .arrivals = arrivals, .pending = arrivals};
    snprintf(made->name, sizeof made->name, "the mbarrier at offset %u", address - emulator.self->shared_start);
}

static barrier *find(const emulated_unit *unit, uint32_t address) {
    barrier_handle handle;
    memcpy(&handle, emulator_cluster_at(unit, address, BARRIER_BYTES, BARRIER_BYTES, "uses an mbarrier at"),
           sizeof handle);
    if (handle.mark != BARRIER_MARK || handle.index >= barrier_count || barriers[handle.index].address != address)
        emulator_fault(unit, "uses an mbarrier at offset %u in rank %u that was not started, or was overwritten",
                       address % (1U << EMULATOR_RANK_SHIFT) - EMULATOR_SHARED_START, address >> EMULATOR_RANK_SHIFT);
    return &barriers[handle.index];
}

/* Returns whether the phase has ended. */
static bool update(const emulated_unit *unit, uint32_t address, int arrivals, int bytes) {
    barrier *const self = find(unit, address);
    self->pending -= arrivals;
    self->bytes += bytes;
    if (self->pending < 0 || self->bytes > MAX_COUNT || self->bytes < -MAX_COUNT)
        emulator_fault(unit, "leaves %s with %d arrivals and %d bytes to come", self->name, self->pending, self->bytes);
    if (self->pending || self->bytes) return false;
    self->phase ^= 1;
    self->pending = self->arrivals;
    emulator_wake(&emulator.cubes[address >> EMULATOR_RANK_SHIFT], &self->waiters);
    return true;
}

void emulator_arrive(uint32_t address, int expected_bytes) {
    if (update(emulator.self, address, 1, expected_bytes)) emulator_yield();
}

void emulator_await_phase(uint32_t address, int parity) {
    emulator_shared_at(address, BARRIER_BYTES, BARRIER_BYTES, "waits for an mbarrier at");
    barrier *const self = find(emulator.self, address);
    if (parity != 0 && parity != 1) emulator_fault(emulator.self, "waits for parity %d of %s", parity, self->name);
    while (self->phase == parity) emulator_wait_among(&self->waiters, self->name);
}

void emulator_start_transfer(const emulated_transfer *transfer) {
    if (flight_count == flight_capacity) flights = emulator_grow(flights, &flight_capacity, sizeof *flights);
    flights[flight_count] = (flight){*transfer, find(transfer->issuer, transfer->barrier)};
    flight_count++;
}

void emulator_credit_barrier(const emulated_transfer *transfer, int arrivals, int bytes) {
    update(transfer->issuer, transfer->barrier, arrivals, -bytes);
}

bool emulator_land_a_transfer(void) {
    if (!flight_count) return false;
    int chosen = (int)(emulator_random() % (uint32_t)flight_count);
    for (int tried = 0; tried < flight_count && !flights[chosen].target->waiters.count; tried++)
        chosen = chosen + 1 == flight_count ? 0 : chosen + 1;
    const emulated_transfer transfer = flights[chosen].transfer;
    flights[chosen] = flights[--flight_count];
    transfer.land(&transfer);
    return true;
}
