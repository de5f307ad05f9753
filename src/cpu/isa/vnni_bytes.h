/* The tile for avx2_bytes.h's panels in AVX-512 VNNI, whose sums have 32 bits. So codes of any width are one layer, and
 * the two halves of a panel's row are one vector. */
#pragma once

#include "cpu/isa/avx2_bytes.h"
#include "cpu/isa/avx512.h"

#if CUBEMMI_HAS_AVX512
enum { CUBEMMI_VNNI_TILE_ROWS = 8 };

CUBEMMI_AVX512 __m512 cubemmi_avx512_read_panel(const void *halves) {
    return cubemmi_avx512_load(CUBEMM_F32, (const char *)halves, CUBEMMI_PANEL_LINES);
}

/* Adds a panel's product with 8 rows to their 16 sums each. */
static CUBEMMI_TARGET_AVX512_VNNI void cubemmi_avx512_vnni_multiply_bytes(const cubemmi_byte_panel *panel, int groups,
                                                                          int layers, const cubemmi_byte_chunk *rows,
                                                                          __m256 *sums) {
    __m512 held[CUBEMMI_VNNI_TILE_ROWS], products[CUBEMMI_VNNI_TILE_ROWS];
    (void)layers;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_VNNI_TILE_ROWS; i++) held[i] = cubemmi_avx512_read_panel(sums + 2 * i);
    for (int group = 0; group < groups; group++) {
        const cubemmi_byte_chunk *const chunks = rows + (group >> 3);
        const int own = group & 7;
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < CUBEMMI_VNNI_TILE_ROWS; i++) products[i] = cubemmi_avx512_zero();
        CUBEMMI_CPU_UNROLL
        for (int step = 0; step < CUBEMMI_GROUP / 4; step++) {
            const __m512 codes = cubemmi_avx512_read_panel(panel->codes[group][step]);
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < CUBEMMI_VNNI_TILE_ROWS; i++) {
                const int8_t *const four = chunks[i * CUBEMMI_PANEL_CHUNKS].codes + own * CUBEMMI_GROUP + 4 * step;
                products[i] = cubemmi_avx512_vnni_accumulate(CUBEMM_U8, codes,
                                                             cubemmi_avx512_broadcast(CUBEMM_I32, four), products[i]);
            }
        }
        const __m512 scales = cubemmi_avx512_read_panel(panel->scales[group]),
                     offsets = cubemmi_avx512_read_panel(panel->offsets[group]);
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < CUBEMMI_VNNI_TILE_ROWS; i++) {
            const cubemmi_byte_chunk *const row = &chunks[i * CUBEMMI_PANEL_CHUNKS];
            const __m512 scale = _mm512_mul_ps(scales, _mm512_set1_ps(row->scales[own]));
            /* g++ 12 warns of its own header, for the form that has no mask. */
            const __m512 product = _mm512_maskz_cvtepi32_ps(UINT16_MAX, _mm512_castps_si512(products[i]));
            held[i] = _mm512_fmadd_ps(offsets, _mm512_set1_ps(row->sums[own]), held[i]);
            held[i] = _mm512_fmadd_ps(product, scale, held[i]);
        }
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < CUBEMMI_VNNI_TILE_ROWS; i++)
        cubemmi_avx512_store(CUBEMM_F32, (char *)(sums + 2 * i), held[i], CUBEMMI_PANEL_LINES);
}
#endif
