typedef enum cubemm_type {
    CUBEMM_NO_TYPE = 0, /* an invalid operand, or an absent bias */
    CUBEMM_F32 = 1,
    CUBEMM_F64 = 2,
    CUBEMM_F16 = 3,
    CUBEMM_BF16 = 4,
    CUBEMM_I8 = 5,
    CUBEMM_U8 = 6,
    CUBEMM_I32 = 7,
    CUBEMM_I16 = 8,
    CUBEMM_U16 = 9,
    CUBEMM_U32 = 10,
    CUBEMM_I64 = 11,
    CUBEMM_U64 = 12
} cubemm_type;

#define CUBEMM_MAX_RANK 6

/* A view of memory that the caller owns. */
typedef struct cubemm_tensor {
    void *data; /* the element whose indices are all 0, aligned to its own size */
    cubemm_type type;
    int rank; /* 2..CUBEMM_MAX_RANK: batch axes, then rows, then columns */
    int64_t shape[CUBEMM_MAX_RANK];
    int64_t strides[CUBEMM_MAX_RANK]; /* in elements; they may be negative, and an input's may be 0 */
} cubemm_tensor;

/* Any view. NULL strides mean dense row-major. A bad rank or shape is reported by the call that gets the tensor.
 * These helpers are always inlined so that gcc does not take an uninitialised output for something they read. */
CUBEMMI_FORCE_INLINE cubemm_tensor cubemm_strided(const void *data, cubemm_type type, int rank, const int64_t *shape,
                                                  const int64_t *strides) {
    cubemm_tensor tensor = CUBEMM_ZERO;
    uint64_t dense = 1;
    tensor.data = (void *)(uintptr_t)data;
    tensor.type = type;
    tensor.rank = shape ? rank : 0;
    if (tensor.rank < 2 || tensor.rank > CUBEMM_MAX_RANK) return tensor;
    for (int axis = rank - 1; axis >= 0; axis--) {
        tensor.shape[axis] = shape[axis];
        tensor.strides[axis] = strides ? strides[axis] : (int64_t)dense;
        dense *= (uint64_t)shape[axis];
    }
    return tensor;
}

/* A dense matrix whose rows follow one another. */
CUBEMMI_FORCE_INLINE cubemm_tensor cubemm_row_major(const void *data, cubemm_type type, int64_t rows, int64_t cols) {
    const int64_t shape[2] = {rows, cols};
    return cubemm_strided(data, type, 2, shape, NULL);
}

/* The same memory with the last two axes swapped. */
CUBEMMI_FORCE_INLINE cubemm_tensor cubemm_transposed(cubemm_tensor t) {
    cubemm_tensor result = t;
    if (t.rank < 2 || t.rank > CUBEMM_MAX_RANK) return result;
    for (int i = 1; i <= 2; i++) {
        result.shape[t.rank - i] = t.shape[t.rank - 3 + i];
        result.strides[t.rank - i] = t.strides[t.rank - 3 + i];
    }
    return result;
}

/* Bytes per element, and a name such as "bf16". An invalid type gives 0 and "invalid". */
CUBEMM_API size_t cubemm_type_size(cubemm_type type);
CUBEMM_API const char *cubemm_type_name(cubemm_type type);

/* The bits of 16-bit floats. Narrowing rounds to nearest, ties to even; NaN stays NaN. */
CUBEMM_API uint16_t cubemm_f16_from_f32(float value);
CUBEMM_API uint16_t cubemm_bf16_from_f32(float value);
CUBEMM_API float cubemm_f32_from_f16(uint16_t bits);
CUBEMM_API float cubemm_f32_from_bf16(uint16_t bits);
