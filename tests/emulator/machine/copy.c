#include "copy.h"
#include "barrier.h"
#include "memory.h"
#include <string.h>

typedef struct copy {
    unsigned char *to;
    const char *from;
    int group;
    uint8_t bytes, valid;
} copy;

/* Copy number i is at i % capacity, which is a power of two. */
typedef struct copy_queue {
    copy *ring;
    int capacity, started, landed, groups;
} copy_queue;

static copy_queue queues[EMULATOR_MAX_CLUSTER * EMULATOR_MAX_UNITS];

void emulator_reset_copies(void) {
    copy_queue *const queue = &queues[emulator.self->slot];
    queue->started = queue->landed = queue->groups = 0;
}

static copy *numbered(const copy_queue *queue, int number) {
    return &queue->ring[number & (queue->capacity - 1)];
}

static void make_room(copy_queue *queue) {
    const size_t old = (size_t)queue->capacity;
    queue->ring = emulator_grow(queue->ring, &queue->capacity, sizeof *queue->ring);
    memcpy(queue->ring + old, queue->ring, old * sizeof *queue->ring);
}

void emulator_copy_async(uint32_t to, const char *from, int bytes, int valid) {
    copy_queue *const queue = &queues[emulator.self->slot];
    unsigned char *const destination = emulator_shared_at(to, bytes, bytes, "copies to");
    emulator_require_target(EMULATOR_SM80, "cp.async");
    if (valid) emulator_check_global(from, (size_t)valid, bytes, "copies from");
    if (queue->started - queue->landed == queue->capacity) make_room(queue);
    *numbered(queue, queue->started++) = (copy){destination, from, queue->groups, (uint8_t)bytes, (uint8_t)valid};
    memset(destination, EMULATOR_POISON, (size_t)bytes);
}

void emulator_commit_copies(void) {
    queues[emulator.self->slot].groups++;
}

static void land_next(copy_queue *queue) {
    const copy *const next = numbered(queue, queue->landed++);
    if (next->valid < next->bytes) memset(next->to, 0, next->bytes);
    if (next->valid) memcpy(next->to, next->from, next->valid);
}

void emulator_await_copies(int pending_groups) {
    copy_queue *const queue = &queues[emulator.self->slot];
    while (queue->landed < queue->started && numbered(queue, queue->landed)->group < queue->groups - pending_groups)
        land_next(queue);
}

static void land_and_arrive(const emulated_transfer *transfer) {
    copy_queue *const queue = &queues[transfer->issuer->slot];
    while (queue->landed < transfer->copies) land_next(queue);
    emulator_credit_barrier(transfer, 1, 0);
}

void emulator_arrive_after_copies(uint32_t barrier) {
    const emulated_transfer transfer = {.land = land_and_arrive,
                                        .issuer = emulator.self,
                                        .barrier = barrier,
                                        .copies = queues[emulator.self->slot].started};
    emulator_start_transfer(&transfer);
}
