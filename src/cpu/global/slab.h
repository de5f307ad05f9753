/* A slab is a part of rhs that is packed ahead of its use: by all the workers together, or once for many calls. */
#pragma once

#include "cpu/global/walk.h"

/* For each block of K in turn, it holds the panels of all its columns. Its spans start at a tile and at a block. */
typedef struct cubemmi_slab {
    char *panels;
    cubemmi_interval cols, depth;
} cubemmi_slab;

static inline int64_t cubemmi_panels_across(const cubemmi_walk *walk, int64_t cols) {
    return cubemmi_ceil_div(cols, walk->kernel->kernel.blueprint.tiling.tile.n);
}

static inline int64_t cubemmi_count_panels(const cubemmi_walk *walk, int64_t cols, int64_t depth) {
    return cubemmi_panels_across(walk, cols) * cubemmi_ceil_div(depth, walk->block.k);
}

static inline char *cubemmi_find_panel(const cubemmi_walk *walk, const cubemmi_slab *slab, int64_t k, int64_t col) {
    const int64_t above = cubemmi_count_panels(walk, slab->cols.end - slab->cols.first, k - slab->depth.first);
    return slab->panels + (above + cubemmi_panels_across(walk, col - slab->cols.first)) * walk->rhs.stride;
}

/* Packs some of a slab's panels, counted in the order in which they lie. */
static void cubemmi_fill_slab(const cubemmi_walk *walk, const cubemmi_slab *slab, const cubemmi_matrix *rhs,
                              cubemmi_interval panels) {
    const int tile_n = walk->kernel->kernel.blueprint.tiling.tile.n;
    const int64_t across = cubemmi_panels_across(walk, slab->cols.end - slab->cols.first);
    for (int64_t panel = panels.first; panel < panels.end;) {
        const int64_t k = slab->depth.first + panel / across * walk->block.k;
        const int64_t col = slab->cols.first + panel % across * tile_n;
        const int64_t cols =
            cubemmi_min64(cubemmi_min64((panels.end - panel) * tile_n, slab->cols.end - col), walk->block.n);
        cubemmi_pack_panels(walk->kernel, cubemmi_block_at(rhs, k, col), (int)cubemmi_min64(walk->k - k, walk->block.k),
                            (int)cols, slab->panels + panel * walk->rhs.stride, walk->panel_width, walk->rhs.stride);
        panel += cubemmi_panels_across(walk, cols);
    }
}
