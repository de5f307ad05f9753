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

/* `index` may count from the start of the block's line. */
CUBEMMI_SHARED_CHOICE cubemmi_byte_run cubemmi_decode_block_run(cubemm_type type, const uint8_t *block,
                                                                uint32_t index) {
#define CUBEMMI_DECODE_CASE(id, name, values, bytes, natural, ...) \
    case id: return cubemmi_run_of_##name(block, index % (values), natural);
    switch (type) {
        CUBEMMI_BLOCK_FORMATS(CUBEMMI_DECODE_CASE)
    default: return cubemmi_make_byte_run(0, 0, 0, 0);
    }
#undef CUBEMMI_DECODE_CASE
}

/* Of a type that has no blocks. Bits above the element's may be anything. */
CUBEMMI_SHARED_CHOICE float cubemmi_decode_bits(cubemm_type type, uint32_t bits) {
#define CUBEMMI_DECODE_CASE(id, name, ...) \
    case id: return cubemmi_value_of_##name(bits);
    switch (type) {
        CUBEMMI_ELEMENT_TYPES(CUBEMMI_DECODE_CASE)
    default: return 0;
    }
#undef CUBEMMI_DECODE_CASE
}

/* The field of this width that starts so many bits from an address, with its byte's later ones above it. */
CUBEMMI_SHARED uint32_t cubemmi_bits_at(const uint8_t *data, int64_t bit, int width) {
    const uint8_t *const bytes = data + (bit - (bit & 7)) / 8;
    return width == 32   ? cubemmi_read_32(bytes, 4)
           : width == 16 ? cubemmi_read_16(bytes, 2)
                         : (uint32_t)*bytes >> (bit & 7);
}
