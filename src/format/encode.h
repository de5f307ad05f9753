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

/* The code of an element of at most a byte: the nearest, of those whose value is a finite f32. Inlined,
 * -ffast-math would multiply by the scale's inverse, which may overflow. */
CUBEMMI_OUTLINED uint32_t cubemmi_choose_code(cubemm_type type, float value, float scale) {
    if (cubemmi_scaling_of(type) == CUBEMMI_SCALES_REQUIRED) {
        const int top = (int)cubemmi_top_of(type).code, code = cubemmi_nearest_code(value, scale, -top, top);
        const bool overflows = (double)cubemmi_abs64(code) * (double)scale > (double)FLT_MAX;
        return (uint32_t)(!overflows ? code : code < 0 ? code + 1 : code - 1);
    }
    const uint8_t code = (uint8_t)cubemmi_encode_minifloat(type, scale != 0 ? value / scale : 0);
    const bool overflows =
        scale > 1 &&
        (double)cubemmi_magnitude(cubemmi_decode_in_byte(type, &code, 0)) * (double)scale > (double)FLT_MAX;
    return code - (uint32_t)overflows;
}

/* Writes one element of such a type, and leaves the others in its byte. */
static void cubemmi_encode_element(cubemm_type type, uint8_t *data, int64_t offset, float value, float scale) {
    const int values = cubemmi_block_values(type), width = 8 / values, position = (int)(offset & (values - 1));
    const uint32_t mask = ((1U << width) - 1) << position * width, code = cubemmi_choose_code(type, value, scale);
    uint8_t *const byte = data + (offset - position) / values;
    *byte = (uint8_t)((*byte & ~mask) | (code << position * width & mask));
}

static void cubemmi_encode_block(cubemm_type type, uint8_t *block, const float *values) {
#define CUBEMMI_ENCODE_IF(id, name, ...) \
    if (type == (id)) cubemmi_encode_##name(block, values);
    CUBEMMI_BLOCK_FORMATS(CUBEMMI_ENCODE_IF)
#undef CUBEMMI_ENCODE_IF
}
