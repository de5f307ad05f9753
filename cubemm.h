/* cubemm.h: batched matrix multiplication for C99, on the CPU. cubemm_cuda.h and cubemm_hip.h add GPUs.
 *
 * In one C or C++ file:        #define CUBEMM_IMPLEMENTATION
 *                              #include "cubemm.h"
 * Everywhere else, include it plainly. Build with `cc -O2 app.c -lm`: kernels are chosen for the CPU at run time.
 *
 *     cubemm_tensor x = cubemm_row_major(inputs, CUBEMM_F32, m, k);
 *     cubemm_tensor w = cubemm_transposed(cubemm_row_major(weights, CUBEMM_F32, n, k));
 *     cubemm_tensor y = cubemm_row_major(outputs, CUBEMM_F32, m, n);
 *     if (cubemm_matmul(x, w, y, NULL) != CUBEMM_OK) ...
 *
 *     inputs             output             sums in
 *     f32; f64           the same           the same
 *     f16; bf16          f16, bf16 or f32   f32
 *     i8, u8, or mixed   i32                i32, wrapping
 *     i16; u16           i32                i32, wrapping
 *     i32; u32; i64; u64 the same           the same, wrapping
 *     quantised or mixed f16, bf16 or f32   f32
 *
 * Quantised inputs are read in place: fp8, scaled 8-, 4- and 2-bit types (cubemm_scaled), and ggml's blocks.
 *
 * Any shape and strides work, and batch axes broadcast as in NumPy. cubemm_gemm adds alpha and beta, under BLAS's
 * rules, and cubemm_sgemm and cubemm_dgemm take CBLAS's arguments. Options fuse a bias, an activation and a second
 * tensor (aux), or divide the rows among experts (groups). cubemm_plan_gemm decides once, for many of cubemm_run.
 *
 * Results have the same bits for any thread count. Bad input returns a status, writes a message to options.error and
 * leaves the output untouched. Calls are safe from many threads.
 *
 * A large call starts and joins its own threads. For low latency, give it a cubemm_pool or threads of your own, and
 * pack weights once with cubemm_pack_rhs.
 *
 * Define before including:
 *     CUBEMM_STATIC                    keep every function private to this file
 *     CUBEMM_NO_THREADS                never start a thread
 *     CUBEMM_NO_AVX512                 leave out those kernels, and their build time
 *     CUBEMM_CUSTOM_ACTIVATION(z, aux, parameter)    the expression for CUBEMM_ACTIVATION_CUSTOM
 *     CUBEMM_MALLOC(size, context)     with CUBEMM_FREE(pointer, context), replaces malloc and free;
 *                                      context is options.allocator_context
 *
 * The layered design is that of CubeK's matmul. This file is generated from src/ by src/generate.
 */

/* ======== src/api/linkage.h ======== */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CUBEMM_VERSION_MAJOR 0
#define CUBEMM_VERSION_MINOR 1
#define CUBEMM_VERSION_PATCH 0
#define CUBEMM_VERSION (CUBEMM_VERSION_MAJOR * 10000 + CUBEMM_VERSION_MINOR * 100 + CUBEMM_VERSION_PATCH)

#if defined(__GNUC__)
#define CUBEMMI_MAYBE_UNUSED __attribute__((unused))
#define CUBEMMI_FORCE_INLINE static inline __attribute__((always_inline, unused))
#else
#define CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_FORCE_INLINE static inline
#endif

#if defined(CUBEMM_STATIC)
#define CUBEMM_API static CUBEMMI_MAYBE_UNUSED
#else
#define CUBEMM_API extern
#endif

/* clang-format off */
#if defined(__cplusplus)
#define CUBEMMI_BEGIN_C extern "C" {
#define CUBEMMI_END_C }
#define CUBEMM_ZERO {}
#else
#define CUBEMMI_BEGIN_C
#define CUBEMMI_END_C
#define CUBEMM_ZERO {0} /* initialises any of our structs to its defaults, without a warning in C or C++ */
#endif
/* clang-format on */

#ifndef CUBEMM_H
#define CUBEMM_H
CUBEMMI_BEGIN_C

/* ======== src/api/tensor.h ======== */

/* The values are far from other libraries' constants, so that a call refuses a CUDA_R_16F that C has let through. */
typedef enum cubemm_type {
    CUBEMM_NO_TYPE = 0, /* an invalid operand, or an absent bias */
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
    CUBEMM_MXFP4 = 2072
} cubemm_type;

#define CUBEMM_MAX_RANK 6

/* Each block of a quantised matrix has a scale, which multiplies its elements. Blocks at the edges may be smaller. */
typedef struct cubemm_scales {
    void *data;
    cubemm_type type;                 /* f32, f16, bf16, ue8m0 or ue4m3; 0 for no scales */
    int64_t block_rows, block_cols;   /* 0 is the whole axis */
    int64_t strides[CUBEMM_MAX_RANK]; /* in scales: along each batch axis, then from block to block */
} cubemm_scales;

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
        result.scales.strides[t.rank - i] = t.scales.strides[t.rank - 3 + i];
    }
    result.scales.block_rows = t.scales.block_cols;
    result.scales.block_cols = t.scales.block_rows;
    return result;
}

/* A batch of `count` matrices like this one, whose data is an array of pointers to them. A GPU is faster if they are
 * all aligned to 16 bytes and is told so; an alignment of 0 promises only that of their type. */
CUBEMMI_FORCE_INLINE cubemm_tensor cubemm_pointer_batch(cubemm_tensor matrix, int64_t count, int alignment) {
    const int64_t shape[3] = {count, matrix.shape[0], matrix.shape[1]};
    const int64_t strides[3] = {1, matrix.strides[0], matrix.strides[1]};
    cubemm_tensor batch = cubemm_strided(matrix.data, matrix.type, matrix.rank == 2 ? 3 : 0, shape, strides);
    batch.scales = matrix.scales;
    for (int axis = 0; axis < 3; axis++) batch.scales.strides[axis] = axis ? matrix.scales.strides[axis - 1] : 0;
    batch.pointee_alignment = alignment ? alignment : 1;
    return batch;
}

/* The tensor with dense row-major scales: blocks of 1 by 0 give each row one, and 0 by 0 the whole tensor. */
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

/* Bytes per element, and a name such as "bf16". An invalid type gives 0 and "invalid". A packed type has size 0 too:
 * see cubemm_storage_size. */
CUBEMM_API size_t cubemm_type_size(cubemm_type type);
CUBEMM_API const char *cubemm_type_name(cubemm_type type);

/* The bits of 16-bit floats. Narrowing rounds to nearest, ties to even; NaN stays NaN. */
CUBEMM_API uint16_t cubemm_f16_from_f32(float value);
CUBEMM_API uint16_t cubemm_bf16_from_f32(float value);
CUBEMM_API float cubemm_f32_from_f16(uint16_t bits);
CUBEMM_API float cubemm_f32_from_bf16(uint16_t bits);

/* ======== src/api/instruction_set.h ======== */

typedef enum cubemm_instruction_set {
    CUBEMM_ISA_PORTABLE = 0, /* plain C, and every GPU kernel */
    CUBEMM_ISA_AVX2 = 1,     /* with FMA and F16C */
    CUBEMM_ISA_AVX512 = 2,   /* F, BW and DQ */
    CUBEMM_ISA_AVX512_VNNI = 3,
    CUBEMM_ISA_AVX512_BF16 = 4, /* it flushes subnormals to zero */
    CUBEMM_ISA_NEON = 5,
    CUBEMM_ISA_NEON_DOT = 6
} cubemm_instruction_set;

/* ======== src/api/kernel.h ======== */

/* Words: a unit is a GPU thread, a plane a warp, and a cube a thread block. A team is the units of a cube that share
 * one block of the output. On the CPU, a thread is all of these. */

/* How far f32 inputs may be narrowed for speed, on tensor cores. Sums stay f32. */
typedef enum cubemm_precision {
    CUBEMM_PRECISION_FULL = 0,
    CUBEMM_PRECISION_TF32 = 1,   /* to 10 fraction bits */
    CUBEMM_PRECISION_FLEX32 = 2, /* to tf32, or to f16, whose range is narrower too */
    CUBEMM_PRECISION_INT8 = 3    /* to those; and opposite quantised weights, any float to blocks of 8-bit integers */
} cubemm_precision;

/* The tile level: what multiplies two small matrices. */
typedef enum cubemm_flavor {
    CUBEMM_FLAVOR_REGISTER = 1,    /* one unit, with ordinary multiply-adds */
    CUBEMM_FLAVOR_PLANE_VEC = 2,   /* dot products, with K spread over a plane's or a SIMD register's lanes */
    CUBEMM_FLAVOR_MMA = 3,         /* one plane, on tensor cores */
    CUBEMM_FLAVOR_WGMMA = 4,       /* a warpgroup of four planes, on Hopper's asynchronous tensor cores */
    CUBEMM_FLAVOR_CMMA = 5,        /* one plane, on tensor cores, with fragments whose layout only the vendor knows */
    CUBEMM_FLAVOR_INTERLEAVED = 6, /* each lane of a plane multiplies the whole tile over its own part of K */
    CUBEMM_FLAVOR_BOUNCE = 7       /* only for a CMMA tile's lhs or sums, which it sees through shared memory */
} cubemm_flavor;

/* The global level: how operands reach the tiles during the loop over K. */
typedef enum cubemm_algorithm {
    CUBEMM_ALGORITHM_DIRECT = 1,         /* straight from memory, with no stage */
    CUBEMM_ALGORITHM_PACKED = 2,         /* through cache-sized packed panels */
    CUBEMM_ALGORITHM_MULTISTAGE = 3,     /* through a ring of stages, which the computing planes fill themselves */
    CUBEMM_ALGORITHM_PERSISTENT = 4,     /* through a ring that TMA keeps full from block to block */
    CUBEMM_ALGORITHM_SIMPLE = 5,         /* load a stage, then multiply it */
    CUBEMM_ALGORITHM_DOUBLE = 6,         /* load one of two stages while multiplying the other */
    CUBEMM_ALGORITHM_ORDERED = 7,        /* the same with one stage of lhs, of which each plane refills its own rows */
    CUBEMM_ALGORITHM_SPECIALIZED = 8,    /* load-only planes fill a ring, and the others empty it */
    CUBEMM_ALGORITHM_NAIVE = 9,          /* no stage: one dot product for each unit */
    CUBEMM_ALGORITHM_PERPENDICULAR = 10, /* no stage: one row of lhs, and a few neighbouring outputs for each unit */
    CUBEMM_ALGORITHM_STREAMING = 11      /* no stage: a few rows of lhs, with both inputs decoded in registers */
} cubemm_algorithm;

/* Which unit brings which vector of a stage from memory. */
typedef enum cubemm_loader {
    CUBEMM_LOADER_CYCLIC = 0,        /* units take turns, tile after tile */
    CUBEMM_LOADER_STRIDED = 1,       /* units take turns, row after row */
    CUBEMM_LOADER_TILEWISE = 2,      /* each plane takes whole tiles */
    CUBEMM_LOADER_ORDERED = 3,       /* each plane takes whole rows of lhs's tiles */
    CUBEMM_LOADER_ASYNC_CYCLIC = 4,  /* as cyclic, by asynchronous copies */
    CUBEMM_LOADER_ASYNC_STRIDED = 5, /* as strided, likewise */
    CUBEMM_LOADER_TMA = 6,           /* one unit has Hopper's copy engine do it */
    CUBEMM_LOADER_DECODING = 7       /* for both inputs or neither: decodes any format to the blueprint's type */
} cubemm_loader;

/* Which axis of a stage is contiguous. */
typedef enum cubemm_orientation {
    CUBEMM_ORIENTATION_AS_INPUT = 0, /* chosen for each call, except that a plane-vec tile's is along K */
    CUBEMM_ORIENTATION_ALONG_K = 1,
    CUBEMM_ORIENTATION_ACROSS_K = 2
} cubemm_orientation;

/* A path over a grid. The swizzled ones go back and forth in strips of rows or of columns. */
typedef enum cubemm_order {
    CUBEMM_ORDER_ROW_MAJOR = 0,
    CUBEMM_ORDER_COL_MAJOR = 1,
    CUBEMM_ORDER_SWIZZLE_ROW = 2,
    CUBEMM_ORDER_SWIZZLE_COL = 3
} cubemm_order;

/* What a kernel does about the edges of a problem. One that checks less refuses more problems. */
typedef enum cubemm_bounds {
    CUBEMM_BOUNDS_CHECKED = 0,  /* reads zeros beyond them, and writes nothing */
    CUBEMM_BOUNDS_NONE = 1,     /* the problem is whole blocks */
    CUBEMM_BOUNDS_TERMINATE = 2 /* with no stage: planes beyond the output leave, and the others check nothing */
} cubemm_bounds;

typedef struct cubemm_size {
    int m, n, k;
} cubemm_size;

/* The three multiply to the block that a team holds at once. */
typedef struct cubemm_tiling {
    cubemm_size tile;      /* elements in a tile */
    cubemm_size partition; /* tiles in a partition, which one unit, plane or warpgroup computes */
    cubemm_size stage;     /* partitions in a stage; k is 1 */
} cubemm_tiling;

/* How the simple, double, ordered and specialized algorithms bring one input to its tiles. */
typedef struct cubemm_staging {
    cubemm_loader loader;
    cubemm_orientation orientation;
    cubemm_order tile_order; /* in a stage that lies tile after tile: row- or column-major */
    int swizzle;             /* 0, 32, 64 or 128 bytes */
    int global_vector;       /* elements in a read of memory; 0 is as many as fit */
    int stage_vector;        /* the same for shared memory */
    bool load_only;          /* by planes that do not multiply, as the specialized algorithm's always are */
    cubemm_flavor flavor;    /* of its fragments; 0 is the tile's */
} cubemm_staging;

/* Everything about a kernel that is fixed when it is compiled. */
typedef struct cubemm_blueprint {
    cubemm_type lhs, rhs;
    cubemm_precision precision; /* what the caller must allow */
    cubemm_flavor flavor;
    cubemm_algorithm algorithm;
    cubemm_tiling tiling;
    int plane_size; /* 1 on the CPU */
    int stages;     /* depth of the ring; 1 without one */
    int teams;      /* output blocks that a cube works on at once */
    bool swapped;   /* computes the transposed product, so that a short M falls on the tile's narrow side */
    cubemm_instruction_set instruction_set;

    /* The rest is for the algorithms from simple on, but the direct one has bounds too. Zero is always a choice. */
    cubemm_staging lhs_staging, rhs_staging;
    cubemm_flavor sums_flavor; /* 0 is the tile's */
    cubemm_bounds bounds;
    bool inner_product;    /* a register tile takes dot products, not outer products */
    bool double_partition; /* the next rhs fragment is loaded before this one is multiplied */
    bool strict;           /* a stage's vectors divide among its loading units, which then need no guard */
    bool preloads;         /* when alpha is 1, the sums start from beta * out + bias */
    bool narrow_offsets;   /* 32-bit addressing, for inputs that span less than 2 GiB */
} cubemm_blueprint;

typedef struct cubemm_kernel {
    const char *name; /* types, flavor, algorithm and sizes */
    cubemm_blueprint blueprint;
} cubemm_kernel;

/* The names that options.strategy takes. An index out of range gives NULL. */
CUBEMM_API const char *cubemm_strategy_name(int index);

/* ======== src/api/schedule.h ======== */

/* The batch level's choices, which are made per call. Only GPU kernels read them. */

/* The shape of the grid. All but the first number their cubes, and find each one's place by the global order. */
typedef enum cubemm_count_plan {
    CUBEMM_COUNT_FROM_PROBLEM = 0, /* an axis each for rows, columns and batches */
    CUBEMM_COUNT_FLATTENED = 1,    /* one line */
    CUBEMM_COUNT_SM_FIRST = 2,     /* multiprocessors, by cubes for each */
    CUBEMM_COUNT_CUBES_FIRST = 3,  /* the same, the other way round */
    CUBEMM_COUNT_SPREAD = 4        /* the smallest that the device allows; any other that is too large becomes this */
} cubemm_count_plan;

/* How a grid from the problem lies over the output. */
typedef enum cubemm_dispatch {
    CUBEMM_DISPATCH_NATURAL = 0, /* its first axis runs down the rows */
    CUBEMM_DISPATCH_TRANSPOSED = 1,
    CUBEMM_DISPATCH_SWIZZLE_NATURAL = 2, /* in both of these, the direction turns every `width` columns */
    CUBEMM_DISPATCH_SWIZZLE_TRANSPOSED = 3
} cubemm_dispatch;

typedef struct cubemm_counts {
    int m, n, batch;
} cubemm_counts;

/* Which blocks each cube gets, under the algorithms from simple on. All zeros is one block for each cube. On each axis,
 * either `partition` or `cubes` may be given. */
typedef struct cubemm_mapping {
    cubemm_counts partition; /* blocks for each cube */
    cubemm_counts cubes;     /* any number of them, which take equal spans of the blocks */
    cubemm_order span_order; /* of one cube's blocks */
    cubemm_count_plan count_plan;
    cubemm_dispatch dispatch;
    cubemm_order global_order;
    int width; /* of every swizzle; 0 means 1 */
    int slack; /* surplus cubes that a plan by multiprocessors may launch, in percent of the multiprocessors */
} cubemm_mapping;

typedef struct cubemm_schedule {
    int cluster_m, cluster_n;    /* neighbouring blocks whose cubes share their loads: 1, 2 or 4 in all */
    int cluster_splits;          /* parts of K that a cluster of cubes sums in shared memory, 1..8 */
    int workspace_splits;        /* parts of K that a second kernel sums from the workspace */
    int band;                    /* rows of blocks that are finished together, to keep their operands in cache */
    bool repack_lhs, repack_rhs; /* first copy that operand to the workspace, aligned for the kernel */
    cubemm_mapping mapping;
} cubemm_schedule;

/* ======== src/api/epilogue.h ======== */

/* What follows the product, in the same pass and for float outputs. With z = alpha * lhs * rhs + beta * out + bias,
 * out = f(z), where f is options.activation. */
typedef enum cubemm_activation {
    CUBEMM_ACTIVATION_NONE = 0,
    CUBEMM_ACTIVATION_RELU = 1,
    CUBEMM_ACTIVATION_LEAKY_RELU = 2, /* options.activation_parameter is the slope below zero */
    CUBEMM_ACTIVATION_GELU_TANH = 3,
    CUBEMM_ACTIVATION_GELU_ERF = 4,
    CUBEMM_ACTIVATION_SILU = 5,
    /* The expression CUBEMM_CUSTOM_ACTIVATION(z, aux, parameter), which you define beside the implementation. */
    CUBEMM_ACTIVATION_CUSTOM = 6
} cubemm_activation;

/* The part that options.aux plays. */
typedef enum cubemm_aux_role {
    CUBEMM_AUX_NONE = 0,
    CUBEMM_AUX_SAVE = 1,       /* an output: aux = z, and out = f(aux), of the value as it was stored */
    CUBEMM_AUX_GATE = 2,       /* out = f(z) * aux, as in SwiGLU */
    CUBEMM_AUX_DERIVATIVE = 3, /* out = z * f'(aux), for a backward pass */
    CUBEMM_AUX_ARGUMENT = 4    /* for a custom activation, which otherwise gets 0 */
} cubemm_aux_role;

/* ======== src/api/groups.h ======== */

/* A grouped product, as in a mixture of experts: lhs [rows, k] by rhs [groups, k, n] into out [m, n].
 *
 * Group g has the next counts[g] places, of m at most in all. Place p multiplies row gather[p] of lhs by matrix g of
 * rhs, and gives row scatter[p] of out; an array that is NULL stands for p itself. Rows that no place gives are left
 * alone. Rows of the bias and of aux are those of out, and a batch axis of the bias runs over the groups.
 *
 * The arrays lie where the operands do. The CPU checks them; a GPU trusts them, and reads them when the work runs. */
typedef struct cubemm_groups {
    const int32_t *counts;           /* one for each group, and 0 is fine; NULL for an ordinary product */
    const int32_t *gather, *scatter; /* m entries each, of any value past the last place; scatter names a row once */
} cubemm_groups;

/* ======== src/api/options.h ======== */

typedef enum cubemm_status {
    CUBEMM_OK = 0,
    CUBEMM_INVALID_ARGUMENT = 1, /* the operands or options make no sense */
    CUBEMM_INVALID_CONFIG = 2,   /* the forced kernel or schedule cannot do this problem on any device */
    CUBEMM_UNAVAILABLE = 3,      /* there is no device, or this device or build lacks something */
    CUBEMM_OUT_OF_MEMORY = 4,
    CUBEMM_BACKEND_ERROR = 5 /* the vendor's runtime failed */
} cubemm_status;

/* A name such as "invalid argument". */
CUBEMM_API const char *cubemm_status_name(cubemm_status status);

typedef struct cubemm_error {
    char message[1024]; /* the rule that was broken, and the numbers that broke it; empty after a success */
} cubemm_error;

typedef struct cubemm_pool cubemm_pool;     /* threads that wait for calls */
typedef struct cubemm_packed cubemm_packed; /* an rhs that is ready to be multiplied */

/* Calls task(argument, index) once for each index below count, on any threads and in any order, and returns once all
 * have. Tasks never wait for each other. */
typedef void cubemm_task(void *argument, int index);
typedef void cubemm_parallel_for(void *context, cubemm_task *task, void *argument, int count);

/* NULL and all zeros both mean the defaults. */
typedef struct cubemm_options {
    cubemm_error *error; /* receives the message, unless NULL */

    /* What is computed. */
    cubemm_tensor bias; /* broadcast to the output's shape; it has any type that the output may have */
    cubemm_activation activation;
    double activation_parameter; /* rounded to the accumulator's type */
    cubemm_aux_role aux_role;
    cubemm_tensor aux; /* of any type that the output may have; as an input it is broadcast, and may be exactly out */
    cubemm_groups groups;
    cubemm_precision precision;
    bool batch_invariant;                /* sum K in an order that does not depend on M or the batch size */
    const void *lhs_scales, *rhs_scales; /* running a plan: the data of the operands' scales */

    /* Scratch memory for one call at a time; it needs no zeroing. A GPU call is faster with it on some shapes, and a
     * CPU call allocates what it lacks. To learn how much a call can use, plan it with a size of SIZE_MAX. */
    void *workspace;
    size_t workspace_size;
    const cubemm_kernel *kernel; /* forces one of the back end's kernels */

    /* For the CPU. */
    int threads;       /* the most to use; 0 is as many as this process has CPUs */
    cubemm_pool *pool; /* runs on these threads, and starts none */
    int workers;       /* how many threads of your own will run it, by parallel_for or cubemm_run_worker */
    cubemm_parallel_for *parallel_for; /* runs each phase, and gets the context below */
    void *parallel_context;
    const cubemm_packed *packed_rhs; /* stands for rhs's data */
    void *allocator_context;         /* passed to CUBEMM_MALLOC and CUBEMM_FREE */

    /* For a GPU. */
    void *stream;
    const char *tuning;                /* a saved plan.tuning; if it does not apply, the plan's advice says why */
    const char *strategy;              /* chooses among the kernels of this strategy, such as "double_tma_mma" */
    const cubemm_blueprint *blueprint; /* forces the kernel that was compiled from this */
    const cubemm_schedule *schedule;   /* of a forced kernel; a count of 0 means 1, and a band of 0 is chosen for you */
    int multiprocessors;               /* the most to use, which leaves the rest to other streams; 0 is all */
    bool no_dependent_launch;          /* a kernel never starts early, so a captured graph has only ordinary edges */
} cubemm_options;

/* ======== src/api/plan.h ======== */

/* These types are here only so that a plan has a size. Like every name that starts cubemmi_, they may change. */
enum { CUBEMMI_MAX_BATCH_RANK = CUBEMM_MAX_RANK - 2 };

/* How an operand's scales lie in memory. A block is never larger than its matrix, and spans any axis of stride 0. */
typedef struct cubemmi_scale_layout {
    cubemm_type type; /* 0 for none */
    int64_t block_rows, block_cols;
    int64_t row_stride, col_stride;
    int64_t batch_strides[CUBEMMI_MAX_BATCH_RANK];
    int64_t first_byte, end_byte;
} cubemmi_scale_layout;

/* How one operand of a problem lies in memory. Strides count elements, and a broadcast axis has stride 0. A matrix
 * axis of extent 1 has stride 1 if that makes an otherwise strided lhs, rhs or out contiguous, and else 0. */
typedef struct cubemmi_operand {
    cubemm_type type;
    int alignment; /* of the data, in bytes, up to 16 */
    int64_t row_stride, col_stride;
    int64_t batch_strides[CUBEMMI_MAX_BATCH_RANK];
    int64_t first_byte, end_byte; /* the span of the elements, relative to the data */
    cubemmi_scale_layout scales;
    bool indirect; /* the data is pointers, which batch strides count; the alignment and span are of one matrix */
} cubemmi_operand;

/* A call, checked and in the one form that kernels see. Batch axes are merged with each other, and into m or n, where
 * the strides allow. A call with a column-major or one-column output becomes its transpose. */
typedef struct cubemmi_problem {
    int64_t m, n, k; /* k is 0 whenever alpha is, and alpha whenever k is */
    int64_t batches; /* 0 if the output is empty */
    int batch_rank;
    int64_t batch_shape[CUBEMMI_MAX_BATCH_RANK]; /* the fastest axis first; 1 beyond batch_rank */
    cubemmi_operand lhs, rhs, out, bias;
    double alpha, beta; /* exact in the accumulator's type */
    cubemm_precision precision;
    bool batch_invariant;
    bool transposed; /* lhs here is the caller's rhs */
    cubemm_activation activation;
    cubemm_aux_role aux_role;
    double activation_parameter;
    cubemmi_operand aux;
    bool grouped, gathers, scatters; /* a grouped problem has the groups as its one batch axis, and is not transposed */
    int64_t source_rows;             /* of an lhs that is gathered from */
} cubemmi_problem;

/* What a cubemm_packed holds. */
typedef struct cubemmi_packing {
    cubemm_type lhs, rhs; /* 0 for none */
    int64_t k, n;
    bool has_panels; /* or else a dense column-major copy */
} cubemmi_packing;

typedef enum cubemm_backend { CUBEMM_BACKEND_CPU = 1, CUBEMM_BACKEND_CUDA = 2, CUBEMM_BACKEND_HIP = 3 } cubemm_backend;

/* Every decision about a call, ready to be run many times, from many threads. A plan holds no data pointers and owns
 * nothing, so it can be copied and needs no freeing. Read it, but do not change it. */
typedef struct cubemm_plan {
    cubemm_backend backend;
    const cubemm_kernel *kernel; /* NULL if there is nothing to multiply */
    bool forced;                 /* the caller chose the kernel */
    size_t workspace_size;       /* bytes that it will use */
    const char *advice;          /* what would make the call faster, or NULL */

    /* For the CPU. */
    int threads;
    int64_t phases; /* steps, between which its threads wait for each other */

    /* For a GPU. */
    int device;
    cubemm_schedule schedule;
    char tuning[128];      /* a tuned choice, to save for options.tuning; empty for any other */
    double estimate;       /* the microseconds that the cost model expects of this choice */
    int multiprocessors;   /* the most that it uses */
    bool dependent_launch; /* its kernels may start while the stream's previous one ends */

    /* Private. */
    cubemmi_problem problem;
    cubemmi_packing packed; /* the packed rhs that it needs */
    bool is_small;          /* it runs on the CPU with no walk */
} cubemm_plan;

/* Puts the plan into words. Like snprintf, it writes at most `size` bytes and returns the whole text's length. */
CUBEMM_API int cubemm_plan_describe(const cubemm_plan *plan, char *text, size_t size);

/* ======== src/api/matmul.h ======== */

/* out = lhs * rhs, for lhs [..., m, k], rhs [..., k, n] and out [..., m, n]. out must not overlap an input. */
CUBEMM_API cubemm_status cubemm_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                       const cubemm_options *options);

/* out = activation(alpha * lhs * rhs + beta * out + bias), with the options' activation and bias. With beta = 0, out is
 * not read; with alpha = 0 or k = 0, lhs and rhs are not. alpha and beta are rounded to the accumulator's type, and for
 * an integer output must be integers in its range. */
CUBEMM_API cubemm_status cubemm_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta, cubemm_tensor out,
                                     const cubemm_options *options);

/* Plans that call. Only the alignment of the tensors' data matters here, and NULL counts as fully aligned. */
CUBEMM_API cubemm_status cubemm_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                          double beta, cubemm_tensor out, const cubemm_options *options);

/* Runs a plan on this data. Of the options it reads bias.data, aux.data, groups, lhs_scales, rhs_scales, packed_rhs,
 * the pool or parallel_for, the workspace, the allocator's context and error. */
CUBEMM_API cubemm_status cubemm_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                    const cubemm_options *options);

/* The kernels in this build, for options.kernel. An index out of range gives NULL. */
CUBEMM_API int cubemm_cpu_kernel_count(void);
CUBEMM_API const cubemm_kernel *cubemm_cpu_kernel(int index);

/* ======== src/api/threads.h ======== */

/* Three ways to spare a CPU call the starting of threads: a pool, options.parallel_for, and cubemm_run_worker. */

/* Starts options->threads threads for options.pool, counting the one that will call; 0 is as many as this process has
 * CPUs, by its affinity and its control group's quota. A call that finds the pool in use runs on its own thread alone.
 * A pool does not survive a fork. */
CUBEMM_API cubemm_status cubemm_pool_create(cubemm_pool **pool, const cubemm_options *options);
/* Ends the threads, which no call may be using. NULL is fine. */
CUBEMM_API void cubemm_pool_destroy(cubemm_pool *pool);

/* One worker's part of one phase of cubemm_run. It starts no thread, allocates nothing and never waits. Plan with
 * options.workers; then, for each of the plan's phases in turn, call this once for every worker from 0 to workers - 1,
 * at once or in any order. All get the same data and the same workspace, of at least plan->workspace_size bytes. */
CUBEMM_API cubemm_status cubemm_run_worker(const cubemm_plan *plan, int64_t phase, int worker, int workers,
                                           const void *lhs, const void *rhs, void *out, const cubemm_options *options);

/* ======== src/api/packed.h ======== */

/* Copies one k x n matrix, such as a layer's weights, into the form that this CPU multiplies fastest by an lhs of this
 * type with about this many rows. Any other number of rows works too.
 *
 * A call with it in options.packed_rhs reads only the type and shape of its rhs, so the original may be freed. Many
 * threads may use it at once. It lives in this process's memory, and cannot be saved. */
CUBEMM_API cubemm_status cubemm_pack_rhs(cubemm_packed **packed, cubemm_type lhs_type, int64_t rows, cubemm_tensor rhs,
                                         const cubemm_options *options);
/* NULL is fine. */
CUBEMM_API void cubemm_packed_destroy(cubemm_packed *packed);

/* ======== src/api/quantize.h ======== */

/* Converting to and from quantised tensors, in the host's memory. The two tensors of a call have the same shape, and
 * do not overlap. Of the options, they read only error. */

/* The bytes that this many neighbouring elements take, in whole blocks; 0 if the type or the count is invalid. */
CUBEMM_API size_t cubemm_storage_size(cubemm_type type, int64_t count);

/* From f32, f16 or bf16. It writes the scales too, if `to` has any, choosing each so that its block's largest magnitude
 * is the type's. Elements round to nearest. One beyond the format's range is refused, and then nothing is written.
 * A NaN or an infinity stays non-finite, and so becomes everything that shares its scale. */
CUBEMM_API cubemm_status cubemm_quantize(cubemm_tensor from, cubemm_tensor to, const cubemm_options *options);

/* To f32, f16 or bf16: the values that a multiplication sees. */
CUBEMM_API cubemm_status cubemm_dequantize(cubemm_tensor from, cubemm_tensor to, const cubemm_options *options);

/* ======== src/api/blas.h ======== */

/* For programs that call a BLAS. The values are CBLAS's, so its own constants serve too. So do cuBLAS's and hipBLAS's
 * operations, and with them 0 for no transposition and 1 for one. */
enum { CUBEMM_ROW_MAJOR = 101, CUBEMM_COL_MAJOR = 102, CUBEMM_NO_TRANSPOSE = 111, CUBEMM_TRANSPOSE = 112 };

/* cubemm_gemm with the arguments of cblas_sgemm or cblas_dgemm, and then the options. A bias or aux broadcasts to c's
 * m x n, and messages call the matrices lhs, rhs and out. */
CUBEMM_API cubemm_status cubemm_sgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      float alpha, const float *a, int64_t lda, const float *b, int64_t ldb, float beta,
                                      float *c, int64_t ldc, const cubemm_options *options);
CUBEMM_API cubemm_status cubemm_dgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      double alpha, const double *a, int64_t lda, const double *b, int64_t ldb,
                                      double beta, double *c, int64_t ldc, const cubemm_options *options);
CUBEMMI_END_C
#endif

/* What every back end builds on. All of it is static, so each implementation file has its own copy. */
#if !defined(CUBEMM_H_CONFIG) && (defined(CUBEMM_IMPLEMENTATION) || defined(CUBEMM_CUDA_IMPLEMENTATION) || \
                                  defined(CUBEMM_HIP_IMPLEMENTATION) || defined(CUBEMMI_INTERNALS))
#define CUBEMM_H_CONFIG

/* ======== src/config/base.h ======== */

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A pure function of its arguments. GPU compilers also run it in kernels, and at build time to check their rows. */
#if defined(__CUDA_ARCH__)
#define CUBEMMI_PURE static constexpr __host__ __device__ __forceinline__ CUBEMMI_MAYBE_UNUSED
#elif defined(__CUDACC__)
#define CUBEMMI_PURE static constexpr __host__ __device__ CUBEMMI_MAYBE_UNUSED
#elif defined(__HIP_DEVICE_COMPILE__) && __cplusplus >= 201402L
#define CUBEMMI_PURE static constexpr __attribute__((host, device, always_inline)) CUBEMMI_MAYBE_UNUSED
#elif defined(__HIP__) && __cplusplus >= 201402L
#define CUBEMMI_PURE static constexpr __attribute__((host, device)) CUBEMMI_MAYBE_UNUSED
#else
#define CUBEMMI_PURE static inline CUBEMMI_MAYBE_UNUSED
#endif
#define CUBEMMI_HOST static inline CUBEMMI_MAYBE_UNUSED

#if defined(__GNUC__) && !defined(_WIN32)
#define CUBEMMI_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define CUBEMMI_PRINTF(format_index)
#endif

/* Returns from the calling function unless the status is CUBEMM_OK. */
#define CUBEMMI_TRY(expression)                               \
    do {                                                      \
        const cubemm_status cubemmi_tried = (expression);     \
        if (cubemmi_tried != CUBEMM_OK) return cubemmi_tried; \
    } while (0)

CUBEMMI_PURE int64_t cubemmi_min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}
CUBEMMI_PURE int64_t cubemmi_max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}
CUBEMMI_PURE int64_t cubemmi_abs64(int64_t a) {
    return a < 0 ? -a : a;
}
CUBEMMI_PURE int cubemmi_min(int a, int b) {
    return a < b ? a : b;
}
CUBEMMI_PURE int cubemmi_max(int a, int b) {
    return a > b ? a : b;
}
CUBEMMI_PURE int64_t cubemmi_gcd(int64_t a, int64_t b) {
    while (b) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}
CUBEMMI_PURE int64_t cubemmi_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}
CUBEMMI_PURE int64_t cubemmi_round_up(int64_t a, int64_t b) {
    return cubemmi_ceil_div(a, b) * b;
}

typedef struct cubemmi_text {
    char *start;
    size_t size, length; /* the length goes on counting once the text is full */
} cubemmi_text;

static CUBEMMI_MAYBE_UNUSED CUBEMMI_PRINTF(2) void cubemmi_append(cubemmi_text *text, const char *format, ...) {
    const size_t room = text->length < text->size ? text->size - text->length : 0;
    va_list arguments;
    va_start(arguments, format);
    text->length += (size_t)vsnprintf(room ? text->start + text->length : NULL, room, format, arguments);
    va_end(arguments);
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_PRINTF(2) void cubemmi_report(cubemm_error *error, const char *format, ...) {
    va_list arguments;
    if (!error) return;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

/* Writes the message and yields the status. As a macro, it shows compilers that the result is not CUBEMM_OK. */
#define CUBEMMI_FAIL(error, status, ...) (cubemmi_report(error, __VA_ARGS__), status)
#define CUBEMMI_REFUSE(error, ...) CUBEMMI_FAIL(error, CUBEMM_INVALID_ARGUMENT, __VA_ARGS__)

/* The first step of every call: resolves NULL options and clears the message. */
CUBEMMI_HOST const cubemm_options *cubemmi_begin_call(const cubemm_options *options) {
    static const cubemm_options defaults = CUBEMM_ZERO;
    if (options && options->error) options->error->message[0] = '\0';
    return options ? options : &defaults;
}

/* ======== src/config/formats/table.h ======== */

/* The formats that are decoded on their way to a multiplication. A block is the fewest values that fill whole bytes.
 * X(type, name, values in a block, its bytes, their alignment, whether scales are NEVER, OPTIONAL or REQUIRED)
 * Each has one function, cubemmi_codes_of_<name>, which every back end uses. */
/* clang-format off */
#define CUBEMMI_FORMATS(X) \
    X(CUBEMM_E4M3,  e4m3,    1,   1, 1, OPTIONAL) \
    X(CUBEMM_E5M2,  e5m2,    1,   1, 1, OPTIONAL) \
    X(CUBEMM_E2M1,  e2m1,    2,   1, 1, OPTIONAL) \
    X(CUBEMM_I4,    i4,      2,   1, 1, REQUIRED) \
    X(CUBEMM_I2,    i2,      4,   1, 1, REQUIRED) \
    X(CUBEMM_Q8_0,  q8_0,   32,  34, 2, NEVER) \
    X(CUBEMM_Q4_0,  q4_0,   32,  18, 2, NEVER) \
    X(CUBEMM_Q4_K,  q4_k,  256, 144, 2, NEVER) \
    X(CUBEMM_Q6_K,  q6_k,  256, 210, 2, NEVER) \
    X(CUBEMM_MXFP4, mxfp4,  32,  17, 1, NEVER)

/* With the ordinary types that such a product can have. */
#define CUBEMMI_DECODABLE_TYPES(X) \
    X(CUBEMM_F32,   f32,     1,   4, 4, NEVER) \
    X(CUBEMM_F16,   f16,     1,   2, 2, NEVER) \
    X(CUBEMM_BF16,  bf16,    1,   2, 2, NEVER) \
    X(CUBEMM_I8,    i8,      1,   1, 1, REQUIRED) \
    CUBEMMI_FORMATS(X)
/* clang-format on */

typedef enum cubemmi_scaling {
    CUBEMMI_NOT_DECODABLE,
    CUBEMMI_SCALES_NEVER,
    CUBEMMI_SCALES_OPTIONAL,
    CUBEMMI_SCALES_REQUIRED
} cubemmi_scaling;

/* ======== src/config/types.h ======== */

/* X(type, name, bytes, the accumulator for inputs of this type) */
#define CUBEMMI_TYPES(X)                        \
    X(CUBEMM_F32, "f32", 4, CUBEMM_F32)         \
    X(CUBEMM_F64, "f64", 8, CUBEMM_F64)         \
    X(CUBEMM_F16, "f16", 2, CUBEMM_F32)         \
    X(CUBEMM_BF16, "bf16", 2, CUBEMM_F32)       \
    X(CUBEMM_I8, "i8", 1, CUBEMM_I32)           \
    X(CUBEMM_U8, "u8", 1, CUBEMM_I32)           \
    X(CUBEMM_I32, "i32", 4, CUBEMM_I32)         \
    X(CUBEMM_I16, "i16", 2, CUBEMM_I32)         \
    X(CUBEMM_U16, "u16", 2, CUBEMM_I32)         \
    X(CUBEMM_U32, "u32", 4, CUBEMM_I32)         \
    X(CUBEMM_I64, "i64", 8, CUBEMM_I64)         \
    X(CUBEMM_U64, "u64", 8, CUBEMM_I64)         \
    X(CUBEMM_UE8M0, "ue8m0", 1, CUBEMM_NO_TYPE) \
    X(CUBEMM_UE4M3, "ue4m3", 1, CUBEMM_NO_TYPE)

/* Counts types from 1, with 0 for none. Saved tunings hold these numbers. */
#define CUBEMMI_TYPE_NUMBER(type) ((uint32_t)(type) % 256)

#define CUBEMMI_NAME_IF(id, name, bytes, accumulator) type == (id) ? (name):
#define CUBEMMI_SIZE_CODE(id, name, bytes, accumulator) \
    | (uint64_t)((bytes) == 8 ? 4 : (bytes) / 2 + 1) << 3 * CUBEMMI_TYPE_NUMBER(id)
#define CUBEMMI_ACCUMULATOR_IF(id, name, bytes, accumulator) type == (id) ? (accumulator):
#define CUBEMMI_FORMAT_NAME_IF(id, name, values, bytes, alignment, scaling) type == (id) ? #name:
#define CUBEMMI_VALUES_IF(id, name, values, bytes, alignment, scaling) type == (id) ? (values):
#define CUBEMMI_BYTES_IF(id, name, values, bytes, alignment, scaling) type == (id) ? (bytes):
#define CUBEMMI_ALIGNMENT_IF(id, name, values, bytes, alignment, scaling) type == (id) ? (alignment):
#define CUBEMMI_SCALING_IF(id, name, values, bytes, alignment, scaling) type == (id) ? CUBEMMI_SCALES_##scaling:

CUBEMMI_PURE bool cubemmi_is_fp8(cubemm_type type) {
    return type == CUBEMM_E4M3 || type == CUBEMM_E5M2;
}
CUBEMMI_HOST const char *cubemmi_name_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_NAME_IF) CUBEMMI_FORMATS(CUBEMMI_FORMAT_NAME_IF) "invalid";
}
/* 0 for a packed type. Kernels ask so often that a chain of tests would slow their build, so it reads 3 bits of a word.
 */
CUBEMMI_PURE int cubemmi_size_of(cubemm_type type) {
    const uint64_t codes =
        0 CUBEMMI_SIZE_CODE(CUBEMM_E4M3, , 1, ) CUBEMMI_SIZE_CODE(CUBEMM_E5M2, , 1, ) CUBEMMI_TYPES(CUBEMMI_SIZE_CODE);
    return (uint32_t)type - CUBEMM_F32 > CUBEMM_UE4M3 - CUBEMM_F32
               ? 0
               : 1 << (codes >> 3 * CUBEMMI_TYPE_NUMBER(type) & 7) >> 1;
}
CUBEMMI_PURE int cubemmi_block_values(cubemm_type type) {
    return CUBEMMI_FORMATS(CUBEMMI_VALUES_IF) 1;
}
CUBEMMI_PURE int cubemmi_block_bytes(cubemm_type type) {
    return CUBEMMI_FORMATS(CUBEMMI_BYTES_IF) cubemmi_size_of(type);
}
CUBEMMI_PURE int cubemmi_natural_alignment(cubemm_type type) {
    return CUBEMMI_FORMATS(CUBEMMI_ALIGNMENT_IF) cubemmi_size_of(type);
}
CUBEMMI_PURE cubemmi_scaling cubemmi_scaling_of(cubemm_type type) {
    return CUBEMMI_DECODABLE_TYPES(CUBEMMI_SCALING_IF) CUBEMMI_NOT_DECODABLE;
}
CUBEMMI_PURE cubemm_type cubemmi_accumulator_of(cubemm_type type) {
    return CUBEMMI_TYPES(CUBEMMI_ACCUMULATOR_IF) cubemmi_scaling_of(type) ? CUBEMM_F32 : CUBEMM_NO_TYPE;
}

#undef CUBEMMI_NAME_IF
#undef CUBEMMI_SIZE_CODE
#undef CUBEMMI_ACCUMULATOR_IF
#undef CUBEMMI_FORMAT_NAME_IF
#undef CUBEMMI_VALUES_IF
#undef CUBEMMI_BYTES_IF
#undef CUBEMMI_ALIGNMENT_IF
#undef CUBEMMI_SCALING_IF

/* Whether the type is one that C has, or f16 or bf16. */
CUBEMMI_PURE bool cubemmi_is_ordinary(cubemm_type type) {
    return type >= CUBEMM_F32 && type <= CUBEMM_U64;
}
CUBEMMI_PURE bool cubemmi_is_packed(cubemm_type type) {
    return !cubemmi_is_ordinary(type) && cubemmi_block_values(type) > 1;
}
CUBEMMI_PURE bool cubemmi_is_half(cubemm_type type) {
    return type == CUBEMM_F16 || type == CUBEMM_BF16;
}
/* The types that a product with decoding can give, and take as its bias. */
CUBEMMI_PURE bool cubemmi_is_f32_or_half(cubemm_type type) {
    return type == CUBEMM_F32 || cubemmi_is_half(type);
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

/* Whether the types can be multiplied with no decoding. */
CUBEMMI_PURE bool cubemmi_can_multiply(cubemm_type lhs, cubemm_type rhs) {
    return cubemmi_is_byte(lhs) ? cubemmi_is_byte(rhs) : lhs == rhs && cubemmi_is_ordinary(lhs);
}

/* Whether products of `input` may be written as `out`. */
CUBEMMI_PURE bool cubemmi_can_output(cubemm_type input, cubemm_type out) {
    if (cubemmi_kernel_type(input) != input) return out == input;
    return out == cubemmi_accumulator_of(input) || (cubemmi_is_half(input) && cubemmi_is_half(out));
}

/* ======== src/config/formats/bits.h ======== */

/* Numbers from their bits, on the host and on a GPU. Every format is little-endian, and so is every back end. */

#if defined(__CUDACC__)
#define CUBEMMI_SHARED static __host__ __device__ __forceinline__ CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_SHARED_CHOICE CUBEMMI_SHARED
#elif defined(__HIP__)
#define CUBEMMI_SHARED static inline __attribute__((host, device, always_inline)) CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_SHARED_CHOICE CUBEMMI_SHARED
#else
#define CUBEMMI_SHARED CUBEMMI_FORCE_INLINE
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

/* ======== src/config/formats/codes.h ======== */

/* One function for each format. It reads the run of 8 neighbours that starts at value `first`, a multiple of 8, of a
 * line that is aligned to `alignment` bytes: at least the format's own, and best a constant. It gives their codes,
 * which are exact in f16 and bf16 unless the type is wider, and returns what a block makes of them. */

enum { CUBEMMI_RUN = 8 };

/* value = code * scale + offset. It holds for the aligned 32 values around the run, or 16 of Q6_K. */
typedef struct cubemmi_affine {
    float scale, offset;
} cubemmi_affine;

CUBEMMI_SHARED cubemmi_affine cubemmi_make_affine(float scale, float offset) {
    const cubemmi_affine affine = {scale, offset};
    return affine;
}

/* A field at the bottom of each of 8 bytes. */
CUBEMMI_SHARED void cubemmi_codes_in_bytes(uint64_t bytes, int width, int bias, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        codes[i] = cubemmi_field_value((uint32_t)(bytes >> i / 4 * 32), i % 4 * 8, width, bias);
}

/* Two f16s, for codes that are `apart`. */
CUBEMMI_SHARED void cubemmi_codes_in_f16s(uint32_t pair, float factor, int apart, float *codes) {
    codes[0] = cubemmi_f16_value(pair) * factor;
    codes[apart] = cubemmi_f16_value(pair >> 16) * factor;
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_f32(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i += 2) {
        const uint64_t pair = cubemmi_read_64(line + (first + (uint64_t)i) * 4, alignment);
        codes[i] = cubemmi_float_of((uint32_t)pair);
        codes[i + 1] = cubemmi_float_of((uint32_t)(pair >> 32));
    }
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_f16(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        codes[i] =
            cubemmi_f16_value((uint32_t)(cubemmi_read_64(line + first * 2 + i / 4 * 8, alignment) >> i % 4 * 16));
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_bf16(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) {
        const uint64_t four = cubemmi_read_64(line + first * 2 + i / 4 * 8, alignment);
        codes[i] = cubemmi_float_of((uint32_t)(four >> i % 4 * 16) << 16);
    }
    return cubemmi_make_affine(1, 0);
}

/* Flipping the sign bit of a two's complement field turns it into a biased one. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_i8(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    cubemmi_codes_in_bytes(cubemmi_read_64(line + first, alignment) ^ UINT64_C(0x8080808080808080), 8, 128, codes);
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_i4(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint32_t biased = cubemmi_read_32(line + first / 2, alignment) ^ 0x88888888;
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) codes[i] = cubemmi_field_value(biased, 4 * i, 4, 8);
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_i2(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint32_t biased = cubemmi_read_16(line + first / 4, alignment) ^ 0xAAAA;
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) codes[i] = cubemmi_field_value(biased, 2 * i, 2, 2);
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_e4m3(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint64_t bytes = cubemmi_read_64(line + first, alignment);
    CUBEMMI_SHARED_UNROLL
    for (int pair = 0; pair < 4; pair++) {
        const int i = pair / 2 * 4 + pair % 2;
        cubemmi_codes_in_f16s(cubemmi_e4m3_as_f16s((uint32_t)(bytes >> 8 * i)), 256, 2, codes + i);
    }
    return cubemmi_make_affine(1, 0);
}

/* An e5m2 is the high byte of an f16. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_e5m2(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint64_t bytes = cubemmi_read_64(line + first, alignment);
    CUBEMMI_SHARED_UNROLL
    for (int pair = 0; pair < 4; pair++) {
        const int i = pair / 2 * 4 + pair % 2;
        cubemmi_codes_in_f16s((uint32_t)(bytes >> 8 * i) << 8 & 0xFF00FF00, 1, 2, codes + i);
    }
    return cubemmi_make_affine(1, 0);
}

CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_e2m1(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint32_t nibbles = cubemmi_read_32(line + first / 2, alignment);
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < 4; i++) cubemmi_codes_in_f16s(cubemmi_e2m1_as_f16s(nibbles >> 4 * i), 16384, 4, codes + i);
    return cubemmi_make_affine(1, 0);
}

/* An f16 scale, then 32 signed bytes. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q8_0(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 32 * 34;
    (void)alignment;
    (void)cubemmi_codes_of_i8(block + 2, first % 32, 2, codes);
    return cubemmi_make_affine(cubemmi_f16_value(cubemmi_read_16(block, 2)), 0);
}

/* An f16 scale, then 16 bytes, whose low nibbles hold the first 16 codes plus 8. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q4_0(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 32 * 18;
    (void)alignment;
    cubemmi_codes_in_bytes(cubemmi_read_64(block + 2 + first % 16, 2) >> first % 32 / 16 * 4, 4, 8, codes);
    return cubemmi_make_affine(cubemmi_f16_value(cubemmi_read_16(block, 2)), 0);
}

/* An exponent, then e2m1 values in the order of Q4_0. As in ggml, codes are doubled and no exponent is NaN. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_mxfp4(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 32 * 17;
    const uint64_t bytes = cubemmi_read_64(block + 1 + first % 16, 1) >> first % 32 / 16 * 4;
    const uint32_t exponent = *block;
    (void)alignment;
    CUBEMMI_SHARED_UNROLL
    for (int pair = 0; pair < 4; pair++) {
        const int i = pair / 2 * 4 + pair % 2;
        cubemmi_codes_in_f16s(cubemmi_e2m1_as_f16s((uint32_t)(bytes >> 8 * i)), 32768, 2, codes + i);
    }
    return cubemmi_make_affine(cubemmi_float_of(exponent < 2 ? 1U << (21 + exponent) : (exponent - 1) << 23), 0);
}

/* Q4_K gives each group of 32 a 6-bit scale and a 6-bit minimum. This gathers either kind, a group in each byte. */
CUBEMMI_SHARED uint64_t cubemmi_q4_k_factors(const uint8_t *block, int alignment, bool minima) {
    const uint32_t whole = cubemmi_read_32(block + (minima ? 8 : 4), alignment);
    const uint32_t nibbles = cubemmi_read_32(block + 12, alignment) >> (minima ? 4 : 0) & 0x0F0F0F0F;
    return (whole & 0x3F3F3F3F) | (uint64_t)(nibbles | (whole >> 2 & 0x30303030)) << 32;
}

/* An f16 unit for the scales and one for the minima, those factors, then 32 bytes of nibbles for each two groups. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q4_k(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 256 * 144;
    const uint32_t group = (uint32_t)first % 256 / 32, units = cubemmi_read_32(block, alignment);
    const uint32_t scale = (uint32_t)(cubemmi_q4_k_factors(block, alignment, false) >> 8 * group) & 63;
    const uint32_t minimum = (uint32_t)(cubemmi_q4_k_factors(block, alignment, true) >> 8 * group) & 63;
    cubemmi_codes_in_bytes(cubemmi_read_64(block + 16 + group / 2 * 32 + first % 32, alignment) >> group % 2 * 4, 4, 0,
                           codes);
    return cubemmi_make_affine(cubemmi_f16_value(units) * (float)scale,
                               -cubemmi_f16_value(units >> 16) * (float)minimum);
}

/* The codes plus 32, as 128 bytes of low nibbles and 64 of high bit pairs; a signed scale for each 16; an f16 unit. */
CUBEMMI_SHARED cubemmi_affine cubemmi_codes_of_q6_k(const uint8_t *line, uint64_t first, int alignment, float *codes) {
    const uint8_t *const block = line + first / 256 * 210;
    const uint32_t at = (uint32_t)first % 256, half = at / 128, quarter = at % 128 / 32;
    const uint64_t low = cubemmi_read_64(block + 64 * half + at % 64, 2) >> quarter / 2 * 4;
    const uint64_t high = cubemmi_read_64(block + 128 + 32 * half + at % 32, 2) >> 2 * quarter << 4;
    (void)alignment;
    cubemmi_codes_in_bytes((low & UINT64_C(0x0F0F0F0F0F0F0F0F)) | (high & UINT64_C(0x3030303030303030)), 6, 32, codes);
    return cubemmi_make_affine(cubemmi_f16_value(cubemmi_read_16(block + 208, 2)) * (float)(int8_t)block[192 + at / 16],
                               0);
}

/* The function for the type. With a constant type, nothing else remains. */
CUBEMMI_SHARED_CHOICE cubemmi_affine cubemmi_decode_codes(cubemm_type type, const uint8_t *line, int64_t first,
                                                          int alignment, float *codes) {
#define CUBEMMI_DECODE_IF(id, name, values, bytes, natural, scaling) \
    if (type == (id)) return cubemmi_codes_of_##name(line, (uint64_t)first, alignment, codes);
    CUBEMMI_DECODABLE_TYPES(CUBEMMI_DECODE_IF)
#undef CUBEMMI_DECODE_IF
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) codes[i] = 0;
    return cubemmi_make_affine(0, 0);
}

/* The values of a run, before any scales that lie outside the data. A code times its scale is exact. */
CUBEMMI_SHARED void cubemmi_decode_run(cubemm_type type, const uint8_t *line, int64_t first, int alignment,
                                       float *values) {
    const cubemmi_affine affine = cubemmi_decode_codes(type, line, first, alignment, values);
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        values[i] = type == CUBEMM_Q4_K ? values[i] * affine.scale + affine.offset : values[i] * affine.scale;
}

/* ======== src/config/formats/matrix.h ======== */

/* An operand of any decodable type, as decoders see it: lines of values, each of which may have a scale. */

/* Strides count bytes. That of a packed axis is 0, since the index along it goes to the decoder. */
typedef struct cubemmi_coded_matrix {
    const uint8_t *data, *scales;
    cubemm_type type, scale_type; /* scale_type is 0 for none */
    int64_t line_stride, index_stride;
    int64_t block_lines, block_length; /* that share a scale; never 0 */
    int64_t scale_line_stride, scale_index_stride;
    int64_t batch_strides[CUBEMMI_MAX_BATCH_RANK], scale_batch_strides[CUBEMMI_MAX_BATCH_RANK];
    bool has_runs; /* neighbours in a line are neighbours in memory; otherwise a packed axis runs across the lines */
    int alignment; /* of every line that has runs, up to 16 */
} cubemmi_coded_matrix;

/* The operand's rows become the lines, so transpose rhs to have lines along K. */
CUBEMMI_HOST cubemmi_coded_matrix cubemmi_make_coded_matrix(const cubemmi_operand *operand, const void *data,
                                                            const void *scales) {
    const cubemmi_scale_layout *const layout = &operand->scales;
    const int values = cubemmi_block_values(operand->type), bytes = cubemmi_block_bytes(operand->type);
    const int scale_size = cubemmi_size_of(layout->type);
    cubemmi_coded_matrix matrix = CUBEMM_ZERO;
    matrix.data = (const uint8_t *)data;
    matrix.scales = (const uint8_t *)scales;
    matrix.type = operand->type;
    matrix.scale_type = layout->type;
    matrix.line_stride = operand->row_stride / values * bytes;
    matrix.index_stride = operand->col_stride / values * bytes;
    matrix.block_lines = cubemmi_max64(layout->block_rows, 1);
    matrix.block_length = cubemmi_max64(layout->block_cols, 1);
    matrix.scale_line_stride = layout->row_stride * scale_size;
    matrix.scale_index_stride = layout->col_stride * scale_size;
    matrix.has_runs = operand->col_stride == 1;
    int64_t offsets = operand->alignment | matrix.line_stride;
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++) {
        matrix.batch_strides[axis] = operand->batch_strides[axis] / values * bytes;
        matrix.scale_batch_strides[axis] = layout->batch_strides[axis] * scale_size;
        offsets |= matrix.batch_strides[axis];
    }
    matrix.alignment = (int)(offsets & -offsets);
    return matrix;
}

/* The scale of one element, or 1 if there are none. */
CUBEMMI_SHARED float cubemmi_scale_at(const cubemmi_coded_matrix *matrix, int64_t line, int64_t index) {
    const uint8_t *scale = matrix->scales;
    if (!matrix->scale_type) return 1;
    if (matrix->scale_line_stride) scale += line / matrix->block_lines * matrix->scale_line_stride;
    if (matrix->scale_index_stride) scale += index / matrix->block_length * matrix->scale_index_stride;
    return cubemmi_decode_scale(matrix->scale_type, scale);
}

/* A whole run might reach beyond the operand, so the value is moved to the start of a run of its own. */
CUBEMMI_SHARED float cubemmi_decode_in_byte(cubemm_type type, uint32_t values, const uint8_t *line, uint64_t index) {
    const uint32_t byte = values == 1 ? *line : line[index / values];
    const uint8_t alone[CUBEMMI_RUN] = {(uint8_t)(byte >> index % values * (8 / values))};
    float run[CUBEMMI_RUN];
    cubemmi_decode_run(type, alone, 0, 1, run);
    return run[0];
}

/* Comparing keeps the run in a GPU's registers, where indexing would not. */
CUBEMMI_SHARED float cubemmi_decode_in_block(cubemm_type type, int alignment, const uint8_t *line, int64_t index) {
    float run[CUBEMMI_RUN], value = 0;
    cubemmi_decode_run(type, line, index & -CUBEMMI_RUN, alignment, run);
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) value = (index & (CUBEMMI_RUN - 1)) == i ? run[i] : value;
    return value;
}

/* One element, without its scale. Nothing outside the element's own block is read. */
CUBEMMI_SHARED_CHOICE float cubemmi_decode_unscaled(const cubemmi_coded_matrix *matrix, int64_t line, int64_t index) {
    const uint8_t *const start = matrix->data + line * matrix->line_stride + index * matrix->index_stride;
    const int64_t along = matrix->has_runs ? index : line;
#define CUBEMMI_DECODE_IF(id, name, values, bytes, natural, scaling)                     \
    if (matrix->type == (id))                                                            \
        return (bytes) == 1 ? cubemmi_decode_in_byte(id, values, start, (uint64_t)along) \
                            : cubemmi_decode_in_block(id, natural, start, along);
    CUBEMMI_FORMATS(CUBEMMI_DECODE_IF)
#undef CUBEMMI_DECODE_IF
    return matrix->type == CUBEMM_I8 ? (float)(int8_t)*start : cubemmi_decode_scale(matrix->type, start);
}

CUBEMMI_SHARED float cubemmi_decode_element(const cubemmi_coded_matrix *matrix, int64_t line, int64_t index) {
    return cubemmi_decode_unscaled(matrix, line, index) * cubemmi_scale_at(matrix, line, index);
}

/* ======== src/config/activation.h ======== */

/* Every built-in activation is f(x) = x * gate(x), with a gate that rises to 1. ReLU's is a step. In f32 the others are
 * all one curve, so that a kernel needs one copy of the code:
 *
 *     gate(x) = 1 / (1 + 2^(x * exponent(q)))      gate'(x) = gate(x) * (1 - gate(x)) * steepness(q)
 *
 * where exponent and steepness are polynomials in q = min(x * x, CUBEMMI_CURVE_REACH). A gate of 0 gives 0 even for an
 * infinite x, and so does the second term of f'(x) = gate(x) + x * gate'(x). */

#if defined(CUBEMM_CUSTOM_ACTIVATION)
#define CUBEMMI_HAS_CUSTOM_ACTIVATION 1
#define CUBEMMI_CUSTOM_ACTIVATION(z, aux, parameter) \
    ((void)(aux), (void)(parameter), (CUBEMM_CUSTOM_ACTIVATION((z), (aux), (parameter))))
#else
#define CUBEMMI_HAS_CUSTOM_ACTIVATION 0
#define CUBEMMI_CUSTOM_ACTIVATION(z, aux, parameter) ((void)(aux), (void)(parameter), (z))
#endif

enum { CUBEMMI_CURVE_TERMS = 7, CUBEMMI_CURVE_REACH = 64 };

typedef struct cubemmi_curve {
    int terms;   /* that are not 0, lowest first; none for a step */
    float floor; /* of a step: the gate at and below zero */
    float exponent[CUBEMMI_CURVE_TERMS], steepness[CUBEMMI_CURVE_TERMS];
} cubemmi_curve;

CUBEMMI_PURE bool cubemmi_is_smooth(cubemm_activation activation) {
    return activation >= CUBEMM_ACTIVATION_GELU_TANH && activation <= CUBEMM_ACTIVATION_SILU;
}

CUBEMMI_PURE bool cubemmi_reads_aux(cubemm_aux_role role) {
    return role > CUBEMM_AUX_SAVE;
}

CUBEMMI_PURE double cubemmi_step_floor(cubemm_activation activation, double parameter) {
    return activation == CUBEMM_ACTIVATION_RELU ? 0 : activation == CUBEMM_ACTIVATION_LEAKY_RELU ? parameter : 1;
}

CUBEMMI_HOST cubemmi_curve cubemmi_curve_of(cubemm_activation activation, double parameter) {
    /* The gate's logit over x. The second is a minimax fit, whose gate is within 5e-8 of the normal distribution's. */
    static const double logits[][CUBEMMI_CURVE_TERMS] = {{1.5957691216057308, 0.07135481627260025},
                                                         {1.595769054, 7.266875391e-2, -6.750120739e-5, -1.097735559e-4,
                                                          7.791544794e-6, -2.544174359e-7, 3.247714087e-9},
                                                         {1}};
    cubemmi_curve curve = CUBEMM_ZERO;
    curve.floor = (float)cubemmi_step_floor(activation, parameter);
    for (int i = 0; i < CUBEMMI_CURVE_TERMS && cubemmi_is_smooth(activation); i++) {
        const double term = logits[activation - CUBEMM_ACTIVATION_GELU_TANH][i];
        curve.terms += term != 0;
        curve.exponent[i] = (float)(term * -1.4426950408889634);
        curve.steepness[i] = (float)(term * (2 * i + 1));
    }
    return curve;
}

/* Unrolled on a GPU, a series in f64 would keep every term in two registers. */
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define CUBEMMI_SERIES _Pragma("unroll 1")
#else
#define CUBEMMI_SERIES
#endif

/* e^x, or 0 or infinity beyond 708. Not every GPU compiler brings a libm. */
CUBEMMI_SHARED double cubemmi_exp_f64(double x) {
    const int whole = x < -708 ? -1023 : x > 708 ? 1024 : x >= -708 ? (int)(x * 1.4426950408889634 + 1023.5) - 1023 : 0;
    const double rest = x < -708 || x > 708 ? 0 : x - whole * 0.6931471805599453;
    const uint64_t bits = (uint64_t)(whole + 1023) << 52;
    double scale, sum = 1, factorial = 1;
    CUBEMMI_COPY_BITS(&scale, &bits, sizeof scale);
    CUBEMMI_SERIES
    for (int i = 13; i > 0; i--) {
        factorial *= i;
        sum = sum * rest + factorial;
    }
    return sum * (1 / 6227020800.0 /* 13! */) * scale;
}

/* The normal distribution's tail beyond a >= 0, over e^(-a * a / 2), given u = 1 / (a + 5). It is a Chebyshev fit. */
CUBEMMI_SHARED double cubemmi_scaled_tail(double u) {
    static const double terms[] = {
        2.1559559295327525e-09, 7.42740534291622e-09,   -1.0621475230399166e-08, -6.617254465173867e-08,
        4.4068637298417915e-08, 4.339418366151313e-07,  -3.379689512143531e-07,  -2.77007796441691e-06,
        3.981515590561711e-06,  1.668164915076265e-05,  -4.976298521092853e-05,  -5.937586569422397e-05,
        0.0005448990935827769,  -0.0007978693725683438, -0.002993376773282214,   0.020795066797117272,
        -0.06911863870617456,   0.16502036617053392,    -0.3135331566713072,     0.4953056159699733,
        -0.6653825028900567,    0.769193049750063};
    double sum = 0;
    CUBEMMI_SERIES
    for (size_t i = 0; i < sizeof terms / sizeof *terms; i++) sum = sum * (1 - 10 * u) + terms[i];
    return sum * u;
}

/* The gate in f64, or with `derivative` f'(x). */
CUBEMMI_SHARED double cubemmi_gate_f64(cubemm_activation activation, double parameter, double x, bool derivative) {
    uint64_t bits;
    CUBEMMI_COPY_BITS(&bits, &x, sizeof bits);
    if (bits << 1 > (uint64_t)0x7FF << 53) return x; /* a NaN, whatever the compiler was told to assume */
    if (!cubemmi_is_smooth(activation)) return x > 0 ? 1 : cubemmi_step_floor(activation, parameter);
    const bool normal = activation == CUBEMM_ACTIVATION_GELU_ERF, silu = activation == CUBEMM_ACTIVATION_SILU;
    const double linear = silu ? 1 : 1.5957691216057308, cubic = silu ? 0 : 0.07135481627260025 * x * x;
    const double power = cubemmi_exp_f64(normal ? x * x / -2 : -x * (linear + cubic));
    const double inverse = 1 / (normal ? 5 + (x < 0 ? -x : x) : 1 + power);
    const double tail = normal ? power * cubemmi_scaled_tail(inverse) : inverse,
                 gate = normal && x > 0 ? 1 - tail : tail;
    const double bell = normal ? power * 0.3989422804014327 : gate * (1 - gate);
    return derivative && bell != 0 ? gate + x * bell * (normal ? 1 : linear + 3 * cubic) : gate;
}

/* ======== src/config/overlap.h ======== */

/* Two elements share memory when a sum of index-times-stride terms falls in a small range. The search below takes the
 * largest stride first; in views of a dense array that leaves each index only a few candidates. */

enum { CUBEMMI_MAX_TERMS = 2 * CUBEMM_MAX_RANK, CUBEMMI_OVERLAP_BUDGET = 1 << 20 };

/* The sum of stride[i] * x[i], with 0 <= x[i] <= last[i]. Strides are positive, distinct and in falling order. */
typedef struct cubemmi_terms {
    int count;
    int64_t stride[CUBEMMI_MAX_TERMS], last[CUBEMMI_MAX_TERMS];
} cubemmi_terms;

CUBEMMI_HOST void cubemmi_add_term(cubemmi_terms *terms, int64_t stride, int64_t last) {
    int at = 0;
    if (stride == 0 || last == 0) return;
    while (at < terms->count && terms->stride[at] > stride) at++;
    if (at < terms->count && terms->stride[at] == stride) {
        terms->last[at] += last;
        return;
    }
    for (int i = terms->count++; i > at; i--) {
        terms->stride[i] = terms->stride[i - 1];
        terms->last[i] = terms->last[i - 1];
    }
    terms->stride[at] = stride;
    terms->last[at] = last;
}

/* Whether the terms from `first` on can sum to a value in [low, high]. A spent budget answers yes, the safe answer. */
static CUBEMMI_MAYBE_UNUSED bool cubemmi_can_sum_to(const cubemmi_terms *terms, int first, int64_t low, int64_t high,
                                                    int *budget) {
    int64_t reach = 0, divisor = 0;
    if (high < 0) return false;
    if (low <= 0) return true;
    if (first == terms->count) return false;
    const int64_t stride = terms->stride[first];
    for (int i = first + 1; i < terms->count; i++) {
        reach += terms->stride[i] * terms->last[i];
        divisor = cubemmi_gcd(terms->stride[i], divisor);
    }
    if (high - high % cubemmi_gcd(stride, divisor) < low) return false;
    const int64_t last = cubemmi_min64(terms->last[first], high / stride);
    for (int64_t x = low > reach ? cubemmi_ceil_div(low - reach, stride) : 0; x <= last; x++)
        if (--*budget < 0 || cubemmi_can_sum_to(terms, first + 1, low - x * stride, high - x * stride, budget))
            return true;
    return false;
}

/* Whether two different indices of a tensor, whose sizes have been checked, can name one element. */
CUBEMMI_HOST bool cubemmi_overlaps_itself(const cubemm_tensor *tensor) {
    int budget = CUBEMMI_OVERLAP_BUDGET;
    /* Take each axis as the one of largest stride on which the indices differ: by 1 or more there, by anything below.
     */
    for (int axis = 0; axis < tensor->rank; axis++) {
        cubemmi_terms terms;
        int64_t reach = 0;
        if (tensor->shape[axis] < 2) continue;
        const int64_t stride = cubemmi_abs64(tensor->strides[axis]);
        terms.count = 0;
        for (int other = 0; other < tensor->rank; other++) {
            if (other == axis || tensor->shape[other] < 2 || cubemmi_abs64(tensor->strides[other]) > stride) continue;
            reach += cubemmi_abs64(tensor->strides[other]) * (tensor->shape[other] - 1);
            cubemmi_add_term(&terms, cubemmi_abs64(tensor->strides[other]), 2 * (tensor->shape[other] - 1));
        }
        if (reach < stride) continue;
        cubemmi_add_term(&terms, stride, tensor->shape[axis] - 2);
        if (cubemmi_can_sum_to(&terms, 0, reach - stride, reach - stride, &budget)) return true;
    }
    return false;
}

/* ======== src/config/tensors.h ======== */

/* From one of a caller's tensors to a cubemmi_operand. */

/* No tensor may count more elements or span more bytes, which keeps every later sum of offsets inside 64 bits. */
#define CUBEMMI_MAX_EXTENT ((int64_t)1 << 59)

/* Ends the refusal of an enum's value, which C lets another library's constant pass for. */
#define CUBEMMI_USE_OURS(example) "use cubemm's own constants, such as " example ", and not another library's"

CUBEMMI_HOST int64_t cubemmi_rows_of(const cubemm_tensor *tensor) {
    return tensor->shape[tensor->rank - 2];
}
CUBEMMI_HOST int64_t cubemmi_cols_of(const cubemm_tensor *tensor) {
    return tensor->shape[tensor->rank - 1];
}

CUBEMMI_HOST bool cubemmi_is_empty(const cubemm_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] == 0) return true;
    return false;
}

/* The product of two counts, or a value just above CUBEMMI_MAX_EXTENT if it is larger than that. */
CUBEMMI_HOST int64_t cubemmi_bounded_product(int64_t a, int64_t b) {
    if ((a | b) >> 29 == 0 || b == 0 || a <= CUBEMMI_MAX_EXTENT / b) return a * b;
    return CUBEMMI_MAX_EXTENT + 1;
}

CUBEMMI_FORCE_INLINE int cubemmi_alignment_of(const void *data) {
    const int low_bits = (int)((uintptr_t)data & 15) | 16;
    return low_bits & -low_bits;
}

/* C++ may assume that an enum is in range, and a caller's is not yet known to be. */
CUBEMMI_FORCE_INLINE int cubemmi_enum_number(const void *value) {
    int number;
    memcpy(&number, value, sizeof number);
    return number;
}

/* Of a tensor that has been measured. */
CUBEMMI_HOST int64_t cubemmi_count_elements(const cubemm_tensor *tensor) {
    int64_t count = !cubemmi_is_empty(tensor);
    for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
    return count;
}

/* A batch of pointers is two tensors: its array, and the matrix that each pointer leads to. */
CUBEMMI_HOST cubemm_tensor cubemmi_part_of(const cubemm_tensor *tensor, bool matrix) {
    cubemm_tensor part = *tensor;
    for (int axis = 0; axis < part.rank; axis++)
        if (part.shape[axis] && (axis >= part.rank - 2) != matrix) part.shape[axis] = 1;
    part.pointee_alignment = 0;
    return part;
}

CUBEMMI_HOST bool cubemmi_repeats_elements(const cubemm_tensor *tensor) {
    if (!tensor->pointee_alignment) return cubemmi_overlaps_itself(tensor);
    const cubemm_tensor array = cubemmi_part_of(tensor, false), matrix = cubemmi_part_of(tensor, true);
    return cubemmi_overlaps_itself(&array) || cubemmi_overlaps_itself(&matrix);
}

/* Gives the operand its span, for elements of this size. */
CUBEMMI_HOST cubemm_status cubemmi_measure_span(cubemmi_operand *operand, const cubemm_tensor *tensor, int size,
                                                const char *name, cubemm_error *error) {
    const bool empty = cubemmi_is_empty(tensor);
    int64_t count = 1;
    operand->end_byte = size;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t extent = tensor->shape[axis], stride = tensor->strides[axis];
        if (extent < 0)
            return CUBEMMI_REFUSE(error, "%s has the negative extent %lld on axis %d", name, (long long)extent, axis);
        if (empty || extent == 1) continue;
        const int64_t step = cubemmi_bounded_product(cubemmi_abs64(cubemmi_max64(stride, -INT64_MAX)), size);
        const int64_t reach = cubemmi_bounded_product(step, extent - 1);
        operand->first_byte -= stride < 0 ? reach : 0;
        operand->end_byte += stride < 0 ? 0 : reach;
        count = cubemmi_bounded_product(count, extent);
        if (count > CUBEMMI_MAX_EXTENT || operand->end_byte - operand->first_byte > CUBEMMI_MAX_EXTENT)
            return CUBEMMI_REFUSE(error,
                                  "%s overflows 2^59 elements or bytes at axis %d, with extent %lld and stride %lld",
                                  name, axis, (long long)extent, (long long)stride);
    }
    return CUBEMM_OK;
}

/* Every line along the packed axis must start a block, and only a byte may be partly filled. */
CUBEMMI_HOST cubemm_status cubemmi_check_packing(const cubemm_tensor *tensor, const char *name, cubemm_error *error) {
    const int values = cubemmi_block_values(tensor->type), cols = tensor->rank - 1, rows = cols - 1;
    const char *const type = cubemmi_name_of(tensor->type);
    const bool down = tensor->strides[rows] == 1 && tensor->shape[rows] > 1,
               across = tensor->strides[cols] == 1 && tensor->shape[cols] > 1;
    const int packed = across ? cols : down || tensor->shape[cols] > 1 ? rows : cols;
    if (tensor->shape[packed] > 1 && tensor->strides[packed] != 1)
        return CUBEMMI_REFUSE(error,
                              "%s is %s, which is packed along an axis of stride 1, but has strides %lld and %lld",
                              name, type, (long long)tensor->strides[rows], (long long)tensor->strides[cols]);
    if (cubemmi_block_bytes(tensor->type) > 1 && tensor->shape[packed] % values)
        return CUBEMMI_REFUSE(error, "%s has extent %lld on axis %d, which does not fill its last %s block of %d", name,
                              (long long)tensor->shape[packed], packed, type, values);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (axis != packed && tensor->shape[axis] > 1 && tensor->strides[axis] % values)
            return CUBEMMI_REFUSE(error, "%s has stride %lld on axis %d, which splits a block of %d %s values", name,
                                  (long long)tensor->strides[axis], axis, values, type);
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_measure_packed(cubemmi_operand *operand, const cubemm_tensor *tensor,
                                                  const char *name, cubemm_error *error) {
    const int values = cubemmi_block_values(tensor->type), bytes = cubemmi_block_bytes(tensor->type);
    CUBEMMI_TRY(cubemmi_measure_span(operand, tensor, 1, name, error));
    operand->first_byte = operand->first_byte / values * bytes;
    operand->end_byte = cubemmi_ceil_div(operand->end_byte, values) * bytes;
    return cubemmi_is_empty(tensor) ? CUBEMM_OK : cubemmi_check_packing(tensor, name, error);
}

CUBEMMI_HOST cubemm_status cubemmi_measure_elements(cubemmi_operand *operand, const cubemm_tensor *tensor,
                                                    const char *name, cubemm_error *error) {
    if (cubemmi_is_packed(tensor->type)) return cubemmi_measure_packed(operand, tensor, name, error);
    return cubemmi_measure_span(operand, tensor, cubemmi_size_of(tensor->type), name, error);
}

CUBEMMI_HOST cubemm_status cubemmi_measure_pointer_batch(cubemmi_operand *operand, const cubemm_tensor *tensor,
                                                         const char *name, cubemm_error *error) {
    const int alignment = tensor->pointee_alignment;
    const cubemm_tensor matrix = cubemmi_part_of(tensor, true);
    cubemmi_operand bounds = CUBEMM_ZERO;
    if (alignment < 0 || alignment & (alignment - 1))
        return CUBEMMI_REFUSE(error, "%s has a pointee_alignment of %d, which is no power of two", name, alignment);
    if (tensor->rank == 2) return CUBEMMI_REFUSE(error, "%s is a batch of pointers, but has no batch axis", name);
    CUBEMMI_TRY(cubemmi_measure_span(&bounds, tensor, (int)sizeof(void *), name, error));
    operand->indirect = true;
    operand->alignment = cubemmi_max(cubemmi_min(alignment, 16), cubemmi_natural_alignment(tensor->type));
    return cubemmi_measure_elements(operand, &matrix, name, error);
}

/* Checks a tensor's data alone, and gives the operand its type, alignment and span. */
CUBEMMI_HOST cubemm_status cubemmi_measure(cubemmi_operand *operand, const cubemm_tensor *tensor, const char *name,
                                           cubemm_error *error) {
    const int type = cubemmi_enum_number(&tensor->type);
    if (type < CUBEMM_F32 || type > CUBEMM_MXFP4)
        return CUBEMMI_REFUSE(error, "%s has the invalid type %d; " CUBEMMI_USE_OURS("CUBEMM_F32"), name, type);
    if (tensor->rank < 2 || tensor->rank > CUBEMM_MAX_RANK)
        return CUBEMMI_REFUSE(error, "%s has rank %d, outside 2..%d", name, tensor->rank, CUBEMM_MAX_RANK);
    operand->type = tensor->type;
    operand->alignment = cubemmi_alignment_of(tensor->data);
    return tensor->pointee_alignment ? cubemmi_measure_pointer_batch(operand, tensor, name, error)
                                     : cubemmi_measure_elements(operand, tensor, name, error);
}

/* Gives the operand its strides, and checks that all but its last `own_axes` axes broadcast to out's. */
CUBEMMI_HOST cubemm_status cubemmi_broadcast(cubemmi_operand *operand, const cubemm_tensor *tensor, int own_axes,
                                             const cubemm_tensor *out, const char *name, cubemm_error *error) {
    const bool empty = cubemmi_is_empty(tensor);
    for (int back = 0; back < tensor->rank; back++) {
        const int axis = tensor->rank - 1 - back;
        const int64_t extent = tensor->shape[axis], wanted = back < out->rank ? out->shape[out->rank - 1 - back] : 1;
        const int64_t stride = empty || extent == 1 ? 0 : tensor->strides[axis];
        if (back >= own_axes && extent != 1 && extent != wanted)
            return CUBEMMI_REFUSE(error, "%s has extent %lld on axis %d, which does not broadcast to out's %lld", name,
                                  (long long)extent, axis, (long long)wanted);
        if (back == 0) operand->col_stride = stride;
        if (back == 1) operand->row_stride = stride;
        if (back >= 2) operand->batch_strides[back - 2] = stride;
    }
    return CUBEMM_OK;
}

CUBEMMI_FORCE_INLINE bool cubemmi_has_scales(const cubemm_tensor *tensor) {
    return cubemmi_enum_number(&tensor->scales.type) != 0 || tensor->scales.data;
}

/* The extent of a block of scales, of which 0 stands for the whole axis. */
CUBEMMI_HOST int64_t cubemmi_scale_block(int64_t block, int64_t extent) {
    return cubemmi_max64(block ? cubemmi_min64(block, extent) : extent, 1);
}

/* The scales as a tensor of their own. */
CUBEMMI_HOST cubemm_tensor cubemmi_scale_grid(const cubemm_tensor *tensor) {
    const cubemm_scales *const scales = &tensor->scales;
    cubemm_tensor grid = cubemm_strided(scales->data, scales->type, tensor->rank, tensor->shape, scales->strides);
    for (int axis = grid.rank - 2; axis < grid.rank; axis++) {
        const int64_t block = axis == grid.rank - 2 ? scales->block_rows : scales->block_cols;
        if (grid.shape[axis])
            grid.shape[axis] = (grid.shape[axis] - 1) / cubemmi_scale_block(block, grid.shape[axis]) + 1;
    }
    return grid;
}

/* Checks the scales of a tensor that has been measured, and gives the operand their layout. */
CUBEMMI_HOST cubemm_status cubemmi_measure_scales(cubemmi_operand *operand, const cubemm_tensor *tensor,
                                                  const char *name, cubemm_error *error) {
    const cubemm_scales *const scales = &tensor->scales;
    const int type = cubemmi_enum_number(&scales->type);
    cubemmi_scale_layout *const layout = &operand->scales;
    cubemmi_operand measured = CUBEMM_ZERO;
    if (cubemmi_scaling_of(tensor->type) <= CUBEMMI_SCALES_NEVER)
        return CUBEMMI_REFUSE(error, "%s is %s, which takes no scales", name, cubemmi_name_of(tensor->type));
    if (type != CUBEMM_F32 && type != CUBEMM_F16 && type != CUBEMM_BF16 && type != CUBEMM_UE8M0 && type != CUBEMM_UE4M3)
        return CUBEMMI_REFUSE(error, "%s has scales of type %d, not CUBEMM_F32, _F16, _BF16, _UE8M0 or _UE4M3", name,
                              type);
    if (scales->block_rows < 0 || scales->block_cols < 0)
        return CUBEMMI_REFUSE(error, "%s has scales for blocks of the negative size %lldx%lld", name,
                              (long long)scales->block_rows, (long long)scales->block_cols);
    const cubemm_tensor grid = cubemmi_scale_grid(tensor);
    CUBEMMI_TRY(cubemmi_measure(&measured, &grid, "a grid of scales", error));
    CUBEMMI_TRY(cubemmi_broadcast(&measured, &grid, grid.rank, &grid, "a grid of scales", error));
    layout->type = scales->type;
    layout->row_stride = measured.row_stride;
    layout->col_stride = measured.col_stride;
    layout->block_rows = cubemmi_scale_block(layout->row_stride ? scales->block_rows : 0, cubemmi_rows_of(tensor));
    layout->block_cols = cubemmi_scale_block(layout->col_stride ? scales->block_cols : 0, cubemmi_cols_of(tensor));
    memcpy(layout->batch_strides, measured.batch_strides, sizeof layout->batch_strides);
    layout->first_byte = measured.first_byte;
    layout->end_byte = measured.end_byte;
    return CUBEMM_OK;
}

/* ======== src/config/simplify.h ======== */

/* Brings a checked problem into the one form that kernels see. */

CUBEMMI_HOST void cubemmi_swap_counts(int64_t *a, int64_t *b) {
    const int64_t first = *a;
    *a = *b;
    *b = first;
}

CUBEMMI_HOST void cubemmi_transpose_operand(cubemmi_operand *operand) {
    cubemmi_swap_counts(&operand->row_stride, &operand->col_stride);
    cubemmi_swap_counts(&operand->scales.row_stride, &operand->scales.col_stride);
    cubemmi_swap_counts(&operand->scales.block_rows, &operand->scales.block_cols);
}

CUBEMMI_HOST cubemmi_operand cubemmi_transposed_operand(cubemmi_operand operand) {
    cubemmi_transpose_operand(&operand);
    return operand;
}

/* out = lhs * rhs becomes out' = rhs' * lhs'. */
CUBEMMI_HOST void cubemmi_transpose_problem(cubemmi_problem *problem) {
    const cubemmi_operand lhs = problem->lhs;
    problem->lhs = problem->rhs;
    problem->rhs = lhs;
    cubemmi_swap_counts(&problem->m, &problem->n);
    cubemmi_transpose_operand(&problem->lhs);
    cubemmi_transpose_operand(&problem->rhs);
    cubemmi_transpose_operand(&problem->out);
    cubemmi_transpose_operand(&problem->bias);
    if (problem->aux.type) cubemmi_transpose_operand(&problem->aux);
    problem->transposed = !problem->transposed;
}

/* The batch strides of everything that a problem reads or writes. */
enum { CUBEMMI_BATCHED_ARRAYS = 7 };
typedef struct cubemmi_batch_strides {
    int64_t *of[CUBEMMI_BATCHED_ARRAYS];
} cubemmi_batch_strides;

CUBEMMI_HOST cubemmi_batch_strides cubemmi_list_batch_strides(cubemmi_problem *problem) {
    const cubemmi_batch_strides strides = {{problem->lhs.batch_strides, problem->rhs.batch_strides,
                                            problem->out.batch_strides, problem->bias.batch_strides,
                                            problem->aux.batch_strides, problem->lhs.scales.batch_strides,
                                            problem->rhs.scales.batch_strides}};
    return strides;
}

CUBEMMI_HOST void cubemmi_remove_batch_axis(cubemmi_problem *problem, int axis) {
    const cubemmi_batch_strides strides = cubemmi_list_batch_strides(problem);
    for (; axis < problem->batch_rank; axis++) {
        const bool last = axis + 1 == problem->batch_rank;
        problem->batch_shape[axis] = last ? 1 : problem->batch_shape[axis + 1];
        for (int i = 0; i < CUBEMMI_BATCHED_ARRAYS; i++) strides.of[i][axis] = last ? 0 : strides.of[i][axis + 1];
    }
    problem->batch_rank--;
}

/* Drops batch axes of extent 1, and joins each axis to the one below if every operand runs straight on. */
CUBEMMI_HOST void cubemmi_merge_batch_axes(cubemmi_problem *problem) {
    const cubemmi_batch_strides strides = cubemmi_list_batch_strides(problem);
    for (int axis = 0; axis < problem->batch_rank;) {
        bool joins = axis > 0;
        for (int i = 0; joins && i < CUBEMMI_BATCHED_ARRAYS; i++)
            joins = strides.of[i][axis] == strides.of[i][axis - 1] * problem->batch_shape[axis - 1];
        if (joins) problem->batch_shape[axis - 1] *= problem->batch_shape[axis];
        if (joins || problem->batch_shape[axis] == 1)
            cubemmi_remove_batch_axis(problem, axis);
        else
            axis++;
    }
}

/* A quantised lhs must keep its packed axis, and its blocks of scales must run straight on as well. */
CUBEMMI_HOST bool cubemmi_can_fold_blocks(const cubemmi_problem *problem, int axis) {
    const cubemmi_scale_layout *const scales = &problem->lhs.scales;
    if (problem->m == 1 && cubemmi_is_packed(problem->lhs.type) && problem->lhs.col_stride != 1) return false;
    if (!scales->type || scales->block_rows == problem->m) return true;
    return problem->m % scales->block_rows == 0 &&
           scales->batch_strides[axis] == scales->row_stride * (problem->m / scales->block_rows);
}

/* Batches that share one rhs are just more rows, if the other operands' rows run straight on. */
CUBEMMI_HOST void cubemmi_fold_batches_into_rows(cubemmi_problem *problem) {
    cubemmi_operand *const operands[] = {&problem->lhs, &problem->out, &problem->bias, &problem->aux};
    cubemmi_scale_layout *const scales = &problem->lhs.scales;
    for (int axis = 0; axis < problem->batch_rank;) {
        bool folds = problem->rhs.batch_strides[axis] == 0 && problem->rhs.scales.batch_strides[axis] == 0 &&
                     cubemmi_can_fold_blocks(problem, axis);
        for (int i = 0; folds && problem->m > 1 && i < 4; i++)
            folds = operands[i]->batch_strides[axis] == operands[i]->row_stride * problem->m;
        if (!folds) {
            axis++;
            continue;
        }
        for (int i = 0; problem->m == 1 && i < 4; i++) operands[i]->row_stride = operands[i]->batch_strides[axis];
        if (scales->block_rows == problem->m) scales->row_stride = scales->batch_strides[axis];
        problem->m *= problem->batch_shape[axis];
        if (scales->type && !scales->row_stride) scales->block_rows = problem->m;
        cubemmi_remove_batch_axis(problem, axis);
    }
}

/* An axis of extent 1 can pass for the contiguous one. */
CUBEMMI_HOST void cubemmi_claim_unit_axis(cubemmi_operand *operand, int64_t rows, int64_t cols) {
    if (operand->row_stride == 1 || operand->col_stride == 1) return;
    if (cols == 1)
        operand->col_stride = 1;
    else if (rows == 1)
        operand->row_stride = 1;
}

CUBEMMI_FORCE_INLINE bool cubemmi_has_pointers(const cubemmi_problem *problem) {
    return problem->lhs.indirect || problem->rhs.indirect || problem->out.indirect;
}

CUBEMMI_HOST int64_t cubemmi_lhs_rows(const cubemmi_problem *problem) {
    return problem->gathers ? problem->source_rows : problem->m;
}

CUBEMMI_HOST void cubemmi_rearrange(cubemmi_problem *problem) {
    cubemmi_merge_batch_axes(problem);
    for (int side = 0; side < 2 && problem->batch_rank && !cubemmi_has_pointers(problem); side++) {
        cubemmi_fold_batches_into_rows(problem);
        cubemmi_transpose_problem(problem);
    }
    const bool down_columns = cubemmi_abs64(problem->out.row_stride) < cubemmi_abs64(problem->out.col_stride);
    if (problem->m > 1 ? problem->n == 1 || down_columns : problem->n == 1 && problem->transposed)
        cubemmi_transpose_problem(problem);
}

CUBEMMI_HOST void cubemmi_simplify(cubemmi_problem *problem) {
    if (!problem->grouped) cubemmi_rearrange(problem);
    cubemmi_claim_unit_axis(&problem->lhs, cubemmi_lhs_rows(problem), problem->k);
    cubemmi_claim_unit_axis(&problem->rhs, problem->k, problem->n);
    cubemmi_claim_unit_axis(&problem->out, problem->m, problem->n);
    problem->batches = 1;
    for (int axis = 0; axis < problem->batch_rank; axis++) problem->batches *= problem->batch_shape[axis];
}

/* ======== src/config/problem.h ======== */

/* From a caller's tensors to a cubemmi_problem: check everything that needs no data, then simplify. */

enum { CUBEMMI_MAX_GROUPED_ROWS = 1 << 29 }; /* so that kernels can count places and their blocks in an int */

/* Whether the epilogue does more than add. */
CUBEMMI_HOST bool cubemmi_activates(const cubemmi_problem *problem) {
    return problem->activation || problem->aux_role;
}

/* Whether an operand must be decoded to f32: it is quantised, or the two are floats of different types. */
CUBEMMI_FORCE_INLINE bool cubemmi_is_decoded(const cubemmi_problem *problem) {
    return problem->lhs.scales.type || problem->rhs.scales.type ||
           !cubemmi_can_multiply(problem->lhs.type, problem->rhs.type);
}

CUBEMMI_HOST cubemm_type cubemmi_accumulator_for(const cubemmi_problem *problem) {
    return cubemmi_is_decoded(problem) ? CUBEMM_F32 : cubemmi_accumulator_of(problem->lhs.type);
}

CUBEMMI_HOST bool cubemmi_lacks_scales(const cubemmi_operand *operand) {
    return cubemmi_scaling_of(operand->type) == CUBEMMI_SCALES_REQUIRED && !operand->scales.type;
}

CUBEMMI_HOST cubemm_status cubemmi_check_types(const cubemmi_problem *problem, cubemm_error *error) {
    const cubemm_type lhs = problem->lhs.type, rhs = problem->rhs.type, out = problem->out.type;
    const bool decoded = cubemmi_is_decoded(problem);
    if (decoded ? !cubemmi_scaling_of(lhs) || !cubemmi_scaling_of(rhs) || !cubemmi_is_f32_or_half(out)
                : !cubemmi_can_output(lhs, out))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s into %s", cubemmi_name_of(lhs), cubemmi_name_of(rhs),
                              cubemmi_name_of(out));
    if (decoded && (cubemmi_lacks_scales(&problem->lhs) || cubemmi_lacks_scales(&problem->rhs)))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s, unless %s has scales", cubemmi_name_of(lhs),
                              cubemmi_name_of(rhs), cubemmi_lacks_scales(&problem->lhs) ? "lhs" : "rhs");
    return CUBEMM_OK;
}

/* Gives alpha or beta as a value of the accumulator's type: for an unsigned out, the signed one with the same bits. */
CUBEMMI_HOST cubemm_status cubemmi_round_scalar(double *result, double value, cubemm_type out, const char *name,
                                                cubemm_error *error) {
    *result = out == CUBEMM_F64 ? value : (double)(float)value;
    if (!cubemmi_is_integer(out)) return CUBEMM_OK;
    const double half = cubemmi_size_of(out) == 4 ? 2147483648.0 : 9223372036854775808.0;
    const double least = cubemmi_kernel_type(out) == out ? -half : 0;
    *result = value >= half ? value - 2 * half : value;
    if (value >= least && value < least + 2 * half && *result == (double)(int64_t)*result) return CUBEMM_OK;
    return CUBEMMI_REFUSE(error, "an output of type %s needs an integral %s within its range, not %.17g",
                          cubemmi_name_of(out), name, value);
}

CUBEMMI_HOST cubemm_status cubemmi_check_options(const cubemm_options *options, cubemm_error *error) {
    const int precision = cubemmi_enum_number(&options->precision);
    if (options->threads < 0) return CUBEMMI_REFUSE(error, "options.threads is negative: %d", options->threads);
    if (precision < CUBEMM_PRECISION_FULL || precision > CUBEMM_PRECISION_INT8)
        return CUBEMMI_REFUSE(error, "options.precision has the invalid value %d", precision);
    if (!options->groups.counts && (options->groups.gather || options->groups.scatter))
        return CUBEMMI_REFUSE(error, "options.groups has a gather or a scatter, but no counts");
    const int choices = !!options->kernel + !!options->blueprint + !!options->strategy;
    if (choices > 1) return CUBEMMI_REFUSE(error, "options.kernel, blueprint and strategy exclude each other");
    if (options->schedule && !choices)
        return CUBEMMI_REFUSE(error, "options.schedule needs options.kernel, blueprint or strategy");
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_read_matrices(cubemmi_problem *problem, const cubemm_tensor *lhs,
                                                 const cubemm_tensor *rhs, const cubemm_tensor *out,
                                                 cubemm_error *error) {
    CUBEMMI_TRY(cubemmi_measure(&problem->lhs, lhs, "lhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->rhs, rhs, "rhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->out, out, "out", error));
    if (cubemmi_has_scales(lhs)) CUBEMMI_TRY(cubemmi_measure_scales(&problem->lhs, lhs, "lhs", error));
    if (cubemmi_has_scales(rhs)) CUBEMMI_TRY(cubemmi_measure_scales(&problem->rhs, rhs, "rhs", error));
    if (cubemmi_has_scales(out)) return CUBEMMI_REFUSE(error, "only lhs and rhs can have scales");
    CUBEMMI_TRY(cubemmi_check_types(problem, error));
    problem->m = cubemmi_rows_of(problem->gathers ? out : lhs);
    problem->n = cubemmi_cols_of(rhs);
    problem->k = cubemmi_cols_of(lhs);
    if (cubemmi_rows_of(rhs) != problem->k || cubemmi_rows_of(out) != problem->m || cubemmi_cols_of(out) != problem->n)
        return CUBEMMI_REFUSE(error, "shapes do not match: lhs is %lldx%lld, rhs %lldx%lld and out %lldx%lld",
                              (long long)cubemmi_rows_of(lhs), (long long)problem->k, (long long)cubemmi_rows_of(rhs),
                              (long long)problem->n, (long long)cubemmi_rows_of(out), (long long)cubemmi_cols_of(out));
    return CUBEMM_OK;
}

/* Gives the shape that a grouped product's tensors broadcast to: out's, under an axis for the groups. */
CUBEMMI_HOST cubemm_status cubemmi_read_groups(cubemmi_problem *problem, cubemm_tensor *whole, const cubemm_tensor *lhs,
                                               const cubemm_tensor *rhs, const cubemm_tensor *out,
                                               cubemm_error *error) {
    if (lhs->rank != 2 || rhs->rank != 3 || out->rank != 2)
        return CUBEMMI_REFUSE(error, "a grouped product needs lhs, rhs and out of ranks 2, 3 and 2, not %d, %d and %d",
                              lhs->rank, rhs->rank, out->rank);
    const int64_t shape[3] = {rhs->shape[0], problem->m, problem->n};
    const int64_t most = cubemmi_max64(cubemmi_max64(shape[0], shape[1]), lhs->shape[0]);
    if (most > CUBEMMI_MAX_GROUPED_ROWS)
        return CUBEMMI_REFUSE(error, "a grouped product has at most 2^29 groups and rows, not %lld", (long long)most);
    if (problem->gathers && lhs->shape[0] == 0 && problem->m && problem->k)
        return CUBEMMI_REFUSE(error, "lhs has no rows to gather");
    problem->source_rows = problem->gathers ? lhs->shape[0] : 0;
    *whole = cubemm_strided(NULL, out->type, 3, shape, NULL);
    return CUBEMM_OK;
}

/* The bias or aux, if there is one. */
CUBEMMI_HOST cubemm_status cubemmi_read_companion(const cubemmi_problem *problem, cubemmi_operand *operand,
                                                  const cubemm_tensor *tensor, const cubemm_tensor *whole,
                                                  const char *name, cubemm_error *error) {
    if (!cubemmi_enum_number(&tensor->type)) return CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_measure(operand, tensor, name, error));
    if (cubemmi_has_scales(tensor)) return CUBEMMI_REFUSE(error, "only lhs and rhs can have scales");
    if (operand->indirect) return CUBEMMI_REFUSE(error, "only lhs, rhs and out can be batches of pointers");
    if (cubemmi_is_decoded(problem) ? !cubemmi_is_f32_or_half(tensor->type)
                                    : !cubemmi_can_output(problem->lhs.type, tensor->type))
        return CUBEMMI_REFUSE(error, "unsupported types: %s %s with %s inputs", cubemmi_name_of(tensor->type), name,
                              cubemmi_name_of(problem->lhs.type));
    return cubemmi_broadcast(operand, tensor, 0, whole, name, error);
}

CUBEMMI_HOST cubemm_status cubemmi_read_activation(cubemmi_problem *problem, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const int activation = cubemmi_enum_number(&options->activation), role = cubemmi_enum_number(&options->aux_role);
    const bool custom = activation == CUBEMM_ACTIVATION_CUSTOM;
    if (!activation && !role && !problem->aux.type) return CUBEMM_OK;
    if (activation < CUBEMM_ACTIVATION_NONE || activation > CUBEMM_ACTIVATION_CUSTOM)
        return CUBEMMI_REFUSE(error, "options.activation has the invalid value %d", activation);
    if (role < CUBEMM_AUX_NONE || role > CUBEMM_AUX_ARGUMENT)
        return CUBEMMI_REFUSE(error, "options.aux_role has the invalid value %d", role);
    if (!role != !problem->aux.type) return CUBEMMI_REFUSE(error, "options.aux and options.aux_role need each other");
    if (cubemmi_is_integer(problem->out.type))
        return CUBEMMI_REFUSE(error, "an activation or aux needs an output of floats, not %s",
                              cubemmi_name_of(problem->out.type));
    if (role == CUBEMM_AUX_ARGUMENT && !custom)
        return CUBEMMI_REFUSE(error, "only a custom activation takes aux as its argument");
    if (role == CUBEMM_AUX_DERIVATIVE && (custom || !activation))
        return CUBEMMI_REFUSE(error, "only a built-in activation has a derivative");
    if (custom && !CUBEMMI_HAS_CUSTOM_ACTIVATION)
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "this back end was compiled without CUBEMM_CUSTOM_ACTIVATION");
    problem->activation = options->activation;
    problem->aux_role = options->aux_role;
    return cubemmi_round_scalar(&problem->activation_parameter, options->activation_parameter, problem->out.type,
                                "activation_parameter", error);
}

/* A tensor that is written must have a place of its own for every element of out. */
CUBEMMI_HOST cubemm_status cubemmi_check_written(const cubemm_tensor *tensor, const cubemm_tensor *out,
                                                 const char *name, cubemm_error *error) {
    const int rows = tensor->rank - 2;
    if (cubemmi_count_elements(tensor) != cubemmi_count_elements(out))
        return CUBEMMI_REFUSE(error, "%s is written, so it needs out's %lld elements, not %lld", name,
                              (long long)cubemmi_count_elements(out), (long long)cubemmi_count_elements(tensor));
    if (!cubemmi_repeats_elements(tensor)) return CUBEMM_OK;
    return CUBEMMI_REFUSE(error, "%s overlaps itself: it is %lldx%lld with strides %lld and %lld, in %d axes", name,
                          (long long)tensor->shape[rows], (long long)tensor->shape[rows + 1],
                          (long long)tensor->strides[rows], (long long)tensor->strides[rows + 1], tensor->rank);
}

CUBEMMI_HOST cubemm_status cubemmi_make_problem(cubemmi_problem *problem, double alpha, const cubemm_tensor *lhs,
                                                const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                                const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const cubemm_tensor *whole = out;
    cubemm_tensor grouped;
    memset(problem, 0, sizeof *problem);
    problem->grouped = options->groups.counts != NULL;
    problem->gathers = options->groups.gather != NULL;
    problem->scatters = options->groups.scatter != NULL;
    CUBEMMI_TRY(cubemmi_check_options(options, error));
    CUBEMMI_TRY(cubemmi_read_matrices(problem, lhs, rhs, out, error));
    if (problem->grouped) {
        CUBEMMI_TRY(cubemmi_read_groups(problem, &grouped, lhs, rhs, out, error));
        whole = &grouped;
    }
    CUBEMMI_TRY(cubemmi_broadcast(&problem->lhs, lhs, 2, whole, "lhs", error));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->rhs, rhs, 2, whole, "rhs", error));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->out, out, 2, whole, "out", error));
    CUBEMMI_TRY(cubemmi_read_companion(problem, &problem->bias, &options->bias, whole, "bias", error));
    CUBEMMI_TRY(cubemmi_read_companion(problem, &problem->aux, &options->aux, out, "aux", error));
    CUBEMMI_TRY(cubemmi_read_activation(problem, options));
    CUBEMMI_TRY(cubemmi_round_scalar(&problem->alpha, alpha, out->type, "alpha", error));
    CUBEMMI_TRY(cubemmi_round_scalar(&problem->beta, beta, out->type, "beta", error));
    problem->precision = options->precision;
    problem->batch_invariant = options->batch_invariant;
    if (cubemmi_is_empty(whole)) return CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_check_written(out, out, "out", error));
    if (problem->aux_role == CUBEMM_AUX_SAVE) CUBEMMI_TRY(cubemmi_check_written(&options->aux, out, "aux", error));
    if (problem->alpha == 0) problem->k = 0;
    if (problem->k == 0) problem->alpha = 0;
    problem->batch_rank = whole->rank - 2;
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++)
        problem->batch_shape[axis] = axis < problem->batch_rank ? whole->shape[whole->rank - 3 - axis] : 1;
    cubemmi_simplify(problem);
    return CUBEMM_OK;
}

/* ======== src/config/operands.h ======== */

/* The data that one run of a problem works on, and the checks that need it. */

typedef struct cubemmi_data {
    const char *lhs, *rhs, *bias; /* in the problem's order, which may not be the caller's */
    char *out;
    const char *lhs_scales, *rhs_scales; /* likewise; NULL for none */
    char *aux;
    cubemm_groups groups;
} cubemmi_data;

CUBEMMI_HOST int64_t cubemmi_offset_by_strides(const cubemmi_problem *problem, const int64_t *strides, int64_t batch) {
    int64_t offset = 0;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        offset += batch % problem->batch_shape[axis] * strides[axis];
        batch /= problem->batch_shape[axis];
    }
    return offset;
}

/* Where a batch starts, in elements; or which pointer is its own. */
CUBEMMI_HOST int64_t cubemmi_batch_offset(const cubemmi_problem *problem, const cubemmi_operand *operand,
                                          int64_t batch) {
    return cubemmi_offset_by_strides(problem, operand->batch_strides, batch);
}


/* ======== src/config/regions.h ======== */

/* The pieces of memory that a run reads or writes, and whether two of them share a byte. */

typedef struct cubemmi_region {
    const char *name;
    const cubemmi_operand *operand;
    const void *data;
    int64_t rows, cols;
} cubemmi_region;

/* A packed operand counts as a matrix of whole blocks. */
CUBEMMI_HOST void cubemmi_add_region_terms(cubemmi_terms *terms, const cubemmi_problem *problem,
                                           const cubemmi_region *region) {
    const cubemmi_operand *const operand = region->operand;
    const int values = cubemmi_block_values(operand->type), size = cubemmi_block_bytes(operand->type);
    const int64_t strides[] = {operand->row_stride, operand->col_stride}, extents[] = {region->rows, region->cols};
    for (int i = 0; i < 2; i++) {
        if (strides[i] == 1)
            cubemmi_add_term(terms, size, (extents[i] - 1) / values);
        else
            cubemmi_add_term(terms, cubemmi_abs64(strides[i]) / values * size, extents[i] - 1);
    }
    for (int axis = 0; axis < problem->batch_rank; axis++)
        cubemmi_add_term(terms, cubemmi_abs64(operand->batch_strides[axis]) / values * size,
                         problem->batch_shape[axis] - 1);
}

/* Walks up from a's first element and down from b's last: together they must cover the distance. */
static CUBEMMI_MAYBE_UNUSED bool cubemmi_can_cover(const cubemmi_problem *problem, const cubemmi_region *a,
                                                   const cubemmi_region *b, int64_t distance) {
    const int sizes = cubemmi_block_bytes(a->operand->type) + cubemmi_block_bytes(b->operand->type);
    cubemmi_terms terms = CUBEMM_ZERO;
    int budget = CUBEMMI_OVERLAP_BUDGET;
    cubemmi_add_region_terms(&terms, problem, a);
    cubemmi_add_region_terms(&terms, problem, b);
    return cubemmi_can_sum_to(&terms, 0, distance - sizes + 1, distance - 1, &budget);
}

CUBEMMI_HOST bool cubemmi_regions_overlap(const cubemmi_problem *problem, const cubemmi_region *a,
                                          const cubemmi_region *b) {
    const uint64_t a_start = (uint64_t)(uintptr_t)a->data + (uint64_t)a->operand->first_byte;
    const uint64_t b_end = (uint64_t)(uintptr_t)b->data + (uint64_t)b->operand->end_byte;
    const int64_t spans = a->operand->end_byte - a->operand->first_byte + b->operand->end_byte - b->operand->first_byte;
    return b_end - a_start - 1 < (uint64_t)spans - 1 && cubemmi_can_cover(problem, a, b, (int64_t)(b_end - a_start));
}

/* Neighbouring elements, which every batch shares. */
CUBEMMI_HOST cubemmi_operand cubemmi_list_as_operand(cubemm_type type, int64_t count) {
    cubemmi_operand list = CUBEMM_ZERO;
    list.type = type;
    list.col_stride = 1;
    list.end_byte = count * cubemmi_size_of(type);
    return list;
}

CUBEMMI_HOST cubemmi_operand cubemmi_scales_as_operand(const cubemmi_scale_layout *scales) {
    cubemmi_operand grid = CUBEMM_ZERO;
    grid.type = scales->type;
    grid.row_stride = scales->row_stride;
    grid.col_stride = scales->col_stride;
    memcpy(grid.batch_strides, scales->batch_strides, sizeof grid.batch_strides);
    grid.first_byte = scales->first_byte;
    grid.end_byte = scales->end_byte;
    return grid;
}

/* The array of a batch of pointers, with one element for each matrix. */
CUBEMMI_HOST cubemmi_operand cubemmi_pointers_as_operand(const cubemmi_problem *problem, const cubemmi_operand *batch) {
    cubemmi_operand array = cubemmi_list_as_operand(sizeof(void *) == 8 ? CUBEMM_U64 : CUBEMM_U32, 1);
    array.indirect = true;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        const int64_t reach = batch->batch_strides[axis] * (problem->batch_shape[axis] - 1) * (int64_t)sizeof(void *);
        array.batch_strides[axis] = batch->batch_strides[axis];
        *(reach < 0 ? &array.first_byte : &array.end_byte) += reach;
    }
    return array;
}

/* ======== src/config/footprint.h ======== */

/* Everything that one run reads or writes, as far as its arguments tell without following a pointer.
 *
 * A batch of pointers is there as its array. That of out counts as written, since an input's array that shares a
 * pointer with it shares a matrix. */

enum { CUBEMMI_MOST_REGIONS = 11 }; /* out, aux, the workspace, the bias, two inputs with scales, and three lists */

/* It points into itself, so it must not be copied. */
typedef struct cubemmi_footprint {
    const cubemmi_problem *problem;
    int written, count; /* out is the first region, and the others that are written follow it */
    cubemmi_region regions[CUBEMMI_MOST_REGIONS];
    cubemmi_operand layouts[CUBEMMI_MOST_REGIONS]; /* of those that are not operands of the problem */
} cubemmi_footprint;

CUBEMMI_HOST void cubemmi_add_region(cubemmi_footprint *footprint, const char *name, const cubemmi_operand *operand,
                                     const void *data, int64_t rows, int64_t cols) {
    const cubemmi_region region = {name, operand, data, rows, cols};
    footprint->regions[footprint->count++] = region;
}

CUBEMMI_HOST const cubemmi_operand *cubemmi_keep_layout(cubemmi_footprint *footprint, cubemmi_operand layout) {
    footprint->layouts[footprint->count] = layout;
    return &footprint->layouts[footprint->count];
}

CUBEMMI_HOST void cubemmi_add_list(cubemmi_footprint *footprint, const char *name, cubemm_type type, const void *data,
                                   int64_t count) {
    cubemmi_add_region(footprint, name, cubemmi_keep_layout(footprint, cubemmi_list_as_operand(type, count)), data, 1,
                       count);
}

CUBEMMI_HOST void cubemmi_add_matrices(cubemmi_footprint *footprint, const char *name, const cubemmi_operand *operand,
                                       const void *data, int64_t rows, int64_t cols) {
    if (operand->indirect) {
        operand = cubemmi_keep_layout(footprint, cubemmi_pointers_as_operand(footprint->problem, operand));
        rows = cols = 1;
    }
    cubemmi_add_region(footprint, name, operand, data, rows, cols);
}

CUBEMMI_HOST void cubemmi_add_factor(cubemmi_footprint *footprint, const cubemmi_data *data, bool rhs) {
    const cubemmi_problem *const problem = footprint->problem;
    const cubemmi_operand *const operand = rhs ? &problem->rhs : &problem->lhs;
    const cubemmi_scale_layout *const scales = &operand->scales;
    const int64_t rows = rhs ? problem->k : cubemmi_lhs_rows(problem), cols = rhs ? problem->n : problem->k;
    const bool callers_rhs = rhs != problem->transposed;
    cubemmi_add_matrices(footprint, callers_rhs ? "rhs" : "lhs", operand, rhs ? data->rhs : data->lhs, rows, cols);
    if (!scales->type) return;
    cubemmi_add_region(footprint, callers_rhs ? "rhs_scales" : "lhs_scales",
                       cubemmi_keep_layout(footprint, cubemmi_scales_as_operand(scales)),
                       rhs ? data->rhs_scales : data->lhs_scales, cubemmi_ceil_div(rows, scales->block_rows),
                       cubemmi_ceil_div(cols, scales->block_cols));
}

/* Whether the matrices of the bias or aux would be out's, element for element, if they started where those do. */
CUBEMMI_HOST bool cubemmi_is_laid_out_as_out(const cubemmi_problem *problem, const cubemmi_operand *operand) {
    const cubemmi_operand *const out = &problem->out;
    return operand->type == out->type && (problem->m == 1 || operand->row_stride == out->row_stride) &&
           (problem->n == 1 || operand->col_stride == out->col_stride);
}

/* The bias, or an aux that is read. Either may be out itself. */
CUBEMMI_HOST void cubemmi_add_companion(cubemmi_footprint *footprint, const char *name, const cubemmi_operand *operand,
                                        const void *data) {
    const cubemmi_problem *const problem = footprint->problem;
    if (data != footprint->regions[0].data || problem->out.indirect || !cubemmi_is_laid_out_as_out(problem, operand) ||
        memcmp(operand->batch_strides, problem->out.batch_strides, sizeof operand->batch_strides) != 0)
        cubemmi_add_region(footprint, name, operand, data, problem->m, problem->n);
}

/* All of it counts, so that the answer does not depend on the shape or the machine. SIZE_MAX, which is for planning,
 * does not say where it ends. */
CUBEMMI_HOST int64_t cubemmi_workspace_extent(const cubemm_options *options) {
    const uint64_t size = options->workspace_size;
    return size == SIZE_MAX ? 1 : size < CUBEMMI_MAX_EXTENT ? (int64_t)size : CUBEMMI_MAX_EXTENT;
}

/* For a problem that is not empty. */
CUBEMMI_HOST void cubemmi_list_footprint(cubemmi_footprint *footprint, const cubemmi_problem *problem,
                                         const cubemmi_data *data, const cubemm_options *options) {
    const int64_t m = problem->m, n = problem->n;
    footprint->problem = problem;
    footprint->count = 0;
    cubemmi_add_matrices(footprint, "out", &problem->out, data->out, m, n);
    if (problem->aux_role == CUBEMM_AUX_SAVE) cubemmi_add_region(footprint, "aux", &problem->aux, data->aux, m, n);
    if (options->workspace_size)
        cubemmi_add_list(footprint, "the workspace", CUBEMM_U8, options->workspace, cubemmi_workspace_extent(options));
    footprint->written = footprint->count;
    if (problem->k) cubemmi_add_factor(footprint, data, false);
    if (problem->k) cubemmi_add_factor(footprint, data, true);
    if (problem->bias.type) cubemmi_add_companion(footprint, "bias", &problem->bias, data->bias);
    if (cubemmi_reads_aux(problem->aux_role)) cubemmi_add_companion(footprint, "aux", &problem->aux, data->aux);
    if (problem->grouped)
        cubemmi_add_list(footprint, "groups.counts", CUBEMM_I32, data->groups.counts, problem->batches);
    if (problem->gathers) cubemmi_add_list(footprint, "groups.gather", CUBEMM_I32, data->groups.gather, m);
    if (problem->scatters) cubemmi_add_list(footprint, "groups.scatter", CUBEMM_I32, data->groups.scatter, m);
}

CUBEMMI_HOST cubemm_status cubemmi_check_pointer(const void *data, cubemm_type type, const char *name,
                                                 cubemm_error *error) {
    if (!data) return CUBEMMI_REFUSE(error, "%s has NULL data", name);
    if (cubemmi_alignment_of(data) < cubemmi_natural_alignment(type))
        return CUBEMMI_REFUSE(error, "%s is aligned to %d bytes, but %s needs %d", name, cubemmi_alignment_of(data),
                              cubemmi_name_of(type), cubemmi_natural_alignment(type));
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_check_start(const cubemmi_region *region, cubemm_error *error) {
    if (region->operand->indirect && (uintptr_t)region->data % sizeof(void *))
        return CUBEMMI_REFUSE(error, "%s is an array of pointers, but is aligned to only %d bytes", region->name,
                              cubemmi_alignment_of(region->data));
    return cubemmi_check_pointer(region->data, region->operand->type, region->name, error);
}

/* What follows a region's name in a message. */
CUBEMMI_HOST const char *cubemmi_suffix_of(const cubemmi_region *region) {
    return region->operand->indirect ? "'s array of pointers" : "";
}

CUBEMMI_HOST cubemm_status cubemmi_check_footprint(const cubemmi_footprint *footprint, cubemm_error *error) {
    const cubemmi_region *const first = footprint->regions;
    for (const cubemmi_region *region = first; region < first + footprint->count; region++) {
        CUBEMMI_TRY(cubemmi_check_start(region, error));
        for (const cubemmi_region *written = first; written < region && written < first + footprint->written; written++)
            if (cubemmi_regions_overlap(footprint->problem, written, region))
                return CUBEMMI_REFUSE(error, "%s%s overlaps %s%s, which starts %lld bytes after it", written->name,
                                      cubemmi_suffix_of(written), region->name, cubemmi_suffix_of(region),
                                      (long long)((uintptr_t)region->data - (uintptr_t)written->data));
    }
    return CUBEMM_OK;
}

/* A plan takes NULL data for data to come, and a run takes scales from its options. So a call with tensors plans and
 * runs with a copy of its options that has the tensors' scales, and no bias if that has no data. */
CUBEMMI_HOST const cubemm_options *cubemmi_options_with_scales(cubemm_options *copy, const cubemm_options *options,
                                                               const cubemm_tensor *lhs, const cubemm_tensor *rhs) {
    options = cubemmi_begin_call(options);
    const bool lacks_bias = cubemmi_enum_number(&options->bias.type) && !options->bias.data;
    if (!lhs->scales.data && !rhs->scales.data && !lacks_bias) return options;
    *copy = *options;
    if (lhs->scales.data) copy->lhs_scales = lhs->scales.data;
    if (rhs->scales.data) copy->rhs_scales = rhs->scales.data;
    if (lacks_bias) copy->bias.type = CUBEMM_NO_TYPE;
    return copy;
}

CUBEMMI_HOST cubemm_status cubemmi_check_lists_are_planned(const cubemmi_problem *problem, const cubemm_groups *groups,
                                                           cubemm_error *error) {
    const char *const extra = groups->counts && !problem->grouped     ? "counts"
                              : groups->gather && !problem->gathers   ? "gather"
                              : groups->scatter && !problem->scatters ? "scatter"
                                                                      : NULL;
    return extra ? CUBEMMI_REFUSE(error, "the plan was made without groups.%s", extra) : CUBEMM_OK;
}

/* Checks the caller's pointers and puts them in the problem's order. An empty problem accepts any. */
CUBEMMI_HOST cubemm_status cubemmi_bind(cubemmi_data *data, const cubemmi_problem *problem, const void *lhs,
                                        const void *rhs, void *out, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const bool transposed = problem->transposed;
    cubemmi_footprint footprint;
    data->lhs = (const char *)(transposed ? rhs : lhs);
    data->rhs = (const char *)(transposed ? lhs : rhs);
    data->bias = problem->bias.type ? (const char *)options->bias.data : NULL;
    data->out = (char *)out;
    data->aux = problem->aux.type ? (char *)options->aux.data : NULL;
    data->groups = options->groups;
    data->lhs_scales =
        problem->lhs.scales.type ? (const char *)(transposed ? options->rhs_scales : options->lhs_scales) : NULL;
    data->rhs_scales =
        problem->rhs.scales.type ? (const char *)(transposed ? options->lhs_scales : options->rhs_scales) : NULL;
    if (problem->batches == 0) return CUBEMM_OK;
    if (options->workspace_size && !options->workspace)
        return CUBEMMI_REFUSE(error, "the workspace is NULL, but its size is %llu",
                              (unsigned long long)options->workspace_size);
    cubemmi_list_footprint(&footprint, problem, data, options);
    CUBEMMI_TRY(cubemmi_check_footprint(&footprint, error));
    return cubemmi_check_lists_are_planned(problem, &options->groups, error);
}

/* The first step of running a plan on any back end. */
CUBEMMI_HOST cubemm_status cubemmi_check_plan(const cubemm_plan *plan, cubemm_backend backend, cubemm_error *error) {
    if (!plan) return CUBEMMI_REFUSE(error, "the plan is NULL");
    if (plan->backend != backend) return CUBEMMI_REFUSE(error, "the plan failed, or was made for another back end");
    return CUBEMM_OK;
}

/* ======== src/config/blas.h ======== */

/* From a BLAS's arguments to tensors, for every back end. */

typedef cubemm_status cubemmi_gemm_function(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                            cubemm_tensor out, const cubemm_options *options);

typedef struct cubemmi_blas_matrix {
    int operation;
    const void *data;
    cubemm_type type;
    int64_t leading, batch_stride;
} cubemmi_blas_matrix;

typedef struct cubemmi_blas_call {
    int layout;
    int64_t m, n, k;
    double alpha, beta;
    cubemmi_blas_matrix a, b, c;
    int64_t count;
    int pointee_alignment; /* as a tensor's */
} cubemmi_blas_call;

/* Conjugating a real matrix changes nothing. */
enum {
    CUBEMMI_CUBLAS_OP_N = 0,
    CUBEMMI_CUBLAS_OP_T = 1,
    CUBEMMI_CUBLAS_OP_C = 2,
    CUBEMMI_CBLAS_CONJUGATE_TRANSPOSE = 113,
    CUBEMMI_CBLAS_CONJUGATE = 114
};

/* A batched call's alignment stands where cuBLAS has the compute type. One of those is a power of two that is above its
 * type's size, so it cannot be taken as a promise. */
CUBEMMI_HOST int cubemmi_promised_alignment(int alignment) {
    enum { CUBEMMI_CUBLAS_COMPUTE_16F = 64 };
    return alignment == 0 || alignment == CUBEMMI_CUBLAS_COMPUTE_16F ? 1 : alignment;
}

/* Views a matrix that is rows x cols after its operation. */
CUBEMMI_HOST cubemm_status cubemmi_blas_tensor(cubemm_tensor *tensor, const cubemmi_blas_call *call,
                                               const cubemmi_blas_matrix *matrix, char name, int64_t rows, int64_t cols,
                                               cubemm_error *error) {
    bool by_rows = call->layout == CUBEMM_ROW_MAJOR;
    switch (matrix->operation) {
    case CUBEMM_NO_TRANSPOSE:
    case CUBEMMI_CBLAS_CONJUGATE:
    case CUBEMMI_CUBLAS_OP_N: break;
    case CUBEMM_TRANSPOSE:
    case CUBEMMI_CBLAS_CONJUGATE_TRANSPOSE:
    case CUBEMMI_CUBLAS_OP_T:
    case CUBEMMI_CUBLAS_OP_C: by_rows = !by_rows; break;
    default:
        return CUBEMMI_REFUSE(error, "trans_%c has the invalid value %d; use CUBEMM_NO_TRANSPOSE or CUBEMM_TRANSPOSE",
                              name, matrix->operation);
    }
    const int64_t least = by_rows ? cols : rows;
    if (matrix->leading < least)
        return CUBEMMI_REFUSE(error, "ld%c is %lld, but must be at least %lld", name, (long long)matrix->leading,
                              (long long)least);
    const int64_t shape[3] = {call->count, rows, cols};
    const int64_t strides[3] = {matrix->batch_stride, by_rows ? matrix->leading : 1, by_rows ? 1 : matrix->leading};
    const int skipped = call->count == 1 && !call->pointee_alignment; /* small calls are quicker with no batch axis */
    *tensor = cubemm_strided(matrix->data, matrix->type, 3 - skipped, shape + skipped, strides + skipped);
    tensor->pointee_alignment = call->pointee_alignment;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_call_as_blas(cubemmi_gemm_function *gemm, const cubemmi_blas_call *call,
                                                const cubemm_options *options) {
    cubemm_error *const error = options ? options->error : NULL;
    cubemm_tensor lhs, rhs, out;
    if (call->layout != CUBEMM_ROW_MAJOR && call->layout != CUBEMM_COL_MAJOR)
        return CUBEMMI_REFUSE(error, "the layout has the invalid value %d; use CUBEMM_ROW_MAJOR or CUBEMM_COL_MAJOR",
                              call->layout);
    if ((call->m | call->n | call->k | call->count) < 0)
        return CUBEMMI_REFUSE(error, "a size is negative: m is %lld, n %lld, k %lld and the count of products %lld",
                              (long long)call->m, (long long)call->n, (long long)call->k, (long long)call->count);
    CUBEMMI_TRY(cubemmi_blas_tensor(&lhs, call, &call->a, 'a', call->m, call->k, error));
    CUBEMMI_TRY(cubemmi_blas_tensor(&rhs, call, &call->b, 'b', call->k, call->n, error));
    CUBEMMI_TRY(cubemmi_blas_tensor(&out, call, &call->c, 'c', call->m, call->n, error));
    return gemm(call->alpha, lhs, rhs, call->beta, out, options);
}

/* ======== src/config/device.h ======== */

/* What a device offers and this build has code for. */
typedef enum cubemmi_feature {
    CUBEMMI_FEATURE_MMA_F16 = 1 << 1,          /* sm_75 */
    CUBEMMI_FEATURE_MMA = 1 << 2,              /* sm_80: bf16, tf32, 8-bit integers and f64 too */
    CUBEMMI_FEATURE_DEPENDENT_LAUNCH = 1 << 3, /* sm_90: a kernel may start while the one before it drains */
    CUBEMMI_FEATURE_WGMMA = 1 << 4,            /* sm_90a, with multicast in clusters */
    CUBEMMI_FEATURE_CMMA = 1 << 5,             /* opaque fragments; bf16 and tf32 need the MMA feature too */
    CUBEMMI_FEATURE_ASYNC_COPY = 1 << 6,       /* sm_80 */
    CUBEMMI_FEATURE_BARRIER = 1 << 7,          /* sm_80: barriers in shared memory */
    CUBEMMI_FEATURE_TMA = 1 << 8,              /* sm_90 */
    CUBEMMI_FEATURE_MFMA = 1 << 9,             /* gfx908: f16, bf16, f32 and i8 */
    CUBEMMI_FEATURE_MFMA_F64 = 1 << 10,        /* gfx90a */
    CUBEMMI_FEATURE_WMMA = 1 << 11             /* gfx11: f16, bf16 and 8-bit integers */
} cubemmi_feature;

/* Instruction sets have the bits from 16 on, in their own order. */
CUBEMMI_PURE uint32_t cubemmi_feature_of(cubemm_instruction_set instruction_set) {
    return instruction_set ? (uint32_t)1 << (15 + instruction_set) : 0;
}

/* Cubes along each axis of a grid, or one cube's place in it. */
typedef struct cubemmi_cubes {
    int64_t x, y, z;
} cubemmi_cubes;

/* All that validation and selection know of a device, so that tests can describe any. */
typedef struct cubemmi_device {
    uint32_t features;
    int plane_size;
    int max_cube_units;
    int max_shared_bytes; /* for one cube; on the CPU, one thread's packed panels */
    /* The rest feeds the GPU's cost model. */
    int architecture; /* such as 90 for sm_90, or 942 for gfx942; gfx90a is 910 */
    int multiprocessors;
    int multiprocessor_shared_bytes;
    int64_t cache_bytes;
    int memory_bytes_per_microsecond;
    int megahertz;
    cubemmi_cubes max_cubes;
} cubemmi_device;

/* Refuses nothing that some device could run: what a blueprint fails here, it fails everywhere. */
CUBEMMI_PURE cubemmi_device cubemmi_unlimited_device(int plane_size) {
    cubemmi_device device = CUBEMM_ZERO;
    device.features = UINT32_MAX;
    device.plane_size = plane_size;
    device.max_cube_units = INT32_MAX;
    device.max_shared_bytes = INT32_MAX;
    return device;
}

/* ======== src/config/rules.h ======== */

/* Every reason to refuse a kernel: X(context, name, status, message). A message may show the verdict's two numbers. */
/* clang-format off */
#define CUBEMMI_RULES(X, c) \
    X(c, SIZE_RANGE, INVALID_CONFIG, "a size or count of the blueprint is %lld, outside 1..%lld") \
    X(c, SETTING_RANGE, INVALID_CONFIG, "a setting of the blueprint is %lld, outside 0..%lld") \
    X(c, SETTING_UNUSED, INVALID_CONFIG, "algorithm %lld has no use for one of the blueprint's settings") \
    /* tile */ \
    X(c, TILE_TYPES, INVALID_CONFIG, "the tile cannot multiply types %lld and %lld") \
    X(c, TILE_FLAVOR, INVALID_CONFIG, "there is no tile flavor %lld") \
    X(c, TILE_ROLE, INVALID_CONFIG, "a bounce fragment can only be a CMMA tile's lhs or sums") \
    X(c, TILE_MIX, INVALID_CONFIG, "a tile of flavor %lld cannot have a fragment of flavor %lld") \
    X(c, TILE_PRECISION, INVALID_CONFIG, "tensor cores take f32 only as tf32, or as flex32 from a loader that converts, and nothing else does") \
    X(c, TILE_SHAPE, INVALID_CONFIG, "the flavor has no %lldx%lld tile") \
    X(c, TILE_DEPTH, INVALID_CONFIG, "the tile's k is %lld, but the flavor's is %lld") \
    X(c, TILE_LANES, INVALID_CONFIG, "the tile's k of %lld does not divide among %lld lanes") \
    X(c, CMMA, UNAVAILABLE, "only NVIDIA's GPUs have opaque CMMA fragments; on AMD's, the MMA flavor uses the matrix cores") \
    X(c, FEATURE, UNAVAILABLE, "this device or build lacks the tile's instructions (it needs features %#llx, and has %#llx)") \
    X(c, PLANE_SIZE, UNAVAILABLE, "the kernel is for planes of %lld units, but this device's have %lld") \
    /* stage */ \
    X(c, STAGE_DEPTH, INVALID_CONFIG, "a stage has %lld partitions along k, not 1") \
    X(c, STAGE_LANES, INVALID_CONFIG, "%lldx%lld units do not divide into whole planes") \
    X(c, STAGE_ROW_BYTES, INVALID_CONFIG, "a swizzled stage cannot have rows of %lld bytes") \
    X(c, STAGE_WARPGROUP_TILES, INVALID_CONFIG, "a stage of warpgroup tiles is %lld tiles wide, not 1") \
    X(c, STAGE_ACCUMULATORS, INVALID_CONFIG, "a unit would hold %lld accumulator registers, above %lld") \
    X(c, STAGE_FRAGMENTS, INVALID_CONFIG, "a unit would hold %lld registers of one input, above %lld") \
    X(c, STAGE_DOUBLE_PARTITION, INVALID_CONFIG, "two rhs fragments need a partition at least 2 tiles wide") \
    X(c, STAGE_SWIZZLE, INVALID_CONFIG, "there is no swizzle of %lld bytes") \
    X(c, STAGE_ORIENTATION, INVALID_CONFIG, "a plane-vec tile needs its stages to run along k") \
    X(c, STAGE_VECTOR, INVALID_CONFIG, "a stage vector of %lld elements is not a power of two, within 16 bytes, that divides a tile's rows of %lld") \
    X(c, STAGE_CMMA_SWIZZLE, INVALID_CONFIG, "a CMMA fragment cannot be loaded from a swizzled stage, except by a bounce") \
    X(c, STAGE_CMMA_ALIGNMENT, INVALID_CONFIG, "a CMMA tile's rows of %lld bytes are not aligned to %lld in this stage") \
    /* global */ \
    X(c, GLOBAL_FLAVOR, INVALID_CONFIG, "algorithm %lld cannot feed tile flavor %lld") \
    X(c, GLOBAL_STAGES, INVALID_CONFIG, "the algorithm cannot work with %lld stages") \
    X(c, GLOBAL_SWAPPED, INVALID_CONFIG, "only a warpgroup tile with inputs of one type can be swapped") \
    X(c, GLOBAL_BOUNDS, INVALID_CONFIG, "only an algorithm with no stage can let planes terminate") \
    X(c, GLOBAL_PARTITION, INVALID_CONFIG, "the algorithm cannot work with this tiling") \
    X(c, GLOBAL_FRAGMENTS, INVALID_CONFIG, "double-buffered fragments need an even number of tiles along k, not %lld") \
    X(c, GLOBAL_LOAD_SHARE, INVALID_CONFIG, "%lld vectors of a stage do not divide among %lld units") \
    X(c, GLOBAL_LOAD_ROW, INVALID_CONFIG, "a stage's row of %lld vectors is more than %lld units load at once") \
    X(c, GLOBAL_BOX, INVALID_CONFIG, "a stage of %lld rows is above TMA's %lld") \
    X(c, GLOBAL_STRIP, INVALID_CONFIG, "a plane's %lld columns do not divide into strips of %lld") \
    X(c, GLOBAL_LOAD_ONLY, INVALID_CONFIG, "the algorithm cannot leave this input to load-only planes") \
    X(c, GLOBAL_ORDERED, INVALID_CONFIG, "the ordered algorithm needs the ordered loader for lhs, and a stage 1 partition wide, not %lld") \
    X(c, LOADER_VECTOR, INVALID_CONFIG, "a global vector of %lld elements is not a power of two, within 16 bytes, that divides rows of %lld") \
    X(c, LOADER_TILES, INVALID_CONFIG, "%lld tiles, or rows of them, do not divide among %lld planes") \
    X(c, LOADER_ORDERED, INVALID_CONFIG, "the ordered loader is only for lhs") \
    X(c, LOADER_COPY, INVALID_CONFIG, "an asynchronous copy moves 16 bytes, and cannot change their type") \
    X(c, LOADER_TMA_ROWS, INVALID_CONFIG, "TMA cannot cut a stage with rows of %lld bytes into aligned boxes %lld wide") \
    X(c, LOADER_DECODING, INVALID_CONFIG, "the decoding loader takes both inputs alike, as f32, f16 or bf16, in the simple algorithm or on the double one's load-only planes") \
    X(c, LOADER_GROUPS, INVALID_CONFIG, "decoded rows of %lld bytes are not whole swizzles of %lld, or those not whole groups of 32 values") \
    X(c, ASYNC_COPY, UNAVAILABLE, "this device or build has no asynchronous copies") \
    X(c, BARRIER, UNAVAILABLE, "this device or build has no barriers in shared memory") \
    X(c, TMA, UNAVAILABLE, "this device or build has no TMA") \
    /* batch */ \
    X(c, BATCH_TEAMS, INVALID_CONFIG, "a cube cannot hold %lld teams of %lld units with this algorithm") \
    X(c, CUBE_UNITS, UNAVAILABLE, "a cube of %lld units is above this device's %lld") \
    X(c, SHARED_MEMORY, UNAVAILABLE, "the kernel needs %lld bytes of shared memory, above this device's %lld") \
    /* a kernel and a problem */ \
    X(c, PROBLEM_TYPES, INVALID_CONFIG, "the kernel is not for inputs of types %lld and %lld") \
    X(c, PROBLEM_PRECISION, INVALID_CONFIG, "the kernel narrows its inputs, which options.precision does not allow") \
    X(c, PROBLEM_INVARIANCE, INVALID_CONFIG, "options.batch_invariant rules out this order of summing k") \
    X(c, PROBLEM_LAYOUT, INVALID_CONFIG, "the kernel cannot read an input with strides %lld and %lld") \
    X(c, PROBLEM_ALIGNMENT, INVALID_CONFIG, "an input's rows are aligned to %lld bytes, but the kernel needs %lld") \
    X(c, PROBLEM_EXTENT, INVALID_CONFIG, "the problem has an extent or batch rank of %lld, above the kernel's %lld") \
    X(c, PROBLEM_BOUNDS, INVALID_CONFIG, "an extent of %lld is no multiple of %lld, and the kernel does not check it") \
    X(c, PROBLEM_OFFSETS, INVALID_CONFIG, "an input spans %lld bytes, beyond the kernel's 32-bit offsets") \
    X(c, PROBLEM_EPILOGUE, INVALID_CONFIG, "alpha with beta or a bias needs each sum's position, which CMMA sums have only by a bounce") \
    X(c, PROBLEM_DECODING, INVALID_CONFIG, "the kernel needs aligned groups of 32 values along k, whose halves have one scale each") \
    X(c, PROBLEM_GROUPED, INVALID_CONFIG, "a group may start at any row, which needs checked bounds and an lhs staged along k") \
    X(c, PROBLEM_LOOKUP, INVALID_CONFIG, "the kernel's loader cannot gather rows or follow pointers, unless the input is repacked") \
    X(c, PROBLEM_SCALES, INVALID_CONFIG, "the kernel cannot apply scales in blocks of %lld lines by %lld along k") \
    /* a schedule */ \
    X(c, SCHEDULE_CLUSTER, INVALID_CONFIG, "the kernel cannot run in %lldx%lld clusters") \
    X(c, SCHEDULE_SPLITS, INVALID_CONFIG, "the kernel cannot split k %lld ways in a cluster and %lld through the workspace") \
    X(c, SCHEDULE_BAND, INVALID_CONFIG, "a band cannot have %lld rows") \
    X(c, SCHEDULE_WORKSPACE, INVALID_CONFIG, "the schedule needs %lld bytes of workspace, but has %lld") \
    X(c, SCHEDULE_REPACK, INVALID_CONFIG, "an input cannot be repacked if its type is packed, or if it is grouped and has scales to gather or is staged across k") \
    X(c, MAPPING_UNUSED, INVALID_CONFIG, "algorithm %lld has its own mapping") \
    X(c, MAPPING_RANGE, INVALID_CONFIG, "a setting of the mapping is %lld, outside 0..%lld") \
    X(c, MAPPING_AXIS, INVALID_CONFIG, "one axis cannot have both a partition of %lld and %lld cubes") \
    X(c, CUBE_COUNT, UNAVAILABLE, "a grid of %lld cubes is above this device's limits")
/* clang-format on */

#define CUBEMMI_RULE_ID(context, name, status, message) CUBEMMI_RULE_##name,
typedef enum cubemmi_rule { CUBEMMI_RULE_NONE, CUBEMMI_RULES(CUBEMMI_RULE_ID, 0) CUBEMMI_RULE_COUNT } cubemmi_rule;
#undef CUBEMMI_RULE_ID

/* The first rule that was broken, if any, and the numbers that broke it. */
typedef struct cubemmi_verdict {
    cubemmi_rule broken;
    int64_t first, second;
} cubemmi_verdict;

CUBEMMI_PURE cubemmi_verdict cubemmi_breaks(cubemmi_rule rule, int64_t first, int64_t second) {
    const cubemmi_verdict verdict = {rule, first, second};
    return verdict;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_passes(void) {
    return cubemmi_breaks(CUBEMMI_RULE_NONE, 0, 0);
}

/* These two return from the calling validator if a rule is broken. */
#define CUBEMMI_REQUIRE(condition, rule, first, second)                              \
    do {                                                                             \
        if (!(condition)) return cubemmi_breaks(CUBEMMI_RULE_##rule, first, second); \
    } while (0)
#define CUBEMMI_VALIDATE(expression)                         \
    do {                                                     \
        const cubemmi_verdict cubemmi_judged = (expression); \
        if (cubemmi_judged.broken) return cubemmi_judged;    \
    } while (0)

/* Turns a verdict on the named kernel into a status and a message. */
CUBEMMI_HOST cubemm_status cubemmi_enforce(cubemmi_verdict verdict, const char *kernel, cubemm_error *error) {
#define CUBEMMI_RULE_ROW(context, name, status, message) {CUBEMM_##status, "%s breaks rule " #name ": " message},
    static const struct {
        cubemm_status status;
        const char *format;
    } rules[] = {{CUBEMM_OK, ""}, CUBEMMI_RULES(CUBEMMI_RULE_ROW, 0)};
#undef CUBEMMI_RULE_ROW
    if (!verdict.broken) return CUBEMM_OK;
    return CUBEMMI_FAIL(error, rules[verdict.broken].status, rules[verdict.broken].format, kernel,
                        (long long)verdict.first, (long long)verdict.second);
}

/* ======== src/config/blueprint.h ======== */

/* A blueprint as a list of fields, and the kinds of algorithm that it may name. */

/* X(field, kind, last value) for each setting that is 0 unless a row says otherwise. */
/* clang-format off */
#define CUBEMMI_STAGING_SETTINGS(X, staging) \
    X(staging.loader, LOADER, CUBEMM_LOADER_DECODING) \
    X(staging.orientation, ORIENTATION, CUBEMM_ORIENTATION_ACROSS_K) \
    X(staging.tile_order, ORDER, CUBEMM_ORDER_COL_MAJOR) \
    X(staging.swizzle, NUMBER, 128) \
    X(staging.global_vector, NUMBER, 1024) \
    X(staging.stage_vector, NUMBER, 1024) \
    X(staging.load_only, NUMBER, 1) \
    X(staging.flavor, FLAVOR, CUBEMM_FLAVOR_BOUNCE)
#define CUBEMMI_STAGED_SETTINGS(X) \
    CUBEMMI_STAGING_SETTINGS(X, lhs_staging) \
    CUBEMMI_STAGING_SETTINGS(X, rhs_staging) \
    X(sums_flavor, FLAVOR, CUBEMM_FLAVOR_BOUNCE) \
    X(inner_product, NUMBER, 1) \
    X(double_partition, NUMBER, 1) \
    X(strict, NUMBER, 1) \
    X(preloads, NUMBER, 1)
#define CUBEMMI_SETTINGS(X) \
    CUBEMMI_STAGED_SETTINGS(X) \
    X(bounds, BOUNDS, CUBEMM_BOUNDS_TERMINATE) \
    X(narrow_offsets, NUMBER, 1) \
    X(swapped, NUMBER, 1)
/* clang-format on */

/* Ends the initialiser of a blueprint, after its instruction set. */
#define CUBEMMI_NO_STAGING \
    { CUBEMM_LOADER_CYCLIC, CUBEMM_ORIENTATION_AS_INPUT, CUBEMM_ORDER_ROW_MAJOR, 0, 0, 0, false, (cubemm_flavor)0 }
#define CUBEMMI_NO_SETTINGS \
    CUBEMMI_NO_STAGING, CUBEMMI_NO_STAGING, (cubemm_flavor)0, CUBEMM_BOUNDS_CHECKED, false, false, false, false, false

/* These two have loaders and a writer of their own, tuned to tiles that form bands of rows. */
CUBEMMI_PURE bool cubemmi_is_banded(cubemm_algorithm algorithm) {
    return algorithm == CUBEMM_ALGORITHM_MULTISTAGE || algorithm == CUBEMM_ALGORITHM_PERSISTENT;
}

/* These take any loader and any tile but a warpgroup's. */
CUBEMMI_PURE bool cubemmi_takes_loaders(cubemm_algorithm algorithm) {
    return algorithm >= CUBEMM_ALGORITHM_SIMPLE && algorithm <= CUBEMM_ALGORITHM_SPECIALIZED;
}

CUBEMMI_PURE bool cubemmi_takes_mapping(cubemm_algorithm algorithm) {
    return algorithm >= CUBEMM_ALGORITHM_SIMPLE;
}

CUBEMMI_PURE bool cubemmi_is_stageless(cubemm_algorithm algorithm) {
    return algorithm == CUBEMM_ALGORITHM_DIRECT || algorithm >= CUBEMM_ALGORITHM_NAIVE;
}

/* Such a kernel takes inputs of any decodable type, and the blueprint's type is what it multiplies in. */
CUBEMMI_PURE bool cubemmi_decodes(cubemm_algorithm algorithm, cubemm_loader loader) {
    return algorithm == CUBEMM_ALGORITHM_STREAMING || loader == CUBEMM_LOADER_DECODING;
}

CUBEMMI_PURE cubemm_size cubemmi_block_of(cubemm_tiling tiling) {
    const cubemm_size block = {tiling.tile.m * tiling.partition.m * tiling.stage.m,
                               tiling.tile.n * tiling.partition.n * tiling.stage.n,
                               tiling.tile.k * tiling.partition.k * tiling.stage.k};
    return block;
}

/* Within these limits, expanding a blueprint cannot overflow. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_sizes(cubemm_blueprint blueprint) {
    const cubemm_size tile = blueprint.tiling.tile, partition = blueprint.tiling.partition,
                      stage = blueprint.tiling.stage;
    const int64_t side = 8192, few = 64, partitions = 4096, area = 1 << 20;
    const int64_t sizes[] = {tile.m,  tile.n,  tile.k,  partition.m,          partition.n,      partition.k,
                             stage.m, stage.n, stage.k, blueprint.plane_size, blueprint.stages, blueprint.teams};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        CUBEMMI_REQUIRE(sizes[i] >= 1 && sizes[i] <= (i < 9 ? side : few), SIZE_RANGE, sizes[i], i < 9 ? side : few);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t extent = sizes[axis] * sizes[3 + axis] * sizes[6 + axis];
        CUBEMMI_REQUIRE(extent <= side, SIZE_RANGE, extent, side);
    }
    if (blueprint.plane_size == 1) return cubemmi_passes();
    const cubemm_size block = cubemmi_block_of(blueprint.tiling);
    const int largest = cubemmi_max(block.m * block.n, cubemmi_max(block.m, block.n) * block.k);
    CUBEMMI_REQUIRE(largest <= area, SIZE_RANGE, largest, area);
    CUBEMMI_REQUIRE(sizes[6] * sizes[7] <= partitions, SIZE_RANGE, sizes[6] * sizes[7], partitions);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_settings(cubemm_blueprint blueprint) {
#define CUBEMMI_RANGE(field, kind, last) {(int)blueprint.field, last},
#define CUBEMMI_OR(field, kind, last) | (int)blueprint.field
    const int ranges[][2] = {CUBEMMI_SETTINGS(CUBEMMI_RANGE){(int)blueprint.precision, CUBEMM_PRECISION_FLEX32},
                             {(int)blueprint.algorithm, CUBEMM_ALGORITHM_STREAMING},
                             {(int)blueprint.instruction_set, blueprint.plane_size == 1 ? 16 : 0}};
    const int staged = 0 CUBEMMI_STAGED_SETTINGS(CUBEMMI_OR);
#undef CUBEMMI_RANGE
#undef CUBEMMI_OR
    const cubemm_algorithm algorithm = blueprint.algorithm;
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        CUBEMMI_REQUIRE(ranges[i][0] >= 0 && ranges[i][0] <= ranges[i][1], SETTING_RANGE, ranges[i][0], ranges[i][1]);
    CUBEMMI_REQUIRE(cubemmi_takes_loaders(algorithm) || !staged, SETTING_UNUSED, algorithm, 0);
    CUBEMMI_REQUIRE(cubemmi_takes_mapping(algorithm) || !blueprint.narrow_offsets, SETTING_UNUSED, algorithm, 0);
    CUBEMMI_REQUIRE(!cubemmi_is_banded(algorithm) || !blueprint.bounds, SETTING_UNUSED, algorithm, 0);
    return cubemmi_passes();
}

CUBEMMI_HOST bool cubemmi_same_blueprint(const cubemm_blueprint *a, const cubemm_blueprint *b) {
#define CUBEMMI_AND_SAME(field, kind, last) &&a->field == b->field
    return a->lhs == b->lhs && a->rhs == b->rhs && a->precision == b->precision && a->flavor == b->flavor &&
           a->algorithm == b->algorithm && memcmp(&a->tiling, &b->tiling, sizeof a->tiling) == 0 &&
           a->plane_size == b->plane_size && a->stages == b->stages && a->teams == b->teams &&
           a->instruction_set == b->instruction_set CUBEMMI_SETTINGS(CUBEMMI_AND_SAME);
#undef CUBEMMI_AND_SAME
}

/* ======== src/config/strategy.h ======== */

/* CubeK's named strategies. Each stands for the kernels that have its algorithm, flavor and loaders. */

typedef struct cubemmi_named_strategy {
    const char *name;
    cubemm_algorithm algorithm; /* 0 for automatic selection */
    cubemm_flavor flavor;
    int lhs, rhs; /* a loader, or CUBEMMI_ANY */
    int rows;     /* of the block: 1, more (2), or CUBEMMI_ANY */
} cubemmi_named_strategy;

enum { CUBEMMI_ANY = -1 };

/* NULL if the index is out of range. */
CUBEMMI_HOST const cubemmi_named_strategy *cubemmi_strategy_at(int index) {
/* clang-format off */
#define CUBEMMI_BOTH(name, algorithm, lhs, rhs) \
    {name "_cmma", CUBEMM_ALGORITHM_##algorithm, CUBEMM_FLAVOR_CMMA, CUBEMM_LOADER_##lhs, CUBEMM_LOADER_##rhs, CUBEMMI_ANY}, \
    {name "_mma", CUBEMM_ALGORITHM_##algorithm, CUBEMM_FLAVOR_MMA, CUBEMM_LOADER_##lhs, CUBEMM_LOADER_##rhs, CUBEMMI_ANY}
#define CUBEMMI_ONE(name, algorithm, flavor, rows) \
    {name, CUBEMM_ALGORITHM_##algorithm, CUBEMM_FLAVOR_##flavor, CUBEMMI_ANY, CUBEMMI_ANY, rows}
    static const cubemmi_named_strategy strategies[] = {
        {"auto", (cubemm_algorithm)0, (cubemm_flavor)0, CUBEMMI_ANY, CUBEMMI_ANY, CUBEMMI_ANY},
        CUBEMMI_BOTH("simple_cyclic",        SIMPLE,      CYCLIC,        CYCLIC),
        CUBEMMI_BOTH("simple_strided",       SIMPLE,      STRIDED,       STRIDED),
        CUBEMMI_BOTH("simple_tilewise",      SIMPLE,      TILEWISE,      TILEWISE),
        CUBEMMI_BOTH("simple_async_strided", SIMPLE,      ASYNC_STRIDED, ASYNC_STRIDED),
        CUBEMMI_BOTH("simple_async_cyclic",  SIMPLE,      ASYNC_CYCLIC,  ASYNC_CYCLIC),
        CUBEMMI_BOTH("simple_tma",           SIMPLE,      TMA,           TMA),
        CUBEMMI_BOTH("double_cyclic",        DOUBLE,      CYCLIC,        CYCLIC),
        CUBEMMI_BOTH("double_tilewise",      DOUBLE,      TILEWISE,      TILEWISE),
        CUBEMMI_BOTH("double_hybrid",        DOUBLE,      TILEWISE,      CYCLIC),
        CUBEMMI_BOTH("double_async_cyclic",  DOUBLE,      ASYNC_CYCLIC,  ASYNC_CYCLIC),
        CUBEMMI_BOTH("double_async_strided", DOUBLE,      ASYNC_STRIDED, ASYNC_STRIDED),
        CUBEMMI_BOTH("double_tma",           DOUBLE,      TMA,           TMA),
        CUBEMMI_BOTH("specialized_cyclic",   SPECIALIZED, ASYNC_CYCLIC,  ASYNC_CYCLIC),
        CUBEMMI_BOTH("specialized_strided",  SPECIALIZED, ASYNC_STRIDED, ASYNC_STRIDED),
        CUBEMMI_BOTH("specialized_tma",      SPECIALIZED, TMA,           TMA),
        CUBEMMI_BOTH("ordered_double",       ORDERED,     ORDERED,       CYCLIC),
        CUBEMMI_ONE("simple_unit",             SIMPLE,        REGISTER,  CUBEMMI_ANY),
        CUBEMMI_ONE("double_unit",             DOUBLE,        REGISTER,  CUBEMMI_ANY),
        CUBEMMI_ONE("simple_vec_mat",          SIMPLE,        PLANE_VEC, CUBEMMI_ANY),
        CUBEMMI_ONE("double_vec_mat",          DOUBLE,        PLANE_VEC, CUBEMMI_ANY),
        CUBEMMI_ONE("gemv_unit_perpendicular", PERPENDICULAR, REGISTER,  CUBEMMI_ANY),
        CUBEMMI_ONE("gemv_plane_parallel",     DIRECT,        PLANE_VEC, 1),
        CUBEMMI_ONE("gemm_plane_parallel",     DIRECT,        PLANE_VEC, 2),
        CUBEMMI_ONE("naive",                   NAIVE,         REGISTER,  CUBEMMI_ANY)};
#undef CUBEMMI_BOTH
#undef CUBEMMI_ONE
    /* clang-format on */
    return index >= 0 && index < (int)(sizeof strategies / sizeof *strategies) ? &strategies[index] : NULL;
}

/* Case and underscores do not count, so CubeK's own spelling works too. */
CUBEMMI_HOST bool cubemmi_spells(const char *text, const char *name) {
    for (;; text++, name++) {
        while (*text == '_') text++;
        while (*name == '_') name++;
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *name) return false;
        if (!*name) return true;
    }
}

/* No name is automatic selection. */
CUBEMMI_HOST cubemm_status cubemmi_find_strategy(const cubemmi_named_strategy **strategy, const char *name,
                                                 cubemm_error *error) {
    for (int i = 0; (*strategy = cubemmi_strategy_at(i)) != NULL; i++)
        if (!name || cubemmi_spells(name, (*strategy)->name)) return CUBEMM_OK;
    return CUBEMMI_REFUSE(error, "there is no strategy \"%.64s\"; cubemm_strategy_name lists them", name);
}

CUBEMMI_HOST bool cubemmi_follows_strategy(const cubemm_blueprint *blueprint, const cubemmi_named_strategy *strategy) {
    if (!strategy->algorithm) return true;
    return blueprint->algorithm == strategy->algorithm && blueprint->flavor == strategy->flavor &&
           (strategy->lhs == CUBEMMI_ANY || ((int)blueprint->lhs_staging.loader == strategy->lhs &&
                                             (int)blueprint->rhs_staging.loader == strategy->rhs)) &&
           (strategy->rows == CUBEMMI_ANY || cubemmi_min(cubemmi_block_of(blueprint->tiling).m, 2) == strategy->rows);
}

/* ======== src/config/tile.h ======== */

/* The tile level: one small product in registers. */

enum {
    CUBEMMI_VECTOR_BYTES = 16,    /* the widest access that a unit makes */
    CUBEMMI_MMA_DEPTH_BYTES = 32, /* a tensor-core instruction takes this much of K */
    CUBEMMI_GROUP = 32,           /* values that a unit decodes together */
    CUBEMMI_WARPGROUP_PLANES = 4,
    CUBEMMI_PLANE_ROWS = 16 /* under a banded algorithm, a plane's sums form bands of this many rows */
};

/* Whose instructions an MMA tile is, as its shape and plane size tell. */
typedef enum cubemmi_cores {
    CUBEMMI_CORES_NVIDIA, /* 16x8 */
    CUBEMMI_CORES_MFMA,   /* AMD's CDNA: 16x16, by 64 lanes that each hold one vector of a line */
    CUBEMMI_CORES_WMMA    /* AMD's RDNA 3: 16x16, by 32 lanes that each hold a whole line */
} cubemmi_cores;

typedef struct cubemmi_tile_config {
    cubemmi_cores cores;
    cubemm_flavor flavor, lhs_flavor, rhs_flavor, sums_flavor;
    cubemm_size size;
    cubemm_type lhs, rhs, accumulator; /* in registers */
    cubemm_precision precision;
    bool narrows; /* it must, as its inputs are f32 */
    bool banded, inner_product;
    int plane_size;
    int units;      /* that compute one tile together */
    int lane_depth; /* the part of K that one unit sees, if it multiplies on its own */
    int sums;       /* in each unit */
    uint32_t features;
} cubemmi_tile_config;

CUBEMMI_PURE bool cubemmi_uses_tensor_cores(cubemm_flavor flavor) {
    return flavor == CUBEMM_FLAVOR_MMA || flavor == CUBEMM_FLAVOR_WGMMA || flavor == CUBEMM_FLAVOR_CMMA;
}

/* Every lane holds a partial sum of every output. */
CUBEMMI_PURE bool cubemmi_splits_k_over_lanes(cubemm_flavor flavor) {
    return flavor == CUBEMM_FLAVOR_PLANE_VEC || flavor == CUBEMM_FLAVOR_INTERLEAVED;
}

CUBEMMI_PURE uint32_t cubemmi_tile_features(cubemm_flavor flavor, cubemmi_cores cores, cubemm_type type) {
    const uint32_t turing = CUBEMMI_FEATURE_MMA_F16, ampere = CUBEMMI_FEATURE_MMA;
    if (cores == CUBEMMI_CORES_MFMA) return type == CUBEMM_F64 ? CUBEMMI_FEATURE_MFMA_F64 : CUBEMMI_FEATURE_MFMA;
    if (cores == CUBEMMI_CORES_WMMA) return CUBEMMI_FEATURE_WMMA;
    if (flavor == CUBEMM_FLAVOR_WGMMA) return CUBEMMI_FEATURE_WGMMA;
    if (flavor == CUBEMM_FLAVOR_MMA) return type == CUBEMM_F16 ? turing : ampere;
    if (flavor == CUBEMM_FLAVOR_CMMA)
        return CUBEMMI_FEATURE_CMMA | (type == CUBEMM_F16 || cubemmi_is_byte(type) ? 0 : ampere);
    return 0;
}

CUBEMMI_PURE cubemmi_tile_config cubemmi_expand_tile(cubemm_blueprint blueprint) {
    const bool native = cubemmi_uses_tensor_cores(blueprint.flavor),
               spread = cubemmi_splits_k_over_lanes(blueprint.flavor);
    const bool flexible = blueprint.precision == CUBEMM_PRECISION_FLEX32;
    cubemmi_tile_config tile = CUBEMM_ZERO;
    tile.flavor = blueprint.flavor;
    tile.lhs_flavor = blueprint.lhs_staging.flavor ? blueprint.lhs_staging.flavor : tile.flavor;
    tile.rhs_flavor = blueprint.rhs_staging.flavor ? blueprint.rhs_staging.flavor : tile.flavor;
    tile.sums_flavor = blueprint.sums_flavor ? blueprint.sums_flavor : tile.flavor;
    tile.size = blueprint.tiling.tile;
    if (tile.flavor == CUBEMM_FLAVOR_MMA && tile.size.n == 16 && cubemmi_takes_loaders(blueprint.algorithm))
        tile.cores = blueprint.plane_size == 64 ? CUBEMMI_CORES_MFMA : CUBEMMI_CORES_WMMA;
    tile.accumulator = cubemmi_accumulator_of(blueprint.lhs);
    tile.lhs = !native ? tile.accumulator : flexible ? CUBEMM_F16 : blueprint.lhs;
    tile.rhs = !native ? tile.accumulator : flexible ? CUBEMM_F16 : blueprint.rhs;
    tile.narrows = native && blueprint.lhs == CUBEMM_F32 && (flexible || tile.cores != CUBEMMI_CORES_MFMA);
    tile.precision = blueprint.precision;
    tile.banded = cubemmi_is_banded(blueprint.algorithm);
    tile.inner_product = blueprint.inner_product || spread;
    tile.plane_size = blueprint.plane_size;
    tile.units = tile.flavor == CUBEMM_FLAVOR_REGISTER ? 1 : blueprint.plane_size;
    if (tile.flavor == CUBEMM_FLAVOR_WGMMA) tile.units *= CUBEMMI_WARPGROUP_PLANES;
    tile.lane_depth = spread ? cubemmi_max(tile.size.k / tile.plane_size, 1) : tile.size.k;
    tile.sums = tile.size.m * tile.size.n / (spread ? 1 : tile.units);
    tile.features =
        cubemmi_tile_features(tile.flavor, tile.cores, tile.lhs) | cubemmi_feature_of(blueprint.instruction_set);
    return tile;
}

/* Registers in a unit's fragment of `extent` rows of lhs or columns of rhs. */
CUBEMMI_PURE int cubemmi_fragment_words(cubemmi_tile_config tile, int extent) {
    if (tile.flavor == CUBEMM_FLAVOR_CMMA && tile.lhs == CUBEMM_F16) return 8; /* whatever the shape */
    if (tile.cores == CUBEMMI_CORES_WMMA) return tile.size.k * cubemmi_size_of(tile.lhs) / 4;
    return extent * tile.size.k * cubemmi_size_of(tile.lhs) / (4 * tile.units);
}

CUBEMMI_PURE bool cubemmi_flavor_has_types(cubemmi_tile_config tile) {
    const bool common = cubemmi_is_half(tile.lhs) || tile.lhs == CUBEMM_F32 || cubemmi_is_byte(tile.lhs);
    if (tile.cores == CUBEMMI_CORES_MFMA && (tile.lhs == CUBEMM_U8 || tile.rhs == CUBEMM_U8)) return false;
    if (tile.cores == CUBEMMI_CORES_WMMA) return common && tile.lhs != CUBEMM_F32;
    if (tile.flavor == CUBEMM_FLAVOR_MMA) return common || tile.lhs == CUBEMM_F64;
    if (tile.flavor == CUBEMM_FLAVOR_CMMA) return common && tile.lhs == tile.rhs;
    return common || cubemmi_is_fp8(tile.lhs) || tile.flavor != CUBEMM_FLAVOR_WGMMA;
}

CUBEMMI_PURE bool cubemmi_flavor_has_shape(cubemmi_tile_config tile) {
    const int m = tile.size.m, n = tile.size.n;
    switch (tile.flavor) {
    case CUBEMM_FLAVOR_MMA:
        return m == 16 && (tile.cores == CUBEMMI_CORES_MFMA || (tile.plane_size == 32 && (n == 8 || tile.cores)));
    case CUBEMM_FLAVOR_CMMA: return m * n == 256 && (m == 16 || (tile.lhs != CUBEMM_F32 && (m == 8 || m == 32)));
    case CUBEMM_FLAVOR_WGMMA:
        return m == 64 && n <= 256 && (n % 32 == 0 || n == 16 || (n == 8 && !cubemmi_is_byte(tile.lhs))) &&
               tile.plane_size == 32;
    case CUBEMM_FLAVOR_PLANE_VEC: return m == 1 || tile.plane_size == 1;
    default: return !tile.banded || (m == 4 && (n == 2 || n == 4));
    }
}

/* The k that the flavor insists on, or else the tile's own. */
CUBEMMI_PURE int cubemmi_flavor_depth(cubemmi_tile_config tile) {
    const bool turing_shape =
        tile.flavor == CUBEMM_FLAVOR_MMA && cubemmi_is_half(tile.lhs) && !tile.banded && tile.size.k == 8;
    if (tile.cores == CUBEMMI_CORES_MFMA) return 4 * CUBEMMI_VECTOR_BYTES / cubemmi_size_of(tile.lhs);
    if (tile.cores == CUBEMMI_CORES_WMMA || (tile.flavor == CUBEMM_FLAVOR_CMMA && tile.lhs != CUBEMM_F32)) return 16;
    if (cubemmi_uses_tensor_cores(tile.flavor) && !turing_shape)
        return CUBEMMI_MMA_DEPTH_BYTES / cubemmi_size_of(tile.lhs);
    return tile.banded ? 1 : tile.size.k;
}

CUBEMMI_PURE bool cubemmi_can_stand_for(cubemm_flavor fragment, cubemm_flavor tile) {
    return fragment == tile || (fragment == CUBEMM_FLAVOR_BOUNCE && tile == CUBEMM_FLAVOR_CMMA);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_tile(cubemmi_tile_config tile, cubemmi_device device) {
    CUBEMMI_REQUIRE(tile.flavor >= CUBEMM_FLAVOR_REGISTER && tile.flavor <= CUBEMM_FLAVOR_BOUNCE, TILE_FLAVOR,
                    tile.flavor, 0);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_BOUNCE && tile.rhs_flavor != CUBEMM_FLAVOR_BOUNCE, TILE_ROLE, 0, 0);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.lhs_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.lhs_flavor);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.rhs_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.rhs_flavor);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.sums_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.sums_flavor);
    CUBEMMI_REQUIRE(cubemmi_flavor_has_types(tile), TILE_TYPES, tile.lhs, tile.rhs);
    CUBEMMI_REQUIRE(tile.narrows == (tile.precision != CUBEMM_PRECISION_FULL) &&
                        !(tile.banded && tile.precision == CUBEMM_PRECISION_FLEX32),
                    TILE_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(cubemmi_flavor_has_shape(tile), TILE_SHAPE, tile.size.m, tile.size.n);
    CUBEMMI_REQUIRE(tile.size.k == cubemmi_flavor_depth(tile), TILE_DEPTH, tile.size.k, cubemmi_flavor_depth(tile));
    CUBEMMI_REQUIRE(!cubemmi_splits_k_over_lanes(tile.flavor) || tile.size.k % tile.plane_size == 0, TILE_LANES,
                    tile.size.k, tile.plane_size);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_CMMA ||
                        (tile.plane_size == 32 && device.features & CUBEMMI_FEATURE_CMMA),
                    CMMA, 0, 0);
    CUBEMMI_REQUIRE((device.features & tile.features) == tile.features, FEATURE, tile.features, device.features);
    CUBEMMI_REQUIRE(tile.plane_size == device.plane_size, PLANE_SIZE, tile.plane_size, device.plane_size);
    return cubemmi_passes();
}

/* ======== src/config/memory.h ======== */

/* How one input's part of a stage lies in shared memory. */

enum {
    CUBEMMI_SWIZZLE_BYTES = 128, /* the widest swizzle, and one row of shared memory's banks */
    CUBEMMI_SWIZZLE_PERIOD = 8 * CUBEMMI_SWIZZLE_BYTES
};

typedef enum cubemmi_layout {
    CUBEMMI_LAYOUT_STRIDED,    /* one matrix */
    CUBEMMI_LAYOUT_CONTIGUOUS, /* dense tiles, one after another */
    CUBEMMI_LAYOUT_PANELS      /* what TMA writes: every row's first bytes, then every row's next */
} cubemmi_layout;

/* `extent` rows of lhs or columns of rhs, by `depth` of K. */
typedef struct cubemmi_stage_memory {
    cubemm_type global_type, type;
    int extent, depth;
    int tile_extent, tile_depth;
    int tile_group;      /* contiguous tiles run over this many along the extent, then along K */
    bool k_major;        /* K is the contiguous axis */
    bool follows_global; /* the tile reads either orientation, so k_major is set at run time to match the input */
    cubemmi_layout layout;
    int swizzle; /* 16-byte vectors are permuted within this many bytes, as TMA does it */
    int padding; /* bytes after each strided row */
    int vector;  /* elements in an access */
    int bytes;
} cubemmi_stage_memory;

/* A stage has `outer` rows of `inner` contiguous elements. */
CUBEMMI_PURE int cubemmi_inner_of(cubemmi_stage_memory memory) {
    return memory.k_major ? memory.depth : memory.extent;
}
CUBEMMI_PURE int cubemmi_outer_of(cubemmi_stage_memory memory) {
    return memory.k_major ? memory.extent : memory.depth;
}
CUBEMMI_PURE int cubemmi_tile_inner_of(cubemmi_stage_memory memory) {
    return memory.k_major ? memory.tile_depth : memory.tile_extent;
}

CUBEMMI_PURE int cubemmi_panel_bytes(cubemmi_stage_memory memory) {
    const int size = cubemmi_size_of(memory.type);
    return memory.swizzle ? cubemmi_min(cubemmi_inner_of(memory) * size, memory.swizzle)
                          : cubemmi_tile_inner_of(memory) * size;
}

/* Elements from one row of a tile to the next. */
CUBEMMI_PURE int cubemmi_tile_stride(cubemmi_stage_memory memory) {
    return memory.layout == CUBEMMI_LAYOUT_STRIDED ? cubemmi_inner_of(memory) : cubemmi_tile_inner_of(memory);
}

CUBEMMI_PURE cubemmi_stage_memory cubemmi_in_layout(cubemmi_stage_memory memory, bool k_major) {
    if (memory.follows_global) memory.k_major = k_major;
    return memory;
}

/* The most elements that divide a row in each orientation that the stage can have, given the rows' lengths. */
CUBEMMI_PURE int cubemmi_common_row(cubemmi_stage_memory memory, int along_k, int across_k) {
    return memory.follows_global ? (int)cubemmi_gcd(along_k, across_k) : memory.k_major ? along_k : across_k;
}

CUBEMMI_PURE int cubemmi_widest_vector(int row, cubemm_type type) {
    return (int)cubemmi_gcd(row, CUBEMMI_VECTOR_BYTES / cubemmi_size_of(type));
}

/* For the banded algorithms, and the CPU's panels. */
CUBEMMI_PURE cubemmi_stage_memory cubemmi_prescribe_memory(cubemmi_stage_memory memory, cubemmi_tile_config tile,
                                                           cubemm_algorithm algorithm) {
    if (tile.flavor == CUBEMM_FLAVOR_REGISTER) {
        memory.type = tile.accumulator;
        memory.k_major = false;
        memory.padding = tile.plane_size > 1 ? CUBEMMI_VECTOR_BYTES : 0; /* spreads a transposing load over the banks */
    }
    if (cubemmi_uses_tensor_cores(tile.flavor)) {
        memory.layout = CUBEMMI_LAYOUT_PANELS;
        memory.swizzle = CUBEMMI_SWIZZLE_BYTES;
        /* Tensor cores can transpose only 16-bit elements, and a warpgroup only whole panels of them. An f64 fragment
         * is loaded element by element, from either layout, which spares TMA a transposition that it cannot do. */
        if (cubemmi_is_half(memory.type))
            memory.follows_global =
                memory.extent % 64 == 0 || (tile.flavor == CUBEMM_FLAVOR_MMA && memory.extent <= 32);
        if (memory.type == CUBEMM_F64)
            memory.follows_global = algorithm == CUBEMM_ALGORITHM_PERSISTENT && memory.extent % 16 == 0;
    }
    memory.bytes = (memory.extent * cubemmi_size_of(memory.type) + memory.padding) * memory.depth;
    return memory;
}

/* As the blueprint asks. The ordered loader's tile group is left to it. */
CUBEMMI_PURE cubemmi_stage_memory cubemmi_arrange_memory(cubemmi_stage_memory memory, cubemmi_tile_config tile,
                                                         cubemm_staging staging, bool is_rhs) {
    const bool strided = staging.loader == CUBEMM_LOADER_STRIDED || staging.loader == CUBEMM_LOADER_ASYNC_STRIDED;
    const bool k_first = (staging.tile_order == CUBEMM_ORDER_ROW_MAJOR) != is_rhs;
    if (tile.precision == CUBEMM_PRECISION_FLEX32) memory.type = CUBEMM_F16;
    memory.tile_group = k_first ? 1 : memory.extent / memory.tile_extent;
    memory.k_major = staging.orientation != CUBEMM_ORIENTATION_ACROSS_K;
    memory.follows_global =
        staging.orientation == CUBEMM_ORIENTATION_AS_INPUT && tile.flavor != CUBEMM_FLAVOR_PLANE_VEC;
    memory.layout = staging.loader >= CUBEMM_LOADER_TMA ? CUBEMMI_LAYOUT_PANELS
                    : strided                           ? CUBEMMI_LAYOUT_STRIDED
                                                        : CUBEMMI_LAYOUT_CONTIGUOUS;
    memory.swizzle = staging.swizzle;
    memory.vector =
        staging.stage_vector
            ? staging.stage_vector
            : cubemmi_widest_vector(cubemmi_common_row(memory, tile.lane_depth, memory.tile_extent), memory.type);
    memory.bytes = (int)cubemmi_round_up((int64_t)memory.extent * memory.depth * cubemmi_size_of(memory.type),
                                         memory.swizzle ? (int)CUBEMMI_SWIZZLE_PERIOD : (int)CUBEMMI_SWIZZLE_BYTES);
    return memory;
}

CUBEMMI_PURE cubemmi_stage_memory cubemmi_expand_memory(cubemm_blueprint blueprint, cubemmi_tile_config tile,
                                                        bool is_rhs) {
    const cubemm_size block = cubemmi_block_of(blueprint.tiling);
    cubemmi_stage_memory memory = CUBEMM_ZERO;
    memory.type = memory.global_type = is_rhs != blueprint.swapped ? blueprint.rhs : blueprint.lhs;
    memory.extent = is_rhs ? block.n : block.m;
    memory.depth = block.k;
    memory.tile_extent = is_rhs ? tile.size.n : tile.size.m;
    memory.tile_depth = tile.size.k;
    memory.k_major = !is_rhs || blueprint.algorithm != CUBEMM_ALGORITHM_PERPENDICULAR;
    if (cubemmi_takes_loaders(blueprint.algorithm))
        return cubemmi_arrange_memory(memory, tile, is_rhs ? blueprint.rhs_staging : blueprint.lhs_staging, is_rhs);
    return cubemmi_is_stageless(blueprint.algorithm) ? memory
                                                     : cubemmi_prescribe_memory(memory, tile, blueprint.algorithm);
}

/* For memory that the blueprint arranged. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_memory(cubemmi_stage_memory memory, cubemmi_tile_config tile,
                                                     cubemm_flavor fragment) {
    const int row = cubemmi_common_row(memory, tile.lane_depth, memory.tile_extent), swizzle = memory.swizzle;
    const int row_bytes = row * cubemmi_size_of(memory.type);
    const int alignment = fragment == CUBEMM_FLAVOR_CMMA && memory.layout == CUBEMMI_LAYOUT_STRIDED ? 32 : 16;
    CUBEMMI_REQUIRE(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128, STAGE_SWIZZLE, swizzle, 0);
    CUBEMMI_REQUIRE(memory.k_major || fragment != CUBEMM_FLAVOR_PLANE_VEC, STAGE_ORIENTATION, 0, 0);
    CUBEMMI_REQUIRE(cubemmi_widest_vector(row, memory.type) % memory.vector == 0, STAGE_VECTOR, memory.vector, row);
    CUBEMMI_REQUIRE(!swizzle || fragment != CUBEMM_FLAVOR_CMMA, STAGE_CMMA_SWIZZLE, 0, 0);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_CMMA || row_bytes % alignment == 0, STAGE_CMMA_ALIGNMENT, row_bytes,
                    alignment);
    return cubemmi_passes();
}

/* ======== src/config/stage.h ======== */

/* The stage level: the product of two staged blocks, partitioned over units, planes or warpgroups. */

enum {
    CUBEMMI_LANE_ROWS = 4, /* a plane's banded register tiles form a grid with this many rows */
    CUBEMMI_MAX_ACCUMULATOR_REGISTERS = 192,
    CUBEMMI_MAX_BANDED_WORDS = 32, /* of one input's fragments, as is the next */
    CUBEMMI_MAX_FRAGMENT_WORDS = 64
};

typedef struct cubemmi_stage_config {
    cubemmi_tile_config tile;
    cubemm_size partition;  /* in tiles */
    cubemm_size partitions; /* in the stage */
    cubemm_size block;      /* in elements */
    int units, planes;
    int accumulators;  /* values in each unit */
    int rhs_fragments; /* that a unit holds at once */
    cubemmi_stage_memory lhs, rhs;
} cubemmi_stage_config;

CUBEMMI_PURE cubemmi_stage_config cubemmi_expand_stage(cubemm_blueprint blueprint) {
    const cubemm_tiling tiling = blueprint.tiling;
    cubemmi_stage_config stage = CUBEMM_ZERO;
    stage.tile = cubemmi_expand_tile(blueprint);
    stage.partition = tiling.partition;
    stage.partitions = tiling.stage;
    stage.block = cubemmi_block_of(tiling);
    stage.units = stage.tile.units * tiling.stage.m * tiling.stage.n;
    stage.planes = cubemmi_max(stage.units / blueprint.plane_size, 1);
    stage.accumulators = stage.tile.sums * tiling.partition.m * tiling.partition.n;
    stage.rhs_fragments = stage.tile.banded ? tiling.partition.n : blueprint.double_partition ? 2 : 1;
    stage.lhs = cubemmi_expand_memory(blueprint, stage.tile, false);
    stage.rhs = cubemmi_expand_memory(blueprint, stage.tile, true);
    return stage;
}

/* Products of fp8 have a second set of sums, for each stage alone. */
CUBEMMI_PURE int cubemmi_accumulator_registers(cubemmi_stage_config stage) {
    return (cubemmi_is_fp8(stage.tile.lhs) ? 2 : 1) * stage.accumulators * cubemmi_size_of(stage.tile.accumulator) / 4;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_fragments(cubemmi_stage_config stage) {
    const int words = cubemmi_max(stage.partition.m * cubemmi_fragment_words(stage.tile, stage.tile.size.m),
                                  stage.rhs_fragments * cubemmi_fragment_words(stage.tile, stage.tile.size.n));
    const int most = stage.tile.banded ? (int)CUBEMMI_MAX_BANDED_WORDS : (int)CUBEMMI_MAX_FRAGMENT_WORDS;
    CUBEMMI_REQUIRE(words <= most || stage.tile.flavor == CUBEMM_FLAVOR_WGMMA, STAGE_FRAGMENTS, words, most);
    CUBEMMI_REQUIRE(stage.rhs_fragments <= stage.partition.n, STAGE_DOUBLE_PARTITION, 0, 0);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_bands(cubemmi_stage_config stage) {
    const cubemmi_tile_config tile = stage.tile;
    const int row_bytes = stage.block.k * cubemmi_size_of(stage.lhs.type);
    if (tile.flavor == CUBEMM_FLAVOR_REGISTER)
        CUBEMMI_REQUIRE(stage.partitions.m % CUBEMMI_LANE_ROWS == 0 &&
                            stage.partitions.n * CUBEMMI_LANE_ROWS % tile.plane_size == 0,
                        STAGE_LANES, stage.partitions.m, stage.partitions.n);
    if (stage.lhs.swizzle)
        CUBEMMI_REQUIRE(row_bytes == CUBEMMI_SWIZZLE_BYTES ||
                            (row_bytes == 64 && tile.flavor == CUBEMM_FLAVOR_MMA && tile.lhs != CUBEMM_F64),
                        STAGE_ROW_BYTES, row_bytes, 0);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_WGMMA || stage.block.n == tile.size.n, STAGE_WARPGROUP_TILES,
                    stage.block.n / tile.size.n, 0);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_stage(cubemmi_stage_config stage, cubemm_algorithm algorithm,
                                                    cubemmi_device device) {
    const cubemmi_tile_config tile = stage.tile;
    CUBEMMI_VALIDATE(cubemmi_validate_tile(tile, device));
    CUBEMMI_REQUIRE(stage.partitions.k == 1, STAGE_DEPTH, stage.partitions.k, 0);
    if (tile.plane_size == 1) return cubemmi_passes();
    CUBEMMI_REQUIRE(stage.units % tile.plane_size == 0, STAGE_LANES, stage.partitions.m, stage.partitions.n);
    if (tile.banded) CUBEMMI_VALIDATE(cubemmi_validate_bands(stage));
    CUBEMMI_REQUIRE(cubemmi_accumulator_registers(stage) <= CUBEMMI_MAX_ACCUMULATOR_REGISTERS, STAGE_ACCUMULATORS,
                    cubemmi_accumulator_registers(stage), CUBEMMI_MAX_ACCUMULATOR_REGISTERS);
    if (cubemmi_takes_loaders(algorithm)) {
        CUBEMMI_VALIDATE(cubemmi_validate_memory(stage.lhs, tile, tile.lhs_flavor));
        CUBEMMI_VALIDATE(cubemmi_validate_memory(stage.rhs, tile, tile.rhs_flavor));
    }
    return cubemmi_is_stageless(algorithm) ? cubemmi_passes() : cubemmi_validate_fragments(stage);
}

/* ======== src/config/loader.h ======== */

/* How a cube's units share the filling of one input's stage, and which of them do it. */

enum { CUBEMMI_MAX_BOX_ROWS = 256 };

typedef struct cubemmi_loader_config {
    cubemm_loader kind;
    bool load_only;
    bool strict;
    int vector;  /* elements in a task */
    int vectors; /* in the stage */
    int planes, units;
    int team_units;     /* that take turns over one span of the vectors: a plane, or all */
    int team_vectors;   /* in that span */
    int tasks;          /* for each unit */
    int buffers, start; /* the input's stages, and their place in shared memory */
} cubemmi_loader_config;

CUBEMMI_PURE bool cubemmi_loads_async(cubemm_loader kind) {
    return kind == CUBEMM_LOADER_ASYNC_CYCLIC || kind == CUBEMM_LOADER_ASYNC_STRIDED;
}

CUBEMMI_PURE bool cubemmi_loads_tilewise(cubemm_loader kind) {
    return kind == CUBEMM_LOADER_TILEWISE || kind == CUBEMM_LOADER_ORDERED;
}

CUBEMMI_PURE bool cubemmi_loads_through_registers(cubemm_loader kind) {
    return kind < CUBEMM_LOADER_ASYNC_CYCLIC;
}

/* What a task's vector must divide. */
CUBEMMI_PURE int cubemmi_loaded_row(cubemmi_stage_memory memory) {
    return memory.layout == CUBEMMI_LAYOUT_CONTIGUOUS
               ? cubemmi_common_row(memory, memory.tile_depth, memory.tile_extent)
               : cubemmi_common_row(memory, memory.depth, memory.extent);
}

CUBEMMI_PURE int cubemmi_tiles_in(cubemmi_stage_memory memory) {
    return memory.extent / memory.tile_extent * (memory.depth / memory.tile_depth);
}

/* All but who does the work. */
CUBEMMI_PURE cubemmi_loader_config cubemmi_expand_loader(cubemm_blueprint blueprint, cubemm_staging staging,
                                                         cubemmi_stage_memory memory) {
    cubemmi_loader_config loader = CUBEMM_ZERO;
    loader.kind = staging.loader;
    loader.load_only = staging.load_only || blueprint.algorithm == CUBEMM_ALGORITHM_SPECIALIZED;
    loader.strict = blueprint.strict;
    loader.vector = staging.global_vector ? staging.global_vector
                                          : cubemmi_widest_vector(cubemmi_loaded_row(memory), memory.global_type);
    loader.vectors = memory.extent * memory.depth / loader.vector;
    loader.buffers = blueprint.stages;
    return loader;
}

/* The most planes that could share the work evenly, as could any divisor of them. 0 if the input takes none. */
CUBEMMI_PURE int cubemmi_max_round_plane_count(cubemmi_loader_config loader, cubemmi_stage_memory memory,
                                               int plane_size) {
    if (!loader.load_only) return 0;
    if (loader.kind == CUBEMM_LOADER_TMA) return 4;
    return cubemmi_loads_tilewise(loader.kind) ? cubemmi_tiles_in(memory)
                                               : (int)cubemmi_ceil_div(cubemmi_max(loader.vectors, 1), plane_size);
}

/* Of the counts that suit both inputs, the nearest to the planes that multiply, and the larger of two as near. */
CUBEMMI_PURE int cubemmi_count_load_planes(int lhs_most, int rhs_most, int planes) {
    const int ideal = (int)cubemmi_gcd(lhs_most, rhs_most);
    int best = 0;
    for (int count = 1; count <= cubemmi_min(ideal, 2 * planes); count++)
        if (ideal % count == 0 && cubemmi_abs64(count - planes) <= cubemmi_abs64(best - planes)) best = count;
    return best;
}

CUBEMMI_PURE cubemmi_loader_config cubemmi_share_load(cubemmi_loader_config loader, int planes, int plane_size) {
    const bool tilewise = cubemmi_loads_tilewise(loader.kind);
    loader.planes = planes;
    loader.units = planes * plane_size;
    loader.team_units = tilewise ? plane_size : loader.units;
    loader.team_vectors = tilewise ? loader.vectors / planes : loader.vectors;
    loader.tasks = (int)cubemmi_ceil_div(loader.team_vectors, loader.team_units);
    return loader;
}

CUBEMMI_PURE uint32_t cubemmi_loader_features(cubemm_loader kind) {
    return kind == CUBEMM_LOADER_TMA   ? (uint32_t)CUBEMMI_FEATURE_TMA
           : cubemmi_loads_async(kind) ? (uint32_t)CUBEMMI_FEATURE_ASYNC_COPY
                                       : 0;
}

/* A box is one panel. It must start on a swizzle's period, or on 128 bytes without one. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_boxes(cubemmi_stage_memory memory) {
    const int size = cubemmi_size_of(memory.type), rows = cubemmi_outer_of(memory),
              row_bytes = cubemmi_inner_of(memory) * size;
    const int width = memory.swizzle ? memory.swizzle : cubemmi_panel_bytes(memory);
    const int longest = cubemmi_max(rows, width / size);
    CUBEMMI_REQUIRE(longest <= CUBEMMI_MAX_BOX_ROWS, GLOBAL_BOX, longest, CUBEMMI_MAX_BOX_ROWS);
    CUBEMMI_REQUIRE(row_bytes % width == 0 && width % CUBEMMI_VECTOR_BYTES == 0 &&
                        (memory.swizzle ? rows % 8 : rows * width % CUBEMMI_SWIZZLE_BYTES) == 0,
                    LOADER_TMA_ROWS, row_bytes, width);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_groups(cubemmi_stage_memory memory) {
    const int size = cubemmi_size_of(memory.type), row_bytes = cubemmi_loaded_row(memory) * size;
    CUBEMMI_REQUIRE(memory.swizzle >= CUBEMMI_GROUP * size && row_bytes % memory.swizzle == 0, LOADER_GROUPS, row_bytes,
                    memory.swizzle);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_loader(cubemmi_loader_config loader, cubemmi_stage_memory memory) {
    const int row = cubemmi_loaded_row(memory);
    const int shares =
        loader.kind == CUBEMM_LOADER_ORDERED ? memory.extent / memory.tile_extent : cubemmi_tiles_in(memory);
    CUBEMMI_REQUIRE(cubemmi_widest_vector(row, memory.global_type) % loader.vector == 0, LOADER_VECTOR, loader.vector,
                    row);
    CUBEMMI_REQUIRE(
        cubemmi_loads_through_registers(loader.kind) ||
            (memory.type == memory.global_type && loader.vector * cubemmi_size_of(memory.type) == CUBEMMI_VECTOR_BYTES),
        LOADER_COPY, 0, 0);
    if (loader.kind == CUBEMM_LOADER_DECODING) CUBEMMI_VALIDATE(cubemmi_validate_groups(memory));
    if (loader.kind == CUBEMM_LOADER_TMA) {
        CUBEMMI_VALIDATE(cubemmi_validate_boxes(cubemmi_in_layout(memory, true)));
        return cubemmi_validate_boxes(cubemmi_in_layout(memory, false));
    }
    CUBEMMI_REQUIRE(!cubemmi_loads_tilewise(loader.kind) || shares % loader.planes == 0, LOADER_TILES, shares,
                    loader.planes);
    CUBEMMI_REQUIRE(!loader.strict || loader.team_vectors % loader.team_units == 0, GLOBAL_LOAD_SHARE,
                    loader.team_vectors, loader.team_units);
    return cubemmi_passes();
}

/* With powers of two, every unit's tasks lie at the same offsets from its first. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_banded_loader(cubemm_algorithm algorithm, cubemmi_stage_memory memory,
                                                            int units) {
    const int vectors = memory.extent * memory.depth * cubemmi_size_of(memory.type) / CUBEMMI_VECTOR_BYTES;
    if (algorithm == CUBEMM_ALGORITHM_PERSISTENT) {
        CUBEMMI_REQUIRE(memory.extent <= CUBEMMI_MAX_BOX_ROWS, GLOBAL_BOX, memory.extent, CUBEMMI_MAX_BOX_ROWS);
    } else {
        CUBEMMI_REQUIRE(vectors % units == 0 && (vectors & (vectors - 1)) == 0 && memory.depth >= 8, GLOBAL_LOAD_SHARE,
                        vectors, units);
        const int longest = memory.follows_global ? cubemmi_max(memory.extent, memory.depth) : cubemmi_inner_of(memory);
        const int across = longest * cubemmi_size_of(memory.type) / CUBEMMI_VECTOR_BYTES;
        CUBEMMI_REQUIRE(across <= units, GLOBAL_LOAD_ROW, across, units);
    }
    return cubemmi_passes();
}

/* ======== src/config/writer.h ======== */

/* How a block's sums reach the output. Most go through shared memory: a tile at a time, or under a banded algorithm a
 * strip of CUBEMMI_PLANE_ROWS rows. */

enum {
    CUBEMMI_STRIP_COLS = 32,
    CUBEMMI_STORE_BOX_BYTES = (int)CUBEMMI_PLANE_ROWS * CUBEMMI_SWIZZLE_BYTES,
    CUBEMMI_BARRIER_BYTES = 512,             /* set aside for a ring's barriers */
    CUBEMMI_WGMMA_SHARED_BYTES = 228 * 1024, /* in a multiprocessor of every device that has the flavor */
    CUBEMMI_RESERVED_SHARED_BYTES = 1024     /* what the driver takes for each cube */
};

typedef struct cubemmi_writer_config {
    int plane_bytes; /* of scratch memory */
    /* By tiles. */
    int run;       /* sums that a unit finishes together */
    bool preloads; /* when alpha is 1, the addends go in before the loop over K */
    bool blind;    /* it cannot add them afterwards */
    /* By strips. */
    int plane_cols; /* the width of a plane's sums */
    int strip_cols, strip_bytes, strips;
    bool transposes;
    bool sums_splits; /* of K, across a cluster */
    bool has_tma;     /* it can also store by TMA, from the same scratch */
} cubemmi_writer_config;

/* A register tile is written from its unit's registers. A bounced lhs borrows the scratch. */
CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_tile_writer(cubemm_blueprint blueprint, cubemmi_tile_config tile) {
    const int size = cubemmi_size_of(tile.accumulator);
    const int bounced = tile.lhs_flavor == CUBEMM_FLAVOR_BOUNCE ? tile.size.k * cubemmi_size_of(tile.lhs) : 0;
    cubemmi_writer_config writer = CUBEMM_ZERO;
    if (tile.units > 1)
        writer.plane_bytes = (int)cubemmi_round_up((int64_t)tile.size.m * cubemmi_max(tile.size.n * size, bounced),
                                                   CUBEMMI_SWIZZLE_BYTES);
    writer.run = (int)cubemmi_gcd(tile.size.n, CUBEMMI_VECTOR_BYTES / size);
    writer.blind = tile.sums_flavor == CUBEMM_FLAVOR_CMMA;
    writer.preloads = blueprint.preloads || writer.blind;
    return writer;
}

CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_strip_writer(cubemm_blueprint blueprint, cubemmi_stage_config stage,
                                                               int ring_bytes) {
    const int lane_cols = blueprint.flavor == CUBEMM_FLAVOR_REGISTER ? blueprint.plane_size / CUBEMMI_LANE_ROWS : 1;
    cubemmi_writer_config writer = CUBEMM_ZERO;
    writer.plane_cols = stage.tile.size.n * stage.partition.n * cubemmi_max(lane_cols, 1);
    /* Each lane has as many sums in every strip, so a strip cannot cut through a row of register tiles. */
    const int whole_cols = blueprint.flavor == CUBEMM_FLAVOR_REGISTER ? stage.tile.size.n * lane_cols : 0;
    writer.strip_cols = cubemmi_min(writer.plane_cols, cubemmi_max(whole_cols, CUBEMMI_STRIP_COLS));
    writer.strip_bytes = CUBEMMI_PLANE_ROWS * writer.strip_cols * cubemmi_size_of(stage.tile.accumulator);
    writer.strips = stage.accumulators * blueprint.plane_size / (CUBEMMI_PLANE_ROWS * writer.strip_cols);
    writer.plane_bytes = writer.strip_bytes;
    writer.transposes = blueprint.swapped;
    /* The cubes of a split take one block each, and leave its sums where the ring was. A smaller block beats splitting
     * a large one. */
    writer.sums_splits = blueprint.algorithm == CUBEMM_ALGORITHM_PERSISTENT && blueprint.teams == 1 &&
                         cubemmi_accumulator_registers(stage) <= (blueprint.lhs == CUBEMM_F64 ? 128 : 64) &&
                         stage.planes * writer.strips * writer.strip_bytes <= ring_bytes;
    if (blueprint.flavor == CUBEMM_FLAVOR_WGMMA && !blueprint.swapped) {
        /* TMA stores take what the ring leaves of the cube's share of a multiprocessor: more boxes, fewer waits. */
        const int planes = cubemmi_max(stage.planes * blueprint.teams, 1),
                  fixed = ring_bytes + CUBEMMI_BARRIER_BYTES + CUBEMMI_RESERVED_SHARED_BYTES;
        const int cubes = fixed + planes * CUBEMMI_STORE_BOX_BYTES <= CUBEMMI_WGMMA_SHARED_BYTES / 2 ? 2 : 1;
        const int boxes = (CUBEMMI_WGMMA_SHARED_BYTES / cubes - fixed) / (planes * CUBEMMI_STORE_BOX_BYTES);
        writer.has_tma = writer.strip_cols == CUBEMMI_STRIP_COLS;
        writer.plane_bytes = cubemmi_max(cubemmi_min(boxes, 4), 1) * CUBEMMI_STORE_BOX_BYTES;
    }
    return writer;
}

/* The output type that the TMA writer is quickest at. */
CUBEMMI_PURE cubemm_type cubemmi_usual_out_of(cubemm_type input) {
    return cubemmi_is_half(input) ? input : cubemmi_is_fp8(input) ? CUBEMM_BF16 : cubemmi_accumulator_of(input);
}

/* The bytes in a row of a TMA store: the widest swizzle that divides the plane's columns. */
CUBEMMI_PURE int cubemmi_store_box_width(cubemmi_writer_config writer, cubemm_type out) {
    return writer.plane_cols * cubemmi_size_of(out) % CUBEMMI_SWIZZLE_BYTES ? CUBEMMI_SWIZZLE_BYTES / 2
                                                                            : CUBEMMI_SWIZZLE_BYTES;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_strips(cubemmi_writer_config writer, cubemm_flavor flavor) {
    const int narrowest = flavor == CUBEMM_FLAVOR_WGMMA ? 8 : 16, cols = writer.plane_cols;
    CUBEMMI_REQUIRE(cols == narrowest || cols == 16 || cols % CUBEMMI_STRIP_COLS == 0, GLOBAL_STRIP, cols,
                    CUBEMMI_STRIP_COLS);
    return cubemmi_passes();
}

/* ======== src/config/global.h ======== */

/* The global level: one output block, from the loop over K to the epilogue. */

enum {
    CUBEMMI_MAX_STAGES = 30,
    CUBEMMI_MAX_DIRECT_VECTORS = 32,
    CUBEMMI_PRODUCERS = 2 /* planes that fill a persistent ring: one for each input */
};

typedef struct cubemmi_global_config {
    cubemm_algorithm algorithm;
    cubemmi_stage_config stage;
    int stages, stage_bytes, ring_bytes;
    cubemmi_loader_config lhs, rhs; /* if the algorithm takes loaders */
    int load_planes;                /* that only load */
    cubemmi_writer_config writer;
    cubemm_bounds bounds;
    cubemm_size granule; /* what the problem must be a multiple of, for those bounds */
    bool narrow_offsets;
    bool decodes;
    bool promotes;     /* each stage's sums of fp8, to f32 */
    uint32_t features; /* beyond the tile's */
} cubemmi_global_config;

/* Shared memory holds every stage of lhs, and then every stage of rhs. */
CUBEMMI_PURE cubemmi_global_config cubemmi_add_loaders(cubemmi_global_config global, cubemm_blueprint blueprint) {
    const cubemmi_stage_config stage = global.stage;
    const int plane_size = blueprint.plane_size;
    global.lhs = cubemmi_expand_loader(blueprint, blueprint.lhs_staging, stage.lhs);
    global.rhs = cubemmi_expand_loader(blueprint, blueprint.rhs_staging, stage.rhs);
    global.load_planes =
        cubemmi_count_load_planes(cubemmi_max_round_plane_count(global.lhs, stage.lhs, plane_size),
                                  cubemmi_max_round_plane_count(global.rhs, stage.rhs, plane_size), stage.planes);
    global.lhs = cubemmi_share_load(global.lhs, global.lhs.load_only ? global.load_planes : stage.planes, plane_size);
    global.rhs = cubemmi_share_load(global.rhs, global.rhs.load_only ? global.load_planes : stage.planes, plane_size);
    if (global.lhs.kind == CUBEMM_LOADER_ORDERED)
        global.stage.lhs.tile_group = cubemmi_max(stage.partition.m * stage.partitions.m / global.lhs.planes, 1);
    if (global.algorithm == CUBEMM_ALGORITHM_ORDERED) global.lhs.buffers = 1;
    global.rhs.start = (int)cubemmi_round_up((int64_t)global.lhs.buffers * stage.lhs.bytes,
                                             stage.rhs.swizzle ? CUBEMMI_SWIZZLE_PERIOD : 1);
    global.ring_bytes = global.rhs.start + global.rhs.buffers * stage.rhs.bytes;
    global.features = cubemmi_loader_features(global.lhs.kind) | cubemmi_loader_features(global.rhs.kind);
    if (global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED || global.features & CUBEMMI_FEATURE_TMA)
        global.features |= CUBEMMI_FEATURE_BARRIER;
    global.writer = cubemmi_expand_tile_writer(blueprint, stage.tile);
    return global;
}

/* A plane that stays must have all its outputs inside the problem. A naive unit needs no neighbour, and leaves alone.
 */
CUBEMMI_PURE cubemm_size cubemmi_granule_of(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    const cubemm_size any = {1, 1, 1}, unit = {1, 1, stage.block.k},
                      plane = {stage.block.m, stage.block.n / stage.planes, stage.block.k};
    if (blueprint.bounds == CUBEMM_BOUNDS_CHECKED) return any;
    if (blueprint.bounds == CUBEMM_BOUNDS_NONE) return stage.block;
    return blueprint.algorithm == CUBEMM_ALGORITHM_NAIVE ? unit : plane;
}

CUBEMMI_PURE cubemmi_global_config cubemmi_expand_global(cubemm_blueprint blueprint) {
    cubemmi_global_config global = CUBEMM_ZERO;
    global.algorithm = blueprint.algorithm;
    global.stage = cubemmi_expand_stage(blueprint);
    global.stages = blueprint.stages;
    global.bounds = blueprint.bounds;
    global.granule = cubemmi_granule_of(blueprint, global.stage);
    global.narrow_offsets = blueprint.narrow_offsets;
    global.decodes = cubemmi_decodes(blueprint.algorithm, blueprint.lhs_staging.loader);
    global.promotes = cubemmi_is_fp8(blueprint.lhs);
    global.stage_bytes = global.stage.lhs.bytes + global.stage.rhs.bytes;
    global.ring_bytes = global.stages * global.stage_bytes;
    if (cubemmi_takes_loaders(global.algorithm)) return cubemmi_add_loaders(global, blueprint);
    if (global.algorithm == CUBEMM_ALGORITHM_PERPENDICULAR)
        global.writer = cubemmi_expand_tile_writer(blueprint, global.stage.tile);
    if (cubemmi_is_banded(global.algorithm))
        global.writer = cubemmi_expand_strip_writer(blueprint, global.stage, global.ring_bytes);
    if (global.algorithm == CUBEMM_ALGORITHM_PERSISTENT) {
        /* Registers change hands between whole warpgroups, so it takes one to give the teams more. */
        const bool lends = global.stage.planes * blueprint.teams == 2 * CUBEMMI_WARPGROUP_PLANES &&
                           cubemmi_accumulator_registers(global.stage) > 64;
        global.load_planes = lends ? (int)CUBEMMI_WARPGROUP_PLANES : (int)CUBEMMI_PRODUCERS;
        global.features = CUBEMMI_FEATURE_WGMMA; /* for its multicast */
    }
    return global;
}

CUBEMMI_PURE bool cubemmi_can_feed(cubemm_algorithm algorithm, cubemmi_tile_config tile) {
    const bool gpu = tile.plane_size > 1, registers = tile.flavor == CUBEMM_FLAVOR_REGISTER;
    switch (algorithm) {
    case CUBEMM_ALGORITHM_DIRECT: return tile.flavor == CUBEMM_FLAVOR_PLANE_VEC || (!gpu && registers);
    case CUBEMM_ALGORITHM_PACKED: return !gpu && registers;
    case CUBEMM_ALGORITHM_MULTISTAGE: return gpu && (registers || tile.flavor == CUBEMM_FLAVOR_MMA);
    case CUBEMM_ALGORITHM_PERSISTENT:
        return tile.flavor == CUBEMM_FLAVOR_WGMMA || (tile.flavor == CUBEMM_FLAVOR_MMA && tile.lhs == CUBEMM_F64);
    case CUBEMM_ALGORITHM_STREAMING: return gpu && tile.flavor == CUBEMM_FLAVOR_PLANE_VEC;
    case CUBEMM_ALGORITHM_NAIVE:
    case CUBEMM_ALGORITHM_PERPENDICULAR: return gpu && registers;
    default: return gpu && cubemmi_takes_loaders(algorithm) && tile.flavor != CUBEMM_FLAVOR_WGMMA;
    }
}

CUBEMMI_PURE bool cubemmi_can_have_stages(cubemm_algorithm algorithm, int stages) {
    if (algorithm == CUBEMM_ALGORITHM_DOUBLE || algorithm == CUBEMM_ALGORITHM_ORDERED) return stages == 2;
    if (algorithm == CUBEMM_ALGORITHM_SPECIALIZED || cubemmi_is_banded(algorithm))
        return stages >= 2 && stages <= CUBEMMI_MAX_STAGES;
    return stages == 1;
}

/* With no stage, every load is one whole vector. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_stageless(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    const cubemm_size tile = stage.tile.size, partition = stage.partition;
    const int vector = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(stage.lhs.type), lanes = stage.tile.plane_size;
    const bool direct = global.algorithm == CUBEMM_ALGORITHM_DIRECT, naive = global.algorithm == CUBEMM_ALGORITHM_NAIVE;
    const int depth = direct ? lanes * vector : naive ? vector : 1;
    CUBEMMI_REQUIRE(tile.m == 1 && tile.n == (direct || naive ? 1 : vector), TILE_SHAPE, tile.m, tile.n);
    CUBEMMI_REQUIRE(tile.k == depth, TILE_DEPTH, tile.k, depth);
    CUBEMMI_REQUIRE(stage.accumulators <= lanes, STAGE_ACCUMULATORS, stage.accumulators, lanes);
    CUBEMMI_REQUIRE(direct ? partition.k * partition.n <= CUBEMMI_MAX_DIRECT_VECTORS &&
                                 partition.m <= CUBEMMI_MAX_DIRECT_VECTORS
                           : partition.m * partition.n == 1 && partition.k == (naive ? 1 : lanes * vector),
                    GLOBAL_PARTITION, 0, 0);
    CUBEMMI_REQUIRE(naive || stage.partitions.m == 1, GLOBAL_PARTITION, 0, 0);
    return cubemmi_passes();
}

/* A unit holds a group of each of its rows of lhs. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_streaming(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    const int lanes = stage.tile.plane_size, words = stage.partition.m * CUBEMMI_GROUP, most = 4 * CUBEMMI_GROUP;
    CUBEMMI_REQUIRE(stage.lhs.type == CUBEMM_F32, TILE_TYPES, stage.lhs.type, stage.rhs.type);
    CUBEMMI_REQUIRE(global.bounds == CUBEMM_BOUNDS_CHECKED && !global.narrow_offsets, SETTING_UNUSED, global.algorithm,
                    0);
    CUBEMMI_REQUIRE(stage.tile.size.n == 1, TILE_SHAPE, stage.tile.size.m, stage.tile.size.n);
    CUBEMMI_REQUIRE(stage.tile.size.k == lanes * CUBEMMI_GROUP, TILE_DEPTH, stage.tile.size.k,
                    (int64_t)lanes * CUBEMMI_GROUP);
    CUBEMMI_REQUIRE(stage.accumulators <= lanes, STAGE_ACCUMULATORS, stage.accumulators, lanes);
    CUBEMMI_REQUIRE(words <= most, STAGE_FRAGMENTS, words, most);
    CUBEMMI_REQUIRE(stage.partition.k == 1 && stage.partitions.m == 1, GLOBAL_PARTITION, 0, 0);
    return cubemmi_passes();
}

CUBEMMI_PURE bool cubemmi_can_decode(cubemmi_global_config global) {
    const cubemmi_stage_memory lhs = global.stage.lhs, rhs = global.stage.rhs;
    return global.lhs.kind == global.rhs.kind && lhs.swizzle == rhs.swizzle && cubemmi_is_f32_or_half(lhs.type) &&
           (global.algorithm == CUBEMM_ALGORITHM_SIMPLE ||
            (global.algorithm == CUBEMM_ALGORITHM_DOUBLE && global.lhs.load_only && global.rhs.load_only));
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_banded(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    CUBEMMI_REQUIRE(stage.partition.k % 2 == 0, GLOBAL_FRAGMENTS, stage.partition.k, 0);
    CUBEMMI_VALIDATE(cubemmi_validate_strips(global.writer, stage.tile.flavor));
    CUBEMMI_VALIDATE(cubemmi_validate_banded_loader(global.algorithm, stage.lhs, stage.units));
    return cubemmi_validate_banded_loader(global.algorithm, stage.rhs, stage.units);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_loaders(cubemmi_global_config global) {
    const bool ordered = global.algorithm == CUBEMM_ALGORITHM_ORDERED;
    CUBEMMI_REQUIRE(global.bounds != CUBEMM_BOUNDS_TERMINATE, GLOBAL_BOUNDS, 0, 0);
    CUBEMMI_REQUIRE(global.algorithm != CUBEMM_ALGORITHM_SIMPLE || !global.load_planes, GLOBAL_LOAD_ONLY, 0, 0);
    CUBEMMI_REQUIRE(!ordered || !global.lhs.load_only, GLOBAL_LOAD_ONLY, 0, 0);
    CUBEMMI_REQUIRE(!ordered || (global.lhs.kind == CUBEMM_LOADER_ORDERED && global.stage.partitions.n == 1),
                    GLOBAL_ORDERED, global.stage.partitions.n, 0);
    CUBEMMI_REQUIRE(global.rhs.kind != CUBEMM_LOADER_ORDERED, LOADER_ORDERED, 0, 0);
    CUBEMMI_REQUIRE((!global.decodes && global.rhs.kind != CUBEMM_LOADER_DECODING) || cubemmi_can_decode(global),
                    LOADER_DECODING, 0, 0);
    CUBEMMI_VALIDATE(cubemmi_validate_loader(global.lhs, global.stage.lhs));
    return cubemmi_validate_loader(global.rhs, global.stage.rhs);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_features(uint32_t features, cubemmi_device device) {
    const uint32_t lacking = features & ~device.features;
    CUBEMMI_REQUIRE(!(lacking & CUBEMMI_FEATURE_TMA), TMA, 0, 0);
    CUBEMMI_REQUIRE(!(lacking & CUBEMMI_FEATURE_ASYNC_COPY), ASYNC_COPY, 0, 0);
    CUBEMMI_REQUIRE(!(lacking & CUBEMMI_FEATURE_BARRIER), BARRIER, 0, 0);
    CUBEMMI_REQUIRE(!lacking, FEATURE, features, device.features);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_global(cubemmi_global_config global, cubemmi_device device) {
    const cubemmi_tile_config tile = global.stage.tile;
    CUBEMMI_REQUIRE(cubemmi_can_feed(global.algorithm, tile) || tile.flavor < CUBEMM_FLAVOR_REGISTER ||
                        tile.flavor > CUBEMM_FLAVOR_INTERLEAVED,
                    GLOBAL_FLAVOR, global.algorithm, tile.flavor);
    CUBEMMI_VALIDATE(cubemmi_validate_stage(global.stage, global.algorithm, device));
    CUBEMMI_REQUIRE(cubemmi_can_have_stages(global.algorithm, global.stages), GLOBAL_STAGES, global.stages, 0);
    if (cubemmi_is_stageless(global.algorithm) && tile.plane_size > 1)
        CUBEMMI_VALIDATE(global.decodes ? cubemmi_validate_streaming(global) : cubemmi_validate_stageless(global));
    if (cubemmi_is_banded(global.algorithm)) CUBEMMI_VALIDATE(cubemmi_validate_banded(global));
    if (cubemmi_takes_loaders(global.algorithm)) CUBEMMI_VALIDATE(cubemmi_validate_loaders(global));
    return cubemmi_validate_features(global.features, device);
}

/* ======== src/config/batch.h ======== */

/* The batch level: the cube, or thread, that output blocks are dealt to. */

enum { CUBEMMI_MULTIPROCESSOR_REGISTERS = 65536 };

typedef struct cubemmi_batch_config {
    cubemmi_global_config global;
    int teams;
    int units;
    int team_bytes; /* of shared memory, if each team has its own ring */
    int shared_bytes;
    int residency;   /* cubes whose registers fit in a multiprocessor */
    bool persistent; /* launch only the cubes that can be resident, and let each take many blocks */
} cubemmi_batch_config;

/* An allowance that the kernel meets without spilling. */
CUBEMMI_PURE int cubemmi_unit_registers(cubemmi_global_config global) {
    const int accumulators = cubemmi_accumulator_registers(global.stage);
    if (global.algorithm == CUBEMM_ALGORITHM_PERSISTENT) return accumulators > 32 ? 168 : 112;
    if (global.algorithm == CUBEMM_ALGORITHM_DIRECT) return accumulators > 4 ? 168 : 128;
    if (cubemmi_is_stageless(global.algorithm)) return global.stage.partition.m > 1 ? 256 : global.decodes ? 168 : 128;
    if (global.decodes && accumulators <= 16) return 168;
    return accumulators > 32 || cubemmi_takes_loaders(global.algorithm) ? 256 : 168;
}

CUBEMMI_PURE cubemmi_batch_config cubemmi_expand(cubemm_blueprint blueprint) {
    cubemmi_batch_config batch = CUBEMM_ZERO;
    batch.global = cubemmi_expand_global(blueprint);
    batch.teams = blueprint.teams;
    const cubemmi_stage_config stage = batch.global.stage;
    const int scratch_bytes = stage.planes * batch.global.writer.plane_bytes;
    batch.persistent = blueprint.algorithm == CUBEMM_ALGORITHM_PERSISTENT;
    if (blueprint.algorithm == CUBEMM_ALGORITHM_MULTISTAGE) {
        batch.team_bytes = cubemmi_max(batch.global.ring_bytes, scratch_bytes);
        batch.shared_bytes = (int)cubemmi_min64((int64_t)batch.teams * batch.team_bytes, INT32_MAX);
    } else {
        const bool has_barriers = batch.persistent || batch.global.features & CUBEMMI_FEATURE_BARRIER;
        batch.shared_bytes = batch.global.ring_bytes + cubemmi_min(batch.teams, 2) * scratch_bytes +
                             (has_barriers ? CUBEMMI_BARRIER_BYTES : 0);
    }
    batch.units = batch.teams * stage.units + batch.global.load_planes * blueprint.plane_size;
    batch.residency =
        cubemmi_max(CUBEMMI_MULTIPROCESSOR_REGISTERS / batch.units / cubemmi_unit_registers(batch.global), 1);
    return batch;
}

CUBEMMI_PURE bool cubemmi_can_hold_teams(cubemmi_batch_config batch) {
    const int planes = batch.global.stage.planes;
    switch (batch.global.algorithm) {
    case CUBEMM_ALGORITHM_PERSISTENT: return batch.teams <= 2 && planes * batch.teams <= 2 * CUBEMMI_WARPGROUP_PLANES;
    case CUBEMM_ALGORITHM_MULTISTAGE: return batch.teams == 1 || planes == 1; /* a team has no barrier of its own */
    default: return batch.teams == 1;
    }
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_batch(cubemmi_batch_config batch, cubemmi_device device) {
    CUBEMMI_REQUIRE(cubemmi_can_hold_teams(batch), BATCH_TEAMS, batch.teams, batch.global.stage.units);
    CUBEMMI_VALIDATE(cubemmi_validate_global(batch.global, device));
    CUBEMMI_REQUIRE(batch.units <= device.max_cube_units, CUBE_UNITS, batch.units, device.max_cube_units);
    CUBEMMI_REQUIRE(batch.shared_bytes <= device.max_shared_bytes, SHARED_MEMORY, batch.shared_bytes,
                    device.max_shared_bytes);
    return cubemmi_passes();
}

/* The way in. A fault of the blueprint comes before anything that this device lacks. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate(cubemm_blueprint blueprint, cubemmi_device device) {
    const bool gpu = blueprint.plane_size > 1;
    const bool fp8 = cubemmi_is_fp8(blueprint.lhs) && cubemmi_is_fp8(blueprint.rhs) &&
                     blueprint.flavor == CUBEMM_FLAVOR_WGMMA && !blueprint.swapped;
    CUBEMMI_VALIDATE(cubemmi_validate_sizes(blueprint));
    CUBEMMI_VALIDATE(cubemmi_validate_settings(blueprint));
    CUBEMMI_REQUIRE(fp8 || (cubemmi_can_multiply(blueprint.lhs, blueprint.rhs) &&
                            cubemmi_kernel_type(blueprint.lhs) == blueprint.lhs),
                    TILE_TYPES, blueprint.lhs, blueprint.rhs);
    CUBEMMI_REQUIRE(!gpu || !blueprint.swapped ||
                        (blueprint.flavor == CUBEMM_FLAVOR_WGMMA && blueprint.lhs == blueprint.rhs),
                    GLOBAL_SWAPPED, 0, 0);
    const cubemmi_batch_config batch = cubemmi_expand(blueprint);
    CUBEMMI_VALIDATE(cubemmi_validate_batch(batch, cubemmi_unlimited_device(blueprint.plane_size)));
    return cubemmi_validate_batch(batch, device);
}

/* Every value fits an f32. A 16-bit type will do if one operand has it, and the other is quantised. */
CUBEMMI_HOST bool cubemmi_can_decode_to(cubemm_type type, const cubemmi_problem *problem) {
    const cubemm_type lhs = problem->lhs.type, rhs = problem->rhs.type;
    return type == CUBEMM_F32 || (lhs == type && !cubemmi_is_f32_or_half(rhs)) ||
           (rhs == type && !cubemmi_is_f32_or_half(lhs));
}

CUBEMMI_HOST bool cubemmi_takes_types(const cubemm_blueprint *blueprint, const cubemmi_problem *problem) {
    const bool same = blueprint->lhs == cubemmi_kernel_type(problem->lhs.type) &&
                      blueprint->rhs == cubemmi_kernel_type(problem->rhs.type);
    if (!cubemmi_is_decoded(problem) || cubemmi_is_fp8(blueprint->lhs)) return same;
    return cubemmi_decodes(blueprint->algorithm, blueprint->lhs_staging.loader) &&
           cubemmi_can_decode_to(blueprint->lhs, problem);
}

/* What every back end asks before it gives a problem to a kernel. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_match(const cubemm_blueprint *blueprint, const cubemmi_problem *problem) {
    CUBEMMI_REQUIRE(cubemmi_takes_types(blueprint, problem), PROBLEM_TYPES, problem->lhs.type, problem->rhs.type);
    CUBEMMI_REQUIRE(blueprint->precision <= problem->precision, PROBLEM_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(!problem->batch_invariant || !cubemmi_is_stageless(blueprint->algorithm), PROBLEM_INVARIANCE, 0, 0);
    return cubemmi_passes();
}
#elif defined(CUBEMM_H_CONFIG)
#pragma pop_macro("CUBEMMI_MAYBE_UNUSED")
#pragma pop_macro("CUBEMMI_FORCE_INLINE")
#pragma pop_macro("CUBEMM_API")
#pragma pop_macro("CUBEMMI_BEGIN_C")
#pragma pop_macro("CUBEMMI_END_C")
#pragma pop_macro("CUBEMMI_PURE")
#pragma pop_macro("CUBEMMI_HOST")
#pragma pop_macro("CUBEMMI_PRINTF")
#pragma pop_macro("CUBEMMI_TRY")
#pragma pop_macro("CUBEMMI_FAIL")
#pragma pop_macro("CUBEMMI_REFUSE")
#pragma pop_macro("CUBEMMI_FORMATS")
#pragma pop_macro("CUBEMMI_DECODABLE_TYPES")
#pragma pop_macro("CUBEMMI_TYPES")
#pragma pop_macro("CUBEMMI_TYPE_NUMBER")
#pragma pop_macro("CUBEMMI_SHARED")
#pragma pop_macro("CUBEMMI_SHARED_CHOICE")
#pragma pop_macro("CUBEMMI_COPY_BITS")
#pragma pop_macro("CUBEMMI_SHARED_UNROLL")
#pragma pop_macro("CUBEMMI_READ_ALIGNED")
#pragma pop_macro("CUBEMMI_HAS_CUSTOM_ACTIVATION")
#pragma pop_macro("CUBEMMI_CUSTOM_ACTIVATION")
#pragma pop_macro("CUBEMMI_SERIES")
#pragma pop_macro("CUBEMMI_MAX_EXTENT")
#pragma pop_macro("CUBEMMI_USE_OURS")
#pragma pop_macro("CUBEMMI_RULES")
#pragma pop_macro("CUBEMMI_REQUIRE")
#pragma pop_macro("CUBEMMI_VALIDATE")
#pragma pop_macro("CUBEMMI_STAGING_SETTINGS")
#pragma pop_macro("CUBEMMI_STAGED_SETTINGS")
#pragma pop_macro("CUBEMMI_SETTINGS")
#pragma pop_macro("CUBEMMI_NO_STAGING")
#pragma pop_macro("CUBEMMI_NO_SETTINGS")
#endif

/* A GPU header may follow this one, and need these macros again. */
#if defined(CUBEMM_H_CONFIG)
#pragma push_macro("CUBEMMI_MAYBE_UNUSED")
#pragma push_macro("CUBEMMI_FORCE_INLINE")
#pragma push_macro("CUBEMM_API")
#pragma push_macro("CUBEMMI_BEGIN_C")
#pragma push_macro("CUBEMMI_END_C")
#pragma push_macro("CUBEMMI_PURE")
#pragma push_macro("CUBEMMI_HOST")
#pragma push_macro("CUBEMMI_PRINTF")
#pragma push_macro("CUBEMMI_TRY")
#pragma push_macro("CUBEMMI_FAIL")
#pragma push_macro("CUBEMMI_REFUSE")
#pragma push_macro("CUBEMMI_FORMATS")
#pragma push_macro("CUBEMMI_DECODABLE_TYPES")
#pragma push_macro("CUBEMMI_TYPES")
#pragma push_macro("CUBEMMI_TYPE_NUMBER")
#pragma push_macro("CUBEMMI_SHARED")
#pragma push_macro("CUBEMMI_SHARED_CHOICE")
#pragma push_macro("CUBEMMI_COPY_BITS")
#pragma push_macro("CUBEMMI_SHARED_UNROLL")
#pragma push_macro("CUBEMMI_READ_ALIGNED")
#pragma push_macro("CUBEMMI_HAS_CUSTOM_ACTIVATION")
#pragma push_macro("CUBEMMI_CUSTOM_ACTIVATION")
#pragma push_macro("CUBEMMI_SERIES")
#pragma push_macro("CUBEMMI_MAX_EXTENT")
#pragma push_macro("CUBEMMI_USE_OURS")
#pragma push_macro("CUBEMMI_RULES")
#pragma push_macro("CUBEMMI_REQUIRE")
#pragma push_macro("CUBEMMI_VALIDATE")
#pragma push_macro("CUBEMMI_STAGING_SETTINGS")
#pragma push_macro("CUBEMMI_STAGED_SETTINGS")
#pragma push_macro("CUBEMMI_SETTINGS")
#pragma push_macro("CUBEMMI_NO_STAGING")
#pragma push_macro("CUBEMMI_NO_SETTINGS")
#endif

#if defined(CUBEMM_IMPLEMENTATION) && !defined(CUBEMM_H_IMPLEMENTED)
#define CUBEMM_H_IMPLEMENTED
#if defined(__NVCC__)
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1675 /* nvcc does not know gcc's unroll pragma, but hands it on */
#endif

/* ======== src/api/half_impl.h ======== */

/* These work on the bits, so that neither the rounding mode nor -ffast-math can change a result. */

static inline uint32_t cubemmi_shift_to_nearest_even(uint32_t bits, uint32_t shift) {
    return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

CUBEMM_API uint16_t cubemm_f16_from_f32(float value) {
    const uint32_t sign = (cubemmi_bits_of(value) >> 16) & 0x8000, magnitude = cubemmi_bits_of(value) & 0x7FFFFFFF;
    const uint32_t exponent = magnitude >> 23;
    if (magnitude > 0x7F800000) return (uint16_t)(sign | 0x7E00 | ((magnitude >> 13) & 0x3FF));
    if (exponent > 127 + 15) return (uint16_t)(sign | 0x7C00);
    if (exponent >= 127 - 14) return (uint16_t)(sign | cubemmi_shift_to_nearest_even(magnitude - (112U << 23), 13));
    if (exponent < 127 - 25) return (uint16_t)sign;
    return (uint16_t)(sign | cubemmi_shift_to_nearest_even((magnitude & 0x7FFFFF) | 0x800000, 126 - exponent));
}

CUBEMM_API uint16_t cubemm_bf16_from_f32(float value) {
    const uint32_t bits = cubemmi_bits_of(value);
    if ((bits & 0x7FFFFFFF) > 0x7F800000) return (uint16_t)((bits >> 16) | 0x40);
    return (uint16_t)cubemmi_shift_to_nearest_even(bits, 16);
}

CUBEMM_API float cubemm_f32_from_f16(uint16_t bits) {
    return cubemmi_f16_value(bits);
}

CUBEMM_API float cubemm_f32_from_bf16(uint16_t bits) {
    return cubemmi_float_of((uint32_t)bits << 16);
}

/* ======== src/api/strategy_impl.h ======== */

CUBEMM_API const char *cubemm_strategy_name(int index) {
    const cubemmi_named_strategy *const strategy = cubemmi_strategy_at(index);
    return strategy ? strategy->name : NULL;
}

/* ======== src/api/describe_impl.h ======== */

CUBEMM_API size_t cubemm_type_size(cubemm_type type) {
    return (size_t)cubemmi_size_of(type);
}

CUBEMM_API const char *cubemm_type_name(cubemm_type type) {
    return cubemmi_name_of(type);
}

CUBEMM_API const char *cubemm_status_name(cubemm_status status) {
    switch (status) {
    case CUBEMM_OK: return "ok";
    case CUBEMM_INVALID_ARGUMENT: return "invalid argument";
    case CUBEMM_INVALID_CONFIG: return "invalid config";
    case CUBEMM_UNAVAILABLE: return "unavailable";
    case CUBEMM_OUT_OF_MEMORY: return "out of memory";
    case CUBEMM_BACKEND_ERROR: return "back-end error";
    default: return "unknown status";
    }
}

static void cubemmi_describe_schedule(cubemmi_text *text, const cubemm_schedule *schedule) {
    if (schedule->cluster_m * schedule->cluster_n > 1)
        cubemmi_append(text, ", in %dx%d clusters", schedule->cluster_m, schedule->cluster_n);
    if (schedule->cluster_splits > 1) cubemmi_append(text, ", K split %d ways in a cluster", schedule->cluster_splits);
    if (schedule->workspace_splits > 1)
        cubemmi_append(text, ", K split %d ways through the workspace", schedule->workspace_splits);
    if (schedule->repack_lhs) cubemmi_append(text, ", lhs repacked");
    if (schedule->repack_rhs) cubemmi_append(text, ", rhs repacked");
}

static void cubemmi_describe_plan(cubemmi_text *text, const cubemm_plan *plan) {
    const cubemmi_problem *problem = &plan->problem;
    if (problem->batches > 1) cubemmi_append(text, "%lld of ", (long long)problem->batches);
    cubemmi_append(text, "%lldx%lldx%lld%s, %s by %s into %s: %s", (long long)problem->m, (long long)problem->n,
                   (long long)problem->k, problem->transposed ? " (transposed)" : "",
                   cubemmi_name_of(problem->lhs.type), cubemmi_name_of(problem->rhs.type),
                   cubemmi_name_of(problem->out.type), plan->kernel ? plan->kernel->name : "nothing to multiply");
    if (plan->backend == CUBEMM_BACKEND_CPU)
        cubemmi_append(text, " on %d thread%s", plan->threads, plan->threads == 1 ? "" : "s");
    else
        cubemmi_append(text, " on GPU %d", plan->device);
    cubemmi_describe_schedule(text, &plan->schedule);
    if (plan->workspace_size)
        cubemmi_append(text, ", %llu bytes of workspace", (unsigned long long)plan->workspace_size);
    if (plan->tuning[0]) cubemmi_append(text, ", as tuned");
    if (plan->advice) cubemmi_append(text, "; %s", plan->advice);
}

CUBEMM_API int cubemm_plan_describe(const cubemm_plan *plan, char *text, size_t size) {
    cubemmi_text result = {text, text ? size : 0, 0};
    if (plan && plan->backend)
        cubemmi_describe_plan(&result, plan);
    else
        cubemmi_append(&result, "no plan");
    return (int)result.length;
}

/* ======== src/api/blas_impl.h ======== */

CUBEMM_API cubemm_status cubemm_sgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      float alpha, const float *a, int64_t lda, const float *b, int64_t ldb, float beta,
                                      float *c, int64_t ldc, const cubemm_options *options) {
    const cubemmi_blas_matrix lhs = {trans_a, a, CUBEMM_F32, lda, 0}, rhs = {trans_b, b, CUBEMM_F32, ldb, 0};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, CUBEMM_F32, ldc, 0};
    const cubemmi_blas_call call = {layout, m, n, k, alpha, beta, lhs, rhs, out, 1, 0};
    return cubemmi_call_as_blas(cubemm_gemm, &call, options);
}

CUBEMM_API cubemm_status cubemm_dgemm(int layout, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                      double alpha, const double *a, int64_t lda, const double *b, int64_t ldb,
                                      double beta, double *c, int64_t ldc, const cubemm_options *options) {
    const cubemmi_blas_matrix lhs = {trans_a, a, CUBEMM_F64, lda, 0}, rhs = {trans_b, b, CUBEMM_F64, ldb, 0};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, CUBEMM_F64, ldc, 0};
    const cubemmi_blas_call call = {layout, m, n, k, alpha, beta, lhs, rhs, out, 1, 0};
    return cubemmi_call_as_blas(cubemm_gemm, &call, options);
}

/* ======== src/cpu/compiler.h ======== */

/* What the CPU back end asks of the compiler. Any C99 compiler builds the portable kernels. */

/* gcc misaligns the vectors that it keeps on a Windows stack, as an unoptimised build does with all of them. */
#if defined(__x86_64__) && defined(__GNUC__) && !defined(__CUDA_ARCH__) && \
    (!defined(_WIN32) || defined(__clang__) || defined(__OPTIMIZE__))
#define CUBEMMI_HAS_AVX2 1
#else
#define CUBEMMI_HAS_AVX2 0
#endif

#if CUBEMMI_HAS_AVX2 && !defined(CUBEMM_NO_AVX512) && \
    ((defined(__clang__) && __clang_major__ >= 12) || (__GNUC__ >= 10 && !defined(_WIN32)))
#define CUBEMMI_HAS_AVX512 1
#else
#define CUBEMMI_HAS_AVX512 0
#endif

#if defined(__aarch64__) && defined(__ARM_NEON) && !defined(__ARM_BIG_ENDIAN) && defined(__GNUC__) && !defined(__NVCC__)
#define CUBEMMI_HAS_NEON 1
#else
#define CUBEMMI_HAS_NEON 0
#endif

/* A folded function is inlined so that its constant arguments choose its instructions. Without an optimiser nothing
 * would fold, and every copy would hold every choice. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define CUBEMMI_FOLDED CUBEMMI_FORCE_INLINE
#define CUBEMMI_OUTLINED static __attribute__((noinline, unused))
#else
#define CUBEMMI_FOLDED static inline CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_OUTLINED static CUBEMMI_MAYBE_UNUSED
#endif

#if defined(__clang__) && defined(__OPTIMIZE__)
#define CUBEMMI_CPU_UNROLL _Pragma("clang loop unroll(full)")
#elif defined(__GNUC__) && __GNUC__ >= 8 && defined(__OPTIMIZE__)
#define CUBEMMI_CPU_UNROLL _Pragma("GCC unroll 24")
#else
#define CUBEMMI_CPU_UNROLL
#endif

/* After many checks that might each fail, gcc would take what follows for cold code. */
#if defined(__GNUC__)
#define CUBEMMI_RARELY(condition) __builtin_expect(!!(condition), 0)
#else
#define CUBEMMI_RARELY(condition) (condition)
#endif

/* Calls in code that is compiled for each instruction set. clang-format can wrap these, unlike CUBEMMI_ISA(name)(...).
 */
#define CUBEMMI_CALL(name, ...) CUBEMMI_ISA(name)(__VA_ARGS__)
#define CUBEMMI_CALL_TILE(name, ...) CUBEMMI_ISA_TILE(name)(__VA_ARGS__)

enum { CUBEMMI_CACHE_LINE_BYTES = 64 };

/* A hint, which never faults. The address is an integer because it may lie beyond an operand. */
CUBEMMI_FOLDED void cubemmi_prefetch_line(uintptr_t address) {
#if defined(__GNUC__)
    __builtin_prefetch((const void *)address);
#else
    (void)address;
#endif
}

/* The same value, with its origin hidden. Compilers that see how a tile's addresses are related derive each from the
 * last, inside the loop, where the processor could have added them for free. */
CUBEMMI_FOLDED uintptr_t cubemmi_opaque(uintptr_t value) {
#if defined(__GNUC__)
    __asm__("" : "+r"(value));
#endif
    return value;
}

/* The same, and nothing that follows from it is worked out ahead, for branches that may never be taken. */
CUBEMMI_FOLDED uintptr_t cubemmi_unhoisted(uintptr_t value) {
#if defined(__GNUC__)
    __asm__ volatile("" : "+r"(value));
#endif
    return value;
}

/* Moves a pointer on. After a loop's last step it may point anywhere, so the sum is one of integers. */
CUBEMMI_FOLDED const char *cubemmi_advance(const char *pointer, int64_t bytes) {
    return (const char *)cubemmi_opaque((uintptr_t)pointer + (uintptr_t)bytes);
}

/* ======== src/cpu/features.h ======== */

/* What this CPU offers: instruction sets and caches. */

typedef struct cubemmi_caches {
    int64_t level_2, level_3; /* bytes */
} cubemmi_caches;

#if CUBEMMI_HAS_AVX2
#include <cpuid.h>

static uint32_t cubemmi_detect_features(void) {
    const uint32_t basics = bit_AVX | bit_FMA | bit_F16C | bit_OSXSAVE, avx2_state = 0x06;
    uint32_t eax, ebx, ecx, edx, saved; /* the registers that the system saves */
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & basics) != basics) return 0;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    if ((saved & avx2_state) != avx2_state || !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !(ebx & bit_AVX2))
        return 0;
    uint32_t features = cubemmi_feature_of(CUBEMM_ISA_AVX2);
#if defined(CUBEMMI_EMULATED_AVX512)
    features |= cubemmi_feature_of(CUBEMM_ISA_AVX512) | cubemmi_feature_of(CUBEMM_ISA_AVX512_VNNI) |
                cubemmi_feature_of(CUBEMM_ISA_AVX512_BF16);
#elif CUBEMMI_HAS_AVX512
    const uint32_t avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ, avx512_state = 0xE6;
    if ((saved & avx512_state) != avx512_state || (ebx & avx512) != avx512) return features;
    features |= cubemmi_feature_of(CUBEMM_ISA_AVX512);
    if (ecx & bit_AVX512VNNI) features |= cubemmi_feature_of(CUBEMM_ISA_AVX512_VNNI);
    if (eax >= 1 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVX512BF16))
        features |= cubemmi_feature_of(CUBEMM_ISA_AVX512_BF16);
#endif
    return features;
}

/* Intel and AMD list their caches in one format, under different leaves. */
static uint32_t cubemmi_detect_cache_kib(uint32_t level) {
    const uint32_t leaves[] = {4, 0x8000001D};
    uint32_t eax, ebx, ecx, edx;
    for (int i = 0; i < 2; i++)
        for (uint32_t index = 0; index < 8 && __get_cpuid_count(leaves[i], index, &eax, &ebx, &ecx, &edx) && eax & 31;
             index++)
            if ((eax >> 5 & 7) == level)
                return ((ebx >> 22) + 1) * ((ebx >> 12 & 0x3FF) + 1) * ((ebx & 0xFFF) + 1) * (ecx + 1) / 1024;
    return 0;
}

#elif CUBEMMI_HAS_NEON && defined(__linux__)
#include <stdlib.h>
#include <sys/auxv.h>

static uint32_t cubemmi_detect_features(void) {
    const bool has_dot = getauxval(AT_HWCAP) >> 20 & 1;
    return cubemmi_feature_of(CUBEMM_ISA_NEON) | (has_dot ? cubemmi_feature_of(CUBEMM_ISA_NEON_DOT) : 0);
}

/* Level 1 has two entries, so each of the others has the index of its level. */
static uint32_t cubemmi_detect_cache_kib(uint32_t level) {
    char text[64];
    (void)snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu0/cache/index%d/size", (int)level);
    FILE *const file = fopen(text, "re");
    if (!file || !fgets(text, sizeof text, file)) text[0] = '\0';
    if (file) (void)fclose(file);
    return (uint32_t)strtoul(text, NULL, 10);
}

#else
static uint32_t cubemmi_detect_features(void) {
#if CUBEMMI_HAS_NEON && defined(__ARM_FEATURE_DOTPROD)
    return cubemmi_feature_of(CUBEMM_ISA_NEON) | cubemmi_feature_of(CUBEMM_ISA_NEON_DOT);
#else
    return CUBEMMI_HAS_NEON ? cubemmi_feature_of(CUBEMM_ISA_NEON) : 0;
#endif
}

static uint32_t cubemmi_detect_cache_kib(uint32_t level) {
    (void)level;
    return 0;
}
#endif

typedef enum cubemmi_cpu_fact {
    CUBEMMI_FACT_FEATURES = 0,
    CUBEMMI_FACT_LEVEL_2 = 2,
    CUBEMMI_FACT_LEVEL_3 = 3
} cubemmi_cpu_fact;

CUBEMMI_OUTLINED uint32_t cubemmi_detect(cubemmi_cpu_fact fact) {
    return fact == CUBEMMI_FACT_FEATURES ? cubemmi_detect_features() : cubemmi_detect_cache_kib(fact);
}

/* Asking takes microseconds in a virtual machine, so answers are kept. Cores may differ, and the first one's stands. */
CUBEMMI_FOLDED uint32_t cubemmi_recall(cubemmi_cpu_fact fact) {
#if CUBEMMI_HAS_AVX2 || CUBEMMI_HAS_NEON
    static uint32_t kept[CUBEMMI_FACT_LEVEL_3 + 1]; /* the answer plus 1 */
    uint32_t answer = __atomic_load_n(&kept[fact], __ATOMIC_RELAXED);
    if (!answer) {
        const uint32_t own = cubemmi_detect(fact) + 1;
        if (__atomic_compare_exchange_n(&kept[fact], &answer, own, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            answer = own;
    }
    return answer - 1;
#else
    return cubemmi_detect(fact);
#endif
}

/* A size is 0 if the CPU does not say. */
static inline cubemmi_caches cubemmi_cpu_caches(void) {
#if defined(CUBEMMI_PRETENDED_CACHES) /* a test's, so that it plans alike on every machine */
    const cubemmi_caches caches = {CUBEMMI_PRETENDED_CACHES};
#else
    const cubemmi_caches caches = {(int64_t)cubemmi_recall(CUBEMMI_FACT_LEVEL_2) * 1024,
                                   (int64_t)cubemmi_recall(CUBEMMI_FACT_LEVEL_3) * 1024};
#endif
    return caches;
}

static inline cubemmi_device cubemmi_cpu_device(void) {
    cubemmi_device device = cubemmi_unlimited_device(1);
    device.features = cubemmi_recall(CUBEMMI_FACT_FEATURES);
    return device;
}

/* ======== src/cpu/memory.h ======== */

/* The allocator. */

#if defined(CUBEMM_MALLOC) != defined(CUBEMM_FREE)
#error "define both CUBEMM_MALLOC and CUBEMM_FREE, or neither"
#elif !defined(CUBEMM_MALLOC)
#include <stdlib.h>
#define CUBEMM_MALLOC(size, context) malloc(size)
#define CUBEMM_FREE(pointer, context) free(pointer)
#endif

/* After NULL, the error says what the memory was for. */
static void *cubemmi_allocate(int64_t bytes, const char *purpose, const cubemm_options *options) {
    void *const memory =
        (int64_t)(size_t)bytes == bytes ? CUBEMM_MALLOC((size_t)bytes, options->allocator_context) : NULL;
    if (!memory) cubemmi_report(options->error, "cannot allocate %lld bytes for %s", (long long)bytes, purpose);
    return memory;
}

static void cubemmi_release(void *memory, void *context) {
    (void)memory; /* the user's macro may ignore either */
    (void)context;
    CUBEMM_FREE(memory, context);
}

/* The first start of a cache line, from here on. */
static inline char *cubemmi_align_to_line(void *memory) {
    return (char *)memory + (0 - (uintptr_t)memory) % CUBEMMI_CACHE_LINE_BYTES;
}

/* ======== src/cpu/threads/platform.h ======== */

/* What the platform provides: threads, and a place for them to sleep. */

typedef struct cubemmi_thread cubemmi_thread;
typedef void cubemmi_thread_body(void *argument);

/* A monitor is a lock, with a condition to sleep on while holding it. */
typedef enum cubemmi_monitor_action {
    CUBEMMI_MONITOR_OPEN,
    CUBEMMI_MONITOR_LOCK,
    CUBEMMI_MONITOR_SLEEP,
    CUBEMMI_MONITOR_UNLOCK,
    CUBEMMI_MONITOR_WAKE,
    CUBEMMI_MONITOR_CLOSE
} cubemmi_monitor_action;

#if defined(CUBEMM_NO_THREADS)
enum { CUBEMMI_MAX_THREADS = 1 };

struct cubemmi_thread {
    cubemmi_thread_body *body;
    void *argument;
};

static bool cubemmi_start_thread(cubemmi_thread *thread) {
    (void)thread;
    return false;
}

static void cubemmi_join_thread(cubemmi_thread *thread) {
    (void)thread;
}

typedef struct cubemmi_monitor {
    char unused;
} cubemmi_monitor;

static void cubemmi_use_monitor(cubemmi_monitor *monitor, cubemmi_monitor_action action) {
    (void)monitor;
    (void)action;
}

static void cubemmi_yield(void) {}

#elif defined(_WIN32)
#include <process.h>
#include <windows.h>

enum { CUBEMMI_MAX_THREADS = 1024 };

struct cubemmi_thread {
    cubemmi_thread_body *body;
    void *argument;
    HANDLE handle;
};

static unsigned __stdcall cubemmi_enter_thread(void *started) {
    const cubemmi_thread *const thread = (const cubemmi_thread *)started;
    thread->body(thread->argument);
    return 0;
}

static bool cubemmi_start_thread(cubemmi_thread *thread) {
    const uintptr_t handle = _beginthreadex(NULL, 0, cubemmi_enter_thread, thread, 0, NULL);
    thread->handle = (HANDLE)handle;
    return handle != 0;
}

static void cubemmi_join_thread(cubemmi_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

typedef struct cubemmi_monitor {
    SRWLOCK lock;
    CONDITION_VARIABLE changed;
} cubemmi_monitor;

static void cubemmi_use_monitor(cubemmi_monitor *monitor, cubemmi_monitor_action action) {
    switch (action) {
    case CUBEMMI_MONITOR_OPEN:
        InitializeSRWLock(&monitor->lock);
        InitializeConditionVariable(&monitor->changed);
        break;
    case CUBEMMI_MONITOR_LOCK: AcquireSRWLockExclusive(&monitor->lock); break;
    case CUBEMMI_MONITOR_SLEEP: SleepConditionVariableSRW(&monitor->changed, &monitor->lock, INFINITE, 0); break;
    case CUBEMMI_MONITOR_UNLOCK: ReleaseSRWLockExclusive(&monitor->lock); break;
    case CUBEMMI_MONITOR_WAKE: WakeAllConditionVariable(&monitor->changed); break;
    default: break;
    }
}

static void cubemmi_yield(void) {
    SwitchToThread();
}

#else
#include <pthread.h>
#include <sched.h>

enum { CUBEMMI_MAX_THREADS = 1024 };

struct cubemmi_thread {
    cubemmi_thread_body *body;
    void *argument;
    pthread_t handle;
};

static void *cubemmi_enter_thread(void *started) {
    const cubemmi_thread *const thread = (const cubemmi_thread *)started;
    thread->body(thread->argument);
    return NULL;
}

static bool cubemmi_start_thread(cubemmi_thread *thread) {
    return pthread_create(&thread->handle, NULL, cubemmi_enter_thread, thread) == 0;
}

static void cubemmi_join_thread(cubemmi_thread *thread) {
    (void)pthread_join(thread->handle, NULL);
}

typedef struct cubemmi_monitor {
    pthread_mutex_t lock;
    pthread_cond_t changed;
} cubemmi_monitor;

static void cubemmi_use_monitor(cubemmi_monitor *monitor, cubemmi_monitor_action action) {
    switch (action) {
    case CUBEMMI_MONITOR_OPEN:
        (void)pthread_mutex_init(&monitor->lock, NULL);
        (void)pthread_cond_init(&monitor->changed, NULL);
        break;
    case CUBEMMI_MONITOR_LOCK: (void)pthread_mutex_lock(&monitor->lock); break;
    case CUBEMMI_MONITOR_SLEEP: (void)pthread_cond_wait(&monitor->changed, &monitor->lock); break;
    case CUBEMMI_MONITOR_UNLOCK: (void)pthread_mutex_unlock(&monitor->lock); break;
    case CUBEMMI_MONITOR_WAKE: (void)pthread_cond_broadcast(&monitor->changed); break;
    default:
        (void)pthread_cond_destroy(&monitor->changed);
        (void)pthread_mutex_destroy(&monitor->lock);
        break;
    }
}

static void cubemmi_yield(void) {
    (void)sched_yield();
}
#endif

/* ======== src/cpu/threads/counter.h ======== */

/* A number that threads share. All of them see its changes, and those of other counters, in one order. */

#if defined(__GNUC__)
typedef struct cubemmi_counter {
    int32_t value;
} cubemmi_counter;

static inline void cubemmi_open_counter(cubemmi_counter *counter) {
    counter->value = 0;
}

static inline int32_t cubemmi_read_counter(cubemmi_counter *counter) {
    return __atomic_load_n(&counter->value, __ATOMIC_SEQ_CST);
}

static inline void cubemmi_set_counter(cubemmi_counter *counter, int32_t value) {
    __atomic_store_n(&counter->value, value, __ATOMIC_SEQ_CST);
}

/* Returns the value from before. */
static inline int32_t cubemmi_add_to_counter(cubemmi_counter *counter, int32_t amount) {
    return __atomic_fetch_add(&counter->value, amount, __ATOMIC_SEQ_CST);
}

enum { CUBEMMI_COUNTERS_ARE_SHARED = 1 };

#else /* C99 has no atomics, so a counter has a lock. It is never closed: an unheld lock owns nothing. */
typedef struct cubemmi_counter {
    int32_t value;
    cubemmi_monitor monitor;
} cubemmi_counter;

static inline void cubemmi_open_counter(cubemmi_counter *counter) {
    counter->value = 0;
    cubemmi_use_monitor(&counter->monitor, CUBEMMI_MONITOR_OPEN);
}

static inline int32_t cubemmi_change_counter(cubemmi_counter *counter, bool adds, int32_t amount) {
    cubemmi_use_monitor(&counter->monitor, CUBEMMI_MONITOR_LOCK);
    const int32_t before = counter->value;
    counter->value = adds ? before + amount : amount;
    cubemmi_use_monitor(&counter->monitor, CUBEMMI_MONITOR_UNLOCK);
    return before;
}

static inline int32_t cubemmi_read_counter(cubemmi_counter *counter) {
    return cubemmi_change_counter(counter, true, 0);
}

static inline void cubemmi_set_counter(cubemmi_counter *counter, int32_t value) {
    (void)cubemmi_change_counter(counter, false, value);
}

static inline int32_t cubemmi_add_to_counter(cubemmi_counter *counter, int32_t amount) {
    return cubemmi_change_counter(counter, true, amount);
}

enum { CUBEMMI_COUNTERS_ARE_SHARED = CUBEMMI_MAX_THREADS > 1 };
#endif

/* Tells the processor that this thread is only spinning. */
static inline void cubemmi_relax(void) {
#if CUBEMMI_HAS_AVX2
    __asm__ volatile("pause");
#elif CUBEMMI_HAS_NEON
    __asm__ volatile("isb");
#endif
}

/* ======== src/cpu/threads/cpu_count.h ======== */

/* How many CPUs this process may use: those in its affinity mask, within its control group's quota. */

#if defined(CUBEMM_NO_THREADS)
static int cubemmi_usable_cpus(void) {
    return 1;
}

#elif defined(_WIN32)
static int cubemmi_usable_cpus(void) {
    DWORD_PTR mask, system_mask;
    int count = 0;
    if (GetProcessAffinityMask(GetCurrentProcess(), &mask, &system_mask))
        for (; mask; mask &= mask - 1) count++;
    return cubemmi_max(count, 1);
}

#elif defined(__linux__)
#include <stdlib.h>

/* <sched.h> declares this only under _GNU_SOURCE, which is too late to define here. */
CUBEMMI_BEGIN_C
extern int cubemmi_get_affinity(int process, size_t size, void *mask) __asm__("sched_getaffinity");
CUBEMMI_END_C

enum { CUBEMMI_PATH_BYTES = 1024, CUBEMMI_MASK_BYTES = 1024 /* the kernel's limit is 8192 CPUs */ };

/* Reads the first two numbers of a control group's file. What is missing, or is "max", reads as 0. */
static void cubemmi_read_numbers(int64_t numbers[2], const char *mount, const char *group, const char *name) {
    char text[CUBEMMI_PATH_BYTES], *rest = text;
    const int length = snprintf(text, sizeof text, "%s%s/%s", mount, group, name);
    FILE *const file = length < CUBEMMI_PATH_BYTES ? fopen(text, "re") : NULL;
    if (!file || !fgets(text, sizeof text, file)) text[0] = '\0';
    if (file) (void)fclose(file);
    for (int i = 0; i < 2; i++) numbers[i] = strtoll(rest, &rest, 10);
}

/* The tightest quota of a group and its ancestors, in whole CPUs. It walks up by cutting the group's path. */
static int64_t cubemmi_group_quota(char *group, bool version_2) {
    const char *const mount = version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    int64_t cpus = INT32_MAX;
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        int64_t quota[2], period[2];
        *end = '\0';
        cubemmi_read_numbers(quota, mount, group, version_2 ? "cpu.max" : "cpu.cfs_quota_us");
        period[0] = quota[1];
        if (!version_2) cubemmi_read_numbers(period, mount, group, "cpu.cfs_period_us");
        if (quota[0] > 0 && period[0] > 0) cpus = cubemmi_min64(cpus, cubemmi_ceil_div(quota[0], period[0]));
    }
    return cpus;
}

static int64_t cubemmi_quota_cpus = INT32_MAX; /* written once, by the next function */

static void cubemmi_find_quota(void) {
    char line[CUBEMMI_PATH_BYTES]; /* "id:controllers:group" */
    FILE *const file = fopen("/proc/self/cgroup", "re");
    if (!file) return;
    while (fgets(line, sizeof line, file)) {
        char *const group = strchr(line, '/');
        const bool version_2 = strncmp(line, "0::", 3) == 0;
        if (group && (version_2 || strstr(line, ":cpu,") || strstr(line, ",cpu:") || strstr(line, ":cpu:")))
            cubemmi_quota_cpus = cubemmi_min64(cubemmi_quota_cpus, cubemmi_group_quota(group, version_2));
    }
    (void)fclose(file);
}

static int cubemmi_usable_cpus(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint64_t mask[CUBEMMI_MASK_BYTES / sizeof(uint64_t)] = {0};
    int count = 0;
    (void)pthread_once(&once, cubemmi_find_quota);
    (void)cubemmi_get_affinity(0, sizeof mask, mask);
    for (size_t i = 0; i < sizeof mask / sizeof *mask; i++)
        for (uint64_t bits = mask[i]; bits; bits &= bits - 1) count++;
    return (int)cubemmi_min64(cubemmi_max(count, 1), cubemmi_quota_cpus);
}

#else
#include <unistd.h>

static int cubemmi_usable_cpus(void) {
#if defined(_SC_NPROCESSORS_ONLN)
    return cubemmi_max((int)sysconf(_SC_NPROCESSORS_ONLN), 1);
#else
    return 1;
#endif
}
#endif

/* ======== src/cpu/threads/placement.h ======== */

/* Linux often queues a new thread behind the one that started it, and takes milliseconds to move it to an idle CPU. A
 * call's own threads may not live that long, so they are kept off the caller's CPU. */

#if defined(__linux__) && !defined(__ANDROID__) && !defined(CUBEMM_NO_THREADS)
CUBEMMI_BEGIN_C
extern int cubemmi_get_cpu(void) __asm__("sched_getcpu");
extern int cubemmi_set_affinity(pthread_t thread, size_t size, const void *mask) __asm__("pthread_setaffinity_np");
CUBEMMI_END_C

/* The thread must not have ended. */
static void cubemmi_send_elsewhere(const cubemmi_thread *thread) {
    unsigned long mask[CUBEMMI_MASK_BYTES / sizeof(unsigned long)] = {0};
    const size_t cpu = (size_t)cubemmi_get_cpu(), bits = 8 * sizeof *mask;
    if (cpu >= 8 * sizeof mask || cubemmi_get_affinity(0, sizeof mask, mask) != 0) return;
    mask[cpu / bits] &= ~(1UL << cpu % bits);
    (void)cubemmi_set_affinity(thread->handle, sizeof mask, mask); /* which refuses an empty mask */
}
#else
static void cubemmi_send_elsewhere(const cubemmi_thread *thread) {
    (void)thread;
}
#endif

/* ======== src/cpu/threads/pool.h ======== */

/* A pool runs tasks on its helper threads and on the thread that brings them. That one waits only for tasks that a
 * helper has begun, so a helper that is late, asleep or could not be started costs nothing but its help.
 *
 * A call without a pool opens one on its stack, which is why a fork leaves nothing behind. */

enum {
    CUBEMMI_SPINS_PER_YIELD = 64,
    CUBEMMI_YIELDS_BEFORE_SLEEP = 256 /* some hundreds of microseconds, which covers the gap between two calls */
};

/* The helpers of a pool that one of them starts, itself included. */
typedef struct cubemmi_crew {
    cubemm_pool *pool;
    int size;
    cubemmi_thread thread;
} cubemmi_crew;

struct cubemm_pool {
    cubemm_task *task;
    void *argument;
    cubemmi_counter unclaimed; /* below 0 if helpers raced for the last task */
    cubemmi_counter unfinished, closing, sleepers, callers;
    cubemmi_monitor monitor;
    cubemmi_crew crew;
    bool started;
    void *allocator_context;
};

typedef bool cubemmi_pool_condition(cubemm_pool *pool);

static bool cubemmi_has_news(cubemm_pool *pool) {
    return cubemmi_read_counter(&pool->unclaimed) > 0 || cubemmi_read_counter(&pool->closing);
}

static bool cubemmi_has_finished(cubemm_pool *pool) {
    return cubemmi_read_counter(&pool->unfinished) == 0;
}

/* Spins, and then sleeps. Yielding lets the awaited thread run if it has the same CPU. */
static void cubemmi_await(cubemm_pool *pool, cubemmi_pool_condition *is_met) {
    for (int spin = 1; spin <= CUBEMMI_SPINS_PER_YIELD * CUBEMMI_YIELDS_BEFORE_SLEEP; spin++) {
        if (is_met(pool)) return;
        cubemmi_relax();
        if (spin % CUBEMMI_SPINS_PER_YIELD == 0) cubemmi_yield();
    }
    cubemmi_use_monitor(&pool->monitor, CUBEMMI_MONITOR_LOCK);
    (void)cubemmi_add_to_counter(&pool->sleepers, 1);
    while (!is_met(pool)) cubemmi_use_monitor(&pool->monitor, CUBEMMI_MONITOR_SLEEP);
    (void)cubemmi_add_to_counter(&pool->sleepers, -1);
    cubemmi_use_monitor(&pool->monitor, CUBEMMI_MONITOR_UNLOCK);
}

/* Follows a change. A thread counts itself a sleeper before its last look, so it either sees that or is seen here. */
static void cubemmi_wake_sleepers(cubemm_pool *pool) {
    if (!cubemmi_read_counter(&pool->sleepers)) return;
    cubemmi_use_monitor(&pool->monitor, CUBEMMI_MONITOR_LOCK);
    cubemmi_use_monitor(&pool->monitor, CUBEMMI_MONITOR_UNLOCK);
    cubemmi_use_monitor(&pool->monitor, CUBEMMI_MONITOR_WAKE);
}

static void cubemmi_claim_tasks(cubemm_pool *pool) {
    while (cubemmi_read_counter(&pool->unclaimed) > 0) {
        const int32_t index = cubemmi_add_to_counter(&pool->unclaimed, -1) - 1;
        if (index < 0) return;
        pool->task(pool->argument, index);
        if (cubemmi_add_to_counter(&pool->unfinished, -1) == 1) cubemmi_wake_sleepers(pool);
    }
}

static void cubemmi_lead_crew(void *argument);

static bool cubemmi_start_crew(cubemmi_crew *crew, cubemm_pool *pool, int size) {
    crew->pool = pool;
    crew->size = size;
    crew->thread.body = cubemmi_lead_crew;
    crew->thread.argument = crew;
    return size > 0 && cubemmi_start_thread(&crew->thread);
}

/* Each helper starts two more, so that n start in log n steps. */
static void cubemmi_lead_crew(void *argument) {
    const cubemmi_crew *const own = (const cubemmi_crew *)argument;
    cubemmi_crew halves[2];
    bool started[2];
    for (int i = 0; i < 2; i++) started[i] = cubemmi_start_crew(&halves[i], own->pool, (own->size - i) / 2);
    for (bool closing = false; !closing;) {
        cubemmi_await(own->pool, cubemmi_has_news);
        closing = cubemmi_read_counter(&own->pool->closing);
        cubemmi_claim_tasks(own->pool);
    }
    for (int i = 0; i < 2; i++)
        if (started[i]) cubemmi_join_thread(&halves[i].thread);
}

/* `threads` counts the caller. */
static void cubemmi_open_pool(cubemm_pool *pool, int threads) {
    cubemmi_counter *const counters[] = {&pool->unclaimed, &pool->unfinished, &pool->closing, &pool->sleepers,
                                         &pool->callers};
    for (size_t i = 0; i < sizeof counters / sizeof *counters; i++) cubemmi_open_counter(counters[i]);
    cubemmi_use_monitor(&pool->monitor, CUBEMMI_MONITOR_OPEN);
    pool->started = cubemmi_start_crew(&pool->crew, pool, threads - 1);
}

/* Runs task(argument, 0..count-1), for one caller at a time. After the `last` tasks, helpers end without being told. */
static void cubemmi_run_on_pool(cubemm_pool *pool, cubemm_task *task, void *argument, int count, bool last) {
    pool->task = task;
    pool->argument = argument;
    cubemmi_set_counter(&pool->unfinished, count);
    cubemmi_set_counter(&pool->unclaimed, count);
    if (last) cubemmi_set_counter(&pool->closing, 1);
    cubemmi_wake_sleepers(pool);
    cubemmi_claim_tasks(pool);
    cubemmi_await(pool, cubemmi_has_finished);
}

static void cubemmi_close_pool(cubemm_pool *pool) {
    cubemmi_set_counter(&pool->closing, 1);
    cubemmi_wake_sleepers(pool);
    if (pool->started) cubemmi_join_thread(&pool->crew.thread);
    cubemmi_use_monitor(&pool->monitor, CUBEMMI_MONITOR_CLOSE);
}

/* ======== src/cpu/threads/pool_impl.h ======== */

/* The public functions of a pool. */

CUBEMM_API cubemm_status cubemm_pool_create(cubemm_pool **pool, const cubemm_options *options) {
    options = cubemmi_begin_call(options);
    if (!pool) return CUBEMMI_REFUSE(options->error, "the place for the pool is NULL");
    *pool = NULL;
    if (options->threads < 0)
        return CUBEMMI_REFUSE(options->error, "options.threads is negative: %d", options->threads);
    const int threads = cubemmi_min(options->threads ? options->threads : cubemmi_usable_cpus(), CUBEMMI_MAX_THREADS);
    cubemm_pool *const made = (cubemm_pool *)cubemmi_allocate(sizeof *made, "a pool", options);
    if (!made) return CUBEMM_OUT_OF_MEMORY;
    made->allocator_context = options->allocator_context;
    cubemmi_open_pool(made, threads);
    if (threads > 1 && !made->started) {
        cubemm_pool_destroy(made);
        return CUBEMMI_FAIL(options->error, CUBEMM_UNAVAILABLE, "the system would not start a thread");
    }
    *pool = made;
    return CUBEMM_OK;
}

CUBEMM_API void cubemm_pool_destroy(cubemm_pool *pool) {
    if (!pool) return;
    cubemmi_close_pool(pool);
    cubemmi_release(pool, pool->allocator_context);
}

/* ======== src/cpu/tile/word.h ======== */

/* A word is one lane of a vector, with the size of the accumulator's type. A kernel converts its inputs to a staged
 * type. If that is narrower than a word, a word holds a group of elements that follow one another along K. */

typedef union cubemmi_word {
    float f32;
    double f64;
    int32_t i32;
    int64_t i64;
} cubemmi_word;

/* Kernels inline these thousands of times, and as tests of bits they cost the compiler far less than config/'s. */
#define CUBEMMI_BIT(TYPE) (1 << CUBEMMI_TYPE_NUMBER(CUBEMM_##TYPE))
enum {
    CUBEMMI_BYTE_TYPES = CUBEMMI_BIT(I8) | CUBEMMI_BIT(U8),
    CUBEMMI_SHORT_TYPES = CUBEMMI_BIT(I16) | CUBEMMI_BIT(U16) | CUBEMMI_BIT(F16) | CUBEMMI_BIT(BF16),
    CUBEMMI_LONG_TYPES = CUBEMMI_BIT(I64) | CUBEMMI_BIT(U64) | CUBEMMI_BIT(F64),
    CUBEMMI_FLOAT_TYPES = CUBEMMI_BIT(F16) | CUBEMMI_BIT(BF16) | CUBEMMI_BIT(F32) | CUBEMMI_BIT(F64)
};
#undef CUBEMMI_BIT

CUBEMMI_FOLDED int cubemmi_word_size(cubemm_type type) {
    return 4 << (CUBEMMI_LONG_TYPES >> CUBEMMI_TYPE_NUMBER(type) & 1);
}

CUBEMMI_FOLDED int cubemmi_group_size(cubemm_type staged) {
    return 1 + (CUBEMMI_SHORT_TYPES >> CUBEMMI_TYPE_NUMBER(staged) & 1) +
           3 * (CUBEMMI_BYTE_TYPES >> CUBEMMI_TYPE_NUMBER(staged) & 1);
}

CUBEMMI_FOLDED int cubemmi_element_size(cubemm_type type) {
    return cubemmi_word_size(type) >> (cubemmi_group_size(type) >> 1);
}

CUBEMMI_FOLDED bool cubemmi_is_float_word(cubemm_type type) {
    return type == CUBEMM_F32 || type == CUBEMM_F64;
}

CUBEMMI_FOLDED cubemm_type cubemmi_word_type(cubemm_type type) {
    if (CUBEMMI_FLOAT_TYPES >> CUBEMMI_TYPE_NUMBER(type) & 1) return type == CUBEMM_F64 ? CUBEMM_F64 : CUBEMM_F32;
    return CUBEMMI_LONG_TYPES >> CUBEMMI_TYPE_NUMBER(type) & 1 ? CUBEMM_I64 : CUBEMM_I32;
}

/* Copies elements one by one, for the edges and strides that vectors cannot reach. */
CUBEMMI_OUTLINED void cubemmi_move_elements(char *target, int64_t target_stride, const char *source,
                                            int64_t source_stride, int64_t count, int size) {
    CUBEMMI_CPU_UNROLL
    for (int shift = 0; shift < 4; shift++) { /* a constant size makes each copy one move */
        for (int64_t i = 0; size == 1 << shift && i < count; i++)
            memcpy(target + i * target_stride, source + i * source_stride, (size_t)1 << shift);
    }
}

typedef struct cubemmi_few_bytes {
    uint64_t low, high;
} cubemmi_few_bytes;

/* Up to 16 bytes, followed by zeros. */
CUBEMMI_OUTLINED cubemmi_few_bytes cubemmi_load_few_bytes(const char *source, int bytes) {
    cubemmi_few_bytes few = {0, 0};
    memcpy(&few, source, (size_t)bytes);
    return few;
}

/* ======== src/cpu/tile/lookahead.h ======== */

/* The block that will be loaded next, which tiles prefetch a little at a time while they multiply this one. Without
 * it, a product with one short side would wait for memory and compute in turns. */
typedef struct cubemmi_lookahead {
    uintptr_t band;   /* the first of the lines that are being fetched side by side */
    uintptr_t stride; /* from line to line */
    int lines;        /* left, from `band` on */
    int offset, line_bytes;
} cubemmi_lookahead;

/* Over this many steps, a tile uses up one cache line in each of this many rows of lhs. */
enum { CUBEMMI_LOOKAHEAD_STEPS = 16, CUBEMMI_LOOKAHEAD_LINES = 6 };

/* Prefetches one cache line from each of `count` lines. */
CUBEMMI_FOLDED void cubemmi_prefetch_lines(uintptr_t address, uintptr_t stride, int count) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++, address += stride) cubemmi_prefetch_line(address);
}

/* Prefetches a little more. It returns false once there is nothing left. */
CUBEMMI_FOLDED bool cubemmi_look_ahead(cubemmi_lookahead *ahead) {
    if (ahead->lines <= 0) return false;
    cubemmi_prefetch_lines(ahead->band + (uintptr_t)ahead->offset, ahead->stride, CUBEMMI_LOOKAHEAD_LINES);
    ahead->offset += CUBEMMI_CACHE_LINE_BYTES;
    if (ahead->offset >= ahead->line_bytes) {
        ahead->offset = 0;
        ahead->band += CUBEMMI_LOOKAHEAD_LINES * ahead->stride;
        ahead->lines -= CUBEMMI_LOOKAHEAD_LINES;
    }
    return true;
}

/* ======== src/cpu/tile/job.h ======== */

/* What the code for one instruction set is asked to do. On the CPU, every stride counts bytes. */

typedef struct cubemmi_coefficients {
    cubemmi_word alpha, beta;
    bool has_alpha, has_beta; /* alpha is not 1; beta is not 0 */
} cubemmi_coefficients;

static inline void cubemmi_set_word(cubemmi_word *word, cubemm_type input, double value) {
    switch (cubemmi_word_type(input)) {
    case CUBEMM_F32: word->f32 = (float)value; break;
    case CUBEMM_F64: word->f64 = value; break;
    case CUBEMM_I32: word->i32 = (int32_t)value; break;
    default: word->i64 = (int64_t)value; break;
    }
}

static inline void cubemmi_set_coefficients(cubemmi_coefficients *coefficients, cubemm_type input, double alpha,
                                            double beta) {
    cubemmi_set_word(&coefficients->alpha, input, alpha);
    cubemmi_set_word(&coefficients->beta, input, beta);
    coefficients->has_alpha = alpha != 1;
    coefficients->has_beta = beta != 0;
}

/* out = alpha * sums + beta * out + bias, where out and bias are rows of words. */
typedef struct cubemmi_tile_epilogue {
    char *out;
    const char *bias; /* NULL for none */
    int64_t out_stride, bias_stride;
    const cubemmi_coefficients *coefficients;
} cubemmi_tile_epilogue;

/* A partition: rows of tiles, over one block of K. */
typedef struct cubemmi_tile_job {
    int rows, cols, depth;        /* in elements */
    const char *lhs;              /* rows of words along K */
    int64_t lhs_stride, lhs_step; /* from row to row, and for a register tile from word to word */
    const char *rhs;         /* lines of the tile's own type: across K for a register tile, along it for plane-vec */
    int64_t rhs_stride;      /* from line to line */
    int64_t rhs_tile_stride; /* from one tile's columns to the next's */
    int64_t rhs_prefetch;    /* from what a register tile reads to what it will need soon */
    bool rhs_flipped;        /* its bytes were staged with their top bits flipped */
    bool prefetches_out;
    cubemmi_tile_epilogue epilogue;
    cubemmi_lookahead *ahead;
    char *sums; /* room for all of them, for a streaming tile */
} cubemmi_tile_job;

typedef void cubemmi_tile_function(const cubemmi_tile_job *job);

enum { CUBEMMI_MAX_TILE_ROWS = 6, CUBEMMI_MAX_TILE_VECTORS = 4, CUBEMMI_MAX_LANES = 8 };

/* A tile of floats that has only half of its width may have this many rows, to have enough sums in flight. */
enum { CUBEMMI_SLENDER_TILE_ROWS = 8 };

/* Rows beyond the live ones repeat the last, and only the last vector of a row may have lanes that are not live. */
typedef struct cubemmi_tile_shape {
    int rows, vectors, live_rows, live_lanes;
} cubemmi_tile_shape;

CUBEMMI_FOLDED cubemmi_tile_shape cubemmi_shape_of(int rows, int vectors, int live_rows, int live_lanes) {
    const cubemmi_tile_shape shape = {rows, vectors, live_rows, live_lanes};
    return shape;
}

/* A part of a job whose tiles all have `height` rows. */
typedef struct cubemmi_tile_patch {
    int row, rows, height;
    int col, cols;
    const char *rhs; /* at its first column */
} cubemmi_tile_patch;

/* Moves down to the next patch, if any of `rows` are left. The last two tiles share their rows: a low one has too few
 * sums to hide the multiplier's latency. */
CUBEMMI_FOLDED bool cubemmi_next_patch(cubemmi_tile_patch *patch, int rows, int highest) {
    patch->row += patch->rows;
    const int left = rows - patch->row, over = (int)((unsigned)left % (unsigned)highest);
    if (left <= highest)
        patch->rows = left;
    else if (left < 2 * highest)
        patch->rows = cubemmi_min((left + 3) >> 2 << 1, highest);
    else
        patch->rows = over ? left - over - highest : left;
    patch->height = cubemmi_min(patch->rows, highest);
    return left > 0;
}

enum { CUBEMMI_MAX_DOT_COLS = 6, CUBEMMI_MAX_DOT_SUMS = 16, CUBEMMI_PANEL_PREFETCH_BYTES = 2048 };

/* A plane-vec tile with few rows has registers to spare, and memory is faster in more runs at once. */
CUBEMMI_FOLDED int cubemmi_dot_cols(cubemm_size tile, int rows) {
    return tile.m == 1 || rows > 2 ? tile.n : rows == 2 ? 4 : CUBEMMI_MAX_DOT_COLS;
}

/* Where a register tile is on its way along K. */
typedef struct cubemmi_tile_cursor {
    const char *lhs, *rhs;
    int64_t lhs_step, rhs_stride, rhs_prefetch, row_offsets[CUBEMMI_SLENDER_TILE_ROWS];
} cubemmi_tile_cursor;

enum {
    CUBEMMI_MAX_STREAMS = 6,
    CUBEMMI_MAX_STREAM_ROWS = 16,
    CUBEMMI_STREAM_PREFETCH_BYTES = 256,
    CUBEMMI_STREAM_VECTORS = 2
};

/* A word of several elements takes a line for each, and more than 8 lines may evict each other. */
CUBEMMI_FOLDED int cubemmi_count_streams(cubemm_type staged) {
    return cubemmi_group_size(staged) > 1 ? 4 : CUBEMMI_MAX_STREAMS;
}

/* The same for a streaming tile, which is in each of several parts of K. */
typedef struct cubemmi_stream_cursor {
    int rows;
    int64_t rhs_stride, rhs_spacing; /* from line to line, and from part to part */
    int64_t prefetch;
    cubemmi_word factors[CUBEMMI_MAX_STREAM_ROWS][CUBEMMI_MAX_STREAMS];
} cubemmi_stream_cursor;

/* The size of the fewest equal blocks, none above the limit, that cover an extent. The limit is a multiple too. */
static inline int64_t cubemmi_even_block(int64_t extent, int64_t limit, int64_t multiple) {
    if (extent <= limit) return extent;
    return cubemmi_round_up(cubemmi_ceil_div(extent, cubemmi_ceil_div(extent, limit)), multiple);
}

/* A copy between lines of the caller's elements and rows of words in a stage. */
typedef struct cubemmi_copy_job {
    cubemm_type type, staged; /* bits that are only moved count as signed integers */
    char *elements;
    int lines, length;
    int64_t line_stride, element_stride;
    bool across_k;   /* K runs from line to line; the lines are then contiguous */
    bool transposes; /* a line is a column of the stage */
    char *words;     /* with room for whole vectors in every row */
    int64_t row_stride;
    int panel_vectors;     /* a row is cut into panels of this many vectors, a power of two... */
    int64_t vector_stride; /* ...and a panel starts at its first vector's index times this */
} cubemmi_copy_job;

typedef void cubemmi_copy_function(const cubemmi_copy_job *job);

/* What the kernels of an instruction set share. */
typedef struct cubemmi_packer {
    cubemmi_copy_function *pack, *unpack;
    int vector_bytes; /* 0 if a vector is one word of any size */
    void (*multiply_square)(cubemm_type word, const cubemmi_tile_job *job, bool by_columns);
} cubemmi_packer;

CUBEMMI_FOLDED int cubemmi_packed_lanes(const cubemmi_packer *packer, cubemm_type type) {
    return cubemmi_max(packer->vector_bytes >> (cubemmi_word_size(type) == 8 ? 3 : 2), 1);
}

/* ======== src/cpu/tile/portable.h ======== */

/* The portable twin: a vector of one lane, in plain C. Every instruction set defines these same operations, and
 * instance.inc builds its kernels from them. A `type` is always a constant, and a `count` is in elements. */

/* Only the member for the type at hand is live. Integers are unsigned so that they wrap. */
typedef struct cubemmi_portable_vector {
    float f32;
    uint32_t i32;
    double f64;
    uint64_t i64;
} cubemmi_portable_vector;

enum { cubemmi_portable_vector_bytes = 0 };

CUBEMMI_FOLDED int cubemmi_portable_lanes(cubemm_type type) {
    (void)type;
    return 1;
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_zero(void) {
    const cubemmi_portable_vector zero = {0, 0, 0, 0};
    return zero;
}

/* Up to a vector's worth of words. It reads only `count` of them, and the other lanes are zero. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_load(cubemm_type type, const char *source, int count) {
    cubemmi_portable_vector vector = cubemmi_portable_zero();
    (void)count;
    if (type == CUBEMM_F32) memcpy(&vector.f32, source, sizeof vector.f32);
    if (type == CUBEMM_F64) memcpy(&vector.f64, source, sizeof vector.f64);
    if (type == CUBEMM_I32) memcpy(&vector.i32, source, sizeof vector.i32);
    if (type == CUBEMM_I64) memcpy(&vector.i64, source, sizeof vector.i64);
    return vector;
}

/* The same for elements that follow one another along K, which it converts to the staged type. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_load_along(cubemm_type type, cubemm_type staged,
                                                                   const char *source, int count) {
    cubemmi_portable_vector vector = cubemmi_portable_zero();
    uint16_t half = 0;
    if (type == staged) return cubemmi_portable_load(type, source, count);
    if (cubemmi_element_size(type) == 2) memcpy(&half, source, sizeof half);
    switch (type) {
    case CUBEMM_F16: vector.f32 = cubemm_f32_from_f16(half); break;
    case CUBEMM_BF16: vector.f32 = cubemm_f32_from_bf16(half); break;
    case CUBEMM_I16: vector.i32 = (uint32_t)(int32_t)(int16_t)half; break;
    case CUBEMM_U16: vector.i32 = half; break;
    case CUBEMM_I8: vector.i32 = (uint32_t)(int32_t)(*(const signed char *)source); break;
    default: vector.i32 = *(const unsigned char *)source; break;
    }
    return vector;
}

/* The same for lines that lie across K: each word takes its group from `lines` lines, `stride` apart. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_load_across(cubemm_type type, cubemm_type staged,
                                                                    const char *source, int count, int64_t stride,
                                                                    int lines) {
    (void)stride;
    (void)lines;
    return cubemmi_portable_load_along(type, staged, source, count);
}

/* One word, in every lane. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_broadcast(cubemm_type type, const void *word) {
    return cubemmi_portable_load(type, (const char *)word, 1);
}

/* The first `count` lanes. */
CUBEMMI_FOLDED void cubemmi_portable_store(cubemm_type type, char *target, cubemmi_portable_vector vector, int count) {
    (void)count;
    if (type == CUBEMM_F32) memcpy(target, &vector.f32, sizeof vector.f32);
    if (type == CUBEMM_F64) memcpy(target, &vector.f64, sizeof vector.f64);
    if (type == CUBEMM_I32) memcpy(target, &vector.i32, sizeof vector.i32);
    if (type == CUBEMM_I64) memcpy(target, &vector.i64, sizeof vector.i64);
}

/* Every lane, rounded from f32 to a 16-bit type. */
CUBEMMI_FOLDED void cubemmi_portable_store_halves(cubemm_type type, char *target, cubemmi_portable_vector vector) {
    const uint16_t half = type == CUBEMM_F16 ? cubemm_f16_from_f32(vector.f32) : cubemm_bf16_from_f32(vector.f32);
    memcpy(target, &half, sizeof half);
}

/* a * b + c. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_multiply_add(cubemm_type type, cubemmi_portable_vector a,
                                                                     cubemmi_portable_vector b,
                                                                     cubemmi_portable_vector c) {
    if (type == CUBEMM_F32) c.f32 += a.f32 * b.f32;
    if (type == CUBEMM_F64) c.f64 += a.f64 * b.f64;
    if (type == CUBEMM_I32) c.i32 += a.i32 * b.i32;
    if (type == CUBEMM_I64) c.i64 += a.i64 * b.i64;
    return c;
}

/* The same for words of lhs and rhs, which adds the products of a whole group. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_accumulate(cubemm_type staged, cubemmi_portable_vector a,
                                                                   cubemmi_portable_vector b,
                                                                   cubemmi_portable_vector c) {
    return cubemmi_portable_multiply_add(staged, a, b, c);
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_add(cubemm_type type, cubemmi_portable_vector a,
                                                            cubemmi_portable_vector b) {
    if (type == CUBEMM_F32) a.f32 += b.f32;
    if (type == CUBEMM_F64) a.f64 += b.f64;
    if (type == CUBEMM_I32) a.i32 += b.i32;
    if (type == CUBEMM_I64) a.i64 += b.i64;
    return a;
}

/* Transposes a square of words, with one vector for each lane. */
CUBEMMI_FOLDED void cubemmi_portable_transpose(cubemm_type type, cubemmi_portable_vector *square) {
    (void)type;
    (void)square;
}

#define CUBEMMI_ISA(name) cubemmi_portable_##name
#define CUBEMMI_TARGET_PORTABLE
#define CUBEMMI_PACKER_PORTABLE cubemmi_portable_packer
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_PORTABLE
#define CUBEMMI_CONVERSIONS(X) X(F16, F32) X(BF16, F32) X(I8, I32) X(U8, I32) X(I16, I32) X(U16, I32)
#define CUBEMMI_PLANE_VEC(name) cubemmi_portable_##name

/* ======== src/cpu/tile/instance.inc ======== */

/* Everything that is compiled once for each instruction set, since a function can inline only code of its own target.
 * The including file defines:
 *
 *     CUBEMMI_ISA(name)         that set's cubemmi_portable_name or cubemmi_avx2_name
 *     CUBEMMI_WITH_ISA          its attribute
 *     CUBEMMI_CONVERSIONS(X)    the narrow types that it packs, each as X(type, staged type); without this, another
 *                               set packs for it
 *     CUBEMMI_FLOAT_VECTORS     the width of its register tile of floats, 2 or 4, unless it has no vectors
 *     CUBEMMI_PLANE_VEC(name)   if it has plane-vec tiles: the name in the set that adds up their lanes
 *     CUBEMMI_FOLD(type, sum)   if that is another set: a sum as one of its vectors
 *     CUBEMMI_ISA_TILE(name)    only in an extension, which has an `accumulate` of its own and borrows all the rest */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA

#if !defined(CUBEMMI_ISA_TILE)
#define CUBEMMI_ISA_TILE CUBEMMI_ISA

/* ======== src/cpu/tile/epilogue.inc ======== */

/* The address of the next of a tile's vectors, which come row by row. */
CUBEMMI_BODY char *CUBEMMI_ISA(next_vector)(cubemm_type word, const char **row, int64_t stride, int index,
                                            cubemmi_tile_shape shape) {
    if (index > 0 && index % shape.vectors == 0)
        *row = cubemmi_advance(*row, index / shape.vectors < shape.live_rows ? stride : 0);
    return (char *)(uintptr_t)*row +
           (int64_t)(index % shape.vectors) * CUBEMMI_ISA(lanes)(word) * cubemmi_word_size(word);
}

CUBEMMI_BODY int CUBEMMI_ISA(live_lanes)(cubemm_type word, int index, cubemmi_tile_shape shape) {
    return index % shape.vectors + 1 < shape.vectors ? CUBEMMI_ISA(lanes)(word) : shape.live_lanes;
}

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_next)(cubemm_type word, const char **row, int64_t stride, int index,
                                                   cubemmi_tile_shape shape) {
    const char *const source = CUBEMMI_ISA(next_vector)(word, row, stride, index, shape);
    return CUBEMMI_ISA(load)(word, source, CUBEMMI_ISA(live_lanes)(word, index, shape));
}

/* The only arithmetic after the products, so that every path rounds alike. It finishes a tile's sums, whose first is at
 * `row` and `col` of the partition. All loads come before the stores, so a row that is repeated is stored alike. */
CUBEMMI_BODY void CUBEMMI_ISA(finish)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                      cubemmi_tile_shape shape, int row, int col) {
    const cubemmi_coefficients *const coefficients = epilogue->coefficients;
    const int64_t offset = (int64_t)col * cubemmi_word_size(word), stride = epilogue->out_stride;
    const int count = shape.rows * shape.vectors;
    const char *out = epilogue->out + row * stride + offset;
    if (coefficients->has_alpha) {
        const CUBEMMI_VECTOR alpha = CUBEMMI_ISA(broadcast)(word, &coefficients->alpha), zero = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) sums[i] = CUBEMMI_ISA(multiply_add)(word, alpha, sums[i], zero);
    }
    if (coefficients->has_beta) {
        const CUBEMMI_VECTOR beta = CUBEMMI_ISA(broadcast)(word, &coefficients->beta);
        const char *old = out;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(multiply_add, word, beta, CUBEMMI_CALL(load_next, word, &old, stride, i, shape), sums[i]);
    }
    if (epilogue->bias) {
        const char *bias = epilogue->bias + row * epilogue->bias_stride + offset;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(add, word, sums[i], CUBEMMI_CALL(load_next, word, &bias, epilogue->bias_stride, i, shape));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        CUBEMMI_CALL(store, word, CUBEMMI_CALL(next_vector, word, &out, stride, i, shape), sums[i],
                     CUBEMMI_CALL(live_lanes, word, i, shape));
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_each)(cubemm_type word, const cubemmi_tile_epilogue *epilogue,
                                           const CUBEMMI_VECTOR *sums, int first, int rows, int col, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word), vectors = (cols + lanes - 1) / lanes;
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *epilogue->coefficients;
    cubemmi_tile_epilogue own = *epilogue;
    own.coefficients = &coefficients;
    for (int i = 0; i < vectors; i++) {
        const int count = cubemmi_min(cols - i * lanes, lanes);
        for (int row = 0; row < rows; row++) {
            CUBEMMI_VECTOR sum = sums[row * vectors + i];
            CUBEMMI_ISA(finish)(word, &own, &sum, cubemmi_shape_of(1, 1, 1, count), first + row, col + i * lanes);
        }
    }
}

/* The same for sums in memory. Every tile but the hottest shares this copy, which keeps the build short. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_spilled)(cubemm_type word,
                                                                   const cubemmi_tile_epilogue *epilogue,
                                                                   const CUBEMMI_VECTOR *sums, int row, int rows,
                                                                   int col, int cols) {
    switch (word) {
    case CUBEMM_F32: CUBEMMI_ISA(finish_each)(CUBEMM_F32, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_F64: CUBEMMI_ISA(finish_each)(CUBEMM_F64, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_I64: CUBEMMI_ISA(finish_each)(CUBEMM_I64, epilogue, sums, row, rows, col, cols); break;
    default: CUBEMMI_ISA(finish_each)(CUBEMM_I32, epilogue, sums, row, rows, col, cols); break;
    }
}
#if defined(CUBEMMI_CONVERSIONS)

/* ======== src/cpu/tile/stream.inc ======== */

/* The streaming tile: a few rows of lhs by a row-major rhs that is read once, from memory.
 *
 * Memory is fastest when it is read in several long runs at once. So K is cut into that many parts, and each pass takes
 * one whole line of every part. The sums wait in scratch memory, vector by vector: long runs gain more than it
 * costs if they outgrow the level-1 cache. */

/* Moves to a word of K in each of `parts` parts. In lhs they may lie so that they would evict each other. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_seek)(cubemm_type staged, cubemmi_stream_cursor *at, const cubemmi_tile_job *job,
                                           int word, int parts, int spacing) {
    for (int row = 0; row < at->rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++)
            memcpy(&at->factors[row][i], job->lhs + row * job->lhs_stride + (word + i * spacing) * job->lhs_step,
                   (size_t)cubemmi_word_size(staged));
    }
}

/* Adds those words' products to the sums of some vectors of columns. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_step)(cubemm_type type, cubemm_type staged, const cubemmi_stream_cursor *at,
                                           const char *rhs, CUBEMMI_VECTOR *sums, int parts, int vectors, int count,
                                           int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int vector_bytes = CUBEMMI_ISA(lanes)(type) * cubemmi_element_size(type), rows = at->rows;
    CUBEMMI_VECTOR block[CUBEMMI_MAX_STREAMS][CUBEMMI_STREAM_VECTORS], sum[CUBEMMI_STREAM_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < parts * vectors; i++) {
        const char *const source = rhs + i / vectors * at->rhs_spacing + i % vectors * vector_bytes;
        block[i / vectors][i % vectors] = CUBEMMI_ISA(load_across)(type, staged, source, count, at->rhs_stride, lines);
        if (i % vectors == 0)
            cubemmi_prefetch_lines((uintptr_t)source + (uintptr_t)at->prefetch, (uintptr_t)at->rhs_stride,
                                   cubemmi_group_size(staged));
    }
    for (int row = 0; row < rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sum[j] = sums[j * rows + row];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++) {
            const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, &at->factors[row][i]);
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < vectors; j++) sum[j] = CUBEMMI_ISA(accumulate)(staged, factor, block[i][j], sum[j]);
        }
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sums[j * rows + row] = sum[j];
    }
}

/* All of K. Every column takes its terms in the same order. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_columns)(cubemm_type type, cubemm_type staged, const cubemmi_tile_job *job,
                                              CUBEMMI_VECTOR *sums) {
    const int cols = job->cols, parts = cubemmi_count_streams(staged);
    const int lanes = CUBEMMI_ISA(lanes)(type), group = cubemmi_group_size(staged),
              width = CUBEMMI_STREAM_VECTORS * lanes;
    const int spacing = job->depth / group / parts, rows = job->rows, whole = cols / width * width;
    const int64_t size = cubemmi_element_size(type), rhs_step = group * job->rhs_stride;
    const char *const rhs = job->rhs;
    /* From this column, what lies ahead is in the next line. */
    const int ahead = cubemmi_min(CUBEMMI_STREAM_PREFETCH_BYTES / (int)size, whole), turn = whole - ahead;
    cubemmi_stream_cursor at;
    at.prefetch = 0;
    at.rows = rows;
    at.rhs_stride = job->rhs_stride;
    at.rhs_spacing = spacing * rhs_step;
    for (int pass = 0; pass < spacing; pass++) {
        CUBEMMI_VECTOR *sum = sums;
        CUBEMMI_ISA(stream_seek)(staged, &at, job, pass, parts, spacing);
        at.prefetch = ahead * size;
        for (int col = 0; col < whole; col += width, sum += CUBEMMI_STREAM_VECTORS * rows) {
            if (col == turn) at.prefetch += rhs_step - whole * size;
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts,
                         CUBEMMI_STREAM_VECTORS, lanes, group);
        }
        for (int col = whole; col < cols; col += lanes, sum += rows)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts, 1,
                         cubemmi_min(cols - col, lanes), group);
    }
    for (int word = spacing * parts; word * group < job->depth; word++) {
        CUBEMMI_ISA(stream_seek)(staged, &at, job, word, 1, 0);
        for (int col = 0; col < cols; col += lanes)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + word * rhs_step + col * size, sums + col / lanes * rows,
                         1, 1, cubemmi_min(cols - col, lanes), job->depth - word * group);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(stream)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                      const cubemmi_tile_job *job) {
    CUBEMMI_VECTOR *const sums = (CUBEMMI_VECTOR *)(void *)job->sums;
    const int lanes = CUBEMMI_ISA(lanes)(type), rows = job->rows, vectors = (job->cols + lanes - 1) / lanes;
    (void)tile;
    memset(sums, 0, (size_t)(vectors * rows) * sizeof *sums);
    CUBEMMI_ISA(stream_columns)(type, staged, job, sums);
    for (int i = 0; i < vectors; i++)
        CUBEMMI_CALL(finish_spilled, cubemmi_word_type(type), &job->epilogue, sums + i * rows, 0, rows, i * lanes,
                     cubemmi_min(job->cols - i * lanes, lanes));
}

/* ======== src/cpu/tile/square.inc ======== */

/* The square tile, for a tiny product: all of rhs is at most one square of words, which stays in registers while the
 * rows of lhs pass it. Sums take their terms in the register tile's order. */

CUBEMMI_BODY void CUBEMMI_ISA(pass_square)(cubemm_type word, const cubemmi_tile_job *job, const CUBEMMI_VECTOR *square,
                                           int depth, int cols, int64_t step) {
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *job->epilogue.coefficients;
    cubemmi_tile_epilogue epilogue = job->epilogue;
    const char *lhs = job->lhs;
    const int64_t stride = job->lhs_stride;
    const int rows = job->rows;
    epilogue.coefficients = &coefficients;
    for (int row = 0; row < rows; row++, lhs = cubemmi_advance(lhs, stride)) {
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int k = 0; k < CUBEMMI_ISA(lanes)(word); k++) {
            if (k < depth)
                sum = CUBEMMI_ISA(accumulate)(word, CUBEMMI_ISA(broadcast)(word, lhs + k * step), square[k], sum);
        }
        CUBEMMI_ISA(finish)(word, &epilogue, &sum, cubemmi_shape_of(1, 1, 1, cols), row, 0);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(square_tile)(cubemm_type word, const cubemmi_tile_job *job, bool by_columns) {
    const int lanes = CUBEMMI_ISA(lanes)(word), size = cubemmi_word_size(word);
    const int lines = by_columns ? job->cols : job->depth, length = by_columns ? job->depth : job->cols;
    const char *rhs = job->rhs;
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    /* A square that overhangs repeats the last line. */
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, rhs += i < lines ? job->rhs_stride : 0)
        square[i] = CUBEMMI_ISA(load)(word, rhs, length);
    if (by_columns) CUBEMMI_ISA(transpose)(word, square);
    if (lines == lanes && length == lanes && job->lhs_step == size)
        CUBEMMI_ISA(pass_square)(word, job, square, lanes, lanes, size);
    else
        CUBEMMI_ISA(pass_square)(word, job, square, job->depth, job->cols, job->lhs_step);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(multiply_square)(cubemm_type word, const cubemmi_tile_job *job,
                                                          bool by_columns) {
    if (word == CUBEMM_F32)
        CUBEMMI_ISA(square_tile)(CUBEMM_F32, job, by_columns);
    else
        CUBEMMI_ISA(square_tile)(CUBEMM_F64, job, by_columns);
}

/* ======== src/cpu/stage/pack.inc ======== */

/* Packing converts the caller's elements into a stage, one square of words at a time. */

/* Where in the stage the square lies that starts at this line and word of the caller's. */
CUBEMMI_BODY char *CUBEMMI_ISA(locate)(cubemm_type type, const cubemmi_copy_job *job, int line, int word) {
    const int row = job->transposes ? word : line, vector = (job->transposes ? line : word) / CUBEMMI_ISA(lanes)(type);
    const int64_t within = vector & (job->panel_vectors - 1);
    return job->words + row * job->row_stride + (vector - within) * job->vector_stride +
           within * CUBEMMI_ISA(lanes)(type) * cubemmi_word_size(type);
}

/* A word is `height` lines by `width` elements; `line` and `word` say where a square starts, in words. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_whole_square)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job,
                                                 const char *source, int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source = cubemmi_advance(source, height * job->line_stride))
        square[i] = height > 1 ? CUBEMMI_ISA(load_across)(type, staged, source, lanes, job->line_stride, height)
                               : CUBEMMI_ISA(load_along)(type, staged, source, lanes * width);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        CUBEMMI_ISA(store)(cubemmi_word_type(type), target + i * job->row_stride, square[i], lanes);
}

/* Loads any part of one vector: `count` elements, with any stride, from the first of the `lines` that are left. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(gather)(const cubemmi_copy_job *job, const char *source, int count, int lines) {
    const int size = cubemmi_element_size(job->type);
    CUBEMMI_VECTOR gathered;
    if (job->element_stride != size) {
        cubemmi_move_elements((char *)&gathered, size, source, job->element_stride, count, size);
        source = (const char *)&gathered;
    }
    return job->across_k ? CUBEMMI_ISA(load_across)(job->type, job->staged, source, count, job->line_stride, lines)
                         : CUBEMMI_ISA(load_along)(job->type, job->staged, source, count);
}

/* A square at an edge, or of strided lines, padded with zeros. All types with words of one size share a copy. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_any_square)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                               int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int lines = cubemmi_min(job->lines - line * height, lanes * height);
    const int count = cubemmi_min(job->length - word * width, lanes * width);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    int rows = 0;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = CUBEMMI_ISA(zero)();
    for (int i = 0; i < lines; i += height)
        square[rows++] = CUBEMMI_ISA(gather)(job, source + i * job->line_stride, count, lines - i);
    if (job->transposes) {
        CUBEMMI_ISA(transpose)(type, square);
        rows = (count + width - 1) / width;
    }
    for (int i = 0; i < rows; i++) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

/* The same for contiguous words, which need no copy in memory. Lines that are missing repeat the last. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_words_at_edge)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                                  int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type), lines = cubemmi_min(job->lines - line, lanes);
    const int count = cubemmi_min(job->length - word, lanes), rows = job->transposes ? count : lines;
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source += i < lines ? job->line_stride : 0)
        square[i] = CUBEMMI_ISA(load)(type, source, count);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        if (i < rows) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack_edge)(const cubemmi_copy_job *job, const char *source,
                                                              int height, int width, int line, int word) {
    if (job->type == CUBEMM_I64)
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I64, job, source, height, width, line, word);
    else
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I32, job, source, height, width, line, word);
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_squares)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *given,
                                            int height, int width) {
    const cubemmi_copy_job job = *given; /* which the stores cannot be taken to change */
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int64_t word_stride = job.element_stride * width;
    const bool contiguous = lanes * width == 1 || job.element_stride == cubemmi_element_size(type);
    for (int line = 0; line * height < job.lines; line += lanes) {
        const char *const source = job.elements + line * job.line_stride * height;
        int word = 0;
        if (contiguous && (line + lanes) * height <= job.lines)
            for (; (word + lanes) * width <= job.length; word += lanes)
                CUBEMMI_CALL(pack_whole_square, type, staged, &job, source + word * word_stride, height, width, line,
                             word);
        for (; lanes > 1 && contiguous && cubemmi_group_size(type) == 1 && word < job.length; word += lanes)
            CUBEMMI_ISA(pack_words_at_edge)(type, &job, source + word * word_stride, line, word);
        for (; lanes > 1 && word * width < job.length; word += lanes)
            CUBEMMI_ISA(pack_edge)(given, source + word * word_stride, height, width, line, word);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_type)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job) {
    const int group = cubemmi_group_size(staged);
    if (group > 1 && job->across_k)
        CUBEMMI_ISA(pack_squares)(type, staged, job, group, 1);
    else
        CUBEMMI_ISA(pack_squares)(type, staged, job, 1, group);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack)(const cubemmi_copy_job *job) {
#define CUBEMMI_PACK_IF(TYPE, STAGED)                                 \
    if (job->type == CUBEMM_##TYPE && job->staged == CUBEMM_##STAGED) \
        CUBEMMI_ISA(pack_type)(CUBEMM_##TYPE, CUBEMM_##STAGED, job);
    CUBEMMI_PACK_IF(I32, I32)
    CUBEMMI_PACK_IF(I64, I64)
    CUBEMMI_CONVERSIONS(CUBEMMI_PACK_IF)
#undef CUBEMMI_PACK_IF
}

/* ======== src/cpu/stage/unpack.inc ======== */

/* Unpacking narrows finished sums from a stage into an output that tiles could not write themselves. */

CUBEMMI_BODY void CUBEMMI_ISA(deliver)(cubemm_type type, const cubemmi_copy_job *job, char *target,
                                       CUBEMMI_VECTOR vector, int count) {
    const int lanes = CUBEMMI_ISA(lanes)(type), size = cubemmi_element_size(type);
    CUBEMMI_VECTOR narrowed;
    const bool whole = job->element_stride == size && (size > 2 || count == lanes);
    if (size == 2)
        CUBEMMI_ISA(store_halves)(type, whole ? target : (char *)&narrowed, vector);
    else
        CUBEMMI_ISA(store)(type, whole ? target : (char *)&narrowed, vector, whole ? count : lanes);
    if (!whole) cubemmi_move_elements(target, job->element_stride, (const char *)&narrowed, size, count, size);
}

CUBEMMI_BODY void CUBEMMI_ISA(unpack_squares)(cubemm_type type, cubemmi_copy_job job) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    for (int line = 0; line < job.lines; line += lanes) {
        for (int word = 0; word < job.length; word += lanes) {
            const int lines = cubemmi_min(job.lines - line, lanes), count = cubemmi_min(job.length - word, lanes);
            const int rows = job.transposes ? count : lines;
            const char *const source = CUBEMMI_ISA(locate)(type, &job, line, word);
            char *const target = job.elements + line * job.line_stride + word * job.element_stride;
            CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < lanes; i++)
                square[i] = i < rows ? CUBEMMI_ISA(load)(cubemmi_word_type(type), source + i * job.row_stride, lanes)
                                     : CUBEMMI_ISA(zero)();
            if (job.transposes) CUBEMMI_ISA(transpose)(type, square);
            for (int i = 0; i < lines; i++)
                CUBEMMI_ISA(deliver)(type, &job, target + i * job.line_stride, square[i], count);
        }
    }
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(unpack)(const cubemmi_copy_job *job) {
    switch (job->type) {
    case CUBEMM_I64: CUBEMMI_ISA(unpack_squares)(CUBEMM_I64, *job); break;
    case CUBEMM_F16: CUBEMMI_ISA(unpack_squares)(CUBEMM_F16, *job); break;
    case CUBEMM_BF16: CUBEMMI_ISA(unpack_squares)(CUBEMM_BF16, *job); break;
    default: CUBEMMI_ISA(unpack_squares)(CUBEMM_I32, *job); break;
    }
}
static const cubemmi_packer CUBEMMI_ISA(packer) = {CUBEMMI_ISA(pack), CUBEMMI_ISA(unpack), CUBEMMI_ISA(vector_bytes),
                                                   CUBEMMI_ISA(multiply_square)};
#endif
#endif

/* ======== src/cpu/tile/register.inc ======== */

/* The register tile. Each step along K adds the outer product of a column of lhs, broadcast word by word, and a row of
 * rhs. Every sum takes its terms in the order of K, wherever it lies in a tile. */

/* One step, which then moves on. The last vector has `count` live lanes. It may prefetch the row of rhs at `ahead`. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                  int rows, int vectors, int count, bool prefetches, uintptr_t ahead) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(word), vector_bytes = lanes * cubemmi_word_size(word);
    /* A factor that is used once may come straight from memory, in the instruction that the compiler chooses. */
    const bool is_used_once = vectors == 1 && vector_bytes == 64 && cubemmi_is_float_word(staged);
    CUBEMMI_VECTOR row[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) {
        row[j] = CUBEMMI_ISA(load)(word, at->rhs + j * vector_bytes, j + 1 < vectors ? lanes : count);
        if (prefetches && j * vector_bytes % CUBEMMI_CACHE_LINE_BYTES == 0)
            cubemmi_prefetch_line(ahead + (uintptr_t)(j * vector_bytes));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, at->lhs + at->row_offsets[i]);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) {
            CUBEMMI_VECTOR *const sum = &sums[i * vectors + j];
            *sum = is_used_once ? CUBEMMI_ISA(multiply_add)(word, factor, row[j], *sum)
                                : CUBEMMI_ISA_TILE(accumulate)(staged, factor, row[j], *sum);
        }
    }
    at->lhs = cubemmi_advance(at->lhs, at->lhs_step);
    at->rhs = cubemmi_advance(at->rhs, at->rhs_stride);
}

/* The same with any strides. Only a low tile prefetches: a higher one has no instruction to spare, and more time. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(strided_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                 cubemmi_tile_shape shape) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), row_bytes = shape.vectors * lanes * cubemmi_word_size(staged);
    uintptr_t ahead = (uintptr_t)at->rhs + (uintptr_t)at->rhs_prefetch;
    if (row_bytes > CUBEMMI_CACHE_LINE_BYTES) ahead = cubemmi_opaque(ahead); /* one sum serves all its lines */
    CUBEMMI_CALL_TILE(register_step, staged, at, sums, shape.rows, shape.vectors, shape.live_lanes,
                      lanes > 1 && shape.rows <= 4, ahead);
}

/* Four steps through a panel and a row of words. Their strides are constants, which frees an instruction to prefetch.
 */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(panel_steps)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                int rows, int vectors) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged), row_bytes = vectors * lanes * size;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        cubemmi_tile_cursor step = *at;
        step.rhs += i * row_bytes;
        CUBEMMI_CALL_TILE(register_step, staged, &step, sums, rows, vectors, lanes, true,
                          (uintptr_t)step.rhs + CUBEMMI_PANEL_PREFETCH_BYTES);
        at->lhs = cubemmi_advance(at->lhs, size);
    }
    at->rhs = cubemmi_advance(at->rhs, 4 * row_bytes);
}

/* All of a job's K, for one tile. The fullest has the most sums that its registers hold. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_sums)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, CUBEMMI_VECTOR *sums,
                                                  cubemmi_tile_shape shape, bool is_fullest) {
    const int rows = shape.rows, vectors = shape.vectors;
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    /* A narrow tile's step is so short that the loop's own instructions would show. */
    const bool is_narrow = lanes > 1 && lanes * size < 64;
    const int unrolled = is_narrow && is_fullest ? 4 : is_narrow && rows > 2 && cubemmi_is_float_word(staged) ? 2 : 1;
    /* A wide tile uses rhs up faster, so it looks ahead more often. */
    const int stint = (int)CUBEMMI_LOOKAHEAD_STEPS / (vectors * lanes * size > 2 * CUBEMMI_CACHE_LINE_BYTES ? 2 : 1);
    const bool in_panel = at.rhs_stride == vectors * lanes * size && at.lhs_step == size;
    for (int steps = (job->depth + cubemmi_group_size(staged) - 1) / cubemmi_group_size(staged); steps > 0;) {
        int run = lanes > 1 && cubemmi_look_ahead(job->ahead) ? cubemmi_min(steps, stint) : steps;
        steps -= run;
        for (; is_fullest && in_panel && run >= 4; run -= 4)
            CUBEMMI_ISA_TILE(panel_steps)(staged, &at, sums, rows, vectors);
        for (; unrolled > 1 && run >= unrolled; run -= unrolled) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < unrolled; i++) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
        }
        for (; run > 0; run--) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
    }
}

/* One tile, from this row and column. Where much of the time may go, it has its own copy of the epilogue. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_tile)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, const cubemmi_word *starts,
                                                  cubemmi_tile_shape shape, bool is_fullest, int row, int col) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    const int count = shape.rows * shape.vectors, row_bytes = shape.vectors * lanes * size;
    const cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = cubemmi_group_size(staged) == 4 ? CUBEMMI_ISA(broadcast)(word, &starts[i / shape.vectors])
                                                  : CUBEMMI_ISA(zero)();
    if (is_fullest && job->prefetches_out) { /* each line that the next tile will write */
        const uintptr_t next =
            (uintptr_t)epilogue->out + (uintptr_t)(row * epilogue->out_stride + col * size + row_bytes);
        CUBEMMI_CPU_UNROLL
        for (int last = row_bytes - 1; last > 0; last -= CUBEMMI_CACHE_LINE_BYTES)
            cubemmi_prefetch_lines(next + (uintptr_t)last, (uintptr_t)epilogue->out_stride, shape.rows);
    }
    CUBEMMI_ISA_TILE(register_sums)(staged, job, at, sums, shape, is_fullest);
    if (is_fullest || (lanes > 1 && cubemmi_is_float_word(staged))) {
        CUBEMMI_ISA(finish)(word, epilogue, sums, shape, row, col);
    } else {
        CUBEMMI_VECTOR spilled[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) spilled[i] = sums[i];
        CUBEMMI_CALL(finish_spilled, word, epilogue, spilled, row, shape.live_rows, col,
                     (shape.vectors - 1) * lanes + shape.live_lanes);
    }
}

/* ======== src/cpu/tile/patch.inc ======== */

/* Covering a job with register tiles: first the whole ones, then the strip of columns at the edge. */

/* Flipping the top bits of rhs adds to each sum what a column of flipped zeros would give, so the sums of a row start
 * that far below zero. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(find_starts)(cubemm_type staged, const cubemmi_tile_job *job, int first, int rows,
                                                cubemmi_word *starts) {
    const uint32_t flipped_zeros = 0x80808080;
    const CUBEMMI_VECTOR column = CUBEMMI_ISA(broadcast)(CUBEMM_I32, &flipped_zeros);
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_I32), words = (job->depth + 3) / 4;
    for (int row = 0; row < rows; row++) {
        const char *const lhs = job->lhs + (first + row) * job->lhs_stride;
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        uint32_t shares[sizeof sum / sizeof(uint32_t)], start = 0;
        for (int i = 0; i < words; i += lanes) {
            const CUBEMMI_VECTOR factors = CUBEMMI_ISA(load)(CUBEMM_I32, lhs + 4 * i, cubemmi_min(words - i, lanes));
            sum = CUBEMMI_ISA_TILE(accumulate)(staged, factors, column, sum);
        }
        CUBEMMI_ISA(store)(CUBEMM_I32, (char *)shares, sum, lanes);
        for (int i = 0; i < lanes; i++) start -= shares[i];
        memcpy(&starts[row], &start, sizeof start);
    }
}

/* A patch of tiles that are all alike, row by row. Only one at the edge has lanes that are not live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_patch)(cubemm_type staged, const cubemmi_tile_job *job,
                                                   const cubemmi_tile_patch *patch, int rows, int vectors,
                                                   bool at_edge) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), width = vectors * lanes;
    const bool is_fullest = lanes > 1 && !at_edge && rows == CUBEMMI_MAX_TILE_ROWS;
    const bool is_exact = is_fullest || (lanes > 1 && !at_edge && cubemmi_is_float_word(staged));
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const cubemmi_tile_shape shape = {rows, vectors, is_exact ? rows : patch->height,
                                      at_edge ? patch->cols - width + lanes : lanes};
    cubemmi_tile_cursor at = {NULL, NULL, job->lhs_step, job->rhs_stride, job->rhs_prefetch, {0}};
    cubemmi_word starts[CUBEMMI_MAX_TILE_ROWS] = {{0}};
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < rows; i++) {
        const int64_t offset = at.row_offsets[i - 1] + (i < shape.live_rows ? job->lhs_stride : 0);
        at.row_offsets[i] = (intptr_t)cubemmi_opaque((uintptr_t)offset);
    }
    for (int row = patch->row; row < patch->row + patch->rows; row += shape.live_rows) {
        if (cubemmi_group_size(staged) == 4 && job->rhs_flipped)
            CUBEMMI_ISA_TILE(find_starts)(staged, job, row, shape.live_rows, starts);
        at.lhs = job->lhs + row * job->lhs_stride;
        at.rhs = patch->rhs;
        int col = patch->col;
        do {
            CUBEMMI_ISA_TILE(register_tile)(staged, job, at, starts, shape, is_fullest, row, col);
            at.rhs = cubemmi_advance(at.rhs, job->rhs_tile_stride);
        } while (!at_edge && (col += width) < patch->cols);
    }
}

#if defined(CUBEMMI_FLOAT_VECTORS)

/* ======== src/cpu/tile/float_patches.inc ======== */

/* The register tiles of f32 and f64, in every shape that an edge may have. Each is a function of its own: given them
 * all in one, gcc spills the registers of their loops. */

/* X(rows, vectors, whether it is at the edge). An edge's odd row is done twice. */
/* clang-format off */
#if CUBEMMI_FLOAT_VECTORS == 2
#define CUBEMMI_WIDER_PATCHES(X) X(1, 2, 0) X(2, 2, 0) X(3, 2, 0) X(4, 2, 0) X(5, 2, 0) X(6, 2, 0)
#else
#define CUBEMMI_WIDER_PATCHES(X) X(1, 4, 0) X(2, 4, 0) X(3, 4, 0) X(4, 4, 0) X(5, 4, 0) X(6, 4, 0) \
    X(8, 2, 1) X(2, 3, 1) X(4, 3, 1) X(6, 3, 1) X(2, 4, 1) X(4, 4, 1) X(6, 4, 1)
#endif
#define CUBEMMI_PATCHES(X) X(2, 1, 1) X(4, 1, 1) X(6, 1, 1) X(8, 1, 1) X(2, 2, 1) X(4, 2, 1) X(6, 2, 1) CUBEMMI_WIDER_PATCHES(X)
/* clang-format on */

#define CUBEMMI_DEFINE_PATCH(rows, vectors, at_edge)                                          \
    CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(patch_##rows##_##vectors##_##at_edge)( \
        cubemm_type word, const cubemmi_tile_job *job, const cubemmi_tile_patch *patch) {     \
        if (word == CUBEMM_F32)                                                               \
            CUBEMMI_CALL(register_patch, CUBEMM_F32, job, patch, rows, vectors, at_edge);     \
        else                                                                                  \
            CUBEMMI_CALL(register_patch, CUBEMM_F64, job, patch, rows, vectors, at_edge);     \
    }
CUBEMMI_PATCHES(CUBEMMI_DEFINE_PATCH)

#define CUBEMMI_LIST_PATCH(rows, vectors, at_edge) \
    case (at_edge) * (vectors)*8 + (rows): CUBEMMI_CALL(patch_##rows##_##vectors##_##at_edge, word, job, patch); break;

/* `edge_vectors` is 0 for whole tiles. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patch)(cubemm_type word, const cubemmi_tile_job *job,
                                           const cubemmi_tile_patch *patch, int rows, int edge_vectors) {
    switch (edge_vectors * 8 + rows) {
        CUBEMMI_PATCHES(CUBEMMI_LIST_PATCH)
    default: break;
    }
}

/* `whole` has the columns of the whole tiles, and `edge` is rhs after them. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patches)(cubemm_type word, const cubemmi_tile_job *job, cubemmi_tile_patch *whole,
                                             const char *edge) {
    const int lanes = CUBEMMI_ISA(lanes)(word), left = job->cols - whole->cols;
    const int vectors = (int)((unsigned)(left + lanes - 1) / (unsigned)lanes);
    cubemmi_tile_patch strip = {0, 0, 0, whole->cols, left, edge};
    while (whole->cols && cubemmi_next_patch(whole, job->rows, CUBEMMI_MAX_TILE_ROWS))
        CUBEMMI_ISA(float_patch)(word, job, whole, whole->height, 0);
    while (left &&
           (2 * vectors <= CUBEMMI_FLOAT_VECTORS ? cubemmi_next_patch(&strip, job->rows, CUBEMMI_SLENDER_TILE_ROWS)
                                                 : cubemmi_next_patch(&strip, job->rows, CUBEMMI_MAX_TILE_ROWS)))
        CUBEMMI_ISA(float_patch)(word, job, &strip, (strip.height + 1) & ~1, vectors);
}

#undef CUBEMMI_LIST_PATCH
#undef CUBEMMI_DEFINE_PATCH
#undef CUBEMMI_PATCHES
#undef CUBEMMI_WIDER_PATCHES
#endif

/* Each shape that gets its own copy, with its sums in registers, adds to the build. So only floats have many. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                             const cubemmi_tile_job *job) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), vectors = tile.n / lanes;
    const int tiles = (int)((unsigned)job->cols / (unsigned)tile.n), whole = tiles * tile.n;
    const char *const edge = job->rhs + tiles * job->rhs_tile_stride;
    cubemmi_tile_patch patch = {0, 0, 0, 0, whole, job->rhs};
    (void)type; /* it is the staged one */
#if defined(CUBEMMI_FLOAT_VECTORS)
    if (cubemmi_is_float_word(staged)) {
        CUBEMMI_ISA(float_patches)(staged, job, &patch, edge);
        return;
    }
#endif
    while (whole && cubemmi_next_patch(&patch, job->rows, tile.m)) {
        if (patch.height > (lanes > 1 ? tile.m - 1 : 1))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, tile.m, vectors, false);
        else if (lanes == 1)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 1, vectors, false);
        else if (patch.height <= 2)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 2, vectors, false);
        else if (patch.height <= 4)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 4, vectors, false);
        else
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 5, vectors, false);
    }
    for (int col = whole; col < job->cols; col += lanes) {
        cubemmi_tile_patch strip = {
            0, 0, 0, col, cubemmi_min(job->cols - col, lanes), edge + (col - whole) * cubemmi_word_size(staged)};
        while (cubemmi_next_patch(&strip, job->rows, tile.m))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &strip, tile.m, 1, true);
    }
}
#if defined(CUBEMMI_PLANE_VEC)

/* ======== src/cpu/tile/plane_vec.inc ======== */

/* The plane-vec tile: dot products of rows of lhs and columns of rhs that both run along K. Each lane sums its own
 * share of K, and the lanes are added last. It needs no transposed copy of rhs, which a few rows could not repay. */

/* What is left of a sum's vector, for the set that adds up its lanes. */
#define CUBEMMI_SHARE CUBEMMI_PLANE_VEC(vector)
#if !defined(CUBEMMI_FOLD)
#define CUBEMMI_FOLD(type, sum) (sum)
#endif

/* One vector along K, of which `count` elements are live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_step)(cubemm_type type, cubemm_type staged, const char *lhs,
                                                   int64_t lhs_stride, const char *const *columns, int64_t offset,
                                                   CUBEMMI_VECTOR *sums, int rows, int cols, int count) {
    const int group = cubemmi_group_size(staged);
    CUBEMMI_VECTOR column[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++) column[j] = CUBEMMI_ISA(load_along)(type, staged, columns[j] + offset, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR row =
            CUBEMMI_CALL(load, cubemmi_word_type(type), lhs + i * lhs_stride, (count + group - 1) / group);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            sums[i * cols + j] = CUBEMMI_ISA_TILE(accumulate)(staged, row, column[j], sums[i * cols + j]);
    }
}

/* Masks load part of a vector of words for next to nothing. Narrower elements take a call. */
CUBEMMI_FOLDED bool CUBEMMI_ISA_TILE(masks_tail)(cubemm_type type) {
    return CUBEMMI_ISA(lanes)(type) > 1 && cubemmi_group_size(type) == 1;
}

/* One tile, whose columns start at `col` and lie `spacing` apart. It leaves a vector for each sum, `slot` apart in rows
 * that are `width` long. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tile)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int col,
                                                   int spacing, CUBEMMI_SHARE *shares, int slot) {
    const int lanes = CUBEMMI_ISA(lanes)(type), cols = cubemmi_dot_cols(tile, rows);
    const int width = cols * CUBEMMI_PLANE_VEC(lanes)(type);
    const int64_t lhs_stride = job->lhs_stride, step = (int64_t)tile.k * cubemmi_element_size(type);
    const int64_t end = (int)((unsigned)job->depth / (unsigned)tile.k) * step;
    const int tail = (int)((unsigned)job->depth % (unsigned)tile.k);
    const uintptr_t prefetch_distance = step == CUBEMMI_CACHE_LINE_BYTES ? 256 : 512; /* the fastest that were tried */
    const char *columns[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    /* A tile that overhangs repeats the last column. */
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++)
        columns[j] = job->rhs + cubemmi_min(col + j * spacing, job->cols - 1) * job->rhs_stride;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) sums[i] = CUBEMMI_ISA(zero)();
    /* Given offsets that it can see through, gcc keeps two pointers for each column. */
    for (int64_t offset = 0; offset < end; offset = (int64_t)cubemmi_opaque((uintptr_t)(offset + step))) {
        const uintptr_t ahead = cubemmi_opaque((uintptr_t)offset + prefetch_distance);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            if (lanes > 1) cubemmi_prefetch_line((uintptr_t)columns[j] + ahead);
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, offset, sums, rows, cols, tile.k);
        lhs = cubemmi_advance(lhs, (int64_t)lanes * cubemmi_word_size(type));
    }
    if (CUBEMMI_ISA_TILE(masks_tail)(type) && tail)
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, end, sums, rows, cols, tail);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) shares[i / cols * width + i % cols * slot] = CUBEMMI_FOLD(type, sums[i]);
}

/* Adds what is left of K after its whole vectors, where the tile did not. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tail)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int first,
                                                   int cols, CUBEMMI_SHARE *shares, int width) {
    const cubemm_type word = cubemmi_word_type(type);
    const int group = cubemmi_group_size(staged), count = job->depth % tile.k;
    const int64_t k = job->depth - count;
    lhs += k / group * cubemmi_word_size(type);
    for (int j = 0; j < cols; j++) {
        const char *const rhs = job->rhs + (first + j) * job->rhs_stride + k * cubemmi_element_size(type);
        const CUBEMMI_VECTOR column = CUBEMMI_ISA(load_along)(type, staged, rhs, count);
        for (int i = 0; i < rows; i++) {
            const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs + i * job->lhs_stride, (count + group - 1) / group);
            const CUBEMMI_VECTOR products = CUBEMMI_ISA_TILE(accumulate)(staged, row, column, CUBEMMI_ISA(zero)());
            shares[i * width + j] = CUBEMMI_PLANE_VEC(add)(word, shares[i * width + j], CUBEMMI_FOLD(type, products));
        }
    }
}

/* One vector of the sums of the lanes of as many vectors. */
CUBEMMI_BODY CUBEMMI_SHARE CUBEMMI_ISA_TILE(sum_lanes)(cubemm_type word, const CUBEMMI_SHARE *shares) {
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(word);
    CUBEMMI_SHARE square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = shares[i];
    CUBEMMI_PLANE_VEC(transpose)(word, square);
    CUBEMMI_CPU_UNROLL
    for (int i = lanes - 1; i > 0; i--)
        square[i & (i - 1)] = CUBEMMI_PLANE_VEC(add)(word, square[i & (i - 1)], square[i]);
    return square[0];
}

/* One row of tiles. As many tiles as there are lanes fill whole vectors for the epilogue.
 *
 * Each column of a tile lies in its own part of the job and goes on with its neighbour, so that memory is read in a few
 * long runs. The columns that are left over, too few for whole vectors, are parted likewise among themselves. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_row)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                  const cubemmi_tile_job *job, int row, int rows) {
    const cubemm_type word = cubemmi_word_type(type);
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(type), wide = cubemmi_dot_cols(tile, rows), width = wide * lanes;
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const int part = job->cols / width * lanes;
    const char *const lhs = job->lhs + row * job->lhs_stride;
    CUBEMMI_SHARE shares[(int)CUBEMMI_MAX_DOT_SUMS * CUBEMMI_MAX_LANES];
    CUBEMMI_SHARE sums[CUBEMMI_MAX_TILE_ROWS];
    for (int done = 0; done * wide < job->cols; done += lanes) {
        const bool left_over = done == part;
        const int first = left_over ? part * wide : done;
        const int tiles = left_over ? (job->cols - first + wide - 1) / wide : lanes, spacing = left_over ? tiles : part;
        for (int i = 0; i < tiles; i++)
            CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, job, lhs, rows, first + i, spacing, shares + i,
                              tiles);
        for (int at = 0, col = first; at < width && col < job->cols; at += lanes, col += left_over ? lanes : part) {
            const int cols = cubemmi_min(job->cols - col, lanes);
            for (int i = cols; i < lanes; i++) {
                CUBEMMI_CPU_UNROLL
                for (int j = 0; j < rows; j++) shares[j * width + at + i] = CUBEMMI_PLANE_VEC(zero)();
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type) && job->depth % tile.k)
                CUBEMMI_CALL_TILE(plane_vec_tail, type, staged, tile, job, lhs, rows, col, cols, shares + at, width);
            for (int i = 0; i < rows; i++) {
                sums[i] = CUBEMMI_ISA_TILE(sum_lanes)(word, &shares[i * width + at]);
                if (CUBEMMI_ISA_TILE(masks_tail)(type)) CUBEMMI_PLANE_VEC(finish)
                (word, &job->epilogue, &sums[i], cubemmi_shape_of(1, 1, 1, cols), row + i, col);
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type))
                CUBEMMI_PLANE_VEC(finish_spilled)(word, &job->epilogue, sums, row, rows, col, cols);
        }
    }
}

/* `type` is that of rhs. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                              const cubemmi_tile_job *job) {
    for (int row = 0, rows; row < job->rows; row += rows) {
        const int left = job->rows - row;
        rows = tile.m == 4 && (left == 5 || left == 6) ? 3 : cubemmi_min(left, tile.m); /* the last two share */
        if (tile.m == 1 || rows == 1)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 1);
        else if (rows == 2)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 2);
        else if (rows == 3)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 3);
        else
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 4);
    }
}

#undef CUBEMMI_FOLD
#undef CUBEMMI_SHARE
#endif

#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_ISA_TILE
#undef CUBEMMI_PLANE_VEC
#undef CUBEMMI_FLOAT_VECTORS
#undef CUBEMMI_CONVERSIONS
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA

/* ======== src/cpu/tile/avx2.h ======== */

/* AVX2 with FMA and F16C: the operations of portable.h on 32 bytes.
 *
 * Bytes are staged as pairs of 16 bits. Multiplying those is exact, where the instruction that multiplies bytes would
 * saturate. This file also packs for AVX-512, which is why it can stage more than it can multiply. */

#if CUBEMMI_HAS_AVX2
#include <immintrin.h>

#define CUBEMMI_TARGET_AVX2 __attribute__((target("avx2,fma,f16c")))
#define CUBEMMI_PACKER_AVX2 cubemmi_avx2_packer
#define CUBEMMI_AVX2 CUBEMMI_FOLDED CUBEMMI_TARGET_AVX2

typedef __m256 cubemmi_avx2_vector; /* whatever its words are */

enum { cubemmi_avx2_vector_bytes = 32 };

CUBEMMI_FOLDED int cubemmi_avx2_lanes(cubemm_type type) {
    return 32 / cubemmi_word_size(type);
}

/* Made afresh each time: a shared zero would occupy a register all through a tile. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_zero(void) {
    __m256 zero;
    __asm__ volatile("vxorps %x0, %x0, %x0" : "=x"(zero));
    return zero;
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_mask(int bytes) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(bytes), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_load(cubemm_type type, const char *source, int count) {
    const int bytes = count * cubemmi_word_size(type);
    const float *const words = (const float *)(const void *)source;
    const bool is_whole = __builtin_constant_p(bytes) && bytes == 32; /* a mask costs less than a branch */
    return is_whole ? _mm256_loadu_ps(words) : _mm256_maskload_ps(words, cubemmi_avx2_mask(bytes));
}

CUBEMMI_AVX2 __m128i cubemmi_avx2_load_bytes(const char *source, int bytes) {
    if (bytes == 16) return _mm_loadu_si128((const __m128i *)(const void *)source);
    if (bytes == 8) return _mm_loadl_epi64((const __m128i *)(const void *)source);
    const cubemmi_few_bytes few = cubemmi_load_few_bytes(source, bytes); /* masks select nothing under 4 bytes */
    return _mm_set_epi64x((long long)few.high, (long long)few.low);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_join(__m128i low, __m128i high) {
    return _mm256_castsi256_ps(_mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_widen(cubemm_type type, __m128i narrow) {
    switch (type) {
    case CUBEMM_F16: return _mm256_cvtph_ps(narrow);
    case CUBEMM_BF16: return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(narrow), 16));
    case CUBEMM_U16: return _mm256_castsi256_ps(_mm256_cvtepu16_epi32(narrow));
    case CUBEMM_I8: return _mm256_castsi256_ps(_mm256_cvtepi8_epi16(narrow));
    default: return _mm256_castsi256_ps(_mm256_cvtepu8_epi16(narrow));
    }
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_load_along(cubemm_type type, cubemm_type staged, const char *source, int count) {
    const int bytes = count * cubemmi_element_size(type);
    if (type != staged) return cubemmi_avx2_widen(type, cubemmi_avx2_load_bytes(source, bytes));
    if (bytes % 4 == 0) return cubemmi_avx2_load(CUBEMM_I32, source, bytes / 4);
    if (bytes < 16) return cubemmi_avx2_join(cubemmi_avx2_load_bytes(source, bytes), _mm_setzero_si128());
    return cubemmi_avx2_join(cubemmi_avx2_load_bytes(source, 16), cubemmi_avx2_load_bytes(source + 16, bytes - 16));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_load_across(cubemm_type type, cubemm_type staged, const char *source, int count,
                                             int64_t stride, int lines) {
    if (cubemmi_group_size(staged) == 1) return cubemmi_avx2_load_along(type, staged, source, count);
    const int bytes = count * cubemmi_element_size(type);
    const __m128i none = _mm_setzero_si128();
    __m128i first = cubemmi_avx2_load_bytes(source, bytes);
    __m128i second = lines > 1 ? cubemmi_avx2_load_bytes(source + stride, bytes) : none;
    if (type != staged) return cubemmi_avx2_widen(type, _mm_unpacklo_epi8(first, second));
    if (cubemmi_group_size(staged) == 4) {
        first = _mm_unpacklo_epi8(first, second);
        second = _mm_unpacklo_epi8(lines > 2 ? cubemmi_avx2_load_bytes(source + 2 * stride, bytes) : none,
                                   lines > 3 ? cubemmi_avx2_load_bytes(source + 3 * stride, bytes) : none);
    }
    return cubemmi_avx2_join(_mm_unpacklo_epi16(first, second), _mm_unpackhi_epi16(first, second));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_broadcast(cubemm_type type, const void *word) {
    if (type == CUBEMM_F64) return _mm256_castpd_ps(_mm256_broadcast_sd((const double *)word));
    return _mm256_broadcast_ss((const float *)word);
}

/* As cubemm_bf16_from_f32. */
CUBEMMI_AVX2 __m128i cubemmi_avx2_narrow_to_bf16(__m256i bits) {
    const __m256i upper = _mm256_srli_epi32(bits, 16), odd = _mm256_and_si256(upper, _mm256_set1_epi32(1));
    const __m256i nudged = _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF)));
    const __m256i magnitude = _mm256_and_si256(bits, _mm256_set1_epi32(0x7FFFFFFF));
    const __m256i is_nan = _mm256_cmpgt_epi32(magnitude, _mm256_set1_epi32(0x7F800000));
    const __m256i quiet = _mm256_or_si256(upper, _mm256_set1_epi32(0x40));
    const __m256i result = _mm256_blendv_epi8(_mm256_srli_epi32(nudged, 16), quiet, is_nan);
    return _mm_packus_epi32(_mm256_castsi256_si128(result), _mm256_extracti128_si256(result, 1));
}

CUBEMMI_AVX2 void cubemmi_avx2_store_halves(cubemm_type type, char *target, __m256 vector) {
    _mm_storeu_si128((__m128i *)(void *)target, type == CUBEMM_F16
                                                    ? _mm256_cvtps_ph(vector, _MM_FROUND_TO_NEAREST_INT)
                                                    : cubemmi_avx2_narrow_to_bf16(_mm256_castps_si256(vector)));
}

/* Part of a vector goes in pieces, since AMD's masked store takes several times as long as all three. */
CUBEMMI_AVX2 void cubemmi_avx2_store(cubemm_type type, char *target, __m256 vector, int count) {
    const int bytes = count * cubemmi_word_size(type);
    __m128 rest = _mm256_castps256_ps128(vector);
    if (bytes == 32) {
        _mm256_storeu_ps((float *)(void *)target, vector);
        return;
    }
    if (bytes & 16) {
        _mm_storeu_ps((float *)(void *)target, rest);
        rest = _mm256_extractf128_ps(vector, 1);
    }
    if (bytes & 8) {
        memcpy(target + (bytes & 16), &rest, 8);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (bytes & 4) memcpy(target + (bytes & 24), &rest, 4);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_add(cubemm_type type, __m256 a, __m256 b) {
    if (type == CUBEMM_F32) return _mm256_add_ps(a, b);
    if (type == CUBEMM_F64) return _mm256_castpd_ps(_mm256_add_pd(_mm256_castps_pd(a), _mm256_castps_pd(b)));
    return _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b)));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_multiply_add(cubemm_type type, __m256 a, __m256 b, __m256 c) {
    if (type == CUBEMM_F32) return _mm256_fmadd_ps(a, b, c);
    if (type == CUBEMM_F64)
        return _mm256_castpd_ps(_mm256_fmadd_pd(_mm256_castps_pd(a), _mm256_castps_pd(b), _mm256_castps_pd(c)));
    const __m256i product = _mm256_mullo_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b));
    return cubemmi_avx2_add(type, _mm256_castsi256_ps(product), c);
}

/* A tile leaves no register spare. Given intrinsics, compilers reorder it and move its sums about until they spill. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_accumulate(cubemm_type staged, __m256 a, __m256 b, __m256 c) {
    __m256 products;
    if (staged == CUBEMM_F32)
        __asm__ volatile("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+x"(c) : "x"(a), "x"(b));
    else if (staged == CUBEMM_F64)
        __asm__ volatile("vfmadd231pd {%2, %1, %0|%0, %1, %2}" : "+x"(c) : "x"(a), "x"(b));
    else if (staged == CUBEMM_I16)
        __asm__ volatile("vpmaddwd {%3, %2, %1|%1, %2, %3}; vpaddd {%1, %0, %0|%0, %0, %1}"
                         : "+x"(c), "=x"(products)
                         : "x"(a), "x"(b));
    else
        __asm__ volatile("vpmulld {%3, %2, %1|%1, %2, %3}; vpaddd {%1, %0, %0|%0, %0, %1}"
                         : "+x"(c), "=x"(products)
                         : "x"(a), "x"(b));
    return c;
}

/* Transposes the four quarters of the square, each within one half of its vectors, then swaps two of them. */
CUBEMMI_AVX2 void cubemmi_avx2_transpose(cubemm_type type, __m256 *square) {
    const int half = cubemmi_avx2_lanes(type) / 2;
    __m256 pairs[8];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2 * half; i += 2) {
        const __m256 a = square[i], b = square[i + 1];
        pairs[i] = half == 2 ? _mm256_shuffle_ps(a, b, 0x44) : _mm256_unpacklo_ps(a, b);
        pairs[i + 1] = half == 2 ? _mm256_shuffle_ps(a, b, 0xEE) : _mm256_unpackhi_ps(a, b);
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2 * half; i++) {
        const int first = (i & 4) + (i >> 1 & 1);
        if (half == 2)
            square[i] = pairs[i];
        else
            square[i] = i & 1 ? _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xEE)
                              : _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < half; i++) {
        const __m256 a = square[i], b = square[half + i];
        square[i] = _mm256_permute2f128_ps(a, b, 0x20);
        square[half + i] = _mm256_permute2f128_ps(a, b, 0x31);
    }
}

#define CUBEMMI_ISA(name) cubemmi_avx2_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX2
#define CUBEMMI_CONVERSIONS(X) X(F16, F32) X(BF16, F32) X(I8, I16) X(U8, I16) X(U16, I32) X(I16, I16) X(I8, I8)
#define CUBEMMI_FLOAT_VECTORS 2
#define CUBEMMI_PLANE_VEC(name) cubemmi_avx2_##name

/* ======== src/cpu/tile/instance.inc ======== */

/* Everything that is compiled once for each instruction set, since a function can inline only code of its own target.
 * The including file defines:
 *
 *     CUBEMMI_ISA(name)         that set's cubemmi_portable_name or cubemmi_avx2_name
 *     CUBEMMI_WITH_ISA          its attribute
 *     CUBEMMI_CONVERSIONS(X)    the narrow types that it packs, each as X(type, staged type); without this, another
 *                               set packs for it
 *     CUBEMMI_FLOAT_VECTORS     the width of its register tile of floats, 2 or 4, unless it has no vectors
 *     CUBEMMI_PLANE_VEC(name)   if it has plane-vec tiles: the name in the set that adds up their lanes
 *     CUBEMMI_FOLD(type, sum)   if that is another set: a sum as one of its vectors
 *     CUBEMMI_ISA_TILE(name)    only in an extension, which has an `accumulate` of its own and borrows all the rest */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA

#if !defined(CUBEMMI_ISA_TILE)
#define CUBEMMI_ISA_TILE CUBEMMI_ISA

/* ======== src/cpu/tile/epilogue.inc ======== */

/* The address of the next of a tile's vectors, which come row by row. */
CUBEMMI_BODY char *CUBEMMI_ISA(next_vector)(cubemm_type word, const char **row, int64_t stride, int index,
                                            cubemmi_tile_shape shape) {
    if (index > 0 && index % shape.vectors == 0)
        *row = cubemmi_advance(*row, index / shape.vectors < shape.live_rows ? stride : 0);
    return (char *)(uintptr_t)*row +
           (int64_t)(index % shape.vectors) * CUBEMMI_ISA(lanes)(word) * cubemmi_word_size(word);
}

CUBEMMI_BODY int CUBEMMI_ISA(live_lanes)(cubemm_type word, int index, cubemmi_tile_shape shape) {
    return index % shape.vectors + 1 < shape.vectors ? CUBEMMI_ISA(lanes)(word) : shape.live_lanes;
}

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_next)(cubemm_type word, const char **row, int64_t stride, int index,
                                                   cubemmi_tile_shape shape) {
    const char *const source = CUBEMMI_ISA(next_vector)(word, row, stride, index, shape);
    return CUBEMMI_ISA(load)(word, source, CUBEMMI_ISA(live_lanes)(word, index, shape));
}

/* The only arithmetic after the products, so that every path rounds alike. It finishes a tile's sums, whose first is at
 * `row` and `col` of the partition. All loads come before the stores, so a row that is repeated is stored alike. */
CUBEMMI_BODY void CUBEMMI_ISA(finish)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                      cubemmi_tile_shape shape, int row, int col) {
    const cubemmi_coefficients *const coefficients = epilogue->coefficients;
    const int64_t offset = (int64_t)col * cubemmi_word_size(word), stride = epilogue->out_stride;
    const int count = shape.rows * shape.vectors;
    const char *out = epilogue->out + row * stride + offset;
    if (coefficients->has_alpha) {
        const CUBEMMI_VECTOR alpha = CUBEMMI_ISA(broadcast)(word, &coefficients->alpha), zero = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) sums[i] = CUBEMMI_ISA(multiply_add)(word, alpha, sums[i], zero);
    }
    if (coefficients->has_beta) {
        const CUBEMMI_VECTOR beta = CUBEMMI_ISA(broadcast)(word, &coefficients->beta);
        const char *old = out;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(multiply_add, word, beta, CUBEMMI_CALL(load_next, word, &old, stride, i, shape), sums[i]);
    }
    if (epilogue->bias) {
        const char *bias = epilogue->bias + row * epilogue->bias_stride + offset;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(add, word, sums[i], CUBEMMI_CALL(load_next, word, &bias, epilogue->bias_stride, i, shape));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        CUBEMMI_CALL(store, word, CUBEMMI_CALL(next_vector, word, &out, stride, i, shape), sums[i],
                     CUBEMMI_CALL(live_lanes, word, i, shape));
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_each)(cubemm_type word, const cubemmi_tile_epilogue *epilogue,
                                           const CUBEMMI_VECTOR *sums, int first, int rows, int col, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word), vectors = (cols + lanes - 1) / lanes;
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *epilogue->coefficients;
    cubemmi_tile_epilogue own = *epilogue;
    own.coefficients = &coefficients;
    for (int i = 0; i < vectors; i++) {
        const int count = cubemmi_min(cols - i * lanes, lanes);
        for (int row = 0; row < rows; row++) {
            CUBEMMI_VECTOR sum = sums[row * vectors + i];
            CUBEMMI_ISA(finish)(word, &own, &sum, cubemmi_shape_of(1, 1, 1, count), first + row, col + i * lanes);
        }
    }
}

/* The same for sums in memory. Every tile but the hottest shares this copy, which keeps the build short. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_spilled)(cubemm_type word,
                                                                   const cubemmi_tile_epilogue *epilogue,
                                                                   const CUBEMMI_VECTOR *sums, int row, int rows,
                                                                   int col, int cols) {
    switch (word) {
    case CUBEMM_F32: CUBEMMI_ISA(finish_each)(CUBEMM_F32, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_F64: CUBEMMI_ISA(finish_each)(CUBEMM_F64, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_I64: CUBEMMI_ISA(finish_each)(CUBEMM_I64, epilogue, sums, row, rows, col, cols); break;
    default: CUBEMMI_ISA(finish_each)(CUBEMM_I32, epilogue, sums, row, rows, col, cols); break;
    }
}
#if defined(CUBEMMI_CONVERSIONS)

/* ======== src/cpu/tile/stream.inc ======== */

/* The streaming tile: a few rows of lhs by a row-major rhs that is read once, from memory.
 *
 * Memory is fastest when it is read in several long runs at once. So K is cut into that many parts, and each pass takes
 * one whole line of every part. The sums wait in scratch memory, vector by vector: long runs gain more than it
 * costs if they outgrow the level-1 cache. */

/* Moves to a word of K in each of `parts` parts. In lhs they may lie so that they would evict each other. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_seek)(cubemm_type staged, cubemmi_stream_cursor *at, const cubemmi_tile_job *job,
                                           int word, int parts, int spacing) {
    for (int row = 0; row < at->rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++)
            memcpy(&at->factors[row][i], job->lhs + row * job->lhs_stride + (word + i * spacing) * job->lhs_step,
                   (size_t)cubemmi_word_size(staged));
    }
}

/* Adds those words' products to the sums of some vectors of columns. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_step)(cubemm_type type, cubemm_type staged, const cubemmi_stream_cursor *at,
                                           const char *rhs, CUBEMMI_VECTOR *sums, int parts, int vectors, int count,
                                           int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int vector_bytes = CUBEMMI_ISA(lanes)(type) * cubemmi_element_size(type), rows = at->rows;
    CUBEMMI_VECTOR block[CUBEMMI_MAX_STREAMS][CUBEMMI_STREAM_VECTORS], sum[CUBEMMI_STREAM_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < parts * vectors; i++) {
        const char *const source = rhs + i / vectors * at->rhs_spacing + i % vectors * vector_bytes;
        block[i / vectors][i % vectors] = CUBEMMI_ISA(load_across)(type, staged, source, count, at->rhs_stride, lines);
        if (i % vectors == 0)
            cubemmi_prefetch_lines((uintptr_t)source + (uintptr_t)at->prefetch, (uintptr_t)at->rhs_stride,
                                   cubemmi_group_size(staged));
    }
    for (int row = 0; row < rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sum[j] = sums[j * rows + row];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++) {
            const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, &at->factors[row][i]);
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < vectors; j++) sum[j] = CUBEMMI_ISA(accumulate)(staged, factor, block[i][j], sum[j]);
        }
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sums[j * rows + row] = sum[j];
    }
}

/* All of K. Every column takes its terms in the same order. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_columns)(cubemm_type type, cubemm_type staged, const cubemmi_tile_job *job,
                                              CUBEMMI_VECTOR *sums) {
    const int cols = job->cols, parts = cubemmi_count_streams(staged);
    const int lanes = CUBEMMI_ISA(lanes)(type), group = cubemmi_group_size(staged),
              width = CUBEMMI_STREAM_VECTORS * lanes;
    const int spacing = job->depth / group / parts, rows = job->rows, whole = cols / width * width;
    const int64_t size = cubemmi_element_size(type), rhs_step = group * job->rhs_stride;
    const char *const rhs = job->rhs;
    /* From this column, what lies ahead is in the next line. */
    const int ahead = cubemmi_min(CUBEMMI_STREAM_PREFETCH_BYTES / (int)size, whole), turn = whole - ahead;
    cubemmi_stream_cursor at;
    at.prefetch = 0;
    at.rows = rows;
    at.rhs_stride = job->rhs_stride;
    at.rhs_spacing = spacing * rhs_step;
    for (int pass = 0; pass < spacing; pass++) {
        CUBEMMI_VECTOR *sum = sums;
        CUBEMMI_ISA(stream_seek)(staged, &at, job, pass, parts, spacing);
        at.prefetch = ahead * size;
        for (int col = 0; col < whole; col += width, sum += CUBEMMI_STREAM_VECTORS * rows) {
            if (col == turn) at.prefetch += rhs_step - whole * size;
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts,
                         CUBEMMI_STREAM_VECTORS, lanes, group);
        }
        for (int col = whole; col < cols; col += lanes, sum += rows)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts, 1,
                         cubemmi_min(cols - col, lanes), group);
    }
    for (int word = spacing * parts; word * group < job->depth; word++) {
        CUBEMMI_ISA(stream_seek)(staged, &at, job, word, 1, 0);
        for (int col = 0; col < cols; col += lanes)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + word * rhs_step + col * size, sums + col / lanes * rows,
                         1, 1, cubemmi_min(cols - col, lanes), job->depth - word * group);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(stream)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                      const cubemmi_tile_job *job) {
    CUBEMMI_VECTOR *const sums = (CUBEMMI_VECTOR *)(void *)job->sums;
    const int lanes = CUBEMMI_ISA(lanes)(type), rows = job->rows, vectors = (job->cols + lanes - 1) / lanes;
    (void)tile;
    memset(sums, 0, (size_t)(vectors * rows) * sizeof *sums);
    CUBEMMI_ISA(stream_columns)(type, staged, job, sums);
    for (int i = 0; i < vectors; i++)
        CUBEMMI_CALL(finish_spilled, cubemmi_word_type(type), &job->epilogue, sums + i * rows, 0, rows, i * lanes,
                     cubemmi_min(job->cols - i * lanes, lanes));
}

/* ======== src/cpu/tile/square.inc ======== */

/* The square tile, for a tiny product: all of rhs is at most one square of words, which stays in registers while the
 * rows of lhs pass it. Sums take their terms in the register tile's order. */

CUBEMMI_BODY void CUBEMMI_ISA(pass_square)(cubemm_type word, const cubemmi_tile_job *job, const CUBEMMI_VECTOR *square,
                                           int depth, int cols, int64_t step) {
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *job->epilogue.coefficients;
    cubemmi_tile_epilogue epilogue = job->epilogue;
    const char *lhs = job->lhs;
    const int64_t stride = job->lhs_stride;
    const int rows = job->rows;
    epilogue.coefficients = &coefficients;
    for (int row = 0; row < rows; row++, lhs = cubemmi_advance(lhs, stride)) {
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int k = 0; k < CUBEMMI_ISA(lanes)(word); k++) {
            if (k < depth)
                sum = CUBEMMI_ISA(accumulate)(word, CUBEMMI_ISA(broadcast)(word, lhs + k * step), square[k], sum);
        }
        CUBEMMI_ISA(finish)(word, &epilogue, &sum, cubemmi_shape_of(1, 1, 1, cols), row, 0);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(square_tile)(cubemm_type word, const cubemmi_tile_job *job, bool by_columns) {
    const int lanes = CUBEMMI_ISA(lanes)(word), size = cubemmi_word_size(word);
    const int lines = by_columns ? job->cols : job->depth, length = by_columns ? job->depth : job->cols;
    const char *rhs = job->rhs;
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    /* A square that overhangs repeats the last line. */
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, rhs += i < lines ? job->rhs_stride : 0)
        square[i] = CUBEMMI_ISA(load)(word, rhs, length);
    if (by_columns) CUBEMMI_ISA(transpose)(word, square);
    if (lines == lanes && length == lanes && job->lhs_step == size)
        CUBEMMI_ISA(pass_square)(word, job, square, lanes, lanes, size);
    else
        CUBEMMI_ISA(pass_square)(word, job, square, job->depth, job->cols, job->lhs_step);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(multiply_square)(cubemm_type word, const cubemmi_tile_job *job,
                                                          bool by_columns) {
    if (word == CUBEMM_F32)
        CUBEMMI_ISA(square_tile)(CUBEMM_F32, job, by_columns);
    else
        CUBEMMI_ISA(square_tile)(CUBEMM_F64, job, by_columns);
}

/* ======== src/cpu/stage/pack.inc ======== */

/* Packing converts the caller's elements into a stage, one square of words at a time. */

/* Where in the stage the square lies that starts at this line and word of the caller's. */
CUBEMMI_BODY char *CUBEMMI_ISA(locate)(cubemm_type type, const cubemmi_copy_job *job, int line, int word) {
    const int row = job->transposes ? word : line, vector = (job->transposes ? line : word) / CUBEMMI_ISA(lanes)(type);
    const int64_t within = vector & (job->panel_vectors - 1);
    return job->words + row * job->row_stride + (vector - within) * job->vector_stride +
           within * CUBEMMI_ISA(lanes)(type) * cubemmi_word_size(type);
}

/* A word is `height` lines by `width` elements; `line` and `word` say where a square starts, in words. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_whole_square)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job,
                                                 const char *source, int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source = cubemmi_advance(source, height * job->line_stride))
        square[i] = height > 1 ? CUBEMMI_ISA(load_across)(type, staged, source, lanes, job->line_stride, height)
                               : CUBEMMI_ISA(load_along)(type, staged, source, lanes * width);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        CUBEMMI_ISA(store)(cubemmi_word_type(type), target + i * job->row_stride, square[i], lanes);
}

/* Loads any part of one vector: `count` elements, with any stride, from the first of the `lines` that are left. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(gather)(const cubemmi_copy_job *job, const char *source, int count, int lines) {
    const int size = cubemmi_element_size(job->type);
    CUBEMMI_VECTOR gathered;
    if (job->element_stride != size) {
        cubemmi_move_elements((char *)&gathered, size, source, job->element_stride, count, size);
        source = (const char *)&gathered;
    }
    return job->across_k ? CUBEMMI_ISA(load_across)(job->type, job->staged, source, count, job->line_stride, lines)
                         : CUBEMMI_ISA(load_along)(job->type, job->staged, source, count);
}

/* A square at an edge, or of strided lines, padded with zeros. All types with words of one size share a copy. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_any_square)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                               int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int lines = cubemmi_min(job->lines - line * height, lanes * height);
    const int count = cubemmi_min(job->length - word * width, lanes * width);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    int rows = 0;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = CUBEMMI_ISA(zero)();
    for (int i = 0; i < lines; i += height)
        square[rows++] = CUBEMMI_ISA(gather)(job, source + i * job->line_stride, count, lines - i);
    if (job->transposes) {
        CUBEMMI_ISA(transpose)(type, square);
        rows = (count + width - 1) / width;
    }
    for (int i = 0; i < rows; i++) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

/* The same for contiguous words, which need no copy in memory. Lines that are missing repeat the last. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_words_at_edge)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                                  int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type), lines = cubemmi_min(job->lines - line, lanes);
    const int count = cubemmi_min(job->length - word, lanes), rows = job->transposes ? count : lines;
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source += i < lines ? job->line_stride : 0)
        square[i] = CUBEMMI_ISA(load)(type, source, count);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        if (i < rows) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack_edge)(const cubemmi_copy_job *job, const char *source,
                                                              int height, int width, int line, int word) {
    if (job->type == CUBEMM_I64)
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I64, job, source, height, width, line, word);
    else
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I32, job, source, height, width, line, word);
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_squares)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *given,
                                            int height, int width) {
    const cubemmi_copy_job job = *given; /* which the stores cannot be taken to change */
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int64_t word_stride = job.element_stride * width;
    const bool contiguous = lanes * width == 1 || job.element_stride == cubemmi_element_size(type);
    for (int line = 0; line * height < job.lines; line += lanes) {
        const char *const source = job.elements + line * job.line_stride * height;
        int word = 0;
        if (contiguous && (line + lanes) * height <= job.lines)
            for (; (word + lanes) * width <= job.length; word += lanes)
                CUBEMMI_CALL(pack_whole_square, type, staged, &job, source + word * word_stride, height, width, line,
                             word);
        for (; lanes > 1 && contiguous && cubemmi_group_size(type) == 1 && word < job.length; word += lanes)
            CUBEMMI_ISA(pack_words_at_edge)(type, &job, source + word * word_stride, line, word);
        for (; lanes > 1 && word * width < job.length; word += lanes)
            CUBEMMI_ISA(pack_edge)(given, source + word * word_stride, height, width, line, word);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_type)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job) {
    const int group = cubemmi_group_size(staged);
    if (group > 1 && job->across_k)
        CUBEMMI_ISA(pack_squares)(type, staged, job, group, 1);
    else
        CUBEMMI_ISA(pack_squares)(type, staged, job, 1, group);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack)(const cubemmi_copy_job *job) {
#define CUBEMMI_PACK_IF(TYPE, STAGED)                                 \
    if (job->type == CUBEMM_##TYPE && job->staged == CUBEMM_##STAGED) \
        CUBEMMI_ISA(pack_type)(CUBEMM_##TYPE, CUBEMM_##STAGED, job);
    CUBEMMI_PACK_IF(I32, I32)
    CUBEMMI_PACK_IF(I64, I64)
    CUBEMMI_CONVERSIONS(CUBEMMI_PACK_IF)
#undef CUBEMMI_PACK_IF
}

/* ======== src/cpu/stage/unpack.inc ======== */

/* Unpacking narrows finished sums from a stage into an output that tiles could not write themselves. */

CUBEMMI_BODY void CUBEMMI_ISA(deliver)(cubemm_type type, const cubemmi_copy_job *job, char *target,
                                       CUBEMMI_VECTOR vector, int count) {
    const int lanes = CUBEMMI_ISA(lanes)(type), size = cubemmi_element_size(type);
    CUBEMMI_VECTOR narrowed;
    const bool whole = job->element_stride == size && (size > 2 || count == lanes);
    if (size == 2)
        CUBEMMI_ISA(store_halves)(type, whole ? target : (char *)&narrowed, vector);
    else
        CUBEMMI_ISA(store)(type, whole ? target : (char *)&narrowed, vector, whole ? count : lanes);
    if (!whole) cubemmi_move_elements(target, job->element_stride, (const char *)&narrowed, size, count, size);
}

CUBEMMI_BODY void CUBEMMI_ISA(unpack_squares)(cubemm_type type, cubemmi_copy_job job) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    for (int line = 0; line < job.lines; line += lanes) {
        for (int word = 0; word < job.length; word += lanes) {
            const int lines = cubemmi_min(job.lines - line, lanes), count = cubemmi_min(job.length - word, lanes);
            const int rows = job.transposes ? count : lines;
            const char *const source = CUBEMMI_ISA(locate)(type, &job, line, word);
            char *const target = job.elements + line * job.line_stride + word * job.element_stride;
            CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < lanes; i++)
                square[i] = i < rows ? CUBEMMI_ISA(load)(cubemmi_word_type(type), source + i * job.row_stride, lanes)
                                     : CUBEMMI_ISA(zero)();
            if (job.transposes) CUBEMMI_ISA(transpose)(type, square);
            for (int i = 0; i < lines; i++)
                CUBEMMI_ISA(deliver)(type, &job, target + i * job.line_stride, square[i], count);
        }
    }
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(unpack)(const cubemmi_copy_job *job) {
    switch (job->type) {
    case CUBEMM_I64: CUBEMMI_ISA(unpack_squares)(CUBEMM_I64, *job); break;
    case CUBEMM_F16: CUBEMMI_ISA(unpack_squares)(CUBEMM_F16, *job); break;
    case CUBEMM_BF16: CUBEMMI_ISA(unpack_squares)(CUBEMM_BF16, *job); break;
    default: CUBEMMI_ISA(unpack_squares)(CUBEMM_I32, *job); break;
    }
}
static const cubemmi_packer CUBEMMI_ISA(packer) = {CUBEMMI_ISA(pack), CUBEMMI_ISA(unpack), CUBEMMI_ISA(vector_bytes),
                                                   CUBEMMI_ISA(multiply_square)};
#endif
#endif

/* ======== src/cpu/tile/register.inc ======== */

/* The register tile. Each step along K adds the outer product of a column of lhs, broadcast word by word, and a row of
 * rhs. Every sum takes its terms in the order of K, wherever it lies in a tile. */

/* One step, which then moves on. The last vector has `count` live lanes. It may prefetch the row of rhs at `ahead`. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                  int rows, int vectors, int count, bool prefetches, uintptr_t ahead) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(word), vector_bytes = lanes * cubemmi_word_size(word);
    /* A factor that is used once may come straight from memory, in the instruction that the compiler chooses. */
    const bool is_used_once = vectors == 1 && vector_bytes == 64 && cubemmi_is_float_word(staged);
    CUBEMMI_VECTOR row[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) {
        row[j] = CUBEMMI_ISA(load)(word, at->rhs + j * vector_bytes, j + 1 < vectors ? lanes : count);
        if (prefetches && j * vector_bytes % CUBEMMI_CACHE_LINE_BYTES == 0)
            cubemmi_prefetch_line(ahead + (uintptr_t)(j * vector_bytes));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, at->lhs + at->row_offsets[i]);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) {
            CUBEMMI_VECTOR *const sum = &sums[i * vectors + j];
            *sum = is_used_once ? CUBEMMI_ISA(multiply_add)(word, factor, row[j], *sum)
                                : CUBEMMI_ISA_TILE(accumulate)(staged, factor, row[j], *sum);
        }
    }
    at->lhs = cubemmi_advance(at->lhs, at->lhs_step);
    at->rhs = cubemmi_advance(at->rhs, at->rhs_stride);
}

/* The same with any strides. Only a low tile prefetches: a higher one has no instruction to spare, and more time. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(strided_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                 cubemmi_tile_shape shape) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), row_bytes = shape.vectors * lanes * cubemmi_word_size(staged);
    uintptr_t ahead = (uintptr_t)at->rhs + (uintptr_t)at->rhs_prefetch;
    if (row_bytes > CUBEMMI_CACHE_LINE_BYTES) ahead = cubemmi_opaque(ahead); /* one sum serves all its lines */
    CUBEMMI_CALL_TILE(register_step, staged, at, sums, shape.rows, shape.vectors, shape.live_lanes,
                      lanes > 1 && shape.rows <= 4, ahead);
}

/* Four steps through a panel and a row of words. Their strides are constants, which frees an instruction to prefetch.
 */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(panel_steps)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                int rows, int vectors) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged), row_bytes = vectors * lanes * size;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        cubemmi_tile_cursor step = *at;
        step.rhs += i * row_bytes;
        CUBEMMI_CALL_TILE(register_step, staged, &step, sums, rows, vectors, lanes, true,
                          (uintptr_t)step.rhs + CUBEMMI_PANEL_PREFETCH_BYTES);
        at->lhs = cubemmi_advance(at->lhs, size);
    }
    at->rhs = cubemmi_advance(at->rhs, 4 * row_bytes);
}

/* All of a job's K, for one tile. The fullest has the most sums that its registers hold. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_sums)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, CUBEMMI_VECTOR *sums,
                                                  cubemmi_tile_shape shape, bool is_fullest) {
    const int rows = shape.rows, vectors = shape.vectors;
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    /* A narrow tile's step is so short that the loop's own instructions would show. */
    const bool is_narrow = lanes > 1 && lanes * size < 64;
    const int unrolled = is_narrow && is_fullest ? 4 : is_narrow && rows > 2 && cubemmi_is_float_word(staged) ? 2 : 1;
    /* A wide tile uses rhs up faster, so it looks ahead more often. */
    const int stint = (int)CUBEMMI_LOOKAHEAD_STEPS / (vectors * lanes * size > 2 * CUBEMMI_CACHE_LINE_BYTES ? 2 : 1);
    const bool in_panel = at.rhs_stride == vectors * lanes * size && at.lhs_step == size;
    for (int steps = (job->depth + cubemmi_group_size(staged) - 1) / cubemmi_group_size(staged); steps > 0;) {
        int run = lanes > 1 && cubemmi_look_ahead(job->ahead) ? cubemmi_min(steps, stint) : steps;
        steps -= run;
        for (; is_fullest && in_panel && run >= 4; run -= 4)
            CUBEMMI_ISA_TILE(panel_steps)(staged, &at, sums, rows, vectors);
        for (; unrolled > 1 && run >= unrolled; run -= unrolled) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < unrolled; i++) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
        }
        for (; run > 0; run--) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
    }
}

/* One tile, from this row and column. Where much of the time may go, it has its own copy of the epilogue. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_tile)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, const cubemmi_word *starts,
                                                  cubemmi_tile_shape shape, bool is_fullest, int row, int col) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    const int count = shape.rows * shape.vectors, row_bytes = shape.vectors * lanes * size;
    const cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = cubemmi_group_size(staged) == 4 ? CUBEMMI_ISA(broadcast)(word, &starts[i / shape.vectors])
                                                  : CUBEMMI_ISA(zero)();
    if (is_fullest && job->prefetches_out) { /* each line that the next tile will write */
        const uintptr_t next =
            (uintptr_t)epilogue->out + (uintptr_t)(row * epilogue->out_stride + col * size + row_bytes);
        CUBEMMI_CPU_UNROLL
        for (int last = row_bytes - 1; last > 0; last -= CUBEMMI_CACHE_LINE_BYTES)
            cubemmi_prefetch_lines(next + (uintptr_t)last, (uintptr_t)epilogue->out_stride, shape.rows);
    }
    CUBEMMI_ISA_TILE(register_sums)(staged, job, at, sums, shape, is_fullest);
    if (is_fullest || (lanes > 1 && cubemmi_is_float_word(staged))) {
        CUBEMMI_ISA(finish)(word, epilogue, sums, shape, row, col);
    } else {
        CUBEMMI_VECTOR spilled[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) spilled[i] = sums[i];
        CUBEMMI_CALL(finish_spilled, word, epilogue, spilled, row, shape.live_rows, col,
                     (shape.vectors - 1) * lanes + shape.live_lanes);
    }
}

/* ======== src/cpu/tile/patch.inc ======== */

/* Covering a job with register tiles: first the whole ones, then the strip of columns at the edge. */

/* Flipping the top bits of rhs adds to each sum what a column of flipped zeros would give, so the sums of a row start
 * that far below zero. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(find_starts)(cubemm_type staged, const cubemmi_tile_job *job, int first, int rows,
                                                cubemmi_word *starts) {
    const uint32_t flipped_zeros = 0x80808080;
    const CUBEMMI_VECTOR column = CUBEMMI_ISA(broadcast)(CUBEMM_I32, &flipped_zeros);
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_I32), words = (job->depth + 3) / 4;
    for (int row = 0; row < rows; row++) {
        const char *const lhs = job->lhs + (first + row) * job->lhs_stride;
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        uint32_t shares[sizeof sum / sizeof(uint32_t)], start = 0;
        for (int i = 0; i < words; i += lanes) {
            const CUBEMMI_VECTOR factors = CUBEMMI_ISA(load)(CUBEMM_I32, lhs + 4 * i, cubemmi_min(words - i, lanes));
            sum = CUBEMMI_ISA_TILE(accumulate)(staged, factors, column, sum);
        }
        CUBEMMI_ISA(store)(CUBEMM_I32, (char *)shares, sum, lanes);
        for (int i = 0; i < lanes; i++) start -= shares[i];
        memcpy(&starts[row], &start, sizeof start);
    }
}

/* A patch of tiles that are all alike, row by row. Only one at the edge has lanes that are not live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_patch)(cubemm_type staged, const cubemmi_tile_job *job,
                                                   const cubemmi_tile_patch *patch, int rows, int vectors,
                                                   bool at_edge) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), width = vectors * lanes;
    const bool is_fullest = lanes > 1 && !at_edge && rows == CUBEMMI_MAX_TILE_ROWS;
    const bool is_exact = is_fullest || (lanes > 1 && !at_edge && cubemmi_is_float_word(staged));
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const cubemmi_tile_shape shape = {rows, vectors, is_exact ? rows : patch->height,
                                      at_edge ? patch->cols - width + lanes : lanes};
    cubemmi_tile_cursor at = {NULL, NULL, job->lhs_step, job->rhs_stride, job->rhs_prefetch, {0}};
    cubemmi_word starts[CUBEMMI_MAX_TILE_ROWS] = {{0}};
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < rows; i++) {
        const int64_t offset = at.row_offsets[i - 1] + (i < shape.live_rows ? job->lhs_stride : 0);
        at.row_offsets[i] = (intptr_t)cubemmi_opaque((uintptr_t)offset);
    }
    for (int row = patch->row; row < patch->row + patch->rows; row += shape.live_rows) {
        if (cubemmi_group_size(staged) == 4 && job->rhs_flipped)
            CUBEMMI_ISA_TILE(find_starts)(staged, job, row, shape.live_rows, starts);
        at.lhs = job->lhs + row * job->lhs_stride;
        at.rhs = patch->rhs;
        int col = patch->col;
        do {
            CUBEMMI_ISA_TILE(register_tile)(staged, job, at, starts, shape, is_fullest, row, col);
            at.rhs = cubemmi_advance(at.rhs, job->rhs_tile_stride);
        } while (!at_edge && (col += width) < patch->cols);
    }
}

#if defined(CUBEMMI_FLOAT_VECTORS)

/* ======== src/cpu/tile/float_patches.inc ======== */

/* The register tiles of f32 and f64, in every shape that an edge may have. Each is a function of its own: given them
 * all in one, gcc spills the registers of their loops. */

/* X(rows, vectors, whether it is at the edge). An edge's odd row is done twice. */
/* clang-format off */
#if CUBEMMI_FLOAT_VECTORS == 2
#define CUBEMMI_WIDER_PATCHES(X) X(1, 2, 0) X(2, 2, 0) X(3, 2, 0) X(4, 2, 0) X(5, 2, 0) X(6, 2, 0)
#else
#define CUBEMMI_WIDER_PATCHES(X) X(1, 4, 0) X(2, 4, 0) X(3, 4, 0) X(4, 4, 0) X(5, 4, 0) X(6, 4, 0) \
    X(8, 2, 1) X(2, 3, 1) X(4, 3, 1) X(6, 3, 1) X(2, 4, 1) X(4, 4, 1) X(6, 4, 1)
#endif
#define CUBEMMI_PATCHES(X) X(2, 1, 1) X(4, 1, 1) X(6, 1, 1) X(8, 1, 1) X(2, 2, 1) X(4, 2, 1) X(6, 2, 1) CUBEMMI_WIDER_PATCHES(X)
/* clang-format on */

#define CUBEMMI_DEFINE_PATCH(rows, vectors, at_edge)                                          \
    CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(patch_##rows##_##vectors##_##at_edge)( \
        cubemm_type word, const cubemmi_tile_job *job, const cubemmi_tile_patch *patch) {     \
        if (word == CUBEMM_F32)                                                               \
            CUBEMMI_CALL(register_patch, CUBEMM_F32, job, patch, rows, vectors, at_edge);     \
        else                                                                                  \
            CUBEMMI_CALL(register_patch, CUBEMM_F64, job, patch, rows, vectors, at_edge);     \
    }
CUBEMMI_PATCHES(CUBEMMI_DEFINE_PATCH)

#define CUBEMMI_LIST_PATCH(rows, vectors, at_edge) \
    case (at_edge) * (vectors)*8 + (rows): CUBEMMI_CALL(patch_##rows##_##vectors##_##at_edge, word, job, patch); break;

/* `edge_vectors` is 0 for whole tiles. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patch)(cubemm_type word, const cubemmi_tile_job *job,
                                           const cubemmi_tile_patch *patch, int rows, int edge_vectors) {
    switch (edge_vectors * 8 + rows) {
        CUBEMMI_PATCHES(CUBEMMI_LIST_PATCH)
    default: break;
    }
}

/* `whole` has the columns of the whole tiles, and `edge` is rhs after them. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patches)(cubemm_type word, const cubemmi_tile_job *job, cubemmi_tile_patch *whole,
                                             const char *edge) {
    const int lanes = CUBEMMI_ISA(lanes)(word), left = job->cols - whole->cols;
    const int vectors = (int)((unsigned)(left + lanes - 1) / (unsigned)lanes);
    cubemmi_tile_patch strip = {0, 0, 0, whole->cols, left, edge};
    while (whole->cols && cubemmi_next_patch(whole, job->rows, CUBEMMI_MAX_TILE_ROWS))
        CUBEMMI_ISA(float_patch)(word, job, whole, whole->height, 0);
    while (left &&
           (2 * vectors <= CUBEMMI_FLOAT_VECTORS ? cubemmi_next_patch(&strip, job->rows, CUBEMMI_SLENDER_TILE_ROWS)
                                                 : cubemmi_next_patch(&strip, job->rows, CUBEMMI_MAX_TILE_ROWS)))
        CUBEMMI_ISA(float_patch)(word, job, &strip, (strip.height + 1) & ~1, vectors);
}

#undef CUBEMMI_LIST_PATCH
#undef CUBEMMI_DEFINE_PATCH
#undef CUBEMMI_PATCHES
#undef CUBEMMI_WIDER_PATCHES
#endif

/* Each shape that gets its own copy, with its sums in registers, adds to the build. So only floats have many. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                             const cubemmi_tile_job *job) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), vectors = tile.n / lanes;
    const int tiles = (int)((unsigned)job->cols / (unsigned)tile.n), whole = tiles * tile.n;
    const char *const edge = job->rhs + tiles * job->rhs_tile_stride;
    cubemmi_tile_patch patch = {0, 0, 0, 0, whole, job->rhs};
    (void)type; /* it is the staged one */
#if defined(CUBEMMI_FLOAT_VECTORS)
    if (cubemmi_is_float_word(staged)) {
        CUBEMMI_ISA(float_patches)(staged, job, &patch, edge);
        return;
    }
#endif
    while (whole && cubemmi_next_patch(&patch, job->rows, tile.m)) {
        if (patch.height > (lanes > 1 ? tile.m - 1 : 1))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, tile.m, vectors, false);
        else if (lanes == 1)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 1, vectors, false);
        else if (patch.height <= 2)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 2, vectors, false);
        else if (patch.height <= 4)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 4, vectors, false);
        else
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 5, vectors, false);
    }
    for (int col = whole; col < job->cols; col += lanes) {
        cubemmi_tile_patch strip = {
            0, 0, 0, col, cubemmi_min(job->cols - col, lanes), edge + (col - whole) * cubemmi_word_size(staged)};
        while (cubemmi_next_patch(&strip, job->rows, tile.m))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &strip, tile.m, 1, true);
    }
}
#if defined(CUBEMMI_PLANE_VEC)

/* ======== src/cpu/tile/plane_vec.inc ======== */

/* The plane-vec tile: dot products of rows of lhs and columns of rhs that both run along K. Each lane sums its own
 * share of K, and the lanes are added last. It needs no transposed copy of rhs, which a few rows could not repay. */

/* What is left of a sum's vector, for the set that adds up its lanes. */
#define CUBEMMI_SHARE CUBEMMI_PLANE_VEC(vector)
#if !defined(CUBEMMI_FOLD)
#define CUBEMMI_FOLD(type, sum) (sum)
#endif

/* One vector along K, of which `count` elements are live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_step)(cubemm_type type, cubemm_type staged, const char *lhs,
                                                   int64_t lhs_stride, const char *const *columns, int64_t offset,
                                                   CUBEMMI_VECTOR *sums, int rows, int cols, int count) {
    const int group = cubemmi_group_size(staged);
    CUBEMMI_VECTOR column[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++) column[j] = CUBEMMI_ISA(load_along)(type, staged, columns[j] + offset, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR row =
            CUBEMMI_CALL(load, cubemmi_word_type(type), lhs + i * lhs_stride, (count + group - 1) / group);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            sums[i * cols + j] = CUBEMMI_ISA_TILE(accumulate)(staged, row, column[j], sums[i * cols + j]);
    }
}

/* Masks load part of a vector of words for next to nothing. Narrower elements take a call. */
CUBEMMI_FOLDED bool CUBEMMI_ISA_TILE(masks_tail)(cubemm_type type) {
    return CUBEMMI_ISA(lanes)(type) > 1 && cubemmi_group_size(type) == 1;
}

/* One tile, whose columns start at `col` and lie `spacing` apart. It leaves a vector for each sum, `slot` apart in rows
 * that are `width` long. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tile)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int col,
                                                   int spacing, CUBEMMI_SHARE *shares, int slot) {
    const int lanes = CUBEMMI_ISA(lanes)(type), cols = cubemmi_dot_cols(tile, rows);
    const int width = cols * CUBEMMI_PLANE_VEC(lanes)(type);
    const int64_t lhs_stride = job->lhs_stride, step = (int64_t)tile.k * cubemmi_element_size(type);
    const int64_t end = (int)((unsigned)job->depth / (unsigned)tile.k) * step;
    const int tail = (int)((unsigned)job->depth % (unsigned)tile.k);
    const uintptr_t prefetch_distance = step == CUBEMMI_CACHE_LINE_BYTES ? 256 : 512; /* the fastest that were tried */
    const char *columns[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    /* A tile that overhangs repeats the last column. */
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++)
        columns[j] = job->rhs + cubemmi_min(col + j * spacing, job->cols - 1) * job->rhs_stride;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) sums[i] = CUBEMMI_ISA(zero)();
    /* Given offsets that it can see through, gcc keeps two pointers for each column. */
    for (int64_t offset = 0; offset < end; offset = (int64_t)cubemmi_opaque((uintptr_t)(offset + step))) {
        const uintptr_t ahead = cubemmi_opaque((uintptr_t)offset + prefetch_distance);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            if (lanes > 1) cubemmi_prefetch_line((uintptr_t)columns[j] + ahead);
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, offset, sums, rows, cols, tile.k);
        lhs = cubemmi_advance(lhs, (int64_t)lanes * cubemmi_word_size(type));
    }
    if (CUBEMMI_ISA_TILE(masks_tail)(type) && tail)
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, end, sums, rows, cols, tail);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) shares[i / cols * width + i % cols * slot] = CUBEMMI_FOLD(type, sums[i]);
}

/* Adds what is left of K after its whole vectors, where the tile did not. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tail)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int first,
                                                   int cols, CUBEMMI_SHARE *shares, int width) {
    const cubemm_type word = cubemmi_word_type(type);
    const int group = cubemmi_group_size(staged), count = job->depth % tile.k;
    const int64_t k = job->depth - count;
    lhs += k / group * cubemmi_word_size(type);
    for (int j = 0; j < cols; j++) {
        const char *const rhs = job->rhs + (first + j) * job->rhs_stride + k * cubemmi_element_size(type);
        const CUBEMMI_VECTOR column = CUBEMMI_ISA(load_along)(type, staged, rhs, count);
        for (int i = 0; i < rows; i++) {
            const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs + i * job->lhs_stride, (count + group - 1) / group);
            const CUBEMMI_VECTOR products = CUBEMMI_ISA_TILE(accumulate)(staged, row, column, CUBEMMI_ISA(zero)());
            shares[i * width + j] = CUBEMMI_PLANE_VEC(add)(word, shares[i * width + j], CUBEMMI_FOLD(type, products));
        }
    }
}

/* One vector of the sums of the lanes of as many vectors. */
CUBEMMI_BODY CUBEMMI_SHARE CUBEMMI_ISA_TILE(sum_lanes)(cubemm_type word, const CUBEMMI_SHARE *shares) {
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(word);
    CUBEMMI_SHARE square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = shares[i];
    CUBEMMI_PLANE_VEC(transpose)(word, square);
    CUBEMMI_CPU_UNROLL
    for (int i = lanes - 1; i > 0; i--)
        square[i & (i - 1)] = CUBEMMI_PLANE_VEC(add)(word, square[i & (i - 1)], square[i]);
    return square[0];
}

/* One row of tiles. As many tiles as there are lanes fill whole vectors for the epilogue.
 *
 * Each column of a tile lies in its own part of the job and goes on with its neighbour, so that memory is read in a few
 * long runs. The columns that are left over, too few for whole vectors, are parted likewise among themselves. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_row)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                  const cubemmi_tile_job *job, int row, int rows) {
    const cubemm_type word = cubemmi_word_type(type);
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(type), wide = cubemmi_dot_cols(tile, rows), width = wide * lanes;
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const int part = job->cols / width * lanes;
    const char *const lhs = job->lhs + row * job->lhs_stride;
    CUBEMMI_SHARE shares[(int)CUBEMMI_MAX_DOT_SUMS * CUBEMMI_MAX_LANES];
    CUBEMMI_SHARE sums[CUBEMMI_MAX_TILE_ROWS];
    for (int done = 0; done * wide < job->cols; done += lanes) {
        const bool left_over = done == part;
        const int first = left_over ? part * wide : done;
        const int tiles = left_over ? (job->cols - first + wide - 1) / wide : lanes, spacing = left_over ? tiles : part;
        for (int i = 0; i < tiles; i++)
            CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, job, lhs, rows, first + i, spacing, shares + i,
                              tiles);
        for (int at = 0, col = first; at < width && col < job->cols; at += lanes, col += left_over ? lanes : part) {
            const int cols = cubemmi_min(job->cols - col, lanes);
            for (int i = cols; i < lanes; i++) {
                CUBEMMI_CPU_UNROLL
                for (int j = 0; j < rows; j++) shares[j * width + at + i] = CUBEMMI_PLANE_VEC(zero)();
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type) && job->depth % tile.k)
                CUBEMMI_CALL_TILE(plane_vec_tail, type, staged, tile, job, lhs, rows, col, cols, shares + at, width);
            for (int i = 0; i < rows; i++) {
                sums[i] = CUBEMMI_ISA_TILE(sum_lanes)(word, &shares[i * width + at]);
                if (CUBEMMI_ISA_TILE(masks_tail)(type)) CUBEMMI_PLANE_VEC(finish)
                (word, &job->epilogue, &sums[i], cubemmi_shape_of(1, 1, 1, cols), row + i, col);
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type))
                CUBEMMI_PLANE_VEC(finish_spilled)(word, &job->epilogue, sums, row, rows, col, cols);
        }
    }
}

/* `type` is that of rhs. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                              const cubemmi_tile_job *job) {
    for (int row = 0, rows; row < job->rows; row += rows) {
        const int left = job->rows - row;
        rows = tile.m == 4 && (left == 5 || left == 6) ? 3 : cubemmi_min(left, tile.m); /* the last two share */
        if (tile.m == 1 || rows == 1)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 1);
        else if (rows == 2)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 2);
        else if (rows == 3)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 3);
        else
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 4);
    }
}

#undef CUBEMMI_FOLD
#undef CUBEMMI_SHARE
#endif

#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_ISA_TILE
#undef CUBEMMI_PLANE_VEC
#undef CUBEMMI_FLOAT_VECTORS
#undef CUBEMMI_CONVERSIONS
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA
#endif

/* ======== src/cpu/tile/avx512.h ======== */

/* AVX-512: the operations of portable.h that its tiles need, on 64 bytes. AVX2 does the packing, and adds up
 * the lanes of dot products. */

#if CUBEMMI_HAS_AVX512
#if defined(CUBEMMI_EMULATED_AVX512) /* a test has supplied the intrinsics, for a CPU that lacks them */
#define CUBEMMI_WITH_AVX512(extension) CUBEMMI_TARGET_AVX2
#else
#define CUBEMMI_WITH_AVX512(extension) __attribute__((target("avx2,fma,f16c,avx512f,avx512bw,avx512dq" extension)))
#endif
#define CUBEMMI_TARGET_AVX512 CUBEMMI_WITH_AVX512("")
#define CUBEMMI_TARGET_AVX512_VNNI CUBEMMI_WITH_AVX512(",avx512vnni")
#define CUBEMMI_TARGET_AVX512_BF16 CUBEMMI_WITH_AVX512(",avx512bf16")
#define CUBEMMI_PACKER_AVX512 cubemmi_avx2_packer
#define CUBEMMI_PACKER_AVX512_VNNI cubemmi_avx2_packer
#define CUBEMMI_PACKER_AVX512_BF16 cubemmi_avx2_packer
#define CUBEMMI_AVX512 CUBEMMI_FOLDED CUBEMMI_TARGET_AVX512

typedef __m512 cubemmi_avx512_vector; /* whatever its words are */

CUBEMMI_FOLDED int cubemmi_avx512_lanes(cubemm_type type) {
    return 64 / cubemmi_word_size(type);
}

CUBEMMI_AVX512 __m512 cubemmi_avx512_zero(void) {
    return _mm512_setzero_ps();
}

CUBEMMI_FOLDED uint16_t cubemmi_avx512_mask(cubemm_type type, int count) {
    return (uint16_t)((1U << count * cubemmi_word_size(type) / 4) - 1);
}

/* If gcc knew where the vector came from, it would load it again for a second use. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_load(cubemm_type type, const char *source, int count) {
#if !defined(CUBEMMI_EMULATED_AVX512) && !defined(__clang__)
    if (__builtin_constant_p(count) && count == cubemmi_avx512_lanes(type)) {
        __m512 vector;
        __asm__("vmovups {%1, %0|%0, %1}" : "=v"(vector) : "m"(*(const __m512_u *)(const void *)source));
        return vector;
    }
#endif
    return _mm512_maskz_loadu_ps(cubemmi_avx512_mask(type, count), source);
}

/* Its plane-vec tiles take only words. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_load_along(cubemm_type type, cubemm_type staged, const char *source, int count) {
    (void)staged;
    return cubemmi_avx512_load(type, source, count);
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
    return cubemmi_avx2_add(type, _mm512_extractf32x8_ps(vector, 0), _mm512_extractf32x8_ps(vector, 1));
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
#if !defined(CUBEMMI_EMULATED_AVX512)
    __asm__ volatile("" : "+v"(sum));
#endif
    return sum;
}

/* Given an intrinsic for floats, gcc would copy sums from register to register. */
CUBEMMI_AVX512 __m512 cubemmi_avx512_accumulate(cubemm_type staged, __m512 a, __m512 b, __m512 c) {
#if !defined(CUBEMMI_EMULATED_AVX512)
    if (staged == CUBEMM_F32) __asm__ volatile("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+v"(c) : "v"(a), "v"(b));
    if (staged == CUBEMM_F64) __asm__ volatile("vfmadd231pd {%2, %1, %0|%0, %1, %2}" : "+v"(c) : "v"(a), "v"(b));
    if (cubemmi_is_float_word(staged)) return c;
#endif
    return cubemmi_avx512_pin(cubemmi_avx512_multiply_add(staged, a, b, c));
}

#define CUBEMMI_ISA(name) cubemmi_avx512_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX512
#define CUBEMMI_FLOAT_VECTORS 4
#define CUBEMMI_PLANE_VEC(name) cubemmi_avx2_##name
#define CUBEMMI_FOLD cubemmi_avx512_add_halves

/* ======== src/cpu/tile/instance.inc ======== */

/* Everything that is compiled once for each instruction set, since a function can inline only code of its own target.
 * The including file defines:
 *
 *     CUBEMMI_ISA(name)         that set's cubemmi_portable_name or cubemmi_avx2_name
 *     CUBEMMI_WITH_ISA          its attribute
 *     CUBEMMI_CONVERSIONS(X)    the narrow types that it packs, each as X(type, staged type); without this, another
 *                               set packs for it
 *     CUBEMMI_FLOAT_VECTORS     the width of its register tile of floats, 2 or 4, unless it has no vectors
 *     CUBEMMI_PLANE_VEC(name)   if it has plane-vec tiles: the name in the set that adds up their lanes
 *     CUBEMMI_FOLD(type, sum)   if that is another set: a sum as one of its vectors
 *     CUBEMMI_ISA_TILE(name)    only in an extension, which has an `accumulate` of its own and borrows all the rest */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA

#if !defined(CUBEMMI_ISA_TILE)
#define CUBEMMI_ISA_TILE CUBEMMI_ISA

/* ======== src/cpu/tile/epilogue.inc ======== */

/* The address of the next of a tile's vectors, which come row by row. */
CUBEMMI_BODY char *CUBEMMI_ISA(next_vector)(cubemm_type word, const char **row, int64_t stride, int index,
                                            cubemmi_tile_shape shape) {
    if (index > 0 && index % shape.vectors == 0)
        *row = cubemmi_advance(*row, index / shape.vectors < shape.live_rows ? stride : 0);
    return (char *)(uintptr_t)*row +
           (int64_t)(index % shape.vectors) * CUBEMMI_ISA(lanes)(word) * cubemmi_word_size(word);
}

CUBEMMI_BODY int CUBEMMI_ISA(live_lanes)(cubemm_type word, int index, cubemmi_tile_shape shape) {
    return index % shape.vectors + 1 < shape.vectors ? CUBEMMI_ISA(lanes)(word) : shape.live_lanes;
}

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_next)(cubemm_type word, const char **row, int64_t stride, int index,
                                                   cubemmi_tile_shape shape) {
    const char *const source = CUBEMMI_ISA(next_vector)(word, row, stride, index, shape);
    return CUBEMMI_ISA(load)(word, source, CUBEMMI_ISA(live_lanes)(word, index, shape));
}

/* The only arithmetic after the products, so that every path rounds alike. It finishes a tile's sums, whose first is at
 * `row` and `col` of the partition. All loads come before the stores, so a row that is repeated is stored alike. */
CUBEMMI_BODY void CUBEMMI_ISA(finish)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                      cubemmi_tile_shape shape, int row, int col) {
    const cubemmi_coefficients *const coefficients = epilogue->coefficients;
    const int64_t offset = (int64_t)col * cubemmi_word_size(word), stride = epilogue->out_stride;
    const int count = shape.rows * shape.vectors;
    const char *out = epilogue->out + row * stride + offset;
    if (coefficients->has_alpha) {
        const CUBEMMI_VECTOR alpha = CUBEMMI_ISA(broadcast)(word, &coefficients->alpha), zero = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) sums[i] = CUBEMMI_ISA(multiply_add)(word, alpha, sums[i], zero);
    }
    if (coefficients->has_beta) {
        const CUBEMMI_VECTOR beta = CUBEMMI_ISA(broadcast)(word, &coefficients->beta);
        const char *old = out;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(multiply_add, word, beta, CUBEMMI_CALL(load_next, word, &old, stride, i, shape), sums[i]);
    }
    if (epilogue->bias) {
        const char *bias = epilogue->bias + row * epilogue->bias_stride + offset;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(add, word, sums[i], CUBEMMI_CALL(load_next, word, &bias, epilogue->bias_stride, i, shape));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        CUBEMMI_CALL(store, word, CUBEMMI_CALL(next_vector, word, &out, stride, i, shape), sums[i],
                     CUBEMMI_CALL(live_lanes, word, i, shape));
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_each)(cubemm_type word, const cubemmi_tile_epilogue *epilogue,
                                           const CUBEMMI_VECTOR *sums, int first, int rows, int col, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word), vectors = (cols + lanes - 1) / lanes;
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *epilogue->coefficients;
    cubemmi_tile_epilogue own = *epilogue;
    own.coefficients = &coefficients;
    for (int i = 0; i < vectors; i++) {
        const int count = cubemmi_min(cols - i * lanes, lanes);
        for (int row = 0; row < rows; row++) {
            CUBEMMI_VECTOR sum = sums[row * vectors + i];
            CUBEMMI_ISA(finish)(word, &own, &sum, cubemmi_shape_of(1, 1, 1, count), first + row, col + i * lanes);
        }
    }
}

/* The same for sums in memory. Every tile but the hottest shares this copy, which keeps the build short. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_spilled)(cubemm_type word,
                                                                   const cubemmi_tile_epilogue *epilogue,
                                                                   const CUBEMMI_VECTOR *sums, int row, int rows,
                                                                   int col, int cols) {
    switch (word) {
    case CUBEMM_F32: CUBEMMI_ISA(finish_each)(CUBEMM_F32, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_F64: CUBEMMI_ISA(finish_each)(CUBEMM_F64, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_I64: CUBEMMI_ISA(finish_each)(CUBEMM_I64, epilogue, sums, row, rows, col, cols); break;
    default: CUBEMMI_ISA(finish_each)(CUBEMM_I32, epilogue, sums, row, rows, col, cols); break;
    }
}
#if defined(CUBEMMI_CONVERSIONS)

/* ======== src/cpu/tile/stream.inc ======== */

/* The streaming tile: a few rows of lhs by a row-major rhs that is read once, from memory.
 *
 * Memory is fastest when it is read in several long runs at once. So K is cut into that many parts, and each pass takes
 * one whole line of every part. The sums wait in scratch memory, vector by vector: long runs gain more than it
 * costs if they outgrow the level-1 cache. */

/* Moves to a word of K in each of `parts` parts. In lhs they may lie so that they would evict each other. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_seek)(cubemm_type staged, cubemmi_stream_cursor *at, const cubemmi_tile_job *job,
                                           int word, int parts, int spacing) {
    for (int row = 0; row < at->rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++)
            memcpy(&at->factors[row][i], job->lhs + row * job->lhs_stride + (word + i * spacing) * job->lhs_step,
                   (size_t)cubemmi_word_size(staged));
    }
}

/* Adds those words' products to the sums of some vectors of columns. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_step)(cubemm_type type, cubemm_type staged, const cubemmi_stream_cursor *at,
                                           const char *rhs, CUBEMMI_VECTOR *sums, int parts, int vectors, int count,
                                           int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int vector_bytes = CUBEMMI_ISA(lanes)(type) * cubemmi_element_size(type), rows = at->rows;
    CUBEMMI_VECTOR block[CUBEMMI_MAX_STREAMS][CUBEMMI_STREAM_VECTORS], sum[CUBEMMI_STREAM_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < parts * vectors; i++) {
        const char *const source = rhs + i / vectors * at->rhs_spacing + i % vectors * vector_bytes;
        block[i / vectors][i % vectors] = CUBEMMI_ISA(load_across)(type, staged, source, count, at->rhs_stride, lines);
        if (i % vectors == 0)
            cubemmi_prefetch_lines((uintptr_t)source + (uintptr_t)at->prefetch, (uintptr_t)at->rhs_stride,
                                   cubemmi_group_size(staged));
    }
    for (int row = 0; row < rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sum[j] = sums[j * rows + row];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++) {
            const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, &at->factors[row][i]);
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < vectors; j++) sum[j] = CUBEMMI_ISA(accumulate)(staged, factor, block[i][j], sum[j]);
        }
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sums[j * rows + row] = sum[j];
    }
}

/* All of K. Every column takes its terms in the same order. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_columns)(cubemm_type type, cubemm_type staged, const cubemmi_tile_job *job,
                                              CUBEMMI_VECTOR *sums) {
    const int cols = job->cols, parts = cubemmi_count_streams(staged);
    const int lanes = CUBEMMI_ISA(lanes)(type), group = cubemmi_group_size(staged),
              width = CUBEMMI_STREAM_VECTORS * lanes;
    const int spacing = job->depth / group / parts, rows = job->rows, whole = cols / width * width;
    const int64_t size = cubemmi_element_size(type), rhs_step = group * job->rhs_stride;
    const char *const rhs = job->rhs;
    /* From this column, what lies ahead is in the next line. */
    const int ahead = cubemmi_min(CUBEMMI_STREAM_PREFETCH_BYTES / (int)size, whole), turn = whole - ahead;
    cubemmi_stream_cursor at;
    at.prefetch = 0;
    at.rows = rows;
    at.rhs_stride = job->rhs_stride;
    at.rhs_spacing = spacing * rhs_step;
    for (int pass = 0; pass < spacing; pass++) {
        CUBEMMI_VECTOR *sum = sums;
        CUBEMMI_ISA(stream_seek)(staged, &at, job, pass, parts, spacing);
        at.prefetch = ahead * size;
        for (int col = 0; col < whole; col += width, sum += CUBEMMI_STREAM_VECTORS * rows) {
            if (col == turn) at.prefetch += rhs_step - whole * size;
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts,
                         CUBEMMI_STREAM_VECTORS, lanes, group);
        }
        for (int col = whole; col < cols; col += lanes, sum += rows)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts, 1,
                         cubemmi_min(cols - col, lanes), group);
    }
    for (int word = spacing * parts; word * group < job->depth; word++) {
        CUBEMMI_ISA(stream_seek)(staged, &at, job, word, 1, 0);
        for (int col = 0; col < cols; col += lanes)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + word * rhs_step + col * size, sums + col / lanes * rows,
                         1, 1, cubemmi_min(cols - col, lanes), job->depth - word * group);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(stream)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                      const cubemmi_tile_job *job) {
    CUBEMMI_VECTOR *const sums = (CUBEMMI_VECTOR *)(void *)job->sums;
    const int lanes = CUBEMMI_ISA(lanes)(type), rows = job->rows, vectors = (job->cols + lanes - 1) / lanes;
    (void)tile;
    memset(sums, 0, (size_t)(vectors * rows) * sizeof *sums);
    CUBEMMI_ISA(stream_columns)(type, staged, job, sums);
    for (int i = 0; i < vectors; i++)
        CUBEMMI_CALL(finish_spilled, cubemmi_word_type(type), &job->epilogue, sums + i * rows, 0, rows, i * lanes,
                     cubemmi_min(job->cols - i * lanes, lanes));
}

/* ======== src/cpu/tile/square.inc ======== */

/* The square tile, for a tiny product: all of rhs is at most one square of words, which stays in registers while the
 * rows of lhs pass it. Sums take their terms in the register tile's order. */

CUBEMMI_BODY void CUBEMMI_ISA(pass_square)(cubemm_type word, const cubemmi_tile_job *job, const CUBEMMI_VECTOR *square,
                                           int depth, int cols, int64_t step) {
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *job->epilogue.coefficients;
    cubemmi_tile_epilogue epilogue = job->epilogue;
    const char *lhs = job->lhs;
    const int64_t stride = job->lhs_stride;
    const int rows = job->rows;
    epilogue.coefficients = &coefficients;
    for (int row = 0; row < rows; row++, lhs = cubemmi_advance(lhs, stride)) {
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int k = 0; k < CUBEMMI_ISA(lanes)(word); k++) {
            if (k < depth)
                sum = CUBEMMI_ISA(accumulate)(word, CUBEMMI_ISA(broadcast)(word, lhs + k * step), square[k], sum);
        }
        CUBEMMI_ISA(finish)(word, &epilogue, &sum, cubemmi_shape_of(1, 1, 1, cols), row, 0);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(square_tile)(cubemm_type word, const cubemmi_tile_job *job, bool by_columns) {
    const int lanes = CUBEMMI_ISA(lanes)(word), size = cubemmi_word_size(word);
    const int lines = by_columns ? job->cols : job->depth, length = by_columns ? job->depth : job->cols;
    const char *rhs = job->rhs;
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    /* A square that overhangs repeats the last line. */
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, rhs += i < lines ? job->rhs_stride : 0)
        square[i] = CUBEMMI_ISA(load)(word, rhs, length);
    if (by_columns) CUBEMMI_ISA(transpose)(word, square);
    if (lines == lanes && length == lanes && job->lhs_step == size)
        CUBEMMI_ISA(pass_square)(word, job, square, lanes, lanes, size);
    else
        CUBEMMI_ISA(pass_square)(word, job, square, job->depth, job->cols, job->lhs_step);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(multiply_square)(cubemm_type word, const cubemmi_tile_job *job,
                                                          bool by_columns) {
    if (word == CUBEMM_F32)
        CUBEMMI_ISA(square_tile)(CUBEMM_F32, job, by_columns);
    else
        CUBEMMI_ISA(square_tile)(CUBEMM_F64, job, by_columns);
}

/* ======== src/cpu/stage/pack.inc ======== */

/* Packing converts the caller's elements into a stage, one square of words at a time. */

/* Where in the stage the square lies that starts at this line and word of the caller's. */
CUBEMMI_BODY char *CUBEMMI_ISA(locate)(cubemm_type type, const cubemmi_copy_job *job, int line, int word) {
    const int row = job->transposes ? word : line, vector = (job->transposes ? line : word) / CUBEMMI_ISA(lanes)(type);
    const int64_t within = vector & (job->panel_vectors - 1);
    return job->words + row * job->row_stride + (vector - within) * job->vector_stride +
           within * CUBEMMI_ISA(lanes)(type) * cubemmi_word_size(type);
}

/* A word is `height` lines by `width` elements; `line` and `word` say where a square starts, in words. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_whole_square)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job,
                                                 const char *source, int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source = cubemmi_advance(source, height * job->line_stride))
        square[i] = height > 1 ? CUBEMMI_ISA(load_across)(type, staged, source, lanes, job->line_stride, height)
                               : CUBEMMI_ISA(load_along)(type, staged, source, lanes * width);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        CUBEMMI_ISA(store)(cubemmi_word_type(type), target + i * job->row_stride, square[i], lanes);
}

/* Loads any part of one vector: `count` elements, with any stride, from the first of the `lines` that are left. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(gather)(const cubemmi_copy_job *job, const char *source, int count, int lines) {
    const int size = cubemmi_element_size(job->type);
    CUBEMMI_VECTOR gathered;
    if (job->element_stride != size) {
        cubemmi_move_elements((char *)&gathered, size, source, job->element_stride, count, size);
        source = (const char *)&gathered;
    }
    return job->across_k ? CUBEMMI_ISA(load_across)(job->type, job->staged, source, count, job->line_stride, lines)
                         : CUBEMMI_ISA(load_along)(job->type, job->staged, source, count);
}

/* A square at an edge, or of strided lines, padded with zeros. All types with words of one size share a copy. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_any_square)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                               int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int lines = cubemmi_min(job->lines - line * height, lanes * height);
    const int count = cubemmi_min(job->length - word * width, lanes * width);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    int rows = 0;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = CUBEMMI_ISA(zero)();
    for (int i = 0; i < lines; i += height)
        square[rows++] = CUBEMMI_ISA(gather)(job, source + i * job->line_stride, count, lines - i);
    if (job->transposes) {
        CUBEMMI_ISA(transpose)(type, square);
        rows = (count + width - 1) / width;
    }
    for (int i = 0; i < rows; i++) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

/* The same for contiguous words, which need no copy in memory. Lines that are missing repeat the last. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_words_at_edge)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                                  int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type), lines = cubemmi_min(job->lines - line, lanes);
    const int count = cubemmi_min(job->length - word, lanes), rows = job->transposes ? count : lines;
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source += i < lines ? job->line_stride : 0)
        square[i] = CUBEMMI_ISA(load)(type, source, count);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        if (i < rows) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack_edge)(const cubemmi_copy_job *job, const char *source,
                                                              int height, int width, int line, int word) {
    if (job->type == CUBEMM_I64)
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I64, job, source, height, width, line, word);
    else
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I32, job, source, height, width, line, word);
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_squares)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *given,
                                            int height, int width) {
    const cubemmi_copy_job job = *given; /* which the stores cannot be taken to change */
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int64_t word_stride = job.element_stride * width;
    const bool contiguous = lanes * width == 1 || job.element_stride == cubemmi_element_size(type);
    for (int line = 0; line * height < job.lines; line += lanes) {
        const char *const source = job.elements + line * job.line_stride * height;
        int word = 0;
        if (contiguous && (line + lanes) * height <= job.lines)
            for (; (word + lanes) * width <= job.length; word += lanes)
                CUBEMMI_CALL(pack_whole_square, type, staged, &job, source + word * word_stride, height, width, line,
                             word);
        for (; lanes > 1 && contiguous && cubemmi_group_size(type) == 1 && word < job.length; word += lanes)
            CUBEMMI_ISA(pack_words_at_edge)(type, &job, source + word * word_stride, line, word);
        for (; lanes > 1 && word * width < job.length; word += lanes)
            CUBEMMI_ISA(pack_edge)(given, source + word * word_stride, height, width, line, word);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_type)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job) {
    const int group = cubemmi_group_size(staged);
    if (group > 1 && job->across_k)
        CUBEMMI_ISA(pack_squares)(type, staged, job, group, 1);
    else
        CUBEMMI_ISA(pack_squares)(type, staged, job, 1, group);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack)(const cubemmi_copy_job *job) {
#define CUBEMMI_PACK_IF(TYPE, STAGED)                                 \
    if (job->type == CUBEMM_##TYPE && job->staged == CUBEMM_##STAGED) \
        CUBEMMI_ISA(pack_type)(CUBEMM_##TYPE, CUBEMM_##STAGED, job);
    CUBEMMI_PACK_IF(I32, I32)
    CUBEMMI_PACK_IF(I64, I64)
    CUBEMMI_CONVERSIONS(CUBEMMI_PACK_IF)
#undef CUBEMMI_PACK_IF
}

/* ======== src/cpu/stage/unpack.inc ======== */

/* Unpacking narrows finished sums from a stage into an output that tiles could not write themselves. */

CUBEMMI_BODY void CUBEMMI_ISA(deliver)(cubemm_type type, const cubemmi_copy_job *job, char *target,
                                       CUBEMMI_VECTOR vector, int count) {
    const int lanes = CUBEMMI_ISA(lanes)(type), size = cubemmi_element_size(type);
    CUBEMMI_VECTOR narrowed;
    const bool whole = job->element_stride == size && (size > 2 || count == lanes);
    if (size == 2)
        CUBEMMI_ISA(store_halves)(type, whole ? target : (char *)&narrowed, vector);
    else
        CUBEMMI_ISA(store)(type, whole ? target : (char *)&narrowed, vector, whole ? count : lanes);
    if (!whole) cubemmi_move_elements(target, job->element_stride, (const char *)&narrowed, size, count, size);
}

CUBEMMI_BODY void CUBEMMI_ISA(unpack_squares)(cubemm_type type, cubemmi_copy_job job) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    for (int line = 0; line < job.lines; line += lanes) {
        for (int word = 0; word < job.length; word += lanes) {
            const int lines = cubemmi_min(job.lines - line, lanes), count = cubemmi_min(job.length - word, lanes);
            const int rows = job.transposes ? count : lines;
            const char *const source = CUBEMMI_ISA(locate)(type, &job, line, word);
            char *const target = job.elements + line * job.line_stride + word * job.element_stride;
            CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < lanes; i++)
                square[i] = i < rows ? CUBEMMI_ISA(load)(cubemmi_word_type(type), source + i * job.row_stride, lanes)
                                     : CUBEMMI_ISA(zero)();
            if (job.transposes) CUBEMMI_ISA(transpose)(type, square);
            for (int i = 0; i < lines; i++)
                CUBEMMI_ISA(deliver)(type, &job, target + i * job.line_stride, square[i], count);
        }
    }
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(unpack)(const cubemmi_copy_job *job) {
    switch (job->type) {
    case CUBEMM_I64: CUBEMMI_ISA(unpack_squares)(CUBEMM_I64, *job); break;
    case CUBEMM_F16: CUBEMMI_ISA(unpack_squares)(CUBEMM_F16, *job); break;
    case CUBEMM_BF16: CUBEMMI_ISA(unpack_squares)(CUBEMM_BF16, *job); break;
    default: CUBEMMI_ISA(unpack_squares)(CUBEMM_I32, *job); break;
    }
}
static const cubemmi_packer CUBEMMI_ISA(packer) = {CUBEMMI_ISA(pack), CUBEMMI_ISA(unpack), CUBEMMI_ISA(vector_bytes),
                                                   CUBEMMI_ISA(multiply_square)};
#endif
#endif

/* ======== src/cpu/tile/register.inc ======== */

/* The register tile. Each step along K adds the outer product of a column of lhs, broadcast word by word, and a row of
 * rhs. Every sum takes its terms in the order of K, wherever it lies in a tile. */

/* One step, which then moves on. The last vector has `count` live lanes. It may prefetch the row of rhs at `ahead`. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                  int rows, int vectors, int count, bool prefetches, uintptr_t ahead) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(word), vector_bytes = lanes * cubemmi_word_size(word);
    /* A factor that is used once may come straight from memory, in the instruction that the compiler chooses. */
    const bool is_used_once = vectors == 1 && vector_bytes == 64 && cubemmi_is_float_word(staged);
    CUBEMMI_VECTOR row[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) {
        row[j] = CUBEMMI_ISA(load)(word, at->rhs + j * vector_bytes, j + 1 < vectors ? lanes : count);
        if (prefetches && j * vector_bytes % CUBEMMI_CACHE_LINE_BYTES == 0)
            cubemmi_prefetch_line(ahead + (uintptr_t)(j * vector_bytes));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, at->lhs + at->row_offsets[i]);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) {
            CUBEMMI_VECTOR *const sum = &sums[i * vectors + j];
            *sum = is_used_once ? CUBEMMI_ISA(multiply_add)(word, factor, row[j], *sum)
                                : CUBEMMI_ISA_TILE(accumulate)(staged, factor, row[j], *sum);
        }
    }
    at->lhs = cubemmi_advance(at->lhs, at->lhs_step);
    at->rhs = cubemmi_advance(at->rhs, at->rhs_stride);
}

/* The same with any strides. Only a low tile prefetches: a higher one has no instruction to spare, and more time. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(strided_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                 cubemmi_tile_shape shape) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), row_bytes = shape.vectors * lanes * cubemmi_word_size(staged);
    uintptr_t ahead = (uintptr_t)at->rhs + (uintptr_t)at->rhs_prefetch;
    if (row_bytes > CUBEMMI_CACHE_LINE_BYTES) ahead = cubemmi_opaque(ahead); /* one sum serves all its lines */
    CUBEMMI_CALL_TILE(register_step, staged, at, sums, shape.rows, shape.vectors, shape.live_lanes,
                      lanes > 1 && shape.rows <= 4, ahead);
}

/* Four steps through a panel and a row of words. Their strides are constants, which frees an instruction to prefetch.
 */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(panel_steps)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                int rows, int vectors) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged), row_bytes = vectors * lanes * size;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        cubemmi_tile_cursor step = *at;
        step.rhs += i * row_bytes;
        CUBEMMI_CALL_TILE(register_step, staged, &step, sums, rows, vectors, lanes, true,
                          (uintptr_t)step.rhs + CUBEMMI_PANEL_PREFETCH_BYTES);
        at->lhs = cubemmi_advance(at->lhs, size);
    }
    at->rhs = cubemmi_advance(at->rhs, 4 * row_bytes);
}

/* All of a job's K, for one tile. The fullest has the most sums that its registers hold. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_sums)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, CUBEMMI_VECTOR *sums,
                                                  cubemmi_tile_shape shape, bool is_fullest) {
    const int rows = shape.rows, vectors = shape.vectors;
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    /* A narrow tile's step is so short that the loop's own instructions would show. */
    const bool is_narrow = lanes > 1 && lanes * size < 64;
    const int unrolled = is_narrow && is_fullest ? 4 : is_narrow && rows > 2 && cubemmi_is_float_word(staged) ? 2 : 1;
    /* A wide tile uses rhs up faster, so it looks ahead more often. */
    const int stint = (int)CUBEMMI_LOOKAHEAD_STEPS / (vectors * lanes * size > 2 * CUBEMMI_CACHE_LINE_BYTES ? 2 : 1);
    const bool in_panel = at.rhs_stride == vectors * lanes * size && at.lhs_step == size;
    for (int steps = (job->depth + cubemmi_group_size(staged) - 1) / cubemmi_group_size(staged); steps > 0;) {
        int run = lanes > 1 && cubemmi_look_ahead(job->ahead) ? cubemmi_min(steps, stint) : steps;
        steps -= run;
        for (; is_fullest && in_panel && run >= 4; run -= 4)
            CUBEMMI_ISA_TILE(panel_steps)(staged, &at, sums, rows, vectors);
        for (; unrolled > 1 && run >= unrolled; run -= unrolled) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < unrolled; i++) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
        }
        for (; run > 0; run--) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
    }
}

/* One tile, from this row and column. Where much of the time may go, it has its own copy of the epilogue. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_tile)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, const cubemmi_word *starts,
                                                  cubemmi_tile_shape shape, bool is_fullest, int row, int col) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    const int count = shape.rows * shape.vectors, row_bytes = shape.vectors * lanes * size;
    const cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = cubemmi_group_size(staged) == 4 ? CUBEMMI_ISA(broadcast)(word, &starts[i / shape.vectors])
                                                  : CUBEMMI_ISA(zero)();
    if (is_fullest && job->prefetches_out) { /* each line that the next tile will write */
        const uintptr_t next =
            (uintptr_t)epilogue->out + (uintptr_t)(row * epilogue->out_stride + col * size + row_bytes);
        CUBEMMI_CPU_UNROLL
        for (int last = row_bytes - 1; last > 0; last -= CUBEMMI_CACHE_LINE_BYTES)
            cubemmi_prefetch_lines(next + (uintptr_t)last, (uintptr_t)epilogue->out_stride, shape.rows);
    }
    CUBEMMI_ISA_TILE(register_sums)(staged, job, at, sums, shape, is_fullest);
    if (is_fullest || (lanes > 1 && cubemmi_is_float_word(staged))) {
        CUBEMMI_ISA(finish)(word, epilogue, sums, shape, row, col);
    } else {
        CUBEMMI_VECTOR spilled[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) spilled[i] = sums[i];
        CUBEMMI_CALL(finish_spilled, word, epilogue, spilled, row, shape.live_rows, col,
                     (shape.vectors - 1) * lanes + shape.live_lanes);
    }
}

/* ======== src/cpu/tile/patch.inc ======== */

/* Covering a job with register tiles: first the whole ones, then the strip of columns at the edge. */

/* Flipping the top bits of rhs adds to each sum what a column of flipped zeros would give, so the sums of a row start
 * that far below zero. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(find_starts)(cubemm_type staged, const cubemmi_tile_job *job, int first, int rows,
                                                cubemmi_word *starts) {
    const uint32_t flipped_zeros = 0x80808080;
    const CUBEMMI_VECTOR column = CUBEMMI_ISA(broadcast)(CUBEMM_I32, &flipped_zeros);
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_I32), words = (job->depth + 3) / 4;
    for (int row = 0; row < rows; row++) {
        const char *const lhs = job->lhs + (first + row) * job->lhs_stride;
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        uint32_t shares[sizeof sum / sizeof(uint32_t)], start = 0;
        for (int i = 0; i < words; i += lanes) {
            const CUBEMMI_VECTOR factors = CUBEMMI_ISA(load)(CUBEMM_I32, lhs + 4 * i, cubemmi_min(words - i, lanes));
            sum = CUBEMMI_ISA_TILE(accumulate)(staged, factors, column, sum);
        }
        CUBEMMI_ISA(store)(CUBEMM_I32, (char *)shares, sum, lanes);
        for (int i = 0; i < lanes; i++) start -= shares[i];
        memcpy(&starts[row], &start, sizeof start);
    }
}

/* A patch of tiles that are all alike, row by row. Only one at the edge has lanes that are not live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_patch)(cubemm_type staged, const cubemmi_tile_job *job,
                                                   const cubemmi_tile_patch *patch, int rows, int vectors,
                                                   bool at_edge) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), width = vectors * lanes;
    const bool is_fullest = lanes > 1 && !at_edge && rows == CUBEMMI_MAX_TILE_ROWS;
    const bool is_exact = is_fullest || (lanes > 1 && !at_edge && cubemmi_is_float_word(staged));
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const cubemmi_tile_shape shape = {rows, vectors, is_exact ? rows : patch->height,
                                      at_edge ? patch->cols - width + lanes : lanes};
    cubemmi_tile_cursor at = {NULL, NULL, job->lhs_step, job->rhs_stride, job->rhs_prefetch, {0}};
    cubemmi_word starts[CUBEMMI_MAX_TILE_ROWS] = {{0}};
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < rows; i++) {
        const int64_t offset = at.row_offsets[i - 1] + (i < shape.live_rows ? job->lhs_stride : 0);
        at.row_offsets[i] = (intptr_t)cubemmi_opaque((uintptr_t)offset);
    }
    for (int row = patch->row; row < patch->row + patch->rows; row += shape.live_rows) {
        if (cubemmi_group_size(staged) == 4 && job->rhs_flipped)
            CUBEMMI_ISA_TILE(find_starts)(staged, job, row, shape.live_rows, starts);
        at.lhs = job->lhs + row * job->lhs_stride;
        at.rhs = patch->rhs;
        int col = patch->col;
        do {
            CUBEMMI_ISA_TILE(register_tile)(staged, job, at, starts, shape, is_fullest, row, col);
            at.rhs = cubemmi_advance(at.rhs, job->rhs_tile_stride);
        } while (!at_edge && (col += width) < patch->cols);
    }
}

#if defined(CUBEMMI_FLOAT_VECTORS)

/* ======== src/cpu/tile/float_patches.inc ======== */

/* The register tiles of f32 and f64, in every shape that an edge may have. Each is a function of its own: given them
 * all in one, gcc spills the registers of their loops. */

/* X(rows, vectors, whether it is at the edge). An edge's odd row is done twice. */
/* clang-format off */
#if CUBEMMI_FLOAT_VECTORS == 2
#define CUBEMMI_WIDER_PATCHES(X) X(1, 2, 0) X(2, 2, 0) X(3, 2, 0) X(4, 2, 0) X(5, 2, 0) X(6, 2, 0)
#else
#define CUBEMMI_WIDER_PATCHES(X) X(1, 4, 0) X(2, 4, 0) X(3, 4, 0) X(4, 4, 0) X(5, 4, 0) X(6, 4, 0) \
    X(8, 2, 1) X(2, 3, 1) X(4, 3, 1) X(6, 3, 1) X(2, 4, 1) X(4, 4, 1) X(6, 4, 1)
#endif
#define CUBEMMI_PATCHES(X) X(2, 1, 1) X(4, 1, 1) X(6, 1, 1) X(8, 1, 1) X(2, 2, 1) X(4, 2, 1) X(6, 2, 1) CUBEMMI_WIDER_PATCHES(X)
/* clang-format on */

#define CUBEMMI_DEFINE_PATCH(rows, vectors, at_edge)                                          \
    CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(patch_##rows##_##vectors##_##at_edge)( \
        cubemm_type word, const cubemmi_tile_job *job, const cubemmi_tile_patch *patch) {     \
        if (word == CUBEMM_F32)                                                               \
            CUBEMMI_CALL(register_patch, CUBEMM_F32, job, patch, rows, vectors, at_edge);     \
        else                                                                                  \
            CUBEMMI_CALL(register_patch, CUBEMM_F64, job, patch, rows, vectors, at_edge);     \
    }
CUBEMMI_PATCHES(CUBEMMI_DEFINE_PATCH)

#define CUBEMMI_LIST_PATCH(rows, vectors, at_edge) \
    case (at_edge) * (vectors)*8 + (rows): CUBEMMI_CALL(patch_##rows##_##vectors##_##at_edge, word, job, patch); break;

/* `edge_vectors` is 0 for whole tiles. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patch)(cubemm_type word, const cubemmi_tile_job *job,
                                           const cubemmi_tile_patch *patch, int rows, int edge_vectors) {
    switch (edge_vectors * 8 + rows) {
        CUBEMMI_PATCHES(CUBEMMI_LIST_PATCH)
    default: break;
    }
}

/* `whole` has the columns of the whole tiles, and `edge` is rhs after them. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patches)(cubemm_type word, const cubemmi_tile_job *job, cubemmi_tile_patch *whole,
                                             const char *edge) {
    const int lanes = CUBEMMI_ISA(lanes)(word), left = job->cols - whole->cols;
    const int vectors = (int)((unsigned)(left + lanes - 1) / (unsigned)lanes);
    cubemmi_tile_patch strip = {0, 0, 0, whole->cols, left, edge};
    while (whole->cols && cubemmi_next_patch(whole, job->rows, CUBEMMI_MAX_TILE_ROWS))
        CUBEMMI_ISA(float_patch)(word, job, whole, whole->height, 0);
    while (left &&
           (2 * vectors <= CUBEMMI_FLOAT_VECTORS ? cubemmi_next_patch(&strip, job->rows, CUBEMMI_SLENDER_TILE_ROWS)
                                                 : cubemmi_next_patch(&strip, job->rows, CUBEMMI_MAX_TILE_ROWS)))
        CUBEMMI_ISA(float_patch)(word, job, &strip, (strip.height + 1) & ~1, vectors);
}

#undef CUBEMMI_LIST_PATCH
#undef CUBEMMI_DEFINE_PATCH
#undef CUBEMMI_PATCHES
#undef CUBEMMI_WIDER_PATCHES
#endif

/* Each shape that gets its own copy, with its sums in registers, adds to the build. So only floats have many. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                             const cubemmi_tile_job *job) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), vectors = tile.n / lanes;
    const int tiles = (int)((unsigned)job->cols / (unsigned)tile.n), whole = tiles * tile.n;
    const char *const edge = job->rhs + tiles * job->rhs_tile_stride;
    cubemmi_tile_patch patch = {0, 0, 0, 0, whole, job->rhs};
    (void)type; /* it is the staged one */
#if defined(CUBEMMI_FLOAT_VECTORS)
    if (cubemmi_is_float_word(staged)) {
        CUBEMMI_ISA(float_patches)(staged, job, &patch, edge);
        return;
    }
#endif
    while (whole && cubemmi_next_patch(&patch, job->rows, tile.m)) {
        if (patch.height > (lanes > 1 ? tile.m - 1 : 1))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, tile.m, vectors, false);
        else if (lanes == 1)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 1, vectors, false);
        else if (patch.height <= 2)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 2, vectors, false);
        else if (patch.height <= 4)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 4, vectors, false);
        else
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 5, vectors, false);
    }
    for (int col = whole; col < job->cols; col += lanes) {
        cubemmi_tile_patch strip = {
            0, 0, 0, col, cubemmi_min(job->cols - col, lanes), edge + (col - whole) * cubemmi_word_size(staged)};
        while (cubemmi_next_patch(&strip, job->rows, tile.m))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &strip, tile.m, 1, true);
    }
}
#if defined(CUBEMMI_PLANE_VEC)

/* ======== src/cpu/tile/plane_vec.inc ======== */

/* The plane-vec tile: dot products of rows of lhs and columns of rhs that both run along K. Each lane sums its own
 * share of K, and the lanes are added last. It needs no transposed copy of rhs, which a few rows could not repay. */

/* What is left of a sum's vector, for the set that adds up its lanes. */
#define CUBEMMI_SHARE CUBEMMI_PLANE_VEC(vector)
#if !defined(CUBEMMI_FOLD)
#define CUBEMMI_FOLD(type, sum) (sum)
#endif

/* One vector along K, of which `count` elements are live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_step)(cubemm_type type, cubemm_type staged, const char *lhs,
                                                   int64_t lhs_stride, const char *const *columns, int64_t offset,
                                                   CUBEMMI_VECTOR *sums, int rows, int cols, int count) {
    const int group = cubemmi_group_size(staged);
    CUBEMMI_VECTOR column[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++) column[j] = CUBEMMI_ISA(load_along)(type, staged, columns[j] + offset, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR row =
            CUBEMMI_CALL(load, cubemmi_word_type(type), lhs + i * lhs_stride, (count + group - 1) / group);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            sums[i * cols + j] = CUBEMMI_ISA_TILE(accumulate)(staged, row, column[j], sums[i * cols + j]);
    }
}

/* Masks load part of a vector of words for next to nothing. Narrower elements take a call. */
CUBEMMI_FOLDED bool CUBEMMI_ISA_TILE(masks_tail)(cubemm_type type) {
    return CUBEMMI_ISA(lanes)(type) > 1 && cubemmi_group_size(type) == 1;
}

/* One tile, whose columns start at `col` and lie `spacing` apart. It leaves a vector for each sum, `slot` apart in rows
 * that are `width` long. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tile)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int col,
                                                   int spacing, CUBEMMI_SHARE *shares, int slot) {
    const int lanes = CUBEMMI_ISA(lanes)(type), cols = cubemmi_dot_cols(tile, rows);
    const int width = cols * CUBEMMI_PLANE_VEC(lanes)(type);
    const int64_t lhs_stride = job->lhs_stride, step = (int64_t)tile.k * cubemmi_element_size(type);
    const int64_t end = (int)((unsigned)job->depth / (unsigned)tile.k) * step;
    const int tail = (int)((unsigned)job->depth % (unsigned)tile.k);
    const uintptr_t prefetch_distance = step == CUBEMMI_CACHE_LINE_BYTES ? 256 : 512; /* the fastest that were tried */
    const char *columns[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    /* A tile that overhangs repeats the last column. */
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++)
        columns[j] = job->rhs + cubemmi_min(col + j * spacing, job->cols - 1) * job->rhs_stride;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) sums[i] = CUBEMMI_ISA(zero)();
    /* Given offsets that it can see through, gcc keeps two pointers for each column. */
    for (int64_t offset = 0; offset < end; offset = (int64_t)cubemmi_opaque((uintptr_t)(offset + step))) {
        const uintptr_t ahead = cubemmi_opaque((uintptr_t)offset + prefetch_distance);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            if (lanes > 1) cubemmi_prefetch_line((uintptr_t)columns[j] + ahead);
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, offset, sums, rows, cols, tile.k);
        lhs = cubemmi_advance(lhs, (int64_t)lanes * cubemmi_word_size(type));
    }
    if (CUBEMMI_ISA_TILE(masks_tail)(type) && tail)
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, end, sums, rows, cols, tail);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) shares[i / cols * width + i % cols * slot] = CUBEMMI_FOLD(type, sums[i]);
}

/* Adds what is left of K after its whole vectors, where the tile did not. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tail)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int first,
                                                   int cols, CUBEMMI_SHARE *shares, int width) {
    const cubemm_type word = cubemmi_word_type(type);
    const int group = cubemmi_group_size(staged), count = job->depth % tile.k;
    const int64_t k = job->depth - count;
    lhs += k / group * cubemmi_word_size(type);
    for (int j = 0; j < cols; j++) {
        const char *const rhs = job->rhs + (first + j) * job->rhs_stride + k * cubemmi_element_size(type);
        const CUBEMMI_VECTOR column = CUBEMMI_ISA(load_along)(type, staged, rhs, count);
        for (int i = 0; i < rows; i++) {
            const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs + i * job->lhs_stride, (count + group - 1) / group);
            const CUBEMMI_VECTOR products = CUBEMMI_ISA_TILE(accumulate)(staged, row, column, CUBEMMI_ISA(zero)());
            shares[i * width + j] = CUBEMMI_PLANE_VEC(add)(word, shares[i * width + j], CUBEMMI_FOLD(type, products));
        }
    }
}

/* One vector of the sums of the lanes of as many vectors. */
CUBEMMI_BODY CUBEMMI_SHARE CUBEMMI_ISA_TILE(sum_lanes)(cubemm_type word, const CUBEMMI_SHARE *shares) {
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(word);
    CUBEMMI_SHARE square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = shares[i];
    CUBEMMI_PLANE_VEC(transpose)(word, square);
    CUBEMMI_CPU_UNROLL
    for (int i = lanes - 1; i > 0; i--)
        square[i & (i - 1)] = CUBEMMI_PLANE_VEC(add)(word, square[i & (i - 1)], square[i]);
    return square[0];
}

/* One row of tiles. As many tiles as there are lanes fill whole vectors for the epilogue.
 *
 * Each column of a tile lies in its own part of the job and goes on with its neighbour, so that memory is read in a few
 * long runs. The columns that are left over, too few for whole vectors, are parted likewise among themselves. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_row)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                  const cubemmi_tile_job *job, int row, int rows) {
    const cubemm_type word = cubemmi_word_type(type);
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(type), wide = cubemmi_dot_cols(tile, rows), width = wide * lanes;
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const int part = job->cols / width * lanes;
    const char *const lhs = job->lhs + row * job->lhs_stride;
    CUBEMMI_SHARE shares[(int)CUBEMMI_MAX_DOT_SUMS * CUBEMMI_MAX_LANES];
    CUBEMMI_SHARE sums[CUBEMMI_MAX_TILE_ROWS];
    for (int done = 0; done * wide < job->cols; done += lanes) {
        const bool left_over = done == part;
        const int first = left_over ? part * wide : done;
        const int tiles = left_over ? (job->cols - first + wide - 1) / wide : lanes, spacing = left_over ? tiles : part;
        for (int i = 0; i < tiles; i++)
            CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, job, lhs, rows, first + i, spacing, shares + i,
                              tiles);
        for (int at = 0, col = first; at < width && col < job->cols; at += lanes, col += left_over ? lanes : part) {
            const int cols = cubemmi_min(job->cols - col, lanes);
            for (int i = cols; i < lanes; i++) {
                CUBEMMI_CPU_UNROLL
                for (int j = 0; j < rows; j++) shares[j * width + at + i] = CUBEMMI_PLANE_VEC(zero)();
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type) && job->depth % tile.k)
                CUBEMMI_CALL_TILE(plane_vec_tail, type, staged, tile, job, lhs, rows, col, cols, shares + at, width);
            for (int i = 0; i < rows; i++) {
                sums[i] = CUBEMMI_ISA_TILE(sum_lanes)(word, &shares[i * width + at]);
                if (CUBEMMI_ISA_TILE(masks_tail)(type)) CUBEMMI_PLANE_VEC(finish)
                (word, &job->epilogue, &sums[i], cubemmi_shape_of(1, 1, 1, cols), row + i, col);
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type))
                CUBEMMI_PLANE_VEC(finish_spilled)(word, &job->epilogue, sums, row, rows, col, cols);
        }
    }
}

/* `type` is that of rhs. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                              const cubemmi_tile_job *job) {
    for (int row = 0, rows; row < job->rows; row += rows) {
        const int left = job->rows - row;
        rows = tile.m == 4 && (left == 5 || left == 6) ? 3 : cubemmi_min(left, tile.m); /* the last two share */
        if (tile.m == 1 || rows == 1)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 1);
        else if (rows == 2)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 2);
        else if (rows == 3)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 3);
        else
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 4);
    }
}

#undef CUBEMMI_FOLD
#undef CUBEMMI_SHARE
#endif

#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_ISA_TILE
#undef CUBEMMI_PLANE_VEC
#undef CUBEMMI_FLOAT_VECTORS
#undef CUBEMMI_CONVERSIONS
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA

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

/* ======== src/cpu/tile/instance.inc ======== */

/* Everything that is compiled once for each instruction set, since a function can inline only code of its own target.
 * The including file defines:
 *
 *     CUBEMMI_ISA(name)         that set's cubemmi_portable_name or cubemmi_avx2_name
 *     CUBEMMI_WITH_ISA          its attribute
 *     CUBEMMI_CONVERSIONS(X)    the narrow types that it packs, each as X(type, staged type); without this, another
 *                               set packs for it
 *     CUBEMMI_FLOAT_VECTORS     the width of its register tile of floats, 2 or 4, unless it has no vectors
 *     CUBEMMI_PLANE_VEC(name)   if it has plane-vec tiles: the name in the set that adds up their lanes
 *     CUBEMMI_FOLD(type, sum)   if that is another set: a sum as one of its vectors
 *     CUBEMMI_ISA_TILE(name)    only in an extension, which has an `accumulate` of its own and borrows all the rest */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA

#if !defined(CUBEMMI_ISA_TILE)
#define CUBEMMI_ISA_TILE CUBEMMI_ISA

/* ======== src/cpu/tile/epilogue.inc ======== */

/* The address of the next of a tile's vectors, which come row by row. */
CUBEMMI_BODY char *CUBEMMI_ISA(next_vector)(cubemm_type word, const char **row, int64_t stride, int index,
                                            cubemmi_tile_shape shape) {
    if (index > 0 && index % shape.vectors == 0)
        *row = cubemmi_advance(*row, index / shape.vectors < shape.live_rows ? stride : 0);
    return (char *)(uintptr_t)*row +
           (int64_t)(index % shape.vectors) * CUBEMMI_ISA(lanes)(word) * cubemmi_word_size(word);
}

CUBEMMI_BODY int CUBEMMI_ISA(live_lanes)(cubemm_type word, int index, cubemmi_tile_shape shape) {
    return index % shape.vectors + 1 < shape.vectors ? CUBEMMI_ISA(lanes)(word) : shape.live_lanes;
}

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_next)(cubemm_type word, const char **row, int64_t stride, int index,
                                                   cubemmi_tile_shape shape) {
    const char *const source = CUBEMMI_ISA(next_vector)(word, row, stride, index, shape);
    return CUBEMMI_ISA(load)(word, source, CUBEMMI_ISA(live_lanes)(word, index, shape));
}

/* The only arithmetic after the products, so that every path rounds alike. It finishes a tile's sums, whose first is at
 * `row` and `col` of the partition. All loads come before the stores, so a row that is repeated is stored alike. */
CUBEMMI_BODY void CUBEMMI_ISA(finish)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                      cubemmi_tile_shape shape, int row, int col) {
    const cubemmi_coefficients *const coefficients = epilogue->coefficients;
    const int64_t offset = (int64_t)col * cubemmi_word_size(word), stride = epilogue->out_stride;
    const int count = shape.rows * shape.vectors;
    const char *out = epilogue->out + row * stride + offset;
    if (coefficients->has_alpha) {
        const CUBEMMI_VECTOR alpha = CUBEMMI_ISA(broadcast)(word, &coefficients->alpha), zero = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) sums[i] = CUBEMMI_ISA(multiply_add)(word, alpha, sums[i], zero);
    }
    if (coefficients->has_beta) {
        const CUBEMMI_VECTOR beta = CUBEMMI_ISA(broadcast)(word, &coefficients->beta);
        const char *old = out;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(multiply_add, word, beta, CUBEMMI_CALL(load_next, word, &old, stride, i, shape), sums[i]);
    }
    if (epilogue->bias) {
        const char *bias = epilogue->bias + row * epilogue->bias_stride + offset;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(add, word, sums[i], CUBEMMI_CALL(load_next, word, &bias, epilogue->bias_stride, i, shape));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        CUBEMMI_CALL(store, word, CUBEMMI_CALL(next_vector, word, &out, stride, i, shape), sums[i],
                     CUBEMMI_CALL(live_lanes, word, i, shape));
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_each)(cubemm_type word, const cubemmi_tile_epilogue *epilogue,
                                           const CUBEMMI_VECTOR *sums, int first, int rows, int col, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word), vectors = (cols + lanes - 1) / lanes;
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *epilogue->coefficients;
    cubemmi_tile_epilogue own = *epilogue;
    own.coefficients = &coefficients;
    for (int i = 0; i < vectors; i++) {
        const int count = cubemmi_min(cols - i * lanes, lanes);
        for (int row = 0; row < rows; row++) {
            CUBEMMI_VECTOR sum = sums[row * vectors + i];
            CUBEMMI_ISA(finish)(word, &own, &sum, cubemmi_shape_of(1, 1, 1, count), first + row, col + i * lanes);
        }
    }
}

/* The same for sums in memory. Every tile but the hottest shares this copy, which keeps the build short. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_spilled)(cubemm_type word,
                                                                   const cubemmi_tile_epilogue *epilogue,
                                                                   const CUBEMMI_VECTOR *sums, int row, int rows,
                                                                   int col, int cols) {
    switch (word) {
    case CUBEMM_F32: CUBEMMI_ISA(finish_each)(CUBEMM_F32, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_F64: CUBEMMI_ISA(finish_each)(CUBEMM_F64, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_I64: CUBEMMI_ISA(finish_each)(CUBEMM_I64, epilogue, sums, row, rows, col, cols); break;
    default: CUBEMMI_ISA(finish_each)(CUBEMM_I32, epilogue, sums, row, rows, col, cols); break;
    }
}
#if defined(CUBEMMI_CONVERSIONS)

/* ======== src/cpu/tile/stream.inc ======== */

/* The streaming tile: a few rows of lhs by a row-major rhs that is read once, from memory.
 *
 * Memory is fastest when it is read in several long runs at once. So K is cut into that many parts, and each pass takes
 * one whole line of every part. The sums wait in scratch memory, vector by vector: long runs gain more than it
 * costs if they outgrow the level-1 cache. */

/* Moves to a word of K in each of `parts` parts. In lhs they may lie so that they would evict each other. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_seek)(cubemm_type staged, cubemmi_stream_cursor *at, const cubemmi_tile_job *job,
                                           int word, int parts, int spacing) {
    for (int row = 0; row < at->rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++)
            memcpy(&at->factors[row][i], job->lhs + row * job->lhs_stride + (word + i * spacing) * job->lhs_step,
                   (size_t)cubemmi_word_size(staged));
    }
}

/* Adds those words' products to the sums of some vectors of columns. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_step)(cubemm_type type, cubemm_type staged, const cubemmi_stream_cursor *at,
                                           const char *rhs, CUBEMMI_VECTOR *sums, int parts, int vectors, int count,
                                           int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int vector_bytes = CUBEMMI_ISA(lanes)(type) * cubemmi_element_size(type), rows = at->rows;
    CUBEMMI_VECTOR block[CUBEMMI_MAX_STREAMS][CUBEMMI_STREAM_VECTORS], sum[CUBEMMI_STREAM_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < parts * vectors; i++) {
        const char *const source = rhs + i / vectors * at->rhs_spacing + i % vectors * vector_bytes;
        block[i / vectors][i % vectors] = CUBEMMI_ISA(load_across)(type, staged, source, count, at->rhs_stride, lines);
        if (i % vectors == 0)
            cubemmi_prefetch_lines((uintptr_t)source + (uintptr_t)at->prefetch, (uintptr_t)at->rhs_stride,
                                   cubemmi_group_size(staged));
    }
    for (int row = 0; row < rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sum[j] = sums[j * rows + row];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++) {
            const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, &at->factors[row][i]);
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < vectors; j++) sum[j] = CUBEMMI_ISA(accumulate)(staged, factor, block[i][j], sum[j]);
        }
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sums[j * rows + row] = sum[j];
    }
}

/* All of K. Every column takes its terms in the same order. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_columns)(cubemm_type type, cubemm_type staged, const cubemmi_tile_job *job,
                                              CUBEMMI_VECTOR *sums) {
    const int cols = job->cols, parts = cubemmi_count_streams(staged);
    const int lanes = CUBEMMI_ISA(lanes)(type), group = cubemmi_group_size(staged),
              width = CUBEMMI_STREAM_VECTORS * lanes;
    const int spacing = job->depth / group / parts, rows = job->rows, whole = cols / width * width;
    const int64_t size = cubemmi_element_size(type), rhs_step = group * job->rhs_stride;
    const char *const rhs = job->rhs;
    /* From this column, what lies ahead is in the next line. */
    const int ahead = cubemmi_min(CUBEMMI_STREAM_PREFETCH_BYTES / (int)size, whole), turn = whole - ahead;
    cubemmi_stream_cursor at;
    at.prefetch = 0;
    at.rows = rows;
    at.rhs_stride = job->rhs_stride;
    at.rhs_spacing = spacing * rhs_step;
    for (int pass = 0; pass < spacing; pass++) {
        CUBEMMI_VECTOR *sum = sums;
        CUBEMMI_ISA(stream_seek)(staged, &at, job, pass, parts, spacing);
        at.prefetch = ahead * size;
        for (int col = 0; col < whole; col += width, sum += CUBEMMI_STREAM_VECTORS * rows) {
            if (col == turn) at.prefetch += rhs_step - whole * size;
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts,
                         CUBEMMI_STREAM_VECTORS, lanes, group);
        }
        for (int col = whole; col < cols; col += lanes, sum += rows)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts, 1,
                         cubemmi_min(cols - col, lanes), group);
    }
    for (int word = spacing * parts; word * group < job->depth; word++) {
        CUBEMMI_ISA(stream_seek)(staged, &at, job, word, 1, 0);
        for (int col = 0; col < cols; col += lanes)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + word * rhs_step + col * size, sums + col / lanes * rows,
                         1, 1, cubemmi_min(cols - col, lanes), job->depth - word * group);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(stream)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                      const cubemmi_tile_job *job) {
    CUBEMMI_VECTOR *const sums = (CUBEMMI_VECTOR *)(void *)job->sums;
    const int lanes = CUBEMMI_ISA(lanes)(type), rows = job->rows, vectors = (job->cols + lanes - 1) / lanes;
    (void)tile;
    memset(sums, 0, (size_t)(vectors * rows) * sizeof *sums);
    CUBEMMI_ISA(stream_columns)(type, staged, job, sums);
    for (int i = 0; i < vectors; i++)
        CUBEMMI_CALL(finish_spilled, cubemmi_word_type(type), &job->epilogue, sums + i * rows, 0, rows, i * lanes,
                     cubemmi_min(job->cols - i * lanes, lanes));
}

/* ======== src/cpu/tile/square.inc ======== */

/* The square tile, for a tiny product: all of rhs is at most one square of words, which stays in registers while the
 * rows of lhs pass it. Sums take their terms in the register tile's order. */

CUBEMMI_BODY void CUBEMMI_ISA(pass_square)(cubemm_type word, const cubemmi_tile_job *job, const CUBEMMI_VECTOR *square,
                                           int depth, int cols, int64_t step) {
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *job->epilogue.coefficients;
    cubemmi_tile_epilogue epilogue = job->epilogue;
    const char *lhs = job->lhs;
    const int64_t stride = job->lhs_stride;
    const int rows = job->rows;
    epilogue.coefficients = &coefficients;
    for (int row = 0; row < rows; row++, lhs = cubemmi_advance(lhs, stride)) {
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int k = 0; k < CUBEMMI_ISA(lanes)(word); k++) {
            if (k < depth)
                sum = CUBEMMI_ISA(accumulate)(word, CUBEMMI_ISA(broadcast)(word, lhs + k * step), square[k], sum);
        }
        CUBEMMI_ISA(finish)(word, &epilogue, &sum, cubemmi_shape_of(1, 1, 1, cols), row, 0);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(square_tile)(cubemm_type word, const cubemmi_tile_job *job, bool by_columns) {
    const int lanes = CUBEMMI_ISA(lanes)(word), size = cubemmi_word_size(word);
    const int lines = by_columns ? job->cols : job->depth, length = by_columns ? job->depth : job->cols;
    const char *rhs = job->rhs;
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    /* A square that overhangs repeats the last line. */
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, rhs += i < lines ? job->rhs_stride : 0)
        square[i] = CUBEMMI_ISA(load)(word, rhs, length);
    if (by_columns) CUBEMMI_ISA(transpose)(word, square);
    if (lines == lanes && length == lanes && job->lhs_step == size)
        CUBEMMI_ISA(pass_square)(word, job, square, lanes, lanes, size);
    else
        CUBEMMI_ISA(pass_square)(word, job, square, job->depth, job->cols, job->lhs_step);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(multiply_square)(cubemm_type word, const cubemmi_tile_job *job,
                                                          bool by_columns) {
    if (word == CUBEMM_F32)
        CUBEMMI_ISA(square_tile)(CUBEMM_F32, job, by_columns);
    else
        CUBEMMI_ISA(square_tile)(CUBEMM_F64, job, by_columns);
}

/* ======== src/cpu/stage/pack.inc ======== */

/* Packing converts the caller's elements into a stage, one square of words at a time. */

/* Where in the stage the square lies that starts at this line and word of the caller's. */
CUBEMMI_BODY char *CUBEMMI_ISA(locate)(cubemm_type type, const cubemmi_copy_job *job, int line, int word) {
    const int row = job->transposes ? word : line, vector = (job->transposes ? line : word) / CUBEMMI_ISA(lanes)(type);
    const int64_t within = vector & (job->panel_vectors - 1);
    return job->words + row * job->row_stride + (vector - within) * job->vector_stride +
           within * CUBEMMI_ISA(lanes)(type) * cubemmi_word_size(type);
}

/* A word is `height` lines by `width` elements; `line` and `word` say where a square starts, in words. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_whole_square)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job,
                                                 const char *source, int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source = cubemmi_advance(source, height * job->line_stride))
        square[i] = height > 1 ? CUBEMMI_ISA(load_across)(type, staged, source, lanes, job->line_stride, height)
                               : CUBEMMI_ISA(load_along)(type, staged, source, lanes * width);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        CUBEMMI_ISA(store)(cubemmi_word_type(type), target + i * job->row_stride, square[i], lanes);
}

/* Loads any part of one vector: `count` elements, with any stride, from the first of the `lines` that are left. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(gather)(const cubemmi_copy_job *job, const char *source, int count, int lines) {
    const int size = cubemmi_element_size(job->type);
    CUBEMMI_VECTOR gathered;
    if (job->element_stride != size) {
        cubemmi_move_elements((char *)&gathered, size, source, job->element_stride, count, size);
        source = (const char *)&gathered;
    }
    return job->across_k ? CUBEMMI_ISA(load_across)(job->type, job->staged, source, count, job->line_stride, lines)
                         : CUBEMMI_ISA(load_along)(job->type, job->staged, source, count);
}

/* A square at an edge, or of strided lines, padded with zeros. All types with words of one size share a copy. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_any_square)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                               int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int lines = cubemmi_min(job->lines - line * height, lanes * height);
    const int count = cubemmi_min(job->length - word * width, lanes * width);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    int rows = 0;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = CUBEMMI_ISA(zero)();
    for (int i = 0; i < lines; i += height)
        square[rows++] = CUBEMMI_ISA(gather)(job, source + i * job->line_stride, count, lines - i);
    if (job->transposes) {
        CUBEMMI_ISA(transpose)(type, square);
        rows = (count + width - 1) / width;
    }
    for (int i = 0; i < rows; i++) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

/* The same for contiguous words, which need no copy in memory. Lines that are missing repeat the last. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_words_at_edge)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                                  int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type), lines = cubemmi_min(job->lines - line, lanes);
    const int count = cubemmi_min(job->length - word, lanes), rows = job->transposes ? count : lines;
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source += i < lines ? job->line_stride : 0)
        square[i] = CUBEMMI_ISA(load)(type, source, count);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        if (i < rows) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack_edge)(const cubemmi_copy_job *job, const char *source,
                                                              int height, int width, int line, int word) {
    if (job->type == CUBEMM_I64)
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I64, job, source, height, width, line, word);
    else
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I32, job, source, height, width, line, word);
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_squares)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *given,
                                            int height, int width) {
    const cubemmi_copy_job job = *given; /* which the stores cannot be taken to change */
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int64_t word_stride = job.element_stride * width;
    const bool contiguous = lanes * width == 1 || job.element_stride == cubemmi_element_size(type);
    for (int line = 0; line * height < job.lines; line += lanes) {
        const char *const source = job.elements + line * job.line_stride * height;
        int word = 0;
        if (contiguous && (line + lanes) * height <= job.lines)
            for (; (word + lanes) * width <= job.length; word += lanes)
                CUBEMMI_CALL(pack_whole_square, type, staged, &job, source + word * word_stride, height, width, line,
                             word);
        for (; lanes > 1 && contiguous && cubemmi_group_size(type) == 1 && word < job.length; word += lanes)
            CUBEMMI_ISA(pack_words_at_edge)(type, &job, source + word * word_stride, line, word);
        for (; lanes > 1 && word * width < job.length; word += lanes)
            CUBEMMI_ISA(pack_edge)(given, source + word * word_stride, height, width, line, word);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_type)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job) {
    const int group = cubemmi_group_size(staged);
    if (group > 1 && job->across_k)
        CUBEMMI_ISA(pack_squares)(type, staged, job, group, 1);
    else
        CUBEMMI_ISA(pack_squares)(type, staged, job, 1, group);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack)(const cubemmi_copy_job *job) {
#define CUBEMMI_PACK_IF(TYPE, STAGED)                                 \
    if (job->type == CUBEMM_##TYPE && job->staged == CUBEMM_##STAGED) \
        CUBEMMI_ISA(pack_type)(CUBEMM_##TYPE, CUBEMM_##STAGED, job);
    CUBEMMI_PACK_IF(I32, I32)
    CUBEMMI_PACK_IF(I64, I64)
    CUBEMMI_CONVERSIONS(CUBEMMI_PACK_IF)
#undef CUBEMMI_PACK_IF
}

/* ======== src/cpu/stage/unpack.inc ======== */

/* Unpacking narrows finished sums from a stage into an output that tiles could not write themselves. */

CUBEMMI_BODY void CUBEMMI_ISA(deliver)(cubemm_type type, const cubemmi_copy_job *job, char *target,
                                       CUBEMMI_VECTOR vector, int count) {
    const int lanes = CUBEMMI_ISA(lanes)(type), size = cubemmi_element_size(type);
    CUBEMMI_VECTOR narrowed;
    const bool whole = job->element_stride == size && (size > 2 || count == lanes);
    if (size == 2)
        CUBEMMI_ISA(store_halves)(type, whole ? target : (char *)&narrowed, vector);
    else
        CUBEMMI_ISA(store)(type, whole ? target : (char *)&narrowed, vector, whole ? count : lanes);
    if (!whole) cubemmi_move_elements(target, job->element_stride, (const char *)&narrowed, size, count, size);
}

CUBEMMI_BODY void CUBEMMI_ISA(unpack_squares)(cubemm_type type, cubemmi_copy_job job) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    for (int line = 0; line < job.lines; line += lanes) {
        for (int word = 0; word < job.length; word += lanes) {
            const int lines = cubemmi_min(job.lines - line, lanes), count = cubemmi_min(job.length - word, lanes);
            const int rows = job.transposes ? count : lines;
            const char *const source = CUBEMMI_ISA(locate)(type, &job, line, word);
            char *const target = job.elements + line * job.line_stride + word * job.element_stride;
            CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < lanes; i++)
                square[i] = i < rows ? CUBEMMI_ISA(load)(cubemmi_word_type(type), source + i * job.row_stride, lanes)
                                     : CUBEMMI_ISA(zero)();
            if (job.transposes) CUBEMMI_ISA(transpose)(type, square);
            for (int i = 0; i < lines; i++)
                CUBEMMI_ISA(deliver)(type, &job, target + i * job.line_stride, square[i], count);
        }
    }
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(unpack)(const cubemmi_copy_job *job) {
    switch (job->type) {
    case CUBEMM_I64: CUBEMMI_ISA(unpack_squares)(CUBEMM_I64, *job); break;
    case CUBEMM_F16: CUBEMMI_ISA(unpack_squares)(CUBEMM_F16, *job); break;
    case CUBEMM_BF16: CUBEMMI_ISA(unpack_squares)(CUBEMM_BF16, *job); break;
    default: CUBEMMI_ISA(unpack_squares)(CUBEMM_I32, *job); break;
    }
}
static const cubemmi_packer CUBEMMI_ISA(packer) = {CUBEMMI_ISA(pack), CUBEMMI_ISA(unpack), CUBEMMI_ISA(vector_bytes),
                                                   CUBEMMI_ISA(multiply_square)};
#endif
#endif

/* ======== src/cpu/tile/register.inc ======== */

/* The register tile. Each step along K adds the outer product of a column of lhs, broadcast word by word, and a row of
 * rhs. Every sum takes its terms in the order of K, wherever it lies in a tile. */

/* One step, which then moves on. The last vector has `count` live lanes. It may prefetch the row of rhs at `ahead`. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                  int rows, int vectors, int count, bool prefetches, uintptr_t ahead) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(word), vector_bytes = lanes * cubemmi_word_size(word);
    /* A factor that is used once may come straight from memory, in the instruction that the compiler chooses. */
    const bool is_used_once = vectors == 1 && vector_bytes == 64 && cubemmi_is_float_word(staged);
    CUBEMMI_VECTOR row[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) {
        row[j] = CUBEMMI_ISA(load)(word, at->rhs + j * vector_bytes, j + 1 < vectors ? lanes : count);
        if (prefetches && j * vector_bytes % CUBEMMI_CACHE_LINE_BYTES == 0)
            cubemmi_prefetch_line(ahead + (uintptr_t)(j * vector_bytes));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, at->lhs + at->row_offsets[i]);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) {
            CUBEMMI_VECTOR *const sum = &sums[i * vectors + j];
            *sum = is_used_once ? CUBEMMI_ISA(multiply_add)(word, factor, row[j], *sum)
                                : CUBEMMI_ISA_TILE(accumulate)(staged, factor, row[j], *sum);
        }
    }
    at->lhs = cubemmi_advance(at->lhs, at->lhs_step);
    at->rhs = cubemmi_advance(at->rhs, at->rhs_stride);
}

/* The same with any strides. Only a low tile prefetches: a higher one has no instruction to spare, and more time. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(strided_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                 cubemmi_tile_shape shape) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), row_bytes = shape.vectors * lanes * cubemmi_word_size(staged);
    uintptr_t ahead = (uintptr_t)at->rhs + (uintptr_t)at->rhs_prefetch;
    if (row_bytes > CUBEMMI_CACHE_LINE_BYTES) ahead = cubemmi_opaque(ahead); /* one sum serves all its lines */
    CUBEMMI_CALL_TILE(register_step, staged, at, sums, shape.rows, shape.vectors, shape.live_lanes,
                      lanes > 1 && shape.rows <= 4, ahead);
}

/* Four steps through a panel and a row of words. Their strides are constants, which frees an instruction to prefetch.
 */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(panel_steps)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                int rows, int vectors) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged), row_bytes = vectors * lanes * size;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        cubemmi_tile_cursor step = *at;
        step.rhs += i * row_bytes;
        CUBEMMI_CALL_TILE(register_step, staged, &step, sums, rows, vectors, lanes, true,
                          (uintptr_t)step.rhs + CUBEMMI_PANEL_PREFETCH_BYTES);
        at->lhs = cubemmi_advance(at->lhs, size);
    }
    at->rhs = cubemmi_advance(at->rhs, 4 * row_bytes);
}

/* All of a job's K, for one tile. The fullest has the most sums that its registers hold. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_sums)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, CUBEMMI_VECTOR *sums,
                                                  cubemmi_tile_shape shape, bool is_fullest) {
    const int rows = shape.rows, vectors = shape.vectors;
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    /* A narrow tile's step is so short that the loop's own instructions would show. */
    const bool is_narrow = lanes > 1 && lanes * size < 64;
    const int unrolled = is_narrow && is_fullest ? 4 : is_narrow && rows > 2 && cubemmi_is_float_word(staged) ? 2 : 1;
    /* A wide tile uses rhs up faster, so it looks ahead more often. */
    const int stint = (int)CUBEMMI_LOOKAHEAD_STEPS / (vectors * lanes * size > 2 * CUBEMMI_CACHE_LINE_BYTES ? 2 : 1);
    const bool in_panel = at.rhs_stride == vectors * lanes * size && at.lhs_step == size;
    for (int steps = (job->depth + cubemmi_group_size(staged) - 1) / cubemmi_group_size(staged); steps > 0;) {
        int run = lanes > 1 && cubemmi_look_ahead(job->ahead) ? cubemmi_min(steps, stint) : steps;
        steps -= run;
        for (; is_fullest && in_panel && run >= 4; run -= 4)
            CUBEMMI_ISA_TILE(panel_steps)(staged, &at, sums, rows, vectors);
        for (; unrolled > 1 && run >= unrolled; run -= unrolled) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < unrolled; i++) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
        }
        for (; run > 0; run--) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
    }
}

/* One tile, from this row and column. Where much of the time may go, it has its own copy of the epilogue. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_tile)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, const cubemmi_word *starts,
                                                  cubemmi_tile_shape shape, bool is_fullest, int row, int col) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    const int count = shape.rows * shape.vectors, row_bytes = shape.vectors * lanes * size;
    const cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = cubemmi_group_size(staged) == 4 ? CUBEMMI_ISA(broadcast)(word, &starts[i / shape.vectors])
                                                  : CUBEMMI_ISA(zero)();
    if (is_fullest && job->prefetches_out) { /* each line that the next tile will write */
        const uintptr_t next =
            (uintptr_t)epilogue->out + (uintptr_t)(row * epilogue->out_stride + col * size + row_bytes);
        CUBEMMI_CPU_UNROLL
        for (int last = row_bytes - 1; last > 0; last -= CUBEMMI_CACHE_LINE_BYTES)
            cubemmi_prefetch_lines(next + (uintptr_t)last, (uintptr_t)epilogue->out_stride, shape.rows);
    }
    CUBEMMI_ISA_TILE(register_sums)(staged, job, at, sums, shape, is_fullest);
    if (is_fullest || (lanes > 1 && cubemmi_is_float_word(staged))) {
        CUBEMMI_ISA(finish)(word, epilogue, sums, shape, row, col);
    } else {
        CUBEMMI_VECTOR spilled[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) spilled[i] = sums[i];
        CUBEMMI_CALL(finish_spilled, word, epilogue, spilled, row, shape.live_rows, col,
                     (shape.vectors - 1) * lanes + shape.live_lanes);
    }
}

/* ======== src/cpu/tile/patch.inc ======== */

/* Covering a job with register tiles: first the whole ones, then the strip of columns at the edge. */

/* Flipping the top bits of rhs adds to each sum what a column of flipped zeros would give, so the sums of a row start
 * that far below zero. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(find_starts)(cubemm_type staged, const cubemmi_tile_job *job, int first, int rows,
                                                cubemmi_word *starts) {
    const uint32_t flipped_zeros = 0x80808080;
    const CUBEMMI_VECTOR column = CUBEMMI_ISA(broadcast)(CUBEMM_I32, &flipped_zeros);
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_I32), words = (job->depth + 3) / 4;
    for (int row = 0; row < rows; row++) {
        const char *const lhs = job->lhs + (first + row) * job->lhs_stride;
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        uint32_t shares[sizeof sum / sizeof(uint32_t)], start = 0;
        for (int i = 0; i < words; i += lanes) {
            const CUBEMMI_VECTOR factors = CUBEMMI_ISA(load)(CUBEMM_I32, lhs + 4 * i, cubemmi_min(words - i, lanes));
            sum = CUBEMMI_ISA_TILE(accumulate)(staged, factors, column, sum);
        }
        CUBEMMI_ISA(store)(CUBEMM_I32, (char *)shares, sum, lanes);
        for (int i = 0; i < lanes; i++) start -= shares[i];
        memcpy(&starts[row], &start, sizeof start);
    }
}

/* A patch of tiles that are all alike, row by row. Only one at the edge has lanes that are not live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_patch)(cubemm_type staged, const cubemmi_tile_job *job,
                                                   const cubemmi_tile_patch *patch, int rows, int vectors,
                                                   bool at_edge) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), width = vectors * lanes;
    const bool is_fullest = lanes > 1 && !at_edge && rows == CUBEMMI_MAX_TILE_ROWS;
    const bool is_exact = is_fullest || (lanes > 1 && !at_edge && cubemmi_is_float_word(staged));
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const cubemmi_tile_shape shape = {rows, vectors, is_exact ? rows : patch->height,
                                      at_edge ? patch->cols - width + lanes : lanes};
    cubemmi_tile_cursor at = {NULL, NULL, job->lhs_step, job->rhs_stride, job->rhs_prefetch, {0}};
    cubemmi_word starts[CUBEMMI_MAX_TILE_ROWS] = {{0}};
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < rows; i++) {
        const int64_t offset = at.row_offsets[i - 1] + (i < shape.live_rows ? job->lhs_stride : 0);
        at.row_offsets[i] = (intptr_t)cubemmi_opaque((uintptr_t)offset);
    }
    for (int row = patch->row; row < patch->row + patch->rows; row += shape.live_rows) {
        if (cubemmi_group_size(staged) == 4 && job->rhs_flipped)
            CUBEMMI_ISA_TILE(find_starts)(staged, job, row, shape.live_rows, starts);
        at.lhs = job->lhs + row * job->lhs_stride;
        at.rhs = patch->rhs;
        int col = patch->col;
        do {
            CUBEMMI_ISA_TILE(register_tile)(staged, job, at, starts, shape, is_fullest, row, col);
            at.rhs = cubemmi_advance(at.rhs, job->rhs_tile_stride);
        } while (!at_edge && (col += width) < patch->cols);
    }
}

#if defined(CUBEMMI_FLOAT_VECTORS)

/* ======== src/cpu/tile/float_patches.inc ======== */

/* The register tiles of f32 and f64, in every shape that an edge may have. Each is a function of its own: given them
 * all in one, gcc spills the registers of their loops. */

/* X(rows, vectors, whether it is at the edge). An edge's odd row is done twice. */
/* clang-format off */
#if CUBEMMI_FLOAT_VECTORS == 2
#define CUBEMMI_WIDER_PATCHES(X) X(1, 2, 0) X(2, 2, 0) X(3, 2, 0) X(4, 2, 0) X(5, 2, 0) X(6, 2, 0)
#else
#define CUBEMMI_WIDER_PATCHES(X) X(1, 4, 0) X(2, 4, 0) X(3, 4, 0) X(4, 4, 0) X(5, 4, 0) X(6, 4, 0) \
    X(8, 2, 1) X(2, 3, 1) X(4, 3, 1) X(6, 3, 1) X(2, 4, 1) X(4, 4, 1) X(6, 4, 1)
#endif
#define CUBEMMI_PATCHES(X) X(2, 1, 1) X(4, 1, 1) X(6, 1, 1) X(8, 1, 1) X(2, 2, 1) X(4, 2, 1) X(6, 2, 1) CUBEMMI_WIDER_PATCHES(X)
/* clang-format on */

#define CUBEMMI_DEFINE_PATCH(rows, vectors, at_edge)                                          \
    CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(patch_##rows##_##vectors##_##at_edge)( \
        cubemm_type word, const cubemmi_tile_job *job, const cubemmi_tile_patch *patch) {     \
        if (word == CUBEMM_F32)                                                               \
            CUBEMMI_CALL(register_patch, CUBEMM_F32, job, patch, rows, vectors, at_edge);     \
        else                                                                                  \
            CUBEMMI_CALL(register_patch, CUBEMM_F64, job, patch, rows, vectors, at_edge);     \
    }
CUBEMMI_PATCHES(CUBEMMI_DEFINE_PATCH)

#define CUBEMMI_LIST_PATCH(rows, vectors, at_edge) \
    case (at_edge) * (vectors)*8 + (rows): CUBEMMI_CALL(patch_##rows##_##vectors##_##at_edge, word, job, patch); break;

/* `edge_vectors` is 0 for whole tiles. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patch)(cubemm_type word, const cubemmi_tile_job *job,
                                           const cubemmi_tile_patch *patch, int rows, int edge_vectors) {
    switch (edge_vectors * 8 + rows) {
        CUBEMMI_PATCHES(CUBEMMI_LIST_PATCH)
    default: break;
    }
}

/* `whole` has the columns of the whole tiles, and `edge` is rhs after them. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patches)(cubemm_type word, const cubemmi_tile_job *job, cubemmi_tile_patch *whole,
                                             const char *edge) {
    const int lanes = CUBEMMI_ISA(lanes)(word), left = job->cols - whole->cols;
    const int vectors = (int)((unsigned)(left + lanes - 1) / (unsigned)lanes);
    cubemmi_tile_patch strip = {0, 0, 0, whole->cols, left, edge};
    while (whole->cols && cubemmi_next_patch(whole, job->rows, CUBEMMI_MAX_TILE_ROWS))
        CUBEMMI_ISA(float_patch)(word, job, whole, whole->height, 0);
    while (left &&
           (2 * vectors <= CUBEMMI_FLOAT_VECTORS ? cubemmi_next_patch(&strip, job->rows, CUBEMMI_SLENDER_TILE_ROWS)
                                                 : cubemmi_next_patch(&strip, job->rows, CUBEMMI_MAX_TILE_ROWS)))
        CUBEMMI_ISA(float_patch)(word, job, &strip, (strip.height + 1) & ~1, vectors);
}

#undef CUBEMMI_LIST_PATCH
#undef CUBEMMI_DEFINE_PATCH
#undef CUBEMMI_PATCHES
#undef CUBEMMI_WIDER_PATCHES
#endif

/* Each shape that gets its own copy, with its sums in registers, adds to the build. So only floats have many. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                             const cubemmi_tile_job *job) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), vectors = tile.n / lanes;
    const int tiles = (int)((unsigned)job->cols / (unsigned)tile.n), whole = tiles * tile.n;
    const char *const edge = job->rhs + tiles * job->rhs_tile_stride;
    cubemmi_tile_patch patch = {0, 0, 0, 0, whole, job->rhs};
    (void)type; /* it is the staged one */
#if defined(CUBEMMI_FLOAT_VECTORS)
    if (cubemmi_is_float_word(staged)) {
        CUBEMMI_ISA(float_patches)(staged, job, &patch, edge);
        return;
    }
#endif
    while (whole && cubemmi_next_patch(&patch, job->rows, tile.m)) {
        if (patch.height > (lanes > 1 ? tile.m - 1 : 1))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, tile.m, vectors, false);
        else if (lanes == 1)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 1, vectors, false);
        else if (patch.height <= 2)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 2, vectors, false);
        else if (patch.height <= 4)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 4, vectors, false);
        else
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 5, vectors, false);
    }
    for (int col = whole; col < job->cols; col += lanes) {
        cubemmi_tile_patch strip = {
            0, 0, 0, col, cubemmi_min(job->cols - col, lanes), edge + (col - whole) * cubemmi_word_size(staged)};
        while (cubemmi_next_patch(&strip, job->rows, tile.m))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &strip, tile.m, 1, true);
    }
}
#if defined(CUBEMMI_PLANE_VEC)

/* ======== src/cpu/tile/plane_vec.inc ======== */

/* The plane-vec tile: dot products of rows of lhs and columns of rhs that both run along K. Each lane sums its own
 * share of K, and the lanes are added last. It needs no transposed copy of rhs, which a few rows could not repay. */

/* What is left of a sum's vector, for the set that adds up its lanes. */
#define CUBEMMI_SHARE CUBEMMI_PLANE_VEC(vector)
#if !defined(CUBEMMI_FOLD)
#define CUBEMMI_FOLD(type, sum) (sum)
#endif

/* One vector along K, of which `count` elements are live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_step)(cubemm_type type, cubemm_type staged, const char *lhs,
                                                   int64_t lhs_stride, const char *const *columns, int64_t offset,
                                                   CUBEMMI_VECTOR *sums, int rows, int cols, int count) {
    const int group = cubemmi_group_size(staged);
    CUBEMMI_VECTOR column[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++) column[j] = CUBEMMI_ISA(load_along)(type, staged, columns[j] + offset, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR row =
            CUBEMMI_CALL(load, cubemmi_word_type(type), lhs + i * lhs_stride, (count + group - 1) / group);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            sums[i * cols + j] = CUBEMMI_ISA_TILE(accumulate)(staged, row, column[j], sums[i * cols + j]);
    }
}

/* Masks load part of a vector of words for next to nothing. Narrower elements take a call. */
CUBEMMI_FOLDED bool CUBEMMI_ISA_TILE(masks_tail)(cubemm_type type) {
    return CUBEMMI_ISA(lanes)(type) > 1 && cubemmi_group_size(type) == 1;
}

/* One tile, whose columns start at `col` and lie `spacing` apart. It leaves a vector for each sum, `slot` apart in rows
 * that are `width` long. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tile)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int col,
                                                   int spacing, CUBEMMI_SHARE *shares, int slot) {
    const int lanes = CUBEMMI_ISA(lanes)(type), cols = cubemmi_dot_cols(tile, rows);
    const int width = cols * CUBEMMI_PLANE_VEC(lanes)(type);
    const int64_t lhs_stride = job->lhs_stride, step = (int64_t)tile.k * cubemmi_element_size(type);
    const int64_t end = (int)((unsigned)job->depth / (unsigned)tile.k) * step;
    const int tail = (int)((unsigned)job->depth % (unsigned)tile.k);
    const uintptr_t prefetch_distance = step == CUBEMMI_CACHE_LINE_BYTES ? 256 : 512; /* the fastest that were tried */
    const char *columns[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    /* A tile that overhangs repeats the last column. */
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++)
        columns[j] = job->rhs + cubemmi_min(col + j * spacing, job->cols - 1) * job->rhs_stride;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) sums[i] = CUBEMMI_ISA(zero)();
    /* Given offsets that it can see through, gcc keeps two pointers for each column. */
    for (int64_t offset = 0; offset < end; offset = (int64_t)cubemmi_opaque((uintptr_t)(offset + step))) {
        const uintptr_t ahead = cubemmi_opaque((uintptr_t)offset + prefetch_distance);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            if (lanes > 1) cubemmi_prefetch_line((uintptr_t)columns[j] + ahead);
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, offset, sums, rows, cols, tile.k);
        lhs = cubemmi_advance(lhs, (int64_t)lanes * cubemmi_word_size(type));
    }
    if (CUBEMMI_ISA_TILE(masks_tail)(type) && tail)
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, end, sums, rows, cols, tail);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) shares[i / cols * width + i % cols * slot] = CUBEMMI_FOLD(type, sums[i]);
}

/* Adds what is left of K after its whole vectors, where the tile did not. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tail)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int first,
                                                   int cols, CUBEMMI_SHARE *shares, int width) {
    const cubemm_type word = cubemmi_word_type(type);
    const int group = cubemmi_group_size(staged), count = job->depth % tile.k;
    const int64_t k = job->depth - count;
    lhs += k / group * cubemmi_word_size(type);
    for (int j = 0; j < cols; j++) {
        const char *const rhs = job->rhs + (first + j) * job->rhs_stride + k * cubemmi_element_size(type);
        const CUBEMMI_VECTOR column = CUBEMMI_ISA(load_along)(type, staged, rhs, count);
        for (int i = 0; i < rows; i++) {
            const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs + i * job->lhs_stride, (count + group - 1) / group);
            const CUBEMMI_VECTOR products = CUBEMMI_ISA_TILE(accumulate)(staged, row, column, CUBEMMI_ISA(zero)());
            shares[i * width + j] = CUBEMMI_PLANE_VEC(add)(word, shares[i * width + j], CUBEMMI_FOLD(type, products));
        }
    }
}

/* One vector of the sums of the lanes of as many vectors. */
CUBEMMI_BODY CUBEMMI_SHARE CUBEMMI_ISA_TILE(sum_lanes)(cubemm_type word, const CUBEMMI_SHARE *shares) {
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(word);
    CUBEMMI_SHARE square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = shares[i];
    CUBEMMI_PLANE_VEC(transpose)(word, square);
    CUBEMMI_CPU_UNROLL
    for (int i = lanes - 1; i > 0; i--)
        square[i & (i - 1)] = CUBEMMI_PLANE_VEC(add)(word, square[i & (i - 1)], square[i]);
    return square[0];
}

/* One row of tiles. As many tiles as there are lanes fill whole vectors for the epilogue.
 *
 * Each column of a tile lies in its own part of the job and goes on with its neighbour, so that memory is read in a few
 * long runs. The columns that are left over, too few for whole vectors, are parted likewise among themselves. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_row)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                  const cubemmi_tile_job *job, int row, int rows) {
    const cubemm_type word = cubemmi_word_type(type);
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(type), wide = cubemmi_dot_cols(tile, rows), width = wide * lanes;
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const int part = job->cols / width * lanes;
    const char *const lhs = job->lhs + row * job->lhs_stride;
    CUBEMMI_SHARE shares[(int)CUBEMMI_MAX_DOT_SUMS * CUBEMMI_MAX_LANES];
    CUBEMMI_SHARE sums[CUBEMMI_MAX_TILE_ROWS];
    for (int done = 0; done * wide < job->cols; done += lanes) {
        const bool left_over = done == part;
        const int first = left_over ? part * wide : done;
        const int tiles = left_over ? (job->cols - first + wide - 1) / wide : lanes, spacing = left_over ? tiles : part;
        for (int i = 0; i < tiles; i++)
            CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, job, lhs, rows, first + i, spacing, shares + i,
                              tiles);
        for (int at = 0, col = first; at < width && col < job->cols; at += lanes, col += left_over ? lanes : part) {
            const int cols = cubemmi_min(job->cols - col, lanes);
            for (int i = cols; i < lanes; i++) {
                CUBEMMI_CPU_UNROLL
                for (int j = 0; j < rows; j++) shares[j * width + at + i] = CUBEMMI_PLANE_VEC(zero)();
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type) && job->depth % tile.k)
                CUBEMMI_CALL_TILE(plane_vec_tail, type, staged, tile, job, lhs, rows, col, cols, shares + at, width);
            for (int i = 0; i < rows; i++) {
                sums[i] = CUBEMMI_ISA_TILE(sum_lanes)(word, &shares[i * width + at]);
                if (CUBEMMI_ISA_TILE(masks_tail)(type)) CUBEMMI_PLANE_VEC(finish)
                (word, &job->epilogue, &sums[i], cubemmi_shape_of(1, 1, 1, cols), row + i, col);
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type))
                CUBEMMI_PLANE_VEC(finish_spilled)(word, &job->epilogue, sums, row, rows, col, cols);
        }
    }
}

/* `type` is that of rhs. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                              const cubemmi_tile_job *job) {
    for (int row = 0, rows; row < job->rows; row += rows) {
        const int left = job->rows - row;
        rows = tile.m == 4 && (left == 5 || left == 6) ? 3 : cubemmi_min(left, tile.m); /* the last two share */
        if (tile.m == 1 || rows == 1)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 1);
        else if (rows == 2)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 2);
        else if (rows == 3)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 3);
        else
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 4);
    }
}

#undef CUBEMMI_FOLD
#undef CUBEMMI_SHARE
#endif

#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_ISA_TILE
#undef CUBEMMI_PLANE_VEC
#undef CUBEMMI_FLOAT_VECTORS
#undef CUBEMMI_CONVERSIONS
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA

CUBEMMI_FOLDED CUBEMMI_TARGET_AVX512_BF16 __m512 cubemmi_avx512_bf16_accumulate(cubemm_type staged, __m512 a, __m512 b,
                                                                                __m512 c) {
    (void)staged;
    return cubemmi_avx512_pin(_mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b));
}

#define CUBEMMI_ISA(name) cubemmi_avx512_##name
#define CUBEMMI_ISA_TILE(name) cubemmi_avx512_bf16_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX512_BF16

/* ======== src/cpu/tile/instance.inc ======== */

/* Everything that is compiled once for each instruction set, since a function can inline only code of its own target.
 * The including file defines:
 *
 *     CUBEMMI_ISA(name)         that set's cubemmi_portable_name or cubemmi_avx2_name
 *     CUBEMMI_WITH_ISA          its attribute
 *     CUBEMMI_CONVERSIONS(X)    the narrow types that it packs, each as X(type, staged type); without this, another
 *                               set packs for it
 *     CUBEMMI_FLOAT_VECTORS     the width of its register tile of floats, 2 or 4, unless it has no vectors
 *     CUBEMMI_PLANE_VEC(name)   if it has plane-vec tiles: the name in the set that adds up their lanes
 *     CUBEMMI_FOLD(type, sum)   if that is another set: a sum as one of its vectors
 *     CUBEMMI_ISA_TILE(name)    only in an extension, which has an `accumulate` of its own and borrows all the rest */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA

#if !defined(CUBEMMI_ISA_TILE)
#define CUBEMMI_ISA_TILE CUBEMMI_ISA

/* ======== src/cpu/tile/epilogue.inc ======== */

/* The address of the next of a tile's vectors, which come row by row. */
CUBEMMI_BODY char *CUBEMMI_ISA(next_vector)(cubemm_type word, const char **row, int64_t stride, int index,
                                            cubemmi_tile_shape shape) {
    if (index > 0 && index % shape.vectors == 0)
        *row = cubemmi_advance(*row, index / shape.vectors < shape.live_rows ? stride : 0);
    return (char *)(uintptr_t)*row +
           (int64_t)(index % shape.vectors) * CUBEMMI_ISA(lanes)(word) * cubemmi_word_size(word);
}

CUBEMMI_BODY int CUBEMMI_ISA(live_lanes)(cubemm_type word, int index, cubemmi_tile_shape shape) {
    return index % shape.vectors + 1 < shape.vectors ? CUBEMMI_ISA(lanes)(word) : shape.live_lanes;
}

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_next)(cubemm_type word, const char **row, int64_t stride, int index,
                                                   cubemmi_tile_shape shape) {
    const char *const source = CUBEMMI_ISA(next_vector)(word, row, stride, index, shape);
    return CUBEMMI_ISA(load)(word, source, CUBEMMI_ISA(live_lanes)(word, index, shape));
}

/* The only arithmetic after the products, so that every path rounds alike. It finishes a tile's sums, whose first is at
 * `row` and `col` of the partition. All loads come before the stores, so a row that is repeated is stored alike. */
CUBEMMI_BODY void CUBEMMI_ISA(finish)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                      cubemmi_tile_shape shape, int row, int col) {
    const cubemmi_coefficients *const coefficients = epilogue->coefficients;
    const int64_t offset = (int64_t)col * cubemmi_word_size(word), stride = epilogue->out_stride;
    const int count = shape.rows * shape.vectors;
    const char *out = epilogue->out + row * stride + offset;
    if (coefficients->has_alpha) {
        const CUBEMMI_VECTOR alpha = CUBEMMI_ISA(broadcast)(word, &coefficients->alpha), zero = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) sums[i] = CUBEMMI_ISA(multiply_add)(word, alpha, sums[i], zero);
    }
    if (coefficients->has_beta) {
        const CUBEMMI_VECTOR beta = CUBEMMI_ISA(broadcast)(word, &coefficients->beta);
        const char *old = out;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(multiply_add, word, beta, CUBEMMI_CALL(load_next, word, &old, stride, i, shape), sums[i]);
    }
    if (epilogue->bias) {
        const char *bias = epilogue->bias + row * epilogue->bias_stride + offset;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(add, word, sums[i], CUBEMMI_CALL(load_next, word, &bias, epilogue->bias_stride, i, shape));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        CUBEMMI_CALL(store, word, CUBEMMI_CALL(next_vector, word, &out, stride, i, shape), sums[i],
                     CUBEMMI_CALL(live_lanes, word, i, shape));
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_each)(cubemm_type word, const cubemmi_tile_epilogue *epilogue,
                                           const CUBEMMI_VECTOR *sums, int first, int rows, int col, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word), vectors = (cols + lanes - 1) / lanes;
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *epilogue->coefficients;
    cubemmi_tile_epilogue own = *epilogue;
    own.coefficients = &coefficients;
    for (int i = 0; i < vectors; i++) {
        const int count = cubemmi_min(cols - i * lanes, lanes);
        for (int row = 0; row < rows; row++) {
            CUBEMMI_VECTOR sum = sums[row * vectors + i];
            CUBEMMI_ISA(finish)(word, &own, &sum, cubemmi_shape_of(1, 1, 1, count), first + row, col + i * lanes);
        }
    }
}

/* The same for sums in memory. Every tile but the hottest shares this copy, which keeps the build short. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_spilled)(cubemm_type word,
                                                                   const cubemmi_tile_epilogue *epilogue,
                                                                   const CUBEMMI_VECTOR *sums, int row, int rows,
                                                                   int col, int cols) {
    switch (word) {
    case CUBEMM_F32: CUBEMMI_ISA(finish_each)(CUBEMM_F32, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_F64: CUBEMMI_ISA(finish_each)(CUBEMM_F64, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_I64: CUBEMMI_ISA(finish_each)(CUBEMM_I64, epilogue, sums, row, rows, col, cols); break;
    default: CUBEMMI_ISA(finish_each)(CUBEMM_I32, epilogue, sums, row, rows, col, cols); break;
    }
}
#if defined(CUBEMMI_CONVERSIONS)

/* ======== src/cpu/tile/stream.inc ======== */

/* The streaming tile: a few rows of lhs by a row-major rhs that is read once, from memory.
 *
 * Memory is fastest when it is read in several long runs at once. So K is cut into that many parts, and each pass takes
 * one whole line of every part. The sums wait in scratch memory, vector by vector: long runs gain more than it
 * costs if they outgrow the level-1 cache. */

/* Moves to a word of K in each of `parts` parts. In lhs they may lie so that they would evict each other. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_seek)(cubemm_type staged, cubemmi_stream_cursor *at, const cubemmi_tile_job *job,
                                           int word, int parts, int spacing) {
    for (int row = 0; row < at->rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++)
            memcpy(&at->factors[row][i], job->lhs + row * job->lhs_stride + (word + i * spacing) * job->lhs_step,
                   (size_t)cubemmi_word_size(staged));
    }
}

/* Adds those words' products to the sums of some vectors of columns. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_step)(cubemm_type type, cubemm_type staged, const cubemmi_stream_cursor *at,
                                           const char *rhs, CUBEMMI_VECTOR *sums, int parts, int vectors, int count,
                                           int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int vector_bytes = CUBEMMI_ISA(lanes)(type) * cubemmi_element_size(type), rows = at->rows;
    CUBEMMI_VECTOR block[CUBEMMI_MAX_STREAMS][CUBEMMI_STREAM_VECTORS], sum[CUBEMMI_STREAM_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < parts * vectors; i++) {
        const char *const source = rhs + i / vectors * at->rhs_spacing + i % vectors * vector_bytes;
        block[i / vectors][i % vectors] = CUBEMMI_ISA(load_across)(type, staged, source, count, at->rhs_stride, lines);
        if (i % vectors == 0)
            cubemmi_prefetch_lines((uintptr_t)source + (uintptr_t)at->prefetch, (uintptr_t)at->rhs_stride,
                                   cubemmi_group_size(staged));
    }
    for (int row = 0; row < rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sum[j] = sums[j * rows + row];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++) {
            const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, &at->factors[row][i]);
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < vectors; j++) sum[j] = CUBEMMI_ISA(accumulate)(staged, factor, block[i][j], sum[j]);
        }
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sums[j * rows + row] = sum[j];
    }
}

/* All of K. Every column takes its terms in the same order. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_columns)(cubemm_type type, cubemm_type staged, const cubemmi_tile_job *job,
                                              CUBEMMI_VECTOR *sums) {
    const int cols = job->cols, parts = cubemmi_count_streams(staged);
    const int lanes = CUBEMMI_ISA(lanes)(type), group = cubemmi_group_size(staged),
              width = CUBEMMI_STREAM_VECTORS * lanes;
    const int spacing = job->depth / group / parts, rows = job->rows, whole = cols / width * width;
    const int64_t size = cubemmi_element_size(type), rhs_step = group * job->rhs_stride;
    const char *const rhs = job->rhs;
    /* From this column, what lies ahead is in the next line. */
    const int ahead = cubemmi_min(CUBEMMI_STREAM_PREFETCH_BYTES / (int)size, whole), turn = whole - ahead;
    cubemmi_stream_cursor at;
    at.prefetch = 0;
    at.rows = rows;
    at.rhs_stride = job->rhs_stride;
    at.rhs_spacing = spacing * rhs_step;
    for (int pass = 0; pass < spacing; pass++) {
        CUBEMMI_VECTOR *sum = sums;
        CUBEMMI_ISA(stream_seek)(staged, &at, job, pass, parts, spacing);
        at.prefetch = ahead * size;
        for (int col = 0; col < whole; col += width, sum += CUBEMMI_STREAM_VECTORS * rows) {
            if (col == turn) at.prefetch += rhs_step - whole * size;
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts,
                         CUBEMMI_STREAM_VECTORS, lanes, group);
        }
        for (int col = whole; col < cols; col += lanes, sum += rows)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts, 1,
                         cubemmi_min(cols - col, lanes), group);
    }
    for (int word = spacing * parts; word * group < job->depth; word++) {
        CUBEMMI_ISA(stream_seek)(staged, &at, job, word, 1, 0);
        for (int col = 0; col < cols; col += lanes)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + word * rhs_step + col * size, sums + col / lanes * rows,
                         1, 1, cubemmi_min(cols - col, lanes), job->depth - word * group);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(stream)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                      const cubemmi_tile_job *job) {
    CUBEMMI_VECTOR *const sums = (CUBEMMI_VECTOR *)(void *)job->sums;
    const int lanes = CUBEMMI_ISA(lanes)(type), rows = job->rows, vectors = (job->cols + lanes - 1) / lanes;
    (void)tile;
    memset(sums, 0, (size_t)(vectors * rows) * sizeof *sums);
    CUBEMMI_ISA(stream_columns)(type, staged, job, sums);
    for (int i = 0; i < vectors; i++)
        CUBEMMI_CALL(finish_spilled, cubemmi_word_type(type), &job->epilogue, sums + i * rows, 0, rows, i * lanes,
                     cubemmi_min(job->cols - i * lanes, lanes));
}

/* ======== src/cpu/tile/square.inc ======== */

/* The square tile, for a tiny product: all of rhs is at most one square of words, which stays in registers while the
 * rows of lhs pass it. Sums take their terms in the register tile's order. */

CUBEMMI_BODY void CUBEMMI_ISA(pass_square)(cubemm_type word, const cubemmi_tile_job *job, const CUBEMMI_VECTOR *square,
                                           int depth, int cols, int64_t step) {
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *job->epilogue.coefficients;
    cubemmi_tile_epilogue epilogue = job->epilogue;
    const char *lhs = job->lhs;
    const int64_t stride = job->lhs_stride;
    const int rows = job->rows;
    epilogue.coefficients = &coefficients;
    for (int row = 0; row < rows; row++, lhs = cubemmi_advance(lhs, stride)) {
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int k = 0; k < CUBEMMI_ISA(lanes)(word); k++) {
            if (k < depth)
                sum = CUBEMMI_ISA(accumulate)(word, CUBEMMI_ISA(broadcast)(word, lhs + k * step), square[k], sum);
        }
        CUBEMMI_ISA(finish)(word, &epilogue, &sum, cubemmi_shape_of(1, 1, 1, cols), row, 0);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(square_tile)(cubemm_type word, const cubemmi_tile_job *job, bool by_columns) {
    const int lanes = CUBEMMI_ISA(lanes)(word), size = cubemmi_word_size(word);
    const int lines = by_columns ? job->cols : job->depth, length = by_columns ? job->depth : job->cols;
    const char *rhs = job->rhs;
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    /* A square that overhangs repeats the last line. */
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, rhs += i < lines ? job->rhs_stride : 0)
        square[i] = CUBEMMI_ISA(load)(word, rhs, length);
    if (by_columns) CUBEMMI_ISA(transpose)(word, square);
    if (lines == lanes && length == lanes && job->lhs_step == size)
        CUBEMMI_ISA(pass_square)(word, job, square, lanes, lanes, size);
    else
        CUBEMMI_ISA(pass_square)(word, job, square, job->depth, job->cols, job->lhs_step);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(multiply_square)(cubemm_type word, const cubemmi_tile_job *job,
                                                          bool by_columns) {
    if (word == CUBEMM_F32)
        CUBEMMI_ISA(square_tile)(CUBEMM_F32, job, by_columns);
    else
        CUBEMMI_ISA(square_tile)(CUBEMM_F64, job, by_columns);
}

/* ======== src/cpu/stage/pack.inc ======== */

/* Packing converts the caller's elements into a stage, one square of words at a time. */

/* Where in the stage the square lies that starts at this line and word of the caller's. */
CUBEMMI_BODY char *CUBEMMI_ISA(locate)(cubemm_type type, const cubemmi_copy_job *job, int line, int word) {
    const int row = job->transposes ? word : line, vector = (job->transposes ? line : word) / CUBEMMI_ISA(lanes)(type);
    const int64_t within = vector & (job->panel_vectors - 1);
    return job->words + row * job->row_stride + (vector - within) * job->vector_stride +
           within * CUBEMMI_ISA(lanes)(type) * cubemmi_word_size(type);
}

/* A word is `height` lines by `width` elements; `line` and `word` say where a square starts, in words. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_whole_square)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job,
                                                 const char *source, int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source = cubemmi_advance(source, height * job->line_stride))
        square[i] = height > 1 ? CUBEMMI_ISA(load_across)(type, staged, source, lanes, job->line_stride, height)
                               : CUBEMMI_ISA(load_along)(type, staged, source, lanes * width);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        CUBEMMI_ISA(store)(cubemmi_word_type(type), target + i * job->row_stride, square[i], lanes);
}

/* Loads any part of one vector: `count` elements, with any stride, from the first of the `lines` that are left. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(gather)(const cubemmi_copy_job *job, const char *source, int count, int lines) {
    const int size = cubemmi_element_size(job->type);
    CUBEMMI_VECTOR gathered;
    if (job->element_stride != size) {
        cubemmi_move_elements((char *)&gathered, size, source, job->element_stride, count, size);
        source = (const char *)&gathered;
    }
    return job->across_k ? CUBEMMI_ISA(load_across)(job->type, job->staged, source, count, job->line_stride, lines)
                         : CUBEMMI_ISA(load_along)(job->type, job->staged, source, count);
}

/* A square at an edge, or of strided lines, padded with zeros. All types with words of one size share a copy. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_any_square)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                               int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int lines = cubemmi_min(job->lines - line * height, lanes * height);
    const int count = cubemmi_min(job->length - word * width, lanes * width);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    int rows = 0;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = CUBEMMI_ISA(zero)();
    for (int i = 0; i < lines; i += height)
        square[rows++] = CUBEMMI_ISA(gather)(job, source + i * job->line_stride, count, lines - i);
    if (job->transposes) {
        CUBEMMI_ISA(transpose)(type, square);
        rows = (count + width - 1) / width;
    }
    for (int i = 0; i < rows; i++) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

/* The same for contiguous words, which need no copy in memory. Lines that are missing repeat the last. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_words_at_edge)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                                  int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type), lines = cubemmi_min(job->lines - line, lanes);
    const int count = cubemmi_min(job->length - word, lanes), rows = job->transposes ? count : lines;
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source += i < lines ? job->line_stride : 0)
        square[i] = CUBEMMI_ISA(load)(type, source, count);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        if (i < rows) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack_edge)(const cubemmi_copy_job *job, const char *source,
                                                              int height, int width, int line, int word) {
    if (job->type == CUBEMM_I64)
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I64, job, source, height, width, line, word);
    else
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I32, job, source, height, width, line, word);
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_squares)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *given,
                                            int height, int width) {
    const cubemmi_copy_job job = *given; /* which the stores cannot be taken to change */
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int64_t word_stride = job.element_stride * width;
    const bool contiguous = lanes * width == 1 || job.element_stride == cubemmi_element_size(type);
    for (int line = 0; line * height < job.lines; line += lanes) {
        const char *const source = job.elements + line * job.line_stride * height;
        int word = 0;
        if (contiguous && (line + lanes) * height <= job.lines)
            for (; (word + lanes) * width <= job.length; word += lanes)
                CUBEMMI_CALL(pack_whole_square, type, staged, &job, source + word * word_stride, height, width, line,
                             word);
        for (; lanes > 1 && contiguous && cubemmi_group_size(type) == 1 && word < job.length; word += lanes)
            CUBEMMI_ISA(pack_words_at_edge)(type, &job, source + word * word_stride, line, word);
        for (; lanes > 1 && word * width < job.length; word += lanes)
            CUBEMMI_ISA(pack_edge)(given, source + word * word_stride, height, width, line, word);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_type)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job) {
    const int group = cubemmi_group_size(staged);
    if (group > 1 && job->across_k)
        CUBEMMI_ISA(pack_squares)(type, staged, job, group, 1);
    else
        CUBEMMI_ISA(pack_squares)(type, staged, job, 1, group);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack)(const cubemmi_copy_job *job) {
#define CUBEMMI_PACK_IF(TYPE, STAGED)                                 \
    if (job->type == CUBEMM_##TYPE && job->staged == CUBEMM_##STAGED) \
        CUBEMMI_ISA(pack_type)(CUBEMM_##TYPE, CUBEMM_##STAGED, job);
    CUBEMMI_PACK_IF(I32, I32)
    CUBEMMI_PACK_IF(I64, I64)
    CUBEMMI_CONVERSIONS(CUBEMMI_PACK_IF)
#undef CUBEMMI_PACK_IF
}

/* ======== src/cpu/stage/unpack.inc ======== */

/* Unpacking narrows finished sums from a stage into an output that tiles could not write themselves. */

CUBEMMI_BODY void CUBEMMI_ISA(deliver)(cubemm_type type, const cubemmi_copy_job *job, char *target,
                                       CUBEMMI_VECTOR vector, int count) {
    const int lanes = CUBEMMI_ISA(lanes)(type), size = cubemmi_element_size(type);
    CUBEMMI_VECTOR narrowed;
    const bool whole = job->element_stride == size && (size > 2 || count == lanes);
    if (size == 2)
        CUBEMMI_ISA(store_halves)(type, whole ? target : (char *)&narrowed, vector);
    else
        CUBEMMI_ISA(store)(type, whole ? target : (char *)&narrowed, vector, whole ? count : lanes);
    if (!whole) cubemmi_move_elements(target, job->element_stride, (const char *)&narrowed, size, count, size);
}

CUBEMMI_BODY void CUBEMMI_ISA(unpack_squares)(cubemm_type type, cubemmi_copy_job job) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    for (int line = 0; line < job.lines; line += lanes) {
        for (int word = 0; word < job.length; word += lanes) {
            const int lines = cubemmi_min(job.lines - line, lanes), count = cubemmi_min(job.length - word, lanes);
            const int rows = job.transposes ? count : lines;
            const char *const source = CUBEMMI_ISA(locate)(type, &job, line, word);
            char *const target = job.elements + line * job.line_stride + word * job.element_stride;
            CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < lanes; i++)
                square[i] = i < rows ? CUBEMMI_ISA(load)(cubemmi_word_type(type), source + i * job.row_stride, lanes)
                                     : CUBEMMI_ISA(zero)();
            if (job.transposes) CUBEMMI_ISA(transpose)(type, square);
            for (int i = 0; i < lines; i++)
                CUBEMMI_ISA(deliver)(type, &job, target + i * job.line_stride, square[i], count);
        }
    }
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(unpack)(const cubemmi_copy_job *job) {
    switch (job->type) {
    case CUBEMM_I64: CUBEMMI_ISA(unpack_squares)(CUBEMM_I64, *job); break;
    case CUBEMM_F16: CUBEMMI_ISA(unpack_squares)(CUBEMM_F16, *job); break;
    case CUBEMM_BF16: CUBEMMI_ISA(unpack_squares)(CUBEMM_BF16, *job); break;
    default: CUBEMMI_ISA(unpack_squares)(CUBEMM_I32, *job); break;
    }
}
static const cubemmi_packer CUBEMMI_ISA(packer) = {CUBEMMI_ISA(pack), CUBEMMI_ISA(unpack), CUBEMMI_ISA(vector_bytes),
                                                   CUBEMMI_ISA(multiply_square)};
#endif
#endif

/* ======== src/cpu/tile/register.inc ======== */

/* The register tile. Each step along K adds the outer product of a column of lhs, broadcast word by word, and a row of
 * rhs. Every sum takes its terms in the order of K, wherever it lies in a tile. */

/* One step, which then moves on. The last vector has `count` live lanes. It may prefetch the row of rhs at `ahead`. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                  int rows, int vectors, int count, bool prefetches, uintptr_t ahead) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(word), vector_bytes = lanes * cubemmi_word_size(word);
    /* A factor that is used once may come straight from memory, in the instruction that the compiler chooses. */
    const bool is_used_once = vectors == 1 && vector_bytes == 64 && cubemmi_is_float_word(staged);
    CUBEMMI_VECTOR row[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) {
        row[j] = CUBEMMI_ISA(load)(word, at->rhs + j * vector_bytes, j + 1 < vectors ? lanes : count);
        if (prefetches && j * vector_bytes % CUBEMMI_CACHE_LINE_BYTES == 0)
            cubemmi_prefetch_line(ahead + (uintptr_t)(j * vector_bytes));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, at->lhs + at->row_offsets[i]);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) {
            CUBEMMI_VECTOR *const sum = &sums[i * vectors + j];
            *sum = is_used_once ? CUBEMMI_ISA(multiply_add)(word, factor, row[j], *sum)
                                : CUBEMMI_ISA_TILE(accumulate)(staged, factor, row[j], *sum);
        }
    }
    at->lhs = cubemmi_advance(at->lhs, at->lhs_step);
    at->rhs = cubemmi_advance(at->rhs, at->rhs_stride);
}

/* The same with any strides. Only a low tile prefetches: a higher one has no instruction to spare, and more time. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(strided_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                 cubemmi_tile_shape shape) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), row_bytes = shape.vectors * lanes * cubemmi_word_size(staged);
    uintptr_t ahead = (uintptr_t)at->rhs + (uintptr_t)at->rhs_prefetch;
    if (row_bytes > CUBEMMI_CACHE_LINE_BYTES) ahead = cubemmi_opaque(ahead); /* one sum serves all its lines */
    CUBEMMI_CALL_TILE(register_step, staged, at, sums, shape.rows, shape.vectors, shape.live_lanes,
                      lanes > 1 && shape.rows <= 4, ahead);
}

/* Four steps through a panel and a row of words. Their strides are constants, which frees an instruction to prefetch.
 */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(panel_steps)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                int rows, int vectors) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged), row_bytes = vectors * lanes * size;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        cubemmi_tile_cursor step = *at;
        step.rhs += i * row_bytes;
        CUBEMMI_CALL_TILE(register_step, staged, &step, sums, rows, vectors, lanes, true,
                          (uintptr_t)step.rhs + CUBEMMI_PANEL_PREFETCH_BYTES);
        at->lhs = cubemmi_advance(at->lhs, size);
    }
    at->rhs = cubemmi_advance(at->rhs, 4 * row_bytes);
}

/* All of a job's K, for one tile. The fullest has the most sums that its registers hold. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_sums)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, CUBEMMI_VECTOR *sums,
                                                  cubemmi_tile_shape shape, bool is_fullest) {
    const int rows = shape.rows, vectors = shape.vectors;
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    /* A narrow tile's step is so short that the loop's own instructions would show. */
    const bool is_narrow = lanes > 1 && lanes * size < 64;
    const int unrolled = is_narrow && is_fullest ? 4 : is_narrow && rows > 2 && cubemmi_is_float_word(staged) ? 2 : 1;
    /* A wide tile uses rhs up faster, so it looks ahead more often. */
    const int stint = (int)CUBEMMI_LOOKAHEAD_STEPS / (vectors * lanes * size > 2 * CUBEMMI_CACHE_LINE_BYTES ? 2 : 1);
    const bool in_panel = at.rhs_stride == vectors * lanes * size && at.lhs_step == size;
    for (int steps = (job->depth + cubemmi_group_size(staged) - 1) / cubemmi_group_size(staged); steps > 0;) {
        int run = lanes > 1 && cubemmi_look_ahead(job->ahead) ? cubemmi_min(steps, stint) : steps;
        steps -= run;
        for (; is_fullest && in_panel && run >= 4; run -= 4)
            CUBEMMI_ISA_TILE(panel_steps)(staged, &at, sums, rows, vectors);
        for (; unrolled > 1 && run >= unrolled; run -= unrolled) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < unrolled; i++) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
        }
        for (; run > 0; run--) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
    }
}

/* One tile, from this row and column. Where much of the time may go, it has its own copy of the epilogue. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_tile)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, const cubemmi_word *starts,
                                                  cubemmi_tile_shape shape, bool is_fullest, int row, int col) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    const int count = shape.rows * shape.vectors, row_bytes = shape.vectors * lanes * size;
    const cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = cubemmi_group_size(staged) == 4 ? CUBEMMI_ISA(broadcast)(word, &starts[i / shape.vectors])
                                                  : CUBEMMI_ISA(zero)();
    if (is_fullest && job->prefetches_out) { /* each line that the next tile will write */
        const uintptr_t next =
            (uintptr_t)epilogue->out + (uintptr_t)(row * epilogue->out_stride + col * size + row_bytes);
        CUBEMMI_CPU_UNROLL
        for (int last = row_bytes - 1; last > 0; last -= CUBEMMI_CACHE_LINE_BYTES)
            cubemmi_prefetch_lines(next + (uintptr_t)last, (uintptr_t)epilogue->out_stride, shape.rows);
    }
    CUBEMMI_ISA_TILE(register_sums)(staged, job, at, sums, shape, is_fullest);
    if (is_fullest || (lanes > 1 && cubemmi_is_float_word(staged))) {
        CUBEMMI_ISA(finish)(word, epilogue, sums, shape, row, col);
    } else {
        CUBEMMI_VECTOR spilled[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) spilled[i] = sums[i];
        CUBEMMI_CALL(finish_spilled, word, epilogue, spilled, row, shape.live_rows, col,
                     (shape.vectors - 1) * lanes + shape.live_lanes);
    }
}

/* ======== src/cpu/tile/patch.inc ======== */

/* Covering a job with register tiles: first the whole ones, then the strip of columns at the edge. */

/* Flipping the top bits of rhs adds to each sum what a column of flipped zeros would give, so the sums of a row start
 * that far below zero. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(find_starts)(cubemm_type staged, const cubemmi_tile_job *job, int first, int rows,
                                                cubemmi_word *starts) {
    const uint32_t flipped_zeros = 0x80808080;
    const CUBEMMI_VECTOR column = CUBEMMI_ISA(broadcast)(CUBEMM_I32, &flipped_zeros);
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_I32), words = (job->depth + 3) / 4;
    for (int row = 0; row < rows; row++) {
        const char *const lhs = job->lhs + (first + row) * job->lhs_stride;
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        uint32_t shares[sizeof sum / sizeof(uint32_t)], start = 0;
        for (int i = 0; i < words; i += lanes) {
            const CUBEMMI_VECTOR factors = CUBEMMI_ISA(load)(CUBEMM_I32, lhs + 4 * i, cubemmi_min(words - i, lanes));
            sum = CUBEMMI_ISA_TILE(accumulate)(staged, factors, column, sum);
        }
        CUBEMMI_ISA(store)(CUBEMM_I32, (char *)shares, sum, lanes);
        for (int i = 0; i < lanes; i++) start -= shares[i];
        memcpy(&starts[row], &start, sizeof start);
    }
}

/* A patch of tiles that are all alike, row by row. Only one at the edge has lanes that are not live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_patch)(cubemm_type staged, const cubemmi_tile_job *job,
                                                   const cubemmi_tile_patch *patch, int rows, int vectors,
                                                   bool at_edge) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), width = vectors * lanes;
    const bool is_fullest = lanes > 1 && !at_edge && rows == CUBEMMI_MAX_TILE_ROWS;
    const bool is_exact = is_fullest || (lanes > 1 && !at_edge && cubemmi_is_float_word(staged));
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const cubemmi_tile_shape shape = {rows, vectors, is_exact ? rows : patch->height,
                                      at_edge ? patch->cols - width + lanes : lanes};
    cubemmi_tile_cursor at = {NULL, NULL, job->lhs_step, job->rhs_stride, job->rhs_prefetch, {0}};
    cubemmi_word starts[CUBEMMI_MAX_TILE_ROWS] = {{0}};
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < rows; i++) {
        const int64_t offset = at.row_offsets[i - 1] + (i < shape.live_rows ? job->lhs_stride : 0);
        at.row_offsets[i] = (intptr_t)cubemmi_opaque((uintptr_t)offset);
    }
    for (int row = patch->row; row < patch->row + patch->rows; row += shape.live_rows) {
        if (cubemmi_group_size(staged) == 4 && job->rhs_flipped)
            CUBEMMI_ISA_TILE(find_starts)(staged, job, row, shape.live_rows, starts);
        at.lhs = job->lhs + row * job->lhs_stride;
        at.rhs = patch->rhs;
        int col = patch->col;
        do {
            CUBEMMI_ISA_TILE(register_tile)(staged, job, at, starts, shape, is_fullest, row, col);
            at.rhs = cubemmi_advance(at.rhs, job->rhs_tile_stride);
        } while (!at_edge && (col += width) < patch->cols);
    }
}

#if defined(CUBEMMI_FLOAT_VECTORS)

/* ======== src/cpu/tile/float_patches.inc ======== */

/* The register tiles of f32 and f64, in every shape that an edge may have. Each is a function of its own: given them
 * all in one, gcc spills the registers of their loops. */

/* X(rows, vectors, whether it is at the edge). An edge's odd row is done twice. */
/* clang-format off */
#if CUBEMMI_FLOAT_VECTORS == 2
#define CUBEMMI_WIDER_PATCHES(X) X(1, 2, 0) X(2, 2, 0) X(3, 2, 0) X(4, 2, 0) X(5, 2, 0) X(6, 2, 0)
#else
#define CUBEMMI_WIDER_PATCHES(X) X(1, 4, 0) X(2, 4, 0) X(3, 4, 0) X(4, 4, 0) X(5, 4, 0) X(6, 4, 0) \
    X(8, 2, 1) X(2, 3, 1) X(4, 3, 1) X(6, 3, 1) X(2, 4, 1) X(4, 4, 1) X(6, 4, 1)
#endif
#define CUBEMMI_PATCHES(X) X(2, 1, 1) X(4, 1, 1) X(6, 1, 1) X(8, 1, 1) X(2, 2, 1) X(4, 2, 1) X(6, 2, 1) CUBEMMI_WIDER_PATCHES(X)
/* clang-format on */

#define CUBEMMI_DEFINE_PATCH(rows, vectors, at_edge)                                          \
    CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(patch_##rows##_##vectors##_##at_edge)( \
        cubemm_type word, const cubemmi_tile_job *job, const cubemmi_tile_patch *patch) {     \
        if (word == CUBEMM_F32)                                                               \
            CUBEMMI_CALL(register_patch, CUBEMM_F32, job, patch, rows, vectors, at_edge);     \
        else                                                                                  \
            CUBEMMI_CALL(register_patch, CUBEMM_F64, job, patch, rows, vectors, at_edge);     \
    }
CUBEMMI_PATCHES(CUBEMMI_DEFINE_PATCH)

#define CUBEMMI_LIST_PATCH(rows, vectors, at_edge) \
    case (at_edge) * (vectors)*8 + (rows): CUBEMMI_CALL(patch_##rows##_##vectors##_##at_edge, word, job, patch); break;

/* `edge_vectors` is 0 for whole tiles. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patch)(cubemm_type word, const cubemmi_tile_job *job,
                                           const cubemmi_tile_patch *patch, int rows, int edge_vectors) {
    switch (edge_vectors * 8 + rows) {
        CUBEMMI_PATCHES(CUBEMMI_LIST_PATCH)
    default: break;
    }
}

/* `whole` has the columns of the whole tiles, and `edge` is rhs after them. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patches)(cubemm_type word, const cubemmi_tile_job *job, cubemmi_tile_patch *whole,
                                             const char *edge) {
    const int lanes = CUBEMMI_ISA(lanes)(word), left = job->cols - whole->cols;
    const int vectors = (int)((unsigned)(left + lanes - 1) / (unsigned)lanes);
    cubemmi_tile_patch strip = {0, 0, 0, whole->cols, left, edge};
    while (whole->cols && cubemmi_next_patch(whole, job->rows, CUBEMMI_MAX_TILE_ROWS))
        CUBEMMI_ISA(float_patch)(word, job, whole, whole->height, 0);
    while (left &&
           (2 * vectors <= CUBEMMI_FLOAT_VECTORS ? cubemmi_next_patch(&strip, job->rows, CUBEMMI_SLENDER_TILE_ROWS)
                                                 : cubemmi_next_patch(&strip, job->rows, CUBEMMI_MAX_TILE_ROWS)))
        CUBEMMI_ISA(float_patch)(word, job, &strip, (strip.height + 1) & ~1, vectors);
}

#undef CUBEMMI_LIST_PATCH
#undef CUBEMMI_DEFINE_PATCH
#undef CUBEMMI_PATCHES
#undef CUBEMMI_WIDER_PATCHES
#endif

/* Each shape that gets its own copy, with its sums in registers, adds to the build. So only floats have many. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                             const cubemmi_tile_job *job) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), vectors = tile.n / lanes;
    const int tiles = (int)((unsigned)job->cols / (unsigned)tile.n), whole = tiles * tile.n;
    const char *const edge = job->rhs + tiles * job->rhs_tile_stride;
    cubemmi_tile_patch patch = {0, 0, 0, 0, whole, job->rhs};
    (void)type; /* it is the staged one */
#if defined(CUBEMMI_FLOAT_VECTORS)
    if (cubemmi_is_float_word(staged)) {
        CUBEMMI_ISA(float_patches)(staged, job, &patch, edge);
        return;
    }
#endif
    while (whole && cubemmi_next_patch(&patch, job->rows, tile.m)) {
        if (patch.height > (lanes > 1 ? tile.m - 1 : 1))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, tile.m, vectors, false);
        else if (lanes == 1)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 1, vectors, false);
        else if (patch.height <= 2)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 2, vectors, false);
        else if (patch.height <= 4)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 4, vectors, false);
        else
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 5, vectors, false);
    }
    for (int col = whole; col < job->cols; col += lanes) {
        cubemmi_tile_patch strip = {
            0, 0, 0, col, cubemmi_min(job->cols - col, lanes), edge + (col - whole) * cubemmi_word_size(staged)};
        while (cubemmi_next_patch(&strip, job->rows, tile.m))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &strip, tile.m, 1, true);
    }
}
#if defined(CUBEMMI_PLANE_VEC)

/* ======== src/cpu/tile/plane_vec.inc ======== */

/* The plane-vec tile: dot products of rows of lhs and columns of rhs that both run along K. Each lane sums its own
 * share of K, and the lanes are added last. It needs no transposed copy of rhs, which a few rows could not repay. */

/* What is left of a sum's vector, for the set that adds up its lanes. */
#define CUBEMMI_SHARE CUBEMMI_PLANE_VEC(vector)
#if !defined(CUBEMMI_FOLD)
#define CUBEMMI_FOLD(type, sum) (sum)
#endif

/* One vector along K, of which `count` elements are live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_step)(cubemm_type type, cubemm_type staged, const char *lhs,
                                                   int64_t lhs_stride, const char *const *columns, int64_t offset,
                                                   CUBEMMI_VECTOR *sums, int rows, int cols, int count) {
    const int group = cubemmi_group_size(staged);
    CUBEMMI_VECTOR column[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++) column[j] = CUBEMMI_ISA(load_along)(type, staged, columns[j] + offset, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR row =
            CUBEMMI_CALL(load, cubemmi_word_type(type), lhs + i * lhs_stride, (count + group - 1) / group);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            sums[i * cols + j] = CUBEMMI_ISA_TILE(accumulate)(staged, row, column[j], sums[i * cols + j]);
    }
}

/* Masks load part of a vector of words for next to nothing. Narrower elements take a call. */
CUBEMMI_FOLDED bool CUBEMMI_ISA_TILE(masks_tail)(cubemm_type type) {
    return CUBEMMI_ISA(lanes)(type) > 1 && cubemmi_group_size(type) == 1;
}

/* One tile, whose columns start at `col` and lie `spacing` apart. It leaves a vector for each sum, `slot` apart in rows
 * that are `width` long. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tile)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int col,
                                                   int spacing, CUBEMMI_SHARE *shares, int slot) {
    const int lanes = CUBEMMI_ISA(lanes)(type), cols = cubemmi_dot_cols(tile, rows);
    const int width = cols * CUBEMMI_PLANE_VEC(lanes)(type);
    const int64_t lhs_stride = job->lhs_stride, step = (int64_t)tile.k * cubemmi_element_size(type);
    const int64_t end = (int)((unsigned)job->depth / (unsigned)tile.k) * step;
    const int tail = (int)((unsigned)job->depth % (unsigned)tile.k);
    const uintptr_t prefetch_distance = step == CUBEMMI_CACHE_LINE_BYTES ? 256 : 512; /* the fastest that were tried */
    const char *columns[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    /* A tile that overhangs repeats the last column. */
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++)
        columns[j] = job->rhs + cubemmi_min(col + j * spacing, job->cols - 1) * job->rhs_stride;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) sums[i] = CUBEMMI_ISA(zero)();
    /* Given offsets that it can see through, gcc keeps two pointers for each column. */
    for (int64_t offset = 0; offset < end; offset = (int64_t)cubemmi_opaque((uintptr_t)(offset + step))) {
        const uintptr_t ahead = cubemmi_opaque((uintptr_t)offset + prefetch_distance);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            if (lanes > 1) cubemmi_prefetch_line((uintptr_t)columns[j] + ahead);
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, offset, sums, rows, cols, tile.k);
        lhs = cubemmi_advance(lhs, (int64_t)lanes * cubemmi_word_size(type));
    }
    if (CUBEMMI_ISA_TILE(masks_tail)(type) && tail)
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, end, sums, rows, cols, tail);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) shares[i / cols * width + i % cols * slot] = CUBEMMI_FOLD(type, sums[i]);
}

/* Adds what is left of K after its whole vectors, where the tile did not. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tail)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int first,
                                                   int cols, CUBEMMI_SHARE *shares, int width) {
    const cubemm_type word = cubemmi_word_type(type);
    const int group = cubemmi_group_size(staged), count = job->depth % tile.k;
    const int64_t k = job->depth - count;
    lhs += k / group * cubemmi_word_size(type);
    for (int j = 0; j < cols; j++) {
        const char *const rhs = job->rhs + (first + j) * job->rhs_stride + k * cubemmi_element_size(type);
        const CUBEMMI_VECTOR column = CUBEMMI_ISA(load_along)(type, staged, rhs, count);
        for (int i = 0; i < rows; i++) {
            const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs + i * job->lhs_stride, (count + group - 1) / group);
            const CUBEMMI_VECTOR products = CUBEMMI_ISA_TILE(accumulate)(staged, row, column, CUBEMMI_ISA(zero)());
            shares[i * width + j] = CUBEMMI_PLANE_VEC(add)(word, shares[i * width + j], CUBEMMI_FOLD(type, products));
        }
    }
}

/* One vector of the sums of the lanes of as many vectors. */
CUBEMMI_BODY CUBEMMI_SHARE CUBEMMI_ISA_TILE(sum_lanes)(cubemm_type word, const CUBEMMI_SHARE *shares) {
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(word);
    CUBEMMI_SHARE square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = shares[i];
    CUBEMMI_PLANE_VEC(transpose)(word, square);
    CUBEMMI_CPU_UNROLL
    for (int i = lanes - 1; i > 0; i--)
        square[i & (i - 1)] = CUBEMMI_PLANE_VEC(add)(word, square[i & (i - 1)], square[i]);
    return square[0];
}

/* One row of tiles. As many tiles as there are lanes fill whole vectors for the epilogue.
 *
 * Each column of a tile lies in its own part of the job and goes on with its neighbour, so that memory is read in a few
 * long runs. The columns that are left over, too few for whole vectors, are parted likewise among themselves. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_row)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                  const cubemmi_tile_job *job, int row, int rows) {
    const cubemm_type word = cubemmi_word_type(type);
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(type), wide = cubemmi_dot_cols(tile, rows), width = wide * lanes;
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const int part = job->cols / width * lanes;
    const char *const lhs = job->lhs + row * job->lhs_stride;
    CUBEMMI_SHARE shares[(int)CUBEMMI_MAX_DOT_SUMS * CUBEMMI_MAX_LANES];
    CUBEMMI_SHARE sums[CUBEMMI_MAX_TILE_ROWS];
    for (int done = 0; done * wide < job->cols; done += lanes) {
        const bool left_over = done == part;
        const int first = left_over ? part * wide : done;
        const int tiles = left_over ? (job->cols - first + wide - 1) / wide : lanes, spacing = left_over ? tiles : part;
        for (int i = 0; i < tiles; i++)
            CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, job, lhs, rows, first + i, spacing, shares + i,
                              tiles);
        for (int at = 0, col = first; at < width && col < job->cols; at += lanes, col += left_over ? lanes : part) {
            const int cols = cubemmi_min(job->cols - col, lanes);
            for (int i = cols; i < lanes; i++) {
                CUBEMMI_CPU_UNROLL
                for (int j = 0; j < rows; j++) shares[j * width + at + i] = CUBEMMI_PLANE_VEC(zero)();
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type) && job->depth % tile.k)
                CUBEMMI_CALL_TILE(plane_vec_tail, type, staged, tile, job, lhs, rows, col, cols, shares + at, width);
            for (int i = 0; i < rows; i++) {
                sums[i] = CUBEMMI_ISA_TILE(sum_lanes)(word, &shares[i * width + at]);
                if (CUBEMMI_ISA_TILE(masks_tail)(type)) CUBEMMI_PLANE_VEC(finish)
                (word, &job->epilogue, &sums[i], cubemmi_shape_of(1, 1, 1, cols), row + i, col);
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type))
                CUBEMMI_PLANE_VEC(finish_spilled)(word, &job->epilogue, sums, row, rows, col, cols);
        }
    }
}

/* `type` is that of rhs. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                              const cubemmi_tile_job *job) {
    for (int row = 0, rows; row < job->rows; row += rows) {
        const int left = job->rows - row;
        rows = tile.m == 4 && (left == 5 || left == 6) ? 3 : cubemmi_min(left, tile.m); /* the last two share */
        if (tile.m == 1 || rows == 1)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 1);
        else if (rows == 2)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 2);
        else if (rows == 3)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 3);
        else
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 4);
    }
}

#undef CUBEMMI_FOLD
#undef CUBEMMI_SHARE
#endif

#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_ISA_TILE
#undef CUBEMMI_PLANE_VEC
#undef CUBEMMI_FLOAT_VECTORS
#undef CUBEMMI_CONVERSIONS
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA
#endif

/* ======== src/cpu/tile/neon.h ======== */

/* NEON on 64-bit Arm: the operations of portable.h on 16 bytes. It has no masks, so edges move lane by lane. */

#if CUBEMMI_HAS_NEON
#include <arm_neon.h>

typedef uint32x4_t cubemmi_neon_vector; /* whatever its words are */

enum { cubemmi_neon_vector_bytes = 16 };

CUBEMMI_FOLDED int cubemmi_neon_lanes(cubemm_type type) {
    return 16 / cubemmi_word_size(type);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_zero(void) {
    return vdupq_n_u32(0);
}

CUBEMMI_FOLDED uint32_t cubemmi_neon_read_lane(const char *source) {
    uint32_t bits;
    memcpy(&bits, source, sizeof bits);
    return bits;
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load(cubemm_type type, const char *source, int count) {
    const int bytes = count * cubemmi_word_size(type);
    if (bytes == 16) return vreinterpretq_u32_u8(vld1q_u8((const uint8_t *)source));
    if (bytes == 4) return vsetq_lane_u32(cubemmi_neon_read_lane(source), cubemmi_neon_zero(), 0);
    const uint32x4_t pair = vcombine_u32(vreinterpret_u32_u8(vld1_u8((const uint8_t *)source)), vdup_n_u32(0));
    return bytes == 8 ? pair : vsetq_lane_u32(cubemmi_neon_read_lane(source + 8), pair, 2);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load_bytes(const char *source, int bytes) {
    if (bytes % 4 == 0) return cubemmi_neon_load(CUBEMM_I32, source, bytes / 4);
    const cubemmi_few_bytes few = cubemmi_load_few_bytes(source, bytes);
    return vcombine_u32(vcreate_u32(few.low), vcreate_u32(few.high));
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load_along(cubemm_type type, cubemm_type staged, const char *source, int count) {
    const uint32x4_t bits = cubemmi_neon_load_bytes(source, count * cubemmi_element_size(type));
    const uint16x4_t low = vreinterpret_u16_u32(vget_low_u32(bits));
    if (type == staged) return bits;
    switch (type) {
    case CUBEMM_F16: return vreinterpretq_u32_f32(vcvt_f32_f16(vreinterpret_f16_u16(low)));
    case CUBEMM_BF16: return vshll_n_u16(low, 16);
    case CUBEMM_I16: return vreinterpretq_u32_s32(vmovl_s16(vreinterpret_s16_u16(low)));
    case CUBEMM_U16: return vmovl_u16(low);
    case CUBEMM_I8: return vreinterpretq_u32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u16(low)))));
    default: return vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u16(low))));
    }
}

/* Its only groups are of four bytes. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_load_across(cubemm_type type, cubemm_type staged, const char *source, int count,
                                                   int64_t stride, int lines) {
    uint8x16_t line[4];
    if (cubemmi_group_size(staged) == 1) return cubemmi_neon_load_along(type, staged, source, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++)
        line[i] =
            vreinterpretq_u8_u32(i < lines ? cubemmi_neon_load_bytes(source + i * stride, count) : cubemmi_neon_zero());
    return vreinterpretq_u32_u8(vzip1q_u8(vzip1q_u8(line[0], line[2]), vzip1q_u8(line[1], line[3])));
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_broadcast(cubemm_type type, const void *word) {
    cubemmi_word bits;
    memcpy(&bits, word, (size_t)cubemmi_word_size(type));
    if (type == CUBEMM_F32) return vreinterpretq_u32_f32(vdupq_n_f32(bits.f32));
    return type == CUBEMM_F64 ? vreinterpretq_u32_f64(vdupq_n_f64(bits.f64)) : vdupq_n_u32((uint32_t)bits.i32);
}

CUBEMMI_FOLDED void cubemmi_neon_store(cubemm_type type, char *target, uint32x4_t vector, int count) {
    const int bytes = count * cubemmi_word_size(type);
    const uint32_t odd_lane = bytes == 4 ? vgetq_lane_u32(vector, 0) : vgetq_lane_u32(vector, 2);
    if (bytes == 16) vst1q_u8((uint8_t *)target, vreinterpretq_u8_u32(vector));
    if (bytes & 8) vst1_u8((uint8_t *)target, vreinterpret_u8_u32(vget_low_u32(vector)));
    if (bytes & 4) memcpy(target + bytes - 4, &odd_lane, sizeof odd_lane);
}

/* As cubemm_bf16_from_f32. */
CUBEMMI_FOLDED uint16x4_t cubemmi_neon_narrow_to_bf16(uint32x4_t bits) {
    const uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    const uint32x4_t nudged = vaddq_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7FFF)));
    const uint32x4_t is_nan = vcgtq_u32(vandq_u32(bits, vdupq_n_u32(0x7FFFFFFF)), vdupq_n_u32(0x7F800000));
    return vshrn_n_u32(vbslq_u32(is_nan, vorrq_u32(bits, vdupq_n_u32(0x400000)), nudged), 16);
}

CUBEMMI_FOLDED void cubemmi_neon_store_halves(cubemm_type type, char *target, uint32x4_t vector) {
    const uint16x4_t halves = type == CUBEMM_F16 ? vreinterpret_u16_f16(vcvt_f16_f32(vreinterpretq_f32_u32(vector)))
                                                 : cubemmi_neon_narrow_to_bf16(vector);
    vst1_u8((uint8_t *)target, vreinterpret_u8_u16(halves));
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_add(cubemm_type type, uint32x4_t a, uint32x4_t b) {
    if (type == CUBEMM_F32) return (uint32x4_t)vaddq_f32((float32x4_t)a, (float32x4_t)b);
    if (type == CUBEMM_F64) return (uint32x4_t)vaddq_f64((float64x2_t)a, (float64x2_t)b);
    return vaddq_u32(a, b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_multiply_add(cubemm_type type, uint32x4_t a, uint32x4_t b, uint32x4_t c) {
    if (type == CUBEMM_F32) return (uint32x4_t)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
    if (type == CUBEMM_F64) return (uint32x4_t)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
    return vmlaq_u32(c, a, b);
}

/* Given intrinsics, compilers load every row's factor first, and spill sums to make room. */
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_accumulate(cubemm_type staged, uint32x4_t a, uint32x4_t b, uint32x4_t c) {
    if (staged == CUBEMM_F32)
        __asm__ volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    else if (staged == CUBEMM_F64)
        __asm__ volatile("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
    else
        __asm__ volatile("mla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
}

/* Each round of interleaving the halves of the square moves one bit of the row's index into the column's. */
CUBEMMI_FOLDED void cubemmi_neon_transpose(cubemm_type type, uint32x4_t *square) {
    const uint32x4_t a = square[0], b = square[1];
    if (cubemmi_word_size(type) == 8) {
        square[0] = vcombine_u32(vget_low_u32(a), vget_low_u32(b));
        square[1] = vcombine_u32(vget_high_u32(a), vget_high_u32(b));
        return;
    }
    const uint32x4_t even_low = vzip1q_u32(a, square[2]), even_high = vzip2q_u32(a, square[2]);
    const uint32x4_t odd_low = vzip1q_u32(b, square[3]), odd_high = vzip2q_u32(b, square[3]);
    square[0] = vzip1q_u32(even_low, odd_low);
    square[1] = vzip2q_u32(even_low, odd_low);
    square[2] = vzip1q_u32(even_high, odd_high);
    square[3] = vzip2q_u32(even_high, odd_high);
}

#define CUBEMMI_TARGET_NEON
#define CUBEMMI_PACKER_NEON cubemmi_neon_packer
#define CUBEMMI_PACKER_NEON_DOT cubemmi_neon_packer
#define CUBEMMI_ISA(name) cubemmi_neon_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_NEON
#define CUBEMMI_FLOAT_VECTORS 4
#define CUBEMMI_CONVERSIONS(X) X(F16, F32) X(BF16, F32) X(I8, I32) X(U8, I32) X(I16, I32) X(U16, I32) X(I8, I8)
#define CUBEMMI_PLANE_VEC(name) cubemmi_neon_##name

/* ======== src/cpu/tile/instance.inc ======== */

/* Everything that is compiled once for each instruction set, since a function can inline only code of its own target.
 * The including file defines:
 *
 *     CUBEMMI_ISA(name)         that set's cubemmi_portable_name or cubemmi_avx2_name
 *     CUBEMMI_WITH_ISA          its attribute
 *     CUBEMMI_CONVERSIONS(X)    the narrow types that it packs, each as X(type, staged type); without this, another
 *                               set packs for it
 *     CUBEMMI_FLOAT_VECTORS     the width of its register tile of floats, 2 or 4, unless it has no vectors
 *     CUBEMMI_PLANE_VEC(name)   if it has plane-vec tiles: the name in the set that adds up their lanes
 *     CUBEMMI_FOLD(type, sum)   if that is another set: a sum as one of its vectors
 *     CUBEMMI_ISA_TILE(name)    only in an extension, which has an `accumulate` of its own and borrows all the rest */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA

#if !defined(CUBEMMI_ISA_TILE)
#define CUBEMMI_ISA_TILE CUBEMMI_ISA

/* ======== src/cpu/tile/epilogue.inc ======== */

/* The address of the next of a tile's vectors, which come row by row. */
CUBEMMI_BODY char *CUBEMMI_ISA(next_vector)(cubemm_type word, const char **row, int64_t stride, int index,
                                            cubemmi_tile_shape shape) {
    if (index > 0 && index % shape.vectors == 0)
        *row = cubemmi_advance(*row, index / shape.vectors < shape.live_rows ? stride : 0);
    return (char *)(uintptr_t)*row +
           (int64_t)(index % shape.vectors) * CUBEMMI_ISA(lanes)(word) * cubemmi_word_size(word);
}

CUBEMMI_BODY int CUBEMMI_ISA(live_lanes)(cubemm_type word, int index, cubemmi_tile_shape shape) {
    return index % shape.vectors + 1 < shape.vectors ? CUBEMMI_ISA(lanes)(word) : shape.live_lanes;
}

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_next)(cubemm_type word, const char **row, int64_t stride, int index,
                                                   cubemmi_tile_shape shape) {
    const char *const source = CUBEMMI_ISA(next_vector)(word, row, stride, index, shape);
    return CUBEMMI_ISA(load)(word, source, CUBEMMI_ISA(live_lanes)(word, index, shape));
}

/* The only arithmetic after the products, so that every path rounds alike. It finishes a tile's sums, whose first is at
 * `row` and `col` of the partition. All loads come before the stores, so a row that is repeated is stored alike. */
CUBEMMI_BODY void CUBEMMI_ISA(finish)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                      cubemmi_tile_shape shape, int row, int col) {
    const cubemmi_coefficients *const coefficients = epilogue->coefficients;
    const int64_t offset = (int64_t)col * cubemmi_word_size(word), stride = epilogue->out_stride;
    const int count = shape.rows * shape.vectors;
    const char *out = epilogue->out + row * stride + offset;
    if (coefficients->has_alpha) {
        const CUBEMMI_VECTOR alpha = CUBEMMI_ISA(broadcast)(word, &coefficients->alpha), zero = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) sums[i] = CUBEMMI_ISA(multiply_add)(word, alpha, sums[i], zero);
    }
    if (coefficients->has_beta) {
        const CUBEMMI_VECTOR beta = CUBEMMI_ISA(broadcast)(word, &coefficients->beta);
        const char *old = out;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(multiply_add, word, beta, CUBEMMI_CALL(load_next, word, &old, stride, i, shape), sums[i]);
    }
    if (epilogue->bias) {
        const char *bias = epilogue->bias + row * epilogue->bias_stride + offset;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(add, word, sums[i], CUBEMMI_CALL(load_next, word, &bias, epilogue->bias_stride, i, shape));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        CUBEMMI_CALL(store, word, CUBEMMI_CALL(next_vector, word, &out, stride, i, shape), sums[i],
                     CUBEMMI_CALL(live_lanes, word, i, shape));
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_each)(cubemm_type word, const cubemmi_tile_epilogue *epilogue,
                                           const CUBEMMI_VECTOR *sums, int first, int rows, int col, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word), vectors = (cols + lanes - 1) / lanes;
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *epilogue->coefficients;
    cubemmi_tile_epilogue own = *epilogue;
    own.coefficients = &coefficients;
    for (int i = 0; i < vectors; i++) {
        const int count = cubemmi_min(cols - i * lanes, lanes);
        for (int row = 0; row < rows; row++) {
            CUBEMMI_VECTOR sum = sums[row * vectors + i];
            CUBEMMI_ISA(finish)(word, &own, &sum, cubemmi_shape_of(1, 1, 1, count), first + row, col + i * lanes);
        }
    }
}

/* The same for sums in memory. Every tile but the hottest shares this copy, which keeps the build short. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_spilled)(cubemm_type word,
                                                                   const cubemmi_tile_epilogue *epilogue,
                                                                   const CUBEMMI_VECTOR *sums, int row, int rows,
                                                                   int col, int cols) {
    switch (word) {
    case CUBEMM_F32: CUBEMMI_ISA(finish_each)(CUBEMM_F32, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_F64: CUBEMMI_ISA(finish_each)(CUBEMM_F64, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_I64: CUBEMMI_ISA(finish_each)(CUBEMM_I64, epilogue, sums, row, rows, col, cols); break;
    default: CUBEMMI_ISA(finish_each)(CUBEMM_I32, epilogue, sums, row, rows, col, cols); break;
    }
}
#if defined(CUBEMMI_CONVERSIONS)

/* ======== src/cpu/tile/stream.inc ======== */

/* The streaming tile: a few rows of lhs by a row-major rhs that is read once, from memory.
 *
 * Memory is fastest when it is read in several long runs at once. So K is cut into that many parts, and each pass takes
 * one whole line of every part. The sums wait in scratch memory, vector by vector: long runs gain more than it
 * costs if they outgrow the level-1 cache. */

/* Moves to a word of K in each of `parts` parts. In lhs they may lie so that they would evict each other. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_seek)(cubemm_type staged, cubemmi_stream_cursor *at, const cubemmi_tile_job *job,
                                           int word, int parts, int spacing) {
    for (int row = 0; row < at->rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++)
            memcpy(&at->factors[row][i], job->lhs + row * job->lhs_stride + (word + i * spacing) * job->lhs_step,
                   (size_t)cubemmi_word_size(staged));
    }
}

/* Adds those words' products to the sums of some vectors of columns. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_step)(cubemm_type type, cubemm_type staged, const cubemmi_stream_cursor *at,
                                           const char *rhs, CUBEMMI_VECTOR *sums, int parts, int vectors, int count,
                                           int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int vector_bytes = CUBEMMI_ISA(lanes)(type) * cubemmi_element_size(type), rows = at->rows;
    CUBEMMI_VECTOR block[CUBEMMI_MAX_STREAMS][CUBEMMI_STREAM_VECTORS], sum[CUBEMMI_STREAM_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < parts * vectors; i++) {
        const char *const source = rhs + i / vectors * at->rhs_spacing + i % vectors * vector_bytes;
        block[i / vectors][i % vectors] = CUBEMMI_ISA(load_across)(type, staged, source, count, at->rhs_stride, lines);
        if (i % vectors == 0)
            cubemmi_prefetch_lines((uintptr_t)source + (uintptr_t)at->prefetch, (uintptr_t)at->rhs_stride,
                                   cubemmi_group_size(staged));
    }
    for (int row = 0; row < rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sum[j] = sums[j * rows + row];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++) {
            const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, &at->factors[row][i]);
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < vectors; j++) sum[j] = CUBEMMI_ISA(accumulate)(staged, factor, block[i][j], sum[j]);
        }
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sums[j * rows + row] = sum[j];
    }
}

/* All of K. Every column takes its terms in the same order. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_columns)(cubemm_type type, cubemm_type staged, const cubemmi_tile_job *job,
                                              CUBEMMI_VECTOR *sums) {
    const int cols = job->cols, parts = cubemmi_count_streams(staged);
    const int lanes = CUBEMMI_ISA(lanes)(type), group = cubemmi_group_size(staged),
              width = CUBEMMI_STREAM_VECTORS * lanes;
    const int spacing = job->depth / group / parts, rows = job->rows, whole = cols / width * width;
    const int64_t size = cubemmi_element_size(type), rhs_step = group * job->rhs_stride;
    const char *const rhs = job->rhs;
    /* From this column, what lies ahead is in the next line. */
    const int ahead = cubemmi_min(CUBEMMI_STREAM_PREFETCH_BYTES / (int)size, whole), turn = whole - ahead;
    cubemmi_stream_cursor at;
    at.prefetch = 0;
    at.rows = rows;
    at.rhs_stride = job->rhs_stride;
    at.rhs_spacing = spacing * rhs_step;
    for (int pass = 0; pass < spacing; pass++) {
        CUBEMMI_VECTOR *sum = sums;
        CUBEMMI_ISA(stream_seek)(staged, &at, job, pass, parts, spacing);
        at.prefetch = ahead * size;
        for (int col = 0; col < whole; col += width, sum += CUBEMMI_STREAM_VECTORS * rows) {
            if (col == turn) at.prefetch += rhs_step - whole * size;
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts,
                         CUBEMMI_STREAM_VECTORS, lanes, group);
        }
        for (int col = whole; col < cols; col += lanes, sum += rows)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts, 1,
                         cubemmi_min(cols - col, lanes), group);
    }
    for (int word = spacing * parts; word * group < job->depth; word++) {
        CUBEMMI_ISA(stream_seek)(staged, &at, job, word, 1, 0);
        for (int col = 0; col < cols; col += lanes)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + word * rhs_step + col * size, sums + col / lanes * rows,
                         1, 1, cubemmi_min(cols - col, lanes), job->depth - word * group);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(stream)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                      const cubemmi_tile_job *job) {
    CUBEMMI_VECTOR *const sums = (CUBEMMI_VECTOR *)(void *)job->sums;
    const int lanes = CUBEMMI_ISA(lanes)(type), rows = job->rows, vectors = (job->cols + lanes - 1) / lanes;
    (void)tile;
    memset(sums, 0, (size_t)(vectors * rows) * sizeof *sums);
    CUBEMMI_ISA(stream_columns)(type, staged, job, sums);
    for (int i = 0; i < vectors; i++)
        CUBEMMI_CALL(finish_spilled, cubemmi_word_type(type), &job->epilogue, sums + i * rows, 0, rows, i * lanes,
                     cubemmi_min(job->cols - i * lanes, lanes));
}

/* ======== src/cpu/tile/square.inc ======== */

/* The square tile, for a tiny product: all of rhs is at most one square of words, which stays in registers while the
 * rows of lhs pass it. Sums take their terms in the register tile's order. */

CUBEMMI_BODY void CUBEMMI_ISA(pass_square)(cubemm_type word, const cubemmi_tile_job *job, const CUBEMMI_VECTOR *square,
                                           int depth, int cols, int64_t step) {
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *job->epilogue.coefficients;
    cubemmi_tile_epilogue epilogue = job->epilogue;
    const char *lhs = job->lhs;
    const int64_t stride = job->lhs_stride;
    const int rows = job->rows;
    epilogue.coefficients = &coefficients;
    for (int row = 0; row < rows; row++, lhs = cubemmi_advance(lhs, stride)) {
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int k = 0; k < CUBEMMI_ISA(lanes)(word); k++) {
            if (k < depth)
                sum = CUBEMMI_ISA(accumulate)(word, CUBEMMI_ISA(broadcast)(word, lhs + k * step), square[k], sum);
        }
        CUBEMMI_ISA(finish)(word, &epilogue, &sum, cubemmi_shape_of(1, 1, 1, cols), row, 0);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(square_tile)(cubemm_type word, const cubemmi_tile_job *job, bool by_columns) {
    const int lanes = CUBEMMI_ISA(lanes)(word), size = cubemmi_word_size(word);
    const int lines = by_columns ? job->cols : job->depth, length = by_columns ? job->depth : job->cols;
    const char *rhs = job->rhs;
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    /* A square that overhangs repeats the last line. */
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, rhs += i < lines ? job->rhs_stride : 0)
        square[i] = CUBEMMI_ISA(load)(word, rhs, length);
    if (by_columns) CUBEMMI_ISA(transpose)(word, square);
    if (lines == lanes && length == lanes && job->lhs_step == size)
        CUBEMMI_ISA(pass_square)(word, job, square, lanes, lanes, size);
    else
        CUBEMMI_ISA(pass_square)(word, job, square, job->depth, job->cols, job->lhs_step);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(multiply_square)(cubemm_type word, const cubemmi_tile_job *job,
                                                          bool by_columns) {
    if (word == CUBEMM_F32)
        CUBEMMI_ISA(square_tile)(CUBEMM_F32, job, by_columns);
    else
        CUBEMMI_ISA(square_tile)(CUBEMM_F64, job, by_columns);
}

/* ======== src/cpu/stage/pack.inc ======== */

/* Packing converts the caller's elements into a stage, one square of words at a time. */

/* Where in the stage the square lies that starts at this line and word of the caller's. */
CUBEMMI_BODY char *CUBEMMI_ISA(locate)(cubemm_type type, const cubemmi_copy_job *job, int line, int word) {
    const int row = job->transposes ? word : line, vector = (job->transposes ? line : word) / CUBEMMI_ISA(lanes)(type);
    const int64_t within = vector & (job->panel_vectors - 1);
    return job->words + row * job->row_stride + (vector - within) * job->vector_stride +
           within * CUBEMMI_ISA(lanes)(type) * cubemmi_word_size(type);
}

/* A word is `height` lines by `width` elements; `line` and `word` say where a square starts, in words. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_whole_square)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job,
                                                 const char *source, int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source = cubemmi_advance(source, height * job->line_stride))
        square[i] = height > 1 ? CUBEMMI_ISA(load_across)(type, staged, source, lanes, job->line_stride, height)
                               : CUBEMMI_ISA(load_along)(type, staged, source, lanes * width);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        CUBEMMI_ISA(store)(cubemmi_word_type(type), target + i * job->row_stride, square[i], lanes);
}

/* Loads any part of one vector: `count` elements, with any stride, from the first of the `lines` that are left. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(gather)(const cubemmi_copy_job *job, const char *source, int count, int lines) {
    const int size = cubemmi_element_size(job->type);
    CUBEMMI_VECTOR gathered;
    if (job->element_stride != size) {
        cubemmi_move_elements((char *)&gathered, size, source, job->element_stride, count, size);
        source = (const char *)&gathered;
    }
    return job->across_k ? CUBEMMI_ISA(load_across)(job->type, job->staged, source, count, job->line_stride, lines)
                         : CUBEMMI_ISA(load_along)(job->type, job->staged, source, count);
}

/* A square at an edge, or of strided lines, padded with zeros. All types with words of one size share a copy. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_any_square)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                               int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int lines = cubemmi_min(job->lines - line * height, lanes * height);
    const int count = cubemmi_min(job->length - word * width, lanes * width);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    int rows = 0;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = CUBEMMI_ISA(zero)();
    for (int i = 0; i < lines; i += height)
        square[rows++] = CUBEMMI_ISA(gather)(job, source + i * job->line_stride, count, lines - i);
    if (job->transposes) {
        CUBEMMI_ISA(transpose)(type, square);
        rows = (count + width - 1) / width;
    }
    for (int i = 0; i < rows; i++) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

/* The same for contiguous words, which need no copy in memory. Lines that are missing repeat the last. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_words_at_edge)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                                  int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type), lines = cubemmi_min(job->lines - line, lanes);
    const int count = cubemmi_min(job->length - word, lanes), rows = job->transposes ? count : lines;
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source += i < lines ? job->line_stride : 0)
        square[i] = CUBEMMI_ISA(load)(type, source, count);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        if (i < rows) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack_edge)(const cubemmi_copy_job *job, const char *source,
                                                              int height, int width, int line, int word) {
    if (job->type == CUBEMM_I64)
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I64, job, source, height, width, line, word);
    else
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I32, job, source, height, width, line, word);
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_squares)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *given,
                                            int height, int width) {
    const cubemmi_copy_job job = *given; /* which the stores cannot be taken to change */
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int64_t word_stride = job.element_stride * width;
    const bool contiguous = lanes * width == 1 || job.element_stride == cubemmi_element_size(type);
    for (int line = 0; line * height < job.lines; line += lanes) {
        const char *const source = job.elements + line * job.line_stride * height;
        int word = 0;
        if (contiguous && (line + lanes) * height <= job.lines)
            for (; (word + lanes) * width <= job.length; word += lanes)
                CUBEMMI_CALL(pack_whole_square, type, staged, &job, source + word * word_stride, height, width, line,
                             word);
        for (; lanes > 1 && contiguous && cubemmi_group_size(type) == 1 && word < job.length; word += lanes)
            CUBEMMI_ISA(pack_words_at_edge)(type, &job, source + word * word_stride, line, word);
        for (; lanes > 1 && word * width < job.length; word += lanes)
            CUBEMMI_ISA(pack_edge)(given, source + word * word_stride, height, width, line, word);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_type)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job) {
    const int group = cubemmi_group_size(staged);
    if (group > 1 && job->across_k)
        CUBEMMI_ISA(pack_squares)(type, staged, job, group, 1);
    else
        CUBEMMI_ISA(pack_squares)(type, staged, job, 1, group);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack)(const cubemmi_copy_job *job) {
#define CUBEMMI_PACK_IF(TYPE, STAGED)                                 \
    if (job->type == CUBEMM_##TYPE && job->staged == CUBEMM_##STAGED) \
        CUBEMMI_ISA(pack_type)(CUBEMM_##TYPE, CUBEMM_##STAGED, job);
    CUBEMMI_PACK_IF(I32, I32)
    CUBEMMI_PACK_IF(I64, I64)
    CUBEMMI_CONVERSIONS(CUBEMMI_PACK_IF)
#undef CUBEMMI_PACK_IF
}

/* ======== src/cpu/stage/unpack.inc ======== */

/* Unpacking narrows finished sums from a stage into an output that tiles could not write themselves. */

CUBEMMI_BODY void CUBEMMI_ISA(deliver)(cubemm_type type, const cubemmi_copy_job *job, char *target,
                                       CUBEMMI_VECTOR vector, int count) {
    const int lanes = CUBEMMI_ISA(lanes)(type), size = cubemmi_element_size(type);
    CUBEMMI_VECTOR narrowed;
    const bool whole = job->element_stride == size && (size > 2 || count == lanes);
    if (size == 2)
        CUBEMMI_ISA(store_halves)(type, whole ? target : (char *)&narrowed, vector);
    else
        CUBEMMI_ISA(store)(type, whole ? target : (char *)&narrowed, vector, whole ? count : lanes);
    if (!whole) cubemmi_move_elements(target, job->element_stride, (const char *)&narrowed, size, count, size);
}

CUBEMMI_BODY void CUBEMMI_ISA(unpack_squares)(cubemm_type type, cubemmi_copy_job job) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    for (int line = 0; line < job.lines; line += lanes) {
        for (int word = 0; word < job.length; word += lanes) {
            const int lines = cubemmi_min(job.lines - line, lanes), count = cubemmi_min(job.length - word, lanes);
            const int rows = job.transposes ? count : lines;
            const char *const source = CUBEMMI_ISA(locate)(type, &job, line, word);
            char *const target = job.elements + line * job.line_stride + word * job.element_stride;
            CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < lanes; i++)
                square[i] = i < rows ? CUBEMMI_ISA(load)(cubemmi_word_type(type), source + i * job.row_stride, lanes)
                                     : CUBEMMI_ISA(zero)();
            if (job.transposes) CUBEMMI_ISA(transpose)(type, square);
            for (int i = 0; i < lines; i++)
                CUBEMMI_ISA(deliver)(type, &job, target + i * job.line_stride, square[i], count);
        }
    }
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(unpack)(const cubemmi_copy_job *job) {
    switch (job->type) {
    case CUBEMM_I64: CUBEMMI_ISA(unpack_squares)(CUBEMM_I64, *job); break;
    case CUBEMM_F16: CUBEMMI_ISA(unpack_squares)(CUBEMM_F16, *job); break;
    case CUBEMM_BF16: CUBEMMI_ISA(unpack_squares)(CUBEMM_BF16, *job); break;
    default: CUBEMMI_ISA(unpack_squares)(CUBEMM_I32, *job); break;
    }
}
static const cubemmi_packer CUBEMMI_ISA(packer) = {CUBEMMI_ISA(pack), CUBEMMI_ISA(unpack), CUBEMMI_ISA(vector_bytes),
                                                   CUBEMMI_ISA(multiply_square)};
#endif
#endif

/* ======== src/cpu/tile/register.inc ======== */

/* The register tile. Each step along K adds the outer product of a column of lhs, broadcast word by word, and a row of
 * rhs. Every sum takes its terms in the order of K, wherever it lies in a tile. */

/* One step, which then moves on. The last vector has `count` live lanes. It may prefetch the row of rhs at `ahead`. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                  int rows, int vectors, int count, bool prefetches, uintptr_t ahead) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(word), vector_bytes = lanes * cubemmi_word_size(word);
    /* A factor that is used once may come straight from memory, in the instruction that the compiler chooses. */
    const bool is_used_once = vectors == 1 && vector_bytes == 64 && cubemmi_is_float_word(staged);
    CUBEMMI_VECTOR row[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) {
        row[j] = CUBEMMI_ISA(load)(word, at->rhs + j * vector_bytes, j + 1 < vectors ? lanes : count);
        if (prefetches && j * vector_bytes % CUBEMMI_CACHE_LINE_BYTES == 0)
            cubemmi_prefetch_line(ahead + (uintptr_t)(j * vector_bytes));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, at->lhs + at->row_offsets[i]);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) {
            CUBEMMI_VECTOR *const sum = &sums[i * vectors + j];
            *sum = is_used_once ? CUBEMMI_ISA(multiply_add)(word, factor, row[j], *sum)
                                : CUBEMMI_ISA_TILE(accumulate)(staged, factor, row[j], *sum);
        }
    }
    at->lhs = cubemmi_advance(at->lhs, at->lhs_step);
    at->rhs = cubemmi_advance(at->rhs, at->rhs_stride);
}

/* The same with any strides. Only a low tile prefetches: a higher one has no instruction to spare, and more time. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(strided_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                 cubemmi_tile_shape shape) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), row_bytes = shape.vectors * lanes * cubemmi_word_size(staged);
    uintptr_t ahead = (uintptr_t)at->rhs + (uintptr_t)at->rhs_prefetch;
    if (row_bytes > CUBEMMI_CACHE_LINE_BYTES) ahead = cubemmi_opaque(ahead); /* one sum serves all its lines */
    CUBEMMI_CALL_TILE(register_step, staged, at, sums, shape.rows, shape.vectors, shape.live_lanes,
                      lanes > 1 && shape.rows <= 4, ahead);
}

/* Four steps through a panel and a row of words. Their strides are constants, which frees an instruction to prefetch.
 */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(panel_steps)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                int rows, int vectors) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged), row_bytes = vectors * lanes * size;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        cubemmi_tile_cursor step = *at;
        step.rhs += i * row_bytes;
        CUBEMMI_CALL_TILE(register_step, staged, &step, sums, rows, vectors, lanes, true,
                          (uintptr_t)step.rhs + CUBEMMI_PANEL_PREFETCH_BYTES);
        at->lhs = cubemmi_advance(at->lhs, size);
    }
    at->rhs = cubemmi_advance(at->rhs, 4 * row_bytes);
}

/* All of a job's K, for one tile. The fullest has the most sums that its registers hold. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_sums)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, CUBEMMI_VECTOR *sums,
                                                  cubemmi_tile_shape shape, bool is_fullest) {
    const int rows = shape.rows, vectors = shape.vectors;
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    /* A narrow tile's step is so short that the loop's own instructions would show. */
    const bool is_narrow = lanes > 1 && lanes * size < 64;
    const int unrolled = is_narrow && is_fullest ? 4 : is_narrow && rows > 2 && cubemmi_is_float_word(staged) ? 2 : 1;
    /* A wide tile uses rhs up faster, so it looks ahead more often. */
    const int stint = (int)CUBEMMI_LOOKAHEAD_STEPS / (vectors * lanes * size > 2 * CUBEMMI_CACHE_LINE_BYTES ? 2 : 1);
    const bool in_panel = at.rhs_stride == vectors * lanes * size && at.lhs_step == size;
    for (int steps = (job->depth + cubemmi_group_size(staged) - 1) / cubemmi_group_size(staged); steps > 0;) {
        int run = lanes > 1 && cubemmi_look_ahead(job->ahead) ? cubemmi_min(steps, stint) : steps;
        steps -= run;
        for (; is_fullest && in_panel && run >= 4; run -= 4)
            CUBEMMI_ISA_TILE(panel_steps)(staged, &at, sums, rows, vectors);
        for (; unrolled > 1 && run >= unrolled; run -= unrolled) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < unrolled; i++) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
        }
        for (; run > 0; run--) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
    }
}

/* One tile, from this row and column. Where much of the time may go, it has its own copy of the epilogue. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_tile)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, const cubemmi_word *starts,
                                                  cubemmi_tile_shape shape, bool is_fullest, int row, int col) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    const int count = shape.rows * shape.vectors, row_bytes = shape.vectors * lanes * size;
    const cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = cubemmi_group_size(staged) == 4 ? CUBEMMI_ISA(broadcast)(word, &starts[i / shape.vectors])
                                                  : CUBEMMI_ISA(zero)();
    if (is_fullest && job->prefetches_out) { /* each line that the next tile will write */
        const uintptr_t next =
            (uintptr_t)epilogue->out + (uintptr_t)(row * epilogue->out_stride + col * size + row_bytes);
        CUBEMMI_CPU_UNROLL
        for (int last = row_bytes - 1; last > 0; last -= CUBEMMI_CACHE_LINE_BYTES)
            cubemmi_prefetch_lines(next + (uintptr_t)last, (uintptr_t)epilogue->out_stride, shape.rows);
    }
    CUBEMMI_ISA_TILE(register_sums)(staged, job, at, sums, shape, is_fullest);
    if (is_fullest || (lanes > 1 && cubemmi_is_float_word(staged))) {
        CUBEMMI_ISA(finish)(word, epilogue, sums, shape, row, col);
    } else {
        CUBEMMI_VECTOR spilled[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) spilled[i] = sums[i];
        CUBEMMI_CALL(finish_spilled, word, epilogue, spilled, row, shape.live_rows, col,
                     (shape.vectors - 1) * lanes + shape.live_lanes);
    }
}

/* ======== src/cpu/tile/patch.inc ======== */

/* Covering a job with register tiles: first the whole ones, then the strip of columns at the edge. */

/* Flipping the top bits of rhs adds to each sum what a column of flipped zeros would give, so the sums of a row start
 * that far below zero. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(find_starts)(cubemm_type staged, const cubemmi_tile_job *job, int first, int rows,
                                                cubemmi_word *starts) {
    const uint32_t flipped_zeros = 0x80808080;
    const CUBEMMI_VECTOR column = CUBEMMI_ISA(broadcast)(CUBEMM_I32, &flipped_zeros);
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_I32), words = (job->depth + 3) / 4;
    for (int row = 0; row < rows; row++) {
        const char *const lhs = job->lhs + (first + row) * job->lhs_stride;
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        uint32_t shares[sizeof sum / sizeof(uint32_t)], start = 0;
        for (int i = 0; i < words; i += lanes) {
            const CUBEMMI_VECTOR factors = CUBEMMI_ISA(load)(CUBEMM_I32, lhs + 4 * i, cubemmi_min(words - i, lanes));
            sum = CUBEMMI_ISA_TILE(accumulate)(staged, factors, column, sum);
        }
        CUBEMMI_ISA(store)(CUBEMM_I32, (char *)shares, sum, lanes);
        for (int i = 0; i < lanes; i++) start -= shares[i];
        memcpy(&starts[row], &start, sizeof start);
    }
}

/* A patch of tiles that are all alike, row by row. Only one at the edge has lanes that are not live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_patch)(cubemm_type staged, const cubemmi_tile_job *job,
                                                   const cubemmi_tile_patch *patch, int rows, int vectors,
                                                   bool at_edge) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), width = vectors * lanes;
    const bool is_fullest = lanes > 1 && !at_edge && rows == CUBEMMI_MAX_TILE_ROWS;
    const bool is_exact = is_fullest || (lanes > 1 && !at_edge && cubemmi_is_float_word(staged));
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const cubemmi_tile_shape shape = {rows, vectors, is_exact ? rows : patch->height,
                                      at_edge ? patch->cols - width + lanes : lanes};
    cubemmi_tile_cursor at = {NULL, NULL, job->lhs_step, job->rhs_stride, job->rhs_prefetch, {0}};
    cubemmi_word starts[CUBEMMI_MAX_TILE_ROWS] = {{0}};
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < rows; i++) {
        const int64_t offset = at.row_offsets[i - 1] + (i < shape.live_rows ? job->lhs_stride : 0);
        at.row_offsets[i] = (intptr_t)cubemmi_opaque((uintptr_t)offset);
    }
    for (int row = patch->row; row < patch->row + patch->rows; row += shape.live_rows) {
        if (cubemmi_group_size(staged) == 4 && job->rhs_flipped)
            CUBEMMI_ISA_TILE(find_starts)(staged, job, row, shape.live_rows, starts);
        at.lhs = job->lhs + row * job->lhs_stride;
        at.rhs = patch->rhs;
        int col = patch->col;
        do {
            CUBEMMI_ISA_TILE(register_tile)(staged, job, at, starts, shape, is_fullest, row, col);
            at.rhs = cubemmi_advance(at.rhs, job->rhs_tile_stride);
        } while (!at_edge && (col += width) < patch->cols);
    }
}

#if defined(CUBEMMI_FLOAT_VECTORS)

/* ======== src/cpu/tile/float_patches.inc ======== */

/* The register tiles of f32 and f64, in every shape that an edge may have. Each is a function of its own: given them
 * all in one, gcc spills the registers of their loops. */

/* X(rows, vectors, whether it is at the edge). An edge's odd row is done twice. */
/* clang-format off */
#if CUBEMMI_FLOAT_VECTORS == 2
#define CUBEMMI_WIDER_PATCHES(X) X(1, 2, 0) X(2, 2, 0) X(3, 2, 0) X(4, 2, 0) X(5, 2, 0) X(6, 2, 0)
#else
#define CUBEMMI_WIDER_PATCHES(X) X(1, 4, 0) X(2, 4, 0) X(3, 4, 0) X(4, 4, 0) X(5, 4, 0) X(6, 4, 0) \
    X(8, 2, 1) X(2, 3, 1) X(4, 3, 1) X(6, 3, 1) X(2, 4, 1) X(4, 4, 1) X(6, 4, 1)
#endif
#define CUBEMMI_PATCHES(X) X(2, 1, 1) X(4, 1, 1) X(6, 1, 1) X(8, 1, 1) X(2, 2, 1) X(4, 2, 1) X(6, 2, 1) CUBEMMI_WIDER_PATCHES(X)
/* clang-format on */

#define CUBEMMI_DEFINE_PATCH(rows, vectors, at_edge)                                          \
    CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(patch_##rows##_##vectors##_##at_edge)( \
        cubemm_type word, const cubemmi_tile_job *job, const cubemmi_tile_patch *patch) {     \
        if (word == CUBEMM_F32)                                                               \
            CUBEMMI_CALL(register_patch, CUBEMM_F32, job, patch, rows, vectors, at_edge);     \
        else                                                                                  \
            CUBEMMI_CALL(register_patch, CUBEMM_F64, job, patch, rows, vectors, at_edge);     \
    }
CUBEMMI_PATCHES(CUBEMMI_DEFINE_PATCH)

#define CUBEMMI_LIST_PATCH(rows, vectors, at_edge) \
    case (at_edge) * (vectors)*8 + (rows): CUBEMMI_CALL(patch_##rows##_##vectors##_##at_edge, word, job, patch); break;

/* `edge_vectors` is 0 for whole tiles. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patch)(cubemm_type word, const cubemmi_tile_job *job,
                                           const cubemmi_tile_patch *patch, int rows, int edge_vectors) {
    switch (edge_vectors * 8 + rows) {
        CUBEMMI_PATCHES(CUBEMMI_LIST_PATCH)
    default: break;
    }
}

/* `whole` has the columns of the whole tiles, and `edge` is rhs after them. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patches)(cubemm_type word, const cubemmi_tile_job *job, cubemmi_tile_patch *whole,
                                             const char *edge) {
    const int lanes = CUBEMMI_ISA(lanes)(word), left = job->cols - whole->cols;
    const int vectors = (int)((unsigned)(left + lanes - 1) / (unsigned)lanes);
    cubemmi_tile_patch strip = {0, 0, 0, whole->cols, left, edge};
    while (whole->cols && cubemmi_next_patch(whole, job->rows, CUBEMMI_MAX_TILE_ROWS))
        CUBEMMI_ISA(float_patch)(word, job, whole, whole->height, 0);
    while (left &&
           (2 * vectors <= CUBEMMI_FLOAT_VECTORS ? cubemmi_next_patch(&strip, job->rows, CUBEMMI_SLENDER_TILE_ROWS)
                                                 : cubemmi_next_patch(&strip, job->rows, CUBEMMI_MAX_TILE_ROWS)))
        CUBEMMI_ISA(float_patch)(word, job, &strip, (strip.height + 1) & ~1, vectors);
}

#undef CUBEMMI_LIST_PATCH
#undef CUBEMMI_DEFINE_PATCH
#undef CUBEMMI_PATCHES
#undef CUBEMMI_WIDER_PATCHES
#endif

/* Each shape that gets its own copy, with its sums in registers, adds to the build. So only floats have many. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                             const cubemmi_tile_job *job) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), vectors = tile.n / lanes;
    const int tiles = (int)((unsigned)job->cols / (unsigned)tile.n), whole = tiles * tile.n;
    const char *const edge = job->rhs + tiles * job->rhs_tile_stride;
    cubemmi_tile_patch patch = {0, 0, 0, 0, whole, job->rhs};
    (void)type; /* it is the staged one */
#if defined(CUBEMMI_FLOAT_VECTORS)
    if (cubemmi_is_float_word(staged)) {
        CUBEMMI_ISA(float_patches)(staged, job, &patch, edge);
        return;
    }
#endif
    while (whole && cubemmi_next_patch(&patch, job->rows, tile.m)) {
        if (patch.height > (lanes > 1 ? tile.m - 1 : 1))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, tile.m, vectors, false);
        else if (lanes == 1)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 1, vectors, false);
        else if (patch.height <= 2)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 2, vectors, false);
        else if (patch.height <= 4)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 4, vectors, false);
        else
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 5, vectors, false);
    }
    for (int col = whole; col < job->cols; col += lanes) {
        cubemmi_tile_patch strip = {
            0, 0, 0, col, cubemmi_min(job->cols - col, lanes), edge + (col - whole) * cubemmi_word_size(staged)};
        while (cubemmi_next_patch(&strip, job->rows, tile.m))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &strip, tile.m, 1, true);
    }
}
#if defined(CUBEMMI_PLANE_VEC)

/* ======== src/cpu/tile/plane_vec.inc ======== */

/* The plane-vec tile: dot products of rows of lhs and columns of rhs that both run along K. Each lane sums its own
 * share of K, and the lanes are added last. It needs no transposed copy of rhs, which a few rows could not repay. */

/* What is left of a sum's vector, for the set that adds up its lanes. */
#define CUBEMMI_SHARE CUBEMMI_PLANE_VEC(vector)
#if !defined(CUBEMMI_FOLD)
#define CUBEMMI_FOLD(type, sum) (sum)
#endif

/* One vector along K, of which `count` elements are live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_step)(cubemm_type type, cubemm_type staged, const char *lhs,
                                                   int64_t lhs_stride, const char *const *columns, int64_t offset,
                                                   CUBEMMI_VECTOR *sums, int rows, int cols, int count) {
    const int group = cubemmi_group_size(staged);
    CUBEMMI_VECTOR column[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++) column[j] = CUBEMMI_ISA(load_along)(type, staged, columns[j] + offset, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR row =
            CUBEMMI_CALL(load, cubemmi_word_type(type), lhs + i * lhs_stride, (count + group - 1) / group);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            sums[i * cols + j] = CUBEMMI_ISA_TILE(accumulate)(staged, row, column[j], sums[i * cols + j]);
    }
}

/* Masks load part of a vector of words for next to nothing. Narrower elements take a call. */
CUBEMMI_FOLDED bool CUBEMMI_ISA_TILE(masks_tail)(cubemm_type type) {
    return CUBEMMI_ISA(lanes)(type) > 1 && cubemmi_group_size(type) == 1;
}

/* One tile, whose columns start at `col` and lie `spacing` apart. It leaves a vector for each sum, `slot` apart in rows
 * that are `width` long. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tile)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int col,
                                                   int spacing, CUBEMMI_SHARE *shares, int slot) {
    const int lanes = CUBEMMI_ISA(lanes)(type), cols = cubemmi_dot_cols(tile, rows);
    const int width = cols * CUBEMMI_PLANE_VEC(lanes)(type);
    const int64_t lhs_stride = job->lhs_stride, step = (int64_t)tile.k * cubemmi_element_size(type);
    const int64_t end = (int)((unsigned)job->depth / (unsigned)tile.k) * step;
    const int tail = (int)((unsigned)job->depth % (unsigned)tile.k);
    const uintptr_t prefetch_distance = step == CUBEMMI_CACHE_LINE_BYTES ? 256 : 512; /* the fastest that were tried */
    const char *columns[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    /* A tile that overhangs repeats the last column. */
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++)
        columns[j] = job->rhs + cubemmi_min(col + j * spacing, job->cols - 1) * job->rhs_stride;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) sums[i] = CUBEMMI_ISA(zero)();
    /* Given offsets that it can see through, gcc keeps two pointers for each column. */
    for (int64_t offset = 0; offset < end; offset = (int64_t)cubemmi_opaque((uintptr_t)(offset + step))) {
        const uintptr_t ahead = cubemmi_opaque((uintptr_t)offset + prefetch_distance);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            if (lanes > 1) cubemmi_prefetch_line((uintptr_t)columns[j] + ahead);
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, offset, sums, rows, cols, tile.k);
        lhs = cubemmi_advance(lhs, (int64_t)lanes * cubemmi_word_size(type));
    }
    if (CUBEMMI_ISA_TILE(masks_tail)(type) && tail)
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, end, sums, rows, cols, tail);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) shares[i / cols * width + i % cols * slot] = CUBEMMI_FOLD(type, sums[i]);
}

/* Adds what is left of K after its whole vectors, where the tile did not. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tail)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int first,
                                                   int cols, CUBEMMI_SHARE *shares, int width) {
    const cubemm_type word = cubemmi_word_type(type);
    const int group = cubemmi_group_size(staged), count = job->depth % tile.k;
    const int64_t k = job->depth - count;
    lhs += k / group * cubemmi_word_size(type);
    for (int j = 0; j < cols; j++) {
        const char *const rhs = job->rhs + (first + j) * job->rhs_stride + k * cubemmi_element_size(type);
        const CUBEMMI_VECTOR column = CUBEMMI_ISA(load_along)(type, staged, rhs, count);
        for (int i = 0; i < rows; i++) {
            const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs + i * job->lhs_stride, (count + group - 1) / group);
            const CUBEMMI_VECTOR products = CUBEMMI_ISA_TILE(accumulate)(staged, row, column, CUBEMMI_ISA(zero)());
            shares[i * width + j] = CUBEMMI_PLANE_VEC(add)(word, shares[i * width + j], CUBEMMI_FOLD(type, products));
        }
    }
}

/* One vector of the sums of the lanes of as many vectors. */
CUBEMMI_BODY CUBEMMI_SHARE CUBEMMI_ISA_TILE(sum_lanes)(cubemm_type word, const CUBEMMI_SHARE *shares) {
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(word);
    CUBEMMI_SHARE square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = shares[i];
    CUBEMMI_PLANE_VEC(transpose)(word, square);
    CUBEMMI_CPU_UNROLL
    for (int i = lanes - 1; i > 0; i--)
        square[i & (i - 1)] = CUBEMMI_PLANE_VEC(add)(word, square[i & (i - 1)], square[i]);
    return square[0];
}

/* One row of tiles. As many tiles as there are lanes fill whole vectors for the epilogue.
 *
 * Each column of a tile lies in its own part of the job and goes on with its neighbour, so that memory is read in a few
 * long runs. The columns that are left over, too few for whole vectors, are parted likewise among themselves. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_row)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                  const cubemmi_tile_job *job, int row, int rows) {
    const cubemm_type word = cubemmi_word_type(type);
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(type), wide = cubemmi_dot_cols(tile, rows), width = wide * lanes;
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const int part = job->cols / width * lanes;
    const char *const lhs = job->lhs + row * job->lhs_stride;
    CUBEMMI_SHARE shares[(int)CUBEMMI_MAX_DOT_SUMS * CUBEMMI_MAX_LANES];
    CUBEMMI_SHARE sums[CUBEMMI_MAX_TILE_ROWS];
    for (int done = 0; done * wide < job->cols; done += lanes) {
        const bool left_over = done == part;
        const int first = left_over ? part * wide : done;
        const int tiles = left_over ? (job->cols - first + wide - 1) / wide : lanes, spacing = left_over ? tiles : part;
        for (int i = 0; i < tiles; i++)
            CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, job, lhs, rows, first + i, spacing, shares + i,
                              tiles);
        for (int at = 0, col = first; at < width && col < job->cols; at += lanes, col += left_over ? lanes : part) {
            const int cols = cubemmi_min(job->cols - col, lanes);
            for (int i = cols; i < lanes; i++) {
                CUBEMMI_CPU_UNROLL
                for (int j = 0; j < rows; j++) shares[j * width + at + i] = CUBEMMI_PLANE_VEC(zero)();
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type) && job->depth % tile.k)
                CUBEMMI_CALL_TILE(plane_vec_tail, type, staged, tile, job, lhs, rows, col, cols, shares + at, width);
            for (int i = 0; i < rows; i++) {
                sums[i] = CUBEMMI_ISA_TILE(sum_lanes)(word, &shares[i * width + at]);
                if (CUBEMMI_ISA_TILE(masks_tail)(type)) CUBEMMI_PLANE_VEC(finish)
                (word, &job->epilogue, &sums[i], cubemmi_shape_of(1, 1, 1, cols), row + i, col);
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type))
                CUBEMMI_PLANE_VEC(finish_spilled)(word, &job->epilogue, sums, row, rows, col, cols);
        }
    }
}

/* `type` is that of rhs. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                              const cubemmi_tile_job *job) {
    for (int row = 0, rows; row < job->rows; row += rows) {
        const int left = job->rows - row;
        rows = tile.m == 4 && (left == 5 || left == 6) ? 3 : cubemmi_min(left, tile.m); /* the last two share */
        if (tile.m == 1 || rows == 1)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 1);
        else if (rows == 2)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 2);
        else if (rows == 3)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 3);
        else
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 4);
    }
}

#undef CUBEMMI_FOLD
#undef CUBEMMI_SHARE
#endif

#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_ISA_TILE
#undef CUBEMMI_PLANE_VEC
#undef CUBEMMI_FLOAT_VECTORS
#undef CUBEMMI_CONVERSIONS
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA

/* gcc cannot inline into a function for another architecture than the user chose, and its assembler knows the extension
 * only from Armv8.2 on. So there the instructions are written as numbers, after naming each register's. */
#if defined(__clang__) || defined(__ARM_FEATURE_DOTPROD)
#define CUBEMMI_DOT(name, opcode) name " %0.4s, %1.16b, %2.16b"
#else
#define CUBEMMI_DOT(name, opcode)                                                                    \
    ".irp i,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31; " \
    ".set .Lcubemmi_v\\i, \\i; .endr; .inst " opcode " | .Lcubemmi_%0 | (.Lcubemmi_%1 << 5) | (.Lcubemmi_%2 << 16)"
#endif
#if defined(__clang__) && !defined(__ARM_FEATURE_DOTPROD)
#define CUBEMMI_TARGET_NEON_DOT __attribute__((target("dotprod")))
#else
#define CUBEMMI_TARGET_NEON_DOT
#endif

/* Groups of four bytes. `staged` is the type of both lhs and rhs. */
CUBEMMI_FOLDED CUBEMMI_TARGET_NEON_DOT uint32x4_t cubemmi_neon_dot_accumulate(cubemm_type staged, uint32x4_t a,
                                                                              uint32x4_t b, uint32x4_t c) {
    if (staged == CUBEMM_I8)
        __asm__ volatile(CUBEMMI_DOT("sdot", "0x4E809400") : "+w"(c) : "w"(a), "w"(b));
    else
        __asm__ volatile(CUBEMMI_DOT("udot", "0x6E809400") : "+w"(c) : "w"(a), "w"(b));
    return c;
}

#define CUBEMMI_ISA(name) cubemmi_neon_##name
#define CUBEMMI_ISA_TILE(name) cubemmi_neon_dot_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_NEON_DOT
#define CUBEMMI_PLANE_VEC(name) cubemmi_neon_##name

/* ======== src/cpu/tile/instance.inc ======== */

/* Everything that is compiled once for each instruction set, since a function can inline only code of its own target.
 * The including file defines:
 *
 *     CUBEMMI_ISA(name)         that set's cubemmi_portable_name or cubemmi_avx2_name
 *     CUBEMMI_WITH_ISA          its attribute
 *     CUBEMMI_CONVERSIONS(X)    the narrow types that it packs, each as X(type, staged type); without this, another
 *                               set packs for it
 *     CUBEMMI_FLOAT_VECTORS     the width of its register tile of floats, 2 or 4, unless it has no vectors
 *     CUBEMMI_PLANE_VEC(name)   if it has plane-vec tiles: the name in the set that adds up their lanes
 *     CUBEMMI_FOLD(type, sum)   if that is another set: a sum as one of its vectors
 *     CUBEMMI_ISA_TILE(name)    only in an extension, which has an `accumulate` of its own and borrows all the rest */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA

#if !defined(CUBEMMI_ISA_TILE)
#define CUBEMMI_ISA_TILE CUBEMMI_ISA

/* ======== src/cpu/tile/epilogue.inc ======== */

/* The address of the next of a tile's vectors, which come row by row. */
CUBEMMI_BODY char *CUBEMMI_ISA(next_vector)(cubemm_type word, const char **row, int64_t stride, int index,
                                            cubemmi_tile_shape shape) {
    if (index > 0 && index % shape.vectors == 0)
        *row = cubemmi_advance(*row, index / shape.vectors < shape.live_rows ? stride : 0);
    return (char *)(uintptr_t)*row +
           (int64_t)(index % shape.vectors) * CUBEMMI_ISA(lanes)(word) * cubemmi_word_size(word);
}

CUBEMMI_BODY int CUBEMMI_ISA(live_lanes)(cubemm_type word, int index, cubemmi_tile_shape shape) {
    return index % shape.vectors + 1 < shape.vectors ? CUBEMMI_ISA(lanes)(word) : shape.live_lanes;
}

CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_next)(cubemm_type word, const char **row, int64_t stride, int index,
                                                   cubemmi_tile_shape shape) {
    const char *const source = CUBEMMI_ISA(next_vector)(word, row, stride, index, shape);
    return CUBEMMI_ISA(load)(word, source, CUBEMMI_ISA(live_lanes)(word, index, shape));
}

/* The only arithmetic after the products, so that every path rounds alike. It finishes a tile's sums, whose first is at
 * `row` and `col` of the partition. All loads come before the stores, so a row that is repeated is stored alike. */
CUBEMMI_BODY void CUBEMMI_ISA(finish)(cubemm_type word, const cubemmi_tile_epilogue *epilogue, CUBEMMI_VECTOR *sums,
                                      cubemmi_tile_shape shape, int row, int col) {
    const cubemmi_coefficients *const coefficients = epilogue->coefficients;
    const int64_t offset = (int64_t)col * cubemmi_word_size(word), stride = epilogue->out_stride;
    const int count = shape.rows * shape.vectors;
    const char *out = epilogue->out + row * stride + offset;
    if (coefficients->has_alpha) {
        const CUBEMMI_VECTOR alpha = CUBEMMI_ISA(broadcast)(word, &coefficients->alpha), zero = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) sums[i] = CUBEMMI_ISA(multiply_add)(word, alpha, sums[i], zero);
    }
    if (coefficients->has_beta) {
        const CUBEMMI_VECTOR beta = CUBEMMI_ISA(broadcast)(word, &coefficients->beta);
        const char *old = out;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(multiply_add, word, beta, CUBEMMI_CALL(load_next, word, &old, stride, i, shape), sums[i]);
    }
    if (epilogue->bias) {
        const char *bias = epilogue->bias + row * epilogue->bias_stride + offset;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] =
                CUBEMMI_CALL(add, word, sums[i], CUBEMMI_CALL(load_next, word, &bias, epilogue->bias_stride, i, shape));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        CUBEMMI_CALL(store, word, CUBEMMI_CALL(next_vector, word, &out, stride, i, shape), sums[i],
                     CUBEMMI_CALL(live_lanes, word, i, shape));
}

CUBEMMI_BODY void CUBEMMI_ISA(finish_each)(cubemm_type word, const cubemmi_tile_epilogue *epilogue,
                                           const CUBEMMI_VECTOR *sums, int first, int rows, int col, int cols) {
    const int lanes = CUBEMMI_ISA(lanes)(word), vectors = (cols + lanes - 1) / lanes;
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *epilogue->coefficients;
    cubemmi_tile_epilogue own = *epilogue;
    own.coefficients = &coefficients;
    for (int i = 0; i < vectors; i++) {
        const int count = cubemmi_min(cols - i * lanes, lanes);
        for (int row = 0; row < rows; row++) {
            CUBEMMI_VECTOR sum = sums[row * vectors + i];
            CUBEMMI_ISA(finish)(word, &own, &sum, cubemmi_shape_of(1, 1, 1, count), first + row, col + i * lanes);
        }
    }
}

/* The same for sums in memory. Every tile but the hottest shares this copy, which keeps the build short. */
CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(finish_spilled)(cubemm_type word,
                                                                   const cubemmi_tile_epilogue *epilogue,
                                                                   const CUBEMMI_VECTOR *sums, int row, int rows,
                                                                   int col, int cols) {
    switch (word) {
    case CUBEMM_F32: CUBEMMI_ISA(finish_each)(CUBEMM_F32, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_F64: CUBEMMI_ISA(finish_each)(CUBEMM_F64, epilogue, sums, row, rows, col, cols); break;
    case CUBEMM_I64: CUBEMMI_ISA(finish_each)(CUBEMM_I64, epilogue, sums, row, rows, col, cols); break;
    default: CUBEMMI_ISA(finish_each)(CUBEMM_I32, epilogue, sums, row, rows, col, cols); break;
    }
}
#if defined(CUBEMMI_CONVERSIONS)

/* ======== src/cpu/tile/stream.inc ======== */

/* The streaming tile: a few rows of lhs by a row-major rhs that is read once, from memory.
 *
 * Memory is fastest when it is read in several long runs at once. So K is cut into that many parts, and each pass takes
 * one whole line of every part. The sums wait in scratch memory, vector by vector: long runs gain more than it
 * costs if they outgrow the level-1 cache. */

/* Moves to a word of K in each of `parts` parts. In lhs they may lie so that they would evict each other. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_seek)(cubemm_type staged, cubemmi_stream_cursor *at, const cubemmi_tile_job *job,
                                           int word, int parts, int spacing) {
    for (int row = 0; row < at->rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++)
            memcpy(&at->factors[row][i], job->lhs + row * job->lhs_stride + (word + i * spacing) * job->lhs_step,
                   (size_t)cubemmi_word_size(staged));
    }
}

/* Adds those words' products to the sums of some vectors of columns. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_step)(cubemm_type type, cubemm_type staged, const cubemmi_stream_cursor *at,
                                           const char *rhs, CUBEMMI_VECTOR *sums, int parts, int vectors, int count,
                                           int lines) {
    const cubemm_type word = cubemmi_word_type(type);
    const int vector_bytes = CUBEMMI_ISA(lanes)(type) * cubemmi_element_size(type), rows = at->rows;
    CUBEMMI_VECTOR block[CUBEMMI_MAX_STREAMS][CUBEMMI_STREAM_VECTORS], sum[CUBEMMI_STREAM_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < parts * vectors; i++) {
        const char *const source = rhs + i / vectors * at->rhs_spacing + i % vectors * vector_bytes;
        block[i / vectors][i % vectors] = CUBEMMI_ISA(load_across)(type, staged, source, count, at->rhs_stride, lines);
        if (i % vectors == 0)
            cubemmi_prefetch_lines((uintptr_t)source + (uintptr_t)at->prefetch, (uintptr_t)at->rhs_stride,
                                   cubemmi_group_size(staged));
    }
    for (int row = 0; row < rows; row++) {
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sum[j] = sums[j * rows + row];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < parts; i++) {
            const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, &at->factors[row][i]);
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < vectors; j++) sum[j] = CUBEMMI_ISA(accumulate)(staged, factor, block[i][j], sum[j]);
        }
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) sums[j * rows + row] = sum[j];
    }
}

/* All of K. Every column takes its terms in the same order. */
CUBEMMI_BODY void CUBEMMI_ISA(stream_columns)(cubemm_type type, cubemm_type staged, const cubemmi_tile_job *job,
                                              CUBEMMI_VECTOR *sums) {
    const int cols = job->cols, parts = cubemmi_count_streams(staged);
    const int lanes = CUBEMMI_ISA(lanes)(type), group = cubemmi_group_size(staged),
              width = CUBEMMI_STREAM_VECTORS * lanes;
    const int spacing = job->depth / group / parts, rows = job->rows, whole = cols / width * width;
    const int64_t size = cubemmi_element_size(type), rhs_step = group * job->rhs_stride;
    const char *const rhs = job->rhs;
    /* From this column, what lies ahead is in the next line. */
    const int ahead = cubemmi_min(CUBEMMI_STREAM_PREFETCH_BYTES / (int)size, whole), turn = whole - ahead;
    cubemmi_stream_cursor at;
    at.prefetch = 0;
    at.rows = rows;
    at.rhs_stride = job->rhs_stride;
    at.rhs_spacing = spacing * rhs_step;
    for (int pass = 0; pass < spacing; pass++) {
        CUBEMMI_VECTOR *sum = sums;
        CUBEMMI_ISA(stream_seek)(staged, &at, job, pass, parts, spacing);
        at.prefetch = ahead * size;
        for (int col = 0; col < whole; col += width, sum += CUBEMMI_STREAM_VECTORS * rows) {
            if (col == turn) at.prefetch += rhs_step - whole * size;
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts,
                         CUBEMMI_STREAM_VECTORS, lanes, group);
        }
        for (int col = whole; col < cols; col += lanes, sum += rows)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + pass * rhs_step + col * size, sum, parts, 1,
                         cubemmi_min(cols - col, lanes), group);
    }
    for (int word = spacing * parts; word * group < job->depth; word++) {
        CUBEMMI_ISA(stream_seek)(staged, &at, job, word, 1, 0);
        for (int col = 0; col < cols; col += lanes)
            CUBEMMI_CALL(stream_step, type, staged, &at, rhs + word * rhs_step + col * size, sums + col / lanes * rows,
                         1, 1, cubemmi_min(cols - col, lanes), job->depth - word * group);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(stream)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                      const cubemmi_tile_job *job) {
    CUBEMMI_VECTOR *const sums = (CUBEMMI_VECTOR *)(void *)job->sums;
    const int lanes = CUBEMMI_ISA(lanes)(type), rows = job->rows, vectors = (job->cols + lanes - 1) / lanes;
    (void)tile;
    memset(sums, 0, (size_t)(vectors * rows) * sizeof *sums);
    CUBEMMI_ISA(stream_columns)(type, staged, job, sums);
    for (int i = 0; i < vectors; i++)
        CUBEMMI_CALL(finish_spilled, cubemmi_word_type(type), &job->epilogue, sums + i * rows, 0, rows, i * lanes,
                     cubemmi_min(job->cols - i * lanes, lanes));
}

/* ======== src/cpu/tile/square.inc ======== */

/* The square tile, for a tiny product: all of rhs is at most one square of words, which stays in registers while the
 * rows of lhs pass it. Sums take their terms in the register tile's order. */

CUBEMMI_BODY void CUBEMMI_ISA(pass_square)(cubemm_type word, const cubemmi_tile_job *job, const CUBEMMI_VECTOR *square,
                                           int depth, int cols, int64_t step) {
    /* Copies, which the stores cannot be taken to change. */
    const cubemmi_coefficients coefficients = *job->epilogue.coefficients;
    cubemmi_tile_epilogue epilogue = job->epilogue;
    const char *lhs = job->lhs;
    const int64_t stride = job->lhs_stride;
    const int rows = job->rows;
    epilogue.coefficients = &coefficients;
    for (int row = 0; row < rows; row++, lhs = cubemmi_advance(lhs, stride)) {
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        CUBEMMI_CPU_UNROLL
        for (int k = 0; k < CUBEMMI_ISA(lanes)(word); k++) {
            if (k < depth)
                sum = CUBEMMI_ISA(accumulate)(word, CUBEMMI_ISA(broadcast)(word, lhs + k * step), square[k], sum);
        }
        CUBEMMI_ISA(finish)(word, &epilogue, &sum, cubemmi_shape_of(1, 1, 1, cols), row, 0);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(square_tile)(cubemm_type word, const cubemmi_tile_job *job, bool by_columns) {
    const int lanes = CUBEMMI_ISA(lanes)(word), size = cubemmi_word_size(word);
    const int lines = by_columns ? job->cols : job->depth, length = by_columns ? job->depth : job->cols;
    const char *rhs = job->rhs;
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    /* A square that overhangs repeats the last line. */
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, rhs += i < lines ? job->rhs_stride : 0)
        square[i] = CUBEMMI_ISA(load)(word, rhs, length);
    if (by_columns) CUBEMMI_ISA(transpose)(word, square);
    if (lines == lanes && length == lanes && job->lhs_step == size)
        CUBEMMI_ISA(pass_square)(word, job, square, lanes, lanes, size);
    else
        CUBEMMI_ISA(pass_square)(word, job, square, job->depth, job->cols, job->lhs_step);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(multiply_square)(cubemm_type word, const cubemmi_tile_job *job,
                                                          bool by_columns) {
    if (word == CUBEMM_F32)
        CUBEMMI_ISA(square_tile)(CUBEMM_F32, job, by_columns);
    else
        CUBEMMI_ISA(square_tile)(CUBEMM_F64, job, by_columns);
}

/* ======== src/cpu/stage/pack.inc ======== */

/* Packing converts the caller's elements into a stage, one square of words at a time. */

/* Where in the stage the square lies that starts at this line and word of the caller's. */
CUBEMMI_BODY char *CUBEMMI_ISA(locate)(cubemm_type type, const cubemmi_copy_job *job, int line, int word) {
    const int row = job->transposes ? word : line, vector = (job->transposes ? line : word) / CUBEMMI_ISA(lanes)(type);
    const int64_t within = vector & (job->panel_vectors - 1);
    return job->words + row * job->row_stride + (vector - within) * job->vector_stride +
           within * CUBEMMI_ISA(lanes)(type) * cubemmi_word_size(type);
}

/* A word is `height` lines by `width` elements; `line` and `word` say where a square starts, in words. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_whole_square)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job,
                                                 const char *source, int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source = cubemmi_advance(source, height * job->line_stride))
        square[i] = height > 1 ? CUBEMMI_ISA(load_across)(type, staged, source, lanes, job->line_stride, height)
                               : CUBEMMI_ISA(load_along)(type, staged, source, lanes * width);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        CUBEMMI_ISA(store)(cubemmi_word_type(type), target + i * job->row_stride, square[i], lanes);
}

/* Loads any part of one vector: `count` elements, with any stride, from the first of the `lines` that are left. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(gather)(const cubemmi_copy_job *job, const char *source, int count, int lines) {
    const int size = cubemmi_element_size(job->type);
    CUBEMMI_VECTOR gathered;
    if (job->element_stride != size) {
        cubemmi_move_elements((char *)&gathered, size, source, job->element_stride, count, size);
        source = (const char *)&gathered;
    }
    return job->across_k ? CUBEMMI_ISA(load_across)(job->type, job->staged, source, count, job->line_stride, lines)
                         : CUBEMMI_ISA(load_along)(job->type, job->staged, source, count);
}

/* A square at an edge, or of strided lines, padded with zeros. All types with words of one size share a copy. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_any_square)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                               int height, int width, int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int lines = cubemmi_min(job->lines - line * height, lanes * height);
    const int count = cubemmi_min(job->length - word * width, lanes * width);
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    int rows = 0;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = CUBEMMI_ISA(zero)();
    for (int i = 0; i < lines; i += height)
        square[rows++] = CUBEMMI_ISA(gather)(job, source + i * job->line_stride, count, lines - i);
    if (job->transposes) {
        CUBEMMI_ISA(transpose)(type, square);
        rows = (count + width - 1) / width;
    }
    for (int i = 0; i < rows; i++) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

/* The same for contiguous words, which need no copy in memory. Lines that are missing repeat the last. */
CUBEMMI_BODY void CUBEMMI_ISA(pack_words_at_edge)(cubemm_type type, const cubemmi_copy_job *job, const char *source,
                                                  int line, int word) {
    const int lanes = CUBEMMI_ISA(lanes)(type), lines = cubemmi_min(job->lines - line, lanes);
    const int count = cubemmi_min(job->length - word, lanes), rows = job->transposes ? count : lines;
    char *const target = CUBEMMI_ISA(locate)(type, job, line, word);
    CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++, source += i < lines ? job->line_stride : 0)
        square[i] = CUBEMMI_ISA(load)(type, source, count);
    if (job->transposes) CUBEMMI_ISA(transpose)(type, square);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++)
        if (i < rows) CUBEMMI_ISA(store)(type, target + i * job->row_stride, square[i], lanes);
}

CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack_edge)(const cubemmi_copy_job *job, const char *source,
                                                              int height, int width, int line, int word) {
    if (job->type == CUBEMM_I64)
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I64, job, source, height, width, line, word);
    else
        CUBEMMI_ISA(pack_any_square)(CUBEMM_I32, job, source, height, width, line, word);
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_squares)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *given,
                                            int height, int width) {
    const cubemmi_copy_job job = *given; /* which the stores cannot be taken to change */
    const int lanes = CUBEMMI_ISA(lanes)(type);
    const int64_t word_stride = job.element_stride * width;
    const bool contiguous = lanes * width == 1 || job.element_stride == cubemmi_element_size(type);
    for (int line = 0; line * height < job.lines; line += lanes) {
        const char *const source = job.elements + line * job.line_stride * height;
        int word = 0;
        if (contiguous && (line + lanes) * height <= job.lines)
            for (; (word + lanes) * width <= job.length; word += lanes)
                CUBEMMI_CALL(pack_whole_square, type, staged, &job, source + word * word_stride, height, width, line,
                             word);
        for (; lanes > 1 && contiguous && cubemmi_group_size(type) == 1 && word < job.length; word += lanes)
            CUBEMMI_ISA(pack_words_at_edge)(type, &job, source + word * word_stride, line, word);
        for (; lanes > 1 && word * width < job.length; word += lanes)
            CUBEMMI_ISA(pack_edge)(given, source + word * word_stride, height, width, line, word);
    }
}

CUBEMMI_BODY void CUBEMMI_ISA(pack_type)(cubemm_type type, cubemm_type staged, const cubemmi_copy_job *job) {
    const int group = cubemmi_group_size(staged);
    if (group > 1 && job->across_k)
        CUBEMMI_ISA(pack_squares)(type, staged, job, group, 1);
    else
        CUBEMMI_ISA(pack_squares)(type, staged, job, 1, group);
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(pack)(const cubemmi_copy_job *job) {
#define CUBEMMI_PACK_IF(TYPE, STAGED)                                 \
    if (job->type == CUBEMM_##TYPE && job->staged == CUBEMM_##STAGED) \
        CUBEMMI_ISA(pack_type)(CUBEMM_##TYPE, CUBEMM_##STAGED, job);
    CUBEMMI_PACK_IF(I32, I32)
    CUBEMMI_PACK_IF(I64, I64)
    CUBEMMI_CONVERSIONS(CUBEMMI_PACK_IF)
#undef CUBEMMI_PACK_IF
}

/* ======== src/cpu/stage/unpack.inc ======== */

/* Unpacking narrows finished sums from a stage into an output that tiles could not write themselves. */

CUBEMMI_BODY void CUBEMMI_ISA(deliver)(cubemm_type type, const cubemmi_copy_job *job, char *target,
                                       CUBEMMI_VECTOR vector, int count) {
    const int lanes = CUBEMMI_ISA(lanes)(type), size = cubemmi_element_size(type);
    CUBEMMI_VECTOR narrowed;
    const bool whole = job->element_stride == size && (size > 2 || count == lanes);
    if (size == 2)
        CUBEMMI_ISA(store_halves)(type, whole ? target : (char *)&narrowed, vector);
    else
        CUBEMMI_ISA(store)(type, whole ? target : (char *)&narrowed, vector, whole ? count : lanes);
    if (!whole) cubemmi_move_elements(target, job->element_stride, (const char *)&narrowed, size, count, size);
}

CUBEMMI_BODY void CUBEMMI_ISA(unpack_squares)(cubemm_type type, cubemmi_copy_job job) {
    const int lanes = CUBEMMI_ISA(lanes)(type);
    for (int line = 0; line < job.lines; line += lanes) {
        for (int word = 0; word < job.length; word += lanes) {
            const int lines = cubemmi_min(job.lines - line, lanes), count = cubemmi_min(job.length - word, lanes);
            const int rows = job.transposes ? count : lines;
            const char *const source = CUBEMMI_ISA(locate)(type, &job, line, word);
            char *const target = job.elements + line * job.line_stride + word * job.element_stride;
            CUBEMMI_VECTOR square[CUBEMMI_MAX_LANES];
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < lanes; i++)
                square[i] = i < rows ? CUBEMMI_ISA(load)(cubemmi_word_type(type), source + i * job.row_stride, lanes)
                                     : CUBEMMI_ISA(zero)();
            if (job.transposes) CUBEMMI_ISA(transpose)(type, square);
            for (int i = 0; i < lines; i++)
                CUBEMMI_ISA(deliver)(type, &job, target + i * job.line_stride, square[i], count);
        }
    }
}

static CUBEMMI_WITH_ISA void CUBEMMI_ISA(unpack)(const cubemmi_copy_job *job) {
    switch (job->type) {
    case CUBEMM_I64: CUBEMMI_ISA(unpack_squares)(CUBEMM_I64, *job); break;
    case CUBEMM_F16: CUBEMMI_ISA(unpack_squares)(CUBEMM_F16, *job); break;
    case CUBEMM_BF16: CUBEMMI_ISA(unpack_squares)(CUBEMM_BF16, *job); break;
    default: CUBEMMI_ISA(unpack_squares)(CUBEMM_I32, *job); break;
    }
}
static const cubemmi_packer CUBEMMI_ISA(packer) = {CUBEMMI_ISA(pack), CUBEMMI_ISA(unpack), CUBEMMI_ISA(vector_bytes),
                                                   CUBEMMI_ISA(multiply_square)};
#endif
#endif

/* ======== src/cpu/tile/register.inc ======== */

/* The register tile. Each step along K adds the outer product of a column of lhs, broadcast word by word, and a row of
 * rhs. Every sum takes its terms in the order of K, wherever it lies in a tile. */

/* One step, which then moves on. The last vector has `count` live lanes. It may prefetch the row of rhs at `ahead`. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                  int rows, int vectors, int count, bool prefetches, uintptr_t ahead) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(word), vector_bytes = lanes * cubemmi_word_size(word);
    /* A factor that is used once may come straight from memory, in the instruction that the compiler chooses. */
    const bool is_used_once = vectors == 1 && vector_bytes == 64 && cubemmi_is_float_word(staged);
    CUBEMMI_VECTOR row[CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < vectors; j++) {
        row[j] = CUBEMMI_ISA(load)(word, at->rhs + j * vector_bytes, j + 1 < vectors ? lanes : count);
        if (prefetches && j * vector_bytes % CUBEMMI_CACHE_LINE_BYTES == 0)
            cubemmi_prefetch_line(ahead + (uintptr_t)(j * vector_bytes));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR factor = CUBEMMI_ISA(broadcast)(word, at->lhs + at->row_offsets[i]);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < vectors; j++) {
            CUBEMMI_VECTOR *const sum = &sums[i * vectors + j];
            *sum = is_used_once ? CUBEMMI_ISA(multiply_add)(word, factor, row[j], *sum)
                                : CUBEMMI_ISA_TILE(accumulate)(staged, factor, row[j], *sum);
        }
    }
    at->lhs = cubemmi_advance(at->lhs, at->lhs_step);
    at->rhs = cubemmi_advance(at->rhs, at->rhs_stride);
}

/* The same with any strides. Only a low tile prefetches: a higher one has no instruction to spare, and more time. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(strided_step)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                 cubemmi_tile_shape shape) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), row_bytes = shape.vectors * lanes * cubemmi_word_size(staged);
    uintptr_t ahead = (uintptr_t)at->rhs + (uintptr_t)at->rhs_prefetch;
    if (row_bytes > CUBEMMI_CACHE_LINE_BYTES) ahead = cubemmi_opaque(ahead); /* one sum serves all its lines */
    CUBEMMI_CALL_TILE(register_step, staged, at, sums, shape.rows, shape.vectors, shape.live_lanes,
                      lanes > 1 && shape.rows <= 4, ahead);
}

/* Four steps through a panel and a row of words. Their strides are constants, which frees an instruction to prefetch.
 */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(panel_steps)(cubemm_type staged, cubemmi_tile_cursor *at, CUBEMMI_VECTOR *sums,
                                                int rows, int vectors) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged), row_bytes = vectors * lanes * size;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        cubemmi_tile_cursor step = *at;
        step.rhs += i * row_bytes;
        CUBEMMI_CALL_TILE(register_step, staged, &step, sums, rows, vectors, lanes, true,
                          (uintptr_t)step.rhs + CUBEMMI_PANEL_PREFETCH_BYTES);
        at->lhs = cubemmi_advance(at->lhs, size);
    }
    at->rhs = cubemmi_advance(at->rhs, 4 * row_bytes);
}

/* All of a job's K, for one tile. The fullest has the most sums that its registers hold. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_sums)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, CUBEMMI_VECTOR *sums,
                                                  cubemmi_tile_shape shape, bool is_fullest) {
    const int rows = shape.rows, vectors = shape.vectors;
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    /* A narrow tile's step is so short that the loop's own instructions would show. */
    const bool is_narrow = lanes > 1 && lanes * size < 64;
    const int unrolled = is_narrow && is_fullest ? 4 : is_narrow && rows > 2 && cubemmi_is_float_word(staged) ? 2 : 1;
    /* A wide tile uses rhs up faster, so it looks ahead more often. */
    const int stint = (int)CUBEMMI_LOOKAHEAD_STEPS / (vectors * lanes * size > 2 * CUBEMMI_CACHE_LINE_BYTES ? 2 : 1);
    const bool in_panel = at.rhs_stride == vectors * lanes * size && at.lhs_step == size;
    for (int steps = (job->depth + cubemmi_group_size(staged) - 1) / cubemmi_group_size(staged); steps > 0;) {
        int run = lanes > 1 && cubemmi_look_ahead(job->ahead) ? cubemmi_min(steps, stint) : steps;
        steps -= run;
        for (; is_fullest && in_panel && run >= 4; run -= 4)
            CUBEMMI_ISA_TILE(panel_steps)(staged, &at, sums, rows, vectors);
        for (; unrolled > 1 && run >= unrolled; run -= unrolled) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < unrolled; i++) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
        }
        for (; run > 0; run--) CUBEMMI_ISA_TILE(strided_step)(staged, &at, sums, shape);
    }
}

/* One tile, from this row and column. Where much of the time may go, it has its own copy of the epilogue. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_tile)(cubemm_type staged, const cubemmi_tile_job *job,
                                                  cubemmi_tile_cursor at, const cubemmi_word *starts,
                                                  cubemmi_tile_shape shape, bool is_fullest, int row, int col) {
    const cubemm_type word = cubemmi_word_type(staged);
    const int lanes = CUBEMMI_ISA(lanes)(staged), size = cubemmi_word_size(staged);
    const int count = shape.rows * shape.vectors, row_bytes = shape.vectors * lanes * size;
    const cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = cubemmi_group_size(staged) == 4 ? CUBEMMI_ISA(broadcast)(word, &starts[i / shape.vectors])
                                                  : CUBEMMI_ISA(zero)();
    if (is_fullest && job->prefetches_out) { /* each line that the next tile will write */
        const uintptr_t next =
            (uintptr_t)epilogue->out + (uintptr_t)(row * epilogue->out_stride + col * size + row_bytes);
        CUBEMMI_CPU_UNROLL
        for (int last = row_bytes - 1; last > 0; last -= CUBEMMI_CACHE_LINE_BYTES)
            cubemmi_prefetch_lines(next + (uintptr_t)last, (uintptr_t)epilogue->out_stride, shape.rows);
    }
    CUBEMMI_ISA_TILE(register_sums)(staged, job, at, sums, shape, is_fullest);
    if (is_fullest || (lanes > 1 && cubemmi_is_float_word(staged))) {
        CUBEMMI_ISA(finish)(word, epilogue, sums, shape, row, col);
    } else {
        CUBEMMI_VECTOR spilled[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < count; i++) spilled[i] = sums[i];
        CUBEMMI_CALL(finish_spilled, word, epilogue, spilled, row, shape.live_rows, col,
                     (shape.vectors - 1) * lanes + shape.live_lanes);
    }
}

/* ======== src/cpu/tile/patch.inc ======== */

/* Covering a job with register tiles: first the whole ones, then the strip of columns at the edge. */

/* Flipping the top bits of rhs adds to each sum what a column of flipped zeros would give, so the sums of a row start
 * that far below zero. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(find_starts)(cubemm_type staged, const cubemmi_tile_job *job, int first, int rows,
                                                cubemmi_word *starts) {
    const uint32_t flipped_zeros = 0x80808080;
    const CUBEMMI_VECTOR column = CUBEMMI_ISA(broadcast)(CUBEMM_I32, &flipped_zeros);
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_I32), words = (job->depth + 3) / 4;
    for (int row = 0; row < rows; row++) {
        const char *const lhs = job->lhs + (first + row) * job->lhs_stride;
        CUBEMMI_VECTOR sum = CUBEMMI_ISA(zero)();
        uint32_t shares[sizeof sum / sizeof(uint32_t)], start = 0;
        for (int i = 0; i < words; i += lanes) {
            const CUBEMMI_VECTOR factors = CUBEMMI_ISA(load)(CUBEMM_I32, lhs + 4 * i, cubemmi_min(words - i, lanes));
            sum = CUBEMMI_ISA_TILE(accumulate)(staged, factors, column, sum);
        }
        CUBEMMI_ISA(store)(CUBEMM_I32, (char *)shares, sum, lanes);
        for (int i = 0; i < lanes; i++) start -= shares[i];
        memcpy(&starts[row], &start, sizeof start);
    }
}

/* A patch of tiles that are all alike, row by row. Only one at the edge has lanes that are not live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register_patch)(cubemm_type staged, const cubemmi_tile_job *job,
                                                   const cubemmi_tile_patch *patch, int rows, int vectors,
                                                   bool at_edge) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), width = vectors * lanes;
    const bool is_fullest = lanes > 1 && !at_edge && rows == CUBEMMI_MAX_TILE_ROWS;
    const bool is_exact = is_fullest || (lanes > 1 && !at_edge && cubemmi_is_float_word(staged));
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const cubemmi_tile_shape shape = {rows, vectors, is_exact ? rows : patch->height,
                                      at_edge ? patch->cols - width + lanes : lanes};
    cubemmi_tile_cursor at = {NULL, NULL, job->lhs_step, job->rhs_stride, job->rhs_prefetch, {0}};
    cubemmi_word starts[CUBEMMI_MAX_TILE_ROWS] = {{0}};
    CUBEMMI_CPU_UNROLL
    for (int i = 1; i < rows; i++) {
        const int64_t offset = at.row_offsets[i - 1] + (i < shape.live_rows ? job->lhs_stride : 0);
        at.row_offsets[i] = (intptr_t)cubemmi_opaque((uintptr_t)offset);
    }
    for (int row = patch->row; row < patch->row + patch->rows; row += shape.live_rows) {
        if (cubemmi_group_size(staged) == 4 && job->rhs_flipped)
            CUBEMMI_ISA_TILE(find_starts)(staged, job, row, shape.live_rows, starts);
        at.lhs = job->lhs + row * job->lhs_stride;
        at.rhs = patch->rhs;
        int col = patch->col;
        do {
            CUBEMMI_ISA_TILE(register_tile)(staged, job, at, starts, shape, is_fullest, row, col);
            at.rhs = cubemmi_advance(at.rhs, job->rhs_tile_stride);
        } while (!at_edge && (col += width) < patch->cols);
    }
}

#if defined(CUBEMMI_FLOAT_VECTORS)

/* ======== src/cpu/tile/float_patches.inc ======== */

/* The register tiles of f32 and f64, in every shape that an edge may have. Each is a function of its own: given them
 * all in one, gcc spills the registers of their loops. */

/* X(rows, vectors, whether it is at the edge). An edge's odd row is done twice. */
/* clang-format off */
#if CUBEMMI_FLOAT_VECTORS == 2
#define CUBEMMI_WIDER_PATCHES(X) X(1, 2, 0) X(2, 2, 0) X(3, 2, 0) X(4, 2, 0) X(5, 2, 0) X(6, 2, 0)
#else
#define CUBEMMI_WIDER_PATCHES(X) X(1, 4, 0) X(2, 4, 0) X(3, 4, 0) X(4, 4, 0) X(5, 4, 0) X(6, 4, 0) \
    X(8, 2, 1) X(2, 3, 1) X(4, 3, 1) X(6, 3, 1) X(2, 4, 1) X(4, 4, 1) X(6, 4, 1)
#endif
#define CUBEMMI_PATCHES(X) X(2, 1, 1) X(4, 1, 1) X(6, 1, 1) X(8, 1, 1) X(2, 2, 1) X(4, 2, 1) X(6, 2, 1) CUBEMMI_WIDER_PATCHES(X)
/* clang-format on */

#define CUBEMMI_DEFINE_PATCH(rows, vectors, at_edge)                                          \
    CUBEMMI_OUTLINED CUBEMMI_WITH_ISA void CUBEMMI_ISA(patch_##rows##_##vectors##_##at_edge)( \
        cubemm_type word, const cubemmi_tile_job *job, const cubemmi_tile_patch *patch) {     \
        if (word == CUBEMM_F32)                                                               \
            CUBEMMI_CALL(register_patch, CUBEMM_F32, job, patch, rows, vectors, at_edge);     \
        else                                                                                  \
            CUBEMMI_CALL(register_patch, CUBEMM_F64, job, patch, rows, vectors, at_edge);     \
    }
CUBEMMI_PATCHES(CUBEMMI_DEFINE_PATCH)

#define CUBEMMI_LIST_PATCH(rows, vectors, at_edge) \
    case (at_edge) * (vectors)*8 + (rows): CUBEMMI_CALL(patch_##rows##_##vectors##_##at_edge, word, job, patch); break;

/* `edge_vectors` is 0 for whole tiles. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patch)(cubemm_type word, const cubemmi_tile_job *job,
                                           const cubemmi_tile_patch *patch, int rows, int edge_vectors) {
    switch (edge_vectors * 8 + rows) {
        CUBEMMI_PATCHES(CUBEMMI_LIST_PATCH)
    default: break;
    }
}

/* `whole` has the columns of the whole tiles, and `edge` is rhs after them. */
CUBEMMI_BODY void CUBEMMI_ISA(float_patches)(cubemm_type word, const cubemmi_tile_job *job, cubemmi_tile_patch *whole,
                                             const char *edge) {
    const int lanes = CUBEMMI_ISA(lanes)(word), left = job->cols - whole->cols;
    const int vectors = (int)((unsigned)(left + lanes - 1) / (unsigned)lanes);
    cubemmi_tile_patch strip = {0, 0, 0, whole->cols, left, edge};
    while (whole->cols && cubemmi_next_patch(whole, job->rows, CUBEMMI_MAX_TILE_ROWS))
        CUBEMMI_ISA(float_patch)(word, job, whole, whole->height, 0);
    while (left &&
           (2 * vectors <= CUBEMMI_FLOAT_VECTORS ? cubemmi_next_patch(&strip, job->rows, CUBEMMI_SLENDER_TILE_ROWS)
                                                 : cubemmi_next_patch(&strip, job->rows, CUBEMMI_MAX_TILE_ROWS)))
        CUBEMMI_ISA(float_patch)(word, job, &strip, (strip.height + 1) & ~1, vectors);
}

#undef CUBEMMI_LIST_PATCH
#undef CUBEMMI_DEFINE_PATCH
#undef CUBEMMI_PATCHES
#undef CUBEMMI_WIDER_PATCHES
#endif

/* Each shape that gets its own copy, with its sums in registers, adds to the build. So only floats have many. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(register)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                             const cubemmi_tile_job *job) {
    const int lanes = CUBEMMI_ISA(lanes)(staged), vectors = tile.n / lanes;
    const int tiles = (int)((unsigned)job->cols / (unsigned)tile.n), whole = tiles * tile.n;
    const char *const edge = job->rhs + tiles * job->rhs_tile_stride;
    cubemmi_tile_patch patch = {0, 0, 0, 0, whole, job->rhs};
    (void)type; /* it is the staged one */
#if defined(CUBEMMI_FLOAT_VECTORS)
    if (cubemmi_is_float_word(staged)) {
        CUBEMMI_ISA(float_patches)(staged, job, &patch, edge);
        return;
    }
#endif
    while (whole && cubemmi_next_patch(&patch, job->rows, tile.m)) {
        if (patch.height > (lanes > 1 ? tile.m - 1 : 1))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, tile.m, vectors, false);
        else if (lanes == 1)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 1, vectors, false);
        else if (patch.height <= 2)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 2, vectors, false);
        else if (patch.height <= 4)
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 4, vectors, false);
        else
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &patch, 5, vectors, false);
    }
    for (int col = whole; col < job->cols; col += lanes) {
        cubemmi_tile_patch strip = {
            0, 0, 0, col, cubemmi_min(job->cols - col, lanes), edge + (col - whole) * cubemmi_word_size(staged)};
        while (cubemmi_next_patch(&strip, job->rows, tile.m))
            CUBEMMI_ISA_TILE(register_patch)(staged, job, &strip, tile.m, 1, true);
    }
}
#if defined(CUBEMMI_PLANE_VEC)

/* ======== src/cpu/tile/plane_vec.inc ======== */

/* The plane-vec tile: dot products of rows of lhs and columns of rhs that both run along K. Each lane sums its own
 * share of K, and the lanes are added last. It needs no transposed copy of rhs, which a few rows could not repay. */

/* What is left of a sum's vector, for the set that adds up its lanes. */
#define CUBEMMI_SHARE CUBEMMI_PLANE_VEC(vector)
#if !defined(CUBEMMI_FOLD)
#define CUBEMMI_FOLD(type, sum) (sum)
#endif

/* One vector along K, of which `count` elements are live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_step)(cubemm_type type, cubemm_type staged, const char *lhs,
                                                   int64_t lhs_stride, const char *const *columns, int64_t offset,
                                                   CUBEMMI_VECTOR *sums, int rows, int cols, int count) {
    const int group = cubemmi_group_size(staged);
    CUBEMMI_VECTOR column[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++) column[j] = CUBEMMI_ISA(load_along)(type, staged, columns[j] + offset, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR row =
            CUBEMMI_CALL(load, cubemmi_word_type(type), lhs + i * lhs_stride, (count + group - 1) / group);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            sums[i * cols + j] = CUBEMMI_ISA_TILE(accumulate)(staged, row, column[j], sums[i * cols + j]);
    }
}

/* Masks load part of a vector of words for next to nothing. Narrower elements take a call. */
CUBEMMI_FOLDED bool CUBEMMI_ISA_TILE(masks_tail)(cubemm_type type) {
    return CUBEMMI_ISA(lanes)(type) > 1 && cubemmi_group_size(type) == 1;
}

/* One tile, whose columns start at `col` and lie `spacing` apart. It leaves a vector for each sum, `slot` apart in rows
 * that are `width` long. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tile)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int col,
                                                   int spacing, CUBEMMI_SHARE *shares, int slot) {
    const int lanes = CUBEMMI_ISA(lanes)(type), cols = cubemmi_dot_cols(tile, rows);
    const int width = cols * CUBEMMI_PLANE_VEC(lanes)(type);
    const int64_t lhs_stride = job->lhs_stride, step = (int64_t)tile.k * cubemmi_element_size(type);
    const int64_t end = (int)((unsigned)job->depth / (unsigned)tile.k) * step;
    const int tail = (int)((unsigned)job->depth % (unsigned)tile.k);
    const uintptr_t prefetch_distance = step == CUBEMMI_CACHE_LINE_BYTES ? 256 : 512; /* the fastest that were tried */
    const char *columns[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    /* A tile that overhangs repeats the last column. */
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++)
        columns[j] = job->rhs + cubemmi_min(col + j * spacing, job->cols - 1) * job->rhs_stride;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) sums[i] = CUBEMMI_ISA(zero)();
    /* Given offsets that it can see through, gcc keeps two pointers for each column. */
    for (int64_t offset = 0; offset < end; offset = (int64_t)cubemmi_opaque((uintptr_t)(offset + step))) {
        const uintptr_t ahead = cubemmi_opaque((uintptr_t)offset + prefetch_distance);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            if (lanes > 1) cubemmi_prefetch_line((uintptr_t)columns[j] + ahead);
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, offset, sums, rows, cols, tile.k);
        lhs = cubemmi_advance(lhs, (int64_t)lanes * cubemmi_word_size(type));
    }
    if (CUBEMMI_ISA_TILE(masks_tail)(type) && tail)
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, end, sums, rows, cols, tail);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) shares[i / cols * width + i % cols * slot] = CUBEMMI_FOLD(type, sums[i]);
}

/* Adds what is left of K after its whole vectors, where the tile did not. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tail)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_job *job, const char *lhs, int rows, int first,
                                                   int cols, CUBEMMI_SHARE *shares, int width) {
    const cubemm_type word = cubemmi_word_type(type);
    const int group = cubemmi_group_size(staged), count = job->depth % tile.k;
    const int64_t k = job->depth - count;
    lhs += k / group * cubemmi_word_size(type);
    for (int j = 0; j < cols; j++) {
        const char *const rhs = job->rhs + (first + j) * job->rhs_stride + k * cubemmi_element_size(type);
        const CUBEMMI_VECTOR column = CUBEMMI_ISA(load_along)(type, staged, rhs, count);
        for (int i = 0; i < rows; i++) {
            const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs + i * job->lhs_stride, (count + group - 1) / group);
            const CUBEMMI_VECTOR products = CUBEMMI_ISA_TILE(accumulate)(staged, row, column, CUBEMMI_ISA(zero)());
            shares[i * width + j] = CUBEMMI_PLANE_VEC(add)(word, shares[i * width + j], CUBEMMI_FOLD(type, products));
        }
    }
}

/* One vector of the sums of the lanes of as many vectors. */
CUBEMMI_BODY CUBEMMI_SHARE CUBEMMI_ISA_TILE(sum_lanes)(cubemm_type word, const CUBEMMI_SHARE *shares) {
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(word);
    CUBEMMI_SHARE square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = shares[i];
    CUBEMMI_PLANE_VEC(transpose)(word, square);
    CUBEMMI_CPU_UNROLL
    for (int i = lanes - 1; i > 0; i--)
        square[i & (i - 1)] = CUBEMMI_PLANE_VEC(add)(word, square[i & (i - 1)], square[i]);
    return square[0];
}

/* One row of tiles. As many tiles as there are lanes fill whole vectors for the epilogue.
 *
 * Each column of a tile lies in its own part of the job and goes on with its neighbour, so that memory is read in a few
 * long runs. The columns that are left over, too few for whole vectors, are parted likewise among themselves. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_row)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                  const cubemmi_tile_job *job, int row, int rows) {
    const cubemm_type word = cubemmi_word_type(type);
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(type), wide = cubemmi_dot_cols(tile, rows), width = wide * lanes;
    job = (const cubemmi_tile_job *)cubemmi_unhoisted((uintptr_t)job);
    const int part = job->cols / width * lanes;
    const char *const lhs = job->lhs + row * job->lhs_stride;
    CUBEMMI_SHARE shares[(int)CUBEMMI_MAX_DOT_SUMS * CUBEMMI_MAX_LANES];
    CUBEMMI_SHARE sums[CUBEMMI_MAX_TILE_ROWS];
    for (int done = 0; done * wide < job->cols; done += lanes) {
        const bool left_over = done == part;
        const int first = left_over ? part * wide : done;
        const int tiles = left_over ? (job->cols - first + wide - 1) / wide : lanes, spacing = left_over ? tiles : part;
        for (int i = 0; i < tiles; i++)
            CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, job, lhs, rows, first + i, spacing, shares + i,
                              tiles);
        for (int at = 0, col = first; at < width && col < job->cols; at += lanes, col += left_over ? lanes : part) {
            const int cols = cubemmi_min(job->cols - col, lanes);
            for (int i = cols; i < lanes; i++) {
                CUBEMMI_CPU_UNROLL
                for (int j = 0; j < rows; j++) shares[j * width + at + i] = CUBEMMI_PLANE_VEC(zero)();
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type) && job->depth % tile.k)
                CUBEMMI_CALL_TILE(plane_vec_tail, type, staged, tile, job, lhs, rows, col, cols, shares + at, width);
            for (int i = 0; i < rows; i++) {
                sums[i] = CUBEMMI_ISA_TILE(sum_lanes)(word, &shares[i * width + at]);
                if (CUBEMMI_ISA_TILE(masks_tail)(type)) CUBEMMI_PLANE_VEC(finish)
                (word, &job->epilogue, &sums[i], cubemmi_shape_of(1, 1, 1, cols), row + i, col);
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type))
                CUBEMMI_PLANE_VEC(finish_spilled)(word, &job->epilogue, sums, row, rows, col, cols);
        }
    }
}

/* `type` is that of rhs. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                              const cubemmi_tile_job *job) {
    for (int row = 0, rows; row < job->rows; row += rows) {
        const int left = job->rows - row;
        rows = tile.m == 4 && (left == 5 || left == 6) ? 3 : cubemmi_min(left, tile.m); /* the last two share */
        if (tile.m == 1 || rows == 1)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 1);
        else if (rows == 2)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 2);
        else if (rows == 3)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 3);
        else
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, job, row, 4);
    }
}

#undef CUBEMMI_FOLD
#undef CUBEMMI_SHARE
#endif

#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_ISA_TILE
#undef CUBEMMI_PLANE_VEC
#undef CUBEMMI_FLOAT_VECTORS
#undef CUBEMMI_CONVERSIONS
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA
#endif

/* ======== src/cpu/table.h ======== */

/* The table of CPU kernels. */

/* How a kernel meets its operands, which is what selection chooses. */
typedef enum cubemmi_route {
    CUBEMMI_ROUTE_packed,   /* packs large blocks of rhs, each for many rows */
    CUBEMMI_ROUTE_shallow,  /* packs a row-major rhs for a few rows, in blocks that the lookahead can cover */
    CUBEMMI_ROUTE_swapped,  /* packs a short lhs instead, and reads a column-major rhs once, where it is */
    CUBEMMI_ROUTE_direct,   /* reads a narrow row-major rhs where it is */
    CUBEMMI_ROUTE_streamed, /* reads a wide row-major rhs once, a few whole rows at a time */
    CUBEMMI_ROUTE_dot,      /* reads a column-major rhs once, as dot products */
    CUBEMMI_ROUTE_COUNT
} cubemmi_route;

#define CUBEMMI_PACKS(route) ((route) <= CUBEMMI_ROUTE_swapped)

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
    CUBEMMI_NARROW_TILES(X, avx2, AVX2, plane_vec, 4,  3, 8, I16, 16)

#define CUBEMMI_AVX512_TILES(X) \
    X(avx512,      AVX512,      register,  F32,  F32,  6, 64,  1) \
    X(avx512,      AVX512,      register,  F64,  F64,  6, 32,  1) \
    X(avx512,      AVX512,      register,  I16,  I16,  6, 64,  2) \
    X(avx512,      AVX512,      plane_vec, F32,  F32,  4,  4, 16) \
    X(avx512,      AVX512,      plane_vec, F64,  F64,  4,  4,  8) \
    X(avx512_vnni, AVX512_VNNI, register,  I8,   I8,   6, 64,  4) \
    X(avx512_vnni, AVX512_VNNI, register,  U8,   U8,   6, 64,  4) \
    X(avx512_bf16, AVX512_BF16, register,  BF16, BF16, 6, 64,  2)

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
    CUBEMMI_NARROW_TILES(X, neon, NEON, plane_vec, 4,  4, 4, I32, 4)

/* Kernels: X(name of the types, lhs, rhs, route, the eight fields of its tile, partition n and k, stage m and n).
 * A partition is one row of tiles. Its size and the stage's suit a level-2 cache of 512 KiB, and walk.h scales them.
 * Below, `tiles` of a register tile's rows fill 512 bytes, and a swapped kernel may need another staged type. */
#define CUBEMMI_PACKING_KERNELS(X, name, L, R, isa, ISA, STAGED, SWAPPED, n, k, tiles) \
    X(name, L, R, packed,  isa, ISA, register, STAGED,  STAGED,  6, n, k,     tiles, 512, 8, 8) \
    X(name, L, R, shallow, isa, ISA, register, STAGED,  STAGED,  6, n, k, 8 * tiles,  48, 8, 1) \
    X(name, L, R, swapped, isa, ISA, register, SWAPPED, SWAPPED, 6, n, k,     tiles, 512, 8, 1)

/* For types that tiles read as they are. */
#define CUBEMMI_WORD_KERNELS(X, name, T, isa, ISA, n, tiles) \
    X(name, T, T, direct, isa, ISA, register, T, T, 6, n, 1, 2 * tiles, 256, 8, 1) \
    CUBEMMI_PACKING_KERNELS(X, name, T, T, isa, ISA, T, T, n, 1, tiles)

#define CUBEMMI_STREAMED_KERNEL(X, name, L, R, isa, ISA, STAGED, n, k) \
    X(name, L, R, streamed, isa, ISA, stream, R, STAGED, 16, n, k, 4096 / n, 4096, 1, 1)

#define CUBEMMI_DOT_KERNEL(X, name, L, R, isa, ISA, STAGED, m, n, k) \
    X(name, L, R, dot, isa, ISA, plane_vec, R, STAGED, m, n, k, 8, 8192 / k, 12 / m, 128)

#define CUBEMMI_AVX2_NARROW_KERNELS(X, name, L, R, STAGED, k) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, avx2, AVX2, STAGED, STAGED, 16, k, 8) \
    CUBEMMI_STREAMED_KERNEL(X, name, L, R, avx2, AVX2, STAGED, 16, k)

#define CUBEMMI_AVX2_BYTE_KERNELS(X, name, L, R) \
    CUBEMMI_AVX2_NARROW_KERNELS(X, name, L, R, I16, 2) \
    CUBEMMI_DOT_KERNEL(X, name, L, R, avx2, AVX2, I16, 4, 3, 16)

#define CUBEMMI_AVX2_HALF_KERNELS(X, name, T) \
    CUBEMMI_AVX2_NARROW_KERNELS(X, name, T, T, F32, 1) \
    CUBEMMI_DOT_KERNEL(X, name, T, T, avx2, AVX2, F32, 4, 3, 8)

#define CUBEMMI_AVX2_WORD_KERNELS(X, name, T, n, dot_m, lanes) \
    CUBEMMI_WORD_KERNELS(X, name, T, avx2, AVX2, n, 8) \
    CUBEMMI_DOT_KERNEL(X, name, T, T, avx2, AVX2, T, dot_m, 3, lanes)

#define CUBEMMI_FOR_BYTES(KERNELS, X) \
    KERNELS(X, "i8", I8, I8) KERNELS(X, "u8", U8, U8) KERNELS(X, "i8u8", I8, U8) KERNELS(X, "u8i8", U8, I8)

#define CUBEMMI_AVX2_KERNELS(X) \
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
    CUBEMMI_DOT_KERNEL(X, "u16", U16, U16, avx2, AVX2, I32, 1, 3,  8)

/* Floats are faster in narrower and deeper partitions, `across` of which make a block of rhs. */
#define CUBEMMI_AVX512_FLOAT_KERNELS(X, name, T, STAGED, n, across) \
    X(name, T, T, packed,  avx512, AVX512, register, STAGED, STAGED, 6, n, 1, 1, 1024, 8, across) \
    X(name, T, T, shallow, avx512, AVX512, register, STAGED, STAGED, 6, n, 1, 8,   96, 8, 1) \
    X(name, T, T, swapped, avx512, AVX512, register, STAGED, STAGED, 6, n, 1, 1, 1024, 8, 2)

#define CUBEMMI_AVX512_WORD_KERNELS(X, name, T, n, lanes) \
    X(name, T, T, direct, avx512, AVX512, register, T, T, 6, n, 1, 4, 256, 8, 1) \
    CUBEMMI_AVX512_FLOAT_KERNELS(X, name, T, T, n, 8) \
    CUBEMMI_DOT_KERNEL(X, name, T, T, avx512, AVX512, T, 4, 4, lanes)

#define CUBEMMI_AVX512_BYTE_KERNELS(X, name, L, R) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, avx512,      AVX512,      I16, I16, 64, 2, 2) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, avx512_vnni, AVX512_VNNI, L,   R,   64, 4, 2)

#define CUBEMMI_AVX512_KERNELS(X) \
    CUBEMMI_AVX512_WORD_KERNELS(X, "f32", F32, 64, 16) \
    CUBEMMI_AVX512_WORD_KERNELS(X, "f64", F64, 32,  8) \
    CUBEMMI_AVX512_FLOAT_KERNELS(X, "f16",  F16,  F32, 64, 16) \
    CUBEMMI_AVX512_FLOAT_KERNELS(X, "bf16", BF16, F32, 64, 16) \
    CUBEMMI_PACKING_KERNELS(X, "bf16", BF16, BF16, avx512_bf16, AVX512_BF16, BF16, BF16, 64, 2, 2) \
    CUBEMMI_PACKING_KERNELS(X, "i16",  I16,  I16,  avx512,      AVX512,      I16,  I16,  64, 2, 2) \
    CUBEMMI_FOR_BYTES(CUBEMMI_AVX512_BYTE_KERNELS, X)

#define CUBEMMI_NEON_NARROW_KERNELS(X, name, L, R, STAGED) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, neon, NEON, STAGED, STAGED, 16, 1, 8) \
    CUBEMMI_STREAMED_KERNEL(X, name, L, R, neon, NEON, STAGED, 8, 1) \
    CUBEMMI_DOT_KERNEL(X, name, L, R, neon, NEON, STAGED, 4, 4, 4)

#define CUBEMMI_NEON_BYTE_KERNELS(X, name, L, R) \
    CUBEMMI_NEON_NARROW_KERNELS(X, name, L, R, I32) \
    CUBEMMI_PACKING_KERNELS(X, name, L, R, neon_dot, NEON_DOT, L, R, 16, 4, 8)

#define CUBEMMI_NEON_WORD_KERNELS(X, name, T, n, dot_m, lanes) \
    CUBEMMI_WORD_KERNELS(X, name, T, neon, NEON, n, 8) \
    CUBEMMI_DOT_KERNEL(X, name, T, T, neon, NEON, T, dot_m, 4, lanes)

#define CUBEMMI_NEON_SHORT_KERNELS(X, name, T) \
    CUBEMMI_PACKING_KERNELS(X, name, T, T, neon, NEON, I32, I32, 16, 1, 8) \
    CUBEMMI_DOT_KERNEL(X, name, T, T, neon, NEON, I32, 1, 4, 4)

#define CUBEMMI_NEON_KERNELS(X) \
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
    CUBEMMI_DOT_KERNEL(X, "u8", U8, U8, neon_dot, NEON_DOT, U8, 4, 4, 16)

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
    CUBEMMI_FOR_BYTES(CUBEMMI_PORTABLE_BYTE_KERNELS, X)
/* clang-format on */

/* CUBEMMI_IN_BUILD(TILES, X) or (KERNELS, X) lists the rows of every instruction set that the compiler can build. */
#if CUBEMMI_HAS_AVX512
#define CUBEMMI_IN_BUILD(LIST, X) CUBEMMI_AVX2_##LIST(X) CUBEMMI_AVX512_##LIST(X) CUBEMMI_PORTABLE_##LIST(X)
#elif CUBEMMI_HAS_AVX2
#define CUBEMMI_IN_BUILD(LIST, X) CUBEMMI_AVX2_##LIST(X) CUBEMMI_PORTABLE_##LIST(X)
#elif CUBEMMI_HAS_NEON
#define CUBEMMI_IN_BUILD(LIST, X) CUBEMMI_NEON_##LIST(X) CUBEMMI_PORTABLE_##LIST(X)
#else
#define CUBEMMI_IN_BUILD(LIST, X) CUBEMMI_PORTABLE_##LIST(X)
#endif

/* ======== src/cpu/kernels.h ======== */

/* Turns the table into functions, an array of kernels, and a way to look one up. */

typedef struct cubemmi_cpu_kernel {
    cubemm_kernel kernel; /* first, so that a pointer to it is a pointer to the row */
    cubemmi_route route;
    cubemm_type staged;
    cubemmi_tile_function *multiply;
    const cubemmi_packer *packer;
} cubemmi_cpu_kernel;

/* The name holds the sizes, so that a kernel whose blueprint has no such tile does not compile. */
#define CUBEMMI_TILE_NAME(isa, flavor, TYPE, STAGED, m, n, k) \
    cubemmi_##isa##_##flavor##_##TYPE##_##STAGED##_##m##x##n##x##k

#define CUBEMMI_DEFINE_TILE(isa, ISA, flavor, TYPE, STAGED, m, n, k)                     \
    static CUBEMMI_TARGET_##ISA void CUBEMMI_TILE_NAME(isa, flavor, TYPE, STAGED, m, n,  \
                                                       k)(const cubemmi_tile_job *job) { \
        const cubemm_size tile = {m, n, k};                                              \
        cubemmi_##isa##_##flavor(CUBEMM_##TYPE, CUBEMM_##STAGED, tile, job);             \
    }
CUBEMMI_IN_BUILD(TILES, CUBEMMI_DEFINE_TILE)

#define CUBEMMI_FLAVOR_register CUBEMM_FLAVOR_REGISTER
#define CUBEMMI_FLAVOR_stream CUBEMM_FLAVOR_REGISTER
#define CUBEMMI_FLAVOR_plane_vec CUBEMM_FLAVOR_PLANE_VEC
/* clang-format off */
#define CUBEMMI_CPU_ROW(name, L, R, route, isa, ISA, flavor, TYPE, STAGED, m, n, k, partition_n, partition_k, stage_m, stage_n) \
    {{name "_" #isa "_" #route "_" #flavor "_" #m "x" #n "x" #k, \
      {CUBEMM_##L, CUBEMM_##R, CUBEMM_PRECISION_FULL, CUBEMMI_FLAVOR_##flavor, \
       CUBEMMI_PACKS(CUBEMMI_ROUTE_##route) ? CUBEMM_ALGORITHM_PACKED : CUBEMM_ALGORITHM_DIRECT, \
       {{m, n, k}, {1, partition_n, partition_k}, {stage_m, stage_n, 1}}, 1, 1, 1, \
       CUBEMMI_ROUTE_##route == CUBEMMI_ROUTE_swapped, CUBEMM_ISA_##ISA, CUBEMMI_NO_SETTINGS}}, \
     CUBEMMI_ROUTE_##route, CUBEMM_##STAGED, CUBEMMI_TILE_NAME(isa, flavor, TYPE, STAGED, m, n, k), &CUBEMMI_PACKER_##ISA},
/* clang-format on */
static const cubemmi_cpu_kernel cubemmi_cpu_kernels[] = {CUBEMMI_IN_BUILD(KERNELS, CUBEMMI_CPU_ROW)};

#define CUBEMMI_CPU_INDEX(name, L, R, route, isa, ...) CUBEMMI_INDEX_##isa##_##route##_##L##_##R,
enum { CUBEMMI_IN_BUILD(KERNELS, CUBEMMI_CPU_INDEX) CUBEMMI_CPU_KERNEL_COUNT };

#define CUBEMMI_CPU_KEY(isa, route, lhs, rhs) \
    ((((int)(isa)*CUBEMMI_ROUTE_COUNT + (int)(route)) * 32 + (int)(lhs)) * 32 + (int)(rhs))
#define CUBEMMI_CPU_CASE(name, L, R, route, isa, ISA, ...)                                 \
    case CUBEMMI_CPU_KEY(CUBEMM_ISA_##ISA, CUBEMMI_ROUTE_##route, CUBEMM_##L, CUBEMM_##R): \
        return &cubemmi_cpu_kernels[CUBEMMI_INDEX_##isa##_##route##_##L##_##R];

/* NULL if there is none. A search of the array would take longer than a small product. */
static const cubemmi_cpu_kernel *cubemmi_find_cpu_kernel(int instruction_set, cubemmi_route route, cubemm_type lhs,
                                                         cubemm_type rhs) {
    switch (CUBEMMI_CPU_KEY(instruction_set, route, lhs, rhs)) {
        CUBEMMI_IN_BUILD(KERNELS, CUBEMMI_CPU_CASE)
    default: return NULL;
    }
}

/* The kernel of the newest instruction set that has this route, or else the nearest one. */
static const cubemmi_cpu_kernel *cubemmi_newest_kernel(uint32_t features, cubemmi_route route, cubemm_type lhs,
                                                       cubemm_type rhs) {
    const cubemmi_cpu_kernel *kernel = NULL;
    CUBEMMI_CPU_UNROLL
    for (int set = CUBEMMI_HAS_NEON ? CUBEMM_ISA_NEON_DOT : CUBEMM_ISA_AVX512_BF16; set >= CUBEMM_ISA_PORTABLE; set--) {
        const uint32_t needed = cubemmi_feature_of((cubemm_instruction_set)set);
        const bool is_extension =
            set == CUBEMM_ISA_AVX512_VNNI || set == CUBEMM_ISA_AVX512_BF16 || set == CUBEMM_ISA_NEON_DOT;
        if (is_extension && cubemmi_group_size(lhs) == 1) continue;
        if (!kernel && (features & needed) == needed) kernel = cubemmi_find_cpu_kernel(set, route, lhs, rhs);
    }
    if (kernel || route == CUBEMMI_ROUTE_packed) return kernel;
    return cubemmi_newest_kernel(
        features, route == CUBEMMI_ROUTE_streamed ? CUBEMMI_ROUTE_shallow : CUBEMMI_ROUTE_packed, lhs, rhs);
}

#define CUBEMMI_DIRECT_KERNEL(isa, type)                                             \
    &cubemmi_cpu_kernels[(type) == CUBEMM_F32 ? CUBEMMI_INDEX_##isa##_direct_F32_F32 \
                                              : CUBEMMI_INDEX_##isa##_direct_F64_F64]

/* The direct kernel for f32 or f64, with no search. NULL if the CPU has no vectors. */
CUBEMMI_FOLDED const cubemmi_cpu_kernel *cubemmi_direct_kernel(cubemm_type type, bool may_be_wide) {
    const uint32_t features = cubemmi_recall(CUBEMMI_FACT_FEATURES);
    (void)type, (void)may_be_wide, (void)features;
#if CUBEMMI_HAS_AVX512
    if (may_be_wide && features & cubemmi_feature_of(CUBEMM_ISA_AVX512)) return CUBEMMI_DIRECT_KERNEL(avx512, type);
#endif
#if CUBEMMI_HAS_AVX2
    if (features) return CUBEMMI_DIRECT_KERNEL(avx2, type);
#elif CUBEMMI_HAS_NEON
    if (features) return CUBEMMI_DIRECT_KERNEL(neon, type);
#endif
    return NULL;
}

/* VNNI multiplies bytes of opposite signedness, and NEON those of the same. For other pairs, flipping the top bit moves
 * rhs into the other type's range. */
static inline bool cubemmi_flips_rhs(const cubemmi_cpu_kernel *kernel) {
    const cubemm_blueprint *const blueprint = &kernel->kernel.blueprint;
    return cubemmi_group_size(kernel->staged) == 4 &&
           (blueprint->lhs == blueprint->rhs) == (blueprint->instruction_set == CUBEMM_ISA_AVX512_VNNI);
}

/* ======== src/cpu/stage/matrix.h ======== */

/* One matrix of an operand, or a block of one. Inputs are never written through it. */
typedef struct cubemmi_matrix {
    char *data;
    cubemm_type type;
    int64_t row_stride, col_stride;
} cubemmi_matrix;

static inline cubemmi_matrix cubemmi_block_at(const cubemmi_matrix *matrix, int64_t row, int64_t col) {
    const cubemmi_matrix block = {matrix->data + row * matrix->row_stride + col * matrix->col_stride, matrix->type,
                                  matrix->row_stride, matrix->col_stride};
    return block;
}

static inline cubemmi_matrix cubemmi_strides_of(const cubemmi_operand *operand, bool transposed) {
    const int size = cubemmi_element_size(operand->type);
    const cubemmi_matrix matrix = {NULL, cubemmi_kernel_type(operand->type),
                                   (transposed ? operand->col_stride : operand->row_stride) * size,
                                   (transposed ? operand->row_stride : operand->col_stride) * size};
    return matrix;
}

/* The matrix that is `offset` elements on, or that many pointers on. */
static inline char *cubemmi_matrix_at(const cubemmi_operand *operand, const char *data, int64_t offset, int64_t size) {
    char *matrix;
    if (!operand->indirect) return (char *)(uintptr_t)data + offset * size;
    memcpy(&matrix, data + offset * (int64_t)sizeof matrix, sizeof matrix);
    return matrix;
}

/* Where a batch's matrix starts, for any type. */
static char *cubemmi_start_of_batch(const cubemmi_problem *problem, const cubemmi_operand *operand, const char *data,
                                    int64_t batch) {
    const int64_t offset = batch ? cubemmi_batch_offset(problem, operand, batch) : 0;
    if (!offset || operand->indirect) return cubemmi_matrix_at(operand, data, offset, 0);
    return cubemmi_matrix_at(operand, data, offset / cubemmi_block_values(operand->type),
                             cubemmi_block_bytes(operand->type));
}

/* Whether the spans of two operands share no byte. */
CUBEMMI_FOLDED bool cubemmi_lie_apart(const void *a, const cubemmi_operand *a_span, const void *b,
                                      const cubemmi_operand *b_span) {
    return (uintptr_t)a + (uintptr_t)a_span->end_byte <= (uintptr_t)b + (uintptr_t)b_span->first_byte ||
           (uintptr_t)b + (uintptr_t)b_span->end_byte <= (uintptr_t)a + (uintptr_t)a_span->first_byte;
}

/* Whether a tile can take the rows of this matrix for rows of words. */
static inline bool cubemmi_holds_words(cubemmi_matrix matrix) {
    return matrix.type == cubemmi_word_type(matrix.type) && matrix.col_stride == cubemmi_word_size(matrix.type);
}

/* Points the lookahead at a block, unless neither its rows nor its columns are contiguous. */
static inline void cubemmi_aim(cubemmi_lookahead *ahead, cubemmi_matrix block, int64_t rows, int64_t cols) {
    const int size = cubemmi_element_size(block.type);
    const bool by_rows = block.col_stride == size;
    ahead->band = (uintptr_t)block.data;
    ahead->stride = (uintptr_t)(by_rows ? block.row_stride : block.col_stride);
    ahead->lines = (int)(by_rows ? rows : block.row_stride == size ? cols : 0);
    ahead->line_bytes = (int)((by_rows ? cols : rows) * size + (int64_t)(ahead->band % CUBEMMI_CACHE_LINE_BYTES));
    ahead->offset = 0;
}

/* ======== src/cpu/stage/stage.h ======== */

/* The stage level: moving blocks in and out of scratch memory, and the product of two blocks. */

static inline cubemm_type cubemmi_bits_like(cubemm_type type) {
    const int size = cubemmi_element_size(type);
    return size == 8 ? CUBEMM_I64 : size == 4 ? CUBEMM_I32 : size == 2 ? CUBEMM_I16 : CUBEMM_I8;
}

/* Describes a copy between a block and a stage of whole rows. K runs down the rows of rhs, and along all others. */
static inline cubemmi_copy_job cubemmi_plan_copy(const cubemmi_packer *packer, cubemmi_matrix block, cubemm_type staged,
                                                 int rows, int cols, bool k_down, char *words, int64_t row_stride) {
    const int size = cubemmi_element_size(block.type);
    const bool converts = size != cubemmi_element_size(staged);
    cubemmi_copy_job job;
    /* Lines follow the contiguous axis, or else K. */
    job.transposes = k_down ? block.col_stride != size : block.row_stride == size && block.col_stride != size;
    job.across_k = job.transposes != k_down;
    job.type = converts ? block.type : cubemmi_bits_like(staged);
    job.staged = converts ? staged : job.type;
    job.elements = block.data;
    job.lines = job.transposes ? cols : rows;
    job.length = job.transposes ? rows : cols;
    job.line_stride = job.transposes ? block.col_stride : block.row_stride;
    job.element_stride = job.transposes ? block.row_stride : block.col_stride;
    job.words = words;
    job.row_stride = row_stride;
    job.panel_vectors = 1;
    job.vector_stride = (int64_t)cubemmi_packed_lanes(packer, block.type) * cubemmi_word_size(block.type);
    return job;
}

static void cubemmi_pack_rows(const cubemmi_packer *packer, cubemmi_matrix block, cubemm_type staged, int rows,
                              int cols, char *words, int64_t row_stride) {
    const cubemmi_copy_job job = cubemmi_plan_copy(packer, block, staged, rows, cols, false, words, row_stride);
    packer->pack(&job);
}

static void cubemmi_unpack_rows(const cubemmi_packer *packer, cubemmi_matrix block, int rows, int cols, char *words,
                                int64_t row_stride) {
    const cubemmi_copy_job job =
        cubemmi_plan_copy(packer, block, cubemmi_word_type(block.type), rows, cols, false, words, row_stride);
    packer->unpack(&job);
}

/* The bytes in one row of a panel, for an rhs of `cols` columns in all. Lines that it left idle would leave most of the
 * cache so. */
static inline int64_t cubemmi_panel_width(const cubemmi_cpu_kernel *kernel, int64_t cols) {
    const int64_t size = cubemmi_word_size(kernel->staged), tile_n = kernel->kernel.blueprint.tiling.tile.n;
    return cubemmi_min64(tile_n * size, cubemmi_round_up(cubemmi_min64(cols, tile_n) * size, CUBEMMI_CACHE_LINE_BYTES));
}

static void cubemmi_flip_top_bits(char *bytes, int64_t count) {
    for (int64_t i = 0; i < count; i += CUBEMMI_CACHE_LINE_BYTES) {
        for (int j = 0; j < CUBEMMI_CACHE_LINE_BYTES; j++) ((unsigned char *)bytes)[i + j] ^= 0x80;
    }
}

/* Packs a block of rhs as one panel for each tile, which the tile then reads from start to end. */
static void cubemmi_pack_panels(const cubemmi_cpu_kernel *kernel, cubemmi_matrix block, int depth, int cols,
                                char *words, int64_t width, int64_t panel_stride) {
    const int tile_n = kernel->kernel.blueprint.tiling.tile.n;
    cubemmi_copy_job job = cubemmi_plan_copy(kernel->packer, block, kernel->staged, depth, cols, true, words, width);
    job.panel_vectors = tile_n / cubemmi_packed_lanes(kernel->packer, block.type);
    job.vector_stride = panel_stride / job.panel_vectors;
    kernel->packer->pack(&job);
    if (cubemmi_flips_rhs(kernel)) cubemmi_flip_top_bits(words, cubemmi_ceil_div(cols, tile_n) * panel_stride);
}

/* Cuts a job of any size into partitions that are `tiles` wide. It leaves the job changed. */
CUBEMMI_FOLDED void cubemmi_multiply_blocks(const cubemmi_cpu_kernel *kernel, cubemmi_tile_job *job, int tiles) {
    const int width = kernel->kernel.blueprint.tiling.tile.n * tiles;
    const int64_t row_bytes = (int64_t)width * cubemmi_word_size(kernel->staged);
    for (int left = job->cols; left > 0; left -= width) {
        job->cols = cubemmi_min(left, width);
        kernel->multiply(job);
        if (left <= width) return;
        job->rhs += tiles * job->rhs_tile_stride;
        job->epilogue.out += row_bytes;
        if (job->epilogue.bias) job->epilogue.bias += row_bytes;
    }
}

/* ======== src/cpu/stage/strays.h ======== */

/* The last few columns would leave most of a register tile's vector idle all along K. So where that costs more than
 * turning them, they are taken off the job and multiplied as the few rows of the transposed product, by dot products.
 */

enum {
    CUBEMMI_MOST_STRAY_BYTES = 16, /* side by side */
    CUBEMMI_LEAST_STRAY_DEPTH = 24,
    CUBEMMI_STRAY_STAGE_BYTES = 8192,
    CUBEMMI_STRAY_ROWS = 96 /* at a time */
};

static inline int64_t cubemmi_stray_stride(int depth, int size) {
    return cubemmi_round_up((int64_t)depth * size, CUBEMMI_CACHE_LINE_BYTES);
}

/* Compares the cycles that each way takes, for a block of rows. */
CUBEMMI_OUTLINED int cubemmi_weigh_strays(const cubemmi_cpu_kernel *kernel, int rows, int64_t cols, int depth) {
    const int size = cubemmi_word_size(kernel->staged), tile_n = kernel->kernel.blueprint.tiling.tile.n;
    const bool is_wide = kernel->kernel.blueprint.instruction_set == CUBEMM_ISA_AVX512;
    const int lanes = is_wide ? 64 / size : cubemmi_packed_lanes(kernel->packer, kernel->staged);
    const int edge = (int)(cols & (tile_n - 1)), strays = edge & (lanes - 1);
    if (strays * size > CUBEMMI_MOST_STRAY_BYTES ||
        strays * cubemmi_stray_stride(depth, size) > CUBEMMI_STRAY_STAGE_BYTES)
        return 0;
    /* A vector that is alone in its tile waits for its loads, or for the sums before. */
    const int by_vector =
        depth * (edge < lanes ? cubemmi_max(rows * (is_wide ? 4 : 3), 16) : rows * (is_wide ? 3 : 2)) / 4;
    const int by_dots = 300 + strays * (depth + rows * (5 + depth * size / 48));
    return by_dots < by_vector ? strays : 0;
}

/* Dot products sum in another order, so this must not depend on a worker's share, or on whether lhs happens to be
 * staged. And for batch invariance, a row of the caller's may be a column here. */
CUBEMMI_FOLDED int cubemmi_count_strays(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem, int depth) {
    if (depth < CUBEMMI_LEAST_STRAY_DEPTH) return 0;
    const bool swapped = kernel->kernel.blueprint.swapped;
    const int64_t rows = swapped ? problem->n : problem->m, cols = swapped ? problem->m : problem->n;
    if (cols % CUBEMMI_MAX_LANES == 0 || problem->batch_invariant || kernel->route > CUBEMMI_ROUTE_direct ||
        cubemmi_group_size(kernel->staged) > 1 || (swapped ? problem->rhs.row_stride : problem->lhs.col_stride) != 1)
        return 0;
    return cubemmi_weigh_strays(kernel, (int)cubemmi_min64(rows, CUBEMMI_STRAY_ROWS / 2), cols, depth);
}

/* Copies `count` neighbouring columns of words into rows, or back. */
static void cubemmi_turn_columns(char *rows, int64_t row_stride, const char *columns, int64_t stride, int count,
                                 int length, int size, bool back) {
    for (int i = 0; i < count; i++, rows += row_stride, columns += size) {
        if (back)
            cubemmi_move_elements((char *)(uintptr_t)columns, stride, rows, size, length, size);
        else
            cubemmi_move_elements(rows, size, columns, stride, length, size);
    }
}

CUBEMMI_OUTLINED void cubemmi_multiply_strays(const cubemmi_cpu_kernel *kernel, cubemmi_tile_job *job, int strays) {
    enum { WORDS = CUBEMMI_MOST_STRAY_BYTES / sizeof(cubemmi_word) };
    const cubemmi_cpu_kernel *const dot =
        cubemmi_newest_kernel(cubemmi_recall(CUBEMMI_FACT_FEATURES), CUBEMMI_ROUTE_dot, kernel->staged, kernel->staged);
    const int size = cubemmi_element_size(kernel->staged);
    const cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    const int64_t lhs_stride = cubemmi_stray_stride(job->depth, size), stride = (int64_t)CUBEMMI_STRAY_ROWS * size;
    char stage[(int)CUBEMMI_STRAY_STAGE_BYTES + CUBEMMI_CACHE_LINE_BYTES], *const lhs = cubemmi_align_to_line(stage);
    cubemmi_word out[(int)WORDS * CUBEMMI_STRAY_ROWS], bias[(int)WORDS * CUBEMMI_STRAY_ROWS];
    job->cols -= strays;
    const int col = job->cols, tile_n = kernel->kernel.blueprint.tiling.tile.n;
    cubemmi_turn_columns(lhs, lhs_stride, job->rhs + col / tile_n * job->rhs_tile_stride + col % tile_n * size,
                         job->rhs_stride, strays, job->depth, size, false);
    for (int row = 0; row < job->rows; row += CUBEMMI_STRAY_ROWS) {
        const int count = cubemmi_min(job->rows - row, CUBEMMI_STRAY_ROWS);
        const char *const target = epilogue->out + row * epilogue->out_stride + col * size;
        const cubemmi_tile_epilogue turned = {(char *)out, epilogue->bias ? (const char *)bias : NULL, stride, stride,
                                              epilogue->coefficients};
        cubemmi_tile_job dots = *job;
        dots.rows = strays;
        dots.cols = count;
        dots.lhs = lhs;
        dots.lhs_stride = lhs_stride;
        dots.rhs = job->lhs + row * job->lhs_stride;
        dots.rhs_stride = job->lhs_stride;
        dots.epilogue = turned;
        if (turned.coefficients->has_beta)
            cubemmi_turn_columns(turned.out, stride, target, epilogue->out_stride, strays, count, size, false);
        if (turned.bias)
            cubemmi_turn_columns((char *)bias, stride, epilogue->bias + row * epilogue->bias_stride + col * size,
                                 epilogue->bias_stride, strays, count, size, false);
        dot->multiply(&dots);
        cubemmi_turn_columns(turned.out, stride, target, epilogue->out_stride, strays, count, size, true);
    }
}

/* Only the job that has the last column has the strays, since the others are whole tiles wide. */
CUBEMMI_FOLDED void cubemmi_multiply_loaded(const cubemmi_cpu_kernel *kernel, cubemmi_tile_job *job, int tiles,
                                            int strays) {
    if (strays && job->cols % kernel->kernel.blueprint.tiling.tile.n) cubemmi_multiply_strays(kernel, job, strays);
    cubemmi_multiply_blocks(kernel, job, tiles);
}

/* ======== src/cpu/activation/job.h ======== */

/* What the activation code for one instruction set is asked to do. Its matrices are rows of words. */

typedef struct cubemmi_activation_job {
    cubemmi_curve curve;
    cubemm_aux_role role;
    int rows, cols;
    cubemmi_matrix out, z;
    cubemmi_matrix aux; /* unless it is saved, or there is none */
} cubemmi_activation_job;

typedef void cubemmi_activator(const cubemmi_activation_job *job);

enum {
    CUBEMMI_CURVE_VECTORS = 4,   /* are worked on together, since each step of one waits for the last */
    CUBEMMI_LARGEST_POWER = 125, /* of 2 in the curve: beyond it the gate is 0, or 1 */
    CUBEMMI_POWER_TERMS = 6
};

/* ======== src/cpu/activation/portable.h ======== */

/* What curve.inc needs beyond a tile's operations. All are on f32. */

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_splat(float value) {
    const cubemmi_portable_vector vector = {value, 0, 0, 0};
    return vector;
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_subtract(cubemmi_portable_vector a, cubemmi_portable_vector b) {
    return cubemmi_portable_splat(a.f32 - b.f32);
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_multiply(cubemmi_portable_vector a, cubemmi_portable_vector b) {
    return cubemmi_portable_splat(a.f32 * b.f32);
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_divide(cubemmi_portable_vector a, cubemmi_portable_vector b) {
    return cubemmi_portable_splat(a.f32 / b.f32);
}

/* These two give the bound for a NaN. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_at_most(cubemmi_portable_vector a,
                                                                cubemmi_portable_vector bound) {
    return cubemmi_portable_splat(a.f32 < bound.f32 ? a.f32 : bound.f32);
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_at_least(cubemmi_portable_vector a,
                                                                 cubemmi_portable_vector bound) {
    return cubemmi_portable_splat(a.f32 > bound.f32 ? a.f32 : bound.f32);
}

CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_if_above(cubemmi_portable_vector a, cubemmi_portable_vector b,
                                                                 cubemmi_portable_vector then,
                                                                 cubemmi_portable_vector otherwise) {
    return cubemmi_portable_splat(a.f32 > b.f32 ? then.f32 : otherwise.f32);
}

/* The nearest integer, for a magnitude of at most CUBEMMI_LARGEST_POWER. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_nearest(cubemmi_portable_vector a) {
    return cubemmi_portable_splat((float)((int)(a.f32 + 127.5F) - 127));
}

/* For such an integer. */
CUBEMMI_FOLDED cubemmi_portable_vector cubemmi_portable_two_to(cubemmi_portable_vector whole) {
    const uint32_t bits = (uint32_t)((int)whole.f32 + 127) << 23;
    return cubemmi_portable_broadcast(CUBEMM_F32, &bits);
}

#define CUBEMMI_ISA(name) cubemmi_portable_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_PORTABLE

/* ======== src/cpu/activation/curve.inc ======== */

/* The built-in activations in f32, as config/activation.h defines them. It is compiled once for each instruction set,
 * whose file defines CUBEMMI_ISA and CUBEMMI_WITH_ISA as for instance.inc. Every element goes through the same
 * instructions, wherever it lies. */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA
#define CUBEMMI_SPLAT CUBEMMI_ISA(splat)
#define CUBEMMI_FOR_VECTORS(i) \
    CUBEMMI_CPU_UNROLL         \
    for (int i = 0; i < CUBEMMI_CURVE_VECTORS; i++)

CUBEMMI_BODY void CUBEMMI_ISA(horner_step)(CUBEMMI_VECTOR *y, float term, const CUBEMMI_VECTOR *x) {
    CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(multiply_add)(CUBEMM_F32, y[i], x[i], CUBEMMI_SPLAT(term));
}

CUBEMMI_BODY void CUBEMMI_ISA(polynomial)(CUBEMMI_VECTOR *y, const float *terms, int count, const CUBEMMI_VECTOR *x) {
    CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_SPLAT(terms[count - 1]);
    for (int term = count - 2; term >= 0; term--) CUBEMMI_ISA(horner_step)(y, terms[term], x);
}

/* Multiplies y by the gate of x, and gives the curve's q. */
CUBEMMI_BODY void CUBEMMI_ISA(apply_gate)(CUBEMMI_VECTOR *y, CUBEMMI_VECTOR *q, const cubemmi_curve *curve,
                                          const CUBEMMI_VECTOR *x) {
    /* A minimax fit of 2^t from -1/2 to 1/2, within 1e-7 of it. */
    static const float terms[CUBEMMI_POWER_TERMS] = {
        1, 0.693146978F, 0.240222421F, 0.0555073377F, 0.00967151478F, 0.00132647256F};
    const CUBEMMI_VECTOR largest = CUBEMMI_SPLAT(CUBEMMI_LARGEST_POWER);
    CUBEMMI_VECTOR t[CUBEMMI_CURVE_VECTORS], whole[CUBEMMI_CURVE_VECTORS], power[CUBEMMI_CURVE_VECTORS];
    CUBEMMI_FOR_VECTORS (i)
        q[i] = CUBEMMI_ISA(at_most)(CUBEMMI_ISA(multiply)(x[i], x[i]), CUBEMMI_SPLAT(CUBEMMI_CURVE_REACH));
    CUBEMMI_ISA(polynomial)(t, curve->exponent, curve->terms, q);
    CUBEMMI_FOR_VECTORS (i) {
        t[i] = CUBEMMI_ISA(multiply)(t[i], x[i]);
        y[i] = CUBEMMI_ISA(if_above)(t[i], largest, CUBEMMI_SPLAT(0), y[i]);
        t[i] = CUBEMMI_ISA(at_least)(CUBEMMI_ISA(at_most)(t[i], largest), CUBEMMI_SPLAT(-CUBEMMI_LARGEST_POWER));
        whole[i] = CUBEMMI_ISA(nearest)(t[i]);
        t[i] = CUBEMMI_ISA(subtract)(t[i], whole[i]);
    }
    CUBEMMI_FOR_VECTORS (i) power[i] = CUBEMMI_SPLAT(terms[CUBEMMI_POWER_TERMS - 1]);
    CUBEMMI_CPU_UNROLL
    for (int term = CUBEMMI_POWER_TERMS - 2; term >= 0; term--) CUBEMMI_ISA(horner_step)(power, terms[term], t);
    CUBEMMI_FOR_VECTORS (i)
        y[i] = CUBEMMI_ISA(divide)(
            y[i], CUBEMMI_ISA(multiply_add)(CUBEMM_F32, power[i], CUBEMMI_ISA(two_to)(whole[i]), CUBEMMI_SPLAT(1)));
}

/* y = f(x), or f'(x). */
CUBEMMI_BODY void CUBEMMI_ISA(smooth)(CUBEMMI_VECTOR *y, const cubemmi_curve *curve, const CUBEMMI_VECTOR *x,
                                      bool derivative) {
    const CUBEMMI_VECTOR zero = CUBEMMI_SPLAT(0), one = CUBEMMI_SPLAT(1);
    CUBEMMI_VECTOR q[CUBEMMI_CURVE_VECTORS], steepness[CUBEMMI_CURVE_VECTORS];
    CUBEMMI_FOR_VECTORS (i) y[i] = derivative ? one : x[i];
    CUBEMMI_ISA(apply_gate)(y, q, curve, x);
    if (!derivative) return;
    CUBEMMI_ISA(polynomial)(steepness, curve->steepness, curve->terms, q);
    CUBEMMI_FOR_VECTORS (i) {
        /* So far out the gate is flat, and x may be infinite. */
        const CUBEMMI_VECTOR bounded =
            CUBEMMI_ISA(if_above)(CUBEMMI_ISA(multiply)(x[i], x[i]),
                                  CUBEMMI_SPLAT(CUBEMMI_LARGEST_POWER * CUBEMMI_LARGEST_POWER), zero, x[i]);
        const CUBEMMI_VECTOR bell = CUBEMMI_ISA(multiply)(y[i], CUBEMMI_ISA(subtract)(one, y[i]));
        y[i] = CUBEMMI_ISA(multiply_add)(CUBEMM_F32, CUBEMMI_ISA(multiply)(bounded, steepness[i]), bell, y[i]);
    }
}

/* The same for a step. A NaN is above nothing, and so comes through. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(step)(float slope, CUBEMMI_VECTOR x, bool derivative) {
    const CUBEMMI_VECTOR zero = CUBEMMI_SPLAT(0), one = CUBEMMI_SPLAT(1), below = CUBEMMI_SPLAT(slope);
    if (derivative) return CUBEMMI_ISA(if_above)(x, zero, one, CUBEMMI_ISA(if_above)(one, x, below, x));
    return CUBEMMI_ISA(if_above)(zero, x, slope == 0 ? zero : CUBEMMI_ISA(multiply)(x, below), x);
}

/* Vector i of a row that has `left` words. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_part)(const char *row, int i, int left) {
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_F32), count = cubemmi_min(left - i * lanes, lanes);
    return count > 0 ? CUBEMMI_ISA(load)(CUBEMM_F32, row + i * lanes * 4, count) : CUBEMMI_SPLAT(0);
}

/* Either input may be out. */
CUBEMMI_BODY void CUBEMMI_ISA(activate_vectors)(const cubemmi_curve *curve, bool derivative, char *out,
                                                const char *argument, const char *factor, int left) {
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_F32);
    CUBEMMI_VECTOR x[CUBEMMI_CURVE_VECTORS], y[CUBEMMI_CURVE_VECTORS];
    /* Adding 0 clears the sign of a saved z that rounded to -0, as adding it as a bias does. */
    CUBEMMI_FOR_VECTORS (i)
        x[i] = CUBEMMI_ISA(add)(CUBEMM_F32, CUBEMMI_ISA(load_part)(argument, i, left), CUBEMMI_SPLAT(0));
    if (curve->terms)
        CUBEMMI_ISA(smooth)(y, curve, x, derivative);
    else
        CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(step)(curve->floor, x[i], derivative);
    if (factor)
        CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(multiply)(y[i], CUBEMMI_ISA(load_part)(factor, i, left));
    CUBEMMI_FOR_VECTORS (i) {
        const int count = cubemmi_min(left - i * lanes, lanes);
        if (count > 0) CUBEMMI_ISA(store)(CUBEMM_F32, out + i * lanes * 4, y[i], count);
    }
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_WITH_ISA void CUBEMMI_ISA(activate)(const cubemmi_activation_job *job) {
    const bool derivative = job->role == CUBEMM_AUX_DERIVATIVE, multiplies = cubemmi_reads_aux(job->role);
    const cubemmi_matrix *const arguments = derivative ? &job->aux : &job->z;
    const cubemmi_matrix *const factors = derivative || !multiplies ? &job->z : &job->aux;
    const int width = CUBEMMI_CURVE_VECTORS * CUBEMMI_ISA(lanes)(CUBEMM_F32), cols = job->cols;
    /* The commonest curves get a copy with nothing to decide. SiLU's second term is 0, so its bits are the same. */
    const bool is_common = width > CUBEMMI_CURVE_VECTORS && !multiplies && job->curve.terms && job->curve.terms <= 2;
    cubemmi_curve common = job->curve;
    common.terms = 2;
    for (int row = 0; row < job->rows; row++) {
        char *const out = cubemmi_block_at(&job->out, row, 0).data;
        const char *const argument = cubemmi_block_at(arguments, row, 0).data;
        const char *const factor = cubemmi_block_at(factors, row, 0).data;
        int col = 0;
        for (; is_common && col + width <= cols; col += width)
            CUBEMMI_CALL(activate_vectors, &common, false, out + col * 4, argument + col * 4, NULL, width);
        for (; col < cols; col += width) {
            const int at = col * 4;
            CUBEMMI_CALL(activate_vectors, &job->curve, derivative, out + at, argument + at,
                         multiplies ? factor + at : NULL, cols - col);
        }
    }
}

#undef CUBEMMI_FOR_VECTORS
#undef CUBEMMI_SPLAT
#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA

/* ======== src/cpu/activation/avx2.h ======== */

/* The operations of portable.h in AVX2, which serves AVX-512 too. */

#if CUBEMMI_HAS_AVX2
CUBEMMI_AVX2 __m256 cubemmi_avx2_splat(float value) {
    return _mm256_set1_ps(value);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_subtract(__m256 a, __m256 b) {
    return _mm256_sub_ps(a, b);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_multiply(__m256 a, __m256 b) {
    return _mm256_mul_ps(a, b);
}

/* With -ffast-math the intrinsic becomes an estimate, by which a gate would never reach 1. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_divide(__m256 a, __m256 b) {
    __asm__("vdivps {%1, %0, %0|%0, %0, %1}" : "+x"(a) : "x"(b));
    return a;
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_at_most(__m256 a, __m256 bound) {
    return _mm256_min_ps(a, bound);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_at_least(__m256 a, __m256 bound) {
    return _mm256_max_ps(a, bound);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_if_above(__m256 a, __m256 b, __m256 then, __m256 otherwise) {
    const __m256 above = _mm256_cmp_ps(a, b, _CMP_GT_OQ);
    return _mm256_or_ps(_mm256_and_ps(above, then), _mm256_andnot_ps(above, otherwise));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_nearest(__m256 a) {
    return _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_two_to(__m256 whole) {
    const __m256i biased = _mm256_add_epi32(_mm256_cvttps_epi32(whole), _mm256_set1_epi32(127));
    return _mm256_castsi256_ps(_mm256_slli_epi32(biased, 23));
}

#define CUBEMMI_ISA(name) cubemmi_avx2_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX2

/* ======== src/cpu/activation/curve.inc ======== */

/* The built-in activations in f32, as config/activation.h defines them. It is compiled once for each instruction set,
 * whose file defines CUBEMMI_ISA and CUBEMMI_WITH_ISA as for instance.inc. Every element goes through the same
 * instructions, wherever it lies. */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA
#define CUBEMMI_SPLAT CUBEMMI_ISA(splat)
#define CUBEMMI_FOR_VECTORS(i) \
    CUBEMMI_CPU_UNROLL         \
    for (int i = 0; i < CUBEMMI_CURVE_VECTORS; i++)

CUBEMMI_BODY void CUBEMMI_ISA(horner_step)(CUBEMMI_VECTOR *y, float term, const CUBEMMI_VECTOR *x) {
    CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(multiply_add)(CUBEMM_F32, y[i], x[i], CUBEMMI_SPLAT(term));
}

CUBEMMI_BODY void CUBEMMI_ISA(polynomial)(CUBEMMI_VECTOR *y, const float *terms, int count, const CUBEMMI_VECTOR *x) {
    CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_SPLAT(terms[count - 1]);
    for (int term = count - 2; term >= 0; term--) CUBEMMI_ISA(horner_step)(y, terms[term], x);
}

/* Multiplies y by the gate of x, and gives the curve's q. */
CUBEMMI_BODY void CUBEMMI_ISA(apply_gate)(CUBEMMI_VECTOR *y, CUBEMMI_VECTOR *q, const cubemmi_curve *curve,
                                          const CUBEMMI_VECTOR *x) {
    /* A minimax fit of 2^t from -1/2 to 1/2, within 1e-7 of it. */
    static const float terms[CUBEMMI_POWER_TERMS] = {
        1, 0.693146978F, 0.240222421F, 0.0555073377F, 0.00967151478F, 0.00132647256F};
    const CUBEMMI_VECTOR largest = CUBEMMI_SPLAT(CUBEMMI_LARGEST_POWER);
    CUBEMMI_VECTOR t[CUBEMMI_CURVE_VECTORS], whole[CUBEMMI_CURVE_VECTORS], power[CUBEMMI_CURVE_VECTORS];
    CUBEMMI_FOR_VECTORS (i)
        q[i] = CUBEMMI_ISA(at_most)(CUBEMMI_ISA(multiply)(x[i], x[i]), CUBEMMI_SPLAT(CUBEMMI_CURVE_REACH));
    CUBEMMI_ISA(polynomial)(t, curve->exponent, curve->terms, q);
    CUBEMMI_FOR_VECTORS (i) {
        t[i] = CUBEMMI_ISA(multiply)(t[i], x[i]);
        y[i] = CUBEMMI_ISA(if_above)(t[i], largest, CUBEMMI_SPLAT(0), y[i]);
        t[i] = CUBEMMI_ISA(at_least)(CUBEMMI_ISA(at_most)(t[i], largest), CUBEMMI_SPLAT(-CUBEMMI_LARGEST_POWER));
        whole[i] = CUBEMMI_ISA(nearest)(t[i]);
        t[i] = CUBEMMI_ISA(subtract)(t[i], whole[i]);
    }
    CUBEMMI_FOR_VECTORS (i) power[i] = CUBEMMI_SPLAT(terms[CUBEMMI_POWER_TERMS - 1]);
    CUBEMMI_CPU_UNROLL
    for (int term = CUBEMMI_POWER_TERMS - 2; term >= 0; term--) CUBEMMI_ISA(horner_step)(power, terms[term], t);
    CUBEMMI_FOR_VECTORS (i)
        y[i] = CUBEMMI_ISA(divide)(
            y[i], CUBEMMI_ISA(multiply_add)(CUBEMM_F32, power[i], CUBEMMI_ISA(two_to)(whole[i]), CUBEMMI_SPLAT(1)));
}

/* y = f(x), or f'(x). */
CUBEMMI_BODY void CUBEMMI_ISA(smooth)(CUBEMMI_VECTOR *y, const cubemmi_curve *curve, const CUBEMMI_VECTOR *x,
                                      bool derivative) {
    const CUBEMMI_VECTOR zero = CUBEMMI_SPLAT(0), one = CUBEMMI_SPLAT(1);
    CUBEMMI_VECTOR q[CUBEMMI_CURVE_VECTORS], steepness[CUBEMMI_CURVE_VECTORS];
    CUBEMMI_FOR_VECTORS (i) y[i] = derivative ? one : x[i];
    CUBEMMI_ISA(apply_gate)(y, q, curve, x);
    if (!derivative) return;
    CUBEMMI_ISA(polynomial)(steepness, curve->steepness, curve->terms, q);
    CUBEMMI_FOR_VECTORS (i) {
        /* So far out the gate is flat, and x may be infinite. */
        const CUBEMMI_VECTOR bounded =
            CUBEMMI_ISA(if_above)(CUBEMMI_ISA(multiply)(x[i], x[i]),
                                  CUBEMMI_SPLAT(CUBEMMI_LARGEST_POWER * CUBEMMI_LARGEST_POWER), zero, x[i]);
        const CUBEMMI_VECTOR bell = CUBEMMI_ISA(multiply)(y[i], CUBEMMI_ISA(subtract)(one, y[i]));
        y[i] = CUBEMMI_ISA(multiply_add)(CUBEMM_F32, CUBEMMI_ISA(multiply)(bounded, steepness[i]), bell, y[i]);
    }
}

/* The same for a step. A NaN is above nothing, and so comes through. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(step)(float slope, CUBEMMI_VECTOR x, bool derivative) {
    const CUBEMMI_VECTOR zero = CUBEMMI_SPLAT(0), one = CUBEMMI_SPLAT(1), below = CUBEMMI_SPLAT(slope);
    if (derivative) return CUBEMMI_ISA(if_above)(x, zero, one, CUBEMMI_ISA(if_above)(one, x, below, x));
    return CUBEMMI_ISA(if_above)(zero, x, slope == 0 ? zero : CUBEMMI_ISA(multiply)(x, below), x);
}

/* Vector i of a row that has `left` words. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_part)(const char *row, int i, int left) {
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_F32), count = cubemmi_min(left - i * lanes, lanes);
    return count > 0 ? CUBEMMI_ISA(load)(CUBEMM_F32, row + i * lanes * 4, count) : CUBEMMI_SPLAT(0);
}

/* Either input may be out. */
CUBEMMI_BODY void CUBEMMI_ISA(activate_vectors)(const cubemmi_curve *curve, bool derivative, char *out,
                                                const char *argument, const char *factor, int left) {
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_F32);
    CUBEMMI_VECTOR x[CUBEMMI_CURVE_VECTORS], y[CUBEMMI_CURVE_VECTORS];
    /* Adding 0 clears the sign of a saved z that rounded to -0, as adding it as a bias does. */
    CUBEMMI_FOR_VECTORS (i)
        x[i] = CUBEMMI_ISA(add)(CUBEMM_F32, CUBEMMI_ISA(load_part)(argument, i, left), CUBEMMI_SPLAT(0));
    if (curve->terms)
        CUBEMMI_ISA(smooth)(y, curve, x, derivative);
    else
        CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(step)(curve->floor, x[i], derivative);
    if (factor)
        CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(multiply)(y[i], CUBEMMI_ISA(load_part)(factor, i, left));
    CUBEMMI_FOR_VECTORS (i) {
        const int count = cubemmi_min(left - i * lanes, lanes);
        if (count > 0) CUBEMMI_ISA(store)(CUBEMM_F32, out + i * lanes * 4, y[i], count);
    }
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_WITH_ISA void CUBEMMI_ISA(activate)(const cubemmi_activation_job *job) {
    const bool derivative = job->role == CUBEMM_AUX_DERIVATIVE, multiplies = cubemmi_reads_aux(job->role);
    const cubemmi_matrix *const arguments = derivative ? &job->aux : &job->z;
    const cubemmi_matrix *const factors = derivative || !multiplies ? &job->z : &job->aux;
    const int width = CUBEMMI_CURVE_VECTORS * CUBEMMI_ISA(lanes)(CUBEMM_F32), cols = job->cols;
    /* The commonest curves get a copy with nothing to decide. SiLU's second term is 0, so its bits are the same. */
    const bool is_common = width > CUBEMMI_CURVE_VECTORS && !multiplies && job->curve.terms && job->curve.terms <= 2;
    cubemmi_curve common = job->curve;
    common.terms = 2;
    for (int row = 0; row < job->rows; row++) {
        char *const out = cubemmi_block_at(&job->out, row, 0).data;
        const char *const argument = cubemmi_block_at(arguments, row, 0).data;
        const char *const factor = cubemmi_block_at(factors, row, 0).data;
        int col = 0;
        for (; is_common && col + width <= cols; col += width)
            CUBEMMI_CALL(activate_vectors, &common, false, out + col * 4, argument + col * 4, NULL, width);
        for (; col < cols; col += width) {
            const int at = col * 4;
            CUBEMMI_CALL(activate_vectors, &job->curve, derivative, out + at, argument + at,
                         multiplies ? factor + at : NULL, cols - col);
        }
    }
}

#undef CUBEMMI_FOR_VECTORS
#undef CUBEMMI_SPLAT
#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA
#endif

/* ======== src/cpu/activation/neon.h ======== */

/* The operations of portable.h in NEON. */

#if CUBEMMI_HAS_NEON
CUBEMMI_FOLDED uint32x4_t cubemmi_neon_splat(float value) {
    return (uint32x4_t)vdupq_n_f32(value);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_subtract(uint32x4_t a, uint32x4_t b) {
    return (uint32x4_t)vsubq_f32((float32x4_t)a, (float32x4_t)b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_multiply(uint32x4_t a, uint32x4_t b) {
    return (uint32x4_t)vmulq_f32((float32x4_t)a, (float32x4_t)b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_divide(uint32x4_t a, uint32x4_t b) {
    return (uint32x4_t)vdivq_f32((float32x4_t)a, (float32x4_t)b);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_at_most(uint32x4_t a, uint32x4_t bound) {
    return (uint32x4_t)vminnmq_f32((float32x4_t)a, (float32x4_t)bound);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_at_least(uint32x4_t a, uint32x4_t bound) {
    return (uint32x4_t)vmaxnmq_f32((float32x4_t)a, (float32x4_t)bound);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_if_above(uint32x4_t a, uint32x4_t b, uint32x4_t then, uint32x4_t otherwise) {
    return vbslq_u32(vcgtq_f32((float32x4_t)a, (float32x4_t)b), then, otherwise);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_nearest(uint32x4_t a) {
    return (uint32x4_t)vrndnq_f32((float32x4_t)a);
}

CUBEMMI_FOLDED uint32x4_t cubemmi_neon_two_to(uint32x4_t whole) {
    return (uint32x4_t)vshlq_n_s32(vaddq_s32(vcvtq_s32_f32((float32x4_t)whole), vdupq_n_s32(127)), 23);
}

#define CUBEMMI_ISA(name) cubemmi_neon_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_NEON

/* ======== src/cpu/activation/curve.inc ======== */

/* The built-in activations in f32, as config/activation.h defines them. It is compiled once for each instruction set,
 * whose file defines CUBEMMI_ISA and CUBEMMI_WITH_ISA as for instance.inc. Every element goes through the same
 * instructions, wherever it lies. */
#define CUBEMMI_VECTOR CUBEMMI_ISA(vector)
#define CUBEMMI_BODY CUBEMMI_FOLDED CUBEMMI_WITH_ISA
#define CUBEMMI_SPLAT CUBEMMI_ISA(splat)
#define CUBEMMI_FOR_VECTORS(i) \
    CUBEMMI_CPU_UNROLL         \
    for (int i = 0; i < CUBEMMI_CURVE_VECTORS; i++)

CUBEMMI_BODY void CUBEMMI_ISA(horner_step)(CUBEMMI_VECTOR *y, float term, const CUBEMMI_VECTOR *x) {
    CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(multiply_add)(CUBEMM_F32, y[i], x[i], CUBEMMI_SPLAT(term));
}

CUBEMMI_BODY void CUBEMMI_ISA(polynomial)(CUBEMMI_VECTOR *y, const float *terms, int count, const CUBEMMI_VECTOR *x) {
    CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_SPLAT(terms[count - 1]);
    for (int term = count - 2; term >= 0; term--) CUBEMMI_ISA(horner_step)(y, terms[term], x);
}

/* Multiplies y by the gate of x, and gives the curve's q. */
CUBEMMI_BODY void CUBEMMI_ISA(apply_gate)(CUBEMMI_VECTOR *y, CUBEMMI_VECTOR *q, const cubemmi_curve *curve,
                                          const CUBEMMI_VECTOR *x) {
    /* A minimax fit of 2^t from -1/2 to 1/2, within 1e-7 of it. */
    static const float terms[CUBEMMI_POWER_TERMS] = {
        1, 0.693146978F, 0.240222421F, 0.0555073377F, 0.00967151478F, 0.00132647256F};
    const CUBEMMI_VECTOR largest = CUBEMMI_SPLAT(CUBEMMI_LARGEST_POWER);
    CUBEMMI_VECTOR t[CUBEMMI_CURVE_VECTORS], whole[CUBEMMI_CURVE_VECTORS], power[CUBEMMI_CURVE_VECTORS];
    CUBEMMI_FOR_VECTORS (i)
        q[i] = CUBEMMI_ISA(at_most)(CUBEMMI_ISA(multiply)(x[i], x[i]), CUBEMMI_SPLAT(CUBEMMI_CURVE_REACH));
    CUBEMMI_ISA(polynomial)(t, curve->exponent, curve->terms, q);
    CUBEMMI_FOR_VECTORS (i) {
        t[i] = CUBEMMI_ISA(multiply)(t[i], x[i]);
        y[i] = CUBEMMI_ISA(if_above)(t[i], largest, CUBEMMI_SPLAT(0), y[i]);
        t[i] = CUBEMMI_ISA(at_least)(CUBEMMI_ISA(at_most)(t[i], largest), CUBEMMI_SPLAT(-CUBEMMI_LARGEST_POWER));
        whole[i] = CUBEMMI_ISA(nearest)(t[i]);
        t[i] = CUBEMMI_ISA(subtract)(t[i], whole[i]);
    }
    CUBEMMI_FOR_VECTORS (i) power[i] = CUBEMMI_SPLAT(terms[CUBEMMI_POWER_TERMS - 1]);
    CUBEMMI_CPU_UNROLL
    for (int term = CUBEMMI_POWER_TERMS - 2; term >= 0; term--) CUBEMMI_ISA(horner_step)(power, terms[term], t);
    CUBEMMI_FOR_VECTORS (i)
        y[i] = CUBEMMI_ISA(divide)(
            y[i], CUBEMMI_ISA(multiply_add)(CUBEMM_F32, power[i], CUBEMMI_ISA(two_to)(whole[i]), CUBEMMI_SPLAT(1)));
}

/* y = f(x), or f'(x). */
CUBEMMI_BODY void CUBEMMI_ISA(smooth)(CUBEMMI_VECTOR *y, const cubemmi_curve *curve, const CUBEMMI_VECTOR *x,
                                      bool derivative) {
    const CUBEMMI_VECTOR zero = CUBEMMI_SPLAT(0), one = CUBEMMI_SPLAT(1);
    CUBEMMI_VECTOR q[CUBEMMI_CURVE_VECTORS], steepness[CUBEMMI_CURVE_VECTORS];
    CUBEMMI_FOR_VECTORS (i) y[i] = derivative ? one : x[i];
    CUBEMMI_ISA(apply_gate)(y, q, curve, x);
    if (!derivative) return;
    CUBEMMI_ISA(polynomial)(steepness, curve->steepness, curve->terms, q);
    CUBEMMI_FOR_VECTORS (i) {
        /* So far out the gate is flat, and x may be infinite. */
        const CUBEMMI_VECTOR bounded =
            CUBEMMI_ISA(if_above)(CUBEMMI_ISA(multiply)(x[i], x[i]),
                                  CUBEMMI_SPLAT(CUBEMMI_LARGEST_POWER * CUBEMMI_LARGEST_POWER), zero, x[i]);
        const CUBEMMI_VECTOR bell = CUBEMMI_ISA(multiply)(y[i], CUBEMMI_ISA(subtract)(one, y[i]));
        y[i] = CUBEMMI_ISA(multiply_add)(CUBEMM_F32, CUBEMMI_ISA(multiply)(bounded, steepness[i]), bell, y[i]);
    }
}

/* The same for a step. A NaN is above nothing, and so comes through. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(step)(float slope, CUBEMMI_VECTOR x, bool derivative) {
    const CUBEMMI_VECTOR zero = CUBEMMI_SPLAT(0), one = CUBEMMI_SPLAT(1), below = CUBEMMI_SPLAT(slope);
    if (derivative) return CUBEMMI_ISA(if_above)(x, zero, one, CUBEMMI_ISA(if_above)(one, x, below, x));
    return CUBEMMI_ISA(if_above)(zero, x, slope == 0 ? zero : CUBEMMI_ISA(multiply)(x, below), x);
}

/* Vector i of a row that has `left` words. */
CUBEMMI_BODY CUBEMMI_VECTOR CUBEMMI_ISA(load_part)(const char *row, int i, int left) {
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_F32), count = cubemmi_min(left - i * lanes, lanes);
    return count > 0 ? CUBEMMI_ISA(load)(CUBEMM_F32, row + i * lanes * 4, count) : CUBEMMI_SPLAT(0);
}

/* Either input may be out. */
CUBEMMI_BODY void CUBEMMI_ISA(activate_vectors)(const cubemmi_curve *curve, bool derivative, char *out,
                                                const char *argument, const char *factor, int left) {
    const int lanes = CUBEMMI_ISA(lanes)(CUBEMM_F32);
    CUBEMMI_VECTOR x[CUBEMMI_CURVE_VECTORS], y[CUBEMMI_CURVE_VECTORS];
    /* Adding 0 clears the sign of a saved z that rounded to -0, as adding it as a bias does. */
    CUBEMMI_FOR_VECTORS (i)
        x[i] = CUBEMMI_ISA(add)(CUBEMM_F32, CUBEMMI_ISA(load_part)(argument, i, left), CUBEMMI_SPLAT(0));
    if (curve->terms)
        CUBEMMI_ISA(smooth)(y, curve, x, derivative);
    else
        CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(step)(curve->floor, x[i], derivative);
    if (factor)
        CUBEMMI_FOR_VECTORS (i) y[i] = CUBEMMI_ISA(multiply)(y[i], CUBEMMI_ISA(load_part)(factor, i, left));
    CUBEMMI_FOR_VECTORS (i) {
        const int count = cubemmi_min(left - i * lanes, lanes);
        if (count > 0) CUBEMMI_ISA(store)(CUBEMM_F32, out + i * lanes * 4, y[i], count);
    }
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_WITH_ISA void CUBEMMI_ISA(activate)(const cubemmi_activation_job *job) {
    const bool derivative = job->role == CUBEMM_AUX_DERIVATIVE, multiplies = cubemmi_reads_aux(job->role);
    const cubemmi_matrix *const arguments = derivative ? &job->aux : &job->z;
    const cubemmi_matrix *const factors = derivative || !multiplies ? &job->z : &job->aux;
    const int width = CUBEMMI_CURVE_VECTORS * CUBEMMI_ISA(lanes)(CUBEMM_F32), cols = job->cols;
    /* The commonest curves get a copy with nothing to decide. SiLU's second term is 0, so its bits are the same. */
    const bool is_common = width > CUBEMMI_CURVE_VECTORS && !multiplies && job->curve.terms && job->curve.terms <= 2;
    cubemmi_curve common = job->curve;
    common.terms = 2;
    for (int row = 0; row < job->rows; row++) {
        char *const out = cubemmi_block_at(&job->out, row, 0).data;
        const char *const argument = cubemmi_block_at(arguments, row, 0).data;
        const char *const factor = cubemmi_block_at(factors, row, 0).data;
        int col = 0;
        for (; is_common && col + width <= cols; col += width)
            CUBEMMI_CALL(activate_vectors, &common, false, out + col * 4, argument + col * 4, NULL, width);
        for (; col < cols; col += width) {
            const int at = col * 4;
            CUBEMMI_CALL(activate_vectors, &job->curve, derivative, out + at, argument + at,
                         multiplies ? factor + at : NULL, cols - col);
        }
    }
}

#undef CUBEMMI_FOR_VECTORS
#undef CUBEMMI_SPLAT
#undef CUBEMMI_BODY
#undef CUBEMMI_VECTOR
#undef CUBEMMI_WITH_ISA
#undef CUBEMMI_ISA
#endif

/* ======== src/cpu/activation/activation.h ======== */

/* The activation and aux, for a block of finished sums that is still in the cache. Every kernel shares this one copy,
 * so an element gets the same bits from all of them. */

enum { CUBEMMI_AUX_STAGE_ROWS = 16, CUBEMMI_AUX_STAGE_COLS = 64 };

static inline cubemmi_activator *cubemmi_best_activator(void) {
#if CUBEMMI_HAS_AVX2
    const bool has_avx2 = cubemmi_recall(CUBEMMI_FACT_FEATURES) & cubemmi_feature_of(CUBEMM_ISA_AVX2);
    return has_avx2 ? cubemmi_avx2_activate : cubemmi_portable_activate;
#elif CUBEMMI_HAS_NEON
    return cubemmi_neon_activate;
#else
    return cubemmi_portable_activate;
#endif
}

static inline float cubemmi_custom_f32(const cubemmi_problem *problem, float z, float aux) {
    const float argument = problem->aux_role == CUBEMM_AUX_ARGUMENT ? aux : 0;
    const float parameter = (float)problem->activation_parameter;
    const float value = (float)CUBEMMI_CUSTOM_ACTIVATION(z, argument, parameter);
    return problem->aux_role == CUBEMM_AUX_GATE ? value * aux : value;
}

static inline double cubemmi_activate_f64(const cubemmi_problem *problem, double z, double aux) {
    const double argument = problem->aux_role == CUBEMM_AUX_ARGUMENT ? aux : 0;
    const double parameter = problem->activation_parameter;
    const bool derivative = problem->aux_role == CUBEMM_AUX_DERIVATIVE;
    double value = cubemmi_gate_f64(problem->activation, parameter, derivative ? aux : z, derivative);
    if (problem->activation == CUBEMM_ACTIVATION_CUSTOM)
        value = (double)CUBEMMI_CUSTOM_ACTIVATION(z, argument, parameter);
    else if (derivative || value != 0)
        value *= z;
    return problem->aux_role == CUBEMM_AUX_GATE ? value * aux : value;
}

/* For f64, and for the user's expression. */
CUBEMMI_OUTLINED void cubemmi_activate_each(const cubemmi_problem *problem, const cubemmi_activation_job *job) {
    for (int row = 0; row < job->rows; row++) {
        void *const out = cubemmi_block_at(&job->out, row, 0).data;
        const void *const z = cubemmi_block_at(&job->z, row, 0).data;
        const void *const aux = cubemmi_reads_aux(job->role) ? cubemmi_block_at(&job->aux, row, 0).data : z;
        for (int col = 0; job->out.type == CUBEMM_F64 && col < job->cols; col++)
            ((double *)out)[col] = cubemmi_activate_f64(problem, ((const double *)z)[col], ((const double *)aux)[col]);
        for (int col = 0; job->out.type == CUBEMM_F32 && col < job->cols; col++)
            ((float *)out)[col] = cubemmi_custom_f32(problem, ((const float *)z)[col], ((const float *)aux)[col]);
    }
}

/* An aux that is not rows of words goes through the stage. Saving to it may round z, so z is then read back. */
static inline void cubemmi_exchange_with_aux(cubemmi_activation_job *job, const cubemmi_packer *packer,
                                             const cubemmi_matrix *stage) {
    const cubemmi_matrix aux = job->aux;
    const bool saves = job->role == CUBEMM_AUX_SAVE;
    if (cubemmi_holds_words(aux)) {
        for (int row = 0; saves && row < job->rows; row++)
            memcpy(cubemmi_block_at(&aux, row, 0).data, cubemmi_block_at(&job->z, row, 0).data,
                   (size_t)(job->cols * aux.col_stride));
        return;
    }
    if (saves) {
        /* Unpacking reads whole vectors, which the caller's out may not have. */
        for (int row = 0; row < job->rows; row++)
            memcpy(cubemmi_block_at(stage, row, 0).data, cubemmi_block_at(&job->z, row, 0).data,
                   (size_t)(job->cols * stage->col_stride));
        cubemmi_unpack_rows(packer, aux, job->rows, job->cols, stage->data, stage->row_stride);
    }
    cubemmi_pack_rows(packer, aux, stage->type, job->rows, job->cols, stage->data, stage->row_stride);
    *(saves ? &job->z : &job->aux) = *stage;
}

/* Turns z, in rows of words, into out. `aux` is the same block of that, or anything if there is none. */
CUBEMMI_OUTLINED void cubemmi_activate_block(const cubemmi_problem *problem, const cubemmi_packer *packer, char *sums,
                                             int64_t stride, const cubemmi_matrix *aux, int rows, int cols) {
    const cubemm_type word = cubemmi_word_type(problem->out.type);
    const int size = cubemmi_word_size(word);
    const bool staged = problem->aux_role && !cubemmi_holds_words(*aux);
    const int high = staged ? (int)CUBEMMI_AUX_STAGE_ROWS : problem->aux_role == CUBEMM_AUX_SAVE ? 1 : rows;
    const int wide = staged ? (int)CUBEMMI_AUX_STAGE_COLS : cols;
    cubemmi_word words[CUBEMMI_AUX_STAGE_ROWS * CUBEMMI_AUX_STAGE_COLS];
    const cubemmi_matrix block = {sums, word, stride, size};
    const cubemmi_matrix stage = {(char *)words, word, CUBEMMI_AUX_STAGE_COLS * size, size};
    cubemmi_activation_job job;
    job.curve = cubemmi_curve_of(problem->activation, problem->activation_parameter);
    job.role = problem->aux_role;
    for (int row = 0; row < rows; row += high) {
        for (int col = 0; col < cols; col += wide) {
            job.rows = cubemmi_min(rows - row, high);
            job.cols = cubemmi_min(cols - col, wide);
            job.out = job.z = cubemmi_block_at(&block, row, col);
            job.aux = job.role ? cubemmi_block_at(aux, row, col) : job.z;
            if (job.role) cubemmi_exchange_with_aux(&job, packer, &stage);
            if (word == CUBEMM_F64 || problem->activation == CUBEMM_ACTIVATION_CUSTOM)
                cubemmi_activate_each(problem, &job);
            else
                cubemmi_best_activator()(&job);
        }
    }
}

/* Whether aux may be an input that is out itself, which sums must then leave alone until they are finished. */
CUBEMMI_FOLDED bool cubemmi_may_read_out_last(const cubemmi_problem *problem) {
    return cubemmi_reads_aux(problem->aux_role) && problem->aux.type == problem->out.type &&
           (problem->m == 1 || problem->aux.row_stride == problem->out.row_stride);
}

/* ======== src/cpu/global/walk.h ======== */

/* How a kernel walks a problem: its blocks, and the scratch memory that they need. The depth of a block depends on
 * nothing but the kernel and the problem, which is why K is summed alike on any number of threads, and with any caches.
 */

enum {
    CUBEMMI_PAGE_BYTES = 4096,         /* hardware prefetches well along lines that are this long */
    CUBEMMI_REUSED_LHS_COLS = 512,     /* this many columns repay packing an lhs that could be read in place... */
    CUBEMMI_REUSED_LHS_TILES = 32,     /* ...if they are as many tiles */
    CUBEMMI_NOMINAL_LEVEL_2 = 1 << 19, /* the cache that the table's sizes suit */
    CUBEMMI_NOMINAL_LEVEL_3 = 1 << 23,
    CUBEMMI_MOST_REREAD_ROWS = 384,
    CUBEMMI_REREAD_LHS_BYTES = 3 << 20,
    CUBEMMI_PREFETCHED_ROWS = 8, /* of an rhs that is read in place */
    CUBEMMI_PARTIAL_SUM_BYTES = 1 << 21
};

typedef struct cubemmi_matrices {
    cubemmi_matrix lhs, rhs, out, bias, aux;
} cubemmi_matrices;

/* A part of a worker's scratch memory. */
typedef struct cubemmi_stage {
    int64_t rows; /* 0 if it is not used */
    int64_t stride, offset;
} cubemmi_stage;

typedef struct cubemmi_walk {
    const cubemmi_cpu_kernel *kernel;
    const cubemmi_problem *problem;
    int64_t m, n, k;          /* as the kernel sees them, which a swapped one does transposed */
    cubemmi_matrices strides; /* without data */
    cubemm_size block;
    int partition_tiles;
    int64_t panel_width;
    int64_t band; /* rows that pass one block of rhs */
    cubemmi_stage lhs, rhs, out, bias, streamed_sums;
    int64_t scratch_bytes;
    int strays;
    bool prefetches_lhs, prefetches_rhs, prefetches_out;
    cubemmi_coefficients first, later; /* for the first block of K, and for those that add to it */
} cubemmi_walk;

/* A count that suits a cache of the nominal size, for the real one. It follows within limits, since a virtual machine
 * may claim anything. */
static inline int cubemmi_follow_cache(int count, int64_t cache, int64_t nominal, int most_growth) {
    if (!cache) return count;
    return (int)cubemmi_max64(count * cubemmi_min64(cubemmi_max64(cache, nominal / 2), most_growth * nominal) / nominal,
                              1);
}

/* Whether rhs has whole lines in even a narrow block, and lhs is cheap to read again for each: as it is, or because the
 * batch level will pack all of it once. */
static inline bool cubemmi_streams_columns(const cubemmi_walk *walk) {
    const cubemmi_matrix *const rhs = &walk->strides.rhs;
    if (walk->m > cubemmi_min64(CUBEMMI_MOST_REREAD_ROWS, walk->n) ||
        rhs->row_stride != cubemmi_element_size(rhs->type))
        return false;
    const bool is_packed_once =
        walk->problem->batches == 1 && !walk->problem->grouped && walk->n >= CUBEMMI_REUSED_LHS_COLS &&
        walk->k <= CUBEMMI_REREAD_LHS_BYTES / (walk->m * cubemmi_element_size(walk->kernel->staged));
    return is_packed_once || cubemmi_holds_words(walk->strides.lhs);
}

/* A partition's part of rhs fills half of the level-2 cache, a block of lhs most of the rest, and a whole block of rhs
 * a part of level 3. What one side of a partition does not use, the other gets. But with few rows, rhs comes from
 * memory as fast as it is used, so its blocks are those that the lookahead can cover. */
static inline void cubemmi_choose_blocks(cubemmi_walk *walk, cubemmi_caches caches, bool has_panels) {
    const cubemm_blueprint *const blueprint = &walk->kernel->kernel.blueprint;
    const cubemm_tiling *const tiling = &blueprint->tiling;
    int depth = tiling->tile.k * tiling->partition.k;
    int high = tiling->stage.m, wide = tiling->partition.n * tiling->stage.n, tiles = tiling->partition.n;
    if (walk->kernel->route == CUBEMMI_ROUTE_packed) {
        tiles = cubemmi_follow_cache(tiles, caches.level_2, CUBEMMI_NOMINAL_LEVEL_2, 4);
        high = cubemmi_follow_cache(high, caches.level_2, CUBEMMI_NOMINAL_LEVEL_2, 4);
        wide = cubemmi_follow_cache(wide, caches.level_3, CUBEMMI_NOMINAL_LEVEL_3, 1);
        if (has_panels ? walk->m <= (int64_t)tiling->tile.m * high : cubemmi_streams_columns(walk))
            wide = cubemmi_max(tiles / 2, 1);
    }
    if (walk->kernel->route == CUBEMMI_ROUTE_streamed && walk->m < tiling->tile.m)
        wide *= tiling->tile.m / (int)walk->m;   /* the same room for sums, and longer runs */
    if (walk->m <= tiling->tile.m) tiles = wide; /* one row of tiles comes back to nothing */
    const int width = tiling->tile.n * tiling->partition.n;
    walk->block.m = (int)cubemmi_even_block(walk->m, (int64_t)tiling->tile.m * high, tiling->tile.m);
    walk->block.n = (int)cubemmi_even_block(walk->n, (int64_t)tiling->tile.n * wide, tiling->tile.n);
    if (blueprint->swapped && !walk->problem->batch_invariant)
        depth *= cubemmi_max(width / cubemmi_max(walk->block.n, tiling->tile.n), 1);
    walk->block.k = (int)cubemmi_even_block(walk->k, depth, cubemmi_min(depth, CUBEMMI_LOOKAHEAD_STEPS));
    walk->partition_tiles = tiles;
    if (walk->block.n > tiles * tiling->tile.n && walk->k) walk->partition_tiles *= depth / walk->block.k;
}

/* `rows` of at least `bytes` each. An odd number of cache lines apart, rows do not evict each other. */
static inline cubemmi_stage cubemmi_stage_for(int64_t rows, int64_t bytes) {
    const cubemmi_stage stage = {rows, cubemmi_round_up(bytes, CUBEMMI_CACHE_LINE_BYTES) | CUBEMMI_CACHE_LINE_BYTES, 0};
    return stage;
}

static inline void cubemmi_stage_inputs(cubemmi_walk *walk, cubemmi_caches caches) {
    const cubemmi_cpu_kernel *const kernel = walk->kernel;
    const cubemm_blueprint *const blueprint = &kernel->kernel.blueprint;
    const cubemmi_matrix lhs = walk->strides.lhs;
    const cubemm_size block = walk->block;
    const int tile_n = blueprint->tiling.tile.n, size = cubemmi_element_size(kernel->staged);
    const int64_t depth_bytes = cubemmi_round_up((int64_t)block.k * size, 4);
    const bool packs_rhs = walk->k && CUBEMMI_PACKS(kernel->route);
    const bool reads_lhs =
        kernel->route == CUBEMMI_ROUTE_direct
            ? cubemmi_holds_words(lhs) || lhs.row_stride == size ||
                  walk->m * walk->k * size <= CUBEMMI_NOMINAL_LEVEL_2 / 16
            : cubemmi_holds_words(lhs) &&
                  !(packs_rhs && block.n >= cubemmi_max(CUBEMMI_REUSED_LHS_COLS, CUBEMMI_REUSED_LHS_TILES * tile_n));
    const int64_t lookahead_bytes = (caches.level_2 ? caches.level_2 : (int64_t)CUBEMMI_NOMINAL_LEVEL_2) / 2;
    walk->panel_width = cubemmi_panel_width(kernel, walk->n);
    walk->rhs = cubemmi_stage_for(packs_rhs ? cubemmi_ceil_div(block.n, tile_n) : 0,
                                  depth_bytes / cubemmi_word_size(kernel->staged) * walk->panel_width);
    walk->lhs = cubemmi_stage_for(walk->k && !reads_lhs ? block.m : 0, depth_bytes);
    /* Only the larger operand is worth prefetching, and only a block that will still be in the cache at its turn. */
    walk->prefetches_rhs = packs_rhs && walk->m <= walk->n && block.n * depth_bytes <= lookahead_bytes;
    walk->prefetches_lhs = !walk->prefetches_rhs && walk->m * walk->k * size > lookahead_bytes &&
                           (!reads_lhs || depth_bytes < CUBEMMI_PAGE_BYTES);
}

/* Partial sums that out cannot hold wait in a stage for the next block of K, and its size bounds the band. */
static inline void cubemmi_stage_outputs(cubemmi_walk *walk) {
    const cubemmi_matrix out = walk->strides.out, bias = walk->strides.bias;
    const cubemm_size block = walk->block;
    const int64_t row_bytes = (int64_t)block.n * cubemmi_word_size(out.type);
    const bool packs_out = !cubemmi_holds_words(out) || cubemmi_may_read_out_last(walk->problem);
    const bool keeps_sums = packs_out && walk->k > block.k;
    const bool packs_bias = bias.type && !cubemmi_holds_words(bias);
    /* With a short K, a tile that is several lines wide has too many to prefetch for its work. */
    walk->prefetches_out = block.k >= 64 || cubemmi_panel_width(walk->kernel, walk->n) <= CUBEMMI_CACHE_LINE_BYTES;
    walk->band = walk->m;
    if (keeps_sums)
        walk->band = cubemmi_min64(walk->m, cubemmi_ceil_div(CUBEMMI_PARTIAL_SUM_BYTES / row_bytes, block.m) * block.m);
    walk->out = cubemmi_stage_for(keeps_sums ? walk->band : packs_out ? block.m : 0, row_bytes);
    walk->bias = cubemmi_stage_for(!packs_bias ? 0 : bias.row_stride ? block.m : 1, row_bytes);
    walk->streamed_sums = cubemmi_stage_for(walk->kernel->route == CUBEMMI_ROUTE_streamed ? block.m : 0, row_bytes);
}

/* Gives the stages their offsets, and returns the bytes of all. */
static inline int64_t cubemmi_line_up(cubemmi_stage *const *stages, size_t count) {
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        stages[i]->offset = bytes;
        bytes += stages[i]->rows * stages[i]->stride;
    }
    return bytes;
}

/* The last step, once the batch level has taken away the stages that workers share. */
static inline void cubemmi_place_stages(cubemmi_walk *walk) {
    cubemmi_stage *const stages[] = {&walk->rhs, &walk->lhs, &walk->out, &walk->bias, &walk->streamed_sums};
    walk->scratch_bytes = cubemmi_line_up(stages, sizeof stages / sizeof *stages);
}

static void cubemmi_plan_walk(cubemmi_walk *walk, const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                              cubemmi_caches caches, bool has_panels) {
    const bool swapped = kernel->kernel.blueprint.swapped;
    walk->kernel = kernel;
    walk->problem = problem;
    walk->m = swapped ? problem->n : problem->m;
    walk->n = swapped ? problem->m : problem->n;
    walk->k = problem->k;
    walk->strides.lhs = cubemmi_strides_of(swapped ? &problem->rhs : &problem->lhs, swapped);
    walk->strides.rhs = cubemmi_strides_of(swapped ? &problem->lhs : &problem->rhs, swapped);
    walk->strides.out = cubemmi_strides_of(&problem->out, swapped);
    walk->strides.bias = cubemmi_strides_of(&problem->bias, swapped);
    walk->strides.aux = cubemmi_strides_of(problem->aux_role ? &problem->aux : &problem->out, swapped);
    cubemmi_set_coefficients(&walk->first, problem->lhs.type, problem->alpha, problem->beta);
    cubemmi_set_coefficients(&walk->later, problem->lhs.type, problem->alpha, 1);
    cubemmi_choose_blocks(walk, caches, has_panels);
    walk->strays = cubemmi_count_strays(kernel, problem, walk->block.k);
    cubemmi_stage_inputs(walk, caches);
    cubemmi_stage_outputs(walk);
    if (has_panels) walk->rhs.rows = 0;
}

/* ======== src/cpu/global/slab.h ======== */

/* A slab is a part of rhs that is packed ahead of its use: by all the workers together, or once for many calls. */

typedef struct cubemmi_interval {
    int64_t first, end;
} cubemmi_interval;

/* For each block of K in turn, it holds the panels of all its columns. Its spans start at a tile and at a block. */
typedef struct cubemmi_slab {
    char *panels;
    cubemmi_interval cols, depth;
} cubemmi_slab;

static inline int64_t cubemmi_panels_across(const cubemmi_walk *walk, int64_t cols) {
    return cubemmi_ceil_div(cols, walk->kernel->kernel.blueprint.tiling.tile.n);
}

static inline int64_t cubemmi_count_panels(const cubemmi_walk *walk, int64_t cols, int64_t depth) {
    return cubemmi_panels_across(walk, cols) * cubemmi_ceil_div(depth, walk->block.k);
}

static inline char *cubemmi_find_panel(const cubemmi_walk *walk, const cubemmi_slab *slab, int64_t k, int64_t col) {
    const int64_t above = cubemmi_count_panels(walk, slab->cols.end - slab->cols.first, k - slab->depth.first);
    return slab->panels + (above + cubemmi_panels_across(walk, col - slab->cols.first)) * walk->rhs.stride;
}

/* Packs some of a slab's panels, counted in the order in which they lie. */
static void cubemmi_fill_slab(const cubemmi_walk *walk, const cubemmi_slab *slab, const cubemmi_matrix *rhs,
                              cubemmi_interval panels) {
    const int tile_n = walk->kernel->kernel.blueprint.tiling.tile.n;
    const int64_t across = cubemmi_panels_across(walk, slab->cols.end - slab->cols.first);
    for (int64_t panel = panels.first; panel < panels.end;) {
        const int64_t k = slab->depth.first + panel / across * walk->block.k;
        const int64_t col = slab->cols.first + panel % across * tile_n;
        const int64_t cols =
            cubemmi_min64(cubemmi_min64((panels.end - panel) * tile_n, slab->cols.end - col), walk->block.n);
        cubemmi_pack_panels(walk->kernel, cubemmi_block_at(rhs, k, col), (int)cubemmi_min64(walk->k - k, walk->block.k),
                            (int)cols, slab->panels + panel * walk->rhs.stride, walk->panel_width, walk->rhs.stride);
        panel += cubemmi_panels_across(walk, cols);
    }
}

/* ======== src/cpu/global/global.h ======== */

/* The global level: one part of one output matrix, from the loop over K to the epilogue.
 *
 * Each block of rhs is loaded once for a whole band of rows, which pass it a block at a time. Tiles read and write the
 * caller's memory where they can; any other operand goes through a stage. */

/* One worker's state. It remembers which block of rhs is packed, so that jobs that share one pack it once. */
typedef struct cubemmi_worker {
    const cubemmi_walk *walk;
    char *scratch;
    cubemmi_slab slab; /* the part of rhs at hand, with no panels unless it is packed already */
    const char *packed_rhs;
    int packed_cols, packed_depth;
    cubemmi_lookahead ahead;
} cubemmi_worker;

static inline void cubemmi_start_worker(cubemmi_worker *worker, const cubemmi_walk *walk, char *scratch) {
    worker->walk = walk;
    worker->scratch = scratch;
    worker->packed_rhs = NULL;
    worker->packed_cols = worker->packed_depth = worker->ahead.lines = 0;
}

/* A block of rhs, as tiles will read it. */
typedef struct cubemmi_loaded_rhs {
    const char *data;
    int64_t stride, tile_stride;
    int64_t k;
    int cols, depth;
} cubemmi_loaded_rhs;

static inline void cubemmi_load_rhs(cubemmi_worker *worker, cubemmi_loaded_rhs *loaded, const cubemmi_matrix *rhs,
                                    int64_t col) {
    const cubemmi_walk *const walk = worker->walk;
    const cubemm_blueprint *const blueprint = &walk->kernel->kernel.blueprint;
    const cubemmi_matrix block = cubemmi_block_at(rhs, loaded->k, col);
    loaded->stride = walk->panel_width;
    loaded->tile_stride = walk->rhs.stride;
    if (worker->slab.panels) {
        loaded->data = cubemmi_find_panel(walk, &worker->slab, loaded->k, col);
    } else if (walk->rhs.rows) {
        char *const words = worker->scratch + walk->rhs.offset;
        if (worker->packed_rhs != block.data || worker->packed_cols != loaded->cols ||
            worker->packed_depth != loaded->depth)
            cubemmi_pack_panels(walk->kernel, block, loaded->depth, loaded->cols, words, walk->panel_width,
                                walk->rhs.stride);
        loaded->data = words;
        worker->packed_rhs = block.data;
        worker->packed_cols = loaded->cols;
        worker->packed_depth = loaded->depth;
    } else {
        loaded->data = block.data;
        loaded->stride = blueprint->flavor == CUBEMM_FLAVOR_PLANE_VEC ? block.col_stride : block.row_stride;
        loaded->tile_stride = blueprint->tiling.tile.n * block.col_stride;
    }
}

/* Gives a block of lhs or the bias as rows of words. Rows that are all the same are packed once. */
static inline cubemmi_matrix cubemmi_load_rows(const cubemmi_worker *worker, const cubemmi_stage *stage,
                                               cubemm_type staged, cubemmi_matrix block, int rows, int cols) {
    if (!stage->rows) return block;
    const cubemmi_matrix words = {worker->scratch + stage->offset, staged, block.row_stride ? stage->stride : 0,
                                  cubemmi_element_size(staged)};
    cubemmi_pack_rows(worker->walk->kernel->packer, block, staged, block.row_stride ? rows : 1, cols, words.data,
                      stage->stride);
    return words;
}

/* Says where the sums of a block of rows go, and what is added to them. */
static inline void cubemmi_prepare_epilogue(const cubemmi_worker *worker, cubemmi_tile_job *job,
                                            const cubemmi_matrices *band, int64_t row, bool first) {
    const cubemmi_walk *const walk = worker->walk;
    const cubemm_type word = cubemmi_word_type(band->out.type);
    const cubemmi_matrix out = cubemmi_block_at(&band->out, row, 0);
    const cubemmi_tile_epilogue in_place = {out.data, NULL, out.row_stride, 0, first ? &walk->first : &walk->later};
    cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    *epilogue = in_place;
    /* The bias goes in first, while one that is out still holds its values. */
    if (first && band->bias.type) {
        const cubemmi_matrix bias =
            cubemmi_load_rows(worker, &walk->bias, word, cubemmi_block_at(&band->bias, row, 0), job->rows, job->cols);
        epilogue->bias = bias.data;
        epilogue->bias_stride = bias.row_stride;
    }
    if (!walk->out.rows) return;
    epilogue->out = worker->scratch + walk->out.offset + (walk->k > walk->block.k ? row * walk->out.stride : 0);
    epilogue->out_stride = walk->out.stride;
    if (first && walk->first.has_beta)
        cubemmi_pack_rows(walk->kernel->packer, out, word, job->rows, job->cols, epilogue->out, walk->out.stride);
}

/* What follows the last block of K. */
static inline void cubemmi_finish_rows(const cubemmi_walk *walk, const cubemmi_matrices *band, int64_t row, int rows,
                                       int cols, char *sums, int64_t stride) {
    const cubemmi_packer *const packer = walk->kernel->packer;
    const cubemmi_matrix aux = cubemmi_block_at(&band->aux, row, 0);
    if (cubemmi_activates(walk->problem)) cubemmi_activate_block(walk->problem, packer, sums, stride, &aux, rows, cols);
    if (walk->out.rows) cubemmi_unpack_rows(packer, cubemmi_block_at(&band->out, row, 0), rows, cols, sums, stride);
}

/* Adds one block of K to a band of rows. The matrices start at the band's corner. */
static inline void cubemmi_multiply_band(cubemmi_worker *worker, const cubemmi_loaded_rhs *rhs,
                                         const cubemmi_matrices *band, int64_t rows) {
    const cubemmi_walk *const walk = worker->walk;
    const cubemmi_cpu_kernel *const kernel = walk->kernel;
    cubemmi_tile_job job;
    job.depth = rhs->depth;
    job.rhs_stride = rhs->stride;
    job.rhs_tile_stride = rhs->tile_stride;
    job.rhs_prefetch =
        CUBEMMI_PACKS(kernel->route) ? (int64_t)CUBEMMI_PANEL_PREFETCH_BYTES : CUBEMMI_PREFETCHED_ROWS * rhs->stride;
    job.rhs_flipped = cubemmi_flips_rhs(kernel);
    job.prefetches_out = walk->prefetches_out;
    job.ahead = &worker->ahead;
    job.sums = worker->scratch + walk->streamed_sums.offset;
    for (int64_t row = 0; row < rows; row += walk->block.m) {
        const int high = (int)cubemmi_min64(rows - row, walk->block.m);
        const cubemmi_matrix lhs = cubemmi_load_rows(worker, &walk->lhs, kernel->staged,
                                                     cubemmi_block_at(&band->lhs, row, rhs->k), high, rhs->depth);
        job.rows = high;
        job.cols = rhs->cols;
        job.lhs = lhs.data;
        job.lhs_stride = lhs.row_stride;
        job.lhs_step = lhs.col_stride * cubemmi_group_size(kernel->staged);
        job.rhs = rhs->data;
        cubemmi_prepare_epilogue(worker, &job, band, row, rhs->k == 0);
        char *const sums = job.epilogue.out;
        if (walk->prefetches_lhs && row + high < rows)
            cubemmi_aim(job.ahead, cubemmi_block_at(&band->lhs, row + high, rhs->k),
                        cubemmi_min64(rows - row - high, walk->block.m), rhs->depth);
        cubemmi_multiply_loaded(kernel, &job, walk->partition_tiles, walk->strays);
        if (rhs->k + rhs->depth == walk->k)
            cubemmi_finish_rows(walk, band, row, high, rhs->cols, sums, job.epilogue.out_stride);
    }
}

static inline void cubemmi_aim_at_rhs(cubemmi_worker *worker, const cubemmi_matrix *rhs, int64_t k, int64_t col,
                                      int64_t end) {
    const cubemmi_walk *const walk = worker->walk;
    const int64_t cols = cubemmi_min64(end - col, walk->block.n);
    if (worker->slab.panels) {
        const int64_t part = cubemmi_panels_across(walk, cols) * walk->rhs.stride / CUBEMMI_LOOKAHEAD_LINES;
        const cubemmi_matrix bytes = {cubemmi_find_panel(walk, &worker->slab, k, col), CUBEMM_I8, part, 1};
        cubemmi_aim(&worker->ahead, bytes, CUBEMMI_LOOKAHEAD_LINES, part);
    } else {
        cubemmi_aim(&worker->ahead, cubemmi_block_at(rhs, k, col), cubemmi_min64(walk->k - k, walk->block.k), cols);
    }
}

/* Adds the slab's part of K to these rows and columns. */
static void cubemmi_compute_span(cubemmi_worker *worker, const cubemmi_matrices *matrices, cubemmi_interval rows,
                                 cubemmi_interval cols) {
    const cubemmi_walk *const walk = worker->walk;
    const cubemmi_interval depth = worker->slab.depth;
    for (int64_t col = cols.first; col < cols.end; col += walk->block.n) {
        for (int64_t row = rows.first; row < rows.end; row += walk->band) {
            cubemmi_matrices band;
            cubemmi_loaded_rhs rhs;
            band.lhs = cubemmi_block_at(&matrices->lhs, row, 0);
            band.out = cubemmi_block_at(&matrices->out, row, col);
            band.bias = cubemmi_block_at(&matrices->bias, row, col);
            band.aux = cubemmi_block_at(&matrices->aux, row, col);
            rhs.cols = (int)cubemmi_min64(cols.end - col, walk->block.n);
            rhs.k = depth.first;
            do { /* even with no K, for the epilogue */
                rhs.depth = (int)cubemmi_min64(depth.end - rhs.k, walk->block.k);
                const int64_t next = rhs.k + rhs.depth;
                cubemmi_load_rhs(worker, &rhs, &matrices->rhs, col);
                if (walk->prefetches_rhs && next < depth.end)
                    cubemmi_aim_at_rhs(worker, &matrices->rhs, next, col, cols.end);
                else if (walk->prefetches_rhs && col + rhs.cols < cols.end)
                    cubemmi_aim_at_rhs(worker, &matrices->rhs, depth.first, col + rhs.cols, cols.end);
                cubemmi_multiply_band(worker, &rhs, &band, cubemmi_min64(rows.end - row, walk->band));
                rhs.k = next;
            } while (rhs.k < depth.end);
        }
    }
}

/* ======== src/cpu/global/small.h ======== */

/* A product of whole words that is one block needs no walk: planning one would take longer than multiplying. It gets
 * the same tiles in the same order. */

enum {
    CUBEMMI_SMALL_DEPTH = 256,
    CUBEMMI_SMALL_INPUT = 8192 /* elements */,
    CUBEMMI_SMALL_OUTPUT = 1 << 16,
    CUBEMMI_SMALL_PANEL_BYTES = 16 * 1024
};

/* An rhs may be larger if a single row of tiles reads it. */
CUBEMMI_FOLDED bool cubemmi_has_small_sides(const cubemmi_problem *problem) {
    const int64_t m = problem->m, n = problem->n, k = problem->k;
    return k && (m | n | k) < CUBEMMI_SMALL_INPUT && m * k <= CUBEMMI_SMALL_INPUT &&
           n * k <= (m <= 4 ? 4 : 1) * CUBEMMI_SMALL_INPUT && m * n <= CUBEMMI_SMALL_OUTPUT;
}

CUBEMMI_FOLDED bool cubemmi_is_small(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem) {
    const int64_t n = problem->n, k = problem->k, size = cubemmi_word_size(problem->lhs.type);
    if (cubemmi_group_size(problem->lhs.type) > 1 || !cubemmi_has_small_sides(problem) ||
        problem->out.col_stride != 1 || (problem->bias.type && problem->bias.col_stride != 1) ||
        cubemmi_may_read_out_last(problem))
        return false;
    if (kernel->route == CUBEMMI_ROUTE_dot) return problem->lhs.col_stride == 1;
    if (k > CUBEMMI_SMALL_DEPTH) return false;
    if (kernel->route == CUBEMMI_ROUTE_direct) return true;
    const int64_t width = cubemmi_panel_width(kernel, n);
    return kernel->route == CUBEMMI_ROUTE_packed &&
           (n * size > width ? n * size + width : width) * k <= CUBEMMI_SMALL_PANEL_BYTES;
}

/* Whether the square tile takes it. Many rows would rather have a register tile's, unless they fill its vectors. */
CUBEMMI_FOLDED bool cubemmi_is_square(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem) {
    const int64_t lanes = cubemmi_packed_lanes(kernel->packer, problem->lhs.type);
    const bool is_full = problem->n == lanes && problem->k == lanes;
    return problem->n <= lanes && problem->k <= lanes && problem->m <= (is_full ? 8 * lanes : 8) &&
           cubemmi_is_float_word(problem->lhs.type) && kernel->route != CUBEMMI_ROUTE_dot &&
           (problem->rhs.col_stride == 1 || problem->rhs.row_stride == 1);
}

/* A small product's job, and how its rhs is met. */
typedef struct cubemmi_small_job {
    const cubemmi_cpu_kernel *kernel;
    cubemmi_tile_job tile;
    cubemmi_coefficients coefficients;
    cubemmi_lookahead ahead;
    int64_t rhs_row_stride, rhs_col_stride;
    int strays;
    bool is_square;
} cubemmi_small_job;

/* All but the data. */
CUBEMMI_FOLDED void cubemmi_plan_small(cubemmi_small_job *job, const cubemmi_cpu_kernel *kernel,
                                       const cubemmi_problem *problem) {
    const cubemm_type word = problem->lhs.type;
    const int64_t size = cubemmi_word_size(word), across = problem->rhs.col_stride, down = problem->rhs.row_stride;
    cubemmi_tile_job *const tile = &job->tile;
    job->kernel = kernel;
    job->rhs_row_stride = down * size;
    job->rhs_col_stride = across * size;
    job->is_square = cubemmi_is_square(kernel, problem);
    job->strays = cubemmi_count_strays(kernel, problem, (int)problem->k);
    job->ahead.lines = 0;
    cubemmi_set_coefficients(&job->coefficients, word, problem->alpha, problem->beta);
    tile->rows = (int)problem->m;
    tile->cols = (int)problem->n;
    tile->depth = (int)problem->k;
    tile->lhs_stride = problem->lhs.row_stride * size;
    tile->lhs_step = problem->lhs.col_stride * size;
    tile->rhs_stride = (kernel->route == CUBEMMI_ROUTE_dot || (job->is_square && across != 1) ? across : down) * size;
    tile->rhs_tile_stride = kernel->kernel.blueprint.tiling.tile.n * across * size;
    tile->rhs_prefetch = CUBEMMI_PREFETCHED_ROWS * tile->rhs_stride;
    tile->rhs_flipped = tile->prefetches_out = false;
    tile->epilogue.bias = NULL;
    tile->epilogue.out_stride = problem->out.row_stride * size;
    tile->epilogue.bias_stride = problem->bias.row_stride * size;
    tile->epilogue.coefficients = &job->coefficients;
    tile->ahead = &job->ahead;
}

/* Packs rhs into `panels`, unless they hold it already. */
static void cubemmi_multiply_small_packed(const cubemmi_small_job *job, char *panels, bool packed) {
    const cubemmi_cpu_kernel *const kernel = job->kernel;
    cubemmi_tile_job tile = job->tile;
    const cubemmi_matrix source = {(char *)(uintptr_t)tile.rhs, kernel->staged, job->rhs_row_stride,
                                   job->rhs_col_stride};
    tile.rhs = panels = cubemmi_align_to_line(panels);
    tile.rhs_stride = cubemmi_panel_width(kernel, tile.cols);
    tile.rhs_tile_stride = tile.rhs_stride * tile.depth;
    tile.rhs_prefetch = 0;
    if (!packed)
        cubemmi_pack_panels(kernel, source, tile.depth, tile.cols, panels, tile.rhs_stride, tile.rhs_tile_stride);
    cubemmi_multiply_loaded(kernel, &tile, CUBEMMI_SMALL_INPUT, job->strays);
}

CUBEMMI_FOLDED void cubemmi_run_small(cubemmi_small_job *job, char *panels, bool packed) {
    const cubemmi_cpu_kernel *const kernel = job->kernel;
    const int cols = job->tile.cols;
    if (job->is_square) {
        kernel->packer->multiply_square(kernel->staged, &job->tile,
                                        job->rhs_col_stride != cubemmi_word_size(kernel->staged));
    } else if (kernel->route == CUBEMMI_ROUTE_packed) {
        cubemmi_multiply_small_packed(job, panels, packed);
    } else {
        if (job->strays) cubemmi_multiply_strays(kernel, &job->tile, job->strays);
        if (job->tile.cols) kernel->multiply(&job->tile);
        job->tile.cols = cols;
    }
}

CUBEMMI_OUTLINED void cubemmi_activate_small(const cubemmi_small_job *job, const cubemmi_problem *problem,
                                             const cubemmi_data *first, int64_t batch) {
    const cubemmi_tile_job *const tile = &job->tile;
    cubemmi_matrix aux = CUBEMM_ZERO;
    if (problem->aux_role) {
        aux = cubemmi_strides_of(&problem->aux, false);
        aux.data = first->aux + batch * problem->aux.batch_strides[0] * cubemmi_word_size(aux.type);
    }
    cubemmi_activate_block(problem, job->kernel->packer, tile->epilogue.out, tile->epilogue.out_stride, &aux,
                           tile->rows, tile->cols);
}

/* Multiplies `count` batches that are neighbours on the first batch axis. */
static void cubemmi_multiply_small(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                                   const cubemmi_data *first, int64_t count) {
    const int64_t size = cubemmi_word_size(kernel->staged);
    const cubemmi_operand *const lhs = &problem->lhs, *const rhs = &problem->rhs, *const out = &problem->out;
    char panels[(int)CUBEMMI_SMALL_PANEL_BYTES + CUBEMMI_CACHE_LINE_BYTES];
    cubemmi_small_job job;
    cubemmi_tile_job *const tile = &job.tile;
    cubemmi_plan_small(&job, kernel, problem);
    if (!rhs->indirect && rhs->batch_strides[0]) tile->rhs_prefetch = rhs->batch_strides[0] * size;
    for (int64_t batch = 0; batch < count; batch++) {
        tile->lhs = cubemmi_matrix_at(lhs, first->lhs, batch * lhs->batch_strides[0], size);
        tile->rhs = cubemmi_matrix_at(rhs, first->rhs, batch * rhs->batch_strides[0], size);
        tile->epilogue.out = cubemmi_matrix_at(out, first->out, batch * out->batch_strides[0], size);
        if (first->bias) tile->epilogue.bias = first->bias + batch * problem->bias.batch_strides[0] * size;
        cubemmi_run_small(&job, panels, batch && !rhs->batch_strides[0]);
        if (cubemmi_activates(problem)) cubemmi_activate_small(&job, problem, first, batch);
    }
}

/* ======== src/cpu/batch/grid.h ======== */

/* A grid cuts an output into jobs, each a span of batches, rows and columns. Jobs share nothing that they write. */

enum { CUBEMMI_JOBS_PER_WORKER = 16 }; /* at most; a worker that starts late or runs slowly then takes fewer */

/* An axis, cut at multiples of `grain` into `spans` nearly equal parts. */
typedef struct cubemmi_cut {
    int64_t extent, grain, spans;
    int64_t ample; /* the extent from which a job's own packing and loading hardly show */
} cubemmi_cut;

typedef struct cubemmi_job_grid {
    cubemmi_cut batches, rows, cols;
} cubemmi_job_grid;

static inline cubemmi_cut cubemmi_uncut(int64_t extent, int64_t grain, int64_t ample) {
    const cubemmi_cut cut = {extent, grain, 1, ample};
    return cut;
}

static inline int64_t cubemmi_count_jobs(const cubemmi_job_grid *grid) {
    return grid->batches.spans * grid->rows.spans * grid->cols.spans;
}

/* One of `parts` shares of a count, which differ by at most 1 and have the longer ones spread among them. */
static inline cubemmi_interval cubemmi_share_of(int64_t count, int64_t parts, int64_t index) {
    const int64_t each = count / parts, rest = count % parts;
    const cubemmi_interval share = {index * each + index * rest / parts,
                                    (index + 1) * each + (index + 1) * rest / parts};
    return share;
}

static inline cubemmi_interval cubemmi_interval_of(const cubemmi_cut *cut, int64_t index) {
    cubemmi_interval span = cubemmi_share_of(cubemmi_ceil_div(cut->extent, cut->grain), cut->spans, index);
    span.first *= cut->grain;
    span.end = cubemmi_min64(span.end * cut->grain, cut->extent);
    return span;
}

/* How many times over each span is ample, and 0 if it has too few grains to be cut `factor` ways. */
static inline double cubemmi_slack_of(const cubemmi_cut *cut, int64_t factor) {
    if (cut->spans * factor > cubemmi_ceil_div(cut->extent, cut->grain)) return 0;
    return (double)cut->extent / (double)(cut->spans * cut->ample);
}

/* Cuts the axis with more slack, if that has more than the least. */
static inline bool cubemmi_cut_again(cubemmi_job_grid *grid, int64_t factor, double least_slack) {
    const double rows = cubemmi_slack_of(&grid->rows, factor), cols = cubemmi_slack_of(&grid->cols, factor);
    if (rows <= least_slack && cols <= least_slack) return false;
    (rows > cols ? &grid->rows : &grid->cols)->spans *= factor;
    return true;
}

/* Cuts each matrix into this many parts, one prime factor at a time from the largest, or else as finely as it can. */
static void cubemmi_cut_into(cubemmi_job_grid *grid, int64_t parts) {
    int64_t factor = parts;
    for (int64_t smaller = 2; smaller * smaller <= factor;) {
        if (factor % smaller)
            smaller++;
        else
            factor /= smaller;
    }
    if (factor == 1) return;
    if (!cubemmi_cut_again(grid, factor, 0) && factor > 2) cubemmi_cut_into(grid, factor + 1);
    cubemmi_cut_into(grid, parts / factor);
}

/* Batches are cut first, which repeats no work. Matrices are cut until every worker can have as many jobs as the
 * others, and then further while jobs stay ample and there are at most `most_jobs`. */
static void cubemmi_cut_grid(cubemmi_job_grid *grid, int workers, int64_t most_jobs) {
    const int64_t batches = grid->batches.extent, many = (int64_t)workers * CUBEMMI_JOBS_PER_WORKER;
    if (workers == 1) return;
    grid->batches.spans = batches < 8 * many ? batches : many; /* spans of just one or two would be too uneven */
    cubemmi_cut_into(grid, cubemmi_min64(workers / cubemmi_gcd(workers, batches), cubemmi_ceil_div(many / 2, batches)));
    while (2 * cubemmi_count_jobs(grid) <= cubemmi_min64(many, most_jobs))
        if (!cubemmi_cut_again(grid, 2, 15 / 8.0)) break;
}

/* ======== src/cpu/batch/labor.h ======== */

/* How a call is divided among workers, and over phases with a barrier between them.
 *
 * Where several jobs would each pack the same input, the workers pack it together instead. rhs is then taken a slab at
 * a time: each phase multiplies by one slab while it packs the next. lhs is shared only as a whole, and packed first.
 */

enum {
    CUBEMMI_STACK_SCRATCH_BYTES = 32 * 1024, /* a worker that needs no more takes it from its stack */
    CUBEMMI_CYCLES_PER_THREAD = 300000,      /* the least work that repays starting a thread... */
    CUBEMMI_CYCLES_PER_JOB = 10000,          /* ...and handing it to one that is running */
    CUBEMMI_MAX_WORKERS = 1 << 16,
    CUBEMMI_AMPLE_PACKED_ROWS = 256,
    CUBEMMI_SLAB_BYTES_PER_WORKER = 1 << 18,
    CUBEMMI_LEAST_SLAB_BYTES = 1 << 22
};

typedef struct cubemmi_labor {
    int workers;
    int64_t phases;
    cubemmi_job_grid grid; /* of the output that one slab reaches */
    /* Slabs follow one another along K, then N, then the batches. There are none if each job packs for itself. */
    int64_t slabs, slab_cols, slab_depth, slab_bytes;
    int64_t lhs_stride, lhs_bytes; /* of a shared lhs */
    int64_t workspace_bytes;       /* shared lhs, up to two slabs, and the scratch memory that is not on stacks */
} cubemmi_labor;

static inline double cubemmi_estimate_cycles(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem) {
    const double m = (double)problem->m, n = (double)problem->n, k = (double)problem->k;
    const cubemm_size tile = kernel->kernel.blueprint.tiling.tile;
    const int lanes_per_cycle = tile.n > 16 ? tile.n * 3 / 8 : tile.n; /* AVX-512 has one or two multipliers */
    const int per_cycle = (kernel->route == CUBEMMI_ROUTE_dot ? 2 : lanes_per_cycle) * tile.k;
    const double traffic = ((m + n) * k + m * n) * cubemmi_element_size(problem->lhs.type) / 16;
    const double further_groups = (double)cubemmi_min64(problem->batches, problem->m) - 1;
    if (problem->grouped) return m * n * k / per_cycle + traffic + further_groups * (n * k / 8 + 1000);
    return (double)problem->batches * (m * n * k / per_cycle + traffic + 100);
}

/* As many workers as the work repays. A small call does not even ask how many CPUs there are. */
static inline int cubemmi_choose_workers(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                                         const cubemm_options *options) {
    const int running = options->pool ? options->pool->crew.size + 1 : options->workers;
    if (options->threads == 1 || running == 1) return 1;
    const double repaid = cubemmi_estimate_cycles(kernel, problem) /
                          (double)(running ? CUBEMMI_CYCLES_PER_JOB : CUBEMMI_CYCLES_PER_THREAD);
    if (repaid < 2) return 1;
    int workers = running
                      ? running
                      : cubemmi_min(options->threads ? options->threads : cubemmi_usable_cpus(), CUBEMMI_MAX_THREADS);
    if (options->threads) workers = cubemmi_min(workers, options->threads);
    return repaid < workers ? (int)repaid : workers;
}

static inline bool cubemmi_is_broadcast(const cubemmi_problem *problem, const cubemmi_operand *operand) {
    for (int axis = 0; axis < problem->batch_rank; axis++)
        if (operand->batch_strides[axis]) return false;
    return true;
}

static inline int64_t cubemmi_follow_level_2(int count) {
    return cubemmi_follow_cache(count, cubemmi_cpu_caches().level_2, CUBEMMI_NOMINAL_LEVEL_2, 4);
}

/* Every span of rows loads rhs again, and every span of columns lhs: dearly if that means packing, or reading a large
 * operand from memory for a few rows. */
static void cubemmi_plan_jobs(cubemmi_labor *labor, const cubemmi_walk *walk, int64_t batches, int64_t cols,
                              double cycles) {
    const cubemmi_route route = walk->kernel->route;
    const cubemm_tiling *const tiling = &walk->kernel->kernel.blueprint.tiling;
    const bool streams = route == CUBEMMI_ROUTE_shallow || route == CUBEMMI_ROUTE_streamed;
    const bool is_packed = route == CUBEMMI_ROUTE_packed;
    const int64_t partition_cols =
        is_packed ? cubemmi_follow_level_2(tiling->tile.n * tiling->partition.n) : tiling->tile.n * tiling->partition.n;
    /* A job's last block of rows may be nearly empty, and an rhs that is one partition stays cached for all of them. */
    const int64_t passing_rows =
        !is_packed ? walk->block.m : 2 * cubemmi_max64(walk->block.m, walk->n <= partition_cols ? walk->n : 0);
    const int64_t ample_rows =
        streams ? INT32_MAX : cubemmi_max64(walk->rhs.rows ? CUBEMMI_AMPLE_PACKED_ROWS : 0, passing_rows);
    const int64_t ample_cols = cubemmi_max64(walk->lhs.rows ? CUBEMMI_REUSED_LHS_COLS : 0, partition_cols);
    const double jobs = cycles / (double)CUBEMMI_CYCLES_PER_JOB;
    labor->grid.batches = cubemmi_uncut(batches, 1, 1);
    labor->grid.rows = cubemmi_uncut(walk->m, streams ? walk->block.m : tiling->tile.m, ample_rows);
    labor->grid.cols = cubemmi_uncut(cols, tiling->tile.n, ample_cols);
    cubemmi_cut_grid(&labor->grid, labor->workers, jobs < INT32_MAX ? (int64_t)jobs : INT32_MAX);
}

/* Each worker's part is a partition at least, which fills half of its level-2 cache. */
static inline int64_t cubemmi_slab_capacity(int workers) {
    return cubemmi_max64(CUBEMMI_LEAST_SLAB_BYTES, workers * cubemmi_follow_level_2(CUBEMMI_SLAB_BYTES_PER_WORKER));
}

/* Slabs are as wide as they can be, so that lhs passes by seldom. But partial sums that out cannot hold do not outlast
 * a job, and a slab must then hold all of K; it may be twice as large for that. */
static bool cubemmi_size_slabs(cubemmi_labor *labor, const cubemmi_walk *walk) {
    const int64_t tile_n = walk->kernel->kernel.blueprint.tiling.tile.n,
                  blocks = cubemmi_ceil_div(walk->k, walk->block.k);
    const int64_t least_blocks = walk->out.rows ? blocks : 1;
    const int64_t panels = (least_blocks > 1 ? 2 : 1) * cubemmi_slab_capacity(labor->workers) / walk->rhs.stride;
    const int64_t widest = panels / least_blocks * tile_n;
    if (widest < cubemmi_min64(walk->n, CUBEMMI_REUSED_LHS_COLS / 2)) return false;
    labor->slab_cols = cubemmi_even_block(walk->n, widest, tile_n);
    labor->slab_depth =
        walk->block.k * cubemmi_even_block(blocks, panels / cubemmi_panels_across(walk, labor->slab_cols), 1);
    labor->slab_bytes = cubemmi_count_panels(walk, labor->slab_cols, labor->slab_depth) * walk->rhs.stride;
    labor->slabs = cubemmi_ceil_div(walk->n, labor->slab_cols) * cubemmi_ceil_div(walk->k, labor->slab_depth);
    return true;
}

static void cubemmi_share_rhs(cubemmi_labor *labor, cubemmi_walk *walk, const cubemmi_problem *problem, double cycles) {
    const bool broadcast =
        cubemmi_is_broadcast(problem, walk->kernel->kernel.blueprint.swapped ? &problem->lhs : &problem->rhs);
    const int64_t matrices = broadcast ? 1 : problem->batches, batches = problem->batches / matrices;
    const bool is_one_block = walk->n <= walk->block.n && walk->k <= walk->block.k;
    /* A lone worker remembers one block, and a barrier for each of many matrices would cost more than it saves. */
    if (labor->workers == 1 ? batches == 1 || is_one_block : labor->grid.rows.spans * batches == 1) return;
    if (matrices > 1 && cycles < (double)matrices * labor->workers * (double)CUBEMMI_CYCLES_PER_THREAD) return;
    if (!cubemmi_size_slabs(labor, walk)) return;
    labor->slabs *= matrices;
    walk->rhs.rows = 0;
    walk->prefetches_rhs = false;
    cubemmi_plan_jobs(labor, walk, batches, labor->slab_cols, cycles / (double)labor->slabs);
}

static void cubemmi_share_lhs(cubemmi_labor *labor, cubemmi_walk *walk, const cubemmi_problem *problem) {
    const cubemmi_operand *const lhs = walk->kernel->kernel.blueprint.swapped ? &problem->rhs : &problem->lhs;
    const int64_t stride = cubemmi_stage_for(walk->m, walk->k * cubemmi_element_size(walk->kernel->staged)).stride;
    const int64_t passes = cubemmi_max64(labor->grid.cols.spans, cubemmi_ceil_div(walk->n, walk->block.n));
    if (problem->batches * passes < 4 || !cubemmi_is_broadcast(problem, lhs) ||
        stride > cubemmi_slab_capacity(labor->workers) / walk->m)
        return;
    labor->lhs_stride = stride;
    labor->lhs_bytes = walk->m * stride;
    walk->lhs.rows = 0;
}

/* Completes the walk too. */
static void cubemmi_divide_labor(cubemmi_labor *labor, cubemmi_walk *walk, const cubemm_plan *plan) {
    const cubemmi_problem *const problem = &plan->problem;
    labor->workers = plan->threads;
    labor->slabs = labor->slab_bytes = labor->lhs_stride = labor->lhs_bytes = 0;
    const double cycles = cubemmi_estimate_cycles(walk->kernel, problem);
    cubemmi_plan_jobs(labor, walk, problem->batches, walk->n, cycles);
    if (walk->rhs.rows) cubemmi_share_rhs(labor, walk, problem, cycles);
    if (walk->lhs.rows) cubemmi_share_lhs(labor, walk, problem);
    /* Jobs may have come out too narrow to repay packing an lhs that they can read. */
    if (cubemmi_holds_words(walk->strides.lhs) &&
        labor->grid.cols.extent < labor->grid.cols.spans * CUBEMMI_REUSED_LHS_COLS)
        walk->lhs.rows = 0;
    labor->phases = labor->slabs ? labor->slabs + 1 : labor->lhs_bytes ? 2 : 1;
    cubemmi_place_stages(walk);
    labor->workspace_bytes = labor->lhs_bytes + cubemmi_min64(labor->slabs, 2) * labor->slab_bytes;
    if (walk->scratch_bytes > CUBEMMI_STACK_SCRATCH_BYTES)
        labor->workspace_bytes += labor->workers * walk->scratch_bytes;
    if (labor->workspace_bytes) labor->workspace_bytes += CUBEMMI_CACHE_LINE_BYTES; /* to align it */
}

/* ======== src/cpu/batch/batch.h ======== */

/* The batch level: the jobs of each phase, and the workers that take them. The jobs of one phase never wait, and none
 * reads what another writes, so they may run in any order, on any number of threads. */

enum { CUBEMMI_PACKING_JOBS_PER_WORKER = 2 };

typedef struct cubemmi_call {
    const cubemmi_problem *problem;
    cubemmi_data data;
    cubemmi_walk walk;
    cubemmi_labor labor;
    char *workspace;
    char *panels; /* of all of rhs, if the caller has packed it */
    int64_t phase;
    cubemmi_counter *tickets; /* deals out the jobs; if NULL, each worker takes a fixed share */
    cubemm_task *work;        /* one worker's part of the phase */
} cubemmi_call;

/* An operand that is not read may be NULL, so its matrix rests on out, with no strides. */
static inline void cubemmi_find_matrix(cubemmi_matrix *matrix, const cubemmi_call *call, const cubemmi_operand *operand,
                                       const char *data, int64_t batch) {
    matrix->data = data ? cubemmi_start_of_batch(call->problem, operand, data, batch) : call->data.out;
    if (!data) matrix->row_stride = matrix->col_stride = 0;
}

static void cubemmi_find_batch(cubemmi_matrices *matrices, const cubemmi_call *call, int64_t batch) {
    const cubemmi_problem *const problem = call->problem;
    const bool swapped = call->walk.kernel->kernel.blueprint.swapped;
    const char *const lhs = problem->k ? call->data.lhs : NULL, *const rhs = problem->k ? call->data.rhs : NULL;
    *matrices = call->walk.strides;
    cubemmi_find_matrix(swapped ? &matrices->rhs : &matrices->lhs, call, &problem->lhs, lhs, batch);
    cubemmi_find_matrix(swapped ? &matrices->lhs : &matrices->rhs, call, &problem->rhs, rhs, batch);
    cubemmi_find_matrix(&matrices->out, call, &problem->out, call->data.out, batch);
    cubemmi_find_matrix(&matrices->bias, call, &problem->bias, call->data.bias, batch);
    cubemmi_find_matrix(&matrices->aux, call, &problem->aux, call->data.aux, batch);
}

/* Returns the first batch that the slab is for. Where nothing is shared, all of rhs counts as one. */
static int64_t cubemmi_find_slab(cubemmi_slab *slab, const cubemmi_call *call, int64_t index) {
    const cubemmi_labor *const labor = &call->labor;
    const cubemmi_walk *const walk = &call->walk;
    const cubemmi_slab whole = {call->panels, {0, walk->n}, {0, walk->k}};
    *slab = whole;
    if (!labor->slabs) return 0;
    const int64_t down = cubemmi_ceil_div(walk->k, labor->slab_depth),
                  across = cubemmi_ceil_div(walk->n, labor->slab_cols);
    slab->panels = call->workspace + labor->lhs_bytes + index % 2 * labor->slab_bytes;
    slab->depth.first = index % down * labor->slab_depth;
    slab->depth.end = cubemmi_min64(slab->depth.first + labor->slab_depth, walk->k);
    slab->cols.first = index / down % across * labor->slab_cols;
    slab->cols.end = cubemmi_min64(slab->cols.first + labor->slab_cols, walk->n);
    return index / down / across;
}

static void cubemmi_pack_shared(const cubemmi_call *call, int64_t job, int64_t jobs) {
    const cubemmi_labor *const labor = &call->labor;
    const cubemmi_walk *const walk = &call->walk;
    cubemmi_matrices matrices;
    cubemmi_slab slab;
    cubemmi_find_batch(&matrices, call, cubemmi_find_slab(&slab, call, call->phase));
    if (labor->slabs) {
        const int64_t panels =
            cubemmi_count_panels(walk, slab.cols.end - slab.cols.first, slab.depth.end - slab.depth.first);
        cubemmi_fill_slab(walk, &slab, &matrices.rhs, cubemmi_share_of(panels, jobs, job));
    }
    const cubemmi_interval rows = cubemmi_share_of(walk->m, jobs, job);
    if (labor->lhs_bytes && call->phase == 0 && rows.first < rows.end)
        cubemmi_pack_rows(walk->kernel->packer, cubemmi_block_at(&matrices.lhs, rows.first, 0), walk->kernel->staged,
                          (int)(rows.end - rows.first), (int)walk->k, call->workspace + rows.first * labor->lhs_stride,
                          labor->lhs_stride);
}

/* Moves an operand's data on to a batch. An array of pointers stays one. */
static char *cubemmi_skip_batches(const cubemmi_problem *problem, const cubemmi_operand *operand, const char *data,
                                  int64_t batch) {
    if (!data) return NULL;
    const int64_t size = operand->indirect ? (int64_t)sizeof(void *) : cubemmi_element_size(operand->type);
    return (char *)(uintptr_t)data + cubemmi_batch_offset(problem, operand, batch) * size;
}

static void cubemmi_multiply_small_batches(const cubemmi_call *call, cubemmi_interval batches) {
    const cubemmi_problem *const problem = call->problem;
    const int64_t neighbours = problem->batch_shape[0];
    for (int64_t batch = batches.first; batch < batches.end;) {
        const int64_t count = cubemmi_min64(neighbours - batch % neighbours, batches.end - batch);
        cubemmi_data first = call->data;
        first.lhs = cubemmi_skip_batches(problem, &problem->lhs, first.lhs, batch);
        first.rhs = cubemmi_skip_batches(problem, &problem->rhs, first.rhs, batch);
        first.out = cubemmi_skip_batches(problem, &problem->out, first.out, batch);
        first.bias = cubemmi_skip_batches(problem, &problem->bias, first.bias, batch);
        first.aux = cubemmi_skip_batches(problem, &problem->aux, first.aux, batch);
        cubemmi_multiply_small(call->walk.kernel, problem, &first, count);
        batch += count;
    }
}

static void cubemmi_multiply_job(const cubemmi_call *call, cubemmi_worker *worker, int64_t job) {
    const cubemmi_labor *const labor = &call->labor;
    const cubemmi_job_grid *const grid = &labor->grid;
    const cubemm_type staged = call->walk.kernel->staged;
    const int64_t first_batch = cubemmi_find_slab(&worker->slab, call, call->phase - 1);
    cubemmi_interval batches = {0, grid->batches.extent}, rows = {0, grid->rows.extent}, cols = worker->slab.cols;
    if (labor->workers > 1) {
        cubemmi_cut across = grid->cols; /* the last slab may be narrower than the others */
        across.extent = cols.end - cols.first;
        batches = cubemmi_interval_of(&grid->batches, job / grid->rows.spans / across.spans);
        rows = cubemmi_interval_of(&grid->rows, job % grid->rows.spans);
        cols = cubemmi_interval_of(&across, job / grid->rows.spans % across.spans);
        cols.first += worker->slab.cols.first;
        cols.end += worker->slab.cols.first;
    }
    if (grid->rows.spans * grid->cols.spans == 1 && !worker->slab.panels &&
        cubemmi_is_small(call->walk.kernel, call->problem)) {
        cubemmi_multiply_small_batches(call, batches);
        return;
    }
    for (int64_t batch = batches.first; batch < batches.end; batch++) {
        const cubemmi_matrix shared_lhs = {call->workspace, staged, labor->lhs_stride, cubemmi_element_size(staged)};
        cubemmi_matrices matrices;
        cubemmi_find_batch(&matrices, call, first_batch + batch);
        if (labor->lhs_bytes) matrices.lhs = shared_lhs;
        cubemmi_compute_span(worker, &matrices, rows, cols);
    }
}

/* One worker's part of the call's phase. The short jobs that pack come last, where they even out the finish. */
static void cubemmi_work_on_words(void *argument, int index) {
    const cubemmi_call *const call = (const cubemmi_call *)argument;
    const cubemmi_labor *const labor = &call->labor;
    const int64_t multiplying = call->phase > 0 || labor->phases == 1 ? cubemmi_count_jobs(&labor->grid) : 0;
    const int64_t packing = call->phase + 1 < labor->phases ? labor->workers * CUBEMMI_PACKING_JOBS_PER_WORKER : 0;
    char stack[(int)CUBEMMI_STACK_SCRATCH_BYTES + CUBEMMI_CACHE_LINE_BYTES];
    cubemmi_worker worker;
    cubemmi_start_worker(&worker, &call->walk, cubemmi_align_to_line(stack));
    if (call->walk.scratch_bytes > CUBEMMI_STACK_SCRATCH_BYTES)
        worker.scratch = call->workspace + labor->lhs_bytes + cubemmi_min64(labor->slabs, 2) * labor->slab_bytes +
                         index * call->walk.scratch_bytes;
    if (!call->tickets) {
        for (int64_t job = index; job < multiplying; job += labor->workers) cubemmi_multiply_job(call, &worker, job);
        for (int64_t job = index; job < packing; job += labor->workers) cubemmi_pack_shared(call, job, packing);
        return;
    }
    for (int64_t job; (job = cubemmi_add_to_counter(call->tickets, 1)) < multiplying + packing;) {
        if (job < multiplying)
            cubemmi_multiply_job(call, &worker, job);
        else
            cubemmi_pack_shared(call, job - multiplying, packing);
    }
}

static void cubemmi_run_phases(cubemmi_call *call, cubemm_pool *pool, bool closes_pool, const cubemm_options *options) {
    const cubemmi_labor *const labor = &call->labor;
    cubemmi_counter tickets;
    cubemmi_open_counter(&tickets);
    call->tickets = CUBEMMI_COUNTERS_ARE_SHARED ? &tickets : NULL;
    for (call->phase = 0; call->phase < labor->phases; call->phase++) {
        cubemmi_set_counter(&tickets, 0);
        if (pool)
            cubemmi_run_on_pool(pool, call->work, call, labor->workers,
                                closes_pool && call->phase + 1 == labor->phases);
        else
            options->parallel_for(options->parallel_context, call->work, call, labor->workers);
    }
    call->tickets = NULL;
}

static void cubemmi_run_alone(cubemmi_call *call) {
    for (call->phase = 0; call->phase < call->labor.phases; call->phase++)
        for (int index = 0; index < call->labor.workers; index++) call->work(call, index);
}

static void cubemmi_run_call(cubemmi_call *call, const cubemm_options *options) {
    if (call->labor.workers == 1) {
        cubemmi_run_alone(call);
    } else if (options->parallel_for) {
        cubemmi_run_phases(call, NULL, false, options);
    } else if (options->pool) {
        /* A call that finds the pool in use gets on with its own work. */
        if (cubemmi_add_to_counter(&options->pool->callers, 1) == 0)
            cubemmi_run_phases(call, options->pool, false, options);
        else
            cubemmi_run_alone(call);
        (void)cubemmi_add_to_counter(&options->pool->callers, -1);
    } else {
        cubemm_pool pool;
        cubemmi_open_pool(&pool, call->labor.workers);
        if (pool.started) cubemmi_send_elsewhere(&pool.crew.thread);
        cubemmi_run_phases(call, &pool, true, options);
        cubemmi_close_pool(&pool);
    }
}

/* ======== src/cpu/select.h ======== */

/* Which kernel a problem gets. The choice ignores threads and alignment, so that neither can change a result.
 * Its thresholds were fitted to the times of every route on some thousands of random shapes, on AVX2 and AVX-512. */

/* A tile that reads rhs where it is needs its lines to be contiguous. */
CUBEMMI_FOLDED bool cubemmi_can_read_rhs(cubemmi_route route, const cubemmi_problem *problem) {
    if (CUBEMMI_PACKS(route)) return true;
    if (route == CUBEMMI_ROUTE_dot) return problem->rhs.row_stride == 1 || problem->k == 1;
    return problem->rhs.col_stride == 1 || problem->n == 1;
}

/* No other route could repay its setting up. */
CUBEMMI_FOLDED bool cubemmi_is_tiny(const cubemmi_problem *problem) {
    return problem->m <= 32 && problem->n <= 32 && problem->k <= 32 && problem->rhs.col_stride == 1 &&
           cubemmi_is_float_word(problem->lhs.type);
}

/* Swapping transposes lhs and out, in place of rhs. */
CUBEMMI_FOLDED bool cubemmi_repays_swapping(const cubemmi_problem *problem) {
    return problem->m <= 128 && 2 * problem->m <= problem->n && 4 * problem->m <= problem->k;
}

/* For a column-major rhs, which packing would have to transpose. Dot products have a sum of lanes to repay. */
CUBEMMI_FOLDED cubemmi_route cubemmi_choose_for_columns(const cubemmi_problem *problem) {
    const int64_t m = problem->m, n = problem->n, k = problem->k, size = cubemmi_word_size(problem->lhs.type);
    const int64_t vectors = k / (32 / size), most_dot_rows = 2 + 32 / size;
    const bool fills_no_tile = m <= most_dot_rows || (m <= 32 && n <= 32);
    if (m > 1 && problem->lhs.col_stride != 1 && n <= 2048 / k) return CUBEMMI_ROUTE_packed;
    if (m == 1 || (m <= 4 && vectors >= 3) || (n <= 4 && vectors >= 8) || (fills_no_tile && vectors >= 16))
        return CUBEMMI_ROUTE_dot;
    return vectors >= 12 && cubemmi_repays_swapping(problem) ? CUBEMMI_ROUTE_swapped : CUBEMMI_ROUTE_packed;
}

/* For a row-major rhs, which packing only moves and widens. Read in place, it has to stay in the cache from one row of
 * tiles to the next, and rows that lie a large power of two apart can use little of that. */
CUBEMMI_FOLDED cubemmi_route cubemmi_choose_for_rows(const cubemmi_problem *problem) {
    const int64_t m = problem->m, n = problem->n, k = problem->k, size = cubemmi_element_size(problem->rhs.type);
    const int64_t row_bytes = cubemmi_max64(cubemmi_abs64(problem->rhs.row_stride), n) * size;
    const int64_t bytes = cubemmi_min64(k, 1 << 24) * cubemmi_min64(row_bytes, 1 << 24);
    const bool stays = size >= 4 && (k <= 32 || bytes <= (row_bytes % 2048 ? 1 << 20 : 1 << 16));
    if (size < 4 && m <= 4 && n >= 32) return CUBEMMI_ROUTE_streamed;
    if (m <= 2 && n * size >= 256 && k >= 64 && bytes > 1 << 18) return CUBEMMI_ROUTE_streamed;
    if (m <= CUBEMMI_MAX_STREAM_ROWS && n >= 128 && k >= 24 && !stays && bytes > 1 << 16) return CUBEMMI_ROUTE_streamed;
    const bool is_narrow = problem->lhs.col_stride == 1 ? m <= 64 && row_bytes <= 512 : row_bytes <= 128;
    if (size >= 4 && ((stays && m <= 128) || bytes <= 1 << 15 || is_narrow)) return CUBEMMI_ROUTE_direct;
    const bool has_wide_tiles =
        size >= 4 && cubemmi_recall(CUBEMMI_FACT_FEATURES) & cubemmi_feature_of(CUBEMM_ISA_AVX512);
    return m <= (has_wide_tiles && n > 64 ? 128 : 48) ? CUBEMMI_ROUTE_shallow : CUBEMMI_ROUTE_packed;
}

/* A few columns are better met as the few rows of the transposed product, if K is long enough to repay turning out. */
CUBEMMI_FOLDED bool cubemmi_repays_turning(const cubemmi_problem *problem) {
    const int64_t m = problem->m, n = problem->n, k = problem->k, size = cubemmi_word_size(problem->lhs.type);
    if (n > 64 || m < n || k < 16 || cubemmi_is_tiny(problem)) return false;
    if (problem->batch_invariant || problem->grouped || cubemmi_is_decoded(problem)) return false;
    const int64_t products = cubemmi_min64(m, 1 << 15) * n * cubemmi_min64(k, 1 << 15);
    const bool rhs_by_columns = problem->rhs.row_stride == 1;
    if (problem->lhs.col_stride == 1)
        return products >= 1 << 15 && m >= 4 * n && n <= 32 && k * size >= (rhs_by_columns ? 96 : 128) * n;
    return problem->lhs.row_stride == 1 && products >= 1 << 12 &&
           (rhs_by_columns ? n * size <= 256 && k >= 3 * n : n * size <= 128 && k >= 8 * n);
}

/* These two routes cut K alike, and take each block's terms in order. */
CUBEMMI_FOLDED cubemmi_route cubemmi_choose_invariantly(const cubemmi_problem *problem) {
    const bool swaps = problem->rhs.row_stride == 1 && problem->k >= 16 && cubemmi_repays_swapping(problem);
    return swaps ? CUBEMMI_ROUTE_swapped : CUBEMMI_ROUTE_packed;
}

CUBEMMI_FOLDED cubemmi_route cubemmi_choose_route(const cubemmi_problem *problem) {
    if (problem->k == 0) return CUBEMMI_ROUTE_packed;
    if (problem->batch_invariant) return cubemmi_choose_invariantly(problem);
    if (cubemmi_is_tiny(problem)) return CUBEMMI_ROUTE_direct;
    const bool is_row_of_words =
        problem->m == 1 && problem->n > 16 && problem->k > 1 && cubemmi_group_size(problem->lhs.type) == 1;
    if (problem->rhs.row_stride == 1 && (problem->k >= 16 || is_row_of_words))
        return cubemmi_choose_for_columns(problem);
    if (cubemmi_can_read_rhs(CUBEMMI_ROUTE_direct, problem)) return cubemmi_choose_for_rows(problem);
    return CUBEMMI_ROUTE_packed;
}

/* Whether AVX2 is faster than AVX-512, whose vectors would be half empty, or whose sums of lanes would not be repaid.
 * They cut K differently, so batch invariance leaves no choice. */
CUBEMMI_FOLDED bool cubemmi_is_narrow(cubemmi_route route, const cubemmi_problem *problem) {
    if (!cubemmi_is_float_word(problem->lhs.type) || problem->batch_invariant) return false;
    const int64_t lanes = problem->lhs.type == CUBEMM_F32 ? 8 : 4, k = problem->k;
    const int64_t cols = route == CUBEMMI_ROUTE_swapped ? problem->m : problem->n;
    if (route == CUBEMMI_ROUTE_dot) return problem->m > 2 && (k < 16 * lanes || (cols < 7 && cols != 4));
    return cols == lanes || (cols < lanes && k >= 8); /* AVX2 stores part of a vector in pieces */
}

CUBEMMI_FOLDED const cubemmi_cpu_kernel *cubemmi_best_kernel(cubemmi_route route, const cubemmi_problem *problem) {
    const cubemm_type lhs = cubemmi_kernel_type(problem->lhs.type), rhs = cubemmi_kernel_type(problem->rhs.type);
    const bool is_narrow = cubemmi_is_narrow(route, problem);
    const uint32_t features = cubemmi_recall(CUBEMMI_FACT_FEATURES);
    return cubemmi_newest_kernel(features & ~(is_narrow ? cubemmi_feature_of(CUBEMM_ISA_AVX512) : 0), route, lhs, rhs);
}

/* The kernel for an rhs that is packed ahead, which the options of a later call cannot change. */
static inline const cubemmi_cpu_kernel *cubemmi_kernel_for_panels(const cubemmi_problem *problem) {
    return cubemmi_newest_kernel(cubemmi_recall(CUBEMMI_FACT_FEATURES), CUBEMMI_ROUTE_packed,
                                 cubemmi_kernel_type(problem->lhs.type), cubemmi_kernel_type(problem->rhs.type));
}

CUBEMMI_FOLDED const cubemmi_cpu_kernel *cubemmi_select_kernel(const cubemmi_problem *problem) {
    return cubemmi_best_kernel(cubemmi_choose_route(problem), problem);
}

static cubemmi_verdict cubemmi_validate_cpu_kernel(const cubemmi_cpu_kernel *row, const cubemmi_problem *problem) {
    CUBEMMI_REQUIRE(!cubemmi_is_decoded(problem), PROBLEM_TYPES, problem->lhs.type, problem->rhs.type);
    CUBEMMI_VALIDATE(cubemmi_validate_match(&row->kernel.blueprint, problem));
    CUBEMMI_REQUIRE(cubemmi_can_read_rhs(row->route, problem), PROBLEM_LAYOUT, problem->rhs.row_stride,
                    problem->rhs.col_stride);
    return cubemmi_validate(row->kernel.blueprint, cubemmi_cpu_device());
}

/* Checks options.kernel. With nothing to multiply, any of this back end's will do. */
static cubemm_status cubemmi_check_forced_kernel(const cubemmi_problem *problem, const cubemm_options *options) {
    const uintptr_t offset = (uintptr_t)options->kernel - (uintptr_t)cubemmi_cpu_kernels;
    if (offset >= sizeof cubemmi_cpu_kernels || offset % sizeof *cubemmi_cpu_kernels)
        return CUBEMMI_REFUSE(options->error, "options.kernel is not one that cubemm_cpu_kernel returned");
    if (problem->batches == 0 || problem->k == 0) return CUBEMM_OK;
    const cubemmi_cpu_kernel *const row = &cubemmi_cpu_kernels[offset / sizeof *cubemmi_cpu_kernels];
    return cubemmi_enforce(cubemmi_validate_cpu_kernel(row, problem), row->kernel.name, options->error);
}

/* Checks whichever options choose the kernel. */
static cubemm_status cubemmi_check_cpu_choice(const cubemmi_problem *problem, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const cubemmi_named_strategy *strategy = NULL;
    if (options->blueprint)
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "options.blueprint is for GPUs; on the CPU, use options.kernel");
    CUBEMMI_TRY(cubemmi_find_strategy(&strategy, options->strategy, error));
    if (strategy->algorithm)
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE,
                            "the CPU has no strategy \"%s\", only \"auto\"; to choose a kernel, use options.kernel",
                            options->strategy);
    if (options->schedule) return CUBEMMI_REFUSE(error, "options.schedule is for GPU kernels only");
    return options->kernel ? cubemmi_check_forced_kernel(problem, options) : CUBEMM_OK;
}

/* ======== src/cpu/quant/line.h ======== */

/* Decoding one line of an operand to f32, in plain C. */

/* A group's codes fill a 32-byte vector, and so do the scales of a chunk's groups. */
enum { CUBEMMI_CHUNK_GROUPS = 8, CUBEMMI_CHUNK = CUBEMMI_GROUP * CUBEMMI_CHUNK_GROUPS };

typedef struct cubemmi_line {
    const uint8_t *data, *scales;
    cubemm_type type, scale_type;
    int64_t block_length, scale_stride;
    int64_t ahead; /* bytes from what is being read to what is worth prefetching */
} cubemmi_line;

/* Decodes whole groups of a line that has runs. */
typedef void cubemmi_line_decoder(const cubemmi_line *line, int64_t first, int count, float *values);

static inline cubemmi_line cubemmi_line_of(const cubemmi_coded_matrix *matrix, int64_t index, int64_t ahead) {
    cubemmi_line line = {matrix->data + index * matrix->line_stride,
                         matrix->scales,
                         matrix->type,
                         matrix->scale_type,
                         matrix->block_length,
                         matrix->scale_index_stride,
                         ahead};
    if (matrix->scale_line_stride) line.scales += index / matrix->block_lines * matrix->scale_line_stride;
    return line;
}

static void cubemmi_apply_scales(const cubemmi_line *line, int64_t first, int count, float *values) {
    const uint8_t *at = line->scales + first / line->block_length * line->scale_stride;
    int64_t left = line->block_length - first % line->block_length;
    for (int i = 0;; at += line->scale_stride, left = line->block_length) {
        const float scale = cubemmi_decode_scale(line->scale_type, at);
        const int end = i + (int)cubemmi_min64(left, count - i);
        for (; i + CUBEMMI_RUN <= end; i += CUBEMMI_RUN)
            for (int j = 0; j < CUBEMMI_RUN; j++) values[i + j] *= scale;
        for (; i < end; i++) values[i] *= scale;
        if (end == count) return;
    }
}

static void cubemmi_portable_decode_line(const cubemmi_line *line, int64_t first, int count, float *values) {
    const cubemm_type type = line->type;
    const int alignment = cubemmi_natural_alignment(type);
    for (int i = 0; i < count; i += CUBEMMI_RUN) cubemmi_decode_run(type, line->data, first + i, alignment, values + i);
    if (line->scale_type) cubemmi_apply_scales(line, first, count, values);
}

/* Any part of any line, from a group's start. */
CUBEMMI_OUTLINED void cubemmi_decode_line(cubemmi_line_decoder *decode, const cubemmi_coded_matrix *matrix,
                                          int64_t index, int64_t ahead, int64_t first, int count, float *values) {
    const cubemmi_line line = cubemmi_line_of(matrix, index, ahead);
    const int whole = matrix->has_runs ? count - count % CUBEMMI_GROUP : 0;
    if (whole) decode(&line, first, whole, values);
    for (int i = whole; i < count; i++) values[i] = cubemmi_decode_element(matrix, index, first + i);
}

/* ======== src/cpu/quant/avx2_codes.h ======== */

/* The formats of config/formats/codes.h, a group at a time in AVX2. */

#if CUBEMMI_HAS_AVX2
/* Formats whose codes are small integers: X(type, what is added to make a code unsigned, the largest such sum) */
/* clang-format off */
#define CUBEMMI_INTEGER_FORMATS(X) \
    X(I8, 128, 255) X(I4, 8, 15) X(I2, 2, 3) X(E2M1, 12, 24) \
    X(Q8_0, 128, 255) X(Q4_0, 8, 15) X(Q4_K, 0, 15) X(Q6_K, 32, 63) X(MXFP4, 12, 24)
#define CUBEMMI_FLOAT_FORMATS(X) X(F32, 0, 0) X(F16, 0, 0) X(BF16, 0, 0) X(E4M3, 0, 0) X(E5M2, 0, 0)
/* clang-format on */

#define CUBEMMI_BIAS_IF(TYPE, bias, largest) type == CUBEMM_##TYPE ? (bias):
#define CUBEMMI_LARGEST_IF(TYPE, bias, largest) type == CUBEMM_##TYPE ? (largest):
CUBEMMI_FOLDED int cubemmi_code_bias(cubemm_type type) {
    return CUBEMMI_INTEGER_FORMATS(CUBEMMI_BIAS_IF) 0;
}
/* 0 for a format of floats. */
CUBEMMI_FOLDED int cubemmi_largest_code(cubemm_type type) {
    return CUBEMMI_INTEGER_FORMATS(CUBEMMI_LARGEST_IF) 0;
}
#undef CUBEMMI_BIAS_IF
#undef CUBEMMI_LARGEST_IF

#define CUBEMMI_CHUNK_BYTES_IF(id, name, values, bytes, alignment, scaling) \
    type == (id) ? CUBEMMI_CHUNK / (values) * (bytes):
CUBEMMI_FOLDED int cubemmi_chunk_bytes(cubemm_type type) {
    return CUBEMMI_DECODABLE_TYPES(CUBEMMI_CHUNK_BYTES_IF) 0;
}
#undef CUBEMMI_CHUNK_BYTES_IF

/* Whether no group of a line has two scales. */
static inline bool cubemmi_scales_whole_groups(int64_t block_length, int64_t scale_stride) {
    return !scale_stride || block_length % CUBEMMI_GROUP == 0;
}

CUBEMMI_FOLDED void cubemmi_prefetch_chunk(cubemm_type type, const uint8_t *chunk, int64_t ahead) {
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < cubemmi_chunk_bytes(type); i += CUBEMMI_CACHE_LINE_BYTES)
        cubemmi_prefetch_line((uintptr_t)chunk + (uintptr_t)(ahead + i));
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_read_32(const void *bytes) {
    return _mm256_loadu_si256((const __m256i *)bytes);
}
CUBEMMI_AVX2 __m128i cubemmi_avx2_read_16(const void *bytes) {
    return _mm_loadu_si128((const __m128i *)bytes);
}
CUBEMMI_AVX2 __m128i cubemmi_avx2_read_8(const void *bytes) {
    return _mm_loadl_epi64((const __m128i *)bytes);
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_low_bits(__m256i bytes, int bits) {
    return _mm256_and_si256(bytes, _mm256_set1_epi8((char)((1 << bits) - 1)));
}

/* The low nibbles of 16 bytes, then the high ones. */
CUBEMMI_AVX2 __m256i cubemmi_avx2_split_nibbles(const uint8_t *bytes) {
    const __m256i twice = _mm256_broadcastsi128_si256(cubemmi_avx2_read_16(bytes));
    return cubemmi_avx2_low_bits(_mm256_srlv_epi64(twice, _mm256_setr_epi64x(0, 0, 4, 4)), 4);
}

/* Both nibbles of each of 16 bytes in turn. */
CUBEMMI_AVX2 __m256i cubemmi_avx2_spread_nibbles(const uint8_t *bytes) {
    const __m256i wide = _mm256_cvtepu8_epi16(cubemmi_avx2_read_16(bytes));
    return cubemmi_avx2_low_bits(_mm256_or_si256(wide, _mm256_slli_epi16(wide, 4)), 4);
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_spread_pairs(const uint8_t *bytes) {
    const __m256i wide = _mm256_cvtepu8_epi32(cubemmi_avx2_read_8(bytes));
    const __m256i nibbles = _mm256_or_si256(wide, _mm256_slli_epi32(wide, 12));
    return cubemmi_avx2_low_bits(_mm256_or_si256(nibbles, _mm256_slli_epi32(nibbles, 6)), 2);
}

/* 12 plus twice the value. */
CUBEMMI_AVX2 __m256i cubemmi_avx2_e2m1_codes(__m256i nibbles) {
    const __m128i codes = _mm_setr_epi8(12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0);
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(codes), nibbles);
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_q6_k_codes(const uint8_t *block, int group) {
    const __m256i low =
        _mm256_srli_epi16(cubemmi_avx2_read_32(block + (group & 4) * 16 + (group & 1) * 32), (group & 2) * 2);
    const __m256i high = _mm256_srli_epi16(cubemmi_avx2_read_32(block + 128 + (group & 4) * 8), (group & 3) * 2);
    return _mm256_or_si256(cubemmi_avx2_low_bits(low, 4), _mm256_slli_epi16(cubemmi_avx2_low_bits(high, 2), 4));
}

/* The codes of one group of a chunk, as unsigned bytes. */
CUBEMMI_AVX2 __m256i cubemmi_avx2_biased_codes(cubemm_type type, const uint8_t *chunk, int group) {
    const __m256i sign = _mm256_set1_epi8((char)cubemmi_code_bias(type));
    switch (type) {
    case CUBEMM_I8: return _mm256_xor_si256(cubemmi_avx2_read_32(chunk + group * 32), sign);
    case CUBEMM_I4: return _mm256_xor_si256(cubemmi_avx2_spread_nibbles(chunk + group * 16), sign);
    case CUBEMM_I2: return _mm256_xor_si256(cubemmi_avx2_spread_pairs(chunk + group * 8), sign);
    case CUBEMM_E2M1: return cubemmi_avx2_e2m1_codes(cubemmi_avx2_spread_nibbles(chunk + group * 16));
    case CUBEMM_Q8_0: return _mm256_xor_si256(cubemmi_avx2_read_32(chunk + group * 34 + 2), sign);
    case CUBEMM_Q4_0: return cubemmi_avx2_split_nibbles(chunk + group * 18 + 2);
    case CUBEMM_MXFP4: return cubemmi_avx2_e2m1_codes(cubemmi_avx2_split_nibbles(chunk + group * 17 + 1));
    case CUBEMM_Q6_K: return cubemmi_avx2_q6_k_codes(chunk, group);
    default:
        return cubemmi_avx2_low_bits(
            _mm256_srli_epi16(cubemmi_avx2_read_32(chunk + 16 + (group & 6) * 16), (group & 1) * 4), 4);
    }
}

CUBEMMI_AVX2 __m256i cubemmi_avx2_signed_codes(cubemm_type type, const uint8_t *chunk, int group) {
    if (type == CUBEMM_I8) return cubemmi_avx2_read_32(chunk + group * 32);
    if (type == CUBEMM_Q8_0) return cubemmi_avx2_read_32(chunk + group * 34 + 2);
    return _mm256_sub_epi8(cubemmi_avx2_biased_codes(type, chunk, group),
                           _mm256_set1_epi8((char)cubemmi_code_bias(type)));
}

/* For each group of a chunk, value = signed code * scale + offset. */
typedef struct cubemmi_avx2_factors {
    __m256 scales, offsets;
    __m256 later_scales; /* of a group's second half, which differ only in Q6_K */
} cubemmi_avx2_factors;

/* The scales that lie outside the data. A short chunk repeats its last. */
CUBEMMI_OUTLINED CUBEMMI_TARGET_AVX2 void cubemmi_avx2_gather_scales(const cubemmi_line *line, int64_t chunk,
                                                                     int groups, float *scales) {
    const int64_t span = line->block_length / CUBEMMI_GROUP, first = chunk * CUBEMMI_CHUNK_GROUPS;
    const uint8_t *at = line->scales + first / span * line->scale_stride;
    int64_t left = span - first % span;
    for (int group = 0; group < CUBEMMI_CHUNK_GROUPS; group++) {
        scales[group] = cubemmi_decode_scale(line->scale_type, at);
        if (--left || group + 1 >= groups) continue;
        at += line->scale_stride;
        left = span;
    }
}

CUBEMMI_OUTLINED float cubemmi_scale_of_line(const cubemmi_line *line) {
    return line->scale_type ? cubemmi_decode_scale(line->scale_type, line->scales) : 1;
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_outer_scales(const cubemmi_line *line, int64_t chunk, int groups) {
    float scales[CUBEMMI_CHUNK_GROUPS];
    if (!line->scale_stride) return _mm256_set1_ps(cubemmi_scale_of_line(line));
    cubemmi_avx2_gather_scales(line, chunk, groups, scales);
    return _mm256_loadu_ps(scales);
}

/* The first two bytes of each group. A short chunk repeats its last. */
CUBEMMI_AVX2 __m128i cubemmi_avx2_headers(const uint8_t *chunk, int group_bytes, int groups) {
    int16_t headers[CUBEMMI_CHUNK_GROUPS];
    if (groups < CUBEMMI_CHUNK_GROUPS) {
        for (int i = 0; i < CUBEMMI_CHUNK_GROUPS; i++)
            memcpy(&headers[i], chunk + cubemmi_min(i, groups - 1) * group_bytes, 2);
        return cubemmi_avx2_read_16(headers);
    }
    /* Group i starts 2 * i bytes further into a vector that is loaded 2 * i bytes early. */
#define CUBEMMI_HEADER(i) cubemmi_avx2_read_16(chunk + (i) * (group_bytes - 2))
#define CUBEMMI_HEADERS(i) _mm_blend_epi16(CUBEMMI_HEADER(i), CUBEMMI_HEADER((i) + 1), 0xAA)
    return _mm_blend_epi32(_mm_blend_epi32(CUBEMMI_HEADERS(0), CUBEMMI_HEADERS(2), 2),
                           _mm_blend_epi32(CUBEMMI_HEADERS(4), CUBEMMI_HEADERS(6), 8), 12);
#undef CUBEMMI_HEADER
#undef CUBEMMI_HEADERS
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_mxfp4_scales(const uint8_t *chunk, int groups) {
    const __m256i one = _mm256_set1_epi32(1);
    const __m256i exponents =
        _mm256_and_si256(_mm256_cvtepu16_epi32(cubemmi_avx2_headers(chunk, 17, groups)), _mm256_set1_epi32(255));
    const __m256i subnormal = _mm256_sllv_epi32(_mm256_set1_epi32(1 << 21), _mm256_min_epi32(exponents, one));
    return _mm256_castsi256_ps(_mm256_max_epi32(_mm256_slli_epi32(_mm256_sub_epi32(exponents, one), 23), subnormal));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_broadcast_f16(const uint8_t *bytes) {
    return _mm256_cvtph_ps(_mm_set1_epi16((short)cubemmi_read_16(bytes, 2)));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_q4_k_factors(const uint8_t *block, bool minima) {
    const __m128i factors = _mm_cvtsi64_si128((long long)cubemmi_q4_k_factors(block, 4, minima));
    return _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(factors)),
                         cubemmi_avx2_broadcast_f16(block + 2 * minima));
}

CUBEMMI_AVX2 cubemmi_avx2_factors cubemmi_avx2_factors_of(cubemm_type type, const cubemmi_line *line, int64_t index,
                                                          int groups) {
    const uint8_t *const chunk = line->data + index * cubemmi_chunk_bytes(type);
    cubemmi_avx2_factors factors;
    factors.offsets = _mm256_setzero_ps();
    if (type == CUBEMM_Q6_K) {
        const __m256i pairs = _mm256_cvtepi16_epi32(cubemmi_avx2_read_16(chunk + 192));
        const __m256 unit = cubemmi_avx2_broadcast_f16(chunk + 208);
        factors.scales = _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_srai_epi32(_mm256_slli_epi32(pairs, 24), 24)), unit);
        factors.later_scales = _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_srai_epi32(pairs, 8)), unit);
        return factors;
    }
    if (type == CUBEMM_Q4_K) {
        factors.scales = cubemmi_avx2_q4_k_factors(chunk, false);
        factors.offsets = _mm256_sub_ps(factors.offsets, cubemmi_avx2_q4_k_factors(chunk, true));
    } else if (type == CUBEMM_Q8_0 || type == CUBEMM_Q4_0) {
        factors.scales = _mm256_cvtph_ps(cubemmi_avx2_headers(chunk, type == CUBEMM_Q8_0 ? 34 : 18, groups));
    } else if (type == CUBEMM_MXFP4) {
        factors.scales = cubemmi_avx2_mxfp4_scales(chunk, groups);
    } else if (type == CUBEMM_F32 || type == CUBEMM_F16 || type == CUBEMM_BF16) {
        factors.scales = _mm256_set1_ps(1);
    } else {
        factors.scales = _mm256_mul_ps(cubemmi_avx2_outer_scales(line, index, groups),
                                       _mm256_set1_ps(type == CUBEMM_E2M1 ? 0.5F : 1));
    }
    factors.later_scales = factors.scales;
    return factors;
}

CUBEMMI_AVX2 float cubemmi_avx2_total(__m256 lanes) {
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}
#endif

/* ======== src/cpu/quant/avx2_floats.h ======== */

/* Decoding to f32 in AVX2: into a stage, or in registers on the way into a dot product. */

#if CUBEMMI_HAS_AVX2
/* As in cubemmi_e4m3_as_f16s. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_e4m3_values(const uint8_t *bytes) {
    const __m128i wide = _mm_slli_epi16(_mm_cvtepi8_epi16(cubemmi_avx2_read_8(bytes)), 7);
    const __m128i all_ones = _mm_set1_epi16(0x3F80), nans = _mm_cmpeq_epi16(_mm_and_si128(wide, all_ones), all_ones);
    const __m128i halves = _mm_or_si128(_mm_andnot_si128(_mm_set1_epi16(0x4000), wide), nans);
    return _mm256_mul_ps(_mm256_cvtph_ps(halves), _mm256_set1_ps(256));
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_lane(const __m256 *vector, int lane) {
    return _mm256_broadcast_ss((const float *)(const void *)vector + lane);
}

/* One of the four runs of a group. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_run(cubemm_type type, const uint8_t *chunk, const cubemmi_avx2_factors *factors,
                                     int group, int run) {
    const int at = group * CUBEMMI_GROUP + run * CUBEMMI_RUN;
    __m256 codes;
    if (type == CUBEMM_F32) return _mm256_castsi256_ps(cubemmi_avx2_read_32(chunk + at * 4));
    if (type == CUBEMM_F16 || type == CUBEMM_BF16)
        return cubemmi_avx2_widen(type, cubemmi_avx2_read_16(chunk + at * 2));
    if (type == CUBEMM_E4M3) {
        codes = cubemmi_avx2_e4m3_values(chunk + at);
    } else if (type == CUBEMM_E5M2) {
        codes = _mm256_cvtph_ps(_mm_unpacklo_epi8(_mm_setzero_si128(), cubemmi_avx2_read_8(chunk + at)));
    } else if (type == CUBEMM_I8 || type == CUBEMM_Q8_0) {
        codes = _mm256_cvtepi32_ps(
            _mm256_cvtepi8_epi32(cubemmi_avx2_read_8(chunk + at + (type == CUBEMM_I8 ? 0 : 2 * group + 2))));
    } else {
        const __m256i bytes = cubemmi_avx2_signed_codes(type, chunk, group);
        const __m128i half = run < 2 ? _mm256_castsi256_si128(bytes) : _mm256_extracti128_si256(bytes, 1);
        codes = _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(run % 2 ? _mm_unpackhi_epi64(half, half) : half));
    }
    const __m256 scale =
        cubemmi_avx2_lane(type == CUBEMM_Q6_K && run >= 2 ? &factors->later_scales : &factors->scales, group);
    return type == CUBEMM_Q4_K ? _mm256_fmadd_ps(codes, scale, cubemmi_avx2_lane(&factors->offsets, group))
                               : _mm256_mul_ps(codes, scale);
}

/* Walks whole groups of a line, and either stores their values or returns their dot product with `floats`. */
CUBEMMI_AVX2 float cubemmi_avx2_walk_line(cubemm_type type, bool stores, const cubemmi_line *line, int64_t first,
                                          int count, float *floats) {
    const int64_t end = (first + count) / CUBEMMI_GROUP;
    __m256 sums[4] = {_mm256_setzero_ps(), _mm256_setzero_ps(), _mm256_setzero_ps(), _mm256_setzero_ps()};
    int group = (int)(first % CUBEMMI_CHUNK) / CUBEMMI_GROUP;
    for (int64_t index = first / CUBEMMI_CHUNK; index * CUBEMMI_CHUNK_GROUPS < end; index++, group = 0) {
        const uint8_t *const chunk = line->data + index * cubemmi_chunk_bytes(type);
        const int groups = (int)cubemmi_min64(end - index * CUBEMMI_CHUNK_GROUPS, CUBEMMI_CHUNK_GROUPS);
        const cubemmi_avx2_factors factors = cubemmi_avx2_factors_of(type, line, index, groups);
        cubemmi_prefetch_chunk(type, chunk, line->ahead);
        for (; group < groups; group++, floats += CUBEMMI_GROUP) {
            __m256 values[4];
            CUBEMMI_CPU_UNROLL
            for (int run = 0; run < 4; run++) values[run] = cubemmi_avx2_run(type, chunk, &factors, group, run);
            CUBEMMI_CPU_UNROLL
            for (int run = 0; run < 4; run++) {
                if (stores)
                    _mm256_storeu_ps(floats + run * CUBEMMI_RUN, values[run]);
                else
                    sums[run] = _mm256_fmadd_ps(values[run], _mm256_loadu_ps(floats + run * CUBEMMI_RUN), sums[run]);
            }
        }
    }
    return cubemmi_avx2_total(_mm256_add_ps(_mm256_add_ps(sums[0], sums[1]), _mm256_add_ps(sums[2], sums[3])));
}

/* One copy of each format serves both uses, since its branch is always predicted. */
CUBEMMI_OUTLINED CUBEMMI_TARGET_AVX2 float cubemmi_avx2_walk_any_line(bool stores, const cubemmi_line *line,
                                                                      int64_t first, int count, float *floats) {
#define CUBEMMI_WALK_CASE(TYPE, bias, largest) \
    case CUBEMM_##TYPE: return cubemmi_avx2_walk_line(CUBEMM_##TYPE, stores, line, first, count, floats);
    switch (line->type) {
        CUBEMMI_INTEGER_FORMATS(CUBEMMI_WALK_CASE)
        CUBEMMI_FLOAT_FORMATS(CUBEMMI_WALK_CASE)
    default: return 0;
    }
#undef CUBEMMI_WALK_CASE
}

static void cubemmi_avx2_decode_line(const cubemmi_line *line, int64_t first, int count, float *values) {
    const bool fused = cubemmi_scales_whole_groups(line->block_length, line->scale_stride);
    cubemmi_line bare = *line;
    bare.scale_type = CUBEMM_NO_TYPE;
    bare.scale_stride = 0;
    (void)cubemmi_avx2_walk_any_line(true, fused ? line : &bare, first, count, values);
    if (!fused) cubemmi_apply_scales(line, first, count, values);
}
#endif

/* ======== src/cpu/quant/avx2_bytes.h ======== */

/* Integer dot products in AVX2, of weights' codes and activations that are quantised to -127..127 in groups.
 *
 * The instruction that multiplies unsigned by signed bytes saturates each sum of two products at 16 bits. So its
 * unsigned side never holds more than 128, and no sum of such sums is formed that could leave 16 bits. */

#if CUBEMMI_HAS_AVX2
enum {
    CUBEMMI_BYTE_TILE_ROWS = 4,
    CUBEMMI_DOT_LINES = 4,   /* read side by side */
    CUBEMMI_DOT_AHEAD = 768, /* bytes */
    CUBEMMI_Q4_0_GROUP_BYTES = 18,
    CUBEMMI_PANEL_LINES = 16,
    CUBEMMI_PANEL_CHUNKS = 2,
    CUBEMMI_PANEL_GROUPS = CUBEMMI_PANEL_CHUNKS * CUBEMMI_CHUNK_GROUPS
};

/* The bits of floats. Between these peaks of a group, no product with an f16 scale can leave the normal numbers. */
enum { CUBEMMI_LEAST_PEAK = (127 - 80) << 23, CUBEMMI_LARGEST_PEAK = (127 + 60) << 23 };

typedef struct cubemmi_byte_chunk {
    int8_t codes[CUBEMMI_CHUNK];
    float scales[CUBEMMI_CHUNK_GROUPS];
    float sums[CUBEMMI_CHUNK_GROUPS]; /* of each group's values, which the weights' offsets multiply */
} cubemmi_byte_chunk;

/* For each panel's depth, the rows of activations follow one another, as a tile reads them. */
CUBEMMI_FOLDED int64_t cubemmi_byte_chunk_index(int64_t rows, int64_t row, int64_t chunk) {
    return ((chunk >> 1) * rows + row) * CUBEMMI_PANEL_CHUNKS + (chunk & 1);
}

/* Returns its bits. */
CUBEMMI_AVX2 uint32_t cubemmi_avx2_largest_magnitude(const float *group) {
    __m256i bits = _mm256_setzero_si256(); /* as integers, so that a NaN wins */
    for (int i = 0; i < CUBEMMI_GROUP; i += CUBEMMI_RUN)
        bits = _mm256_max_epi32(bits, _mm256_and_si256(cubemmi_avx2_read_32(group + i), _mm256_set1_epi32(INT32_MAX)));
    __m128i most = _mm_max_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
    most = _mm_max_epi32(most, _mm_shuffle_epi32(most, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_max_epi32(most, _mm_shuffle_epi32(most, 0xB1)));
}

/* Codes are `paired` for lines of Q4_0: a vector then holds the same half of a group and of the fourth after it.
 * A group that is too small or too large gets zeros, and a scale of NaN that marks every sum it is in. */
static CUBEMMI_TARGET_AVX2 void cubemmi_avx2_quantize_chunk(cubemmi_byte_chunk *chunk, const float *values,
                                                            bool paired) {
    for (int group = 0; group < CUBEMMI_CHUNK_GROUPS; group++, values += CUBEMMI_GROUP) {
        const uint32_t peak = cubemmi_avx2_largest_magnitude(values);
        __m256i words[4] = {_mm256_setzero_si256(), _mm256_setzero_si256(), _mm256_setzero_si256(),
                            _mm256_setzero_si256()};
        const bool fits = peak >= CUBEMMI_LEAST_PEAK && peak <= CUBEMMI_LARGEST_PEAK;
        const float scale = cubemmi_float_of(fits ? peak : 0) / 127;
        const uint32_t scale_bits = fits || !peak ? cubemmi_bits_of(scale) : 0x7FC00000;
        if (fits) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < 4; i++)
                words[i] =
                    _mm256_cvtps_epi32(_mm256_div_ps(_mm256_loadu_ps(values + i * CUBEMMI_RUN), _mm256_set1_ps(scale)));
        }
        const __m256i mixed =
            _mm256_packs_epi16(_mm256_packs_epi32(words[0], words[1]), _mm256_packs_epi32(words[2], words[3]));
        const __m256i codes = _mm256_max_epi8(
            _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)), _mm256_set1_epi8(-127));
        const __m256i sums = _mm256_madd_epi16(_mm256_maddubs_epi16(_mm256_set1_epi8(1), codes), _mm256_set1_epi16(1));
        const int offset = paired ? group % 4 * 2 * CUBEMMI_GROUP + group / 4 * 16 : group * CUBEMMI_GROUP;
        /* gcc 12 would derive this address from the scale's, take it for NULL's, and drop every call of this. */
        __m128i *const halves = (__m128i *)cubemmi_opaque((uintptr_t)chunk->codes + (uintptr_t)offset);
        _mm_storeu_si128(halves, _mm256_castsi256_si128(codes));
        _mm_storeu_si128(halves + 1 + paired, _mm256_extracti128_si256(codes, 1));
        memcpy(&chunk->scales[group], &scale_bits, sizeof scale_bits); /* -ffast-math could drop a float's NaN */
        chunk->sums[group] = scale * cubemmi_avx2_total(_mm256_cvtepi32_ps(sums));
    }
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_add_pairs(__m256i shorts) {
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(shorts, _mm256_set1_epi16(1)));
}

/* value = biased code * scale + this. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_biased_offsets(cubemm_type type, const cubemmi_avx2_factors *factors) {
    return type == CUBEMM_Q4_K ? factors->offsets
                               : _mm256_mul_ps(factors->scales, _mm256_set1_ps((float)-cubemmi_code_bias(type)));
}

/* Narrow codes stay biased, and the activations' sums correct that. Wide ones give their signs to the activations. */
CUBEMMI_AVX2 void cubemmi_avx2_dot_chunk(cubemm_type type, const cubemmi_line *line, int64_t index, int groups,
                                         const cubemmi_byte_chunk *row, __m256 *total) {
    const bool wide = cubemmi_largest_code(type) >= 32;
    const uint8_t *const chunk = line->data + index * cubemmi_chunk_bytes(type);
    const cubemmi_avx2_factors factors = cubemmi_avx2_factors_of(type, line, index, groups);
    const __m256 scales[2] = {_mm256_mul_ps(factors.scales, _mm256_loadu_ps(row->scales)),
                              _mm256_mul_ps(factors.later_scales, _mm256_loadu_ps(row->scales))};
    const float *const numbers = (const float *)cubemmi_opaque((uintptr_t)scales); /* a load broadcasts for free */
    cubemmi_prefetch_chunk(type, chunk, CUBEMMI_DOT_AHEAD);
    __m256 sums[2] = {*total, _mm256_setzero_ps()};
    if (!wide) sums[1] = _mm256_mul_ps(cubemmi_avx2_biased_offsets(type, &factors), _mm256_loadu_ps(row->sums));
    CUBEMMI_CPU_UNROLL
    for (int group = 0; group < CUBEMMI_CHUNK_GROUPS; group++) {
        if (type != CUBEMM_Q4_K && type != CUBEMM_Q6_K && group == groups) break;
        const __m256i bytes = cubemmi_avx2_read_32(row->codes + group * CUBEMMI_GROUP);
        const __m256i codes =
            wide ? cubemmi_avx2_signed_codes(type, chunk, group) : cubemmi_avx2_biased_codes(type, chunk, group);
        const __m256i products = wide ? _mm256_maddubs_epi16(_mm256_abs_epi8(codes), _mm256_sign_epi8(bytes, codes))
                                      : _mm256_maddubs_epi16(codes, bytes);
        __m256 scale = _mm256_broadcast_ss(numbers + group);
        if (type == CUBEMM_Q6_K)
            scale = _mm256_blend_ps(scale, _mm256_broadcast_ss(numbers + CUBEMMI_CHUNK_GROUPS + group), 0xF0);
        sums[group % 2] = _mm256_fmadd_ps(cubemmi_avx2_add_pairs(products), scale, sums[group % 2]);
    }
    *total = _mm256_add_ps(sums[0], sums[1]);
}

/* The same for a whole chunk of Q4_0. The products of a group fit 16 bits, so all come down to one vector before they
 * are scaled. */
CUBEMMI_AVX2 void cubemmi_avx2_dot_q4_0_chunk(const uint8_t *chunk, const cubemmi_byte_chunk *row, __m256 *total) {
    const int group_bytes = CUBEMMI_Q4_0_GROUP_BYTES;
    __m256i shorts[4];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        const int8_t *const bytes = row->codes + i * 2 * CUBEMMI_GROUP;
        const __m256i nibbles =
            _mm256_castps_si256(cubemmi_avx2_join(cubemmi_avx2_read_16(chunk + i * group_bytes + 2),
                                                  cubemmi_avx2_read_16(chunk + (i + 4) * group_bytes + 2)));
        const __m256i low = cubemmi_avx2_low_bits(nibbles, 4),
                      high = cubemmi_avx2_low_bits(_mm256_srli_epi16(nibbles, 4), 4);
        shorts[i] = _mm256_add_epi16(_mm256_maddubs_epi16(low, cubemmi_avx2_read_32(bytes)),
                                     _mm256_maddubs_epi16(high, cubemmi_avx2_read_32(bytes + CUBEMMI_GROUP)));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i += 2)
        shorts[i] = _mm256_add_epi16(_mm256_unpacklo_epi32(shorts[i], shorts[i + 1]),
                                     _mm256_unpackhi_epi32(shorts[i], shorts[i + 1]));
    const __m256 products = cubemmi_avx2_add_pairs(
        _mm256_add_epi16(_mm256_unpacklo_epi64(shorts[0], shorts[2]), _mm256_unpackhi_epi64(shorts[0], shorts[2])));
    const __m256 offsets =
        _mm256_mul_ps(_mm256_loadu_ps(row->sums), _mm256_set1_ps((float)-cubemmi_code_bias(CUBEMM_Q4_0)));
    *total = _mm256_fmadd_ps(_mm256_fmadd_ps(products, _mm256_loadu_ps(row->scales), offsets),
                             _mm256_cvtph_ps(cubemmi_avx2_headers(chunk, group_bytes, CUBEMMI_CHUNK_GROUPS)), *total);
}

/* A line's last chunk may be short, and is then padded with zeros. */
CUBEMMI_OUTLINED CUBEMMI_TARGET_AVX2 void cubemmi_avx2_dot_q4_0_rest(const uint8_t *chunk, int groups,
                                                                     const cubemmi_byte_chunk *row, __m256 *total) {
    uint8_t padded[(int)CUBEMMI_CHUNK_GROUPS * CUBEMMI_Q4_0_GROUP_BYTES] = {0};
    memcpy(padded, chunk, (size_t)groups * CUBEMMI_Q4_0_GROUP_BYTES);
    cubemmi_avx2_dot_q4_0_chunk(padded, row, total);
}

CUBEMMI_AVX2 void cubemmi_avx2_dot_lines(cubemm_type type, const cubemmi_line *lines, int count, int64_t groups,
                                         const cubemmi_byte_chunk *row, int64_t rows, float *totals) {
    __m256 sums[CUBEMMI_DOT_LINES];
    int64_t index = 0;
    for (int i = 0; i < CUBEMMI_DOT_LINES; i++) sums[i] = _mm256_setzero_ps();
    for (; type == CUBEMM_Q4_0 && groups >= CUBEMMI_CHUNK_GROUPS; index++, groups -= CUBEMMI_CHUNK_GROUPS) {
        for (int i = 0; i < count; i++) {
            const uint8_t *const chunk = lines[i].data + index * cubemmi_chunk_bytes(type);
            cubemmi_prefetch_chunk(type, chunk, CUBEMMI_DOT_AHEAD);
            cubemmi_avx2_dot_q4_0_chunk(chunk, row + cubemmi_byte_chunk_index(rows, 0, index), &sums[i]);
        }
    }
    for (; groups > 0; index++, groups -= CUBEMMI_CHUNK_GROUPS) {
        const cubemmi_byte_chunk *const bytes = row + cubemmi_byte_chunk_index(rows, 0, index);
        const int own = (int)cubemmi_min64(groups, CUBEMMI_CHUNK_GROUPS);
        for (int i = 0; i < count; i++) {
            if (type == CUBEMM_Q4_0)
                cubemmi_avx2_dot_q4_0_rest(lines[i].data + index * cubemmi_chunk_bytes(type), own, bytes, &sums[i]);
            else
                cubemmi_avx2_dot_chunk(type, &lines[i], index, own, bytes, &sums[i]);
        }
    }
    for (int i = 0; i < count; i++) totals[i] = cubemmi_avx2_total(sums[i]);
}

/* A few lines of weights by one of `rows` rows. */
static CUBEMMI_TARGET_AVX2 void cubemmi_avx2_dot_bytes(const cubemmi_line *lines, int count, int64_t groups,
                                                       const cubemmi_byte_chunk *row, int64_t rows, float *totals) {
#define CUBEMMI_DOT_IF(TYPE, bias, largest) \
    if (lines->type == CUBEMM_##TYPE) cubemmi_avx2_dot_lines(CUBEMM_##TYPE, lines, count, groups, row, rows, totals);
    CUBEMMI_INTEGER_FORMATS(CUBEMMI_DOT_IF)
#undef CUBEMMI_DOT_IF
}

/* Weights for many rows: each vector holds 4 codes of each of 8 lines. AVX2 cuts codes into layers of 4 bits, so that
 * all of a group's products fit 16 bits. A second layer counts as a group of its own, with 16 times the scale. */
typedef struct cubemmi_byte_panel {
    __m256i codes[2 * CUBEMMI_PANEL_GROUPS][CUBEMMI_GROUP / 4][2];
    __m256 scales[2 * CUBEMMI_PANEL_GROUPS][2];
    __m256 offsets[CUBEMMI_PANEL_GROUPS][2];
} cubemmi_byte_panel;

CUBEMMI_FOLDED int cubemmi_count_layers(cubemm_type type) {
    return cubemmi_largest_code(type) > 15 ? 2 : 1;
}

CUBEMMI_OUTLINED CUBEMMI_TARGET_AVX2 void cubemmi_avx2_pack_factors(cubemmi_byte_panel *panel, int first, int half,
                                                                    int layers, __m256 *scales, __m256 *offsets) {
    cubemmi_avx2_transpose(CUBEMM_F32, scales);
    cubemmi_avx2_transpose(CUBEMM_F32, offsets);
    for (int group = 0; group < CUBEMMI_CHUNK_GROUPS; group++) {
        panel->offsets[first + group][half] = offsets[group];
        panel->scales[(first + group) * layers][half] = scales[group];
        if (layers == 2)
            panel->scales[(first + group) * 2 + 1][half] = _mm256_mul_ps(scales[group], _mm256_set1_ps(16));
    }
}

/* One chunk of 8 lines, which becomes the panel's groups from `first` on. */
CUBEMMI_AVX2 void cubemmi_avx2_pack_chunk(cubemm_type type, cubemmi_byte_panel *panel, int first, int half,
                                          const cubemmi_line *lines, int64_t index, int groups, bool in_layers) {
    const int layers = in_layers ? cubemmi_count_layers(type) : 1;
    const uint8_t *chunks[8];
    __m256 scales[8], offsets[8];
    for (int i = 0; i < 8; i++) {
        const cubemmi_avx2_factors factors = cubemmi_avx2_factors_of(type, &lines[i], index, groups);
        chunks[i] = lines[i].data + index * cubemmi_chunk_bytes(type);
        scales[i] = factors.scales;
        offsets[i] = cubemmi_avx2_biased_offsets(type, &factors);
        cubemmi_prefetch_chunk(type, chunks[i], lines[i].ahead);
    }
    cubemmi_avx2_pack_factors(panel, first, half, layers, scales, offsets);
    for (int group = 0; group < groups; group++) {
        __m256 square[8];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 8; i++) square[i] = _mm256_castsi256_ps(cubemmi_avx2_biased_codes(type, chunks[i], group));
        cubemmi_avx2_transpose(CUBEMM_F32, square);
        CUBEMMI_CPU_UNROLL
        for (int step = 0; step < 8; step++) {
            const __m256i codes = _mm256_castps_si256(square[step]);
            panel->codes[(first + group) * layers][step][half] = layers == 1 ? codes : cubemmi_avx2_low_bits(codes, 4);
            if (layers == 2)
                panel->codes[(first + group) * 2 + 1][step][half] =
                    cubemmi_avx2_low_bits(_mm256_srli_epi16(codes, 4), 4);
        }
    }
}

/* Q6_K has no panels, since its groups have two scales. */
static CUBEMMI_TARGET_AVX2 void cubemmi_avx2_pack_bytes(cubemmi_byte_panel *panel, const cubemmi_line *lines,
                                                        int64_t index, int groups, bool in_layers) {
#define CUBEMMI_PACK_IF(TYPE, bias, largest)                          \
    if (CUBEMM_##TYPE != CUBEMM_Q6_K && lines->type == CUBEMM_##TYPE) \
        cubemmi_avx2_pack_chunk(CUBEMM_##TYPE, panel, first, half, lines + 8 * half, index, count, in_layers);
    for (int first = 0; first < groups; first += CUBEMMI_CHUNK_GROUPS, index++) {
        const int count = cubemmi_min(groups - first, CUBEMMI_CHUNK_GROUPS);
        for (int half = 0; half < 2; half++) {
            CUBEMMI_INTEGER_FORMATS(CUBEMMI_PACK_IF)
        }
    }
#undef CUBEMMI_PACK_IF
}

/* Keeps a sum in its register. Compilers would reorder the integer additions, and spill every product. */
CUBEMMI_AVX2 __m256i cubemmi_avx2_pinned(__m256i vector) {
    __asm__("" : "+x"(vector));
    return vector;
}

CUBEMMI_AVX2 void cubemmi_avx2_multiply_layer(const cubemmi_byte_panel *panel, int layer,
                                              const cubemmi_byte_chunk *rows, int group, __m256 *sums) {
    __m256i shorts[2 * CUBEMMI_BYTE_TILE_ROWS];
    CUBEMMI_CPU_UNROLL
    for (int step = 0; step < CUBEMMI_GROUP / 4; step++) {
        const __m256i codes[2] = {panel->codes[layer][step][0], panel->codes[layer][step][1]};
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 2 * CUBEMMI_BYTE_TILE_ROWS; i++) {
            const uint8_t *const four =
                (const uint8_t *)rows[i / 2 * CUBEMMI_PANEL_CHUNKS].codes + group * CUBEMMI_GROUP + 4 * step;
            const __m256i products =
                _mm256_maddubs_epi16(codes[i % 2], _mm256_set1_epi32((int)cubemmi_read_32(four, 4)));
            shorts[i] = cubemmi_avx2_pinned(step ? _mm256_add_epi16(shorts[i], products) : products);
        }
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2 * CUBEMMI_BYTE_TILE_ROWS; i++) {
        const __m256 scale = _mm256_mul_ps(panel->scales[layer][i % 2],
                                           _mm256_set1_ps(rows[i / 2 * CUBEMMI_PANEL_CHUNKS].scales[group]));
        sums[i] = _mm256_fmadd_ps(cubemmi_avx2_add_pairs(shorts[i]), scale, sums[i]);
    }
}

/* Adds a panel's product with 4 rows to their 16 sums each. */
static CUBEMMI_TARGET_AVX2 void cubemmi_avx2_multiply_bytes(const cubemmi_byte_panel *panel, int groups, int layers,
                                                            const cubemmi_byte_chunk *rows, __m256 *sums) {
    __m256 held[2 * CUBEMMI_BYTE_TILE_ROWS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2 * CUBEMMI_BYTE_TILE_ROWS; i++) held[i] = sums[i];
    for (int group = 0; group < groups; group++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 2 * CUBEMMI_BYTE_TILE_ROWS; i++)
            held[i] = _mm256_fmadd_ps(panel->offsets[group][i % 2],
                                      _mm256_set1_ps(rows[i / 2 * CUBEMMI_PANEL_CHUNKS + (group >> 3)].sums[group & 7]),
                                      held[i]);
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2 * CUBEMMI_BYTE_TILE_ROWS; i++) sums[i] = held[i];
    for (int layer = 0; layer < groups * layers; layer++) {
        const int group = layer >> (layers - 1);
        cubemmi_avx2_multiply_layer(panel, layer, rows + (group >> 3), group & 7, sums);
    }
}
#endif

/* ======== src/cpu/quant/vnni_bytes.h ======== */

/* The tile for avx2_bytes.h's panels in AVX-512 VNNI, whose sums have 32 bits. So codes of any width are one layer, and
 * the two halves of a panel's row are one vector. */

#if CUBEMMI_HAS_AVX512
enum { CUBEMMI_VNNI_TILE_ROWS = 8 };

CUBEMMI_AVX512 __m512 cubemmi_avx512_read_panel(const void *halves) {
    return cubemmi_avx512_load(CUBEMM_F32, (const char *)halves, CUBEMMI_PANEL_LINES);
}

/* Adds a panel's product with 8 rows to their 16 sums each. */
static CUBEMMI_TARGET_AVX512_VNNI void cubemmi_avx512_vnni_multiply_bytes(const cubemmi_byte_panel *panel, int groups,
                                                                          int layers, const cubemmi_byte_chunk *rows,
                                                                          __m256 *sums) {
    __m512 held[CUBEMMI_VNNI_TILE_ROWS], products[CUBEMMI_VNNI_TILE_ROWS];
    (void)layers;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_VNNI_TILE_ROWS; i++) held[i] = cubemmi_avx512_read_panel(sums + 2 * i);
    for (int group = 0; group < groups; group++) {
        const cubemmi_byte_chunk *const chunks = rows + (group >> 3);
        const int own = group & 7;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < CUBEMMI_VNNI_TILE_ROWS; i++) products[i] = cubemmi_avx512_zero();
        CUBEMMI_CPU_UNROLL
        for (int step = 0; step < CUBEMMI_GROUP / 4; step++) {
            const __m512 codes = cubemmi_avx512_read_panel(panel->codes[group][step]);
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < CUBEMMI_VNNI_TILE_ROWS; i++) {
                const int8_t *const four = chunks[i * CUBEMMI_PANEL_CHUNKS].codes + own * CUBEMMI_GROUP + 4 * step;
                products[i] = cubemmi_avx512_vnni_accumulate(CUBEMM_U8, codes,
                                                             cubemmi_avx512_broadcast(CUBEMM_I32, four), products[i]);
            }
        }
        const __m512 scales = cubemmi_avx512_read_panel(panel->scales[group]),
                     offsets = cubemmi_avx512_read_panel(panel->offsets[group]);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < CUBEMMI_VNNI_TILE_ROWS; i++) {
            const cubemmi_byte_chunk *const row = &chunks[i * CUBEMMI_PANEL_CHUNKS];
            const __m512 scale = _mm512_mul_ps(scales, _mm512_set1_ps(row->scales[own]));
            /* g++ 12 warns of its own header, for the form that has no mask. */
            const __m512 product = _mm512_maskz_cvtepi32_ps(UINT16_MAX, _mm512_castps_si512(products[i]));
            held[i] = _mm512_fmadd_ps(offsets, _mm512_set1_ps(row->sums[own]), held[i]);
            held[i] = _mm512_fmadd_ps(product, scale, held[i]);
        }
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_VNNI_TILE_ROWS; i++)
        cubemmi_avx512_store(CUBEMM_F32, (char *)(sums + 2 * i), held[i], CUBEMMI_PANEL_LINES);
}
#endif

/* ======== src/cpu/quant/walk.h ======== */

/* How a product with decoding is walked. Both inputs are seen as lines along K. The weights are the quantised one,
 * and are read once for each block of the other, which is called the activations. */

typedef enum cubemmi_method {
    CUBEMMI_METHOD_panels,      /* decodes a few lines of weights, for an f32 register tile and many activations */
    CUBEMMI_METHOD_lines,       /* the same for a plane-vec tile and a few */
    CUBEMMI_METHOD_registers,   /* decodes weights in registers, for one line of activations at a time */
    CUBEMMI_METHOD_byte_lines,  /* the same with quantised activations */
    CUBEMMI_METHOD_byte_panels, /* repacks the weights' codes, for many quantised activations */
    CUBEMMI_METHOD_COUNT
} cubemmi_method;

enum {
    CUBEMMI_CROSSING_LINES = 96, /* decoded together where runs cross the lines: whole groups, and whole tiles */
    CUBEMMI_MOST_ACTIVATIONS = 256,
    CUBEMMI_MOST_WEIGHTS = 4 * CUBEMMI_CROSSING_LINES,
    CUBEMMI_STAGED_ACTIVATIONS = 1 << 16, /* floats, in half of a small level-2 cache */
    CUBEMMI_BAND_BYTES = 1 << 24,         /* of activations that are quantised at a time */
    CUBEMMI_DEEPEST_BYTES = 1 << 18       /* the longest K for that, of which a band still holds a group of rows */
};

/* One input of one batch. */
typedef struct cubemmi_side {
    cubemmi_coded_matrix lines;
    cubemmi_coded_matrix columns; /* the transpose */
} cubemmi_side;

typedef struct cubemmi_decoding_walk {
    const cubemmi_cpu_kernel *tile; /* for f32; its packer also serves the epilogue */
    cubemmi_line_decoder *decode;
    cubemmi_method method;
    bool weights_are_lhs;
    int64_t activations, weights, k; /* the first two count lines */
    int block_activations, block_weights, depth;
    int64_t panel_width;
    int strip; /* lines of weights that are staged at once */
    /* A row of sums is for one line of weights if f32 tiles make them, and else for one of activations. */
    cubemmi_stage staged_activations, staged_weights, decoded, panel_sums, sums, addend;
    int64_t scratch_bytes;
    /* A band of quantised activations, which workers share: some whole matrices, or some rows of one. */
    int64_t byte_rows, byte_matrices, byte_matrix_bytes;
    bool bytes_are_broadcast; /* one matrix serves every batch */
} cubemmi_decoding_walk;

/* One block of sums, from all of K. */
typedef struct cubemmi_decoding_job {
    const cubemmi_decoding_walk *walk;
    cubemmi_side activations, weights;
    int64_t first_activation, first_weight, first_byte_row;
    int activation_count, weight_count;
    char *scratch, *bytes;
} cubemmi_decoding_job;

static inline bool cubemmi_is_quantized(const cubemmi_operand *operand) {
    return !cubemmi_is_f32_or_half(operand->type);
}

static inline bool cubemmi_uses_tiles(cubemmi_method method) {
    return method <= CUBEMMI_METHOD_lines;
}

/* Of two quantised inputs, the caller's rhs is the weights. Of two that are not, the longer is. In a grouped
 * product, rhs always is. */
static inline bool cubemmi_weights_are_lhs(const cubemmi_problem *problem) {
    if (problem->grouped) return false;
    const bool lhs = cubemmi_is_quantized(&problem->lhs), rhs = cubemmi_is_quantized(&problem->rhs);
    return lhs != rhs ? lhs : lhs ? problem->transposed : problem->m > problem->n;
}

/* Of one row of quantised activations: pairs of chunks, each of codes, scales and sums. */
static inline int64_t cubemmi_byte_row_size(int64_t k) {
    return cubemmi_round_up(k, 2 * CUBEMMI_CHUNK) / CUBEMMI_GROUP * (CUBEMMI_GROUP + 2 * (int)sizeof(float));
}

/* An input with its lines as rows. */
static inline cubemmi_operand cubemmi_lines_of(const cubemmi_problem *problem, bool lhs) {
    return lhs ? problem->lhs : cubemmi_transposed_operand(problem->rhs);
}

static void cubemmi_find_side(cubemmi_side *side, const cubemmi_problem *problem, const cubemmi_data *data, bool lhs,
                              int64_t batch) {
    cubemmi_operand operand = cubemmi_lines_of(problem, lhs);
    const char *scales = lhs ? data->lhs_scales : data->rhs_scales;
    const char *const start = cubemmi_start_of_batch(problem, &operand, lhs ? data->lhs : data->rhs, batch);
    if (scales)
        scales += cubemmi_offset_by_strides(problem, operand.scales.batch_strides, batch) *
                  cubemmi_size_of(operand.scales.type);
    side->lines = cubemmi_make_coded_matrix(&operand, start, scales);
    cubemmi_transpose_operand(&operand);
    side->columns = cubemmi_make_coded_matrix(&operand, start, scales);
}

/* The depth follows from the problem alone, and not even from its M if the caller asks for that. */
static inline void cubemmi_choose_decoding_blocks(cubemmi_decoding_walk *walk, const cubemmi_problem *problem) {
    const cubemm_size tile = walk->tile->kernel.blueprint.tiling.tile;
    const bool panels = walk->method == CUBEMMI_METHOD_panels || walk->method == CUBEMMI_METHOD_byte_panels;
    const int64_t most = panels ? (int)CUBEMMI_MOST_ACTIVATIONS : (int)CUBEMMI_GROUP;
    walk->block_activations = (int)cubemmi_even_block(walk->activations, most, CUBEMMI_GROUP);
    walk->block_weights = (int)cubemmi_min64(
        walk->weights, walk->method == CUBEMMI_METHOD_byte_panels ? 2 * CUBEMMI_GROUP : CUBEMMI_MOST_WEIGHTS);
    const int64_t fitting =
        (int)CUBEMMI_STAGED_ACTIVATIONS / CUBEMMI_CHUNK / cubemmi_round_up(walk->block_activations, tile.n);
    int64_t chunks = walk->method == CUBEMMI_METHOD_registers ? 64 : cubemmi_min64(cubemmi_max64(fitting, 1), 4);
    if (problem->batch_invariant) chunks = 1;
    walk->depth = (int)cubemmi_min64(chunks * CUBEMMI_CHUNK, walk->k);
    walk->strip = cubemmi_lines_of(problem, walk->weights_are_lhs).col_stride == 1 ? tile.m : CUBEMMI_CROSSING_LINES;
}

static void cubemmi_plan_decoding_stages(cubemmi_decoding_walk *walk, const cubemmi_problem *problem,
                                         int64_t panel_bytes) {
    const int tile_n = walk->tile->kernel.blueprint.tiling.tile.n;
    const int64_t line_bytes = (int64_t)walk->depth * 4;
    const bool tiles = cubemmi_uses_tiles(walk->method), bytes = walk->method >= CUBEMMI_METHOD_byte_lines;
    const bool decodes_twice = cubemmi_is_quantized(walk->weights_are_lhs ? &problem->rhs : &problem->lhs) ||
                               walk->strip == CUBEMMI_CROSSING_LINES;
    const int64_t rows = cubemmi_round_up(tiles ? walk->block_weights : walk->block_activations, CUBEMMI_RUN);
    cubemmi_stage *const stages[] = {&walk->staged_activations, &walk->staged_weights, &walk->decoded,
                                     &walk->panel_sums,         &walk->sums,           &walk->addend};
    walk->staged_activations =
        walk->method == CUBEMMI_METHOD_panels
            ? cubemmi_stage_for(cubemmi_ceil_div(walk->block_activations, tile_n), walk->depth * walk->panel_width)
            : cubemmi_stage_for(bytes ? 0 : walk->block_activations, line_bytes);
    walk->staged_weights = tiles ? cubemmi_stage_for(walk->strip, line_bytes)
                                 : cubemmi_stage_for(walk->method == CUBEMMI_METHOD_byte_panels, panel_bytes);
    walk->decoded =
        cubemmi_stage_for(!bytes && decodes_twice ? cubemmi_max(walk->block_activations, walk->strip) : 0, line_bytes);
    walk->panel_sums =
        cubemmi_stage_for(walk->method == CUBEMMI_METHOD_byte_panels ? rows : 0, CUBEMMI_CACHE_LINE_BYTES);
    walk->sums = cubemmi_stage_for(rows, (int64_t)(tiles ? walk->block_activations : walk->block_weights) * 4);
    walk->addend = walk->sums;
    if (problem->beta == 0 && !problem->bias.type) walk->addend.rows = 0;
    walk->scratch_bytes = cubemmi_line_up(stages, sizeof stages / sizeof *stages);
}

static inline float *cubemmi_stage_row(const cubemmi_decoding_job *job, const cubemmi_stage *stage, int64_t row) {
    return (float *)(void *)(job->scratch + stage->offset + row * stage->stride);
}

/* ======== src/cpu/quant/floats.h ======== */

/* The methods that keep activations as floats. Each adds a job's products to its sums. */

/* Gives some lines, over one block of K, in a form that packers can read. */
static cubemmi_matrix cubemmi_make_plain(const cubemmi_decoding_job *job, const cubemmi_side *side, int64_t first,
                                         int count, int64_t k, int depth) {
    const cubemmi_coded_matrix *const lines = &side->lines;
    const cubemmi_matrix in_place = {(char *)(uintptr_t)lines->data, lines->type, lines->line_stride,
                                     lines->index_stride};
    if (cubemmi_is_f32_or_half(lines->type)) return cubemmi_block_at(&in_place, first, k);
    float *const values = cubemmi_stage_row(job, &job->walk->decoded, 0);
    const bool across = !lines->has_runs && side->columns.has_runs;
    const cubemmi_matrix decoded = {(char *)values, CUBEMM_F32, across ? 4 : (int64_t)depth * 4,
                                    across ? (int64_t)count * 4 : 4};
    for (int i = 0; across && i < depth; i++)
        cubemmi_decode_line(job->walk->decode, &side->columns, k + i, CUBEMMI_RUN * side->columns.line_stride, first,
                            count, values + i * count);
    for (int i = 0; !across && i < count; i++)
        cubemmi_decode_line(job->walk->decode, lines, first + i, lines->line_stride, k, depth, values + i * depth);
    return decoded;
}

static void cubemmi_stage_lines(const cubemmi_decoding_job *job, const cubemmi_side *side, const cubemmi_stage *stage,
                                int64_t first, int count, int64_t k, int depth) {
    if (!side->lines.has_runs) {
        cubemmi_pack_rows(job->walk->tile->packer, cubemmi_make_plain(job, side, first, count, k, depth), CUBEMM_F32,
                          count, depth, job->scratch + stage->offset, stage->stride);
        return;
    }
    for (int i = 0; i < count; i++)
        cubemmi_decode_line(job->walk->decode, &side->lines, first + i, count * side->lines.line_stride, k, depth,
                            cubemmi_stage_row(job, stage, i));
}

static void cubemmi_stage_activations(const cubemmi_decoding_job *job, int64_t k, int depth) {
    const cubemmi_stage *const stage = &job->walk->staged_activations;
    if (job->walk->method != CUBEMMI_METHOD_panels) {
        cubemmi_stage_lines(job, &job->activations, stage, job->first_activation, job->activation_count, k, depth);
        return;
    }
    cubemmi_matrix block =
        cubemmi_make_plain(job, &job->activations, job->first_activation, job->activation_count, k, depth);
    cubemmi_swap_counts(&block.row_stride, &block.col_stride);
    cubemmi_pack_panels(job->walk->tile, block, depth, job->activation_count, job->scratch + stage->offset,
                        job->walk->panel_width, stage->stride);
}

/* The weights are the tiles' lhs, which runs along K as they do, so decoding them needs no transposing. */
static void cubemmi_sum_by_tiles(const cubemmi_decoding_job *job) {
    const cubemmi_decoding_walk *const walk = job->walk;
    const bool panels = walk->method == CUBEMMI_METHOD_panels;
    cubemmi_lookahead idle = CUBEMM_ZERO;
    cubemmi_coefficients adding;
    cubemmi_tile_job strip = CUBEMM_ZERO;
    cubemmi_set_coefficients(&adding, CUBEMM_F32, 1, 1);
    strip.lhs_stride = walk->staged_weights.stride;
    strip.lhs_step = sizeof(float);
    strip.rhs_stride = panels ? walk->panel_width : walk->staged_activations.stride;
    strip.rhs_tile_stride = walk->staged_activations.stride * (panels ? 1 : walk->tile->kernel.blueprint.tiling.tile.n);
    strip.rhs_prefetch = 8 * CUBEMMI_CACHE_LINE_BYTES;
    strip.epilogue.out_stride = walk->sums.stride;
    strip.epilogue.coefficients = &adding;
    strip.prefetches_out = true;
    strip.ahead = &idle;
    for (int64_t k = 0; k < walk->k; k += walk->depth) {
        strip.depth = (int)cubemmi_min64(walk->k - k, walk->depth);
        cubemmi_stage_activations(job, k, strip.depth);
        for (int line = 0; line < job->weight_count; line += walk->strip) {
            strip.rows = cubemmi_min(job->weight_count - line, walk->strip);
            strip.cols = job->activation_count;
            strip.lhs = job->scratch + walk->staged_weights.offset;
            strip.rhs = job->scratch + walk->staged_activations.offset;
            strip.epilogue.out = (char *)cubemmi_stage_row(job, &walk->sums, line);
            cubemmi_stage_lines(job, &job->weights, &walk->staged_weights, job->first_weight + line, strip.rows, k,
                                strip.depth);
            cubemmi_multiply_blocks(walk->tile, &strip, CUBEMMI_MOST_ACTIVATIONS);
        }
    }
}

#if CUBEMMI_HAS_AVX2
enum { CUBEMMI_STREAM_AHEAD = 2048 }; /* bytes */

static void cubemmi_sum_in_registers(const cubemmi_decoding_job *job) {
    const cubemmi_decoding_walk *const walk = job->walk;
    for (int64_t k = 0; k < walk->k; k += walk->depth) {
        const int depth = (int)cubemmi_min64(walk->k - k, walk->depth), whole = depth - depth % CUBEMMI_GROUP;
        cubemmi_stage_activations(job, k, depth);
        for (int col = 0; col < job->weight_count; col++) {
            const cubemmi_line line =
                cubemmi_line_of(&job->weights.lines, job->first_weight + col, CUBEMMI_STREAM_AHEAD);
            for (int row = 0; row < job->activation_count; row++) {
                float *const values = cubemmi_stage_row(job, &walk->staged_activations, row);
                float sum = cubemmi_avx2_walk_any_line(false, &line, k, whole, values);
                for (int i = whole; i < depth; i++)
                    sum += values[i] * cubemmi_decode_element(&job->weights.lines, job->first_weight + col, k + i);
                cubemmi_stage_row(job, &walk->sums, row)[col] += sum;
            }
        }
    }
}
#endif

/* ======== src/cpu/quant/bytes.h ======== */

/* The methods that quantise activations, which all the workers do together before any of them multiplies. */

#if CUBEMMI_HAS_AVX2
static inline cubemmi_byte_chunk *cubemmi_find_byte_chunk(const cubemmi_decoding_job *job, int64_t row, int64_t chunk) {
    return (cubemmi_byte_chunk *)(void *)job->bytes +
           cubemmi_byte_chunk_index(job->walk->byte_rows, row - job->first_byte_row, chunk);
}

/* Zeros fill a row's last chunk, and the rows of the last tile. */
static void cubemmi_quantize_row(const cubemmi_decoding_job *job, int64_t row) {
    const cubemmi_decoding_walk *const walk = job->walk;
    const bool paired = walk->method == CUBEMMI_METHOD_byte_lines && job->weights.lines.type == CUBEMM_Q4_0;
    float values[CUBEMMI_CHUNK];
    for (int64_t k = 0; k < walk->k; k += CUBEMMI_CHUNK) {
        const int count = row < walk->activations ? (int)cubemmi_min64(walk->k - k, CUBEMMI_CHUNK) : 0;
        if (count)
            cubemmi_decode_line(walk->decode, &job->activations.lines, row, CUBEMMI_STREAM_AHEAD, k, count, values);
        memset(values + count, 0, (size_t)(CUBEMMI_CHUNK - count) * sizeof *values);
        cubemmi_avx2_quantize_chunk(cubemmi_find_byte_chunk(job, row, k / CUBEMMI_CHUNK), values, paired);
    }
}

/* Whether a sum is not finite, or its magnitude has lesser bits than these. */
static inline bool cubemmi_is_doubtful(float sum, uint32_t least) {
    return (cubemmi_bits_of(sum) & INT32_MAX) - least >= 0x7F800000 - least;
}

static CUBEMMI_TARGET_AVX2 bool cubemmi_avx2_has_doubtful(const float *sums, int count, uint32_t least) {
    __m256i doubts = _mm256_setzero_si256();
    int col = 0;
    for (; col + CUBEMMI_RUN <= count; col += CUBEMMI_RUN) {
        const __m256i bits = _mm256_and_si256(cubemmi_avx2_read_32(sums + col), _mm256_set1_epi32(INT32_MAX));
        doubts = _mm256_or_si256(doubts, _mm256_cmpgt_epi32(_mm256_set1_epi32((int)least), bits));
        doubts = _mm256_or_si256(doubts, _mm256_cmpgt_epi32(bits, _mm256_set1_epi32(0x7F7FFFFF)));
    }
    while (col < count && !cubemmi_is_doubtful(sums[col], least)) col++;
    return col < count || _mm256_movemask_epi8(doubts);
}

static bool cubemmi_is_zero_row(const cubemmi_decoding_job *job, int64_t row) {
    uint32_t bits = 0;
    for (int64_t chunk = 0; !bits && chunk * CUBEMMI_CHUNK < job->walk->k; chunk++)
        for (int group = 0; group < CUBEMMI_CHUNK_GROUPS; group++)
            bits |= cubemmi_bits_of(cubemmi_find_byte_chunk(job, row, chunk)->scales[group]);
    return !bits;
}

/* Makes the doubtful ones of a row's sums again, from activations that stay floats. */
static void cubemmi_mend_row(const cubemmi_decoding_job *job, int64_t row, float *sums, uint32_t least) {
    const cubemmi_decoding_walk *const walk = job->walk;
    float values[CUBEMMI_CHUNK];
    int cols[CUBEMMI_MOST_WEIGHTS], count = 0;
    for (int col = 0; col < job->weight_count; col++) {
        if (!cubemmi_is_doubtful(sums[col], least)) continue;
        cols[count++] = col;
        sums[col] = 0;
    }
    for (int64_t k = 0; count && k < walk->k; k += CUBEMMI_CHUNK) {
        const int depth = (int)cubemmi_min64(walk->k - k, CUBEMMI_CHUNK);
        cubemmi_decode_line(walk->decode, &job->activations.lines, row, 0, k, depth, values);
        for (int i = 0; i < count; i++) {
            const cubemmi_line line = cubemmi_line_of(&job->weights.lines, job->first_weight + cols[i], 0);
            sums[cols[i]] += cubemmi_avx2_walk_any_line(false, &line, k, depth, values);
        }
    }
}

/* Products of scales, and of biased codes, can leave f32's range where no product of values does. A sum is then not
 * finite, or tiny; but no f16 scale is small enough for that. Each sum is judged alone, so no other row affects it. */
static void cubemmi_mend_byte_sums(const cubemmi_decoding_job *job) {
    const cubemm_type type = job->weights.lines.type;
    const bool has_f16_scales = cubemmi_scaling_of(type) == CUBEMMI_SCALES_NEVER && type != CUBEMM_MXFP4;
    const uint32_t least = has_f16_scales ? 0 : (uint32_t)CUBEMMI_LEAST_PEAK;
    for (int i = 0; i < job->activation_count; i++) {
        float *const sums = cubemmi_stage_row(job, &job->walk->sums, i);
        const int64_t row = job->first_activation + i;
        if (cubemmi_avx2_has_doubtful(sums, job->weight_count, least))
            cubemmi_mend_row(job, row, sums, cubemmi_is_zero_row(job, row) ? 0 : least);
    }
}

/* Each line lies in its own part of the job and goes on with its neighbour, so that memory is read in a few long runs.
 */
static void cubemmi_sum_byte_lines(const cubemmi_decoding_job *job) {
    const cubemmi_decoding_walk *const walk = job->walk;
    const int part = (int)cubemmi_ceil_div(job->weight_count, CUBEMMI_DOT_LINES);
    for (int first = 0; first < part; first++) {
        cubemmi_line lines[CUBEMMI_DOT_LINES];
        float totals[CUBEMMI_DOT_LINES] = {0};
        int count = 0;
        for (int col = first; col < job->weight_count; col += part)
            lines[count++] = cubemmi_line_of(&job->weights.lines, job->first_weight + col, 0);
        for (int row = 0; count && row < job->activation_count; row++) {
            cubemmi_avx2_dot_bytes(lines, count, walk->k / CUBEMMI_GROUP,
                                   cubemmi_find_byte_chunk(job, job->first_activation + row, 0), walk->byte_rows,
                                   totals);
            for (int i = 0; i < count; i++) cubemmi_stage_row(job, &walk->sums, row)[first + i * part] = totals[i];
        }
    }
    cubemmi_mend_byte_sums(job);
}

typedef void cubemmi_byte_tile(const cubemmi_byte_panel *panel, int groups, int layers, const cubemmi_byte_chunk *rows,
                               __m256 *sums);

static void cubemmi_sum_by_byte_tiles(const cubemmi_decoding_job *job, cubemmi_byte_tile *multiply, int tile_rows,
                                      bool in_layers) {
    const cubemmi_decoding_walk *const walk = job->walk;
    const cubemmi_coded_matrix *const weights = &job->weights.lines;
    const int layers = cubemmi_count_layers(weights->type);
    cubemmi_byte_panel *const panel = (cubemmi_byte_panel *)(void *)(job->scratch + walk->staged_weights.offset);
    __m256(*const sums)[2] = (__m256(*)[2])(void *)(job->scratch + walk->panel_sums.offset);
    for (int col = 0; col < job->weight_count; col += CUBEMMI_PANEL_LINES) {
        cubemmi_line lines[CUBEMMI_PANEL_LINES];
        /* A panel that overhangs repeats the last line. */
        for (int i = 0; i < CUBEMMI_PANEL_LINES; i++)
            lines[i] = cubemmi_line_of(weights, job->first_weight + cubemmi_min(col + i, job->weight_count - 1),
                                       CUBEMMI_PANEL_LINES * weights->line_stride);
        memset(sums, 0, (size_t)cubemmi_round_up(job->activation_count, tile_rows) * sizeof *sums);
        for (int64_t chunk = 0; chunk * CUBEMMI_CHUNK < walk->k; chunk += CUBEMMI_PANEL_CHUNKS) {
            const int groups =
                (int)cubemmi_min64((walk->k - chunk * CUBEMMI_CHUNK) / CUBEMMI_GROUP, CUBEMMI_PANEL_GROUPS);
            cubemmi_avx2_pack_bytes(panel, lines, chunk, groups, in_layers);
            for (int row = 0; row < job->activation_count; row += tile_rows)
                multiply(panel, groups, layers, cubemmi_find_byte_chunk(job, job->first_activation + row, chunk),
                         sums[row]);
        }
        for (int row = 0; row < job->activation_count; row++)
            memcpy(cubemmi_stage_row(job, &walk->sums, row) + col, sums[row], sizeof *sums);
    }
    cubemmi_mend_byte_sums(job);
}

static void cubemmi_sum_byte_panels(const cubemmi_decoding_job *job) {
    cubemmi_sum_by_byte_tiles(job, cubemmi_avx2_multiply_bytes, CUBEMMI_BYTE_TILE_ROWS, true);
}
#endif

#if CUBEMMI_HAS_AVX512
static void cubemmi_sum_vnni_panels(const cubemmi_decoding_job *job) {
    cubemmi_sum_by_byte_tiles(job, cubemmi_avx512_vnni_multiply_bytes, CUBEMMI_VNNI_TILE_ROWS, false);
}
#endif

/* ======== src/cpu/quant/kernels.h ======== */

/* The kernels that decode, and which one a problem gets. Each takes inputs of any types, so its blueprint names none.
 */

typedef struct cubemmi_decoding_kernel {
    cubemmi_cpu_kernel row; /* first, and with no tile of its own */
    cubemmi_method method;
    cubemmi_line_decoder *decode;
    void (*sum)(const cubemmi_decoding_job *job);
} cubemmi_decoding_kernel;

/* X(instruction set, in capitals, method, its function, precision, flavor, algorithm, the tile's m, n and k),
 * in order of preference. The last of each list takes everything. */
/* clang-format off */
#define CUBEMMI_PORTABLE_DECODING(X) \
    X(portable, PORTABLE, lines,       sum_by_tiles,     FULL, PLANE_VEC, PACKED, 1,  4,  1) \
    X(portable, PORTABLE, panels,      sum_by_tiles,     FULL, REGISTER,  PACKED, 4,  4,  1)

#if CUBEMMI_HAS_AVX512
#define CUBEMMI_VNNI_DECODING(X) \
    X(avx512_vnni, AVX512_VNNI, byte_panels, sum_vnni_panels, INT8, REGISTER, PACKED, 8, 16, 4)
#define cubemmi_avx512_vnni_decode_line cubemmi_avx2_decode_line
#else
#define CUBEMMI_VNNI_DECODING(X)
#endif

#define CUBEMMI_AVX2_DECODING(X) \
    X(avx2,     AVX2,     byte_lines,  sum_byte_lines,   INT8, PLANE_VEC, DIRECT, 1,  1, 32) \
    CUBEMMI_VNNI_DECODING(X) \
    X(avx2,     AVX2,     byte_panels, sum_byte_panels,  INT8, REGISTER,  PACKED, 4, 16,  4) \
    X(avx2,     AVX2,     registers,   sum_in_registers, FULL, PLANE_VEC, DIRECT, 1,  1, 32) \
    X(avx2,     AVX2,     lines,       sum_by_tiles,     FULL, PLANE_VEC, PACKED, 3,  4,  8) \
    X(avx2,     AVX2,     panels,      sum_by_tiles,     FULL, REGISTER,  PACKED, 16, 6,  1)

#define CUBEMMI_DECODING_ROW(isa, ISA, method, sum, precision, flavor, algorithm, m, n, k) \
    {{{"decoded_" #isa "_" #method, \
       {CUBEMM_NO_TYPE, CUBEMM_NO_TYPE, CUBEMM_PRECISION_##precision, CUBEMM_FLAVOR_##flavor, \
        CUBEMM_ALGORITHM_##algorithm, {{m, n, k}, {1, 1, 1}, {1, 1, 1}}, 1, 1, 1, false, CUBEMM_ISA_##ISA, \
        CUBEMMI_NO_SETTINGS}}, \
      CUBEMMI_ROUTE_packed, CUBEMM_F32, NULL, NULL}, \
     CUBEMMI_METHOD_##method, cubemmi_##isa##_decode_line, cubemmi_##sum},

static const cubemmi_decoding_kernel cubemmi_decoding_kernels[] = {
#if CUBEMMI_HAS_AVX2
    CUBEMMI_AVX2_DECODING(CUBEMMI_DECODING_ROW)
#endif
    CUBEMMI_PORTABLE_DECODING(CUBEMMI_DECODING_ROW)
};
/* clang-format on */

enum { CUBEMMI_DECODING_KERNEL_COUNT = sizeof cubemmi_decoding_kernels / sizeof *cubemmi_decoding_kernels };

static inline bool cubemmi_is_decoding_kernel(const cubemm_kernel *kernel) {
    for (int i = 0; i < CUBEMMI_DECODING_KERNEL_COUNT; i++)
        if (kernel == &cubemmi_decoding_kernels[i].row.kernel) return true;
    return false;
}

CUBEMMI_OUTLINED cubemmi_verdict cubemmi_validate_decoding(const cubemmi_decoding_kernel *kernel,
                                                           const cubemmi_problem *problem) {
    const cubemm_blueprint *const blueprint = &kernel->row.kernel.blueprint;
    const uint32_t needed = cubemmi_feature_of(blueprint->instruction_set),
                   present = cubemmi_recall(CUBEMMI_FACT_FEATURES);
    CUBEMMI_REQUIRE(cubemmi_is_decoded(problem), PROBLEM_TYPES, problem->lhs.type, problem->rhs.type);
    CUBEMMI_REQUIRE(blueprint->precision <= problem->precision, PROBLEM_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(!problem->batch_invariant || blueprint->flavor == CUBEMM_FLAVOR_REGISTER, PROBLEM_INVARIANCE, 0, 0);
#if CUBEMMI_HAS_AVX2
    const cubemmi_operand weights = cubemmi_lines_of(problem, cubemmi_weights_are_lhs(problem));
    const bool bytes = blueprint->precision == CUBEMM_PRECISION_INT8;
    CUBEMMI_REQUIRE(!bytes || (cubemmi_largest_code(weights.type) &&
                               (weights.type != CUBEMM_Q6_K || kernel->method == CUBEMMI_METHOD_byte_lines)),
                    PROBLEM_TYPES, problem->lhs.type, problem->rhs.type);
    CUBEMMI_REQUIRE(!bytes || problem->k % CUBEMMI_GROUP == 0, PROBLEM_BOUNDS, problem->k, CUBEMMI_GROUP);
    if (!cubemmi_uses_tiles(kernel->method)) {
        CUBEMMI_REQUIRE(weights.col_stride == 1, PROBLEM_LAYOUT, weights.row_stride, weights.col_stride);
        CUBEMMI_REQUIRE(cubemmi_scales_whole_groups(weights.scales.block_cols, weights.scales.col_stride),
                        PROBLEM_BOUNDS, weights.scales.block_cols, CUBEMMI_GROUP);
    }
#endif
    CUBEMMI_REQUIRE((present & needed) == needed, FEATURE, needed, present);
    return cubemmi_passes();
}

static cubemm_status cubemmi_check_decoding_kernel(const cubemmi_problem *problem, const cubemm_options *options) {
    if (problem->batches == 0 || problem->k == 0) return CUBEMM_OK;
    if (options->kernel->blueprint.precision == CUBEMM_PRECISION_INT8 && problem->k > CUBEMMI_DEEPEST_BYTES)
        return CUBEMMI_FAIL(options->error, CUBEMM_INVALID_CONFIG, "%s takes a k of at most %d, not %lld",
                            options->kernel->name, CUBEMMI_DEEPEST_BYTES, (long long)problem->k);
    return cubemmi_enforce(cubemmi_validate_decoding((const cubemmi_decoding_kernel *)options->kernel, problem),
                           options->kernel->name, options->error);
}

/* A group never quantises rhs, so under batch invariance no other call may. */
static inline bool cubemmi_may_choose_bytes(const cubemmi_problem *problem) {
    const bool quantizes_callers_rhs = cubemmi_weights_are_lhs(problem) != problem->transposed;
    return problem->k <= CUBEMMI_DEEPEST_BYTES && !(problem->batch_invariant && quantizes_callers_rhs);
}

static const cubemmi_cpu_kernel *cubemmi_select_decoding_kernel(const cubemmi_problem *problem) {
    /* For each method, the most lines of activations that it is the fastest for. */
    const int64_t most_lines[CUBEMMI_METHOD_COUNT] = {INT64_MAX, 9, 1, 2, INT64_MAX};
    const int64_t lines = cubemmi_weights_are_lhs(problem) ? problem->n : problem->m;
    const cubemmi_decoding_kernel *kernel = cubemmi_decoding_kernels;
    if (problem->k == 0) return &kernel[CUBEMMI_DECODING_KERNEL_COUNT - 1].row;
    while (kernel->method >= CUBEMMI_METHOD_byte_lines && !cubemmi_may_choose_bytes(problem)) kernel++;
    while (lines > most_lines[kernel->method] || cubemmi_validate_decoding(kernel, problem).broken) kernel++;
    return &kernel->row;
}

static inline const cubemmi_cpu_kernel *cubemmi_select_any_kernel(const cubemmi_problem *problem) {
    return cubemmi_is_decoded(problem) ? cubemmi_select_decoding_kernel(problem) : cubemmi_select_kernel(problem);
}

/* ======== src/cpu/quant/batch.h ======== */

/* A product with decoding, as the jobs of a call: blocks of sums, and their epilogue. */

static void cubemmi_plan_bands(cubemmi_decoding_walk *walk, const cubemmi_problem *problem, int tile_rows) {
    const cubemmi_operand *const activations = walk->weights_are_lhs ? &problem->rhs : &problem->lhs;
    const int64_t row_bytes = cubemmi_byte_row_size(cubemmi_max64(walk->k, 1)),
                  fitting = CUBEMMI_BAND_BYTES / row_bytes;
    const int64_t rows = cubemmi_even_block(walk->activations, fitting - fitting % CUBEMMI_GROUP, CUBEMMI_GROUP);
    walk->bytes_are_broadcast = cubemmi_is_broadcast(problem, activations) && !activations->scales.type;
    walk->byte_rows = cubemmi_round_up(rows, tile_rows);
    walk->byte_matrix_bytes = walk->byte_rows * row_bytes;
    walk->byte_matrices = walk->bytes_are_broadcast || rows < walk->activations
                              ? 1
                              : cubemmi_even_block(problem->batches, fitting / walk->byte_rows, 1);
}

static void cubemmi_plan_decoding(cubemmi_decoding_walk *walk, const cubemmi_decoding_kernel *kernel,
                                  const cubemmi_problem *problem) {
    cubemmi_problem floats = CUBEMM_ZERO;
    int64_t panel_bytes = 0;
    floats.lhs.type = floats.rhs.type = CUBEMM_F32;
    walk->decode = kernel->decode;
    walk->method = kernel->method;
    walk->weights_are_lhs = cubemmi_weights_are_lhs(problem);
    walk->activations = walk->weights_are_lhs ? problem->n : problem->m;
    walk->weights = walk->weights_are_lhs ? problem->m : problem->n;
    walk->k = problem->k;
    floats.n = walk->activations;
    floats.k = walk->k;
    floats.batch_invariant = problem->batch_invariant;
    walk->tile =
        cubemmi_best_kernel(kernel->method == CUBEMMI_METHOD_lines ? CUBEMMI_ROUTE_dot : CUBEMMI_ROUTE_packed, &floats);
    walk->panel_width = cubemmi_panel_width(walk->tile, walk->activations);
    walk->byte_rows = walk->byte_matrices = walk->byte_matrix_bytes = 0;
    walk->bytes_are_broadcast = false;
#if CUBEMMI_HAS_AVX2
    if (kernel->method >= CUBEMMI_METHOD_byte_lines) {
        cubemmi_plan_bands(walk, problem, kernel->row.kernel.blueprint.tiling.tile.m);
        panel_bytes = sizeof(cubemmi_byte_panel);
    }
#endif
    cubemmi_choose_decoding_blocks(walk, problem);
    cubemmi_plan_decoding_stages(walk, problem, panel_bytes);
}

/* The part of out, the bias or aux that a job's sums are for, turned as they are. */
static cubemmi_matrix cubemmi_block_for_sums(const cubemmi_decoding_job *job, const cubemmi_problem *problem,
                                             const cubemmi_operand *operand, const char *data, int64_t batch) {
    cubemmi_matrix block = cubemmi_strides_of(operand, job->walk->weights_are_lhs);
    block.data = cubemmi_start_of_batch(problem, operand, data, batch);
    block = cubemmi_block_at(&block, job->first_activation, job->first_weight);
    if (cubemmi_uses_tiles(job->walk->method)) cubemmi_swap_counts(&block.row_stride, &block.col_stride);
    return block;
}

/* sums = alpha * sums + beta * addend, where the addend may be absent. */
static void cubemmi_combine_sums(const cubemmi_decoding_job *job, int rows, int cols, float alpha, float beta,
                                 const cubemmi_matrix *addend) {
    const cubemmi_decoding_walk *const walk = job->walk;
    if (addend)
        cubemmi_pack_rows(walk->tile->packer, *addend, CUBEMM_F32, rows, cols, job->scratch + walk->addend.offset,
                          walk->addend.stride);
    for (int row = 0; row < rows; row++) {
        float *const sums = cubemmi_stage_row(job, &walk->sums, row);
        for (int col = 0; col < cols; col++)
            sums[col] =
                addend ? alpha * sums[col] + beta * cubemmi_stage_row(job, &walk->addend, row)[col] : alpha * sums[col];
    }
}

static void cubemmi_finish_sums(const cubemmi_decoding_job *job, const cubemmi_call *call, int64_t batch) {
    const cubemmi_problem *const problem = call->problem;
    const cubemmi_decoding_walk *const walk = job->walk;
    const bool turned = cubemmi_uses_tiles(walk->method);
    const int rows = turned ? job->weight_count : job->activation_count,
              cols = turned ? job->activation_count : job->weight_count;
    const cubemmi_matrix out = cubemmi_block_for_sums(job, problem, &problem->out, call->data.out, batch);
    if (problem->alpha != 1 || problem->beta != 0)
        cubemmi_combine_sums(job, rows, cols, (float)problem->alpha, (float)problem->beta,
                             problem->beta != 0 ? &out : NULL);
    if (problem->bias.type) {
        const cubemmi_matrix bias = cubemmi_block_for_sums(job, problem, &problem->bias, call->data.bias, batch);
        cubemmi_combine_sums(job, rows, cols, 1, 1, &bias);
    }
    char *const sums = job->scratch + walk->sums.offset;
    if (cubemmi_activates(problem)) {
        const cubemmi_matrix aux =
            problem->aux_role ? cubemmi_block_for_sums(job, problem, &problem->aux, call->data.aux, batch) : out;
        cubemmi_activate_block(problem, walk->tile->packer, sums, walk->sums.stride, &aux, rows, cols);
    }
    cubemmi_unpack_rows(walk->tile->packer, out, rows, cols, sums, walk->sums.stride);
}

static void cubemmi_enter_batch(cubemmi_decoding_job *job, const cubemmi_call *call, int64_t batch) {
    const cubemmi_decoding_walk *const walk = job->walk;
    if (walk->k == 0) return;
    cubemmi_find_side(&job->activations, call->problem, &call->data, !walk->weights_are_lhs, batch);
    cubemmi_find_side(&job->weights, call->problem, &call->data, walk->weights_are_lhs, batch);
    if (walk->byte_matrices) job->bytes = call->workspace + batch % walk->byte_matrices * walk->byte_matrix_bytes;
}

static void cubemmi_decode_span(cubemmi_decoding_job *job, const cubemmi_call *call, int64_t batch,
                                cubemmi_interval rows, cubemmi_interval cols) {
    const cubemmi_decoding_walk *const walk = job->walk;
    cubemmi_enter_batch(job, call, batch);
    for (job->first_activation = rows.first; job->first_activation < rows.end;
         job->first_activation += walk->block_activations) {
        for (job->first_weight = cols.first; job->first_weight < cols.end; job->first_weight += walk->block_weights) {
            job->activation_count = (int)cubemmi_min64(rows.end - job->first_activation, walk->block_activations);
            job->weight_count = (int)cubemmi_min64(cols.end - job->first_weight, walk->block_weights);
            memset(job->scratch + walk->sums.offset, 0, (size_t)(walk->sums.rows * walk->sums.stride));
            ((const cubemmi_decoding_kernel *)call->walk.kernel)->sum(job);
            cubemmi_finish_sums(job, call, batch);
        }
    }
}

/* The part of out that one phase multiplies. Where activations are quantised, the phase before does that for it. */
typedef struct cubemmi_band {
    cubemmi_interval batches, rows;
} cubemmi_band;

/* The grid is that of the first band. */
static int64_t cubemmi_count_bands(const cubemmi_call *call, const cubemmi_decoding_walk *walk) {
    const cubemmi_job_grid *const grid = &call->labor.grid;
    return cubemmi_ceil_div(call->problem->batches, grid->batches.extent) *
           cubemmi_ceil_div(walk->activations, grid->rows.extent);
}

static cubemmi_band cubemmi_band_of_phase(const cubemmi_call *call, const cubemmi_decoding_walk *walk) {
    const int64_t batches = call->labor.grid.batches.extent, rows = call->labor.grid.rows.extent;
    cubemmi_band band = {{0, batches}, {0, rows}};
    if (call->phase < 2) return band;
    const int64_t down = cubemmi_ceil_div(walk->activations, rows), index = call->phase / 2;
    band.batches.first = index / down * batches;
    band.batches.end = cubemmi_min64(band.batches.first + batches, call->problem->batches);
    band.rows.first = index % down * rows;
    band.rows.end = cubemmi_min64(band.rows.first + rows, walk->activations);
    return band;
}

/* A span of a cut that is stretched over this interval. It may be empty. */
static cubemmi_interval cubemmi_span_within(cubemmi_cut cut, cubemmi_interval whole, int64_t index) {
    cut.extent = whole.end - whole.first;
    const cubemmi_interval own = cubemmi_interval_of(&cut, index),
                           span = {whole.first + own.first, whole.first + own.end};
    return span;
}

static void cubemmi_multiply_decoding(cubemmi_decoding_job *job, const cubemmi_call *call, const cubemmi_band *band,
                                      int64_t index) {
    const cubemmi_job_grid *const grid = &call->labor.grid;
    const cubemmi_interval batches =
        cubemmi_span_within(grid->batches, band->batches, index / grid->rows.spans / grid->cols.spans);
    const cubemmi_interval rows =
        cubemmi_span_within(grid->rows, band->rows, index / grid->cols.spans % grid->rows.spans);
    const cubemmi_interval cols = cubemmi_interval_of(&grid->cols, index % grid->cols.spans);
    for (int64_t batch = batches.first; batch < batches.end; batch++) cubemmi_decode_span(job, call, batch, rows, cols);
}

static void cubemmi_quantize_rows(const cubemmi_decoding_job *job, int64_t first, int64_t end) {
#if CUBEMMI_HAS_AVX2
    for (int64_t row = first; row < end; row++) cubemmi_quantize_row(job, row);
#else
    (void)job, (void)first, (void)end;
#endif
}

static void cubemmi_quantize_share(cubemmi_decoding_job *job, const cubemmi_call *call, const cubemmi_band *band,
                                   int64_t index, int64_t shares) {
    const int64_t rows =
        cubemmi_round_up(band->rows.end - band->rows.first, call->walk.kernel->kernel.blueprint.tiling.tile.m);
    const int64_t matrices = job->walk->bytes_are_broadcast ? 1 : band->batches.end - band->batches.first;
    const cubemmi_interval share = cubemmi_share_of(matrices * rows, shares, index);
    for (int64_t matrix = share.first / rows; matrix * rows < share.end; matrix++) {
        cubemmi_enter_batch(job, call, band->batches.first + matrix);
        cubemmi_quantize_rows(job, band->rows.first + cubemmi_max64(share.first - matrix * rows, 0),
                              band->rows.first + cubemmi_min64(share.end - matrix * rows, rows));
    }
}

/* One worker's part of the call's phase. */
static void cubemmi_work_on_codes(void *argument, int index) {
    const cubemmi_call *const call = (const cubemmi_call *)argument;
    const cubemmi_labor *const labor = &call->labor;
    const bool quantizes = labor->phases > 1 && call->phase % 2 == 0;
    const int64_t jobs =
        quantizes ? labor->workers * CUBEMMI_PACKING_JOBS_PER_WORKER : cubemmi_count_jobs(&labor->grid);
    cubemmi_decoding_walk walk;
    cubemmi_decoding_job job;
    cubemmi_plan_decoding(&walk, (const cubemmi_decoding_kernel *)call->walk.kernel, call->problem);
    const cubemmi_band band = cubemmi_band_of_phase(call, &walk);
    job.walk = &walk;
    job.first_byte_row = band.rows.first;
    job.scratch = call->workspace + labor->lhs_bytes + index * walk.scratch_bytes;
    for (int64_t next = index;; next += labor->workers) {
        if (call->tickets) next = cubemmi_add_to_counter(call->tickets, 1);
        if (next >= jobs) return;
        if (quantizes)
            cubemmi_quantize_share(&job, call, &band, next, jobs);
        else
            cubemmi_multiply_decoding(&job, call, &band, next);
    }
}

/* Cuts fall on whole groups, since a packed axis may run across the lines. */
static void cubemmi_prepare_decoding_call(cubemmi_call *call, const cubemmi_cpu_kernel *kernel, int workers) {
    const cubemmi_problem *const problem = call->problem;
    cubemmi_labor *const labor = &call->labor;
    cubemmi_decoding_walk walk;
    cubemmi_plan_decoding(&walk, (const cubemmi_decoding_kernel *)kernel, problem);
    call->work = cubemmi_work_on_codes;
    call->walk.kernel = kernel;
    memset(labor, 0, sizeof *labor);
    labor->workers = workers;
    const bool holds_every_batch = !walk.byte_matrices || walk.bytes_are_broadcast;
    const int64_t rows = walk.byte_matrices ? cubemmi_min64(walk.byte_rows, walk.activations) : walk.activations;
    labor->grid.batches = cubemmi_uncut(holds_every_batch ? problem->batches : walk.byte_matrices, 1, 1);
    labor->grid.rows = cubemmi_uncut(rows, CUBEMMI_GROUP, CUBEMMI_MOST_ACTIVATIONS);
    labor->grid.cols = cubemmi_uncut(walk.weights, CUBEMMI_GROUP,
                                     cubemmi_uses_tiles(walk.method) ? CUBEMMI_MOST_WEIGHTS : 4 * CUBEMMI_GROUP);
    const int64_t bands = cubemmi_count_bands(call, &walk);
    const double jobs = cubemmi_estimate_cycles(kernel, problem) / (double)CUBEMMI_CYCLES_PER_JOB / (double)bands;
    labor->phases = walk.byte_matrices ? 2 * bands : 1;
    cubemmi_cut_grid(&labor->grid, workers, jobs < INT32_MAX ? (int64_t)jobs : INT32_MAX);
    labor->lhs_bytes = walk.byte_matrices * walk.byte_matrix_bytes;
    labor->workspace_bytes = labor->lhs_bytes + workers * walk.scratch_bytes + CUBEMMI_CACHE_LINE_BYTES;
}

/* ======== src/cpu/quant/encode.h ======== */

/* Choosing codes and scales. Nothing here needs to be fast, since weights are quantised once. */


/* ======== src/cpu/quant/range.h ======== */

/* What each format can hold, and scales that reach a block's peak. Tests are made on bits, which -ffast-math leaves
 * alone. */

#include <float.h>

CUBEMMI_HOST float cubemmi_magnitude(float value) {
    return cubemmi_float_of(cubemmi_bits_of(value) & INT32_MAX);
}

CUBEMMI_HOST bool cubemmi_is_finite(float value) {
    return (cubemmi_bits_of(value) & INT32_MAX) < 0x7F800000;
}

/* A format of tiny floats, by its width, the bits of its fraction, its bias, and the codes of its largest number and of
 * what infinity and NaN become. */
typedef struct cubemmi_minifloat {
    uint32_t width, fraction, bias, largest, infinity, nan;
} cubemmi_minifloat;

CUBEMMI_OUTLINED uint32_t cubemmi_encode_minifloat(cubemm_type type, float value) {
    const cubemmi_minifloat e4m3 = {8, 3, 7, 0x7E, 0x7F, 0x7F}, e5m2 = {8, 2, 15, 0x7B, 0x7C, 0x7E},
                            e2m1 = {4, 1, 1, 7, 7, 0};
    const cubemmi_minifloat format = type == CUBEMM_E5M2 ? e5m2 : type == CUBEMM_E2M1 ? e2m1 : e4m3;
    const uint32_t magnitude = cubemmi_bits_of(value) & INT32_MAX, exponent = magnitude >> 23,
                   lowest = 128 - format.bias, sign = cubemmi_bits_of(value) >> 31 << (format.width - 1);
    uint32_t code = 0;
    if (exponent == 255) return magnitude > 0x7F800000 ? format.nan : format.infinity | sign;
    if (exponent >= lowest)
        code = cubemmi_shift_to_nearest_even(magnitude - ((lowest - 1) << 23), 23 - format.fraction);
    else if (lowest - exponent <= format.fraction + 1)
        code =
            cubemmi_shift_to_nearest_even((magnitude & 0x7FFFFF) | 0x800000, 23 - format.fraction + lowest - exponent);
    return (code < format.largest ? code : format.largest) | sign;
}

/* The bits of the nearest number of any type that scales can have. A ue8m0 is rounded down. */
static uint32_t cubemmi_encode_number(cubemm_type type, float value) {
    switch (type) {
    case CUBEMM_F16: return cubemm_f16_from_f32(value);
    case CUBEMM_BF16: return cubemm_bf16_from_f32(value);
    case CUBEMM_UE8M0: return cubemmi_bits_of(value) >> 23;
    case CUBEMM_UE4M3: return cubemmi_encode_minifloat(type, value);
    default: return cubemmi_bits_of(value);
    }
}

/* Returns the value of those bits. */
CUBEMMI_OUTLINED float cubemmi_store_bits(cubemm_type type, uint8_t *target, uint32_t bits) {
    memcpy(target, &bits, (size_t)cubemmi_size_of(type));
    return cubemmi_decode_scale(type, target);
}

static float cubemmi_largest_scale(cubemm_type type) {
    switch (type) {
    case CUBEMM_F16: return 65504;
    case CUBEMM_BF16: return cubemmi_float_of(0x7F7F0000);
    case CUBEMM_UE8M0: return cubemmi_float_of(0x7F000000);
    case CUBEMM_UE4M3: return 448;
    default: return FLT_MAX;
    }
}

/* The code that a block's peak is meant to get, and the largest magnitude that still rounds to it. */
typedef struct cubemmi_top {
    float code, reach;
} cubemmi_top;

static cubemmi_top cubemmi_integer_top(int code) {
    const cubemmi_top top = {(float)code, (float)cubemmi_abs64(code) + 0.5F};
    return top;
}

/* Of a type whose elements are at most a byte. */
static cubemmi_top cubemmi_top_of(cubemm_type type) {
    const cubemmi_top e4m3 = {448, 464}, e5m2 = {57344, 61440}, e2m1 = {6, 7};
    switch (type) {
    case CUBEMM_E4M3: return e4m3;
    case CUBEMM_E5M2: return e5m2;
    case CUBEMM_E2M1: return e2m1;
    default: return cubemmi_integer_top((128 >> (8 - 8 / cubemmi_block_values(type))) - 1);
    }
}

/* Stores and returns the scale that gives the peak the top code. That is the nearest, unless the peak would then be out
 * of reach, as it may be among subnormal scales. Types of one byte are so coarse that they always round up. */
CUBEMMI_OUTLINED float cubemmi_store_scale(cubemm_type type, uint8_t *target, float peak, cubemmi_top top) {
    if (!cubemmi_is_finite(peak)) return cubemmi_store_bits(type, target, cubemmi_encode_number(type, peak));
    const float wanted = peak / top.code, largest = cubemmi_largest_scale(type);
    const double reach = (double)(cubemmi_size_of(type) == 1 ? top.code : top.reach);
    const double least = (double)cubemmi_magnitude(peak) / reach;
    if (cubemmi_magnitude(wanted) >= largest)
        return cubemmi_store_bits(type, target, cubemmi_encode_number(type, wanted < 0 ? -largest : largest));
    const uint32_t nearest = cubemmi_encode_number(type, wanted);
    for (uint32_t bits = nearest; bits <= nearest + 1; bits++) {
        const float scale = cubemmi_store_bits(type, target, bits);
        if ((double)cubemmi_magnitude(scale) >= least) return scale;
    }
    return cubemmi_store_bits(type, target, cubemmi_encode_number(type, FLT_MIN)); /* subnormals are being flushed */
}

/* The finite values that a format can round to one of its own. */
typedef struct cubemmi_range {
    double least, most;
} cubemmi_range;

static cubemmi_range cubemmi_range_of(cubemm_type type, cubemm_type scale_type) {
    const double unit = (double)cubemmi_largest_scale(CUBEMM_F16);
    double most = (double)FLT_MAX;
    if (cubemmi_scaling_of(type) != CUBEMMI_SCALES_NEVER)
        most = (double)cubemmi_top_of(type).reach * (double)(scale_type ? cubemmi_largest_scale(scale_type) : 1);
    if (type == CUBEMM_Q8_0) most = 127.5 * unit;
    if (type == CUBEMM_Q4_0) most = 8.5 * unit;
    if (type == CUBEMM_Q4_K) most = 15.5 * 63 * unit;
    if (type == CUBEMM_Q6_K) most = 32.5 * 128 * unit;
    const cubemmi_range range = {type == CUBEMM_Q4_K ? -63.5 * unit : -most, most};
    return range;
}

/* The one of larger magnitude, or a NaN if either is not finite. */
CUBEMMI_HOST float cubemmi_peak(float a, float b) {
    const float larger = (cubemmi_bits_of(b) & INT32_MAX) > (cubemmi_bits_of(a) & INT32_MAX) ? b : a;
    return cubemmi_is_finite(larger) ? larger : cubemmi_float_of(0x7FC00000);
}

CUBEMMI_OUTLINED float cubemmi_peak_of(const float *values, int count) {
    float peak = 0;
    for (int i = 0; i < count; i++) peak = cubemmi_peak(peak, values[i]);
    return peak;
}

/* The nearest integer to value / scale within a range that holds 0, with ties away from zero. */
CUBEMMI_OUTLINED int cubemmi_nearest_code(float value, float scale, int least, int most) {
    const double ratio = scale != 0 ? (double)(value / scale) : 0;
    if (ratio >= least && ratio <= most) return (int)(ratio + (ratio < 0 ? -0.5 : 0.5));
    return ratio > most ? most : ratio < least ? least : 0;
}

/* The code of an element of at most a byte: the nearest, of those whose value is a finite f32. Inlined,
 * -ffast-math would multiply by the scale's inverse, which may overflow. */
CUBEMMI_OUTLINED uint32_t cubemmi_choose_code(cubemm_type type, float value, float scale) {
    if (cubemmi_scaling_of(type) == CUBEMMI_SCALES_REQUIRED) {
        const int top = (int)cubemmi_top_of(type).code, code = cubemmi_nearest_code(value, scale, -top, top);
        const bool overflows = (double)cubemmi_abs64(code) * (double)scale > (double)FLT_MAX;
        return (uint32_t)(!overflows ? code : code < 0 ? code + 1 : code - 1);
    }
    const uint8_t code = (uint8_t)cubemmi_encode_minifloat(type, scale != 0 ? value / scale : 0);
    const bool overflows =
        scale > 1 &&
        (double)cubemmi_magnitude(cubemmi_decode_in_byte(type, 1, &code, 0)) * (double)scale > (double)FLT_MAX;
    return code - (uint32_t)overflows;
}

/* Writes one element of such a type, and leaves the others in its byte. */
static void cubemmi_encode_element(cubemm_type type, uint8_t *data, int64_t offset, float value, float scale) {
    const int values = cubemmi_block_values(type), width = 8 / values, position = (int)(offset & (values - 1));
    const uint32_t mask = ((1U << width) - 1) << position * width, code = cubemmi_choose_code(type, value, scale);
    uint8_t *const byte = data + (offset - position) / values;
    *byte = (uint8_t)((*byte & ~mask) | (code << position * width & mask));
}

static void cubemmi_encode_q8_0(uint8_t *block, const float *values) {
    const float scale = cubemmi_store_scale(CUBEMM_F16, block, cubemmi_magnitude(cubemmi_peak_of(values, 32)),
                                            cubemmi_integer_top(127));
    for (int i = 0; i < 32; i++) block[2 + i] = (uint8_t)cubemmi_nearest_code(values[i], scale, -127, 127);
}

/* The peak gets the one code that has no opposite. */
static void cubemmi_encode_q4_0(uint8_t *block, const float *values) {
    const float scale = cubemmi_store_scale(CUBEMM_F16, block, cubemmi_peak_of(values, 32), cubemmi_integer_top(-8));
    for (int i = 0; i < 16; i++)
        block[2 + i] = (uint8_t)(cubemmi_nearest_code(values[i], scale, -8, 7) + 8 +
                                 16 * (cubemmi_nearest_code(values[i + 16], scale, -8, 7) + 8));
}

/* The peak falls in the top binade of e2m1, from 4 up. */
static void cubemmi_encode_mxfp4(uint8_t *block, const float *values) {
    const int exponent = (int)(cubemmi_bits_of(cubemmi_peak_of(values, 32)) >> 23 & 255);
    block[0] = (uint8_t)(exponent == 255 ? 255 : cubemmi_max(exponent - 2, 0));
    const float scale = cubemmi_decode_scale(CUBEMM_UE8M0, block);
    for (int i = 0; i < 16; i++)
        block[1 + i] =
            (uint8_t)(exponent == 255 ? 0x77 /* the format has no NaN, but this is infinite */
                                      : cubemmi_encode_minifloat(CUBEMM_E2M1, values[i] / scale) |
                                            cubemmi_encode_minifloat(CUBEMM_E2M1, values[i + 16] / scale) << 4);
}

/* The codes of a group span its values, and 0 if they are all positive. */
static void cubemmi_encode_q4_k(uint8_t *block, const float *values) {
    float steps[8], depths[8];
    for (int group = 0; group < 8; group++) {
        const float *const own = values + 32 * group;
        const float peak = cubemmi_peak_of(own, 32);
        float least = 0, most = own[0];
        for (int i = 0; i < 32; i++) {
            least = own[i] < least ? own[i] : least;
            most = own[i] > most ? own[i] : most;
        }
        depths[group] = -least;
        steps[group] = cubemmi_is_finite(peak) ? (most - least) / 15 : peak;
    }
    const float step_unit = cubemmi_store_scale(CUBEMM_F16, block, cubemmi_peak_of(steps, 8), cubemmi_integer_top(63));
    const float depth_unit =
        cubemmi_store_scale(CUBEMM_F16, block + 2, cubemmi_peak_of(depths, 8), cubemmi_integer_top(63));
    memset(block + 4, 0, 140);
    for (int group = 0; group < 8; group++) {
        const int step = cubemmi_nearest_code(steps[group] + step_unit / 2, step_unit, 0, 63);
        const int depth = cubemmi_nearest_code(depths[group], depth_unit, 0, 63);
        block[4 + group % 4] |= (uint8_t)(group < 4 ? step : step >> 4 << 6);
        block[8 + group % 4] |= (uint8_t)(group < 4 ? depth : depth >> 4 << 6);
        if (group >= 4) block[8 + group] = (uint8_t)((step & 15) | (depth & 15) << 4);
        for (int i = 0; i < 32; i++) {
            const int code = cubemmi_nearest_code(values[32 * group + i] + depth_unit * (float)depth,
                                                  step_unit * (float)step, 0, 15);
            block[16 + group / 2 * 32 + i] |= (uint8_t)(code << group % 2 * 4);
        }
    }
}

static double cubemmi_q6_k_squared_error(const float *values, float scale) {
    double total = 0;
    for (int i = 0; i < 16; i++) {
        const double error = (double)values[i] - (double)scale * cubemmi_nearest_code(values[i], scale, -32, 31);
        total += error * error;
    }
    return total;
}

/* The scale of 16 values, in units. Once the unit is among f16's least numbers it cannot shrink with the values, and
 * the nearest multiple may fall far short of them. So a few larger ones are tried too. */
static int cubemmi_choose_q6_k_step(const float *values, float wanted, float unit) {
    const int nearest = cubemmi_nearest_code(wanted, unit, -128, 127), away = (wanted < 0) == (unit < 0) ? 1 : -1;
    int best = nearest;
    if (unit == 0 || !(cubemmi_magnitude(unit) <= 1.0F / (1 << 20))) return best;
    for (int step = nearest + away; step != nearest + 8 * away && step >= -128 && step <= 127; step += away)
        if (cubemmi_q6_k_squared_error(values, unit * (float)step) <
            cubemmi_q6_k_squared_error(values, unit * (float)best))
            best = step;
    return best;
}

static void cubemmi_encode_q6_k(uint8_t *block, const float *values) {
    float steps[16];
    for (int i = 0; i < 16; i++) steps[i] = cubemmi_peak_of(values + 16 * i, 16) / -32;
    const float unit =
        cubemmi_store_scale(CUBEMM_F16, block + 208, cubemmi_peak_of(steps, 16), cubemmi_integer_top(-128));
    memset(block, 0, 192);
    for (int i = 0; i < 16; i++) block[192 + i] = (uint8_t)cubemmi_choose_q6_k_step(values + 16 * i, steps[i], unit);
    for (int i = 0; i < 256; i++) {
        const int quarter = i % 128 / 32;
        const int code = cubemmi_nearest_code(values[i], unit * (float)(int8_t)block[192 + i / 16], -32, 31) + 32;
        block[i / 128 * 64 + i % 64] |= (uint8_t)((code & 15) << quarter / 2 * 4);
        block[128 + i / 128 * 32 + i % 32] |= (uint8_t)(code >> 4 << 2 * quarter);
    }
}

static void cubemmi_encode_block(cubemm_type type, uint8_t *block, const float *values) {
    switch (type) {
    case CUBEMM_Q8_0: cubemmi_encode_q8_0(block, values); break;
    case CUBEMM_Q4_0: cubemmi_encode_q4_0(block, values); break;
    case CUBEMM_Q4_K: cubemmi_encode_q4_k(block, values); break;
    case CUBEMM_Q6_K: cubemmi_encode_q6_k(block, values); break;
    default: cubemmi_encode_mxfp4(block, values); break;
    }
}

/* ======== src/cpu/quant/quantize_impl.h ======== */

/* The public conversions. Both walk a tensor in boxes: the elements that share a scale. */

typedef struct cubemmi_index {
    int64_t on[CUBEMM_MAX_RANK];
} cubemmi_index;

/* Steps through the indices from `first` up to `end`, and returns false after the last. NULL steps are all 1. */
CUBEMMI_OUTLINED bool cubemmi_step_index(cubemmi_index *index, int rank, const int64_t *first, const int64_t *end,
                                         const int64_t *steps) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        index->on[axis] += steps ? steps[axis] : 1;
        if (index->on[axis] < end[axis]) return true;
        index->on[axis] = first[axis];
    }
    return false;
}

static int64_t cubemmi_offset_of_index(const cubemm_tensor *tensor, const cubemmi_index *index) {
    int64_t offset = 0;
    for (int axis = 0; axis < tensor->rank; axis++) offset += index->on[axis] * tensor->strides[axis];
    return offset;
}

/* The block that holds an element. */
CUBEMMI_OUTLINED uint8_t *cubemmi_block_of_index(const cubemm_tensor *tensor, const cubemmi_index *index) {
    return (uint8_t *)tensor->data + cubemmi_offset_of_index(tensor, index) / cubemmi_block_values(tensor->type) *
                                         cubemmi_block_bytes(tensor->type);
}

/* Gives the quantised tensor as an operand. */
CUBEMMI_OUTLINED cubemm_status cubemmi_check_conversion(cubemmi_operand *operand, const cubemm_tensor *coded,
                                                        const cubemm_tensor *plain, bool quantizes,
                                                        const cubemm_options *options) {
    cubemm_error *const error = cubemmi_begin_call(options)->error;
    const char *const name = quantizes ? "the target" : "the source", *const other =
                                                                          quantizes ? "the source" : "the target";
    cubemmi_operand floats = CUBEMM_ZERO;
    if (coded->pointee_alignment || plain->pointee_alignment)
        return CUBEMMI_REFUSE(error, "a batch of pointers cannot be converted");
    CUBEMMI_TRY(cubemmi_measure(operand, coded, name, error));
    CUBEMMI_TRY(cubemmi_measure(&floats, plain, other, error));
    if (cubemmi_has_scales(coded)) CUBEMMI_TRY(cubemmi_measure_scales(operand, coded, name, error));
    if (!cubemmi_is_f32_or_half(plain->type) || cubemmi_has_scales(plain))
        return CUBEMMI_REFUSE(error, "%s is %s, but must be f32, f16 or bf16, with no scales", other,
                              cubemmi_name_of(plain->type));
    if (!cubemmi_scaling_of(coded->type) || !cubemmi_is_quantized(operand))
        return CUBEMMI_REFUSE(error, "%s is %s, which is not a quantised type", name, cubemmi_name_of(coded->type));
    if (cubemmi_lacks_scales(operand))
        return CUBEMMI_REFUSE(error, "%s is %s, which needs scales", name, cubemmi_name_of(coded->type));
    if (coded->rank != plain->rank ||
        memcmp(coded->shape, plain->shape, (size_t)coded->rank * sizeof *coded->shape) != 0)
        return CUBEMMI_REFUSE(error, "the source and the target have different shapes");
    if (cubemmi_is_empty(coded)) return CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_check_pointer(coded->data, coded->type, name, error));
    CUBEMMI_TRY(cubemmi_check_pointer(plain->data, plain->type, other, error));
    if (coded->scales.type)
        CUBEMMI_TRY(cubemmi_check_pointer(coded->scales.data, coded->scales.type, "the grid of scales", error));
    if (cubemmi_overlaps_itself(quantizes ? coded : plain)) return CUBEMMI_REFUSE(error, "the target overlaps itself");
    const cubemmi_operand grid = cubemmi_scales_as_operand(&operand->scales);
    if (!cubemmi_lie_apart(coded->data, operand, plain->data, &floats) ||
        (grid.type && !cubemmi_lie_apart(coded->scales.data, &grid, plain->data, &floats)))
        return CUBEMMI_REFUSE(error, "the source and the target overlap");
    CUBEMMI_TRY(cubemmi_broadcast(operand, coded, coded->rank, coded, name, error));
    cubemmi_claim_unit_axis(operand, cubemmi_rows_of(coded), cubemmi_cols_of(coded));
    return CUBEMM_OK;
}

static cubemm_status cubemmi_refuse_element(const cubemm_tensor *to, const cubemmi_index *at, float value,
                                            cubemm_error *error) {
    const cubemmi_range range = cubemmi_range_of(to->type, to->scales.type);
    char place[CUBEMM_MAX_RANK * 24];
    cubemmi_text text = {place, sizeof place, 0};
    for (int axis = 0; axis < to->rank; axis++) cubemmi_append(&text, "[%lld]", (long long)at->on[axis]);
    return CUBEMMI_REFUSE(error, "element %s of the source is %.9g, but %s%s%s can only round values from %.9g to %.9g",
                          place, (double)value, cubemmi_name_of(to->type), to->scales.type ? " with scales of " : "",
                          to->scales.type ? cubemmi_name_of(to->scales.type) : "", range.least, range.most);
}

/* Only a bare e2m1 has neither a code nor a scale that is not finite. */
static cubemm_status cubemmi_check_range(const cubemm_tensor *from, const cubemm_tensor *to, cubemm_error *error) {
    const cubemmi_range range = cubemmi_range_of(to->type, to->scales.type);
    const bool is_always_finite = to->type == CUBEMM_E2M1 && !to->scales.type;
    const cubemmi_index origin = CUBEMM_ZERO;
    cubemmi_index at = origin;
    do {
        const uint8_t *const element =
            (const uint8_t *)from->data + cubemmi_offset_of_index(from, &at) * cubemmi_size_of(from->type);
        const float value = cubemmi_decode_scale(from->type, element);
        if (cubemmi_is_finite(value) ? (double)value < range.least || (double)value > range.most : is_always_finite)
            return cubemmi_refuse_element(to, &at, value, error);
    } while (cubemmi_step_index(&at, to->rank, origin.on, to->shape, NULL));
    return CUBEMM_OK;
}

/* One of ggml's blocks, or everything that shares a scale. With no scales, that is the whole tensor. */
static cubemmi_index cubemmi_sharing_box(const cubemm_tensor *tensor, const cubemmi_operand *operand) {
    const bool blocks = cubemmi_scaling_of(tensor->type) == CUBEMMI_SCALES_NEVER;
    const int rows = tensor->rank - 2, cols = rows + 1;
    cubemmi_index box = CUBEMM_ZERO;
    for (int axis = 0; axis < tensor->rank; axis++)
        box.on[axis] = blocks || (tensor->scales.type && tensor->scales.strides[axis]) ? 1 : tensor->shape[axis];
    if (blocks) box.on[operand->col_stride == 1 ? cols : rows] = cubemmi_block_values(tensor->type);
    if (tensor->scales.type) {
        box.on[rows] = operand->scales.block_rows;
        box.on[cols] = operand->scales.block_cols;
    }
    return box;
}

CUBEMMI_OUTLINED void cubemmi_quantize_box(const cubemm_tensor *from, const cubemm_tensor *to,
                                           const cubemmi_index *corner, const cubemmi_index *box) {
    const bool blocks = cubemmi_scaling_of(to->type) == CUBEMMI_SCALES_NEVER;
    cubemmi_index at = *corner, end = *corner;
    float values[CUBEMMI_CHUNK] = {0}, peak = 0, scale = 1;
    int count = 0;
    int64_t scale_offset = 0;
    for (int axis = 0; axis < to->rank; axis++) {
        end.on[axis] = cubemmi_min64(corner->on[axis] + box->on[axis], to->shape[axis]);
        scale_offset += corner->on[axis] / box->on[axis] * to->scales.strides[axis];
    }
    do {
        const float value = cubemmi_decode_scale(from->type, cubemmi_block_of_index(from, &at));
        peak = cubemmi_peak(peak, value);
        if (blocks) values[count++] = value;
    } while (cubemmi_step_index(&at, to->rank, corner->on, end.on, NULL));
    if (blocks) {
        cubemmi_encode_block(to->type, cubemmi_block_of_index(to, corner), values);
        return;
    }
    if (to->scales.type)
        scale = cubemmi_store_scale(to->scales.type,
                                    (uint8_t *)to->scales.data + scale_offset * cubemmi_size_of(to->scales.type),
                                    cubemmi_magnitude(peak), cubemmi_top_of(to->type));
    do {
        cubemmi_encode_element(to->type, (uint8_t *)to->data, cubemmi_offset_of_index(to, &at),
                               cubemmi_decode_scale(from->type, cubemmi_block_of_index(from, &at)), scale);
    } while (cubemmi_step_index(&at, to->rank, corner->on, end.on, NULL));
}

CUBEMM_API cubemm_status cubemm_quantize(cubemm_tensor from, cubemm_tensor to, const cubemm_options *options) {
    const cubemmi_index origin = CUBEMM_ZERO;
    cubemmi_index corner = origin;
    cubemmi_operand operand = CUBEMM_ZERO;
    CUBEMMI_TRY(cubemmi_check_conversion(&operand, &to, &from, true, options));
    if (cubemmi_is_empty(&to)) return CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_check_range(&from, &to, options ? options->error : NULL));
    const cubemmi_index box = cubemmi_sharing_box(&to, &operand);
    do {
        cubemmi_quantize_box(&from, &to, &corner, &box);
    } while (cubemmi_step_index(&corner, to.rank, origin.on, to.shape, box.on));
    return CUBEMM_OK;
}

CUBEMM_API cubemm_status cubemm_dequantize(cubemm_tensor from, cubemm_tensor to, const cubemm_options *options) {
    const cubemmi_index origin = CUBEMM_ZERO;
    cubemmi_index at = origin, steps = {{1, 1, 1, 1, 1, 1}};
    cubemmi_operand operand = CUBEMM_ZERO;
    CUBEMMI_TRY(cubemmi_check_conversion(&operand, &from, &to, false, options));
    if (cubemmi_is_empty(&to)) return CUBEMM_OK;
    const cubemmi_coded_matrix first = cubemmi_make_coded_matrix(&operand, from.data, from.scales.data);
    const int rows = to.rank - 2, cols = rows + 1, size = cubemmi_size_of(to.type);
    steps.on[cols] = CUBEMMI_CHUNK;
    do {
        const int count = (int)cubemmi_min64(to.shape[cols] - at.on[cols], CUBEMMI_CHUNK);
        uint8_t *const target = cubemmi_block_of_index(&to, &at);
        cubemmi_coded_matrix matrix = first;
        float values[CUBEMMI_CHUNK];
        for (int axis = 0; axis < rows; axis++) {
            matrix.data += at.on[axis] * first.batch_strides[rows - 1 - axis];
            if (first.scale_type) matrix.scales += at.on[axis] * first.scale_batch_strides[rows - 1 - axis];
        }
        cubemmi_decode_line(cubemmi_portable_decode_line, &matrix, at.on[rows], 0, at.on[cols], count, values);
        for (int i = 0; i < count; i++)
            (void)cubemmi_store_bits(to.type, target + i * to.strides[cols] * size,
                                     cubemmi_encode_number(to.type, values[i]));
    } while (cubemmi_step_index(&at, to.rank, origin.on, to.shape, steps.on));
    return CUBEMM_OK;
}

CUBEMM_API size_t cubemm_storage_size(cubemm_type type, int64_t count) {
    if (count < 0 || count > CUBEMMI_MAX_EXTENT) return 0;
    const int64_t bytes = cubemmi_ceil_div(count, cubemmi_block_values(type)) * cubemmi_block_bytes(type);
    return (int64_t)(size_t)bytes == bytes ? (size_t)bytes : 0;
}

/* ======== src/cpu/groups/slice.h ======== */

/* A slice is some of the rows of one group, posed as an ordinary product for one worker. Rows that are gathered or
 * scattered are copied to and from stages, where they follow one another.
 *
 * Its kernel and its walk are those for its height: the number of its rows, rounded up to a power of two. So a plan can
 * know the scratch memory of every slice without the counts. */

enum {
    CUBEMMI_MOST_SLICE_ROWS = 512,
    CUBEMMI_GATHERED_BYTES = 1 << 23, /* at most, for rows of lhs as they are gathered and as they are quantised */
    CUBEMMI_SCATTERED_COLS = 1024,    /* at a time */
    CUBEMMI_COMPANIONS = 3            /* the operands whose rows are out's: itself, the bias and aux */
};

typedef struct cubemmi_slice {
    cubemmi_problem problem;
    cubemmi_call call;
    cubemmi_decoding_walk decoding; /* in place of the call's walk, if the kernel decodes */
    cubemmi_stage gathered, scattered[CUBEMMI_COMPANIONS];
    int64_t walk_offset, scratch_bytes;
    int64_t group, first_place, rows;
    int64_t first_row; /* in the slice's own lhs: 0, unless that is all of a quantised one */
} cubemmi_slice;

/* A quantised lhs is decoded on its way into the stage, since a slice may start anywhere in its blocks. */
static inline bool cubemmi_has_coded_rows(const cubemmi_problem *problem) {
    return cubemmi_is_decoded(problem) && cubemmi_is_quantized(&problem->lhs);
}

static inline int64_t cubemmi_row_bytes_to_gather(const cubemmi_problem *problem) {
    if (cubemmi_has_coded_rows(problem)) return problem->k * 4;
    return problem->gathers ? problem->k * cubemmi_element_size(problem->lhs.type) : 0;
}

/* A row that is too long for the stage is a slice of its own, and is read where it lies. */
static inline bool cubemmi_has_lone_rows(const cubemmi_problem *problem) {
    return cubemmi_row_bytes_to_gather(problem) > CUBEMMI_GATHERED_BYTES;
}

static inline bool cubemmi_decodes_rows(const cubemmi_problem *problem) {
    return cubemmi_has_coded_rows(problem) && !cubemmi_has_lone_rows(problem);
}

static int64_t cubemmi_most_slice_rows(const cubemmi_problem *problem) {
    const bool may_quantize = problem->precision == CUBEMM_PRECISION_INT8 && cubemmi_is_decoded(problem) &&
                              problem->k <= CUBEMMI_DEEPEST_BYTES;
    const int64_t row_bytes =
        cubemmi_row_bytes_to_gather(problem) + (may_quantize ? cubemmi_byte_row_size(problem->k) : 0);
    const int64_t fitting = CUBEMMI_GATHERED_BYTES / cubemmi_max64(row_bytes, 1);
    return cubemmi_min64(cubemmi_min64(cubemmi_max64(fitting, 1), CUBEMMI_MOST_SLICE_ROWS), problem->m);
}

static int64_t cubemmi_height_of(const cubemmi_problem *problem, int64_t rows) {
    int64_t height = 1;
    while (height < rows) height *= 2;
    return cubemmi_min64(height, cubemmi_most_slice_rows(problem));
}

/* What a plan names. Each slice makes its own choice. */
static const cubemmi_cpu_kernel *cubemmi_select_for_mean_group(const cubemmi_problem *problem) {
    cubemmi_problem mean = *problem;
    mean.m = cubemmi_height_of(problem, cubemmi_ceil_div(problem->m, problem->batches));
    return cubemmi_select_any_kernel(&mean);
}

/* Makes an operand's rows those of a stage, and takes room for that. */
static cubemmi_stage cubemmi_stage_operand(cubemmi_slice *slice, cubemmi_operand *operand, int64_t row_bytes) {
    cubemmi_stage stage = cubemmi_stage_for(row_bytes ? slice->problem.m : 0, row_bytes);
    if (!row_bytes) return stage;
    stage.offset = slice->walk_offset;
    slice->walk_offset += stage.rows * stage.stride;
    operand->row_stride = stage.stride / cubemmi_element_size(operand->type);
    operand->col_stride = 1;
    operand->batch_strides[0] = 0;
    return stage;
}

static void cubemmi_stage_slice(cubemmi_slice *slice, const cubemmi_problem *whole) {
    cubemmi_problem *const problem = &slice->problem;
    cubemmi_operand *const companions[CUBEMMI_COMPANIONS] = {&problem->out, &problem->bias, &problem->aux};
    slice->walk_offset = 0;
    if (cubemmi_decodes_rows(whole)) {
        memset(&problem->lhs, 0, sizeof problem->lhs);
        problem->lhs.type = CUBEMM_F32;
    }
    slice->gathered = cubemmi_stage_operand(slice, &problem->lhs,
                                            cubemmi_has_lone_rows(whole) ? 0 : cubemmi_row_bytes_to_gather(whole));
    for (int i = 0; i < CUBEMMI_COMPANIONS; i++) {
        const int64_t cols = cubemmi_min64(problem->n, CUBEMMI_SCATTERED_COLS);
        const bool staged = problem->scatters && companions[i]->row_stride;
        slice->scattered[i] =
            cubemmi_stage_operand(slice, companions[i], staged ? cols * cubemmi_element_size(companions[i]->type) : 0);
        if (cubemmi_has_lone_rows(whole))
            companions[i]->row_stride = 0; /* so that the row may keep its number in lhs */
    }
}

/* `forced` may be NULL. */
static void cubemmi_plan_slice(cubemmi_slice *slice, const cubemmi_problem *whole, const cubemmi_cpu_kernel *forced,
                               int64_t height) {
    cubemmi_walk *const walk = &slice->call.walk;
    slice->problem = *whole;
    slice->problem.m = height;
    slice->call.problem = &slice->problem;
    walk->kernel = forced ? forced : cubemmi_select_any_kernel(&slice->problem);
    cubemmi_stage_slice(slice, whole);
    if (cubemmi_is_decoded(whole)) {
        cubemmi_plan_decoding(&slice->decoding, (const cubemmi_decoding_kernel *)walk->kernel, &slice->problem);
        walk->scratch_bytes = slice->decoding.scratch_bytes + slice->decoding.byte_matrix_bytes;
    } else {
        cubemmi_plan_walk(walk, walk->kernel, &slice->problem, cubemmi_cpu_caches(), false);
        cubemmi_place_stages(walk);
    }
    slice->scratch_bytes = cubemmi_round_up(slice->walk_offset + walk->scratch_bytes, CUBEMMI_CACHE_LINE_BYTES);
}

static inline int64_t cubemmi_row_of_place(const int32_t *rows, int64_t place) {
    return rows ? rows[place] : place;
}

/* Copies some columns of the slice's rows into a stage, or back. */
static void cubemmi_copy_rows(const cubemmi_slice *slice, const cubemmi_matrix *matrix, const int32_t *rows,
                              cubemmi_interval cols, char *stage, int64_t stride, bool back) {
    const int size = cubemmi_element_size(matrix->type);
    const int64_t count = cols.end - cols.first;
    for (int64_t i = 0; i < slice->rows; i++, stage += stride) {
        char *const row = cubemmi_block_at(matrix, cubemmi_row_of_place(rows, slice->first_place + i), cols.first).data;
        if (matrix->col_stride == size)
            memcpy(back ? row : stage, back ? stage : row, (size_t)(count * size));
        else if (back)
            cubemmi_move_elements(row, matrix->col_stride, stage, size, count, size);
        else
            cubemmi_move_elements(stage, size, row, matrix->col_stride, count, size);
    }
}

static void cubemmi_decode_rows(const cubemmi_slice *slice, const cubemmi_call *whole, char *stage) {
    const int64_t k = whole->problem->k;
    cubemmi_side side;
    cubemmi_find_side(&side, whole->problem, &whole->data, true, 0);
    for (int64_t i = 0; i < slice->rows; i++, stage += slice->gathered.stride) {
        const int64_t row = cubemmi_row_of_place(whole->data.groups.gather, slice->first_place + i);
        for (int64_t first = 0; first < k; first += CUBEMMI_CHUNK)
            cubemmi_decode_line(slice->decoding.decode, &side.lines, row, 0, first,
                                (int)cubemmi_min64(k - first, CUBEMMI_CHUNK), (float *)(void *)stage + first);
    }
}

static void cubemmi_find_slice_lhs(cubemmi_slice *slice, const cubemmi_call *whole, char *scratch) {
    const cubemmi_interval depth = {0, whole->problem->k};
    cubemmi_matrix lhs = cubemmi_strides_of(&whole->problem->lhs, false);
    char *const stage = scratch + slice->gathered.offset;
    const int64_t row = cubemmi_row_of_place(whole->data.groups.gather, slice->first_place);
    const bool stays_coded = cubemmi_has_coded_rows(whole->problem) && cubemmi_has_lone_rows(whole->problem);
    slice->first_row = stays_coded ? row : 0;
    if (!depth.end || stays_coded) return;
    lhs.data = (char *)(uintptr_t)whole->data.lhs;
    slice->call.data.lhs = slice->gathered.rows ? stage : cubemmi_block_at(&lhs, row, 0).data;
    if (cubemmi_decodes_rows(whole->problem))
        cubemmi_decode_rows(slice, whole, stage);
    else if (slice->gathered.rows)
        cubemmi_copy_rows(slice, &lhs, whole->data.groups.gather, depth, stage, slice->gathered.stride, false);
}

/* Gives the slice's out, bias or aux, for these columns. A stage of it is filled if it is `read`, and, with `back`,
 * emptied instead. */
static char *cubemmi_move_companion(const cubemmi_slice *slice, const cubemmi_call *whole, int index,
                                    cubemmi_interval cols, char *scratch, bool back) {
    const cubemmi_problem *const problem = whole->problem;
    const cubemmi_operand *const operands[CUBEMMI_COMPANIONS] = {&problem->out, &problem->bias, &problem->aux};
    const char *const data[CUBEMMI_COMPANIONS] = {whole->data.out, whole->data.bias, whole->data.aux};
    const bool read[CUBEMMI_COMPANIONS] = {problem->beta != 0, true, cubemmi_reads_aux(problem->aux_role)};
    const bool written[CUBEMMI_COMPANIONS] = {true, false, problem->aux_role == CUBEMM_AUX_SAVE};
    const cubemmi_stage *const stage = &slice->scattered[index];
    cubemmi_matrix matrix = cubemmi_strides_of(operands[index], false);
    if (!data[index]) return NULL;
    matrix.data = (char *)(uintptr_t)data[index];
    if (!stage->rows) return cubemmi_block_at(&matrix, slice->first_place, 0).data;
    matrix.data = cubemmi_start_of_batch(problem, operands[index], data[index], slice->group);
    if (back ? written[index] : read[index])
        cubemmi_copy_rows(slice, &matrix, whole->data.groups.scatter, cols, scratch + stage->offset, stage->stride,
                          back);
    /* Where column 0 would lie. */
    return (char *)((uintptr_t)(scratch + stage->offset) - (uintptr_t)(cols.first * cubemmi_element_size(matrix.type)));
}

static void cubemmi_multiply_slice_plainly(const cubemmi_slice *slice, cubemmi_interval cols, char *scratch) {
    const cubemmi_walk *const walk = &slice->call.walk;
    const bool swapped = walk->kernel->kernel.blueprint.swapped;
    const cubemmi_interval rows = {0, slice->rows};
    const cubemmi_slab unpacked = {NULL, {0, walk->n}, {0, walk->k}};
    cubemmi_matrices matrices;
    cubemmi_worker worker;
    cubemmi_start_worker(&worker, walk, scratch);
    worker.slab = unpacked;
    cubemmi_find_batch(&matrices, &slice->call, slice->group);
    cubemmi_compute_span(&worker, &matrices, swapped ? cols : rows, swapped ? rows : cols);
}

/* The first columns also quantise the activations, if the kernel wants that. */
static void cubemmi_multiply_slice_decoding(cubemmi_slice *slice, cubemmi_interval cols, char *scratch, bool first) {
    const cubemmi_interval rows = {slice->first_row, slice->first_row + slice->rows};
    cubemmi_decoding_job job;
    job.first_byte_row = 0;
    job.walk = &slice->decoding;
    job.scratch = scratch;
    slice->call.workspace = scratch + slice->decoding.scratch_bytes;
    slice->decoding.activations = slice->rows;
    if (first && slice->decoding.byte_matrices) {
        cubemmi_enter_batch(&job, &slice->call, slice->group);
        cubemmi_quantize_rows(&job, 0,
                              cubemmi_round_up(slice->rows, slice->call.walk.kernel->kernel.blueprint.tiling.tile.m));
    }
    cubemmi_decode_span(&job, &slice->call, slice->group, rows, cols);
}

/* Computes these columns of a slice that has been planned and given its rows. */
static void cubemmi_multiply_slice(cubemmi_slice *slice, const cubemmi_call *whole, cubemmi_interval all,
                                   char *scratch) {
    const int64_t width = whole->problem->scatters ? (int64_t)CUBEMMI_SCATTERED_COLS : all.end - all.first;
    cubemmi_data *const data = &slice->call.data;
    *data = whole->data;
    cubemmi_find_slice_lhs(slice, whole, scratch);
    if (cubemmi_decodes_rows(whole->problem)) data->lhs_scales = NULL;
    for (int64_t col = all.first; col < all.end; col += width) {
        const cubemmi_interval cols = {col, cubemmi_min64(col + width, all.end)};
        data->out = cubemmi_move_companion(slice, whole, 0, cols, scratch, false);
        data->bias = cubemmi_move_companion(slice, whole, 1, cols, scratch, false);
        data->aux = cubemmi_move_companion(slice, whole, 2, cols, scratch, false);
        if (cubemmi_is_decoded(whole->problem))
            cubemmi_multiply_slice_decoding(slice, cols, scratch + slice->walk_offset, col == all.first);
        else
            cubemmi_multiply_slice_plainly(slice, cols, scratch + slice->walk_offset);
        for (int i = 0; i < CUBEMMI_COMPANIONS; i++) (void)cubemmi_move_companion(slice, whole, i, cols, scratch, true);
    }
}

/* ======== src/cpu/groups/batch.h ======== */

/* A grouped product, as the jobs of one phase. The slices of all the groups are laid end to end, each as long as it is
 * costly, and every job takes an equal stretch. A slice that two jobs share is cut between its columns, so neither
 * loads a part of rhs that the other does. */

enum {
    CUBEMMI_STRIPE_COLS = 64,   /* a multiple of every tile's width */
    CUBEMMI_ROWS_PER_LOAD = 10, /* loading rhs from memory takes as long as multiplying it by this many rows */
    CUBEMMI_GROUPED_JOBS_PER_WORKER = 4
};

static inline int64_t cubemmi_count_stripes(const cubemmi_problem *problem) {
    return cubemmi_ceil_div(problem->n, CUBEMMI_STRIPE_COLS);
}

/* Of one stripe of these rows, in so many slices. */
static inline int64_t cubemmi_cost_of_rows(int64_t rows, int64_t slices) {
    return rows + slices * CUBEMMI_ROWS_PER_LOAD;
}

static int64_t cubemmi_cost_of_groups(const cubemmi_call *call) {
    const int64_t most_rows = cubemmi_most_slice_rows(call->problem);
    int64_t cost = 0;
    for (int64_t group = 0; group < call->problem->batches; group++) {
        const int64_t count = call->data.groups.counts[group];
        cost += cubemmi_cost_of_rows(count, cubemmi_ceil_div(count, most_rows));
    }
    return cost * cubemmi_count_stripes(call->problem);
}

/* The first column of the stripe that starts nearest to this point of a slice. */
static inline int64_t cubemmi_column_at(const cubemmi_problem *problem, int64_t point, int64_t stripe_cost) {
    const int64_t stripe =
        cubemmi_min64(cubemmi_max64(point + stripe_cost / 2, 0) / stripe_cost, cubemmi_count_stripes(problem));
    return cubemmi_min64(stripe * CUBEMMI_STRIPE_COLS, problem->n);
}

static void cubemmi_multiply_stretch(const cubemmi_call *call, cubemmi_interval stretch, char *scratch) {
    const cubemmi_problem *const problem = call->problem;
    const int64_t most_rows = cubemmi_most_slice_rows(problem), stripes = cubemmi_count_stripes(problem);
    int64_t passed = 0, planned_height = 0;
    cubemmi_slice slice;
    slice.first_place = 0;
    for (slice.group = 0; slice.group < problem->batches && passed < stretch.end; slice.group++) {
        const int64_t count = call->data.groups.counts[slice.group];
        const int64_t each = cubemmi_even_block(count, most_rows, 1);
        for (int64_t left = count; left > 0; left -= slice.rows, slice.first_place += slice.rows) {
            slice.rows = cubemmi_min64(left, each);
            const int64_t cost = cubemmi_cost_of_rows(slice.rows, 1);
            const cubemmi_interval cols = {cubemmi_column_at(problem, stretch.first - passed, cost),
                                           cubemmi_column_at(problem, stretch.end - passed, cost)};
            passed += cost * stripes;
            if (cols.first == cols.end) continue;
            const int64_t height = cubemmi_height_of(problem, slice.rows);
            if (height != planned_height) cubemmi_plan_slice(&slice, problem, call->walk.kernel, height);
            planned_height = height;
            cubemmi_multiply_slice(&slice, call, cols, scratch);
        }
    }
}

/* One worker's part of the call. */
static void cubemmi_work_on_groups(void *argument, int index) {
    const cubemmi_call *const call = (const cubemmi_call *)argument;
    const int64_t cost = cubemmi_cost_of_groups(call);
    const int64_t jobs = call->tickets ? cubemmi_count_jobs(&call->labor.grid) : call->labor.workers;
    for (int64_t job = index;; job += jobs) {
        if (call->tickets) job = cubemmi_add_to_counter(call->tickets, 1);
        if (job >= jobs) return;
        cubemmi_multiply_stretch(call, cubemmi_share_of(cost, jobs, job),
                                 call->workspace + index * call->walk.scratch_bytes);
    }
}

/* Of the call's own walk, only the scratch memory and the kernel count. That is NULL unless it is forced. */
static void cubemmi_prepare_grouped_call(cubemmi_call *call, const cubemm_plan *plan) {
    const cubemmi_problem *const problem = call->problem;
    cubemmi_labor *const labor = &call->labor;
    cubemmi_slice slice;
    call->work = cubemmi_work_on_groups;
    call->walk.kernel = plan->forced ? (const cubemmi_cpu_kernel *)plan->kernel : NULL;
    call->walk.scratch_bytes = 0;
    for (int64_t rows = 1; rows < 2 * cubemmi_most_slice_rows(problem); rows *= 2) {
        cubemmi_plan_slice(&slice, problem, call->walk.kernel, cubemmi_height_of(problem, rows));
        call->walk.scratch_bytes = cubemmi_max64(call->walk.scratch_bytes, slice.scratch_bytes);
    }
    memset(labor, 0, sizeof *labor);
    labor->workers = plan->threads;
    labor->phases = 1;
    labor->grid.batches = labor->grid.rows = labor->grid.cols = cubemmi_uncut(1, 1, 1);
    labor->grid.batches.spans =
        cubemmi_min64(cubemmi_min64(problem->batches + problem->m / cubemmi_most_slice_rows(problem), problem->m) *
                          cubemmi_count_stripes(problem),
                      (int64_t)plan->threads * CUBEMMI_GROUPED_JOBS_PER_WORKER);
    labor->workspace_bytes =
        cubemmi_bounded_product(plan->threads, call->walk.scratch_bytes) + CUBEMMI_CACHE_LINE_BYTES;
}

/* ======== src/cpu/arrays.h ======== */

/* The arrays that a call follows: pointers to matrices, and the counts and rows of groups. Here they are in reach, so
 * all of them are checked before the first write. */

enum { CUBEMMI_MARKED_ROWS = 1 << 17, CUBEMMI_MOST_MARKED_ROWS = 1 << 22 };

static cubemm_status cubemmi_check_rows(const int32_t *rows, int64_t places, int64_t limit, const char *name,
                                        cubemm_error *error) {
    for (int64_t place = 0; place < places; place++)
        if (rows[place] < 0 || rows[place] >= limit)
            return CUBEMMI_REFUSE(error, "groups.%s[%lld] is %lld, outside 0..%lld", name, (long long)place,
                                  (long long)rows[place], (long long)limit - 1);
    return CUBEMM_OK;
}

/* Marks as many rows in each pass as the stack has room for. An output that would take too many passes is trusted. */
CUBEMMI_OUTLINED cubemm_status cubemmi_check_scattered_once(const int32_t *rows, int64_t places, int64_t m,
                                                            cubemm_error *error) {
    uint8_t marks[CUBEMMI_MARKED_ROWS / 8];
    for (int64_t first = 0; first < m && m <= CUBEMMI_MOST_MARKED_ROWS; first += CUBEMMI_MARKED_ROWS) {
        memset(marks, 0, (size_t)cubemmi_ceil_div(cubemmi_min64(m - first, CUBEMMI_MARKED_ROWS), 8));
        for (int64_t place = 0; place < places; place++) {
            const uint64_t row = (uint64_t)(rows[place] - first);
            if (row >= CUBEMMI_MARKED_ROWS) continue;
            if (marks[row / 8] >> row % 8 & 1)
                return CUBEMMI_REFUSE(error, "groups.scatter[%lld] is %lld, which an earlier place is too",
                                      (long long)place, (long long)rows[place]);
            marks[row / 8] |= (uint8_t)(1U << row % 8);
        }
    }
    return CUBEMM_OK;
}

static cubemm_status cubemmi_check_groups(const cubemmi_problem *problem, const cubemm_groups *groups,
                                          cubemm_error *error) {
    int64_t places = 0;
    for (int64_t group = 0; group < problem->batches; group++) {
        if (groups->counts[group] < 0)
            return CUBEMMI_REFUSE(error, "groups.counts[%lld] is negative: %lld", (long long)group,
                                  (long long)groups->counts[group]);
        places += groups->counts[group];
    }
    if (places > problem->m)
        return CUBEMMI_REFUSE(error, "groups.counts add up to %lld, but out has only %lld rows", (long long)places,
                              (long long)problem->m);
    if (groups->gather && problem->k)
        CUBEMMI_TRY(cubemmi_check_rows(groups->gather, places, problem->source_rows, "gather", error));
    if (!groups->scatter) return CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_check_rows(groups->scatter, places, problem->m, "scatter", error));
    return cubemmi_check_scattered_once(groups->scatter, places, problem->m, error);
}

/* An operand as one batch meets it: the matrix that its pointer leads to, or else all of it. */
typedef struct cubemmi_pointee {
    cubemmi_operand operand;
    const cubemmi_operand *whole;
    const char *data;
    cubemmi_region region;
} cubemmi_pointee;

static void cubemmi_open_pointee(cubemmi_pointee *pointee, const char *name, const cubemmi_operand *whole,
                                 const char *data, int64_t rows, int64_t cols) {
    const cubemmi_region region = {name, &pointee->operand, data, rows, cols};
    pointee->operand = *whole;
    pointee->operand.indirect = false;
    if (whole->indirect) memset(pointee->operand.batch_strides, 0, sizeof whole->batch_strides);
    pointee->whole = whole;
    pointee->data = data;
    pointee->region = region;
}

static inline cubemm_status cubemmi_follow_pointer(cubemmi_pointee *pointee, const cubemmi_problem *problem,
                                                   int64_t batch, cubemm_error *error) {
    const cubemmi_operand *const whole = pointee->whole;
    if (!whole->indirect) return CUBEMM_OK;
    const int64_t index =
        problem->batch_rank == 1 ? batch * whole->batch_strides[0] : cubemmi_batch_offset(problem, whole, batch);
    const char *const matrix = cubemmi_matrix_at(whole, pointee->data, index, 0), *const name = pointee->region.name;
    pointee->region.data = matrix;
    if (!matrix) return CUBEMMI_REFUSE(error, "pointer %lld of %s is NULL", (long long)index, name);
    if (cubemmi_alignment_of(matrix) >= whole->alignment) return CUBEMM_OK;
    return CUBEMMI_REFUSE(error, "pointer %lld of %s is aligned to %d bytes, but needs %d", (long long)index, name,
                          cubemmi_alignment_of(matrix), whole->alignment);
}

/* Each out is compared with its own inputs, since comparing all pairs would cost too much. The pointer of a group with
 * no rows is never followed, so it may be anything. */
static cubemm_status cubemmi_check_pointers(const cubemmi_problem *problem, const cubemmi_data *data,
                                            cubemm_error *error) {
    const bool transposed = problem->transposed;
    cubemmi_pointee out, inputs[2];
    cubemmi_open_pointee(&out, "out", &problem->out, data->out, problem->m, problem->n);
    cubemmi_open_pointee(&inputs[0], transposed ? "rhs" : "lhs", &problem->lhs, data->lhs, cubemmi_lhs_rows(problem),
                         problem->k);
    cubemmi_open_pointee(&inputs[1], transposed ? "lhs" : "rhs", &problem->rhs, data->rhs, problem->k, problem->n);
    for (int64_t batch = 0; batch < problem->batches; batch++) {
        if (problem->grouped && !data->groups.counts[batch]) continue;
        CUBEMMI_TRY(cubemmi_follow_pointer(&out, problem, batch, error));
        for (int i = 0; i < 2 && problem->k; i++) {
            CUBEMMI_TRY(cubemmi_follow_pointer(&inputs[i], problem, batch, error));
            const bool is_new = problem->out.indirect || inputs[i].whole->indirect;
            if (is_new && cubemmi_regions_overlap(problem, &out.region, &inputs[i].region))
                return CUBEMMI_REFUSE(error, "out overlaps %s in batch %lld", inputs[i].region.name, (long long)batch);
        }
    }
    return CUBEMM_OK;
}

static cubemm_status cubemmi_check_arrays(const cubemmi_problem *problem, const cubemmi_data *data,
                                          cubemm_error *error) {
    if (problem->batches == 0) return CUBEMM_OK;
    if (problem->grouped) CUBEMMI_TRY(cubemmi_check_groups(problem, &data->groups, error));
    return cubemmi_has_pointers(problem) ? cubemmi_check_pointers(problem, data, error) : CUBEMM_OK;
}

/* ======== src/cpu/plain.h ======== */

/* Most small calls are two ordinary matrices. The general checks take longer than such a product, so this recognises
 * calls that would pass them all, and writes down the very problem that they would. It refuses nothing. */

/* From sides and strides that exceed their least by no more, no sum or product below can overflow. */
enum { CUBEMMI_MODEST_BITS = 24 };

/* It is huge if the count falls short. */
CUBEMMI_FOLDED uint64_t cubemmi_excess(int64_t count, int64_t least) {
    return (uint64_t)count - (uint64_t)least;
}

/* It leaves out the layout of the scales that there are not: clearing a whole operand takes longer than all else here.
 */
CUBEMMI_FOLDED void cubemmi_set_plain_operand(cubemmi_operand *operand, cubemm_type type, int64_t down,
                                              int64_t across) {
    operand->type = type;
    operand->row_stride = down;
    operand->col_stride = across;
    CUBEMMI_CPU_UNROLL /* gcc would take this for cold code, and make a memset a string instruction */
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++) operand->batch_strides[axis] = 0;
    operand->alignment = 0;
    operand->first_byte = operand->end_byte = 0;
    operand->scales.type = CUBEMM_NO_TYPE;
    operand->indirect = false;
}

/* One matrix of this type, with two or more columns, and with those or its rows contiguous. */
CUBEMMI_FOLDED bool cubemmi_read_plain_matrix(cubemmi_operand *operand, const cubemm_tensor *tensor, cubemm_type type,
                                              bool transposed) {
    const int64_t rows = tensor->shape[transposed], cols = tensor->shape[!transposed];
    const int64_t pitch = tensor->strides[transposed], down = rows == 1 ? 0 : pitch,
                  across = tensor->strides[!transposed];
    const int oddities = (tensor->rank ^ 2) | tensor->pointee_alignment | cubemmi_enum_number(&tensor->scales.type) |
                         (cubemmi_enum_number(&tensor->type) ^ (int)type);
    const bool by_rows = across == 1;
    const uint64_t excess = cubemmi_excess(rows, 1) | cubemmi_excess(cols, 2) |
                            (by_rows ? cubemmi_excess(pitch, rows == 1 ? 0 : cols) : cubemmi_excess(across, rows));
    if (CUBEMMI_RARELY(oddities || tensor->scales.data || excess >> CUBEMMI_MODEST_BITS || (!by_rows && down != 1)))
        return false;
    cubemmi_set_plain_operand(operand, type, down, across);
    operand->alignment = cubemmi_alignment_of(tensor->data);
    operand->end_byte = ((rows - 1) * down + (cols - 1) * across + 1) * cubemmi_word_size(type);
    return true;
}

/* Kernels want out to have rows that are contiguous, and longer than 1. */
CUBEMMI_FOLDED bool cubemmi_is_plainly_transposed(const cubemm_tensor *out) {
    return out->strides[1] != 1 || out->shape[1] == 1;
}

/* `type` is f32 or f64. */
CUBEMMI_FOLDED bool cubemmi_make_plain_problem_of(cubemm_type type, bool transposed, cubemmi_problem *problem,
                                                  double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                                  double beta, const cubemm_tensor *out,
                                                  const cubemm_options *options) {
    const int extras = cubemmi_enum_number(&options->bias.type) | cubemmi_enum_number(&options->precision) |
                       cubemmi_enum_number(&options->activation) | cubemmi_enum_number(&options->aux_role) |
                       cubemmi_enum_number(&options->aux.type);
    const uintptr_t pointers = (uintptr_t)options->groups.counts | (uintptr_t)options->groups.gather |
                               (uintptr_t)options->groups.scatter | (uintptr_t)options->kernel |
                               (uintptr_t)options->schedule | (uintptr_t)options->blueprint |
                               (uintptr_t)options->strategy;
    if (CUBEMMI_RARELY(extras || pointers || options->threads < 0)) return false;
    if (!cubemmi_read_plain_matrix(&problem->lhs, transposed ? rhs : lhs, type, transposed) ||
        !cubemmi_read_plain_matrix(&problem->rhs, transposed ? lhs : rhs, type, transposed) ||
        !cubemmi_read_plain_matrix(&problem->out, out, type, transposed))
        return false;
    problem->m = out->shape[transposed];
    problem->n = out->shape[!transposed];
    problem->k = lhs->shape[1];
    /* gcc 12 vectorises a pair of plain casts, and then drops their rounding. */
    const volatile float narrow_alpha = (float)alpha, narrow_beta = (float)beta;
    problem->alpha = type == CUBEMM_F32 ? (double)narrow_alpha : alpha;
    problem->beta = type == CUBEMM_F32 ? (double)narrow_beta : beta;
    if (CUBEMMI_RARELY(rhs->shape[0] != problem->k || out->shape[0] != lhs->shape[0] ||
                       out->shape[1] != rhs->shape[1] || problem->alpha == 0))
        return false;
    problem->batches = 1;
    problem->batch_rank = 0;
    CUBEMMI_CPU_UNROLL
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++) problem->batch_shape[axis] = 1;
    cubemmi_set_plain_operand(&problem->bias, CUBEMM_NO_TYPE, 0, 0);
    problem->precision = CUBEMM_PRECISION_FULL;
    problem->batch_invariant = options->batch_invariant;
    problem->transposed = transposed;
    problem->grouped = problem->gathers = problem->scatters = false;
    problem->activation = CUBEMM_ACTIVATION_NONE;
    problem->aux_role = CUBEMM_AUX_NONE;
    problem->aux.type = CUBEMM_NO_TYPE;
    return true;
}

CUBEMMI_FOLDED bool cubemmi_make_plain_problem(cubemmi_problem *problem, double alpha, const cubemm_tensor *lhs,
                                               const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                               const cubemm_options *options) {
    const int type = cubemmi_enum_number(&lhs->type);
    return (type == CUBEMM_F32 || type == CUBEMM_F64) &&
           cubemmi_make_plain_problem_of(lhs->type, cubemmi_is_plainly_transposed(out), problem, alpha, lhs, rhs, beta,
                                         out, options);
}

/* Likewise for cubemmi_bind. */
CUBEMMI_FOLDED bool cubemmi_bind_plainly(cubemmi_data *data, const cubemmi_problem *problem, const void *lhs,
                                         const void *rhs, void *out, const cubemm_options *options) {
    const uintptr_t misalignment =
        ((uintptr_t)lhs | (uintptr_t)rhs | (uintptr_t)out) & (uintptr_t)(cubemmi_word_size(problem->out.type) - 1);
    data->lhs = (const char *)(problem->transposed ? rhs : lhs);
    data->rhs = (const char *)(problem->transposed ? lhs : rhs);
    data->bias = data->lhs_scales = data->rhs_scales = data->aux = NULL;
    data->out = (char *)out;
    return lhs && rhs && out && !misalignment && !problem->bias.type && !problem->aux.type && !problem->grouped &&
           !options->groups.counts && !cubemmi_has_pointers(problem) && !problem->lhs.scales.type &&
           !problem->rhs.scales.type && (options->workspace || !options->workspace_size) &&
           cubemmi_lie_apart(out, &problem->out, data->lhs, &problem->lhs) &&
           cubemmi_lie_apart(out, &problem->out, data->rhs, &problem->rhs);
}

CUBEMMI_FOLDED bool cubemmi_multiply_once(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem,
                                          const cubemmi_data *data, char *panels) {
    cubemmi_small_job job;
    cubemmi_plan_small(&job, kernel, problem);
    job.tile.lhs = data->lhs;
    job.tile.rhs = data->rhs;
    job.tile.epilogue.out = data->out;
    cubemmi_run_small(&job, panels, false);
    return true;
}

/* Does a whole call if it is plain and small. All its steps are inlined, so that the problem never leaves the
 * registers. */
CUBEMMI_FOLDED bool cubemmi_multiply_plain(cubemm_type type, bool transposed, double alpha, const cubemm_tensor *lhs,
                                           const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                           const cubemm_options *options) {
    cubemmi_problem problem;
    cubemmi_data data;
    char panels[(int)CUBEMMI_SMALL_PANEL_BYTES + CUBEMMI_CACHE_LINE_BYTES];
    if (!cubemmi_make_plain_problem_of(type, transposed, &problem, alpha, lhs, rhs, beta, out, options) ||
        CUBEMMI_RARELY(!cubemmi_bind_plainly(&data, &problem, lhs->data, rhs->data, out->data, options)))
        return false;
    /* Selection takes as long as these products, and any kernel that it might choose gives the same bits. */
    const cubemmi_cpu_kernel *kernel = cubemmi_direct_kernel(type, false);
    if (kernel && cubemmi_is_square(kernel, &problem)) return cubemmi_multiply_once(kernel, &problem, &data, panels);
    if (kernel && cubemmi_is_tiny(&problem))
        return cubemmi_multiply_once(cubemmi_direct_kernel(type, !cubemmi_is_narrow(CUBEMMI_ROUTE_direct, &problem)),
                                     &problem, &data, panels);
    if (CUBEMMI_RARELY(!cubemmi_has_small_sides(&problem) ||
                       (options->pool && problem.m * problem.n * problem.k > CUBEMMI_CYCLES_PER_JOB)))
        return false;
    kernel = cubemmi_select_kernel(&problem);
    if (CUBEMMI_RARELY(!cubemmi_is_small(kernel, &problem) || cubemmi_repays_turning(&problem))) return false;
    return cubemmi_multiply_once(kernel, &problem, &data, panels);
}

/* Constants save a third of the instructions, so the usual calls have copies of their own. */
CUBEMMI_OUTLINED bool cubemmi_multiply_plainly(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                               double beta, const cubemm_tensor *out, const cubemm_options *options) {
    const int type = cubemmi_enum_number(&lhs->type);
    const bool transposed = cubemmi_is_plainly_transposed(out);
    if (options->packed_rhs || options->workers || options->parallel_for) return false;
    if (type == CUBEMM_F32 && !transposed)
        return cubemmi_multiply_plain(CUBEMM_F32, false, alpha, lhs, rhs, beta, out, options);
    if (type == CUBEMM_F32) return cubemmi_multiply_plain(CUBEMM_F32, true, alpha, lhs, rhs, beta, out, options);
    if (type == CUBEMM_F64 && !transposed)
        return cubemmi_multiply_plain(CUBEMM_F64, false, alpha, lhs, rhs, beta, out, options);
    return type == CUBEMM_F64 && cubemmi_multiply_plain(CUBEMM_F64, true, alpha, lhs, rhs, beta, out, options);
}

/* ======== src/cpu/packed_impl.h ======== */

/* An rhs that is packed once for many calls: as one slab, or as a dense copy where panels would be slower. */

enum { CUBEMMI_FEWEST_ROWS_FOR_PANELS = 9, CUBEMMI_FEWEST_ROWS_FOR_WIDENING = 33 };

struct cubemm_packed {
    cubemmi_packing packing;
    char *data; /* later in the same allocation */
    void *allocator_context;
};

/* What a call takes for rhs. Tiles find panels by themselves, and those cover at least this much memory. */
static inline cubemm_tensor cubemmi_tensor_of_packed(const cubemm_packed *packed) {
    return cubemm_transposed(cubemm_row_major(packed->data, packed->packing.rhs, packed->packing.n, packed->packing.k));
}

static inline bool cubemmi_is_same_packing(const cubemmi_packing *a, const cubemmi_packing *b) {
    return a->lhs == b->lhs && a->rhs == b->rhs && a->k == b->k && a->n == b->n && a->has_panels == b->has_panels;
}

static cubemm_status cubemmi_check_packed(const cubemm_tensor *lhs, const cubemm_tensor *rhs, const cubemm_tensor *out,
                                          const cubemm_options *options) {
    const cubemmi_packing *const packing = &options->packed_rhs->packing;
    if (options->kernel)
        return CUBEMMI_REFUSE(options->error, "options.kernel and options.packed_rhs exclude each other");
    if (options->groups.counts)
        return CUBEMMI_REFUSE(options->error, "options.packed_rhs is one matrix, so it excludes options.groups");
    if (lhs->pointee_alignment || rhs->pointee_alignment || out->pointee_alignment)
        return CUBEMMI_REFUSE(options->error, "options.packed_rhs excludes batches of pointers");
    if (cubemmi_has_scales(rhs)) return CUBEMMI_REFUSE(options->error, "a packed rhs cannot have scales");
    if (rhs->rank == 2 && rhs->shape[0] == packing->k && rhs->shape[1] == packing->n &&
        cubemmi_enum_number(&rhs->type) == (int)packing->rhs && cubemmi_enum_number(&lhs->type) == (int)packing->lhs &&
        !cubemmi_enum_number(&lhs->scales.type))
        return CUBEMM_OK;
    return CUBEMMI_REFUSE(
        options->error, "options.packed_rhs is for %s by one %lldx%lld matrix of %s, which this call is not",
        cubemmi_name_of(packing->lhs), (long long)packing->k, (long long)packing->n, cubemmi_name_of(packing->rhs));
}

/* A few rows read rhs at the speed of memory in any case, so panels would gain nothing, and lose if they are wider. */
static bool cubemmi_wants_panels(const cubemmi_cpu_kernel *kernel, const cubemmi_problem *problem) {
    const bool widens = cubemmi_element_size(kernel->staged) > cubemmi_element_size(problem->rhs.type);
    if (problem->k == 0 || problem->n < 2) return false;
    return problem->batch_invariant ||
           problem->m >= (widens ? CUBEMMI_FEWEST_ROWS_FOR_WIDENING : CUBEMMI_FEWEST_ROWS_FOR_PANELS);
}

/* Checks the arguments of cubemm_pack_rhs, and gives them as a problem that has no output. */
static cubemm_status cubemmi_pose_packing(cubemmi_problem *problem, cubemm_type lhs_type, int64_t rows,
                                          const cubemm_tensor *rhs, const cubemm_options *options) {
    cubemm_error *const error = options->error;
    const cubemm_tensor lhs = cubemm_row_major(NULL, lhs_type, rows, 0);
    memset(problem, 0, sizeof *problem);
    CUBEMMI_TRY(cubemmi_measure(&problem->lhs, &lhs, "lhs", error));
    CUBEMMI_TRY(cubemmi_measure(&problem->rhs, rhs, "rhs", error));
    if (rhs->rank != 2) return CUBEMMI_REFUSE(error, "only one matrix can be packed, but rhs has rank %d", rhs->rank);
    if (cubemmi_has_scales(rhs)) return CUBEMMI_REFUSE(error, "a packed rhs cannot have scales");
    if (!cubemmi_can_multiply(lhs_type, rhs->type))
        return CUBEMMI_REFUSE(error, "unsupported types: %s by %s", cubemmi_name_of(lhs_type),
                              cubemmi_name_of(rhs->type));
    CUBEMMI_TRY(cubemmi_broadcast(&problem->rhs, rhs, 2, rhs, "rhs", error));
    problem->m = cubemmi_max64(rows, 1);
    problem->n = rhs->shape[1];
    problem->k = cubemmi_is_empty(rhs) ? 0 : rhs->shape[0];
    problem->batch_invariant = options->batch_invariant;
    return problem->k ? cubemmi_check_pointer(rhs->data, rhs->type, "rhs", error) : CUBEMM_OK;
}

static void cubemmi_copy_columns(char *target, const cubemmi_matrix *rhs, int64_t k, int64_t n) {
    const int size = cubemmi_element_size(rhs->type);
    for (int64_t col = 0; k && col < n; col++)
        cubemmi_move_elements(target + col * k * size, size, rhs->data + col * rhs->col_stride, rhs->row_stride, k,
                              size);
}

CUBEMM_API cubemm_status cubemm_pack_rhs(cubemm_packed **packed, cubemm_type lhs_type, int64_t rows, cubemm_tensor rhs,
                                         const cubemm_options *options) {
    cubemmi_problem problem;
    cubemmi_walk walk;
    options = cubemmi_begin_call(options);
    if (!packed) return CUBEMMI_REFUSE(options->error, "the place for the packed rhs is NULL");
    *packed = NULL;
    CUBEMMI_TRY(cubemmi_pose_packing(&problem, lhs_type, rows, &rhs, options));
    const cubemmi_cpu_kernel *const kernel = cubemmi_kernel_for_panels(&problem);
    const cubemmi_packing packing = {lhs_type, rhs.type, rhs.shape[0], rhs.shape[1],
                                     cubemmi_wants_panels(kernel, &problem)};
    cubemmi_matrix source = cubemmi_strides_of(&problem.rhs, false);
    cubemmi_interval panels = {0, 0};
    int64_t bytes = problem.k * problem.n * cubemmi_element_size(rhs.type);
    if (packing.has_panels) {
        problem.m = 1; /* panels do not depend on it, and it may be any number */
        problem.out.type = cubemmi_word_type(rhs.type);
        cubemmi_plan_walk(&walk, kernel, &problem, cubemmi_cpu_caches(), false);
        panels.end = cubemmi_count_panels(&walk, walk.n, walk.k);
        bytes = cubemmi_bounded_product(panels.end, walk.rhs.stride);
    }
    cubemm_packed *const made = (cubemm_packed *)cubemmi_allocate(
        bytes + (int64_t)sizeof *made + CUBEMMI_CACHE_LINE_BYTES, "a packed rhs", options);
    if (!made) return CUBEMM_OUT_OF_MEMORY;
    made->packing = packing;
    made->data = cubemmi_align_to_line(made + 1);
    made->allocator_context = options->allocator_context;
    source.data = (char *)rhs.data;
    const cubemmi_slab whole = {made->data, {0, problem.n}, {0, problem.k}};
    if (packing.has_panels)
        cubemmi_fill_slab(&walk, &whole, &source, panels);
    else
        cubemmi_copy_columns(made->data, &source, problem.k, problem.n);
    *packed = made;
    return CUBEMM_OK;
}

CUBEMM_API void cubemm_packed_destroy(cubemm_packed *packed) {
    if (packed) cubemmi_release(packed, packed->allocator_context);
}

/* ======== src/cpu/matmul_impl.h ======== */

/* The CPU's public functions that multiply. */

/* The row that runs a plan. With no K the plan names none, but a tile still applies the epilogue. */
static inline const cubemmi_cpu_kernel *cubemmi_row_of(const cubemm_plan *plan) {
    return plan->kernel ? (const cubemmi_cpu_kernel *)plan->kernel : cubemmi_select_any_kernel(&plan->problem);
}

static inline bool cubemmi_is_small_plan(const cubemm_plan *plan) {
    return plan->kernel && plan->threads == 1 && !cubemmi_is_decoded(&plan->problem) && !plan->packed.has_panels &&
           plan->problem.batch_rank <= 1 && !plan->problem.grouped &&
           cubemmi_is_small((const cubemmi_cpu_kernel *)plan->kernel, &plan->problem);
}

static void cubemmi_prepare_call(cubemmi_call *call, const cubemm_plan *plan) {
    call->problem = &plan->problem;
    call->tickets = NULL;
    if (plan->problem.grouped) {
        cubemmi_prepare_grouped_call(call, plan);
        return;
    }
    if (cubemmi_is_decoded(&plan->problem)) {
        cubemmi_prepare_decoding_call(call, cubemmi_row_of(plan), plan->threads);
        return;
    }
    call->work = cubemmi_work_on_words;
    cubemmi_plan_walk(&call->walk, cubemmi_row_of(plan), &plan->problem, cubemmi_cpu_caches(), plan->packed.has_panels);
    cubemmi_divide_labor(&call->labor, &call->walk, plan);
}

static inline cubemm_status cubemmi_check_thread_options(const cubemm_options *options) {
    if (options->workers < 0 || options->workers > CUBEMMI_MAX_WORKERS)
        return CUBEMMI_REFUSE(options->error, "options.workers is %d, outside 0..%d", options->workers,
                              CUBEMMI_MAX_WORKERS);
    if (options->pool && (options->workers || options->parallel_for))
        return CUBEMMI_REFUSE(options->error, "options.pool excludes options.workers and options.parallel_for");
    if (options->parallel_for && !options->workers)
        return CUBEMMI_REFUSE(options->error, "options.parallel_for needs options.workers");
    return CUBEMM_OK;
}

/* Gives a plan its problem and its packing. */
static inline cubemm_status cubemmi_pose_on_cpu(cubemm_plan *plan, double alpha, const cubemm_tensor *lhs,
                                                const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                                const cubemm_options *options) {
    const cubemmi_packing unpacked = CUBEMM_ZERO;
    plan->packed = unpacked;
    cubemm_tensor packed;
    if (options->packed_rhs) {
        CUBEMMI_TRY(cubemmi_check_packed(lhs, rhs, out, options));
        plan->packed = options->packed_rhs->packing;
        packed = cubemmi_tensor_of_packed(options->packed_rhs);
        rhs = &packed;
    }
    if (!cubemmi_make_plain_problem(&plan->problem, alpha, lhs, rhs, beta, out, options))
        CUBEMMI_TRY(cubemmi_make_problem(&plan->problem, alpha, lhs, rhs, beta, out, options));
    if (plan->packed.has_panels ? plan->problem.transposed : !options->kernel && cubemmi_repays_turning(&plan->problem))
        cubemmi_transpose_problem(&plan->problem);
    return CUBEMM_OK;
}

/* Fills in the CPU's fields of a plan, and prepares the call unless the output is empty or small. */
static cubemm_status cubemmi_plan_on_cpu(cubemm_plan *plan, cubemmi_call *call, double alpha, const cubemm_tensor *lhs,
                                         const cubemm_tensor *rhs, double beta, const cubemm_tensor *out,
                                         const cubemm_options *options) {
    const cubemmi_problem *const problem = &plan->problem;
    CUBEMMI_TRY(cubemmi_check_thread_options(options));
    CUBEMMI_TRY(cubemmi_pose_on_cpu(plan, alpha, lhs, rhs, beta, out, options));
    if (options->kernel && !options->schedule && cubemmi_is_decoding_kernel(options->kernel))
        CUBEMMI_TRY(cubemmi_check_decoding_kernel(problem, options));
    else if (options->kernel || options->blueprint || options->strategy)
        CUBEMMI_TRY(cubemmi_check_cpu_choice(problem, options));
    plan->backend = CUBEMM_BACKEND_CPU;
    plan->forced = options->kernel != NULL;
    plan->kernel = NULL;
    plan->is_small = false;
    plan->threads = 1;
    plan->phases = 1;
    plan->workspace_size = 0;
    if (problem->batches == 0) return CUBEMM_OK;
    if (problem->k && plan->forced) plan->kernel = options->kernel;
    if (problem->k && !plan->forced && problem->grouped)
        plan->kernel = &cubemmi_select_for_mean_group(problem)->kernel;
    else if (problem->k && !plan->forced && cubemmi_is_decoded(problem))
        plan->kernel = &cubemmi_select_decoding_kernel(problem)->kernel;
    else if (problem->k && !plan->forced)
        plan->kernel =
            &(plan->packed.has_panels ? cubemmi_kernel_for_panels(problem) : cubemmi_select_kernel(problem))->kernel;
    plan->threads = cubemmi_choose_workers(cubemmi_row_of(plan), problem, options);
    plan->is_small = cubemmi_is_small_plan(plan);
    if (plan->is_small) return CUBEMM_OK;
    cubemmi_prepare_call(call, plan);
    /* An output with few tiles cannot occupy them all. */
    while (cubemmi_count_jobs(&call->labor.grid) < plan->threads) {
        plan->threads = (int)cubemmi_count_jobs(&call->labor.grid);
        plan->is_small = cubemmi_is_small_plan(plan);
        if (plan->is_small) return CUBEMM_OK;
        cubemmi_prepare_call(call, plan);
    }
    plan->phases = call->labor.phases;
    plan->workspace_size = (size_t)call->labor.workspace_bytes;
    return CUBEMM_OK;
}

static inline cubemm_status cubemmi_bind_on_cpu(cubemmi_call *call, const cubemm_plan *plan, const void *lhs,
                                                const void *rhs, void *out, const cubemm_options *options) {
    call->panels = NULL;
    if (plan->packed.rhs) {
        const cubemm_packed *const packed = options->packed_rhs;
        if (!packed || !cubemmi_is_same_packing(&packed->packing, &plan->packed))
            return CUBEMMI_REFUSE(options->error,
                                  "the plan needs an options.packed_rhs like the one that it was made with");
        rhs = packed->data;
        if (plan->packed.has_panels && plan->problem.k) call->panels = packed->data;
    } else if (options->packed_rhs) {
        return CUBEMMI_REFUSE(options->error, "the plan was made without options.packed_rhs");
    }
    if (cubemmi_bind_plainly(&call->data, &plan->problem, lhs, rhs, out, options)) return CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_bind(&call->data, &plan->problem, lhs, rhs, out, options));
    return cubemmi_check_arrays(&plan->problem, &call->data, options->error);
}

/* Everything that can fail comes before the first write to out. */
static cubemm_status cubemmi_run_on_cpu(cubemmi_call *call, bool prepared, const cubemm_plan *plan, const void *lhs,
                                        const void *rhs, void *out, const cubemm_options *options) {
    void *allocated = NULL;
    CUBEMMI_TRY(cubemmi_bind_on_cpu(call, plan, lhs, rhs, out, options));
    if (plan->problem.batches == 0) return CUBEMM_OK;
    if (plan->is_small) {
        cubemmi_multiply_small(cubemmi_row_of(plan), &plan->problem, &call->data, plan->problem.batches);
        return CUBEMM_OK;
    }
    if (!prepared) cubemmi_prepare_call(call, plan);
    if (plan->workspace_size > options->workspace_size) {
        allocated = cubemmi_allocate((int64_t)plan->workspace_size, "scratch memory", options);
        if (!allocated) return CUBEMM_OUT_OF_MEMORY;
    }
    call->workspace = plan->workspace_size ? cubemmi_align_to_line(allocated ? allocated : options->workspace) : NULL;
    cubemmi_run_call(call, options);
    if (allocated) cubemmi_release(allocated, options->allocator_context);
    return CUBEMM_OK;
}

CUBEMMI_OUTLINED cubemm_status cubemmi_plan_and_run(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                                    double beta, const cubemm_tensor *out,
                                                    const cubemm_options *options) {
    cubemm_plan plan;
    cubemmi_call call;
    cubemm_options scaled;
    options = cubemmi_options_with_scales(&scaled, options, lhs, rhs);
    CUBEMMI_TRY(cubemmi_plan_on_cpu(&plan, &call, alpha, lhs, rhs, beta, out, options));
    return cubemmi_run_on_cpu(&call, true, &plan, lhs->data, rhs->data, out->data, options);
}

static inline cubemm_status cubemmi_gemm_on_cpu(double alpha, const cubemm_tensor *lhs, const cubemm_tensor *rhs,
                                                double beta, const cubemm_tensor *out, const cubemm_options *options) {
    if (cubemmi_multiply_plainly(alpha, lhs, rhs, beta, out, cubemmi_begin_call(options))) return CUBEMM_OK;
    return cubemmi_plan_and_run(alpha, lhs, rhs, beta, out, options);
}

CUBEMM_API cubemm_status cubemm_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                       const cubemm_options *options) {
    return cubemmi_gemm_on_cpu(1, &lhs, &rhs, 0, &out, options);
}

CUBEMM_API cubemm_status cubemm_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta, cubemm_tensor out,
                                     const cubemm_options *options) {
    return cubemmi_gemm_on_cpu(alpha, &lhs, &rhs, beta, &out, options);
}

CUBEMM_API cubemm_status cubemm_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                          double beta, cubemm_tensor out, const cubemm_options *options) {
    cubemmi_call call;
    options = cubemmi_begin_call(options);
    if (!plan) return CUBEMMI_REFUSE(options->error, "the plan is NULL");
    memset(plan, 0, sizeof *plan);
    const cubemm_status status = cubemmi_plan_on_cpu(plan, &call, alpha, &lhs, &rhs, beta, &out, options);
    if (status != CUBEMM_OK) memset(plan, 0, sizeof *plan);
    return status;
}

CUBEMM_API cubemm_status cubemm_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                    const cubemm_options *options) {
    cubemmi_call call;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_check_plan(plan, CUBEMM_BACKEND_CPU, options->error));
    CUBEMMI_TRY(cubemmi_check_thread_options(options));
    return cubemmi_run_on_cpu(&call, false, plan, lhs, rhs, out, options);
}

CUBEMM_API cubemm_status cubemm_run_worker(const cubemm_plan *plan, int64_t phase, int worker, int workers,
                                           const void *lhs, const void *rhs, void *out, const cubemm_options *options) {
    cubemmi_call call;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_check_plan(plan, CUBEMM_BACKEND_CPU, options->error));
    if (worker < 0 || worker >= workers)
        return CUBEMMI_REFUSE(options->error, "there is no worker %d of %d", worker, workers);
    if (phase < 0 || phase >= plan->phases)
        return CUBEMMI_REFUSE(options->error, "the plan has no phase %lld, only 0..%lld", (long long)phase,
                              (long long)plan->phases - 1);
    if (plan->workspace_size > options->workspace_size)
        return CUBEMMI_REFUSE(options->error, "the workers need a workspace of %llu bytes, but it has %llu",
                              (unsigned long long)plan->workspace_size, (unsigned long long)options->workspace_size);
    CUBEMMI_TRY(cubemmi_bind_on_cpu(&call, plan, lhs, rhs, out, options));
    if (plan->problem.batches == 0 || worker >= plan->threads) return CUBEMM_OK;
    if (plan->is_small) {
        cubemmi_multiply_small(cubemmi_row_of(plan), &plan->problem, &call.data, plan->problem.batches);
        return CUBEMM_OK;
    }
    cubemmi_prepare_call(&call, plan);
    call.workspace = plan->workspace_size ? cubemmi_align_to_line(options->workspace) : NULL;
    call.phase = phase;
    for (int64_t index = worker; index < plan->threads; index += workers) call.work(&call, (int)index);
    return CUBEMM_OK;
}

CUBEMM_API int cubemm_cpu_kernel_count(void) {
    return (int)CUBEMMI_CPU_KERNEL_COUNT + (int)CUBEMMI_DECODING_KERNEL_COUNT;
}

CUBEMM_API const cubemm_kernel *cubemm_cpu_kernel(int index) {
    if (index < 0 || index >= cubemm_cpu_kernel_count()) return NULL;
    if (index < CUBEMMI_CPU_KERNEL_COUNT) return &cubemmi_cpu_kernels[index].kernel;
    return &cubemmi_decoding_kernels[index - CUBEMMI_CPU_KERNEL_COUNT].row.kernel;
}
#if defined(__NVCC__)
#pragma nv_diagnostic pop
#endif
#endif

#if !defined(CUBEMMI_INTERNALS) && !defined(CUBEMMI_BORROWED)
#undef CUBEMMI_MAYBE_UNUSED
#undef CUBEMMI_FORCE_INLINE
#undef CUBEMM_API
#undef CUBEMMI_BEGIN_C
#undef CUBEMMI_END_C
#undef CUBEMMI_PURE
#undef CUBEMMI_HOST
#undef CUBEMMI_PRINTF
#undef CUBEMMI_TRY
#undef CUBEMMI_FAIL
#undef CUBEMMI_REFUSE
#undef CUBEMMI_FORMATS
#undef CUBEMMI_DECODABLE_TYPES
#undef CUBEMMI_TYPES
#undef CUBEMMI_TYPE_NUMBER
#undef CUBEMMI_SHARED
#undef CUBEMMI_SHARED_CHOICE
#undef CUBEMMI_COPY_BITS
#undef CUBEMMI_SHARED_UNROLL
#undef CUBEMMI_READ_ALIGNED
#undef CUBEMMI_HAS_CUSTOM_ACTIVATION
#undef CUBEMMI_CUSTOM_ACTIVATION
#undef CUBEMMI_SERIES
#undef CUBEMMI_MAX_EXTENT
#undef CUBEMMI_USE_OURS
#undef CUBEMMI_RULES
#undef CUBEMMI_REQUIRE
#undef CUBEMMI_VALIDATE
#undef CUBEMMI_STAGING_SETTINGS
#undef CUBEMMI_STAGED_SETTINGS
#undef CUBEMMI_SETTINGS
#undef CUBEMMI_NO_STAGING
#undef CUBEMMI_NO_SETTINGS
#undef CUBEMMI_HAS_AVX2
#undef CUBEMMI_HAS_AVX512
#undef CUBEMMI_HAS_NEON
#undef CUBEMMI_FOLDED
#undef CUBEMMI_OUTLINED
#undef CUBEMMI_CPU_UNROLL
#undef CUBEMMI_RARELY
#undef CUBEMMI_CALL
#undef CUBEMMI_CALL_TILE
#undef CUBEMMI_TARGET_PORTABLE
#undef CUBEMMI_PACKER_PORTABLE
#undef CUBEMMI_TARGET_AVX2
#undef CUBEMMI_PACKER_AVX2
#undef CUBEMMI_AVX2
#undef CUBEMMI_WITH_AVX512
#undef CUBEMMI_TARGET_AVX512
#undef CUBEMMI_TARGET_AVX512_VNNI
#undef CUBEMMI_TARGET_AVX512_BF16
#undef CUBEMMI_PACKER_AVX512
#undef CUBEMMI_PACKER_AVX512_VNNI
#undef CUBEMMI_PACKER_AVX512_BF16
#undef CUBEMMI_AVX512
#undef CUBEMMI_TARGET_NEON
#undef CUBEMMI_PACKER_NEON
#undef CUBEMMI_PACKER_NEON_DOT
#undef CUBEMMI_DOT
#undef CUBEMMI_TARGET_NEON_DOT
#undef CUBEMMI_PACKS
#undef CUBEMMI_NARROW_TILES
#undef CUBEMMI_PORTABLE_TILES
#undef CUBEMMI_AVX2_TILES
#undef CUBEMMI_AVX512_TILES
#undef CUBEMMI_NEON_TILES
#undef CUBEMMI_PACKING_KERNELS
#undef CUBEMMI_WORD_KERNELS
#undef CUBEMMI_STREAMED_KERNEL
#undef CUBEMMI_DOT_KERNEL
#undef CUBEMMI_AVX2_NARROW_KERNELS
#undef CUBEMMI_AVX2_BYTE_KERNELS
#undef CUBEMMI_AVX2_HALF_KERNELS
#undef CUBEMMI_AVX2_WORD_KERNELS
#undef CUBEMMI_FOR_BYTES
#undef CUBEMMI_AVX2_KERNELS
#undef CUBEMMI_AVX512_FLOAT_KERNELS
#undef CUBEMMI_AVX512_WORD_KERNELS
#undef CUBEMMI_AVX512_BYTE_KERNELS
#undef CUBEMMI_AVX512_KERNELS
#undef CUBEMMI_NEON_NARROW_KERNELS
#undef CUBEMMI_NEON_BYTE_KERNELS
#undef CUBEMMI_NEON_WORD_KERNELS
#undef CUBEMMI_NEON_SHORT_KERNELS
#undef CUBEMMI_NEON_KERNELS
#undef CUBEMMI_PORTABLE_TYPE_KERNELS
#undef CUBEMMI_PORTABLE_BYTE_KERNELS
#undef CUBEMMI_PORTABLE_KERNELS
#undef CUBEMMI_IN_BUILD
#undef CUBEMMI_TILE_NAME
#undef CUBEMMI_DEFINE_TILE
#undef CUBEMMI_FLAVOR_register
#undef CUBEMMI_FLAVOR_stream
#undef CUBEMMI_FLAVOR_plane_vec
#undef CUBEMMI_CPU_ROW
#undef CUBEMMI_CPU_INDEX
#undef CUBEMMI_CPU_KEY
#undef CUBEMMI_CPU_CASE
#undef CUBEMMI_DIRECT_KERNEL
#undef CUBEMMI_INTEGER_FORMATS
#undef CUBEMMI_FLOAT_FORMATS
#undef CUBEMMI_PORTABLE_DECODING
#undef CUBEMMI_VNNI_DECODING
#undef cubemmi_avx512_vnni_decode_line
#undef CUBEMMI_AVX2_DECODING
#undef CUBEMMI_DECODING_ROW
#endif
