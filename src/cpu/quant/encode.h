/* Choosing codes and scales. Nothing here needs to be fast, since weights are quantised once. */

CUBEMMI_HOST float cubemmi_magnitude(float value) {
    return cubemmi_float_of(cubemmi_bits_of(value) & INT32_MAX);
}

/* The one of larger magnitude, or a NaN if either is not finite. */
CUBEMMI_HOST float cubemmi_peak(float a, float b) {
    const float larger = (cubemmi_bits_of(b) & INT32_MAX) > (cubemmi_bits_of(a) & INT32_MAX) ? b : a;
    return (cubemmi_bits_of(larger) & INT32_MAX) >= 0x7F800000 ? cubemmi_float_of(0x7FC00000) : larger;
}

CUBEMMI_OUTLINED float cubemmi_peak_of(const float *values, int count) {
    float peak = 0;
    for (int i = 0; i < count; i++) peak = cubemmi_peak(peak, values[i]);
    return peak;
}

/* The nearest integer to value / scale within a range that holds 0, with ties away from zero. */
CUBEMMI_OUTLINED int cubemmi_nearest_code(float value, float scale, int least, int most) {
    const double ratio = scale != 0 ? (double)(value / scale) : 0;
    if (ratio >= least && ratio <= most) return (int)(ratio + (ratio < 0 ? -0.5 : 0.5));
    return ratio > most ? most : ratio < least ? least : 0;
}

/* A format of tiny floats, by its width, the bits of its fraction, its bias and the codes of its largest and of NaN. */
typedef struct cubemmi_minifloat {
    uint32_t width, fraction, bias, largest, nan;
} cubemmi_minifloat;

CUBEMMI_OUTLINED uint32_t cubemmi_encode_minifloat(cubemm_type type, float value) {
    const cubemmi_minifloat e4m3 = {8, 3, 7, 0x7E, 0x7F}, e5m2 = {8, 2, 15, 0x7B, 0x7E}, e2m1 = {4, 1, 1, 7, 0};
    const cubemmi_minifloat format = type == CUBEMM_E5M2 ? e5m2 : type == CUBEMM_E2M1 ? e2m1 : e4m3;
    const uint32_t magnitude = cubemmi_bits_of(value) & INT32_MAX, exponent = magnitude >> 23,
                   lowest = 128 - format.bias;
    uint32_t code = 0;
    if (magnitude > 0x7F800000) return format.nan;
    if (exponent >= lowest)
        code = cubemmi_shift_to_nearest_even(magnitude - ((lowest - 1) << 23), 23 - format.fraction);
    else if (lowest - exponent <= format.fraction + 1)
        code =
            cubemmi_shift_to_nearest_even((magnitude & 0x7FFFFF) | 0x800000, 23 - format.fraction + lowest - exponent);
    return (code < format.largest ? code : format.largest) | cubemmi_bits_of(value) >> 31 << (format.width - 1);
}

/* Stores a number of any type that scales can have, and returns what was stored. Types of one byte are so coarse that
 * they round up, lest a block's largest elements saturate. */
CUBEMMI_OUTLINED float cubemmi_store_number(cubemm_type type, uint8_t *target, float value) {
    uint32_t bits = cubemmi_bits_of(value);
    if (type == CUBEMM_F16) bits = cubemm_f16_from_f32(value);
    if (type == CUBEMM_BF16) bits = cubemm_bf16_from_f32(value);
    if (type == CUBEMM_UE8M0)
        bits = bits > 0x7F800000 ? 255 : (uint32_t)cubemmi_min((int)((bits + 0x7FFFFF) >> 23), 254);
    if (type == CUBEMM_UE4M3) {
        *target = (uint8_t)cubemmi_encode_minifloat(type, value);
        bits = *target + (uint32_t)(*target < 0x7E && cubemmi_decode_scale(type, target) < value);
    }
    memcpy(target, &bits, (size_t)cubemmi_size_of(type));
    return cubemmi_decode_scale(type, target);
}

/* Of a type whose elements are at most a byte. */
static float cubemmi_largest_value(cubemm_type type) {
    switch (type) {
    case CUBEMM_E4M3: return 448;
    case CUBEMM_E5M2: return 57344;
    case CUBEMM_E2M1: return 6;
    default: return (float)((128 >> (8 - 8 / cubemmi_block_values(type))) - 1);
    }
}

/* Writes one element of such a type, and leaves the others in its byte. */
static void cubemmi_encode_element(cubemm_type type, uint8_t *data, int64_t offset, float value, float scale) {
    const int values = cubemmi_block_values(type), width = 8 / values, largest = (int)cubemmi_largest_value(type);
    const int position = (int)(offset & (values - 1));
    const uint32_t mask = ((1U << width) - 1) << position * width;
    const uint32_t code = cubemmi_scaling_of(type) == CUBEMMI_SCALES_REQUIRED
                              ? (uint32_t)cubemmi_nearest_code(value, scale, -largest, largest)
                              : cubemmi_encode_minifloat(type, scale != 0 ? value / scale : 0);
    uint8_t *const byte = data + (offset - position) / values;
    *byte = (uint8_t)((*byte & ~mask) | (code << position * width & mask));
}

static void cubemmi_encode_q8_0(uint8_t *block, const float *values) {
    const float scale = cubemmi_store_number(CUBEMM_F16, block, cubemmi_magnitude(cubemmi_peak_of(values, 32)) / 127);
    for (int i = 0; i < 32; i++) block[2 + i] = (uint8_t)cubemmi_nearest_code(values[i], scale, -127, 127);
}

/* The peak gets the one code that has no opposite. */
static void cubemmi_encode_q4_0(uint8_t *block, const float *values) {
    const float scale = cubemmi_store_number(CUBEMM_F16, block, cubemmi_peak_of(values, 32) / -8);
    for (int i = 0; i < 16; i++)
        block[2 + i] = (uint8_t)(cubemmi_nearest_code(values[i], scale, -8, 7) + 8 +
                                 16 * (cubemmi_nearest_code(values[i + 16], scale, -8, 7) + 8));
}

/* The peak falls in the top binade of e2m1, from 4 up. */
static void cubemmi_encode_mxfp4(uint8_t *block, const float *values) {
    const int exponent = (int)(cubemmi_bits_of(cubemmi_peak_of(values, 32)) >> 23 & 255);
    block[0] = (uint8_t)(exponent == 255 ? 255 : cubemmi_max(exponent - 2, 0));
    const float scale = cubemmi_decode_scale(CUBEMM_UE8M0, block);
    for (int i = 0; i < 16; i++)
        block[1 + i] =
            (uint8_t)(exponent == 255 ? 0x77 /* the format has no NaN, but this is infinite */
                                      : cubemmi_encode_minifloat(CUBEMM_E2M1, values[i] / scale) |
                                            cubemmi_encode_minifloat(CUBEMM_E2M1, values[i + 16] / scale) << 4);
}

/* The codes of a group span its values, and 0 if they are all positive. */
static void cubemmi_encode_q4_k(uint8_t *block, const float *values) {
    float steps[8], depths[8];
    for (int group = 0; group < 8; group++) {
        const float *const own = values + 32 * group;
        float least = 0, most = own[0];
        for (int i = 0; i < 32; i++) {
            least = own[i] < least ? own[i] : least;
            most = own[i] > most ? own[i] : most;
        }
        depths[group] = -least;
        steps[group] = (most - least) / 15 + 0 * cubemmi_peak_of(own, 32); /* which keeps a NaN */
    }
    const float step_unit = cubemmi_store_number(CUBEMM_F16, block, cubemmi_peak_of(steps, 8) / 63);
    const float depth_unit = cubemmi_store_number(CUBEMM_F16, block + 2, cubemmi_peak_of(depths, 8) / 63);
    memset(block + 4, 0, 140);
    for (int group = 0; group < 8; group++) {
        const int step = cubemmi_nearest_code(steps[group] + step_unit / 2, step_unit, 0, 63);
        const int depth = cubemmi_nearest_code(depths[group], depth_unit, 0, 63);
        block[4 + group % 4] |= (uint8_t)(group < 4 ? step : step >> 4 << 6);
        block[8 + group % 4] |= (uint8_t)(group < 4 ? depth : depth >> 4 << 6);
        if (group >= 4) block[8 + group] = (uint8_t)((step & 15) | (depth & 15) << 4);
        for (int i = 0; i < 32; i++) {
            const int code = cubemmi_nearest_code(values[32 * group + i] + depth_unit * (float)depth,
                                                  step_unit * (float)step, 0, 15);
            block[16 + group / 2 * 32 + i] |= (uint8_t)(code << group % 2 * 4);
        }
    }
}

static void cubemmi_encode_q6_k(uint8_t *block, const float *values) {
    float steps[16];
    for (int i = 0; i < 16; i++) steps[i] = cubemmi_peak_of(values + 16 * i, 16) / -32;
    const float unit = cubemmi_store_number(CUBEMM_F16, block + 208, cubemmi_peak_of(steps, 16) / -128);
    memset(block, 0, 192);
    for (int i = 0; i < 256; i++) {
        const int step = cubemmi_nearest_code(steps[i / 16], unit, -128, 127), quarter = i % 128 / 32;
        const int code = cubemmi_nearest_code(values[i], unit * (float)step, -32, 31) + 32;
        block[192 + i / 16] = (uint8_t)step;
        block[i / 128 * 64 + i % 64] |= (uint8_t)((code & 15) << quarter / 2 * 4);
        block[128 + i / 128 * 32 + i % 32] |= (uint8_t)(code >> 4 << 2 * quarter);
    }
}

static void cubemmi_encode_block(cubemm_type type, uint8_t *block, const float *values) {
    switch (type) {
    case CUBEMM_Q8_0: cubemmi_encode_q8_0(block, values); break;
    case CUBEMM_Q4_0: cubemmi_encode_q4_0(block, values); break;
    case CUBEMM_Q4_K: cubemmi_encode_q4_k(block, values); break;
    case CUBEMM_Q6_K: cubemmi_encode_q6_k(block, values); break;
    default: cubemmi_encode_mxfp4(block, values); break;
    }
}
