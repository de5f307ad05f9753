#pragma once

#include "base/base.h"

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
    X(c, GLOBAL_SWAPPED, INVALID_CONFIG, "the quantized algorithm is always swapped, and otherwise only a warpgroup tile with inputs of one type can be") \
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
    X(c, LOADER_CODES, INVALID_CONFIG, "a stage of codes cannot have %lld lines of %lld values") \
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
    X(c, PROBLEM_OUTPUT, INVALID_CONFIG, "the kernel needs an out with a contiguous axis, no groups, no aux that may be out itself, and for a triangle or complex types no bias or activation") \
    X(c, PROBLEM_PACKED, INVALID_CONFIG, "the kernel cannot read options.packed_rhs, whose codes are in panels of %lld lines") \
    X(c, PROBLEM_ALIGNMENT, INVALID_CONFIG, "an input's rows are aligned to %lld bytes, but the kernel needs %lld") \
    X(c, PROBLEM_EXTENT, INVALID_CONFIG, "the problem has an extent or batch rank of %lld, above the kernel's %lld") \
    X(c, PROBLEM_BOUNDS, INVALID_CONFIG, "an extent of %lld is no multiple of %lld, and the kernel does not check it") \
    X(c, PROBLEM_OFFSETS, INVALID_CONFIG, "an input spans %lld bytes, beyond the kernel's 32-bit offsets") \
    X(c, PROBLEM_EPILOGUE, INVALID_CONFIG, "alpha with beta or a bias needs each sum's position, which CMMA sums have only by a bounce") \
    X(c, PROBLEM_DECODING, INVALID_CONFIG, "the kernel needs aligned groups of 32 values along k, whose halves have one scale each") \
    X(c, PROBLEM_GROUPED, INVALID_CONFIG, "a group may start at any row, which needs checked bounds and an lhs staged along k") \
    X(c, PROBLEM_LOOKUP, INVALID_CONFIG, "the kernel's loader cannot gather rows or follow pointers, unless the input is repacked") \
    X(c, PROBLEM_SCALES, INVALID_CONFIG, "the kernel cannot apply scales in blocks of %lld lines by %lld along k") \
    X(c, PROBLEM_ZERO_POINTS, INVALID_CONFIG, "the kernel takes only zero points that are integers of up to %lld bits") \
    X(c, PROBLEM_SUBNORMALS, UNAVAILABLE, "this device's matrix cores flush 16-bit subnormals, which needs an options.precision of CUBEMM_PRECISION_FLEX32") \
    /* a schedule */ \
    X(c, SCHEDULE_CLUSTER, INVALID_CONFIG, "the kernel cannot run in %lldx%lld clusters") \
    X(c, SCHEDULE_SPLITS, INVALID_CONFIG, "the kernel cannot split k %lld ways in a cluster and %lld through the workspace") \
    X(c, SCHEDULE_BAND, INVALID_CONFIG, "a band cannot have %lld rows") \
    X(c, SCHEDULE_WORKSPACE, INVALID_CONFIG, "the schedule needs %lld bytes of workspace, but has %lld") \
    X(c, SCHEDULE_REPACK, INVALID_CONFIG, "an input cannot be repacked if its type is packed, or if it is grouped and has scales to gather or is staged across k") \
    X(c, MAPPING_UNUSED, INVALID_CONFIG, "algorithm %lld has its own mapping") \
    X(c, MAPPING_RANGE, INVALID_CONFIG, "a setting of the mapping is %lld, outside 0..%lld") \
    X(c, MAPPING_AXIS, INVALID_CONFIG, "one axis cannot have both a partition of %lld and %lld cubes") \
    X(c, CLUSTER_SIZE, UNAVAILABLE, "this device, or the part of it that the call may use, has no room for a cluster of %lld cubes") \
    X(c, CUBE_CAP, UNAVAILABLE, "the schedule needs %lld cubes at once, but options.multiprocessors allows %lld") \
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
