/* The loaders of a quantised input, and that of activations which are to be quantised. `line` and `k` give a block's
 * corner, and `room` is the stage that tiles and decoders share. */
#pragma once

#include "cpu/stage/stage.h"

/* Decodes a piece of a block, whose lines are the rows of the result. Where runs cross the lines it follows those, from
 * the start of a group. */
static cubemmi_matrix cubemmi_decode_piece(const cubemmi_line_source *source, bool across, int64_t line, int lines,
                                           int64_t k, int depth, float *room) {
    const int early = (int)((source->first + line) % CUBEMMI_GROUP), length = early + lines;
    const cubemmi_matrix piece = {(char *)(across ? room + early : room), CUBEMM_F32, across ? 4 : depth * 4,
                                  across ? length * 4 : 4};
    for (int i = 0; across && i < depth; i++)
        cubemmi_decode_line(&source->across, k + i, source->first + line - early, length, room + i * length);
    for (int i = 0; !across && i < lines; i++) cubemmi_decode_source(source, line + i, k, depth, room + i * depth);
    return piece;
}

/* To panels of f32; or if those have no `cols`, to rows that are their `stride` apart. */
static void cubemmi_decode_block(const cubemmi_cpu_kernel *kernel, const cubemmi_line_source *source, int64_t line,
                                 int lines, int64_t k, int depth, const cubemmi_panels *to, char *room) {
    const bool across = !source->lines.has_runs && source->across.has_runs && !source->gather;
    const int high = across ? 64 : 16, deep = across ? 64 : 256;
    if (!across && !to->cols) {
        for (int i = 0; i < lines; i++)
            cubemmi_decode_source(source, line + i, k, depth, (float *)(void *)(to->words + i * to->stride));
        return;
    }
    for (int i = 0; i < lines; i += high) {
        for (int j = 0; j < depth; j += deep) {
            const int count = cubemmi_min(lines - i, high), length = cubemmi_min(depth - j, deep);
            cubemmi_matrix piece =
                cubemmi_decode_piece(source, across, line + i, count, k + j, length, (float *)(void *)room);
            if (!to->cols) {
                cubemmi_pack_rows(kernel->set, piece, CUBEMM_F32, count, length, to->words + i * to->stride + j * 4,
                                  to->stride);
                continue;
            }
            cubemmi_swap_counts(&piece.row_stride, &piece.col_stride);
            cubemmi_pack_panels(kernel, piece, length, count,
                                to->words + i / to->cols * to->stride + j * to->width + i % to->cols * 4, to->width,
                                to->stride);
        }
    }
}

/* One line, to byte groups for weights with this bias. */
static void cubemmi_quantize_line(const cubemmi_code_loaders *loaders, const cubemmi_line_source *source, int64_t index,
                                  int64_t k, int depth, int bias, cubemmi_byte_group *groups) {
    const cubemmi_coded_matrix *const lines = &source->lines;
    const int64_t line = cubemmi_source_line(source, index);
    const char *const start = (const char *)lines->data + line * lines->line_stride + k * lines->index_stride;
    if (lines->type == CUBEMM_F32 && lines->has_runs) {
        loaders->quantize((const float *)(const void *)start, depth / CUBEMMI_GROUP, bias, groups);
    } else if (cubemmi_holds_byte_groups(lines->type, lines->scale_index_stride, lines->block_length)) {
        for (int i = 0; i < depth; i += CUBEMMI_GROUP) {
            cubemmi_byte_group *const group = &groups[i / CUBEMMI_GROUP];
            if (lines->has_runs)
                memcpy(group->codes, start + i, CUBEMMI_GROUP);
            else
                cubemmi_move_elements((char *)group->codes, 1, start + i * lines->index_stride, lines->index_stride,
                                      CUBEMMI_GROUP, 1);
            group->scale = cubemmi_scale_at(lines, line, k + i);
        }
        loaders->quantize(NULL, depth / CUBEMMI_GROUP, bias, groups);
    } else {
        for (int i = 0; i < depth; i += CUBEMMI_CHUNK) {
            const int count = cubemmi_min(depth - i, CUBEMMI_CHUNK);
            float values[CUBEMMI_CHUNK];
            cubemmi_decode_source(source, index, k + i, count, values);
            loaders->quantize(values, count / CUBEMMI_GROUP, bias, groups + i / CUBEMMI_GROUP);
        }
    }
}

/* Points a tile at a block of codes whose runs follow K, in the caller's lines or in panels. */
static inline void cubemmi_find_codes(const cubemmi_line_source *source, int lanes, int64_t line, int64_t k,
                                      cubemmi_tile_args *args) {
    const int64_t offset = cubemmi_bytes_of_values(source->lines.type, k);
    args->rhs_stride = source->lines.line_stride;
    args->rhs_tile_stride = source->panel_bytes ? source->panel_bytes : lanes * args->rhs_stride;
    args->rhs = (const char *)source->lines.data + line / lanes * args->rhs_tile_stride +
                (source->panel_bytes ? lanes : 1) * offset;
}
