/* The small kernel's batches that come from memory. Hardware does not foresee the order in which tiles read them, and a
 * Zen 5 learns nothing from masked loads and stores. So a page or so is prefetched while the last is multiplied. */
#pragma once

#include "cpu/global/small.h"

enum {
    CUBEMMI_FAR_BATCH_BYTES = 16 << 20, /* in all; in level 3, prefetching costs a tenth */
    CUBEMMI_FAR_STEP_BYTES = 4096       /* of all three operands; more would not be on its way at once */
};

/* Whether tiles read and write the caller's rows, so that any band of them is as cheap as all. */
CUBEMMI_FOLDED bool cubemmi_can_cut_bands(const cubemmi_small *product) {
    return !product->stages && !product->swaps && !product->dots;
}

/* Only matrices that follow each other closely are prefetched. Transposing rhs reads it in order, and needs no help. */
static inline bool cubemmi_has_far_batches(const cubemmi_small *product, const cubemmi_small_run *run,
                                           int64_t batches) {
    if (run->count == 1 || product->has_blocks || (product->stages && !product->dots)) return false;
    const uint64_t most = 2 * (uint64_t)cubemmi_bytes_of_product(product, run->rows, run->cols);
    if ((uint64_t)run->lhs > most || (uint64_t)run->rhs > most || (uint64_t)run->out > most) return false;
    const int64_t bytes = run->lhs + run->rhs + run->out;
    return cubemmi_bounded_product(bytes, batches) > CUBEMMI_FAR_BATCH_BYTES &&
           bytes <= (cubemmi_can_cut_bands(product) ? 32 : 2) * CUBEMMI_FAR_STEP_BYTES;
}

/* The share of this index of an operand's next step. Hardware runs ahead only if one operand follows another. */
CUBEMMI_FOLDED void cubemmi_prefetch_share(const char *step, int64_t step_bytes, int64_t share_bytes, int index) {
    const uintptr_t first = (uintptr_t)step + (uintptr_t)(step_bytes + index * share_bytes);
    for (int64_t i = 0; i < share_bytes; i += CUBEMMI_CACHE_LINE_BYTES) cubemmi_prefetch_line(first + (uintptr_t)i);
}

/* A step is several tiny matrices, or one larger matrix in bands of rows. */
static void cubemmi_prefetch_and_multiply(const cubemmi_small *product, const cubemmi_small_run *run, const char *lhs,
                                          const char *rhs, char *out, const char *bias) {
    const int64_t together =
        cubemmi_max64(CUBEMMI_FAR_STEP_BYTES / cubemmi_max64(run->lhs + run->rhs + run->out, 1), 1);
    const int highest =
        together == 1 && cubemmi_can_cut_bands(product)
            ? cubemmi_min(cubemmi_highest_band(product, run->rows, run->cols), 2 * CUBEMMI_SMALL_TILE_ROWS)
            : run->rows;
    const cubemmi_heights bands = cubemmi_even_heights(run->rows, highest);
    const cubemmi_small_run step = {
        0, 0, 1, together * run->lhs, together * run->rhs, together * run->out, together * run->bias};
    const int64_t lhs_share = step.lhs / bands.count, rhs_share = step.rhs / bands.count;
    const int64_t out_share = step.out / bands.count;
    cubemmi_small untoured = *product;
    untoured.has_tour = false;
    if (bands.count > 1) product = &untoured;
    cubemmi_small_place first = {lhs, rhs, out, bias};
    cubemmi_small_run part = *run;
    for (int64_t left = run->count; left; left -= part.count, first = cubemmi_next_product(first, &step)) {
        cubemmi_small_place at = first;
        part.count = cubemmi_min64(left, together);
        for (int band = 0; band < bands.count; band++, at = cubemmi_rows_on(product, at, part.rows)) {
            part.rows = bands.rows + (band < bands.taller);
            cubemmi_prefetch_share(first.lhs, step.lhs, lhs_share, band);
            cubemmi_prefetch_share(first.rhs, step.rhs, rhs_share, band);
            cubemmi_prefetch_share(first.out, step.out, out_share, band);
            cubemmi_call_small(cubemmi_pick_small(product, &part), product, &part, at);
        }
    }
}
