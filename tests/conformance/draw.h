/* Seeded draws of sizes and layouts. */
#ifndef CONFORMANCE_DRAW_H
#define CONFORMANCE_DRAW_H
#include "element.h"
#include "placement.h"
#include <math.h>

static inline int64_t draw_below(uint64_t *state, int64_t bound) {
    return (int64_t)(mix(7, ++*state) >> 1) % bound;
}

/* Evenly in the logarithm. */
static inline int64_t draw_side(uint64_t *state, double longest) {
    return (int64_t)pow(longest, (double)draw_below(state, 1000) / 999);
}

/* Most have a contiguous axis. */
static inline placement draw_placement(uint64_t *state, bool is_batched) {
    placement place = {.pitch = draw_below(state, 2) ? PITCH_DENSE : PITCH_ODD};
    place.column_major = draw_below(state, 2);
    place.pointers = !draw_below(state, 6) && is_batched;
    place.gap = draw_below(state, 7) ? 0 : 1 + !draw_below(state, 3);
    place.reversed = draw_below(state, 7) ? 0 : 1U << draw_below(state, 3);
    return place;
}
#endif
