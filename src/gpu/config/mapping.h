/* The batch level of the algorithms that take a mapping: from a cube's place in the grid to its span of blocks. In a
 * cubemmi_cubes that counts blocks or spans, x runs down, y across, and z over splits and batches. */
#pragma once

#include "gpu/config/blueprint.h"
#include "gpu/config/device.h"
#include "problem/tensors.h"

typedef struct cubemmi_mapper {
    cubemm_mapping mapping; /* with its width and count plan settled */
    cubemmi_cubes blocks;
    cubemmi_cubes span;  /* blocks for each cube */
    cubemmi_cubes spans; /* of which some may be empty */
    cubemmi_cubes grid;  /* all zeros if the device has none that is large enough */
} cubemmi_mapper;

typedef struct cubemmi_span {
    cubemmi_cubes first, extent;
} cubemmi_span;

CUBEMMI_PURE cubemmi_cubes cubemmi_make_cubes(int64_t x, int64_t y, int64_t z) {
    const cubemmi_cubes cubes = {x, y, z};
    return cubes;
}

CUBEMMI_PURE cubemmi_cubes cubemmi_flipped(cubemmi_cubes cubes, bool flip) {
    return flip ? cubemmi_make_cubes(cubes.y, cubes.x, cubes.z) : cubes;
}

CUBEMMI_PURE int64_t cubemmi_volume_of(cubemmi_cubes cubes) {
    return cubes.x * cubes.y * cubes.z;
}

/* Down each column of `height`, and upwards in every other group of `width` columns. */
CUBEMMI_PURE cubemmi_cubes cubemmi_snake(int64_t index, int64_t height, int64_t width) {
    const int64_t col = index / height, row = index - col * height;
    return cubemmi_make_cubes(col / width % 2 ? height - 1 - row : row, col, 0);
}

/* To and fro across a strip of `width` columns while moving down it, then up the next. The last may be narrower. */
CUBEMMI_PURE cubemmi_cubes cubemmi_zigzag(int64_t index, cubemmi_cubes extent, int64_t width) {
    const int64_t whole = cubemmi_min64(width, extent.y), strip = index / (extent.x * whole),
                  rest = index - strip * extent.x * whole;
    const int64_t across = cubemmi_min64(whole, extent.y - strip * whole), row = rest / across,
                  col = rest - row * across;
    return cubemmi_make_cubes(strip % 2 ? extent.x - 1 - row : row, strip * whole + (row % 2 ? across - 1 - col : col),
                              0);
}

/* The place numbered `index`, with z outermost. A global order swizzles by a zigzag, and a span's by a snake. */
CUBEMMI_PURE cubemmi_cubes cubemmi_follow_order(int64_t index, cubemmi_cubes extent, cubemm_order order, int width,
                                                bool global) {
    const bool by_rows = order == CUBEMM_ORDER_ROW_MAJOR || order == CUBEMM_ORDER_SWIZZLE_ROW;
    const bool swizzles = order == CUBEMM_ORDER_SWIZZLE_ROW || order == CUBEMM_ORDER_SWIZZLE_COL;
    const cubemmi_cubes turned = cubemmi_flipped(extent, by_rows);
    const int64_t z = index / (extent.x * extent.y), rest = index - z * extent.x * extent.y;
    cubemmi_cubes place = global && swizzles ? cubemmi_zigzag(rest, turned, width)
                                             : cubemmi_snake(rest, turned.x, swizzles ? width : turned.y);
    place.z = z;
    return cubemmi_flipped(place, by_rows);
}

CUBEMMI_PURE bool cubemmi_is_transposed(cubemm_dispatch dispatch) {
    return dispatch == CUBEMM_DISPATCH_TRANSPOSED || dispatch == CUBEMM_DISPATCH_SWIZZLE_TRANSPOSED;
}

/* Which span a cube has. A surplus cube's lies beyond the last batch. */
CUBEMMI_PURE cubemmi_cubes cubemmi_dispatch_cube(const cubemmi_mapper *mapper, cubemmi_cubes place) {
    const cubemm_mapping *const mapping = &mapper->mapping;
    if (mapping->count_plan != CUBEMM_COUNT_FROM_PROBLEM)
        return cubemmi_follow_order(place.x + mapper->grid.x * (place.y + mapper->grid.y * place.z), mapper->spans,
                                    mapping->global_order, mapping->width, true);
    place = cubemmi_flipped(place, cubemmi_is_transposed(mapping->dispatch));
    if (mapping->dispatch == CUBEMM_DISPATCH_SWIZZLE_NATURAL || mapping->dispatch == CUBEMM_DISPATCH_SWIZZLE_TRANSPOSED)
        place.x = cubemmi_snake(place.y * mapper->spans.x + place.x, mapper->spans.x, mapping->width).x;
    return place;
}

CUBEMMI_PURE int64_t cubemmi_clip_span(int64_t first, int64_t length, int64_t blocks) {
    return cubemmi_max64(cubemmi_min64(length, blocks - first), 0);
}

CUBEMMI_PURE cubemmi_span cubemmi_span_of(const cubemmi_mapper *mapper, cubemmi_cubes place) {
    const cubemmi_cubes index = cubemmi_dispatch_cube(mapper, place), span = mapper->span, blocks = mapper->blocks;
    const cubemmi_cubes first = {index.x * span.x, index.y * span.y, index.z * span.z};
    const cubemmi_span result = {first,
                                 {cubemmi_clip_span(first.x, span.x, blocks.x),
                                  cubemmi_clip_span(first.y, span.y, blocks.y),
                                  cubemmi_clip_span(first.z, span.z, blocks.z)}};
    return result;
}

CUBEMMI_PURE cubemmi_cubes cubemmi_block_in_span(const cubemmi_mapper *mapper, cubemmi_span span, int64_t index) {
    if (index == 0) return span.first;
    const cubemmi_cubes place =
        cubemmi_follow_order(index, span.extent, mapper->mapping.span_order, mapper->mapping.width, false);
    return cubemmi_make_cubes(span.first.x + place.x, span.first.y + place.y, span.first.z + place.z);
}

/* As many multiprocessors as divide the device's, and take equal shares with at most `slack` percent over. */
CUBEMMI_HOST cubemmi_cubes cubemmi_deal_to_multiprocessors(int64_t total, int multiprocessors, int slack) {
    const int64_t surplus = cubemmi_ceil_div((int64_t)multiprocessors * slack, 100);
    int used = multiprocessors;
    while (multiprocessors % used || cubemmi_round_up(total, used) - total > surplus) used--;
    return cubemmi_make_cubes(used, cubemmi_ceil_div(total, used), 1);
}

/* The smallest grid whose y and z are halvings of their limits; of equals, the deepest and then the tallest. */
CUBEMMI_HOST cubemmi_cubes cubemmi_spread(int64_t total, cubemmi_cubes most) {
    cubemmi_cubes best = CUBEMM_ZERO;
    for (int64_t z = most.z; z > 0; z /= 2)
        for (int64_t y = most.y; y > 0; y /= 2) {
            const cubemmi_cubes grid = {cubemmi_ceil_div(cubemmi_ceil_div(total, z), y), y, z};
            if (grid.x <= most.x && (!best.x || cubemmi_volume_of(grid) < cubemmi_volume_of(best))) best = grid;
        }
    return best;
}

CUBEMMI_HOST int64_t cubemmi_count_cubes(cubemmi_cubes cubes) {
    return cubemmi_bounded_product(cubemmi_bounded_product(cubes.x, cubes.y), cubes.z);
}

CUBEMMI_HOST cubemmi_cubes cubemmi_plan_grid(const cubemmi_mapper *mapper, const cubemmi_device *device) {
    const cubemm_mapping *const mapping = &mapper->mapping;
    const int64_t total = cubemmi_count_cubes(mapper->spans);
    switch (mapping->count_plan) {
    case CUBEMM_COUNT_FROM_PROBLEM: return cubemmi_flipped(mapper->spans, cubemmi_is_transposed(mapping->dispatch));
    case CUBEMM_COUNT_FLATTENED: return cubemmi_make_cubes(total, 1, 1);
    case CUBEMM_COUNT_SPREAD: return cubemmi_spread(total, device->max_cubes);
    default:
        return cubemmi_flipped(cubemmi_deal_to_multiprocessors(total, device->multiprocessors, mapping->slack),
                               mapping->count_plan == CUBEMM_COUNT_CUBES_FIRST);
    }
}

CUBEMMI_HOST void cubemmi_divide_axis(int64_t *span, int64_t *spans, int64_t blocks, int partition, int cubes) {
    *span = cubes ? cubemmi_ceil_div(blocks, cubes) : cubemmi_min64(cubemmi_max(partition, 1), blocks);
    *spans = cubes ? cubes : cubemmi_ceil_div(blocks, *span);
}

CUBEMMI_HOST cubemmi_mapper cubemmi_make_mapper(cubemm_mapping mapping, cubemmi_cubes blocks,
                                                const cubemmi_device *device) {
    const cubemmi_cubes most = device->max_cubes, none = CUBEMM_ZERO;
    cubemmi_mapper mapper = {mapping, blocks, none, none, none};
    mapper.mapping.width = cubemmi_max(mapping.width, 1);
    cubemmi_divide_axis(&mapper.span.x, &mapper.spans.x, blocks.x, mapping.partition.m, mapping.cubes.m);
    cubemmi_divide_axis(&mapper.span.y, &mapper.spans.y, blocks.y, mapping.partition.n, mapping.cubes.n);
    cubemmi_divide_axis(&mapper.span.z, &mapper.spans.z, blocks.z, mapping.partition.batch, mapping.cubes.batch);
    if (cubemmi_count_cubes(mapper.spans) > CUBEMMI_MAX_EXTENT) return mapper;
    mapper.grid = cubemmi_plan_grid(&mapper, device);
    if (mapper.grid.x <= most.x && mapper.grid.y <= most.y && mapper.grid.z <= most.z) return mapper;
    mapper.mapping.count_plan = CUBEMM_COUNT_SPREAD;
    mapper.grid = cubemmi_plan_grid(&mapper, device);
    return mapper;
}

CUBEMMI_HOST cubemmi_verdict cubemmi_validate_mapping(const cubemm_mapping *mapping, cubemm_algorithm algorithm) {
    const bool takes_mapping = cubemmi_find_algorithm(algorithm).cubes == CUBEMMI_MAPPED;
    const int ranges[][2] = {{mapping->partition.m, INT32_MAX},
                             {mapping->partition.n, INT32_MAX},
                             {mapping->partition.batch, INT32_MAX},
                             {mapping->cubes.m, INT32_MAX},
                             {mapping->cubes.n, INT32_MAX},
                             {mapping->cubes.batch, INT32_MAX},
                             {(int)mapping->span_order, CUBEMM_ORDER_SWIZZLE_COL},
                             {(int)mapping->count_plan, CUBEMM_COUNT_SPREAD},
                             {(int)mapping->dispatch, CUBEMM_DISPATCH_SWIZZLE_TRANSPOSED},
                             {(int)mapping->global_order, CUBEMM_ORDER_SWIZZLE_COL},
                             {mapping->width, INT32_MAX},
                             {mapping->slack, 100}};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
        CUBEMMI_REQUIRE(!ranges[i][0] || takes_mapping, MAPPING_UNUSED, algorithm, 0);
        CUBEMMI_REQUIRE(ranges[i][0] >= 0 && ranges[i][0] <= ranges[i][1], MAPPING_RANGE, ranges[i][0], ranges[i][1]);
    }
    for (int axis = 0; axis < 3; axis++)
        CUBEMMI_REQUIRE(!ranges[axis][0] || !ranges[3 + axis][0], MAPPING_AXIS, ranges[axis][0], ranges[3 + axis][0]);
    return cubemmi_passes();
}
