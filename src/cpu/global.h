/* The global level: one span of one output matrix, from the loop over K to the epilogue.
 *
 * A block of rhs stays in the level-2 cache while the rows of lhs pass it, each row of tiles in the level-1 cache.
 * Tiles read and write the caller's memory where they can. Any operand that they cannot goes through a stage. */

enum { CUBEMMI_STAGED_OUT_BYTES = 1 << 20 }; /* of partial sums, at most */

typedef struct cubemmi_matrices {
    cubemmi_matrix lhs, rhs, out, bias;
} cubemmi_matrices;

/* A part of a thread's scratch memory. */
typedef struct cubemmi_stage {
    bool used;
    int64_t offset, stride;
} cubemmi_stage;

/* How a kernel walks a problem. It depends on nothing else, which is why any number of threads sums K alike. */
typedef struct cubemmi_walk {
    const cubemmi_cpu_kernel *kernel;
    int64_t m, n, k;          /* as the kernel sees them, which a swapped one does transposed */
    cubemmi_matrices strides; /* without data */
    cubemm_size block;
    int64_t band; /* rows that pass one block of rhs */
    cubemmi_stage lhs, rhs, out, bias;
    int64_t scratch_bytes;
    cubemmi_epilogue first, later; /* for the first block of K, and for those that add to it */
} cubemmi_walk;

typedef struct cubemmi_span {
    int64_t first, end;
} cubemmi_span;

static inline cubemmi_word cubemmi_word_of(cubemm_type input, double value) {
    cubemmi_word word;
    word.f64 = value;
    if (cubemmi_is_byte(input))
        word.i32 = (int32_t)value;
    else if (input != CUBEMM_F64)
        word.f32 = (float)value;
    return word;
}

static inline cubemmi_epilogue cubemmi_make_epilogue(cubemm_type input, double alpha, double beta) {
    cubemmi_epilogue epilogue = CUBEMM_ZERO;
    epilogue.alpha = cubemmi_word_of(input, alpha);
    epilogue.beta = cubemmi_word_of(input, beta);
    epilogue.scales = alpha != 1;
    epilogue.reads_out = beta != 0;
    return epilogue;
}

static inline cubemmi_matrix cubemmi_strides_of(const cubemm_operand *operand, bool swapped) {
    const int size = cubemmi_size_of(operand->type);
    cubemmi_matrix matrix = {NULL, operand->type, 0, 0};
    matrix.row_stride = (swapped ? operand->col_stride : operand->row_stride) * size;
    matrix.col_stride = (swapped ? operand->row_stride : operand->col_stride) * size;
    return matrix;
}

/* The size of the fewest equal blocks, none above the limit, that cover an extent. The limit is a multiple too. */
static inline int cubemmi_even_block(int64_t extent, int limit, int multiple) {
    if (extent <= limit) return (int)extent;
    return (int)cubemmi_round_up(cubemmi_ceil_div(extent, cubemmi_ceil_div(extent, limit)), multiple);
}

static inline void cubemmi_choose_blocks(cubemmi_walk *walk) {
    const cubemm_tiling *const tiling = &walk->kernel->kernel.blueprint.tiling;
    const int depth = tiling->tile.k * tiling->partition.k;
    walk->block.m = (int)cubemmi_min64(walk->m, (int64_t)tiling->tile.m * tiling->stage.m);
    walk->block.n = cubemmi_even_block(walk->n, tiling->tile.n * tiling->partition.n * tiling->stage.n, tiling->tile.n);
    walk->block.k = cubemmi_even_block(walk->k, depth, cubemmi_min(depth, 16));
}

/* Sets aside `rows` of at least `bytes` each. An odd number of cache lines apart, rows do not evict each other. */
static inline cubemmi_stage cubemmi_reserve(cubemmi_walk *walk, bool used, int64_t rows, int64_t bytes) {
    cubemmi_stage stage = {used, walk->scratch_bytes, 0};
    if (!used) return stage;
    stage.stride = cubemmi_round_up(bytes, CUBEMMI_CACHE_LINE_BYTES) | CUBEMMI_CACHE_LINE_BYTES;
    walk->scratch_bytes += rows * stage.stride;
    return stage;
}

static inline void cubemmi_lay_out_scratch(cubemmi_walk *walk) {
    const cubemm_blueprint *const blueprint = &walk->kernel->kernel.blueprint;
    const cubemmi_matrices *const strides = &walk->strides;
    const cubemm_size block = walk->block;
    const int64_t size = cubemmi_word_size(blueprint->lhs), row_bytes = block.n * size;
    const bool packs_rhs = blueprint->algorithm == CUBEMM_ALGORITHM_PACKED && walk->k;
    const bool packs_lhs = !cubemmi_holds_words(strides->lhs) && walk->k;
    const bool packs_out = !cubemmi_holds_words(strides->out), keeps_sums = packs_out && walk->k > block.k;
    const int64_t depth_bytes =
        packs_lhs || packs_rhs ? cubemmi_ceil_div(block.k, walk->kernel->group(blueprint->lhs)) * size : 0;
    const int tile_n = blueprint->tiling.tile.n;
    walk->band = walk->m;
    if (keeps_sums)
        walk->band = cubemmi_min64(walk->m, cubemmi_max64(CUBEMMI_STAGED_OUT_BYTES / row_bytes / block.m, 1) * block.m);
    walk->scratch_bytes = 0;
    walk->rhs =
        cubemmi_reserve(walk, packs_rhs, packs_rhs ? cubemmi_ceil_div(block.n, tile_n) : 0, depth_bytes * tile_n);
    walk->lhs = cubemmi_reserve(walk, packs_lhs, block.m, depth_bytes);
    walk->out = cubemmi_reserve(walk, packs_out, keeps_sums ? walk->band : block.m, row_bytes);
    walk->bias = cubemmi_reserve(walk, strides->bias.type && !cubemmi_holds_words(strides->bias),
                                 strides->bias.row_stride ? block.m : 1, row_bytes);
}

static void cubemmi_plan_walk(cubemmi_walk *walk, const cubemmi_cpu_kernel *kernel, const cubemm_problem *problem) {
    const bool swapped = kernel->kernel.blueprint.swapped;
    walk->kernel = kernel;
    walk->m = swapped ? problem->n : problem->m;
    walk->n = swapped ? problem->m : problem->n;
    walk->k = problem->k;
    walk->strides.lhs = cubemmi_strides_of(swapped ? &problem->rhs : &problem->lhs, swapped);
    walk->strides.rhs = cubemmi_strides_of(swapped ? &problem->lhs : &problem->rhs, swapped);
    walk->strides.out = cubemmi_strides_of(&problem->out, swapped);
    walk->strides.bias = cubemmi_strides_of(&problem->bias, swapped);
    walk->first = cubemmi_make_epilogue(problem->lhs.type, problem->alpha, problem->beta);
    walk->later = cubemmi_make_epilogue(problem->lhs.type, problem->alpha, 1);
    cubemmi_choose_blocks(walk);
    cubemmi_lay_out_scratch(walk);
}

/* One thread's state. It remembers which block of rhs is packed, so that batches that share one pack it once. */
typedef struct cubemmi_worker {
    const cubemmi_walk *walk;
    char *scratch;
    const char *packed_rhs;
    int packed_cols, packed_depth;
} cubemmi_worker;

static inline void cubemmi_load_rhs(cubemmi_worker *worker, cubemmi_tile_job *job, cubemmi_matrix block) {
    const cubemmi_walk *const walk = worker->walk;
    const cubemm_blueprint *const blueprint = &walk->kernel->kernel.blueprint;
    if (!walk->rhs.used) {
        job->rhs = block.data;
        job->rhs_stride = blueprint->flavor == CUBEMM_FLAVOR_PLANE_VEC ? block.col_stride : block.row_stride;
        job->rhs_tile_stride = blueprint->tiling.tile.n * block.col_stride;
        return;
    }
    char *const words = worker->scratch + walk->rhs.offset;
    job->rhs = words;
    job->rhs_stride = (int64_t)blueprint->tiling.tile.n * cubemmi_word_size(block.type);
    job->rhs_tile_stride = walk->rhs.stride;
    if (worker->packed_rhs == block.data && worker->packed_cols == job->cols && worker->packed_depth == job->depth)
        return;
    cubemmi_pack_panels(walk->kernel, block, job, words);
    worker->packed_rhs = block.data;
    worker->packed_cols = job->cols;
    worker->packed_depth = job->depth;
}

/* Gives a block of lhs or the bias as rows of words. Rows that are all the same are packed once. */
static inline cubemmi_matrix cubemmi_load_rows(const cubemmi_worker *worker, const cubemmi_stage *stage,
                                               cubemmi_matrix block, int rows, int cols) {
    if (!stage->used) return block;
    char *const words = worker->scratch + stage->offset;
    cubemmi_pack_rows(worker->walk->kernel, block, block.row_stride ? rows : 1, cols, words, stage->stride);
    block.data = words;
    block.row_stride = block.row_stride ? stage->stride : 0;
    return block;
}

/* Adds one block of K, whose rhs the job holds, to a band of rows. The matrices start at the band's corner. */
static inline void cubemmi_multiply_band(const cubemmi_worker *worker, cubemmi_tile_job *job,
                                         const cubemmi_matrices *band, int64_t rows, int64_t k) {
    const cubemmi_walk *const walk = worker->walk;
    const bool first = k == 0, last = k + job->depth == walk->k;
    cubemmi_epilogue *const epilogue = &job->epilogue;
    *epilogue = first ? walk->first : walk->later;
    for (int64_t row = 0; row < rows; row += walk->block.m) {
        job->rows = (int)cubemmi_min64(rows - row, walk->block.m);
        const cubemmi_matrix out = cubemmi_block_at(band->out, row, 0);
        const cubemmi_matrix lhs =
            cubemmi_load_rows(worker, &walk->lhs, cubemmi_block_at(band->lhs, row, k), job->rows, job->depth);
        job->lhs = lhs.data;
        job->lhs_stride = lhs.row_stride;
        /* The bias goes in first, while one that is out still holds its values. */
        if (first && band->bias.type) {
            const cubemmi_matrix bias =
                cubemmi_load_rows(worker, &walk->bias, cubemmi_block_at(band->bias, row, 0), job->rows, job->cols);
            epilogue->bias = bias.data;
            epilogue->bias_stride = bias.row_stride;
        }
        epilogue->out = out.data;
        epilogue->out_stride = out.row_stride;
        if (walk->out.used) {
            epilogue->out = worker->scratch + walk->out.offset + (first && last ? 0 : row * walk->out.stride);
            epilogue->out_stride = walk->out.stride;
            if (first && epilogue->reads_out)
                cubemmi_pack_rows(walk->kernel, out, job->rows, job->cols, epilogue->out, walk->out.stride);
        }
        cubemmi_multiply_blocks(walk->kernel, job);
        if (last && walk->out.used)
            cubemmi_unpack_rows(walk->kernel, out, job->rows, job->cols, epilogue->out, walk->out.stride);
    }
}

static void cubemmi_compute_span(cubemmi_worker *worker, const cubemmi_matrices *matrices, cubemmi_span rows,
                                 cubemmi_span cols) {
    const cubemmi_walk *const walk = worker->walk;
    for (int64_t col = cols.first; col < cols.end; col += walk->block.n) {
        for (int64_t row = rows.first; row < rows.end; row += walk->band) {
            cubemmi_matrices band;
            cubemmi_tile_job job;
            int64_t k = 0;
            band.lhs = cubemmi_block_at(matrices->lhs, row, 0);
            band.rhs = cubemmi_block_at(matrices->rhs, 0, col);
            band.out = cubemmi_block_at(matrices->out, row, col);
            band.bias = cubemmi_block_at(matrices->bias, row, col);
            job.cols = (int)cubemmi_min64(cols.end - col, walk->block.n);
            do { /* even with no K, for the epilogue */
                job.depth = (int)cubemmi_min64(walk->k - k, walk->block.k);
                cubemmi_load_rhs(worker, &job, cubemmi_block_at(band.rhs, k, 0));
                cubemmi_multiply_band(worker, &job, &band, cubemmi_min64(rows.end - row, walk->band), k);
                k += job.depth;
            } while (k < walk->k);
        }
    }
}
