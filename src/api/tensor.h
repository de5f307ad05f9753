#pragma once

#include "api/linkage.h"

/* The values are far from other libraries' constants, so that a call refuses a CUDA_R_16F that C has let through. */
typedef enum cubemm_type {
    CUBEMM_NO_TYPE = 0, /* an invalid operand; or with NULL data, an absent bias or aux */
    CUBEMM_F32 = 2049,
    CUBEMM_F64 = 2050,
    CUBEMM_F16 = 2051,
    CUBEMM_BF16 = 2052,
    CUBEMM_I8 = 2053,
    CUBEMM_U8 = 2054,
    CUBEMM_I32 = 2055,
    CUBEMM_I16 = 2056,
    CUBEMM_U16 = 2057,
    CUBEMM_U32 = 2058,
    CUBEMM_I64 = 2059,
    CUBEMM_U64 = 2060,
    CUBEMM_E4M3 = 2061, /* 8-bit floats, as OCP defines them */
    CUBEMM_E5M2 = 2062,
    CUBEMM_E2M1 = 2063, /* packed from the low bits of each byte up, as are the two's complement i4 and i2 */
    CUBEMM_I4 = 2064,
    CUBEMM_I2 = 2065,
    CUBEMM_UE8M0 = 2066, /* these two are only for scales */
    CUBEMM_UE4M3 = 2067,
    CUBEMM_Q8_0 = 2068, /* ggml's blocks, which hold their own scales */
    CUBEMM_Q4_0 = 2069,
    CUBEMM_Q4_K = 2070,
    CUBEMM_Q6_K = 2071,
    CUBEMM_MXFP4 = 2072,
    CUBEMM_Q4_1 = 2073,
    CUBEMM_Q5_0 = 2074,
    CUBEMM_Q5_1 = 2075,
    CUBEMM_Q2_K = 2076,
    CUBEMM_Q3_K = 2077,
    CUBEMM_Q5_K = 2078,
    CUBEMM_IQ4_NL = 2079,
    CUBEMM_IQ4_XS = 2080,
    CUBEMM_NVFP4 = 2081,
    CUBEMM_TQ2_0 = 2082,
    CUBEMM_U4 = 2083, /* unsigned, and packed as i4 and i2 are */
    CUBEMM_U2 = 2084,
    CUBEMM_C32 = 2085, /* complex: two f32 or two f64, the real part first, and aligned as those are */
    CUBEMM_C64 = 2086
} cubemm_type;

#define CUBEMM_MAX_RANK 6

/* Each block of a quantised matrix has a scale, which multiplies its elements. Blocks at the edges may be smaller. */
typedef struct cubemm_scales {
    void *data;
    cubemm_type type;                 /* f32, f16, bf16, ue8m0 or ue4m3; 0 for no scales */
    int64_t block_rows, block_cols;   /* 0 is the whole axis */
    int64_t strides[CUBEMM_MAX_RANK]; /* in scales: along each batch axis, then from block to block */
} cubemm_scales;

/* Scaled u8, u4 and u2 stand for (code - zero point) * scale. There is a zero point for each scale, and the scales'
 * strides serve both. With none, it is the middle code: 128, 8 or 2. */
typedef struct cubemm_zero_points {
    void *data;
    cubemm_type type; /* u8, u4, u2, f32, f16 or bf16; 0 for none */
    int line_length;  /* if not 0, each so many are padded to a whole byte, which the strides do not count */
} cubemm_zero_points;

/* A view of memory that the caller owns. A type that packs several elements into a byte or a block is packed along
 * whichever of the last two axes has stride 1, and no other stride may split a byte or a block. */
typedef struct cubemm_tensor {
    void *data; /* the element whose indices are all 0, aligned to its own size */
    cubemm_type type;
    int rank; /* 2..CUBEMM_MAX_RANK: batch axes, then rows, then columns */
    int64_t shape[CUBEMM_MAX_RANK];
    int64_t strides[CUBEMM_MAX_RANK]; /* in elements; they may be negative, and an input's may be 0 */
    cubemm_scales scales;
    /* If not 0, data is an array of pointers to matrices, each aligned to this many bytes, and the strides of the batch
     * axes count pointers. For lhs, rhs and out. */
    int pointee_alignment;
    cubemm_zero_points zero_points;
    bool conjugated; /* an lhs or rhs stands for the conjugates of its elements, which for real ones are themselves */
} cubemm_tensor;

/* Any view. NULL strides mean dense row-major. A bad rank or shape is reported by the call that gets the tensor. */
CUBEMMI_KEEPS_ADDRESS(1)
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
CUBEMMI_KEEPS_ADDRESS(1)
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
        result.scales.strides[t.rank - i] = t.scales.strides[t.rank - 3 + i];
    }
    result.scales.block_rows = t.scales.block_cols;
    result.scales.block_cols = t.scales.block_rows;
    return result;
}

/* The same memory, read as its conjugates. */
CUBEMMI_FORCE_INLINE cubemm_tensor cubemm_conjugated(cubemm_tensor t) {
    t.conjugated = !t.conjugated;
    return t;
}

/* A batch of `count` matrices like this one, whose data is an array of pointers to them. A GPU is faster if they are
 * all aligned to 16 bytes and is told so; an alignment of 0 promises only that of their type. */
CUBEMMI_FORCE_INLINE cubemm_tensor cubemm_pointer_batch(cubemm_tensor matrix, int64_t count, int alignment) {
    const int64_t shape[3] = {count, matrix.shape[0], matrix.shape[1]};
    const int64_t strides[3] = {1, matrix.strides[0], matrix.strides[1]};
    cubemm_tensor batch = cubemm_strided(matrix.data, matrix.type, matrix.rank == 2 ? 3 : 0, shape, strides);
    batch.scales = matrix.scales;
    batch.zero_points = matrix.zero_points;
    batch.conjugated = matrix.conjugated;
    for (int axis = 0; axis < 3; axis++) batch.scales.strides[axis] = axis ? matrix.scales.strides[axis - 1] : 0;
    batch.pointee_alignment = alignment ? alignment : 1;
    return batch;
}

/* The tensor with dense row-major scales: blocks of 1 by 0 give each row one, and 0 by 0 the whole tensor. */
CUBEMMI_KEEPS_ADDRESS(2)
CUBEMMI_FORCE_INLINE cubemm_tensor cubemm_scaled(cubemm_tensor t, const void *scales, cubemm_type type,
                                                 int64_t block_rows, int64_t block_cols) {
    uint64_t dense = block_rows || block_cols;
    t.scales.data = (void *)(uintptr_t)scales;
    t.scales.type = type;
    t.scales.block_rows = block_rows;
    t.scales.block_cols = block_cols;
    if (t.rank < 2 || t.rank > CUBEMM_MAX_RANK) return t;
    for (int axis = t.rank - 1; axis >= 0; axis--) {
        const int64_t block = axis == t.rank - 1 ? block_cols : axis == t.rank - 2 ? block_rows : 1;
        t.scales.strides[axis] = (int64_t)dense;
        if (block > 0 && t.shape[axis] > 0) dense *= (uint64_t)((t.shape[axis] - 1) / block + 1);
    }
    return t;
}

/* The scaled tensor with zero points, which lie as its scales do. */
CUBEMMI_KEEPS_ADDRESS(2)
CUBEMMI_FORCE_INLINE cubemm_tensor cubemm_with_zero_points(cubemm_tensor t, const void *zero_points, cubemm_type type,
                                                           int line_length) {
    t.zero_points.data = (void *)(uintptr_t)zero_points;
    t.zero_points.type = type;
    t.zero_points.line_length = line_length;
    return t;
}

/* Bytes per element, and a name such as "bf16". An invalid type gives 0 and "invalid". A packed type has size 0 too:
 * see cubemm_storage_size. */
CUBEMM_API size_t cubemm_type_size(cubemm_type type);
CUBEMM_API const char *cubemm_type_name(cubemm_type type);

/* The bits of 16-bit floats. Narrowing rounds to nearest, ties to even; NaN stays NaN. */
CUBEMM_API uint16_t cubemm_f16_from_f32(float value);
CUBEMM_API uint16_t cubemm_bf16_from_f32(float value);
CUBEMM_API float cubemm_f32_from_f16(uint16_t bits);
CUBEMM_API float cubemm_f32_from_bf16(uint16_t bits);
