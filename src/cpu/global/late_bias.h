/* A bias that is not rows of words is added after the small kernel's tiles. It cannot be out itself, which is. */
#pragma once

#include "cpu/isa/portable.h"
#include "cpu/tile/matrix.h"

/* All the loads come before the stores, so that compilers can make one vector of up to four words. */
CUBEMMI_FOLDED void cubemmi_add_words(cubemm_type word, char *out, const char *bias, int64_t step, int count) {
    const int size = cubemmi_word_size(word);
    cubemmi_portable_vector sums[4];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = cubemmi_portable_add(word, cubemmi_portable_load(word, out + i * size, 1),
                                       cubemmi_portable_load(word, bias + i * step, 1));
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < count; i++) cubemmi_portable_store(word, out + i * size, sums[i], 1);
}

CUBEMMI_FOLDED void cubemmi_add_rows(cubemm_type word, cubemmi_matrix out, cubemmi_matrix bias, int rows,
                                     int64_t cols) {
    const int64_t size = cubemmi_word_size(word), step = bias.col_stride;
    for (int row = 0; row < rows; row++) {
        char *const sums = out.data + row * out.row_stride;
        const char *const addends = bias.data + row * bias.row_stride;
        int64_t col = 0;
        for (; step == 0 && col + 4 <= cols; col += 4) cubemmi_add_words(word, sums + col * size, addends, 0, 4);
        for (; col < cols; col++) cubemmi_add_words(word, sums + col * size, addends + col * step, 0, 1);
    }
}

CUBEMMI_OUTLINED void cubemmi_add_late_bias(const cubemmi_matrix *out, const cubemmi_matrix *bias, int rows, int cols) {
    if (CUBEMMI_HAS_F32 && out->type == CUBEMM_F32) cubemmi_add_rows(CUBEMM_F32, *out, *bias, rows, cols);
    if (CUBEMMI_HAS_F64 && out->type == CUBEMM_F64) cubemmi_add_rows(CUBEMM_F64, *out, *bias, rows, cols);
}
