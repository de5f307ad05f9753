/* The plane-vec tile: dot products of rows of lhs and columns of rhs that both run along K. Each lane sums its own
 * share of K, and the lanes are added last. It needs no transposed copy of rhs, which a few rows could not repay. */

/* What is left of a sum's vector, for the set that adds up its lanes. */
#define CUBEMMI_SHARE CUBEMMI_PLANE_VEC(vector)
#if !defined(CUBEMMI_FOLD)
#define CUBEMMI_FOLD(type, sum) (sum)
#endif

/* One vector along K, of which `count` elements are live. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_step)(cubemm_type type, cubemm_type staged, const char *lhs,
                                                   int64_t lhs_stride, const char *const *columns, int64_t offset,
                                                   CUBEMMI_VECTOR *sums, int rows, int cols, int count) {
    const int group = cubemmi_k_group(staged);
    CUBEMMI_VECTOR column[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++) column[j] = CUBEMMI_ISA(load_along)(type, staged, columns[j] + offset, count);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows; i++) {
        const CUBEMMI_VECTOR row =
            CUBEMMI_CALL(load, cubemmi_word_type(type), lhs + i * lhs_stride, (count + group - 1) / group);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            sums[i * cols + j] = CUBEMMI_ISA_TILE(accumulate)(staged, row, column[j], sums[i * cols + j]);
    }
}

/* Masks load part of a vector of words for next to nothing. Narrower elements take a call. */
CUBEMMI_FOLDED bool CUBEMMI_ISA_TILE(masks_tail)(cubemm_type type) {
    return CUBEMMI_ISA(lanes)(type) > 1 && cubemmi_k_group(type) == 1;
}

/* One tile, whose columns start at `col` and lie `spacing` apart. It leaves a vector for each sum, `slot` apart in rows
 * that are `width` long. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tile)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_args *args, const char *lhs, int rows, int col,
                                                   int spacing, CUBEMMI_SHARE *shares, int slot) {
    const int lanes = CUBEMMI_ISA(lanes)(type), cols = cubemmi_dot_cols(tile, rows);
    const int width = cols * CUBEMMI_PLANE_VEC(lanes)(type);
    const int64_t lhs_stride = args->lhs_stride, step = (int64_t)tile.k * cubemmi_element_size(type);
    const int64_t end = (int)((unsigned)args->depth / (unsigned)tile.k) * step;
    const int tail = (int)((unsigned)args->depth % (unsigned)tile.k);
    /* The fastest that were tried. */
    const uintptr_t prefetch_distance = args->dot_prefetch == CUBEMMI_PREFETCH_EARLY ? 1024
                                        : step == CUBEMMI_CACHE_LINE_BYTES           ? 256
                                                                                     : 512;
    const bool is_far = args->dot_prefetch == CUBEMMI_PREFETCH_TWICE;
    const char *columns[CUBEMMI_MAX_DOT_COLS];
    CUBEMMI_VECTOR sums[CUBEMMI_MAX_TILE_ROWS * CUBEMMI_MAX_TILE_VECTORS];
    /* A tile that overhangs repeats the last column. */
    CUBEMMI_CPU_UNROLL
    for (int j = 0; j < cols; j++)
        columns[j] = args->rhs + cubemmi_min(col + j * spacing, args->cols - 1) * args->rhs_stride;
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) sums[i] = CUBEMMI_ISA(zero)();
    /* Given offsets that it can see through, gcc keeps two pointers for each column. */
    for (int64_t offset = 0; offset < end; offset = (int64_t)cubemmi_opaque((uintptr_t)(offset + step))) {
        const uintptr_t ahead = cubemmi_opaque((uintptr_t)offset + prefetch_distance);
        CUBEMMI_CPU_UNROLL
        for (int j = 0; j < cols; j++)
            if (lanes > 1) cubemmi_prefetch_line((uintptr_t)columns[j] + ahead);
        if (lanes > 1 && is_far) {
            CUBEMMI_CPU_UNROLL
            for (int j = 0; j < cols; j++)
                cubemmi_prefetch_far((uintptr_t)columns[j] + ahead + CUBEMMI_FAR_PREFETCH_BYTES);
        }
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, offset, sums, rows, cols, tile.k);
        lhs = cubemmi_advance(lhs, (int64_t)lanes * cubemmi_word_size(type));
    }
    if (CUBEMMI_ISA_TILE(masks_tail)(type) && tail)
        CUBEMMI_CALL_TILE(plane_vec_step, type, staged, lhs, lhs_stride, columns, end, sums, rows, cols, tail);
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < rows * cols; i++) shares[i / cols * width + i % cols * slot] = CUBEMMI_FOLD(type, sums[i]);
}

/* Adds what is left of K after its whole vectors, where the tile did not. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_tail)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                   const cubemmi_tile_args *args, const char *lhs, int rows, int first,
                                                   int cols, CUBEMMI_SHARE *shares, int width) {
    const cubemm_type word = cubemmi_word_type(type);
    const int group = cubemmi_k_group(staged), count = args->depth % tile.k;
    const int64_t k = args->depth - count;
    lhs += k / group * cubemmi_word_size(type);
    for (int j = 0; j < cols; j++) {
        const char *const rhs = args->rhs + (first + j) * args->rhs_stride + k * cubemmi_element_size(type);
        const CUBEMMI_VECTOR column = CUBEMMI_ISA(load_along)(type, staged, rhs, count);
        for (int i = 0; i < rows; i++) {
            const CUBEMMI_VECTOR row = CUBEMMI_ISA(load)(word, lhs + i * args->lhs_stride, (count + group - 1) / group);
            const CUBEMMI_VECTOR products = CUBEMMI_ISA_TILE(accumulate)(staged, row, column, CUBEMMI_ISA(zero)());
            shares[i * width + j] = CUBEMMI_PLANE_VEC(add)(word, shares[i * width + j], CUBEMMI_FOLD(type, products));
        }
    }
}

/* One vector of the sums of the lanes of as many vectors. */
CUBEMMI_BODY CUBEMMI_SHARE CUBEMMI_ISA_TILE(sum_lanes)(cubemm_type word, const CUBEMMI_SHARE *shares) {
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(word);
    CUBEMMI_SHARE square[CUBEMMI_MAX_LANES];
    CUBEMMI_CPU_UNROLL
    for (int i = 0; i < lanes; i++) square[i] = shares[i];
    CUBEMMI_PLANE_VEC(transpose)(word, square);
    CUBEMMI_CPU_UNROLL
    for (int i = lanes - 1; i > 0; i--)
        square[i & (i - 1)] = CUBEMMI_PLANE_VEC(add)(word, square[i & (i - 1)], square[i]);
    return square[0];
}

/* One row of tiles. As many tiles as there are lanes fill whole vectors for the epilogue.
 *
 * Each column of a tile lies in its own part of the block and goes on with its neighbour, so that memory is read in a
 * few long runs. The columns that are left over, too few for whole vectors, are parted likewise among themselves. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec_row)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                                  const cubemmi_tile_args *args, int row, int rows) {
    const cubemm_type word = cubemmi_word_type(type);
    const int lanes = CUBEMMI_PLANE_VEC(lanes)(type), wide = cubemmi_dot_cols(tile, rows), width = wide * lanes;
    args = (const cubemmi_tile_args *)cubemmi_unhoisted((uintptr_t)args);
    const int part = args->cols / width * lanes;
    const char *const lhs = args->lhs + row * args->lhs_stride;
    CUBEMMI_SHARE shares[(int)CUBEMMI_MAX_DOT_SUMS * CUBEMMI_MAX_LANES];
    CUBEMMI_SHARE sums[CUBEMMI_MAX_TILE_ROWS];
    for (int done = 0; done * wide < args->cols; done += lanes) {
        const bool left_over = done == part;
        const int first = left_over ? part * wide : done;
        const int tiles = left_over ? (args->cols - first + wide - 1) / wide : lanes,
                  spacing = left_over ? tiles : part;
        for (int i = 0; i < tiles; i++)
            CUBEMMI_CALL_TILE(plane_vec_tile, type, staged, tile, args, lhs, rows, first + i, spacing, shares + i,
                              tiles);
        for (int at = 0, col = first; at < width && col < args->cols; at += lanes, col += left_over ? lanes : part) {
            const int cols = cubemmi_min(args->cols - col, lanes);
            const CUBEMMI_SHARE idle = CUBEMMI_PLANE_VEC(idle_from)(word, CUBEMMI_PLANE_VEC(zero)(), 0);
            for (int i = cols; i < lanes; i++) {
                CUBEMMI_CPU_UNROLL
                for (int j = 0; j < rows; j++) shares[j * width + at + i] = idle;
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type) && args->depth % tile.k)
                CUBEMMI_CALL_TILE(plane_vec_tail, type, staged, tile, args, lhs, rows, col, cols, shares + at, width);
            for (int i = 0; i < rows; i++) {
                sums[i] = CUBEMMI_ISA_TILE(sum_lanes)(word, &shares[i * width + at]);
                if (CUBEMMI_ISA_TILE(masks_tail)(type)) CUBEMMI_PLANE_VEC(finish)
                (word, &args->epilogue, &sums[i], cubemmi_tile_shape_of(1, 1, 1, cols), row + i, col);
            }
            if (!CUBEMMI_ISA_TILE(masks_tail)(type))
                CUBEMMI_PLANE_VEC(finish_spilled)(word, &args->epilogue, sums, row, rows, col, cols);
        }
    }
}

/* `type` is that of rhs. */
CUBEMMI_BODY void CUBEMMI_ISA_TILE(plane_vec)(cubemm_type type, cubemm_type staged, cubemm_size tile,
                                              const cubemmi_tile_args *args) {
    for (int row = 0, rows; row < args->rows; row += rows) {
        const int left = args->rows - row;
        rows = tile.m == 4 && (left == 5 || left == 6) ? 3 : cubemmi_min(left, tile.m); /* the last two share */
        if (tile.m == 1 || rows == 1)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, args, row, 1);
        else if (rows == 2)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, args, row, 2);
        else if (rows == 3)
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, args, row, 3);
        else
            CUBEMMI_ISA_TILE(plane_vec_row)(type, staged, tile, args, row, 4);
    }
}

#undef CUBEMMI_FOLD
#undef CUBEMMI_SHARE
