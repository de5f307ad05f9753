/* How a kernel walks a problem: its blocks, and the scratch memory that they need. A walk depends on nothing but the
 * kernel and the problem, which is why any number of threads sums K alike. */

enum {
    CUBEMMI_PAGE_BYTES = 4096,         /* hardware prefetches well along lines that are this long */
    CUBEMMI_REUSED_LHS_COLS = 512,     /* this many columns repay packing an lhs that could be read in place */
    CUBEMMI_LOOKAHEAD_BYTES = 1 << 18, /* a larger block would leave the level-2 cache before its turn */
    CUBEMMI_PARTIAL_SUM_BYTES = 1 << 21
};

typedef struct cubemmi_matrices {
    cubemmi_matrix lhs, rhs, out, bias;
} cubemmi_matrices;

/* A part of a thread's scratch memory. */
typedef struct cubemmi_stage {
    bool used;
    int64_t offset, stride;
} cubemmi_stage;

typedef struct cubemmi_walk {
    const cubemmi_cpu_kernel *kernel;
    int64_t m, n, k;          /* as the kernel sees them, which a swapped one does transposed */
    cubemmi_matrices strides; /* without data */
    cubemm_size block;
    int partition_tiles;
    int64_t band; /* rows that pass one block of rhs */
    cubemmi_stage lhs, rhs, out, bias;
    int64_t scratch_bytes;
    bool prefetches_lhs, prefetches_rhs;
    cubemmi_scales first, later; /* for the first block of K, and for those that add to it */
} cubemmi_walk;

static inline void cubemmi_set_word(cubemmi_word *word, cubemm_type input, double value) {
    if (input == CUBEMM_F64)
        word->f64 = value;
    else if (cubemmi_word_type(input) == CUBEMM_I64)
        word->i64 = (int64_t)value;
    else if (cubemmi_is_integer(input))
        word->i32 = (int32_t)value;
    else
        word->f32 = (float)value;
}

static inline void cubemmi_set_scales(cubemmi_scales *scales, cubemm_type input, double alpha, double beta) {
    cubemmi_set_word(&scales->alpha, input, alpha);
    cubemmi_set_word(&scales->beta, input, beta);
    scales->has_alpha = alpha != 1;
    scales->has_beta = beta != 0;
}

static inline void cubemmi_set_strides(cubemmi_matrix *matrix, const cubemm_operand *operand, bool swapped) {
    const int size = cubemmi_size_of(operand->type);
    matrix->data = NULL;
    matrix->type = cubemmi_kernel_type(operand->type);
    matrix->row_stride = (swapped ? operand->col_stride : operand->row_stride) * size;
    matrix->col_stride = (swapped ? operand->row_stride : operand->col_stride) * size;
}

/* The size of the fewest equal blocks, none above the limit, that cover an extent. The limit is a multiple too. */
static inline int cubemmi_even_block(int64_t extent, int limit, int multiple) {
    if (extent <= limit) return (int)extent;
    return (int)cubemmi_round_up(cubemmi_ceil_div(extent, cubemmi_ceil_div(extent, limit)), multiple);
}

/* A partition's part of rhs is sized for the level-2 cache. What one of its sides does not use, the other gets. */
static inline void cubemmi_choose_blocks(cubemmi_walk *walk, bool batch_invariant) {
    const cubemm_blueprint *const blueprint = &walk->kernel->kernel.blueprint;
    const cubemm_tiling *const tiling = &blueprint->tiling;
    const int width = tiling->tile.n * tiling->partition.n;
    int depth = tiling->tile.k * tiling->partition.k;
    walk->block.m = (int)cubemmi_min64(walk->m, (int64_t)tiling->tile.m * tiling->stage.m);
    walk->block.n = cubemmi_even_block(walk->n, width * tiling->stage.n, tiling->tile.n);
    if (blueprint->swapped && !batch_invariant)
        depth *= cubemmi_max(width / cubemmi_max(walk->block.n, tiling->tile.n), 1);
    walk->block.k = cubemmi_even_block(walk->k, depth, cubemmi_min(depth, CUBEMMI_LOOKAHEAD_STEPS));
    walk->partition_tiles = tiling->partition.n;
    if (walk->block.n > width && walk->k) walk->partition_tiles *= depth / walk->block.k;
}

/* Sets aside `rows` of at least `bytes` each. An odd number of cache lines apart, rows do not evict each other. */
static inline cubemmi_stage cubemmi_reserve(cubemmi_walk *walk, bool used, int64_t rows, int64_t bytes) {
    cubemmi_stage stage = {used, walk->scratch_bytes, 0};
    if (!used) return stage;
    stage.stride = cubemmi_round_up(bytes, CUBEMMI_CACHE_LINE_BYTES) | CUBEMMI_CACHE_LINE_BYTES;
    walk->scratch_bytes += rows * stage.stride;
    return stage;
}

static inline void cubemmi_reserve_inputs(cubemmi_walk *walk) {
    const cubemm_blueprint *const blueprint = &walk->kernel->kernel.blueprint;
    const cubemm_size block = walk->block;
    const int tile_n = blueprint->tiling.tile.n, size = cubemmi_word_size(blueprint->lhs);
    const bool packs_rhs = walk->k && blueprint->algorithm == CUBEMM_ALGORITHM_PACKED;
    const bool packs_lhs =
        walk->k && (!cubemmi_holds_words(walk->strides.lhs) || (packs_rhs && block.n >= CUBEMMI_REUSED_LHS_COLS));
    const int64_t words = packs_lhs || packs_rhs ? cubemmi_ceil_div(block.k, walk->kernel->group(blueprint->lhs)) : 0;
    walk->rhs =
        cubemmi_reserve(walk, packs_rhs, packs_rhs ? cubemmi_ceil_div(block.n, tile_n) : 0, words * size * tile_n);
    walk->lhs = cubemmi_reserve(walk, packs_lhs, block.m, words * size);
    /* Only the larger operand is worth prefetching. */
    walk->prefetches_rhs = walk->m <= walk->n && block.n * block.k * size <= CUBEMMI_LOOKAHEAD_BYTES;
    walk->prefetches_lhs = !walk->prefetches_rhs && walk->m * walk->k > CUBEMMI_LOOKAHEAD_BYTES / 4 &&
                           (packs_lhs || block.k * size < CUBEMMI_PAGE_BYTES);
}

/* Partial sums that out cannot hold wait in a stage for the next block of K, and its size bounds the band. */
static inline void cubemmi_reserve_outputs(cubemmi_walk *walk) {
    const cubemmi_matrix out = walk->strides.out, bias = walk->strides.bias;
    const cubemm_size block = walk->block;
    const int64_t row_bytes = (int64_t)block.n * cubemmi_word_size(out.type);
    const bool packs_out = !cubemmi_holds_words(out), keeps_sums = packs_out && walk->k > block.k;
    walk->band = walk->m;
    if (keeps_sums)
        walk->band = cubemmi_min64(walk->m, cubemmi_ceil_div(CUBEMMI_PARTIAL_SUM_BYTES / row_bytes, block.m) * block.m);
    walk->out = cubemmi_reserve(walk, packs_out, keeps_sums ? walk->band : block.m, row_bytes);
    walk->bias =
        cubemmi_reserve(walk, bias.type && !cubemmi_holds_words(bias), bias.row_stride ? block.m : 1, row_bytes);
}

static void cubemmi_plan_walk(cubemmi_walk *walk, const cubemmi_cpu_kernel *kernel, const cubemm_problem *problem) {
    const bool swapped = kernel->kernel.blueprint.swapped;
    walk->kernel = kernel;
    walk->m = swapped ? problem->n : problem->m;
    walk->n = swapped ? problem->m : problem->n;
    walk->k = problem->k;
    cubemmi_set_strides(&walk->strides.lhs, swapped ? &problem->rhs : &problem->lhs, swapped);
    cubemmi_set_strides(&walk->strides.rhs, swapped ? &problem->lhs : &problem->rhs, swapped);
    cubemmi_set_strides(&walk->strides.out, &problem->out, swapped);
    cubemmi_set_strides(&walk->strides.bias, &problem->bias, swapped);
    cubemmi_set_scales(&walk->first, problem->lhs.type, problem->alpha, problem->beta);
    cubemmi_set_scales(&walk->later, problem->lhs.type, problem->alpha, 1);
    walk->scratch_bytes = 0;
    cubemmi_choose_blocks(walk, problem->batch_invariant);
    cubemmi_reserve_inputs(walk);
    cubemmi_reserve_outputs(walk);
}
