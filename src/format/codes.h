/* Decoding any type. With a constant type, nothing but its own decoder remains. */
#pragma once

#include "format/floats.h"
#include "format/integers.h"
#include "format/iq4_nl.h"
#include "format/iq4_xs.h"
#include "format/minifloats.h"
#include "format/mxfp4.h"
#include "format/nvfp4.h"
#include "format/q2_k.h"
#include "format/q3_k.h"
#include "format/q4_0.h"
#include "format/q4_1.h"
#include "format/q4_k.h"
#include "format/q5_0.h"
#include "format/q5_1.h"
#include "format/q5_k.h"
#include "format/q6_k.h"
#include "format/q8_0.h"
#include "format/tq2_0.h"
#include "format/types.h"

CUBEMMI_SHARED_CHOICE cubemmi_byte_run cubemmi_decode_block_run(cubemm_type type, const uint8_t *line, int64_t first) {
#define CUBEMMI_DECODE_CASE(id, name, values, bytes, natural, ...) \
    case id: return cubemmi_run_of_##name(line, (uint64_t)first, natural);
    switch (type) {
        CUBEMMI_BLOCK_FORMATS(CUBEMMI_DECODE_CASE)
    default: return cubemmi_make_byte_run(0, 0, 0, 0);
    }
#undef CUBEMMI_DECODE_CASE
}

/* The codes of a run, and what its block makes of them. */
CUBEMMI_SHARED_CHOICE cubemmi_affine cubemmi_decode_codes(cubemm_type type, const uint8_t *line, int64_t first,
                                                          int alignment, float *codes) {
#define CUBEMMI_DECODE_IF(id, name, ...) \
    if (type == (id)) return cubemmi_codes_of_##name(line, (uint64_t)first, alignment, codes);
    CUBEMMI_ELEMENT_TYPES(CUBEMMI_DECODE_IF)
#undef CUBEMMI_DECODE_IF
    const cubemmi_byte_run run = cubemmi_decode_block_run(type, line, first);
    cubemmi_codes_in_bytes(run.bytes, run.bias, codes);
    return run.affine;
}

/* The values of a run, before any scales that lie outside the data. */
CUBEMMI_SHARED void cubemmi_decode_run(cubemm_type type, const uint8_t *line, int64_t first, int alignment,
                                       float *values) {
    const cubemmi_affine affine = cubemmi_decode_codes(type, line, first, alignment, values);
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < CUBEMMI_RUN; i++)
        values[i] = cubemmi_has_offsets(type) ? values[i] * affine.scale + affine.offset : values[i] * affine.scale;
}
