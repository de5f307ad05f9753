/* The MMA tile: a plane multiplies 16x8 on tensor cores, from fragments whose place in each lane is known. */
#pragma once

#include "gpu/tile/accumulator.h"
#include "gpu/tile/memory.h"

/* Of a unit's sum in its plane's band. A warpgroup's planes hold theirs in the same way. */
CUBEMMI_DEVICE cubemmi_position cubemmi_mma_position(int index) {
    const cubemmi_position position = {cubemmi_lane() / 4 + index / 2 % 2 * 8,
                                       index / 4 * 8 + cubemmi_lane() % 4 * 2 + index % 2};
    return position;
}

/* For a pipelined algorithm. Four words: one tile of lhs or two of rhs, which is 16 rows or columns from `first`, at
 * tile k of the stage. */
CUBEMMI_DEVICE void cubemmi_mma_load(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                     cubemmi_shared stage, int first, int k, bool is_lhs) {
    const int lane = cubemmi_lane();
    if (memory.type == CUBEMM_F64) {
        /* Any order of K will do if both inputs share it, and this one is free of bank conflicts in either layout. Tile
         * k flips bits of the first tile's depth, and so of its address, which leaves the rest a constant. */
        const int depth = lane % 4 / 2 * 8 + lane % 4 * 2 + lane % 2;
        const cubemmi_shared own = stage + (memory.k_major ? cubemmi_stage_offset(memory, lane / 4, depth)
                                                           : cubemmi_stage_offset(memory, depth, lane / 4));
        CUBEMMI_UNROLL
        for (int half = 0; half < 2; half++) {
            const uint32_t flips =
                memory.k_major ? cubemmi_stage_offset(memory, 0, 2 * k) : cubemmi_stage_offset(memory, 2 * k, 8 * half);
            const int lines = first + (memory.k_major ? 8 * half : 0);
            const uint64_t bits =
                cubemmi_read_64((const uint8_t *)cubemmi_pointer_to(own ^ flips) + lines * CUBEMMI_SWIZZLE_BYTES, 8);
            fragment[2 * half] = (uint32_t)bits;
            fragment[2 * half + 1] = (uint32_t)(bits >> 32);
        }
        return;
    }
    /* The four matrices go down and then along K for lhs, and along K and then across for rhs. */
    const int position = first + (is_lhs ? lane / 8 % 2 : lane / 16) * 8;
    const int depth = k * tile.size.k + (is_lhs ? lane / 16 : lane / 8 % 2) * (tile.size.k / 2);
    /* A swizzle repeats every 8 rows. Saying so turns most addresses into constant offsets, which saves registers. */
    const uint32_t above = (uint32_t)(memory.k_major ? position : depth) * (cubemmi_stage_offset(memory, 8, 0) / 8);
    cubemmi_load_matrices(fragment, 4,
                          stage + above + cubemmi_stage_offset(memory, lane % 8, memory.k_major ? depth : position),
                          !memory.k_major);
    CUBEMMI_UNROLL
    for (int i = 0; i < (tile.lhs == CUBEMM_F32 ? 4 : 0); i++) fragment[i] = cubemmi_round_to_tf32(fragment[i]);
}

/* A fragment is matrices of 8 lines by 16 bytes, which go down and then along K. This is where one starts. */
CUBEMMI_DEVICE cubemmi_coord cubemmi_mma_matrix(cubemmi_stage_memory memory, cubemmi_coord corner, int matrix) {
    const int down = memory.tile_extent / 8;
    return cubemmi_moved(corner, matrix % down * 8,
                         matrix / down * cubemmi_max(CUBEMMI_VECTOR_BYTES / cubemmi_size_of(memory.type), 4));
}

/* One tile. Whatever the matrix loads cannot move or transpose goes element by element, through the lanes' map. */
CUBEMMI_DEVICE void cubemmi_mma_load_tile(uint32_t *fragment, cubemmi_tile_config tile, cubemmi_stage_memory memory,
                                          cubemmi_shared stage, cubemmi_coord corner) {
    const int size = cubemmi_size_of(memory.type), words = cubemmi_fragment_words(tile, memory.tile_extent),
              lane = cubemmi_lane();
    if (size == 2 || (memory.k_major && size < 8)) {
        const cubemmi_coord matrix = cubemmi_mma_matrix(memory, corner, lane / 8 % words);
        const cubemmi_coord row = cubemmi_moved(matrix, memory.k_major ? lane % 8 : 0, memory.k_major ? 0 : lane % 8);
        cubemmi_load_matrices(fragment, words, cubemmi_address_at(memory, stage, row), !memory.k_major);
    } else {
        const int run = size == 1 ? 4 : 1; /* of a lane's elements in a matrix */
        CUBEMMI_UNROLL
        for (int i = 0; i < words * 4 / size; i++) {
            const cubemmi_coord coord =
                cubemmi_moved(cubemmi_mma_matrix(memory, corner, i / run), lane / 4, lane % 4 * run + i % run);
            uint32_t element[2] = {0, 0};
            cubemmi_load_shared(element, cubemmi_address_at(memory, stage, coord), size);
            fragment[i * size / 4] = (i % run ? fragment[i * size / 4] : 0) | element[0] << (i % run * 8);
            if (size == 8) fragment[2 * i + 1] = element[1];
        }
    }
    CUBEMMI_UNROLL
    for (int i = 0; i < (tile.lhs == CUBEMM_F32 ? words : 0); i++) fragment[i] = cubemmi_round_to_tf32(fragment[i]);
}

CUBEMMI_DEVICE void cubemmi_mma_multiply(cubemmi_tile_config tile, cubemmi_accumulator *sums, int first,
                                         const uint32_t *lhs, const uint32_t *rhs) {
    const bool shallow = cubemmi_is_half(tile.lhs) && tile.size.k == 8;
    if (shallow) cubemmi_mma_shallow(&sums->f32[first], lhs, rhs[0], tile.lhs);
    if (tile.accumulator == CUBEMM_F32 && !shallow) cubemmi_mma_f32(&sums->f32[first], lhs, rhs, tile.lhs);
    if (tile.accumulator == CUBEMM_F64) cubemmi_mma_f64(&sums->f64[first], lhs, rhs);
    if (tile.accumulator == CUBEMM_I32) cubemmi_mma_i32(&sums->i32[first], lhs, rhs, tile.lhs, tile.rhs);
}
