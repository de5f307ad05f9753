/* Encoding any type, and what each can hold. */
#pragma once

#include "format/codes.h"
#include "format/matrix.h"
#include "format/rounding.h"

/* Of a type whose scales lie outside the data. */
static cubemmi_top cubemmi_top_of(cubemm_type type) {
#define CUBEMMI_TOP_IF(id, name, values, bytes, alignment, outer, own, under, offsets, tiny, top, nan, least, most) \
    if (type == (id)) result.code = (float)(top), result.reach = (float)(most);
    cubemmi_top result = {0, 0};
    CUBEMMI_DECODABLE_TYPES(CUBEMMI_TOP_IF)
#undef CUBEMMI_TOP_IF
    return result;
}

/* The values that a format can round to one of its own. */
typedef struct cubemmi_range {
    double least, most;
    bool has_nan; /* or infinity */
} cubemmi_range;

static cubemmi_range cubemmi_range_of(cubemm_type type, cubemm_type outer_scale) {
    const cubemm_type scale_type = outer_scale ? outer_scale : cubemmi_own_scale_of(type);
    const double scale = scale_type ? (double)cubemmi_largest_scale(scale_type) : 1;
    cubemmi_range range = {0, 0, false};
#define CUBEMMI_RANGE_IF(id, name, values, bytes, alignment, outer, own, under, offsets, tiny, top, nan, low, high) \
    if (type == (id)) range.least = (low)*scale, range.most = (high)*scale, range.has_nan = outer_scale || (nan);
    CUBEMMI_DECODABLE_TYPES(CUBEMMI_RANGE_IF)
#undef CUBEMMI_RANGE_IF
    return range;
}

/* What the elements that share a scale are rounded to. */
typedef struct cubemmi_coding {
    cubemm_type type;
    int least, most; /* of integers less their zero point; both 0 for floats */
    int zero_point;
    float scale;
} cubemmi_coding;

/* The bits of an element of at most a byte: the nearest, of those whose value is a finite f32. Inlined, -ffast-math
 * would multiply by the scale's inverse, which may overflow. */
CUBEMMI_OUTLINED uint32_t cubemmi_choose_code(const cubemmi_coding *coding, float value) {
    const float scale = coding->scale;
    if (coding->least != coding->most) {
        const int code = cubemmi_nearest_code(value, scale, coding->least, coding->most);
        const bool overflows = (double)cubemmi_abs64(code) * (double)scale > (double)FLT_MAX;
        return (uint32_t)(coding->zero_point + (!overflows ? code : code < 0 ? code + 1 : code - 1));
    }
    const uint32_t code = cubemmi_encode_minifloat(coding->type, scale != 0 ? value / scale : 0);
    const bool overflows =
        scale > 1 &&
        (double)cubemmi_magnitude(cubemmi_decode_bits(coding->type, code)) * (double)scale > (double)FLT_MAX;
    return code - (uint32_t)overflows;
}

/* Writes a field of at most a byte, and leaves the others in its byte. */
static void cubemmi_store_field(uint8_t *data, int64_t bit, int width, uint32_t bits) {
    const uint32_t mask = ((1U << width) - 1) << (bit & 7);
    uint8_t *const byte = data + (bit - (bit & 7)) / 8;
    *byte = (uint8_t)((*byte & ~mask) | (bits << (bit & 7) & mask));
}

static void cubemmi_encode_block(cubemm_type type, uint8_t *block, const float *values) {
#define CUBEMMI_ENCODE_IF(id, name, ...) \
    if (type == (id)) cubemmi_encode_##name(block, values);
    CUBEMMI_BLOCK_FORMATS(CUBEMMI_ENCODE_IF)
#undef CUBEMMI_ENCODE_IF
}
