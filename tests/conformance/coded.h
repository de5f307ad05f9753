/* An input of a product with decoding, as lines along K: its memory, its scales and zero points, and the values that
 * they stand for. The decoders here go element by element from the formats' definitions, and share nothing with the
 * library's. */
#ifndef CONFORMANCE_CODED_H
#define CONFORMANCE_CODED_H
#include "operand.h"

typedef enum coded_data {
    CODED_EXACT,  /* every value fits bf16 and f16, and is a multiple of 1/4 */
    CODED_RANDOM, /* every bit is used */
    CODED_BYTES,  /* as exact, but floats are integers up to 127, which each 32 of them reach */
    CODED_EXTREME /* every code is the most negative or the largest; floats are -127 */
} coded_data;

typedef struct coding {
    cubemm_type type, scale_type;
    int64_t block_lines, block_length;
    placement data, scales; /* of [lines, K]; in data, pitches and shifts count whole blocks */
    int exponent;           /* scales, or else floats, are multiplied by 2 to this power... */
    int first_exponent;     /* ...but by this one in the first 256 along K, unless it is 0 */
    cubemm_type zero_point_type;
    bool padded; /* each line of zero points starts a byte, and the scales are dense */
    bool faint;  /* every code is 0, and random zero points are floats around 2^-30 */
} coding;

typedef struct coded_input {
    operand data, scales, zero_points;
    cubemm_tensor tensor;
    int exponent, first_exponent;
    bool faint;
    int64_t zero_points_before;  /* the bytes before their data, where strides are negative */
    double *values, *magnitudes; /* [batch][line][K]; a magnitude bounds the terms that its value is a sum of */
} coded_input;

static inline bool is_quantized_type(cubemm_type type) {
    return type != CUBEMM_F32 && type != CUBEMM_F16 && type != CUBEMM_BF16;
}

/* The zero point of a scaled input that is given none. */
static inline int middle_code(cubemm_type type) {
    return type == CUBEMM_U8 ? 128 : type == CUBEMM_U4 ? 8 : type == CUBEMM_U2 ? 2 : 0;
}

int values_in_block(cubemm_type type);
/* The element at this offset from the start of a block, before any scale that is not in the data. */
double decode_by_definition(cubemm_type type, const void *data, int64_t offset, double *magnitude);

/* It allocates nothing, and the tensor's pointers have only the right alignment. */
void coded_lay_out(coded_input *self, const coding *form, const int64_t *batch, int64_t lines, int64_t k);
void coded_load(coded_input *self, const int64_t *batch, coded_data kind, uint64_t seed, bool at_end);
void coded_move_to_start(coded_input *self); /* as operand_move_to_start */
void coded_release(coded_input *self);
#endif
