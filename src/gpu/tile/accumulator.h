#pragma once

#include "gpu/config/stage.h"
#include "gpu/tile/number.h"

/* A unit's sums. Every index is a constant after unrolling, so the ones in use become registers and the rest vanish.
 * They run tile after tile, along a partition's first row of tiles and then along the next. */
typedef struct cubemmi_accumulator {
    float f32[CUBEMMI_MAX_ACCUMULATOR_REGISTERS];
    uint32_t i32[CUBEMMI_MAX_ACCUMULATOR_REGISTERS];
    double f64[CUBEMMI_MAX_ACCUMULATOR_REGISTERS / 2];
    uint64_t i64[CUBEMMI_MAX_ACCUMULATOR_REGISTERS / 2];
} cubemmi_accumulator;

typedef struct cubemmi_position {
    int row, col;
} cubemmi_position;

CUBEMMI_DEVICE cubemmi_number cubemmi_get_sum(const cubemmi_accumulator *sums, cubemm_type type, int index) {
    cubemmi_number number = CUBEMM_ZERO;
    if (type == CUBEMM_F32) number.f32 = sums->f32[index];
    if (type == CUBEMM_F64) number.f64 = sums->f64[index];
    if (type == CUBEMM_I32) number.i32 = sums->i32[index];
    if (type == CUBEMM_I64) number.i64 = sums->i64[index];
    return number;
}

CUBEMMI_DEVICE void cubemmi_set_sum(cubemmi_accumulator *sums, cubemm_type type, int index, cubemmi_number number) {
    if (type == CUBEMM_F32) sums->f32[index] = number.f32;
    if (type == CUBEMM_F64) sums->f64[index] = number.f64;
    if (type == CUBEMM_I32) sums->i32[index] = number.i32;
    if (type == CUBEMM_I64) sums->i64[index] = number.i64;
}

CUBEMMI_DEVICE void cubemmi_add_product(cubemmi_accumulator *sums, cubemm_type type, int index, cubemmi_number a,
                                        cubemmi_number b) {
    cubemmi_set_sum(sums, type, index, cubemmi_multiply_add(type, a, b, cubemmi_get_sum(sums, type, index)));
}

CUBEMMI_DEVICE void cubemmi_zero_sums(cubemmi_accumulator *sums, cubemm_type type, int count) {
    const cubemmi_number zero = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) cubemmi_set_sum(sums, type, i, zero);
}

/* The first few sums as an array of their type. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_vector_of_sums(const cubemmi_accumulator *sums, cubemm_type type, int count) {
    cubemmi_vector vector = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) cubemmi_pack(vector.words, i, type, cubemmi_get_sum(sums, type, i));
    return vector;
}

/* Both are read first: a compiler that sees a choice of addresses may keep all the sums in memory. */
CUBEMMI_DEVICE cubemmi_number cubemmi_choose(bool first, cubemmi_number a, cubemmi_number b) {
    const cubemmi_number chosen = {first ? a.f32 : b.f32, first ? a.i32 : b.i32, first ? a.f64 : b.f64,
                                   first ? a.i64 : b.i64};
    return chosen;
}

/* Copies group `index` of `groups`, each of `count` sums. Registers cannot be indexed at run time, hence the search. */
CUBEMMI_DEVICE void cubemmi_pick_sums(cubemmi_accumulator *to, const cubemmi_accumulator *from, cubemm_type type,
                                      int count, int groups, int index) {
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        cubemmi_number sum = cubemmi_get_sum(from, type, i);
        CUBEMMI_UNROLL
        for (int group = 1; group < groups; group++)
            sum = cubemmi_choose(group == index, cubemmi_get_sum(from, type, group * count + i), sum);
        cubemmi_set_sum(to, type, i, sum);
    }
}

/* The reverse. */
CUBEMMI_DEVICE void cubemmi_place_sums(cubemmi_accumulator *to, const cubemmi_accumulator *from, cubemm_type type,
                                       int count, int groups, int index) {
    CUBEMMI_UNROLL
    for (int i = 0; i < groups * count; i++)
        cubemmi_set_sum(
            to, type, i,
            cubemmi_choose(i / count == index, cubemmi_get_sum(from, type, i % count), cubemmi_get_sum(to, type, i)));
}
