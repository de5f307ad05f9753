/* The choice of a GPU kernel for quantised and mixed inputs. */
#include "gpus.h"

TestSuite(gpu_decoding, .init = fill_table);

static operands layer_of(cubemm_type activations, cubemm_type weights, int64_t m, int64_t k) {
    return (operands){cubemm_row_major(NULL, activations, m, k),
                      cubemm_transposed(cubemm_row_major(NULL, weights, 4096, k)),
                      cubemm_row_major(NULL, CUBEMM_BF16, m, 4096)};
}

static operands fp8_layer(int64_t block_n, int64_t block_k) {
    operands call = layer_of(CUBEMM_E4M3, CUBEMM_E4M3, 4096, 4096);
    call.lhs = cubemm_scaled(call.lhs, NULL, CUBEMM_F32, 1, block_k);
    call.rhs = cubemm_scaled(call.rhs, NULL, CUBEMM_F32, block_k, block_n);
    return call;
}

static void expect_choice(const cubemmi_device *device, operands call, cubemm_precision precision, const char *start) {
    cubemm_plan plan;
    cr_assert(!try_plan(&plan, device, &call, (cubemm_options){.precision = precision}), "%s", error.message);
    cr_expect(strncmp(plan.kernel->name, start, strlen(start)) == 0, "wanted %s, but got %s", start, plan.kernel->name);
}

Test(gpu_decoding, one_row_streams_and_many_reach_tensor_cores) {
    for (cubemm_type weights = CUBEMM_Q8_0; weights <= CUBEMM_MXFP4; weights++) {
        expect_choice(&h100, layer_of(CUBEMM_F32, weights, 1, 4096), 0, "f32_vec_streaming_1x");
        expect_choice(&a100, layer_of(CUBEMM_F16, weights, 1, 4096), 0, "f32_vec_streaming_1x");
        expect_choice(&h100, layer_of(CUBEMM_BF16, weights, 16, 4096), 0, "bf16_mma_simple_16x");
        expect_choice(&a100, layer_of(CUBEMM_F16, weights, 1024, 4096), 0, "f16_mma_double_128x128");
    }
}

Test(gpu_decoding, floats_are_narrowed_only_if_allowed) {
    expect_choice(&h100, layer_of(CUBEMM_F32, CUBEMM_Q4_0, 1024, 4096), CUBEMM_PRECISION_FULL, "f32_");
    expect_choice(&h100, layer_of(CUBEMM_F32, CUBEMM_Q4_0, 1024, 4096), CUBEMM_PRECISION_TF32, "tf32_mma");
    expect_choice(&h100, layer_of(CUBEMM_F32, CUBEMM_F16, 1024, 4096), CUBEMM_PRECISION_FULL, "f32_");
    expect_choice(&h100, layer_of(CUBEMM_BF16, CUBEMM_F16, 1024, 4096), CUBEMM_PRECISION_FULL, "f32_");
}

Test(gpu_decoding, fp8_reaches_warpgroups_if_its_scales_allow) {
    expect_choice(&h100, layer_of(CUBEMM_E4M3, CUBEMM_E4M3, 4096, 4096), 0, "e4m3_wgmma");
    expect_choice(&h100, fp8_layer(128, 128), 0, "e4m3_wgmma");
    expect_choice(&h100, fp8_layer(1, 0), 0, "e4m3_wgmma");
    expect_choice(&h100, fp8_layer(128, 32), 0, "f32_");
    expect_choice(&a100, fp8_layer(128, 128), 0, "f32_");
}

static void expect_rule(const char *rule, const char *kernel, operands call, bool repack_rhs) {
    const cubemm_schedule schedule = {.repack_rhs = repack_rhs};
    const cubemm_options options = {.kernel = kernel_named(kernel), .schedule = &schedule, .workspace_size = SIZE_MAX};
    cubemm_plan plan;
    cr_expect(try_plan(&plan, &h100, &call, options) == CUBEMM_INVALID_CONFIG && strstr(error.message, rule),
              "wanted %s, but got: %s", rule, error.message);
}

Test(gpu_decoding, every_rule_of_decoding_can_be_broken) {
    expect_rule("PROBLEM_DECODING", "streaming", layer_of(CUBEMM_F32, CUBEMM_F16, 1, 48), false);
    expect_rule("PROBLEM_SCALES", "e4m3_wgmma", fp8_layer(64, 128), false);
    expect_rule("PROBLEM_SCALES", "e4m3_wgmma", fp8_layer(1, 128), false);
    expect_rule("PROBLEM_TYPES", "bf16_mma_simple_16x32", layer_of(CUBEMM_F16, CUBEMM_Q4_0, 1, 64), false);
    expect_rule("PROBLEM_TYPES", "i8_mma",
                (operands){cubemm_scaled(cubemm_row_major(NULL, CUBEMM_I8, 8, 8), NULL, CUBEMM_F32, 0, 0),
                           cubemm_scaled(cubemm_row_major(NULL, CUBEMM_I8, 8, 8), NULL, CUBEMM_F32, 0, 0),
                           cubemm_row_major(NULL, CUBEMM_F32, 8, 8)},
                false);
    expect_rule("SCHEDULE_REPACK", "streaming", layer_of(CUBEMM_F32, CUBEMM_Q4_0, 1, 64), true);
}
