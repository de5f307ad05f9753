/* The methods that quantise activations, which all the workers do together before any of them multiplies. */
#pragma once

#include "cpu/global/decoding_floats.h"
#include "cpu/global/decoding_walk.h"
#include "cpu/isa/vnni_bytes.h"

#if CUBEMMI_HAS_AVX2
static inline cubemmi_byte_chunk *cubemmi_find_byte_chunk(const cubemmi_decoding_job *job, int64_t row, int64_t chunk) {
    return (cubemmi_byte_chunk *)(void *)job->bytes +
           cubemmi_byte_chunk_index(job->walk->byte_rows, row - job->first_byte_row, chunk);
}

/* Zeros fill a row's last chunk, and the rows of the last tile. */
static void cubemmi_quantize_row(const cubemmi_decoding_job *job, int64_t row) {
    const cubemmi_decoding_walk *const walk = job->walk;
    const bool paired = walk->method == CUBEMMI_METHOD_byte_lines && job->weights.lines.type == CUBEMM_Q4_0;
    float values[CUBEMMI_CHUNK];
    for (int64_t k = 0; k < walk->k; k += CUBEMMI_CHUNK) {
        const int count = row < walk->activations ? (int)cubemmi_min64(walk->k - k, CUBEMMI_CHUNK) : 0;
        if (count)
            cubemmi_decode_line(walk->decode, &job->activations.lines, row, CUBEMMI_STREAM_AHEAD, k, count, values);
        memset(values + count, 0, (size_t)(CUBEMMI_CHUNK - count) * sizeof *values);
        cubemmi_avx2_quantize_chunk(cubemmi_find_byte_chunk(job, row, k / CUBEMMI_CHUNK), values, paired);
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

static bool cubemmi_is_zero_row(const cubemmi_decoding_job *job, int64_t row) {
    uint32_t bits = 0;
    for (int64_t chunk = 0; !bits && chunk * CUBEMMI_CHUNK < job->walk->k; chunk++)
        for (int group = 0; group < CUBEMMI_CHUNK_GROUPS; group++)
            bits |= cubemmi_bits_of(cubemmi_find_byte_chunk(job, row, chunk)->scales[group]);
    return !bits;
}

/* Makes the doubtful ones of a row's sums again, from activations that stay floats. */
static void cubemmi_mend_row(const cubemmi_decoding_job *job, int64_t row, float *sums, uint32_t least) {
    const cubemmi_decoding_walk *const walk = job->walk;
    float values[CUBEMMI_CHUNK];
    int cols[CUBEMMI_MOST_WEIGHTS], count = 0;
    for (int col = 0; col < job->weight_count; col++) {
        if (!cubemmi_is_doubtful(sums[col], least)) continue;
        cols[count++] = col;
        sums[col] = 0;
    }
    for (int64_t k = 0; count && k < walk->k; k += CUBEMMI_CHUNK) {
        const int depth = (int)cubemmi_min64(walk->k - k, CUBEMMI_CHUNK);
        cubemmi_decode_line(walk->decode, &job->activations.lines, row, 0, k, depth, values);
        for (int i = 0; i < count; i++) {
            const cubemmi_line line = cubemmi_line_of(&job->weights.lines, job->first_weight + cols[i], 0);
            sums[cols[i]] += cubemmi_avx2_walk_any_line(false, &line, k, depth, values);
        }
    }
}

/* Products of scales, and of biased codes, can leave f32's range where no product of values does. A sum is then not
 * finite, or tiny; but no f16 scale is small enough for that. Each sum is judged alone, so no other row affects it. */
static void cubemmi_mend_byte_sums(const cubemmi_decoding_job *job) {
    const cubemm_type type = job->weights.lines.type;
    const bool has_f16_scales = cubemmi_scaling_of(type) == CUBEMMI_SCALES_NEVER && type != CUBEMM_MXFP4;
    const uint32_t least = has_f16_scales ? 0 : (uint32_t)CUBEMMI_LEAST_PEAK;
    for (int i = 0; i < job->activation_count; i++) {
        float *const sums = cubemmi_stage_row(job, &job->walk->sums, i);
        const int64_t row = job->first_activation + i;
        if (cubemmi_avx2_has_doubtful(sums, job->weight_count, least))
            cubemmi_mend_row(job, row, sums, cubemmi_is_zero_row(job, row) ? 0 : least);
    }
}

/* Each line lies in its own part of the job and goes on with its neighbour, so that memory is read in a few long runs.
 */
static void cubemmi_sum_byte_lines(const cubemmi_decoding_job *job) {
    const cubemmi_decoding_walk *const walk = job->walk;
    const int part = (int)cubemmi_ceil_div(job->weight_count, CUBEMMI_DOT_LINES);
    for (int first = 0; first < part; first++) {
        cubemmi_line lines[CUBEMMI_DOT_LINES];
        float totals[CUBEMMI_DOT_LINES] = {0};
        int count = 0;
        for (int col = first; col < job->weight_count; col += part)
            lines[count++] = cubemmi_line_of(&job->weights.lines, job->first_weight + col, 0);
        for (int row = 0; count && row < job->activation_count; row++) {
            cubemmi_avx2_dot_bytes(lines, count, walk->k / CUBEMMI_GROUP,
                                   cubemmi_find_byte_chunk(job, job->first_activation + row, 0), walk->byte_rows,
                                   totals);
            for (int i = 0; i < count; i++) cubemmi_stage_row(job, &walk->sums, row)[first + i * part] = totals[i];
        }
    }
    cubemmi_mend_byte_sums(job);
}

typedef void cubemmi_byte_tile(const cubemmi_byte_panel *panel, int groups, int layers, const cubemmi_byte_chunk *rows,
                               __m256 *sums);

static void cubemmi_sum_by_byte_tiles(const cubemmi_decoding_job *job, cubemmi_byte_tile *multiply, int tile_rows,
                                      bool in_layers) {
    const cubemmi_decoding_walk *const walk = job->walk;
    const cubemmi_coded_matrix *const weights = &job->weights.lines;
    const int layers = cubemmi_count_layers(weights->type);
    cubemmi_byte_panel *const panel = (cubemmi_byte_panel *)(void *)(job->scratch + walk->staged_weights.offset);
    __m256(*const sums)[2] = (__m256(*)[2])(void *)(job->scratch + walk->panel_sums.offset);
    for (int col = 0; col < job->weight_count; col += CUBEMMI_PANEL_LINES) {
        cubemmi_line lines[CUBEMMI_PANEL_LINES];
        /* A panel that overhangs repeats the last line. */
        for (int i = 0; i < CUBEMMI_PANEL_LINES; i++)
            lines[i] = cubemmi_line_of(weights, job->first_weight + cubemmi_min(col + i, job->weight_count - 1),
                                       CUBEMMI_PANEL_LINES * weights->line_stride);
        memset(sums, 0, (size_t)cubemmi_round_up(job->activation_count, tile_rows) * sizeof *sums);
        for (int64_t chunk = 0; chunk * CUBEMMI_CHUNK < walk->k; chunk += CUBEMMI_PANEL_CHUNKS) {
            const int groups =
                (int)cubemmi_min64((walk->k - chunk * CUBEMMI_CHUNK) / CUBEMMI_GROUP, CUBEMMI_PANEL_GROUPS);
            cubemmi_avx2_pack_bytes(panel, lines, chunk, groups, in_layers);
            for (int row = 0; row < job->activation_count; row += tile_rows)
                multiply(panel, groups, layers, cubemmi_find_byte_chunk(job, job->first_activation + row, chunk),
                         sums[row]);
        }
        for (int row = 0; row < job->activation_count; row++)
            memcpy(cubemmi_stage_row(job, &walk->sums, row) + col, sums[row], sizeof *sums);
    }
    cubemmi_mend_byte_sums(job);
}

static void cubemmi_sum_byte_panels(const cubemmi_decoding_job *job) {
    cubemmi_sum_by_byte_tiles(job, cubemmi_avx2_multiply_bytes, CUBEMMI_BYTE_TILE_ROWS, true);
}
#endif

#if CUBEMMI_HAS_AVX512
static void cubemmi_sum_vnni_panels(const cubemmi_decoding_job *job) {
    cubemmi_sum_by_byte_tiles(job, cubemmi_avx512_vnni_multiply_bytes, CUBEMMI_VNNI_TILE_ROWS, false);
}
#endif
