/* What every unit test starts with: the library's config layer, and Criterion. */
#ifndef UNIT_H
#define UNIT_H
#define CUBEMMI_INTERNALS
#include "cubemm.h"
#include <criterion/criterion.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EXTENTS(...) ((const int64_t[]){__VA_ARGS__})

/* A tensor with no data, which is enough to plan with. NULL strides are dense. */
#define VIEW(type, strides, ...) \
    cubemm_strided(NULL, CUBEMM_##type, (int)COUNT(EXTENTS(__VA_ARGS__)), EXTENTS(__VA_ARGS__), strides)
#define DENSE(type, ...) VIEW(type, NULL, __VA_ARGS__)

/* Counts from full precision, at 0. Numbers outside 0..PRECISIONS - 1 give invalid ones. */
enum { PRECISIONS = 4 };

static inline cubemm_precision nth_precision(int64_t number) {
    return number ? (cubemm_precision)(CUBEMM_PRECISION_TF32 + number - 1) : CUBEMM_PRECISION_FULL;
}
#endif
