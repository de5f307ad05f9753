/* An input as a block sees it: from a corner that moves along K, with zeros beyond the edges. */
#pragma once

#include "gpu/config/global.h"
#include "gpu/global/arguments.h"
#include "gpu/tile/memory.h"

typedef struct cubemmi_window {
    const cubemmi_view *input;
    const char *corner;
    int lines;     /* that are inside, from the corner */
    int64_t depth; /* likewise, within the block's share of K; it goes on falling below zero */
    bool checked, narrow;
    int64_t first_line, first_k; /* the corner's place */
    const char *matrix;
    bool gathers;
} cubemmi_window;

CUBEMMI_DEVICE int64_t cubemmi_depth_of(cubemmi_stage_config stage, const cubemmi_arguments *arguments,
                                        const cubemmi_work *work) {
    return cubemmi_min64(arguments->lhs.cols - work->first_k, arguments->grid.steps * stage.block.k);
}

CUBEMMI_DEVICE cubemmi_window cubemmi_open_window(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                                  const cubemmi_work *work, bool is_rhs) {
    const cubemmi_view *const input = is_rhs ? &arguments->rhs : &arguments->lhs;
    const int64_t first = is_rhs ? work->col : work->row;
    const char *const matrix = cubemmi_matrix_of(input, work->batch);
    const bool gathers = !is_rhs && input->order;
    const cubemmi_window window = {input,
                                   matrix + (gathers ? 0 : first) * input->row_stride +
                                       work->first_k * input->col_stride,
                                   cubemmi_left_of(is_rhs ? input->rows : cubemmi_end_of(input, work), first),
                                   cubemmi_depth_of(global.stage, arguments, work),
                                   global.bounds == CUBEMM_BOUNDS_CHECKED,
                                   global.narrow_offsets,
                                   first,
                                   work->first_k,
                                   matrix,
                                   gathers};
    return window;
}

CUBEMMI_DEVICE cubemmi_window cubemmi_advanced(cubemmi_window window, int64_t depth) {
    window.corner += depth * window.input->col_stride;
    window.depth -= depth;
    window.first_k += depth;
    return window;
}

/* A narrow offset may wrap, but only for an element outside the input, which is not read. */
CUBEMMI_DEVICE const char *cubemmi_element_at(cubemmi_window window, cubemmi_coord coord) {
    const int64_t down = window.input->row_stride, along = window.input->col_stride;
    if (!window.narrow) return window.corner + coord.line * down + coord.depth * along;
    return window.corner + (int32_t)((uint32_t)coord.line * (uint32_t)down + (uint32_t)coord.depth * (uint32_t)along);
}

/* A window that gathers has its corner in row 0, and lies along K. */
CUBEMMI_DEVICE cubemmi_coord cubemmi_source_of(cubemmi_window window, cubemmi_coord coord) {
    if (window.gathers) coord.line = cubemmi_ordered_row(window.input, (int)window.first_line + coord.line);
    return coord;
}

/* How many of `count` neighbours are inside. */
CUBEMMI_DEVICE int cubemmi_count_inside(cubemmi_window window, cubemmi_coord coord, bool k_major, int count) {
    const int lines = window.lines - coord.line, depth = cubemmi_left_of(window.depth, coord.depth);
    if (!window.checked) return count;
    return (k_major ? lines : depth) > 0 ? cubemmi_max(cubemmi_min(k_major ? depth : lines, count), 0) : 0;
}

/* The same value, but the compiler cannot keep its multiples in registers throughout the loop over K. */
CUBEMMI_DEVICE int64_t cubemmi_opaque_index(int64_t value) {
    uint32_t low = (uint32_t)value;
    cubemmi_pin_i32(&low);
    return (int64_t)((uint64_t)value >> 32 << 32 | low);
}

/* `count` neighbours, of which `valid` are read: in one access if they allow it, and else from any strides. */
CUBEMMI_DEVICE cubemmi_vector cubemmi_fetch(cubemmi_window window, cubemmi_coord coord, bool k_major, cubemm_type type,
                                            int count, int valid) {
    const cubemmi_view *const input = window.input;
    const char *const from = cubemmi_element_at(window, cubemmi_source_of(window, coord));
    const int bytes = count * cubemmi_size_of(type);
    if (count == 1 || (input->vector_bytes >= bytes && valid % count == 0))
        return cubemmi_load_global(from, bytes, valid > 0);
    return cubemmi_gather(from, cubemmi_opaque_index(k_major ? input->col_stride : input->row_stride), valid, type,
                          type, bytes);
}
