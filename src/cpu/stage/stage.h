/* The stage level: moving blocks in and out of scratch memory, and the product of two blocks. */

static inline cubemm_type cubemmi_bits_like(cubemm_type type) {
    const int size = cubemmi_element_size(type);
    return size == 8 ? CUBEMM_I64 : size == 4 ? CUBEMM_I32 : size == 2 ? CUBEMM_I16 : CUBEMM_I8;
}

/* Describes a copy between a block and a stage of whole rows. K runs down the rows of rhs, and along all others. */
static inline cubemmi_copy_job cubemmi_plan_copy(const cubemmi_packer *packer, cubemmi_matrix block, cubemm_type staged,
                                                 int rows, int cols, bool k_down, char *words, int64_t row_stride) {
    const int size = cubemmi_element_size(block.type);
    const bool converts = size != cubemmi_element_size(staged);
    cubemmi_copy_job job;
    /* Lines follow the contiguous axis, or else K. */
    job.transposes = k_down ? block.col_stride != size : block.row_stride == size && block.col_stride != size;
    job.across_k = job.transposes != k_down;
    job.type = converts ? block.type : cubemmi_bits_like(staged);
    job.staged = converts ? staged : job.type;
    job.elements = block.data;
    job.lines = job.transposes ? cols : rows;
    job.length = job.transposes ? rows : cols;
    job.line_stride = job.transposes ? block.col_stride : block.row_stride;
    job.element_stride = job.transposes ? block.row_stride : block.col_stride;
    job.words = words;
    job.row_stride = row_stride;
    job.panel_vectors = 1;
    job.vector_stride = (int64_t)packer->lanes(block.type) * cubemmi_word_size(block.type);
    return job;
}

static void cubemmi_pack_rows(const cubemmi_packer *packer, cubemmi_matrix block, cubemm_type staged, int rows,
                              int cols, char *words, int64_t row_stride) {
    const cubemmi_copy_job job = cubemmi_plan_copy(packer, block, staged, rows, cols, false, words, row_stride);
    packer->pack(&job);
}

static void cubemmi_unpack_rows(const cubemmi_packer *packer, cubemmi_matrix block, int rows, int cols, char *words,
                                int64_t row_stride) {
    const cubemmi_copy_job job =
        cubemmi_plan_copy(packer, block, cubemmi_word_type(block.type), rows, cols, false, words, row_stride);
    packer->unpack(&job);
}

/* The bytes in one row of a panel. */
static inline int64_t cubemmi_panel_width(const cubemmi_cpu_kernel *kernel) {
    return (int64_t)kernel->kernel.blueprint.tiling.tile.n * cubemmi_word_size(kernel->staged);
}

static void cubemmi_flip_top_bits(char *bytes, int64_t count) {
    for (int64_t i = 0; i < count; i += CUBEMMI_CACHE_LINE_BYTES) {
        for (int j = 0; j < CUBEMMI_CACHE_LINE_BYTES; j++) ((unsigned char *)bytes)[i + j] ^= 0x80;
    }
}

/* Packs a block of rhs as one panel for each tile, which the tile then reads from start to end. */
static void cubemmi_pack_panels(const cubemmi_cpu_kernel *kernel, cubemmi_matrix block, int depth, int cols,
                                char *words, int64_t panel_stride) {
    const int tile_n = kernel->kernel.blueprint.tiling.tile.n;
    cubemmi_copy_job job =
        cubemmi_plan_copy(kernel->packer, block, kernel->staged, depth, cols, true, words, cubemmi_panel_width(kernel));
    job.panel_vectors = tile_n / kernel->packer->lanes(block.type);
    job.vector_stride = panel_stride / job.panel_vectors;
    kernel->packer->pack(&job);
    if (cubemmi_flips_rhs(kernel)) cubemmi_flip_top_bits(words, cubemmi_ceil_div(cols, tile_n) * panel_stride);
}

/* The most rows of a partition that is `cols` wide. */
CUBEMMI_FOLDED int cubemmi_partition_height(const cubemmi_cpu_kernel *kernel, int cols) {
    const int rows = kernel->kernel.blueprint.tiling.tile.m;
    const bool is_slender = cols <= CUBEMMI_MAX_LANES && rows == CUBEMMI_MAX_TILE_ROWS &&
                            (kernel->staged == CUBEMM_F32 || kernel->staged == CUBEMM_F64) &&
                            cols <= kernel->packer->lanes(kernel->staged);
    return is_slender ? CUBEMMI_SLENDER_TILE_ROWS : rows;
}

/* Cuts a job of any size into partitions that are `tiles` wide. It leaves the job changed. */
CUBEMMI_FOLDED void cubemmi_multiply_blocks(const cubemmi_cpu_kernel *kernel, cubemmi_tile_job *job, int tiles) {
    const cubemm_size tile = kernel->kernel.blueprint.tiling.tile;
    const int rows = job->rows, cols = job->cols, width = tile.n * tiles;
    const int64_t size = cubemmi_word_size(kernel->staged);
    const char *const lhs = job->lhs, *const rhs = job->rhs, *const bias = job->epilogue.bias;
    char *const out = job->epilogue.out;
    for (int col = 0, first_tile = 0; col < cols; col += width, first_tile += tiles) {
        job->cols = cubemmi_min(cols - col, width);
        job->rhs = rhs + first_tile * job->rhs_tile_stride;
        const int high = cubemmi_partition_height(kernel, job->cols);
        for (int row = 0; row < rows; row += job->rows) {
            /* The last two share their rows: a low tile has too few sums to hide the multiplier's latency. */
            const int left = rows - row;
            job->rows = left <= high ? left : cubemmi_min((left + 3) / 4 * 2, high);
            job->lhs = lhs + row * job->lhs_stride;
            job->epilogue.out = out + row * job->epilogue.out_stride + col * size;
            if (bias) job->epilogue.bias = bias + row * job->epilogue.bias_stride + col * size;
            kernel->multiply(job);
        }
    }
}

enum {
    CUBEMMI_MOST_STRAY_WORDS = 2, /* of the largest size, side by side: half a vector */
    CUBEMMI_DEPTH_PER_STRAY = 16, /* repays turning one */
    CUBEMMI_MOST_STRAY_DEPTH = 512,
    CUBEMMI_LEAST_STRAY_ROWS = 16,
    CUBEMMI_STRAY_ROWS = 96 /* at a time */
};

/* Copies `count` neighbouring columns of words into rows, or back. */
static void cubemmi_turn_columns(char *rows, int64_t row_stride, const char *columns, int64_t stride, int count,
                                 int length, int size, bool back) {
    for (int i = 0; i < count; i++, rows += row_stride, columns += size) {
        if (back)
            cubemmi_move_elements((char *)(uintptr_t)columns, stride, rows, size, length, size);
        else
            cubemmi_move_elements(rows, size, columns, stride, length, size);
    }
}

/* The last few columns would leave most of a register tile's vector idle all along K. So where the instruction set has
 * dot products, they are taken off the job and multiplied as the few rows of the transposed product. */
CUBEMMI_OUTLINED void cubemmi_multiply_strays(const cubemmi_cpu_kernel *kernel, cubemmi_tile_job *job) {
    const cubemm_blueprint *const own = &kernel->kernel.blueprint;
    const cubemm_type staged = kernel->staged;
    const cubemmi_cpu_kernel *const dot =
        cubemmi_find_cpu_kernel((int)own->instruction_set, CUBEMMI_ROUTE_dot, staged, staged);
    const int size = cubemmi_element_size(staged), lanes = kernel->packer->lanes(staged), strays = job->cols % lanes;
    const int most = job->cols / lanes % 2 ? lanes / 4 : lanes / 2; /* a tile's second vector costs half its first */
    const cubemmi_tile_epilogue *const epilogue = &job->epilogue;
    const int64_t lhs_stride = (int64_t)CUBEMMI_MOST_STRAY_DEPTH * size, stride = (int64_t)CUBEMMI_STRAY_ROWS * size;
    cubemmi_word lhs[CUBEMMI_MOST_STRAY_WORDS * CUBEMMI_MOST_STRAY_DEPTH];
    cubemmi_word out[CUBEMMI_MOST_STRAY_WORDS * CUBEMMI_STRAY_ROWS],
        bias[CUBEMMI_MOST_STRAY_WORDS * CUBEMMI_STRAY_ROWS];
    if (!dot || size < 4 || !strays || strays > most || job->depth <= strays * CUBEMMI_DEPTH_PER_STRAY ||
        kernel->route > CUBEMMI_ROUTE_direct)
        return;
    job->cols -= strays;
    const int col = job->cols, tile_n = own->tiling.tile.n;
    cubemmi_turn_columns((char *)lhs, lhs_stride, job->rhs + col / tile_n * job->rhs_tile_stride + col % tile_n * size,
                         job->rhs_stride, strays, job->depth, size, false);
    for (int row = 0; row < job->rows; row += CUBEMMI_STRAY_ROWS) {
        const int count = cubemmi_min(job->rows - row, CUBEMMI_STRAY_ROWS);
        const char *const target = epilogue->out + row * epilogue->out_stride + col * size;
        const cubemmi_tile_epilogue turned = {(char *)out, epilogue->bias ? (const char *)bias : NULL, stride, stride,
                                              epilogue->coefficients};
        cubemmi_tile_job dots = *job;
        dots.rows = strays;
        dots.cols = count;
        dots.lhs = (const char *)lhs;
        dots.lhs_stride = lhs_stride;
        dots.rhs = job->lhs + row * job->lhs_stride;
        dots.rhs_stride = job->lhs_stride;
        dots.epilogue = turned;
        if (turned.coefficients->has_beta)
            cubemmi_turn_columns(turned.out, stride, target, epilogue->out_stride, strays, count, size, false);
        if (turned.bias)
            cubemmi_turn_columns((char *)bias, stride, epilogue->bias + row * epilogue->bias_stride + col * size,
                                 epilogue->bias_stride, strays, count, size, false);
        cubemmi_multiply_blocks(dot, &dots, CUBEMMI_STRAY_ROWS);
        cubemmi_turn_columns(turned.out, stride, target, epilogue->out_stride, strays, count, size, true);
    }
}

/* Dot products sum in another order, so they must not depend on whether lhs happens to be staged. And for batch
 * invariance, a row of the caller's may be a column here. */
CUBEMMI_FOLDED bool cubemmi_may_shed_strays(const cubemmi_problem *problem, bool swapped) {
    return !problem->batch_invariant && (swapped ? problem->n : problem->m) >= CUBEMMI_LEAST_STRAY_ROWS &&
           (swapped ? problem->rhs.row_stride : problem->lhs.col_stride) == 1;
}

CUBEMMI_FOLDED void cubemmi_multiply_loaded(const cubemmi_cpu_kernel *kernel, cubemmi_tile_job *job, int tiles,
                                            bool sheds_strays) {
    if (job->cols % CUBEMMI_MAX_LANES && job->depth > 3 * CUBEMMI_DEPTH_PER_STRAY / 2 &&
        job->depth <= CUBEMMI_MOST_STRAY_DEPTH && sheds_strays)
        cubemmi_multiply_strays(kernel, job);
    cubemmi_multiply_blocks(kernel, job, tiles);
}
