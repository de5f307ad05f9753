/* The rows that CUBEMM_ALL_KERNELS adds: every strategy, and every setting at least once. */
#pragma once

#include "gpu/config/row.h"

/* clang-format off */
/* A contiguous tile of f16 has rows of 32 bytes, and a strided stage here has rows of 128. */
#define CUBEMMI_TENSOR_STRATEGIES(X, F, TILED, WHOLE) \
    X(f16, F, simple,      64, 64, 32, 2, 2, 1, cyclic,        (TILED)) \
    X(f16, F, simple,      64, 64, 64, 2, 2, 1, strided,       (WHOLE, CUBEMMI_BY(STRIDED))) \
    X(f16, F, simple,      64, 64, 32, 2, 2, 1, tilewise,      (TILED, CUBEMMI_BY(TILEWISE))) \
    X(f16, F, simple,      64, 64, 64, 2, 2, 1, async_strided, (WHOLE, CUBEMMI_BY(ASYNC_STRIDED))) \
    X(f16, F, simple,      64, 64, 32, 2, 2, 1, async_cyclic,  (TILED, CUBEMMI_BY(ASYNC_CYCLIC))) \
    X(f16, F, simple,      64, 64, 64, 2, 2, 1, tma,           (WHOLE, CUBEMMI_BY(TMA))) \
    X(f16, F, double,      64, 64, 32, 2, 2, 2, cyclic,        (TILED, row.double_partition = true)) \
    X(f16, F, double,      64, 64, 32, 2, 2, 2, tilewise,      (TILED, CUBEMMI_BY(TILEWISE), row.strict = true)) \
    X(f16, F, double,      64, 64, 32, 2, 2, 2, hybrid,        (TILED, CUBEMMI_LHS_BY(TILEWISE))) \
    X(f16, F, double,      64, 64, 32, 2, 2, 2, async_cyclic,  (TILED, CUBEMMI_BY(ASYNC_CYCLIC))) \
    X(f16, F, double,      64, 64, 64, 2, 2, 2, async_strided, (WHOLE, CUBEMMI_BY(ASYNC_STRIDED))) \
    X(f16, F, double,      64, 64, 64, 2, 2, 2, tma,           (WHOLE, CUBEMMI_BY(TMA))) \
    X(f16, F, specialized, 64, 64, 32, 2, 2, 2, cyclic,        (TILED, CUBEMMI_BY(ASYNC_CYCLIC))) \
    X(f16, F, specialized, 64, 64, 64, 2, 2, 3, strided,       (WHOLE, CUBEMMI_BY(ASYNC_STRIDED))) \
    X(f16, F, specialized, 64, 64, 64, 2, 2, 4, tma,           (WHOLE, CUBEMMI_BY(TMA))) \
    X(f16, F, ordered,     64, 64, 32, 4, 1, 2, cyclic,        (TILED, CUBEMMI_LHS_BY(ORDERED)))

#define CUBEMMI_TENSOR_VARIANTS(X) \
    CUBEMMI_IF_F16( \
    X(f16, cmma, simple, 32, 32, 32, 2, 1, 1, opaque, ()) \
    X(f16, cmma, simple, 64, 16, 32, 2, 1, 1, bounced_lhs, (CUBEMMI_TILE(32, 8, 16), CUBEMMI_BOUNCED_LHS, row.lhs_staging.swizzle = 64)) \
    X(f16, mma, double, 32, 32, 16, 2, 1, 2, turing, (CUBEMMI_TILE(16, 8, 8), row.preloads = true)) \
    X(f16, mma, simple, 64, 64, 32, 2, 2, 1, unchecked, (CUBEMMI_SWIZZLED(32), CUBEMMI_BOUNDS(NONE), row.narrow_offsets = true))) \
    CUBEMMI_IF_BF16( \
    X(bf16, cmma, double, 16, 64, 32, 1, 2, 2, bounced_both, (CUBEMMI_TILE(8, 32, 16), CUBEMMI_BOUNCED, CUBEMMI_BOUNCED_LHS)) \
    X(bf16, mma, double, 64, 64, 32, 2, 2, 2, load_only, (CUBEMMI_SWIZZLED(32), row.rhs_staging.load_only = true))) \
    CUBEMMI_IF_F32( \
    X(tf32, cmma, simple, 32, 32, 16, 2, 2, 1, cyclic, (CUBEMMI_BOUNCED)) \
    X(flex32, mma, double, 64, 64, 16, 2, 2, 2, cyclic, (CUBEMMI_SWIZZLED(32)))) \
    CUBEMMI_IF_F64(X(f64, mma, simple, 32, 16, 8, 2, 1, 1, cyclic, ())) \
    CUBEMMI_IF_I8( \
    X(i8, cmma, simple, 32, 32, 32, 2, 1, 1, cyclic, (CUBEMMI_BOUNCED)) \
    X(u8i8, mma, simple, 32, 16, 64, 2, 1, 1, strided, (CUBEMMI_BY(STRIDED), CUBEMMI_SWIZZLED(64))))

#define CUBEMMI_PLAIN_STRATEGIES(X) \
    CUBEMMI_IF_F32( \
    X(f32, reg, simple, 64, 32, 8, 16, 8, 1, outer, (CUBEMMI_SWIZZLED(128))) \
    X(f32, reg, simple, 64, 32, 8, 16, 8, 1, narrow, (CUBEMMI_SWIZZLED(128), row.narrow_offsets = true)) \
    X(f32, reg, double, 32, 32, 8, 8, 8, 2, inner, (row.inner_product = true, row.preloads = true, CUBEMMI_BOTH_INPUTS(stage_vector, 2))) \
    X(f32, vec, simple, 1, 8, 128, 1, 2, 1, cyclic, (CUBEMMI_TILE(1, 4, 128), row.rhs_staging.tile_order = CUBEMM_ORDER_COL_MAJOR)) \
    X(f32, vec, double, 1, 8, 128, 1, 2, 2, cyclic, (CUBEMMI_TILE(1, 4, 128), row.preloads = true)) \
    X(f32, interleaved, simple, 8, 8, 64, 2, 2, 1, cyclic, (CUBEMMI_TILE(4, 4, 64))) \
    X(f32, vec, direct, 1, 8, 128, 1, 4, 1, terminate, (CUBEMMI_BOUNDS(TERMINATE))) \
    X(f32, reg, perpendicular, 1, 256, 128, 1, 64, 1, checked, ()) \
    X(f32, reg, perpendicular, 1, 256, 128, 1, 64, 1, terminate, (CUBEMMI_BOUNDS(TERMINATE), row.narrow_offsets = true)) \
    X(f32, reg, naive, 8, 32, 4, 8, 32, 1, checked, ())) \
    CUBEMMI_IF_F16( \
    X(f16, reg, simple, 32, 32, 8, 8, 8, 1, outer, (CUBEMMI_BOTH_INPUTS(global_vector, 2), CUBEMMI_BOTH_INPUTS(orientation, CUBEMM_ORIENTATION_ACROSS_K))) \
    X(f16, vec, simple, 1, 8, 256, 1, 4, 1, cyclic, (CUBEMMI_TILE(1, 2, 256))) \
    X(f16, reg, naive, 8, 32, 8, 8, 32, 1, checked, ())) \
    CUBEMMI_IF_INT(X(i64, reg, double, 16, 16, 4, 8, 8, 2, outer, (CUBEMMI_TILE(2, 2, 2))))
/* clang-format on */
