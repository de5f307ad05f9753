/* Words: a unit is a GPU thread, a plane a warp, and a cube a thread block. A team is the units of a cube that share
 * one block of the output. On the CPU, a thread is all of these. */
#pragma once

#include "api/instruction_set.h"
#include "api/tensor.h"

/* How far f32 inputs may be narrowed for speed, on tensor cores. Sums stay f32. No value but 0 is one of
 * cuBLAS's or hipBLAS's compute types or math modes. */
typedef enum cubemm_precision {
    CUBEMM_PRECISION_FULL = 0,
    CUBEMM_PRECISION_TF32 = 2305,   /* to 10 fraction bits */
    CUBEMM_PRECISION_FLEX32 = 2306, /* to tf32, or to f16, whose range is narrower too; an MI200 may flush subnormals */
    CUBEMM_PRECISION_INT8 =
        2307 /* to those; and opposite quantised weights, any float to blocks of 8-bit integers, or both to bf16 */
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
    CUBEMM_ALGORITHM_STREAMING = 11,     /* no stage: a few rows of lhs, with both inputs decoded in registers */
    CUBEMM_ALGORITHM_QUANTIZED = 12      /* swapped: a ring of undecoded rhs, whose scales multiply the sums */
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

    /* For the quantized algorithm, when both inputs are fp8 or fp4. */
    bool native;             /* tensor cores take them as they are, and not decoded to f16 */
    cubemm_type core_scales; /* the type of their scales, if tensor cores apply those too */
} cubemm_blueprint;

typedef struct cubemm_kernel {
    const char *name; /* types, flavor, algorithm and sizes */
    cubemm_blueprint blueprint;
} cubemm_kernel;

/* The names that options.strategy takes. An index out of range gives NULL. */
CUBEMM_API const char *cubemm_strategy_name(int index);
