/* Staging complex numbers. Tiles see a row of lhs or out as twice as many real numbers. Each row of rhs becomes two,
 * itself and i times itself, which meet the real and the imaginary parts of lhs. So each product of parts is made once,
 * as in the textbook's formula. */
#pragma once

#include "cpu/isa/small_sets.h"
#include "cpu/stage/stage.h"

/* For a CPU with no vectors. */
CUBEMMI_FOLDED void cubemmi_turn_each(cubemm_type word, const cubemmi_turning *args) {
    const int size = cubemmi_word_size(word);
    const cubemmi_factor *const factor = args->factor;
    const double a = word == CUBEMM_F32 ? (double)factor->real.f32 : factor->real.f64;
    const double b = word == CUBEMM_F32 ? (double)factor->imag.f32 : factor->imag.f64;
    for (int64_t i = 0; i < (int64_t)args->rows * args->cols; i += 2) {
        const char *const source = args->source + i / args->cols * args->source_stride + i % args->cols * size;
        char *const target = args->target + i / args->cols * args->target_stride + i % args->cols * size;
        double parts[2];
        for (int j = 0; j < 2; j++) {
            const cubemmi_portable_vector part = cubemmi_portable_load(word, source + j * size, 1);
            parts[j] = word == CUBEMM_F32 ? (double)part.f32 : part.f64;
        }
        const double x = parts[0], y = args->conjugates ? -parts[1] : parts[1];
        const double real = factor->turns ? a * x - b * y : x, imag = factor->turns ? a * y + b * x : y;
        const double results[4] = {real, imag, args->negates_twin ? imag : -imag, args->negates_twin ? -real : real};
        for (int j = 0; j < (args->twin ? 4 : 2); j++) {
            cubemmi_word result;
            cubemmi_set_word(&result, word, results[j]);
            memcpy(target + j / 2 * args->twin + j % 2 * size, &result, (size_t)size);
        }
    }
}

static void cubemmi_turn(cubemm_type word, const cubemmi_turning *args) {
    const cubemmi_small_set *const set = cubemmi_find_small_set(cubemmi_cpu_info(CUBEMMI_FACT_FEATURES), word);
    if (set)
        set->pairs->turn(args);
    else
        cubemmi_turn_each(word, args);
}

/* Multiplies rows of pairs by a factor that turns them. */
static void cubemmi_turn_in_place(cubemm_type word, const cubemmi_factor *factor, char *pairs, int64_t stride, int rows,
                                  int cols) {
    const cubemmi_turning args = {rows, cols, pairs, pairs, stride, stride, 0, factor, false, false};
    cubemmi_turn(word, &args);
}

/* Between a block of pairs, whose type is that of their parts, and rows of them in a stage. A few columns go at a time,
 * so that the lines of a block that lies by columns stay cached. */
static void cubemmi_move_pairs_of(cubemm_type word, char *data, int64_t down, int64_t across, int rows, int pairs,
                                  char *words, int64_t stride, bool back) {
    enum { BYTES = 16, TOGETHER = 8 };
    cubemmi_matrix block = {data, word, down, across};
    if (block.type == CUBEMM_F32) {
        block.type = CUBEMM_I64;
        if (back)
            cubemmi_unpack_rows(cubemmi_best_set(), block, rows, pairs, words, stride);
        else
            cubemmi_pack_rows(cubemmi_best_set(), block, CUBEMM_I64, rows, pairs, words, stride);
        return;
    }
    for (int first = 0; first < pairs; first += TOGETHER) {
        const int count = cubemmi_min(pairs - first, TOGETHER);
        for (int row = 0; row < rows; row++) {
            char *const elements = cubemmi_block_at(&block, row, first).data, *const staged =
                                                                                  words + row * stride + first * BYTES;
            if (back || count < TOGETHER) {
                for (int i = 0; i < count; i++)
                    memcpy(back ? elements + i * block.col_stride : staged + i * BYTES,
                           back ? staged + i * BYTES : elements + i * block.col_stride, BYTES);
                continue;
            }
            CUBEMMI_CPU_UNROLL
            for (int i = 0; i < TOGETHER; i++) memcpy(staged + i * BYTES, elements + i * block.col_stride, BYTES);
        }
    }
}

/* A copy of the whole block would wait for the stores that have just made it. */
CUBEMMI_FOLDED void cubemmi_move_pairs(cubemmi_matrix block, int rows, int pairs, char *words, int64_t stride,
                                       bool back) {
    cubemmi_move_pairs_of(block.type, block.data, block.row_stride, block.col_stride, rows, pairs, words, stride, back);
}

/* How a complex rhs reaches the tiles. Its factor is alpha, unless that is real. */
typedef struct cubemmi_expansion {
    const cubemmi_factor *factor;
    bool conjugates_lhs, conjugates_rhs;
} cubemmi_expansion;

/* Fills one panel, whose rows are `width` bytes apart, from so many rows and columns of pairs. */
CUBEMMI_FOLDED void cubemmi_expand_panel(const cubemmi_expansion *expansion, cubemmi_matrix block, int rows, int pairs,
                                         char *panel, int64_t width) {
    cubemmi_turning args = {rows,
                            2 * pairs,
                            block.data,
                            panel,
                            block.row_stride,
                            2 * width,
                            width,
                            expansion->factor,
                            expansion->conjugates_rhs,
                            expansion->conjugates_lhs};
    if (pairs > 1 && block.col_stride != 2 * cubemmi_word_size(block.type)) {
        cubemmi_move_pairs(block, rows, pairs, panel, 2 * width, false);
        args.source = panel;
        args.source_stride = 2 * width;
    }
    cubemmi_turn(block.type, &args);
}

/* Fills the panels of a block, going along its contiguous lines a few at a time. `depth` and `cols` count words. */
static void cubemmi_expand_panels(const cubemmi_expansion *expansion, cubemmi_matrix block, int depth, int cols,
                                  cubemmi_panels to) {
    const int high = cubemmi_abs64(block.col_stride) <= cubemmi_abs64(block.row_stride) ? 8 : 64;
    const int64_t downs = cubemmi_ceil_div(depth / 2, high), acrosses = cubemmi_ceil_div(cols, to.cols);
    for (int64_t i = 0; i < downs * acrosses; i++) {
        const int row = (int)(high == 8 ? i / acrosses : i % downs) * high;
        const int panel = (int)(high == 8 ? i % acrosses : i / downs), col = panel * to.cols;
        cubemmi_expand_panel(expansion, cubemmi_block_at(&block, row, col / 2), cubemmi_min(depth / 2 - row, high),
                             cubemmi_min(cols - col, to.cols) / 2, to.words + panel * to.stride + 2 * row * to.width,
                             to.width);
    }
}
