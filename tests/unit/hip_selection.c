/* Choosing from the HIP table, on AMD devices that are only described. */
#define TEST_HIP
#include "gpus.h"
#include "views.h"

#define AMD(has, lanes, target, units, cache_mib, bandwidth, clock)                                                   \
    {                                                                                                                 \
        .features = (has), .plane_size = (lanes), .max_cube_units = 1024, .max_shared_bytes = 64 * KIB,               \
        .architecture = (target), .multiprocessors = (units), .multiprocessor_shared_bytes = 64 * KIB,                \
        .cache_bytes = (int64_t)MIB * (cache_mib), .memory_bytes_per_microsecond = (bandwidth), .megahertz = (clock), \
        .max_cubes = {                                                                                                \
            UINT32_MAX / 1024,                                                                                        \
            UINT16_MAX,                                                                                               \
            UINT16_MAX                                                                                                \
        }                                                                                                             \
    }
#define CDNA2 (CUBEMMI_FEATURE_MFMA | CUBEMMI_FEATURE_MFMA_F64)

static const cubemmi_device vega = AMD(0, 64, 900, 60, 4, 1024000, 1750);
static const cubemmi_device mi100 = AMD(CUBEMMI_FEATURE_MFMA, 64, 908, 120, 8, 1228000, 1500);
static const cubemmi_device mi210 = AMD(CDNA2, 64, 910, 104, 8, 1638000, 1700);
static const cubemmi_device mi300 = AMD(CDNA2, 64, 942, 304, 4, 5300000, 2100);
static const cubemmi_device rdna2 = AMD(0, 32, 1030, 40, 4, 512000, 2250);
static const cubemmi_device rdna3 = AMD(CUBEMMI_FEATURE_WMMA, 32, 1100, 48, 6, 960000, 2500);
static const cubemmi_device rdna4 = AMD(CUBEMMI_FEATURE_WMMA, 32, 1200, 32, 8, 640000, 2970);
static const cubemmi_device *const devices[] = {&vega, &mi100, &mi210, &mi300, &rdna2, &rdna3, &rdna4};

TestSuite(hip_selection, .init = fill_table);

static cubemm_status try_options(const cubemmi_device *device, cubemm_type type, cubemm_options options) {
    const operands call = linear_layer(type, 256, 256, 256);
    cubemm_plan plan;
    return try_plan(&plan, device, &call, options);
}

Test(hip_selection, each_target_has_the_features_and_planes_of_its_devices) {
    for (size_t i = 0; i < COUNT(devices); i++) {
        cr_expect_eq(cubemmi_features_of_target(devices[i]->architecture), devices[i]->features);
        cr_expect_eq(cubemmi_plane_size_of_target(devices[i]->architecture), devices[i]->plane_size);
    }
}

/* So the emulator's runs on these two leave no row out, and none needs more than 64 KiB. */
Test(hip_selection, every_row_fits_gfx90a_or_gfx1100) {
    for (int i = 0; i < rows; i++) {
        const cubemm_blueprint row = table[i].kernel.blueprint;
        cr_expect(!cubemmi_validate(row, row.plane_size == 64 ? mi210 : rdna3).broken, "%s", table[i].kernel.name);
    }
}

Test(hip_selection, large_products_get_matrix_cores_where_they_exist_and_registers_elsewhere) {
    static const cubemm_type types[] = {CUBEMM_F16, CUBEMM_BF16, CUBEMM_F32, CUBEMM_F64,
                                        CUBEMM_I8,  CUBEMM_U8,   CUBEMM_I32};
    static const char *const on_cores[COUNT(devices)] = {"-------", "yyy-y--", "--yyy--", "yyyyy--",
                                                         "-------", "yy--yy-", "yy--yy-"};
    for (size_t i = 0; i < COUNT(devices); i++) {
        for (size_t j = 0; j < COUNT(types); j++) {
            const cubemm_kernel *const kernel =
                plan_for(devices[i], linear_layer(types[j], 4096, 4096, 4096), 0).kernel;
            cr_expect_eq(kernel->blueprint.flavor, on_cores[i][j] == 'y' ? CUBEMM_FLAVOR_MMA : CUBEMM_FLAVOR_REGISTER,
                         "target %d chose %s", devices[i]->architecture, kernel->name);
        }
    }
}

static operands random_call(void) {
    static const cubemm_type types[] = {CUBEMM_F32, CUBEMM_F64, CUBEMM_F16, CUBEMM_BF16, CUBEMM_I8,
                                        CUBEMM_U8,  CUBEMM_I16, CUBEMM_U16, CUBEMM_U32,  CUBEMM_I64};
    static const cubemm_type weights[] = {CUBEMM_I4,   CUBEMM_Q4_0, CUBEMM_Q8_0, CUBEMM_MXFP4,
                                          CUBEMM_Q4_K, CUBEMM_Q5_K, CUBEMM_Q6_K};
    const cubemm_type type = types[random_below(COUNT(types))];
    int64_t extents[3];
    for (int i = 0; i < 3; i++) extents[i] = ((int64_t)1 << random_below(15)) + (random_below(4) ? 0 : random_below(9));
    operands call = linear_layer(type, extents[0], extents[1], extents[2]);
    if (random_below(4) == 0) call.lhs = cubemm_transposed(cubemm_row_major(NULL, type, extents[2], extents[0]));
    if (random_below(2)) call.rhs = cubemm_row_major(NULL, type, extents[2], extents[1]);
    if (cubemmi_is_byte(type) && random_below(2)) call.rhs.type = type == CUBEMM_I8 ? CUBEMM_U8 : CUBEMM_I8;
    if (cubemmi_is_integer(type) || type == CUBEMM_F64 || random_below(2)) return call;
    const int64_t k = cubemmi_round_up(extents[2], 256);
    call.lhs = cubemm_row_major(NULL, type, extents[0], k);
    call.rhs = cubemm_transposed(cubemm_row_major(NULL, weights[random_below(COUNT(weights))], extents[1], k));
    if (call.rhs.type == CUBEMM_I4) call.rhs = cubemm_scaled(call.rhs, NULL, CUBEMM_F16, 128, 1);
    return call;
}

Test(hip_selection, every_problem_gets_a_kernel_that_fits_and_every_default_row_gets_a_problem) {
    bool chosen[MOST_ROWS] = {false};
    for (int round = 0; round < 100000; round++) {
        const cubemmi_device *const device = devices[round % (int)COUNT(devices)];
        const size_t workspace = random_below(2) ? 0 : (size_t)1 << random_below(30);
        const cubemm_options options = {.workspace_size = workspace,
                                        .precision = random_below(2) ? CUBEMM_PRECISION_FULL : CUBEMM_PRECISION_INT8};
        const operands call = random_call();
        cubemm_plan plan;
        cr_assert(!try_plan(&plan, device, &call, options), "%s", error.message);
        const cubemmi_entry *const entry = (const cubemmi_entry *)plan.kernel;
        const cubemmi_tile_config *const tile = &entry->config.global.stage.tile;
        cr_assert(entry->config.shared_bytes <= 64 * KIB && plan.workspace_size <= workspace &&
                      !(tile->features & ~device->features) && tile->plane_size == device->plane_size &&
                      plan.schedule.cluster_m * plan.schedule.cluster_n * plan.schedule.cluster_splits == 1,
                  "round %d chose %s", round, plan.kernel->name);
        chosen[entry - table] = true;
    }
    for (int i = 0; i < rows - whole_table().catalogued; i++)
        cr_expect(chosen[i], "%s costs build time, but is never chosen", table[i].kernel.name);
}

Test(hip_selection, few_blocks_with_a_long_k_are_split) {
    for (size_t i = 0; i < COUNT(devices); i++)
        cr_expect_gt(
            plan_for(devices[i], linear_layer(CUBEMM_F16, 128, 128, 65536), SIZE_MAX).schedule.workspace_splits, 1);
}

Test(hip_selection, an_mi200_flushes_subnormals_only_if_allowed) {
    const cubemm_kernel *const cores = kernel_named("bf16_mma_double_128x128");
    operands call = linear_layer(CUBEMM_BF16, 4096, 4096, 4096);
    cubemm_plan plan;
    for (int i = 0; i < 8; i++) {
        const cubemm_precision precision = nth_precision(i % PRECISIONS);
        const bool allowed = precision >= CUBEMM_PRECISION_FLEX32;
        if (i == 4) call.rhs.type = CUBEMM_Q4_0;
        cr_assert(!try_plan(&plan, &mi210, &call, (cubemm_options){.precision = precision}), "%s", error.message);
        cr_expect_eq(plan.kernel->blueprint.flavor == CUBEMM_FLAVOR_MMA && plan.kernel->blueprint.lhs == CUBEMM_BF16,
                     allowed, "%s", plan.kernel->name);
        cr_expect_eq(try_options(&mi210, CUBEMM_BF16, (cubemm_options){.kernel = cores, .precision = precision}),
                     allowed ? CUBEMM_OK : CUBEMM_UNAVAILABLE);
    }
}

Test(hip_selection, only_an_operand_that_runs_across_k_is_repacked) {
    operands call = linear_layer(CUBEMM_BF16, 4096, 4096, 4096);
    cr_expect_eq(plan_for(&mi300, call, SIZE_MAX).workspace_size, 0);
    call.rhs = cubemm_row_major(NULL, CUBEMM_BF16, 4096, 4096);
    const cubemm_schedule schedule = plan_for(&mi300, call, SIZE_MAX).schedule;
    cr_expect(schedule.repack_rhs && !schedule.repack_lhs);
    cr_expect_eq(plan_for(&mi300, call, 0).kernel->blueprint.flavor, CUBEMM_FLAVOR_MMA);
}

Test(hip_selection, batch_invariance_keeps_to_matrix_cores_at_every_size) {
    for (int64_t m = 1; m <= 4096; m *= 2) {
        const operands call = linear_layer(CUBEMM_F32, m, 100, 100);
        cubemm_plan plan;
        cr_assert(!try_plan(&plan, &mi210, &call, (cubemm_options){.batch_invariant = true}), "%s", error.message);
        cr_expect_eq(plan.kernel->blueprint.flavor, CUBEMM_FLAVOR_MMA, "%s for %d rows", plan.kernel->name, (int)m);
    }
}

/* NULL if AMD can run it. */
static const char *reason_against(const char *strategy) {
    if (strstr(strategy, "_cmma")) return "only NVIDIA's GPUs have opaque CMMA fragments";
    if (strstr(strategy, "_tma")) return "has no TMA";
    return strstr(strategy, "async") || strstr(strategy, "specialized") ? "has no asynchronous copies" : NULL;
}

Test(hip_selection, each_strategy_runs_or_says_why_not) {
    const char *name = NULL;
    for (int i = 0; (name = cubemm_strategy_name(i / 2)); i++) {
        const char *const reason = reason_against(name);
        const cubemm_status status = try_options(i % 2 ? &mi300 : &rdna3, strstr(name, "mma") ? CUBEMM_F16 : CUBEMM_F32,
                                                 (cubemm_options){.strategy = name});
        cr_expect(reason ? status == CUBEMM_UNAVAILABLE && strstr(error.message, reason) : status == CUBEMM_OK,
                  "%s: %s", name, status ? error.message : "it runs");
    }
}

Test(hip_selection, a_kernel_for_other_cores_or_planes_is_unavailable) {
    cr_expect_eq(try_options(&mi100, CUBEMM_F64, (cubemm_options){.kernel = kernel_named("f64_mma")}),
                 CUBEMM_UNAVAILABLE);
    cr_expect(strstr(error.message, "FEATURE"), "%s", error.message);
    cr_expect_eq(try_options(&rdna2, CUBEMM_F32, (cubemm_options){.kernel = kernel_named("f32_reg")}),
                 CUBEMM_UNAVAILABLE);
    cr_expect(strstr(error.message, "PLANE_SIZE"), "%s", error.message);
}

Test(hip_selection, a_missing_row_is_spelled_out_for_cubemm_hip_rows) {
    const cubemm_options options = {.strategy = "ordered_double_mma"};
    cr_expect_eq(try_options(&mi210, CUBEMM_BF16, options), CUBEMM_UNAVAILABLE);
    cr_expect(strstr(error.message, "CUBEMM_HIP_ROWS(X): X(bf16, mma, ordered") && !strstr(error.message, "plane_size"),
              "%s", error.message);
    cr_expect_eq(try_options(&rdna3, CUBEMM_BF16, options), CUBEMM_UNAVAILABLE);
    cr_expect(strstr(error.message, "CUBEMM_HIP_ROWS(X): X(bf16, mma, ordered") &&
                  strstr(error.message, "row.plane_size = 32"),
              "%s", error.message);
}
