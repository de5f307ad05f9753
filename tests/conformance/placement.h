/* How the elements of a tensor lie in memory. */
#ifndef CONFORMANCE_PLACEMENT_H
#define CONFORMANCE_PLACEMENT_H
#include <stdbool.h>
#include <stdint.h>

/* What separates the rows of a matrix (or its columns), and its batches. */
typedef enum pitch {
    PITCH_ALIGNED,   /* padding up to a multiple of 16 bytes */
    PITCH_DENSE,     /* nothing, so batch axes can merge */
    PITCH_ODD,       /* padding up to an odd number of elements */
    PITCH_4_BYTES,   /* aligned to 4 bytes and no more */
    PITCH_8_BYTES,   /* likewise */
    PITCH_ODD_BATCH, /* aligned rows, in batches that are not */
    PITCH_WIDE,      /* 31509 elements */
    PITCH_FAR        /* the last row, or the last batch, starts beyond element 2^32 */
} pitch;

/* Bits for the axes of a tensor, from the last one back. */
enum { COLS = 1 << 0, ROWS = 1 << 1, BATCH_0 = 1 << 2, BATCH_1 = 1 << 3, BATCH_2 = 1 << 4, BATCH_3 = 1 << 5 };
enum { BATCHES = BATCH_0 | BATCH_1 | BATCH_2 | BATCH_3 };

typedef struct placement {
    pitch pitch;
    bool column_major;
    int gap;            /* elements skipped after each one along the inner axis */
    int shift;          /* elements past a 256-byte boundary */
    uint32_t reversed;  /* axes with a negative stride */
    uint32_t repeated;  /* axes with stride 0 */
    uint32_t broadcast; /* axes with extent 1; leading ones are left out of the rank */
    bool pointers;      /* the library gets pointers to the matrices, out of order, and is told how they are aligned */
} placement;

static inline uint32_t swap_rows_and_cols(uint32_t axes) {
    return (axes & BATCHES) | (axes & ROWS ? COLS : 0) | (axes & COLS ? ROWS : 0);
}

/* The same memory, seen as the transpose. */
static inline placement transposed_placement(placement place) {
    place.column_major = !place.column_major;
    place.reversed = swap_rows_and_cols(place.reversed);
    place.repeated = swap_rows_and_cols(place.repeated);
    place.broadcast = swap_rows_and_cols(place.broadcast);
    return place;
}
#endif
