/* The table of instruction sets. */
#pragma once

#include "cpu/isa/amx.h"
#include "cpu/isa/avx2_codes.h"
#include "cpu/isa/avx512_bf16.h"
#include "cpu/isa/avx512_codes.h"
#include "cpu/isa/avx512_narrow.h"
#include "cpu/isa/features.h"
#include "cpu/isa/neon_codes.h"
#include "cpu/isa/neon_mma.h"
#include "cpu/isa/portable_activation.h"
#include "cpu/isa/simd128_codes.h"
#include "cpu/tile/set.h"

/* clang-format off */
#if CUBEMMI_HAS_QUANTIZED
#define CUBEMMI_DEFINE_LOADERS(isa, bytes) \
    static const cubemmi_code_loaders cubemmi_##isa##_code_loaders = { \
        cubemmi_##isa##_decode_panels, cubemmi_##bytes##_quantize, cubemmi_##bytes##_interleave_rows};
CUBEMMI_WHEN(CUBEMMI_HAS_AVX512,  CUBEMMI_DEFINE_LOADERS(avx512,  avx2))
CUBEMMI_WHEN(CUBEMMI_HAS_AVX2,    CUBEMMI_DEFINE_LOADERS(avx2,    avx2))
CUBEMMI_WHEN(CUBEMMI_HAS_NEON,    CUBEMMI_DEFINE_LOADERS(neon,    neon))
CUBEMMI_WHEN(CUBEMMI_HAS_SIMD128, CUBEMMI_DEFINE_LOADERS(simd128, simd128))
#define CUBEMMI_CODE_LOADERS(isa) &cubemmi_##isa##_code_loaders
#else
#define CUBEMMI_CODE_LOADERS(isa) NULL
#endif

/* The best first: X(set, in capitals, whether it has tiles for f32 and f64 in vectors, the bytes of a vector, the set
 * that packs and activates for it, that one's bytes, the signs that it multiplies, its flush guard, its code loaders).
 */
#define CUBEMMI_SETS(X) \
    CUBEMMI_WHEN(CUBEMMI_HAS_AVX512, \
        X(avx512_bf16, AVX512_BF16, 0, 64, avx2,     32, ANY,      &cubemmi_avx512_bf16_guard, NULL) \
        X(avx512_vnni, AVX512_VNNI, 0, 64, avx2,     32, OPPOSITE, NULL, CUBEMMI_CODE_LOADERS(avx512)) \
        X(avx512,      AVX512,      1, 64, avx2,     32, ANY,      NULL, CUBEMMI_CODE_LOADERS(avx512))) \
    CUBEMMI_WHEN(CUBEMMI_HAS_AVX2, \
        X(avx_vnni,    AVX_VNNI,    0, 32, avx2,     32, OPPOSITE, NULL, CUBEMMI_CODE_LOADERS(avx2)) \
        X(avx2,        AVX2,        1, 32, avx2,     32, ANY,      NULL, CUBEMMI_CODE_LOADERS(avx2))) \
    CUBEMMI_WHEN(CUBEMMI_HAS_NEON, \
        X(neon_dot,    NEON_DOT,    0, 16, neon,     16, SAME,     NULL, CUBEMMI_CODE_LOADERS(neon)) \
        X(neon,        NEON,        1, 16, neon,     16, ANY,      NULL, CUBEMMI_CODE_LOADERS(neon))) \
    CUBEMMI_WHEN(CUBEMMI_HAS_SIMD128, \
        X(simd128,     SIMD128,     1, 16, simd128,  16, ANY,      NULL, CUBEMMI_CODE_LOADERS(simd128))) \
        X(portable,    PORTABLE,    0,  0, portable,  0, ANY,      NULL, NULL)

/* Sets with matrix instructions, which only some shapes repay: X(set, in capitals, the bytes of its vectors, the set
 * that packs, that one's bytes, its code loaders, its unit, its begin, its end). */
#define CUBEMMI_MMA_SETS(X) \
    CUBEMMI_WHEN(CUBEMMI_HAS_AMX, \
        X(amx,       AMX,       64, avx2, 32, CUBEMMI_CODE_LOADERS(avx512), amx, cubemmi_amx_configure, cubemmi_amx_release)) \
    CUBEMMI_WHEN(CUBEMMI_HAS_NEON, \
        X(neon_i8mm, NEON_I8MM, 16, neon, 16, NULL, neon, NULL, NULL) \
        X(neon_bf16, NEON_BF16, 16, neon, 16, NULL, neon, NULL, NULL))

#define CUBEMMI_PACKER(packer) \
    cubemmi_##packer##_pack, cubemmi_##packer##_unpack, cubemmi_##packer##_finish_stairs, \
    CUBEMMI_BUILDS_F32 ? cubemmi_##packer##_activate : NULL
#define CUBEMMI_DEFINE_SET(isa, ISA, has_floats, bytes, packer, packing_bytes, signs, guard, loaders) \
    static CUBEMMI_MAYBE_UNUSED const cubemmi_isa cubemmi_##isa##_set = { \
        bytes, packing_bytes, CUBEMMI_PACKER(packer), CUBEMMI_##signs##_SIGNS, guard, loaders, NULL, NULL, NULL};
#define CUBEMMI_DEFINE_MMA_SET(isa, ISA, bytes, packer, packing_bytes, loaders, name, begin, end) \
    static CUBEMMI_MAYBE_UNUSED const cubemmi_isa cubemmi_##isa##_set = { \
        bytes, packing_bytes, CUBEMMI_PACKER(packer), CUBEMMI_ANY_SIGNS, NULL, loaders, &cubemmi_##name##_unit, begin, end};
/* clang-format on */
CUBEMMI_SETS(CUBEMMI_DEFINE_SET)
CUBEMMI_MMA_SETS(CUBEMMI_DEFINE_MMA_SET)

CUBEMMI_FOLDED bool cubemmi_has_set(uint32_t features, cubemm_instruction_set set) {
    return (features & cubemmi_feature_of(set)) == cubemmi_feature_of(set);
}

/* Those whose vectors are a whole cache line. */
CUBEMMI_FOLDED uint32_t cubemmi_wide_features(void) {
#define CUBEMMI_OR_WIDE(isa, ISA, has_floats, bytes, ...) | ((bytes) == 64 ? cubemmi_feature_of(CUBEMM_ISA_##ISA) : 0)
    return 0 CUBEMMI_SETS(CUBEMMI_OR_WIDE);
#undef CUBEMMI_OR_WIDE
}

/* The best that this CPU has. */
static inline const cubemmi_isa *cubemmi_best_set(void) {
    const uint32_t features = cubemmi_cpu_info(CUBEMMI_FACT_FEATURES);
#define CUBEMMI_SET_IF(isa, ISA, ...) cubemmi_has_set(features, CUBEMM_ISA_##ISA) ? &cubemmi_##isa##_set:
    return CUBEMMI_SETS(CUBEMMI_SET_IF) & cubemmi_portable_set;
#undef CUBEMMI_SET_IF
}
