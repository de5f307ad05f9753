/* What the kernels of an instruction set share. */
#pragma once

#include "cpu/tile/activation.h"
#include "cpu/tile/codes.h"
#include "cpu/tile/mma.h"

/* The loaders of a set that has tiles for codes. */
typedef struct cubemmi_code_loaders {
    void (*decode_panels)(const cubemmi_tile_args *args, const cubemmi_panels *panels);
    void (*quantize)(const float *values, int count, int bias, cubemmi_byte_group *groups);
    void (*interleave_rows)(const char *row, int64_t stride, int depth, int cols, const cubemmi_panels *panels);
} cubemmi_code_loaders;

/* The pairs of bytes that a set's instruction multiplies. For the others, rhs is staged with its top bits flipped. */
typedef enum cubemmi_byte_signs { CUBEMMI_ANY_SIGNS, CUBEMMI_SAME_SIGNS, CUBEMMI_OPPOSITE_SIGNS } cubemmi_byte_signs;

typedef struct cubemmi_isa {
    int vector_bytes, packing_bytes; /* of its tiles and of its packer; 0 if a vector is one word of any size */
    cubemmi_copy_function *pack, *unpack;
    void (*finish_stairs)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, const char *sums, int64_t stride,
                          const cubemmi_stairs *stairs); /* of floats */
    cubemmi_activator *activate;
    cubemmi_byte_signs signs;
    /* The rest may be NULL. */
    const cubemmi_flush_guard *flush_guard;
    const cubemmi_code_loaders *code_loaders;
    const cubemmi_mma_unit *unit;
    void (*begin)(void), (*end)(void); /* around a thread's tiles, for a unit that has state of its own */
} cubemmi_isa;

CUBEMMI_FOLDED int cubemmi_lanes_in(int bytes, cubemm_type type) {
    return cubemmi_max(bytes >> (cubemmi_word_size(type) == 8 ? 3 : 2), 1);
}
