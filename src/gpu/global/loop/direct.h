/* The direct algorithm, for a few rows of lhs: each plane streams a few columns of rhs straight into registers. */
#pragma once

#include "gpu/global/window.h"
#include "gpu/global/write/epilogue.h"
#include "gpu/tile/plane_vec.h"

/* This lane's first vector in row 0 of an input. */
CUBEMMI_DEVICE const char *cubemmi_direct_start(const cubemmi_view *input, const cubemmi_work *work) {
    return cubemmi_matrix_of(input, work->batch) + work->first_k * input->col_stride +
           cubemmi_lane() * CUBEMMI_VECTOR_BYTES;
}

/* Rows past the edge read the last one, and are never stored. */
CUBEMMI_DEVICE int64_t cubemmi_direct_row(const cubemmi_view *input, int64_t index, bool checked) {
    return checked ? cubemmi_min64(index, input->rows - 1) : index;
}

CUBEMMI_DEVICE bool cubemmi_direct_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                       const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat) {
    const cubemmi_stage_config stage = global.stage;
    const bool checked = global.bounds == CUBEMM_BOUNDS_CHECKED;
    const int64_t col = work->col + seat.plane * stage.partition.n;
    const cubemm_size partition = stage.partition;
    if (global.bounds == CUBEMM_BOUNDS_TERMINATE && col >= arguments->rhs.rows) return false;
    cubemmi_zero_sums(sums, stage.tile.accumulator, stage.accumulators);
    const int size = cubemmi_size_of(stage.lhs.type), tile_bytes = stage.tile.size.k * size;
    const int64_t bytes = cubemmi_depth_of(stage, arguments, work) * size - cubemmi_lane() * CUBEMMI_VECTOR_BYTES;
    const char *lhs[CUBEMMI_MAX_DIRECT_VECTORS], *rhs[CUBEMMI_MAX_DIRECT_VECTORS];
    const cubemmi_view *const a = &arguments->lhs, *const b = &arguments->rhs;
    const char *const lhs_start = cubemmi_direct_start(a, work), *const rhs_start = cubemmi_direct_start(b, work);
    CUBEMMI_UNROLL
    for (int m = 0; m < partition.m; m++)
        lhs[m] = lhs_start + cubemmi_row_at(a, cubemmi_direct_row(a, work->row + m, checked)) * a->row_stride;
    CUBEMMI_UNROLL
    for (int n = 0; n < partition.n; n++) {
        rhs[n] = rhs_start + cubemmi_direct_row(b, col + n, checked) * b->row_stride;
        CUBEMMI_ROLLED
        for (int k = 0; k < arguments->rhs.prefetch_steps * partition.k && k * tile_bytes < bytes; k++)
            cubemmi_prefetch(rhs[n] + k * tile_bytes);
    }
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();

    CUBEMMI_ROLLED
    for (int64_t done = 0; done < bytes; done += partition.k * tile_bytes) {
        const int left = cubemmi_left_of(bytes, done);
        cubemmi_vector columns[CUBEMMI_MAX_DIRECT_VECTORS];
        CUBEMMI_UNROLL
        for (int i = 0; i < partition.k * partition.n; i++) {
            const int offset = i / partition.n * tile_bytes;
            columns[i] = cubemmi_load_global(rhs[i % partition.n] + done + offset, CUBEMMI_VECTOR_BYTES,
                                             !checked || offset < left);
        }
        CUBEMMI_UNROLL
        for (int i = 0; i < partition.k * partition.m; i++) {
            const int k = i / partition.m, m = i % partition.m;
            const cubemmi_vector row = cubemmi_load_global(lhs[m] + done + k * tile_bytes, CUBEMMI_VECTOR_BYTES,
                                                           !checked || k * tile_bytes < left);
            CUBEMMI_UNROLL
            for (int n = 0; n < partition.n; n++)
                cubemmi_plane_vec_multiply(stage, sums, m * partition.n + n, row, columns[k * partition.n + n]);
        }
    }
    return true;
}
