/* cubemm_hip.h: cubemm on AMD GPUs. It needs cubemm.h beside it, and links only the HIP runtime. Its kernels are those
 * of cubemm_cuda.h, over another vendor layer. They have been emulated and compiled, but have not run on AMD hardware.
 *
 * In one .hip file:            #define CUBEMM_IMPLEMENTATION       (or CUBEMM_HIP_IMPLEMENTATION, if another file
 *                              #include "cubemm_hip.h"              already holds cubemm.h's implementation)
 * Any C or C++ file can include it plainly, with no HIP headers. Build with `hipcc -O2 -std=c++17 app.hip`, adding
 * --offload-arch for any GPU that is not in this machine.
 *
 *     cubemm_options options = CUBEMM_ZERO;
 *     options.stream = stream;
 *     cubemm_tensor x = cubemm_row_major(device_inputs, CUBEMM_BF16, m, k);
 *     cubemm_tensor w = cubemm_transposed(cubemm_row_major(device_weights, CUBEMM_BF16, n, k));
 *     cubemm_tensor y = cubemm_row_major(device_outputs, CUBEMM_BF16, m, n);
 *     if (cubemm_hip_matmul(x, w, y, &options) != CUBEMM_OK) ...
 *
 * Types, fusion and errors are as in cubemm.h. A call runs on the current device, asynchronously on options.stream, and
 * never allocates or synchronises. options.workspace is optional: it speeds up unaligned operands, and small outputs
 * with a long K. gfx908, gfx90a, gfx94x, gfx11 and gfx12 use their matrix cores, and others ordinary multiply-adds.
 * gfx90a's flush 16-bit subnormals, so f16 and bf16 get them only if options.precision is CUBEMM_PRECISION_FLEX32.
 *
 * cubemm_hip_gemm_ex and its batched forms take the arguments of hipBLAS's GemmEx.
 * Kernels are chosen by a model. cubemm_hip_tune times them instead, and options.tuning restores what it found.
 *
 * Define before including the implementation, as well as CUBEMM_STATIC or CUBEMM_CUSTOM_ACTIVATION of cubemm.h:
 *     CUBEMM_HIP_NO_F32, _NO_F64, _NO_F16, _NO_BF16, _NO_I8    leave out that input type's kernels
 *     CUBEMM_HIP_NO_INT, CUBEMM_NO_DEFAULT_KERNELS             the same for the wider integers, and for every type
 *     CUBEMM_HIP_NO_QUANTIZED                                  the same for quantised, fp8 and mixed inputs
 *     CUBEMM_HIP_NO_INTEGER_CODES, _NO_BLOCK_CODES,            leave those formats to slower, general kernels: i4;
 *         _NO_K_CODES                                          Q4_0, Q8_0 and MXFP4; Q4_K to Q6_K
 *     CUBEMM_ALL_KERNELS                                       add kernels for every options.strategy that AMD can run
 *     CUBEMM_HIP_ROWS(X)                                       add kernels of your own, as for CUDA
 *
 * This file is generated from src/ by src/generate.
 */
#if defined(CUBEMM_IMPLEMENTATION) && !defined(CUBEMM_HIP_IMPLEMENTATION)
#define CUBEMM_HIP_IMPLEMENTATION
#endif
#define CUBEMMI_BORROWED /* cubemm.h leaves us its private macros */
#include "cubemm.h"

#ifndef CUBEMM_HIP_H
#define CUBEMM_HIP_H
CUBEMMI_BEGIN_C

/* ======== src/api/hip.h ======== */

/* As cubemm_matmul and cubemm_gemm, on device memory. They return once the work is queued on options->stream. */
CUBEMM_API cubemm_status cubemm_hip_matmul(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                           const cubemm_options *options);
CUBEMM_API cubemm_status cubemm_hip_gemm(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                         cubemm_tensor out, const cubemm_options *options);

/* Plans that call for the current device, using at most options->workspace_size bytes of workspace. */
CUBEMM_API cubemm_status cubemm_hip_plan_gemm(cubemm_plan *plan, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                              double beta, cubemm_tensor out, const cubemm_options *options);

/* Runs a plan on this data. Of the options it reads bias.data, aux.data, groups, the scales, the stream, the workspace
 * and error. If the data is less aligned or the workspace smaller than planned, or the device another, it chooses
 * again; a forced kernel that no longer fits is an error. */
CUBEMM_API cubemm_status cubemm_hip_run(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                        const cubemm_options *options);

/* Times kernels and schedules for at most about this many seconds, gives the plan the fastest, and sets plan->tuning.
 * It takes inputs and options as a run does, but writes only the workspace: out and a saved aux have stand-ins, which
 * it allocates. It waits for the stream, so it refuses one that is being captured. A failure leaves the plan as it was.
 */
CUBEMM_API cubemm_status cubemm_hip_tune(cubemm_plan *plan, const void *lhs, const void *rhs, double seconds,
                                         const cubemm_options *options);

/* The kernels in this build, including those that the device cannot run. An index out of range gives NULL. */
CUBEMM_API int cubemm_hip_kernel_count(void);
CUBEMM_API const cubemm_kernel *cubemm_hip_kernel(int index);

/* ======== src/api/hip_blas.h ======== */

/* cubemm_hip_gemm with the arguments of hipBLAS's GemmEx and its batched forms, so matrices are column-major. The
 * options stand for the handle and the compute type, alpha and beta are values, and types are cubemm's. */
CUBEMM_API cubemm_status cubemm_hip_gemm_ex(int trans_a, int trans_b, int64_t m, int64_t n, int64_t k, double alpha,
                                            const void *a, cubemm_type a_type, int64_t lda, const void *b,
                                            cubemm_type b_type, int64_t ldb, double beta, void *c, cubemm_type c_type,
                                            int64_t ldc, const cubemm_options *options);
CUBEMM_API cubemm_status cubemm_hip_gemm_strided_batched_ex(
    int trans_a, int trans_b, int64_t m, int64_t n, int64_t k, double alpha, const void *a, cubemm_type a_type,
    int64_t lda, int64_t stride_a, const void *b, cubemm_type b_type, int64_t ldb, int64_t stride_b, double beta,
    void *c, cubemm_type c_type, int64_t ldc, int64_t stride_c, int64_t count, const cubemm_options *options);
/* The arrays lie in device memory. `alignment` is that of every pointer in them, as for cubemm_pointer_batch; but 64,
 * which may be a compute type of cuBLAS's, promises no more than 0. */
CUBEMM_API cubemm_status cubemm_hip_gemm_batched_ex(int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                                    double alpha, const void *const *a, cubemm_type a_type, int64_t lda,
                                                    const void *const *b, cubemm_type b_type, int64_t ldb, double beta,
                                                    void *const *c, cubemm_type c_type, int64_t ldc, int64_t count,
                                                    int alignment, const cubemm_options *options);
CUBEMMI_END_C
#endif

/* The GPU's choice of kernel and schedule. It is plain C, so it can be tested with no GPU compiler. */
#if (defined(CUBEMM_HIP_IMPLEMENTATION) || defined(CUBEMMI_INTERNALS)) && !defined(CUBEMM_H_GPU_CONFIG)
#define CUBEMM_H_GPU_CONFIG

/* ======== src/gpu/config/tables.h ======== */

/* What a GPU kernel can be made of. Configs, validators, the cost model, kernels and the emulator all expand these
 * tables, each for the columns that it needs, so a column may name a function that is defined much later. */

/* clang-format off */
/* X(word in a row, flavor, planes that share a tile or 0 for a lone unit, where its sums lie,
 *   its types, shapes and features in tile.h, its multiply-adds in a clock in plan/cost.h) */
#define CUBEMMI_FLAVORS(X) \
    X(reg,         REGISTER,    0, IN_UNIT, cubemmi_register_form,    cubemmi_unit_rate) \
    X(vec,         PLANE_VEC,   1, PARTIAL, cubemmi_plane_vec_form,   cubemmi_unit_rate) \
    X(interleaved, INTERLEAVED, 1, PARTIAL, cubemmi_interleaved_form, cubemmi_unit_rate) \
    X(mma,         MMA,         1, SPREAD,  cubemmi_mma_form,         cubemmi_core_rate) \
    X(wgmma,       WGMMA,       4, SPREAD,  cubemmi_warpgroup_form,   cubemmi_warpgroup_rate) \
    X(cmma,        CMMA,        1, OPAQUE,  cubemmi_opaque_form,      cubemmi_core_rate) \
    X(bounce,      BOUNCE,      1, OPAQUE,  cubemmi_opaque_form,      cubemmi_core_rate)

/* X(word, its scratch in writer.h, what it needs of out, the bias and aux in plan/job.h, its cost for a byte)
 * Its entry point is cubemmi_write_<word>, in global/write/. Strips take any problem that another writer refuses. */
#define CUBEMMI_WRITERS(X) \
    X(totals, cubemmi_expand_total_writer, cubemmi_takes_any_output, strip_write) \
    X(tiles,  cubemmi_expand_tile_writer,  cubemmi_takes_any_output, strip_write) \
    X(strips, cubemmi_expand_strip_writer, cubemmi_takes_any_output, strip_write) \
    X(boxes,  cubemmi_expand_tma_writer,   cubemmi_suits_tma_writer, tma_write)

/* X(word in a row, algorithm, scheduler, main loop, loaders, writer,
 *   fewest stages, most stages, the flavors that it feeds, its validator in global.h)
 * The scheduler is cubemmi_run_<word>, in batch/. A main loop in capitals has variants, and its file chooses one. */
#define CUBEMMI_ALGORITHMS(X) \
    X(direct,        DIRECT,        one_to_one, cubemmi_direct_sum,                      VECTORS,  totals, \
      1, 1,  CUBEMMI_FEEDS_vec,                       cubemmi_validate_direct) \
    X(multistage,    MULTISTAGE,    one_to_one, CUBEMMI_MULTISTAGE_LOOP,                 COPIES,   strips, \
      2, 30, CUBEMMI_FEEDS_reg | CUBEMMI_FEEDS_mma,   cubemmi_validate_multistage) \
    X(persistent,    PERSISTENT,    persistent, CUBEMMI_PERSISTENT_LOOP,                 TMA,      boxes, \
      2, 30, CUBEMMI_FEEDS_wgmma | CUBEMMI_FEEDS_mma, cubemmi_validate_persistent) \
    X(simple,        SIMPLE,        ring_spans, CUBEMMI_STAGED(cubemmi_simple_sum),      CHOSEN,   tiles, \
      1, 1,  ~CUBEMMI_FEEDS_wgmma,                    cubemmi_validate_simple) \
    X(double,        DOUBLE,        ring_spans, CUBEMMI_STAGED(cubemmi_double_sum),      CHOSEN,   tiles, \
      2, 2,  ~CUBEMMI_FEEDS_wgmma,                    cubemmi_validate_double) \
    X(ordered,       ORDERED,       ring_spans, CUBEMMI_STAGED(cubemmi_double_sum),      CHOSEN,   tiles, \
      2, 2,  ~CUBEMMI_FEEDS_wgmma,                    cubemmi_validate_ordered) \
    X(specialized,   SPECIALIZED,   ring_spans, CUBEMMI_STAGED(cubemmi_specialized_sum), CHOSEN,   tiles, \
      2, 30, ~CUBEMMI_FEEDS_wgmma,                    cubemmi_validate_specialized) \
    X(naive,         NAIVE,         spans,      cubemmi_naive_sum,                       ELEMENTS, totals, \
      1, 1,  CUBEMMI_FEEDS_reg,                       cubemmi_validate_naive) \
    X(perpendicular, PERPENDICULAR, spans,      cubemmi_perpendicular_sum,               ELEMENTS, tiles, \
      1, 1,  CUBEMMI_FEEDS_reg,                       cubemmi_validate_perpendicular) \
    X(streaming,     STREAMING,     spans,      cubemmi_streaming_sum,                   GROUPS,   totals, \
      1, 1,  CUBEMMI_FEEDS_vec,                       cubemmi_validate_streaming) \
    X(quantized,     QUANTIZED,     codes,      CUBEMMI_QUANTIZED_PARTS,                 CODES,    strips, \
      2, 5,  CUBEMMI_FEEDS_mma | CUBEMMI_FEEDS_wgmma | CUBEMMI_FEEDS_vec, cubemmi_validate_quantized)

/* X(type, name): the weights that the quantized algorithm can unpack, by cubemmi_unpack_<name> in tile/unpack.h. A row
 * for signed elements takes unsigned ones too. */
#define CUBEMMI_CODED_WEIGHTS(X) \
    X(CUBEMM_I4, i4) X(CUBEMM_I8, i8) X(CUBEMM_Q4_0, q4_0) X(CUBEMM_Q8_0, q8_0) X(CUBEMM_Q4_K, q4_k) \
    X(CUBEMM_Q5_K, q5_k) X(CUBEMM_Q6_K, q6_k) X(CUBEMM_MXFP4, mxfp4)
/* clang-format on */

typedef enum cubemmi_sums_place {
    CUBEMMI_SUMS_IN_UNIT,
    CUBEMMI_SUMS_PARTIAL, /* every lane has a part of every sum, over its own share of K */
    CUBEMMI_SUMS_SPREAD,  /* over the lanes' registers, by tensor cores, at known places */
    CUBEMMI_SUMS_OPAQUE   /* likewise, at places that only the vendor knows */
} cubemmi_sums_place;

typedef enum cubemmi_loading {
    /* With no stage, straight into registers. */
    CUBEMMI_LOADS_VECTORS,  /* whole and aligned */
    CUBEMMI_LOADS_ELEMENTS, /* from any strides */
    CUBEMMI_LOADS_GROUPS,   /* of 32 values, decoded */
    /* Pipelined: through a ring whose layout is prescribed, for tiles that form bands of rows. */
    CUBEMMI_LOADS_COPIES, /* by the planes that multiply, from any strides */
    CUBEMMI_LOADS_TMA,
    /* Staged: by whichever loaders the blueprint names. */
    CUBEMMI_LOADS_CHOSEN,
    /* Through a ring of lines that are copied as they lie, and decoded on their way to the tiles. */
    CUBEMMI_LOADS_CODES
} cubemmi_loading;

/* A scheduler's cubes have one item each, or a span of blocks that a mapping gives them, or stay for many items. */
typedef enum cubemmi_dealing { CUBEMMI_ONE_EACH, CUBEMMI_MAPPED, CUBEMMI_STAYING } cubemmi_dealing;
#define CUBEMMI_DEALS_one_to_one CUBEMMI_ONE_EACH
#define CUBEMMI_DEALS_codes CUBEMMI_ONE_EACH
#define CUBEMMI_DEALS_spans CUBEMMI_MAPPED
#define CUBEMMI_DEALS_ring_spans CUBEMMI_MAPPED
#define CUBEMMI_DEALS_persistent CUBEMMI_STAYING

#define CUBEMMI_FLAVOR_BIT(word, flavor, ...) CUBEMMI_FEEDS_##word = 1 << CUBEMM_FLAVOR_##flavor,
#define CUBEMMI_WRITER_KIND(word, ...) CUBEMMI_WRITER_##word,
enum { CUBEMMI_FLAVORS(CUBEMMI_FLAVOR_BIT) CUBEMMI_FEEDS_NOTHING = 0 };
typedef enum cubemmi_writer_kind { CUBEMMI_WRITERS(CUBEMMI_WRITER_KIND) CUBEMMI_WRITER_COUNT } cubemmi_writer_kind;

typedef struct cubemmi_flavor_row {
    bool exists;
    int planes;
    cubemmi_sums_place sums;
} cubemmi_flavor_row;

CUBEMMI_PURE cubemmi_flavor_row cubemmi_find_flavor(cubemm_flavor flavor) {
    const cubemmi_flavor_row none = CUBEMM_ZERO;
#define CUBEMMI_FLAVOR_IF(word, name, planes, sums, ...)                    \
    if (flavor == CUBEMM_FLAVOR_##name) {                                   \
        const cubemmi_flavor_row row = {true, planes, CUBEMMI_SUMS_##sums}; \
        return row;                                                         \
    }
    CUBEMMI_FLAVORS(CUBEMMI_FLAVOR_IF)
    return none;
}

typedef struct cubemmi_algorithm_row {
    cubemmi_dealing cubes;
    cubemmi_loading loads;
    cubemmi_writer_kind writer;
    int fewest_stages, most_stages, flavors;
} cubemmi_algorithm_row;

/* One that is not in the table feeds no flavor. */
CUBEMMI_PURE cubemmi_algorithm_row cubemmi_find_algorithm(cubemm_algorithm algorithm) {
    const cubemmi_algorithm_row none = CUBEMM_ZERO;
#define CUBEMMI_ALGORITHM_IF(word, name, scheduler, loop, loads, writer, fewest, most, flavors, validator)     \
    if (algorithm == CUBEMM_ALGORITHM_##name) {                                                                \
        const cubemmi_algorithm_row row = {                                                                    \
            CUBEMMI_DEALS_##scheduler, CUBEMMI_LOADS_##loads, CUBEMMI_WRITER_##writer, fewest, most, flavors}; \
        return row;                                                                                            \
    }
    CUBEMMI_ALGORITHMS(CUBEMMI_ALGORITHM_IF)
    return none;
}

/* For a flavor that exists. */
CUBEMMI_PURE bool cubemmi_can_feed(cubemm_algorithm algorithm, cubemm_flavor flavor) {
    return (cubemmi_find_algorithm(algorithm).flavors & 1 << flavor) != 0;
}

CUBEMMI_PURE bool cubemmi_is_pipelined(cubemmi_loading loads) {
    return loads == CUBEMMI_LOADS_COPIES || loads == CUBEMMI_LOADS_TMA;
}

CUBEMMI_PURE bool cubemmi_is_stageless(cubemmi_loading loads) {
    return loads == CUBEMMI_LOADS_VECTORS || loads == CUBEMMI_LOADS_ELEMENTS || loads == CUBEMMI_LOADS_GROUPS;
}

/* ======== src/gpu/config/blueprint.h ======== */

/* A blueprint as a list of fields, and their ranges. */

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
    X(swapped, NUMBER, 1) \
    X(native, NUMBER, 1) \
    X(core_scales, TYPE, CUBEMM_UE4M3)
/* clang-format on */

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
    const cubemm_size block = cubemmi_block_of(blueprint.tiling);
    const int largest = cubemmi_max(block.m * block.n, cubemmi_max(block.m, block.n) * block.k);
    CUBEMMI_REQUIRE(largest <= area, SIZE_RANGE, largest, area);
    CUBEMMI_REQUIRE(sizes[6] * sizes[7] <= partitions, SIZE_RANGE, sizes[6] * sizes[7], partitions);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_settings(cubemm_blueprint blueprint) {
#define CUBEMMI_RANGE(field, kind, last) {(int)blueprint.field, last},
#define CUBEMMI_OR(field, kind, last) | (int)blueprint.field
    const int ranges[][2] = {CUBEMMI_SETTINGS(CUBEMMI_RANGE){(int)blueprint.precision, CUBEMM_PRECISION_INT8},
                             {(int)blueprint.instruction_set, 0}};
    const int staged = 0 CUBEMMI_STAGED_SETTINGS(CUBEMMI_OR);
    const cubemmi_algorithm_row algorithm = cubemmi_find_algorithm(blueprint.algorithm);
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        CUBEMMI_REQUIRE(ranges[i][0] >= 0 && ranges[i][0] <= ranges[i][1], SETTING_RANGE, ranges[i][0], ranges[i][1]);
    const bool coded = algorithm.loads == CUBEMMI_LOADS_CODES;
    CUBEMMI_REQUIRE(!blueprint.precision || (blueprint.precision >= CUBEMM_PRECISION_TF32 &&
                                             coded == (blueprint.precision == CUBEMM_PRECISION_INT8)),
                    TILE_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(coded ? !blueprint.bounds : !blueprint.native && !blueprint.core_scales, SETTING_UNUSED,
                    blueprint.algorithm, 0);
    CUBEMMI_REQUIRE(algorithm.loads == CUBEMMI_LOADS_CHOSEN || !staged, SETTING_UNUSED, blueprint.algorithm, 0);
    CUBEMMI_REQUIRE(algorithm.cubes == CUBEMMI_MAPPED || !blueprint.narrow_offsets, SETTING_UNUSED, blueprint.algorithm,
                    0);
    CUBEMMI_REQUIRE(!cubemmi_is_pipelined(algorithm.loads) || !blueprint.bounds, SETTING_UNUSED, blueprint.algorithm,
                    0);
    return cubemmi_passes();
}

CUBEMMI_HOST bool cubemmi_same_blueprint(const cubemm_blueprint *a, const cubemm_blueprint *b) {
#define CUBEMMI_AND_SAME(field, kind, last) &&a->field == b->field
    return a->lhs == b->lhs && a->rhs == b->rhs && a->precision == b->precision && a->flavor == b->flavor &&
           a->algorithm == b->algorithm && memcmp(&a->tiling, &b->tiling, sizeof a->tiling) == 0 &&
           a->plane_size == b->plane_size && a->stages == b->stages && a->teams == b->teams &&
           a->instruction_set == b->instruction_set CUBEMMI_SETTINGS(CUBEMMI_AND_SAME);
}

/* ======== src/gpu/config/device.h ======== */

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
    CUBEMMI_FEATURE_WMMA = 1 << 11,            /* gfx11 and gfx12: f16, bf16 and 8-bit integers */
    CUBEMMI_FEATURE_MMA_FP8 = 1 << 12,         /* sm_89 and sm_120 */
    CUBEMMI_FEATURE_MMA_SCALES = 1 << 13       /* sm_120a: fp8 and fp4 with scales for their blocks */
} cubemmi_feature;

/* Cubes along each axis of a grid, or one cube's place in it. */
typedef struct cubemmi_cubes {
    int64_t x, y, z;
} cubemmi_cubes;

enum { CUBEMMI_MAX_CLUSTER = 8 };

struct cubemmi_costs;

/* All that validation and selection know of a device, so that tests can describe any. */
typedef struct cubemmi_device {
    uint32_t features;
    int plane_size;
    int max_cube_units;
    int max_shared_bytes; /* for one cube */
    /* The rest feeds the cost model. */
    int architecture; /* such as 90 for sm_90, or 942 for gfx942; gfx90a is 910 */
    int multiprocessors;
    int multiprocessor_shared_bytes;
    int64_t cache_bytes;
    int memory_bytes_per_microsecond;
    int megahertz;
    cubemmi_cubes max_cubes;
    int clusters[CUBEMMI_MAX_CLUSTER + 1]; /* of each size from 2, that run at once with a cube on each */
    bool slow_float_sums;                  /* a GeForce's tensor cores sum in f32 at half their rate */
    bool capped;                           /* a launch may have only a cube for each of the multiprocessors above */
    const struct cubemmi_costs *costs;     /* NULL for the usual ones */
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

CUBEMMI_HOST int cubemmi_clusters_of(const cubemmi_device *device, int cubes) {
    return cubes == 1 ? device->multiprocessors : device->clusters[cubes];
}

/* The part of a device that a call may use. Two kernels that overlap would take twice the cap. */
CUBEMMI_HOST void cubemmi_limit_device(cubemmi_device *device, int multiprocessors, bool no_dependent_launch) {
    device->capped = multiprocessors && multiprocessors < device->multiprocessors;
    if (device->capped || no_dependent_launch) device->features &= ~(uint32_t)CUBEMMI_FEATURE_DEPENDENT_LAUNCH;
    if (!device->capped) return;
    device->multiprocessors = multiprocessors;
    for (int cubes = 2; cubes <= CUBEMMI_MAX_CLUSTER; cubes++)
        device->clusters[cubes] = cubemmi_min(device->clusters[cubes], multiprocessors / cubes);
}

/* ======== src/gpu/config/tile.h ======== */

/* The tile level: one small product in registers. */

enum {
    CUBEMMI_VECTOR_BYTES = 16,    /* the widest access that a unit makes */
    CUBEMMI_MMA_DEPTH_BYTES = 32, /* a tensor-core instruction takes this much of K */
    CUBEMMI_WARPGROUP_PLANES = 4,
    CUBEMMI_PLANE_ROWS = 16 /* under a pipelined algorithm, a plane's sums form bands of this many rows */
};

/* Whose instructions an MMA tile is, as its shape and plane size tell. */
typedef enum cubemmi_cores {
    CUBEMMI_CORES_NVIDIA, /* 16x8 */
    CUBEMMI_CORES_MFMA,   /* AMD's CDNA: 16x16, by 64 lanes that each hold one vector of a line */
    CUBEMMI_CORES_WMMA    /* AMD's RDNA: 16x16, by 32 lanes that each hold a line, or half of one */
} cubemmi_cores;

typedef struct cubemmi_tile_config {
    cubemmi_cores cores;
    cubemm_flavor flavor, lhs_flavor, rhs_flavor, sums_flavor;
    cubemm_size size;
    cubemm_type lhs, rhs, accumulator; /* in registers */
    cubemm_type weights, activations;  /* as they lie, if it is coded: under the quantized algorithm */
    cubemm_type core_scales;
    bool takes_minifloats, multiplies_factors; /* two kinds of coded tile */
    cubemm_precision precision;
    bool tensor_cores;
    bool partial;   /* every lane holds a partial sum of every output */
    bool warpgroup; /* several planes share it, and it reads the stage itself, with no fragments */
    bool narrows;   /* it must, as its inputs are f32 */
    bool pipelined, inner_product;
    int plane_size;
    int vector;     /* elements of an input, as it lies in memory */
    int units;      /* that compute one tile together */
    int lane_depth; /* the part of K that one unit sees, if it multiplies on its own */
    int sums;       /* in each unit */
    uint32_t features;
} cubemmi_tile_config;

/* What a flavor makes of a tile. */
typedef struct cubemmi_tile_form {
    cubemm_size natural; /* for a row that does not say */
    bool has_types, has_shape;
    int depth; /* the k that it insists on, or else the tile's own */
    uint32_t features;
} cubemmi_tile_form;

CUBEMMI_PURE cubemmi_tile_form cubemmi_register_form(cubemmi_tile_config tile) {
    const cubemm_size size = tile.size;
    const cubemmi_tile_form any = {{4, 4, 4}, true, true, size.k, 0};
    const cubemmi_tile_form outer_product = {
        {4, cubemmi_min(tile.vector, 4), 1}, true, size.m == 4 && (size.n == 2 || size.n == 4), 1, 0};
    return tile.pipelined ? outer_product : any;
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_plane_vec_form(cubemmi_tile_config tile) {
    const cubemmi_tile_form form = {{1, 1, tile.plane_size * tile.vector}, true, tile.size.m == 1, tile.size.k, 0};
    return form;
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_interleaved_form(cubemmi_tile_config tile) {
    const cubemmi_tile_form form = {{4, 4, tile.plane_size}, true, true, tile.size.k, 0};
    return form;
}

/* Every kind of tensor core takes these. */
CUBEMMI_PURE bool cubemmi_is_core_type(cubemm_type type) {
    return cubemmi_is_half(type) || type == CUBEMM_F32 || cubemmi_is_byte(type);
}

CUBEMMI_PURE int cubemmi_core_depth(cubemm_type type) {
    return CUBEMMI_MMA_DEPTH_BYTES / cubemmi_size_of(type);
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_mma_form(cubemmi_tile_config tile) {
    const int depth = cubemmi_core_depth(tile.lhs);
    const bool types = cubemmi_is_core_type(tile.lhs) || tile.lhs == CUBEMM_F64, rows = tile.size.m == 16;
    const bool turing_shape = cubemmi_is_half(tile.lhs) && !tile.pipelined && tile.size.k == 8;
    const cubemm_size natural = {16, tile.plane_size == 64 ? 16 : 8, tile.plane_size == 64 ? 2 * depth : depth};
    const cubemmi_tile_form nvidia = {
        natural, types, rows && tile.size.n == 8 && tile.plane_size == 32, turing_shape ? 8 : depth,
        (uint32_t)(tile.lhs == CUBEMM_F16 ? CUBEMMI_FEATURE_MMA_F16 : CUBEMMI_FEATURE_MMA)};
    const cubemmi_tile_form mfma = {
        natural, types && tile.lhs != CUBEMM_U8 && tile.rhs != CUBEMM_U8, rows, 2 * depth,
        (uint32_t)(tile.lhs == CUBEMM_F64 ? CUBEMMI_FEATURE_MFMA_F64 : CUBEMMI_FEATURE_MFMA)};
    const cubemmi_tile_form wmma = {natural, cubemmi_is_half(tile.lhs) || cubemmi_is_byte(tile.lhs),
                                    rows && tile.plane_size == 32, 16, CUBEMMI_FEATURE_WMMA};
    return tile.cores == CUBEMMI_CORES_MFMA ? mfma : tile.cores == CUBEMMI_CORES_WMMA ? wmma : nvidia;
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_warpgroup_form(cubemmi_tile_config tile) {
    const int depth = cubemmi_core_depth(tile.lhs), n = tile.size.n;
    const bool has_cols = n <= 256 && (n % 32 == 0 || n == 16 || (n == 8 && !cubemmi_is_byte(tile.lhs)));
    const bool has_types = cubemmi_is_core_type(tile.lhs) || cubemmi_is_fp8(tile.lhs);
    const bool has_shape = tile.size.m == 64 && has_cols && tile.plane_size == 32;
    const cubemmi_tile_form form = {{64, 256, depth}, has_types, has_shape, depth, CUBEMMI_FEATURE_WGMMA};
    return form;
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_opaque_form(cubemmi_tile_config tile) {
    const int m = tile.size.m, depth = cubemmi_min(cubemmi_core_depth(tile.lhs), 16);
    const bool on_turing = tile.lhs == CUBEMM_F16 || cubemmi_is_byte(tile.lhs);
    const bool has_shape = m * tile.size.n == 256 && (m == 16 || (tile.lhs != CUBEMM_F32 && (m == 8 || m == 32)));
    const bool has_types = cubemmi_is_core_type(tile.lhs) && tile.lhs == tile.rhs;
    const uint32_t features = CUBEMMI_FEATURE_CMMA | (on_turing ? 0 : (uint32_t)CUBEMMI_FEATURE_MMA);
    const cubemmi_tile_form form = {{16, 16, depth}, has_types, has_shape, depth, features};
    return form;
}

CUBEMMI_PURE bool cubemmi_is_minifloat(cubemm_type type) {
    return cubemmi_is_fp8(type) || type == CUBEMM_E2M1;
}

CUBEMMI_PURE bool cubemmi_has_unpacker(cubemm_type weights) {
#define CUBEMMI_OR_UNPACKED(type, name) || weights == (type)
    return false CUBEMMI_CODED_WEIGHTS(CUBEMMI_OR_UNPACKED);
}

/* A coded tile's lhs is the weights. Its k is the values whose products are summed before a scale multiplies them. */
CUBEMMI_PURE cubemmi_tile_form cubemmi_unpacking_form(cubemmi_tile_config tile) {
    const bool bytes = tile.lhs == CUBEMM_I8;
    const int under = cubemmi_values_under_scale(tile.weights);
    const cubemm_size natural = {tile.warpgroup ? 64 : tile.plane_size / 2,
                                 tile.warpgroup      ? 128
                                 : tile.tensor_cores ? 8
                                                     : 2,
                                 under};
    const bool has_types =
        cubemmi_has_unpacker(tile.weights) && !tile.core_scales &&
        (bytes ? tile.activations == CUBEMM_F32 && !tile.warpgroup
               : cubemmi_is_half(tile.lhs) && tile.tensor_cores && (!tile.warpgroup || under == CUBEMMI_GROUP));
    const bool has_shape =
        tile.size.m == natural.m && tile.size.n == natural.n && (!tile.tensor_cores || tile.plane_size == 32);
    const bool may_be_long = !bytes && !cubemmi_has_blocks(tile.weights) && tile.size.k == 128;
    const cubemmi_feature cores = tile.warpgroup           ? CUBEMMI_FEATURE_WGMMA
                                  : tile.lhs == CUBEMM_F16 ? CUBEMMI_FEATURE_MMA_F16
                                                           : CUBEMMI_FEATURE_MMA;
    const cubemmi_tile_form form = {natural, has_types, has_shape, may_be_long ? 128 : under,
                                    tile.tensor_cores ? (uint32_t)cores : 0};
    return form;
}

/* Where tensor cores apply the scales, k is one instruction's. */
CUBEMMI_PURE cubemmi_tile_form cubemmi_minifloat_form(cubemmi_tile_config tile) {
    const bool native = tile.lhs != CUBEMM_F16, fp4 = tile.weights == CUBEMM_E2M1;
    const int least = !native ? 16 : fp4 ? 64 : 32, k = tile.size.k;
    const bool has_scales = tile.core_scales
                                ? native && tile.activations == tile.weights && tile.weights != CUBEMM_E5M2 &&
                                      (tile.core_scales == CUBEMM_UE8M0 || (fp4 && tile.core_scales == CUBEMM_UE4M3))
                                : !native || (tile.weights == CUBEMM_E4M3 && cubemmi_is_fp8(tile.activations));
    const bool has_depth = !tile.core_scales && k >= least && k <= 128 && !(k & (k - 1));
    const cubemmi_feature cores = tile.core_scales ? CUBEMMI_FEATURE_MMA_SCALES
                                  : native         ? CUBEMMI_FEATURE_MMA_FP8
                                                   : CUBEMMI_FEATURE_MMA_F16;
    const cubemmi_tile_form form = {{16, 8, least},
                                    cubemmi_is_minifloat(tile.weights) && has_scales &&
                                        tile.flavor == CUBEMM_FLAVOR_MMA,
                                    tile.size.m == 16 && tile.size.n == 8 && tile.plane_size == 32,
                                    has_depth ? k : least,
                                    (uint32_t)cores};
    return form;
}

CUBEMMI_PURE cubemmi_tile_form cubemmi_form_of(cubemmi_tile_config tile) {
    const cubemmi_tile_form none = CUBEMM_ZERO;
    if (tile.weights) return tile.takes_minifloats ? cubemmi_minifloat_form(tile) : cubemmi_unpacking_form(tile);
#define CUBEMMI_FORM_IF(word, name, planes, sums, form, rate) tile.flavor == CUBEMM_FLAVOR_##name ? form(tile):
    return CUBEMMI_FLAVORS(CUBEMMI_FORM_IF) none;
}

/* Without tensor cores, four lanes share two lines, and each has a part of all their sums. */
CUBEMMI_PURE cubemmi_tile_config cubemmi_make_coded(cubemmi_tile_config tile, cubemm_blueprint blueprint) {
    const bool minifloats = cubemmi_is_minifloat(blueprint.lhs);
    tile.weights = blueprint.rhs;
    tile.activations = blueprint.lhs;
    tile.core_scales = blueprint.core_scales;
    tile.takes_minifloats = minifloats;
    tile.multiplies_factors = tile.warpgroup && cubemmi_has_offsets(blueprint.rhs);
    tile.accumulator = CUBEMM_F32;
    tile.narrows = blueprint.lhs == CUBEMM_F32;
    tile.lhs = blueprint.native ? blueprint.rhs : tile.narrows ? CUBEMM_I8 : minifloats ? CUBEMM_F16 : blueprint.lhs;
    tile.rhs = blueprint.native ? blueprint.lhs : tile.lhs;
    if (tile.partial) tile.sums = 4;
    tile.partial = false;
    return tile;
}

CUBEMMI_PURE cubemmi_tile_config cubemmi_expand_tile(cubemm_blueprint blueprint) {
    const cubemmi_flavor_row flavor = cubemmi_find_flavor(blueprint.flavor);
    const cubemmi_loading loads = cubemmi_find_algorithm(blueprint.algorithm).loads;
    const bool flexible = blueprint.precision == CUBEMM_PRECISION_FLEX32;
    cubemmi_tile_config tile = CUBEMM_ZERO;
    tile.flavor = blueprint.flavor;
    tile.lhs_flavor = blueprint.lhs_staging.flavor ? blueprint.lhs_staging.flavor : tile.flavor;
    tile.rhs_flavor = blueprint.rhs_staging.flavor ? blueprint.rhs_staging.flavor : tile.flavor;
    tile.sums_flavor = blueprint.sums_flavor ? blueprint.sums_flavor : tile.flavor;
    tile.size = blueprint.tiling.tile;
    tile.tensor_cores = flavor.sums == CUBEMMI_SUMS_SPREAD || flavor.sums == CUBEMMI_SUMS_OPAQUE;
    tile.partial = flavor.sums == CUBEMMI_SUMS_PARTIAL;
    tile.warpgroup = flavor.planes > 1;
    if (tile.flavor == CUBEMM_FLAVOR_MMA && tile.size.n == 16 && loads == CUBEMMI_LOADS_CHOSEN)
        tile.cores = blueprint.plane_size == 64 ? CUBEMMI_CORES_MFMA : CUBEMMI_CORES_WMMA;
    tile.accumulator = cubemmi_accumulator_of(blueprint.lhs);
    tile.lhs = !tile.tensor_cores ? tile.accumulator : flexible ? CUBEMM_F16 : blueprint.lhs;
    tile.rhs = !tile.tensor_cores ? tile.accumulator : flexible ? CUBEMM_F16 : blueprint.rhs;
    tile.narrows = tile.tensor_cores && blueprint.lhs == CUBEMM_F32 && (flexible || tile.cores != CUBEMMI_CORES_MFMA);
    tile.precision = blueprint.precision;
    tile.pipelined = cubemmi_is_pipelined(loads);
    tile.inner_product = blueprint.inner_product || tile.partial;
    tile.plane_size = blueprint.plane_size;
    tile.vector = CUBEMMI_VECTOR_BYTES / cubemmi_max(cubemmi_size_of(blueprint.lhs), 1);
    tile.units = cubemmi_max(flavor.planes * blueprint.plane_size, 1);
    tile.lane_depth = tile.partial ? cubemmi_max(tile.size.k / tile.plane_size, 1) : tile.size.k;
    tile.sums = tile.size.m * tile.size.n / (tile.partial ? 1 : tile.units);
    if (loads == CUBEMMI_LOADS_CODES) tile = cubemmi_make_coded(tile, blueprint);
    tile.features = cubemmi_form_of(tile).features;
    return tile;
}

/* Registers in a unit's fragment of `extent` rows of lhs or columns of rhs. */
CUBEMMI_PURE int cubemmi_fragment_words(cubemmi_tile_config tile, int extent) {
    if (tile.flavor == CUBEMM_FLAVOR_CMMA && tile.lhs == CUBEMM_F16) return 8; /* whatever the shape */
    if (tile.cores == CUBEMMI_CORES_WMMA) return tile.size.k * cubemmi_size_of(tile.lhs) / 4;
    return extent * tile.size.k * cubemmi_size_of(tile.lhs) / (4 * tile.units);
}

CUBEMMI_PURE bool cubemmi_can_stand_for(cubemm_flavor fragment, cubemm_flavor tile) {
    return fragment == tile || (fragment == CUBEMM_FLAVOR_BOUNCE && tile == CUBEMM_FLAVOR_CMMA);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_tile(cubemmi_tile_config tile, cubemmi_device device) {
    const cubemmi_tile_form form = cubemmi_form_of(tile);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.lhs_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.lhs_flavor);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.rhs_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.rhs_flavor);
    CUBEMMI_REQUIRE(cubemmi_can_stand_for(tile.sums_flavor, tile.flavor), TILE_MIX, tile.flavor, tile.sums_flavor);
    CUBEMMI_REQUIRE(form.has_types, TILE_TYPES, tile.lhs, tile.rhs);
    CUBEMMI_REQUIRE(tile.narrows == (tile.precision != CUBEMM_PRECISION_FULL) &&
                        !(tile.pipelined && tile.precision == CUBEMM_PRECISION_FLEX32),
                    TILE_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(form.has_shape, TILE_SHAPE, tile.size.m, tile.size.n);
    CUBEMMI_REQUIRE(tile.size.k == form.depth, TILE_DEPTH, tile.size.k, form.depth);
    CUBEMMI_REQUIRE(!tile.partial || tile.size.k % tile.plane_size == 0, TILE_LANES, tile.size.k, tile.plane_size);
    CUBEMMI_REQUIRE(tile.flavor != CUBEMM_FLAVOR_CMMA ||
                        (tile.plane_size == 32 && device.features & CUBEMMI_FEATURE_CMMA),
                    CMMA, 0, 0);
    CUBEMMI_REQUIRE((device.features & tile.features) == tile.features, FEATURE, tile.features, device.features);
    CUBEMMI_REQUIRE(tile.plane_size == device.plane_size, PLANE_SIZE, tile.plane_size, device.plane_size);
    return cubemmi_passes();
}

/* ======== src/gpu/config/memory.h ======== */

/* How one input's part of a stage lies in shared memory. */

enum {
    CUBEMMI_SWIZZLE_BYTES = 128, /* the widest swizzle, and one row of shared memory's banks */
    CUBEMMI_SWIZZLE_PERIOD = 8 * CUBEMMI_SWIZZLE_BYTES,
    CUBEMMI_STEP = 64, /* values of a line of codes that are decoded together: two groups */
    /* A step of quantised activations is its codes, and then for each group its scale and one more f32. */
    CUBEMMI_QUANTIZED_STEP_BYTES = CUBEMMI_STEP + CUBEMMI_VECTOR_BYTES
};

typedef enum cubemmi_layout {
    CUBEMMI_LAYOUT_STRIDED,    /* one matrix */
    CUBEMMI_LAYOUT_CONTIGUOUS, /* dense tiles, one after another */
    CUBEMMI_LAYOUT_PANELS      /* what TMA writes: every row's first bytes, then every row's next */
} cubemmi_layout;

/* `extent` rows of lhs or columns of rhs, by `depth` of K. */
/* With more than 16 fields, clang passes it to AMD's functions through memory, and some of that survives inlining. */
typedef struct cubemmi_stage_memory {
    cubemm_type global_type, type;
    int extent, depth;
    int tile_extent, tile_depth;
    int tile_group;      /* contiguous tiles run over this many along the extent, then along K */
    bool k_major;        /* K is the contiguous axis */
    bool follows_global; /* the tile reads either orientation, so k_major is set at run time to match the input */
    bool skewed;         /* a line of codes may start anywhere in its first vector */
    cubemmi_layout layout;
    int swizzle; /* 16-byte vectors are permuted within this many bytes, as TMA does it */
    int padding; /* bytes after each strided row */
    int vector;  /* elements in an access */
    int bytes;
    int parts; /* of a line of codes, that each have an entry in the table of outer scales after the lines */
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

/* For the pipelined algorithms. */
CUBEMMI_PURE cubemmi_stage_memory cubemmi_prescribe_memory(cubemmi_stage_memory memory, cubemmi_tile_config tile,
                                                           cubemmi_loading loads) {
    if (tile.flavor == CUBEMM_FLAVOR_REGISTER) {
        memory.type = tile.accumulator;
        memory.k_major = false;
        memory.padding = CUBEMMI_VECTOR_BYTES; /* spreads a transposing load over the banks */
    }
    if (tile.tensor_cores) {
        memory.layout = CUBEMMI_LAYOUT_PANELS;
        memory.swizzle = CUBEMMI_SWIZZLE_BYTES;
        /* Tensor cores can transpose only 16-bit elements, and a warpgroup only whole panels of them. An f64 fragment
         * is loaded element by element, from either layout, which spares TMA a transposition that it cannot do. */
        if (cubemmi_is_half(memory.type))
            memory.follows_global = memory.extent % 64 == 0 || (!tile.warpgroup && memory.extent <= 32);
        if (memory.type == CUBEMM_F64) memory.follows_global = loads == CUBEMMI_LOADS_TMA && memory.extent % 16 == 0;
    }
    memory.bytes = (memory.extent * cubemmi_size_of(memory.type) + memory.padding) * memory.depth;
    return memory;
}

/* As the blueprint asks. The ordered loader's tile group is left to it. */
CUBEMMI_PURE cubemmi_stage_memory cubemmi_arrange_memory(cubemmi_stage_memory memory, cubemmi_tile_config tile,
                                                         cubemm_staging staging, bool is_rhs) {
    const bool strided = staging.loader == CUBEMM_LOADER_STRIDED || staging.loader == CUBEMM_LOADER_ASYNC_STRIDED;
    const bool panels = staging.loader == CUBEMM_LOADER_TMA || staging.loader == CUBEMM_LOADER_DECODING;
    const bool k_first = (staging.tile_order == CUBEMM_ORDER_ROW_MAJOR) != is_rhs;
    if (tile.precision == CUBEMM_PRECISION_FLEX32) memory.type = CUBEMM_F16;
    memory.tile_group = k_first ? 1 : memory.extent / memory.tile_extent;
    memory.k_major = staging.orientation != CUBEMM_ORIENTATION_ACROSS_K;
    memory.follows_global =
        staging.orientation == CUBEMM_ORIENTATION_AS_INPUT && tile.flavor != CUBEMM_FLAVOR_PLANE_VEC;
    memory.layout = panels ? CUBEMMI_LAYOUT_PANELS : strided ? CUBEMMI_LAYOUT_STRIDED : CUBEMMI_LAYOUT_CONTIGUOUS;
    memory.swizzle = staging.swizzle;
    memory.vector =
        staging.stage_vector
            ? staging.stage_vector
            : cubemmi_widest_vector(cubemmi_common_row(memory, tile.lane_depth, memory.tile_extent), memory.type);
    memory.bytes = (int)cubemmi_round_up((int64_t)memory.extent * memory.depth * cubemmi_size_of(memory.type),
                                         memory.swizzle ? (int)CUBEMMI_SWIZZLE_PERIOD : (int)CUBEMMI_SWIZZLE_BYTES);
    return memory;
}

/* That one entry of a table of scales covers. */
CUBEMMI_PURE int cubemmi_values_in_part(cubemmi_tile_config tile) {
    return !tile.core_scales                  ? tile.size.k
           : tile.core_scales == CUBEMM_UE4M3 ? (int)CUBEMMI_HALF_GROUP
                                              : (int)CUBEMMI_GROUP;
}

/* An entry is the scale's own byte, or an f32, which for integers is followed by the bias of their codes. */
CUBEMMI_PURE int cubemmi_entry_bytes(cubemmi_tile_config tile) {
    return tile.core_scales ? 1 : tile.takes_minifloats ? 4 : 8;
}

/* Of a line of codes, in one stage. */
CUBEMMI_PURE int cubemmi_line_bytes(cubemmi_stage_memory memory) {
    if (memory.type == CUBEMM_F32) return memory.depth / CUBEMMI_STEP * CUBEMMI_QUANTIZED_STEP_BYTES;
    return memory.depth / cubemmi_block_values(memory.type) * cubemmi_block_bytes(memory.type);
}

/* The vectors that cover a line. */
CUBEMMI_PURE int cubemmi_vectors_in_line(cubemmi_stage_memory memory) {
    return (cubemmi_line_bytes(memory) + (memory.skewed ? 2 : 1) * (CUBEMMI_VECTOR_BYTES - 1)) / CUBEMMI_VECTOR_BYTES;
}

/* Lines that are not swizzled are an odd number of vectors apart, which spreads them over the banks. */
CUBEMMI_PURE int cubemmi_line_pitch(cubemmi_stage_memory memory) {
    return memory.swizzle ? cubemmi_line_bytes(memory) : (cubemmi_vectors_in_line(memory) | 1) * CUBEMMI_VECTOR_BYTES;
}

/* Whether a team copies a power of two of whole lines at a time. */
CUBEMMI_PURE bool cubemmi_has_even_lines(cubemmi_stage_memory memory, int units) {
    const int across = cubemmi_vectors_in_line(memory), down = units / across;
    return !memory.skewed && units % across == 0 && !(down & (down - 1));
}

/* For the quantized algorithm. 16-bit activations lie in panels, as a warpgroup wants them. */
CUBEMMI_PURE cubemmi_stage_memory cubemmi_lay_out_codes(cubemmi_stage_memory memory, cubemmi_tile_config tile) {
    const cubemm_type type = memory.type;
    memory.skewed = cubemmi_has_blocks(type) && cubemmi_block_bytes(type) % CUBEMMI_VECTOR_BYTES;
    memory.swizzle = cubemmi_is_half(type) ? (int)CUBEMMI_SWIZZLE_BYTES : 0;
    if (cubemmi_scaling_of(type) >= CUBEMMI_SCALES_OPTIONAL) memory.parts = memory.depth / cubemmi_values_in_part(tile);
    memory.bytes = (int)cubemmi_round_up(
        (int64_t)memory.extent * (cubemmi_line_pitch(memory) + memory.parts * cubemmi_entry_bytes(tile)),
        cubemmi_is_half(tile.activations) ? (int)CUBEMMI_SWIZZLE_PERIOD : (int)CUBEMMI_VECTOR_BYTES);
    return memory;
}

CUBEMMI_PURE cubemmi_stage_memory cubemmi_expand_memory(cubemm_blueprint blueprint, cubemmi_tile_config tile,
                                                        bool is_rhs) {
    const cubemm_size block = cubemmi_block_of(blueprint.tiling);
    const cubemmi_loading loads = cubemmi_find_algorithm(blueprint.algorithm).loads;
    cubemmi_stage_memory memory = CUBEMM_ZERO;
    memory.type = memory.global_type = is_rhs != blueprint.swapped ? blueprint.rhs : blueprint.lhs;
    memory.extent = is_rhs ? block.n : block.m;
    memory.depth = block.k;
    memory.tile_extent = is_rhs ? tile.size.n : tile.size.m;
    memory.tile_depth = tile.size.k;
    memory.k_major = !is_rhs || blueprint.algorithm != CUBEMM_ALGORITHM_PERPENDICULAR;
    if (loads == CUBEMMI_LOADS_CODES) return cubemmi_lay_out_codes(memory, tile);
    if (loads == CUBEMMI_LOADS_CHOSEN)
        return cubemmi_arrange_memory(memory, tile, is_rhs ? blueprint.rhs_staging : blueprint.lhs_staging, is_rhs);
    return cubemmi_is_stageless(loads) ? memory : cubemmi_prescribe_memory(memory, tile, loads);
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

/* ======== src/gpu/config/loader.h ======== */

/* How a cube's units share the filling of one input's stage, and which of them do it. */

enum {
    CUBEMMI_MAX_BOX_ROWS = 256,
    CUBEMMI_TMA_BATCH_RANK = 3,
    CUBEMMI_TMA_MAX_EXTENT = 1 << 30 /* coordinates are 32-bit, and may run past the end */
};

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
    return kind == CUBEMM_LOADER_CYCLIC || kind == CUBEMM_LOADER_STRIDED || cubemmi_loads_tilewise(kind);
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

CUBEMMI_PURE cubemmi_loader_config cubemmi_share_load(cubemmi_loader_config loader, int load_planes, int others,
                                                      int plane_size) {
    const int planes = cubemmi_max(loader.load_only ? load_planes : others, 1);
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
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_copies(cubemmi_stage_memory memory, int units) {
    const int size = cubemmi_size_of(memory.type), vectors = memory.extent * memory.depth * size / CUBEMMI_VECTOR_BYTES;
    const int longest = memory.follows_global ? cubemmi_max(memory.extent, memory.depth) : cubemmi_inner_of(memory);
    const int across = longest * size / CUBEMMI_VECTOR_BYTES;
    CUBEMMI_REQUIRE(vectors % units == 0 && (vectors & (vectors - 1)) == 0 && memory.depth >= 8, GLOBAL_LOAD_SHARE,
                    vectors, units);
    CUBEMMI_REQUIRE(across <= units, GLOBAL_LOAD_ROW, across, units);
    return cubemmi_passes();
}

/* ======== src/gpu/config/stage.h ======== */

/* The stage level: the product of two staged blocks, partitioned over units, planes or warpgroups. */

enum {
    CUBEMMI_LANE_ROWS = 4, /* a plane's pipelined register tiles form a grid with this many rows */
    CUBEMMI_MAX_ACCUMULATOR_REGISTERS = 192,
    CUBEMMI_MAX_PIPELINED_WORDS = 32, /* of one input's fragments, as is the next */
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
    stage.rhs_fragments = stage.tile.pipelined ? tiling.partition.n : blueprint.double_partition ? 2 : 1;
    stage.lhs = cubemmi_expand_memory(blueprint, stage.tile, false);
    stage.rhs = cubemmi_expand_memory(blueprint, stage.tile, true);
    return stage;
}

/* Products that are scaled on their way have a second set of sums. A warpgroup's is for one tile at a time. */
CUBEMMI_PURE int cubemmi_accumulator_registers(cubemmi_stage_config stage) {
    const cubemmi_tile_config tile = stage.tile;
    const bool scales = tile.weights ? !tile.core_scales : cubemmi_is_fp8(tile.lhs);
    return (stage.accumulators + (!scales          ? 0
                                  : tile.warpgroup ? tile.sums
                                                   : stage.accumulators)) *
           cubemmi_size_of(tile.accumulator) / 4;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_fragments(cubemmi_stage_config stage) {
    const int words = cubemmi_max(stage.partition.m * cubemmi_fragment_words(stage.tile, stage.tile.size.m),
                                  stage.rhs_fragments * cubemmi_fragment_words(stage.tile, stage.tile.size.n));
    const int most = stage.tile.pipelined ? (int)CUBEMMI_MAX_PIPELINED_WORDS : (int)CUBEMMI_MAX_FRAGMENT_WORDS;
    CUBEMMI_REQUIRE(words <= most || stage.tile.warpgroup, STAGE_FRAGMENTS, words, most);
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
    CUBEMMI_REQUIRE(!tile.warpgroup || stage.block.n == tile.size.n, STAGE_WARPGROUP_TILES, stage.block.n / tile.size.n,
                    0);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_stage(cubemmi_stage_config stage, cubemmi_loading loads,
                                                    cubemmi_device device) {
    const cubemmi_tile_config tile = stage.tile;
    CUBEMMI_VALIDATE(cubemmi_validate_tile(tile, device));
    CUBEMMI_REQUIRE(stage.partitions.k == 1, STAGE_DEPTH, stage.partitions.k, 0);
    CUBEMMI_REQUIRE(stage.units % tile.plane_size == 0, STAGE_LANES, stage.partitions.m, stage.partitions.n);
    if (tile.pipelined) CUBEMMI_VALIDATE(cubemmi_validate_bands(stage));
    CUBEMMI_REQUIRE(cubemmi_accumulator_registers(stage) <= CUBEMMI_MAX_ACCUMULATOR_REGISTERS, STAGE_ACCUMULATORS,
                    cubemmi_accumulator_registers(stage), CUBEMMI_MAX_ACCUMULATOR_REGISTERS);
    if (loads == CUBEMMI_LOADS_CHOSEN) {
        CUBEMMI_VALIDATE(cubemmi_validate_memory(stage.lhs, tile, tile.lhs_flavor));
        CUBEMMI_VALIDATE(cubemmi_validate_memory(stage.rhs, tile, tile.rhs_flavor));
    }
    return cubemmi_is_stageless(loads) || tile.weights ? cubemmi_passes() : cubemmi_validate_fragments(stage);
}

/* ======== src/gpu/config/writer.h ======== */

/* What each writer needs of shared memory. */

enum {
    CUBEMMI_STRIP_COLS = 32,
    CUBEMMI_STORE_BOX_BYTES = (int)CUBEMMI_PLANE_ROWS * CUBEMMI_SWIZZLE_BYTES,
    CUBEMMI_BARRIER_BYTES = 512,             /* set aside for a ring's barriers */
    CUBEMMI_WGMMA_SHARED_BYTES = 228 * 1024, /* in a multiprocessor of every device that has the flavor */
    CUBEMMI_RESERVED_SHARED_BYTES = 1024     /* what the driver takes for each cube */
};

/* Each kind is a special case of the one before. */
typedef enum cubemmi_epilogue_kind {
    CUBEMMI_EPILOGUE_ANY,
    CUBEMMI_EPILOGUE_COMMON, /* it saves no aux, and any activation is a common one, of f32 */
    CUBEMMI_EPILOGUE_LIGHT   /* at most alpha, a bias for each column in the usual output type, and ReLU */
} cubemmi_epilogue_kind;

typedef struct cubemmi_writer_config {
    cubemmi_writer_kind kind;
    int plane_bytes; /* of scratch memory */
    bool stacks;     /* it has the quick way out for aligned rows */
    /* By tiles. */
    int run;       /* sums that a unit finishes together */
    bool preloads; /* when alpha is 1, the addends go in before the loop over K */
    bool blind;    /* it cannot add them afterwards */
    /* By strips of CUBEMMI_PLANE_ROWS rows, or by boxes. */
    int plane_cols; /* the width of a plane's sums */
    int strip_cols, strip_bytes, strips;
    bool transposes;
    bool sums_splits; /* of K, across a cluster */
} cubemmi_writer_config;

CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_total_writer(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    cubemmi_writer_config writer = CUBEMM_ZERO;
    (void)stage;
    writer.kind = CUBEMMI_WRITER_totals;
    writer.transposes = blueprint.swapped;
    return writer;
}

/* A register tile is written from its unit's registers. A bounced lhs borrows the scratch. */
CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_tile_writer(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    const cubemmi_tile_config tile = stage.tile;
    const int size = cubemmi_size_of(tile.accumulator);
    const int bounced = tile.lhs_flavor == CUBEMM_FLAVOR_BOUNCE ? tile.size.k * cubemmi_size_of(tile.lhs) : 0;
    cubemmi_writer_config writer = CUBEMM_ZERO;
    writer.kind = CUBEMMI_WRITER_tiles;
    if (tile.units > 1)
        writer.plane_bytes = (int)cubemmi_round_up((int64_t)tile.size.m * cubemmi_max(tile.size.n * size, bounced),
                                                   CUBEMMI_SWIZZLE_BYTES);
    writer.run = (int)cubemmi_gcd(tile.size.n, CUBEMMI_VECTOR_BYTES / size);
    writer.blind = cubemmi_find_flavor(tile.flavor).sums == CUBEMMI_SUMS_OPAQUE && tile.sums_flavor == tile.flavor;
    writer.preloads = blueprint.preloads || writer.blind;
    writer.stacks = tile.cores && !writer.preloads; /* where it is the quickest kernels' writer */
    return writer;
}

/* The cubes of a split take one block each, and leave its sums where the ring was. */
CUBEMMI_PURE bool cubemmi_ring_holds_sums(cubemm_blueprint blueprint, cubemmi_stage_config stage,
                                          cubemmi_writer_config writer) {
    return (int64_t)stage.planes * writer.strips * writer.strip_bytes <=
           (int64_t)blueprint.stages * (stage.lhs.bytes + stage.rhs.bytes);
}

CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_strip_writer(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    const int lane_cols = blueprint.flavor == CUBEMM_FLAVOR_REGISTER ? blueprint.plane_size / CUBEMMI_LANE_ROWS : 1;
    cubemmi_writer_config writer = CUBEMM_ZERO;
    if (stage.tile.weights && !stage.tile.tensor_cores) return cubemmi_expand_total_writer(blueprint, stage);
    writer.kind = CUBEMMI_WRITER_strips;
    writer.plane_cols = stage.tile.size.n * stage.partition.n * cubemmi_max(lane_cols, 1);
    /* Each lane has as many sums in every strip, so a strip cannot cut through a row of register tiles. */
    const int whole_cols = blueprint.flavor == CUBEMM_FLAVOR_REGISTER ? stage.tile.size.n * lane_cols : 0;
    writer.strip_cols = cubemmi_min(writer.plane_cols, cubemmi_max(whole_cols, CUBEMMI_STRIP_COLS));
    writer.strip_bytes = CUBEMMI_PLANE_ROWS * writer.strip_cols * cubemmi_size_of(stage.tile.accumulator);
    writer.strips = stage.accumulators * blueprint.plane_size / (CUBEMMI_PLANE_ROWS * writer.strip_cols);
    writer.plane_bytes = writer.strip_bytes;
    writer.transposes = blueprint.swapped;
    /* Only where a lane's share of a strip is a few vectors, and the product is quick enough for it to matter. */
    writer.stacks = (stage.tile.tensor_cores || blueprint.lhs == CUBEMM_F32) && blueprint.plane_size == 32 &&
                    writer.strip_cols >= 8 && writer.strip_cols <= CUBEMMI_STRIP_COLS;
    /* A block of codes that narrow has few outputs for its weights. */
    if (stage.tile.weights && stage.block.n <= 16) writer.stacks = false;
    writer.sums_splits = stage.tile.weights && cubemmi_ring_holds_sums(blueprint, stage, writer);
    return writer;
}

/* Boxes share their scratch with strips, which are all that planes, or swapped or narrow blocks, get. */
CUBEMMI_PURE cubemmi_writer_config cubemmi_expand_tma_writer(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    const int ring_bytes = blueprint.stages * (stage.lhs.bytes + stage.rhs.bytes);
    cubemmi_writer_config writer = cubemmi_expand_strip_writer(blueprint, stage);
    /* A smaller block beats splitting a large one. */
    writer.sums_splits = blueprint.teams == 1 &&
                         cubemmi_accumulator_registers(stage) <= (blueprint.lhs == CUBEMM_F64 ? 128 : 64) &&
                         cubemmi_ring_holds_sums(blueprint, stage, writer);
    if (!stage.tile.warpgroup || blueprint.swapped) return writer;
    /* They take what the ring leaves of the cube's share of a multiprocessor: more boxes, fewer waits. */
    const int planes = cubemmi_max(stage.planes * blueprint.teams, 1),
              fixed = ring_bytes + CUBEMMI_BARRIER_BYTES + CUBEMMI_RESERVED_SHARED_BYTES;
    const int cubes = fixed + planes * CUBEMMI_STORE_BOX_BYTES <= CUBEMMI_WGMMA_SHARED_BYTES / 2 ? 2 : 1;
    const int boxes = (CUBEMMI_WGMMA_SHARED_BYTES / cubes - fixed) / (planes * CUBEMMI_STORE_BOX_BYTES);
    if (writer.strip_cols == CUBEMMI_STRIP_COLS) writer.kind = CUBEMMI_WRITER_boxes;
    writer.stacks = false; /* aligned rows go by TMA */
    writer.plane_bytes = cubemmi_max(cubemmi_min(boxes, 4), 1) * CUBEMMI_STORE_BOX_BYTES;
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

/* ======== src/gpu/config/global.h ======== */

/* The global level: one output block, from the loop over K to the epilogue. */

enum {
    CUBEMMI_MAX_DIRECT_VECTORS = 32,
    CUBEMMI_MAX_STAGED_SCALES = 8,  /* of one input, that a unit brings to a stage */
    CUBEMMI_MAX_UNEVEN_ROUNDS = 12, /* in which a team copies lines of codes */
    CUBEMMI_MAX_PROMOTED_LINES = 8, /* of either input, that a lane holds scales of fp8 for */
    CUBEMMI_MAX_CODED_BANDS = 4,
    CUBEMMI_MAX_CODED_DEPTH = 1 << 28, /* so that the bytes of a line fit an int */
    CUBEMMI_PRODUCERS = 2              /* planes that fill a persistent ring: one for each input */
};

typedef struct cubemmi_global_config {
    cubemm_algorithm algorithm;
    cubemmi_loading loads;
    bool takes_mapping;
    bool persistent; /* launch only the cubes that can be resident, and let each take many blocks */
    cubemmi_stage_config stage;
    int stages, stage_bytes, ring_bytes;
    cubemmi_loader_config lhs, rhs; /* if they are chosen */
    int load_planes;                /* that only load */
    cubemmi_writer_config writer;
    cubemm_bounds bounds;
    cubemm_size granule; /* what the problem must be a multiple of, for those bounds */
    bool narrow_offsets;
    bool decodes;      /* it takes inputs of any decodable type, and multiplies in the blueprint's */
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
    global.lhs = cubemmi_share_load(global.lhs, global.load_planes, stage.planes, plane_size);
    global.rhs = cubemmi_share_load(global.rhs, global.load_planes, stage.planes, plane_size);
    if (global.lhs.kind == CUBEMM_LOADER_ORDERED)
        global.stage.lhs.tile_group = cubemmi_max(stage.partition.m * stage.partitions.m / global.lhs.planes, 1);
    if (global.algorithm == CUBEMM_ALGORITHM_ORDERED) global.lhs.buffers = 1;
    global.rhs.start = (int)cubemmi_round_up((int64_t)global.lhs.buffers * stage.lhs.bytes,
                                             stage.rhs.swizzle ? CUBEMMI_SWIZZLE_PERIOD : 1);
    global.ring_bytes = global.rhs.start + global.rhs.buffers * stage.rhs.bytes;
    global.features = cubemmi_loader_features(global.lhs.kind) | cubemmi_loader_features(global.rhs.kind);
    if (global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED || global.features & CUBEMMI_FEATURE_TMA)
        global.features |= CUBEMMI_FEATURE_BARRIER;
    return global;
}

/* A plane that stays must have all its outputs inside the problem. A naive unit can leave alone. */
CUBEMMI_PURE cubemm_size cubemmi_granule_of(cubemm_blueprint blueprint, cubemmi_stage_config stage) {
    const cubemm_size any = {1, 1, 1}, unit = {1, 1, stage.block.k},
                      plane = {stage.block.m, stage.block.n / stage.planes, stage.block.k};
    if (blueprint.bounds == CUBEMM_BOUNDS_CHECKED) return any;
    if (blueprint.bounds == CUBEMM_BOUNDS_NONE) return stage.block;
    return blueprint.algorithm == CUBEMM_ALGORITHM_NAIVE ? unit : plane;
}

CUBEMMI_PURE cubemmi_global_config cubemmi_expand_global(cubemm_blueprint blueprint) {
    const cubemmi_algorithm_row algorithm = cubemmi_find_algorithm(blueprint.algorithm);
    cubemmi_global_config global = CUBEMM_ZERO;
    global.algorithm = blueprint.algorithm;
    global.loads = algorithm.loads;
    global.takes_mapping = algorithm.cubes == CUBEMMI_MAPPED;
    global.persistent = algorithm.cubes == CUBEMMI_STAYING;
    global.stage = cubemmi_expand_stage(blueprint);
    global.stages = blueprint.stages;
    global.bounds = blueprint.bounds;
    global.granule = cubemmi_granule_of(blueprint, global.stage);
    global.narrow_offsets = blueprint.narrow_offsets;
    global.decodes = global.loads == CUBEMMI_LOADS_GROUPS || global.loads == CUBEMMI_LOADS_CODES ||
                     blueprint.lhs_staging.loader == CUBEMM_LOADER_DECODING;
    global.promotes = cubemmi_is_fp8(blueprint.lhs) && !global.decodes;
    global.stage_bytes = global.stage.lhs.bytes + global.stage.rhs.bytes;
    global.ring_bytes = global.stages * global.stage_bytes;
#define CUBEMMI_EXPAND_IF(word, expand, ...) \
    if (algorithm.writer == CUBEMMI_WRITER_##word) global.writer = expand(blueprint, global.stage);
    CUBEMMI_WRITERS(CUBEMMI_EXPAND_IF)
    if (global.loads == CUBEMMI_LOADS_CHOSEN) return cubemmi_add_loaders(global, blueprint);
    if (global.loads == CUBEMMI_LOADS_TMA) {
        /* Registers change hands between whole warpgroups, so it takes one to give the teams more. */
        const bool lends = global.stage.planes * blueprint.teams == 2 * CUBEMMI_WARPGROUP_PLANES &&
                           cubemmi_accumulator_registers(global.stage) > 64;
        global.load_planes = lends ? (int)CUBEMMI_WARPGROUP_PLANES : (int)CUBEMMI_PRODUCERS;
        global.features = CUBEMMI_FEATURE_WGMMA; /* for its multicast */
    }
    return global;
}

/* Whether a decoding loader can leave each line's unit to its sums. Those must start from zero, and their places in a
 * tile be known. */
CUBEMMI_PURE bool cubemmi_has_line_units(cubemmi_global_config global) {
    return global.stage.lhs.global_type == CUBEMM_F16 && global.stage.tile.flavor == CUBEMM_FLAVOR_MMA &&
           !global.writer.preloads;
}

/* With no stage, every load is one whole vector or group, and that decides the tile. */
CUBEMMI_PURE cubemm_size cubemmi_stageless_tile(cubemm_algorithm algorithm, cubemmi_tile_config tile) {
    const int each = cubemmi_find_algorithm(algorithm).loads == CUBEMMI_LOADS_GROUPS ? (int)CUBEMMI_GROUP : tile.vector;
    const cubemm_size dot = {1, 1, tile.units * each}, line = {1, each, 1};
    return algorithm == CUBEMM_ALGORITHM_PERPENDICULAR ? line : dot;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_stageless(cubemmi_global_config global, bool has_partition) {
    const cubemmi_stage_config stage = global.stage;
    const cubemm_size tile = stage.tile.size, wanted = cubemmi_stageless_tile(global.algorithm, stage.tile);
    const int lanes = stage.tile.plane_size;
    CUBEMMI_REQUIRE(tile.m == wanted.m && tile.n == wanted.n, TILE_SHAPE, tile.m, tile.n);
    CUBEMMI_REQUIRE(tile.k == wanted.k, TILE_DEPTH, tile.k, wanted.k);
    CUBEMMI_REQUIRE(stage.accumulators <= lanes, STAGE_ACCUMULATORS, stage.accumulators, lanes);
    CUBEMMI_REQUIRE(has_partition, GLOBAL_PARTITION, 0, 0);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_direct(cubemmi_global_config global) {
    const cubemm_size partition = global.stage.partition;
    const int vectors = cubemmi_max(partition.m, partition.k * partition.n);
    return cubemmi_validate_stageless(global, vectors <= CUBEMMI_MAX_DIRECT_VECTORS && global.stage.partitions.m == 1);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_naive(cubemmi_global_config global) {
    const cubemm_size partition = global.stage.partition;
    return cubemmi_validate_stageless(global, partition.m * partition.n * partition.k == 1);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_perpendicular(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    return cubemmi_validate_stageless(global, stage.partition.m * stage.partition.n * stage.partitions.m == 1 &&
                                                  stage.partition.k == stage.tile.plane_size * stage.tile.vector);
}

/* A unit holds a group of each of its rows of lhs. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_streaming(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    const int words = stage.partition.m * CUBEMMI_GROUP, most = 4 * CUBEMMI_GROUP;
    CUBEMMI_REQUIRE(stage.lhs.type == CUBEMM_F32, TILE_TYPES, stage.lhs.type, stage.rhs.type);
    CUBEMMI_REQUIRE(!global.bounds && !global.narrow_offsets, SETTING_UNUSED, global.algorithm, 0);
    CUBEMMI_REQUIRE(words <= most, STAGE_FRAGMENTS, words, most);
    return cubemmi_validate_stageless(global, stage.partition.k == 1 && stage.partitions.m == 1);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_pipelined(cubemmi_global_config global) {
    const int cols = global.writer.plane_cols;
    CUBEMMI_REQUIRE(global.stage.partition.k % 2 == 0, GLOBAL_FRAGMENTS, global.stage.partition.k, 0);
    CUBEMMI_REQUIRE((cols == 8 && global.stage.tile.warpgroup) || cols == 16 || cols % CUBEMMI_STRIP_COLS == 0,
                    GLOBAL_STRIP, cols, CUBEMMI_STRIP_COLS);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_multistage(cubemmi_global_config global) {
    CUBEMMI_VALIDATE(cubemmi_validate_pipelined(global));
    CUBEMMI_VALIDATE(cubemmi_validate_copies(global.stage.lhs, global.stage.units));
    return cubemmi_validate_copies(global.stage.rhs, global.stage.units);
}

CUBEMMI_PURE bool cubemmi_has_few_columns(cubemmi_stage_config stage) {
    return stage.tile.sums / 2 <= CUBEMMI_MAX_PROMOTED_LINES;
}

/* Planes get only the type that no warpgroup multiplies. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_persistent(cubemmi_global_config global) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int rows = cubemmi_max(global.stage.block.m, global.stage.block.n);
    CUBEMMI_REQUIRE(tile.warpgroup || tile.lhs == CUBEMM_F64, GLOBAL_FLAVOR, global.algorithm, tile.flavor);
    CUBEMMI_REQUIRE(rows <= CUBEMMI_MAX_BOX_ROWS, GLOBAL_BOX, rows, CUBEMMI_MAX_BOX_ROWS);
    return cubemmi_validate_pipelined(global);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_staged(cubemmi_global_config global, bool can_decode) {
    const cubemmi_stage_memory lhs = global.stage.lhs, rhs = global.stage.rhs;
    const bool alike = global.lhs.kind == global.rhs.kind && lhs.swizzle == rhs.swizzle;
    CUBEMMI_REQUIRE(global.bounds != CUBEMM_BOUNDS_TERMINATE, GLOBAL_BOUNDS, 0, 0);
    CUBEMMI_REQUIRE(global.rhs.kind != CUBEMM_LOADER_ORDERED, LOADER_ORDERED, 0, 0);
    if (global.decodes || global.rhs.kind == CUBEMM_LOADER_DECODING)
        CUBEMMI_REQUIRE(can_decode && alike && cubemmi_is_f32_or_half(lhs.type), LOADER_DECODING, 0, 0);
    CUBEMMI_VALIDATE(cubemmi_validate_loader(global.lhs, lhs));
    return cubemmi_validate_loader(global.rhs, rhs);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_simple(cubemmi_global_config global) {
    CUBEMMI_REQUIRE(!global.load_planes, GLOBAL_LOAD_ONLY, 0, 0);
    return cubemmi_validate_staged(global, true);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_double(cubemmi_global_config global) {
    return cubemmi_validate_staged(global, global.lhs.load_only && global.rhs.load_only);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_ordered(cubemmi_global_config global) {
    const int across = global.stage.partitions.n;
    CUBEMMI_REQUIRE(!global.lhs.load_only, GLOBAL_LOAD_ONLY, 0, 0);
    CUBEMMI_REQUIRE(global.lhs.kind == CUBEMM_LOADER_ORDERED && across == 1, GLOBAL_ORDERED, across, 0);
    return cubemmi_validate_staged(global, false);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_specialized(cubemmi_global_config global) {
    return cubemmi_validate_staged(global, false);
}

/* Each unit brings scales of one line. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_code_stage(cubemmi_stage_memory memory, int units) {
    const int values = cubemmi_block_values(memory.type), scales = memory.extent * memory.parts;
    const bool has_depth = memory.depth % CUBEMMI_STEP == 0 && (values <= CUBEMMI_STEP || memory.depth == values);
    CUBEMMI_REQUIRE(has_depth, LOADER_CODES, memory.extent, memory.depth);
    const bool has_rounds =
        cubemmi_has_even_lines(memory, units) ||
        (!memory.swizzle && memory.extent * cubemmi_vectors_in_line(memory) <= CUBEMMI_MAX_UNEVEN_ROUNDS * units);
    CUBEMMI_REQUIRE(has_rounds &&
                        (!scales || (units % memory.extent == 0 && scales <= CUBEMMI_MAX_STAGED_SCALES * units)),
                    LOADER_CODES, memory.extent, memory.depth);
    return cubemmi_passes();
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_quantized(cubemmi_global_config global) {
    const cubemmi_stage_config stage = global.stage;
    const int cols = global.writer.plane_cols;
    if (stage.tile.tensor_cores && !stage.tile.warpgroup) {
        CUBEMMI_REQUIRE(stage.partition.m <= CUBEMMI_MAX_CODED_BANDS, GLOBAL_PARTITION, 0, 0);
        CUBEMMI_REQUIRE(cols == 8 || cols == 16 || cols % CUBEMMI_STRIP_COLS == 0, GLOBAL_STRIP, cols,
                        CUBEMMI_STRIP_COLS);
    } else {
        CUBEMMI_REQUIRE(stage.partition.m * stage.partition.n * stage.partitions.n == 1, GLOBAL_PARTITION, 0, 0);
    }
    CUBEMMI_VALIDATE(cubemmi_validate_code_stage(stage.lhs, stage.units));
    return cubemmi_validate_code_stage(stage.rhs, stage.units);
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
    const cubemmi_algorithm_row row = cubemmi_find_algorithm(global.algorithm);
    CUBEMMI_VALIDATE(cubemmi_validate_stage(global.stage, global.loads, device));
    CUBEMMI_REQUIRE(global.stages >= row.fewest_stages && global.stages <= row.most_stages, GLOBAL_STAGES,
                    global.stages, 0);
#define CUBEMMI_VALIDATE_IF(word, name, scheduler, loop, loads, writer, fewest, most, flavors, validator) \
    if (global.algorithm == CUBEMM_ALGORITHM_##name) CUBEMMI_VALIDATE(validator(global));
    CUBEMMI_ALGORITHMS(CUBEMMI_VALIDATE_IF)
    return cubemmi_validate_features(global.features, device);
}

/* ======== src/gpu/config/batch.h ======== */

/* The batch level: the cube that output blocks are dealt to. */

enum { CUBEMMI_MULTIPROCESSOR_REGISTERS = 65536 };

typedef struct cubemmi_batch_config {
    cubemmi_global_config global;
    int teams;
    int units;
    int team_bytes; /* of shared memory, if each team has its own ring */
    int shared_bytes;
    int residency; /* cubes whose registers fit in a multiprocessor */
} cubemmi_batch_config;

/* An allowance that the kernel meets without spilling. */
CUBEMMI_PURE int cubemmi_unit_registers(cubemmi_global_config global) {
    const int accumulators = cubemmi_accumulator_registers(global.stage);
    if (global.persistent) return accumulators > 32 ? 168 : 112;
    if (global.loads == CUBEMMI_LOADS_CODES) return 256;
    if (global.loads == CUBEMMI_LOADS_VECTORS) return accumulators > 4 ? 168 : 128;
    if (cubemmi_is_stageless(global.loads)) return global.stage.partition.m > 1 ? 256 : global.decodes ? 168 : 128;
    if (global.decodes && accumulators <= 16) return 168;
    return accumulators > 32 || global.loads == CUBEMMI_LOADS_CHOSEN ? 256 : 168;
}

CUBEMMI_PURE cubemmi_batch_config cubemmi_expand(cubemm_blueprint blueprint) {
    cubemmi_batch_config batch = CUBEMM_ZERO;
    batch.global = cubemmi_expand_global(blueprint);
    batch.teams = blueprint.teams;
    const cubemmi_stage_config stage = batch.global.stage;
    const int scratch_bytes = stage.planes * batch.global.writer.plane_bytes;
    if (batch.global.loads == CUBEMMI_LOADS_COPIES || batch.global.loads == CUBEMMI_LOADS_CODES) {
        batch.team_bytes = cubemmi_max(batch.global.ring_bytes, scratch_bytes);
        batch.shared_bytes = (int)cubemmi_min64((int64_t)batch.teams * batch.team_bytes, INT32_MAX);
    } else {
        const bool has_barriers = batch.global.persistent || batch.global.features & CUBEMMI_FEATURE_BARRIER;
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
    if (batch.global.persistent) return batch.teams <= 2 && planes * batch.teams <= 2 * CUBEMMI_WARPGROUP_PLANES;
    /* A team has no barrier of its own. */
    return batch.teams == 1 || (batch.global.loads == CUBEMMI_LOADS_COPIES && planes == 1);
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_batch(cubemmi_batch_config batch, cubemmi_device device) {
    CUBEMMI_REQUIRE(cubemmi_can_hold_teams(batch), BATCH_TEAMS, batch.teams, batch.global.stage.units);
    CUBEMMI_VALIDATE(cubemmi_validate_global(batch.global, device));
    CUBEMMI_REQUIRE(batch.units <= device.max_cube_units, CUBE_UNITS, batch.units, device.max_cube_units);
    CUBEMMI_REQUIRE(batch.shared_bytes <= device.max_shared_bytes, SHARED_MEMORY, batch.shared_bytes,
                    device.max_shared_bytes);
    return cubemmi_passes();
}

/* The rest is left to the tile's form. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate_types(cubemm_blueprint blueprint) {
    const cubemm_type lhs = blueprint.lhs, rhs = blueprint.rhs;
    const bool warpgroup = cubemmi_find_flavor(blueprint.flavor).planes > 1;
    if (cubemmi_find_algorithm(blueprint.algorithm).loads == CUBEMMI_LOADS_CODES) {
        CUBEMMI_REQUIRE(cubemmi_is_minifloat(lhs)
                            ? cubemmi_is_minifloat(rhs)
                            : cubemmi_is_f32_or_half(lhs) && cubemmi_has_unpacker(rhs) && !blueprint.native,
                        TILE_TYPES, lhs, rhs);
        CUBEMMI_REQUIRE(blueprint.swapped, GLOBAL_SWAPPED, 0, 0);
        return cubemmi_passes();
    }
    const bool fp8 = cubemmi_is_fp8(lhs) && cubemmi_is_fp8(rhs) && warpgroup;
    CUBEMMI_REQUIRE(fp8 || (cubemmi_can_multiply(lhs, rhs) && cubemmi_kernel_type(lhs) == lhs), TILE_TYPES, lhs, rhs);
    CUBEMMI_REQUIRE(!blueprint.swapped || (warpgroup && lhs == rhs), GLOBAL_SWAPPED, 0, 0);
    return cubemmi_passes();
}

/* The way in. A fault of the blueprint comes before anything that this device lacks. */
CUBEMMI_PURE cubemmi_verdict cubemmi_validate(cubemm_blueprint blueprint, cubemmi_device device) {
    const cubemm_flavor flavor = blueprint.flavor;
    CUBEMMI_VALIDATE(cubemmi_validate_sizes(blueprint));
    CUBEMMI_VALIDATE(cubemmi_validate_settings(blueprint));
    CUBEMMI_VALIDATE(cubemmi_validate_types(blueprint));
    CUBEMMI_REQUIRE(cubemmi_find_flavor(flavor).exists, TILE_FLAVOR, flavor, 0);
    CUBEMMI_REQUIRE(flavor != CUBEMM_FLAVOR_BOUNCE && blueprint.rhs_staging.flavor != CUBEMM_FLAVOR_BOUNCE, TILE_ROLE,
                    0, 0);
    CUBEMMI_REQUIRE(cubemmi_can_feed(blueprint.algorithm, flavor), GLOBAL_FLAVOR, blueprint.algorithm, flavor);
    const cubemmi_batch_config batch = cubemmi_expand(blueprint);
    CUBEMMI_VALIDATE(cubemmi_validate_batch(batch, cubemmi_unlimited_device(blueprint.plane_size)));
    return cubemmi_validate_batch(batch, device);
}

/* ======== src/gpu/config/mapping.h ======== */

/* The batch level of the algorithms that take a mapping: from a cube's place in the grid to its span of blocks. In a
 * cubemmi_cubes that counts blocks or spans, x runs down, y across, and z over splits and batches. */

typedef struct cubemmi_mapper {
    cubemm_mapping mapping; /* with its width and count plan settled */
    cubemmi_cubes blocks;
    cubemmi_cubes span;  /* blocks for each cube */
    cubemmi_cubes spans; /* of which some may be empty */
    cubemmi_cubes grid;  /* all zeros if the device has none that is large enough */
} cubemmi_mapper;

typedef struct cubemmi_span {
    cubemmi_cubes first, extent;
} cubemmi_span;

CUBEMMI_PURE cubemmi_cubes cubemmi_make_cubes(int64_t x, int64_t y, int64_t z) {
    const cubemmi_cubes cubes = {x, y, z};
    return cubes;
}

CUBEMMI_PURE cubemmi_cubes cubemmi_flipped(cubemmi_cubes cubes, bool flip) {
    return flip ? cubemmi_make_cubes(cubes.y, cubes.x, cubes.z) : cubes;
}

CUBEMMI_PURE int64_t cubemmi_volume_of(cubemmi_cubes cubes) {
    return cubes.x * cubes.y * cubes.z;
}

/* Down each column of `height`, and upwards in every other group of `width` columns. */
CUBEMMI_PURE cubemmi_cubes cubemmi_snake(int64_t index, int64_t height, int64_t width) {
    const int64_t col = index / height, row = index - col * height;
    return cubemmi_make_cubes(col / width % 2 ? height - 1 - row : row, col, 0);
}

/* To and fro across a strip of `width` columns while moving down it, then up the next. The last may be narrower. */
CUBEMMI_PURE cubemmi_cubes cubemmi_zigzag(int64_t index, cubemmi_cubes extent, int64_t width) {
    const int64_t whole = cubemmi_min64(width, extent.y), strip = index / (extent.x * whole),
                  rest = index - strip * extent.x * whole;
    const int64_t across = cubemmi_min64(whole, extent.y - strip * whole), row = rest / across,
                  col = rest - row * across;
    return cubemmi_make_cubes(strip % 2 ? extent.x - 1 - row : row, strip * whole + (row % 2 ? across - 1 - col : col),
                              0);
}

/* The place numbered `index`, with z outermost. A global order swizzles by a zigzag, and a span's by a snake. */
CUBEMMI_PURE cubemmi_cubes cubemmi_follow_order(int64_t index, cubemmi_cubes extent, cubemm_order order, int width,
                                                bool global) {
    const bool by_rows = order == CUBEMM_ORDER_ROW_MAJOR || order == CUBEMM_ORDER_SWIZZLE_ROW;
    const bool swizzles = order == CUBEMM_ORDER_SWIZZLE_ROW || order == CUBEMM_ORDER_SWIZZLE_COL;
    const cubemmi_cubes turned = cubemmi_flipped(extent, by_rows);
    const int64_t z = index / (extent.x * extent.y), rest = index - z * extent.x * extent.y;
    cubemmi_cubes place = global && swizzles ? cubemmi_zigzag(rest, turned, width)
                                             : cubemmi_snake(rest, turned.x, swizzles ? width : turned.y);
    place.z = z;
    return cubemmi_flipped(place, by_rows);
}

CUBEMMI_PURE bool cubemmi_is_transposed(cubemm_dispatch dispatch) {
    return dispatch == CUBEMM_DISPATCH_TRANSPOSED || dispatch == CUBEMM_DISPATCH_SWIZZLE_TRANSPOSED;
}

/* Which span a cube has. A surplus cube's lies beyond the last batch. */
CUBEMMI_PURE cubemmi_cubes cubemmi_dispatch_cube(const cubemmi_mapper *mapper, cubemmi_cubes place) {
    const cubemm_mapping *const mapping = &mapper->mapping;
    if (mapping->count_plan != CUBEMM_COUNT_FROM_PROBLEM)
        return cubemmi_follow_order(place.x + mapper->grid.x * (place.y + mapper->grid.y * place.z), mapper->spans,
                                    mapping->global_order, mapping->width, true);
    place = cubemmi_flipped(place, cubemmi_is_transposed(mapping->dispatch));
    if (mapping->dispatch == CUBEMM_DISPATCH_SWIZZLE_NATURAL || mapping->dispatch == CUBEMM_DISPATCH_SWIZZLE_TRANSPOSED)
        place.x = cubemmi_snake(place.y * mapper->spans.x + place.x, mapper->spans.x, mapping->width).x;
    return place;
}

CUBEMMI_PURE int64_t cubemmi_clip_span(int64_t first, int64_t length, int64_t blocks) {
    return cubemmi_max64(cubemmi_min64(length, blocks - first), 0);
}

CUBEMMI_PURE cubemmi_span cubemmi_span_of(const cubemmi_mapper *mapper, cubemmi_cubes place) {
    const cubemmi_cubes index = cubemmi_dispatch_cube(mapper, place), span = mapper->span, blocks = mapper->blocks;
    const cubemmi_cubes first = {index.x * span.x, index.y * span.y, index.z * span.z};
    const cubemmi_span result = {first,
                                 {cubemmi_clip_span(first.x, span.x, blocks.x),
                                  cubemmi_clip_span(first.y, span.y, blocks.y),
                                  cubemmi_clip_span(first.z, span.z, blocks.z)}};
    return result;
}

CUBEMMI_PURE cubemmi_cubes cubemmi_block_in_span(const cubemmi_mapper *mapper, cubemmi_span span, int64_t index) {
    if (index == 0) return span.first;
    const cubemmi_cubes place =
        cubemmi_follow_order(index, span.extent, mapper->mapping.span_order, mapper->mapping.width, false);
    return cubemmi_make_cubes(span.first.x + place.x, span.first.y + place.y, span.first.z + place.z);
}

/* As many multiprocessors as divide the device's, and take equal shares with at most `slack` percent over. */
CUBEMMI_HOST cubemmi_cubes cubemmi_deal_to_multiprocessors(int64_t total, int multiprocessors, int slack) {
    const int64_t surplus = cubemmi_ceil_div((int64_t)multiprocessors * slack, 100);
    int used = multiprocessors;
    while (multiprocessors % used || cubemmi_round_up(total, used) - total > surplus) used--;
    return cubemmi_make_cubes(used, cubemmi_ceil_div(total, used), 1);
}

/* The smallest grid whose y and z are halvings of their limits; of equals, the deepest and then the tallest. */
CUBEMMI_HOST cubemmi_cubes cubemmi_spread(int64_t total, cubemmi_cubes most) {
    cubemmi_cubes best = CUBEMM_ZERO;
    for (int64_t z = most.z; z > 0; z /= 2)
        for (int64_t y = most.y; y > 0; y /= 2) {
            const cubemmi_cubes grid = {cubemmi_ceil_div(cubemmi_ceil_div(total, z), y), y, z};
            if (grid.x <= most.x && (!best.x || cubemmi_volume_of(grid) < cubemmi_volume_of(best))) best = grid;
        }
    return best;
}

CUBEMMI_HOST int64_t cubemmi_count_cubes(cubemmi_cubes cubes) {
    return cubemmi_bounded_product(cubemmi_bounded_product(cubes.x, cubes.y), cubes.z);
}

CUBEMMI_HOST cubemmi_cubes cubemmi_plan_grid(const cubemmi_mapper *mapper, const cubemmi_device *device) {
    const cubemm_mapping *const mapping = &mapper->mapping;
    const int64_t total = cubemmi_count_cubes(mapper->spans);
    switch (mapping->count_plan) {
    case CUBEMM_COUNT_FROM_PROBLEM: return cubemmi_flipped(mapper->spans, cubemmi_is_transposed(mapping->dispatch));
    case CUBEMM_COUNT_FLATTENED: return cubemmi_make_cubes(total, 1, 1);
    case CUBEMM_COUNT_SPREAD: return cubemmi_spread(total, device->max_cubes);
    default:
        return cubemmi_flipped(cubemmi_deal_to_multiprocessors(total, device->multiprocessors, mapping->slack),
                               mapping->count_plan == CUBEMM_COUNT_CUBES_FIRST);
    }
}

CUBEMMI_HOST void cubemmi_divide_axis(int64_t *span, int64_t *spans, int64_t blocks, int partition, int cubes) {
    *span = cubes ? cubemmi_ceil_div(blocks, cubes) : cubemmi_min64(cubemmi_max(partition, 1), blocks);
    *spans = cubes ? cubes : cubemmi_ceil_div(blocks, *span);
}

CUBEMMI_HOST cubemmi_mapper cubemmi_make_mapper(cubemm_mapping mapping, cubemmi_cubes blocks,
                                                const cubemmi_device *device) {
    const cubemmi_cubes most = device->max_cubes, none = CUBEMM_ZERO;
    cubemmi_mapper mapper = {mapping, blocks, none, none, none};
    mapper.mapping.width = cubemmi_max(mapping.width, 1);
    cubemmi_divide_axis(&mapper.span.x, &mapper.spans.x, blocks.x, mapping.partition.m, mapping.cubes.m);
    cubemmi_divide_axis(&mapper.span.y, &mapper.spans.y, blocks.y, mapping.partition.n, mapping.cubes.n);
    cubemmi_divide_axis(&mapper.span.z, &mapper.spans.z, blocks.z, mapping.partition.batch, mapping.cubes.batch);
    if (cubemmi_count_cubes(mapper.spans) > CUBEMMI_MAX_EXTENT) return mapper;
    mapper.grid = cubemmi_plan_grid(&mapper, device);
    if (mapper.grid.x <= most.x && mapper.grid.y <= most.y && mapper.grid.z <= most.z) return mapper;
    mapper.mapping.count_plan = CUBEMM_COUNT_SPREAD;
    mapper.grid = cubemmi_plan_grid(&mapper, device);
    return mapper;
}

CUBEMMI_HOST cubemmi_verdict cubemmi_validate_mapping(const cubemm_mapping *mapping, cubemm_algorithm algorithm) {
    const bool takes_mapping = cubemmi_find_algorithm(algorithm).cubes == CUBEMMI_MAPPED;
    const int ranges[][2] = {{mapping->partition.m, INT32_MAX},
                             {mapping->partition.n, INT32_MAX},
                             {mapping->partition.batch, INT32_MAX},
                             {mapping->cubes.m, INT32_MAX},
                             {mapping->cubes.n, INT32_MAX},
                             {mapping->cubes.batch, INT32_MAX},
                             {(int)mapping->span_order, CUBEMM_ORDER_SWIZZLE_COL},
                             {(int)mapping->count_plan, CUBEMM_COUNT_SPREAD},
                             {(int)mapping->dispatch, CUBEMM_DISPATCH_SWIZZLE_TRANSPOSED},
                             {(int)mapping->global_order, CUBEMM_ORDER_SWIZZLE_COL},
                             {mapping->width, INT32_MAX},
                             {mapping->slack, 100}};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
        CUBEMMI_REQUIRE(!ranges[i][0] || takes_mapping, MAPPING_UNUSED, algorithm, 0);
        CUBEMMI_REQUIRE(ranges[i][0] >= 0 && ranges[i][0] <= ranges[i][1], MAPPING_RANGE, ranges[i][0], ranges[i][1]);
    }
    for (int axis = 0; axis < 3; axis++)
        CUBEMMI_REQUIRE(!ranges[axis][0] || !ranges[3 + axis][0], MAPPING_AXIS, ranges[axis][0], ranges[3 + axis][0]);
    return cubemmi_passes();
}

/* ======== src/gpu/plan/entry.h ======== */

/* A compiled GPU kernel, and the items that it cuts a problem into. */

struct cubemmi_arguments;

/* A row of a GPU's kernel table. */
typedef struct cubemmi_entry {
    cubemm_kernel kernel;
    cubemmi_batch_config config;
    void (*function)(struct cubemmi_arguments);
} cubemmi_entry;

typedef struct cubemmi_table {
    cubemm_backend backend;
    const cubemmi_entry *entries;
    int count;
    int catalogued; /* the last entries, which automatic selection leaves alone */
    int coded;      /* those just before them, which it need not look at unless an input is quantised */
} cubemmi_table;

typedef void (*cubemmi_function)(void); /* any kernel */

typedef struct cubemmi_launch_shape {
    cubemmi_cubes cubes;
    int cluster_cubes; /* along y, which they then fill */
    int units, shared_bytes;
} cubemmi_launch_shape;

CUBEMMI_HOST int64_t cubemmi_out_matrices(const cubemmi_problem *problem) {
    return problem->grouped ? 1 : problem->batches;
}

/* That may have rows. */
CUBEMMI_HOST int64_t cubemmi_busy_groups(const cubemmi_problem *problem) {
    return problem->grouped ? cubemmi_min64(problem->batches, problem->m) : 1;
}

/* Of out, in an item: one block for each cube of a cluster. */
CUBEMMI_HOST int cubemmi_item_rows(const cubemmi_entry *entry, int cluster_m, int cluster_n) {
    const cubemm_size block = entry->config.global.stage.block;
    return entry->kernel.blueprint.swapped ? block.n * cluster_n : block.m * cluster_m;
}

/* Items down, across and by matrices, in the kernel's orientation. The host does not know a grouped product's counts,
 * so it gets either the `most` that there can be, or as many as are likely: half an item is wasted for each group. */
CUBEMMI_HOST cubemmi_cubes cubemmi_items_of(const cubemmi_entry *entry, const cubemmi_problem *problem, int cluster_m,
                                            int cluster_n, bool most) {
    const cubemm_size block = entry->config.global.stage.block;
    const bool swapped = entry->kernel.blueprint.swapped;
    const int64_t height = cubemmi_item_rows(entry, cluster_m, cluster_n), groups = cubemmi_busy_groups(problem);
    const int64_t waste = groups * (height - 1) / (most || groups == 1 ? 1 : 2);
    const int64_t down = cubemmi_max64((problem->m + waste) / height, groups);
    const int64_t across = cubemmi_ceil_div(problem->n, swapped ? block.m * cluster_m : block.n * cluster_n);
    return cubemmi_make_cubes(swapped ? across : down, swapped ? down : across, cubemmi_out_matrices(problem));
}

CUBEMMI_HOST int64_t cubemmi_count_blocks(const cubemmi_entry *entry, const cubemmi_problem *problem, bool most) {
    return cubemmi_volume_of(cubemmi_items_of(entry, problem, 1, 1, most));
}

/* About how many of so many blocks a triangle has. It leaves out a corner, less a block along its edge. */
CUBEMMI_HOST int64_t cubemmi_blocks_in_triangle(const cubemmi_entry *entry, const cubemmi_problem *problem,
                                                int64_t blocks) {
    const cubemm_size block = entry->config.global.stage.block;
    const bool is_lower = problem->triangle == CUBEMM_TRIANGLE_LOWER;
    const int64_t reach = cubemmi_max64((is_lower ? problem->n : problem->m) - (block.m + block.n) / 2, 0);
    const double lines = (double)cubemmi_min64(is_lower ? problem->m : problem->n, reach);
    const double corner = lines * ((double)reach - lines / 2) / (double)problem->m / (double)problem->n;
    return cubemmi_max64(blocks - (int64_t)(corner * (double)blocks), 1);
}

/* ======== src/gpu/plan/costs.h ======== */

/* The numbers in the cost model. */

/* What a multiprocessor does in one clock: multiply-adds, from the vendors' data sheets, and the bytes that it can
 * count on from L2 while all the others read too, which are estimates. */
typedef struct cubemmi_rates {
    int architecture; /* the family's first */
    double f32, f64, mma_f16, mma_f64;
    double cache;
} cubemmi_rates;

CUBEMMI_HOST const cubemmi_rates *cubemmi_rates_of(const cubemmi_device *device) {
    static const cubemmi_rates families[] = {{0, 64, 2, 512, 2, 16},        /* Turing */
                                             {80, 64, 32, 1024, 64, 32},    /* A100 */
                                             {86, 128, 2, 512, 2, 14},      /* the other Amperes */
                                             {89, 128, 2, 512, 2, 13},      /* Ada */
                                             {90, 128, 64, 1400, 128, 32},  /* Hopper, without wgmma */
                                             {100, 128, 64, 1024, 64, 32},  /* B200 */
                                             {120, 128, 2, 512, 2, 15},     /* the other Blackwells */
                                             {900, 128, 2, 256, 2, 32},     /* AMD's, without matrix cores */
                                             {908, 64, 32, 512, 128, 32},   /* MI100 */
                                             {910, 64, 64, 512, 128, 32},   /* MI200 */
                                             {942, 128, 64, 1024, 128, 32}, /* MI300 */
                                             {1030, 128, 2, 256, 2, 32},    /* RDNA 2 */
                                             {1100, 128, 4, 512, 4, 32},    /* RDNA 3 */
                                             {1200, 128, 4, 1024, 4, 32}};  /* RDNA 4 */
    const cubemmi_rates *family = families + sizeof families / sizeof *families - 1;
    while (family->architecture > device->architecture) family--;
    return family;
}

/* X(name, value). These are set by hand for an H100, and stand for every device; docs/benchmark.md tells how to refit
 * them. Times are in clocks, and rates in bytes a clock. */
/* clang-format off */
#define CUBEMMI_COSTS(X) \
    X(contention, 0.25)            /* how much of the smaller of two overlapping times shows */ \
    X(memory_contention, 0.2)      /* the same, between a product and its streaming */ \
    X(cache_share, 1)              /* of the family's rate, that products reach */ \
    X(port_rate, 56)               /* into one multiprocessor */ \
    X(memory_share, 0.92)          /* of the peak, that streaming reaches */ \
    X(cache_latency, 900) \
    X(memory_latency, 1500) \
    X(fragment_rate, 128) \
    X(warpgroup_rate, 128)         /* of its reads from the stage */ \
    X(ring_step, 150)              /* a persistent step's least time */ \
    X(barrier, 150)                /* a multistage step's */ \
    X(lone_plane, 1.3)             /* the slowdown of a plane that has a scheduler to itself */ \
    X(vector_copy, 0.12)           /* for each 16 bytes staged, as are the next two */ \
    X(element_copy, 0.25) \
    X(gather, 1.2) \
    X(decoded_group, 4)            /* for each 32 values, as is the next */ \
    X(decoded_elements, 25) \
    X(gather_latency, 700) \
    X(widening, 2)                 /* of a direct kernel's element, in multiply-adds */ \
    X(decoded_weight, 14)          /* of a streaming kernel's, likewise */ \
    X(unpacking, 3.5)              /* of a weight under the quantized algorithm, in instructions, as is the next */ \
    X(byte_product, 0.8)           /* without tensor cores, with its share of the scaling */ \
    X(issue_rate, 96)              /* of such instructions, in lanes */ \
    X(tma_write, 0.03)             /* for each byte of out, as are the next two */ \
    X(strip_write, 0.07) \
    X(narrow_write, 0.3) \
    X(operation, 0.01)             /* of an epilogue, for each element, as are the next three */ \
    X(operand, 0.03)               /* the old output, the bias or aux */ \
    X(curve, 0.14)                 /* two special functions, at 16 a clock */ \
    X(rare_activation, 0.2) \
    X(strip_latency, 500) \
    X(hidden_write, 0.2)           /* the share that shows when another team multiplies meanwhile */ \
    X(persistent_block, 500)       /* to start and end one, as are the next two */ \
    X(multistage_block, 1500) \
    X(direct_block, 800) \
    X(coded_plane, 200)            /* the instructions of that under the quantized algorithm, for each plane */ \
    X(persistent_start, 700) \
    X(lone_start, 600) \
    X(cluster_start, 300)          /* for each other cube that shares the loads */ \
    X(split_start, 1500) \
    X(split_sum, 0.08)             /* for each byte of sums */ \
    X(lean, 0.97)                  /* what is left after dropping the bounds, or 64-bit offsets */ \
    X(pass_start, 3500) \
    X(finish_split, 80)            /* for each split */ \
    X(finish_rate, 8)              /* for each multiprocessor, as is the next */ \
    X(repack_rate, 3)
/* clang-format on */

#define CUBEMMI_COST_FIELD(name, value) double name;
#define CUBEMMI_COST_VALUE(name, value) value,
typedef struct cubemmi_costs {
    CUBEMMI_COSTS(CUBEMMI_COST_FIELD)
} cubemmi_costs;
static const cubemmi_costs cubemmi_usual_costs = {CUBEMMI_COSTS(CUBEMMI_COST_VALUE)};

/* ======== src/gpu/plan/input.h ======== */

/* How a GPU kernel would read each input of a problem, and whether it can. */

/* An operand as rows of elements that are meant to be contiguous. */
typedef struct cubemmi_rows {
    int64_t count, length;
    int64_t stride, element_stride;
    int alignment; /* of every row's start, in bytes, up to 16 */
    bool vectorized;
    bool tma;
} cubemmi_rows;

CUBEMMI_HOST cubemmi_rows cubemmi_rows_in(const cubemmi_problem *problem, cubemmi_operand operand, int64_t rows,
                                          int64_t cols) {
    const int size = cubemmi_max(cubemmi_size_of(operand.type), 1); /* a packed type is only ever decoded */
    const int64_t tma_limit = ((int64_t)1 << 40) / size;
    cubemmi_rows result = {rows,  cols, rows > 1 ? operand.row_stride : 0, cols > 1 ? operand.col_stride : 1, 0,
                           false, false};
    int64_t low_bits = operand.alignment | result.stride * size;
    result.tma = (rows == 1 || result.stride >= cols) && result.stride < tma_limit && !operand.indirect;
    for (int axis = 0; axis < problem->batch_rank && !operand.indirect; axis++) {
        low_bits |= operand.batch_strides[axis] * size;
        result.tma = result.tma && operand.batch_strides[axis] >= 0 && operand.batch_strides[axis] < tma_limit;
    }
    result.alignment = (int)(low_bits & -low_bits);
    result.vectorized = result.element_stride == 1 && result.alignment == CUBEMMI_VECTOR_BYTES;
    result.tma = result.tma && result.vectorized;
    return result;
}

/* One of the problem's inputs, as a kernel would read it. */
typedef struct cubemmi_input {
    cubemmi_operand operand; /* transposed so that its rows run along M or N, and its columns along K */
    int64_t extent;
    bool k_major;
    cubemmi_rows rows;
    bool grouped, gathered; /* its blocks start at any row; its rows are looked up */
} cubemmi_input;

CUBEMMI_HOST cubemmi_input cubemmi_orient_input(const cubemmi_problem *problem, cubemmi_operand operand, int64_t extent,
                                                bool k_major) {
    const cubemmi_input input = {
        operand,
        extent,
        k_major,
        k_major ? cubemmi_rows_in(problem, operand, extent, problem->k)
                : cubemmi_rows_in(problem, cubemmi_transposed_operand(operand), problem->k, extent),
        false,
        false};
    return input;
}

/* Vectors cannot run down the columns of a grouped lhs, and TMA cannot gather. */
CUBEMMI_HOST cubemmi_input cubemmi_grouped_input(const cubemmi_problem *problem, bool k_major) {
    const int64_t rows = cubemmi_max64(problem->m, problem->source_rows);
    cubemmi_input input = cubemmi_orient_input(problem, problem->lhs, k_major ? rows : problem->m, k_major);
    input.extent = problem->m;
    input.rows.count = k_major ? problem->m : problem->k;
    input.grouped = true;
    input.gathered = problem->gathers;
    input.rows.vectorized = input.rows.vectorized && k_major;
    input.rows.tma = input.rows.tma && k_major && !input.gathered;
    return input;
}

/* Whether a stage that follows the operand's own layout would run along K. */
CUBEMMI_HOST bool cubemmi_lies_along_k(const cubemmi_problem *problem, bool rhs) {
    const int64_t along = rhs ? problem->rhs.row_stride : problem->lhs.col_stride,
                  across = rhs ? problem->rhs.col_stride : problem->lhs.row_stride;
    return (problem->grouped && !rhs) || along == 1 || across == 0 ||
           (across != 1 && cubemmi_abs64(across) >= cubemmi_abs64(along));
}

CUBEMMI_HOST cubemmi_input cubemmi_input_of(const cubemmi_problem *problem, bool rhs, bool k_major) {
    if (rhs) return cubemmi_orient_input(problem, cubemmi_transposed_operand(problem->rhs), problem->n, k_major);
    return problem->grouped ? cubemmi_grouped_input(problem, k_major)
                            : cubemmi_orient_input(problem, problem->lhs, problem->m, k_major);
}

/* A copy keeps neither a packed type nor, when it gathers, the rows' scales. */
CUBEMMI_HOST bool cubemmi_can_repack(const cubemmi_input *input) {
    return !cubemmi_is_packed(input->operand.type) && (!input->grouped || input->k_major) &&
           !(input->gathered && input->operand.scales.type && input->operand.scales.row_stride);
}

/* The input as a copy of this type, whose rows are `pitch` elements apart. Broadcast batch axes stay broadcast. */
CUBEMMI_HOST cubemmi_input cubemmi_copy_of_input(const cubemmi_problem *problem, const cubemmi_input *input,
                                                 cubemm_type type, int64_t pitch) {
    cubemmi_operand operand = input->operand;
    int64_t elements = cubemmi_bounded_product(input->rows.count, pitch);
    operand.type = type;
    operand.alignment = CUBEMMI_VECTOR_BYTES;
    operand.indirect = false;
    operand.row_stride = input->k_major ? pitch : 1;
    operand.col_stride = input->k_major ? 1 : pitch;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        if (!operand.batch_strides[axis]) continue;
        operand.batch_strides[axis] = elements;
        elements = cubemmi_bounded_product(elements, problem->batch_shape[axis]);
    }
    operand.first_byte = 0;
    operand.end_byte = cubemmi_bounded_product(elements, cubemmi_size_of(type));
    return cubemmi_orient_input(problem, operand, input->extent, input->k_major);
}

/* Its rows start on cache lines. */
CUBEMMI_HOST cubemmi_input cubemmi_repacked(const cubemmi_problem *problem, const cubemmi_input *input) {
    const cubemm_type type = input->operand.type;
    return cubemmi_copy_of_input(problem, input, type,
                                 cubemmi_round_up(input->rows.length, CUBEMMI_SWIZZLE_BYTES / cubemmi_size_of(type)));
}

/* Whether the kernel's activations are always repacked, and quantised on the way. */
CUBEMMI_HOST bool cubemmi_quantizes(const cubemmi_global_config *global) {
    return global->stage.tile.precision == CUBEMM_PRECISION_INT8;
}

CUBEMMI_HOST int64_t cubemmi_quantized_row_bytes(int64_t k) {
    return cubemmi_ceil_div(k, CUBEMMI_STEP) * CUBEMMI_QUANTIZED_STEP_BYTES;
}

CUBEMMI_HOST cubemmi_input cubemmi_quantized_input(const cubemmi_problem *problem, const cubemmi_input *input) {
    return cubemmi_copy_of_input(problem, input, CUBEMM_I8, cubemmi_quantized_row_bytes(problem->k));
}

/* Its lines run along the input's contiguous axis. */
CUBEMMI_HOST cubemmi_coded_matrix cubemmi_coded_matrix_of(const cubemmi_input *input, const void *data,
                                                          const void *scales, const void *zero_points) {
    cubemmi_operand lines = input->k_major ? input->operand : cubemmi_transposed_operand(input->operand);
    if (lines.indirect) memset(lines.batch_strides, 0, sizeof lines.batch_strides);
    return cubemmi_make_coded_matrix(&lines, data, scales, zero_points, 0);
}

/* Whether whole groups can be decoded by wide loads, with one scale for each half. ggml's odd blocks have no such
 * loads. */
CUBEMMI_HOST bool cubemmi_has_groups(const cubemmi_input *input) {
    const cubemmi_coded_matrix matrix = cubemmi_coded_matrix_of(input, NULL, NULL, NULL);
    const int bytes = cubemmi_block_bytes(matrix.type);
    return matrix.has_runs && (matrix.alignment >= 8 || (bytes > 8 && bytes % 8)) &&
           (!matrix.scale_index_stride || matrix.block_length % (CUBEMMI_GROUP / 2) == 0);
}

CUBEMMI_HOST bool cubemmi_is_copied(const cubemmi_global_config *global, const cubemmi_input *input) {
    return input->rows.vectorized && (!global->decodes || input->operand.type == global->stage.lhs.type);
}

/* On Hopper, fp8's scales are an f32 for each stage, rising within 2 GiB for a block, or else hold for all of K. Those
 * of a wide block's columns hold for the whole block too, or else are one f32 for each column. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_scales(const cubemmi_stage_config *stage,
                                                     const cubemmi_scale_layout *scales, bool of_columns) {
    const bool by_column = scales->type == CUBEMM_F32 && scales->block_rows == 1 && !scales->col_stride;
    const bool shares = of_columns && !cubemmi_has_few_columns(*stage) && scales->row_stride;
    const bool by_stage = scales->block_cols == stage->block.k && scales->type == CUBEMM_F32 &&
                          scales->row_stride >= 0 &&
                          scales->row_stride <= INT32_MAX / 4 / cubemmi_max(stage->block.m, stage->block.n);
    CUBEMMI_REQUIRE((!scales->col_stride || by_stage) &&
                        (!shares || scales->block_rows % stage->block.n == 0 || by_column),
                    PROBLEM_SCALES, scales->block_rows, scales->block_cols);
    return cubemmi_passes();
}

/* In bytes, for a multiple of the type's blocks. */
CUBEMMI_HOST int64_t cubemmi_bytes_in_blocks(cubemm_type type, int64_t values) {
    return values / cubemmi_block_values(type) * cubemmi_block_bytes(type);
}

/* The quantized algorithm copies aligned vectors. A line of a skewed format need not start on one, so long as the bytes
 * before it are another line's. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_coded_input(const cubemmi_stage_config *stage, const cubemmi_input *input,
                                                          bool is_weights) {
    const cubemmi_operand *const operand = &input->operand;
    const cubemmi_scale_layout *const scales = &operand->scales;
    const cubemm_type type = operand->type, core_scales = stage->tile.core_scales;
    const int64_t k = input->rows.length, stride = input->rows.stride;
    const bool is_dense = (is_weights ? stage->lhs.skewed : stage->rhs.skewed) && stride == k;
    const int values = cubemmi_block_values(type), bytes = cubemmi_block_bytes(type);
    int64_t low_bits = operand->alignment | (is_dense ? 0 : stride / values * bytes);
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK && !operand->indirect; axis++)
        if (operand->batch_strides[axis]) low_bits |= operand->batch_strides[axis] / values * bytes;
    CUBEMMI_REQUIRE(!input->gathered, PROBLEM_LOOKUP, 0, 0);
    CUBEMMI_REQUIRE(operand->col_stride == 1, PROBLEM_LAYOUT, stride, operand->col_stride);
    CUBEMMI_REQUIRE(low_bits % CUBEMMI_VECTOR_BYTES == 0, PROBLEM_ALIGNMENT, low_bits & -low_bits,
                    CUBEMMI_VECTOR_BYTES);
    CUBEMMI_REQUIRE(k % values == 0, PROBLEM_BOUNDS, k, values);
    if (!scales->type && core_scales != CUBEMM_UE4M3) return cubemmi_passes();
    CUBEMMI_REQUIRE((!core_scales || scales->type == core_scales) &&
                        (!scales->col_stride || scales->block_cols % cubemmi_values_in_part(stage->tile) == 0),
                    PROBLEM_SCALES, scales->block_rows, scales->block_cols);
    CUBEMMI_REQUIRE(cubemmi_bits_in(scales->zero_point_type) <= cubemmi_bits_in(type), PROBLEM_ZERO_POINTS,
                    cubemmi_bits_in(type), 0);
    return cubemmi_passes();
}

CUBEMMI_HOST bool cubemmi_loads_by_tma(const cubemmi_global_config *global, bool rhs) {
    return global->loads == CUBEMMI_LOADS_TMA || (rhs ? global->rhs : global->lhs).kind == CUBEMM_LOADER_TMA;
}

/* Whatever goes through registers can be gathered from any strides, except in the direct algorithm. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_input(const cubemmi_global_config *global, const cubemmi_input *input,
                                                    bool rhs) {
    if (global->loads == CUBEMMI_LOADS_CODES) return cubemmi_validate_coded_input(&global->stage, input, rhs);
    const cubemmi_rows *const rows = &input->rows;
    const bool direct = global->loads == CUBEMMI_LOADS_VECTORS, by_tma = cubemmi_loads_by_tma(global, rhs);
    const int64_t ends = rows->alignment | rows->length * cubemmi_size_of(input->operand.type);
    const int64_t span = input->operand.end_byte - input->operand.first_byte;
    CUBEMMI_REQUIRE(!global->narrow_offsets || span <= INT32_MAX, PROBLEM_OFFSETS, span, 0);
    if (global->loads == CUBEMMI_LOADS_GROUPS)
        CUBEMMI_REQUIRE(cubemmi_has_groups(input) && rows->length % CUBEMMI_GROUP == 0, PROBLEM_DECODING, 0, 0);
    if (global->promotes)
        CUBEMMI_VALIDATE(
            cubemmi_validate_scales(&global->stage, &input->operand.scales, rhs != global->writer.transposes));
    const bool copies = by_tma || cubemmi_loads_async((rhs ? global->rhs : global->lhs).kind);
    CUBEMMI_REQUIRE(!input->grouped || input->k_major || global->loads == CUBEMMI_LOADS_COPIES, PROBLEM_GROUPED, 0, 0);
    CUBEMMI_REQUIRE(!(copies && input->gathered) && !(by_tma && input->operand.indirect), PROBLEM_LOOKUP, 0, 0);
    if (!direct && !copies) return cubemmi_passes();
    CUBEMMI_REQUIRE(rows->element_stride == 1, PROBLEM_LAYOUT, rows->stride, rows->element_stride);
    CUBEMMI_REQUIRE(rows->vectorized, PROBLEM_ALIGNMENT, rows->alignment, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_REQUIRE(!direct || ends % CUBEMMI_VECTOR_BYTES == 0, PROBLEM_ALIGNMENT, ends & -ends, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_REQUIRE(!by_tma || rows->tma, PROBLEM_LAYOUT, rows->stride, rows->element_stride);
    return cubemmi_passes();
}

/* ======== src/gpu/plan/job.h ======== */

/* A GPU kernel meets a problem: the rules of the pair, and the job that comes of it. */

/* All that a device can object to in a valid row, at a fraction of the validators' cost. */
CUBEMMI_HOST bool cubemmi_fits(const cubemmi_batch_config *config, const cubemmi_device *device) {
    const cubemmi_tile_config *const tile = &config->global.stage.tile;
    return !((config->global.features | tile->features) & ~device->features) &&
           tile->plane_size == device->plane_size && config->units <= device->max_cube_units &&
           config->shared_bytes <= device->max_shared_bytes;
}

/* MI200's f16 and bf16 instructions flush subnormals, which is a loss of range like flex32's. */
CUBEMMI_HOST bool cubemmi_may_not_flush(const cubemmi_problem *problem, const cubemmi_device *device) {
    return device->architecture == 910 && problem->precision < CUBEMM_PRECISION_FLEX32;
}

CUBEMMI_HOST bool cubemmi_flushes_unasked(const cubemmi_entry *entry, const cubemmi_problem *problem,
                                          const cubemmi_device *device) {
    const cubemmi_tile_config *const tile = &entry->config.global.stage.tile;
    return tile->cores && cubemmi_is_half(tile->lhs) && cubemmi_may_not_flush(problem, device);
}

/* bf16 holds fp8 or fp4 times a scale of one byte exactly. In f16, a line's one scale waits for the sums. */
CUBEMMI_HOST bool cubemmi_decodes_exactly(cubemm_type type, const cubemmi_operand *operand,
                                          int64_t scale_stride_along_k) {
    if (!cubemmi_is_minifloat(operand->type)) return false;
    return type == CUBEMM_BF16 ? cubemmi_size_of(operand->scales.type) <= 1 : !scale_stride_along_k;
}

/* Every value fits an f32. A 16-bit type will do if one operand has it and the other is quantised, or if it holds both.
 */
CUBEMMI_HOST bool cubemmi_can_decode_to(const cubemmi_global_config *global, const cubemmi_problem *problem) {
    const cubemm_type type = global->stage.lhs.global_type, lhs = problem->lhs.type, rhs = problem->rhs.type;
    if (type == CUBEMM_F32 || (lhs == type && !cubemmi_is_f32_or_half(rhs)) ||
        (rhs == type && !cubemmi_is_f32_or_half(lhs)))
        return true;
    /* The order of two lines' units would follow the shape. */
    return (type == CUBEMM_BF16 || (cubemmi_has_line_units(*global) && !problem->batch_invariant)) &&
           cubemmi_decodes_exactly(type, &problem->lhs, problem->lhs.scales.col_stride) &&
           cubemmi_decodes_exactly(type, &problem->rhs, problem->rhs.scales.row_stride);
}

/* Unsigned bytes less their zero points do not fit a byte. */
CUBEMMI_HOST bool cubemmi_takes_codes(const cubemmi_tile_config *tile, const cubemmi_problem *problem) {
    const cubemm_type lhs = problem->lhs.type, rhs = problem->rhs.type;
    const cubemm_type weights = rhs == CUBEMM_U4 ? CUBEMM_I4 : rhs == CUBEMM_U8 && !tile->narrows ? CUBEMM_I8 : rhs;
    return weights == tile->weights && (tile->narrows ? cubemmi_is_f32_or_half(lhs) : lhs == tile->activations);
}

CUBEMMI_HOST bool cubemmi_takes_types(const cubemmi_entry *entry, const cubemmi_problem *problem) {
    if (entry->config.global.loads == CUBEMMI_LOADS_CODES)
        return cubemmi_takes_codes(&entry->config.global.stage.tile, problem);
    const cubemm_blueprint *const blueprint = &entry->kernel.blueprint;
    const bool same = blueprint->lhs == cubemmi_kernel_type(problem->lhs.type) &&
                      blueprint->rhs == cubemmi_kernel_type(problem->rhs.type);
    if (!cubemmi_is_decoded(problem) || cubemmi_is_fp8(blueprint->lhs)) return same;
    return entry->config.global.decodes && cubemmi_can_decode_to(&entry->config.global, problem);
}

/* Those that serve only some sizes or layouts, and sum in an order of their own, cannot. */
CUBEMMI_HOST bool cubemmi_can_be_invariant(const cubemmi_global_config *global) {
    return !cubemmi_is_stageless(global->loads) &&
           !(global->writer.transposes && (global->decodes || global->promotes));
}

/* The rules that no schedule can get round. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_entry(const cubemmi_entry *entry, const cubemmi_problem *problem,
                                                    const cubemmi_device *device) {
    const cubemmi_global_config *const global = &entry->config.global;
    const cubemm_size granule = global->granule;
    CUBEMMI_REQUIRE(cubemmi_takes_types(entry, problem), PROBLEM_TYPES, problem->lhs.type, problem->rhs.type);
    CUBEMMI_REQUIRE(global->stage.tile.precision <= problem->precision, PROBLEM_PRECISION, 0, 0);
    CUBEMMI_REQUIRE(!problem->batch_invariant || cubemmi_can_be_invariant(global), PROBLEM_INVARIANCE, 0, 0);
    if (!cubemmi_fits(&entry->config, device)) CUBEMMI_VALIDATE(cubemmi_validate_batch(entry->config, *device));
    CUBEMMI_REQUIRE(!cubemmi_flushes_unasked(entry, problem, device), PROBLEM_SUBNORMALS, 0, 0);
    CUBEMMI_REQUIRE(!problem->grouped || granule.m == 1, PROBLEM_GROUPED, 0, 0);
    CUBEMMI_REQUIRE(problem->m % granule.m == 0, PROBLEM_BOUNDS, problem->m, granule.m);
    CUBEMMI_REQUIRE(problem->n % granule.n == 0, PROBLEM_BOUNDS, problem->n, granule.n);
    CUBEMMI_REQUIRE(problem->k % granule.k == 0, PROBLEM_BOUNDS, problem->k, granule.k);
    CUBEMMI_REQUIRE(!global->writer.blind || problem->alpha == 1 || (problem->beta == 0 && !problem->bias.type),
                    PROBLEM_EPILOGUE, 0, 0);
    CUBEMMI_REQUIRE(global->loads != CUBEMMI_LOADS_CODES || problem->k <= CUBEMMI_MAX_CODED_DEPTH, PROBLEM_EXTENT,
                    problem->k, CUBEMMI_MAX_CODED_DEPTH);
    const bool by_tma = cubemmi_loads_by_tma(global, false) || cubemmi_loads_by_tma(global, true);
    if (!by_tma && !problem->grouped) return cubemmi_passes();
    int64_t longest = by_tma ? cubemmi_max64(cubemmi_max64(problem->m, problem->n), problem->k) : 0;
    for (int axis = 0; axis < problem->batch_rank; axis++) longest = cubemmi_max64(longest, problem->batch_shape[axis]);
    longest = cubemmi_max64(longest, cubemmi_count_blocks(entry, problem, true));
    CUBEMMI_REQUIRE(longest <= CUBEMMI_TMA_MAX_EXTENT, PROBLEM_EXTENT, longest, CUBEMMI_TMA_MAX_EXTENT);
    CUBEMMI_REQUIRE(problem->batch_rank <= CUBEMMI_TMA_BATCH_RANK, PROBLEM_EXTENT, problem->batch_rank,
                    CUBEMMI_TMA_BATCH_RANK);
    return cubemmi_passes();
}

CUBEMMI_HOST bool cubemmi_has_common_activation(const cubemmi_problem *problem) {
    const cubemm_activation f = problem->activation;
    return (f == CUBEMM_ACTIVATION_RELU || f == CUBEMM_ACTIVATION_GELU_TANH || f == CUBEMM_ACTIVATION_SILU) &&
           problem->aux_role != CUBEMM_AUX_DERIVATIVE && problem->out.type != CUBEMM_F64;
}

CUBEMMI_HOST bool cubemmi_adds_columns(const cubemmi_problem *problem) {
    const cubemmi_operand *const bias = &problem->bias;
    return bias->type && problem->beta == 0 && bias->type == cubemmi_usual_out_of(problem->lhs.type) &&
           !bias->row_stride && bias->col_stride == 1;
}

CUBEMMI_HOST cubemmi_epilogue_kind cubemmi_kind_of_epilogue(const cubemmi_problem *problem) {
    if (problem->triangle) return CUBEMMI_EPILOGUE_ANY;
    if ((problem->activation || problem->aux_role) &&
        (!cubemmi_has_common_activation(problem) || problem->aux_role == CUBEMM_AUX_SAVE))
        return CUBEMMI_EPILOGUE_ANY;
    if (problem->beta != 0 || problem->aux_role || cubemmi_is_smooth(problem->activation))
        return CUBEMMI_EPILOGUE_COMMON;
    return !problem->bias.type || cubemmi_adds_columns(problem) ? CUBEMMI_EPILOGUE_LIGHT : CUBEMMI_EPILOGUE_COMMON;
}

CUBEMMI_HOST bool cubemmi_takes_any_output(const cubemmi_problem *problem, const cubemmi_rows *out_rows) {
    (void)problem, (void)out_rows;
    return true;
}

/* Whether the TMA writer can read a bias or an aux. */
CUBEMMI_HOST bool cubemmi_has_pairs(const cubemmi_problem *problem, const cubemmi_operand *operand) {
    if (!operand->type || operand->col_stride == 0) return true;
    const cubemmi_rows rows = cubemmi_rows_in(problem, *operand, problem->m, problem->n);
    return rows.element_stride == 1 && rows.alignment >= 2 * cubemmi_size_of(operand->type) &&
           (!cubemmi_is_half(operand->type) || operand->type == cubemmi_usual_out_of(problem->lhs.type));
}

/* Whether TMA can store the output, with the epilogue applied in registers. */
CUBEMMI_HOST bool cubemmi_suits_tma_writer(const cubemmi_problem *problem, const cubemmi_rows *out_rows) {
    const cubemm_type out = problem->out.type;
    /* TMA writes whole vectors, even past the end of a row. */
    if (!out_rows->tma || problem->n * cubemmi_size_of(out) % CUBEMMI_VECTOR_BYTES || problem->scatters ||
        problem->triangle)
        return false;
    if (cubemmi_is_half(out) && out != cubemmi_usual_out_of(problem->lhs.type)) return false;
    if (!cubemmi_has_pairs(problem, &problem->bias)) return false;
    if (!problem->aux_role) return true;
    if (problem->aux_role != CUBEMM_AUX_SAVE)
        return problem->aux.type == cubemmi_usual_out_of(problem->lhs.type) && problem->aux.col_stride == 1 &&
               cubemmi_has_pairs(problem, &problem->aux);
    return problem->aux.type == out && cubemmi_rows_in(problem, problem->aux, problem->m, problem->n).tma;
}

typedef enum cubemmi_input_form {
    CUBEMMI_AS_GIVEN,
    CUBEMMI_REPACKED,
    CUBEMMI_IN_BYTES,
    CUBEMMI_INPUT_FORMS
} cubemmi_input_form;

/* What every kernel's job for one problem shares. Each form of an input is worked out when it is first asked for. */
typedef struct cubemmi_workload {
    const cubemmi_problem *problem;
    bool decoded, along_k[2];
    bool writes_vectors, suits_writer[CUBEMMI_WRITER_COUNT];
    int forms; /* that are known */
    bool known[2][2][CUBEMMI_INPUT_FORMS];
    cubemmi_input inputs[2][2][CUBEMMI_INPUT_FORMS]; /* by whether it is rhs and k-major */
} cubemmi_workload;

CUBEMMI_HOST void cubemmi_open_workload(cubemmi_workload *workload, const cubemmi_problem *problem) {
    const cubemmi_rows out = cubemmi_rows_in(problem, problem->out, problem->m, problem->n);
    workload->problem = problem;
    workload->decoded = cubemmi_is_decoded(problem);
    workload->along_k[0] = cubemmi_lies_along_k(problem, false);
    workload->along_k[1] = cubemmi_lies_along_k(problem, true);
    workload->writes_vectors = out.vectorized;
#define CUBEMMI_ASK_WRITER(word, expand, suits, cost) \
    workload->suits_writer[CUBEMMI_WRITER_##word] = suits(problem, &out);
    CUBEMMI_WRITERS(CUBEMMI_ASK_WRITER)
    workload->forms = 0;
    memset(workload->known, 0, sizeof workload->known);
}

CUBEMMI_HOST cubemmi_writer_kind cubemmi_writer_for(const cubemmi_workload *workload, cubemmi_writer_kind wanted) {
    return workload->suits_writer[wanted] ? wanted : CUBEMMI_WRITER_strips;
}

/* A copy is only for an input that can be repacked, and after its own form is known. */
CUBEMMI_HOST void cubemmi_learn_input(cubemmi_workload *workload, bool rhs, bool k_major, cubemmi_input_form form) {
    cubemmi_input *const forms = workload->inputs[rhs][k_major];
    forms[form] = form == CUBEMMI_AS_GIVEN   ? cubemmi_input_of(workload->problem, rhs, k_major)
                  : form == CUBEMMI_REPACKED ? cubemmi_repacked(workload->problem, &forms[CUBEMMI_AS_GIVEN])
                                             : cubemmi_quantized_input(workload->problem, &forms[CUBEMMI_AS_GIVEN]);
    workload->known[rhs][k_major][form] = true;
    workload->forms++;
}

CUBEMMI_HOST bool cubemmi_reads_along_k(const cubemmi_workload *workload, const cubemmi_entry *entry, bool rhs) {
    const cubemmi_stage_config *const stage = &entry->config.global.stage;
    const cubemmi_stage_memory *const memory = rhs != entry->kernel.blueprint.swapped ? &stage->rhs : &stage->lhs;
    return memory->follows_global ? workload->along_k[rhs] : memory->k_major;
}

CUBEMMI_HOST const cubemmi_input *cubemmi_find_input(cubemmi_workload *workload, const cubemmi_entry *entry, bool rhs,
                                                     cubemmi_input_form form) {
    const bool k_major = cubemmi_reads_along_k(workload, entry, rhs);
    if (!workload->known[rhs][k_major][form]) cubemmi_learn_input(workload, rhs, k_major, form);
    return &workload->inputs[rhs][k_major][form];
}

/* A kernel, a problem, and the inputs as the kernel will find them after any repacking. */
typedef struct cubemmi_job {
    const cubemmi_entry *entry;
    const cubemmi_problem *problem;
    const cubemmi_input *lhs, *rhs;        /* in the workload */
    int64_t block_rows, block_cols, steps; /* in the kernel's orientation */
    int64_t blocks;                        /* in all matrices; of a triangle, an estimate */
    bool writes_vectors;
    cubemmi_writer_kind writer; /* unless K is split */
} cubemmi_job;

CUBEMMI_HOST void cubemmi_make_job(cubemmi_job *job, const cubemmi_entry *entry, cubemmi_workload *workload) {
    const cubemmi_cubes blocks = cubemmi_items_of(entry, workload->problem, 1, 1, false);
    job->entry = entry;
    job->problem = workload->problem;
    job->lhs = cubemmi_find_input(workload, entry, false, CUBEMMI_AS_GIVEN);
    job->rhs = cubemmi_find_input(workload, entry, true, CUBEMMI_AS_GIVEN);
    job->block_rows = blocks.x;
    job->block_cols = blocks.y;
    job->steps = cubemmi_ceil_div(workload->problem->k, entry->config.global.stage.block.k);
    job->blocks = cubemmi_volume_of(blocks);
    if (job->problem->triangle) job->blocks = cubemmi_blocks_in_triangle(entry, job->problem, job->blocks);
    job->writes_vectors = workload->writes_vectors;
    job->writer = cubemmi_writer_for(workload, entry->config.global.writer.kind);
}

CUBEMMI_HOST void cubemmi_apply_repacking(cubemmi_job *job, cubemmi_workload *workload,
                                          const cubemm_schedule *schedule) {
    if (schedule->repack_lhs && cubemmi_can_repack(job->lhs))
        job->lhs =
            cubemmi_find_input(workload, job->entry, false,
                               cubemmi_quantizes(&job->entry->config.global) ? CUBEMMI_IN_BYTES : CUBEMMI_REPACKED);
    if (schedule->repack_rhs && cubemmi_can_repack(job->rhs))
        job->rhs = cubemmi_find_input(workload, job->entry, true, CUBEMMI_REPACKED);
}

/* ======== src/gpu/plan/schedule.h ======== */

/* What a schedule does to a job, and its rules. */

enum { CUBEMMI_MAX_WORKSPACE_SPLITS = 1024, CUBEMMI_WORKSPACE_ALIGNMENT = 256 };

CUBEMMI_HOST int cubemmi_cluster_cubes(const cubemm_schedule *schedule) {
    return schedule->cluster_m * schedule->cluster_n * schedule->cluster_splits;
}

/* Whether a cube has only its own items, so that under a cap several launches must share them out. */
CUBEMMI_HOST bool cubemmi_takes_turns(const cubemmi_batch_config *config) {
    return !config->global.persistent && !config->global.takes_mapping;
}

CUBEMMI_HOST bool cubemmi_splits_in_clusters(const cubemmi_global_config *global, const cubemmi_device *device) {
    return global->writer.sums_splits && device->clusters[2];
}

/* The sums of a split cost as much as strips, and never go by TMA. */
CUBEMMI_HOST cubemmi_writer_kind cubemmi_writer_under(const cubemmi_job *job, const cubemm_schedule *schedule) {
    return schedule->cluster_splits * schedule->workspace_splits > 1 ? CUBEMMI_WRITER_strips : job->writer;
}

/* With those that only complete a cluster. */
CUBEMMI_HOST int64_t cubemmi_clustered_blocks(const cubemmi_job *job, const cubemm_schedule *schedule) {
    const int m = schedule->cluster_m, n = schedule->cluster_n;
    if (m * n == 1) return job->blocks;
    const int64_t blocks = cubemmi_volume_of(cubemmi_items_of(job->entry, job->problem, m, n, false)) * m * n;
    return job->problem->triangle ? cubemmi_blocks_in_triangle(job->entry, job->problem, blocks) : blocks;
}

/* Under a cap, a mapping that leaves the number of cubes open gets as many as are allowed. */
CUBEMMI_HOST cubemmi_mapper cubemmi_map_job(const cubemmi_job *job, const cubemm_schedule *schedule,
                                            const cubemmi_device *device) {
    cubemmi_cubes blocks = cubemmi_items_of(job->entry, job->problem, 1, 1, true);
    blocks.z = cubemmi_bounded_product(blocks.z, schedule->workspace_splits);
    cubemm_mapping mapping = schedule->mapping;
    const cubemm_counts sizes = mapping.partition, counts = mapping.cubes;
    if (device->capped && !(sizes.m | sizes.n | sizes.batch | counts.m | counts.n | counts.batch)) {
        mapping.cubes.batch = (int)cubemmi_min64(blocks.z, device->multiprocessors);
        mapping.cubes.n = (int)cubemmi_min64(blocks.y, device->multiprocessors / mapping.cubes.batch);
        mapping.cubes.m = (int)cubemmi_min64(blocks.x, device->multiprocessors / mapping.cubes.batch / mapping.cubes.n);
    }
    return cubemmi_make_mapper(mapping, blocks, device);
}

/* Of one split's sums. */
CUBEMMI_HOST int64_t cubemmi_partial_bytes(const cubemmi_job *job) {
    return cubemmi_out_matrices(job->problem) * job->problem->m * job->problem->n *
           cubemmi_size_of(job->entry->config.global.stage.tile.accumulator);
}

/* The workspace holds a repacked lhs at its first aligned byte, then a repacked rhs, then partial outputs. */
typedef struct cubemmi_workspace_layout {
    int64_t rhs, partials, size;
} cubemmi_workspace_layout;

CUBEMMI_HOST cubemmi_workspace_layout cubemmi_lay_out_workspace(const cubemmi_job *job,
                                                                const cubemm_schedule *schedule) {
    cubemmi_workspace_layout layout = CUBEMM_ZERO;
    layout.rhs = schedule->repack_lhs ? job->lhs->operand.end_byte : 0;
    layout.partials = layout.rhs + (schedule->repack_rhs ? job->rhs->operand.end_byte : 0);
    layout.size = layout.partials;
    if (schedule->workspace_splits > 1)
        layout.size += cubemmi_bounded_product(cubemmi_partial_bytes(job), schedule->workspace_splits);
    if (layout.size) layout.size += CUBEMMI_WORKSPACE_ALIGNMENT;
    return layout;
}

/* Each cube's part of a shared stage must be whole groups of 8 swizzled rows. */
CUBEMMI_HOST bool cubemmi_divides_among(const cubemmi_stage_memory *memory, int cubes) {
    return (cubes == 1 || cubes == 2 || cubes == 4) && memory->extent % (8 * cubes) == 0 &&
           memory->depth % (8 * cubes) == 0;
}

CUBEMMI_HOST bool cubemmi_can_share_loads(const cubemmi_batch_config *config, int cluster_m, int cluster_n) {
    const cubemmi_stage_config *const stage = &config->global.stage;
    if (cluster_m == 1 && cluster_n == 1) return true;
    return config->global.loads == CUBEMMI_LOADS_TMA && cubemmi_divides_among(&stage->lhs, cluster_n) &&
           cubemmi_divides_among(&stage->rhs, cluster_m) && cluster_m * cluster_n <= 4;
}

/* The rules that clusters and splits have no bearing on, for a job whose repacking has been applied. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_job(const cubemmi_job *job, const cubemm_schedule *schedule) {
    const cubemmi_global_config *const global = &job->entry->config.global;
    CUBEMMI_REQUIRE(!(schedule->repack_lhs && !cubemmi_can_repack(job->lhs)) &&
                        !(schedule->repack_rhs && !cubemmi_can_repack(job->rhs)),
                    SCHEDULE_REPACK, 0, 0);
    CUBEMMI_VALIDATE(cubemmi_validate_input(global, job->lhs, false));
    return cubemmi_validate_input(global, job->rhs, true);
}

/* What only a caller or a saved string can get wrong. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_order(const cubemmi_entry *entry, const cubemm_schedule *schedule) {
    CUBEMMI_REQUIRE(schedule->band >= 0, SCHEDULE_BAND, schedule->band, 0);
    return cubemmi_validate_mapping(&schedule->mapping, entry->config.global.algorithm);
}

/* The rest. */
CUBEMMI_HOST cubemmi_verdict cubemmi_validate_schedule(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                       size_t workspace_size, const cubemmi_device *device) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const int in_cluster = schedule->cluster_splits, in_workspace = schedule->workspace_splits;
    CUBEMMI_REQUIRE(cubemmi_can_share_loads(config, schedule->cluster_m, schedule->cluster_n), SCHEDULE_CLUSTER,
                    schedule->cluster_m, schedule->cluster_n);
    CUBEMMI_REQUIRE(in_cluster >= 1 && in_cluster <= CUBEMMI_MAX_CLUSTER && in_workspace >= 1 &&
                        in_workspace <= CUBEMMI_MAX_WORKSPACE_SPLITS,
                    SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(in_cluster == 1 ||
                        (config->global.writer.sums_splits && schedule->cluster_m * schedule->cluster_n == 1),
                    SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(in_workspace == 1 || !job->problem->grouped, SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(in_workspace == 1 || !config->global.persistent ||
                        job->block_rows * job->block_cols * job->problem->batches * in_workspace <=
                            CUBEMMI_TMA_MAX_EXTENT,
                    SCHEDULE_SPLITS, in_cluster, in_workspace);
    CUBEMMI_REQUIRE(!job->problem->batch_invariant || in_cluster * in_workspace == 1, PROBLEM_INVARIANCE, 0, 0);
    const int64_t needed = cubemmi_lay_out_workspace(job, schedule).size;
    CUBEMMI_REQUIRE(needed <= CUBEMMI_MAX_EXTENT && (uint64_t)needed <= workspace_size, SCHEDULE_WORKSPACE, needed,
                    (int64_t)workspace_size);
    const int cubes = cubemmi_cluster_cubes(schedule), clusters = cubemmi_clusters_of(device, cubes);
    CUBEMMI_REQUIRE(clusters, CLUSTER_SIZE, cubes, 0);
    if (in_cluster > 1) { /* its grid has a cluster for every item, and cannot be folded */
        const int64_t items = cubemmi_count_blocks(job->entry, job->problem, true) * in_workspace;
        CUBEMMI_REQUIRE(items <= device->max_cubes.x, CUBE_COUNT, items, 0);
        CUBEMMI_REQUIRE(!device->capped || items <= clusters, CUBE_CAP, items * cubes, device->multiprocessors);
    }
    if (!config->global.takes_mapping) return cubemmi_passes();
    const cubemmi_mapper mapper = cubemmi_map_job(job, schedule, device);
    CUBEMMI_REQUIRE(mapper.grid.x, CUBE_COUNT, cubemmi_count_cubes(mapper.spans), 0);
    CUBEMMI_REQUIRE(!device->capped || cubemmi_count_cubes(mapper.grid) <= device->multiprocessors, CUBE_CAP,
                    cubemmi_count_cubes(mapper.grid), device->multiprocessors);
    return cubemmi_passes();
}

/* Cubes that one multiprocessor can hold at once. */
CUBEMMI_HOST int cubemmi_resident_cubes(const cubemmi_batch_config *config, const cubemmi_device *device) {
    if (device->capped) return 1;
    return cubemmi_max(cubemmi_min(config->residency, device->multiprocessor_shared_bytes /
                                                          (config->shared_bytes + CUBEMMI_RESERVED_SHARED_BYTES)),
                       1);
}

/* ======== src/gpu/plan/cost.h ======== */

/* Estimates a GPU kernel's time, in clocks, from the work of the busiest multiprocessor and the traffic to memory. */

/* That meet one matrix of rhs. */
CUBEMMI_HOST int64_t cubemmi_likely_rows(const cubemmi_problem *problem) {
    return problem->grouped ? cubemmi_ceil_div(problem->m, problem->batches) : problem->m;
}

/* A few rows against a large matrix, as in decoding, whose weights are taken to be in no cache. */
CUBEMMI_HOST bool cubemmi_is_skinny(const cubemmi_problem *problem) {
    const int64_t m = cubemmi_likely_rows(problem);
    return cubemmi_min64(m, problem->n) <= 128 && cubemmi_max64(m, problem->n) >= 512 && problem->k >= 512;
}

CUBEMMI_HOST double cubemmi_bytes_per_value(cubemm_type type) {
    return cubemmi_is_ordinary(type) ? cubemmi_size_of(type)
                                     : (double)cubemmi_block_bytes(type) / cubemmi_block_values(type);
}

CUBEMMI_HOST double cubemmi_values_of(const cubemmi_problem *problem, const cubemmi_operand *operand, int64_t rows,
                                      int64_t cols) {
    double values = (double)rows * (double)cols;
    for (int axis = 0; axis < problem->batch_rank; axis++)
        if (operand->batch_strides[axis])
            values *= (double)(problem->grouped ? cubemmi_busy_groups(problem) : problem->batch_shape[axis]);
    return values;
}

/* How a problem meets a device, whatever the kernel. */
typedef struct cubemmi_model {
    const cubemmi_device *device;
    const cubemmi_costs *costs;
    const cubemmi_rates *rates;
    int64_t rows;                        /* that are likely */
    double lhs_size, rhs_size, out_size; /* bytes for each value */
    double cache_rate, latency;
    double epilogue;  /* its time for each element, apart from storing it */
    double streaming; /* the time to move all three operands; 0 if they are in L2 */
} cubemmi_model;

CUBEMMI_HOST double cubemmi_epilogue_cost(const cubemmi_costs *costs, const cubemmi_problem *problem) {
    const cubemmi_epilogue_kind kind = cubemmi_kind_of_epilogue(problem);
    const int operations = (problem->alpha != 1) + (problem->activation != 0) + (kind != CUBEMMI_EPILOGUE_LIGHT),
              operands = (problem->beta != 0) + (problem->bias.type != 0) + (problem->aux_role != 0);
    return operations * costs->operation + operands * costs->operand +
           (cubemmi_is_smooth(problem->activation) ? costs->curve : 0) +
           (problem->activation && !cubemmi_has_common_activation(problem) ? costs->rare_activation : 0);
}

CUBEMMI_HOST void cubemmi_make_model(cubemmi_model *model, const cubemmi_problem *problem,
                                     const cubemmi_device *device) {
    const cubemmi_costs *const costs = model->costs = device->costs ? device->costs : &cubemmi_usual_costs;
    model->device = device;
    model->rates = cubemmi_rates_of(device);
    model->rows = cubemmi_likely_rows(problem);
    model->lhs_size = cubemmi_bytes_per_value(problem->lhs.type);
    model->rhs_size = cubemmi_bytes_per_value(problem->rhs.type);
    model->out_size = cubemmi_size_of(problem->out.type);
    const double bytes = cubemmi_values_of(problem, &problem->lhs, problem->m, problem->k) * model->lhs_size +
                         cubemmi_values_of(problem, &problem->rhs, problem->k, problem->n) * model->rhs_size +
                         cubemmi_values_of(problem, &problem->out, problem->m, problem->n) * model->out_size;
    const bool streams = bytes > (double)device->cache_bytes || cubemmi_is_skinny(problem);
    model->epilogue = cubemmi_epilogue_cost(costs, problem);
    model->cache_rate = costs->cache_share * model->rates->cache;
    model->latency = streams ? costs->memory_latency : costs->cache_latency;
    model->streaming =
        streams ? bytes * device->megahertz / (costs->memory_share * device->memory_bytes_per_microsecond) : 0;
}

CUBEMMI_HOST double cubemmi_larger(double a, double b) {
    return a > b ? a : b;
}

/* Two kinds of work that go on at once, but not quite independently. */
CUBEMMI_HOST double cubemmi_contending(double a, double b, double contention) {
    const double larger = cubemmi_larger(a, b), smaller = a < b ? a : b;
    return larger + contention * smaller * smaller / (larger + 1);
}

CUBEMMI_HOST double cubemmi_at_once(const cubemmi_model *model, double a, double b) {
    return cubemmi_contending(a, b, model->costs->contention);
}

/* A piece of one block's work: how long it keeps the multiprocessor busy, and how long it takes even alone. */
typedef struct cubemmi_effort {
    double busy, alone;
} cubemmi_effort;

CUBEMMI_HOST double cubemmi_together(const cubemmi_model *model, cubemmi_effort effort, int64_t blocks) {
    return cubemmi_at_once(model, effort.busy * (double)blocks, effort.alone);
}

/* Multiply-adds in a clock, for each kind of flavor. */
CUBEMMI_HOST double cubemmi_unit_rate(const cubemmi_model *model, const cubemmi_tile_config *tile) {
    if (tile->accumulator == CUBEMM_F32) return model->rates->f32;
    return tile->accumulator == CUBEMM_F64 ? model->rates->f64 : tile->accumulator == CUBEMM_I64 ? 16 : 64;
}

CUBEMMI_HOST double cubemmi_core_rate(const cubemmi_model *model, const cubemmi_tile_config *tile) {
    const cubemmi_rates *const rates = model->rates;
    if (tile->core_scales) return rates->mma_f16 * (tile->lhs == CUBEMM_E2M1 ? 4 : 2);
    const int size = cubemmi_size_of(tile->lhs);
    if (tile->cores) return size >= 4 ? rates->mma_f64 : rates->mma_f16; /* AMD's f32 and f64 run at one rate */
    const bool slow = tile->accumulator == CUBEMM_F32 && tile->lhs != CUBEMM_I8 && model->device->slow_float_sums;
    return size == 8 ? rates->mma_f64 : rates->mma_f16 * (slow ? 1 : 2) / size;
}

CUBEMMI_HOST double cubemmi_warpgroup_rate(const cubemmi_model *model, const cubemmi_tile_config *tile) {
    (void)model;
    return 256.0 * tile->vector;
}

CUBEMMI_HOST double cubemmi_peak_rate(const cubemmi_model *model, const cubemmi_tile_config *tile) {
#define CUBEMMI_RATE_IF(word, name, planes, sums, form, rate) tile->flavor == CUBEMM_FLAVOR_##name ? rate(model, tile):
    return CUBEMMI_FLAVORS(CUBEMMI_RATE_IF) 0;
}

/* For each byte of out. */
CUBEMMI_HOST double cubemmi_write_cost(const cubemmi_costs *costs, cubemmi_writer_kind writer, bool writes_vectors) {
#define CUBEMMI_COST_IF(word, expand, suits, cost) writer == CUBEMMI_WRITER_##word ? costs->cost:
    return !writes_vectors ? costs->narrow_write : CUBEMMI_WRITERS(CUBEMMI_COST_IF) 0;
}

/* What a team spends on filling one input's stage itself. */
CUBEMMI_HOST cubemmi_effort cubemmi_staging(const cubemmi_costs *costs, const cubemmi_global_config *global,
                                            const cubemmi_stage_memory *memory, const cubemmi_input *input) {
    const int units = global->stage.units, size = cubemmi_size_of(memory->type);
    const int vectors = memory->extent * memory->depth * size / CUBEMMI_VECTOR_BYTES;
    cubemmi_effort effort = {vectors * costs->vector_copy, 0};
    if (memory->type == memory->global_type && cubemmi_is_copied(global, input)) return effort;
    if (global->decodes) {
        const double groups = (double)memory->extent * memory->depth / CUBEMMI_GROUP;
        effort.busy = groups * (cubemmi_has_groups(input) ? costs->decoded_group : costs->decoded_elements);
        effort.alone = costs->gather_latency * groups / units;
    } else if (cubemmi_size_of(memory->global_type) >= 4) {
        effort.busy = vectors * costs->element_copy;
    } else {
        effort.busy = vectors * costs->gather * 2 / size;
        effort.alone = costs->gather_latency * vectors / (units * cubemmi_min(size, 2));
    }
    return effort;
}

/* A step of the quantized algorithm: its tensor cores, and the instructions that decode, copy and scale. */
CUBEMMI_HOST double cubemmi_coded_step(const cubemmi_model *model, const cubemmi_stage_config *stage) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_tile_config *const tile = &stage->tile;
    const bool minifloats = tile->takes_minifloats, offsets = cubemmi_has_offsets(tile->weights);
    const double m = stage->block.m, n = stage->block.n, products = m * n * stage->block.k;
    const double decoded = minifloats && tile->lhs != CUBEMM_F16
                               ? 0
                               : m * stage->partitions.n + (minifloats ? n * stage->partitions.m : 0);
    const int for_each_sum = tile->core_scales || tile->multiplies_factors ? 0
                             : minifloats                                  ? 2
                             : tile->narrows                               ? 2 + offsets
                                                                           : 1;
    const int passes = 1 + (offsets && !tile->narrows) + (tile->multiplies_factors && tile->lhs == CUBEMM_BF16);
    const double instructions =
        decoded * stage->block.k * costs->unpacking +
        products * (tile->tensor_cores ? (double)for_each_sum / tile->size.k : costs->byte_product);
    const double issuing = instructions / costs->issue_rate +
                           (stage->lhs.bytes + stage->rhs.bytes) * costs->vector_copy / CUBEMMI_VECTOR_BYTES;
    if (!tile->tensor_cores) return issuing;
    return cubemmi_at_once(model, issuing, products * passes / cubemmi_peak_rate(model, tile));
}

/* One step along K, apart from waiting for its inputs. */
CUBEMMI_HOST cubemmi_effort cubemmi_multiplying(const cubemmi_model *model, const cubemmi_job *job) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_global_config *const global = &job->entry->config.global;
    const cubemmi_stage_config *const stage = &global->stage;
    const double m = stage->block.m, n = stage->block.n,
                 per_output = stage->block.k / cubemmi_peak_rate(model, &stage->tile);
    cubemmi_effort effort = {0, costs->ring_step};
    if (cubemmi_is_stageless(global->loads)) {
        const double per_weight = global->decodes ? costs->decoded_weight : costs->widening;
        effort.alone = effort.busy = (m * n + costs->widening * m * stage->planes + per_weight * n) * per_output;
        return effort;
    }
    if (global->loads == CUBEMMI_LOADS_CODES) {
        effort.busy = cubemmi_coded_step(model, stage);
        effort.alone = effort.busy * 4 / stage->planes * costs->lone_plane + costs->barrier;
        return effort;
    }
    /* Each plane or warpgroup reads its own rows and columns of the stage. */
    const bool by_warpgroups = stage->tile.warpgroup;
    const double cols = stage->tile.pipelined ? global->writer.plane_cols : n / stage->partitions.n,
                 rows = by_warpgroups           ? stage->tile.size.m
                        : stage->tile.pipelined ? m * n / cols / stage->planes
                                                : m / stage->partitions.m;
    const double fragment_bytes =
        m * n / (rows * cols) * (rows + cols) * stage->block.k * cubemmi_size_of(stage->lhs.type);
    effort.busy = cubemmi_at_once(model, m * n * per_output,
                                  fragment_bytes / (by_warpgroups ? costs->warpgroup_rate : costs->fragment_rate));
    if (global->loads == CUBEMMI_LOADS_TMA) return effort;
    const cubemmi_effort lhs = cubemmi_staging(costs, global, &stage->lhs, job->lhs);
    const cubemmi_effort rhs = cubemmi_staging(costs, global, &stage->rhs, job->rhs);
    effort.busy += lhs.busy + rhs.busy;
    effort.alone = effort.busy * 4 / stage->planes * costs->lone_plane + costs->barrier + lhs.alone + rhs.alone;
    return effort;
}

/* What each block of a job asks of a multiprocessor, whatever the schedule. */
typedef struct cubemmi_demand {
    cubemmi_effort step;
    double lhs_bytes, rhs_bytes; /* that a step reads, in the kernel's orientation */
    double arrival;              /* their time to come in */
    double outputs;              /* that are inside the matrix */
    double start;                /* and end */
    int resident_cubes;
    int side_by_side; /* blocks in a cube */
} cubemmi_demand;

CUBEMMI_HOST void cubemmi_make_demand(cubemmi_demand *demand, const cubemmi_model *model, const cubemmi_job *job) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_batch_config *const config = &job->entry->config;
    const cubemm_size block = config->global.stage.block;
    const bool swapped = job->entry->kernel.blueprint.swapped;
    const double lhs_size =
        cubemmi_quantizes(&config->global) ? (double)CUBEMMI_QUANTIZED_STEP_BYTES / CUBEMMI_STEP : model->lhs_size;
    const double rows = (double)cubemmi_min64(swapped ? job->problem->n : model->rows, block.m),
                 cols = (double)cubemmi_min64(swapped ? model->rows : job->problem->n, block.n),
                 depth = (double)cubemmi_min64(job->problem->k, block.k);
    demand->step = cubemmi_multiplying(model, job);
    demand->step.alone =
        cubemmi_at_once(model, demand->step.alone, model->latency / cubemmi_max(config->global.stages - 1, 1));
    demand->lhs_bytes = rows * depth * (swapped ? model->rhs_size : lhs_size);
    demand->rhs_bytes = cols * depth * (swapped ? lhs_size : model->rhs_size);
    /* TMA takes as long to fill in zeros beyond the edges. */
    demand->arrival = (config->global.persistent ? config->global.stage_bytes : demand->lhs_bytes + demand->rhs_bytes) /
                      costs->port_rate;
    demand->outputs = rows * cols;
    demand->start = config->global.persistent                    ? costs->persistent_block
                    : cubemmi_is_stageless(config->global.loads) ? costs->direct_block
                                                                 : costs->multistage_block;
    demand->resident_cubes = cubemmi_resident_cubes(config, model->device);
    demand->side_by_side = config->global.persistent ? 1 : config->teams;
}

/* A whole step, while `active` multiprocessors read. */
CUBEMMI_HOST cubemmi_effort cubemmi_stepping(const cubemmi_model *model, const cubemmi_demand *demand, int cluster_m,
                                             int cluster_n, int64_t active) {
    const double from_cache = (demand->lhs_bytes / cluster_n + demand->rhs_bytes / cluster_m) * (double)active /
                              (model->device->multiprocessors * model->cache_rate);
    const cubemmi_effort effort = {
        cubemmi_at_once(model, demand->step.busy, cubemmi_at_once(model, from_cache, demand->arrival)),
        demand->step.alone};
    return effort;
}

/* Starting a block and writing it. */
CUBEMMI_HOST cubemmi_effort cubemmi_finishing(const cubemmi_model *model, const cubemmi_job *job,
                                              const cubemmi_demand *demand, const cubemm_schedule *schedule) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_global_config *const global = &job->entry->config.global;
    const bool partial = schedule->workspace_splits > 1, summed = schedule->cluster_splits > 1;
    const cubemmi_writer_kind writer = cubemmi_writer_under(job, schedule);
    const double sum_size = partial || summed ? cubemmi_size_of(global->stage.tile.accumulator) : 0;
    double per_output = (partial ? sum_size : model->out_size) * cubemmi_write_cost(costs, writer, job->writes_vectors);
    if (!partial) per_output += model->epilogue;
    if (summed) per_output = per_output / schedule->cluster_splits + sum_size * costs->split_sum;
    cubemmi_effort effort = {demand->outputs * per_output, demand->outputs * per_output + demand->start};
    if (global->loads == CUBEMMI_LOADS_CODES) effort.busy += costs->coded_plane * global->stage.planes;
    if (writer == CUBEMMI_WRITER_strips)
        effort.alone += costs->strip_latency * global->writer.strips / schedule->cluster_splits;
    return effort;
}

/* The busiest multiprocessor does its share of all the blocks in waves of as many as it holds. */
CUBEMMI_HOST double cubemmi_estimate_waves(const cubemmi_model *model, const cubemmi_job *job,
                                           const cubemmi_demand *demand, const cubemm_schedule *schedule, int64_t all) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const int cubes = cubemmi_cluster_cubes(schedule), side_by_side = demand->side_by_side;
    const int64_t usable = (int64_t)cubemmi_clusters_of(model->device, cubes) * cubes;
    const int64_t blocks = cubemmi_min64(cubemmi_ceil_div(all, usable * side_by_side) * side_by_side, all);
    const int64_t held = (int64_t)demand->resident_cubes * side_by_side, waves = (blocks - 1) / held;
    const double steps =
        (double)cubemmi_ceil_div(job->steps, (int64_t)schedule->cluster_splits * schedule->workspace_splits);
    const cubemmi_effort step = cubemmi_stepping(model, demand, schedule->cluster_m, schedule->cluster_n,
                                                 cubemmi_min64(all, usable)),
                         end = cubemmi_finishing(model, job, demand, schedule);
    const double last = steps * cubemmi_together(model, step, blocks - waves * held) +
                        cubemmi_together(model, end, blocks - waves * held);
    if (!waves) return last;
    const double sum = steps * cubemmi_together(model, step, held), write = cubemmi_together(model, end, held);
    double wave = sum + write;
    if (config->global.persistent && config->teams * held > 1)
        wave = cubemmi_at_once(model, sum, write / config->teams) + model->costs->hidden_write * write;
    if (model->device->capped && cubemmi_takes_turns(config)) wave += model->costs->pass_start;
    return (double)waves * wave + last;
}

CUBEMMI_HOST double cubemmi_estimate_repacking(const cubemmi_model *model, double bytes) {
    return model->costs->pass_start + bytes / (model->costs->repack_rate * model->device->multiprocessors);
}

/* The kernels before and after the product. */
CUBEMMI_HOST double cubemmi_estimate_passes(const cubemmi_model *model, const cubemmi_job *job,
                                            const cubemm_schedule *schedule) {
    const cubemmi_costs *const costs = model->costs;
    const int splits = schedule->workspace_splits;
    double clocks = 0;
    if (schedule->repack_lhs || schedule->repack_rhs)
        clocks +=
            cubemmi_estimate_repacking(model, (double)(schedule->repack_lhs ? job->lhs->operand.end_byte : 0) +
                                                  (double)(schedule->repack_rhs ? job->rhs->operand.end_byte : 0));
    if (splits > 1)
        clocks +=
            costs->pass_start + splits * costs->finish_split +
            (splits + 2) * (double)cubemmi_partial_bytes(job) / (costs->finish_rate * model->device->multiprocessors);
    return clocks;
}

/* For a valid schedule. */
CUBEMMI_HOST double cubemmi_estimate(const cubemmi_model *model, const cubemmi_job *job, const cubemmi_demand *demand,
                                     const cubemm_schedule *schedule) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_batch_config *const config = &job->entry->config;
    const int64_t blocks =
        cubemmi_clustered_blocks(job, schedule) * schedule->cluster_splits * schedule->workspace_splits;
    double clocks = cubemmi_contending(cubemmi_estimate_waves(model, job, demand, schedule, blocks), model->streaming,
                                       costs->memory_contention);
    if (config->global.bounds != CUBEMM_BOUNDS_CHECKED) clocks *= costs->lean;
    if (config->global.narrow_offsets) clocks *= costs->lean;
    if (config->global.persistent) clocks += costs->persistent_start;
    /* Where there is no room beside a persistent kernel, the next kernel cannot set up early. */
    if (config->global.persistent && blocks * 2 > (int64_t)demand->resident_cubes * model->device->multiprocessors)
        clocks += costs->lone_start;
    clocks += (schedule->cluster_m * schedule->cluster_n - 1) * costs->cluster_start;
    if (schedule->cluster_splits > 1) clocks += costs->split_start;
    return clocks + cubemmi_estimate_passes(model, job, schedule);
}

/* About the least that a job can take once clusters share its loads, given its estimate without. */
CUBEMMI_HOST double cubemmi_least_when_sharing(const cubemmi_model *model, const cubemmi_job *job,
                                               const cubemmi_demand *demand, double estimate) {
    const int64_t active = cubemmi_min64(job->blocks, model->device->multiprocessors);
    const double alone = cubemmi_stepping(model, demand, 1, 1, active).busy,
                 sharing = cubemmi_stepping(model, demand, 2, 2, active).busy;
    const double saved =
        (alone - sharing) * (double)job->steps * (double)cubemmi_ceil_div(job->blocks, model->device->multiprocessors);
    return estimate - saved + model->costs->cluster_start;
}

/* ======== src/gpu/config/row.h ======== */

/* A row of a kernel table is X(inputs, flavor, algorithm, m, n, k, down, across, stages, label, (settings)):
 *
 *     m, n, k         the block
 *     down, across    its partitions: units, planes or warpgroups, as the flavor has them
 *     label           any word that makes the kernel's name unique
 *     settings        assignments to any other fields of the blueprint `row`, with commas between them
 *
 * The tile is the flavor's natural one unless a setting says otherwise, and the partition follows from it. */

/* X(word, what it stands for) */
/* clang-format off */
#define CUBEMMI_ROW_INPUTS(X) \
    X(f32, F32, F32, FULL) X(tf32, F32, F32, TF32) X(flex32, F32, F32, FLEX32) X(f64, F64, F64, FULL) \
    X(f16, F16, F16, FULL) X(bf16, BF16, BF16, FULL) \
    X(i8, I8, I8, FULL) X(u8, U8, U8, FULL) X(i8u8, I8, U8, FULL) X(u8i8, U8, I8, FULL) \
    X(i16, I16, I16, FULL) X(u16, U16, U16, FULL) X(i32, I32, I32, FULL) X(i64, I64, I64, FULL) \
    X(e4m3, E4M3, E4M3, FULL) X(e5m2, E5M2, E5M2, FULL) X(e4m3e5m2, E4M3, E5M2, FULL) X(e5m2e4m3, E5M2, E4M3, FULL) \
    X(e2m1, E2M1, E2M1, FULL) X(int8, F32, F32, INT8)

#define CUBEMMI_INPUTS_WORD(word, lhs, rhs, precision) \
    CUBEMMI_LHS_##word = CUBEMM_##lhs, CUBEMMI_RHS_##word = CUBEMM_##rhs, \
    CUBEMMI_ALLOWED_##word = CUBEMM_PRECISION_##precision,
#define CUBEMMI_FLAVOR_WORD(word, flavor, ...) CUBEMMI_TILE_##word = CUBEMM_FLAVOR_##flavor,
#define CUBEMMI_ALGORITHM_WORD(word, algorithm, ...) CUBEMMI_ALGORITHM_##word = CUBEMM_ALGORITHM_##algorithm,
enum {
    CUBEMMI_ROW_INPUTS(CUBEMMI_INPUTS_WORD)
    CUBEMMI_FLAVORS(CUBEMMI_FLAVOR_WORD)
    CUBEMMI_ALGORITHMS(CUBEMMI_ALGORITHM_WORD)
    CUBEMMI_NO_WORD = 0
};
/* clang-format on */

/* For a blueprint whose partition is yet to be found. */
CUBEMMI_PURE cubemm_size cubemmi_natural_tile(cubemm_blueprint row, cubemm_size block) {
    const cubemmi_tile_config tile = cubemmi_expand_tile(row);
    cubemm_size natural = cubemmi_form_of(tile).natural;
    if (tile.pipelined || tile.warpgroup)
        natural.n = cubemmi_min(natural.n, block.n / cubemmi_max(row.tiling.stage.n, 1));
    if (cubemmi_is_stageless(cubemmi_find_algorithm(row.algorithm).loads) &&
        cubemmi_can_feed(row.algorithm, row.flavor))
        return cubemmi_stageless_tile(row.algorithm, tile);
    return natural;
}

CUBEMMI_PURE cubemm_blueprint cubemmi_start_row(int lhs, int rhs, int precision, int flavor, int algorithm, int down,
                                                int across, int stages, int plane_size) {
    cubemm_blueprint row = CUBEMM_ZERO;
    row.lhs = (cubemm_type)lhs;
    row.rhs = (cubemm_type)rhs;
    row.precision = (cubemm_precision)precision;
    row.flavor = (cubemm_flavor)flavor;
    row.algorithm = (cubemm_algorithm)algorithm;
    row.tiling.stage.m = down;
    row.tiling.stage.n = across;
    row.tiling.stage.k = 1;
    row.plane_size = plane_size;
    row.stages = stages;
    row.teams = 1;
    return row;
}

/* 0 if there is no whole number, which validation then refuses. */
CUBEMMI_PURE int cubemmi_count_tiles(int extent, int partitions, int tile) {
    return partitions > 0 && tile > 0 && extent % (partitions * tile) == 0 ? extent / (partitions * tile) : 0;
}

CUBEMMI_PURE cubemm_blueprint cubemmi_finish_row(cubemm_blueprint row, cubemm_size block) {
    const cubemm_size natural = cubemmi_natural_tile(row, block);
    if (!row.tiling.tile.m) row.tiling.tile.m = natural.m;
    if (!row.tiling.tile.n) row.tiling.tile.n = natural.n;
    if (!row.tiling.tile.k) row.tiling.tile.k = natural.k;
    row.tiling.partition.m = cubemmi_count_tiles(block.m, row.tiling.stage.m, row.tiling.tile.m);
    row.tiling.partition.n = cubemmi_count_tiles(block.n, row.tiling.stage.n, row.tiling.tile.n);
    row.tiling.partition.k = cubemmi_count_tiles(block.k, row.tiling.stage.k, row.tiling.tile.k);
    return row;
}

CUBEMMI_PURE cubemmi_verdict cubemmi_validate_anywhere(cubemm_blueprint row) {
    return cubemmi_validate(row, cubemmi_unlimited_device(row.plane_size));
}

/* Such as bf16_wgmma_persistent_128x256x64_s4_single; the symbol has cubemmi_ before it. */
#define CUBEMMI_ROW_NAME(inputs, flavor, algorithm, m, n, k, down, across, stages, label, settings) \
#inputs "_" #flavor "_" #algorithm "_" #m "x" #n "x" #k "_s" #stages "_" #label
#define CUBEMMI_ROW_SYMBOL(suffix, inputs, flavor, algorithm, m, n, k, down, across, stages, label, settings) \
    cubemmi_##inputs##_##flavor##_##algorithm##_##m##x##n##x##k##_s##stages##_##label##suffix
#define CUBEMMI_ROW_BLUEPRINT(...) CUBEMMI_ROW_SYMBOL(_blueprint, __VA_ARGS__)()

/* `0 ROWS(CUBEMMI_ONE_MORE)` counts rows. */
#define CUBEMMI_ONE_MORE(...) +1 /* NOLINT(bugprone-macro-parentheses) */

/* A table applies this to its rows before anything else. */
#define CUBEMMI_DEFINE_BLUEPRINT(...) \
    CUBEMMI_BLUEPRINT_FUNCTION(CUBEMMI_ROW_SYMBOL(_blueprint, __VA_ARGS__), __VA_ARGS__)
#define CUBEMMI_UNWRAP(...) __VA_ARGS__
#define CUBEMMI_BLUEPRINT_FUNCTION(name, inputs, flavor, algorithm, m, n, k, down, across, stages, label, settings)    \
    CUBEMMI_PURE cubemm_blueprint name(void) {                                                                         \
        const cubemm_size block = {m, n, k};                                                                           \
        cubemm_blueprint row = cubemmi_start_row(CUBEMMI_LHS_##inputs, CUBEMMI_RHS_##inputs, CUBEMMI_ALLOWED_##inputs, \
                                                 CUBEMMI_TILE_##flavor, CUBEMMI_ALGORITHM_##algorithm, down, across,   \
                                                 stages, CUBEMMI_PLANE_SIZE);                                          \
        CUBEMMI_UNWRAP settings;                                                                                       \
        return cubemmi_finish_row(row, block);                                                                         \
    }

/* Settings that the tables use often. */
/* clang-format off */
#define CUBEMMI_BOTH_INPUTS(field, value) row.lhs_staging.field = row.rhs_staging.field = (value)
#define CUBEMMI_BY(loader_name) CUBEMMI_BOTH_INPUTS(loader, CUBEMM_LOADER_##loader_name)
#define CUBEMMI_LHS_BY(loader_name) row.lhs_staging.loader = CUBEMM_LOADER_##loader_name
#define CUBEMMI_SWIZZLED(bytes) CUBEMMI_BOTH_INPUTS(swizzle, bytes)
#define CUBEMMI_BOUNCED row.sums_flavor = CUBEMM_FLAVOR_BOUNCE
#define CUBEMMI_BOUNCED_LHS row.lhs_staging.flavor = CUBEMM_FLAVOR_BOUNCE
#define CUBEMMI_TILE(rows, cols, depth) row.tiling.tile.m = (rows), row.tiling.tile.n = (cols), row.tiling.tile.k = (depth)
#define CUBEMMI_BOUNDS(mode) row.bounds = CUBEMM_BOUNDS_##mode
#define CUBEMMI_DECODING CUBEMMI_BY(DECODING), CUBEMMI_SWIZZLED(128)
#define CUBEMMI_DECODING_APART CUBEMMI_DECODING, CUBEMMI_BOTH_INPUTS(load_only, true)
#define CUBEMMI_LHS_ALONG_K row.lhs_staging.orientation = CUBEMM_ORIENTATION_ALONG_K
#define CUBEMMI_WEIGHTS(type) row.rhs = CUBEMM_##type, row.swapped = true
#define CUBEMMI_NATIVE(type) CUBEMMI_WEIGHTS(type), row.native = true
#define CUBEMMI_SCALED_EVERY(values) row.tiling.tile.k = (values)
#define CUBEMMI_PLANES_OF(units) row.plane_size = (units)
/* clang-format on */

#if defined(CUBEMM_ALL_KERNELS)
#define CUBEMMI_IF_ALL(...) __VA_ARGS__
#else
#define CUBEMMI_IF_ALL(...)
#endif

/* ======== src/gpu/plan/row_text.h ======== */

/* Spells a valid blueprint as the row that would compile it. */

typedef struct cubemmi_row_text {
    char text[1280]; /* enough for every setting at once */
} cubemmi_row_text;

/* A value is a number if it has no names, or else `kind` and the name at its index. A type has its own name. */
CUBEMMI_HOST void cubemmi_spell_setting(cubemmi_text *row, const char *field, int value, int usual, const char *kind,
                                        const char *const *names) {
    if (value == usual) return;
    cubemmi_append(row, "%srow.%s = ", row->start[row->length - 1] == '(' ? "" : ", ", field);
    if (strcmp(kind, "TYPE") == 0) {
        cubemmi_append(row, "CUBEMM_");
        for (const char *letter = cubemmi_name_of((cubemm_type)value); *letter; letter++)
            cubemmi_append(row, "%c", *letter >= 'a' ? *letter - 'a' + 'A' : *letter);
    } else if (names) {
        cubemmi_append(row, "CUBEMM_%s_%s", kind, names[value]);
    } else {
        cubemmi_append(row, "%d", value);
    }
}

/* Empty if there is none. */
CUBEMMI_HOST const char *cubemmi_inputs_word(cubemm_type lhs, cubemm_type rhs, cubemm_precision precision) {
#define CUBEMMI_WORD_IF(word, l, r, allowed) \
    lhs == CUBEMM_##l &&rhs == CUBEMM_##r &&precision == CUBEMM_PRECISION_##allowed ? #word:
    return CUBEMMI_ROW_INPUTS(CUBEMMI_WORD_IF) "";
}

CUBEMMI_HOST cubemmi_row_text cubemmi_spell_row(const cubemm_blueprint *blueprint, int usual_plane_size) {
#define CUBEMMI_NAME_FLAVOR(word, name, ...) \
    flavors[CUBEMM_FLAVOR_##name] = #word, FLAVOR[CUBEMM_FLAVOR_##name] = #name;
#define CUBEMMI_NAME_ALGORITHM(word, name, ...) blueprint->algorithm == CUBEMM_ALGORITHM_##name ? #word:
    const char *flavors[1 CUBEMMI_FLAVORS(CUBEMMI_ONE_MORE)] = {""}, *FLAVOR[sizeof flavors / sizeof *flavors] = {""};
    CUBEMMI_FLAVORS(CUBEMMI_NAME_FLAVOR)
    static const char *const LOADER[] = {"CYCLIC",       "STRIDED",       "TILEWISE", "ORDERED",
                                         "ASYNC_CYCLIC", "ASYNC_STRIDED", "TMA",      "DECODING"};
    static const char *const ORIENTATION[] = {"AS_INPUT", "ALONG_K", "ACROSS_K"}, *const ORDER[] = {"ROW_MAJOR",
                                                                                                    "COL_MAJOR"};
    static const char *const BOUNDS[] = {"CHECKED", "NONE", "TERMINATE"}, *const *const NUMBER = NULL,
                             *const *const TYPE = NULL;
    const cubemm_type rhs =
        *cubemmi_inputs_word(blueprint->lhs, blueprint->rhs, blueprint->precision) ? blueprint->rhs : blueprint->lhs;
    const cubemm_size block = cubemmi_block_of(blueprint->tiling), natural = cubemmi_natural_tile(*blueprint, block);
    cubemmi_row_text spelled;
    cubemmi_text row = {spelled.text, sizeof spelled.text, 0};
    cubemmi_append(&row, "X(%s, %s, %s, %d, %d, %d, %d, %d, %d, mine, (",
                   cubemmi_inputs_word(blueprint->lhs, rhs, blueprint->precision), flavors[blueprint->flavor],
                   CUBEMMI_ALGORITHMS(CUBEMMI_NAME_ALGORITHM) "", block.m, block.n, block.k, blueprint->tiling.stage.m,
                   blueprint->tiling.stage.n, blueprint->stages);
    cubemmi_spell_setting(&row, "rhs", (int)blueprint->rhs, (int)rhs, "TYPE", TYPE);
    cubemmi_spell_setting(&row, "tiling.tile.m", blueprint->tiling.tile.m, natural.m, "", NUMBER);
    cubemmi_spell_setting(&row, "tiling.tile.n", blueprint->tiling.tile.n, natural.n, "", NUMBER);
    cubemmi_spell_setting(&row, "tiling.tile.k", blueprint->tiling.tile.k, natural.k, "", NUMBER);
    cubemmi_spell_setting(&row, "plane_size", blueprint->plane_size, usual_plane_size, "", NUMBER);
    cubemmi_spell_setting(&row, "teams", blueprint->teams, 1, "", NUMBER);
#define CUBEMMI_SPELL(field, kind, last) cubemmi_spell_setting(&row, #field, (int)blueprint->field, 0, #kind, kind);
    CUBEMMI_SETTINGS(CUBEMMI_SPELL)
    cubemmi_append(&row, "))");
    return spelled;
}

/* ======== src/gpu/plan/lookup.h ======== */

/* Finds the row that a caller asks for, or says how to add it. */

CUBEMMI_HOST const char *cubemmi_rows_macro(cubemmi_table table) {
    return table.backend == CUBEMM_BACKEND_HIP ? "CUBEMM_HIP_ROWS(X)" : "CUBEMM_CUDA_ROWS(X)";
}

/* Of a row that does not say. */
CUBEMMI_HOST int cubemmi_usual_plane_size(cubemmi_table table) {
    return table.backend == CUBEMM_BACKEND_HIP ? 64 : 32;
}

/* An entry starts with its kernel. */
CUBEMMI_HOST cubemm_status cubemmi_find_kernel(const cubemmi_entry **entry, cubemmi_table table,
                                               const cubemm_kernel *kernel, cubemm_error *error) {
    const uintptr_t offset = (uintptr_t)kernel - (uintptr_t)table.entries;
    if (offset >= (uintptr_t)table.count * sizeof **entry || offset % sizeof **entry)
        return CUBEMMI_REFUSE(error, "options.kernel is not one of this back end's kernels");
    *entry = &table.entries[offset / sizeof **entry];
    return CUBEMM_OK;
}

/* Counts that have only one sensible value may be left at 0. */
CUBEMMI_HOST cubemm_blueprint cubemmi_complete_blueprint(cubemm_blueprint blueprint, const cubemmi_device *device) {
    blueprint.lhs = cubemmi_kernel_type(blueprint.lhs);
    blueprint.rhs = cubemmi_kernel_type(blueprint.rhs);
    if (!blueprint.plane_size) blueprint.plane_size = device->plane_size;
    if (!blueprint.stages) blueprint.stages = cubemmi_max(cubemmi_find_algorithm(blueprint.algorithm).fewest_stages, 1);
    if (!blueprint.teams) blueprint.teams = 1;
    if (!blueprint.tiling.stage.k) blueprint.tiling.stage.k = 1;
    return blueprint;
}

CUBEMMI_HOST cubemm_status cubemmi_find_blueprint(const cubemmi_entry **entry, cubemmi_table table,
                                                  cubemm_blueprint blueprint, const cubemmi_device *device,
                                                  cubemm_error *error) {
    blueprint = cubemmi_complete_blueprint(blueprint, device);
    CUBEMMI_TRY(cubemmi_enforce(blueprint.plane_size == 1
                                    ? cubemmi_breaks(CUBEMMI_RULE_PLANE_SIZE, 1, device->plane_size)
                                    : cubemmi_validate(blueprint, *device),
                                "options.blueprint", error));
    for (int i = 0; i < table.count; i++) {
        *entry = &table.entries[i];
        if (cubemmi_same_blueprint(&(*entry)->kernel.blueprint, &blueprint)) return CUBEMM_OK;
    }
    const cubemmi_row_text row = cubemmi_spell_row(&blueprint, cubemmi_usual_plane_size(table));
    return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE,
                        "options.blueprint is valid, but was not compiled; add this to %s: %s",
                        cubemmi_rows_macro(table), row.text);
}

/* A row for other inputs, with the same bytes along K. Tensor cores take f32 only narrowed, as the call allows. */
CUBEMMI_HOST cubemm_blueprint cubemmi_retype(cubemm_blueprint row, const cubemmi_problem *problem) {
    cubemm_size block = cubemmi_block_of(row.tiling);
    const cubemmi_tile_config tile = cubemmi_expand_tile(row);
    const bool narrows = problem->lhs.type == CUBEMM_F32 && tile.tensor_cores && !tile.cores;
    block.k = block.k * cubemmi_size_of(row.lhs) / cubemmi_size_of(problem->lhs.type);
    row.lhs = cubemmi_kernel_type(problem->lhs.type);
    row.rhs = cubemmi_kernel_type(problem->rhs.type);
    row.precision = narrows && problem->precision ? CUBEMM_PRECISION_TF32 : CUBEMM_PRECISION_FULL;
    if (tile.cores != CUBEMMI_CORES_WMMA) row.tiling.tile = cubemmi_natural_tile(row, block);
    if (row.algorithm == CUBEMM_ALGORITHM_PERPENDICULAR) block.n = row.tiling.tile.n * row.tiling.stage.n;
    return cubemmi_finish_row(row, block);
}

CUBEMMI_HOST cubemm_status cubemmi_report_no_row(cubemmi_table table, const cubemmi_named_strategy *strategy,
                                                 const cubemmi_problem *problem, const cubemmi_device *device,
                                                 cubemm_error *error) {
    const char *const lhs = cubemmi_name_of(problem->lhs.type), *const rhs = cubemmi_name_of(problem->rhs.type);
    bool compiled = false;
    CUBEMMI_TRY(cubemmi_check_family(problem, error));
    if (!strategy->algorithm || cubemmi_is_decoded(problem))
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "this build has no %s kernel for %s by %s",
                            strategy->algorithm ? strategy->name : "GPU", lhs, rhs);
    if (strategy->flavor == CUBEMM_FLAVOR_CMMA && !(device->features & CUBEMMI_FEATURE_CMMA))
        return cubemmi_enforce(cubemmi_breaks(CUBEMMI_RULE_CMMA, 0, 0), strategy->name, error);
    if (strategy->lhs != CUBEMMI_ANY)
        CUBEMMI_TRY(
            cubemmi_enforce(cubemmi_validate_features(cubemmi_loader_features((cubemm_loader)strategy->lhs), *device),
                            strategy->name, error));
    for (int i = 0; i < table.count; i++) {
        const cubemm_blueprint *const other = &table.entries[i].kernel.blueprint;
        if (other->plane_size != device->plane_size || !cubemmi_follows_strategy(other, strategy)) continue;
        const cubemm_blueprint retyped = cubemmi_retype(*other, problem);
        compiled = true;
        if (cubemmi_validate_anywhere(retyped).broken) continue;
        const cubemmi_row_text row = cubemmi_spell_row(&retyped, cubemmi_usual_plane_size(table));
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "this build has no %s kernel for %s by %s; add this to %s: %s",
                            strategy->name, lhs, rhs, cubemmi_rows_macro(table), row.text);
    }
    return CUBEMMI_FAIL(
        error, CUBEMM_UNAVAILABLE, "this build has no %s kernel for %s by %s%s", strategy->name, lhs, rhs,
        compiled ? " at this precision" : "; CUBEMM_ALL_KERNELS adds every strategy that the back end has");
}

/* ======== src/gpu/plan/ranking.h ======== */

/* Estimating every row under every schedule would take longer than a small product does. So each row first gets a
 * guess, from the largest terms of the cost model, and only the most promising are estimated. */

enum { CUBEMMI_RANKED_ROWS = 5 };

typedef struct cubemmi_ranking {
    const cubemmi_entry *entries[CUBEMMI_RANKED_ROWS];
    double guesses[CUBEMMI_RANKED_ROWS]; /* from the lowest up */
    int count;
    int guessed; /* rows, ranked or not */
} cubemmi_ranking;

/* A full ranking loses its last, and a guess that is twice the best has no chance. */
CUBEMMI_HOST void cubemmi_rank(cubemmi_ranking *ranking, const cubemmi_entry *entry, double guess) {
    if (ranking->count && guess > 2 * ranking->guesses[0]) return;
    if (ranking->count == CUBEMMI_RANKED_ROWS && guess >= ranking->guesses[ranking->count - 1]) return;
    int place = ranking->count < CUBEMMI_RANKED_ROWS ? ranking->count++ : ranking->count - 1;
    for (; place > 0 && guess < ranking->guesses[place - 1]; place--) {
        ranking->entries[place] = ranking->entries[place - 1];
        ranking->guesses[place] = ranking->guesses[place - 1];
    }
    ranking->entries[place] = entry;
    ranking->guesses[place] = guess;
}

/* Whether the row is meant for such inputs and such planes. */
CUBEMMI_HOST bool cubemmi_suits(const cubemmi_entry *entry, const cubemmi_workload *workload,
                                const cubemmi_device *device) {
    const cubemm_blueprint *const blueprint = &entry->kernel.blueprint;
    return (entry->config.global.decodes || cubemmi_is_fp8(blueprint->lhs)) == workload->decoded &&
           blueprint->plane_size == device->plane_size && cubemmi_takes_types(entry, workload->problem);
}

/* Tensor cores sum in another order than units do, and nothing promises that a warpgroup's is a plane's. tf32 also
 * rounds a weight otherwise than 16-bit floats do. So for batch invariance the same kind must win at every size. */
CUBEMMI_HOST double cubemmi_handicap(const cubemmi_entry *entry, const cubemmi_problem *problem) {
    const cubemmi_tile_config *const tile = &entry->config.global.stage.tile;
    if (!problem->batch_invariant || tile->warpgroup) return 1;
    return !tile->tensor_cores ? 1e18 : tile->precision ? 1e12 : 1e6;
}

/* How a row would get at its inputs. Most rows orient them alike. */
typedef struct cubemmi_access {
    const cubemmi_input *lhs, *rhs;
    bool by_vectors, by_tma; /* as they lie */
    double repacking;        /* its time; 0 if it cannot be done */
} cubemmi_access;

CUBEMMI_HOST void cubemmi_update_access(cubemmi_access *access, const cubemmi_model *model, cubemmi_workload *workload,
                                        const cubemmi_entry *entry, size_t workspace_size) {
    if (access->lhs && access->lhs->k_major == cubemmi_reads_along_k(workload, entry, false) &&
        access->rhs->k_major == cubemmi_reads_along_k(workload, entry, true))
        return;
    const cubemmi_input *const lhs = cubemmi_find_input(workload, entry, false, CUBEMMI_AS_GIVEN);
    const cubemmi_input *const rhs = cubemmi_find_input(workload, entry, true, CUBEMMI_AS_GIVEN);
    const cubemmi_access fresh = {lhs, rhs, lhs->rows.vectorized && rhs->rows.vectorized,
                                  lhs->rows.tma && rhs->rows.tma, 0};
    double bytes = CUBEMMI_WORKSPACE_ALIGNMENT;
    *access = fresh;
    if (access->by_tma || !workspace_size) return;
    for (int is_rhs = 0; is_rhs < 2; is_rhs++) {
        if ((is_rhs ? rhs : lhs)->rows.tma) continue;
        if (!cubemmi_can_repack(is_rhs ? rhs : lhs)) return;
        bytes += (double)cubemmi_find_input(workload, entry, is_rhs, CUBEMMI_REPACKED)->operand.end_byte;
    }
    if (bytes <= (double)workspace_size) access->repacking = cubemmi_estimate_repacking(model, bytes);
}

/* A step's time, given what it would be with nothing to decode. */
CUBEMMI_HOST double cubemmi_guess_decoding(const cubemmi_model *model, const cubemmi_global_config *global,
                                           const cubemmi_access *access, double busy) {
    const cubemm_size block = global->stage.block;
    if (global->loads == CUBEMMI_LOADS_CODES) return cubemmi_coded_step(model, &global->stage);
    if (global->loads == CUBEMMI_LOADS_GROUPS)
        return busy + model->costs->decoded_weight * block.n * block.k / model->rates->f32;
    const int lines =
        (cubemmi_is_copied(global, access->lhs) ? 0 : block.m) + (cubemmi_is_copied(global, access->rhs) ? 0 : block.n);
    return busy + model->costs->decoded_group * lines * block.k / CUBEMMI_GROUP;
}

/* Gives 0 for a row that cannot read the inputs. */
CUBEMMI_HOST double cubemmi_guess(const cubemmi_model *model, const cubemmi_workload *workload,
                                  const cubemmi_entry *entry, const cubemmi_access *access, bool has_workspace) {
    const cubemmi_costs *const costs = model->costs;
    const cubemmi_problem *const problem = workload->problem;
    const cubemmi_batch_config *const config = &entry->config;
    const cubemmi_global_config *const global = &config->global;
    const cubemm_size block = global->stage.block;
    const bool stageless = cubemmi_is_stageless(global->loads), persistent = global->persistent;
    if (global->loads == CUBEMMI_LOADS_VECTORS && problem->k * (int)model->lhs_size % CUBEMMI_VECTOR_BYTES) return 0;
    const double m = block.m, n = block.n;
    double bytes = (m * model->lhs_size + n * model->rhs_size) * block.k;
    double busy = block.k / cubemmi_peak_rate(model, &global->stage.tile), start = 0;
    busy *= stageless ? m * n + costs->widening * (m * global->stage.planes + n) : m * n;
    if (!stageless && !persistent) busy += bytes * (1 / costs->fragment_rate + costs->vector_copy / 16);
    if (global->decodes) {
        if (cubemmi_quantizes(global) && !has_workspace) return 0;
        if (cubemmi_quantizes(global)) start = costs->pass_start;
        if (global->writer.transposes) bytes = (n * model->lhs_size + m * model->rhs_size) * block.k;
        busy = cubemmi_guess_decoding(model, global, access, busy);
    }
    const int multiprocessors = model->device->multiprocessors,
              held = config->residency * (persistent ? 1 : config->teams);
    const int64_t blocks = cubemmi_count_blocks(entry, problem, false), steps = cubemmi_ceil_div(problem->k, block.k);
    const double share = (double)cubemmi_ceil_div(blocks, multiprocessors),
                 waves = (double)cubemmi_ceil_div(blocks, (int64_t)multiprocessors * held);
    if (!global->decodes && !(persistent ? access->by_tma : access->by_vectors)) {
        const double gathering = stageless || persistent ? 0 : bytes * costs->gather / 32;
        if (access->repacking > 0 && (gathering == 0 || access->repacking < gathering * (double)steps * share))
            start = access->repacking;
        else if (gathering > 0)
            busy += gathering;
        else
            return 0;
    }
    double alone = model->latency / cubemmi_max(global->stages - 1, 1);
    if (!stageless && !persistent)
        alone = cubemmi_larger(alone, busy * 4 / global->stage.planes * costs->lone_plane + costs->barrier);
    const double read = steps > 1 ? bytes : bytes * (double)problem->k / block.k;
    busy = cubemmi_at_once(model, busy, read / (blocks < multiprocessors ? costs->port_rate : model->cache_rate));
    double clocks = (double)steps * cubemmi_larger(busy * share, alone * waves);
    const bool in_clusters = cubemmi_splits_in_clusters(global, model->device);
    if (waves == 1 && !problem->batch_invariant && (has_workspace || in_clusters)) {
        const int64_t most = cubemmi_min64(has_workspace ? steps : (int64_t)CUBEMMI_MAX_CLUSTER, steps / 2 + 1);
        const double splits = (double)cubemmi_min64((int64_t)multiprocessors * held / blocks, most);
        const double split =
            (double)steps *
                cubemmi_larger(busy * cubemmi_larger((double)blocks / multiprocessors, 1 / splits), alone / splits) +
            (in_clusters ? costs->split_start : costs->pass_start) + m * n * 4 * costs->split_sum;
        if (split < clocks) clocks = split;
    }
    const cubemmi_writer_kind writer =
        cubemmi_writer_for(workload, persistent ? CUBEMMI_WRITER_boxes : global->writer.kind);
    clocks += share * m * n * model->out_size * cubemmi_write_cost(costs, writer, workload->writes_vectors);
    return clocks + start +
           (persistent ? costs->persistent_block + costs->persistent_start
                       : waves * (stageless ? costs->direct_block : costs->multistage_block));
}

CUBEMMI_HOST bool cubemmi_is_beyond_repair(const cubemmi_global_config *global, const cubemmi_input *input, bool rhs) {
    return (input->rows.tma || !cubemmi_can_repack(input)) && cubemmi_validate_input(global, input, rhs).broken;
}

/* Whether the row is for a format's other layouts or scales. Several such rows would crowd out those that can run. */
CUBEMMI_HOST bool cubemmi_is_misfit(const cubemmi_global_config *global, const cubemmi_access *access) {
    if (global->loads != CUBEMMI_LOADS_CODES && !global->promotes) return false;
    return cubemmi_is_beyond_repair(global, access->rhs, true) ||
           (!cubemmi_quantizes(global) && cubemmi_is_beyond_repair(global, access->lhs, false));
}

/* Once a warpgroup can read the inputs, planes have a chance only with tiny blocks, several to a cube. If it needs them
 * repacked, they also have one with small blocks, which suit products that do not repay a copy. */
CUBEMMI_HOST int cubemmi_tallest_rival(const cubemmi_access *access) {
    return access->by_tma ? 0 : access->repacking > 0 ? 64 : INT32_MAX;
}

CUBEMMI_HOST bool cubemmi_is_outclassed(const cubemmi_entry *entry, int tallest_rival) {
    return entry->config.global.stage.block.m > tallest_rival && entry->config.teams == 1 &&
           entry->config.global.loads == CUBEMMI_LOADS_COPIES;
}

CUBEMMI_HOST const cubemmi_entry *cubemmi_next_of_type(const cubemmi_entry *entry, const cubemmi_entry *end,
                                                       cubemm_type lhs) {
    while (entry < end && entry->kernel.blueprint.lhs != lhs) entry++;
    return entry;
}

CUBEMMI_HOST void cubemmi_rank_rows(cubemmi_ranking *ranking, cubemmi_table table, const cubemmi_model *model,
                                    cubemmi_workload *workload, size_t workspace_size) {
    const cubemmi_problem *const problem = workload->problem;
    const cubemm_type lhs = cubemmi_kernel_type(problem->lhs.type), rhs = cubemmi_kernel_type(problem->rhs.type);
    const bool decoded = workload->decoded;
    const cubemmi_entry *const end = table.entries + table.count - table.catalogued - (decoded ? 0 : table.coded);
    cubemmi_access access = CUBEMM_ZERO;
    int tallest_rival = INT32_MAX;
    ranking->count = ranking->guessed = 0;
    for (const cubemmi_entry *entry = table.entries; entry < end; entry++) {
        if (!decoded && (entry = cubemmi_next_of_type(entry, end, lhs)) == end) break;
        const cubemm_blueprint *const row = &entry->kernel.blueprint;
        if (decoded ? !cubemmi_suits(entry, workload, model->device) : row->rhs != rhs || entry->config.global.decodes)
            continue;
        if (cubemmi_is_outclassed(entry, tallest_rival) || row->precision > problem->precision ||
            !cubemmi_fits(&entry->config, model->device) || cubemmi_flushes_unasked(entry, problem, model->device) ||
            (problem->batch_invariant && !cubemmi_can_be_invariant(&entry->config.global)))
            continue;
        cubemmi_update_access(&access, model, workload, entry, workspace_size);
        if (decoded && cubemmi_is_misfit(&entry->config.global, &access)) continue;
        const double guess = cubemmi_guess(model, workload, entry, &access, workspace_size > 0);
        ranking->guessed++;
        if (guess > 0) cubemmi_rank(ranking, entry, guess * cubemmi_handicap(entry, problem));
        if (entry->config.global.stage.tile.warpgroup) tallest_rival = cubemmi_tallest_rival(&access);
    }
}

/* ======== src/gpu/plan/selection.h ======== */

/* Chooses a GPU kernel and its schedule: the valid pair with the lowest estimate. The table has a register kernel for
 * every type, which takes any problem on any device, so there is always one. */

#include <float.h>

typedef struct cubemmi_choice {
    const cubemmi_entry *entry;
    cubemm_schedule schedule;
    int64_t workspace_size;
    double cost;
} cubemmi_choice;

typedef struct cubemmi_selector {
    cubemmi_workload workload;
    cubemmi_model model;
    size_t workspace_size;
    cubemmi_choice best;
    int patience;            /* work left, once there is a choice; an estimate counts 1 */
    cubemmi_verdict refusal; /* the first */
    const cubemmi_entry *refused;
    /* For tuning: gets every valid choice, of a search that is wider and passes over nothing for its estimate. */
    void (*collect)(void *collection, const cubemmi_choice *choice);
    void *collection;
} cubemmi_selector;

/* For a problem with something to multiply. */
CUBEMMI_HOST void cubemmi_open_selector(cubemmi_selector *selector, const cubemmi_problem *problem,
                                        const cubemmi_device *device, size_t workspace_size) {
    const cubemmi_choice none = CUBEMM_ZERO;
    cubemmi_open_workload(&selector->workload, problem);
    cubemmi_make_model(&selector->model, problem, device);
    selector->workspace_size = workspace_size;
    selector->best = none;
    selector->patience = INT32_MAX;
    selector->refusal = cubemmi_passes();
    selector->refused = NULL;
    selector->collect = NULL;
    selector->collection = NULL;
}

CUBEMMI_HOST bool cubemmi_has_chance(const cubemmi_selector *selector, double least_cost) {
    return selector->collect || !selector->best.entry || (least_cost < selector->best.cost && selector->patience > 0);
}

/* Returns whether the verdict is a refusal. */
CUBEMMI_HOST bool cubemmi_note_verdict(cubemmi_selector *selector, const cubemmi_entry *entry,
                                       cubemmi_verdict verdict) {
    if (verdict.broken && !selector->refused) {
        selector->refusal = verdict;
        selector->refused = entry;
    }
    return verdict.broken;
}

/* A job whose schedules are being compared. */
typedef struct cubemmi_candidate {
    cubemmi_job job;
    cubemmi_demand demand;
} cubemmi_candidate;

/* Applies the schedule's repacking, and returns whether the kernel can then read its inputs. */
CUBEMMI_HOST bool cubemmi_prepare(cubemmi_selector *selector, cubemmi_candidate *candidate,
                                  const cubemm_schedule *schedule) {
    cubemmi_job *const job = &candidate->job;
    const int forms = selector->workload.forms;
    cubemmi_apply_repacking(job, &selector->workload, schedule);
    selector->patience -= (selector->workload.decoded ? 5 : 2) + selector->workload.forms - forms;
    if (cubemmi_note_verdict(selector, job->entry, cubemmi_validate_job(job, schedule))) return false;
    cubemmi_make_demand(&candidate->demand, &selector->model, job);
    return true;
}

/* Returns the estimate, or 0 if the schedule is invalid. */
CUBEMMI_HOST double cubemmi_consider(cubemmi_selector *selector, const cubemmi_candidate *candidate,
                                     const cubemm_schedule *schedule) {
    const cubemmi_job *const job = &candidate->job;
    const cubemmi_verdict verdict =
        cubemmi_validate_schedule(job, schedule, selector->workspace_size, selector->model.device);
    if (cubemmi_note_verdict(selector, job->entry, verdict)) return 0;
    const double cost = cubemmi_estimate(&selector->model, job, &candidate->demand, schedule) *
                        cubemmi_handicap(job->entry, job->problem);
    selector->patience--;
    if (!selector->collect && selector->best.entry && cost >= selector->best.cost) return cost;
    const cubemmi_choice choice = {job->entry, *schedule, cubemmi_lay_out_workspace(job, schedule).size, cost};
    if (selector->collect)
        selector->collect(selector->collection, &choice);
    else
        selector->best = choice;
    return cost;
}

/* Considers one of a series of schedules, and returns whether to go on: not once estimates have begun to rise. */
CUBEMMI_HOST bool cubemmi_improves(cubemmi_selector *selector, const cubemmi_candidate *candidate,
                                   const cubemm_schedule *schedule, double *last) {
    const double cost = cubemmi_consider(selector, candidate, schedule), before = *last;
    if (cost > 0) *last = cost;
    return selector->collect || cost < before;
}

/* Splitting is tried while it gives idle multiprocessors work, and only if the overhead leaves it a chance to win. */
CUBEMMI_HOST void cubemmi_consider_splits(cubemmi_selector *selector, const cubemmi_candidate *candidate,
                                          cubemm_schedule *schedule, double plain_cost) {
    const cubemmi_model *const model = &selector->model;
    const cubemmi_job *const job = &candidate->job;
    const int64_t places = (int64_t)model->device->multiprocessors * (selector->collect ? 2 : 1) *
                           candidate->demand.resident_cubes * candidate->demand.side_by_side;
    const int most =
        (int)cubemmi_min64(cubemmi_min64(places / job->blocks, job->steps / 2), CUBEMMI_MAX_WORKSPACE_SPLITS);
    if (most < 2 || job->problem->batch_invariant) return;
    double last = DBL_MAX;
    for (int splits = cubemmi_min(most < 4 ? most : most & ~1, CUBEMMI_MAX_CLUSTER);
         splits > 1 && cubemmi_splits_in_clusters(&job->entry->config.global, model->device);
         splits -= splits > 4 ? 2 : 1) {
        const double least = cubemmi_larger(plain_cost / splits, model->streaming) + model->costs->split_start;
        schedule->cluster_splits = splits;
        if (!cubemmi_has_chance(selector, least) || !cubemmi_improves(selector, candidate, schedule, &last)) break;
    }
    schedule->cluster_splits = 1;
    last = DBL_MAX;
    for (int splits = most; splits > 1 && selector->workspace_size && !job->problem->grouped; splits /= 2) {
        const double product = cubemmi_larger(plain_cost / splits, model->streaming);
        schedule->workspace_splits = splits;
        if (!cubemmi_has_chance(selector, product + model->costs->pass_start)) break;
        if (cubemmi_has_chance(selector, product + cubemmi_estimate_passes(model, job, schedule)) &&
            !cubemmi_improves(selector, candidate, schedule, &last))
            break;
    }
    schedule->workspace_splits = 1;
}

/* Fewer clusters of four fit than there are multiprocessors for, so they are only for a single wave. */
CUBEMMI_HOST void cubemmi_consider_clusters(cubemmi_selector *selector, const cubemmi_candidate *candidate,
                                            cubemm_schedule *schedule) {
    static const struct { int m, n; } clusters[] = {{2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}};
    const cubemmi_job *const job = &candidate->job;
    const bool one_wave = job->blocks <= 4 * (int64_t)selector->model.device->clusters[4];
    for (int i = 0; i < (one_wave || selector->collect ? 5 : 2) && cubemmi_has_chance(selector, 0); i++) {
        schedule->cluster_m = clusters[i].m;
        schedule->cluster_n = clusters[i].n;
        if (schedule->cluster_m <= job->block_rows && schedule->cluster_n <= job->block_cols)
            cubemmi_consider(selector, candidate, schedule);
    }
    schedule->cluster_m = schedule->cluster_n = 1;
}

/* The schedule comes with no clusters and no splits, and is left so. */
CUBEMMI_HOST void cubemmi_consider_schedules(cubemmi_selector *selector, cubemmi_candidate *candidate,
                                             cubemm_schedule *schedule) {
    if (!cubemmi_prepare(selector, candidate, schedule)) return;
    const double plain_cost = cubemmi_consider(selector, candidate, schedule);
    if (plain_cost == 0) return;
    cubemmi_consider_splits(selector, candidate, schedule, plain_cost);
    if (candidate->job.entry->config.global.persistent &&
        cubemmi_has_chance(
            selector, cubemmi_least_when_sharing(&selector->model, &candidate->job, &candidate->demand, plain_cost)))
        cubemmi_consider_clusters(selector, candidate, schedule);
}

CUBEMMI_HOST void cubemmi_consider_entry(cubemmi_selector *selector, const cubemmi_entry *entry) {
    cubemmi_candidate candidate;
    cubemm_schedule schedule = CUBEMM_ZERO;
    cubemmi_make_job(&candidate.job, entry, &selector->workload);
    schedule.cluster_m = schedule.cluster_n = schedule.cluster_splits = schedule.workspace_splits = 1;
    schedule.repack_lhs = cubemmi_quantizes(&entry->config.global);
    cubemmi_consider_schedules(selector, &candidate, &schedule);
    if (!selector->workspace_size || !cubemmi_has_chance(selector, selector->model.costs->pass_start)) return;
    const bool copies_lhs = !candidate.job.lhs->rows.tma && cubemmi_can_repack(candidate.job.lhs);
    schedule.repack_lhs |= copies_lhs;
    schedule.repack_rhs = !candidate.job.rhs->rows.tma && cubemmi_can_repack(candidate.job.rhs);
    if (copies_lhs || schedule.repack_rhs) cubemmi_consider_schedules(selector, &candidate, &schedule);
}

/* The rows of items in a band: as many as make the blocks in flight roughly a square. */
CUBEMMI_HOST int cubemmi_choose_band(const cubemmi_choice *choice, const cubemmi_device *device) {
    const cubemmi_batch_config *const config = &choice->entry->config;
    const cubemm_size block = config->global.stage.block;
    const int64_t area = (int64_t)device->multiprocessors * cubemmi_resident_cubes(config, device) * block.m * block.n;
    const int64_t height = (int64_t)block.m * choice->schedule.cluster_m;
    int band = 1;
    while (2 * (band * height) * (band * height) <= area) band *= 2;
    return band;
}

CUBEMMI_HOST void cubemmi_force_schedule(cubemmi_selector *selector, const cubemmi_entry *entry,
                                         cubemm_schedule schedule) {
    int *const counts[] = {&schedule.cluster_m, &schedule.cluster_n, &schedule.cluster_splits,
                           &schedule.workspace_splits};
    cubemmi_candidate candidate;
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) *counts[i] += *counts[i] == 0;
    schedule.repack_lhs |= cubemmi_quantizes(&entry->config.global);
    if (cubemmi_note_verdict(selector, entry, cubemmi_validate_order(entry, &schedule))) return;
    cubemmi_make_job(&candidate.job, entry, &selector->workload);
    if (cubemmi_prepare(selector, &candidate, &schedule)) cubemmi_consider(selector, &candidate, &schedule);
}

/* With the caller's schedule, if there is one. */
CUBEMMI_HOST void cubemmi_try_entry(cubemmi_selector *selector, const cubemmi_entry *entry,
                                    const cubemm_schedule *schedule) {
    const cubemmi_verdict verdict = cubemmi_validate_entry(entry, selector->workload.problem, selector->model.device);
    if (cubemmi_note_verdict(selector, entry, verdict)) return;
    if (schedule)
        cubemmi_force_schedule(selector, entry, *schedule);
    else
        cubemmi_consider_entry(selector, entry);
}

/* Every row that follows the strategy, under every schedule. */
CUBEMMI_HOST void cubemmi_try_strategy(cubemmi_selector *selector, cubemmi_table table,
                                       const cubemmi_named_strategy *strategy, const cubemm_schedule *schedule) {
    for (int i = 0; i < table.count - (strategy->algorithm ? 0 : table.catalogued); i++)
        if (cubemmi_suits(&table.entries[i], &selector->workload, selector->model.device) &&
            cubemmi_follows_strategy(&table.entries[i].kernel.blueprint, strategy))
            cubemmi_try_entry(selector, &table.entries[i], schedule);
}

/* The most promising rows, for as long as the host's budget allows: about 20,000 instructions for a whole plan. */
CUBEMMI_HOST void cubemmi_try_likeliest(cubemmi_selector *selector, cubemmi_table table) {
    enum { PATIENCE = 30, LEAST_PATIENCE = 6 };
    cubemmi_ranking ranking;
    cubemmi_rank_rows(&ranking, table, &selector->model, &selector->workload, selector->workspace_size);
    selector->patience = PATIENCE - ranking.guessed * 3 / 4 - 2 * selector->workload.forms;
    for (int i = 0; i < ranking.count && cubemmi_has_chance(selector, 0); i++) {
        if (!selector->best.entry) selector->patience = cubemmi_max(selector->patience, LEAST_PATIENCE);
        cubemmi_try_entry(selector, ranking.entries[i], NULL);
    }
    selector->patience = INT32_MAX;
}

/* What the options insist on. */
typedef struct cubemmi_wishes {
    const cubemmi_entry *entry;
    const cubemmi_named_strategy *strategy; /* never NULL */
    const cubemm_schedule *schedule;
} cubemmi_wishes;

CUBEMMI_HOST cubemm_status cubemmi_read_wishes(cubemmi_wishes *wishes, cubemmi_table table,
                                               const cubemmi_device *device, const cubemm_options *options) {
    wishes->entry = NULL;
    wishes->schedule = options->schedule;
    CUBEMMI_TRY(cubemmi_find_strategy(&wishes->strategy, options->strategy, options->error));
    if (options->kernel) CUBEMMI_TRY(cubemmi_find_kernel(&wishes->entry, table, options->kernel, options->error));
    if (!options->blueprint) return CUBEMM_OK;
    return cubemmi_find_blueprint(&wishes->entry, table, *options->blueprint, device, options->error);
}

CUBEMMI_HOST bool cubemmi_forces(const cubemmi_wishes *wishes) {
    return wishes->entry || wishes->strategy->algorithm || wishes->schedule;
}

/* Leaves the choice in selector->best. */
CUBEMMI_HOST cubemm_status cubemmi_select(cubemmi_selector *selector, cubemmi_table table, const cubemmi_wishes *wishes,
                                          cubemm_error *error) {
    if (!cubemmi_forces(wishes)) cubemmi_try_likeliest(selector, table);
    if (wishes->entry)
        cubemmi_try_entry(selector, wishes->entry, wishes->schedule);
    else if (!selector->best.entry)
        cubemmi_try_strategy(selector, table, wishes->strategy, wishes->schedule);
    if (selector->best.entry) return CUBEMM_OK;
    if (selector->refused && cubemmi_forces(wishes))
        return cubemmi_enforce(selector->refusal, selector->refused->kernel.name, error);
    return cubemmi_report_no_row(table, wishes->strategy, selector->workload.problem, selector->model.device, error);
}

CUBEMMI_HOST void cubemmi_adopt_choice(cubemm_plan *plan, const cubemmi_choice *choice, const cubemmi_device *device,
                                       bool own_schedule) {
    cubemm_schedule *const schedule = &plan->schedule;
    plan->kernel = &choice->entry->kernel;
    plan->workspace_size = (size_t)choice->workspace_size;
    plan->estimate = choice->cost / cubemmi_handicap(choice->entry, &plan->problem) / device->megahertz;
    *schedule = choice->schedule;
    if (!schedule->band) schedule->band = cubemmi_choose_band(choice, device);
    if (!own_schedule || !choice->entry->config.global.takes_mapping) return;
    schedule->mapping.count_plan = CUBEMM_COUNT_FLATTENED;
    schedule->mapping.global_order = CUBEMM_ORDER_SWIZZLE_ROW;
    schedule->mapping.width = schedule->band;
}

/* ======== src/gpu/plan/memo.h ======== */

/* Each thread remembers its latest automatic choices, so that a program that plans on every call searches only once. */

#if defined(_MSC_VER)
#define CUBEMMI_PER_THREAD __declspec(thread)
#else
#define CUBEMMI_PER_THREAD __thread
#endif

enum { CUBEMMI_MEMO_SETS = 8, CUBEMMI_MEMO_WAYS = 16 };

/* Small, since each thread's stack pays for the memo. */
typedef struct cubemmi_note {
    uint64_t key; /* a hash of all that the choice depends on; 0 for none */
    int64_t workspace_size;
    double cost;
    const char *advice; /* on a tuning that was not used */
    int32_t band;
    uint16_t row, workspace_splits;
    uint8_t cluster_m, cluster_n, cluster_splits;
    bool repack_lhs, repack_rhs;
} cubemmi_note;

/* Its oldest note gives way. */
typedef struct cubemmi_memo_set {
    cubemmi_note notes[CUBEMMI_MEMO_WAYS];
    int next;
} cubemmi_memo_set;

CUBEMMI_HOST cubemmi_memo_set *cubemmi_set_for(uint64_t key) {
    static CUBEMMI_PER_THREAD cubemmi_memo_set sets[CUBEMMI_MEMO_SETS];
    return &sets[key % CUBEMMI_MEMO_SETS];
}

/* Each step is a bijection, so keys differ whenever just one fact does. */
CUBEMMI_HOST uint64_t cubemmi_stir(uint64_t key, int64_t fact) {
    key = (key ^ (uint64_t)fact) * UINT64_C(0x9E3779B97F4A7C15);
    return key ^ key >> 32;
}

CUBEMMI_HOST uint64_t cubemmi_stir_all(uint64_t key, const int64_t *facts, size_t count) {
    for (size_t i = 0; i < count; i++) key = cubemmi_stir(key, facts[i]);
    return key;
}

CUBEMMI_HOST uint64_t cubemmi_stir_operand(uint64_t key, const cubemmi_operand *operand, size_t batch_rank) {
    const cubemmi_scale_layout *const scales = &operand->scales;
    key = cubemmi_stir(key, ((int64_t)operand->type << 16 | scales->type) << 16 | operand->alignment << 1 |
                                operand->indirect);
    if (!operand->type) return key;
    key = cubemmi_stir(cubemmi_stir(key, operand->row_stride), operand->col_stride);
    key = cubemmi_stir_all(key, operand->batch_strides, batch_rank);
    if (!scales->type) return key;
    const int64_t facts[] = {scales->block_rows, scales->block_cols, scales->row_stride, scales->col_stride,
                             scales->zero_point_type};
    return cubemmi_stir_all(cubemmi_stir_all(key, facts, sizeof facts / sizeof *facts), scales->batch_strides,
                            batch_rank);
}

/* `tuning` may be NULL. */
CUBEMMI_HOST uint64_t cubemmi_memo_key(const cubemmi_problem *problem, const cubemmi_device *device,
                                       cubemmi_table table, size_t workspace_size, const char *tuning) {
    const cubemmi_operand *const operands[] = {&problem->lhs, &problem->rhs, &problem->out, &problem->bias,
                                               &problem->aux};
    const int64_t facts[] = {problem->m,
                             problem->n,
                             problem->k,
                             problem->source_rows,
                             (int64_t)problem->batch_rank << 48 | (int64_t)problem->precision << 32 |
                                 (int64_t)problem->activation << 16 | problem->aux_role,
                             (problem->alpha == 1) | (problem->beta == 0) << 1 | problem->batch_invariant << 2 |
                                 problem->grouped << 3 | problem->gathers << 4 | problem->scatters << 5 |
                                 device->slow_float_sums << 6 | device->capped << 7 | !tuning << 8 |
                                 (int)problem->triangle << 9,
                             (int64_t)workspace_size,
                             (int64_t)(uintptr_t)table.entries,
                             (int64_t)table.count << 32 | table.catalogued << 8 | (int)table.backend,
                             (int64_t)(uintptr_t)device->costs,
                             (int64_t)device->architecture << 32 | device->features,
                             (int64_t)device->multiprocessors << 32 | device->max_shared_bytes,
                             (int64_t)device->memory_bytes_per_microsecond << 32 | device->megahertz,
                             device->cache_bytes};
    uint64_t key = cubemmi_stir_all(0, facts, sizeof facts / sizeof *facts);
    for (int cubes = 2; cubes <= CUBEMMI_MAX_CLUSTER; cubes++) key = cubemmi_stir(key, device->clusters[cubes]);
    key = cubemmi_stir_all(key, problem->batch_shape, (size_t)problem->batch_rank);
    for (size_t i = 0; i < sizeof operands / sizeof *operands; i++)
        key = cubemmi_stir_operand(key, operands[i], (size_t)problem->batch_rank);
    for (; tuning && *tuning; tuning++) key = cubemmi_stir(key, *tuning);
    return key + !key;
}

CUBEMMI_HOST void cubemmi_remember(uint64_t key, const cubemmi_choice *choice, cubemmi_table table,
                                   const char *advice) {
    cubemmi_memo_set *const set = cubemmi_set_for(key);
    const cubemm_schedule *const schedule = &choice->schedule;
    const cubemmi_note note = {key,
                               choice->workspace_size,
                               choice->cost,
                               advice,
                               schedule->band,
                               (uint16_t)(choice->entry - table.entries),
                               (uint16_t)schedule->workspace_splits,
                               (uint8_t)schedule->cluster_m,
                               (uint8_t)schedule->cluster_n,
                               (uint8_t)schedule->cluster_splits,
                               schedule->repack_lhs,
                               schedule->repack_rhs};
    set->notes[set->next] = note;
    set->next = (set->next + 1) % CUBEMMI_MEMO_WAYS;
}

/* Returns whether there is a note. The choice starts as zeros. */
CUBEMMI_HOST bool cubemmi_recall(uint64_t key, cubemmi_choice *choice, cubemmi_table table, const char **advice) {
    const cubemmi_note *note = cubemmi_set_for(key)->notes, *const end = note + CUBEMMI_MEMO_WAYS;
    while (note < end && note->key != key) note++;
    if (note == end) return false;
    choice->entry = &table.entries[note->row];
    choice->schedule.cluster_m = note->cluster_m;
    choice->schedule.cluster_n = note->cluster_n;
    choice->schedule.cluster_splits = note->cluster_splits;
    choice->schedule.workspace_splits = note->workspace_splits;
    choice->schedule.band = note->band;
    choice->schedule.repack_lhs = note->repack_lhs;
    choice->schedule.repack_rhs = note->repack_rhs;
    choice->workspace_size = note->workspace_size;
    choice->cost = note->cost;
    *advice = note->advice;
    return true;
}

/* ======== src/gpu/plan/shortlist.h ======== */

/* What a tuning call times: the kernels that automatic selection chooses among, under more schedules. */

enum { CUBEMMI_SHORTLIST_LENGTH = 192 };

/* Automatic selection's choice, and then the others from the lowest estimate up. */
typedef struct cubemmi_shortlist {
    const cubemmi_problem *problem;
    cubemmi_choice choices[CUBEMMI_SHORTLIST_LENGTH];
    int count;
} cubemmi_shortlist;

/* A batch-invariant plan must keep the bits of automatic selection's, which plans for other sizes have. */
CUBEMMI_HOST bool cubemmi_may_replace(const cubemm_kernel *automatic, const cubemm_kernel *other,
                                      const cubemmi_problem *problem) {
    const cubemm_blueprint *const a = &automatic->blueprint, *const b = &other->blueprint;
    return !problem->batch_invariant ||
           (a->lhs == b->lhs && a->precision == b->precision && a->flavor == b->flavor &&
            a->algorithm == b->algorithm && a->tiling.tile.k == b->tiling.tile.k && a->preloads == b->preloads);
}

/* Bands aside. */
CUBEMMI_HOST bool cubemmi_same_choice(const cubemmi_choice *a, const cubemmi_choice *b) {
    const cubemm_schedule *const s = &a->schedule, *const t = &b->schedule;
    return a->entry == b->entry && s->cluster_m == t->cluster_m && s->cluster_n == t->cluster_n &&
           s->cluster_splits == t->cluster_splits && s->workspace_splits == t->workspace_splits &&
           s->repack_lhs == t->repack_lhs && s->repack_rhs == t->repack_rhs;
}

/* A full list loses its last. */
CUBEMMI_HOST void cubemmi_add_to_shortlist(void *context, const cubemmi_choice *choice) {
    cubemmi_shortlist *const list = (cubemmi_shortlist *)context;
    const cubemmi_choice *const automatic = &list->choices[0];
    int place = list->count;
    if (cubemmi_same_choice(choice, automatic) ||
        !cubemmi_may_replace(&automatic->entry->kernel, &choice->entry->kernel, list->problem))
        return;
    for (; place > 1 && choice->cost < list->choices[place - 1].cost; place--)
        if (place < CUBEMMI_SHORTLIST_LENGTH) list->choices[place] = list->choices[place - 1];
    if (place < CUBEMMI_SHORTLIST_LENGTH) list->choices[place] = *choice;
    list->count = cubemmi_min(list->count + 1, CUBEMMI_SHORTLIST_LENGTH);
}

/* For a problem with something to multiply. */
CUBEMMI_HOST cubemm_status cubemmi_make_shortlist(cubemmi_shortlist *list, cubemmi_table table,
                                                  const cubemmi_problem *problem, const cubemmi_device *device,
                                                  const cubemm_options *options) {
    cubemmi_wishes none = CUBEMM_ZERO;
    cubemmi_selector selector;
    cubemmi_open_selector(&selector, problem, device, options->workspace_size);
    CUBEMMI_TRY(cubemmi_find_strategy(&none.strategy, NULL, options->error));
    CUBEMMI_TRY(cubemmi_select(&selector, table, &none, options->error));
    list->problem = problem;
    list->choices[0] = selector.best;
    list->count = 1;
    selector.collect = cubemmi_add_to_shortlist;
    selector.collection = list;
    cubemmi_try_strategy(&selector, table, none.strategy, NULL);
    for (int i = 0; i < list->count; i++)
        list->choices[i].schedule.band = cubemmi_choose_band(&list->choices[i], device);
    return CUBEMM_OK;
}

/* The band from which on blocks go column by column. If it is 1, every band gives the same order, as where each group
 * is one band. */
CUBEMMI_HOST int64_t cubemmi_tallest_band(const cubemmi_choice *choice, const cubemmi_problem *problem) {
    const cubemmi_cubes blocks = cubemmi_items_of(choice->entry, problem, 1, 1, false);
    if (problem->grouped && !choice->entry->config.global.takes_mapping) return 1;
    return blocks.y > choice->schedule.cluster_n ? cubemmi_ceil_div(blocks.x, choice->schedule.cluster_m) : 1;
}

/* ======== src/gpu/plan/tuning.h ======== */

/* A tuned choice as a string. Users keep these, so docs/tuning.md fixes the format: a change to it, or to a
 * fingerprint, needs a new version, beside the code that reads the older ones. */

#define CUBEMMI_TUNING_PREFIX "cubemm"
#define CUBEMMI_EMPTY_HASH UINT32_C(2166136261)

/* In the string's order. A checksum follows them. */
typedef enum cubemmi_tuning_field {
    CUBEMMI_TUNING_VERSION,
    CUBEMMI_TUNING_DEVICE,
    CUBEMMI_TUNING_PROBLEM,
    CUBEMMI_TUNING_UNUSED,
    CUBEMMI_TUNING_KERNEL,
    CUBEMMI_TUNING_CLUSTER_M,
    CUBEMMI_TUNING_CLUSTER_N,
    CUBEMMI_TUNING_CLUSTER_SPLITS,
    CUBEMMI_TUNING_WORKSPACE_SPLITS,
    CUBEMMI_TUNING_BAND,
    CUBEMMI_TUNING_REPACKING,
    CUBEMMI_TUNING_FIELDS
} cubemmi_tuning_field;

enum { CUBEMMI_FIRST_TUNING_VERSION = 1, CUBEMMI_REPACKS_LHS = 1, CUBEMMI_REPACKS_RHS = 2 };
enum { CUBEMMI_TUNING_SIZE = sizeof((cubemm_plan *)NULL)->tuning };

/* FNV-1a. */
CUBEMMI_HOST uint32_t cubemmi_hash_byte(uint32_t hash, uint8_t byte) {
    return (hash ^ byte) * UINT32_C(16777619);
}

CUBEMMI_HOST uint32_t cubemmi_hash_text(const char *text, size_t length) {
    uint32_t hash = CUBEMMI_EMPTY_HASH;
    for (size_t i = 0; i < length; i++) hash = cubemmi_hash_byte(hash, (uint8_t)text[i]);
    return hash;
}

/* Zeros leave no trace, so a list can grow at its end and keep the fingerprints of what lacks the new fact. */
CUBEMMI_HOST uint32_t cubemmi_hash_facts(const int64_t *facts, size_t count) {
    uint32_t hash = CUBEMMI_EMPTY_HASH;
    for (size_t i = 0; i < count; i++) {
        if (!facts[i]) continue;
        hash = cubemmi_hash_byte(hash, (uint8_t)i);
        for (int shift = 0; shift < 64; shift += 8)
            hash = cubemmi_hash_byte(hash, (uint8_t)((uint64_t)facts[i] >> shift));
    }
    return hash;
}

CUBEMMI_HOST uint32_t cubemmi_fingerprint_device(cubemm_backend backend, const cubemmi_device *device) {
    const int64_t facts[] = {backend, device->architecture, device->multiprocessors, device->cache_bytes,
                             device->memory_bytes_per_microsecond};
    return cubemmi_hash_facts(facts, sizeof facts / sizeof *facts);
}

CUBEMMI_HOST uint32_t cubemmi_fingerprint_operand(const cubemmi_operand *operand) {
    const int64_t facts[] = {CUBEMMI_TYPE_NUMBER(operand->type),
                             operand->alignment,
                             operand->row_stride,
                             operand->col_stride,
                             cubemmi_hash_facts(operand->batch_strides, CUBEMMI_MAX_BATCH_RANK),
                             operand->indirect,
                             CUBEMMI_TYPE_NUMBER(operand->scales.type),
                             operand->scales.block_rows,
                             operand->scales.block_cols,
                             operand->scales.row_stride,
                             operand->scales.col_stride};
    return operand->type ? cubemmi_hash_facts(facts, sizeof facts / sizeof *facts) : 0;
}

/* Counts an option's constants from 1, as saved tunings do. */
CUBEMMI_HOST int64_t cubemmi_number_of(int64_t constant) {
    return constant % 256;
}

/* Of alpha and beta, only what changes the work. */
CUBEMMI_HOST uint32_t cubemmi_fingerprint_problem(const cubemmi_problem *problem) {
    const int64_t facts[] = {problem->m,
                             problem->n,
                             problem->k,
                             cubemmi_hash_facts(problem->batch_shape, (size_t)problem->batch_rank),
                             cubemmi_fingerprint_operand(&problem->lhs),
                             cubemmi_fingerprint_operand(&problem->rhs),
                             cubemmi_fingerprint_operand(&problem->out),
                             cubemmi_fingerprint_operand(&problem->bias),
                             cubemmi_fingerprint_operand(&problem->aux),
                             problem->alpha != 1,
                             problem->beta != 0,
                             cubemmi_number_of(problem->precision),
                             problem->batch_invariant,
                             cubemmi_number_of(problem->activation),
                             cubemmi_number_of(problem->aux_role),
                             problem->grouped,
                             problem->gathers,
                             problem->scatters,
                             problem->triangle};
    return cubemmi_hash_facts(facts, sizeof facts / sizeof *facts);
}

CUBEMMI_HOST uint32_t cubemmi_fingerprint_kernel(const cubemm_kernel *kernel) {
    return cubemmi_hash_text(kernel->name, strlen(kernel->name));
}

/* Sets plan->tuning from the rest of the plan. */
CUBEMMI_HOST void cubemmi_save_tuning(cubemm_plan *plan, cubemmi_table table, const cubemmi_device *device) {
    const cubemm_schedule *const schedule = &plan->schedule;
    const uint32_t fields[CUBEMMI_TUNING_FIELDS] = {
        CUBEMMI_FIRST_TUNING_VERSION,
        cubemmi_fingerprint_device(table.backend, device),
        cubemmi_fingerprint_problem(&plan->problem),
        0,
        cubemmi_fingerprint_kernel(plan->kernel),
        (uint32_t)schedule->cluster_m,
        (uint32_t)schedule->cluster_n,
        (uint32_t)schedule->cluster_splits,
        (uint32_t)schedule->workspace_splits,
        (uint32_t)schedule->band,
        (uint32_t)(schedule->repack_lhs * CUBEMMI_REPACKS_LHS + schedule->repack_rhs * CUBEMMI_REPACKS_RHS)};
    cubemmi_text text = {plan->tuning, sizeof plan->tuning, 0};
    for (int i = 0; i < CUBEMMI_TUNING_FIELDS; i++)
        cubemmi_append(&text, "%s%lx", i ? "-" : CUBEMMI_TUNING_PREFIX, (unsigned long)fields[i]);
    cubemmi_append(&text, "-%lx", (unsigned long)cubemmi_hash_text(text.start, text.length));
}

/* Reads one to eight hexadecimal digits, and gives what follows them, or NULL. */
CUBEMMI_HOST const char *cubemmi_read_tuning_field(uint32_t *field, const char *text) {
    const size_t length = strspn(text, "0123456789abcdef");
    *field = 0;
    for (size_t i = 0; i < length; i++) *field = *field << 4 | (uint32_t)(text[i] - (text[i] <= '9' ? '0' : 'a' - 10));
    return length >= 1 && length <= 8 ? text + length : NULL;
}

/* Copies the string out from among what editors, shells and fgets leave around it: white space, with Unicode's no-break
 * and zero-width spaces, quotes, straight or curly, and a byte-order mark. One that is too long comes out empty. */
CUBEMMI_HOST void cubemmi_trim_tuning(char trimmed[CUBEMMI_TUNING_SIZE], const char *text) {
    const char *const litter = " \t\r\n\"'`\xC2\xA0\xE2\x80\x8B\x98\x99\x9C\x9D\xEF\xBB\xBF";
    text += strspn(text, litter);
    size_t length = strlen(text);
    while (length && strchr(litter, text[length - 1])) length--;
    if (length >= CUBEMMI_TUNING_SIZE) length = 0;
    memcpy(trimmed, text, length);
    trimmed[length] = '\0';
}

/* Every version has the prefix, its number, and at its end the checksum. */
CUBEMMI_HOST bool cubemmi_is_intact_tuning(const char *text) {
    const char *const last_dash = strrchr(text, '-');
    uint32_t checksum = 0;
    const char *const end = last_dash ? cubemmi_read_tuning_field(&checksum, last_dash + 1) : NULL;
    return end && !*end && checksum == cubemmi_hash_text(text, (size_t)(last_dash - text)) &&
           strncmp(text, CUBEMMI_TUNING_PREFIX, strlen(CUBEMMI_TUNING_PREFIX)) == 0;
}

#define CUBEMMI_UNUSED_TUNING(why) "options.tuning " why ", so the choice is automatic"

/* Here and below, the result is NULL or else the plan's advice. */
CUBEMMI_HOST const char *cubemmi_read_tuning(uint32_t fields[CUBEMMI_TUNING_FIELDS], const char *text) {
    const char *const corrupt = CUBEMMI_UNUSED_TUNING("is corrupt");
    if (!cubemmi_is_intact_tuning(text)) return corrupt;
    text += strlen(CUBEMMI_TUNING_PREFIX);
    for (int i = 0; i < CUBEMMI_TUNING_FIELDS; i++) {
        text = cubemmi_read_tuning_field(&fields[i], text);
        if (!text || *text++ != '-' || (i > CUBEMMI_TUNING_KERNEL && fields[i] > INT32_MAX)) return corrupt;
        if (fields[CUBEMMI_TUNING_VERSION] != CUBEMMI_FIRST_TUNING_VERSION)
            return CUBEMMI_UNUSED_TUNING("is of an unknown version");
    }
    return strchr(text, '-') || fields[CUBEMMI_TUNING_REPACKING] > CUBEMMI_REPACKS_LHS + CUBEMMI_REPACKS_RHS ? corrupt
                                                                                                             : NULL;
}

CUBEMMI_HOST cubemm_schedule cubemmi_schedule_in(const uint32_t fields[CUBEMMI_TUNING_FIELDS]) {
    cubemm_schedule schedule = CUBEMM_ZERO;
    schedule.cluster_m = (int)fields[CUBEMMI_TUNING_CLUSTER_M];
    schedule.cluster_n = (int)fields[CUBEMMI_TUNING_CLUSTER_N];
    schedule.cluster_splits = (int)fields[CUBEMMI_TUNING_CLUSTER_SPLITS];
    schedule.workspace_splits = (int)fields[CUBEMMI_TUNING_WORKSPACE_SPLITS];
    schedule.band = (int)fields[CUBEMMI_TUNING_BAND];
    schedule.repack_lhs = fields[CUBEMMI_TUNING_REPACKING] & CUBEMMI_REPACKS_LHS;
    schedule.repack_rhs = fields[CUBEMMI_TUNING_REPACKING] & CUBEMMI_REPACKS_RHS;
    return schedule;
}

/* Puts a trimmed string's choice in place of automatic selection's. A checksum shows only accidents, so the choice is
 * validated like any other. */
CUBEMMI_HOST const char *cubemmi_restore_tuning(cubemmi_selector *selector, cubemmi_table table, const char *text) {
    const cubemmi_problem *const problem = selector->workload.problem;
    const cubemmi_choice automatic = selector->best;
    const cubemmi_entry *entry = table.entries;
    uint32_t fields[CUBEMMI_TUNING_FIELDS] = {0};
    const char *const unreadable = cubemmi_read_tuning(fields, text);
    if (unreadable) return unreadable;
    if (fields[CUBEMMI_TUNING_DEVICE] != cubemmi_fingerprint_device(table.backend, selector->model.device))
        return CUBEMMI_UNUSED_TUNING("is for another device");
    if (fields[CUBEMMI_TUNING_PROBLEM] != cubemmi_fingerprint_problem(problem))
        return CUBEMMI_UNUSED_TUNING("is for another problem");
    for (;; entry++) {
        if (entry == table.entries + table.count) return CUBEMMI_UNUSED_TUNING("is for a build with other kernels");
        if (cubemmi_suits(entry, &selector->workload, selector->model.device) &&
            cubemmi_fingerprint_kernel(&entry->kernel) == fields[CUBEMMI_TUNING_KERNEL])
            break;
    }
    const cubemm_schedule schedule = cubemmi_schedule_in(fields);
    selector->best.entry = selector->refused = NULL;
    selector->refusal = cubemmi_passes();
    if (cubemmi_may_replace(&automatic.entry->kernel, &entry->kernel, problem))
        cubemmi_try_entry(selector, entry, &schedule);
    if (selector->best.entry) return NULL;
    selector->best = automatic;
    switch (selector->refusal.broken) {
    case CUBEMMI_RULE_SCHEDULE_WORKSPACE: return CUBEMMI_UNUSED_TUNING("needs more workspace");
    case CUBEMMI_RULE_FEATURE: return CUBEMMI_UNUSED_TUNING("is for a build with other kernels");
    default: return CUBEMMI_UNUSED_TUNING("names a choice that cannot do this problem");
    }
}

/* ======== src/gpu/plan/planning.h ======== */

/* Where a GPU plan's choice comes from: the options, the memo, a saved string or a search. */

/* Fills in the kernel, schedule, workspace size, estimate and tuning of a plan whose problem is set. */
CUBEMMI_HOST cubemm_status cubemmi_complete_plan(cubemm_plan *plan, cubemmi_table table, const cubemmi_device *device,
                                                 const cubemm_options *options) {
    const bool tuned = options->tuning && *options->tuning;
    cubemmi_wishes wishes;
    cubemmi_choice choice = CUBEMM_ZERO;
    CUBEMMI_TRY(cubemmi_read_wishes(&wishes, table, device, options));
    plan->forced = cubemmi_forces(&wishes);
    if (tuned && plan->forced)
        return CUBEMMI_REFUSE(options->error, "options.tuning cannot be combined with a forced kernel or schedule");
    if (plan->problem.batches == 0 || plan->problem.k == 0) {
        if (tuned) plan->advice = CUBEMMI_UNUSED_TUNING("is for another problem");
        return CUBEMM_OK;
    }
    if (tuned) cubemmi_trim_tuning(plan->tuning, options->tuning);
    const uint64_t key =
        cubemmi_memo_key(&plan->problem, device, table, options->workspace_size, tuned ? plan->tuning : NULL);
    if (plan->forced || !cubemmi_recall(key, &choice, table, &plan->advice)) {
        cubemmi_selector selector;
        cubemmi_open_selector(&selector, &plan->problem, device, options->workspace_size);
        const cubemm_status status = cubemmi_select(&selector, table, &wishes, options->error);
        if (!selector.best.entry) return status;
        if (tuned) plan->advice = cubemmi_restore_tuning(&selector, table, plan->tuning);
        choice = selector.best;
        if (!plan->forced) cubemmi_remember(key, &choice, table, plan->advice);
    }
    if (plan->advice) plan->tuning[0] = '\0';
    cubemmi_adopt_choice(plan, &choice, device, !options->schedule);
    return CUBEMM_OK;
}
#endif

#if (defined(CUBEMM_HIP_IMPLEMENTATION) || defined(CUBEMMI_INTERNALS)) && !defined(CUBEMM_H_GPU_TABLE)
#define CUBEMM_H_GPU_TABLE

/* ======== src/hip/vendor/target.h ======== */

/* What code for each of AMD's architectures can do. It is plain C, as selection is. */

#define CUBEMMI_PUBLIC(name) cubemm_hip_##name
#define CUBEMMI_RUNTIME(name) hip##name
#define CUBEMMI_IS_HIP 1

enum { CUBEMMI_PLANE_SIZE = 64 }; /* unless a row says otherwise */

/* A target is 908, 910 (gfx90a), 942, 1100 or 1200 and its kin, or one without matrix cores that we know: 900 or
 * 1030. */
CUBEMMI_PURE uint32_t cubemmi_features_of_target(int target) {
    if (target == 910 || target == 942) return CUBEMMI_FEATURE_MFMA | CUBEMMI_FEATURE_MFMA_F64;
    return target == 908 ? (uint32_t)CUBEMMI_FEATURE_MFMA : target >= 1100 ? (uint32_t)CUBEMMI_FEATURE_WMMA : 0;
}

CUBEMMI_PURE int cubemmi_plane_size_of_target(int target) {
    return target < 1000 ? 64 : 32;
}

/* ======== src/hip/catalogue.h ======== */

/* The rows that CUBEMM_ALL_KERNELS adds: every strategy with synchronous loaders that the default table lacks. */

/* clang-format off */
#define CUBEMMI_CORE_STRATEGIES(X, L, ON) \
    X(f16, mma, simple,  64, 64, 32, 2, 2, 1, L##_cyclic,   (ON, row.preloads = true)) \
    X(f16, mma, simple,  64, 64, 64, 2, 2, 1, L##_strided,  (ON, CUBEMMI_BY(STRIDED), CUBEMMI_SWIZZLED(128))) \
    X(f16, mma, simple,  64, 64, 32, 2, 2, 1, L##_tilewise, (ON, CUBEMMI_BY(TILEWISE))) \
    X(f16, mma, double,  64, 64, 32, 2, 2, 2, L##_tilewise, (ON, CUBEMMI_BY(TILEWISE), row.double_partition = true)) \
    X(f16, mma, double,  64, 64, 32, 2, 2, 2, L##_hybrid,   (ON, CUBEMMI_LHS_BY(TILEWISE), row.rhs_staging.load_only = true)) \
    X(f16, mma, ordered, 64, 64, 32, 4, 1, 2, L##_cyclic,   (ON, CUBEMMI_LHS_BY(ORDERED)))

/* K is a vector of f32 for each of P lanes. */
#define CUBEMMI_PLAIN_STRATEGIES(X, L, P, K) \
    X(f32, reg,         simple, 64, 32, 8, 16,  8, 1, L, (CUBEMMI_ON_UNITS(P), row.inner_product = true)) \
    X(f32, vec,         simple,  1,  8, K,  1,  2, 1, L, (CUBEMMI_PLANES_OF(P), row.tiling.tile.n = 4)) \
    X(f32, vec,         double,  1,  8, K,  1,  2, 2, L, (CUBEMMI_PLANES_OF(P), row.tiling.tile.n = 4)) \
    X(f32, interleaved, simple,  8,  8, P,  2,  2, 1, L, (CUBEMMI_PLANES_OF(P))) \
    X(f32, reg,         naive,   8, 32, 4,  8, 32, 1, L, (CUBEMMI_PLANES_OF(P)))
/* clang-format on */

/* ======== src/hip/table.h ======== */

/* The HIP kernels; gpu/config/row.h explains the columns. There are rows for planes of 64 units and of 32, and a target
 * compiles only its own. With no asynchronous copies, the double algorithm hides the loads, by holding them in
 * registers. */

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


/* ======== src/gpu/families.inc ======== */

/* Each of these is its argument, unless those rows of a table are compiled out. */

#if !CUBEMMI_HAS_F16 || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_F16) : defined(CUBEMM_CUDA_NO_F16))
#define CUBEMMI_IF_F16(...)
#else
#define CUBEMMI_IF_F16(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_BF16 || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_BF16) : defined(CUBEMM_CUDA_NO_BF16))
#define CUBEMMI_IF_BF16(...)
#else
#define CUBEMMI_IF_BF16(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_F32 || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_F32) : defined(CUBEMM_CUDA_NO_F32))
#define CUBEMMI_IF_F32(...)
#else
#define CUBEMMI_IF_F32(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_F64 || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_F64) : defined(CUBEMM_CUDA_NO_F64))
#define CUBEMMI_IF_F64(...)
#else
#define CUBEMMI_IF_F64(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_I8 || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_I8) : defined(CUBEMM_CUDA_NO_I8))
#define CUBEMMI_IF_I8(...)
#else
#define CUBEMMI_IF_I8(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_INT || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_INT) : defined(CUBEMM_CUDA_NO_INT))
#define CUBEMMI_IF_INT(...)
#else
#define CUBEMMI_IF_INT(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_QUANTIZED || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_QUANTIZED) : defined(CUBEMM_CUDA_NO_QUANTIZED))
#define CUBEMMI_IF_QUANTIZED(...)
#else
#define CUBEMMI_IF_QUANTIZED(...) __VA_ARGS__
#endif

/* The kernels for one family of quantised formats, which otherwise get the general ones. */
#if CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_INTEGER_CODES) : defined(CUBEMM_CUDA_NO_INTEGER_CODES)
#define CUBEMMI_IF_INTEGER_CODES(...)
#else
#define CUBEMMI_IF_INTEGER_CODES(...) CUBEMMI_IF_QUANTIZED(__VA_ARGS__)
#endif
#if CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_BLOCK_CODES) : defined(CUBEMM_CUDA_NO_BLOCK_CODES)
#define CUBEMMI_IF_BLOCK_CODES(...)
#else
#define CUBEMMI_IF_BLOCK_CODES(...) CUBEMMI_IF_QUANTIZED(__VA_ARGS__)
#endif
#if CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_K_CODES) : defined(CUBEMM_CUDA_NO_K_CODES)
#define CUBEMMI_IF_K_CODES(...)
#else
#define CUBEMMI_IF_K_CODES(...) CUBEMMI_IF_QUANTIZED(__VA_ARGS__)
#endif
#if CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_MINIFLOATS) : defined(CUBEMM_CUDA_NO_MINIFLOATS)
#define CUBEMMI_IF_MINIFLOATS(...)
#else
#define CUBEMMI_IF_MINIFLOATS(...) CUBEMMI_IF_QUANTIZED(__VA_ARGS__)
#endif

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
#endif

#if defined(CUBEMM_HIP_IMPLEMENTATION) && !defined(CUBEMM_HIP_H_IMPLEMENTED)
#define CUBEMM_HIP_H_IMPLEMENTED

/* ======== src/hip/vendor/unit.h ======== */

/* The vendor layer, part one: what gpu/vendor.h asks of every vendor. It calls the compiler's builtins, which stay the
 * same from ROCm 5 on, and so needs nothing from the device libraries. */

#if __cplusplus < 201402L
#error "cubemm_hip.h needs -std=c++14 or later"
#endif
#include <hip/hip_runtime.h>

#define CUBEMMI_DEVICE static __device__ inline __attribute__((always_inline)) CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_KERNEL(units, residency) __global__ void __attribute__((amdgpu_flat_work_group_size(1, units)))
#define CUBEMMI_PARAMETER const
/* Where the launch put the one parameter. Its own address would have it copied to scratch memory. */
#define CUBEMMI_ADDRESS_OF(parameter) ((decltype(&(parameter)))__builtin_amdgcn_kernarg_segment_ptr())
#define CUBEMMI_CONSTANT constexpr
#define CUBEMMI_STATIC_ASSERT(condition, message) static_assert(condition, message)
#define CUBEMMI_UNROLL _Pragma("clang loop unroll(full)") /* plain `unroll` acts before the count is known */
#define CUBEMMI_ROLLED _Pragma("unroll 1")

/* The target of this pass of the compiler, as cubemmi_features_of_target knows them. The host's counts as 1030. */
#if defined(__gfx908__)
#define CUBEMMI_TARGET 908
#elif defined(__gfx90a__)
#define CUBEMMI_TARGET 910
#elif defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__) || \
    defined(__gfx9_4_generic__)
#define CUBEMMI_TARGET 942
#elif defined(__GFX7__) || defined(__GFX8__) || defined(__GFX9__)
#define CUBEMMI_TARGET 900
#elif defined(__HIP_DEVICE_COMPILE__) && __clang_major__ < 19 && __AMDGCN_WAVEFRONT_SIZE == 64
#define CUBEMMI_TARGET 900 /* older compilers name no families, and newer ones no plane size */
#elif defined(__gfx1200__) || defined(__gfx1201__) || defined(__gfx12_generic__) || defined(__gfx1170__) || \
    defined(__gfx1171__) || defined(__gfx1172__) || defined(__gfx11_7_generic__)
#define CUBEMMI_TARGET 1200
#elif defined(__GFX11__)
#define CUBEMMI_TARGET 1100
#else
#define CUBEMMI_TARGET 1030
#endif
#define CUBEMMI_TARGET_PLANE_SIZE cubemmi_plane_size_of_target(CUBEMMI_TARGET)


/* ======== src/gpu/vendor.h ======== */

/* What a vendor layer defines. Only it may name its compiler, instructions and runtime, and only a root includes it.
 * It starts with these macros, and then includes this file:
 *
 *     CUBEMMI_DEVICE                      a device function that is always inlined
 *     CUBEMMI_KERNEL(units, residency)    a kernel, of which so many cubes must fit in a multiprocessor
 *     CUBEMMI_PARAMETER, _ADDRESS_OF      a kernel's one parameter, and its address without a copy
 *     CUBEMMI_CONSTANT, _STATIC_ASSERT    a value that the compiler must work out, and a check of one
 *     CUBEMMI_UNROLL, _ROLLED             before a loop: unroll it wholly, or not at all
 *     CUBEMMI_TARGET, _TARGET_PLANE_SIZE  what this pass of the compiler is for
 *
 * Every vendor defines the functions below. The rest is in these files, of which CUDA's explain each name:
 *
 *     target.h         in plain C: a row's usual plane size, each target's features, and how its names are spelled
 *     runtime.h        cubemmi_gpu, _query_gpu, _check, _advice and _launch; with TMA, _encode_map; then runtime.inc
 *     timing.h         cubemmi_idle, a kernel that lets time pass; then timing.inc
 *     mma.h, cmma.h    a plane's tensor cores
 *     wgmma.h          a warpgroup's, and CUBEMMI_WGMMA_<inputs> for each row's instruction
 *     barrier.h        barriers in shared memory
 *     tma.h            cubemmi_tensor_map, its copy engine, and clusters
 *
 * A row is compiled empty if the target lacks one of its features. So what a vendor lacks of the last four need only
 * have a name, as in hip/vendor/absent.h.
 */

typedef uint32_t cubemmi_shared; /* an address in shared memory */

typedef struct cubemmi_vector {
    uint32_t words[CUBEMMI_VECTOR_BYTES / 4];
} cubemmi_vector;

/* Everything that is spelled into the instructions. */
typedef struct cubemmi_cmma_form {
    cubemm_type type; /* of both inputs; f32 stands for tf32 */
    int m;            /* 16, 32 or 8, for 16x16, 32x8 or 8x32 */
    bool lhs_k_major, rhs_k_major;
} cubemmi_cmma_form;

typedef struct cubemmi_wgmma_operands {
    float *f32;
    uint32_t *i32; /* the sums: whichever suits the inputs */
    uint64_t lhs, rhs;
    bool accumulates, lhs_k_major, rhs_k_major; /* constants */
} cubemmi_wgmma_operands;

/* Starts the four instructions that cover a stage's 128 bytes of K; only the first may overwrite the sums. The width
 * and the types are spelled into them, so each kernel defines one of these and hands it down. */
typedef void (*cubemmi_wgmma)(cubemmi_wgmma_operands operands);

/* A box's first element. */
typedef struct cubemmi_box {
    const struct cubemmi_tensor_map *map;
    int inner, outer, batch[CUBEMMI_TMA_BATCH_RANK];
} cubemmi_box;

CUBEMMI_DEVICE int cubemmi_unit(void);
CUBEMMI_DEVICE int cubemmi_lane(void);
CUBEMMI_DEVICE int cubemmi_plane(void); /* which the compiler knows to be the same in every lane */
CUBEMMI_DEVICE cubemmi_cubes cubemmi_place_in_grid(void);
/* Without clusters. A grid that is too long for one axis is folded, and may then have a few cubes to spare. */
CUBEMMI_DEVICE int64_t cubemmi_cube(void);
/* A grid that is not folded is a line of clusters, which are lines of cubes. */
CUBEMMI_DEVICE int cubemmi_cluster(void);
CUBEMMI_DEVICE int cubemmi_cluster_count(void);
CUBEMMI_DEVICE int cubemmi_rank_in_cluster(void);

CUBEMMI_DEVICE void cubemmi_sync_plane(void);
CUBEMMI_DEVICE void cubemmi_sync_cube(void);
CUBEMMI_DEVICE uint32_t cubemmi_exchange(uint32_t word, int lane_mask); /* with the lane that differs in these bits */
CUBEMMI_DEVICE uint32_t cubemmi_word_of_lane(uint32_t word, int lane);

/* A kernel may start before the one ahead in its stream has ended, and must not touch global memory before the first of
 * these. Once some unit of every cube has called the second, the next kernel may start. */
CUBEMMI_DEVICE void cubemmi_await_earlier_kernels(void);
CUBEMMI_DEVICE void cubemmi_admit_next_kernel(void);
CUBEMMI_DEVICE void cubemmi_prefetch(const char *address);      /* into L2, which is harmless before that wait */
CUBEMMI_DEVICE void cubemmi_prefetch_near(const char *address); /* into the multiprocessor's cache, so only after */

/* Accesses move 1, 2, 4, 8 or 16 bytes. Less than a word is the word's low bits, and a load clears the rest. */
CUBEMMI_DEVICE cubemmi_shared cubemmi_shared_memory(void);
CUBEMMI_DEVICE char *cubemmi_pointer_to(cubemmi_shared address); /* for reads that the compiler may merge */
CUBEMMI_DEVICE void cubemmi_load_shared(uint32_t *words, cubemmi_shared from, int bytes);
CUBEMMI_DEVICE void cubemmi_load_floats(float *values, cubemmi_shared from); /* a vector of them */
CUBEMMI_DEVICE void cubemmi_store_shared(cubemmi_shared to, const uint32_t *words, int bytes);
CUBEMMI_DEVICE cubemmi_vector cubemmi_load_global(const char *from, int bytes, bool valid); /* or else zeros */
CUBEMMI_DEVICE uint32_t cubemmi_load_word(const char *from);                                /* likewise, with no test */
CUBEMMI_DEVICE void cubemmi_store_global(char *to, cubemmi_vector v, int bytes);            /* at least 2 */
/* Starts a copy of 4, 8 or 16 bytes, of which the first `valid` are read and the rest are zeros. It may happen at once.
 * The wait lasts until at most `pending` of this unit's committed groups are in flight. */
CUBEMMI_DEVICE void cubemmi_copy_async(cubemmi_shared to, const char *from, int bytes, int valid);
CUBEMMI_DEVICE void cubemmi_commit_copies(void);
CUBEMMI_DEVICE void cubemmi_await_copies(int pending);

CUBEMMI_DEVICE void cubemmi_pin_i32(uint32_t *word); /* hides its value from the compiler */
/* nvcc takes a float that is only copied for an integer, and would then convert an array of sums at every use. */
CUBEMMI_DEVICE float cubemmi_copy_f32(float value);
CUBEMMI_DEVICE float cubemmi_f32_of_word(uint32_t word);
CUBEMMI_DEVICE uint32_t cubemmi_word_of_f32(float value);
CUBEMMI_DEVICE double cubemmi_f64_of_words(const uint32_t *words);
CUBEMMI_DEVICE uint32_t cubemmi_word_of_f64(double value, int index);
CUBEMMI_DEVICE float cubemmi_widen_half(uint32_t word, int index, cubemm_type type); /* its low (0) or high (1) half */
CUBEMMI_DEVICE uint32_t cubemmi_narrow_pair(float low, float high, cubemm_type type);
/* Each of the selectors' low four nibbles picks one of the 8 bytes. To look up, the bytes must be below 128, and a
 * selector may then be 8 or more, which gives 0. */
CUBEMMI_DEVICE uint32_t cubemmi_permute(uint32_t low, uint32_t high, uint32_t selectors);
CUBEMMI_DEVICE uint32_t cubemmi_look_up_bytes(uint32_t low, uint32_t high, uint32_t selectors);
CUBEMMI_DEVICE uint32_t cubemmi_merge_bits(uint32_t mask, uint32_t chosen, uint32_t other);
CUBEMMI_DEVICE uint32_t cubemmi_dot_bytes(uint32_t a, uint32_t b, uint32_t sum); /* of four signed bytes each */
CUBEMMI_DEVICE uint64_t cubemmi_mul_high(uint64_t a, uint64_t b);
/* These five round once, whatever the compiler may fuse elsewhere. */
CUBEMMI_DEVICE float cubemmi_mul_f32(float a, float b);
CUBEMMI_DEVICE double cubemmi_mul_f64(double a, double b);
CUBEMMI_DEVICE float cubemmi_fma_f32(float a, float b, float c);
CUBEMMI_DEVICE float cubemmi_fma_word(uint32_t a, float b, float c); /* of the float with those bits */
CUBEMMI_DEVICE double cubemmi_fma_f64(double a, double b, double c);
CUBEMMI_DEVICE float cubemmi_positive_part(float x); /* or else +0, but NaN stays NaN */
/* These two are good to about a unit in the last place, and may flush subnormals. */
CUBEMMI_DEVICE float cubemmi_quick_exp2(float x);
CUBEMMI_DEVICE float cubemmi_quick_inverse(float x);

CUBEMMI_DEVICE int cubemmi_unit(void) {
    return (int)__builtin_amdgcn_workitem_id_x();
}
CUBEMMI_DEVICE int cubemmi_lane(void) {
    return cubemmi_unit() % CUBEMMI_TARGET_PLANE_SIZE;
}
/* In a scalar register, as is all that follows from it. */
CUBEMMI_DEVICE int cubemmi_plane(void) {
    return __builtin_amdgcn_readfirstlane(cubemmi_unit() / CUBEMMI_TARGET_PLANE_SIZE);
}

CUBEMMI_DEVICE cubemmi_cubes cubemmi_place_in_grid(void) {
    const cubemmi_cubes place = {__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y(),
                                 __builtin_amdgcn_workgroup_id_z()};
    return place;
}

/* There are no clusters, so each cube counts as one. */
CUBEMMI_DEVICE int cubemmi_cluster(void) {
    return (int)__builtin_amdgcn_workgroup_id_x();
}
CUBEMMI_DEVICE int cubemmi_cluster_count(void) {
    return (int)(__builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x());
}
CUBEMMI_DEVICE int cubemmi_rank_in_cluster(void) {
    return 0;
}

CUBEMMI_DEVICE int64_t cubemmi_cube(void) {
    return cubemmi_place_in_grid().z * cubemmi_cluster_count() + cubemmi_cluster();
}

/* A plane's lanes run in step, so this only holds the compiler to the order of their accesses. */
CUBEMMI_DEVICE void cubemmi_sync_plane(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
CUBEMMI_DEVICE void cubemmi_sync_cube(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

CUBEMMI_DEVICE uint32_t cubemmi_exchange(uint32_t word, int lane_mask) {
    return (uint32_t)__builtin_amdgcn_ds_bpermute(4 * (cubemmi_lane() ^ lane_mask), (int)word);
}
CUBEMMI_DEVICE uint32_t cubemmi_word_of_lane(uint32_t word, int lane) {
    return (uint32_t)__builtin_amdgcn_ds_bpermute(4 * lane, (int)word);
}

/* A kernel starts only after the one before it has ended, so there is no wait, and no time to prefetch in. */
CUBEMMI_DEVICE void cubemmi_await_earlier_kernels(void) {}
CUBEMMI_DEVICE void cubemmi_admit_next_kernel(void) {}
CUBEMMI_DEVICE void cubemmi_prefetch(const char *address) {
    (void)address;
}

CUBEMMI_DEVICE void cubemmi_prefetch_near(const char *address) {
    (void)address;
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_shared_memory(void) {
    return 0;
}

CUBEMMI_DEVICE char *cubemmi_pointer_to(cubemmi_shared address) {
    extern __shared__ __attribute__((aligned(16))) char cubemmi_dynamic_shared[];
    return cubemmi_dynamic_shared + address;
}

/* Memory is read and written as these, whatever it holds. */
typedef uint16_t __attribute__((may_alias)) cubemmi_2_bytes;
typedef uint32_t __attribute__((may_alias)) cubemmi_4_bytes;
typedef uint32_t __attribute__((may_alias, vector_size(8))) cubemmi_8_bytes;
typedef uint32_t __attribute__((may_alias, vector_size(16))) cubemmi_16_bytes;

CUBEMMI_DEVICE void cubemmi_load_words(uint32_t *words, const char *from, int bytes) {
    if (bytes == 1) words[0] = (uint8_t)*from;
    if (bytes == 2) words[0] = *(const cubemmi_2_bytes *)from;
    if (bytes == 4) words[0] = *(const cubemmi_4_bytes *)from;
    if (bytes == 8) {
        const cubemmi_8_bytes both = *(const cubemmi_8_bytes *)from;
        words[0] = both[0], words[1] = both[1];
    }
    if (bytes == 16) {
        const cubemmi_16_bytes all = *(const cubemmi_16_bytes *)from;
        words[0] = all[0], words[1] = all[1], words[2] = all[2], words[3] = all[3];
    }
}

CUBEMMI_DEVICE void cubemmi_store_words(char *to, const uint32_t *words, int bytes) {
    if (bytes == 1) *to = (char)words[0];
    if (bytes == 2) *(cubemmi_2_bytes *)to = (uint16_t)words[0];
    if (bytes == 4) *(cubemmi_4_bytes *)to = words[0];
    if (bytes == 8) {
        const cubemmi_8_bytes both = {words[0], words[1]};
        *(cubemmi_8_bytes *)to = both;
    }
    if (bytes == 16) {
        const cubemmi_16_bytes all = {words[0], words[1], words[2], words[3]};
        *(cubemmi_16_bytes *)to = all;
    }
}

CUBEMMI_DEVICE void cubemmi_load_shared(uint32_t *words, cubemmi_shared from, int bytes) {
    cubemmi_load_words(words, cubemmi_pointer_to(from), bytes);
}
CUBEMMI_DEVICE void cubemmi_load_floats(float *values, cubemmi_shared from) {
    uint32_t words[4];
    cubemmi_load_shared(words, from, sizeof words);
    CUBEMMI_COPY_BITS(values, words, sizeof words);
}

CUBEMMI_DEVICE void cubemmi_store_shared(cubemmi_shared to, const uint32_t *words, int bytes) {
    cubemmi_store_words(cubemmi_pointer_to(to), words, bytes);
}

/* Saying so spares an access from waiting on shared memory too. */
CUBEMMI_DEVICE char *cubemmi_in_global_memory(const char *pointer) {
    return (char *)(char __attribute__((address_space(1))) *)(uintptr_t)pointer;
}

CUBEMMI_DEVICE cubemmi_vector cubemmi_load_global(const char *from, int bytes, bool valid) {
    cubemmi_vector v = CUBEMM_ZERO;
    if (valid) cubemmi_load_words(v.words, cubemmi_in_global_memory(from), bytes);
    return v;
}
CUBEMMI_DEVICE uint32_t cubemmi_load_word(const char *from) {
    return cubemmi_load_global(from, 4, true).words[0];
}
CUBEMMI_DEVICE void cubemmi_store_global(char *to, cubemmi_vector v, int bytes) {
    cubemmi_store_words(cubemmi_in_global_memory(to), v.words, bytes);
}

/* The copy happens at once. Only the multistage algorithm's users' rows come here. */
CUBEMMI_DEVICE void cubemmi_copy_async(cubemmi_shared to, const char *from, int bytes, int valid) {
    cubemmi_store_shared(to, cubemmi_load_global(from, bytes, valid == bytes).words, bytes);
    CUBEMMI_ROLLED
    for (int i = 0; i < valid % bytes; i++) cubemmi_pointer_to(to)[i] = from[i];
}
CUBEMMI_DEVICE void cubemmi_commit_copies(void) {}
CUBEMMI_DEVICE void cubemmi_await_copies(int pending) {
    (void)pending;
}

CUBEMMI_DEVICE void cubemmi_pin_i32(uint32_t *word) {
    asm volatile("" : "+v"(*word));
}

CUBEMMI_DEVICE float cubemmi_copy_f32(float value) {
    return value;
}

CUBEMMI_DEVICE float cubemmi_f32_of_word(uint32_t word) {
    return __builtin_bit_cast(float, word);
}
CUBEMMI_DEVICE uint32_t cubemmi_word_of_f32(float value) {
    return __builtin_bit_cast(uint32_t, value);
}
CUBEMMI_DEVICE double cubemmi_f64_of_words(const uint32_t *words) {
    return __builtin_bit_cast(double, words[0] | (uint64_t)words[1] << 32);
}
CUBEMMI_DEVICE uint32_t cubemmi_word_of_f64(double value, int index) {
    return (uint32_t)(__builtin_bit_cast(uint64_t, value) >> (32 * index));
}

CUBEMMI_DEVICE float cubemmi_mul_f32(float a, float b) {
#pragma clang fp contract(off)
    return a * b;
}
CUBEMMI_DEVICE double cubemmi_mul_f64(double a, double b) {
#pragma clang fp contract(off)
    return a * b;
}
CUBEMMI_DEVICE float cubemmi_fma_f32(float a, float b, float c) {
    return __builtin_fmaf(a, b, c);
}
CUBEMMI_DEVICE float cubemmi_fma_word(uint32_t a, float b, float c) {
    return cubemmi_fma_f32(cubemmi_f32_of_word(a), b, c);
}
CUBEMMI_DEVICE double cubemmi_fma_f64(double a, double b, double c) {
    return __builtin_fma(a, b, c);
}
CUBEMMI_DEVICE float cubemmi_positive_part(float x) {
    return x <= 0 ? 0 : x;
}
CUBEMMI_DEVICE float cubemmi_quick_exp2(float x) {
    return __builtin_exp2f(x);
}
CUBEMMI_DEVICE float cubemmi_quick_inverse(float x) {
    return __builtin_amdgcn_rcpf(x);
}

/* The instruction's selectors are bytes, of which 12 gives 0. */
CUBEMMI_DEVICE uint32_t cubemmi_look_up_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
    const uint32_t apart = (selectors & 0xFF) | (selectors & 0xFF00) << 8, bytes = (apart | apart << 4) & 0x0F0F0F0F;
    const uint32_t zeros = bytes >> 3 & 0x01010101;
    return __builtin_amdgcn_perm(high, low, (bytes & ~(3 * zeros)) | 4 * zeros);
}

CUBEMMI_DEVICE uint32_t cubemmi_permute(uint32_t low, uint32_t high, uint32_t selectors) {
    return cubemmi_look_up_bytes(low, high, selectors & 0x7777);
}

CUBEMMI_DEVICE uint32_t cubemmi_merge_bits(uint32_t mask, uint32_t chosen, uint32_t other) {
    return (chosen & mask) | (other & ~mask);
}

CUBEMMI_DEVICE uint32_t cubemmi_dot_bytes(uint32_t a, uint32_t b, uint32_t sum) {
#if CUBEMMI_TARGET >= 1100
    return (uint32_t)__builtin_amdgcn_sudot4(true, (int)a, true, (int)b, (int)sum, false);
#elif (CUBEMMI_TARGET >= 908 && CUBEMMI_TARGET <= 942) || defined(__gfx906__) || defined(__gfx1030__) || \
    defined(__gfx1031__) || defined(__gfx1032__)
    return (uint32_t)__builtin_amdgcn_sdot4((int)a, (int)b, (int)sum, false);
#else
    CUBEMMI_UNROLL
    for (int shift = 0; shift < 32; shift += 8) sum += (uint32_t)((int8_t)(a >> shift) * (int8_t)(b >> shift));
    return sum;
#endif
}

CUBEMMI_DEVICE uint64_t cubemmi_mul_high(uint64_t a, uint64_t b) {
    return (uint64_t)((__uint128_t)a * b >> 64);
}

CUBEMMI_DEVICE float cubemmi_widen_half(uint32_t word, int index, cubemm_type type) {
    if (type == CUBEMM_BF16) return cubemmi_f32_of_word(index ? word & 0xFFFF0000U : word << 16);
    return (float)__builtin_bit_cast(_Float16, (uint16_t)(word >> (16 * index)));
}

CUBEMMI_DEVICE uint32_t cubemmi_narrow_half(float value, cubemm_type type) {
    const uint32_t bits = cubemmi_word_of_f32(value);
    if (type == CUBEMM_F16) return __builtin_bit_cast(uint16_t, (_Float16)value);
    return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFF : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

CUBEMMI_DEVICE uint32_t cubemmi_narrow_pair(float low, float high, cubemm_type type) {
    return cubemmi_narrow_half(low, type) | cubemmi_narrow_half(high, type) << 16;
}

/* ======== src/hip/vendor/absent.h ======== */

/* What the shared kernels can name but only NVIDIA has. A row that would reach any of it needs a feature that no AMD
 * target reports, so its kernel is compiled empty and never chosen. */

/* The arguments are named, but not evaluated. */
#define CUBEMMI_ABSENT(...) ((void)sizeof(cubemmi_takes_anything(0, __VA_ARGS__)), __builtin_trap())
__device__ int cubemmi_takes_anything(int, ...);

enum { CUBEMMI_BARRIER_SIZE = 8 };

typedef struct cubemmi_tensor_map {
    char unused;
} cubemmi_tensor_map;

#define cubemmi_load_matrices(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_mma_shallow(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_mma_fp8(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_mma_scaled(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_fma_pairs(...) (CUBEMMI_ABSENT(__VA_ARGS__), 0U)
#define cubemmi_wgmma_from_registers(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_round_to_tf32(word) (word) /* MFMA takes f32 whole */
#define cubemmi_cmma_load(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_cmma_multiply(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_cmma_move_sums(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_init_barrier(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_publish_barriers() __builtin_trap()
#define cubemmi_arrive(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_arrive_after_copies(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_arrive_expecting(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_await_phase(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_load_box(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_yield_to_tma() __builtin_trap()
#define cubemmi_load_from_cube(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_sync_units(...) CUBEMMI_ABSENT(__VA_ARGS__)
#define cubemmi_meet_cluster() __builtin_trap()
#define cubemmi_sync_cluster() __builtin_trap()
#define cubemmi_run_persistent(...) __builtin_trap()
#define cubemmi_write_boxes cubemmi_write_strips
#define cubemmi_encode_maps(...) CUBEMM_OK

/* ======== src/hip/vendor/vectors.h ======== */

/* What a lane hands to a matrix-core instruction. */

typedef _Float16 __attribute__((vector_size(8))) cubemmi_f16x4;
typedef _Float16 __attribute__((vector_size(16))) cubemmi_f16x8;
typedef _Float16 __attribute__((vector_size(32))) cubemmi_f16x16;
typedef int16_t __attribute__((vector_size(4))) cubemmi_bf16x2;
typedef int16_t __attribute__((vector_size(8))) cubemmi_bf16x4;
typedef int16_t __attribute__((vector_size(16))) cubemmi_bf16x8;
typedef int16_t __attribute__((vector_size(32))) cubemmi_bf16x16;
typedef float __attribute__((vector_size(16))) cubemmi_f32x4;
typedef float __attribute__((vector_size(32))) cubemmi_f32x8;
typedef double __attribute__((vector_size(32))) cubemmi_f64x4;
typedef int32_t __attribute__((vector_size(8))) cubemmi_i32x2;
typedef int32_t __attribute__((vector_size(16))) cubemmi_i32x4;
typedef int32_t __attribute__((vector_size(32))) cubemmi_i32x8;

/* ======== src/hip/vendor/mma.h ======== */

/* The vendor layer: a plane's matrix-core instructions, on a tile of 16x16. With MFMA a lane has 4 sums and 4 words of
 * each input, which takes several instructions. With WMMA it has 8 sums and 16 elements of each, or on RDNA 4 only 8,
 * which takes one. */

/* sums = instruction(lhs, rhs, sums), on each piece of the inputs in turn. */
#define CUBEMMI_ACCUMULATE(sums_type, piece_type, pieces, instruction)  \
    do {                                                                \
        sums_type c;                                                    \
        __builtin_memcpy(&c, sums, sizeof c);                           \
        CUBEMMI_UNROLL                                                  \
        for (size_t piece = 0; piece < (pieces); piece++) {             \
            piece_type a, b;                                            \
            __builtin_memcpy(&a, lhs + piece * sizeof a / 4, sizeof a); \
            __builtin_memcpy(&b, rhs + piece * sizeof b / 4, sizeof b); \
            c = instruction;                                            \
        }                                                               \
        __builtin_memcpy(sums, &c, sizeof c);                           \
    } while (0)
#define CUBEMMI_MFMA(name, sums_type, piece_type)                                        \
    CUBEMMI_ACCUMULATE(sums_type, piece_type, CUBEMMI_VECTOR_BYTES / sizeof(piece_type), \
                       __builtin_amdgcn_mfma_##name(a, b, c, 0, 0, 0))
#define CUBEMMI_WMMA(name, sums_type, piece_type, ...) \
    CUBEMMI_ACCUMULATE(sums_type, piece_type, 1, __builtin_amdgcn_wmma_##name##_w32(__VA_ARGS__))
#define CUBEMMI_SPLIT_WMMA(name, sums_type, piece_type, ...) \
    CUBEMMI_ACCUMULATE(sums_type, piece_type, 1, __builtin_amdgcn_wmma_##name##_w32_gfx12(__VA_ARGS__))

/* Whether each half of a plane has half of K, and half of the rows of sums. */
#define cubemmi_splits_wmma() (CUBEMMI_TARGET == 1200)

/* A target's kernels never ask for a type that it lacks. */
CUBEMMI_DEVICE void cubemmi_mma_f32(float *sums, const uint32_t *lhs, const uint32_t *rhs, cubemm_type type) {
#if CUBEMMI_TARGET == 1200
    if (type == CUBEMM_F16) CUBEMMI_SPLIT_WMMA(f32_16x16x16_f16, cubemmi_f32x8, cubemmi_f16x8, a, b, c);
    if (type == CUBEMM_BF16) CUBEMMI_SPLIT_WMMA(f32_16x16x16_bf16, cubemmi_f32x8, cubemmi_bf16x8, a, b, c);
#elif CUBEMMI_TARGET == 1100
    if (type == CUBEMM_F16) CUBEMMI_WMMA(f32_16x16x16_f16, cubemmi_f32x8, cubemmi_f16x16, a, b, c);
    if (type == CUBEMM_BF16) CUBEMMI_WMMA(f32_16x16x16_bf16, cubemmi_f32x8, cubemmi_bf16x16, a, b, c);
#elif CUBEMMI_TARGET >= 908 && CUBEMMI_TARGET <= 942
    if (type == CUBEMM_F32) CUBEMMI_MFMA(f32_16x16x4f32, cubemmi_f32x4, float);
    if (type == CUBEMM_F16) CUBEMMI_MFMA(f32_16x16x16f16, cubemmi_f32x4, cubemmi_f16x4);
#if CUBEMMI_TARGET == 908
    if (type == CUBEMM_BF16) CUBEMMI_MFMA(f32_16x16x8bf16, cubemmi_f32x4, cubemmi_bf16x2);
#else
    if (type == CUBEMM_BF16) CUBEMMI_MFMA(f32_16x16x16bf16_1k, cubemmi_f32x4, cubemmi_bf16x4);
#endif
#else
    CUBEMMI_ABSENT(sums, lhs, rhs, type);
#endif
}

CUBEMMI_DEVICE void cubemmi_mma_i32(uint32_t *sums, const uint32_t *lhs, const uint32_t *rhs, cubemm_type lhs_type,
                                    cubemm_type rhs_type) {
#if CUBEMMI_TARGET >= 1100
#if CUBEMMI_TARGET == 1200
#define CUBEMMI_SIGNED(l, r) CUBEMMI_SPLIT_WMMA(i32_16x16x16_iu8, cubemmi_i32x8, cubemmi_i32x2, l, a, r, b, c, false)
#else
#define CUBEMMI_SIGNED(l, r) CUBEMMI_WMMA(i32_16x16x16_iu8, cubemmi_i32x8, cubemmi_i32x4, l, a, r, b, c, false)
#endif
    if (lhs_type == CUBEMM_I8 && rhs_type == CUBEMM_I8) CUBEMMI_SIGNED(true, true);
    if (lhs_type == CUBEMM_I8 && rhs_type == CUBEMM_U8) CUBEMMI_SIGNED(true, false);
    if (lhs_type == CUBEMM_U8 && rhs_type == CUBEMM_I8) CUBEMMI_SIGNED(false, true);
    if (lhs_type == CUBEMM_U8 && rhs_type == CUBEMM_U8) CUBEMMI_SIGNED(false, false);
#undef CUBEMMI_SIGNED
#elif CUBEMMI_TARGET == 942
    if (lhs_type == CUBEMM_I8 && rhs_type == CUBEMM_I8) CUBEMMI_MFMA(i32_16x16x32_i8, cubemmi_i32x4, int64_t);
#elif CUBEMMI_TARGET == 908 || CUBEMMI_TARGET == 910
    if (lhs_type == CUBEMM_I8 && rhs_type == CUBEMM_I8) CUBEMMI_MFMA(i32_16x16x16i8, cubemmi_i32x4, int32_t);
#else
    CUBEMMI_ABSENT(sums, lhs, rhs, lhs_type, rhs_type);
#endif
}

CUBEMMI_DEVICE void cubemmi_mma_f64(double *sums, const uint32_t *lhs, const uint32_t *rhs) {
#if CUBEMMI_TARGET == 910 || CUBEMMI_TARGET == 942
    CUBEMMI_MFMA(f64_16x16x4f64, cubemmi_f64x4, double);
#else
    CUBEMMI_ABSENT(sums, lhs, rhs);
#endif
}

#undef CUBEMMI_ACCUMULATE
#undef CUBEMMI_MFMA
#undef CUBEMMI_WMMA
#undef CUBEMMI_SPLIT_WMMA

/* ======== src/gpu/tile/number.h ======== */

/* Arithmetic in any accumulator type. The type is a constant wherever these are used, so one member survives. */

typedef struct cubemmi_number {
    float f32;
    uint32_t i32; /* unsigned, so that it wraps */
    double f64;
    uint64_t i64;
} cubemmi_number;

CUBEMMI_DEVICE cubemmi_number cubemmi_one(void) {
    const cubemmi_number one = {1, 1, 1, 1};
    return one;
}

CUBEMMI_DEVICE cubemmi_number cubemmi_multiply(cubemm_type type, cubemmi_number a, cubemmi_number b) {
    if (type == CUBEMM_F32) a.f32 = cubemmi_mul_f32(a.f32, b.f32);
    if (type == CUBEMM_F64) a.f64 = cubemmi_mul_f64(a.f64, b.f64);
    if (type == CUBEMM_I32) a.i32 *= b.i32;
    if (type == CUBEMM_I64) a.i64 *= b.i64;
    return a;
}

CUBEMMI_DEVICE cubemmi_number cubemmi_multiply_add(cubemm_type type, cubemmi_number a, cubemmi_number b,
                                                   cubemmi_number sum) {
    if (type == CUBEMM_F32) sum.f32 = cubemmi_fma_f32(a.f32, b.f32, sum.f32);
    if (type == CUBEMM_F64) sum.f64 = cubemmi_fma_f64(a.f64, b.f64, sum.f64);
    if (type == CUBEMM_I32) sum.i32 += a.i32 * b.i32;
    if (type == CUBEMM_I64) sum.i64 += a.i64 * b.i64;
    return sum;
}

CUBEMMI_DEVICE cubemmi_number cubemmi_add(cubemm_type type, cubemmi_number a, cubemmi_number b) {
    if (type == CUBEMM_F32) a.f32 += b.f32;
    if (type == CUBEMM_F64) a.f64 += b.f64;
    if (type == CUBEMM_I32) a.i32 += b.i32;
    if (type == CUBEMM_I64) a.i64 += b.i64;
    return a;
}

/* Element `index` of an array of `type`, widened to its accumulator. */
CUBEMMI_DEVICE cubemmi_number cubemmi_unpack(const uint32_t *words, int index, cubemm_type type) {
    cubemmi_number number = CUBEMM_ZERO;
    if (type == CUBEMM_F32) number.f32 = cubemmi_f32_of_word(words[index]);
    if (type == CUBEMM_F64) number.f64 = cubemmi_f64_of_words(&words[2 * index]);
    if (type == CUBEMM_I32) number.i32 = words[index];
    if (type == CUBEMM_I64) number.i64 = words[2 * index] | (uint64_t)words[2 * index + 1] << 32;
    if (type == CUBEMM_I16) number.i32 = (uint32_t)(int32_t)(int16_t)(words[index / 2] >> (index % 2 * 16));
    if (type == CUBEMM_U16) number.i32 = (uint16_t)(words[index / 2] >> (index % 2 * 16));
    if (type == CUBEMM_I8) number.i32 = (uint32_t)(int32_t)(int8_t)(words[index / 4] >> (index % 4 * 8));
    if (type == CUBEMM_U8) number.i32 = (uint8_t)(words[index / 4] >> (index % 4 * 8));
    if (cubemmi_is_half(type)) number.f32 = cubemmi_widen_half(words[index / 2], index % 2, type);
    return number;
}

/* The reverse, for an accumulator type. */
CUBEMMI_DEVICE void cubemmi_pack(uint32_t *words, int index, cubemm_type type, cubemmi_number number) {
    if (type == CUBEMM_F32) words[index] = cubemmi_word_of_f32(number.f32);
    if (type == CUBEMM_I32) words[index] = number.i32;
    if (type != CUBEMM_F64 && type != CUBEMM_I64) return;
    words[2 * index] = type == CUBEMM_F64 ? cubemmi_word_of_f64(number.f64, 0) : (uint32_t)number.i64;
    words[2 * index + 1] = type == CUBEMM_F64 ? cubemmi_word_of_f64(number.f64, 1) : (uint32_t)(number.i64 >> 32);
}

/* `bytes` of a vector from byte `first`, which is a multiple of them. Any bits above them are left over. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_piece_of(cubemmi_vector vector, int first, int bytes) {
    cubemmi_vector slice = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_VECTOR_BYTES / 4; i++)
        if (4 * i < bytes) slice.words[i] = vector.words[first / 4 + i] >> (first % 4 * 8);
    return slice;
}

/* `bytes` of `type` from elements of `source_type` that lie `stride` bytes apart; zeros after the first `valid`. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_gather(const char *from, int64_t stride, int valid, cubemm_type source_type,
                                             cubemm_type type, int bytes) {
    const int size = cubemmi_size_of(type);
    cubemmi_vector vector = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < bytes / size; i++) {
        const cubemmi_vector element = cubemmi_load_global(from, cubemmi_size_of(source_type), i < valid);
        from += stride;
        if (size >= 4)
            cubemmi_pack(vector.words, i, type, cubemmi_unpack(element.words, 0, source_type));
        else
            vector.words[i * size / 4] |= element.words[0] << (i * size % 4 * 8);
    }
    return vector;
}

/* ======== src/gpu/global/arguments.h ======== */

/* What the host tells a kernel. Strides count bytes, and lhs and rhs are already exchanged for a swapped kernel. */

/* Divides any number below 2^63 by a multiplication. */
typedef struct cubemmi_divisor {
    int64_t value;
    uint64_t magic;
    int shift;
} cubemmi_divisor;

CUBEMMI_HOST cubemmi_divisor cubemmi_make_divisor(int64_t value) {
    cubemmi_divisor divisor = {value, 0, 0};
    while (((int64_t)1 << divisor.shift) < value) divisor.shift++;
    /* magic = 2^64 * (2^shift - value) / value + 1, by long division in the largest digits that fit. */
    uint64_t rest = ((uint64_t)1 << divisor.shift) - (uint64_t)value;
    const int digit = divisor.shift <= 32 ? 32 : 1;
    for (int bits = 0; rest && bits < 64; bits += digit) {
        divisor.magic |= (rest << digit) / (uint64_t)value << (64 - bits - digit);
        rest = (rest << digit) % (uint64_t)value;
    }
    divisor.magic++;
    return divisor;
}

/* `narrow` promises a count below 2^31, so that the compiler can drop the upper half of its arithmetic. */
CUBEMMI_DEVICE int64_t cubemmi_fit(int64_t count, bool narrow) {
    return narrow ? (int64_t)(uint32_t)count : count;
}

/* Returns index % divisor, and leaves the quotient in index. */
CUBEMMI_DEVICE int64_t cubemmi_divmod(int64_t *index, const cubemmi_divisor *divisor, bool narrow) {
    const uint64_t whole = (uint64_t)cubemmi_fit(*index, narrow);
    if (narrow)
        *index = (uint32_t)((whole * ((uint32_t)(divisor->magic >> 32) + 1) >> 32) + whole) >> divisor->shift;
    else
        *index = (int64_t)((cubemmi_mul_high(whole, divisor->magic) + whole) >> divisor->shift);
    return cubemmi_fit((int64_t)whole - *index * divisor->value, narrow);
}

typedef struct cubemmi_batch_shape {
    int rank;
    cubemmi_divisor extents[CUBEMMI_MAX_BATCH_RANK - 1]; /* the slowest axis needs none */
} cubemmi_batch_shape;

typedef struct cubemmi_batch_index {
    int64_t on[CUBEMMI_MAX_BATCH_RANK];
} cubemmi_batch_index;

CUBEMMI_DEVICE cubemmi_batch_index cubemmi_unflatten(int64_t batch, const cubemmi_batch_shape *shape, bool narrow) {
    cubemmi_batch_index index = {{batch}};
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK - 1; axis++) {
        if (axis + 1 >= shape->rank) break;
        index.on[axis] = cubemmi_divmod(&batch, &shape->extents[axis], narrow);
        index.on[axis + 1] = batch;
    }
    return index;
}

/* A tensor in global memory. An input's rows run along M or N, and its columns along K. */
typedef struct cubemmi_view {
    char *data;
    int64_t rows, cols;
    int64_t row_stride, col_stride;
    int64_t batch_strides[CUBEMMI_MAX_BATCH_RANK];
    cubemm_type type;
    int prefetch_steps; /* of an input: to bring into cache while the kernel ahead is still running */
    int vector_bytes; /* an input: the widest aligned access along its rows or columns, or 0 if it is not contiguous */
    bool k_major;     /* an input: read it along its rows, rather than down its columns */
    bool vectorized;  /* whole aligned vectors can be moved along the axis that the kernel reads or writes */
    bool indirect;    /* the data is pointers to matrices */
    int pointee_offset;   /* bytes from each of those to its matrix */
    int line_bytes;       /* an input of the quantized algorithm: of each row */
    int last_row;         /* that `order` may name */
    const int32_t *order; /* which row lies at each place of a grouped product, or NULL */
} cubemmi_view;

CUBEMMI_DEVICE char *cubemmi_batch_of(const cubemmi_view *view, cubemmi_batch_index batch) {
    char *start = view->data;
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++) start += batch.on[axis] * view->batch_strides[axis];
    return start;
}

/* The same, for a view that may be indirect. */
CUBEMMI_DEVICE char *cubemmi_matrix_of(const cubemmi_view *view, cubemmi_batch_index batch) {
    char *const start = cubemmi_batch_of(view, batch);
    if (!view->indirect) return start;
    return (char *)(uintptr_t)cubemmi_unpack(cubemmi_load_global(start, 8, true).words, 0, CUBEMM_I64).i64 +
           view->pointee_offset;
}

/* Entry `index` of a list if it is `valid`, and else 0. */
CUBEMMI_DEVICE uint32_t cubemmi_entry_of(const int32_t *list, int index, bool valid) {
    return cubemmi_load_global((const char *)list + (int64_t)index * 4, 4, valid).words[0];
}

/* The row at a place of a view that has an order. Entries past the last place can be anything, so it stays inside. */
CUBEMMI_DEVICE int cubemmi_ordered_row(const cubemmi_view *view, int place) {
    const uint32_t row = cubemmi_entry_of(view->order, place, place < (int)view->rows);
    return row < (uint32_t)view->last_row ? (int)row : view->last_row;
}

CUBEMMI_DEVICE int64_t cubemmi_row_at(const cubemmi_view *view, int64_t place) {
    return view->order ? cubemmi_ordered_row(view, (int)place) : place;
}

CUBEMMI_DEVICE cubemmi_box cubemmi_box_of(const cubemmi_tensor_map *map, const cubemmi_view *view,
                                          cubemmi_batch_index batch, int inner, int outer) {
    cubemmi_box box = {map, inner, outer, {0}};
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMMI_TMA_BATCH_RANK; axis++)
        box.batch[axis] = view->batch_strides[axis] ? (int)batch.on[axis] : 0;
    return box;
}

/* An input for a kernel that decodes it, or applies its scales. */
typedef struct cubemmi_coded_input {
    cubemmi_coded_matrix matrix;
    cubemmi_divisor block_lines, block_length;
    int eight_groups_bytes, scale_bytes;
    bool has_groups;
} cubemmi_coded_input;

/* out = activation(alpha * sums + beta * out + bias). It keeps the problem's orientation even in a swapped kernel. */
typedef struct cubemmi_epilogue {
    cubemmi_view out, bias, aux;
    cubemmi_number alpha, beta;
    int64_t split_stride; /* between the partial outputs of a split through the workspace */
    cubemmi_epilogue_kind kind;
    cubemm_triangle triangle; /* which makes the kind ANY */
    bool unscaled, reads_out, by_tma, activates, reads_aux;
    bool adds_columns;          /* a bias for each, in the usual output type, and nothing else */
    bool has_common_activation; /* ReLU, SiLU or tanh's GELU, and not its derivative */
    bool by_vectors; /* the kind is not ANY, and out, the bias and aux all have rows of whole, aligned vectors */
    cubemm_activation activation;
    cubemm_aux_role aux_role;
    cubemmi_number parameter;
    cubemmi_curve curve;
} cubemmi_epilogue;

/* Each group is cut into slices of as many places as an item has. They are numbered through all groups, and the grid
 * has items for as many as there could be. */
typedef struct cubemmi_grouping {
    const int32_t *counts; /* NULL for an ordinary product */
    int groups, places;
    cubemmi_divisor slice_places, slice_items;
} cubemmi_grouping;

/* How a grid leaves out blocks that lie outside a triangle, in the kernel's orientation. Most cubes just end.
 * Persistent ones cannot pass over an item, so each row of their items is a short row of the triangle and then a long
 * one. */
typedef struct cubemmi_folding {
    cubemm_triangle triangle;
    int rows, cols; /* of items, unfolded */
    int height;     /* of an item */
    cubemmi_divisor width;
} cubemmi_folding;

/* An item is one block for each cube of a cluster. Items run over a matrix in bands, then over splits, then batches. */
typedef struct cubemmi_grid {
    int64_t items;
    int64_t first_cube; /* of this launch, where cubes take turns */
    int64_t steps;      /* stages of K in every split */
    int64_t item_cols, last_band;
    cubemmi_divisor matrix_items, band_items, band_rows, last_band_rows, workspace_splits;
    int cluster_m, cluster_n, cluster_splits;
    cubemmi_batch_shape batch;
    cubemmi_mapper mapper; /* in place of items, if the algorithm takes a mapping */
    cubemmi_grouping grouping;
    cubemmi_folding folding;
    bool
        waits_first; /* for the kernel ahead: it may be writing counts, rows or pointers, or every cube may end early */
} cubemmi_grid;

typedef struct cubemmi_arguments {
    cubemmi_tensor_map lhs_map, rhs_map, out_map, aux_map;
    cubemmi_grid grid;
    cubemmi_view lhs, rhs;
    cubemmi_epilogue epilogue;
    cubemmi_coded_input coded_lhs, coded_rhs;
    cubemmi_view activations; /* of the quantized algorithm: before any quantising, as coded_rhs has them too */
} cubemmi_arguments;

/* One team's block of the output, and its share of K. */
typedef struct cubemmi_work {
    int64_t row, col, first_k;
    int64_t split; /* through the workspace */
    cubemmi_batch_index batch;
    int group_end; /* the place after its group's last; 0 if there are no groups */
} cubemmi_work;

/* Where the rows of lhs or out end, for this work. */
CUBEMMI_DEVICE int64_t cubemmi_end_of(const cubemmi_view *view, const cubemmi_work *work) {
    return work->group_end ? work->group_end : view->rows;
}

/* How much of an axis lies at or after `position`, limited so that it fits an int. */
CUBEMMI_DEVICE int cubemmi_left_of(int64_t extent, int64_t position) {
    return (int)cubemmi_max64(cubemmi_min64(extent - position, 1 << 20), 0);
}

/* ======== src/gpu/tile/memory.h ======== */

/* Permutes the 16-byte vectors within `width` (32, 64 or 128) bytes, as TMA and wgmma expect. If rows are that wide,
 * the same vector of any 8 neighbouring rows then lies in 8 different groups of banks. */
CUBEMMI_DEVICE uint32_t cubemmi_swizzle_mask(uint32_t offset, int width) {
    return width ? offset >> 3 & (uint32_t)(width - 16) : 0;
}

CUBEMMI_DEVICE uint32_t cubemmi_swizzled(int row, int byte, int width) {
    return (uint32_t)(row * width) + ((uint32_t)byte ^ cubemmi_swizzle_mask((uint32_t)(row * width), width));
}

/* Where element `inner` of row `outer` lies under a pipelined algorithm: in swizzled panels, or in padded rows. */
CUBEMMI_DEVICE uint32_t cubemmi_stage_offset(cubemmi_stage_memory memory, int outer, int inner) {
    const int size = cubemmi_size_of(memory.type), width = cubemmi_panel_bytes(memory);
    const uint32_t byte = (uint32_t)(inner * size);
    if (!memory.swizzle) return (uint32_t)(outer * (cubemmi_inner_of(memory) * size + memory.padding)) + byte;
    return byte / (uint32_t)width * (uint32_t)(width * cubemmi_outer_of(memory)) +
           cubemmi_swizzled(outer, (int)(byte % (uint32_t)width), width);
}

/* An element of a stage: its row of lhs or column of rhs, and its place along K. */
typedef struct cubemmi_coord {
    int line, depth;
} cubemmi_coord;

CUBEMMI_DEVICE cubemmi_coord cubemmi_moved(cubemmi_coord coord, int lines, int depth) {
    const cubemmi_coord moved = {coord.line + lines, coord.depth + depth};
    return moved;
}

/* Element `index` of a dense matrix of `extent` lines by `depth`. */
CUBEMMI_DEVICE cubemmi_coord cubemmi_coord_in(uint32_t index, int extent, int depth, bool k_major) {
    const cubemmi_coord along = {(int)(index / (uint32_t)depth), (int)(index % (uint32_t)depth)},
                        across = {(int)(index % (uint32_t)extent), (int)(index / (uint32_t)extent)};
    return k_major ? along : across;
}

/* In panels as wide as the swizzle, of `rows` rows each. */
CUBEMMI_DEVICE cubemmi_coord cubemmi_coord_in_panels(cubemmi_stage_memory memory, uint32_t index, int rows,
                                                     bool k_major) {
    const uint32_t width = (uint32_t)(memory.swizzle / cubemmi_size_of(memory.type));
    const int outer = (int)(index / width % (uint32_t)rows),
              inner = (int)(index / width / (uint32_t)rows * width + index % width);
    const cubemmi_coord coord = {k_major ? outer : inner, k_major ? inner : outer};
    return coord;
}

/* Element `index` of a stage, before swizzling. */
CUBEMMI_DEVICE cubemmi_coord cubemmi_coord_of(cubemmi_stage_memory memory, uint32_t index) {
    if (memory.layout == CUBEMMI_LAYOUT_STRIDED)
        return cubemmi_coord_in(index, memory.extent, memory.depth, memory.k_major);
    if (memory.layout == CUBEMMI_LAYOUT_PANELS)
        return memory.k_major ? cubemmi_coord_in_panels(memory, index, memory.extent, true)
                              : cubemmi_coord_in_panels(memory, index, memory.depth, false);
    const uint32_t elements = (uint32_t)(memory.tile_extent * memory.tile_depth), tile = index / elements;
    const uint32_t group = (uint32_t)memory.tile_group, deep = (uint32_t)(memory.depth / memory.tile_depth);
    return cubemmi_moved(cubemmi_coord_in(index % elements, memory.tile_extent, memory.tile_depth, memory.k_major),
                         (int)(tile / (group * deep) * group + tile % group) * memory.tile_extent,
                         (int)(tile / group % deep) * memory.tile_depth);
}

/* The reverse. */
CUBEMMI_DEVICE uint32_t cubemmi_index_of(cubemmi_stage_memory memory, cubemmi_coord coord) {
    const uint32_t line = (uint32_t)coord.line, depth = (uint32_t)coord.depth;
    const uint32_t outer = memory.k_major ? line : depth, inner = memory.k_major ? depth : line;
    if (memory.layout == CUBEMMI_LAYOUT_STRIDED) return outer * (uint32_t)cubemmi_inner_of(memory) + inner;
    if (memory.layout == CUBEMMI_LAYOUT_PANELS) {
        const uint32_t width = (uint32_t)(cubemmi_panel_bytes(memory) / cubemmi_size_of(memory.type));
        return (inner / width * (uint32_t)cubemmi_outer_of(memory) + outer) * width + inner % width;
    }
    const uint32_t extent = (uint32_t)memory.tile_extent, deep = (uint32_t)memory.tile_depth,
                   group = (uint32_t)memory.tile_group;
    const uint32_t tile =
        (line / extent / group * ((uint32_t)memory.depth / deep) + depth / deep) * group + line / extent % group;
    return tile * extent * deep +
           (memory.k_major ? line % extent * deep + depth % deep : depth % deep * extent + line % extent);
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_address_of(cubemmi_stage_memory memory, cubemmi_shared stage, uint32_t index) {
    const uint32_t offset = index * (uint32_t)cubemmi_size_of(memory.type);
    return stage + (offset ^ cubemmi_swizzle_mask(offset, memory.swizzle));
}

/* In memory that the blueprint arranged. */
CUBEMMI_DEVICE cubemmi_shared cubemmi_address_at(cubemmi_stage_memory memory, cubemmi_shared stage,
                                                 cubemmi_coord coord) {
    return cubemmi_address_of(memory, stage, cubemmi_index_of(memory, coord));
}

/* ======== src/gpu/global/window.h ======== */

/* An input as a block sees it: from a corner that moves along K, with zeros beyond the edges. */

typedef struct cubemmi_window {
    const cubemmi_view *input;
    const char *corner;
    int lines;     /* that are inside, from the corner */
    int64_t depth; /* likewise, within the block's share of K; it goes on falling below zero */
    bool checked, narrow;
    int64_t first_line, first_k; /* the corner's place */
    const char *matrix;
    bool gathers;
} cubemmi_window;

CUBEMMI_DEVICE int64_t cubemmi_depth_of(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                        const cubemmi_work *work) {
    return cubemmi_min64(arguments->lhs.cols - work->first_k, arguments->grid.steps * stage.block.k);
}

CUBEMMI_DEVICE cubemmi_window cubemmi_open_window(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                  const cubemmi_work *work, bool is_rhs) {
    const cubemmi_view *const input = is_rhs ? &arguments->rhs : &arguments->lhs;
    const int64_t first = is_rhs ? work->col : work->row;
    const char *const matrix = cubemmi_matrix_of(input, work->batch);
    const bool gathers = !is_rhs && input->order;
    const cubemmi_window window = {input,
                                   matrix + (gathers ? 0 : first) * input->row_stride +
                                       work->first_k * input->col_stride,
                                   cubemmi_left_of(is_rhs ? input->rows : cubemmi_end_of(input, work), first),
                                   cubemmi_depth_of(global.stage, arguments, work),
                                   global.bounds == CUBEMM_BOUNDS_CHECKED,
                                   global.narrow_offsets,
                                   first,
                                   work->first_k,
                                   matrix,
                                   gathers};
    return window;
}

CUBEMMI_DEVICE cubemmi_window cubemmi_advanced(cubemmi_window window, int64_t depth) {
    window.corner += depth * window.input->col_stride;
    window.depth -= depth;
    window.first_k += depth;
    return window;
}

/* A narrow offset may wrap, but only for an element outside the input, which is not read. */
CUBEMMI_DEVICE const char *cubemmi_element_at(cubemmi_window window, cubemmi_coord coord) {
    const int64_t down = window.input->row_stride, along = window.input->col_stride;
    if (!window.narrow) return window.corner + coord.line * down + coord.depth * along;
    return window.corner + (int32_t)((uint32_t)coord.line * (uint32_t)down + (uint32_t)coord.depth * (uint32_t)along);
}

/* A window that gathers has its corner in row 0, and lies along K. */
CUBEMMI_DEVICE cubemmi_coord cubemmi_source_of(cubemmi_window window, cubemmi_coord coord) {
    if (window.gathers) coord.line = cubemmi_ordered_row(window.input, (int)window.first_line + coord.line);
    return coord;
}

/* How many of `count` neighbours are inside. */
CUBEMMI_DEVICE int cubemmi_count_inside(cubemmi_window window, cubemmi_coord coord, bool k_major, int count) {
    const int lines = window.lines - coord.line, depth = cubemmi_left_of(window.depth, coord.depth);
    if (!window.checked) return count;
    return (k_major ? lines : depth) > 0 ? cubemmi_max(cubemmi_min(k_major ? depth : lines, count), 0) : 0;
}

/* The same value, but the compiler cannot keep its multiples in registers throughout the loop over K. */
CUBEMMI_DEVICE int64_t cubemmi_opaque_index(int64_t value) {
    uint32_t low = (uint32_t)value;
    cubemmi_pin_i32(&low);
    return (int64_t)((uint64_t)value >> 32 << 32 | low);
}

/* `count` neighbours, of which `valid` are read: in one access if they allow it, and else from any strides. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_fetch(cubemmi_window window, cubemmi_coord coord, bool k_major, cubemm_type type,
                                            int count, int valid) {
    const cubemmi_view *const input = window.input;
    const char *const from = cubemmi_element_at(window, cubemmi_source_of(window, coord));
    const int bytes = count * cubemmi_size_of(type);
    if (count == 1 || (input->vector_bytes >= bytes && valid % count == 0))
        return cubemmi_load_global(from, bytes, valid > 0);
    return cubemmi_gather(from, cubemmi_opaque_index(k_major ? input->col_stride : input->row_stride), valid, type,
                          type, bytes);
}

/* ======== src/gpu/global/load/decode.h ======== */

/* Reading an input of any decodable type. The type is a run-time value, so each kernel holds every decoder once. */

/* One matrix of the input. */
typedef struct cubemmi_coded {
    const cubemmi_coded_input *input;
    const uint8_t *data, *scales;
} cubemmi_coded;

CUBEMMI_DEVICE cubemmi_coded cubemmi_coded_of(const cubemmi_coded_input *input, const char *data,
                                              cubemmi_batch_index batch) {
    int64_t scales = 0;
    CUBEMMI_UNROLL
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++)
        scales += batch.on[axis] * input->matrix.scale_batch_strides[axis];
    const cubemmi_coded coded = {input, (const uint8_t *)data,
                                 input->matrix.scale_type ? input->matrix.scales + scales : NULL};
    return coded;
}

/* Member by member, which keeps both in registers. */
CUBEMMI_DEVICE cubemmi_coded cubemmi_either(bool first, cubemmi_coded a, cubemmi_coded b) {
    const cubemmi_coded chosen = {first ? a.input : b.input, first ? a.data : b.data, first ? a.scales : b.scales};
    return chosen;
}

/* As cubemmi_scale_at, but with no division. */
CUBEMMI_DEVICE float cubemmi_scale_of(cubemmi_coded coded, int64_t line, int64_t index) {
    const cubemmi_coded_matrix *const matrix = &coded.input->matrix;
    if (!coded.scales) return 1;
    (void)cubemmi_divmod(&line, &coded.input->block_lines, false);
    (void)cubemmi_divmod(&index, &coded.input->block_length, false);
    return cubemmi_decode_scale(matrix->scale_type,
                                coded.scales + line * matrix->scale_line_stride + index * matrix->scale_index_stride);
}

/* Likewise for cubemmi_zero_point_at. */
CUBEMMI_DEVICE float cubemmi_zero_point_of(cubemmi_coded coded, int64_t line, int64_t index) {
    const cubemmi_zero_points *const zero_points = &coded.input->matrix.zero_points;
    if (!zero_points->type) return zero_points->fallback;
    (void)cubemmi_divmod(&line, &coded.input->block_lines, false);
    (void)cubemmi_divmod(&index, &coded.input->block_length, false);
    return cubemmi_decode_zero_point(
        zero_points, cubemmi_zero_points_beside(zero_points, coded.scales - coded.input->matrix.scales) +
                         line * zero_points->line_stride + index * zero_points->index_stride);
}

/* One element, before its zero point and any scale that lies outside the data. */
CUBEMMI_DEVICE float cubemmi_unscaled_of(cubemmi_coded coded, int64_t line, int64_t index) {
    cubemmi_coded_matrix matrix = coded.input->matrix;
    matrix.data = coded.data;
    return cubemmi_decode_unscaled(&matrix, line, index);
}

/* A value is its code times the scale of its half. */
typedef struct cubemmi_group {
    float codes[CUBEMMI_GROUP], scales[2];
} cubemmi_group;

enum { CUBEMMI_GROUP_RUNS = CUBEMMI_GROUP / CUBEMMI_RUN, CUBEMMI_GROUP_ALIGNMENT = 8 };

/* A format with offsets gives finished values, as a sum of offsets could cancel the rest and leave only its error. */
CUBEMMI_DEVICE void cubemmi_decode_block_group(cubemmi_group *group, cubemm_type type, const uint8_t *block,
                                               uint32_t first) {
    cubemmi_byte_run runs[CUBEMMI_GROUP_RUNS] = {CUBEMM_ZERO};
    switch (type) {
#define CUBEMMI_DECODE_CASE(id, name, values, bytes, natural, ...)                                                    \
    case id:                                                                                                          \
        CUBEMMI_UNROLL                                                                                                \
        for (int i = 0; i < CUBEMMI_GROUP_RUNS; i++)                                                                  \
            runs[i] = cubemmi_run_of_##name(block, first % (values) | (uint32_t)i * CUBEMMI_RUN,                      \
                                            (bytes) % CUBEMMI_GROUP_ALIGNMENT ? (natural) : CUBEMMI_GROUP_ALIGNMENT); \
        break;
        CUBEMMI_BLOCK_FORMATS(CUBEMMI_DECODE_CASE)
#undef CUBEMMI_DECODE_CASE
    default: break;
    }
    const cubemmi_affine halves[2] = {runs[0].affine, runs[CUBEMMI_GROUP_RUNS / 2].affine};
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP_RUNS; i++)
        cubemmi_codes_in_bytes(runs[i].bytes, runs[0].bias, &group->codes[i * CUBEMMI_RUN]);
    group->scales[0] = halves[0].scale, group->scales[1] = halves[1].scale;
    if (!cubemmi_has_offsets(type)) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP; i++)
        group->codes[i] = cubemmi_fma_f32(group->codes[i], halves[i / CUBEMMI_HALF_GROUP].scale,
                                          halves[i / CUBEMMI_HALF_GROUP].offset);
    group->scales[0] = group->scales[1] = 1;
}

/* The scales and zero points come first, while the codes leave them registers. */
CUBEMMI_DEVICE void cubemmi_decode_element_group(cubemmi_group *group, cubemmi_coded coded, int64_t line,
                                                 uint64_t first) {
    const cubemmi_coded_matrix *const matrix = &coded.input->matrix;
    const int halves = !coded.scales ? 0 : matrix->block_length % CUBEMMI_GROUP && matrix->scale_index_stride ? 2 : 1;
    float zero_points[2] = {0, 0};
    group->scales[0] = group->scales[1] = 1;
    CUBEMMI_ROLLED
    for (int half = 0; half < halves; half++) {
        group->scales[1] = cubemmi_scale_of(coded, line, (int64_t)first + half * CUBEMMI_HALF_GROUP);
        zero_points[1] = cubemmi_zero_point_of(coded, line, (int64_t)first + half * CUBEMMI_HALF_GROUP);
        if (half == 0) group->scales[0] = group->scales[1], zero_points[0] = zero_points[1];
    }
    const uint8_t *const start = coded.data + line * matrix->line_stride;
    switch (matrix->type) {
#define CUBEMMI_DECODE_CASE(id, name, ...)                                                                  \
    case id:                                                                                                \
        CUBEMMI_UNROLL                                                                                      \
        for (int i = 0; i < CUBEMMI_GROUP; i += CUBEMMI_RUN)                                                \
            cubemmi_codes_of_##name(start, first | (uint64_t)i, CUBEMMI_GROUP_ALIGNMENT, &group->codes[i]); \
        break;
        CUBEMMI_ELEMENT_TYPES(CUBEMMI_DECODE_CASE)
#undef CUBEMMI_DECODE_CASE
    default: break;
    }
    if (!cubemmi_takes_zero_points(matrix->type)) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP; i++) group->codes[i] -= zero_points[i / CUBEMMI_HALF_GROUP];
}

/* Group `number` of a line, of an input that has groups. */
CUBEMMI_DEVICE void cubemmi_decode_group(cubemmi_group *group, cubemmi_coded coded, int64_t line, int64_t number) {
    const cubemmi_coded_matrix *const matrix = &coded.input->matrix;
    const uint64_t first = (uint64_t)cubemmi_opaque_index(number) * CUBEMMI_GROUP;
    if (matrix->width)
        cubemmi_decode_element_group(group, coded, line, first);
    else
        cubemmi_decode_block_group(
            group, matrix->type, cubemmi_block_in_line(matrix, coded.data + line * matrix->line_stride, (int64_t)first),
            (uint32_t)first);
}

CUBEMMI_DEVICE float cubemmi_value_in(const cubemmi_group *group, int index) {
    return cubemmi_mul_f32(group->codes[index], group->scales[index / CUBEMMI_HALF_GROUP]);
}

/* ======== src/gpu/tile/accumulator.h ======== */

/* A unit's sums. Every index is a constant after unrolling, so the ones in use become registers and the rest vanish.
 * They run tile after tile, along a partition's first row of tiles and then along the next. */
typedef struct cubemmi_accumulator {
    float f32[CUBEMMI_MAX_ACCUMULATOR_REGISTERS];
    uint32_t i32[CUBEMMI_MAX_ACCUMULATOR_REGISTERS];
    double f64[CUBEMMI_MAX_ACCUMULATOR_REGISTERS / 2];
    uint64_t i64[CUBEMMI_MAX_ACCUMULATOR_REGISTERS / 2];
} cubemmi_accumulator;

typedef struct cubemmi_position {
    int row, col;
} cubemmi_position;

CUBEMMI_DEVICE cubemmi_number cubemmi_get_sum(const cubemmi_accumulator *sums, cubemm_type type, int index) {
    cubemmi_number number = CUBEMM_ZERO;
    if (type == CUBEMM_F32) number.f32 = sums->f32[index];
    if (type == CUBEMM_F64) number.f64 = sums->f64[index];
    if (type == CUBEMM_I32) number.i32 = sums->i32[index];
    if (type == CUBEMM_I64) number.i64 = sums->i64[index];
    return number;
}

CUBEMMI_DEVICE void cubemmi_set_sum(cubemmi_accumulator *sums, cubemm_type type, int index, cubemmi_number number) {
    if (type == CUBEMM_F32) sums->f32[index] = number.f32;
    if (type == CUBEMM_F64) sums->f64[index] = number.f64;
    if (type == CUBEMM_I32) sums->i32[index] = number.i32;
    if (type == CUBEMM_I64) sums->i64[index] = number.i64;
}

CUBEMMI_DEVICE void cubemmi_add_product(cubemmi_accumulator *sums, cubemm_type type, int index, cubemmi_number a,
                                        cubemmi_number b) {
    cubemmi_set_sum(sums, type, index, cubemmi_multiply_add(type, a, b, cubemmi_get_sum(sums, type, index)));
}

CUBEMMI_DEVICE void cubemmi_zero_sums(cubemmi_accumulator *sums, cubemm_type type, int count) {
    const cubemmi_number zero = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) cubemmi_set_sum(sums, type, i, zero);
}

/* The first few sums as an array of their type. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_vector_of_sums(const cubemmi_accumulator *sums, cubemm_type type, int count) {
    cubemmi_vector vector = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) cubemmi_pack(vector.words, i, type, cubemmi_get_sum(sums, type, i));
    return vector;
}

/* Both are read first: a compiler that sees a choice of addresses may keep all the sums in memory. */
CUBEMMI_DEVICE cubemmi_number cubemmi_choose(bool first, cubemmi_number a, cubemmi_number b) {
    const cubemmi_number chosen = {first ? a.f32 : b.f32, first ? a.i32 : b.i32, first ? a.f64 : b.f64,
                                   first ? a.i64 : b.i64};
    return chosen;
}

/* Copies group `index` of `groups`, each of `count` sums. Registers cannot be indexed at run time, hence the search. */
CUBEMMI_DEVICE void cubemmi_pick_sums(cubemmi_accumulator *to, const cubemmi_accumulator *from, cubemm_type type,
                                      int count, int groups, int index) {
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        cubemmi_number sum = cubemmi_get_sum(from, type, i);
        CUBEMMI_UNROLL
        for (int group = 1; group < groups; group++)
            sum = cubemmi_choose(group == index, cubemmi_get_sum(from, type, group * count + i), sum);
        cubemmi_set_sum(to, type, i, sum);
    }
}

/* The reverse. */
CUBEMMI_DEVICE void cubemmi_place_sums(cubemmi_accumulator *to, const cubemmi_accumulator *from, cubemm_type type,
                                       int count, int groups, int index) {
    CUBEMMI_UNROLL
    for (int i = 0; i < groups * count; i++)
        cubemmi_set_sum(
            to, type, i,
            cubemmi_choose(i / count == index, cubemmi_get_sum(from, type, i % count), cubemmi_get_sum(to, type, i)));
}

/* ======== src/gpu/tile/mma.h ======== */

/* The MMA tile: a plane multiplies 16x8 on tensor cores, from fragments whose place in each lane is known. */

/* Of a unit's sum in its plane's band. A warpgroup's planes hold theirs in the same way. */
CUBEMMI_DEVICE cubemmi_position cubemmi_mma_position(int index) {
    const cubemmi_position position = {cubemmi_lane() / 4 + index / 2 % 2 * 8,
                                       index / 4 * 8 + cubemmi_lane() % 4 * 2 + index % 2};
    return position;
}

/* For a pipelined algorithm. Four words: one tile of lhs or two of rhs, which is 16 rows or columns from `first`, at
 * tile k of the stage. */
CUBEMMI_DEVICE void cubemmi_mma_load(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                     cubemmi_shared stage, int first, int k, bool is_lhs) {
    const int lane = cubemmi_lane();
    if (memory.type == CUBEMM_F64) {
        /* Any order of K will do if both inputs share it, and this one is free of bank conflicts in either layout. Tile
         * k flips bits of the first tile's depth, and so of its address, which leaves the rest a constant. */
        const int depth = lane % 4 / 2 * 8 + lane % 4 * 2 + lane % 2;
        const cubemmi_shared own = stage + (memory.k_major ? cubemmi_stage_offset(memory, lane / 4, depth)
                                                           : cubemmi_stage_offset(memory, depth, lane / 4));
        CUBEMMI_UNROLL
        for (int half = 0; half < 2; half++) {
            const uint32_t flips =
                memory.k_major ? cubemmi_stage_offset(memory, 0, 2 * k) : cubemmi_stage_offset(memory, 2 * k, 8 * half);
            const int lines = first + (memory.k_major ? 8 * half : 0);
            const uint64_t bits =
                cubemmi_read_64((const uint8_t *)cubemmi_pointer_to(own ^ flips) + lines * CUBEMMI_SWIZZLE_BYTES, 8);
            fragment[2 * half] = (uint32_t)bits;
            fragment[2 * half + 1] = (uint32_t)(bits >> 32);
        }
        return;
    }
    /* The four matrices go down and then along K for lhs, and along K and then across for rhs. */
    const int position = first + (is_lhs ? lane / 8 % 2 : lane / 16) * 8;
    const int depth = k * tile.size.k + (is_lhs ? lane / 16 : lane / 8 % 2) * (tile.size.k / 2);
    /* A swizzle repeats every 8 rows. Saying so turns most addresses into constant offsets, which saves registers. */
    const uint32_t above = (uint32_t)(memory.k_major ? position : depth) * (cubemmi_stage_offset(memory, 8, 0) / 8);
    cubemmi_load_matrices(fragment, 4,
                          stage + above + cubemmi_stage_offset(memory, lane % 8, memory.k_major ? depth : position),
                          !memory.k_major);
    CUBEMMI_UNROLL
    for (int i = 0; i < (tile.lhs == CUBEMM_F32 ? 4 : 0); i++) fragment[i] = cubemmi_round_to_tf32(fragment[i]);
}

/* A fragment is matrices of 8 lines by 16 bytes, which go down and then along K. This is where one starts. */
CUBEMMI_DEVICE cubemmi_coord cubemmi_mma_matrix(cubemmi_stage_memory memory, cubemmi_coord corner, int matrix) {
    const int down = memory.tile_extent / 8;
    return cubemmi_moved(corner, matrix % down * 8,
                         matrix / down * cubemmi_max(CUBEMMI_VECTOR_BYTES / cubemmi_size_of(memory.type), 4));
}

/* One tile. Whatever the matrix loads cannot move or transpose goes element by element, through the lanes' map. */
CUBEMMI_DEVICE void cubemmi_mma_load_tile(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                          cubemmi_shared stage, cubemmi_coord corner) {
    const int size = cubemmi_size_of(memory.type), words = cubemmi_fragment_words(tile, memory.tile_extent),
              lane = cubemmi_lane();
    if (size == 2 || (memory.k_major && size < 8)) {
        const cubemmi_coord matrix = cubemmi_mma_matrix(memory, corner, lane / 8 % words);
        const cubemmi_coord row = cubemmi_moved(matrix, memory.k_major ? lane % 8 : 0, memory.k_major ? 0 : lane % 8);
        cubemmi_load_matrices(fragment, words, cubemmi_address_at(memory, stage, row), !memory.k_major);
    } else {
        const int run = size == 1 ? 4 : 1; /* of a lane's elements in a matrix */
        CUBEMMI_UNROLL
        for (int i = 0; i < words * 4 / size; i++) {
            const cubemmi_coord coord =
                cubemmi_moved(cubemmi_mma_matrix(memory, corner, i / run), lane / 4, lane % 4 * run + i % run);
            uint32_t element[2] = {0, 0};
            cubemmi_load_shared(element, cubemmi_address_at(memory, stage, coord), size);
            fragment[i * size / 4] = (i % run ? fragment[i * size / 4] : 0) | element[0] << (i % run * 8);
            if (size == 8) fragment[2 * i + 1] = element[1];
        }
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < (tile.lhs == CUBEMM_F32 ? words : 0); i++) fragment[i] = cubemmi_round_to_tf32(fragment[i]);
}

CUBEMMI_DEVICE void cubemmi_mma_multiply(cubemmi_tile_config tile, cubemmi_accumulator *sums, int first,
                                         const uint32_t *lhs, const uint32_t *rhs) {
    const bool shallow = cubemmi_is_half(tile.lhs) && tile.size.k == 8;
    if (shallow) cubemmi_mma_shallow(&sums->f32[first], lhs, rhs[0], tile.lhs);
    if (tile.accumulator == CUBEMM_F32 && !shallow) cubemmi_mma_f32(&sums->f32[first], lhs, rhs, tile.lhs);
    if (tile.accumulator == CUBEMM_F64) cubemmi_mma_f64(&sums->f64[first], lhs, rhs);
    if (tile.accumulator == CUBEMM_I32) cubemmi_mma_i32(&sums->i32[first], lhs, rhs, tile.lhs, tile.rhs);
}

/* ======== src/gpu/tile/register.h ======== */

/* The register tile: a unit multiplies on its own, in the accumulator's type. The plane-vec and interleaved tiles are
 * the same in each lane, over that lane's part of K.
 *
 * Under a pipelined algorithm it is one outer product, and a plane's units form a grid of CUBEMMI_LANE_ROWS rows, so a
 * load of either input is a handful of neighbouring vectors, each shared by many lanes. */

/* Of a unit's sum in its plane's band. */
CUBEMMI_DEVICE cubemmi_position cubemmi_register_position(cubemmi_tile_config tile, int index) {
    const int lane_cols = tile.plane_size / CUBEMMI_LANE_ROWS, m = tile.size.m, n = tile.size.n;
    const cubemmi_position position = {cubemmi_lane() / lane_cols * m + index / n % m,
                                       (index / (m * n) * lane_cols + cubemmi_lane() % lane_cols) * n + index % n};
    return position;
}

/* `count` neighbouring values of step k, from a stage whose rows run along M or N. */
CUBEMMI_DEVICE void cubemmi_register_load(uint32_t *fragment, cubemmi_stage_memory memory, cubemmi_shared stage,
                                          int first, int count, int k) {
    const int size = cubemmi_size_of(memory.type), bytes = cubemmi_min(count * size, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i += bytes / size)
        cubemmi_load_shared(&fragment[i * size / 4], stage + cubemmi_stage_offset(memory, k, first + i), bytes);
}

/* Snakes through the tile, and every other tile `upwards`, so each multiply-add can reuse an operand of the last. */
CUBEMMI_DEVICE void cubemmi_register_multiply(cubemmi_tile_config tile, cubemmi_accumulator *sums, int first,
                                              const uint32_t *lhs, const uint32_t *rhs, bool upwards) {
    const int m = tile.size.m, n = tile.size.n;
    CUBEMMI_UNROLL
    for (int i = 0; i < m * n; i++) {
        const int row = upwards ? m - 1 - i / n : i / n, col = i / n % 2 ? n - 1 - i % n : i % n;
        cubemmi_add_product(sums, tile.accumulator, first + row * n + col, cubemmi_unpack(lhs, row, tile.lhs),
                            cubemmi_unpack(rhs, col, tile.rhs));
    }
}

/* From a stage of either orientation, into a fragment that runs along K for inner products and across it for outer. */
CUBEMMI_DEVICE void cubemmi_register_load_tile(uint32_t *fragment, cubemmi_tile_config tile,
                                               cubemmi_stage_memory memory, cubemmi_shared stage,
                                               cubemmi_coord corner) {
    const int extent = memory.tile_extent, depth = tile.lane_depth, own = tile.units > 1 ? cubemmi_lane() * depth : 0;
    cubemmi_vector vector = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < extent * depth; i++) {
        const cubemmi_coord coord = cubemmi_coord_in((uint32_t)i, extent, depth, memory.k_major);
        if (i % memory.vector == 0)
            cubemmi_load_shared(vector.words,
                                cubemmi_address_at(memory, stage, cubemmi_moved(corner, coord.line, own + coord.depth)),
                                memory.vector * cubemmi_size_of(memory.type));
        cubemmi_pack(fragment,
                     tile.inner_product ? coord.line * depth + coord.depth : coord.depth * extent + coord.line,
                     tile.accumulator, cubemmi_unpack(vector.words, i % memory.vector, memory.type));
    }
}

CUBEMMI_DEVICE void cubemmi_register_multiply_tile(cubemmi_tile_config tile, cubemmi_accumulator *sums, int first,
                                                   const uint32_t *lhs, const uint32_t *rhs) {
    const int m = tile.size.m, n = tile.size.n, depth = tile.lane_depth, words = cubemmi_size_of(tile.accumulator) / 4;
    if (!tile.inner_product) {
        CUBEMMI_UNROLL
        for (int k = 0; k < depth; k++)
            cubemmi_register_multiply(tile, sums, first, &lhs[k * m * words], &rhs[k * n * words], k % 2);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < m * n * depth; i++)
        cubemmi_add_product(sums, tile.accumulator, first + i / depth,
                            cubemmi_unpack(lhs, i / (n * depth) * depth + i % depth, tile.accumulator),
                            cubemmi_unpack(rhs, i % (n * depth), tile.accumulator));
}

/* ======== src/gpu/stage/bands.h ======== */

/* The stage level of the pipelined algorithms: each plane or warpgroup multiplies its own partition of a stage, tile by
 * tile. */

/* A partition's inputs for one tile along K. */
typedef struct cubemmi_fragments {
    uint32_t lhs[CUBEMMI_MAX_PIPELINED_WORDS], rhs[CUBEMMI_MAX_PIPELINED_WORDS];
} cubemmi_fragments;

/* Rows from one of a plane's bands to its next: a warpgroup's four planes take turns. */
CUBEMMI_DEVICE int cubemmi_band_stride(cubemmi_tile_config tile) {
    return tile.warpgroup ? tile.size.m : CUBEMMI_PLANE_ROWS;
}

/* Where in the block the first band of the team's given plane starts. */
CUBEMMI_DEVICE cubemmi_position cubemmi_plane_origin(cubemmi_global_config global, int plane) {
    const uint32_t group = (uint32_t)cubemmi_band_stride(global.stage.tile) / CUBEMMI_PLANE_ROWS;
    const uint32_t across = (uint32_t)(global.stage.block.n / global.writer.plane_cols),
                   partition = (uint32_t)plane / group;
    const cubemmi_position origin = {
        (int)(partition / across * group * (uint32_t)global.stage.partition.m + (uint32_t)plane % group) *
            CUBEMMI_PLANE_ROWS,
        (int)(partition % across) * global.writer.plane_cols};
    return origin;
}

CUBEMMI_DEVICE cubemmi_position cubemmi_sum_position(cubemmi_tile_config tile, int index) {
    return tile.flavor == CUBEMM_FLAVOR_REGISTER ? cubemmi_register_position(tile, index) : cubemmi_mma_position(index);
}

/* A finished sum, for a vector store. That would tie a register tile's sums to the register banks of the vector-loaded
 * rhs, and most multiply-adds would stall; adding zero leaves the compiler free to place them. */
CUBEMMI_DEVICE cubemmi_number cubemmi_take_sum(cubemmi_tile_config tile, const cubemmi_accumulator *sums, int index) {
    const cubemmi_number zero = CUBEMM_ZERO;
    cubemmi_number sum = cubemmi_get_sum(sums, tile.accumulator, index);
    if (tile.tensor_cores && tile.accumulator == CUBEMM_F32) sum.f32 = cubemmi_copy_f32(sum.f32);
    return tile.flavor == CUBEMM_FLAVOR_REGISTER ? cubemmi_add(tile.accumulator, sum, zero) : sum;
}

CUBEMMI_DEVICE void cubemmi_load_fragments(cubemmi_fragments *fragments, cubemmi_stage_config stage, cubemmi_shared lhs,
                                           cubemmi_position origin, int k) {
    const cubemmi_tile_config tile = stage.tile;
    const cubemmi_shared rhs = lhs + (uint32_t)stage.lhs.bytes;
    CUBEMMI_UNROLL
    for (int m = 0; m < stage.partition.m; m++) {
        uint32_t *const fragment = &fragments->lhs[m * cubemmi_fragment_words(tile, tile.size.m)];
        const int row = origin.row + m * CUBEMMI_PLANE_ROWS;
        if (tile.flavor == CUBEMM_FLAVOR_REGISTER)
            cubemmi_register_load(fragment, stage.lhs, lhs, row + cubemmi_register_position(tile, 0).row, tile.size.m,
                                  k);
        else
            cubemmi_mma_load(fragment, tile, stage.lhs, lhs, row, k, true);
    }
    CUBEMMI_UNROLL
    for (int n = 0; n < stage.partition.n; n++) {
        uint32_t *const fragment = &fragments->rhs[n * cubemmi_fragment_words(tile, tile.size.n)];
        if (tile.flavor == CUBEMM_FLAVOR_REGISTER)
            cubemmi_register_load(fragment, stage.rhs, rhs,
                                  origin.col + cubemmi_register_position(tile, n * tile.size.m * tile.size.n).col,
                                  tile.size.n, k);
        else if (n % 2 == 0)
            cubemmi_mma_load(fragment, tile, stage.rhs, rhs, origin.col + n * tile.size.n, k, false);
    }
}

CUBEMMI_DEVICE void cubemmi_multiply_fragments(cubemmi_accumulator *sums, cubemmi_stage_config stage,
                                               const cubemmi_fragments *fragments) {
    const cubemmi_tile_config tile = stage.tile;
    CUBEMMI_UNROLL
    for (int m = 0; m < stage.partition.m; m++) {
        CUBEMMI_UNROLL
        for (int across = 0; across < stage.partition.n; across++) {
            /* Back and forth, so that each product shares a fragment with the one before. */
            const int n = m % 2 ? stage.partition.n - 1 - across : across;
            const int first = (m * stage.partition.n + n) * tile.sums;
            const uint32_t *const lhs = &fragments->lhs[m * cubemmi_fragment_words(tile, tile.size.m)];
            const uint32_t *const rhs = &fragments->rhs[n * cubemmi_fragment_words(tile, tile.size.n)];
            if (tile.flavor == CUBEMM_FLAVOR_REGISTER)
                cubemmi_register_multiply(tile, sums, first, lhs, rhs, across % 2);
            else
                cubemmi_mma_multiply(tile, sums, first, lhs, rhs);
        }
    }
}

/* A loop over K is compiled once for each pair of layouts that its stage can take, and chosen once per block. */
CUBEMMI_DEVICE cubemmi_global_config cubemmi_with_layouts(cubemmi_global_config global, bool lhs_k_major,
                                                          bool rhs_k_major) {
    global.stage.lhs = cubemmi_in_layout(global.stage.lhs, lhs_k_major);
    global.stage.rhs = cubemmi_in_layout(global.stage.rhs, rhs_k_major);
    return global;
}

/* Calls function(global, ...) in the copy that suits the inputs. */
#define CUBEMMI_IN_LAYOUTS(arguments, function, global, ...)                                        \
    do {                                                                                            \
        const bool lhs_transposed = (global).stage.lhs.follows_global && !(arguments)->lhs.k_major; \
        const bool rhs_transposed = (global).stage.rhs.follows_global && !(arguments)->rhs.k_major; \
        if (lhs_transposed && rhs_transposed)                                                       \
            function(cubemmi_with_layouts(global, false, false), __VA_ARGS__);                      \
        else if (lhs_transposed)                                                                    \
            function(cubemmi_with_layouts(global, false, true), __VA_ARGS__);                       \
        else if (rhs_transposed)                                                                    \
            function(cubemmi_with_layouts(global, true, false), __VA_ARGS__);                       \
        else                                                                                        \
            function(global, __VA_ARGS__);                                                          \
    } while (0)

/* ======== src/gpu/tile/unpack.h ======== */

/* Weights, from a stage to registers. Four lanes share a line, and each takes four bytes' worth of codes from each half
 * of a group, in the order that tensor cores want. One unpacker for each format serves every kind of product. */

typedef struct cubemmi_code_line {
    const uint8_t *bytes, *own; /* where the line starts, and this lane's first byte of it */
    bool in_pairs; /* a lane takes values 2t, 2t + 1, 2t + 8 and 2t + 9 of a half, and otherwise 4t to 4t + 3 */
    /* Of elements. */
    const uint8_t *entries; /* in the table of scales */
    int entry_stride, groups_in_part;
    uint32_t signs; /* all ones if the codes are two's complement */
    /* Of a format with offsets: its block's first bytes, and the two units that they start with. */
    uint32_t head[4];
    float unit, depth_unit;
} cubemmi_code_line;

/* A value is (byte - bias) * the factor of its half * scale, less any depth of its group times the line's unit for
 * those. */
typedef struct cubemmi_codes {
    uint32_t words[2], bias;
    int factors[2];
    float scale;
} cubemmi_codes;

typedef cubemmi_codes (*cubemmi_unpacker)(cubemmi_code_line line, int group);

#define CUBEMMI_FOUR_TIMES(byte) (0x01010101U * (byte))

/* This lane's four of the 16 bytes from `offset`. */
CUBEMMI_DEVICE uint32_t cubemmi_lane_bytes(cubemmi_code_line line, int offset, int alignment) {
    const uint8_t *const own = line.own + offset;
    if (!line.in_pairs && alignment >= 4) return cubemmi_read_32(own, 4);
    return cubemmi_permute(cubemmi_read_16(own, alignment), cubemmi_read_16(own + (line.in_pairs ? 8 : 2), alignment),
                           0x5410);
}

/* A field of each of those bytes. */
CUBEMMI_DEVICE uint32_t cubemmi_lane_fields(cubemmi_code_line line, int offset, int alignment, int shift, int width) {
    return cubemmi_lane_bytes(line, offset, alignment) >> shift & CUBEMMI_FOUR_TIMES((1U << width) - 1);
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_make_codes(uint32_t low, uint32_t high, uint32_t bias, float scale) {
    const cubemmi_codes codes = {{low, high}, bias, {1, 1}, scale};
    return codes;
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_under_entry(cubemmi_code_line line, int group, uint32_t low, uint32_t high) {
    const uint64_t entry = cubemmi_read_64(
        line.entries + (uint32_t)group / (uint32_t)line.groups_in_part * (uint32_t)line.entry_stride, 8);
    return cubemmi_make_codes(low, high, (uint32_t)(entry >> 32), cubemmi_f32_of_word((uint32_t)entry));
}

/* Neighbours share a byte, so a lane's bytes are every fourth, or else those of a lane in pairs. */
CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_i4(cubemmi_code_line line, int group) {
    uint32_t bytes = 0;
    if (line.in_pairs) {
        const uint64_t low = cubemmi_read_64(line.bytes + 16 * group, 8),
                       high = cubemmi_read_64(line.bytes + 16 * group + 8, 8);
        const uint32_t own = 0x40 + 0x11 * (uint32_t)(cubemmi_lane() % 4);
        bytes = cubemmi_permute(cubemmi_permute((uint32_t)low, (uint32_t)(low >> 32), own),
                                cubemmi_permute((uint32_t)high, (uint32_t)(high >> 32), own), 0x5410);
    } else {
        line.in_pairs = true;
        line.own -= cubemmi_lane() % 4 * 2;
        bytes = cubemmi_lane_bytes(line, 16 * group, 2);
    }
    bytes ^= line.signs & CUBEMMI_FOUR_TIMES(0x88);
    const uint32_t even = bytes & CUBEMMI_FOUR_TIMES(15), odd = bytes >> 4 & CUBEMMI_FOUR_TIMES(15);
    return cubemmi_under_entry(line, group, cubemmi_permute(even, odd, 0x5140), cubemmi_permute(even, odd, 0x7362));
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_i8(cubemmi_code_line line, int group) {
    const uint32_t signs = line.signs & CUBEMMI_FOUR_TIMES(128);
    return cubemmi_under_entry(line, group, cubemmi_lane_bytes(line, 32 * group, 4) ^ signs,
                               cubemmi_lane_bytes(line, 32 * group + 16, 4) ^ signs);
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_q4_0(cubemmi_code_line line, int group) {
    const int block = 18 * group;
    return cubemmi_make_codes(cubemmi_lane_fields(line, block + 2, 2, 0, 4),
                              cubemmi_lane_fields(line, block + 2, 2, 4, 4), 8, cubemmi_read_f16(line.bytes + block));
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_q8_0(cubemmi_code_line line, int group) {
    const int block = 34 * group;
    return cubemmi_make_codes(cubemmi_lane_bytes(line, block + 2, 2) ^ CUBEMMI_FOUR_TIMES(128),
                              cubemmi_lane_bytes(line, block + 18, 2) ^ CUBEMMI_FOUR_TIMES(128), 128,
                              cubemmi_read_f16(line.bytes + block));
}

/* The 6-bit factors of either kind, a byte each, of the first or the last four groups. */
CUBEMMI_DEVICE uint32_t cubemmi_factors_in_head(cubemmi_code_line line, bool last, bool of_depths) {
    const uint32_t whole = line.head[of_depths ? 2 : 1],
                   nibbles = line.head[3] >> (of_depths ? 4 : 0) & CUBEMMI_FOUR_TIMES(15);
    return last ? nibbles | (whole >> 2 & CUBEMMI_FOUR_TIMES(48)) : whole & CUBEMMI_FOUR_TIMES(63);
}

CUBEMMI_DEVICE uint32_t cubemmi_factor_in_head(cubemmi_code_line line, int group, bool of_depths) {
    return cubemmi_look_up_bytes(cubemmi_factors_in_head(line, false, of_depths),
                                 cubemmi_factors_in_head(line, true, of_depths), 0x8880 | (uint32_t)group);
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_nibbles_under_head(cubemmi_code_line line, int group, int start) {
    const int offset = start + (group >> 1) * 32, shift = (group & 1) * 4;
    return cubemmi_make_codes(cubemmi_lane_fields(line, offset, 4, shift, 4),
                              cubemmi_lane_fields(line, offset + 16, 4, shift, 4), 0,
                              line.unit * (float)cubemmi_factor_in_head(line, group, false));
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_q4_k(cubemmi_code_line line, int group) {
    return cubemmi_nibbles_under_head(line, group, 16);
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_q5_k(cubemmi_code_line line, int group) {
    cubemmi_codes codes = cubemmi_nibbles_under_head(line, group, 48);
    CUBEMMI_UNROLL
    for (int half = 0; half < 2; half++)
        codes.words[half] += 16 * cubemmi_lane_fields(line, 16 + 16 * half, 4, group, 1);
    return codes;
}

CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_q6_k(cubemmi_code_line line, int group) {
    const int low = (group >> 2) * 64 + (group & 1) * 32, high = 128 + (group >> 2) * 32;
    cubemmi_codes codes = cubemmi_make_codes(0, 0, 32, cubemmi_read_f16(line.bytes + 208));
    CUBEMMI_UNROLL
    for (int half = 0; half < 2; half++) {
        const uint32_t nibbles = cubemmi_lane_bytes(line, low + 16 * half, 2) >> (group & 2) * 2;
        const uint32_t pairs = cubemmi_lane_bytes(line, high + 16 * half, 2) >> (group & 2) * 2
                                                                                    << (4 - (group & 1) * 2);
        codes.words[half] = cubemmi_merge_bits(CUBEMMI_FOUR_TIMES(15), nibbles, pairs) & CUBEMMI_FOUR_TIMES(63);
        codes.factors[half] =
            (int8_t)line.bytes[192 + 2 * group + half]; /* NOLINT(bugprone-signed-char-misuse,cert-str34-c) */
    }
    return codes;
}

/* Twice the e2m1 in each of the four lowest nibbles, plus 12. A nibble finds 0 in the table for the other sign. */
CUBEMMI_DEVICE uint32_t cubemmi_look_up_e2m1(uint32_t nibbles) {
    return cubemmi_look_up_bytes(0x0F0E0D0C, 0x18141210, nibbles) |
           cubemmi_look_up_bytes(0x090A0B0C, 0x00040608, nibbles ^ 0x8888);
}

/* The largest exponent comes out infinite, so its sums are made again. */
CUBEMMI_DEVICE cubemmi_codes cubemmi_unpack_mxfp4(cubemmi_code_line line, int group) {
    const uint8_t *const own = line.own + 17 * group + 1;
    const uint32_t first = cubemmi_look_up_e2m1(cubemmi_read_16(own, 1)),
                   second = cubemmi_look_up_e2m1(cubemmi_read_16(own + (line.in_pairs ? 8 : 2), 1));
    const int power = cubemmi_max(line.bytes[17 * group] << 23, 1 << 22);
    return cubemmi_make_codes(cubemmi_permute(first, second, 0x6420), cubemmi_permute(first, second, 0x7531), 12,
                              cubemmi_f32_of_word((uint32_t)power) * 0.5F);
}

/* Only 8-bit codes reach 128. */
CUBEMMI_DEVICE bool cubemmi_has_wide_codes(cubemm_type weights) {
    return weights == CUBEMM_I8 || weights == CUBEMM_Q8_0;
}

/* For a bias of at most 128, which wide codes always have here. */
CUBEMMI_DEVICE uint32_t cubemmi_signed_bytes(uint32_t bytes, uint32_t bias, cubemm_type weights) {
    if (cubemmi_has_offsets(weights)) return bytes;
    return (bytes + (cubemmi_has_wide_codes(weights) ? 0 : CUBEMMI_FOUR_TIMES(128 - bias))) ^ CUBEMMI_FOUR_TIMES(128);
}

/* A byte becomes the fraction of a 16-bit float under this high byte: of 1024 in f16, and of 128 in bf16. */
CUBEMMI_DEVICE uint32_t cubemmi_base_of(cubemm_type type) {
    return type == CUBEMM_F16 ? 0x64 : 0x43;
}

CUBEMMI_DEVICE uint32_t cubemmi_negated_bases(cubemm_type type) {
    return (0x80 | cubemmi_base_of(type)) * 0x01000100U;
}

CUBEMMI_DEVICE uint32_t cubemmi_add_pairs(uint32_t a, uint32_t b, cubemm_type type) {
    return cubemmi_fma_pairs(a, type == CUBEMM_F16 ? 0x3C003C00 : 0x3F803F80, b, type);
}

/* Two bytes, less the bias, as 16-bit floats, exactly. bf16 has no room for a byte's top bit, which instead doubles the
 * base that is taken off. */
CUBEMMI_DEVICE uint32_t cubemmi_pair_of_bytes(uint32_t bytes, uint32_t selectors, uint32_t bias, cubemm_type weights,
                                              cubemm_type type) {
    const uint32_t base = cubemmi_base_of(type), negated = cubemmi_negated_bases(type);
    if (type == CUBEMM_F16 || !cubemmi_has_wide_codes(weights))
        return cubemmi_add_pairs(cubemmi_permute(bytes, base, selectors), negated + bias * 0x10001, type);
    const uint32_t both = cubemmi_permute(bytes ^ CUBEMMI_FOUR_TIMES(128), base, selectors);
    const uint32_t centred = cubemmi_add_pairs(both & 0xFF7FFF7F, cubemmi_merge_bits(0x00800080, both, negated), type);
    if (cubemmi_has_blocks(weights)) return centred;
    return cubemmi_add_pairs(centred, (cubemmi_word_of_f32((float)(128 - (int)bias)) >> 16) * 0x10001, type);
}

/* ======== src/gpu/stage/codes.h ======== */

/* A stage of the quantized algorithm, as one plane sees it. It holds the activations and then the weights. */

enum { CUBEMMI_MAX_LANE_LINES = 2 * CUBEMMI_MAX_CODED_BANDS };

typedef struct cubemmi_code_stage {
    cubemmi_shared memory;
    cubemmi_position origin; /* of the plane: its first line of weights, and of activations */
    uint32_t start, stride;  /* the low bits of where the block's lines of weights begin in global memory */
    uint32_t signs;          /* as in cubemmi_code_line */
} cubemmi_code_stage;

/* Adds a stage's scaled products to the sums. */
typedef void (*cubemmi_code_product)(cubemmi_stage_config stage, cubemmi_code_stage place, cubemmi_unpacker unpack,
                                     cubemmi_accumulator *sums);

CUBEMMI_DEVICE cubemmi_shared cubemmi_lines_in(cubemmi_stage_config stage, cubemmi_shared memory, bool is_weights) {
    return memory + (uint32_t)(is_weights ? stage.rhs.bytes : 0);
}

/* The entries that one instruction takes lie together, then those of the next line. */
CUBEMMI_DEVICE uint32_t cubemmi_entry_offset(cubemmi_tile_config tile, cubemmi_stage_memory memory, int line,
                                             int part) {
    const uint32_t together = (uint32_t)(tile.size.k / cubemmi_values_in_part(tile));
    return (uint32_t)(memory.extent * cubemmi_line_pitch(memory)) +
           (((uint32_t)part / together * (uint32_t)memory.extent + (uint32_t)line) * together +
            (uint32_t)part % together) *
               (uint32_t)cubemmi_entry_bytes(tile);
}

/* A lane has two lines of weights in each band. */
CUBEMMI_DEVICE int cubemmi_own_line(cubemmi_tile_config tile, cubemmi_position origin, int index) {
    return origin.row + cubemmi_lane() / 4 + index * (tile.plane_size / 4);
}

/* And two of activations in each 8. */
CUBEMMI_DEVICE int cubemmi_own_column(cubemmi_tile_config tile, cubemmi_position origin, int index) {
    return tile.tensor_cores ? origin.col + index / 2 * 8 + cubemmi_lane() % 4 * 2 + index % 2 : index;
}

CUBEMMI_DEVICE int cubemmi_lane_columns(cubemmi_stage_config stage) {
    return stage.accumulators / stage.partition.m / 2;
}

CUBEMMI_DEVICE int cubemmi_sum_index(cubemmi_stage_config stage, int line, int column) {
    return line / 2 * 2 * cubemmi_lane_columns(stage) + column / 2 * 4 + line % 2 * 2 + column % 2;
}

CUBEMMI_DEVICE void cubemmi_open_lines(cubemmi_code_line *lines, cubemmi_stage_config stage, cubemmi_code_stage place,
                                       bool in_pairs) {
    const cubemmi_stage_memory memory = stage.lhs;
    const cubemmi_shared weights = cubemmi_lines_in(stage, place.memory, true);
    CUBEMMI_UNROLL
    for (int i = 0; i < 2 * stage.partition.m; i++) {
        const int number = cubemmi_own_line(stage.tile, place.origin, i);
        const uint32_t skew =
            memory.skewed ? (place.start + (uint32_t)number * place.stride) % CUBEMMI_VECTOR_BYTES : 0;
        const cubemmi_shared address = weights + (uint32_t)(number * cubemmi_line_pitch(memory)) + skew;
        const cubemmi_code_line line = {
            (const uint8_t *)cubemmi_pointer_to(address),
            (const uint8_t *)cubemmi_pointer_to(address + (uint32_t)(cubemmi_lane() % 4 * (in_pairs ? 2 : 4))),
            in_pairs,
            memory.parts
                ? (const uint8_t *)cubemmi_pointer_to(weights + cubemmi_entry_offset(stage.tile, memory, number, 0))
                : NULL,
            memory.extent * cubemmi_entry_bytes(stage.tile),
            stage.tile.size.k / CUBEMMI_GROUP,
            place.signs,
            {0},
            0,
            0};
        lines[i] = line;
        if (!cubemmi_has_offsets(memory.type)) continue;
        cubemmi_load_shared(lines[i].head, address, CUBEMMI_VECTOR_BYTES);
        lines[i].unit = cubemmi_widen_half(lines[i].head[0], 0, CUBEMM_F16);
        lines[i].depth_unit = cubemmi_widen_half(lines[i].head[0], 1, CUBEMM_F16);
    }
}

/* That are unrolled. With few sums, a step is short enough for its loop to matter. */
CUBEMMI_DEVICE int cubemmi_steps_together(cubemmi_stage_config stage) {
    return cubemmi_max(stage.accumulators <= 8 || stage.tile.multiplies_factors ? stage.block.k : stage.tile.size.k,
                       CUBEMMI_STEP) /
           CUBEMMI_STEP;
}

/* The two groups of a step, for each of a lane's lines. */
typedef struct cubemmi_step_codes {
    cubemmi_codes of[2][CUBEMMI_MAX_LANE_LINES];
} cubemmi_step_codes;

/* Step `index` of those that are unrolled from `first`. Two are unpacked at once, before anything else touches shared
 * memory, so that the compiler reads the bytes that they share only once. */
CUBEMMI_DEVICE cubemmi_step_codes *cubemmi_unpack_step(cubemmi_step_codes *codes, cubemmi_stage_config stage,
                                                       const cubemmi_code_line *lines, cubemmi_unpacker unpack,
                                                       int first, int index) {
    const int most = stage.tile.warpgroup ? 1 : 2; /* which has no registers to spare */
    const int steps = index % most ? 0 : cubemmi_min(cubemmi_steps_together(stage) - index, most),
              count = 2 * stage.partition.m;
    CUBEMMI_UNROLL
    for (int i = 0; i < 2 * 2 * count; i++) {
        const int step = i / (2 * count), line = i / 2 % count;
        if (step < steps) codes[step].of[i % 2][line] = unpack(lines[line], (first + index + step) << 1 | i % 2);
    }
    return &codes[index % most];
}

/* ======== src/gpu/stage/minifloats.h ======== */

/* fp8 or fp4 on both sides. Tensor cores take the codes as they are, or decoded to f16, which holds them exactly. Both
 * inputs' scales multiply the sums of each tile, unless the tensor cores apply them. */

/* What a decoded code must be multiplied by. The table of scales makes up for it. */
CUBEMMI_DEVICE float cubemmi_decoded_unit(cubemmi_tile_config tile, cubemm_type type) {
    return tile.lhs != CUBEMM_F16 ? 1.0F : type == CUBEMM_E4M3 ? 256.0F : type == CUBEMM_E2M1 ? 16384.0F : 1.0F;
}

/* The fragment of `count` runs of 8 lines, from `first`, for instruction `k` of the stage. Decoded values are not in
 * the instruction's order, which does no harm as both inputs share theirs. */
CUBEMMI_DEVICE void cubemmi_load_minifloats(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                            cubemmi_shared lines, int first, int count, int k) {
    const int lane = cubemmi_lane();
    if (tile.lhs != CUBEMM_F16) {
        cubemmi_load_matrices(fragment, 2 * count,
                              lines + (uint32_t)((first + lane % (8 * count)) * cubemmi_line_pitch(memory) + 32 * k +
                                                 lane / (8 * count) % 2 * 16),
                              false);
        return;
    }
    CUBEMMI_UNROLL
    for (int run = 0; run < count; run++) {
        const int bytes = memory.type == CUBEMM_E2M1 ? 2 : 4;
        uint32_t word = 0;
        cubemmi_load_shared(
            &word,
            lines + (uint32_t)((first + 8 * run + lane / 4) * cubemmi_line_pitch(memory) + (4 * k + lane % 4) * bytes),
            bytes);
        CUBEMMI_UNROLL
        for (int i = 0; i < 2; i++)
            fragment[i * count + run] =
                memory.type == CUBEMM_E2M1   ? cubemmi_e2m1_as_f16s(cubemmi_permute(word, 0, 0x4140) >> 4 * i)
                : memory.type == CUBEMM_E4M3 ? cubemmi_e4m3_as_f16s(cubemmi_permute(word, 0, i ? 0x4341 : 0x4240))
                                             : cubemmi_permute(word, 0, i ? 0x3414 : 0x2404);
    }
}

/* A line's scales for tile `k` of the stage. */
CUBEMMI_DEVICE uint32_t cubemmi_load_entries(cubemmi_stage_config stage, cubemmi_shared memory, bool is_weights,
                                             int line, int k) {
    const int together = stage.tile.size.k / cubemmi_values_in_part(stage.tile);
    uint32_t word = 0;
    cubemmi_load_shared(&word,
                        cubemmi_lines_in(stage, memory, is_weights) +
                            cubemmi_entry_offset(stage.tile, is_weights ? stage.lhs : stage.rhs, line, k * together),
                        together * cubemmi_entry_bytes(stage.tile));
    return word;
}

/* Instruction `k` of the stage, for every tile. The first two lanes of four give a band's scales, and the first a
 * column's. */
CUBEMMI_DEVICE void cubemmi_multiply_minifloat_tiles(cubemmi_stage_config stage, cubemmi_code_stage place, int k,
                                                     cubemmi_accumulator *sums) {
    const cubemmi_tile_config tile = stage.tile;
    const int lane = cubemmi_lane();
    uint32_t weights[CUBEMMI_MAX_CODED_BANDS][4], scales[CUBEMMI_MAX_CODED_BANDS] = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int m = 0; m < stage.partition.m; m++) {
        const int band = place.origin.row + m * CUBEMMI_PLANE_ROWS;
        cubemmi_load_minifloats(weights[m], tile, stage.lhs, cubemmi_lines_in(stage, place.memory, true), band, 2, k);
        if (tile.core_scales)
            scales[m] = cubemmi_load_entries(stage, place.memory, true, band + lane / 4 + lane % 2 * 8, k);
    }
    CUBEMMI_UNROLL
    for (int n = 0; n < stage.partition.n; n++) {
        const int first = place.origin.col + 8 * n;
        const uint32_t scale =
            tile.core_scales ? cubemmi_load_entries(stage, place.memory, false, first + lane / 4, k) : 0;
        uint32_t activations[2];
        cubemmi_load_minifloats(activations, tile, stage.rhs, place.memory, first, 1, k);
        CUBEMMI_UNROLL
        for (int m = 0; m < stage.partition.m; m++) {
            float *const own = &sums->f32[(m * stage.partition.n + n) * 4];
            if (tile.core_scales)
                cubemmi_mma_scaled(own, weights[m], activations, tile.lhs, scales[m], scale, tile.core_scales);
            else if (tile.lhs == CUBEMM_F16)
                cubemmi_mma_f32(own, weights[m], activations, CUBEMM_F16);
            else
                cubemmi_mma_fp8(own, weights[m], activations, tile.rhs);
        }
    }
}

CUBEMMI_DEVICE void cubemmi_multiply_block_scaled(cubemmi_stage_config stage, cubemmi_code_stage place,
                                                  cubemmi_unpacker unpack, cubemmi_accumulator *sums) {
    (void)unpack;
    CUBEMMI_UNROLL
    for (int k = 0; k < stage.partition.k; k++) cubemmi_multiply_minifloat_tiles(stage, place, k, sums);
}

/* Like Hopper's, Ada's tensor cores keep only about 13 bits of a sum of fp8, so a tile is at most 128 deep. */
CUBEMMI_DEVICE void cubemmi_multiply_minifloats(cubemmi_stage_config stage, cubemmi_code_stage place,
                                                cubemmi_unpacker unpack, cubemmi_accumulator *sums) {
    const int instructions = stage.tile.size.k / (stage.tile.lhs == CUBEMM_F16 ? 16 : 32);
    (void)unpack;
    CUBEMMI_ROLLED
    for (int k = 0; k < stage.partition.k; k++) {
        cubemmi_accumulator products;
        float scales[CUBEMMI_MAX_LANE_LINES];
        cubemmi_zero_sums(&products, CUBEMM_F32, stage.accumulators);
        CUBEMMI_UNROLL
        for (int i = 0; i < instructions; i++)
            cubemmi_multiply_minifloat_tiles(stage, place, k * instructions + i, &products);
        CUBEMMI_UNROLL
        for (int line = 0; line < 2 * stage.partition.m; line++)
            scales[line] = cubemmi_f32_of_word(
                cubemmi_load_entries(stage, place.memory, true, cubemmi_own_line(stage.tile, place.origin, line), k));
        CUBEMMI_UNROLL
        for (int column = 0; column < cubemmi_lane_columns(stage); column++) {
            const float scale = cubemmi_f32_of_word(cubemmi_load_entries(
                stage, place.memory, false, cubemmi_own_column(stage.tile, place.origin, column), k));
            CUBEMMI_UNROLL
            for (int line = 0; line < 2 * stage.partition.m; line++) {
                const int index = cubemmi_sum_index(stage, line, column);
                sums->f32[index] =
                    cubemmi_fma_f32(products.f32[index], cubemmi_mul_f32(scales[line], scale), sums->f32[index]);
            }
        }
    }
}

/* ======== src/gpu/global/load/code_loader.h ======== */

/* The quantized algorithm's loader. It copies the aligned vectors that cover each line's part of a stage, with zeros
 * beyond the edges. Outer scales, which may have any strides and type, go through registers into a table. */

/* From the start of the block's first line, in global memory and in a stage. */
typedef struct cubemmi_vector_place {
    int64_t from;
    uint32_t to;
} cubemmi_vector_place;

CUBEMMI_DEVICE cubemmi_vector_place cubemmi_place_vector(cubemmi_stage_memory memory, int64_t stride, int index) {
    const uint32_t across = (uint32_t)cubemmi_vectors_in_line(memory), line = (uint32_t)index / across;
    const uint32_t byte = ((uint32_t)index - line * across) * CUBEMMI_VECTOR_BYTES;
    const cubemmi_vector_place place = {
        cubemmi_opaque_index(line * stride + byte),
        (uint32_t)cubemmi_opaque_index(line * (uint32_t)cubemmi_line_pitch(memory) + byte)};
    return place;
}

typedef struct cubemmi_code_source {
    const char *next; /* where the block's first line goes on */
    int64_t stride;
    int lines;      /* that are inside */
    int bytes_left; /* of each */
    const cubemmi_coded_input *input;
    const char *scales;                                     /* of this unit's line */
    int64_t zero_points;                                    /* likewise, in bits */
    cubemmi_vector_place places[CUBEMMI_MAX_UNEVEN_ROUNDS]; /* of this unit's vectors, unless the lines are even */
} cubemmi_code_source;

CUBEMMI_DEVICE void cubemmi_open_codes(cubemmi_code_source *source, cubemmi_stage_memory memory, int units,
                                       const cubemmi_arguments *arguments, const cubemmi_work *work, bool is_weights) {
    const cubemmi_view *const view = is_weights ? &arguments->lhs : &arguments->rhs;
    const cubemmi_coded_input *const input = is_weights ? &arguments->coded_lhs : &arguments->coded_rhs;
    const int64_t first = is_weights ? work->row : work->col;
    const int done = (int)((uint32_t)work->first_k / (uint32_t)memory.depth) * cubemmi_line_bytes(memory);
    const int vectors = cubemmi_has_even_lines(memory, units) ? 0 : cubemmi_vectors_in_line(memory) * memory.extent;
    source->next = cubemmi_matrix_of(view, work->batch) + first * view->row_stride + done;
    source->stride = view->row_stride;
    source->lines = (int)cubemmi_min64((is_weights ? view->rows : cubemmi_end_of(view, work)) - first, memory.extent);
    source->bytes_left = view->line_bytes - done;
    source->input = input;
    source->scales = NULL;
    source->zero_points = 0;
    CUBEMMI_UNROLL
    for (int index = 0; index < vectors; index += units)
        source->places[index / units] = cubemmi_place_vector(memory, view->row_stride, index + cubemmi_unit());
    if (!memory.parts || !input->matrix.scale_type) return;
    const uint8_t *const scales = cubemmi_coded_of(input, NULL, work->batch).scales;
    const cubemmi_zero_points *const zero_points = &input->matrix.zero_points;
    int64_t line = first + cubemmi_min(cubemmi_unit() % memory.extent, source->lines - 1);
    (void)cubemmi_divmod(&line, &input->block_lines, false);
    source->scales = (const char *)scales + line * input->matrix.scale_line_stride;
    source->zero_points =
        cubemmi_zero_points_beside(zero_points, scales - input->matrix.scales) + line * zero_points->line_stride;
}

/* The first few stages, into L2. */
CUBEMMI_DEVICE void cubemmi_prefetch_codes(cubemmi_stage_memory memory, int units, const cubemmi_code_source *source,
                                           int stages) {
    const int bytes = cubemmi_min(stages * cubemmi_line_bytes(memory), source->bytes_left),
              line = cubemmi_unit() % memory.extent;
    const char *const start = source->next + line * source->stride;
    CUBEMMI_ROLLED
    for (int byte = cubemmi_unit() / memory.extent * CUBEMMI_SWIZZLE_BYTES; byte < (line < source->lines ? bytes : 0);
         byte += cubemmi_max(units / memory.extent, 1) * CUBEMMI_SWIZZLE_BYTES)
        cubemmi_prefetch(start + byte);
}

/* Neighbouring units take neighbouring vectors, in rounds. If those are whole lines, a unit keeps its place in them. */
CUBEMMI_DEVICE void cubemmi_copy_even_lines(cubemmi_stage_memory memory, int units, const cubemmi_code_source *source,
                                            cubemmi_shared to) {
    const int across = cubemmi_vectors_in_line(memory), down = units / across;
    const int line = cubemmi_unit() / across, byte = cubemmi_unit() % across * CUBEMMI_VECTOR_BYTES;
    const int valid = cubemmi_max(cubemmi_min(source->bytes_left - byte, CUBEMMI_VECTOR_BYTES), 0);
    const uint32_t own = memory.swizzle ? cubemmi_stage_offset(memory, line, byte / 2)
                                        : (uint32_t)(line * cubemmi_line_pitch(memory) + byte);
    const int lines = valid ? source->lines - line : 0;
    const char *from = source->next + (line * source->stride + byte);
    CUBEMMI_UNROLL
    for (int first = 0; first < memory.extent; first += down, from += down * source->stride) {
        const uint32_t offset =
            memory.swizzle ? (own ^ (uint32_t)(first % 8 * CUBEMMI_VECTOR_BYTES)) + (uint32_t)(first * memory.swizzle)
                           : own + (uint32_t)(first * cubemmi_line_pitch(memory));
        if (first + down <= memory.extent || line < memory.extent - first)
            cubemmi_copy_async(to + offset, from, CUBEMMI_VECTOR_BYTES, first < lines ? valid : 0);
    }
}

/* The bytes before a skewed line's start are the last of another line. */
CUBEMMI_DEVICE void cubemmi_copy_vector_at(cubemmi_stage_memory memory, const cubemmi_code_source *source,
                                           cubemmi_shared to, int index, cubemmi_vector_place place, bool may_end) {
    const int across = cubemmi_vectors_in_line(memory);
    const uintptr_t from = (uintptr_t)(source->next + place.from),
                    skew = memory.skewed ? from % CUBEMMI_VECTOR_BYTES : 0;
    const int left = source->bytes_left + (int)skew - index % across * CUBEMMI_VECTOR_BYTES;
    const int valid = may_end ? cubemmi_max(cubemmi_min(left, CUBEMMI_VECTOR_BYTES), 0) : (int)CUBEMMI_VECTOR_BYTES;
    cubemmi_copy_async(to + place.to, (const char *)(from - skew), CUBEMMI_VECTOR_BYTES,
                       index < source->lines * across ? valid : 0);
}

CUBEMMI_DEVICE void cubemmi_copy_codes(cubemmi_stage_memory memory, int units, cubemmi_code_source *source,
                                       cubemmi_shared to) {
    const int across = cubemmi_vectors_in_line(memory), vectors = across * memory.extent;
    if (cubemmi_has_even_lines(memory, units)) {
        cubemmi_copy_even_lines(memory, units, source, to);
    } else if (source->bytes_left >= across * CUBEMMI_VECTOR_BYTES) {
        CUBEMMI_UNROLL
        for (int first = 0; first < vectors; first += units)
            if (first + units <= vectors || cubemmi_unit() < vectors - first)
                cubemmi_copy_vector_at(memory, source, to, first + cubemmi_unit(), source->places[first / units],
                                       false);
    } else {
        CUBEMMI_ROLLED
        for (int index = cubemmi_unit(); index < vectors; index += units)
            cubemmi_copy_vector_at(memory, source, to, index, cubemmi_place_vector(memory, source->stride, index),
                                   true);
    }
    source->next += cubemmi_line_bytes(memory);
    source->bytes_left -= cubemmi_line_bytes(memory);
}

/* A unit's share of a stage's scales, while they are in flight. Nothing looks at them until they are stored. */
typedef struct cubemmi_fetched_scales {
    uint32_t scales[CUBEMMI_MAX_STAGED_SCALES], zero_points[CUBEMMI_MAX_STAGED_SCALES],
        shifts[CUBEMMI_MAX_STAGED_SCALES];
} cubemmi_fetched_scales;

CUBEMMI_DEVICE int cubemmi_count_own_scales(cubemmi_stage_memory memory, int units) {
    return (memory.extent * memory.parts + units - 1) / units;
}

CUBEMMI_DEVICE int cubemmi_own_part(cubemmi_stage_memory memory, int units, int index) {
    return cubemmi_unit() / memory.extent + index * (units / memory.extent);
}

/* Any scale will do for the zeros beyond the end of K. */
CUBEMMI_DEVICE void cubemmi_fetch_scales(cubemmi_fetched_scales *fetched, cubemmi_stage_config stage,
                                         cubemmi_stage_memory memory, const cubemmi_code_source *source, int first_k,
                                         int last_k) {
    const cubemmi_coded_matrix *const matrix = &source->input->matrix;
    const int count = cubemmi_count_own_scales(memory, stage.units);
    const int size = stage.tile.core_scales ? 1 : source->input->scale_bytes;
    int64_t blocks[CUBEMMI_MAX_STAGED_SCALES];
    if (!count || !matrix->scale_type) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        blocks[i] = cubemmi_min(first_k + cubemmi_own_part(memory, stage.units, i) * cubemmi_values_in_part(stage.tile),
                                last_k);
        (void)cubemmi_divmod(&blocks[i], &source->input->block_length, true);
    }
    CUBEMMI_UNROLL
    for (int bytes = 1; bytes <= 4; bytes *= 2) {
        if (bytes != size) continue;
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            fetched->scales[i] =
                cubemmi_load_global(source->scales + blocks[i] * matrix->scale_index_stride, bytes, true).words[0];
    }
    if (cubemmi_is_minifloat(memory.type) || !matrix->zero_points.type) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        const int64_t bit = source->zero_points + blocks[i] * matrix->zero_points.index_stride;
        fetched->zero_points[i] =
            cubemmi_load_global((const char *)matrix->zero_points.data + (bit >> 3), 1, true).words[0];
        fetched->shifts[i] = (uint32_t)bit % 8;
    }
}

CUBEMMI_DEVICE float cubemmi_scale_in_word(cubemm_type type, uint32_t word) {
    const uint8_t byte = (uint8_t)word;
    if (type == CUBEMM_F32) return cubemmi_f32_of_word(word);
    if (cubemmi_is_half(type)) return cubemmi_widen_half(word, 0, type);
    if (type == CUBEMM_UE8M0) return cubemmi_decode_scale(CUBEMM_UE8M0, &byte);
    return type ? cubemmi_decode_scale(CUBEMM_UE4M3, &byte) : 1;
}

CUBEMMI_DEVICE void cubemmi_store_scales(const cubemmi_fetched_scales *fetched, cubemmi_stage_config stage,
                                         cubemmi_stage_memory memory, const cubemmi_coded_matrix *matrix,
                                         cubemmi_shared lines) {
    const cubemmi_tile_config tile = stage.tile;
    const uint32_t middle = memory.type == CUBEMM_I8 ? 128 : 8, mask = (1U << matrix->zero_points.width) - 1;
    CUBEMMI_UNROLL
    for (int i = 0; i < cubemmi_count_own_scales(memory, stage.units); i++) {
        const int part = cubemmi_own_part(memory, stage.units, i);
        uint32_t entry[2] = {fetched->scales[i],
                             matrix->zero_points.type ? fetched->zero_points[i] >> fetched->shifts[i] & mask : middle};
        if (tile.core_scales == CUBEMM_UE8M0 && !matrix->scale_type) entry[0] = 127;
        if (tile.core_scales == CUBEMM_UE4M3) entry[0] &= 0x7F;
        if (!tile.core_scales)
            entry[0] = cubemmi_word_of_f32(cubemmi_scale_in_word(matrix->scale_type, entry[0]) *
                                           cubemmi_decoded_unit(tile, memory.type));
        if (memory.extent * memory.parts % stage.units == 0 || part < memory.parts)
            cubemmi_store_shared(lines + cubemmi_entry_offset(tile, memory, cubemmi_unit() % memory.extent, part),
                                 entry, cubemmi_entry_bytes(tile));
    }
}

/* ======== src/gpu/global/loop/remaking.h ======== */

/* Products with codes may overflow before a small scale, an infinity may meet an offset's, and some activations cannot
 * be quantised. Each leaves a sum that is not finite, which the quantized algorithm makes again from the inputs, term
 * by term. */

/* A format's cubemmi_run_of_<name>, or NULL for elements. */
typedef cubemmi_byte_run (*cubemmi_run_decoder)(const uint8_t *block, uint32_t at, int alignment);

/* As cubemmi_decode_element, but with only the one format's code. */
CUBEMMI_DEVICE float cubemmi_value_along(cubemmi_stage_memory memory, cubemmi_run_decoder decode, cubemmi_coded coded,
                                         int64_t line, int64_t k) {
    const cubemmi_coded_matrix *const matrix = &coded.input->matrix;
    const uint8_t *const start = coded.data + line * matrix->line_stride + k * matrix->index_stride;
    if (decode) {
        const uint32_t at = (uint32_t)k % (uint32_t)cubemmi_block_values(memory.type);
        const cubemmi_byte_run run = decode(cubemmi_block_in_line(matrix, coded.data + line * matrix->line_stride, k),
                                            at / CUBEMMI_RUN * CUBEMMI_RUN, 1);
        return cubemmi_fma_f32((float)((int)(run.bytes >> at % CUBEMMI_RUN * 8 & 255) - run.bias), run.affine.scale,
                               run.affine.offset);
    }
    if (!memory.parts) return cubemmi_decode_scale(memory.type == CUBEMM_F32 ? matrix->type : memory.type, start);
    const bool is_minifloat = cubemmi_is_minifloat(memory.type);
    const int width = cubemmi_bits_in(memory.type);
    const uint32_t bits = cubemmi_bits_at(start, k * (width % 8), width);
    const float code = is_minifloat
                           ? cubemmi_decode_bits(memory.type, bits)
                           : cubemmi_integer_value(bits, width, matrix->type == memory.type ? 1 << (width - 1) : 0) -
                                 cubemmi_zero_point_of(coded, line, k);
    return cubemmi_mul_f32(code, cubemmi_scale_of(coded, line, k));
}

/* Of a line of weights and a place of the activations, within the block. */
CUBEMMI_DEVICE float cubemmi_remade_sum(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                        const cubemmi_work *work, cubemmi_run_decoder decode, cubemmi_position at) {
    const cubemmi_view *const given = &arguments->activations;
    const int64_t line = work->row + at.row, place = work->col + at.col;
    if (line >= arguments->lhs.rows || place >= cubemmi_end_of(&arguments->rhs, work)) return 0;
    const cubemmi_coded weights = cubemmi_coded_of(&arguments->coded_lhs,
                                                   cubemmi_matrix_of(&arguments->lhs, work->batch), work->batch),
                        activations =
                            cubemmi_coded_of(&arguments->coded_rhs, cubemmi_matrix_of(given, work->batch), work->batch);
    const int64_t row = cubemmi_row_at(given, place), end = work->first_k + cubemmi_depth_of(stage, arguments, work);
    float sum = 0;
    CUBEMMI_ROLLED
    for (int64_t k = work->first_k; k < end && !cubemmi_is_nan(sum); k++)
        sum = cubemmi_fma_f32(cubemmi_value_along(stage.lhs, decode, weights, line, k),
                              cubemmi_value_along(stage.rhs, NULL, activations, row, k), sum);
    return sum;
}

/* Of the sums that a lane ends with. Without tensor cores it has one, of the four that its lines have. */
CUBEMMI_DEVICE cubemmi_position cubemmi_coded_position(cubemmi_stage_config stage, cubemmi_position origin, int index) {
    const uint32_t sum = (uint32_t)(stage.tile.tensor_cores ? index : cubemmi_lane() % 4),
                   in_band = 2 * (uint32_t)cubemmi_lane_columns(stage);
    const cubemmi_position position = {cubemmi_own_line(stage.tile, origin, (int)(sum / in_band * 2 + sum / 2 % 2)),
                                       cubemmi_own_column(stage.tile, origin, (int)(sum % in_band / 4 * 2 + sum % 2))};
    return position;
}

/* The sums go round, each leaving the front and joining the back. */
CUBEMMI_DEVICE void cubemmi_remake_sums(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                        const cubemmi_work *work, cubemmi_run_decoder decode, cubemmi_position origin,
                                        cubemmi_accumulator *sums) {
    const int count = stage.tile.tensor_cores ? stage.accumulators : 1;
    float total = 0;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) total += sums->f32[i];
    if (cubemmi_is_finite(total)) return;
    CUBEMMI_ROLLED
    for (int index = 0; index < count; index++) {
        float sum = cubemmi_copy_f32(sums->f32[0]);
        if (!cubemmi_is_finite(sum))
            sum = cubemmi_remade_sum(stage, arguments, work, decode, cubemmi_coded_position(stage, origin, index));
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) sums->f32[i] = cubemmi_copy_f32(i + 1 < count ? sums->f32[i + 1] : sum);
    }
}

/* ======== src/gpu/global/write/activation.h ======== */

/* The last step of an epilogue, on a few values at a time. problem/activation.h has the formulas. */

CUBEMMI_DEVICE float cubemmi_gated_f32(float gate, float x) {
    const float product = cubemmi_mul_f32(gate, x);
    return gate == 0 ? 0 : product;
}

CUBEMMI_DEVICE float cubemmi_curve_polynomial(const float *terms, int count, float x) {
    const float square = cubemmi_mul_f32(x, x), q = square < CUBEMMI_CURVE_REACH ? square : (float)CUBEMMI_CURVE_REACH;
    float sum = terms[count - 1];
    CUBEMMI_UNROLL
    for (int i = count - 2; i >= 0; i--) sum = cubemmi_fma_f32(sum, q, terms[i]);
    return sum;
}

CUBEMMI_DEVICE float cubemmi_smooth_gate(const cubemmi_curve *curve, int terms, float x) {
    const float exponent = cubemmi_mul_f32(x, cubemmi_curve_polynomial(curve->exponent, terms, x));
    return cubemmi_quick_inverse(1 + cubemmi_quick_exp2(exponent));
}

CUBEMMI_DEVICE float cubemmi_smooth_derivative(const cubemmi_curve *curve, float x) {
    const float gate = cubemmi_smooth_gate(curve, CUBEMMI_CURVE_TERMS, x);
    return cubemmi_fma_f32(cubemmi_gated_f32(cubemmi_fma_f32(-gate, gate, gate), x),
                           cubemmi_curve_polynomial(curve->steepness, CUBEMMI_CURVE_TERMS, x), gate);
}

CUBEMMI_DEVICE void cubemmi_rectify(float *values, int count) {
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) values[i] = cubemmi_positive_part(values[i]);
}

/* ReLU, and the curves of two terms: SiLU and tanh's GELU. The general code would give them the same bits. */
CUBEMMI_DEVICE void cubemmi_activate_common(float *values, int count, const cubemmi_curve *curve) {
    if (!curve->terms) {
        cubemmi_rectify(values, count);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) values[i] = cubemmi_gated_f32(cubemmi_smooth_gate(curve, 2, values[i]), values[i]);
}

/* Any activation. Each kind has a loop of its own, so that nothing is decided for each value. */
CUBEMMI_DEVICE void cubemmi_activate_f32(float *values, const float *aux, int count, const cubemmi_epilogue *epilogue) {
    const cubemmi_curve *const curve = &epilogue->curve;
    const bool derivative = epilogue->aux_role == CUBEMM_AUX_DERIVATIVE;
    if (CUBEMMI_HAS_CUSTOM_ACTIVATION && epilogue->activation == CUBEMM_ACTIVATION_CUSTOM) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            const float z = values[i], argument = epilogue->aux_role == CUBEMM_AUX_ARGUMENT ? aux[i] : 0;
            values[i] = (float)CUBEMMI_CUSTOM_ACTIVATION(z, argument, epilogue->parameter.f32);
        }
    } else if (!curve->terms) {
        const float floor = curve->floor;
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            const float z = values[i], other = aux[i], x = derivative ? other : z, below = x <= 0 ? floor : x;
            const float gate = x > 0 ? 1 : below, product = cubemmi_mul_f32(gate, z);
            values[i] = gate == 0 && !derivative ? 0 : product;
        }
    } else if (derivative) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = cubemmi_mul_f32(values[i], cubemmi_smooth_derivative(curve, aux[i]));
    } else {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = cubemmi_gated_f32(cubemmi_smooth_gate(curve, CUBEMMI_CURVE_TERMS, values[i]), values[i]);
    }
}

CUBEMMI_DEVICE double cubemmi_activated_f64(double z, double aux, const cubemmi_epilogue *epilogue) {
    const bool derivative = epilogue->aux_role == CUBEMM_AUX_DERIVATIVE;
    const double parameter = epilogue->parameter.f64;
    if (CUBEMMI_HAS_CUSTOM_ACTIVATION && epilogue->activation == CUBEMM_ACTIVATION_CUSTOM) {
        const double argument = epilogue->aux_role == CUBEMM_AUX_ARGUMENT ? aux : 0;
        z = (double)CUBEMMI_CUSTOM_ACTIVATION(z, argument, parameter);
    } else {
        const double gate = cubemmi_gate_f64(epilogue->activation, parameter, derivative ? aux : z, derivative);
        z = gate == 0 && !derivative ? 0 : cubemmi_mul_f64(gate, z);
    }
    return epilogue->aux_role == CUBEMM_AUX_GATE ? cubemmi_mul_f64(z, aux) : z;
}

/* The value that storing it as f16 or bf16 keeps. */
CUBEMMI_DEVICE float cubemmi_as_stored(float value, cubemm_type type) {
    return cubemmi_copy_f32(cubemmi_widen_half(cubemmi_narrow_pair(value, value, type), 0, type));
}

/* ======== src/gpu/global/write/epilogue.h ======== */

/* From finished sums to what is stored. A writer only moves values: all the arithmetic is here, so every writer rounds
 * alike. The types of out, the bias and aux are run-time values, which cost a branch and not a kernel. */

/* A plane's number in its team, and the shared memory that it may use. */
typedef struct cubemmi_seat {
    int plane;
    cubemmi_shared memory;
} cubemmi_seat;

/* A writer's entry point, which every unit that holds sums of the block calls. */
typedef void (*cubemmi_writer)(cubemmi_global_config global, const cubemmi_arguments *arguments,
                               const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat);

typedef enum cubemmi_term { CUBEMMI_TERM_OUT, CUBEMMI_TERM_BIAS, CUBEMMI_TERM_AUX } cubemmi_term;

CUBEMMI_DEVICE const cubemmi_view *cubemmi_view_for(const cubemmi_epilogue *epilogue, cubemmi_term term) {
    return term == CUBEMMI_TERM_AUX ? &epilogue->aux : term == CUBEMMI_TERM_BIAS ? &epilogue->bias : &epilogue->out;
}

enum { CUBEMMI_MAX_FETCHED_WORDS = 64 };

/* Reads the elements that go with a piece's sums, as an array of their type; but see aux_type. */
typedef void (*cubemmi_fetcher)(uint32_t *words, const cubemmi_epilogue *epilogue, cubemmi_term term,
                                const void *place);

/* A few of a unit's sums. All but `place` is constant. */
typedef struct cubemmi_piece {
    cubemm_type type;
    int first, count;
    int repeats, stride;  /* under a light epilogue, so many bands this far apart share what is fetched */
    cubemm_type aux_type; /* if it is known; then aux is fetched as it is, for want of registers */
    const void *place;    /* the writer's own, for its fetcher */
} cubemmi_piece;

CUBEMMI_DEVICE void cubemmi_add_fetched(cubemmi_accumulator *sums, cubemmi_piece piece, cubemmi_number scale,
                                        const uint32_t *words) {
    CUBEMMI_UNROLL
    for (int i = 0; i < piece.repeats * piece.count; i++)
        cubemmi_add_product(sums, piece.type, piece.first + i / piece.count * piece.stride + i % piece.count, scale,
                            cubemmi_unpack(words, i % piece.count, piece.type));
}

/* The loop is rolled: it works on the first few sums, and then moves all of them, and aux, round. */
CUBEMMI_DEVICE void cubemmi_activate_in_turns(float *sums, int count, uint32_t *aux, cubemm_type aux_type,
                                              const cubemmi_epilogue *epilogue) {
    enum { MOST = 4 };
    const int together = cubemmi_min(count, MOST), size = cubemmi_size_of(aux_type);
    const int words = count * size / 4, used = together * size / 4;
    CUBEMMI_ROLLED
    for (int done = 0; done < count; done += together) {
        float values[MOST] = CUBEMM_ZERO, others[MOST] = CUBEMM_ZERO;
        uint32_t first[MOST] = CUBEMM_ZERO;
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++) {
            values[i] = cubemmi_copy_f32(sums[i]);
            others[i] = cubemmi_unpack(aux, i, aux_type).f32;
            first[i] = aux[i];
        }
        cubemmi_activate_f32(values, others, together, epilogue);
        CUBEMMI_UNROLL
        for (int i = 0; i < words; i++) aux[i] = i < words - used ? aux[i + used] : first[i - (words - used)];
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = cubemmi_copy_f32(i < count - together ? sums[i + together] : values[i - (count - together)]);
    }
}

/* If aux has saved the sums in 16 bits, it is those values that are activated. */
CUBEMMI_DEVICE void cubemmi_activate_floats(cubemmi_epilogue_kind kind, float *sums, cubemmi_piece piece, uint32_t *aux,
                                            const cubemmi_epilogue *epilogue) {
    const cubemm_type fetched = piece.aux_type ? piece.aux_type : CUBEMM_F32;
    const bool any = kind == CUBEMMI_EPILOGUE_ANY;
    if (any && piece.aux_type != CUBEMM_F32 && epilogue->aux_role == CUBEMM_AUX_SAVE &&
        epilogue->aux.type != CUBEMM_F32) {
        CUBEMMI_UNROLL
        for (int i = 0; i < piece.count; i++)
            sums[i] = cubemmi_as_stored(sums[i], piece.aux_type ? piece.aux_type : epilogue->aux.type);
    }
    if (!any || epilogue->has_common_activation)
        cubemmi_activate_common(sums, piece.count, &epilogue->curve);
    else
        cubemmi_activate_in_turns(sums, piece.count, aux, fetched, epilogue);
    if (epilogue->aux_role != CUBEMM_AUX_GATE) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < piece.count; i++) sums[i] = cubemmi_mul_f32(sums[i], cubemmi_unpack(aux, i, fetched).f32);
}

/* In their order. A writer asks for only some if it stores aux before the last, or added before the loop over K. */
enum { CUBEMMI_STEP_SCALE = 1, CUBEMMI_STEP_ADD = 2, CUBEMMI_STEP_ACTIVATE = 4, CUBEMMI_EVERY_STEP = 7 };

/* Rounds after alpha, after adding beta * out, after adding the bias, and then as the activation does. A constant kind
 * leaves only its own instructions. Under LIGHT, the caller asks to add only if there is a bias. */
CUBEMMI_DEVICE void cubemmi_apply_epilogue(cubemmi_epilogue_kind kind, int steps, const cubemmi_epilogue *epilogue,
                                           cubemmi_accumulator *sums, cubemmi_piece piece, cubemmi_fetcher fetch) {
    const cubemm_type type = piece.type;
    const bool light = kind == CUBEMMI_EPILOGUE_LIGHT;
    if (steps & CUBEMMI_STEP_SCALE && !epilogue->unscaled) {
        CUBEMMI_UNROLL
        for (int i = piece.first; i < piece.first + piece.count; i++)
            cubemmi_set_sum(sums, type, i, cubemmi_multiply(type, epilogue->alpha, cubemmi_get_sum(sums, type, i)));
    }
    if (steps & CUBEMMI_STEP_ADD) { /* the old output and the bias share their code */
        CUBEMMI_ROLLED
        for (int is_bias = light || !epilogue->reads_out; is_bias < (light || epilogue->bias.type ? 2 : 1); is_bias++) {
            uint32_t words[CUBEMMI_MAX_FETCHED_WORDS];
            fetch(words, epilogue, is_bias ? CUBEMMI_TERM_BIAS : CUBEMMI_TERM_OUT, piece.place);
            cubemmi_add_fetched(sums, piece, is_bias ? cubemmi_one() : epilogue->beta, words);
        }
    }
    if (!(steps & CUBEMMI_STEP_ACTIVATE) || (type != CUBEMM_F32 && type != CUBEMM_F64) || !epilogue->activates) return;
    if (light && type == CUBEMM_F32) {
        cubemmi_rectify(&sums->f32[piece.first], piece.count);
        return;
    }
    uint32_t aux[CUBEMMI_MAX_FETCHED_WORDS / 4] = CUBEMM_ZERO;
    if (epilogue->reads_aux) fetch(aux, epilogue, CUBEMMI_TERM_AUX, piece.place);
    if (type == CUBEMM_F32) cubemmi_activate_floats(kind, &sums->f32[piece.first], piece, aux, epilogue);
    CUBEMMI_UNROLL
    for (int i = 0; i < (type == CUBEMM_F64 ? piece.count : 0); i++)
        sums->f64[piece.first + i] =
            cubemmi_activated_f64(sums->f64[piece.first + i], cubemmi_unpack(aux, i, type).f64, epilogue);
}

/* ======== src/gpu/stage/codes_by_bytes.h ======== */

/* Weights by activations that were quantised to bytes. The products under one pair of scales are summed as integers, on
 * tensor cores or by a lane's own dot products. */

/* 1.5 * 2^23. An integer sum that starts from its bits is also a float, greater by that much, and needs no conversion.
 */
#define CUBEMMI_INTEGER_BASE 12582912.0F

/* Two columns' share of a step. */
typedef struct cubemmi_quantized_columns {
    uint32_t codes[2][4]; /* tensor cores have one fragment for both */
    float tails[2][4];    /* each group's scale; then its sum if the weights have offsets, or else -base * scale */
} cubemmi_quantized_columns;

CUBEMMI_DEVICE void cubemmi_load_columns(cubemmi_quantized_columns *columns, cubemmi_stage_config stage,
                                         cubemmi_code_stage place, int step, int n) {
    const cubemmi_shared start = place.memory + (uint32_t)(step * CUBEMMI_QUANTIZED_STEP_BYTES);
    const int lane = cubemmi_lane(), pitch = cubemmi_line_pitch(stage.rhs);
    if (stage.tile.tensor_cores)
        cubemmi_load_matrices(columns->codes[0], 4,
                              start + (uint32_t)((place.origin.col + 8 * n + lane % 8) * pitch + lane / 8 * 16), false);
    CUBEMMI_UNROLL
    for (int i = 0; i < 2; i++) {
        const cubemmi_shared own = start + (uint32_t)(cubemmi_own_column(stage.tile, place.origin, 2 * n + i) * pitch);
        cubemmi_load_floats(columns->tails[i], own + CUBEMMI_STEP);
        CUBEMMI_UNROLL
        for (int j = 0; j < (stage.tile.tensor_cores ? 0 : 4); j++)
            cubemmi_load_shared(&columns->codes[i][j], own + (uint32_t)(16 * j + lane % 4 * 4), 4);
    }
}

/* Of one group of two lines, or of only one half. */
CUBEMMI_DEVICE void cubemmi_multiply_bytes(cubemmi_tile_config tile, uint32_t *products, uint32_t start,
                                           const cubemmi_codes *lines, const cubemmi_quantized_columns *columns,
                                           int group, int halves) {
    uint32_t weights[4];
    CUBEMMI_UNROLL
    for (int i = 0; i < 4; i++) {
        weights[i] =
            halves >> i / 2 & 1 ? cubemmi_signed_bytes(lines[i % 2].words[i / 2], lines[i % 2].bias, tile.weights) : 0;
        products[i] = start;
    }
    if (tile.tensor_cores) cubemmi_mma_i32(products, weights, &columns->codes[0][2 * group], CUBEMM_I8, CUBEMM_I8);
    CUBEMMI_UNROLL
    for (int i = 0; i < (tile.tensor_cores ? 0 : 8); i++)
        if (halves >> i / 4 & 1)
            products[i % 4] =
                cubemmi_dot_bytes(weights[i / 2], columns->codes[i % 2][2 * group + i / 4], products[i % 4]);
}

/* For one tile and one group. A column's scale has so few bits that its product with the base is exact. Halves with
 * factors of their own have sums too large for the base. */
CUBEMMI_DEVICE void cubemmi_add_byte_products(cubemmi_tile_config tile, float *sums, const cubemmi_codes *lines,
                                              const float *offsets, const cubemmi_quantized_columns *columns,
                                              int group) {
    const bool by_halves = tile.size.k < CUBEMMI_GROUP, has_offsets = cubemmi_has_offsets(tile.weights);
    uint32_t products[2][4] = CUBEMM_ZERO;
    if (by_halves) cubemmi_multiply_bytes(tile, products[0], 0, lines, columns, group, 1);
    cubemmi_multiply_bytes(tile, products[1], by_halves ? 0 : cubemmi_word_of_f32(CUBEMMI_INTEGER_BASE), lines, columns,
                           group, by_halves ? 2 : 3);
    CUBEMMI_UNROLL
    for (int i = 0; i < 4; i++) {
        const cubemmi_codes *const line = &lines[i / 2];
        const float scale = columns->tails[i % 2][2 * group], other = columns->tails[i % 2][2 * group + 1];
        const float term =
            by_halves
                ? cubemmi_mul_f32(
                      (float)((int)products[0][i] * line->factors[0] + (int)products[1][i] * line->factors[1]), scale)
                : cubemmi_fma_word(products[1][i], scale,
                                   has_offsets ? cubemmi_mul_f32(scale, -CUBEMMI_INTEGER_BASE) : other);
        sums[i] = cubemmi_fma_f32(term, line->scale, sums[i]);
        if (has_offsets) sums[i] = cubemmi_fma_f32(other, offsets[i / 2], sums[i]);
    }
}

CUBEMMI_DEVICE void cubemmi_step_by_bytes(cubemmi_stage_config stage, cubemmi_code_stage place,
                                          const cubemmi_code_line *lines, const cubemmi_step_codes *codes, int step,
                                          cubemmi_accumulator *sums) {
    const float share = stage.tile.tensor_cores ? 1 : 0.25F; /* of the offsets, since four lanes' sums are added up */
    float offsets[2][CUBEMMI_MAX_LANE_LINES] = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < (cubemmi_has_offsets(stage.lhs.type) ? 4 * stage.partition.m : 0); i++)
        offsets[i % 2][i / 2] =
            -share * lines[i / 2].depth_unit * (float)cubemmi_factor_in_head(lines[i / 2], 2 * step + i % 2, true);
    CUBEMMI_UNROLL
    for (int n = 0; n < stage.partition.n; n++) {
        cubemmi_quantized_columns columns;
        cubemmi_load_columns(&columns, stage, place, step, n);
        CUBEMMI_UNROLL
        for (int i = 0; i < 2 * stage.partition.m; i++) {
            const int m = i % stage.partition.m, group = i / stage.partition.m;
            cubemmi_add_byte_products(stage.tile, &sums->f32[(m * stage.partition.n + n) * 4], &codes->of[group][2 * m],
                                      &offsets[group][2 * m], &columns, group);
        }
    }
}

CUBEMMI_DEVICE void cubemmi_multiply_by_bytes(cubemmi_stage_config stage, cubemmi_code_stage place,
                                              cubemmi_unpacker unpack, cubemmi_accumulator *sums) {
    const int together = cubemmi_steps_together(stage);
    cubemmi_code_line lines[CUBEMMI_MAX_LANE_LINES];
    cubemmi_step_codes codes[2];
    cubemmi_open_lines(lines, stage, place, false);
    CUBEMMI_ROLLED
    for (int step = 0; step < stage.block.k / CUBEMMI_STEP; step += together) {
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++)
            cubemmi_step_by_bytes(stage, place, lines, cubemmi_unpack_step(codes, stage, lines, unpack, step, i),
                                  step + i, sums);
    }
}

/* ======== src/gpu/stage/codes_by_halves.h ======== */

/* Weights by 16-bit activations. The codes become exact 16-bit floats in registers, the tensor cores sum the products
 * under one scale, and that scale multiplies the sum. */

/* Four tiles of each band, which cover a step. */
typedef struct cubemmi_step_fragments {
    uint32_t words[CUBEMMI_MAX_CODED_BANDS][CUBEMMI_STEP / 4];
} cubemmi_step_fragments;

/* Where a pair of one line's values goes. A line has 8 pairs in a step. */
CUBEMMI_DEVICE uint32_t *cubemmi_place_of_pair(cubemmi_step_fragments *fragments, int line, int pair) {
    return &fragments->words[line / 2][2 * pair + line % 2];
}

/* The products of `count` of a step's four tiles along K. */
CUBEMMI_DEVICE void cubemmi_multiply_halves(cubemmi_stage_config stage, cubemmi_code_stage place,
                                            cubemmi_accumulator *products, const cubemmi_step_fragments *fragments,
                                            int step, int first, int count, bool accumulates) {
    const cubemm_type type = stage.tile.lhs;
    const int panel = step * stage.rhs.extent * CUBEMMI_SWIZZLE_BYTES, together = cubemmi_min(count, 2);
    if (stage.tile.warpgroup) {
        cubemmi_wgmma_from_registers(products->f32, &fragments->words[0][4 * first], count, place.memory,
                                     panel + 32 * first, type, accumulates);
        return;
    }
    if (!accumulates) cubemmi_zero_sums(products, CUBEMM_F32, stage.accumulators);
    CUBEMMI_UNROLL
    for (int i = 0; i < count / together * stage.partition.n; i++) {
        const int k = first + i / stage.partition.n * together, n = i % stage.partition.n;
        const int byte = 32 * k + cubemmi_lane() / 8 % (2 * together) * CUBEMMI_VECTOR_BYTES;
        uint32_t activations[4];
        cubemmi_load_matrices(activations, 2 * together,
                              place.memory + (uint32_t)(panel + (place.origin.col + 8 * n) * CUBEMMI_SWIZZLE_BYTES) +
                                  cubemmi_swizzled(cubemmi_lane() % 8, byte, CUBEMMI_SWIZZLE_BYTES),
                              false);
        CUBEMMI_UNROLL
        for (int j = 0; j < together * stage.partition.m; j++) {
            const int m = j % stage.partition.m, half = j / stage.partition.m;
            cubemmi_mma_f32(&products->f32[(m * stage.partition.n + n) * 4], &fragments->words[m][4 * (k + half)],
                            &activations[2 * half], type);
        }
    }
}

CUBEMMI_DEVICE void cubemmi_add_scaled_line(cubemmi_stage_config stage, cubemmi_accumulator *sums,
                                            const cubemmi_accumulator *products, int line, float scale) {
    CUBEMMI_UNROLL
    for (int column = 0; column < cubemmi_lane_columns(stage); column++) {
        const int index = cubemmi_sum_index(stage, line, column);
        sums->f32[index] = cubemmi_fma_f32(products->f32[index], scale, sums->f32[index]);
    }
}

/* A tile that is deeper than a step carries its products on from the one before, unless this `starts` it. */
CUBEMMI_DEVICE void cubemmi_step_by_halves(cubemmi_stage_config stage, cubemmi_code_stage place,
                                           const cubemmi_step_codes *codes, int step, bool starts,
                                           cubemmi_accumulator *products, cubemmi_accumulator *sums) {
    const int tiles = cubemmi_min(stage.tile.size.k, CUBEMMI_STEP) / CUBEMMI_HALF_GROUP, count = 2 * stage.partition.m;
    cubemmi_step_fragments fragments;
    CUBEMMI_UNROLL
    for (int i = 0; i < 8 * count; i++) {
        const cubemmi_codes group = codes->of[i / 4 % 2][i / 8];
        *cubemmi_place_of_pair(&fragments, i / 8, i % 8) = cubemmi_pair_of_bytes(
            group.words[i / 2 % 2], i % 2 ? 0x4342 : 0x4140, group.bias, stage.lhs.type, stage.tile.lhs);
    }
    CUBEMMI_UNROLL
    for (int first = 0; first < 4; first += tiles) {
        const cubemmi_codes *const group = codes->of[first / 2];
        cubemmi_multiply_halves(stage, place, products, &fragments, step, first, tiles, !starts);
        CUBEMMI_UNROLL
        for (int line = 0; line < (starts && stage.tile.size.k > CUBEMMI_STEP ? 0 : count); line++)
            cubemmi_add_scaled_line(stage, sums, products, line,
                                    group[line].scale * (float)group[line].factors[first % 2]);
    }
}

/* Some bits of a group's factor, twice over. */
CUBEMMI_DEVICE uint32_t cubemmi_pair_of_factors(cubemmi_tile_config tile, cubemmi_code_line line, int group,
                                                bool of_depths, uint32_t bits) {
    return cubemmi_pair_of_bytes(cubemmi_factors_in_head(line, group >= 4, of_depths) & CUBEMMI_FOUR_TIMES(bits),
                                 0x4040 + 0x101 * (uint32_t)(group % 4), 0, tile.weights, tile.lhs);
}

/* The offsets are a second matrix of weights, the depths, with one scale for the whole stage. Multiplying by that costs
 * less than adding an offset to every sum for every group. */
CUBEMMI_DEVICE void cubemmi_subtract_depths(cubemmi_stage_config stage, cubemmi_code_stage place,
                                            const cubemmi_code_line *lines, cubemmi_accumulator *sums) {
    cubemmi_accumulator products = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int step = 0; step < stage.block.k / CUBEMMI_STEP; step++) {
        cubemmi_step_fragments fragments;
        CUBEMMI_UNROLL
        for (int i = 0; i < 4 * stage.partition.m; i++) {
            const uint32_t depths = cubemmi_pair_of_factors(stage.tile, lines[i / 2], 2 * step + i % 2, true, 63);
            CUBEMMI_UNROLL
            for (int j = 0; j < 4; j++) *cubemmi_place_of_pair(&fragments, i / 2, i % 2 * 4 + j) = depths;
        }
        cubemmi_multiply_halves(stage, place, &products, &fragments, step, 0, 4, step > 0);
    }
    CUBEMMI_UNROLL
    for (int line = 0; line < 2 * stage.partition.m; line++)
        cubemmi_add_scaled_line(stage, sums, &products, line, -lines[line].depth_unit);
}

CUBEMMI_DEVICE void cubemmi_multiply_by_halves(cubemmi_stage_config stage, cubemmi_code_stage place,
                                               cubemmi_unpacker unpack, cubemmi_accumulator *sums) {
    const int together = cubemmi_steps_together(stage), in_tile = cubemmi_max(stage.tile.size.k / CUBEMMI_STEP, 1);
    cubemmi_code_line lines[CUBEMMI_MAX_LANE_LINES];
    cubemmi_step_codes codes[2];
    cubemmi_accumulator products = CUBEMM_ZERO;
    cubemmi_open_lines(lines, stage, place, true);
    CUBEMMI_ROLLED
    for (int step = 0; step < stage.block.k / CUBEMMI_STEP; step += together) {
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++)
            cubemmi_step_by_halves(stage, place, cubemmi_unpack_step(codes, stage, lines, unpack, step, i), step + i,
                                   i % in_tile == 0, &products, sums);
    }
    if (cubemmi_has_offsets(stage.lhs.type)) cubemmi_subtract_depths(stage, place, lines, sums);
}

/* A warpgroup has too many sums to scale them for each group. So where a group's scale is a small factor times the
 * block's unit, the factor multiplies the codes, exactly: whole in f16, and three bits at a time in bf16. */
CUBEMMI_DEVICE void cubemmi_multiply_with_factors(cubemmi_stage_config stage, cubemmi_code_stage place,
                                                  cubemmi_unpacker unpack, cubemmi_accumulator *sums) {
    const cubemm_type type = stage.tile.lhs;
    cubemmi_code_line lines[2];
    cubemmi_step_codes codes[2];
    cubemmi_accumulator products = CUBEMM_ZERO;
    cubemmi_open_lines(lines, stage, place, true);
    CUBEMMI_UNROLL
    for (int step = 0; step < stage.block.k / CUBEMMI_STEP; step++) {
        const cubemmi_step_codes *const own = cubemmi_unpack_step(codes, stage, lines, unpack, 0, step);
        CUBEMMI_UNROLL
        for (int piece = 0; piece < (type == CUBEMM_F16 ? 1 : 2); piece++) {
            const uint32_t bits = type == CUBEMM_F16 ? 63 : 7U << 3 * piece;
            cubemmi_step_fragments fragments;
            CUBEMMI_UNROLL
            for (int i = 0; i < 4; i++) {
                const uint32_t factors =
                    cubemmi_pair_of_factors(stage.tile, lines[i / 2], 2 * step + i % 2, false, bits);
                const uint32_t bases = cubemmi_fma_pairs(factors, cubemmi_negated_bases(type), 0, type);
                CUBEMMI_UNROLL
                for (int j = 0; j < 4; j++)
                    *cubemmi_place_of_pair(&fragments, i / 2, i % 2 * 4 + j) =
                        cubemmi_fma_pairs(cubemmi_permute(own->of[i % 2][i / 2].words[j / 2], cubemmi_base_of(type),
                                                          j % 2 ? 0x4342 : 0x4140),
                                          factors, bases, type);
            }
            cubemmi_multiply_halves(stage, place, &products, &fragments, step, 0, 4, step + piece > 0);
        }
    }
    CUBEMMI_UNROLL
    for (int line = 0; line < 2; line++) cubemmi_add_scaled_line(stage, sums, &products, line, lines[line].unit);
    cubemmi_subtract_depths(stage, place, lines, sums);
}

/* ======== src/gpu/global/loop/quantized.h ======== */

/* The quantized algorithm. A team keeps all but one stage of a ring of undecoded lines in flight while it multiplies
 * that one. It is swapped: the weights are its lhs, so each is decoded by one lane, however few the activations are. */

CUBEMMI_DEVICE cubemmi_position cubemmi_coded_origin(cubemmi_global_config global, int plane) {
    const cubemmi_position down = {plane * global.stage.tile.size.m, 0};
    return global.stage.tile.tensor_cores ? cubemmi_plane_origin(global, plane) : down;
}

/* Four lanes add up their parts of four sums, and each keeps one. */
CUBEMMI_DEVICE void cubemmi_share_out_sums(cubemmi_accumulator *sums) {
    float own = 0;
    CUBEMMI_UNROLL
    for (int i = 0; i < 4; i++) {
        float sum = sums->f32[i];
        CUBEMMI_UNROLL
        for (int distance = 1; distance < 4; distance *= 2)
            sum += cubemmi_f32_of_word(cubemmi_exchange(cubemmi_word_of_f32(sum), distance));
        if (cubemmi_lane() % 4 == i) own = sum;
    }
    sums->f32[0] = own;
}

CUBEMMI_DEVICE void cubemmi_quantized_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                          const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat,
                                          cubemmi_code_product multiply, cubemmi_unpacker unpack,
                                          cubemmi_run_decoder decode) {
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_shared ring = seat.memory, last = ring + (uint32_t)(global.ring_bytes - global.stage_bytes);
    const int end = (int)(work->first_k + cubemmi_depth_of(stage, arguments, work)),
              lead = (global.stages - 1) * stage.block.k;
    cubemmi_code_source weights, activations;
    cubemmi_open_codes(&weights, stage.lhs, stage.units, arguments, work, true);
    cubemmi_open_codes(&activations, stage.rhs, stage.units, arguments, work, false);
    cubemmi_code_stage place = {ring, cubemmi_coded_origin(global, seat.plane), (uint32_t)(uintptr_t)weights.next,
                                (uint32_t)weights.stride, arguments->lhs.type == stage.lhs.type ? UINT32_MAX : 0};
    cubemmi_fetched_scales of_weights = CUBEMM_ZERO, of_activations = CUBEMM_ZERO;
    cubemmi_shared vacant = ring;
    cubemmi_prefetch_codes(stage.lhs, stage.units, &weights, arguments->lhs.prefetch_steps);
    cubemmi_zero_sums(sums, CUBEMM_F32, stage.accumulators);
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();

    CUBEMMI_ROLLED
    for (int k = (int)work->first_k; k < end + lead; k += stage.block.k) { /* of the stage that is loaded */
        const bool multiplies = k >= (int)work->first_k + lead;
        if (multiplies) {
            cubemmi_await_copies(global.stages - 2);
            if (stage.tile.warpgroup) cubemmi_yield_to_tma(); /* whose way to memory wgmma shares */
            cubemmi_sync_cube();
        }
        if (k < end) {
            cubemmi_copy_codes(stage.lhs, stage.units, &weights, cubemmi_lines_in(stage, vacant, true));
            cubemmi_copy_codes(stage.rhs, stage.units, &activations, vacant);
            cubemmi_fetch_scales(&of_weights, stage, stage.lhs, &weights, k, end - 1);
            cubemmi_fetch_scales(&of_activations, stage, stage.rhs, &activations, k, end - 1);
        }
        cubemmi_commit_copies();
        if (multiplies) {
            multiply(stage, place, unpack, sums);
            place.memory = place.memory == last ? ring : place.memory + (uint32_t)global.stage_bytes;
            place.start += (uint32_t)cubemmi_line_bytes(stage.lhs);
        }
        if (k < end) {
            cubemmi_store_scales(&of_weights, stage, stage.lhs, &arguments->coded_lhs.matrix,
                                 cubemmi_lines_in(stage, vacant, true));
            cubemmi_store_scales(&of_activations, stage, stage.rhs, &arguments->coded_rhs.matrix, vacant);
        }
        vacant = vacant == last ? ring : vacant + (uint32_t)global.stage_bytes;
    }
    if (!stage.tile.tensor_cores) cubemmi_share_out_sums(sums);
    cubemmi_remake_sums(stage, arguments, work, decode, place.origin, sums);
    cubemmi_sync_cube(); /* the writer takes over the ring's memory */
}

/* The row's product, its unpacker and its decoder. */
/* clang-format off */
#define CUBEMMI_ROW_TILE config.global.stage.tile
#define CUBEMMI_UNPACKER_IF(type, name) CUBEMMI_ROW_TILE.weights == (type) ? cubemmi_unpack_##name :
#define CUBEMMI_DECODER_IF(type, name, ...) CUBEMMI_ROW_TILE.weights == (type) ? cubemmi_run_of_##name :
#define CUBEMMI_QUANTIZED_PARTS \
    (CUBEMMI_ROW_TILE.core_scales         ? cubemmi_multiply_block_scaled \
     : CUBEMMI_ROW_TILE.takes_minifloats  ? cubemmi_multiply_minifloats \
     : CUBEMMI_ROW_TILE.narrows           ? cubemmi_multiply_by_bytes \
     : CUBEMMI_ROW_TILE.multiplies_factors ? cubemmi_multiply_with_factors \
                                                      : cubemmi_multiply_by_halves), \
    (CUBEMMI_CODED_WEIGHTS(CUBEMMI_UNPACKER_IF) (cubemmi_unpacker)NULL), \
    (CUBEMMI_BLOCK_FORMATS(CUBEMMI_DECODER_IF) (cubemmi_run_decoder)NULL)
/* clang-format on */

/* ======== src/gpu/global/groups.h ======== */

/* Finding a slice of a grouped product. Only the device knows the counts, so every plane adds them up for itself, with
 * a few neighbouring groups for each lane. */

typedef struct cubemmi_tally {
    int groups, places, slices;
} cubemmi_tally;

CUBEMMI_DEVICE int cubemmi_slices_in(const cubemmi_grouping *grouping, int places) {
    int64_t slices = places + (int)grouping->slice_places.value - 1;
    (void)cubemmi_divmod(&slices, &grouping->slice_places, true);
    return (int)slices;
}

/* Of the groups that lie wholly before a slice. In the first pass no lane knows where its groups start, and so counts
 * them all; that tells each where they do. */
CUBEMMI_DEVICE cubemmi_tally cubemmi_tally_before(const cubemmi_grouping *grouping, int slice, int plane_size) {
    const int lane = cubemmi_lane(), each = (grouping->groups + plane_size - 1) / plane_size;
    const int end = cubemmi_min((lane + 1) * each, grouping->groups);
    cubemmi_tally tally = CUBEMM_ZERO;
    int room = INT32_MAX;
    CUBEMMI_ROLLED
    for (int pass = 0; pass < 2; pass++) {
        tally.groups = tally.places = tally.slices = 0;
        CUBEMMI_ROLLED
        for (int group = lane * each; group < end; group++) {
            const int places = (int)cubemmi_entry_of(grouping->counts, group, true);
            const int slices = tally.slices + cubemmi_slices_in(grouping, places);
            if (slices > room) break;
            tally.groups++;
            tally.places += places;
            tally.slices = slices;
        }
        room = slice;
        CUBEMMI_ROLLED
        for (int distance = 1; distance < plane_size; distance *= 2) {
            const int slices = (int)cubemmi_exchange((uint32_t)tally.slices, distance);
            room -= lane & distance ? slices : 0;
            tally.slices += slices;
            tally.groups += (int)cubemmi_exchange((uint32_t)tally.groups, distance);
            tally.places += (int)cubemmi_exchange((uint32_t)tally.places, distance);
        }
    }
    return tally;
}

/* The shuffle tells the compiler that every lane has the same. */
CUBEMMI_DEVICE int cubemmi_uniform(int value) {
    return (int)cubemmi_word_of_lane((uint32_t)value, 0);
}

typedef struct cubemmi_slice_group {
    int index, first_place, first_slice;
    int end; /* of its places; 0 if the slice lies beyond the last group */
} cubemmi_slice_group;

CUBEMMI_DEVICE cubemmi_slice_group cubemmi_find_group(const cubemmi_grouping *grouping, int slice, int plane_size) {
    const cubemmi_tally before = cubemmi_tally_before(grouping, slice, plane_size);
    const int places = (int)cubemmi_entry_of(grouping->counts, before.groups, before.groups < grouping->groups);
    const cubemmi_slice_group group = {
        cubemmi_uniform(before.groups), cubemmi_uniform(before.places), cubemmi_uniform(before.slices),
        cubemmi_uniform(places ? cubemmi_min(before.places + places, grouping->places) : 0)};
    return group;
}

/* The items that the counts make. */
CUBEMMI_DEVICE int cubemmi_count_items(const cubemmi_grid *grid, int plane_size) {
    if (!grid->grouping.counts) return (int)grid->items;
    return cubemmi_uniform(cubemmi_tally_before(&grid->grouping, INT32_MAX, plane_size).slices) *
           (int)grid->grouping.slice_items.value;
}

/* ======== src/gpu/global/order.h ======== */

/* Ranks run down a cluster's blocks and then across. Its sides are 1, 2 or 4, so half of one is its logarithm. */
CUBEMMI_DEVICE cubemmi_position cubemmi_place_in_cluster(const cubemmi_grid *grid, int rank) {
    const cubemmi_position place = {rank & (grid->cluster_m - 1),
                                    rank >> (grid->cluster_m / 2) & (grid->cluster_n - 1)};
    return place;
}

/* Makes the row and column of an item those of this cube's block. A persistent kernel's counts all fit an int. */
CUBEMMI_DEVICE cubemmi_work cubemmi_place_block(cubemmi_global_config global, const cubemmi_grid *grid,
                                                cubemmi_work work) {
    const bool persistent = global.persistent;
    const int rank = persistent || global.writer.sums_splits ? cubemmi_rank_in_cluster() : 0;
    const cubemm_size block = global.stage.block;
    const cubemmi_position place = cubemmi_place_in_cluster(grid, rank);
    work.row = cubemmi_fit((work.row * grid->cluster_m + place.row) * block.m, persistent);
    work.col = cubemmi_fit((work.col * grid->cluster_n + place.col) * block.n, persistent);
    work.first_k =
        cubemmi_fit((work.split * grid->cluster_splits + (grid->cluster_splits > 1 ? rank : 0)) * grid->steps * block.k,
                    persistent);
    return work;
}

/* The items that one row of them has in the triangle. cubemmi_count_kept is this on the host. */
CUBEMMI_DEVICE int cubemmi_kept_items(const cubemmi_folding *folding, int row) {
    const bool is_lower = folding->triangle == CUBEMM_TRIANGLE_LOWER;
    int64_t edge = (row + is_lower) * folding->height + (is_lower ? (int)folding->width.value - 1 : 0);
    (void)cubemmi_divmod(&edge, &folding->width, true);
    return is_lower ? cubemmi_min((int)edge, folding->cols) : cubemmi_max(folding->cols - (int)edge, 0);
}

/* An item that neither of its two rows needs lies outside the triangle or below the matrix, and writes nothing. */
CUBEMMI_DEVICE cubemmi_work cubemmi_unfold(const cubemmi_folding *folding, cubemmi_work work) {
    int row = (int)work.row, col = (int)work.col;
    const int kept = cubemmi_kept_items(folding, row), twin = folding->rows - 1 - row;
    if (col >= kept) {
        const bool is_spare = twin == row || col - kept >= folding->cols;
        row = is_spare ? folding->rows : twin;
        col = is_spare ? 0 : col - kept;
    }
    work.row = row;
    work.col = folding->triangle == CUBEMM_TRIANGLE_LOWER ? col : folding->cols - 1 - col;
    return work;
}

/* A band is walked column by column, and every other band backwards, so that the blocks in flight at one time cover few
 * rows and columns and the turn finds its columns still in cache. */
CUBEMMI_DEVICE cubemmi_work cubemmi_locate_in_bands(cubemmi_global_config global, const cubemmi_grid *grid,
                                                    int64_t item) {
    const bool narrow = global.persistent;
    cubemmi_work work = CUBEMM_ZERO;
    int64_t band = item;
    if (grid->items > grid->matrix_items.value) {
        band = cubemmi_divmod(&item, &grid->matrix_items, narrow);
        if (grid->workspace_splits.value > 1) work.split = cubemmi_divmod(&item, &grid->workspace_splits, narrow);
        work.batch = cubemmi_unflatten(item, &grid->batch, narrow);
    }
    if (narrow || grid->matrix_items.value > 1) {
        work.col = cubemmi_divmod(&band, &grid->band_items, narrow);
        work.row =
            cubemmi_divmod(&work.col, band == grid->last_band ? &grid->last_band_rows : &grid->band_rows, narrow);
        work.row += band * grid->band_rows.value;
        if (band & 1) work.col = grid->item_cols - 1 - work.col;
    }
    if (global.persistent && grid->folding.triangle) work = cubemmi_unfold(&grid->folding, work);
    return cubemmi_place_block(global, grid, work);
}

/* Each group is one band. A whole plane must ask. */
CUBEMMI_DEVICE cubemmi_work cubemmi_locate_in_groups(cubemmi_global_config global, const cubemmi_grid *grid, int item) {
    const cubemmi_grouping *const grouping = &grid->grouping;
    const bool swapped = global.writer.transposes, narrow = global.persistent;
    int64_t slice = item;
    (void)cubemmi_divmod(&slice, &grouping->slice_items, true);
    const cubemmi_slice_group group = cubemmi_find_group(grouping, (int)slice, global.stage.tile.plane_size);
    const uint32_t index = (uint32_t)(item - group.first_slice * (int)grouping->slice_items.value);
    const uint32_t slices = (uint32_t)cubemmi_slices_in(grouping, cubemmi_max(group.end - group.first_place, 1));
    const uint32_t across = index / slices, down = index % slices;
    cubemmi_work work = {swapped ? across : down, swapped ? down : across, 0, 0, {{group.index}}, group.end};
    work = cubemmi_place_block(global, grid, work);
    work.row = cubemmi_fit(work.row + (swapped ? 0 : group.first_place), narrow);
    work.col = cubemmi_fit(work.col + (swapped ? group.first_place : 0), narrow);
    return work;
}

/* Which block an item stands for. */
CUBEMMI_DEVICE cubemmi_work cubemmi_locate(cubemmi_global_config global, const cubemmi_grid *grid, int64_t item) {
    if (grid->grouping.counts) return cubemmi_locate_in_groups(global, grid, (int)item);
    return cubemmi_locate_in_bands(global, grid, item);
}

/* Whether a block lies beyond the last group, or outside the triangle. */
CUBEMMI_DEVICE bool cubemmi_is_surplus(cubemm_size block, const cubemmi_grid *grid, const cubemmi_work *work) {
    if (!grid->folding.triangle) return grid->grouping.counts && !work->group_end;
    return grid->folding.triangle == CUBEMM_TRIANGLE_LOWER ? work->col >= work->row + block.m
                                                           : work->row >= work->col + block.n;
}

/* ======== src/gpu/batch/one_to_one.h ======== */

/* The batch level deals items to teams, and each cubemmi_run_* in this folder is the whole body of a kernel.
 *
 * One to one: a team does one item, and the hardware starts cubes as others end. */

/* Sums a block, and returns whether this unit has anything to write. The seat's memory is the team's ring. */
typedef bool (*cubemmi_main_loop)(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                  const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat);

CUBEMMI_DEVICE void cubemmi_do_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                     const cubemmi_work *work, cubemmi_seat seat, cubemmi_main_loop sum,
                                     cubemmi_writer writer) {
    cubemmi_accumulator sums;
    if (!sum(global, arguments, work, &sums, seat)) return;
    seat.memory += (uint32_t)(seat.plane * global.writer.plane_bytes);
    writer(global, arguments, work, &sums, seat);
}

/* Returns whether the team has a block. The main loop waits for earlier kernels itself, so that it can prefetch first.
 */
CUBEMMI_DEVICE bool cubemmi_find_own_work(cubemmi_work *work, cubemmi_batch_config batch, const cubemmi_grid *grid,
                                          int team) {
    const int64_t item = (grid->first_cube + cubemmi_cube()) * batch.teams + team;
    if (item >= grid->items) return false;
    if (grid->waits_first) cubemmi_await_earlier_kernels();
    *work = cubemmi_locate(batch.global, grid, item);
    return !cubemmi_is_surplus(batch.global.stage.block, grid, work);
}

CUBEMMI_DEVICE void cubemmi_run_one_to_one(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                           cubemmi_main_loop sum, cubemmi_writer writer) {
    const cubemmi_stage_config stage = batch.global.stage;
    const int team = batch.teams > 1 ? cubemmi_plane() : 0;
    cubemmi_work work = CUBEMM_ZERO;
    if (!cubemmi_find_own_work(&work, batch, &arguments->grid, team)) return;
    const cubemmi_seat seat = {cubemmi_unit() % stage.units / stage.tile.plane_size,
                               cubemmi_shared_memory() + (uint32_t)(team * batch.team_bytes)};
    cubemmi_do_block(batch.global, arguments, &work, seat, sum, writer);
}

/* The same for the quantized algorithm, whose loop has parts of its own. */
CUBEMMI_DEVICE void cubemmi_run_codes(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                      cubemmi_code_product multiply, cubemmi_unpacker unpack,
                                      cubemmi_run_decoder decode, cubemmi_writer writer) {
    cubemmi_seat seat = {cubemmi_plane(), cubemmi_shared_memory()};
    cubemmi_work work = CUBEMM_ZERO;
    cubemmi_accumulator sums;
    if (!cubemmi_find_own_work(&work, batch, &arguments->grid, 0)) return;
    cubemmi_quantized_sum(batch.global, arguments, &work, &sums, seat, multiply, unpack, decode);
    seat.memory += (uint32_t)(seat.plane * batch.global.writer.plane_bytes);
    writer(batch.global, arguments, &work, &sums, seat);
}

/* ======== src/gpu/global/load/loader.h ======== */

/* The loaders that a blueprint can name. A job fills one input's stage, and is a fixed number of tasks for each unit.
 * Copies and TMA are started all at once. A task that goes through registers is fetched and later put down, so that
 * other work can hide the wait. */

enum { CUBEMMI_HELD_TASKS = 4 }; /* between the two */

typedef struct cubemmi_load {
    cubemmi_loader_config loader;
    cubemmi_stage_memory memory;
    cubemmi_window window;
    cubemmi_box box; /* the same corner, for TMA */
    int unit;        /* among those that load this input */
    cubemmi_shared stage, barrier;
} cubemmi_load;

/* The first element of a task, in the stage's order, and whether the unit has that task. */
typedef struct cubemmi_task {
    uint32_t index;
    bool exists;
} cubemmi_task;

CUBEMMI_DEVICE cubemmi_task cubemmi_find_task(cubemmi_load load, int number) {
    const cubemmi_loader_config loader = load.loader;
    const uint32_t unit = (uint32_t)load.unit, team_units = (uint32_t)loader.team_units;
    const uint32_t team = loader.team_units == loader.units ? 0 : unit / team_units;
    const uint32_t turn = unit - team * team_units + (uint32_t)number * team_units;
    const cubemmi_task task = {(team * (uint32_t)loader.team_vectors + turn) * (uint32_t)loader.vector,
                               loader.team_vectors % loader.team_units == 0 ? number < loader.tasks
                                                                            : turn < (uint32_t)loader.team_vectors};
    return task;
}

CUBEMMI_DEVICE int cubemmi_held_tasks(cubemmi_loader_config loader) {
    return cubemmi_loads_through_registers(loader.kind) ? cubemmi_min(loader.tasks, CUBEMMI_HELD_TASKS) : 0;
}

/* From any strides, with zeros beyond the edges. */
CUBEMMI_DEVICE void cubemmi_fetch_tasks(cubemmi_load load, cubemmi_vector *held, int first) {
    CUBEMMI_UNROLL
    for (int i = 0; i < cubemmi_held_tasks(load.loader); i++) {
        const cubemmi_task task = cubemmi_find_task(load, first + i);
        const cubemmi_coord coord = cubemmi_coord_of(load.memory, task.index);
        held[i] = cubemmi_fetch(
            load.window, coord, load.memory.k_major, load.memory.global_type, load.loader.vector,
            task.exists ? cubemmi_count_inside(load.window, coord, load.memory.k_major, load.loader.vector) : 0);
    }
}

CUBEMMI_DEVICE void cubemmi_put_task(cubemmi_load load, cubemmi_vector vector, int number) {
    const cubemmi_stage_memory memory = load.memory;
    const cubemmi_task task = cubemmi_find_task(load, number);
    const int count = load.loader.vector, size = cubemmi_size_of(memory.type),
              bytes = cubemmi_min(count, memory.vector) * size;
    if (!task.exists) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < (memory.type == memory.global_type ? 0 : count); i += 2)
        vector.words[i / 2] = cubemmi_narrow_pair(cubemmi_f32_of_word(vector.words[i]),
                                                  cubemmi_f32_of_word(vector.words[i + 1]), memory.type);
    CUBEMMI_UNROLL
    for (int i = 0; i < count * size / bytes; i++)
        cubemmi_store_shared(cubemmi_address_of(memory, load.stage, task.index) + (uint32_t)(i * bytes),
                             cubemmi_piece_of(vector, i * bytes, bytes).words, bytes);
}

/* Fetches and puts down the tasks from `first` on. */
CUBEMMI_DEVICE void cubemmi_run_tasks(cubemmi_load load, int first) {
    const int together = cubemmi_held_tasks(load.loader);
    CUBEMMI_ROLLED
    for (; together && first < load.loader.tasks; first += together) {
        cubemmi_vector held[CUBEMMI_HELD_TASKS] = CUBEMM_ZERO;
        cubemmi_fetch_tasks(load, held, first);
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++) cubemmi_put_task(load, held[i], first + i);
    }
}

CUBEMMI_DEVICE void cubemmi_copy_task(cubemmi_load load, int number) {
    const cubemmi_task task = cubemmi_find_task(load, number);
    const cubemmi_coord coord = cubemmi_coord_of(load.memory, task.index);
    const int valid = cubemmi_count_inside(load.window, coord, load.memory.k_major, load.loader.vector);
    if (task.exists)
        cubemmi_copy_async(cubemmi_address_of(load.memory, load.stage, task.index),
                           cubemmi_element_at(load.window, cubemmi_source_of(load.window, coord)), CUBEMMI_VECTOR_BYTES,
                           valid * cubemmi_size_of(load.memory.type));
}

CUBEMMI_DEVICE void cubemmi_load_panels(cubemmi_load load, cubemmi_stage_memory memory) {
    const int size = cubemmi_size_of(memory.type), width = cubemmi_panel_bytes(memory) / size;
    cubemmi_arrive_expecting(load.barrier, memory.extent * memory.depth * size);
    CUBEMMI_ROLLED
    for (int inner = 0; inner < cubemmi_inner_of(memory); inner += width) {
        cubemmi_box panel = load.box;
        panel.inner += inner;
        cubemmi_load_box(load.stage + (uint32_t)(inner * cubemmi_outer_of(memory) * size), panel, load.barrier);
    }
}

/* Starts all that does not go through registers. */
CUBEMMI_DEVICE void cubemmi_start_copies(cubemmi_load load) {
    load.window.gathers = false; /* validation saw to that, and now the compiler knows */
    CUBEMMI_UNROLL
    for (int number = 0; number < (cubemmi_loads_async(load.loader.kind) ? load.loader.tasks : 0); number++)
        cubemmi_copy_task(load, number);
    if (load.loader.kind != CUBEMM_LOADER_TMA || load.unit != 0) return;
    if (load.memory.k_major)
        cubemmi_load_panels(load, cubemmi_in_layout(load.memory, true));
    else
        cubemmi_load_panels(load, cubemmi_in_layout(load.memory, false));
}

/* Starts a job, and returns whether it fetched the first tasks. It does so only if each is one aligned load with
 * nothing to check. Lines beyond the edge repeat the last ones, as their sums are never stored. */
CUBEMMI_DEVICE bool cubemmi_start_job(cubemmi_load load, cubemmi_vector *held) {
    const cubemmi_window window = load.window;
    const int count = load.loader.vector, bytes = count * cubemmi_size_of(load.memory.global_type),
              lines = load.memory.k_major ? 1 : count;
    cubemmi_start_copies(load);
    if (!cubemmi_held_tasks(load.loader) || (count > 1 && window.input->vector_bytes < bytes)) return false;
    if (window.gathers) return false;
    if (window.checked && (window.depth < load.memory.depth || window.lines % lines)) return false;
    CUBEMMI_UNROLL
    for (int i = 0; i < cubemmi_held_tasks(load.loader); i++) {
        const cubemmi_task task = cubemmi_find_task(load, i);
        cubemmi_coord coord = cubemmi_coord_of(load.memory, task.index);
        if (window.checked) coord.line = cubemmi_min(coord.line, window.lines - lines);
        held[i] = cubemmi_load_global(cubemmi_element_at(window, coord), bytes, task.exists);
    }
    return true;
}

/* ======== src/gpu/global/load/narrowing.h ======== */

/* Keeping weights within the range of a 16-bit stage. A line is a row of lhs or a column of rhs.
 *
 * In f16, a line with scales is staged in a unit of its own, which then multiplies its sums. A weight that is still too
 * large becomes infinite, and one that would lose bits below the normal numbers is staged as NaN. Either spoils the
 * sums of its line and no others, and mending.h makes those again. */

typedef struct cubemmi_narrowing {
    cubemm_type type; /* of the stage */
    bool has_units, k_major;
} cubemmi_narrowing;

CUBEMMI_DEVICE cubemmi_narrowing cubemmi_narrowing_of(cubemmi_global_config global, bool is_rhs) {
    const cubemmi_narrowing narrowing = {global.stage.lhs.global_type, cubemmi_has_line_units(global),
                                         is_rhs ? global.stage.rhs.k_major : global.stage.lhs.k_major};
    return narrowing;
}

CUBEMMI_DEVICE bool cubemmi_scales_vary(cubemmi_narrowing narrowing, cubemmi_coded coded) {
    return (narrowing.k_major ? coded.input->matrix.scale_index_stride : coded.input->matrix.scale_line_stride) != 0;
}

/* The binades by which codes are staged below their own size. Those with tiny ones that f16 holds as normal numbers
 * need the room below them. */
CUBEMMI_DEVICE int cubemmi_headroom_of(cubemm_type type) {
    const float tiniest = cubemmi_tiniest_code(type);
    return tiniest < 0.5F && tiniest >= 1.0F / (1 << 14) ? 0 : 5;
}

/* A line's one scale; or, of many, the power of two that leaves room on both sides of the first. */
CUBEMMI_DEVICE float cubemmi_unit_of(cubemmi_narrowing narrowing, cubemmi_coded coded, int64_t line) {
    const cubemmi_coded_matrix *const matrix = &coded.input->matrix;
    if (!narrowing.has_units || !coded.scales) return 1;
    (void)cubemmi_divmod(&line, narrowing.k_major ? &coded.input->block_lines : &coded.input->block_length, false);
    const int64_t stride = narrowing.k_major ? matrix->scale_line_stride : matrix->scale_index_stride;
    const float first = cubemmi_decode_scale(matrix->scale_type, coded.scales + line * stride);
    const int exponent = (int)(cubemmi_word_of_f32(first) >> 23 & 255), headroom = cubemmi_headroom_of(matrix->type);
    const float power = cubemmi_f32_of_word((uint32_t)(exponent ? cubemmi_min(exponent + headroom, 253) : 127) << 23);
    return cubemmi_scales_vary(narrowing, coded) ? power : first;
}

/* Just under the least magnitude that is not zero, or NaN if there is none. */
CUBEMMI_DEVICE float cubemmi_least_of(const float *codes, int count) {
    uint32_t least = UINT32_MAX;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        const uint32_t doubled = cubemmi_word_of_f32(codes[i]) * 2 - 1;
        least = doubled < least ? doubled : least;
    }
    return cubemmi_f32_of_word(least / 2);
}

/* Gives `parts` runs of `count` codes, which start on this line, the scales that they are staged with. Bare codes, and
 * multiples of an f16, are exact even as subnormals; so are MXFP4's two bits, down to twice the least of those. */
CUBEMMI_DEVICE void cubemmi_stage_scales(cubemmi_narrowing narrowing, cubemmi_coded coded, int64_t line, float *scales,
                                         const float *codes, int parts, int count) {
    const cubemm_type type = coded.input->matrix.type;
    if (!cubemmi_is_half(narrowing.type) ||
        !(coded.scales || (narrowing.type == CUBEMM_F16 && cubemmi_own_scale_of(type) == CUBEMM_UE8M0)))
        return;
    const bool are_bare = narrowing.has_units && coded.scales && !cubemmi_scales_vary(narrowing, coded);
    const bool have_fractions = coded.input->matrix.zero_points.width > 8; /* of any size, from a zero point */
    if (are_bare) scales[0] = scales[parts - 1] = 1;
    if (are_bare && !have_fractions) return;
    const float floor = narrowing.type == CUBEMM_BF16 ? cubemmi_f32_of_word(1U << 23)
                        : coded.scales                ? 1.0F / (1 << 14)
                                                      : 1.0F / (1 << 23);
    /* A lone element's code has its block's own scale in it already. */
    const float least_code = have_fractions || count == 1 ? 0 : cubemmi_tiniest_code(type);
    float unit = 1;
    CUBEMMI_UNROLL
    for (int part = 0; part < parts; part++) {
        if (!are_bare && (part == 0 || !narrowing.k_major))
            unit = cubemmi_unit_of(narrowing, coded, line + part * count);
        const float staged =
            cubemmi_mul_f32(scales[part], cubemmi_f32_of_word((254U << 23) - cubemmi_word_of_f32(unit)));
        const float size = cubemmi_magnitude(staged);
        const bool loses = cubemmi_mul_f32(least_code, size) < floor && scales[part] != 0 &&
                           cubemmi_mul_f32(cubemmi_least_of(codes + part * count, count), size) < floor;
        scales[part] = loses ? cubemmi_f32_of_word(0x7FC00000) : staged;
    }
}

/* ======== src/gpu/global/load/decoding_loader.h ======== */

/* The decoding loader. A task is a group of 32 neighbours, which is decoded, scaled and rounded once to the stage's
 * type. Both inputs' tasks are one loop, so that the decoders are compiled once. An aligned input of the stage's own
 * type is copied instead. */

/* A group's place in its input: the line, the first index along it, and how many of its values are inside. */
typedef struct cubemmi_group_place {
    int64_t line, first;
    int valid;
} cubemmi_group_place;

CUBEMMI_DEVICE cubemmi_group_place cubemmi_place_group(cubemmi_load load, uint32_t index) {
    const cubemmi_coord coord = cubemmi_coord_of(load.memory, index);
    const int64_t line =
                      (load.window.gathers ? 0 : load.window.first_line) + cubemmi_source_of(load.window, coord).line,
                  k = load.window.first_k + coord.depth;
    const cubemmi_group_place place = {load.memory.k_major ? line : k, load.memory.k_major ? k : line,
                                       cubemmi_count_inside(load.window, coord, load.memory.k_major, CUBEMMI_GROUP)};
    return place;
}

CUBEMMI_DEVICE void cubemmi_put_group(cubemmi_stage_memory memory, cubemmi_shared stage, uint32_t index,
                                      const cubemmi_group *group) {
    const int count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(memory.type);
    CUBEMMI_UNROLL
    for (int part = 0; part < CUBEMMI_GROUP / count; part++) {
        cubemmi_vector vector = CUBEMM_ZERO;
        CUBEMMI_UNROLL
        for (int i = 0; i < CUBEMMI_VECTOR_BYTES / 4; i++)
            vector.words[i] = memory.type == CUBEMM_F32
                                  ? cubemmi_word_of_f32(cubemmi_value_in(group, part * count + i))
                                  : cubemmi_narrow_pair(cubemmi_value_in(group, part * count + 2 * i),
                                                        cubemmi_value_in(group, part * count + 2 * i + 1), memory.type);
        cubemmi_store_shared(cubemmi_address_of(memory, stage, index + (uint32_t)(part * count)), vector.words,
                             CUBEMMI_VECTOR_BYTES);
    }
}

CUBEMMI_DEVICE float cubemmi_staged_value(cubemmi_narrowing narrowing, cubemmi_coded coded, int64_t line,
                                          int64_t index) {
    const float code = cubemmi_unscaled_of(coded, line, index) - cubemmi_zero_point_of(coded, line, index);
    float scale = cubemmi_scale_of(coded, line, index);
    cubemmi_stage_scales(narrowing, coded, narrowing.k_major ? line : index, &scale, &code, 1, 1);
    return cubemmi_mul_f32(code, scale);
}

/* At an edge, or from any strides and scales. */
CUBEMMI_DEVICE void cubemmi_put_elements(cubemmi_stage_memory memory, cubemmi_shared stage, uint32_t index,
                                         cubemmi_narrowing narrowing, cubemmi_coded coded, cubemmi_group_place place) {
    CUBEMMI_ROLLED
    for (int i = 0; i < CUBEMMI_GROUP; i++) {
        const float value = i < place.valid ? cubemmi_staged_value(narrowing, coded, place.line, place.first + i) : 0;
        const uint32_t word =
            memory.type == CUBEMM_F32 ? cubemmi_word_of_f32(value) : cubemmi_narrow_pair(value, value, memory.type);
        cubemmi_store_shared(cubemmi_address_of(memory, stage, index + (uint32_t)i), &word,
                             cubemmi_size_of(memory.type));
    }
}

CUBEMMI_DEVICE int cubemmi_count_groups(cubemmi_load load) {
    return load.window.input->vectorized ? 0 : load.memory.extent * load.memory.depth / CUBEMMI_GROUP;
}

/* Rolled, which leaves the registers to the decoders. */
CUBEMMI_DEVICE void cubemmi_copy_if_plain(cubemmi_load load) {
    CUBEMMI_ROLLED
    for (int number = 0; number < (load.window.input->vectorized ? load.loader.tasks : 0); number++)
        cubemmi_copy_task(load, number);
}

CUBEMMI_DEVICE void cubemmi_decode_stages(cubemmi_global_config global, cubemmi_load lhs, cubemmi_load rhs,
                                          cubemmi_coded lhs_coded, cubemmi_coded rhs_coded) {
    const int lhs_groups = cubemmi_count_groups(lhs), groups = lhs_groups + cubemmi_count_groups(rhs);
    cubemmi_copy_if_plain(lhs);
    cubemmi_copy_if_plain(rhs);
    CUBEMMI_ROLLED
    for (int task = lhs.unit; task < groups; task += lhs.loader.units) {
        const bool is_rhs = task >= lhs_groups;
        const uint32_t index = (uint32_t)(is_rhs ? task - lhs_groups : task) * CUBEMMI_GROUP;
        const cubemmi_group_place place = is_rhs ? cubemmi_place_group(rhs, index) : cubemmi_place_group(lhs, index);
        const cubemmi_coded coded = cubemmi_either(is_rhs, rhs_coded, lhs_coded);
        const cubemmi_shared stage = is_rhs ? rhs.stage : lhs.stage;
        cubemmi_group group = CUBEMM_ZERO;
        const bool whole = place.valid == CUBEMMI_GROUP && coded.input->has_groups;
        const cubemmi_narrowing narrowing = cubemmi_narrowing_of(global, is_rhs);
        if (whole) {
            cubemmi_decode_group(&group, coded, place.line, place.first / CUBEMMI_GROUP);
            cubemmi_stage_scales(narrowing, coded, narrowing.k_major ? place.line : place.first, group.scales,
                                 group.codes, 2, CUBEMMI_HALF_GROUP);
        }
        if (whole || place.valid == 0)
            cubemmi_put_group(lhs.memory, stage, index, &group);
        else
            cubemmi_put_elements(lhs.memory, stage, index, narrowing, coded, place);
    }
}

/* ======== src/gpu/global/write/run.h ======== */

/* A run is what one unit fetches and stores by itself: one element, or a vector's worth along a row or down a column.
 * Any strides and types will do. */

/* One matrix of out, of the bias and of aux. */
typedef struct cubemmi_target {
    char *out, *aux;
    const char *bias;
    int64_t rows;
} cubemmi_target;

CUBEMMI_DEVICE cubemmi_target cubemmi_target_of(const cubemmi_epilogue *epilogue, const cubemmi_work *work) {
    cubemmi_target target = {cubemmi_matrix_of(&epilogue->out, work->batch) + work->split * epilogue->split_stride,
                             NULL, NULL, cubemmi_end_of(&epilogue->out, work)};
    if (epilogue->bias.type) target.bias = cubemmi_batch_of(&epilogue->bias, work->batch);
    if (epilogue->aux.type) target.aux = cubemmi_batch_of(&epilogue->aux, work->batch);
    return target;
}

CUBEMMI_DEVICE const char *cubemmi_matrix_for(cubemmi_target target, cubemmi_term term) {
    return term == CUBEMMI_TERM_AUX ? target.aux : term == CUBEMMI_TERM_BIAS ? target.bias : target.out;
}

typedef struct cubemmi_run {
    cubemmi_target target;
    cubemm_type type; /* of the sums; it and their count are constants */
    int count;
    int64_t row, col;
    int row_step, col_step;
    uint32_t kept;   /* a bit for each that lies inside the output, and its triangle */
    bool vectorized; /* all do, and they are aligned neighbours there */
} cubemmi_run;

CUBEMMI_DEVICE uint32_t cubemmi_first_bits(int count) {
    return (1U << count) - 1;
}

/* Of a run whose first `valid` elements lie inside the output. Each is `step` more columns than rows from the last. */
CUBEMMI_DEVICE uint32_t cubemmi_kept_in_run(const cubemmi_epilogue *epilogue, int64_t row, int64_t col, int step,
                                            int count, int valid) {
    uint32_t kept = cubemmi_first_bits(cubemmi_min(valid, count));
    if (epilogue->triangle) {
        const int sign = epilogue->triangle == CUBEMM_TRIANGLE_UPPER ? 1 : -1;
        const int beyond_diagonal = cubemmi_left_of(col, row) - cubemmi_left_of(row, col);
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) kept &= ~((uint32_t)(sign * (beyond_diagonal + i * step) < 0) << i);
    }
    return kept;
}

CUBEMMI_DEVICE int64_t cubemmi_run_start(const cubemmi_view *view, cubemmi_run run) {
    return run.row * view->row_stride + run.col * view->col_stride;
}

CUBEMMI_DEVICE int64_t cubemmi_run_step(const cubemmi_view *view, cubemmi_run run) {
    return run.row_step * view->row_stride + run.col_step * view->col_stride;
}

CUBEMMI_DEVICE bool cubemmi_is_narrowed(cubemm_type accumulator, cubemm_type type) {
    return accumulator == CUBEMM_F32 && type != CUBEMM_F32;
}

/* Elements of `type` that lie `step` bytes apart, as the accumulator's type; zeros for those that are not kept. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_read_elements(const char *from, int64_t step, int count, uint32_t kept,
                                                    cubemm_type type, cubemm_type accumulator) {
    cubemmi_vector elements = CUBEMM_ZERO;
    if (!cubemmi_is_narrowed(accumulator, type)) {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++, from += step) {
            const cubemmi_vector element = cubemmi_load_global(from, cubemmi_size_of(accumulator), kept >> i & 1);
            cubemmi_pack(elements.words, i, accumulator, cubemmi_unpack(element.words, 0, accumulator));
        }
        return elements;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        const uint32_t half = cubemmi_load_global(from + i * step, 2, kept >> i & 1).words[0];
        elements.words[i] = cubemmi_word_of_f32(type == CUBEMM_F16 ? cubemmi_widen_half(half, 0, CUBEMM_F16)
                                                                   : cubemmi_widen_half(half, 0, CUBEMM_BF16));
    }
    return elements;
}

CUBEMMI_DEVICE void cubemmi_fetch_run(uint32_t *words, const cubemmi_epilogue *epilogue, cubemmi_term term,
                                      const void *place) {
    const cubemmi_run run = *(const cubemmi_run *)place;
    const cubemmi_view *const view = cubemmi_view_for(epilogue, term);
    const char *const matrix = cubemmi_matrix_for(run.target, term);
    const cubemmi_vector elements = cubemmi_read_elements(
        matrix + cubemmi_run_start(view, run), cubemmi_run_step(view, run), run.count, run.kept, view->type, run.type);
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_VECTOR_BYTES / 4; i++) words[i] = elements.words[i];
}

CUBEMMI_DEVICE void cubemmi_apply_to_run(int steps, const cubemmi_epilogue *epilogue, cubemmi_accumulator *sums,
                                         cubemmi_run run) {
    const cubemmi_piece piece = {run.type, 0, run.count, 1, 0, CUBEMM_NO_TYPE, &run};
    cubemmi_apply_epilogue(CUBEMMI_EPILOGUE_ANY, steps, epilogue, sums, piece, cubemmi_fetch_run);
}

CUBEMMI_DEVICE void cubemmi_store_elements(char *to, int64_t step, cubemmi_vector elements, int size, cubemmi_run run) {
    if (run.count == 1 || run.vectorized) {
        cubemmi_store_global(to, elements, run.count * size);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < run.count; i++) {
        const cubemmi_vector element = cubemmi_piece_of(elements, i * size, size);
        if (run.kept >> i & 1) cubemmi_store_global(to + i * step, element, size);
    }
}

CUBEMMI_DEVICE void cubemmi_store_run(const cubemmi_accumulator *sums, const cubemmi_view *view, char *matrix,
                                      cubemmi_run run) {
    char *const to = matrix + cubemmi_run_start(view, run);
    const int64_t step = cubemmi_run_step(view, run);
    cubemmi_vector pairs = CUBEMM_ZERO;
    if (!cubemmi_is_narrowed(run.type, view->type)) {
        cubemmi_store_elements(to, step, cubemmi_vector_of_sums(sums, run.type, run.count), cubemmi_size_of(run.type),
                               run);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < run.count; i += 2)
        pairs.words[i / 2] =
            cubemmi_narrow_pair(sums->f32[i], sums->f32[cubemmi_min(i + 1, run.count - 1)], view->type);
    cubemmi_store_elements(to, step, pairs, 2, run);
}

/* For the first sums. They `lack` their addends unless those went in before the loop over K. */
CUBEMMI_DEVICE void cubemmi_write_run(const cubemmi_epilogue *epilogue, cubemmi_accumulator *sums, cubemmi_run run,
                                      bool lack) {
    if (!run.kept) return;
    cubemmi_apply_to_run(CUBEMMI_STEP_SCALE | (lack ? CUBEMMI_STEP_ADD : 0), epilogue, sums, run);
    if ((run.type == CUBEMM_F32 || run.type == CUBEMM_F64) && epilogue->activates) {
        cubemmi_run in_aux = run;
        in_aux.vectorized = run.vectorized && epilogue->aux.vectorized;
        if (epilogue->aux_role == CUBEMM_AUX_SAVE) cubemmi_store_run(sums, &epilogue->aux, run.target.aux, in_aux);
        cubemmi_apply_to_run(CUBEMMI_STEP_ACTIVATE, epilogue, sums, run);
    }
    cubemmi_store_run(sums, &epilogue->out, run.target.out, run);
}

CUBEMMI_DEVICE cubemmi_run cubemmi_lone_element(cubemm_type type, const cubemmi_epilogue *epilogue,
                                                const cubemmi_work *work, int64_t place, int64_t col) {
    const int64_t row = cubemmi_row_at(&epilogue->out, place);
    const cubemmi_run run = {cubemmi_target_of(epilogue, work),
                             type,
                             1,
                             row,
                             col,
                             0,
                             0,
                             cubemmi_kept_in_run(epilogue, row, col, 0, 1, 1),
                             false};
    return run;
}

CUBEMMI_DEVICE void cubemmi_write_element(cubemmi_number value, cubemm_type type, const cubemmi_epilogue *epilogue,
                                          const cubemmi_work *work, int64_t place, int64_t col) {
    cubemmi_accumulator sums;
    cubemmi_set_sum(&sums, type, 0, value);
    cubemmi_write_run(epilogue, &sums, cubemmi_lone_element(type, epilogue, work, place, col), true);
}

/* ======== src/gpu/global/write/stack.h ======== */

/* The quick way out of shared memory, for the common epilogues on aligned rows. A unit works out its addresses once,
 * and then moves whole vectors. */

/* `runs` runs of `count` aligned neighbours, `step` bytes apart, as the accumulator's type; zeros after the first
 * `valid`. */
CUBEMMI_DEVICE void cubemmi_read_vectors(uint32_t *words, const char *from, int64_t step, int runs, int valid,
                                         int count, cubemm_type type, cubemm_type accumulator) {
    const int size = cubemmi_size_of(type);
    CUBEMMI_UNROLL
    for (int run = 0; run < runs; run++) {
        const cubemmi_vector vector = cubemmi_load_global(from + run * step, count * size, run < valid);
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            cubemmi_pack(words, run * count + i, accumulator, cubemmi_unpack(vector.words, i, type));
    }
}

/* Some runs of a vector's worth of sums, one below the other, under an epilogue that goes by vectors. */
typedef struct cubemmi_stack {
    cubemmi_target target;
    cubemm_type type; /* of the sums; it and the runs are constants */
    int runs, valid;
    int64_t row, col;
    int row_step;
} cubemmi_stack;

CUBEMMI_DEVICE void cubemmi_fetch_stack(uint32_t *words, const cubemmi_epilogue *epilogue, cubemmi_term term,
                                        const void *place) {
    const cubemmi_stack stack = *(const cubemmi_stack *)place;
    const cubemmi_view *const view = cubemmi_view_for(epilogue, term);
    const char *const from =
        cubemmi_matrix_for(stack.target, term) + stack.row * view->row_stride + stack.col * view->col_stride;
    const int64_t step = stack.row_step * view->row_stride;
    const int count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(stack.type);
    if (!cubemmi_is_narrowed(stack.type, view->type))
        cubemmi_read_vectors(words, from, step, stack.runs, stack.valid, count, stack.type, stack.type);
    else if (view->type == CUBEMM_BF16)
        cubemmi_read_vectors(words, from, step, stack.runs, stack.valid, count, CUBEMM_BF16, CUBEMM_F32);
    else
        cubemmi_read_vectors(words, from, step, stack.runs, stack.valid, count, CUBEMM_F16, CUBEMM_F32);
}

CUBEMMI_DEVICE void cubemmi_store_stack(const cubemmi_accumulator *sums, cubemmi_stack stack, const cubemmi_view *out,
                                        cubemm_type type) {
    const int count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(stack.type), size = cubemmi_size_of(type);
    char *to = stack.target.out + stack.row * out->row_stride + stack.col * size;
    CUBEMMI_UNROLL
    for (int run = 0; run < stack.runs; run++, to += stack.row_step * out->row_stride) {
        cubemmi_vector vector = CUBEMM_ZERO;
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) {
            const int sum = run * count + i;
            if (size > 2) cubemmi_pack(vector.words, i, type, cubemmi_get_sum(sums, type, sum));
            if (size == 2 && i % 2) vector.words[i / 2] = cubemmi_narrow_pair(sums->f32[sum - 1], sums->f32[sum], type);
        }
        if (run < stack.valid) cubemmi_store_global(to, vector, count * size);
    }
}

/* Each step is straight-line code over the whole stack. */
CUBEMMI_DEVICE void cubemmi_write_stack(const cubemmi_epilogue *epilogue, cubemmi_accumulator *sums,
                                        cubemmi_stack stack) {
    const int count = stack.runs * CUBEMMI_VECTOR_BYTES / cubemmi_size_of(stack.type);
    const int steps = stack.type == CUBEMM_F32 ? (int)CUBEMMI_EVERY_STEP : CUBEMMI_STEP_SCALE | CUBEMMI_STEP_ADD;
    const cubemmi_piece piece = {stack.type, 0, count, 1, 0, CUBEMM_NO_TYPE, &stack};
    cubemmi_apply_epilogue(CUBEMMI_EPILOGUE_COMMON, steps, epilogue, sums, piece, cubemmi_fetch_stack);
    if (!cubemmi_is_narrowed(stack.type, epilogue->out.type))
        cubemmi_store_stack(sums, stack, &epilogue->out, stack.type);
    else if (epilogue->out.type == CUBEMM_BF16)
        cubemmi_store_stack(sums, stack, &epilogue->out, CUBEMM_BF16);
    else
        cubemmi_store_stack(sums, stack, &epilogue->out, CUBEMM_F16);
}

/* ======== src/gpu/tile/cmma.h ======== */

/* The CMMA tile: a plane multiplies 16x16, 32x8 or 8x32 on tensor cores, from opaque fragments. To bounce is to see
 * such a fragment through the plane's scratch memory, where every element has a known place. */

enum { CUBEMMI_CMMA_WORDS = 8 }; /* in the sums, and the most in an input */

CUBEMMI_DEVICE cubemmi_cmma_form cubemmi_cmma_form_of(cubemmi_tile_config tile, bool lhs_k_major, bool rhs_k_major) {
    const cubemmi_cmma_form form = {tile.lhs, tile.size.m, lhs_k_major, rhs_k_major};
    return form;
}

CUBEMMI_DEVICE void cubemmi_cmma_load_input(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                            cubemmi_shared corner, int stride, bool is_lhs) {
    uint32_t words[CUBEMMI_CMMA_WORDS] = CUBEMM_ZERO;
    cubemmi_cmma_load(words, cubemmi_cmma_form_of(tile, memory.k_major, memory.k_major), is_lhs, corner, stride);
    CUBEMMI_UNROLL
    for (int i = 0; i < cubemmi_fragment_words(tile, memory.tile_extent); i++)
        fragment[i] = tile.lhs == CUBEMM_F32 ? cubemmi_round_to_tf32(words[i]) : words[i];
}

/* Copies a tile of lhs to the scratch, dense and unswizzled. */
CUBEMMI_DEVICE void cubemmi_bounce_lhs(cubemmi_tile_config tile, cubemmi_stage_memory memory, cubemmi_shared stage,
                                       cubemmi_coord corner, cubemmi_shared scratch) {
    const int size = cubemmi_size_of(memory.type), elements = tile.size.m * tile.size.k;
    cubemmi_sync_plane();
    CUBEMMI_UNROLL
    for (int first = 0; first < elements; first += tile.plane_size * memory.vector) {
        const int index = first + cubemmi_lane() * memory.vector;
        const cubemmi_coord coord = cubemmi_coord_in((uint32_t)index, tile.size.m, tile.size.k, memory.k_major);
        cubemmi_vector view = CUBEMM_ZERO;
        if (index >= elements) break;
        cubemmi_load_shared(view.words,
                            cubemmi_address_at(memory, stage, cubemmi_moved(corner, coord.line, coord.depth)),
                            memory.vector * size);
        cubemmi_store_shared(scratch + (uint32_t)(index * size), view.words, memory.vector * size);
    }
    cubemmi_sync_plane();
}

CUBEMMI_DEVICE void cubemmi_cmma_multiply_tile(cubemmi_tile_config tile, cubemmi_cmma_form form,
                                               cubemmi_accumulator *sums, int first, const uint32_t *lhs,
                                               const uint32_t *rhs) {
    uint32_t words[CUBEMMI_CMMA_WORDS], lhs_words[CUBEMMI_CMMA_WORDS], rhs_words[CUBEMMI_CMMA_WORDS];
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_CMMA_WORDS; i++) {
        cubemmi_pack(words, i, tile.accumulator, cubemmi_get_sum(sums, tile.accumulator, first + i));
        lhs_words[i] = i < cubemmi_fragment_words(tile, tile.size.m) ? lhs[i] : 0;
        rhs_words[i] = i < cubemmi_fragment_words(tile, tile.size.n) ? rhs[i] : 0;
    }
    cubemmi_cmma_multiply(words, form, lhs_words, rhs_words);
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_CMMA_WORDS; i++)
        cubemmi_set_sum(sums, tile.accumulator, first + i, cubemmi_unpack(words, i, tile.accumulator));
}

/* To or from a row-major tile in the scratch. */
CUBEMMI_DEVICE void cubemmi_cmma_move_tile(cubemmi_tile_config tile, cubemmi_accumulator *sums, cubemmi_shared scratch,
                                           bool stores) {
    uint32_t words[CUBEMMI_CMMA_WORDS] = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < (stores ? CUBEMMI_CMMA_WORDS : 0); i++)
        cubemmi_pack(words, i, tile.accumulator, cubemmi_get_sum(sums, tile.accumulator, i));
    cubemmi_cmma_move_sums(words, cubemmi_cmma_form_of(tile, true, true), scratch, stores);
    CUBEMMI_UNROLL
    for (int i = 0; i < (stores ? 0 : CUBEMMI_CMMA_WORDS); i++)
        cubemmi_set_sum(sums, tile.accumulator, i, cubemmi_unpack(words, i, tile.accumulator));
}

/* ======== src/gpu/tile/matrix_core.h ======== */

/* The MMA tile on AMD's matrix cores: a plane multiplies 16x16. Lane l holds line l % 16 of either input. With MFMA it
 * has one of that line's four vectors, since any order of K will do if both inputs share it; with RDNA 4's WMMA one of
 * its halves, and with RDNA 3's all. */

/* Of a unit's sum in the tile. */
CUBEMMI_DEVICE cubemmi_position cubemmi_core_position(cubemmi_tile_config tile, int index) {
    const int group = cubemmi_lane() / 16, groups = tile.plane_size / 16;
    const bool in_runs = tile.cores == CUBEMMI_CORES_MFMA ? tile.accumulator != CUBEMM_F64 : cubemmi_splits_wmma();
    const cubemmi_position position = {in_runs ? tile.sums * group + index : groups * index + group,
                                       cubemmi_lane() % 16};
    return position;
}

/* No load transposes, so a stage that runs across K is read element by element. */
CUBEMMI_DEVICE void cubemmi_core_load_tile(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                           cubemmi_shared stage, cubemmi_coord corner) {
    const int sharers = tile.cores == CUBEMMI_CORES_MFMA ? 4 : cubemmi_splits_wmma() ? 2 : 1; /* of a line */
    const int count = tile.size.k / sharers, run = memory.k_major ? cubemmi_min(memory.vector, count) : 1;
    const int bytes = run * cubemmi_size_of(memory.type);
    const cubemmi_coord first = cubemmi_moved(corner, cubemmi_lane() % 16, cubemmi_lane() / 16 % sharers * count);
    CUBEMMI_UNROLL
    for (int i = 0; i < count / run; i++) {
        const cubemmi_shared address = cubemmi_address_at(memory, stage, cubemmi_moved(first, 0, i * run));
        uint32_t *const words = &fragment[i * bytes / 4], piece = 0;
        cubemmi_load_shared(i * bytes % 4 ? &piece : words, address, bytes);
        *words |= piece << (i * bytes % 4 * 8);
    }
}

/* ======== src/gpu/tile/plane_vec.h ======== */

/* The plane-vec tile: one dot product, with a vector of K in each lane. Lanes meet only once, at the end. */

CUBEMMI_DEVICE void cubemmi_plane_vec_multiply(cubemmi_stage_config stage, cubemmi_accumulator *sums, int index,
                                               cubemmi_vector lhs, cubemmi_vector rhs) {
    CUBEMMI_UNROLL
    for (int i = 0; i < stage.tile.lane_depth; i++)
        cubemmi_add_product(sums, stage.tile.accumulator, index, cubemmi_unpack(lhs.words, i, stage.lhs.type),
                            cubemmi_unpack(rhs.words, i, stage.rhs.type));
}

/* Every lane gets the same total. */
CUBEMMI_DEVICE cubemmi_number cubemmi_plane_vec_total(cubemmi_tile_config tile, cubemmi_number sum) {
    CUBEMMI_UNROLL
    for (int distance = 1; distance < tile.plane_size; distance *= 2) {
        uint32_t words[2] = {0, 0};
        cubemmi_pack(words, 0, tile.accumulator, sum);
        words[0] = cubemmi_exchange(words[0], distance);
        if (cubemmi_size_of(tile.accumulator) == 8) words[1] = cubemmi_exchange(words[1], distance);
        sum = cubemmi_add(tile.accumulator, sum, cubemmi_unpack(words, 0, tile.accumulator));
    }
    return sum;
}

/* ======== src/gpu/tile/tile.h ======== */

/* What every flavor but the warpgroup's offers the algorithms that take loaders. A fragment is just registers, so there
 * is nothing to allocate, and cubemmi_zero_sums serves them all. */

/* With the stage's orientation a constant. */
CUBEMMI_DEVICE void cubemmi_load_oriented_tile(uint32_t *fragment, cubemmi_tile_config tile,
                                               cubemmi_stage_memory memory, cubemmi_shared stage, cubemmi_coord corner,
                                               bool is_lhs, cubemmi_shared scratch) {
    if (tile.cores) {
        cubemmi_core_load_tile(fragment, tile, memory, stage, corner);
    } else if (tile.flavor == CUBEMM_FLAVOR_MMA) {
        cubemmi_mma_load_tile(fragment, tile, memory, stage, corner);
    } else if (tile.flavor == CUBEMM_FLAVOR_CMMA) {
        const bool bounces = is_lhs && tile.lhs_flavor == CUBEMM_FLAVOR_BOUNCE;
        if (bounces) cubemmi_bounce_lhs(tile, memory, stage, corner, scratch);
        cubemmi_cmma_load_input(fragment, tile, memory, bounces ? scratch : cubemmi_address_at(memory, stage, corner),
                                bounces ? cubemmi_tile_inner_of(memory) : cubemmi_tile_stride(memory), is_lhs);
    } else {
        cubemmi_register_load_tile(fragment, tile, memory, stage, corner);
    }
}

CUBEMMI_DEVICE void cubemmi_load_tile(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                      cubemmi_shared stage, cubemmi_coord corner, bool is_lhs, cubemmi_shared scratch) {
    if (memory.k_major)
        cubemmi_load_oriented_tile(fragment, tile, cubemmi_in_layout(memory, true), stage, corner, is_lhs, scratch);
    else
        cubemmi_load_oriented_tile(fragment, tile, cubemmi_in_layout(memory, false), stage, corner, is_lhs, scratch);
}

/* Adds to the sums from `first`. */
CUBEMMI_DEVICE void cubemmi_multiply_tile(cubemmi_stage_config stage, cubemmi_accumulator *sums, int first,
                                          const uint32_t *lhs, const uint32_t *rhs) {
    const cubemmi_tile_config tile = stage.tile;
    if (tile.flavor == CUBEMM_FLAVOR_MMA)
        cubemmi_mma_multiply(tile, sums, first, lhs, rhs);
    else if (tile.flavor == CUBEMM_FLAVOR_CMMA)
        cubemmi_cmma_multiply_tile(tile, cubemmi_cmma_form_of(tile, stage.lhs.k_major, stage.rhs.k_major), sums, first,
                                   lhs, rhs);
    else
        cubemmi_register_multiply_tile(tile, sums, first, lhs, rhs);
}

/* Where a unit's sum lies in a row-major tile. */
CUBEMMI_DEVICE cubemmi_shared cubemmi_sum_address(cubemmi_tile_config tile, cubemmi_shared scratch, int index) {
    const cubemmi_position at = tile.cores ? cubemmi_core_position(tile, index) : cubemmi_mma_position(index);
    const int element = tile.flavor == CUBEMM_FLAVOR_MMA ? at.row * tile.size.n + at.col : index;
    return scratch + (uint32_t)(element * cubemmi_size_of(tile.accumulator));
}

/* A plane puts one tile's sums into its scratch, row-major. */
CUBEMMI_DEVICE void cubemmi_stash_tile(cubemmi_tile_config tile, cubemmi_accumulator *sums, cubemmi_shared scratch) {
    if (tile.flavor == CUBEMM_FLAVOR_CMMA) {
        cubemmi_cmma_move_tile(tile, sums, scratch, true);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < tile.sums; i++) {
        const cubemmi_number sum = cubemmi_get_sum(sums, tile.accumulator, i);
        uint32_t words[2] = {0, 0};
        cubemmi_pack(words, 0, tile.accumulator, tile.partial ? cubemmi_plane_vec_total(tile, sum) : sum);
        if (!tile.partial || cubemmi_lane() == 0)
            cubemmi_store_shared(cubemmi_sum_address(tile, scratch, i), words, cubemmi_size_of(tile.accumulator));
    }
}

/* The reverse. Where lanes hold partial sums, the first takes all. */
CUBEMMI_DEVICE void cubemmi_unstash_tile(cubemmi_tile_config tile, cubemmi_accumulator *sums, cubemmi_shared scratch) {
    if (tile.flavor == CUBEMM_FLAVOR_CMMA) {
        cubemmi_cmma_move_tile(tile, sums, scratch, false);
        return;
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < tile.sums; i++) {
        uint32_t words[2] = {0, 0};
        if (!tile.partial || cubemmi_lane() == 0)
            cubemmi_load_shared(words, cubemmi_sum_address(tile, scratch, i), cubemmi_size_of(tile.accumulator));
        cubemmi_set_sum(sums, tile.accumulator, i, cubemmi_unpack(words, 0, tile.accumulator));
    }
}

/* ======== src/gpu/stage/partition.h ======== */

/* The stage level of the algorithms that take loaders: each plane or unit multiplies its own partition. For each tile
 * along K it holds all its fragments of lhs, and takes those of rhs one by one. */

typedef struct cubemmi_partition {
    cubemmi_position origin; /* in the block */
    cubemmi_shared lhs, rhs; /* the stages */
    cubemmi_shared scratch;
} cubemmi_partition;

typedef struct cubemmi_tile_fragments {
    uint32_t lhs[CUBEMMI_MAX_FRAGMENT_WORDS], rhs[CUBEMMI_MAX_FRAGMENT_WORDS];
} cubemmi_tile_fragments;

/* Partitions are numbered along the rows, by the plane or by the unit. */
CUBEMMI_DEVICE cubemmi_position cubemmi_partition_origin(cubemmi_stage_config stage, int plane) {
    const uint32_t index = (uint32_t)(stage.tile.units == 1 ? plane * stage.tile.plane_size + cubemmi_lane() : plane);
    const cubemmi_position origin = {
        (int)(index / (uint32_t)stage.partitions.n * (uint32_t)(stage.partition.m * stage.tile.size.m)),
        (int)(index % (uint32_t)stage.partitions.n) * stage.partition.n * stage.tile.size.n};
    return origin;
}

CUBEMMI_DEVICE int cubemmi_count_products(cubemmi_stage_config stage) {
    return stage.partition.m * stage.partition.n * stage.partition.k;
}

/* Does one of them, after loading what it needs. The caller's loop over them can put its own work in between. */
CUBEMMI_DEVICE void cubemmi_do_product(cubemmi_stage_config stage, cubemmi_partition partition,
                                       cubemmi_tile_fragments *fragments, cubemmi_accumulator *sums, int index) {
    const cubemmi_tile_config tile = stage.tile;
    const int rows = stage.partition.m, cols = stage.partition.n, held = stage.rhs_fragments;
    const int m = index % rows, n = index / rows % cols, depth = index / (rows * cols) * tile.size.k;
    const int lhs_words = cubemmi_fragment_words(tile, tile.size.m),
              rhs_words = cubemmi_fragment_words(tile, tile.size.n);
    CUBEMMI_UNROLL
    for (int row = 0; row < rows; row++) {
        const cubemmi_coord corner = {partition.origin.row + row * tile.size.m, depth};
        if (m == 0 && n == 0)
            cubemmi_load_tile(&fragments->lhs[row * lhs_words], tile, stage.lhs, partition.lhs, corner, true,
                              partition.scratch);
    }
    CUBEMMI_UNROLL
    for (int ahead = 0; ahead < held; ahead++) {
        const cubemmi_coord corner = {partition.origin.col + (n + ahead) * tile.size.n, depth};
        if (m == 0 && n + ahead < cols && (n == 0 || ahead == held - 1))
            cubemmi_load_tile(&fragments->rhs[(n + ahead) % held * rhs_words], tile, stage.rhs, partition.rhs, corner,
                              false, partition.scratch);
    }
    cubemmi_multiply_tile(stage, sums, (m * cols + n) * tile.sums, &fragments->lhs[m * lhs_words],
                          &fragments->rhs[n % held * rhs_words]);
}

CUBEMMI_DEVICE void cubemmi_multiply_partition(cubemmi_stage_config stage, cubemmi_partition partition,
                                               cubemmi_accumulator *sums) {
    cubemmi_tile_fragments fragments = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int index = 0; index < cubemmi_count_products(stage); index++)
        cubemmi_do_product(stage, partition, &fragments, sums, index);
}

/* ======== src/gpu/global/write/tile_writer.h ======== */

/* The writer for partitions of tiles, which can also preload their sums. A plane moves one tile at a time through its
 * scratch, and a unit that has tiles of its own needs none. */

typedef struct cubemmi_output {
    const cubemmi_epilogue *epilogue;
    cubemmi_target target;
    int64_t row, col; /* of the partition */
    cubemmi_shared scratch;
} cubemmi_output;

CUBEMMI_DEVICE cubemmi_output cubemmi_open_output(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                                  const cubemmi_work *work, cubemmi_seat seat) {
    const cubemmi_position origin = cubemmi_partition_origin(global.stage, seat.plane);
    const cubemmi_output output = {epilogue, cubemmi_target_of(epilogue, work), work->row + origin.row,
                                   work->col + origin.col, seat.memory};
    return output;
}

/* Of an element of the partition, counted tile after tile. */
CUBEMMI_DEVICE cubemmi_position cubemmi_position_of(cubemmi_global_config global, int element) {
    const cubemm_size size = global.stage.tile.size;
    const cubemmi_coord inside =
        cubemmi_coord_in((uint32_t)element % (uint32_t)(size.m * size.n), size.m, size.n, true);
    const cubemmi_coord tile = cubemmi_coord_in((uint32_t)element / (uint32_t)(size.m * size.n),
                                                global.stage.partition.m, global.stage.partition.n, true);
    const cubemmi_position position = {tile.line * size.m + inside.line, tile.depth * size.n + inside.depth};
    return position;
}

/* Neighbours in a row, from a column that is a multiple of their count. */
CUBEMMI_DEVICE cubemmi_run cubemmi_run_from(cubemmi_global_config global, cubemmi_output output, int element) {
    const cubemmi_view *const out = &output.epilogue->out;
    const cubemmi_position at = cubemmi_position_of(global, element);
    const int64_t place = output.row + at.row, col = output.col + at.col;
    const int count = global.writer.run, inside = place < output.target.rows ? cubemmi_left_of(out->cols, col) : 0;
    const int valid = global.bounds == CUBEMM_BOUNDS_CHECKED ? inside : count;
    const uint32_t kept = cubemmi_kept_in_run(output.epilogue, place, col, 1, count, valid);
    const cubemmi_run run = {output.target,
                             global.stage.tile.accumulator,
                             count,
                             cubemmi_row_at(out, place),
                             col,
                             0,
                             1,
                             kept,
                             out->vectorized && kept == cubemmi_first_bits(count)};
    return run;
}

CUBEMMI_DEVICE bool cubemmi_preloads(cubemmi_writer_config writer, const cubemmi_epilogue *epilogue) {
    return writer.preloads && epilogue->unscaled && (epilogue->reads_out || epilogue->bias.type);
}

/* The sums move in parts: a plane's are tiles, and a unit's are runs. */
CUBEMMI_DEVICE int cubemmi_part_sums(cubemmi_global_config global) {
    return global.stage.tile.units == 1 ? global.writer.run : global.stage.tile.sums;
}

CUBEMMI_DEVICE void cubemmi_preload_run(cubemmi_global_config global, cubemmi_output output,
                                        cubemmi_accumulator *values, int element) {
    cubemmi_zero_sums(values, global.stage.tile.accumulator, global.writer.run);
    cubemmi_apply_to_run(CUBEMMI_STEP_ADD, output.epilogue, values, cubemmi_run_from(global, output, element));
}

CUBEMMI_DEVICE void cubemmi_preload_tile(cubemmi_global_config global, cubemmi_output output, cubemmi_accumulator *part,
                                         int index) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int run = global.writer.run, size = cubemmi_size_of(tile.accumulator), elements = tile.size.m * tile.size.n;
    cubemmi_sync_plane();
    CUBEMMI_ROLLED
    for (int element = cubemmi_lane() * run; element < elements; element += tile.plane_size * run) {
        cubemmi_accumulator values;
        cubemmi_preload_run(global, output, &values, index * elements + element);
        cubemmi_store_shared(output.scratch + (uint32_t)(element * size),
                             cubemmi_vector_of_sums(&values, tile.accumulator, run).words, run * size);
    }
    cubemmi_sync_plane();
    cubemmi_unstash_tile(tile, part, output.scratch);
}

CUBEMMI_DEVICE void cubemmi_preload_sums(cubemmi_global_config global, cubemmi_output output,
                                         cubemmi_accumulator *sums) {
    const int count = cubemmi_part_sums(global), parts = global.stage.accumulators / count;
    CUBEMMI_ROLLED
    for (int index = 0; index < parts; index++) {
        cubemmi_accumulator part;
        if (global.stage.tile.units == 1)
            cubemmi_preload_run(global, output, &part, index * count);
        else
            cubemmi_preload_tile(global, output, &part, index);
        cubemmi_place_sums(sums, &part, global.stage.tile.accumulator, count, parts, index);
    }
}

CUBEMMI_DEVICE void cubemmi_write_run_from(cubemmi_global_config global, cubemmi_output output,
                                           cubemmi_accumulator *values, int element) {
    const cubemmi_run run = cubemmi_run_from(global, output, element);
    const cubemmi_stack stack = {run.target, run.type, 1, 1, run.row, run.col, 0};
    if (!run.kept) return;
    if (global.writer.stacks && output.epilogue->by_vectors)
        cubemmi_write_stack(output.epilogue, values, stack);
    else
        cubemmi_write_run(output.epilogue, values, run,
                          !global.writer.blind && !cubemmi_preloads(global.writer, output.epilogue));
}

CUBEMMI_DEVICE void cubemmi_write_tile(cubemmi_global_config global, cubemmi_output output, cubemmi_accumulator *part,
                                       int index) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int run = global.writer.run, size = cubemmi_size_of(tile.accumulator), elements = tile.size.m * tile.size.n;
    cubemmi_sync_plane();
    cubemmi_stash_tile(tile, part, output.scratch);
    cubemmi_sync_plane();
    CUBEMMI_ROLLED
    for (int element = cubemmi_lane() * run; element < elements; element += tile.plane_size * run) {
        cubemmi_vector vector = CUBEMM_ZERO;
        cubemmi_accumulator values;
        cubemmi_load_shared(vector.words, output.scratch + (uint32_t)(element * size), run * size);
        CUBEMMI_UNROLL
        for (int i = 0; i < run; i++)
            cubemmi_set_sum(&values, tile.accumulator, i, cubemmi_unpack(vector.words, i, tile.accumulator));
        cubemmi_write_run_from(global, output, &values, index * elements + element);
    }
}

CUBEMMI_DEVICE void cubemmi_write_tiles(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                        const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_output output = cubemmi_open_output(global, &arguments->epilogue, work, seat);
    const int count = cubemmi_part_sums(global), parts = global.stage.accumulators / count;
    CUBEMMI_ROLLED
    for (int index = 0; index < parts; index++) {
        cubemmi_accumulator part;
        cubemmi_pick_sums(&part, sums, global.stage.tile.accumulator, count, parts, index);
        if (global.stage.tile.units == 1)
            cubemmi_write_run_from(global, output, &part, index * count);
        else
            cubemmi_write_tile(global, output, &part, index);
    }
}

/* ======== src/gpu/global/loop/mending.h ======== */

/* What narrowing.h leaves to do between the loop over K and the writer: a partition's sums are taken out of their
 * lines' units, and those that are not finite are made again in f32. Each sum is judged alone, so no other row affects
 * it. */

typedef struct cubemmi_summed {
    const cubemmi_arguments *arguments;
    const cubemmi_work *work;
    cubemmi_position origin; /* of the partition, in the block */
    cubemmi_shared scratch;
} cubemmi_summed;

typedef void (*cubemmi_mender)(cubemmi_global_config global, cubemmi_summed summed, cubemmi_accumulator *sums);

CUBEMMI_DEVICE cubemmi_coded cubemmi_coded_side(cubemmi_summed summed, bool is_rhs) {
    const cubemmi_arguments *const arguments = summed.arguments;
    return cubemmi_coded_of(is_rhs ? &arguments->coded_rhs : &arguments->coded_lhs,
                            cubemmi_matrix_of(is_rhs ? &arguments->rhs : &arguments->lhs, summed.work->batch),
                            summed.work->batch);
}

/* A unit's sums in an MMA tile lie row after row, in two columns or, on matrix cores, in one. */
CUBEMMI_DEVICE void cubemmi_apply_units(cubemmi_global_config global, cubemmi_summed summed, bool is_rhs,
                                        cubemmi_accumulator *sums) {
    const cubemmi_tile_config tile = global.stage.tile;
    const cubemm_size tiles = global.stage.partition;
    const cubemmi_narrowing narrowing = cubemmi_narrowing_of(global, is_rhs);
    const cubemmi_view *const input = is_rhs ? &summed.arguments->rhs : &summed.arguments->lhs;
    const int cols = tile.cores ? 1 : 2, lines = is_rhs ? cols : tile.sums / cols;
    if (!narrowing.has_units ||
        !(is_rhs ? &summed.arguments->coded_rhs : &summed.arguments->coded_lhs)->matrix.scale_type)
        return;
    const cubemmi_coded coded = cubemmi_coded_side(summed, is_rhs);
    CUBEMMI_UNROLL
    for (int line = 0; line < (is_rhs ? tiles.n : tiles.m) * lines; line++) {
        const int outer = line / lines, first = is_rhs ? line % lines : line % lines * cols;
        const cubemmi_position at = tile.cores ? cubemmi_core_position(tile, first) : cubemmi_mma_position(first);
        const int64_t place = is_rhs ? summed.work->col + (summed.origin.col + outer * tile.size.n + at.col)
                                     : summed.work->row + (summed.origin.row + outer * tile.size.m + at.row);
        const int64_t inside = cubemmi_min64(place, input->rows - 1);
        const float unit = cubemmi_unit_of(narrowing, coded, is_rhs ? inside : cubemmi_row_at(input, inside));
        CUBEMMI_UNROLL
        for (int i = 0; i < global.stage.accumulators / (is_rhs ? tiles.n : tiles.m) / lines; i++) {
            const int each = tile.sums / lines, inner = i / each;
            float *const sum = &sums->f32[(is_rhs ? inner * tiles.n + outer : outer * tiles.n + inner) * tile.sums +
                                          first + i % each * (is_rhs ? cols : 1)];
            *sum = cubemmi_mul_f32(*sum, unit);
        }
    }
}

/* Of all the units that share tiles. */
CUBEMMI_DEVICE bool cubemmi_are_finite(cubemmi_stage_config stage, const cubemmi_accumulator *sums) {
    uint32_t spoiled = 0;
    CUBEMMI_UNROLL
    for (int i = 0; i < stage.accumulators; i++) spoiled |= !cubemmi_is_finite(sums->f32[i]);
    CUBEMMI_UNROLL
    for (int step = 1; step < stage.tile.plane_size; step *= 2)
        if (stage.tile.units > 1) spoiled |= cubemmi_exchange(spoiled, step);
    return !spoiled;
}

/* An element of out, by its place and its column. */
typedef struct cubemmi_cell {
    int64_t place, col;
} cubemmi_cell;

CUBEMMI_DEVICE cubemmi_cell cubemmi_cell_of(cubemmi_global_config global, cubemmi_summed summed, int element) {
    const cubemmi_position at = cubemmi_position_of(global, (int)cubemmi_opaque_index(element));
    const cubemmi_cell cell = {summed.work->row + (summed.origin.row + at.row),
                               summed.work->col + (summed.origin.col + at.col)};
    return cell;
}

CUBEMMI_DEVICE int64_t cubemmi_line_of_element(cubemmi_global_config global, cubemmi_summed summed, int element,
                                               bool is_rhs) {
    const cubemmi_cell cell = cubemmi_cell_of(global, summed, element);
    return is_rhs ? cell.col : cubemmi_row_at(&summed.arguments->lhs, cell.place);
}

/* Adds a term to the sum. The other sums fill most registers meanwhile, so each input's code, zero point and scale take
 * a turn each, and work out all that they need afresh. */
CUBEMMI_DEVICE float cubemmi_with_term(cubemmi_global_config global, cubemmi_summed summed, int element, int64_t k,
                                       float sum) {
    float factor = 0, other = 0;
    CUBEMMI_ROLLED
    for (int turn = 0; turn < 6; turn++) {
        const bool is_rhs = turn >= 3, k_major = cubemmi_narrowing_of(global, is_rhs).k_major;
        const cubemmi_coded coded = cubemmi_coded_side(summed, is_rhs);
        const int64_t line = cubemmi_line_of_element(global, summed, element, is_rhs), outer = k_major ? line : k,
                      inner = k_major ? k : line;
        if (turn == 3) other = factor;
        factor = turn % 3 == 0   ? cubemmi_unscaled_of(coded, outer, inner)
                 : turn % 3 == 1 ? factor - cubemmi_zero_point_of(coded, outer, inner)
                                 : cubemmi_mul_f32(factor, cubemmi_scale_of(coded, outer, inner));
    }
    return cubemmi_fma_f32(other, factor, sum);
}

/* Of an element of the partition. */
CUBEMMI_DEVICE float cubemmi_mended(cubemmi_global_config global, cubemmi_summed summed, int element, float sum) {
    const cubemmi_epilogue *const epilogue = &summed.arguments->epilogue;
    const cubemmi_work *const work = summed.work;
    const cubemmi_cell cell = cubemmi_cell_of(global, summed, element);
    cubemmi_accumulator total;
    total.f32[0] = 0;
    if (cubemmi_is_finite(sum) || cell.place >= cubemmi_end_of(&epilogue->out, work) || cell.col >= epilogue->out.cols)
        return sum;
    if (cubemmi_preloads(global.writer, epilogue))
        cubemmi_apply_to_run(CUBEMMI_STEP_ADD, epilogue, &total,
                             cubemmi_lone_element(CUBEMM_F32, epilogue, work, cell.place, cell.col));
    CUBEMMI_ROLLED
    for (int64_t k = work->first_k + cubemmi_depth_of(global.stage, summed.arguments, work) - 1;
         k >= work->first_k && !cubemmi_is_nan(total.f32[0]); k--)
        total.f32[0] = cubemmi_with_term(global, summed, element, k, total.f32[0]);
    return total.f32[0];
}

/* A plane's tile goes through its scratch, where the places of its sums are known. */
CUBEMMI_DEVICE void cubemmi_mend_tile(cubemmi_global_config global, cubemmi_summed summed, cubemmi_accumulator *piece,
                                      int index) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int elements = tile.size.m * tile.size.n;
    cubemmi_sync_plane();
    cubemmi_stash_tile(tile, piece, summed.scratch);
    cubemmi_sync_plane();
    CUBEMMI_ROLLED
    for (int element = cubemmi_lane(); element < elements; element += tile.plane_size) {
        uint32_t word = 0;
        cubemmi_load_shared(&word, summed.scratch + (uint32_t)element * 4, 4);
        word =
            cubemmi_word_of_f32(cubemmi_mended(global, summed, index * elements + element, cubemmi_f32_of_word(word)));
        cubemmi_store_shared(summed.scratch + (uint32_t)element * 4, &word, 4);
    }
    cubemmi_sync_plane();
    cubemmi_unstash_tile(tile, piece, summed.scratch);
}

/* The pieces go round, each leaving the front and joining the back, so the one in hand frees its registers. */
CUBEMMI_DEVICE void cubemmi_mend_sums(cubemmi_global_config global, cubemmi_summed summed, cubemmi_accumulator *sums) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int count = tile.units == 1 ? 1 : tile.sums, pieces = global.stage.accumulators / count,
              last = (pieces - 1) * count;
    cubemmi_apply_units(global, summed, false, sums);
    cubemmi_apply_units(global, summed, true, sums);
    if (cubemmi_are_finite(global.stage, sums)) return;
    CUBEMMI_ROLLED
    for (int index = 0; index < pieces; index++) {
        cubemmi_accumulator piece;
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++) piece.f32[i] = sums->f32[i];
        if (tile.units == 1)
            piece.f32[0] = cubemmi_mended(global, summed, index, piece.f32[0]);
        else
            cubemmi_mend_tile(global, summed, &piece, index);
        CUBEMMI_UNROLL
        for (int i = 0; i < pieces * count; i++) sums->f32[i] = i < last ? sums->f32[i + count] : piece.f32[i - last];
    }
}

/* ======== src/gpu/global/loop/ring.h ======== */

/* A ring of stages, which some planes fill and others empty. It runs on from block to block, so the next block's loads
 * overlap this one's epilogue.
 *
 * Each slot has two barriers. `full` ends a phase when the slot's bytes have landed, and `empty` when every plane that
 * reads the slot, in every cube that shares the loads, has let go of it. */

typedef struct cubemmi_ring {
    cubemmi_shared memory, barriers;
    int slot, phase;
} cubemmi_ring;

CUBEMMI_DEVICE cubemmi_shared cubemmi_full_barrier(const cubemmi_ring *ring, int slot) {
    return ring->barriers + (uint32_t)(2 * slot * CUBEMMI_BARRIER_SIZE);
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_empty_barrier(const cubemmi_ring *ring, int slot) {
    return cubemmi_full_barrier(ring, slot) + CUBEMMI_BARRIER_SIZE;
}

CUBEMMI_DEVICE void cubemmi_next_slot(cubemmi_ring *ring, int stages) {
    const bool wraps = ring->slot == stages - 1;
    ring->slot = wraps ? 0 : ring->slot + 1;
    ring->phase ^= wraps;
}

/* ======== src/gpu/global/loop/team.h ======== */

/* What the algorithms that take loaders have in common: a cube's roles, its ring, and its two loads. Load-only planes
 * come first. Shared memory holds the stages, then each multiplying plane's scratch, then any barriers. */

typedef struct cubemmi_team {
    cubemmi_ring ring;
    int plane; /* among those that multiply; negative for a load-only plane */
    bool multiplies;
} cubemmi_team;

/* On a slot's `full` barrier. Only the specialized algorithm has no cube-wide barrier to cover the other loaders. */
CUBEMMI_DEVICE int cubemmi_arrivals_of(cubemmi_global_config global, cubemmi_loader_config loader) {
    return loader.kind == CUBEMM_LOADER_TMA ? 1 : global.algorithm == CUBEMM_ALGORITHM_SPECIALIZED ? loader.units : 0;
}

CUBEMMI_DEVICE cubemmi_team cubemmi_form_team(cubemmi_batch_config batch) {
    const cubemmi_global_config global = batch.global;
    const cubemmi_team team = {{cubemmi_shared_memory(),
                                cubemmi_shared_memory() + (uint32_t)(batch.shared_bytes - CUBEMMI_BARRIER_BYTES), 0, 0},
                               cubemmi_plane() - global.load_planes,
                               true};
    if (!(global.features & CUBEMMI_FEATURE_BARRIER)) return team;
    if (cubemmi_unit() == 0) {
        CUBEMMI_ROLLED
        for (int slot = 0; slot < global.stages; slot++) {
            cubemmi_init_barrier(cubemmi_full_barrier(&team.ring, slot),
                                 cubemmi_arrivals_of(global, global.lhs) + cubemmi_arrivals_of(global, global.rhs));
            cubemmi_init_barrier(cubemmi_empty_barrier(&team.ring, slot), global.stage.planes);
        }
        cubemmi_publish_barriers();
    }
    cubemmi_sync_cube();
    return team;
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_stage_in(cubemmi_ring ring, cubemmi_loader_config loader,
                                               cubemmi_stage_memory memory) {
    return ring.memory + (uint32_t)(loader.start + (loader.buffers > 1 ? ring.slot * memory.bytes : 0));
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_scratch_of(cubemmi_global_config global, const cubemmi_team *team) {
    return team->ring.memory + (uint32_t)(global.ring_bytes + team->plane * global.writer.plane_bytes);
}

/* Of the ring's current slot. */
CUBEMMI_DEVICE cubemmi_partition cubemmi_current_partition(cubemmi_global_config global, const cubemmi_team *team) {
    const cubemmi_partition partition = {
        cubemmi_partition_origin(global.stage, team->plane), cubemmi_stage_in(team->ring, global.lhs, global.stage.lhs),
        cubemmi_stage_in(team->ring, global.rhs, global.stage.rhs), cubemmi_scratch_of(global, team)};
    return partition;
}

/* Where a block's share of one input starts. */
typedef struct cubemmi_source {
    cubemmi_window window;
    cubemmi_box box;
    cubemmi_coded coded;
} cubemmi_source;

typedef struct cubemmi_sources {
    cubemmi_source lhs, rhs;
} cubemmi_sources;

CUBEMMI_DEVICE cubemmi_source cubemmi_open_source(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                  const cubemmi_work *work, bool is_rhs) {
    const cubemmi_window window = cubemmi_open_window(global, arguments, work, is_rhs);
    const bool k_major = is_rhs ? global.stage.rhs.k_major : global.stage.lhs.k_major;
    const int line = (int)(is_rhs ? work->col : work->row), k = (int)work->first_k;
    const cubemmi_source source = {
        window,
        cubemmi_box_of(is_rhs ? &arguments->rhs_map : &arguments->lhs_map, window.input, work->batch,
                       k_major ? k : line, k_major ? line : k),
        cubemmi_coded_of(is_rhs ? &arguments->coded_rhs : &arguments->coded_lhs, window.matrix, work->batch)};
    return source;
}

/* The job that brings one input's stage, from `depth` into the block's share of K, to the ring's current slot. */
CUBEMMI_DEVICE cubemmi_load cubemmi_load_of(cubemmi_global_config global, cubemmi_sources sources,
                                            const cubemmi_team *team, int64_t depth, bool is_rhs) {
    const cubemmi_loader_config loader = is_rhs ? global.rhs : global.lhs;
    const cubemmi_stage_memory memory = is_rhs ? global.stage.rhs : global.stage.lhs;
    const cubemmi_source source = is_rhs ? sources.rhs : sources.lhs;
    cubemmi_load load = {loader,
                         memory,
                         cubemmi_advanced(source.window, depth),
                         source.box,
                         cubemmi_unit() - (loader.load_only ? 0 : global.load_planes * global.stage.tile.plane_size),
                         cubemmi_stage_in(team->ring, loader, memory),
                         cubemmi_full_barrier(&team->ring, team->ring.slot)};
    load.box.inner += memory.k_major ? (int)depth : 0;
    load.box.outer += memory.k_major ? 0 : (int)depth;
    return load;
}

/* This unit's whole part in filling the ring's current slot. */
CUBEMMI_DEVICE void cubemmi_fill_slot(cubemmi_global_config global, cubemmi_sources sources, const cubemmi_team *team,
                                      int64_t depth) {
    const cubemmi_load lhs = cubemmi_load_of(global, sources, team, depth, false),
                       rhs = cubemmi_load_of(global, sources, team, depth, true);
    const bool loads_lhs = lhs.loader.load_only != team->multiplies,
               loads_rhs = rhs.loader.load_only != team->multiplies;
    if (loads_lhs) cubemmi_start_copies(lhs);
    if (loads_rhs) cubemmi_start_copies(rhs);
    if (loads_lhs) cubemmi_run_tasks(lhs, 0);
    if (loads_rhs) cubemmi_run_tasks(rhs, 0);
}

CUBEMMI_DEVICE void cubemmi_decode_slot(cubemmi_global_config global, cubemmi_sources sources, const cubemmi_team *team,
                                        int64_t depth) {
    if (global.load_planes && team->multiplies) return;
    cubemmi_decode_stages(global, cubemmi_load_of(global, sources, team, depth, false),
                          cubemmi_load_of(global, sources, team, depth, true), sources.lhs.coded, sources.rhs.coded);
}

/* One of those two. */
typedef void (*cubemmi_slot_loader)(cubemmi_global_config global, cubemmi_sources sources, const cubemmi_team *team,
                                    int64_t depth);

CUBEMMI_DEVICE void cubemmi_await_own_copies(cubemmi_global_config global) {
    if (!(global.features & CUBEMMI_FEATURE_ASYNC_COPY) && !global.decodes) return;
    cubemmi_commit_copies();
    cubemmi_await_copies(0);
}

/* Between a unit's last read of a slot and the barrier after which it is refilled. */
CUBEMMI_DEVICE void cubemmi_leave_slot(cubemmi_global_config global) {
    if (global.features & CUBEMMI_FEATURE_TMA) cubemmi_yield_to_tma();
}

/* The whole cube waits until the ring's current slot is full. */
CUBEMMI_DEVICE void cubemmi_await_slot(cubemmi_global_config global, const cubemmi_team *team) {
    cubemmi_await_own_copies(global);
    if (global.features & CUBEMMI_FEATURE_TMA)
        cubemmi_await_phase(cubemmi_full_barrier(&team->ring, team->ring.slot), team->ring.phase);
    cubemmi_sync_cube();
}

/* A loop over K. */
typedef void (*cubemmi_staged_loop)(cubemmi_global_config global, cubemmi_sources sources, cubemmi_team *team,
                                    cubemmi_accumulator *sums, cubemmi_slot_loader fill);

/* One of those, with its loader and any mender. */
#define CUBEMMI_STAGED(sum)                                                 \
    sum, (config.global.decodes ? cubemmi_decode_slot : cubemmi_fill_slot), \
        (config.global.decodes && config.global.stage.lhs.global_type != CUBEMM_F32 ? cubemmi_mend_sums : NULL)

CUBEMMI_DEVICE void cubemmi_staged_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                         const cubemmi_work *work, cubemmi_team *team, cubemmi_staged_loop sum,
                                         cubemmi_slot_loader fill, cubemmi_mender mend, cubemmi_writer writer) {
    const cubemmi_global_config oriented = cubemmi_with_layouts(global, arguments->lhs.k_major, arguments->rhs.k_major);
    const cubemmi_sources sources = {cubemmi_open_source(oriented, arguments, work, false),
                                     cubemmi_open_source(oriented, arguments, work, true)};
    cubemmi_accumulator sums;
    /* Each role has its own copy of the loop, so that no plane needs the registers of both. */
    if (global.load_planes && team->plane < 0) {
        team->multiplies = false;
        sum(oriented, sources, team, &sums, fill);
        return;
    }
    const cubemmi_seat seat = {team->plane, cubemmi_scratch_of(global, team)};
    team->multiplies = true;
    cubemmi_zero_sums(&sums, global.stage.tile.accumulator, global.stage.accumulators);
    if (cubemmi_preloads(global.writer, &arguments->epilogue))
        cubemmi_preload_sums(global, cubemmi_open_output(global, &arguments->epilogue, work, seat), &sums);
    sum(oriented, sources, team, &sums, fill);
    const cubemmi_summed summed = {arguments, work, cubemmi_partition_origin(global.stage, seat.plane), seat.memory};
    if (mend) mend(oriented, summed, &sums);
    writer(global, arguments, work, &sums, seat);
}

/* ======== src/gpu/batch/spans.h ======== */

/* One to many: a cube walks the span of blocks that the schedule's mapping gives it, which may be one, or none. */

/* Finds block `index` of the cube's span, or returns false after the last. The span is worked out again for each block,
 * which keeps it out of the registers meanwhile. */
CUBEMMI_DEVICE bool cubemmi_find_work(cubemmi_work *work, cubemm_size block, int plane_size, const cubemmi_grid *grid,
                                      int64_t index) {
    const cubemmi_cubes place = cubemmi_place_in_grid();
    const cubemmi_span span =
        cubemmi_span_of(&grid->mapper, cubemmi_make_cubes(cubemmi_opaque_index(place.x), cubemmi_opaque_index(place.y),
                                                          cubemmi_opaque_index(place.z)));
    if (index >= cubemmi_volume_of(span.extent)) return false;
    cubemmi_cubes at = cubemmi_block_in_span(&grid->mapper, span, index);
    work->row = at.x * block.m;
    work->col = at.y * block.n;
    work->split = (int)cubemmi_divmod(&at.z, &grid->workspace_splits, false); /* so that it holds one register */
    work->first_k = work->split * grid->steps * block.k;
    work->batch = cubemmi_unflatten(at.z, &grid->batch, false);
    if (!grid->grouping.counts) return true;
    const cubemmi_slice_group group = cubemmi_find_group(&grid->grouping, (int)at.x, plane_size);
    work->row = group.first_place + (at.x - group.first_slice) * block.m;
    work->batch.on[0] = group.index;
    work->group_end = group.end;
    return true;
}

/* Most spans are one block, and then nothing need be worked out to know that it was the last. */
CUBEMMI_DEVICE int64_t cubemmi_longest_span(const cubemmi_grid *grid) {
    return cubemmi_volume_of(grid->mapper.span);
}

/* For a cube whose ring runs on from block to block. */
CUBEMMI_DEVICE void cubemmi_run_ring_spans(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                           cubemmi_staged_loop sum, cubemmi_slot_loader fill, cubemmi_mender mend,
                                           cubemmi_writer writer) {
    const cubemmi_grid *const grid = &arguments->grid;
    cubemmi_team team = cubemmi_form_team(batch);
    cubemmi_work work = CUBEMM_ZERO;
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    CUBEMMI_ROLLED
    for (int64_t index = 0; index < cubemmi_longest_span(grid); index++) {
        if (!cubemmi_find_work(&work, batch.global.stage.block, batch.global.stage.tile.plane_size, grid, index)) break;
        if (!cubemmi_is_surplus(batch.global.stage.block, grid, &work))
            cubemmi_staged_block(batch.global, arguments, &work, &team, sum, fill, mend, writer);
    }
    cubemmi_await_own_copies(batch.global);
}

CUBEMMI_DEVICE void cubemmi_run_spans(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                      cubemmi_main_loop sum, cubemmi_writer writer) {
    const cubemmi_grid *const grid = &arguments->grid;
    cubemmi_work work = CUBEMM_ZERO;
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    CUBEMMI_ROLLED
    for (int64_t index = 0; index < cubemmi_longest_span(grid); index++) {
        if (!cubemmi_find_work(&work, batch.global.stage.block, batch.global.stage.tile.plane_size, grid, index)) break;
        const cubemmi_seat seat = {cubemmi_plane(), 0};
        if (!cubemmi_is_surplus(batch.global.stage.block, grid, &work))
            cubemmi_do_block(batch.global, arguments, &work, seat, sum, writer);
    }
}

/* ======== src/gpu/global/loop/direct.h ======== */

/* The direct algorithm, for a few rows of lhs: each plane streams a few columns of rhs straight into registers. */

/* This lane's first vector in row 0 of an input. */
CUBEMMI_DEVICE const char *cubemmi_direct_start(const cubemmi_view *input, const cubemmi_work *work) {
    return cubemmi_matrix_of(input, work->batch) + work->first_k * input->col_stride +
           cubemmi_lane() * CUBEMMI_VECTOR_BYTES;
}

/* Rows past the edge read the last one, and are never stored. */
CUBEMMI_DEVICE int64_t cubemmi_direct_row(const cubemmi_view *input, int64_t index, bool checked) {
    return checked ? cubemmi_min64(index, input->rows - 1) : index;
}

CUBEMMI_DEVICE bool cubemmi_direct_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                       const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_stage_config stage = global.stage;
    const bool checked = global.bounds == CUBEMM_BOUNDS_CHECKED;
    const int64_t col = work->col + seat.plane * stage.partition.n;
    const cubemm_size partition = stage.partition;
    if (global.bounds == CUBEMM_BOUNDS_TERMINATE && col >= arguments->rhs.rows) return false;
    cubemmi_zero_sums(sums, stage.tile.accumulator, stage.accumulators);
    const int size = cubemmi_size_of(stage.lhs.type), tile_bytes = stage.tile.size.k * size;
    const int64_t bytes = cubemmi_depth_of(stage, arguments, work) * size - cubemmi_lane() * CUBEMMI_VECTOR_BYTES;
    const char *lhs[CUBEMMI_MAX_DIRECT_VECTORS], *rhs[CUBEMMI_MAX_DIRECT_VECTORS];
    const cubemmi_view *const a = &arguments->lhs, *const b = &arguments->rhs;
    const char *const lhs_start = cubemmi_direct_start(a, work), *const rhs_start = cubemmi_direct_start(b, work);
    CUBEMMI_UNROLL
    for (int m = 0; m < partition.m; m++)
        lhs[m] = lhs_start + cubemmi_row_at(a, cubemmi_direct_row(a, work->row + m, checked)) * a->row_stride;
    CUBEMMI_UNROLL
    for (int n = 0; n < partition.n; n++) {
        rhs[n] = rhs_start + cubemmi_direct_row(b, col + n, checked) * b->row_stride;
        CUBEMMI_ROLLED
        for (int k = 0; k < arguments->rhs.prefetch_steps * partition.k && k * tile_bytes < bytes; k++)
            cubemmi_prefetch(rhs[n] + k * tile_bytes);
    }
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();

    CUBEMMI_ROLLED
    for (int64_t done = 0; done < bytes; done += partition.k * tile_bytes) {
        const int left = cubemmi_left_of(bytes, done);
        cubemmi_vector columns[CUBEMMI_MAX_DIRECT_VECTORS];
        CUBEMMI_UNROLL
        for (int i = 0; i < partition.k * partition.n; i++) {
            const int offset = i / partition.n * tile_bytes;
            columns[i] = cubemmi_load_global(rhs[i % partition.n] + done + offset, CUBEMMI_VECTOR_BYTES,
                                             !checked || offset < left);
        }
        CUBEMMI_UNROLL
        for (int i = 0; i < partition.k * partition.m; i++) {
            const int k = i / partition.m, m = i % partition.m;
            const cubemmi_vector row = cubemmi_load_global(lhs[m] + done + k * tile_bytes, CUBEMMI_VECTOR_BYTES,
                                                           !checked || k * tile_bytes < left);
            CUBEMMI_UNROLL
            for (int n = 0; n < partition.n; n++)
                cubemmi_plane_vec_multiply(stage, sums, m * partition.n + n, row, columns[k * partition.n + n]);
        }
    }
    return true;
}

/* ======== src/gpu/global/loop/double.h ======== */

/* The double and ordered algorithms: load one stage while multiplying the other, with one barrier between them. Ordered
 * has a single stage of lhs. A plane loads only the rows that it multiplies, so it can replace them as soon as its last
 * fragments of them are in registers. */

/* The tasks that a multiplying unit puts down between its products. */
CUBEMMI_DEVICE int cubemmi_interleaved_tasks(cubemmi_loader_config loader) {
    return loader.load_only ? 0 : cubemmi_held_tasks(loader);
}

/* They follow the last products, one each and lhs's first, which gives them the longest to arrive. */
CUBEMMI_DEVICE void cubemmi_multiply_and_load(cubemmi_global_config global, cubemmi_partition partition,
                                              cubemmi_accumulator *sums, cubemmi_load lhs, cubemmi_load rhs,
                                              bool loads) {
    const cubemmi_stage_config stage = global.stage;
    const bool ordered = global.algorithm == CUBEMM_ALGORITHM_ORDERED;
    const int products = cubemmi_count_products(stage), lhs_tasks = cubemmi_interleaved_tasks(lhs.loader),
              tasks = lhs_tasks + cubemmi_interleaved_tasks(rhs.loader);
    const int first = products - cubemmi_min(tasks, ordered ? products / stage.partition.k : products);
    cubemmi_vector lhs_held[CUBEMMI_HELD_TASKS] = CUBEMM_ZERO, rhs_held[CUBEMMI_HELD_TASKS] = CUBEMM_ZERO;
    cubemmi_tile_fragments fragments = CUBEMM_ZERO;
    const bool loads_lhs = loads && !lhs.loader.load_only, loads_rhs = loads && !rhs.loader.load_only;
    const bool holds_lhs = loads_lhs && cubemmi_start_job(lhs, lhs_held),
               holds_rhs = loads_rhs && cubemmi_start_job(rhs, rhs_held);
    CUBEMMI_UNROLL
    for (int index = 0; index < first + cubemmi_max(tasks, products - first); index++) {
        const int task = index - first;
        if (index < products) cubemmi_do_product(stage, partition, &fragments, sums, index);
        if (ordered && task == 0) cubemmi_sync_plane();
        if (holds_lhs && task >= 0 && task < lhs_tasks) cubemmi_put_task(lhs, lhs_held[task], task);
        if (holds_rhs && task >= lhs_tasks) cubemmi_put_task(rhs, rhs_held[task - lhs_tasks], task - lhs_tasks);
    }
    if (loads_lhs) cubemmi_run_tasks(lhs, holds_lhs ? lhs_tasks : 0);
    if (loads_rhs) cubemmi_run_tasks(rhs, holds_rhs ? tasks - lhs_tasks : 0);
}

/* The first round only loads. Its slot was last read two rounds ago, so the next block needs no barrier to start. */
CUBEMMI_DEVICE void cubemmi_double_sum(cubemmi_global_config global, cubemmi_sources sources, cubemmi_team *team,
                                       cubemmi_accumulator *sums, cubemmi_slot_loader fill) {
    const int64_t end = sources.lhs.window.depth;
    if (global.algorithm == CUBEMM_ALGORITHM_ORDERED) cubemmi_sync_plane();
    CUBEMMI_ROLLED
    for (int64_t depth = 0; depth < end + (depth ? global.stage.block.k : 0); depth += global.stage.block.k) {
        const cubemmi_partition partition = cubemmi_current_partition(global, team);
        if (depth) {
            cubemmi_leave_slot(global);
            cubemmi_await_slot(global, team);
            cubemmi_next_slot(&team->ring, global.stages);
        }
        if (depth && team->multiplies)
            cubemmi_multiply_and_load(global, partition, sums, cubemmi_load_of(global, sources, team, depth, false),
                                      cubemmi_load_of(global, sources, team, depth, true), depth < end);
        else if (depth < end)
            fill(global, sources, team, depth);
    }
}

/* ======== src/gpu/global/load/multistage_loader.h ======== */

/* The multistage algorithm's loader fills one input's stages with a team's own units, from any strides, with zeros
 * beyond the edges. It copies whole vectors if it can, else single elements of 4 bytes or more, which also transposes,
 * and else gathers through registers. */

typedef struct cubemmi_loader {
    const char *next; /* this unit's first element of the next stage; or, to gather rows, that stage's in row 0 */
    int extent_left;  /* rows of lhs or columns of rhs, from the block's first */
} cubemmi_loader;

/* A team's units cover `outer` rows by `inner` elements of a stage at a time, and this unit starts at first_outer and
 * first_inner. */
typedef struct cubemmi_load_pattern {
    int outer, inner, first_outer, first_inner;
} cubemmi_load_pattern;

/* Neighbouring units take neighbouring runs of `bytes` along a row. */
CUBEMMI_DEVICE cubemmi_load_pattern cubemmi_run_pattern(cubemmi_stage_memory memory, int units, int bytes) {
    const int width = bytes / cubemmi_size_of(memory.type), across = cubemmi_inner_of(memory) / width;
    const int unit = cubemmi_unit() % units;
    const cubemmi_load_pattern pattern = {units / across, across * width, unit / across, unit % across * width};
    return pattern;
}

/* Runs of 8 lanes go across the stage's rows: whole sectors of a transposed input, and no bank twice. */
CUBEMMI_DEVICE cubemmi_load_pattern cubemmi_element_pattern(cubemmi_stage_memory memory, int units) {
    const int inner = cubemmi_min(cubemmi_inner_of(memory), units / 8), unit = cubemmi_unit() % units;
    const cubemmi_load_pattern pattern = {units / inner, inner, unit % 8 + unit / (8 * inner) * 8, unit / 8 % inner};
    return pattern;
}

/* A 16-bit stage lies as its input does, so short runs let one load of a plane cover few cache lines. */
CUBEMMI_DEVICE int cubemmi_gathered_bytes(cubemmi_stage_memory memory, int units) {
    return cubemmi_size_of(memory.type) == 2 && cubemmi_inner_of(memory) <= 2 * units ? 4 : CUBEMMI_VECTOR_BYTES;
}

CUBEMMI_DEVICE bool cubemmi_copies_vectors(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return memory.type == memory.global_type && input->vectorized;
}

CUBEMMI_DEVICE bool cubemmi_copies_elements(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return cubemmi_size_of(memory.global_type) >= 4 && !input->vectorized;
}

CUBEMMI_DEVICE int64_t cubemmi_outer_stride(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return memory.k_major ? input->row_stride : input->col_stride;
}

CUBEMMI_DEVICE int64_t cubemmi_inner_stride(cubemmi_stage_memory memory, const cubemmi_view *input) {
    return memory.k_major ? input->col_stride : input->row_stride;
}

CUBEMMI_DEVICE cubemmi_loader cubemmi_start_loader(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                                   const cubemmi_work *work, bool is_rhs) {
    const int64_t first = is_rhs ? work->col : work->row;
    const cubemmi_load_pattern pattern =
        cubemmi_copies_vectors(memory, input) ? cubemmi_run_pattern(memory, units, CUBEMMI_VECTOR_BYTES)
        : cubemmi_copies_elements(memory, input)
            ? cubemmi_element_pattern(memory, units)
            : cubemmi_run_pattern(memory, units, cubemmi_gathered_bytes(memory, units));
    cubemmi_loader loader = {cubemmi_matrix_of(input, work->batch) + work->first_k * input->col_stride,
                             cubemmi_left_of(is_rhs ? input->rows : cubemmi_end_of(input, work), first)};
    if (is_rhs || !input->order)
        loader.next += first * input->row_stride + pattern.first_outer * cubemmi_outer_stride(memory, input) +
                       pattern.first_inner * cubemmi_inner_stride(memory, input);
    return loader;
}

/* Each of the three ways takes the rows, and the elements of a row, that are in bounds from the stage's corner. */
CUBEMMI_DEVICE void cubemmi_copy_vectors(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                         const char *from, cubemmi_shared stage, int outer_left, int inner_left) {
    const cubemmi_load_pattern pattern = cubemmi_run_pattern(memory, units, CUBEMMI_VECTOR_BYTES);
    const int valid = cubemmi_min(cubemmi_max(inner_left - pattern.first_inner, 0) * cubemmi_size_of(memory.type),
                                  CUBEMMI_VECTOR_BYTES);
    CUBEMMI_UNROLL
    for (int outer = 0; outer < cubemmi_outer_of(memory); outer += pattern.outer) {
        cubemmi_copy_async(stage + cubemmi_stage_offset(memory, pattern.first_outer + outer, pattern.first_inner), from,
                           CUBEMMI_VECTOR_BYTES, outer < outer_left - pattern.first_outer ? valid : 0);
        from += pattern.outer * cubemmi_outer_stride(memory, input);
    }
}

CUBEMMI_DEVICE void cubemmi_copy_elements(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                          const char *from, cubemmi_shared stage, int outer_left, int inner_left) {
    const cubemmi_load_pattern pattern = cubemmi_element_pattern(memory, units);
    const int size = cubemmi_size_of(memory.type);
    CUBEMMI_UNROLL
    for (int outer = 0; outer < cubemmi_outer_of(memory); outer += pattern.outer) {
        const int valid = outer < outer_left - pattern.first_outer ? inner_left - pattern.first_inner : 0;
        const char *element = from;
        CUBEMMI_UNROLL
        for (int inner = 0; inner < cubemmi_inner_of(memory); inner += pattern.inner) {
            cubemmi_copy_async(
                stage + cubemmi_stage_offset(memory, pattern.first_outer + outer, pattern.first_inner + inner), element,
                size, inner < valid ? size : 0);
            element += pattern.inner * cubemmi_inner_stride(memory, input);
        }
        from += pattern.outer * cubemmi_outer_stride(memory, input);
    }
}

CUBEMMI_DEVICE void cubemmi_gather_runs(cubemmi_stage_memory memory, int units, const cubemmi_view *input,
                                        const char *from, cubemmi_shared stage, int outer_left, int inner_left) {
    enum { MOST_RUNS = 8, MOST_LOADS = 16 }; /* in flight, which is all that the spare registers hold */
    const int bytes = cubemmi_gathered_bytes(memory, units), size = cubemmi_size_of(memory.type);
    const cubemmi_load_pattern pattern = cubemmi_run_pattern(memory, units, bytes);
    const int together =
        cubemmi_min(size >= 4 ? 2 : MOST_LOADS * size / bytes, cubemmi_outer_of(memory) / pattern.outer);
    CUBEMMI_ROLLED
    for (int outer = pattern.first_outer; outer < cubemmi_outer_of(memory); outer += together * pattern.outer) {
        cubemmi_vector runs[MOST_RUNS];
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++) {
            const int valid = outer + i * pattern.outer < outer_left ? inner_left - pattern.first_inner : 0;
            runs[i] = cubemmi_gather(from, cubemmi_inner_stride(memory, input), valid, memory.global_type, memory.type,
                                     bytes);
            from += pattern.outer * cubemmi_outer_stride(memory, input);
        }
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++)
            cubemmi_store_shared(stage + cubemmi_stage_offset(memory, outer + i * pattern.outer, pattern.first_inner),
                                 runs[i].words, bytes);
    }
}

CUBEMMI_DEVICE void cubemmi_load_stage(cubemmi_loader *loader, cubemmi_stage_memory memory, int units,
                                       const cubemmi_view *input, cubemmi_shared stage, int depth_left) {
    const int outer_left = memory.k_major ? loader->extent_left : depth_left,
              inner_left = memory.k_major ? depth_left : loader->extent_left;
    if (cubemmi_copies_vectors(memory, input))
        cubemmi_copy_vectors(memory, units, input, loader->next, stage, outer_left, inner_left);
    else if (cubemmi_copies_elements(memory, input))
        cubemmi_copy_elements(memory, units, input, loader->next, stage, outer_left, inner_left);
    else
        cubemmi_gather_runs(memory, units, input, loader->next, stage, outer_left, inner_left);
    loader->next += memory.depth * input->col_stride;
}

/* ======== src/gpu/global/load/multistage_gather.h ======== */

/* The multistage algorithm's loader for an lhs whose rows are gathered. It looks them up for every stage, since no
 * registers are left to keep them. */

CUBEMMI_DEVICE void cubemmi_copy_ordered_vectors(cubemmi_loader loader, cubemmi_stage_memory memory, int units,
                                                 const cubemmi_view *input, int place, cubemmi_shared stage,
                                                 int depth_left) {
    enum { MOST_ROWS = 4 }; /* in flight */
    const cubemmi_load_pattern pattern = cubemmi_run_pattern(memory, units, CUBEMMI_VECTOR_BYTES);
    const int size = cubemmi_size_of(memory.type), turns = memory.extent / pattern.outer,
              together = cubemmi_min(turns & -turns, MOST_ROWS);
    const int valid = cubemmi_min(cubemmi_max(depth_left - pattern.first_inner, 0) * size, CUBEMMI_VECTOR_BYTES);
    CUBEMMI_ROLLED
    for (int line = pattern.first_outer; line < memory.extent; line += together * pattern.outer) {
        int rows[MOST_ROWS] = CUBEMM_ZERO;
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++) rows[i] = cubemmi_ordered_row(input, place + line + i * pattern.outer);
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++)
            cubemmi_copy_async(stage + cubemmi_stage_offset(memory, line + i * pattern.outer, pattern.first_inner),
                               loader.next + rows[i] * input->row_stride + pattern.first_inner * size,
                               CUBEMMI_VECTOR_BYTES, line + i * pattern.outer < loader.extent_left ? valid : 0);
    }
}

CUBEMMI_DEVICE void cubemmi_copy_ordered_elements(cubemmi_loader loader, cubemmi_stage_memory memory, int units,
                                                  const cubemmi_view *input, int place, cubemmi_shared stage,
                                                  int depth_left) {
    const int size = cubemmi_size_of(memory.type);
    CUBEMMI_ROLLED
    for (int index = cubemmi_unit() % units; index < memory.extent * memory.depth; index += units) {
        const int line = (int)((uint32_t)index / (uint32_t)memory.depth), k = index - line * memory.depth;
        const int valid = line < loader.extent_left && k < depth_left;
        const char *const from =
            loader.next + cubemmi_ordered_row(input, place + line) * input->row_stride + k * input->col_stride;
        const cubemmi_shared to =
            stage + cubemmi_stage_offset(memory, memory.k_major ? line : k, memory.k_major ? k : line);
        if (cubemmi_size_of(memory.global_type) >= 4)
            cubemmi_copy_async(to, from, size, valid * size);
        else
            cubemmi_store_shared(to, cubemmi_gather(from, 0, valid, memory.global_type, memory.type, size).words, size);
    }
}

CUBEMMI_DEVICE void cubemmi_load_ordered_stage(cubemmi_loader *loader, cubemmi_stage_memory memory, int units,
                                               const cubemmi_view *input, int place, cubemmi_shared stage,
                                               int depth_left) {
    if (memory.k_major && cubemmi_copies_vectors(memory, input))
        cubemmi_copy_ordered_vectors(*loader, memory, units, input, place, stage, depth_left);
    else
        cubemmi_copy_ordered_elements(*loader, memory, units, input, place, stage, depth_left);
    loader->next += memory.depth * input->col_stride;
}

/* ======== src/gpu/global/loop/multistage.h ======== */

/* The multistage algorithm: a team keeps all but one stage of a ring in flight while it multiplies that one. Fragments
 * are loaded a tile ahead, across the end of a stage too, so the one barrier per stage has products to hide behind. */

CUBEMMI_DEVICE void cubemmi_sync_team(cubemmi_stage_config stage) {
    if (stage.planes == 1)
        cubemmi_sync_plane();
    else
        cubemmi_sync_cube();
}

typedef struct cubemmi_loaders {
    cubemmi_loader lhs, rhs;
    int64_t depth_left; /* of K, from the next stage; it goes on falling below zero */
    int first_place;
} cubemmi_loaders;

/* Commits a group even after the end of K, so that a wait always counts the same. */
CUBEMMI_DEVICE void cubemmi_load_next_stage(cubemmi_loaders *loaders, cubemmi_stage_config stage,
                                            const cubemmi_arguments *arguments, cubemmi_shared slot) {
    if (loaders->depth_left > 0) {
        const int depth = (int)cubemmi_min64(loaders->depth_left, stage.block.k);
        if ((stage.lhs.k_major || !stage.lhs.follows_global) && arguments->lhs.order)
            cubemmi_load_ordered_stage(&loaders->lhs, stage.lhs, stage.units, &arguments->lhs, loaders->first_place,
                                       slot, depth);
        else
            cubemmi_load_stage(&loaders->lhs, stage.lhs, stage.units, &arguments->lhs, slot, depth);
        cubemmi_load_stage(&loaders->rhs, stage.rhs, stage.units, &arguments->rhs, slot + (uint32_t)stage.lhs.bytes,
                           depth);
    }
    loaders->depth_left -= stage.block.k;
    cubemmi_commit_copies();
}

CUBEMMI_DEVICE bool cubemmi_multistage_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                           const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_position origin = cubemmi_plane_origin(global, seat.plane);
    const cubemmi_shared ring = seat.memory, last = ring + (uint32_t)(global.ring_bytes - global.stage_bytes);
    cubemmi_loaders loaders = {cubemmi_start_loader(stage.lhs, stage.units, &arguments->lhs, work, false),
                               cubemmi_start_loader(stage.rhs, stage.units, &arguments->rhs, work, true),
                               cubemmi_depth_of(stage, arguments, work), (int)work->row};
    cubemmi_fragments fragments[2] = CUBEMM_ZERO;
    cubemmi_shared current = ring, vacant = ring;
    int filling = global.stages - 1; /* the first rounds only load; sharing the loop halves the loaders' code */
    cubemmi_zero_sums(sums, stage.tile.accumulator, stage.accumulators);

    CUBEMMI_ROLLED
    while (filling || loaders.depth_left > (int64_t)(1 - global.stages) * stage.block.k) {
        cubemmi_load_next_stage(&loaders, stage, arguments, vacant);
        if (filling) {
            vacant += (uint32_t)global.stage_bytes;
            if (--filling) continue;
            cubemmi_await_copies(global.stages - 2);
            cubemmi_sync_team(stage);
            cubemmi_load_fragments(&fragments[0], stage, current, origin, 0);
            continue;
        }
        CUBEMMI_UNROLL
        for (int k = 0; k < stage.partition.k; k++) {
            if (k == stage.partition.k - 1) {
                cubemmi_await_copies(global.stages - 2);
                cubemmi_sync_team(stage);
                vacant = current;
                current = current == last ? ring : current + (uint32_t)global.stage_bytes;
            }
            cubemmi_load_fragments(&fragments[(k + 1) % 2], stage, current, origin, (k + 1) % stage.partition.k);
            cubemmi_multiply_fragments(sums, stage, &fragments[k % 2]);
        }
    }
    cubemmi_sync_team(stage); /* the writer takes over the ring's memory */
    return true;
}

CUBEMMI_DEVICE bool cubemmi_multistage_sum_in_layouts(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                      const cubemmi_work *work, cubemmi_accumulator *sums,
                                                      cubemmi_seat seat) {
    CUBEMMI_IN_LAYOUTS(arguments, cubemmi_multistage_sum, global, arguments, work, sums, seat);
    return true;
}

#define CUBEMMI_MULTISTAGE_LOOP                                                       \
    (config.global.stage.lhs.follows_global || config.global.stage.rhs.follows_global \
         ? cubemmi_multistage_sum_in_layouts                                          \
         : cubemmi_multistage_sum)

/* ======== src/gpu/global/loop/naive.h ======== */

/* The naive algorithm: each unit takes one dot product, a vector at a time. */

CUBEMMI_DEVICE bool cubemmi_naive_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                      const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_stage_config stage = global.stage;
    const cubemm_type type = stage.tile.accumulator;
    const cubemmi_position at = cubemmi_partition_origin(stage, seat.plane);
    const cubemmi_coord row = {at.row, 0}, col = {at.col, 0};
    const int count = stage.block.k;
    cubemmi_window lhs = cubemmi_open_window(global, arguments, work, false),
                   rhs = cubemmi_open_window(global, arguments, work, true);
    if (global.bounds != CUBEMM_BOUNDS_NONE && (at.row >= lhs.lines || at.col >= rhs.lines)) return false;
    cubemmi_zero_sums(sums, type, 1);
    CUBEMMI_ROLLED
    for (; lhs.depth > 0; lhs = cubemmi_advanced(lhs, count), rhs = cubemmi_advanced(rhs, count)) {
        const int valid = cubemmi_count_inside(lhs, row, true, count);
        const cubemmi_vector a = cubemmi_fetch(lhs, row, true, stage.lhs.type, count, valid),
                             b = cubemmi_fetch(rhs, col, true, stage.rhs.type, count, valid);
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            cubemmi_add_product(sums, type, 0, cubemmi_unpack(a.words, i, stage.lhs.type),
                                cubemmi_unpack(b.words, i, stage.rhs.type));
    }
    return true;
}

/* ======== src/gpu/global/loop/perpendicular.h ======== */

/* The perpendicular algorithm, for one row of lhs and a row-major rhs: each unit owns a vector of neighbouring outputs.
 * For a segment of K each lane loads one vector of lhs, and these are handed round the plane in turn. */

CUBEMMI_DEVICE void cubemmi_perpendicular_segment(cubemmi_stage_config stage, cubemmi_window lhs, cubemmi_window rhs,
                                                  int col, cubemmi_accumulator *sums) {
    const int count = stage.tile.size.n, lanes = (int)cubemmi_ceil_div(cubemmi_min64(lhs.depth, stage.block.k), count);
    const cubemmi_coord own = {0, cubemmi_lane() * count};
    const cubemmi_vector mine =
        cubemmi_fetch(lhs, own, true, stage.lhs.type, count, cubemmi_count_inside(lhs, own, true, count));
    CUBEMMI_ROLLED
    for (int lane = 0; lane < lanes; lane++) {
        cubemmi_vector factors, pieces[CUBEMMI_VECTOR_BYTES];
        CUBEMMI_UNROLL
        for (int i = 0; i < CUBEMMI_VECTOR_BYTES / 4; i++) factors.words[i] = cubemmi_word_of_lane(mine.words[i], lane);
        CUBEMMI_UNROLL
        for (int k = 0; k < count; k++) {
            const cubemmi_coord coord = {col, lane * count + k};
            pieces[k] =
                cubemmi_fetch(rhs, coord, false, stage.rhs.type, count, cubemmi_count_inside(rhs, coord, false, count));
        }
        CUBEMMI_UNROLL
        for (int i = 0; i < count * count; i++)
            cubemmi_add_product(sums, stage.tile.accumulator, i % count,
                                cubemmi_unpack(factors.words, i / count, stage.lhs.type),
                                cubemmi_unpack(pieces[i / count].words, i % count, stage.rhs.type));
    }
}

/* Each plane starts at another segment, so that they do not all wait for the same line of lhs. */
CUBEMMI_DEVICE bool cubemmi_perpendicular_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                              const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_stage_config stage = global.stage;
    const int plane = seat.plane;
    const cubemmi_position origin = cubemmi_partition_origin(stage, plane);
    const cubemmi_window lhs = cubemmi_open_window(global, arguments, work, false),
                         rhs = cubemmi_open_window(global, arguments, work, true);
    const int64_t end = cubemmi_round_up(cubemmi_max64(lhs.depth, 0), stage.block.k);
    int64_t depth = (int64_t)plane * stage.block.k;
    if (global.bounds != CUBEMM_BOUNDS_NONE && plane * (stage.block.n / stage.planes) >= rhs.lines) return false;
    cubemmi_zero_sums(sums, stage.tile.accumulator, stage.accumulators);
    CUBEMMI_ROLLED
    for (int64_t done = 0; done < end; done += stage.block.k, depth += stage.block.k) {
        if (depth >= end) depth = 0;
        cubemmi_perpendicular_segment(stage, cubemmi_advanced(lhs, depth), cubemmi_advanced(rhs, depth), origin.col,
                                      sums);
    }
    return true;
}

/* ======== src/gpu/global/loop/simple.h ======== */

/* The simple algorithm: load a stage, then multiply it. Only other cubes can hide the wait. */

CUBEMMI_DEVICE void cubemmi_simple_sum(cubemmi_global_config global, cubemmi_sources sources, cubemmi_team *team,
                                       cubemmi_accumulator *sums, cubemmi_slot_loader fill) {
    CUBEMMI_ROLLED
    for (int64_t depth = 0; depth < sources.lhs.window.depth; depth += global.stage.block.k) {
        cubemmi_leave_slot(global);
        cubemmi_sync_cube();
        fill(global, sources, team, depth);
        cubemmi_await_slot(global, team);
        cubemmi_multiply_partition(global.stage, cubemmi_current_partition(global, team), sums);
        cubemmi_next_slot(&team->ring, global.stages);
    }
}

/* ======== src/gpu/global/loop/specialized.h ======== */

/* The specialized algorithm: load-only planes fill a ring and the others empty it, meeting only at its barriers. */

CUBEMMI_DEVICE void cubemmi_announce_load(cubemmi_loader_config loader, cubemmi_shared full) {
    if (cubemmi_loads_async(loader.kind)) cubemmi_arrive_after_copies(full);
    if (cubemmi_loads_through_registers(loader.kind)) cubemmi_arrive(full);
}

CUBEMMI_DEVICE void cubemmi_specialized_sum(cubemmi_global_config global, cubemmi_sources sources, cubemmi_team *team,
                                            cubemmi_accumulator *sums, cubemmi_slot_loader fill) {
    cubemmi_ring *const ring = &team->ring;
    /* A unit that nobody waits for could fall two phases behind, and then wait for ever. */
    const bool idle =
        global.lhs.kind == CUBEMM_LOADER_TMA && global.rhs.kind == CUBEMM_LOADER_TMA && cubemmi_unit() != 0;
    CUBEMMI_ROLLED
    for (int64_t depth = 0; depth < sources.lhs.window.depth; depth += global.stage.block.k) {
        const cubemmi_shared full = cubemmi_full_barrier(ring, ring->slot),
                             empty = cubemmi_empty_barrier(ring, ring->slot);
        if (team->multiplies) {
            cubemmi_await_phase(full, ring->phase);
            cubemmi_multiply_partition(global.stage, cubemmi_current_partition(global, team), sums);
            cubemmi_leave_slot(global);
            cubemmi_sync_plane();
            if (cubemmi_lane() == 0) cubemmi_arrive(empty);
        } else if (!idle) {
            cubemmi_await_phase(empty, ring->phase ^ 1);
            fill(global, sources, team, depth);
            cubemmi_announce_load(global.lhs, full);
            cubemmi_announce_load(global.rhs, full);
        }
        cubemmi_next_slot(ring, global.stages);
    }
}

/* ======== src/gpu/global/loop/streaming.h ======== */

/* The streaming algorithm, for a few rows of lhs and quantised weights. Each lane decodes one group of each of those
 * rows, and then the same group of each of its plane's columns. All are one loop, so the decoders are compiled once. */

typedef struct cubemmi_held_rows {
    float values[4][CUBEMMI_GROUP];
} cubemmi_held_rows;

CUBEMMI_DEVICE void cubemmi_hold_row(cubemmi_held_rows *held, int rows, int row, const cubemmi_group *group) {
    CUBEMMI_UNROLL
    for (int i = 0; i < rows * CUBEMMI_GROUP; i++) {
        float *const value = &held->values[i / CUBEMMI_GROUP][i % CUBEMMI_GROUP];
        const float old = *value, fresh = cubemmi_value_in(group, i % CUBEMMI_GROUP);
        *value = rows == 1 || i / CUBEMMI_GROUP == row ? fresh : old;
    }
}

/* A scale multiplies its half's sum, not each value. */
CUBEMMI_DEVICE float cubemmi_dot_by_halves(const float *row, const cubemmi_group *group) {
    float halves[2] = {0, 0};
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP; i++)
        halves[i / CUBEMMI_HALF_GROUP] = cubemmi_fma_f32(row[i], group->codes[i], halves[i / CUBEMMI_HALF_GROUP]);
    return cubemmi_fma_f32(halves[0], group->scales[0], cubemmi_mul_f32(halves[1], group->scales[1]));
}

CUBEMMI_DEVICE float cubemmi_dot_by_values(const float *row, const cubemmi_group *group) {
    float dot = 0;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_GROUP; i++) dot = cubemmi_fma_f32(row[i], cubemmi_value_in(group, i), dot);
    return dot;
}

/* Products with codes may overflow before a small scale, or underflow before a large one. Both are rare. */
CUBEMMI_DEVICE void cubemmi_stream_column(cubemm_size partition, cubemmi_accumulator *sums,
                                          const cubemmi_held_rows *held, int col, const cubemmi_group *group) {
    const bool magnifies = cubemmi_magnitude(group->scales[0]) > 1 || cubemmi_magnitude(group->scales[1]) > 1;
    CUBEMMI_UNROLL
    for (int row = 0; row < partition.m; row++) {
        float dot = cubemmi_dot_by_halves(held->values[row], group);
        if (magnifies || !cubemmi_is_finite(dot)) dot = cubemmi_dot_by_values(held->values[row], group);
        CUBEMMI_UNROLL
        for (int n = 0; n < partition.n; n++) sums->f32[row * partition.n + n] += n == col ? dot : 0;
    }
}

/* The loop waits for each column in turn, so their bytes are asked for well before. */
CUBEMMI_DEVICE void cubemmi_prefetch_columns(cubemmi_coded rhs, int64_t first_col, int cols, int64_t group) {
    const cubemmi_coded_matrix *const matrix = &rhs.input->matrix;
    const uint8_t *const first = rhs.data + first_col * matrix->line_stride + group * rhs.input->eight_groups_bytes / 8;
    CUBEMMI_ROLLED
    for (int col = 0; col < cols; col++) cubemmi_prefetch_near((const char *)first + col * matrix->line_stride);
}

CUBEMMI_DEVICE bool cubemmi_streaming_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                          const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_coded lhs = cubemmi_coded_of(&arguments->coded_lhs, cubemmi_matrix_of(&arguments->lhs, work->batch),
                                               work->batch),
                        rhs = cubemmi_coded_of(&arguments->coded_rhs, cubemmi_matrix_of(&arguments->rhs, work->batch),
                                               work->batch);
    const int64_t first_col = work->col + seat.plane * stage.partition.n;
    const int64_t first = work->first_k / CUBEMMI_GROUP + cubemmi_lane(),
                  end = (work->first_k + cubemmi_depth_of(stage, arguments, work)) / CUBEMMI_GROUP;
    const int rows = cubemmi_min(cubemmi_left_of(cubemmi_end_of(&arguments->lhs, work), work->row), stage.partition.m);
    const int cols = cubemmi_min(cubemmi_left_of(arguments->rhs.rows, first_col), stage.partition.n);
    cubemmi_held_rows held = CUBEMM_ZERO;
    cubemmi_zero_sums(sums, CUBEMM_F32, stage.accumulators);
    if (first < end) cubemmi_prefetch_columns(rhs, first_col, cols, first);
    CUBEMMI_ROLLED
    for (int64_t number = first; cols && number < end; number += stage.tile.plane_size) {
        if (number + stage.tile.plane_size < end)
            cubemmi_prefetch_columns(rhs, first_col, cols, number + stage.tile.plane_size);
        CUBEMMI_ROLLED
        for (int turn = -rows; turn < cols; turn++) {
            cubemmi_group group = CUBEMM_ZERO;
            cubemmi_decode_group(&group, cubemmi_either(turn < 0, lhs, rhs),
                                 turn < 0 ? cubemmi_row_at(&arguments->lhs, work->row + rows + turn) : first_col + turn,
                                 number);
            if (turn < 0)
                cubemmi_hold_row(&held, stage.partition.m, rows + turn, &group);
            else
                cubemmi_stream_column(stage.partition, sums, &held, turn, &group);
        }
    }
    return true; /* even with no columns, or the compiler could not tell that the lanes meet again */
}

/* ======== src/gpu/global/write/strip_writer.h ======== */

/* The writer that takes any output. A plane stashes a strip of its sums in shared memory, then drains it with its lanes
 * along the output's rows. Draining is a rolled loop, and is also where the cubes of a split add up their sums. */

/* Swizzled so that the stash and both widths of drain are all free of bank conflicts. */
CUBEMMI_DEVICE uint32_t cubemmi_strip_offset(int element, cubemm_type type) {
    const uint32_t byte = (uint32_t)(element * cubemmi_size_of(type)), line = byte / CUBEMMI_SWIZZLE_BYTES;
    return byte ^ (line % 4 * 2 | line % 2) * CUBEMMI_VECTOR_BYTES;
}

/* In the output's orientation. */
CUBEMMI_DEVICE int cubemmi_strip_width(cubemmi_writer_config writer) {
    return writer.transposes ? CUBEMMI_PLANE_ROWS : writer.strip_cols;
}

CUBEMMI_DEVICE void cubemmi_stash_strip(cubemmi_global_config global, const cubemmi_accumulator *sums, int strip,
                                        cubemmi_shared scratch) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int size = cubemmi_size_of(tile.accumulator), width = cubemmi_strip_width(global.writer);
    const int count = global.stage.accumulators / global.writer.strips;
    const int neighbours =
        tile.flavor == CUBEMM_FLAVOR_REGISTER ? cubemmi_min(tile.size.n, CUBEMMI_VECTOR_BYTES / size) : 2;
    const int run = global.writer.transposes ? 1 : neighbours;
    CUBEMMI_UNROLL
    for (int first = 0; first < count; first += run) {
        const cubemmi_position at = cubemmi_sum_position(tile, first);
        const int element = global.writer.transposes ? at.col * width + at.row : at.row * width + at.col;
        cubemmi_vector vector = CUBEMM_ZERO;
        CUBEMMI_UNROLL
        for (int i = 0; i < run; i++)
            cubemmi_pack(vector.words, i, tile.accumulator, cubemmi_take_sum(tile, sums, strip * count + first + i));
        cubemmi_store_shared(scratch + cubemmi_strip_offset(element, tile.accumulator), vector.words, run * size);
    }
}

/* A stashed strip, and its place in the output. */
typedef struct cubemmi_strip {
    cubemmi_shared scratch;
    int cubes; /* of the cluster, that each hold a partial sum there; 1 is this cube alone */
    int64_t row, col;
} cubemmi_strip;

/* A vector's worth of sums from `element` on: neighbours, or else one in every plane's width. */
CUBEMMI_DEVICE void cubemmi_read_strip(cubemmi_accumulator *values, cubemmi_tile_config tile, cubemmi_strip strip,
                                       int element, bool neighbours) {
    const cubemm_type type = tile.accumulator;
    const int size = cubemmi_size_of(type), count = CUBEMMI_VECTOR_BYTES / size;
    const cubemmi_shared address = strip.scratch + cubemmi_strip_offset(element, type);
    cubemmi_vector parts[CUBEMMI_MAX_CLUSTER] = CUBEMM_ZERO;
    if (strip.cubes > 1) {
        CUBEMMI_UNROLL
        for (int rank = 0; rank < CUBEMMI_MAX_CLUSTER; rank++)
            if (rank < strip.cubes) cubemmi_load_from_cube(parts[rank].words, address, rank);
    } else if (neighbours) {
        cubemmi_load_shared(parts[0].words, address, CUBEMMI_VECTOR_BYTES);
    } else {
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            cubemmi_load_shared(&parts[0].words[i * size / 4],
                                strip.scratch + cubemmi_strip_offset(element + i * tile.plane_size, type), size);
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        cubemmi_number sum = cubemmi_unpack(parts[0].words, i, type);
        CUBEMMI_UNROLL
        for (int rank = 1; rank < (strip.cubes > 1 ? CUBEMMI_MAX_CLUSTER : 0); rank++)
            sum = cubemmi_add(type, sum, cubemmi_unpack(parts[rank].words, i, type));
        cubemmi_set_sum(values, type, i, sum);
    }
}

/* A lane takes neighbours if it can store them at once, or must. Otherwise its run goes down a column, so that each
 * store of the plane still covers neighbours. */
CUBEMMI_DEVICE void cubemmi_drain_strip(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                        cubemmi_target target, cubemmi_strip strip) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(tile.accumulator),
              width = cubemmi_strip_width(global.writer);
    const int rows =
        cubemmi_min(CUBEMMI_PLANE_ROWS * global.writer.strip_cols / width, cubemmi_left_of(target.rows, strip.row));
    const int cols = cubemmi_min(width, cubemmi_left_of(epilogue->out.cols, strip.col)), down = tile.plane_size / width;
    const bool vectorized = epilogue->out.vectorized && cols % count == 0,
               neighbours = vectorized || strip.cubes > 1 || epilogue->out.order;
    const int first = cubemmi_lane() * (neighbours ? count : 1), col = first % width;
    if (col >= cols) return;
    CUBEMMI_ROLLED
    for (int row = first / width; row < rows; row += count * down) {
        const uint32_t kept = cubemmi_kept_in_run(epilogue, strip.row + row, strip.col + col, neighbours ? 1 : -down,
                                                  count, neighbours ? cols - col : (rows - row + down - 1) / down);
        const cubemmi_run run = {target,
                                 tile.accumulator,
                                 count,
                                 cubemmi_row_at(&epilogue->out, strip.row + row),
                                 strip.col + col,
                                 neighbours ? 0 : down,
                                 neighbours,
                                 kept,
                                 vectorized && kept == cubemmi_first_bits(count)};
        cubemmi_accumulator values;
        cubemmi_read_strip(&values, tile, strip, row * width + col, neighbours);
        cubemmi_write_run(epilogue, &values, run, true);
    }
}

/* Adds a stack's share of one cube's strip. */
CUBEMMI_DEVICE void cubemmi_add_from_cube(cubemmi_accumulator *values, cubemmi_strip strip, int first, int together,
                                          int runs, int rank) {
    enum { COUNT = CUBEMMI_VECTOR_BYTES / 4 };
    CUBEMMI_UNROLL
    for (int run = 0; run < runs; run++) {
        cubemmi_vector vector = CUBEMM_ZERO;
        cubemmi_load_from_cube(vector.words, strip.scratch + cubemmi_strip_offset(first + run * together, CUBEMM_F32),
                               rank);
        CUBEMMI_UNROLL
        for (int i = 0; i < COUNT; i++) values->f32[run * COUNT + i] += cubemmi_f32_of_word(vector.words[i]);
    }
}

/* For rows that are whole vectors. The cubes of a split are read one after another, so it is only for large ones. */
CUBEMMI_DEVICE void cubemmi_drain_by_vectors(cubemmi_global_config global, const cubemmi_epilogue *epilogue,
                                             cubemmi_target target, cubemmi_strip strip) {
    const cubemmi_tile_config tile = global.stage.tile;
    const int count = CUBEMMI_VECTOR_BYTES / cubemmi_size_of(tile.accumulator),
              width = cubemmi_strip_width(global.writer);
    const int together = tile.plane_size * count, runs = CUBEMMI_PLANE_ROWS * global.writer.strip_cols / together;
    const int first = cubemmi_lane() * count, down = together / width;
    const int64_t row = strip.row + first / width, col = strip.col + first % width;
    const int rows = col < epilogue->out.cols ? cubemmi_left_of(target.rows, row) : 0;
    const cubemmi_stack stack = {target, tile.accumulator, runs, (rows + down - 1) / down, row, col, down};
    const bool splits = tile.weights && strip.cubes > 1;
    cubemmi_accumulator values;
    cubemmi_zero_sums(&values, tile.accumulator, runs * count);
    CUBEMMI_ROLLED
    for (int rank = 0; rank < (splits ? strip.cubes : 0); rank++)
        cubemmi_add_from_cube(&values, strip, first, together, runs, rank);
    CUBEMMI_UNROLL
    for (int run = 0; run < runs; run++) {
        if (splits) continue;
        cubemmi_vector vector = CUBEMM_ZERO;
        cubemmi_load_shared(vector.words,
                            strip.scratch + cubemmi_strip_offset(first + run * together, tile.accumulator),
                            CUBEMMI_VECTOR_BYTES);
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            cubemmi_set_sum(&values, tile.accumulator, run * count + i,
                            cubemmi_unpack(vector.words, i, tile.accumulator));
    }
    cubemmi_write_stack(epilogue, &values, stack);
}

/* The strip numbered `index` of the plane whose sums start at `origin` in the block. */
CUBEMMI_DEVICE cubemmi_strip cubemmi_place_strip(cubemmi_global_config global, const cubemmi_work *work,
                                                 cubemmi_position origin, int index, cubemmi_shared scratch,
                                                 int cubes) {
    const cubemmi_writer_config writer = global.writer;
    const int across = writer.plane_cols / writer.strip_cols;
    const int64_t row = work->row + (origin.row + index / across * cubemmi_band_stride(global.stage.tile));
    const int64_t col = work->col + (origin.col + index % across * writer.strip_cols);
    const cubemmi_strip strip = {scratch, cubes, writer.transposes ? col : row, writer.transposes ? row : col};
    return strip;
}

/* The cubes of a split have just one block each, so the ring is free once the whole team is done with it. */
CUBEMMI_DEVICE cubemmi_shared cubemmi_take_over_ring(cubemmi_global_config global, int plane) {
    cubemmi_sync_units(global.stage.units);
    return cubemmi_shared_memory() + (uint32_t)(plane * global.writer.strips * global.writer.strip_bytes);
}

/* Alone, a plane needs scratch for one strip. Cubes that split K stash all of theirs, and each drains its share. */
CUBEMMI_DEVICE void cubemmi_write_strips(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                         const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_writer_config writer = global.writer;
    const cubemmi_epilogue *const epilogue = &arguments->epilogue;
    const bool has_clusters = cubemmi_features_of_target(CUBEMMI_TARGET) & CUBEMMI_FEATURE_TMA;
    const int cubes = writer.sums_splits && has_clusters ? arguments->grid.cluster_splits : 1, plane = seat.plane;
    const cubemmi_shared scratch = cubes > 1 ? cubemmi_take_over_ring(global, plane) : seat.memory;
    const cubemmi_target target = cubemmi_target_of(epilogue, work);
    int first = 0;
    if (cubes > 1) {
        CUBEMMI_UNROLL
        for (int strip = 0; strip < writer.strips; strip++)
            cubemmi_stash_strip(global, sums, strip, scratch + (uint32_t)(strip * writer.strip_bytes));
        first = (int)((uint32_t)(cubemmi_rank_in_cluster() + plane * writer.strips) % (uint32_t)cubes);
        cubemmi_sync_cluster();
    }
    CUBEMMI_ROLLED
    for (int strip = first; strip < writer.strips; strip += cubes) {
        /* Registers cannot be indexed at run time, so every strip has its own stash. */
        CUBEMMI_UNROLL
        for (int candidate = 0; candidate < writer.strips; candidate++)
            if (cubes == 1 && strip == candidate) cubemmi_stash_strip(global, sums, candidate, scratch);
        cubemmi_sync_plane();
        const cubemmi_strip place =
            cubemmi_place_strip(global, work, cubemmi_plane_origin(global, plane), strip,
                                scratch + (uint32_t)(cubes > 1 ? strip * writer.strip_bytes : 0), cubes);
        if (writer.stacks && epilogue->by_vectors && (cubes == 1 || global.stage.tile.weights))
            cubemmi_drain_by_vectors(global, epilogue, target, place);
        else
            cubemmi_drain_strip(global, epilogue, target, place);
        cubemmi_sync_plane();
    }
    if (cubes > 1) cubemmi_meet_cluster(); /* no cube may leave while another reads its memory */
}

/* ======== src/gpu/global/write/total_writer.h ======== */

/* The writer for at most one element from each lane. If a plane's lanes all hold parts of its few sums, it adds them up
 * first. */

CUBEMMI_DEVICE void cubemmi_write_totals(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                         const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_view *const out = &arguments->epilogue.out;
    const cubemm_type type = stage.tile.accumulator;
    const int lane = cubemmi_lane(), cols = stage.partition.n;
    const bool partial = stage.tile.partial, swapped = global.writer.transposes; /* only a coded tile is swapped */
    const cubemmi_position shared = {lane / cols, seat.plane * cols + lane % cols};
    const cubemmi_position coded = {seat.plane * stage.tile.size.m + lane / 4 + lane / 2 % 2 * (stage.tile.size.m / 2),
                                    lane % 2};
    const cubemmi_position at = swapped ? coded : partial ? shared : cubemmi_partition_origin(stage, seat.plane);
    const int64_t down = work->row + at.row, across = work->col + at.col;
    const int64_t row = swapped ? across : down, col = swapped ? down : across;
    const bool inside = global.bounds != CUBEMM_BOUNDS_CHECKED || (row < cubemmi_end_of(out, work) && col < out->cols);
    cubemmi_number mine = cubemmi_get_sum(sums, type, 0);
    CUBEMMI_UNROLL
    for (int i = 0; i < (partial ? stage.accumulators : 0); i++) {
        const cubemmi_number total = cubemmi_plane_vec_total(stage.tile, cubemmi_get_sum(sums, type, i));
        if (lane == i) mine = total;
    }
    /* A lone unit beyond the edge has left already. */
    if (swapped ? inside : !partial || (lane < stage.accumulators && inside))
        cubemmi_write_element(mine, type, &arguments->epilogue, work, row, col);
}

/* ======== src/gpu/batch/kernels.h ======== */

/* What a row becomes: a check at build time, a thin kernel, and an entry of the table. */

#define CUBEMMI_ROW_CONFIG(...) cubemmi_expand(CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__))

/* Runs the parts that the tables give `config`. They are chosen here, where that is a constant: the compiler inlines
 * all that a kernel names before it folds any argument, so a choice further in would build every part every time. */
#define CUBEMMI_WRITER_IF(word, ...) config.global.writer.kind == CUBEMMI_WRITER_##word ? cubemmi_write_##word:
#define CUBEMMI_RUN_IF(word, name, scheduler, loop, ...) \
    if (config.global.algorithm == CUBEMM_ALGORITHM_##name) cubemmi_run_##scheduler(config, given, loop, writer);
#define CUBEMMI_RUN_PARTS(address, instruction)                                                           \
    do {                                                                                                  \
        const cubemmi_arguments *const given = address;                                                   \
        CUBEMMI_CONSTANT cubemmi_writer writer = CUBEMMI_WRITERS(CUBEMMI_WRITER_IF) cubemmi_write_strips; \
        CUBEMMI_CONSTANT cubemmi_wgmma wgmma CUBEMMI_MAYBE_UNUSED = instruction;                          \
        CUBEMMI_ALGORITHMS(CUBEMMI_RUN_IF)                                                                \
    } while (0)

/* A flavor whose instruction each row spells out defines a comma, which moves `yes` into third place. */
#define CUBEMMI_SPELLED_wgmma ,
#define CUBEMMI_THIRD_OF(first, second, third, ...) third
#define CUBEMMI_PICK_THIRD(...) CUBEMMI_THIRD_OF(__VA_ARGS__)
#define CUBEMMI_IF_SPELLED(yes, no, inputs, flavor, ...) CUBEMMI_PICK_THIRD(CUBEMMI_SPELLED_##flavor, yes, no, )
#define CUBEMMI_SPELL_NOTHING(...)
/* clang-format off */
#define CUBEMMI_SPELL_INSTRUCTION(name, inputs, flavor, algorithm, m, n, ...) \
    CUBEMMI_DEVICE void name(cubemmi_wgmma_operands operands) { CUBEMMI_WGMMA_##inputs(operands, n); }

/* An invalid row fails the one assertion that names its rule. */
#define CUBEMMI_ASSERT_RULE(row, name, status, message) \
    CUBEMMI_STATIC_ASSERT(broken != CUBEMMI_RULE_##name, "row " row " breaks rule " #name);
#define CUBEMMI_CHECK_ROW(...)                                                                                       \
    CUBEMMI_HOST void CUBEMMI_ROW_SYMBOL(_check, __VA_ARGS__)(void) {                                                \
        CUBEMMI_CONSTANT cubemmi_rule broken = cubemmi_validate_anywhere(CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__)).broken; \
        CUBEMMI_RULES(CUBEMMI_ASSERT_RULE, CUBEMMI_ROW_NAME(__VA_ARGS__))                                            \
    }

/* The kernel is empty for a target that lacks its instructions, or has other planes. */
#define CUBEMMI_DEFINE_ROW(...) CUBEMMI_DEFINE_KERNEL(CUBEMMI_ROW_SYMBOL(_instruction, __VA_ARGS__), __VA_ARGS__)
#define CUBEMMI_DEFINE_KERNEL(instruction, ...) \
    CUBEMMI_CHECK_ROW(__VA_ARGS__) \
    CUBEMMI_IF_SPELLED(CUBEMMI_SPELL_INSTRUCTION, CUBEMMI_SPELL_NOTHING, __VA_ARGS__)(instruction, __VA_ARGS__) \
    CUBEMMI_KERNEL_LINKAGE \
    CUBEMMI_KERNEL(CUBEMMI_ROW_CONFIG(__VA_ARGS__).units, CUBEMMI_ROW_CONFIG(__VA_ARGS__).residency) \
    CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)(CUBEMMI_PARAMETER cubemmi_arguments arguments) { \
        CUBEMMI_CONSTANT cubemmi_batch_config config = CUBEMMI_ROW_CONFIG(__VA_ARGS__); \
        CUBEMMI_CONSTANT uint32_t features = config.global.features | config.global.stage.tile.features; \
        CUBEMMI_CONSTANT bool compiled = config.global.stage.tile.plane_size == CUBEMMI_TARGET_PLANE_SIZE && \
                                         !(features & ~cubemmi_features_of_target(CUBEMMI_TARGET)); \
        if (compiled) \
            CUBEMMI_RUN_PARTS(CUBEMMI_ADDRESS_OF(arguments), CUBEMMI_IF_SPELLED(instruction, NULL, __VA_ARGS__)); \
    }
/* clang-format on */

#define CUBEMMI_ROW_ENTRY(...)                                            \
    {{CUBEMMI_ROW_NAME(__VA_ARGS__), CUBEMMI_ROW_BLUEPRINT(__VA_ARGS__)}, \
     CUBEMMI_ROW_CONFIG(__VA_ARGS__),                                     \
     CUBEMMI_ROW_SYMBOL(, __VA_ARGS__)},

/* ======== src/hip/kernels.h ======== */

/* Turns the rows into kernels. */

#define CUBEMMI_KERNEL_LINKAGE static

CUBEMMI_HIP_ROWS(CUBEMMI_DEFINE_ROW)

/* ======== src/hip/vendor/runtime.h ======== */

/* The vendor layer's host side: facts about the device, and launches. It goes by return values alone. */

CUBEMMI_HOST cubemm_status cubemmi_status_of(hipError_t failure) {
    switch (failure) {
    /* There is no device, or no driver that works. */
    case hipErrorNoDevice:
    case hipErrorInvalidDevice:
    case hipErrorNotInitialized:
    case hipErrorInsufficientDriver:
    /* The build has no code for the device. Which of these says so depends on the release. */
    case hipErrorNoBinaryForGpu:
    case hipErrorInvalidDeviceFunction:
    case hipErrorInvalidImage:
    case hipErrorInvalidKernelFile:
    case hipErrorSharedObjectInitFailed: return CUBEMM_UNAVAILABLE;
    case hipErrorOutOfMemory: return CUBEMM_OUT_OF_MEMORY;
    default: return CUBEMM_BACKEND_ERROR;
    }
}

CUBEMMI_HOST cubemm_status cubemmi_check(hipError_t result, const char *doing, cubemm_error *error) {
    if (result == hipSuccess) return CUBEMM_OK;
    return CUBEMMI_FAIL(error, cubemmi_status_of(result), "HIP failed %s: %s", doing, hipGetErrorString(result));
}

/* Never launched. Its bound tells the host which target's code this device got. */
#define CUBEMMI_TARGETS(X) X(900, 1) X(908, 2) X(910, 3) X(942, 4) X(1030, 5) X(1100, 6) X(1200, 7)
#define CUBEMMI_BOUND_IF(target, planes) CUBEMMI_TARGET == (target) ? 64 * (planes):
static CUBEMMI_KERNEL(CUBEMMI_TARGETS(CUBEMMI_BOUND_IF) 0, 1) cubemmi_target_probe(void) {}
#undef CUBEMMI_BOUND_IF

CUBEMMI_HOST int cubemmi_target_of_bound(int units) {
#define CUBEMMI_TARGET_IF(target, planes) units == 64 * (planes) ? (target):
    return CUBEMMI_TARGETS(CUBEMMI_TARGET_IF) 0;
#undef CUBEMMI_TARGET_IF
}

typedef struct cubemmi_gpu {
    int ordinal;
    cubemmi_device device;
} cubemmi_gpu;

CUBEMMI_HOST cubemm_status cubemmi_query_gpu(cubemmi_gpu *gpu, cubemm_error *error) {
    cubemmi_device *const device = &gpu->device;
    int cache = 0, kilohertz = 0, memory_kilohertz = 0, bus_bits = 0;
    const struct {
        hipDeviceAttribute_t attribute;
        int *value;
    } queries[] = {{hipDeviceAttributeWarpSize, &device->plane_size},
                   {hipDeviceAttributeMaxThreadsPerBlock, &device->max_cube_units},
                   {hipDeviceAttributeMaxSharedMemoryPerBlock, &device->max_shared_bytes},
                   {hipDeviceAttributeMultiprocessorCount, &device->multiprocessors},
                   {hipDeviceAttributeL2CacheSize, &cache},
                   {hipDeviceAttributeClockRate, &kilohertz},
                   {hipDeviceAttributeMemoryClockRate, &memory_kilohertz},
                   {hipDeviceAttributeMemoryBusWidth, &bus_bits}};
    hipFuncAttributes probe = CUBEMM_ZERO;
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++)
        CUBEMMI_TRY(cubemmi_check(hipDeviceGetAttribute(queries[i].value, queries[i].attribute, gpu->ordinal),
                                  "to describe the device", error));
    CUBEMMI_TRY(cubemmi_check(hipFuncGetAttributes(&probe, (const void *)cubemmi_target_probe),
                              "to load this build's code for the device", error));
    const int target = cubemmi_target_of_bound(probe.maxThreadsPerBlock);
    if (!target || cubemmi_plane_size_of_target(target) != device->plane_size)
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "this build's code is not for the device's planes of %d units",
                            device->plane_size);
    device->features = cubemmi_features_of_target(target);
    device->architecture = target;
    device->multiprocessor_shared_bytes = device->max_shared_bytes;
    device->cache_bytes = cache;
    device->megahertz = cubemmi_max(kilohertz / 1000, 1);
    device->memory_bytes_per_microsecond =
        cubemmi_max(memory_kilohertz / 1000 * (bus_bits / 4), 1);        /* two transfers a clock */
    device->max_cubes.x = UINT32_MAX / (uint32_t)device->max_cube_units; /* an axis counts its units in 32 bits */
    device->max_cubes.y = device->max_cubes.z = UINT16_MAX;
    return CUBEMM_OK;
}

/* What would make the call faster, or NULL. */
CUBEMMI_HOST const char *cubemmi_advice(const cubemmi_problem *problem, const cubemmi_gpu *gpu) {
    const bool halves = cubemmi_is_half(problem->lhs.type) || cubemmi_is_half(problem->rhs.type);
    if (!halves || !cubemmi_may_not_flush(problem, &gpu->device)) return NULL;
    return "this GPU's matrix cores flush 16-bit subnormals, so they are used only with CUBEMM_PRECISION_FLEX32";
}

CUBEMMI_HOST cubemm_status cubemmi_launch(cubemmi_function kernel, void *argument, cubemmi_launch_shape shape,
                                          const cubemmi_gpu *gpu, const cubemm_options *options) {
    const dim3 cubes = {(uint32_t)shape.cubes.x, (uint32_t)shape.cubes.y, (uint32_t)shape.cubes.z},
               units = {(uint32_t)shape.units, 1, 1};
    (void)gpu;
    return cubemmi_check(hipLaunchKernel((const void *)kernel, cubes, units, &argument, (size_t)shape.shared_bytes,
                                         (hipStream_t)options->stream),
                         "to launch a kernel", options->error);
}


/* ======== src/gpu/runtime.inc ======== */

/* What every vendor's runtime.h ends with. It remembers what each device offers. */

#define CUBEMMI_CALL_RUNTIME(call, doing, error) cubemmi_check(CUBEMMI_RUNTIME(call), doing, error)

/* A race between threads only repeats the query: the first to finish writes the slot, once. */
#if defined(_MSC_VER)
#include <intrin.h>
#define CUBEMMI_READ_STATE(state) _InterlockedOr(state, 0)
#define CUBEMMI_CHANGE_STATE(state, from, to) (_InterlockedCompareExchange(state, to, from) == (from))
#else
#define CUBEMMI_READ_STATE(state) __atomic_load_n(state, __ATOMIC_ACQUIRE)
#define CUBEMMI_CHANGE_STATE(state, from, to) __sync_bool_compare_and_swap(state, from, to)
#endif

CUBEMMI_HOST cubemm_status cubemmi_current_gpu(cubemmi_gpu *gpu, cubemm_error *error) {
    enum { EMPTY, WRITING, READY, SLOTS = 64 };
    static cubemmi_gpu known[SLOTS];
    static long states[SLOTS];
    memset(gpu, 0, sizeof *gpu);
    CUBEMMI_TRY(CUBEMMI_CALL_RUNTIME(GetDevice(&gpu->ordinal), "to find a device", error));
    const int slot = gpu->ordinal;
    if (slot < SLOTS && CUBEMMI_READ_STATE(&states[slot]) == READY) {
        *gpu = known[slot];
        return CUBEMM_OK;
    }
    CUBEMMI_TRY(cubemmi_query_gpu(gpu, error));
    if (slot < SLOTS && CUBEMMI_CHANGE_STATE(&states[slot], EMPTY, WRITING)) {
        known[slot] = *gpu;
        (void)CUBEMMI_CHANGE_STATE(&states[slot], WRITING, READY);
    }
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_launch_entry(const cubemmi_entry *entry, struct cubemmi_arguments *arguments,
                                                cubemmi_launch_shape shape, const cubemmi_gpu *gpu,
                                                const cubemm_options *options) {
    return cubemmi_launch((cubemmi_function)entry->function, arguments, shape, gpu, options);
}

/* ======== src/hip/vendor/timing.h ======== */

/* The vendor layer: the kernel with which a tuning call holds up a stream. */

/* It sleeps, because some targets have no counter of clocks that is wide enough. */
static CUBEMMI_KERNEL(1, 1) cubemmi_idle(uint32_t clocks) {
    enum { CLOCKS_IN_A_NAP = 64, NAPS = 16 };
    for (uint32_t slept = 0; slept < clocks; slept += NAPS * CLOCKS_IN_A_NAP) __builtin_amdgcn_s_sleep(NAPS);
}


/* ======== src/gpu/timing.inc ======== */

/* What only a tuning call needs of the runtime: memory, events, and waiting. */

typedef CUBEMMI_RUNTIME(Event_t) cubemmi_event;
typedef CUBEMMI_RUNTIME(Stream_t) cubemmi_stream;

/* The default stream fails to answer while a stream that it would wait for is captured. */
CUBEMMI_HOST cubemm_status cubemmi_is_captured(bool *captured, const cubemm_options *options) {
    enum CUBEMMI_RUNTIME(StreamCaptureStatus) capture = CUBEMMI_RUNTIME(StreamCaptureStatusNone);
    const CUBEMMI_RUNTIME(Error_t) result =
        CUBEMMI_RUNTIME(StreamIsCapturing)((cubemmi_stream)options->stream, &capture);
    *captured =
        result == CUBEMMI_RUNTIME(ErrorStreamCaptureImplicit) || capture != CUBEMMI_RUNTIME(StreamCaptureStatusNone);
    return *captured ? CUBEMM_OK : cubemmi_check(result, "to examine the stream", options->error);
}

CUBEMMI_HOST cubemm_status cubemmi_synchronize(void *stream, cubemm_error *error) {
    return CUBEMMI_CALL_RUNTIME(StreamSynchronize((cubemmi_stream)stream), "to finish the stream's work", error);
}

/* Even after a failure, there may be memory to release. */
CUBEMMI_HOST cubemm_status cubemmi_allocate_zeros(char **memory, size_t bytes, const cubemm_options *options) {
    void *allocated = NULL;
    CUBEMMI_TRY(CUBEMMI_CALL_RUNTIME(Malloc(&allocated, bytes), "to allocate memory to tune in", options->error));
    *memory = (char *)allocated;
    return CUBEMMI_CALL_RUNTIME(MemsetAsync(allocated, 0, bytes, (cubemmi_stream)options->stream), "to clear memory",
                                options->error);
}

CUBEMMI_HOST cubemm_status cubemmi_release_memory(void *memory, cubemm_error *error) {
    return CUBEMMI_CALL_RUNTIME(Free(memory), "to free memory", error);
}

/* Returns once the host's memory has been read. */
CUBEMMI_HOST cubemm_status cubemmi_upload(void *to, const void *from, size_t bytes, const cubemm_options *options) {
    CUBEMMI_TRY(CUBEMMI_CALL_RUNTIME(
        MemcpyAsync(to, from, bytes, CUBEMMI_RUNTIME(MemcpyHostToDevice), (cubemmi_stream)options->stream),
        "to copy to the device", options->error));
    return cubemmi_synchronize(options->stream, options->error);
}

CUBEMMI_HOST cubemm_status cubemmi_create_event(cubemmi_event *event, cubemm_error *error) {
    cubemmi_event created = NULL;
    CUBEMMI_TRY(CUBEMMI_CALL_RUNTIME(EventCreate(&created), "to create an event", error));
    *event = created;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_destroy_event(cubemmi_event event, cubemm_error *error) {
    return CUBEMMI_CALL_RUNTIME(EventDestroy(event), "to destroy an event", error);
}

CUBEMMI_HOST cubemm_status cubemmi_record_event(cubemmi_event event, const cubemm_options *options) {
    return CUBEMMI_CALL_RUNTIME(EventRecord(event, (cubemmi_stream)options->stream), "to record an event",
                                options->error);
}

CUBEMMI_HOST cubemm_status cubemmi_seconds_between(double *seconds, cubemmi_event first, cubemmi_event last,
                                                   cubemm_error *error) {
    float milliseconds = 0;
    CUBEMMI_TRY(CUBEMMI_CALL_RUNTIME(EventElapsedTime(&milliseconds, first, last), "to time two events", error));
    *seconds = 1e-3 * (double)milliseconds;
    return CUBEMM_OK;
}

/* Holds up the stream for about this long. */
CUBEMMI_HOST cubemm_status cubemmi_pause(int microseconds, const cubemmi_gpu *gpu, const cubemm_options *options) {
    const cubemmi_launch_shape one_unit = {{1, 1, 1}, 1, 1, 0};
    uint32_t clocks = (uint32_t)microseconds * (uint32_t)gpu->device.megahertz;
    return cubemmi_launch((cubemmi_function)cubemmi_idle, &clocks, one_unit, gpu, options);
}

/* ======== src/gpu/batch/passes.h ======== */

/* The two passes over memory that may come before and after a product. Each unit takes every so-manyth task. */

enum { CUBEMMI_PASS_UNITS = 256 };

/* Copies an input into aligned rows. Both views have their rows along the destination's. */
typedef struct cubemmi_repacking {
    cubemmi_view from, to;
    int64_t tasks;
    /* Neighbouring tasks fill `run` vectors of a row and then move down: a whole row, or one sector if transposing. */
    cubemmi_divisor run, rows, runs;
    cubemmi_batch_shape batch;
} cubemmi_repacking;

/* One launch does both inputs' tasks, though either may have none. */
typedef struct cubemmi_repack_arguments {
    cubemmi_repacking lhs, rhs;
} cubemmi_repack_arguments;

/* Adds up the partial outputs of a split, of which there may be none, and applies the epilogue. */
typedef struct cubemmi_finish_arguments {
    cubemmi_epilogue epilogue;
    const char *partials; /* dense: splits, batches, rows, columns */
    int64_t tasks;
    int splits;
    cubemm_type accumulator;
    cubemmi_divisor cols, rows;
    cubemmi_batch_shape batch;
    const int32_t *counts; /* of a grouped product, which comes here only with nothing to multiply */
    int groups;
} cubemmi_finish_arguments;

CUBEMMI_DEVICE void cubemmi_repack_vector(const cubemmi_repacking *input, int64_t task, cubemm_type type) {
    const cubemmi_view *const from = &input->from, *const to = &input->to;
    const int64_t in_run = cubemmi_divmod(&task, &input->run, false), row = cubemmi_divmod(&task, &input->rows, false);
    const int64_t vector = cubemmi_divmod(&task, &input->runs, false) * input->run.value + in_run;
    const int64_t col = vector * (CUBEMMI_VECTOR_BYTES / cubemmi_size_of(type));
    const cubemmi_batch_index batch = cubemmi_unflatten(task, &input->batch, false);
    const char *const source =
        cubemmi_matrix_of(from, batch) + cubemmi_row_at(from, row) * from->row_stride + col * from->col_stride;
    cubemmi_store_global(
        cubemmi_batch_of(to, batch) + row * to->row_stride + vector * CUBEMMI_VECTOR_BYTES,
        cubemmi_gather(source, from->col_stride, cubemmi_left_of(from->cols, col), type, type, CUBEMMI_VECTOR_BYTES),
        CUBEMMI_VECTOR_BYTES);
}

CUBEMMI_DEVICE bool cubemmi_is_outside(cubemm_triangle triangle, int64_t row, int64_t col) {
    return triangle == CUBEMM_TRIANGLE_UPPER ? col < row : triangle == CUBEMM_TRIANGLE_LOWER && col > row;
}

CUBEMMI_DEVICE void cubemmi_finish_element(const cubemmi_finish_arguments *arguments, int64_t task, cubemm_type type) {
    enum { TOGETHER = 8 };
    const int size = cubemmi_size_of(type);
    const int64_t place = task;
    const int64_t col = cubemmi_divmod(&task, &arguments->cols, false),
                  row = cubemmi_divmod(&task, &arguments->rows, false);
    cubemmi_number sum = CUBEMM_ZERO;
    if (cubemmi_is_outside(arguments->epilogue.triangle, row, col)) return; /* its sums may not have been written */
    CUBEMMI_ROLLED
    for (int first = 0; first < arguments->splits; first += TOGETHER) {
        cubemmi_vector parts[TOGETHER];
        CUBEMMI_UNROLL
        for (int i = 0; i < TOGETHER; i++)
            parts[i] = cubemmi_load_global(arguments->partials + ((first + i) * arguments->tasks + place) * size, size,
                                           first + i < arguments->splits);
        CUBEMMI_UNROLL
        for (int i = 0; i < TOGETHER; i++) sum = cubemmi_add(type, sum, cubemmi_unpack(parts[i].words, 0, type));
    }
    int end = 0;
    CUBEMMI_ROLLED
    for (int group = 0; group < arguments->groups && end <= row; group++) {
        end += (int)cubemmi_entry_of(arguments->counts, group, true);
        task = group;
    }
    const cubemmi_work work = {row, col, 0, 0, cubemmi_unflatten(task, &arguments->batch, false), end};
    if (!arguments->groups || row < work.group_end)
        cubemmi_write_element(sum, type, &arguments->epilogue, &work, row, col);
}

CUBEMMI_DEVICE int64_t cubemmi_first_task(void) {
    return (int64_t)cubemmi_cluster() * CUBEMMI_PASS_UNITS + cubemmi_unit();
}
CUBEMMI_DEVICE int64_t cubemmi_task_stride(void) {
    return (int64_t)cubemmi_cluster_count() * CUBEMMI_PASS_UNITS;
}

CUBEMMI_DEVICE void cubemmi_finish_elements(const cubemmi_finish_arguments *arguments, cubemm_type type) {
    CUBEMMI_ROLLED
    for (int64_t task = cubemmi_first_task(); task < arguments->tasks; task += cubemmi_task_stride())
        cubemmi_finish_element(arguments, task, type);
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_KERNEL(CUBEMMI_PASS_UNITS, 4)
    cubemmi_repack(CUBEMMI_PARAMETER cubemmi_repack_arguments arguments) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    int64_t task = cubemmi_first_task();
    CUBEMMI_ROLLED
    for (int is_rhs = 0; is_rhs < 2; is_rhs++) {
        const cubemmi_repacking *const input = is_rhs ? &arguments.rhs : &arguments.lhs;
        const int size = cubemmi_size_of(input->from.type);
        for (; task < input->tasks; task += cubemmi_task_stride()) {
            if (size == 1) cubemmi_repack_vector(input, task, CUBEMM_U8);
            if (size == 2) cubemmi_repack_vector(input, task, CUBEMM_F16);
            if (size == 4) cubemmi_repack_vector(input, task, CUBEMM_I32);
            if (size == 8) cubemmi_repack_vector(input, task, CUBEMM_F64);
        }
        task -= input->tasks;
    }
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_KERNEL(CUBEMMI_PASS_UNITS, 4)
    cubemmi_finish(CUBEMMI_PARAMETER cubemmi_finish_arguments arguments) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    if (arguments.accumulator == CUBEMM_F32) cubemmi_finish_elements(CUBEMMI_ADDRESS_OF(arguments), CUBEMM_F32);
    if (arguments.accumulator == CUBEMM_F64) cubemmi_finish_elements(CUBEMMI_ADDRESS_OF(arguments), CUBEMM_F64);
    if (arguments.accumulator == CUBEMM_I32) cubemmi_finish_elements(CUBEMMI_ADDRESS_OF(arguments), CUBEMM_I32);
    if (arguments.accumulator == CUBEMM_I64) cubemmi_finish_elements(CUBEMMI_ADDRESS_OF(arguments), CUBEMM_I64);
}

/* ======== src/gpu/batch/rescaling.h ======== */

/* The pass that mixes the parts of complex numbers, which no real product can: out = factor * out + bias. */

typedef struct cubemmi_rescaling {
    cubemmi_view out, bias; /* of their real parts */
    cubemmi_number real, imag;
    bool reads_out, mixes; /* the factor is not 0; it is not real */
    cubemm_triangle triangle;
    int64_t tasks;
    cubemmi_divisor cols, rows;
    cubemmi_batch_shape batch;
} cubemmi_rescaling;

CUBEMMI_DEVICE cubemmi_number cubemmi_load_part(const char *number, int part, cubemm_type type, bool valid) {
    const int size = cubemmi_size_of(type);
    return cubemmi_unpack(cubemmi_load_global(number + (valid ? part * size : 0), size, valid).words, 0, type);
}

CUBEMMI_DEVICE void cubemmi_rescale_element(const cubemmi_rescaling *arguments, int64_t task, cubemm_type type) {
    const cubemmi_view *const out = &arguments->out, *const bias = &arguments->bias;
    const cubemmi_number minus_one = {-1, 0, -1, 0};
    const int64_t col = cubemmi_divmod(&task, &arguments->cols, false),
                  row = cubemmi_divmod(&task, &arguments->rows, false);
    if (cubemmi_is_outside(arguments->triangle, row, col)) return;
    const cubemmi_batch_index batch = cubemmi_unflatten(task, &arguments->batch, false);
    char *const place = cubemmi_matrix_of(out, batch) + row * out->row_stride + col * out->col_stride;
    const char *const addend =
        bias->type ? cubemmi_batch_of(bias, batch) + row * bias->row_stride + col * bias->col_stride : place;
    const cubemmi_number old[2] = {cubemmi_load_part(place, 0, type, arguments->reads_out),
                                   cubemmi_load_part(place, 1, type, arguments->reads_out)};
    cubemmi_accumulator parts;
    CUBEMMI_UNROLL
    for (int part = 0; part < 2; part++) {
        const cubemmi_number other = part ? old[0] : cubemmi_multiply(type, minus_one, old[1]);
        cubemmi_set_sum(&parts, type, part, cubemmi_load_part(addend, part, type, bias->type));
        if (arguments->mixes) cubemmi_add_product(&parts, type, part, arguments->imag, other);
        cubemmi_add_product(&parts, type, part, arguments->real, old[part]);
    }
    const cubemmi_vector both = cubemmi_vector_of_sums(&parts, type, 2);
    const int size = cubemmi_size_of(type);
    cubemmi_store_global(place, cubemmi_piece_of(both, 0, size), size);
    cubemmi_store_global(place + size, cubemmi_piece_of(both, size, size), size);
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_KERNEL(CUBEMMI_PASS_UNITS, 4)
    cubemmi_rescale(CUBEMMI_PARAMETER cubemmi_rescaling arguments) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    CUBEMMI_ROLLED
    for (int64_t task = cubemmi_first_task(); task < arguments.tasks; task += cubemmi_task_stride()) {
        if (arguments.out.type == CUBEMM_F32) cubemmi_rescale_element(CUBEMMI_ADDRESS_OF(arguments), task, CUBEMM_F32);
        if (arguments.out.type == CUBEMM_F64) cubemmi_rescale_element(CUBEMMI_ADDRESS_OF(arguments), task, CUBEMM_F64);
    }
}

/* ======== src/gpu/batch/quantizing.h ======== */

/* The pass that quantises activations to bytes, in the workspace. Eight lanes share a group of 32 values. */

enum { CUBEMMI_QUANTIZED_RUN = 4 }; /* the values in a task */

typedef struct cubemmi_quantizing {
    cubemmi_repacking copy; /* whose `run` divides by the tasks in a row */
    bool gives_sums;        /* as cubemmi_quantized_columns explains */
} cubemmi_quantizing;

/* The least peak whose scale, and the products with it, keep all their bits: 2^-100. */
#define CUBEMMI_LEAST_PEAK_WORD (27U << 23)

/* A scale has 22 bits, and is rounded up to them. If a group cannot have one, NaN has its sums made again. */
CUBEMMI_DEVICE float cubemmi_scale_for_peak(uint32_t peak) {
    const uint32_t scale = (cubemmi_word_of_f32(cubemmi_mul_f32(cubemmi_f32_of_word(peak), 1.0F / 127)) + 3) & ~3U;
    return cubemmi_f32_of_word(peak && (peak < CUBEMMI_LEAST_PEAK_WORD || peak >= 0x7F800000) ? 0x7FC00000 : scale);
}

/* A whole plane must call it. */
CUBEMMI_DEVICE void cubemmi_quantize_run(const cubemmi_quantizing *arguments, int64_t task, bool exists) {
    const cubemmi_repacking *const input = &arguments->copy;
    const cubemmi_view *const from = &input->from, *const to = &input->to;
    const int64_t col = cubemmi_divmod(&task, &input->run, false) * CUBEMMI_QUANTIZED_RUN,
                  row = cubemmi_divmod(&task, &input->rows, false);
    const cubemmi_batch_index batch = cubemmi_unflatten(task, &input->batch, false);
    const cubemmi_vector values = cubemmi_read_elements(
        cubemmi_matrix_of(from, batch) + cubemmi_row_at(from, row) * from->row_stride + col * from->col_stride,
        from->col_stride, CUBEMMI_QUANTIZED_RUN,
        cubemmi_first_bits(cubemmi_min(cubemmi_left_of(from->cols, col), CUBEMMI_QUANTIZED_RUN)), from->type,
        CUBEMM_F32);
    int peak = 0, sum = 0;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_QUANTIZED_RUN; i++) peak = cubemmi_max(peak, (int)(values.words[i] & INT32_MAX));
    CUBEMMI_UNROLL
    for (int distance = 1; distance < 8; distance *= 2)
        peak = cubemmi_max(peak, (int)cubemmi_exchange((uint32_t)peak, distance));
    const float scale = cubemmi_scale_for_peak((uint32_t)peak), inverse = peak ? cubemmi_quick_inverse(scale) : 0;
    cubemmi_vector codes = CUBEMM_ZERO;
    CUBEMMI_UNROLL
    for (int i = 0; i < CUBEMMI_QUANTIZED_RUN; i++) {
        const uint32_t code =
            cubemmi_word_of_f32(cubemmi_fma_f32(cubemmi_f32_of_word(values.words[i]), inverse, CUBEMMI_INTEGER_BASE)) &
            255;
        codes.words[0] |= code << 8 * i;
        sum += (int8_t)code;
    }
    CUBEMMI_UNROLL
    for (int distance = 1; distance < 8; distance *= 2) sum += (int)cubemmi_exchange((uint32_t)sum, distance);
    const cubemmi_vector tail = {
        {cubemmi_word_of_f32(scale),
         cubemmi_word_of_f32(cubemmi_mul_f32(scale, arguments->gives_sums ? (float)sum : -CUBEMMI_INTEGER_BASE))}};
    const int within = (int)((uint32_t)col % CUBEMMI_STEP);
    char *const step = cubemmi_batch_of(to, batch) + row * to->row_stride +
                       (uint64_t)col / CUBEMMI_STEP * CUBEMMI_QUANTIZED_STEP_BYTES;
    if (exists) cubemmi_store_global(step + within, codes, CUBEMMI_QUANTIZED_RUN);
    if (exists && within % CUBEMMI_GROUP == 0)
        cubemmi_store_global(step + CUBEMMI_STEP + within / CUBEMMI_GROUP * 8, tail, 8);
}

static CUBEMMI_MAYBE_UNUSED CUBEMMI_KERNEL(CUBEMMI_PASS_UNITS, 4)
    cubemmi_quantize_rows(CUBEMMI_PARAMETER cubemmi_quantizing arguments) {
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    CUBEMMI_ROLLED
    for (int64_t task = cubemmi_first_task(); task - cubemmi_lane() < arguments.copy.tasks;
         task += cubemmi_task_stride())
        cubemmi_quantize_run(CUBEMMI_ADDRESS_OF(arguments), cubemmi_min64(task, arguments.copy.tasks - 1),
                             task < arguments.copy.tasks);
}

/* ======== src/gpu/host/encode.h ======== */

/* Translates a job into a kernel's arguments. */

CUBEMMI_HOST cubemmi_view cubemmi_make_view(const char *data, const cubemmi_operand *operand, int64_t rows,
                                            int64_t cols) {
    const int size = cubemmi_size_of(operand->type);
    cubemmi_view view = CUBEMM_ZERO;
    view.data = (char *)(uintptr_t)data;
    view.rows = rows;
    view.cols = cols;
    view.row_stride = operand->row_stride * size;
    view.col_stride = operand->col_stride * size;
    view.type = operand->type;
    view.indirect = operand->indirect;
    view.pointee_offset = operand->pointee_offset;
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++) {
        const int64_t stride = operand->batch_strides[axis];
        view.batch_strides[axis] =
            operand->indirect ? stride * (int64_t)sizeof(void *)
            : size || !stride ? stride * size
                              : stride / cubemmi_block_values(operand->type) * cubemmi_block_bytes(operand->type);
    }
    return view;
}

CUBEMMI_HOST void cubemmi_order_rows(cubemmi_view *view, const int32_t *order, int64_t rows) {
    view->order = order;
    view->last_row = order ? (int)rows - 1 : 0;
}

CUBEMMI_HOST cubemmi_view cubemmi_input_view(const cubemmi_global_config *global, const char *data,
                                             const cubemmi_input *input, int64_t k) {
    cubemmi_view view = cubemmi_make_view(data, &input->operand, input->extent, k);
    view.k_major = input->k_major;
    view.vectorized = cubemmi_is_copied(global, input);
    view.vector_bytes = input->rows.element_stride == 1 ? input->rows.alignment : 0;
    if (global->loads == CUBEMMI_LOADS_CODES) {
        const bool is_quantized =
            cubemmi_quantizes(global) && input->operand.type == CUBEMM_I8 && !input->operand.scales.type;
        view.row_stride = cubemmi_bytes_in_blocks(view.type, input->operand.row_stride);
        view.line_bytes = (int)(is_quantized ? cubemmi_quantized_row_bytes(k) : cubemmi_bytes_in_blocks(view.type, k));
    }
    /* A copy's address must be aligned even if it reads nothing, and a lone row's stride can be anything. */
    if (input->rows.count == 1 && !input->gathered) *(input->k_major ? &view.row_stride : &view.col_stride) = 0;
    return view;
}

CUBEMMI_HOST cubemmi_coded_input cubemmi_make_coded_input(const cubemmi_input *input, const char *data,
                                                          const char *scales, const char *zero_points) {
    const cubemmi_coded_matrix matrix = cubemmi_coded_matrix_of(input, data, scales, zero_points);
    const cubemmi_coded_input coded = {matrix,
                                       cubemmi_make_divisor(matrix.block_lines),
                                       cubemmi_make_divisor(matrix.block_length),
                                       8 * CUBEMMI_GROUP * cubemmi_block_bytes(matrix.type) /
                                           cubemmi_block_values(matrix.type),
                                       cubemmi_size_of(matrix.scale_type),
                                       cubemmi_has_groups(input)};
    return coded;
}

CUBEMMI_HOST cubemmi_batch_shape cubemmi_make_batch_shape(int rank, const int64_t *extents) {
    cubemmi_batch_shape shape = CUBEMM_ZERO;
    shape.rank = rank;
    for (int axis = 0; axis + 1 < rank; axis++) shape.extents[axis] = cubemmi_make_divisor(extents[axis]);
    return shape;
}

CUBEMMI_HOST cubemmi_number cubemmi_make_number(double value, cubemm_type type) {
    const cubemmi_number number = {type == CUBEMM_F32 ? (float)value : 0,
                                   type == CUBEMM_I32 ? (uint32_t)(int32_t)value : 0, value,
                                   type == CUBEMM_I64 ? (uint64_t)(int64_t)value : 0};
    return number;
}

CUBEMMI_HOST cubemmi_view cubemmi_output_view(const char *data, const cubemmi_operand *operand,
                                              const cubemmi_problem *problem) {
    cubemmi_view view = cubemmi_make_view(data, operand, problem->m, problem->n);
    view.vectorized = operand->type && cubemmi_rows_in(problem, *operand, problem->m, problem->n).vectorized;
    return view;
}

CUBEMMI_HOST cubemmi_epilogue cubemmi_make_epilogue(const cubemmi_problem *problem, const cubemmi_data *data) {
    const cubemm_type accumulator = cubemmi_accumulator_for(problem);
    cubemmi_epilogue epilogue = CUBEMM_ZERO;
    epilogue.out = cubemmi_output_view(data->out, &problem->out, problem);
    cubemmi_order_rows(&epilogue.out, data->groups.scatter, problem->m);
    epilogue.bias = cubemmi_output_view(data->bias, &problem->bias, problem);
    epilogue.alpha = cubemmi_make_number(problem->alpha, accumulator);
    epilogue.beta = cubemmi_make_number(problem->beta, accumulator);
    epilogue.kind = cubemmi_kind_of_epilogue(problem);
    epilogue.triangle = problem->triangle;
    epilogue.unscaled = problem->alpha == 1;
    epilogue.reads_out = problem->beta != 0;
    epilogue.adds_columns = cubemmi_adds_columns(problem);
    epilogue.by_vectors = epilogue.kind != CUBEMMI_EPILOGUE_ANY && epilogue.out.vectorized && !epilogue.out.order &&
                          problem->n * cubemmi_size_of(accumulator) % CUBEMMI_VECTOR_BYTES == 0 &&
                          (!problem->bias.type || epilogue.bias.vectorized);
    if (!cubemmi_activates(problem)) return epilogue;
    epilogue.activates = true;
    epilogue.aux = cubemmi_output_view(data->aux, &problem->aux, problem);
    epilogue.reads_aux = cubemmi_reads_aux(problem->aux_role);
    epilogue.has_common_activation = cubemmi_has_common_activation(problem);
    epilogue.by_vectors = epilogue.by_vectors && (!epilogue.reads_aux || epilogue.aux.vectorized);
    epilogue.activation = problem->activation;
    epilogue.aux_role = problem->aux_role;
    epilogue.parameter = cubemmi_make_number(problem->activation_parameter, accumulator);
    epilogue.curve = cubemmi_curve_of(problem->activation, problem->activation_parameter);
    return epilogue;
}

/* Writes bare sums to the workspace, for cubemmi_finish. */
CUBEMMI_HOST cubemmi_epilogue cubemmi_make_partial_epilogue(const cubemmi_problem *problem, char *partials) {
    const cubemmi_operand dense = {cubemmi_accumulator_for(problem),
                                   CUBEMMI_VECTOR_BYTES,
                                   problem->n,
                                   1,
                                   {0},
                                   0,
                                   0,
                                   CUBEMM_ZERO,
                                   false,
                                   0},
                          absent = CUBEMM_ZERO;
    cubemmi_problem bare = *problem;
    int64_t elements = problem->m * problem->n;
    bare.out = dense;
    bare.bias = absent;
    bare.alpha = 1;
    bare.beta = 0;
    bare.activation = CUBEMM_ACTIVATION_NONE;
    bare.aux_role = CUBEMM_AUX_NONE;
    bare.triangle = CUBEMM_TRIANGLE_NONE;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        bare.out.batch_strides[axis] = elements;
        elements *= problem->batch_shape[axis];
    }
    cubemmi_data data = CUBEMM_ZERO;
    data.out = partials;
    cubemmi_epilogue epilogue = cubemmi_make_epilogue(&bare, &data);
    epilogue.split_stride = elements * cubemmi_size_of(dense.type);
    epilogue.out.vectorized = epilogue.out.vectorized && epilogue.split_stride % CUBEMMI_VECTOR_BYTES == 0;
    epilogue.by_vectors = epilogue.out.vectorized;
    return epilogue;
}

CUBEMMI_HOST cubemmi_grouping cubemmi_make_grouping(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                    cubemmi_cubes items, const int32_t *counts) {
    const cubemmi_grouping grouping = {
        counts, (int)job->problem->batches, (int)job->problem->m,
        cubemmi_make_divisor(cubemmi_item_rows(job->entry, schedule->cluster_m, schedule->cluster_n)),
        cubemmi_make_divisor(job->entry->kernel.blueprint.swapped ? items.x : items.y)};
    return grouping;
}

CUBEMMI_HOST cubemmi_folding cubemmi_make_folding(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                  cubemmi_cubes items) {
    const cubemm_size block = job->entry->config.global.stage.block;
    const cubemm_triangle triangle = job->problem->triangle;
    const cubemmi_folding folding = {
        job->entry->kernel.blueprint.swapped ? cubemmi_transposed_triangle(triangle) : triangle, (int)items.x,
        (int)items.y, block.m * schedule->cluster_m, cubemmi_make_divisor((int64_t)block.n * schedule->cluster_n)};
    return folding;
}

CUBEMMI_HOST int64_t cubemmi_count_kept(const cubemmi_folding *folding, int64_t row) {
    if (folding->triangle == CUBEMM_TRIANGLE_UPPER)
        return cubemmi_max64(folding->cols - row * folding->height / folding->width.value, 0);
    return cubemmi_min64(cubemmi_ceil_div((row + 1) * folding->height, folding->width.value), folding->cols);
}

CUBEMMI_HOST cubemmi_cubes cubemmi_fold_items(const cubemmi_folding *folding, int64_t matrices) {
    int64_t longest = 0;
    for (int64_t row = 0, twin = folding->rows - 1; row <= twin; row++, twin--)
        longest = cubemmi_max64(longest, cubemmi_count_kept(folding, row) +
                                             (row < twin ? cubemmi_count_kept(folding, twin) : 0));
    return cubemmi_make_cubes((folding->rows + 1) / 2, longest, matrices);
}

CUBEMMI_HOST cubemmi_grid cubemmi_make_grid(const cubemmi_job *job, const cubemm_schedule *schedule,
                                            const cubemmi_data *data, const cubemmi_device *device) {
    cubemmi_cubes items = cubemmi_items_of(job->entry, job->problem, schedule->cluster_m, schedule->cluster_n, true);
    cubemmi_grid grid = CUBEMM_ZERO;
    if (job->problem->triangle) grid.folding = cubemmi_make_folding(job, schedule, items);
    if (job->problem->triangle && job->entry->config.global.persistent)
        items = cubemmi_fold_items(&grid.folding, items.z);
    const int64_t rows = items.x, band = cubemmi_min64(schedule->band, rows);
    if (job->problem->grouped) grid.grouping = cubemmi_make_grouping(job, schedule, items, data->groups.counts);
    grid.waits_first = job->problem->grouped || job->problem->triangle || cubemmi_has_pointers(job->problem);
    grid.item_cols = items.y;
    grid.items = cubemmi_volume_of(items) * schedule->workspace_splits;
    grid.steps = cubemmi_ceil_div(job->steps, (int64_t)schedule->cluster_splits * schedule->workspace_splits);
    grid.last_band = (rows - 1) / band;
    grid.matrix_items = cubemmi_make_divisor(rows * grid.item_cols);
    grid.band_items = cubemmi_make_divisor(band * grid.item_cols);
    grid.band_rows = cubemmi_make_divisor(band);
    grid.last_band_rows = cubemmi_make_divisor(rows - grid.last_band * band);
    grid.workspace_splits = cubemmi_make_divisor(schedule->workspace_splits);
    grid.cluster_m = schedule->cluster_m;
    grid.cluster_n = schedule->cluster_n;
    grid.cluster_splits = schedule->cluster_splits;
    grid.batch = cubemmi_make_batch_shape(job->problem->batch_rank, job->problem->batch_shape);
    if (job->entry->config.global.takes_mapping) grid.mapper = cubemmi_map_job(job, schedule, device);
    return grid;
}

/* The views and batches of a copy, but not its tasks. */
CUBEMMI_HOST cubemmi_repacking cubemmi_start_repacking(const cubemmi_problem *problem, const cubemmi_input *input,
                                                       const cubemmi_input *copy, const char *from,
                                                       const int32_t *gather, char *to) {
    const cubemmi_operand source = input->k_major ? input->operand : cubemmi_transposed_operand(input->operand);
    const cubemmi_operand target = input->k_major ? copy->operand : cubemmi_transposed_operand(copy->operand);
    cubemmi_repacking repacking = CUBEMM_ZERO;
    int64_t extents[CUBEMMI_MAX_BATCH_RANK];
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK; axis++)
        extents[axis] = source.batch_strides[axis] ? problem->batch_shape[axis] : 1;
    repacking.from = cubemmi_make_view(from, &source, input->rows.count, input->rows.length);
    if (input->gathered) cubemmi_order_rows(&repacking.from, gather, problem->source_rows);
    repacking.to = cubemmi_make_view(to, &target, input->rows.count, input->rows.length);
    repacking.rows = cubemmi_make_divisor(input->rows.count);
    repacking.batch = cubemmi_make_batch_shape(problem->batch_rank, extents);
    return repacking;
}

CUBEMMI_HOST cubemmi_repacking cubemmi_make_repacking(const cubemmi_problem *problem, const cubemmi_input *input,
                                                      const char *from, const int32_t *gather, char *to) {
    const cubemmi_input copy = cubemmi_repacked(problem, input);
    cubemmi_repacking repacking = cubemmi_start_repacking(problem, input, &copy, from, gather, to);
    const int64_t vectors = repacking.to.row_stride / CUBEMMI_VECTOR_BYTES;
    repacking.tasks = copy.operand.end_byte / CUBEMMI_VECTOR_BYTES;
    repacking.run =
        cubemmi_make_divisor(repacking.from.row_stride == cubemmi_size_of(repacking.from.type) ? 2 : vectors);
    repacking.runs = cubemmi_make_divisor(vectors / repacking.run.value);
    return repacking;
}

CUBEMMI_HOST cubemmi_quantizing cubemmi_make_quantizing(const cubemmi_problem *problem, const cubemmi_input *input,
                                                        const char *from, const int32_t *gather, char *to) {
    const int in_step = CUBEMMI_STEP / CUBEMMI_QUANTIZED_RUN;
    const cubemmi_input copy = cubemmi_quantized_input(problem, input);
    cubemmi_repacking repacking = cubemmi_start_repacking(problem, input, &copy, from, gather, to);
    repacking.tasks = copy.operand.end_byte / CUBEMMI_QUANTIZED_STEP_BYTES * in_step;
    repacking.run = cubemmi_make_divisor(cubemmi_ceil_div(problem->k, CUBEMMI_STEP) * in_step);
    const cubemmi_quantizing quantizing = {repacking, cubemmi_has_offsets(problem->rhs.type)};
    return quantizing;
}

/* ======== src/gpu/host/launch.h ======== */

/* Queues a plan's kernels: any repacking, the product, and the sum of its partial outputs. */

CUBEMMI_HOST cubemm_status cubemmi_launch_pass(cubemmi_function function, void *arguments, int64_t tasks,
                                               const cubemmi_gpu *gpu, const cubemm_options *options) {
    const int64_t most =
        cubemmi_min64((gpu->device.capped ? 1 : 16) * (int64_t)gpu->device.multiprocessors, gpu->device.max_cubes.x);
    const cubemmi_launch_shape shape = {
        {cubemmi_min64(cubemmi_ceil_div(tasks, CUBEMMI_PASS_UNITS), most), 1, 1}, 1, CUBEMMI_PASS_UNITS, 0};
    return cubemmi_launch(function, arguments, shape, gpu, options);
}

/* Copies the inputs that the schedule names, and points the data at the copies. */
CUBEMMI_HOST cubemm_status cubemmi_launch_repack(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                 cubemmi_data *data, char *lhs_copy, char *rhs_copy,
                                                 const cubemmi_gpu *gpu, const cubemm_options *options) {
    cubemmi_repack_arguments arguments = CUBEMM_ZERO;
    if (cubemmi_quantizes(&job->entry->config.global)) {
        cubemmi_quantizing quantizing =
            cubemmi_make_quantizing(job->problem, job->lhs, data->lhs, data->groups.gather, lhs_copy);
        CUBEMMI_TRY(cubemmi_launch_pass((cubemmi_function)cubemmi_quantize_rows, &quantizing, quantizing.copy.tasks,
                                        gpu, options));
    } else if (schedule->repack_lhs) {
        arguments.lhs = cubemmi_make_repacking(job->problem, job->lhs, data->lhs, data->groups.gather, lhs_copy);
    }
    if (schedule->repack_lhs) data->lhs = lhs_copy;
    if (schedule->repack_rhs) {
        arguments.rhs = cubemmi_make_repacking(job->problem, job->rhs, data->rhs, NULL, rhs_copy);
        data->rhs = rhs_copy;
    }
    const int64_t tasks = arguments.lhs.tasks + arguments.rhs.tasks;
    return tasks ? cubemmi_launch_pass((cubemmi_function)cubemmi_repack, &arguments, tasks, gpu, options) : CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_launch_finish(const cubemmi_problem *problem, const cubemmi_data *data,
                                                 const char *partials, int splits, const cubemmi_gpu *gpu,
                                                 const cubemm_options *options) {
    cubemmi_finish_arguments arguments = {cubemmi_make_epilogue(problem, data),
                                          partials,
                                          cubemmi_out_matrices(problem) * problem->m * problem->n,
                                          splits,
                                          cubemmi_accumulator_for(problem),
                                          cubemmi_make_divisor(problem->n),
                                          cubemmi_make_divisor(problem->m),
                                          cubemmi_make_batch_shape(problem->batch_rank, problem->batch_shape),
                                          data->groups.counts,
                                          problem->grouped ? (int)problem->batches : 0};
    return cubemmi_launch_pass((cubemmi_function)cubemmi_finish, &arguments, arguments.tasks, gpu, options);
}

/* Without a mapping, a line of clusters, which is folded if it is too long for one axis. */
CUBEMMI_HOST cubemmi_launch_shape cubemmi_shape_of(const cubemmi_batch_config *config, const cubemmi_grid *grid,
                                                   const cubemmi_device *device) {
    const int cluster_cubes = grid->cluster_m * grid->cluster_n * grid->cluster_splits;
    int64_t clusters = config->global.persistent ? grid->items : cubemmi_ceil_div(grid->items, config->teams);
    if (config->global.persistent && grid->cluster_splits == 1)
        clusters = cubemmi_min64(clusters, (int64_t)cubemmi_clusters_of(device, cluster_cubes) *
                                               cubemmi_resident_cubes(config, device));
    const int64_t folds = cubemmi_ceil_div(clusters, device->max_cubes.x);
    const cubemmi_cubes line = {cubemmi_ceil_div(clusters, folds), cluster_cubes, folds};
    const cubemmi_launch_shape shape = {config->global.takes_mapping ? grid->mapper.grid : line, cluster_cubes,
                                        config->units, config->shared_bytes};
    return shape;
}

/* Under a cap, cubes that have only their own items come in several launches. */
CUBEMMI_HOST cubemm_status cubemmi_launch_in_turns(const cubemmi_entry *entry, cubemmi_arguments *arguments,
                                                   const cubemmi_gpu *gpu, const cubemm_options *options) {
    const int64_t cubes = cubemmi_ceil_div(arguments->grid.items, entry->config.teams);
    const int64_t most = cubemmi_min64(gpu->device.multiprocessors, gpu->device.max_cubes.x);
    cubemmi_launch_shape shape = {{0, 1, 1}, 1, entry->config.units, entry->config.shared_bytes};
    for (int64_t first = 0; first < cubes; first += most) {
        arguments->grid.first_cube = first;
        shape.cubes.x = cubemmi_min64(cubes - first, most);
        CUBEMMI_TRY(cubemmi_launch_entry(entry, arguments, shape, gpu, options));
    }
    return CUBEMM_OK;
}

/* lhs as a kernel decodes it, which is as it was before any quantising. */
typedef struct cubemmi_decoded_lhs {
    const cubemmi_input *input;
    const char *data;
} cubemmi_decoded_lhs;

CUBEMMI_HOST void cubemmi_describe_codes(cubemmi_arguments *arguments, const cubemmi_job *job, const cubemmi_data *data,
                                         cubemmi_decoded_lhs lhs) {
    const bool swapped = job->entry->kernel.blueprint.swapped;
    *(swapped ? &arguments->coded_rhs : &arguments->coded_lhs) =
        cubemmi_make_coded_input(lhs.input, lhs.data, data->lhs_scales, data->lhs_zero_points);
    *(swapped ? &arguments->coded_lhs : &arguments->coded_rhs) =
        cubemmi_make_coded_input(job->rhs, data->rhs, data->rhs_scales, data->rhs_zero_points);
    arguments->activations = cubemmi_make_view(lhs.data, &lhs.input->operand, lhs.input->extent, job->problem->k);
    if (lhs.input->gathered)
        cubemmi_order_rows(&arguments->activations, data->groups.gather, job->problem->source_rows);
}

CUBEMMI_HOST cubemm_status cubemmi_launch_product(const cubemmi_job *job, const cubemm_schedule *schedule,
                                                  const cubemmi_data *data, cubemmi_decoded_lhs lhs, char *partials,
                                                  const cubemmi_gpu *gpu, const cubemm_options *options) {
    const cubemmi_batch_config *const config = &job->entry->config;
    const cubemmi_problem *const problem = job->problem;
    const bool swapped = job->entry->kernel.blueprint.swapped;
    cubemmi_arguments arguments = CUBEMM_ZERO;
    arguments.grid = cubemmi_make_grid(job, schedule, data, &gpu->device);
    *(swapped ? &arguments.rhs : &arguments.lhs) = cubemmi_input_view(&config->global, data->lhs, job->lhs, problem->k);
    *(swapped ? &arguments.lhs : &arguments.rhs) = cubemmi_input_view(&config->global, data->rhs, job->rhs, problem->k);
    if (job->lhs->gathered) cubemmi_order_rows(&arguments.lhs, data->groups.gather, problem->source_rows);
    if (cubemmi_is_skinny(problem)) /* prefetching delays the loads behind it, so it is only for cold weights */
        (arguments.rhs.rows >= arguments.lhs.rows ? &arguments.rhs : &arguments.lhs)->prefetch_steps =
            (int)cubemmi_min64(arguments.grid.steps, config->global.stages);
    if (config->global.decodes || cubemmi_is_decoded(problem)) cubemmi_describe_codes(&arguments, job, data, lhs);
    arguments.epilogue = schedule->workspace_splits > 1 ? cubemmi_make_partial_epilogue(problem, partials)
                                                        : cubemmi_make_epilogue(problem, data);
    arguments.epilogue.by_tma = cubemmi_writer_under(job, schedule) == CUBEMMI_WRITER_boxes;
    CUBEMMI_TRY(cubemmi_encode_maps(&arguments, job, gpu, options->error));
    if (gpu->device.capped && cubemmi_takes_turns(config) && schedule->cluster_splits == 1)
        return cubemmi_launch_in_turns(job->entry, &arguments, gpu, options);
    return cubemmi_launch_entry(job->entry, &arguments, cubemmi_shape_of(config, &arguments.grid, &gpu->device), gpu,
                                options);
}

/* The problem is the plan's, or a product of its parts. */
CUBEMMI_HOST cubemm_status cubemmi_launch_real(const cubemm_plan *plan, const cubemmi_problem *problem,
                                               cubemmi_data data, const cubemmi_gpu *gpu,
                                               const cubemm_options *options) {
    const cubemm_schedule *const schedule = &plan->schedule;
    if (!plan->kernel)
        return problem->batches ? cubemmi_launch_finish(problem, &data, NULL, 0, gpu, options) : CUBEMM_OK;
    cubemmi_workload workload;
    cubemmi_job job;
    cubemmi_open_workload(&workload, problem);
    cubemmi_make_job(&job, (const cubemmi_entry *)plan->kernel, &workload);
    cubemmi_job repacked = job;
    cubemmi_apply_repacking(&repacked, &workload, schedule);
    const cubemmi_workspace_layout layout = cubemmi_lay_out_workspace(&repacked, schedule);
    char *const workspace =
        (char *)options->workspace + (layout.size ? -(uintptr_t)options->workspace % CUBEMMI_WORKSPACE_ALIGNMENT : 0);
    const cubemmi_decoded_lhs given = {job.lhs, data.lhs};
    if (schedule->repack_lhs || schedule->repack_rhs)
        CUBEMMI_TRY(cubemmi_launch_repack(&job, schedule, &data, workspace, workspace + layout.rhs, gpu, options));
    const cubemmi_decoded_lhs staged = {repacked.lhs, data.lhs},
                              lhs = cubemmi_quantizes(&job.entry->config.global) ? given : staged;
    CUBEMMI_TRY(cubemmi_launch_product(&repacked, schedule, &data, lhs, workspace + layout.partials, gpu, options));
    if (schedule->workspace_splits == 1) return CUBEMM_OK;
    return cubemmi_launch_finish(problem, &data, workspace + layout.partials, schedule->workspace_splits, gpu, options);
}

/* ======== src/gpu/plan/complex.h ======== */

/* A GPU multiplies complex matrices as four real products of their parts, which are views with twice the strides. One
 * choice of kernel serves all four. */

/* The real parts, or with an offset the imaginary ones. */
CUBEMMI_HOST cubemmi_operand cubemmi_parts_of(cubemmi_operand operand) {
    if (!operand.type) return operand;
    operand.type = cubemmi_real_type(operand.type);
    operand.alignment = cubemmi_size_of(operand.type);
    operand.row_stride *= 2;
    operand.col_stride *= 2;
    for (int axis = 0; axis < CUBEMMI_MAX_BATCH_RANK && !operand.indirect; axis++) operand.batch_strides[axis] *= 2;
    return operand;
}

/* With the most that any of the four asks of its epilogue. A pass adds the bias. */
CUBEMMI_HOST cubemmi_problem cubemmi_product_of_parts(const cubemmi_problem *problem) {
    const cubemmi_operand absent = CUBEMM_ZERO;
    cubemmi_problem real = *problem;
    real.lhs = cubemmi_parts_of(problem->lhs);
    real.rhs = cubemmi_parts_of(problem->rhs);
    real.out = cubemmi_parts_of(problem->out);
    real.bias = absent;
    real.alpha = -1;
    real.beta = 1;
    return real;
}

/* An alpha with two parts can wait until the end if nothing else is added. */
CUBEMMI_HOST bool cubemmi_defers_alpha(const cubemmi_problem *problem) {
    return problem->alpha != 0 && problem->alpha_imag != 0 && problem->beta == 0 && problem->beta_imag == 0 &&
           !problem->bias.type;
}

/* Otherwise each of its parts takes four. */
CUBEMMI_HOST int cubemmi_count_real_products(const cubemmi_problem *problem) {
    return problem->alpha != 0 && problem->alpha_imag != 0 && !cubemmi_defers_alpha(problem) ? 8 : 4;
}

/* ======== src/gpu/host/launch_complex.h ======== */

/* Queues a complex product: real ones that add to the parts of out in turn, and a pass before or after them. */

CUBEMMI_HOST cubemm_status cubemmi_launch_rescaling(const cubemmi_problem *problem, const cubemmi_data *data,
                                                    double real, double imag, const cubemmi_gpu *gpu,
                                                    const cubemm_options *options) {
    const cubemmi_operand out = cubemmi_parts_of(problem->out), bias = cubemmi_parts_of(problem->bias);
    cubemmi_rescaling arguments = {cubemmi_make_view(data->out, &out, problem->m, problem->n),
                                   cubemmi_make_view(data->bias, &bias, problem->m, problem->n),
                                   cubemmi_make_number(real, out.type),
                                   cubemmi_make_number(imag, out.type),
                                   real != 0 || imag != 0,
                                   imag != 0,
                                   problem->triangle,
                                   problem->batches * problem->m * problem->n,
                                   cubemmi_make_divisor(problem->n),
                                   cubemmi_make_divisor(problem->m),
                                   cubemmi_make_batch_shape(problem->batch_rank, problem->batch_shape)};
    return cubemmi_launch_pass((cubemmi_function)cubemmi_rescale, &arguments, arguments.tasks, gpu, options);
}

/* Returns the bytes by which the operand's data must move. */
CUBEMMI_HOST int cubemmi_choose_part(cubemmi_operand *operand, int part) {
    const int offset = part * cubemmi_size_of(operand->type);
    operand->pointee_offset = operand->indirect ? offset : 0;
    return offset - operand->pointee_offset;
}

/* Adds one part of alpha times the product to `beta` times out. Each term is multiplied by i once for each imaginary
 * factor, which tells its part and its sign. Their order follows the caller's lhs, so that no shape changes it. */
CUBEMMI_HOST cubemm_status cubemmi_launch_terms(const cubemm_plan *plan, const cubemmi_data *data, int alpha_part,
                                                double alpha, double beta, const cubemmi_gpu *gpu,
                                                const cubemm_options *options) {
    const cubemmi_problem *const problem = &plan->problem;
    cubemmi_problem real = cubemmi_product_of_parts(problem);
    for (int term = 0; term < 4; term++) {
        const int lhs = problem->transposed ? term % 2 : term / 2, rhs = problem->transposed ? term / 2 : term % 2;
        const int power = alpha_part + lhs + rhs;
        const int negations = power / 2 + (lhs && problem->conjugates_lhs) + (rhs && problem->conjugates_rhs);
        cubemmi_data parts = *data;
        parts.lhs += cubemmi_choose_part(&real.lhs, lhs);
        parts.rhs += cubemmi_choose_part(&real.rhs, rhs);
        parts.out += cubemmi_choose_part(&real.out, power % 2);
        real.alpha = negations % 2 ? -alpha : alpha;
        real.beta = term < 2 ? beta : 1;
        CUBEMMI_TRY(cubemmi_launch_real(plan, &real, parts, gpu, options));
    }
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_launch_complex(const cubemm_plan *plan, const cubemmi_data *data,
                                                  const cubemmi_gpu *gpu, const cubemm_options *options) {
    const cubemmi_problem *const problem = &plan->problem;
    const double alpha[2] = {problem->alpha, problem->alpha_imag};
    double beta = problem->beta;
    if (!problem->batches) return CUBEMM_OK;
    if (cubemmi_defers_alpha(problem)) {
        CUBEMMI_TRY(cubemmi_launch_terms(plan, data, 0, 1, 0, gpu, options));
        return cubemmi_launch_rescaling(problem, data, alpha[0], alpha[1], gpu, options);
    }
    if (!plan->kernel || problem->beta_imag != 0 || problem->bias.type) {
        CUBEMMI_TRY(cubemmi_launch_rescaling(problem, data, beta, problem->beta_imag, gpu, options));
        beta = 1;
    }
    for (int part = 0; part < 2; part++) {
        if (alpha[part] == 0) continue;
        CUBEMMI_TRY(cubemmi_launch_terms(plan, data, part, alpha[part], beta, gpu, options));
        beta = 1;
    }
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_launch_plan(const cubemm_plan *plan, cubemmi_data data, const cubemmi_gpu *gpu,
                                               const cubemm_options *options) {
    return cubemmi_is_complex(plan->problem.lhs.type) ? cubemmi_launch_complex(plan, &data, gpu, options)
                                                      : cubemmi_launch_real(plan, &plan->problem, data, gpu, options);
}

/* ======== src/gpu/host/timing_buffers.h ======== */

/* Where candidates are timed: on the caller's inputs and stream, but with outputs of their own. */

enum {
    CUBEMMI_COLD_CACHES = 3,           /* that copies of the weights fill, since caches do not evict in strict order */
    CUBEMMI_QUEUEING_MICROSECONDS = 20 /* more than the host takes to queue a plan's kernels */
};

/* Copies of an operand in the buffers' memory, laid out and aligned as the caller's is. */
typedef struct cubemmi_stand_in {
    int64_t first, stride, copies; /* the first two in bytes */
} cubemmi_stand_in;

typedef enum cubemmi_mark { CUBEMMI_OPENED, CUBEMMI_STARTED, CUBEMMI_STOPPED, CUBEMMI_MARKS } cubemmi_mark;

typedef struct cubemmi_timing_buffers {
    const cubemmi_gpu *gpu;
    cubemm_options options;
    cubemm_plan plan; /* the candidate's */
    cubemmi_data data;
    char *memory;
    int64_t bytes;
    cubemmi_stand_in weights;
    cubemmi_event marks[CUBEMMI_MARKS];
    int64_t launches;
    double elapsed; /* seconds from the opening to the end of the last turn */
} cubemmi_timing_buffers;

CUBEMMI_HOST cubemmi_stand_in cubemmi_reserve(cubemmi_timing_buffers *buffers, const cubemmi_operand *operand,
                                              int64_t copies) {
    const int64_t before =
        cubemmi_round_up(-operand->first_byte, CUBEMMI_WORKSPACE_ALIGNMENT) + operand->alignment % CUBEMMI_VECTOR_BYTES;
    const cubemmi_stand_in stand_in = {
        buffers->bytes + before, cubemmi_round_up(before + operand->end_byte, CUBEMMI_WORKSPACE_ALIGNMENT), copies};
    buffers->bytes += cubemmi_bounded_product(stand_in.stride, copies);
    return stand_in;
}

CUBEMMI_HOST char *cubemmi_copy_of(const cubemmi_timing_buffers *buffers, cubemmi_stand_in stand_in, int64_t index) {
    return buffers->memory + stand_in.first + index % stand_in.copies * stand_in.stride;
}

/* A model's other layers evict the weights of a few rows between two uses, so launches take turns over copies. These
 * hold zeros, which are as slow to fetch. */
CUBEMMI_HOST void cubemmi_reserve_weights(cubemmi_timing_buffers *buffers) {
    const cubemmi_problem *const problem = &buffers->plan.problem;
    const cubemmi_operand *const weights = problem->n >= problem->m ? &problem->rhs : &problem->lhs;
    const int64_t span = cubemmi_round_up(weights->end_byte - weights->first_byte, CUBEMMI_WORKSPACE_ALIGNMENT);
    const int64_t copies = cubemmi_ceil_div(CUBEMMI_COLD_CACHES * buffers->gpu->device.cache_bytes, span);
    if (cubemmi_is_skinny(problem) && !weights->indirect && copies > 1)
        buffers->weights = cubemmi_reserve(buffers, weights, copies);
}

/* Gives out an array at the start of the buffers' memory, with a pointer for each batch. */
CUBEMMI_HOST cubemm_status cubemmi_point_at_copies(cubemmi_timing_buffers *buffers, cubemmi_stand_in out) {
    enum { AT_ONCE = 512 };
    cubemmi_problem *const problem = &buffers->plan.problem;
    char *pointers[AT_ONCE];
    int64_t stride = 1;
    for (int axis = 0; axis < problem->batch_rank; stride *= problem->batch_shape[axis++])
        problem->out.batch_strides[axis] = stride;
    for (int64_t first = 0; first < out.copies; first += AT_ONCE) {
        const int64_t count = cubemmi_min64(out.copies - first, AT_ONCE);
        for (int64_t i = 0; i < count; i++) pointers[i] = cubemmi_copy_of(buffers, out, first + i);
        CUBEMMI_TRY(cubemmi_upload(buffers->memory + (size_t)first * sizeof *pointers, pointers,
                                   (size_t)count * sizeof *pointers, &buffers->options));
    }
    return CUBEMM_OK;
}

/* Whatever the result, buffers that start as zeros must be closed. Their gpu, options and problem are set. */
CUBEMMI_HOST cubemm_status cubemmi_open_buffers(cubemmi_timing_buffers *buffers, const void *lhs, const void *rhs) {
    cubemmi_problem *const problem = &buffers->plan.problem;
    cubemm_options *const options = &buffers->options;
    const bool saves = problem->aux_role == CUBEMM_AUX_SAVE, indirect = problem->out.indirect;
    if (indirect)
        buffers->bytes = cubemmi_round_up(problem->batches * (int64_t)sizeof(void *), CUBEMMI_WORKSPACE_ALIGNMENT);
    const cubemmi_stand_in out = cubemmi_reserve(buffers, &problem->out, indirect ? problem->batches : 1);
    const cubemmi_stand_in aux = cubemmi_reserve(buffers, &problem->aux, saves);
    cubemmi_reserve_weights(buffers);
    for (int mark = 0; mark < CUBEMMI_MARKS; mark++)
        CUBEMMI_TRY(cubemmi_create_event(&buffers->marks[mark], options->error));
    CUBEMMI_TRY(cubemmi_record_event(buffers->marks[CUBEMMI_OPENED], options));
    CUBEMMI_TRY(cubemmi_allocate_zeros(&buffers->memory, (size_t)buffers->bytes, options));
    if (indirect) CUBEMMI_TRY(cubemmi_point_at_copies(buffers, out));
    if (saves) options->aux.data = cubemmi_copy_of(buffers, aux, 0);
    return cubemmi_bind(&buffers->data, problem, lhs, rhs,
                        indirect ? buffers->memory : cubemmi_copy_of(buffers, out, 0), options);
}

/* Gives back all that it can, and returns the first failure, starting with the tuning's own. */
CUBEMMI_HOST cubemm_status cubemmi_close_buffers(cubemmi_timing_buffers *buffers, cubemm_status status) {
    cubemm_error *const error = buffers->options.error;
    cubemm_status next = cubemmi_synchronize(buffers->options.stream, status ? NULL : error);
    for (int mark = 0; mark < CUBEMMI_MARKS; mark++) {
        if (!status) status = next;
        if (buffers->marks[mark]) next = cubemmi_destroy_event(buffers->marks[mark], status ? NULL : error);
    }
    if (!status) status = next;
    if (buffers->memory) next = cubemmi_release_memory(buffers->memory, status ? NULL : error);
    return status ? status : next;
}

CUBEMMI_HOST cubemm_status cubemmi_launch_in_buffers(cubemmi_timing_buffers *buffers) {
    const cubemmi_problem *const problem = &buffers->plan.problem;
    if (buffers->weights.copies)
        *(problem->n >= problem->m ? &buffers->data.rhs : &buffers->data.lhs) =
            cubemmi_copy_of(buffers, buffers->weights, buffers->launches++);
    return cubemmi_launch_plan(&buffers->plan, buffers->data, buffers->gpu, &buffers->options);
}

/* How long a turn takes, if one launch takes `launch_seconds`. */
CUBEMMI_HOST double cubemmi_turn_seconds(int launches, double launch_seconds) {
    return (launches + 1) * (launch_seconds + CUBEMMI_QUEUEING_MICROSECONDS * 1e-6);
}

/* Finds the seconds that one launch takes, from several back to back. The device pauses until the host has queued them
 * all, or it would be the host that is timed. One launch before them loads the kernel, and leaves the cache as this
 * candidate does. */
CUBEMMI_HOST cubemm_status cubemmi_take_turn(cubemmi_timing_buffers *buffers, const cubemmi_choice *choice,
                                             int launches, double *launch_seconds) {
    const cubemm_options *const options = &buffers->options;
    const cubemmi_event *const marks = buffers->marks;
    cubemmi_adopt_choice(&buffers->plan, choice, &buffers->gpu->device, true);
    CUBEMMI_TRY(cubemmi_pause((launches + 1) * CUBEMMI_QUEUEING_MICROSECONDS, buffers->gpu, options));
    CUBEMMI_TRY(cubemmi_launch_in_buffers(buffers));
    CUBEMMI_TRY(cubemmi_record_event(marks[CUBEMMI_STARTED], options));
    for (int i = 0; i < launches; i++) CUBEMMI_TRY(cubemmi_launch_in_buffers(buffers));
    CUBEMMI_TRY(cubemmi_record_event(marks[CUBEMMI_STOPPED], options));
    CUBEMMI_TRY(cubemmi_synchronize(options->stream, options->error));
    CUBEMMI_TRY(
        cubemmi_seconds_between(launch_seconds, marks[CUBEMMI_STARTED], marks[CUBEMMI_STOPPED], options->error));
    *launch_seconds /= launches;
    return cubemmi_seconds_between(&buffers->elapsed, marks[CUBEMMI_OPENED], marks[CUBEMMI_STOPPED], options->error);
}

/* ======== src/gpu/host/autotune.h ======== */

/* Finds the fastest of a shortlist in the time allowed: a warm-up, a trial for each candidate, trials for the leaders
 * in other orders, and a run-off. No turn starts unless it is expected to end in time. */

enum {
    CUBEMMI_MOST_LAUNCHES = 32, /* in a turn */
    CUBEMMI_MOST_WARM_UPS = 32,
    CUBEMMI_LEADERS = 3,
    CUBEMMI_WIDEST_BAND = 64,
    CUBEMMI_MOST_ROUNDS = 9
};

static const double cubemmi_autotune_turn = 200e-6;    /* seconds of launches, which drown the error of two events */
static const double cubemmi_autotune_overhead = 20e-6; /* the most that a lone launch's time is too long by */
static const double cubemmi_autotune_hopeless = 2;     /* times the best time */
static const double cubemmi_autotune_implausible = 8;  /* times the best estimate */
static const double cubemmi_autotune_margin = 0.99;    /* of automatic selection's time, that a winner must be under */
/* Shares of the time, by which each part ends. */
static const double cubemmi_autotune_warm_up = 0.1, cubemmi_autotune_trials = 0.6, cubemmi_autotune_orders = 0.75;

typedef struct cubemmi_timed_candidate {
    cubemmi_choice choice;
    double launch_seconds;
} cubemmi_timed_candidate;

typedef struct cubemmi_autotune {
    cubemmi_timing_buffers *buffers;
    double seconds;
    int launches; /* in every turn, so that all have the same share of its overhead */
    cubemmi_timed_candidate best[1 + CUBEMMI_LEADERS]; /* the automatic choice, then the others from the fastest */
    int count;
    bool hurried; /* something was left out for lack of time */
} cubemmi_autotune;

CUBEMMI_HOST bool cubemmi_has_time(const cubemmi_autotune *autotune, double seconds, double share) {
    return autotune->buffers->elapsed + seconds <= share * autotune->seconds;
}

/* An idle GPU takes a while to raise its clocks. */
CUBEMMI_HOST cubemm_status cubemmi_warm_up(cubemmi_autotune *autotune) {
    cubemmi_timed_candidate *const automatic = &autotune->best[0];
    autotune->launches = 1;
    for (int turn = 0; turn < CUBEMMI_MOST_WARM_UPS; turn++) {
        CUBEMMI_TRY(
            cubemmi_take_turn(autotune->buffers, &automatic->choice, autotune->launches, &automatic->launch_seconds));
        int launches = 1;
        while (launches < CUBEMMI_MOST_LAUNCHES && launches * automatic->launch_seconds < cubemmi_autotune_turn)
            launches *= 2;
        if (!cubemmi_has_time(autotune, cubemmi_turn_seconds(launches, automatic->launch_seconds),
                              cubemmi_autotune_warm_up))
            break;
        if (turn + 1 < CUBEMMI_MOST_WARM_UPS) autotune->launches = launches;
    }
    return CUBEMM_OK;
}

CUBEMMI_HOST void cubemmi_rank_candidate(cubemmi_autotune *autotune, const cubemmi_timed_candidate *candidate) {
    int place = autotune->count;
    for (; place > 1 && candidate->launch_seconds < autotune->best[place - 1].launch_seconds; place--)
        if (place <= CUBEMMI_LEADERS) autotune->best[place] = autotune->best[place - 1];
    if (place <= CUBEMMI_LEADERS) autotune->best[place] = *candidate;
    autotune->count = cubemmi_min(autotune->count + 1, 1 + CUBEMMI_LEADERS);
}

/* The fastest so far. */
CUBEMMI_HOST const cubemmi_timed_candidate *cubemmi_leader(const cubemmi_autotune *autotune) {
    return &autotune->best[autotune->count > 1 && autotune->best[1].launch_seconds < autotune->best[0].launch_seconds];
}

/* `launch_seconds` is only expected, so a lone launch comes first. */
CUBEMMI_HOST cubemm_status cubemmi_run_trial(cubemmi_autotune *autotune, const cubemmi_choice *choice,
                                             double launch_seconds, double share) {
    cubemmi_timed_candidate candidate = {*choice, launch_seconds};
    for (int launches = 1;; launches = autotune->launches) {
        if (!cubemmi_has_time(autotune, cubemmi_turn_seconds(launches, candidate.launch_seconds), share)) {
            autotune->hurried = true;
            return CUBEMM_OK;
        }
        CUBEMMI_TRY(cubemmi_take_turn(autotune->buffers, choice, launches, &candidate.launch_seconds));
        if (candidate.launch_seconds >
            cubemmi_autotune_hopeless * cubemmi_leader(autotune)->launch_seconds + cubemmi_autotune_overhead)
            return CUBEMM_OK;
        if (launches == autotune->launches) break;
    }
    cubemmi_rank_candidate(autotune, &candidate);
    return CUBEMM_OK;
}

/* The candidate is a copy, because trials reorder the leaders. */
CUBEMMI_HOST cubemm_status cubemmi_try_orders(cubemmi_autotune *autotune, cubemmi_timed_candidate candidate) {
    const int64_t tallest = cubemmi_tallest_band(&candidate.choice, &autotune->buffers->plan.problem);
    const int64_t timed = cubemmi_min64(candidate.choice.schedule.band, tallest);
    for (int band = 1; band <= CUBEMMI_WIDEST_BAND && band < 2 * tallest; band *= 2) {
        candidate.choice.schedule.band = band;
        if (cubemmi_min64(band, tallest) != timed)
            CUBEMMI_TRY(
                cubemmi_run_trial(autotune, &candidate.choice, candidate.launch_seconds, cubemmi_autotune_orders));
    }
    return CUBEMM_OK;
}

/* A trial can be won by luck, so the leaders are timed afresh, and each gets its median. Every other round goes
 * backwards, so that a drifting clock favours nobody. */
CUBEMMI_HOST cubemm_status cubemmi_run_off(cubemmi_autotune *autotune) {
    double sorted[1 + CUBEMMI_LEADERS][CUBEMMI_MOST_ROUNDS], round_seconds = 0;
    int rounds = 0;
    for (int i = 0; i < autotune->count; i++)
        round_seconds += cubemmi_turn_seconds(autotune->launches, autotune->best[i].launch_seconds);
    for (; rounds < CUBEMMI_MOST_ROUNDS && cubemmi_has_time(autotune, round_seconds, 1); rounds++) {
        const double start = autotune->buffers->elapsed;
        for (int turn = 0; turn < autotune->count; turn++) {
            const int i = rounds % 2 ? autotune->count - 1 - turn : turn;
            int place = rounds;
            double launch_seconds = 0;
            CUBEMMI_TRY(
                cubemmi_take_turn(autotune->buffers, &autotune->best[i].choice, autotune->launches, &launch_seconds));
            for (; place > 0 && launch_seconds < sorted[i][place - 1]; place--) sorted[i][place] = sorted[i][place - 1];
            sorted[i][place] = launch_seconds;
        }
        round_seconds = autotune->buffers->elapsed - start;
    }
    autotune->hurried |= rounds == 0;
    for (int i = 0; rounds && i < autotune->count; i++)
        autotune->best[i].launch_seconds = (sorted[i][(rounds - 1) / 2] + sorted[i][rounds / 2]) / 2;
    return CUBEMM_OK;
}

/* Its buffers and seconds are set, and the rest is zeros. */
CUBEMMI_HOST cubemm_status cubemmi_run_autotune(cubemmi_autotune *autotune, const cubemmi_shortlist *list,
                                                cubemmi_choice *winner) {
    const cubemmi_timed_candidate *const automatic = &autotune->best[0];
    *winner = autotune->best[autotune->count++].choice = list->choices[0];
    CUBEMMI_TRY(cubemmi_warm_up(autotune));
    for (int i = 1; i < list->count && list->choices[i].cost < cubemmi_autotune_implausible * automatic->choice.cost;
         i++)
        CUBEMMI_TRY(cubemmi_run_trial(autotune, &list->choices[i],
                                      automatic->launch_seconds * list->choices[i].cost / automatic->choice.cost,
                                      cubemmi_autotune_trials));
    CUBEMMI_TRY(cubemmi_try_orders(autotune, *cubemmi_leader(autotune)));
    if (autotune->count > 1) CUBEMMI_TRY(cubemmi_run_off(autotune));
    double to_beat = cubemmi_autotune_margin * automatic->launch_seconds;
    for (int i = 1; i < autotune->count; i++) {
        if (autotune->best[i].launch_seconds >= to_beat) continue;
        to_beat = autotune->best[i].launch_seconds;
        *winner = autotune->best[i].choice;
    }
    return CUBEMM_OK;
}

/* ======== src/gpu/host/calls.h ======== */

/* What a GPU back end's public functions do, given its table. */

CUBEMMI_HOST cubemm_status cubemmi_check_gpu_options(const cubemm_options *options) {
    if (options->multiprocessors < 0)
        return CUBEMMI_REFUSE(options->error, "options.multiprocessors is %d, below 0", options->multiprocessors);
    if (options->packed_rhs) return CUBEMMI_REFUSE(options->error, "options.packed_rhs is only for the CPU");
    return CUBEMM_OK;
}

/* Gives the plan the stricter of its own limits and the options', and finds the part of the current GPU within them. */
CUBEMMI_HOST cubemm_status cubemmi_allowed_gpu(cubemmi_gpu *gpu, cubemm_plan *plan, const cubemm_options *options) {
    CUBEMMI_TRY(cubemmi_check_gpu_options(options));
    CUBEMMI_TRY(cubemmi_current_gpu(gpu, options->error));
    if (options->multiprocessors && (!plan->multiprocessors || options->multiprocessors < plan->multiprocessors))
        plan->multiprocessors = options->multiprocessors;
    plan->no_dependent_launch = plan->no_dependent_launch || options->no_dependent_launch;
    cubemmi_limit_device(&gpu->device, plan->multiprocessors, plan->no_dependent_launch);
    return CUBEMM_OK;
}

/* All but its problem, which clears itself, and the CPU's config, which is large and never read. */
CUBEMMI_HOST void cubemmi_clear_gpu_plan(cubemm_plan *plan) {
    memset(plan, 0, offsetof(cubemm_plan, problem));
    memset(&plan->packed, 0, sizeof plan->packed);
}

/* A start for choosing again. */
CUBEMMI_HOST void cubemmi_inherit(cubemm_plan *heir, const cubemm_plan *plan) {
    heir->problem = plan->problem;
    heir->multiprocessors = plan->multiprocessors;
    heir->no_dependent_launch = plan->no_dependent_launch;
}

/* Completes a plan of which only the problem and the limits are set. */
CUBEMMI_HOST cubemm_status cubemmi_choose_for_reals(cubemmi_table table, cubemm_plan *plan, const cubemmi_gpu *gpu,
                                                    const cubemm_options *options) {
    CUBEMMI_TRY(cubemmi_complete_plan(plan, table, &gpu->device, options));
    if (!plan->advice) plan->advice = cubemmi_advice(&plan->problem, gpu);
    plan->device = gpu->ordinal;
    plan->backend = table.backend;
    return CUBEMM_OK;
}

/* Gives a plan for a product of parts the complex problem that it stands for. */
CUBEMMI_HOST void cubemmi_restore_complex(cubemm_plan *plan, const cubemmi_problem *problem) {
    plan->problem = *problem;
    plan->estimate *= cubemmi_count_real_products(problem);
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_choose(cubemmi_table table, cubemm_plan *plan, const cubemmi_gpu *gpu,
                                              const cubemm_options *options) {
    if (!cubemmi_is_complex(plan->problem.lhs.type)) return cubemmi_choose_for_reals(table, plan, gpu, options);
    const cubemmi_problem given = plan->problem;
    if (!CUBEMMI_HAS_COMPLEX) return cubemmi_check_family(&given, options->error);
    plan->problem = cubemmi_product_of_parts(&given);
    CUBEMMI_TRY(cubemmi_choose_for_reals(table, plan, gpu, options));
    cubemmi_restore_complex(plan, &given);
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_plan(cubemmi_table table, cubemm_plan *plan, double alpha, cubemm_tensor lhs,
                                            cubemm_tensor rhs, double beta, cubemm_tensor out,
                                            const cubemm_options *options) {
    cubemm_plan spare;
    cubemmi_gpu gpu;
    options = cubemmi_begin_call(options);
    if (!plan) return CUBEMMI_REFUSE(options->error, "the plan is NULL");
    cubemm_plan *const made = options->tuning || options->schedule ? &spare : plan; /* they may be the plan's own */
    cubemmi_clear_gpu_plan(made);
    cubemm_status status = cubemmi_make_problem(&made->problem, alpha, &lhs, &rhs, beta, &out, options);
    if (status == CUBEMM_OK) status = cubemmi_allowed_gpu(&gpu, made, options);
    if (status == CUBEMM_OK) status = cubemmi_gpu_choose(table, made, &gpu, options);
    if (status != CUBEMM_OK) memset(made, 0, sizeof *made);
    if (made != plan) *plan = spare;
    return status;
}

/* Lowers the operand's alignment to the data's, and returns whether that changed it. */
CUBEMMI_HOST bool cubemmi_realign(cubemmi_operand *operand, const void *data) {
    if (operand->indirect || cubemmi_alignment_of(data) >= operand->alignment) return false;
    operand->alignment = cubemmi_alignment_of(data);
    return true;
}

CUBEMMI_HOST bool cubemmi_realign_problem(cubemmi_problem *problem, const cubemmi_data *data) {
    bool changed = cubemmi_realign(&problem->lhs, data->lhs);
    changed |= cubemmi_realign(&problem->rhs, data->rhs);
    changed |= cubemmi_realign(&problem->out, data->out);
    changed |= cubemmi_realign(&problem->bias, data->bias);
    changed |= cubemmi_realign(&problem->aux, data->aux);
    return changed;
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_run(cubemmi_table table, const cubemm_plan *plan, const void *lhs,
                                           const void *rhs, void *out, const cubemm_options *options) {
    cubemm_plan again;
    cubemmi_data data;
    cubemmi_gpu gpu;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_check_plan(plan, table.backend, options));
    CUBEMMI_TRY(cubemmi_bind(&data, &plan->problem, lhs, rhs, out, options));
    cubemmi_clear_gpu_plan(&again);
    cubemmi_inherit(&again, plan);
    CUBEMMI_TRY(cubemmi_allowed_gpu(&gpu, &again, options));
    const bool stale = cubemmi_realign_problem(&again.problem, &data) || gpu.ordinal != plan->device ||
                       options->workspace_size < plan->workspace_size ||
                       (gpu.device.capped && again.multiprocessors != plan->multiprocessors);
    if (stale) {
        cubemm_options choosing = *options;
        choosing.kernel = plan->forced ? plan->kernel : NULL;
        choosing.strategy = choosing.tuning = NULL;
        choosing.blueprint = NULL;
        choosing.schedule = plan->forced ? &plan->schedule : NULL;
        CUBEMMI_TRY(cubemmi_gpu_choose(table, &again, &gpu, &choosing));
    }
    return cubemmi_launch_plan(stale ? &again : plan, data, &gpu, options);
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_gemm(cubemmi_table table, double alpha, cubemm_tensor lhs, cubemm_tensor rhs,
                                            double beta, cubemm_tensor out, const cubemm_options *options) {
    cubemm_plan plan;
    cubemm_options completed;
    CUBEMMI_TRY(cubemmi_begin_one_call(&options, &completed, &lhs, &rhs));
    CUBEMMI_TRY(cubemmi_gpu_plan(table, &plan, alpha, lhs, rhs, beta, out, options));
    return cubemmi_gpu_run(table, &plan, lhs.data, rhs.data, out.data, options);
}

/* Completes `tuned`, of which only the problem and the limits are set. */
CUBEMMI_HOST cubemm_status cubemmi_tune_in_buffers(cubemmi_table table, cubemm_plan *tuned,
                                                   cubemmi_timing_buffers *buffers, double seconds) {
    const cubemmi_device *const device = &buffers->gpu->device;
    cubemmi_shortlist list;
    cubemmi_autotune autotune = CUBEMM_ZERO;
    cubemmi_choice winner;
    autotune.buffers = buffers;
    autotune.seconds = seconds;
    cubemmi_realign_problem(&buffers->plan.problem, &buffers->data);
    cubemmi_realign_problem(&tuned->problem, &buffers->data);
    const cubemmi_problem given = tuned->problem;
    if (cubemmi_is_complex(given.lhs.type)) tuned->problem = cubemmi_product_of_parts(&given);
    CUBEMMI_TRY(cubemmi_make_shortlist(&list, table, &tuned->problem, device, &buffers->options));
    CUBEMMI_TRY(cubemmi_run_autotune(&autotune, &list, &winner));
    cubemmi_adopt_choice(tuned, &winner, device, true);
    cubemmi_save_tuning(tuned, table, device);
    tuned->advice = cubemmi_advice(&tuned->problem, buffers->gpu);
    if (!tuned->advice && autotune.hurried) tuned->advice = "with more time, tuning would try more candidates";
    if (cubemmi_is_complex(given.lhs.type)) cubemmi_restore_complex(tuned, &given);
    tuned->device = buffers->gpu->ordinal;
    tuned->backend = table.backend;
    return CUBEMM_OK;
}

CUBEMMI_HOST cubemm_status cubemmi_gpu_tune(cubemmi_table table, cubemm_plan *plan, const void *lhs, const void *rhs,
                                            double seconds, const cubemm_options *options) {
    cubemm_plan tuned = CUBEMM_ZERO;
    cubemmi_timing_buffers buffers = CUBEMM_ZERO;
    cubemmi_gpu gpu;
    bool captured = false;
    options = cubemmi_begin_call(options);
    CUBEMMI_TRY(cubemmi_check_plan(plan, table.backend, options));
    if (plan->forced) return CUBEMMI_REFUSE(options->error, "a plan with a forced kernel or schedule cannot be tuned");
    if (!(seconds > 0)) return CUBEMMI_REFUSE(options->error, "tuning needs more than %g seconds", seconds);
    cubemmi_inherit(&tuned, plan);
    CUBEMMI_TRY(cubemmi_allowed_gpu(&gpu, &tuned, options));
    CUBEMMI_TRY(cubemmi_is_captured(&captured, options));
    if (captured) return CUBEMMI_REFUSE(options->error, "tuning waits for the stream, which is being captured");
    if (!plan->kernel) return CUBEMM_OK;
    buffers.gpu = &gpu;
    buffers.options = *options;
    buffers.plan.problem = plan->problem;
    cubemm_status status = cubemmi_open_buffers(&buffers, lhs, rhs);
    if (status == CUBEMM_OK) status = cubemmi_tune_in_buffers(table, &tuned, &buffers, seconds);
    CUBEMMI_TRY(cubemmi_close_buffers(&buffers, status));
    *plan = tuned;
    return CUBEMM_OK;
}

/* ======== src/hip/calls.h ======== */

/* The public functions. */

/* The last entry is empty, so that a build with every type left out still has an array. */
static CUBEMMI_CONSTANT cubemmi_entry cubemmi_entries[] = {CUBEMMI_HIP_ROWS(CUBEMMI_ROW_ENTRY) CUBEMM_ZERO};

CUBEMMI_HOST cubemmi_table cubemmi_gpu_table(void) {
    const cubemmi_table table = {CUBEMM_BACKEND_HIP, cubemmi_entries, 0 CUBEMMI_HIP_ROWS(CUBEMMI_ONE_MORE),
                                 0 CUBEMMI_HIP_CATALOGUE(CUBEMMI_ONE_MORE), 0 CUBEMMI_HIP_CODED(CUBEMMI_ONE_MORE)};
    return table;
}


/* ======== src/gpu/host/public.inc ======== */

/* The functions of api/cuda.h and api/cuda_blas.h, or of their twins for HIP, over cubemmi_gpu_table(). */

CUBEMM_API int CUBEMMI_PUBLIC(kernel_count)(void) {
    return cubemmi_gpu_table().count;
}

CUBEMM_API const cubemm_kernel *CUBEMMI_PUBLIC(kernel)(int index) {
    const cubemmi_table table = cubemmi_gpu_table();
    return index >= 0 && index < table.count ? &table.entries[index].kernel : NULL;
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(plan_gemm)(cubemm_plan *plan, double alpha, cubemm_tensor lhs,
                                                   cubemm_tensor rhs, double beta, cubemm_tensor out,
                                                   const cubemm_options *options) {
    return cubemmi_gpu_plan(cubemmi_gpu_table(), plan, alpha, lhs, rhs, beta, out, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(run)(const cubemm_plan *plan, const void *lhs, const void *rhs, void *out,
                                             const cubemm_options *options) {
    return cubemmi_gpu_run(cubemmi_gpu_table(), plan, lhs, rhs, out, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(tune)(cubemm_plan *plan, const void *lhs, const void *rhs, double seconds,
                                              const cubemm_options *options) {
    return cubemmi_gpu_tune(cubemmi_gpu_table(), plan, lhs, rhs, seconds, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(gemm)(double alpha, cubemm_tensor lhs, cubemm_tensor rhs, double beta,
                                              cubemm_tensor out, const cubemm_options *options) {
    return cubemmi_gpu_gemm(cubemmi_gpu_table(), alpha, lhs, rhs, beta, out, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(matmul)(cubemm_tensor lhs, cubemm_tensor rhs, cubemm_tensor out,
                                                const cubemm_options *options) {
    return CUBEMMI_PUBLIC(gemm)(1, lhs, rhs, 0, out, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(gemm_ex)(int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                                 double alpha, const void *a, cubemm_type a_type, int64_t lda,
                                                 const void *b, cubemm_type b_type, int64_t ldb, double beta, void *c,
                                                 cubemm_type c_type, int64_t ldc, const cubemm_options *options) {
    return CUBEMMI_PUBLIC(gemm_strided_batched_ex)(trans_a, trans_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb,
                                                   0, beta, c, c_type, ldc, 0, 1, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(gemm_strided_batched_ex)(
    int trans_a, int trans_b, int64_t m, int64_t n, int64_t k, double alpha, const void *a, cubemm_type a_type,
    int64_t lda, int64_t stride_a, const void *b, cubemm_type b_type, int64_t ldb, int64_t stride_b, double beta,
    void *c, cubemm_type c_type, int64_t ldc, int64_t stride_c, int64_t count, const cubemm_options *options) {
    const cubemmi_blas_matrix lhs = {trans_a, a, a_type, lda, stride_a}, rhs = {trans_b, b, b_type, ldb, stride_b};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, c_type, ldc, stride_c};
    const cubemmi_blas_call call = {CUBEMM_COL_MAJOR, m, n, k, alpha, beta, lhs, rhs, out, count, 0};
    return cubemmi_call_as_blas(CUBEMMI_PUBLIC(gemm), &call, options);
}

CUBEMM_API cubemm_status CUBEMMI_PUBLIC(gemm_batched_ex)(int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                                                         double alpha, const void *const *a, cubemm_type a_type,
                                                         int64_t lda, const void *const *b, cubemm_type b_type,
                                                         int64_t ldb, double beta, void *const *c, cubemm_type c_type,
                                                         int64_t ldc, int64_t count, int alignment,
                                                         const cubemm_options *options) {
    const cubemmi_blas_matrix lhs = {trans_a, a, a_type, lda, 1}, rhs = {trans_b, b, b_type, ldb, 1};
    const cubemmi_blas_matrix out = {CUBEMM_NO_TRANSPOSE, c, c_type, ldc, 1};
    const cubemmi_blas_call call = {
        CUBEMM_COL_MAJOR, m, n, k, alpha, beta, lhs, rhs, out, count, cubemmi_promised_alignment(alignment)};
    return cubemmi_call_as_blas(CUBEMMI_PUBLIC(gemm), &call, options);
}
#endif

#undef CUBEMMI_BORROWED
#include "cubemm.h" /* which takes its macros back */
#if !defined(CUBEMMI_INTERNALS)
#undef CUBEMMI_FLAVORS
#undef CUBEMMI_WRITERS
#undef CUBEMMI_ALGORITHMS
#undef CUBEMMI_CODED_WEIGHTS
#undef CUBEMMI_DEALS_one_to_one
#undef CUBEMMI_DEALS_codes
#undef CUBEMMI_DEALS_spans
#undef CUBEMMI_DEALS_ring_spans
#undef CUBEMMI_DEALS_persistent
#undef CUBEMMI_FLAVOR_BIT
#undef CUBEMMI_WRITER_KIND
#undef CUBEMMI_FLAVOR_IF
#undef CUBEMMI_ALGORITHM_IF
#undef CUBEMMI_STAGING_SETTINGS
#undef CUBEMMI_STAGED_SETTINGS
#undef CUBEMMI_SETTINGS
#undef CUBEMMI_RANGE
#undef CUBEMMI_OR
#undef CUBEMMI_AND_SAME
#undef CUBEMMI_OR_UNPACKED
#undef CUBEMMI_FORM_IF
#undef CUBEMMI_EXPAND_IF
#undef CUBEMMI_VALIDATE_IF
#undef CUBEMMI_COSTS
#undef CUBEMMI_COST_FIELD
#undef CUBEMMI_COST_VALUE
#undef CUBEMMI_ASK_WRITER
#undef CUBEMMI_RATE_IF
#undef CUBEMMI_COST_IF
#undef CUBEMMI_ROW_INPUTS
#undef CUBEMMI_INPUTS_WORD
#undef CUBEMMI_FLAVOR_WORD
#undef CUBEMMI_ALGORITHM_WORD
#undef CUBEMMI_ROW_NAME
#undef CUBEMMI_ROW_SYMBOL
#undef CUBEMMI_ROW_BLUEPRINT
#undef CUBEMMI_ONE_MORE
#undef CUBEMMI_DEFINE_BLUEPRINT
#undef CUBEMMI_UNWRAP
#undef CUBEMMI_BLUEPRINT_FUNCTION
#undef CUBEMMI_BOTH_INPUTS
#undef CUBEMMI_BY
#undef CUBEMMI_LHS_BY
#undef CUBEMMI_SWIZZLED
#undef CUBEMMI_BOUNCED
#undef CUBEMMI_BOUNCED_LHS
#undef CUBEMMI_TILE
#undef CUBEMMI_BOUNDS
#undef CUBEMMI_DECODING
#undef CUBEMMI_DECODING_APART
#undef CUBEMMI_LHS_ALONG_K
#undef CUBEMMI_WEIGHTS
#undef CUBEMMI_NATIVE
#undef CUBEMMI_SCALED_EVERY
#undef CUBEMMI_PLANES_OF
#undef CUBEMMI_IF_ALL
#undef CUBEMMI_WORD_IF
#undef CUBEMMI_NAME_FLAVOR
#undef CUBEMMI_NAME_ALGORITHM
#undef CUBEMMI_SPELL
#undef CUBEMMI_PER_THREAD
#undef CUBEMMI_TUNING_PREFIX
#undef CUBEMMI_EMPTY_HASH
#undef CUBEMMI_UNUSED_TUNING
#undef CUBEMMI_PUBLIC
#undef CUBEMMI_RUNTIME
#undef CUBEMMI_IS_HIP
#undef CUBEMMI_CORE_STRATEGIES
#undef CUBEMMI_PLAIN_STRATEGIES
#undef CUBEMMI_ALONG_K
#undef CUBEMMI_ON_MFMA
#undef CUBEMMI_ON_WMMA
#undef CUBEMMI_ON_UNITS
#undef CUBEMMI_MFMA_ROWS
#undef CUBEMMI_WMMA_ROW
#undef CUBEMMI_WMMA_ROWS
#undef CUBEMMI_UNIT_ROWS
#undef CUBEMMI_LARGE_UNIT_ROWS
#undef CUBEMMI_GEMV_ROWS
#undef CUBEMMI_HALF_ROWS
#undef CUBEMMI_F32_ROWS
#undef CUBEMMI_F64_ROWS
#undef CUBEMMI_BYTE_ROWS
#undef CUBEMMI_WIDE_INTEGERS
#undef CUBEMMI_DECODED_F32
#undef CUBEMMI_DECODED_HALF
#undef CUBEMMI_DOT_ROWS
#undef CUBEMMI_DECODED_ROWS
#undef CUBEMMI_IF_F16
#undef CUBEMMI_IF_BF16
#undef CUBEMMI_IF_F32
#undef CUBEMMI_IF_F64
#undef CUBEMMI_IF_I8
#undef CUBEMMI_IF_INT
#undef CUBEMMI_IF_QUANTIZED
#undef CUBEMMI_IF_INTEGER_CODES
#undef CUBEMMI_IF_BLOCK_CODES
#undef CUBEMMI_IF_K_CODES
#undef CUBEMMI_IF_MINIFLOATS
#undef CUBEMMI_HIP_CATALOGUE
#undef CUBEMMI_HIP_CODED
#undef CUBEMMI_HIP_ROWS
#undef CUBEMMI_DEVICE
#undef CUBEMMI_KERNEL
#undef CUBEMMI_PARAMETER
#undef CUBEMMI_ADDRESS_OF
#undef CUBEMMI_CONSTANT
#undef CUBEMMI_STATIC_ASSERT
#undef CUBEMMI_UNROLL
#undef CUBEMMI_ROLLED
#undef CUBEMMI_TARGET
#undef CUBEMMI_TARGET_PLANE_SIZE
#undef CUBEMMI_ABSENT
#undef cubemmi_load_matrices
#undef cubemmi_mma_shallow
#undef cubemmi_mma_fp8
#undef cubemmi_mma_scaled
#undef cubemmi_fma_pairs
#undef cubemmi_wgmma_from_registers
#undef cubemmi_round_to_tf32
#undef cubemmi_cmma_load
#undef cubemmi_cmma_multiply
#undef cubemmi_cmma_move_sums
#undef cubemmi_init_barrier
#undef cubemmi_publish_barriers
#undef cubemmi_arrive
#undef cubemmi_arrive_after_copies
#undef cubemmi_arrive_expecting
#undef cubemmi_await_phase
#undef cubemmi_load_box
#undef cubemmi_yield_to_tma
#undef cubemmi_load_from_cube
#undef cubemmi_sync_units
#undef cubemmi_meet_cluster
#undef cubemmi_sync_cluster
#undef cubemmi_run_persistent
#undef cubemmi_write_boxes
#undef cubemmi_encode_maps
#undef cubemmi_splits_wmma
#undef CUBEMMI_IN_LAYOUTS
#undef CUBEMMI_FOUR_TIMES
#undef CUBEMMI_INTEGER_BASE
#undef CUBEMMI_ROW_TILE
#undef CUBEMMI_UNPACKER_IF
#undef CUBEMMI_DECODER_IF
#undef CUBEMMI_QUANTIZED_PARTS
#undef CUBEMMI_STAGED
#undef CUBEMMI_MULTISTAGE_LOOP
#undef CUBEMMI_ROW_CONFIG
#undef CUBEMMI_WRITER_IF
#undef CUBEMMI_RUN_IF
#undef CUBEMMI_RUN_PARTS
#undef CUBEMMI_SPELLED_wgmma
#undef CUBEMMI_THIRD_OF
#undef CUBEMMI_PICK_THIRD
#undef CUBEMMI_IF_SPELLED
#undef CUBEMMI_SPELL_NOTHING
#undef CUBEMMI_SPELL_INSTRUCTION
#undef CUBEMMI_ASSERT_RULE
#undef CUBEMMI_CHECK_ROW
#undef CUBEMMI_DEFINE_ROW
#undef CUBEMMI_DEFINE_KERNEL
#undef CUBEMMI_ROW_ENTRY
#undef CUBEMMI_KERNEL_LINKAGE
#undef CUBEMMI_TARGETS
#undef CUBEMMI_CALL_RUNTIME
#undef CUBEMMI_READ_STATE
#undef CUBEMMI_CHANGE_STATE
#undef CUBEMMI_LEAST_PEAK_WORD
#endif
