#pragma once

#include "base/base.h"
#include "format/table.h"

/* X(type, name, bytes, the accumulator for inputs of this type) */
#define CUBEMMI_TYPES(X)                        \
    X(CUBEMM_F32, "f32", 4, CUBEMM_F32)         \
    X(CUBEMM_F64, "f64", 8, CUBEMM_F64)         \
    X(CUBEMM_F16, "f16", 2, CUBEMM_F32)         \
    X(CUBEMM_BF16, "bf16", 2, CUBEMM_F32)       \
    X(CUBEMM_I8, "i8", 1, CUBEMM_I32)           \
    X(CUBEMM_U8, "u8", 1, CUBEMM_I32)           \
    X(CUBEMM_I32, "i32", 4, CUBEMM_I32)         \
    X(CUBEMM_I16, "i16", 2, CUBEMM_I32)         \
    X(CUBEMM_U16, "u16", 2, CUBEMM_I32)         \
    X(CUBEMM_U32, "u32", 4, CUBEMM_I32)         \
    X(CUBEMM_I64, "i64", 8, CUBEMM_I64)         \
    X(CUBEMM_U64, "u64", 8, CUBEMM_I64)         \
    X(CUBEMM_UE8M0, "ue8m0", 1, CUBEMM_NO_TYPE) \
    X(CUBEMM_UE4M3, "ue4m3", 1, CUBEMM_NO_TYPE)

/* Counts types from 1, with 0 for none. Saved tunings hold these numbers. */
#define CUBEMMI_TYPE_NUMBER(type) ((uint32_t)(type) % 256)

#define CUBEMMI_NAME_IF(id, name, bytes, accumulator) type == (id) ? (name):
#define CUBEMMI_SIZE_CODE(id, name, bytes, accumulator) \
    | (uint64_t)((bytes) == 8 ? 4 : (bytes) / 2 + 1) << 3 * CUBEMMI_TYPE_NUMBER(id)
#define CUBEMMI_ACCUMULATOR_IF(id, name, bytes, accumulator) type == (id) ? (accumulator):
#define CUBEMMI_FORMAT_NAME_IF(id, name, values, bytes, alignment, scaling) type == (id) ? #name:
#define CUBEMMI_VALUES_IF(id, name, values, bytes, alignment, scaling) type == (id) ? (values):
#define CUBEMMI_BYTES_IF(id, name, values, bytes, alignment, scaling) type == (id) ? (bytes):
#define CUBEMMI_ALIGNMENT_IF(id, name, values, bytes, alignment, scaling) type == (id) ? (alignment):
#define CUBEMMI_SCALING_IF(id, name, values, bytes, alignment, scaling) type == (id) ? CUBEMMI_SCALES_##scaling:

CUBEMMI_PURE bool cubemmi_is_fp8(cubemm_type type) {
    return type == CUBEMM_E4M3 || type == CUBEMM_E5M2;
}
CUBEMMI_HOST const char *cubemmi_name_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_NAME_IF) CUBEMMI_FORMATS(CUBEMMI_FORMAT_NAME_IF) "invalid";
}
/* 0 for a packed type. Kernels ask so often that a chain of tests would slow their build, so it reads 3 bits of a word.
 */
CUBEMMI_PURE int cubemmi_size_of(cubemm_type type) {
    const uint64_t codes =
        0 CUBEMMI_SIZE_CODE(CUBEMM_E4M3, , 1, ) CUBEMMI_SIZE_CODE(CUBEMM_E5M2, , 1, ) CUBEMMI_TYPES(CUBEMMI_SIZE_CODE);
    return (uint32_t)type - CUBEMM_F32 > CUBEMM_UE4M3 - CUBEMM_F32
               ? 0
               : 1 << (codes >> 3 * CUBEMMI_TYPE_NUMBER(type) & 7) >> 1;
}
CUBEMMI_PURE int cubemmi_block_values(cubemm_type type) {
    return CUBEMMI_FORMATS(CUBEMMI_VALUES_IF) 1;
}
CUBEMMI_PURE int cubemmi_block_bytes(cubemm_type type) {
    return CUBEMMI_FORMATS(CUBEMMI_BYTES_IF) cubemmi_size_of(type);
}
CUBEMMI_PURE int cubemmi_natural_alignment(cubemm_type type) {
    return CUBEMMI_FORMATS(CUBEMMI_ALIGNMENT_IF) cubemmi_size_of(type);
}
CUBEMMI_PURE cubemmi_scaling cubemmi_scaling_of(cubemm_type type) {
    return CUBEMMI_DECODABLE_TYPES(CUBEMMI_SCALING_IF) CUBEMMI_NOT_DECODABLE;
}
CUBEMMI_PURE cubemm_type cubemmi_accumulator_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_ACCUMULATOR_IF) cubemmi_scaling_of(type) ? CUBEMM_F32 : CUBEMM_NO_TYPE;
}

#undef CUBEMMI_NAME_IF
#undef CUBEMMI_SIZE_CODE
#undef CUBEMMI_ACCUMULATOR_IF
#undef CUBEMMI_FORMAT_NAME_IF
#undef CUBEMMI_VALUES_IF
#undef CUBEMMI_BYTES_IF
#undef CUBEMMI_ALIGNMENT_IF
#undef CUBEMMI_SCALING_IF

/* Whether the type is one that C has, or f16 or bf16. */
CUBEMMI_PURE bool cubemmi_is_ordinary(cubemm_type type) {
    return type >= CUBEMM_F32 && type <= CUBEMM_U64;
}
CUBEMMI_PURE bool cubemmi_is_packed(cubemm_type type) {
    return !cubemmi_is_ordinary(type) && cubemmi_block_values(type) > 1;
}
CUBEMMI_PURE bool cubemmi_is_half(cubemm_type type) {
    return type == CUBEMM_F16 || type == CUBEMM_BF16;
}
/* The types that a product with decoding can give, and take as its bias. */
CUBEMMI_PURE bool cubemmi_is_f32_or_half(cubemm_type type) {
    return type == CUBEMM_F32 || cubemmi_is_half(type);
}
CUBEMMI_PURE bool cubemmi_is_byte(cubemm_type type) {
    return type == CUBEMM_I8 || type == CUBEMM_U8;
}
CUBEMMI_PURE bool cubemmi_is_integer(cubemm_type type) {
    return cubemmi_accumulator_of(type) == CUBEMM_I32 || cubemmi_accumulator_of(type) == CUBEMM_I64;
}

/* The type whose kernels serve this one. Wrapping arithmetic gives u32 and u64 the bits of their signed twins. */
CUBEMMI_PURE cubemm_type cubemmi_kernel_type(cubemm_type type) {
    return type == CUBEMM_U32 ? CUBEMM_I32 : type == CUBEMM_U64 ? CUBEMM_I64 : type;
}

/* Whether the types can be multiplied with no decoding. */
CUBEMMI_PURE bool cubemmi_can_multiply(cubemm_type lhs, cubemm_type rhs) {
    return cubemmi_is_byte(lhs) ? cubemmi_is_byte(rhs) : lhs == rhs && cubemmi_is_ordinary(lhs);
}

/* Whether products of `input` may be written as `out`. */
CUBEMMI_PURE bool cubemmi_can_output(cubemm_type input, cubemm_type out) {
    if (cubemmi_kernel_type(input) != input) return out == input;
    return out == cubemmi_accumulator_of(input) || (cubemmi_is_half(input) && cubemmi_is_half(out));
}
