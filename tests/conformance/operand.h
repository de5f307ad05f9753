/* A tensor in the back end's memory, with a copy on the host and poison in every byte that is not an element. */
#ifndef CONFORMANCE_OPERAND_H
#define CONFORMANCE_OPERAND_H
#include "cubemm.h"
#include "placement.h"
#include <string.h>

enum { POISON = 0xFF }; /* NaN in every floating-point type */

typedef struct operand {
    cubemm_tensor tensor; /* until it is allocated, its data has only the right alignment */
    size_t origin, bytes; /* where the tensor's data points in the memory, and the memory's size */
    char *memory, *image; /* on the back end and on the host */
    bool indirect;        /* the library gets pointers, and the batches lie in a shuffled order */
    void **pointers;      /* on the back end */
} operand;

/* `margin` is the number of canary bytes on either side. */
operand operand_lay_out(cubemm_type type, const int64_t *batch, int64_t rows, int64_t cols, placement place,
                        size_t margin);
void operand_allocate(operand *self, bool at_end);
/* Moves the host's memory, with what it holds, from the guard page at its end to the one at its start. */
void operand_move_to_start(operand *self);
void operand_release(operand *self);
void operand_upload(const operand *self);
void operand_download(const operand *self);
/* The tensor that the library gets. */
cubemm_tensor operand_argument(const operand *self);

/* A permutation of the numbers below `count`. */
int64_t shuffled(int64_t index, int64_t count);
int64_t batch_count(const int64_t *batch);
/* Strides in elements, and 0 on a broadcast axis. `back` counts axes from the last. */
int64_t operand_stride(const operand *self, int back);
/* Where a batch of the whole problem starts, in elements. */
int64_t operand_batch_offset(const operand *self, const int64_t *batch, int64_t index);
/* The host's copy of an element, for a type that is not packed. */
char *operand_element(const operand *self, const int64_t *batch, int64_t index, int64_t row, int64_t col);
/* The first byte of the image, from `start` on, that is not poison; self->bytes if there is none. */
size_t operand_find_damage(const operand *self, size_t start);

/* calloc that ends the program if it fails. */
void *allocate_zeros(size_t count, size_t size);
#endif
