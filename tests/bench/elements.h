/* Random data and the f64 reference, an element at a time. The CPU runs these in loops and the GPU in kernels. */
#ifndef BENCH_ELEMENTS_H
#define BENCH_ELEMENTS_H
#include "backend.h"

#if defined(__CUDACC__)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define ELEMENT_FUNCTION static __device__ inline
#define F32_FROM_F16(bits) __half2float(__ushort_as_half(bits))
#define F32_FROM_BF16(bits) __bfloat162float(__ushort_as_bfloat16(bits))
#define F16_FROM_F32(value) __half_as_ushort(__float2half_rn(value))
#define BF16_FROM_F32(value) __bfloat16_as_ushort(__float2bfloat16_rn(value))
#elif defined(__HIP__)
#include <hip/hip_runtime.h>
#include <hip/hip_bfloat16.h>
#define ELEMENT_FUNCTION static __device__ inline
#define F32_FROM_F16(bits) (float)__builtin_bit_cast(_Float16, (uint16_t)(bits))
#define F32_FROM_BF16(bits) __builtin_bit_cast(float, (uint32_t)(bits) << 16)
#define F16_FROM_F32(value) __builtin_bit_cast(uint16_t, (_Float16)(value))
#define BF16_FROM_F32(value) hip_bfloat16(value).data
#else
#define ELEMENT_FUNCTION static inline
#define F32_FROM_F16 cubemm_f32_from_f16
#define F32_FROM_BF16 cubemm_f32_from_bf16
#define F16_FROM_F32 cubemm_f16_from_f32
#define BF16_FROM_F32 cubemm_bf16_from_f32
#endif

enum { SCALE_BYTES = 2, Q8_0_BYTES = SCALE_BYTES + BLOCK_VALUES, Q4_0_BYTES = SCALE_BYTES + BLOCK_VALUES / 2 };

/* SplitMix64. */
ELEMENT_FUNCTION uint64_t random_bits(uint64_t counter) {
    uint64_t bits = (counter + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* Close to a standard normal, like real weights. The values set the power that a chip draws, and so its clock. */
ELEMENT_FUNCTION float random_normal(uint64_t bits) {
    int32_t sum = -2 * 0xFFFF;
    for (int shift = 0; shift < 64; shift += 16) sum += (int32_t)(bits >> shift & 0xFFFF);
    return (float)sum * (1.7320508F / 0x10000);
}

/* Its scale is a power of two, so that every 16-bit type holds its values exactly. */
ELEMENT_FUNCTION void fill_block(uint8_t *block, int bytes, float least_scale, uint64_t bits) {
    *(uint16_t *)block = F16_FROM_F32(least_scale * (float)(1 << bits % 3));
    for (int i = SCALE_BYTES; i < bytes; i++) block[i] = (uint8_t)random_bits(bits + (uint64_t)i);
}

/* An f16 of 1/256 of the value has the same exponent field, for subnormal values too. */
ELEMENT_FUNCTION uint8_t truncate_to_e4m3(float value) {
    const uint16_t half = F16_FROM_F32(value / 256);
    return (uint8_t)((half >> 8 & 0x80) | (half >> 7 & 0x7F));
}

ELEMENT_FUNCTION double load_e4m3(uint8_t code) {
    return 256 * F32_FROM_F16((uint16_t)((code & 0x80) << 8 | (code & 0x7F) << 7));
}

ELEMENT_FUNCTION double load_q8_0(const uint8_t *block, int64_t place) {
    return (double)F32_FROM_F16(*(const uint16_t *)block) * (int8_t)block[SCALE_BYTES + place];
}

ELEMENT_FUNCTION double load_q4_0(const uint8_t *block, int64_t place) {
    return (double)F32_FROM_F16(*(const uint16_t *)block) *
           ((block[SCALE_BYTES + place % 16] >> place / 16 * 4 & 15) - 8);
}

/* The value depends on the seed and the index alone, so filling again restores it. The index counts whole blocks. */
ELEMENT_FUNCTION void fill_element(void *data, cubemm_type type, uint64_t seed, int64_t index) {
    const uint64_t bits = random_bits(seed + (uint64_t)index);
    const float normal = random_normal(bits);
    switch (type) {
    case CUBEMM_F32: ((float *)data)[index] = normal; break;
    case CUBEMM_F64: ((double *)data)[index] = normal * (1 + 1e-18 * (double)(uint32_t)bits); break;
    case CUBEMM_F16: ((uint16_t *)data)[index] = F16_FROM_F32(normal); break;
    case CUBEMM_BF16: ((uint16_t *)data)[index] = BF16_FROM_F32(normal); break;
    case CUBEMM_I32: ((int32_t *)data)[index] = (int16_t)bits; break;
    case CUBEMM_E4M3: ((uint8_t *)data)[index] = truncate_to_e4m3(normal); break;
    case CUBEMM_Q8_0: fill_block((uint8_t *)data + index * Q8_0_BYTES, Q8_0_BYTES, 1.0F / 128, bits); break;
    case CUBEMM_Q4_0: fill_block((uint8_t *)data + index * Q4_0_BYTES, Q4_0_BYTES, 1.0F / 8, bits); break;
    default: ((int8_t *)data)[index] = (int8_t)bits; break;
    }
}

ELEMENT_FUNCTION double load_element(const bench_matrix *matrix, int64_t batch, int64_t row, int64_t col) {
    const void *const data = matrix->data;
    const int64_t index =
        batch * matrix->batch_stride + (matrix->transposed ? col * matrix->pitch + row : row * matrix->pitch + col);
    switch (matrix->type) {
    case CUBEMM_F32: return ((const float *)data)[index];
    case CUBEMM_F64: return ((const double *)data)[index];
    case CUBEMM_F16: return F32_FROM_F16(((const uint16_t *)data)[index]);
    case CUBEMM_BF16: return F32_FROM_BF16(((const uint16_t *)data)[index]);
    case CUBEMM_I32: return ((const int32_t *)data)[index];
    case CUBEMM_U8: return ((const uint8_t *)data)[index];
    case CUBEMM_E4M3: return load_e4m3(((const uint8_t *)data)[index]);
    case CUBEMM_Q8_0: return load_q8_0((const uint8_t *)data + index / BLOCK_VALUES * Q8_0_BYTES, index % BLOCK_VALUES);
    case CUBEMM_Q4_0: return load_q4_0((const uint8_t *)data + index / BLOCK_VALUES * Q4_0_BYTES, index % BLOCK_VALUES);
    default: return ((const int8_t *)data)[index];
    }
}

/* A quarter of the picks fall on the last index, and some on its neighbours: edges are where kernels go wrong. */
ELEMENT_FUNCTION int64_t pick_index(int64_t extent, int kind, uint64_t counter) {
    const uint64_t bits = random_bits(counter), range = bits >> 61 == 0 && extent > 16 ? 16 : (uint64_t)extent;
    return extent - 1 - (kind % 4 == 0 ? 0 : (int64_t)(bits % range));
}

ELEMENT_FUNCTION bench_sample sample_output(const bench_work *work, int index) {
    bench_sample sample = CUBEMM_ZERO;
    sample.row = pick_index(work->shape.m, index, 3 * (uint64_t)index);
    sample.col = pick_index(work->shape.n, index / 4, 3 * (uint64_t)index + 1);
    sample.batch = pick_index(work->shape.batch, index / 16, 3 * (uint64_t)index + 2);
    sample.value = load_element(&work->out, sample.batch, sample.row, sample.col);
    return sample;
}

/* Groups get rows in proportion to these, and one more: from a hundredth of the mean to nearly three times it. */
ELEMENT_FUNCTION int64_t total_popularity(int64_t groups) {
    int64_t sum = 0;
    for (int64_t group = 0; group < groups; group++) {
        const int64_t root = 1 + (int64_t)(random_bits((uint64_t)group) % 16);
        sum += root * root;
    }
    return sum;
}

ELEMENT_FUNCTION int64_t group_start(const bench_shape *shape, int64_t group) {
    const int64_t all = total_popularity(shape->batch);
    return group + (all ? shape->batch * (shape->m - 1) * total_popularity(group) / all : 0);
}

/* Which matrix of rhs a row meets. The rows of all groups lie as those of a batch do. */
ELEMENT_FUNCTION int64_t rhs_batch_of(const bench_shape *shape, bench_sample at) {
    int64_t group = 0;
    if (!(shape->traits & TRAIT_GROUPED)) return at.batch;
    while (group_start(shape, group + 1) <= at.batch * shape->m + at.row) group++;
    return group;
}

/* Sums every step-th product, so that the lanes of a warp can share a sample. */
ELEMENT_FUNCTION bench_reference reference_part(const bench_work *work, int index, int first, int step) {
    const bench_sample at = sample_output(work, index);
    const int64_t rhs_batch = rhs_batch_of(&work->shape, at);
    bench_reference reference = CUBEMM_ZERO;
    for (int64_t k = first; k < work->shape.k; k += step) {
        const double term =
            load_element(&work->lhs, at.batch, at.row, k) * load_element(&work->rhs, rhs_batch, k, at.col);
        reference.product += term;
        reference.squares += term * term;
    }
    if (work->shape.traits & TRAIT_ACCUMULATE) reference.before = at.value;
    if (work->bias.type) reference.bias = load_element(&work->bias, 0, 0, at.col);
    return reference;
}
#endif
