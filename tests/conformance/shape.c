#include "shape.h"
#include "routes.h"

enum {
    SMALL_LEVEL_CORES = 8,
    NOMINAL_CPU_BLOCK = 48,
    VECTOR_BYTES = 16,
    OUT_VECTOR = 8 /* elements in a vector of the narrowest out */
};

static int64_t at_least_one(int64_t count) {
    return count > 1 ? count : 1;
}

/* Whole blocks, and then some five eighths of one, so that the edge cuts through a tile and not between two. */
static int64_t odd_extent(int64_t block, int64_t whole) {
    const int64_t extent = (whole * block + block * 5 / 8) | 1;
    return extent > 1 ? extent : 3;
}

static int64_t even_extent(int64_t block, int64_t whole, int64_t vector) {
    return at_least_one((whole * block + block * 5 / 8) / vector | (block > 2 * vector)) * vector;
}

static int64_t resolve_extent(int64_t extent, int64_t block, int64_t vector, int64_t stages, int64_t splits) {
    switch (extent) {
    case PART: return odd_extent(block, 0);
    case PART_EVEN: return even_extent(block, 0, vector);
    case BLOCK: return block;
    case BLOCKS_2: return 2 * block;
    case BLOCKS_3: return 3 * block;
    case BLOCK_AND_A_HALF: return block + block / 2;
    case BLOCK_LESS_ONE: return at_least_one(block - 1);
    case BLOCK_AND_ONE: return block + 1;
    case RAGGED: return odd_extent(block, 1);
    case RAGGED_EVEN: return even_extent(block, 1, vector);
    case SEVERAL: return odd_extent(block, 2);
    case SEVERAL_EVEN: return even_extent(block, 2, vector);
    case PAST_RING: return even_extent(block, stages + 1, vector);
    case PAST_SPLITS: return even_extent(block, splits, vector);
    default: return extent;
    }
}

/* Only persistent kernels give a cube several blocks. Small ones are resident twice over. */
static int64_t blocks_past_device(const cubemm_blueprint *blueprint, cubemm_size block, level size, int64_t cores) {
    const int64_t resident = (int64_t)blueprint->teams * (block.m * block.n * blueprint->teams <= 8192 ? 2 : 1);
    if (blueprint->algorithm != CUBEMM_ALGORITHM_PERSISTENT) return size == LEVEL_SMALL ? 3 : 21;
    if (size == LEVEL_SMALL) return resident * (cores < SMALL_LEVEL_CORES ? cores : SMALL_LEVEL_CORES) + 1;
    return resident * cores * 2 + 1;
}

/* Along the problem's axes. */
static cubemm_size block_of(const cubemm_blueprint *blueprint) {
    const cubemm_tiling *const tiling = &blueprint->tiling;
    const int m = tiling->tile.m * tiling->partition.m * tiling->stage.m;
    const int n = tiling->tile.n * tiling->partition.n * tiling->stage.n;
    const cubemm_size block = {blueprint->swapped ? n : m, blueprint->swapped ? m : n,
                               tiling->tile.k * tiling->partition.k * tiling->stage.k};
    return block;
}

/* A CPU's blocks fill its caches. A case keeps the true size along one of the axes where it spans a block. */
static cubemm_size shrink_cpu_block(cubemm_size block, const test_case *test, int turn) {
    int *const sizes[] = {&block.m, &block.n, &block.k};
    const int64_t extents[] = {test->groups.present ? test->groups.rows[1] : test->m, test->n, test->k};
    bool kept = false;
    for (int step = 0; step < 3; step++) {
        const int axis = (turn + step) % 3;
        if (*sizes[axis] <= NOMINAL_CPU_BLOCK) continue;
        if (!kept && extents[axis] <= BLOCK)
            kept = true;
        else
            *sizes[axis] = NOMINAL_CPU_BLOCK;
    }
    return block;
}

void resolve_shape(test_case *test, const cubemm_blueprint *blueprint, level size, int cores, int turn) {
    const int64_t splits = at_least_one(test->schedule.cluster_splits) * at_least_one(test->schedule.workspace_splits);
    const int64_t k_vector = VECTOR_BYTES / (int64_t)cubemm_type_size(blueprint->lhs);
    grouping *const groups = &test->groups;
    cubemm_size block = block_of(blueprint);
    if (blueprint->plane_size == 1 && !test->true_blocks) block = shrink_cpu_block(block, test, turn);
    if (test->m == PAST_DEVICE) {
        const int64_t blocks = blocks_past_device(blueprint, block, size, cores);
        int64_t rows = 3;
        while (rows * rows < blocks) rows += 2;
        test->m = odd_extent(block.m, rows - 1);
        test->n = even_extent(block.n, (blocks - 1) / rows, OUT_VECTOR);
    }
    test->m = resolve_extent(test->m, block.m, OUT_VECTOR, 0, 0);
    for (int i = 0; i < GROUP_CYCLE; i++) groups->rows[i] = resolve_extent(groups->rows[i], block.m, OUT_VECTOR, 0, 0);
    groups->gathers_from = resolve_extent(groups->gathers_from, block.m, OUT_VECTOR, 0, 0);
    test->m += count_places(groups, test->batch[0]);
    test->n = resolve_extent(test->n, block.n, OUT_VECTOR, 0, 0);
    test->k = resolve_extent(test->k, block.k, k_vector, blueprint->stages, splits);
}
