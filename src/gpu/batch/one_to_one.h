/* The batch level deals items to teams, and each cubemmi_run_* in this folder is the whole body of a kernel.
 *
 * One to one: a team does one item, and the hardware starts cubes as others end. */
#pragma once

#include "gpu/config/batch.h"
#include "gpu/global/loop/quantized.h"
#include "gpu/global/order.h"
#include "gpu/global/write/epilogue.h"

/* Sums a block, and returns whether this unit has anything to write. The seat's memory is the team's ring. */
typedef bool (*cubemmi_main_loop)(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                  const cubemmi_work *work, cubemmi_accumulator *sums, cubemmi_seat seat);

CUBEMMI_DEVICE void cubemmi_do_block(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                     const cubemmi_work *work, cubemmi_seat seat, cubemmi_main_loop sum,
                                     cubemmi_writer writer) {
    cubemmi_accumulator sums;
    if (!sum(global, arguments, work, &sums, seat)) return;
    seat.memory += (uint32_t)(seat.plane * global.writer.plane_bytes);
    writer(global, arguments, work, &sums, seat);
}

/* Returns whether the team has a block. The main loop waits for earlier kernels itself, so that it can prefetch first.
 */
CUBEMMI_DEVICE bool cubemmi_find_own_work(cubemmi_work *work, cubemmi_batch_config batch, const cubemmi_grid *grid,
                                          int team) {
    const int64_t item = (grid->first_cube + cubemmi_cube()) * batch.teams + team;
    if (item >= grid->items) return false;
    if (grid->waits_first) cubemmi_await_earlier_kernels();
    *work = cubemmi_locate(batch.global, grid, item);
    return !cubemmi_is_surplus(batch.global.stage.block, grid, work);
}

CUBEMMI_DEVICE void cubemmi_run_one_to_one(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                           cubemmi_main_loop sum, cubemmi_writer writer) {
    const cubemmi_stage_config stage = batch.global.stage;
    const int team = batch.teams > 1 ? cubemmi_plane() : 0;
    cubemmi_work work = CUBEMM_ZERO;
    if (!cubemmi_find_own_work(&work, batch, &arguments->grid, team)) return;
    const cubemmi_seat seat = {cubemmi_unit() % stage.units / stage.tile.plane_size,
                               cubemmi_shared_memory() + (uint32_t)(team * batch.team_bytes)};
    cubemmi_do_block(batch.global, arguments, &work, seat, sum, writer);
}

/* The same for the quantized algorithm, whose loop has parts of its own. */
CUBEMMI_DEVICE void cubemmi_run_codes(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                      cubemmi_code_product multiply, cubemmi_unpacker unpack,
                                      cubemmi_run_decoder decode, cubemmi_writer writer) {
    cubemmi_seat seat = {cubemmi_plane(), cubemmi_shared_memory()};
    cubemmi_work work = CUBEMM_ZERO;
    cubemmi_accumulator sums;
    if (!cubemmi_find_own_work(&work, batch, &arguments->grid, 0)) return;
    cubemmi_quantized_sum(batch.global, arguments, &work, &sums, seat, multiply, unpack, decode);
    seat.memory += (uint32_t)(seat.plane * batch.global.writer.plane_bytes);
    writer(batch.global, arguments, &work, &sums, seat);
}
