/* The emulated hardware's units, planes and cubes, and how they wait for each other. One cluster runs at a time. */
#ifndef EMULATOR_MACHINE_H
#define EMULATOR_MACHINE_H
#include "../emulator.h"
#include "fiber.h"

enum {
    EMULATOR_MAX_LANES = 64,
    EMULATOR_MAX_UNITS = 1024,
    EMULATOR_MAX_PLANES = EMULATOR_MAX_UNITS / 32,
    EMULATOR_MAX_CLUSTER = 8,
    EMULATOR_NAMED_BARRIERS = 16,
    EMULATOR_MAX_SHARED_BYTES = 227 * 1024,
    EMULATOR_SHARED_START = 1024, /* a shared address is rank << EMULATOR_RANK_SHIFT, plus this, plus an offset */
    EMULATOR_RANK_SHIFT = 24,
    EMULATOR_POISON = 0xFF /* a NaN in every float type */
};

typedef struct emulated_launch {
    void (*body)(const void *argument); /* what every unit runs */
    const void *argument;
    int64_t cubes[3];
    int cluster_cubes; /* along y */
    int units, shared_bytes;
} emulated_launch;

/* The lanes of each of a cube's planes that wait for one thing. */
typedef struct emulated_waiters {
    int count;
    uint64_t lanes[EMULATOR_MAX_PLANES];
} emulated_waiters;

typedef struct emulated_cube {
    int64_t place[3];
    int rank, live_units;
    struct emulated_plane *planes;
    unsigned char *shared;
    bool follows_earlier_kernels; /* some unit has waited for them */
    emulated_waiters at_barrier[EMULATOR_NAMED_BARRIERS], at_cluster_barrier;
} emulated_cube;

/* Something that a plane's lanes do together. */
typedef struct emulated_operation {
    const char *name;
    void (*complete)(struct emulated_plane *plane); /* run once, by the last lane to arrive; may be NULL */
    bool needs_every_lane;                          /* and not just those that have not exited */
} emulated_operation;

typedef struct emulated_plane {
    uint64_t live, ready, met; /* a bit for each lane */
    bool descending;           /* the order in which ready lanes run */
    const emulated_operation *operation;
    uint64_t form; /* the operation's constants, on which lanes must agree */
    struct emulated_unit *units;
    int index, slot; /* in the cube, and among all planes that can be resident */
    uint32_t priority;
    uint32_t offered[EMULATOR_MAX_LANES], shuffled[EMULATOR_MAX_LANES];
} emulated_plane;

typedef struct emulated_unit {
    int index, lane;
    uint32_t shared_start, shared_bytes; /* the cube's, copied for speed */
    unsigned char *shared;
    emulated_plane *plane;
    emulated_cube *cube;
    const char *waits_for;
    int slot; /* among all units that can be resident */
    emulated_fiber fiber;
} emulated_unit;

typedef struct emulated_machine {
    emulated_unit *self; /* the unit that is running */
    emulator_device device;
    emulated_launch launch;
    int elected_lane;
    emulated_cube cubes[EMULATOR_MAX_CLUSTER];
} emulated_machine;

extern emulated_machine emulator;

/* Held during a launch, and while the list of allocations changes. */
void emulator_lock(void);
void emulator_unlock(void);

int emulator_max_shared_bytes(int target);

/* Advances the clock for a product. While a pace is set, nothing is to be run. */
void emulator_charge(const emulator_sighting *product);
bool emulator_is_paced(void);

/* Runs a grid to its end, or returns false with the first fault in `error`, which may be NULL. */
bool emulator_launch(const emulated_launch *launch, cubemm_error *error);

/* The rest is for running units. */

/* Ends the launch. The message follows the unit's name: "reads ...". */
__attribute__((noreturn, cold, format(printf, 2, 3))) void emulator_fault(const emulated_unit *unit, const char *format,
                                                                          ...);
uint32_t emulator_random(void);
/* Makes room in an array that is kept from launch to launch. */
void *emulator_grow(void *items, int *capacity, size_t item_bytes);

static inline void emulator_require_target(int target, const char *instruction) {
    if (target == EMULATOR_SM90A ? emulator.device.target != target : emulator.device.target < target)
        emulator_fault(emulator.self, "uses %s, which this device lacks", instruction);
}

/* A lane leaves its inputs where `complete` looks, meets the others, and then takes its results from another place. */
void emulator_meet_plane(const emulated_operation *operation, uint64_t form);
void emulator_sync_plane(void);
uint32_t emulator_shuffle(uint32_t word, int from_lane);
/* Barrier 0 is for all of the cube's units that have not exited, and ignores `count`. */
void emulator_sync_barrier(int barrier, int count);
void emulator_sync_cluster(void);

void emulator_wait_among(emulated_waiters *waiters, const char *what);
void emulator_wake(emulated_cube *cube, emulated_waiters *waiters);
/* Lets a plane that was just woken overtake this one. */
void emulator_yield(void);
#endif
