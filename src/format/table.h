/* The formats that are decoded on their way to a multiplication. Code outside this folder asks a format's row, through
 * types.h, and needs no change for a new one.
 *
 *   values, bytes, align   of a block, which is the fewest values that fill whole bytes
 *   outer                  whether scales outside the data are NEVER, OPTIONAL or REQUIRED
 *   own, under             the type of a block's own scale, and the values that share one after any factors: 16 or 32
 *   offsets                whether a block adds one to code * scale, or an element has a zero point
 *   tiny                   no code but zero has a smaller magnitude
 *   top                    the code that an outer scale gives to the peak; unsigned ones count from the middle
 *   nan                    whether the data alone can hold a value that is not finite
 *   least, most            what still rounds to a value, in units of the scale
 */
#pragma once

#include "api/tensor.h"

enum { CUBEMMI_GROUP = 32, CUBEMMI_HALF_GROUP = 16 }; /* values that are decoded together */

/* clang-format off */
/* Each has cubemmi_value_of_<name> and cubemmi_codes_of_<name>.
 *    type           name    values bytes align outer  own    under offsets tiny  top    nan    least   most */
#define CUBEMMI_ELEMENT_FORMATS(X) \
    X(CUBEMM_E4M3,   e4m3,     1,   1, 1, OPTIONAL, NO_TYPE, 32, false, 1.0F / 512,   448,   true,  -464,   464) \
    X(CUBEMM_E5M2,   e5m2,     1,   1, 1, OPTIONAL, NO_TYPE, 32, false, 1.0F / 65536, 57344, true,  -61440, 61440) \
    X(CUBEMM_E2M1,   e2m1,     2,   1, 1, OPTIONAL, NO_TYPE, 32, false, 0.5F,         6,     false, -7,     7) \
    X(CUBEMM_I4,     i4,       2,   1, 1, REQUIRED, NO_TYPE, 32, false, 0.5F,         7,     false, -7.5,   7.5) \
    X(CUBEMM_I2,     i2,       4,   1, 1, REQUIRED, NO_TYPE, 32, false, 0.5F,         1,     false, -1.5,   1.5) \
    X(CUBEMM_U4,     u4,       2,   1, 1, REQUIRED, NO_TYPE, 32, true,  0.5F,         7,     false, -7.5,   7.5) \
    X(CUBEMM_U2,     u2,       4,   1, 1, REQUIRED, NO_TYPE, 32, true,  0.5F,         1,     false, -1.5,   1.5)

/* Each has a file, with cubemmi_run_of_<name> and cubemmi_encode_<name>. */
#define CUBEMMI_BLOCK_FORMATS(X) \
    X(CUBEMM_Q8_0,   q8_0,    32,  34, 2, NEVER,    F16,     32, false, 0.5F,         0,     true,  -127.5, 127.5) \
    X(CUBEMM_Q4_0,   q4_0,    32,  18, 2, NEVER,    F16,     32, false, 0.5F,         0,     true,  -8.5,   8.5) \
    X(CUBEMM_Q4_K,   q4_k,   256, 144, 2, NEVER,    F16,     32, true,  0.5F,         0,     true,  -63.5,  15.5 * 63) \
    X(CUBEMM_Q6_K,   q6_k,   256, 210, 2, NEVER,    F16,     16, false, 0.5F,         0,     true,  -4160,  4160) \
    X(CUBEMM_MXFP4,  mxfp4,   32,  17, 1, NEVER,    UE8M0,   32, false, 0.5F,         0,     true,  -8,     8) \
    X(CUBEMM_Q4_1,   q4_1,    32,  20, 2, NEVER,    F16,     32, true,  0.5F,         0,     true,  -1,     14.5) \
    X(CUBEMM_Q5_0,   q5_0,    32,  22, 2, NEVER,    F16,     32, false, 0.5F,         0,     true,  -16.5,  16.5) \
    X(CUBEMM_Q5_1,   q5_1,    32,  24, 2, NEVER,    F16,     32, true,  0.5F,         0,     true,  -1,     30.5) \
    X(CUBEMM_Q2_K,   q2_k,   256,  84, 2, NEVER,    F16,     16, true,  0.5F,         0,     true,  -15.5,  2.5 * 15) \
    X(CUBEMM_Q3_K,   q3_k,   256, 110, 2, NEVER,    F16,     16, false, 0.5F,         0,     true,  -144,   144) \
    X(CUBEMM_Q5_K,   q5_k,   256, 176, 2, NEVER,    F16,     32, true,  0.5F,         0,     true,  -63.5,  30.5 * 63) \
    X(CUBEMM_IQ4_NL, iq4_nl,  32,  18, 2, NEVER,    F16,     32, false, 0.5F,         0,     true,  -138.5, 138.5) \
    X(CUBEMM_IQ4_XS, iq4_xs, 256, 136, 2, NEVER,    F16,     32, false, 0.5F,         0,     true,  -4432,  4432) \
    X(CUBEMM_NVFP4,  nvfp4,   64,  36, 1, NEVER,    UE4M3,   16, false, 0.5F,         0,     false, -7,     7) \
    X(CUBEMM_TQ2_0,  tq2_0,  256,  66, 2, NEVER,    F16,     32, false, 0.5F,         0,     true,  -1.5,   1.5)

#define CUBEMMI_FORMATS(X) CUBEMMI_ELEMENT_FORMATS(X) CUBEMMI_BLOCK_FORMATS(X)

/* With the ordinary types that such a product can have. The floats are never quantised, so their last columns are idle. */
#define CUBEMMI_ELEMENT_TYPES(X) \
    X(CUBEMM_F32,    f32,      1,   4, 4, NEVER,    NO_TYPE, 32, false, 0.5F,         0,     true,  0,      0) \
    X(CUBEMM_F16,    f16,      1,   2, 2, NEVER,    NO_TYPE, 32, false, 0.5F,         0,     true,  0,      0) \
    X(CUBEMM_BF16,   bf16,     1,   2, 2, NEVER,    NO_TYPE, 32, false, 0.5F,         0,     true,  0,      0) \
    X(CUBEMM_I8,     i8,       1,   1, 1, REQUIRED, NO_TYPE, 32, false, 0.5F,         127,   false, -127.5, 127.5) \
    X(CUBEMM_U8,     u8,       1,   1, 1, REQUIRED, NO_TYPE, 32, true,  0.5F,         127,   false, -127.5, 127.5) \
    CUBEMMI_ELEMENT_FORMATS(X)

#define CUBEMMI_DECODABLE_TYPES(X) CUBEMMI_ELEMENT_TYPES(X) CUBEMMI_BLOCK_FORMATS(X)
/* clang-format on */

typedef enum cubemmi_scaling {
    CUBEMMI_NOT_DECODABLE,
    CUBEMMI_SCALES_NEVER,
    CUBEMMI_SCALES_OPTIONAL,
    CUBEMMI_SCALES_REQUIRED
} cubemmi_scaling;
