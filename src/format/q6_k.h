/* ggml's Q6_K. */
#pragma once

#include "format/search.h"

/* The codes plus 32, as low nibbles and high pairs; a signed factor for each 16; an f16 unit. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_q6_k(const uint8_t *block, uint32_t at, int alignment) {
    const uint64_t low = cubemmi_read_fields(block, cubemmi_in_layers(4, 64), at, alignment),
                   high = cubemmi_read_fields(block + 128, cubemmi_in_layers(2, 32), at, alignment);
    return cubemmi_make_byte_run(low | high << 4, 32,
                                 cubemmi_read_f16(block + 208) * (float)(int8_t)block[192 + at / 16], 0);
}

CUBEMMI_HOST void cubemmi_encode_q6_k(uint8_t *block, const float *values) {
    static const cubemmi_recipe recipe = {256, 16, -32, 31, -128, 127, NULL};
    const cubemmi_fitted fit = cubemmi_fit_block(&recipe, values);
    cubemmi_write_fields(block, cubemmi_in_layers(4, 64), fit.codes, 256, 0);
    cubemmi_write_fields(block + 128, cubemmi_in_layers(2, 32), fit.codes, 256, 4);
    for (int i = 0; i < 16; i++) block[192 + i] = (uint8_t)(fit.factors[i] ^ 0x80);
    memcpy(block + 208, fit.unit, 2);
}
