/* Runs a grid in the order that is most likely to show a race. The plane of the highest priority runs until none of its
 * lanes can, each lane runs until it must wait, and copies land only when nothing else can happen. */
#include "machine.h"
#include "barrier.h"
#include "copy.h"
#include "tma.h"
#include "wgmma.h"
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One time in this many, a plane gets a new priority: when it has to wait, and when its lanes have met. */
enum { DEMOTION_AT_WAIT = 4, DEMOTION_AT_MEETING = 64 };

emulated_machine emulator;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static emulated_unit units[EMULATOR_MAX_CLUSTER * EMULATOR_MAX_UNITS];
static emulated_plane planes[EMULATOR_MAX_CLUSTER * EMULATOR_MAX_PLANES];
static unsigned char shared[EMULATOR_MAX_CLUSTER][EMULATOR_MAX_SHARED_BYTES];
static int usable_fibers, cube_planes, live_units, units_at_cluster_barrier, straggling_rank;
static emulated_fiber host;
static uint64_t random_state;
static cubemm_error fault;

void emulator_lock(void) {
    pthread_mutex_lock(&lock);
}

void emulator_unlock(void) {
    pthread_mutex_unlock(&lock);
}

uint32_t emulator_random(void) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 32);
}

void emulator_fault(const emulated_unit *unit, const char *format, ...) {
    const int64_t *const place = unit->cube->place;
    const int length = snprintf(
        fault.message, sizeof fault.message, "unit %d (plane %d, lane %d) of cube (%lld, %lld, %lld) ", unit->index,
        unit->plane->index, unit->lane, (long long)place[0], (long long)place[1], (long long)place[2]);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault.message + length, sizeof fault.message - (size_t)length, format, arguments);
    va_end(arguments);
    emulator_switch_fiber(&emulator.self->fiber, &host);
    abort();
}

void *emulator_grow(void *items, int *capacity, size_t item_bytes) {
    *capacity = *capacity ? 2 * *capacity : 4;
    void *const grown = realloc(items, (size_t)*capacity * item_bytes);
    if (!grown) emulator_fault(emulator.self, "has used up the host's memory");
    return grown;
}

/* One cube of a cluster may run only when the others cannot. */
static void draw_priority(emulated_plane *plane) {
    plane->priority = emulator_random() >> 1 | (plane->slot / cube_planes == straggling_rank ? 0 : 1U << 31);
}

static uint64_t bit_of(const emulated_unit *unit) {
    return (uint64_t)1 << unit->lane;
}

/* Names the first of each run of units that wait for the same thing. */
__attribute__((noreturn)) static void report_deadlock(void) {
    char others[sizeof fault.message] = "";
    const emulated_unit *first = NULL, *last = NULL;
    for (int i = 0; i < emulator.launch.cluster_cubes * emulator.launch.units; i++) {
        const emulated_unit *const unit = &units[i];
        const size_t length = strlen(others);
        if (!(unit->plane->live & bit_of(unit))) continue;
        if (last && (unit->cube != last->cube || strcmp(unit->waits_for, last->waits_for) != 0))
            snprintf(others + length, sizeof others - length, "; unit %d of rank %d for %s", unit->index,
                     unit->cube->rank, unit->waits_for);
        if (!first) first = unit;
        last = unit;
    }
    if (!first) abort();
    emulator_fault(first, "is in a deadlock: it waits for %s%s", first->waits_for, others);
}

static emulated_plane *first_in_priority(void) {
    emulated_plane *best = NULL;
    for (int i = 0; i < emulator.launch.cluster_cubes * cube_planes; i++)
        if (planes[i].ready && (!best || planes[i].priority > best->priority)) best = &planes[i];
    return best;
}

static inline emulated_unit *take_ready_lane(emulated_plane *plane) {
    const int lane = plane->descending ? 63 - __builtin_clzll(plane->ready) : __builtin_ctzll(plane->ready);
    plane->ready &= ~((uint64_t)1 << lane);
    return &plane->units[lane];
}

static inline void run_lane_of(emulated_plane *plane) {
    emulated_unit *const self = emulator.self, *const next = take_ready_lane(plane);
    emulator.self = next;
    if (next != self) emulator_switch_fiber(&self->fiber, &next->fiber);
}

static void run_another_plane(void) {
    emulated_plane *next = NULL;
    if (emulator_random() % DEMOTION_AT_WAIT == 0) draw_priority(emulator.self->plane);
    while (!(next = first_in_priority()) && emulator_land_a_transfer()) {
    }
    if (next)
        run_lane_of(next);
    else if (live_units)
        report_deadlock();
    else
        emulator_switch_fiber(&emulator.self->fiber, &host);
}

/* Returns once this unit has been made ready and its turn has come. */
static inline void suspend(const char *what) {
    emulated_plane *const plane = emulator.self->plane;
    emulator.self->waits_for = what;
    if (plane->ready)
        run_lane_of(plane);
    else
        run_another_plane();
}

void emulator_yield(void) {
    emulated_plane *const plane = emulator.self->plane, *const rival = first_in_priority();
    if (!rival || rival->priority <= plane->priority) return;
    plane->ready |= bit_of(emulator.self);
    run_lane_of(rival);
}

static void end_meeting(emulated_plane *plane) {
    const emulated_operation *const operation = plane->operation;
    if (operation->needs_every_lane && __builtin_popcountll(plane->live) != emulator.device.plane_size)
        emulator_fault(&plane->units[__builtin_ctzll(plane->met)],
                       "is at %s, but some of its plane's lanes have exited", operation->name);
    if (operation->complete) operation->complete(plane);
    plane->ready |= plane->met & ~bit_of(emulator.self);
    plane->met = 0;
    plane->descending = emulator_random() % 2;
}

void emulator_meet_plane(const emulated_operation *operation, uint64_t form) {
    emulated_plane *const plane = emulator.self->plane;
    if (!plane->met) {
        plane->operation = operation;
        plane->form = form;
    } else if (plane->operation != operation || plane->form != form) {
        emulator_fault(emulator.self, "has diverged: it is at %s, and other lanes are at %s%s", operation->name,
                       plane->operation == operation ? "another form of " : "", plane->operation->name);
    }
    plane->met |= bit_of(emulator.self);
    if (plane->met != plane->live) {
        suspend(operation->name);
        return;
    }
    end_meeting(plane);
    if (emulator_random() % DEMOTION_AT_MEETING) return;
    draw_priority(plane);
    emulator_yield();
}

void emulator_sync_plane(void) {
    static const emulated_operation operation = {"a plane sync", NULL, false};
    emulator_meet_plane(&operation, 0);
}

static void complete_shuffle(emulated_plane *plane) {
    memcpy(plane->shuffled, plane->offered, sizeof plane->shuffled);
}

uint32_t emulator_shuffle(uint32_t word, int from_lane) {
    static const emulated_operation operation = {"a shuffle", complete_shuffle, true};
    emulated_plane *const plane = emulator.self->plane;
    plane->offered[emulator.self->lane] = word;
    emulator_meet_plane(&operation, 0);
    return plane->shuffled[from_lane & (emulator.device.plane_size - 1)];
}

static void join(emulated_waiters *waiters) {
    waiters->count++;
    waiters->lanes[emulator.self->plane->index] |= bit_of(emulator.self);
}

void emulator_wait_among(emulated_waiters *waiters, const char *what) {
    join(waiters);
    suspend(what);
}

void emulator_wake(emulated_cube *cube, emulated_waiters *waiters) {
    if (!waiters->count) return;
    for (int i = 0; i < cube_planes; i++) {
        cube->planes[i].ready |= waiters->lanes[i];
        waiters->lanes[i] = 0;
    }
    waiters->count = 0;
}

void emulator_sync_barrier(int barrier, int count) {
    emulated_cube *const cube = emulator.self->cube;
    if (barrier < 0 || barrier >= EMULATOR_NAMED_BARRIERS || (barrier && count % emulator.device.plane_size))
        emulator_fault(emulator.self, "names barrier %d of %d units, which cannot exist", barrier, count);
    emulated_waiters *const waiters = &cube->at_barrier[barrier];
    if (waiters->count + 1 < (barrier ? count : cube->live_units)) {
        emulator_wait_among(waiters, barrier ? "a named barrier" : "the cube's barrier");
        return;
    }
    emulator_wake(cube, waiters);
    draw_priority(emulator.self->plane); /* or the last to arrive would always be the last to leave */
    emulator_yield();
}

static void open_cluster_barrier(void) {
    units_at_cluster_barrier = 0;
    for (int rank = 0; rank < emulator.launch.cluster_cubes; rank++)
        emulator_wake(&emulator.cubes[rank], &emulator.cubes[rank].at_cluster_barrier);
}

void emulator_sync_cluster(void) {
    emulator_require_target(EMULATOR_SM90, "a cluster's barrier");
    if (++units_at_cluster_barrier < live_units) {
        emulator_wait_among(&emulator.self->cube->at_cluster_barrier, "the cluster's barrier");
        return;
    }
    open_cluster_barrier();
    emulator_yield();
}

/* Nothing waits for a unit that has exited, except a named barrier. */
static void retire(emulated_unit *self) {
    emulated_plane *const plane = self->plane;
    emulated_cube *const cube = self->cube;
    emulator_retire_stores();
    plane->live &= ~bit_of(self);
    if (!plane->live) emulator_retire_wgmmas();
    if (plane->met && plane->met == plane->live) end_meeting(plane);
    if (--cube->live_units == cube->at_barrier[0].count) emulator_wake(cube, &cube->at_barrier[0]);
    if (--live_units == units_at_cluster_barrier) open_cluster_barrier();
}

/* A fiber serves one unit of each cluster. */
static void serve(void) {
    for (;;) {
        emulator_reset_copies();
        emulator.launch.body(emulator.launch.argument);
        retire(emulator.self);
        suspend("the next cluster");
    }
}

static void place_cube(int rank, int64_t x, int64_t y, int64_t z) {
    const emulated_launch *const launch = &emulator.launch;
    const int lanes = emulator.device.plane_size;
    emulated_cube *const cube = &emulator.cubes[rank];
    *cube = (emulated_cube){.place = {x, y, z},
                            .rank = rank,
                            .live_units = launch->units,
                            .planes = &planes[rank * cube_planes],
                            .shared = shared[rank],
                            .follows_earlier_kernels = emulator.device.target < EMULATOR_SM90};
    memset(cube->shared, EMULATOR_POISON, (size_t)launch->shared_bytes);
    for (int i = 0; i < cube_planes; i++) {
        emulated_plane *const plane = &cube->planes[i];
        const int left = launch->units - i * lanes;
        plane->live = plane->ready = UINT64_MAX >> (64 - (left < lanes ? left : lanes));
        plane->met = 0;
        plane->descending = emulator_random() % 2;
        plane->units = &units[rank * launch->units + i * lanes];
        plane->index = i;
        plane->slot = rank * cube_planes + i;
        draw_priority(plane);
    }
}

static bool prepare_units(void) {
    const emulated_launch *const launch = &emulator.launch;
    for (int slot = 0; slot < launch->cluster_cubes * launch->units; slot++) {
        emulated_unit *const unit = &units[slot];
        const int rank = slot / launch->units;
        if (slot == usable_fibers && !emulator_reset_fiber(&unit->fiber, serve)) return false;
        usable_fibers += slot == usable_fibers;
        unit->slot = slot;
        unit->index = slot % launch->units;
        unit->lane = unit->index % emulator.device.plane_size;
        unit->plane = &planes[rank * cube_planes + unit->index / emulator.device.plane_size];
        unit->cube = &emulator.cubes[rank];
        unit->shared = shared[rank];
        unit->shared_start = ((uint32_t)rank << EMULATOR_RANK_SHIFT) + EMULATOR_SHARED_START;
        unit->shared_bytes = (uint32_t)launch->shared_bytes;
    }
    return true;
}

static void run_cluster(int64_t index) {
    const emulated_launch *const launch = &emulator.launch;
    const int64_t rows = launch->cubes[1] / launch->cluster_cubes, line = index / launch->cubes[0];
    straggling_rank = (int)(emulator_random() % (uint32_t)(launch->cluster_cubes + 1));
    for (int rank = 0; rank < launch->cluster_cubes; rank++)
        place_cube(rank, index % launch->cubes[0], line % rows * launch->cluster_cubes + rank, line / rows);
    live_units = launch->cluster_cubes * launch->units;
    units_at_cluster_barrier = 0;
    emulator_reset_barriers();
    emulator_reset_stores();
    emulator_reset_wgmmas();
    emulator.self = take_ready_lane(first_in_priority());
    host = (emulated_fiber){0};
    emulator_switch_fiber(&host, &emulator.self->fiber);
}

static bool fits_device(const emulated_launch *launch, const emulator_device *device) {
    const int most_in_cluster = device->target >= EMULATOR_SM90 ? EMULATOR_MAX_CLUSTER : 1;
    for (int axis = 0; axis < 3; axis++)
        if (launch->cubes[axis] < 1 || launch->cubes[axis] > device->max_cubes[axis]) return false;
    return launch->cluster_cubes >= 1 && launch->cluster_cubes <= most_in_cluster &&
           launch->cubes[1] % launch->cluster_cubes == 0 && launch->units >= 1 && launch->units <= EMULATOR_MAX_UNITS &&
           launch->shared_bytes >= 0 && launch->shared_bytes <= emulator_max_shared_bytes(device->target);
}

static void run_grid(const emulated_launch *launch) {
    const int64_t clusters = launch->cubes[0] * launch->cubes[1] / launch->cluster_cubes * launch->cubes[2];
    emulator.launch = *launch;
    cube_planes = (launch->units + emulator.device.plane_size - 1) / emulator.device.plane_size;
    /* Not from earlier launches, so that a case runs the same way alone as in the whole suite. */
    random_state = emulator.device.seed * 0x9E3779B97F4A7C15U + (uint64_t)clusters * 1000003 +
                   (uint64_t)(launch->shared_bytes + launch->units);
    emulator_random();
    emulator.elected_lane = (int)(emulator_random() % (uint32_t)emulator.device.plane_size);
    const bool backwards = emulator_random() % 2;
    if (!prepare_units()) snprintf(fault.message, sizeof fault.message, "the host has no memory for the units' stacks");
    for (int64_t i = 0; i < clusters && !fault.message[0]; i++) run_cluster(backwards ? clusters - 1 - i : i);
    if (fault.message[0]) usable_fibers = 0;
}

bool emulator_launch(const emulated_launch *launch, cubemm_error *error) {
    const emulator_device device = emulator_get_device();
    emulator_lock();
    fault.message[0] = '\0';
    if (fits_device(launch, &device))
        run_grid(launch);
    else
        snprintf(fault.message, sizeof fault.message,
                 "the device cannot launch %lldx%lldx%lld cubes in clusters of %d, with %d units and %d shared bytes",
                 (long long)launch->cubes[0], (long long)launch->cubes[1], (long long)launch->cubes[2],
                 launch->cluster_cubes, launch->units, launch->shared_bytes);
    const bool clean = !fault.message[0];
    if (!clean && error) *error = fault;
    emulator_unlock();
    return clean;
}
