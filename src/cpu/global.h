/* The global level: one span of one output matrix, from the loop over K to the epilogue.
 *
 * Each block of rhs is loaded once for a whole band of rows, which pass it a block at a time. Tiles read and write the
 * caller's memory where they can; any other operand goes through a stage. */

typedef struct cubemmi_span {
    int64_t first, end;
} cubemmi_span;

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
    cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    epilogue->scales = first ? &walk->first : &walk->later;
    epilogue->bias = NULL;
    epilogue->bias_stride = 0;
    for (int64_t row = 0; row < rows; row += walk->block.m) {
        job->rows = (int)cubemmi_min64(rows - row, walk->block.m);
        const cubemmi_matrix out = cubemmi_block_at(&band->out, row, 0);
        const cubemmi_matrix lhs =
            cubemmi_load_rows(worker, &walk->lhs, cubemmi_block_at(&band->lhs, row, k), job->rows, job->depth);
        job->lhs = lhs.data;
        job->lhs_stride = lhs.row_stride;
        /* The bias goes in first, while one that is out still holds its values. */
        if (first && band->bias.type) {
            const cubemmi_matrix bias =
                cubemmi_load_rows(worker, &walk->bias, cubemmi_block_at(&band->bias, row, 0), job->rows, job->cols);
            epilogue->bias = bias.data;
            epilogue->bias_stride = bias.row_stride;
        }
        epilogue->out = out.data;
        epilogue->out_stride = out.row_stride;
        if (walk->out.used) {
            epilogue->out = worker->scratch + walk->out.offset + (first && last ? 0 : row * walk->out.stride);
            epilogue->out_stride = walk->out.stride;
            if (first && epilogue->scales->has_beta)
                cubemmi_pack_rows(walk->kernel, out, job->rows, job->cols, epilogue->out, walk->out.stride);
        }
        if (walk->prefetches_lhs && row + job->rows < rows)
            cubemmi_aim(job->ahead, cubemmi_block_at(&band->lhs, row + job->rows, k),
                        cubemmi_min64(rows - row - job->rows, walk->block.m), job->depth);
        cubemmi_multiply_blocks(walk->kernel, job, walk->partition_tiles);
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
            cubemmi_lookahead ahead = CUBEMM_ZERO;
            job.ahead = &ahead;
            band.lhs = cubemmi_block_at(&matrices->lhs, row, 0);
            band.rhs = cubemmi_block_at(&matrices->rhs, 0, col);
            band.out = cubemmi_block_at(&matrices->out, row, col);
            band.bias = cubemmi_block_at(&matrices->bias, row, col);
            job.cols = (int)cubemmi_min64(cols.end - col, walk->block.n);
            do { /* even with no K, for the epilogue */
                job.depth = (int)cubemmi_min64(walk->k - k, walk->block.k);
                cubemmi_load_rhs(worker, &job, cubemmi_block_at(&band.rhs, k, 0));
                if (walk->prefetches_rhs && k + job.depth < walk->k)
                    cubemmi_aim(&ahead, cubemmi_block_at(&band.rhs, k + job.depth, 0),
                                cubemmi_min64(walk->k - k - job.depth, walk->block.k), job.cols);
                cubemmi_multiply_band(worker, &job, &band, cubemmi_min64(rows.end - row, walk->band), k);
                k += job.depth;
            } while (k < walk->k);
        }
    }
}
