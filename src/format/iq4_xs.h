/* ggml's IQ4_XS. */
#pragma once

#include "format/iq4_nl.h"

/* An f16 unit; a factor plus 32 for each 32, as high pairs and low nibbles; then nibbles as in IQ4_NL. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_iq4_xs(const uint8_t *block, uint32_t at, int alignment) {
    const uint32_t factor = cubemmi_field_in_layers(block + 2, cubemmi_in_layers(2, 1), at / 32) << 4 |
                            cubemmi_field_in_layers(block + 4, cubemmi_in_layers(4, 1), at / 32);
    return cubemmi_make_byte_run(
        cubemmi_iq4_codes(cubemmi_read_fields(block + 8, cubemmi_in_layers(4, 16), at, alignment)), 128,
        cubemmi_read_f16(block) * (float)((int)factor - 32), 0);
}

CUBEMMI_HOST void cubemmi_encode_iq4_xs(uint8_t *block, const float *values) {
    static const cubemmi_recipe recipe = {256, 32, -127, 113, -32, 31, cubemmi_iq4_levels};
    const cubemmi_fitted fit = cubemmi_fit_block(&recipe, values);
    memcpy(block, fit.unit, 2);
    cubemmi_write_fields(block + 2, cubemmi_in_layers(2, 1), fit.factors, 8, 4);
    cubemmi_write_fields(block + 4, cubemmi_in_layers(4, 1), fit.factors, 8, 0);
    cubemmi_write_fields(block + 8, cubemmi_in_layers(4, 16), fit.codes, 256, 0);
}
