/* A kernel whose instruction flushes subnormals must not meet small elements. Packing notes the least exponent of each
 * panel in the panel's last word, so the note goes wherever the panel does. */
#pragma once

#include "cpu/config/stage.h"

static inline int cubemmi_words_along(const cubemmi_cpu_kernel *kernel, int depth) {
    return (depth * cubemmi_element_size(kernel->staged) + 3) / 4;
}

static void cubemmi_note_exponents(const cubemmi_cpu_kernel *kernel, int depth, int cols, char *panel, int64_t width,
                                   int64_t panel_stride) {
    const int tile_n = kernel->kernel.blueprint.tiling.tile.n, size = cubemmi_word_size(kernel->staged);
    const int rows = cubemmi_words_along(kernel, depth);
    for (; cols > 0; cols -= tile_n, panel += panel_stride) {
        const int count = cubemmi_min(cols, tile_n);
        const bool is_dense = count * size == width; /* and so is one long row */
        const int least = kernel->set->flush_guard->least_exponent(panel, width, is_dense ? 1 : rows,
                                                                   is_dense ? rows * count : count);
        memcpy(panel + panel_stride - sizeof least, &least, sizeof least);
    }
}

/* The tile for inputs that are both staged. */
static cubemmi_tile_function *cubemmi_guard_tile(const cubemmi_cpu_kernel *kernel, const cubemmi_tile_args *args) {
    const cubemmi_flush_guard *const guard = kernel->set->flush_guard;
    if (args->depth == 0) return kernel->multiply;
    const int lhs =
        guard->least_exponent(args->lhs, args->lhs_stride, args->rows, cubemmi_words_along(kernel, args->depth));
    int rhs = INT32_MAX;
    for (int panel = 0; panel * kernel->kernel.blueprint.tiling.tile.n < args->cols; panel++) {
        int noted;
        memcpy(&noted, args->rhs + (panel + 1) * args->rhs_tile_stride - sizeof noted, sizeof noted);
        rhs = cubemmi_min(rhs, noted);
    }
    return guard->is_exact(lhs, rhs) ? kernel->multiply : guard->multiply;
}
