/* ggml's IQ4_NL. */
#pragma once

#include "format/search.h"

#define CUBEMMI_IQ4_LEVELS -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113

static const int8_t cubemmi_iq4_levels[] = {CUBEMMI_IQ4_LEVELS};

CUBEMMI_SHARED uint64_t cubemmi_iq4_codes(uint64_t nibbles) {
    CUBEMMI_LEVELS levels[] = {CUBEMMI_IQ4_LEVELS};
    return cubemmi_look_up(levels, nibbles);
}

/* An f16 scale, then the nibbles. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_iq4_nl(const uint8_t *block, uint32_t at, int alignment) {
    return cubemmi_make_byte_run(
        cubemmi_iq4_codes(cubemmi_read_fields(block + 2, cubemmi_in_layers(4, 16), at, alignment)), 128,
        cubemmi_read_f16(block), 0);
}

CUBEMMI_HOST void cubemmi_encode_iq4_nl(uint8_t *block, const float *values) {
    static const cubemmi_recipe recipe = {32, 32, -127, 113, 1, 1, cubemmi_iq4_levels};
    const cubemmi_fitted fit = cubemmi_fit_block(&recipe, values);
    memcpy(block, fit.unit, 2);
    cubemmi_write_fields(block + 2, cubemmi_in_layers(4, 16), fit.codes, 32, 0);
}
