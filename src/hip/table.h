/* The HIP kernels; gpu/config/row.h explains the columns. There are rows for planes of 64 units and of 32, and a target
 * compiles only its own. With no asynchronous copies, the double algorithm hides the loads, by holding them in
 * registers. */
#pragma once

#include "hip/catalogue.h"
#include "problem/families.h"

/* clang-format off */
/* Nothing here reads a stage transposed quickly, so the loader does the transposing. */
#define CUBEMMI_ALONG_K CUBEMMI_BOTH_INPUTS(orientation, CUBEMM_ORIENTATION_ALONG_K), row.rhs_staging.tile_order = CUBEMM_ORDER_COL_MAJOR
#define CUBEMMI_ON_MFMA CUBEMMI_ALONG_K, CUBEMMI_SWIZZLED(128)
#define CUBEMMI_ON_WMMA CUBEMMI_ALONG_K, CUBEMMI_PLANES_OF(32), CUBEMMI_TILE(16, 16, 16), CUBEMMI_SWIZZLED(32)
#define CUBEMMI_ON_UNITS(P) CUBEMMI_ALONG_K, CUBEMMI_PLANES_OF(P), CUBEMMI_SWIZZLED(128)

/* K is 64 bytes of T, and K2 twice that. */
#define CUBEMMI_MFMA_ROWS(X, T, K, K2) \
    X(T, mma, double, 128, 128, K,  2, 2, 2, mfma, (CUBEMMI_ON_MFMA)) \
    X(T, mma, double,  64,  64, K2, 2, 2, 2, mfma, (CUBEMMI_ON_MFMA)) \
    X(T, mma, double,  16,  64, K2, 1, 4, 2, mfma, (CUBEMMI_ON_MFMA))
#define CUBEMMI_WMMA_ROW(X, T) \
    X(T, mma, double,  64,  64, 32, 2, 2, 2, wmma, (CUBEMMI_ON_WMMA))
#define CUBEMMI_WMMA_ROWS(X, T) \
    X(T, mma, double, 128, 128, 16, 4, 2, 2, wmma, (CUBEMMI_ON_WMMA)) \
    CUBEMMI_WMMA_ROW(X, T) \
    X(T, mma, double,  16,  64, 64, 1, 4, 2, wmma, (CUBEMMI_ON_WMMA))
/* The compiler loads a whole stage's fragments before it multiplies, so a deeper K would spill. */
#define CUBEMMI_UNIT_ROWS(X, T, K) \
    X(T, reg, double,  64,  64,  K, 16, 16, 2, w64, (CUBEMMI_ON_UNITS(64))) \
    X(T, reg, double,  64,  64,  K, 16, 16, 2, w32, (CUBEMMI_ON_UNITS(32)))
#define CUBEMMI_LARGE_UNIT_ROWS(X, T, K) \
    X(T, reg, double, 128,  64,  8, 16, 16, 2, w64, (CUBEMMI_ON_UNITS(64))) \
    X(T, reg, double, 128,  64,  8, 16, 16, 2, w32, (CUBEMMI_ON_UNITS(32))) \
    CUBEMMI_UNIT_ROWS(X, T, K)
/* K is a vector of T for each of 32 lanes, K2 twice that, and K4 twice again. */
#define CUBEMMI_GEMV_ROWS(X, T, K, K2, K4) \
    X(T, vec, direct,         1,  8, K4, 1,   4, 1, w64, ()) \
    X(T, vec, direct,         4,  8, K4, 1,   4, 1, w64, ()) \
    X(T, reg, perpendicular,  1, K2, K2, 1,  64, 1, w64, ()) \
    X(T, vec, direct,         1,  8, K4, 1,   4, 1, w32, (CUBEMMI_PLANES_OF(32))) \
    X(T, vec, direct,         4,  8, K4, 1,   4, 1, w32, (CUBEMMI_PLANES_OF(32))) \
    X(T, reg, perpendicular,  1, K2, K,  1,  64, 1, w32, (CUBEMMI_PLANES_OF(32)))

#define CUBEMMI_HALF_ROWS(X, T) \
    CUBEMMI_MFMA_ROWS(X, T, 32, 64) CUBEMMI_WMMA_ROWS(X, T) CUBEMMI_LARGE_UNIT_ROWS(X, T, 16) \
    CUBEMMI_GEMV_ROWS(X, T, 256, 512, 1024)
#define CUBEMMI_F32_ROWS(X) \
    CUBEMMI_MFMA_ROWS(X, f32, 16, 32) CUBEMMI_LARGE_UNIT_ROWS(X, f32, 8) CUBEMMI_GEMV_ROWS(X, f32, 128, 256, 512)
#define CUBEMMI_F64_ROWS(X) \
    CUBEMMI_MFMA_ROWS(X, f64, 8, 16) CUBEMMI_UNIT_ROWS(X, f64, 4) CUBEMMI_GEMV_ROWS(X, f64, 64, 128, 256)
/* MFMA has no unsigned bytes. */
#define CUBEMMI_BYTE_ROWS(X) \
    CUBEMMI_MFMA_ROWS(X, i8, 64, 128) CUBEMMI_WMMA_ROWS(X, i8) CUBEMMI_UNIT_ROWS(X, i8, 16) \
    CUBEMMI_WMMA_ROW(X, u8)   CUBEMMI_UNIT_ROWS(X, u8, 16) \
    CUBEMMI_WMMA_ROW(X, i8u8) CUBEMMI_UNIT_ROWS(X, i8u8, 16) \
    CUBEMMI_WMMA_ROW(X, u8i8) CUBEMMI_UNIT_ROWS(X, u8i8, 16)
#define CUBEMMI_WIDE_INTEGERS(X) \
    CUBEMMI_UNIT_ROWS(X, i16, 16) CUBEMMI_UNIT_ROWS(X, u16, 16) CUBEMMI_UNIT_ROWS(X, i32, 8) CUBEMMI_UNIT_ROWS(X, i64, 4)
/* K is a group for each of P lanes. */
#define CUBEMMI_DECODED_F32(X, L, P, K) \
    X(f32, vec, streaming, 1, 16,  K, 1,  4, 1, L##_decoding, (CUBEMMI_PLANES_OF(P))) \
    X(f32, reg, simple,   32, 64, 32, 8, 32, 1, L##_decoding, \
      (CUBEMMI_ON_UNITS(P), CUBEMMI_DECODING, CUBEMMI_TILE(4, 2, 4), row.inner_product = true))
#define CUBEMMI_DECODED_HALF(X, T) \
    X(T, mma, simple, 64, 64, 64, 2, 2, 1, mfma_decoding, (CUBEMMI_ON_MFMA, CUBEMMI_DECODING)) \
    X(T, mma, simple, 64, 64, 64, 4, 2, 1, wmma_decoding, (CUBEMMI_ON_WMMA, CUBEMMI_DECODING))
/* L is the label for weights of type W. m counts their lines, and n rows of activations. */
#define CUBEMMI_DOT_ROWS(X, L, W) \
    X(int8, vec, quantized, 64, 2, 256, 2, 1, 2, w64_##L, (CUBEMMI_WEIGHTS(W))) \
    X(int8, vec, quantized, 64, 2, 256, 4, 1, 2, w32_##L, (CUBEMMI_WEIGHTS(W), CUBEMMI_PLANES_OF(32)))
#define CUBEMMI_DECODED_ROWS(X) \
    CUBEMMI_DECODED_F32(X, w64, 64, 2048) CUBEMMI_DECODED_F32(X, w32, 32, 1024) \
    CUBEMMI_IF_BF16(CUBEMMI_DECODED_HALF(X, bf16)) CUBEMMI_IF_F16(CUBEMMI_DECODED_HALF(X, f16))
/* clang-format on */

#include "gpu/families.inc"

#if !defined(CUBEMM_HIP_ROWS)
#define CUBEMM_HIP_ROWS(X)
#endif

/* clang-format off */
#define CUBEMMI_HIP_CATALOGUE(X) CUBEMMI_IF_ALL( \
    CUBEMMI_IF_F16(CUBEMMI_CORE_STRATEGIES(X, mfma, CUBEMMI_ON_MFMA) CUBEMMI_CORE_STRATEGIES(X, wmma, CUBEMMI_ON_WMMA)) \
    CUBEMMI_IF_F32(CUBEMMI_PLAIN_STRATEGIES(X, w64, 64, 256) CUBEMMI_PLAIN_STRATEGIES(X, w32, 32, 128)))
#define CUBEMMI_HIP_CODED(X) \
    CUBEMMI_IF_QUANTIZED(CUBEMMI_DECODED_ROWS(X)) CUBEMMI_IF_INTEGER_CODES(CUBEMMI_DOT_ROWS(X, i4, I4)) \
    CUBEMMI_IF_BLOCK_CODES(CUBEMMI_DOT_ROWS(X, q4_0, Q4_0) CUBEMMI_DOT_ROWS(X, q8_0, Q8_0) CUBEMMI_DOT_ROWS(X, mxfp4, MXFP4)) \
    CUBEMMI_IF_K_CODES(CUBEMMI_DOT_ROWS(X, q4_k, Q4_K) CUBEMMI_DOT_ROWS(X, q5_k, Q5_K) CUBEMMI_DOT_ROWS(X, q6_k, Q6_K))
#define CUBEMMI_HIP_ROWS(X) \
    CUBEMMI_IF_BF16(CUBEMMI_HALF_ROWS(X, bf16)) CUBEMMI_IF_F16(CUBEMMI_HALF_ROWS(X, f16)) \
    CUBEMMI_IF_F32(CUBEMMI_F32_ROWS(X)) CUBEMMI_IF_F64(CUBEMMI_F64_ROWS(X)) CUBEMMI_IF_I8(CUBEMMI_BYTE_ROWS(X)) \
    CUBEMMI_IF_INT(CUBEMMI_WIDE_INTEGERS(X)) CUBEMM_HIP_ROWS(X) CUBEMMI_HIP_CODED(X) CUBEMMI_HIP_CATALOGUE(X)
/* clang-format on */

CUBEMMI_HIP_ROWS(CUBEMMI_DEFINE_BLUEPRINT)
