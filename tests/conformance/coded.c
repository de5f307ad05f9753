#include "coded.h"
#include "element.h"
#include <math.h>
#include <stdlib.h>

int values_in_block(cubemm_type type) {
    switch (type) {
    case CUBEMM_E2M1:
    case CUBEMM_I4: return 2;
    case CUBEMM_I2: return 4;
    case CUBEMM_Q8_0:
    case CUBEMM_Q4_0:
    case CUBEMM_MXFP4: return 32;
    case CUBEMM_Q4_K:
    case CUBEMM_Q6_K: return 256;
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

static double q4_k_element(const uint8_t *block, int i, double *magnitude) {
    const uint8_t *const packed = block + 4;
    const int group = i / 32;
    const int scale = group < 4 ? packed[group] % 64 : packed[group + 4] % 16 + 16 * (packed[group - 4] / 64);
    const int minimum = group < 4 ? packed[group + 4] % 64 : packed[group + 4] / 16 + 16 * (packed[group] / 64);
    const double term = half_at(block) * scale * nibble(block[16 + 32 * (group / 2) + i % 32], group % 2);
    *magnitude = fabs(term) + fabs(half_at(block + 2) * minimum);
    return term - half_at(block + 2) * minimum;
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
    case CUBEMM_Q8_0: return half_at(block) * twos_complement(block[2 + i], 8);
    case CUBEMM_Q4_0: return half_at(block) * (nibble(block[2 + i % 16], i / 16) - 8);
    case CUBEMM_MXFP4: return ldexp(tiny_float(nibble(block[1 + i % 16], i / 16), 2, 1), *block - 127);
    case CUBEMM_Q6_K: return q6_k_element(block, i);
    default: return load_element(type, block);
    }
}

double decode_by_definition(cubemm_type type, const void *data, int64_t offset, double *magnitude) {
    const int values = values_in_block(type), i = (int)(offset & (values - 1));
    const uint8_t *const block = (const uint8_t *)data + (offset - i) / values * bytes_in_block(type);
    if (type == CUBEMM_Q4_K) return q4_k_element(block, i, magnitude);
    const double value = simple_element(type, block, i);
    *magnitude = fabs(value);
    return value;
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
    return type == CUBEMM_I8 || type == CUBEMM_Q8_0 ? 0x80
           : type == CUBEMM_I4                      ? 0x88
           : type == CUBEMM_I2                      ? 0xAA
           : type == CUBEMM_Q6_K                    ? 0
                                                    : 0xFF;
}

static void fill_block(cubemm_type type, uint8_t *block, coded_data kind, int exponent, uint64_t seed) {
    const bool exact = kind != CODED_RANDOM;
    for (int64_t i = bytes_in_block(type) - 1; i >= 0; i--)
        block[i] = kind == CODED_EXTREME ? extreme_byte(type) : (uint8_t)mix(seed, (uint64_t)i);
    if (type == CUBEMM_E4M3 || type == CUBEMM_E5M2) *block = fp8_code(type, exact, seed);
    if (type == CUBEMM_MXFP4) fill_scale(CUBEMM_UE8M0, block, exact, 0.25, exponent, seed);
    if (type == CUBEMM_Q8_0 || type == CUBEMM_Q4_0) fill_scale(CUBEMM_F16, block, exact, 0.02, exponent, seed);
    if (type == CUBEMM_Q4_K) {
        fill_scale(CUBEMM_F16, block, exact, 0.002, exponent, seed);
        fill_scale(CUBEMM_F16, block + 2, exact, 0.01, exponent, exact ? seed : ~seed);
        for (int i = 0; exact && i < 4; i++) { /* scales below 8 */
            block[4 + i] &= 7;
            block[12 + i] &= 0xF7;
        }
    }
    if (type == CUBEMM_Q6_K) {
        fill_scale(CUBEMM_F16, block + 208, exact, 0.001, exponent, seed);
        for (int i = 192; exact && i < 208; i++) block[i] = (uint8_t)((int)(mix(seed, (uint64_t)i) % 9) - 4);
    }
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
    const cubemm_scales scales = self->tensor.scales;
    self->tensor = operand_argument(&self->data);
    self->tensor.scales = scales;
    self->tensor.scales.data = self->scales.tensor.data;
}

void coded_lay_out(coded_input *self, const coding *form, const int64_t *batch, int64_t lines, int64_t k) {
    memset(self, 0, sizeof *self);
    self->exponent = form->exponent;
    self->first_exponent = form->first_exponent;
    self->data = values_in_block(form->type) > 1 ? lay_out_blocks(form->type, batch, lines, k, form->data)
                                                 : operand_lay_out(form->type, batch, lines, k, form->data, 0);
    bind(self);
    if (!form->scale_type) return;
    placement place = form->scales;
    place.broadcast |= form->data.broadcast;
    self->scales = operand_lay_out(form->scale_type, batch, count_blocks(lines, form->block_lines),
                                   count_blocks(k, form->block_length), place, 0);
    self->tensor.scales = (cubemm_scales){NULL, form->scale_type, form->block_lines, form->block_length, {0}};
    for (int back = 0; back < self->tensor.rank; back++)
        self->tensor.scales.strides[self->tensor.rank - 1 - back] = operand_stride(&self->scales, back);
    bind(self);
}

static int exponent_at(const coded_input *self, int64_t k) {
    return k < 256 && self->first_exponent ? self->first_exponent : self->exponent;
}

/* Memory is a function of its place, so what several elements share is simply written again. */
static double load_scale(const coded_input *self, int64_t start, int64_t line, int64_t k, coded_data kind,
                         uint64_t seed) {
    const cubemm_scales *const scales = &self->tensor.scales;
    const int64_t offset = start +
                           (scales->block_rows ? line / scales->block_rows : 0) * operand_stride(&self->scales, 1) +
                           (scales->block_cols ? k / scales->block_cols : 0) * operand_stride(&self->scales, 0);
    uint8_t *const scale = (uint8_t *)self->scales.image + self->scales.origin + offset * bytes_in_block(scales->type);
    double magnitude = 0;
    fill_scale(scales->type, scale, kind != CODED_RANDOM, 0.02, exponent_at(self, k), mix(~seed, (uint64_t)offset));
    return decode_by_definition(scales->type, scale, 0, &magnitude);
}

static void load_line(coded_input *self, const int64_t *batch, int64_t index, int64_t line, coded_data kind,
                      uint64_t seed) {
    const cubemm_type type = self->tensor.type;
    const int64_t lines = self->tensor.shape[self->tensor.rank - 2], depth = self->tensor.shape[self->tensor.rank - 1];
    const int64_t start = operand_batch_offset(&self->data, batch, index) + line * operand_stride(&self->data, 1);
    const int64_t scales_start = operand_batch_offset(&self->scales, batch, index), values = values_in_block(type);
    uint8_t *const data = (uint8_t *)self->data.image + self->data.origin;
    const int64_t block_length = self->tensor.scales.block_cols ? self->tensor.scales.block_cols : depth;
    double scale = 1;
    for (int64_t k = 0; k < depth; k++) {
        const int64_t offset = start + k * operand_stride(&self->data, 0), at = (index * lines + line) * depth + k;
        if (self->tensor.scales.type && k % block_length == 0)
            scale = load_scale(self, scales_start, line, k, kind, seed);
        if (!is_quantized_type(type))
            fill_float(type, data + offset * bytes_in_block(type), kind, exponent_at(self, k),
                       mix(seed, (uint64_t)offset), k);
        else if (offset % values == 0)
            fill_block(type, data + offset / values * bytes_in_block(type), kind, exponent_at(self, k),
                       mix(seed, (uint64_t)offset));
        self->values[at] = scale * decode_by_definition(type, data, offset, &self->magnitudes[at]);
        self->magnitudes[at] *= fabs(scale);
    }
}

void coded_load(coded_input *self, const int64_t *batch, coded_data kind, uint64_t seed, bool at_end) {
    const int64_t lines = self->tensor.shape[self->tensor.rank - 2], depth = self->tensor.shape[self->tensor.rank - 1];
    operand *const parts[] = {&self->data, &self->scales};
    const int count = self->tensor.scales.type ? 2 : 1;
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

void coded_release(coded_input *self) {
    operand_release(&self->data);
    operand_release(&self->scales);
    free(self->values);
    free(self->magnitudes);
}
