/* The rows that CUBEMM_ALL_KERNELS adds: every strategy with synchronous loaders that the default table lacks. */
#pragma once

#include "gpu/config/row.h"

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
