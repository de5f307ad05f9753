/* The simple algorithm: load a stage, then multiply it. Only other cubes can hide the wait. */

CUBEMMI_DEVICE void cubemmi_simple_sum(cubemmi_global_config global, const cubemmi_arguments *arguments,
                                       const cubemmi_work *work, cubemmi_team *team, cubemmi_accumulator *sums) {
    CUBEMMI_ROLLED
    for (int64_t depth = 0; depth < cubemmi_depth_of(global.stage, arguments, work); depth += global.stage.block.k) {
        cubemmi_leave_slot(global);
        cubemmi_sync_cube();
        cubemmi_fill_slot(global, arguments, work, team, depth);
        cubemmi_await_slot(global, team);
        cubemmi_multiply_partition(global.stage, cubemmi_current_partition(global, team), sums);
        cubemmi_next_slot(&team->ring, global.stages);
    }
}
