#pragma once

#include "cpu/tile/compiler.h"

/* The block that will be loaded next, which tiles prefetch a little at a time while they multiply this one. Without
 * it, a product with one short side would wait for memory and compute in turns. */
typedef struct cubemmi_lookahead {
    uintptr_t first;  /* the first of the lines that are being fetched side by side */
    uintptr_t stride; /* from line to line */
    int lines;        /* left, from the first on */
    int offset, line_bytes;
} cubemmi_lookahead;

/* Over this many steps, a tile uses up one cache line in each of this many rows of lhs. */
enum { CUBEMMI_LOOKAHEAD_STEPS = 16, CUBEMMI_LOOKAHEAD_LINES = 6 };

/* Prefetches one cache line from each of `count` lines. */
CUBEMMI_FOLDED void cubemmi_prefetch_lines(uintptr_t address, uintptr_t stride, int count) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++, address += stride) cubemmi_prefetch_line(address);
}

/* Hardware runs ahead of these, if they are not mixed with those of another operand. */
CUBEMMI_FOLDED void cubemmi_prefetch_bytes(const char *origin, int64_t offset, int64_t bytes) {
    const uintptr_t first = (uintptr_t)origin + (uintptr_t)offset;
    for (int64_t i = 0; i < bytes; i += CUBEMMI_CACHE_LINE_BYTES) cubemmi_prefetch_line(first + (uintptr_t)i);
}

/* Prefetches a little more. It returns false once there is nothing left. */
CUBEMMI_FOLDED bool cubemmi_look_ahead(cubemmi_lookahead *ahead) {
    if (ahead->lines <= 0) return false;
    cubemmi_prefetch_lines(ahead->first + (uintptr_t)ahead->offset, ahead->stride, CUBEMMI_LOOKAHEAD_LINES);
    ahead->offset += CUBEMMI_CACHE_LINE_BYTES;
    if (ahead->offset >= ahead->line_bytes) {
        ahead->offset = 0;
        ahead->first += CUBEMMI_LOOKAHEAD_LINES * ahead->stride;
        ahead->lines -= CUBEMMI_LOOKAHEAD_LINES;
    }
    return true;
}
