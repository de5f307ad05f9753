/* ggml's Q4_K. */
#pragma once

#include "format/search.h"

/* The first 16 bytes are an f16 unit for the scales and one for the depths, then a 6-bit factor of each kind for each
 * 32 values. This gathers either kind, one in each byte. */
CUBEMMI_SHARED uint64_t cubemmi_q4_k_factors(const uint8_t *block, int alignment, bool depths) {
    const uint32_t whole = cubemmi_read_32(block + (depths ? 8 : 4), alignment);
    const uint32_t nibbles = cubemmi_read_32(block + 12, alignment) >> (depths ? 4 : 0) & 0x0F0F0F0F;
    return (whole & 0x3F3F3F3F) | (uint64_t)(nibbles | (whole >> 2 & 0x30303030)) << 32;
}

CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_under_k_head(uint64_t codes, const uint8_t *block, uint32_t part,
                                                         int alignment) {
    const uint32_t units = cubemmi_read_32(block, alignment);
    const int factor = (int)(cubemmi_q4_k_factors(block, alignment, false) >> 8 * part & 63),
              depth = (int)(cubemmi_q4_k_factors(block, alignment, true) >> 8 * part & 63);
    return cubemmi_make_byte_run(codes, 0, cubemmi_value_of_f16(units) * (float)factor,
                                 -cubemmi_value_of_f16(units >> 16) * (float)depth);
}

CUBEMMI_HOST void cubemmi_write_k_head(uint8_t *block, const cubemmi_fitted *fit) {
    memcpy(block, fit->unit, 2);
    memcpy(block + 2, fit->depth_unit, 2);
    for (int i = 0; i < 4; i++) {
        block[4 + i] = (uint8_t)(fit->factors[i] | fit->factors[i + 4] >> 4 << 6);
        block[8 + i] = (uint8_t)(fit->depths[i] | fit->depths[i + 4] >> 4 << 6);
        block[12 + i] = (uint8_t)((fit->factors[i + 4] & 15) | fit->depths[i + 4] << 4);
    }
}

/* That head, then the codes. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_q4_k(const uint8_t *block, uint32_t at, int alignment) {
    return cubemmi_run_under_k_head(cubemmi_read_fields(block + 16, cubemmi_in_layers(4, 32), at, alignment), block,
                                    at / 32, alignment);
}

CUBEMMI_HOST void cubemmi_encode_q4_k(uint8_t *block, const float *values) {
    static const cubemmi_recipe recipe = {256, 32, 0, 15, 0, 63, NULL};
    const cubemmi_fitted fit = cubemmi_fit_block(&recipe, values);
    cubemmi_write_k_head(block, &fit);
    cubemmi_write_fields(block + 16, cubemmi_in_layers(4, 32), fit.codes, 256, 0);
}
