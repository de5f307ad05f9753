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
#endif
