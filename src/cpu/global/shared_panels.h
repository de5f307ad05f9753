/* Shared panels are a part of rhs that is packed ahead of its use: by all the workers together, or once for many calls.
 */
#pragma once

#include "cpu/global/config.h"

/* For each block of K in turn, it holds the panels of all its columns. Its spans start at a tile and at a block. */
typedef struct cubemmi_shared_panels {
    char *panels;
    cubemmi_interval cols, depth;
} cubemmi_shared_panels;

static inline int64_t cubemmi_panels_across(const cubemmi_cpu_global_config *global, int64_t cols) {
    return cubemmi_ceil_div(cols, global->kernel->kernel.blueprint.tiling.tile.n);
}

static inline int64_t cubemmi_count_panels(const cubemmi_cpu_global_config *global, int64_t cols, int64_t depth) {
    return cubemmi_panels_across(global, cols) * cubemmi_ceil_div(depth, global->block.k);
}

static inline char *cubemmi_find_panel(const cubemmi_cpu_global_config *global, const cubemmi_shared_panels *shared,
                                       int64_t k, int64_t col) {
    const int64_t above = cubemmi_count_panels(global, shared->cols.end - shared->cols.first, k - shared->depth.first);
    return shared->panels + (above + cubemmi_panels_across(global, col - shared->cols.first)) * global->rhs.stride;
}

/* Packs some of the shared panels, counted in the order in which they lie. */
static void cubemmi_fill_shared_panels(const cubemmi_cpu_global_config *global, const cubemmi_shared_panels *shared,
                                       const cubemmi_matrix *rhs, cubemmi_interval panels) {
    const int tile_n = global->kernel->kernel.blueprint.tiling.tile.n;
    const int64_t across = cubemmi_panels_across(global, shared->cols.end - shared->cols.first);
    for (int64_t panel = panels.first; panel < panels.end;) {
        const int64_t k = shared->depth.first + panel / across * global->block.k;
        const int64_t col = shared->cols.first + panel % across * tile_n;
        const int64_t cols =
            cubemmi_min64(cubemmi_min64((panels.end - panel) * tile_n, shared->cols.end - col), global->block.n);
        cubemmi_pack_panels(global->kernel, cubemmi_block_at(rhs, k, col),
                            (int)cubemmi_min64(global->k - k, global->block.k), (int)cols,
                            shared->panels + panel * global->rhs.stride, global->panel_width, global->rhs.stride);
        panel += cubemmi_panels_across(global, cols);
    }
}
