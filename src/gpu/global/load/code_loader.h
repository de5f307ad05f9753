/* The quantized algorithm's loader. It copies the aligned vectors that cover each line's part of a stage, with zeros
 * beyond the edges. Outer scales, which may have any strides and type, go through registers into a table. */
#pragma once

#include "gpu/global/load/decode.h"
#include "gpu/stage/minifloats.h"

/* From the start of the block's first line, in global memory and in a stage. */
typedef struct cubemmi_vector_place {
    int64_t from;
    uint32_t to;
} cubemmi_vector_place;

CUBEMMI_DEVICE cubemmi_vector_place cubemmi_place_vector(cubemmi_stage_memory memory, int64_t stride, int index) {
    const uint32_t across = (uint32_t)cubemmi_vectors_in_line(memory), line = (uint32_t)index / across;
    const uint32_t byte = ((uint32_t)index - line * across) * CUBEMMI_VECTOR_BYTES;
    const cubemmi_vector_place place = {
        cubemmi_opaque_index(line * stride + byte),
        (uint32_t)cubemmi_opaque_index(line * (uint32_t)cubemmi_line_pitch(memory) + byte)};
    return place;
}

typedef struct cubemmi_code_source {
    const char *next; /* where the block's first line goes on */
    int64_t stride;
    int lines;      /* that are inside */
    int bytes_left; /* of each */
    const cubemmi_coded_input *input;
    const char *scales;                                     /* of this unit's line */
    int64_t zero_points;                                    /* likewise, in bits */
    cubemmi_vector_place places[CUBEMMI_MAX_UNEVEN_ROUNDS]; /* of this unit's vectors, unless the lines are even */
} cubemmi_code_source;

CUBEMMI_DEVICE void cubemmi_open_codes(cubemmi_code_source *source, cubemmi_stage_memory memory, int units,
                                       const cubemmi_arguments *arguments, const cubemmi_work *work, bool is_weights) {
    const cubemmi_view *const view = is_weights ? &arguments->lhs : &arguments->rhs;
    const cubemmi_coded_input *const input = is_weights ? &arguments->coded_lhs : &arguments->coded_rhs;
    const int64_t first = is_weights ? work->row : work->col;
    const int done = (int)((uint32_t)work->first_k / (uint32_t)memory.depth) * cubemmi_line_bytes(memory);
    const int vectors = cubemmi_has_even_lines(memory, units) ? 0 : cubemmi_vectors_in_line(memory) * memory.extent;
    source->next = cubemmi_matrix_of(view, work->batch) + first * view->row_stride + done;
    source->stride = view->row_stride;
    source->lines = (int)cubemmi_min64((is_weights ? view->rows : cubemmi_end_of(view, work)) - first, memory.extent);
    source->bytes_left = view->line_bytes - done;
    source->input = input;
    source->scales = NULL;
    source->zero_points = 0;
    CUBEMMI_UNROLL
    for (int index = 0; index < vectors; index += units)
        source->places[index / units] = cubemmi_place_vector(memory, view->row_stride, index + cubemmi_unit());
    if (!memory.parts || !input->matrix.scale_type) return;
    const uint8_t *const scales = cubemmi_coded_of(input, NULL, work->batch).scales;
    const cubemmi_zero_points *const zero_points = &input->matrix.zero_points;
    int64_t line = first + cubemmi_min(cubemmi_unit() % memory.extent, source->lines - 1);
    (void)cubemmi_divmod(&line, &input->block_lines, false);
    source->scales = (const char *)scales + line * input->matrix.scale_line_stride;
    source->zero_points =
        cubemmi_zero_points_beside(zero_points, scales - input->matrix.scales) + line * zero_points->line_stride;
}

/* The first few stages, into L2. */
CUBEMMI_DEVICE void cubemmi_prefetch_codes(cubemmi_stage_memory memory, int units, const cubemmi_code_source *source,
                                           int stages) {
    const int bytes = cubemmi_min(stages * cubemmi_line_bytes(memory), source->bytes_left),
              line = cubemmi_unit() % memory.extent;
    const char *const start = source->next + line * source->stride;
    CUBEMMI_ROLLED
    for (int byte = cubemmi_unit() / memory.extent * CUBEMMI_SWIZZLE_BYTES; byte < (line < source->lines ? bytes : 0);
         byte += cubemmi_max(units / memory.extent, 1) * CUBEMMI_SWIZZLE_BYTES)
        cubemmi_prefetch(start + byte);
}

/* Neighbouring units take neighbouring vectors, in rounds. If those are whole lines, a unit keeps its place in them. */
CUBEMMI_DEVICE void cubemmi_copy_even_lines(cubemmi_stage_memory memory, int units, const cubemmi_code_source *source,
                                            cubemmi_shared to) {
    const int across = cubemmi_vectors_in_line(memory), down = units / across;
    const int line = cubemmi_unit() / across, byte = cubemmi_unit() % across * CUBEMMI_VECTOR_BYTES;
    const int valid = cubemmi_max(cubemmi_min(source->bytes_left - byte, CUBEMMI_VECTOR_BYTES), 0);
    const uint32_t own = memory.swizzle ? cubemmi_stage_offset(memory, line, byte / 2)
                                        : (uint32_t)(line * cubemmi_line_pitch(memory) + byte);
    const int lines = valid ? source->lines - line : 0;
    const char *from = source->next + (line * source->stride + byte);
    CUBEMMI_UNROLL
    for (int first = 0; first < memory.extent; first += down, from += down * source->stride) {
        const uint32_t offset =
            memory.swizzle ? (own ^ (uint32_t)(first % 8 * CUBEMMI_VECTOR_BYTES)) + (uint32_t)(first * memory.swizzle)
                           : own + (uint32_t)(first * cubemmi_line_pitch(memory));
        if (first + down <= memory.extent || line < memory.extent - first)
            cubemmi_copy_async(to + offset, from, CUBEMMI_VECTOR_BYTES, first < lines ? valid : 0);
    }
}

/* The bytes before a skewed line's start are the last of another line. */
CUBEMMI_DEVICE void cubemmi_copy_vector_at(cubemmi_stage_memory memory, const cubemmi_code_source *source,
                                           cubemmi_shared to, int index, cubemmi_vector_place place, bool may_end) {
    const int across = cubemmi_vectors_in_line(memory);
    const uintptr_t from = (uintptr_t)(source->next + place.from),
                    skew = memory.skewed ? from % CUBEMMI_VECTOR_BYTES : 0;
    const int left = source->bytes_left + (int)skew - index % across * CUBEMMI_VECTOR_BYTES;
    const int valid = may_end ? cubemmi_max(cubemmi_min(left, CUBEMMI_VECTOR_BYTES), 0) : (int)CUBEMMI_VECTOR_BYTES;
    cubemmi_copy_async(to + place.to, (const char *)(from - skew), CUBEMMI_VECTOR_BYTES,
                       index < source->lines * across ? valid : 0);
}

CUBEMMI_DEVICE void cubemmi_copy_codes(cubemmi_stage_memory memory, int units, cubemmi_code_source *source,
                                       cubemmi_shared to) {
    const int across = cubemmi_vectors_in_line(memory), vectors = across * memory.extent;
    if (cubemmi_has_even_lines(memory, units)) {
        cubemmi_copy_even_lines(memory, units, source, to);
    } else if (source->bytes_left >= across * CUBEMMI_VECTOR_BYTES) {
        CUBEMMI_UNROLL
        for (int first = 0; first < vectors; first += units)
            if (first + units <= vectors || cubemmi_unit() < vectors - first)
                cubemmi_copy_vector_at(memory, source, to, first + cubemmi_unit(), source->places[first / units],
                                       false);
    } else {
        CUBEMMI_ROLLED
        for (int index = cubemmi_unit(); index < vectors; index += units)
            cubemmi_copy_vector_at(memory, source, to, index, cubemmi_place_vector(memory, source->stride, index),
                                   true);
    }
    source->next += cubemmi_line_bytes(memory);
    source->bytes_left -= cubemmi_line_bytes(memory);
}

/* A unit's share of a stage's scales, while they are in flight. Nothing looks at them until they are stored. */
typedef struct cubemmi_fetched_scales {
    uint32_t scales[CUBEMMI_MAX_STAGED_SCALES], zero_points[CUBEMMI_MAX_STAGED_SCALES],
        shifts[CUBEMMI_MAX_STAGED_SCALES];
} cubemmi_fetched_scales;

CUBEMMI_DEVICE int cubemmi_count_own_scales(cubemmi_stage_memory memory, int units) {
    return (memory.extent * memory.parts + units - 1) / units;
}

CUBEMMI_DEVICE int cubemmi_own_part(cubemmi_stage_memory memory, int units, int index) {
    return cubemmi_unit() / memory.extent + index * (units / memory.extent);
}

/* Any scale will do for the zeros beyond the end of K. */
CUBEMMI_DEVICE void cubemmi_fetch_scales(cubemmi_fetched_scales *fetched, cubemmi_stage_config stage,
                                         cubemmi_stage_memory memory, const cubemmi_code_source *source, int first_k,
                                         int last_k) {
    const cubemmi_coded_matrix *const matrix = &source->input->matrix;
    const int count = cubemmi_count_own_scales(memory, stage.units);
    const int size = stage.tile.core_scales ? 1 : source->input->scale_bytes;
    int64_t blocks[CUBEMMI_MAX_STAGED_SCALES];
    if (!count || !matrix->scale_type) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        blocks[i] = cubemmi_min(first_k + cubemmi_own_part(memory, stage.units, i) * cubemmi_values_in_part(stage.tile),
                                last_k);
        (void)cubemmi_divmod(&blocks[i], &source->input->block_length, true);
    }
    CUBEMMI_UNROLL
    for (int bytes = 1; bytes <= 4; bytes *= 2) {
        if (bytes != size) continue;
        CUBEMMI_UNROLL
        for (int i = 0; i < count; i++)
            fetched->scales[i] =
                cubemmi_load_global(source->scales + blocks[i] * matrix->scale_index_stride, bytes, true).words[0];
    }
    if (cubemmi_is_minifloat(memory.type) || !matrix->zero_points.type) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < count; i++) {
        const int64_t bit = source->zero_points + blocks[i] * matrix->zero_points.index_stride;
        fetched->zero_points[i] =
            cubemmi_load_global((const char *)matrix->zero_points.data + (bit >> 3), 1, true).words[0];
        fetched->shifts[i] = (uint32_t)bit % 8;
    }
}

CUBEMMI_DEVICE float cubemmi_scale_in_word(cubemm_type type, uint32_t word) {
    const uint8_t byte = (uint8_t)word;
    if (type == CUBEMM_F32) return cubemmi_f32_of_word(word);
    if (cubemmi_is_half(type)) return cubemmi_widen_half(word, 0, type);
    if (type == CUBEMM_UE8M0) return cubemmi_decode_scale(CUBEMM_UE8M0, &byte);
    return type ? cubemmi_decode_scale(CUBEMM_UE4M3, &byte) : 1;
}

CUBEMMI_DEVICE void cubemmi_store_scales(const cubemmi_fetched_scales *fetched, cubemmi_stage_config stage,
                                         cubemmi_stage_memory memory, const cubemmi_coded_matrix *matrix,
                                         cubemmi_shared lines) {
    const cubemmi_tile_config tile = stage.tile;
    const uint32_t middle = memory.type == CUBEMM_I8 ? 128 : 8, mask = (1U << matrix->zero_points.width) - 1;
    CUBEMMI_UNROLL
    for (int i = 0; i < cubemmi_count_own_scales(memory, stage.units); i++) {
        const int part = cubemmi_own_part(memory, stage.units, i);
        uint32_t entry[2] = {fetched->scales[i],
                             matrix->zero_points.type ? fetched->zero_points[i] >> fetched->shifts[i] & mask : middle};
        if (tile.core_scales == CUBEMM_UE8M0 && !matrix->scale_type) entry[0] = 127;
        if (tile.core_scales == CUBEMM_UE4M3) entry[0] &= 0x7F;
        if (!tile.core_scales)
            entry[0] = cubemmi_word_of_f32(cubemmi_scale_in_word(matrix->scale_type, entry[0]) *
                                           cubemmi_decoded_unit(tile, memory.type));
        if (memory.extent * memory.parts % stage.units == 0 || part < memory.parts)
            cubemmi_store_shared(lines + cubemmi_entry_offset(tile, memory, cubemmi_unit() % memory.extent, part),
                                 entry, cubemmi_entry_bytes(tile));
    }
}
