/* The CUDA kernels; gpu/config/row.h explains the columns. Rows come in groups, which are what shards divide among
 * them. */
#pragma once

#include "cuda/catalogue.h"
#include "problem/families.h"

/* clang-format off */
#define CUBEMMI_HALF_LARGE(X, T) \
    X(T, wgmma, persistent, 128, 256,   64,  2,  1,  4, single, ()) \
    X(T, wgmma, persistent, 128, 224,   64,  2,  1,  4, single, ()) \
    X(T, wgmma, persistent, 128, 192,   64,  2,  1,  5, single, ()) \
    X(T, wgmma, persistent, 128, 160,   64,  2,  1,  5, single, ())
#define CUBEMMI_HALF_MEDIUM(X, T) \
    X(T, wgmma, persistent, 128, 128,   64,  1,  1,  6, pingpong, (row.teams = 2)) \
    X(T, wgmma, persistent, 128, 128,   64,  2,  1,  6, single, ()) \
    X(T, wgmma, persistent,  64, 128,   64,  1,  1,  8, single, ()) \
    X(T, wgmma, persistent,  64, 128,   64,  1,  1,  4, single, ()) \
    X(T, wgmma, persistent,  64,  64,   64,  1,  1,  6, single, ())
#define CUBEMMI_HALF_SMALL(X, T) \
    X(T, wgmma, persistent,  64,  32,   64,  1,  1,  8, swapped, (row.swapped = true)) \
    X(T, wgmma, persistent, 128,  16,   64,  1,  1,  6, swapped, (row.swapped = true)) \
    X(T, wgmma, persistent,  64,  16,   64,  1,  1, 10, swapped, (row.swapped = true)) \
    X(T, wgmma, persistent,  64,   8,   64,  1,  1, 12, swapped, (row.swapped = true)) \
    X(T, vec,   direct,       4,   8, 1024,  1,  4,  1, single, ()) \
    X(T, vec,   direct,       2,   8, 1024,  1,  4,  1, single, ()) \
    X(T, vec,   direct,       1,   8, 1024,  1,  4,  1, single, ())
#define CUBEMMI_HALF_PORTABLE(X, T) \
    X(T, mma,   multistage, 128, 128,   64,  2,  2,  3, single, ()) \
    X(T, mma,   multistage, 128, 128,   32,  2,  2,  4, single, ()) \
    X(T, mma,   multistage, 128, 128,   32,  2,  2,  3, single, ()) \
    X(T, mma,   multistage, 128,  64,   32,  2,  2,  4, single, ()) \
    X(T, mma,   multistage,  64,  64,   64,  2,  2,  4, single, ()) \
    X(T, mma,   multistage,  64,  64,   32,  2,  2,  4, single, ()) \
    X(T, mma,   multistage,  16,  64,   64,  1,  4,  4, single, ()) \
    X(T, mma,   multistage,  32,  32,   32,  1,  1,  2, quad, (row.teams = 4)) \
    X(T, mma,   multistage,  16,  16,   32,  1,  1,  2, quad, (row.teams = 4)) \
    X(T, reg,   multistage,  64,  64,   16, 16,  8,  2, single, ())
#define CUBEMMI_F32_FULL(X) \
    X(f32, reg,   multistage, 128, 256,    8, 16, 16,  4, single, ()) \
    X(f32, reg,   multistage,  64, 128,   16,  8, 16,  3, single, ()) \
    X(f32, reg,   multistage,  64,  64,   16, 16,  8,  3, single, ()) \
    X(f32, reg,   multistage,  32,  32,   16,  4,  8,  3, quad, (row.teams = 4)) \
    X(f32, reg,   multistage,  16,  16,    8,  4,  8,  3, quad, (row.teams = 4)) \
    X(f32, vec,   direct,       1,   8,  512,  1,  4,  1, single, ()) \
    X(f32, vec,   direct,       4,   8,  512,  1,  4,  1, single, ())
#define CUBEMMI_F32_TF32(X) \
    X(tf32, wgmma, persistent, 128, 256,   32,  2,  1,  4, single, ()) \
    X(tf32, wgmma, persistent, 128, 128,   32,  1,  1,  6, pingpong, (row.teams = 2)) \
    X(tf32, wgmma, persistent,  64,  64,   32,  1,  1,  6, single, ()) \
    X(tf32, mma,   multistage, 128, 128,   32,  2,  2,  3, single, ()) \
    X(tf32, mma,   multistage, 128, 128,   16,  2,  2,  3, single, ()) \
    X(tf32, mma,   multistage,  64,  64,   32,  2,  2,  4, single, ())
#define CUBEMMI_F64_ALL(X) \
    X(f64, mma,   persistent, 128, 128,   16,  2,  4,  6, single, ()) \
    X(f64, mma,   multistage, 128,  64,   16,  2,  2,  4, single, ()) \
    X(f64, mma,   multistage,  32,  32,   16,  2,  2,  4, single, ()) \
    X(f64, reg,   multistage,  64,  64,    8, 16,  8,  3, single, ()) \
    X(f64, vec,   direct,       1,   8,  256,  1,  4,  1, single, ())
#define CUBEMMI_BYTE_PAIR(X, T) \
    X(T, wgmma, persistent, 128, 256,  128,  2,  1,  4, single, ()) \
    X(T, mma,   multistage, 128, 128,  128,  2,  2,  3, single, ()) \
    X(T, reg,   multistage,  64,  64,   16, 16,  8,  2, single, ())
#define CUBEMMI_BYTE_SIGNED(X) \
    CUBEMMI_BYTE_PAIR(X, i8) \
    X(i8, wgmma, persistent, 128, 128,  128,  1,  1,  6, pingpong, (row.teams = 2)) \
    X(i8, wgmma, persistent,  64,  64,  128,  1,  1,  6, single, ()) \
    X(i8, wgmma, persistent,  64,  16,  128,  1,  1, 10, swapped, (row.swapped = true)) \
    X(i8, mma,   multistage, 128, 128,   64,  2,  2,  3, single, ()) \
    X(i8, mma,   multistage,  64,  64,  128,  2,  2,  4, single, ())
#define CUBEMMI_DECODED_HALF(X, T) \
    X(T, mma,   double,     128, 128,   64,  4,  2,  2, decoding, (CUBEMMI_DECODING_APART, CUBEMMI_LHS_ALONG_K)) \
    X(T, mma,   simple,      16,  32,  128,  1,  4,  1, decoding, (CUBEMMI_DECODING, CUBEMMI_BOTH_INPUTS(orientation, CUBEMM_ORIENTATION_ALONG_K)))
#define CUBEMMI_DECODED_F32(X) \
    X(f32, vec,   streaming,    1,  16, 1024,  1,  4,  1, decoding, ()) \
    X(f32, vec,   streaming,    2,  16, 1024,  1,  4,  1, decoding, ()) \
    X(tf32, mma,  simple,      64,  64,   32,  2,  2,  1, decoding, (CUBEMMI_DECODING)) \
    X(f32, reg,   simple,      64,  64,   32,  4, 32,  1, decoding, (CUBEMMI_DECODING, CUBEMMI_TILE(4, 2, 4)))
#define CUBEMMI_FP8(X) \
    X(e4m3,     wgmma, persistent, 128, 192, 128, 2, 1,  5, single, ()) \
    X(e4m3,     wgmma, persistent, 128, 128, 128, 2, 1,  6, single, ()) \
    X(e4m3,     wgmma, persistent,  64,  16, 128, 1, 1, 10, swapped, (row.swapped = true)) \
    X(e5m2e4m3, wgmma, persistent, 128, 128, 128, 2, 1,  6, single, ())
/* Under the quantized algorithm, m counts lines of weights, and n rows of activations. */
#define CUBEMMI_MINIFLOATS(X) \
    X(e4m3, mma, quantized, 128,  64, 128, 4, 2, 2, halves, (CUBEMMI_WEIGHTS(E4M3), CUBEMMI_SCALED_EVERY(32))) \
    X(e4m3, mma, quantized,  64,  16, 256, 4, 1, 2, halves, (CUBEMMI_WEIGHTS(E4M3), CUBEMMI_SCALED_EVERY(32))) \
    X(e2m1, mma, quantized, 128,  64, 128, 4, 2, 3, halves, (CUBEMMI_WEIGHTS(E2M1))) \
    X(e4m3, mma, quantized, 128, 128, 128, 2, 4, 2, native, (CUBEMMI_NATIVE(E4M3), CUBEMMI_SCALED_EVERY(128))) \
    X(e5m2, mma, quantized, 128, 128, 128, 2, 4, 2, native, (CUBEMMI_NATIVE(E4M3), CUBEMMI_SCALED_EVERY(128))) \
    X(e4m3, mma, quantized, 128, 128, 128, 2, 4, 2, mxfp8,  (CUBEMMI_NATIVE(E4M3), row.core_scales = CUBEMM_UE8M0)) \
    X(e2m1, mma, quantized, 128, 128, 256, 2, 4, 2, mxfp4,  (CUBEMMI_NATIVE(E2M1), row.core_scales = CUBEMM_UE8M0)) \
    X(e2m1, mma, quantized, 128, 128, 256, 2, 4, 2, nvfp4,  (CUBEMMI_NATIVE(E2M1), row.core_scales = CUBEMM_UE4M3))
/* L is the label for weights of type W. */
#define CUBEMMI_FEW_HALVES(X, T, L, W) \
    X(T, mma,   quantized,  64,  16, 256, 4, 1, 3, L, (CUBEMMI_WEIGHTS(W)))
#define CUBEMMI_ON_WARPGROUPS(X, T, L, W, K, STAGES, EVERY) \
    X(T, wgmma, quantized, 128, 128, K,   2, 1, STAGES, L, (CUBEMMI_WEIGHTS(W), CUBEMMI_SCALED_EVERY(EVERY)))
#define CUBEMMI_BY_BYTES(X, L, W, M, K) \
    X(int8, mma, quantized, 64,  16, 256, 4, 1, 3, L, (CUBEMMI_WEIGHTS(W))) \
    X(int8, mma, quantized,  M,  64, K,   4, 2, 2, L, (CUBEMMI_WEIGHTS(W)))
#define CUBEMMI_DOT_ROWS(X, L, W, K) \
    X(int8, vec, quantized, 64,   2, K,   4, 1, 3, L, (CUBEMMI_WEIGHTS(W)))
#define CUBEMMI_INTEGER_WEIGHTS(X, T) \
    CUBEMMI_FEW_HALVES(X, T, i4, I4) CUBEMMI_ON_WARPGROUPS(X, T, i4, I4, 128, 4, 128) \
    CUBEMMI_FEW_HALVES(X, T, i8, I8) CUBEMMI_ON_WARPGROUPS(X, T, i8, I8, 128, 4, 128)
#define CUBEMMI_BLOCK_WEIGHTS(X, T) \
    CUBEMMI_FEW_HALVES(X, T, q4_0, Q4_0) CUBEMMI_FEW_HALVES(X, T, q8_0, Q8_0) CUBEMMI_FEW_HALVES(X, T, mxfp4, MXFP4)
#define CUBEMMI_K_WEIGHTS(X, T) \
    CUBEMMI_FEW_HALVES(X, T, q4_k, Q4_K) CUBEMMI_FEW_HALVES(X, T, q5_k, Q5_K) CUBEMMI_FEW_HALVES(X, T, q6_k, Q6_K)
#define CUBEMMI_INTEGERS_FAMILY(X) \
    CUBEMMI_IF_BF16(CUBEMMI_INTEGER_WEIGHTS(X, bf16)) CUBEMMI_IF_F16(CUBEMMI_INTEGER_WEIGHTS(X, f16)) \
    CUBEMMI_BY_BYTES(X, i4, I4, 128, 256) CUBEMMI_BY_BYTES(X, i8, I8, 128, 128)
#define CUBEMMI_BLOCKS_FAMILY(X) \
    CUBEMMI_IF_BF16(CUBEMMI_BLOCK_WEIGHTS(X, bf16) CUBEMMI_ON_WARPGROUPS(X, bf16, q4_0, Q4_0, 128, 4, 32) \
                    CUBEMMI_ON_WARPGROUPS(X, bf16, q8_0, Q8_0, 128, 4, 32) CUBEMMI_ON_WARPGROUPS(X, bf16, mxfp4, MXFP4, 128, 4, 32)) \
    CUBEMMI_IF_F16(CUBEMMI_BLOCK_WEIGHTS(X, f16)) \
    CUBEMMI_BY_BYTES(X, q4_0, Q4_0, 128, 256) CUBEMMI_BY_BYTES(X, q8_0, Q8_0, 128, 128) CUBEMMI_BY_BYTES(X, mxfp4, MXFP4, 128, 256) \
    CUBEMMI_DOT_ROWS(X, q4_0, Q4_0, 256) CUBEMMI_DOT_ROWS(X, q8_0, Q8_0, 256)
#define CUBEMMI_K_FAMILY(X) \
    CUBEMMI_IF_BF16(CUBEMMI_K_WEIGHTS(X, bf16) CUBEMMI_ON_WARPGROUPS(X, bf16, q4_k, Q4_K, 256, 2, 32) \
                    CUBEMMI_ON_WARPGROUPS(X, bf16, q5_k, Q5_K, 256, 2, 32)) \
    CUBEMMI_IF_F16(CUBEMMI_K_WEIGHTS(X, f16)) \
    CUBEMMI_BY_BYTES(X, q4_k, Q4_K, 128, 256) CUBEMMI_BY_BYTES(X, q5_k, Q5_K, 128, 256) CUBEMMI_BY_BYTES(X, q6_k, Q6_K, 64, 256) \
    CUBEMMI_DOT_ROWS(X, q4_k, Q4_K, 256) CUBEMMI_DOT_ROWS(X, q6_k, Q6_K, 256)
#define CUBEMMI_WIDE_INTEGERS(X) \
    X(i16, reg,   multistage,  64,  64,   16, 16,  8,  2, single, ()) \
    X(u16, reg,   multistage,  64,  64,   16, 16,  8,  2, single, ()) \
    X(i32, reg,   multistage,  64,  64,   16, 16,  8,  3, single, ()) \
    X(i64, reg,   multistage,  64,  64,    8, 16,  8,  3, single, ())
/* clang-format on */

#include "gpu/families.inc"

#if !defined(CUBEMM_CUDA_ROWS)
#define CUBEMM_CUDA_ROWS(X)
#endif

#define CUBEMMI_GROUP_0(X) CUBEMMI_IF_BF16(CUBEMMI_HALF_LARGE(X, bf16))
#define CUBEMMI_GROUP_1(X) CUBEMMI_IF_BF16(CUBEMMI_HALF_MEDIUM(X, bf16))
#define CUBEMMI_GROUP_2(X) CUBEMMI_IF_BF16(CUBEMMI_HALF_SMALL(X, bf16))
#define CUBEMMI_GROUP_3(X) CUBEMMI_IF_BF16(CUBEMMI_HALF_PORTABLE(X, bf16))
#define CUBEMMI_GROUP_4(X) CUBEMMI_IF_F16(CUBEMMI_HALF_LARGE(X, f16))
#define CUBEMMI_GROUP_5(X) CUBEMMI_IF_F16(CUBEMMI_HALF_MEDIUM(X, f16))
#define CUBEMMI_GROUP_6(X) CUBEMMI_IF_F16(CUBEMMI_HALF_PORTABLE(X, f16))
#define CUBEMMI_GROUP_7(X) CUBEMMI_IF_F16(CUBEMMI_HALF_SMALL(X, f16))
#define CUBEMMI_GROUP_8(X) CUBEMMI_IF_F32(CUBEMMI_F32_FULL(X))
#define CUBEMMI_GROUP_9(X) CUBEMMI_IF_F32(CUBEMMI_F32_TF32(X))
#define CUBEMMI_GROUP_10(X) CUBEMMI_IF_F64(CUBEMMI_F64_ALL(X)) CUBEMMI_IF_INT(CUBEMMI_WIDE_INTEGERS(X))
#define CUBEMMI_GROUP_11(X) CUBEMMI_IF_I8(CUBEMMI_BYTE_SIGNED(X))
#define CUBEMMI_GROUP_12(X) \
    CUBEMMI_IF_I8(CUBEMMI_BYTE_PAIR(X, u8) CUBEMMI_BYTE_PAIR(X, i8u8) CUBEMMI_BYTE_PAIR(X, u8i8))
#define CUBEMMI_GROUP_13(X) \
    CUBEMMI_IF_ALL(CUBEMMI_IF_F16(CUBEMMI_TENSOR_STRATEGIES(X, cmma, CUBEMMI_BOUNCED, CUBEMMI_BOUNCED)))
#define CUBEMMI_GROUP_14(X) \
    CUBEMMI_IF_ALL(CUBEMMI_IF_F16(CUBEMMI_TENSOR_STRATEGIES(X, mma, CUBEMMI_SWIZZLED(32), CUBEMMI_SWIZZLED(128))))
#define CUBEMMI_GROUP_15(X) CUBEMMI_IF_ALL(CUBEMMI_TENSOR_VARIANTS(X))
#define CUBEMMI_GROUP_16(X) CUBEMMI_IF_ALL(CUBEMMI_PLAIN_STRATEGIES(X))
#define CUBEMMI_GROUP_17(X) CUBEMMI_IF_QUANTIZED(CUBEMMI_DECODED_F32(X)) CUBEMMI_IF_MINIFLOATS(CUBEMMI_FP8(X))
#define CUBEMMI_GROUP_18(X)                                                                                           \
    CUBEMMI_IF_QUANTIZED(CUBEMMI_IF_BF16(CUBEMMI_DECODED_HALF(X, bf16)) CUBEMMI_IF_F16(CUBEMMI_DECODED_HALF(X, f16))) \
    CUBEMM_CUDA_ROWS(X)
#define CUBEMMI_GROUP_19(X) CUBEMMI_IF_INTEGER_CODES(CUBEMMI_INTEGERS_FAMILY(X))
#define CUBEMMI_GROUP_20(X) CUBEMMI_IF_BLOCK_CODES(CUBEMMI_BLOCKS_FAMILY(X))
#define CUBEMMI_GROUP_21(X) CUBEMMI_IF_K_CODES(CUBEMMI_K_FAMILY(X))
#define CUBEMMI_GROUP_22(X) CUBEMMI_IF_MINIFLOATS(CUBEMMI_MINIFLOATS(X))

/* clang-format off */
#define CUBEMMI_CUDA_CATALOGUE(X) CUBEMMI_GROUP_13(X) CUBEMMI_GROUP_14(X) CUBEMMI_GROUP_15(X) CUBEMMI_GROUP_16(X)
#define CUBEMMI_CUDA_CODED(X) \
    CUBEMMI_GROUP_17(X) CUBEMMI_GROUP_19(X) CUBEMMI_GROUP_20(X) CUBEMMI_GROUP_21(X) CUBEMMI_GROUP_22(X)
#define CUBEMMI_CUDA_ROWS(X) \
    CUBEMMI_GROUP_0(X) CUBEMMI_GROUP_1(X) CUBEMMI_GROUP_2(X) CUBEMMI_GROUP_3(X) CUBEMMI_GROUP_4(X) \
    CUBEMMI_GROUP_5(X) CUBEMMI_GROUP_6(X) CUBEMMI_GROUP_7(X) CUBEMMI_GROUP_8(X) CUBEMMI_GROUP_9(X) \
    CUBEMMI_GROUP_10(X) CUBEMMI_GROUP_11(X) CUBEMMI_GROUP_12(X) CUBEMMI_GROUP_18(X) CUBEMMI_CUDA_CODED(X) \
    CUBEMMI_CUDA_CATALOGUE(X)
/* clang-format on */

CUBEMMI_CUDA_ROWS(CUBEMMI_DEFINE_BLUEPRINT)
