/* What the decoder of a block format, cubemmi_run_of_<name>, does on every back end. It reads the run of 8 neighbours
 * that starts at value `at`, a multiple of 8, of a block that is aligned to `alignment` bytes, and gives every code as
 * a byte. The rest is the same for all formats, and so is compiled once. */
#pragma once

#include "format/floats.h"

#define CUBEMMI_EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* value = code * scale + offset. It holds for all the values under one scale. */
typedef struct cubemmi_affine {
    float scale, offset;
} cubemmi_affine;

CUBEMMI_SHARED cubemmi_affine cubemmi_make_affine(float scale, float offset) {
    const cubemmi_affine affine = {scale, offset};
    return affine;
}

typedef struct cubemmi_byte_run {
    uint64_t bytes; /* the codes plus the bias, the first one lowest */
    int bias;
    cubemmi_affine affine;
} cubemmi_byte_run;

CUBEMMI_SHARED cubemmi_byte_run cubemmi_make_byte_run(uint64_t bytes, int bias, float scale, float offset) {
    const cubemmi_byte_run run = {bytes, bias, {scale, offset}};
    return run;
}

CUBEMMI_SHARED float cubemmi_read_f16(const uint8_t *bytes) {
    return cubemmi_value_of_f16(cubemmi_read_16(bytes, 2));
}

/* ggml keeps fields of 1, 2 or 4 bits in layers: `span` neighbours take the lowest bits of as many bytes, the next ones
 * the bits above, and so on until those bytes are full. */
typedef struct cubemmi_layers {
    uint32_t width, span;
} cubemmi_layers;

CUBEMMI_SHARED cubemmi_layers cubemmi_in_layers(uint32_t width, uint32_t span) {
    const cubemmi_layers layers = {width, span};
    return layers;
}

CUBEMMI_SHARED uint32_t cubemmi_byte_of_field(cubemmi_layers layers, uint32_t at) {
    return at / (layers.span * 8 / layers.width) * layers.span + at % layers.span;
}

CUBEMMI_SHARED uint32_t cubemmi_shift_of_field(cubemmi_layers layers, uint32_t at) {
    return at / layers.span * layers.width % 8;
}

CUBEMMI_SHARED uint32_t cubemmi_field_in_layers(const uint8_t *bytes, cubemmi_layers layers, uint32_t at) {
    return (uint32_t)bytes[cubemmi_byte_of_field(layers, at)] >> cubemmi_shift_of_field(layers, at) &
           ((1U << layers.width) - 1);
}

/* A run of fields, one to a byte, where the span is a multiple of 8. */
CUBEMMI_SHARED uint64_t cubemmi_read_fields(const uint8_t *bytes, cubemmi_layers layers, uint32_t at, int alignment) {
    return cubemmi_read_64(bytes + cubemmi_byte_of_field(layers, at), alignment) >> cubemmi_shift_of_field(layers, at) &
           CUBEMMI_EACH_BYTE((1U << layers.width) - 1);
}

/* Writes a field of each of `count` numbers, from its bit `lowest` up. */
CUBEMMI_OUTLINED void cubemmi_write_fields(uint8_t *bytes, cubemmi_layers layers, const uint8_t *numbers,
                                           uint32_t count, int lowest) {
    const uint32_t mask = (1U << layers.width) - 1;
    memset(bytes, 0, count * layers.width / 8);
    for (const uint8_t *const end = numbers + count; numbers < end; bytes += layers.span)
        for (uint32_t shift = 0; shift < 8; shift += layers.width)
            for (uint32_t i = 0; i < layers.span; i++)
                bytes[i] |= (uint8_t)(((uint32_t)*numbers++ >> lowest & mask) << shift);
}

/* Each of 8 bits as a byte. */
CUBEMMI_SHARED uint64_t cubemmi_spread_bits(uint32_t bits) {
    return ((bits & 15) * 0x204081 | (uint64_t)((bits >> 4) * 0x204081) << 32) & CUBEMMI_EACH_BYTE(1);
}

/* Declares the 16 codes that nibbles stand for. CUDA picks bytes from registers; the others index memory. */
#if defined(__CUDA_ARCH__)
#define CUBEMMI_LEVELS const int8_t
#else
#define CUBEMMI_LEVELS static const int8_t
#endif

/* The codes of 8 nibbles, a byte each, with a bias of 128. */
CUBEMMI_SHARED uint64_t cubemmi_look_up(const int8_t *levels, uint64_t nibbles) {
    uint64_t bytes = 0;
#if defined(__CUDA_ARCH__)
    uint32_t words[4] = {0, 0, 0, 0};
    CUBEMMI_SHARED_UNROLL
    for (int i = 0; i < 16; i++) words[i / 4] |= (uint32_t)(uint8_t)levels[i] << i % 4 * 8;
    CUBEMMI_SHARED_UNROLL
    for (int half = 0; half < 64; half += 32) {
        const uint32_t four = (uint32_t)(nibbles >> half), packed = __byte_perm(four | four >> 4, 0, 0x20);
        const uint32_t low = __byte_perm(words[0], words[1], packed & 0x7777),
                       high = __byte_perm(words[2], words[3], packed & 0x7777);
        bytes |= (uint64_t)__byte_perm(low, high, 0x3210 | (packed >> 1 & 0x4444)) << half;
    }
#else
#define CUBEMMI_LEVEL_AT(i) ((uint64_t)(uint8_t)levels[(uint8_t)(nibbles >> (i))] << (i))
    bytes = CUBEMMI_LEVEL_AT(0) | CUBEMMI_LEVEL_AT(8) | CUBEMMI_LEVEL_AT(16) | CUBEMMI_LEVEL_AT(24) |
            CUBEMMI_LEVEL_AT(32) | CUBEMMI_LEVEL_AT(40) | CUBEMMI_LEVEL_AT(48) | CUBEMMI_LEVEL_AT(56);
#undef CUBEMMI_LEVEL_AT
#endif
    return bytes ^ CUBEMMI_EACH_BYTE(128);
}
