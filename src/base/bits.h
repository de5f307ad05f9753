/* Numbers from their bits, on the host and on a GPU. Every format is little-endian, and so is every back end. */
#pragma once

#include "base/base.h"

#if defined(__CUDACC__)
#define CUBEMMI_SHARED static __host__ __device__ __forceinline__ CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_SHARED_CHOICE CUBEMMI_SHARED
#elif defined(__HIP__)
#define CUBEMMI_SHARED static inline __attribute__((host, device, always_inline)) CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_SHARED_CHOICE CUBEMMI_SHARED
#else
#define CUBEMMI_SHARED CUBEMMI_FOLDED
#define CUBEMMI_SHARED_CHOICE CUBEMMI_HOST /* holds every format, and each copy costs build time */
#endif

#if defined(__HIP__)
#define CUBEMMI_COPY_BITS __builtin_memcpy /* HIP's own comes only with its headers */
#else
#define CUBEMMI_COPY_BITS memcpy
#endif

#if defined(__CUDA_ARCH__)
#define CUBEMMI_SHARED_UNROLL _Pragma("unroll")
#elif defined(__HIP_DEVICE_COMPILE__)
#define CUBEMMI_SHARED_UNROLL _Pragma("clang loop unroll(full)")
#else
#define CUBEMMI_SHARED_UNROLL
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
/* A GPU's memcpy from a pointer to bytes loads them one by one. */
#define CUBEMMI_READ_ALIGNED(type, variable, bytes) ((variable) = *(const type *)(bytes))
#else
#define CUBEMMI_READ_ALIGNED(type, variable, bytes) CUBEMMI_COPY_BITS(&(variable), bytes, sizeof(type))
#endif

CUBEMMI_SHARED uint32_t cubemmi_bits_of(float value) {
    uint32_t bits;
    CUBEMMI_COPY_BITS(&bits, &value, sizeof bits);
    return bits;
}

CUBEMMI_SHARED float cubemmi_float_of(uint32_t bits) {
    float value;
    CUBEMMI_COPY_BITS(&value, &bits, sizeof value);
    return value;
}

/* These three go by the bits, which -ffast-math leaves alone. */
CUBEMMI_SHARED float cubemmi_magnitude(float value) {
    return cubemmi_float_of(cubemmi_bits_of(value) & INT32_MAX);
}

CUBEMMI_SHARED bool cubemmi_is_finite(float value) {
    return (cubemmi_bits_of(value) & INT32_MAX) < 0x7F800000;
}

CUBEMMI_SHARED bool cubemmi_is_nan(float value) {
    return (cubemmi_bits_of(value) & INT32_MAX) > 0x7F800000;
}

/* These three use the widest loads that the alignment of the bytes allows. */
CUBEMMI_SHARED uint32_t cubemmi_read_16(const uint8_t *bytes, int alignment) {
    uint16_t bits;
    if (alignment < 2) return bytes[0] | (uint32_t)bytes[1] << 8;
    CUBEMMI_READ_ALIGNED(uint16_t, bits, bytes);
    return bits;
}

CUBEMMI_SHARED uint32_t cubemmi_read_32(const uint8_t *bytes, int alignment) {
    uint32_t bits;
    if (alignment < 4) return cubemmi_read_16(bytes, alignment) | cubemmi_read_16(bytes + 2, alignment) << 16;
    CUBEMMI_READ_ALIGNED(uint32_t, bits, bytes);
    return bits;
}

CUBEMMI_SHARED uint64_t cubemmi_read_64(const uint8_t *bytes, int alignment) {
    uint64_t bits;
    if (alignment < 8) return cubemmi_read_32(bytes, alignment) | (uint64_t)cubemmi_read_32(bytes + 4, alignment) << 32;
    CUBEMMI_READ_ALIGNED(uint64_t, bits, bytes);
    return bits;
}

/* The f16 in the low 16 bits. */
CUBEMMI_SHARED float cubemmi_f16_value(uint32_t bits) {
#if defined(__CUDA_ARCH__)
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((uint16_t)bits));
    return value;
#elif defined(__HIP_DEVICE_COMPILE__)
    return (float)__builtin_bit_cast(_Float16, (uint16_t)bits);
#else
    const uint32_t sign = (bits & 0x8000) << 16, magnitude = bits & 0x7FFF;
    if (magnitude >= 0x7C00) return cubemmi_float_of(sign | 0x7F800000 | (magnitude << 13));
    if (magnitude >= 0x400) return cubemmi_float_of(sign | ((magnitude << 13) + (112U << 23)));
    return cubemmi_float_of(sign | cubemmi_bits_of((float)magnitude / 16777216.0F));
#endif
}

/* A field of at most 8 bits, less a bias. A GPU converts integers slowly, so the field stays where it is, as the
 * fraction of a float whose exponent gives its lowest bit the weight 1. */
CUBEMMI_SHARED float cubemmi_field_value(uint32_t word, int position, int width, int bias) {
    const int shift = position >= 16 ? 16 : 0, lowest = position - shift;
    const uint32_t field = word >> shift & ((1U << width) - 1) << lowest;
    return cubemmi_float_of(field | (uint32_t)(150 - lowest) << 23) - (float)((1 << (23 - lowest)) + bias);
}

/* The e4m3 in each of bytes 0 and 2 becomes an f16 of 1/256 its value. Only all ones is NaN. */
CUBEMMI_SHARED uint32_t cubemmi_e4m3_as_f16s(uint32_t word) {
    const uint32_t magnitudes = word & 0x007F007F, nans = (magnitudes + 0x00010001) & 0x00800080;
    return (magnitudes | nans) << 7 | (word & 0x00800080) << 8;
}

/* The e2m1 in each of nibbles 0 and 4 becomes an f16 of 1/16384 its value. */
CUBEMMI_SHARED uint32_t cubemmi_e2m1_as_f16s(uint32_t word) {
    return (word & 0x00070007) << 9 | (word & 0x00080008) << 12;
}

/* A number of any type that scales can have. */
CUBEMMI_SHARED_CHOICE float cubemmi_decode_scale(cubemm_type type, const uint8_t *bytes) {
    switch (type) {
    case CUBEMM_F32: return cubemmi_float_of(cubemmi_read_32(bytes, 4));
    case CUBEMM_F16: return cubemmi_f16_value(cubemmi_read_16(bytes, 2));
    case CUBEMM_BF16: return cubemmi_float_of(cubemmi_read_16(bytes, 2) << 16);
    case CUBEMM_UE8M0: return cubemmi_float_of((uint32_t)*bytes << 23 | (*bytes == 0 || *bytes == 255 ? 1U << 22 : 0));
    default: return cubemmi_f16_value(cubemmi_e4m3_as_f16s(*bytes & 0x7FU)) * 256;
    }
}
