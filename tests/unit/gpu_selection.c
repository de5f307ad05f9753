/* Automatic selection of a GPU kernel and its schedule. */
#include "gpus.h"
#include "views.h"

static const cubemmi_device *const devices[] = {&h100, &a100, &rtx4090, &t4};

TestSuite(gpu_selection, .init = fill_table);

static const cubemmi_batch_config *config_of(const cubemm_plan *plan) {
    return &((const cubemmi_entry *)plan->kernel)->config;
}

/* The share of the multiprocessors that have work, over all waves. */
static double fill_of(const cubemm_plan *plan, const cubemmi_device *device) {
    const int64_t cubes = cubemmi_count_blocks((const cubemmi_entry *)plan->kernel, &plan->problem, false) *
                          plan->schedule.cluster_splits * plan->schedule.workspace_splits;
    return (double)cubes / (double)cubemmi_round_up(cubes, device->multiprocessors);
}

static int64_t random_extent(void) {
    const int64_t extent = 1 + random_below((int64_t)2 << random_below(14));
    return random_below(2) ? cubemmi_round_up(extent, 16) : extent;
}

Test(gpu_selection, every_problem_gets_a_kernel_that_fits) {
    static const cubemm_type types[] = {CUBEMM_F32, CUBEMM_F64, CUBEMM_F16, CUBEMM_BF16, CUBEMM_I8,
                                        CUBEMM_U8,  CUBEMM_I16, CUBEMM_U32, CUBEMM_I64};
    for (int round = 0; round < 4000; round++) {
        const cubemmi_device *const device = devices[round % (int)COUNT(devices)];
        const cubemm_type type = types[random_below(COUNT(types))];
        const int64_t m = random_extent(), n = random_extent(), k = random_extent();
        const size_t workspace = random_below(2) ? 0 : (size_t)1 << random_below(30);
        operands call = linear_layer(type, m, n, k);
        if (random_below(2)) call.lhs = cubemm_transposed(cubemm_row_major(NULL, type, k, m));
        if (random_below(2)) call.rhs = cubemm_row_major(NULL, type, k, n);
        if (random_below(8) == 0) call.rhs.strides[random_below(2)] *= -3;
        const cubemm_plan plan = plan_for(device, call, workspace);
        const cubemmi_batch_config *const config = config_of(&plan);
        cr_assert(config->shared_bytes <= device->max_shared_bytes && plan.workspace_size <= workspace &&
                      !(config->global.stage.tile.features & ~device->features) &&
                      plan.kernel->blueprint.lhs == cubemmi_kernel_type(type) && !config->global.takes_mapping &&
                      plan.kernel->blueprint.precision == CUBEMM_PRECISION_FULL && plan.schedule.band >= 1,
                  "round %d chose %s", round, plan.kernel->name);
    }
}

Test(gpu_selection, large_products_get_the_best_tensor_cores_and_wide_blocks) {
    for (size_t i = 0; i < COUNT(devices); i++) {
        const cubemm_plan plan = plan_for(devices[i], linear_layer(CUBEMM_F16, 8192, 8192, 8192), SIZE_MAX);
        const cubemm_size block = config_of(&plan)->global.stage.block;
        cr_expect_eq(plan.kernel->blueprint.flavor, devices[i] == &h100 ? CUBEMM_FLAVOR_WGMMA : CUBEMM_FLAVOR_MMA);
        cr_expect(block.m >= 128 && block.n >= 128 && plan.workspace_size == 0, "%s", plan.kernel->name);
        cr_expect_eq(plan.schedule.cluster_m * plan.schedule.cluster_n, devices[i] == &h100 ? 2 : 1);
    }
}

Test(gpu_selection, a_type_without_tensor_cores_falls_back) {
    cr_expect_eq(plan_for(&t4, linear_layer(CUBEMM_BF16, 4096, 4096, 4096), 0).kernel->blueprint.flavor,
                 CUBEMM_FLAVOR_REGISTER);
    cr_expect_eq(plan_for(&h100, linear_layer(CUBEMM_F32, 4096, 4096, 4096), 0).kernel->blueprint.flavor,
                 CUBEMM_FLAVOR_REGISTER);
}

Test(gpu_selection, the_last_wave_is_well_filled) {
    static const int64_t shapes[][2] = {{1024, 1024}, {1536, 1536}, {4096, 768},
                                        {512, 6144},  {512, 14336}, {2176, 2048}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        const cubemm_plan plan = plan_for(&h100, linear_layer(CUBEMM_BF16, shapes[i][0], shapes[i][1], 4096), 0);
        cr_expect_geq(fill_of(&plan, &h100), 0.8, "shape %zu: %s", i, plan.kernel->name);
    }
}

Test(gpu_selection, few_blocks_with_a_long_k_are_split) {
    const operands call = linear_layer(CUBEMM_F16, 128, 128, 65536);
    cr_expect_gt(plan_for(&h100, call, 0).schedule.cluster_splits, 1);
    for (size_t i = 1; i < COUNT(devices); i++) {
        cr_expect_gt(plan_for(devices[i], call, SIZE_MAX).schedule.workspace_splits, 1);
        cr_expect_eq(plan_for(devices[i], call, 0).schedule.workspace_splits, 1);
    }
}

Test(gpu_selection, decode_reads_the_weights_once_with_a_narrow_block) {
    for (size_t i = 0; i < COUNT(devices); i++) {
        for (int64_t m = 1; m <= 16; m *= 2) {
            const cubemm_plan plan = plan_for(devices[i], linear_layer(CUBEMM_F16, m, 14336, 4096), 0);
            const cubemm_size block = config_of(&plan)->global.stage.block;
            const int height = plan.kernel->blueprint.swapped ? block.n : block.m;
            cr_expect(height >= m && height <= 32, "%s for %d rows", plan.kernel->name, (int)m);
        }
    }
}

Test(gpu_selection, only_an_unaligned_operand_is_repacked_and_only_if_it_pays) {
    operands call = linear_layer(CUBEMM_BF16, 4096, 4096, 4096), tiny = linear_layer(CUBEMM_BF16, 15, 15, 15);
    call.lhs.strides[0]++;
    const cubemm_plan with = plan_for(&h100, call, SIZE_MAX);
    cr_expect(with.schedule.repack_lhs && !with.schedule.repack_rhs);
    cr_expect_eq(with.kernel->blueprint.flavor, CUBEMM_FLAVOR_WGMMA);
    cr_expect_eq(plan_for(&h100, call, 0).kernel->blueprint.flavor, CUBEMM_FLAVOR_MMA);
    cr_expect_eq(plan_for(&h100, tiny, SIZE_MAX).workspace_size, 0);
}

Test(gpu_selection, tiny_matrices_share_a_cube) {
    const operands call = {DENSE(F16, 32768, 16, 16), DENSE(F16, 32768, 16, 16), DENSE(F16, 32768, 16, 16)};
    for (size_t i = 0; i < COUNT(devices); i++) cr_expect_gt(plan_for(devices[i], call, 0).kernel->blueprint.teams, 2);
}

static void expect_refusal(const char *rule, const char *kernel, operands call, cubemm_schedule schedule) {
    const cubemm_options options = {.kernel = kernel_named(kernel), .schedule = &schedule, .workspace_size = MIB};
    cubemm_plan plan;
    cr_expect_eq(try_plan(&plan, &h100, &call, options), CUBEMM_INVALID_CONFIG, "%s: %s", rule, error.message);
    cr_expect(strstr(error.message, rule), "wanted %s, but got: %s", rule, error.message);
}

Test(gpu_selection, every_rule_of_a_problem_or_schedule_can_be_broken) {
    const char *const wide = "bf16_wgmma_persistent_128x256", *const portable = "bf16_mma";
    const operands good = linear_layer(CUBEMM_BF16, 512, 512, 512);
    const cubemm_schedule plain = {0};
    operands strided = good;
    strided.lhs.strides[0] *= 2, strided.lhs.strides[1] *= 2;
    expect_refusal("PROBLEM_LAYOUT", wide, strided, plain);
    expect_refusal("PROBLEM_ALIGNMENT", wide, linear_layer(CUBEMM_BF16, 512, 512, 511), plain);
    expect_refusal("PROBLEM_EXTENT", wide, linear_layer(CUBEMM_BF16, 8, 8, (int64_t)1 << 31), plain);
    expect_refusal("PROBLEM_EXTENT", wide, linear_layer(CUBEMM_BF16, 1 << 23, 1 << 23, 8), plain);
    expect_refusal("SCHEDULE_CLUSTER", wide, good, (cubemm_schedule){.cluster_m = 3});
    expect_refusal("SCHEDULE_CLUSTER", portable, good, (cubemm_schedule){.cluster_n = 2});
    expect_refusal("SCHEDULE_SPLITS", wide, good, (cubemm_schedule){.cluster_splits = 9});
    expect_refusal("SCHEDULE_SPLITS", portable, good, (cubemm_schedule){.cluster_splits = 2});
    expect_refusal("SCHEDULE_BAND", wide, good, (cubemm_schedule){.band = -1});
    expect_refusal("SCHEDULE_WORKSPACE", wide, good, (cubemm_schedule){.workspace_splits = 2});
    expect_refusal("PROBLEM_ALIGNMENT", "async_cyclic", linear_layer(CUBEMM_F16, 64, 64, 63), plain);
    expect_refusal("PROBLEM_BOUNDS", "unchecked", linear_layer(CUBEMM_F16, 64, 64, 48), plain);
    expect_refusal("PROBLEM_BOUNDS", "1x256x128_s1_terminate", linear_layer(CUBEMM_F32, 1, 192, 128), plain);
    expect_refusal("PROBLEM_OFFSETS", "narrow", linear_layer(CUBEMM_F32, 1 << 15, 64, 1 << 14), plain);
    expect_refusal("MAPPING_UNUSED", wide, good, (cubemm_schedule){.mapping = {.width = 2}});
    expect_refusal("MAPPING_RANGE", "bf16_cmma", good, (cubemm_schedule){.mapping = {.cubes = {-1}}});
    expect_refusal("MAPPING_RANGE", "bf16_cmma", good, (cubemm_schedule){.mapping = {.slack = 101}});
    expect_refusal("MAPPING_AXIS", "bf16_cmma", good,
                   (cubemm_schedule){.mapping = {.partition = {0, 2}, .cubes = {0, 3}}});
}

Test(gpu_selection, a_kernel_that_the_device_lacks_is_unavailable) {
    const operands call = linear_layer(CUBEMM_BF16, 512, 512, 512);
    cubemm_plan plan;
    cr_expect_eq(try_plan(&plan, &a100, &call, (cubemm_options){.kernel = kernel_named("bf16_wgmma")}),
                 CUBEMM_UNAVAILABLE);
}

Test(gpu_selection, a_grid_that_the_device_cannot_have_is_unavailable) {
    const operands call = linear_layer(CUBEMM_BF16, 512, 512, 512);
    const cubemm_schedule schedule = {.mapping = {.cubes = {INT32_MAX, INT32_MAX, INT32_MAX}}};
    cubemm_plan plan;
    cr_expect_eq(
        try_plan(&plan, &h100, &call, (cubemm_options){.kernel = kernel_named("bf16_cmma"), .schedule = &schedule}),
        CUBEMM_UNAVAILABLE);
    cr_expect(strstr(error.message, "CUBE_COUNT"), "%s", error.message);
}

/* CubeK's fallback asks for 40960 bytes here, and for 81920 with i64. */
Test(gpu_selection, little_shared_memory_is_enough_for_every_type) {
    cubemmi_device small = t4;
    small.max_shared_bytes = small.multiprocessor_shared_bytes = 32 * KIB;
    for (cubemm_type type = CUBEMM_F32; type <= CUBEMM_U64; type++) {
        const cubemm_plan plan = plan_for(&small, linear_layer(type, 512, 512, 512), 0);
        cr_expect_leq(config_of(&plan)->shared_bytes, 32 * KIB);
    }
}
