/* ggml's TQ2_0. */
#pragma once

#include "format/search.h"

/* The codes plus 1, then an f16 scale. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_tq2_0(const uint8_t *block, uint32_t at, int alignment) {
    return cubemmi_make_byte_run(cubemmi_read_fields(block, cubemmi_in_layers(2, 32), at, alignment), 1,
                                 cubemmi_read_f16(block + 64), 0);
}

CUBEMMI_HOST void cubemmi_encode_tq2_0(uint8_t *block, const float *values) {
    static const cubemmi_recipe recipe = {256, 256, -1, 1, 1, 1, NULL};
    const cubemmi_fitted fit = cubemmi_fit_block(&recipe, values);
    cubemmi_write_fields(block, cubemmi_in_layers(2, 32), fit.codes, 256, 0);
    memcpy(block + 64, fit.unit, 2);
}
