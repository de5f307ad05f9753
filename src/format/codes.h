/* Decoding any type. */
#pragma once

#include "format/floats.h"
#include "format/integers.h"
#include "format/minifloats.h"
#include "format/mxfp4.h"
#include "format/q4_0.h"
#include "format/q4_k.h"
#include "format/q6_k.h"
#include "format/q8_0.h"
#include "format/types.h"

/* The function for the type. With a constant type, nothing else remains. */
CUBEMMI_SHARED_CHOICE cubemmi_affine cubemmi_decode_codes(cubemm_type type, const uint8_t *line, int64_t first,
                                                          int alignment, float *codes) {
#define CUBEMMI_DECODE_IF(id, name, values, bytes, natural, scaling, ...) \
    if (type == (id)) return cubemmi_codes_of_##name(line, (uint64_t)first, alignment, codes);
    CUBEMMI_DECODABLE_TYPES(CUBEMMI_DECODE_IF)
#undef CUBEMMI_DECODE_IF
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++) codes[i] = 0;
    return cubemmi_make_affine(0, 0);
}

/* The values of a run, before any scales that lie outside the data. A code times its scale is exact. */
CUBEMMI_SHARED void cubemmi_decode_run(cubemm_type type, const uint8_t *line, int64_t first, int alignment,
                                       float *values) {
    const cubemmi_affine affine = cubemmi_decode_codes(type, line, first, alignment, values);
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        values[i] = cubemmi_has_offsets(type) ? values[i] * affine.scale + affine.offset : values[i] * affine.scale;
}
