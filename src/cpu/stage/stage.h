/* The stage level: moving blocks in and out of scratch memory, and the product of two blocks. */
#pragma once

#include "cpu/stage/strided.h"
#include "cpu/stage/subnormals.h"
#include "cpu/tile/matrix.h"

static inline cubemm_type cubemmi_bits_like(cubemm_type type) {
    const int size = cubemmi_element_size(type);
    return size == 8 ? CUBEMM_I64 : size == 4 ? CUBEMM_I32 : size == 2 ? CUBEMM_I16 : CUBEMM_I8;
}

/* Describes a copy between a block and a stage of whole rows. K runs down the rows of rhs, and along all others. */
static inline cubemmi_copy_args cubemmi_plan_copy(const cubemmi_isa *set, cubemmi_matrix block, cubemm_type staged,
                                                  int rows, int cols, bool k_down, char *words, int64_t row_stride) {
    const int size = cubemmi_element_size(block.type);
    const bool converts = size != cubemmi_element_size(staged);
    cubemmi_copy_args args;
    /* Lines follow the contiguous axis. Without one they follow K, or the denser rows of an rhs of words. */
    const bool has_denser_rows = size >= 4 && block.col_stride &&
                                 cubemmi_abs64(block.col_stride) < cubemmi_abs64(block.row_stride) &&
                                 block.row_stride != size;
    args.transposes = block.col_stride != size && (k_down ? !has_denser_rows : block.row_stride == size);
    args.across_k = args.transposes != k_down;
    args.type = converts ? block.type : cubemmi_bits_like(staged);
    args.staged = converts ? staged : args.type;
    args.elements = block.data;
    args.lines = args.transposes ? cols : rows;
    args.length = args.transposes ? rows : cols;
    args.line_stride = args.transposes ? block.col_stride : block.row_stride;
    args.element_stride = args.transposes ? block.row_stride : block.col_stride;
    if (size < 4 && !converts && !args.across_k && args.element_stride == size && args.length * size % 4 == 0) {
        args.type = args.staged = CUBEMM_I32; /* whole words, whose edges are quicker */
        args.length = args.length * size / 4;
        args.element_stride = 4;
    }
    args.words = words;
    args.row_stride = row_stride;
    args.panel_vectors = 1;
    args.vector_stride = (int64_t)cubemmi_lanes_in(set->packing_bytes, block.type) * cubemmi_word_size(block.type);
    return args;
}

static void cubemmi_pack_rows(const cubemmi_isa *set, cubemmi_matrix block, cubemm_type staged, int rows, int cols,
                              char *words, int64_t row_stride) {
    const cubemmi_copy_args args = cubemmi_plan_copy(set, block, staged, rows, cols, false, words, row_stride);
    if (cubemmi_has_strided_words(&args))
        cubemmi_pack_strided_words(&args, cubemmi_lanes_in(set->packing_bytes, block.type), cols, 0);
    else
        set->pack(&args);
}

static void cubemmi_unpack_rows(const cubemmi_isa *set, cubemmi_matrix block, int rows, int cols, char *words,
                                int64_t row_stride) {
    const cubemmi_copy_args args =
        cubemmi_plan_copy(set, block, cubemmi_word_type(block.type), rows, cols, false, words, row_stride);
    set->unpack(&args);
}

static void cubemmi_flip_top_bits(char *bytes, int64_t count) {
    for (int64_t i = 0; i < count; i += CUBEMMI_CACHE_LINE_BYTES) {
        for (int j = 0; j < CUBEMMI_CACHE_LINE_BYTES; j++) ((unsigned char *)bytes)[i + j] ^= 0x80;
    }
}

/* Packs a block of rhs as one panel for each tile, which the tile then reads from start to end. */
static void cubemmi_pack_panels(const cubemmi_cpu_kernel *kernel, cubemmi_matrix block, int depth, int cols,
                                char *words, int64_t width, int64_t panel_stride) {
    const int tile_n = kernel->kernel.blueprint.tiling.tile.n;
    cubemmi_copy_args args = cubemmi_plan_copy(kernel->set, block, kernel->staged, depth, cols, true, words, width);
    args.panel_vectors = tile_n / cubemmi_lanes_in(kernel->set->packing_bytes, block.type);
    args.vector_stride = panel_stride / args.panel_vectors;
    if (cubemmi_has_strided_words(&args))
        cubemmi_pack_strided_words(&args, tile_n / args.panel_vectors, tile_n, panel_stride);
    else
        kernel->set->pack(&args);
    if (cubemmi_flips_rhs(kernel)) cubemmi_flip_top_bits(words, cubemmi_ceil_div(cols, tile_n) * panel_stride);
    if (kernel->set->flush_guard) cubemmi_note_exponents(kernel, depth, cols, words, width, panel_stride);
}

/* Cuts a block of any size into partitions that are `tiles` wide. It leaves the arguments changed. */
CUBEMMI_FOLDED void cubemmi_multiply_blocks(const cubemmi_cpu_kernel *kernel, cubemmi_tile_args *args, int tiles) {
    const int width = kernel->kernel.blueprint.tiling.tile.n * tiles;
    const int64_t row_bytes = (int64_t)width * cubemmi_word_size(kernel->staged);
    cubemmi_tile_function *const multiply =
        kernel->set->flush_guard ? cubemmi_guard_tile(kernel, args) : kernel->multiply;
    for (int left = args->cols; left > 0; left -= width) {
        args->cols = cubemmi_min(left, width);
        multiply(args);
        if (left <= width) return;
        args->rhs += tiles * args->rhs_tile_stride;
        args->epilogue.out += row_bytes;
        if (args->epilogue.bias) args->epilogue.bias += row_bytes;
    }
}
