#pragma once

#include "gpu/vendor.h"

/* Permutes the 16-byte vectors within `width` (32, 64 or 128) bytes, as TMA and wgmma expect. If rows are that wide,
 * the same vector of any 8 neighbouring rows then lies in 8 different groups of banks. */
CUBEMMI_DEVICE uint32_t cubemmi_swizzle_mask(uint32_t offset, int width) {
    return width ? offset >> 3 & (uint32_t)(width - 16) : 0;
}

CUBEMMI_DEVICE uint32_t cubemmi_swizzled(int row, int byte, int width) {
    return (uint32_t)(row * width) + ((uint32_t)byte ^ cubemmi_swizzle_mask((uint32_t)(row * width), width));
}

/* Where element `inner` of row `outer` lies under a pipelined algorithm: in swizzled panels, or in padded rows. */
CUBEMMI_DEVICE uint32_t cubemmi_stage_offset(cubemmi_stage_memory memory, int outer, int inner) {
    const int size = cubemmi_size_of(memory.type), width = cubemmi_panel_bytes(memory);
    const uint32_t byte = (uint32_t)(inner * size);
    if (!memory.swizzle) return (uint32_t)(outer * (cubemmi_inner_of(memory) * size + memory.padding)) + byte;
    return byte / (uint32_t)width * (uint32_t)(width * cubemmi_outer_of(memory)) +
           cubemmi_swizzled(outer, (int)(byte % (uint32_t)width), width);
}

/* An element of a stage: its row of lhs or column of rhs, and its place along K. */
typedef struct cubemmi_coord {
    int line, depth;
} cubemmi_coord;

CUBEMMI_DEVICE cubemmi_coord cubemmi_moved(cubemmi_coord coord, int lines, int depth) {
    const cubemmi_coord moved = {coord.line + lines, coord.depth + depth};
    return moved;
}

/* Element `index` of a dense matrix of `extent` lines by `depth`. */
CUBEMMI_DEVICE cubemmi_coord cubemmi_coord_in(uint32_t index, int extent, int depth, bool k_major) {
    const cubemmi_coord along = {(int)(index / (uint32_t)depth), (int)(index % (uint32_t)depth)},
                        across = {(int)(index % (uint32_t)extent), (int)(index / (uint32_t)extent)};
    return k_major ? along : across;
}

/* In panels as wide as the swizzle, of `rows` rows each. */
CUBEMMI_DEVICE cubemmi_coord cubemmi_coord_in_panels(cubemmi_stage_memory memory, uint32_t index, int rows,
                                                     bool k_major) {
    const uint32_t width = (uint32_t)(memory.swizzle / cubemmi_size_of(memory.type));
    const int outer = (int)(index / width % (uint32_t)rows),
              inner = (int)(index / width / (uint32_t)rows * width + index % width);
    const cubemmi_coord coord = {k_major ? outer : inner, k_major ? inner : outer};
    return coord;
}

/* Element `index` of a stage, before swizzling. */
CUBEMMI_DEVICE cubemmi_coord cubemmi_coord_of(cubemmi_stage_memory memory, uint32_t index) {
    if (memory.layout == CUBEMMI_LAYOUT_STRIDED)
        return cubemmi_coord_in(index, memory.extent, memory.depth, memory.k_major);
    if (memory.layout == CUBEMMI_LAYOUT_PANELS)
        return memory.k_major ? cubemmi_coord_in_panels(memory, index, memory.extent, true)
                              : cubemmi_coord_in_panels(memory, index, memory.depth, false);
    const uint32_t elements = (uint32_t)(memory.tile_extent * memory.tile_depth), tile = index / elements;
    const uint32_t group = (uint32_t)memory.tile_group, deep = (uint32_t)(memory.depth / memory.tile_depth);
    return cubemmi_moved(cubemmi_coord_in(index % elements, memory.tile_extent, memory.tile_depth, memory.k_major),
                         (int)(tile / (group * deep) * group + tile % group) * memory.tile_extent,
                         (int)(tile / group % deep) * memory.tile_depth);
}

/* The reverse. */
CUBEMMI_DEVICE uint32_t cubemmi_index_of(cubemmi_stage_memory memory, cubemmi_coord coord) {
    const uint32_t line = (uint32_t)coord.line, depth = (uint32_t)coord.depth;
    const uint32_t outer = memory.k_major ? line : depth, inner = memory.k_major ? depth : line;
    if (memory.layout == CUBEMMI_LAYOUT_STRIDED) return outer * (uint32_t)cubemmi_inner_of(memory) + inner;
    if (memory.layout == CUBEMMI_LAYOUT_PANELS) {
        const uint32_t width = (uint32_t)(cubemmi_panel_bytes(memory) / cubemmi_size_of(memory.type));
        return (inner / width * (uint32_t)cubemmi_outer_of(memory) + outer) * width + inner % width;
    }
    const uint32_t extent = (uint32_t)memory.tile_extent, deep = (uint32_t)memory.tile_depth,
                   group = (uint32_t)memory.tile_group;
    const uint32_t tile =
        (line / extent / group * ((uint32_t)memory.depth / deep) + depth / deep) * group + line / extent % group;
    return tile * extent * deep +
           (memory.k_major ? line % extent * deep + depth % deep : depth % deep * extent + line % extent);
}

CUBEMMI_DEVICE cubemmi_shared cubemmi_address_of(cubemmi_stage_memory memory, cubemmi_shared stage, uint32_t index) {
    const uint32_t offset = index * (uint32_t)cubemmi_size_of(memory.type);
    return stage + (offset ^ cubemmi_swizzle_mask(offset, memory.swizzle));
}

/* In memory that the blueprint arranged. */
CUBEMMI_DEVICE cubemmi_shared cubemmi_address_at(cubemmi_stage_memory memory, cubemmi_shared stage,
                                                 cubemmi_coord coord) {
    return cubemmi_address_of(memory, stage, cubemmi_index_of(memory, coord));
}
