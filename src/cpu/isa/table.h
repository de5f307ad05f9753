/* The table of CPU kernels. */
#pragma once

#include "cpu/tile/built.h"

/* How a kernel meets its operands, which is what selection chooses. */
typedef enum cubemmi_kernel_kind {
    CUBEMMI_KIND_packed,      /* packs large blocks of rhs, each for many rows */
    CUBEMMI_KIND_shallow,     /* packs a row-major rhs for a few rows, in blocks that the lookahead can cover */
    CUBEMMI_KIND_swapped,     /* packs a short lhs instead, and reads a column-major rhs once, where it is */
    CUBEMMI_KIND_direct,      /* reads a narrow row-major rhs where it is */
    CUBEMMI_KIND_streamed,    /* reads a wide row-major rhs once, a few whole rows at a time */
    CUBEMMI_KIND_dot,         /* reads a column-major rhs once, as dot products */
    CUBEMMI_KIND_small_sides, /* has levels of its own, for f32 and f64 with a short side */
    CUBEMMI_KIND_lines,       /* the same, after decoding a few of its columns */
    CUBEMMI_KIND_floats,      /* unpacks a quantised rhs once, for a few rows of floats */
    CUBEMMI_KIND_bytes,       /* quantises lhs, and multiplies it by such codes as integers */
    CUBEMMI_KIND_rounded,     /* only finds the packed kernel that rounds both inputs to bf16 */
    CUBEMMI_KIND_COUNT
} cubemmi_kernel_kind;

/* The form in which a tile wants an input. Its loader packs or decodes to that, unless the input has it already. */
typedef enum cubemmi_cpu_loader {
    CUBEMMI_LOAD_NOTHING, /* the caller's elements */
    CUBEMMI_LOAD_ROWS,    /* lines of words along K */
    CUBEMMI_LOAD_PANELS,  /* one for each tile, as wide as its n, with as much of K in a word as its k */
    CUBEMMI_LOAD_BYTES,   /* lines of byte groups */
    CUBEMMI_LOAD_CODES    /* a quantised input's own lines, or panels of codes */
} cubemmi_cpu_loader;

/* Each kind's loaders for lhs and rhs, and the multiply-adds in a cycle of a tile that is n wide and k deep. A wide
 * register tile may have one multiplier or two. */
/* clang-format off */
#define CUBEMMI_REGISTER_RATE(n, k) ((n) > 16 ? (n) * 3 / 8 : (n)) * (k)
#define CUBEMMI_USES_packed(n, k)   CUBEMMI_LOAD_ROWS,  CUBEMMI_LOAD_PANELS,  CUBEMMI_REGISTER_RATE(n, k)
#define CUBEMMI_USES_rounded(n, k)  CUBEMMI_LOAD_ROWS,  CUBEMMI_LOAD_PANELS,  CUBEMMI_REGISTER_RATE(n, k)
#define CUBEMMI_USES_shallow(n, k)  CUBEMMI_LOAD_ROWS,  CUBEMMI_LOAD_PANELS,  CUBEMMI_REGISTER_RATE(n, k)
#define CUBEMMI_USES_swapped(n, k)  CUBEMMI_LOAD_ROWS,  CUBEMMI_LOAD_PANELS,  CUBEMMI_REGISTER_RATE(n, k)
#define CUBEMMI_USES_direct(n, k)   CUBEMMI_LOAD_ROWS,  CUBEMMI_LOAD_NOTHING, CUBEMMI_REGISTER_RATE(n, k)
#define CUBEMMI_USES_small_sides(n, k)    CUBEMMI_LOAD_NOTHING, CUBEMMI_LOAD_NOTHING, CUBEMMI_REGISTER_RATE(n, k)
#define CUBEMMI_USES_streamed(n, k) CUBEMMI_LOAD_ROWS,  CUBEMMI_LOAD_NOTHING, CUBEMMI_REGISTER_RATE(n, k)
#define CUBEMMI_USES_dot(n, k)      CUBEMMI_LOAD_ROWS,  CUBEMMI_LOAD_NOTHING, 2 * (k)
#define CUBEMMI_USES_lines(n, k)    CUBEMMI_LOAD_ROWS,  CUBEMMI_LOAD_ROWS,    2
#define CUBEMMI_USES_floats(n, k)   CUBEMMI_LOAD_ROWS,  CUBEMMI_LOAD_CODES,   (n)
#define CUBEMMI_USES_bytes(n, k)    CUBEMMI_LOAD_BYTES, CUBEMMI_LOAD_CODES,   4 * (n)
/* clang-format on */

#define CUBEMMI_PACKS(kind) ((kind) <= CUBEMMI_KIND_swapped)

/* Tiles, which kernels share: X(instruction set, in capitals, flavor, rhs's type as it is read, staged type, m, n, k).
 */
/* clang-format off */
#define CUBEMMI_NARROW_TILES(X, isa, ISA, flavor, m, n, half_k, BYTES, byte_k) \
    X(isa, ISA, flavor, F16,  F32,   m, n, half_k) \
    X(isa, ISA, flavor, BF16, F32,   m, n, half_k) \
    X(isa, ISA, flavor, I8,   BYTES, m, n, byte_k) \
    X(isa, ISA, flavor, U8,   BYTES, m, n, byte_k)

#define CUBEMMI_PORTABLE_TILES(X) \
    X(portable, PORTABLE, register,  F32, F32, 4, 4, 1) \
    X(portable, PORTABLE, register,  F64, F64, 4, 4, 1) \
    X(portable, PORTABLE, register,  I32, I32, 4, 4, 1) \
    X(portable, PORTABLE, register,  I64, I64, 4, 4, 1) \
    X(portable, PORTABLE, plane_vec, F32, F32, 1, 4, 1) \
    X(portable, PORTABLE, plane_vec, F64, F64, 1, 4, 1) \
    X(portable, PORTABLE, plane_vec, I16, I32, 1, 4, 1) \
    X(portable, PORTABLE, plane_vec, U16, I32, 1, 4, 1) \
    X(portable, PORTABLE, plane_vec, I32, I32, 1, 4, 1) \
    X(portable, PORTABLE, plane_vec, I64, I64, 1, 4, 1) \
    CUBEMMI_NARROW_TILES(X, portable, PORTABLE, plane_vec, 1, 4, 1, I32, 1)

#define CUBEMMI_AVX2_TILES(X) \
    X(avx2, AVX2, register,  F32, F32, 6, 16,  1) \
    X(avx2, AVX2, register,  F64, F64, 6,  8,  1) \
    X(avx2, AVX2, register,  I16, I16, 6, 16,  2) \
    X(avx2, AVX2, register,  I32, I32, 6, 16,  1) \
    X(avx2, AVX2, plane_vec, F32, F32, 4,  3,  8) \
    X(avx2, AVX2, plane_vec, F64, F64, 4,  3,  4) \
    X(avx2, AVX2, plane_vec, I16, I16, 1,  3, 16) \
    X(avx2, AVX2, plane_vec, U16, I32, 1,  3,  8) \
    X(avx2, AVX2, plane_vec, I32, I32, 1,  3,  8) \
    X(avx2, AVX2, stream,    F32, F32, 16, 16,  1) \
    X(avx2, AVX2, stream,    F64, F64, 16,  8,  1) \
    CUBEMMI_NARROW_TILES(X, avx2, AVX2, stream,   16, 16, 1, I16,  2) \
    CUBEMMI_NARROW_TILES(X, avx2, AVX2, plane_vec, 4,  3, 8, I16, 16) \
    CUBEMMI_WHEN(CUBEMMI_HAS_QUANTIZED, \
    X(avx2, AVX2, codes,     F32, F32, 8,  8, 32) \
    X(avx2, AVX2, codes,     I8,  F32, 8,  8, 32) \
    X(avx_vnni, AVX_VNNI, codes, I8, F32, 8, 8, 32)) \
    X(avx_vnni, AVX_VNNI, register, I8, I8, 6, 16, 4) \
    X(avx_vnni, AVX_VNNI, register, U8, U8, 6, 16, 4)

#define CUBEMMI_BYTE_MMA_TILES(X, isa, ISA, m, n, k) \
    X(isa, ISA, mma, I8, I8, m, n, k) X(isa, ISA, mma, U8, U8, m, n, k) \
    X(isa, ISA, mma, I8, U8, m, n, k) X(isa, ISA, mma, U8, I8, m, n, k)

/* split31 makes three bf16 terms of lhs and one of rhs. */
#define CUBEMMI_AMX_TILES(X) \
    CUBEMMI_BYTE_MMA_TILES(X, amx, AMX, 32, 32, 64) \
    X(amx, AMX, mma,     BF16, BF16, 32, 32, 32) \
    X(amx, AMX, split11, F32,  F32,  32, 32, 32) \
    X(amx, AMX, split22, F32,  F32,  32, 32, 32) \
    X(amx, AMX, split31, F32,  F32,  32, 32, 32) \
    X(amx, AMX, split32, F32,  F32,  32, 32, 32) \
    X(amx, AMX, split33, F32,  F32,  32, 32, 32)

#define CUBEMMI_AVX512_TILES(X) \
    X(avx512,      AVX512,      register,  F32,  F32,  6, 64,  1) \
    X(avx512,      AVX512,      register,  F64,  F64,  6, 32,  1) \
    X(avx512,      AVX512,      register,  I16,  I16,  6, 64,  2) \
    X(avx512,      AVX512,      plane_vec, F32,  F32,  4,  4, 16) \
    X(avx512,      AVX512,      plane_vec, F64,  F64,  4,  4,  8) \
    X(avx512,      AVX512,      stream,    F32,  F32, 32, 32,  1) \
    X(avx512,      AVX512,      stream,    F64,  F64, 32, 16,  1) \
    X(avx512_vnni, AVX512_VNNI, register,  I8,   I8,   6, 64,  4) \
    X(avx512_vnni, AVX512_VNNI, register,  U8,   U8,   6, 64,  4) \
    X(avx512_bf16, AVX512_BF16, register,  BF16, BF16, 6, 64,  2) \
    X(avx512,      AVX512,      plane_vec, F16,  F32,  4,  4, 16) \
    X(avx512,      AVX512,      plane_vec, BF16, F32,  4,  4, 16) \
    CUBEMMI_WHEN(CUBEMMI_HAS_QUANTIZED, \
    X(avx512,      AVX512,      codes,     F32,  F32,  8, 16, 32) \
    X(avx512_vnni, AVX512_VNNI, codes,     I8,   F32,  8, 16, 32))

#define CUBEMMI_NEON_TILES(X) \
    X(neon,     NEON,     register,  F32, F32, 6, 16,  1) \
    X(neon,     NEON,     register,  F64, F64, 6,  8,  1) \
    X(neon,     NEON,     register,  I32, I32, 6, 16,  1) \
    X(neon,     NEON,     plane_vec, F32, F32, 4,  4,  4) \
    X(neon,     NEON,     plane_vec, F64, F64, 4,  4,  2) \
    X(neon,     NEON,     plane_vec, I16, I32, 1,  4,  4) \
    X(neon,     NEON,     plane_vec, U16, I32, 1,  4,  4) \
    X(neon,     NEON,     plane_vec, I32, I32, 1,  4,  4) \
    X(neon_dot, NEON_DOT, register,  I8,  I8,  6, 16,  4) \
    X(neon_dot, NEON_DOT, register,  U8,  U8,  6, 16,  4) \
    X(neon_dot, NEON_DOT, plane_vec, I8,  I8,  4,  4, 16) \
    X(neon_dot, NEON_DOT, plane_vec, U8,  U8,  4,  4, 16) \
    X(neon,     NEON,     stream,    F32, F32, 16,  8,  1) \
    X(neon,     NEON,     stream,    F64, F64, 16,  4,  1) \
    CUBEMMI_NARROW_TILES(X, neon, NEON, stream,   16, 8, 1, I32, 1) \
    CUBEMMI_NARROW_TILES(X, neon, NEON, plane_vec, 4,  4, 4, I32, 4) \
    CUBEMMI_BYTE_MMA_TILES(X, neon_i8mm, NEON_I8MM, 12, 8, 8) \
    X(neon_bf16, NEON_BF16, mma, BF16, BF16, 12, 8, 4) \
    CUBEMMI_WHEN(CUBEMMI_HAS_QUANTIZED, \
    X(neon,     NEON,     codes,     F32, F32, 8,  4, 32) \
    X(neon_dot, NEON_DOT, codes,     I8,  F32, 8,  4, 32))

#define CUBEMMI_SIMD128_TILES(X) \
    X(simd128, SIMD128, register,  F32, F32,  6, 8, 1) \
    X(simd128, SIMD128, register,  F64, F64,  6, 4, 1) \
    X(simd128, SIMD128, register,  I16, I16,  6, 8, 2) \
    X(simd128, SIMD128, register,  I32, I32,  6, 8, 1) \
    X(simd128, SIMD128, plane_vec, F32, F32,  4, 3, 4) \
    X(simd128, SIMD128, plane_vec, F64, F64,  4, 3, 2) \
    X(simd128, SIMD128, plane_vec, I32, I32,  1, 3, 4) \
    X(simd128, SIMD128, stream,    F32, F32, 16, 8, 1) \
    X(simd128, SIMD128, stream,    F64, F64, 16, 4, 1) \
    CUBEMMI_NARROW_TILES(X, simd128, SIMD128, stream,   16, 8, 1, I16, 2) \
    CUBEMMI_NARROW_TILES(X, simd128, SIMD128, plane_vec, 4, 3, 4, I16, 8) \
    CUBEMMI_WHEN(CUBEMMI_HAS_QUANTIZED, \
    X(simd128, SIMD128, codes,     F32, F32,  8, 4, 32) \
    X(simd128, SIMD128, codes,     I8,  F32,  8, 4, 32))

/* Kernels: X(name of the types, lhs, rhs, kind, the eight fields of its tile, partition n and k, stage m and n).
 * A partition is one row of tiles. Its size and the stage's suit a level-2 cache of 512 KiB, and config/global.h scales them.
 * Below, `tiles` of a register tile's rows fill 512 bytes, and a swapped kernel may need another staged type. */
#define CUBEMMI_PACKING_KERNELS(X, name, L, R, isa, ISA, STAGED, SWAPPED, n, k, tiles) \
    X(name, L, R, packed,  isa, ISA, register, STAGED,  STAGED,  6, n, k,     tiles, 512, 8, 8) \
    X(name, L, R, shallow, isa, ISA, register, STAGED,  STAGED,  6, n, k, 8 * tiles,  48, 8, 1) \
    X(name, L, R, swapped, isa, ISA, register, SWAPPED, SWAPPED, 6, n, k,     tiles, 512, 8, 1)

/* For types that tiles read as they are. */
#define CUBEMMI_WORD_KERNELS(X, name, T, isa, ISA, n, tiles) \
    X(name, T, T, direct, isa, ISA, register, T, T, 6, n, 1, 2 * tiles, 256, 8, 1) \
    CUBEMMI_PACKING_KERNELS(X, name, T, T, isa, ISA, T, T, n, 1, tiles)

#define CUBEMMI_SMALL_KERNELS(X, isa, ISA, f32_n, f64_n) \
    X("f32", F32, F32, small_sides, isa, ISA, register, F32, F32, 6, f32_n, 1, 1, 256, 1, 1) \
    X("f64", F64, F64, small_sides, isa, ISA, register, F64, F64, 6, f64_n, 1, 1, 256, 1, 1)

#define CUBEMMI_STREAMED_KERNEL(X, name, L, R, isa, ISA, STAGED, n, k) \
    X(name, L, R, streamed, isa, ISA, stream, R, STAGED, 16, n, k, 4096 / n, 4096, 1, 1)

#define CUBEMMI_DOT_KERNEL(X, name, L, R, isa, ISA, STAGED, m, n, k) \
    X(name, L, R, dot, isa, ISA, plane_vec, R, STAGED, m, n, k, 8, 8192 / k, 12 / m, 128)

/* Products with decoding take any lhs, and any rhs unless their tile reads its floats in place. Their depths are whole
 * groups, and whole chunks where they unpack codes. */
#define CUBEMMI_FOR_FLOATS(KERNEL, X, ...) \
    KERNEL(X, "mixed_f32",  NO_TYPE, F32,  __VA_ARGS__) \
    KERNEL(X, "mixed_f16",  NO_TYPE, F16,  __VA_ARGS__) \
    KERNEL(X, "mixed_bf16", NO_TYPE, BF16, __VA_ARGS__)

#define CUBEMMI_DECODING_KERNEL(X, ...) X("decoded", NO_TYPE, NO_TYPE, __VA_ARGS__)

#define CUBEMMI_NARROW_DECODING_KERNELS(X, isa, ISA, n, stream_n, dot_n, lanes) \
    CUBEMMI_DECODING_KERNEL(X, packed,  isa, ISA, register,  F32, F32, 6, n,     1,      128 / n,     512,         8, 8) \
    CUBEMMI_DECODING_KERNEL(X, shallow, isa, ISA, register,  F32, F32, 6, n,     1,      1024 / n,    64,          8, 1) \
    CUBEMMI_DECODING_KERNEL(X, swapped, isa, ISA, register,  F32, F32, 6, n,     1,      128 / n,     512,         8, 1) \
    CUBEMMI_DECODING_KERNEL(X, lines,   isa, ISA, plane_vec, F32, F32, 4, dot_n, lanes,  8,           512 / lanes, 3, 1) \
    CUBEMMI_DECODING_KERNEL(X, floats,  isa, ISA, codes,     F32, F32, 8, lanes, 32,     512 / lanes, 64,          4, 8) \
    CUBEMMI_FOR_FLOATS(CUBEMMI_STREAMED_KERNEL, X, isa, ISA, F32, stream_n, 1) \
    CUBEMMI_FOR_FLOATS(CUBEMMI_DOT_KERNEL, X, isa, ISA, F32, 4, dot_n, lanes)

#define CUBEMMI_BYTES_KERNEL(X, isa, ISA, lanes) \
    CUBEMMI_DECODING_KERNEL(X, bytes, isa, ISA, codes, I8, F32, 8, lanes, 32, 512 / lanes, 64, 8, 8)

/* A block is 1 KiB deep, so that a strip stays in level 1. */
#define CUBEMMI_MMA_KERNELS(X, name, L, R, isa, ISA, m, n, k, step_bytes) \
    X(name, L, R, packed,  isa, ISA, mma, R, L, m, n, k,  256 / n, 1024 / step_bytes, 64 / m, 4) \
    X(name, L, R, shallow, isa, ISA, mma, R, L, m, n, k, 2048 / n,  256 / step_bytes, 64 / m, 1) \
    X(name, L, R, swapped, isa, ISA, mma, L, R, m, n, k,  256 / n, 1024 / step_bytes, 64 / m, 1)

#define CUBEMMI_AVX2_NARROW_KERNELS(X, name, L, R, STAGED, k) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, avx2, AVX2, STAGED, STAGED, 16, k, 8) \
    CUBEMMI_STREAMED_KERNEL(X, name, L, R, avx2, AVX2, STAGED, 16, k)

#define CUBEMMI_AVX2_BYTE_KERNELS(X, name, L, R) \
    CUBEMMI_AVX2_NARROW_KERNELS(X, name, L, R, I16, 2) \
    CUBEMMI_DOT_KERNEL(X, name, L, R, avx2, AVX2, I16, 4, 3, 16) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, avx_vnni, AVX_VNNI, L, R, 16, 4, 8)

#define CUBEMMI_AVX2_HALF_KERNELS(X, name, T) \
    CUBEMMI_AVX2_NARROW_KERNELS(X, name, T, T, F32, 1) \
    CUBEMMI_DOT_KERNEL(X, name, T, T, avx2, AVX2, F32, 4, 3, 8)

#define CUBEMMI_AVX2_WORD_KERNELS(X, name, T, n, dot_m, lanes) \
    CUBEMMI_WORD_KERNELS(X, name, T, avx2, AVX2, n, 8) \
    CUBEMMI_DOT_KERNEL(X, name, T, T, avx2, AVX2, T, dot_m, 3, lanes)

#define CUBEMMI_FOR_BYTES(KERNELS, X) \
    KERNELS(X, "i8", I8, I8) KERNELS(X, "u8", U8, U8) KERNELS(X, "i8u8", I8, U8) KERNELS(X, "u8i8", U8, I8)

#define CUBEMMI_AVX2_KERNELS(X) \
    CUBEMMI_SMALL_KERNELS(X, avx2, AVX2, 16, 8) \
    CUBEMMI_AVX2_WORD_KERNELS(X, "f32", F32, 16, 4, 8) \
    CUBEMMI_AVX2_WORD_KERNELS(X, "f64", F64,  8, 4, 4) \
    CUBEMMI_AVX2_WORD_KERNELS(X, "i32", I32, 16, 1, 8) \
    CUBEMMI_STREAMED_KERNEL(X, "f32", F32, F32, avx2, AVX2, F32, 16, 1) \
    CUBEMMI_STREAMED_KERNEL(X, "f64", F64, F64, avx2, AVX2, F64,  8, 1) \
    CUBEMMI_AVX2_HALF_KERNELS(X, "f16",  F16) \
    CUBEMMI_AVX2_HALF_KERNELS(X, "bf16", BF16) \
    CUBEMMI_FOR_BYTES(CUBEMMI_AVX2_BYTE_KERNELS, X) \
    CUBEMMI_PACKING_KERNELS(X, "i16", I16, I16, avx2, AVX2, I16, I16, 16, 2, 8) \
    CUBEMMI_PACKING_KERNELS(X, "u16", U16, U16, avx2, AVX2, I32, I32, 16, 1, 8) \
    CUBEMMI_DOT_KERNEL(X, "i16", I16, I16, avx2, AVX2, I16, 1, 3, 16) \
    CUBEMMI_DOT_KERNEL(X, "u16", U16, U16, avx2, AVX2, I32, 1, 3,  8) \
    CUBEMMI_NARROW_DECODING_KERNELS(X, avx2, AVX2, 16, 16, 3, 8) \
    CUBEMMI_BYTES_KERNEL(X, avx2, AVX2, 8) \
    CUBEMMI_BYTES_KERNEL(X, avx_vnni, AVX_VNNI, 8)

/* Floats are faster in narrower and deeper partitions, `across` of which make a block of rhs. */
#define CUBEMMI_AVX512_FLOAT_KERNELS(X, name, T, STAGED, n, across) \
    X(name, T, T, packed,  avx512, AVX512, register, STAGED, STAGED, 6, n, 1, 1, 1024, 8, across) \
    X(name, T, T, shallow, avx512, AVX512, register, STAGED, STAGED, 6, n, 1, 8,   96, 8, 1) \
    X(name, T, T, swapped, avx512, AVX512, register, STAGED, STAGED, 6, n, 1, 1, 1024, 8, 2)

#define CUBEMMI_AVX512_WORD_KERNELS(X, name, T, n, stream_n, lanes) \
    X(name, T, T, direct, avx512, AVX512, register, T, T, 6, n, 1, 4, 256, 8, 1) \
    X(name, T, T, streamed, avx512, AVX512, stream, T, T, 32, stream_n, 1, 2048 / stream_n, 4096, 1, 1) \
    CUBEMMI_AVX512_FLOAT_KERNELS(X, name, T, T, n, 8) \
    CUBEMMI_DOT_KERNEL(X, name, T, T, avx512, AVX512, T, 4, 4, lanes)

#define CUBEMMI_AVX512_BYTE_KERNELS(X, name, L, R) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, avx512,      AVX512,      I16, I16, 64, 2, 2) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, avx512_vnni, AVX512_VNNI, L,   R,   64, 4, 2)

#define CUBEMMI_AVX512_KERNELS(X) \
    CUBEMMI_SMALL_KERNELS(X, avx512, AVX512, 64, 32) \
    CUBEMMI_AVX512_WORD_KERNELS(X, "f32", F32, 64, 32, 16) \
    CUBEMMI_AVX512_WORD_KERNELS(X, "f64", F64, 32, 16,  8) \
    CUBEMMI_AVX512_FLOAT_KERNELS(X, "f16",  F16,  F32, 64, 16) \
    CUBEMMI_AVX512_FLOAT_KERNELS(X, "bf16", BF16, F32, 64, 16) \
    CUBEMMI_DOT_KERNEL(X, "f16",  F16,  F16,  avx512, AVX512, F32, 4, 4, 16) \
    CUBEMMI_DOT_KERNEL(X, "bf16", BF16, BF16, avx512, AVX512, F32, 4, 4, 16) \
    CUBEMMI_PACKING_KERNELS(X, "bf16", BF16, BF16, avx512_bf16, AVX512_BF16, BF16, BF16, 64, 2, 2) \
    CUBEMMI_PACKING_KERNELS(X, "i16",  I16,  I16,  avx512,      AVX512,      I16,  I16,  64, 2, 2) \
    CUBEMMI_FOR_BYTES(CUBEMMI_AVX512_BYTE_KERNELS, X) \
    CUBEMMI_FOR_FLOATS(CUBEMMI_DOT_KERNEL, X, avx512, AVX512, F32, 4, 4, 16) \
    CUBEMMI_DECODING_KERNEL(X, packed,  avx512,      AVX512,      register, F32, F32, 6, 64,  1,  1, 1024, 8, 16) \
    CUBEMMI_DECODING_KERNEL(X, shallow, avx512,      AVX512,      register, F32, F32, 6, 64,  1,  8,   96, 8,  1) \
    CUBEMMI_DECODING_KERNEL(X, swapped, avx512,      AVX512,      register, F32, F32, 6, 64,  1,  1, 1024, 8,  2) \
    CUBEMMI_DECODING_KERNEL(X, floats,  avx512,      AVX512,      codes,    F32, F32, 8, 16, 32, 32,   64, 4,  8) \
    CUBEMMI_BYTES_KERNEL(X, avx512_vnni, AVX512_VNNI, 16)

#define CUBEMMI_AMX_BYTE_KERNELS(X, name, L, R) CUBEMMI_MMA_KERNELS(X, name, L, R, amx, AMX, 32, 32, 64, 64)

/* More terms make a shallower block, but codes are unpacked a whole chunk deep. */
#define CUBEMMI_AMX_KERNELS(X) \
    CUBEMMI_FOR_BYTES(CUBEMMI_AMX_BYTE_KERNELS, X) \
    CUBEMMI_MMA_KERNELS(X, "bf16", BF16, BF16, amx, AMX, 32, 32, 32, 64) \
    X("f32",        F32,     F32,     packed,  amx, AMX, split33, F32, F32, 32, 32, 32, 8,  5, 2, 4) \
    X("f16",        F16,     F16,     packed,  amx, AMX, split22, F32, F32, 32, 32, 32, 8,  8, 2, 4) \
    X("mixed_f16",  NO_TYPE, F16,     packed,  amx, AMX, split32, F32, F32, 32, 32, 32, 8,  6, 2, 4) \
    X("mixed_bf16", NO_TYPE, BF16,    packed,  amx, AMX, split31, F32, F32, 32, 32, 32, 8,  6, 2, 4) \
    X("decoded",    NO_TYPE, NO_TYPE, packed,  amx, AMX, split33, F32, F32, 32, 32, 32, 2, 16, 2, 4) \
    X("decoded",    NO_TYPE, NO_TYPE, rounded, amx, AMX, split11, F32, F32, 32, 32, 32, 4, 16, 2, 4)

#define CUBEMMI_NEON_NARROW_KERNELS(X, name, L, R, STAGED) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, neon, NEON, STAGED, STAGED, 16, 1, 8) \
    CUBEMMI_STREAMED_KERNEL(X, name, L, R, neon, NEON, STAGED, 8, 1) \
    CUBEMMI_DOT_KERNEL(X, name, L, R, neon, NEON, STAGED, 4, 4, 4)

#define CUBEMMI_NEON_BYTE_KERNELS(X, name, L, R) \
    CUBEMMI_NEON_NARROW_KERNELS(X, name, L, R, I32) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, neon_dot, NEON_DOT, L, R, 16, 4, 8) \
    CUBEMMI_MMA_KERNELS(X, name, L, R, neon_i8mm, NEON_I8MM, 12, 8, 8, 8)

#define CUBEMMI_NEON_WORD_KERNELS(X, name, T, n, dot_m, lanes) \
    CUBEMMI_WORD_KERNELS(X, name, T, neon, NEON, n, 8) \
    CUBEMMI_DOT_KERNEL(X, name, T, T, neon, NEON, T, dot_m, 4, lanes)

#define CUBEMMI_NEON_SHORT_KERNELS(X, name, T) \
    CUBEMMI_PACKING_KERNELS(X, name, T, T, neon, NEON, I32, I32, 16, 1, 8) \
    CUBEMMI_DOT_KERNEL(X, name, T, T, neon, NEON, I32, 1, 4, 4)

#define CUBEMMI_NEON_KERNELS(X) \
    CUBEMMI_SMALL_KERNELS(X, neon, NEON, 16, 8) \
    CUBEMMI_NEON_WORD_KERNELS(X, "f32", F32, 16, 4, 4) \
    CUBEMMI_NEON_WORD_KERNELS(X, "f64", F64,  8, 4, 2) \
    CUBEMMI_NEON_WORD_KERNELS(X, "i32", I32, 16, 1, 4) \
    CUBEMMI_STREAMED_KERNEL(X, "f32", F32, F32, neon, NEON, F32, 8, 1) \
    CUBEMMI_STREAMED_KERNEL(X, "f64", F64, F64, neon, NEON, F64, 4, 1) \
    CUBEMMI_NEON_NARROW_KERNELS(X, "f16",  F16,  F16,  F32) \
    CUBEMMI_NEON_NARROW_KERNELS(X, "bf16", BF16, BF16, F32) \
    CUBEMMI_FOR_BYTES(CUBEMMI_NEON_BYTE_KERNELS, X) \
    CUBEMMI_NEON_SHORT_KERNELS(X, "i16", I16) \
    CUBEMMI_NEON_SHORT_KERNELS(X, "u16", U16) \
    CUBEMMI_DOT_KERNEL(X, "i8", I8, I8, neon_dot, NEON_DOT, I8, 4, 4, 16) \
    CUBEMMI_DOT_KERNEL(X, "u8", U8, U8, neon_dot, NEON_DOT, U8, 4, 4, 16) \
    CUBEMMI_MMA_KERNELS(X, "bf16", BF16, BF16, neon_bf16, NEON_BF16, 12, 8, 4, 8) \
    CUBEMMI_NARROW_DECODING_KERNELS(X, neon, NEON, 16, 8, 4, 4) \
    CUBEMMI_BYTES_KERNEL(X, neon_dot, NEON_DOT, 4)

#define CUBEMMI_SIMD128_NARROW_KERNELS(X, name, L, R, STAGED, k, dot_k) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, simd128, SIMD128, STAGED, STAGED, 8, k, 16) \
    CUBEMMI_STREAMED_KERNEL(X, name, L, R, simd128, SIMD128, STAGED, 8, k) \
    CUBEMMI_DOT_KERNEL(X, name, L, R, simd128, SIMD128, STAGED, 4, 3, dot_k)

#define CUBEMMI_SIMD128_BYTE_KERNELS(X, name, L, R) CUBEMMI_SIMD128_NARROW_KERNELS(X, name, L, R, I16, 2, 8)

#define CUBEMMI_SIMD128_WORD_KERNELS(X, name, T, n, dot_m, lanes) \
    CUBEMMI_WORD_KERNELS(X, name, T, simd128, SIMD128, n, 16) \
    CUBEMMI_DOT_KERNEL(X, name, T, T, simd128, SIMD128, T, dot_m, 3, lanes)

#define CUBEMMI_SIMD128_KERNELS(X) \
    CUBEMMI_SMALL_KERNELS(X, simd128, SIMD128, 8, 4) \
    CUBEMMI_SIMD128_WORD_KERNELS(X, "f32", F32, 8, 4, 4) \
    CUBEMMI_SIMD128_WORD_KERNELS(X, "f64", F64, 4, 4, 2) \
    CUBEMMI_SIMD128_WORD_KERNELS(X, "i32", I32, 8, 1, 4) \
    CUBEMMI_STREAMED_KERNEL(X, "f32", F32, F32, simd128, SIMD128, F32, 8, 1) \
    CUBEMMI_STREAMED_KERNEL(X, "f64", F64, F64, simd128, SIMD128, F64, 4, 1) \
    CUBEMMI_SIMD128_NARROW_KERNELS(X, "f16",  F16,  F16,  F32, 1, 4) \
    CUBEMMI_SIMD128_NARROW_KERNELS(X, "bf16", BF16, BF16, F32, 1, 4) \
    CUBEMMI_FOR_BYTES(CUBEMMI_SIMD128_BYTE_KERNELS, X) \
    CUBEMMI_PACKING_KERNELS(X, "i16", I16, I16, simd128, SIMD128, I16, I16, 8, 2, 16) \
    CUBEMMI_PACKING_KERNELS(X, "u16", U16, U16, simd128, SIMD128, I32, I32, 8, 1, 16) \
    CUBEMMI_NARROW_DECODING_KERNELS(X, simd128, SIMD128, 8, 8, 3, 4) \
    CUBEMMI_BYTES_KERNEL(X, simd128, SIMD128, 4)

#define CUBEMMI_PORTABLE_TYPE_KERNELS(X, name, L, R, WORD) \
    X(name, L, R, packed, portable, PORTABLE, register,  WORD, WORD, 4, 4, 1, 32,  256, 12,   8) \
    X(name, L, R, dot,    portable, PORTABLE, plane_vec, R,    WORD, 1, 4, 1,  4, 4096,  8, 128)

#define CUBEMMI_PORTABLE_BYTE_KERNELS(X, name, L, R) CUBEMMI_PORTABLE_TYPE_KERNELS(X, name, L, R, I32)

#define CUBEMMI_PORTABLE_KERNELS(X) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "f32",  F32,  F32,  F32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "f64",  F64,  F64,  F64) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "f16",  F16,  F16,  F32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "bf16", BF16, BF16, F32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "i16",  I16,  I16,  I32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "u16",  U16,  U16,  I32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "i32",  I32,  I32,  I32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "i64",  I64,  I64,  I64) \
    CUBEMMI_FOR_BYTES(CUBEMMI_PORTABLE_BYTE_KERNELS, X) \
    CUBEMMI_DECODING_KERNEL(X, packed, portable, PORTABLE, register,  F32, F32, 4, 4, 1, 32, 256, 12, 8) \
    CUBEMMI_DECODING_KERNEL(X, lines,  portable, PORTABLE, plane_vec, F32, F32, 1, 4, 1,  4, 512, 12, 1)
/* clang-format on */

/* CUBEMMI_IN_BUILD(TILES, X) or (KERNELS, X) lists the rows of every instruction set that the compiler can build. */
#if CUBEMMI_HAS_AMX
#define CUBEMMI_IN_BUILD(LIST, X) \
    CUBEMMI_AVX2_##LIST(X) CUBEMMI_AVX512_##LIST(X) CUBEMMI_AMX_##LIST(X) CUBEMMI_PORTABLE_##LIST(X)
#elif CUBEMMI_HAS_AVX512
#define CUBEMMI_IN_BUILD(LIST, X) CUBEMMI_AVX2_##LIST(X) CUBEMMI_AVX512_##LIST(X) CUBEMMI_PORTABLE_##LIST(X)
#elif CUBEMMI_HAS_AVX2
#define CUBEMMI_IN_BUILD(LIST, X) CUBEMMI_AVX2_##LIST(X) CUBEMMI_PORTABLE_##LIST(X)
#elif CUBEMMI_HAS_NEON
#define CUBEMMI_IN_BUILD(LIST, X) CUBEMMI_NEON_##LIST(X) CUBEMMI_PORTABLE_##LIST(X)
#elif CUBEMMI_HAS_SIMD128
#define CUBEMMI_IN_BUILD(LIST, X) CUBEMMI_SIMD128_##LIST(X) CUBEMMI_PORTABLE_##LIST(X)
#else
#define CUBEMMI_IN_BUILD(LIST, X) CUBEMMI_PORTABLE_##LIST(X)
#endif
