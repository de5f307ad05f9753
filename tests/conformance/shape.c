#include "shape.h"

enum { SMALL_LEVEL_CORES = 8 };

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
static int64_t blocks_past_device(const cubemm_blueprint *blueprint, int64_t block_area, level size, int64_t cores) {
    const int64_t resident = (int64_t)blueprint->teams * (block_area * blueprint->teams <= 8192 ? 2 : 1);
    if (blueprint->algorithm != CUBEMM_ALGORITHM_SPECIALIZED) return size == LEVEL_SMALL ? 3 : 21;
    if (size == LEVEL_SMALL) return resident * (cores < SMALL_LEVEL_CORES ? cores : SMALL_LEVEL_CORES) + 1;
    return resident * cores * 2 + 1;
}

void resolve_shape(test_case *test, const cubemm_blueprint *blueprint, level size, int cores) {
    const cubemm_tiling *const tiling = &blueprint->tiling;
    const int64_t tiling_m = (int64_t)tiling->tile.m * tiling->partition.m * tiling->stage.m;
    const int64_t tiling_n = (int64_t)tiling->tile.n * tiling->partition.n * tiling->stage.n;
    const int64_t block_m = blueprint->swapped ? tiling_n : tiling_m,
                  block_n = blueprint->swapped ? tiling_m : tiling_n;
    const int64_t block_k = (int64_t)tiling->tile.k * tiling->partition.k * tiling->stage.k;
    const int64_t splits = at_least_one(test->schedule.cluster_splits) * at_least_one(test->schedule.workspace_splits);
    if (test->m == PAST_DEVICE) {
        const int64_t blocks = blocks_past_device(blueprint, block_m * block_n, size, cores);
        int64_t rows = 3;
        while (rows * rows < blocks) rows += 2;
        test->m = odd_extent(block_m, rows - 1);
        test->n = even_extent(block_n, (blocks - 1) / rows, 8);
    }
    test->m = resolve_extent(test->m, block_m, 8, 0, 0);
    test->n = resolve_extent(test->n, block_n, 8, 0, 0);
    test->k =
        resolve_extent(test->k, block_k, 16 / (int64_t)cubemm_type_size(blueprint->lhs), blueprint->stages, splits);
}
