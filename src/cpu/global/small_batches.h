/* The small kernel's batches that come from memory. Hardware does not foresee the order in which tiles read them, so
 * a page or so is prefetched while the last is multiplied. */
#pragma once

#include "cpu/global/small.h"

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
    return cubemmi_bounded_product(bytes, batches) > CUBEMMI_FAR_BYTES &&
           bytes <= (cubemmi_can_cut_bands(product) ? 32 : 2) * CUBEMMI_FAR_STEP_BYTES;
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
            cubemmi_prefetch_bytes(first.lhs, step.lhs + band * lhs_share, lhs_share);
            cubemmi_prefetch_bytes(first.rhs, step.rhs + band * rhs_share, rhs_share);
            cubemmi_prefetch_bytes(first.out, step.out + band * out_share, out_share);
            cubemmi_call_small(cubemmi_pick_small(product, &part), product, &part, at);
        }
    }
}
