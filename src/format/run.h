/* What a format's decoder, cubemmi_codes_of_<name>, does on every back end. It reads the run of 8 neighbours that
 * starts at value `first`, a multiple of 8, of a line that is aligned to `alignment` bytes: at least the format's own,
 * and best a constant. It gives their codes, which are exact in f16 and bf16 unless the type is wider, and returns what
 * a block makes of them. */
#pragma once

#include "base/bits.h"

enum { CUBEMMI_RUN = 8 };

/* value = code * scale + offset. It holds for all the values under one scale. */
typedef struct cubemmi_affine {
    float scale, offset;
} cubemmi_affine;

CUBEMMI_SHARED cubemmi_affine cubemmi_make_affine(float scale, float offset) {
    const cubemmi_affine affine = {scale, offset};
    return affine;
}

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
