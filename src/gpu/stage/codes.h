/* A stage of the quantized algorithm, as one plane sees it. It holds the activations and then the weights. */
#pragma once

#include "gpu/stage/bands.h"
#include "gpu/tile/unpack.h"

enum { CUBEMMI_MAX_LANE_LINES = 2 * CUBEMMI_MAX_CODED_BANDS };

typedef struct cubemmi_code_stage {
    cubemmi_shared memory;
    cubemmi_position origin; /* of the plane: its first line of weights, and of activations */
    uint32_t start, stride;  /* the low bits of where the block's lines of weights begin in global memory */
    uint32_t signs;          /* as in cubemmi_code_line */
} cubemmi_code_stage;

/* Adds a stage's scaled products to the sums. */
typedef void (*cubemmi_code_product)(cubemmi_stage_config stage, cubemmi_code_stage place, cubemmi_unpacker unpack,
                                     cubemmi_accumulator *sums);

CUBEMMI_DEVICE cubemmi_shared cubemmi_lines_in(cubemmi_stage_config stage, cubemmi_shared memory, bool is_weights) {
    return memory + (uint32_t)(is_weights ? stage.rhs.bytes : 0);
}

/* The entries that one instruction takes lie together, then those of the next line. */
CUBEMMI_DEVICE uint32_t cubemmi_entry_offset(cubemmi_tile_config tile, cubemmi_stage_memory memory, int line,
                                             int part) {
    const uint32_t together = (uint32_t)(tile.size.k / cubemmi_values_in_part(tile));
    return (uint32_t)(memory.extent * cubemmi_line_pitch(memory)) +
           (((uint32_t)part / together * (uint32_t)memory.extent + (uint32_t)line) * together +
            (uint32_t)part % together) *
               (uint32_t)cubemmi_entry_bytes(tile);
}

/* A lane has two lines of weights in each band. */
CUBEMMI_DEVICE int cubemmi_own_line(cubemmi_tile_config tile, cubemmi_position origin, int index) {
    return origin.row + cubemmi_lane() / 4 + index * (tile.plane_size / 4);
}

/* And two of activations in each 8. */
CUBEMMI_DEVICE int cubemmi_own_column(cubemmi_tile_config tile, cubemmi_position origin, int index) {
    return tile.tensor_cores ? origin.col + index / 2 * 8 + cubemmi_lane() % 4 * 2 + index % 2 : index;
}

CUBEMMI_DEVICE int cubemmi_lane_columns(cubemmi_stage_config stage) {
    return stage.accumulators / stage.partition.m / 2;
}

CUBEMMI_DEVICE int cubemmi_sum_index(cubemmi_stage_config stage, int line, int column) {
    return line / 2 * 2 * cubemmi_lane_columns(stage) + column / 2 * 4 + line % 2 * 2 + column % 2;
}

CUBEMMI_DEVICE void cubemmi_open_lines(cubemmi_code_line *lines, cubemmi_stage_config stage, cubemmi_code_stage place,
                                       bool in_pairs) {
    const cubemmi_stage_memory memory = stage.lhs;
    const cubemmi_shared weights = cubemmi_lines_in(stage, place.memory, true);
    CUBEMMI_UNROLL
    for (int i = 0; i < 2 * stage.partition.m; i++) {
        const int number = cubemmi_own_line(stage.tile, place.origin, i);
        const uint32_t skew =
            memory.skewed ? (place.start + (uint32_t)number * place.stride) % CUBEMMI_VECTOR_BYTES : 0;
        const cubemmi_shared address = weights + (uint32_t)(number * cubemmi_line_pitch(memory)) + skew;
        const cubemmi_code_line line = {
            (const uint8_t *)cubemmi_pointer_to(address),
            (const uint8_t *)cubemmi_pointer_to(address + (uint32_t)(cubemmi_lane() % 4 * (in_pairs ? 2 : 4))),
            in_pairs,
            memory.parts
                ? (const uint8_t *)cubemmi_pointer_to(weights + cubemmi_entry_offset(stage.tile, memory, number, 0))
                : NULL,
            memory.extent * cubemmi_entry_bytes(stage.tile),
            stage.tile.size.k / CUBEMMI_GROUP,
            place.signs,
            {0},
            0,
            0};
        lines[i] = line;
        if (!cubemmi_has_offsets(memory.type)) continue;
        cubemmi_load_shared(lines[i].head, address, CUBEMMI_VECTOR_BYTES);
        lines[i].unit = cubemmi_widen_half(lines[i].head[0], 0, CUBEMM_F16);
        lines[i].depth_unit = cubemmi_widen_half(lines[i].head[0], 1, CUBEMM_F16);
    }
}

/* That are unrolled. With few sums, a step is short enough for its loop to matter. */
CUBEMMI_DEVICE int cubemmi_steps_together(cubemmi_stage_config stage) {
    return cubemmi_max(stage.accumulators <= 8 || stage.tile.multiplies_factors ? stage.block.k : stage.tile.size.k,
                       CUBEMMI_STEP) /
           CUBEMMI_STEP;
}

/* The two groups of a step, for each of a lane's lines. */
typedef struct cubemmi_step_codes {
    cubemmi_codes of[2][CUBEMMI_MAX_LANE_LINES];
} cubemmi_step_codes;

/* Step `index` of those that are unrolled from `first`. Two are unpacked at once, before anything else touches shared
 * memory, so that the compiler reads the bytes that they share only once. */
CUBEMMI_DEVICE cubemmi_step_codes *cubemmi_unpack_step(cubemmi_step_codes *codes, cubemmi_stage_config stage,
                                                       const cubemmi_code_line *lines, cubemmi_unpacker unpack,
                                                       int first, int index) {
    const int most = stage.tile.warpgroup ? 1 : 2; /* which has no registers to spare */
    const int steps = index % most ? 0 : cubemmi_min(cubemmi_steps_together(stage) - index, most),
              count = 2 * stage.partition.m;
    CUBEMMI_UNROLL
    for (int i = 0; i < 2 * 2 * count; i++) {
        const int step = i / (2 * count), line = i / 2 % count;
        if (step < steps) codes[step].of[i % 2][line] = unpack(lines[line], (first + index + step) << 1 | i % 2);
    }
    return &codes[index % most];
}
