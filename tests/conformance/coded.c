#include "coded.h"
#include "element.h"
#include <math.h>
#include <stdlib.h>

int values_in_block(cubemm_type type) {
    switch (type) {
    case CUBEMM_E2M1:
    case CUBEMM_U4:
    case CUBEMM_I4: return 2;
    case CUBEMM_U2:
    case CUBEMM_I2: return 4;
    case CUBEMM_Q8_0:
    case CUBEMM_Q4_0:
    case CUBEMM_Q4_1:
    case CUBEMM_Q5_0:
    case CUBEMM_Q5_1:
    case CUBEMM_IQ4_NL:
    case CUBEMM_MXFP4: return 32;
    case CUBEMM_NVFP4: return 64;
    case CUBEMM_Q2_K:
    case CUBEMM_Q3_K:
    case CUBEMM_Q4_K:
    case CUBEMM_Q5_K:
    case CUBEMM_Q6_K:
    case CUBEMM_IQ4_XS:
    case CUBEMM_TQ2_0: return 256;
    default: return 1;
    }
}

static int64_t bytes_in_block(cubemm_type type) {
    return (int64_t)cubemm_storage_size(type, 1);
}

static double tiny_float(int code, int exponent_bits, int fraction_bits) {
    const int fraction = code % (1 << fraction_bits), exponent = (code >> fraction_bits) % (1 << exponent_bits);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    const double magnitude =
        ldexp(exponent ? fraction + (1 << fraction_bits) : fraction, (exponent ? exponent : 1) - bias - fraction_bits);
    return code >> (exponent_bits + fraction_bits) ? -magnitude : magnitude;
}

static int twos_complement(int code, int bits) {
    return code % (1 << bits) - (code & 1 << (bits - 1)) * 2;
}

static double half_at(const uint8_t *bytes) {
    return cubemm_f32_from_f16((uint16_t)(bytes[0] + 256 * bytes[1]));
}

static int nibble(int byte, int high) {
    return high ? byte / 16 : byte % 16;
}

/* Of the 16 bytes that hold 32 values. */
static int split_nibble(const uint8_t *bytes, int i) {
    return nibble(bytes[i % 16], i / 16);
}

static int five_bits(const uint8_t *bytes, int i) {
    return split_nibble(bytes + 4, i) + 16 * (bytes[i / 8] >> i % 8 & 1);
}

/* Of the 64 bytes that hold 256 values. */
static int bit_pair(const uint8_t *bytes, int i) {
    return (bytes[32 * (i / 128) + i % 32] >> 2 * (i / 32 % 4)) % 4;
}

static int iq4_level(int code) {
    static const int levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    return levels[code];
}

static double sum_of(double term, double offset, double *magnitude) {
    *magnitude = fabs(term) + fabs(offset);
    return term + offset;
}

/* Of Q4_K or Q5_K. */
static double k_element(const uint8_t *block, int i, bool has_five_bits, double *magnitude) {
    const uint8_t *const packed = block + 4;
    const int group = i / 32;
    const int scale = group < 4 ? packed[group] % 64 : packed[group + 4] % 16 + 16 * (packed[group - 4] / 64);
    const int minimum = group < 4 ? packed[group + 4] % 64 : packed[group + 4] / 16 + 16 * (packed[group] / 64);
    const int low = nibble(block[(has_five_bits ? 48 : 16) + 32 * (group / 2) + i % 32], group % 2);
    const int high = has_five_bits ? block[16 + i % 32] >> group & 1 : 0;
    return sum_of(half_at(block) * scale * (low + 16 * high), -half_at(block + 2) * minimum, magnitude);
}

static double q2_k_element(const uint8_t *block, int i, double *magnitude) {
    return sum_of(half_at(block + 80) * nibble(block[i / 16], 0) * bit_pair(block + 16, i),
                  -half_at(block + 82) * nibble(block[i / 16], 1), magnitude);
}

static double q3_k_element(const uint8_t *block, int i) {
    const int part = i / 16, low = nibble(block[96 + part % 8], part / 8);
    const int high = (block[104 + part % 4] >> 2 * (part / 4)) % 4;
    return half_at(block + 108) * (low + 16 * high - 32) *
           (bit_pair(block + 32, i) - (block[i % 32] >> i / 32 & 1 ? 0 : 4));
}

static double iq4_xs_element(const uint8_t *block, int i) {
    const int group = i / 32, low = nibble(block[4 + group / 2], group % 2);
    const int high = ((block[2] + 256 * block[3]) >> 2 * group) % 4;
    return half_at(block) * (low + 16 * high - 32) * iq4_level(split_nibble(block + 8 + 16 * group, i % 32));
}

static double nvfp4_element(const uint8_t *block, int i) {
    const int part = i / 16, code = nibble(block[4 + 8 * part + i % 8], i / 8 % 2);
    return (block[part] == 127 ? 0 : tiny_float(block[part] % 128, 4, 3)) * tiny_float(code, 2, 1);
}

static double q6_k_element(const uint8_t *block, int i) {
    const int half = i / 128, quarter = i / 32 % 4, lane = i % 32;
    const int low = nibble(block[64 * half + 32 * (quarter % 2) + lane], quarter / 2);
    const int high = (block[128 + 32 * half + lane] >> 2 * quarter) % 4;
    return half_at(block + 208) * twos_complement(block[192 + i / 16], 8) * (low + 16 * high - 32);
}

static double simple_element(cubemm_type type, const uint8_t *block, int i) {
    switch (type) {
    case CUBEMM_E4M3:
    case CUBEMM_UE4M3: return *block % 128 == 127 ? NAN : tiny_float(*block, 4, 3);
    case CUBEMM_E5M2: return *block % 128 > 124 ? NAN : tiny_float(*block, 5, 2) * (*block % 128 == 124 ? INFINITY : 1);
    case CUBEMM_UE8M0: return *block == 255 ? NAN : ldexp(1, *block - 127);
    case CUBEMM_E2M1: return tiny_float(nibble(*block, i), 2, 1);
    case CUBEMM_I4: return twos_complement(nibble(*block, i), 4);
    case CUBEMM_I2: return twos_complement(*block >> 2 * i, 2);
    case CUBEMM_U4: return nibble(*block, i);
    case CUBEMM_U2: return (*block >> 2 * i) % 4;
    case CUBEMM_Q8_0: return half_at(block) * twos_complement(block[2 + i], 8);
    case CUBEMM_Q4_0: return half_at(block) * (split_nibble(block + 2, i) - 8);
    case CUBEMM_MXFP4: return ldexp(tiny_float(split_nibble(block + 1, i), 2, 1), *block - 127);
    case CUBEMM_Q6_K: return q6_k_element(block, i);
    case CUBEMM_Q5_0: return half_at(block) * (five_bits(block + 2, i) - 16);
    case CUBEMM_Q3_K: return q3_k_element(block, i);
    case CUBEMM_IQ4_NL: return half_at(block) * iq4_level(split_nibble(block + 2, i));
    case CUBEMM_IQ4_XS: return iq4_xs_element(block, i);
    case CUBEMM_NVFP4: return nvfp4_element(block, i);
    case CUBEMM_TQ2_0: return half_at(block + 64) * (bit_pair(block, i) - 1);
    default: return load_element(type, block);
    }
}

double decode_by_definition(cubemm_type type, const void *data, int64_t offset, double *magnitude) {
    const int values = values_in_block(type), i = (int)(offset & (values - 1));
    const uint8_t *const block = (const uint8_t *)data + (offset - i) / values * bytes_in_block(type);
    switch (type) {
    case CUBEMM_Q4_1: return sum_of(half_at(block) * split_nibble(block + 4, i), half_at(block + 2), magnitude);
    case CUBEMM_Q5_1: return sum_of(half_at(block) * five_bits(block + 4, i), half_at(block + 2), magnitude);
    case CUBEMM_Q2_K: return q2_k_element(block, i, magnitude);
    case CUBEMM_Q4_K:
    case CUBEMM_Q5_K: return k_element(block, i, type == CUBEMM_Q5_K, magnitude);
    default: {
        const double value = simple_element(type, block, i);
        *magnitude = fabs(value);
        return value;
    }
    }
}

static double uniform(uint64_t bits) {
    return (double)(bits >> 11) * 0x1p-53;
}

/* 1/2, 1 or 2 if it is to be exact; otherwise a float of either sign, around `typical`. A ue4m3 ignores the exponent.
 */
static void fill_scale(cubemm_type type, uint8_t *scale, bool exact, double typical, int exponent, uint64_t bits) {
    const int power = (int)(bits % 3) - 1;
    if (type == CUBEMM_UE8M0)
        *scale = (uint8_t)(127 + exponent + power + (exact ? 0 : ilogb(typical)));
    else if (type == CUBEMM_UE4M3)
        *scale = (uint8_t)(exact ? 0x38 + 8 * power : 1 + (int)(bits % 0x37));
    else
        store_element(type, scale,
                      ldexp(exact ? ldexp(1, power) : typical * (0.5 + uniform(bits)), exponent) *
                          (bits & 64 ? -1 : 1));
}

static void fill_float(cubemm_type type, uint8_t *element_bytes, coded_data kind, int exponent, uint64_t bits,
                       int64_t k) {
    const double byte = k % 32 == 5 ? 127 : (double)(bits % 255) - 127;
    const double value = kind == CODED_RANDOM  ? 4 * uniform(bits) - 2
                         : kind == CODED_EXACT ? (double)(bits % 9) - 4
                         : kind == CODED_BYTES ? byte
                                               : -127;
    store_element(type, element_bytes, ldexp(value, exponent));
}

/* Exact ones are 0, 1, 2, 3 and 4, with either sign. Random ones are finite. */
static uint8_t fp8_code(cubemm_type type, bool exact, uint64_t bits) {
    static const uint8_t e4m3[] = {0, 0x38, 0x40, 0x44, 0x48}, e5m2[] = {0, 0x3C, 0x40, 0x42, 0x44};
    const uint64_t magnitude =
        exact ? (type == CUBEMM_E4M3 ? e4m3 : e5m2)[bits % 5] : bits % (type == CUBEMM_E4M3 ? 0x7F : 0x60);
    return (uint8_t)(magnitude | bits >> 63 << 7);
}

static uint8_t extreme_byte(cubemm_type type) {
    switch (type) {
    case CUBEMM_I8:
    case CUBEMM_Q8_0: return 0x80;
    case CUBEMM_I4: return 0x88;
    case CUBEMM_I2: return 0xAA;
    case CUBEMM_Q3_K:
    case CUBEMM_Q6_K:
    case CUBEMM_IQ4_NL:
    case CUBEMM_IQ4_XS: return 0;
    default: return 0xFF;
    }
}

/* Keeps the factors of a block's parts so small that every value has at most 8 bits. */
static void make_factors_exact(cubemm_type type, uint8_t *block, uint64_t seed) {
    if (type == CUBEMM_Q4_K || type == CUBEMM_Q5_K)
        for (int i = 0; i < 4; i++) { /* scales below 8, or 4 */
            block[4 + i] &= type == CUBEMM_Q4_K ? 7 : 3;
            block[12 + i] &= type == CUBEMM_Q4_K ? 0xF7 : 0xF3;
        }
    if (type == CUBEMM_Q6_K)
        for (int i = 192; i < 208; i++) block[i] = (uint8_t)((int)(mix(seed, (uint64_t)i) % 9) - 4);
    if (type == CUBEMM_IQ4_XS) {
        block[2] = block[3] = 0xAA;
        for (int i = 4; i < 8; i++) block[i] = mix(seed, (uint64_t)i) % 2 ? 0x12 : 0x21;
    }
}

static void fill_block(cubemm_type type, uint8_t *block, coded_data kind, int exponent, uint64_t seed) {
    /* Where a format has its f16s, and their usual sizes. An offset's, if any, follows the scale's. */
    static const struct {
        cubemm_type type;
        int place;
        double scale, offset;
    } halves[] = {{CUBEMM_Q8_0, 0, 0.02, 0},    {CUBEMM_Q4_0, 0, 0.02, 0},     {CUBEMM_Q4_1, 0, 0.01, 0.04},
                  {CUBEMM_Q5_0, 0, 0.02, 0},    {CUBEMM_Q5_1, 0, 0.005, 0.04}, {CUBEMM_Q2_K, 80, 0.02, 0.02},
                  {CUBEMM_Q3_K, 108, 0.005, 0}, {CUBEMM_Q4_K, 0, 0.002, 0.01}, {CUBEMM_Q5_K, 0, 0.001, 0.01},
                  {CUBEMM_Q6_K, 208, 0.001, 0}, {CUBEMM_IQ4_NL, 0, 0.01, 0},   {CUBEMM_IQ4_XS, 0, 0.001, 0},
                  {CUBEMM_TQ2_0, 64, 0.04, 0}};
    const bool exact = kind != CODED_RANDOM;
    for (int64_t i = bytes_in_block(type) - 1; i >= 0; i--)
        block[i] = kind == CODED_EXTREME ? extreme_byte(type) : (uint8_t)mix(seed, (uint64_t)i);
    if (type == CUBEMM_E4M3 || type == CUBEMM_E5M2) *block = fp8_code(type, exact, seed);
    if (type == CUBEMM_MXFP4) fill_scale(CUBEMM_UE8M0, block, exact, 0.25, exponent, seed);
    for (int i = 0; type == CUBEMM_NVFP4 && i < 4; i++)
        fill_scale(CUBEMM_UE4M3, block + i, exact, 1, exponent, mix(~seed, (uint64_t)i));
    for (size_t i = 0; i < sizeof halves / sizeof *halves; i++) {
        if (halves[i].type != type) continue;
        fill_scale(CUBEMM_F16, block + halves[i].place, exact, halves[i].scale, exponent, seed);
        if (halves[i].offset != 0)
            fill_scale(CUBEMM_F16, block + halves[i].place + 2, exact, halves[i].offset, exponent,
                       exact ? seed : ~seed);
    }
    if (exact) make_factors_exact(type, block, seed);
}

/* Lays out one byte for each block, and then stretches that. */
static operand lay_out_blocks(cubemm_type type, const int64_t *batch, int64_t lines, int64_t k, placement place) {
    const int values = values_in_block(type);
    const int64_t packed_extent = place.column_major ? lines : k, blocks = (packed_extent + values - 1) / values;
    operand self = operand_lay_out(CUBEMM_U8, batch, place.column_major ? blocks : lines,
                                   place.column_major ? k : blocks, place, 0);
    const int packed = self.tensor.rank - 1 - place.column_major;
    for (int axis = 0; axis < self.tensor.rank; axis++) self.tensor.strides[axis] *= axis == packed ? 1 : values;
    self.tensor.shape[packed] = packed_extent;
    self.tensor.type = type;
    self.origin *= (size_t)bytes_in_block(type);
    self.bytes *= (size_t)bytes_in_block(type);
    self.tensor.data = (void *)(uintptr_t)self.origin;
    return self;
}

static int64_t count_blocks(int64_t extent, int64_t block) {
    return block ? (extent + block - 1) / block : 1;
}

static void bind(coded_input *self) {
    const cubemm_tensor described = self->tensor;
    self->tensor = operand_argument(&self->data);
    self->tensor.scales = described.scales;
    self->tensor.scales.data = self->scales.tensor.data;
    self->tensor.zero_points = described.zero_points;
    if (described.zero_points.type)
        self->tensor.zero_points.data =
            (void *)((uintptr_t)self->zero_points.tensor.data + (uintptr_t)self->zero_points_before);
}

static int64_t floor_of(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

/* In zero points, with their padding, for the scale at this offset. */
static int64_t place_of_zero_point(const cubemm_zero_points *zero_points, int64_t offset) {
    const int64_t line = zero_points->line_length, values = values_in_block(zero_points->type);
    return line ? offset + floor_of(offset, line) * ((values - line % values) % values) : offset;
}

/* The memory has exactly the bytes that they span. */
static void lay_out_zero_points(coded_input *self, const coding *form) {
    static const int64_t no_batch[CUBEMM_MAX_RANK - 2] = {0};
    const cubemm_tensor *const grid = &self->scales.tensor;
    const cubemm_type type = form->zero_point_type;
    const int values = values_in_block(type);
    int64_t ends[2] = {0, 0};
    self->tensor.zero_points.type = type;
    self->tensor.zero_points.line_length =
        form->padded ? (int)grid->shape[grid->rank - 1 - form->scales.column_major] : 0;
    for (int axis = 0; axis < grid->rank; axis++)
        if (grid->shape[axis]) ends[grid->strides[axis] > 0] += grid->strides[axis] * (grid->shape[axis] - 1);
    for (int i = 0; i < 2; i++) ends[i] = floor_of(place_of_zero_point(&self->tensor.zero_points, ends[i]), values);
    self->zero_points = operand_lay_out(values > 1 ? CUBEMM_U8 : type, no_batch, 1, ends[1] - ends[0] + 1,
                                        (placement){.pitch = PITCH_DENSE}, 0);
    self->zero_points_before = -ends[0] * bytes_in_block(type);
}

void coded_lay_out(coded_input *self, const coding *form, const int64_t *batch, int64_t lines, int64_t k) {
    memset(self, 0, sizeof *self);
    self->faint = form->faint;
    self->exponent = form->exponent;
    self->first_exponent = form->first_exponent;
    self->data = values_in_block(form->type) > 1 ? lay_out_blocks(form->type, batch, lines, k, form->data)
                                                 : operand_lay_out(form->type, batch, lines, k, form->data, 0);
    bind(self);
    if (!form->scale_type) return;
    placement place = form->scales;
    place.broadcast |= form->data.broadcast;
    if (form->padded) {
        place.pitch = PITCH_DENSE;
        place.reversed &= ~(uint32_t)(place.column_major ? ROWS : COLS);
    }
    self->scales = operand_lay_out(form->scale_type, batch, count_blocks(lines, form->block_lines),
                                   count_blocks(k, form->block_length), place, 0);
    self->tensor.scales = (cubemm_scales){NULL, form->scale_type, form->block_lines, form->block_length, {0}};
    for (int back = 0; back < self->tensor.rank; back++)
        self->tensor.scales.strides[self->tensor.rank - 1 - back] = operand_stride(&self->scales, back);
    if (form->zero_point_type) lay_out_zero_points(self, form);
    bind(self);
}

static int exponent_at(const coded_input *self, int64_t k) {
    return k < 256 && self->first_exponent ? self->first_exponent : self->exponent;
}

static int64_t offset_of_scale(const coded_input *self, int64_t line, int64_t k) {
    const cubemm_scales *const scales = &self->tensor.scales;
    return (scales->block_rows ? line / scales->block_rows : 0) * operand_stride(&self->scales, 1) +
           (scales->block_cols ? k / scales->block_cols : 0) * operand_stride(&self->scales, 0);
}

/* Memory is a function of its place, so what several elements share is simply written again. */
static double load_scale(const coded_input *self, int64_t offset, int64_t k, coded_data kind, uint64_t seed) {
    const cubemm_type type = self->tensor.scales.type;
    uint8_t *const scale = (uint8_t *)self->scales.image + self->scales.origin + offset * bytes_in_block(type);
    double magnitude = 0;
    fill_scale(type, scale, kind != CODED_RANDOM, 0.02, exponent_at(self, k), mix(~seed, (uint64_t)offset));
    return decode_by_definition(type, scale, 0, &magnitude);
}

/* Likewise. Floats lie among the codes, and have fractions only if they are random. */
static double load_zero_point(const coded_input *self, int64_t offset, coded_data kind, uint64_t seed) {
    const cubemm_type type = self->tensor.zero_points.type;
    if (!type) return middle_code(self->tensor.type);
    const int64_t place = place_of_zero_point(&self->tensor.zero_points, offset),
                  block = floor_of(place, values_in_block(type));
    const uint64_t bits = kind == CODED_EXTREME ? 0 : mix(seed + 99, (uint64_t)block);
    const double number = uniform(bits) * 2 * middle_code(self->tensor.type);
    uint8_t *const data = (uint8_t *)self->zero_points.image + self->zero_points.origin + self->zero_points_before;
    double magnitude = 0;
    if (is_quantized_type(type))
        data[block] = (uint8_t)(type == CUBEMM_U8 ? (uint64_t)number : bits);
    else
        store_element(type, data + block * bytes_in_block(type),
                      kind != CODED_RANDOM ? floor(number) : ldexp(number, self->faint ? -30 : 0));
    return decode_by_definition(type, data, place, &magnitude);
}

static void load_line(coded_input *self, const int64_t *batch, int64_t index, int64_t line, coded_data kind,
                      uint64_t seed) {
    const cubemm_type type = self->tensor.type;
    const int64_t lines = self->tensor.shape[self->tensor.rank - 2], depth = self->tensor.shape[self->tensor.rank - 1];
    const int64_t start = operand_batch_offset(&self->data, batch, index) + line * operand_stride(&self->data, 1);
    const int64_t scales_start = operand_batch_offset(&self->scales, batch, index), values = values_in_block(type);
    uint8_t *const data = (uint8_t *)self->data.image + self->data.origin;
    const int64_t block_length = self->tensor.scales.block_cols ? self->tensor.scales.block_cols : depth;
    double scale = 1, zero_point = 0;
    for (int64_t k = 0; k < depth; k++) {
        const int64_t offset = start + k * operand_stride(&self->data, 0), at = (index * lines + line) * depth + k;
        if (self->tensor.scales.type && k % block_length == 0) {
            scale = load_scale(self, scales_start + offset_of_scale(self, line, k), k, kind, seed);
            zero_point = load_zero_point(self, scales_start + offset_of_scale(self, line, k), kind, seed);
        }
        if (self->faint)
            data[offset / values] = 0;
        else if (!is_quantized_type(type))
            fill_float(type, data + offset * bytes_in_block(type), kind, exponent_at(self, k),
                       mix(seed, (uint64_t)offset), k);
        else if (offset % values == 0)
            fill_block(type, data + offset / values * bytes_in_block(type), kind, exponent_at(self, k),
                       mix(seed, (uint64_t)offset));
        const double code = decode_by_definition(type, data, offset, &self->magnitudes[at]) - zero_point;
        self->values[at] = scale * code;
        self->magnitudes[at] = fabs(scale * (zero_point != 0 ? code : self->magnitudes[at]));
    }
}

void coded_load(coded_input *self, const int64_t *batch, coded_data kind, uint64_t seed, bool at_end) {
    const int64_t lines = self->tensor.shape[self->tensor.rank - 2], depth = self->tensor.shape[self->tensor.rank - 1];
    operand *const parts[] = {&self->data, &self->scales, &self->zero_points};
    const int count = self->tensor.zero_points.type ? 3 : self->tensor.scales.type ? 2 : 1;
    for (int i = 0; i < count; i++) {
        operand_allocate(parts[i], at_end);
        memset(parts[i]->image, POISON, parts[i]->bytes);
    }
    bind(self);
    self->values = allocate_zeros((size_t)(batch_count(batch) * lines * depth), sizeof(double));
    self->magnitudes = allocate_zeros((size_t)(batch_count(batch) * lines * depth), sizeof(double));
    for (int64_t line = 0; line < batch_count(batch) * lines; line++)
        load_line(self, batch, line / lines, line % lines, kind, seed);
    for (int i = 0; i < count; i++) operand_upload(parts[i]);
}

void coded_move_to_start(coded_input *self) {
    operand_move_to_start(&self->data);
    operand_move_to_start(&self->scales);
    operand_move_to_start(&self->zero_points);
    bind(self);
}

void coded_release(coded_input *self) {
    operand_release(&self->data);
    operand_release(&self->scales);
    operand_release(&self->zero_points);
    free(self->values);
    free(self->magnitudes);
}
