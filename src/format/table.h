/* The formats that are decoded on their way to a multiplication. A block is the fewest values that fill whole bytes.
 * X(type, name, values in a block, its bytes, their alignment, whether scales are NEVER, OPTIONAL or REQUIRED)
 * Each has one function, cubemmi_codes_of_<name>, which every back end uses. */
#pragma once

#include "api/tensor.h"

enum { CUBEMMI_GROUP = 32 }; /* values that are decoded together */
/* clang-format off */
#define CUBEMMI_FORMATS(X) \
    X(CUBEMM_E4M3,  e4m3,    1,   1, 1, OPTIONAL) \
    X(CUBEMM_E5M2,  e5m2,    1,   1, 1, OPTIONAL) \
    X(CUBEMM_E2M1,  e2m1,    2,   1, 1, OPTIONAL) \
    X(CUBEMM_I4,    i4,      2,   1, 1, REQUIRED) \
    X(CUBEMM_I2,    i2,      4,   1, 1, REQUIRED) \
    X(CUBEMM_Q8_0,  q8_0,   32,  34, 2, NEVER) \
    X(CUBEMM_Q4_0,  q4_0,   32,  18, 2, NEVER) \
    X(CUBEMM_Q4_K,  q4_k,  256, 144, 2, NEVER) \
    X(CUBEMM_Q6_K,  q6_k,  256, 210, 2, NEVER) \
    X(CUBEMM_MXFP4, mxfp4,  32,  17, 1, NEVER)

/* With the ordinary types that such a product can have. */
#define CUBEMMI_DECODABLE_TYPES(X) \
    X(CUBEMM_F32,   f32,     1,   4, 4, NEVER) \
    X(CUBEMM_F16,   f16,     1,   2, 2, NEVER) \
    X(CUBEMM_BF16,  bf16,    1,   2, 2, NEVER) \
    X(CUBEMM_I8,    i8,      1,   1, 1, REQUIRED) \
    CUBEMMI_FORMATS(X)
/* clang-format on */

typedef enum cubemmi_scaling {
    CUBEMMI_NOT_DECODABLE,
    CUBEMMI_SCALES_NEVER,
    CUBEMMI_SCALES_OPTIONAL,
    CUBEMMI_SCALES_REQUIRED
} cubemmi_scaling;
