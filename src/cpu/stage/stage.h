/* The stage level: moving blocks in and out of a thread's scratch memory, and the product of two blocks. */

/* Describes a copy between a block and a stage of whole rows. K runs down the rows of rhs, and along all others. */
static inline cubemmi_copy_job cubemmi_plan_copy(const cubemmi_cpu_kernel *kernel, cubemmi_matrix block, int rows,
                                                 int cols, bool k_down, char *words, int64_t row_stride) {
    const int size = cubemmi_size_of(block.type);
    cubemmi_copy_job job;
    /* Lines follow the contiguous axis, or else K. */
    job.transposes = k_down ? block.col_stride != size : block.row_stride == size && block.col_stride != size;
    job.across_k = job.transposes != k_down;
    job.type = block.type;
    job.elements = block.data;
    job.lines = job.transposes ? cols : rows;
    job.length = job.transposes ? rows : cols;
    job.line_stride = job.transposes ? block.col_stride : block.row_stride;
    job.element_stride = job.transposes ? block.row_stride : block.col_stride;
    job.words = words;
    job.row_stride = row_stride;
    job.panel_vectors = 1;
    job.vector_stride = (int64_t)kernel->lanes(block.type) * cubemmi_word_size(block.type);
    return job;
}

static void cubemmi_pack_rows(const cubemmi_cpu_kernel *kernel, cubemmi_matrix block, int rows, int cols, char *words,
                              int64_t row_stride) {
    const cubemmi_copy_job job = cubemmi_plan_copy(kernel, block, rows, cols, false, words, row_stride);
    kernel->pack(&job);
}

static void cubemmi_unpack_rows(const cubemmi_cpu_kernel *kernel, cubemmi_matrix block, int rows, int cols, char *words,
                                int64_t row_stride) {
    const cubemmi_copy_job job = cubemmi_plan_copy(kernel, block, rows, cols, false, words, row_stride);
    kernel->unpack(&job);
}

/* Packs a block of rhs as one panel for each tile, which the tile then reads from start to end. */
static void cubemmi_pack_panels(const cubemmi_cpu_kernel *kernel, cubemmi_matrix block, const cubemmi_tile_job *tiles,
                                char *words) {
    cubemmi_copy_job job = cubemmi_plan_copy(kernel, block, tiles->depth, tiles->cols, true, words, tiles->rhs_stride);
    job.panel_vectors = kernel->kernel.blueprint.tiling.tile.n / kernel->lanes(block.type);
    job.vector_stride = tiles->rhs_tile_stride / job.panel_vectors;
    kernel->pack(&job);
}

/* Cuts a job of any size into partitions. */
static inline void cubemmi_multiply_blocks(const cubemmi_cpu_kernel *kernel, const cubemmi_tile_job *blocks,
                                           int tiles) {
    const cubemm_tiling *const tiling = &kernel->kernel.blueprint.tiling;
    const cubemmi_tile_epilogue *const epilogue = &blocks->epilogue;
    const int height = tiling->tile.m, width = tiling->tile.n * tiles;
    const int64_t size = cubemmi_word_size(kernel->kernel.blueprint.lhs);
    cubemmi_tile_job job = {0,
                            0,
                            blocks->depth,
                            NULL,
                            blocks->lhs_stride,
                            NULL,
                            blocks->rhs_stride,
                            blocks->rhs_tile_stride,
                            {NULL, NULL, epilogue->out_stride, epilogue->bias_stride, epilogue->scales},
                            blocks->ahead};
    for (int col = 0, tile = 0; col < blocks->cols; col += width, tile += tiles) {
        job.cols = cubemmi_min(blocks->cols - col, width);
        job.rhs = blocks->rhs + tile * blocks->rhs_tile_stride;
        for (int row = 0; row < blocks->rows; row += job.rows) {
            /* The last two share their rows evenly: a low tile has too few sums to hide the multiplier's latency. */
            const int left = blocks->rows - row;
            job.rows = left <= height ? left : cubemmi_min((left + 1) / 2, height);
            job.lhs = blocks->lhs + row * blocks->lhs_stride;
            job.epilogue.out = epilogue->out + row * epilogue->out_stride + col * size;
            if (epilogue->bias) job.epilogue.bias = epilogue->bias + row * epilogue->bias_stride + col * size;
            kernel->multiply(&job);
        }
    }
}
