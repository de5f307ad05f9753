/* What a GPU chooses for epilogues, batches of pointers and groups. */
#include "gpus.h"

TestSuite(gpu_fusion, .init = fill_table);

static const int32_t some_list[1];

static bool loads_by_tma_in_place(const cubemm_plan *plan) {
    return plan->kernel->blueprint.algorithm == CUBEMM_ALGORITHM_PERSISTENT && !plan->schedule.repack_lhs &&
           !plan->schedule.repack_rhs;
}

static cubemm_plan plan_with(const cubemmi_device *device, operands call, cubemm_options options) {
    cubemm_plan plan;
    cr_assert(!try_plan(&plan, device, &call, options), "%s", error.message);
    return plan;
}

static operands experts(int64_t groups, int64_t m, int64_t n, int64_t k) {
    return (operands){DENSE(BF16, m, k), cubemm_transposed(DENSE(BF16, groups, n, k)), DENSE(BF16, m, n)};
}

/* 32 heads of queries on 8 of keys, interleaved by token as a fused projection leaves them, so no axes merge. */
Test(gpu_fusion, grouped_query_attention_stays_on_the_tma_path) {
    enum { TOKENS = 2048, HEAD = 128, SHARING = 4, HEADS = 8 };
    const cubemm_tensor queries =
        VIEW(BF16, EXTENTS(SHARING * HEAD, HEAD, HEADS * SHARING * HEAD, 1), HEADS, SHARING, TOKENS, HEAD);
    const cubemm_tensor keys = VIEW(BF16, EXTENTS(HEAD, 0, HEADS * HEAD, 1), HEADS, SHARING, TOKENS, HEAD);
    const cubemm_tensor scores = DENSE(BF16, HEADS, SHARING, TOKENS, TOKENS);
    const operands calls[] = {{queries, cubemm_transposed(keys), scores}, {scores, keys, queries}};
    for (size_t i = 0; i < COUNT(calls); i++) {
        const cubemm_plan plan = plan_for(&h100, calls[i], SIZE_MAX);
        cr_expect(plan.problem.batch_rank == 2 && plan.problem.rhs.batch_strides[0] == 0);
        cr_expect(loads_by_tma_in_place(&plan) && plan.workspace_size == 0, "%s", plan.kernel->name);
    }
}

Test(gpu_fusion, epilogues_groups_and_scattering_stay_on_the_tma_path) {
    const operands layer = linear_layer(CUBEMM_BF16, 4096, 3072, 768), grouped = experts(64, 16384, 2048, 2048);
    const cubemm_options fused = {
        .activation = CUBEMM_ACTIVATION_GELU_TANH, .aux_role = CUBEMM_AUX_SAVE, .aux = layer.out};
    const cubemm_plan plans[] = {plan_with(&h100, layer, fused),
                                 plan_with(&h100, grouped, (cubemm_options){.groups = {some_list, NULL, NULL}}),
                                 plan_with(&h100, grouped, (cubemm_options){.groups = {some_list, NULL, some_list}})};
    for (size_t i = 0; i < COUNT(plans); i++) cr_expect(loads_by_tma_in_place(&plans[i]), "%s", plans[i].kernel->name);
}

Test(gpu_fusion, groups_are_never_split_through_the_workspace) {
    const operands call = experts(2, 8, 64, 65536);
    const cubemm_schedule split = {.workspace_splits = 2};
    cubemm_options options = {.workspace_size = SIZE_MAX, .groups.counts = some_list};
    cubemm_plan plan;
    cr_expect_gt(plan_for(&a100, linear_layer(CUBEMM_BF16, 8, 64, 65536), SIZE_MAX).schedule.workspace_splits, 1);
    cr_expect_eq(plan_with(&a100, call, options).schedule.workspace_splits, 1);
    options.kernel = kernel_named("bf16_mma");
    options.schedule = &split;
    cr_expect(try_plan(&plan, &a100, &call, options) == CUBEMM_INVALID_CONFIG &&
              strstr(error.message, "SCHEDULE_SPLITS"));
}

Test(gpu_fusion, tma_cannot_look_anything_up_unless_it_is_repacked) {
    for (int way = 0; way < 3; way++) {
        operands call = experts(4, 512, 512, 512);
        cubemm_schedule schedule = {0};
        cubemm_options options = {
            .kernel = kernel_named("bf16_wgmma_persistent_128x256"), .schedule = &schedule, .workspace_size = SIZE_MAX};
        cubemm_plan plan;
        if (way == 0) options.groups = (cubemm_groups){some_list, some_list, NULL};
        if (way == 1) call.lhs = cubemm_pointer_batch(call.lhs, 4, 16);
        if (way == 2) call.rhs.pointee_alignment = 16;
        if (way) call.out = cubemm_pointer_batch(call.out, 4, 16);
        cr_expect(try_plan(&plan, &h100, &call, options) == CUBEMM_INVALID_CONFIG &&
                      strstr(error.message, "PROBLEM_LOOKUP"),
                  "way %d: %s", way, error.message);
        *(way == 2 ? &schedule.repack_rhs : &schedule.repack_lhs) = true;
        cr_expect(try_plan(&plan, &h100, &call, options) == CUBEMM_OK, "way %d: %s", way, error.message);
    }
}

Test(gpu_fusion, groups_need_checked_bounds) {
    operands call = experts(4, 512, 512, 512);
    cubemm_plan plan;
    const cubemm_options options = {.kernel = kernel_named("unchecked"), .groups.counts = some_list};
    call.lhs.type = call.rhs.type = call.out.type = CUBEMM_F16;
    cr_expect(try_plan(&plan, &h100, &call, options) == CUBEMM_INVALID_CONFIG &&
                  strstr(error.message, "PROBLEM_GROUPED"),
              "%s", error.message);
}

/* The conformance suite compares bits on the device that it has. This is what it rests on for the others. */
Test(gpu_fusion, batch_invariance_keeps_to_one_kind_of_core_and_never_splits) {
    static const cubemmi_device *const devices[] = {&h100, &a100, &rtx4090, &t4};
    static const cubemm_type types[] = {CUBEMM_F16, CUBEMM_BF16, CUBEMM_F32, CUBEMM_F64};
    static const int64_t shapes[][2] = {{4096, 4096}, {20, 8}, {1, 65536}, {128256, 4095}};
    const cubemm_options options = {
        .workspace_size = SIZE_MAX, .batch_invariant = true, .precision = CUBEMM_PRECISION_TF32};
    for (int i = 0; i < 4 * 4 * 4; i++) {
        int accelerated = 0, plans = 0;
        for (int64_t m = 1; m < 1 << 20; m += 1 + m / 2, plans++) {
            const cubemm_plan plan = plan_with(
                devices[i % 4], linear_layer(types[i / 4 % 4], m, shapes[i / 16][0], shapes[i / 16][1]), options);
            accelerated += on_tensor_cores(plan.kernel);
            cr_assert(plan.schedule.cluster_splits * plan.schedule.workspace_splits == 1);
        }
        cr_expect(accelerated == 0 || accelerated == plans, "choice %d: %d of %d", i, accelerated, plans);
    }
}
