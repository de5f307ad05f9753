/* Calls that start out good and small, and then have a few fields spoilt. All their data points into one arena. */
#ifndef CONFORMANCE_HOSTILE_H
#define CONFORMANCE_HOSTILE_H
#include "job.h"

enum { ARENA_SLOT = 2048, ARENA_BYTES = 8 * ARENA_SLOT };

/* It points into itself, so it must not be copied. */
typedef struct hostile_call {
    call call;
    cubemm_schedule schedule;
    cubemm_blueprint blueprint;
} hostile_call;

void draw_hostile_call(hostile_call *self, uint64_t seed, char *arena);

/* Whether each element and scale lies in the arena, unless there is no data at all. */
bool lies_in_arena(const cubemm_tensor *tensor, const char *arena);
/* Checks what an accepted call made of the arena, one element at a time. Both copies are on the host. */
bool check_by_brute_force(const call *c, const char *arena, const char *before, const char *after);
#endif
