/* AVX-VNNI: AVX2 with the product of bytes that AVX-512 has. */
#pragma once

#include "cpu/isa/avx2.h"

#if CUBEMMI_HAS_AVX2
#if CUBEMMI_MSVC
#define CUBEMMI_DOT_BYTES(sum, a, b) \
    (sum) = _mm256_castsi256_ps(     \
        _mm256_dpbusd_avx_epi32(_mm256_castps_si256(sum), _mm256_castps_si256(a), _mm256_castps_si256(b)))
#else
/* vpdpbusd, as bytes, since the assemblers of some current systems lack its VEX form. The loop finds the numbers of its
 * registers. */
#define CUBEMMI_DOT_BYTES(sum, a, b)                                                                          \
    __asm__ volatile(".irp i,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"                                         \
                     ".ifc %0,{%%|}ymm\\i; .set .Lcubemmi_sum, \\i; .endif\n"                                 \
                     ".ifc %1,{%%|}ymm\\i; .set .Lcubemmi_a, \\i; .endif\n"                                   \
                     ".ifc %2,{%%|}ymm\\i; .set .Lcubemmi_b, \\i; .endif\n"                                   \
                     ".endr\n"                                                                                \
                     ".byte 0xC4, 0xE2 - (.Lcubemmi_sum / 8) * 128 - (.Lcubemmi_b / 8) * 32\n"                \
                     ".byte 0x7D - .Lcubemmi_a * 8, 0x50, 0xC0 + (.Lcubemmi_sum & 7) * 8 + (.Lcubemmi_b & 7)" \
                     : "+x"(sum)                                                                              \
                     : "x"(a), "x"(b))
#endif

/* Groups of four bytes. `staged` is the type of lhs, and rhs has the other signedness. */
CUBEMMI_AVX2 __m256 cubemmi_avx_vnni_accumulate(cubemm_type staged, __m256 a, __m256 b, __m256 c) {
    CUBEMMI_DOT_BYTES(c, staged == CUBEMM_U8 ? a : b, staged == CUBEMM_U8 ? b : a);
    return c;
}
#undef CUBEMMI_DOT_BYTES

#define CUBEMMI_TARGET_AVX_VNNI CUBEMMI_TARGET_AVX2
#define CUBEMMI_ISA(name) cubemmi_avx2_##name
#define CUBEMMI_ISA_TILE(name) cubemmi_avx_vnni_##name
#define CUBEMMI_WITH_ISA CUBEMMI_TARGET_AVX_VNNI
#include "cpu/tile/instance.inc"
#endif
