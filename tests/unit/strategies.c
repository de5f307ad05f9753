/* Asking for a kernel by strategy or by blueprint, and the rows that errors suggest. */
#include "gpus.h"

TestSuite(strategies, .init = fill_table);

static const char *chosen(const char *strategy, operands call) {
    cubemm_plan plan;
    cr_assert(!try_plan(&plan, &h100, &call, (cubemm_options){.strategy = strategy}), "%s: %s", strategy,
              error.message);
    return plan.kernel->name;
}

static void expect_error(cubemm_options options, const cubemmi_device *device, cubemm_type type, cubemm_status status,
                         const char *words) {
    const operands call = linear_layer(type, 64, 64, 64);
    cubemm_plan plan;
    cr_expect(try_plan(&plan, device, &call, options) == status && strstr(error.message, words),
              "wanted \"%s\", but got: %s", words, error.message);
}

Test(strategies, each_of_the_41_has_rows_of_its_own) {
    const char *names[64];
    int count = 0;
    for (; cubemm_strategy_name(count); count++) {
        const char *const name = cubemm_strategy_name(count);
        names[count] =
            chosen(name, linear_layer(strstr(name, "mma") || !count ? CUBEMM_F16 : CUBEMM_F32, 200, 200, 200));
        for (int earlier = 0; earlier < count; earlier++) cr_expect_str_neq(names[earlier], names[count]);
    }
    cr_expect(count == 41 && !cubemm_strategy_name(-1));
}

Test(strategies, a_name_says_which_kernel) {
    const operands call = linear_layer(CUBEMM_F16, 200, 200, 200);
    cr_expect_str_eq(chosen("double_hybrid_cmma", call), "f16_cmma_double_64x64x32_s2_hybrid");
    cr_expect_str_eq(chosen("SpecializedTmaMma", call), "f16_mma_specialized_64x64x64_s4_tma");
    cr_expect_str_eq(chosen("auto", call), chosen(NULL, call));
    expect_error((cubemm_options){.strategy = "double"}, &h100, CUBEMM_F16, CUBEMM_INVALID_ARGUMENT,
                 "no strategy \"double\"");
    expect_error((cubemm_options){.strategy = "simple_tma_mma"}, &a100, CUBEMM_F16, CUBEMM_UNAVAILABLE, "no TMA");
}

Test(strategies, the_leanest_row_that_fits_wins) {
    cr_expect(strstr(chosen("simple_cyclic_mma", linear_layer(CUBEMM_F16, 256, 256, 256)), "unchecked"));
    cr_expect(strstr(chosen("simple_cyclic_mma", linear_layer(CUBEMM_F16, 256, 256, 248)), "cyclic"));
    cr_expect(strstr(chosen("simple_unit", linear_layer(CUBEMM_F32, 1 << 15, 64, (1 << 14) - 1)), "narrow"));
    cr_expect(strstr(chosen("simple_unit", linear_layer(CUBEMM_F32, 1 << 15, 64, 1 << 14)), "outer"));
}

Test(strategies, opaque_sums_take_alpha_or_addends_but_not_both) {
    const operands call = linear_layer(CUBEMM_F16, 64, 64, 64);
    const cubemm_options options = {.kernel = kernel_named("opaque"), .error = &error};
    for (int both = 0; both < 2; both++) {
        cubemm_plan plan = {0};
        cr_assert(!cubemmi_make_problem(&plan.problem, 2, &call.lhs, &call.rhs, both, &call.out, &options));
        cr_expect_eq(cubemmi_complete_plan(&plan, whole_table(), &h100, &options),
                     both ? CUBEMM_INVALID_CONFIG : CUBEMM_OK);
    }
    cr_expect(strstr(error.message, "PROBLEM_EPILOGUE"), "%s", error.message);
}

/* A row, and its own text. */
#define SUGGESTED(X)                                                                                  \
    X(bf16, cmma, ordered, 128, 16, 32, 4, 1, 2, mine,                                                \
      (row.tiling.tile.m = 32, row.tiling.tile.n = 8, row.lhs_staging.loader = CUBEMM_LOADER_ORDERED, \
       row.rhs_staging.orientation = CUBEMM_ORIENTATION_ALONG_K, row.rhs_staging.load_only = 1,       \
       row.sums_flavor = CUBEMM_FLAVOR_BOUNCE, row.bounds = CUBEMM_BOUNDS_NONE))
#define TEXT_OF(...) "X(" #__VA_ARGS__ ")"
SUGGESTED(CUBEMMI_DEFINE_BLUEPRINT)

Test(strategies, a_blueprint_that_was_not_compiled_prints_its_row) {
    const cubemm_blueprint blueprint = SUGGESTED(CUBEMMI_ROW_BLUEPRINT);
    expect_error((cubemm_options){.blueprint = &blueprint}, &h100, CUBEMM_BF16, CUBEMM_UNAVAILABLE,
                 "CUBEMM_CUDA_ROWS(X): " SUGGESTED(TEXT_OF));
}

Test(strategies, a_missing_type_or_catalogue_is_explained) {
    const cubemm_options tma = {.strategy = "double_tma_mma"};
    expect_error(tma, &h100, CUBEMM_BF16, CUBEMM_UNAVAILABLE,
                 "X(bf16, mma, double, 64, 64, 64, 2, 2, 2, mine, (row.lhs_staging.loader = CUBEMM_LOADER_TMA");
    expect_error(tma, &h100, CUBEMM_F32, CUBEMM_UNAVAILABLE, "for f32 by f32 at this precision");
    expect_error((cubemm_options){.strategy = "gemv_unit_perpendicular"}, &h100, CUBEMM_F16, CUBEMM_UNAVAILABLE,
                 "X(f16, reg, perpendicular, 1, 512, 256, 1, 64, 1, mine, ())");
    while (strcmp(table[rows - 1].kernel.name, "f16_cmma_simple_64x64x32_s1_cyclic") != 0) rows--;
    expect_error(tma, &h100, CUBEMM_F16, CUBEMM_UNAVAILABLE, "CUBEMM_ALL_KERNELS");
}

Test(strategies, a_forced_blueprint_is_completed_and_checked) {
    cubemm_blueprint blueprint = {.lhs = CUBEMM_F32,
                                  .rhs = CUBEMM_F32,
                                  .flavor = CUBEMM_FLAVOR_REGISTER,
                                  .algorithm = CUBEMM_ALGORITHM_NAIVE,
                                  .tiling = {{1, 1, 4}, {1, 1, 1}, {8, 32, 0}}};
    const cubemm_options options = {.blueprint = &blueprint};
    const operands call = linear_layer(CUBEMM_F32, 64, 64, 64);
    cubemm_plan plan;
    cr_expect(!try_plan(&plan, &h100, &call, options) && plan.kernel == kernel_named("f32_reg_naive"), "%s",
              error.message);
    blueprint.plane_size = 64;
    expect_error(options, &h100, CUBEMM_F32, CUBEMM_UNAVAILABLE, "PLANE_SIZE");
    blueprint = kernel_named("f16_mma_simple_64x64x32")->blueprint;
    blueprint.tiling.partition.k = 64;
    expect_error(options, &h100, CUBEMM_F16, CUBEMM_UNAVAILABLE,
                 "264192 bytes of shared memory, above this device's 232448");
    blueprint.tiling.stage.k = 2;
    expect_error(options, &h100, CUBEMM_F16, CUBEMM_INVALID_CONFIG, "options.blueprint breaks rule STAGE_DEPTH");
}
