/* What the code for one instruction set is asked to do. On the CPU, every stride counts bytes.
 *
 * A word is one lane of a vector, with the size of the accumulator's type. It holds one widened element, except that
 * an instruction set may put a group of 8-bit integers that follow one another along K in one word. */

typedef union cubemmi_word {
    float f32;
    double f64;
    int32_t i32;
    int64_t i64;
} cubemmi_word;

typedef struct cubemmi_scales {
    cubemmi_word alpha, beta;
    bool has_alpha, has_beta; /* alpha is not 1; beta is not 0 */
} cubemmi_scales;

/* out = alpha * sums + beta * out + bias, where out and bias are rows of words. */
typedef struct cubemmi_tile_epilogue {
    char *out;
    const char *bias; /* NULL for none */
    int64_t out_stride, bias_stride;
    const cubemmi_scales *scales;
} cubemmi_tile_epilogue;

/* A partition: one row of tiles, over one block of K. */
typedef struct cubemmi_tile_job {
    int rows, cols, depth; /* in elements; rows is at most the tile's m */
    const char *lhs;       /* rows of words along K */
    int64_t lhs_stride;
    const char *rhs;         /* lines of the tile's own type: across K for a register tile, along it for plane-vec */
    int64_t rhs_stride;      /* from line to line */
    int64_t rhs_tile_stride; /* from one tile's columns to the next's */
    cubemmi_tile_epilogue epilogue;
    cubemmi_lookahead *ahead;
} cubemmi_tile_job;

typedef void cubemmi_tile_function(const cubemmi_tile_job *job);

enum { CUBEMMI_MAX_TILE_ROWS = 6, CUBEMMI_MAX_TILE_VECTORS = 4, CUBEMMI_MAX_LANES = 8 };

/* Where a register tile is on its way along K. */
typedef struct cubemmi_tile_cursor {
    const char *lhs, *rhs;
    int64_t rhs_stride, row_offsets[CUBEMMI_MAX_TILE_ROWS];
} cubemmi_tile_cursor;

/* A copy between lines of the caller's elements and rows of words in a stage. */
typedef struct cubemmi_copy_job {
    cubemm_type type;
    char *elements;
    int lines, length;
    int64_t line_stride, element_stride;
    bool across_k;   /* K runs from line to line; the lines are then contiguous */
    bool transposes; /* a line is a column of the stage */
    char *words;     /* with room for whole vectors in every row */
    int64_t row_stride;
    int panel_vectors;     /* a row is cut into panels of this many vectors, a power of two... */
    int64_t vector_stride; /* ...and a panel starts at its first vector's index times this */
} cubemmi_copy_job;

typedef void cubemmi_copy_function(const cubemmi_copy_job *job);

CUBEMMI_FOLDED cubemm_type cubemmi_word_type(cubemm_type type) {
    return cubemmi_accumulator_of(type);
}

CUBEMMI_FOLDED int cubemmi_word_size(cubemm_type type) {
    return cubemmi_size_of(type) == 8 ? 8 : 4;
}

/* Copies elements one by one, for the edges and strides that vectors cannot reach. */
CUBEMMI_OUTLINED void cubemmi_move_elements(char *target, int64_t target_stride, const char *source,
                                            int64_t source_stride, int count, int size) {
    for (int i = 0; i < count; i++) {
        char *const to = target + i * target_stride;
        const char *const from = source + i * source_stride;
        switch (size) { /* a constant size makes each copy one move */
        case 1: memcpy(to, from, 1); break;
        case 2: memcpy(to, from, 2); break;
        case 4: memcpy(to, from, 4); break;
        default: memcpy(to, from, 8); break;
        }
    }
}
