/* The table of CPU kernels. */

/* How a kernel meets its operands, which is what selection chooses. */
typedef enum cubemmi_strategy {
    CUBEMMI_STRATEGY_packed,   /* packs large blocks of rhs, each for many rows */
    CUBEMMI_STRATEGY_shallow,  /* packs a row-major rhs for a few rows, in blocks that the lookahead can cover */
    CUBEMMI_STRATEGY_swapped,  /* packs a short lhs instead, and reads a column-major rhs once, where it is */
    CUBEMMI_STRATEGY_direct,   /* reads a narrow row-major rhs where it is */
    CUBEMMI_STRATEGY_streamed, /* reads a wide row-major rhs once, a few whole rows at a time */
    CUBEMMI_STRATEGY_dot       /* reads a column-major rhs once, as dot products */
} cubemmi_strategy;

#define CUBEMMI_PACKS(strategy) ((strategy) <= CUBEMMI_STRATEGY_swapped)

/* Tiles, which kernels share: X(instruction set, in capitals, flavor, the type of rhs as it is read, m, n, k). */
/* clang-format off */
#define CUBEMMI_NARROW_TILES(X, isa, ISA, flavor, m, n, half_k, byte_k) \
    X(isa, ISA, flavor, F16,  m, n, half_k) \
    X(isa, ISA, flavor, BF16, m, n, half_k) \
    X(isa, ISA, flavor, I8,   m, n, byte_k) \
    X(isa, ISA, flavor, U8,   m, n, byte_k)

#define CUBEMMI_PORTABLE_TILES(X) \
    X(portable, PORTABLE, register,  F32, 4, 4, 1) \
    X(portable, PORTABLE, register,  F64, 4, 4, 1) \
    X(portable, PORTABLE, register,  I32, 4, 4, 1) \
    X(portable, PORTABLE, register,  I64, 4, 4, 1) \
    X(portable, PORTABLE, plane_vec, I16, 1, 4, 1) \
    X(portable, PORTABLE, plane_vec, U16, 1, 4, 1) \
    X(portable, PORTABLE, plane_vec, I32, 1, 4, 1) \
    X(portable, PORTABLE, plane_vec, I64, 1, 4, 1) \
    X(portable, PORTABLE, plane_vec, F32, 1, 4, 1) \
    X(portable, PORTABLE, plane_vec, F64, 1, 4, 1) \
    CUBEMMI_NARROW_TILES(X, portable, PORTABLE, plane_vec, 1, 4, 1, 1)

#define CUBEMMI_AVX2_TILES(X) \
    X(avx2, AVX2, register,  F32, 6, 16, 1) \
    X(avx2, AVX2, register,  F64, 6,  8, 1) \
    X(avx2, AVX2, register,  I32, 6, 16, 2) \
    X(avx2, AVX2, plane_vec, F32, 4,  3, 8) \
    X(avx2, AVX2, plane_vec, F64, 4,  3, 4) \
    CUBEMMI_NARROW_TILES(X, avx2, AVX2, register,  2, 32, 1,  2) \
    CUBEMMI_NARROW_TILES(X, avx2, AVX2, plane_vec, 4,  3, 8, 16)

/* Kernels: X(name of the types, lhs, rhs, strategy, the seven fields of its tile, partition n and k, stage m and n).
 * A partition is one row of tiles. Every instruction set has a packed kernel for every pair of types. */
#define CUBEMMI_AVX2_WIDE_KERNELS(X, name, T, n, lanes) \
    X(name, T, T, direct,   avx2, AVX2, register,  T, 6, n, 1,        16,  256, 8,   1) \
    X(name, T, T, packed,   avx2, AVX2, register,  T, 6, n, 1,         8,  512, 8,   8) \
    X(name, T, T, shallow,  avx2, AVX2, register,  T, 6, n, 1,        64,   48, 8,   1) \
    X(name, T, T, swapped,  avx2, AVX2, register,  T, 6, n, 1,         8,  512, 8,   1) \
    X(name, T, T, streamed, avx2, AVX2, register,  T, 6, n, 1,       256,    8, 8,   1) \
    X(name, T, T, dot,      avx2, AVX2, plane_vec, T, 4, 3, lanes, lanes, 1024, 2, 128)

#define CUBEMMI_AVX2_NARROW_KERNELS(X, name, L, R, WORD, k, dot_k) \
    X(name, L, R, packed,   avx2, AVX2, register,  WORD, 6, 16, k,       8, 512, 8,   8) \
    X(name, L, R, shallow,  avx2, AVX2, register,  WORD, 6, 16, k,      64,  48, 8,   1) \
    X(name, L, R, swapped,  avx2, AVX2, register,  WORD, 6, 16, k,       8, 256, 4,   1) \
    X(name, L, R, streamed, avx2, AVX2, register,  R,    2, 32, k,     128,   8, 4,   1) \
    X(name, L, R, dot,      avx2, AVX2, plane_vec, R,    4,  3, dot_k,   8, 512, 4, 128)

#define CUBEMMI_AVX2_KERNELS(X) \
    CUBEMMI_AVX2_WIDE_KERNELS(X, "f32", F32, 16, 8) \
    CUBEMMI_AVX2_WIDE_KERNELS(X, "f64", F64,  8, 4) \
    CUBEMMI_AVX2_NARROW_KERNELS(X, "f16",  F16,  F16,  F32, 1,  8) \
    CUBEMMI_AVX2_NARROW_KERNELS(X, "bf16", BF16, BF16, F32, 1,  8) \
    CUBEMMI_AVX2_NARROW_KERNELS(X, "i8",   I8,   I8,   I32, 2, 16) \
    CUBEMMI_AVX2_NARROW_KERNELS(X, "u8",   U8,   U8,   I32, 2, 16) \
    CUBEMMI_AVX2_NARROW_KERNELS(X, "i8u8", I8,   U8,   I32, 2, 16) \
    CUBEMMI_AVX2_NARROW_KERNELS(X, "u8i8", U8,   I8,   I32, 2, 16)

#define CUBEMMI_PORTABLE_TYPE_KERNELS(X, name, L, R, WORD) \
    X(name, L, R, packed, portable, PORTABLE, register,  WORD, 4, 4, 1, 32,  256, 12,   1) \
    X(name, L, R, dot,    portable, PORTABLE, plane_vec, R,    1, 4, 1,  4, 4096,  8, 128)

#define CUBEMMI_PORTABLE_KERNELS(X) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "f32",  F32,  F32,  F32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "f64",  F64,  F64,  F64) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "f16",  F16,  F16,  F32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "bf16", BF16, BF16, F32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "i8",   I8,   I8,   I32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "u8",   U8,   U8,   I32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "i8u8", I8,   U8,   I32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "u8i8", U8,   I8,   I32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "i16",  I16,  I16,  I32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "u16",  U16,  U16,  I32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "i32",  I32,  I32,  I32) \
    CUBEMMI_PORTABLE_TYPE_KERNELS(X, "i64",  I64,  I64,  I64)
/* clang-format on */

#if CUBEMMI_HAS_AVX2
#define CUBEMMI_CPU_TILES(X) CUBEMMI_AVX2_TILES(X) CUBEMMI_PORTABLE_TILES(X)
#define CUBEMMI_CPU_KERNELS(X) CUBEMMI_AVX2_KERNELS(X) CUBEMMI_PORTABLE_KERNELS(X)
#else
#define CUBEMMI_CPU_TILES(X) CUBEMMI_PORTABLE_TILES(X)
#define CUBEMMI_CPU_KERNELS(X) CUBEMMI_PORTABLE_KERNELS(X)
#endif

/* The name holds the sizes, so that a kernel whose blueprint has no such tile does not compile. */
#define CUBEMMI_TILE_NAME(isa, flavor, TYPE, m, n, k) cubemmi_##isa##_##flavor##_##TYPE##_##m##x##n##x##k

#define CUBEMMI_DEFINE_TILE(isa, ISA, flavor, TYPE, m, n, k)                                                      \
    static CUBEMMI_TARGET_##ISA void CUBEMMI_TILE_NAME(isa, flavor, TYPE, m, n, k)(const cubemmi_tile_job *job) { \
        const cubemm_size tile = {m, n, k};                                                                       \
        cubemmi_##isa##_##flavor(CUBEMM_##TYPE, tile, job);                                                       \
    }
CUBEMMI_CPU_TILES(CUBEMMI_DEFINE_TILE)

typedef struct cubemmi_cpu_kernel {
    cubemm_kernel kernel; /* first, so that a pointer to it is a pointer to the row */
    cubemmi_strategy strategy;
    cubemmi_tile_function *multiply;
    cubemmi_copy_function *pack, *unpack;
    int (*lanes)(cubemm_type type), (*group)(cubemm_type type);
} cubemmi_cpu_kernel;

#define CUBEMMI_FLAVOR_register CUBEMM_FLAVOR_REGISTER
#define CUBEMMI_FLAVOR_plane_vec CUBEMM_FLAVOR_PLANE_VEC
/* clang-format off */
#define CUBEMMI_CPU_ROW(name, L, R, strategy, isa, ISA, flavor, TYPE, m, n, k, partition_n, partition_k, stage_m, stage_n) \
    {{name "_" #isa "_" #strategy "_" #flavor "_" #m "x" #n "x" #k, \
      {CUBEMM_##L, CUBEMM_##R, CUBEMM_PRECISION_FULL, CUBEMMI_FLAVOR_##flavor, \
       CUBEMMI_PACKS(CUBEMMI_STRATEGY_##strategy) ? CUBEMM_ALGORITHM_PACKED : CUBEMM_ALGORITHM_DIRECT, \
       {{m, n, k}, {1, partition_n, partition_k}, {stage_m, stage_n, 1}}, 1, 1, 1, \
       CUBEMMI_STRATEGY_##strategy == CUBEMMI_STRATEGY_swapped, CUBEMM_ISA_##ISA, CUBEMMI_NO_SETTINGS}}, \
     CUBEMMI_STRATEGY_##strategy, CUBEMMI_TILE_NAME(isa, flavor, TYPE, m, n, k), \
     cubemmi_##isa##_pack, cubemmi_##isa##_unpack, cubemmi_##isa##_lanes, cubemmi_##isa##_group},
/* clang-format on */
static const cubemmi_cpu_kernel cubemmi_cpu_kernels[] = {CUBEMMI_CPU_KERNELS(CUBEMMI_CPU_ROW)};

enum { CUBEMMI_CPU_KERNEL_COUNT = sizeof cubemmi_cpu_kernels / sizeof *cubemmi_cpu_kernels };
