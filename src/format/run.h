/* What the decoders of a type of elements do on every back end. cubemmi_value_of_<name> gives the code in some low
 * bits, and has no branch, so that a CPU's compiler vectorises a loop of it. cubemmi_codes_of_<name> works on whole
 * words, as suits a GPU. It reads the run of 8 neighbours that starts at value `first`, a multiple of 8, of a line that
 * is aligned to `alignment` bytes: at least the type's own, and best a constant. Codes are exact in f16 and bf16 unless
 * the type is wider. */
#pragma once

#include "base/bits.h"

enum { CUBEMMI_RUN = 8 };

/* Each of 8 bytes, less a bias. */
CUBEMMI_SHARED void cubemmi_codes_in_bytes(uint64_t bytes, int bias, float *codes) {
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        codes[i] = cubemmi_field_value((uint32_t)(bytes >> i / 4 * 32), i % 4 * 8, 8, bias);
}

/* Two f16s, for codes that are `apart`. */
CUBEMMI_SHARED void cubemmi_codes_in_f16s(uint32_t pair, float factor, int apart, float *codes) {
    codes[0] = cubemmi_f16_value(pair) * factor;
    codes[apart] = cubemmi_f16_value(pair >> 16) * factor;
}
