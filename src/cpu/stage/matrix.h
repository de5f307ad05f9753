/* One matrix of an operand, or a block of one. Inputs are never written through it. */
typedef struct cubemmi_matrix {
    char *data;
    cubemm_type type;
    int64_t row_stride, col_stride;
} cubemmi_matrix;

static inline cubemmi_matrix cubemmi_block_at(cubemmi_matrix matrix, int64_t row, int64_t col) {
    matrix.data += row * matrix.row_stride + col * matrix.col_stride;
    return matrix;
}

/* Whether a tile can take the rows of this matrix for rows of words. */
static inline bool cubemmi_holds_words(cubemmi_matrix matrix) {
    return matrix.type == cubemmi_word_type(matrix.type) && matrix.col_stride == cubemmi_word_size(matrix.type);
}
