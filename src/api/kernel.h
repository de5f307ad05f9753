/* Words: a unit is a GPU thread, a plane a warp, and a cube a thread block. A team is the units of a cube that share
 * one block of the output. On the CPU, a thread is all of these. */

/* How far f32 inputs may be narrowed for speed. */
typedef enum cubemm_precision {
    CUBEMM_PRECISION_FULL = 0,
    CUBEMM_PRECISION_TF32 = 1,  /* to 10 fraction bits, on tensor cores; sums stay f32 */
    CUBEMM_PRECISION_FLEX32 = 2 /* to tf32, or to f16, whose range is narrower too */
} cubemm_precision;

/* The tile level: what multiplies two small matrices. */
typedef enum cubemm_flavor {
    CUBEMM_FLAVOR_REGISTER = 1,  /* one unit, with ordinary multiply-adds */
    CUBEMM_FLAVOR_PLANE_VEC = 2, /* dot products, with K spread over a plane's or a SIMD register's lanes */
    CUBEMM_FLAVOR_MMA = 3,       /* one plane, on tensor cores */
    CUBEMM_FLAVOR_WGMMA = 4      /* a warpgroup of four planes, on Hopper's asynchronous tensor cores */
} cubemm_flavor;

/* The global level: how operands reach the tiles during the loop over K. */
typedef enum cubemm_algorithm {
    CUBEMM_ALGORITHM_DIRECT = 1,     /* straight from memory, with no stage */
    CUBEMM_ALGORITHM_PACKED = 2,     /* through cache-sized packed panels */
    CUBEMM_ALGORITHM_MULTISTAGE = 3, /* through a ring of stages, which the computing planes fill themselves */
    CUBEMM_ALGORITHM_SPECIALIZED = 4 /* through a ring of stages, which a load-only plane fills by TMA */
} cubemm_algorithm;

typedef struct cubemm_size {
    int m, n, k;
} cubemm_size;

/* The three multiply to the block that a team holds at once. */
typedef struct cubemm_tiling {
    cubemm_size tile;      /* elements in a tile */
    cubemm_size partition; /* tiles in a partition, which one unit, plane or warpgroup computes */
    cubemm_size stage;     /* partitions in a stage; k is 1 */
} cubemm_tiling;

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
} cubemm_blueprint;

typedef struct cubemm_kernel {
    const char *name; /* types, flavor, algorithm and sizes */
    cubemm_blueprint blueprint;
} cubemm_kernel;

/* The batch level's choices, which are made per call. Only GPU kernels read one. */
typedef struct cubemm_schedule {
    int cluster_m, cluster_n;    /* neighbouring blocks whose cubes share their loads: 1, 2 or 4 in all */
    int cluster_splits;          /* parts of K that a cluster of cubes sums in shared memory, 1..8 */
    int workspace_splits;        /* parts of K that a second kernel sums from the workspace */
    int band;                    /* rows of blocks that are finished together, to keep their operands in cache */
    bool repack_lhs, repack_rhs; /* first copy that operand to the workspace, aligned for the kernel */
} cubemm_schedule;
