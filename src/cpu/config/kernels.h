/* Turns the table into functions, an array of kernels, and a way to look one up. */
#pragma once

#include "config/blueprint.h"
#include "cpu/isa/sets.h"
#include "cpu/isa/table.h"

typedef struct cubemmi_cpu_kernel {
    cubemm_kernel kernel; /* first, so that a pointer to it is a pointer to the row */
    cubemmi_kernel_kind kind;
    cubemmi_cpu_loader lhs_loader, rhs_loader;
    int rate; /* multiply-adds in a cycle */
    cubemm_type staged;
    cubemmi_split terms;
    cubemmi_tile_function *multiply;
    const cubemmi_isa *set;
} cubemmi_cpu_kernel;

/* These two are constants in a build with no quantised types, which then drops the code behind them. */
CUBEMMI_FOLDED bool cubemmi_decodes_inputs(const cubemmi_cpu_kernel *kernel) {
    return CUBEMMI_HAS_QUANTIZED && !kernel->kernel.blueprint.lhs;
}

CUBEMMI_FOLDED bool cubemmi_reads_codes(const cubemmi_cpu_kernel *kernel) {
    return CUBEMMI_HAS_QUANTIZED && kernel->rhs_loader == CUBEMMI_LOAD_CODES;
}

CUBEMMI_FOLDED bool cubemmi_is_mma(const cubemmi_cpu_kernel *kernel) {
    return (CUBEMMI_HAS_AMX || CUBEMMI_HAS_NEON) && kernel->set->unit;
}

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

/* Each flavor of the table: X(the blueprint's, the terms of lhs, those of rhs). */
/* clang-format off */
#define CUBEMMI_FLAVOR_register(X)  X(REGISTER,  0, 0)
#define CUBEMMI_FLAVOR_stream(X)    X(REGISTER,  0, 0)
#define CUBEMMI_FLAVOR_codes(X)     X(REGISTER,  0, 0)
#define CUBEMMI_FLAVOR_plane_vec(X) X(PLANE_VEC, 0, 0)
#define CUBEMMI_FLAVOR_mma(X)       X(MMA,       0, 0)
#define CUBEMMI_FLAVOR_split11(X)   X(MMA,       1, 1)
#define CUBEMMI_FLAVOR_split22(X)   X(MMA,       2, 2)
#define CUBEMMI_FLAVOR_split31(X)   X(MMA,       3, 1)
#define CUBEMMI_FLAVOR_split32(X)   X(MMA,       3, 2)
#define CUBEMMI_FLAVOR_split33(X)   X(MMA,       3, 3)
#define CUBEMMI_PICK_FLAVOR(FLAVOR, lhs, rhs) CUBEMM_FLAVOR_##FLAVOR
#define CUBEMMI_PICK_TERMS(FLAVOR, lhs, rhs) {lhs, rhs}
#define CUBEMMI_PICK_PASSES(FLAVOR, lhs, rhs) (1 + (lhs) * (rhs) / 2)
#define CUBEMMI_OWN_KIND(kind) ((kind) == CUBEMMI_KIND_rounded ? CUBEMMI_KIND_packed : (kind))

#define CUBEMMI_CPU_ROW(name, L, R, kind, isa, ISA, flavor, TYPE, STAGED, m, n, k, partition_n, partition_k, stage_m, stage_n) \
    CUBEMMI_WHEN(CUBEMMI_BUILDS_##L, \
    {{name "_" #isa "_" #kind "_" #flavor "_" #m "x" #n "x" #k, \
      {CUBEMM_##L, CUBEMM_##R, \
       CUBEMMI_KIND_##kind >= CUBEMMI_KIND_bytes ? CUBEMM_PRECISION_INT8 : CUBEMM_PRECISION_FULL, \
       CUBEMMI_FLAVOR_##flavor(CUBEMMI_PICK_FLAVOR), \
       CUBEMMI_PACKS(CUBEMMI_OWN_KIND(CUBEMMI_KIND_##kind)) ? CUBEMM_ALGORITHM_PACKED : CUBEMM_ALGORITHM_DIRECT, \
       {{m, n, k}, {1, partition_n, partition_k}, {stage_m, stage_n, 1}}, 1, 1, 1, \
       CUBEMMI_KIND_##kind == CUBEMMI_KIND_swapped, CUBEMM_ISA_##ISA, CUBEMMI_NO_SETTINGS}}, \
     CUBEMMI_OWN_KIND(CUBEMMI_KIND_##kind), CUBEMMI_USES_##kind(n, k) / CUBEMMI_FLAVOR_##flavor(CUBEMMI_PICK_PASSES), \
     CUBEMM_##STAGED, CUBEMMI_FLAVOR_##flavor(CUBEMMI_PICK_TERMS), \
     CUBEMMI_TILE_NAME(isa, flavor, TYPE, STAGED, m, n, k), &cubemmi_##isa##_set},)
/* clang-format on */
static const cubemmi_cpu_kernel cubemmi_cpu_kernels[] = {CUBEMMI_IN_BUILD(KERNELS, CUBEMMI_CPU_ROW)};

#define CUBEMMI_CPU_INDEX(name, L, R, kind, isa, ...) \
    CUBEMMI_WHEN(CUBEMMI_BUILDS_##L, CUBEMMI_INDEX_##isa##_##kind##_##L##_##R, )
enum { CUBEMMI_IN_BUILD(KERNELS, CUBEMMI_CPU_INDEX) CUBEMMI_CPU_KERNEL_COUNT };

#define CUBEMMI_CPU_KEY(isa, kind, lhs, rhs) \
    ((((int)(isa)*CUBEMMI_KIND_COUNT + (int)(kind)) * 64 + (int)(lhs) % 64) * 64 + (int)(rhs) % 64)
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

/* The kernel of the best instruction set that has this kind, or else of the nearest kind. Inputs that are decoded have
 * no type here, but for an rhs that is read in place. */
static const cubemmi_cpu_kernel *cubemmi_newest_kernel(uint32_t features, cubemmi_kernel_kind kind, cubemm_type lhs,
                                                       cubemm_type rhs) {
    const cubemmi_cpu_kernel *kernel = NULL;
#define CUBEMMI_SEARCH_SET(isa, ISA, has_floats, bytes, ...)                    \
    if (!kernel && ((has_floats) || !(bytes) || !cubemmi_is_float_word(lhs)) && \
        cubemmi_has_set(features, CUBEMM_ISA_##ISA))                            \
        kernel = cubemmi_find_cpu_kernel(CUBEMM_ISA_##ISA, kind, lhs, rhs);
    CUBEMMI_SETS(CUBEMMI_SEARCH_SET)
#undef CUBEMMI_SEARCH_SET
    if (kernel || kind == CUBEMMI_KIND_packed) return kernel;
    kind = kind == CUBEMMI_KIND_streamed      ? CUBEMMI_KIND_shallow
           : !lhs && kind == CUBEMMI_KIND_dot ? CUBEMMI_KIND_lines
                                              : CUBEMMI_KIND_packed;
    return cubemmi_newest_kernel(features, kind, lhs, lhs ? rhs : lhs);
}

/* NULL if this CPU has no matrix instruction with such a kernel. */
static inline const cubemmi_cpu_kernel *cubemmi_find_mma_kernel(cubemmi_kernel_kind kind, cubemm_type lhs,
                                                                cubemm_type rhs) {
    const cubemmi_cpu_kernel *kernel = NULL;
    (void)kind, (void)lhs, (void)rhs;
#define CUBEMMI_SEARCH_SET(isa, ISA, ...)                                                      \
    if (!kernel && cubemmi_has_set(cubemmi_cpu_info(CUBEMMI_FACT_FEATURES), CUBEMM_ISA_##ISA)) \
        kernel = cubemmi_find_cpu_kernel(CUBEMM_ISA_##ISA, kind, lhs, rhs);
    CUBEMMI_MMA_SETS(CUBEMMI_SEARCH_SET)
#undef CUBEMMI_SEARCH_SET
    return kernel;
}
