/* ggml's Q3_K. */
#pragma once

#include "format/search.h"

/* The codes plus 4, as high bits and low pairs; a factor plus 32 for each 16, as low nibbles and high pairs; an f16
 * unit. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_q3_k(const uint8_t *block, uint32_t at, int alignment) {
    const uint64_t high = cubemmi_read_fields(block, cubemmi_in_layers(1, 32), at, alignment),
                   low = cubemmi_read_fields(block + 32, cubemmi_in_layers(2, 32), at, alignment);
    const uint32_t factor = cubemmi_field_in_layers(block + 96, cubemmi_in_layers(4, 8), at / 16) |
                            cubemmi_field_in_layers(block + 104, cubemmi_in_layers(2, 4), at / 16) << 4;
    return cubemmi_make_byte_run(low | high << 2, 4, cubemmi_read_f16(block + 108) * (float)((int)factor - 32), 0);
}

CUBEMMI_HOST void cubemmi_encode_q3_k(uint8_t *block, const float *values) {
    static const cubemmi_recipe recipe = {256, 16, -4, 3, -32, 31, NULL};
    const cubemmi_fitted fit = cubemmi_fit_block(&recipe, values);
    cubemmi_write_fields(block, cubemmi_in_layers(1, 32), fit.codes, 256, 2);
    cubemmi_write_fields(block + 32, cubemmi_in_layers(2, 32), fit.codes, 256, 0);
    cubemmi_write_fields(block + 96, cubemmi_in_layers(4, 8), fit.factors, 16, 0);
    cubemmi_write_fields(block + 104, cubemmi_in_layers(2, 4), fit.factors, 16, 4);
    memcpy(block + 108, fit.unit, 2);
}
