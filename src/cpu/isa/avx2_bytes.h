/* Integer dot products in AVX2, of weights' codes and activations that are quantised to -127..127 in groups.
 *
 * The instruction that multiplies unsigned by signed bytes saturates each sum of two products at 16 bits. So its
 * unsigned side never holds more than 128, and no sum of such sums is formed that could leave 16 bits. */
#pragma once

#include "cpu/isa/avx2.h"
#include "cpu/isa/avx2_codes.h"

#if CUBEMMI_HAS_AVX2
enum {
    CUBEMMI_BYTE_TILE_ROWS = 4,
    CUBEMMI_DOT_LINES = 4,   /* read side by side */
    CUBEMMI_DOT_AHEAD = 768, /* bytes */
    CUBEMMI_Q4_0_GROUP_BYTES = 18,
    CUBEMMI_PANEL_LINES = 16,
    CUBEMMI_PANEL_CHUNKS = 2,
    CUBEMMI_PANEL_GROUPS = CUBEMMI_PANEL_CHUNKS * CUBEMMI_CHUNK_GROUPS
};

/* The bits of floats. Between these peaks of a group, no product with an f16 scale can leave the normal numbers. */
enum { CUBEMMI_LEAST_PEAK = (127 - 80) << 23, CUBEMMI_LARGEST_PEAK = (127 + 60) << 23 };

typedef struct cubemmi_byte_chunk {
    int8_t codes[CUBEMMI_CHUNK];
    float scales[CUBEMMI_CHUNK_GROUPS];
    float sums[CUBEMMI_CHUNK_GROUPS]; /* of each group's values, which the weights' offsets multiply */
} cubemmi_byte_chunk;

/* For each panel's depth, the rows of activations follow one another, as a tile reads them. */
CUBEMMI_FOLDED int64_t cubemmi_byte_chunk_index(int64_t rows, int64_t row, int64_t chunk) {
    return ((chunk >> 1) * rows + row) * CUBEMMI_PANEL_CHUNKS + (chunk & 1);
}

/* Returns its bits. */
CUBEMMI_AVX2 uint32_t cubemmi_avx2_largest_magnitude(const float *group) {
    __m256i bits = _mm256_setzero_si256(); /* as integers, so that a NaN wins */
    for (int i = 0; i < CUBEMMI_GROUP; i += CUBEMMI_RUN)
        bits = _mm256_max_epi32(bits, _mm256_and_si256(cubemmi_avx2_read_32(group + i), _mm256_set1_epi32(INT32_MAX)));
    __m128i most = _mm_max_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
    most = _mm_max_epi32(most, _mm_shuffle_epi32(most, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_max_epi32(most, _mm_shuffle_epi32(most, 0xB1)));
}

/* Codes are `paired` for lines of Q4_0: a vector then holds the same half of a group and of the fourth after it.
 * A group that is too small or too large gets zeros, and a scale of NaN that marks every sum it is in. */
static CUBEMMI_TARGET_AVX2 void cubemmi_avx2_quantize_chunk(cubemmi_byte_chunk *chunk, const float *values,
                                                            bool paired) {
    for (int group = 0; group < CUBEMMI_CHUNK_GROUPS; group++, values += CUBEMMI_GROUP) {
        const uint32_t peak = cubemmi_avx2_largest_magnitude(values);
        __m256i words[4] = {_mm256_setzero_si256(), _mm256_setzero_si256(), _mm256_setzero_si256(),
                            _mm256_setzero_si256()};
        const bool fits = peak >= CUBEMMI_LEAST_PEAK && peak <= CUBEMMI_LARGEST_PEAK;
        const float scale = cubemmi_float_of(fits ? peak : 0) / 127;
        const uint32_t scale_bits = fits || !peak ? cubemmi_bits_of(scale) : 0x7FC00000;
        if (fits) {
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < 4; i++)
                words[i] =
                    _mm256_cvtps_epi32(_mm256_div_ps(_mm256_loadu_ps(values + i * CUBEMMI_RUN), _mm256_set1_ps(scale)));
        }
        const __m256i mixed =
            _mm256_packs_epi16(_mm256_packs_epi32(words[0], words[1]), _mm256_packs_epi32(words[2], words[3]));
        const __m256i codes = _mm256_max_epi8(
            _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)), _mm256_set1_epi8(-127));
        const __m256i sums = _mm256_madd_epi16(_mm256_maddubs_epi16(_mm256_set1_epi8(1), codes), _mm256_set1_epi16(1));
        const int offset = paired ? group % 4 * 2 * CUBEMMI_GROUP + group / 4 * 16 : group * CUBEMMI_GROUP;
        /* gcc 12 would derive this address from the scale's, take it for NULL's, and drop every call of this. */
        __m128i *const halves = (__m128i *)cubemmi_opaque((uintptr_t)chunk->codes + (uintptr_t)offset);
        _mm_storeu_si128(halves, _mm256_castsi256_si128(codes));
        _mm_storeu_si128(halves + 1 + paired, _mm256_extracti128_si256(codes, 1));
        memcpy(&chunk->scales[group], &scale_bits, sizeof scale_bits); /* -ffast-math could drop a float's NaN */
        chunk->sums[group] = scale * cubemmi_avx2_total(_mm256_cvtepi32_ps(sums));
    }
}

CUBEMMI_AVX2 __m256 cubemmi_avx2_add_pairs(__m256i shorts) {
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(shorts, _mm256_set1_epi16(1)));
}

/* value = biased code * scale + this. */
CUBEMMI_AVX2 __m256 cubemmi_avx2_biased_offsets(cubemm_type type, const cubemmi_avx2_factors *factors) {
    return cubemmi_has_offsets(type) ? factors->offsets
                                     : _mm256_mul_ps(factors->scales, _mm256_set1_ps((float)-cubemmi_code_bias(type)));
}

/* Narrow codes stay biased, and the activations' sums correct that. Wide ones give their signs to the activations. */
CUBEMMI_AVX2 void cubemmi_avx2_dot_chunk(cubemm_type type, const cubemmi_line *line, int64_t index, int groups,
                                         const cubemmi_byte_chunk *row, __m256 *total) {
    const bool wide = cubemmi_largest_code(type) >= 32;
    const uint8_t *const chunk = line->data + index * cubemmi_chunk_bytes(type);
    const cubemmi_avx2_factors factors = cubemmi_avx2_factors_of(type, line, index, groups);
    const __m256 scales[2] = {_mm256_mul_ps(factors.scales, _mm256_loadu_ps(row->scales)),
                              _mm256_mul_ps(factors.later_scales, _mm256_loadu_ps(row->scales))};
    const float *const numbers = (const float *)cubemmi_opaque((uintptr_t)scales); /* a load broadcasts for free */
    cubemmi_prefetch_chunk(type, chunk, CUBEMMI_DOT_AHEAD);
    __m256 sums[2] = {*total, _mm256_setzero_ps()};
    if (!wide) sums[1] = _mm256_mul_ps(cubemmi_avx2_biased_offsets(type, &factors), _mm256_loadu_ps(row->sums));
    CUBEMMI_CPU_UNROLL
    for (int group = 0; group < CUBEMMI_CHUNK_GROUPS; group++) {
        if (cubemmi_block_values(type) < CUBEMMI_CHUNK && group == groups) break;
        const __m256i bytes = cubemmi_avx2_read_32(row->codes + group * CUBEMMI_GROUP);
        const __m256i codes =
            wide ? cubemmi_avx2_signed_codes(type, chunk, group) : cubemmi_avx2_biased_codes(type, chunk, group);
        const __m256i products = wide ? _mm256_maddubs_epi16(_mm256_abs_epi8(codes), _mm256_sign_epi8(bytes, codes))
                                      : _mm256_maddubs_epi16(codes, bytes);
        __m256 scale = _mm256_broadcast_ss(numbers + group);
        if (cubemmi_values_under_scale(type) < CUBEMMI_GROUP)
            scale = _mm256_blend_ps(scale, _mm256_broadcast_ss(numbers + CUBEMMI_CHUNK_GROUPS + group), 0xF0);
        sums[group % 2] = _mm256_fmadd_ps(cubemmi_avx2_add_pairs(products), scale, sums[group % 2]);
    }
    *total = _mm256_add_ps(sums[0], sums[1]);
}

/* Whether the format's dot product wants its activations in pairs of groups. */
CUBEMMI_FOLDED bool cubemmi_avx2_dots_in_pairs(cubemm_type type) {
    return type == CUBEMM_Q4_0;
}

/* The same for a whole chunk of Q4_0. The products of a group fit 16 bits, so all come down to one vector before they
 * are scaled. */
CUBEMMI_AVX2 void cubemmi_avx2_dot_q4_0_chunk(const uint8_t *chunk, const cubemmi_byte_chunk *row, __m256 *total) {
    const int group_bytes = CUBEMMI_Q4_0_GROUP_BYTES;
    __m256i shorts[4];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i++) {
        const int8_t *const bytes = row->codes + i * 2 * CUBEMMI_GROUP;
        const __m256i nibbles =
            _mm256_castps_si256(cubemmi_avx2_join(cubemmi_avx2_read_16(chunk + i * group_bytes + 2),
                                                  cubemmi_avx2_read_16(chunk + (i + 4) * group_bytes + 2)));
        const __m256i low = cubemmi_avx2_low_bits(nibbles, 4),
                      high = cubemmi_avx2_low_bits(_mm256_srli_epi16(nibbles, 4), 4);
        shorts[i] = _mm256_add_epi16(_mm256_maddubs_epi16(low, cubemmi_avx2_read_32(bytes)),
                                     _mm256_maddubs_epi16(high, cubemmi_avx2_read_32(bytes + CUBEMMI_GROUP)));
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 4; i += 2)
        shorts[i] = _mm256_add_epi16(_mm256_unpacklo_epi32(shorts[i], shorts[i + 1]),
                                     _mm256_unpackhi_epi32(shorts[i], shorts[i + 1]));
    const __m256 products = cubemmi_avx2_add_pairs(
        _mm256_add_epi16(_mm256_unpacklo_epi64(shorts[0], shorts[2]), _mm256_unpackhi_epi64(shorts[0], shorts[2])));
    const __m256 offsets =
        _mm256_mul_ps(_mm256_loadu_ps(row->sums), _mm256_set1_ps((float)-cubemmi_code_bias(CUBEMM_Q4_0)));
    *total = _mm256_fmadd_ps(_mm256_fmadd_ps(products, _mm256_loadu_ps(row->scales), offsets),
                             _mm256_cvtph_ps(cubemmi_avx2_headers(chunk, group_bytes, CUBEMMI_CHUNK_GROUPS)), *total);
}

/* A line's last chunk may be short, and is then padded with zeros. */
CUBEMMI_OUTLINED CUBEMMI_TARGET_AVX2 void cubemmi_avx2_dot_q4_0_rest(const uint8_t *chunk, int groups,
                                                                     const cubemmi_byte_chunk *row, __m256 *total) {
    uint8_t padded[(int)CUBEMMI_CHUNK_GROUPS * CUBEMMI_Q4_0_GROUP_BYTES] = {0};
    memcpy(padded, chunk, (size_t)groups * CUBEMMI_Q4_0_GROUP_BYTES);
    cubemmi_avx2_dot_q4_0_chunk(padded, row, total);
}

CUBEMMI_AVX2 void cubemmi_avx2_dot_lines(cubemm_type type, const cubemmi_line *lines, int count, int64_t groups,
                                         const cubemmi_byte_chunk *row, int64_t rows, float *totals) {
    __m256 sums[CUBEMMI_DOT_LINES];
    int64_t index = 0;
    for (int i = 0; i < CUBEMMI_DOT_LINES; i++) sums[i] = _mm256_setzero_ps();
    for (; type == CUBEMM_Q4_0 && groups >= CUBEMMI_CHUNK_GROUPS; index++, groups -= CUBEMMI_CHUNK_GROUPS) {
        for (int i = 0; i < count; i++) {
            const uint8_t *const chunk = lines[i].data + index * cubemmi_chunk_bytes(type);
            cubemmi_prefetch_chunk(type, chunk, CUBEMMI_DOT_AHEAD);
            cubemmi_avx2_dot_q4_0_chunk(chunk, row + cubemmi_byte_chunk_index(rows, 0, index), &sums[i]);
        }
    }
    for (; groups > 0; index++, groups -= CUBEMMI_CHUNK_GROUPS) {
        const cubemmi_byte_chunk *const bytes = row + cubemmi_byte_chunk_index(rows, 0, index);
        const int own = (int)cubemmi_min64(groups, CUBEMMI_CHUNK_GROUPS);
        for (int i = 0; i < count; i++) {
            if (type == CUBEMM_Q4_0)
                cubemmi_avx2_dot_q4_0_rest(lines[i].data + index * cubemmi_chunk_bytes(type), own, bytes, &sums[i]);
            else
                cubemmi_avx2_dot_chunk(type, &lines[i], index, own, bytes, &sums[i]);
        }
    }
    for (int i = 0; i < count; i++) totals[i] = cubemmi_avx2_total(sums[i]);
}

/* A few lines of weights by one of `rows` rows. */
static CUBEMMI_TARGET_AVX2 void cubemmi_avx2_dot_bytes(const cubemmi_line *lines, int count, int64_t groups,
                                                       const cubemmi_byte_chunk *row, int64_t rows, float *totals) {
#define CUBEMMI_DOT_IF(TYPE, bias, largest) \
    if (lines->type == CUBEMM_##TYPE) cubemmi_avx2_dot_lines(CUBEMM_##TYPE, lines, count, groups, row, rows, totals);
    CUBEMMI_INTEGER_FORMATS(CUBEMMI_DOT_IF)
#undef CUBEMMI_DOT_IF
}

/* Weights for many rows: each vector holds 4 codes of each of 8 lines. AVX2 cuts codes into layers of 4 bits, so that
 * all of a group's products fit 16 bits. A second layer counts as a group of its own, with 16 times the scale. */
typedef struct cubemmi_byte_panel {
    __m256i codes[2 * CUBEMMI_PANEL_GROUPS][CUBEMMI_GROUP / 4][2];
    __m256 scales[2 * CUBEMMI_PANEL_GROUPS][2];
    __m256 offsets[CUBEMMI_PANEL_GROUPS][2];
} cubemmi_byte_panel;

CUBEMMI_FOLDED int cubemmi_count_layers(cubemm_type type) {
    return cubemmi_largest_code(type) > 15 ? 2 : 1;
}

CUBEMMI_OUTLINED CUBEMMI_TARGET_AVX2 void cubemmi_avx2_pack_factors(cubemmi_byte_panel *panel, int first, int half,
                                                                    int layers, __m256 *scales, __m256 *offsets) {
    cubemmi_avx2_transpose(CUBEMM_F32, scales);
    cubemmi_avx2_transpose(CUBEMM_F32, offsets);
    for (int group = 0; group < CUBEMMI_CHUNK_GROUPS; group++) {
        panel->offsets[first + group][half] = offsets[group];
        panel->scales[(first + group) * layers][half] = scales[group];
        if (layers == 2)
            panel->scales[(first + group) * 2 + 1][half] = _mm256_mul_ps(scales[group], _mm256_set1_ps(16));
    }
}

/* One chunk of 8 lines, which becomes the panel's groups from `first` on. */
CUBEMMI_AVX2 void cubemmi_avx2_pack_chunk(cubemm_type type, cubemmi_byte_panel *panel, int first, int half,
                                          const cubemmi_line *lines, int64_t index, int groups, bool in_layers) {
    const int layers = in_layers ? cubemmi_count_layers(type) : 1;
    const uint8_t *chunks[8];
    __m256 scales[8], offsets[8];
    for (int i = 0; i < 8; i++) {
        const cubemmi_avx2_factors factors = cubemmi_avx2_factors_of(type, &lines[i], index, groups);
        chunks[i] = lines[i].data + index * cubemmi_chunk_bytes(type);
        scales[i] = factors.scales;
        offsets[i] = cubemmi_avx2_biased_offsets(type, &factors);
        cubemmi_prefetch_chunk(type, chunks[i], lines[i].ahead);
    }
    cubemmi_avx2_pack_factors(panel, first, half, layers, scales, offsets);
    for (int group = 0; group < groups; group++) {
        __m256 square[8];
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 8; i++) square[i] = _mm256_castsi256_ps(cubemmi_avx2_biased_codes(type, chunks[i], group));
        cubemmi_avx2_transpose(CUBEMM_F32, square);
        CUBEMMI_CPU_UNROLL
        for (int step = 0; step < 8; step++) {
            const __m256i codes = _mm256_castps_si256(square[step]);
            panel->codes[(first + group) * layers][step][half] = layers == 1 ? codes : cubemmi_avx2_low_bits(codes, 4);
            if (layers == 2)
                panel->codes[(first + group) * 2 + 1][step][half] =
                    cubemmi_avx2_low_bits(_mm256_srli_epi16(codes, 4), 4);
        }
    }
}

/* Q6_K has no panels, since its groups have two scales. */
static CUBEMMI_TARGET_AVX2 void cubemmi_avx2_pack_bytes(cubemmi_byte_panel *panel, const cubemmi_line *lines,
                                                        int64_t index, int groups, bool in_layers) {
#define CUBEMMI_PACK_IF(TYPE, bias, largest)                                                        \
    if (cubemmi_values_under_scale(CUBEMM_##TYPE) == CUBEMMI_GROUP && lines->type == CUBEMM_##TYPE) \
        cubemmi_avx2_pack_chunk(CUBEMM_##TYPE, panel, first, half, lines + 8 * half, index, count, in_layers);
    for (int first = 0; first < groups; first += CUBEMMI_CHUNK_GROUPS, index++) {
        const int count = cubemmi_min(groups - first, CUBEMMI_CHUNK_GROUPS);
        for (int half = 0; half < 2; half++) {
            CUBEMMI_INTEGER_FORMATS(CUBEMMI_PACK_IF)
        }
    }
#undef CUBEMMI_PACK_IF
}

/* Keeps a sum in its register. Compilers would reorder the integer additions, and spill every product. */
CUBEMMI_AVX2 __m256i cubemmi_avx2_pinned(__m256i vector) {
    __asm__("" : "+x"(vector));
    return vector;
}

CUBEMMI_AVX2 void cubemmi_avx2_multiply_layer(const cubemmi_byte_panel *panel, int layer,
                                              const cubemmi_byte_chunk *rows, int group, __m256 *sums) {
    __m256i shorts[2 * CUBEMMI_BYTE_TILE_ROWS];
    CUBEMMI_CPU_UNROLL
    for (int step = 0; step < CUBEMMI_GROUP / 4; step++) {
        const __m256i codes[2] = {panel->codes[layer][step][0], panel->codes[layer][step][1]};
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 2 * CUBEMMI_BYTE_TILE_ROWS; i++) {
            const uint8_t *const four =
                (const uint8_t *)rows[i / 2 * CUBEMMI_PANEL_CHUNKS].codes + group * CUBEMMI_GROUP + 4 * step;
            const __m256i products =
                _mm256_maddubs_epi16(codes[i % 2], _mm256_set1_epi32((int)cubemmi_read_32(four, 4)));
            shorts[i] = cubemmi_avx2_pinned(step ? _mm256_add_epi16(shorts[i], products) : products);
        }
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2 * CUBEMMI_BYTE_TILE_ROWS; i++) {
        const __m256 scale = _mm256_mul_ps(panel->scales[layer][i % 2],
                                           _mm256_set1_ps(rows[i / 2 * CUBEMMI_PANEL_CHUNKS].scales[group]));
        sums[i] = _mm256_fmadd_ps(cubemmi_avx2_add_pairs(shorts[i]), scale, sums[i]);
    }
}

/* Adds a panel's product with 4 rows to their 16 sums each. */
static CUBEMMI_TARGET_AVX2 void cubemmi_avx2_multiply_bytes(const cubemmi_byte_panel *panel, int groups, int layers,
                                                            const cubemmi_byte_chunk *rows, __m256 *sums) {
    __m256 held[2 * CUBEMMI_BYTE_TILE_ROWS];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2 * CUBEMMI_BYTE_TILE_ROWS; i++) held[i] = sums[i];
    for (int group = 0; group < groups; group++) {
        CUBEMMI_CPU_UNROLL
        for (int i = 0; i < 2 * CUBEMMI_BYTE_TILE_ROWS; i++)
            held[i] = _mm256_fmadd_ps(panel->offsets[group][i % 2],
                                      _mm256_set1_ps(rows[i / 2 * CUBEMMI_PANEL_CHUNKS + (group >> 3)].sums[group & 7]),
                                      held[i]);
    }
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < 2 * CUBEMMI_BYTE_TILE_ROWS; i++) sums[i] = held[i];
    for (int layer = 0; layer < groups * layers; layer++) {
        const int group = layer >> (layers - 1);
        cubemmi_avx2_multiply_layer(panel, layer, rows + (group >> 3), group & 7, sums);
    }
}
#endif
