/* AVX-512: the operations of portable.h that its tiles need, on 64 bytes. AVX2 does the packing, and adds up
 * the lanes of dot products. */
#pragma once

#include "cpu/isa/avx2.h"

#if CUBEMMI_HAS_AVX512
#if defined(CUBEMMI_EMULATED_AVX512) /* a test has supplied the intrinsics, for a CPU that lacks them */
#define CUBEMMI_WITH_AVX512(extension) CUBEMMI_TARGET_AVX2
#define CUBEMMI_AVX512_ASSEMBLY 0
#else
#define CUBEMMI_WITH_AVX512(extension) \
    CUBEMMI_WITH_FEATURES("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl" extension)
#define CUBEMMI_AVX512_ASSEMBLY CUBEMMI_GNU
#endif
#define CUBEMMI_TARGET_AVX512 CUBEMMI_WITH_AVX512("")
#define CUBEMMI_TARGET_AVX512_VNNI CUBEMMI_WITH_AVX512(",avx512vnni")
#define CUBEMMI_AVX512 CUBEMMI_FOLDED CUBEMMI_TARGET_AVX512

typedef __m512 cubemmi_avx512_vector; /* whatever its words are */

CUBEMMI_FOLDED int cubemmi_avx512_lanes(cubemm_type type) {
    return 64 / cubemmi_word_size(type);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_zero(void) {
    return _mm512_setzero_ps();
}

CUBEMMI_FOLDED uint16_t cubemmi_avx512_mask(cubemm_type type, int count) {
    return (uint16_t)((1U << count * (cubemmi_word_size(type) / 4)) - 1);
}

#if CUBEMMI_AVX512_ASSEMBLY
typedef double __attribute__((may_alias)) cubemmi_any_f64;
#define CUBEMMI_F64_AT(address) (*(const cubemmi_any_f64 *)(const void *)(address))
#endif

/* If gcc knew where the vector came from, it would load it again for a second use. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_load(cubemm_type type, const char *source, int count) {
#if CUBEMMI_AVX512_ASSEMBLY && !defined(__clang__)
    if (CUBEMMI_IS_CONSTANT(count) && count == cubemmi_avx512_lanes(type)) {
        __m512 vector;
        __asm__("vmovups {%1, %0|%0, %1}" : "=v"(vector) : "m"(*(const __m512_u *)(const void *)source));
        return vector;
    }
#endif
    return _mm512_maskz_loadu_ps(cubemmi_avx512_mask(type, count), source);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_idle_from(cubemm_type type, __m512 vector, int count) {
    if (!cubemmi_is_float_word(type) || (CUBEMMI_IS_CONSTANT(count) && count == cubemmi_avx512_lanes(type)))
        return vector;
    return _mm512_mask_mov_ps(_mm512_castsi512_ps(_mm512_set1_epi32(-1)), cubemmi_avx512_mask(type, count), vector);
}

/* g++ 12 warns of its own header for many forms that have no mask, so here and elsewhere they have a full one. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_load_halves(cubemm_type type, const char *source, int count) {
    const __m256i halves = _mm256_castps_si256(cubemmi_avx2_load_along(CUBEMM_I16, CUBEMM_I16, source, count));
    if (type == CUBEMM_F16) return _mm512_maskz_cvtph_ps(UINT16_MAX, halves);
    return _mm512_castsi512_ps(
        _mm512_maskz_slli_epi32(UINT16_MAX, _mm512_maskz_cvtepu16_epi32(UINT16_MAX, halves), 16));
}

/* Its plane-vec tiles take words, and 16-bit floats. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_load_along(cubemm_type type, cubemm_type staged, const char *source, int count) {
    return type == staged ? cubemmi_avx512_load(type, source, count) : cubemmi_avx512_load_halves(type, source, count);
}

/* Its streaming tiles take only words, which need no second line. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_load_across(cubemm_type type, cubemm_type staged, const char *source, int count,
                                                 int64_t stride, int lines) {
    (void)stride, (void)lines;
    return cubemmi_avx512_load_along(type, staged, source, count);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_broadcast(cubemm_type type, const void *word) {
    cubemmi_word bits;
    memcpy(&bits, word, (size_t)cubemmi_word_size(type));
    if (type == CUBEMM_F32) return _mm512_set1_ps(bits.f32); /* which a multiply-add can take from memory */
    if (type == CUBEMM_F64) return _mm512_castpd_ps(_mm512_set1_pd(bits.f64));
    return _mm512_castsi512_ps(cubemmi_word_size(type) == 8 ? _mm512_set1_epi64(bits.i64)
                                                            : _mm512_set1_epi32(bits.i32));
}

CUBEMMI_AVX512 void cubemmi_avx512_store(cubemm_type type, char *target, __m512 vector, int count) {
    _mm512_mask_storeu_ps(target, cubemmi_avx512_mask(type, count), vector);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_add(cubemm_type type, __m512 a, __m512 b) {
    if (type == CUBEMM_F32) return _mm512_add_ps(a, b);
    if (type == CUBEMM_F64) return _mm512_castpd_ps(_mm512_add_pd(_mm512_castps_pd(a), _mm512_castps_pd(b)));
    const __m512i x = _mm512_castps_si512(a), y = _mm512_castps_si512(b);
    return _mm512_castsi512_ps(type == CUBEMM_I64 ? _mm512_add_epi64(x, y) : _mm512_add_epi32(x, y));
}

CUBEMMI_AVX512 __m256 cubemmi_avx512_add_halves(cubemm_type type, __m512 vector) {
    return cubemmi_avx2_add(cubemmi_word_type(type), _mm512_extractf32x8_ps(vector, 0),
                            _mm512_extractf32x8_ps(vector, 1));
}

/* As cubemmi_avx2_fold. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_fold(cubemm_type word, const __m512 *sums) {
    __m256 halves[4];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) halves[i] = cubemmi_avx512_add_halves(word, sums[i]);
    return _mm512_insertf32x8(_mm512_setzero_ps(), cubemmi_avx2_fold(word, halves), 0);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_multiply_add(cubemm_type type, __m512 a, __m512 b, __m512 c) {
    if (type == CUBEMM_F32) return _mm512_fmadd_ps(a, b, c);
    if (type == CUBEMM_F64)
        return _mm512_castpd_ps(_mm512_fmadd_pd(_mm512_castps_pd(a), _mm512_castps_pd(b), _mm512_castps_pd(c)));
    const __m512i x = _mm512_castps_si512(a), y = _mm512_castps_si512(b);
    const __m512i products = type == CUBEMM_I16   ? _mm512_madd_epi16(x, y)
                             : type == CUBEMM_I64 ? _mm512_mullo_epi64(x, y)
                                                  : _mm512_mullo_epi32(x, y);
    return cubemmi_avx512_add(type, _mm512_castsi512_ps(products), c);
}

/* Holds a sum in a register at this point, so that compilers keep the tile's order and do not spill. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_pin(__m512 sum) {
#if CUBEMMI_AVX512_ASSEMBLY
    __asm__ volatile("" : "+v"(sum));
#endif
    return sum;
}

/* Given an intrinsic for floats, gcc would copy sums from register to register. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_accumulate(cubemm_type staged, __m512 a, __m512 b, __m512 c) {
#if CUBEMMI_AVX512_ASSEMBLY
    if (staged == CUBEMM_F32) __asm__ volatile("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+v"(c) : "v"(a), "v"(b));
    if (staged == CUBEMM_F64) __asm__ volatile("vfmadd231pd {%2, %1, %0|%0, %1, %2}" : "+v"(c) : "v"(a), "v"(b));
    if (cubemmi_is_float_word(staged)) return c;
#endif
    return cubemmi_avx512_pin(cubemmi_avx512_multiply_add(staged, a, b, c));
}

/* The same for a float that is used only once, which the instruction broadcasts from memory. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_accumulate_word(cubemm_type word, const char *a, __m512 b, __m512 c) {
#if CUBEMMI_AVX512_ASSEMBLY && !defined(__clang__)
    if (word == CUBEMM_F64) {
        __asm__("vfmadd231pd {%1%{1to8%}, %2, %0|%0, %2, %1%{1to8%}}" : "+v"(c) : "m"(CUBEMMI_F64_AT(a)), "v"(b));
        return c;
    }
#endif
    return cubemmi_avx512_multiply_add(word, cubemmi_avx512_broadcast(word, a), b, c);
}

#define CUBEMMI_ISA(name) cubemmi_avx512_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX512
#define CUBEMMI_FLOAT_VECTORS 4
#define CUBEMMI_MASKS_STORES
#define CUBEMMI_TAKES_WORDS
#define CUBEMMI_SMALL_TILES(X) X(1, 8) X(2, 8) X(3, 6) X(4, 6)
#define CUBEMMI_SMALL_DOTS(X) X(4)
#define CUBEMMI_HAS_PIECES
#define CUBEMMI_PLANE_VEC(name) cubemmi_avx2_##name
#define CUBEMMI_FOLD cubemmi_avx512_add_halves
#include "cpu/tile/instance.inc"

/* Groups of four bytes. `staged` is the type of lhs, and rhs has the other signedness. */
CUBEMMI_FOLDED CUBEMMI_TARGET_AVX512_VNNI __m512 cubemmi_avx512_vnni_accumulate(cubemm_type staged, __m512 a, __m512 b,
                                                                                __m512 c) {
    const __m512i unsigned_bytes = _mm512_castps_si512(staged == CUBEMM_U8 ? a : b);
    const __m512i signed_bytes = _mm512_castps_si512(staged == CUBEMM_U8 ? b : a);
    return cubemmi_avx512_pin(
        _mm512_castsi512_ps(_mm512_dpbusd_epi32(_mm512_castps_si512(c), unsigned_bytes, signed_bytes)));
}

#define CUBEMMI_ISA(name) cubemmi_avx512_##name
#define CUBEMMI_ISA_TILE(name) cubemmi_avx512_vnni_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX512_VNNI
#include "cpu/tile/instance.inc"
#endif
