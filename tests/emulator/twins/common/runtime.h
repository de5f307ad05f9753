/* What both vendors' runtime.h offer, apart from facts about the device. */

typedef struct cubemmi_gpu {
    int ordinal;
    cubemmi_device device;
} cubemmi_gpu;

CUBEMMI_HOST const char *cubemmi_advice(const cubemmi_problem *problem, const cubemmi_gpu *gpu) {
    (void)problem;
    (void)gpu;
    return NULL;
}

CUBEMMI_HOST cubemm_status emulator_launch_body(void (*body)(const void *), const void *argument,
                                                cubemmi_launch_shape shape, const cubemm_options *options) {
    const emulated_launch launch = {
        body,        argument,          {shape.cubes.x, shape.cubes.y, shape.cubes.z}, shape.cluster_cubes,
        shape.units, shape.shared_bytes};
    return emulator_is_paced() || emulator_launch(&launch, options->error) ? CUBEMM_OK : CUBEMM_BACKEND_ERROR;
}

/* In calls.h, which comes after the passes that it must know. */
static cubemm_status cubemmi_launch(cubemmi_function function, void *argument, cubemmi_launch_shape shape,
                                    const cubemmi_gpu *gpu, const cubemm_options *options);

CUBEMMI_HOST cubemm_status cubemmi_launch_entry(const cubemmi_entry *entry, cubemmi_arguments *arguments,
                                                cubemmi_launch_shape shape, const cubemmi_gpu *gpu,
                                                const cubemm_options *options) {
    const emulated_product product = {entry, arguments};
    const cubemmi_grid *const grid = &arguments->grid;
    const bool swapped = entry->kernel.blueprint.swapped;
    const emulator_sighting seen = {&entry->kernel,
                                    {.cluster_m = grid->cluster_m,
                                     .cluster_n = grid->cluster_n,
                                     .cluster_splits = grid->cluster_splits,
                                     .workspace_splits = (int)grid->workspace_splits.value,
                                     .band = (int)grid->band_rows.value},
                                    swapped ? arguments->rhs.data : arguments->lhs.data,
                                    swapped ? arguments->lhs.data : arguments->rhs.data};
    (void)gpu;
    emulator_charge(&seen);
    return emulator_launch_body(emulator_run_product, &product, shape, options);
}
