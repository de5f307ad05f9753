/* ggml's Q5_K. */
#pragma once

#include "format/q4_k.h"

/* The head of Q4_K, then the codes, as high bits and low nibbles. */
CUBEMMI_SHARED cubemmi_byte_run cubemmi_run_of_q5_k(const uint8_t *block, uint32_t at, int alignment) {
    const uint64_t high = cubemmi_read_fields(block + 16, cubemmi_in_layers(1, 32), at, alignment),
                   low = cubemmi_read_fields(block + 48, cubemmi_in_layers(4, 32), at, alignment);
    return cubemmi_run_under_k_head(low | high << 4, block, at / 32, alignment);
}

CUBEMMI_HOST void cubemmi_encode_q5_k(uint8_t *block, const float *values) {
    static const cubemmi_recipe recipe = {256, 32, 0, 31, 0, 63, NULL};
    const cubemmi_fitted fit = cubemmi_fit_block(&recipe, values);
    cubemmi_write_k_head(block, &fit);
    cubemmi_write_fields(block + 16, cubemmi_in_layers(1, 32), fit.codes, 256, 4);
    cubemmi_write_fields(block + 48, cubemmi_in_layers(4, 32), fit.codes, 256, 0);
}
