/* ggml's Q4_1. */
#pragma once

#include "format/search.h"

/* An f16 scale, an f16 offset, then the codes. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_q4_1(const uint8_t *block, uint32_t at, int alignment) {
    return cubemmi_make_byte_run(cubemmi_read_fields(block + 4, cubemmi_in_layers(4, 16), at, alignment), 0,
                                 cubemmi_read_f16(block), cubemmi_read_f16(block + 2));
}

CUBEMMI_HOST void cubemmi_encode_q4_1(uint8_t *block, const float *values) {
    static const cubemmi_recipe recipe = {32, 32, 0, 15, 1, 1, NULL};
    cubemmi_fitted fit = cubemmi_fit_block(&recipe, values);
    fit.depth_unit[1] ^= 0x80;
    memcpy(block, fit.unit, 2);
    memcpy(block + 2, fit.depth_unit, 2);
    cubemmi_write_fields(block + 4, cubemmi_in_layers(4, 16), fit.codes, 32, 0);
}
