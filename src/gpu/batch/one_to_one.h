/* The batch level deals items to teams, and each cubemmi_run_* in this folder is the whole body of a kernel.
 *
 * One to one: a team does one item, and the hardware starts cubes as others end. */
#pragma once

#include "gpu/config/batch.h"
#include "gpu/global/loop/direct.h"
#include "gpu/global/loop/multistage.h"
#include "gpu/global/order.h"

CUBEMMI_DEVICE void cubemmi_run_direct(cubemmi_batch_config batch, const cubemmi_arguments *arguments) {
    const int64_t item = arguments->grid.first_cube + cubemmi_cube();
    if (item >= arguments->grid.items) return;
    if (arguments->grid.reads_lists) cubemmi_await_earlier_kernels();
    const cubemmi_work work = cubemmi_locate(batch.global, &arguments->grid, item);
    if (cubemmi_is_surplus(&arguments->grid, &work)) return;
    cubemmi_direct_block(batch.global, arguments, &work);
}

CUBEMMI_DEVICE void cubemmi_run_multistage(cubemmi_batch_config batch, const cubemmi_arguments *arguments,
                                           cubemmi_multistage_loop sum) {
    const int team = batch.teams > 1 ? cubemmi_plane() : 0;
    const int64_t item = (arguments->grid.first_cube + cubemmi_cube()) * batch.teams + team;
    if (item >= arguments->grid.items) return;
    if (arguments->grid.reads_lists) cubemmi_await_earlier_kernels();
    const cubemmi_work work = cubemmi_locate(batch.global, &arguments->grid, item);
    if (cubemmi_is_surplus(&arguments->grid, &work)) return;
    cubemmi_await_earlier_kernels();
    cubemmi_admit_next_kernel();
    cubemmi_multistage_block(batch.global, arguments, &work,
                             cubemmi_shared_memory() + (uint32_t)(team * batch.team_bytes), sum);
}
