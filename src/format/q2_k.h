/* ggml's Q2_K. */
#pragma once

#include "format/search.h"

/* A byte for each 16, with the factors of its scale and its depth; the codes; an f16 unit for each kind of factor. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_q2_k(const uint8_t *block, uint32_t at, int alignment) {
    const int factors = block[at / 16];
    return cubemmi_make_byte_run(cubemmi_read_fields(block + 16, cubemmi_in_layers(2, 32), at, alignment), 0,
                                 cubemmi_read_f16(block + 80) * (float)(factors & 15),
                                 -cubemmi_read_f16(block + 82) * (float)(factors >> 4));
}

CUBEMMI_HOST void cubemmi_encode_q2_k(uint8_t *block, const float *values) {
    static const cubemmi_recipe recipe = {256, 16, 0, 3, 0, 15, NULL};
    cubemmi_fitted fit = cubemmi_fit_block(&recipe, values);
    for (int i = 0; i < 16; i++) block[i] = (uint8_t)(fit.factors[i] | fit.depths[i] << 4);
    cubemmi_write_fields(block + 16, cubemmi_in_layers(2, 32), fit.codes, 256, 0);
    memcpy(block + 80, fit.unit, 2);
    memcpy(block + 82, fit.depth_unit, 2);
}
