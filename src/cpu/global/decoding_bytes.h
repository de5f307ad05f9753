/* The kernels that quantise activations, which all the workers do together before any of them multiplies. */
#pragma once

#include "cpu/global/decoding_floats.h"
#include "cpu/global/decoding_config.h"
#include "cpu/isa/vnni_bytes.h"

#if CUBEMMI_HAS_AVX2
static inline cubemmi_byte_chunk *cubemmi_find_byte_chunk(const cubemmi_decoding_args *args, int64_t row,
                                                          int64_t chunk) {
    return (cubemmi_byte_chunk *)(void *)args->bytes +
           cubemmi_byte_chunk_index(args->global->byte_rows, row - args->first_byte_row, chunk);
}

/* Zeros fill a row's last chunk, and the rows of the last tile. */
static void cubemmi_quantize_row(const cubemmi_decoding_args *args, int64_t row) {
    const cubemmi_decoding_config *const global = args->global;
    const bool paired =
        global->kind == CUBEMMI_DECODING_KIND_byte_lines && cubemmi_avx2_dots_in_pairs(args->weights.lines.type);
    float values[CUBEMMI_CHUNK];
    for (int64_t k = 0; k < global->k; k += CUBEMMI_CHUNK) {
        const int count = row < global->activations ? (int)cubemmi_min64(global->k - k, CUBEMMI_CHUNK) : 0;
        if (count)
            cubemmi_decode_line(global->decode, &args->activations.lines, row, CUBEMMI_STREAM_AHEAD, k, count, values);
        memset(values + count, 0, (size_t)(CUBEMMI_CHUNK - count) * sizeof *values);
        cubemmi_avx2_quantize_chunk(cubemmi_find_byte_chunk(args, row, k / CUBEMMI_CHUNK), values, paired);
    }
}

/* Whether a sum is not finite, or its magnitude has lesser bits than these. */
static inline bool cubemmi_is_doubtful(float sum, uint32_t least) {
    return (cubemmi_bits_of(sum) & INT32_MAX) - least >= 0x7F800000 - least;
}

static CUBEMMI_TARGET_AVX2 bool cubemmi_avx2_has_doubtful(const float *sums, int count, uint32_t least) {
    __m256i doubts = _mm256_setzero_si256();
    int col = 0;
    for (; col + CUBEMMI_RUN <= count; col += CUBEMMI_RUN) {
        const __m256i bits = _mm256_and_si256(cubemmi_avx2_read_32(sums + col), _mm256_set1_epi32(INT32_MAX));
        doubts = _mm256_or_si256(doubts, _mm256_cmpgt_epi32(_mm256_set1_epi32((int)least), bits));
        doubts = _mm256_or_si256(doubts, _mm256_cmpgt_epi32(bits, _mm256_set1_epi32(0x7F7FFFFF)));
    }
    while (col < count && !cubemmi_is_doubtful(sums[col], least)) col++;
    return col < count || _mm256_movemask_epi8(doubts);
}

static bool cubemmi_is_zero_row(const cubemmi_decoding_args *args, int64_t row) {
    uint32_t bits = 0;
    for (int64_t chunk = 0; !bits && chunk * CUBEMMI_CHUNK < args->global->k; chunk++)
        for (int group = 0; group < CUBEMMI_CHUNK_GROUPS; group++)
            bits |= cubemmi_bits_of(cubemmi_find_byte_chunk(args, row, chunk)->scales[group]);
    return !bits;
}

/* Makes the doubtful ones of a row's sums again, from activations that stay floats. */
static void cubemmi_mend_row(const cubemmi_decoding_args *args, int64_t row, float *sums, uint32_t least) {
    const cubemmi_decoding_config *const global = args->global;
    float values[CUBEMMI_CHUNK];
    int cols[CUBEMMI_MOST_WEIGHTS], count = 0;
    for (int col = 0; col < args->weight_count; col++) {
        if (!cubemmi_is_doubtful(sums[col], least)) continue;
        cols[count++] = col;
        sums[col] = 0;
    }
    for (int64_t k = 0; count && k < global->k; k += CUBEMMI_CHUNK) {
        const int depth = (int)cubemmi_min64(global->k - k, CUBEMMI_CHUNK);
        cubemmi_decode_line(global->decode, &args->activations.lines, row, 0, k, depth, values);
        for (int i = 0; i < count; i++) {
            const cubemmi_line line = cubemmi_line_of(&args->weights.lines, args->first_weight + cols[i], 0);
            sums[cols[i]] += cubemmi_avx2_walk_any_line(false, &line, k, depth, values);
        }
    }
}

/* Products of scales, and of biased codes, can leave f32's range where no product of values does. A sum is then not
 * finite, or tiny; but no f16 scale is small enough for that. Each sum is judged alone, so no other row affects it. */
static void cubemmi_mend_byte_sums(const cubemmi_decoding_args *args) {
    const cubemm_type type = args->weights.lines.type;
    const bool has_f16_scales = cubemmi_own_scale_of(type) == CUBEMM_F16;
    const uint32_t least = has_f16_scales ? 0 : (uint32_t)CUBEMMI_LEAST_PEAK;
    for (int i = 0; i < args->activation_count; i++) {
        float *const sums = cubemmi_stage_row(args, &args->global->sums, i);
        const int64_t row = args->first_activation + i;
        if (cubemmi_avx2_has_doubtful(sums, args->weight_count, least))
            cubemmi_mend_row(args, row, sums, cubemmi_is_zero_row(args, row) ? 0 : least);
    }
}

/* Each line lies in its own part of the block and goes on with its neighbour, so that memory is read in a few long
 * runs.
 */
static void cubemmi_sum_byte_lines(const cubemmi_decoding_args *args) {
    const cubemmi_decoding_config *const global = args->global;
    const int part = (int)cubemmi_ceil_div(args->weight_count, CUBEMMI_DOT_LINES);
    for (int first = 0; first < part; first++) {
        cubemmi_line lines[CUBEMMI_DOT_LINES];
        float totals[CUBEMMI_DOT_LINES] = {0};
        int count = 0;
        for (int col = first; col < args->weight_count; col += part)
            lines[count++] = cubemmi_line_of(&args->weights.lines, args->first_weight + col, 0);
        for (int row = 0; count && row < args->activation_count; row++) {
            cubemmi_avx2_dot_bytes(lines, count, global->k / CUBEMMI_GROUP,
                                   cubemmi_find_byte_chunk(args, args->first_activation + row, 0), global->byte_rows,
                                   totals);
            for (int i = 0; i < count; i++) cubemmi_stage_row(args, &global->sums, row)[first + i * part] = totals[i];
        }
    }
    cubemmi_mend_byte_sums(args);
}

typedef void cubemmi_byte_tile(const cubemmi_byte_panel *panel, int groups, int layers, const cubemmi_byte_chunk *rows,
                               __m256 *sums);

static void cubemmi_sum_by_byte_tiles(const cubemmi_decoding_args *args, cubemmi_byte_tile *multiply, int tile_rows,
                                      bool in_layers) {
    const cubemmi_decoding_config *const global = args->global;
    const cubemmi_coded_matrix *const weights = &args->weights.lines;
    const int layers = cubemmi_count_layers(weights->type);
    cubemmi_byte_panel *const panel = (cubemmi_byte_panel *)(void *)(args->scratch + global->staged_weights.offset);
    __m256(*const sums)[2] = (__m256(*)[2])(void *)(args->scratch + global->panel_sums.offset);
    for (int col = 0; col < args->weight_count; col += CUBEMMI_PANEL_LINES) {
        cubemmi_line lines[CUBEMMI_PANEL_LINES];
        /* A panel that overhangs repeats the last line. */
        for (int i = 0; i < CUBEMMI_PANEL_LINES; i++)
            lines[i] = cubemmi_line_of(weights, args->first_weight + cubemmi_min(col + i, args->weight_count - 1),
                                       CUBEMMI_PANEL_LINES * weights->line_stride);
        memset(sums, 0, (size_t)cubemmi_round_up(args->activation_count, tile_rows) * sizeof *sums);
        for (int64_t chunk = 0; chunk * CUBEMMI_CHUNK < global->k; chunk += CUBEMMI_PANEL_CHUNKS) {
            const int groups =
                (int)cubemmi_min64((global->k - chunk * CUBEMMI_CHUNK) / CUBEMMI_GROUP, CUBEMMI_PANEL_GROUPS);
            cubemmi_avx2_pack_bytes(panel, lines, chunk, groups, in_layers);
            for (int row = 0; row < args->activation_count; row += tile_rows)
                multiply(panel, groups, layers, cubemmi_find_byte_chunk(args, args->first_activation + row, chunk),
                         sums[row]);
        }
        for (int row = 0; row < args->activation_count; row++)
            memcpy(cubemmi_stage_row(args, &global->sums, row) + col, sums[row], sizeof *sums);
    }
    cubemmi_mend_byte_sums(args);
}

static void cubemmi_sum_byte_panels(const cubemmi_decoding_args *args) {
    cubemmi_sum_by_byte_tiles(args, cubemmi_avx2_multiply_bytes, CUBEMMI_BYTE_TILE_ROWS, true);
}
#endif

#if CUBEMMI_HAS_AVX512
static void cubemmi_sum_vnni_panels(const cubemmi_decoding_args *args) {
    cubemmi_sum_by_byte_tiles(args, cubemmi_avx512_vnni_multiply_bytes, CUBEMMI_VNNI_TILE_ROWS, false);
}
#endif
