/* The instruction sets that have the small kernel. */
#pragma once

#include "cpu/isa/sets.h"

/* clang-format off */
/* The best first: X(context, set, in capitals, the set of its narrowest vectors, their bytes, how many make one of its
 * widest, the number of widths, that of low widths, and the tiles of each). */
#define CUBEMMI_SMALL_SETS(X, T) \
    CUBEMMI_WHEN(CUBEMMI_HAS_AVX512, X(T, avx512, AVX512, avx512_narrow, 32, 2, 8, 8, \
        &cubemmi_avx512_narrow_tiles_1_##T, &cubemmi_avx512_tiles_1_##T, &cubemmi_avx512_tiles_2_##T, \
        &cubemmi_avx512_tiles_2_##T, &cubemmi_avx512_tiles_3_##T, &cubemmi_avx512_tiles_3_##T, \
        &cubemmi_avx512_tiles_4_##T, &cubemmi_avx512_tiles_4_##T)) \
    CUBEMMI_WHEN(CUBEMMI_HAS_AVX2, X(T, avx2, AVX2, avx2, 32, 1, 2, 4, \
        &cubemmi_avx2_tiles_1_##T, &cubemmi_avx2_tiles_2_##T, &cubemmi_avx2_tiles_3_##T, &cubemmi_avx2_tiles_4_##T)) \
    CUBEMMI_WHEN(CUBEMMI_HAS_NEON, X(T, neon, NEON, neon, 16, 1, 4, 4, \
        &cubemmi_neon_tiles_1_##T, &cubemmi_neon_tiles_2_##T, &cubemmi_neon_tiles_3_##T, &cubemmi_neon_tiles_4_##T)) \
    CUBEMMI_WHEN(CUBEMMI_HAS_SIMD128, X(T, simd128, SIMD128, simd128, 16, 1, 2, 4, \
        &cubemmi_simd128_tiles_1_##T, &cubemmi_simd128_tiles_2_##T, &cubemmi_simd128_tiles_3_##T, \
        &cubemmi_simd128_tiles_4_##T))

#if CUBEMMI_HAS_COMPLEX
#define CUBEMMI_PAIR_FUNCTIONS(isa, T) &cubemmi_##isa##_pairs_##T
#else
#define CUBEMMI_PAIR_FUNCTIONS(isa, T) NULL
#endif

#define CUBEMMI_DEFINE_SMALL_SET(T, isa, ISA, narrow, bytes, wide, widths, low_widths, ...) \
    static const cubemmi_small_set cubemmi_##isa##_small_##T = { \
        CUBEMM_ISA_##ISA, CUBEMM_##T == CUBEMM_F32 ? 4 : 8, (bytes) / 16 + (CUBEMM_##T == CUBEMM_F32), widths, low_widths, \
        wide, {__VA_ARGS__}, cubemmi_##isa##_rows_##T, \
        {&cubemmi_##narrow##_chains_##T, &cubemmi_##isa##_chains_##T}, \
        {&cubemmi_##narrow##_dots_##T, &cubemmi_##isa##_dots_##T}, \
        cubemmi_##narrow##_transposing_##T, cubemmi_##narrow##_strided_##T, cubemmi_##narrow##_transpose_##T, \
        cubemmi_##narrow##_gather_##T, cubemmi_##narrow##_finish_swapped_##T, \
        CUBEMMI_PAIR_FUNCTIONS(narrow, T)};
/* clang-format on */
#if CUBEMMI_HAS_F32
CUBEMMI_SMALL_SETS(CUBEMMI_DEFINE_SMALL_SET, F32)
#endif
#if CUBEMMI_HAS_F64
CUBEMMI_SMALL_SETS(CUBEMMI_DEFINE_SMALL_SET, F64)
#endif

/* The best of these features, or NULL if they have no vectors, or the type is not a float that is built. */
CUBEMMI_FOLDED const cubemmi_small_set *cubemmi_find_small_set(uint32_t features, cubemm_type type) {
    (void)features, (void)type;
#define CUBEMMI_RETURN_IF(T, isa, ISA, ...) \
    if (type == CUBEMM_##T && cubemmi_has_set(features, CUBEMM_ISA_##ISA)) return &cubemmi_##isa##_small_##T;
#if CUBEMMI_HAS_F32
    CUBEMMI_SMALL_SETS(CUBEMMI_RETURN_IF, F32)
#endif
#if CUBEMMI_HAS_F64
    CUBEMMI_SMALL_SETS(CUBEMMI_RETURN_IF, F64)
#endif
#undef CUBEMMI_RETURN_IF
    return NULL;
}
