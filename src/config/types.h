/* X(type, name, bytes, the accumulator for inputs of this type) */
#define CUBEMMI_TYPES(X)                  \
    X(CUBEMM_F32, "f32", 4, CUBEMM_F32)   \
    X(CUBEMM_F64, "f64", 8, CUBEMM_F64)   \
    X(CUBEMM_F16, "f16", 2, CUBEMM_F32)   \
    X(CUBEMM_BF16, "bf16", 2, CUBEMM_F32) \
    X(CUBEMM_I8, "i8", 1, CUBEMM_I32)     \
    X(CUBEMM_U8, "u8", 1, CUBEMM_I32)     \
    X(CUBEMM_I32, "i32", 4, CUBEMM_I32)   \
    X(CUBEMM_I16, "i16", 2, CUBEMM_I32)   \
    X(CUBEMM_U16, "u16", 2, CUBEMM_I32)   \
    X(CUBEMM_U32, "u32", 4, CUBEMM_I32)   \
    X(CUBEMM_I64, "i64", 8, CUBEMM_I64)   \
    X(CUBEMM_U64, "u64", 8, CUBEMM_I64)

#define CUBEMMI_NAME_IF(id, name, bytes, accumulator) type == (id) ? (name):
#define CUBEMMI_SIZE_IF(id, name, bytes, accumulator) type == (id) ? (bytes):
#define CUBEMMI_ACCUMULATOR_IF(id, name, bytes, accumulator) type == (id) ? (accumulator):

CUBEMMI_HOST const char *cubemmi_name_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_NAME_IF) "invalid";
}
CUBEMMI_PURE int cubemmi_size_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_SIZE_IF) 0;
}
CUBEMMI_PURE cubemm_type cubemmi_accumulator_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_ACCUMULATOR_IF) CUBEMM_NO_TYPE;
}

#undef CUBEMMI_NAME_IF
#undef CUBEMMI_SIZE_IF
#undef CUBEMMI_ACCUMULATOR_IF

CUBEMMI_PURE bool cubemmi_is_half(cubemm_type type) {
    return type == CUBEMM_F16 || type == CUBEMM_BF16;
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

CUBEMMI_PURE bool cubemmi_can_multiply(cubemm_type lhs, cubemm_type rhs) {
    return cubemmi_is_byte(lhs) ? cubemmi_is_byte(rhs) : lhs == rhs && cubemmi_accumulator_of(lhs) != CUBEMM_NO_TYPE;
}

/* Whether products of `input` may be written as `out`. */
CUBEMMI_PURE bool cubemmi_can_output(cubemm_type input, cubemm_type out) {
    if (cubemmi_kernel_type(input) != input) return out == input;
    return out == cubemmi_accumulator_of(input) || (cubemmi_is_half(input) && cubemmi_is_half(out));
}
