/* What each type is, from the table here and that of the formats. */
#pragma once

#include "base/base.h"
#include "format/table.h"

/* X(context, type, name, bytes, the accumulator for inputs of this type) */
#define CUBEMMI_TYPES(X, c)                        \
    X(c, CUBEMM_F32, "f32", 4, CUBEMM_F32)         \
    X(c, CUBEMM_F64, "f64", 8, CUBEMM_F64)         \
    X(c, CUBEMM_F16, "f16", 2, CUBEMM_F32)         \
    X(c, CUBEMM_BF16, "bf16", 2, CUBEMM_F32)       \
    X(c, CUBEMM_I8, "i8", 1, CUBEMM_I32)           \
    X(c, CUBEMM_U8, "u8", 1, CUBEMM_I32)           \
    X(c, CUBEMM_I32, "i32", 4, CUBEMM_I32)         \
    X(c, CUBEMM_I16, "i16", 2, CUBEMM_I32)         \
    X(c, CUBEMM_U16, "u16", 2, CUBEMM_I32)         \
    X(c, CUBEMM_U32, "u32", 4, CUBEMM_I32)         \
    X(c, CUBEMM_I64, "i64", 8, CUBEMM_I64)         \
    X(c, CUBEMM_U64, "u64", 8, CUBEMM_I64)         \
    X(c, CUBEMM_C32, "c32", 8, CUBEMM_C32)         \
    X(c, CUBEMM_C64, "c64", 16, CUBEMM_C64)        \
    X(c, CUBEMM_UE8M0, "ue8m0", 1, CUBEMM_NO_TYPE) \
    X(c, CUBEMM_UE4M3, "ue4m3", 1, CUBEMM_NO_TYPE)

/* Counts types from 1, with 0 for none. Saved tunings hold these numbers. */
#define CUBEMMI_TYPE_NUMBER(type) ((uint32_t)(type) % 256)

/* clang-format off */
#define CUBEMMI_NAME_IF(c, id, name, ...)                    type == (id) ? (name) :
#define CUBEMMI_ACCUMULATOR_IF(c, id, name, bytes, sums)     type == (id) ? (sums) :
#define CUBEMMI_ORDINARY_BIT(c, id, name, bytes, sums)       | (uint64_t)((sums) != CUBEMM_NO_TYPE) << CUBEMMI_TYPE_NUMBER(id)
#define CUBEMMI_FORMAT_NAME_IF(id, name, ...)                type == (id) ? #name :
#define CUBEMMI_VALUES_IF(id, n, values, ...)                type == (id) ? (values) :
#define CUBEMMI_BYTES_IF(id, n, v, bytes, ...)               type == (id) ? (bytes) :
#define CUBEMMI_ALIGNMENT_IF(id, n, v, b, align, ...)        type == (id) ? (align) :
#define CUBEMMI_SCALING_IF(id, n, v, b, a, outer, ...)       type == (id) ? CUBEMMI_SCALES_##outer :
#define CUBEMMI_OWN_IF(id, n, v, b, a, o, own, ...)          type == (id) ? CUBEMM_##own :
#define CUBEMMI_FORMAT_BIT(id, ...)                          | (uint64_t)1 << CUBEMMI_TYPE_NUMBER(id)
#define CUBEMMI_OFFSETS_BIT(id, n, v, b, a, o, w, u, on, ...) | (uint64_t)(on) << CUBEMMI_TYPE_NUMBER(id)
/* In these two, a row with the usual answer folds away, so a kernel pays only for the exceptions. */
#define CUBEMMI_UNDER_IF(id, n, v, b, a, o, w, under, ...)   (under) != CUBEMMI_GROUP && type == (id) ? (under) :
#define CUBEMMI_TINY_IF(id, n, v, b, a, o, w, u, f, tiny, ...) (tiny) < 0.5F && type == (id) ? (tiny) :
#define CUBEMMI_ONE_TYPE(...) + 1

/* Three bits for each type, and 21 types to a word: one more than the logarithm of its size. */
#define CUBEMMI_SIZE_CODE(word, id, name, bytes, sums) \
    | (uint64_t)(CUBEMMI_TYPE_NUMBER(id) / 21 != (word) ? 0 : (bytes) < 8 ? (bytes) / 2 + 1 : (bytes) / 8 + 3) \
          << CUBEMMI_TYPE_NUMBER(id) % 21 * 3
/* clang-format on */

enum { CUBEMMI_TYPE_COUNT = CUBEMMI_TYPES(CUBEMMI_ONE_TYPE, 0) CUBEMMI_FORMATS(CUBEMMI_ONE_TYPE) };

CUBEMMI_PURE bool cubemmi_is_fp8(cubemm_type type) {
    return type == CUBEMM_E4M3 || type == CUBEMM_E5M2;
}
CUBEMMI_PURE bool cubemmi_is_complex(cubemm_type type) {
    return type == CUBEMM_C32 || type == CUBEMM_C64;
}
/* Of a complex type's parts. Any other is its own. */
CUBEMMI_PURE cubemm_type cubemmi_real_type(cubemm_type type) {
    return type == CUBEMM_C32 ? CUBEMM_F32 : type == CUBEMM_C64 ? CUBEMM_F64 : type;
}
CUBEMMI_HOST const char *cubemmi_name_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_NAME_IF, 0) CUBEMMI_FORMATS(CUBEMMI_FORMAT_NAME_IF) "invalid";
}
/* 0 for a packed type. Kernels ask so often that a chain of tests would slow their build, so it reads 3 bits of a word.
 */
CUBEMMI_PURE int cubemmi_size_of(cubemm_type type) {
    const uint64_t fp8 = 0 CUBEMMI_SIZE_CODE(0, CUBEMM_E4M3, , 1, ) CUBEMMI_SIZE_CODE(0, CUBEMM_E5M2, , 1, );
    const uint64_t first = fp8 CUBEMMI_TYPES(CUBEMMI_SIZE_CODE, 0), second = 0 CUBEMMI_TYPES(CUBEMMI_SIZE_CODE, 1),
                   third = 0 CUBEMMI_TYPES(CUBEMMI_SIZE_CODE, 2);
    const uint32_t number = (uint32_t)type - (CUBEMM_F32 - 1);
    if (number < 21) return 1 << (first >> 3 * number & 7) >> 1;
    if (!(second | third) || number >= 63) return 0;
    return 1 << ((number < 42 ? second : third) >> number % 21 * 3 & 7) >> 1;
}
CUBEMMI_PURE int cubemmi_block_values(cubemm_type type) {
    return CUBEMMI_FORMATS(CUBEMMI_VALUES_IF) 1;
}
CUBEMMI_PURE int cubemmi_block_bytes(cubemm_type type) {
    return CUBEMMI_FORMATS(CUBEMMI_BYTES_IF) cubemmi_size_of(type);
}
CUBEMMI_PURE int cubemmi_natural_alignment(cubemm_type type) {
    return CUBEMMI_FORMATS(CUBEMMI_ALIGNMENT_IF) cubemmi_size_of(cubemmi_real_type(type));
}
CUBEMMI_PURE cubemmi_scaling cubemmi_scaling_of(cubemm_type type) {
    return CUBEMMI_DECODABLE_TYPES(CUBEMMI_SCALING_IF) CUBEMMI_NOT_DECODABLE;
}
CUBEMMI_PURE cubemm_type cubemmi_accumulator_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_ACCUMULATOR_IF, 0) cubemmi_scaling_of(type) ? CUBEMM_F32 : CUBEMM_NO_TYPE;
}
CUBEMMI_PURE cubemm_type cubemmi_own_scale_of(cubemm_type type) {
    return CUBEMMI_FORMATS(CUBEMMI_OWN_IF) CUBEMM_NO_TYPE;
}
CUBEMMI_PURE int cubemmi_values_under_scale(cubemm_type type) {
    const int usual = CUBEMMI_GROUP;
    return CUBEMMI_FORMATS(CUBEMMI_UNDER_IF) usual;
}
/* Whether a mask of type numbers has this one, which is valid. */
CUBEMMI_PURE bool cubemmi_is_among(uint64_t types, cubemm_type type) {
    return types >> CUBEMMI_TYPE_NUMBER(type) % 64 & 1;
}
CUBEMMI_PURE bool cubemmi_has_offsets(cubemm_type type) {
    return cubemmi_is_among(0 CUBEMMI_BLOCK_FORMATS(CUBEMMI_OFFSETS_BIT), type);
}
CUBEMMI_PURE bool cubemmi_takes_zero_points(cubemm_type type) {
    return cubemmi_is_among(0 CUBEMMI_ELEMENT_TYPES(CUBEMMI_OFFSETS_BIT), type);
}
/* Whether it is made of blocks that hold their own scales. */
CUBEMMI_PURE bool cubemmi_has_blocks(cubemm_type type) {
    return cubemmi_is_among(0 CUBEMMI_BLOCK_FORMATS(CUBEMMI_FORMAT_BIT), type);
}
CUBEMMI_PURE float cubemmi_tiniest_code(cubemm_type type) {
    return CUBEMMI_FORMATS(CUBEMMI_TINY_IF) 0.5F;
}
/* Whether the type is one that C has, or f16 or bf16. */
CUBEMMI_PURE bool cubemmi_is_ordinary(cubemm_type type) {
    const uint32_t number = (uint32_t)type - (CUBEMM_F32 - 1);
    return number < 64 && (0 CUBEMMI_TYPES(CUBEMMI_ORDINARY_BIT, 0)) >> number & 1;
}

#undef CUBEMMI_NAME_IF
#undef CUBEMMI_ORDINARY_BIT
#undef CUBEMMI_ONE_TYPE
#undef CUBEMMI_OWN_IF
#undef CUBEMMI_UNDER_IF
#undef CUBEMMI_FORMAT_BIT
#undef CUBEMMI_OFFSETS_BIT
#undef CUBEMMI_TINY_IF
#undef CUBEMMI_SIZE_CODE
#undef CUBEMMI_ACCUMULATOR_IF
#undef CUBEMMI_FORMAT_NAME_IF
#undef CUBEMMI_VALUES_IF
#undef CUBEMMI_BYTES_IF
#undef CUBEMMI_ALIGNMENT_IF
#undef CUBEMMI_SCALING_IF

CUBEMMI_PURE bool cubemmi_is_packed(cubemm_type type) {
    return !cubemmi_is_ordinary(type) && cubemmi_block_values(type) > 1;
}
/* Of a type that has no blocks, or 0 for none. */
CUBEMMI_PURE int cubemmi_bits_in(cubemm_type type) {
    return 8 * cubemmi_block_bytes(type) / cubemmi_block_values(type);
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
