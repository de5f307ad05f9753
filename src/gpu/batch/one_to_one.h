/* The batch level deals items to teams, and each cubemmi_run_* in this folder is the whole body of a kernel.
 *
 * One to one: a team does one item, and the hardware starts cubes as others end. */
#pragma once

#include "gpu/config/batch.h"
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

/* The main loop waits for earlier kernels itself, so that it can prefetch first. */
CUBEMMI_DEVICE void cubemmi_run_one_to_one(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                           cubemmi_main_loop sum, cubemmi_writer writer) {
    const cubemmi_stage_config stage = batch.global.stage;
    const int team = batch.teams > 1 ? cubemmi_plane() : 0;
    const int64_t item = (arguments->grid.first_cube + cubemmi_cube()) * batch.teams + team;
    if (item >= arguments->grid.items) return;
    if (arguments->grid.reads_lists) cubemmi_await_earlier_kernels();
    const cubemmi_work work = cubemmi_locate(batch.global, &arguments->grid, item);
    const cubemmi_seat seat = {cubemmi_unit() % stage.units / stage.tile.plane_size,
                               cubemmi_shared_memory() + (uint32_t)(team * batch.team_bytes)};
    if (!cubemmi_is_surplus(&arguments->grid, &work))
        cubemmi_do_block(batch.global, arguments, &work, seat, sum, writer);
}
