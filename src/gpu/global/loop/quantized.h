/* The quantized algorithm. A team keeps all but one stage of a ring of undecoded lines in flight while it multiplies
 * that one. It is swapped: the weights are its lhs, so each is decoded by one lane, however few the activations are. */
#pragma once

#include "gpu/global/load/code_loader.h"
#include "gpu/global/loop/remaking.h"
#include "gpu/global/write/epilogue.h"
#include "gpu/stage/codes_by_bytes.h"
#include "gpu/stage/codes_by_halves.h"

CUBEMMI_DEVICE cubemmi_position cubemmi_coded_origin(cubemmi_global_config global, int plane) {
    const cubemmi_position down = {plane * global.stage.tile.size.m, 0};
    return global.stage.tile.tensor_cores ? cubemmi_plane_origin(global, plane) : down;
}

/* Four lanes add up their parts of four sums, and each keeps one. */
CUBEMMI_DEVICE void cubemmi_share_out_sums(cubemmi_accumulator *sums) {
    float own = 0;
    CUBEMMI_UNROLL
    for (int i = 0; i < 4; i++) {
        float sum = sums->f32[i];
        CUBEMMI_UNROLL
        for (int distance = 1; distance < 4; distance *= 2)
            sum += cubemmi_f32_of_word(cubemmi_exchange(cubemmi_word_of_f32(sum), distance));
        if (cubemmi_lane() % 4 == i) own = sum;
    }
    sums->f32[0] = own;
}

CUBEMMI_DEVICE void cubemmi_quantized_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                          const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat,
                                          cubemmi_code_product multiply, cubemmi_unpacker unpack,
                                          cubemmi_run_decoder decode) {
    const cubemmi_stage_config stage = global.stage;
    const cubemmi_shared ring = seat.memory, last = ring + (uint32_t)(global.ring_bytes - global.stage_bytes);
    const int end = (int)(work->first_k + cubemmi_depth_of(stage, arguments, work)),
              lead = (global.stages - 1) * stage.block.k;
    cubemmi_code_source weights, activations;
    cubemmi_open_codes(&weights, stage.lhs, stage.units, arguments, work, true);
    cubemmi_open_codes(&activations, stage.rhs, stage.units, arguments, work, false);
    cubemmi_code_stage place = {ring, cubemmi_coded_origin(global, seat.plane), (uint32_t)(uintptr_t)weights.next,
                                (uint32_t)weights.stride, arguments->lhs.type == stage.lhs.type ? UINT32_MAX : 0};
    cubemmi_fetched_scales of_weights = CUBEMM_ZERO, of_activations = CUBEMM_ZERO;
    cubemmi_shared vacant = ring;
    cubemmi_prefetch_codes(stage.lhs, stage.units, &weights, arguments->lhs.prefetch_steps);
    cubemmi_zero_sums(sums, CUBEMM_F32, stage.accumulators);
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();

    CUBEMMI_ROLLED
    for (int k = (int)work->first_k; k < end + lead; k += stage.block.k) { /* of the stage that is loaded */
        const bool multiplies = k >= (int)work->first_k + lead;
        if (multiplies) {
            cubemmi_await_copies(global.stages - 2);
            if (stage.tile.warpgroup) cubemmi_yield_to_tma(); /* whose way to memory wgmma shares */
            cubemmi_sync_cube();
        }
        if (k < end) {
            cubemmi_copy_codes(stage.lhs, stage.units, &weights, cubemmi_lines_in(stage, vacant, true));
            cubemmi_copy_codes(stage.rhs, stage.units, &activations, vacant);
            cubemmi_fetch_scales(&of_weights, stage, stage.lhs, &weights, k, end - 1);
            cubemmi_fetch_scales(&of_activations, stage, stage.rhs, &activations, k, end - 1);
        }
        cubemmi_commit_copies();
        if (multiplies) {
            multiply(stage, place, unpack, sums);
            place.memory = place.memory == last ? ring : place.memory + (uint32_t)global.stage_bytes;
            place.start += (uint32_t)cubemmi_line_bytes(stage.lhs);
        }
        if (k < end) {
            cubemmi_store_scales(&of_weights, stage, stage.lhs, &arguments->coded_lhs.matrix,
                                 cubemmi_lines_in(stage, vacant, true));
            cubemmi_store_scales(&of_activations, stage, stage.rhs, &arguments->coded_rhs.matrix, vacant);
        }
        vacant = vacant == last ? ring : vacant + (uint32_t)global.stage_bytes;
    }
    if (!stage.tile.tensor_cores) cubemmi_share_out_sums(sums);
    cubemmi_remake_sums(stage, arguments, work, decode, place.origin, sums);
    cubemmi_sync_cube(); /* the writer takes over the ring's memory */
}

/* The row's product, its unpacker and its decoder. */
/* clang-format off */
#define CUBEMMI_ROW_TILE config.global.stage.tile
#define CUBEMMI_UNPACKER_IF(type, name) CUBEMMI_ROW_TILE.weights == (type) ? cubemmi_unpack_##name :
#define CUBEMMI_DECODER_IF(type, name, ...) CUBEMMI_ROW_TILE.weights == (type) ? cubemmi_run_of_##name :
#define CUBEMMI_QUANTIZED_PARTS \
    (CUBEMMI_ROW_TILE.core_scales         ? cubemmi_multiply_block_scaled \
     : CUBEMMI_ROW_TILE.takes_minifloats  ? cubemmi_multiply_minifloats \
     : CUBEMMI_ROW_TILE.narrows           ? cubemmi_multiply_by_bytes \
     : CUBEMMI_ROW_TILE.multiplies_factors ? cubemmi_multiply_with_factors \
                                                      : cubemmi_multiply_by_halves), \
    (CUBEMMI_CODED_WEIGHTS(CUBEMMI_UNPACKER_IF) (cubemmi_unpacker)NULL), \
    (CUBEMMI_BLOCK_FORMATS(CUBEMMI_DECODER_IF) (cubemmi_run_decoder)NULL)
/* clang-format on */
