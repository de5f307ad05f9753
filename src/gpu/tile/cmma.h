/* The CMMA tile: a plane multiplies 16x16, 32x8 or 8x32 on tensor cores, from opaque fragments. To bounce is to see
 * such a fragment through the plane's scratch memory, where every element has a known place. */
#pragma once

#include "gpu/tile/accumulator.h"
#include "gpu/tile/memory.h"
#include "gpu/tile/number.h"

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
