/* A word is one lane of a vector, with the size of the accumulator's type. A kernel converts its inputs to a staged
 * type. If that is narrower than a word, a word holds a group of elements that follow one another along K. */
#pragma once

#include "cpu/tile/compiler.h"
#include "format/types.h"

typedef union cubemmi_word {
    float f32;
    double f64;
    int32_t i32;
    int64_t i64;
} cubemmi_word;

/* Kernels inline these thousands of times, and as tests of bits they cost the compiler far less than format/'s. */
#define CUBEMMI_SIZE_BIT(size, id, name, bytes, sums) | (uint64_t)((bytes) == (size)) << CUBEMMI_TYPE_NUMBER(id)
#define CUBEMMI_SUMS_BIT(wanted, id, name, bytes, sums) | (uint64_t)((sums) == (wanted)) << CUBEMMI_TYPE_NUMBER(id)
#define CUBEMMI_HAS(FACT, value, type) \
    ((int)((0 CUBEMMI_TYPES(CUBEMMI_##FACT##_BIT, value)) >> CUBEMMI_TYPE_NUMBER(type) & 1))

CUBEMMI_FOLDED int cubemmi_word_size(cubemm_type type) {
    return 4 << CUBEMMI_HAS(SIZE, 8, type);
}

CUBEMMI_FOLDED int cubemmi_k_group(cubemm_type staged) {
    return 1 + CUBEMMI_HAS(SIZE, 2, staged) + 3 * CUBEMMI_HAS(SIZE, 1, staged);
}

CUBEMMI_FOLDED int cubemmi_element_size(cubemm_type type) {
    return cubemmi_word_size(type) >> (cubemmi_k_group(type) >> 1);
}

CUBEMMI_FOLDED bool cubemmi_is_float_word(cubemm_type type) {
    return type == CUBEMM_F32 || type == CUBEMM_F64;
}

CUBEMMI_FOLDED cubemm_type cubemmi_word_type(cubemm_type type) {
    if (CUBEMMI_HAS(SUMS, CUBEMM_F32, type)) return CUBEMM_F32;
    if (type == CUBEMM_F64) return CUBEMM_F64;
    return CUBEMMI_HAS(SIZE, 8, type) ? CUBEMM_I64 : CUBEMM_I32;
}

/* Copies elements one by one, for the edges and strides that vectors cannot reach. */
CUBEMMI_OUTLINED void cubemmi_move_elements(char *target, int64_t target_stride, const char *source,
                                            int64_t source_stride, int64_t count, int size) {
    CUBEMMI_CPU_UNROLL
    for (int shift = 0; shift < 4; shift++) { /* a constant size makes each copy one move */
        for (int64_t i = 0; size == 1 << shift && i < count; i++)
            memcpy(target + i * target_stride, source + i * source_stride, (size_t)1 << shift);
    }
}

typedef struct cubemmi_few_bytes {
    uint64_t low, high;
} cubemmi_few_bytes;

/* Up to 16 bytes, followed by zeros. */
CUBEMMI_OUTLINED cubemmi_few_bytes cubemmi_load_few_bytes(const char *source, int bytes) {
    cubemmi_few_bytes few = {0, 0};
    memcpy(&few, source, (size_t)bytes);
    return few;
}
