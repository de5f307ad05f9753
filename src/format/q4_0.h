/* ggml's Q4_0. */
#pragma once

#include "format/search.h"

/* An f16 scale, then the codes plus 8. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_q4_0(const uint8_t *block, uint32_t at, int alignment) {
    return cubemmi_make_byte_run(cubemmi_read_fields(block + 2, cubemmi_in_layers(4, 16), at, alignment), 8,
                                 cubemmi_read_f16(block), 0);
}

CUBEMMI_HOST void cubemmi_encode_q4_0(uint8_t *block, const float *values) {
    static const cubemmi_recipe recipe = {32, 32, -8, 7, 1, 1, NULL};
    const cubemmi_fitted fit = cubemmi_fit_block(&recipe, values);
    memcpy(block, fit.unit, 2);
    cubemmi_write_fields(block + 2, cubemmi_in_layers(4, 16), fit.codes, 32, 0);
}
