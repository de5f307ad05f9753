/* Turns the table into functions, an array of kernels, and a way to look one up. */
#pragma once

#include "config/blueprint.h"
#include "cpu/isa/avx512_bf16.h"
#include "cpu/isa/features.h"
#include "cpu/isa/neon.h"
#include "cpu/isa/portable.h"
#include "cpu/isa/table.h"

typedef struct cubemmi_cpu_kernel {
    cubemm_kernel kernel; /* first, so that a pointer to it is a pointer to the row */
    cubemmi_kernel_kind kind;
    cubemm_type staged;
    cubemmi_tile_function *multiply;
    const cubemmi_packer *packer;
} cubemmi_cpu_kernel;

/* The name holds the sizes, so that a kernel whose blueprint has no such tile does not compile. */
#define CUBEMMI_TILE_NAME(isa, flavor, TYPE, STAGED, m, n, k) \
    cubemmi_##isa##_##flavor##_##TYPE##_##STAGED##_##m##x##n##x##k

/* It is inline so that, if no row of this build names it, no compiler builds it. */
#define CUBEMMI_DEFINE_TILE(isa, ISA, flavor, TYPE, STAGED, m, n, k)                                                   \
    static inline CUBEMMI_MAYBE_UNUSED CUBEMMI_TARGET_##ISA void CUBEMMI_TILE_NAME(isa, flavor, TYPE, STAGED, m, n,    \
                                                                                   k)(const cubemmi_tile_args *args) { \
        const cubemm_size tile = {m, n, k};                                                                            \
        cubemmi_##isa##_##flavor(CUBEMM_##TYPE, CUBEMM_##STAGED, tile, args);                                          \
    }
CUBEMMI_IN_BUILD(TILES, CUBEMMI_DEFINE_TILE)

#define CUBEMMI_FLAVOR_register CUBEMM_FLAVOR_REGISTER
#define CUBEMMI_FLAVOR_stream CUBEMM_FLAVOR_REGISTER
#define CUBEMMI_FLAVOR_plane_vec CUBEMM_FLAVOR_PLANE_VEC
/* clang-format off */
#define CUBEMMI_CPU_ROW(name, L, R, kind, isa, ISA, flavor, TYPE, STAGED, m, n, k, partition_n, partition_k, stage_m, stage_n) \
    CUBEMMI_WHEN(CUBEMMI_BUILDS_##L, \
    {{name "_" #isa "_" #kind "_" #flavor "_" #m "x" #n "x" #k, \
      {CUBEMM_##L, CUBEMM_##R, CUBEMM_PRECISION_FULL, CUBEMMI_FLAVOR_##flavor, \
       CUBEMMI_PACKS(CUBEMMI_KIND_##kind) ? CUBEMM_ALGORITHM_PACKED : CUBEMM_ALGORITHM_DIRECT, \
       {{m, n, k}, {1, partition_n, partition_k}, {stage_m, stage_n, 1}}, 1, 1, 1, \
       CUBEMMI_KIND_##kind == CUBEMMI_KIND_swapped, CUBEMM_ISA_##ISA, CUBEMMI_NO_SETTINGS}}, \
     CUBEMMI_KIND_##kind, CUBEMM_##STAGED, CUBEMMI_TILE_NAME(isa, flavor, TYPE, STAGED, m, n, k), &CUBEMMI_PACKER_##ISA},)
/* clang-format on */
static const cubemmi_cpu_kernel cubemmi_cpu_kernels[] = {CUBEMMI_IN_BUILD(KERNELS, CUBEMMI_CPU_ROW)};

#define CUBEMMI_CPU_INDEX(name, L, R, kind, isa, ...) \
    CUBEMMI_WHEN(CUBEMMI_BUILDS_##L, CUBEMMI_INDEX_##isa##_##kind##_##L##_##R, )
enum { CUBEMMI_IN_BUILD(KERNELS, CUBEMMI_CPU_INDEX) CUBEMMI_CPU_KERNEL_COUNT };

#define CUBEMMI_CPU_KEY(isa, kind, lhs, rhs) \
    ((((int)(isa)*CUBEMMI_KIND_COUNT + (int)(kind)) * 32 + (int)(lhs)) * 32 + (int)(rhs))
/* clang-format off */
#define CUBEMMI_CPU_CASE(name, L, R, kind, isa, ISA, ...) CUBEMMI_WHEN(CUBEMMI_BUILDS_##L, \
    case CUBEMMI_CPU_KEY(CUBEMM_ISA_##ISA, CUBEMMI_KIND_##kind, CUBEMM_##L, CUBEMM_##R): \
        return &cubemmi_cpu_kernels[CUBEMMI_INDEX_##isa##_##kind##_##L##_##R];)
/* clang-format on */

/* NULL if there is none. A search of the array would take longer than a small product. */
static const cubemmi_cpu_kernel *cubemmi_find_cpu_kernel(int instruction_set, cubemmi_kernel_kind kind, cubemm_type lhs,
                                                         cubemm_type rhs) {
    switch (CUBEMMI_CPU_KEY(instruction_set, kind, lhs, rhs)) {
        CUBEMMI_IN_BUILD(KERNELS, CUBEMMI_CPU_CASE)
    default: return NULL;
    }
}

/* The kernel of the newest instruction set that has this kind, or else the nearest one. */
static const cubemmi_cpu_kernel *cubemmi_newest_kernel(uint32_t features, cubemmi_kernel_kind kind, cubemm_type lhs,
                                                       cubemm_type rhs) {
    const cubemmi_cpu_kernel *kernel = NULL;
    CUBEMMI_CPU_UNROLL
    for (int set = CUBEMMI_HAS_NEON ? CUBEMM_ISA_NEON_DOT : CUBEMM_ISA_AVX512_BF16; set >= CUBEMM_ISA_PORTABLE; set--) {
        const uint32_t needed = cubemmi_feature_of((cubemm_instruction_set)set);
        const bool is_extension =
            set == CUBEMM_ISA_AVX512_VNNI || set == CUBEMM_ISA_AVX512_BF16 || set == CUBEMM_ISA_NEON_DOT;
        if (is_extension && cubemmi_k_group(lhs) == 1) continue;
        if (!kernel && (features & needed) == needed) kernel = cubemmi_find_cpu_kernel(set, kind, lhs, rhs);
    }
    if (kernel || kind == CUBEMMI_KIND_packed) return kernel;
    return cubemmi_newest_kernel(features, kind == CUBEMMI_KIND_streamed ? CUBEMMI_KIND_shallow : CUBEMMI_KIND_packed,
                                 lhs, rhs);
}

#define CUBEMMI_DIRECT_INDEX_IF(isa, type, T) \
    CUBEMMI_WHEN(CUBEMMI_BUILDS_##T, (type) == CUBEMM_##T ? CUBEMMI_INDEX_##isa##_direct_##T##_##T :)
#define CUBEMMI_DIRECT_KERNEL(isa, type) \
    &cubemmi_cpu_kernels[CUBEMMI_DIRECT_INDEX_IF(isa, type, F32) CUBEMMI_DIRECT_INDEX_IF(isa, type, F64) 0]

/* The direct kernel for f32 or f64, with no search. NULL if the CPU has no vectors. */
CUBEMMI_FOLDED const cubemmi_cpu_kernel *cubemmi_direct_kernel(cubemm_type type, bool may_be_wide) {
    const uint32_t features = cubemmi_cpu_info(CUBEMMI_FACT_FEATURES);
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
    return cubemmi_k_group(kernel->staged) == 4 &&
           (blueprint->lhs == blueprint->rhs) == (blueprint->instruction_set == CUBEMM_ISA_AVX512_VNNI);
}
