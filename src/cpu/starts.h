/* Where the matrices of a batch of pointers start, in rising order, and which of them another matrix overlaps.
 *
 * This is the search of problem/overlap.h, with one more term: the start. Matrices that lie apart take one look-up.
 * Those that interleave, as the tiles or the heads of a larger one do, take one for each row. */
#pragma once

#include "problem/regions.h"
#include "problem/tensors.h"

/* A sorted copy of some pointers, or the caller's own array if that is in either order. */
typedef struct cubemmi_starts {
    const char *first;
    int64_t step, count; /* the step is in bytes */
} cubemmi_starts;

/* Without the high bits, which only tags use, sums of addresses and spans cannot overflow. */
static inline int64_t cubemmi_host_address_of(const void *pointer) {
    return (int64_t)((uint64_t)(uintptr_t)pointer % (uint64_t)CUBEMMI_MAX_EXTENT);
}

static inline int64_t cubemmi_start_at(const cubemmi_starts *starts, int64_t index) {
    const void *pointer;
    memcpy(&pointer, starts->first + index * starts->step, sizeof pointer);
    return cubemmi_host_address_of(pointer);
}

/* Merges to and fro between two arrays of `count`, since qsort may allocate. */
static cubemmi_starts cubemmi_sort_starts(const void **from, const void **to, int64_t count) {
    for (int64_t run = 1; run < count; run *= 2) {
        for (int64_t first = 0; first < count; first += 2 * run) {
            const int64_t middle = cubemmi_min64(first + run, count), end = cubemmi_min64(middle + run, count);
            int64_t left = first, right = middle, next = first;
            while (left < middle && right < end) {
                const bool rises = cubemmi_host_address_of(from[left]) <= cubemmi_host_address_of(from[right]);
                to[next++] = from[rises ? left : right];
                left += rises;
                right += !rises;
            }
            while (left < middle) to[next++] = from[left++];
            while (right < end) to[next++] = from[right++];
        }
        const void **const merged = to;
        to = from;
        from = merged;
    }
    const cubemmi_starts sorted = {(const char *)from, (int64_t)sizeof *from, count};
    return sorted;
}

/* The first index in the range whose start is at least `address`, or its end. Pointers often come in order, so it tries
 * the first two before it bisects. */
static inline int64_t cubemmi_seek_start(const cubemmi_starts *starts, cubemmi_interval range, int64_t address) {
    int64_t first = range.first;
    for (int tries = 0; tries < 2; tries++, first++)
        if (first == range.end || cubemmi_start_at(starts, first) >= address) return first;
    int64_t count = range.end - first;
    for (; count > 1; count -= count / 2)
        first += cubemmi_start_at(starts, first + count / 2 - 1) < address ? count / 2 : 0;
    return first + (count && cubemmi_start_at(starts, first) < address);
}

/* Returns the index of a start in the range from which the terms from `term` on can reach [low, high], or -1. `reach`
 * is the most that they add. */
static int64_t cubemmi_find_start(const cubemmi_starts *starts, cubemmi_interval range, const cubemmi_terms *terms,
                                  int term, int64_t reach, int64_t low, int64_t high) {
    range.first = cubemmi_seek_start(starts, range, low - reach);
    range.end = cubemmi_seek_start(starts, range, high + 1);
    int64_t found = -1;
    if (term < terms->count && range.end - range.first > terms->last[term]) {
        const int64_t stride = terms->stride[term], rest = reach - stride * terms->last[term];
        for (int64_t x = 0; x <= terms->last[term] && found < 0; x++)
            found = cubemmi_find_start(starts, range, terms, term + 1, rest, low - x * stride, high - x * stride);
        return found;
    }
    for (int64_t index = range.first; index < range.end && found < 0; index++) {
        const int64_t start = cubemmi_start_at(starts, index);
        int budget = CUBEMMI_OVERLAP_BUDGET;
        if (cubemmi_can_sum_to(terms, term, low - start, high - start, &budget)) found = index;
    }
    return found;
}

/* What is the same in every search for the outs that a matrix of one layout overlaps. */
typedef struct cubemmi_probe {
    cubemmi_terms terms;
    int64_t reach, low, high; /* the last two from the matrix's address */
    int64_t address, index;   /* of the last search, and where among the starts that began */
} cubemmi_probe;

static void cubemmi_make_probe(cubemmi_probe *probe, const cubemmi_problem *problem, const cubemmi_region *out,
                               const cubemmi_region *other) {
    const int sizes = cubemmi_block_bytes(out->operand->type) + cubemmi_block_bytes(other->operand->type);
    memset(probe, 0, sizeof *probe);
    cubemmi_add_region_terms(&probe->terms, problem, out);
    cubemmi_add_region_terms(&probe->terms, problem, other);
    for (int i = 0; i < probe->terms.count; i++) probe->reach += probe->terms.stride[i] * probe->terms.last[i];
    probe->high = other->operand->end_byte - out->operand->first_byte - 1;
    probe->low = probe->high - sizes + 2;
    probe->address = -1;
}

/* The index of an out, from `first` on, that the matrix at this address overlaps; or -1. */
static inline int64_t cubemmi_find_overlap(cubemmi_probe *probe, const cubemmi_starts *starts, int64_t first,
                                           int64_t address) {
    const int64_t low = address + probe->low, high = address + probe->high;
    cubemmi_interval range = {address > probe->address ? cubemmi_max64(first, probe->index) : first, starts->count};
    if (address == probe->address) return -1;
    probe->address = address;
    probe->index = range.first = cubemmi_seek_start(starts, range, low - probe->reach);
    if (range.first == range.end || cubemmi_start_at(starts, range.first) > high) return -1;
    return cubemmi_find_start(starts, range, &probe->terms, 0, probe->reach, low, high);
}
