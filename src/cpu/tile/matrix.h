#pragma once

#include "cpu/tile/compiler.h"
#include "cpu/tile/lookahead.h"
#include "cpu/tile/word.h"
#include "problem/data.h"

/* One matrix of an operand, or a block of one. Inputs are never written through it. */
typedef struct cubemmi_matrix {
    char *data;
    cubemm_type type;
    int64_t row_stride, col_stride;
} cubemmi_matrix;

static inline cubemmi_matrix cubemmi_block_at(const cubemmi_matrix *matrix, int64_t row, int64_t col) {
    const cubemmi_matrix block = {matrix->data + row * matrix->row_stride + col * matrix->col_stride, matrix->type,
                                  matrix->row_stride, matrix->col_stride};
    return block;
}

static inline cubemmi_matrix cubemmi_strides_of(const cubemmi_operand *operand, bool transposed) {
    const int size = cubemmi_element_size(operand->type);
    const cubemmi_matrix matrix = {NULL, cubemmi_kernel_type(operand->type),
                                   (transposed ? operand->col_stride : operand->row_stride) * size,
                                   (transposed ? operand->row_stride : operand->col_stride) * size};
    return matrix;
}

/* The matrix that is `offset` elements on, or that many pointers on. */
static inline char *cubemmi_matrix_at(const cubemmi_operand *operand, const char *data, int64_t offset, int64_t size) {
    char *matrix;
    if (!operand->indirect) return (char *)(uintptr_t)data + offset * size;
    memcpy(&matrix, data + offset * (int64_t)sizeof matrix, sizeof matrix);
    return matrix;
}

/* Where a batch's matrix starts, for any type. */
static char *cubemmi_start_of_batch(const cubemmi_problem *problem, const cubemmi_operand *operand, const char *data,
                                    int64_t batch) {
    const int64_t offset = batch ? cubemmi_batch_offset(problem, operand, batch) : 0;
    if (!offset || operand->indirect) return cubemmi_matrix_at(operand, data, offset, 0);
    return cubemmi_matrix_at(operand, data, offset / cubemmi_block_values(operand->type),
                             cubemmi_block_bytes(operand->type));
}

/* Whether the spans of two operands share no byte. */
CUBEMMI_FOLDED bool cubemmi_lie_apart(const void *a, const cubemmi_operand *a_span, const void *b,
                                      const cubemmi_operand *b_span) {
    return (uintptr_t)a + (uintptr_t)a_span->end_byte <= (uintptr_t)b + (uintptr_t)b_span->first_byte ||
           (uintptr_t)b + (uintptr_t)b_span->end_byte <= (uintptr_t)a + (uintptr_t)a_span->first_byte;
}

/* Whether a tile can take the rows of this matrix for rows of words. */
static inline bool cubemmi_holds_words(cubemmi_matrix matrix) {
    return matrix.type == cubemmi_word_type(matrix.type) && matrix.col_stride == cubemmi_word_size(matrix.type);
}

/* Points the lookahead at a block, unless neither its rows nor its columns are contiguous. */
static inline void cubemmi_set_prefetch(cubemmi_lookahead *ahead, cubemmi_matrix block, int64_t rows, int64_t cols) {
    const int size = cubemmi_element_size(block.type);
    const bool by_rows = block.col_stride == size;
    ahead->first = (uintptr_t)block.data;
    ahead->stride = (uintptr_t)(by_rows ? block.row_stride : block.col_stride);
    ahead->lines = (int)(by_rows ? rows : block.row_stride == size ? cols : 0);
    ahead->line_bytes = (int)((by_rows ? cols : rows) * size + (int64_t)(ahead->first % CUBEMMI_CACHE_LINE_BYTES));
    ahead->offset = 0;
}
